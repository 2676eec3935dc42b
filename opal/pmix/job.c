/* Joining and leaving the job, and what the launcher says about it. */
#include "config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/headroom.h"
#include "opal/lock.h"
#include "opal/pmix/client.h"
#include "opal/pmix/home.h"
#include "opal/pmix/launcher.h"
#include "opal/service.h"
#include "opal/system.h"

struct opal_client opal_client;

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static unsigned users, paused_users;
static uint32_t *local_ranks;
static _Thread_local bool is_staying;

/* The variables in which launchers without PMIx give the number of tasks. */
static const struct {
    const char *variable;
    const char *advice;
} foreign_launchers[] = {
    {"PMI_SIZE", "Weft's mpirun or srun --mpi=pmix"},
    {"MPI_LOCALNRANKS", "Weft's mpirun"},
    {"MV2_COMM_WORLD_SIZE", "Weft's mpirun"},
    {"OMPI_COMM_WORLD_SIZE", "Weft's mpirun, and let the PMIX_ variables reach it"},
    {"SLURM_STEP_NUM_TASKS", "srun --mpi=pmix or Weft's mpirun"},
};

static weft_status refuse_foreign_launcher(void)
{
    for (size_t i = 0; i < opal_count_of(foreign_launchers); i++) {
        const char *tasks = getenv(foreign_launchers[i].variable);
        if (!tasks || strtol(tasks, NULL, 10) < 2)
            continue;
        opal_log("this process is one of several tasks (%s=%s) of a launcher that offers no PMIx, "
                 "so it cannot find the others. Start it with %s. To run each task as a job of "
                 "one, set WEFT_MCA_mpi_ignore_foreign_launcher=1.",
                 foreign_launchers[i].variable, tasks, foreign_launchers[i].advice);
        return WEFT_ERR_UNSUPPORTED;
    }
    return WEFT_OK;
}

static void become_singleton(void)
{
    static const uint32_t only_rank = 0;
    opal_client = (struct opal_client){
        .job = {.size = 1, .universe_size = 1, .local_size = 1, .local_ranks = &only_rank}};
    opal_random(&opal_client.job.self.world, sizeof opal_client.job.self.world);
}

/* A value that came with the job, or NULL. The caller releases it. */
static pmix_value_t *lookup(pmix_rank_t rank, const char *key, pmix_data_type_t type)
{
    /* Without this, asking for a key that the launcher left out costs seconds. */
    static const pmix_info_t optional = {.key = PMIX_OPTIONAL,
                                         .value = {.type = PMIX_BOOL, .data.flag = true}};
    const pmix_proc_t proc = opal_client_proc(rank);
    pmix_value_t *value = NULL;
    if (PMIx_Get(&proc, key, &optional, 1, &value) != PMIX_SUCCESS || !value)
        return NULL;
    if (value->type == type && (type != PMIX_STRING || value->data.string))
        return value;
    PMIX_VALUE_RELEASE(value);
    return NULL;
}

static uint32_t lookup_number(pmix_rank_t rank, const char *key, uint32_t fallback)
{
    pmix_value_t *value = lookup(rank, key, PMIX_UINT32);
    if (!value)
        return fallback;
    const uint32_t number = value->data.uint32;
    PMIX_VALUE_RELEASE(value);
    return number;
}

