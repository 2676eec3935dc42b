/* Who has died: mpirun's news, the failed connections that we report to it, and the requests that
 * wait for its verdict. */
#include <event2/event.h>
#include <stdlib.h>

#include "mca/btl/base/base.h"
#include "mca/pml/fault/private.h"
#include "mca/pml/joined.h"
#include "mca/pml/progress.h"
#include "mca/pml/request.h"
#include "opal/clock.h"
#include "opal/job/news.h"
#include "opal/service.h"

enum {
    TICK_US = 5000,
    /* A connection mostly fails because the peer has died, and that news comes unasked. */
    SUSPICION_NS = 100 * 1000 * 1000,
    DRAIN_PASSES = 64
};

struct news {
    struct opal_list link;
    struct opal_news item;
};

void *pml_faults_must(void *allocation)
{
    if (!allocation)
        opal_job_abort(1, "out of memory while recovering from a fault");
    return allocation;
}

/* Other threads */

static void want_turn(struct pml_engine *engine)
{
    atomic_store(&engine->faults.wants_turn, true);
    btl_alert_engine(&engine->owner);
}

static void tick_soon(struct pml_faults *faults)
{
    if (faults->tick && !evtimer_pending(faults->tick, NULL))
        evtimer_add(faults->tick, &(struct timeval){.tv_usec = TICK_US});
}

/* Others may need our answer while the program computes. */
static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct pml_engine *engine = argument;
    want_turn(engine);
    if (engine->owner.nudged)
        engine->owner.nudged(&engine->owner);
}

static void on_news(void *argument, const struct opal_news *item)
{
    struct pml_engine *engine = argument;
    struct news *news = pml_faults_must(malloc(sizeof *news));
    news->item = *item;
    opal_lock(&engine->owner.notices_lock);
    opal_list_append(&engine->faults.news, &news->link);
    opal_unlock(&engine->owner.notices_lock);
    want_turn(engine);
    tick_soon(&engine->faults);
}

/* Peers */

static struct pml_loss *find_loss(const struct pml_faults *faults, struct opal_name id)
{
    for (size_t i = 0; i < faults->loss_count; i++)
        if (opal_name_compare(faults->losses[i].id, id) == 0)
            return &faults->losses[i];
    return NULL;
}

bool pml_has_died(struct pml_worker *worker, struct opal_name id)
{
    const struct pml_loss *loss = find_loss(&pml_engine_of(worker)->faults, id);
    return loss && loss->fate == PML_DEAD;
}

void pml_suspect(struct pml_peer *peer)
{
    if (!peer->faults.suspected_at)
        peer->faults.suspected_at = opal_now_ns();
    pml_faults_request_turn(peer->engine);
}

bool pml_park(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    const bool is_engines_own = !request->is_send && request->callback && request->context == 0;
    if (is_engines_own || (peer->life != PML_FAILED && peer->life != PML_FAILED_DRAINED))
        return false;
    request->state = PML_IDLE;
    opal_list_append(&peer->faults.parked, &request->link);
    pml_suspect(peer);
    return true;
}

/* The team learns first, since the request's owner will look at it. */
static void end_parked(struct pml_peer *peer)
{
    struct pml_engine *engine = peer->engine;
    for (struct opal_list *link; (link = opal_list_pop(&peer->faults.parked));) {
        struct pml_request *request = opal_container_of(link, struct pml_request, link);
        const struct pml_team *team = pml_team_of(&engine->worker, request->context);
        const int rank = team ? pml_group_find(team->targets, peer->proc.name) : -1;
        if (rank >= 0)
            pml_route_error(&(struct pml_route){team, request->context % PML_CHANNELS, rank, 0});
        if (!request->is_send)
            request->received = 0;
        pml_report(engine, request, PML_ERR_RANK_FAILED);
    }
}

void pml_faults_forget_peer(struct pml_peer *peer)
{
    end_parked(peer);
    free(peer->faults.memo);
    peer->faults.memo = NULL;
}

