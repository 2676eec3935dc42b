/* The hosts for jobs that name none. */
#include <string.h>

#include "mca/ras/ras.h"

static const char *path;

static const struct mca_param params[] = {
    {"orte_default_hostfile", MCA_STRING, 2, &path, "",
     .help = "The hostfile for jobs that name no hosts and run outside a scheduler"},
    {0}};

static weft_status allocate(struct ras_hosts *hosts, struct opal_reason *reason)
{
    return *path && strcmp(path, "none") != 0 ? ras_read_hostfile(path, hosts, reason) : WEFT_OK;
}

static const struct ras_ops ops = {.allocate = allocate};

MCA_LINKED(ras, hostfile, .priority = 10, .params = params, .ops = &ops);
