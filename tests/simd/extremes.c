/* The fast methods on data that they are not made for: outliers, infinities, subnormal numbers and
 * very long sums. The expected values are those of the plain calls on `reference`, or arithmetic.
 */
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <tenon/plugin.h>
#include <time.h>

#include "tests/core/plans.h"

static tn_tensor *convolve(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                           int64_t groups, int64_t dilation) {
    const int64_t pads[] = {dilation, dilation, dilation, dilation};
    tn_attr attrs[] = {tn_attr_int("groups", groups), tn_attr_ints("dilation", pads, 2)};
    return tn_apply(s, "convolution", (tn_tensor *[]){x, weight, bias, tn_ints(s, pads, 4)}, 4,
                    attrs, 2);
}

static tn_tensor *positive(tn_scope *s, tn_dims shape, double scale) {
    tn_tensor *t = tn_rand(s, TN_F32, shape);
    float *values = tn_data_ptr(t);
    for (int64_t i = 0; values && i < tn_numel(t); i++)
        values[i] = (float)((values[i] + 0.5) * scale);
    return t;
}

static void set_element(tn_tensor *t, int64_t index, float value) {
    ((float *)tn_data_ptr(t))[index] = value;
}

/* The plan of `graph` gives what its nodes give, each element within 2e-5 of itself. All terms are
 * positive, so no sum cancels. */
static bool agrees(tn_scope *s, tn_graph *graph, tn_plan *plan, tn_tensor *x) {
    tn_scope *oracle = tn_scope_new(s);
    tn_scope_set_backends(oracle, "reference");
    tn_tensor *expected;
    tn_graph_call(oracle, graph, &x, 1, &expected, 1);
    const bool close = tn_allclose(oracle, run_one(s, plan, x), expected, 2e-5, 0, true);
    tn_scope_free(oracle);
    return close;
}

static void check_winograd(tn_scope *s, int64_t channels, int64_t size, bool with_epilogue) {
    static const float outliers[] = {3e4f, 1e9f, 1e20f, 2e38f, INFINITY, -INFINITY, NAN};
    const tn_dims shape = TN_DIMS(1, channels, size, size);
    tn_tensor *weight = positive(s, TN_DIMS(channels, channels, 3, 3), 0.1);
    tn_tensor *bias = positive(s, TN_DIMS(channels), 1);
    tn_scope *r = tn_record(s);
    tn_tensor *input = tn_input(r, "x", TN_F32, shape, 0);
    tn_tensor *y = convolve(r, input, weight, with_epilogue ? bias : TN_NONE, 1, 1);
    if (with_epilogue) y = tn_silu(r, tn_add(r, convolve(r, tn_abs(r, y), weight, bias, 1, 1), y));
    tn_graph *graph = graph_of(s, r, y);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    bool right = plan != NULL;
    for (int place = 0; place < 14; place++) {
        tn_tensor *x = positive(s, shape, 1);
        const float outlier = outliers[place % 7];
        if (with_epilogue && outlier == 2e38f) continue;
        set_element(x, place % channels * size * size + place * 5 % (size * size), outlier);
        tn_scope_set_threads(s, place % 2 ? 2 : 7);
        right &= agrees(s, graph, plan, x);
    }
    tap_ok(right, "an outlier stays in its windows, on %d channels of %d x %d%s", (int)channels,
           (int)size, (int)size, with_epilogue ? ", with a residual and silu" : "");
    tn_scope_reset(s);
}

/* Each outlier goes in the input in turn, and then an infinity in the weights. */
static void check_method(tn_scope *s, tn_dims shape, tn_dims filters, int64_t dilation,
                         const char *name) {
    static const float outliers[] = {3e4f, 1e9f, 1e20f, 2e38f, INFINITY, -INFINITY, NAN, 1};
    const int rank = shape.rank - 2;
    const int64_t pads[] = {2, 2, 2, 2, 2, 2}, dilations[] = {dilation, dilation, dilation};
    const tn_attr attrs[] = {tn_attr_ints("dilation", dilations, rank),
                             tn_attr_int("groups", shape.size[1] / filters.size[1])};
    bool right = true;
    for (int i = 0; i < 8; i++) {
        tn_tensor *x = positive(s, shape, 1), *weight = positive(s, filters, 0.1);
        set_element(x, i * 4999 % tn_numel(x), outliers[i]);
        if (i == 7) set_element(weight, 0, INFINITY);
        tn_scope *r = tn_record(s);
        tn_tensor *inputs[] = {tn_input(r, "x", TN_F32, shape, 0), weight,
                               positive(s, TN_DIMS(filters.size[0]), 1),
                               tn_ints(s, pads, 2 * rank)};
        tn_graph *graph =
            graph_of(s, r, tn_silu(r, tn_apply(r, "convolution", inputs, 4, attrs, 2)));
        right &= agrees(s, graph, tn_plan_new(s, graph, NULL), x);
    }
    tap_ok(right, "outliers and infinities stay in their windows: %s", name);
    tn_scope_reset(s);
}

