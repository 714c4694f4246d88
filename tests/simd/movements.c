/* Moving, sorting and sampling, on seeded shapes that are large enough for shuffles, tiles, strips
 * and shared lines. The expected values are those of `reference`, and any number of threads must
 * give the same bits. An argument multiplies the number of trials. */
#include <math.h>
#include <stdlib.h>

#include "tests/core/plans.h"

enum { MAX_OUTPUTS = 4 };

static uint64_t state = 1;

static int64_t between(int64_t low, int64_t high) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)((state >> 24) % (uint64_t)(high - low + 1));
}

#define ONE_OF(type, ...)                                                                          \
    ((const type[]){                                                                               \
        __VA_ARGS__})[between(0, (int64_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)) - 1)]

static tn_dtype any_dtype(void) {
    return ONE_OF(tn_dtype, TN_U8, TN_I8, TN_I16, TN_F16, TN_BF16, TN_I32, TN_F32, TN_F32, TN_I64,
                  TN_F64);
}

static tn_dtype real_dtype(void) { return ONE_OF(tn_dtype, TN_F32, TN_F32, TN_F64); }

/* About `count` elements, with short and long sides mixed. */
static tn_dims any_shape(int rank, int64_t count) {
    tn_dims shape = {rank, {0}};
    const int64_t longest = between(0, rank - 1);
    for (int d = 0; d < rank; d++) {
        if (d == longest) continue;
        shape.size[d] = ONE_OF(int64_t, 1, 2, 3, 3, 4, 7, 16, 19, 40, 67);
        if (shape.size[d] > count) shape.size[d] = 2;
        count /= shape.size[d];
    }
    shape.size[longest] = between(count / 2, count) + 1;
    return shape;
}

/* The same values, transposed, channels-last or with gaps. */
static tn_tensor *in_any_layout(tn_scope *s, tn_tensor *x) {
    const int rank = tn_ndim(x), dim = (int)between(0, rank - 1);
    const int64_t layout = between(0, 4), step = between(1, 4);
    if (layout < 2) return x;
    if (layout < 4) {
        const int moved = layout == 2 && rank > 2 ? 1 : dim;
        return tn_movedim(s, tn_contiguous(s, tn_movedim(s, x, moved, -1)), -1, moved);
    }
    tn_dims wider = tn_shape(x);
    wider.size[dim] = wider.size[dim] * step + 1;
    tn_tensor *view =
        tn_slice(s, tn_zeros(s, tn_dtype_of(x), wider), dim, 1, wider.size[dim], step);
    return tn_copy_(s, view, x);
}

static tn_tensor *uniform(tn_scope *s, tn_dtype dtype, tn_dims shape, double low, double high) {
    tn_tensor *x = tn_empty(s, TN_F64, shape);
    double *values = tn_data_ptr(x);
    for (int64_t i = 0; i < tn_numel(x); i++) {
        values[i] = low + (high - low) * (double)between(0, (1 << 30) - 1) * 0x1p-30;
        if (!tn_dtype_in(dtype, TN_DTYPES_FLOAT)) values[i] = floor(values[i]);
    }
    return in_any_layout(s, tn_to(s, x, dtype, NULL));
}

static tn_tensor *any_values(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    return uniform(s, dtype, shape, dtype == TN_U8 ? 0 : -127, 128);
}

/* Ties, NaNs, both zeros, and 64-bit values that differ only in their low bits. */
static tn_tensor *values_to_sort(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    const int64_t kind = between(0, 3);
    tn_tensor *x = kind ? any_values(s, dtype, shape) : uniform(s, dtype, shape, 0, 3);
    if (kind == 1 && tn_dtype_in(dtype, TN_DTYPES_FLOAT)) {
        x = tn_round(s, tn_div(s, x, tn_float(s, 50)));
        return tn_mul(s, x, tn_div(s, x, tn_flip(s, x, TN_DIMS(0))));
    }
    if (kind < 2 || tn_dtype_bits(dtype) < 64) return x;
    tn_tensor *far = tn_to(s, uniform(s, TN_I64, shape, -2, 2), dtype, NULL);
    return tn_add(s, x, tn_mul(s, far, tn_int(s, INT64_C(1) << 45)));
}

typedef struct trial {
    const char *op;
    tn_tensor *inputs[5];
    tn_attr attrs[10];
    int input_count, attr_count, output_count;
    int64_t lists[4][8]; /* what the attributes point to */
    double tolerance;    /* for f32 */
} trial;

