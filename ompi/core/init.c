/* Starting and ending: the engine, and the world model on top of it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/base/catalog.h"
#include "mca/base/globals.h"
#include "mca/coll/coll.h"
#include "ompi/comm/comm.h"
#include "ompi/comm/group.h"
#include "ompi/core/abi.h"
#include "ompi/core/error.h"
#include "ompi/core/foreign.h"
#include "ompi/core/init.h"
#include "ompi/core/request.h"
#include "ompi/core/session.h"
#include "ompi/datatype/datatype.h"
#include "ompi/dynamic/dynamic.h"
#include "ompi/file/file.h"
#include "ompi/observe/observing.h"
#include "ompi/p2p/buffered.h"
#include "opal/lock.h"
#include "opal/stack/stack.h"

static struct pml_lock lock_without_worker;
struct ompi_engine ompi_engine = {.lock = &lock_without_worker};

/* Guards the engine's start and end, and the four variables after it. */
static struct opal_mutex life_lock = OPAL_MUTEX_INIT;
static unsigned users;
static bool had_sessions; /* so the engine outlasts its uses, until the process exits */
static bool is_half_open; /* the engine runs, but the layers above it could not start */
static pid_t owner;       /* a forked child must not leave the job in its parent's name */

enum world_state { BEFORE, STARTING, RUNNING, FINALIZING, FINALIZED };
static _Atomic enum world_state world_state;
static int world_level;
static pthread_t main_thread;