static int compare_ranks(const void *a, const void *b)
{
    const uint32_t left = *(const uint32_t *)a;
    const uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* `list` is like "0,1,5". */
static weft_status parse_local_ranks(const char *list, struct opal_job *job)
{
    local_ranks = calloc(strlen(list) / 2 + 1, sizeof *local_ranks);
    if (!local_ranks)
        return WEFT_ERR_NO_MEMORY;
    job->local_ranks = local_ranks;
    while (*list) {
        char *end;
        const unsigned long rank = strtoul(list, &end, 10);
        if (end == list || rank >= job->size || (*end && *end != ','))
            return WEFT_ERR_PROTOCOL;
        local_ranks[job->local_size++] = (uint32_t)rank;
        list = *end ? end + 1 : end;
    }
    qsort(local_ranks, job->local_size, sizeof *local_ranks, compare_ranks);
    return opal_job_is_local(job->self.rank) ? WEFT_OK : WEFT_ERR_PROTOCOL;
}

/* The slow way, which asks about every rank. */
static weft_status collect_local_ranks(struct opal_job *job)
{
    const uint32_t node = lookup_number(job->self.rank, PMIX_NODEID, UINT32_MAX);
    if (node == UINT32_MAX || job->self.rank >= job->size)
        return WEFT_ERR_PROTOCOL;
    free(local_ranks);
    job->local_size = 0;
    job->local_ranks = local_ranks = calloc(job->size, sizeof *local_ranks);
    if (!local_ranks)
        return WEFT_ERR_NO_MEMORY;
    for (uint32_t rank = 0; rank < job->size; rank++)
        if (lookup_number(rank, PMIX_NODEID, UINT32_MAX) == node)
            local_ranks[job->local_size++] = rank;
    return WEFT_OK;
}

static bool is_own_launcher(void)
{
    pmix_value_t *release = lookup(PMIX_RANK_WILDCARD, OPAL_PMIX_RELEASE, PMIX_STRING);
    if (!release)
        return false;
    const bool same = strcmp(release->data.string, PACKAGE_VERSION) == 0;
    if (!same && opal_client.self.rank == 0)
        opal_log("this program loaded Weft %s, but mpirun is from Weft %s. The job runs without "
                 "mpirun's reports. Check PATH and LD_LIBRARY_PATH.",
                 PACKAGE_VERSION, release->data.string);
    PMIX_VALUE_RELEASE(release);
    return same;
}

static weft_status read_job(struct opal_job *job)
{
    const pmix_proc_t *self = &opal_client.self;
    job->self.world = opal_digest(self->nspace, strlen(self->nspace));
    job->self.rank = self->rank;
    job->size = lookup_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, 0);
    job->universe_size = lookup_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE, job->size);
    job->app_number = lookup_number(self->rank, PMIX_APPNUM, 0);

    pmix_value_t *peers = lookup(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, PMIX_STRING);
    if (!peers)
        return WEFT_ERR_NOT_FOUND;
    weft_status status = parse_local_ranks(peers->data.string, job);
    PMIX_VALUE_RELEASE(peers);
    /* Under Open MPI 4's launcher, PMIx 5 can answer with another host's list. */
    if (status == WEFT_ERR_PROTOCOL)
        status = collect_local_ranks(job);
    if (status != WEFT_OK)
        return status;

    if (!opal_client.own_launcher) {
        job->crowded = opal_client_guess_crowding(job->local_size);
        return WEFT_OK;
    }
    const uint32_t flags = lookup_number(PMIX_RANK_WILDCARD, OPAL_PMIX_FLAGS, 0);
    job->crowded = flags & OPAL_PMIX_CROWDED;
    opal_client.wants_traffic = flags & OPAL_PMIX_WANTS_TRAFFIC;
    return WEFT_OK;
}

/* PMIx 4's store ds21 has room for one connection of each rank, ever. A client that joins again
 * would get ds12, which the server has left empty, rather than hash. */
static void avoid_empty_store(void)
{
    const char *stores = getenv("PMIX_GDS_MODULE");
    if (stores && strcmp(stores, "ds21,ds12,hash") == 0)
        setenv("PMIX_GDS_MODULE", "ds21,hash", 1);
}

static pmix_status_t start_pmix(void)
{
    avoid_empty_store();
    /* Unless it is handed a topology, PMIx 5 has every rank search the machine's devices. */
    pmix_topology_t none = {.source = (char[]){"hwloc"}};
    pmix_info_t topology = {.key = PMIX_TOPOLOGY2, .value = {PMIX_TOPO, .data.topo = &none}};
    const bool has_lent_home = opal_lend_home();
    const sigset_t mask = opal_block_signals(); /* PMIx starts a thread */
    const pmix_status_t status = PMIx_Init(&opal_client.self, &topology, 1);
    opal_restore_signals(&mask);
    if (has_lent_home)
        unsetenv("HOME");
    return status;
}

static void stop_pmix(void)
{
    opal_log_set_forwarder(NULL);
    PMIx_Finalize(NULL, 0);
    free(local_ranks);
    local_ranks = NULL;
}

