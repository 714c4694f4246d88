/* What ONNX Runtime's quantisers write. The QLinear operators are spelt as a QDQ model would, which
 * is the form that backends turn into integer kernels. */
#include "plugins/onnx/node.h"

/* The input at `first`, by the scale and zero point that follow it. */
static tn_tensor *dequantized(const onnx_node *n, int first) {
    return APPLY(n->s, "dequantize", n->inputs[first], onnx_scalar_input(n, first + 1),
                 onnx_scalar_input(n, first + 2));
}

/* Sets the output by the scale and zero point at `first`. Without the second, it has this dtype. */
static void give_quantized(onnx_node *n, tn_tensor *y, int first, tn_dtype dtype) {
    n->outputs[0] = tn_apply(
        n->s, "quantize", INPUTS(y, onnx_scalar_input(n, first), onnx_scalar_input(n, first + 1)),
        ATTRS(tn_attr_int("dtype", onnx_given(n, first + 1) ? TN_DTYPE_DEFAULT : dtype)));
}

static void binary(onnx_node *n) {
    tn_tensor *a = dequantized(n, 0), *b = dequantized(n, 3);
    give_quantized(n, APPLY(n->s, n->data, a, b), 6, tn_dtype_of(n->inputs[0]));
}

/* The standard operator that `data` names. */
static void unary(onnx_node *n) {
    tn_scope *s = n->s;
    bool is_last = onnx_int(n, "channels_last", 0);
    if (is_last && !knows_rank(n->inputs[0])) {
        onnx_defer(n, TN_UNKNOWN);
        return;
    }
    tn_tensor *x = dequantized(n, 0);
    x = onnx_translate_as(n, n->data, INPUTS(is_last ? tn_movedim(s, x, -1, 1) : x));
    give_quantized(n, is_last ? tn_movedim(s, x, 1, -1) : x, 3, tn_dtype_of(n->inputs[0]));
}

/* Its own attribute says which opset's meaning the axis has. */
static void softmax(onnx_node *n) {
    onnx_node standard = *n;
    bool is_flattened = onnx_require(n, "opset") && onnx_int(n, "opset", 0) < 13;
    standard.opset = is_flattened && onnx_has(n, "axis") ? 12 : 13;
    unary(&standard);
}

static void where(onnx_node *n) {
    tn_tensor *a = dequantized(n, 1), *b = dequantized(n, 4);
    give_quantized(n, tn_where(n->s, n->inputs[0], a, b), 7, tn_dtype_of(n->inputs[1]));
}

/* The output's scale and zero point come first. Each part is quantised before it is copied. */
static void concat(onnx_node *n) {
    int count = (n->input_count - 2) / 3;
    tn_tensor **parts = tn_scope_alloc(n->s, (size_t)count + 1, sizeof *parts);
    if (n->input_count != 2 + 3 * count)
        tn_fail(n->s, TN_ERROR_FORMAT, "each input needs a scale and a zero point");
    for (int i = 0; i < count && onnx_require(n, "axis"); i++) {
        give_quantized(n, dequantized(n, 2 + 3 * i), 0, TN_DTYPE_DEFAULT);
        parts[i] = n->outputs[0];
    }
    n->outputs[0] = tn_cat(n->s, parts, count, onnx_axis(n, 0));
}

static void conv(onnx_node *n) {
    tn_tensor *inputs[9];
    for (int i = 0; i < 9; i++) inputs[i] = n->inputs[i];
    bool is_last = onnx_int(n, "channels_last", 0);
    if (is_last && !knows_rank(inputs[0])) {
        onnx_defer(n, TN_UNKNOWN);
        return;
    }
    if (is_last) inputs[0] = tn_movedim(n->s, inputs[0], -1, 1);
    tn_tensor *y = onnx_translate_as(n, "QLinearConv", inputs, 9);
    if (is_last) n->outputs[0] = tn_movedim(n->s, y, 1, -1);
}

