/* The allocation of LSF, from the first of three variables that is set. */
#include <stdlib.h>
#include <string.h>

#include "mca/ras/ras.h"

/* "a 2 b 1" `with_counts`, and otherwise "a a b". */
static weft_status read_list(const char *list, bool with_counts, struct ras_hosts *hosts,
                             struct opal_reason *reason)
{
    static const char blanks[] = " \t\n";
    char *copy = strdup(list), *rest = NULL;
    if (!copy)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    weft_status status = WEFT_OK;
    for (const char *name = strtok_r(copy, blanks, &rest); status == WEFT_OK && name;
         name = strtok_r(NULL, blanks, &rest)) {
        struct ras_mention mention = {.name = name, .has_slots = true};
        const char *slots = with_counts ? strtok_r(NULL, blanks, &rest) : "1";
        if (slots && mca_text_to_count(slots, RAS_SLOTS_MAX, &mention.slots))
            status = ras_hosts_add(hosts, &mention, reason);
        else
            status = opal_fail(reason, WEFT_ERR_INVALID, "%.100s has no number of slots", name);
    }
    free(copy);
    return status;
}

static weft_status read_counts(const char *list, struct ras_hosts *hosts,
                               struct opal_reason *reason)
{
    return read_list(list, true, hosts, reason);
}

static weft_status read_names(const char *list, struct ras_hosts *hosts, struct opal_reason *reason)
{
    return read_list(list, false, hosts, reason);
}

static weft_status allocate(struct ras_hosts *hosts, struct opal_reason *reason)
{
    static const struct {
        const char *variable;
        weft_status (*read)(const char *value, struct ras_hosts *hosts, struct opal_reason *reason);
    } sources[] = {{"LSB_MCPU_HOSTS", read_counts},
                   {"LSB_DJOB_HOSTFILE", ras_read_slot_file},
                   {"LSB_HOSTS", read_names}};
    for (size_t i = 0; hosts->count == 0 && i < opal_count_of(sources); i++) {
        const char *value = getenv(sources[i].variable);
        const weft_status status =
            value && *value ? sources[i].read(value, hosts, reason) : WEFT_OK;
        if (status != WEFT_OK)
            return opal_fail(reason, status, "%s: %s", sources[i].variable, reason->text);
    }
    return WEFT_OK;
}

static const struct ras_ops ops = {.is_scheduler = true, .allocate = allocate};

MCA_LINKED(ras, lsf, .priority = 20, .ops = &ops);
