/* Quantisation, and the products and convolutions of quantised tensors. */
#include "plugins/onnx/node.h"

/* The dtype that the attribute names, else the scale's if that can be computed in. */
static tn_dtype precision(const onnx_node *n, const char *attribute) {
    tn_dtype scale = tn_dtype_of(n->inputs[1]);
    return onnx_dtype(n, attribute, tn_dtype_in(scale, TN_DTYPES_FLOAT) ? scale : TN_F32);
}

static void quantize_linear(onnx_node *n) {
    tn_scope *s = n->s;
    tn_dtype real = precision(n, "precision");
    n->outputs[0] = tn_apply(
        s, "quantize",
        INPUTS(cast_to(s, n->inputs[0], real), cast_to(s, n->inputs[1], real), n->inputs[2]),
        ATTRS(tn_attr_int("dim", onnx_axis(n, 1)),
              tn_attr_int("block_size", onnx_int(n, "block_size", 0)),
              tn_attr_int("dtype", onnx_dtype(n, "output_dtype", TN_DTYPE_DEFAULT)),
              tn_attr_int("saturate", onnx_int(n, "saturate", 1) != 0)));
}

static void dequantize_linear(onnx_node *n) {
    tn_tensor *scale = cast_to(n->s, n->inputs[1], precision(n, "output_dtype"));
    n->outputs[0] = tn_apply(n->s, "dequantize", INPUTS(n->inputs[0], scale, n->inputs[2]),
                             ATTRS(tn_attr_int("dim", onnx_axis(n, 1)),
                                   tn_attr_int("block_size", onnx_int(n, "block_size", 0))));
}

static void dynamic_quantize_linear(onnx_node *n) {
    tn_call(n->s, tn_op_find("dynamic_quantize"), n->inputs, 1, NO_ATTRS, n->outputs, 3);
}

/* A vector of values for the rows of a matrix, as a column that broadcasts over it. */
static tn_tensor *for_rows(tn_scope *s, tn_tensor *values) {
    bool is_vector = values != TN_NONE && tn_ndim(values) == 1 && tn_numel(values) != 1;
    return is_vector ? tn_unsqueeze(s, values, 1) : values;
}

static void matmul_integer(onnx_node *n) {
    n->outputs[0] = APPLY(n->s, "matmul_integer", n->inputs[0], n->inputs[1],
                          for_rows(n->s, n->inputs[2]), n->inputs[3]);
}

/* The inputs of QLinearMatMul and QLinearConv. */
enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

/* So many products of two 9-bit integers always sum within an i32. */
enum { MOST_I32_TERMS = INT32_MAX / (255 * 255) };

/* (x - its zero point) @ (w - its zero point), summed in i32 or a float dtype, and given as f32. */
static tn_tensor *centred_product(tn_scope *s, tn_tensor *const *in, tn_dtype dtype) {
    tn_tensor *x_zero = for_rows(s, in[X_ZERO]);
    if (dtype == TN_I32)
        return cast_to(s, APPLY(s, "matmul_integer", in[X], in[W], x_zero, in[W_ZERO]), TN_F32);
    tn_tensor *x = tn_sub(s, cast_to(s, in[X], dtype), cast_to(s, x_zero, dtype));
    tn_tensor *w = tn_sub(s, cast_to(s, in[W], dtype), cast_to(s, in[W_ZERO], dtype));
    return cast_to(s, tn_matmul(s, x, w), TN_F32);
}

static tn_graph *product_graph(tn_scope *s, tn_tensor *const *in, tn_dtype dtype) {
    tn_scope *recording = tn_record(s);
    tn_output(recording, "", centred_product(recording, in, dtype));
    return tn_graph_finish(s, recording);
}

/* Of x [..., m, k] and w [..., k, n]. Sums that could pass an i32 are made in f64, which holds them
 * exactly. Where neither factor tells k, the run chooses. */
static tn_tensor *integer_product(tn_scope *s, tn_tensor *const *in) {
    int64_t k = tn_size(in[W], tn_ndim(in[W]) == 1 ? 0 : -2);
    if (k == TN_UNKNOWN) k = tn_size(in[X], -1);
    if (k != TN_UNKNOWN) return centred_product(s, in, k <= MOST_I32_TERMS ? TN_I32 : TN_F64);
    tn_tensor *fits = tn_le(s, size_along(s, in[X], -1), tn_int(s, MOST_I32_TERMS)), *sums;
    tn_graph *narrow = product_graph(s, in, TN_I32), *wide = product_graph(s, in, TN_F64);
    tn_cond(s, fits, narrow, wide, &sums, 1);
    return sums;
}

