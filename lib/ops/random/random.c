/* Random tensors. The generator is counter-based, so each element depends only on the seed and on
 * its position in the stream, and a kernel may compute them in any order. */
#include "lib/ops/elementwise/formula.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/scope.h"

static tn_status key_shapes(tn_job *job) {
    job->outputs[0]->shape = TN_DIMS(2);
    return TN_OK;
}

static tn_status evaluate_key(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                              tn_tensor **outputs) {
    (void)inputs;
    tn_dims shape;
    if (s->activity.stream_capture) /* a replay draws anew only for the nodes of its plan */
        return tn_fail(s, TN_ERROR_UNSUPPORTED, "it draws random numbers within a step");
    if (rule_host_shape(job, 0, &shape) != TN_OK) return tn_scope_status(s);
    int64_t count = tn_dims_product(&shape);
    uint64_t seed, position;
    random_reserve(s, count > 0 ? (uint64_t)count : 0, &seed, &position);
    const tn_attr *own = tn_job_attr(job, "seed");
    if (own->count) seed = (uint64_t)own->as.ints[0];
    outputs[0] = tn_ints(s, (int64_t[]){(int64_t)seed, (int64_t)position}, 2);
    return tn_scope_status(s);
}

static tn_status random_types(tn_job *job) {
    int64_t dtype = tn_job_int(job, "dtype");
    if (dtype < TN_BOOL || dtype > TN_F64)
        return tn_fail(job->scope, TN_ERROR_DTYPE, "cannot draw numbers of dtype %" PRId64, dtype);
    job->dtype = job->outputs[0]->dtype = (tn_dtype)dtype;
    return TN_OK;
}

static tn_status random_shapes(tn_job *job) {
    if (rule_sizes_differ(tn_dims_product(&job->inputs[0]->shape), 2))
        return tn_fail(job->scope, TN_ERROR_SHAPE, "the key must be the 2 integers of random_key");
    return rule_host_shape(job, 1, &job->outputs[0]->shape);
}

/* Whether the dtype holds every whole number from `low` to `high`, both included. */
static bool holds_exactly(tn_scope *s, tn_dtype dtype, int64_t low, int64_t high) {
    if (dtype == TN_BOOL) return low >= 0 && high <= 1;
    if (tn_dtype_in(dtype, TN_DTYPES_FLOAT)) {
        int64_t limit = (int64_t)(2 / tn_finfo(s, dtype).eps);
        return low >= -limit && high <= limit;
    }
    tn_integer_info range = tn_iinfo(s, dtype);
    return low >= range.min && (high < 0 || (uint64_t)high <= range.max);
}

static tn_status randint_types(tn_job *job) {
    int64_t low = tn_job_int(job, "low"), high = tn_job_int(job, "high");
    if (random_types(job) != TN_OK) return tn_scope_status(job->scope);
    if (low < high && holds_exactly(job->scope, job->dtype, low, high - 1)) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "the range [%" PRId64 ", %" PRId64 ") %s %s", low,
                   high, low < high ? "does not fit in" : "is empty, even for",
                   tn_dtype_name(job->dtype));
}

#define DRAWN .inputs = "key# sizes#", .shapes = random_shapes
#define FLOATS                                                                                     \
    ATTRIBUTES(INT_ATTR("dtype", TN_F32)),                                                         \
        .dtypes = TN_DTYPES_FLOAT, .types = random_types,                                          \
        .cases = "@f32 {1,0} {3,37}; @f32 {-7,4294967290} {70000}; @f32 {1,2} {0,2}; "             \
                 "@f64 {2,5} {9} dtype=f64; @f16 {2,5} {9} dtype=f16; @bf16 {2,5} {9} dtype=bf16"

const tn_op_def *const random_ops[] = {
    OPERATOR(.name = "random_key",
             .summary = "The scope's seed and the next position in its random stream, which moves "
                        "on by the product of sizes. Element i of a random tensor is made from two "
                        "64-bit words, a and b (low halves first): the result of Philox4x32-10 for "
                        "the key seed and the counter position + i. With `seed`, one number, that "
                        "is the seed, and in a plan the node has a stream of its own, which starts "
                        "at 0 and goes on from run to run.",
             .inputs = "sizes#", ATTRIBUTES(INTS_ATTR("seed")),
             .flags = TN_OP_EVALUATED | TN_OP_IMPURE, .shapes = key_shapes,
             .decompose = evaluate_key),
    OPERATOR(.name = "rand",
             .summary = "Uniform in [0, 1): the top p bits of a (see random_key) over 2^p, where "
                        "the dtype has p significand bits.",
             DRAWN, FLOATS),
    OPERATOR(.name = "randn",
             .summary = "Standard normal: sqrt(-2 log(1 - u)) cos(2 pi v), where u and v are the "
                        "top 53 bits of a and b (see random_key) over 2^53.",
             DRAWN, FLOATS, WITHIN(16, "those of log, sqrt and cos, added up")),
    OPERATOR(.name = "randint",
             .summary = "Uniform in [low, high): low + a modulo (high - low); see random_key.",
             DRAWN, ATTRIBUTES(INT_ATTR("low", 0), INT_ATTR("high", 2), INT_ATTR("dtype", TN_I64)),
             .types = randint_types,
             .cases = "@i64 {1,0} {3,37} low=-5 high=1000; @u8 {3,9} {70000} high=256 dtype=u8; "
                      "@f32 {3,9} {5} high=7 dtype=f32; @bool {3,9} {33} dtype=bool"),
    NULL,
};