static weft_status connect_to_launcher(void)
{
    static bool was_connected;
    opal_client = (struct opal_client){.was_connected = was_connected};
    struct opal_reason reason;
    const weft_status headroom = opal_check_headroom(&reason);
    if (headroom != WEFT_OK) {
        opal_log("%s", reason.text);
        return headroom;
    }
    const pmix_status_t started = start_pmix();
    if (started != PMIX_SUCCESS) {
        opal_log(
            "PMIX_NAMESPACE is set, but the launcher's PMIx server on %s cannot be joined "
            "(%s). If that job has ended, unset the PMIX_ variables. A container must share "
            "the launcher's loopback interface and user id. PMIx also needs a thread and a few "
            "descriptors (ulimit -a).",
            opal_hostname(), PMIx_Error_string(started));
        return WEFT_ERR_UNREACHABLE;
    }
    opal_log_set_prefix("weft: rank %u on %s", opal_client.self.rank, opal_hostname());
    opal_client.own_launcher = is_own_launcher();
    weft_status status = read_job(&opal_client.job);
    if (status == WEFT_OK)
        status = opal_service_retain(); /* it keeps the deadlines of fetches */
    else
        opal_log("cannot learn the job's size and this host's ranks from the launcher: %s",
                 weft_status_text(status));
    if (status != WEFT_OK) {
        /* srun would leave the other ranks waiting. */
        if (is_staying)
            PMIx_Abort(1, NULL, NULL, 0);
        stop_pmix();
        return status;
    }
    opal_client.connected = was_connected = true;
    if (opal_client.own_launcher)
        opal_client_start_reports();
    return WEFT_OK;
}

static weft_status first_join(const struct opal_job_settings *settings)
{
    const bool has_launcher = getenv("PMIX_NAMESPACE");
    if (has_launcher && opal_client_claim_rank())
        return connect_to_launcher();
    become_singleton();
    return has_launcher || settings->ignore_foreign_launcher ? WEFT_OK : refuse_foreign_launcher();
}

/* Needs the lock. */
static void report_idleness(void)
{
    static bool was_idle;
    const bool is_idle = users > 0 && paused_users == users;
    if (is_idle != was_idle && opal_client.own_launcher)
        opal_client_report_idle(is_idle);
    was_idle = is_idle;
}

weft_status opal_job_join(const struct opal_job_settings *settings, const struct opal_job **job)
{
    opal_lock(&lock);
    const weft_status status = users > 0 ? WEFT_OK : first_join(settings);
    if (status == WEFT_OK) {
        users++;
        *job = &opal_client.job;
        report_idleness();
    }
    opal_unlock(&lock);
    return status;
}

void opal_job_pause(bool pauses)
{
    opal_lock(&lock);
    paused_users = pauses ? paused_users + 1 : paused_users - 1;
    report_idleness();
    opal_unlock(&lock);
}

void opal_job_stay(bool stays)
{
    is_staying = stays;
}

void opal_job_leave(void)
{
    if (is_staying)
        return;
    opal_lock(&lock);
    if (--users == 0) {
        if (opal_client.connected)
            stop_pmix();
        opal_client_forget_data();
        if (opal_client.connected)
            opal_service_release();
        opal_client = (struct opal_client){0};
    }
    report_idleness();
    opal_unlock(&lock);
}

bool opal_job_is_local(uint32_t rank)
{
    const struct opal_job *job = &opal_client.job;
    return job->local_size > 0 &&
           bsearch(&rank, job->local_ranks, job->local_size, sizeof rank, compare_ranks);
}

void opal_job_host_of(uint32_t rank, char *host, size_t size)
{
    if (opal_job_is_local(rank)) {
        snprintf(host, size, "%s", opal_hostname());
        return;
    }
    pmix_value_t *name = NULL;
    if (opal_client.connected && rank < opal_client.job.size)
        name = lookup(rank, PMIX_HOSTNAME, PMIX_STRING);
    snprintf(host, size, "%s", name ? name->data.string : "an unknown host");
    if (name)
        PMIX_VALUE_RELEASE(name);
}
