#include "mca/btl/openib/cq.h"

#include <stdlib.h>

#include "mca/btl/openib/rail.h"

/* Every CQ is polled on every pass, so they grow fast and stay few: five hold 2,700 QPs. */
enum { FIRST_QPS = 8, GROWTH = 4 };

/* Settles for as few as `least` entries if no more can be locked. */
static struct openib_cq *create(struct openib_rail *rail, size_t least, size_t wanted)
{
    struct openib_cq *cq = calloc(1, sizeof *cq);
    if (!cq)
        return NULL;
    /* Any of the shared receives may complete on any CQ. */
    const size_t shared = rail->shared_count;
    for (size_t room = opal_min(wanted, (size_t)rail->port.limits.max_cqe - shared);; room /= 2) {
        cq->room = opal_max(room, least);
        cq->handle =
            ibv_create_cq(rail->port.context, (int)(shared + cq->room), cq, rail->channel, 0);
        if (cq->handle)
            return cq;
        if (room <= least)
            break;
    }
    const int error = errno;
    free(cq);
    errno = error;
    return NULL;
}

struct openib_cq *openib_cq_reserve(struct openib_rail *rail, size_t entries)
{
    size_t wanted = FIRST_QPS * entries;
    struct openib_cq *_Atomic *link = &rail->cqs;
    struct openib_cq *cq;
    for (; (cq = openib_cq_at(link)) && cq->room < entries; link = &cq->next)
        wanted = opal_min(wanted * GROWTH, (size_t)rail->port.limits.max_cqe);
    if (!cq) {
        if (!(cq = create(rail, entries, wanted)))
            return NULL;
        if (rail->cq_events)
            openib_cq_await_nudge(cq);
        atomic_store_explicit(link, cq, memory_order_release);
    }
    cq->room -= entries;
    return cq;
}

void openib_cq_destroy_all(struct openib_rail *rail)
{
    for (struct openib_cq *cq = openib_cq_at(&rail->cqs), *next; cq; cq = next) {
        next = openib_cq_at(&cq->next);
        ibv_destroy_cq(cq->handle);
        free(cq);
    }
}
