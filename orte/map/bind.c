/* Each rank gets a home, the object that it is mapped to, and then CPUs in or around that. */
#include <hwloc/glibc-sched.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/topology/topology.h"
#include "orte/map/machine.h"

/* Where one rank goes. */
struct place {
    hwloc_bitmap_t set;
    uint32_t turn;  /* for --rank-by */
    uint32_t order; /* breaks ties */
};

struct layout {
    const struct orte_machine *machine;
    const struct orte_policy *policy;
    const struct orte_objects *cpus;
    struct place *places;
    uint32_t count;
    uint32_t *loads;      /* ranks on each object; long enough for any level */
    uint32_t *home_loads; /* the same for the homes */
    bool overloaded;
    bool out_of_memory;
};

static void add(struct layout *layout, struct place *place, hwloc_const_bitmap_t set)
{
    layout->out_of_memory |= hwloc_bitmap_or(place->set, place->set, set) != 0;
}

static uint32_t count_within(const struct orte_objects *objects, hwloc_const_bitmap_t set)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < objects->count; i++)
        count += hwloc_bitmap_intersects(objects->sets[i], set) != 0;
    return count;
}

/* Divides the objects inside `area` into `count` runs, as equal as can be. */
static void divide(struct layout *layout, const struct orte_objects *objects,
                   hwloc_const_bitmap_t area, struct place *places, uint32_t count)
{
    const uint64_t total = count_within(objects, area);
    uint64_t seen = 0;
    for (uint32_t i = 0; count > 0 && total > 0 && i < objects->count; i++)
        if (hwloc_bitmap_intersects(objects->sets[i], area))
            add(layout, &places[seen++ * count / total], objects->sets[i]);
}

/* The default: every CPU goes to some rank, so threads have room, and no rank straddles two NUMA
 * nodes unless it has all of both. */
static void share_cpus(struct layout *layout)
{
    const struct orte_objects *levels = layout->machine->levels;
    const struct orte_objects *domains =
        &levels[levels[ORTE_PACKAGE].count > levels[ORTE_NUMA].count ? ORTE_PACKAGE : ORTE_NUMA];
    const uint64_t total = layout->cpus->count;
    layout->overloaded = layout->count > total;
    if (layout->overloaded)
        return;
    if (layout->count <= domains->count) {
        divide(layout, domains, layout->machine->usable, layout->places, layout->count);
        return;
    }
    uint64_t cpus_so_far = 0;
    for (uint32_t i = 0, start = 0; i < domains->count; i++) {
        cpus_so_far = opal_min(cpus_so_far + count_within(layout->cpus, domains->sets[i]), total);
        const uint32_t end = (uint32_t)((cpus_so_far * layout->count + total / 2) / total);
        divide(layout, layout->cpus, domains->sets[i], layout->places + start, end - start);
        start = end;
    }
}

/* The first of the least loaded objects that touch `area`; one with room for `width` more CPUs
 * if there is any. Returns whether there was. */
static bool take_least_loaded(const struct layout *layout, const struct orte_objects *objects,
                              hwloc_const_bitmap_t area, uint32_t *loads, uint32_t width,
                              uint32_t *taken)
{
    uint32_t best = UINT32_MAX;
    bool best_has_room = false;
    for (uint32_t i = 0; i < objects->count; i++) {
        const bool is_lighter = best == UINT32_MAX || loads[i] < loads[best];
        if ((best_has_room && !is_lighter) || !hwloc_bitmap_intersects(objects->sets[i], area))
            continue;
        const uint32_t size =
            objects == layout->cpus ? 1 : count_within(layout->cpus, objects->sets[i]);
        const bool has_room = (uint64_t)(loads[i] + 1) * width <= size;
        if (has_room || (!best_has_room && is_lighter)) {
            best = i;
            best_has_room = has_room;
        }
    }
    *taken = best == UINT32_MAX ? 0 : best;
    loads[*taken]++;
    return best_has_room;
}

