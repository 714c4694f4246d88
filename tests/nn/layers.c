/* The model operators: what PyTorch's recorded cases cannot show. That is the messages, the shapes
 * worked out from unknown sizes, and arguments that PyTorch has no way to spell. */
#include <math.h>
#include <string.h>

#include "tests/tap.h"

#define ONES(...) tn_ones(s, TN_F32, TN_DIMS(__VA_ARGS__))
#define DEFAULT TN_DIMS()

static tn_tensor *floats(tn_scope *s, const double *values, tn_dims shape) {
    return tn_to(s, tn_from_data(s, values, TN_F64, shape), TN_F32, NULL);
}

static void messages(tn_scope *s) {
    tn_matmul(s, ONES(2, 3), ONES(4, 5));
    tap_failed(s, TN_ERROR_SHAPE, "matmul: [2, 3] and [4, 5] do not multiply: 3 != 4",
               "a product names both shapes");
    tn_conv2d(s, ONES(1, 3, 4, 4), ONES(2, 2, 1, 1), TN_NONE, DEFAULT, DEFAULT, DEFAULT, 1);
    tap_failed(s, TN_ERROR_SHAPE, "has 3 channels, but the weight [2, 2, 1, 1]",
               "a convolution names the channels");
    tn_max_pool2d(s, ONES(1, 2, 2), TN_DIMS(3), DEFAULT, DEFAULT, DEFAULT, false, NULL);
    tap_failed(s, TN_ERROR_SHAPE, "a window of 3 does not fit", "a window must fit the input");
    tn_conv1d(s, ONES(1, 4), ONES(1, 1, 2), TN_NONE, DEFAULT, DEFAULT, TN_DIMS(INT64_MAX), 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "dilation", "a dilation that would overflow is refused");
    tn_conv1d(s, ONES(1, 4), ONES(1, 1, 2), TN_NONE, DEFAULT, TN_DIMS(INT64_MAX), DEFAULT, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "too large", "padding that would overflow is refused");
    tn_interpolate(s, ONES(1, 1, 2), TN_DIMS(4), "best", false, false);
    tap_failed(s, TN_ERROR_ARGUMENT, "expected nearest, nearest-exact",
               "an unknown mode lists the known ones");
    tn_einsum(s, "ij,jk", (tn_tensor *[]){ONES(2, 3), ONES(4, 5)}, 2);
    tap_failed(s, TN_ERROR_SHAPE, "subscript j stands for both 3 and 4",
               "einsum names the subscript");
    tn_einsum(s, "abcdefghi,jklmnopqr",
              (tn_tensor *[]){ONES(1, 1, 1, 1, 1, 1, 1, 1, 1), ONES(1, 1, 1, 1, 1, 1, 1, 1, 1)}, 2);
    tap_failed(s, TN_ERROR_SHAPE, "more than 16 dimensions",
               "einsum refuses a result of too high a rank");
    tn_einsum(s, NULL, NULL, 0);
    tap_failed(s, TN_ERROR_ARGUMENT, "needs an equation", "einsum refuses NULL");
    tn_group_norm(s, TN_NONE, 1, TN_NONE, TN_NONE, 0);
    tap_failed(s, TN_ERROR_ARGUMENT, "no tensor", "an input cannot be TN_NONE");
}

static void calls_after_a_failure(tn_scope *s) {
    tn_tensor *indices = ONES(1), *x = tn_mm(s, ONES(2), ONES(2));
    tn_tensor *results[] = {
        tn_max_pool1d(s, x, TN_DIMS(2), DEFAULT, DEFAULT, DEFAULT, false, &indices),
        tn_adaptive_avg_pool2d(s, x, TN_DIMS(1)),
        tn_batch_norm(s, x, x, x, x, x, true, 0.1, 1e-5),
        tn_instance_norm(s, x, x, x, 1e-5),
        tn_normalize(s, x, 2, 0, 0),
        tn_scaled_dot_product_attention(s, x, x, x, x, false, 0, true),
        tn_interpolate_by(s, x, NULL, 1, NULL, false, false),
        tn_einsum(s, "i", &x, 1),
        tn_nms(s, x, x, 0.5),
        tn_cross_entropy(s, x, x, x, -100, NULL),
    };
    bool all_null = indices == NULL;
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) all_null &= results[i] == NULL;
    tap_ok(all_null, "after a failure every call gives NULL");
    tap_failed(s, TN_ERROR_SHAPE, "mm: expected a matrix, not [2]", "and the first message stays");
}

