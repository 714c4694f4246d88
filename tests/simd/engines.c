/* simd's elementwise and reduction engines against `reference`, on seeded shapes, layouts and
 * dtypes that are large enough for tiles, slabs and pieces. */
#include "tests/tap.h"

#include <float.h>
#include <math.h>
#include <string.h>

static uint64_t state = 1;

static int64_t below(int64_t bound) {
    state = state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (int64_t)((state >> 33) % (uint64_t)bound);
}

#define PICK(list) (list)[below((int64_t)(sizeof(list) / sizeof *(list)))]

static const tn_dtype floats[] = {TN_F32, TN_F32, TN_F64, TN_F16, TN_BF16};

static tn_dtype any_dtype(void) { return (tn_dtype)(TN_BOOL + below(TN_F64)); }

/* Up to four dimensions, of which some are tiny, with about `count` elements at most. */
static tn_dims random_shape(int64_t count) {
    tn_dims shape = {.rank = 1 + (int)below(4)};
    const int longest = (int)below(shape.rank);
    for (int d = 0; d < shape.rank; d++) {
        if (d == longest) continue;
        shape.size[d] = 1 + below(below(2) ? 4 : 1 + (int64_t)sqrt((double)count));
        count = count / shape.size[d] + 1;
    }
    shape.size[longest] = 1 + count / 2 + below(1 + count / 2);
    return shape;
}

/* Contiguous, or expanded, transposed, sliced or stepped. Floats lie in [low, high], and integers
 * near it. */
static tn_tensor *random_tensor(tn_scope *s, tn_dtype dtype, tn_dims shape, double low,
                                double high) {
    const int64_t layout = shape.rank ? below(6) : 0, step = layout == 4 ? 2 : 1,
                  extra = layout == 3 ? 3 : 0;
    const int first = shape.rank ? (int)below(shape.rank) : 0, last = shape.rank - 1;
    tn_dims stored = shape;
    if (layout == 5) stored.size[first] = shape.size[last], stored.size[last] = shape.size[first];
    if (shape.rank) stored.size[last] = stored.size[last] * step + extra;
    tn_tensor *x = tn_mul(s, tn_rand(s, TN_F64, stored), tn_float(s, high - low));
    x = tn_add(s, x, tn_float(s, low));
    x = tn_to(s, dtype == TN_BOOL ? tn_gt(s, x, tn_float(s, 0)) : x, dtype, NULL);
    if (layout == 2 && below(2)) return tn_expand(s, tn_slice(s, x, first, 0, 1, 1), shape);
    if (layout == 5) return tn_transpose(s, x, first, last);
    return layout < 3 ? x : tn_slice(s, x, last, extra, INT64_MAX, step);
}

typedef struct call {
    const char *op;
    tn_tensor *inputs[3];
    int input_count;
    tn_attr attrs[2];
    int attr_count;
    double
        epsilons; /* of the largest output or 1, in f32 or f64; halves get one of their own too */
} call;

static tn_scope *make(tn_scope *parent, const call *c, const char *backend, int threads,
                      tn_tensor **output) {
    tn_scope *s = tn_scope_new(parent);
    tn_scope_set_backends(s, backend);
    tn_scope_set_fallback(s, strcmp(backend, "simd") == 0 ? TN_FALLBACK_NONE : TN_FALLBACK_ANY);
    tn_scope_set_threads(s, threads);
    tn_call(s, tn_op_find(c->op), c->inputs, c->input_count, c->attrs, c->attr_count, output, 1);
    return s;
}

static bool is_close(tn_scope *s, tn_tensor *got, tn_tensor *expected, double epsilons) {
    const tn_dtype dtype = tn_dtype_of(expected);
    const bool is_float = tn_dtype_in(dtype, TN_DTYPES_FLOAT);
    const tn_dtype wide = is_float ? TN_F64 : TN_I64;
    const int64_t count = tn_numel(expected);
    const void *a = tn_data(s, tn_contiguous(s, tn_to(s, got, wide, NULL)), wide);
    const void *b = tn_data(s, tn_contiguous(s, tn_to(s, expected, wide, NULL)), wide);
    if (tn_scope_status(s) != TN_OK) return false;
    if (!is_float) return memcmp(a, b, (size_t)count * 8) == 0;
    const double *x = a, *y = b;
    double scale = 1;
    for (int64_t i = 0; i < count; i++) scale = isfinite(y[i]) ? fmax(scale, fabs(y[i])) : scale;
    double allowed = epsilons * (dtype == TN_F64 ? DBL_EPSILON : FLT_EPSILON) * scale;
    if (epsilons && tn_dtype_bits(dtype) == 16) allowed += tn_finfo(s, dtype).eps * scale;
    for (int64_t i = 0; i < count; i++) {
        if (x[i] == y[i] || (isnan(x[i]) && isnan(y[i])) || fabs(x[i] - y[i]) <= allowed) continue;
        tap_note("element %lld is %.17g, not %.17g", (long long)i, x[i], y[i]);
        return false;
    }
    return true;
}

