/* One call on its way through the core: begun, checked, then recorded or executed.
 *
 * Whatever a call makes, its outputs included, belongs to the scope. The caller takes a mark first,
 * and afterwards drops all but the outputs. */
#ifndef TENON_CORE_REGISTRY_CALL_H
#define TENON_CORE_REGISTRY_CALL_H

#include "core/base/recording.h"
#include "core/registry/table.h"
#include "core/tensor/history.h"
#include "core/tensor/listener.h"
#include "core/tensor/weights.h"

enum { INLINE_OPERANDS = 10, MAX_DECLINES = 8 };

typedef struct call {
    tn_job job; /* first, so that a rule's or a kernel's job leads back here */
    tn_tensor **inputs, **outputs;
    const bool *host_inputs;   /* for a claim; otherwise the operator says */
    bool *consumed;            /* for tn_job_consume, while a plan prepares */
    tn_tensor *const *targets; /* tn_call_into's, which a kernel may write directly */
    device *device;            /* set by a plan, or else found from the inputs */
    bool describing;           /* only the rules will run, on inputs that need no casts */
    bool has_wide_parameters;  /* f32 beside a 16-bit input, so the whole call is made in f32 */
    bool claimed;              /* the job is a claim's, whatever operator it shows */
    bool free_layout;          /* outputs may have any order in memory */
    bool off_arena;            /* outputs will outlive the run */
    uint32_t attributes;       /* a bit for each that is not at its default */
    uint32_t cast_slots;       /* a bit for each named input that has an entry in `casts` */
    int decline_count;

    /* Not set until they are used. */
    LIST(tn_timing) timings; /* while job.is_profiled */
    const tn_kernel *declines[MAX_DECLINES];
    tn_dtype casts[MAX_NAMED_INPUTS];
    tn_tensor *inline_tensors[INLINE_OPERANDS];
    tn_operand *inline_operands[INLINE_OPERANDS];
    tn_attr attrs[MAX_ATTRIBUTES];
} call;

static inline void call_set_input(call *c, int input, tn_tensor *t) {
    if (!t) return; /* the scope has failed, and nothing will look */
    c->inputs[input] = t;
    ((const tn_operand **)c->job.inputs)[input] = &t->operand;
}

static inline void call_set_output(call *c, int output, tn_tensor *t) {
    c->outputs[output] = t;
    ((tn_operand **)c->job.outputs)[output] = &t->operand;
}

static inline bool call_is_host_input(const call *c, int input) {
    if (c->claimed) return c->host_inputs[input];
    return c->job.op->host_inputs >> op_slot(c->job.op, input) & 1;
}

/* Whether it only passes over memory once, so that a cancellation can wait for it to finish. */
static inline bool op_is_light(const tn_op *op) {
    return op->def.view ||
           op->def.flags & (TN_OP_ELEMENTWISE | TN_OP_MOVES_ELEMENTS | TN_OP_UPDATES_INPUT);
}

/* Before a kernel or a decomposition may read the inputs' elements. */
static inline void call_expose_inputs(const call *c) {
    for (int i = 0; i < c->job.input_count; i++)
        weights_expose(c->job.scope, c->inputs[i]->storage);
}

/* Room for the operands, with every input absent and every output a new description. */
bool call_init(call *c, tn_scope *s, const tn_op *op, int input_count, int output_count);

/* call_init, after checking the counts; then takes the inputs and attributes. */
bool call_begin(call *c, tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                const tn_attr *attrs, int attr_count, int output_count);

/* Keeps the attributes that differ from their defaults, in the operator's order and kinds. */
bool call_take_attrs(call *c, const tn_attr *attrs, int count);

/* Runs the rules and makes the casts; the outputs then have their dtypes and shapes. */
bool call_check(call *c);

/* The device of the inputs, or the scope's if they leave it open. Fails if they disagree. */
device *call_find_device(call *c);

/* Gives the outputs their values. */
bool call_execute(call *c);

/* Replaces the outputs with what `decompose` makes, in an eager or a recording scope. */
bool call_decompose(call *c, tn_decomposition *decompose);

/* Hands over the outputs (NULL on failure), drops the rest, and names the operator in an error. */
tn_status call_finish(call *c, uint64_t mark, tn_tensor **outputs, int output_count);

/* Between call_begin and call_check: replaces each input by what it stands for now, and applies
 * mixed precision. */
bool call_resolve(call *c);

/* Whether every size and host input of a checked call is known. */
bool call_is_fully_known(const call *c);

/* Whether the result can be written to `target`; else fails. */
bool check_fit(const call *c, const tn_tensor *target, const tn_tensor *result);

/* Whether a kernel on c->device can write these in place of the outputs of a checked call. */
bool kernel_may_write(const call *c, tn_tensor *const *targets);

