#include "mca/btl/openib/connection.h"

#include <stdarg.h>
#include <stdlib.h>

#include "mca/btl/openib/manager.h"
#include "mca/btl/openib/send.h"

/* Broken ones pile up while the program stays outside the library without a stand-in. */
enum { CONNECTIONS_PER_ENDPOINT = 64 };

static struct openib_connection *connection_at(struct opal_list *in_endpoint)
{
    return opal_container_of(in_endpoint, struct openib_connection, in_endpoint);
}

static weft_status enlist_locked(struct openib_connection *connection, struct opal_reason *reason)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    struct openib_module *module = connection->module;
    unsigned count = 0;
    connection->is_fenced = true;
    opal_list_for_each (link, &endpoint->connections) {
        connection->is_fenced &= atomic_load(&connection_at(link)->is_broken);
        count++;
    }
    if (endpoint->is_ending || count == CONNECTIONS_PER_ENDPOINT)
        return opal_fail(reason, WEFT_ERR_UNREACHABLE,
                         "the endpoint is closing, or its connections keep breaking");
    if (++module->last_id == 0)
        module->last_id = 1;
    connection->terms.id = module->last_id;
    opal_list_append(&endpoint->connections, &connection->in_endpoint);
    opal_list_append(&module->unadopted, &connection->in_module);
    return WEFT_OK;
}

weft_status openib_connection_create(struct openib_endpoint *endpoint, unsigned queue_count,
                                     unsigned pair_count, struct openib_connection **created,
                                     struct opal_reason *reason)
{
    struct openib_module *module = endpoint->module;
    const unsigned qp_count = queue_count + pair_count - 1;
    struct openib_connection *connection =
        calloc(1, sizeof *connection + qp_count * sizeof *connection->qps);
    if (!connection)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for a connection");
    connection->endpoint = endpoint;
    connection->module = module;
    connection->generation = endpoint->generation;
    connection->queue_count = queue_count;
    connection->qp_count = qp_count;
    opal_lock(&module->lock);
    const weft_status status = enlist_locked(connection, reason);
    opal_unlock(&module->lock);
    if (status != WEFT_OK) {
        free(connection);
        return status;
    }
    for (unsigned i = 0; i < qp_count; i++) {
        struct openib_qp *qp = &connection->qps[i];
        qp->connection = connection;
        qp->index = (uint8_t)i;
        qp->wr_id = (uint64_t)connection->terms.id << OPENIB_ID_SHIFT | i << OPENIB_QP_SHIFT;
        qp->held_end = &qp->held;
        opal_list_init(&qp->in_pool);
    }
    *created = connection;
    return WEFT_OK;
}

void openib_connection_plan(struct openib_connection *connection, const struct openib_address *peer,
                            struct openib_route route)
{
    for (unsigned i = 0; i < connection->qp_count; i++) {
        struct openib_qp *qp = &connection->qps[i];
        const unsigned pair = i < connection->queue_count ? 0 : i - connection->queue_count + 1;
        qp->rail = &connection->module->rails[route.ours[pair]];
        qp->peer_rail = route.theirs[pair];
        qp->peer_text = openib_port_text(&peer->ports[qp->peer_rail]);
    }
}

void openib_connection_destroy(struct openib_connection *connection)
{
    struct openib_module *module = connection->module;
    opal_lock(&module->lock);
    opal_list_remove(&connection->in_endpoint);
    opal_list_remove(&connection->in_module);
    opal_unlock(&module->lock);
    module->manager->release(connection);
    for (unsigned i = 0; i < connection->qp_count; i++)
        openib_qp_destroy(&connection->qps[i]);
    free(connection);
}

/* Breaking */

static void stop_qps(struct openib_connection *connection)
{
    for (unsigned i = 0; i < connection->qp_count; i++)
        ibv_modify_qp(connection->qps[i].handle, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                      IBV_QP_STATE);
}

