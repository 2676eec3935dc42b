/* The allocation of a Grid Engine parallel environment: lines of "host slots queue binding". */
#include <stdlib.h>
#include <string.h>

#include "mca/ras/ras.h"

/* A host has a line for each of its queues. */
static weft_status read_line(void *hosts, char *line, unsigned number, struct opal_reason *reason)
{
    (void)number;
    char *rest = NULL;
    struct ras_mention mention = {.has_slots = true};
    mention.name = strtok_r(mca_text_uncomment(line), " \t", &rest);
    if (!mention.name)
        return WEFT_OK;
    const char *slots = strtok_r(NULL, " \t", &rest);
    if (!slots || !mca_text_to_count(slots, RAS_SLOTS_MAX, &mention.slots))
        return opal_fail(reason, WEFT_ERR_INVALID, "expected a host and the number of its slots");
    return ras_hosts_add(hosts, &mention, reason);
}

static weft_status allocate(struct ras_hosts *hosts, struct opal_reason *reason)
{
    const char *path = getenv("PE_HOSTFILE");
    if (!path || !*path)
        return WEFT_OK;
    struct mca_text text;
    weft_status status = mca_text_load(path, &text, reason);
    if (status == WEFT_OK) {
        status = mca_text_each_line(&text, read_line, hosts, reason);
        mca_text_unload(&text);
    }
    if (status == WEFT_OK && hosts->count == 0)
        status = opal_fail(reason, WEFT_ERR_INVALID, "%s names no host", path);
    return status == WEFT_OK ? status : opal_fail(reason, status, "PE_HOSTFILE: %s", reason->text);
}

static const struct ras_ops ops = {.is_scheduler = true, .allocate = allocate};

MCA_LINKED(ras, gridengine, .priority = 30, .ops = &ops);
