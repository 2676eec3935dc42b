/* The contract of a byte transfer layer. A BTL carries frames in order to a peer, and knows nothing
 * of tags, backlogs or requests.
 *
 * Two threads use it. "Engine" below is whichever thread holds the engine's lock; the data path
 * takes no other. The service thread answers connection requests and talks to the engine only
 * through btl_announce_up, btl_announce_failure and `nudged`. While the program is outside the
 * library, the service thread may be the engine too, but never from inside a BTL's own event. */
#ifndef MCA_BTL_BTL_H
#define MCA_BTL_BTL_H

#include "mca/base/mca.h"
#include "opal/proc.h"
#include "opal/shm/bell.h"

/* The 16 bytes in front of every frame, passed by value in two registers. */
struct btl_envelope {
    uint32_t head; /* kind << 24 | length of the body */
    uint32_t context;
    uint64_t word;
};
_Static_assert(sizeof(struct btl_envelope) == 16, "wire format");

enum {
    BTL_LENGTH_MAX = (1 << 24) - 1,
    BTL_KIND_PRIVATE = 0x80, /* the engine's kinds are 1 to 0x7f; from here on they are a BTL's */
    BTL_FRAME_MIN = 256,     /* the least `frame_limit` */
    BTL_EAGER_MAX = 1 << 26, /* the largest `eager_limit` */
    BTL_ADDRESS_MAX = 512,
    BTL_KEY_MAX = 48
};

static inline uint32_t btl_head(unsigned kind, size_t length)
{
    return (uint32_t)kind << 24 | (uint32_t)length;
}

static inline unsigned btl_kind(struct btl_envelope envelope)
{
    return envelope.head >> 24;
}

static inline size_t btl_length(struct btl_envelope envelope)
{
    return envelope.head & BTL_LENGTH_MAX;
}

/* What a peer needs, beside the address, to read or write an exposed buffer. */
struct btl_key {
    uint8_t bytes[BTL_KEY_MAX];
};

/* How quickly a peer on this host can read or write a buffer. */
enum btl_memory { BTL_MEMORY_PLAIN, BTL_MEMORY_HUGE, BTL_MEMORY_MAPPED };

/* Atomics need the other two. */
enum btl_access { BTL_ACCESS_READ = 1, BTL_ACCESS_WRITE = 2, BTL_ACCESS_ATOMIC = 4 };

enum btl_transfer_kind {
    BTL_READ,   /* from the peer's exposed buffer into `local` */
    BTL_WRITE,  /* the other way; done means that the bytes are in the peer's memory */
    BTL_STREAM, /* `envelope` and then `local`, in order with the frames; see `landing` */
    BTL_FETCH_ADD,
    BTL_COMPARE_SWAP
};

/* The last two kinds act on an aligned 64-bit word, and are done when the peer's memory shows it.
 * `local` gets the word's old value. If `length` is larger, the rest gets the bytes that follow the
 * word, which are read after it has changed.
 *
 * All such operations on one module's memory are atomic against each other, whoever starts them.
 * They need not be atomic against a CPU's, or against another module's on the same pages. */
struct btl_atomic {
    uint64_t operand;  /* what is added, or put in */
    uint64_t expected; /* of BTL_COMPARE_SWAP */
};

enum { BTL_ATOMIC_LENGTH_MAX = 64 };

/* Bulk data of any length above zero. The engine owns it; `done` is called exactly once, from
 * progress or disconnect, when nothing can touch `local` any more. A read or write that ends with
 * WEFT_ERR_UNSUPPORTED leaves the endpoint healthy, and the engine copies through frames instead.
 * Two more results concern only their own transfer:
 *   WEFT_ERR_DENIED   the key is wrong or stale, or does not cover the access
 *   WEFT_ERR_TIMEOUT  a connection broke under an atomic, which took effect once or not at all
 * Transfers have no order among themselves, and until `done` a write may be carried out again. */
struct btl_transfer {
    enum btl_transfer_kind kind;
    void *local;
    size_t length;
    uint64_t remote_address;
    struct btl_key key;
    struct btl_envelope envelope; /* of a stream; its length is 0 */
    struct btl_atomic atomic;
    bool prefers_frames; /* a read that is better declined, if the peer waits when its turn comes */
    void (*done)(struct btl_transfer *transfer, weft_status status);

