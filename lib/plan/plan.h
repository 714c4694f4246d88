/* The inside of a plan. */
#ifndef TENON_LIB_PLAN_PLAN_H
#define TENON_LIB_PLAN_PLAN_H

#include "lib/graph/graph.h"
#include "lib/plan/workspace.h"

typedef enum pass {
    PASS_FOLD,
    PASS_RECOGNISE,
    PASS_PRUNE,
    PASS_CLAIM,
    PASS_DECOMPOSE,
    PASS_REUSE,
    PASS_COUNT
} pass;

typedef struct step {
    tn_step_info info;
    const tn_node *node;  /* for a claim, its model or NULL */
    const tn_attr *attrs; /* the node's, with its graphs replaced by stand-ins that run plans */
    int input_count, output_count, release_count;
    const int32_t *inputs, *outputs; /* values */
    int32_t *releases;               /* the values that no later step reads */
    tn_tensor **constants;           /* for each input: as the kernel wants it, or NULL */
    bool *host_inputs;               /* of a claim */
    tn_tensor **variables; /* NULL, or for each output the variable whose new value it is, if any */
    bool scatters;         /* its output is its first input with a part changed */
    device *device;
    site site;           /* its `kernel` is NULL if the step is dispatched on each run */
    generator generator; /* for a random node with a seed of its own */
    bool escapes;        /* gives an output of the plan, or what one is a reshaping of */
    bool is_partition;   /* a claim that the backend's compiler runs */
} step;

/* What a plan's options say to backends, and counts of their work. Subplans share their parent's.
 */
typedef struct plan_settings {
    struct plan_option {
        const backend *backend;
        const char *name, *value;
        const struct plan_option *next; /* an earlier one, which this overrides */
    } * options;
    const char *cache;
    bool guards;
    atomic_int compiled, loaded, write_error;
} plan_settings;

typedef struct refusal {
    const backend *backend;
    const char *reason;
} refusal;

struct tn_plan {
    object object;
    bump_arena memory;
    tn_graph *graph;
    device *device;
    struct routing *routing;
    const char *pins; /* from the options; only while the plan is being made */
    unsigned skipped; /* a bit for each pass */
    bool fast;        /* TN_PRECISION_FAST */
    plan_settings *settings;
    refusal *refusals;  /* NULL, or one for each node */
    int left_to_cpu;    /* nodes that its device's compiler did not take */
    bool shares_memory; /* some step's device does so with the host */
    LIST(step) steps;
    LIST(void *) held;    /* objects that the steps point to */
    bool *stays_on_host;  /* for each input */
    bool writes_in_place; /* some step has `variables` or `scatters` */
    int most_inputs;
    size_t light_from; /* the steps from this one on are all light, as op_is_light has it */
    workspace_pool workspaces;
    fork_safe_lock turn; /* held through a run that writes variables */
};

static inline bool plan_runs_pass(const tn_plan *plan, pass which) {
    return !(plan->skipped >> which & 1);
}

/* Before a run's final writes, which a bad index on a device must stop as it does on the CPU. In a
 * replay the kernels see to that themselves. */
static inline void plan_report_faults(tn_scope *s, device *d) {
    fault_taint none = NULL;
    if (d->owner) faults_report(s, d, &none);
}

/* A workspace has the graph's values, and after them one for each output: its contiguous copy, if a
 * binding has made that. */
static inline size_t plan_value_count(const tn_plan *plan) {
    return plan->graph->values.count + plan->graph->outputs.count;
}

static inline bool is_random_key(const tn_graph *graph, int index) {
    int producer = index < 0 ? -1 : graph->values.at[index].info.producer;
    const tn_op *op = producer < 0 ? NULL : graph->nodes.at[producer].op;
    return op && op->def.flags & TN_OP_IMPURE && op == tn_op_find("random_key");
}

/* A plan that is being made. Its steps are not yet in order. */
typedef struct plan_builder {
    tn_scope *scope;
    tn_plan *plan;
    bool *on_host;    /* for each node: it is arithmetic on sizes, which stays on the CPU */
    device **devices; /* for each node */
    int32_t *step_of; /* for each node, or -1 */
} plan_builder;

/* Fails unless each entry of the option `pins` names a device and matches a node. */
bool pins_check(tn_scope *s, const tn_graph *graph, const char *pins);

