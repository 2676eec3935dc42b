/* btl/self: a worker's messages to itself. Frames are queued where it may not call up. */
#include <stdlib.h>
#include <string.h>

#include "mca/btl/btl.h"

/* A message up to this size is buffered; a longer one is copied once, when it is matched. */
enum { FRAME_LIMIT = 64 * 1024 };

struct self_module {
    struct btl_module base;
    struct opal_list frames, transfers;
};

struct self_frame {
    struct opal_list link;
    struct btl_endpoint *endpoint;
    struct btl_envelope envelope;
    char body[];
};

static struct self_module *module_of(const struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint->module, struct self_module, base);
}

static weft_status self_open(struct btl_owner *owner, struct btl_module **opened,
                             struct opal_reason *reason)
{
    (void)owner;
    struct self_module *module = calloc(1, sizeof *module);
    if (!module)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    opal_list_init(&module->frames);
    opal_list_init(&module->transfers);
    module->base.wait_fd = -1;
    module->base.address_length = 16;
    opal_random(module->base.address, module->base.address_length);
    *opened = &module->base;
    return WEFT_OK;
}

static void self_close(struct btl_module *module)
{
    free(opal_container_of(module, struct self_module, base));
}

static bool self_reaches(const struct btl_module *module, const void *address, size_t length)
{
    return length == module->address_length && memcmp(address, module->address, length) == 0;
}

static weft_status self_reserve(struct btl_endpoint *endpoint, size_t length, void **body)
{
    struct self_frame *frame = malloc(sizeof *frame + length);
    if (!frame)
        return WEFT_ERR_NO_MEMORY;
    frame->endpoint = endpoint;
    opal_list_append(&module_of(endpoint)->frames, &frame->link);
    *body = frame->body;
    return WEFT_OK;
}

static weft_status self_commit(struct btl_endpoint *endpoint, struct btl_envelope envelope)
{
    opal_container_of(module_of(endpoint)->frames.prev, struct self_frame, link)->envelope =
        envelope;
    return WEFT_OK;
}

static weft_status self_send(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                             const void *body)
{
    void *copy;
    const weft_status status = self_reserve(endpoint, btl_length(envelope), &copy);
    if (status != WEFT_OK)
        return status;
    if (btl_length(envelope) > 0)
        opal_move(copy, body, btl_length(envelope));
    return self_commit(endpoint, envelope);
}

static weft_status self_send_now(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                                 const void *body)
{
    if (!opal_list_is_empty(&module_of(endpoint)->frames))
        return self_send(endpoint, envelope, body);
    endpoint->module->owner->up.deliver(endpoint, envelope, body);
    return WEFT_OK;
}

static weft_status self_create(struct btl_module *module, struct btl_endpoint **endpoint)
{
    (void)module;
    *endpoint = malloc(sizeof **endpoint);
    if (!*endpoint)
        return WEFT_ERR_NO_MEMORY;
    **endpoint = (struct btl_endpoint){.send = self_send,
                                       .send_now = self_send_now,
                                       .capabilities = BTL_CAN_READ,
                                       .frame_limit = FRAME_LIMIT,
                                       .eager_limit = FRAME_LIMIT};
    return WEFT_OK;
}

static weft_status self_connect(struct btl_endpoint *endpoint, const struct opal_key *peer_key,
                                const void *address, size_t length)
{
    (void)peer_key, (void)address, (void)length;
    btl_announce_up(endpoint);
    return WEFT_OK;
}

static void self_transfer(struct btl_endpoint *endpoint, struct btl_transfer *transfer)
{
    transfer->state = endpoint;
    opal_list_append(&module_of(endpoint)->transfers, &transfer->link);
}

static unsigned self_progress(struct btl_module *base)
{
    struct self_module *module = opal_container_of(base, struct self_module, base);
    unsigned work = 0;
    for (struct opal_list *link; (link = opal_list_pop(&module->frames)); work++) {
        struct self_frame *frame = opal_container_of(link, struct self_frame, link);
        const bool go_on = base->owner->up.deliver(frame->endpoint, frame->envelope, frame->body);
        free(frame);
        if (!go_on)
            return work + 1;
    }
    for (struct opal_list *link; (link = opal_list_pop(&module->transfers)); work++) {
        struct btl_transfer *read = opal_container_of(link, struct btl_transfer, link);
        opal_move(read->local, (const void *)(uintptr_t)read->remote_address, read->length);
        read->done(read, WEFT_OK);
    }
    return work;
}

static void self_disconnect(struct btl_endpoint *endpoint)
{
    struct self_module *module = module_of(endpoint);
    opal_list_for_each (link, &module->frames) {
        struct self_frame *frame = opal_container_of(link, struct self_frame, link);
        if (frame->endpoint == endpoint) {
            opal_list_remove(link);
            free(frame);
        }
    }
    opal_list_for_each (link, &module->transfers) {
        struct btl_transfer *read = opal_container_of(link, struct btl_transfer, link);
        if (read->state == endpoint) {
            opal_list_remove(link);
            read->done(read, WEFT_ERR_CANCELED);
        }
    }
    module->base.owner->up.closed(endpoint);
}

static void self_destroy(struct btl_endpoint *endpoint)
{
    free(endpoint);
}

static struct btl_totals sent;

static const struct btl_ops ops = {
    .properties = BTL_CONNECTIONLESS,
    .sent = &sent,
    .open = self_open,
    .close = self_close,
    .reaches = self_reaches,
    .create = self_create,
    .connect = self_connect,
    .reserve = self_reserve,
    .commit = self_commit,
    .transfer = self_transfer,
    .progress = self_progress,
    .disconnect = self_disconnect,
    .destroy = self_destroy,
};

static const struct mca_counter counters[] = {
    {"pml_self_messages_sent", &sent.messages, "Messages sent over btl/self."},
    {"pml_self_bytes_sent", &sent.bytes, "Bytes sent over btl/self."},
    {0}};

MCA_DECLARE_REACH(MCA_REACH_PROCESS);
MCA_COMPONENT(btl, self, .priority = 100, .counters = counters, .ops = &ops);