/* Whether simd agrees with reference, and with itself on other numbers of threads. */
static bool agrees(tn_scope *s, const call *c) {
    tn_tensor *expected, *alone, *shared;
    tn_scope *oracle = make(s, c, "reference", 1, &expected);
    if (tn_scope_status(oracle) == TN_ERROR_DTYPE) return true; /* not a valid call */
    bool right = tn_scope_status(make(s, c, "simd", 1, &alone)) == tn_scope_status(oracle);
    right &= tn_scope_status(make(s, c, "simd", 5, &shared)) == tn_scope_status(oracle);
    if (right && tn_scope_status(oracle) == TN_OK)
        right =
            is_close(oracle, alone, expected, c->epsilons) && is_close(oracle, shared, alone, 0);
    for (int i = 0; !right && i < c->input_count; i++) {
        const tn_dims shape = tn_shape(c->inputs[i]), strides = tn_strides(c->inputs[i]);
        tap_note("%s: input %d is %s %s with strides %s", c->op, i,
                 tn_dtype_name(tn_dtype_of(c->inputs[i])), tn_dims_text(&shape).text,
                 tn_dims_text(&strides).text);
    }
    return right;
}

static tn_dims broadcasting_to(tn_dims shape) {
    for (int d = 0, varies = (int)below(2); varies && d < shape.rank; d++)
        shape.size[d] = below(2) ? shape.size[d] : 1;
    return shape;
}

static bool elementwise(tn_scope *s, tn_dims shape) {
    static const char *const ops[] = {"add",
                                      "sub",
                                      "mul",
                                      "maximum",
                                      "lt",
                                      "ge",
                                      "eq",
                                      "remainder",
                                      "floor_divide",
                                      "trunc_divide",
                                      "bitwise_xor",
                                      "bitwise_right_shift",
                                      "bitwise_left_shift",
                                      "clamp",
                                      "where"};
    call c = {PICK(ops), .input_count = 2};
    const bool selects = strcmp(c.op, "where") == 0,
               divides = strstr(c.op, "divide") || strstr(c.op, "remainder");
    c.input_count += selects || strcmp(c.op, "clamp") == 0;
    c.epsilons = divides; /* reference rounds a half's quotient from f64 */
    const tn_dtype dtype = any_dtype();
    for (int i = 0; i < c.input_count; i++) {
        const tn_dtype own = i == 0 && selects ? TN_BOOL : below(4) ? dtype : any_dtype();
        c.inputs[i] = random_tensor(s, own, i ? broadcasting_to(shape) : shape,
                                    i && divides && below(8) ? 1 : -100, 100);
    }
    return agrees(s, &c);
}

static bool integer_powers(tn_scope *s, tn_dims shape) {
    static const tn_dtype dtypes[] = {TN_U8, TN_I8, TN_I16, TN_I32, TN_I64};
    tn_tensor *x = random_tensor(s, PICK(dtypes), shape, -100, 100);
    return agrees(s, &(call){"pow", {x, tn_int(s, below(5))}, .input_count = 2});
}

static bool nearest_samples(tn_scope *s, tn_dims shape) {
    const tn_dtype dtype = below(2) ? TN_F32 : TN_F64;
    const int64_t batch = 1 + below(2), points = 1 + tn_dims_product(&shape) % 9000;
    return agrees(s, &(call){"grid_sample",
                             {random_tensor(s, dtype, TN_DIMS(batch, 3, 8, 16), 1, 2),
                              random_tensor(s, dtype, TN_DIMS(batch, points, 1, 2), -1.3, 1.3)},
                             2,
                             {tn_attr_string("mode", "nearest")},
                             .attr_count = 1});
}