/* The device that the options or the graph pin a node to. NULL if none, or on failure. */
device *pins_device(tn_scope *s, const tn_plan *plan, const tn_node *node);

/* Whether kernels are for this node: it is no view and not evaluated, and its ranks are known. */
bool node_takes_kernels(const tn_graph *graph, const tn_node *node);

/* Gives each node a step, and decomposes the graph as far as the backends need. */
bool plan_place(tn_scope *s, tn_plan *plan);

/* Offers the graph to each backend in turn, and makes a step of each claim. */
bool plan_gather_claims(plan_builder *builder);

/* Puts the steps in an order that can run, and works out when each value dies. */
bool plan_schedule(plan_builder *builder);

/* Gives each step its constants, its subplans, and its kernel's prepared state. */
bool plan_prepare(tn_scope *s, tn_plan *plan);

/* Releases the steps and their kernels' state. */
void plan_drop_steps(tn_plan *plan);

/* A constant as a kernel with these flags reads it on `d`, which is not the CPU. Other plans share
 * the copy, and it lasts as long as any of them. */
tn_tensor *plan_upload(tn_scope *s, tn_plan *plan, tn_tensor *constant, device *d, uint32_t flags);

/* Gives up one of the plan's claims on such a copy. */
void plan_end_upload(tn_plan *plan, const storage *copy);

/* Makes the plan an owner of the object, and gives it back. */
void *plan_hold(tn_scope *s, tn_plan *plan, void *self);

/* `parent` is NULL, or the plan that this is a subplan of. */
tn_plan *plan_build(tn_scope *s, tn_graph *graph, const tn_plan_options *options, unsigned skipped,
                    const tn_plan *parent);

bool plan_read_settings(tn_scope *s, tn_plan *plan, const tn_plan_options *options);

/* tn_backend_option. */
const char *plan_option(const tn_scope *s, const backend *b, word name);

/* The shapes of a static partition's outputs, for the call's inputs. */
void partition_find_shapes(call *c, const step *own, tn_dims *shapes);

static inline bool device_imports(const device *d) {
    return d->owner && d->owner->device_ops.import_host;
}

/* tn_share, but NULL with no error where that would take a copy. */
tn_tensor *tensor_share(tn_scope *s, tn_tensor *t, device *d, bool read_only);

/* Puts views on c->device in place of the inputs that it can share. Gives whether the device has
 * imported any, and so must finish before the step does. */
bool plan_share_inputs(call *c);

/* launch_ready under the option `guards`. */
void guard_launch(call *c, const site *at);

/* A private copy, and filling that with poison once a backend should have finished with it. */
tn_tensor *guard_copy_constant(tn_scope *s, tn_tensor *constant);
void guard_spoil_constant(tn_scope *s, const tn_tensor *copy);
void guard_spoil(void *memory, size_t bytes);

/* The call that a claim's kernel sees, with its inputs still absent. */
bool claim_call_init(call *c, tn_scope *s, const tn_plan *plan, const step *claim);

/* Runs one step, from and into the workspace's values. */
void step_run(tn_scope *s, tn_plan *plan, workspace *w, int index, bool nested);

/* tn_plan_run, but an output that has a target is written there, as by tn_plan_run_into. Either
 * list may be NULL. */
void plan_run(tn_scope *s, tn_plan *plan, tn_tensor *const *inputs, tn_tensor **outputs,
              tn_tensor *const *targets);

/* Runs every step. Leaves the outputs in the scope, wherever and however they lie. */
void plan_run_steps(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                    tn_tensor **outputs, bool nested);

/* The same by the device's replay of an earlier run. False, with nothing done, if there is none. */
bool plan_replay(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                 tn_tensor **outputs);

void plan_forget_replays(const tn_plan *plan, workspace *w);

/* What a random_key step gives: now, and while a replay is recorded. */
tn_tensor *step_draw_key(tn_scope *s, step *own, tn_tensor *sizes);
tn_tensor *plan_record_key(tn_scope *s, step *own, tn_tensor *sizes);

/* A graph_runner: runs a subplan within the run of its parent. */
tn_status plan_run_nested(tn_scope *s, void *context, tn_tensor *const *inputs,
                          tn_tensor **outputs);

#endif
