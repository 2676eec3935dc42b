#include "mca/btl/openib/upkeep.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "mca/btl/openib/manager.h"
#include "mca/btl/openib/pool.h"
#include "mca/btl/openib/post.h"
#include "mca/btl/openib/progress.h"
#include "mca/btl/openib/receive.h"
#include "mca/btl/openib/send.h"
#include "mca/btl/openib/transfer.h"
#include "opal/clock.h"

enum {
    FUTILE_BREAKS = 4, /* in a row: datagrams get through, and the work never does */
    TALLY_TICKS = 2
};

static const double tick_longest = 1.0;
static const double tick_shortest = 0.01;

/* Taking over */

static void adopt(struct openib_connection *connection)
{
    struct openib_module *module = connection->module;
    struct openib_endpoint *endpoint = connection->endpoint;
    struct openib_connection **bucket = &module->by_id[connection->terms.id % OPENIB_BUCKETS];
    connection->chain = *bucket;
    *bucket = connection;
    opal_list_remove(&connection->in_module);
    opal_list_append(&endpoint->adopted, &connection->adopted);
    endpoint->newest = connection->generation;
    endpoint->has_asked_to_dial = false;
    endpoint->idle_ticks = 0;
    openib_come_back(endpoint);

    for (struct openib_qp *qp = connection->qps; qp < connection->qps + connection->qp_count;
         qp++) {
        qp->slots = connection->awaits_hello ? 0 : qp->depth - OPENIB_SPARE_SLOTS;
        module->rails_in_use |= 1U << openib_rail_index(qp->rail);
        if (qp->index < connection->queue_count)
            connection->credits.of[qp->index] = connection->peer_terms.queues[qp->index].window;
        if (qp->pool) {
            qp->last_received = qp->pool->received;
            opal_list_append(&qp->pool->borrowers, &qp->in_pool);
        }
    }
    connection->needs_ping = connection->owes_hello;
    if (++module->open_count > (unsigned)openib_settings.max_connections ||
        connection->needs_ping || (endpoint->base.flags & BTL_PEER_MODE))
        openib_want_tick(module);
    const unsigned rails = connection->qp_count - connection->queue_count + 1;
    opal_trace(module->verbosity, 10, "openib: connected %sto rank %u at %s over %s, %u rail%s, %s",
               connection->generation ? "again " : "", endpoint->base.proc->name.rank,
               connection->qps->peer_text.text, connection->qps->rail->port.name, rails,
               rails == 1 ? "" : "s", module->manager->name);
}

static void adopt_all(struct openib_endpoint *endpoint)
{
    opal_lock(&endpoint->module->lock);
    opal_list_for_each (link, &endpoint->connections) {
        struct openib_connection *connection =
            opal_container_of(link, struct openib_connection, in_endpoint);
        if (connection->phase == OPENIB_UP && !opal_list_is_empty(&connection->in_module))
            adopt(connection);
    }
    opal_unlock(&endpoint->module->lock);
    endpoint->has_news = false;
}

void openib_attach(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    struct openib_module *module = endpoint->module;
    endpoint->is_attached = true;
    opal_list_append(&module->attached, &endpoint->attached);
    adopt_all(endpoint);
    if (endpoint->owes_address)
        openib_keep_copy(
            endpoint, &endpoint->replay, endpoint->sent++,
            (struct btl_envelope){.head = btl_head(OPENIB_ADDRESS, sizeof module->address)},
            &module->address);
    /* So that what the engine has queued can leave now. */
    if (endpoint->newest == 0 && !opal_list_is_empty(&endpoint->adopted)) {
        endpoint->current = openib_adopted_at(endpoint->adopted.next);
        openib_resume_frames(endpoint);
    }
}

/* A frame shows that the peer is up, which is all that the manager was waiting to hear. */
struct openib_connection *openib_find_unadopted(struct openib_module *module, uint32_t id)
{
    struct openib_endpoint *endpoint = NULL;
    opal_lock(&module->lock);
    opal_list_for_each (link, &module->unadopted) {
        struct openib_connection *connection =
            opal_container_of(link, struct openib_connection, in_module);
        if (connection->terms.id == id)
            openib_connection_up_locked(connection);
        if (connection->terms.id == id && connection->phase == OPENIB_UP)
            endpoint = connection->endpoint;
    }
    opal_unlock(&module->lock);
    if (endpoint && endpoint->is_attached)
        adopt_all(endpoint);
    else if (endpoint)
        module->base.owner->up.take_announcements(&module->base);
    return openib_find(module, id);
}