/* 256 products of powers of two, so every sum is exact. */
static void check_small_bf16(tn_scope *s, double left, double right) {
    tn_tensor *y = tn_matmul(s, tn_full(s, left, TN_BF16, TN_DIMS(100, 256)),
                             tn_full(s, right, TN_BF16, TN_DIMS(256, 90)));
    tap_ok(tn_equal(s, y, tn_full(s, left * right * 256, TN_BF16, TN_DIMS(100, 90))),
           "a bf16 product of %g and %g keeps subnormal numbers", left, right);
}

static void check_infinite_weight(tn_scope *s, int64_t channels, int64_t groups, int64_t dilation,
                                  const char *name) {
    const tn_dims shape = TN_DIMS(1, channels, 9, 9);
    tn_tensor *weight = positive(s, TN_DIMS(channels, channels / groups, 3, 3), 1);
    set_element(weight, 9 + 2, INFINITY);
    tn_tensor *x = positive(s, shape, 1);
    tn_scope *r = tn_record(s);
    tn_tensor *y =
        convolve(r, tn_input(r, "x", TN_F32, shape, 0), weight, TN_NONE, groups, dilation);
    tn_graph *graph = graph_of(s, r, y);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tn_tensor *eager = convolve(s, x, weight, TN_NONE, groups, dilation);
    tap_ok(agrees(s, graph, plan, x) && tn_allclose(s, eager, run_one(s, plan, x), 2e-5, 0, true),
           "an infinite weight gives NaN in the padding alone: %s", name);
    tn_scope_reset(s);
}

/* A pointwise, a depthwise and a 3 x 3 convolution, on inputs of about `size`. */
static void check_subnormal_weights(tn_scope *s, float size, const char *name) {
    const tn_dims shape = TN_DIMS(1, 32, 48, 48);
    tn_tensor *pointwise = positive(s, TN_DIMS(32, 32, 1, 1), 0x1p-128);
    tn_tensor *depthwise = positive(s, TN_DIMS(32, 1, 3, 3), 0x1p60);
    tn_tensor *full = positive(s, TN_DIMS(32, 32, 3, 3), 0.01),
              *bias = positive(s, TN_DIMS(32), 0x1p-70);
    set_element(full, 4, FLT_TRUE_MIN);
    tn_scope *r = tn_record(s);
    tn_tensor *y = tn_input(r, "x", TN_F32, shape, 0);
    y = tn_apply(r, "convolution", (tn_tensor *[]){y, pointwise}, 2, NULL, 0);
    y = convolve(r, y, depthwise, bias, 32, 1);
    tn_graph *graph = graph_of(s, r, tn_relu(r, tn_add(r, convolve(r, y, full, bias, 1, 1), y)));
    tn_tensor *x = positive(s, shape, size);
    set_element(x, 100, size * 1e6f);
    tap_ok(agrees(s, graph, tn_plan_new(s, graph, NULL), x), "subnormal weights count, %s", name);
    tn_scope_reset(s);
}

/* A plain recurrent layer with ReLU, of which some weights are subnormal. */
static void check_subnormal_feedback(tn_scope *s, float size, const char *name) {
    const tn_dims shape = TN_DIMS(3, 2, 5);
    tn_tensor *weight = positive(s, TN_DIMS(70, 5), 1),
              *feedback = positive(s, TN_DIMS(70, 70), 0.01);
    tn_tensor *bias = positive(s, TN_DIMS(70), 1);
    set_element(weight, 3, FLT_TRUE_MIN);
    tn_scope *r = tn_record(s);
    tn_tensor *inputs[] = {tn_input(r, "x", TN_F32, shape, 0), weight, feedback, bias, bias},
              *outputs[3];
    tn_attr attrs[] = {tn_attr_string("kind", "rnn"),
                       tn_attr_string("candidate_activation", "relu")};
    tn_call(r, tn_op_find("recurrent"), inputs, 5, attrs, 2, outputs, 3);
    tn_graph *graph = graph_of(s, r, outputs[0]);
    tap_ok(agrees(s, graph, tn_plan_new(s, graph, NULL), positive(s, shape, size)),
           "a recurrent layer may have subnormal weights, %s", name);
    tn_scope_reset(s);
}