    struct opal_list link; /* the rest is the BTL's until `done` */
    size_t started, finished;
    void *state;
};

enum btl_endpoint_flags {
    /* The peer may die and we go on: notice that within `peer_timeout` also when idle, and give the
     * peer no access to our memory that we cannot revoke. The dialler's flags hold for both ends.
     */
    BTL_PEER_MODE = 1,
    /* The listener's engine has no room for messages that it did not grant. A listener adds its
     * `listener_flags` to the dialler's, and both ends have the sum before btl_announce_up. */
    BTL_LISTENER_IS_FULL = 2
};

enum btl_capabilities {
    BTL_CAN_READ = 1,
    BTL_CAN_STREAM = 2, /* between passes, the engine may point a landing's `local` elsewhere */
    BTL_ONE_SIDED = 4,  /* reads and writes are an adapter's, and suit one-sided MPI */
    BTL_CAN_ATOMIC = 8, /* on memory that the peer has exposed to atomics */
    /* Frames may be quicker than a read, if the peer is there to send them. It needs `describe` and
     * the peer's bell. */
    BTL_FRAMES_RIVAL_READS = 1 << 8
};

struct btl_endpoint;
struct btl_module;
struct btl_region; /* a BTL's own record of an exposed buffer */

/* Sends one frame of up to `frame_limit` bytes, all or nothing; `body` is free on return.
 *   WEFT_OK           the bytes are with the kernel, the ring or the adapter
 *   WEFT_IN_PROGRESS  they wait in a staging buffer; `writable` follows when it is empty
 *   WEFT_BUSY         nothing was taken; `writable` follows
 * An error takes nothing, and the engine fails the endpoint. Never calls up. */
typedef weft_status btl_send_fn(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                                const void *body);

/* The head of a BTL's own struct. */
struct btl_endpoint {
    struct btl_module *module; /* btl_endpoint_get sets these three, after `create` */
    struct opal_proc *proc;
    uint32_t flags;

    /* The BTL sets these before btl_announce_up. It may drop a capability later, on the engine. */
    btl_send_fn *send;
    btl_send_fn *send_now; /* optional: may `deliver` at once; never called from inside a BTL */
    uint32_t capabilities;
    size_t frame_limit;           /* the longest body that the peer takes in one frame */
    size_t eager_limit;           /* longer messages wait for their receive; may span frames */
    size_t read_threshold;        /* from here on a rendezvous is better read than copied */
    const struct opal_bell *bell; /* the peer's, if it shares memory with us */
    uint64_t round_trip_ns;       /* if known to be more than a few microseconds */

    struct btl_endpoint *previous; /* an earlier BTL's attempt at the same peer, or NULL */
    struct opal_list notice;       /* the rest is guarded by the owner's `notices_lock` */
    bool is_up, has_failed;
    weft_status failure;
    char *failure_reason;
};

/* The engine's side. They are called on the engine, from `progress` and `disconnect` only, and may
 * call send, reserve, commit, transfer, expose and withdraw, but not disconnect. */
struct btl_upcalls {
    /* The next frame; `body` lasts for the call. False asks the BTL to leave later frames for the
     * next pass if that is cheap, because a waiter has what it wanted. */
    bool (*deliver)(struct btl_endpoint *endpoint, struct btl_envelope envelope, const void *body);
    /* A stream begins. Its `length` bytes go to the result's `local`, and then that transfer's
     * `done` is called. NULL means that the engine has failed the endpoint. */
    struct btl_transfer *(*landing)(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                                    uint64_t length);
    /* Nothing is staged, and there may be room. A spare call is harmless. */
    void (*writable)(struct btl_endpoint *endpoint);
    /* The answer to `disconnect`. */
    void (*closed)(struct btl_endpoint *endpoint);
    /* Takes the service thread's announcements now, so `attach` may be called from inside. For a
     * BTL that meets traffic for an endpoint that is not attached, before it calls that stale. */
    void (*take_announcements)(struct btl_module *module);
};

