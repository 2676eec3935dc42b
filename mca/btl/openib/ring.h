/* Eager RDMA: the few busiest peers write their short frames into a ring of ours, which we poll.
 * That spares a completion and a receive for each. The writer builds each entry in a mirror of the
 * ring, from where it is sent again if the connection breaks. Engine.
 *
 * A write wakes nobody, so the reader shuts its rings before it sleeps. That must need nothing of
 * the writer's program, and so goes through the writer's mailbox:
 *     writer: store `written`; fence; load `is_open`; write the entry only if that is set
 *     reader: write 0 to `is_open`; read `written`; go on until it has consumed that much
 * Only ranks that trust each other use rings. */
#ifndef MCA_BTL_OPENIB_RING_H
#define MCA_BTL_OPENIB_RING_H

#include "mca/btl/openib/rail.h"
#include "mca/btl/openib/ring_entry.h"

struct openib_connection;

/* Single bytes, which no adapter can tear. */
struct openib_mailbox {
    atomic_uchar is_open;
    atomic_uchar written; /* the low bits of the writer's position */
};

struct openib_outbox {
    uint32_t written, consumed;
    struct openib_mailbox *mailbox; /* NULL until there is a ring */
    uint64_t distance;          /* from an entry in the mirror to its place in the peer's ring */
    struct ibv_send_wr request; /* for a lone entry of one unit; it holds the ring's rkey */
    struct ibv_sge part;
    unsigned flags;
    bool owes_accept;
    struct openib_buffers mirror;
};

enum openib_ring_state {
    OPENIB_NO_RING,
    OPENIB_RING_MADE,
    OPENIB_RING_OFFERED,
    OPENIB_RING_SHUT,
    OPENIB_RING_OPEN,     /* from here on it is polled */
    OPENIB_RING_SHUTTING, /* the writer's position has to be read */
    OPENIB_RING_ASKING    /* that read is under way */
};

struct openib_inbox {
    uint32_t consumed, reported;
    struct openib_buffers ring;
    enum openib_ring_state state;
    bool is_wanted, is_evicted;
    uint32_t streak, streak_start;       /* short frames, since the module had counted so many */
    uint32_t consumed_before, judged_at; /* when the ring last had to earn its place */
    uint64_t mailbox_address;
    uint32_t mailbox_rkey;
    struct opal_list in_module;
};

/* A frame that would have fitted has come by a receive queue. */
void openib_ring_note_short_frame(struct openib_connection *connection);

/* For OPENIB_RING_OFFER and OPENIB_RING_ACCEPT. */
void openib_ring_take_offer(struct openib_connection *connection, struct btl_envelope envelope);
void openib_ring_take_accept(struct openib_connection *connection, struct btl_envelope envelope);

/* The read of the writer's mailbox has completed. */
void openib_ring_take_answer(struct openib_connection *connection);

/* Sends what is due. False if something has to wait for room. */
bool openib_ring_resume(struct openib_connection *connection);

/* Before a sleep. Each ring that is still polled afterwards has a completion due. */
void openib_shut_rings(struct openib_module *module);

void openib_ring_stop_polling(struct openib_connection *connection);

/* The QPs are gone. */
void openib_ring_destroy(struct openib_connection *connection);

#endif
