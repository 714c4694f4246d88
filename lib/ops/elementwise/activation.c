/* The activation functions of neural networks. */
#include "lib/ops/elementwise/formula.h"

#include <math.h>

static tn_tensor *attribute(tn_scope *s, const tn_job *job, const char *name) {
    return tn_float(s, tn_job_float(job, name));
}

static tn_tensor *is_positive(tn_scope *s, tn_tensor *x) { return tn_lt(s, tn_int(s, 0), x); }

static tn_tensor *one_plus(tn_scope *s, tn_tensor *x) { return tn_add(s, x, tn_int(s, 1)); }

static tn_tensor *relu(tn_scope *s, tn_tensor *x) { return tn_maximum(s, x, tn_int(s, 0)); }

static tn_tensor *leaky_relu(tn_scope *s, const tn_job *job, tn_tensor *x) {
    return tn_where(s, is_positive(s, x), x, tn_mul(s, x, attribute(s, job, "negative_slope")));
}

static tn_tensor *sigmoid(tn_scope *s, tn_tensor *x) {
    return tn_div(s, tn_int(s, 1), one_plus(s, tn_exp(s, tn_neg(s, x))));
}

static tn_tensor *silu(tn_scope *s, tn_tensor *x) { return tn_mul(s, x, tn_sigmoid(s, x)); }

static tn_tensor *hardsigmoid(tn_scope *s, tn_tensor *x) {
    tn_tensor *six = tn_int(s, 6);
    return tn_div(s, tn_clamp(s, tn_add(s, x, tn_int(s, 3)), tn_int(s, 0), six), six);
}

static tn_tensor *hardswish(tn_scope *s, tn_tensor *x) {
    return tn_mul(s, x, tn_hardsigmoid(s, x));
}

static tn_tensor *gelu(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_tensor *step;
    if (tn_job_int(job, "approximate")) {
        tn_tensor *cubic =
            tn_mul(s, x, one_plus(s, tn_mul(s, tn_square(s, x), tn_float(s, 0.044715))));
        step = tn_tanh(s, tn_mul(s, cubic, tn_float(s, sqrt(2 / M_PI))));
    } else {
        step = tn_erf(s, tn_mul(s, x, tn_float(s, M_SQRT1_2)));
    }
    return tn_mul(s, tn_mul(s, x, tn_float(s, 0.5)), one_plus(s, step));
}

static tn_tensor *elu(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_tensor *curve = tn_expm1(s, tn_mul(s, x, attribute(s, job, "input_scale")));
    curve = tn_mul(s, curve, attribute(s, job, "alpha"));
    return tn_mul(s, tn_where(s, is_positive(s, x), x, curve), attribute(s, job, "scale"));
}

static tn_tensor *softplus(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_tensor *beta = attribute(s, job, "beta"), *scaled = tn_mul(s, x, beta);
    return tn_where(s, tn_lt(s, attribute(s, job, "threshold"), scaled), x,
                    tn_div(s, tn_log1p(s, tn_exp(s, scaled)), beta));
}

static tn_tensor *mish(tn_scope *s, tn_tensor *x) {
    return tn_mul(s, x, tn_tanh(s, tn_log1p(s, tn_exp(s, x))));
}

/* The derivatives, each from the input x or the result y. At a kink, they take PyTorch's side. */

static tn_tensor *times(tn_scope *s, tn_tensor *x, double factor) {
    return tn_mul(s, x, tn_float(s, factor));
}

static tn_tensor *one_minus(tn_scope *s, tn_tensor *x) { return tn_sub(s, tn_int(s, 1), x); }

static tn_tensor *relu_backward(tn_scope *s, tn_tensor *g, tn_tensor *y) {
    return except_where(s, tn_le(s, y, tn_int(s, 0)), g);
}

static tn_status relu_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return give_gradient(s, d,
                         compose_binary(s, "relu_backward", d->output_gradients[0], d->outputs[0]));
}

static tn_status relu_backward_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    if (d->needed[1]) d->input_gradients[1] = filled_like(s, d->inputs[1], 0);
    return give_gradient(s, d,
                         compose_binary(s, "relu_backward", d->output_gradients[0], d->inputs[1]));
}

static tn_tensor *leaky_relu_derivative(tn_scope *s, const tn_job *job, tn_tensor *x) {
    return tn_where(s, is_positive(s, x), tn_scalar(s, 1, tn_dtype_of(x)),
                    attribute(s, job, "negative_slope"));
}