/* These leave their temporaries in the scope. */

static tn_tensor *draw(tn_scope *s, const char *op, tn_tensor *sizes, tn_dtype dtype) {
    return tn_apply(s, op, INPUTS(compose_unary(s, "random_key", sizes), sizes),
                    ATTRS(tn_attr_int("dtype", dtype)));
}

static tn_tensor *draw_between(tn_scope *s, int64_t low, int64_t high, tn_tensor *sizes,
                               tn_dtype dtype) {
    return tn_apply(
        s, "randint", INPUTS(compose_unary(s, "random_key", sizes), sizes),
        ATTRS(tn_attr_int("low", low), tn_attr_int("high", high), tn_attr_int("dtype", dtype)));
}

static tn_tensor *shape_as_tensor(tn_scope *s, const char *call, tn_dims shape) {
    return check_shape(s, call, &shape) ? tn_ints(s, shape.size, shape.rank) : NULL;
}

static tn_tensor *floats(tn_scope *s, const char *op, tn_dtype dtype, tn_dims shape) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark,
                         draw(s, op, shape_as_tensor(s, op, shape), dtype_or(dtype, TN_F32)));
}

/* `range` is for randint, and otherwise NULL. */
static tn_tensor *draw_like(tn_scope *s, const char *op, const int64_t *range, tn_tensor *x,
                            tn_dtype dtype, const char *device) {
    if (!check_present(s, op, x)) return NULL;
    uint64_t mark = tn_mark(s);
    tn_scope *there = scope_on(s, device ? device : tn_device_of(x));
    tn_tensor *sizes = tn_shape_tensor(there, x);
    dtype = dtype_or(dtype, tn_dtype_of(x));
    tn_tensor *drawn = range ? draw_between(there, range[0], range[1], sizes, dtype)
                             : draw(there, op, sizes, dtype);
    return tn_drop_since(s, mark, leave_scope(s, there, drawn));
}

tn_tensor *tn_rand(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    return floats(s, "rand", dtype, shape);
}

tn_tensor *tn_randn(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    return floats(s, "randn", dtype, shape);
}

tn_tensor *tn_randint(tn_scope *s, int64_t low, int64_t high, tn_dtype dtype, tn_dims shape) {
    uint64_t mark = tn_mark(s);
    tn_tensor *sizes = shape_as_tensor(s, "randint", shape);
    return tn_drop_since(s, mark, draw_between(s, low, high, sizes, dtype_or(dtype, TN_I64)));
}

tn_tensor *tn_rand_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device) {
    return draw_like(s, "rand", NULL, x, dtype, device);
}

tn_tensor *tn_randn_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device) {
    return draw_like(s, "randn", NULL, x, dtype, device);
}

tn_tensor *tn_randint_like(tn_scope *s, tn_tensor *x, int64_t low, int64_t high, tn_dtype dtype,
                           const char *device) {
    return draw_like(s, "randint", (int64_t[]){low, high}, x, dtype, device);
}

static tn_tensor *scaled_draw(tn_scope *s, const char *op, tn_tensor *x, double scale,
                              double shift) {
    tn_tensor *drawn = compose_widen(s, draw_like(s, op, NULL, x, TN_DTYPE_DEFAULT, NULL));
    drawn = tn_add(s, tn_mul(s, drawn, tn_float(s, scale)), tn_float(s, shift));
    return tn_to(s, drawn, tn_dtype_of(x), NULL);
}

tn_tensor *tn_uniform_(tn_scope *s, tn_tensor *x, double low, double high) {
    if (!(low <= high && isfinite(high - low)))
        tn_fail(s, TN_ERROR_ARGUMENT, "uniform_: [%g, %g) is not a finite range", low, high);
    uint64_t mark = tn_mark(s);
    tn_tensor *drawn = scaled_draw(s, "rand", x, high - low, low);
    /* Rounding may reach the end that the range leaves out. */
    drawn = tn_where(s, tn_lt(s, drawn, tn_float(s, high)), drawn, tn_float(s, low));
    return tn_drop_since(s, mark, tn_copy_(s, x, drawn));
}

tn_tensor *tn_normal_(tn_scope *s, tn_tensor *x, double mean, double std) {
    if (!(std >= 0)) tn_fail(s, TN_ERROR_ARGUMENT, "normal_: std cannot be %g", std);
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, tn_copy_(s, x, scaled_draw(s, "randn", x, std, mean)));
}