/* C is at the scale of the product. Without y_scale the result is f32. */
static void gemm(onnx_node *n) {
    enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE };
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    bool is_transposed = onnx_int(n, "transB", 0);
    tn_tensor *a = dequantized(n, A);
    tn_tensor *b = tn_apply(s, "dequantize", in + B, 3, ATTRS(tn_attr_int("dim", !is_transposed)));
    if (onnx_int(n, "transA", 0)) a = tn_transpose(s, a, 0, 1);
    tn_tensor *y = APPLY(s, is_transposed ? "linear" : "matmul", a, b);
    if (onnx_given(n, C))
        y = tn_add(s, y, tn_mul(s, cast_to(s, in[C], TN_F32), tn_mul(s, in[A_SCALE], in[B_SCALE])));
    double alpha = onnx_float(n, "alpha", 1);
    n->outputs[0] = alpha == 1 ? y : tn_mul(s, y, tn_float(s, alpha));
    if (onnx_given(n, Y_SCALE)) give_quantized(n, n->outputs[0], Y_SCALE, tn_dtype_of(in[A]));
}

tn_tensor *onnx_scaled_product(tn_scope *s, tn_tensor *const *in) {
    enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
    tn_tensor *factor = tn_mul(s, widened(s, in[A_SCALE]), widened(s, in[B_SCALE]));
    tn_tensor *sums = APPLY(s, "matmul_integer", in[A], in[B], in[A_ZERO], in[B_ZERO]);
    tn_tensor *y = tn_mul(s, cast_to(s, sums, TN_F32), factor);
    if (in[BIAS] != TN_NONE) y = tn_add(s, y, in[BIAS]);
    return cast_to(s, y, tn_dtype_of(in[A_SCALE]));
}

static void matmul_integer_to_float(onnx_node *n) {
    n->outputs[0] = onnx_scaled_product(n->s, n->inputs);
}

static void dynamic_quantize_matmul(onnx_node *n) {
    tn_tensor *const *in = n->inputs, *a[3]; /* the codes, their scale and their zero point */
    tn_call(n->s, tn_op_find("dynamic_quantize"), in, 1, NO_ATTRS, a, 3);
    n->outputs[0] =
        onnx_scaled_product(n->s, (tn_tensor *[]){a[0], in[1], a[1], in[2], a[2], in[3], in[4]});
}

/* W and R are [directions, inputs, 4 * hidden], with a scale and a zero point for each direction or
 * for each of its columns. The activations stay floats. */
static void dynamic_quantize_lstm(onnx_node *n) {
    enum { PLAIN_INPUTS = 8 };
    tn_scope *s = n->s;
    tn_tensor *inputs[PLAIN_INPUTS];
    for (int i = 0; i < PLAIN_INPUTS; i++) inputs[i] = n->inputs[i];
    for (int i = 0; i < 2; i++) {
        tn_tensor *codes = inputs[1 + i], *shape = JOIN(s, size_along(s, codes, 0), INTS(s, 1, -1));
        tn_tensor *scale = APPLY(s, "reshape", n->inputs[PLAIN_INPUTS + 2 * i], shape);
        tn_tensor *zero = APPLY(s, "reshape", n->inputs[PLAIN_INPUTS + 2 * i + 1], shape);
        tn_tensor *centred = tn_sub(s, cast_to(s, codes, TN_F32), cast_to(s, zero, TN_F32));
        inputs[1 + i] = tn_transpose(s, tn_mul(s, centred, scale), 1, 2);
    }
    onnx_translate_as(n, "LSTM", inputs, PLAIN_INPUTS);
}

/* bitsandbytes' FP4 and NF4. */
static const float code_books[2][16] = {
    {0, 1.0f / 192, 2.0f / 3, 1, 1.0f / 3, 0.5f, 1.0f / 6, 0.25f, -0.0f, -1.0f / 192, -2.0f / 3, -1,
     -1.0f / 3, -0.5f, -1.0f / 6, -0.25f},
    {-1, -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0,
     0.0795803f, 0.1609302f, 0.2461123f, 0.33791524f, 0.44070983f, 0.562617f, 0.72295684f, 1}};

