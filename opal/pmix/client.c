/* Joining and leaving a job through PMIx, and what the launcher says about it. */
#include "config.h"

#include "opal/pmix/client.h"

#include <stdlib.h>
#include <string.h>

#include "opal/headroom.h"
#include "opal/job/findings.h"
#include "opal/pmix/directives.h"
#include "opal/pmix/home.h"
#include "opal/service.h"
#include "opal/system.h"

struct opal_client opal_client;

pmix_value_t *opal_client_lookup(pmix_proc_t proc, const char *key, pmix_data_type_t type)
{
    /* Without this, asking for a key that the launcher left out costs seconds. */
    static const pmix_info_t optional = {.key = PMIX_OPTIONAL,
                                         .value = {.type = PMIX_BOOL, .data.flag = true}};
    pmix_value_t *value = NULL;
    if (PMIx_Get(&proc, key, &optional, 1, &value) != PMIX_SUCCESS || !value)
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
    const weft_status status = opal_world_learn(all.nspace, opal_client.self.rank, job);
    if (status != WEFT_OK)
        return status;
    job->universe_size = opal_client_lookup_number(all, PMIX_UNIV_SIZE, job->size);
    job->app_number = opal_client_lookup_number(opal_client.self, PMIX_APPNUM, 0);

    const bool is_told = opal_client.own_launcher;
    const uint32_t flags = is_told ? opal_client_lookup_number(all, OPAL_PMIX_FLAGS, 0) : 0;
    job->crowded = is_told ? flags & OPAL_PMIX_CROWDED : opal_guess_crowding(job->local_size);
    job->is_spawned = flags & OPAL_PMIX_SPAWNED;
    job->tolerates_faults = flags & OPAL_PMIX_TOLERATES_FAULTS;
    opal_client.wants_traffic = flags & OPAL_PMIX_WANTS_TRAFFIC;
    opal_mpirun_wishes = (struct opal_mpirun_wishes){.listens = is_told,
                                                     .profile = flags & OPAL_PMIX_WANTS_PROFILE,
                                                     .trace = flags & OPAL_PMIX_WANTS_TRACE};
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
    opal_set_short_slice(true);
    const pmix_status_t status = PMIx_Init(&opal_client.self, &topology, 1);
    opal_set_short_slice(false);
    opal_restore_signals(&mask);
    if (has_lent_home)
        unsetenv("HOME");
    return status;
}

static void stop_pmix(void)
{
    opal_log_set_forwarder(NULL);
    PMIx_Finalize(NULL, 0);
}

static weft_status join(struct opal_job *job, bool aborts)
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
    weft_status status = read_job(job);
    if (status == WEFT_OK)
        status = opal_service_retain(); /* it keeps the deadlines of fetches */
    else
        opal_log("cannot learn the job's size and this host's ranks from the launcher: %s",
                 weft_status_text(status));
    if (status != WEFT_OK) {
        /* srun would leave the other ranks waiting. */
        if (aborts)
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

static void leave(void)
{
    stop_pmix();
    opal_client_forget_fetches();
    opal_service_release();
    opal_client = (struct opal_client){0};
}

const struct opal_launcher opal_launcher_pmix = {.join = join,
                                                 .leave = leave,
                                                 .describe_world = opal_client_describe_world,
                                                 .publish = opal_client_publish,
                                                 .fetch = opal_client_fetch,
                                                 .await = opal_client_await,
                                                 .wireup_publish = opal_client_wireup_publish,
                                                 .fence = opal_client_fence,
                                                 .host_of = opal_client_host_of,
                                                 .abort = opal_client_abort,
                                                 .report_idle = opal_client_report_idle};
