/* What the parts of rdmacm share. rdmacm.c dials, and rdmacm_accept.c answers. Service thread. */
#ifndef MCA_BTL_OPENIB_RDMACM_H
#define MCA_BTL_OPENIB_RDMACM_H

#include <rdma/rdma_cma.h>

#include "mca/btl/openib/manager.h"
#include "mca/btl/openib/rdmacm_protocol.h"

enum {
    RDMACM_RESOLVE_MS = 2000,
    /* Connections that are being dialled, and as many that are being accepted. Further ones are put
     * off, which is cheap, so that no deadline passes in a storm. */
    RDMACM_AT_ONCE = 32
};

enum rdmacm_stage {
    RDMACM_IDLE,
    RDMACM_DIALLING,
    RDMACM_PAUSED,  /* between two attempts of ours */
    RDMACM_WAITING, /* for the peer's request, which outranks ours or is to come again */
    RDMACM_ACCEPTING,
    RDMACM_CONNECTED,
    RDMACM_FAILED,
    RDMACM_STAGES
};

/* A request whose only purpose is to be rejected by the right listener. */
struct rdmacm_probe {
    struct openib_endpoint *endpoint; /* NULL if none is out */
    struct rdma_cm_id *id;
    unsigned pair; /* the number of its bit */
};

struct rdmacm_listener {
    struct rdma_event_channel *channel;
    struct openib_parent_fd channel_fd;
    struct event *event;
    /* The context of each is its rail, and that of a QP's id is the QP. */
    struct rdma_cm_id *ids[OPENIB_RAILS_MAX];
    int counts[RDMACM_STAGES]; /* of handshakes; the first is not kept up */
    struct rdmacm_probe probe;
};

struct rdmacm_handshake {
    struct openib_endpoint *endpoint;
    struct openib_module *module;
    struct opal_key key; /* of the side that accepted the first generation; it seals all messages */
    enum rdmacm_stage stage;
    struct openib_connection *connection; /* that is being made */
    unsigned begun, established;          /* of its QPs */
    unsigned redials, event_count;
    uint32_t nonce, cookie;
    openib_pairs usable; /* the candidates that have not failed */
    bool was_rejected;   /* the present pair works, but our peer is not there */
    bool may_pass;       /* some pair failed for a reason that time can mend */
    bool is_retrying;    /* so every pair is tried again, as long as there is time */
    bool is_brief;       /* the present pair has lately been silent */
    bool was_connected, has_waited_in_vain;
    uint64_t began_ns;
    struct event *timer;
    struct opal_reason fault;
};

/* An event, copied so that it can be acknowledged before its id is destroyed. */
struct rdmacm_event {
    enum rdma_cm_event_type type;
    struct rdma_cm_id *id;
    uint8_t read_depth;
    size_t length;
    struct rdmacm_offer offer; /* zero past `length` */
};

static inline bool rdmacm_is_last(const struct openib_qp *qp)
{
    return qp->index + 1U == qp->connection->qp_count;
}

/* rdmacm.c. NULL without memory, which fails the endpoint. */
struct rdmacm_handshake *rdmacm_begin(struct openib_endpoint *endpoint, const struct opal_key *key);
void rdmacm_set_stage(struct rdmacm_handshake *handshake, enum rdmacm_stage stage);
void rdmacm_wait_for_dialler(struct rdmacm_handshake *handshake);
/* Drops the connection that is being made. False if that came up instead, which finishes. */
bool rdmacm_start_over(struct rdmacm_handshake *handshake, enum rdmacm_stage stage);
void rdmacm_give_up(struct rdmacm_handshake *handshake, weft_status status);
/* Fills in `fault`. */
weft_status rdmacm_unreachable(struct rdmacm_handshake *handshake, const char *what);

weft_status rdmacm_create_qp(struct rdmacm_handshake *handshake, struct openib_qp *qp);
weft_status rdmacm_start_qp(struct rdmacm_handshake *handshake, struct openib_qp *qp,
                            uint8_t read_depth);
/* The parameters of a request or an accept. They point to `offer`, which gets our terms and seal.
 */
struct rdma_conn_param rdmacm_describe(const struct rdmacm_handshake *handshake,
                                       const struct openib_qp *qp, uint8_t read_depth,
                                       struct rdmacm_offer *offer);
/* The QP is started. With the last one, so is the connection. */
void rdmacm_take_terms(struct openib_qp *qp, const struct rdmacm_offer *offer);

/* False with errno set; `id` may have been made all the same. */
bool rdmacm_resolve(const struct openib_rail *rail, const struct openib_port *peer, void *context,
                    struct rdma_cm_id **id);
/* False unless it answers our latest request. */
bool rdmacm_read_answer(const struct rdmacm_handshake *handshake, const struct rdmacm_event *event,
                        struct rdmacm_message *message);

/* rdmacm_accept.c */
void rdmacm_take_request(struct openib_rail *rail, const struct rdmacm_event *event);

/* rdmacm_probe.c. A module has one probe out at most. */
void rdmacm_probe(struct openib_endpoint *endpoint);
void rdmacm_step_probe(struct rdmacm_probe *probe, const struct rdmacm_event *event);
void rdmacm_end_probe(struct rdmacm_probe *probe);

#endif
