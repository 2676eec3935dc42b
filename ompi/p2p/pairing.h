/* Which partitioned send goes with which partitioned receive. Everything here needs the lock.
 *
 * The two sides pair in the order of their init calls: the sender's sends a plan under the user's
 * tag, and the receiver's posts a receive for one. The sender follows its plan with one notice,
 * when it first starts or when it is freed unstarted. A pair is final only once both sides have
 * started, so a side that is freed unstarted can leave its partner to the next in line. */
#ifndef OMPI_P2P_PAIRING_H
#define OMPI_P2P_PAIRING_H

#include "ompi/comm/comm.h"

/* How the sender cuts its data. Piece i travels under the tag first_tag + i. */
struct ompi_plan {
    uint64_t bytes, piece_bytes;
    int32_t first_tag, pieces;
};

/* The sender's side. Both give false without memory. */
bool ompi_pairing_send_plan(const struct pml_route *to, const struct ompi_plan *plan);
bool ompi_pairing_send_notice(const struct pml_route *to, const struct ompi_plan *plan,
                              bool is_started);

/* The receiver's side. Zero it, and set `on_paired`. */
struct ompi_receiver {
    /* Called once, after ompi_pairing_start. The plan counts only with WEFT_OK. */
    void (*on_paired)(struct ompi_receiver *receiver, const struct ompi_plan *plan,
                      weft_status status);
    struct ompi_pairing *pairing; /* from ompi_pairing_open until the pair is final */
    bool is_started;
};

/* False without memory. */
bool ompi_pairing_open(struct ompi_receiver *receiver, struct ompi_comm *comm,
                       const struct pml_route *from);

/* For a receiver that still has its `pairing`: it has started, or it is being freed. */
void ompi_pairing_start(struct ompi_receiver *receiver);
void ompi_pairing_leave(struct ompi_receiver *receiver);

/* Drops what freed receivers left behind on a communicator that goes away. */
void ompi_pairings_close(struct ompi_comm *comm);

#endif
