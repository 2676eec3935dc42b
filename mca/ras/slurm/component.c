/* The allocation of salloc or sbatch. */
#include <stdlib.h>

#include "mca/ras/slurm/nodelist.h"

static const char *first_set(const char *name, const char *other)
{
    return getenv(name) ? name : other;
}

static weft_status allocate(struct ras_hosts *hosts, struct opal_reason *reason)
{
    const char *nodes_name = first_set("SLURM_NODELIST", "SLURM_JOB_NODELIST");
    const char *counts_name = first_set("SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE");
    const char *nodes = getenv(nodes_name), *counts = getenv(counts_name);
    /* An ssh session into a job's node has the job's id and nothing else. */
    if (!nodes || !getenv(first_set("SLURM_JOBID", "SLURM_JOB_ID")))
        return WEFT_OK;
    if (!counts)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s is set, but SLURM_TASKS_PER_NODE is not",
                         nodes_name);
    const weft_status status = slurm_parse_nodes(nodes, counts, hosts, reason);
    if (status != WEFT_OK)
        opal_fail(reason, status, "%s=%.100s with %s=%.100s: %s", nodes_name, nodes, counts_name,
                  counts, reason->text);
    return status;
}

static const struct ras_ops ops = {.is_binding = true, .allocate = allocate};

MCA_COMPONENT(ras, slurm, .priority = 50, .ops = &ops);
