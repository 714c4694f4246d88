/* Each path through the shared GPU code, on the smallest ragged shapes that reach it, against
 * `reference`. That makes it cheap enough for oclgrind.
 *
 *   kernels [--small] [WORD]   without the cases that are too large for that; only those
 * with WORD */
#include <stdio.h>
#include <string.h>

#include "tests/opencl/support.h"

enum { MOST_INPUTS = 8 };

/* A case computes in `s`, which records if the case is to run as a plan. */
typedef struct trial {
    tn_scope *owner, *s;
    tn_dtype dtype;
    int input_count;
    tn_tensor *inputs[MOST_INPUTS];
} trial;

static tn_tensor *feed(trial *t, tn_tensor *value) {
    char name[16];
    snprintf(name, sizeof name, "input%d", t->input_count);
    t->inputs[t->input_count++] = value;
    return t->s == t->owner ? value : tn_input(t->s, name, tn_dtype_of(value), tn_shape(value), 0);
}

#define DATA(...) feed(t, sample(t->owner, t->input_count, t->dtype, TN_DIMS(__VA_ARGS__)))

#define CASE(name) static tn_tensor *name(tn_scope *s, trial *t)

CASE(broadcast) {
    tn_tensor *a = DATA(3, 1, 37), *b = DATA(37, 5);
    return tn_mul(s, a, tn_transpose(s, b, 0, 1));
}

CASE(chain) {
    tn_tensor *a = DATA(531), *b = DATA(531), *sum = tn_add(s, a, b);
    return tn_where(s, tn_gt(s, a, b), tn_tanh(s, sum), tn_mul(s, sum, tn_float(s, 0.5)));
}

CASE(compiled_chain) {
    tn_tensor *a = DATA(157, 53), *bias = DATA(53);
    return tn_relu(s, tn_add(s, a, bias));
}

CASE(cast) { return tn_to(s, DATA(131), TN_I32, NULL); }

CASE(packed_cast) { return tn_to(s, tn_to(s, DATA(131), TN_I4, NULL), t->dtype, NULL); }

CASE(transposed) { return tn_contiguous(s, tn_transpose(s, DATA(2, 33, 45), 1, 2)); }

CASE(softmax) { return tn_log_softmax(s, tn_softmax(s, DATA(3, 70, 5), 1), 2); }

CASE(normalised) {
    tn_tensor *x = DATA(5, 70), *weight = DATA(70), *bias = DATA(70);
    return tn_layer_norm(s, x, TN_DIMS(70), weight, bias, 1e-5);
}

CASE(product) {
    tn_tensor *a = DATA(2, 67, 21), *b = DATA(2, 21, 13);
    return tn_matmul(s, a, b);
}

CASE(product_of_transposes) {
    tn_tensor *a = DATA(21, 13), *b = DATA(70, 21);
    return tn_matmul(s, tn_transpose(s, a, 0, 1), tn_transpose(s, b, 0, 1));
}

CASE(deep_layer) {
    tn_tensor *x = DATA(9, 150), *weight = DATA(11, 150), *bias = DATA(11), *skip = DATA(9, 11);
    return tn_add(s, tn_relu(s, tn_linear(s, x, weight, bias)), skip);
}

CASE(thin_product) {
    tn_tensor *x = DATA(1, 150), *weight = DATA(11, 150);
    return tn_linear(s, x, weight, DATA(11));
}

/* The result takes the place of freed memory that is full of NaN. */
CASE(large_layer) {
    tn_drop(t->owner, tn_sqrt(t->owner, tn_full(t->owner, -1, t->dtype, TN_DIMS(515, 520))));
    tn_tensor *x = DATA(515, 514), *weight = DATA(520, 513), *bias = DATA(520);
    return tn_relu(s, tn_linear(s, tn_narrow(s, x, 1, 1, 513), weight, bias));
}

CASE(convolved) {
    tn_tensor *x = DATA(2, 4, 11, 9), *weight = DATA(6, 2, 3, 4), *bias = DATA(6);
    return tn_conv2d(s, x, weight, bias, TN_DIMS(2, 1), TN_DIMS(1, 3), TN_DIMS(1, 2), 2);
}