/* One that is still connecting is stopped as it starts. */
static void stop_locked(struct openib_connection *connection)
{
    if (atomic_load(&connection->is_broken))
        return;
    if (connection->phase >= OPENIB_STARTED)
        stop_qps(connection);
    atomic_store(&connection->is_broken, true);
    if (connection->phase == OPENIB_UP)
        openib_tell_engine_locked(connection->endpoint);
}

void openib_stop_all_locked(struct openib_endpoint *endpoint)
{
    opal_list_for_each (link, &endpoint->connections)
        stop_locked(connection_at(link));
}

static void break_locked(struct openib_connection *connection, const struct opal_reason *reason)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    if (atomic_load(&connection->is_broken))
        return;
    if (atomic_load(&connection->is_settled)) {
        stop_locked(connection);
        return;
    }
    opal_trace(connection->module->verbosity, 10, "openib: lost a connection to rank %u: %s",
               endpoint->base.proc->name.rank, reason->text);
    if (!endpoint->has_broken && !endpoint->is_ending)
        endpoint->reason = *reason;
    endpoint->has_broken = true;
    openib_stop_all_locked(endpoint);
    openib_dial_after_locked(endpoint, connection_at(endpoint->connections.prev)->generation);
}

void openib_break(struct openib_connection *connection, const char *format, ...)
{
    struct opal_reason reason;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    opal_lock(&connection->module->lock);
    break_locked(connection, &reason);
    opal_unlock(&connection->module->lock);
}

typedef void qp_visitor(struct openib_qp *qp, void *argument);

/* Under the lock, for the QPs of the connections that have come as far and are not broken. */
static void visit_qps(struct openib_module *module, enum openib_phase phase, qp_visitor *visit,
                      void *argument)
{
    opal_lock(&module->lock);
    opal_list_for_each (all, &module->all) {
        struct openib_endpoint *endpoint = opal_container_of(all, struct openib_endpoint, all);
        opal_list_for_each (link, &endpoint->connections) {
            struct openib_connection *connection = connection_at(link);
            for (unsigned i = 0; i < connection->qp_count; i++)
                if (connection->phase >= phase && !atomic_load(&connection->is_broken))
                    visit(&connection->qps[i], argument);
        }
    }
    opal_unlock(&module->lock);
}

struct outage {
    const struct openib_rail *rail;
    struct opal_reason reason;
};

static void break_if_hit(struct openib_qp *qp, void *argument)
{
    const struct outage *outage = argument;
    if (qp->rail == outage->rail)
        break_locked(qp->connection, &outage->reason);
}

void openib_break_rail(struct openib_rail *rail, const char *what)
{
    struct outage outage = {.rail = rail};
    opal_fail(&outage.reason, WEFT_OK, "%s on %s %s", rail->port.name, opal_hostname(), what);
    visit_qps(rail->module, OPENIB_STARTED, break_if_hit, &outage);
    /* Whether it was in use: its connections may have broken already, at a failed request. */
    if (openib_cq_at(&rail->cqs))
        openib_warn_of_port(rail, "%s. openib goes on over other ports, or else waits for this one",
                            outage.reason.text);
}

void openib_lose_rail(struct openib_rail *rail, const char *what)
{
    if (!atomic_exchange(&rail->is_dead, true))
        openib_break_rail(rail, what);
}

/* Atomics. One adapter's need not be atomic against another's, so a module takes them on one rail
 * at a time. If a peer that does atomics has lost its way there, the module moves them to a rail
 * that the peer still has. The old rail then refuses those of the other peers, whose connections
 * break at that; since the term has changed, they know that it is safe to try again. */

struct openib_qp *openib_atomic_qp(struct openib_connection *connection)
{
    for (unsigned i = 0; i < connection->qp_count; i++)
        if (connection->qps[i].peer_rail == (connection->peer_terms.atomic_term & OPENIB_TERM_RAIL))
            return &connection->qps[i];
    return NULL;
}

static void refuse_atomics(struct openib_qp *qp, void *unused)
{
    (void)unused;
    if (qp->takes_atomics && openib_qp_allow_atomics(qp, false) != 0)
        break_locked(qp->connection, &(struct opal_reason){"its queue pair is in error"});
}

