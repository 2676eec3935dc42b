#include "orte/map/mapper.h"

#include <string.h>

#include "orte/map/arena.h"

/* One host, while one app is mapped. */
struct bin {
    uint32_t host;
    uint32_t room;   /* free slots */
    uint32_t limit;  /* for the present deal */
    uint32_t weight; /* how many it takes at each turn of that */
    uint32_t count;
};

struct mapper {
    struct orte_mapping *mapping;
    const struct orte_policy *policy;
    struct orte_plan *plan;
    struct opal_reason *reason;
    const struct orte_demand *demand;
    struct bin *bins;
    uint32_t bin_count;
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
        for (uint32_t i = 0; i < mapping->demands[app].offer_count; i++) {
            const uint32_t host = mapping->demands[app].offers[i].host;
            if (host != 0 &&
                (counts_objects || (counts_slots && mapping->capacities[host].is_undeclared)))
                return true;
        }
    return false;
}

static uint32_t less(uint32_t a, uint32_t b)
{
    return a > b ? a - b : 0;
}

/* Goes round the bins until `wanted` ranks are dealt or all are at their limit, and returns how
 * many are left. If `ranks` is given, each one's host is noted there. */
static uint32_t deal(const struct mapper *mapper, uint32_t wanted, struct orte_rank *ranks)
{
    uint32_t open_count = mapper->bin_count;
    uint32_t *open = orte_alloc(open_count, sizeof *open);
    for (uint32_t i = 0; i < open_count; i++)
        open[i] = i;
    while (wanted > 0 && open_count > 0) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < open_count; i++) {
            struct bin *bin = &mapper->bins[open[i]];
            const uint32_t share =
                (uint32_t)opal_min(opal_min(wanted, bin->weight), less(bin->limit, bin->count));
            for (uint32_t k = 0; ranks && k < share; k++)
                (ranks++)->host = bin->host;
            bin->count += share;
            wanted -= share;
            if (bin->count < bin->limit)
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

static void gather_bins(struct mapper *mapper)
{
    const struct orte_policy *policy = mapper->policy;
    const bool goes_round =
        policy->map_span || (policy->map_by == ORTE_BY_NODE && !policy->per_object);
    mapper->bins = orte_alloc(mapper->demand->offer_count, sizeof *mapper->bins);
    mapper->bin_count = 0;
    for (uint32_t i = 0; i < mapper->demand->offer_count; i++) {
        const struct orte_offer *offer = &mapper->demand->offers[i];
        const struct orte_host *host = &mapper->plan->hosts[offer->host];
        if (offer->host == 0 && policy->no_local)
            continue;
        mapper->bins[mapper->bin_count++] = (struct bin){
            .host = offer->host,
            .room = (uint32_t)opal_min(offer->limit, less(host->slots, host->rank_count)),
            .weight = goes_round ? objects_on(mapper, offer->host, policy->map_by) : ORTE_NO_LIMIT};
    }
}

/* A job on this host alone, where nobody has declared slots, may have more ranks than cores. */
static bool may_overflow(const struct mapper *mapper, uint32_t host)
{
    return host == 0 && mapper->bin_count == 1 && mapper->mapping->capacities[0].is_undeclared &&
           mapper->mapping->default_slots.by == ORTE_BY_DEFAULT &&
           mapper->policy->oversubscription == ORTE_OVERSUBSCRIBE_UNSAID;
}

static const char *describe_slots(const struct mapper *mapper, const struct bin *bin)
{
    const struct orte_host *host = &mapper->plan->hosts[bin->host];
    const char *text =
        orte_text("%.100s has %u%s", host->name, bin->room, bin->room < host->slots ? " left" : "");
    if (host->shape.count[ORTE_CORE] == 0)
        return text;
    return orte_text("%s (%u cores, %u hardware threads)", text, host->shape.count[ORTE_CORE],
                     host->shape.count[ORTE_HWTHREAD]);
}

static weft_status refuse(const struct mapper *mapper, uint32_t wanted, const struct bin *bins,
                          uint32_t count)
{
    enum { SHOWN = 3 };
    uint64_t slots = 0;
    const char *hosts = "";
    for (uint32_t i = 0; i < count; i++) {
        slots += bins[i].room;
        if (i < SHOWN)
            hosts = orte_text("%s%s%s", hosts, i ? ", " : "", describe_slots(mapper, &bins[i]));
    }
    return opal_fail(mapper->reason, WEFT_ERR_LIMIT,
                     "not enough slots: %u ranks for %ju. %s%s. Add --oversubscribe, or declare "
                     "more with HOST:N or slots=N",
                     wanted, (uintmax_t)slots, hosts, count > SHOWN ? ", and so on" : "");
}

static weft_status check_host_total(const struct mapper *mapper, const struct bin *bin)
{
    const struct orte_host *host = &mapper->plan->hosts[bin->host];
    if (bin->count + host->rank_count <= ORTE_HOST_RANKS_MAX)
        return WEFT_OK;
    return opal_fail(mapper->reason, WEFT_ERR_LIMIT, "%u ranks on %s: a host can have at most %d",
                     bin->count + host->rank_count, host->name, ORTE_HOST_RANKS_MAX);
}

/* For counts that the user set host by host. */
static weft_status check_room(const struct mapper *mapper, const struct bin *bin)
{
    const struct orte_capacity *capacity = &mapper->mapping->capacities[bin->host];
    const struct orte_host *host = &mapper->plan->hosts[bin->host];
    if (capacity->max_slots && bin->count > less(capacity->max_slots, host->rank_count))
        return opal_fail(mapper->reason, WEFT_ERR_LIMIT, "%u ranks on %s exceed its max_slots=%u",
                         bin->count + host->rank_count, host->name, capacity->max_slots);
    if (bin->count <= bin->room || capacity->is_implied ||
        mapper->policy->oversubscription == ORTE_OVERSUBSCRIBE)
        return WEFT_OK;
    if (!may_overflow(mapper, bin->host))
        return refuse(mapper, bin->count, bin, 1);
    mapper->mapping->overflowed = true;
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
    for (uint32_t i = 0; i < mapper->bin_count; i++) {
        struct bin *bin = &mapper->bins[i];
        const uint64_t quota =
            mapper->demand->per_host
                ? mapper->demand->per_host
                : (uint64_t)policy->per_object * objects_on(mapper, bin->host, policy->map_by);
        bin->limit = (uint32_t)opal_min(quota, ORTE_NO_LIMIT);
        total += quota;
    }
    const uint64_t wanted = mapper->demand->rank_count ? mapper->demand->rank_count : total;
    weft_status status = check_total(mapper, wanted);
    *count = (uint32_t)wanted;
    if (status == WEFT_OK && deal(mapper, *count, NULL) > 0)
        return opal_fail(mapper->reason, WEFT_ERR_LIMIT,
                         "%u ranks were asked for, but -N or ppr allows %ju on these %u hosts",
                         *count, (uintmax_t)total, mapper->bin_count);
    for (uint32_t i = 0; status == WEFT_OK && i < mapper->bin_count; i++)
        status = check_room(mapper, &mapper->bins[i]);
    return status;
}

static weft_status count_by_slots(const struct mapper *mapper, uint32_t *count)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < mapper->bin_count; i++)
        total += mapper->bins[i].limit = mapper->bins[i].room;
    const uint64_t wanted = mapper->demand->rank_count ? mapper->demand->rank_count : total;
    const weft_status status = check_total(mapper, wanted);
    *count = (uint32_t)wanted;
    const uint32_t extra = status == WEFT_OK ? deal(mapper, *count, NULL) : 0;
    if (extra == 0)
        return status;
    if (may_overflow(mapper, mapper->bins[0].host))
        mapper->mapping->overflowed = true;
    else if (mapper->policy->oversubscription != ORTE_OVERSUBSCRIBE)
        return refuse(mapper, *count, mapper->bins, mapper->bin_count);
    for (uint32_t i = 0; i < mapper->bin_count; i++) {
        struct bin *bin = &mapper->bins[i];
        const struct orte_host *host = &mapper->plan->hosts[bin->host];
        const uint32_t max_slots = mapper->mapping->capacities[bin->host].max_slots;
        bin->limit = max_slots ? less(max_slots, host->rank_count) : ORTE_NO_LIMIT;
        /* slots=0 is how people keep ranks off the head node. */
        bin->limit = host->slots ? bin->limit : 0;
        bin->weight = 1;
    }
    const uint32_t left = deal(mapper, extra, NULL);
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
    for (uint32_t i = 0; i < mapper->bin_count; i++) {
        struct bin *bin = &mapper->bins[i];
        mapper->plan->hosts[bin->host].rank_count += bin->count;
        bin->limit = bin->count;
        bin->count = 0;
        bin->weight =
            goes_round ? objects_on(mapper, bin->host, spanned_level(policy)) : ORTE_NO_LIMIT;
    }
    deal(mapper, count, ranks);
}

