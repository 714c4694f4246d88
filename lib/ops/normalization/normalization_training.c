/* What training needs of the layers that normalise, each as one operator, so that a backend can
 * make few passes over the data. With n the normalised input and h the gradient of n, the gradient
 * of the input is (h - mean(h) - n * mean(h * n)) / deviation. */
#include "lib/ops/gradient.h"
#include "lib/ops/normalization/normalization.h"

enum { GRADIENT, INPUT, WEIGHT, MEAN, VARIANCE };

static tn_tensor *input_gradient(tn_scope *s, tn_tensor *h, tn_tensor *n, tn_dims dims,
                                 bool centres) {
    tn_tensor *rest = tn_sub(s, h, tn_mul(s, n, tn_mean(s, tn_mul(s, h, n), dims, true)));
    return centres ? tn_sub(s, rest, tn_mean(s, h, dims, true)) : rest;
}

/* The first output has the first input's shape, and the others that of a parameter. */
static tn_status give_shapes(tn_job *job, tn_dims parameter) {
    job->outputs[0]->shape = job->inputs[0]->shape;
    job->outputs[1]->shape = job->outputs[2]->shape = parameter;
    return tn_scope_status(job->scope);
}

static tn_status layer_backward_shapes(tn_job *job) {
    tn_dims parameter = {0};
    if (trailing_shape(job, &parameter) != TN_OK) return tn_scope_status(job->scope);
    rule_expect_shape(job, INPUT, "the input", job->inputs[GRADIENT]->shape);
    rule_expect_shape(job, WEIGHT, "the weight", parameter);
    return give_shapes(job, parameter);
}

static tn_status layer_backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                          tn_tensor **outputs) {
    const int count = (int)tn_job_int(job, "dims");
    const bool centres = tn_job_int(job, "centred");
    tn_dims dims = dims_range(-count, 0), others = dims_range(0, tn_ndim(inputs[INPUT]) - count);
    tn_tensor *x = inputs[INPUT], *g = inputs[GRADIENT];
    if (centres) x = tn_sub(s, x, tn_mean(s, x, dims, true));
    tn_tensor *gain = inverse_deviation(s, job, tn_mean(s, tn_mul(s, x, x), dims, true));
    tn_tensor *n = tn_mul(s, x, gain), *h = compose_affine(s, g, inputs[WEIGHT], TN_NONE);
    outputs[0] = tn_mul(s, input_gradient(s, h, n, dims, centres), gain);
    outputs[1] = others.rank ? tn_sum(s, tn_mul(s, g, n), others, false) : tn_mul(s, g, n);
    outputs[2] = others.rank ? tn_sum(s, g, others, false) : tn_clone(s, g);
    return tn_scope_status(s);
}

/* Beside 16-bit pictures, the parameters from `first` on and the other results are f32. */
static tn_status channel_types(tn_job *job, int first) {
    const bool is_half = job->dtype == TN_F16 || job->dtype == TN_BF16;
    const tn_dtype wide = is_half ? TN_F32 : job->dtype;
    job->outputs[1]->dtype = job->outputs[2]->dtype = wide;
    for (int i = 1; i < job->input_count; i++) {
        const tn_dtype dtype = job->inputs[i]->dtype, wanted = i < first ? job->dtype : wide;
        if (!tn_operand_present(job->inputs[i]) || dtype == wanted) continue;
        if (i < first || !is_half || tn_dtype_bits(dtype) != 16 ||
            !tn_dtype_in(dtype, TN_DTYPES_FLOAT))
            return tn_fail(job->scope, TN_ERROR_DTYPE, "the input is %s, but operand %d is %s",
                           tn_dtype_name(job->dtype), i, tn_dtype_name(dtype));
        tn_job_cast(job, i, wanted);
    }
    return TN_OK;
}

static tn_status batch_types(tn_job *job) { return channel_types(job, 1); }

static tn_status batch_backward_types(tn_job *job) { return channel_types(job, WEIGHT); }

