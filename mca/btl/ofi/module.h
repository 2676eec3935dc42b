/* btl/ofi: frames and transfers on a reliable datagram endpoint of libfabric.
 *
 * Such an endpoint cannot tell a dead peer from one that is stopped, and many providers move
 * nothing unless both sides call them. So each pair also has a control connection over TCP, which
 * proves the key, shows that the peer lives, and brings its service thread to the provider.
 *
 * All in here is under the module's lock, unless marked. Whoever holds that may call the provider,
 * but only the engine calls up. */
#ifndef MCA_BTL_OFI_MODULE_H
#define MCA_BTL_OFI_MODULE_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "mca/btl/ofi/provider.h"
#include "mca/btl/ofi/wire.h"
#include "opal/net/tcp_connector.h"

enum { OFI_BATCH = 16, OFI_INDEX_BITS = 24 };

/* What a completion names: the head of a receive buffer or of a slot. */
struct ofi_operation {
    struct fi_context2 context; /* the provider's, until it completes */
    bool is_receive;
};

/* An endpoint of the provider. There is one, or one for each interface that has led to a peer. */
struct ofi_port {
    struct opal_list link;
    struct fid_ep *ep;
    struct opal_sockaddr source; /* empty unless the provider follows the control connections */
    size_t name_length;
    uint8_t name[OFI_NAME_MAX];
    struct opal_list spare, doubtful; /* receive buffers; the oldest is first */
    unsigned posted_count, doubtful_count;
};

/* One message on its way out, or one piece of a transfer. */
struct ofi_slot {
    struct ofi_operation operation;
    struct opal_list link;
    struct ofi_endpoint *endpoint; /* NULL if it has closed meanwhile */
    struct ofi_name *name;         /* held from then on */
    char *bytes;                   /* the module's `message_size` */
    void *descriptor;
    size_t length;

    struct btl_transfer *transfer; /* NULL for a message */
    size_t offset;
    struct btl_region *region;
    bool brings_bytes; /* they are copied to the transfer when it completes */
};

enum ofi_state {
    OFI_DIALLING,
    OFI_GREETING,  /* we have sent ours */
    OFI_COMPARING, /* we have said whether we are in step; see names.h */
    OFI_PROBING,   /* a first message has yet to cross the fabric each way */
    OFI_UP,
    OFI_FAILING, /* what has arrived is delivered, and then the failure is announced */
    OFI_FAILED,
    OFI_CLOSING, /* pieces are still under way */
    OFI_CLOSED
};

struct ofi_endpoint {
    struct btl_endpoint base;
    enum ofi_state state;
    bool is_attached;
    struct ofi_port *port;
    struct ofi_name *name; /* the peer's, from its greeting on */
    fi_addr_t address;
    uint64_t token, peer_token;
    size_t message_size;
    struct opal_list due, watched; /* on the module's lists */

    /* Our stream: what the provider has, the peer has, and the peer's engine has taken. */
    uint32_t sent, confirmed, consumed;
    struct ofi_slot *staged; /* the next message */
    struct opal_list slots;  /* with the provider */
    unsigned message_count, piece_count;
    uint64_t sent_in_pass;
    unsigned burst;   /* frames since the first of that pass */
    bool owes_header; /* the peer needs a message, if only an empty one */
    bool is_refused;  /* by the provider, for now */
    bool owes_writable, is_flushing;

    /* The peer's stream: how far it is whole, and how far we have called it consumed. */
    uint32_t received, told;
    uint32_t kept_bytes;
    bool is_deaf;                 /* nothing more is taken */
    struct opal_list kept, early; /* copies that wait for the engine, and for a gap to close */

    struct opal_list queued, running, ended; /* transfers */
    size_t piece_bytes;

    struct ofi_control {
        int fd; /* -1 until it is established; the service thread's until then */
        bool dial_failed;
        bool was_in_step, probes_first;
        struct opal_sockaddr_text peer;
        size_t length;
        char input[sizeof(struct ofi_greeting)];

        bool is_asking, is_overdue, has_asked_for_service;
        uint32_t asked_for, last_answer, nudged_for;
        unsigned vain_answers, unanswered_notes;
        uint32_t last_confirmed;
        uint64_t stalled_since;
        uint64_t transferred_at; /* the first turn after a piece ended or a first began, or 0 */

        bool owes_answer, owes_nudge, is_serving; /* what the peer has asked of us */
        uint32_t answer_at, nudge_at;
        uint64_t answer_by;
    } control;

    uint64_t closes_by;
    weft_status failure;
    char *failure_reason;
};

struct ofi_module {
    struct btl_module base; /* `wait_fd` is the completion queue's, if it has one */
    atomic_uint lock;
    unsigned depth; /* the engine's: how often it has taken the lock */
    uint64_t passes;
    struct opal_list due;     /* endpoints that the engine's next pass attends to */
    struct opal_list watched; /* those that need progress even if the engine stays away */

    struct ofi_provider provider; /* constant, as is the rest of this block */
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    size_t message_size, inject_size, buffer_size;
    uint64_t network;

    struct opal_list ports;
    bool is_halted; /* they have been closed */
    bool lacks_receives;
    void *names;                 /* a tree of struct ofi_name */
    struct opal_list idle_names; /* the oldest is first */
    size_t idle_count;
    struct ofi_endpoint **table; /* by the index in a token */
    size_t table_size, first_free;

    unsigned polled, handled;
    struct fi_cq_data_entry completions[OFI_BATCH];

    struct opal_list blocks, regions, free_slots;
    size_t piece_count;
    uint64_t asks_for_service_at; /* 0 if no transfer could need that */
    struct rcache *cache;
    atomic_bool has_stale_regions;

    struct opal_tcp_connector tcp; /* the service thread's */
    int events_fd;                 /* an epoll set: control connections, the timer, `wait_fd` */
    int timer_fd;
    uint64_t timer_end; /* UINT64_MAX while it is off */
    uint64_t passes_at_turn;
    bool watches_queue, polls_for_sleeper;
    struct event *on_events, *on_nudge;
};

static inline struct ofi_endpoint *ofi_endpoint_of(struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint, struct ofi_endpoint, base);
}

static inline struct ofi_module *ofi_module_of(struct btl_module *module)
{
    return opal_container_of(module, struct ofi_module, base);
}

static inline bool ofi_may_send(const struct ofi_endpoint *endpoint)
{
    return endpoint->state == OFI_UP || endpoint->state == OFI_PROBING;
}

#endif
