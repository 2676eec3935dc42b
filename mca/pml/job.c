/* MPI's worker. The loss of a peer ends the job, unless that peer has said that it may exit or is
 * of a released world, or the job tolerates faults. */
#include <stdlib.h>

#include "mca/pml/connect.h"
#include "mca/pml/inquiry.h"
#include "mca/pml/joined.h"
#include "mca/pml/match.h"
#include "mca/pml/progress.h"
#include "mca/pml/receive.h"
#include "mca/pml/send.h"
#include "mca/pml/tally.h"
#include "mca/pml/wireup.h"
#include "opal/service.h"

struct job_engine {
    struct pml_engine engine;
    bool may_exit;      /* as every peer is told */
    bool has_told_peer; /* so, at any time */
    bool is_paused;     /* as the launcher has been told */
    bool has_lost_peer; /* one that had said that it may exit */
    bool is_closing;    /* nothing more is expected of any peer */
};

static struct job_engine *job_engine_of(struct pml_engine *engine)
{
    return opal_container_of(engine, struct job_engine, engine);
}

static void end_job_for(const struct pml_peer *peer)
{
    const struct opal_name id = peer->proc.name;
    char host[256];
    char message[OPAL_MESSAGE_MAX];
    const struct pml_contact *contact = pml_joined_contact(peer->engine, id);
    if (contact)
        snprintf(host, sizeof host, "%s", contact->host);
    else
        opal_host_of(id, host, sizeof host);
    snprintf(message, sizeof message, "%s rank %u%s on %s: %s",
             peer->transport ? "lost the connection to" : "cannot reach", (unsigned)id.rank,
             id.world == peer->engine->owner.self.world ? "" : " of another job", host,
             peer->may_exit && contact ? "it has left and exited, but a call here waits for it"
             : peer->may_exit ? "it has left MPI and exited, but a collective call waits for it"
             : peer->failure_reason ? peer->failure_reason
                                    : weft_status_text(peer->failure));
    /* A shortage here is the first cause, and the peer that sees us hang up holds back for it. */
    if (peer->failure == WEFT_ERR_NO_MEMORY || peer->failure == WEFT_ERR_SYSTEM)
        opal_job_abort(1, message);
    opal_job_abort_for_peer(id, message);
}

static void miss(struct pml_peer *peer)
{
    if (!peer->engine->faults.is_tolerated)
        end_job_for(peer);
    else if (!peer->faults.suspected_at)
        pml_suspect(peer);
}

static void tell_peer(struct pml_peer *peer, bool may_exit)
{
    if (peer->expects_our_exit == may_exit || !pml_life_is_live(peer->life))
        return;
    peer->expects_our_exit = may_exit;
    job_engine_of(peer->engine)->has_told_peer = true;
    pml_send_control(peer, PML_MAY_EXIT, may_exit);
}

/* A peer hears that we are back only when we have dealings with it again. Any other may stay
 * outside MPI, where it reads nothing, while our sessions come and go. */
static void on_team(const struct pml_team *team)
{
    struct pml_engine *engine = pml_engine_of(team->worker);
    if (!job_engine_of(engine)->has_told_peer || job_engine_of(engine)->may_exit)
        return;
    opal_list_for_each (link, &engine->peers) {
        struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (peer->expects_our_exit && pml_group_find(team->targets, peer->proc.name) >= 0)
            tell_peer(peer, false);
    }
}

static struct opal_job_traffic traffic_to(const struct pml_peer *peer)
{
    struct opal_job_traffic traffic = {
        .world = peer->proc.name.world, .rank = peer->proc.name.rank, .bytes = peer->bytes_sent};
    strncpy(traffic.transport, peer->transport, sizeof traffic.transport - 1);
    return traffic;
}

static void on_event(struct pml_peer *peer, enum pml_peer_event event)
{
    struct job_engine *job_engine = job_engine_of(peer->engine);
    if (peer->proc.name.link != 0 || job_engine->is_closing)
        return;
    const bool is_released = pml_is_released(&peer->engine->worker, peer->proc.name.world);
    if (event == PML_PEER_ACCEPTED && (job_engine->may_exit || is_released))
        tell_peer(peer, true);
    if (event == PML_PEER_DESTROYED && peer->transport) {
        const struct opal_job_traffic traffic = traffic_to(peer);
        opal_job_report_traffic(&traffic, 1);
    }
    if (event != PML_PEER_FAILED)
        return;
    if (is_released)
        pml_peer_apply(peer, PML_ON_FORCE_CLOSE);
    else if (!peer->may_exit)
        miss(peer);
    else if (peer->proc.name.world == peer->engine->owner.self.world)
        job_engine->has_lost_peer = true;
    if (peer->engine->faults.is_tolerated)
        pml_faults_request_turn(peer->engine);
}

