/* Quantised layers in plans. Scales are powers of two, so that the reference's floats are as exact
 * as integer sums, and the results must be equal. */
#include "tests/simd/networks.h"

typedef struct variant {
    const char *name;
    tn_dtype input, weight;
    bool offset_weights; /* their zero points are not in the middle */
    int64_t channels, filters, kernel, stride, groups;
    int kernels;
    bool bell_shaped; /* as trained weights are: small, but for a few pairs at the ends of the range
                       */
} variant;

static tn_tensor *quantise(tn_scope *s, tn_tensor *x, double scale, tn_dtype dtype) {
    tn_tensor *factor = tn_scalar(s, scale, TN_F32), *zero = tn_scalar(s, 37, dtype);
    return CALL("dequantize", CALL("quantize", x, factor, zero), factor, zero);
}

static tn_tensor *codes(tn_scope *s, const variant *v, tn_dims shape) {
    const int low = v->weight == TN_I8 ? -128 : 0, margin = v->bell_shaped ? 80 : 0;
    tn_tensor *values = constant(s, v->weight, shape, low + margin, low + 256 - margin);
    uint8_t *bytes = tn_data_ptr(values);
    for (int64_t i = 5; v->bell_shaped && i < tn_numel(values); i += 2999) {
        /* Its neighbour along k is one of these, whichever way the weights lie. */
        const int64_t steps[] = {0, 1, v->kernel * v->kernel, v->filters};
        for (int j = 0; j < 4; j++) {
            bytes[(i + steps[j]) % tn_numel(values)] = (uint8_t)(low + (i % 3 ? 255 : 0));
        }
    }
    return values;
}

static tn_tensor *weight_zeros(tn_scope *s, const variant *v) {
    const double middle = v->weight == TN_I8 ? 0 : 128;
    return constant(s, v->weight, TN_DIMS(v->filters), middle - 9 * v->offset_weights,
                    middle + 9 * v->offset_weights);
}

static tn_tensor *powers_of_two(tn_scope *s, int64_t count) {
    float scales[256];
    for (int i = 0; i < count; i++) scales[i] = 0x1p-9f * (float)(1 << i % 3);
    return tn_from_data(s, scales, TN_F32, TN_DIMS(count));
}

static tn_tensor *coded_weights(tn_scope *s, const variant *v, tn_dims shape, int dim) {
    tn_tensor *values = codes(s, v, shape), *zeros = weight_zeros(s, v);
    return tn_apply(s, "dequantize", OPERANDS(values, powers_of_two(s, v->filters), zeros),
                    SETTINGS(tn_attr_int("dim", dim)));
}

static tn_tensor *coded_bias(tn_scope *s, const variant *v) {
    return CALL("dequantize", constant(s, TN_I32, TN_DIMS(v->filters), -900, 900),
                tn_scalar(s, 0x1p-10, TN_F32));
}

static tn_tensor *convolve(tn_scope *s, tn_tensor *x, const variant *v) {
    const int64_t pad = v->kernel / 2;
    const tn_dims shape = TN_DIMS(v->filters, tn_size(x, 1) / v->groups, v->kernel, v->kernel);
    tn_tensor *weight = coded_weights(s, v, shape, 0), *bias = coded_bias(s, v);
    return tn_apply(s, "convolution",
                    OPERANDS(x, weight, bias, tn_ints(s, (const int64_t[]){pad, pad, pad, pad}, 4)),
                    SETTINGS(tn_attr_ints("stride", (const int64_t[]){v->stride, v->stride}, 2),
                             tn_attr_int("groups", v->groups)));
}

static tn_tensor *two_convolutions(tn_scope *s, tn_tensor *x, const void *data) {
    const variant *v = data;
    x = CALL("relu", convolve(s, quantise(s, x, 0x1p-7, v->input), v));
    return quantise(s, convolve(s, quantise(s, x, 0x1p-6, v->input), v), 0x1p-4, v->input);
}

