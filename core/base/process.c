/* What belongs to the whole process: its lock, its lasting texts, its share of the CPUs. */
#include "core/base/process.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/scope.h"

static pthread_mutex_t lock;
static pthread_once_t lock_once = PTHREAD_ONCE_INIT;

static void make_lock(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

/* A child has a new thread id, so it cannot unlock what its parent locked, and starts afresh. */
static void set_up_lock(void) {
    make_lock();
    pthread_atfork(process_lock, process_unlock, make_lock);
}

void process_lock(void) {
    pthread_once(&lock_once, set_up_lock);
    pthread_mutex_lock(&lock);
}

void process_unlock(void) { pthread_mutex_unlock(&lock); }

const char *intern(tn_scope *s, const char *text) {
    static struct interned {
        struct interned *next;
        char text[];
    } * all;
    if (!*text) return "";
    process_lock();
    struct interned *entry = all;
    while (entry && strcmp(entry->text, text) != 0) entry = entry->next;
    size_t bytes = strlen(text) + 1;
    if (!entry && (entry = memory_new(s, sizeof *entry + bytes))) {
        memcpy(entry->text, text, bytes);
        entry->next = all;
        all = entry;
    }
    process_unlock();
    return entry ? entry->text : NULL;
}

/* Up to two numbers from a cgroup's file; one that is missing or is "max" reads as 0. */
static void read_numbers(const char *root, const char *group, const char *name, long numbers[2]) {
    char path[2 * PATH_MAX], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s%s/%s", root, group, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
    if (file) fclose(file);
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

/* The tightest quota on `group` or above it, in CPUs rounded up, if that is under `cpus`. */
static int within_quota(int cpus, char *group, bool unified) {
    for (;;) {
        long quota[2], period[2];
        if (unified) {
            read_numbers("/sys/fs/cgroup", group, "cpu.max", quota);
        } else {
            read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us", quota);
            read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_period_us", period);
            quota[1] = period[0];
        }
        if (quota[0] > 0 && quota[1] > 0 && (quota[0] - 1) / quota[1] + 1 < cpus)
            cpus = (int)((quota[0] - 1) / quota[1] + 1);
        char *slash = strrchr(group, '/');
        if (!slash) return cpus;
        *slash = '\0';
    }
}

static int count_cpus(void) {
    cpu_set_t allowed;
    int cpus = sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0
                   ? CPU_COUNT(&allowed)
                   : (int)sysconf(_SC_NPROCESSORS_ONLN);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX]; /* "0::/path" in version 2, "4:cpu,cpuacct:/path" in version 1 */
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!group) continue;
        bool unified = group == controllers + 1;
        *controllers = *group = ',';
        if (unified || strstr(controllers, ",cpu,")) cpus = within_quota(cpus, group + 1, unified);
    }
    if (groups) fclose(groups);
    return cpus < 1 ? 1 : cpus > MAX_THREADS ? MAX_THREADS : cpus;
}

int usable_cpus(void) {
    static atomic_int counted;
    int cpus = atomic_load_explicit(&counted, memory_order_relaxed);
    if (!cpus) atomic_store_explicit(&counted, cpus = count_cpus(), memory_order_relaxed);
    return cpus;
}

int tn_version(void) { return TN_VERSION; }

const char *tn_version_string(void) { return PACKAGE_VERSION; }

uint64_t host_memory_bytes(void) {
    long pages = sysconf(_SC_PHYS_PAGES), page_size = sysconf(_SC_PAGESIZE);
    return pages > 0 && page_size > 0 ? (uint64_t)pages * (uint64_t)page_size : 0;
}
