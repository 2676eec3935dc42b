/* A transfer is cut into pieces, so that one is registered while others are on the wire. The bytes
 * behind an atomic's word are a read, which starts when the atomic has completed. */
#include "mca/btl/ofi/transfer.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "mca/btl/ofi/endpoint.h"
#include "mca/btl/ofi/memory.h"
#include "opal/clock.h"

enum {
    WORD = sizeof(uint64_t),
    PIECE_MAX = 1 << 20,
    PIECES_MAX = 64,
    PIECE_BYTES_MAX = 4 * PIECE_MAX,
    PATIENCE_NS = 50 * 1000 /* with a peer that may not be calling its provider */
};

static bool is_atomic(const struct btl_transfer *transfer)
{
    return transfer->kind == BTL_FETCH_ADD || transfer->kind == BTL_COMPARE_SWAP;
}

static struct fi_rma_iov target_of(const struct ofi_slot *slot)
{
    struct ofi_key key;
    memcpy(&key, slot->transfer->key.bytes, sizeof key);
    return (struct fi_rma_iov){slot->transfer->remote_address - key.origin + slot->offset,
                               slot->length, key.key};
}

/* The slot holds the old value, and behind it the two operands. */
static ssize_t post_atomic(struct ofi_endpoint *endpoint, struct ofi_slot *slot)
{
    const struct btl_transfer *transfer = slot->transfer;
    const bool adds = transfer->kind == BTL_FETCH_ADD;
    uint64_t *words = (uint64_t *)(void *)slot->bytes;
    words[1] = transfer->atomic.operand;
    words[2] = transfer->atomic.expected;
    slot->length = WORD;
    slot->brings_bytes = true;
    struct fi_ioc result = {words, 1}, operand = {words + 1, 1}, expected = {words + 2, 1};
    const struct fi_rma_iov target = target_of(slot);
    const struct fi_rma_ioc word = {target.addr, 1, target.key};
    void **descriptor = &slot->descriptor;
    const struct fi_msg_atomic message = {.msg_iov = &operand,
                                          .desc = descriptor,
                                          .iov_count = 1,
                                          .addr = endpoint->address,
                                          .rma_iov = &word,
                                          .rma_iov_count = 1,
                                          .datatype = FI_UINT64,
                                          .op = adds ? FI_SUM : FI_CSWAP,
                                          .context = &slot->operation};
    const uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    struct fid_ep *ep = endpoint->port->ep;
    return adds ? fi_fetch_atomicmsg(ep, &message, &result, descriptor, 1, flags)
                : fi_compare_atomicmsg(ep, &message, &expected, descriptor, 1, &result, descriptor,
                                       1, flags);
}

/* Where the provider wants local memory registered, the slot carries a few bytes, and any that
 * cannot be registered. The transfer's `state` is set once that has been refused. */
static ssize_t post_bytes(struct ofi_endpoint *endpoint, struct ofi_slot *slot)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    struct btl_transfer *transfer = slot->transfer;
    const bool writes = transfer->kind == BTL_WRITE;
    const size_t limit = opal_min(PIECE_MAX, module->provider.info->ep_attr->max_msg_size);
    struct iovec local = {(char *)transfer->local + slot->offset,
                          opal_min(transfer->length - slot->offset, limit)};
    void *descriptor = NULL;
    bool copies = ofi_registers_local_memory(module);
    if (copies && !transfer->state && transfer->length > module->message_size) {
        slot->region =
            ofi_register(module, local.iov_base, local.iov_len, writes ? FI_WRITE : FI_READ);
        copies = !slot->region;
        transfer->state = copies ? transfer : NULL;
        descriptor = copies ? NULL : fi_mr_desc(slot->region->mr);
    }
    if (copies) {
        local.iov_len = opal_min(local.iov_len, module->message_size);
        if (writes)
            opal_move(slot->bytes, local.iov_base, local.iov_len);
        local.iov_base = slot->bytes;
        descriptor = slot->descriptor;
    }
    slot->length = local.iov_len;
    slot->brings_bytes = copies && !writes;
    const struct fi_rma_iov target = target_of(slot);
    const struct fi_msg_rma message = {.msg_iov = &local,
                                       .desc = &descriptor,
                                       .iov_count = 1,
                                       .addr = endpoint->address,
                                       .rma_iov = &target,
                                       .rma_iov_count = 1,
                                       .context = &slot->operation};
    return writes ? fi_writemsg(endpoint->port->ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                  : fi_readmsg(endpoint->port->ep, &message, FI_COMPLETION);
}

