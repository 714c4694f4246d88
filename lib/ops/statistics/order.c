/* Order statistics: the k-th value, the median, the mode and quantiles. */
#include "lib/ops/elementwise/formula.h"

#include <inttypes.h>
#include <math.h>

/* A value and its index for each line along dim, which must not be empty. */
static tn_status chosen_shapes(tn_job *job) {
    const tn_status status = rule_reduced_shape(job, true);
    job->outputs[1]->shape = job->outputs[0]->shape;
    return status;
}

static tn_status kthvalue_shapes(tn_job *job) {
    if (chosen_shapes(job) != TN_OK) return tn_scope_status(job->scope);
    const tn_dims *shape = &job->inputs[0]->shape;
    const int64_t k = tn_job_int(job, "k"), length = shape->rank ? shape->size[rule_dim(job)] : 1;
    if (k >= 1 && (length == TN_UNKNOWN || k <= length)) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_INDEX,
                   "k is %" PRId64 ", but counts from 1 along dimension %d of %s", k, rule_dim(job),
                   tn_dims_text(shape).text);
}

/* Each row of the input in order, and where its values came from. */
typedef struct sorted_rows {
    tn_tensor *values, *indices;
    int64_t length;
} sorted_rows;

static sorted_rows sort_rows(tn_scope *s, const tn_job *job, tn_tensor *x) {
    sorted_rows rows;
    rows.values = tn_sort(s, compose_reduced_rows(s, job, x, true), 1, false, &rows.indices);
    rows.length = tn_size(rows.values, 1);
    return rows;
}

/* Ends a decomposition with the column that `place`, one number or [rows, 1], says. */
static tn_status choose(tn_scope *s, const tn_job *job, const sorted_rows *rows, tn_tensor *place,
                        tn_tensor **outputs) {
    const tn_dims shape = job->outputs[0]->shape;
    place = tn_expand(s, place, TN_DIMS(tn_size(rows->values, 0), 1));
    outputs[1] = tn_reshape(s, tn_gather(s, rows->indices, 1, place), shape);
    return compose_finish(s, job, tn_reshape(s, tn_gather(s, rows->values, 1, place), shape),
                          outputs);
}

static tn_status decompose_kthvalue(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    const sorted_rows rows = sort_rows(s, job, inputs[0]);
    return choose(s, job, &rows, tn_int(s, tn_job_int(job, "k") - 1), outputs);
}

/* How many of each row's elements are not NaN: [rows, 1]. */
static tn_tensor *count_numbers(tn_scope *s, tn_tensor *rows) {
    return tn_sum(s, tn_eq(s, rows, rows), TN_DIMS(1), true);
}

static bool is_median_of_nothing(const tn_job *job) {
    const tn_dims nothing = TN_DIMS(0);
    return tn_job_int(job, "whole") && !tn_job_int(job, "keepdim") &&
           tn_dtype_in(job->dtype, TN_DTYPES_FLOAT) &&
           tn_dims_equal(&job->inputs[0]->shape, &nothing);
}

static tn_status median_shapes(tn_job *job) {
    job->outputs[0]->shape = job->outputs[1]->shape = TN_DIMS();
    return is_median_of_nothing(job) ? TN_OK : chosen_shapes(job);
}

static tn_status decompose_median(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    if (is_median_of_nothing(job)) {
        outputs[1] = tn_scalar(s, 0, TN_I64);
        return compose_finish(s, job, tn_scalar(s, NAN, job->dtype), outputs);
    }
    const sorted_rows rows = sort_rows(s, job, inputs[0]);
    tn_tensor *count = count_numbers(s, rows.values), *all = tn_int(s, rows.length);
    tn_tensor *among = tn_where(s, tn_eq(s, count, tn_int(s, 0)), all, count);
    tn_tensor *place = tn_trunc_divide(s, tn_sub(s, among, tn_int(s, 1)), tn_int(s, 2));
    if (!tn_job_int(job, "skip_nan")) place = tn_where(s, tn_lt(s, count, all), count, place);
    return choose(s, job, &rows, place, outputs);
}

