/* Late-bound nodes: work that a recording cannot spell out yet, for want of a rank, a size or a
 * value.
 *
 * An importer declares one operator for all such nodes of its format. The attributes carry the
 * node, and `decompose` translates it:
 *
 *     .inputs = "inputs*",
 *     .output_count = TN_UNKNOWN,
 *     .attrs = (const tn_attr[]){{.name = "node", .kind = TN_ATTR_BYTES}, TN_PROMISES_ATTR},
 *     .attr_count = 2,
 *     .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND,
 *     .types = tn_job_describe_promises,
 *     .decompose = translate,
 *
 * When a plan is made, `decompose` is tried in a recording scope, with all that is known by then.
 * If it succeeds, its calls replace the node, and are optimised like any others. If it fails or
 * calls tn_defer again, the try leaves no trace, and `decompose` gets the real tensors of each run.
 * The node's gradient is that of the calls. Saving a graph binds the nodes that the format lacks.
 */
#ifndef TENON_LATE_H
#define TENON_LATE_H

#include <tenon/operator.h>

TN_BEGIN_DECLS

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* What is known of an output before it is bound. This struct never grows. */
typedef struct tn_promise {
    tn_dtype dtype;
    tn_dims shape; /* any size, and the rank, may be TN_UNKNOWN */
} tn_promise;

/* The rank that promises a sequence. */
#define TN_SEQUENCE_RANK (-2)

/* The attribute in which tn_defer keeps the promises, and the `types` rule that reads it. */
#define TN_PROMISES_ATTR                                                                           \
    {                                                                                              \
        "results", TN_ATTR_INTS, 0, { 0 }                                                          \
    }
TN_API tn_status tn_job_describe_promises(tn_job *job);

/* Records a call of a late-bound operator, with a promise for each output; the last stands for any
 * more. Where the scope is not recording, nothing more will become known, so it fails. On failure
 * every output is NULL. */
TN_API tn_status tn_defer(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                          const tn_attr *attrs, int attr_count, const tn_promise *promises,
                          int promise_count, tn_tensor **outputs, int output_count);

/* Whether calls in the scope build a graph. Work that needs real tensors defers while they do. */
TN_API bool tn_is_recording(const tn_scope *s);
#endif

TN_END_DECLS

#endif
