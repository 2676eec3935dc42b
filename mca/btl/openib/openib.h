/* The parts of btl/openib. A rail is one port; an endpoint has a lane, which is one RC queue pair,
 * on each rail that it shares with its peer. The first lane carries the frames.
 *
 * The service thread makes queues and connects them. Once an endpoint is up, only the engine
 * touches its lanes, and only the engine ever posts sends or polls a rail. */
#ifndef MCA_BTL_OPENIB_OPENIB_H
#define MCA_BTL_OPENIB_OPENIB_H

#include <assert.h>
#include <event2/event.h>

#include "mca/btl/btl.h"
#include "mca/btl/openib/ports.h"
#include "mca/btl/openib/queues.h"
#include "mca/btl/openib/settings.h"
#include "mca/btl/openib/tickets.h"
#include "mca/rcache/rcache.h"
#include "opal/service.h"

enum {
    OPENIB_BATCH = 16,       /* completions polled, and receives posted, at once */
    OPENIB_SEND_DEPTH = 128, /* of a send queue */
    /* Slots beyond a lane's window: for the read that follows an iWARP write, and for draining. */
    OPENIB_SPARE_SLOTS = 2,
    OPENIB_PIECES = 16,        /* reads and writes in flight on a lane */
    OPENIB_SPARE_RECEIVES = 4, /* beyond the window of a private queue, for grants */
    OPENIB_WINDOW_MAX = 128,   /* frames that a peer may have on their way */
    OPENIB_BUCKETS = 4096
};

/* In front of every frame's body. */
struct openib_header {
    uint32_t id;      /* of the receiver's endpoint; 0 in a buffer that nothing has reached */
    uint32_t credits; /* how many more frames the receiver may send */
    struct btl_envelope envelope;
};
_Static_assert(sizeof(struct openib_header) == 24, "wire format");

/* A frame that only returns credits, and costs none. */
enum { OPENIB_GRANT = BTL_KIND_PRIVATE };

/* A work request's id holds no pointer, since a completion can outlive its endpoint. From the top:
 * the endpoint's id (0 for the shared queue), the receive bit, the lane, a tag, and a number, which
 * is a receive's buffer or a send's place in its queue. */
enum {
    OPENIB_NUMBER_MASK = (1 << 24) - 1,
    OPENIB_TAG_SHIFT = 24,
    OPENIB_TAG_MASK = 31,
    OPENIB_LANE_SHIFT = 29,
    OPENIB_LANE_MASK = OPENIB_RAILS_MAX - 1,
    OPENIB_RECEIVE_SHIFT = 31,
    OPENIB_ID_SHIFT = 32
};

/* Lower tags are pieces. */
enum { OPENIB_TAG_PLAIN = OPENIB_PIECES, OPENIB_TAG_MARKER, OPENIB_TAG_KNOCK };

/* Equal buffers in one registered mapping. */
struct openib_buffers {
    char *base;
    uint32_t stride, count;
    uint32_t lkey;
    struct ibv_mr *mr;
};

static inline struct openib_header *openib_buffer(const struct openib_buffers *buffers,
                                                  uint32_t index)
{
    return (void *)(buffers->base + (size_t)index * buffers->stride);
}

/* A send buffer: free, holding a frame until its lane retires `number`, or lent to a piece. */
struct openib_slot {
    struct openib_slot *next;
    struct openib_header *buffer;
    uint32_t number;
};

struct openib_rail {
    struct ibv_cq *cq;
    unsigned lane_count;            /* attached ones; only then is the rail polled */
    uint32_t outstanding, capacity; /* sends that may yet complete, and the CQ's room for them */
    uint32_t signal_from;
    size_t demand, reserved; /* CQ entries that the lanes could use, and those set aside for them */
    int polled, handled;
    struct ibv_wc completions[OPENIB_BATCH];

    /* Made when a first lane needs them, and published by `has_buffers`. */
    atomic_bool has_buffers;
    struct ibv_srq *srq;
    struct openib_buffers receives, sends;
    struct openib_buffers mark;                /* on iWARP, where markers read from and land */
    uint32_t spent[OPENIB_BATCH], spent_count; /* receives to post again */
    struct openib_slot *slots, *free_slots;
    uint32_t free_count;

