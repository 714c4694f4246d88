/* The layers that normalise their input. */
#include "lib/ops/normalization/normalization.h"

#include <inttypes.h>

#include "core/registry/call.h"
#include "lib/ops/gradient.h"

/* As in PyTorch, a 16-bit input may come with f32 parameters, which must keep their precision. */
static tn_status norm_types(tn_job *job) {
    bool is_half = job->dtype == TN_F16 || job->dtype == TN_BF16;
    for (int i = 1; i < job->input_count; i++) {
        tn_dtype dtype = job->inputs[i]->dtype;
        if (!tn_operand_present(job->inputs[i]) || dtype == job->dtype) continue;
        if (!is_half || dtype != TN_F32)
            return tn_fail(job->scope, TN_ERROR_DTYPE, "the input is %s, but a parameter is %s",
                           tn_dtype_name(job->dtype), tn_dtype_name(dtype));
        ((call *)job)->has_wide_parameters = true;
    }
    return TN_OK;
}

tn_status trailing_shape(const tn_job *job, tn_dims *shape) {
    const tn_dims *whole = &job->inputs[0]->shape;
    int64_t dims = tn_job_int(job, "dims");
    if (dims < 1 || dims > whole->rank)
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "cannot normalise the last %" PRId64 " dimensions of %s", dims,
                       tn_dims_text(whole).text);
    *shape = dims_part(whole, whole->rank - (int)dims, whole->rank);
    return TN_OK;
}

static tn_status trailing_shapes(tn_job *job) {
    tn_dims parameter = {0};
    if (trailing_shape(job, &parameter) != TN_OK) return tn_scope_status(job->scope);
    for (int i = 1; i < job->input_count; i++)
        rule_expect_shape(job, i, i == 1 ? "the weight" : "the bias", parameter);
    rule_same_shape(job);
    return tn_scope_status(job->scope);
}

static tn_tensor *trailing_mean(tn_scope *s, const tn_job *job, tn_tensor *x) {
    return compose_reduce(s, "mean", x, dims_range(-(int)tn_job_int(job, "dims"), 0), true);
}

tn_tensor *inverse_deviation(tn_scope *s, const tn_job *job, tn_tensor *variance) {
    return compose_unary(s, "rsqrt",
                         compose_with_number(s, "add", variance, tn_job_float(job, "eps")));
}

static tn_tensor *over_root_mean_square(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_tensor *square = trailing_mean(s, job, compose_binary(s, "mul", x, x));
    return compose_binary(s, "mul", x, inverse_deviation(s, job, square));
}

/* The variance is that of the centred values: E[x^2] - E[x]^2 would cancel far from zero. */
static tn_status layer_norm_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                      tn_tensor **outputs) {
    tn_tensor *x = compose_widen(s, inputs[0]);
    x = over_root_mean_square(s, job, compose_binary(s, "sub", x, trailing_mean(s, job, x)));
    return compose_finish(s, job, compose_affine(s, x, inputs[1], inputs[2]), outputs);
}

static tn_status rms_norm_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *x = over_root_mean_square(s, job, compose_widen(s, inputs[0]));
    return compose_finish(s, job, compose_affine(s, x, inputs[1], TN_NONE), outputs);
}

static tn_status batch_norm_shapes(tn_job *job) {
    static const char *const names[] = {"", "the mean", "the variance", "the weight", "the bias"};
    if (rule_expect_rank(job, 0, 2, TN_MAX_RANK, "an input [N, C, ...]"))
        return tn_scope_status(job->scope);
    for (int i = 1; i < job->input_count; i++)
        rule_expect_shape(job, i, names[i], TN_DIMS(job->inputs[0]->shape.size[1]));
    rule_same_shape(job);
    return tn_scope_status(job->scope);
}

static tn_status batch_norm_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                      tn_tensor **outputs) {
    int rank = tn_ndim(inputs[0]);
    tn_tensor *gain = inverse_deviation(s, job, compose_widen(s, inputs[2]));
    gain = compose_per_channel(s, compose_affine(s, gain, inputs[3], TN_NONE), rank);
    tn_tensor *centred = compose_binary(s, "sub", compose_widen(s, inputs[0]),
                                        compose_per_channel(s, inputs[1], rank));
    return compose_finish(
        s, job, compose_affine(s, centred, gain, compose_per_channel(s, inputs[4], rank)), outputs);
}

tn_status expect_groups(tn_job *job) {
    if (rule_expect_rank(job, 0, 2, TN_MAX_RANK - 1, "an input [N, C, ...]"))
        return tn_scope_status(job->scope);
    int64_t channels = job->inputs[0]->shape.size[1], groups = tn_job_int(job, "groups");
    if (groups >= 0 && (groups == 0 || channels == TN_UNKNOWN || channels % groups == 0))
        return TN_OK;
    return tn_fail(job->scope, TN_ERROR_SHAPE,
                   "%" PRId64 " channels do not divide into %" PRId64 " groups", channels, groups);
}

