/* The inside of the engine, shared by the files of this folder. Everything here needs the worker's
 * lock, unless it says otherwise. */
#ifndef MCA_PML_ENGINE_H
#define MCA_PML_ENGINE_H

#include <string.h>

#include "mca/btl/base/base.h"
#include "mca/pml/card.h"
#include "mca/pml/frame.h"
#include "mca/pml/ids.h"
#include "mca/pml/lifecycle.h"
#include "mca/pml/match.h"
#include "mca/pml/multi.h"
#include "opal/pmix/meeting.h"
#include "opal/pool.h"

struct pml_settings {
    size_t eager_credit;
    double connect_timeout, address_timeout, peer_timeout;
    double spin_time, sleep_after, crowded_sleep_after;
    int yield_when_idle; /* enum pml_yield */
    bool preconnect, collect_data, ignore_foreign_launcher;
};

enum pml_yield { PML_YIELD_0, PML_YIELD_1, PML_YIELD_AUTO, PML_YIELD_FALSE, PML_YIELD_TRUE };

extern struct pml_settings pml_settings;

/* Written by one worker, without a read-modify-write; anyone may read. */
struct pml_totals {
    _Atomic uint64_t messages, bytes;
};

/* The process's totals for a BTL, which MPI's worker feeds. */
struct pml_totals *pml_totals_of(const char *btl);

enum pml_request_state {
    PML_IDLE,         /* on no list, or on the worker's `ready` */
    PML_POSTED,       /* in the matcher */
    PML_POSTED_MULTI, /* the same; the front end cuts a slice for each message */
    PML_QUEUED,       /* on the peer's `backlog` or `data`, with `frame` still to send */
    PML_STAGED,       /* on `staged` */
    PML_WAITING,      /* on `waiting`, for a frame of the peer's */
    PML_MOVING        /* on `waiting`, for the BTL to finish a transfer */
};

/* What a request needs only while bulk data moves. */
struct pml_bulk {
    struct btl_transfer transfer;
    struct pml_request *request;
    struct btl_region *region; /* of an exposed send buffer */
    bool is_exposed;
};

struct pml_peer {
    struct opal_proc proc;

    /* What a short send needs. */
    size_t direct_below; /* shorter messages may go straight to `send`; 0 shuts that way */
    size_t credit;
    btl_send_fn *send;
    struct btl_endpoint *lane; /* while attached */
    struct pml_totals *totals;
    uint64_t bytes_sent;

    struct pml_engine *engine;
    uint64_t id; /* 0 until the engine has met this peer */
    size_t credit_owed;
    struct pml_request *filling; /* at most one of these two takes PML_MORE frames */
    struct pml_message *filling_message;
    size_t offers_kept;

    struct opal_list backlog; /* envelopes and replies, in order */
    struct opal_list data;    /* accepted offers, which let the backlog go first */
    struct opal_list staged, waiting, flushes;
    size_t sends_in_flight;

    enum pml_life life;
    uint32_t flags;
    bool is_dialled, is_connecting, is_blocked, has_sent_close, has_delivered;
    weft_status failure;
    char *failure_reason;
    const char *transport; /* static; NULL until attached */
    void *card;            /* an address given by the user, kept until first use */
    size_t card_length;
    unsigned chores; /* actions that cannot be carried out inside a BTL's upcall */
    struct opal_list in_engine, in_chores;
    void *endpoint; /* the front end's */
};

enum pml_news { PML_NEWS_ACCEPTED, PML_NEWS_PEER_CLOSED, PML_NEWS_FAILED, PML_NEWS_DESTROYED };

/* Where MPI's worker and that of weft.h differ. Both may be called inside a BTL's upcall. */
struct pml_front_end {
    void (*hear)(struct pml_peer *peer, enum pml_news news);
    /* A receive, in no list, for a message of `length` bytes. Unposts `multi` when it retires. */
    struct pml_request *(*cut)(struct pml_engine *engine, struct pml_request *multi,
                               enum pml_multi_event event, size_t length);
};

/* One open BTL. */
struct pml_transport {
    struct btl_module *module;
    unsigned (*progress)(struct btl_module *module);
    unsigned attached;
    unsigned idle_passes;
};

struct pml_engine {
    struct pml_worker worker;
    uint64_t sequence; /* stamps receives and flushes, and sends that take a request */
    struct pml_matcher matcher;
    struct opal_list ready; /* done requests whose callbacks are due */
    struct opal_list chores;
    struct pml_request *awaited; /* by the only waiter; draining stops when it is done */

    struct pml_transport *polled[PML_BTLS_MAX]; /* those with attached endpoints */
    size_t polled_count;
    bool polls_shared_memory;

    struct btl_owner owner;
    const struct pml_front_end *front_end;
    struct pml_transport transports[PML_BTLS_MAX]; /* by falling priority */
    size_t transport_count;

    struct pml_ids peer_ids, request_ids;
    struct opal_pool bulks;
    struct opal_list peers, teams;
    struct pml_totals own_totals;
    uint32_t last_context, last_link;
    bool contexts_wrapped, is_mpi;

