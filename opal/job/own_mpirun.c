/* The mpirun that a process starts for itself, and the socket to it. */
#include <errno.h>
#include <event2/event.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/fd.h"
#include "opal/installation.h"
#include "opal/job/launcher.h"
#include "opal/lock.h"
#include "opal/net/socket.h"
#include "opal/service.h"

struct request {
    struct opal_list link;
    uint32_t number;
    opal_job_answered *answered;
    void *context;
};

/* The service thread must go on reading while a request is being written, so it has its own lock.
 */
static struct opal_mutex writing_lock = OPAL_MUTEX_INIT;
static int mpirun_fd = -1;
static struct event *readable;
static pid_t mpirun;

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static pthread_cond_t has_ended = PTHREAD_COND_INITIALIZER;
static bool is_running;
static struct opal_list requests = {&requests, &requests};
static uint32_t last_number;

/* Once a message has begun, the other side is sending or taking the rest. */
static bool transfer(short direction, void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        char *at = (char *)bytes + done;
        const ssize_t moved = direction == POLLIN
                                  ? opal_socket_receive(mpirun_fd, at, length - done)
                                  : opal_socket_send(mpirun_fd, at, length - done);
        if (moved < 0)
            return false;
        if (moved == 0)
            poll(&(struct pollfd){.fd = mpirun_fd, .events = direction}, 1, -1);
        done += (size_t)moved;
    }
    return true;
}

/* Needs the lock. 0 stands for all. */
static void answer(uint32_t number, bool is_granted, const char *text)
{
    opal_list_for_each (link, &requests) {
        struct request *request = opal_container_of(link, struct request, link);
        if (number != 0 && request->number != number)
            continue;
        opal_list_remove(link);
        request->answered(request->context, is_granted, text);
        free(request);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    struct opal_request_head head;
    char *text = transfer(POLLIN, &head, sizeof head) ? calloc(head.length + 2UL, 1) : NULL;
    const bool is_whole = text && transfer(POLLIN, text, head.length);
    if (is_whole && head.number == 0)
        opal_job_abort((int)strtol(text + 1, NULL, 10), NULL);
    if (!is_whole) {
        event_del(readable);
        shutdown(mpirun_fd, SHUT_RDWR);
    }
    opal_lock(&lock);
    if (is_whole) {
        answer(head.number, *text == OPAL_GRANTED, text + 1);
    } else {
        is_running = false;
        answer(0, false, "the mpirun that starts this program's children has ended");
        pthread_cond_broadcast(&has_ended);
    }
    opal_unlock(&lock);
    free(text);
}

bool opal_own_mpirun_is_running(void)
{
    opal_lock(&lock);
    const bool is_so = is_running;
    opal_unlock(&lock);
    return is_so;
}

void opal_own_mpirun_request(const char *words, size_t length, opal_job_answered *answered,
                             void *context)
{
    struct request *request = malloc(sizeof *request);
    struct opal_request_head head = {.length = (uint32_t)length};
    opal_lock(&writing_lock);
    opal_lock(&lock);
    const bool is_taken = request && is_running;
    if (is_taken) {
        head.number = ++last_number;
        *request =
            (struct request){.number = head.number, .answered = answered, .context = context};
        opal_list_append(&requests, &request->link);
    }
    opal_unlock(&lock);
    /* After a failure the service thread meets the end of the socket, and answers. */
    if (is_taken && transfer(POLLOUT, &head, sizeof head))
        transfer(POLLOUT, (char *)words, length);
    opal_unlock(&writing_lock);
    if (is_taken)
        return;
    answered(context, false, request ? "no mpirun is running" : "out of memory");
    free(request);
}

static void clean_up(void)
{
    if (mpirun_fd < 0)
        return;
    if (readable)
        event_free(readable);
    close(mpirun_fd);
    if (mpirun > 0)
        TEMP_FAILURE_RETRY(waitpid(mpirun, NULL, 0));
    readable = NULL;
    mpirun_fd = -1;
    mpirun = 0;
    opal_service_release();
}

/* Returns 0 or an errno. It has a process group of its own, since a program that survives the
 * terminal's Ctrl-C, as a notebook does, must keep its children. */
static int start_process(const char *path, int socket)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (error == 0)
        error = posix_spawn(&mpirun, path, &actions, &attributes,
                            (char *[]){"mpirun", OPAL_SERVE_SPAWNS, NULL}, environ);
    if (error != 0)
        mpirun = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Returns 0 or an errno. */
static int start(const char *path)
{
    int ends[2];
    if (opal_fd_socket_pair(ends) != 0)
        return errno;
    opal_service_retain(); /* the engine has started it */
    mpirun_fd = ends[0];
    const int error = start_process(path, ends[1]);
    close(ends[1]);
    if (error != 0)
        return error;
    readable = event_new(opal_service_base(), mpirun_fd, EV_READ | EV_PERSIST, on_readable, NULL);
    opal_lock(&lock);
    is_running = readable && event_add(readable, NULL) == 0;
    const bool is_watched = is_running;
    opal_unlock(&lock);
    return is_watched ? 0 : ENOMEM;
}

weft_status opal_job_start_mpirun(struct opal_reason *reason)
{
    char path[PATH_MAX + sizeof "/mpirun"];
    snprintf(path, sizeof path, "%s/mpirun", opal_installation()->bindir);
    opal_lock(&writing_lock);
    clean_up();
    const int error = start(path);
    if (error != 0)
        clean_up();
    opal_unlock(&writing_lock);
    return error == 0
               ? WEFT_OK
               : opal_fail(reason, WEFT_ERR_SYSTEM, "cannot run %s, which starts the children: %s",
                           path, strerror(error));
}

static void ignore_answer(void *context, bool is_granted, const char *text)
{
    (void)context, (void)is_granted, (void)text;
}

void opal_own_mpirun_finish(void)
{
    if (mpirun_fd < 0)
        return;
    opal_own_mpirun_request("leave", sizeof "leave", ignore_answer, NULL);
    opal_lock(&lock);
    while (is_running)
        pthread_cond_wait(&has_ended, &lock.handle);
    opal_unlock(&lock);
    clean_up();
}
