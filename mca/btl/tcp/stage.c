/* Staging buffers, lent to whichever endpoint has bytes waiting. The last returned is the next
 * lent, so a few stay in the cache however many peers there are. */
#include <stdlib.h>

#include "mca/btl/tcp/tcp.h"

/* Buffers start a page, since malloc's offset makes the kernel's copy slow (see opal/base.h). */
enum { PAGE = 4096 };

bool tcp_stage_borrow(struct tcp_endpoint *endpoint, struct tcp_stage *stage)
{
    struct tcp_module *module = tcp_module_of(endpoint->base.module);
    if (!stage->bytes)
        stage->bytes = module->spare_count > 0
                           ? module->spares[--module->spare_count]
                           : aligned_alloc(PAGE, opal_align_up(TCP_BUFFER, PAGE));
    return stage->bytes != NULL;
}

void tcp_stage_return(struct tcp_endpoint *endpoint, struct tcp_stage *stage)
{
    struct tcp_module *module = tcp_module_of(endpoint->base.module);
    if (stage->bytes && module->spare_count < TCP_SPARE_BUFFERS)
        module->spares[module->spare_count++] = stage->bytes;
    else
        free(stage->bytes);
    *stage = (struct tcp_stage){0};
}

void tcp_free_spares(struct tcp_module *module, size_t kept)
{
    while (module->spare_count > kept)
        free(module->spares[--module->spare_count]);
}
