/* An endpoint's life: from the connection manager to the engine, and through failure to its end. */
#include <stdarg.h>
#include <stdlib.h>

#include "mca/btl/openib/openib.h"

/* A drain that takes longer is cut short by destroying the QPs. */
enum { DRAIN_TICKS = 2 };

static struct openib_module *module_of(const struct openib_endpoint *endpoint)
{
    return openib_module_of(endpoint->base.module);
}

weft_status openib_create(struct btl_module *base, struct btl_endpoint **created)
{
    struct openib_module *module = openib_module_of(base);
    struct openib_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return WEFT_ERR_NO_MEMORY;
    endpoint->held_end = &endpoint->held;
    opal_list_init(&endpoint->attached);
    opal_list_init(&endpoint->waiting);
    opal_list_init(&endpoint->queued);
    opal_list_init(&endpoint->running);
    opal_lock(&module->lock);
    if (++module->last_id == 0)
        module->last_id = 1;
    endpoint->terms.id = module->last_id;
    opal_list_append(&module->all, &endpoint->all);
    opal_unlock(&module->lock);
    *created = &endpoint->base;
    return WEFT_OK;
}

static void dial(struct opal_task *task)
{
    struct openib_endpoint *endpoint = opal_container_of(task, struct openib_endpoint, dial);
    module_of(endpoint)->manager->dial(endpoint);
}

weft_status openib_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                           const void *address, size_t length)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    if (!openib_address_parse(address, length, &endpoint->peer_address) ||
        openib_route_between(&module_of(endpoint)->address, &endpoint->peer_address).count == 0)
        return WEFT_ERR_UNREACHABLE;
    endpoint->peer_key = *peer_key;
    endpoint->dial.run = dial;
    opal_service_post(&endpoint->dial);
    return WEFT_OK;
}

void openib_endpoint_started(struct openib_endpoint *endpoint)
{
    struct openib_module *module = module_of(endpoint);
    struct btl_endpoint *base = &endpoint->base;
    opal_lock(&module->lock);
    if (endpoint->phase == OPENIB_CONNECTING) {
        endpoint->phase = OPENIB_STARTED;
        base->send = openib_send;
        base->capabilities = BTL_CAN_READ | BTL_ONE_SIDED;
        base->frame_limit = opal_min(endpoint->terms.frame_limit, endpoint->peer_terms.frame_limit);
        base->eager_limit = openib_settings.eager_limit;
        base->read_threshold = module->read_threshold;
    }
    opal_unlock(&module->lock);
}

static void come_up_locked(struct openib_endpoint *endpoint)
{
    if (endpoint->phase != OPENIB_STARTED)
        return;
    endpoint->phase = OPENIB_UP;
    openib_count(&openib_counters.connections);
    btl_announce_up(&endpoint->base);
}

void openib_endpoint_up(struct openib_endpoint *endpoint)
{
    opal_lock(&module_of(endpoint)->lock);
    come_up_locked(endpoint);
    opal_unlock(&module_of(endpoint)->lock);
}

/* The peer's frame proves what the manager's last message would have. */
struct openib_endpoint *openib_find_newcomer(struct openib_module *module, uint32_t id)
{
    opal_lock(&module->lock);
    opal_list_for_each (link, &module->all) {
        struct openib_endpoint *endpoint = opal_container_of(link, struct openib_endpoint, all);
        if (endpoint->terms.id == id)
            come_up_locked(endpoint);
    }
    opal_unlock(&module->lock);
    module->base.owner->up.take_announcements(&module->base);
    return openib_find(module, id);
}

void openib_alert(struct openib_module *module)
{
    /* In this order, against an engine that sets `sleeping` and then makes one more pass. */
    atomic_store(&module->attention, true);
    if (atomic_load(module->base.owner->bell.sleeping))
        opal_bell_ring(&module->base.owner->bell);
}

static void fail_locked(struct openib_module *module, struct openib_endpoint *endpoint,
                        weft_status status, const struct opal_reason *verdict)
{
    if (atomic_load(&endpoint->failure) != WEFT_OK)
        return;
    endpoint->verdict = *verdict;
    atomic_store(&endpoint->failure, status);
    if (endpoint->phase == OPENIB_UP) {
        atomic_store(&module->has_verdicts, true);
        openib_alert(module);
    } else {
        endpoint->phase = OPENIB_ABANDONED;
        btl_announce_failure(&endpoint->base, status, "%s", verdict->text);
    }
}

void openib_fail(struct openib_endpoint *endpoint, weft_status status, const char *format, ...)
{
    struct opal_reason verdict;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(verdict.text, sizeof verdict.text, format, arguments);
    va_end(arguments);
    struct openib_module *module = module_of(endpoint);
    opal_lock(&module->lock);
    fail_locked(module, endpoint, status, &verdict);
    opal_unlock(&module->lock);
}

/* Those still connecting fail by themselves. */
void openib_fail_rail(struct openib_rail *rail, const char *what)
{
    struct openib_module *module = rail->module;
    struct opal_reason verdict;
    opal_fail(&verdict, WEFT_OK, "%s on %s %s", rail->port.name, opal_hostname(), what);
    opal_lock(&module->lock);
    opal_list_for_each (link, &module->all) {
        struct openib_endpoint *endpoint = opal_container_of(link, struct openib_endpoint, all);
        if (endpoint->phase != OPENIB_STARTED && endpoint->phase != OPENIB_UP)
            continue;
        for (unsigned i = 0; i < endpoint->lane_count; i++)
            if (endpoint->lanes[i].rail == rail)
                fail_locked(module, endpoint, WEFT_ERR_PEER_FAILED, &verdict);
    }
    opal_unlock(&module->lock);
}

