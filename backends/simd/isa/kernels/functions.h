/* Exponentials, logarithms and the functions made of them, on vectors of f32 or f64.
 * tests/simd/functions.c has the error that each is held to. */
#ifndef TENON_SIMD_ISA_KERNELS_FUNCTIONS_H
#define TENON_SIMD_ISA_KERNELS_FUNCTIONS_H

#include "backends/simd/isa/kernels/polynomials.h"

#include <float.h>

/* A long polynomial goes as two in x^2, which halves the chain of dependent operations. */
INLINE vec vec_horner(vec x, const real *terms, int count) {
    if (count < 10) {
        vec value = vec_splat(terms[0]);
        UNROLL for (int i = 1; i < count; i++) value = vec_fma(value, x, vec_splat(terms[i]));
        return value;
    }
    vec halves[2] = {vec_splat(terms[0]), vec_splat(terms[1])};
    UNROLL for (int i = 2; i < count - 1; i += 2) {
        halves[0] = vec_fma(halves[0], x * x, vec_splat(terms[i]));
        if (i + 2 < count) halves[1] = vec_fma(halves[1], x * x, vec_splat(terms[i + 1]));
    }
    const vec rest = vec_fma(halves[1 - count % 2], x, halves[count % 2]);
    return vec_fma(rest, x, vec_splat(terms[count - 1]));
}

#define POLYNOMIAL(x, terms) vec_horner(x, terms, (int)(sizeof(terms) / sizeof(real)))

/* x + x^3 P(x^2) */
#define ODD_POLYNOMIAL(x, terms) vec_fma((x) * ((x) * (x)), POLYNOMIAL((x) * (x), terms), x)

#define REAL_MAX BY_PRECISION(FLT_MAX, DBL_MAX)

INLINE vec vec_one(void) { return vec_splat(1); }
INLINE vec vec_trunc(vec x) { return vec_copysign(vec_floor(vec_abs(x)), x); }

/* a * factor + c */
INLINE vec vec_scale_add(vec a, double factor, vec c) {
    return vec_fma(a, vec_splat((real)factor), c);
}

/* x * factor to the nearest whole number, for results below a third of ROUNDING_MAGIC. */
INLINE vec vec_round_product(vec x, double factor) {
    return vec_scale_add(x, factor, vec_splat(ROUNDING_MAGIC)) - ROUNDING_MAGIC;
}

/* Leaves the rare lanes whose `size` is NaN or above `limit` to the C library. */
static __attribute__((noinline, cold, unused)) vec
patch_lanes(vec value, vec size, real limit, vec a, vec b, double (*function)(double, double)) {
    for (int i = 0; i < LANES; i++) {
        if (!(size[i] <= limit)) value[i] = (real)function(a[i], b[i]);
    }
    return value;
}

INLINE vec vec_patch(vec value, vec size, real limit, vec a, vec b,
                     double (*function)(double, double)) {
    if (vec_all_at_most(size, vec_splat(limit))) return value;
    return patch_lanes(value, size, limit, a, b, function);
}

/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1f, 0x1.62e42fefa38p-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20f, 0x1.ef35793c7673p-45)
#define LOG2_E 1.4426950408889634074

/* Outside these, exp is 0 or infinite. */
enum { EXP_LOWEST = BY_PRECISION(-105, -746), EXP_HIGHEST = BY_PRECISION(89, 710) };

/* x = n ln 2 + the result. */
INLINE vec vec_reduce_exponent(vec x, vec *n) {
    *n = vec_round_product(x, LOG2_E);
    return vec_scale_add(*n, -LN2_LOW, vec_scale_add(*n, -LN2_HIGH, x));
}

INLINE vec vec_exp_reduced(vec x) {
#if REAL_BYTES == 4
    static const float terms[] = {0.00138144311f, 0.00836879667f, 0.0416683964f, 0.166665196f,
                                  0.49999994f,    1.0f,           1.0f};
    return POLYNOMIAL(x, terms);
#else
    return vec_fma(vec_fma(POLYNOMIAL(x, expm1_terms), x, vec_one()), x, vec_one());
#endif
}

/* exp(x) * 2^power, for x from EXP_LOWEST to about EXP_HIGHEST, or NaN. */
INLINE vec vec_exp_scaled(vec x, int power) {
    vec n;
    const vec reduced = vec_reduce_exponent(x, &n);
    return vec_ldexp(vec_exp_reduced(reduced), power ? n + (real)power : n);
}