static tn_tensor *sigmoid_derivative(tn_scope *s, tn_tensor *y) {
    return tn_mul(s, y, one_minus(s, y));
}

static tn_tensor *silu_derivative(tn_scope *s, tn_tensor *x) {
    tn_tensor *gate = tn_sigmoid(s, x);
    return tn_mul(s, gate, one_plus(s, tn_mul(s, x, one_minus(s, gate))));
}

static tn_tensor *hardsigmoid_derivative(tn_scope *s, tn_tensor *x) {
    return only_where(s, tn_lt(s, tn_abs(s, x), tn_int(s, 3)),
                      tn_scalar(s, 1.0 / 6, tn_dtype_of(x)));
}

static tn_tensor *hardswish_derivative(tn_scope *s, tn_tensor *x) {
    tn_tensor *ramp = tn_add(s, times(s, x, 1.0 / 3), tn_float(s, 0.5));
    ramp = tn_where(s, tn_lt(s, x, tn_int(s, 3)), ramp, tn_int(s, 1));
    return except_where(s, tn_le(s, x, tn_int(s, -3)), ramp);
}

/* With gelu = x (1 + step) / 2, this is (1 + step + x step') / 2. */
static tn_tensor *gelu_derivative(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_tensor *square = tn_mul(s, x, x), *step, *rise;
    if (tn_job_int(job, "approximate")) {
        double gain = sqrt(2 / M_PI);
        step = tn_tanh(s, times(s, tn_mul(s, x, one_plus(s, times(s, square, 0.044715))), gain));
        rise = times(s, one_plus(s, times(s, square, 3 * 0.044715)), gain);
        rise = tn_mul(s, rise, one_minus(s, tn_mul(s, step, step)));
    } else {
        step = tn_erf(s, times(s, x, M_SQRT1_2));
        rise = times(s, tn_exp(s, times(s, square, -0.5)), M_2_SQRTPI * M_SQRT1_2);
    }
    return times(s, tn_add(s, one_plus(s, step), tn_mul(s, x, rise)), 0.5);
}

static tn_tensor *elu_derivative(tn_scope *s, const tn_job *job, tn_tensor *x) {
    double scale = tn_job_float(job, "scale"), inner = tn_job_float(job, "input_scale");
    tn_tensor *is_curved = tn_le(s, x, tn_int(s, 0));
    tn_tensor *curve = tn_exp(s, times(s, only_where(s, is_curved, x), inner));
    return tn_where(s, is_curved, times(s, curve, scale * inner * tn_job_float(job, "alpha")),
                    tn_float(s, scale));
}

static tn_tensor *softplus_derivative(tn_scope *s, const tn_job *job, tn_tensor *x) {
    tn_tensor *scaled = tn_mul(s, x, attribute(s, job, "beta"));
    return tn_where(s, tn_lt(s, attribute(s, job, "threshold"), scaled), tn_int(s, 1),
                    tn_sigmoid(s, scaled));
}

static tn_tensor *mish_derivative(tn_scope *s, tn_tensor *x) {
    tn_tensor *gate = tn_tanh(s, tn_softplus(s, x, 1, 20));
    tn_tensor *rise = tn_mul(s, one_minus(s, tn_mul(s, gate, gate)), tn_sigmoid(s, x));
    return tn_add(s, gate, tn_mul(s, x, rise));
}

static tn_status gelu_types(tn_job *job) {
    int64_t approximate = tn_job_int(job, "approximate");
    if (approximate == 0 || approximate == 1) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "approximate must be 0 (exact) or 1 (tanh)");
}

