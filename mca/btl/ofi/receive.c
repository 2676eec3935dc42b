#include "mca/btl/ofi/receive.h"

#include <stdlib.h>

#include "mca/btl/ofi/early.h"
#include "mca/btl/ofi/endpoint.h"
#include "mca/btl/ofi/memory.h"
#include "mca/btl/ofi/slices.h"

enum {
    MULTI_RECEIVES = 4,
    PLAIN_RECEIVES = 64,
    DOUBTFUL_MAX = 16 /* so many buffers wait, whatever explains their holes */
};
_Static_assert(sizeof(struct ofi_header) >= OFI_SLICE_GRID, "a missing message must show");

struct buffer {
    struct ofi_operation operation;
    struct opal_list link;
    struct ofi_port *port;
    void *descriptor;
    struct ofi_slices slices;
    _Alignas(OPAL_CACHE_LINE) char bytes[];
};

static size_t retires_after(const struct ofi_module *module)
{
    return module->buffer_size - module->message_size;
}

/* The oldest buffer in doubt that nothing can still be filling, or NULL. Each peer may have stalled
 * in mid-message; more holes than that show a provider that cuts its slices in a way of its own. */
static struct buffer *find_settled(const struct ofi_module *module, const struct ofi_port *port)
{
    if (port->doubtful_count <= DOUBTFUL_MAX)
        return NULL;
    opal_list_for_each (link, &port->doubtful) {
        struct buffer *buffer = opal_container_of(link, struct buffer, link);
        if (ofi_slices_are_explained(&buffer->slices, retires_after(module)))
            return buffer;
    }
    return port->doubtful_count > DOUBTFUL_MAX + module->table_size
               ? opal_container_of(port->doubtful.next, struct buffer, link)
               : NULL;
}

static struct buffer *take_buffer(struct ofi_module *module, struct ofi_port *port)
{
    if (!opal_list_is_empty(&port->spare))
        return opal_container_of(opal_list_pop(&port->spare), struct buffer, link);
    struct buffer *buffer = find_settled(module, port);
    if (buffer) {
        port->doubtful_count--;
        opal_list_remove(&buffer->link);
        return buffer;
    }
    void *descriptor;
    buffer = ofi_allocate(module, sizeof *buffer + module->buffer_size, &descriptor);
    if (buffer)
        *buffer =
            (struct buffer){.operation.is_receive = true, .port = port, .descriptor = descriptor};
    return buffer;
}

int ofi_post_receives(struct ofi_module *module, struct ofi_port *port)
{
    const size_t wanted =
        opal_min(module->provider.has_multi_receive ? MULTI_RECEIVES : PLAIN_RECEIVES,
                 module->provider.info->rx_attr->size);
    while (port->posted_count < wanted) {
        struct buffer *buffer = take_buffer(module, port);
        if (!buffer) {
            module->lacks_receives = true;
            return -FI_ENOMEM;
        }
        buffer->slices = (struct ofi_slices){.state = OFI_BUFFER_POSTED};
        const struct iovec room = {buffer->bytes, module->buffer_size};
        const struct fi_msg message = {.msg_iov = &room,
                                       .desc = &buffer->descriptor,
                                       .iov_count = 1,
                                       .addr = FI_ADDR_UNSPEC,
                                       .context = &buffer->operation};
        const ssize_t error =
            fi_recvmsg(port->ep, &message,
                       FI_COMPLETION | (module->provider.has_multi_receive ? FI_MULTI_RECV : 0));
        if (error) {
            opal_list_prepend(&port->spare, &buffer->link);
            module->lacks_receives = true;
            return error == -FI_EAGAIN ? 0 : (int)error;
        }
        port->posted_count++;
    }
    return 0;
}

static void account(struct ofi_module *module, struct buffer *buffer, struct ofi_slice slice)
{
    struct ofi_port *port = buffer->port;
    const enum ofi_buffer_state before = buffer->slices.state;
    const enum ofi_buffer_state after =
        module->provider.has_multi_receive
            ? ofi_slices_step(&buffer->slices, slice, retires_after(module))
            : OFI_BUFFER_FREE;
    if (opal_likely(after == before))
        return;
    if (before == OFI_BUFFER_DOUBTFUL) {
        opal_list_remove(&buffer->link);
        port->doubtful_count--;
    } else {
        port->posted_count--;
    }
    port->doubtful_count += after == OFI_BUFFER_DOUBTFUL;
    opal_list_append(after == OFI_BUFFER_FREE ? &port->spare : &port->doubtful, &buffer->link);
    module->lacks_receives = true; /* posting can wait until the program has its message */
}

static bool deliver(struct ofi_endpoint *endpoint, const char *message, size_t length)
{
    struct btl_endpoint *base = &endpoint->base;
    bool wants_more = true;
    for (size_t at = sizeof(struct ofi_header), size; at < length; at += size) {
        struct btl_envelope envelope;
        size = ofi_parse_frame(message + at, length - at, &envelope);
        if (opal_unlikely(size == 0)) {
            ofi_fail(endpoint, WEFT_ERR_PROTOCOL, "the peer sent an impossible frame");
            ofi_drop_copies(endpoint);
            break;
        }
        wants_more =
            base->module->owner->up.deliver(base, envelope, message + at + sizeof envelope);
    }
    return wants_more;
}