static bool casts(tn_scope *s, tn_dims shape) {
    const double reach = below(2) ? 300 : 1e19;
    return agrees(s, &(call){"copy",
                             {random_tensor(s, any_dtype(), shape, -reach, reach)},
                             1,
                             {tn_attr_int("dtype", any_dtype())},
                             .attr_count = 1});
}

static tn_dims some_dims(int rank) {
    tn_dims dims = {0};
    const int certain = (int)below(rank);
    for (int d = 0; d < rank; d++) {
        if (d == certain || below(3) == 0) dims.size[dims.rank++] = d;
    }
    return dims;
}

static void put_nan(tn_scope *s, tn_tensor *x) {
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT) || below(4)) return;
    while (tn_ndim(x) > 0) x = tn_select(s, x, 0, below(tn_size(x, 0)));
    tn_fill_(s, x, below(2) ? NAN : -INFINITY);
}

static bool reductions(tn_scope *s, tn_dims shape) {
    static const char *const ops[] = {"sum",  "sum", "amax",      "amin",
                                      "mean", "var", "logsumexp", "nansum"};
    const tn_dims dims = some_dims(shape.rank);
    tn_tensor *x = random_tensor(s, below(2) ? PICK(floats) : any_dtype(), shape, -1, 9);
    put_nan(s, x);
    return agrees(
        s, &(call){PICK(ops),
                   {x},
                   1,
                   {tn_attr_ints("dims", dims.size, dims.rank), tn_attr_int("keepdim", below(2))},
                   2,
                   .epsilons = 8});
}

/* Sums over a short inner dimension and a long outer one, with one between that is kept. */
static bool groups_of_channels(tn_scope *s, tn_dims shape) {
    static const char *const ops[] = {"sum", "amax", "var"};
    const int64_t span = 1 + below(below(2) ? 8 : 130), groups = 1 + below(below(2) ? 4 : 40);
    shape = TN_DIMS(1 + below(2), 64 + tn_dims_product(&shape) / span / groups, groups, span);
    tn_tensor *x = random_tensor(s, below(2) ? PICK(floats) : any_dtype(), shape, -1, 9);
    put_nan(s, x);
    const call c = {PICK(ops), {x}, 1, {tn_attr_ints("dims", (int64_t[]){1, 3}, 2)}, 1, 8};
    if (!agrees(s, &c)) return false;
    tn_tensor *images = tn_transpose(s, tn_flatten(s, tn_to(s, x, TN_F32, NULL), 2, 3), 1, 2);
    tn_tensor *weight = random_tensor(s, TN_F32, TN_DIMS(groups * span), 0.5, 2);
    return agrees(
        s, &(call){
               "group_norm", {images, weight, weight}, 3, {tn_attr_int("groups", groups)}, 1, 256});
}

static bool softmax_gradients(tn_scope *s, tn_dims shape) {
    const tn_dtype dtype = PICK(floats);
    const int dim = below(2) ? shape.rank - 1 : (int)below(shape.rank);
    const int64_t logarithmic = below(2);
    tn_tensor *y =
        (logarithmic ? tn_log_softmax : tn_softmax)(s, random_tensor(s, dtype, shape, -2, 2), dim);
    return agrees(s, &(call){"softmax_backward",
                             {random_tensor(s, dtype, shape, -1, 1), y},
                             2,
                             {tn_attr_int("dim", dim), tn_attr_int("log", logarithmic)},
                             2,
                             256});
}

static bool along_a_dim(tn_scope *s, tn_dims shape) {
    static const char *const ops[] = {"argmax",  "argmin",  "cumsum",
                                      "cumprod", "softmax", "log_softmax"};
    call c = {PICK(ops),
              .input_count = 1,
              {tn_attr_int("dim", below(shape.rank)), tn_attr_int("last", below(2))},
              .epsilons = 16};
    const bool multiplies = strcmp(c.op, "cumprod") == 0;
    c.attr_count = c.op[0] == 'a' ? 2 : 1;
    c.inputs[0] = random_tensor(s, below(2) ? PICK(floats) : any_dtype(), shape,
                                multiplies ? 0.999 : -1, multiplies ? 1.001 : 30);
    put_nan(s, c.inputs[0]);
    if (strstr(c.op, "softmax")) c.epsilons = 256; /* reference adds one by one */
    return agrees(s, &c);
}

