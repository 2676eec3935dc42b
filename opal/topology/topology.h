/* This host's processors, and how near its devices are to them. Any thread. */
#ifndef OPAL_TOPOLOGY_TOPOLOGY_H
#define OPAL_TOPOLOGY_TOPOLOGY_H

#include "opal/log.h"

struct hwloc_topology;

/* Processors, caches and memory, within the cgroup's cpuset. Devices are left out, because
 * probing them takes tens of milliseconds. The caller ends it with hwloc_topology_destroy. */
OPAL_API weft_status opal_topology_load(struct hwloc_topology **topology,
                                        struct opal_reason *reason);

/* How many CPUs' worth of time this process's cgroups grant it; 0 if there is no limit.
 * `root` goes before /proc and /sys: "" for this host's. */
OPAL_API double opal_topology_cpu_quota(const char *root);

/* Nearest first. */
enum opal_nearness {
    OPAL_NEAR,        /* every CPU that this thread may use is on the device's NUMA node */
    OPAL_PARTLY_NEAR, /* some are, or the host does not say */
    OPAL_FAR
};

/* `device` is its folder in sysfs, such as /sys/class/infiniband/mlx5_0. Reads one small file. */
OPAL_API enum opal_nearness opal_topology_nearness(const char *device);

#endif
