#include "mca/btl/openib/endpoint.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>

#include "mca/btl/openib/manager.h"
#include "mca/btl/openib/progress.h"
#include "mca/btl/openib/send.h"
#include "mca/btl/openib/transfer.h"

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
        !openib_candidates(&module_of(endpoint)->address, &endpoint->peer_address))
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
        base->capabilities =
            openib_can_read(endpoint->qps[0].rail) ? BTL_CAN_READ | BTL_ONE_SIDED : 0;
        if (module->has_atomics && openib_atomic_qp(endpoint))
            base->capabilities |= BTL_CAN_ATOMIC;
        base->frame_limit = opal_min(endpoint->terms.frame_limit, endpoint->peer_terms.frame_limit);
        base->eager_limit = openib_settings.eager_limit;
        base->read_threshold = module->read_threshold;
    }
    opal_unlock(&module->lock);
}

bool openib_endpoint_rewind(struct openib_endpoint *endpoint)
{
    opal_lock(&module_of(endpoint)->lock);
    const bool is_open = endpoint->phase < OPENIB_UP;
    if (is_open)
        endpoint->phase = OPENIB_CONNECTING;
    opal_unlock(&module_of(endpoint)->lock);
    if (is_open)
        openib_destroy_qps(endpoint);
    return is_open;
}

enum openib_phase openib_phase_of(struct openib_endpoint *endpoint)
{
    opal_lock(&module_of(endpoint)->lock);
    const enum openib_phase phase = endpoint->phase;
    opal_unlock(&module_of(endpoint)->lock);
    return phase;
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

/* A frame shows that the peer is up, which is all that the manager was waiting to hear. */
struct openib_endpoint *openib_find_unattached(struct openib_module *module, uint32_t id)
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

static void fail_locked(struct openib_module *module, struct openib_endpoint *endpoint,
                        weft_status status, const struct opal_reason *reason)
{
    if (atomic_load(&endpoint->failure) != WEFT_OK)
        return;
    endpoint->failure_reason = *reason;
    atomic_store(&endpoint->failure, status);
    if (endpoint->phase == OPENIB_UP) {
        atomic_store(&module->has_failures, true);
        openib_alert(module);
    } else {
        endpoint->phase = OPENIB_ABANDONED;
        /* Nothing has been lost yet, so another BTL may still reach the peer. */
        btl_announce_failure(&endpoint->base,
                             status == WEFT_ERR_PEER_FAILED ? WEFT_ERR_UNREACHABLE : status, "%s",
                             reason->text);
    }
}

void openib_fail(struct openib_endpoint *endpoint, weft_status status, const char *format, ...)
{
    struct opal_reason reason;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    struct openib_module *module = module_of(endpoint);
    opal_lock(&module->lock);
    fail_locked(module, endpoint, status, &reason);
    opal_unlock(&module->lock);
}

void openib_fail_rail(struct openib_rail *rail, const char *what)
{
    struct openib_module *module = rail->module;
    struct opal_reason reason;
    opal_fail(&reason, WEFT_OK, "%s on %s %s", rail->port.name, opal_hostname(), what);
    opal_lock(&module->lock);
    opal_list_for_each (link, &module->all) {
        struct openib_endpoint *endpoint = opal_container_of(link, struct openib_endpoint, all);
        if (endpoint->phase != OPENIB_STARTED && endpoint->phase != OPENIB_UP)
            continue;
        for (unsigned i = 0; i < endpoint->qp_count; i++)
            if (endpoint->qps[i].rail == rail)
                fail_locked(module, endpoint, WEFT_ERR_PEER_FAILED, &reason);
    }
    opal_unlock(&module->lock);
}

void openib_attach(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    struct openib_module *module = module_of(endpoint);
    struct openib_endpoint **bucket = &module->by_id[endpoint->terms.id % OPENIB_BUCKETS];
    endpoint->chain = *bucket;
    *bucket = endpoint;
    opal_list_append(&module->attached, &endpoint->attached);

    for (unsigned i = 0; i < endpoint->qp_count; i++) {
        struct openib_qp *qp = &endpoint->qps[i];
        qp->window = endpoint->awaits_hello ? 0 : qp->depth - OPENIB_SPARE_SLOTS;
        qp->rail->qp_count++;
        module->rails_in_use |= 1U << openib_rail_index(qp->rail);
    }
    endpoint->credits = endpoint->peer_terms.window;
    endpoint->grant_from = (endpoint->terms.window + 1) / 2;
    openib_wait(endpoint);
    module->needs_resume = true;
    endpoint->needs_ping = endpoint->owes_hello;
    if (endpoint->needs_ping || (base->flags & BTL_PEER_MODE))
        openib_want_tick(module);
    if (atomic_load(&endpoint->failure) != WEFT_OK) {
        atomic_store(&module->has_failures, true);
        openib_alert(module);
    }
    opal_trace(module->verbosity, 10,
               "openib: connected to rank %u at %s over %s, %u queue pair%s, %s",
               base->proc->name.rank, endpoint->peer_text.text, endpoint->qps[0].rail->port.name,
               endpoint->qp_count, endpoint->qp_count == 1 ? "" : "s", module->manager->name);
}

/* Drains the QPs: in the error state, a QP completes every request that it holds. The completion of
 * a marker behind them shows that this is over, whereas some kernels never send the "last WQE"
 * event. An iWARP QP holds no shared buffers and siw would not complete the marker, so it skips the
 * drain. */
void openib_disconnect(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    endpoint->health = OPENIB_DRAINING;
    endpoint->credits = 0;
    for (unsigned i = 0; i < endpoint->qp_count; i++) {
        struct openib_qp *qp = &endpoint->qps[i];
        struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
        qp->window = 0;
        if (ibv_modify_qp(qp->handle, &attr, IBV_QP_STATE) != 0 || openib_is_iwarp(qp->rail) ||
            !openib_post_marker(endpoint, qp, OPENIB_TAG_PLAIN))
            endpoint->drain_ticks = DRAIN_TICKS;
    }
    openib_wait(endpoint);
    module_of(endpoint)->needs_resume = true;
    openib_want_tick(module_of(endpoint));
}

static bool is_drained(const struct openib_endpoint *endpoint)
{
    for (unsigned i = 0; i < endpoint->qp_count; i++)
        if (endpoint->qps[i].retired != endpoint->qps[i].posted)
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
    for (unsigned i = 0; i < endpoint->qp_count; i++) {
        struct openib_qp *qp = &endpoint->qps[i];
        ibv_destroy_qp(qp->handle);
        qp->handle = NULL;
        qp->rail->qp_count--;
    }
    while (endpoint->held) {
        struct openib_slot *slot = endpoint->held;
        endpoint->held = slot->next;
        openib_return_slot(endpoint->qps[0].rail, slot);
    }
    module->needs_resume = true;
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
    openib_destroy_qps(endpoint);
    opal_lock(&module->lock);
    opal_list_remove(&endpoint->all);
    opal_unlock(&module->lock);
    free(endpoint);
    module->needs_sweep = true;
    atomic_store(&module->attention, true);
}
