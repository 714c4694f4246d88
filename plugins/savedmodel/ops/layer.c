/* Products, normalisations and softmax. */
#include <string.h>

#include "plugins/savedmodel/node.h"

static void multiply(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *a = n->inputs[0], *b = n->inputs[1];
    if (strcmp(n->op, "MatMul") == 0) {
        a = tf_ensure_shape(s, a, unknown_shape(2));
        b = tf_ensure_shape(s, b, unknown_shape(2));
    }
    if (tf_bool(n, "transpose_a", false) || tf_bool(n, "adj_x", false))
        a = tn_transpose(s, a, -2, -1);
    if (tf_bool(n, "transpose_b", false) || tf_bool(n, "adj_y", false))
        b = tn_transpose(s, b, -2, -1);
    if (attr_of(n->message, "Tout").data) {
        a = cast_to(s, a, tf_dtype(n, "Tout", TN_F32));
        b = cast_to(s, b, tn_dtype_of(a));
    }
    n->outputs[0] = tn_matmul(s, a, b);
}

static void einsum(tf_node *n) {
    for (int i = 0; i < n->input_count; i++)
        if (!knows_rank(n->inputs[i])) {
            tf_defer(n, TN_UNKNOWN);
            return;
        }
    tf_give(n, tn_einsum(n->s, tf_string(n, "equation", ""), n->inputs, n->input_count));
}

/* The first three inputs are a sparse matrix: its indices, its values and its shape. */
static void multiply_sparse(tf_node *n) {
    tn_scope *s = n->s;
    int flipped = tf_bool(n, "adjoint_a", false);
    tn_tensor *indices = tf_ensure_shape(s, tf_index(n, 0), TN_DIMS(TN_UNKNOWN, 2));
    tn_tensor *dense = tf_ensure_shape(s, n->inputs[3], unknown_shape(2));
    if (tf_bool(n, "adjoint_b", false)) dense = tn_transpose(s, dense, 0, 1);
    tn_tensor *rows = tn_slice(s, tf_index_vector(n, 2), 0, flipped, flipped + 1, 1);
    tn_tensor *terms =
        tn_mul(s, APPLY(s, "index_select", dense, tn_select(s, indices, 1, 1 - flipped)),
               tn_unsqueeze(s, n->inputs[1], 1));
    tn_tensor *zeros = zeros_sized(s, tn_dtype_of(dense), JOIN(s, rows, size_along(s, dense, 1)));
    n->outputs[0] = scatter_tuples(s, zeros, tn_slice(s, indices, 1, flipped, flipped + 1, 1),
                                   terms, 1, "sum", false);
}

static void determinant(tf_node *n) { n->outputs[0] = tn_det(n->s, n->inputs[0]); }

static void softmax(tf_node *n) { n->outputs[0] = APPLY(n->s, n->data, n->inputs[0]); }

/* When training it uses the batch's statistics, and gives the running ones moved towards them, with
 * the variance unbiased. Keras 2 computes layer norm that way. */
static void batch_norm(tf_node *n) {
    tn_scope *s = n->s;
    bool is_last = tf_has_channels_last(n);
    int rank = strlen(tf_string(n, "data_format", "")) == 5 ? 5 : 4;
    for (int i = 1; i < 5; i++) n->inputs[i] = tf_ensure_shape(s, n->inputs[i], unknown_shape(1));
    tn_tensor *x = cast_to(s, tf_image(n, 0, rank, is_last), tn_dtype_of(n->inputs[1]));
    tn_tensor *mean = n->outputs[1] = n->inputs[3], *variance = n->outputs[2] = n->inputs[4];
    if (tf_bool(n, "is_training", true)) {
        tn_dims others = {rank - 1, {0, 2, 3, 4}};
        n->outputs[1] = mean = tn_mean(s, x, others, false);
        n->outputs[2] = tn_var(s, x, others, 1, false);
        variance = tn_var(s, x, others, 0, false);
        double factor = tf_float(n, "exponential_avg_factor", 1);
        for (int i = 1; factor != 1 && i <= 2; i++)
            n->outputs[i] = tn_add(s, tn_mul(s, n->outputs[i], tn_float(s, factor)),
                                   tn_mul(s, n->inputs[2 + i], tn_float(s, 1 - factor)));
    }
    tn_tensor *y = tn_apply(s, "batch_norm", INPUTS(x, mean, variance, n->inputs[1], n->inputs[2]),
                            ATTRS(tn_attr_float("eps", tf_float(n, "epsilon", 1e-4F))));
    tf_give_image(n, cast_to(s, y, tn_dtype_of(n->inputs[0])), is_last);
    for (int i = 3; i < n->output_count; i++) n->results[i].lack = "a gradient's workspace";
}

