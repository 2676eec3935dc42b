#include "mca/btl/openib/progress.h"

#include <sys/timerfd.h>

#include "mca/btl/openib/send.h"
#include "mca/btl/openib/transfer.h"
#include "mca/rcache/rcache.h"
#include "opal/clock.h"

static const double tick_longest = 1.0;
static const double tick_shortest = 0.01;

static void recycle_shared(struct openib_rail *rail, uint32_t index)
{
    openib_buffer(&rail->receives, index)->id = 0;
    rail->spent[rail->spent_count++] = index;
    if (rail->spent_count < OPENIB_BATCH && rail->spent_count < rail->receives.count / 4)
        return;
    if (openib_post_shared(rail, rail->spent, rail->spent_count) != 0)
        openib_fail_rail(rail, "refuses receive buffers; see the kernel's log");
    rail->spent_count = 0;
}

/* For the first frame, and any that is out of the ordinary: false if it comes from another QP than
 * the endpoint's, or too late. The first one lets an iWARP acceptor send. */
static OPAL_COLD bool admit_frame(struct openib_endpoint *endpoint, const struct ibv_wc *completion)
{
    if (!endpoint || endpoint->qps[0].number != completion->qp_num ||
        endpoint->health > OPENIB_BROKEN)
        return false;
    endpoint->has_heard = true;
    if (endpoint->awaits_hello && endpoint->health == OPENIB_HEALTHY)
        endpoint->qps[0].window = endpoint->qps[0].depth - OPENIB_SPARE_SLOTS;
    return true;
}

static OPAL_COLD void reject_frame(struct openib_endpoint *endpoint, uint32_t length)
{
    openib_fail(endpoint, WEFT_ERR_PROTOCOL, "%s got a malformed frame of %u bytes from %s",
                endpoint->qps[0].rail->port.name, length, endpoint->peer_text.text);
    openib_break(endpoint);
    endpoint->qps[0].number = 0; /* so later frames match no QP, and are dropped */
}

/* Returns the endpoint that is owed a credit, if any. */
OPAL_INLINE struct openib_endpoint *deliver(struct openib_module *module,
                                            const struct ibv_wc *completion,
                                            const struct openib_header *header, bool *go_on)
{
    struct openib_endpoint *endpoint = openib_find(module, header->id);
    if (opal_unlikely(!endpoint))
        endpoint = openib_find_unattached(module, header->id);
    const bool is_usual = endpoint && endpoint->qps[0].number == completion->qp_num &&
                          endpoint->health == OPENIB_HEALTHY && endpoint->has_heard;
    if (opal_unlikely(!is_usual) && !admit_frame(endpoint, completion))
        return NULL;
    const struct btl_envelope envelope = header->envelope;
    if (opal_unlikely(completion->byte_len != sizeof *header + btl_length(envelope) ||
                      header->credits > endpoint->peer_terms.window - endpoint->credits)) {
        reject_frame(endpoint, completion->byte_len);
        return NULL;
    }
    endpoint->credits += header->credits;
    if (opal_unlikely(btl_kind(envelope) >= BTL_KIND_PRIVATE))
        return btl_kind(envelope) == OPENIB_GRANT ? NULL : endpoint;
    *go_on = module->base.owner->up.deliver(&endpoint->base, envelope, header + 1);
    return endpoint;
}

OPAL_INLINE void owe_credit(struct openib_endpoint *endpoint)
{
    if (endpoint && opal_unlikely(++endpoint->owed >= endpoint->grant_from))
        openib_wait(endpoint);
}

static bool receive_private(struct openib_module *module, const struct ibv_wc *completion)
{
    const uint32_t id = (uint32_t)(completion->wr_id >> OPENIB_ID_SHIFT);
    const uint32_t index = completion->wr_id & OPENIB_NUMBER_MASK;
    if (completion->status != IBV_WC_SUCCESS)
        return true;
    struct openib_endpoint *endpoint = openib_find(module, id);
    if (!endpoint && !(endpoint = openib_find_unattached(module, id)))
        return true;
    bool go_on = true;
    struct openib_endpoint *sender =
        deliver(module, completion, openib_buffer(&endpoint->receives, index), &go_on);
    /* It fails only on a broken QP, which the manager or the next send reports. */
    if (openib_post_private(endpoint, index) == 0)
        owe_credit(sender);
    return go_on;
}

