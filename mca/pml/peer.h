/* The engine's state for one peer, and the actions that its lifecycle asks for. */
#ifndef MCA_PML_PEER_H
#define MCA_PML_PEER_H

#include "mca/pml/engine.h"
#include "mca/pml/fault/state.h"
#include "mca/pml/fetch.h"
#include "mca/pml/lifecycle.h"

struct pml_peer {
    struct opal_proc proc;

    /* What a short send needs. */
    struct pml_index_entry in_index; /* on link 0 */
    size_t direct_below; /* shorter messages may go straight to `send_now`; 0 shuts that way */
    btl_send_fn *send_now, *send;
    struct btl_endpoint *endpoint; /* while attached */
    struct btl_totals *totals;
    uint64_t bytes_sent;
    struct pml_credit credit;

    struct pml_engine *engine;
    uint64_t id;                 /* 0 until the engine has met this peer */
    struct pml_request *filling; /* at most one of these two takes PML_MORE frames */
    struct pml_message *filling_message;
    struct opal_list offers;           /* its unexpected offers, oldest first */
    size_t offers_kept;                /* their number */
    struct pml_fetch_history *fetches; /* NULL until there has been a choice */

    /* What is still to be sent, by falling priority. */
    struct opal_list replies; /* every frame that is no part of a message */
    struct opal_list backlog; /* messages, in order */
    struct opal_list data;    /* accepted offers */
    size_t controls_queued;   /* those of `replies` that belong to no operation */
    struct opal_list staged, waiting, flushes;
    size_t sends_in_flight;

    struct opal_list in_nudges;
    uint64_t expected_ns; /* see pml_nudge_later */
    size_t questions;     /* see pml_question_begin */

    enum pml_life life;
    uint32_t flags;
    bool is_dialled, is_connecting, has_sent_close, has_delivered;
    bool may_exit;         /* it has left MPI, so a hang-up is no failure */
    bool expects_our_exit; /* we have told it the same of ourselves */
    bool cannot_send;      /* a send has failed, or the peer has */
    weft_status failure;
    char *failure_reason;
    const char *transport; /* static; NULL until attached */
    void *address;         /* from the user or the launcher, until it is attached */
    size_t address_length;
    unsigned first_transport; /* the earlier ones cannot reach it */
    char *failed_attempts;    /* why not, for the user; or NULL */
    weft_status attempt_failure;
    unsigned deferred; /* actions that cannot be carried out inside a BTL's upcall */
    struct opal_list in_engine, in_deferred;
    void *front_end_data;
    struct pml_peer_faults faults;
};

static inline struct pml_peer *pml_peer_of(const struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint->proc, struct pml_peer, proc);
}

void pml_peer_build(struct opal_proc_table *table, struct opal_proc *proc);

/* Finds or makes the peer, and gives it an id. */
weft_status pml_peer_get(struct pml_engine *engine, struct opal_name name, struct pml_peer **peer);

/* Returns the actions taken. Safe inside an upcall. */
unsigned pml_peer_apply(struct pml_peer *peer, enum pml_life_event event);

/* The first cause stands. Safe inside an upcall. */
void pml_peer_fail(struct pml_peer *peer, weft_status status, const char *format, ...)
    OPAL_PRINTF(3, 4);

/* Deferred actions beside those of the lifecycle. */
enum {
    PML_DO_DROP_ATTEMPTS = 1 << 16, /* destroy the endpoints that failed before the attached one */
    PML_DO_FORGET_CALLER = 1 << 17, /* its call failed; unless it calls again, it was never here */
    PML_DO_RESUME = 1 << 18         /* the front end has something to send at the end of the pass */
};

void pml_peer_defer(struct pml_peer *peer, unsigned actions);

/* Disconnects and destroys what is due. Not inside an upcall. */
unsigned pml_run_deferred(struct pml_engine *engine);

void pml_on_disconnected(struct btl_endpoint *endpoint);

/* Ends the job if there is no memory for the peer. */
struct pml_peer *pml_peer_add(struct pml_engine *engine, struct opal_name id);

/* The peer of a process id, or NULL if the engine has not met it. */
OPAL_INLINE struct pml_peer *pml_peer_find(const struct pml_engine *engine, struct opal_name id)
{
    struct pml_index_entry *entry = pml_index_find(&engine->index, id);
    return opal_likely(entry) ? opal_container_of(entry, struct pml_peer, in_index) : NULL;
}

OPAL_INLINE struct pml_peer *pml_peer_with_id(struct pml_engine *engine, struct opal_name id)
{
    struct pml_peer *peer = pml_peer_find(engine, id);
    return opal_likely(peer) ? peer : pml_peer_add(engine, id);
}

OPAL_INLINE struct pml_peer *pml_peer_of_target(const struct pml_team *team, int rank)
{
    return pml_peer_with_id(pml_engine_of(team->worker), pml_group_member(team->targets, rank));
}

#endif
