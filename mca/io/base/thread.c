/* The thread that accesses storage while the program, or the exchange of data, goes on. It starts
 * with the first job, takes them in order, and never touches the engine. */
#include <string.h>

#include "mca/io/base/base.h"
#include "opal/system.h"

/* These need the engine's lock. */
static struct pml_worker *owner; /* NULL unless the thread runs */
static pthread_t thread;
static size_t unfinished;

/* These need `lock`. */
static struct opal_mutex lock = OPAL_MUTEX_INIT;
static pthread_cond_t has_news = PTHREAD_COND_INITIALIZER;
static struct opal_list waiting, finished;
static bool is_stopping;
static atomic_bool has_finished; /* lets the engine look without it */

static void *work(void *worker)
{
    opal_lock(&lock);
    for (;;) {
        struct opal_list *link = opal_list_pop(&waiting);
        if (!link && is_stopping)
            break;
        if (!link) {
            pthread_cond_wait(&has_news, &lock.handle);
            continue;
        }
        opal_unlock(&lock);
        struct io_job *job = opal_container_of(link, struct io_job, link);
        job->run(job);
        opal_lock(&lock);
        opal_list_append(&finished, link);
        atomic_store_explicit(&has_finished, true, memory_order_relaxed);
        pml_alert(worker);
    }
    opal_unlock(&lock);
    return NULL;
}

static unsigned collect(struct pml_source *source)
{
    if (!atomic_load_explicit(&has_finished, memory_order_relaxed))
        return 0;
    unsigned count = 0;
    opal_lock(&lock);
    atomic_store_explicit(&has_finished, false, memory_order_relaxed);
    for (struct opal_list *link; (link = opal_list_pop(&finished)); count++)
        pml_defer(owner, &opal_container_of(link, struct io_job, link)->done);
    opal_unlock(&lock);
    unfinished -= count;
    if (unfinished == 0)
        pml_source_stop(owner, source);
    return count;
}

static struct pml_source source = {.progress = collect};

static bool start(struct pml_worker *worker)
{
    opal_list_init(&waiting);
    opal_list_init(&finished);
    is_stopping = false;
    const sigset_t mask = opal_block_signals();
    const int error = pthread_create(&thread, NULL, work, worker);
    opal_restore_signals(&mask);
    if (error)
        opal_log_once("io-thread",
                      "cannot start the thread for files: %s. Non-blocking accesses will block. "
                      "Check ulimit -u and ulimit -v",
                      strerror(error));
    else
        owner = worker;
    return !error;
}

void io_job_run(struct pml_worker *worker, struct io_job *job)
{
    pml_leave(worker);
    job->run(job);
    pml_enter(worker);
}

void io_thread_submit(struct pml_worker *worker, struct io_job *job)
{
    pml_begin(&job->done);
    if (!owner && !start(worker)) {
        io_job_run(worker, job);
        pml_defer(worker, &job->done);
        return;
    }
    if (unfinished++ == 0)
        pml_source_start(worker, &source);
    opal_lock(&lock);
    opal_list_append(&waiting, &job->link);
    opal_unlock(&lock);
    pthread_cond_signal(&has_news);
}

void io_thread_stop(void)
{
    if (!owner)
        return;
    opal_lock(&lock);
    is_stopping = true;
    opal_unlock(&lock);
    pthread_cond_signal(&has_news);
    pthread_join(thread, NULL);
    /* The accesses to a file that was never closed have been made, but nobody hears of that. */
    if (unfinished > 0)
        pml_source_stop(owner, &source);
    unfinished = 0;
    owner = NULL;
}
