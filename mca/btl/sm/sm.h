/* btl/sm: peers on one host. Each pair has two rings in nameless shared memory, handed over on an
 * abstract socket that then stays open, so that its hang-up tells of the peer's death. */
#ifndef MCA_BTL_SM_SM_H
#define MCA_BTL_SM_SM_H

#include <sys/types.h>

#include "mca/btl/sm/cells.h"
#include "opal/service.h"
#include "opal/shm/views.h"

enum sm_single_copy { SM_SINGLE_COPY_CMA, SM_SINGLE_COPY_NONE, SM_SINGLE_COPY_EMULATED };

enum sm_stores { SM_STORES_AUTO, SM_STORES_CACHED, SM_STORES_STREAMING };

struct sm_settings {
    size_t eager_limit, frame_limit, single_copy_threshold, double_copy_limit;
    size_t ring_size, memory_budget, wide_ring_size;
    int ring_slots, wide_rings;
    int single_copy; /* enum sm_single_copy */
    int stores;      /* enum sm_stores */
};

extern struct sm_settings sm_settings;

enum {
    SM_HELP = BTL_KIND_PRIVATE, /* asks the peer to help with the copy in our ring's `read` */
    SM_WIDEN                    /* later bodies are in the ring's wide data area */
};

enum { SM_NUDGE = OPAL_BELL_RELAYED + 1 }; /* a byte on the socket */

struct sm_address {
    struct opal_name owner;
    uint64_t host; /* a digest of the kernel's boot id, the host's name and the network namespace */
    uint64_t socket_name[2];
};

enum { SM_DOORS = 64 }; /* the bits of a bell's `knocks` */

struct sm_module {
    struct btl_module base;

    /* The engine's. */
    struct opal_list watched; /* the attached endpoints whose rings every pass polls */
    bool is_choosy;           /* there have been more peers than are always watched */
    unsigned passes, attachments;
    char *staging;                    /* where a body is packed that is then streamed; or NULL */
    struct opal_list doors[SM_DOORS]; /* the other attached endpoints */
    struct opal_list busy;            /* those that are blocked, reading or disconnecting */
    int wide_rings;                   /* how many of the rings that we write have been widened */

    atomic_bool has_hang_ups;

    /* The service thread's, or constant. */
    struct opal_connector *connector;
    struct sm_address address;
    int direct_bells;        /* peers whose eventfd we hold */
    bool has_admitted_ranks; /* see sm_cma_admit_relatives */
    uint32_t cache_domain;   /* known from the first hello on */
    bool knows_cache_domain;
    struct sm_geometry geometry; /* of the rings that we write */
};

/* Where a body that is too long for its slot is written. */
struct sm_place {
    char *bytes;
    uint8_t cell;
    bool streams;
};

struct sm_endpoint {
    struct btl_endpoint base;

    /* Set up by the service thread, and the engine's once announced. */
    struct opal_list in_polled; /* on `watched`, or behind a door */
    struct sm_cursor in, out;
    struct opal_bell bell;
    struct opal_writer writer;
    struct sm_place reserved;
    bool is_watched, knocks;
    uint8_t door;
    uint32_t swept_at;        /* `in.slots` at the last sweep */
    struct opal_views *views; /* NULL until the peer has named a buffer of its heap */
    struct opal_list in_busy;
    size_t blocked_length, bulk_bytes;
    bool is_blocked, is_disconnecting, is_populated, is_wide;
    struct opal_list reads; /* single-copy reads, of which the first is under way */
    bool is_sharing;        /* that one is described in our ring, so the peer may help */
    bool may_time_ring;     /* see sm_offer_ring */
    uint64_t read_count, read_bytes;
    pid_t pid; /* in our PID namespace; 0 if the peer has none there */
    struct opal_segment in_segment, out_segment;
    struct sm_cells cells;

    atomic_bool has_hung_up;

    /* The service thread's, though the engine may shut the socket down. */
    int socket;
    struct event *readable, *retry;
    double retried_for; /* seconds for which our hello has been refused */
    bool has_hello;     /* the peer's */
    struct opal_task dial;
    struct sm_address peer_address;
    struct opal_key peer_key;
};

static inline struct sm_module *sm_module_of(const struct btl_module *module)
{
    return opal_container_of(module, struct sm_module, base);
}

static inline struct sm_endpoint *sm_endpoint_of(const struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint, struct sm_endpoint, base);
}

/* connect.c: setting up an endpoint, on the service thread. */
weft_status sm_listen(void *sm_module, struct opal_reason *reason);
weft_status sm_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                       const void *address, size_t length);
void sm_destroy(struct btl_endpoint *base);

/* data.c: the engine's side. */
btl_send_fn sm_send;
void sm_attach(struct btl_endpoint *base);
weft_status sm_reserve(struct btl_endpoint *base, size_t length, void **body);
weft_status sm_commit(struct btl_endpoint *base, struct btl_envelope envelope);
void sm_transfer(struct btl_endpoint *base, struct btl_transfer *transfer);
bool sm_nudge(struct btl_endpoint *base);
unsigned sm_progress(struct btl_module *base);
void sm_disconnect(struct btl_endpoint *base);

/* watch.c: which rings the engine polls. */
void sm_watch_start(struct sm_endpoint *endpoint);

void sm_watch(struct sm_endpoint *endpoint);
void sm_choose_rings(struct sm_module *module); /* before a pass */
bool sm_arm(struct btl_module *base);

/* single_copy.c: straight between the two processes. The first four serve any thread; the rest
 * are the engine's. */
void sm_describe(const void *base, size_t length, struct btl_key *key);

/* Where Yama would forbid it, opens our memory to the descendants of the nearest ancestor that we
 * share with another `rank`. That is the launcher, also if each rank has a wrapper for a parent. */
void sm_cma_admit_relatives(pid_t rank);

/* Whether we may read `pid`, and it is the process that holds `expected` at `address`. */
bool sm_cma_probe(pid_t pid, uint64_t address, uint64_t expected);

/* Whether two copies through the ring can be quicker at all. */
bool sm_ring_can_rival(const struct sm_endpoint *endpoint);

/* From now on the engine may ask for long messages as frames. That waits until the ring's pages are
 * in place or are worth making: they cost more than a few messages can gain. */
void sm_offer_ring(struct sm_endpoint *endpoint);

/* Works on the first read; false if it has to wait for a chunk that the sender copies. */
bool sm_cma_advance(struct sm_endpoint *endpoint);

/* Ends every read; false while the sender may still write to our buffer. */
bool sm_cma_cancel(struct sm_endpoint *endpoint);

/* The sender's side: copies chunks of the peer's read until none is left. */
void sm_cma_help(struct sm_endpoint *endpoint);

#endif
