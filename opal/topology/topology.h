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

/* The package, the NUMA node and the L3 cache that hold all of some CPUs, by hwloc's logical
 * indexes; -1 where there is no such part. */
struct opal_locality {
    int32_t package, numa, cache;
};

struct hwloc_bitmap_s;

OPAL_API struct opal_locality opal_topology_locality(struct hwloc_topology *topology,
                                                     const struct hwloc_bitmap_s *cpus);

/* Where mpirun tells a rank that it has bound the three numbers, with commas between them. */
#define OPAL_LOCALITY_VARIABLE "WEFT_LOCALITY"

/* Of this process, when first asked. If others have bound it, that call loads the topology. */
OPAL_API struct opal_locality opal_topology_own_locality(void);

/* Nearest first. */
enum opal_nearness {
    OPAL_NEAR,        /* every CPU that this thread may use is on the device's NUMA node */
    OPAL_PARTLY_NEAR, /* some are, or the host does not say */
    OPAL_FAR
};

/* `device` is its folder in sysfs, such as /sys/class/infiniband/mlx5_0. Reads one small file. */
OPAL_API enum opal_nearness opal_topology_nearness(const char *device);

#endif