static const struct {
    int level;
    const char *name;
} thread_levels[] = {{MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
                     {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
                     {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
                     {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"}};

const char *ompi_thread_level_name(int level)
{
    for (size_t i = 0; i < opal_count_of(thread_levels); i++)
        if (thread_levels[i].level == level)
            return thread_levels[i].name;
    return NULL;
}

int ompi_thread_level_named(const char *name)
{
    for (size_t i = 0; i < opal_count_of(thread_levels); i++)
        if (strcmp(thread_levels[i].name, name) == 0)
            return thread_levels[i].level;
    return -1;
}

int ompi_world_thread_level(void)
{
    return world_state >= RUNNING ? world_level : -1;
}

/* The engine */

static int fail_to_start(weft_status status)
{
    return ompi_fail(MPI_ERR_OTHER, "MPI could not start: %s", weft_status_text(status));
}

static int open_layers(struct pml_worker *worker)
{
    const bool is_first_rank = worker->job->self.rank == 0;
    weft_status status = WEFT_OK;
    if (is_first_rank && !getenv(MCA_AUDITED_VARIABLE))
        status = mca_audit();
    if (status == WEFT_OK)
        status = coll_open(worker);
    if (status != WEFT_OK)
        return fail_to_start(status);
    if (is_first_rank && *mca_globals.show_mca_params)
        mca_show_params(mca_globals.show_mca_params);
    OMPI_TRY(ompi_requests_open());
    OMPI_TRY(ompi_files_open());
    return ompi_groups_open();
}

static weft_status begin_in_worker(struct pml_worker *worker, bool is_session)
{
    return is_session ? pml_worker_begin_session(worker) : pml_worker_begin_world(worker);
}

static int open_engine(bool threads, bool is_session)
{
    struct pml_worker *worker = NULL;
    weft_status status = mca_init();
    if (status == WEFT_OK)
        status = pml_worker_open(threads, &worker);
    if (status == WEFT_OK)
        ompi_observe_open(worker);
    if (status == WEFT_OK && (status = begin_in_worker(worker, is_session)) != WEFT_OK)
        pml_worker_close(worker);
    if (status != WEFT_OK)
        return fail_to_start(status);
    ompi_engine = (struct ompi_engine){worker, &worker->lock, threads};
    owner = getpid();
    opal_job_report_abi(ompi_abi.name);
    ompi_spare_children();
    ompi_enter();
    const int error = open_layers(worker);
    ompi_leave();
    is_half_open = error != MPI_SUCCESS;
    return error;
}

static void close_engine(void)
{
    pml_dismiss_stand_in(ompi_engine.worker);
    ompi_enter();
    ompi_names_close();
    ompi_ports_close();
    ompi_leave();
    io_close();
    ompi_observe_close();
    pml_worker_close(ompi_engine.worker);
    ompi_engine = (struct ompi_engine){.lock = &lock_without_worker};
    ompi_handles_revoke();
    coll_close();
    ompi_requests_close();
}

static void close_engine_at_exit(void)
{
    if (!ompi_engine.worker || getpid() != owner)
        return;
    /* One of the program's own exit handlers may yet end the last use. */
    had_sessions = false;
    if (users == 0)
        close_engine();
}

/* Peers cannot tell when a rank's sessions begin and end, so its address and its connections stay
 * until the process exits. That engine serves threads from the start. */
static int begin_use(int *thread_level, bool is_session)
{
    int error = MPI_SUCCESS;
    opal_lock(&life_lock);
    if (!ompi_engine.worker) {
        error = open_engine(is_session || *thread_level == MPI_THREAD_MULTIPLE, is_session);
    } else if (is_half_open) {
        error = ompi_fail(MPI_ERR_OTHER, "MPI could not start earlier, and cannot start again");
    } else if (users == 0 || !is_session) {
        const weft_status status = begin_in_worker(ompi_engine.worker, is_session);
        error = status == WEFT_OK ? MPI_SUCCESS : fail_to_start(status);
    }
    if (!error && is_session && !had_sessions) {
        had_sessions = atexit(close_engine_at_exit) == 0;
        error = had_sessions ? MPI_SUCCESS : ompi_no_memory();
    }
    if (!ompi_engine.is_threaded && *thread_level == MPI_THREAD_MULTIPLE)
        *thread_level = MPI_THREAD_SERIALIZED;
    if (!error && users++ == 0)
        ompi_observe_first_use();
    opal_unlock(&life_lock);
    return error;
}

int ompi_session_begin(int *thread_level)
{
    return begin_use(thread_level, true);
}

void ompi_session_end(void)
{
    opal_lock(&life_lock);
    if (--users == 0) {
        ompi_observe_last_use();
        pml_worker_pause(ompi_engine.worker);
        if (!had_sessions)
            close_engine();
    }
    opal_unlock(&life_lock);
}

static int end_world(void)
{
    opal_lock(&life_lock);
    const enum pml_sequel sequel = --users > 0    ? PML_SEQUEL_SESSIONS
                                   : had_sessions ? PML_SEQUEL_PAUSE
                                                  : PML_SEQUEL_CLOSE;
    if (sequel == PML_SEQUEL_SESSIONS) {
        ompi_enter_call("MPI_Finalize");
        ompi_finish_freed_requests(MPI_SESSION_NULL);
        ompi_leave();
    } else {
        ompi_observe_last_use();
    }
    const weft_status status = pml_worker_end_world(ompi_engine.worker, sequel);
    if (sequel == PML_SEQUEL_PAUSE)
        pml_worker_pause(ompi_engine.worker);
    else if (sequel == PML_SEQUEL_CLOSE)
        close_engine();
    opal_unlock(&life_lock);
    return ompi_error_of(status);
}

/* The world model */

int ompi_init_thread(int *argc, char ***argv, int required, int *provided)
{
    (void)argc, (void)argv;
    OMPI_REQUIRE_POINTER(provided);
    OMPI_REQUIRE(ompi_thread_level_name(required), MPI_ERR_ARG,
                 "required is %d, which is no thread level", required);
    enum world_state found = BEFORE;
    OMPI_REQUIRE(atomic_compare_exchange_strong(&world_state, &found, STARTING), MPI_ERR_OTHER,
                 "MPI was already %s", found == FINALIZED ? "finalized" : "initialized");
    /* A failure here goes to the initial error handler, and is final. */
    opal_job_stay(true);
    OMPI_TRY(begin_use(&required, false));
    opal_job_stay(false);
    ompi_enter_call("MPI_Init");
    int error = ompi_world_open();
    if (!error)
        error = ompi_parent_connect();
    ompi_leave();
    /* No handler can be set yet, and the default one would end the parents too. */
    const struct opal_job *job = ompi_engine.worker->job;
    if (error == MPIX_ERR_PROC_FAILED || (error && job->is_spawned && job->tolerates_faults)) {
        opal_log("a parent or a sibling was lost during MPI_Comm_spawn, so this rank exits%s%s",
                 *ompi_reason() ? ": " : "", ompi_reason());
        _exit(EXIT_FAILURE);
    }
    OMPI_TRY(error);
    main_thread = pthread_self();
    *provided = world_level = required;
    world_state = RUNNING;
    return MPI_SUCCESS;
}

int ompi_init(int *argc, char ***argv)
{
    return ompi_init_thread(argc, argv, MPI_THREAD_SINGLE, &(int){0});
}

static int close_world(void)
{
    OMPI_TRY(ompi_world_close());
    ompi_process_buffer_close();
    return ompi_datatype_finalize();
}

int ompi_finalize(void)
{
    enum world_state found = RUNNING;
    OMPI_REQUIRE(atomic_compare_exchange_strong(&world_state, &found, FINALIZING), MPI_ERR_OTHER,
                 "MPI %s", found < RUNNING ? "is not initialized" : "was already finalized");
    ompi_enter_call("MPI_Finalize");
    const int error = close_world();
    ompi_leave();
    if (error) {
        world_state = RUNNING;
        return error;
    }
    world_state = FINALIZED;
    return end_world();
}

static int answer(int *flag, bool value)
{
    OMPI_REQUIRE_POINTER(flag);
    *flag = value;
    return MPI_SUCCESS;
}

int ompi_initialized(int *flag)
{
    return answer(flag, world_state >= RUNNING);
}

int ompi_finalized(int *flag)
{
    return answer(flag, world_state == FINALIZED);
}

int ompi_query_thread(int *provided)
{
    OMPI_REQUIRE_INITIALIZED();
    OMPI_REQUIRE_POINTER(provided);
    *provided = world_state >= RUNNING ? world_level : MPI_THREAD_MULTIPLE;
    return MPI_SUCCESS;
}

int ompi_is_thread_main(int *flag)
{
    OMPI_REQUIRE(world_state >= RUNNING, MPI_ERR_OTHER, "MPI_Init was not called");
    return answer(flag, pthread_equal(main_thread, pthread_self()));
}

int ompi_abort(MPI_Comm comm, int errorcode)
{
    (void)comm;
    char message[64];
    snprintf(message, sizeof message, "MPI_Abort was called with error code %d", errorcode);
    if (mca_globals.abort_print_stack && mca_param_is_set("mpi_abort_print_stack"))
        opal_stack_show("MPI_Abort");
    ompi_end_job(errorcode, message);
}
