/* The part of core/os/ that plugins get. */
#include <tenon/system.h>

#include "core/os/library.h"
#include "core/os/memory.h"
#include "core/os/process.h"
#include "core/os/thread.h"

_Static_assert(sizeof(os_mutex) <= sizeof(tn_mutex), "a tn_mutex holds the system's own");

int64_t tn_clock_ns(void) { return os_clock_ns(); }

const char *tn_environment(const char *name) { return name ? os_environment(name) : NULL; }

void tn_mutex_lock(tn_mutex *mutex) { os_mutex_lock((os_mutex *)mutex); }

void tn_mutex_unlock(tn_mutex *mutex) { os_mutex_unlock((os_mutex *)mutex); }

void *tn_library_open(const char *name, const char **problem) {
    const char *reason = "the library's name is NULL";
    void *library = name ? os_library_open(name, &reason) : NULL;
    if (!library && problem) *problem = reason;
    return library;
}

void *tn_library_symbol(void *library, const char *name) {
    return name ? os_library_symbol(library, name) : NULL;
}

const char *tn_library_path(const void *address) { return os_library_path(address); }

bool tn_advise_memory(void *start, size_t bytes, tn_advice advice) {
    switch (advice) {
    case TN_ADVISE_HUGE_PAGES: return os_prefer_huge_pages(start, bytes, true);
    case TN_ADVISE_SMALL_PAGES: return os_prefer_huge_pages(start, bytes, false);
    case TN_ADVISE_POPULATE: return os_populate_pages(start, bytes);
    }
    return false;
}
