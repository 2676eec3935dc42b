/* What this host offers, and why not the rest. Each component adds its own diagnosis. */
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/weft_info/info.h"
#include "opal/topology/topology.h"

static bool check_processors(void)
{
    hwloc_topology_t topology;
    struct opal_reason reason;
    printf("host %s\n", opal_hostname());
    if (opal_topology_load(&topology, &reason) != WEFT_OK) {
        printf("  %s\n", reason.text);
        return false;
    }
    const int threads = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    printf("  sockets: %d, NUMA nodes: %d, cores: %d, hardware threads: %d\n",
           hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PACKAGE),
           hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE),
           hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE), threads);
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    if (mask && hwloc_get_cpubind(topology, mask, HWLOC_CPUBIND_THREAD) == 0 &&
        hwloc_bitmap_weight(mask) < threads)
        printf(
            "  this shell's CPU mask leaves jobs %d of the hardware threads; taskset widens it\n",
            hwloc_bitmap_weight(mask));
    hwloc_bitmap_free(mask);
    hwloc_topology_destroy(topology);
    const double quota = opal_topology_cpu_quota("");
    if (quota > 0 && quota < threads)
        printf("  the cgroup grants the time of %g CPUs; for more ranks, raise its quota\n", quota);
    return true;
}

static void print_settings(void)
{
    bool any = false;
    struct mca_param_info info;
    puts("settings");
    for (size_t i = 0; mca_param_at(i, &info); i++)
        if (info.setting) {
            printf("  %s=%s, from %s\n", info.param->name, info.setting->value,
                   info.setting->origin);
            any = true;
        }
    if (!any)
        puts("  all are at their defaults");
}

static void print_diagnosis(const struct mca_component *component)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    component->diagnose(out ? out : stdout);
    if (out && fclose(out) == 0)
        for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
            if (*line)
                printf("  %s\n", line);
    free(text);
}

static bool check_failure(const struct mca_component_info *info)
{
    printf("%s %s: cannot be loaded\n  %s: %s\n", info->framework, info->name, info->path,
           info->failure);
    if (info->lacks_library)
        puts("  to use it, install the package that has that library");
    else
        puts("  remove that file, or build and install it again");
    return !mca_is_requested(info->framework, info->name) && info->lacks_library;
}

static bool check_component(const struct mca_component_info *info)
{
    if (!info->component)
        return check_failure(info);
    if (mca_is_allowed(info->framework, info->name))
        printf("%s %s: allowed, priority %d\n", info->framework, info->name,
               info->component->priority);
    else
        printf("%s %s: left out by %s=%s\n", info->framework, info->name, info->framework,
               mca_param_text(info->framework));
    if (info->component->diagnose)
        print_diagnosis(info->component);
    return true;
}

bool info_check(void)
{
    bool is_sound = check_processors();
    bool has_openib = false, has_ofi = false;
    print_settings();
    struct mca_component_info info;
    for (size_t i = 0; info_next_component(&i, &info);) {
        is_sound &= check_component(&info);
        has_openib |= !strcmp(info.name, "openib");
        has_ofi |= !strcmp(info.name, "ofi");
    }
    if (!has_ofi)
        puts("btl ofi: not installed\n  for EFA, Slingshot and Omni-Path, install libfabric's "
             "development package and build Weft again");
    if (!has_openib)
        puts(
            "btl openib: not installed\n  for InfiniBand and RoCE, install rdma-core's development "
            "packages and build Weft again");
    return is_sound;
}
