/* Eager credit, which bounds the memory that unexpected messages take at their receiver.
 *
 * Each sender has a window. An eager message uses up part of it, which the receiver gives back
 * once the message is matched. A message that does not fit goes as an offer, whose bytes stay with
 * the sender, so no envelope ever waits for a receive.
 *
 * A window starts at a size that both sides know without a frame, so first messages need no help.
 * Half of the worker's total is set aside for that: the ranks of a world divide it among them, and
 * a listener that has given it all away tells further callers to start with nothing. The other half
 * is a pool, from which the receiver widens the windows of senders that ask, and which it refills
 * from idle ones. */
#ifndef MCA_PML_CREDIT_H
#define MCA_PML_CREDIT_H

#include "mca/pml/frame.h"

struct pml_engine;
struct pml_peer;

/* Both directions of one connection. */
struct pml_credit {
    /* As the sender. */
    size_t available, first_available;
    bool may_request;   /* the receiver would widen the window, as far as we know */
    bool is_requesting; /* messages wait in the backlog for its answer */

    /* As the receiver. The window is the sum of `kept`, `owed` and what the sender has. */
    bool was_told_final; /* the sender will not request */
    bool is_counted;     /* in the pool's `first_windows` */
    bool has_ended;      /* no further message comes, and the pool accounts for those kept */
    size_t owed;         /* for matched messages, until it reaches `return_at` */
    size_t return_at;
    size_t kept; /* for unexpected messages */
    size_t window, first_window;
    struct opal_list in_pool;
};

struct pml_credit_pool {
    size_t first_windows;       /* of attached peers */
    size_t lent;                /* by how much all windows exceed their first size */
    size_t orphaned;            /* for kept messages of peers that have ended */
    struct opal_list borrowers; /* least recently active first; off it after a reclaim */
};

static inline size_t pml_credit_cost(size_t length)
{
    return length + PML_CREDIT_OVERHEAD;
}

void pml_credit_start(struct pml_engine *engine);

/* Either thread; touches only the peer. */
void pml_credit_init(struct pml_peer *peer);

/* Before the first frame, when the peer has its connection's flags. */
void pml_credit_attach(struct pml_peer *peer);

/* The peer has closed or failed. Harmless to repeat. */
void pml_credit_end(struct pml_peer *peer);

/* Any of the PML_CREDIT frames. */
void pml_credit_on_frame(struct pml_peer *peer, enum pml_frame frame, uint64_t word);

/* Lets a sender that has fallen back on offers know when it could have credit again. */
void pml_credit_on_offer(struct pml_peer *peer);

/* Before keeping an offer or queueing a reply, which credit does not cover. False, with the peer
 * failed, if too many are there already. */
bool pml_credit_admit_envelope(struct pml_peer *peer);

/* The rare halves of the calls below. */
void pml_credit_return(struct pml_credit *credit);
bool pml_credit_overdraw(struct pml_credit *credit);
void pml_credit_unkeep_orphan(struct pml_engine *engine, size_t length);

static inline bool pml_credit_would_return(const struct pml_credit *credit, size_t length)
{
    return credit->owed + pml_credit_cost(length) >= credit->return_at;
}

/* For an eager message that has met its receive. */
OPAL_INLINE void pml_credit_matched(struct pml_credit *credit, size_t length)
{
    const bool returns = pml_credit_would_return(credit, length);
    credit->owed += pml_credit_cost(length);
    if (opal_unlikely(returns))
        pml_credit_return(credit);
}

/* Charges an unexpected message. False, with the peer failed, if it overdraws the window. */
static inline bool pml_credit_keep(struct pml_credit *credit, size_t length)
{
    if (opal_unlikely(credit->kept + pml_credit_cost(length) > credit->window) &&
        !pml_credit_overdraw(credit))
        return false;
    credit->kept += pml_credit_cost(length);
    return true;
}

/* Undoes that when the message goes. `credit` is NULL if the sender has been destroyed. */
static inline void pml_credit_unkeep(struct pml_engine *engine, struct pml_credit *credit,
                                     size_t length)
{
    if (opal_unlikely(!credit || credit->has_ended)) {
        pml_credit_unkeep_orphan(engine, length);
        return;
    }
    credit->kept -= pml_credit_cost(length);
    pml_credit_matched(credit, length);
}

#endif
