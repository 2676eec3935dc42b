/* Spawned ranks are mapped as those of the command line are, to the slots that are free. Hosts
 * without a daemon get one when a job needs them: those that the first job left idle, and any that
 * a request names. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "mca/ras/ras.h"
#include "orte/cli/local.h"
#include "orte/daemon/tree.h"
#include "orte/head/dynamic.h"
#include "orte/head/faults.h"
#include "orte/map/arena.h"
#include "orte/map/mapper.h"

struct known_host {
    struct orte_host host;
    struct orte_capacity capacity;
    bool is_added; /* by a request, and then its name and login are allocated */
};

/* Those with a daemon come first, under their numbers in the tree. */
static struct known_host *known;
static uint32_t known_count, started_count;

/* The next ones, while their daemons start. */
static struct orte_host *starting;
static uint32_t starting_count;
static void (*after_start)(const char *failure);

struct placer {
    struct orte_plan *plan;
    const struct orte_wishes *wishes;
    struct orte_mapping mapping;
    struct orte_host *hosts; /* with the ranks that are there already */
    struct opal_reason *reason;
};

/* The hosts */

static void add_known(struct known_host host)
{
    known = orte_must(reallocarray(known, known_count + 1, sizeof *known));
    known[known_count++] = host;
}

static void learn_first_hosts(void)
{
    const struct orte_plan *first = orte_head_plan();
    for (uint32_t i = 0; i < first->host_count + first->idle_count; i++)
        add_known((struct known_host){first->hosts[i], first->mapping->capacities[i], false});
    started_count = first->host_count;
}

void orte_place_forget_unused(void)
{
    uint32_t kept = started_count;
    for (uint32_t i = started_count; i < known_count; i++) {
        if (!known[i].is_added) {
            known[kept++] = known[i];
            continue;
        }
        free((char *)known[i].host.name);
        free((char *)known[i].host.login);
    }
    known_count = kept;
}

/* n1 is n1.example, but 10 is not 10.0.0.1. */
static bool is_same_host(const char *one, const char *other)
{
    const size_t length = opal_min(strlen(one), strlen(other));
    return strncasecmp(one, other, length) == 0 &&
           (one[length] == other[length] ||
            ((one[length] | other[length]) == '.' && !memchr(one, '.', length) &&
             strspn(one, "0123456789") < length));
}

static uint32_t find_or_add(const struct ras_host *host)
{
    for (uint32_t i = 1; i < known_count; i++)
        if (is_same_host(known[i].host.name, host->name))
            return i;
    add_known(
        (struct known_host){{.name = orte_format("%s", host->name),
                             .login = host->login ? orte_format("%s", host->login) : NULL,
                             .port = host->port},
                            {host->slots, host->max_slots, !ras_host_declares_slots(host), false},
                            true});
    return known_count - 1;
}

static weft_status read_hosts(const struct orte_wishes *wishes, struct ras_hosts *hosts,
                              struct opal_reason *reason)
{
    weft_status status =
        wishes->hostfile ? ras_read_hostfile(wishes->hostfile, hosts, reason) : WEFT_OK;
    char *rest = orte_text("%s", wishes->host ? wishes->host : "");
    for (char *entry; status == WEFT_OK && (entry = strsep(&rest, ", \t\r\n"));) {
        struct ras_mention mention;
        if (*entry && (status = ras_parse_mention(entry, &mention, reason)) == WEFT_OK)
            status = ras_hosts_add(hosts, &mention, reason);
    }
    return status == WEFT_OK ? status : WEFT_ERR_INVALID;
}