static tn_status group_norm_shapes(tn_job *job) {
    if (expect_groups(job) != TN_OK) return tn_scope_status(job->scope);
    const int64_t channels = job->inputs[0]->shape.size[1];
    rule_expect_shape(job, 1, "the weight", TN_DIMS(channels));
    rule_expect_shape(job, 2, "the bias", TN_DIMS(channels));
    rule_same_shape(job);
    return tn_scope_status(job->scope);
}

tn_tensor *in_groups(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_tensor *y = tn_flatten(s, tn_unsqueeze(s, x, -1), 2, -1);
    const int64_t groups = tn_job_int(job, "groups");
    if (groups == 0) return tn_unsqueeze(s, y, 2);
    tn_tensor *each = tn_size(x, 1) == TN_UNKNOWN
                          ? tn_trunc_divide(s, compose_sizes(s, x, 1, 2), tn_int(s, groups))
                          : compose_ints(s, TN_DIMS(tn_size(x, 1) / groups));
    tn_tensor *sizes[] = {compose_sizes(s, y, 0, 1), compose_ints(s, TN_DIMS(groups)), each,
                          compose_sizes(s, y, 2, 3)};
    return compose_binary(s, "reshape", y, tn_cat(s, sizes, 4, 0));
}

tn_tensor *standardized_groups(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_tensor *y =
        tn_apply(s, "layer_norm", INPUTS(in_groups(s, job, x)),
                 ATTRS(tn_attr_int("dims", 2), tn_attr_float("eps", tn_job_float(job, "eps"))));
    return compose_binary(s, "reshape", y, compose_sizes(s, x, 0, tn_ndim(x)));
}

static tn_status group_norm_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                      tn_tensor **outputs) {
    const int rank = tn_ndim(inputs[0]);
    tn_tensor *y = standardized_groups(s, job, compose_widen(s, inputs[0]));
    y = compose_affine(s, y, compose_per_channel(s, inputs[1], rank),
                       compose_per_channel(s, inputs[2], rank));
    return compose_finish(s, job, y, outputs);
}

static tn_status group_norm_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *x = compose_widen(s, d->inputs[0]), *g = compose_widen(s, d->output_gradients[0]);
    tn_tensor *weight = d->needed[0] ? compose_widen(s, d->inputs[1]) : TN_NONE;
    return tn_call(s, tn_op_find("group_norm_backward"), INPUTS(g, x, weight), job->attrs,
                   job->attr_count, d->input_gradients, 3);
}

/* Of layer_norm, which has a bias and centres, and of rms_norm. */
static tn_status trailing_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *x = compose_widen(s, d->inputs[0]), *g = compose_widen(s, d->output_gradients[0]);
    tn_tensor *weight = d->needed[0] ? compose_widen(s, d->inputs[1]) : TN_NONE, *results[3];
    tn_call(s, tn_op_find("layer_norm_backward"), INPUTS(g, x, weight),
            ATTRS(tn_attr_int("dims", tn_job_int(job, "dims")),
                  tn_attr_float("eps", tn_job_float(job, "eps")),
                  tn_attr_int("centred", job->input_count == 3)),
            results, 3);
    for (int i = 0; i < job->input_count; i++) d->input_gradients[i] = results[i];
    return tn_scope_status(s);
}

static tn_status batch_norm_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    enum { INPUT, MEAN, VARIANCE, WEIGHT, BIAS };
    tn_tensor *g = compose_widen(s, d->output_gradients[0]), **gradients = d->input_gradients;
    int rank = tn_ndim(g);
    tn_dims others = all_but_channels(g);
    tn_tensor *inverse = inverse_deviation(s, job, compose_widen(s, d->inputs[VARIANCE]));
    tn_tensor *gain = compose_affine(s, inverse, d->inputs[WEIGHT], TN_NONE);
    if (d->needed[INPUT]) gradients[INPUT] = tn_mul(s, g, compose_per_channel(s, gain, rank));
    if (d->needed[MEAN] || d->needed[BIAS]) gradients[BIAS] = tn_sum(s, g, others, false);
    if (d->needed[MEAN]) gradients[MEAN] = tn_neg(s, tn_mul(s, gradients[BIAS], gain));
    if (d->needed[VARIANCE] || d->needed[WEIGHT]) {
        tn_tensor *centred = tn_sub(s, compose_widen(s, d->inputs[INPUT]),
                                    compose_per_channel(s, d->inputs[MEAN], rank));
        gradients[WEIGHT] = tn_mul(s, tn_sum(s, tn_mul(s, g, centred), others, false), inverse);
    }
    if (d->needed[VARIANCE])
        gradients[VARIANCE] = compose_with_number(
            s, "mul", tn_mul(s, gradients[WEIGHT], tn_mul(s, gain, inverse)), -0.5);
    return tn_scope_status(s);
}

