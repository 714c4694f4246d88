/* Attention, softmax and the norms on a GPU backend, with their gradients, against `reference`:
 * each path of their kernels, and NaNs and infinities in the same places.
 *
 *   attention [BACKEND [WORD]]     by default opencl; only the cases with WORD in their names */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tenon/plugin.h>

#include "tests/opencl/support.h"

enum { MAX_RESULTS = 4 };

static const char *backend = "opencl", *filter = "";

/* The same calls are made on the device, and on `reference`. */
typedef int computation(tn_scope *s, tn_dtype dtype, const void *settings, tn_tensor **results);

static double *values_of(tn_scope *s, tn_tensor *t) {
    double *values = tn_scope_alloc(s, (size_t)tn_numel(t), sizeof *values);
    tn_to_host(s, t, values, (size_t)tn_numel(t) * sizeof *values, TN_F64);
    return values;
}

/* The largest difference over the largest finite value; infinite if anything else differs. */
static double distance(tn_scope *s, tn_tensor *got, tn_tensor *expected) {
    if (!got || !expected || tn_numel(got) != tn_numel(expected)) return INFINITY;
    const double *ours = values_of(s, got), *theirs = values_of(s, expected);
    double difference = 0, scale = 0;
    for (int64_t i = 0; tn_scope_status(s) == TN_OK && i < tn_numel(got); i++) {
        if (ours[i] == theirs[i] && isinf(ours[i])) continue;
        if (isnan(ours[i]) && isnan(theirs[i])) continue;
        if (!isfinite(ours[i] - theirs[i])) {
            tap_note("element %ld is %g, not %g", (long)i, ours[i], theirs[i]);
            return INFINITY;
        }
        difference = fmax(difference, fabs(ours[i] - theirs[i]));
        scale = fmax(scale, fabs(theirs[i]));
    }
    return tn_scope_status(s) ? INFINITY : difference ? difference / scale : 0;
}

/* A result may be off by its own rounding and by that of one factor, or in f32 by a long sum's. */
static void check(const char *name, tn_dtype dtype, computation *compute, const void *settings) {
    if (!strstr(name, filter)) return;
    tn_scope *s = scope_on(backend), *host = tn_scope_new(NULL);
    tn_scope_set_backends(host, "reference");
    tn_tensor *got[MAX_RESULTS] = {NULL}, *expected[MAX_RESULTS] = {NULL};
    const int count = compute(s, dtype, settings, got);
    compute(host, dtype, settings, expected);
    double error = 0;
    for (int i = 0; i < count; i++) error = fmax(error, distance(s, got[i], expected[i]));
    const double allowed = dtype == TN_F32 ? 4e-6 : dtype == TN_F16 ? 0x1p-9 : 0x1p-6;
    if (!tap_ok(error <= allowed, "%s: %s", tn_dtype_name(dtype), name))
        tap_note("the error is %g; %s %s", error, tn_scope_message(s), tn_scope_message(host));
    tn_scope_free(host);
    tn_scope_free(s);
}

/* Sets the element that is so far through the tensor. */
static tn_tensor *with_element(tn_scope *s, tn_tensor *x, double share, double value) {
    tn_tensor *host = tn_to(s, x, TN_F64, "cpu");
    double *values = tn_data_ptr(host);
    if (values) values[(int64_t)(share * (double)(tn_numel(x) - 1))] = value;
    return tn_to(s, host, tn_dtype_of(x), tn_scope_device(s));
}

enum {
    CAUSAL = 1,
    BOOL_MASK = 2,  /* which hides a whole row */
    FLOAT_MASK = 4, /* likewise, and another by the lowest finite number */
    SPELT_OUT = 8,  /* the other operator, with `keep` unless it has NAN_TO_ZERO */
    NAN_TO_ZERO = 16,
    MISALIGNED = 32,
    BAD_KEY = 64,
    BAD_VALUE = 128, /* infinite, and with a weight that no half holds */
    LARGE_VALUES = 256,
    GRADIENTS = 512,
    BAD_GRADIENT = 1024
};

