/* A frame leaves in the call that sends it: by inject if it is short, and otherwise from a slot.
 * One slot is staged if the provider or the window has no room, and for the later frames of a
 * burst, which then share a message. */
#include "mca/btl/ofi/send.h"

#include "mca/btl/ofi/endpoint.h"
#include "mca/btl/ofi/memory.h"
#include "mca/btl/ofi/names.h"

enum {
    STACK_MAX = 256,   /* up to here a message is put together on the stack */
    MESSAGES_MAX = 64, /* slots that one peer may hold */
    BURST_MIN = 8,     /* frames that leave one by one */
    COLLECTED_MAX = 2048
};

OPAL_INLINE uint32_t consumed_of(const struct ofi_endpoint *endpoint)
{
    return endpoint->received - endpoint->kept_bytes;
}

OPAL_INLINE bool fits_window(const struct ofi_endpoint *endpoint, size_t length)
{
    return endpoint->sent - endpoint->consumed + length <= OFI_WINDOW;
}

/* Fills in the header. Without `slot` it injects. */
OPAL_INLINE bool post(struct ofi_endpoint *endpoint, char *message, size_t length,
                      struct ofi_slot *slot)
{
    const struct ofi_header header = {endpoint->peer_token, endpoint->sent, consumed_of(endpoint)};
    memcpy(message, &header, sizeof header);
    struct fid_ep *ep = endpoint->port->ep;
    const ssize_t error =
        slot ? fi_send(ep, message, length, slot->descriptor, endpoint->address, &slot->operation)
             : fi_inject(ep, message, length, endpoint->address);
    if (opal_unlikely(error)) {
        ofi_note_refusal(endpoint, error);
        return false;
    }
    endpoint->sent += (uint32_t)length;
    endpoint->told = header.consumed;
    endpoint->owes_header = false;
    ofi_watch(endpoint);
    return true;
}

/* On success the slot is no longer the caller's. */
static bool post_slot(struct ofi_endpoint *endpoint, struct ofi_slot *slot)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    const bool injects = slot->length <= module->inject_size;
    if (!post(endpoint, slot->bytes, slot->length, injects ? NULL : slot))
        return false;
    if (injects) {
        ofi_return_slot(module, slot);
    } else {
        opal_list_append(&endpoint->slots, &slot->link);
        endpoint->message_count++;
    }
    return true;
}

static void post_staged(struct ofi_endpoint *endpoint)
{
    struct ofi_slot *slot = endpoint->staged;
    if (slot && endpoint->state == OFI_UP && fits_window(endpoint, slot->length) &&
        post_slot(endpoint, slot))
        endpoint->staged = NULL;
}

static struct ofi_slot *begin_message(struct ofi_endpoint *endpoint)
{
    struct ofi_slot *slot = ofi_take_slot(endpoint);
    if (slot)
        slot->length = sizeof(struct ofi_header);
    else
        ofi_fail(endpoint, WEFT_ERR_NO_MEMORY,
                 "no memory for a send buffer; check the limit on locked memory (ulimit -l)");
    return slot;
}

/* An empty message passes the window, which it may be needed to open from the other side. */
void ofi_post_messages(struct ofi_endpoint *endpoint)
{
    post_staged(endpoint);
    endpoint->owes_header |= consumed_of(endpoint) - endpoint->told >= OFI_WINDOW / 4;
    if (!endpoint->owes_header || !ofi_may_send(endpoint))
        return;
    struct ofi_slot *slot = begin_message(endpoint);
    if (slot && !post_slot(endpoint, slot))
        ofi_return_slot(ofi_module_of(endpoint->base.module), slot);
}

bool ofi_has_become_writable(const struct ofi_endpoint *endpoint)
{
    return endpoint->state == OFI_UP && !endpoint->staged &&
           ((endpoint->owes_writable && endpoint->message_count < MESSAGES_MAX) ||
            (endpoint->is_flushing && endpoint->confirmed == endpoint->sent));
}

void ofi_drop_messages(struct ofi_endpoint *endpoint)
{
    if (endpoint->staged)
        ofi_return_slot(ofi_module_of(endpoint->base.module), endpoint->staged);
    endpoint->staged = NULL;
    opal_list_for_each (link, &endpoint->slots) {
        struct ofi_slot *slot = opal_container_of(link, struct ofi_slot, link);
        if (!slot->transfer) {
            slot->endpoint = NULL;
            slot->name = endpoint->name;
            slot->name->holders++;
            opal_list_remove(link);
        }
    }
}

