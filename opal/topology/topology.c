#include "opal/topology/topology.h"

#include <errno.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/system.h"

enum { CPUS_MAX = 8192 };

weft_status opal_topology_load(struct hwloc_topology **topology, struct opal_reason *reason)
{
    hwloc_topology_t loaded = NULL;
    if (hwloc_topology_init(&loaded) != 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "hwloc cannot start: %s", strerror(errno));
#if HWLOC_API_VERSION >= 0x20100
    /* It runs on every CPU in turn, waiting for the busy ones, to learn what sysfs has told. */
    hwloc_topology_set_components(loaded, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
#if HWLOC_API_VERSION >= 0x20800
    hwloc_topology_set_flags(loaded, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                                         HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                         HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
#endif
    if (hwloc_topology_load(loaded) != 0) {
        opal_fail(reason, WEFT_ERR_SYSTEM, "hwloc cannot read the topology: %s", strerror(errno));
        hwloc_topology_destroy(loaded);
        return WEFT_ERR_SYSTEM;
    }
    *topology = loaded;
    return WEFT_OK;
}

static int32_t index_of_holder(hwloc_topology_t topology, hwloc_obj_type_t type,
                               hwloc_const_bitmap_t cpus)
{
    for (hwloc_obj_t part = NULL; (part = hwloc_get_next_obj_by_type(topology, type, part));)
        if (hwloc_bitmap_isincluded(cpus, part->cpuset))
            return (int32_t)part->logical_index;
    return -1;
}

struct opal_locality opal_topology_locality(struct hwloc_topology *topology,
                                            const struct hwloc_bitmap_s *cpus)
{
    return (struct opal_locality){index_of_holder(topology, HWLOC_OBJ_PACKAGE, cpus),
                                  index_of_holder(topology, HWLOC_OBJ_NUMANODE, cpus),
                                  index_of_holder(topology, HWLOC_OBJ_L3CACHE, cpus)};
}

static struct opal_locality own_locality = {-1, -1, -1};

static bool read_locality(const char *text, struct opal_locality *locality)
{
    int32_t numbers[3];
    for (size_t i = 0; i < opal_count_of(numbers); i++) {
        char *end;
        numbers[i] = (int32_t)strtol(text, &end, 10);
        if (end == text || *end != (i + 1 < opal_count_of(numbers) ? ',' : '\0'))
            return false;
        text = end + 1;
    }
    *locality = (struct opal_locality){numbers[0], numbers[1], numbers[2]};
    return true;
}

static void find_own_locality(void)
{
    const char *told = getenv(OPAL_LOCALITY_VARIABLE);
    cpu_set_t mask[CPUS_MAX / CPU_SETSIZE];
    hwloc_topology_t topology = NULL;
    if ((told && read_locality(told, &own_locality)) ||
        sched_getaffinity(getpid(), sizeof mask, mask) != 0 ||
        CPU_COUNT_S(sizeof mask, mask) >= sysconf(_SC_NPROCESSORS_ONLN) ||
        opal_topology_load(&topology, NULL) != WEFT_OK)
        return;
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    if (cpus && hwloc_cpuset_from_glibc_sched_affinity(topology, cpus, mask, sizeof mask) == 0)
        own_locality = opal_topology_locality(topology, cpus);
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(topology);
}

struct opal_locality opal_topology_own_locality(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_own_locality);
    return own_locality;
}

static double quota_of(const char *group, bool is_v2)
{
    char text[64];
    char *period = text;
    if (!opal_read_small_file(text, sizeof text, "%s/cpu.%s", group,
                              is_v2 ? "max" : "cfs_quota_us"))
        return 0;
    const long long granted = strtoll(text, &period, 10);
    if (granted <= 0 ||
        (!is_v2 && !opal_read_small_file(text, sizeof text, "%s/cpu.cfs_period_us", group)))
        return 0;
    const long long length = strtoll(is_v2 ? period : text, NULL, 10);
    return length > 0 ? (double)granted / (double)length : 0;
}

/* Every ancestor's limit holds too. A container may show only the last part of the path. */
static double tightest_quota(const char *root, const char *path, bool is_v2)
{
    char group[PATH_MAX];
    const char *mount = is_v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    if (snprintf(group, sizeof group, "%s%s%s", root, mount, strcmp(path, "/") ? path : "") >=
        (int)sizeof group)
        return 0;
    double tightest = 0;
    for (;;) {
        const double quota = quota_of(group, is_v2);
        if (quota > 0 && (tightest == 0 || quota < tightest))
            tightest = quota;
        char *slash = strrchr(group + strlen(root) + strlen(mount), '/');
        if (!slash)
            return tightest;
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (!strcmp(name, "cpu"))
            return true;
    return false;
}

double opal_topology_cpu_quota(const char *root)
{
    char text[4096];
    if (!opal_read_small_file(text, sizeof text, "%s/proc/self/cgroup", root))
        return 0;
    const char *unified = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && !*controllers)
            unified = line;
        else if (line && lists_cpu(controllers))
            return tightest_quota(root, line, false);
    }
    return unified ? tightest_quota(root, unified, true) : 0;
}

static enum opal_nearness compare_with_own_cpus(hwloc_const_bitmap_t local)
{
    cpu_set_t own[CPUS_MAX / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof own, own) != 0)
        return OPAL_PARTLY_NEAR;
    bool any_near = false, any_far = false;
    for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++)
        if (CPU_ISSET_S(cpu, sizeof own, own))
            *(hwloc_bitmap_isset(local, cpu) ? &any_near : &any_far) = true;
    if (any_near && any_far)
        return OPAL_PARTLY_NEAR;
    return any_near ? OPAL_NEAR : OPAL_FAR;
}

enum opal_nearness opal_topology_nearness(const char *device)
{
    char list[4096];
    if (!opal_read_small_file(list, sizeof list, "%s/device/local_cpulist", device))
        return OPAL_PARTLY_NEAR;
    list[strcspn(list, "\n")] = '\0';
    enum opal_nearness nearness = OPAL_PARTLY_NEAR;
    hwloc_bitmap_t local = hwloc_bitmap_alloc();
    if (local && hwloc_bitmap_list_sscanf(local, list) == 0 && !hwloc_bitmap_iszero(local))
        nearness = compare_with_own_cpus(local);
    hwloc_bitmap_free(local);
    return nearness;
}