/* A count limits the program's ranks on that host. `needs` stays empty if no host is named. */
static weft_status allow_named_hosts(const struct orte_wishes *wishes, struct orte_app_needs *needs,
                                     struct opal_reason *reason)
{
    struct ras_hosts named = {0};
    weft_status status = read_hosts(wishes, &named, reason);
    const bool *is_local = named.count > 0 ? orte_find_local_hosts(&named) : NULL;
    needs->allowed = orte_alloc(named.count, sizeof *needs->allowed);
    for (size_t i = 0; status == WEFT_OK && i < named.count; i++) {
        const struct ras_host *host = named.hosts[i];
        const uint32_t index = is_local[i] ? 0 : find_or_add(host);
        if (orte_tree_is_lost(index))
            status = opal_fail(reason, WEFT_ERR_INVALID, "the host %s is lost", host->name);
        uint32_t at = 0;
        while (at < needs->allowed_count && needs->allowed[at].host != index)
            at++;
        needs->allowed_count += at == needs->allowed_count;
        const size_t limit = ras_host_declares_slots(host) ? host->slots : ORTE_NO_LIMIT;
        needs->allowed[at] = (struct orte_allowed_host){
            index, (uint32_t)opal_min(needs->allowed[at].limit + limit, ORTE_NO_LIMIT)};
    }
    ras_hosts_release(&named);
    return status;
}

static void count_present_ranks(struct orte_host *hosts)
{
    opal_list_for_each (link, &orte_head_jobs) {
        const struct orte_head_job *job = orte_head_job_of(link);
        for (uint32_t rank = 0; rank < job->rank_count; rank++)
            hosts[job->ranks[rank].host].rank_count +=
                !job->host_is_done[job->ranks[rank].host] && !orte_faults_is_dead(job, rank);
    }
    hosts[0].rank_count += orte_head_plan()->has_owner;
}

/* Naming a host whose slots nobody has declared lets the request say how many it has. */
static void grant_named_slots(struct placer *placer, const struct orte_app_needs *needs)
{
    for (uint32_t i = 0; i < needs->allowed_count; i++) {
        const struct orte_allowed_host *allowed = &needs->allowed[i];
        const struct orte_capacity *first = &known[allowed->host].capacity;
        struct orte_capacity *capacity = &placer->mapping.capacities[allowed->host];
        if (!first->is_undeclared && !first->is_implied && first->slots > 0)
            continue;
        if (allowed->limit == ORTE_NO_LIMIT) {
            capacity->is_undeclared |= first->slots == 0;
            continue;
        }
        const size_t before = opal_max(placer->hosts[allowed->host].rank_count, capacity->slots);
        capacity->slots = (uint32_t)opal_min(before + allowed->limit, RAS_SLOTS_MAX);
        capacity->is_undeclared = false;
    }
}

static weft_status list_hosts(struct placer *placer)
{
    const uint32_t app_count = placer->plan->app_count;
    struct orte_mapping *mapping = &placer->mapping;
    mapping->needs = orte_alloc(app_count, sizeof *mapping->needs);
    for (uint32_t app = 0; app < app_count; app++)
        if (allow_named_hosts(&placer->wishes[app], &mapping->needs[app], placer->reason) !=
            WEFT_OK)
            return WEFT_ERR_INVALID;
    placer->hosts = orte_alloc(known_count, sizeof *placer->hosts);
    mapping->capacities = orte_alloc(known_count, sizeof *mapping->capacities);
    struct orte_app_needs anywhere = {.allowed = orte_alloc(known_count, sizeof *anywhere.allowed)};
    for (uint32_t i = 0; i < known_count; i++) {
        placer->hosts[i] = known[i].host;
        placer->hosts[i].rank_count = 0;
        mapping->capacities[i] = known[i].capacity;
        if ((known[i].capacity.slots > 0 || known[i].capacity.is_undeclared) &&
            !orte_tree_is_lost(i))
            anywhere.allowed[anywhere.allowed_count++] =
                (struct orte_allowed_host){i, ORTE_NO_LIMIT};
    }
    count_present_ranks(placer->hosts);
    for (uint32_t app = 0; app < app_count; app++) {
        if (mapping->needs[app].allowed_count > 0)
            grant_named_slots(placer, &mapping->needs[app]);
        else
            mapping->needs[app] = anywhere;
    }
    return WEFT_OK;
}