    unsigned connecting;      /* peers that we dial */
    unsigned fetches;         /* addresses asked of the launcher */
    struct opal_list fetched; /* under the owner's `notices_lock` */
    char card_key[OPAL_MEETING_KEY_SIZE];
    size_t card_length;
    uint8_t card[PML_CARD_MAX];

    int epoll_fd; /* holds the bell and the BTLs' descriptors */
    double sleep_after;
    bool yields, is_armed, has_sleeper;
    unsigned waiters, followers;
    struct opal_list waiting_threads; /* of pml_waiter */
    _Atomic uint32_t wakes;           /* the futex of the followers */
    atomic_bool is_asked;             /* mpirun wants to know what we wait for */
};

static inline struct pml_engine *pml_engine_of(struct pml_worker *worker)
{
    return opal_container_of(worker, struct pml_engine, worker);
}

static inline struct pml_peer *pml_peer_of(const struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint->proc, struct pml_peer, proc);
}

/* engine.c: a worker's start and end. Neither takes the lock, and both log their errors. */

struct pml_engine_config {
    const struct pml_front_end *front_end;
    bool threads;
    bool joins_job;
    bool is_mpi; /* talks only to the job, and feeds the counters of MPI_T */
};

/* `engine` is zeroed. */
weft_status pml_engine_start(struct pml_engine *engine, const struct pml_engine_config *config);

/* Fails every peer, waits for the lanes to drain and cancels what is posted. The requests are then
 * on `ready`. */
void pml_engine_disconnect(struct pml_engine *engine);
void pml_engine_destroy(struct pml_engine *engine);

/* A barrier over the job that keeps progressing; needs the lock. */
weft_status pml_engine_fence(struct pml_engine *engine, bool collect);

/* peer.c: the lifecycle. */

void pml_peer_build(struct opal_proc_table *table, struct opal_proc *proc);

/* Finds or makes the peer, and gives it an id. */
weft_status pml_peer_get(struct pml_engine *engine, struct opal_name name, struct pml_peer **peer);

/* Returns the actions taken. Safe inside an upcall. */
unsigned pml_peer_apply(struct pml_peer *peer, enum pml_life_event event);

/* The first cause stands. Safe inside an upcall. */
void pml_peer_fail(struct pml_peer *peer, weft_status status, const char *format, ...)
    OPAL_PRINTF(3, 4);

/* Disconnects and destroys what is due. Not inside an upcall. */
unsigned pml_do_chores(struct pml_engine *engine);

void pml_on_lane_closed(struct btl_endpoint *endpoint);

/* connect.c: from a name to an attached lane. */

/* Harmless to repeat. A failure fails the peer. */
void pml_peer_connect(struct pml_peer *peer);
void pml_peer_detach(struct pml_peer *peer);
void pml_peer_stop_connecting(struct pml_peer *peer);
unsigned pml_take_notices(struct pml_engine *engine);

/* Ends the job if there is no memory for the peer. */
struct pml_peer *pml_peer_of_rank_slowly(struct pml_engine *engine, uint32_t rank);

static inline struct pml_peer *pml_peer_of_rank(struct pml_engine *engine, uint32_t rank)
{
    struct opal_proc *proc = opal_proc_of_rank(&engine->owner.procs, rank);
    if (opal_likely(proc && opal_container_of(proc, struct pml_peer, proc)->id))
        return opal_container_of(proc, struct pml_peer, proc);
    return pml_peer_of_rank_slowly(engine, rank);
}

/* request.c */

/* The one end of every request: success, error and cancel. Takes it off its list. */
void pml_complete(struct pml_engine *engine, struct pml_request *request, weft_status status);

/* The last part of that, for a request that is on no list and holds nothing. */
static inline void pml_report(struct pml_engine *engine, struct pml_request *request,
                              weft_status status)
{
    request->status = status;
    request->state = PML_IDLE;
    if (request->callback)
        opal_list_append(&engine->ready, &request->link);
    else
        request->is_done = true;
}

/* Ties a request, which is on no list, to a peer. */
void pml_request_bind(struct pml_request *request, struct pml_peer *peer);
void pml_request_move(struct pml_request *request, enum pml_request_state state,
                      struct opal_list *list);

/* Both fail the peer and return false without memory. */
bool pml_request_need_id(struct pml_request *request);
bool pml_request_need_bulk(struct pml_request *request);

void pml_request_withdraw(struct pml_request *request);
void pml_request_drop_id(struct pml_request *request);

/* The request of this peer's that a frame names; NULL, with the peer failed, if there is none. */
struct pml_request *pml_request_named(struct pml_peer *peer, uint64_t id, bool is_send);

/* send.c */

