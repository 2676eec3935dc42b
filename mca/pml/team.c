/* A team's life, and its error state. */
#include <stdlib.h>

#include "mca/pml/fault/fault.h"
#include "mca/pml/joined.h"
#include "mca/pml/receive.h"

static weft_status create(struct pml_team shape, struct pml_team **team)
{
    struct pml_matcher *matcher = &pml_engine_of(shape.worker)->matcher;
    if (pml_is_still_agreeing(pml_engine_of(shape.worker), shape.context))
        return WEFT_BUSY;
    struct pml_team *made = malloc(sizeof *made);
    struct pml_queue *queue = made ? pml_queue_get(matcher, shape.context) : NULL;
    if (!queue || pml_queues_of(queue)->team) {
        free(made);
        return queue ? WEFT_BUSY : WEFT_ERR_NO_MEMORY;
    }
    *made = shape;
    made->queues = pml_queues_of(queue);
    made->queues->team = made;
    pml_group_retain(made->group);
    pml_group_retain(made->targets);
    pml_hold_worlds(made->worker, made->group);
    pml_hold_worlds(made->worker, made->targets);
    if (!made->is_reserved)
        pml_faults_add_team(made);
    *team = made;
    return WEFT_OK;
}

/* It stops at the first member elsewhere, so it looks at no more than this host holds. */
static bool is_on_this_host(struct pml_worker *worker, const struct pml_group *group)
{
    for (int member = 0; member < group->size; member++)
        if (!pml_is_local(worker, pml_group_member(group, member)))
            return false;
    return true;
}

weft_status pml_team_create(struct pml_worker *worker, struct pml_group *group,
                            struct pml_group *remote, uint32_t context, struct pml_team **team)
{
    const struct pml_front_end *front_end = pml_engine_of(worker)->front_end;
    const weft_status status =
        create((struct pml_team){.worker = worker,
                                 .group = group,
                                 .targets = remote ? remote : group,
                                 .rank = pml_group_find(group, worker->job->self),
                                 .size = group->size,
                                 .context = context,
                                 .is_on_one_host = is_on_this_host(worker, group)},
               team);
    if (status == WEFT_OK && front_end->on_team)
        front_end->on_team(*team);
    return status;
}

weft_status pml_team_reserve(struct pml_worker *worker, uint32_t context, struct pml_team **team)
{
    struct pml_group *self = pml_group_create(&worker->job->self, 1);
    if (!self)
        return WEFT_ERR_NO_MEMORY;
    const weft_status status = create((struct pml_team){.worker = worker,
                                                        .group = self,
                                                        .targets = self,
                                                        .size = 1,
                                                        .context = context,
                                                        .is_reserved = true},
                                      team);
    pml_group_release(self);
    return status;
}

void pml_team_populate(struct pml_team *team, struct pml_group *group, struct pml_group *remote)
{
    struct pml_worker *worker = team->worker;
    pml_group_release(team->group);
    pml_group_release(team->targets);
    team->group = pml_group_retain(group);
    team->targets = pml_group_retain(remote ? remote : group);
    pml_hold_worlds(worker, team->group);
    pml_hold_worlds(worker, team->targets);
    team->rank = pml_group_find(group, worker->job->self);
    team->size = group->size;
    team->is_on_one_host = is_on_this_host(worker, group);
    team->is_reserved = false;
    pml_faults_add_team(team);
    pml_engine_of(worker)->front_end->on_team(team);
}

void pml_team_inherit_layout(struct pml_team *copy, const struct pml_team *original)
{
    if (!copy->layout && original->layout) {
        copy->layout = original->layout;
        copy->layout->references++;
    }
}

weft_status pml_team_copy(const struct pml_team *original, uint32_t context, struct pml_team **team)
{
    const weft_status status = create((struct pml_team){.worker = original->worker,
                                                        .group = original->group,
                                                        .targets = original->targets,
                                                        .rank = original->rank,
                                                        .size = original->size,
                                                        .context = context,
                                                        .is_on_one_host = original->is_on_one_host},
                                      team);
    if (status == WEFT_OK)
        pml_team_inherit_layout(*team, original);
    return status;
}

void pml_team_destroy(struct pml_team *team)
{
    pml_abandon_queues(pml_engine_of(team->worker), team->queues);
    pml_faults_remove_team(team);
    if (team->layout && --team->layout->references == 0)
        free(team->layout);
    pml_release_worlds(team->worker, team->targets);
    pml_release_worlds(team->worker, team->group);
    pml_group_release(team->targets);
    pml_group_release(team->group);
    free(team);
}

struct pml_team *pml_team_of(struct pml_worker *worker, uint32_t context)
{
    struct pml_queue *queue = pml_queue_find(&pml_engine_of(worker)->matcher, context);
    return queue ? pml_queues_of(queue)->team : NULL;
}

static void end_receive(struct pml_request *receive, void *argument)
{
    const struct pml_team *team = argument;
    if (pml_context_error(team, receive->context) != WEFT_OK)
        pml_cancel(team->worker, receive);
}

/* Cancelling may move a send to another list of its peer, but no other request. */
static void end_sends(const struct pml_team *team, const struct opal_list *list)
{
    opal_list_for_each (link, list) {
        struct pml_request *send = opal_container_of(link, struct pml_request, link);
        if (send->is_send && send->context - send->context % PML_CHANNELS == team->context &&
            pml_context_error(team, send->context) != WEFT_OK)
            pml_cancel(team->worker, send);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): parts and followers are a few deep at most */
static void fail(struct pml_team *team, weft_status error, bool spares_messages)
{
    struct pml_engine *engine = pml_engine_of(team->worker);
    if (team->error != WEFT_OK && (spares_messages || !team->spares_messages))
        return;
    team->error = error;
    team->spares_messages = spares_messages;
    team->is_impaired = true;
    pml_queues_each_receive(team->queues, end_receive, team);
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        end_sends(team, &peer->backlog);
        end_sends(team, &peer->waiting);
    }
    opal_list_for_each (link, &engine->matcher.all) {
        struct pml_team *part = opal_container_of(link, struct pml_queues, link)->team;
        if (part && (part->whole == team || (part->follows == team->context && !spares_messages)))
            fail(part, error, false);
    }
    pml_wake_waiters(team->worker);
}

void pml_team_fail(struct pml_team *team, weft_status error)
{
    fail(team, error, false);
}

void pml_team_break(struct pml_team *team)
{
    while (team->whole)
        team = (struct pml_team *)team->whole;
    fail(team, PML_ERR_RANK_FAILED, !team->is_fragile);
}

void pml_team_serve(struct pml_team *part, struct pml_team *whole)
{
    part->whole = whole;
    if (part->error == PML_ERR_RANK_FAILED)
        pml_team_break(whole);
    if (whole->error != WEFT_OK)
        pml_team_fail(part, whole->error);
}

void pml_team_follow(struct pml_team *follower, const struct pml_team *team)
{
    follower->follows = team->context;
    if (pml_team_message_error(team) != WEFT_OK)
        pml_team_fail(follower, team->error);
}

void pml_team_make_fragile(struct pml_team *team, const struct pml_team *parent)
{
    team->is_fragile = true;
    if (team->error != WEFT_OK)
        pml_team_fail(team, team->error);
    pml_team_follow(team, parent);
}