typedef struct attention_case {
    const char *name;
    int64_t heads, shared_by, queries, keys, key_dim, value_dim;
    int flags;
    tn_dtypes dtypes;
} attention_case;

/* [heads, copies, tokens, features], in memory as a projection leaves it. */
static tn_tensor *heads_of(tn_scope *s, tn_tensor *x, int flags) {
    if (flags & MISALIGNED)
        x = tn_narrow(s, tn_cat(s, (tn_tensor *[]){x, x}, 2, 3), 3, 1, tn_size(x, 3));
    return tn_permute(s, x, TN_DIMS(1, 2, 0, 3));
}

static tn_tensor *mask_of(tn_scope *s, tn_dtype dtype, const attention_case *c) {
    if (!(c->flags & (BOOL_MASK | FLOAT_MASK))) return TN_NONE;
    tn_tensor *terms = sample(s, 4, dtype, TN_DIMS(c->shared_by, c->queries, c->keys));
    tn_tensor *rows = tn_unsqueeze(s, tn_arange(s, 0, (double)c->queries, 1, TN_I64), 1);
    tn_tensor *is_hidden =
        tn_logical_or(s, tn_gt(s, terms, tn_int(s, 1)), tn_eq(s, rows, tn_int(s, 2)));
    if (c->flags & BOOL_MASK) return tn_logical_not(s, is_hidden);
    const double lowest = dtype == TN_F16 ? -65504 : -0x1.fep127;
    terms = tn_masked_fill(s, terms, tn_eq(s, rows, tn_int(s, 5)), tn_float(s, lowest));
    return tn_masked_fill(s, terms, is_hidden, tn_float(s, -INFINITY));
}

static int attend(tn_scope *s, tn_dtype dtype, const void *settings, tn_tensor **results) {
    const attention_case *c = settings;
    tn_tensor *x[] = {sample(s, 1, dtype, TN_DIMS(c->queries, c->heads, c->shared_by, c->key_dim)),
                      sample(s, 2, dtype, TN_DIMS(c->keys, c->heads, 1, c->key_dim)),
                      sample(s, 3, dtype, TN_DIMS(c->keys, c->heads, 1, c->value_dim)),
                      mask_of(s, dtype, c), TN_NONE};
    if (c->flags & BAD_KEY) x[1] = with_element(s, x[1], 1, NAN);
    if (c->flags & BAD_VALUE) x[2] = with_element(s, x[2], 0.97, INFINITY);
    if (c->flags & LARGE_VALUES) x[2] = tn_mul(s, tn_abs(s, x[2]), tn_float(s, 0x1p126));
    for (int i = 0; i < 3; i++) x[i] = heads_of(s, x[i], c->flags);
    const tn_attr scale = tn_attr_float("scale", c->flags & BAD_VALUE ? 0.5 : 0.125);
    if (c->flags & SPELT_OUT) {
        const bool to_zero = c->flags & NAN_TO_ZERO;
        if (!to_zero) x[4] = tn_relu(s, sample(s, 5, dtype, TN_DIMS(c->keys)));
        results[0] = tn_apply(s, "masked_scaled_dot_product_attention", x, 5,
                              (tn_attr[]){scale, tn_attr_int("nan_to_zero", to_zero)}, 2);
        return 1;
    }
    for (int i = 0; c->flags & GRADIENTS && i < 3; i++) x[i] = tn_require_grad(s, x[i]);
    results[0] = tn_apply(s, "scaled_dot_product_attention", x, 4,
                          (tn_attr[]){scale, tn_attr_int("is_causal", c->flags & CAUSAL)}, 2);
    if (!(c->flags & GRADIENTS)) return 1;
    tn_tensor *g = sample(s, 6, dtype, tn_shape(results[0]));
    if (c->flags & BAD_GRADIENT) g = with_element(s, g, 0, NAN);
    tn_gradients(s, tn_sum(s, tn_mul(s, results[0], g), TN_DIMS(), false), x, 3, NULL, results + 1);
    return 4;
}

