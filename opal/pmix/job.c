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

pmix_value_t *opal_client_lookup(pmix_proc_t proc, const char *key, pmix_data_type_t type)
{
    /* Without these, asking for a key that the launcher left out costs seconds. What concerns our
     * own job has come with the connection, and the rest is with the server. */
    static const pmix_info_t optional = {.key = PMIX_OPTIONAL,
                                         .value = {.type = PMIX_BOOL, .data.flag = true}};
    const bool is_own = strcmp(proc.nspace, opal_client.self.nspace) == 0;
    pmix_value_t *value = NULL;
    if (PMIx_Get(&proc, key, is_own ? &optional : opal_client_at_once, 1, &value) != PMIX_SUCCESS ||
        !value)
        return NULL;
    if (value->type == type && (type != PMIX_STRING || value->data.string))
        return value;
    PMIX_VALUE_RELEASE(value);
    return NULL;
}

uint32_t opal_client_lookup_number(pmix_proc_t proc, const char *key, uint32_t fallback)
{
    pmix_value_t *value = opal_client_lookup(proc, key, PMIX_UINT32);
    if (!value)
        return fallback;
    const uint32_t number = value->data.uint32;
    PMIX_VALUE_RELEASE(value);
    return number;
}

static bool is_own_launcher(void)
{
    pmix_value_t *release =
        opal_client_lookup(opal_client_proc(PMIX_RANK_WILDCARD), OPAL_PMIX_RELEASE, PMIX_STRING);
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
    const pmix_proc_t all = opal_client_proc(PMIX_RANK_WILDCARD);
    const weft_status status = opal_world_add(all.nspace, &job->self.world, &job->size);
    if (status != WEFT_OK)
        return status;
    const struct opal_client_world *world = opal_client_find_world(job->self.world);
    job->self.rank = opal_client.self.rank;
    job->local_size = world->local_size;
    job->local_ranks = world->local_ranks;
    job->universe_size = opal_client_lookup_number(all, PMIX_UNIV_SIZE, job->size);
    job->app_number = opal_client_lookup_number(opal_client.self, PMIX_APPNUM, 0);

    const bool is_told = opal_client.own_launcher;
    const uint32_t flags = is_told ? opal_client_lookup_number(all, OPAL_PMIX_FLAGS, 0) : 0;
    job->crowded =
        is_told ? flags & OPAL_PMIX_CROWDED : opal_client_guess_crowding(job->local_size);
    job->has_peers = job->size > 1 || (flags & OPAL_PMIX_SPAWNED);
    job->has_remote_peers = job->local_size < job->size || (flags & OPAL_PMIX_OTHER_HOSTS);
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
    opal_client_forget_worlds();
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
    opal_client.connected = true;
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
        opal_client = (struct opal_client){0};
        return status;
    }
    was_connected = true;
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