static void qlinear_matmul(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    /* 8-bit floats may be multiplied too. */
    bool are_integers = tn_dtype_in(tn_dtype_of(in[X]), TN_DTYPES_INTEGER) &&
                        tn_dtype_in(tn_dtype_of(in[W]), TN_DTYPES_INTEGER);
    tn_tensor *sums = are_integers ? integer_product(s, in) : centred_product(s, in, TN_F32);
    tn_tensor *factor = tn_mul(s, widened(s, for_rows(s, in[X_SCALE])), widened(s, in[W_SCALE]));
    factor = tn_div(s, factor, widened(s, onnx_scalar_input(n, Y_SCALE)));
    n->outputs[0] =
        APPLY(s, "quantize", tn_mul(s, sums, factor), tn_scalar(s, 1, TN_F32), in[Y_ZERO]);
}

static tn_tensor *dequantized(tn_scope *s, tn_tensor *x, tn_tensor *scale, tn_tensor *zero_point) {
    return tn_apply(s, "dequantize", INPUTS(x, scale, zero_point), ATTRS(tn_attr_int("dim", 0)));
}

static tn_tensor *convolve(const onnx_node *n, const import_window *w, tn_tensor *x,
                           tn_tensor *weight, tn_tensor *bias) {
    return tn_apply(n->s, "convolution", INPUTS(x, weight, bias, w->pads),
                    ATTRS(dims_attr("stride", &w->stride), dims_attr("dilation", &w->dilation),
                          tn_attr_int("groups", onnx_int(n, "group", 1))));
}

/* Floats have the fast kernels, and f32 holds every sum of up to 256 products exactly. Longer sums
 * are made in parts, by input channels, or failing that in f64. */
static void conv_integer(onnx_node *n) {
    tn_scope *s = n->s;
    import_window w;
    if (!knows_shape(n->inputs[1]) || !onnx_read_window(n, n->inputs[0], n->inputs[1], &w)) {
        onnx_defer_as(n, &(tn_promise){TN_I32, unknown_shape(tn_ndim(n->inputs[0]))}, 1);
        return;
    }
    int64_t channels = tn_size(n->inputs[1], 1), part = 256 / tn_dims_product(&w.kernel);
    bool is_whole = part >= channels;
    bool is_split = !is_whole && part >= 8 && onnx_int(n, "group", 1) == 1 &&
                    tn_size(n->inputs[0], 1) == channels;
    tn_tensor *one = tn_scalar(s, 1, is_whole || is_split ? TN_F32 : TN_F64);
    tn_tensor *x = dequantized(s, n->inputs[0], one, onnx_scalar_input(n, 2));
    tn_tensor *weight = dequantized(s, n->inputs[1], one, n->inputs[3]), *total = NULL;
    if (!is_split) total = cast_to(s, convolve(n, &w, x, weight, TN_NONE), TN_I32);
    for (int64_t c = 0; is_split && c < channels && !onnx_failed(n); c += part) {
        tn_tensor *sums = convolve(n, &w, tn_slice(s, x, 1, c, c + part, 1),
                                   tn_slice(s, weight, 1, c, c + part, 1), TN_NONE);
        sums = cast_to(s, sums, TN_I32);
        total = total ? tn_add(s, total, sums) : sums;
    }
    n->outputs[0] = total;
}

/* Spelt as a QDQ model would, which is the form that backends turn into integer kernels. */
static void qlinear_conv(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    import_window w;
    if (!onnx_read_window(n, in[X], in[W], &w)) {
        onnx_defer_as(n, &(tn_promise){tn_dtype_of(in[Y_ZERO]), unknown_shape(tn_ndim(in[X]))}, 1);
        return;
    }
    tn_tensor *scale = onnx_scalar_input(n, X_SCALE);
    tn_tensor *bias = onnx_given(n, BIAS)
                          ? dequantized(s, in[BIAS], tn_mul(s, scale, in[W_SCALE]), TN_NONE)
                          : TN_NONE;
    tn_tensor *y = convolve(n, &w, dequantized(s, in[X], scale, onnx_scalar_input(n, X_ZERO)),
                            dequantized(s, in[W], in[W_SCALE], in[W_ZERO]), bias);
    n->outputs[0] = APPLY(s, "quantize", y, in[Y_SCALE], in[Y_ZERO]);
}

const onnx_translator onnx_quantized_translators[] = {
    {"ConvInteger", conv_integer, 2, 4, ONNX_WINDOW " group", NULL},
    {"DequantizeLinear", dequantize_linear, 2, 3, "axis block_size output_dtype", NULL},
    {"DynamicQuantizeLinear", dynamic_quantize_linear, 1, 1, "", NULL},
    {"MatMulInteger", matmul_integer, 2, 4, "", NULL},
    {"QLinearConv", qlinear_conv, 8, 9, ONNX_WINDOW " group", NULL},
    {"QLinearMatMul", qlinear_matmul, 8, 8, "", NULL},
    {"QuantizeLinear", quantize_linear, 2, 3, "axis block_size output_dtype precision saturate",
     NULL},
    {"com.microsoft.DequantizeLinear", dequantize_linear, 2, 3, "axis", NULL},
    {"com.microsoft.QuantizeLinear", quantize_linear, 2, 3, "axis", NULL},
    {0},
};
