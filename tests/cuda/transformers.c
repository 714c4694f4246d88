/* Transformers on the emulator, spelt as PyTorch's exporters spell them: they give what the plain
 * calls give on `reference`, in few launches a layer. */
#include <math.h>

#include "tests/cuda/emulated.h"

enum { BATCH = 2, TOKENS = 18, HEADS = 4, HEAD = 16, WIDTH = HEADS * HEAD, HIDDEN = 96 };

typedef enum family { BERT, VIT, WHISPER, LLAMA, SWIN } family;

/* Calls are made in `s`, and weights in `host`. */
typedef struct model {
    tn_scope *s, *host;
    tn_dtype dtype;
    family family;
    int layers;
    double magnitude; /* of the input */
    bool has_unknown_sizes;
    uint32_t state;
} model;

/* Eight bits wide, so that every dtype holds them exactly. */
static tn_tensor *draw(model *m, double scale, tn_dims shape) {
    tn_tensor *t = tn_empty_host(m->host, TN_F32, shape);
    float *values = tn_data_ptr(t);
    for (int64_t i = 0; i < tn_numel(t); i++) {
        m->state = m->state * 1664525 + 1013904223;
        values[i] = (float)(((int)(m->state >> 24) - 128) / 128.0 * scale);
    }
    return tn_to(m->host, t, m->dtype, "cpu");
}

static tn_tensor *project(model *m, tn_tensor *x, int64_t width, bool has_bias) {
    const int64_t from = tn_size(x, -1);
    if (m->family == LLAMA) return tn_linear(m->s, x, draw(m, 0.25, TN_DIMS(width, from)), TN_NONE);
    x = tn_matmul(m->s, x, draw(m, 0.25, TN_DIMS(from, width)));
    return has_bias ? tn_add(m->s, draw(m, 0.5, TN_DIMS(width)), x) : x;
}

static tn_tensor *normalise(model *m, tn_tensor *x) {
    tn_scope *s = m->s;
    tn_tensor *weight = draw(m, 1, TN_DIMS(WIDTH));
    if (m->family != LLAMA)
        return tn_layer_norm(s, x, TN_DIMS(WIDTH), weight, draw(m, 0.5, TN_DIMS(WIDTH)), 1e-5);
    x = tn_rms_norm(s, tn_to(s, x, TN_F32, NULL), TN_DIMS(WIDTH), TN_NONE, 1e-6);
    return tn_mul(s, weight, tn_to(s, x, m->dtype, NULL));
}

static tn_tensor *size_of(tn_scope *s, tn_tensor *x, int dim) {
    return tn_narrow(s, tn_shape_tensor(s, x), 0, dim, 1);
}

static tn_tensor *size(model *m, int64_t number) {
    return tn_from_data(m->host, &number, TN_I64, TN_DIMS(1));
}

#define WITH_SIZES(op, x, ...)                                                                     \
    tn_apply(s, op,                                                                                \
             (tn_tensor *[]){x, tn_cat(s, (tn_tensor *[]){__VA_ARGS__},                            \
                                       sizeof((tn_tensor *[]){__VA_ARGS__}) / sizeof(void *), 0)}, \
             2, NULL, 0)

static tn_tensor *split_heads(model *m, tn_tensor *x) {
    tn_scope *s = m->s;
    x = WITH_SIZES("reshape", x, size_of(s, x, 0), size_of(s, x, 1), size(m, tn_size(x, 2) / HEAD),
                   size(m, HEAD));
    return tn_transpose(s, x, 1, 2);
}

static tn_tensor *rotate(model *m, tn_tensor *x, tn_tensor *cos, tn_tensor *sin) {
    tn_scope *s = m->s;
    tn_tensor *halves[] = {tn_neg(s, tn_slice(s, x, -1, HEAD / 2, INT64_MAX, 1)),
                           tn_slice(s, x, -1, 0, HEAD / 2, 1)};
    return tn_add(s, tn_mul(s, x, cos), tn_mul(s, tn_cat(s, halves, 2, -1), sin));
}

static tn_tensor *repeat_heads(model *m, tn_tensor *x) {
    tn_scope *s = m->s;
    tn_tensor *batch = size_of(s, x, 0), *tokens = size_of(s, x, 2);
    x = WITH_SIZES("expand", tn_unsqueeze(s, x, 2), batch, size(m, HEADS / 2), size(m, 2), tokens,
                   size(m, HEAD));
    return WITH_SIZES("reshape", x, batch, size(m, HEADS), tokens, size(m, HEAD));
}

