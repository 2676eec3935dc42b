#include "ompi/p2p/pairing.h"

#include <stdlib.h>

/* The sender */

/* A copy, since the send may be freed before this has left. */
struct outgoing {
    struct pml_request request;
    char data[];
};

static void on_sent(struct pml_request *request)
{
    free(opal_container_of(request, struct outgoing, request));
}

static bool send_copy(const struct pml_route *to, const void *data, size_t bytes)
{
    struct outgoing *outgoing = malloc(sizeof *outgoing + bytes);
    if (!outgoing)
        return false;
    const struct opal_buffer buffer =
        opal_buffer_of_bytes(memcpy(outgoing->data, data, bytes), bytes);
    outgoing->request.callback = on_sent;
    pml_isend(&outgoing->request, to, &buffer, PML_STANDARD);
    return true;
}

/* The notice goes ahead of the first piece, under the same tag. */
static struct pml_route notice_route(struct pml_route route, const struct ompi_plan *plan)
{
    route.tag = plan->first_tag;
    return route;
}

bool ompi_pairing_send_plan(const struct pml_route *to, const struct ompi_plan *plan)
{
    return send_copy(to, plan, sizeof *plan);
}

bool ompi_pairing_send_notice(const struct pml_route *to, const struct ompi_plan *plan,
                              bool is_started)
{
    const struct pml_route route = notice_route(*to, plan);
    return send_copy(&route, &(uint8_t){is_started}, 1);
}

/* The receiver */

enum stage { AWAITS_PLAN, AWAITS_NOTICE, SENDER_STARTED, SENDER_FREED, DROPPED };

/* One place in the order of the senders. It is in its communicator's list until it is dropped. */
struct ompi_pairing {
    struct opal_list link;
    struct ompi_comm *comm;
    struct ompi_receiver *receiver; /* NULL once that is freed, or has gone to another sender */
    struct pml_route route;
    struct pml_request request;
    enum stage stage;
    struct ompi_plan plan;
    uint8_t notice;
};

static void on_received(struct pml_request *request);

static void post(struct ompi_pairing *pairing, enum stage stage)
{
    const bool is_plan = stage == AWAITS_PLAN;
    const struct pml_route route =
        is_plan ? pairing->route : notice_route(pairing->route, &pairing->plan);
    const struct opal_buffer buffer =
        is_plan ? opal_buffer_of_bytes(&pairing->plan, sizeof pairing->plan)
                : opal_buffer_of_bytes(&pairing->notice, sizeof pairing->notice);
    pairing->stage = stage;
    pairing->request.callback = on_received;
    pml_irecv(&pairing->request, &route, &buffer);
}

static void drop(struct ompi_pairing *pairing)
{
    const bool is_posted = pairing->stage <= AWAITS_NOTICE;
    opal_list_remove(&pairing->link);
    pairing->stage = DROPPED;
    if (is_posted)
        pml_cancel(ompi_engine.worker, &pairing->request); /* its callback frees it */
    else
        free(pairing);
}

static void seat(struct ompi_receiver *receiver, struct ompi_pairing *pairing)
{
    receiver->pairing = pairing;
    pairing->receiver = receiver;
}

static bool are_alike(const struct pml_route *a, const struct pml_route *b)
{
    return a->rank == b->rank && a->tag == b->tag;
}

/* Gives a started sender, whose own receiver is gone, the next one with its rank and tag. */
static void take_next_receiver(struct ompi_pairing *pairing)
{
    for (struct opal_list *link = pairing->link.next; link != &pairing->comm->pairings;
         link = link->next) {
        struct ompi_pairing *later = opal_container_of(link, struct ompi_pairing, link);
        if (later->receiver && are_alike(&later->route, &pairing->route)) {
            seat(later->receiver, pairing);
            later->receiver = NULL;
            /* A plan that has matched already stays, for the receiver after this one. */
            if (later->stage == AWAITS_PLAN)
                pml_cancel(ompi_engine.worker, &later->request);
            return;
        }
    }
}

static void finish(struct ompi_pairing *pairing)
{
    struct ompi_receiver *receiver = pairing->receiver;
    const struct ompi_plan plan = pairing->plan;
    const weft_status status = pairing->request.status;
    receiver->pairing = NULL;
    drop(pairing);
    receiver->on_paired(receiver, &plan, status);
}

/* Acts on every pairing whose sender has spoken. A change to one affects only later ones. */
static void settle(struct ompi_comm *comm)
{
    ompi_object_retain(&comm->object); /* a freed receiver may end here, with the last reference */
    opal_list_for_each (link, &comm->pairings) {
        struct ompi_pairing *pairing = opal_container_of(link, struct ompi_pairing, link);
        if (pairing->stage == SENDER_STARTED && !pairing->receiver)
            take_next_receiver(pairing);
        const bool is_awaited = pairing->receiver && pairing->receiver->is_started;
        if (pairing->stage == SENDER_STARTED && is_awaited)
            finish(pairing);
        else if (pairing->stage == SENDER_FREED && is_awaited)
            post(pairing, AWAITS_PLAN);
        else if (pairing->stage == SENDER_FREED && !pairing->receiver)
            drop(pairing);
    }
    ompi_object_release(&comm->object);
}

static void on_received(struct pml_request *request)
{
    struct ompi_pairing *pairing = opal_container_of(request, struct ompi_pairing, request);
    if (pairing->stage == DROPPED) {
        free(pairing);
        return;
    }
    const bool is_plan = pairing->stage == AWAITS_PLAN;
    if (request->status == WEFT_OK && request->received != (is_plan ? sizeof pairing->plan : 1))
        request->status = WEFT_ERR_PROTOCOL;
    if (request->status == WEFT_OK && is_plan) {
        post(pairing, AWAITS_NOTICE);
        return;
    }
    /* A failure reaches the receiver, if there is one, as the outcome of its start. */
    const bool is_started =
        request->status == WEFT_OK ? pairing->notice : pairing->receiver != NULL;
    pairing->stage = is_started ? SENDER_STARTED : SENDER_FREED;
    settle(pairing->comm);
}

bool ompi_pairing_open(struct ompi_receiver *receiver, struct ompi_comm *comm,
                       const struct pml_route *from)
{
    struct ompi_pairing *pairing = malloc(sizeof *pairing);
    if (!pairing)
        return false;
    *pairing = (struct ompi_pairing){.comm = comm, .route = *from};
    seat(receiver, pairing);
    opal_list_append(&comm->pairings, &pairing->link);
    post(pairing, AWAITS_PLAN);
    return true;
}

void ompi_pairing_start(struct ompi_receiver *receiver)
{
    receiver->is_started = true;
    settle(receiver->pairing->comm);
}

void ompi_pairing_leave(struct ompi_receiver *receiver)
{
    receiver->pairing->receiver = NULL;
    settle(receiver->pairing->comm);
}

void ompi_pairings_close(struct ompi_comm *comm)
{
    opal_list_for_each (link, &comm->pairings)
        drop(opal_container_of(link, struct ompi_pairing, link));
}