OPAL_INLINE bool receive_shared(struct openib_rail *rail, const struct ibv_wc *completion)
{
    const uint32_t index = completion->wr_id & OPENIB_NUMBER_MASK;
    bool go_on = true;
    (void)atomic_load_explicit(&rail->has_buffers, memory_order_acquire);
    if (opal_likely(completion->status == IBV_WC_SUCCESS))
        owe_credit(
            deliver(rail->module, completion, openib_buffer(&rail->receives, index), &go_on));
    recycle_shared(rail, index);
    return go_on;
}

static const char *likely_cause(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return "the peer has died, or the path to it is down; on a congested fabric, raise "
               "btl_openib_ib_timeout";
    case IBV_WC_REM_ACCESS_ERR:
        return "the peer withdrew the memory, or the access lies outside it";
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
        return "the peer's adapter refused the request; see the kernel's log there";
    case IBV_WC_WR_FLUSH_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
        return "the port has gone down, or the peer has died";
    default:
        return "the adapter or its driver failed; see the kernel's log";
    }
}

static OPAL_COLD void report_error(struct openib_endpoint *endpoint, const struct openib_qp *qp,
                                   enum ibv_wc_status status)
{
    openib_fail(endpoint, WEFT_ERR_PEER_FAILED, "%s (%s) cannot reach %s (%s): %s",
                qp->rail->port.name, openib_port_text(&qp->rail->port.address).text,
                endpoint->peer_text.text, ibv_wc_status_str(status), likely_cause(status));
    openib_break(endpoint);
}

/* Frees the send queue's slots, and their buffers, up to the request that has completed. Pieces and
 * markers end only with a completion of their own tag, since siw lets a send overtake a read. */
static void retire(struct openib_endpoint *endpoint, struct openib_qp *qp, uint64_t wr_id)
{
    const uint32_t count = ((uint32_t)wr_id - qp->retired) & OPENIB_NUMBER_MASK;
    if (count > qp->posted - qp->retired)
        return;
    qp->retired += count;
    while (qp == endpoint->qps && endpoint->held &&
           (int32_t)(qp->retired - endpoint->held->number) >= 0) {
        struct openib_slot *slot = endpoint->held;
        endpoint->held = slot->next;
        openib_return_slot(qp->rail, slot);
    }
    if (!endpoint->held)
        endpoint->held_end = &endpoint->held;
}

static void complete_send(struct openib_module *module, const struct ibv_wc *completion)
{
    const uint64_t wr_id = completion->wr_id;
    struct openib_endpoint *endpoint = openib_find(module, (uint32_t)(wr_id >> OPENIB_ID_SHIFT));
    if (!endpoint)
        return;
    struct openib_qp *qp = &endpoint->qps[wr_id >> OPENIB_QP_SHIFT & OPENIB_QP_MASK];
    const unsigned tag = wr_id >> OPENIB_TAG_SHIFT & OPENIB_TAG_MASK;
    retire(endpoint, qp, wr_id);
    if (endpoint->health != OPENIB_HEALTHY)
        return;
    if (completion->status != IBV_WC_SUCCESS) {
        report_error(endpoint, qp, completion->status);
    } else if (tag == OPENIB_TAG_MARKER) {
        endpoint->marker_is_out = false;
        endpoint->frames_confirmed = endpoint->frames_marked;
    } else if (tag == OPENIB_TAG_PING) {
        endpoint->needs_ping = false;
    } else if (tag < OPENIB_PIECES) {
        openib_finish_pieces(qp, tag);
    }
}

/* Handles the rest of a batch, or a new one. It stops early when the engine asks. */
static unsigned poll_cq(struct openib_rail *rail, struct openib_cq *cq)
{
    if (cq->handled == cq->polled) {
        const int count = ibv_poll_cq(cq->handle, OPENIB_BATCH, cq->completions);
        if (opal_unlikely(count < 0))
            openib_fail_rail(rail, "cannot poll its completion queue; see the kernel's log");
        if (count <= 0)
            return 0;
        cq->polled = count;
        cq->handled = 0;
    }
    const int first = cq->handled;
    bool go_on = true;
    while (go_on && cq->handled < cq->polled) {
        const struct ibv_wc *completion = &cq->completions[cq->handled++];
        const uint64_t kind = completion->wr_id >> OPENIB_RECEIVE_SHIFT;
        if (opal_likely(kind == 1))
            go_on = receive_shared(rail, completion);
        else if (kind & 1)
            go_on = receive_private(rail->module, completion);
        else
            complete_send(rail->module, completion);
    }
    return (unsigned)(cq->handled - first);
}