static tn_tensor *transpose_keys(model *m, tn_tensor *key) {
    tn_scope *s = m->s;
    tn_tensor *tokens = size_of(s, key, 2), *features = size_of(s, key, 3);
    tn_tensor *flat = WITH_SIZES("reshape", key, size(m, -1), tokens, features);
    return WITH_SIZES("reshape", tn_permute(s, flat, TN_DIMS(0, 2, 1)), size_of(s, key, 0),
                      size_of(s, key, 1), features, tokens);
}

/* What a layer adds to its scores; exporters compute that anew in each. */
static tn_tensor *mask_of(model *m, tn_tensor *is_token) {
    tn_scope *s = m->s;
    tn_tensor *hidden = tn_scalar(m->host, -INFINITY, m->dtype), *is_seen;
    if (m->family == LLAMA) {
        tn_tensor *places = tn_arange(m->host, 0, TOKENS, 1, TN_I64);
        is_seen = tn_le(s, places, tn_unsqueeze(s, places, 1));
    } else {
        is_seen = WITH_SIZES("expand", tn_unsqueeze(s, tn_unsqueeze(s, is_token, 1), 1),
                             size_of(s, is_token, 0), size(m, 1), size_of(s, is_token, 1),
                             size_of(s, is_token, 1));
        hidden = tn_scalar(m->host, m->dtype == TN_F32 ? -0x1.fffffep127 : -60000, m->dtype);
    }
    return tn_where(s, is_seen, tn_scalar(m->host, 0, m->dtype), hidden);
}

static tn_tensor *blend(model *m, tn_tensor *weights, tn_tensor *value) {
    tn_tensor *y = tn_transpose(m->s, tn_matmul(m->s, weights, value), 1, 2);
    return project(m, tn_flatten(m->s, y, 2, 3), WIDTH, true);
}

static tn_tensor *attend(model *m, tn_tensor *x, tn_tensor *is_token) {
    tn_scope *s = m->s;
    const int64_t shared = m->family == LLAMA ? WIDTH / 2 : WIDTH;
    tn_tensor *query = project(m, x, WIDTH, true);
    if (m->family == WHISPER) query = tn_mul(s, query, tn_scalar(m->host, 0.25, m->dtype));
    query = split_heads(m, query);
    tn_tensor *key = split_heads(m, project(m, x, shared, m->family != WHISPER));
    tn_tensor *value = split_heads(m, project(m, x, shared, true));
    if (m->family == LLAMA) {
        tn_tensor *cos = draw(m, 1, TN_DIMS(TOKENS, HEAD)),
                  *sin = draw(m, 1, TN_DIMS(TOKENS, HEAD));
        query = rotate(m, query, cos, sin);
        key = repeat_heads(m, rotate(m, key, cos, sin));
        value = repeat_heads(m, value);
    }
    tn_tensor *scores = tn_matmul(s, query, transpose_keys(m, key));
    if (m->family != WHISPER) scores = tn_mul(s, scores, tn_scalar(m->host, 0.25, m->dtype));
    if (m->family == BERT || m->family == LLAMA) scores = tn_add(s, scores, mask_of(m, is_token));
    if (m->family == SWIN) {
        scores = tn_matmul(s, query, tn_transpose(s, key, 2, 3));
        scores = tn_add(s, scores, draw(m, 1, TN_DIMS(1, HEADS, TOKENS, TOKENS)));
        scores = tn_reshape(s, scores, TN_DIMS(1, BATCH, HEADS, TOKENS, TOKENS));
        scores = tn_add(s, scores, draw(m, 4, TN_DIMS(BATCH, 1, TOKENS, TOKENS)));
        scores = tn_reshape(s, scores, TN_DIMS(BATCH, HEADS, TOKENS, TOKENS));
        return blend(m, tn_softmax(s, scores, -1), value);
    }
    tn_tensor *weights =
        tn_to(s, tn_softmax(s, tn_to(s, scores, TN_F32, NULL), -1), m->dtype, NULL);
    return blend(m, weights, value);
}

static tn_tensor *feed_forward(model *m, tn_tensor *x) {
    tn_tensor *y = project(m, x, HIDDEN, true);
    if (m->family == LLAMA)
        y = tn_mul(m->s, tn_silu(m->s, y), project(m, x, HIDDEN, true));
    else
        y = tn_gelu(m->s, y, false);
    return project(m, y, WIDTH, true);
}

static tn_tensor *transform(model m, tn_tensor *x, tn_tensor *is_token) {
    if (m.family == BERT) x = normalise(&m, x);
    for (int layer = 0; layer < m.layers; layer++) {
        if (m.family == BERT) {
            x = normalise(&m, tn_add(m.s, attend(&m, x, is_token), x));
            x = normalise(&m, tn_add(m.s, feed_forward(&m, x), x));
        } else {
            x = tn_add(m.s, x, attend(&m, normalise(&m, x), is_token));
            x = tn_add(m.s, x, feed_forward(&m, normalise(&m, x)));
        }
    }
    return m.family == BERT ? x : normalise(&m, x);
}