/* Further daemons */

static void on_started(const char *failure)
{
    for (uint32_t i = 0; !failure && i < starting_count; i++)
        known[started_count++].host.shape = starting[i].shape;
    free(starting);
    starting = NULL;
    after_start(failure);
}

/* False if every wanted host has its daemon. */
static bool start_daemons(const bool *is_wanted)
{
    starting_count = 0;
    for (uint32_t i = started_count; i < known_count; i++) {
        if (!is_wanted[i])
            continue;
        const struct known_host wanted = known[i];
        struct known_host *place = &known[started_count + starting_count++];
        memmove(place + 1, place, (size_t)(&known[i] - place) * sizeof *place);
        *place = wanted;
    }
    if (starting_count == 0)
        return false;
    starting = orte_new(starting_count, sizeof *starting);
    for (uint32_t i = 0; i < starting_count; i++)
        starting[i] = known[started_count + i].host;
    orte_hosts_add(starting, starting_count, on_started);
    return true;
}

static bool start_daemons_for_shapes(const struct placer *placer)
{
    const struct orte_mapping *mapping = &placer->mapping;
    bool *is_wanted = orte_alloc(known_count, sizeof *is_wanted);
    for (uint32_t app = 0; app < placer->plan->app_count; app++)
        for (uint32_t i = 0; i < mapping->needs[app].allowed_count; i++)
            is_wanted[mapping->needs[app].allowed[i].host] = true;
    return orte_map_needs_shapes(mapping, placer->plan) && start_daemons(is_wanted);
}

static bool start_daemons_for_ranks(const struct orte_plan *plan)
{
    bool *is_wanted = orte_alloc(known_count, sizeof *is_wanted);
    for (uint32_t rank = 0; rank < plan->rank_count; rank++)
        is_wanted[plan->ranks[rank].host] = true;
    return start_daemons(is_wanted);
}

/* The map */

/* Of the numbers in a text like "1,4:16:4", the largest from 1 to `limit`; 0 if there is none, and
 * -1 if the text is no such list. */
static long long largest_in(const char *soft, long long limit)
{
    long long largest = 0;
    for (char *at = (char *)soft;; at++) {
        long long numbers[3] = {0, 0, 1};
        size_t count = 0;
        do {
            const char *start = at + (count > 0);
            numbers[count] = strtoll(start, &at, 10);
            if (at == start || llabs(numbers[count++] / 2) > INT32_MAX)
                return -1;
            at += strspn(at, " ");
        } while (count < opal_count_of(numbers) && *at == ':');
        const long long first = numbers[0], end = numbers[count > 1], step = numbers[2];
        if (step == 0 || (*at && *at != ','))
            return -1;
        const long long steps = (end - first) / step, last = first + steps * step;
        const long long low = step > 0 ? first : last, high = step > 0 ? last : first;
        const long long top = high < limit ? high : limit;
        const long long best = top - (top - low) % llabs(step);
        if ((first == end || (end > first) == (step > 0)) && top >= low && best > largest)
            largest = best;
        if (!*at)
            return largest;
    }
}

static weft_status choose_policy(struct placer *placer)
{
    const struct orte_mapping *first = orte_head_plan()->mapping;
    struct orte_policy *policy = &placer->mapping.policy;
    *policy = (struct orte_policy)ORTE_POLICY_INIT;
    policy->oversubscription = first->policy.oversubscription;
    policy->hwthreads = first->policy.hwthreads;
    policy->no_local = first->policy.no_local && !placer->wishes->host && !placer->wishes->hostfile;
    placer->mapping.default_slots = first->default_slots;
    const char *text = NULL;
    for (uint32_t app = 0; app < placer->plan->app_count && !text; app++)
        text = placer->wishes[app].map_by;
    if (text && orte_parse_map_by(orte_text("%s", text), policy, placer->reason) != WEFT_OK)
        return opal_fail(placer->reason, WEFT_ERR_INVALID, "the info key map_by is \"%.100s\": %s",
                         text, placer->reason->text);
    if (policy->map_by == ORTE_BY_SEQUENCE || policy->map_by == ORTE_BY_RANKFILE)
        return opal_fail(placer->reason, WEFT_ERR_INVALID,
                         "a spawn cannot map by seq or rankfile; give each program its host");
    return WEFT_OK;
}