static tn_tensor *dense_layers(tn_scope *s, tn_tensor *x, const void *data) {
    const variant *v = data;
    tn_tensor *weight = coded_weights(s, v, TN_DIMS(v->channels, v->filters), 1);
    x = quantise(s, CALL("matmul", quantise(s, x, 0x1p-7, v->input), weight), 0x1p-5, v->input);
    weight = coded_weights(s, v, TN_DIMS(v->filters, v->filters), 0);
    return CALL("linear", x, weight, coded_bias(s, v));
}

/* With a `stride`, the sums are scaled and go on as in a dynamically quantised model. */
static tn_tensor *dynamic_layer(tn_scope *s, tn_tensor *x, const void *data) {
    const variant *v = data;
    tn_tensor *parts[3];
    tn_call(s, tn_op_find("dynamic_quantize"), &x, 1, NULL, 0, parts, 3);
    tn_tensor *weight = codes(s, v, TN_DIMS(v->channels, v->filters));
    tn_tensor *y = CALL("matmul_integer", parts[0], weight, parts[2], weight_zeros(s, v));
    if (!v->stride) return y;
    tn_tensor *scale = CALL("mul", parts[1], powers_of_two(s, v->kernel));
    y = CALL("mul", tn_to(s, y, TN_F32, NULL), scale);
    return CALL("add", CALL("gelu", CALL("add", weights(s, TN_DIMS(v->filters)), y)), x);
}

static tn_tensor *coded_sum(tn_scope *s, tn_tensor *x, const void *data) {
    (void)data;
    tn_tensor *a = quantise(s, CALL("sqrt", x), 0x1p-9, TN_U8);
    tn_tensor *b = quantise(s, tn_transpose(s, x, 0, 1), 0x1p-5, TN_I8);
    return quantise(s, CALL("relu", CALL("add", a, b)), 0x1p-6, TN_I8);
}

static tn_tensor *residual_sum(tn_scope *s, tn_tensor *x, const void *data) {
    (void)data;
    tn_tensor *a = quantise(s, x, 0x1p-8, TN_U8), *b = quantise(s, CALL("abs", x), 0x1p-6, TN_I8);
    return quantise(s, CALL("add", b, a), 0x1p-7, TN_U8);
}

static tn_tensor *depthwise_layer(tn_scope *s, tn_tensor *x, const void *data) {
    const variant *v = data;
    return quantise(s, CALL("relu", convolve(s, quantise(s, x, 0x1p-7, v->input), v)), 0x1p-8,
                    v->input);
}

/* With offset weights, the other operand comes from a layer too, and so is channels-last. */
static tn_tensor *residual_block(tn_scope *s, tn_tensor *x, const void *data) {
    const variant *v = data;
    tn_tensor *y = quantise(s, convolve(s, quantise(s, x, 0x1p-7, v->input), v), 0x1p-5, v->input);
    tn_tensor *other = quantise(s, x, 0x1p-6, TN_I8);
    if (v->offset_weights) other = quantise(s, convolve(s, other, v), 0x1p-4, TN_U8);
    return quantise(s, CALL("relu", CALL("add", other, y)), 0x1p-4, v->input);
}

/* A SiLU as quantisers leave it, whose halves are then pooled and joined. */
static tn_tensor *moved_bytes(tn_scope *s, tn_tensor *x, const void *data) {
    const tn_dtype dtype = *(const tn_dtype *)data;
    x = quantise(s, x, 0x1p-7, dtype);
    x = quantise(s, CALL("mul", x, quantise(s, CALL("hardsigmoid", x), 0x1p-7, TN_U8)), 0x1p-8,
                 dtype);
    tn_tensor *first =
        quantise(s, tn_flip(s, tn_narrow(s, x, 1, 0, 20), TN_DIMS(2)), 0x1p-7, dtype);
    tn_tensor *second = quantise(s, tn_narrow(s, x, 1, 20, 25), 0x1p-8, dtype);
    second = tn_apply(s, "max_pool", OPERANDS(second, tn_ints(s, (const int64_t[]){1, 1, 1, 1}, 4)),
                      SETTINGS(tn_attr_ints("kernel", (const int64_t[]){3, 3}, 2),
                               tn_attr_ints("stride", (const int64_t[]){1, 1}, 2)));
    tn_tensor *both[] = {quantise(s, second, 0x1p-8, dtype), first};
    return quantise(s, tn_apply(s, "cat", both, 2, SETTINGS(tn_attr_int("dim", 1))), 0x1p-8, dtype);
}

