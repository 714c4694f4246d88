/* Convolutions in plans: each method, with each thing that can be fused in. */
#include "tests/simd/networks.h"

/* `then` has a letter for each operator that follows the convolution. */
typedef struct layer {
    const char *name;
    int64_t shape[5], filters, kernel, stride, dilation, groups, pad;
    const char *then;
    int kernels;
} layer;

static const layer layers[] = {
    {"a 1x1 convolution, with relu", {1, 24, 9, 7}, 70, 1, 1, 1, 1, 0, "r", 1},
    {"a strided 1x1 convolution on a batch", {3, 17, 8, 9}, 33, 1, 2, 1, 1, 0, "", 1},
    {"a 7x7 stem, with batch_norm and relu", {1, 3, 30, 27}, 20, 7, 2, 1, 1, 3, "nr", 1},
    {"patches of more taps than are packed at once", {1, 3, 32, 32}, 19, 16, 16, 1, 1, 0, "", 1},
    {"several blocks of k, in segments", {1, 400, 5, 5}, 65, 3, 2, 1, 1, 1, "r", 1},
    {"a dilated convolution, scaled and shifted", {1, 8, 11, 11}, 9, 3, 1, 2, 1, 2, "masd", 1},
    {"a dilation that puts most taps in the padding", {2, 130, 7, 9}, 70, 3, 1, 6, 1, 6, "nr", 1},
    {"one that leaves only the middle, in groups", {1, 256, 4, 5}, 256, 3, 1, 8, 2, 8, "g+", 1},
    {"wide padding round a strided cube, over several blocks of k",
     {1, 1100, 2, 3, 3},
     5,
     3,
     2,
     1,
     1,
     3,
     "",
     1},
    {"a grouped convolution, with silu spelt out", {2, 12, 6, 6}, 18, 3, 1, 1, 3, 1, "S", 1},
    {"groups of two channels", {2, 22, 7, 13}, 22, 3, 1, 1, 11, 1, "nr", 1},
    {"strided groups of four", {1, 36, 9, 21}, 36, 3, 2, 1, 9, 1, "m6", 1},
    {"groups of eight, then a residual", {1, 24, 6, 11}, 24, 5, 1, 1, 3, 2, "g+", 1},
    {"groups of sixteen, over many pixels", {2, 48, 19, 17}, 48, 3, 1, 1, 3, 1, "r", 1},
    {"few pixels and many filters", {1, 300, 5, 5}, 210, 1, 1, 1, 1, 0, "r", 1},
    {"a depthwise convolution, with relu6", {1, 37, 13, 14}, 37, 3, 1, 1, 37, 1, "n6", 1},
    {"a strided depthwise one, with hardswish", {2, 20, 12, 11}, 20, 5, 2, 1, 20, 2, "h", 1},
    {"a depthwise one with more padding than reach", {1, 5, 4, 3}, 5, 2, 1, 3, 5, 5, "", 1},
    {"a depthwise one, a residual and relu", {1, 16, 7, 7}, 16, 3, 1, 1, 16, 1, "+r", 1},
    {"a depthwise one on a long line", {1, 18, 3000}, 18, 5, 1, 1, 18, 2, "g+", 1},
    {"one spatial dimension, with gelu", {2, 10, 50}, 21, 3, 2, 1, 1, 1, "g", 1},
    {"three spatial dimensions", {1, 4, 5, 6, 7}, 6, 3, 1, 1, 1, 1, "nr", 1},
    {"a residual in another layout, then relu", {1, 10, 6, 5}, 10, 1, 1, 1, 1, 0, "+r", 1},
    {"gelu, then a residual in another layout", {1, 10, 6, 5}, 10, 1, 1, 1, 1, 0, "g+", 1},
    {"a residual block, channels-last inside", {1, 12, 9, 9}, 70, 1, 1, 1, 1, 0, "rBp", 4},
    {"Winograd's large tiles, with relu", {1, 32, 23, 18}, 70, 3, 1, 1, 1, 1, "nr", 1},
    {"Winograd's small tiles, with silu", {1, 100, 6, 6}, 130, 3, 1, 1, 1, 1, "S", 1},
    {"Winograd without padding, on a batch", {3, 33, 14, 15}, 33, 3, 1, 1, 1, 0, "", 1},
    {"Winograd with wide padding", {1, 32, 5, 5}, 32, 3, 1, 1, 1, 7, "6", 1},
    {"Winograd in a residual block", {2, 3, 15, 15}, 48, 1, 1, 1, 1, 0, "rWP", 4},
    {"Winograd along a signal, with relu", {2, 20, 701}, 70, 3, 1, 1, 1, 1, "nr", 1},
    {"a long dilated filter, with gelu and a residual", {1, 18, 997}, 18, 11, 1, 5, 1, 25, "g+", 1},
    {"a strided one in groups", {1, 96, 1500}, 128, 9, 2, 1, 2, 3, "S", 1},
    {"a strided and dilated one", {1, 64, 2000}, 64, 10, 2, 3, 1, 0, "r", 1},
    {"Winograd along the rows of a 5 x 5 filter", {2, 17, 23, 38}, 40, 5, 1, 1, 1, 2, "g", 1},
    {"of a dilated 3 x 3 one", {1, 48, 21, 48}, 48, 3, 1, 2, 1, 2, "+r", 1},
    {"and of a dilated cube, over several blocks of k",
     {1, 130, 5, 9, 24},
     33,
     3,
     1,
     2,
     1,
     2,
     "nS",
     1},
    {"Winograd on the slices of a volume", {2, 18, 4, 12, 11}, 70, 3, 1, 1, 1, 1, "g", 1},
    {"a 7 x 7 depthwise filter", {2, 37, 9, 75}, 37, 7, 1, 1, 37, 3, "r", 1},
    {"a strided one of 9 x 9", {1, 18, 12, 39}, 18, 9, 2, 1, 18, 5, "", 1},
    {"a dilated one of 12 taps", {2, 20, 101}, 20, 12, 1, 3, 20, 17, "g", 1},
    {"three filters for each channel", {2, 7, 9, 10}, 21, 3, 2, 1, 7, 1, "nr", 1},
    {"a blur of three channels", {2, 3, 9, 77}, 3, 5, 1, 1, 3, 2, "r", 1},
    {"a dilated one of one", {1, 1, 9, 90}, 1, 3, 1, 2, 1, 1, "", 1},
    {"few filters with many taps", {2, 13, 20, 31}, 3, 7, 1, 1, 1, 3, "g", 1},
    {"one dilated filter, with more padding than reach", {1, 9, 900}, 1, 3, 1, 4, 1, 11, "r", 1},
    {"an inverted residual block is one kernel", {2, 10, 40, 41}, 90, 1, 1, 1, 1, 0, "n6D6J+", 1},
    {"and so is a strided one, with silu", {1, 9, 47, 45}, 70, 1, 1, 1, 1, 0, "SEnSJ", 1},
    {"a pointwise and a dilated depthwise one", {1, 5, 50, 43}, 67, 1, 1, 1, 1, 0, "hFg", 1},
    {"a depthwise and a pointwise one", {1, 33, 70, 61}, 33, 3, 1, 1, 33, 1, "rJg+", 1},
    {"a padded 1x1 convolution stays apart", {1, 5, 50, 43}, 67, 1, 1, 1, 1, 1, "rD", 2},
    {"and so does a strided one", {1, 5, 99, 90}, 67, 1, 2, 1, 1, 0, "rD", 2},
    {"a residual before the depthwise one stays apart",
     {1, 67, 50, 43},
     67,
     1,
     1,
     1,
     1,
     0,
     "+D",
     2},
    {"no input channels", {1, 0, 4, 4}, 3, 3, 1, 1, 1, 1, "r", 1},
};