weft_status openib_connection_take_atomics(struct openib_connection *connection,
                                           struct opal_reason *reason)
{
    struct openib_module *module = connection->module;
    struct openib_qp *qp = NULL;
    for (unsigned i = connection->qp_count; module->has_atomics && i-- > 0;)
        if (openib_rail_index(connection->qps[i].rail) == (module->atomic_term & OPENIB_TERM_RAIL))
            qp = &connection->qps[i];
    if (connection->generation == 0)
        connection->endpoint->does_atomics = qp;
    if (!qp && connection->endpoint->does_atomics) {
        qp = &connection->qps[0];
        visit_qps(module, OPENIB_CONNECTING, refuse_atomics, NULL);
        module->atomic_term = (((module->atomic_term | OPENIB_TERM_RAIL) + 1) & OPENIB_TERM_MASK) |
                              openib_rail_index(qp->rail);
    }
    connection->terms.atomic_term = module->atomic_term;
    const int error = qp ? openib_qp_allow_atomics(qp, true) : 0;
    return error ? openib_refused(qp->rail, "allow atomics", error, reason) : WEFT_OK;
}

/* Coming up */

static void describe_endpoint(struct openib_connection *connection)
{
    const struct openib_module *module = connection->module;
    struct btl_endpoint *base = &connection->endpoint->base;
    const unsigned last = connection->queue_count - 1;
    base->send = openib_send;
    base->capabilities =
        openib_can_read(connection->qps[0].rail) ? BTL_CAN_READ | BTL_ONE_SIDED : 0;
    if (module->has_atomics && openib_atomic_qp(connection))
        base->capabilities |= BTL_CAN_ATOMIC;
    base->frame_limit =
        opal_min(connection->terms.queues[last].size, connection->peer_terms.queues[last].size);
    base->eager_limit = openib_settings.eager_limit;
    base->read_threshold = module->read_threshold;
}

void openib_connection_started(struct openib_connection *connection, bool peer_is_fenced)
{
    opal_lock(&connection->module->lock);
    connection->phase = OPENIB_STARTED;
    if (connection->generation == 0)
        describe_endpoint(connection);
    if (atomic_load(&connection->is_broken))
        stop_qps(connection);
    opal_list_for_each (link, &connection->endpoint->connections)
        if (peer_is_fenced && connection_at(link) != connection)
            stop_locked(connection_at(link));
    opal_unlock(&connection->module->lock);
}

void openib_connection_up_locked(struct openib_connection *connection)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    if (connection->phase != OPENIB_STARTED || endpoint->is_ending)
        return;
    connection->phase = OPENIB_UP;
    if (endpoint->is_up) {
        openib_count(&openib_counters.reconnections);
    } else {
        endpoint->is_up = true;
        openib_count(&openib_counters.connections);
        btl_announce_up(&endpoint->base);
    }
    openib_tell_engine_locked(endpoint);
    endpoint->has_broken &= atomic_load(&connection->is_broken);
    if (atomic_load(&connection->is_broken))
        openib_dial_after_locked(endpoint, connection->generation);
}

void openib_connection_up(struct openib_connection *connection)
{
    opal_lock(&connection->module->lock);
    openib_connection_up_locked(connection);
    opal_unlock(&connection->module->lock);
}

bool openib_connection_is_up(struct openib_connection *connection)
{
    opal_lock(&connection->module->lock);
    const bool is_up = connection->phase == OPENIB_UP;
    opal_unlock(&connection->module->lock);
    return is_up;
}

bool openib_connection_abandon(struct openib_connection *connection)
{
    opal_lock(&connection->module->lock);
    if (connection->phase == OPENIB_STARTED && connection->generation > 0) {
        break_locked(connection, &(struct opal_reason){"a new connection did not come up"});
        openib_connection_up_locked(connection);
    }
    const bool is_up = connection->phase == OPENIB_UP;
    if (!is_up)
        connection->phase = OPENIB_CONNECTING; /* so that no frame brings it up */
    opal_unlock(&connection->module->lock);
    if (!is_up)
        openib_connection_destroy(connection);
    return !is_up;
}
