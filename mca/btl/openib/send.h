/* Sending frames, and sending them again. Engine. */
#ifndef MCA_BTL_OPENIB_SEND_H
#define MCA_BTL_OPENIB_SEND_H

#include "mca/btl/openib/endpoint.h"

/* The operations of the same names in btl.h. */
btl_send_fn openib_send;
weft_status openib_reserve(struct btl_endpoint *base, size_t length, void **body);
weft_status openib_commit(struct btl_endpoint *base, struct btl_envelope envelope);
bool openib_nudge(struct btl_endpoint *base);
weft_status openib_flush(struct btl_endpoint *base);

/* One of the frames that concern just this connection. False if there is no room for it now. */
bool openib_send_control(struct openib_connection *connection, enum openib_kind kind,
                         uint32_t context, uint64_t word);

/* Sends what the connection owes its peer: credits, and the like. False if some has to wait. */
bool openib_send_dues(struct openib_connection *connection);

/* Sends old frames again, and then tells the engine if there is room for new ones. False if
 * something still waits. Calls up. */
bool openib_resume_frames(struct openib_endpoint *endpoint);

/* The QPs are gone. Moves the frames that may not have arrived to the endpoint's `replay`. */
void openib_reclaim_frames(struct openib_connection *connection);

#endif
