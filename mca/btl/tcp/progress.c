/* Which sockets a pass visits, how the engine sleeps on them, and how they come to an end. */
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "mca/btl/tcp/tcp.h"
#include "opal/clock.h"

enum {
    DIRECT_MAX = 4, /* up to this many sockets are simply tried, which saves a call per message */
    EVENTS_PER_PASS = 64,
    READS_TO_UNWATCH = 64,
    PASSES_PER_CLOCK = 64,
    FIRST_ACK_PAUSE_NS = 250 * 1000,
    LONGEST_ACK_PAUSE_NS = 128 * 1000 * 1000
};

static bool watch(struct tcp_endpoint *endpoint, int operation)
{
    struct epoll_event event = {EPOLLIN | (endpoint->is_blocked ? EPOLLOUT : 0), {endpoint}};
    return tcp_module_of(endpoint->base.module)->is_unwatched ||
           epoll_ctl(endpoint->base.module->wait_fd, operation, endpoint->fd, &event) == 0;
}

/* An epoll set slows each delivery, so a few busy sockets stay out of it until the next sleep. */
static void unwatch_all(struct tcp_module *module)
{
    opal_list_for_each (link, &module->open)
        watch(opal_container_of(link, struct tcp_endpoint, open), EPOLL_CTL_DEL);
    module->is_unwatched = true;
}

static void watch_all(struct tcp_module *module)
{
    module->reads_awake = 0;
    if (!module->is_unwatched)
        return;
    module->is_unwatched = false;
    opal_list_for_each (link, &module->open) {
        struct tcp_endpoint *endpoint = opal_container_of(link, struct tcp_endpoint, open);
        if (!watch(endpoint, EPOLL_CTL_ADD))
            tcp_fail(endpoint, errno);
    }
}

void tcp_schedule(struct tcp_endpoint *endpoint, struct opal_list *list, struct opal_list *link)
{
    if (!opal_list_is_empty(link))
        return;
    opal_list_append(list, link);
    /* Another thread may be asleep, and no socket would tell it of this work. */
    const struct btl_owner *owner = endpoint->base.module->owner;
    if (!owner->is_standing_in)
        opal_bell_notify(&owner->bell);
}

void tcp_set_blocked(struct tcp_endpoint *endpoint, bool is_blocked)
{
    endpoint->is_blocked = is_blocked;
    if (!watch(endpoint, EPOLL_CTL_MOD))
        tcp_stop_writing(endpoint, errno);
}

void tcp_stop_writing(struct tcp_endpoint *endpoint, int error)
{
    if (endpoint->error)
        return;
    endpoint->error = error;
    opal_list_remove(&endpoint->sending);
    /* Reading now yields what has arrived, and then end of file. */
    shutdown(endpoint->fd, SHUT_RDWR);
}

static void stop(struct tcp_endpoint *endpoint, int error)
{
    tcp_stop_writing(endpoint, error);
    if (opal_list_is_empty(&endpoint->open))
        return;
    watch(endpoint, EPOLL_CTL_DEL);
    opal_list_remove(&endpoint->open);
    opal_list_remove(&endpoint->unparsed);
    tcp_module_of(endpoint->base.module)->open_count--;
}

void tcp_fail(struct tcp_endpoint *endpoint, int error)
{
    struct btl_endpoint *base = &endpoint->base;
    const char *address = endpoint->address.text;
    stop(endpoint, error);
    if (error == EPROTO)
        btl_announce_failure(base, WEFT_ERR_PROTOCOL, "%s sent an impossible frame", address);
    else if (endpoint->is_silent)
        btl_announce_failure(base, WEFT_ERR_PEER_FAILED,
                             "%s has stopped answering; its host or the network is down (%s "
                             "timeout: %g s)",
                             address, base->flags & BTL_PEER_MODE ? "peer" : "link",
                             endpoint->timeout);
    else
        btl_announce_failure(base,
                             endpoint->error == ENOMEM ? WEFT_ERR_NO_MEMORY : WEFT_ERR_PEER_FAILED,
                             "the TCP connection with %s ended: %s", address,
                             opal_socket_error_text(endpoint->error));
}

void tcp_attach(struct btl_endpoint *base)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    struct tcp_module *module = tcp_module_of(base->module);
    endpoint->read_ahead = TCP_READ_SIZE;
    watch_all(module);
    if (!watch(endpoint, EPOLL_CTL_ADD)) {
        tcp_fail(endpoint, errno);
        return;
    }
    opal_list_append(&module->open, &endpoint->open);
    module->open_count++;
    tcp_plan_check(endpoint);
}

static bool waits_only_for_room(const struct tcp_endpoint *endpoint)
{
    return endpoint->is_blocked && opal_list_is_empty(&endpoint->written_streams);
}

/* Unless `blocked_too`, a full socket waits until epoll reports room. */
static unsigned push_all(struct tcp_module *module, bool blocked_too)
{
    /* An upcall may take any endpoint off either list. */
    struct opal_list due;
    opal_list_init(&due);
    opal_list_splice(&due, &module->sending);
    unsigned work = 0;
    for (struct opal_list *link; (link = opal_list_pop(&due));) {
        struct tcp_endpoint *endpoint = opal_container_of(link, struct tcp_endpoint, sending);
        opal_list_append(&module->sending, link);
        if (blocked_too || !waits_only_for_room(endpoint))
            work += tcp_push(endpoint);
    }
    return work;
}

