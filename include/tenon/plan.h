/* Plans: a graph optimised, placed on a device and with its weights packed. A plan is made once,
 * and any number of threads may run it at a time, each in a scope of its own. */
#ifndef TENON_PLAN_H
#define TENON_PLAN_H

#include <tenon/scope.h>

TN_BEGIN_DECLS

typedef struct tn_plan_options {
    size_t size;
    const char *skip_passes;    /* comma-separated names from tn_pass_name, or "all" */
    const char *dims;           /* fixes named dimensions of the inputs: "batch=1,length=128" */
    const char *const *outputs; /* values to give instead of the graph's outputs, by name */
    int32_t output_count;
    const char *pins; /* devices for the nodes whose labels match shell patterns, of which the first
                         counts: "/embeddings*=cpu,/layer4*=cuda:1" */
    const char *const *inputs; /* values to be fed, not computed: more inputs, after the graph's */
    int32_t input_count;
#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
    int32_t reserved;
    tn_precision precision;      /* in place of the scope's */
    const char *backend_options; /* as in TENON_OPTIONS, of those that a backend takes for a plan */
    const char *cache; /* for compiled graphs, in place of TENON_KERNEL_CACHE: a folder, or "off" */
    bool guards; /* for testing a backend, slowly: a kernel that writes outside its outputs and its
                    scratch fails, and memory that it must not count on is filled with poison */
#endif
} tn_plan_options;

/* The passes in the order in which they run; NULL past the end. */
TN_API const char *tn_pass_name(int index);

/* Plans `graph` for the scope's device and backends. `options` may be NULL. The plan holds on to
 * what it needs, so the graph may be dropped. */
TN_API tn_plan *tn_plan_new(tn_scope *s, tn_graph *graph, const tn_plan_options *options);

/* The optimised graph, borrowed from the plan. Its inputs and outputs are the plan's. */
TN_API const tn_graph *tn_plan_graph(const tn_plan *plan);

/* Runs the plan with the threads of `s`. Inputs may be on any device and are never written; one
 * that the outputs do not need may be TN_NONE. The outputs are new contiguous tensors on the plan's
 * device, or all NULL on failure. */
TN_API tn_status tn_plan_run(tn_scope *s, tn_plan *plan, tn_tensor *const *inputs, int input_count,
                             tn_tensor **outputs, int output_count);

/* The same, into existing tensors of the right dtype and shape, such as the caller's own buffers
 * wrapped by tn_from_blob. */
TN_API tn_status tn_plan_run_into(tn_scope *s, tn_plan *plan, tn_tensor *const *inputs,
                                  int input_count, tn_tensor *const *outputs, int output_count);

/* The same, with inputs and outputs by name. */
TN_API tn_map *tn_plan_run_map(tn_scope *s, tn_plan *plan, const tn_map *feeds);

typedef enum tn_step_kind {
    TN_STEP_KERNEL = 1,     /* one operator, by one kernel */
    TN_STEP_CLAIM = 2,      /* a part of the graph that a backend runs as one kernel */
    TN_STEP_CORE = 3,       /* a view, control flow or the like, which needs no kernel */
    TN_STEP_DISPATCHED = 4, /* dispatched or decomposed on each run, once its shapes are known */
    TN_STEP_FALLBACK = 5    /* declined by the plan's device, and run on the CPU through copies */
} tn_step_kind;

typedef struct tn_step_info {
    size_t size;
    tn_step_kind kind;
    const char *name;    /* of the operator, or of the claimed kernel */
    const char *backend; /* or "" */
    const char *device;
    int32_t node_count;
    const int32_t *nodes; /* in tn_plan_graph */
} tn_step_info;

/* What runs where, in order; borrowed from the plan, and NULL past the end. */
TN_API const tn_step_info *tn_plan_step(const tn_plan *plan, int index);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* Why a backend left a node of tn_plan_graph, as "acme: its kernel is over 7 wide". Borrowed from
 * the plan; NULL if none gave a reason. */
TN_API const char *tn_plan_declined(const tn_plan *plan, int node);

/* How a plan has come by its compiled graphs so far. Set `size` before the call. */
typedef struct tn_compilations {
    size_t size;
    int32_t compiled;
    int32_t loaded;      /* from the cache */
    int32_t write_error; /* errno from the last that could not be saved there, or 0 */
} tn_compilations;
TN_API tn_status tn_plan_get_compilations(tn_scope *s, const tn_plan *plan,
                                          tn_compilations *counts);
#endif

TN_END_DECLS

#endif
