#include "orte/map/mapper.h"

#include <string.h>

#include "orte/map/arena.h"

/* How many ranks of one app a host gets. */
struct tally {
    uint32_t host;
    uint32_t room;   /* free slots */
    uint32_t limit;  /* the `count` at which `distribute` stops */
    uint32_t weight; /* how many ranks it takes in each round of `distribute` */
    uint32_t count;
};

struct mapper {
    struct orte_mapping *mapping;
    const struct orte_policy *policy;
    struct orte_plan *plan;
    struct opal_reason *reason;
    const struct orte_app_needs *needs;
    struct tally *tallies;
    uint32_t tally_count;
};

/* The level that orders the ranks across all hosts, or something that is not a level. */
static int spanned_level(const struct orte_policy *policy)
{
    if (policy->rank_by == ORTE_BY_SPAN)
        return policy->map_by;
    return policy->rank_span ? policy->rank_by : ORTE_BY_NONE;
}

bool orte_map_needs_shapes(const struct orte_mapping *mapping, const struct orte_plan *plan)
{
    const struct orte_policy *policy = &mapping->policy;
    const bool counts_objects =
        orte_is_level(spanned_level(policy)) ||
        (orte_is_level(policy->map_by) && (policy->per_object || policy->map_span));
    const bool counts_slots = mapping->default_slots.by != ORTE_BY_SLOT;
    for (uint32_t app = 0; !mapping->listed && app < plan->app_count; app++)
        for (uint32_t i = 0; i < mapping->needs[app].allowed_count; i++) {
            const uint32_t host = mapping->needs[app].allowed[i].host;
            if (host != 0 &&
                (counts_objects || (counts_slots && mapping->capacities[host].is_undeclared)))
                return true;
        }
    return false;
}

static uint32_t minus_or_zero(uint32_t a, uint32_t b)
{
    return a > b ? a - b : 0;
}

/* Goes round the hosts until `wanted` ranks are placed or all are at their limit, and returns how
 * many are left. If `ranks` is given, each one's host is noted there. */
static uint32_t distribute(const struct mapper *mapper, uint32_t wanted, struct orte_rank *ranks)
{
    uint32_t open_count = mapper->tally_count;
    uint32_t *open = orte_alloc(open_count, sizeof *open);
    for (uint32_t i = 0; i < open_count; i++)
        open[i] = i;
    while (wanted > 0 && open_count > 0) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < open_count; i++) {
            struct tally *tally = &mapper->tallies[open[i]];
            const uint32_t share = (uint32_t)opal_min(opal_min(wanted, tally->weight),
                                                      minus_or_zero(tally->limit, tally->count));
            for (uint32_t k = 0; ranks && k < share; k++)
                (ranks++)->host = tally->host;
            tally->count += share;
            wanted -= share;
            if (tally->count < tally->limit)
                open[kept++] = open[i];
        }
        open_count = kept;
    }
    return wanted;
}

static uint32_t objects_on(const struct mapper *mapper, uint32_t host, int by)
{
    return orte_is_level(by) ? (uint32_t)opal_max(mapper->plan->hosts[host].shape.count[by], 1) : 1;
}

static void start_tallies(struct mapper *mapper)
{
    const struct orte_policy *policy = mapper->policy;
    const bool goes_round =
        policy->map_span || (policy->map_by == ORTE_BY_NODE && !policy->per_object);
    mapper->tallies = orte_alloc(mapper->needs->allowed_count, sizeof *mapper->tallies);
    mapper->tally_count = 0;
    for (uint32_t i = 0; i < mapper->needs->allowed_count; i++) {
        const struct orte_allowed_host *allowed = &mapper->needs->allowed[i];
        const struct orte_host *host = &mapper->plan->hosts[allowed->host];
        if (allowed->host == 0 && policy->no_local)
            continue;
        mapper->tallies[mapper->tally_count++] =
            (struct tally){.host = allowed->host,
                           .room = (uint32_t)opal_min(allowed->limit,
                                                      minus_or_zero(host->slots, host->rank_count)),
                           .weight = goes_round ? objects_on(mapper, allowed->host, policy->map_by)
                                                : ORTE_NO_LIMIT};
    }
}