CASE(deep_convolution) {
    tn_tensor *x = DATA(1, 5, 3, 4, 3), *weight = DATA(5, 5, 3, 3, 3);
    tn_tensor *y = tn_conv3d(s, x, weight, TN_NONE, TN_DIMS(), TN_DIMS(1), TN_DIMS(), 1);
    return tn_relu(s, tn_add(s, y, x));
}

static tn_tensor *filtered(trial *t, int64_t taps, int64_t padding) {
    tn_tensor *x = DATA(1, 2, 45), *weight = DATA(3, 2, taps);
    return tn_conv1d(t->s, x, weight, TN_NONE, TN_DIMS(), TN_DIMS(padding), TN_DIMS(), 1);
}

CASE(long_filters) {
    tn_tensor *bare = filtered(t, 40, 0), *longest = filtered(t, 31, 9),
              *beyond = filtered(t, 32, 9);
    return tn_cat(s, (tn_tensor *[]){bare, longest, beyond}, 3, 2);
}

CASE(depthwise) {
    tn_tensor *x = DATA(2, 3, 9, 7), *weight = DATA(6, 1, 3, 3);
    return tn_conv2d(s, x, weight, DATA(6), TN_DIMS(2, 1), TN_DIMS(1), TN_DIMS(), 3);
}

CASE(transposed_convolution) {
    tn_tensor *x = DATA(2, 4, 5, 3), *weight = DATA(4, 3, 3, 4), *bias = DATA(6);
    return tn_conv_transpose2d(s, x, weight, bias, TN_DIMS(2, 3), TN_DIMS(1), TN_DIMS(1, 0), 2,
                               TN_DIMS(1, 2));
}

CASE(pooled) {
    tn_tensor *places, *x = DATA(2, 3, 9, 7);
    x = tn_max_pool2d(s, x, TN_DIMS(3), TN_DIMS(2), TN_DIMS(1), TN_DIMS(), true, &places);
    return tn_add(s, x, tn_to(s, places, t->dtype, NULL));
}

CASE(attention) {
    tn_tensor *query = DATA(2, 19, 9), *key = DATA(2, 37, 9), *value = DATA(2, 37, 35);
    return tn_scaled_dot_product_attention(s, query, key, value, DATA(19, 37), false, 0, false);
}

CASE(attention_to_cache) {
    tn_tensor *query = DATA(2, 1, 8), *key = DATA(1, 400, 8), *value = DATA(1, 400, 8);
    return tn_scaled_dot_product_attention(s, query, key, value, TN_NONE, false, 0, false);
}

CASE(causal_attention) {
    tn_tensor *query = DATA(8, 2, 4), *key = DATA(8, 300, 4), *value = DATA(8, 300, 4);
    return tn_scaled_dot_product_attention(s, query, key, value, TN_NONE, true, 0, false);
}

CASE(rotated) {
    tn_tensor *x = DATA(2, 5, 16), *cos = DATA(5, 16), *sin = DATA(5, 16);
    tn_tensor *halves[] = {tn_neg(s, tn_narrow(s, x, -1, 8, 8)), tn_narrow(s, x, -1, 0, 8)};
    return tn_add(s, tn_mul(s, x, cos), tn_mul(s, tn_cat(s, halves, 2, -1), sin));
}

/* The first three outputs of an operator, in one vector. */
static tn_tensor *gradients_of(tn_scope *s, const char *op, tn_tensor *const *inputs, int count,
                               tn_attr attr, int output_count) {
    tn_tensor *outputs[4];
    tn_call(s, tn_op_find(op), inputs, count, &attr, 1, outputs, output_count);
    for (int i = 0; i < 3; i++) outputs[i] = tn_flatten(s, outputs[i], 0, -1);
    return tn_cat(s, outputs, 3, 0);
}

CASE(attention_gradients) {
    tn_tensor *x[6] = {DATA(19, 9), NULL, NULL, TN_NONE};
    x[1] = DATA(37, 9);
    x[2] = DATA(37, 8);
    x[4] = DATA(19, 8);
    x[5] = DATA(19, 8);
    return gradients_of(s, "attention_backward", x, 6, tn_attr_int("is_causal", 1), 4);
}

