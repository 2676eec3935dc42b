/* Taking nudges. A nudge is TCP's urgent data: the one arrival that the kernel reports without
 * reporting, and so slowing, all others. It does that with SIGURG, aimed here at the service thread
 * alone, which has every signal blocked and reads this one from a descriptor. */
#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "mca/btl/tcp/tcp.h"
#include "opal/service.h"

static struct opal_list modules = {&modules, &modules};
static struct event *signalled;

/* The signal does not say whose socket it came from. */
static void on_signal(evutil_socket_t fd, short what, void *unused)
{
    (void)what, (void)unused;
    struct signalfd_siginfo signal;
    if (read(fd, &signal, sizeof signal) < 0)
        return;
    opal_list_for_each (link, &modules) {
        struct btl_owner *owner = opal_container_of(link, struct tcp_module, listening)->base.owner;
        owner->nudged(owner);
    }
}

static void stop_watching(void)
{
    const int fd = event_get_fd(signalled);
    event_free(signalled);
    signalled = NULL;
    close(fd);
}

static bool start_watching(void)
{
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    const int fd = signalfd(-1, &urgent, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return false;
    signalled = event_new(opal_service_base(), fd, EV_READ | EV_PERSIST, on_signal, NULL);
    if (!signalled)
        close(fd);
    else if (event_add(signalled, NULL) != 0)
        stop_watching();
    return signalled;
}

weft_status tcp_listen_for_nudges(struct tcp_module *module, struct opal_reason *reason)
{
    if (!module->base.owner->nudged)
        return WEFT_OK;
    if (!signalled && !start_watching())
        return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot watch for urgent data: %s",
                         opal_socket_error_text(errno));
    opal_list_append(&modules, &module->listening);
    return WEFT_OK;
}

void tcp_ignore_nudges(struct tcp_module *module)
{
    opal_list_remove(&module->listening);
    if (signalled && opal_list_is_empty(&modules))
        stop_watching();
}

void tcp_route_nudges(const struct tcp_endpoint *endpoint)
{
    struct btl_owner *owner = endpoint->base.module->owner;
    if (!owner->nudged)
        return;
    fcntl(endpoint->fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()});
    /* The peer may have been quicker. */
    if (poll(&(struct pollfd){.fd = endpoint->fd, .events = POLLPRI}, 1, 0) > 0)
        owner->nudged(owner);
}
