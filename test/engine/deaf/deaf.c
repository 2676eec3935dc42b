/* btl/deaf claims to reach every other worker, ahead of tcp, and never connects. Its dials fail at
 * once, but those of the rank in btl_deaf_patient hang, as on a port whose packets vanish. */
#include <stdlib.h>
#include <string.h>

#include "mca/btl/btl.h"
#include "opal/service.h"

static int patient_rank, caller_count;

static const struct mca_param params[] = {
    {"btl_deaf_patient", MCA_INT, 9, &patient_rank, "1000", .help = "The rank whose dials hang."},
    {"btl_deaf_callers", MCA_INT, 9, &caller_count, "0", .help = "Calls that come and then fail."},
    {0}};

static void fail(struct btl_endpoint *endpoint)
{
    btl_announce_failure(endpoint, WEFT_ERR_UNREACHABLE, "deaf heard nothing");
}

static weft_status open_module(struct btl_owner *owner, struct btl_module **opened,
                               struct opal_reason *reason)
{
    *opened = calloc(1, sizeof **opened);
    if (!*opened)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    (*opened)->wait_fd = -1;
    (*opened)->address_length = sizeof owner->self;
    memcpy((*opened)->address, &owner->self, sizeof owner->self);
    return WEFT_OK;
}

static void close_module(struct btl_module *module)
{
    free(module);
}

static bool reaches(const struct btl_module *module, const void *address, size_t length)
{
    return length == module->address_length && memcmp(address, module->address, length) != 0;
}

static weft_status create(struct btl_module *module, struct btl_endpoint **endpoint)
{
    (void)module;
    *endpoint = calloc(1, sizeof **endpoint);
    return *endpoint ? WEFT_OK : WEFT_ERR_NO_MEMORY;
}

static void take_calls(void *module)
{
    for (int i = 0; i < caller_count; i++) {
        struct btl_endpoint *caller;
        if (btl_endpoint_get(module, (struct opal_name){1, (uint32_t)i, 1}, 0, &caller) == WEFT_OK)
            fail(caller);
    }
}

static weft_status connect_endpoint(struct btl_endpoint *endpoint, const struct opal_key *key,
                                    const void *address, size_t length)
{
    (void)key, (void)address, (void)length;
    opal_service_call(take_calls, endpoint->module);
    if (endpoint->module->owner->self.rank != (uint32_t)patient_rank)
        fail(endpoint);
    return WEFT_OK;
}

static void destroy(struct btl_endpoint *endpoint)
{
    if (atomic_load(&endpoint->module->owner->is_closing))
        opal_log("deaf: an endpoint was kept to the end");
    free(endpoint);
}

static const struct btl_ops ops = {.open = open_module,
                                   .close = close_module,
                                   .reaches = reaches,
                                   .create = create,
                                   .connect = connect_endpoint,
                                   .destroy = destroy};

MCA_DECLARE_REACH(MCA_REACH_NETWORK);
MCA_COMPONENT(btl, deaf, .priority = 20, .params = params, .ops = &ops);