static void note_rounding(void *context, int64_t index, int worker) {
    (void)worker;
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL); /* lets the other threads join in */
    ((int *)context)[index] = fegetround();
}

static void check_modes(tn_scope *s) {
    enum { TASKS = 64 };
    int modes[TASKS], others = 0;
    tn_scope_set_threads(s, 4);
    fesetround(FE_UPWARD);
    tn_parallel(s, TASKS, note_rounding, modes);
    for (int i = 0; i < TASKS; i++) others += modes[i] != FE_UPWARD;
    fesetround(FE_TONEAREST);
    tn_parallel(s, TASKS, note_rounding, modes);
    for (int i = 0; i < TASKS; i++) others += modes[i] != FE_TONEAREST;
    tap_int(others, 0, "every task has its caller's floating-point modes");
    volatile float least = FLT_MIN, half = least / 2;
    tap_ok(half * 2 == least, "the caller still has subnormal numbers");
}

/* Each of `depth` terms is 255 * weight. Summed in f32, a block of 1,024 may be 2^-14 off. */
static void check_long_sum(tn_scope *s, int64_t depth, int weight, const char *name) {
    tn_tensor *scale = tn_scalar(s, 0x1p-8, TN_F32);
    tn_tensor *codes = tn_full(s, weight, TN_I8, TN_DIMS(depth, 3));
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_U8, TN_DIMS(1, depth), 0);
    x = tn_apply(r, "dequantize", (tn_tensor *[]){x, scale}, 2, NULL, 0);
    tn_tensor *w = tn_apply(r, "dequantize", (tn_tensor *[]){codes, scale}, 2, NULL, 0);
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, tn_matmul(r, x, w)), NULL);
    const double sum = (double)depth * 255 * weight * 0x1p-16;
    tap_tensor(s, run_one(s, plan, tn_full(s, 255, TN_U8, TN_DIMS(1, depth))), TN_DIMS(1, 3),
               VALUES(sum, sum, sum), 1e-4 * fabs(sum), "a quantised sum %s", name);
    tn_scope_reset(s);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_manual_seed(s, 1);
    for (int with_epilogue = 0; with_epilogue < 2; with_epilogue++) {
        check_winograd(s, 20, 22, with_epilogue);
        check_winograd(s, 80, 6, with_epilogue);
    }
    check_small_bf16(s, 0x1p-130, 0x1p20);
    check_small_bf16(s, 0x1p-65, 0x1p-66);
    check_method(s, TN_DIMS(1, 32, 600), TN_DIMS(32, 32, 7), 3, "along a signal");
    check_method(s, TN_DIMS(1, 16, 12, 24), TN_DIMS(32, 16, 5, 5), 1, "along rows");
    check_method(s, TN_DIMS(1, 16, 2, 10, 10), TN_DIMS(32, 16, 3, 3, 3), 1, "in a volume");
    check_method(s, TN_DIMS(1, 8, 9, 20), TN_DIMS(3, 8, 5, 5), 1, "with few filters");
    check_method(s, TN_DIMS(1, 20, 9, 20), TN_DIMS(20, 1, 5, 5), 1, "depthwise");
    check_method(s, TN_DIMS(1, 2, 5, 70), TN_DIMS(4, 1, 3, 3), 1, "with few channels");
    check_infinite_weight(s, 16, 16, 1, "depthwise");
    check_infinite_weight(s, 16, 4, 1, "in narrow groups");
    check_infinite_weight(s, 128, 1, 4, "with wide padding");
    check_infinite_weight(s, 32, 1, 1, "3 x 3");
    check_subnormal_weights(s, 1, "on usual inputs");
    check_subnormal_weights(s, 1e31f, "on huge inputs");
    check_subnormal_feedback(s, 1, "on usual inputs");
    check_subnormal_feedback(s, 1e33f, "on huge inputs");
    check_modes(s);
    check_long_sum(s, 70000, 127, "may pass 2^31");
    check_long_sum(s, 70000, -128, "may pass -2^31");
    check_long_sum(s, 70000, 100, "may be long and stay below that");
    tn_scope_free(s);
    return tap_done();
}