unsigned ofi_deliver_kept(struct ofi_endpoint *endpoint)
{
    unsigned count = 0;
    for (struct opal_list *link; (link = opal_list_pop(&endpoint->kept)); count++) {
        struct ofi_copy *copy = ofi_copy_at(link);
        endpoint->kept_bytes -= copy->length;
        deliver(endpoint, copy->bytes, copy->length);
        free(copy);
    }
    return count;
}

void ofi_drop_copies(struct ofi_endpoint *endpoint)
{
    opal_list_splice(&endpoint->kept, &endpoint->early);
    opal_list_for_each (link, &endpoint->kept)
        free(ofi_copy_at(link));
    opal_list_init(&endpoint->kept);
    endpoint->is_deaf = true;
}

static void keep(struct ofi_endpoint *endpoint, uint32_t offset, const char *message, size_t length)
{
    struct opal_list *before =
        ofi_place_of(&endpoint->early, endpoint->received, offset, (uint32_t)length);
    if (!before)
        return;
    struct ofi_copy *copy = malloc(sizeof *copy + length);
    if (!copy) {
        ofi_fail(endpoint, WEFT_ERR_NO_MEMORY, "out of memory");
        return;
    }
    copy->offset = offset;
    copy->length = (uint32_t)length;
    memcpy(copy->bytes, message, length);
    opal_list_prepend(before, &copy->link);
}

static void close_gap(struct ofi_endpoint *endpoint)
{
    opal_list_for_each (link, &endpoint->early) {
        struct ofi_copy *copy = ofi_copy_at(link);
        if (!ofi_has_reached(endpoint->received, copy->offset))
            return;
        opal_list_remove(link);
        if (copy->offset != endpoint->received) { /* it came twice */
            free(copy);
            continue;
        }
        opal_list_append(&endpoint->kept, link);
        endpoint->received += copy->length;
        endpoint->kept_bytes += copy->length;
    }
}

/* Empty messages may pass the window, but never by as much again. */
static bool is_possible(const struct ofi_endpoint *endpoint, const struct ofi_header *header)
{
    return ofi_has_reached(endpoint->told + 2 * OFI_WINDOW, header->offset) &&
           ofi_has_reached(endpoint->sent, header->consumed);
}

static bool has_more_to_do(const struct ofi_endpoint *endpoint)
{
    return endpoint->state != OFI_UP || endpoint->staged || endpoint->is_flushing ||
           endpoint->kept_bytes || endpoint->control.owes_answer || endpoint->control.owes_nudge ||
           endpoint->received - endpoint->told >= OFI_WINDOW / 4;
}

static bool take_message(struct ofi_module *module, const char *message, size_t length,
                         bool may_call_up)
{
    struct ofi_header header;
    if (opal_unlikely(length < sizeof header))
        return true;
    memcpy(&header, message, sizeof header);
    struct ofi_endpoint *endpoint = ofi_find(module, header.token);
    if (opal_unlikely(!endpoint || endpoint->is_deaf || endpoint->state > OFI_FAILING))
        return true;
    if (opal_unlikely(!is_possible(endpoint, &header))) {
        ofi_fail(endpoint, WEFT_ERR_PROTOCOL, "the peer sent an impossible header");
        return true;
    }
    if (ofi_has_reached(header.consumed, endpoint->consumed))
        endpoint->consumed = header.consumed;
    if (ofi_has_reached(header.consumed, endpoint->confirmed))
        endpoint->confirmed = header.consumed;

    bool wants_more = true;
    const bool needs_no_copy = length == sizeof header || (may_call_up && endpoint->is_attached);
    if (opal_likely(header.offset == endpoint->received && !endpoint->kept_bytes &&
                    needs_no_copy)) {
        endpoint->received += (uint32_t)length;
        wants_more = deliver(endpoint, message, length);
    } else {
        keep(endpoint, header.offset, message, length);
    }
    if (opal_unlikely(!opal_list_is_empty(&endpoint->early)))
        close_gap(endpoint);
    if (opal_unlikely(has_more_to_do(endpoint)))
        ofi_advance(endpoint);
    return wants_more;
}

bool ofi_take_receive(struct ofi_module *module, const struct fi_cq_data_entry *completion,
                      bool may_call_up)
{
    struct buffer *buffer = opal_container_of(completion->op_context, struct buffer, operation);
    struct ofi_slice slice = {.releases = completion->flags & FI_MULTI_RECV};
    bool wants_more = true;
    if ((completion->flags & FI_RECV) && completion->len > 0) {
        slice.length = completion->len;
        if (module->provider.has_multi_receive)
            slice.offset = (size_t)((const char *)completion->buf - buffer->bytes);
        wants_more = take_message(module, buffer->bytes + slice.offset, slice.length, may_call_up);
    }
    account(module, buffer, slice);
    return wants_more;
}

/* Its sender has died or is a stranger. A message that was cut short has used up the buffer, though
 * not every provider says so. */
void ofi_take_failed_receive(struct ofi_module *module, const struct fi_cq_err_entry *error)
{
    const bool releases = (error->flags & FI_MULTI_RECV) || error->err == FI_ETRUNC;
    account(module, opal_container_of(error->op_context, struct buffer, operation),
            (struct ofi_slice){.releases = releases, .has_failed = true});
}