/* A job on this host alone, where nobody has declared slots, may have more ranks than cores. */
static bool may_oversubscribe(const struct mapper *mapper, uint32_t host)
{
    return host == 0 && mapper->tally_count == 1 && mapper->mapping->capacities[0].is_undeclared &&
           mapper->mapping->default_slots.by == ORTE_BY_DEFAULT &&
           mapper->policy->oversubscription == ORTE_OVERSUBSCRIBE_UNSAID;
}

static const char *describe_slots(const struct mapper *mapper, const struct tally *tally)
{
    const struct orte_host *host = &mapper->plan->hosts[tally->host];
    const char *text = orte_text("%.100s has %u%s", host->name, tally->room,
                                 tally->room < host->slots ? " left" : "");
    if (host->shape.count[ORTE_CORE] == 0)
        return text;
    return orte_text("%s (%u cores, %u hardware threads)", text, host->shape.count[ORTE_CORE],
                     host->shape.count[ORTE_HWTHREAD]);
}

static weft_status refuse(const struct mapper *mapper, uint32_t wanted, const struct tally *tallies,
                          uint32_t count)
{
    enum { SHOWN = 3 };
    uint64_t slots = 0;
    const char *hosts = "";
    for (uint32_t i = 0; i < count; i++) {
        slots += tallies[i].room;
        if (i < SHOWN)
            hosts = orte_text("%s%s%s", hosts, i ? ", " : "", describe_slots(mapper, &tallies[i]));
    }
    return opal_fail(mapper->reason, WEFT_ERR_LIMIT,
                     "not enough slots: %u ranks for %ju. %s%s. Add --oversubscribe, or declare "
                     "more with HOST:N or slots=N",
                     wanted, (uintmax_t)slots, hosts, count > SHOWN ? ", and so on" : "");
}

static weft_status check_host_total(const struct mapper *mapper, const struct tally *tally)
{
    const struct orte_host *host = &mapper->plan->hosts[tally->host];
    if (tally->count + host->rank_count <= ORTE_HOST_RANKS_MAX)
        return WEFT_OK;
    return opal_fail(mapper->reason, WEFT_ERR_LIMIT, "%u ranks on %s: a host can have at most %d",
                     tally->count + host->rank_count, host->name, ORTE_HOST_RANKS_MAX);
}

/* For -N, ppr, seq and rankfiles, which fix the count of each host. */
static weft_status check_room(const struct mapper *mapper, const struct tally *tally)
{
    const struct orte_capacity *capacity = &mapper->mapping->capacities[tally->host];
    const struct orte_host *host = &mapper->plan->hosts[tally->host];
    if (capacity->max_slots && tally->count > minus_or_zero(capacity->max_slots, host->rank_count))
        return opal_fail(mapper->reason, WEFT_ERR_LIMIT, "%u ranks on %s exceed its max_slots=%u",
                         tally->count + host->rank_count, host->name, capacity->max_slots);
    if (tally->count <= tally->room || capacity->is_implied ||
        mapper->policy->oversubscription == ORTE_OVERSUBSCRIBE)
        return WEFT_OK;
    if (!may_oversubscribe(mapper, tally->host))
        return refuse(mapper, tally->count, tally, 1);
    mapper->mapping->is_oversubscribed = true;
    return WEFT_OK;
}

static weft_status check_total(const struct mapper *mapper, uint64_t wanted)
{
    if (wanted + mapper->plan->rank_count > ORTE_RANKS_MAX)
        return opal_fail(mapper->reason, WEFT_ERR_LIMIT, "a job can have at most %d ranks",
                         ORTE_RANKS_MAX);
    if (wanted == 0)
        return opal_fail(mapper->reason, WEFT_ERR_LIMIT,
                         "no slot is free; give each program its own -n");
    return WEFT_OK;
}

static weft_status count_by_pattern(const struct mapper *mapper, uint32_t *count)
{
    const struct orte_policy *policy = mapper->policy;
    uint64_t total = 0;
    for (uint32_t i = 0; i < mapper->tally_count; i++) {
        struct tally *tally = &mapper->tallies[i];
        const uint64_t quota =
            mapper->needs->per_host
                ? mapper->needs->per_host
                : (uint64_t)policy->per_object * objects_on(mapper, tally->host, policy->map_by);
        tally->limit = (uint32_t)opal_min(quota, ORTE_NO_LIMIT);
        total += quota;
    }
    const uint64_t wanted = mapper->needs->rank_count ? mapper->needs->rank_count : total;
    weft_status status = check_total(mapper, wanted);
    *count = (uint32_t)wanted;
    if (status == WEFT_OK && distribute(mapper, *count, NULL) > 0)
        return opal_fail(mapper->reason, WEFT_ERR_LIMIT,
                         "%u ranks were asked for, but -N or ppr allows %ju on these %u hosts",
                         *count, (uintmax_t)total, mapper->tally_count);
    for (uint32_t i = 0; status == WEFT_OK && i < mapper->tally_count; i++)
        status = check_room(mapper, &mapper->tallies[i]);
    return status;
}