void openib_take_news(struct openib_module *module)
{
    opal_lock(&module->lock);
    for (struct opal_list *link; (link = opal_list_pop(&module->news));) {
        struct openib_endpoint *endpoint = opal_container_of(link, struct openib_endpoint, news);
        endpoint->has_news = true;
        if (endpoint->is_attached)
            openib_come_back(endpoint);
    }
    opal_unlock(&module->lock);
}

/* Closing and draining */

static void move_on(struct openib_connection *connection, enum openib_stage stage)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    connection->module->open_count -= connection->stage == OPENIB_OPEN;
    connection->stage = stage;
    if (endpoint->current == connection)
        endpoint->current = endpoint->direct = NULL;
}

/* Each step waits for a completion or a frame. */
static void go_on_closing(struct openib_connection *connection)
{
    const bool has_no_pieces = openib_settle_pieces(connection);
    if (!openib_confirm_frames(connection) || !has_no_pieces) {
        openib_wait(connection->endpoint);
        return;
    }
    atomic_store(&connection->is_settled, true);
    if (!connection->has_sent_close) {
        connection->has_sent_close = openib_send_control(connection, OPENIB_CLOSE, 0, 0);
        openib_confirm_frames(connection);
        openib_wait(connection->endpoint);
    } else if (connection->peer_has_closed) {
        openib_break(connection, "both sides have closed it");
    }
}

/* In the error state, a QP completes every request that it holds. The completion of a marker behind
 * them shows that this is over, whereas some kernels never send the "last WQE" event. An iWARP QP
 * holds no shared buffers and siw would not complete the marker, so it skips the drain. */
static void start_draining(struct openib_connection *connection)
{
    move_on(connection, OPENIB_DRAINING);
    openib_post(connection->module);
    openib_ring_stop_polling(connection);
    for (struct openib_qp *qp = connection->qps; qp < connection->qps + connection->qp_count;
         qp++) {
        qp->slots = 0;
        if (openib_is_iwarp(qp->rail) || atomic_load(&qp->rail->is_dead))
            connection->drain_ticks = OPENIB_DRAIN_TICKS;
        else
            openib_post_marker(qp);
    }
    openib_want_tick(connection->module);
}

static bool is_drained(const struct openib_connection *connection)
{
    for (unsigned i = 0; i < connection->qp_count; i++)
        if (connection->qps[i].retired != connection->qps[i].posted)
            return connection->drain_ticks >= OPENIB_DRAIN_TICKS;
    return true;
}

static void give_up_if_futile(const struct openib_connection *connection, bool has_refusal)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    const bool has_frames = !opal_list_is_empty(&endpoint->replay);
    const uint32_t progress =
        endpoint->pieces_finished +
        (has_frames ? openib_copy_at(endpoint->replay.next)->sequence : endpoint->sent);
    if (progress != endpoint->progress_at_break || has_refusal)
        endpoint->futile_breaks = 0;
    endpoint->progress_at_break = progress;
    if (connection->has_failed_by_itself &&
        (has_frames || !opal_list_is_empty(&endpoint->queued)) &&
        ++endpoint->futile_breaks == FUTILE_BREAKS)
        openib_fail(endpoint, WEFT_ERR_PEER_FAILED,
                    "%s connects to %s, but every connection breaks at once; check the MTU",
                    connection->qps->rail->port.name, connection->qps->peer_text.text);
}

/* Some drivers drop a QP's completions with it, and others add some until it is gone. Only then is
 * it also certain that a peer's write is not still being placed. */
static void let_go(struct openib_connection *connection)
{
    struct openib_module *module = connection->module;
    struct openib_qp *const end = connection->qps + connection->qp_count;
    bool has_refusal = false;
    for (struct openib_qp *qp = connection->qps; qp < end; qp++) {
        openib_drain_cq(qp->rail, qp->cq);
        ibv_destroy_qp(qp->handle);
        qp->handle = NULL;
        openib_drain_cq(qp->rail, qp->cq);
        if (qp->pool)
            openib_pool_recover(qp);
        has_refusal |= qp->was_refused;
    }
    openib_empty_ring(connection);
    openib_reclaim_frames(connection);
    openib_reclaim_transfers(connection);
    openib_ring_destroy(connection);
    give_up_if_futile(connection, has_refusal);

    struct openib_connection **link = &module->by_id[connection->terms.id % OPENIB_BUCKETS];
    while (*link != connection)
        link = &(*link)->chain;
    *link = connection->chain;
    opal_list_remove(&connection->adopted);
    opal_lock(&module->lock);
    opal_list_remove(&connection->in_endpoint);
    opal_list_append(&module->to_release, &connection->in_module);
    opal_unlock(&module->lock);
    eventfd_write(module->errand_fd, 1);
    module->needs_resume = true; /* others may have been waiting for its buffers */
}