/* NULL for a rail that is not polled. */
static struct openib_cq *first_cq(struct openib_rail *rail)
{
    return rail->qp_count > 0 ? openib_cq_at(&rail->cqs) : NULL;
}

/* Handles at least everything that has completed so far. */
static void drain_rail(struct openib_rail *rail)
{
    for (struct openib_cq *cq = first_cq(rail); cq; cq = openib_cq_at(&cq->next)) {
        unsigned count = 1;
        for (long left = cq->handle->cqe + OPENIB_BATCH; left > 0 && count > 0; left -= count)
            count = poll_cq(rail, cq);
    }
}

static bool is_known(struct openib_module *module, uint32_t id)
{
    bool found = false;
    opal_lock(&module->lock);
    opal_list_for_each (link, &module->all)
        found |= opal_container_of(link, struct openib_endpoint, all)->terms.id == id;
    opal_unlock(&module->lock);
    return found;
}

/* A QP that dies while a frame is arriving can keep the shared receive buffer, with no completion.
 * The header lands first, so such a buffer names an endpoint that no longer exists. The caller has
 * drained the rail, so no completion for it is pending. The device may be writing other headers
 * meanwhile, hence the volatile read. */
static void recover_buffers(struct openib_rail *rail)
{
    if (!atomic_load_explicit(&rail->has_buffers, memory_order_acquire))
        return;
    for (uint32_t i = 0; i < rail->receives.count; i++) {
        const uint32_t id = *(volatile uint32_t *)&openib_buffer(&rail->receives, i)->id;
        if (id != 0 && !openib_find(rail->module, id) && !is_known(rail->module, id))
            recycle_shared(rail, i);
    }
}

static struct openib_endpoint *attached_at(struct opal_list *link)
{
    return opal_container_of(link, struct openib_endpoint, attached);
}

/* The frames that arrived before a failure are delivered before it is announced. */
static void announce_failures(struct openib_module *module)
{
    opal_list_for_each (link, &module->attached)
        attached_at(link)->failure_is_due = atomic_load(&attached_at(link)->failure) != WEFT_OK;
    for (unsigned i = 0; i < module->rail_count; i++)
        drain_rail(&module->rails[i]);
    opal_list_for_each (link, &module->attached) {
        struct openib_endpoint *endpoint = attached_at(link);
        if (!endpoint->failure_is_due || endpoint->health > OPENIB_BROKEN)
            continue;
        openib_break(endpoint);
        btl_announce_failure(&endpoint->base, atomic_load(&endpoint->failure), "%s",
                             endpoint->failure_reason.text);
    }
}

static void sweep(struct openib_module *module)
{
    module->needs_sweep = false;
    for (unsigned i = 0; i < module->rail_count; i++) {
        if (module->rails[i].qp_count == 0)
            continue;
        drain_rail(&module->rails[i]);
        /* An endpoint that was destroyed meanwhile may have left completions behind. */
        if (!module->needs_sweep)
            recover_buffers(&module->rails[i]);
    }
}

void openib_want_tick(struct openib_module *module)
{
    if (module->tick_is_set)
        return;
    double seconds = module->base.owner->peer_timeout / 5;
    seconds = seconds > tick_longest    ? tick_longest
              : seconds < tick_shortest ? tick_shortest
                                        : seconds;
    const struct timeval span = opal_timeval(seconds);
    const struct itimerspec once = {.it_value = {span.tv_sec, span.tv_usec * 1000}};
    module->tick_is_set = timerfd_settime(module->tick_fd, 0, &once, NULL) == 0;
}

/* siw overlooks a hello that arrives just after it has accepted, until more data comes. */
static void ping(struct openib_endpoint *endpoint)
{
    if (openib_has_room(&endpoint->qps[0]))
        openib_post_marker(endpoint, &endpoint->qps[0], OPENIB_TAG_PING);
    openib_want_tick(openib_module_of(endpoint->base.module));
}

