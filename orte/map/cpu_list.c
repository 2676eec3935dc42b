#include "orte/map/cpu_list.h"

#include <string.h>

#include "mca/base/text.h"

bool orte_next_cpu_range(const char **text, struct orte_cpu_range *range)
{
    const char *at = *text;
    if (at[strspn(at, "0123456789")] == ':') {
        range->in_package = true;
        if (!mca_text_take_count(&at, ORTE_CPUS_MAX, &range->package))
            return false;
        at++;
    }
    if (*at == '*') {
        range->first = 0;
        range->last = UINT32_MAX;
        at++;
    } else {
        if (!mca_text_take_count(&at, ORTE_CPUS_MAX, &range->first))
            return false;
        range->last = range->first;
        if (*at == '-') {
            at++;
            if (!mca_text_take_count(&at, ORTE_CPUS_MAX, &range->last) ||
                range->last < range->first)
                return false;
        }
    }
    *text = *at ? at + 1 : at;
    return !*at || ((*at == ',' || *at == ';') && at[1]);
}

weft_status orte_check_cpu_list(const char *text, struct opal_reason *reason)
{
    struct orte_cpu_range range = {0};
    const char *rest = text;
    do {
        if (!orte_next_cpu_range(&rest, &range))
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "\"%.100s\" is not a list of cores, such as 0-3,8 or SOCKET:0-2",
                             text);
    } while (*rest);
    return WEFT_OK;
}
