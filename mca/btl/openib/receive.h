/* Taking frames from receive queues and rings, and handing them up once each and in order. They can
 * come early, since they take several ways, and twice, after a connection has broken. Engine. */
#ifndef MCA_BTL_OPENIB_RECEIVE_H
#define MCA_BTL_OPENIB_RECEIVE_H

#include "mca/btl/openib/endpoint.h"

/* Each calls up, and gives false if the engine would rather leave later frames for the next pass.
 */
bool openib_receive_shared(struct openib_rail *rail, const struct ibv_wc *completion);
bool openib_receive_private(struct openib_qp *qp, const struct ibv_wc *completion);

OPAL_INLINE void openib_take_credits(struct openib_connection *connection,
                                     const struct openib_header *header)
{
    connection->credits.all += header->credits.all;
    if (openib_is_after(header->consumed, connection->outbox.consumed))
        connection->outbox.consumed = header->consumed;
}

OPAL_INLINE void openib_grant_if_half_read(struct openib_connection *connection)
{
    if (opal_unlikely(connection->inbox.consumed - connection->inbox.reported >=
                      OPENIB_RING_UNITS / 2))
        openib_wait(connection->endpoint);
}

/* Whether one unit has landed that is the next message, with none waiting behind it. */
OPAL_INLINE bool openib_is_usual_entry(const struct openib_endpoint *endpoint,
                                       const struct openib_header *entry)
{
    return openib_units_have_landed(entry, 1) &&
           btl_length(entry->envelope) <= OPENIB_UNIT_BODY_MAX &&
           entry->sequence == endpoint->expected && opal_list_is_empty(&endpoint->early);
}

/* A ring carries only the engine's frames. */
OPAL_INLINE bool openib_take_usual_entry(struct openib_endpoint *endpoint,
                                         struct openib_connection *connection,
                                         struct openib_header *entry)
{
    endpoint->expected++;
    openib_take_credits(connection, entry);
    const bool go_on =
        endpoint->base.module->owner->up.deliver(&endpoint->base, entry->envelope, entry + 1);
    openib_entry_clear(entry, 1);
    connection->inbox.consumed++;
    openib_grant_if_half_read(connection);
    return go_on;
}

/* Takes the entries that have landed and are next in order. Adds their number to `work`. */
bool openib_receive_ring(struct openib_connection *connection, unsigned *work);

/* The QPs are gone. Takes every entry that has landed. */
void openib_empty_ring(struct openib_connection *connection);

/* The endpoint is closing. */
void openib_drop_early_frames(struct openib_endpoint *endpoint);

#endif