static void on_release(struct pml_engine *engine, uint64_t world)
{
    opal_list_for_each (link, &engine->peers) {
        struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (peer->proc.name.world != world || peer->proc.name.link != 0)
            continue;
        if (!pml_life_is_live(peer->life))
            pml_peer_apply(peer, PML_ON_FORCE_CLOSE);
        else if (peer->endpoint || peer->is_connecting)
            tell_peer(peer, true);
    }
}

/* Whether the launcher, or a fence, vouches for the ranks of our own world. */
static bool is_world_vouched_for(struct pml_engine *engine)
{
    return engine->worker.job->size == 1 ||
           (engine->wireup.is_fenced && !job_engine_of(engine)->has_lost_peer);
}

static void check_sender(struct pml_request *receive, void *argument)
{
    const struct pml_team *team = argument;
    struct pml_engine *engine = pml_engine_of(team->worker);
    if (pml_source_of(receive->mask) == 0)
        return;
    const struct opal_name id = pml_group_member(team->targets, pml_source_of(receive->word));
    const bool is_joined = id.world != engine->owner.self.world;
    /* Any other receive may yet be cancelled. */
    const bool is_needed = receive->context % PML_CHANNELS == PML_CHANNEL_COLL ||
                           (is_joined && receive == engine->awaited);
    if (!is_needed || (!is_joined && is_world_vouched_for(engine)))
        return;
    struct pml_peer *peer = pml_peer_with_id(engine, id);
    if (!pml_life_is_live(peer->life))
        miss(peer);
    pml_peer_connect(peer);
}

/* A call may wait for a process that has exited: one of another job, or outside the world model
 * also one that never starts MPI. Only by connecting to it do we learn of that. */
static void check_senders(struct pml_engine *engine)
{
    const struct job_engine *job_engine = job_engine_of(engine);
    if (job_engine->is_closing || job_engine->may_exit ||
        (is_world_vouched_for(engine) && opal_list_is_empty(&engine->joined)))
        return;
    opal_list_for_each (link, &engine->matcher.all) {
        struct pml_queues *queues = opal_container_of(link, struct pml_queues, link);
        if (queues->team && pml_match_has_receives(&queues->channels[PML_CHANNEL_COLL]))
            pml_queues_each_receive(queues, check_sender, queues->team);
    }
    struct pml_request *awaited = engine->awaited;
    struct pml_team *team = awaited && awaited->state == PML_POSTED
                                ? pml_team_of(&engine->worker, awaited->context)
                                : NULL;
    if (team)
        check_sender(awaited, team);
}

static const struct pml_front_end front_end = {.on_event = on_event,
                                               .before_sleep = check_senders,
                                               .on_team = on_team,
                                               .on_release = on_release};

static bool is_connected(void *engine)
{
    return ((const struct pml_engine *)engine)->connecting == 0;
}

/* The eager add_procs: the same path as a first send, for every other rank. */
static void connect_all(struct pml_engine *engine)
{
    const struct opal_job *job = engine->worker.job;
    pml_enter(&engine->worker);
    for (uint32_t step = 1; step < job->size; step++)
        pml_peer_connect(pml_peer_with_id(
            engine, (struct opal_name){job->self.world, (job->self.rank + step) % job->size, 0}));
    pml_wait_until(&engine->worker, is_connected, engine);
    pml_leave(&engine->worker);
}

/* A shrink renumbers the ranks, so nearly all get new partners, and connecting to those would take
 * most of a recovery. Each rank dials the next few of its host, which on most hosts covers all. */
static void connect_neighbors(struct pml_engine *engine)
{
    enum { DIALLED_MAX = 16 };
    const struct opal_job *job = engine->worker.job;
    uint32_t own = 0;
    while (job->local_ranks[own] != job->self.rank)
        own++;
    pml_enter(&engine->worker);
    for (uint32_t step = 1; step <= job->local_size / 2 && step <= DIALLED_MAX; step++) {
        const uint32_t rank = job->local_ranks[(own + step) % job->local_size];
        pml_peer_connect(pml_peer_with_id(engine, (struct opal_name){job->self.world, rank, 0}));
    }
    pml_wait_until(&engine->worker, is_connected, engine);
    pml_leave(&engine->worker);
}