static hwloc_const_bitmap_t choose_home(struct layout *layout, int map_by, uint32_t index)
{
    const struct orte_policy *policy = layout->policy;
    if (!orte_is_level(map_by))
        return layout->machine->usable;
    const struct orte_objects *homes = &layout->machine->levels[map_by];
    uint32_t home = 0;
    if (policy->per_object)
        home = index / policy->per_object % homes->count;
    else
        take_least_loaded(layout, homes, layout->machine->usable, layout->home_loads,
                          (uint32_t)opal_max(policy->cpus_per_rank, 1), &home);
    return homes->sets[home];
}

static void bind_to_objects(struct layout *layout, int map_by, int bind_to)
{
    const uint32_t width = layout->policy->cpus_per_rank;
    const struct orte_objects *targets = width ? layout->cpus : &layout->machine->levels[bind_to];
    /* A home too small for PE=N, such as a core, only says to take the CPUs in order. */
    if (width && orte_is_level(map_by) && !layout->policy->per_object &&
        (uint64_t)layout->machine->levels[map_by].count * width > layout->cpus->count)
        map_by = ORTE_BY_SLOT;
    for (uint32_t i = 0; i < layout->count; i++) {
        hwloc_const_bitmap_t home = choose_home(layout, map_by, i);
        for (size_t taken = 0; taken < opal_min(opal_max(width, 1), targets->count); taken++) {
            uint32_t target;
            layout->overloaded |=
                !take_least_loaded(layout, targets, home, layout->loads, 1, &target);
            add(layout, &layout->places[i], targets->sets[target]);
        }
    }
    layout->overloaded |= width > targets->count;
}

static bool goes_in_order(const struct orte_policy *policy)
{
    return policy->ordered && (policy->bind_to == ORTE_BY_CPU_LIST ||
                               (policy->bind_to == ORTE_CORE && policy->cpu_list));
}

/* Each rank takes the next CPU of the list, or the next PE=N of them. */
static void bind_in_order(struct layout *layout)
{
    const struct orte_objects *cpus =
        layout->policy->cpu_list ? &layout->machine->listed : layout->cpus;
    const uint64_t width = opal_max(layout->policy->cpus_per_rank, 1);
    layout->overloaded = layout->count * width > cpus->count;
    for (uint32_t i = 0; i < layout->count; i++)
        for (uint64_t taken = 0; taken < opal_min(width, cpus->count); taken++)
            add(layout, &layout->places[i], cpus->sets[(i * width + taken) % cpus->count]);
}

