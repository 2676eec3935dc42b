/* The members that a team has lost, and what that does to its receives and waits. */
#include <stdlib.h>

#include "mca/pml/fault/private.h"
#include "opal/clock.h"

/* From a member's death until the team breaks. */
enum { GRACE_NS = 50 * 1000 * 1000 };

/* One allocation, made at the first loss. Members are places in the roster. */
struct pml_losses {
    uint64_t breaks_at; /* or 0 */
    int failed_count, acknowledged_count;
    uint8_t *fates; /* by member */
    int failed[];   /* in the order of the news */
};

struct pml_roster pml_roster_of(const struct pml_team *team)
{
    if (!pml_team_is_inter(team))
        return (struct pml_roster){{team->group, NULL}, team->size, 0, 0};
    const int size = team->size + team->targets->size;
    if (opal_name_compare(pml_group_member(team->group, 0), pml_group_member(team->targets, 0)) < 0)
        return (struct pml_roster){{team->group, team->targets}, size, 0, team->size};
    return (struct pml_roster){{team->targets, team->group}, size, team->targets->size, 0};
}

struct opal_name pml_roster_member(const struct pml_roster *roster, int member)
{
    const int first_size = roster->sides[0]->size;
    return member < first_size || !roster->sides[1]
               ? pml_group_member(roster->sides[0], member)
               : pml_group_member(roster->sides[1], member - first_size);
}

int pml_roster_find(const struct pml_roster *roster, struct opal_name id)
{
    const int first = pml_group_find(roster->sides[0], id);
    const int second = first < 0 && roster->sides[1] ? pml_group_find(roster->sides[1], id) : -1;
    return second < 0 ? first : roster->sides[0]->size + second;
}

static bool is_users(const struct pml_team *team, uint32_t context)
{
    const enum pml_channel channel = context % PML_CHANNELS;
    return !team->is_fragile && (channel == PML_CHANNEL_USER || channel == PML_CHANNEL_PARTITIONED);
}

weft_status pml_context_error(const struct pml_team *team, uint32_t context)
{
    return is_users(team, context) ? pml_team_message_error(team) : team->error;
}

/* Only the user's receives care that a wildcard might have matched a dead member. */
static bool stops_wildcards(const struct pml_team *team, uint32_t context)
{
    const struct pml_losses *losses = team->losses;
    if (!losses || !is_users(team, context))
        return false;
    const int start = pml_roster_of(team).targets_start;
    for (int i = losses->acknowledged_count; i < losses->failed_count; i++)
        if (losses->failed[i] >= start && losses->failed[i] - start < team->targets->size)
            return true;
    return false;
}

static bool is_wildcard(const struct pml_request *receive)
{
    return receive->mask >> 32 == 0;
}

static void fail_receive(struct pml_worker *worker, struct pml_request *receive)
{
    pml_cancel(worker, receive);
    receive->status = PML_ERR_RANK_FAILED;
}

static void review_wildcard(struct pml_request *receive, void *argument)
{
    const struct pml_team *team = argument;
    if (!is_wildcard(receive))
        return;
    if (!stops_wildcards(team, receive->context)) {
        pml_resume_pending(receive);
    } else if (receive->may_be_pending && !receive->callback) {
        receive->status = PML_ERR_RANK_FAILED_PENDING;
        receive->is_done = true;
    } else {
        fail_receive(team->worker, receive);
    }
}

void pml_forbid_pending(struct pml_worker *worker, struct pml_request *request)
{
    request->may_be_pending = false;
    if (pml_is_pending(request))
        fail_receive(worker, request);
}

static void add_failed(struct pml_team *team, int member)
{
    struct pml_losses *losses = team->losses;
    losses->fates[member] = PML_DEAD;
    losses->failed[losses->failed_count++] = member;
    if (!losses->breaks_at && team->error == WEFT_OK) {
        losses->breaks_at = opal_now_ns() + GRACE_NS;
        pml_faults_request_turn(pml_engine_of(team->worker));
    }
    pml_queues_each_receive(team->queues, review_wildcard, team);
}

