/* Starting the PMIx server, and describing the jobs to it. */
#include "config.h"

#include "orte/daemon/server.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <pmix.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "opal/job/news.h"
#include "opal/pmix/directives.h"
#include "opal/pmix/home.h"
#include "opal/system.h"
#include "orte/daemon/environment.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/records.h"
#include "orte/daemon/screen.h"
#include "orte/map/bind.h"

#define OUTPUT_VARIABLE "PMIX_OUTPUT_STDERR_FD"

static bool is_open;

pmix_proc_t orte_server_proc(struct orte_process process)
{
    pmix_proc_t proc = {.rank = process.rank};
    snprintf(proc.nspace, sizeof proc.nspace, "%s.%u", orte_daemon.terms.nspace, process.job);
    return proc;
}

struct orte_process orte_server_process(const pmix_proc_t *proc)
{
    const char *dot = memrchr(proc->nspace, '.', strnlen(proc->nspace, PMIX_MAX_NSLEN));
    struct orte_process process = {.rank = proc->rank == PMIX_RANK_WILDCARD ? ORTE_EVERY_RANK
                                                                            : proc->rank};
    if (dot && strnlen(proc->nspace, PMIX_MAX_NSLEN) < PMIX_MAX_NSLEN)
        process.job = (uint32_t)strtoul(dot + 1, NULL, 10);
    if (strncmp(orte_server_proc(process).nspace, proc->nspace, PMIX_MAX_NSLEN) != 0)
        process.job = 0;
    return process;
}

static pmix_proc_t proc_of(const struct orte_job *job, uint32_t rank)
{
    return orte_server_proc((struct orte_process){job->id, rank});
}

static bool succeeded(pmix_status_t status)
{
    return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
}

static bool has_pmix_verbosity(char *const *variables)
{
    for (; *variables; variables++)
        if (fnmatch("PMIX_MCA_*verbose=*", *variables, 0) == 0)
            return true;
    return false;
}

/* PMIx complains of a rank that dies while it is being answered, which would bury the cause. So it
 * gets a copy of standard error, for mute() to take away once it has started. Returns that, or -1.
 */
static int lend_stderr(const struct orte_plan *plan)
{
    if (getenv(OUTPUT_VARIABLE) || has_pmix_verbosity(environ) ||
        has_pmix_verbosity(plan->settings))
        return -1;
    const int copy = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy >= 0) {
        char number[16];
        snprintf(number, sizeof number, "%d", copy);
        setenv(OUTPUT_VARIABLE, number, 1);
    }
    return copy;
}

static void mute(int copy)
{
    if (copy < 0)
        return;
    unsetenv(OUTPUT_VARIABLE);
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere >= 0) {
        dup3(nowhere, copy, O_CLOEXEC);
        close(nowhere);
    }
}

static pmix_status_t start_server(void)
{
    /* The other stores keep files, take longer to set up, and overflow on large values. */
    setenv("PMIX_MCA_gds", "hash", 1);
    /* Left to itself PMIx loads the topology again, with every device, at ten times the cost. */
    pmix_topology_t topology = {.source = "hwloc",
                                .topology = orte_machine_topology(orte_daemon.machine)};
    char nspace[32];
    snprintf(nspace, sizeof nspace, "weft-daemon-%d", (int)getpid());
    pmix_info_t settings[] = {
        {.key = PMIX_TOPOLOGY2, .value = {PMIX_TOPO, .data.topo = &topology}},
        {.key = PMIX_HOSTNAME,
         .value = {PMIX_STRING, .data.string = (char *)orte_host_name(orte_daemon.host)}},
        {.key = PMIX_HOSTNAME_KEEP_FQDN, .value = {PMIX_BOOL, .data.flag = true}},
        {.key = PMIX_SERVER_NSPACE, .value = {PMIX_STRING, .data.string = nspace}},
        {.key = PMIX_SERVER_RANK, .value = {PMIX_PROC_RANK, .data.rank = orte_daemon.host}},
    };
    orte_screen_start();
    const bool has_lent_home = opal_lend_home();
    opal_set_short_slice(true); /* for its thread, which gives out addresses */
    const pmix_status_t status =
        PMIx_server_init(&orte_server_upcalls, settings, opal_count_of(settings));
    opal_set_short_slice(false);
    if (has_lent_home)
        unsetenv("HOME");
    return status;
}