static void add_input(trial *t, tn_tensor *x) { t->inputs[t->input_count++] = x; }
static void add_int(trial *t, const char *name, int64_t value) {
    t->attrs[t->attr_count++] = tn_attr_int(name, value);
}
static void add_string(trial *t, const char *name, const char *value) {
    t->attrs[t->attr_count++] = tn_attr_string(name, value);
}
static void add_list(trial *t, const char *name, int list, int count) {
    t->attrs[t->attr_count++] = tn_attr_ints(name, t->lists[list], count);
}

static void call(tn_scope *s, const trial *t, tn_tensor **outputs) {
    tn_call(s, tn_op_find(t->op), t->inputs, t->input_count, t->attrs, t->attr_count, outputs,
            t->output_count);
}

/* Makes the trial one of the gradient of what it was. The new input goes at `place`. */
static void add_gradient(tn_scope *s, trial *t, const char *op, int place) {
    tn_tensor *y;
    call(s, t, &y);
    for (int i = t->input_count++; i > place; i--) t->inputs[i] = t->inputs[i - 1];
    t->inputs[place] = y ? uniform(s, tn_dtype_of(y), tn_shape(y), -1, 1) : NULL;
    t->op = op;
}

static void rearrange(tn_scope *s, trial *t) {
    const int rank = (int)between(2, 4), dim = (int)between(0, rank - 1);
    tn_dims shape = any_shape(rank, 20000);
    tn_tensor *x = any_values(s, any_dtype(), shape);
    int64_t *list = t->lists[0];
    t->op = ONE_OF(char *, "flip", "pad", "pad", "repeat", "cat", "tril", "triu");
    add_input(t, x);
    if (strcmp(t->op, "flip") == 0) {
        list[0] = dim;
        list[1] = (dim + 1) % rank;
        add_list(t, "dims", 0, (int)between(1, 2));
    } else if (strcmp(t->op, "pad") == 0) {
        for (int i = 0; i < 2 * rank; i++)
            list[i] = between(0, 1) * between(shape.size[i % rank] > 2 ? -1 : 0, 2);
        add_input(t, tn_ints(s, list, 2 * rank));
        add_input(t, tn_scalar(s, (double)between(0, 3), tn_dtype_of(x)));
        add_string(t, "mode", ONE_OF(char *, "constant", "reflect", "replicate", "circular"));
    } else if (strcmp(t->op, "repeat") == 0) {
        for (int d = 0; d < rank; d++) list[d] = d == dim ? between(2, 4) : 1;
        add_input(t, tn_ints(s, list, rank));
    } else if (strcmp(t->op, "cat") == 0) {
        shape.size[dim] = between(0, 3);
        add_input(t, any_values(s, tn_dtype_of(x), shape));
        add_input(t, x);
        add_int(t, "dim", dim);
    } else {
        add_input(t, tn_int(s, between(-9, 9)));
    }
}

static void use_indices(tn_scope *s, trial *t) {
    const int rank = (int)between(1, 3), dim = (int)between(0, rank - 1);
    const tn_dims shape = any_shape(rank, between(0, 9) ? 30000 : 400000);
    const tn_dtype dtype = ONE_OF(tn_dtype, TN_U8, TN_I16, TN_I32, TN_I64, TN_F32, TN_F64);
    const int64_t wraps = between(0, 1), size = shape.size[dim];
    t->op = ONE_OF(char *, "index_select", "gather", "scatter", "nonzero");
    if (strcmp(t->op, "nonzero") == 0) {
        add_input(
            t, tn_to(s, uniform(s, TN_I32, shape, 0, ONE_OF(double, 1.002, 2, 50)), dtype, NULL));
        return;
    }
    tn_dims places = strcmp(t->op, "index_select") ? shape : TN_DIMS(size + 3), stored = places;
    if (places.rank > 1 && between(0, 1)) stored.size[rank - 1] = 1;
    add_input(t, any_values(s, dtype, shape));
    add_input(
        t, tn_expand(s, uniform(s, TN_I64, stored, (double)(-wraps * size), (double)size), places));
    add_int(t, "dim", dim);
    add_int(t, "wrap", wraps);
    if (strcmp(t->op, "scatter") != 0) return;
    add_input(t, any_values(s, dtype, shape));
    add_string(t, "reduce", ONE_OF(char *, "", "sum", "amax", "amin"));
}