/* What a worker lends to its BTLs. Constant once they are open, apart from the notices. */
struct btl_owner {
    struct opal_name self;
    struct opal_key key; /* what a dialler must prove that it holds */
    /* All are ranks of one program. Only then may they call on link 0,
     * and may an exposed buffer stay open to them after `withdraw`. */
    bool trusts_peers;
    bool outlives_peers;    /* the job goes on when a rank dies, so its other links must too */
    uint32_t job_size;      /* 1 outside a job */
    uint32_t local_size;    /* ranks on this host */
    uint32_t local_rank;    /* ours among them; outside a job, any number */
    bool crowded;           /* they outnumber the CPUs */
    double connect_timeout; /* seconds */
    double peer_timeout;
    struct btl_upcalls up;
    /* Service thread. A peer has nudged us; a spare call is harmless. NULL if nudges are unwanted.
     */
    void (*nudged)(struct btl_owner *owner);
    /* Engine; NULL without a stand-in. Has `progress` called within 200 us, whatever the program
     * does, so a BTL may hold frames back until then. It does nothing else, and may be called
     * anywhere. */
    void (*poll_soon)(struct btl_owner *owner);
    bool is_standing_in; /* the engine's: the program is outside the library */
    struct opal_bell bell;
    struct opal_proc_table procs;
    unsigned module_count;

    struct opal_mutex notices_lock;
    struct opal_list notices;
    atomic_bool has_notices;
    atomic_bool is_closing;
    _Atomic uint32_t listener_flags; /* of enum btl_endpoint_flags; the engine changes them */
};

/* One worker's instance of a BTL: the head of the BTL's own struct. */
struct btl_module {
    const struct btl_ops *ops; /* these four are set after `open` */
    const struct mca_component *component;
    struct btl_owner *owner;
    unsigned order; /* peers try the BTLs in this order, which is that of falling priority */
    atomic_uint endpoint_count; /* each peer counts once, however it was added */

    bool allows_single_copy; /* the user lets the kernel copy between the host's processes */
    int wait_fd;             /* readable when there is work after `arm`; -1 if the bell is enough */
    size_t address_length;
    uint8_t address[BTL_ADDRESS_MAX];
};

/* What the engine knows of a BTL, which it never tells by name. Beside these, a component declares
 * its reach with MCA_DECLARE_REACH, and each endpoint has its capabilities. */
enum btl_properties {
    BTL_POLL_IS_SYSTEM_CALL = 1, /* `progress` costs one even when it finds nothing */
    BTL_CONNECTIONLESS = 2,      /* `connect` announces the endpoint before it returns */
    BTL_DRIVES_RDMA_DEVICES = 4, /* it tells the user about those that it leaves unused */
    /* Without `trusts_peers`, nothing can touch a buffer once `withdraw` has returned, and a read
     * or write that the peer's side refuses ends with WEFT_ERR_DENIED, while all else goes on. */
    BTL_GUARDS_REGIONS = 64
};

/* Written by one worker, without a read-modify-write; anyone may read. */
struct btl_totals {
    _Atomic uint64_t messages, bytes;
};

/* A component's `ops`. All run on the engine, unless marked. */
struct btl_ops {
    unsigned properties;
    struct btl_totals *sent; /* optional: where MPI's worker counts, for the BTL's counters */

    /* Starts listening and fills in the module's address. WEFT_ERR_NOT_FOUND means that the host
     * has nothing to offer, which is worth a message only if the user asked for this BTL. */
    weft_status (*open)(struct btl_owner *owner, struct btl_module **module,
                        struct opal_reason *reason);
    /* Service thread, while the engine waits. Every endpoint has been destroyed. */
    void (*close)(struct btl_module *module);

    /* Decides from the two addresses alone, so that both sides agree. `address` is unchecked. */
    bool (*reaches)(const struct btl_module *module, const void *address, size_t length);
    /* Either thread, under the proc's lock, once per peer: a zeroed and unconnected endpoint. */
    weft_status (*create)(struct btl_module *module, struct btl_endpoint **endpoint);
    /* Starts connecting, without blocking; it copies its arguments. Called at most once, and
     * perhaps after the peer has dialled us. One of the two announcements follows. */
    weft_status (*connect)(struct btl_endpoint *endpoint, const struct opal_key *peer_key,
                           const void *address, size_t length);
    /* Optional, for a BTL whose address is an opal_contact. Service thread. Takes over a socket on
     * which a new peer has completed the handshake, at another listener of this worker. */
    void (*adopt)(void *module, struct opal_name peer, uint32_t flags, int fd);
    /* Optional. The engine has taken btl_announce_up: the data path is now its own. */
    void (*attach)(struct btl_endpoint *endpoint);