static void add(void *list, const char *key, const void *value, pmix_data_type_t type)
{
    orte_must(PMIx_Info_list_add(list, key, value, type) == PMIX_SUCCESS ? list : NULL);
}

/* Frees the list. */
static pmix_data_array_t to_array(void *list)
{
    pmix_data_array_t array;
    orte_must(PMIx_Info_list_convert(list, &array) == PMIX_SUCCESS ? list : NULL);
    PMIx_Info_list_release(list);
    return array;
}

static void add_map(void *list, const char *key, pmix_status_t (*encode)(const char *, char **),
                    struct orte_bytes *text)
{
    char *map = NULL;
    add(list, key, orte_must(encode(text->data, &map) == PMIX_SUCCESS ? map : NULL), PMIX_REGEX);
    free(map);
    orte_bytes_free(text);
}

/* "a,b" and "0,1;2,3", from which PMIx works out who is where. */
static void add_maps(void *list, const struct orte_plan *plan)
{
    struct orte_bytes *on_host = orte_new(plan->host_count, sizeof *on_host);
    for (uint32_t rank = 0; rank < plan->rank_count; rank++) {
        struct orte_bytes *ranks = &on_host[plan->ranks[rank].host];
        orte_print(ranks, "%s%u", ranks->length ? "," : "", rank);
    }
    struct orte_bytes hosts = {0};
    struct orte_bytes ranks = {0};
    for (uint32_t host = 0; host < plan->host_count; host++) {
        if (on_host[host].length == 0)
            continue;
        orte_print(&hosts, "%s%s", hosts.length ? "," : "", orte_host_name(host));
        orte_print(&ranks, "%s%s", ranks.length ? ";" : "", on_host[host].data);
        orte_bytes_free(&on_host[host]);
    }
    free(on_host);
    add_map(list, PMIX_NODE_MAP, PMIx_generate_regex, &hosts);
    add_map(list, PMIX_PROC_MAP, PMIx_generate_ppn, &ranks);
}

/* Once one rank is described, PMIx derives none of this from the maps. */
static void add_local_ranks(void *list, const struct orte_plan *plan)
{
    uint16_t local = 0;
    for (pmix_rank_t rank = 0; rank < plan->rank_count; rank++) {
        if (plan->ranks[rank].host != orte_daemon.host)
            continue;
        void *facts = orte_must(PMIx_Info_list_start());
        add(facts, PMIX_RANK, &rank, PMIX_PROC_RANK);
        add(facts, PMIX_APPNUM, &plan->ranks[rank].app, PMIX_UINT32);
        add(facts, PMIX_LOCAL_RANK, &local, PMIX_UINT16);
        add(facts, PMIX_NODE_RANK, &local, PMIX_UINT16);
        pmix_data_array_t array = to_array(facts);
        add(list, PMIX_PROC_DATA, &array, PMIX_DATA_ARRAY);
        PMIX_DATA_ARRAY_DESTRUCT(&array);
        local++;
    }
}

static uint32_t flags_of(const struct orte_job *job)
{
    return (orte_machine_is_crowded(orte_daemon.machine, orte_ranks_count_living())
                ? OPAL_PMIX_CROWDED
                : 0) |
           (job->plan.report_transports ? OPAL_PMIX_WANTS_TRAFFIC : 0) |
           (job->plan.profile ? OPAL_PMIX_WANTS_PROFILE : 0) |
           (job->plan.trace_file ? OPAL_PMIX_WANTS_TRACE : 0) |
           (job->id != ORTE_FIRST_JOB ? OPAL_PMIX_SPAWNED : 0) |
           (orte_daemon.terms.tolerates_faults ? OPAL_PMIX_TOLERATES_FAULTS : 0);
}

