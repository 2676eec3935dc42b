/* An endpoint's life, and what the engine is told of it. */
#ifndef MCA_BTL_OFI_ENDPOINT_H
#define MCA_BTL_OFI_ENDPOINT_H

#include "mca/btl/ofi/background.h"

/* The operations of the same names in btl.h. */
weft_status ofi_create(struct btl_module *module, struct btl_endpoint **endpoint);
void ofi_attach(struct btl_endpoint *base);
void ofi_disconnect(struct btl_endpoint *base);
void ofi_destroy(struct btl_endpoint *base);

/* False without memory. */
bool ofi_assign_token(struct ofi_endpoint *endpoint);

/* NULL if the token is a stranger's guess, or that of an endpoint which has gone. */
static inline struct ofi_endpoint *ofi_find(const struct ofi_module *module, uint64_t token)
{
    const size_t index = token & ((1U << OFI_INDEX_BITS) - 1);
    struct ofi_endpoint *endpoint = index < module->table_size ? module->table[index] : NULL;
    return endpoint && endpoint->token == token ? endpoint : NULL;
}

/* The first cause stands. Before the endpoint is up, the peer goes on to the next BTL. */
void ofi_fail(struct ofi_endpoint *endpoint, weft_status status, const char *format, ...)
    OPAL_PRINTF(3, 4);

/* The provider has answered a post with this error, which is usually -FI_EAGAIN. */
void ofi_note_refusal(struct ofi_endpoint *endpoint, ssize_t error);

/* Has the engine's next pass attend to it, and wakes the engine. */
void ofi_make_due(struct ofi_endpoint *endpoint);

/* Does all that has become possible and takes no upcall. The rest it makes due. */
void ofi_advance(struct ofi_endpoint *endpoint);

/* The same in a turn, where time counts too. */
enum ofi_need ofi_review(struct ofi_endpoint *endpoint, uint64_t now);

/* Engine. Makes the upcalls that are due, and returns how much it did. */
unsigned ofi_attend(struct ofi_endpoint *endpoint);

#endif
