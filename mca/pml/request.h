/* What a request holds on its way, and how it ends. */
#ifndef MCA_PML_REQUEST_H
#define MCA_PML_REQUEST_H

#include "mca/pml/frame.h"
#include "mca/pml/peer.h"

enum pml_request_state {
    PML_IDLE,         /* on no list, or on the worker's `ready` */
    PML_POSTED,       /* in the matcher */
    PML_POSTED_MULTI, /* the same; the front end cuts a slice for each message */
    PML_QUEUED,       /* in one of the peer's queues, with `frame` still to send */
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
    struct pml_fetch fetch;
};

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

/* What a cancelled request ends with: the error of its team, if that is why. */
weft_status pml_cancel_status(struct pml_engine *engine, const struct pml_request *request);

/* Ties a request, which is on no list, to a peer. */
void pml_request_bind(struct pml_request *request, struct pml_peer *peer);
void pml_request_move(struct pml_request *request, enum pml_request_state state,
                      struct opal_list *list);

/* Moving a request makes it work, which keeps the stand-in on duty. */
static inline void pml_request_count_as_work(struct pml_request *request, bool is_work)
{
    request->peer->engine->stand_in.work += (size_t)is_work - (size_t)request->is_work;
    request->is_work = is_work;
}

/* Both fail the peer and return false without memory. */
bool pml_request_need_id(struct pml_request *request);
bool pml_request_need_bulk(struct pml_request *request);

void pml_request_withdraw(struct pml_request *request);
void pml_request_drop_id(struct pml_request *request);

/* The request of this peer's that a frame names; NULL, with the peer failed, if there is none. */
struct pml_request *pml_request_named(struct pml_peer *peer, uint64_t id, bool is_send);

#endif
