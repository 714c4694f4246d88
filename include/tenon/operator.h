/* Defining an operator: its signature, rules, decomposition and test cases, together. */
#ifndef TENON_OPERATOR_H
#define TENON_OPERATOR_H

#include <tenon/job.h>

TN_BEGIN_DECLS

enum {
    /* Each output element depends on the same element of the broadcast inputs. A kernel sees all
     * operands in one shape, with dimensions in any order, and the output may be an input. */
    TN_OP_ELEMENTWISE = 1,
    /* One of the few operators that every decomposition ends in. */
    TN_OP_PRIMITIVE = 2,
    /* The decomposition is about as good as a kernel, so it goes before the last-resort backend
     * even where that needs no copies. */
    TN_OP_PREFER_DECOMPOSITION = 4,
    /* Has no kernels: `decompose` runs it on real tensors, wherever they are, each time. It may
     * take and give sequences, TN_NONE and views of its inputs. */
    TN_OP_EVALUATED = 8,
    /* Only moves the elements of its first input (or, if it has a list, of those) about. */
    TN_OP_MOVES_ELEMENTS = 16,
    /* Operands differ in dtype freely, so a kernel must have declared each one's. */
    TN_OP_MIXED_DTYPES = 32,
    /* Never computed ahead of a run, even from constants. */
    TN_OP_NEVER_FOLD = 64,
    /* Two calls with the same arguments may differ. Implies TN_OP_NEVER_FOLD. */
    TN_OP_IMPURE = 128,
    /* Where `view` declines, it is given a contiguous copy instead. */
    TN_OP_MAY_COPY = 256,
    /* Its outputs never require a gradient. */
    TN_OP_STOPS_GRADIENT = 512,
    /* Under tn_scope_set_autocast its f32 inputs are narrowed, or its 16-bit ones widened. */
    TN_OP_AUTOCAST_NARROW = 1024,
    TN_OP_AUTOCAST_WIDE = 2048,
    /* With TN_OP_EVALUATED: a plan first tries `decompose` on what it knows; see late.h. */
    TN_OP_LATE_BOUND = 4096,
    /* Its output is its first input with some elements changed. A kernel's output may be that very
     * input, and it then checks everything before it writes. */
    TN_OP_UPDATES_INPUT = 8192,
    /* Its gradient may be given TN_NONE, not zeros, for an output to which nothing came. */
    TN_OP_OMITS_ZERO_GRADIENTS = 16384,
    /* Its output keeps the order in memory that its decomposition gave it, and need not be
     * contiguous. */
    TN_OP_KEEPS_ORDER = 32768
};

/* A rule checks a job, with tn_fail on its scope, and describes the outputs. */
typedef tn_status tn_rule(tn_job *job);

/* Computes an operator by calling others. Every size (but see `any_size_inputs`) and host input is
 * known, and the inputs have their final dtypes; elementwise ones are not yet broadcast. It may run
 * in a recording scope, so it reads no other values and writes nothing in place; for an operator
 * with TN_OP_EVALUATED or TN_OP_LATE_BOUND, see those. Its temporaries are released for it, and the
 * scope's device is the inputs'. */
typedef tn_status tn_decomposition(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs);

/* What a gradient works on. Of the inputs and outputs, only host inputs and those that `saves`
 * names have values; of the others, use the dtype, the shape and tn_shape_tensor. */
typedef struct tn_derivation {
    size_t size;
    tn_tensor *const *inputs;
    tn_tensor *const *outputs;
    tn_tensor *const *output_gradients; /* zeros if none arrived; TN_NONE if it is no float */
    const bool *needed;                 /* for each input */
    tn_tensor **input_gradients;        /* to set where needed; NULL means zeros */
} tn_derivation;

/* Computes the inputs' gradients by calling operators, so that it works on every backend and can be
 * differentiated again. It may run in a recording scope, where sizes may be unknown. A gradient may
 * keep the shape that its input was broadcast to, and any float dtype: the core sums and converts.
 * Its temporaries are released for it. */
