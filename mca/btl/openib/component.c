/* Opening and closing a module, and the events of its devices. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "mca/btl/openib/diagnose.h"
#include "mca/btl/openib/manager.h"
#include "mca/btl/openib/memory.h"
#include "mca/btl/openib/post.h"
#include "mca/btl/openib/progress.h"
#include "mca/btl/openib/send.h"
#include "mca/btl/openib/transfer.h"
#include "mca/btl/openib/upkeep.h"
#include "opal/clock.h"

_Static_assert(sizeof(struct openib_address) <= BTL_ADDRESS_MAX, "the address must fit");
_Static_assert((int)OPENIB_FRAME_MIN >= (int)BTL_FRAME_MIN, "the engine's frames must fit");

struct openib_counters openib_counters;

static void handle_device_event(struct openib_rail *rail, const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_PORT_ERR:
        if (event->element.port_num == rail->port.number)
            openib_break_rail(rail, "has gone down; check its cable, switch and network interface");
        break;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_GID_CHANGE:
        openib_follow_gid(&rail->port);
        openib_reprobe_now(rail->module);
        break;
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        openib_lose_rail(rail, "has failed or been removed; see the kernel's log");
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR: {
        /* The QP cannot be destroyed before this event is acknowledged. */
        const struct openib_qp *qp = event->element.qp->qp_context;
        if (qp)
            openib_break(qp->connection,
                         "%s broke its connection to %s (%s); the peer has died, or touched memory "
                         "that was not open to it",
                         rail->port.name, qp->peer_text.text,
                         ibv_event_type_str(event->event_type));
        break;
    }
    default:
        break;
    }
}

static void on_device_event(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct openib_rail *rail = argument;
    struct ibv_async_event event;
    while (ibv_get_async_event(rail->port.context, &event) == 0) {
        handle_device_event(rail, &event);
        ibv_ack_async_event(&event);
    }
    if (errno != EAGAIN && errno != EINTR) { /* a removed device stays readable */
        event_del(rail->device_events);
        openib_lose_rail(rail, "has been removed");
    }
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct openib_module *module = argument;
    uint64_t expiries;
    if (read(fd, &expiries, sizeof expiries) < 0)
        return;
    atomic_store(&module->tick_is_due, true);
    openib_alert(module);
}

void openib_alert(struct openib_module *module)
{
    /* In this order, against an engine that arms the bell and then makes one more pass. */
    atomic_store(&module->attention, true);
    opal_bell_ring_if_armed(&module->base.owner->bell);
}

struct event *openib_watch(int fd, event_callback_fn callback, void *argument)
{
    struct event *event =
        event_new(opal_service_base(), fd, EV_READ | EV_PERSIST, callback, argument);
    if (event && event_add(event, NULL) != 0) {
        event_free(event);
        return NULL;
    }
    return event;
}

void openib_set_timer(struct event *timer, double seconds)
{
    const struct timeval span = opal_timeval(seconds);
    evtimer_add(timer, &span);
}

void openib_warn_of_port(const struct openib_rail *rail, const char *format, ...)
{
    char topic[sizeof "openib-" + sizeof rail->port.name], text[OPAL_MESSAGE_MAX];
    (void)snprintf(topic, sizeof topic, "openib-%s", rail->port.name);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    opal_log_once(topic, "%s", text);
}

/* Also for the events that the engine asks for when it sleeps; only the engine takes them. */
static void on_cq_event(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct openib_module *module = argument;
    atomic_store(&module->has_cq_events, true);
    openib_alert(module);
    module->base.owner->nudged(module->base.owner);
}

static bool watch_for_nudges(struct openib_rail *rail)
{
    if (!rail->module->base.owner->nudged)
        return true;
    rail->cq_events = event_new(opal_service_base(), rail->channel->fd,
                                EV_READ | EV_ET | EV_PERSIST, on_cq_event, rail->module);
    return rail->cq_events && event_add(rail->cq_events, NULL) == 0;
}

static weft_status start_listening(void *argument, struct opal_reason *reason)
{
    struct openib_module *module = argument;
    module->tick = openib_watch(module->tick_fd, on_tick, module);
    module->errands = openib_watch(module->errand_fd, openib_run_errands, module);
    module->reprobe = evtimer_new(opal_service_base(), openib_reprobe, module);
    bool is_watched = module->tick && module->errands && module->reprobe;
    for (unsigned i = 0; i < module->rail_count; i++) {
        struct openib_rail *rail = &module->rails[i];
        rail->device_events = openib_watch(rail->port.context->async_fd, on_device_event, rail);
        is_watched = is_watched && rail->device_events && watch_for_nudges(rail);
    }
    return is_watched ? module->manager->listen(module, reason)
                      : opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory to watch the devices");
}

