/* The probabilities of classes from those of their pairs, by the second method of Wu, Lin and Weng
 * (2004). It stops where libsvm's does, since that decides the third digit. */
#include <math.h>

#include "plugins/onnx_ml/ml.h"

/* Q [k, k] of the objective p'Qp, from the chance of i against j for each i < j. */
static void fill_objective(const double *pairs, int64_t k, double *q) {
    memset(q, 0, (size_t)(k * k) * sizeof *q);
    for (int64_t i = 0; i < k; i++)
        for (int64_t j = i + 1; j < k; j++) {
            double wins = *pairs++, loses = 1 - wins;
            q[i * k + i] += loses * loses;
            q[j * k + j] += wins * wins;
            q[i * k + j] = q[j * k + i] = -wins * loses;
        }
}

/* Minimises p'Qp with the sum of p at 1, a coordinate at a time. `gradient` [k] is scratch. */
static void minimise(const double *q, int64_t k, double *gradient, double *p) {
    for (int64_t i = 0; i < k; i++) p[i] = 1 / (double)k;
    for (int64_t round = 0; round < (k > 100 ? k : 100); round++) {
        double objective = 0, error = 0;
        for (int64_t i = 0; i < k; i++) {
            gradient[i] = 0;
            for (int64_t j = 0; j < k; j++) gradient[i] += q[i * k + j] * p[j];
            objective += p[i] * gradient[i];
        }
        for (int64_t i = 0; i < k; i++) error = fmax(error, fabs(gradient[i] - objective));
        if (error < 0.005 / (double)k && !isnan(objective)) return;
        for (int64_t i = 0; i < k; i++) {
            double step = (objective - gradient[i]) / q[i * k + i], shrink = 1 / (1 + step);
            p[i] += step;
            objective =
                (objective + step * (step * q[i * k + i] + 2 * gradient[i])) * shrink * shrink;
            for (int64_t j = 0; j < k; j++) {
                gradient[j] = (gradient[j] + step * q[i * k + j]) * shrink;
                p[j] *= shrink;
            }
        }
    }
}

static tn_status describe(tn_job *job) {
    const tn_dims *shape = &job->inputs[0]->shape;
    int64_t k = tn_job_int(job, "classes");
    if (k < 2 || k > INT32_MAX || shape->rank != 2 || shape->size[1] != k * (k - 1) / 2)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "it takes a column for each pair of classes");
    job->outputs[0]->shape = TN_DIMS(shape->size[0], k);
    return TN_OK;
}

static tn_status couple(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                        tn_tensor **outputs) {
    int64_t k = tn_job_int(job, "classes"), rows = tn_size(inputs[0], 0);
    const double *pairs = tn_data_ptr(tn_contiguous(s, tn_to(s, inputs[0], TN_F64, "cpu")));
    tn_tensor *result = tn_empty_host(s, TN_F64, TN_DIMS(rows, k));
    double *q = tn_scope_alloc(s, (size_t)(k * k + k), sizeof *q);
    for (int64_t row = 0; row < rows && tn_scope_status(s) == TN_OK; row++) {
        fill_objective(pairs + row * tn_size(inputs[0], 1), k, q);
        minimise(q, k, q + k * k, (double *)tn_data_ptr(result) + row * k);
    }
    outputs[0] = tn_to(s, result, TN_F64, tn_device_of(inputs[0]));
    return tn_scope_status(s);
}

const tn_op_def ml_coupling_op = {
    .size = sizeof(tn_op_def),
    .name = "onnx.PairwiseCoupling",
    .summary = "The probabilities [rows, classes] that best fit those of each pair of classes, as "
               "libsvm finds them. Only SVMClassifier calls it.",
    .inputs = "pairs",
    ML_ATTRIBUTES(ML_INT("classes", 0)),
    .flags = TN_OP_EVALUATED | TN_OP_STOPS_GRADIENT,
    .dtypes = TN_DTYPE_BIT(TN_F64),
    .shapes = describe,
    .decompose = couple,
};
