/* The inside of struct orte_machine. Objects are numbered among those that the job may use. */
#ifndef ORTE_MAP_MACHINE_H
#define ORTE_MAP_MACHINE_H

#include "orte/map/bind.h"
#include "orte/map/policy.h"

/* The usable hardware threads of each object of one level: disjoint, and none empty. */
struct orte_objects {
    hwloc_bitmap_t *sets;
    uint32_t count;
};

struct orte_machine {
    struct orte_policy policy;
    char *policy_text;
    hwloc_topology_t topology;
    hwloc_bitmap_t inherited;
    hwloc_bitmap_t usable; /* less than that under --cpu-set */
    struct orte_objects levels[ORTE_LEVELS];
    struct orte_objects listed; /* the CPUs of --cpu-set, in the order in which it names them */
};

/* What counts as one CPU: cores, or hardware threads. */
const struct orte_objects *orte_machine_cpus(const struct orte_machine *machine);

/* Adds to `set` the CPUs of a list that orte_check_cpu_list would accept. If `order` is given, it
 * has room for every CPU, and gets a copy of each that is new to `set`. */
weft_status orte_machine_resolve(const struct orte_machine *machine, const char *list,
                                 hwloc_bitmap_t set, struct orte_objects *order,
                                 struct opal_reason *reason);

#endif
