/* Windows over any transport. Puts and gets use the adapter where there is one; all else goes by
 * message, and is served whenever the target calls the library. Needs the worker's lock.
 *
 * A member keeps state only for the peers that it has had traffic with. An idle window is one
 * posted receive in its own team. */
#ifndef MCA_OSC_RDMA_RDMA_H
#define MCA_OSC_RDMA_RDMA_H

#include "mca/osc/rdma/record.h"
#include "opal/pool.h"

/* Bulk messages match in order, as both sides post them in the order of their records. */
enum rdma_tag { TAG_FRAME, TAG_BULK_PUT, TAG_BULK_GET };

/* Counts what is under way. A waiter needs only what came before it, so it waits until the count
 * has been zero once: other threads may have raised it again by the time that it looks. */
struct tally {
    size_t count, zeros;
};

static inline void tally_drop(struct tally *tally)
{
    if (--tally->count == 0)
        tally->zeros++;
}

struct rdma_frame {
    struct pml_request request;
    struct rdma_peer *peer;
    size_t used;
    bool is_long;
    char bytes[]; /* FRAME_BYTES or SHORT_FRAME_BYTES */
};

/* All windows share these, so that an idle one keeps no spare blocks. */
struct rdma_pools {
    struct opal_pool short_frames, long_frames, pieces;
};

extern struct rdma_pools rdma_pools;

/* Made with the first traffic either way, and kept as long as the window. */
struct rdma_peer {
    struct rdma_window *window;
    struct rdma_peer *next;
    int rank;
    struct rdma_frame *frame; /* being filled; may be NULL */
    bool sends_long_frames;
    struct tally unsent; /* frames that the engine still has */
    size_t backlog;      /* bytes that our traffic ties up, here or there */

    /* As a target of ours */
    struct tally unfinished;  /* operations that still use the user's buffers */
    struct tally unconfirmed; /* those, and acknowledgements to come */
    size_t acks_due;
    struct opal_list fetches; /* pieces that await their values, oldest first */
    bool needs_flush;         /* it has updates that nothing will answer */
    bool has_unordered;       /* it has transfers that a later record could overtake */
    enum { LOCK_NONE, LOCK_ASKED, LOCK_HELD } lock;
    unsigned posts;
    bool is_described; /* or has been asked to be */
    struct record_description description;

    /* As an origin */
    enum osc_lock wanted, granted;
    struct opal_list waiting; /* in the window's queue for the lock */
};

struct rdma_window {
    struct osc_window base;
    struct pml_worker *worker;
    void *allocation;
    struct pml_region *region;             /* NULL unless the own part is exposed */
    struct record_description description; /* of the own part */
    struct record_description *gathered;   /* of all parts, or NULL; see rdma.c */
    bool has_keys;                         /* some member's part is exposed */
    bool may_refuse; /* a target may refuse an access that passed the origin's checks */
    struct osc_rank_map peers;
    struct rdma_peer *first_peer;
    weft_status error; /* for the next call that completes accesses */
    bool locks_all, is_closing;
    size_t requests; /* that the engine has: frames, transfers, and the receive of frames */

    /* As a target */
    unsigned readers;
    bool has_writer;
    struct opal_list lock_queue;
    uint64_t writer_since; /* when the first writer in it began to wait for readers, or 0 */
    int completions;
    struct pml_request receive;
    bool gets_long_frames;
    char *long_inbox; /* NULL until then */
    char short_inbox[SHORT_FRAME_BYTES];
};

static inline struct rdma_window *rdma_window_of(struct osc_window *base)
{
    return opal_container_of(base, struct rdma_window, base);
}

static inline struct pml_route rdma_route(const struct rdma_peer *peer, enum rdma_tag tag)
{
    return (struct pml_route){peer->window->base.team, PML_CHANNEL_WINDOW, peer->rank, (int)tag};
}

/* Once the team has failed, no frame is served any more. */
static inline bool rdma_has_failed(const struct rdma_window *window)
{
    return window->base.team->error != WEFT_OK;
}

static inline char *rdma_inbox(struct rdma_window *window)
{
    return window->long_inbox ? window->long_inbox : window->short_inbox;
}

/* peer.c. None of these waits. */

/* Ends the job: for when a member would otherwise wait for ever. */
_Noreturn OPAL_COLD void rdma_give_up(weft_status status);

/* Gives `memory`, unless it is NULL. No caller could undo half an access. */
static inline void *rdma_require(void *memory)
{
    if (opal_unlikely(!memory))
        rdma_give_up(WEFT_ERR_NO_MEMORY);
    return memory;
}

struct rdma_peer *rdma_peer(struct rdma_window *window, int rank);

/* Adds a record to the peer's frame, and gives the place for its payload. */
char *rdma_write(struct rdma_peer *peer, const struct record *record);
void rdma_send(struct rdma_peer *peer);

/* Sends the frame in the next pass of progress, unless it has left by then. So accesses in a row
 * share a frame, and a program that waits for their effect without a flush still gets it. */
void rdma_send_later(struct rdma_peer *peer);

/* wait.c. A wait that fails returns only when nothing can touch the user's buffers any more. */

weft_status rdma_wait_on(struct rdma_peer *peer, pml_condition *is_met);

/* `tally` is one of the peer's. */
weft_status rdma_await(struct rdma_peer *peer, const struct tally *tally);

/* Gives `status`. If that is the error of the team, it first waits as above. */
weft_status rdma_unwind(struct rdma_window *window, weft_status status);

/* Until the engine has no request of the window's. */
void rdma_drain(struct rdma_window *window);

/* origin.c */

weft_status rdma_access(struct osc_window *base, const struct osc_access *access);

/* Writes a record that the peer will acknowledge. */
void rdma_ask(struct rdma_peer *peer, const struct record *record);

/* Takes a target's answer; false if none such is due. */
bool rdma_take_values(struct rdma_peer *peer, const void *values, size_t length);

/* Ends the fetches that a failed team will never answer. */
void rdma_abandon_fetches(struct rdma_peer *peer);

/* The size of the blocks in the pool of pieces. */
size_t rdma_piece_size(void);

/* Finds out, without waiting, how the adapter reaches the peer's part. */
void rdma_describe(struct rdma_peer *peer);

/* target.c: serves frames until the receive is cancelled. */
void rdma_serve_frames(struct rdma_window *window);

/* sync.c */

weft_status rdma_fence(struct osc_window *base);
weft_status rdma_post(struct osc_window *base, const struct osc_group *origins);
weft_status rdma_start(struct osc_window *base, const struct osc_group *targets);
weft_status rdma_complete(struct osc_window *base, const struct osc_group *targets);
weft_status rdma_collect(struct osc_window *base, int origins, bool waits);
weft_status rdma_lock(struct osc_window *base, int rank, enum osc_lock lock);
weft_status rdma_unlock(struct osc_window *base, int rank, enum osc_lock lock);
weft_status rdma_flush(struct osc_window *base, int rank, bool is_local);
void rdma_sync(struct osc_window *base);

/* Gets the lock on one peer, unless another thread has. */
weft_status rdma_acquire(struct rdma_peer *peer, enum osc_lock lock);

#endif
