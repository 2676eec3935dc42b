/* The engine's side of the life of connections, which connection.h describes: taking them over,
 * closing and draining them, and choosing the one that takes an endpoint's work. Engine. */
#ifndef MCA_BTL_OPENIB_UPKEEP_H
#define MCA_BTL_OPENIB_UPKEEP_H

#include "mca/btl/openib/endpoint.h"

/* The operations of the same names in btl.h. */
void openib_attach(struct btl_endpoint *base);
void openib_disconnect(struct btl_endpoint *base);

/* NULL unless the engine has taken the connection, and has not let go of it. */
static inline struct openib_connection *openib_find(const struct openib_module *module, uint32_t id)
{
    struct openib_connection *connection = module->by_id[id % OPENIB_BUCKETS];
    while (connection && connection->terms.id != id)
        connection = connection->chain;
    return connection;
}

/* For a frame that came before the manager had finished. NULL if the frame is stale. */
struct openib_connection *openib_find_unadopted(struct openib_module *module, uint32_t id);

/* Has each endpoint resumed that another thread has told the engine of. */
void openib_take_news(struct openib_module *module);

/* Does whatever the endpoint was waiting for. Calls up; the endpoint may be gone afterwards. */
void openib_resume(struct openib_endpoint *endpoint);

/* Starts the timer for the next. That pings new iWARP peers, checks on peers in peer mode, bounds a
 * drain, looks for lost frames, and closes idle connections. */
void openib_want_tick(struct openib_module *module);
void openib_tick(struct openib_module *module);

#endif