static weft_status count_by_slots(const struct mapper *mapper, uint32_t *count)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < mapper->tally_count; i++)
        total += mapper->tallies[i].limit = mapper->tallies[i].room;
    const uint64_t wanted = mapper->needs->rank_count ? mapper->needs->rank_count : total;
    const weft_status status = check_total(mapper, wanted);
    *count = (uint32_t)wanted;
    const uint32_t extra = status == WEFT_OK ? distribute(mapper, *count, NULL) : 0;
    if (extra == 0)
        return status;
    if (may_oversubscribe(mapper, mapper->tallies[0].host))
        mapper->mapping->is_oversubscribed = true;
    else if (mapper->policy->oversubscription != ORTE_OVERSUBSCRIBE)
        return refuse(mapper, *count, mapper->tallies, mapper->tally_count);
    for (uint32_t i = 0; i < mapper->tally_count; i++) {
        struct tally *tally = &mapper->tallies[i];
        const struct orte_host *host = &mapper->plan->hosts[tally->host];
        const uint32_t max_slots = mapper->mapping->capacities[tally->host].max_slots;
        tally->limit = max_slots ? minus_or_zero(max_slots, host->rank_count) : ORTE_NO_LIMIT;
        /* slots=0 is how people keep ranks off the head node. */
        tally->limit = host->slots ? tally->limit : 0;
        tally->weight = 1;
    }
    const uint32_t left = distribute(mapper, extra, NULL);
    if (left > 0)
        return opal_fail(mapper->reason, WEFT_ERR_LIMIT,
                         "%u ranks were asked for, but max_slots and slots=0 allow only %u", *count,
                         *count - left);
    return WEFT_OK;
}

static void number_ranks(const struct mapper *mapper, uint32_t count, struct orte_rank *ranks)
{
    const struct orte_policy *policy = mapper->policy;
    int by = policy->rank_by;
    if (by == ORTE_BY_DEFAULT && !policy->per_object)
        by = policy->map_by;
    const bool goes_round = by == ORTE_BY_NODE || spanned_level(policy) != ORTE_BY_NONE;
    for (uint32_t i = 0; i < mapper->tally_count; i++) {
        struct tally *tally = &mapper->tallies[i];
        mapper->plan->hosts[tally->host].rank_count += tally->count;
        tally->limit = tally->count;
        tally->count = 0;
        tally->weight =
            goes_round ? objects_on(mapper, tally->host, spanned_level(policy)) : ORTE_NO_LIMIT;
    }
    distribute(mapper, count, ranks);
}

static weft_status map_app(struct mapper *mapper, struct orte_rank **ranks, uint32_t *count)
{
    start_tallies(mapper);
    if (mapper->tally_count == 0)
        return opal_fail(mapper->reason, WEFT_ERR_INVALID,
                         "--nolocal leaves no host to run on; name others with --host");
    weft_status status = mapper->needs->per_host || mapper->policy->per_object
                             ? count_by_pattern(mapper, count)
                             : count_by_slots(mapper, count);
    for (uint32_t i = 0; status == WEFT_OK && i < mapper->tally_count; i++)
        status = check_host_total(mapper, &mapper->tallies[i]);
    if (status != WEFT_OK)
        return status;
    *ranks = orte_alloc(*count, sizeof **ranks);
    number_ranks(mapper, *count, *ranks);
    return WEFT_OK;
}

