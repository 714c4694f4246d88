/* Adam's update. See adam_update in isa/training.h. */
#ifndef TENON_SIMD_ISA_KERNELS_ADAM_H
#define TENON_SIMD_ISA_KERNELS_ADAM_H

#include "backends/simd/isa/kernels/vector.h"

static void adam(const adam_update *u, const void *const in[4], void *const out[3], int64_t count) {
    const loose_real *weights = in[0], *gradients = in[1], *exp_avgs = in[2], *exp_avg_sqs = in[3];
    real *new_weights = out[0], *new_exp_avgs = out[1], *new_exp_avg_sqs = out[2];
    const real beta1 = (real)u->beta1, one_minus_beta1 = (real)(1 - u->beta1);
    const real beta2 = (real)u->beta2, one_minus_beta2 = (real)(1 - u->beta2);
    const real eps = (real)u->eps, decay = (real)u->decay, step_size = (real)u->step_size;
    const real correction = (real)u->correction, weight_scale = (real)u->weight_scale;
    EACH_VECTOR(count, {
        const vec weight = vec_load_n(weights + at, lanes);
        vec g = vec_load_n(gradients + at, lanes);
        if (decay != 0) g += weight * decay;
        const vec exp_avg = vec_load_n(exp_avgs + at, lanes) * beta1 + g * one_minus_beta1;
        const vec exp_avg_sq =
            vec_load_n(exp_avg_sqs + at, lanes) * beta2 + g * one_minus_beta2 * g;
        const vec change = exp_avg * step_size / (vec_sqrt(exp_avg_sq) * correction + eps);
        vec_store_n(new_weights + at, weight * weight_scale - change, lanes);
        vec_store_n(new_exp_avgs + at, exp_avg, lanes);
        vec_store_n(new_exp_avg_sqs + at, exp_avg_sq, lanes);
    });
}

#endif
