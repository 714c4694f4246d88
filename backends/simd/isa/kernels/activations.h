/* The activation functions of neural networks, on vectors of f32 or f64. */
#ifndef TENON_SIMD_ISA_KERNELS_ACTIVATIONS_H
#define TENON_SIMD_ISA_KERNELS_ACTIVATIONS_H

#include "backends/simd/isa/kernels/functions.h"

/* scale / (1 + exp(-x)) */
INLINE vec vec_logistic(vec scale, vec x) { return scale / (1 + vec_exp(-x)); }

INLINE vec vec_hard_gate(vec x) { return vec_clamp(x + 3, vec_zero(), vec_splat(6)) / 6; }

/* The normal distribution function, to within an epsilon of 1. In f32, the tail beyond six
 * deviations is taken as zero, which is what 1 + erf rounds to there. */
INLINE vec vec_normal_cdf(vec x) {
#if REAL_BYTES == 4
    static const float log2_tail[] = {-9.93295316e-07f, 1.73486715e-05f, -8.43111775e-05f,
                                      -0.000369662914f, 0.00734154554f,  -0.0526650697f,
                                      -0.459162116f,    -1.15110922f,    -1.0f};
    vec t = vec_min(vec_splat(6), vec_abs(x));
    vec tail = vec_exp2_bounded(POLYNOMIAL(t, log2_tail));
    tail = vec_if_less(t, vec_splat(6), tail, vec_zero());
    return vec_if_less(x, vec_zero(), tail, 1.0f - tail);
#else
    return vec_scale_add(vec_erf(x * 0.70710678118654752440), 0.5, vec_splat(0.5));
#endif
}

/* (1 + tanh u) / 2 is the logistic function of 2u, and this is 2u / x = a + b x^2. */
#define GELU_TANH_A 1.5957691216057307117
#define GELU_TANH_B (GELU_TANH_A * 0.044715)

INLINE vec vec_gelu_tanh(vec x) {
    return vec_logistic(x, x * vec_scale_add(x * x, GELU_TANH_B, vec_splat((real)GELU_TANH_A)));
}

/* With e = exp(x) and n = e (e + 2), tanh(log(1 + e)) is n / (n + 2). */
INLINE vec vec_mish(vec x) {
    const vec e = vec_exp_scaled(vec_clamp(x, vec_splat(EXP_LOWEST), vec_splat(22)), 0);
    const vec n = vec_fma(e, e, e + e);
    return x * (n / (n + 2));
}

INLINE vec vec_elu(vec x, vec alpha, vec input_scale) {
    return vec_if_less(vec_zero(), x, x, alpha * vec_expm1(x * input_scale));
}

/* In a form that overflows for no threshold. */
INLINE vec vec_softplus(vec x, vec beta, vec threshold) {
    const vec t = x * beta;
    const vec small = vec_exp_scaled(vec_max(vec_splat(EXP_LOWEST), -vec_abs(t)), 0);
    const vec value = vec_max(vec_zero(), t) + vec_log1p_inside(small);
    return vec_if_less(threshold, t, x, value * (1 / beta));
}

#endif
