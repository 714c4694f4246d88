/* Reading the limits of control groups. */
#include "core/os/linux/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The limit that one group's folder sets; not positive if there is none. */
typedef int64_t limit_reader(const char *folder, bool unified);

/* Up to two numbers from a group's file; one that is missing or is "max" reads as 0. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[3 * PATH_MAX], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
    if (file) fclose(file);
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t read_cpus(const char *folder, bool unified) {
    int64_t quota[2], period[2];
    read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (!unified) {
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (quota[0] - 1) / quota[1] + 1 : 0;
}

static int64_t read_memory(const char *folder, bool unified) {
    int64_t bytes[2];
    read_numbers(folder, unified ? "memory.max" : "memory.limit_in_bytes", bytes);
    return bytes[0];
}

/* In a container the deeper folders may be missing, and the top one is then the group's own. */
static int64_t tightest(const char *root, const char *controller, limit_reader *read_limit) {
    char folder[2 * PATH_MAX], listed[32];
    char line[PATH_MAX]; /* "0::/path" in version 2, "4:cpu,cpuacct:/path" in version 1 */
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    snprintf(listed, sizeof listed, ",%s,", controller);
    FILE *groups = fopen(folder, "re");
    int64_t least = INT64_MAX;
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *colon = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!colon) continue;
        bool unified = colon == controllers + 1;
        *controllers = *colon = ',';
        if (!unified && !strstr(controllers, listed)) continue;
        for (char *group = colon + 1, *slash = group; slash;) {
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root,
                     unified ? "" : controller, group);
            int64_t limit = read_limit(folder, unified);
            if (limit > 0 && limit < least) least = limit;
            slash = strrchr(group, '/');
            if (slash) *slash = '\0';
        }
    }
    if (groups) fclose(groups);
    return least;
}

int64_t cgroup_cpus(const char *root) { return tightest(root, "cpu", read_cpus); }

int64_t cgroup_memory_bytes(const char *root) { return tightest(root, "memory", read_memory); }