static void expect_shape(tn_scope *r, tn_tensor *t, const char *expected, const char *call) {
    tn_dims shape = tn_shape(t);
    tap_text(t ? tn_dims_text(&shape).text : tn_scope_message(r), expected,
             "%s keeps the sizes that can be known", call);
}

static void unknown_sizes(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, 4, 9, TN_UNKNOWN), 0);
    expect_shape(r, tn_conv2d(r, x, ONES(6, 2, 3, 3), TN_NONE, TN_DIMS(2), TN_DIMS(1), DEFAULT, 2),
                 "[?, 6, 5, ?]", "conv2d");
    expect_shape(r,
                 tn_conv_transpose2d(r, x, ONES(4, 3, 2, 2), TN_NONE, TN_DIMS(2), DEFAULT, DEFAULT,
                                     1, DEFAULT),
                 "[?, 3, 18, ?]", "conv_transpose2d");
    expect_shape(r, tn_avg_pool2d(r, x, TN_DIMS(2), DEFAULT, DEFAULT, true, true), "[?, 4, 5, ?]",
                 "avg_pool2d");
    expect_shape(r, tn_interpolate_by(r, x, VALUES(1.5), 1, NULL, false, false), "[?, 4, 13, ?]",
                 "interpolate");
    expect_shape(r, tn_group_norm(r, x, 2, TN_NONE, TN_NONE, 1e-5), "[?, 4, 9, ?]", "group_norm");
    expect_shape(r, tn_einsum(r, "nchw,dc->ndhw", (tn_tensor *[]){x, ONES(7, 4)}, 2),
                 "[?, 7, 9, ?]", "einsum");
    expect_shape(
        r, tn_scaled_dot_product_attention(r, x, ONES(5, 8), ONES(5, 2), TN_NONE, false, 0, false),
        "[?, 4, 9, 2]", "attention");
    tn_scope_free(r);
}

/* Faults that runtimes have had, on the default backends and on the reference. */
static void known_faults(tn_scope *s, const char *where) {
    tap_tensor(s, tn_linear(s, ONES(2, 0), ONES(1, 0), floats(s, VALUES(7), TN_DIMS(1))),
               TN_DIMS(2, 1), VALUES(7, 7), 0, "%s: a linear layer without inputs gives its bias",
               where);
    tap_tensor(s, tn_matmul(s, ONES(2, 1, 0), ONES(0, 1)), TN_DIMS(2, 1, 1), VALUES(0, 0), 0,
               "%s: a batch of empty sums gives zeros", where);
    tn_tensor *ramp = floats(s, VALUES(1, 2, 3, 4), TN_DIMS(1, 4));
    tap_tensor(s, tn_avg_pool1d(s, ramp, TN_DIMS(3), TN_DIMS(2), TN_DIMS(1), true, true),
               TN_DIMS(1, 3), VALUES(1, 3, 2), 1e-6,
               "%s: an average counts padding, but not what ceil_mode adds", where);
    tap_tensor(
        s, tn_max_pool1d(s, tn_neg(s, ramp), TN_DIMS(2), DEFAULT, TN_DIMS(1), DEFAULT, false, NULL),
        TN_DIMS(1, 3), VALUES(-1, -2, -4), 0, "%s: a maximum never chooses padding", where);

    /* Long enough for vectors and a tail: 30000 and 30002 in turn. */
    tn_tensor *far = tn_repeat(s, floats(s, VALUES(30000, 30002), TN_DIMS(2)), TN_DIMS(35));
    tn_tensor *normal = tn_layer_norm(s, far, TN_DIMS(70), TN_NONE, TN_NONE, 0);
    tap_tensor(s, tn_slice(s, normal, 0, 68, 70, 1), TN_DIMS(2), VALUES(-1, 1), 1e-3,
               "%s: layer_norm is accurate far from zero", where);
    tap_tensor(s, tn_sum(s, tn_softmax(s, far, 0), DEFAULT, false), TN_DIMS(), VALUES(1), 1e-5,
               "%s: softmax does not overflow", where);

    /* Channel c has its NaN at place c of the window. */
    tn_tensor *marked = tn_where(s, tn_eye(s, 37, 37, TN_BOOL), tn_float(s, NAN), ONES(37, 37));
    tn_tensor *maxima =
        tn_max_pool1d(s, marked, TN_DIMS(37), DEFAULT, DEFAULT, DEFAULT, false, NULL);
    tap_tensor(s, tn_sum(s, tn_isnan(s, maxima), DEFAULT, false), TN_DIMS(), VALUES(37), 0,
               "%s: a maximum keeps NaN wherever it lies", where);
}