/* In peer mode each tick sends a marker, which fails if the peer has died. The peer's adapter
 * answers it, so a peer that computes or is stopped counts as alive. */
static void tick(struct openib_module *module)
{
    module->tick_is_set = false;
    opal_list_for_each (link, &module->attached) {
        struct openib_endpoint *endpoint = attached_at(link);
        if (endpoint->needs_ping && !endpoint->has_heard && endpoint->health == OPENIB_HEALTHY)
            ping(endpoint);
        if (endpoint->health == OPENIB_DRAINING)
            endpoint->drain_ticks++;
        else if (endpoint->base.flags & BTL_PEER_MODE)
            endpoint->wants_marker = !endpoint->marker_is_out;
        else
            continue;
        openib_wait(endpoint);
        openib_want_tick(module);
    }
}

/* Takes the notification that a CQ of the rail has raised, and gives that CQ; NULL if there is
 * none.
 */
static struct openib_cq *take_cq_event(const struct openib_rail *rail)
{
    struct ibv_cq *handle;
    void *cq;
    if (ibv_get_cq_event(rail->channel, &handle, &cq) != 0)
        return NULL;
    ibv_ack_cq_events(handle, 1);
    ((struct openib_cq *)cq)->is_armed = false;
    return cq;
}

/* A notification is asked for once, so the next nudge needs a new one. */
static void await_nudges(struct openib_module *module)
{
    for (unsigned i = 0; i < module->rail_count; i++)
        for (struct openib_cq *cq; (cq = take_cq_event(&module->rails[i]));)
            openib_cq_await_nudge(cq);
}

/* Does what other threads have asked for through `attention`. */
static OPAL_COLD void attend(struct openib_module *module)
{
    (void)atomic_exchange(&module->attention, false);
    rcache_reap(module->cache);
    if (atomic_exchange(&module->has_failures, false))
        announce_failures(module);
    if (atomic_exchange(&module->has_cq_events, false))
        await_nudges(module);
    if (module->needs_sweep)
        sweep(module);
    if (atomic_exchange(&module->tick_is_due, false))
        tick(module);
}

static void resume_waiting(struct openib_module *module)
{
    struct opal_list turn;
    opal_list_init(&turn);
    opal_list_splice(&turn, &module->waiting);
    module->needs_resume = false;
    for (struct opal_list *link; (link = opal_list_pop(&turn));) {
        struct openib_endpoint *endpoint = opal_container_of(link, struct openib_endpoint, waiting);
        if (endpoint->health == OPENIB_DRAINING)
            openib_finish_draining(endpoint);
        else
            openib_resume(endpoint);
    }
}

unsigned openib_progress(struct btl_module *base)
{
    struct openib_module *module = openib_module_of(base);
    unsigned work = module->needs_resume;
    for (unsigned i = 0; i < module->rail_count; i++)
        for (struct openib_cq *cq = first_cq(&module->rails[i]); cq; cq = openib_cq_at(&cq->next))
            work += poll_cq(&module->rails[i], cq);
    if (opal_unlikely(atomic_load_explicit(&module->attention, memory_order_relaxed))) {
        attend(module);
        work++;
    }
    if (work > 0 && opal_unlikely(module->needs_resume || !opal_list_is_empty(&module->waiting)))
        resume_waiting(module);
    return work;
}

bool openib_arm(struct btl_module *base)
{
    struct openib_module *module = openib_module_of(base);
    bool may_sleep = !module->needs_resume;
    for (unsigned i = 0; i < module->rail_count; i++) {
        struct openib_rail *rail = &module->rails[i];
        /* An event that is left over keeps `wait_fd` readable, and is taken the next time. */
        if (openib_cq_at(&rail->cqs))
            take_cq_event(rail);
        for (struct openib_cq *cq = first_cq(rail); cq; cq = openib_cq_at(&cq->next)) {
            if (!cq->is_armed)
                cq->is_armed = ibv_req_notify_cq(cq->handle, 0) == 0;
            may_sleep &= cq->is_armed && cq->handled == cq->polled;
        }
    }
    return may_sleep;
}