static bool norms(tn_scope *s, tn_dims shape) {
    const tn_dtype dtype = PICK(floats);
    const int64_t trailing = 1 + below(shape.rank);
    tn_tensor *x = random_tensor(s, dtype, shape, 1, 5);
    tn_tensor *weight = random_tensor(
        s, dtype, tn_dims_of((int)trailing, shape.size + shape.rank - trailing), -2, 2);
    call c = {below(2) ? "layer_norm" : "rms_norm",
              {x, weight},
              2,
              {tn_attr_int("dims", trailing), tn_attr_float("eps", 0.1)},
              2,
              256};
    bool right = agrees(s, &c);
    if (shape.rank == 1) return right;

    int64_t groups = below(5);
    while (groups > 0 && shape.size[1] % groups) groups--;
    for (int i = 1; i < 3; i++)
        c.inputs[i] = random_tensor(s, dtype, TN_DIMS(shape.size[1]), 0.5, 2);
    c.op = "group_norm";
    c.input_count = 3;
    c.attrs[0] = tn_attr_int("groups", groups);
    right &= agrees(s, &c);
    c.op = "batch_norm";
    c.attr_count = 0;
    return right && agrees(s, &c);
}

static void check(tn_scope *root, bool (*trial)(tn_scope *s, tn_dims shape), int rounds,
                  const char *name) {
    bool right = true;
    for (int round = 0; round < rounds && right; round++) {
        tn_scope *s = tn_scope_new(root);
        tn_manual_seed(s, (uint64_t)round);
        right = trial(s, random_shape(round % 16 == 0 ? 200000 : round % 2 ? 300 : 6000));
        if (tn_scope_status(s) != TN_OK) right = tap_succeeded(s, "its operands can be made");
        tn_scope_free(s);
    }
    tap_ok(right, "%s", name);
}

static void exact_results(tn_scope *s) {
    tn_tensor *tenths = tn_full(s, 0.1, TN_F32, TN_DIMS(2000000, 2));
    const double total = 2000000 * (double)0.1f;
    tap_tensor(s, tn_sum(s, tenths, TN_DIMS(0), false), TN_DIMS(2), VALUES(total, total),
               total * 1e-6, "a long sum down columns is stable");
    tap_tensor(s, tn_sum(s, tenths, TN_DIMS(), false), TN_DIMS(), VALUES(2 * total), total * 2e-6,
               "so is one along a row");
    tap_tensor(s, tn_var(s, tenths, TN_DIMS(), 1, false), TN_DIMS(), VALUES(0), 0,
               "equal elements have no variance");

    tn_tensor *logits = tn_from_data(s, (const float[]){0, -18, -18, -18, 0, -18, -18, -18, 0},
                                     TN_F32, TN_DIMS(3, 3));
    for (int dim = 0; dim < 2; dim++) {
        tn_tensor *corner = tn_select(s, tn_select(s, tn_log_softmax(s, logits, dim), 0, 0), 0, 0);
        tap_tensor(s, corner, TN_DIMS(), VALUES(-log1p(2 * exp(-18))), 1e-14,
                   "log_softmax along dimension %d keeps the small logarithm of a dominant element",
                   dim);
    }
    tn_floor_divide(s, tn_arange(s, 0, 1e5, 1, TN_I32), tn_arange(s, -99999, 1, 1, TN_I32));
    tap_failed(s, TN_ERROR_ARGUMENT, "divided by zero", "one zero among many divisors is an error");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    check(s, elementwise, 400, "elementwise operators take any dtypes, strides and broadcast");
    check(s, casts, 600, "every cast gives reference's values, out of range too");
    check(s, integer_powers, 40, "small powers of integers wrap round as large ones do");
    check(s, nearest_samples, 30, "the nearest pixels are found for any number of points");
    check(s, reductions, 300, "reductions take any dimensions");
    check(s, along_a_dim, 300, "so do positions, scans and softmax");
    check(s, groups_of_channels, 40, "a short innermost dimension is folded with a long one");
    check(s, softmax_gradients, 80, "softmax's gradient takes any layout");
    check(s, norms, 100, "and the norms");
    exact_results(s);
    tn_scope_free(s);
    return tap_done();
}