typedef tn_status tn_gradient(tn_scope *s, const tn_job *job, const tn_derivation *derivation);

/* An operator never gains inputs or outputs. It may gain attributes; defaults never change. */
typedef struct tn_op_def {
    size_t size;
    const char *name;    /* a plugin's own operators are called "domain.Name" */
    const char *summary; /* its meaning, for the operator reference */

    /* Input names, separated by spaces, each with optional marks: `?` may be absent, `#` is a host
     * input (contiguous i64 in host memory, whatever the device), `*` (last only) is a list of any
     * length. For example "input weight bias? pads#?". */
    const char *inputs;
    int32_t output_count; /* 0 means 1; TN_UNKNOWN leaves it to the caller and the rules */
    int32_t attr_count;   /* at most 32 */
    const tn_attr *attrs; /* every attribute, with its default */
    uint32_t flags;       /* TN_OP_ */
    tn_dtypes dtypes;     /* allowed for job->dtype; 0 means TN_DTYPES_COMPUTE */
    const void *data;

    /* May change job->dtype and the outputs' dtypes, all preset to the first input's, and call
     * tn_job_cast. It must cope with unknown ranks, and give the same answer after its casts.
     * NULL keeps the presets, and requires that dtype of every input but host inputs. */
    tn_rule *types;

    /* Sets the outputs' shapes, preset to an unknown rank or, if elementwise, to the broadcast
     * shape. It is skipped while an input's rank is unknown (unless TN_OP_EVALUATED). Sizes may be
     * TN_UNKNOWN on both sides; one still unknown in a run is left to the kernel. */
    tn_rule *shapes;

    /* For a view of the first input: sets the output's strides and adds to `offset` (elements). */
    bool (*view)(const tn_job *job, int64_t *offset);

    tn_decomposition *decompose;

    /* Valid calls, from which the conformance kit generates its cases (docs/conformance.md).
     * Elementwise operators need them only for their attributes or a narrower domain. */
    const char *cases;

    /* How far a kernel may be from the reference, in epsilons of the output's dtype, and why. */
    double tolerance;
    const char *tolerance_reason;

    /* A bit for each input whose sizes (but not rank) `decompose` can do without. A plan then
     * decomposes once for all of those sizes, and so packs its weights once. */
    uint64_t any_size_inputs;

    /* Without one, the gradient is that of the decomposition. */
    tn_gradient *gradient;

    /* The operands whose values it reads, separated by spaces: an input's name, or "result" for the
     * outputs. "other:input" says that `input` is read only for the gradient of `other`. */
    const char *saves;

    /* For tn_grad_fn_name; NULL makes "MaxPoolBackward0" of "max_pool". */
    const char *gradient_name;
} tn_op_def;

/* The definition, in the library's own version of the struct. */
TN_API const tn_op_def *tn_op_definition(const tn_op *op);

/* In `types`: has the input converted to `dtype` before anything else sees it. For the list of a
 * `*` input, one dtype serves all its members. */
TN_API void tn_job_cast(tn_job *job, int input, tn_dtype dtype);

/* In `types`: the dtype that PyTorch gives to `count` inputs from `first` together, skipping absent
 * ones. Fails the scope and gives TN_DTYPE_DEFAULT if they have none. */
TN_API tn_dtype tn_job_result_type(tn_job *job, int first, int count);

/* In `shapes`: the values of a host input, none if it is absent. `known` gets a bit for each value
 * that is known, and the others are TN_UNKNOWN; so is the rank if their number is. `known` may be
 * NULL. Fails if there are more than TN_MAX_RANK. */
TN_API tn_status tn_job_host_ints(const tn_job *job, int input, tn_dims *values, uint32_t *known);

/* Broadcasts `shape` with `other`, in place; either may have unknown sizes. */
TN_API tn_status tn_broadcast_shapes(tn_scope *s, tn_dims *shape, const tn_dims *other);

/* `dim` counted from the front, where rank 0 counts as 1; fails and gives -1 if out of range. */
TN_API int tn_wrap_dim(tn_scope *s, int64_t dim, int rank);

TN_END_DECLS

#endif
