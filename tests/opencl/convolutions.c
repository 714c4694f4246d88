/* Each kind of convolution, its transpose and its gradients, and pooling, give what `reference`
 * gives. See picture_main for the arguments. */
#include "tests/opencl/pictures.h"

typedef struct window {
    const char *name;
    tn_dims input, weight, stride, dilation, pads;
} window;

#define D(...)                                                                                     \
    {                                                                                              \
        sizeof((int[]){__VA_ARGS__}) / sizeof(int), { __VA_ARGS__ }                                \
    }

/* The first few reach every kernel. */
enum { SMALL_WINDOWS = 3 };
static const window windows[] = {
    {"patches", D(1, 3, 8, 13), D(16, 3, 4, 3), D(4, 3), D(1, 2), D(0, 1, 0, 2)},
    {"depthwise and small", D(1, 8, 5, 6), D(8, 1, 3, 3), D(1, 2), D(2, 1), D(2, 1, 1, 0)},
    {"small", D(1, 17, 3, 4), D(18, 17, 1, 2), D(1, 2), D(1, 1), D(0, 1, 0, 0)},
    {"a stem", D(2, 3, 15, 14), D(24, 3, 5, 5), D(2, 2), D(1, 1), D(2, 2, 2, 2)},
    {"3 x 3", D(2, 24, 6, 7), D(40, 24, 3, 3), D(1, 1), D(1, 1), D(1, 1, 1, 1)},
    {"strided, with odd channels", D(1, 21, 9, 8), D(19, 21, 3, 2), D(2, 3), D(1, 1),
     D(0, 1, 1, 0)},
    {"strided and dilated", D(1, 20, 11, 12), D(18, 20, 3, 3), D(2, 4), D(3, 2), D(3, 1, 2, 2)},
    {"pointwise", D(3, 32, 4, 4), D(24, 32, 1, 1), D(1, 1), D(1, 1), D(0, 0, 0, 0)},
    {"pointwise and strided", D(1, 24, 7, 6), D(24, 24, 1, 1), D(2, 2), D(1, 1), D(0, 0, 0, 0)},
    {"with tall tiles", D(2, 8, 20, 21), D(120, 8, 1, 2), D(1, 1), D(1, 1), D(0, 1, 0, 0)},
    {"in wide groups", D(1, 40, 5, 5), D(48, 20, 2, 2), D(1, 1), D(1, 1), D(0, 0, 1, 1)},
    {"in narrow groups", D(2, 16, 6, 5), D(16, 4, 3, 3), D(2, 1), D(1, 1), D(1, 1, 1, 1)},
    {"depthwise", D(2, 16, 17, 18), D(16, 1, 3, 3), D(1, 1), D(1, 1), D(1, 1, 1, 1)},
    {"depthwise and strided", D(2, 24, 43, 45), D(24, 1, 5, 3), D(2, 2), D(1, 2), D(2, 1, 2, 3)},
    {"depthwise, 1-D and long", D(2, 16, 600), D(16, 1, 11), D(1), D(1), D(5, 5)},
    {"depthwise with two filters", D(1, 8, 5, 6), D(16, 1, 3, 3), D(1, 1), D(1, 1), D(1, 0, 1, 0)},
    {"1-D and causal", D(1, 24, 40), D(24, 24, 3), D(1), D(4), D(8, 0)},
    {"1-D with 40 taps", D(1, 8, 50), D(20, 8, 40), D(1), D(1), D(20, 20)},
    {"3-D", D(1, 18, 4, 5, 4), D(17, 18, 2, 3, 3), D(2, 1, 1), D(1, 1, 1), D(1, 1, 0, 0, 1, 1)},
    {"with one filter", D(1, 40, 6, 6), D(1, 40, 3, 3), D(1, 1), D(1, 1), D(1, 1, 1, 1)}};

static tn_tensor *apply(tn_scope *s, const char *op, const window *w, tn_tensor *first,
                        tn_tensor *second, tn_tensor *third) {
    tn_tensor *inputs[] = {first, second, third, tn_ints(s, w->pads.size, w->pads.rank)};
    const tn_attr attrs[] = {tn_attr_ints("stride", w->stride.size, w->stride.rank),
                             tn_attr_ints("dilation", w->dilation.size, w->dilation.rank),
                             tn_attr_int("groups", w->input.size[1] / w->weight.size[1])};
    return tn_apply(s, op, inputs, 4, attrs, 3);
}

static tn_dims output_of(const window *w) {
    tn_dims shape = w->input;
    shape.size[1] = w->weight.size[0];
    for (int d = 0, rank = shape.rank - 2; d < rank; d++)
        shape.size[2 + d] = (shape.size[2 + d] + w->pads.size[d] + w->pads.size[rank + d] -
                             (w->weight.size[2 + d] - 1) * w->dilation.size[d] - 1) /
                                w->stride.size[d] +
                            1;
    return shape;
}

/* A bias, a batch norm, a residual and an activation; then a step that no layer takes in, so that
 * the layer's own result is not a plan's. */
