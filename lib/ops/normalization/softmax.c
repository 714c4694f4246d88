/* Softmax and its logarithm. */
#include "lib/ops/gradient.h"

/* The input less its maximum along "dim", so that no exponential overflows. */
static tn_tensor *shifted(tn_scope *s, tn_tensor *x, tn_dims dim) {
    x = compose_widen(s, x);
    return compose_binary(s, "sub", x, compose_reduce(s, "amax", x, dim, true));
}

static tn_status softmax_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    tn_dims dim = TN_DIMS(tn_job_int(job, "dim"));
    tn_tensor *powers = compose_unary(s, "exp", shifted(s, inputs[0], dim));
    tn_tensor *total = compose_reduce(s, "sum", powers, dim, true);
    return compose_finish(s, job, compose_binary(s, "div", powers, total), outputs);
}

static tn_status log_softmax_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                       tn_tensor **outputs) {
    tn_dims dim = TN_DIMS(tn_job_int(job, "dim"));
    tn_tensor *x = shifted(s, inputs[0], dim);
    /* The total less 1 keeps the small terms beside a largest one, whose exponential is 1. */
    tn_tensor *is_largest = compose_with_number(s, "eq", x, 0);
    tn_tensor *others = except_where(s, is_largest, compose_unary(s, "exp", x));
    tn_tensor *ones =
        compose_reduce(s, "sum", tn_to(s, is_largest, tn_dtype_of(x), NULL), dim, true);
    tn_tensor *rest = compose_binary(s, "add", compose_with_number(s, "sub", ones, 1),
                                     compose_reduce(s, "sum", others, dim, true));
    return compose_finish(s, job, compose_binary(s, "sub", x, compose_unary(s, "log1p", rest)),
                          outputs);
}

static tn_status backward(tn_scope *s, const tn_job *job, const tn_derivation *d, bool log) {
    return give_gradient(
        s, d,
        tn_apply(s, "softmax_backward", INPUTS(d->output_gradients[0], d->outputs[0]),
                 ATTRS(tn_attr_int("dim", tn_job_int(job, "dim")), tn_attr_int("log", log))));
}

static tn_status softmax_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return backward(s, job, d, false);
}

static tn_status log_softmax_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return backward(s, job, d, true);
}

static tn_status backward_shapes(tn_job *job) {
    rule_expect_shape(job, 1, "the result", job->inputs[0]->shape);
    return rule_same_shape_along_dim(job);
}

static tn_status backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *g = compose_widen(s, inputs[0]), *y = compose_widen(s, inputs[1]);
    bool log = tn_job_int(job, "log");
    tn_tensor *total = tn_sum(s, log ? g : tn_mul(s, g, y), TN_DIMS(tn_job_int(job, "dim")), true);
    g = log ? tn_sub(s, g, tn_mul(s, tn_exp(s, y), total)) : tn_mul(s, y, tn_sub(s, g, total));
    return compose_finish(s, job, g, outputs);
}

#define SOFTMAX_CASES                                                                              \
    "[3,N]; [N,5] dim=0; [2,3,4] dim=1; [2,N]:-300..300; [2,9]:10000..10010; [] dim=0; [0,3]; "    \
    "[3,0]"
#define SOFTMAX_REASON "an approximate exponential, and a sum in any order"

const tn_op_def *const softmax_ops[] = {
    OPERATOR(.name = "softmax", .summary = "exp(x) over the sum of exp(x) along dim.",
             .inputs = "input", ATTRIBUTES(INT_ATTR("dim", -1)), .dtypes = TN_DTYPES_FLOAT,
             .shapes = rule_same_shape_along_dim, .decompose = softmax_decompose,
             .cases = SOFTMAX_CASES, .tolerance = 32, .tolerance_reason = SOFTMAX_REASON,
             .flags = TN_OP_AUTOCAST_WIDE, .gradient = softmax_gradient, .saves = "result"),
    OPERATOR(.name = "log_softmax",
             .summary = "The logarithm of softmax, computed without its underflow.",
             .inputs = "input", ATTRIBUTES(INT_ATTR("dim", -1)), .dtypes = TN_DTYPES_FLOAT,
             .shapes = rule_same_shape_along_dim, .decompose = log_softmax_decompose,
             .cases = SOFTMAX_CASES, .tolerance = 32, .tolerance_reason = SOFTMAX_REASON,
             .flags = TN_OP_AUTOCAST_WIDE, .gradient = log_softmax_gradient, .saves = "result"),
    OPERATOR(.name = "softmax_backward",
             .summary = "The gradient of softmax's input or, with log = 1, of log_softmax's, from "
                        "its result.",
             .inputs = "gradient result", ATTRIBUTES(INT_ATTR("dim", -1), INT_ATTR("log", 0)),
             .dtypes = TN_DTYPES_FLOAT, .shapes = backward_shapes, .decompose = backward_decompose,
             .cases = "[3,N]:-2..2 [3,N]:0..0.1; [N,5]:-2..2 [N,5]:-6..-2 dim=0 log=1; [2,3,4] "
                      "[2,3,4]:0..1 dim=1; [0,3] [0,3]",
             .tolerance = 32, .tolerance_reason = SOFTMAX_REASON, .any_size_inputs = 3),
    NULL};

tn_tensor *tn_softmax(tn_scope *s, tn_tensor *x, int dim) {
    return tn_apply(s, "softmax", INPUTS(x), ATTRS(tn_attr_int("dim", dim)));
}

tn_tensor *tn_log_softmax(tn_scope *s, tn_tensor *x, int dim) {
    return tn_apply(s, "log_softmax", INPUTS(x), ATTRS(tn_attr_int("dim", dim)));
}
