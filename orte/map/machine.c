#include "orte/map/machine.h"

#include <stdlib.h>
#include <string.h>

#include "opal/topology/topology.h"

static weft_status out_of_memory(struct opal_reason *reason)
{
    return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
}

/* Kept until the process ends: mpirun opens the machine to map, and again to launch. */
static weft_status shared_topology(hwloc_topology_t *topology, struct opal_reason *reason)
{
    static hwloc_topology_t loaded;
    weft_status status = WEFT_OK;
    if (!loaded) {
        /* hwloc's plugins find only devices, and take longer to open than all the rest. */
        const bool hide = !getenv("HWLOC_PLUGINS_PATH") && setenv("HWLOC_PLUGINS_PATH", "", 0) == 0;
        status = opal_topology_load(&loaded, reason);
        if (hide)
            unsetenv("HWLOC_PLUGINS_PATH");
    }
    *topology = loaded;
    return status;
}

static void release_objects(struct orte_objects *objects)
{
    for (uint32_t i = 0; i < objects->count; i++)
        hwloc_bitmap_free(objects->sets[i]);
    free((void *)objects->sets);
    *objects = (struct orte_objects){0};
}

static void release_levels(struct orte_machine *machine)
{
    for (int level = 0; level < ORTE_LEVELS; level++)
        release_objects(&machine->levels[level]);
}

static int depth_of(hwloc_topology_t topology, int level)
{
    static const hwloc_obj_type_t types[ORTE_LEVELS] = {
        HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE,
        HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE,     HWLOC_OBJ_PU};
    /* Virtual machines often hide a level. The most similar level then takes its place. */
    static const int fallbacks[ORTE_LEVELS] = {-1,        ORTE_PACKAGE,  ORTE_NUMA, ORTE_CORE,
                                               ORTE_CORE, ORTE_HWTHREAD, -1};
    for (; level >= 0; level = fallbacks[level])
        if (hwloc_get_nbobjs_by_type(topology, types[level]) > 0)
            return hwloc_get_type_depth(topology, types[level]);
    return 0;
}

/* Two NUMA nodes can have the same CPUs, as with high-bandwidth memory: the first takes them. */
static bool list_objects(struct orte_machine *machine, int level, hwloc_bitmap_t left)
{
    struct orte_objects *objects = &machine->levels[level];
    const int depth = depth_of(machine->topology, level);
    const unsigned total = hwloc_get_nbobjs_by_depth(machine->topology, depth);
    objects->sets = (hwloc_bitmap_t *)calloc(total + 1, sizeof(hwloc_bitmap_t));
    if (!objects->sets || hwloc_bitmap_copy(left, machine->usable) != 0)
        return false;
    for (unsigned i = 0; i <= total; i++) {
        /* Last come any CPUs that belong to no object of this level. */
        hwloc_const_bitmap_t own =
            i < total ? hwloc_get_obj_by_depth(machine->topology, depth, i)->cpuset : left;
        if (!hwloc_bitmap_intersects(own, left))
            continue;
        hwloc_bitmap_t set = objects->sets[objects->count++] = hwloc_bitmap_alloc();
        if (!set || hwloc_bitmap_and(set, own, left) != 0 ||
            hwloc_bitmap_andnot(left, left, set) != 0)
            return false;
    }
    return true;
}

static weft_status list_levels(struct orte_machine *machine, struct opal_reason *reason)
{
    release_levels(machine);
    hwloc_bitmap_t left = hwloc_bitmap_alloc();
    bool listed = left != NULL;
    for (int level = 0; listed && level < ORTE_LEVELS; level++)
        listed = list_objects(machine, level, left);
    hwloc_bitmap_free(left);
    return listed ? WEFT_OK : out_of_memory(reason);
}

static weft_status find_usable(struct orte_machine *machine, struct opal_reason *reason)
{
    hwloc_const_bitmap_t all = hwloc_topology_get_allowed_cpuset(machine->topology);
    hwloc_bitmap_t inherited = machine->inherited = hwloc_bitmap_alloc();
    machine->usable = hwloc_bitmap_alloc();
    if (!inherited || !machine->usable)
        return out_of_memory(reason);
    if (hwloc_get_cpubind(machine->topology, inherited, HWLOC_CPUBIND_THREAD) != 0 ||
        !hwloc_bitmap_intersects(inherited, all))
        hwloc_bitmap_fill(inherited);
    if (hwloc_bitmap_and(inherited, inherited, all) != 0 ||
        hwloc_bitmap_copy(machine->usable, inherited) != 0)
        return out_of_memory(reason);
    weft_status status = list_levels(machine, reason);
    if (status != WEFT_OK || !machine->policy.cpu_list)
        return status;
    hwloc_bitmap_zero(machine->usable);
    machine->listed.sets =
        (hwloc_bitmap_t *)calloc(orte_machine_cpus(machine)->count, sizeof(hwloc_bitmap_t));
    if (!machine->listed.sets)
        return out_of_memory(reason);
    status = orte_machine_resolve(machine, machine->policy.cpu_list, machine->usable,
                                  &machine->listed, reason);
    if (status != WEFT_OK)
        return opal_fail(reason, status, "--cpu-set %s", reason->text);
    return list_levels(machine, reason);
}

