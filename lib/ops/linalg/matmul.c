/* Products of matrices. */
#include "lib/ops/gradient.h"

#include <inttypes.h>

#define SUM_OF_PRODUCTS "a sum of products, which may be added in any order"

static tn_status matmul_shapes(tn_job *job) {
    return rule_product_shape(job->scope, &job->inputs[0]->shape, &job->inputs[1]->shape,
                              &job->outputs[0]->shape);
}

static tn_status linear_shapes(tn_job *job) {
    const tn_dims *input = &job->inputs[0]->shape, *weight = &job->inputs[1]->shape;
    rule_expect_rank(job, 0, 1, TN_MAX_RANK, "an input [..., in]");
    if (rule_expect_rank(job, 1, 2, 2, "a weight [out, in]")) return tn_scope_status(job->scope);
    int last = input->rank - 1;
    if (rule_sizes_differ(input->size[last], weight->size[1]))
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "the input %s has %" PRId64 " features, but the weight %s takes %" PRId64,
                       tn_dims_text(input).text, input->size[last], tn_dims_text(weight).text,
                       weight->size[1]);
    job->outputs[0]->shape = *input;
    job->outputs[0]->shape.size[last] = weight->size[0];
    return rule_expect_shape(job, 2, "the bias", TN_DIMS(weight->size[0]));
}

static tn_status linear_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    tn_tensor *weight = tn_transpose(s, compose_widen(s, inputs[1]), 0, 1);
    tn_tensor *product = compose_binary(s, "matmul", compose_widen(s, inputs[0]), weight);
    return compose_finish(s, job, compose_affine(s, product, TN_NONE, inputs[2]), outputs);
}

/* The sum of the outer products of the rows of `a` [..., m] and `b` [..., n]: [m, n]. */
static tn_tensor *over_rows(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    if (tn_ndim(a) != 2) {
        a = tn_ndim(a) == 1 ? tn_unsqueeze(s, a, 0) : tn_flatten(s, a, 0, -2);
        b = tn_ndim(b) == 1 ? tn_unsqueeze(s, b, 0) : tn_flatten(s, b, 0, -2);
    }
    return tn_matmul(s, tn_transpose(s, a, 0, 1), b);
}

/* A vector is made a matrix again, and the gradient gets back the dimension that it lost. */
static tn_status matmul_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *g = d->output_gradients[0], *a = d->inputs[0], *b = d->inputs[1];
    bool a_is_row = tn_ndim(a) == 1, b_is_column = tn_ndim(b) == 1;
    if (b_is_column) g = tn_unsqueeze(s, g, -1);
    if (a_is_row) g = tn_unsqueeze(s, g, -2);
    if (d->needed[1]) {
        if (a_is_row) a = tn_unsqueeze(s, a, 0);
        tn_tensor *of_b =
            tn_ndim(b) <= 2 ? over_rows(s, a, g) : tn_matmul(s, tn_transpose(s, a, -2, -1), g);
        d->input_gradients[1] = b_is_column ? tn_squeeze(s, of_b, TN_DIMS(-1)) : of_b;
    }
    if (!d->needed[0]) return tn_scope_status(s);
    return give_gradient(
        s, d, tn_matmul(s, g, b_is_column ? tn_unsqueeze(s, b, 0) : tn_transpose(s, b, -2, -1)));
}

static tn_status linear_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    tn_tensor *g = d->output_gradients[0];
    if (d->needed[1]) d->input_gradients[1] = over_rows(s, g, d->inputs[0]);
    d->input_gradients[2] = g;
    return give_gradient(s, d, d->needed[0] ? tn_matmul(s, g, d->inputs[1]) : NULL);
}

tn_tensor *tn_matmul(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    int left = tn_ndim(a), right = tn_ndim(b);
    const char *name = left > 2 || right > 2 ? "UnsafeViewBackward0"
                       : left == 2           ? (right == 2 ? "MmBackward0" : "MvBackward0")
                       : right == 2          ? "SqueezeBackward4"
                                             : "DotBackward0";
    return with_gradient_name(s, compose_binary(s, "matmul", a, b), name);
}

