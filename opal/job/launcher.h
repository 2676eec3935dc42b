/* What a kind of launcher does for job.h, and the parts that all kinds share. Any thread. */
#ifndef OPAL_JOB_LAUNCHER_H
#define OPAL_JOB_LAUNCHER_H

#include "opal/job/job.h"
#include "opal/job/request.h"
#include "opal/job/wireup.h"

enum {
    OPAL_WORLD_NAME_MAX = 255,
    /* The seconds for which a rank keeps quiet about a lost peer, so that the launcher can report
     * that peer's death as the cause. */
    OPAL_PEER_GRACE = 3
};

/* The job's ranks, and where they are. Constant from the first join to the last leave. */
struct opal_world {
    uint64_t id; /* as in struct opal_name */
    char name[OPAL_WORLD_NAME_MAX + 1];
    uint32_t size, local_size;
    uint32_t *local_ranks; /* ascending */
};

/* An operation without a comment is the call of job.h or wireup.h with that name. It is given only
 * processes that exist. */
struct opal_launcher {
    /* Fills `job`, and logs its errors. With `aborts`, a failure also ends the other ranks. */
    weft_status (*join)(struct opal_job *job, bool aborts);
    void (*leave)(void);
    /* Fills in the size and the local ranks. Without a launcher it is NULL. */
    weft_status (*describe_world)(struct opal_world *world);
    weft_status (*publish)(const char *key, const void *data, size_t length);
    void (*fetch)(struct opal_name process, const char *key, double timeout,
                  opal_job_fetched *fetched, void *context);
    void (*await)(struct opal_name process, const char *key, const atomic_bool *gives_up,
                  opal_job_fetched *fetched, void *context);

    /* These are called only in a job that has peers. */
    weft_status (*wireup_publish)(enum opal_wireup_kind kind, char key[OPAL_WIREUP_KEY_SIZE],
                                  const void *address, size_t length);
    void (*fence)(bool collect, opal_job_fenced *fenced, void *context);
    /* Leaves `host` alone if the launcher does not say. */
    void (*host_of)(const struct opal_world *world, uint32_t rank, char *host, size_t size);

    /* Shows `message`, unless it is NULL, and has the other ranks ended. The caller then exits. */
    void (*abort)(int exit_status, const char *message);
    /* Optional. Whether the process may exit without a further word. */
    void (*report_idle)(bool is_idle);
};

extern const struct opal_launcher opal_launcher_none, opal_launcher_pmi, opal_launcher_pmix;

/* The one that was joined, and otherwise opal_launcher_none. */
extern const struct opal_launcher *opal_launcher;
extern struct opal_job opal_this_job;

/* Set while the launcher is Weft's mpirun: opal_job_request, for that one. */
extern void (*opal_launcher_request)(const char *words, size_t length, opal_job_answered *answered,
                                     void *context);

/* Whether a launcher that speaks PMI has left this process a way to reach it. */
bool opal_pmi_is_offered(void);

/* NULL unless it is the job's own. A job without a launcher has none. */
const struct opal_world *opal_world_find(uint64_t id);
void opal_world_forget(void);

/* Describes the job's world, and fills in what `job` has from it. */
weft_status opal_world_learn(const char *name, uint32_t rank, struct opal_job *job);

/* For describe_world. */
weft_status opal_world_append_local(struct opal_world *world, uint32_t rank);
void opal_world_sort_locals(struct opal_world *world);
bool opal_world_has_local(const struct opal_world *world, uint32_t rank);

/* For wireup_publish: the next key of that kind. `is_used` is NULL if no key can be. The caller
 * keeps its calls apart. */
void opal_wireup_choose_key(enum opal_wireup_kind kind, char key[OPAL_WIREUP_KEY_SIZE],
                            bool (*is_used)(const char *key));

/* False if another process is the rank that our variables name: we are then its descendant. */
bool opal_claim_pmix_rank(void);
bool opal_claim_pmi_rank(void);

/* The mpirun that this process has started for itself, if any. Finishing waits for its jobs. */
bool opal_own_mpirun_is_running(void);
void opal_own_mpirun_request(const char *words, size_t length, opal_job_answered *answered,
                             void *context);
void opal_own_mpirun_finish(void);

#endif