    struct openib_module *module;
    struct openib_local_port port;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct event *device_events;
    uint32_t shared_count, private_count; /* receive buffers for all, or else for each peer */
    uint32_t inline_wish;
    bool is_armed;
};

struct btl_region {
    struct rcache_region head;
    struct ibv_mr *mrs[OPENIB_RAILS_MAX];
};

/* One RDMA operation of a transfer, on memory that is registered, copied or inline. */
struct openib_piece {
    struct btl_transfer *transfer;
    struct btl_region *region;
    struct openib_slot *bounce;
    size_t offset, length;
};

struct openib_lane {
    struct ibv_qp *qp;
    struct openib_rail *rail;
    uint64_t wr_id; /* the endpoint's and the lane's part of it */
    /* An adapter frees a slot only when a later completion is polled, so we count them. */
    uint32_t posted, retired, signalled;
    uint32_t window, depth;
    uint32_t inline_limit;
    uint32_t qp_number;
    uint8_t peer_rail;
    uint32_t busy_pieces; /* a bit each */
    size_t busy_bytes;
    struct openib_piece *pieces;
};

enum openib_phase { OPENIB_CONNECTING, OPENIB_STARTED, OPENIB_UP, OPENIB_ABANDONED };
enum openib_health { OPENIB_HEALTHY, OPENIB_BROKEN, OPENIB_DRAINING, OPENIB_CLOSED };

struct openib_endpoint {
    struct btl_endpoint base;

    /* The engine's. */
    uint32_t credits, owed, grant_from;
    uint32_t frames_sent, frames_marked, frames_confirmed;
    enum openib_health health;
    bool has_heard; /* a frame has come, so the peer is connected */
    bool wants_room, wants_flush, wants_marker, marker_is_out;
    bool knocks;       /* we dialled on iWARP, and the peer's adapter is yet to answer a read */
    bool is_condemned; /* the verdict is due once the rails are drained */
    unsigned drain_ticks;
    struct openib_slot *held, **held_end; /* oldest first */
    struct openib_endpoint *chain;
    struct opal_list attached, waiting;
    struct opal_list queued, running; /* transfers, before and after their last piece starts */

    /* The service thread's until the endpoint is started, and then the engine's. */
    struct openib_terms terms, peer_terms;
    unsigned lane_count;
    struct openib_lane lanes[OPENIB_RAILS_MAX];
    struct openib_buffers receives;     /* where the rail shares none */
    bool owes_greeting, waits_to_speak; /* on iWARP the dialler must send first */
    struct openib_mark peer_mark;
    struct openib_text peer_text;
    void *handshake; /* the manager's, always on the service thread */

    /* From `connect`, for the manager's `dial`. */
    struct opal_task dial;
    struct opal_key peer_key;
    struct openib_address peer_address;

    /* Guarded by the module's lock; the atomics may be read without it. */
    struct opal_list all;
    enum openib_phase phase;
    atomic_bool is_settled; /* the peer will come up without more help from our manager */
    _Atomic weft_status failure;
    struct opal_reason verdict;
};

/* A connection manager. Everything runs on the service thread. */
struct openib_manager {
    /* Fills in each port's `listener`. `close` follows, also after a failure. */
    weft_status (*listen)(struct openib_module *module, struct opal_reason *reason);
    void (*close)(struct openib_module *module);
    /* Leads to openib_endpoint_up or openib_fail. The peer may have dialled first. */
    void (*dial)(struct openib_endpoint *endpoint);
    /* Frees the endpoint's `handshake`. */
    void (*forget)(struct openib_endpoint *endpoint);
};

extern const struct openib_manager openib_udcm, openib_rdmacm;

struct openib_module {
    struct btl_module base;

