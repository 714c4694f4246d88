/* The process, its share of the machine, and the clock. */
#include "core/os/process.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "core/os/linux/cgroup.h"

static pid_t own_id; /* each call on a device asks several times, and getpid is a system call */
static void note_id(void) { own_id = getpid(); }
__attribute__((constructor)) static void watch_forks(void) {
    if (os_after_fork(note_id)) note_id();
}
int64_t os_process_id(void) { return own_id ? own_id : getpid(); }

bool os_after_fork(void (*handler)(void)) { return pthread_atfork(NULL, NULL, handler) == 0; }

const char *os_environment(const char *name) { return secure_getenv(name); }

int os_cpu_count(void) {
    cpu_set_t allowed;
    bool has_affinity = sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0;
    int cpus = has_affinity ? CPU_COUNT(&allowed) : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int64_t quota = cgroup_cpus("");
    return quota < cpus ? (int)quota : cpus;
}

uint64_t os_memory_bytes(void) {
    long pages = sysconf(_SC_PHYS_PAGES), page_size = sysconf(_SC_PAGESIZE);
    uint64_t physical = pages > 0 && page_size > 0 ? (uint64_t)pages * (uint64_t)page_size : 0;
    uint64_t allowed = (uint64_t)cgroup_memory_bytes("");
    return allowed < physical ? allowed : physical;
}

int64_t os_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
