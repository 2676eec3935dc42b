/* A job under a launcher that speaks PMI: Hydra, which is MPICH's and Intel's, Slurm and Flux. */
#include <stdio.h>
#include <stdlib.h>

#include "opal/lock.h"
#include "opal/pmi/link.h"
#include "opal/pmi/store.h"
#include "opal/pmi/text.h"

enum { HOST_KEY_SIZE = 32 };

/* Constant once joined. */
static uint32_t own_rank, job_size;
static const char *own_world;

static struct opal_mutex wireup_lock = OPAL_MUTEX_INIT;
static bool has_published, has_had_world;

static const char *host_key(char key[HOST_KEY_SIZE], uint32_t rank)
{
    snprintf(key, HOST_KEY_SIZE, "weft-host-%u", rank);
    return key;
}

/* The slow way, which waits for every rank and then asks about each. */
static weft_status compare_host_names(struct opal_world *world)
{
    weft_status status = opal_pmi_ask(NULL, "cmd=barrier_in");
    world->local_size = 0;
    for (uint32_t rank = 0; status == WEFT_OK && rank < world->size; rank++) {
        char key[HOST_KEY_SIZE], *host = NULL;
        status = opal_pmi_get_word(host_key(key, rank), &host);
        if (status == WEFT_OK && strcmp(host, opal_hostname()) == 0)
            status = opal_world_append_local(world, rank);
        free(host);
    }
    return status;
}

static weft_status describe_world(struct opal_world *world)
{
    world->size = job_size;
    char *mapping = NULL;
    weft_status status = opal_pmi_get_word("PMI_process_mapping", &mapping);
    if (status == WEFT_OK)
        status = opal_pmi_read_mapping(mapping, own_rank, world);
    free(mapping);
    /* Launchers leave out a mapping that is too long for a value. */
    return status == WEFT_ERR_NOT_FOUND || status == WEFT_ERR_PROTOCOL ? compare_host_names(world)
                                                                       : status;
}

static uint32_t ask_for_number(const char *command, const char *field, uint32_t fallback)
{
    char *reply = NULL;
    if (opal_pmi_ask(&reply, "cmd=%s", command) == WEFT_OK)
        opal_pmi_number(reply, field, &fallback);
    free(reply);
    return fallback;
}

static weft_status read_job(struct opal_job *job)
{
    char key[HOST_KEY_SIZE];
    weft_status status = opal_pmi_store_open(&own_world);
    if (status == WEFT_OK)
        status = opal_pmi_put_word(host_key(key, own_rank), opal_hostname());
    if (status == WEFT_OK)
        status = opal_world_learn(own_world, own_rank, job);
    if (status != WEFT_OK)
        return status;
    job->universe_size =
        (uint32_t)opal_max(job_size, ask_for_number("get_universe_size", "size", 0));
    job->app_number = ask_for_number("get_appnum", "appnum", 0);
    job->crowded = opal_guess_crowding(job->local_size);
    return WEFT_OK;
}

static weft_status join(struct opal_job *job, bool aborts)
{
    struct opal_reason reason;
    weft_status status = opal_pmi_open(&own_rank, &job_size, &reason);
    if (status != WEFT_OK) {
        opal_log("cannot join the launcher through PMI: %s.", reason.text);
        return status;
    }
    opal_log_set_prefix("weft: rank %u on %s", own_rank, opal_hostname());
    status = opal_pmi_ask(NULL, "cmd=init pmi_version=1 pmi_subversion=1");
    if (status == WEFT_ERR_UNREACHABLE)
        opal_log("the launcher has closed this rank's PMI connection, which serves one program. "
                 "Launch each program on its own, or use Weft's mpirun.");
    else if (status != WEFT_OK || (status = read_job(job)) != WEFT_OK)
        opal_log("cannot learn about the job from the launcher through PMI 1.1: %s. Use Weft's "
                 "mpirun.",
                 weft_status_text(status));
    if (status == WEFT_OK)
        return WEFT_OK;
    if (aborts)
        opal_pmi_abort(1);
    opal_pmi_close();
    return status;
}

