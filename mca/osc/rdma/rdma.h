/* Windows over any memory and any transport. An origin reaches a part on its own host itself
 * (neighbor.c), and one elsewhere by adapter as far as it can. All else goes in frames, which the
 * target's engine serves. Needs the worker's lock.
 *
 * A member keeps state only for the peers that it has had traffic with. An idle window is one
 * posted receive in its own team. */
#ifndef MCA_OSC_RDMA_RDMA_H
#define MCA_OSC_RDMA_RDMA_H

#include "mca/osc/rdma/host.h"
#include "mca/osc/rdma/record.h"
#include "opal/pool.h"

struct rdma_settings {
    int gather_limit;
    bool uses_adapter_atomics;
};

extern struct rdma_settings rdma_settings;

/* Bulk messages match in order, as both sides post them in the order of their records. */
enum rdma_tag { TAG_FRAME, TAG_BULK_PUT, TAG_BULK_GET };

/* Counts what is under way. A waiter needs only what came before it, so it waits until the count
 * has been zero once: other threads may have raised it again by the time that it looks. */
struct gauge {
    size_t count, zeros;
};

static inline void gauge_drop(struct gauge *gauge)
{
    if (--gauge->count == 0)
        gauge->zeros++;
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

/* How a part on this host is reached. */
enum rdma_way { WAY_UNKNOWN, WAY_MAPPING, WAY_SINGLE_COPY, WAY_FRAMES };

/* Made with the first traffic either way, and kept as long as the window. */
struct rdma_peer {
    struct rdma_window *window;
    struct rdma_peer *next;
    int rank;
    struct rdma_frame *frame; /* being filled; may be NULL */
    bool sends_long_frames;
    struct gauge unsent; /* frames that the engine still has */
    size_t backlog;      /* bytes that our traffic ties up, here or there */

    /* As a target of ours */
    struct gauge unfinished;  /* operations that still use the user's buffers */
    struct gauge unconfirmed; /* those, and acknowledgements to come */
    size_t acks_due;
    bool has_question;        /* see pml_question_begin */
    struct opal_list fetches; /* pieces that await their values, oldest first */
    bool needs_flush;         /* it has updates that nothing will answer */
    bool has_unordered;       /* it has transfers that a later record could overtake */
    enum { LOCK_NONE, LOCK_ASKED, LOCK_HELD } lock;
    enum { BY_RECORD, BY_CPU, BY_ADAPTER } locks_by;
    bool is_lock_put_off;    /* the epoch went ahead without its shared lock; see lock.c */
    struct gauge departures; /* atomics that leave its lock or its gate */
    bool has_told_of_unlock; /* which nothing answers */
    unsigned posts;
    bool is_described; /* or has been asked to be */
    struct record_description description;

    /* As a target on this host, which this member is too */
    struct rdma_member *member; /* NULL for any other */
    int index;                  /* in the host's block */
    enum rdma_way way;
    struct opal_heap_view view;
    struct osc_ranges attached; /* a copy of its own */
    uint64_t attached_version;

    /* As an origin */
    struct osc_lock_request proxy; /* of the kind OSC_UNLOCKED if it neither waits nor holds */
    char *held; /* SHORT_FRAME_BYTES for its records that wait with it; may be NULL */
    size_t held_bytes;
    struct opal_list waiting; /* in the window's queue for the lock */
};

struct rdma_window {
    struct osc_window base;
    struct pml_worker *worker;
    void *allocation;
    struct rdma_host host;
    struct pml_region *region, *words_region; /* each NULL unless that is exposed */
    struct record_description description;    /* of the own part */
    struct record_description *gathered;      /* of all parts, or NULL; see rdma.c */
    bool has_keys;                            /* some member has exposed something */
    bool may_refuse; /* a target may refuse an access that passed the origin's checks */
    struct osc_rank_map peers;
    struct rdma_peer *first_peer;
    weft_status error; /* for the next call that completes accesses */
    bool locks_all, is_closing;
    size_t requests; /* that the engine has: frames, transfers, and the receive of frames */

    /* As a target */
    struct opal_list lock_queue;
    int completions;
    struct pml_request receive;
    size_t served; /* bytes of the frame that it has brought */
    enum { GATE_OUTSIDE, GATE_WAITING, GATE_PASSED } gate;
    struct pml_source gate_watch; /* started while that frame waits for adapters to leave */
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

/* Whether an access that took another way could overtake some of our records. */
static inline bool rdma_has_records_under_way(const struct rdma_peer *peer)
{
    return peer->needs_flush || peer->acks_due || !opal_list_is_empty(&peer->fetches);
}

/* After a change to a lock in the host's block. */
static inline void rdma_notify_neighbors(const struct rdma_window *window)
{
    if (window->host.team)
        pml_notify_shared(window->host.team, window->host.sleepers);
}

/* These two walk the peers that `rank` names. Peers are only ever added at the front, so the walk
 * survives a wait. */
static inline struct rdma_peer *rdma_first_peer(const struct rdma_window *window, int rank)
{
    return rank == OSC_ALL_RANKS ? window->first_peer : osc_rank_map_get(&window->peers, rank);
}

static inline struct rdma_peer *rdma_next_peer(const struct rdma_peer *peer, int rank)
{
    return rank == OSC_ALL_RANKS ? peer->next : NULL;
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

/* After something that may have been the last answer that the peer owed. */
void rdma_note_answer(struct rdma_peer *peer);

/* Sends the frame in the next pass of progress, unless it has left by then. So accesses in a row
 * share a frame, and a program that waits for their effect without a flush still gets it. */
void rdma_send_later(struct rdma_peer *peer);

/* wait.c. A wait that fails returns only when nothing can touch the user's buffers any more. */

weft_status rdma_wait_on(struct rdma_peer *peer, pml_condition *is_met);

/* `gauge` is one of the peer's. */
weft_status rdma_await(struct rdma_peer *peer, const struct gauge *gauge);

/* Before a record that ends an epoch. */
weft_status rdma_await_transfers(struct rdma_peer *peer);

/* `rank` may be OSC_ALL_RANKS. */
weft_status rdma_await_departures(struct rdma_window *window, int rank);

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

/* neighbor.c */

weft_status rdma_access_self(struct rdma_peer *self, const struct osc_access *access);

/* WEFT_ERR_UNSUPPORTED leaves the access to frames, from the packed byte `*done` on. */
weft_status rdma_access_neighbor(struct rdma_peer *peer, const struct osc_access *access,
                                 size_t *done);

/* adapter.c. WEFT_ERR_UNSUPPORTED leaves the work to frames. */

/* Waits for the connection, if need be. */
bool rdma_reaches_by_adapter(struct rdma_peer *peer, enum btl_capabilities capability);

weft_status rdma_lock_by_adapter(struct rdma_peer *peer, enum osc_lock kind);
void rdma_unlock_by_adapter(struct rdma_peer *peer, enum osc_lock kind); /* a departure */
weft_status rdma_atomic_by_adapter(struct rdma_peer *peer, const struct osc_access *access);

/* target.c */

/* Serves frames until the receive is cancelled. */
void rdma_serve_frames(struct rdma_window *window);

/* Passes the own lock to those origins in its queue that can have it now. */
void rdma_grant_locks(struct rdma_window *window);

/* sync.c */

weft_status rdma_fence(struct osc_window *base);
weft_status rdma_post(struct osc_window *base, const struct osc_group *origins);
weft_status rdma_start(struct osc_window *base, const struct osc_group *targets);
weft_status rdma_complete(struct osc_window *base, const struct osc_group *targets);
weft_status rdma_collect(struct osc_window *base, int origins, bool waits);
weft_status rdma_flush(struct osc_window *base, int rank, bool is_local);
void rdma_sync(struct osc_window *base);

/* lock.c */

weft_status rdma_lock(struct osc_window *base, int rank, enum osc_lock kind);
weft_status rdma_unlock(struct osc_window *base, int rank, enum osc_lock kind);

/* Gets the lock on one peer, unless another thread has. */
weft_status rdma_acquire(struct rdma_peer *peer, enum osc_lock kind);

/* Before an access in an epoch whose shared lock on the peer is not held yet. */
weft_status rdma_lock_for_access(struct rdma_peer *peer, const struct osc_access *access);

/* For a peer that waits for its own lock in the place of others. */
void rdma_tell_of_unlock(struct rdma_peer *peer);

#endif