typedef struct outcome {
    long launches;
    double error, plain_error; /* of the plan, and of the plain calls in its dtype */
} outcome;

/* The root mean square of the difference, over that of `exact`. */
static double error_of(tn_scope *host, tn_tensor *y, tn_tensor *exact) {
    tn_tensor *difference = tn_sub(host, tn_to(host, y, TN_F64, NULL), exact);
    tn_tensor *ratio =
        tn_div(host, tn_sum(host, tn_mul(host, difference, difference), TN_DIMS(), false),
               tn_sum(host, tn_mul(host, exact, exact), TN_DIMS(), false));
    double squared = INFINITY;
    tn_to_host(host, ratio, &squared, sizeof squared, TN_F64);
    return sqrt(squared);
}

/* The second sequence is all padding, which a finite mask must not turn into NaN. */
static outcome run_model(model m, tn_precision precision) {
    tn_scope *s = scope_on("cuda"), *host = m.host = m.s = scope_on("cpu");
    tn_scope_set_backends(host, "reference");
    tn_scope_set_precision(s, precision);
    tn_tensor *places =
        tn_reshape(host, tn_arange(host, 0, BATCH * TOKENS, 1, TN_I64), TN_DIMS(BATCH, TOKENS));
    tn_tensor *inputs[] = {draw(&m, m.magnitude, TN_DIMS(BATCH, TOKENS, WIDTH)),
                           tn_lt(host, places, tn_int(host, m.dtype == TN_F32 ? 13 : TOKENS + 5))};
    model wide = m;
    wide.dtype = TN_F32;
    tn_tensor *exact = transform(wide, tn_to(host, inputs[0], TN_F32, NULL), inputs[1]);
    exact = tn_to(host, exact, TN_F64, NULL);
    outcome result = {.plain_error = error_of(host, transform(m, inputs[0], inputs[1]), exact)};

    tn_scope *r = m.s = tn_record(s);
    const int64_t batch = m.has_unknown_sizes ? TN_UNKNOWN : BATCH;
    const int64_t tokens = m.has_unknown_sizes && m.family != LLAMA ? TN_UNKNOWN : TOKENS;
    tn_tensor *x = tn_input(r, "x", m.dtype, TN_DIMS(batch, tokens, WIDTH), 0);
    tn_tensor *y = transform(m, x, tn_input(r, "is_token", TN_BOOL, TN_DIMS(batch, tokens), 0));
    tn_plan *plan = tn_plan_new(s, graph_of(s, r, y), NULL);
    tn_synchronize(s);
    result.launches = -COUNTED(kernels);
    tn_plan_run(s, plan, inputs, 2, &y, 1);
    tn_synchronize(s);
    result.launches += COUNTED(kernels);
    result.error = error_of(host, on_cpu(s, y), exact);
    if (!isfinite(result.error)) tap_note("%s %s", tn_scope_message(s), tn_scope_message(host));
    tn_scope_free(s);
    tn_scope_free(host);
    return result;
}

/* Gives the outcome of two layers, with the launches of the second alone. */
static outcome second_layer(model m, tn_precision precision) {
    m.layers = 1;
    const long first = run_model(m, precision).launches;
    m.layers = 2;
    outcome both = run_model(m, precision);
    both.launches -= first;
    return both;
}

static void test_family(family which, const char *name, long most_launches) {
    static const tn_dtype dtypes[] = {TN_F16, TN_BF16, TN_F32};
    for (int i = 0; i < 3; i++) {
        const model m = {
            .dtype = dtypes[i], .family = which, .magnitude = 1, .has_unknown_sizes = i == 1};
        const outcome got = second_layer(m, TN_PRECISION_EXACT);
        const double allowed = m.dtype == TN_F32 ? 1e-5 : 1.3 * got.plain_error;
        if (!tap_ok(got.error <= allowed && got.launches <= most_launches,
                    "%s in %s%s is as precise as its plain calls, in %ld launches a layer", name,
                    tn_dtype_name(m.dtype), i == 1 ? ", of unknown sizes," : "", most_launches))
            tap_note("%ld launches; the error is %g, and theirs %g", got.launches, got.error,
                     got.plain_error);
    }

    /* Its input is past the range of f16. The bounds are those of 8 significant bits. */
    const model m = {.dtype = TN_F32, .family = which, .magnitude = 0x1p18};
    const outcome got = second_layer(m, TN_PRECISION_FAST);
    if (!tap_ok(got.error > 1e-4 && got.error < 0.05 && got.launches <= most_launches,
                "under fast, %s in f32 runs in 16 bits with no more launches a layer", name))
        tap_note("%ld launches; the error is %g", got.launches, got.error);
}