static tn_tensor *convolve(tn_scope *s, tn_tensor *x, const layer *l) {
    const int rank = tn_ndim(x) - 2;
    tn_dims shape = {rank + 2, {l->filters, tn_size(x, 1) / l->groups}};
    int64_t stride[3], dilation[3], pads[6];
    for (int d = 0; d < rank; d++) {
        shape.size[2 + d] = l->kernel;
        stride[d] = l->stride, dilation[d] = l->dilation, pads[d] = pads[rank + d] = l->pad;
    }
    tn_tensor *weight = weights(s, shape), *bias = weights(s, TN_DIMS(l->filters));
    return tn_apply(s, "convolution", OPERANDS(x, weight, bias, tn_ints(s, pads, 2 * rank)),
                    SETTINGS(tn_attr_ints("stride", stride, rank),
                             tn_attr_ints("dilation", dilation, rank),
                             tn_attr_int("groups", l->groups)));
}

static tn_tensor *block(tn_scope *s, tn_tensor *y, int kernel) {
    const layer same = {NULL, {0}, tn_size(y, 1), kernel, 1, 1, 1, kernel / 2, "", 0};
    tn_tensor *inner = CALL("relu", convolve(s, y, &same));
    return CALL("relu", CALL("add", convolve(s, inner, &same), y));
}

