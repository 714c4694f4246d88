/* Putting values into bins: histc, bincount and searchsorted. */
#include "lib/ops/elementwise/formula.h"

#include <inttypes.h>
#include <math.h>

static tn_status histc_shapes(tn_job *job) {
    const int64_t bins = tn_job_int(job, "bins");
    const double low = tn_job_float(job, "min"), high = tn_job_float(job, "max");
    job->outputs[0]->shape = TN_DIMS(bins);
    if (bins < 1 || bins > INT32_MAX)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "cannot make %" PRId64 " bins", bins);
    if (low <= high && isfinite(high - low)) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "[%g, %g] is no finite range", low, high);
}

/* What lies outside the range is counted in one more bin, which is cut off. */
static tn_status decompose_histc(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    const int64_t bins = tn_job_int(job, "bins");
    tn_tensor *x = tn_flatten(s, compose_widen(s, inputs[0]), 0, -1);
    tn_tensor *low = tn_scalar(s, tn_job_float(job, "min"), tn_dtype_of(x));
    tn_tensor *high = tn_scalar(s, tn_job_float(job, "max"), tn_dtype_of(x));
    if (tn_job_float(job, "min") == tn_job_float(job, "max") && tn_numel(x) > 0) {
        low = tn_min(s, x);
        high = tn_max(s, x);
        tn_tensor *margin = tn_to(s, tn_eq(s, low, high), tn_dtype_of(x), NULL);
        low = tn_sub(s, low, margin);
        high = tn_add(s, high, margin);
        tn_tensor *is_finite = require_all(s, tn_isfinite(s, tn_sub(s, high, low)),
                                           "the range of the elements is not finite");
        low = only_where(s, is_finite, low); /* so that a graph keeps the check */
    }
    tn_tensor *place =
        tn_div(s, tn_mul(s, tn_sub(s, x, low), tn_int(s, bins)), tn_sub(s, high, low));
    tn_tensor *is_inside = tn_bitwise_and(s, tn_ge(s, x, low), tn_le(s, x, high));
    place = only_where(s, tn_gt(s, place, tn_int(s, 0)), place);
    place =
        tn_minimum(s, tn_to(s, only_where(s, is_inside, place), TN_I64, NULL), tn_int(s, bins - 1));
    tn_tensor *counts =
        tn_scatter_add(s, tn_zeros(s, TN_I64, TN_DIMS(bins + 1)), 0,
                       tn_where(s, is_inside, place, tn_int(s, bins)), tn_int(s, 1));
    return compose_finish(s, job, tn_narrow(s, counts, 0, 0, bins), outputs);
}

static tn_status bincount_types(tn_job *job) {
    const tn_operand *weights = job->inputs[1];
    job->outputs[0]->dtype = TN_I64;
    if (!tn_operand_present(weights)) return TN_OK;
    job->outputs[0]->dtype = weights->dtype == TN_F32 ? TN_F32 : TN_F64;
    tn_job_cast(job, 1, job->outputs[0]->dtype);
    return TN_OK;
}

static tn_status bincount_shapes(tn_job *job) {
    job->outputs[0]->shape = TN_DIMS(TN_UNKNOWN);
    if (tn_job_int(job, "minlength") < 0)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "minlength cannot be negative");
    rule_expect_rank(job, 0, 1, 1, "a vector");
    return rule_expect_shape(job, 1, "the weights", job->inputs[0]->shape);
}

/* Narrow dtypes are searched as the next one that holds all their values. */
static tn_status search_types(tn_job *job) {
    tn_dtype dtype = tn_job_result_type(job, 0, 2);
    if (dtype != TN_DTYPE_DEFAULT && tn_dtype_bits(dtype) < 32)
        dtype = tn_dtype_in(dtype, TN_DTYPES_FLOAT) ? TN_F32 : TN_I32;
    const tn_status status = rule_compute_in(job, 2, dtype);
    job->outputs[0]->dtype = TN_I64;
    return status;
}

static tn_status search_shapes(tn_job *job) {
    const tn_dims *sequence = &job->inputs[0]->shape, *values = &job->inputs[1]->shape;
    job->outputs[0]->shape = *values;
    bool fits = sequence->rank == 1 || (sequence->rank > 1 && sequence->rank == values->rank);
    for (int d = 0; fits && d < sequence->rank - 1; d++)
        fits = !rule_sizes_differ(sequence->size[d], values->size[d]);
    if (fits) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_SHAPE,
                   "the sequence %s must be a vector, or differ from the values %s only in the "
                   "last dimension",
                   tn_dims_text(sequence).text, tn_dims_text(values).text);
}

