/* Putting elements in order: sort, topk and unique. */
#include "lib/ops/elementwise/formula.h"

#include <inttypes.h>

static tn_status topk_shapes(tn_job *job) {
    tn_dims shape = job->inputs[0]->shape;
    int dim = rule_dim(job);
    int64_t k = TN_UNKNOWN;
    bool known;
    if (dim < 0 || rule_host_int(job, 1, &k, &known) != TN_OK) return tn_scope_status(job->scope);
    int64_t length = shape.rank ? shape.size[dim] : 1;
    if (known && (k < 0 || (length != TN_UNKNOWN && k > length)))
        return tn_fail(job->scope, TN_ERROR_INDEX,
                       "cannot take %" PRId64 " elements along dimension %d of %s", k, dim,
                       tn_dims_text(&shape).text);
    if (shape.rank) shape.size[dim] = k;
    job->outputs[0]->shape = job->outputs[1]->shape = shape;
    return TN_OK;
}

static tn_status decompose_topk(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    const tn_dims *shape = &job->outputs[0]->shape;
    int dim = rule_dim(job);
    outputs[0] = tn_sort(s, inputs[0], dim, tn_job_int(job, "largest"), &outputs[1]);
    for (int i = 0; i < 2 && shape->rank > 0; i++)
        outputs[i] = tn_contiguous(s, tn_slice(s, outputs[i], dim, 0, shape->size[dim], 1));
    return tn_scope_status(s);
}

static tn_status unique_shapes(tn_job *job) {
    tn_dims shape = job->inputs[0]->shape;
    int dim = rule_slicing_dim(job);
    if (dim < 0) return tn_scope_status(job->scope);
    int64_t count = shape.size[dim] == 0 ? 0 : TN_UNKNOWN;
    job->outputs[2]->shape = TN_DIMS(shape.size[dim]);
    job->outputs[1]->shape = job->outputs[3]->shape = TN_DIMS(count);
    shape.size[dim] = count;
    job->outputs[0]->shape = shape;
    return TN_OK;
}

static tn_status sorted_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return give_gradient(s, d,
                         tn_scatter(s, filled_like(s, d->inputs[0], 0), rule_dim(job),
                                    d->outputs[1], d->output_gradients[0]));
}

/* Of equal slices, the first gets it. */
static tn_status unique_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return give_gradient(
        s, d,
        add_at_indices(s, d->inputs[0], rule_dim(job), d->outputs[1], d->output_gradients[0]));
}

const tn_op_def *const sort_ops[] = {
    OPERATOR(.name = "sort",
             .summary = "The values in order along dim, and their i64 indices. Equal values keep "
                        "their order, and NaN is the largest.",
             .inputs = "input", .output_count = 2, .flags = TN_OP_PRIMITIVE,
             ATTRIBUTES(INT_ATTR("dim", -1), INT_ATTR("descending", 0)),
             .types = rule_values_then_indices, .shapes = rule_same_shape_along_dim,
             .cases = "[N]; [3,N] descending=1; [5,N] dim=0; [2,4,3] dim=1 descending=1; []",
             .gradient = sorted_gradient, .saves = "result1"),
    OPERATOR(.name = "topk",
             .summary = "The first k values and indices of sort, descending if largest. With "
                        "sorted = 0 they may come in any order.",
             .inputs = "input k#", .output_count = 2,
             ATTRIBUTES(INT_ATTR("dim", -1), INT_ATTR("largest", 1), INT_ATTR("sorted", 1)),
             .types = rule_values_then_indices, .shapes = topk_shapes, .decompose = decompose_topk,
             .cases = "[3,N] (1); [N,9] (4); [7,N] (7) dim=0 largest=0; [2,300] (40); [4] (0); "
                      "[] (1)",
             .gradient = sorted_gradient, .saves = "result1"),
    OPERATOR(.name = "unique",
             .summary = "The different slices along dim, sorted or in order of appearance; where "
                        "each first appears; which of them each slice of the input is; and how "
                        "often each appears. No two NaNs are equal.",
             .inputs = "input", .output_count = 4,
             ATTRIBUTES(INT_ATTR("dim", 0), INT_ATTR("sorted", 1)),
             .types = rule_values_then_indices, .shapes = unique_shapes,
             .cases = "[N]; [N] sorted=0; [9,2]:0..1; [2,9]:0..1 dim=1 sorted=0; [0]",
             .gradient = unique_gradient, .saves = "result1"),
    NULL,
};

tn_tensor *tn_sort(tn_scope *s, tn_tensor *x, int dim, bool descending, tn_tensor **indices) {
    return call_for_pair(s, "sort", x,
                         ATTRS(tn_attr_int("dim", dim), tn_attr_int("descending", descending)),
                         indices);
}

tn_tensor *tn_argsort(tn_scope *s, tn_tensor *x, int dim, bool descending) {
    uint64_t mark = tn_mark(s);
    tn_tensor *indices;
    tn_sort(s, x, dim, descending, &indices);
    return tn_drop_since(s, mark, indices);
}

tn_tensor *tn_topk(tn_scope *s, tn_tensor *x, int64_t k, int dim, bool largest, bool sorted,
                   tn_tensor **indices) {
    uint64_t mark = tn_mark(s);
    tn_tensor *results[2];
    tn_call(s, tn_op_find("topk"), INPUTS(x, tn_int(s, k)),
            ATTRS(tn_attr_int("dim", dim), tn_attr_int("largest", largest),
                  tn_attr_int("sorted", sorted)),
            results, 2);
    return hand_over(s, mark, results, &indices, 2);
}

tn_tensor *tn_unique(tn_scope *s, tn_tensor *x, tn_tensor **inverse, tn_tensor **counts) {
    uint64_t mark = tn_mark(s);
    tn_tensor *results[4];
    tn_call(s, tn_op_find("unique"), INPUTS(tn_flatten(s, x, 0, -1)), NO_ATTRS, results, 4);
    if (inverse) results[2] = reshape_like(s, results[2], x);
    return hand_over(s, mark, results, (tn_tensor * *[]){NULL, inverse, counts}, 4);
}
