/* What --map-by, --rank-by and --bind-to ask for. Pure. */
#ifndef ORTE_MAP_POLICY_H
#define ORTE_MAP_POLICY_H

#include "orte/map/cpu_list.h"
#include "orte/plan.h"

enum {
    ORTE_RANKS_MAX = 1 << 24,
    ORTE_HOST_RANKS_MAX = UINT16_MAX /* PMIx numbers a host's ranks in 16 bits */
};

/* What a policy goes by: one of enum orte_level, or one of these. */
enum {
    ORTE_BY_DEFAULT = ORTE_LEVELS,
    ORTE_BY_SLOT,
    ORTE_BY_NODE,
    ORTE_BY_SEQUENCE,
    ORTE_BY_RANKFILE,
    ORTE_BY_FILL,
    ORTE_BY_SPAN,
    ORTE_BY_CPU_LIST,
    ORTE_BY_NONE
};

enum orte_oversubscription { ORTE_OVERSUBSCRIBE_UNSAID, ORTE_OVERSUBSCRIBE, ORTE_NO_OVERSUBSCRIBE };

struct orte_policy {
    int map_by, rank_by, bind_to;
    uint32_t per_object;    /* the N of ppr:N, or 0 */
    uint32_t cpus_per_rank; /* the N of PE=N, or 0 */
    bool map_span, rank_span;
    bool no_local;
    bool hwthreads; /* they count as CPUs, in place of cores */
    bool overload_allowed;
    bool ordered;     /* ranks take the CPUs of `cpu_list` one after another */
    bool near_device; /* asked for, but not done */
    enum orte_oversubscription oversubscription;
    /* These point into the text that was parsed, or are NULL. */
    const char *file; /* of rankfile and seq */
    const char *cpu_list;
};

#define ORTE_POLICY_INIT                                                                  \
    {                                                                                     \
        .map_by = ORTE_BY_DEFAULT, .rank_by = ORTE_BY_DEFAULT, .bind_to = ORTE_BY_DEFAULT \
    }

static inline bool orte_is_level(int by)
{
    return by < ORTE_LEVELS;
}

const char *orte_policy_word(int by);

/* Each adds to `policy`, and cuts up `text`. */
typedef weft_status orte_policy_parser(char *text, struct orte_policy *policy,
                                       struct opal_reason *reason);
orte_policy_parser orte_parse_map_by, orte_parse_rank_by, orte_parse_bind_to;

/* The part that binding needs, as one line and back. The caller frees the line; NULL means that
 * memory ran out. */
char *orte_policy_format(const struct orte_policy *policy);
orte_policy_parser orte_parse_policy;

/* How many slots a host has if nothing declares them. */
struct orte_default_slots {
    int by; /* one for each object of a level; ORTE_BY_DEFAULT for each CPU; or ORTE_BY_SLOT */
    uint32_t count; /* with ORTE_BY_SLOT */
};

/* Takes a number, an object such as "sockets", "none" for 1, or "" for the default. */
weft_status orte_parse_default_slots(const char *text, struct orte_default_slots *slots,
                                     struct opal_reason *reason);

#endif