static void move(struct btl_transfer *transfer, struct opal_list *list)
{
    opal_list_remove(&transfer->link);
    opal_list_append(list, &transfer->link);
}

static void note_posted(struct ofi_endpoint *endpoint, struct ofi_slot *slot)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    struct btl_transfer *transfer = slot->transfer;
    transfer->started += slot->length;
    if (transfer->started == transfer->length || is_atomic(transfer))
        move(transfer, &endpoint->running);
    opal_list_append(&endpoint->slots, &slot->link);
    if (endpoint->piece_count++ == 0)
        endpoint->control.transferred_at = 0;
    endpoint->piece_bytes += slot->length;
    module->piece_count++;
    if (!endpoint->control.has_asked_for_service && !module->asks_for_service_at)
        module->asks_for_service_at = opal_now_ns() + PATIENCE_NS;
    ofi_watch(endpoint);
}

void ofi_post_pieces(struct ofi_endpoint *endpoint)
{
    while (!opal_list_is_empty(&endpoint->queued) && endpoint->state == OFI_UP &&
           endpoint->piece_count < PIECES_MAX && endpoint->piece_bytes < PIECE_BYTES_MAX) {
        struct ofi_slot *slot = ofi_take_slot(endpoint);
        if (!slot) {
            ofi_note_refusal(endpoint, -FI_ENOMEM);
            return;
        }
        slot->transfer = opal_container_of(endpoint->queued.next, struct btl_transfer, link);
        slot->offset = slot->transfer->started;
        const ssize_t error = is_atomic(slot->transfer) && slot->offset == 0
                                  ? post_atomic(endpoint, slot)
                                  : post_bytes(endpoint, slot);
        if (error) {
            ofi_return_slot(ofi_module_of(endpoint->base.module), slot);
            ofi_note_refusal(endpoint, error);
            return;
        }
        note_posted(endpoint, slot);
    }
}

void ofi_transfer(struct btl_endpoint *base, struct btl_transfer *transfer)
{
    struct ofi_endpoint *endpoint = ofi_endpoint_of(base);
    transfer->started = transfer->finished = 0;
    transfer->state = NULL;
    ofi_lock(ofi_module_of(base->module));
    opal_list_append(&endpoint->queued, &transfer->link);
    ofi_post_pieces(endpoint);
    ofi_unlock(ofi_module_of(base->module));
}

void ofi_end_piece(struct ofi_slot *slot, bool has_succeeded)
{
    struct ofi_endpoint *endpoint = slot->endpoint;
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    struct btl_transfer *transfer = slot->transfer;
    endpoint->piece_count--;
    endpoint->piece_bytes -= slot->length;
    endpoint->control.transferred_at = 0;
    if (--module->piece_count == 0)
        module->asks_for_service_at = 0;
    if (!has_succeeded)
        return;
    if (slot->brings_bytes)
        opal_move((char *)transfer->local + slot->offset, slot->bytes, slot->length);
    transfer->finished += slot->length;
    if (transfer->finished == transfer->length)
        move(transfer, &endpoint->ended);
    else if (is_atomic(transfer))
        move(transfer, &endpoint->queued);
}

void ofi_drop_pieces(struct ofi_endpoint *endpoint)
{
    opal_list_for_each (link, &endpoint->slots) {
        struct ofi_slot *slot = opal_container_of(link, struct ofi_slot, link);
        if (slot->transfer) {
            ofi_end_piece(slot, false);
            ofi_return_slot(ofi_module_of(endpoint->base.module), slot);
        }
    }
}

static unsigned end_all(struct opal_list *transfers, weft_status status)
{
    unsigned count = 0;
    for (struct opal_list *link; (link = opal_list_pop(transfers)); count++) {
        struct btl_transfer *transfer = opal_container_of(link, struct btl_transfer, link);
        transfer->done(transfer, status);
    }
    return count;
}

unsigned ofi_report_transfers(struct ofi_endpoint *endpoint)
{
    return end_all(&endpoint->ended, WEFT_OK);
}

void ofi_cancel_transfers(struct ofi_endpoint *endpoint, weft_status status)
{
    ofi_report_transfers(endpoint);
    end_all(&endpoint->running, status);
    end_all(&endpoint->queued, status);
}
