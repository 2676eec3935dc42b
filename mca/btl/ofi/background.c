#include "mca/btl/ofi/background.h"

#include <event2/event.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "mca/btl/ofi/control.h"
#include "mca/btl/ofi/endpoint.h"
#include "mca/btl/ofi/progress.h"
#include "opal/clock.h"
#include "opal/service.h"

enum {
    EVENTS_PER_CALL = 64,
    SLOW_PAUSE_NS = 10 * 1000 * 1000,
    QUICK_PAUSE_NS = 1000 * 1000,
    POLLING_PAUSE_NS = 200 * 1000, /* in place of a descriptor that is missing, or not quiet */
};

/* Once the program exits, libfabric's destructors are about to run. */
static atomic_bool is_exiting, is_in_turn;
static pid_t exiting_process;

static void stop_at_exit(void)
{
    const uint64_t deadline = opal_now_ns() + 1000 * 1000 * 1000;
    atomic_store(&is_exiting, true);
    while (getpid() == exiting_process && atomic_load(&is_in_turn) && opal_now_ns() < deadline)
        sched_yield();
}

static void watch_exit(void)
{
    exiting_process = getpid();
    (void)atexit(stop_at_exit);
}

static void set_timer(struct ofi_module *module, uint64_t end)
{
    if (end >= module->timer_end)
        return;
    module->timer_end = end;
    const struct itimerspec setting = {.it_value = opal_timespec(end)};
    timerfd_settime(module->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

void ofi_plan_turn(struct ofi_module *module, enum ofi_need need)
{
    set_timer(module, opal_now_ns() + (need == OFI_NEEDS_CHECKS ? SLOW_PAUSE_NS : QUICK_PAUSE_NS));
}

static void take_events(struct ofi_module *module)
{
    struct epoll_event events[EVENTS_PER_CALL];
    for (int count = EVENTS_PER_CALL; count == EVENTS_PER_CALL;) {
        count = epoll_wait(module->events_fd, events, EVENTS_PER_CALL, 0);
        for (int i = 0; i < count; i++) {
            void *source = events[i].data.ptr;
            uint64_t expiries;
            if (source == &module->timer_fd) {
                if (read(module->timer_fd, &expiries, sizeof expiries) > 0)
                    module->timer_end = UINT64_MAX;
            } else if (source != &module->cq) {
                ofi_control_read(source);
            }
        }
    }
}

/* False if no event will tell of the provider's next work. */
static bool watch_queue(struct ofi_module *module)
{
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {&module->cq}};
    if (module->base.wait_fd < 0 || !ofi_may_sleep(module) ||
        epoll_ctl(module->events_fd, module->watches_queue ? EPOLL_CTL_MOD : EPOLL_CTL_ADD,
                  module->base.wait_fd, &event) != 0)
        return false;
    module->watches_queue = true;
    return true;
}

/* An engine that has polled since the last turn probably still does, and the queue's descriptor
 * would wake the service thread for each of its messages. */
static void plan_next_turn(struct ofi_module *module, enum ofi_need need)
{
    const bool is_engine_away = module->passes == module->passes_at_turn;
    module->passes_at_turn = module->passes;
    if (need == OFI_NEEDS_NEWS || (need != OFI_NEEDS_NOTHING && is_engine_away)) {
        if (!watch_queue(module) && (need > OFI_NEEDS_CHECKS || module->piece_count > 0))
            set_timer(module, opal_now_ns() + POLLING_PAUSE_NS);
    } else if (module->watches_queue) {
        epoll_ctl(module->events_fd, EPOLL_CTL_DEL, module->base.wait_fd, NULL);
        module->watches_queue = false;
    }
    if (module->polls_for_sleeper)
        ofi_plan_turn(module, OFI_NEEDS_SERVICE);
    else if (need != OFI_NEEDS_NOTHING)
        ofi_plan_turn(module, need);
}

static void take_turn(struct ofi_module *module)
{
    take_events(module);
    module->polls_for_sleeper &= !opal_bell_is_off(&module->base.owner->bell);
    if (!opal_list_is_empty(&module->watched) || module->polls_for_sleeper)
        ofi_drain(module);

    enum ofi_need most = OFI_NEEDS_NOTHING;
    const uint64_t now = opal_now_ns();
    opal_list_for_each (link, &module->watched) {
        const enum ofi_need need =
            ofi_review(opal_container_of(link, struct ofi_endpoint, watched), now);
        if (need == OFI_NEEDS_NOTHING)
            opal_list_remove(link);
        most = need > most ? need : most;
    }
    plan_next_turn(module, most);
}

static bool try_lock(struct ofi_module *module, unsigned mark)
{
    return !(atomic_fetch_or_explicit(&module->lock, OFI_LOCK_HELD | mark, memory_order_acquire) &
             OFI_LOCK_HELD);
}

void ofi_wait_for_lock(struct ofi_module *module)
{
    while (!try_lock(module, 0))
        sched_yield();
}

/* If the lock is taken, the service thread has begun a later turn. */
void ofi_take_missed_turns(struct ofi_module *module)
{
    while (try_lock(module, 0)) {
        take_turn(module);
        if (!(atomic_exchange_explicit(&module->lock, 0, memory_order_release) & OFI_LOCK_CALLED))
            return;
    }
}

static void on_events(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct ofi_module *module = argument;
    atomic_store(&is_in_turn, true);
    if (!atomic_load(&is_exiting) && try_lock(module, OFI_LOCK_CALLED)) {
        take_turn(module);
        atomic_store_explicit(&module->lock, 0, memory_order_release);
    }
    atomic_store(&is_in_turn, false);
}

static void on_nudge(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct btl_owner *owner = argument;
    if (owner->nudged)
        owner->nudged(owner);
}

weft_status ofi_background_open(struct ofi_module *module, struct opal_reason *reason)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);
    struct epoll_event timer = {EPOLLIN, {&module->timer_fd}};
    module->events_fd = epoll_create1(EPOLL_CLOEXEC);
    if (module->events_fd >= 0)
        module->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (module->timer_fd < 0 ||
        epoll_ctl(module->events_fd, EPOLL_CTL_ADD, module->timer_fd, &timer) != 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot prepare to wait for peers: %s",
                         opal_socket_error_text(errno));
    module->on_events = event_new(opal_service_base(), module->events_fd,
                                  EV_READ | EV_ET | EV_PERSIST, on_events, module);
    module->on_nudge = evtimer_new(opal_service_base(), on_nudge, module->base.owner);
    if (!module->on_events || !module->on_nudge || event_add(module->on_events, NULL) != 0)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    return WEFT_OK;
}

void ofi_background_close(struct ofi_module *module)
{
    if (module->on_events)
        event_free(module->on_events);
    if (module->on_nudge)
        event_free(module->on_nudge);
    if (module->timer_fd >= 0)
        close(module->timer_fd);
    if (module->events_fd >= 0)
        close(module->events_fd);
}
