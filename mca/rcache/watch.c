#include "mca/rcache/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mca/rcache/rcache.h"
#include "opal/system.h"

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

struct opal_mutex rcache_watch_lock = OPAL_MUTEX_INIT;
atomic_bool rcache_watch_is_reading;
static struct opal_list listeners = {&listeners, &listeners};

static struct opal_mutex users_lock = OPAL_MUTEX_INIT;
static unsigned users;
static bool has_fork_handler;
static pthread_t thread;
static int events_fd = -1;
static int stop_fd = -1;

static int open_userfaultfd(void)
{
    int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (fd < 0 && errno == EINVAL) /* before Linux 5.11 */
        fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -1;
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    if (ioctl(fd, UFFDIO_API, &api) == 0 && (api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP))
        return fd;
    close(fd);
    return -1;
}

bool rcache_is_available(void)
{
    const int fd = open_userfaultfd();
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

static void tell_listeners(uintptr_t start, uintptr_t end)
{
    opal_list_for_each (link, &listeners) {
        struct rcache_listener *listener = opal_container_of(link, struct rcache_listener, link);
        listener->changed(listener, start, end);
    }
}

static void read_events(void)
{
    struct uffd_msg event;
    opal_lock(&rcache_watch_lock);
    atomic_store(&rcache_watch_is_reading, true);
    while (read(events_fd, &event, sizeof event) == (ssize_t)sizeof event) {
        if (event.event == UFFD_EVENT_REMAP)
            tell_listeners(event.arg.remap.from, event.arg.remap.from + event.arg.remap.len);
        else if (event.event == UFFD_EVENT_UNMAP || event.event == UFFD_EVENT_REMOVE)
            tell_listeners(event.arg.remove.start, event.arg.remove.end);
    }
    atomic_store(&rcache_watch_is_reading, false);
    opal_unlock(&rcache_watch_lock);
}

static void close_events(void)
{
    if (events_fd >= 0)
        close(events_fd);
    events_fd = -1;
}

static void *watch(void *unused)
{
    pthread_setname_np(pthread_self(), OPAL_THREAD_PREFIX "rcache");
    struct pollfd fds[] = {{.fd = events_fd, .events = POLLIN}, {.fd = stop_fd, .events = POLLIN}};
    /* The last read_events takes the lock, which orders the close after other threads' ioctls. */
    for (bool stops = false; !stops; read_events())
        stops = poll(fds, opal_count_of(fds), -1) > 0 && fds[1].revents;
    /* An exiting thread discards its stack. If that were still watched, it would wait for ever for
     * a reader of the event. */
    close_events();
    return unused;
}

static bool start_thread(void)
{
    /* A child's copy of the descriptor would keep our unmaps blocking after the reader has gone. */
    if (!has_fork_handler && pthread_atfork(NULL, NULL, close_events) != 0)
        return false;
    has_fork_handler = true;

    events_fd = open_userfaultfd();
    stop_fd = events_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC);

    const sigset_t mask = opal_block_signals();
    const bool started = stop_fd >= 0 && pthread_create(&thread, NULL, watch, NULL) == 0;
    opal_restore_signals(&mask);
    if (started)
        return true;
    if (stop_fd >= 0)
        close(stop_fd);
    close_events();
    return false;
}

bool rcache_watch_join(struct rcache_listener *listener)
{
    opal_lock(&users_lock);
    const bool running = users > 0 || start_thread();
    if (running) {
        users++;
        opal_lock(&rcache_watch_lock);
        opal_list_append(&listeners, &listener->link);
        opal_unlock(&rcache_watch_lock);
    }
    opal_unlock(&users_lock);
    return running;
}

void rcache_watch_leave(struct rcache_listener *listener)
{
    opal_lock(&users_lock);
    opal_lock(&rcache_watch_lock);
    opal_list_remove(&listener->link);
    opal_unlock(&rcache_watch_lock);
    if (--users == 0) {
        eventfd_write(stop_fd, 1);
        pthread_join(thread, NULL);
        close(stop_fd);
    }
    opal_unlock(&users_lock);
}

/* The pages of a file or of shared memory can be replaced from outside, with no event. `fields` is
 * what follows the addresses in /proc/self/maps: " rw-p offset device inode name". */
static bool is_private_memory(const char *fields)
{
    return strlen(fields) > 4 && fields[4] == 'p' &&
           (strstr(fields, " 00:00 0 ") || strstr(fields, " /anon_hugepage (deleted)"));
}

/* Widens a range to the mappings that hold it, if they all are private memory. */
static bool find_mappings(struct rcache_range range, struct rcache_mapping *found)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    *found = (struct rcache_mapping){{range.start, range.start}, true};
    while (found->range.end < range.end && getline(&line, &capacity, maps) > 0) {
        char *rest = line;
        const uintptr_t low = strtoul(rest, &rest, 16);
        const uintptr_t high = *rest == '-' ? strtoul(rest + 1, &rest, 16) : 0;
        if (high <= found->range.end)
            continue;
        if (low > found->range.end || !is_private_memory(rest))
            break;
        found->range = (struct rcache_range){opal_min(low, found->range.start), high};
        found->is_break &= strstr(rest, " [heap]") != NULL;
    }
    free(line);
    (void)fclose(maps);
    return found->range.end >= range.end;
}

bool rcache_watch_range(struct rcache_range range, struct rcache_mapping *watched)
{
    if (!find_mappings(range, watched))
        return false;
    /* Watching part of a mapping would split it, and the application's mremap would then fail. No
     * page is ever protected, so this mode brings the events without any faults to serve. */
    const struct rcache_range whole = watched->range;
    struct uffdio_register request = {.range = {whole.start, whole.end - whole.start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    if (ioctl(events_fd, UFFDIO_REGISTER, &request) != 0)
        return false;
    /* The rest of the mapping may have changed just before. A second look settles that, and pays
     * where there is room for further buffers. */
    if (whole.end - whole.start < 2 * (range.end - range.start) || !find_mappings(range, watched))
        watched->range = range;
    return true;
}

bool rcache_watch_is_current(void)
{
    /* This call does nothing. The kernel fails it with EAGAIN if some event is still unread, and
     * otherwise with EINVAL, for its empty range. */
    struct uffdio_writeprotect nothing = {0};
    return ioctl(events_fd, UFFDIO_WRITEPROTECT, &nothing) < 0 && errno == EINVAL;
}