static tn_tensor *layer(tn_scope *s, tn_scope *maker, const char *op, tn_tensor *x,
                        const window *w) {
    const tn_dtype dtype = tn_dtype_of(x);
    const bool is_forward = strcmp(op, "convolution") == 0;
    const tn_dims channels = TN_DIMS(is_forward ? w->weight.size[0] : w->input.size[1]);
    tn_tensor *y =
        apply(s, op, w, x, sample(maker, 2, dtype, w->weight), sample(maker, 3, dtype, channels));
    tn_tensor *variance = tn_full(maker, 4, dtype, channels);
    y = tn_batch_norm(s, y, sample(maker, 4, dtype, channels), variance,
                      sample(maker, 5, dtype, channels), TN_NONE, false, 0, 0);
    y = tn_add(s, y, sample(maker, 6, dtype, tn_shape(y)));
    y = w->weight.size[0] % 16 ? tn_relu(s, y) : tn_clamp(s, y, tn_int(s, -9), tn_int(s, 30));
    return tn_neg(s, y);
}

static tn_tensor *forward(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *w) {
    return layer(s, maker, "convolution", x, w);
}

static tn_tensor *transposed(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *w) {
    return layer(s, maker, "conv_transpose", x, w);
}

static tn_tensor *input_gradient(tn_scope *s, tn_scope *maker, tn_tensor *g, const void *context) {
    const window *w = context;
    tn_tensor *weight = sample(maker, 2, tn_dtype_of(g), w->weight);
    return tn_neg(s, apply(s, "convolution_backward_input", w, g, weight,
                           tn_ints(s, w->input.size, w->input.rank)));
}

static tn_tensor *weight_gradient(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *context) {
    const window *w = context;
    tn_tensor *g = sample(maker, 2, tn_dtype_of(x), output_of(w));
    return apply(s, "convolution_backward_weight", w, x, g,
                 tn_ints(s, w->weight.size, w->weight.rank));
}

static bool convolves(const char *backend, tn_dtype dtype, const window *w) {
    const picture_case cases[] = {{backend, forward, w, dtype, w->input},
                                  {backend, transposed, w, dtype, output_of(w)},
                                  {backend, input_gradient, w, dtype, output_of(w)},
                                  {backend, weight_gradient, w, dtype, w->input}};
    const bool is_large = tn_dims_product(&w->input) > 5000;
    bool all = true;
    for (int i = 0; i < 4; i++) {
        const bool agrees = is_large ? picture_agrees(&cases[i], PLANAR, false) &&
                                           picture_agrees(&cases[i], CHANNELS_LAST, true)
                                     : agrees_in_all_layouts(&cases[i]);
        if (!agrees) tap_note("that was pass %d", i);
        all &= agrees;
    }
    return all;
}

/* Both pools and both gradients, with the window of `context` taps a side. */
static tn_tensor *pools(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *context) {
    const int64_t side = *(const int *)context, taps[] = {side, side}, stride[] = {2, 2};
    const tn_attr attrs[] = {tn_attr_ints("kernel", taps, 2), tn_attr_ints("stride", stride, 2),
                             tn_attr_int("ceil_mode", 1)};
    const tn_dims shape = tn_shape(x);
    tn_tensor *pads = tn_ints(s, (int64_t[]){1, 0, 0, 1}, 4), *found[2] = {NULL, NULL};
    tn_tensor *largest = tn_apply(s, "max_pool", (tn_tensor *[]){x, pads}, 2, attrs, 3);
    tn_tensor *mean = tn_apply(s, "avg_pool", (tn_tensor *[]){x, pads}, 2, attrs, 3);
    tn_call(s, tn_op_find("max_pool_with_indices"), (tn_tensor *[]){x, pads}, 2, attrs, 3, found,
            2);
    tn_tensor *places = tn_to(s, tn_remainder(s, found[1], tn_int(s, 5)), tn_dtype_of(x), NULL);
    tn_tensor *g = tn_add(s, tn_add(s, largest, places), tn_add(s, mean, found[0]));
    tn_tensor *sizes = tn_ints(s, shape.size, shape.rank);
    (void)maker;
    return tn_add(s, tn_apply(s, "max_pool_backward", (tn_tensor *[]){x, g, pads}, 3, attrs, 3),
                  tn_apply(s, "avg_pool_backward", (tn_tensor *[]){g, sizes, pads}, 3, attrs, 3));
}

static bool pools_agree(const char *backend, tn_dtype dtype) {
    static const int sides[] = {3, 9, 2, 4};
    bool all = true;
    const tn_dims shape = is_small ? TN_DIMS(1, 4, 10, 9) : TN_DIMS(2, 16, 10, 11);
    for (int i = 0; i < (is_small ? 2 : 4); i++)
        all &= agrees_in_all_layouts(&(picture_case){backend, pools, &sides[i], dtype, shape});
    return all;
}

static tn_tensor *overlap(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *unused) {
    const int64_t taps[] = {2, 3}, stride[] = {1, 2};
    const tn_attr attrs[] = {tn_attr_ints("kernel", taps, 2), tn_attr_ints("stride", stride, 2)};
    (void)maker, (void)unused;
    return tn_apply(s, "overlap_add", &x, 1, attrs, 2);
}

static void check_all(const char *backend, tn_dtype dtype) {
    for (const window *w = windows; w < windows + sizeof windows / sizeof *windows; w++)
        if (!is_small || w < windows + SMALL_WINDOWS)
            tap_ok(convolves(backend, dtype, w), "a convolution in %s: %s", tn_dtype_name(dtype),
                   w->name);
    tap_ok(pools_agree(backend, dtype), "pools and their gradients in %s", tn_dtype_name(dtype));
    const picture_case columns = {backend, overlap, NULL, dtype, TN_DIMS(1, 12, 3, 4)};
    tap_ok(agrees_in_all_layouts(&columns), "overlap-add in %s", tn_dtype_name(dtype));
}

int main(int count, char **words) { return picture_main(count, words, check_all); }