static void local_response_norm(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = widened(s, tf_ensure_shape(s, n->inputs[0], unknown_shape(4)));
    int64_t radius = tf_int(n, "depth_radius", 5);
    if (radius < 0 || radius > INT32_MAX) {
        tn_fail(s, TN_ERROR_FORMAT, "depth_radius is out of range");
        return;
    }
    tn_tensor *squares =
        APPLY(s, "pad", tn_mul(s, x, x), INTS(s, 0, 0, 0, radius, 0, 0, 0, radius));
    tn_tensor *sums = tn_sum(s, tn_unfold(s, squares, 3, 2 * radius + 1, 1), TN_DIMS(4), false);
    tn_tensor *base = tn_add(s, tn_mul(s, sums, tn_float(s, tf_float(n, "alpha", 1))),
                             tn_float(s, tf_float(n, "bias", 1)));
    tf_give(n, tn_mul(s, x, tn_pow(s, base, tn_float(s, -tf_float(n, "beta", 0.5)))));
}

/* Gives each row's loss, and its gradient. `data` says that the labels are classes. */
static void cross_entropy(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *logs = tn_log_softmax(s, n->inputs[0], -1), *labels = n->inputs[1];
    tn_tensor *terms;
    if (n->data) { /* picking, unlike a product, refuses a bad class and ignores the others' -inf */
        tn_tensor *classes = tn_unsqueeze(s, tf_index(n, 1), -1);
        terms = tn_gather(s, logs, -1, classes);
        labels =
            cast_to(s, tn_eq(s, classes, count_to(s, size_along(s, logs, -1))), tn_dtype_of(logs));
    } else {
        terms = tn_mul(s, labels, logs);
    }
    n->outputs[0] = tn_neg(s, tn_sum(s, terms, TN_DIMS(-1), false));
    n->outputs[1] = tn_sub(s, tn_exp(s, logs), labels);
}

#define BATCH_NORM_ATTRIBUTES "data_format epsilon exponential_avg_factor is_training"
#define BATCH_NORM_OUTPUTS                                                                         \
    "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"

/* The attributes grad_a and its kin mark a product as part of a gradient, for compilers. */
const tf_translator tf_layer_translators[] = {
    TRANSLATE("MatMul", multiply, 2, .attributes = "grad_a grad_b transpose_a transpose_b"),
    TRANSLATE("BatchMatMul", multiply, 2, .attributes = "adj_x adj_y grad_x grad_y"),
    TRANSLATE("BatchMatMulV2", multiply, 2, .attributes = "adj_x adj_y grad_x grad_y"),
    TRANSLATE("BatchMatMulV3", multiply, 2, .attributes = "Tout adj_x adj_y grad_x grad_y"),
    TRANSLATE("SparseTensorDenseMatMul", multiply_sparse, 4, .attributes = "adjoint_a adjoint_b"),
    TRANSLATE("Einsum", einsum, 1, .flags = TF_VARIADIC, .attributes = "equation"),
    TRANSLATE("MatrixDeterminant", determinant, 1),
    TRANSLATE("Softmax", softmax, 1, .data = "softmax"),
    TRANSLATE("LogSoftmax", softmax, 1, .data = "log_softmax"),
    TRANSLATE("FusedBatchNorm", batch_norm, 5, .outputs = BATCH_NORM_OUTPUTS,
              .attributes = BATCH_NORM_ATTRIBUTES),
    TRANSLATE("FusedBatchNormV2", batch_norm, 5, .outputs = BATCH_NORM_OUTPUTS,
              .attributes = BATCH_NORM_ATTRIBUTES),
    TRANSLATE("FusedBatchNormV3", batch_norm, 5, .outputs = BATCH_NORM_OUTPUTS,
              .attributes = BATCH_NORM_ATTRIBUTES),
    TRANSLATE("LRN", local_response_norm, 1, .attributes = "alpha beta bias depth_radius"),
    TRANSLATE("SoftmaxCrossEntropyWithLogits", cross_entropy, 2, .outputs = "loss backprop"),
    TRANSLATE("SparseSoftmaxCrossEntropyWithLogits", cross_entropy, 2, .data = "classes",
              .outputs = "loss backprop"),
    {0},
};