/* A binary search, which settles one bit of every result in each round. */
static tn_status decompose_search(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    tn_tensor *sequence = inputs[0], *values = inputs[1];
    if (tn_ndim(sequence) == 1) values = tn_flatten(s, values, 0, -1);
    const int64_t length = tn_size(sequence, -1);
    tn_tensor *place = tn_zeros_like(s, values, TN_I64, NULL), *is_nan = tn_ne(s, values, values);
    for (int64_t step = INT64_C(1) << 62; step > 0; step /= 2) {
        if (step > length) continue;
        tn_tensor *last =
            tn_minimum(s, tn_add(s, place, tn_int(s, step - 1)), tn_int(s, length - 1));
        tn_tensor *passes =
            (tn_job_int(job, "right") ? tn_le : tn_lt)(s, tn_gather(s, sequence, -1, last), values);
        place = tn_where(s, tn_bitwise_or(s, passes, is_nan), tn_add(s, last, tn_int(s, 1)), place);
    }
    return compose_finish(s, job, tn_reshape(s, place, job->outputs[0]->shape), outputs);
}

const tn_op_def *const histogram_ops[] = {
    OPERATOR(.name = "histc",
             .summary = "How many elements lie in each of so many equal bins of [min, max], or of "
                        "the elements' own range if those are equal. An element's bin is "
                        "(x - min) * bins / (max - min), rounded down, in f32 or f64.",
             .inputs = "input",
             ATTRIBUTES(INT_ATTR("bins", 100), FLOAT_ATTR("min", 0), FLOAT_ATTR("max", 0)),
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_STOPS_GRADIENT, .dtypes = TN_DTYPES_FLOAT,
             .types = rule_promote_to_float, .shapes = histc_shapes, .decompose = decompose_histc,
             .cases = "[3,N] bins=7 min=-1 max=1.5; [N] bins=4; [] bins=3; [0] bins=2"),
    OPERATOR(.name = "bincount",
             .summary = "How often each of 0, 1, ... occurs in a vector, or the sum of its "
                        "weights; at least minlength of those. A negative element is an error.",
             .inputs = "input weights?", ATTRIBUTES(INT_ATTR("minlength", 0)),
             .flags = TN_OP_STOPS_GRADIENT, .dtypes = TN_DTYPES_INTEGER, .types = bincount_types,
             .shapes = bincount_shapes,
             .cases = "[N]:0..9; [N]:0..3 f32[N] minlength=6; [N]:0..99 f64[N]; [0] minlength=2",
             WITHIN(8, "weights may be added in any order")),
    OPERATOR(.name = "searchsorted",
             .summary = "For each value, how many elements of the ascending sequence are less, or "
                        "with right not greater; for NaN, all. The sequence is a vector, or has a "
                        "row for each row of values.",
             .inputs = "sequence values", ATTRIBUTES(INT_ATTR("right", 0)),
             .flags = TN_OP_PREFER_DECOMPOSITION, .types = search_types, .shapes = search_shapes,
             .decompose = decompose_search,
             .cases = "i8{-7,-1,0,0,1,2,8} [3,N]; u8{0,1,1,5} [N] right=1; [N,1] [N,3]; [0] [2]"),
    NULL,
};

tn_tensor *tn_histc(tn_scope *s, tn_tensor *x, int64_t bins, double min, double max) {
    return tn_apply(
        s, "histc", INPUTS(x),
        ATTRS(tn_attr_int("bins", bins), tn_attr_float("min", min), tn_attr_float("max", max)));
}

tn_tensor *tn_bincount(tn_scope *s, tn_tensor *x, tn_tensor *weights, int64_t minlength) {
    return tn_apply(s, "bincount", INPUTS(x, weights), ATTRS(tn_attr_int("minlength", minlength)));
}

tn_tensor *tn_searchsorted(tn_scope *s, tn_tensor *sorted_sequence, tn_tensor *values,
                           bool out_int32, bool right) {
    uint64_t mark = tn_mark(s);
    tn_tensor *places = tn_apply(s, "searchsorted", INPUTS(sorted_sequence, values),
                                 ATTRS(tn_attr_int("right", right)));
    return tn_drop_since(s, mark, out_int32 ? tn_to(s, places, TN_I32, NULL) : places);
}

tn_tensor *tn_bucketize(tn_scope *s, tn_tensor *x, tn_tensor *boundaries, bool out_int32,
                        bool right) {
    check_rank(s, "bucketize", boundaries, 1, 1, "a vector of boundaries");
    return tn_searchsorted(s, boundaries, x, out_int32, right);
}