/* Moves each connection on as far as it can go, and chooses the current one. */
static void review(struct openib_endpoint *endpoint)
{
    bool older_has_work = false;
    opal_list_for_each (link, &endpoint->adopted) {
        struct openib_connection *connection = openib_adopted_at(link);
        if (connection->stage == OPENIB_OPEN &&
            (connection->generation != endpoint->newest || connection->peer_has_closed))
            move_on(connection, OPENIB_CLOSING);
        if (connection->stage == OPENIB_CLOSING && !atomic_load(&connection->is_broken))
            go_on_closing(connection);
        if (connection->stage != OPENIB_DRAINING && atomic_load(&connection->is_broken))
            start_draining(connection);
        if (connection->stage == OPENIB_DRAINING && is_drained(connection)) {
            let_go(connection);
            continue;
        }
        if (connection->stage == OPENIB_OPEN && !older_has_work)
            endpoint->current = connection;
        older_has_work |= !atomic_load_explicit(&connection->is_settled, memory_order_relaxed);
        if (connection->stage == OPENIB_DRAINING || !openib_send_dues(connection))
            openib_wait(endpoint);
    }
}

static void dial_if_needed(struct openib_endpoint *endpoint)
{
    const bool has_work = endpoint->wants_room || !opal_list_is_empty(&endpoint->replay) ||
                          !opal_list_is_empty(&endpoint->queued) ||
                          (endpoint->base.flags & BTL_PEER_MODE);
    const bool has_open = !opal_list_is_empty(&endpoint->adopted) &&
                          openib_adopted_at(endpoint->adopted.prev)->stage == OPENIB_OPEN;
    if (!has_work || has_open || endpoint->has_asked_to_dial)
        return;
    endpoint->has_asked_to_dial = true;
    opal_lock(&endpoint->module->lock);
    openib_dial_after_locked(endpoint, endpoint->newest);
    opal_unlock(&endpoint->module->lock);
}

void openib_disconnect(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    endpoint->is_disconnecting = endpoint->is_deaf = true;
    openib_post(endpoint->module);
    opal_lock(&endpoint->module->lock);
    endpoint->is_ending = true;
    openib_stop_all_locked(endpoint);
    opal_unlock(&endpoint->module->lock);
    adopt_all(endpoint);
    openib_come_back(endpoint);
    opal_list_for_each (link, &endpoint->adopted)
        if (openib_adopted_at(link)->stage != OPENIB_DRAINING)
            start_draining(openib_adopted_at(link));
}

static void detach(struct openib_endpoint *endpoint)
{
    const weft_status failure = atomic_load(&endpoint->failure);
    openib_drop_early_frames(endpoint);
    openib_cancel_transfers(endpoint, failure != WEFT_OK ? failure : WEFT_ERR_CANCELED);
    opal_list_for_each (link, &endpoint->replay)
        free(openib_copy_at(link));
    opal_list_init(&endpoint->replay);
    opal_list_remove(&endpoint->attached);
    opal_list_remove(&endpoint->waiting);
    endpoint->is_attached = false;
    endpoint->base.module->owner->up.closed(&endpoint->base);
}

void openib_resume(struct openib_endpoint *endpoint)
{
    /* No connection comes up after a failure, so this takes all that may have brought frames. */
    const weft_status failure = atomic_load(&endpoint->failure);
    if (endpoint->has_news || failure != WEFT_OK)
        adopt_all(endpoint);
    review(endpoint);
    const bool is_bare = opal_list_is_empty(&endpoint->adopted);
    if (endpoint->is_disconnecting) {
        if (is_bare)
            detach(endpoint);
    } else if (failure != WEFT_OK) {
        if (is_bare)
            btl_announce_failure(&endpoint->base, failure, "%s", endpoint->reason.text);
    } else {
        openib_resume_transfers(endpoint);
        if (!openib_resume_frames(endpoint))
            openib_wait(endpoint);
        dial_if_needed(endpoint);
    }
}

