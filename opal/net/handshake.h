/* The rules of the handshake, free of I/O: its messages, and the life of a connection to one peer.
 * test/model/handshake.pml models the same transitions. Any thread. */
#ifndef OPAL_NET_HANDSHAKE_H
#define OPAL_NET_HANDSHAKE_H

#include "opal/name.h"

enum { HANDSHAKE_MAGIC = 0x74666557, HANDSHAKE_VERSION = 1, HANDSHAKE_NONCE_BYTES = 16 };

enum handshake_type {
    HANDSHAKE_NOTHING,   /* never sent: where a listener starts */
    HANDSHAKE_HELLO,     /* dialler: both names, its flags and its nonce */
    HANDSHAKE_CHALLENGE, /* listener: adds its nonce and its flags, and proves the key */
    HANDSHAKE_IDENT,     /* dialler: proves the key, and claims the link for this socket */
    HANDSHAKE_ACCEPT,
    HANDSHAKE_NACK,    /* another socket serves this pair, or is about to */
    HANDSHAKE_STRANGER /* listener, without proof: the HELLO was not for it */
};

/* Every message has this one size, and repeats the one before it under a new type and MAC. */
struct handshake_message {
    uint32_t magic;
    uint16_t version;
    uint16_t type;
    uint64_t flags;
    struct opal_name dialler, listener;
    uint8_t dialler_nonce[HANDSHAKE_NONCE_BYTES];
    uint8_t listener_nonce[HANDSHAKE_NONCE_BYTES];
    struct opal_mac mac; /* of all the above, under the listener's key */
};
_Static_assert(sizeof(struct handshake_message) == 96, "wire format");

enum handshake_verdict {
    HANDSHAKE_VALID,
    HANDSHAKE_INCOMPLETE,
    HANDSHAKE_GARBAGE,
    HANDSHAKE_OTHER_VERSION,
    HANDSHAKE_OTHER_PROCESS /* another name, key or nonce */
};

/* Makes `message` one of `type`. A NULL key leaves it without proof. */
void handshake_seal(struct handshake_message *message, enum handshake_type type,
                    const struct opal_key *key);

/* Judges the start of what came in answer to `last`, and replaces `last` with a valid answer. A
 * listener starts with a `last` that holds only its own name. */
enum handshake_verdict handshake_parse(const void *bytes, size_t length, const struct opal_key *key,
                                       struct handshake_message *last);

enum handshake_state {
    HANDSHAKE_IDLE,
    HANDSHAKE_DIALLING, /* sockets are open, and none has claimed the link */
    HANDSHAKE_CLAIMED,  /* one socket is left, and awaits the answer to its IDENT */
    HANDSHAKE_WAITING,  /* no socket: either the peer's dial arrives or we dial again */
    HANDSHAKE_CONNECTED
};

enum handshake_event {
    HANDSHAKE_ON_DIAL,
    HANDSHAKE_ON_PROOF, /* a valid CHALLENGE */
    HANDSHAKE_ON_ACCEPT,
    HANDSHAKE_ON_NACK,
    HANDSHAKE_ON_CLOSED, /* the last socket that we dialled has ended */
    HANDSHAKE_ON_RIVAL,  /* a valid IDENT, on a socket that the peer dialled */
    HANDSHAKE_ON_RETRY,
    HANDSHAKE_ON_DEADLINE,
    HANDSHAKE_ON_FORGET
};

/* Carried out in this order. */
enum handshake_action {
    HANDSHAKE_DO_ADOPT = 1 << 0, /* answer the rival with ACCEPT, and hand its socket over */
    HANDSHAKE_DO_NACK = 1 << 1,
    HANDSHAKE_DO_REFUSE = 1 << 2, /* close the rival's socket */
    HANDSHAKE_DO_KEEP = 1 << 3,   /* hand over the socket that we dialled */
    HANDSHAKE_DO_DROP = 1 << 4,   /* close the sockets that we dialled */
    HANDSHAKE_DO_OPEN = 1 << 5,   /* dial the addresses that have no socket */
    HANDSHAKE_DO_CLAIM = 1 << 6,  /* send IDENT on the proven socket, and close the others */
    HANDSHAKE_DO_PAUSE = 1 << 7,  /* start the retry timer */
    HANDSHAKE_DO_FAIL = 1 << 8    /* tell the owner, who alone holds the queue */
};

struct handshake_step {
    enum handshake_state next;
    unsigned actions;
};

/* `higher` says that our name is above the peer's. An event out of place changes nothing. */
struct handshake_step handshake_step(enum handshake_state state, enum handshake_event event,
                                     bool higher);

#endif
