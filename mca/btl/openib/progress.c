#include "mca/btl/openib/progress.h"

#include "mca/btl/openib/post.h"
#include "mca/btl/openib/receive.h"
#include "mca/btl/openib/upkeep.h"
#include "mca/rcache/rcache.h"

/* Of so many passes in which a ring has what a waiter wanted, one still polls everything else. */
enum { RING_ONLY_PASSES = 16 };

static bool handle(struct openib_rail *rail, const struct ibv_wc *completion)
{
    const uint64_t wr_id = completion->wr_id;
    if (wr_id & OPENIB_SHARED_RECEIVE)
        return openib_receive_shared(rail, completion);
    const uint32_t id = (uint32_t)(wr_id >> OPENIB_ID_SHIFT);
    struct openib_connection *connection = openib_find(rail->module, id);
    if (opal_unlikely(!connection) && completion->status == IBV_WC_SUCCESS)
        connection = openib_find_unadopted(rail->module, id);
    if (opal_unlikely(!connection))
        return true;
    struct openib_qp *qp = &connection->qps[wr_id >> OPENIB_QP_SHIFT & OPENIB_QP_MASK];
    if ((wr_id >> OPENIB_TAG_SHIFT & OPENIB_TAG_MASK) == OPENIB_TAG_RECEIVE)
        return openib_receive_private(qp, completion);
    openib_complete(qp, completion);
    return true;
}

/* It stops early when the engine asks. */
static OPAL_NOINLINE unsigned handle_batch(struct openib_rail *rail, struct openib_cq *cq)
{
    const int first = cq->handled;
    while (cq->handled < cq->polled && handle(rail, &cq->completions[cq->handled++]))
        continue;
    return (unsigned)(cq->handled - first);
}

/* Handles the rest of a batch, or a new one. */
OPAL_INLINE unsigned poll_cq(struct openib_rail *rail, struct openib_cq *cq)
{
    if (cq->handled == cq->polled) {
        const int count = ibv_poll_cq(cq->handle, OPENIB_BATCH, cq->completions);
        if (opal_unlikely(count < 0))
            openib_lose_rail(rail, "cannot poll its completion queue; see the kernel's log");
        if (count <= 0)
            return 0;
        cq->polled = count;
        cq->handled = 0;
    }
    return handle_batch(rail, cq);
}

void openib_drain_cq(struct openib_rail *rail, struct openib_cq *cq)
{
    unsigned count = 1;
    for (long left = cq->handle->cqe + OPENIB_BATCH; left > 0 && count > 0; left -= count)
        count = poll_cq(rail, cq);
}

void openib_drain_all(struct openib_module *module)
{
    for (struct openib_rail *rail = module->rails; rail < module->rails + module->rail_count;
         rail++)
        for (struct openib_cq *cq = openib_cq_at(&rail->cqs); cq; cq = openib_cq_at(&cq->next))
            openib_drain_cq(rail, cq);
}

bool openib_arm_cqs(struct openib_module *module)
{
    bool is_quiet = true;
    for (struct openib_rail *rail = module->rails; rail < module->rails + module->rail_count;
         rail++)
        for (struct openib_cq *cq = openib_cq_at(&rail->cqs); cq; cq = openib_cq_at(&cq->next)) {
            if (!cq->is_armed)
                cq->is_armed = ibv_req_notify_cq(cq->handle, 0) == 0 || atomic_load(&rail->is_dead);
            is_quiet &= cq->is_armed && cq->handled == cq->polled;
        }
    return is_quiet;
}

/* Takes a notification of the rail, and gives the CQ that raised it; NULL if there is none. */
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
    if (module->early_nudges > 0)
        openib_arm_cqs(module);
}

/* Does what other threads have asked for through `attention`. */
static OPAL_COLD void attend(struct openib_module *module)
{
    (void)atomic_exchange(&module->attention, false);
    rcache_reap(module->cache);
    if (atomic_exchange(&module->has_news, false))
        openib_take_news(module);
    if (atomic_exchange(&module->has_cq_events, false))
        await_nudges(module);
    if (atomic_exchange(&module->tick_is_due, false))
        openib_tick(module);
}

static OPAL_NOINLINE void resume_waiting(struct openib_module *module)
{
    struct opal_list turn;
    opal_list_init(&turn);
    opal_list_splice(&turn, &module->waiting);
    module->needs_resume = false;
    openib_post(module);
    for (struct opal_list *link; (link = opal_list_pop(&turn));)
        openib_resume(opal_container_of(link, struct openib_endpoint, waiting));
    openib_post(module);
}

static OPAL_NOINLINE unsigned poll_all(struct openib_module *module, unsigned work)
{
    if (opal_unlikely(module->needs_resume)) {
        openib_post(module);
        work++;
    }
    module->burst_target = NULL;
    for (unsigned i = 0; i < module->polled_count; i++) {
        struct openib_inbox *inbox = &module->polled[i]->inbox;
        if (*(volatile uint32_t *)&openib_entry_at(inbox->ring.base, inbox->consumed)->check &&
            !openib_receive_ring(module->polled[i], &work))
            module->likeliest = module->polled[i];
    }
    for (struct openib_rail *rail = module->rails; rail < module->rails + module->rail_count;
         rail++)
        for (struct openib_cq *cq = openib_cq_at(&rail->cqs); cq; cq = openib_cq_at(&cq->next))
            work += poll_cq(rail, cq);
    if (opal_unlikely(atomic_load_explicit(&module->attention, memory_order_relaxed))) {
        attend(module);
        work++;
    }
    if (work > 0 && opal_unlikely(module->needs_resume || !opal_list_is_empty(&module->waiting)))
        resume_waiting(module);
    return work;
}

/* A waiter most often wants the next entry of the ring that served the last one, and then nothing
 * else need be looked at. */
unsigned openib_progress(struct btl_module *base)
{
    struct openib_module *module = openib_module_of(base);
    struct openib_connection *connection = module->likeliest;
    if (!connection || opal_unlikely(module->needs_resume))
        return poll_all(module, 0);
    struct openib_header *entry =
        openib_entry_at(connection->inbox.ring.base, connection->inbox.consumed);
    struct openib_endpoint *endpoint = connection->endpoint;
    if (!openib_is_usual_entry(endpoint, entry))
        return poll_all(module, 0);
    module->burst_target = NULL;
    if (openib_take_usual_entry(endpoint, connection, entry) ||
        opal_unlikely(connection->inbox.consumed % RING_ONLY_PASSES == 0 ||
                      !opal_list_is_empty(&module->waiting)))
        return poll_all(module, 1);
    return 1;
}

bool openib_arm(struct btl_module *base)
{
    struct openib_module *module = openib_module_of(base);
    /* An event that is left over keeps `wait_fd` readable, and is taken the next time. */
    for (unsigned i = 0; i < module->rail_count; i++)
        if (openib_cq_at(&module->rails[i].cqs))
            take_cq_event(&module->rails[i]);
    openib_shut_rings(module);
    return openib_arm_cqs(module) && !module->needs_resume;
}