static weft_status map_app(struct mapper *mapper, struct orte_rank **ranks, uint32_t *count)
{
    gather_bins(mapper);
    if (mapper->bin_count == 0)
        return opal_fail(mapper->reason, WEFT_ERR_INVALID,
                         "--nolocal leaves no host to run on; name others with --host");
    weft_status status = mapper->demand->per_host || mapper->policy->per_object
                             ? count_by_pattern(mapper, count)
                             : count_by_slots(mapper, count);
    for (uint32_t i = 0; status == WEFT_OK && i < mapper->bin_count; i++)
        status = check_host_total(mapper, &mapper->bins[i]);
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
    *count = mapper->demand->rank_count ? mapper->demand->rank_count : left;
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
    struct bin *bins = orte_alloc(plan->host_count, sizeof *bins);
    for (uint32_t rank = 0; rank < plan->rank_count; rank++)
        bins[plan->ranks[rank].host].count++;
    weft_status status = WEFT_OK;
    for (uint32_t i = 0; status == WEFT_OK && i < plan->host_count; i++) {
        bins[i].host = i;
        bins[i].room =
            mapper->mapping->capacities[i].is_undeclared ? ORTE_NO_LIMIT : plan->hosts[i].slots;
        status = check_room(mapper, &bins[i]);
        if (status == WEFT_OK)
            status = check_host_total(mapper, &bins[i]);
        plan->hosts[i].rank_count = bins[i].count;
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
        mapper.demand = &mapping->demands[i];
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