static bool have_ranks(tn_scope *s, const char *call, tn_tensor *a, int a_rank, tn_tensor *b,
                       int b_rank) {
    static const char *const forms[] = {"", "a vector", "a matrix", "a batch of matrices"};
    return check_rank(s, call, a, a_rank, a_rank, forms[a_rank]) >= 0 &&
           check_rank(s, call, b, b_rank, b_rank, forms[b_rank]) >= 0;
}

tn_tensor *tn_mm(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return have_ranks(s, "mm", a, 2, b, 2) ? tn_matmul(s, a, b) : NULL;
}

tn_tensor *tn_bmm(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    if (have_ranks(s, "bmm", a, 3, b, 3) && rule_sizes_differ(tn_size(a, 0), tn_size(b, 0)))
        tn_fail(s, TN_ERROR_SHAPE, "bmm: the batches differ in size: %" PRId64 " != %" PRId64,
                tn_size(a, 0), tn_size(b, 0));
    return with_gradient_name(s, tn_matmul(s, a, b), "BmmBackward0");
}

tn_tensor *tn_mv(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return have_ranks(s, "mv", a, 2, b, 1) ? tn_matmul(s, a, b) : NULL;
}

tn_tensor *tn_dot(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return have_ranks(s, "dot", a, 1, b, 1) ? tn_matmul(s, a, b) : NULL;
}

tn_tensor *tn_outer(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    if (!have_ranks(s, "outer", a, 1, b, 1)) return NULL;
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, compose_binary(s, "mul", tn_unsqueeze(s, a, 1), b));
}

tn_tensor *tn_linear(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias) {
    bool is_matrix = tn_ndim(x) == 2;
    const char *name = bias != TN_NONE   ? (is_matrix ? "AddmmBackward0" : "ViewBackward0")
                       : is_matrix       ? "MmBackward0"
                       : tn_ndim(x) == 1 ? "SqueezeBackward4"
                                         : "UnsafeViewBackward0";
    return with_gradient_name(s, tn_apply(s, "linear", INPUTS(x, weight, bias), NO_ATTRS), name);
}

const tn_op_def *const matmul_ops[] = {
    OPERATOR(.name = "matmul",
             .summary = "The matrix product of the last two dimensions; the others broadcast. A "
                        "vector is a row on the left and a column on the right, and its "
                        "dimension is dropped again. Integers wrap round.",
             .inputs = "input other", .flags = TN_OP_PRIMITIVE | TN_OP_AUTOCAST_NARROW,
             .dtypes = TN_DTYPES_NUMBER, .shapes = matmul_shapes,
             .cases = "[2,N] [N,5]; [N,7] [7,3]; [3,7] [7,N]; [1,19] [19,N]; [N] [N]; [5] [2,5,3];"
                      "[2,3,5] [5]; [2,1,3,4] [3,4,5]; [2,9,6] [6,17]; [4,3] [2,3,5]; [0,3] [3,2];"
                      "[2,0] [0,3]; [37,70]:0..2 [70,67]:0..2",
             .tolerance = 64, .tolerance_reason = SUM_OF_PRODUCTS, .gradient = matmul_gradient,
             .saves = "input:other other:input"),
    OPERATOR(.name = "linear",
             .summary = "input [..., in] times the transpose of weight [out, in], plus bias [out].",
             .inputs = "input weight bias?",
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_NARROW,
             .dtypes = TN_DTYPES_NUMBER, .shapes = linear_shapes, .decompose = linear_decompose,
             .any_size_inputs = 1,
             .cases = "[3,N] [5,N] [5]; [2,3,7] [N,7] [N]; [N,7] [19,7]; [4] [3,4] [3];"
                      "[2,0] [3,0] [3]; [0,4] [3,4]",
             .tolerance = 64, .tolerance_reason = SUM_OF_PRODUCTS, .gradient = linear_gradient,
             .saves = "input:weight weight:input", .gradient_name = "AddmmBackward0"),
    NULL};
