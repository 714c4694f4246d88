/* The limits of control groups, read from made-up trees in the kernel's formats. */
#include "core/os/linux/cgroup.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/tap.h"

static void put(const char *name, const char *text) {
    char path[4096];
    snprintf(path, sizeof path, "%s", tap_scratch_path(name));
    for (char *slash = path + strlen(path) - strlen(name); (slash = strchr(slash, '/'));
         *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) tap_ok(false, "%s is written", name);
}

int main(void) {
    put("two/proc/self/cgroup", "0::/pod/app\n");
    put("two/sys/fs/cgroup/pod/app/memory.max", "max\n");
    put("two/sys/fs/cgroup/pod/app/cpu.max", "250000 100000\n");
    put("two/sys/fs/cgroup/pod/cpu.max", "max 100000\n");
    tap_int(cgroup_memory_bytes(tap_scratch_path("two")), INT64_MAX, "\"max\" is no limit");
    put("two/sys/fs/cgroup/pod/memory.max", "6442450944\n");
    tap_int(cgroup_memory_bytes(tap_scratch_path("two")), INT64_C(6) << 30,
            "an ancestor's memory limit counts");
    put("two/sys/fs/cgroup/pod/app/memory.max", "1048576\n");
    tap_int(cgroup_memory_bytes(tap_scratch_path("two")), 1 << 20, "the tightest one wins");
    tap_int(cgroup_cpus(tap_scratch_path("two")), 3, "a quota of time is rounded up");

    put("one/proc/self/cgroup",
        "5:cpuset:/x\n4:memory:/docker/id\n2:cpu,cpuacct:/docker/id\n0::/\n");
    put("one/sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n");
    put("one/sys/fs/cgroup/cpu/docker/cpu.cfs_quota_us", "200000\n");
    put("one/sys/fs/cgroup/cpu/docker/cpu.cfs_period_us", "100000\n");
    put("one/sys/fs/cgroup/cpu/docker/id/cpu.cfs_quota_us", "-1\n");
    tap_int(cgroup_memory_bytes(tap_scratch_path("one")), 512 << 20,
            "in version 1, a container's own group is at the top");
    tap_int(cgroup_cpus(tap_scratch_path("one")), 2, "and controllers may share a line");
    tap_int(cgroup_memory_bytes(tap_scratch_path("none")), INT64_MAX, "no groups set no limit");
    return tap_done();
}
