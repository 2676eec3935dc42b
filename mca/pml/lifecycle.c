#include "mca/pml/lifecycle.h"

enum { TEAR_DOWN = PML_DO_PURGE | PML_DO_DISCARD };

static struct pml_life_step step(enum pml_life next, unsigned actions)
{
    return (struct pml_life_step){next, actions};
}

static struct pml_life_step on_close(enum pml_life life, bool force)
{
    if (force && pml_life_is_closing(life))
        return step(PML_DISCARDING, TEAR_DOWN);
    if (!pml_life_is_held(life))
        return step(life, 0);
    if (life == PML_FAILED)
        return step(PML_DISCARDING, 0);
    if (life == PML_FAILED_DRAINED)
        return step(PML_CLOSED, PML_DO_DESTROY);
    if (force)
        return step(PML_DISCARDING, TEAR_DOWN);
    return step(life == PML_OPEN ? PML_CLOSING : PML_CLOSING_ALONE, PML_DO_FLUSH);
}

struct pml_life_step pml_life_step(enum pml_life life, enum pml_life_event event)
{
    switch (event) {
    case PML_ON_FLUSH_CLOSE:
    case PML_ON_FORCE_CLOSE:
        return on_close(life, event == PML_ON_FORCE_CLOSE);
    case PML_ON_FLUSHED:
        if (life == PML_CLOSING)
            return step(PML_HALF_CLOSED, 0);
        if (life == PML_CLOSING_ALONE)
            return step(PML_DISCARDING, TEAR_DOWN);
        break;
    case PML_ON_PEER_CLOSE:
        if (life == PML_OPEN)
            return step(PML_OPEN_ALONE, PML_DO_REPORT_PEER_CLOSE);
        if (life == PML_CLOSING)
            return step(PML_CLOSING_ALONE, 0);
        if (life == PML_HALF_CLOSED)
            return step(PML_DISCARDING, TEAR_DOWN);
        break;
    case PML_ON_FAILURE:
        if (life == PML_OPEN || life == PML_OPEN_ALONE)
            return step(PML_FAILED, TEAR_DOWN | PML_DO_REPORT_FAILURE);
        if (pml_life_is_live(life))
            return step(PML_DISCARDING, TEAR_DOWN);
        break;
    case PML_ON_DISCONNECTED:
        if (life == PML_FAILED)
            return step(PML_FAILED_DRAINED, PML_DO_FINISH);
        if (life == PML_DISCARDING)
            return step(PML_CLOSED, PML_DO_FINISH | PML_DO_DESTROY);
        break;
    case PML_LIFE_EVENTS:
        break;
    }
    return step(life, 0);
}
