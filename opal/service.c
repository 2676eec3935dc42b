#include "opal/service.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/thread.h>
#include <stdlib.h>
#include <string.h>

#include "opal/headroom.h"
#include "opal/lock.h"
#include "opal/log.h"
#include "opal/system.h"

static struct opal_mutex users_lock = OPAL_MUTEX_INIT;
static unsigned users;
static pthread_t thread;
static struct event_base *base;
static struct event *wake;
static _Thread_local bool is_service_thread;

static struct opal_mutex tasks_lock = OPAL_MUTEX_INIT;
static struct opal_list tasks = {&tasks, &tasks};
static pthread_cond_t call_finished = PTHREAD_COND_INITIALIZER;

static void run_tasks(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    for (;;) {
        opal_lock(&tasks_lock);
        struct opal_list *link = opal_list_pop(&tasks);
        opal_unlock(&tasks_lock);
        if (!link)
            return;
        struct opal_task *task = opal_container_of(link, struct opal_task, link);
        task->run(task);
    }
}

static void *serve(void *unused)
{
    opal_set_short_slice(true);
    is_service_thread = true;
    pthread_setname_np(pthread_self(), OPAL_THREAD_PREFIX "service");
    event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
    return unused;
}

static void free_loop(void)
{
    if (wake)
        event_free(wake);
    if (base)
        event_base_free(base);
    wake = NULL;
    base = NULL;
}

static weft_status start(void)
{
    struct opal_reason reason;
    const weft_status headroom = opal_check_headroom(&reason);
    if (headroom != WEFT_OK) {
        opal_log("%s", reason.text);
        return headroom;
    }
    if (evthread_use_pthreads() != 0)
        return WEFT_ERR_SYSTEM;
    base = event_base_new();
    wake = base ? event_new(base, -1, 0, run_tasks, NULL) : NULL;

    const sigset_t mask = opal_block_signals();
    const int error = wake ? pthread_create(&thread, NULL, serve, NULL) : errno ? errno : ENOMEM;
    opal_restore_signals(&mask);
    if (error == 0)
        return WEFT_OK;
    opal_log("cannot start the service thread: %s. Check the limits on open files, processes and "
             "memory (ulimit -a)",
             strerror(error));
    free_loop();
    return WEFT_ERR_SYSTEM;
}

weft_status opal_service_retain(void)
{
    opal_lock(&users_lock);
    const weft_status status = users > 0 ? WEFT_OK : start();
    if (status == WEFT_OK)
        users++;
    opal_unlock(&users_lock);
    return status;
}

static void leave_loop(struct opal_task *task)
{
    (void)task;
    event_base_loopbreak(base);
}

void opal_service_release(void)
{
    opal_lock(&users_lock);
    if (--users == 0) {
        /* From inside, because a loop that has not yet started would forget the request. */
        static struct opal_task stop = {.run = leave_loop};
        opal_service_post(&stop);
        pthread_join(thread, NULL);
        free_loop();
    }
    opal_unlock(&users_lock);
}

bool opal_is_service_thread(void)
{
    return is_service_thread;
}

struct event_base *opal_service_base(void)
{
    return base;
}

struct opal_watch {
    struct event *event;
    void (*ready)(void *argument);
    void *argument;
};

static void on_ready(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    const struct opal_watch *watch = argument;
    watch->ready(watch->argument);
}

struct opal_watch *opal_watch_begin(int fd, bool writes, void (*ready)(void *argument),
                                    void *argument)
{
    struct opal_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct opal_watch){event_new(base, fd, writes ? EV_WRITE : EV_READ, on_ready, watch),
                                 ready, argument};
    if (watch->event && event_add(watch->event, NULL) == 0)
        return watch;
    opal_watch_end(watch);
    return NULL;
}

void opal_watch_end(struct opal_watch *watch)
{
    if (watch->event)
        event_free(watch->event);
    free(watch);
}

void opal_service_post(struct opal_task *task)
{
    opal_lock(&tasks_lock);
    opal_list_append(&tasks, &task->link);
    opal_unlock(&tasks_lock);
    event_active(wake, 0, 0);
}

struct call {
    struct opal_task task;
    void (*function)(void *argument);
    void *argument;
    bool finished;
};

static void run_call(struct opal_task *task)
{
    struct call *call = opal_container_of(task, struct call, task);
    call->function(call->argument);
    opal_lock(&tasks_lock);
    call->finished = true;
    opal_unlock(&tasks_lock);
    pthread_cond_broadcast(&call_finished);
}

void opal_service_call(void (*function)(void *argument), void *argument)
{
    if (is_service_thread) {
        run_tasks(-1, 0, NULL); /* `function` may free what they use */
        function(argument);
        return;
    }
    struct call call = {.task.run = run_call, .function = function, .argument = argument};
    opal_service_post(&call.task);
    opal_lock(&tasks_lock);
    while (!call.finished)
        pthread_cond_wait(&call_finished, &tasks_lock.handle);
    opal_unlock(&tasks_lock);
}

struct attempt {
    opal_attempt *function;
    void *argument;
    struct opal_reason *reason;
    weft_status status;
};

static void run_attempt(void *argument)
{
    struct attempt *attempt = argument;
    attempt->status = attempt->function(attempt->argument, attempt->reason);
}

weft_status opal_service_try(opal_attempt *function, void *argument, struct opal_reason *reason)
{
    struct attempt attempt = {function, argument, reason, WEFT_OK};
    opal_service_call(run_attempt, &attempt);
    return attempt.status;
}