    /* The engine's. */
    struct opal_list attached;
    struct opal_list waiting; /* endpoints with work that was out of room */
    bool needs_pump, needs_sweep, tick_is_set;
    struct rcache *cache;
    unsigned rail_count;
    struct openib_rail rails[OPENIB_RAILS_MAX];
    struct openib_endpoint *by_id[OPENIB_BUCKETS];

    /* Other threads' calls for the engine's attention: the first is raised after the reason. */
    atomic_bool attention, has_verdicts, tick_is_due;

    /* Constant once open. */
    const struct openib_manager *manager;
    struct openib_address address;
    struct openib_queue queue;
    size_t memlock, read_threshold;
    int tick_fd;
    int verbosity;

    /* The service thread's. */
    struct event *tick;
    void *listener; /* the manager's */
    struct openib_tickets tickets;

    struct opal_mutex lock;
    struct opal_list all;
    uint32_t last_id;
};

/* Totals over all modules; none is counted per frame. */
struct openib_counters {
    _Atomic uint64_t connections, reads, writes, bounces, registrations;
};

extern struct openib_counters openib_counters;

static inline void openib_count(_Atomic uint64_t *counter)
{
    atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

static inline struct openib_module *openib_module_of(struct btl_module *module)
{
    return opal_container_of(module, struct openib_module, base);
}

static inline struct openib_endpoint *openib_endpoint_of(struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint, struct openib_endpoint, base);
}

static inline bool openib_is_iwarp(const struct openib_rail *rail)
{
    return rail->port.address.link == OPENIB_IWARP;
}

static inline unsigned openib_rail_index(const struct openib_rail *rail)
{
    return (unsigned)(rail - rail->module->rails);
}

/* Engine. NULL unless the endpoint is attached and not yet closed. */
static inline struct openib_endpoint *openib_find(const struct openib_module *module, uint32_t id)
{
    struct openib_endpoint *endpoint = module->by_id[id % OPENIB_BUCKETS];
    while (endpoint && endpoint->terms.id != id)
        endpoint = endpoint->chain;
    return endpoint;
}

/* Engine. Has progress come back to the endpoint after the next completion. */
static inline void openib_wait(struct openib_endpoint *endpoint)
{
    if (opal_list_is_empty(&endpoint->waiting))
        opal_list_append(&openib_module_of(endpoint->base.module)->waiting, &endpoint->waiting);
}

/* component.c. Service thread. Calls back whenever `fd` is readable; NULL without memory. */
struct event *openib_watch(int fd, event_callback_fn callback, void *argument);

/* rail.c. Service thread, or before it knows the module, unless marked. */
size_t openib_least_locked_memory(void);
weft_status openib_rail_open(struct openib_rail *rail, struct opal_reason *reason);
weft_status openib_rail_prepare(struct openib_rail *rail, bool for_frames,
                                struct opal_reason *reason);
void openib_rail_close(struct openib_rail *rail);
/* Settles for as few as `least` buffers if no more can be locked. */
weft_status openib_buffers_create(struct openib_buffers *buffers, const struct openib_rail *rail,
                                  size_t size, uint32_t count, uint32_t least, unsigned access,
                                  struct opal_reason *reason);
void openib_buffers_destroy(struct openib_buffers *buffers);
/* Words a failed verbs call, with advice where memory is the likely cause. */
weft_status openib_refused(const struct openib_rail *rail, const char *what, int error,
                           struct opal_reason *reason);
/* Whoever owns the buffers at the time. At most OPENIB_BATCH; returns an errno. */
int openib_post_shared(const struct openib_rail *rail, const uint32_t *indexes, uint32_t count);
/* Engine. Keeps the CQ large enough for what the attached lanes may post. */
bool openib_rail_add_lane(struct openib_rail *rail, uint32_t sends, uint32_t receives);
void openib_rail_remove_lane(struct openib_rail *rail, uint32_t sends, uint32_t receives);

/* lane.c: queue pairs. Service thread, or whoever owns the lane. */
void openib_plan_lanes(struct openib_endpoint *endpoint, const struct openib_address *peer);
weft_status openib_lane_create(struct openib_endpoint *endpoint, unsigned index,
                               struct opal_reason *reason);