weft_status pml_worker_open(bool threads, struct pml_worker **worker)
{
    struct job_engine *made = calloc(1, sizeof *made);
    if (!made) {
        opal_log("out of memory");
        return WEFT_ERR_NO_MEMORY;
    }
    const struct pml_engine_config config = {.front_end = &front_end,
                                             .threads = threads,
                                             .wants_stand_in = true,
                                             .joins_job = true,
                                             .is_mpi = true};
    const weft_status status = pml_engine_start(&made->engine, &config);
    if (status != WEFT_OK) {
        free(made);
        return status;
    }
    pml_stall_watch_start(&made->engine, threads);
    *worker = &made->engine.worker;
    if (!(*worker)->job->tolerates_faults || pml_faults_tolerate(&made->engine) == WEFT_OK)
        return WEFT_OK;
    opal_log("out of memory");
    pml_worker_close(*worker);
    return WEFT_ERR_NO_MEMORY;
}

static void announce_exit(struct pml_engine *engine)
{
    job_engine_of(engine)->may_exit = true;
    opal_list_for_each (link, &engine->peers) {
        struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if ((peer->endpoint || peer->is_connecting) &&
            !opal_name_equal(peer->proc.name, engine->owner.self))
            tell_peer(peer, true);
    }
}

static void end_pause(struct pml_engine *engine)
{
    if (!job_engine_of(engine)->is_paused)
        return;
    job_engine_of(engine)->is_paused = false;
    opal_job_pause(false);
    pml_enter(&engine->worker);
    job_engine_of(engine)->may_exit = false;
    pml_leave(&engine->worker);
}

weft_status pml_worker_begin_session(struct pml_worker *worker)
{
    struct pml_engine *engine = pml_engine_of(worker);
    const bool is_new = !job_engine_of(engine)->is_paused;
    end_pause(engine);
    pml_inquiry_listen(engine);
    return is_new ? pml_wire_up_locally(engine, &engine->wireup) : WEFT_OK;
}

weft_status pml_worker_begin_world(struct pml_worker *worker)
{
    struct pml_engine *engine = pml_engine_of(worker);
    end_pause(engine);
    const weft_status status = pml_wire_up(engine);
    if (status != WEFT_OK)
        return status;
    pml_inquiry_listen(engine);
    if (pml_settings.preconnect)
        connect_all(engine);
    else if (engine->faults.is_tolerated && worker->shares_memory)
        connect_neighbors(engine);
    return WEFT_OK;
}

static bool is_users(uint32_t context)
{
    return context % PML_CHANNELS == PML_CHANNEL_USER;
}

static bool has_queued_frames(const struct pml_peer *peer)
{
    return !opal_list_is_empty(&peer->backlog) || !opal_list_is_empty(&peer->data) ||
           !opal_list_is_empty(&peer->staged) || !opal_list_is_empty(&peer->replies);
}

static bool flush_endpoint(const struct pml_peer *peer)
{
    const struct btl_ops *ops = peer->endpoint ? peer->endpoint->module->ops : NULL;
    return !ops || !ops->flush || !pml_life_is_live(peer->life) ||
           ops->flush(peer->endpoint) == WEFT_OK;
}

/* Whether every frame so far would still arrive were we to exit. */
static bool is_flushed(void *argument)
{
    const struct pml_engine *engine = argument;
    opal_list_for_each (link, &engine->peers)
        if (has_queued_frames(opal_container_of(link, struct pml_peer, in_engine)))
            return false;
    bool is_safe = true;
    opal_list_for_each (link, &engine->peers)
        is_safe &= flush_endpoint(opal_container_of(link, struct pml_peer, in_engine));
    return is_safe;
}

static bool are_released_flushed(void *worker)
{
    bool is_safe = true;
    opal_list_for_each (link, &pml_engine_of(worker)->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (pml_is_released(worker, peer->proc.name.world))
            is_safe &= !has_queued_frames(peer) && flush_endpoint(peer);
    }
    return is_safe;
}

void pml_flush_released(struct pml_worker *worker)
{
    pml_progress(worker);
    pml_wait_until(worker, are_released_flushed, worker);
}