#define WITH_ATTRIBUTES(more, function)                                                            \
    .dtypes = TN_DTYPES_FLOAT, .decompose = formula_decompose,                                     \
    WITH_DERIVATIVE(more, "input", .with_attributes = (function),                                  \
                    .derivative_with_attributes = function##_derivative)
#define OF_EXP "an exponential, a division and a few roundings"
#define WIDE "[N]; [N]:-30..30"

const tn_op_def *const activation_ops[] = {
    OPERATOR(.name = "relu", .summary = "maximum(input, 0).", UNARY(relu),
             .dtypes = TN_DTYPES_NUMBER, .gradient = relu_gradient, .saves = "result"),
    OPERATOR(.name = "relu_backward",
             .summary = "gradient, but 0 where input (relu's input or its result) is at most 0.",
             .inputs = "gradient input", .flags = TN_OP_ELEMENTWISE,
             FORMULA(.binary = relu_backward), .dtypes = TN_DTYPES_FLOAT,
             .gradient = relu_backward_gradient, .saves = "input",
             .gradient_name = "ThresholdBackwardBackward0"),
    OPERATOR(.name = "leaky_relu",
             .summary = "input where it is positive, else input * negative_slope.",
             WITH_ATTRIBUTES(0, leaky_relu), ATTRIBUTES(FLOAT_ATTR("negative_slope", 0.01)),
             .cases = "[N]; [N] negative_slope=0.2; [N] negative_slope=-3",
             WITHIN(1, "the slope may be rounded to f32")),
    OPERATOR(.name = "sigmoid", .summary = "1 / (1 + exp(-input)).",
             UNARY_WITH_DERIVATIVE(0, sigmoid, sigmoid_derivative, "result"),
             .dtypes = TN_DTYPES_FLOAT, .types = rule_promote_to_float, .cases = WIDE,
             WITHIN(8, OF_EXP)),
    OPERATOR(.name = "silu", .summary = "input * sigmoid(input).",
             UNARY_WITH_DERIVATIVE(0, silu, silu_derivative, "input"), .dtypes = TN_DTYPES_FLOAT,
             .cases = WIDE, WITHIN(8, OF_EXP)),
    OPERATOR(.name = "hardsigmoid", .summary = "clamp(input + 3, 0, 6) / 6.",
             UNARY_WITH_DERIVATIVE(0, hardsigmoid, hardsigmoid_derivative, "input"),
             .dtypes = TN_DTYPES_FLOAT, .cases = "[N]:-4..4; [N]",
             WITHIN(3, "a sum and a division")),
    OPERATOR(.name = "hardswish", .summary = "input * hardsigmoid(input).",
             UNARY_WITH_DERIVATIVE(0, hardswish, hardswish_derivative, "input"),
             .dtypes = TN_DTYPES_FLOAT, .cases = "[N]:-4..4; [N]",
             WITHIN(4, "a sum, a division and a product")),
    OPERATOR(.name = "gelu",
             .summary = "input * (1 + erf(input / sqrt(2))) / 2 or, with approximate = 1, its "
                        "approximation by tanh.",
             WITH_ATTRIBUTES(0, gelu), ATTRIBUTES(INT_ATTR("approximate", 0)), .types = gelu_types,
             .cases = "[N]; [N]:-6..6; [N] approximate=1; [N]:-6..6 approximate=1",
             WITHIN(16, "that of erf")),
    OPERATOR(.name = "elu",
             .summary = "scale * input where it is positive, else scale * alpha * "
                        "expm1(input * input_scale). SELU and CELU are cases of it.",
             WITH_ATTRIBUTES(0, elu),
             ATTRIBUTES(FLOAT_ATTR("alpha", 1), FLOAT_ATTR("scale", 1),
                        FLOAT_ATTR("input_scale", 1)),
             .cases = "[N]; [N] alpha=1.67 scale=1.05; [N] alpha=2 input_scale=0.5",
             WITHIN(16, "that of expm1, and three products")),
    OPERATOR(.name = "softplus",
             .summary = "log(1 + exp(beta * input)) / beta; input where beta * input > threshold.",
             WITH_ATTRIBUTES(TN_OP_AUTOCAST_WIDE, softplus),
             ATTRIBUTES(FLOAT_ATTR("beta", 1), FLOAT_ATTR("threshold", 20)),
             .cases = WIDE "; [N] beta=2 threshold=1",
             WITHIN(16, "those of exp, log1p and div, added up")),
    OPERATOR(.name = "mish", .summary = "input * tanh(log(1 + exp(input))).",
             UNARY_WITH_DERIVATIVE(0, mish, mish_derivative, "input"), .dtypes = TN_DTYPES_FLOAT,
             .cases = WIDE, WITHIN(16, "those of exp, log1p and tanh, added up")),
    NULL,
};

UNARY_CALL(relu)
UNARY_CALL(sigmoid)
UNARY_CALL(silu)
UNARY_CALL(hardsigmoid)
UNARY_CALL(hardswish)
UNARY_CALL(mish)
UNARY_CALL_IN_PLACE(relu)
UNARY_CALL_IN_PLACE(sigmoid)
UNARY_CALL_IN_PLACE(silu)

tn_tensor *tn_leaky_relu(tn_scope *s, tn_tensor *x, double negative_slope) {
    return tn_apply(s, "leaky_relu", INPUTS(x),
                    ATTRS(tn_attr_float("negative_slope", negative_slope)));
}

tn_tensor *tn_gelu(tn_scope *s, tn_tensor *x, bool tanh_approximation) {
    return tn_apply(s, "gelu", INPUTS(x), ATTRS(tn_attr_int("approximate", tanh_approximation)));
}

static tn_tensor *scaled_elu(tn_scope *s, tn_tensor *x, double alpha, double scale,
                             double input_scale) {
    return tn_apply(s, "elu", INPUTS(x),
                    ATTRS(tn_attr_float("alpha", alpha), tn_attr_float("scale", scale),
                          tn_attr_float("input_scale", input_scale)));
}

tn_tensor *tn_elu(tn_scope *s, tn_tensor *x, double alpha) { return scaled_elu(s, x, alpha, 1, 1); }

tn_tensor *tn_selu(tn_scope *s, tn_tensor *x) {
    return scaled_elu(s, x, 1.6732632423543772848, 1.0507009873554804934, 1);
}

tn_tensor *tn_celu(tn_scope *s, tn_tensor *x, double alpha) {
    if (alpha != 0)
        return with_gradient_name(s, scaled_elu(s, x, alpha, 1, 1 / alpha), "CeluBackward0");
    tn_fail(s, TN_ERROR_ARGUMENT, "celu: alpha cannot be 0");
    return NULL;
}

tn_tensor *tn_softplus(tn_scope *s, tn_tensor *x, double beta, double threshold) {
    return tn_apply(s, "softplus", INPUTS(x),
                    ATTRS(tn_attr_float("beta", beta), tn_attr_float("threshold", threshold)));
}

/* A bound in the dtype of `x`; for integers, the nearest that it can hold. */
static tn_tensor *bound_for(tn_scope *s, tn_tensor *x, double bound) {
    tn_dtype dtype = tn_dtype_of(x);
    if (!tn_dtype_in(dtype, TN_DTYPES_INTEGER)) return tn_float(s, bound);
    tn_integer_info range = tn_iinfo(s, dtype);
    if (bound >= (double)range.max) return tn_int(s, (int64_t)range.max);
    if (bound >= 0x1p63) return tn_int(s, (int64_t)(uint64_t)bound);
    return tn_int(s, bound > (double)range.min ? (int64_t)bound : range.min);
}

tn_tensor *tn_hardtanh(tn_scope *s, tn_tensor *x, double low, double high) {
    if (!(low <= high))
        tn_fail(s, TN_ERROR_ARGUMENT, "hardtanh: the lower bound cannot be above the upper");
    if (tn_dtype_of(x) == TN_BOOL) tn_fail(s, TN_ERROR_DTYPE, "hardtanh: does not take bool");
    uint64_t mark = tn_mark(s);
    tn_tensor *least = bound_for(s, x, low), *most = bound_for(s, x, high);
    tn_tensor *y = tn_clamp(s, x, least, most);
    /* Unlike clamp's, its gradient is 0 at the bounds. */
    if (is_taped(s, x))
        y = tn_where(s, tn_bitwise_or(s, tn_le(s, x, least), tn_ge(s, x, most)), tn_detach(s, y),
                     x);
    return tn_drop_since(s, mark, with_gradient_name(s, y, "HardtanhBackward0"));
}

tn_tensor *tn_prelu(tn_scope *s, tn_tensor *x, tn_tensor *weight) {
    if (!check_tensor(s, "prelu", x) || !check_tensor(s, "prelu", weight)) return NULL;
    int rank = tn_ndim(x);
    int64_t channels = rank > 1 ? tn_size(x, 1) : 1, slopes = tn_numel(weight);
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT) || tn_dtype_of(weight) != tn_dtype_of(x))
        tn_fail(s, TN_ERROR_DTYPE, "prelu: needs floats of one dtype, not %s and %s",
                tn_dtype_name(tn_dtype_of(x)), tn_dtype_name(tn_dtype_of(weight)));
    if (tn_ndim(weight) > 1 || (slopes != 1 && rule_sizes_differ(slopes, channels)))
        tn_fail(s, TN_ERROR_SHAPE,
                "prelu: needs one slope, or a vector of %lld (one for each channel)",
                (long long)channels);
    tn_dims shape = {.rank = rank > 1 ? rank - 1 : 0};
    for (int d = 0; d < shape.rank; d++) shape.size[d] = d == 0 ? -1 : 1;
    uint64_t mark = tn_mark(s);
    tn_tensor *sloped = tn_mul(s, x, tn_reshape(s, weight, shape));
    tn_tensor *y = tn_where(s, is_positive(s, x), x, sloped);
    return tn_drop_since(s, mark, with_gradient_name(s, y, "PreluKernelBackward0"));
}