/* Moves a QP on, after setting the attributes that are ours to choose. */
weft_status openib_lane_modify(struct openib_endpoint *endpoint, unsigned index,
                               struct ibv_qp_attr *attr, int mask, struct opal_reason *reason);
int openib_post_private(const struct openib_endpoint *endpoint, uint32_t index);
void openib_lane_destroy(struct openib_lane *lane);

/* endpoint.c */
weft_status openib_create(struct btl_module *base, struct btl_endpoint **created);
weft_status openib_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                           const void *address, size_t length);
void openib_attach(struct btl_endpoint *base);
void openib_disconnect(struct btl_endpoint *base);
void openib_destroy(struct btl_endpoint *base);
/* Engine. Closes a draining endpoint if it is ready; `endpoint` may be gone afterwards. */
void openib_finish_draining(struct openib_endpoint *endpoint);
/* Engine, for a frame that came before the manager had finished. NULL if the frame is stale. */
struct openib_endpoint *openib_find_newcomer(struct openib_module *module, uint32_t id);
/* Service thread: every QP can send, and the peer is about to be told. */
void openib_endpoint_started(struct openib_endpoint *endpoint);
void openib_endpoint_up(struct openib_endpoint *endpoint);
/* Any thread; the first cause stands. The engine hears of it after the frames that came before. */
void openib_fail(struct openib_endpoint *endpoint, weft_status status, const char *format, ...)
    OPAL_PRINTF(3, 4);
void openib_fail_rail(struct openib_rail *rail, const char *what);
/* Any thread. */
void openib_alert(struct openib_module *module);

/* send.c. Engine. */
btl_send_fn openib_send;
weft_status openib_reserve(struct btl_endpoint *base, size_t length, void **body);
weft_status openib_commit(struct btl_endpoint *base, struct btl_envelope envelope);
weft_status openib_flush(struct btl_endpoint *base);
/* False if the QP refused it, which breaks the endpoint. */
bool openib_post(struct openib_endpoint *endpoint, struct openib_lane *lane, struct ibv_send_wr *wr,
                 unsigned tag);
/* An RDMA operation that completes once the peer's adapter holds all that went before. */
bool openib_post_marker(struct openib_endpoint *endpoint, struct openib_lane *lane, unsigned tag);
/* Does whatever was waiting for room. Calls up. */
void openib_pump(struct openib_endpoint *endpoint);
void openib_break(struct openib_endpoint *endpoint);

static inline bool openib_has_room(const struct openib_lane *lane)
{
    return lane->posted - lane->retired < lane->window &&
           lane->rail->outstanding < lane->rail->capacity;
}

static inline struct openib_slot *openib_take_slot(struct openib_rail *rail)
{
    struct openib_slot *slot = rail->free_slots;
    rail->free_slots = slot->next;
    rail->free_count--;
    return slot;
}

static inline void openib_return_slot(struct openib_rail *rail, struct openib_slot *slot)
{
    slot->next = rail->free_slots;
    rail->free_slots = slot;
    rail->free_count++;
}

/* transfer.c. Engine. */
weft_status openib_cache_create(struct openib_module *module);
weft_status openib_expose(struct btl_module *base, void *memory, size_t length, unsigned access,
                          struct btl_key *key, struct btl_region **region);
void openib_withdraw(struct btl_module *base, struct btl_region *region);
void openib_transfer(struct btl_endpoint *base, struct btl_transfer *transfer);
void openib_start_pieces(struct openib_endpoint *endpoint);
/* These two call up. The second is for when the QPs are gone. */
void openib_finish_piece(struct openib_lane *lane, unsigned index);
void openib_cancel_transfers(struct openib_endpoint *endpoint, weft_status status);

/* progress.c. Engine. */
unsigned openib_progress(struct btl_module *base);
bool openib_arm(struct btl_module *base);
/* Asks for a tick, which knocks, probes peers in peer mode and bounds a drain. */
void openib_want_tick(struct openib_module *module);

#endif