static void put_in_order(tn_scope *s, trial *t) {
    const int rank = (int)between(1, 3), dim = (int)between(0, rank - 1);
    const tn_dims shape = any_shape(rank, ONE_OF(int64_t, 300, 5000, 40000));
    t->op = ONE_OF(char *, "sort", "topk", "unique", "sort", "topk", "median", "mode");
    t->output_count = strcmp(t->op, "unique") == 0 ? 4 : 2;
    tn_tensor *x = values_to_sort(s, any_dtype(), shape);
    add_input(t, between(0, 4) ? x : tn_expand(s, tn_narrow(s, x, 0, 0, 1), shape));
    add_int(t, "dim", dim);
    if (*t->op == 'm') return;
    add_int(t, *t->op == 's' ? "descending" : *t->op == 't' ? "largest" : "sorted", between(0, 1));
    if (*t->op == 't')
        add_input(t, tn_int(s, 1 + between(0, shape.size[dim] - 1) / ONE_OF(int64_t, 1, 9, 99)));
}

static void resize(tn_scope *s, trial *t) {
    const int count = (int)between(1, 3);
    const tn_dims shape = any_shape(2 + count, ONE_OF(int64_t, 2000, 25000));
    const char *mode = ONE_OF(char *, "nearest", "linear", "cubic", "area", "max");
    const tn_dtype dtype = between(0, 2) ? real_dtype() : TN_U8;
    t->op = "interpolate";
    t->tolerance = dtype == TN_U8 ? 0 : 1e-3;
    for (int i = 0; i < count; i++) {
        t->lists[0][i] = 2 + i;
        t->lists[1][i] = 1 + shape.size[2 + i] * ONE_OF(int64_t, 1, 3, 5, 9, 15) / 9;
    }
    add_input(t, any_values(s, dtype, shape));
    add_input(t, tn_ints(s, t->lists[1], count));
    add_list(t, "dims", 0, count);
    add_string(t, "mode", dtype == TN_U8 && *mode == 'a' ? "max" : mode);
    add_string(t, "coordinates", ONE_OF(char *, "half_pixel", "align_corners", "asymmetric"));
    add_int(t, "antialias", between(0, 1));
    add_int(t, "fixed_point", 1);
    if (dtype == TN_U8 || *mode == 'm' || between(0, 3)) return;
    add_gradient(s, t, "interpolate_backward", 0);
    t->inputs[1] = tn_ints(s, shape.size, shape.rank);
    t->input_count = 2;
}

static void pool(tn_scope *s, trial *t) {
    const int count = (int)between(1, 3);
    const tn_dims shape = any_shape(2 + count, ONE_OF(int64_t, 2000, 30000));
    int64_t *pads = t->lists[3];
    for (int i = 0; i < count; i++) {
        t->lists[0][i] = between(1, 3);
        t->lists[1][i] = between(1, 3);
        t->lists[2][i] = shape.size[2 + i] > 4 ? between(1, 2) : 1;
        pads[i] = between(shape.size[2 + i] < 3, 2);
        pads[count + i] = between(shape.size[2 + i] < 3, 1);
    }
    t->op = ONE_OF(char *, "max_pool", "max_pool_with_indices", "avg_pool");
    const bool is_mean = *t->op == 'a', has_indices = strlen(t->op) > 8;
    const bool is_gradient = !has_indices && between(0, 1);
    t->output_count = 1 + has_indices;
    t->tolerance = is_mean || is_gradient ? 1e-3 : 0;
    add_input(t, is_mean ? any_values(s, real_dtype(), shape)
                         : values_to_sort(s, is_gradient ? real_dtype() : any_dtype(), shape));
    add_input(t, tn_ints(s, pads, 2 * count));
    add_list(t, "kernel", 0, count);
    add_list(t, "stride", 1, count);
    add_list(t, "dilation", 2, count);
    add_int(t, "ceil_mode", between(0, 1));
    if (is_mean) add_int(t, "count_include_pad", between(0, 1));
    if (is_gradient)
        add_gradient(s, t, is_mean ? "avg_pool_backward" : "max_pool_backward", !is_mean);
    if (is_gradient && is_mean) t->inputs[1] = tn_ints(s, shape.size, shape.rank);
}