    /* `send` in two steps, so that the engine packs in place: `reserve` gives room for `length`
     * bytes or WEFT_BUSY, and `commit` of that same length follows at once and answers like send,
     * though never with WEFT_BUSY. */
    weft_status (*reserve)(struct btl_endpoint *endpoint, size_t length, void **body);
    weft_status (*commit)(struct btl_endpoint *endpoint, struct btl_envelope envelope);
    /* Needs the capability. Always accepts, queueing if it must. Never calls up. */
    void (*transfer)(struct btl_endpoint *endpoint, struct btl_transfer *transfer);
    /* Opens a buffer to all peers of this module; optional where an address is enough. After a
     * failure the engine copies through frames. */
    weft_status (*expose)(struct btl_module *module, void *base, size_t length, unsigned access,
                          struct btl_key *key, struct btl_region **region);
    void (*withdraw)(struct btl_module *module, struct btl_region *region);
    /* Optional, where an address is enough. Either buffer of a long message is about to be used.
     * The key starts out zeroed, and its first byte gets an enum btl_memory. */
    void (*describe)(const void *base, size_t length, struct btl_key *key);
    /* Optional. WEFT_OK if every frame so far would still arrive were we to disconnect or exit;
     * otherwise WEFT_BUSY, and `writable` follows. */
    weft_status (*flush)(struct btl_endpoint *endpoint);
    /* Optional. Has the peer's BTL call `nudged`, whatever the peer's program is doing, so that the
     * frames so far are taken. False if there is no room for that now. Never calls up. */
    bool (*nudge)(struct btl_endpoint *endpoint);

    /* Bounded work; returns how much. Called only while some endpoint is attached. */
    unsigned (*progress)(struct btl_module *module);
    /* Optional. The engine is about to sleep on `wait_fd` and the bell; false if it should not.
     * One more `progress` follows before the sleep. */
    bool (*arm)(struct btl_module *module);

    /* Once per attached endpoint, and never waiting for the peer. Nothing more is delivered; each
     * transfer in flight ends, and when neither a device nor the peer can touch our buffers,
     * `closed` is called, from here or from a later `progress`. */
    void (*disconnect)(struct btl_endpoint *endpoint);
    /* Service thread, while the engine waits, so it may touch the state of both. The endpoint is
     * closed or was never attached, and may be in the middle of connecting. Frees it. */
    void (*destroy)(struct btl_endpoint *endpoint);
};

/* The one get-or-create path, for a first send, add_procs and an authenticated inbound request.
 * Any thread. `flags` count only if this call creates the endpoint. The pointer is good
 * until `destroy`.
 *
 * A peer that turns to a later BTL has given up on the earlier ones, so this fails their endpoint,
 * unless that is up. It gives WEFT_ERR_INVALID if the peer is up on another BTL or has moved past
 * this one, and WEFT_ERR_NOT_CONNECTED once the worker is closing. */
OPAL_API weft_status btl_endpoint_get(struct btl_module *module, struct opal_name peer,
                                      uint32_t flags, struct btl_endpoint **endpoint);

/* Service thread. NULL if this module has no endpoint for the peer. */
OPAL_API struct btl_endpoint *btl_endpoint_find(struct btl_module *module, struct opal_name peer);

/* Any thread. Hands a connected endpoint to the engine, which calls `attach`. Where the peer's
 * frames could reach `progress` first, call it before the message that lets the peer transmit. */
OPAL_API void btl_announce_up(struct btl_endpoint *endpoint);

/* Any thread, at any stage; the first cause stands. The engine names the peer and tells the user,
 * if that is due; the text gives the device or address, the likely cause and what to try. Frames
 * that arrived before a hang-up must be delivered first. Never calls up.
 *
 * Before btl_announce_up, WEFT_ERR_UNREACHABLE and WEFT_ERR_TIMEOUT send the peer to the next BTL
 * that reaches it. So announce an endpoint as up only once its path has worked both ways. */
OPAL_API void btl_announce_failure(struct btl_endpoint *endpoint, weft_status status,
                                   const char *format, ...) OPAL_PRINTF(3, 4);

#endif
