/* Products of matrices, softmax and its kin, and the batch and layer normalisations. */
#include "plugins/onnx/node.h"

static void matmul(onnx_node *n) {
    n->outputs[0] = APPLY(n->s, "matmul", n->inputs[0], n->inputs[1]);
}

static tn_tensor *scaled(tn_scope *s, tn_tensor *x, double factor) {
    if (factor == 1) return x;
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT)) x = cast_to(s, x, TN_F64);
    return tn_mul(s, x, tn_float(s, factor));
}

static void gemm(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *a = n->inputs[0], *b = n->inputs[1], *c = n->inputs[2];
    double alpha = onnx_float(n, "alpha", 1), beta = onnx_float(n, "beta", 1);
    bool takes_any_rank = n->opset >= 29; /* of A */
    for (int i = takes_any_rank; i < 2; i++)
        if (knows_rank(n->inputs[i]) && tn_ndim(n->inputs[i]) != 2)
            tn_fail(s, TN_ERROR_SHAPE, "input %d has %d dimensions, and must be a matrix", i,
                    tn_ndim(n->inputs[i]));
    if (beta == 0) c = TN_NONE;
    if (onnx_int(n, "transA", 0) && takes_any_rank && !knows_rank(a)) {
        onnx_defer(n, TN_UNKNOWN);
        return;
    }
    if (onnx_int(n, "transA", 0) && tn_ndim(a) != 1) a = tn_transpose(s, a, -2, -1);

    bool is_transposed = onnx_int(n, "transB", 0);
    int64_t columns = tn_ndim(b) == 2 ? tn_size(b, !is_transposed) : TN_UNKNOWN;
    bool is_bias = c != TN_NONE && beta == 1 && columns != TN_UNKNOWN && tn_ndim(c) == 1 &&
                   tn_size(c, 0) == columns;
    if (alpha == 1 && is_bias) {
        n->outputs[0] = APPLY(s, "linear", a, is_transposed ? b : tn_transpose(s, b, 0, 1), c);
        return;
    }
    tn_tensor *product = scaled(s, APPLY(s, is_transposed ? "linear" : "matmul", a, b), alpha);
    onnx_give(n, c == TN_NONE ? product : tn_add(s, product, scaled(s, c, beta)));
}

typedef struct normaliser {
    tn_tensor *(*along)(tn_scope *s, tn_tensor *x, int axis);
} normaliser;

static tn_tensor *softmax(tn_scope *s, tn_tensor *x, int axis) {
    return tn_apply(s, "softmax", INPUTS(x), ATTRS(tn_attr_int("dim", axis)));
}

static tn_tensor *log_softmax(tn_scope *s, tn_tensor *x, int axis) {
    return tn_apply(s, "log_softmax", INPUTS(x), ATTRS(tn_attr_int("dim", axis)));
}

static tn_tensor *hardmax(tn_scope *s, tn_tensor *x, int axis) {
    tn_tensor *chosen = tn_argmax(s, x, axis, true);
    return tn_scatter(s, tn_zeros_like(s, x, TN_DTYPE_DEFAULT, NULL), axis, chosen,
                      tn_scalar(s, 1, tn_dtype_of(x)));
}

/* Before opset 13 these work over all the dimensions from the axis on, taken together. */
static void normalise(onnx_node *n) {
    const normaliser *how = n->data;
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    int axis = onnx_axis(n, n->opset < 13 ? 1 : -1);
    if (n->opset >= 13 || axis == -1 || axis == tn_ndim(x) - 1)
        n->outputs[0] = how->along(s, x, axis);
    else
        n->outputs[0] = APPLY(s, "reshape", how->along(s, tn_flatten(s, x, axis, -1), -1),
                              tn_shape_tensor(s, x));
}

enum { BATCH_INPUT, BATCH_SCALE, BATCH_BIAS, BATCH_MEAN, BATCH_VARIANCE };

static tn_tensor *batch_norm(const onnx_node *n, tn_tensor *x, tn_tensor *mean,
                             tn_tensor *variance) {
    tn_tensor *inputs[] = {x, mean, variance, n->inputs[BATCH_SCALE], n->inputs[BATCH_BIAS]};
    /* The input, the statistics and the scale may each have a dtype of their own. */
    tn_dtype dtype = tn_dtype_of(x);
    for (int i = 1; i < 5; i++) dtype = tn_promote_types(dtype, tn_dtype_of(inputs[i]));
    for (int i = 0; i < 5; i++) inputs[i] = cast_to(n->s, inputs[i], dtype);
    tn_tensor *whole = inputs[0];
    /* In opset 7 parameters may be [C, D1, ...]. Some exporters say so of vectors too. */
    bool is_per_element = !onnx_int(n, "spatial", 1) && tn_ndim(mean) != 1;
    if (is_per_element)
        for (int i = 0; i < 5; i++) inputs[i] = tn_flatten(n->s, inputs[i], i == 0, -1);
    if (tn_ndim(x) == 1) inputs[0] = tn_unsqueeze(n->s, whole, 1);
    tn_tensor *y = tn_apply(n->s, "batch_norm", inputs, 5,
                            ATTRS(tn_attr_float("eps", onnx_float(n, "epsilon", 1e-5f))));
    return inputs[0] == whole ? y : APPLY(n->s, "reshape", y, tn_shape_tensor(n->s, x));
}