static weft_status choose_counts(struct placer *placer)
{
    for (uint32_t app = 0; app < placer->plan->app_count; app++) {
        const struct orte_wishes *wishes = &placer->wishes[app];
        const long long count =
            wishes->soft ? largest_in(wishes->soft, wishes->maxprocs) : wishes->maxprocs;
        if (count <= 0)
            return opal_fail(placer->reason, WEFT_ERR_INVALID,
                             "the info key soft is \"%.100s\": %s", wishes->soft,
                             count < 0 ? "expected a list like 1,2,4:16:4"
                                       : "it has no number from 1 to maxprocs");
        placer->mapping.needs[app].rank_count = (uint32_t)count;
    }
    return WEFT_OK;
}

/* Gives the last program that may have fewer ranks its next smaller number. */
static bool soften(struct placer *placer)
{
    for (uint32_t app = placer->plan->app_count; app-- > 0;) {
        uint32_t *count = &placer->mapping.needs[app].rank_count;
        const char *soft = placer->wishes[app].soft;
        const size_t limit = opal_min(*count - 1, placer->plan->universe_size);
        const long long fewer = soft ? largest_in(soft, (long long)limit) : 0;
        if (fewer > 0) {
            *count = (uint32_t)fewer;
            return true;
        }
    }
    return false;
}

static weft_status map(struct placer *placer, enum orte_oversubscription unless_said)
{
    struct orte_plan *plan = placer->plan;
    struct orte_mapping mapping = placer->mapping;
    if (mapping.policy.oversubscription == ORTE_OVERSUBSCRIBE_UNSAID)
        mapping.policy.oversubscription = unless_said;
    plan->hosts = memcpy(orte_alloc(known_count, sizeof *plan->hosts), placer->hosts,
                         known_count * sizeof *plan->hosts);
    plan->host_count = known_count;
    plan->rank_count = 0;
    return orte_map(&mapping, plan, placer->reason);
}

static bool has_declared_slots(const struct placer *placer)
{
    const struct orte_mapping *mapping = &placer->mapping;
    for (uint32_t app = 0; app < placer->plan->app_count; app++)
        for (uint32_t i = 0; i < mapping->needs[app].allowed_count; i++)
            if (!mapping->capacities[mapping->needs[app].allowed[i].host].is_undeclared)
                return true;
    return mapping->default_slots.by != ORTE_BY_DEFAULT;
}

weft_status orte_place(struct orte_plan *plan, const struct orte_wishes *wishes,
                       void (*started)(const char *failure), struct opal_reason *reason)
{
    if (!known)
        learn_first_hosts();
    after_start = started;
    struct placer placer = {.plan = plan, .wishes = wishes, .reason = reason};
    if (choose_policy(&placer) != WEFT_OK || list_hosts(&placer) != WEFT_OK ||
        choose_counts(&placer) != WEFT_OK)
        return WEFT_ERR_INVALID;
    if (start_daemons_for_shapes(&placer))
        return WEFT_IN_PROGRESS;
    /* Fewer ranks are better than shared cores, where the request allows that. */
    weft_status status;
    do
        status = map(&placer, ORTE_NO_OVERSUBSCRIBE);
    while (status == WEFT_ERR_LIMIT && soften(&placer));
    if (status == WEFT_ERR_LIMIT && !has_declared_slots(&placer))
        status = map(&placer, ORTE_OVERSUBSCRIBE);
    if (status == WEFT_OK && start_daemons_for_ranks(plan))
        return WEFT_IN_PROGRESS;
    plan->host_count = started_count;
    return status;
}