struct search {
    struct pml_team *team;
    int source;
    bool is_awaited, breaks;
};

static void fail_if_from(struct pml_request *receive, void *argument)
{
    struct search *search = argument;
    if (is_wildcard(receive) || pml_source_of(receive->word) != search->source)
        return;
    search->is_awaited = true;
    search->breaks |= !is_users(search->team, receive->context);
    fail_receive(search->team->worker, receive);
}

void pml_team_lose(struct pml_team *team, int member, enum pml_fate fate)
{
    const struct pml_roster roster = pml_roster_of(team);
    if (!team->losses) {
        const size_t size = (size_t)roster.size;
        team->losses = pml_faults_must(calloc(1, sizeof *team->losses + size * (sizeof(int) + 1)));
        team->losses->fates = (uint8_t *)(team->losses->failed + size);
        team->is_impaired = true;
    }
    if (team->losses->fates[member] >= fate)
        return;
    team->losses->fates[member] = (uint8_t)fate;
    struct search search = {.team = team, .source = member - roster.targets_start};
    pml_queues_each_receive(team->queues, fail_if_from, &search);
    if (fate == PML_DEAD || search.is_awaited)
        add_failed(team, member);
    if (search.breaks)
        pml_team_break(team);
}

bool pml_team_break_when_due(struct pml_team *team, uint64_t now)
{
    if (!team->losses || !team->losses->breaks_at || team->error != WEFT_OK)
        return false;
    if (now >= team->losses->breaks_at)
        pml_team_break(team);
    return team->error == WEFT_OK;
}

weft_status pml_route_error(const struct pml_route *route)
{
    struct pml_team *team = (struct pml_team *)route->team;
    const weft_status error = pml_context_error(team, route->channel);
    if (error != WEFT_OK || !team->losses)
        return error;
    if (route->rank < 0)
        return stops_wildcards(team, route->channel) ? PML_ERR_RANK_FAILED : WEFT_OK;
    const int member = pml_roster_of(team).targets_start + route->rank;
    if (team->losses->fates[member] == PML_ALIVE)
        return WEFT_OK;
    if (team->losses->fates[member] == PML_LEFT)
        add_failed(team, member);
    if (!is_users(team, route->channel))
        pml_team_break(team);
    return PML_ERR_RANK_FAILED;
}

struct pml_group *pml_team_failed(const struct pml_team *team, bool only_acknowledged)
{
    const struct pml_losses *losses = team->losses;
    const struct pml_roster roster = pml_roster_of(team);
    const int count = !losses             ? 0
                      : only_acknowledged ? losses->acknowledged_count
                                          : losses->failed_count;
    struct opal_name *members = calloc((size_t)count + 1, sizeof *members);
    if (!members)
        return NULL;
    for (int i = 0; i < count; i++)
        members[i] = pml_roster_member(&roster, losses->failed[i]);
    struct pml_group *group = pml_group_create(members, count);
    free(members);
    return group;
}

int pml_team_acknowledge(struct pml_team *team, int count)
{
    struct pml_losses *losses = team->losses;
    if (!losses)
        return 0;
    if (count > losses->acknowledged_count) {
        losses->acknowledged_count = count < losses->failed_count ? count : losses->failed_count;
        pml_queues_each_receive(team->queues, review_wildcard, team);
    }
    return losses->acknowledged_count;
}

void pml_team_list_failed(const struct pml_team *team, uint64_t *failed, uint64_t *acknowledged)
{
    for (int i = 0; team->losses && i < team->losses->failed_count; i++) {
        pml_set_bit(failed, team->losses->failed[i]);
        if (i < team->losses->acknowledged_count)
            pml_set_bit(acknowledged, team->losses->failed[i]);
    }
}