/* Without an instruction for it, scaling is much quicker where the result is normal. */
INLINE vec vec_exp(vec x) {
    if (VECTOR_BYTES < 64 &&
        __builtin_expect(vec_all_at_most(vec_abs(x), vec_splat(EXP_HIGHEST - 3)), true)) {
        vec n;
        const vec reduced = vec_reduce_exponent(x, &n);
        return (vec)((uvec)vec_exp_reduced(reduced) +
                     ((uvec)(n + ROUNDING_MAGIC) << FRACTION_BITS));
    }
    return vec_exp_scaled(vec_clamp(x, vec_splat(EXP_LOWEST), vec_splat(EXP_HIGHEST)), 0);
}

/* With half of 2^n, which does not overflow before the result does. */
INLINE vec vec_expm1(vec x) {
    vec n;
    const vec r = vec_reduce_exponent(vec_clamp(x, vec_splat(-40), vec_splat(EXP_HIGHEST)), &n);
    const vec rest = vec_fma(r * r, POLYNOMIAL(r, expm1_terms), r);
    const vec half = (vec)((uvec)(n + (ROUNDING_MAGIC + EXPONENT_BIAS - 1)) << FRACTION_BITS);
    const vec value = vec_fma(half, rest, half - 0.5f);
    return vec_if_less(vec_abs(x), vec_splat(0x1p-60f), x, value + value);
}

/* A positive number as (1 + fraction) * 2^exponent, with 1 + fraction in [sqrt(1/2), sqrt(2)). */
typedef struct log_parts {
    vec exponent, fraction;
} log_parts;

INLINE log_parts split_normal(vec x) {
    const uvec lowest = (uvec)vec_splat((real)0.70710678118654752440);
    const uvec bits = (uvec)x + ((uvec)vec_one() - lowest);
    const vec biased = (vec)(bits >> FRACTION_BITS | (uvec)vec_splat(ROUNDING_MAGIC));
    const vec mantissa = (vec)((bits & (((real_bits)1 << FRACTION_BITS) - 1)) + lowest);
    return (log_parts){biased - (ROUNDING_MAGIC + EXPONENT_BIAS), mantissa - 1};
}

INLINE log_parts split_positive(vec x) {
    const vec min_normal = vec_splat(BY_PRECISION(FLT_MIN, DBL_MIN));
    if (__builtin_expect(vec_all_at_most(min_normal, x), true)) return split_normal(x);
    log_parts parts = split_normal(vec_if_less(x, min_normal, x * 0x1p60f, x));
    parts.exponent = vec_if_less(x, min_normal, parts.exponent - 60, parts.exponent);
    return parts;
}

/* log(1 + f) - f. With s = f / (f + 2), log(1 + f) = 2 atanh s, and 2s = f - s f. */
INLINE vec log_correction(vec f) {
    const vec s = f / (f + 2);
    return s * vec_fma(s * s, POLYNOMIAL(s * s, log_terms), -f);
}

INLINE vec log_of_parts(log_parts x) {
    const vec small = vec_scale_add(x.exponent, LN2_LOW, log_correction(x.fraction));
    return vec_scale_add(x.exponent, LN2_HIGH, small + x.fraction);
}

/* `value` where x is positive and finite, and elsewhere what every logarithm gives. */
INLINE vec log_with_edges(vec x, vec value) {
    const vec below = vec_if_less(x, vec_zero(), vec_splat(NAN), vec_splat(-INFINITY));
    return vec_if_less(x, vec_splat(INFINITY), vec_if_less(vec_zero(), x, value, below), x);
}

INLINE vec vec_log(vec x) { return log_with_edges(x, log_of_parts(split_positive(x))); }

/* The logarithm to the base in which 2 and e have these. Each constant is used in two parts, so
 * that powers of the base come out whole. */
INLINE vec vec_log_to_base(vec x, const double of_two[2], const double of_e[2]) {
    const log_parts parts = split_positive(x);
    const real two = (real)of_two[0], e = (real)of_e[0];
    vec value = log_correction(parts.fraction) * e;
    value = vec_scale_add(parts.fraction, of_e[0] - e + of_e[1], value);
    if (two != 1) value = vec_scale_add(parts.exponent, of_two[0] - two + of_two[1], value);
    value = vec_scale_add(parts.fraction, e, value);
    return log_with_edges(x, vec_scale_add(parts.exponent, two, value));
}

INLINE vec vec_log2(vec x) {
    return vec_log_to_base(x, (const double[]){1, 0},
                           (const double[]){LOG2_E, 2.0355273740931033e-17});
}

INLINE vec vec_log10(vec x) {
    return vec_log_to_base(x, (const double[]){0.30102999566398120, -2.8037281277851704e-18},
                           (const double[]){0.43429448190325182, 1.0983196502167651e-17});
}