/* It may be alive on a host that was cut off, so it can never connect again. */
static void shut_out(struct pml_engine *engine, const struct pml_loss *loss)
{
    if (pml_is_released(&engine->worker, loss->id.world) && !pml_peer_find(engine, loss->id))
        return;
    struct pml_peer *peer = pml_peer_with_id(engine, loss->id);
    const bool is_new = peer->faults.fate == PML_ALIVE;
    peer->faults.fate = loss->fate;
    if (!is_new || loss->fate != PML_DEAD) {
        pml_peer_fail(peer, WEFT_ERR_PEER_FAILED, "it has left MPI");
        return;
    }
    btl_proc_ban(&peer->proc, !peer->transport);
    pml_peer_fail(peer, WEFT_ERR_PEER_FAILED, "it has died");
}

static bool tell_team(struct pml_team *team, const struct pml_loss *loss)
{
    const struct pml_roster roster = pml_roster_of(team);
    const int member = pml_roster_find(&roster, loss->id);
    if (member >= 0)
        pml_team_lose(team, member, loss->fate);
    return member >= 0;
}

static void add_loss(struct pml_engine *engine, struct pml_loss loss)
{
    struct pml_faults *faults = &engine->faults;
    struct pml_loss *known = find_loss(faults, loss.id);
    if (known && known->fate >= loss.fate)
        return;
    if (!known) {
        faults->losses =
            pml_faults_must(reallocarray(faults->losses, faults->loss_count + 1, sizeof loss));
        known = &faults->losses[faults->loss_count++];
    }
    *known = loss;
    shut_out(engine, &loss);
    opal_list_for_each (link, &engine->matcher.all) {
        struct pml_team *team = opal_container_of(link, struct pml_queues, link)->team;
        if (team && tell_team(team, &loss) && team->error == PML_ERR_REVOKED &&
            loss.id.world != engine->owner.self.world)
            pml_tell_other_worlds_of_revocation(team);
    }
    pml_agreements_lose(engine, loss.id);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

/* The news can overtake what the peer sent last, and even the connection that it came over. */
static void take_last_frames(struct pml_engine *engine, struct opal_name id)
{
    struct opal_proc *proc = opal_proc_find(&engine->owner.procs, id);
    const struct pml_peer *peer = proc ? opal_container_of(proc, struct pml_peer, proc) : NULL;
    if (!peer || !pml_life_is_live(peer->life))
        return;
    /* Between two calls the service thread looks at its sockets. */
    for (int i = 0; i < 2 && !peer->endpoint; i++)
        opal_service_call(do_nothing, NULL);
    pml_poll_all_next(engine);
    for (int pass = 0; pass < DRAIN_PASSES && pml_poll(engine) > 0; pass++)
        continue;
}

static void take_news(struct pml_engine *engine, const struct opal_news *news)
{
    const struct opal_name id = {news->world, news->rank, 0};
    if (news->kind == OPAL_NEWS_REVOKED) {
        pml_take_revocation(engine, news->world, news->rank);
        return;
    }
    if (opal_name_compare(id, engine->owner.self) == 0)
        return;
    take_last_frames(engine, id);
    struct pml_peer *peer = pml_peer_find(engine, id);
    if (news->kind == OPAL_NEWS_LEFT && peer && peer->endpoint && pml_life_is_live(peer->life))
        peer->faults.has_left = true;
    else
        add_loss(engine, (struct pml_loss){id, news->kind == OPAL_NEWS_DIED ? PML_DEAD : PML_LEFT});
}

/* True if it is to be reported later. */
static bool judge_failed_peer(struct pml_peer *peer, uint64_t now)
{
    struct pml_peer_faults *faults = &peer->faults;
    if (faults->has_left)
        add_loss(peer->engine, (struct pml_loss){peer->proc.name, PML_LEFT});
    const struct pml_loss *loss = find_loss(&peer->engine->faults, peer->proc.name);
    if (loss) {
        faults->fate = loss->fate;
        end_parked(peer);
    }
    if (loss || !faults->suspected_at || faults->is_reported)
        return false;
    if (!peer->may_exit && now < faults->suspected_at + SUSPICION_NS)
        return true;
    faults->is_reported = true;
    opal_job_suspect(peer->proc.name, peer->may_exit,
                     peer->failure_reason ? peer->failure_reason : weft_status_text(peer->failure));
    return false;
}

/* The engine's turn */

static struct news *pop_news(struct pml_engine *engine)
{
    opal_lock(&engine->owner.notices_lock);
    struct opal_list *link = opal_list_pop(&engine->faults.news);
    opal_unlock(&engine->owner.notices_lock);
    return link ? opal_container_of(link, struct news, link) : NULL;
}

static void take_turn(struct pml_request *turn)
{
    struct pml_engine *engine = opal_container_of(turn, struct pml_engine, faults.turn);
    engine->faults.is_turn_due = false;
    if (atomic_load(&engine->owner.is_closing))
        return;
    for (struct news *news; (news = pop_news(engine)); free(news))
        take_news(engine, &news->item);

    const uint64_t now = opal_now_ns();
    bool has_deadlines = false;
    opal_list_for_each (link, &engine->peers) {
        struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (!pml_life_is_live(peer->life))
            has_deadlines |= judge_failed_peer(peer, now);
    }
    opal_list_for_each (link, &engine->matcher.all) {
        struct pml_team *team = opal_container_of(link, struct pml_queues, link)->team;
        has_deadlines |= team && pml_team_break_when_due(team, now);
    }
    if (has_deadlines)
        tick_soon(&engine->faults);
    pml_agreements_advance(engine);
    pml_wake_waiters(&engine->worker);
}

void pml_faults_request_turn(struct pml_engine *engine)
{
    if (engine->faults.is_turn_due)
        return;
    engine->faults.is_turn_due = true;
    pml_defer(&engine->worker, &engine->faults.turn);
    pml_wake_waiters(&engine->worker);
}

/* Teams */

void pml_faults_add_team(struct pml_team *team)
{
    struct pml_engine *engine = pml_engine_of(team->worker);
    struct pml_faults *faults = &engine->faults;
    faults->has_made_world |= team->context == PML_CONTEXT_WORLD;
    for (size_t i = 0; i < faults->loss_count; i++)
        if (tell_team(team, &faults->losses[i]))
            shut_out(engine, &faults->losses[i]);
    pml_memos_retry_early(engine);
}

void pml_faults_remove_team(struct pml_team *team)
{
    pml_agreements_close(team);
    pml_memos_retry_early(pml_engine_of(team->worker));
    free(team->losses);
}

bool pml_team_check_for_deaths(struct pml_team *team)
{
    struct pml_engine *engine = pml_engine_of(team->worker);
    if (!engine->faults.is_tolerated)
        return false;
    const struct pml_roster roster = pml_roster_of(team);
    bool has_death = false;
    for (size_t i = 0; i < engine->faults.loss_count; i++)
        has_death |= engine->faults.losses[i].fate == PML_DEAD &&
                     pml_roster_find(&roster, engine->faults.losses[i].id) >= 0;
    opal_lock(&engine->owner.notices_lock);
    opal_list_for_each (link, &engine->faults.news) {
        const struct opal_news *news = &opal_container_of(link, struct news, link)->item;
        has_death |= news->kind == OPAL_NEWS_DIED &&
                     pml_roster_find(&roster, (struct opal_name){news->world, news->rank, 0}) >= 0;
    }
    opal_unlock(&engine->owner.notices_lock);
    if (has_death)
        pml_team_break(team);
    return has_death;
}

/* Start and end */

void pml_faults_init(struct pml_faults *faults)
{
    faults->turn.callback = take_turn;
    opal_list_init(&faults->news);
    opal_list_init(&faults->early_memos);
    opal_list_init(&faults->agreements);
}

weft_status pml_faults_tolerate(struct pml_engine *engine)
{
    engine->faults.tick = evtimer_new(opal_service_base(), on_tick, engine);
    if (!engine->faults.tick)
        return WEFT_ERR_NO_MEMORY;
    engine->faults.is_tolerated = true;
    opal_job_listen(on_news, engine);
    return WEFT_OK;
}

void pml_faults_stop(struct pml_engine *engine)
{
    if (!engine->faults.tick)
        return;
    opal_job_listen(NULL, NULL);
    event_free(engine->faults.tick); /* waits for its callback, should that be running */
    engine->faults.tick = NULL;
}

void pml_faults_destroy(struct pml_engine *engine)
{
    for (struct news *news; (news = pop_news(engine));)
        free(news);
    pml_memos_destroy(engine);
    pml_agreements_destroy(engine);
    free(engine->faults.losses);
}
