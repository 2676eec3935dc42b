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

/* Tells it whether we may exit without a further word. It blocks until the launcher knows. */
void opal_client_report_idle(bool is_idle);

bool opal_client_is_in_fence(void);

/* Frees what was published and the fetches that PMIx, now finalized, never answered. */
void opal_client_forget_data(void);

/* Whether `ranks` outnumber the CPUs that another launcher's ranks may use on this host. */
bool opal_client_guess_crowding(uint32_t ranks);

#endif
