#include "mca/pml/nudge.h"

#include "mca/pml/peer.h"
#include "opal/clock.h"

enum {
    IDLE_PASSES_PER_CLOCK = 8,
    BUSY_PASSES_MAX = 4096 /* other peers may keep us from ever being idle */
};

void pml_nudge_later(struct pml_peer *peer, uint64_t expected_ns)
{
    struct pml_nudges *nudges = &peer->engine->nudges;
    peer->expected_ns = expected_ns;
    nudges->idle_since = 0;
    if (nudges->patience_ns > 0 && opal_list_is_empty(&peer->in_nudges))
        opal_list_append(&nudges->peers, &peer->in_nudges);
}

void pml_question_begin(const struct pml_team *team, int rank)
{
    struct pml_peer *peer = pml_peer_of_target(team, rank);
    peer->questions++;
    pml_nudge_later(peer, 0);
    pml_work_begin(team->worker);
}

void pml_question_end(const struct pml_team *team, int rank)
{
    pml_peer_of_target(team, rank)->questions--;
    pml_work_end(team->worker);
}

static bool is_awaited(const struct pml_peer *peer)
{
    return pml_life_is_live(peer->life) &&
           (peer->questions > 0 || !opal_list_is_empty(&peer->waiting) ||
            !opal_list_is_empty(&peer->backlog) || !opal_list_is_empty(&peer->replies) ||
            !opal_list_is_empty(&peer->data) || !opal_list_is_empty(&peer->staged));
}

/* A peer that waits in the library needs no nudge yet, though it may if it leaves too soon. */
static bool is_overdue(const struct pml_peer *peer, uint64_t idle_ns)
{
    const struct btl_endpoint *endpoint = peer->endpoint;
    if (endpoint->bell && atomic_load_explicit(endpoint->bell->waiting, memory_order_relaxed))
        return false;
    return idle_ns >=
           peer->engine->nudges.patience_ns + 2 * endpoint->round_trip_ns + peer->expected_ns;
}

static void nudge(struct pml_engine *engine, uint64_t idle_ns, bool is_last_chance)
{
    opal_list_for_each (link, &engine->nudges.peers) {
        struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_nudges);
        struct btl_endpoint *endpoint = peer->endpoint;
        if (!is_awaited(peer) || (endpoint && !endpoint->module->ops->nudge) ||
            (endpoint && (is_last_chance || is_overdue(peer, idle_ns)) &&
             endpoint->module->ops->nudge(endpoint)))
            opal_list_remove(link);
    }
}

void pml_nudge_overdue(struct pml_engine *engine, bool is_idle)
{
    struct pml_nudges *nudges = &engine->nudges;
    if (!is_idle) {
        nudges->idle_since = 0;
        if (++nudges->busy_passes % BUSY_PASSES_MAX == 0)
            nudge(engine, UINT64_MAX, false);
    } else if (++nudges->idle_passes % IDLE_PASSES_PER_CLOCK == 0) {
        const uint64_t now = opal_now_ns();
        if (!nudges->idle_since)
            nudges->idle_since = now;
        else if (now - nudges->idle_since >= nudges->patience_ns)
            nudge(engine, now - nudges->idle_since, false);
    }
}

bool pml_nudge_after(struct pml_engine *engine, uint64_t idle_ns)
{
    nudge(engine, idle_ns, false);
    return !opal_list_is_empty(&engine->nudges.peers);
}

void pml_nudge_all(struct pml_engine *engine)
{
    nudge(engine, UINT64_MAX, true);
}