static tn_tensor *requantised_weights(tn_scope *s, tn_tensor *x, const void *data) {
    const variant *v = data;
    tn_tensor *weight = coded_weights(s, v, TN_DIMS(v->channels, v->filters), 1);
    return CALL("matmul", quantise(s, x, 0x1p-7, v->input), quantise(s, weight, 0x1p-7, TN_I8));
}

/* Pointwise, depthwise and pointwise again, with only the weights quantized. */
static tn_tensor *separable_block(tn_scope *s, tn_tensor *x, const void *data) {
    variant pointwise = *(const variant *)data;
    pointwise.kernel = pointwise.groups = 1;
    x = CALL("relu", convolve(s, x, &pointwise));
    return convolve(s, CALL("relu", convolve(s, x, data)), &pointwise);
}

static tn_tensor *float_expansion(tn_scope *s, tn_tensor *x, const void *data) {
    const int64_t channels = tn_size(x, 1);
    return convolve(s, CALL("convolution", x, weights(s, TN_DIMS(channels, channels, 1, 1))), data);
}

static const variant convolutions[] = {
    {"a quantised stem of three channels", TN_U8, TN_I8, false, 3, 20, 7, 2, 1, 4, false},
    {"quantised pointwise convolutions", TN_U8, TN_I8, false, 300, 72, 1, 1, 1, 4, false},
    {"signed inputs and unsigned weights", TN_I8, TN_U8, false, 10, 21, 3, 1, 1, 4, false},
    {"weights whose zero points vary", TN_U8, TN_U8, true, 9, 66, 3, 2, 1, 4, false},
    {"a few extreme weights among small ones", TN_U8, TN_I8, false, 72, 136, 3, 2, 2, 4, true},
    {"a few that their zero points push out of a byte", TN_U8, TN_U8, true, 45, 70, 3, 1, 1, 4,
     true},
    {"3x3 kernels on many channels", TN_U8, TN_I8, false, 37, 70, 3, 1, 1, 4, false},
    {"the same with signed inputs and offset weights", TN_I8, TN_U8, true, 32, 33, 3, 1, 1, 4,
     false},
    {"quantised groups", TN_U8, TN_I8, false, 8, 24, 3, 1, 2, 4, false},
    {"quantised depthwise layers", TN_U8, TN_I8, true, 18, 18, 3, 1, 18, 4, false},
};

static const variant depthwise_layers[] = {
    {"a depthwise layer stays on bytes", TN_U8, TN_I8, false, 144, 144, 3, 1, 144, 3, false},
    {"so does a strided one on signed bytes", TN_I8, TN_U8, false, 67, 67, 5, 2, 67, 3, false},
    {"and one of few channels, whose weights pass a byte", TN_U8, TN_U8, true, 7, 7, 3, 1, 7, 3,
     false},
};

static const variant residual_blocks[] = {
    {"a quantised layer takes its residual sum", TN_U8, TN_I8, false, 85, 85, 1, 1, 1, 4, false},
    {"also on signed bytes, from another layer", TN_I8, TN_I8, true, 72, 72, 3, 1, 1, 5, false},
};

static const variant dense[] = {
    {"quantised matmul and linear", TN_U8, TN_I8, false, 50, 70, 0, 0, 0, 3, false},
    {"the same with signed inputs and offset weights", TN_I8, TN_I8, true, 33, 17, 0, 0, 0, 3,
     false},
};

