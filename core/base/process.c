/* What belongs to the whole process: its lock, its lasting texts, its share of the machine. */
#include "core/base/process.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "core/base/cgroup.h"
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

static int count_cpus(void) {
    cpu_set_t allowed;
    int cpus = sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0
                   ? CPU_COUNT(&allowed)
                   : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int64_t quota = cgroup_cpus("");
    if (quota < cpus) cpus = (int)quota;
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

static uint64_t measure_memory(void) {
    long pages = sysconf(_SC_PHYS_PAGES), page_size = sysconf(_SC_PAGESIZE);
    uint64_t physical = pages > 0 && page_size > 0 ? (uint64_t)pages * (uint64_t)page_size : 0;
    uint64_t allowed = (uint64_t)cgroup_memory_bytes("");
    return allowed < physical ? allowed : physical;
}

uint64_t host_memory_bytes(void) {
    static _Atomic uint64_t measured;
    uint64_t bytes = atomic_load_explicit(&measured, memory_order_relaxed);
    if (!bytes) atomic_store_explicit(&measured, bytes = measure_memory(), memory_order_relaxed);
    return bytes;
}