static void halve(tn_scope *s, trial *t) {
    tn_dims shape = any_shape(4, ONE_OF(int64_t, 2000, 30000));
    for (int i = 0; i < 2; i++) {
        shape.size[2 + i] += shape.size[2 + i] == 1;
        t->lists[0][i] = 2;
    }
    t->op = "max_pool";
    add_input(t, values_to_sort(s, ONE_OF(tn_dtype, TN_F32, TN_F64, TN_F16, TN_BF16), shape));
    add_input(t, TN_NONE);
    add_list(t, "kernel", 0, 2);
    add_list(t, "stride", 0, 2);
    add_gradient(s, t, "max_pool_backward", 1);
}

static void sample_grid(tn_scope *s, trial *t) {
    const tn_dtype dtype = real_dtype();
    const int64_t batch = between(1, 2), channels = ONE_OF(int64_t, 1, 3, 16, 37);
    const bool is_volume = between(0, 3) == 0;
    t->op = "grid_sample";
    t->tolerance = 2e-3;
    add_input(
        t, uniform(s, dtype,
                   is_volume ? TN_DIMS(batch, channels, 3, 4, 5) : TN_DIMS(batch, channels, 9, 14),
                   -1, 1));
    add_input(t,
              uniform(s, dtype, is_volume ? TN_DIMS(batch, 3, 4, 7, 3) : TN_DIMS(batch, 11, 19, 2),
                      -1.5, 1.5));
    add_string(t, "mode",
               is_volume ? "bilinear" : ONE_OF(char *, "nearest", "bilinear", "bicubic"));
    add_string(t, "padding_mode", ONE_OF(char *, "zeros", "border", "reflection"));
    add_int(t, "align_corners", between(0, 1));
    if (between(0, 1)) return;
    add_gradient(s, t, "grid_sample_backward", 2);
    add_string(t, "of", ONE_OF(char *, "input", "grid"));
}

static void detect(tn_scope *s, trial *t) {
    const tn_dtype dtype = real_dtype();
    t->op = ONE_OF(char *, "nms", "roi_align", "roi_align", "roi_pool");
    if (*t->op == 'n') {
        tn_tensor *corners = uniform(s, dtype, TN_DIMS(2, 300, 2), 0, 50);
        tn_tensor *far = tn_add(s, corners, uniform(s, dtype, TN_DIMS(2, 300, 2), 0, 30));
        add_input(t, tn_cat(s, (tn_tensor *[]){corners, far}, 2, 2));
        add_input(t, values_to_sort(s, dtype, TN_DIMS(2, 3, 300)));
        add_input(t, tn_scalar(s, 0.3, dtype));
        add_input(t, between(0, 1) ? TN_NONE : tn_scalar(s, 0, dtype));
        add_input(t, tn_int(s, between(0, 150)));
        return;
    }
    const bool aligns = strcmp(t->op, "roi_align") == 0;
    t->tolerance = 1e-3;
    add_input(t, uniform(s, dtype, TN_DIMS(2, ONE_OF(int64_t, 3, 37), 13, 17), -1, 1));
    add_input(t, uniform(s, dtype, TN_DIMS(12, 4), -4, 21));
    add_input(t, uniform(s, TN_I64, TN_DIMS(12), 0, 2));
    t->lists[0][0] = between(1, 5);
    t->lists[0][1] = between(1, 5);
    add_list(t, "size", 0, 2);
    if (aligns) {
        add_int(t, "sampling_ratio", between(0, 3));
        add_int(t, "aligned", between(0, 1));
        add_string(t, "mode", ONE_OF(char *, "avg", "max"));
    }
    if (between(0, 1)) return;
    add_gradient(s, t, "roi_backward", 3);
    if (!aligns) add_string(t, "mode", "pool");
}

static bool have_same_bits(tn_tensor *a, tn_tensor *b) {
    const tn_dims shape = tn_shape(a), other = tn_shape(b);
    const size_t bytes = (size_t)(tn_numel(a) * tn_dtype_bits(tn_dtype_of(a)) / 8);
    return a && b && tn_dims_equal(&shape, &other) &&
           (bytes == 0 || memcmp(tn_data_ptr(a), tn_data_ptr(b), bytes) == 0);
}

