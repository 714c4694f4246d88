/* The plugins of this process, and the backends that they bring. Both lists only grow. */
#ifndef TENON_CORE_DEVICE_LOADER_H
#define TENON_CORE_DEVICE_LOADER_H

#include <tenon/compiler.h>

#include "core/base/scope.h"
#include "core/base/text.h"

typedef enum backend_state { BACKEND_IDLE, BACKEND_STARTED, BACKEND_FAILED } backend_state;

/* Every table here is a copy, in this release's layout, of what the plugin gave. */
typedef struct backend {
    tn_backend table;
    tn_device_ops device_ops; /* table.devices points here, or is NULL */
    tn_compiler compiler;     /* likewise */
    const tn_plugin_info *plugin;
    const char *version; /* of its driver */
    tn_attr *options;    /* the process's, once it has started */
    int option_count;
    tn_kernel *kernels;
    int kernel_count;
    tn_backend_info info;
    _Atomic backend_state state;
    bool lacks_device;         /* that is why it did not start */
    fork_safe_lock lock;       /* for TN_BACKEND_SERIALISED */
    _Atomic(uintptr_t) holder; /* of the lock, and how many times over */
    int depth;
    struct device *devices;
    int device_count;
    _Atomic(struct backend *) next;
} backend;

typedef struct format {
    tn_format table;
    tn_format_info info;
} format;

struct tn_group {
    tn_transport table;
    int rank, size; /* the size is 0 until it has been joined */
};

/* One that did not load has a problem, and brings nothing. */
typedef struct plugin {
    tn_plugin_info info;
    void *handle;
    backend *backends;
    format *formats;
    tn_op_def *ops;
    tn_group *groups;
    int backend_count, format_count, op_count, group_count;
    bump_arena memory;
    _Atomic(struct plugin *) next;
} plugin;

/* The heads of the lists. The first call looks through the plugin folders. */
plugin *loader_plugins(void);
backend *loader_backends(void);

/* Fails the scope if those lists are short for lack of memory. */
bool loader_ready(tn_scope *s);

/* Rises whenever a plugin is added. */
extern atomic_int loader_generation;

/* Adds "path (reason)" for each plugin that did not load. */
void loader_list_problems(comma_list *list);

/* Checks a plugin's table against itself and against the plugins from `others` on, and copies it
 * into `p`. On failure, `p` brings nothing. */
tn_status plugin_accept(tn_scope *s, plugin *p, const tn_plugin *given, const plugin *others);

/* The backend of that name; fails with a list of those that there are. */
backend *backend_find(tn_scope *s, word name);

/* The backend that "backend.name=value" is for; fails unless it has that option. */
backend *backend_parse_option(tn_scope *s, word entry, word *name, word *value);

/* Whether its f32 arithmetic is narrower than that, and so needs TN_PRECISION_FAST. */
static inline bool backend_is_narrow(const backend *b) {
    return b->table.storage_dtype || b->table.accumulator_dtype;
}

/* Starts it if nobody has yet, and says whether it works. */
bool backend_start(backend *b);

/* The same for one that was asked for: a problem is an error. */
tn_status backend_require(tn_scope *s, backend *b);

/* Checks TENON_OPTIONS, and starts the CPU's backends that have options, so that none is ignored.
 */
tn_status backend_check_options(tn_scope *s);

/* The lock is recursive, since a callback may call the core, and that the
 * backend. */
void backend_lock(backend *b);
void backend_unlock(backend *b);

/* Round every call into a backend. */
static inline void backend_enter(backend *b) {
    if (b->table.flags & TN_BACKEND_SERIALISED) backend_lock(b);
}

static inline void backend_leave(backend *b) {
    if (b->table.flags & TN_BACKEND_SERIALISED) backend_unlock(b);
}

/* What a backend's callback returned, as the scope's status, even if it forgot tn_fail. */
static inline tn_status backend_result(tn_scope *s, const backend *b, tn_status status) {
    if (status == TN_OK || s->status != TN_OK) return s->status;
    return tn_fail(s, status, "backend %s failed with status %d", b->table.name, (int)status);
}

#endif
