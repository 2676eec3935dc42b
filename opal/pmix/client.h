/* What the files of the PMIx client share. Any thread. */
#ifndef OPAL_PMIX_CLIENT_H
#define OPAL_PMIX_CLIENT_H

#include <pmix.h>

#include "opal/job/launcher.h"

/* Constant between the first join and the last leave. */
struct opal_client {
    pmix_proc_t self;
    bool was_connected; /* this process has left the job before */
    bool own_launcher;  /* which speaks opal/pmix/directives.h */
    bool wants_traffic; /* for --report-transports */
};
extern struct opal_client opal_client;

static inline pmix_proc_t opal_client_proc(pmix_rank_t rank)
{
    pmix_proc_t proc = opal_client.self;
    proc.rank = rank;
    return proc;
}

_Static_assert(OPAL_WORLD_NAME_MAX == PMIX_MAX_NSLEN, "a world's name is a namespace");

static inline pmix_proc_t opal_client_proc_in(const struct opal_world *world, pmix_rank_t rank)
{
    pmix_proc_t proc = {.rank = rank};
    memcpy(proc.nspace, world->name, sizeof proc.nspace);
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

/* Starts to send notices to, and to take inquiries from, Weft's own launcher. */
void opal_client_start_reports(void);

/* Sends Weft's own launcher a directive of directives.h, without blocking. PMIx keeps them in
 * order. `answered` is called exactly once, unless the last leave comes first. */
void opal_client_ask(const char *key, const void *bytes, size_t length, pmix_op_cbfunc_t answered,
                     void *context);

/* The same for one that is answered as opal_job_request is. */
void opal_client_ask_in_words(const char *key, const char *words, size_t length,
                              opal_job_answered *answered, void *context);

bool opal_client_is_in_fence(void);

/* PMIx never answers for a process that died before it published. */
void opal_client_fail_fetches(struct opal_name process);

/* Frees the fetches that PMIx, now finalized, never answered. */
void opal_client_forget_fetches(void);

/* The operations of struct opal_launcher. */
weft_status opal_client_describe_world(struct opal_world *world);
weft_status opal_client_publish(const char *key, const void *data, size_t length);
void opal_client_fetch(struct opal_name process, const char *key, double timeout,
                       opal_job_fetched *fetched, void *context);
void opal_client_await(struct opal_name process, const char *key, const atomic_bool *gives_up,
                       opal_job_fetched *fetched, void *context);
weft_status opal_client_wireup_publish(enum opal_wireup_kind kind, char key[OPAL_WIREUP_KEY_SIZE],
                                       const void *address, size_t length);
void opal_client_fence(bool collect, opal_job_fenced *fenced, void *context);
void opal_client_host_of(const struct opal_world *world, uint32_t rank, char *host, size_t size);
void opal_client_abort(int exit_status, const char *message);
void opal_client_report_idle(bool is_idle);

#endif
