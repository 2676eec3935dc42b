/* btl/mirror plays all the other ranks of a job, for test/engine/million. It answers each receive
 * of a collective with the last message that this rank sent, as peers would that all hold the same
 * values. It finds those receives by looking into the engine. */
#include <stdlib.h>

#include "mca/pml/engine.h"
#include "mca/pml/frame.h"

OPAL_API extern unsigned long mirror_messages;

static struct btl_endpoint *last_target;
static char last_body[BTL_FRAME_MIN];

static weft_status open_module(struct btl_owner *owner, struct btl_module **opened,
                               struct opal_reason *reason)
{
    static struct btl_module module = {.wait_fd = -1};
    (void)owner, (void)reason;
    *opened = &module;
    return WEFT_OK;
}

static void close_module(struct btl_module *module)
{
    (void)module;
}

static bool reaches(const struct btl_module *module, const void *address, size_t length)
{
    (void)module, (void)address, (void)length;
    return true;
}

static weft_status send_frame(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                              const void *body)
{
    mirror_messages++;
    last_target = endpoint;
    if (btl_length(envelope) > 0)
        memcpy(last_body, body, btl_length(envelope));
    return WEFT_OK;
}

static weft_status create(struct btl_module *module, struct btl_endpoint **endpoint)
{
    (void)module;
    *endpoint = malloc(sizeof **endpoint);
    if (!*endpoint)
        return WEFT_ERR_NO_MEMORY;
    **endpoint = (struct btl_endpoint){
        .send = send_frame, .frame_limit = sizeof last_body, .eager_limit = sizeof last_body};
    return WEFT_OK;
}

static weft_status connect_endpoint(struct btl_endpoint *endpoint, const struct opal_key *key,
                                    const void *address, size_t length)
{
    (void)key, (void)address, (void)length;
    btl_announce_up(endpoint);
    return WEFT_OK;
}

static const struct pml_request *first_receive(const struct pml_matcher *matcher)
{
    opal_list_for_each (link, &matcher->all) {
        const struct pml_buckets *exact =
            &opal_container_of(link, struct pml_queues, link)->channels[PML_CHANNEL_COLL].exact;
        for (size_t i = 0; i < pml_bucket_count(exact); i++)
            if (!opal_list_is_empty(&exact->lists[i]))
                return opal_container_of(exact->lists[i].next, struct pml_request, link);
    }
    return NULL;
}

static unsigned progress(struct btl_module *module)
{
    const struct pml_engine *engine = opal_container_of(module->owner, struct pml_engine, owner);
    const struct pml_request *receive = first_receive(&engine->matcher);
    /* A send that waits for its peer's address has yet to be seen. */
    if (!receive || engine->connecting > 0)
        return 0;
    if (receive->buffer.bytes > sizeof last_body)
        opal_job_abort(1, "a message grows with the number of ranks");
    module->owner->up.deliver(
        last_target,
        pml_envelope(PML_EAGER, receive->buffer.bytes, receive->context, receive->word), last_body);
    return 1;
}

static void disconnect(struct btl_endpoint *endpoint)
{
    endpoint->module->owner->up.closed(endpoint);
}

static void destroy(struct btl_endpoint *endpoint)
{
    free(endpoint);
}

static const struct btl_ops ops = {.properties = BTL_CONNECTIONLESS,
                                   .open = open_module,
                                   .close = close_module,
                                   .reaches = reaches,
                                   .create = create,
                                   .connect = connect_endpoint,
                                   .progress = progress,
                                   .disconnect = disconnect,
                                   .destroy = destroy};

MCA_DECLARE_REACH(MCA_REACH_NETWORK);
MCA_COMPONENT(btl, mirror, .priority = 1000, .ops = &ops);