static pmix_status_t register_job(const struct orte_job *job)
{
    if (orte_daemon.terms.tolerates_faults)
        opal_job_hurry_news(true);
    const struct orte_plan *plan = &job->plan;
    const uint32_t flags = flags_of(job);
    void *list = orte_must(PMIx_Info_list_start());
    add(list, PMIX_JOB_SIZE, &plan->rank_count, PMIX_UINT32);
    add(list, PMIX_UNIV_SIZE, &plan->universe_size, PMIX_UINT32);
    add(list, PMIX_JOB_NUM_APPS, &plan->app_count, PMIX_UINT32);
    add(list, OPAL_PMIX_RELEASE, PACKAGE_VERSION, PMIX_STRING);
    add(list, OPAL_PMIX_FLAGS, &flags, PMIX_UINT32);
    add_maps(list, plan);
    if (plan->app_count > 1)
        add_local_ranks(list, plan);
    else
        add(list, PMIX_APPNUM, &plan->ranks[0].app, PMIX_UINT32);
    pmix_data_array_t facts = to_array(list);
    const pmix_status_t status = PMIx_server_register_nspace(
        proc_of(job, 0).nspace, (int)job->local_count, facts.array, facts.size, NULL, NULL);
    PMIX_DATA_ARRAY_DESTRUCT(&facts);
    return status;
}

static void on_done(pmix_status_t status, void *semaphore)
{
    (void)status;
    if (semaphore)
        sem_post(semaphore);
}

/* PMIx takes requests in order, so it is enough to wait for the last. */
static pmix_status_t register_ranks(const struct orte_job *job)
{
    uint32_t left = job->local_count;
    pmix_status_t status = PMIX_SUCCESS;
    for (pmix_rank_t rank = 0; left > 0 && succeeded(status); rank++) {
        if (!orte_job_is_here(job, rank))
            continue;
        const pmix_proc_t proc = proc_of(job, rank);
        status = PMIx_server_register_client(&proc, geteuid(), getegid(), NULL,
                                             --left > 0 ? on_done : NULL, NULL);
    }
    return status;
}

static weft_status add_job(const struct orte_job *job, struct opal_reason *reason)
{
    pmix_status_t status = register_job(job);
    if (succeeded(status))
        status = register_ranks(job);
    if (!succeeded(status))
        return opal_fail(reason, WEFT_ERR_SYSTEM, "the PMIx server refuses the job: %s",
                         PMIx_Error_string(status));
    return WEFT_OK;
}

weft_status orte_server_add_job(const struct orte_job *job, struct opal_reason *reason)
{
    if (is_open)
        return add_job(job, reason);
    const int lent = lend_stderr(&job->plan);
    const pmix_status_t started = start_server();
    if (started != PMIX_SUCCESS)
        return opal_fail(reason, WEFT_ERR_SYSTEM,
                         "cannot start the PMIx server (%s). It needs the loopback interface to "
                         "be up, a thread and a few free descriptors (ulimit -a).",
                         PMIx_Error_string(started));
    is_open = true;
    const weft_status status = add_job(job, reason);
    if (status == WEFT_OK)
        mute(lent);
    return status;
}

static void on_removed(pmix_status_t status, void *unused)
{
    (void)status, (void)unused;
    orte_records_sweep();
}

void orte_server_remove_job(const struct orte_job *job)
{
    if (is_open && job->local_count > 0)
        PMIx_server_deregister_nspace(proc_of(job, 0).nspace, on_removed, NULL);
}

void orte_server_add_variables(struct orte_words *env, struct orte_process process)
{
    const pmix_proc_t proc = orte_server_proc(process);
    char **variables = NULL;
    orte_must(PMIx_server_setup_fork(&proc, &variables) == PMIX_SUCCESS ? variables : NULL);
    for (char **entry = variables; *entry; entry++)
        orte_env_set(env, *entry);
    free(variables);
    /* It spares each rank the opening of stores that it will not use. */
    orte_env_set(env, orte_format("PMIX_MCA_gds=hash"));
}

void orte_server_inquire(void)
{
    static const pmix_info_t now_only = {.key = PMIX_EVENT_DO_NOT_CACHE,
                                         .value = {PMIX_BOOL, .data.flag = true}};
    if (is_open)
        PMIx_Notify_event(OPAL_PMIX_INQUIRY, NULL, PMIX_RANGE_LOCAL, &now_only, 1, on_done, NULL);
}

/* PMIx_server_finalize is left out: it has no file to remove, and can hang after a refused client.
 */
void orte_server_close(void)
{
    static sem_t done;
    if (!is_open || opal_list_is_empty(&orte_jobs) || sem_init(&done, 0, 0) != 0)
        return;
    opal_list_for_each (link, &orte_jobs)
        PMIx_server_deregister_nspace(proc_of(orte_job_of(link), 0).nspace, on_done,
                                      link == orte_jobs.prev ? &done : NULL);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    sem_timedwait(&done, &deadline);
}