static void count_steps(void *context, const tn_event *event) {
    if (strcmp(event->kernel, "index_select") == 0) ++*(int *)context;
}

/* Its decomposition rearranges the weight with index_select, which a plan must do only once. */
static void transposed_weights_are_arranged_once(tn_scope *parent) {
    tn_scope *s = tn_scope_new(parent), *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(1, 1, TN_UNKNOWN), 0);
    tn_output(r, "y",
              tn_conv_transpose1d(r, x, floats(s, VALUES(1, 10, 100), TN_DIMS(1, 1, 3)), TN_NONE,
                                  TN_DIMS(2), DEFAULT, DEFAULT, 1, DEFAULT));
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, r), NULL);
    tn_tensor *input = floats(s, VALUES(1, 2), TN_DIMS(1, 1, 2)), *y = NULL;
    int arrangements = 0;
    tn_scope_set_observer(s, count_steps, &arrangements);
    tn_plan_run(s, plan, &input, 1, &y, 1);
    tap_tensor(s, y, TN_DIMS(1, 1, 5), VALUES(1, 10, 102, 20, 200), 0,
               "a plan runs conv_transpose at a length that it did not know");
    tap_int(arrangements, 0, "and does not arrange the weight again");
    tn_scope_free(s);
}

/* The mean lies between two f16 or bf16, and the weight and the variance are beyond any f16. */
static void norms_keep_f32_parameters(tn_scope *s, const char *backends, tn_dtype dtype) {
    const char *name = tn_dtype_name(dtype);
    tn_tensor *x = tn_to(s, floats(s, VALUES(2048, 64), TN_DIMS(1, 2)), dtype, NULL);
    tn_tensor *mean = floats(s, VALUES(2048.75, 0), TN_DIMS(2));
    tn_tensor *variance = floats(s, VALUES(0.0625, 0x1p20), TN_DIMS(2));
    tn_tensor *y = tn_batch_norm(s, x, mean, variance, TN_NONE, TN_NONE, false, 0, 0);
    tap_tensor(s, y, TN_DIMS(1, 2), VALUES(-3, 0.0625), 0,
               "batch norm of %s keeps f32 statistics, on %s", name, backends);
    tap_int(tn_dtype_of(y), dtype, "and gives %s", name);

    x = tn_to(s, floats(s, VALUES(2048, 2048, 2048, 2064), TN_DIMS(4, 1)), dtype, NULL);
    y = tn_batch_norm(s, tn_narrow(s, x, 0, 1, 3), TN_NONE, TN_NONE, TN_NONE, TN_NONE, true, 0, 0);
    tap_tensor(s, y, TN_DIMS(3, 1), VALUES(-M_SQRT1_2, -M_SQRT1_2, M_SQRT2), 4e-3,
               "and so it does those of the batch");

    x = tn_to(s, floats(s, VALUES(-1, 1), TN_DIMS(2)), dtype, NULL);
    tn_tensor *weight = floats(s, VALUES(0x1p17, 0x1p17), TN_DIMS(2));
    tn_tensor *bias = floats(s, VALUES(0x1p17 + 3, 5 - 0x1p17), TN_DIMS(2));
    tap_tensor(s, tn_layer_norm(s, x, TN_DIMS(2), weight, bias, 0), TN_DIMS(2), VALUES(3, 5), 0.05,
               "layer norm of %s keeps an f32 weight and bias, on %s", name, backends);
    x = tn_mul(s, x, tn_float(s, 0x1p-10));
    tap_tensor(s, tn_rms_norm(s, x, TN_DIMS(2), weight, 1), TN_DIMS(2), VALUES(-128, 128), 0,
               "and so does RMS norm");

    weight = tn_require_grad(s, weight);
    tn_backward(s, tn_sum(s, tn_rms_norm(s, x, TN_DIMS(2), weight, 0), TN_DIMS(), false));
    tap_tensor(s, tn_grad(s, weight), TN_DIMS(2), VALUES(-1, 1), 1e-6, "which gets its gradient");
    tap_int(tn_dtype_of(tn_grad(s, weight)), TN_F32, "as f32");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    messages(s);
    calls_after_a_failure(s);
    unknown_sizes(s);
    transposed_weights_are_arranged_once(s);
    known_faults(s, "default");
    norms_keep_f32_parameters(s, "default", TN_F16);
    norms_keep_f32_parameters(s, "default", TN_BF16);
    tn_scope_set_backends(s, "reference");
    known_faults(s, "reference");
    norms_keep_f32_parameters(s, "reference", TN_F16);
    tn_scope_free(s);
    return tap_done();
}
