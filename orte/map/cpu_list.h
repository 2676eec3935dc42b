/* The lists of CPUs in --cpu-set and in rankfiles. Pure. */
#ifndef ORTE_MAP_CPU_LIST_H
#define ORTE_MAP_CPU_LIST_H

#include "opal/log.h"

enum { ORTE_CPUS_MAX = 1 << 16 };

/* One part of a list of CPUs such as "2,3", "1:0-2" or "0:*;1:0". */
struct orte_cpu_range {
    bool in_package;
    uint32_t package;
    uint32_t first, last; /* `last` is UINT32_MAX for '*' */
};

/* Takes the next part; `range` starts as zeros. False if the text is wrong. */
bool orte_next_cpu_range(const char **text, struct orte_cpu_range *range);
weft_status orte_check_cpu_list(const char *text, struct opal_reason *reason);

#endif
