/* Chooses the launcher, counts those who have joined its job, and passes their calls on to it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "opal/job/launcher.h"
#include "opal/lock.h"

const struct opal_launcher *opal_launcher = &opal_launcher_none;
struct opal_job opal_this_job;
void (*opal_launcher_request)(const char *words, size_t length, opal_job_answered *answered,
                              void *context);

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static unsigned users, paused_users;
static _Thread_local bool is_staying;

/* The variables in which launchers give the number of tasks. */
static const struct {
    const char *variable;
    const char *advice;
} foreign_launchers[] = {
    {"PMI_SIZE", "Weft's mpirun, or keep the descriptor that PMI_FD names open in whatever "
                 "stands between the launcher and the program"},
    {"MPI_LOCALNRANKS", "Weft's mpirun"},
    {"MV2_COMM_WORLD_SIZE", "Weft's mpirun"},
    {"OMPI_COMM_WORLD_SIZE", "Weft's mpirun, and let the PMIX_ variables reach it"},
    {"SLURM_STEP_NUM_TASKS", "srun --mpi=pmix, srun --mpi=pmi2 or Weft's mpirun"},
};

static weft_status refuse_foreign_launcher(void)
{
    for (size_t i = 0; i < opal_count_of(foreign_launchers); i++) {
        const char *tasks = getenv(foreign_launchers[i].variable);
        if (!tasks || strtol(tasks, NULL, 10) < 2)
            continue;
        opal_log("this process is one of several tasks (%s=%s) of a launcher that offers it "
                 "neither PMIx nor PMI, so it cannot find the others. Start it with %s. To run "
                 "each task as a job of one, set WEFT_MCA_mpi_ignore_foreign_launcher=1.",
                 foreign_launchers[i].variable, tasks, foreign_launchers[i].advice);
        return WEFT_ERR_UNSUPPORTED;
    }
    return WEFT_OK;
}

/* NULL, after a message, for one that we cannot join. PMI comes first: Hydra passes on the PMIx
 * variables of the srun that started its proxies, whereas PMI's descriptor is not passed on. */
static const struct opal_launcher *choose_launcher(const struct opal_job_settings *settings)
{
    if (!opal_claim_pmi_rank())
        return &opal_launcher_none;
    if (opal_pmi_is_offered()) {
        const char *size = getenv("PMI_SIZE");
        const bool is_alone = size && strcmp(size, "1") == 0;
        return is_alone || settings->ignore_foreign_launcher ? &opal_launcher_none
                                                             : &opal_launcher_pmi;
    }
    if (getenv("PMIX_NAMESPACE"))
        return opal_claim_pmix_rank() ? &opal_launcher_pmix : &opal_launcher_none;
    return settings->ignore_foreign_launcher || refuse_foreign_launcher() == WEFT_OK
               ? &opal_launcher_none
               : NULL;
}

static void forget_job(void)
{
    opal_world_forget();
    opal_launcher = &opal_launcher_none;
    opal_launcher_request = NULL;
    opal_this_job = (struct opal_job){0};
}

static weft_status first_join(const struct opal_job_settings *settings)
{
    const struct opal_launcher *chosen = choose_launcher(settings);
    if (!chosen)
        return WEFT_ERR_UNSUPPORTED;
    opal_launcher = chosen;
    const weft_status status = chosen->join(&opal_this_job, is_staying);
    if (status != WEFT_OK)
        forget_job();
    return status;
}

/* Needs the lock. */
static void report_idleness(void)
{
    static bool was_idle;
    const bool is_idle = users > 0 && paused_users == users;
    if (is_idle != was_idle && opal_launcher->report_idle)
        opal_launcher->report_idle(is_idle);
    was_idle = is_idle;
}

weft_status opal_job_join(const struct opal_job_settings *settings, const struct opal_job **job)
{
    opal_lock(&lock);
    const weft_status status = users > 0 ? WEFT_OK : first_join(settings);
    if (status == WEFT_OK) {
        users++;
        *job = &opal_this_job;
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
        opal_own_mpirun_finish();
        opal_launcher->leave();
        forget_job();
    }
    report_idleness();
    opal_unlock(&lock);
}

weft_status opal_job_publish(const char *key, const void *data, size_t length)
{
    return opal_launcher->publish(key, data, length);
}

static bool exists(struct opal_name process)
{
    const struct opal_world *world = opal_world_find(process.world);
    return world ? process.rank < world->size : opal_name_compare(process, opal_this_job.self) == 0;
}

void opal_job_fetch(struct opal_name process, const char *key, double timeout,
                    opal_job_fetched *fetched, void *context)
{
    if (exists(process))
        opal_launcher->fetch(process, key, timeout, fetched, context);
    else
        fetched(context, WEFT_ERR_INVALID, NULL, 0);
}

void opal_job_await(struct opal_name process, const char *key, const atomic_bool *gives_up,
                    opal_job_fetched *fetched, void *context)
{
    if (exists(process))
        opal_launcher->await(process, key, gives_up, fetched, context);
    else
        fetched(context, WEFT_ERR_INVALID, NULL, 0);
}

void opal_job_fence(bool collect, opal_job_fenced *fenced, void *context)
{
    if (opal_this_job.size == 1)
        fenced(context, WEFT_OK);
    else
        opal_launcher->fence(collect, fenced, context);
}

bool opal_job_has_mpirun(void)
{
    return opal_launcher_request || opal_own_mpirun_is_running();
}

void opal_job_request(const char *words, size_t length, opal_job_answered *answered, void *context)
{
    if (opal_launcher_request)
        opal_launcher_request(words, length, answered, context);
    else
        opal_own_mpirun_request(words, length, answered, context);
}

static void wait_seconds(time_t seconds)
{
    struct timespec left = {.tv_sec = seconds};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

/* Another thread may be inside stdio, blocked on a stream whose lock it holds. */
static void flush_if_free(FILE *stream)
{
    if (ftrylockfile(stream) != 0)
        return;
    fflush(stream);
    funlockfile(stream);
}

/* Only a Fortran program has it. */
OPAL_API void gfortran_flush(const int *unit) __asm__("_gfortran_flush_i4") __attribute__((weak));

static void *flush_every_unit(void *unused)
{
    gfortran_flush(NULL);
    return unused;
}

/* gfortran buffers what goes to a file, even by PRINT, and that often says why the program aborts.
 * Any thread may hold a unit, ours too if we were called within a WRITE, so another one waits. */
static void flush_fortran(void)
{
    pthread_t thread;
    struct timespec deadline;
    if (!gfortran_flush || pthread_create(&thread, NULL, flush_every_unit, NULL) != 0)
        return;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    pthread_timedjoin_np(thread, NULL, &deadline);
}

void opal_job_abort(int exit_status, const char *message)
{
    /* Only the low byte reaches the shell, and a failure must not read as success there. */
    const int status = exit_status != 0 && (exit_status & 0xff) == 0 ? 1 : exit_status & 0xff;
    flush_if_free(stdout);
    flush_if_free(stderr);
    flush_fortran();
    opal_launcher->abort(status, message);
    _exit(status);
}

void opal_job_abort_for_peer(struct opal_name peer, const char *message)
{
    if ((opal_launcher != &opal_launcher_none || opal_own_mpirun_is_running()) &&
        opal_name_compare(peer, opal_this_job.self) != 0) {
        flush_if_free(stdout);
        wait_seconds(OPAL_PEER_GRACE);
    }
    opal_job_abort(1, message);
}