CASE(norm_gradients) {
    tn_tensor *gradient = DATA(19, 35), *x = DATA(19, 35), *weight = DATA(35);
    return gradients_of(s, "layer_norm_backward", (tn_tensor *[]){gradient, x, weight}, 3,
                        tn_attr_int("centred", 1), 3);
}

CASE(softmax_gradient) {
    tn_tensor *gradient = DATA(2, 4100), *result = DATA(2, 4100);
    return tn_apply(s, "softmax_backward", (tn_tensor *[]){gradient, result}, 2, NULL, 0);
}

static tn_quantized_weight blocks_of(trial *t) {
    return (tn_quantized_weight){
        sizeof(tn_quantized_weight), sample(t->owner, 50, TN_I8, TN_DIMS(9, 70)),
        .scales = sample(t->owner, 51, TN_F32, TN_DIMS(9, 5)), .block_size = 16};
}

CASE(block_vectors) {
    tn_quantized_weight weight = blocks_of(t);
    tn_tensor *x = DATA(2, 70), *scale = DATA(70), *residual = DATA(2, 9);
    x = tn_rms_norm(s, x, TN_DIMS(70), scale, 1e-5);
    return tn_add(s, tn_quantized_linear(s, x, &weight, TN_NONE, TN_DTYPE_DEFAULT), residual);
}

CASE(block_tiles) {
    tn_quantized_weight weight = blocks_of(t);
    tn_tensor *rows = tn_remainder(s, sample(t->owner, 52, TN_I64, TN_DIMS(17)), tn_int(s, 9));
    return tn_quantized_linear(s, tn_quantized_embedding(s, rows, &weight), &weight, TN_NONE,
                               TN_I8);
}

/* One row, at a position in its second tile of keys. */
CASE(paged_layer) {
    tn_tensor *pages = feed(t, tn_from_data(t->owner, (int64_t[]){1, 0}, TN_I64, TN_DIMS(1, 2)));
    tn_tensor *at = feed(t, tn_full(t->owner, 70, TN_I64, TN_DIMS(1)));
    tn_tensor *x = DATA(1, 1, 6), *query = DATA(1, 2, 6), *angles = DATA(1, 2);
    tn_tensor *keys = DATA(2, 1, 6, 40), *values = DATA(2, 1, 40, 6);
    tn_tensor *key =
        tn_apply(s, "rotary_embedding", (tn_tensor *[]){x, angles, angles}, 3, NULL, 0);
    query = tn_apply(s, "rotary_embedding", (tn_tensor *[]){query, angles, angles}, 3, NULL, 0);
    keys = tn_apply(s, "write_pages", (tn_tensor *[]){keys, key, pages, at}, 4,
                    (tn_attr[]){tn_attr_int("transposed", 1)}, 1);
    values = tn_apply(s, "write_pages", (tn_tensor *[]){values, x, pages, at}, 4, NULL, 0);
    return tn_apply(s, "paged_attention", (tn_tensor *[]){query, keys, values, pages, at}, 5, NULL,
                    0);
}

CASE(drawn) {
    tn_manual_seed(s, 7);
    return t->dtype == TN_I64 ? tn_randint(s, -5, 90, t->dtype, TN_DIMS(131))
                              : tn_randn(s, t->dtype, TN_DIMS(131));
}

#define F32 TN_DTYPE_BIT(TN_F32)
#define SINGLES (F32 | TN_DTYPE_BIT(TN_F16))
#define FLOATS (SINGLES | TN_DTYPE_BIT(TN_F64))
#define ALL (FLOATS | TN_DTYPE_BIT(TN_I64))
enum { EAGER, PLANNED, LARGE };