static bool passes(tn_scope *s, const trial *t) {
    tn_tensor *expected[MAX_OUTPUTS], *alone[MAX_OUTPUTS], *shared[MAX_OUTPUTS];
    tn_scope *oracle = tn_scope_new(s), *own = tn_scope_new(s);
    tn_scope_set_backends(oracle, "reference");
    call(oracle, t, expected);
    tn_scope_set_threads(own, 1);
    call(own, t, alone);
    tn_scope_set_threads(own, (int)between(2, 7));
    call(own, t, shared);
    bool right = tn_scope_status(oracle) == TN_OK && tn_scope_status(own) == TN_OK;
    for (int i = 0; right && i < t->output_count; i++) {
        const double tolerance = t->tolerance * (tn_dtype_of(alone[i]) == TN_F64 ? 1e-6 : 1);
        const bool may_round = t->tolerance > 0 || strstr(t->op, "max_pool");
        right = have_same_bits(alone[i], shared[i]) &&
                (may_round ? tn_allclose(own, alone[i], expected[i], 0, tolerance, true)
                           : have_same_bits(alone[i], expected[i]));
    }
    if (!right) {
        const tn_dims shape = tn_shape(t->inputs[0]);
        tap_note("%s on %s %s differs. %s %s", t->op, tn_dtype_name(tn_dtype_of(t->inputs[0])),
                 tn_dims_text(&shape).text, tn_scope_message(oracle), tn_scope_message(own));
    }
    tn_scope_free(own);
    tn_scope_free(oracle);
    return right;
}

static void check_bad_index(tn_scope *s, const char *op) {
    tn_tensor *x = tn_zeros(s, TN_F32, TN_DIMS(50000)),
              *index = tn_zeros(s, TN_I64, TN_DIMS(50000));
    tn_set_from_int64(s, index, TN_DIMS(20000), 50000);
    tn_set_from_int64(s, index, TN_DIMS(49999), INT64_MIN);
    tn_apply(s, op, (tn_tensor *[]){x, index, x}, strcmp(op, "scatter") ? 2 : 3, NULL, 0);
    tap_failed(s, TN_ERROR_INDEX, "index 50000 is out",
               "%s names the first of many indices that is bad", op);
}

static void check_few_updates(tn_scope *s) {
    tn_tensor *x = tn_contiguous(s, any_values(s, TN_I32, TN_DIMS(40, 30, 50)));
    tn_tensor *index = uniform(s, TN_I64, TN_DIMS(3, 70, 4), 0, 30);
    tn_tensor *source = any_values(s, TN_I32, TN_DIMS(4, 70, 9));
    tn_tensor *expected = tn_scatter_add(s, x, -2, index, source);
    tap_ok(tn_equal(s, tn_scatter_add_(s, x, -2, index, source), expected),
           "a few sums scattered in place give what a copy gets");
    tn_set_from_int64(s, index, TN_DIMS(2, 69, 3), -1);
    tn_scatter_(s, x, 1, index, source);
    tap_failed(s, TN_ERROR_INDEX, "-1", "a negative index among them is refused");
    tap_ok(tn_equal(s, x, expected), "and nothing is written");
}

int main(int argc, char **argv) {
    static const struct {
        void (*make)(tn_scope *, trial *);
        int trials;
        const char *name;
    } kinds[] = {{rearrange, 150, "flips, pads, repeats, joins and triangles"},
                 {use_indices, 60, "lookups, scatters and nonzero"},
                 {put_in_order, 120, "sort, topk, unique, median and mode"},
                 {resize, 70, "resizing and its gradient"},
                 {pool, 70, "pools and their gradients"},
                 {halve, 20, "the gradients of pools that halve"},
                 {sample_grid, 30, "grid sampling and its gradients"},
                 {detect, 30, "the operators of detection"}};
    const long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    tn_scope *s = tn_scope_new(NULL);
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
        int failures = 0;
        for (long i = 0; i < kinds[k].trials * rounds && failures < 5; i++) {
            trial t = {.output_count = 1};
            kinds[k].make(s, &t);
            failures += !passes(s, &t);
            tn_scope_reset(s);
        }
        tap_int(failures, 0, "%s give the reference's values, on any threads", kinds[k].name);
    }
    check_few_updates(s);
    check_bad_index(s, "index_select");
    check_bad_index(s, "gather");
    check_bad_index(s, "scatter");
    tn_scope_free(s);
    return tap_done();
}