/* Whether a frame should wait for the next pass, to share a message with those that follow. */
OPAL_INLINE bool is_worth_collecting(struct ofi_endpoint *endpoint, size_t length)
{
    const struct ofi_module *module = ofi_module_of(endpoint->base.module);
    endpoint->burst = endpoint->sent_in_pass == module->passes ? endpoint->burst + 1 : 0;
    endpoint->sent_in_pass = module->passes;
    return endpoint->burst >= BURST_MIN && length <= COLLECTED_MAX && module->base.owner->poll_soon;
}

/* NULL means WEFT_BUSY. After a failure, its announcement follows in place of `writable`. */
static char *make_room(struct ofi_endpoint *endpoint, size_t length)
{
    const size_t size = sizeof(struct btl_envelope) + length;
    if (endpoint->staged && endpoint->staged->length + size > endpoint->message_size) {
        post_staged(endpoint);
        endpoint->owes_writable = true;
        if (endpoint->staged)
            return NULL;
        ofi_make_due(endpoint); /* the staged frames' senders are to hear of it */
    }
    if (!endpoint->staged && endpoint->state == OFI_UP && endpoint->message_count < MESSAGES_MAX)
        endpoint->staged = begin_message(endpoint);
    if (endpoint->staged)
        return endpoint->staged->bytes + endpoint->staged->length + sizeof(struct btl_envelope);
    endpoint->owes_writable = true;
    return NULL;
}

static weft_status add_frame(struct ofi_endpoint *endpoint, struct btl_envelope envelope,
                             bool collects)
{
    struct ofi_slot *slot = endpoint->staged;
    memcpy(slot->bytes + slot->length, &envelope, sizeof envelope);
    slot->length += sizeof envelope + btl_length(envelope);
    if (collects)
        endpoint->base.module->owner->poll_soon(endpoint->base.module->owner);
    else
        post_staged(endpoint);
    const bool is_staged = endpoint->staged;
    endpoint->owes_writable |= is_staged;
    if (collects || (endpoint->owes_writable && !is_staged))
        ofi_make_due(endpoint);
    return is_staged ? WEFT_IN_PROGRESS : WEFT_OK;
}

OPAL_INLINE bool inject(struct ofi_endpoint *endpoint, struct btl_envelope envelope,
                        const void *body)
{
    char message[STACK_MAX];
    const size_t head = sizeof(struct ofi_header) + sizeof envelope;
    const size_t length = head + btl_length(envelope);
    if (length > opal_min(STACK_MAX, ofi_module_of(endpoint->base.module)->inject_size) ||
        endpoint->staged || endpoint->state != OFI_UP || !fits_window(endpoint, length))
        return false;
    memcpy(message + sizeof(struct ofi_header), &envelope, sizeof envelope);
    opal_copy(message + head, body, btl_length(envelope));
    return post(endpoint, message, length, NULL);
}

weft_status ofi_send(struct btl_endpoint *base, struct btl_envelope envelope, const void *body)
{
    struct ofi_module *module = ofi_module_of(base->module);
    struct ofi_endpoint *endpoint = ofi_endpoint_of(base);
    const size_t length = btl_length(envelope);
    weft_status status = WEFT_OK;
    ofi_lock(module);
    const bool collects = is_worth_collecting(endpoint, length);
    if (collects || !inject(endpoint, envelope, body)) {
        char *room = make_room(endpoint, length);
        if (room)
            opal_copy(room, body, length);
        status = room ? add_frame(endpoint, envelope, collects) : WEFT_BUSY;
    }
    ofi_unlock(module);
    return status;
}

weft_status ofi_reserve(struct btl_endpoint *base, size_t length, void **body)
{
    ofi_lock(ofi_module_of(base->module));
    *body = make_room(ofi_endpoint_of(base), length);
    if (*body)
        return WEFT_OK;
    ofi_unlock(ofi_module_of(base->module));
    return WEFT_BUSY;
}

weft_status ofi_commit(struct btl_endpoint *base, struct btl_envelope envelope)
{
    struct ofi_endpoint *endpoint = ofi_endpoint_of(base);
    const weft_status status =
        add_frame(endpoint, envelope, is_worth_collecting(endpoint, btl_length(envelope)));
    ofi_unlock(ofi_module_of(base->module));
    return status;
}

/* No completion says that an injected message has left, so only the peer's word counts. */
weft_status ofi_flush(struct btl_endpoint *base)
{
    struct ofi_endpoint *endpoint = ofi_endpoint_of(base);
    ofi_lock(ofi_module_of(base->module));
    const bool is_safe = !endpoint->staged && endpoint->confirmed == endpoint->sent;
    if (!is_safe && !endpoint->is_flushing) {
        endpoint->is_flushing = true;
        ofi_advance(endpoint);
    }
    ofi_unlock(ofi_module_of(base->module));
    return is_safe ? WEFT_OK : WEFT_BUSY;
}