/* The inputs from `first` on are parameters [C]. */
static tn_status channel_shapes(tn_job *job, int first) {
    if (rule_expect_rank(job, 0, 2, TN_MAX_RANK, "an input [N, C, ...]"))
        return tn_scope_status(job->scope);
    const tn_dims channels = TN_DIMS(job->inputs[0]->shape.size[1]);
    for (int i = first; i < job->input_count; i++)
        rule_expect_shape(job, i, "a parameter", channels);
    return give_shapes(job, channels);
}

static tn_status batch_shapes(tn_job *job) { return channel_shapes(job, 1); }

static tn_status batch_backward_shapes(tn_job *job) {
    rule_expect_shape(job, INPUT, "the input", job->inputs[GRADIENT]->shape);
    return channel_shapes(job, WEIGHT);
}

static tn_status batch_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    const tn_dims others = all_but_channels(inputs[0]);
    tn_tensor *x = compose_widen(s, inputs[0]);
    outputs[1] = tn_mean(s, x, others, false);
    outputs[2] = tn_var(s, x, others, 0, false);
    tn_tensor *y =
        tn_apply(s, "batch_norm", INPUTS(x, outputs[1], outputs[2], inputs[1], inputs[2]),
                 job->attrs, job->attr_count);
    return compose_finish(s, job, y, outputs);
}

static tn_status batch_backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                          tn_tensor **outputs) {
    tn_tensor *g = compose_widen(s, inputs[GRADIENT]),
              *inverse = inverse_deviation(s, job, inputs[VARIANCE]);
    const int rank = tn_ndim(g);
    const tn_dims others = all_but_channels(g);
    tn_tensor *n = tn_mul(s, tn_sub(s, inputs[INPUT], compose_per_channel(s, inputs[MEAN], rank)),
                          compose_per_channel(s, inverse, rank));
    tn_tensor *gain = compose_affine(s, inverse, inputs[WEIGHT], TN_NONE);
    tn_tensor *of_input =
        tn_mul(s, input_gradient(s, g, n, others, true), compose_per_channel(s, gain, rank));
    outputs[1] = tn_sum(s, tn_mul(s, g, n), others, false);
    outputs[2] = tn_sum(s, g, others, false);
    return compose_finish(s, job, of_input, outputs);
}

static tn_status group_backward_shapes(tn_job *job) {
    return expect_groups(job) == TN_OK ? batch_backward_shapes(job) : tn_scope_status(job->scope);
}

static tn_status group_backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                          tn_tensor **outputs) {
    tn_tensor *g = inputs[GRADIENT], *x = inputs[INPUT], *results[3];
    const int rank = tn_ndim(x);
    tn_tensor *h = compose_affine(s, g, compose_per_channel(s, inputs[WEIGHT], rank), TN_NONE);
    tn_call(
        s, tn_op_find("layer_norm_backward"), INPUTS(in_groups(s, job, h), in_groups(s, job, x)),
        ATTRS(tn_attr_int("dims", 2), tn_attr_float("eps", tn_job_float(job, "eps"))), results, 3);
    outputs[0] = compose_binary(s, "reshape", results[0], compose_sizes(s, x, 0, rank));
    outputs[1] =
        tn_sum(s, tn_mul(s, g, standardized_groups(s, job, x)), all_but_channels(x), false);
    outputs[2] = tn_sum(s, g, all_but_channels(x), false);
    return tn_scope_status(s);
}

/* Only a second derivative sends gradients to the statistics. */
static tn_status batch_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *x = d->inputs[0], *mean = d->outputs[1], *const *given = d->output_gradients;
    tn_tensor *g = given[0] == TN_NONE ? filled_like(s, x, 0) : given[0];
    tn_call(s, tn_op_find("batch_norm_backward"), INPUTS(g, x, d->inputs[1], mean, d->outputs[2]),
            job->attrs, job->attr_count, d->input_gradients, 3);
    const int rank = tn_ndim(x);
    for (int i = 1; i <= 2; i++) {
        if (given[i] == TN_NONE) continue;
        tn_tensor *count =
            tn_sum(s, compose_widen(s, filled_like(s, x, 1)), all_but_channels(x), false);
        tn_tensor *term = compose_per_channel(s, tn_div(s, given[i], count), rank);
        if (i == 2)
            term =
                tn_mul(s, tn_add(s, term, term), tn_sub(s, x, compose_per_channel(s, mean, rank)));
        d->input_gradients[0] = tn_add(s, d->input_gradients[0], term);
    }
    return tn_scope_status(s);
}