/* The engine may end a pass early, so the sockets take turns at going first. */
static unsigned visit_each(struct tcp_module *module, bool *wants_more)
{
    unsigned work = 0;
    for (size_t left = module->open_count; left > 0 && *wants_more; left--) {
        struct opal_list *link = opal_list_pop(&module->open);
        opal_list_append(&module->open, link);
        work += tcp_receive(opal_container_of(link, struct tcp_endpoint, open), wants_more);
    }
    return work;
}

static unsigned visit_ready(struct tcp_module *module, bool *wants_more)
{
    unsigned work = 0;
    while (*wants_more && !opal_list_is_empty(&module->unparsed))
        work += tcp_receive(opal_container_of(module->unparsed.next, struct tcp_endpoint, unparsed),
                            wants_more);
    /* Each ready socket gets a read even if the engine has had enough, so that none starves. */
    struct epoll_event events[EVENTS_PER_PASS];
    const int count =
        *wants_more ? epoll_wait(module->base.wait_fd, events, EVENTS_PER_PASS, 0) : 0;
    for (int i = 0; i < count; i++) {
        struct tcp_endpoint *endpoint = events[i].data.ptr;
        if (!endpoint)
            continue;
        if ((events[i].events & EPOLLOUT) && !opal_list_is_empty(&endpoint->sending))
            work += tcp_push(endpoint);
        *wants_more = true;
        if (events[i].events != EPOLLOUT)
            work += tcp_receive(endpoint, wants_more);
    }
    return work;
}

unsigned tcp_progress(struct btl_module *base)
{
    struct tcp_module *module = tcp_module_of(base);
    const bool is_direct = module->open_count <= DIRECT_MAX;
    bool wants_more = true;
    unsigned work = 0;
    if (module->burst_ns)
        tcp_note_end_of_burst(module);
    if (!opal_list_is_empty(&module->sending))
        work += push_all(module, is_direct);
    const unsigned received =
        is_direct ? visit_each(module, &wants_more) : visit_ready(module, &wants_more);
    if (received > 0 && !opal_list_is_empty(&module->sending))
        work += push_all(module, false);
    if (received > 0 && is_direct && ++module->reads_awake == READS_TO_UNWATCH &&
        opal_bell_is_off(&base->owner->bell))
        unwatch_all(module);
    module->burst_ns = 0; /* answers from within the pass say nothing of the program */
    if (++module->pass % PASSES_PER_CLOCK == 0 || work + received == 0)
        tcp_check_liveness(module);
    return work + received;
}

/* No event reports an ACK, so a sleeper looks for it at growing intervals. News of a silent host
 * can wait until the program is back. */
static void set_timer(struct tcp_module *module, bool awaits_acks)
{
    const uint64_t doubled = opal_max(2 * module->ack_pause_ns, FIRST_ACK_PAUSE_NS);
    module->ack_pause_ns = awaits_acks ? opal_min(doubled, LONGEST_ACK_PAUSE_NS) : 0;
    uint64_t end = module->base.owner->is_standing_in ? UINT64_MAX : module->next_check;
    if (awaits_acks)
        end = opal_min(end, opal_now_ns() + module->ack_pause_ns);
    if (end == module->timer_end)
        return;
    module->timer_end = end;
    const struct itimerspec setting = {.it_value = opal_timespec(end == UINT64_MAX ? 0 : end)};
    timerfd_settime(module->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

bool tcp_arm(struct btl_module *base)
{
    struct tcp_module *module = tcp_module_of(base);
    bool awaits_acks = false;
    watch_all(module);
    opal_list_for_each (link, &module->sending) {
        const struct tcp_endpoint *endpoint = opal_container_of(link, struct tcp_endpoint, sending);
        if (waits_only_for_room(endpoint))
            continue;
        if (!endpoint->awaits_acks || endpoint->out.end > 0 ||
            !opal_list_is_empty(&endpoint->written_streams))
            return false;
        awaits_acks = true;
    }
    set_timer(module, awaits_acks);
    return opal_list_is_empty(&module->unparsed);
}

/* The kernel has copied all that it took, so the buffers are free at once. */
void tcp_disconnect(struct btl_endpoint *base)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    const weft_status status = endpoint->error ? WEFT_ERR_PEER_FAILED : WEFT_ERR_CANCELED;
    stop(endpoint, ECANCELED);
    struct btl_transfer *landing = endpoint->landing;
    endpoint->landing = NULL;
    if (landing)
        landing->done(landing, status);
    opal_list_splice(&endpoint->streams, &endpoint->written_streams);
    for (struct opal_list *link; (link = opal_list_pop(&endpoint->streams));) {
        struct btl_transfer *stream = opal_container_of(link, struct btl_transfer, link);
        stream->done(stream, status);
    }
    tcp_stage_return(endpoint, &endpoint->in);
    tcp_stage_return(endpoint, &endpoint->out);
    /* A server whose clients have gone keeps just one. */
    tcp_free_spares(tcp_module_of(base->module), 2 * tcp_module_of(base->module)->open_count + 1);
    base->module->owner->up.closed(base);
}