static uint32_t private_receives(const struct openib_endpoint *endpoint, unsigned lane)
{
    return lane == 0 ? endpoint->receives.count : 0;
}

void openib_attach(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    struct openib_module *module = module_of(endpoint);
    struct openib_endpoint **bucket = &module->by_id[endpoint->terms.id % OPENIB_BUCKETS];
    endpoint->chain = *bucket;
    *bucket = endpoint;
    opal_list_append(&module->attached, &endpoint->attached);

    for (unsigned i = 0; i < endpoint->lane_count; i++) {
        struct openib_lane *lane = &endpoint->lanes[i];
        lane->window = endpoint->waits_to_speak ? 0 : lane->depth - OPENIB_SPARE_SLOTS;
        if (!openib_rail_add_lane(lane->rail, lane->depth, private_receives(endpoint, i)))
            openib_fail(endpoint, WEFT_ERR_LIMIT,
                        "%s on %s has no room in its completion queue for more than %u peers",
                        lane->rail->port.name, opal_hostname(), lane->rail->lane_count - 1);
    }
    endpoint->credits = endpoint->peer_terms.window;
    endpoint->grant_from = (endpoint->terms.window + 1) / 2;
    openib_wait(endpoint);
    module->needs_pump = true;
    endpoint->knocks = endpoint->owes_greeting;
    if (endpoint->knocks || (base->flags & BTL_PEER_MODE))
        openib_want_tick(module);
    if (atomic_load(&endpoint->failure) != WEFT_OK) {
        atomic_store(&module->has_verdicts, true);
        openib_alert(module);
    }
    opal_trace(module->verbosity, 10, "openib: connected to rank %u at %s over %s, %u lane%s, %s",
               base->proc->name.rank, endpoint->peer_text.text, endpoint->lanes[0].rail->port.name,
               endpoint->lane_count, endpoint->lane_count == 1 ? "" : "s",
               module->manager == &openib_udcm ? "udcm" : "rdmacm");
}

/* A QP in the error state completes whatever it holds. A marker behind it all tells when that is
 * over; some kernels never send the event that is meant to. siw would never complete the marker,
 * and with no shared buffers to get back, an iWARP QP can go at once. */
void openib_disconnect(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    endpoint->health = OPENIB_DRAINING;
    endpoint->credits = 0;
    for (unsigned i = 0; i < endpoint->lane_count; i++) {
        struct openib_lane *lane = &endpoint->lanes[i];
        struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
        lane->window = 0;
        if (ibv_modify_qp(lane->qp, &attr, IBV_QP_STATE) != 0 || openib_is_iwarp(lane->rail) ||
            !openib_post_marker(endpoint, lane, OPENIB_TAG_PLAIN))
            endpoint->drain_ticks = DRAIN_TICKS;
    }
    openib_wait(endpoint);
    module_of(endpoint)->needs_pump = true;
    openib_want_tick(module_of(endpoint));
}

static bool is_drained(const struct openib_endpoint *endpoint)
{
    for (unsigned i = 0; i < endpoint->lane_count; i++)
        if (endpoint->lanes[i].retired != endpoint->lanes[i].posted)
            return endpoint->drain_ticks >= DRAIN_TICKS;
    return true;
}

static void detach(struct openib_endpoint *endpoint)
{
    struct openib_module *module = module_of(endpoint);
    struct openib_endpoint **link = &module->by_id[endpoint->terms.id % OPENIB_BUCKETS];
    while (*link != endpoint)
        link = &(*link)->chain;
    *link = endpoint->chain;
    opal_list_remove(&endpoint->attached);
    opal_list_remove(&endpoint->waiting);
    endpoint->health = OPENIB_CLOSED;

    /* Only with its QP gone is it certain that a peer's write is not still being placed. */
    for (unsigned i = 0; i < endpoint->lane_count; i++) {
        struct openib_lane *lane = &endpoint->lanes[i];
        ibv_destroy_qp(lane->qp);
        lane->qp = NULL;
        lane->rail->outstanding -= lane->posted - lane->retired;
        openib_rail_remove_lane(lane->rail, lane->depth, private_receives(endpoint, i));
    }
    while (endpoint->held) {
        struct openib_slot *slot = endpoint->held;
        endpoint->held = slot->next;
        openib_return_slot(endpoint->lanes[0].rail, slot);
    }
    module->needs_pump = true;
}

void openib_finish_draining(struct openib_endpoint *endpoint)
{
    if (!is_drained(endpoint)) {
        openib_wait(endpoint);
        return;
    }
    detach(endpoint);
    const weft_status failure = atomic_load(&endpoint->failure);
    openib_cancel_transfers(endpoint, failure != WEFT_OK ? failure : WEFT_ERR_CANCELED);
    endpoint->base.module->owner->up.closed(&endpoint->base);
}

void openib_destroy(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    struct openib_module *module = module_of(endpoint);
    assert(opal_list_is_empty(&endpoint->attached));
    if (endpoint->handshake)
        module->manager->forget(endpoint);
    for (unsigned i = 0; i < OPENIB_RAILS_MAX; i++)
        openib_lane_destroy(&endpoint->lanes[i]);
    openib_buffers_destroy(&endpoint->receives);
    opal_lock(&module->lock);
    opal_list_remove(&endpoint->all);
    opal_unlock(&module->lock);
    free(endpoint);
    module->needs_sweep = true;
    atomic_store(&module->attention, true);
}