/* log(x + rest), for a positive normal x and a rest that is too small to add to it. */
INLINE vec vec_log_of_sum(vec x, vec rest) {
    log_parts parts = split_normal(x);
    const vec shift = (ROUNDING_MAGIC + EXPONENT_BIAS) - vec_min(parts.exponent, vec_splat(60));
    parts.fraction = vec_fma(rest, (vec)((uvec)shift << FRACTION_BITS), parts.fraction);
    return log_of_parts(parts);
}

/* For a finite x above -1. */
INLINE vec vec_log1p_inside(vec x) { return vec_log_of_sum(x + 1, x - ((x + 1) - 1)); }

INLINE vec vec_log1p(vec x) {
    return vec_if_equal(x, vec_zero(), x, log_with_edges(x + 1, vec_log1p_inside(x)));
}

/* exp(x) / 2 for x of at least 0, which does not overflow before sinh and cosh do. */
INLINE vec vec_half_exp(vec x) {
    return vec_exp_scaled(vec_min(vec_splat(EXP_HIGHEST + 1), x), -1);
}

INLINE vec vec_cosh(vec x) {
    const vec half = vec_half_exp(vec_abs(x));
    return half + 0.25f / half;
}

INLINE vec vec_sinh(vec x) {
    const vec t = vec_abs(x), half = vec_half_exp(t);
    return vec_copysign(
        vec_if_less(t, vec_one(), ODD_POLYNOMIAL(t, sinh_terms), half - 0.25f / half), x);
}

INLINE vec vec_tanh(vec x) {
    const vec t = vec_min(vec_splat(20), vec_abs(x));
    const vec large = 1 - 2 / (vec_exp_scaled(t + t, 0) + 1);
    return vec_copysign(vec_if_less(t, vec_splat(0.624f), ODD_POLYNOMIAL(t, tanh_terms), large), x);
}

/* log(2x) for an x so large that x^2 + 1 is x^2, and else log1p(excess). */
INLINE vec vec_area(vec x, vec excess) {
    const vec large = vec_splat(0x1p28f);
    const vec value = vec_log1p_inside(vec_if_less(x, large, excess, x - 1));
    const vec doubled = vec_if_less(x, large, value, value + (real)0.69314718055994530942);
    return vec_if_less(x, vec_splat(INFINITY), doubled, x);
}

/* t + sqrt(1 + t^2) exceeds 1 by t + t^2 / (1 + sqrt(1 + t^2)). */
INLINE vec vec_asinh(vec x) {
    const vec t = vec_abs(x);
    const vec excess = vec_fma(t, t / (1 + vec_sqrt(vec_fma(t, t, vec_one()))), t);
    return vec_copysign(vec_area(t, excess), x);
}

INLINE vec vec_acosh(vec x) {
    const vec t = x - 1;
    return vec_if_less(t, vec_zero(), vec_splat(NAN),
                       vec_area(x, t + vec_sqrt(vec_fma(t, t, t + t))));
}

/* (1 + t) / (1 - t) exceeds 1 by 2t + 2t^2 / (1 - t). */
INLINE vec vec_atanh(vec x) {
    const vec t = vec_abs(x), excess = vec_fma(t + t, t / (1 - t), t + t);
    const vec edge = vec_if_equal(t, vec_one(), vec_splat(INFINITY), vec_splat(NAN));
    return vec_copysign(vec_if_less(t, vec_one(), vec_log1p_inside(excess) * 0.5f, edge), x);
}

#if REAL_BYTES == 4
/* 2^x for x in [-250, 0], or NaN. */
INLINE vec vec_exp2_bounded(vec x) {
    static const float terms[] = {0.00132647238f, 0.00967151299f, 0.0555073358f,
                                  0.240222424f,   0.693147004f,   1.0f};
    vec n = vec_round_product(x, 1);
    return vec_ldexp(POLYNOMIAL(x - n, terms), n);
}

/* For x of at least 1, to within an epsilon of 1. */
INLINE vec vec_erfc_of_large(vec x) {
    static const float log2_erfc[] = {0.000192112348f, -0.00346509251f, 0.0282461196f,
                                      -0.141765043f,   -0.928845346f,   -1.6210444f,
                                      -0.00173510145f};
    return vec_exp2_bounded(POLYNOMIAL(x, log2_erfc));
}
#else
INLINE vec vec_erfc_of_large(vec x) {
    return vec_exp_scaled(-x * x, 0) * POLYNOMIAL(1 / (x + 2) - 0.25, erfc_terms);
}
#endif

INLINE vec vec_erf(vec x) {
    const vec t = vec_min(vec_splat(BY_PRECISION(4, 6)), vec_abs(x));
    const vec small = vec_fma(t, POLYNOMIAL(t * t, erf_terms), t);
    return vec_copysign(vec_if_less(t, vec_one(), small, 1 - vec_erfc_of_large(t)), x);
}

#endif