/* The tape that the call goes on, or NULL. */
static inline const tape_interface *call_tape(const call *c) {
    for (int i = 0; i < c->job.input_count; i++)
        if (c->inputs[i]->history)
            return scope_tapes(c->job.scope) ? c->inputs[i]->history->tape : NULL;
    return NULL;
}

/* Records or executes a checked call, off the tape. */
static inline bool call_perform(call *c) {
    const tn_scope *s = c->job.scope;
    return s->recorder ? scope_recorder(s)->call(c) : call_execute(c);
}

/* A checked call goes to the first of these that it concerns, and each passes it on to the next:
 * the tape, the recorder, the kernels. */
static inline bool call_route(call *c) {
    const tape_interface *tape = call_tape(c);
    return tape ? tape->call(c) : call_perform(c);
}

typedef enum dispatch_kind {
    DISPATCH_NONE, /* the scope has failed with the reason */
    DISPATCH_KERNEL,
    DISPATCH_DECOMPOSE,
    DISPATCH_FALLBACK
} dispatch_kind;

typedef struct choice {
    dispatch_kind kind;
    const binding *binding;      /* for DISPATCH_KERNEL */
    tn_decomposition *decompose; /* for DISPATCH_DECOMPOSE */
    bool needs_shapes;           /* the decomposition cannot run on unknown sizes */
} choice;

/* What runs a checked call on c->device. */
choice dispatch(call *c);

/* The backend's first kernel that takes the call, or NULL. */
const binding *dispatch_to(call *c, const backend *b);

/* Counts and logs that c->device could not run the call. */
void dispatch_note_fallback(const call *c);

/* The shapes, strides and host values of a call's inputs, to tell when they change. */
typedef LIST(int64_t) signature;

/* Makes it the call's, and says whether it was anything else. */
bool signature_update(signature *seen, const call *c);

/* What `reshape` said last, kept by each run's workspace for each step. Starts zeroed. */
typedef struct reshape_cache {
    signature signature;
    bool declined;
    void *shaped;
    size_t scratch_bytes;
    LIST(int64_t) strides; /* of the outputs, one after another */
} reshape_cache;

/* A kernel with its state. Without `reshape_cache`, it is prepared and reshaped for this call
 * alone. */
typedef struct site {
    backend *backend;
    const tn_kernel *kernel;
    void *prepared;
    reshape_cache *reshape_cache;
} site;

/* Runs the kernel on c->device. False if it declined the shapes, with the call as it was, or if the
 * scope has failed. */
bool launch(call *c, const site *at);

/* Allocates the outputs and runs a kernel whose operands are as it wants them. */
void launch_ready(call *c, const site *at);

/* The same with the job's scratch already made, or NULL. */
void launch_with_scratch(call *c, const site *at, tn_tensor *scratch);

typedef struct plain_call {
    const route *cpu_route; /* NULL if the call is not plain enough for a fast path */
    uint32_t kinds;         /* each input's dtype, and how much that counts in promotion */
} plain_call;

/* For one output and no attributes. fast_path_take makes the whole call, unless it gives false;
 * fast_path_learn is shown one that has been checked instead. */
plain_call fast_path_key(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int count);
bool fast_path_take(call *c, tn_scope *s, const tn_op *op, plain_call key,
                    tn_tensor *const *inputs);
void fast_path_learn(call *c, plain_call key, tn_tensor *const *inputs);

/* Calls one of the kernel's callbacks with the job filled in for it. */
tn_status launch_callback(call *c, const site *at, tn_status (*callback)(tn_job *job));

/* Calls `release` on a kernel's state, once the device has finished with it. */
void launch_release(backend *b, device *d, void (*release)(void *), void *state);

void reshape_cache_free(reshape_cache *cache, const site *at, device *d);

/* Whether the call is done for having only empty outputs, which it then allocates. */
bool launch_if_empty(call *c);

/* `t`, or a copy that a kernel with these TN_KERNEL_ flags can read on `d`. */
tn_tensor *adapt(tn_scope *s, tn_tensor *t, device *d, uint32_t flags);

/* A row-major copy on the same device. */
tn_tensor *copy_contiguous(tn_scope *s, tn_tensor *t);

/* Whether it is real, not read-only and not expanded; else fails. */
bool check_writable(tn_scope *s, const tn_tensor *target);

/* Writes `from`, broadcast, converted and moved, into the real tensor `to`. */
tn_status copy_into(tn_scope *s, tn_tensor *to, tn_tensor *from);

/* The same for a tensor that has just been made, so that a cancellation need not wait for it. */
tn_status copy_into_new(tn_scope *s, tn_tensor *to, tn_tensor *from);

/* A view of `t` in a shape that it broadcasts to, with the dimensions in `order` if given. */
tn_tensor *broadcast_view(tn_scope *s, tn_tensor *t, const tn_dims *shape, const int32_t *order);

/* The order in memory, outermost first, that PyTorch gives the result of an elementwise call. False
 * if that is row-major. */
bool elementwise_order(const call *c, int32_t *order);

#endif
