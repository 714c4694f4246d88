/* What belongs to the whole process: its interned texts, and its share of the machine. */
#include "core/base/process.h"

#include <string.h>

#include "core/base/scope.h"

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
    int cpus = os_cpu_count();
    if (cpus < 1) return 1;
    return cpus < MAX_THREADS ? cpus : MAX_THREADS;
}

int usable_cpus(void) {
    static atomic_int counted;
    int cpus = atomic_load_explicit(&counted, memory_order_relaxed);
    if (cpus) return cpus;
    cpus = count_cpus();
    atomic_store_explicit(&counted, cpus, memory_order_relaxed);
    return cpus;
}

int tn_version(void) { return TN_VERSION; }

const char *tn_version_string(void) { return PACKAGE_VERSION; }

uint64_t host_memory_bytes(void) {
    static _Atomic uint64_t measured;
    uint64_t bytes = atomic_load_explicit(&measured, memory_order_relaxed);
    if (bytes) return bytes;
    bytes = os_memory_bytes();
    atomic_store_explicit(&measured, bytes, memory_order_relaxed);
    return bytes;
}