static const variant dynamic[] = {
    {"matmul_integer gives exact sums", TN_U8, TN_I8, false, 601, 67, 0, 0, 0, 2, false},
    {"so it does with a few extreme weights", TN_U8, TN_I8, true, 601, 131, 0, 0, 0, 2, true},
    {"so it does with offset weights", TN_U8, TN_U8, true, 75, 130, 0, 0, 0, 2, false},
    {"a dynamic layer takes its scale, bias, gelu and residual", TN_U8, TN_I8, false, 80, 80, 1, 1,
     0, 3, false},
    {"and a scale for each column", TN_U8, TN_I8, false, 35, 35, 35, 1, 0, 3, false},
};

#define COUNT(array) (sizeof(array) / sizeof *(array))

int main(void) {
    const double exact = 1e-30;
    for (const variant *v = convolutions; v < convolutions + COUNT(convolutions); v++) {
        const tn_dims shape = TN_DIMS(2, v->channels, 11, v->channels == 3 ? 37 : 9);
        compare_network(&(comparison){two_convolutions, v, shape, false, 1, v->kernels, exact},
                        v->name);
    }
    for (const variant *v = dense; v < dense + COUNT(dense); v++) {
        const tn_dims shape = TN_DIMS(2, 9, v->channels);
        compare_network(&(comparison){dense_layers, v, shape, true, 2, v->kernels, exact}, v->name);
    }
    for (const variant *v = dynamic; v < dynamic + COUNT(dynamic); v++) {
        const tn_dims shape = TN_DIMS(3, 29, v->channels);
        compare_network(
            &(comparison){dynamic_layer, v, shape, true, 2, v->kernels, v->stride ? 0 : exact},
            v->name);
    }
    for (const variant *v = depthwise_layers; v < depthwise_layers + COUNT(depthwise_layers); v++) {
        const tn_dims shape = TN_DIMS(2, v->channels, 6, v->stride > 1 ? 135 : 7);
        compare_network(&(comparison){depthwise_layer, v, shape, true, 1, v->kernels, exact},
                        v->name);
    }
    for (const variant *v = residual_blocks; v < residual_blocks + COUNT(residual_blocks); v++) {
        const tn_dims shape = TN_DIMS(2, v->channels, 5, 7);
        compare_network(&(comparison){residual_block, v, shape, false, 1, v->kernels, exact},
                        v->name);
    }
    for (int i = 0; i < 2; i++) {
        const tn_dtype dtype = i ? TN_I8 : TN_U8;
        compare_network(
            &(comparison){moved_bytes, &dtype, TN_DIMS(2, 45, 9, 17), false, 1, 7, exact},
            "activations are tables, and slices, pools and joins stay on bytes");
    }
    compare_network(&(comparison){requantised_weights, dense, TN_DIMS(9, 50), false, 1, 2, exact},
                    "weights that are quantised twice are computed ahead");
    const variant depthwise = {"", TN_U8, TN_I8, false, 24, 24, 3, 1, 24, 0, false};
    compare_network(
        &(comparison){separable_block, &depthwise, TN_DIMS(1, 24, 40, 36), true, 1, 0, 0},
        "a separable convolution dequantizes all of its weights");
    compare_network(
        &(comparison){float_expansion, &depthwise, TN_DIMS(1, 24, 40, 36), true, 1, 1, 0},
        "and is one kernel if only the depthwise ones are quantized");
    compare_network(&(comparison){coded_sum, NULL, TN_DIMS(150, 150), false, 0, 4, exact},
                    "a quantised sum rounds to even, saturates, and takes NaN for zero");
    compare_network(&(comparison){residual_sum, NULL, TN_DIMS(70, 301), true, 0, 4, exact},
                    "so does a plain sum of two quantised tensors");
    return tap_done();
}
