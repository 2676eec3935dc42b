/* A last-in, first-out cache of equal blocks in front of malloc. It keeps a bounded number, so the
 * memory of a burst goes back. The caller does the locking. */
#ifndef OPAL_POOL_H
#define OPAL_POOL_H

#include <stdlib.h>

#include "opal/base.h"

enum { OPAL_POOL_KEEPS = 1024 };

/* Ready once `block_size`, at least a pointer's, is set and the rest is zero. */
struct opal_pool {
    size_t block_size;
    size_t kept;
    void *top;
};

/* An uninitialised block, or NULL. */
static inline void *opal_pool_get(struct opal_pool *pool)
{
    void *block = pool->top;
    if (opal_unlikely(!block))
        return malloc(pool->block_size);
    pool->top = *(void **)block;
    pool->kept--;
    return block;
}

static inline void opal_pool_put(struct opal_pool *pool, void *block)
{
#ifndef __SANITIZE_ADDRESS__ /* a kept block would hide a use after free */
    if (opal_likely(pool->kept < OPAL_POOL_KEEPS)) {
        *(void **)block = pool->top;
        pool->top = block;
        pool->kept++;
        return;
    }
#endif
    (void)pool;
    free(block);
}

/* Frees the kept blocks; the pool stays usable. */
OPAL_API void opal_pool_drain(struct opal_pool *pool);

#endif