static int compare_places(const void *a, const void *b)
{
    const struct place *left = a, *right = b;
    if (left->turn != right->turn)
        return left->turn < right->turn ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

static uint32_t first_touched(const struct orte_objects *objects, hwloc_const_bitmap_t set)
{
    uint32_t i = 0;
    while (i + 1 < objects->count && !hwloc_bitmap_intersects(objects->sets[i], set))
        i++;
    return i;
}

/* Orders the places for --rank-by: `fill` numbers the ranks along the CPUs, and an object such as
 * `socket` numbers them round-robin over the objects of that kind. */
static void renumber(struct layout *layout, int map_by)
{
    int rank_by = layout->policy->rank_by == ORTE_BY_SPAN ? map_by : layout->policy->rank_by;
    if (rank_by == ORTE_CORE || rank_by == ORTE_HWTHREAD)
        rank_by = ORTE_BY_FILL;
    if (rank_by != ORTE_BY_FILL && !orte_is_level(rank_by))
        return;
    const struct orte_objects *objects =
        &layout->machine->levels[rank_by == ORTE_BY_FILL ? ORTE_HWTHREAD : rank_by];
    for (uint32_t i = 0; i < objects->count; i++)
        layout->loads[i] = 0;
    for (uint32_t i = 0; i < layout->count; i++) {
        struct place *place = &layout->places[i];
        const uint32_t object = first_touched(objects, place->set);
        place->turn = rank_by == ORTE_BY_FILL ? object : layout->loads[object]++;
        place->order = rank_by == ORTE_BY_FILL ? i : object;
    }
    qsort(layout->places, layout->count, sizeof *layout->places, compare_places);
}

static weft_status refuse_overload(const struct layout *layout, struct opal_reason *reason)
{
    const struct orte_policy *policy = layout->policy;
    return opal_fail(reason, WEFT_ERR_INVALID,
                     "cannot bind %u ranks%s as asked without sharing CPUs: the job may use %u "
                     "cores and %u hardware threads of %s. Add :overload-allowed to --bind-to, "
                     "or use --bind-to none%s",
                     layout->count, policy->cpus_per_rank > 1 ? " of several CPUs each" : "",
                     layout->machine->levels[ORTE_CORE].count,
                     layout->machine->levels[ORTE_HWTHREAD].count, opal_hostname(),
                     policy->hwthreads ? "" : " or --use-hwthread-cpus");
}

/* Leaves a set empty for a rank that is not to be bound. */
static weft_status lay_out(struct layout *layout, struct opal_reason *reason)
{
    const struct orte_policy *policy = layout->policy;
    const bool is_asked_for = orte_is_level(policy->bind_to) || policy->cpus_per_rank;
    int map_by = policy->map_by;
    if (goes_in_order(policy)) {
        bind_in_order(layout);
        return layout->overloaded && !policy->overload_allowed ? refuse_overload(layout, reason)
                                                               : WEFT_OK;
    }
    /* A rank that is not bound still keeps to the CPUs of the list. */
    if (policy->bind_to == ORTE_BY_NONE ||
        (policy->bind_to == ORTE_BY_CPU_LIST && !policy->cpus_per_rank))
        return WEFT_OK;
    if (map_by == ORTE_BY_DEFAULT && orte_is_level(policy->bind_to) && !policy->cpus_per_rank)
        map_by = layout->count <= 2 ? ORTE_CORE : ORTE_NUMA;
    /* Unless binding was asked for, more ranks than CPUs are not bound. */
    if (!is_asked_for && layout->count > layout->cpus->count)
        layout->overloaded = true;
    else if (is_asked_for || orte_is_level(map_by))
        bind_to_objects(layout, map_by, orte_is_level(policy->bind_to) ? policy->bind_to : map_by);
    else
        share_cpus(layout);

    if (layout->overloaded && !policy->overload_allowed) {
        if (is_asked_for)
            return refuse_overload(layout, reason);
        for (uint32_t i = 0; i < layout->count; i++)
            hwloc_bitmap_zero(layout->places[i].set);
        return WEFT_OK;
    }
    renumber(layout, map_by);
    return WEFT_OK;
}

/* Such as "0-1,4": the objects that `set` touches. NULL if memory ran out. */
static char *list_touched(const struct orte_objects *objects, hwloc_const_bitmap_t set)
{
    hwloc_bitmap_t touched = hwloc_bitmap_alloc();
    bool is_whole = touched != NULL;
    for (uint32_t i = 0; is_whole && i < objects->count; i++)
        if (hwloc_bitmap_intersects(objects->sets[i], set))
            is_whole = hwloc_bitmap_set(touched, i) == 0;
    char *list = NULL;
    if (is_whole && hwloc_bitmap_list_asprintf(&list, touched) < 0)
        list = NULL;
    hwloc_bitmap_free(touched);
    return list;
}

static bool describe(const struct orte_machine *machine, hwloc_const_bitmap_t set, bool is_bound,
                     struct orte_binding *rank)
{
    char *cpus = NULL;
    char *sockets = list_touched(&machine->levels[ORTE_PACKAGE], set);
    char *cores = list_touched(&machine->levels[ORTE_CORE], set);
    const bool is_whole =
        sockets && cores && hwloc_bitmap_list_asprintf(&cpus, set) >= 0 &&
        asprintf(&rank->report, "rank %u %s socket %s, core %s (CPU %s)", rank->rank,
                 is_bound ? "bound to" : "not bound; may use", sockets, cores, cpus) >= 0;
    if (!is_whole)
        rank->report = NULL;
    free(cpus);
    free(sockets);
    free(cores);
    return is_whole;
}

static bool finish(const struct orte_machine *machine, hwloc_const_bitmap_t set,
                   struct orte_binding *rank)
{
    if (hwloc_bitmap_iszero(set))
        set = machine->usable;
    const bool is_bound = !hwloc_bitmap_isequal(set, machine->inherited);
    const struct opal_locality at = opal_topology_locality(machine->topology, set);
    rank->locality[0] = '\0';
    if (is_bound)
        (void)snprintf(rank->locality, sizeof rank->locality, "%d,%d,%d", at.package, at.numa,
                       at.cache);
    /* A topology from HWLOC_XMLFILE or HWLOC_SYNTHETIC is only to be looked at. */
    if (is_bound && hwloc_topology_is_thissystem(machine->topology)) {
        rank->mask_size = CPU_ALLOC_SIZE(hwloc_bitmap_last(set) + 1);
        rank->mask = calloc(1, rank->mask_size);
        if (!rank->mask)
            return false;
        hwloc_cpuset_to_glibc_sched_affinity(machine->topology, set, rank->mask, rank->mask_size);
    }
    return describe(machine, set, is_bound, rank);
}

static weft_status place_ranks(struct layout *layout, struct orte_binding *ranks,
                               struct opal_reason *reason)
{
    const bool has_rankfile = layout->policy->map_by == ORTE_BY_RANKFILE;
    weft_status status = has_rankfile ? WEFT_OK : lay_out(layout, reason);
    for (uint32_t i = 0; status == WEFT_OK && i < layout->count; i++) {
        hwloc_bitmap_t set = layout->places[i].set;
        if (ranks[i].cpus && layout->policy->bind_to != ORTE_BY_NONE)
            status = orte_machine_resolve(layout->machine, ranks[i].cpus, set, NULL, reason);
        if (status != WEFT_OK)
            return opal_fail(reason, status, "rank %u has slot=%s", ranks[i].rank, reason->text);
        layout->out_of_memory |= !finish(layout->machine, set, &ranks[i]);
    }
    return status;
}

weft_status orte_bind(const struct orte_machine *machine, struct orte_binding *ranks, size_t count,
                      struct opal_reason *reason)
{
    const size_t threads = machine->levels[ORTE_HWTHREAD].count;
    const bool by_thread =
        machine->policy.bind_to == ORTE_HWTHREAD || machine->policy.map_by == ORTE_HWTHREAD;
    struct layout layout = {.machine = machine,
                            .policy = &machine->policy,
                            .cpus = by_thread ? &machine->levels[ORTE_HWTHREAD]
                                              : orte_machine_cpus(machine),
                            .places = calloc(count + 1, sizeof *layout.places),
                            .count = (uint32_t)count,
                            .loads = calloc(threads, sizeof *layout.loads),
                            .home_loads = calloc(threads, sizeof *layout.home_loads)};
    layout.out_of_memory = !layout.places || !layout.loads || !layout.home_loads;
    for (size_t i = 0; i < count; i++) {
        ranks[i] = (struct orte_binding){.rank = ranks[i].rank, .cpus = ranks[i].cpus};
        if (!layout.out_of_memory) {
            layout.places[i].set = hwloc_bitmap_alloc();
            layout.out_of_memory = !layout.places[i].set;
        }
    }
    weft_status status = layout.out_of_memory ? WEFT_OK : place_ranks(&layout, ranks, reason);
    if (layout.out_of_memory)
        status = opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    if (status != WEFT_OK)
        orte_bindings_release(ranks, count);
    for (size_t i = 0; layout.places && i < count; i++)
        hwloc_bitmap_free(layout.places[i].set);
    free(layout.places);
    free(layout.loads);
    free(layout.home_loads);
    return status;
}

void orte_bindings_release(struct orte_binding *ranks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(ranks[i].mask);
        free(ranks[i].report);
        ranks[i].mask = ranks[i].report = NULL;
    }
}
