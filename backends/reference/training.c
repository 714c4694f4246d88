/* A loss and an optimiser's step, on operands of one shape. */
#include "backends/reference/reals.h"

#include <math.h>

/* Terms that may cancel are rounded first, as they are in PyTorch. */
static double term(const tn_job *job, double value) {
    return job->dtype == TN_F64 ? value : (float)value;
}

static double bounded(double logarithm) { return logarithm < -100 ? -100 : logarithm; }

static void binary_cross_entropy(const tn_job *job, const double *const *in, double *const *out) {
    const double *p = in[0], *target = in[1];
    for (int64_t i = 0, count = element_count(job->outputs[0]); i < count && goes_on(job, i); i++)
        out[0][i] = term(job, term(job, target[i] - 1) * term(job, bounded(log1p(-p[i])))) -
                    term(job, target[i] * term(job, bounded(log(p[i]))));
}

static void adam_step(const tn_job *job, const double *const *in, double *const *out) {
    enum { WEIGHT, GRADIENT, MEAN, SQUARE, STEP_SIZE, CORRECTION, KEPT };
    double beta1 = tn_job_float(job, "beta1"), beta2 = tn_job_float(job, "beta2");
    double decay = tn_job_float(job, "weight_decay"), eps = tn_job_float(job, "eps");
    for (int64_t i = 0, count = element_count(job->outputs[0]); i < count && goes_on(job, i); i++) {
        double g = term(job, in[GRADIENT][i] + (decay != 0 ? decay * in[WEIGHT][i] : 0));
        double mean = out[1][i] = beta1 * in[MEAN][i] + (1 - beta1) * g;
        double square = out[2][i] = beta2 * in[SQUARE][i] + (1 - beta2) * g * g;
        out[0][i] = in[WEIGHT][i] * in[KEPT][i] -
                    in[STEP_SIZE][i] * mean / (sqrt(square) * in[CORRECTION][i] + eps);
    }
}

const tn_kernel *const training_kernels[] = {
    REAL_KERNEL(binary_cross_entropy, .op = "binary_cross_entropy", .dtypes = TN_DTYPES_FLOAT),
    REAL_KERNEL(adam_step, .op = "adam_step", .dtypes = TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64),
                .attributes = "beta1 beta2 eps weight_decay"),
    NULL};
