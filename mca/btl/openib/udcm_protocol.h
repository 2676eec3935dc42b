/* The rules of udcm, free of I/O: its datagrams, and the life of a connection to one peer.
 * test/model/udcm.pml models the same transitions. Any thread.
 *
 * A dialler first sends a PROBE over pairs of ports, which the peer answers without keeping any
 * state, and picks a route over those that answer.
 *
 * Each side then sends one CONNECT and, once its QPs can receive, one COMPLETE, and repeats them
 * until they are acknowledged. So crossing requests need no winner: each is the answer to the
 * other. Only if they name different routes does the lower name yield its own.
 *
 * A side that gives up moves on to another BTL, so its peer must not come up. Hence acknowledging a
 * COMPLETE is a promise never to give up, and a side is connected once it holds that promise. If it
 * has made the promise and then hears nothing, not even a REJECT, it comes up too: the peer's QPs
 * were ready, and it has probably been stopped.
 *
 * Each generation of an endpoint goes through the same steps, and either side may begin one. A
 * CONNECT of a later generation ends the present handshake. After the first, a handshake that fails
 * is followed by another, and only an endpoint that has failed or is gone sends REJECT. */
#ifndef MCA_BTL_OPENIB_UDCM_PROTOCOL_H
#define MCA_BTL_OPENIB_UDCM_PROTOCOL_H

#include "mca/btl/openib/route.h"
#include "opal/name.h"

enum udcm_kind {
    UDCM_PROBE,
    UDCM_PROBE_REPLY, /* also brings a cookie */
    UDCM_CONNECT,
    UDCM_COMPLETE,
    UDCM_ACK_CONNECT,
    UDCM_ACK_COMPLETE,
    UDCM_ALREADY, /* the reject that a repeated CONNECT draws, and that its sender ignores */
    UDCM_REJECT,
    UDCM_KINDS
};

/* Every datagram has this one form, and says where to answer. */
struct udcm_datagram {
    uint8_t kind;
    uint8_t is_dialling; /* the MAC is under the recipient's key; otherwise under the sender's */
    uint16_t flags;
    uint32_t cookie;
    struct opal_name from, to;
    uint64_t epoch; /* random, for the sender's endpoint; 0 if it has none */
    uint64_t echo;  /* the recipient's epoch; 0 if the sender does not know it */
    uint32_t generation;
    struct openib_terms terms;
    struct openib_route route; /* as the sender sees it */
    uint8_t via;               /* the pair of the route that the datagram takes */
    uint8_t is_fenced;
    uint8_t is_swamped; /* the sender has more callers than it can answer at once */
    uint8_t unused[4];
    struct {
        uint32_t number, psn;
    } qps[OPENIB_QPS_MAX];
    struct openib_address address;
    struct opal_mac mac;
};
_Static_assert(sizeof(struct udcm_datagram) == 368, "wire format");

void udcm_seal(struct udcm_datagram *datagram, const struct opal_key *key);
bool udcm_is_sealed(const struct udcm_datagram *datagram, const struct opal_key *key);

/* Of a CONNECT, for a connection with so many queues. */
bool udcm_has_valid_terms(const struct udcm_datagram *datagram, unsigned queue_count);

/* Checks the form, and that it is meant for `self`; not the MAC, nor the terms. */
bool udcm_parse(const void *bytes, size_t length, struct opal_name self,
                struct udcm_datagram *datagram);

/* False for what belongs to another endpoint of the same name. `peer_epoch` may be 0. */
bool udcm_is_current(const struct udcm_datagram *datagram, uint64_t epoch, uint64_t peer_epoch);

enum udcm_state {
    UDCM_IDLE,
    UDCM_PROBING,
    UDCM_OFFERED,  /* our CONNECT is out */
    UDCM_PREPARED, /* we hold the peer's, and our COMPLETE is out */
    UDCM_CONNECTED,
    UDCM_FAILED
};

/* A datagram's event is its kind. */
enum udcm_event {
    UDCM_ON_DIAL = UDCM_KINDS,
    UDCM_ON_ROUTE, /* the probes have found one */
    UDCM_ON_YIELD, /* we have withdrawn our offer, and destroyed its QPs */
    UDCM_ON_TIMER,
    UDCM_ON_ERROR
};

/* Carried out in this order, with the sends last and by rising kind. */
enum udcm_action {
    UDCM_DO_CREATE = 1 << UDCM_KINDS,      /* make our QPs */
    UDCM_DO_START = 1 << (UDCM_KINDS + 1), /* point them at the peer's */
    UDCM_DO_UP = 1 << (UDCM_KINDS + 2),
    UDCM_DO_FAIL = 1 << (UDCM_KINDS + 3)
};

/* The action of sending one. */
static inline unsigned udcm_send(enum udcm_kind kind)
{
    return 1U << kind;
}

/* Ready when zeroed but for `resend_limit`. */
struct udcm_machine {
    enum udcm_state state;
    bool peer_has_completed;
    unsigned unanswered; /* the sends to repeat */
    unsigned resends;    /* since the last step forward */
    unsigned resend_limit;
};

/* Returns the actions. A repeated or late event changes nothing. */
unsigned udcm_step(struct udcm_machine *machine, unsigned event);

/* Not before our QPs are started, since that may yet fail. */
static inline bool udcm_has_promised(const struct udcm_machine *machine)
{
    return machine->state >= UDCM_PREPARED && machine->peer_has_completed;
}

static inline bool udcm_needs_timer(const struct udcm_machine *machine)
{
    return machine->state > UDCM_IDLE && machine->state < UDCM_CONNECTED;
}

#endif