#define F32 TN_DTYPE_BIT(TN_F32)
#define F16 TN_DTYPE_BIT(TN_F16)
#define BF16 TN_DTYPE_BIT(TN_BF16)

/* Each new head size, and each dtype with it, is a kernel to compile. */
static const attention_case attention_cases[] = {
    {"attention reads heads in place", 2, 1, 70, 131, 32, 32, 0, F32 | F16 | BF16},
    {"attention on ragged, misaligned heads", 2, 1, 70, 67, 19, 9, MISALIGNED | CAUSAL, F32 | F16},
    {"attention with a bool mask", 1, 2, 35, 130, 32, 24, BOOL_MASK | CAUSAL, F32 | F16},
    {"attention with a float mask", 1, 2, 35, 70, 32, 32, FLOAT_MASK, F32 | F16 | BF16},
    {"attention with a mask of odd length", 2, 1, 9, 71, 32, 32, FLOAT_MASK, F32 | F16},
    {"attention on many heads", 140, 1, 64, 8, 8, 8, 0, F32},
    {"attention on heads of 80", 1, 1, 66, 70, 80, 80, CAUSAL, F16},
    {"attention on heads of 256", 1, 1, 20, 40, 256, 256, 0, F32 | F16},
    {"attention of grouped queries to a long cache", 1, 4, 1, 700, 32, 32, 0, F32 | F16},
    {"attention to a cache with an infinite value", 1, 4, 1, 700, 32, 32, BAD_VALUE, F32 | F16},
    {"attention keeps an infinite value", 2, 1, 20, 131, 32, 32, BAD_VALUE, F32 | F16},
    {"attention does not overflow on large values", 1, 1, 5, 70, 32, 32, LARGE_VALUES, F32 | BF16},
    {"attention spreads a hidden NaN", 2, 1, 70, 131, 32, 32, CAUSAL | BAD_KEY, F32 | F16},
    {"attention skips hidden keys unless one is NaN", 40, 1, 2, 2000, 8, 8, CAUSAL | BAD_KEY,
     F32 | F16},
    {"attention as spelt out gives NaN for a hidden row", 1, 2, 9, 70, 32, 32,
     SPELT_OUT | FLOAT_MASK, F32 | F16},
    {"attention as spelt out makes zeros of NaN weights", 2, 1, 9, 70, 32, 32,
     SPELT_OUT | FLOAT_MASK | NAN_TO_ZERO | BAD_KEY | BAD_VALUE, F32 | F16},
    {"attention's gradients", 2, 1, 70, 100, 32, 24, GRADIENTS, F32 | BF16},
    {"attention's gradients, causal and grouped", 1, 2, 131, 70, 16, 9, GRADIENTS | CAUSAL,
     F32 | BF16},
    {"attention's gradients with a mask", 1, 2, 35, 70, 32, 32, GRADIENTS | FLOAT_MASK, F32 | BF16},
    {"attention's gradients spread a NaN", 2, 1, 131, 131, 8, 8, GRADIENTS | CAUSAL | BAD_GRADIENT,
     F32 | BF16},
};

typedef struct row_case {
    const char *name;
    enum { SOFTMAX, LOG_SOFTMAX, LAYER_NORM, RMS_NORM } function;
    int64_t rows, length, inner;
    tn_dtypes dtypes;
    bool has_gradients;
} row_case;