static tn_tensor *depthwise(tn_scope *s, tn_tensor *y, int kernel, int stride, int dilation) {
    const int64_t channels = tn_size(y, 1);
    return convolve(
        s, y, &(layer){NULL, {0}, channels, kernel, stride, dilation, channels, kernel / 2, "", 0});
}

static tn_tensor *pool(tn_scope *s, const char *op, tn_tensor *y) {
    return tn_apply(s, op, OPERANDS(y, tn_ints(s, (const int64_t[]){1, 1, 1, 1}, 4)),
                    SETTINGS(tn_attr_ints("kernel", (const int64_t[]){3, 3}, 2),
                             tn_attr_ints("stride", (const int64_t[]){2, 2}, 2)));
}

static tn_tensor *follow(tn_scope *s, char letter, tn_tensor *y, tn_tensor *x) {
    const tn_dims channels = TN_DIMS(tn_size(y, 1));
    tn_tensor *mean = weights(s, channels), *positive = constant(s, TN_F32, channels, 0.5, 2);
    tn_tensor *planes = tn_view(s, positive, TN_DIMS(-1, 1, 1));
    switch (letter) {
    case 'r': return CALL("relu", y);
    case 'g': return CALL("gelu", y);
    case 'h': return CALL("hardswish", y);
    case 'S': return CALL("mul", y, CALL("sigmoid", y));
    case '6': return CALL("clamp", y, tn_float(s, 0), tn_float(s, 6));
    case 'n': return CALL("batch_norm", y, mean, positive, mean, positive);
    case 'm': return CALL("mul", planes, y);
    case 'a': return CALL("add", y, planes);
    case 's': return CALL("sub", y, tn_float(s, 3));
    case 'd': return CALL("div", y, planes);
    case 'B': return block(s, y, 1);
    case 'W': return block(s, y, 3);
    case 'D': return depthwise(s, y, 3, 1, 1);
    case 'E': return depthwise(s, y, 5, 2, 1);
    case 'F': return depthwise(s, y, 3, 3, 2);
    case 'J': return convolve(s, y, &(layer){NULL, {0}, tn_size(x, 1), 1, 1, 1, 1, 0, "", 0});
    case 'p': return pool(s, "max_pool", y);
    case 'P': return pool(s, "avg_pool", y);
    default: return CALL("add", x, y);
    }
}

static tn_tensor *build_layer(tn_scope *s, tn_tensor *x, const void *variant) {
    const layer *l = variant;
    tn_tensor *y = convolve(s, x, l);
    for (const char *letter = l->then; *letter; letter++) y = follow(s, *letter, y, x);
    return y;
}

static tn_tensor *permuted_weights(tn_scope *s, tn_tensor *x, const void *variant) {
    (void)variant;
    return CALL("convolution", x,
                tn_permute(s, weights(s, TN_DIMS(3, 2, 5, 20)), TN_DIMS(3, 2, 0, 1)));
}

static tn_tensor *computed_weights(tn_scope *s, tn_tensor *x, const void *variant) {
    (void)variant;
    return CALL("relu", CALL("convolution", x, tn_slice(s, x, 3, 0, 4, 2)));
}

/* The plan cannot know that the convolution leaves one pixel, which the sum then repeats. */
static tn_tensor *broadcast_result(tn_scope *s, tn_tensor *x, const void *variant) {
    (void)variant;
    return CALL("relu", CALL("add", CALL("convolution", x, weights(s, TN_DIMS(6, 6, 4, 4))), x));
}

int main(void) {
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
        const layer *l = &layers[i];
        const int rank = l->shape[4] ? 5 : l->shape[3] ? 4 : 3;
        compare_network(&(comparison){build_layer, l, tn_dims_of(rank, l->shape), i % 3 == 2, 1,
                                      l->kernels, 5e-6},
                        l->name);
    }
    const layer deep = {NULL, {0}, 16, 3, 1, 1, 1, 1, "", 1};
    compare_network(&(comparison){build_layer, &deep, TN_DIMS(1, 512, 24, 24), .tolerance = 1e-5},
                    "over 512 channels, Winograd's error stays below 1e-5 of the largest output");
    compare_network(&(comparison){permuted_weights, .shape = TN_DIMS(1, 5, 6, 6), .kernels = 1},
                    "weights that are a permuted view");
    compare_network(&(comparison){computed_weights, .shape = TN_DIMS(3, 5, 2, 9), .kernels = 1},
                    "weights that change from run to run");
    compare_network(&(comparison){broadcast_result, NULL, TN_DIMS(2, 6, 4, 4), true, 1, 1, 0},
                    "a residual that turns out larger than the convolution");
    return tap_done();
}
