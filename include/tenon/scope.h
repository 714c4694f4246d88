/* Scopes: who owns an object, where an error waits, and which settings a call runs under.
 *
 * Every call that can fail or allocate takes a scope first, and the scope owns what the call gives.
 * Arguments are only borrowed. A scope keeps its first error; from then on calls on it do nothing
 * and give NULL or that code, so calls nest and one check at the end is enough.
 *
 * One thread at a time uses a scope, but any thread may make and free its children, or
 * cancel it. */
#ifndef TENON_SCOPE_H
#define TENON_SCOPE_H

#include <tenon/base.h>

TN_BEGIN_DECLS

/* A child of `parent` with a copy of its settings or, given NULL, a root with the environment's.
 * Never NULL: without memory, or with a bad setting in the environment, the scope has failed. */
TN_API tn_scope *tn_scope_new(tn_scope *parent);

/* Releases the scope, its children and all that they own. NULL is allowed. */
TN_API void tn_scope_free(tn_scope *s);

/* Releases the scope's children and objects, clears its error, and keeps its settings. */
TN_API void tn_scope_reset(tn_scope *s);

/* Makes `s` one more owner of a tensor, plan or any other object, and gives that back. */
TN_API void *tn_keep(tn_scope *s, void *object);

/* Ends one ownership that `s` has of `object`; does nothing if it has none. */
TN_API void tn_drop(tn_scope *s, void *object);

/* For functions that make temporaries: tn_drop_since releases all that `s` has gained since
 * tn_mark, except `result` (which may be NULL), and gives `result` back, or NULL after an error. */
TN_API uint64_t tn_mark(const tn_scope *s);
TN_API void *tn_drop_since(tn_scope *s, uint64_t mark, void *result);

/* The first error, and its message ("" without one), valid until the error is cleared. */
TN_API tn_status tn_scope_status(const tn_scope *s);
TN_API const char *tn_scope_message(const tn_scope *s);

/* Forgets the error or the cancellation, and releases nothing. */
TN_API void tn_scope_clear_error(tn_scope *s);

/* From any thread: work in `s` and its present children stops with TN_ERROR_CANCELLED, on the
 * CPU also in the middle of a kernel. An elementwise update in place, or one of a plan's variable,
 * is made whole or not at all. */
TN_API void tn_scope_cancel(tn_scope *s);

/* Fails the scope unless it has failed already, and gives the code that it then holds. */
TN_API tn_status tn_fail(tn_scope *s, tn_status code, const char *format, ...) TN_PRINTF(3, 4);

/* If the scope has failed, puts "<text>: " before its message. Gives its status. */
TN_API tn_status tn_fail_context(tn_scope *s, const char *format, ...) TN_PRINTF(2, 3);

/* How many CPU threads kernels may use. 0 means as many as affinity and cgroup quota allow. */
TN_API tn_status tn_scope_set_threads(tn_scope *s, int threads);
TN_API int tn_scope_threads(const tn_scope *s);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
typedef enum tn_precision {
    TN_PRECISION_DEFAULT = 0, /* in a plan's options: the scope's */
    TN_PRECISION_EXACT = 1,   /* the dtypes that the program or the file states */
    TN_PRECISION_FAST = 2     /* a backend may round to 16 bits where that is quicker */
} tn_precision;

/* The precision of the scope's calls and of the plans that it makes. A plan keeps the one that it
 * was made with, and its kernels find that in their job's scope. */
TN_API tn_status tn_scope_set_precision(tn_scope *s, tn_precision precision);
TN_API tn_precision tn_scope_precision(const tn_scope *s);
#endif

/* Gives the scope a random generator of its own. Until then it draws from its parent's. */
TN_API tn_status tn_manual_seed(tn_scope *s, uint64_t seed);

TN_END_DECLS

#endif
