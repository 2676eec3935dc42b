/* Keeps an old connection request from being accepted twice. A rank's endpoint lasts as long as the
 * worker, and so recognises a repeat by itself. One with a non-zero link is forgotten when
 * closed, so its dialler must first fetch a ticket, which is good for one connection. Pure; one
 * thread at a time. */
#ifndef MCA_BTL_OPENIB_TICKETS_H
#define MCA_BTL_OPENIB_TICKETS_H

#include "opal/base.h"

/* A ticket expires once this many later ones have been issued. */
enum { OPENIB_TICKETS_KEPT = 1 << 16 };

/* Ready when zeroed. */
struct openib_tickets {
    uint32_t last;
    uint64_t unspent[OPENIB_TICKETS_KEPT / 64];
};

/* Never 0, which stands for no ticket. */
static inline uint32_t openib_ticket_issue(struct openib_tickets *tickets)
{
    if (++tickets->last == 0)
        tickets->last = 1;
    tickets->unspent[tickets->last % OPENIB_TICKETS_KEPT / 64] |= UINT64_C(1) << tickets->last % 64;
    return tickets->last;
}

static inline bool openib_ticket_spend(struct openib_tickets *tickets, uint32_t ticket)
{
    uint64_t *word = &tickets->unspent[ticket % OPENIB_TICKETS_KEPT / 64];
    const uint64_t bit = UINT64_C(1) << ticket % 64;
    if (ticket == 0 || tickets->last - ticket >= OPENIB_TICKETS_KEPT || !(*word & bit))
        return false;
    *word &= ~bit;
    return true;
}

#endif
