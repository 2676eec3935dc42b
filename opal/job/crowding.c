/* Whether a host has more ranks than CPUs, under a launcher that does not say. */
#include <sched.h>
#include <unistd.h>

#include "opal/job/launcher.h"
#include "opal/system.h"
#include "opal/topology/topology.h"

enum { CPUS_MAX = 8192 };

static uint32_t cpus_of(pid_t process)
{
    cpu_set_t set[CPUS_MAX / CPU_SETSIZE];
    if (sched_getaffinity(process, sizeof set, set) != 0)
        return 0;
    return (uint32_t)CPU_COUNT_S(sizeof set, set);
}

/* Launchers make each rank, or the script around it, the leader of a process group. */
static pid_t launcher_process(void)
{
    const pid_t parent = opal_parent_of(getpgrp());
    return parent ? parent : getppid();
}

bool opal_guess_crowding(uint32_t ranks)
{
    if (ranks == 1)
        return false;
    const double quota = opal_topology_cpu_quota("");
    /* A bound rank sees only its own share; its launcher still has the whole. */
    return (ranks > cpus_of(0) && ranks > cpus_of(launcher_process())) ||
           (quota > 0 && ranks > quota);
}
