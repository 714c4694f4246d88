/* A loss and an optimizer's step, on operands of one shape; and the gradients' norm. */
#include "backends/reference/reals.h"

#include <math.h>

/* Terms that may cancel are rounded first, as they are in PyTorch. */
static double rounded(const tn_job *job, double value) {
    return job->dtype == TN_F64 ? value : (float)value;
}

static double bounded(double logarithm) { return logarithm < -100 ? -100 : logarithm; }

static void binary_cross_entropy(const tn_job *job, const double *const *in, double *const *out) {
    const double *p = in[0], *target = in[1];
    for (int64_t i = 0, count = element_count(job->outputs[0]); i < count && goes_on(job, i); i++)
        out[0][i] =
            rounded(job, rounded(job, target[i] - 1) * rounded(job, bounded(log1p(-p[i])))) -
            rounded(job, target[i] * rounded(job, bounded(log(p[i]))));
}

static double times(const tn_job *job, double factor, double x) {
    return rounded(job, rounded(job, factor) * x);
}

static void adam_step(const tn_job *job, const double *const *in, double *const *out) {
    enum { WEIGHT, GRADIENT, EXP_AVG, EXP_AVG_SQ, STEP_SIZE, CORRECTION, WEIGHT_SCALE };
    double beta1 = tn_job_float(job, "beta1"), beta2 = tn_job_float(job, "beta2");
    double decay = tn_job_float(job, "weight_decay"), eps = tn_job_float(job, "eps");
    for (int64_t i = 0, count = element_count(job->outputs[0]); i < count && goes_on(job, i); i++) {
        double g = rounded(job, in[GRADIENT][i] + (decay != 0 ? decay * in[WEIGHT][i] : 0));
        double exp_avg = times(job, beta1, in[EXP_AVG][i]) + times(job, 1 - beta1, g);
        double exp_avg_sq =
            times(job, beta2, in[EXP_AVG_SQ][i]) + times(job, times(job, 1 - beta2, g), g);
        double denominator = sqrt(exp_avg_sq) * in[CORRECTION][i] + eps;
        out[0][i] = in[WEIGHT][i] * in[WEIGHT_SCALE][i] - in[STEP_SIZE][i] * exp_avg / denominator;
        out[1][i] = exp_avg;
        out[2][i] = exp_avg_sq;
    }
}

static void power_sum(const tn_job *job, const double *const *in, double *const *out) {
    const double p = tn_job_float(job, "p");
    long double total = 0;
    for (int k = 0; k < job->input_count; k++)
        for (int64_t i = 0, count = element_count(job->inputs[k]); i < count && goes_on(job, i);
             i++) {
            const double size = fabs(in[k][i]);
            if (p != INFINITY)
                total += rounded(job, pow(size, p));
            else if (size > total || isnan(size))
                total = size;
        }
    out[0][0] = (double)total;
}

const tn_kernel *const training_kernels[] = {
    REAL_KERNEL(binary_cross_entropy, .op = "binary_cross_entropy", .dtypes = TN_DTYPES_FLOAT),
    REAL_KERNEL(adam_step, .op = "adam_step", .dtypes = TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64),
                .attributes = "beta1 beta2 eps weight_decay"),
    REAL_KERNEL(power_sum, .op = "power_sum", .dtypes = TN_DTYPES_FLOAT, .attributes = "p"), NULL};
