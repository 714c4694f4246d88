/* What backends and plugins commonly need of the operating system, in one form for all systems. */
#ifndef TENON_SYSTEM_H
#define TENON_SYSTEM_H

#include <tenon/base.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* A monotonic clock: the one that an observer's events go by. */
TN_API int64_t tn_clock_ns(void);

/* An environment variable; NULL if it is unset, or if the program runs with raised privileges. */
TN_API const char *tn_environment(const char *name);

/* A lock that is not recursive. It starts zeroed, and there is nothing to destroy. */
typedef struct tn_mutex {
    uint64_t opaque[8];
} tn_mutex;

TN_API void tn_mutex_lock(tn_mutex *mutex);
TN_API void tn_mutex_unlock(tn_mutex *mutex);

/* Opens a shared library for good, by its path or by a name that the system looks for. Its symbols
 * are kept from other libraries. On failure it gives NULL and, unless `problem` is NULL, a text
 * that lasts until the thread next calls one of these three. */
TN_API void *tn_library_open(const char *name, const char **problem);

/* A function's or an object's address, or NULL. With a `library` of NULL, it looks among the
 * program's own symbols and those of the libraries that the program links. */
TN_API void *tn_library_symbol(void *library, const char *name);

/* The file that the code or object at `address` was loaded from, or NULL. */
TN_API const char *tn_library_path(const void *address);

typedef enum tn_advice {
    TN_ADVISE_HUGE_PAGES,  /* for the pages that are touched from here on */
    TN_ADVISE_SMALL_PAGES, /* likewise */
    TN_ADVISE_POPULATE     /* fault them all in now, for writing */
} tn_advice;

/* For whole pages, whose content stays. False if the system does not take the advice. */
TN_API bool tn_advise_memory(void *start, size_t bytes, tn_advice advice);

TN_END_DECLS
#endif

#endif
