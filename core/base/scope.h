/* The inside of a scope. */
#ifndef TENON_CORE_BASE_SCOPE_H
#define TENON_CORE_BASE_SCOPE_H

#include "core/base/memory.h"
#include "core/base/object.h"
#include "core/os/lock.h"
#include "core/os/process.h"

enum { MAX_THREADS = 1024 };

typedef struct generator {
    uint64_t seed;
    _Atomic uint64_t counter;
} generator;

/* What a child copies from its parent. */
typedef struct settings {
    int threads; /* 0 for as many as there are CPUs */
    tn_fallback fallback;
    bool fast; /* TN_PRECISION_FAST */
    int log_level;
    const char *backends; /* these two are interned, and "" when not set */
    const char *device;
    bool device_chosen; /* by a call, not by the environment */
    void *stream;       /* a retained object, if the program has lent one */
    uint64_t memory_limit;
    int memory_percent;
    tn_observer *observer;
    void *observer_context;
    generator *generator;
    bool no_grad;
    tn_dtype autocast;
    struct loading *loading; /* while a format reads a file */
} settings;

struct call;
struct site;

/* What the call in progress tells the calls that it makes. Whoever changes it puts it back. */
typedef struct activity {
    struct device *device;                 /* overrides the scope's */
    struct routing *routing;               /* likewise: that of the running plan */
    struct arena *arena;                   /* where new storage comes from */
    struct stream_capture *stream_capture; /* while a device records a run, to replay it */
    struct fault_watch *watch;             /* while a device's backend queues kernels */
    const struct stream_work *work;        /* during its callbacks, whose stream must not change */
    struct run_listener *listener;         /* while a plan binds a step */
    bool in_plan;       /* layouts are nobody's concern, and tensors move to where they are used */
    bool adapting;      /* a copy that the core needs for itself, whatever the fallback setting */
    int depth;          /* of decompositions within decompositions */
    bool mixes_devices; /* tensors move to where they are used */
    bool untaped;       /* within a call that has a gradient of its own, or a backward pass */
    bool tapes_anyway;  /* a backward pass with create_graph, whatever the scope's setting */
    bool fills_new;     /* a copy into a tensor that nobody sees yet, which may stop half way */
    bool finishing;     /* a write that a cancellation must not cut in two */
    int step;
    const char *label;
    struct weight_reader *weight_reader; /* while a plan is being made */
    struct plan_settings *plan_settings; /* of the plan that is being made or run */
    void (*launch)(struct call *c, const struct site *at); /* in place of launch_ready */
} activity;

typedef struct ownership {
    void *object;
    uint64_t serial;
} ownership;

struct tn_scope {
    tn_status status;
    atomic_bool cancelled;
    LIST(ownership) owned;
    uint64_t serial; /* of the next ownership */
    settings settings;
    _Atomic(struct routing *) routing; /* the devices and backends that the settings name */
    activity activity;
    struct recorder *recorder; /* NULL in an eager scope */
    bool owns_recorder;
    uint64_t recording; /* the outermost recording's number, or 0 */

    fork_safe_lock lock;      /* for the list of children, and for them to read the error */
    void *faults;             /* a retained object, if it has queued kernels that may meet one */
    _Atomic(void *) *tenancy; /* where the stream that it used last notes who has it */
    tn_scope *parent, *first_child, *previous, *next;
    generator own_generator;
    char *long_message; /* if it does not fit below */
    char message[200];
};

/* The scope that tn_scope_new gives when there is no memory for one. It stays failed. */
extern tn_scope scope_without_memory;

/* Whether work should stop. The tasks of the scope's present call may ask too. */
static inline bool scope_is_cancelled(const tn_scope *s) {
    return atomic_load_explicit(&s->cancelled, memory_order_relaxed) && !s->activity.finishing;
}

static inline void scope_vacate_stream(tn_scope *s) {
    if (s->tenancy) atomic_compare_exchange_strong(s->tenancy, &(void *){s}, NULL);
}

/* Whether a call may go ahead. */
static inline bool scope_ok(tn_scope *s) {
    if (!s || s->status != TN_OK) return false;
    if (!scope_is_cancelled(s)) return true;
    tn_fail(s, TN_ERROR_CANCELLED, "cancelled");
    return false;
}

/* From here a cancellation waits, until the caller sets activity.finishing to what this gives. */
static inline bool scope_begin_finishing(tn_scope *s) {
    bool before = s->activity.finishing;
    s->activity.finishing = true;
    return before;
}

/* Whether each kernel is to be timed and reported. */
static inline bool scope_is_watched(const tn_scope *s) {
    return s->settings.observer || s->settings.log_level >= TN_LOG_DEBUG;
}

static inline bool scope_tapes(const tn_scope *s) {
    return (!s->settings.no_grad || s->activity.tapes_anyway) && !s->activity.untaped &&
           !s->activity.in_plan;
}

/* scope_ok, and `argument` is not NULL; otherwise the error names `call` and `what`. */
bool scope_needs(tn_scope *s, const void *argument, const char *call, const char *what);

/* Gives `to` the error of `from`, if it has one, and returns the status of `to`. */
tn_status scope_pass_error(tn_scope *to, const tn_scope *from);

/* Forgets an error that the core has dealt with itself. A cancellation stays. */
void scope_forget_error(tn_scope *s);

/* Takes over the caller's reference. Gives NULL, and releases it, if there is no memory. */
static inline void *scope_adopt(tn_scope *s, void *self) {
    if (!self) return NULL;
    if (LIST_ADD(s, s->owned, (ownership){self, s->serial++})) return self;
    object_release(self);
    return NULL;
}

/* `few`, which is zeroed and of `few_bytes`, if that is enough; else tn_scope_alloc. */
static inline void *scope_room(tn_scope *s, void *few, size_t few_bytes, size_t count,
                               size_t size) {
    return count <= few_bytes / size ? few : tn_scope_alloc(s, count, size);
}

/* tn_drop_since for several results. On failure they become NULL. */
tn_status scope_drop_since(tn_scope *s, uint64_t mark, tn_tensor **results, int count);

/* Fills the settings of a root scope, failing it on a bad value. */
void settings_from_environment(tn_scope *s);

/* Takes `count` positions of the scope's random stream. */
void random_reserve(tn_scope *s, uint64_t count, uint64_t *seed, uint64_t *counter);

/* For a lock that is held through long work. False, without it, if the scope has failed. */
bool lock_take_unless_cancelled(tn_scope *s, fork_safe_lock *l);

#endif
