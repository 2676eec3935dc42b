/* What the files of the PMIx client share. Any thread. */
#ifndef OPAL_PMIX_CLIENT_H
#define OPAL_PMIX_CLIENT_H

#include <pmix.h>

#include "opal/pmix/job.h"

/* The seconds for which a rank keeps quiet about a lost peer, so that the launcher can report that
 * peer's death as the cause. */
enum { OPAL_CLIENT_PEER_GRACE = 3 };

/* Constant between the first join and the last leave. */
struct opal_client {
    struct opal_job job;
    pmix_proc_t self;
    bool connected;     /* to a PMIx server; a job of one has none */
    bool was_connected; /* this process has left the job before */
    bool own_launcher;  /* which speaks opal/pmix/launcher.h */
    bool wants_traffic; /* for --report-transports */
};
extern struct opal_client opal_client;

static inline pmix_proc_t opal_client_proc(pmix_rank_t rank)
{
    pmix_proc_t proc = opal_client.self;
    proc.rank = rank;
    return proc;
}

/* Constant until the last leave. A job without a launcher has none, not even its own. */
struct opal_client_world {
    struct opal_client_world *next;
    uint64_t id; /* as in struct opal_name */
    pmix_nspace_t nspace;
    uint32_t size, local_size;
    uint32_t *local_ranks; /* ascending */
};

/* NULL unless opal_world_add has added it. */
const struct opal_client_world *opal_client_find_world(uint64_t id);
void opal_client_forget_worlds(void);

static inline pmix_proc_t opal_client_proc_in(const struct opal_client_world *world,
                                              pmix_rank_t rank)
{
    pmix_proc_t proc = {.rank = rank};
    memcpy(proc.nspace, world->nspace, sizeof proc.nspace);
    return proc;
}

/* A value that came with a job, or NULL. The caller releases it. Not from a callback. */
pmix_value_t *opal_client_lookup(pmix_proc_t proc, const char *key, pmix_data_type_t type);
uint32_t opal_client_lookup_number(pmix_proc_t proc, const char *key, uint32_t fallback);

static inline bool opal_client_is_under_slurm(void)
{
    static const char slurm[] = "slurm.";
    return strncmp(opal_client.self.nspace, slurm, strlen(slurm)) == 0;
}

weft_status opal_client_status(pmix_status_t status);

/* The directives of a PMIx_Get that takes only what this host's server has now. Without the scope,
 * PMIx's shared-memory stores miss what a rank published before it connected again. */
extern const pmix_info_t opal_client_at_once[2];

/* How many keys are being asked for again and again. */
extern atomic_uint opal_client_pollers;

/* False if another process is the rank that our variables name: we are then its descendant. */
bool opal_client_claim_rank(void);

/* Starts to send notices to, and to take inquiries from, Weft's own launcher. */
void opal_client_start_reports(void);

/* Sends Weft's own launcher a directive of launcher.h, without blocking. PMIx keeps them in order.
 * `answered` is called exactly once, unless the last leave comes first. */
void opal_client_ask(const char *key, const void *bytes, size_t length, pmix_op_cbfunc_t answered,
                     void *context);

/* Blocks. Leaves `host` alone if the launcher does not say. */
void opal_client_ask_host(const pmix_proc_t *proc, char *host, size_t size);

/* Tells it whether we may exit without a further word. It blocks until the launcher knows. */
void opal_client_report_idle(bool is_idle);

bool opal_client_is_in_fence(void);

/* Frees what was published and the fetches that PMIx, now finalized, never answered. */
void opal_client_forget_data(void);

/* Whether `ranks` outnumber the CPUs that another launcher's ranks may use on this host. */
bool opal_client_guess_crowding(uint32_t ranks);

#endif
