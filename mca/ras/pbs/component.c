/* The allocation of PBS or Torque: a file with one line for each slot. */
#include <stdlib.h>

#include "mca/ras/ras.h"

static weft_status allocate(struct ras_hosts *hosts, struct opal_reason *reason)
{
    const char *path = getenv("PBS_NODEFILE");
    if (!path || !*path)
        return WEFT_OK;
    const weft_status status = ras_read_slot_file(path, hosts, reason);
    return status == WEFT_OK ? status : opal_fail(reason, status, "PBS_NODEFILE: %s", reason->text);
}

static const struct ras_ops ops = {.is_scheduler = true, .allocate = allocate};

MCA_LINKED(ras, pbs, .priority = 40, .ops = &ops);
