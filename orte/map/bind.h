/* Binding, which each host works out from its own topology and inherited CPU mask. One thread. */
#ifndef ORTE_MAP_BIND_H
#define ORTE_MAP_BIND_H

#include <hwloc.h>

#include "orte/plan.h"

/* The part of this host that a job may use. */
struct orte_machine;

/* `binding` is the plan's. Only the first call reads the topology, and it changes the environment
 * for a moment: make it before there are other threads. */
weft_status orte_machine_open(const char *binding, struct orte_machine **machine,
                              struct opal_reason *reason);
void orte_machine_close(struct orte_machine *machine);

struct orte_shape orte_machine_shape(const struct orte_machine *machine);

/* Processors and memory only. It lasts as long as `machine`. */
hwloc_topology_t orte_machine_topology(const struct orte_machine *machine);

/* Whether so many ranks outnumber the usable CPUs, or the cgroup's quota of CPU time. */
bool orte_machine_is_crowded(const struct orte_machine *machine, uint32_t rank_count);

struct orte_binding {
    uint32_t rank;     /* in */
    const char *cpus;  /* in: as in struct orte_rank */
    void *mask;        /* out: a cpu_set_t for sched_setaffinity, or NULL to leave the rank free */
    size_t mask_size;  /* out */
    char locality[40]; /* out: the value of OPAL_LOCALITY_VARIABLE; empty if the rank is free */
    char *report;      /* out: the line for --report-bindings, without host or newline */
};

/* Takes all of this host's ranks in ascending order, and binds nothing itself. On failure the job
 * must end, and nothing is left to release. */
weft_status orte_bind(const struct orte_machine *machine, struct orte_binding *ranks, size_t count,
                      struct opal_reason *reason);
void orte_bindings_release(struct orte_binding *ranks, size_t count);

#endif
