/* Elementwise losses: squared error and binary cross-entropy. */
#include "lib/ops/elementwise/formula.h"

#include <string.h>

#include "core/tensor/tensor.h"

static tn_tensor *complement(tn_scope *s, tn_tensor *x) { return tn_sub(s, tn_float(s, 1), x); }

static tn_tensor *at_least(tn_scope *s, tn_tensor *x, double low) {
    return tn_clamp(s, x, tn_float(s, low), TN_NONE);
}

static tn_tensor *log_complement(tn_scope *s, tn_tensor *x) { return tn_log1p(s, tn_neg(s, x)); }

static tn_tensor *binary_cross_entropy(tn_scope *s, tn_tensor *x, tn_tensor *target) {
    tn_tensor *negative =
        tn_mul(s, tn_sub(s, target, tn_float(s, 1)), at_least(s, log_complement(s, x), -100));
    return tn_sub(s, negative, tn_mul(s, target, at_least(s, tn_log(s, x), -100)));
}

/* The formula's own gradient would be 0 * infinity where a sigmoid has saturated. */
static tn_status binary_cross_entropy_gradient(tn_scope *s, const tn_job *job,
                                               const tn_derivation *d) {
    (void)job;
    tn_tensor *x = compose_widen(s, d->inputs[0]), *g = d->output_gradients[0];
    if (d->needed[0])
        d->input_gradients[0] = tn_div(s, tn_mul(s, g, tn_sub(s, x, d->inputs[1])),
                                       at_least(s, tn_mul(s, x, complement(s, x)), 1e-12F));
    if (d->needed[1])
        d->input_gradients[1] = tn_mul(s, g, tn_sub(s, log_complement(s, x), tn_log(s, x)));
    return tn_scope_status(s);
}

const tn_op_def *const loss_ops[] = {
    OPERATOR(.name = "binary_cross_entropy",
             .summary = "-target log(input) - (1 - target) log(1 - input), where each logarithm "
                        "stops at -100.",
             .inputs = "input target",
             .flags = TN_OP_ELEMENTWISE | TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_WIDE,
             FORMULA(.binary = binary_cross_entropy), .dtypes = TN_DTYPES_FLOAT,
             .types = rule_promote, .gradient = binary_cross_entropy_gradient,
             .saves = "input input:target", .cases = "[3,N]:0.05..0.95 [3,N]:0..1",
             WITHIN(16, "those of log and log1p, added up")),
    NULL};

/* Checks a loss's two operands, and gives the dtype of its result. */
static tn_dtype check_pair(tn_scope *s, const char *call, tn_tensor *x, tn_tensor *target) {
    if (!check_present(s, call, x) || !check_present(s, call, target)) return TN_DTYPE_DEFAULT;
    tn_dims shape = tn_shape(x), given = tn_shape(target);
    bool differ = rule_sizes_differ(shape.rank, given.rank);
    for (int d = 0; !differ && d < shape.rank && d < given.rank; d++)
        differ = rule_sizes_differ(shape.size[d], given.size[d]);
    if (differ)
        tn_fail(s, TN_ERROR_SHAPE, "%s: the input is %s, but the target is %s", call,
                tn_dims_text(&shape).text, tn_dims_text(&given).text);
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "%s: takes floats, not %s", call, tn_dtype_name(tn_dtype_of(x)));
    tn_dtype dtype = tn_promote_types(tn_dtype_of(x), tn_dtype_of(target));
    return s->settings.autocast && dtype != TN_F64 ? TN_F32 : dtype;
}

static tn_tensor *reduce(tn_scope *s, const char *call, tn_tensor *losses, tn_tensor *weight,
                         const char *reduction, tn_dtype dtype, const char *name) {
    if (weight != TN_NONE) losses = tn_mul(s, losses, weight);
    if (!reduction || strcmp(reduction, "mean") == 0)
        losses = tn_mean(s, losses, TN_DIMS(), false);
    else if (strcmp(reduction, "sum") == 0)
        losses = tn_sum(s, losses, TN_DIMS(), false);
    else if (strcmp(reduction, "none") != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: reduction is \"%s\"; expected mean, sum or none", call,
                reduction);
    return with_gradient_name(s, tn_to(s, losses, dtype, NULL), name);
}

tn_tensor *tn_mse_loss(tn_scope *s, tn_tensor *x, tn_tensor *target, const char *reduction) {
    tn_dtype dtype = check_pair(s, "mse_loss", x, target);
    uint64_t mark = tn_mark(s);
    tn_tensor *error = tn_sub(s, compose_widen(s, x), target);
    return tn_drop_since(s, mark,
                         reduce(s, "mse_loss", tn_mul(s, error, error), TN_NONE, reduction, dtype,
                                "MseLossBackward0"));
}

tn_tensor *tn_binary_cross_entropy(tn_scope *s, tn_tensor *x, tn_tensor *target, tn_tensor *weight,
                                   const char *reduction) {
    const char *call = "binary_cross_entropy";
    tn_dtype dtype = check_pair(s, call, x, target);
    uint64_t mark = tn_mark(s);
    if (!scope_ok(s)) return NULL;
    /* Scores in place of probabilities would only give NaN. */
    tn_tensor *plain = tn_detach(s, x);
    tn_tensor *outside =
        tn_logical_or(s, tn_lt(s, plain, tn_int(s, 0)), tn_gt(s, plain, tn_int(s, 1)));
    tn_tensor *holds = require_all(s, tn_logical_not(s, outside),
                                   "binary_cross_entropy: an input is outside [0, 1]; for scores, "
                                   "use tn_binary_cross_entropy_with_logits");
    if (!can_check_values(s)) x = tn_where(s, holds, x, tn_int(s, 0));
    tn_tensor *losses = compose_binary(s, call, compose_widen(s, x), target);
    return tn_drop_since(
        s, mark, reduce(s, call, losses, weight, reduction, dtype, "BinaryCrossEntropyBackward0"));
}

/* -log(sigmoid(x)), linear only from where f64 cannot tell the difference. */
static tn_tensor *negative_log_sigmoid(tn_scope *s, tn_tensor *x) {
    return tn_softplus(s, tn_neg(s, x), 1, 40);
}

tn_tensor *tn_binary_cross_entropy_with_logits(tn_scope *s, tn_tensor *x, tn_tensor *target,
                                               tn_tensor *weight, tn_tensor *pos_weight,
                                               const char *reduction) {
    const char *call = "binary_cross_entropy_with_logits";
    tn_dtype dtype = check_pair(s, call, x, target);
    uint64_t mark = tn_mark(s);
    x = compose_widen(s, x);
    target = tn_to(s, target, tn_promote_types(tn_dtype_of(x), dtype), NULL);
    tn_tensor *positive = tn_mul(s, target, negative_log_sigmoid(s, x));
    if (pos_weight != TN_NONE) positive = tn_mul(s, positive, pos_weight);
    tn_tensor *negative = tn_mul(s, complement(s, target), negative_log_sigmoid(s, tn_neg(s, x)));
    return tn_drop_since(s, mark,
                         reduce(s, call, tn_add(s, positive, negative), weight, reduction, dtype,
                                "BinaryCrossEntropyWithLogitsBackward0"));
}