/* The order of random keys, which are wide enough that no two are alike. */
tn_tensor *tn_randperm(tn_scope *s, int64_t count, tn_dtype dtype) {
    dtype = dtype_or(dtype, TN_I64);
    if (count > 0 && !holds_exactly(s, dtype, 0, count - 1))
        tn_fail(s, TN_ERROR_ARGUMENT, "randperm: %" PRId64 " does not fit in %s", count - 1,
                tn_dtype_name(dtype));
    uint64_t mark = tn_mark(s);
    tn_tensor *sizes = shape_as_tensor(s, "randperm", TN_DIMS(count));
    tn_tensor *keys = draw_between(s, INT64_MIN, INT64_MAX, sizes, TN_I64);
    return tn_drop_since(s, mark, tn_to(s, tn_argsort(s, keys, 0, false), dtype, NULL));
}

static void check_draw(tn_scope *s, tn_tensor *weights, int64_t count, bool replacement) {
    tn_dims shape = tn_shape(weights);
    int64_t classes = tn_size(weights, -1);
    if (shape.rank < 1 || shape.rank > 2 || classes == 0)
        tn_fail(s, TN_ERROR_SHAPE, "multinomial: needs a vector or a matrix of weights, not %s",
                tn_dims_text(&shape).text);
    if (!tn_dtype_in(tn_dtype_of(weights), TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "multinomial: weights must be floats, not %s",
                tn_dtype_name(tn_dtype_of(weights)));
    if (count < 1 || (!replacement && classes != TN_UNKNOWN && count > classes))
        tn_fail(s, TN_ERROR_ARGUMENT, "multinomial: cannot draw %" PRId64 " from %s%s", count,
                tn_dims_text(&shape).text, replacement ? "" : " without replacement");
}

/* The weights, which in a recording depend on their checks, so that no pass prunes those. */
static tn_tensor *checked_weights(tn_scope *s, tn_tensor *weights) {
    if (!scope_ok(s)) return NULL;
    tn_tensor *zero = tn_int(s, 0);
    tn_tensor *in_range =
        require_all(s, tn_bitwise_and(s, tn_isfinite(s, weights), tn_ge(s, weights, zero)),
                    "multinomial: a weight is negative, infinite or NaN");
    tn_tensor *not_all_zero = require_all(s, tn_any(s, weights, TN_DIMS(-1), false),
                                          "multinomial: a row's weights are all 0");
    if (!s->recorder) return weights;
    return tn_where(s, tn_logical_and(s, in_range, not_all_zero), weights, zero);
}

/* Each class waits an exponential time with its weight as the rate, and the first to arrive win. */
static tn_tensor *draw_distinct(tn_scope *s, tn_tensor *weights, int64_t count) {
    tn_tensor *uniform = tn_rand_like(s, weights, TN_DTYPE_DEFAULT, NULL), *winners;
    tn_tensor *wait = tn_maximum(s, tn_neg(s, tn_log1p(s, tn_neg(s, uniform))), tn_float(s, 1e-30));
    tn_topk(s, tn_sub(s, tn_log(s, weights), tn_log(s, wait)), count, -1, true, true, &winners);
    return winners;
}

/* A binary search, for all draws at once, for the first running total that reaches each. A draw
 * lies in (0, total], so that is never the total of a class without weight. */
static tn_tensor *draw_with_replacement(tn_scope *s, tn_tensor *weights, int64_t count) {
    int dim = tn_ndim(weights) - 1;
    int64_t classes = tn_size(weights, dim);
    tn_tensor *totals =
        tn_cumsum(s, tn_div(s, weights, tn_amax(s, weights, TN_DIMS(dim), true)), dim);
    tn_tensor *total = tn_slice(s, totals, dim, -1, INT64_MAX, 1);
    total = tn_expand(s, total, dim ? TN_DIMS(-1, count) : TN_DIMS(count));
    tn_tensor *draws = tn_sub(s, tn_int(s, 1), tn_rand_like(s, total, TN_DTYPE_DEFAULT, NULL));
    draws = tn_mul(s, draws, total);
    tn_tensor *found = tn_zeros_like(s, draws, TN_I64, NULL);
    tn_tensor *last = tn_sub(s, size_as_tensor(s, weights, dim), tn_int(s, 1));
    for (int64_t step = INT64_C(1) << 40; step > 0; step /= 2) {
        if (classes != TN_UNKNOWN && step >= classes) continue;
        tn_tensor *probe = tn_minimum(s, tn_add(s, found, tn_int(s, step - 1)), last);
        tn_tensor *passed = tn_lt(s, tn_gather(s, totals, dim, probe), draws);
        found = tn_where(s, passed, tn_add(s, found, tn_int(s, step)), found);
    }
    return found;
}

tn_tensor *tn_multinomial(tn_scope *s, tn_tensor *weights, int64_t count, bool replacement) {
    if (!check_tensor(s, "multinomial", weights)) return NULL;
    uint64_t mark = tn_mark(s);
    check_draw(s, weights, count, replacement);
    weights = compose_widen(s, checked_weights(s, weights));
    return tn_drop_since(s, mark,
                         replacement ? draw_with_replacement(s, weights, count)
                                     : draw_distinct(s, weights, count));
}