static void close_module(struct btl_module *base)
{
    struct openib_module *module = openib_module_of(base);
    if (module->listener)
        module->manager->close(module);
    if (module->cache)
        rcache_destroy(module->cache);
    for (unsigned i = 0; i < module->rail_count; i++) {
        if (module->rails[i].device_events)
            event_free(module->rails[i].device_events);
        if (module->rails[i].cq_events)
            event_free(module->rails[i].cq_events);
        openib_rail_close(&module->rails[i]);
    }
    struct event *const events[] = {module->tick, module->errands, module->reprobe};
    for (size_t i = 0; i < opal_count_of(events); i++)
        if (events[i])
            event_free(events[i]);
    const int fds[] = {module->tick_fd, module->errand_fd, base->wait_fd};
    for (size_t i = 0; i < opal_count_of(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    opal_mutex_destroy(&module->lock);
    free(module);
}

static void abandon_module(void *module)
{
    close_module(module);
}

static weft_status choose_rails(struct openib_module *module, struct opal_reason *reason)
{
    struct openib_survey *survey = calloc(1, sizeof *survey);
    if (!survey)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory to list the devices");
    const weft_status status = openib_survey_open(survey, reason);
    module->has_atomics = true;
    for (size_t i = 0; i < survey->count; i++) {
        struct openib_local_port *port = &survey->ports[i];
        if (status == WEFT_OK && openib_settings.if_include[0] && port->status != WEFT_OK &&
            port->status != WEFT_ERR_NOT_FOUND)
            opal_log_once("openib-named-port", "openib goes on without %s, which %s", port->name,
                          port->fault.text);
        if (!port->is_chosen)
            continue;
        module->has_atomics &=
            port->limits.atomic_cap != IBV_ATOMIC_NONE && port->address.link != OPENIB_IWARP;
        module->address.manager = (uint8_t)port->manager;
        module->address.ports[module->rail_count] = port->address;
        module->rails_in_use |= (unsigned)!port->address.is_spare << module->rail_count;
        module->rails[module->rail_count].module = module;
        module->rails[module->rail_count++].port = *port;
        port->context = NULL;
    }
    module->address.version = OPENIB_WIRE_VERSION;
    module->address.port_count = (uint8_t)module->rail_count;
    module->manager = module->address.manager == OPENIB_UDCM ? &openib_udcm : &openib_rdmacm;
    openib_survey_close(survey);
    free(survey);
    return status;
}

static void choose_queues(struct openib_module *module)
{
    const struct btl_owner *owner = module->base.owner;
    struct openib_queues *queues = &module->queues;
    /* On iWARP each QP would need a hello of its own, since the acceptor may not send first. */
    if (openib_is_iwarp(module->rails))
        *queues = (struct openib_queues){1, {queues->all[queues->count - 1]}};
    module->address.queue_count = queues->count & 0xf;
    module->address.turn = owner->local_rank % OPENIB_TURNS & 0xf;
    if (owner->trusts_peers && openib_settings.use_eager_rdma != 0)
        module->ring_limit =
            (unsigned)opal_min((size_t)openib_settings.max_eager_rdma, OPENIB_RINGS_MAX);
}

static weft_status prepare_memory(struct openib_module *module, struct opal_reason *reason)
{
    module->memlock = openib_memlock_limit();
    const size_t need = openib_least_locked_memory();
    if (module->memlock < need)
        return opal_fail(reason, WEFT_ERR_LIMIT,
                         "%s needs at least %zu KiB of locked memory, and %s allows %zu KiB; %s",
                         module->rails[0].port.name, need >> 10, opal_hostname(),
                         module->memlock >> 10, openib_memlock_advice);
    if (!openib_prepare_for_fork() || openib_memory_open(module) != WEFT_OK)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for the registration cache");
    return WEFT_OK;
}

static weft_status open_rails(struct openib_module *module, struct opal_reason *reason)
{
    module->tick_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    module->errand_fd = module->tick_fd < 0 ? -1 : eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    module->base.wait_fd = module->errand_fd < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
    if (module->base.wait_fd < 0)
        return openib_refused(&module->rails[0], "be watched", errno, reason);
    for (unsigned i = 0; i < module->rail_count; i++) {
        struct openib_rail *rail = &module->rails[i];
        const weft_status status = openib_rail_open(rail, reason);
        if (status != WEFT_OK)
            return status;
        struct epoll_event readable = {.events = EPOLLIN};
        if (epoll_ctl(module->base.wait_fd, EPOLL_CTL_ADD, rail->channel->fd, &readable) != 0)
            return openib_refused(rail, "be watched", errno, reason);
        opal_trace(module->verbosity, 5, "openib: using %s, %s (index %u), MTU %zu%s",
                   rail->port.name, openib_port_text(&rail->port.address).text,
                   rail->port.gid_index, openib_mtu_bytes(rail->port.address.mtu),
                   rail->port.address.is_spare ? ", as a spare" : "");
    }
    return WEFT_OK;
}

static weft_status open_module(struct btl_owner *owner, struct btl_module **opened,
                               struct opal_reason *reason)
{
    struct openib_module *module = calloc(1, sizeof *module);
    if (!module)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for the openib module");
    module->base.owner = owner;
    module->tick_fd = module->errand_fd = module->base.wait_fd = -1;
    module->verbosity = mca_verbosity("btl");
    opal_mutex_init(&module->lock);
    struct opal_list *const lists[] = {&module->waiting,   &module->rings,   &module->attached,
                                       &module->degraded,  &module->all,     &module->news,
                                       &module->unadopted, &module->to_dial, &module->to_release};
    for (size_t i = 0; i < opal_count_of(lists); i++)
        opal_list_init(lists[i]);
    openib_chain_init(&module->chain);

    const char *queues = openib_settings.receive_queues;
    weft_status status = openib_queues_parse(queues, strlen(queues), &module->queues, reason);
    if (status == WEFT_OK)
        status = choose_rails(module, reason);
    if (status == WEFT_OK) {
        choose_queues(module);
        status = prepare_memory(module, reason);
    }
    if (status == WEFT_OK)
        status = open_rails(module, reason);
    if (status == WEFT_OK)
        status = opal_service_try(start_listening, module, reason);
    if (status != WEFT_OK) {
        opal_service_call(abandon_module, &module->base);
        return status;
    }
    module->base.address_length = sizeof module->address;
    memcpy(module->base.address, &module->address, sizeof module->address);
    *opened = &module->base;
    return WEFT_OK;
}

static bool reaches(const struct btl_module *base, const void *bytes, size_t length)
{
    const struct openib_module *module = (const struct openib_module *)base;
    struct openib_address peer;
    if (!openib_address_parse(bytes, length, &peer))
        return false;
    if (openib_candidates(&module->address, &peer))
        return true;
    const bool managers_differ = peer.manager != module->address.manager;
    opal_log_once(
        "openib-no-route", "openib cannot join %s (%s) to a peer's %s: %s",
        module->rails[0].port.name, openib_port_text(&module->address.ports[0]).text,
        openib_port_text(&peer.ports[0]).text,
        managers_differ
            ? "they use different connection managers; set "
              "btl_openib_cpc_include alike on all hosts"
            : "they are on different networks or partitions, or both are limited members; choose "
              "with btl_openib_if_include, _ipaddr_include, _gid_index or _pkey");
    return false;
}

static struct btl_totals sent;

static const struct btl_ops ops = {.properties = BTL_DRIVES_RDMA_DEVICES | BTL_GUARDS_REGIONS,
                                   .sent = &sent,
                                   .open = open_module,
                                   .close = close_module,
                                   .reaches = reaches,
                                   .create = openib_create,
                                   .connect = openib_connect,
                                   .attach = openib_attach,
                                   .reserve = openib_reserve,
                                   .commit = openib_commit,
                                   .transfer = openib_transfer,
                                   .expose = openib_expose,
                                   .withdraw = openib_withdraw,
                                   .flush = openib_flush,
                                   .nudge = openib_nudge,
                                   .progress = openib_progress,
                                   .arm = openib_arm,
                                   .disconnect = openib_disconnect,
                                   .destroy = openib_destroy};

static const struct mca_counter counters[] = {
    {"pml_openib_messages_sent", &sent.messages, "Messages sent over btl/openib."},
    {"pml_openib_bytes_sent", &sent.bytes, "Bytes sent over btl/openib."},
    {"btl_openib_connections", &openib_counters.connections, "Peers connected"},
    {"btl_openib_reconnections", &openib_counters.reconnections, "Connections made again"},
    {"btl_openib_idle_closes", &openib_counters.idle_closes, "Connections closed for being idle"},
    {"btl_openib_rings", &openib_counters.rings, "Eager RDMA rings given to peers"},
    {"btl_openib_reads", &openib_counters.reads, "RDMA reads posted"},
    {"btl_openib_writes", &openib_counters.writes, "RDMA writes posted"},
    {"btl_openib_atomics", &openib_counters.atomics, "Atomic operations posted"},
    {"btl_openib_bounces", &openib_counters.bounces, "Reads and writes copied through a buffer"},
    {"btl_openib_registrations", &openib_counters.registrations, "User buffers registered"},
    {0}};

MCA_DECLARE_REACH(MCA_REACH_NETWORK);
MCA_COMPONENT(btl, openib, .priority = 30, .params = openib_params, .counters = counters,
              .ops = &ops, .diagnose = openib_diagnose);
