/* Einsum, Det, distances and the losses. */
#include "plugins/onnx/node.h"

static void einsum(onnx_node *n) {
    for (int i = 0; i < n->input_count; i++)
        if (!knows_rank(n->inputs[i])) {
            onnx_defer(n, TN_UNKNOWN);
            return;
        }
    onnx_require(n, "equation");
    onnx_give(n, tn_einsum(n->s, onnx_string(n, "equation", ""), n->inputs, n->input_count));
}

static void det(onnx_node *n) { n->outputs[0] = tn_det(n->s, n->inputs[0]); }

/* The distances between the rows of two matrices, as |a|^2 + |b|^2 - 2 a.b. That cancels, so it is
 * done in f64. */
static void cdist(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *a = cast_to(s, n->inputs[0], TN_F64), *b = cast_to(s, n->inputs[1], TN_F64);
    tn_tensor *lengths = tn_add(s, tn_sum(s, tn_square(s, a), TN_DIMS(1), true),
                                tn_sum(s, tn_square(s, b), TN_DIMS(1), false));
    tn_tensor *dots = tn_linear(s, a, b, TN_NONE);
    tn_tensor *squares = tn_relu(s, tn_sub(s, lengths, tn_add(s, dots, dots)));
    onnx_give(n, onnx_choice(n, "metric", "sqeuclidean euclidean") ? tn_sqrt(s, squares) : squares);
}

/* With `data`, the input is scores, and their log-probabilities are the second output. */
static void loss(onnx_node *n) {
    tn_tensor *x = n->inputs[0];
    onnx_choice(n, "reduction", "mean sum none");
    if (!knows_rank(x) || !knows_rank(n->inputs[1]) || !knows_rank(n->inputs[2])) {
        tn_promise result = {tn_dtype_of(x), unknown_shape(TN_UNKNOWN)};
        onnx_defer_as(n, (tn_promise[]){result, result}, n->data ? 2 : 1);
        return;
    }
    if (n->data) x = n->outputs[1] = tn_log_softmax(n->s, x, 1);
    n->outputs[0] =
        tn_nll_loss(n->s, x, n->inputs[1], n->inputs[2], onnx_int(n, "ignore_index", INT64_MIN),
                    onnx_string(n, "reduction", "mean"));
}

const onnx_translator onnx_algebra_translators[] = {
    {"Det", det, 1, 1, "", NULL},
    {"Einsum", einsum, 1, ONNX_ANY_COUNT, "equation", NULL},
    {"NegativeLogLikelihoodLoss", loss, 2, 3, "ignore_index reduction", NULL},
    {"SoftmaxCrossEntropyLoss", loss, 2, 3, "ignore_index reduction", "scores"},
    {"com.microsoft.CDist", cdist, 2, 2, "metric", NULL},
    {0},
};