/* The first of the longest runs ends where an element is furthest from the start of its run. */
static tn_status decompose_mode(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    const sorted_rows rows = sort_rows(s, job, inputs[0]);
    if (rows.length == 1) return choose(s, job, &rows, tn_int(s, 0), outputs);
    tn_tensor *before = tn_narrow(s, rows.values, 1, 0, rows.length - 1);
    tn_tensor *starts_run = tn_ne(s, tn_narrow(s, rows.values, 1, 1, rows.length - 1), before);
    tn_tensor *places = tn_arange(s, 1, (double)rows.length, 1, TN_I64);
    tn_tensor *starts = tn_cummax(s, only_where(s, starts_run, places), 1, NULL), *end;
    tn_tensor *furthest = tn_max_dim(s, tn_sub(s, places, starts), 1, true, &end);
    end = only_where(s, tn_gt(s, furthest, tn_int(s, 0)), tn_add(s, end, tn_int(s, 1)));
    return choose(s, job, &rows, end, outputs);
}

static tn_tensor *with_dim_kept(tn_scope *s, const tn_job *job, tn_tensor *y) {
    if (tn_job_int(job, "keepdim") || job->inputs[0]->shape.rank == 0) return y;
    return tn_unsqueeze(s, y, rule_dim(job));
}

static tn_status chosen_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return give_gradient(s, d,
                         tn_scatter(s, filled_like(s, d->inputs[0], 0), rule_dim(job),
                                    with_dim_kept(s, job, d->outputs[1]),
                                    with_dim_kept(s, job, d->output_gradients[0])));
}

static tn_status median_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    if (!tn_job_int(job, "whole")) return chosen_gradient(s, job, d);
    tn_tensor *x = d->inputs[0], *y = with_dim_kept(s, job, d->outputs[0]);
    tn_tensor *ties =
        tn_bitwise_or(s, tn_eq(s, x, y), tn_bitwise_and(s, tn_isnan(s, x), tn_isnan(s, y)));
    tn_tensor *share = tn_div(s, with_dim_kept(s, job, compose_widen(s, d->output_gradients[0])),
                              tn_sum(s, ties, TN_DIMS(rule_dim(job)), true));
    return give_gradient(s, d, only_where(s, ties, share));
}

enum { LINEAR, LOWER, HIGHER, MIDPOINT, NEAREST };

static int interpolation_of(const tn_job *job) {
    static const char *const names[] = {"linear", "lower", "higher", "midpoint", "nearest", NULL};
    return rule_choice(job, "interpolation", names);
}

static tn_status quantile_types(tn_job *job) {
    tn_job_cast(job, 1, job->dtype == TN_F64 ? TN_F64 : TN_F32);
    return interpolation_of(job) < 0 ? tn_scope_status(job->scope) : TN_OK;
}

static tn_status quantile_shapes(tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    if (rule_expect_rank(job, 1, 0, 1, "one q, or a vector") || rule_reduced_shape(job, false))
        return tn_scope_status(job->scope);
    if (tn_dims_product(shape) == 0)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "%s has no elements", tn_dims_text(shape).text);
    job->outputs[0]->shape = dims_joined(job->inputs[1]->shape, job->outputs[0]->shape);
    return check_dims(job->scope, "the result", &job->outputs[0]->shape) ? TN_OK : TN_ERROR_SHAPE;
}

/* The value at each whole number of `ranks`, which is [rows, quantiles]. */
static tn_tensor *at_ranks(tn_scope *s, tn_tensor *sorted, tn_tensor *ranks) {
    return tn_gather(s, sorted, 1, tn_to(s, ranks, TN_I64, NULL));
}