static void leave(void)
{
    opal_pmi_ask(NULL, "cmd=finalize");
    opal_pmi_close();
}

static weft_status publish(const char *key, const void *data, size_t length)
{
    return opal_pmi_put(own_rank, key, data, length);
}

/* The launcher answers from what it has, so there is nothing to time. */
static void fetch(struct opal_name process, const char *key, double timeout,
                  opal_job_fetched *fetched, void *context)
{
    (void)timeout;
    opal_pmi_get(process.rank, key, NULL, fetched, context);
}

static void await(struct opal_name process, const char *key, const atomic_bool *gives_up,
                  opal_job_fetched *fetched, void *context)
{
    opal_pmi_get(process.rank, key, gives_up, fetched, context);
}

struct fence {
    struct opal_pmi_request request;
    opal_job_fenced *fenced;
    void *context;
};

static void end_fence(struct opal_pmi_request *request, weft_status status, const char *reply)
{
    (void)reply;
    struct fence *fence = opal_container_of(request, struct fence, request);
    fence->fenced(fence->context, status == WEFT_ERR_NOT_FOUND ? WEFT_ERR_PEER_FAILED : status);
    free(fence);
}

static void start_fence(bool collect, opal_job_fenced *fenced, void *context)
{
    (void)collect;
    struct fence *fence = malloc(sizeof *fence);
    if (!fence) {
        fenced(context, WEFT_ERR_NO_MEMORY);
        return;
    }
    *fence = (struct fence){.request = {.line = "cmd=barrier_in", .answered = end_fence},
                            .fenced = fenced,
                            .context = context};
    opal_pmi_submit(&fence->request);
}

/* If the launcher has gone, the next request says so. */
static void ignore_reply(struct opal_pmi_request *request, weft_status status, const char *reply)
{
    (void)request, (void)status, (void)reply;
}

/* A session has no fence, but only a barrier spreads an address. So one that nobody waits for
 * follows each rank's first address, of whatever kind: barriers match by their count. */
static weft_status wireup_publish(enum opal_wireup_kind kind, char key[OPAL_WIREUP_KEY_SIZE],
                                  const void *address, size_t length)
{
    static struct opal_pmi_request first_barrier = {.line = "cmd=barrier_in",
                                                    .answered = ignore_reply};
    weft_status status = WEFT_ERR_UNSUPPORTED;
    opal_lock(&wireup_lock);
    opal_wireup_choose_key(kind, key, NULL);
    if (kind == OPAL_WIREUP_SESSION && has_published && !has_had_world)
        opal_log("under a launcher that speaks PMI, the first session must begin before the first "
                 "worker with WEFT_WORKER_JOB.");
    else
        status = publish(key, address, length);
    if (status == WEFT_OK && !has_published)
        opal_pmi_submit(&first_barrier);
    has_published |= status == WEFT_OK;
    has_had_world |= kind == OPAL_WIREUP_WORLD;
    opal_unlock(&wireup_lock);
    return status;
}

static void host_of(const struct opal_world *world, uint32_t rank, char *host, size_t size)
{
    (void)world;
    char key[HOST_KEY_SIZE], *name = NULL;
    if (opal_pmi_get_word(host_key(key, rank), &name) == WEFT_OK)
        snprintf(host, size, "%s", name);
    free(name);
}

static void abort_job(int exit_status, const char *message)
{
    if (message)
        opal_log("%s", message);
    opal_pmi_abort(exit_status);
}

const struct opal_launcher opal_launcher_pmi = {.join = join,
                                                .leave = leave,
                                                .describe_world = describe_world,
                                                .publish = publish,
                                                .fetch = fetch,
                                                .await = await,
                                                .wireup_publish = wireup_publish,
                                                .fence = start_fence,
                                                .host_of = host_of,
                                                .abort = abort_job};
