/* Memos between engines, and revocation.
 *
 * In a job that tolerates faults, mpirun spreads a revocation: no member has to pass it on, so none
 * that is dead, stopped or done with the team can hold it up. In any other job nobody dies, and the
 * revoking member tells each of the others. */
#include <stdlib.h>
#include <string.h>

#include "mca/pml/fault/private.h"
#include "mca/pml/request.h"
#include "mca/pml/send.h"
#include "opal/job/news.h"

enum { MEMO_MAX = 1 << 26 };

struct pml_memo {
    struct pml_request request;
    struct pml_engine *engine;
    struct opal_name peer;
    size_t length, arrived;
    bool is_urgent;
    _Alignas(uint64_t) char bytes[];
};

struct revocation {
    struct pml_memo_head head;
    uint64_t members; /* the parts of a split share their context */
};

static struct pml_memo *create(struct pml_engine *engine, struct opal_name peer, size_t length,
                               pml_callback *callback)
{
    struct pml_memo *memo = pml_faults_must(malloc(sizeof *memo + length));
    *memo = (struct pml_memo){
        .request.callback = callback, .engine = engine, .peer = peer, .length = length};
    return memo;
}

static void on_sent(struct pml_request *request)
{
    struct pml_memo *memo = opal_container_of(request, struct pml_memo, request);
    const bool nudges = memo->is_urgent && !atomic_load(&memo->engine->owner.is_closing);
    const struct pml_peer *peer = nudges ? pml_peer_find(memo->engine, memo->peer) : NULL;
    if (peer && pml_life_is_live(peer->life) && peer->endpoint &&
        peer->endpoint->module->ops->nudge)
        peer->endpoint->module->ops->nudge(peer->endpoint);
    free(memo);
}

void pml_memo_send(struct pml_engine *engine, struct opal_name to, const void *bytes, size_t length,
                   bool is_urgent)
{
    struct pml_peer *peer = pml_peer_with_id(engine, to);
    if (!pml_life_is_live(peer->life))
        return;
    struct pml_memo *memo = create(engine, to, length, on_sent);
    memo->is_urgent = is_urgent;
    pml_request_bind(&memo->request, peer);
    memo->request.buffer = opal_buffer_of_bytes(memcpy(memo->bytes, bytes, length), length);
    memo->request.length = length;
    pml_enqueue(&memo->request, PML_MEMO);
    if (is_urgent)
        pml_stand_in_note_work(engine);
}

/* Revocation */

static uint64_t hash_members(const struct pml_team *team)
{
    const struct pml_roster roster = pml_roster_of(team);
    return pml_group_hash(roster.sides[0]) +
           (roster.sides[1] ? 3 * pml_group_hash(roster.sides[1]) : 0);
}

/* Another world may be that of another mpirun, so one of its living members is told. */
static void tell_other_worlds(struct pml_engine *engine, const struct pml_group *group,
                              const struct revocation *revocation)
{
    for (int i = 0; group && i < group->span_count; i++) {
        const struct pml_span *span = &group->spans[i];
        for (int at = 0; span->world != engine->owner.self.world && at < span->size; at++) {
            const struct opal_name id = pml_group_member(group, span->start + at);
            if (pml_life_is_live(pml_peer_with_id(engine, id)->life)) {
                pml_memo_send(engine, id, revocation, sizeof *revocation, true);
                break;
            }
        }
    }
}

void pml_tell_other_worlds_of_revocation(const struct pml_team *team)
{
    const struct pml_roster roster = pml_roster_of(team);
    const struct revocation revocation = {{PML_MEMO_REVOKE_ALL, team->context}, hash_members(team)};
    for (int side = 0; side < 2; side++)
        tell_other_worlds(pml_engine_of(team->worker), roster.sides[side], &revocation);
}

void pml_team_revoke(struct pml_team *team)
{
    struct pml_engine *engine = pml_engine_of(team->worker);
    if (team->error == PML_ERR_REVOKED)
        return;
    const struct pml_roster roster = pml_roster_of(team);
    const struct revocation revocation = {{PML_MEMO_REVOKE, team->context}, hash_members(team)};
    if (engine->faults.is_tolerated) {
        opal_job_revoke(revocation.members, team->context);
        pml_tell_other_worlds_of_revocation(team);
    } else {
        for (int member = 0; member < roster.size; member++)
            if (member != roster.group_start + team->rank)
                pml_memo_send(engine, pml_roster_member(&roster, member), &revocation,
                              sizeof revocation, true);
    }
    pml_team_fail(team, PML_ERR_REVOKED);
}