static weft_status take_listed(const struct mapper *mapper, struct orte_rank **ranks,
                               uint32_t *count)
{
    const struct orte_mapping *mapping = mapper->mapping;
    const uint32_t left = mapping->listed_count - mapper->plan->rank_count;
    *count = mapper->needs->rank_count ? mapper->needs->rank_count : left;
    if (*count > left || *count == 0)
        return opal_fail(mapper->reason, WEFT_ERR_LIMIT, "the %s has no place for rank %u",
                         mapper->policy->map_by == ORTE_BY_RANKFILE ? "rankfile" : "list of hosts",
                         mapping->listed_count);
    *ranks = mapping->listed + mapper->plan->rank_count;
    return WEFT_OK;
}

static weft_status check_listed(const struct mapper *mapper)
{
    const struct orte_plan *plan = mapper->plan;
    struct tally *tallies = orte_alloc(plan->host_count, sizeof *tallies);
    for (uint32_t rank = 0; rank < plan->rank_count; rank++)
        tallies[plan->ranks[rank].host].count++;
    weft_status status = WEFT_OK;
    for (uint32_t i = 0; status == WEFT_OK && i < plan->host_count; i++) {
        tallies[i].host = i;
        tallies[i].room =
            mapper->mapping->capacities[i].is_undeclared ? ORTE_NO_LIMIT : plan->hosts[i].slots;
        status = check_room(mapper, &tallies[i]);
        if (status == WEFT_OK)
            status = check_host_total(mapper, &tallies[i]);
        plan->hosts[i].rank_count = tallies[i].count;
    }
    return status;
}

static uint32_t count_default_slots(const struct orte_mapping *mapping,
                                    const struct orte_shape *shape)
{
    const struct orte_policy *policy = &mapping->policy;
    if (mapping->default_slots.by == ORTE_BY_SLOT)
        return mapping->default_slots.count;
    if (orte_is_level(mapping->default_slots.by))
        return (uint32_t)opal_max(shape->count[mapping->default_slots.by], 1);
    const bool by_thread =
        policy->hwthreads || policy->map_by == ORTE_HWTHREAD || policy->bind_to == ORTE_HWTHREAD;
    const uint32_t cpus = shape->count[by_thread ? ORTE_HWTHREAD : ORTE_CORE];
    return (uint32_t)opal_max(cpus / opal_max(policy->cpus_per_rank, 1), 1);
}

static void count_slots(const struct orte_mapping *mapping, struct orte_plan *plan)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < plan->host_count; i++) {
        struct orte_host *host = &plan->hosts[i];
        const struct orte_capacity *capacity = &mapping->capacities[i];
        host->slots =
            capacity->is_undeclared ? count_default_slots(mapping, &host->shape) : capacity->slots;
        if (capacity->max_slots)
            host->slots = (uint32_t)opal_min(host->slots, capacity->max_slots);
        total += host->slots;
    }
    plan->universe_size = (uint32_t)opal_min(total, INT32_MAX);
}

weft_status orte_map(struct orte_mapping *mapping, struct orte_plan *plan,
                     struct opal_reason *reason)
{
    struct mapper mapper = {
        .mapping = mapping, .policy = &mapping->policy, .plan = plan, .reason = reason};
    struct orte_rank **ranks_of =
        (struct orte_rank **)orte_alloc(plan->app_count, sizeof(struct orte_rank *));
    count_slots(mapping, plan);
    for (uint32_t i = 0; i < plan->app_count; i++) {
        struct orte_app *app = &plan->apps[i];
        mapper.needs = &mapping->needs[i];
        app->first_rank = plan->rank_count;
        const weft_status status = mapping->listed
                                       ? take_listed(&mapper, &ranks_of[i], &app->rank_count)
                                       : map_app(&mapper, &ranks_of[i], &app->rank_count);
        if (status != WEFT_OK)
            return plan->app_count == 1 ? status
                                        : opal_fail(reason, status, "program %u, %.100s: %s", i + 1,
                                                    app->argv[0], reason->text);
        plan->rank_count += app->rank_count;
    }
    plan->ranks = orte_alloc(plan->rank_count, sizeof *plan->ranks);
    for (uint32_t i = 0; i < plan->app_count; i++)
        for (uint32_t k = 0; k < plan->apps[i].rank_count; k++) {
            ranks_of[i][k].app = i;
            plan->ranks[plan->apps[i].first_rank + k] = ranks_of[i][k];
        }
    plan->universe_size = (uint32_t)opal_max(plan->universe_size, plan->rank_count);
    return mapping->listed ? check_listed(&mapper) : WEFT_OK;
}