static tn_status decompose_quantile(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *sorted = tn_sort(s, compose_reduced_rows(s, job, inputs[0], false), 1, false, NULL);
    const int64_t length = tn_size(sorted, 1);
    tn_tensor *q = tn_flatten(s, inputs[1], 0, -1), *last = tn_int(s, length - 1), *ranks;
    if (length > 1 << 24) q = tn_to(s, q, TN_F64, NULL); /* f32 cannot count further */
    if (tn_job_int(job, "skip_nan"))
        ranks = tn_mul(s, q, tn_relu(s, tn_sub(s, count_numbers(s, sorted), tn_int(s, 1))));
    else
        ranks = tn_where(s, tn_isnan(s, tn_narrow(s, sorted, 1, -1, 1)), last, tn_mul(s, q, last));

    const int how = interpolation_of(job);
    tn_tensor *below = (how == HIGHER ? tn_ceil : how == NEAREST ? tn_round : tn_floor)(s, ranks);
    tn_tensor *y = at_ranks(s, sorted, below);
    if (how == LINEAR || how == MIDPOINT) {
        tn_tensor *above = at_ranks(s, sorted, tn_ceil(s, ranks)), *half = tn_float(s, 0.5);
        tn_tensor *weight = how == LINEAR ? tn_sub(s, ranks, below) : half;
        tn_tensor *is_low = tn_lt(s, weight, half); /* from the nearer end, as lerp goes */
        weight = tn_where(s, is_low, weight, tn_sub(s, weight, tn_int(s, 1)));
        y = tn_add(s, tn_where(s, is_low, y, above), tn_mul(s, weight, tn_sub(s, above, y)));
    }
    return compose_finish(s, job, tn_reshape(s, tn_transpose(s, y, 0, 1), job->outputs[0]->shape),
                          outputs);
}

#define CHOICE(...)                                                                                \
    .inputs = "input", .output_count = 2, .flags = TN_OP_PREFER_DECOMPOSITION,                     \
    .types = rule_values_then_indices, ATTRIBUTES(INT_ATTR("dim", -1), __VA_ARGS__)
#define KEEPDIM INT_ATTR("keepdim", 0)

const tn_op_def *const order_ops[] = {
    OPERATOR(.name = "kthvalue",
             .summary = "The value and i64 index that sort puts k-th along dim, counting from 1.",
             CHOICE(KEEPDIM, INT_ATTR("k", 1)), .shapes = kthvalue_shapes,
             .decompose = decompose_kthvalue,
             .cases = "[3,N]; [N,9] k=4 keepdim=1; [7,N] k=7 dim=0; [2,300] k=40; []",
             .gradient = chosen_gradient, .saves = "result1"),
    OPERATOR(.name = "median",
             .summary = "The value and i64 index that sort puts in the middle along dim, or just "
                        "before it. The first NaN wins, unless skip_nan leaves those out. With "
                        "whole, as for the median of a whole tensor, equal values share the "
                        "gradient, and an empty vector of floats gives NaN.",
             CHOICE(KEEPDIM, INT_ATTR("skip_nan", 0), INT_ATTR("whole", 0)),
             .shapes = median_shapes, .decompose = decompose_median,
             .cases = "[N] whole=1; [3,N] skip_nan=1; [2,N,3] dim=1 keepdim=1; []",
             .gradient = median_gradient, .saves = "result input"),
    OPERATOR(.name = "mode",
             .summary = "The smallest of the commonest values along dim, and its last i64 index.",
             CHOICE(KEEPDIM), .shapes = chosen_shapes, .decompose = decompose_mode,
             .cases = "[3,N]; [N,3] dim=0 keepdim=1; []", .gradient = chosen_gradient,
             .saves = "result1"),
    OPERATOR(.name = "quantile",
             .summary = "For each q in [0, 1], the value so far through the sorted elements over "
                        "dims. Between two, interpolation is \"linear\", \"lower\", \"higher\", "
                        "\"midpoint\" or \"nearest\". A NaN wins, unless skip_nan leaves it out.",
             .inputs = "input q",
             ATTRIBUTES(INTS_ATTR("dims"), KEEPDIM, STRING_ATTR("interpolation", "linear"),
                        INT_ATTR("skip_nan", 0)),
             .flags = TN_OP_PREFER_DECOMPOSITION, .dtypes = TN_DTYPES_FLOAT,
             .types = quantile_types, .shapes = quantile_shapes, .decompose = decompose_quantile,
             .cases = "[N] (0.3); [3,N] f32{0,0.25,1} dims=1 skip_nan=1; "
                      "[2,N,3] (0.5) dims=0,1 keepdim=1 interpolation=higher",
             WITHIN(4, "a difference, a product and a sum")),
    NULL,
};

