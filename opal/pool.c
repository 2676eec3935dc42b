#include "opal/pool.h"

void opal_pool_drain(struct opal_pool *pool)
{
    while (pool->top)
        free(opal_pool_get(pool));
}
