/* The engine's state for one peer, and the actions that its lifecycle asks for. */
#ifndef MCA_PML_PEER_H
#define MCA_PML_PEER_H

#include "mca/pml/engine.h"
#include "mca/pml/lifecycle.h"

struct pml_peer {
    struct opal_proc proc;

    /* What a short send needs. */
    size_t direct_below; /* shorter messages may go straight to `send`; 0 shuts that way */
    size_t credit;
    btl_send_fn *send;
    struct btl_endpoint *endpoint; /* while attached */
    struct pml_totals *totals;
    uint64_t bytes_sent;

    struct pml_engine *engine;
    uint64_t id; /* 0 until the engine has met this peer */
    size_t credit_owed;
    struct pml_request *filling; /* at most one of these two takes PML_MORE frames */
    struct pml_message *filling_message;
    size_t offers_kept;

    struct opal_list backlog; /* envelopes and replies, in order */
    struct opal_list data;    /* accepted offers, which let the backlog go first */
    struct opal_list staged, waiting, flushes;
    size_t sends_in_flight;

    enum pml_life life;
    uint32_t flags;
    bool is_dialled, is_connecting, is_blocked, has_sent_close, has_delivered;
    weft_status failure;
    char *failure_reason;
    const char *transport; /* static; NULL until attached */
    void *address;         /* an address given by the user, kept until first use */
    size_t address_length;
    unsigned deferred; /* actions that cannot be carried out inside a BTL's upcall */
    struct opal_list in_engine, in_deferred;
    void *front_end_data;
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

/* Disconnects and destroys what is due. Not inside an upcall. */
unsigned pml_run_deferred(struct pml_engine *engine);

void pml_on_disconnected(struct btl_endpoint *endpoint);

/* Ends the job if there is no memory for the peer. */
struct pml_peer *pml_peer_of_rank_slowly(struct pml_engine *engine, uint32_t rank);

static inline struct pml_peer *pml_peer_of_rank(struct pml_engine *engine, uint32_t rank)
{
    struct opal_proc *proc = opal_proc_of_rank(&engine->owner.procs, rank);
    if (opal_likely(proc && opal_container_of(proc, struct pml_peer, proc)->id))
        return opal_container_of(proc, struct pml_peer, proc);
    return pml_peer_of_rank_slowly(engine, rank);
}

#endif