enum { PARAMETERS = 7 };

/* A layer's gradients under mixed precision, in one vector. */
static tn_status differentiate(tn_scope *s, void *parameters, tn_tensor *const *x,
                               tn_tensor **result) {
    tn_tensor **w = parameters, *heads[3], *gradients[PARAMETERS];
    tn_scope_set_autocast(s, TN_BF16);
    tn_tensor *y = tn_layer_norm(s, x[0], TN_DIMS(WIDTH), w[5], w[6], 1e-5);
    for (int i = 0; i < 3; i++) {
        heads[i] =
            tn_reshape(s, tn_linear(s, y, w[i], TN_NONE), TN_DIMS(BATCH, TOKENS, HEADS, HEAD));
        heads[i] = tn_transpose(s, heads[i], 1, 2);
    }
    tn_tensor *z =
        tn_scaled_dot_product_attention(s, heads[0], heads[1], heads[2], TN_NONE, true, 0, false);
    z = tn_linear(s, tn_flatten(s, tn_transpose(s, z, 1, 2), 2, 3), w[3], TN_NONE);
    y = tn_linear(s, tn_layer_norm(s, tn_add(s, z, y), TN_DIMS(WIDTH), w[5], w[6], 1e-5), w[4],
                  TN_NONE);
    tn_scope_set_autocast(s, TN_DTYPE_DEFAULT);
    tn_gradients(s, tn_sum(s, tn_mul(s, y, x[0]), TN_DIMS(), false), w, PARAMETERS, NULL,
                 gradients);
    for (int i = 0; i < PARAMETERS; i++) gradients[i] = tn_flatten(s, gradients[i], 0, -1);
    result[0] = tn_cat(s, gradients, PARAMETERS, 0);
    return tn_scope_status(s);
}

static tn_tensor *gradients_on(tn_scope *s, tn_scope *host, bool captures) {
    model m = {.host = host, .dtype = TN_F32};
    tn_tensor *w[PARAMETERS], *result = NULL;
    for (int i = 0; i < PARAMETERS; i++) {
        w[i] = i < 5 ? draw(&m, 0.25, TN_DIMS(WIDTH, WIDTH)) : draw(&m, 1, TN_DIMS(WIDTH));
        w[i] = tn_require_grad(s, tn_to(s, w[i], TN_F32, tn_scope_device(s)));
    }
    tn_tensor *x = tn_to(s, draw(&m, 1, TN_DIMS(BATCH, TOKENS, WIDTH)), TN_F32, tn_scope_device(s));
    if (captures)
        tn_function_call(s, tn_capture(s, differentiate, w, 1, 1), &x, 1, &result, 1);
    else
        differentiate(s, w, &x, &result);
    return on_cpu(s, result);
}

static void count_kernel(void *found, const char *name, long groups, long bytes) {
    (void)groups, (void)bytes;
    ((int *)found)[0] += strncmp(name, "attention", strlen("attention")) == 0;
    ((int *)found)[1] += strncmp(name, "normalize", strlen("normalize")) == 0;
    ((int *)found)[2] += strncmp(name, "softmax", strlen("softmax")) == 0;
}

static void test_training(void) {
    tn_scope *s = scope_on("cuda"), *host = scope_on("cpu");
    tn_scope_set_backends(host, "reference");
    tn_tensor *expected = tn_to(host, gradients_on(host, host, false), TN_F64, NULL);
    int launches[3] = {0};
    EMULATED(emulator_observe)(count_kernel, launches);
    const double error = error_of(host, gradients_on(s, host, true), expected);
    EMULATED(emulator_observe)(NULL, NULL);
    if (!tap_ok(error < 0x1p-7, "a captured step in bf16 has the plain calls' gradients"))
        tap_note("the error is %g; %s %s", error, tn_scope_message(s), tn_scope_message(host));
    tap_ok(launches[0] == 3 && launches[1] == 4 && launches[2] == 0,
           "with three launches for attention, none on its scores, and two for each norm");
    tn_scope_free(s);
    tn_scope_free(host);
}

int main(void) {
    test_family(BERT, "BERT", 8);
    test_family(VIT, "ViT", 8);
    test_family(WHISPER, "Whisper's encoder", 8);
    test_family(LLAMA, "a Llama prompt", 9);
    const outcome windows =
        second_layer((model){.dtype = TN_F32, .family = SWIN, .magnitude = 1}, TN_PRECISION_EXACT);
    if (!tap_ok(windows.error < 1e-5 && windows.launches <= 9,
                "Swin's attention is fused across the reshapes round its mask"))
        tap_note("%ld launches; the error is %g", windows.launches, windows.error);
    test_training();
    return tap_done();
}