/* And no send of the program's still waits for its receive. */
static bool has_sent_all(void *argument)
{
    const struct pml_engine *engine = argument;
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        opal_list_for_each (waiting, &peer->waiting) {
            const struct pml_request *request =
                opal_container_of(waiting, struct pml_request, link);
            if (request->is_send && is_users(request->context))
                return false;
        }
    }
    return is_flushed(argument);
}

static void free_request(struct pml_request *request)
{
    free(request);
}

static void find_users_offer(struct pml_message *message, void *found)
{
    if (message->is_offer && is_users(message->queue->context))
        *(struct pml_message **)found = message;
}

/* Once the program can post no further receive, the sender of an unmatched offer would wait for
 * ever. An empty receive lets it go on. */
static void decline_offers(struct pml_engine *engine)
{
    /* Each search starts anew, as a failure to answer drops other messages. */
    for (;;) {
        struct pml_message *offer = NULL;
        pml_match_each_message(&engine->matcher, find_users_offer, &offer);
        if (!offer)
            return;
        struct pml_request *receive = calloc(1, sizeof *receive);
        if (!receive)
            opal_job_abort(1, "out of memory in MPI_Finalize");
        receive->callback = free_request;
        pml_take_message(engine, receive, offer);
    }
}

static bool declines_until_sent(void *engine)
{
    decline_offers(engine);
    return has_sent_all(engine);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void note_receive(struct pml_request *receive, void *has_receives)
{
    (void)receive;
    *(bool *)has_receives = true;
}

/* Takes in what the transports hold, for the receives that the program has freed. */
static void drain(struct pml_engine *engine)
{
    bool has_receives = false;
    pml_match_each_receive(&engine->matcher, note_receive, &has_receives);
    /* Between two calls the service thread looks at its sockets, and so announces every peer. */
    for (int i = 0; i < 2 && has_receives; i++)
        opal_service_call(do_nothing, NULL);
    /* Unlike a pass of progress, this leaves out no transport. */
    while (!pml_arm(engine))
        continue;
    pml_disarm(engine);
}

static void report_traffic(const struct pml_engine *engine)
{
    struct opal_job_traffic batch[64];
    size_t count = 0;
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (!peer->transport)
            continue;
        batch[count] = traffic_to(peer);
        if (++count == opal_count_of(batch)) {
            opal_job_report_traffic(batch, count);
            count = 0;
        }
    }
    if (count > 0)
        opal_job_report_traffic(batch, count);
    pml_tally_report();
}

weft_status pml_worker_end_world(struct pml_worker *worker, enum pml_sequel sequel)
{
    struct pml_engine *engine = pml_engine_of(worker);
    /* Ranks that close now will look for this key if they begin a session later. */
    struct pml_wireup next = engine->wireup;
    weft_status status = sequel == PML_SEQUEL_CLOSE ? WEFT_OK : pml_wire_up_locally(engine, &next);
    if (status != WEFT_OK)
        return status;
    const bool is_last_use = sequel != PML_SEQUEL_SESSIONS;
    pml_enter(worker);
    if (is_last_use)
        announce_exit(engine);
    pml_wait_until(worker, is_last_use ? declines_until_sent : is_flushed, engine);
    if (sequel == PML_SEQUEL_CLOSE) {
        report_traffic(engine);
        job_engine_of(engine)->is_closing = true;
    }
    status = pml_engine_fence(engine, false, is_last_use ? decline_offers : NULL);
    if (is_last_use)
        drain(engine);
    engine->wireup = next;
    pml_leave(worker);
    return status;
}

void pml_worker_pause(struct pml_worker *worker)
{
    struct pml_engine *engine = pml_engine_of(worker);
    pml_enter(worker);
    announce_exit(engine);
    pml_wait_until(worker, has_sent_all, engine);
    pml_leave(worker);
    pml_inquiry_listen(NULL);
    job_engine_of(engine)->is_paused = true;
    opal_job_pause(true);
}

void pml_worker_close(struct pml_worker *worker)
{
    struct pml_engine *engine = pml_engine_of(worker);
    if (job_engine_of(engine)->is_paused) {
        opal_job_pause(false);
        report_traffic(engine);
    }
    job_engine_of(engine)->is_closing = true;
    pml_inquiry_listen(NULL);
    pml_engine_disconnect(engine);
    /* Requests that the program freed in flight go with their callbacks. */
    pml_enter(worker);
    pml_progress(worker);
    pml_leave(worker);
    pml_engine_destroy(engine);
    free(job_engine_of(engine));
}