#define STATISTICS_REASON "sums in any order, and an approximate root"

const tn_op_def *const normalization_ops[] = {
    OPERATOR(.name = "layer_norm",
             .summary = "(x - mean) / sqrt(variance + eps) * weight + bias, over the last `dims` "
                        "dimensions, whose shape weight and bias have.",
             .inputs = "input weight? bias?",
             ATTRIBUTES(INT_ATTR("dims", 1), FLOAT_ATTR("eps", 1e-5)), .dtypes = TN_DTYPES_FLOAT,
             .types = norm_types, .shapes = trailing_shapes, .decompose = layer_norm_decompose,
             .cases = "[3,N]:-2..2 [N]:-2..2 [N]:-2..2; [N,7]:-2..2; [3,9] [9]:-2..2;"
                      "[2,3,5]:-2..2 - [3,5]:-2..2 dims=2 eps=0.1; [2,33]:10..12; [0,4]; [2,0]",
             .tolerance = 64, .tolerance_reason = STATISTICS_REASON, .flags = TN_OP_AUTOCAST_WIDE,
             .gradient = trailing_gradient, .saves = "input input:weight",
             .gradient_name = "NativeLayerNormBackward0"),
    OPERATOR(.name = "rms_norm",
             .summary = "x / sqrt(mean(x^2) + eps) * weight, over the last `dims` dimensions.",
             .inputs = "input weight?", ATTRIBUTES(INT_ATTR("dims", 1), FLOAT_ATTR("eps", 1e-5)),
             .dtypes = TN_DTYPES_FLOAT, .types = norm_types, .shapes = trailing_shapes,
             .decompose = rms_norm_decompose,
             .cases =
                 "[3,N]:-2..2 [N]:-2..2; [N,7]:-2..2; [2,3,5] [3,5]:-2..2 dims=2 eps=0.1; [0,4]",
             .tolerance = 32, .tolerance_reason = STATISTICS_REASON, .flags = TN_OP_AUTOCAST_WIDE,
             .gradient = trailing_gradient, .saves = "input input:weight",
             .gradient_name = "MulBackward0"),
    OPERATOR(.name = "group_norm",
             .summary = "layer_norm of each group of channels of input [N, C, ...], and then "
                        "weight and bias, which are [C]. With groups = 0 each channel is a group, "
                        "which is instance norm.",
             .inputs = "input weight? bias?",
             ATTRIBUTES(INT_ATTR("groups", 1), FLOAT_ATTR("eps", 1e-5)), .dtypes = TN_DTYPES_FLOAT,
             .types = norm_types, .shapes = group_norm_shapes, .decompose = group_norm_decompose,
             .cases =
                 "[2,6,N]:-2..2 [6]:-2..2 [6]:-2..2 groups=2 eps=0.1; [2,N,3,3]:-2..2 - [N]:-2..2 "
                 "groups=0 eps=0.1; [N,12]:-2..2 [12]:-2..2 groups=3 eps=0.1; [0,4,3]",
             .tolerance = 64, .tolerance_reason = STATISTICS_REASON, .flags = TN_OP_AUTOCAST_WIDE,
             .any_size_inputs = 7, .gradient = group_norm_gradient, .saves = "input input:weight",
             .gradient_name = "NativeGroupNormBackward0"),
    OPERATOR(.name = "batch_norm",
             .summary = "(x - mean) / sqrt(var + eps) * weight + bias for input [N, C, ...], with "
                        "the given statistics; every parameter is [C].",
             .inputs = "input mean var weight? bias?", ATTRIBUTES(FLOAT_ATTR("eps", 1e-5)),
             .dtypes = TN_DTYPES_FLOAT, .types = norm_types, .shapes = batch_norm_shapes,
             .decompose = batch_norm_decompose,
             .cases =
                 "[2,3,2,N] [3]:-1..1 [3]:0.5..2 [3]:0.5..2 [3]:-1..1;"
                 "[2,N] [N]:-1..1 [N]:0.5..2 eps=0.1; [1,4,5] [4]:-1..1 [4]:0.5..2 - [4]:-1..1;"
                 "[0,2,3] [2] [2]:1..2",
             .tolerance = 16,
             .tolerance_reason = "the parameters may be merged into one product and one sum",
             .gradient = batch_norm_gradient,
             .saves = "var weight var:input var:mean weight:input weight:mean",
             .gradient_name = "NativeBatchNormBackward0"),
    NULL};