/* The weight [N, K] is expanded to floats. Its blocks run on from row to row, and the high half of
 * a byte comes first. */
static void matmul_bnb4(onnx_node *n) {
    tn_scope *s = n->s;
    tn_dims shape = TN_DIMS(onnx_int(n, "N", 0), onnx_int(n, "K", 0));
    int64_t book = onnx_int(n, "quant_type", 0), block = onnx_int(n, "block_size", 0);
    int64_t count = tn_dims_product(&shape);
    tn_tensor *codes = tn_known_value(s, n->inputs[1]), *scales = tn_known_value(s, n->inputs[2]);
    if (codes == TN_NONE || scales == TN_NONE) {
        onnx_defer(n, tn_ndim(n->inputs[0]));
        return;
    }
    if (book < 0 || book > 1 || block < 1 || count < 1 || tn_dtype_of(codes) != TN_U8 ||
        tn_numel(codes) != (count - 1) / 2 + 1 || tn_numel(scales) != (count - 1) / block + 1)
        tn_fail(s, TN_ERROR_FORMAT, "B and absmax do not suit N, K, block_size and quant_type");
    uint64_t mark = tn_mark(s);
    size_t byte_count = (size_t)tn_numel(codes), scale_count = (size_t)tn_numel(scales);
    uint8_t *bytes = tn_data_ptr(tn_empty_host(s, TN_U8, TN_DIMS(byte_count)));
    float *largest = tn_data_ptr(tn_empty_host(s, TN_F32, TN_DIMS(scale_count)));
    tn_tensor *weight = tn_empty_host(s, TN_F32, shape);
    tn_to_host(s, codes, bytes, byte_count, TN_U8);
    if (tn_to_host(s, scales, largest, scale_count * sizeof *largest, TN_F32)) return;
    float *values = tn_data_ptr(weight);
    for (int64_t i = 0; i < count; i++)
        values[i] = code_books[book][bytes[i / 2] >> (i % 2 ? 0 : 4) & 15] * largest[i / block];
    tn_drop_since(s, mark, weight);
    weight = tn_to(s, weight, tn_dtype_of(n->inputs[0]), tn_device_of(n->inputs[0]));
    n->outputs[0] = APPLY(s, onnx_int(n, "transB", 1) ? "linear" : "matmul", n->inputs[0], weight);
}

#define MS "com.microsoft."

const onnx_translator onnx_qlinear_translators[] = {
    {MS "DynamicQuantizeLSTM", dynamic_quantize_lstm, 3, 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget", NULL},
    {MS "DynamicQuantizeMatMul", dynamic_quantize_matmul, 3, 5, "", NULL},
    /* training_mode only forbids packing the weight. */
    {MS "MatMulBnb4", matmul_bnb4, 3, 3, "K N block_size quant_type training_mode transB", NULL},
    {MS "MatMulIntegerToFloat", matmul_integer_to_float, 4, 7, "", NULL},
    {MS "QGemm", gemm, 6, 9, "alpha transA transB", NULL},
    {MS "QLinearAdd", binary, 2, 8, "", "add"},
    {MS "QLinearAveragePool", unary, 2, 5,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", "AveragePool"},
    {MS "QLinearConcat", concat, 5, ONNX_ANY_COUNT, "axis", NULL},
    {MS "QLinearConv", conv, 8, 9, ONNX_WINDOW " channels_last group", NULL},
    {MS "QLinearGlobalAveragePool", unary, 5, 5, "channels_last", "GlobalAveragePool"},
    {MS "QLinearLeakyRelu", unary, 2, 5, "alpha", "LeakyRelu"},
    {MS "QLinearMul", binary, 2, 8, "", "mul"},
    {MS "QLinearSigmoid", unary, 2, 5, "", "Sigmoid"},
    {MS "QLinearSoftmax", softmax, 2, 5, "axis opset", "Softmax"},
    {MS "QLinearWhere", where, 9, 9, "", NULL},
    {0},
};
