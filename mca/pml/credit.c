#include "mca/pml/credit.h"

#include "mca/pml/send.h"

enum {
    SHARES_IN_TOTAL = 64, /* unless the user sets the total */
    GROWTH = 4,           /* of a window at each request */
    /* A sender borrows at most this part of what the others have left, so the pool never runs dry
     * for the few that hold credit and do not answer a reclaim. */
    POOL_PART = 4,
    RECLAIMS_AT_ONCE = 4
};

static size_t excess(size_t size, size_t limit)
{
    return size - opal_min(size, limit);
}

/* The size of the pool, and also of what is set aside for first windows. */
static size_t half_of_total(void)
{
    const size_t total = pml_settings.eager_credit_total;
    return (total ? total : SHARES_IN_TOTAL * pml_settings.eager_credit) / 2;
}

static size_t borrowed(const struct pml_credit *credit)
{
    return credit->window - credit->first_window;
}

static struct pml_credit_pool *pool_of(const struct pml_peer *peer)
{
    return &peer->engine->credit_pool;
}

/* The largest window that the peer could have now. */
static size_t window_limit(const struct pml_peer *peer)
{
    const struct pml_credit *credit = &peer->credit;
    const struct pml_credit_pool *pool = pool_of(peer);
    const size_t left = excess(half_of_total(), pool->lent - borrowed(credit) + pool->orphaned);
    return credit->first_window +
           opal_min(left / POOL_PART, excess(pml_settings.eager_credit, credit->first_window));
}

static size_t return_threshold(const struct pml_credit *credit)
{
    return opal_min(credit->window, pml_settings.eager_credit) / 4;
}

/* The service thread reads the flag at each call, so callers that come between two passes of
 * progress all get the same answer. */
static void update_listener(struct pml_engine *engine)
{
    const struct pml_credit_pool *pool = &engine->credit_pool;
    const size_t set_aside_used =
        pool->first_windows + excess(pool->lent + pool->orphaned, half_of_total());
    const bool is_full = set_aside_used + PML_FIRST_WINDOW > half_of_total() ||
                         pml_settings.eager_credit < PML_FIRST_WINDOW;
    atomic_store_explicit(&engine->owner.listener_flags,
                          is_full && !engine->is_mpi ? BTL_LISTENER_IS_FULL : 0,
                          memory_order_relaxed);
}

void pml_credit_start(struct pml_engine *engine)
{
    opal_list_init(&engine->credit_pool.borrowers);
    update_listener(engine);
}

void pml_credit_init(struct pml_peer *peer)
{
    const struct btl_owner *owner = &peer->engine->owner;
    const struct opal_name name = peer->proc.name;
    const size_t share = pml_settings.eager_credit;
    /* Only the ranks of one world know each other's number and parameters. */
    const bool is_fellow_rank = name.link == 0 && name.world == owner->self.world;
    const size_t first =
        is_fellow_rank
            ? opal_min(share, opal_max(half_of_total() / owner->job_size, PML_FIRST_WINDOW_MIN))
            : PML_FIRST_WINDOW;
    const bool is_final = is_fellow_rank && first == share;
    struct pml_credit *credit = &peer->credit;
    *credit = (struct pml_credit){.available = first,
                                  .first_available = first,
                                  .may_request = !is_final,
                                  .was_told_final = is_final,
                                  .window = first,
                                  .first_window = first};
    credit->return_at = return_threshold(credit);
    opal_list_init(&credit->in_pool);
}

void pml_credit_attach(struct pml_peer *peer)
{
    struct pml_credit *credit = &peer->credit;
    if ((peer->flags & BTL_LISTENER_IS_FULL) && peer->is_dialled)
        credit->available = credit->first_available = 0;
    else if (peer->flags & BTL_LISTENER_IS_FULL)
        credit->window = credit->first_window = 0;
    credit->is_counted = true;
    pool_of(peer)->first_windows += credit->first_window;
    update_listener(peer->engine);
}

static void resize(struct pml_peer *peer, size_t window)
{
    struct pml_credit *credit = &peer->credit;
    pool_of(peer)->lent += window - credit->window;
    credit->window = window;
    if (borrowed(credit) == 0)
        opal_list_remove(&credit->in_pool);
}

/* Narrows the window towards `limit`, with credit that the sender has not been given back yet. */
static void withhold(struct pml_peer *peer, size_t limit)
{
    struct pml_credit *credit = &peer->credit;
    const size_t amount = opal_min(credit->owed, excess(credit->window, limit));
    credit->owed -= amount;
    resize(peer, credit->window - amount);
}

static void note_activity(struct pml_peer *peer)
{
    opal_list_remove(&peer->credit.in_pool);
    if (borrowed(&peer->credit) > 0)
        opal_list_append(&pool_of(peer)->borrowers, &peer->credit.in_pool);
}

/* Sends what is owed. Only an answer to a request tells the sender that the pool is short, since
 * that may be over by the time it needs more. */
static void grant(struct pml_peer *peer, bool is_answer)
{
    struct pml_credit *credit = &peer->credit;
    const size_t limit = window_limit(peer);
    withhold(peer, limit);
    note_activity(peer);
    const size_t amount = credit->owed;
    credit->owed = 0;
    credit->return_at = return_threshold(credit);
    credit->was_told_final = credit->window >= (is_answer ? limit : pml_settings.eager_credit);
    pml_send_control(peer, credit->was_told_final ? PML_CREDIT_FINAL : PML_CREDIT, amount);
}