weft_status orte_machine_open(const char *binding, struct orte_machine **machine,
                              struct opal_reason *reason)
{
    struct orte_machine *opened = malloc(sizeof *opened);
    if (!opened)
        return out_of_memory(reason);
    *opened = (struct orte_machine){.policy = ORTE_POLICY_INIT, .policy_text = strdup(binding)};
    weft_status status = opened->policy_text
                             ? orte_parse_policy(opened->policy_text, &opened->policy, reason)
                             : out_of_memory(reason);
    if (status == WEFT_OK)
        status = shared_topology(&opened->topology, reason);
    if (status == WEFT_OK)
        status = find_usable(opened, reason);
    if (status == WEFT_OK)
        *machine = opened;
    else
        orte_machine_close(opened);
    return status;
}

void orte_machine_close(struct orte_machine *machine)
{
    if (!machine)
        return;
    release_levels(machine);
    release_objects(&machine->listed);
    hwloc_bitmap_free(machine->inherited);
    hwloc_bitmap_free(machine->usable);
    free(machine->policy_text);
    free(machine);
}

struct orte_shape orte_machine_shape(const struct orte_machine *machine)
{
    struct orte_shape shape;
    for (int level = 0; level < ORTE_LEVELS; level++)
        shape.count[level] = machine->levels[level].count;
    return shape;
}

hwloc_topology_t orte_machine_topology(const struct orte_machine *machine)
{
    return machine->topology;
}

bool orte_machine_is_crowded(const struct orte_machine *machine, uint32_t rank_count)
{
    if (rank_count > machine->levels[ORTE_HWTHREAD].count)
        return true;
    const double quota = rank_count > 1 ? opal_topology_cpu_quota("") : 0;
    return quota > 0 && rank_count > quota;
}

const struct orte_objects *orte_machine_cpus(const struct orte_machine *machine)
{
    return &machine->levels[machine->policy.hwthreads ? ORTE_HWTHREAD : ORTE_CORE];
}

/* False if memory ran out. */
static bool add_cpu(hwloc_const_bitmap_t cpu, hwloc_bitmap_t set, struct orte_objects *order)
{
    if (order && !hwloc_bitmap_intersects(cpu, set)) {
        order->sets[order->count] = hwloc_bitmap_dup(cpu);
        if (!order->sets[order->count++])
            return false;
    }
    return hwloc_bitmap_or(set, set, cpu) == 0;
}

weft_status orte_machine_resolve(const struct orte_machine *machine, const char *list,
                                 hwloc_bitmap_t set, struct orte_objects *order,
                                 struct opal_reason *reason)
{
    const struct orte_objects *cpus = orte_machine_cpus(machine);
    const struct orte_objects *packages = &machine->levels[ORTE_PACKAGE];
    struct orte_cpu_range range = {0};
    for (const char *rest = list; *rest;) {
        if (!orte_next_cpu_range(&rest, &range))
            return orte_check_cpu_list(list, reason);
        if (range.in_package && range.package >= packages->count)
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "%.100s: the job may use only sockets 0 to %u of %s", list,
                             packages->count - 1, opal_hostname());
        uint32_t seen = 0;
        for (uint32_t i = 0; i < cpus->count; i++) {
            if (range.in_package &&
                !hwloc_bitmap_intersects(cpus->sets[i], packages->sets[range.package]))
                continue;
            if (seen >= range.first && seen <= range.last && !add_cpu(cpus->sets[i], set, order))
                return out_of_memory(reason);
            seen++;
        }
        if (range.last != UINT32_MAX && range.last >= seen)
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "%.100s: the job may use only %s 0 to %u of %s%s, counted within its "
                             "CPU mask",
                             list, machine->policy.hwthreads ? "hardware threads" : "cores",
                             seen - 1, range.in_package ? "that socket of " : "", opal_hostname());
    }
    return WEFT_OK;
}
