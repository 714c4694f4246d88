/* What only training needs: elementwise losses, dropout, and Adam's update. */
#include "lib/ops/elementwise/formula.h"

#include <string.h>

#include "core/tensor/tensor.h"
#include "lib/ops/layers.h"

static tn_tensor *times(tn_scope *s, tn_tensor *x, double number) {
    return tn_mul(s, x, tn_float(s, number));
}

static tn_tensor *complement(tn_scope *s, tn_tensor *x) { return tn_sub(s, tn_float(s, 1), x); }

static tn_tensor *at_least(tn_scope *s, tn_tensor *x, double low) {
    return tn_clamp(s, x, tn_float(s, low), TN_NONE);
}

static tn_tensor *log_complement(tn_scope *s, tn_tensor *x) { return tn_log1p(s, tn_neg(s, x)); }

static tn_tensor *binary_cross_entropy(tn_scope *s, tn_tensor *x, tn_tensor *target) {
    tn_tensor *of_no =
        tn_mul(s, tn_sub(s, target, tn_float(s, 1)), at_least(s, log_complement(s, x), -100));
    return tn_sub(s, of_no, tn_mul(s, target, at_least(s, tn_log(s, x), -100)));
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

enum { WEIGHT, GRADIENT, MEAN, SQUARE, STEP_SIZE, CORRECTION, KEPT, ADAM_INPUTS };

static tn_status adam_types(tn_job *job) {
    rule_compute_in(job, ADAM_INPUTS, tn_job_result_type(job, 0, ADAM_INPUTS));
    job->outputs[1]->dtype = job->outputs[2]->dtype = job->dtype;
    return tn_scope_status(job->scope);
}

static tn_status adam_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    double beta1 = tn_job_float(job, "beta1"), beta2 = tn_job_float(job, "beta2");
    double decay = tn_job_float(job, "weight_decay");
    tn_tensor *g = inputs[GRADIENT];
    if (decay != 0) g = tn_add(s, g, times(s, inputs[WEIGHT], decay));
    tn_tensor *mean = tn_add(s, times(s, inputs[MEAN], beta1), times(s, g, 1 - beta1));
    tn_tensor *square =
        tn_add(s, times(s, inputs[SQUARE], beta2), tn_mul(s, times(s, g, 1 - beta2), g));
    tn_tensor *spread = tn_add(s, tn_mul(s, tn_sqrt(s, square), inputs[CORRECTION]),
                               tn_float(s, tn_job_float(job, "eps")));
    outputs[0] = tn_sub(s, tn_mul(s, inputs[WEIGHT], inputs[KEPT]),
                        tn_div(s, tn_mul(s, mean, inputs[STEP_SIZE]), spread));
    const tn_dims *shape = &job->outputs[0]->shape;
    outputs[1] = mean;
    outputs[2] = square;
    for (int i = 1; i <= 2 && scope_ok(s); i++) {
        tn_dims own = tn_shape(outputs[i]);
        if (!tn_dims_equal(&own, shape)) outputs[i] = tn_clone(s, tn_expand(s, outputs[i], *shape));
    }
    return tn_scope_status(s);
}

#define ADAM_CASE "[3,N] [3,N] [3,N] [3,N]:0.5..2 (0.01) (1.5) (0.99)"

const tn_op_def *const training_ops[] = {
    OPERATOR(.name = "binary_cross_entropy",
             .summary = "-target log(input) - (1 - target) log(1 - input), where each logarithm "
                        "stops at -100.",
             .inputs = "input target",
             .flags = TN_OP_ELEMENTWISE | TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_WIDE,
             FORMULA(.binary = binary_cross_entropy), .dtypes = TN_DTYPES_FLOAT,
             .types = rule_promote, .gradient = binary_cross_entropy_gradient,
             .saves = "input input:target", .cases = "[3,N]:0.05..0.95 [3,N]:0..1",
             WITHIN(16, "those of log and log1p, added up")),
    OPERATOR(.name = "adam_step",
             .summary = "With g = gradient + weight_decay * input, moves the two averages towards "
                        "g and g^2 by 1 - beta1 and 1 - beta2. Gives input * kept - step_size * "
                        "exp_avg / (sqrt(exp_avg_sq) * correction + eps), and the new averages.",
             .inputs = "input gradient exp_avg exp_avg_sq step_size correction kept",
             .output_count = 3,
             ATTRIBUTES(FLOAT_ATTR("beta1", 0.9), FLOAT_ATTR("beta2", 0.999),
                        FLOAT_ATTR("eps", 1e-8), FLOAT_ATTR("weight_decay", 0)),
             .flags = TN_OP_ELEMENTWISE | TN_OP_PREFER_DECOMPOSITION | TN_OP_STOPS_GRADIENT,
             .dtypes = TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64), .types = adam_types,
             .decompose = adam_decompose,
             .cases = ADAM_CASE "; " ADAM_CASE " beta1=0.5 beta2=0.9 eps=0.1 weight_decay=0.1",
             WITHIN(16, "a root, a division and a few roundings")),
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
    /* Scores in place of probabilities would only give NaN. Other devices are not waited for. */
    if (scope_ok(s) && can_check_values(s) &&
        (s->recorder ? scope_device(s) : tensor_device(x)) == &cpu_device) {
        tn_tensor *plain = tn_detach(s, x);
        tn_tensor *outside =
            tn_logical_or(s, tn_lt(s, plain, tn_int(s, 0)), tn_gt(s, plain, tn_int(s, 1)));
        require_all(s, tn_logical_not(s, outside),
                    "binary_cross_entropy: an input is outside [0, 1]; for scores, use "
                    "tn_binary_cross_entropy_with_logits");
    }
    tn_tensor *losses = compose_binary(s, call, compose_widen(s, x), target);
    return tn_drop_since(
        s, mark, reduce(s, call, losses, weight, reduction, dtype, "BinaryCrossEntropyBackward0"));
}

/* -log(sigmoid(x)), linear only from where f64 cannot tell the difference. */
static tn_tensor *surprise(tn_scope *s, tn_tensor *x) {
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
    tn_tensor *of_yes = tn_mul(s, target, surprise(s, x));
    if (pos_weight != TN_NONE) of_yes = tn_mul(s, of_yes, pos_weight);
    tn_tensor *of_no = tn_mul(s, complement(s, target), surprise(s, tn_neg(s, x)));
    return tn_drop_since(s, mark,
                         reduce(s, call, tn_add(s, of_yes, of_no), weight, reduction, dtype,
                                "BinaryCrossEntropyWithLogitsBackward0"));
}

tn_tensor *tn_dropout(tn_scope *s, tn_tensor *x, double p, bool training) {
    if (!(p >= 0 && p <= 1)) tn_fail(s, TN_ERROR_ARGUMENT, "dropout: p is %g, not in [0, 1]", p);
    if (!check_present(s, "dropout", x)) return NULL;
    if (!training || p == 0) return tn_keep(s, x);
    if (!tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "dropout: takes floats, not %s", tn_dtype_name(tn_dtype_of(x)));
    uint64_t mark = tn_mark(s);
    tn_tensor *stays = tn_ge(s, tn_rand_like(s, x, TN_F32, NULL), tn_float(s, p));
    tn_tensor *factors = times(s, tn_to(s, stays, tn_dtype_of(x), NULL), p < 1 ? 1 / (1 - p) : 0);
    return tn_drop_since(s, mark, tn_mul(s, x, factors));
}