/* After our close frame the peer may hang up, and a frame that it does not wait for could then
 * reset the connection. */
static bool may_send_unasked(const struct pml_peer *peer)
{
    return !peer->has_sent_close && !peer->credit.has_ended;
}

OPAL_COLD void pml_credit_return(struct pml_credit *credit)
{
    struct pml_peer *peer = opal_container_of(credit, struct pml_peer, credit);
    if (may_send_unasked(peer))
        grant(peer, false);
}

/* Starts when half of the pool is gone, so that answers come in before anyone goes short. */
static void reclaim_for(struct pml_peer *needy)
{
    struct pml_credit_pool *pool = pool_of(needy);
    note_activity(needy);
    for (int i = 0; i < RECLAIMS_AT_ONCE; i++) {
        if (pool->lent + pool->orphaned <= half_of_total() / 2 ||
            opal_list_is_empty(&pool->borrowers) || pool->borrowers.next == &needy->credit.in_pool)
            return;
        struct pml_peer *peer =
            opal_container_of(opal_list_pop(&pool->borrowers), struct pml_peer, credit.in_pool);
        peer->credit.return_at = 0; /* its next match puts it back on the list */
        withhold(peer, peer->credit.first_window);
        if (borrowed(&peer->credit) > 0 && may_send_unasked(peer))
            pml_send_control(peer, PML_CREDIT_RECLAIM, 0);
    }
}

static void on_request(struct pml_peer *peer)
{
    struct pml_credit *credit = &peer->credit;
    reclaim_for(peer);
    const size_t wanted = GROWTH * opal_max(credit->window, PML_FIRST_WINDOW_MIN);
    const size_t growth = excess(opal_min(wanted, window_limit(peer)), credit->window);
    credit->owed += growth;
    resize(peer, credit->window + growth);
    grant(peer, true);
}

/* The sender keeps as much as it began with, so its next burst needs no help either. */
static void on_reclaim(struct pml_peer *peer)
{
    struct pml_credit *credit = &peer->credit;
    const size_t amount = excess(credit->available, credit->first_available);
    if (amount == 0 || peer->has_sent_close)
        return;
    credit->available -= amount;
    credit->may_request = true;
    pml_send_control(peer, PML_CREDIT_RELEASE, amount);
}

static void on_release(struct pml_peer *peer, size_t amount)
{
    const struct pml_credit *credit = &peer->credit;
    const size_t least = opal_max(credit->first_window, credit->kept + credit->owed);
    resize(peer, credit->window - opal_min(amount, excess(credit->window, least)));
}

void pml_credit_on_frame(struct pml_peer *peer, enum pml_frame frame, uint64_t word)
{
    struct pml_credit *credit = &peer->credit;
    if (frame == PML_CREDIT || frame == PML_CREDIT_FINAL) {
        credit->available += word;
        credit->may_request = frame == PML_CREDIT;
        credit->is_requesting = false;
        pml_send_queued(peer);
    } else if (frame == PML_CREDIT_RECLAIM) {
        on_reclaim(peer);
    } else if (credit->has_ended) {
        pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it dealt in credit after it had closed");
    } else if (frame == PML_CREDIT_REQUEST) {
        on_request(peer);
    } else {
        on_release(peer, word);
    }
}

void pml_credit_on_offer(struct pml_peer *peer)
{
    const struct pml_credit *credit = &peer->credit;
    if (!credit->was_told_final || credit->window >= pml_settings.eager_credit ||
        !may_send_unasked(peer))
        return;
    reclaim_for(peer);
    if (credit->window < window_limit(peer))
        grant(peer, false);
}

void pml_credit_end(struct pml_peer *peer)
{
    struct pml_credit *credit = &peer->credit;
    pool_of(peer)->orphaned += credit->kept;
    credit->kept = 0;
    credit->has_ended = true;
    resize(peer, credit->first_window);
    pool_of(peer)->first_windows -= credit->is_counted ? credit->first_window : 0;
    credit->is_counted = false;
    update_listener(peer->engine);
}

OPAL_COLD void pml_credit_unkeep_orphan(struct pml_engine *engine, size_t length)
{
    engine->credit_pool.orphaned -= pml_credit_cost(length);
    update_listener(engine);
}

/* MPI's worker lets an overdraft pass: ranks that were given different parameters could cause one,
 * and failing the peer would end the job. */
OPAL_COLD bool pml_credit_overdraw(struct pml_credit *credit)
{
    struct pml_peer *peer = opal_container_of(credit, struct pml_peer, credit);
    if (peer->engine->is_mpi)
        return true;
    pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it sent more than its eager credit allows");
    return false;
}

bool pml_credit_admit_envelope(struct pml_peer *peer)
{
    const int limit = pml_settings.envelope_limit;
    if (peer->engine->is_mpi || peer->offers_kept + peer->controls_queued < (size_t)limit)
        return true;
    pml_peer_fail(peer, WEFT_ERR_LIMIT,
                  "it has left more than %d messages unmatched or replies unread. Post receives "
                  "for its messages, or raise pml_ob1_envelope_limit",
                  limit);
    return false;
}
