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

enum { TN_HUGE_PAGE = 2 << 20 };

/* What tn_prefault has learnt of the system so far. It starts zeroed, and cannot grow. */
typedef struct tn_page_supply {
    int32_t slow_tries;  /* of huge pages, in a row */
    int32_t small_turns; /* before they are tried again */
} tn_page_supply;

/* Has the system supply some huge pages' worth of fresh memory from `start`, which is aligned to
 * one, on the scope's threads. Gives how many: from 1 to `max_pages`. Their content is unset, but
 * `fill`, unless NULL, is called on each while it is still in the cache.
 *
 * Huge pages usually come five times as fast as small ones, and are a few percent faster to use.
 * But the system may have to make room for each, or, in a virtual machine, get it back from the
 * host, and a load then takes several times as long. Small pages serve for as long as that lasts,
 * and Linux joins them into huge ones over the next minutes. */
typedef void tn_page_filler(void *context, void *page);
TN_API int64_t tn_prefault(tn_scope *s, tn_page_supply *supply, void *start, int64_t max_pages,
                           tn_page_filler *fill, void *context);

TN_END_DECLS
#endif

#endif