static tn_tensor *running_statistic(const onnx_node *n, int input, tn_tensor *current) {
    tn_scope *s = n->s;
    double momentum = onnx_float(n, "momentum", 0.9f);
    tn_tensor *old = n->inputs[input];
    return cast_to(s, tn_add(s, scaled(s, old, momentum), scaled(s, current, 1 - momentum)),
                   tn_dtype_of(old));
}

static void batch_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[BATCH_INPUT];
    bool implies_training = n->opset < 14 && onnx_wants(n, 1) && !onnx_int(n, "is_test", 0);
    if (!onnx_int(n, "training_mode", implies_training)) {
        onnx_give(n, batch_norm(n, x, n->inputs[BATCH_MEAN], n->inputs[BATCH_VARIANCE]));
        return;
    }
    tn_tensor *channels = tn_flatten(s, tn_transpose(s, widened(s, x), 0, 1), 1, -1);
    tn_tensor *mean = tn_mean(s, channels, TN_DIMS(1), false);
    tn_tensor *variance = tn_var(s, channels, TN_DIMS(1), 0, false);
    onnx_give(n, batch_norm(n, widened(s, x), mean, variance));
    n->outputs[1] = running_statistic(n, BATCH_MEAN, mean);
    n->outputs[2] = running_statistic(n, BATCH_VARIANCE, variance);
    n->outputs[3] = cast_to(s, mean, tn_dtype_of(x));
    n->outputs[4] = cast_to(s, variance, tn_dtype_of(x));
}

/* Whether a scale or a bias has the shape of the last `dims` dimensions, with no broadcasting. */
static bool covers(tn_tensor *parameter, tn_tensor *x, int dims) {
    if (parameter == TN_NONE) return true;
    bool fits = tn_ndim(parameter) == dims && knows_shape(parameter);
    for (int i = 1; fits && i <= dims; i++)
        fits = tn_size(parameter, -i) != 1 || (knows_rank(x) && tn_size(x, -i) == 1);
    return fits;
}

static void layer_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *scale = n->inputs[1], *bias = n->inputs[2];
    tn_dtype stash = onnx_precision(n, "stash_type", TN_F32);
    int axis = onnx_axis(n, -1), dims = axis < 0 ? -axis : tn_ndim(x) - axis;
    if (axis >= 0 && !knows_rank(x)) {
        tn_promise statistic = {stash, tn_shape(x)};
        onnx_defer_as(n, (tn_promise[]){{tn_dtype_of(x), tn_shape(x)}, statistic, statistic}, 3);
        return;
    }
    x = onnx_stashed(n, x);
    scale = onnx_stashed(n, scale);
    bias = onnx_stashed(n, bias);
    double epsilon = onnx_float(n, "epsilon", 1e-5f);
    bool is_plain = covers(scale, x, dims) && covers(bias, x, dims);
    tn_tensor *inputs[] = {is_plain ? x : widened(s, x), scale, bias};
    tn_tensor *y = tn_apply(s, "layer_norm", inputs, is_plain ? 3 : 1,
                            ATTRS(tn_attr_int("dims", dims), tn_attr_float("eps", epsilon)));
    if (!is_plain) y = tn_mul(s, y, scale);
    onnx_give(n, is_plain || bias == TN_NONE ? y : tn_add(s, y, bias));
    if (!onnx_wants(n, 1) && !onnx_wants(n, 2)) return;

    tn_dims axes = TN_DIMS();
    for (; axes.rank < dims; axes.rank++) axes.size[axes.rank] = axes.rank - dims;
    tn_tensor *wide = widened(s, x), *variance = tn_var(s, wide, axes, 0, true);
    n->outputs[1] = cast_to(s, tn_mean(s, wide, axes, true), stash);
    n->outputs[2] = cast_to(s, tn_rsqrt(s, tn_add(s, variance, tn_float(s, epsilon))), stash);
}

const onnx_translator onnx_layers_translators[] = {
    {"BatchNormalization", batch_normalization, 5, 5,
     "epsilon is_test momentum spatial training_mode", NULL},
    {"Gemm", gemm, 2, 3, "alpha beta transA transB", NULL},
    {"Hardmax", normalise, 1, 1, "axis", &(const normaliser){hardmax}},
    {"LayerNormalization", layer_normalization, 2, 3, "axis epsilon stash_type", NULL},
    {"LogSoftmax", normalise, 1, 1, "axis", &(const normaliser){log_softmax}},
    {"MatMul", matmul, 2, 2, "", NULL},
    {"Softmax", normalise, 1, 1, "axis", &(const normaliser){softmax}},
    {0},
};
