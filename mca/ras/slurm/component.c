/* The allocation of salloc or sbatch. */
#include <stdlib.h>

#include "mca/ras/slurm/nodelist.h"

enum { GROUPS_MAX = 1024 };

struct variable {
    char name[64];
    const char *value; /* or NULL */
};

/* The first of the two that is set, each with `suffix` after it. */
static struct variable either(const char *name, const char *other, const char *suffix)
{
    struct variable variable;
    snprintf(variable.name, sizeof variable.name, "%s%s", name, suffix);
    if (!getenv(variable.name))
        snprintf(variable.name, sizeof variable.name, "%s%s", other, suffix);
    variable.value = getenv(variable.name);
    return variable;
}

static struct variable node_list(const char *suffix)
{
    return either("SLURM_NODELIST", "SLURM_JOB_NODELIST", suffix);
}

static weft_status read_hosts(const char *suffix, struct ras_hosts *hosts,
                              struct opal_reason *reason)
{
    const struct variable nodes = node_list(suffix);
    const struct variable counts =
        either("SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE", suffix);
    if (!nodes.value)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s is not set", nodes.name);
    if (!counts.value)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s is set, but SLURM_TASKS_PER_NODE%s is not",
                         nodes.name, suffix);
    const weft_status status = slurm_parse_nodes(nodes.value, counts.value, hosts, reason);
    if (status != WEFT_OK)
        opal_fail(reason, status, "%s=%.100s with %s=%.100s: %s", nodes.name, nodes.value,
                  counts.name, counts.value, reason->text);
    return status;
}

/* 0 unless the job is heterogeneous. */
static uint32_t count_groups(void)
{
    const char *size = getenv("SLURM_HET_SIZE");
    uint32_t count = 0;
    /* A heterogeneous step in an ordinary job has a size, but no groups of hosts. */
    if (!size || !node_list("_HET_GROUP_0").value || !mca_text_to_count(size, GROUPS_MAX, &count))
        return 0;
    return count;
}

static weft_status read_group(uint32_t group, struct ras_hosts *hosts, struct opal_reason *reason)
{
    char suffix[32];
    snprintf(suffix, sizeof suffix, "_HET_GROUP_%u", group);
    const size_t known = hosts->count;
    const weft_status status = read_hosts(suffix, hosts, reason);
    for (size_t i = known; i < hosts->count; i++)
        hosts->hosts[i]->part = group + 1;
    return status;
}

static weft_status allocate(struct ras_hosts *hosts, struct opal_reason *reason)
{
    if (!either("SLURM_JOBID", "SLURM_JOB_ID", "").value)
        return WEFT_OK;
    const uint32_t group_count = count_groups();
    weft_status status = WEFT_OK;
    for (uint32_t group = 0; status == WEFT_OK && group < group_count; group++)
        status = read_group(group, hosts, reason);
    /* An ssh session into a job's node has the job's id and nothing else. */
    if (group_count == 0 && node_list("").value)
        status = read_hosts("", hosts, reason);
    return status;
}

static const struct ras_ops ops = {.is_scheduler = true, .allocate = allocate};

MCA_LINKED(ras, slurm, .priority = 50, .ops = &ops);
