/* The cgroup's CPU quota and a device's nearness, read from made-up /proc and /sys trees. */
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "opal/topology/topology.h"

static char root[PATH_MAX / 2];

static int make_root(void **state)
{
    (void)state;
    snprintf(root, sizeof root, "%s/topology.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    (void)file;
    (void)kind;
    (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static int quota_in_tenths(void)
{
    return (int)(opal_topology_cpu_quota(root) * 10);
}

static void the_tightest_quota_of_cgroup_v2_holds(void **state)
{
    (void)state;
    assert_int_equal(quota_in_tenths(), 0);
    put("proc/self/cgroup", "0::/pod/job\n");
    put("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    assert_int_equal(quota_in_tenths(), 0);
    put("sys/fs/cgroup/pod/job/cpu.max", "400000 100000\n");
    assert_int_equal(quota_in_tenths(), 40);
    put("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
    assert_int_equal(quota_in_tenths(), 15);
}

static void a_container_under_cgroup_v1_sees_only_its_own_group(void **state)
{
    (void)state;
    put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(quota_in_tenths(), 0);
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(quota_in_tenths(), 5);
}

static void a_device_is_near_the_cpus_of_its_list(void **state)
{
    (void)state;
    assert_int_equal(opal_topology_nearness(root), OPAL_PARTLY_NEAR);
    put("device/local_cpulist", "0-8000\n");
    assert_int_equal(opal_topology_nearness(root), OPAL_NEAR);
    put("device/local_cpulist", "8000,8002-8003\n");
    assert_int_equal(opal_topology_nearness(root), OPAL_FAR);

    cpu_set_t own;
    char list[16];
    assert_int_equal(sched_getaffinity(0, sizeof own, &own), 0);
    snprintf(list, sizeof list, "%d\n", sched_getcpu());
    put("device/local_cpulist", list);
    assert_int_equal(opal_topology_nearness(root),
                     CPU_COUNT(&own) > 1 ? OPAL_PARTLY_NEAR : OPAL_NEAR);
}

#define IN_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {IN_ROOT(the_tightest_quota_of_cgroup_v2_holds),
                                       IN_ROOT(a_container_under_cgroup_v1_sees_only_its_own_group),
                                       IN_ROOT(a_device_is_near_the_cpus_of_its_list)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