static void on_revocation(struct pml_engine *engine, struct pml_team *team,
                          const struct revocation *revocation)
{
    if (team && hash_members(team) == revocation->members) {
        if (revocation->head.kind == PML_MEMO_REVOKE_ALL)
            pml_team_revoke(team);
        pml_team_fail(team, PML_ERR_REVOKED);
    } else if (revocation->head.kind == PML_MEMO_REVOKE_ALL && engine->faults.is_tolerated) {
        /* We have freed it, but others of our job may not have. */
        opal_job_revoke(revocation->members, revocation->head.context);
    }
    /* Its windows and files may have outlived it here. */
    opal_list_for_each (link, &engine->matcher.all) {
        struct pml_team *copy = opal_container_of(link, struct pml_queues, link)->team;
        if (copy && copy->follows == revocation->head.context &&
            hash_members(copy) == revocation->members)
            pml_team_fail(copy, PML_ERR_REVOKED);
    }
}

/* Receiving */

/* False if the memo is malformed. */
static bool dispatch(const struct pml_memo *memo, const struct pml_memo_head *head,
                     struct pml_team *team)
{
    if (head->kind == PML_MEMO_CONTRIBUTION || head->kind == PML_MEMO_DECISION)
        return pml_agreement_on_memo(memo->engine, team, memo->peer, memo->bytes, memo->length);
    if (head->kind > PML_MEMO_REVOKE_ALL || memo->length != sizeof(struct revocation))
        return false;
    on_revocation(memo->engine, team, (const struct revocation *)head);
    return true;
}

static void on_received(struct pml_request *request)
{
    struct pml_memo *memo = opal_container_of(request, struct pml_memo, request);
    struct pml_engine *engine = memo->engine;
    const struct pml_memo_head *head = (const void *)memo->bytes;
    struct pml_team *team = pml_team_of(&engine->worker, head->context);
    /* Every member has any other team before one of them can use it. */
    const bool is_early =
        team ? team->is_reserved
             : head->context == PML_CONTEXT_WORLD && !engine->faults.has_made_world;
    if (is_early) {
        opal_list_append(&engine->faults.early_memos, &request->link);
        return;
    }
    if (!atomic_load(&engine->owner.is_closing) &&
        (head->context % PML_CHANNELS != 0 || !dispatch(memo, head, team)))
        pml_peer_fail(pml_peer_with_id(engine, memo->peer), WEFT_ERR_PROTOCOL,
                      "it sent a malformed memo");
    free(memo);
}

bool pml_on_memo_frame(struct pml_peer *peer, uint64_t total, const void *body, size_t length)
{
    struct pml_engine *engine = peer->engine;
    if (!engine->is_mpi || total < sizeof(struct pml_memo_head) || total > MEMO_MAX)
        return false;
    if (!peer->faults.memo)
        peer->faults.memo = create(engine, peer->proc.name, total, on_received);
    struct pml_memo *memo = peer->faults.memo;
    if (length > memo->length - memo->arrived)
        return false;
    opal_copy(memo->bytes + memo->arrived, body, length);
    memo->arrived += length;
    if (memo->arrived == memo->length) {
        peer->faults.memo = NULL;
        pml_defer(&engine->worker, &memo->request);
    }
    return true;
}

void pml_take_revocation(struct pml_engine *engine, uint64_t members, uint32_t context)
{
    const struct revocation revocation = {{PML_MEMO_REVOKE, context}, members};
    struct pml_memo *memo = create(engine, engine->owner.self, sizeof revocation, on_received);
    memcpy(memo->bytes, &revocation, sizeof revocation);
    on_received(&memo->request);
}

/* Ahead of any memo that came after them. */
void pml_memos_retry_early(struct pml_engine *engine)
{
    struct opal_list *early = &engine->faults.early_memos;
    if (opal_list_is_empty(early))
        return;
    opal_list_splice(early, &engine->ready);
    opal_list_splice(&engine->ready, early);
    pml_stand_in_note_work(engine);
}

void pml_memos_destroy(struct pml_engine *engine)
{
    opal_list_for_each (link, &engine->faults.early_memos)
        free(opal_container_of(link, struct pml_memo, request.link));
}