static inline void pml_add(_Atomic uint64_t *total, uint64_t amount)
{
    atomic_store_explicit(total, atomic_load_explicit(total, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void pml_count_message(struct pml_peer *peer, size_t bytes)
{
    peer->bytes_sent += bytes;
    pml_add(&peer->totals->messages, 1);
    pml_add(&peer->totals->bytes, bytes);
}

/* The way without a request. WEFT_OK means sent; give any other answer to pml_send_continue. */
OPAL_INLINE weft_status pml_send_direct(struct pml_peer *peer, uint32_t context, uint64_t word,
                                        const struct opal_buffer *buffer)
{
    const size_t bytes = buffer->bytes;
    if (opal_unlikely(bytes >= peer->direct_below || buffer->type ||
                      bytes + PML_CREDIT_OVERHEAD > peer->credit))
        return WEFT_BUSY;
    const weft_status status =
        peer->send(peer->lane, pml_envelope(PML_EAGER, bytes, context, word), buffer->base);
    if (opal_likely(status == WEFT_OK || status == WEFT_IN_PROGRESS)) {
        peer->credit -= bytes + PML_CREDIT_OVERHEAD;
        pml_count_message(peer, bytes);
    }
    return status;
}

/* The request has its callback, context, word, buffer and `is_synchronous`. */
void pml_send_continue(struct pml_request *send, struct pml_peer *peer, weft_status direct);

/* Sends `frame` for a bound request, now or in its turn. */
void pml_enqueue(struct pml_request *request, enum pml_frame frame);

/* A frame that has no body and belongs to no request. */
void pml_send_word(struct pml_peer *peer, enum pml_frame frame, uint64_t word);

void pml_on_writable(struct btl_endpoint *endpoint);
void pml_on_accept(struct pml_peer *peer, uint64_t send_id, const struct pml_accept *accept);

/* receive.c */

/* Gives a receive that has just been posted what has arrived for it. */
void pml_take_unexpected(struct pml_engine *engine, struct pml_request *receive);

/* The request has its callback, context, word, mask and buffer. `state` is one of the posted. */
OPAL_INLINE void pml_post(struct pml_engine *engine, struct pml_request *receive,
                          enum pml_request_state state)
{
    receive->is_done = false;
    receive->state = (uint8_t)state;
    receive->sequence = ++engine->sequence;
    pml_match_post(&engine->matcher, receive);
    if (opal_unlikely(engine->matcher.unexpected.count > 0))
        pml_take_unexpected(engine, receive);
}

/* Gives an unexpected message to a receive that is on no list, and frees the message. */
void pml_take_message(struct pml_engine *engine, struct pml_request *receive,
                      struct pml_message *message);

/* Forgets the messages of a failed peer that can no longer be had whole. */
void pml_drop_partial_messages(struct pml_peer *peer);

bool pml_on_frame(struct btl_endpoint *endpoint, struct btl_envelope envelope, const void *body);

/* bulk.c */

/* Fetches the bytes of a matched offer, of which `receive->received` are wanted. */
void pml_fetch_offer(struct pml_request *receive, const struct pml_offer *offer);
void pml_stream(struct pml_request *send);
struct btl_transfer *pml_on_landing(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                                    uint64_t length);

/* flush.c */

/* Completes `flush` when all earlier sends to the peer have left for good, or when the lane of a
 * failed peer has drained. With `closes`, the close frame goes last. */
void pml_flush(struct pml_request *flush, struct pml_peer *peer, bool closes);
void pml_flush_note_send_done(struct pml_peer *peer, const struct pml_request *send);
void pml_flush_advance(struct pml_peer *peer);

/* progress.c */

/* One pass over the notices, the BTLs and the chores. Runs no callbacks. */
unsigned pml_poll(struct pml_engine *engine);

/* Whether a pass has more to do than to poll the BTLs. */
static inline bool pml_has_errands(const struct pml_engine *engine)
{
    return atomic_load_explicit(&engine->owner.has_notices, memory_order_relaxed) ||
           !opal_list_is_empty(&engine->chores) || !opal_list_is_empty(&engine->ready);
}

/* Runs the oldest due callback; false if there is none. */
static inline bool pml_run_callback(struct pml_engine *engine)
{
    struct opal_list *link = opal_list_pop(&engine->ready);
    if (!link)
        return false;
    struct pml_request *request = opal_container_of(link, struct pml_request, link);
    request->is_done = true;
    request->callback(request);
    return true;
}

/* Prepares for a sleep on `epoll_fd`; false if there turned out to be work. */
bool pml_arm(struct pml_engine *engine);
void pml_disarm(struct pml_engine *engine);

/* wait.c */

struct pml_wait {
    pml_condition *is_met;
    void *argument;
    bool runs_callbacks, sleeps_at_once;
    uint64_t deadline;               /* by opal_now_ns; 0 for none */
    _Atomic uint32_t *sleepers;      /* see pml_wait_on */
    const struct pml_route *awaited; /* may be NULL */
};

/* A thread that waits, as the report of a stuck job shows it. */
struct pml_waiter {
    struct opal_list link;
    const char *call;
    const struct pml_route *awaited;
};

/* pml_leave, for a thread that has changed nothing that a sleeper could be waiting for. */
void pml_leave_quietly(struct pml_engine *engine);

/* False if the deadline came first. */
bool pml_wait_for(struct pml_engine *engine, const struct pml_wait *wait);

/* inquiry.c: tells mpirun what a rank that seems stuck is waiting for. */

void pml_inquiry_listen(struct pml_engine *engine);
void pml_inquiry_answer(struct pml_engine *engine);

#endif