/* With three rows or more, the first starts with many hidden elements and the last has a NaN. */
static int along_rows(tn_scope *s, tn_dtype dtype, const void *settings, tn_tensor **results) {
    const row_case *c = settings;
    const bool is_norm = c->function >= LAYER_NORM;
    const tn_dims shape = TN_DIMS(c->rows, c->length, c->inner), last = TN_DIMS(c->length, 1);
    tn_tensor *x[] = {tn_add(s, sample(s, 1, dtype, shape), tn_int(s, 3)),
                      sample(s, 2, dtype, last), sample(s, 3, dtype, last)};
    if (c->rows >= 3 && !c->has_gradients) {
        x[0] = with_element(s, x[0], 1, NAN);
        tn_tensor *start = tn_narrow(s, tn_select(s, x[0], 0, 0), 0, 0, c->length / 2);
        tn_copy_(s, start, tn_float(s, -INFINITY));
    }
    const int count = !c->has_gradients ? 0 : c->function == LAYER_NORM ? 3 : 1 + is_norm;
    for (int i = 0; i < count; i++) x[i] = tn_require_grad(s, x[i]);
    results[0] = c->function == SOFTMAX       ? tn_softmax(s, x[0], 1)
                 : c->function == LOG_SOFTMAX ? tn_log_softmax(s, x[0], 1)
                 : c->function == LAYER_NORM  ? tn_layer_norm(s, x[0], last, x[1], x[2], 1e-5)
                                              : tn_rms_norm(s, x[0], last, x[1], 1e-5);
    if (!count) return 1;
    tn_tensor *loss =
        tn_sum(s, tn_mul(s, results[0], sample(s, 4, dtype, shape)), TN_DIMS(), false);
    tn_gradients(s, loss, x, count, NULL, results + 1);
    return 1 + count;
}

static const row_case row_cases[] = {
    {"softmax of short rows", SOFTMAX, 70, 8, 1, F32 | F16 | BF16, false},
    {"softmax of ragged rows", SOFTMAX, 5, 197, 1, F32 | F16, false},
    {"softmax of rows for a large group", SOFTMAX, 3, 5000, 1, F32, false},
    {"softmax of long rows, in parts", SOFTMAX, 3, 20000, 1, F32, false},
    {"log_softmax of long, ragged rows", LOG_SOFTMAX, 3, 9001, 1, F32, false},
    {"softmax across rows", SOFTMAX, 3, 21, 37, F32 | F16, false},
    {"log_softmax across long rows", LOG_SOFTMAX, 3, 600, 37, F32, false},
    {"softmax's gradient", SOFTMAX, 9, 136, 1, F32 | BF16, true},
    {"log_softmax's gradient, in parts", LOG_SOFTMAX, 2, 9001, 1, F32, true},
    {"layer_norm", LAYER_NORM, 5, 768, 1, F32 | F16 | BF16, false},
    {"rms_norm of ragged rows", RMS_NORM, 5, 1001, 1, F32 | F16, false},
    {"layer_norm of long rows, in parts", LAYER_NORM, 3, 20000, 1, F32, false},
    {"layer_norm's gradients", LAYER_NORM, 70, 40, 1, F32, true},
    {"rms_norm's gradients, on more rows than teams", RMS_NORM, 4500, 3, 1, F32, true},
};

int main(int count, char **words) {
    if (count > 1) backend = words[1];
    if (count > 2) filter = words[2];
    const bool is_opencl = strcmp(backend, "opencl") == 0;
    if (is_opencl) require_opencl();
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_F64; dtype++) {
        /* OpenCL has one kernel for all dtypes, and compiles slowly. Conformance has the halves. */
        if (is_opencl && dtype != TN_F32) continue;
        for (size_t i = 0; i < sizeof attention_cases / sizeof *attention_cases; i++)
            if (tn_dtype_in(dtype, attention_cases[i].dtypes))
                check(attention_cases[i].name, dtype, attend, &attention_cases[i]);
        for (size_t i = 0; i < sizeof row_cases / sizeof *row_cases; i++)
            if (tn_dtype_in(dtype, row_cases[i].dtypes))
                check(row_cases[i].name, dtype, along_rows, &row_cases[i]);
    }
    return tap_done();
}