static const struct {
    const char *name;
    tn_tensor *(*compute)(tn_scope *s, trial *t);
    tn_dtypes dtypes;
    int kind;
} cases[] = {
    {"a broadcast product of a view", broadcast, ALL, EAGER},
    {"a fused chain", chain, SINGLES, PLANNED},
    {"a compiled chain, with a tail", compiled_chain, TN_DTYPE_BIT(TN_F16), PLANNED},
    {"a cast to integers", cast, FLOATS, EAGER},
    {"casts to and from four bits", packed_cast, F32, EAGER},
    {"a tiled transpose", transposed, SINGLES, EAGER},
    {"softmax across and along rows", softmax, FLOATS, EAGER},
    {"layer_norm", normalised, FLOATS, EAGER},
    {"a batch of products", product, ALL, EAGER},
    {"a product of transposes", product_of_transposes, ALL, EAGER},
    {"a product in parts, with a bias, relu and a residual", deep_layer, ALL, PLANNED},
    {"a thin product", thin_product, ALL, EAGER},
    {"a product that is large enough for CLBlast", large_layer, F32, LARGE},
    {"a strided, dilated convolution in groups", convolved, FLOATS, EAGER},
    {"a convolution in parts, with a residual and relu", deep_convolution, SINGLES, PLANNED},
    {"convolutions with about as many taps as a mask has bits", long_filters, F32, EAGER},
    {"a depthwise convolution", depthwise, FLOATS, EAGER},
    {"a transposed convolution in groups", transposed_convolution, FLOATS, EAGER},
    {"max_pool with indices", pooled, ALL, EAGER},
    {"masked attention", attention, SINGLES, EAGER},
    {"attention to a cache, in splits", attention_to_cache, F32, EAGER},
    {"causal attention that skips keys", causal_attention, F32, EAGER},
    {"the rotary embedding as exports spell it", rotated, F32, PLANNED},
    {"attention's gradients", attention_gradients, F32, EAGER},
    {"layer_norm's gradients", norm_gradients, F32, EAGER},
    {"softmax's gradient, in parts", softmax_gradient, F32, EAGER},
    {"blocks by vectors, between a norm and a residual", block_vectors, F32, PLANNED},
    {"blocks by many of their own rows", block_tiles, F32, EAGER},
    {"a paged cache, call by call", paged_layer, F32, EAGER},
    {"a paged cache, fused", paged_layer, F32, PLANNED},
    {"random numbers", drawn, ALL, EAGER},
};

/* Without the pass `reuse` each value has a buffer of its own, whose ends a checker can see. */
static tn_tensor *compute(tn_scope *s, size_t index, tn_dtype dtype, bool planned) {
    trial t = {.owner = s, .s = planned ? tn_record(s) : s, .dtype = dtype};
    tn_tensor *result = cases[index].compute(t.s, &t);
    if (!planned) return result;
    tn_output(t.s, "result", result);
    tn_plan_options options = {.size = sizeof options, .skip_passes = "reuse"};
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, t.s), &options);
    tn_plan_run(s, plan, t.inputs, t.input_count, &result, 1);
    return result;
}

static void check(size_t index, tn_dtype dtype) {
    tn_scope *s = scope_on("opencl"), *host = tn_scope_new(NULL);
    tn_scope_set_backends(host, "reference");
    tn_tensor *got = compute(s, index, dtype, cases[index].kind == PLANNED);
    double error = relative_error(s, got, compute(host, index, dtype, false));
    double allowed = dtype == TN_F16 ? 2e-3 : dtype == TN_F32 ? 2e-6 : dtype == TN_F64 ? 1e-14 : 0;
    if (!tap_ok(error <= allowed, "%s: %s", tn_dtype_name(dtype), cases[index].name))
        tap_note("the error is %g; %s %s", error, tn_scope_message(s), tn_scope_message(host));
    tn_scope_free(host);
    tn_scope_free(s);
}

static bool has_f64(void) {
    for (int i = 0; tn_device_at(i); i++)
        if (strcmp(tn_device_at(i)->name, "opencl:0") == 0)
            return !strstr(tn_device_at(i)->description, "no f64");
    return false;
}

int main(int argc, char **argv) {
    require_opencl();
    bool small = argc > 1 && strcmp(argv[1], "--small") == 0;
    const char *filter = argc > 1 + small ? argv[1 + small] : "";
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if ((small && cases[i].kind == LARGE) || !strstr(cases[i].name, filter)) continue;
        for (tn_dtype dtype = TN_BOOL; dtype <= TN_F64; dtype++) {
            if (!tn_dtype_in(dtype, cases[i].dtypes)) continue;
            if (dtype == TN_F64 && !has_f64())
                tap_skip(cases[i].name, "the device has no f64");
            else
                check(i, dtype);
        }
    }
    return tap_done();
}