#define OF_TRAINING                                                                                \
    .output_count = 3, .tolerance = 64,                                                            \
    .tolerance_reason = "sums in any order, and an approximate root"

const tn_op_def *const normalization_training_ops[] = {
    OPERATOR(.name = "layer_norm_backward",
             .summary = "The gradients of layer_norm's input, weight and bias, from that of its "
                        "result. With centred = 0 it serves rms_norm.",
             .inputs = "gradient input weight?", OF_TRAINING,
             .dtypes = TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64),
             ATTRIBUTES(INT_ATTR("dims", 1), FLOAT_ATTR("eps", 1e-5), INT_ATTR("centred", 1)),
             .flags = TN_OP_PREFER_DECOMPOSITION, .shapes = layer_backward_shapes,
             .decompose = layer_backward_decompose, .any_size_inputs = 1 << GRADIENT | 1 << INPUT,
             .cases =
                 "[N,7] [N,7]:-2..2 [7]:-2..2; [3,N] [3,N]:-2..2 [N]:-2..2 eps=0.1;"
                 "[2,3,5] [2,3,5]:-2..2 - dims=2 centred=0; [2,19] [2,19]:10..12; [0,4] [0,4]"),
    OPERATOR(.name = "group_norm_backward",
             .summary =
                 "The gradients of group_norm's input, weight and bias, from that of its result.",
             .inputs = "gradient input weight?", OF_TRAINING,
             ATTRIBUTES(INT_ATTR("groups", 1), FLOAT_ATTR("eps", 1e-5)),
             .flags = TN_OP_PREFER_DECOMPOSITION, .shapes = group_backward_shapes,
             .decompose = group_backward_decompose, .any_size_inputs = 7,
             .cases = "[2,6,N] [2,6,N]:-2..2 [6]:-2..2 groups=2 eps=0.1;"
                      "[2,N,4,5] [2,N,4,5]:10..12 - groups=0; [0,4,3] [0,4,3]"),
    OPERATOR(.name = "batch_norm_training",
             .summary =
                 "batch_norm with the mean and the biased variance of the input itself, "
                 "which it also gives. Beside a 16-bit input, those and the parameters are f32.",
             .inputs = "input weight? bias?", OF_TRAINING, ATTRIBUTES(FLOAT_ATTR("eps", 1e-5)),
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_OMITS_ZERO_GRADIENTS,
             .dtypes = TN_DTYPES_FLOAT, .types = batch_types, .shapes = batch_shapes,
             .decompose = batch_decompose, .any_size_inputs = 1,
             .cases =
                 "[4,3,2,N] [3]:0.5..2 [3]:-1..1; [9,N]:-2..2 - [N]:1..2 eps=0.1; [N,4,5]:10..12",
             .gradient = batch_gradient, .saves = "input weight result1 result2",
             .gradient_name = "NativeBatchNormBackward0"),
    OPERATOR(.name = "batch_norm_backward",
             .summary = "The gradients of batch_norm_training's input, weight and bias, from that "
                        "of its first result and from the other two.",
             .inputs = "gradient input weight? mean var", OF_TRAINING,
             ATTRIBUTES(FLOAT_ATTR("eps", 1e-5)), .flags = TN_OP_PREFER_DECOMPOSITION,
             .dtypes = TN_DTYPES_FLOAT, .types = batch_backward_types,
             .shapes = batch_backward_shapes, .decompose = batch_backward_decompose,
             .any_size_inputs = 1 << GRADIENT | 1 << INPUT,
             .cases = "[4,3,2,N] [4,3,2,N]:-2..2 [3]:0.5..2 [3]:-1..1 [3]:0.5..2;"
                      "[9,N] [9,N]:-2..2 - [N]:-1..1 [N]:0.5..2 eps=0.1"),
    NULL};
