/* The accesses that do not finish in their call: choosing their way, and seeing them through. */
#ifndef MCA_PML_NATIVE_ORIGIN_H
#define MCA_PML_NATIVE_ORIGIN_H

#include "mca/pml/native/key.h"
#include "mca/pml/native/native.h"
#include "mca/pml/native/records.h"

/* Its request is a send on the peer's `waiting`, so the engine's flushes wait for it, and the
 * engine completes it if the peer fails. The request's `offset` counts the bytes that have moved.
 */
struct native_access {
    struct pml_request request;
    weft_worker *worker;
    void *context;
    weft_endpoint peer;
    unsigned verb;
    uint64_t offset;
    struct btl_atomic atomic;
    struct native_key key;
    struct opal_list link; /* in a queue of native_origin */
    struct btl_transfer transfer;
};

struct native_origin {
    struct opal_list unrouted;   /* until the peer is connected */
    struct opal_list unsent;     /* the first may be a put that has left in part */
    struct opal_list unanswered; /* in the order sent */
    size_t in_flight;            /* requests that have left */
    bool is_in_put, is_streaming;
};

/* The peer is live, and the key permits the access. It has its callback, its buffer and all of its
 * own fields down to `key`. False without memory. */
bool native_origin_start(struct pml_peer *peer, struct native_access *access);

/* Sends at most one frame, and tells whether it did. */
bool native_origin_send(struct pml_peer *peer);

void native_origin_take(struct pml_peer *peer, uint32_t frame, const char *body, size_t length);

#endif