/* The tick */

static double tick_seconds(const struct openib_module *module)
{
    const double of_timeout = module->base.owner->peer_timeout / 5;
    const double of_idling = openib_settings.idle_time;
    const double seconds = of_timeout < of_idling ? of_timeout : of_idling;
    return seconds > tick_longest    ? tick_longest
           : seconds < tick_shortest ? tick_shortest
                                     : seconds;
}

void openib_want_tick(struct openib_module *module)
{
    if (module->tick_is_set)
        return;
    const struct itimerspec once = {.it_value =
                                        opal_timespec((uint64_t)(tick_seconds(module) * 1e9))};
    module->tick_is_set = timerfd_settime(module->tick_fd, 0, &once, NULL) == 0;
}

/* In peer mode each tick sends a marker, which fails if the peer has died. The peer's adapter
 * answers it, so a peer that computes or is stopped counts as alive. A new iWARP peer gets one
 * because siw overlooks a hello that arrives just after it has accepted, until more data comes. */
static void tick_connection(struct openib_connection *connection)
{
    const struct openib_qp *first = connection->qps;
    if (connection->stage == OPENIB_DRAINING)
        connection->drain_ticks++;
    else if (connection->needs_ping && !connection->has_heard)
        connection->wants_marker = true;
    else if (connection->endpoint->base.flags & BTL_PEER_MODE)
        connection->wants_marker = first->marked - first->retired - 1 >= first->depth;
    else
        return;
    openib_wait(connection->endpoint);
    openib_want_tick(connection->module);
}

/* What the tally counts is in a completion queue by now, or was on a connection that is gone. */
static void check_tally(struct openib_endpoint *endpoint)
{
    if (endpoint->adopted.next == endpoint->adopted.prev && ++endpoint->tally_ticks > TALLY_TICKS)
        openib_drain_all(endpoint->module);
    endpoint->awaits_tally = openib_is_after(endpoint->tally, endpoint->expected);
    if (endpoint->awaits_tally && endpoint->tally_ticks > TALLY_TICKS) {
        endpoint->awaits_tally = false;
        openib_fail(endpoint, WEFT_ERR_SYSTEM,
                    "messages were lost with a connection, though an adapter had taken them; see "
                    "the kernel's log on both hosts");
    }
    if (endpoint->awaits_tally)
        openib_want_tick(endpoint->module);
}

static struct openib_endpoint *attached_at(struct opal_list *link)
{
    return opal_container_of(link, struct openib_endpoint, attached);
}

/* Peer mode needs its connection, to tell a stopped peer from a dead one. */
static bool may_close(const struct openib_endpoint *endpoint)
{
    return endpoint->direct && !(endpoint->base.flags & BTL_PEER_MODE) &&
           atomic_load(&endpoint->knows_address) && !endpoint->wants_room &&
           opal_list_is_empty(&endpoint->queued) && opal_list_is_empty(&endpoint->running);
}

static void close_idle_connections(struct openib_module *module)
{
    struct opal_list active;
    opal_list_init(&active);
    opal_list_for_each (link, &module->attached) {
        struct openib_endpoint *endpoint = attached_at(link);
        const uint32_t activity = endpoint->sent + endpoint->expected + endpoint->pieces_finished;
        if (activity != endpoint->activity_at_tick) {
            endpoint->activity_at_tick = activity;
            endpoint->idle_ticks = 0;
            opal_list_remove(link);
            opal_list_append(&active, link);
        } else if (++endpoint->idle_ticks * tick_seconds(module) >= openib_settings.idle_time &&
                   module->open_count > (unsigned)openib_settings.max_connections &&
                   may_close(endpoint)) {
            move_on(endpoint->current, OPENIB_CLOSING);
            openib_come_back(endpoint);
            openib_count(&openib_counters.idle_closes);
        }
    }
    opal_list_splice(&module->attached, &active);
    openib_want_tick(module);
}

void openib_tick(struct openib_module *module)
{
    module->tick_is_set = false;
    opal_list_for_each (link, &module->attached) {
        struct openib_endpoint *endpoint = attached_at(link);
        opal_list_for_each (adopted, &endpoint->adopted)
            tick_connection(openib_adopted_at(adopted));
        if (endpoint->awaits_tally)
            check_tally(endpoint);
    }
    if (module->open_count > (unsigned)openib_settings.max_connections)
        close_idle_connections(module);
}
