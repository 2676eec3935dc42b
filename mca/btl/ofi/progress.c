#include "mca/btl/ofi/progress.h"

#include "mca/btl/ofi/control.h"
#include "mca/btl/ofi/endpoint.h"
#include "mca/btl/ofi/memory.h"
#include "mca/btl/ofi/names.h"
#include "mca/btl/ofi/receive.h"
#include "mca/btl/ofi/transfer.h"
#include "opal/clock.h"

enum { DRAIN_BATCHES = 256 };

static void end_slot(struct ofi_module *module, struct ofi_slot *slot, bool has_succeeded)
{
    struct ofi_endpoint *endpoint = slot->endpoint;
    const bool is_piece = slot->transfer;
    if (is_piece)
        ofi_end_piece(slot, has_succeeded);
    else if (endpoint)
        endpoint->message_count--;
    else
        ofi_release_name(module, slot->name);
    ofi_return_slot(module, slot);
    if (is_piece || (endpoint && endpoint->owes_writable))
        ofi_advance(endpoint);
}

/* An injected message's error names no operation; its loss shows as a gap in the stream. */
static OPAL_COLD unsigned take_error(struct ofi_module *module)
{
    struct fi_cq_err_entry error = {0};
    if (fi_cq_readerr(module->cq, &error, 0) != 1)
        return 0;
    struct ofi_operation *operation = error.op_context;
    if (operation && operation->is_receive) {
        ofi_take_failed_receive(module, &error);
    } else if (operation) {
        struct ofi_slot *slot = opal_container_of(operation, struct ofi_slot, operation);
        if (slot->endpoint)
            ofi_fail(slot->endpoint, WEFT_ERR_PEER_FAILED,
                     "a %s failed: %s; the peer has died, or the fabric is down",
                     slot->transfer ? "transfer" : "send", ofi_library.strerror(error.err));
        end_slot(module, slot, false);
    }
    return 1;
}

static OPAL_NOINLINE void post_receives(struct ofi_module *module)
{
    module->lacks_receives = false;
    opal_list_for_each (link, &module->ports)
        ofi_post_receives(module, opal_container_of(link, struct ofi_port, link));
}

/* Handles the rest of a batch, or a new one. It stops early when the engine asks. */
OPAL_INLINE unsigned poll_queue(struct ofi_module *module, bool may_call_up)
{
    if (module->handled == module->polled) {
        if (opal_unlikely(module->is_halted))
            return 0;
        if (opal_unlikely(module->lacks_receives))
            post_receives(module);
        const ssize_t count = fi_cq_read(module->cq, module->completions, OFI_BATCH);
        if (count <= 0)
            return opal_unlikely(count == -FI_EAVAIL) ? take_error(module) : 0;
        module->polled = (unsigned)count;
        module->handled = 0;
    }
    const unsigned first = module->handled;
    for (bool wants_more = true; wants_more && module->handled < module->polled;) {
        const struct fi_cq_data_entry *completion = &module->completions[module->handled++];
        struct ofi_operation *operation = completion->op_context;
        if (opal_unlikely(!operation))
            continue; /* a stranger's write with completion data */
        if (operation->is_receive)
            wants_more = ofi_take_receive(module, completion, may_call_up);
        else
            end_slot(module, opal_container_of(operation, struct ofi_slot, operation), true);
    }
    return module->handled - first;
}

void ofi_drain(struct ofi_module *module)
{
    for (unsigned i = 0; i < DRAIN_BATCHES && poll_queue(module, false) > 0; i++)
        continue;
}

static OPAL_NOINLINE unsigned attend_all(struct ofi_module *module)
{
    /* An upcall may make any endpoint due again. */
    struct opal_list due;
    opal_list_init(&due);
    opal_list_splice(&due, &module->due);
    unsigned work = 0;
    for (struct opal_list *link; (link = opal_list_pop(&due));)
        work += ofi_attend(opal_container_of(link, struct ofi_endpoint, due));
    return work;
}

unsigned ofi_progress(struct btl_module *base)
{
    struct ofi_module *module = ofi_module_of(base);
    unsigned work = 0;
    ofi_lock(module);
    module->passes++;
    if (opal_unlikely(!opal_list_is_empty(&module->due)))
        work = attend_all(module);
    const unsigned completed = poll_queue(module, true);
    if (opal_unlikely(completed > 0 && !opal_list_is_empty(&module->due)))
        work += attend_all(module);
    if (opal_unlikely(module->asks_for_service_at) && opal_now_ns() >= module->asks_for_service_at)
        ofi_ask_for_service(module);
    if (opal_unlikely(atomic_load_explicit(&module->has_stale_regions, memory_order_relaxed)) &&
        atomic_exchange(&module->has_stale_regions, false))
        rcache_reap(module->cache);
    ofi_unlock(module);
    return work + completed;
}

bool ofi_may_sleep(struct ofi_module *module)
{
    struct fid *queue = &module->cq->fid;
    return module->is_halted || fi_trywait(module->fabric, &queue, 1) == FI_SUCCESS;
}

/* No timeout guards against a wake-up that a provider loses: the sender asks after its message, and
 * that brings a turn here. The stand-in relies on the same where there is no descriptor. */
bool ofi_arm(struct btl_module *base)
{
    struct ofi_module *module = ofi_module_of(base);
    ofi_lock(module);
    if (module->asks_for_service_at)
        ofi_ask_for_service(module);
    if (base->wait_fd < 0 && !base->owner->is_standing_in) {
        module->polls_for_sleeper = true;
        ofi_plan_turn(module, OFI_NEEDS_SERVICE);
    }
    const bool may_sleep = base->wait_fd < 0 || ofi_may_sleep(module);
    ofi_unlock(module);
    return may_sleep;
}
