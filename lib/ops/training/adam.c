/* Adam's update, as one operator. The optimisers are in lib/api/train/. */
#include "core/base/scope.h"
#include "lib/ops/elementwise/formula.h"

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
    if (decay != 0) g = tn_add(s, g, compose_with_number(s, "mul", inputs[WEIGHT], decay));
    tn_tensor *mean = tn_add(s, compose_with_number(s, "mul", inputs[MEAN], beta1),
                             compose_with_number(s, "mul", g, 1 - beta1));
    tn_tensor *square = tn_add(s, compose_with_number(s, "mul", inputs[SQUARE], beta2),
                               tn_mul(s, compose_with_number(s, "mul", g, 1 - beta2), g));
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

const tn_op_def *const adam_ops[] = {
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