static tn_tensor *choose_along(tn_scope *s, const char *op, tn_tensor *x, int dim, bool keepdim,
                               tn_attr setting, tn_tensor **indices) {
    const tn_attr attrs[] = {tn_attr_int("dim", dim), tn_attr_int("keepdim", keepdim), setting};
    return call_for_pair(s, op, x, attrs, setting.name ? 3 : 2, indices);
}

tn_tensor *tn_kthvalue(tn_scope *s, tn_tensor *x, int64_t k, int dim, bool keepdim,
                       tn_tensor **indices) {
    return choose_along(s, "kthvalue", x, dim, keepdim, tn_attr_int("k", k), indices);
}

tn_tensor *tn_mode(tn_scope *s, tn_tensor *x, int dim, bool keepdim, tn_tensor **indices) {
    return choose_along(s, "mode", x, dim, keepdim, (tn_attr){0}, indices);
}

tn_tensor *tn_median_dim(tn_scope *s, tn_tensor *x, int dim, bool keepdim, tn_tensor **indices) {
    return with_gradient_name(s, choose_along(s, "median", x, dim, keepdim, (tn_attr){0}, indices),
                              "MedianBackward1");
}

tn_tensor *tn_nanmedian_dim(tn_scope *s, tn_tensor *x, int dim, bool keepdim, tn_tensor **indices) {
    tn_tensor *y = choose_along(s, "median", x, dim, keepdim, tn_attr_int("skip_nan", 1), indices);
    return with_gradient_name(s, y, "NanmedianBackward1");
}

static tn_tensor *median_of_all(tn_scope *s, tn_tensor *x, bool skip_nan) {
    uint64_t mark = tn_mark(s);
    tn_tensor *y =
        call_for_pair(s, "median", tn_flatten(s, x, 0, -1),
                      ATTRS(tn_attr_int("skip_nan", skip_nan), tn_attr_int("whole", 1)), NULL);
    return tn_drop_since(s, mark, with_gradient_name(s, y, skip_nan ? "NanmedianBackward0" : NULL));
}

tn_tensor *tn_median(tn_scope *s, tn_tensor *x) { return median_of_all(s, x, false); }

tn_tensor *tn_nanmedian(tn_scope *s, tn_tensor *x) { return median_of_all(s, x, true); }

static tn_tensor *quantile(tn_scope *s, tn_tensor *x, tn_tensor *q, tn_dims dims, bool keepdim,
                           const char *interpolation, bool skip_nan) {
    if (!check_dims(s, "quantile", &dims) || !check_present(s, "quantile", q)) return NULL;
    uint64_t mark = tn_mark(s);
    if (can_check_values(s))
        require_all(s, tn_eq(s, q, tn_clamp(s, q, tn_int(s, 0), tn_int(s, 1))),
                    "quantile: q must lie in [0, 1]");
    tn_tensor *y =
        tn_apply(s, "quantile", INPUTS(x, q),
                 ATTRS(tn_attr_ints("dims", dims.size, dims.rank), tn_attr_int("keepdim", keepdim),
                       tn_attr_string("interpolation", interpolation ? interpolation : "linear"),
                       tn_attr_int("skip_nan", skip_nan)));
    return tn_drop_since(s, mark, y);
}

tn_tensor *tn_quantile(tn_scope *s, tn_tensor *x, tn_tensor *q, tn_dims dims, bool keepdim,
                       const char *interpolation) {
    return quantile(s, x, q, dims, keepdim, interpolation, false);
}

tn_tensor *tn_nanquantile(tn_scope *s, tn_tensor *x, tn_tensor *q, tn_dims dims, bool keepdim,
                          const char *interpolation) {
    return quantile(s, x, q, dims, keepdim, interpolation, true);
}
