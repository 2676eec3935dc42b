/* Decides which host runs each rank. No I/O; its memory is the arena's. One thread. */
#ifndef ORTE_MAP_MAPPER_H
#define ORTE_MAP_MAPPER_H

#include "orte/map/policy.h"

#define ORTE_NO_LIMIT UINT32_MAX

/* What the user or the scheduler declared for one of the plan's hosts. */
struct orte_capacity {
    uint32_t slots;
    uint32_t max_slots; /* holds even under --oversubscribe; 0 for no limit */
    bool is_undeclared; /* nothing was declared: it has the default number of slots */
    bool is_implied;    /* --host names it without a count, so -N and ppr may exceed `slots` */
};

/* A host that one app may use. */
struct orte_allowed_host {
    uint32_t host;
    uint32_t limit; /* the app's own count of slots there, or ORTE_NO_LIMIT */
};

/* What the command line asks for one app. */
struct orte_app_needs {
    uint32_t rank_count; /* 0 for as many as fit */
    uint32_t per_host;   /* -N, or 0 */
    struct orte_allowed_host *allowed;
    uint32_t allowed_count;
};

struct orte_mapping {
    struct orte_policy policy;
    struct orte_default_slots default_slots;
    struct orte_capacity *capacities; /* one for each host of the plan */
    struct orte_app_needs *needs;     /* one for each app */
    struct orte_rank *listed;         /* every rank's place, from a rankfile or seq; or NULL */
    uint32_t listed_count;
    bool is_oversubscribed; /* out: more ranks than this host has cores, without being told to */
};

/* Whether the map depends on the shape of a host other than the first. */
bool orte_map_needs_shapes(const struct orte_mapping *mapping, const struct orte_plan *plan);

/* Sets the plan's ranks, and all that is set with them. */
weft_status orte_map(struct orte_mapping *mapping, struct orte_plan *plan,
                     struct opal_reason *reason);

#endif
