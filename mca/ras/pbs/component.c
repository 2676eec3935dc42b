/* The allocation of PBS or Torque: a file with one line for each slot. */
#include <stdlib.h>

#include "mca/ras/ras.h"

static weft_status allocate(struct ras_hosts *hosts, struct opal_reason *reason)
{
    const char *path = getenv("PBS_NODEFILE");
    if (!path || !*path)
        return WEFT_OK;
    const weft_status status = ras_read_hostfile(path, hosts, reason);
    if (status != WEFT_OK)
        return opal_fail(reason, status, "PBS_NODEFILE: %s", reason->text);
    /* A host that is named once has one slot, not one for each core. */
    for (size_t i = 0; i < hosts->count; i++)
        hosts->hosts[i]->has_slots = true;
    return WEFT_OK;
}

static const struct ras_ops ops = {.is_binding = true, .allocate = allocate};

MCA_COMPONENT(ras, pbs, .priority = 40, .ops = &ops);
