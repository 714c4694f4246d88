/* Elementary functions on vectors. The polynomials are minimax fits, highest power first. Each
 * comment gives the error that tests/simd/functions.c holds the function to. */
#ifndef TENON_SIMD_ISA_KERNELS_FUNCTIONS_H
#define TENON_SIMD_ISA_KERNELS_FUNCTIONS_H

#include "backends/simd/isa/kernels/vector.h"

INLINE vec vec_horner(vec x, const float *terms, int count) {
    vec value = vec_splat(terms[0]);
    UNROLL for (int i = 1; i < count; i++) value = vec_fma(value, x, vec_splat(terms[i]));
    return value;
}

#define POLYNOMIAL(x, terms) vec_horner(x, terms, (int)(sizeof(terms) / sizeof(float)))

/* x * factor to the nearest whole number, for results below 2^22 in size. */
INLINE vec vec_round_product(vec x, float factor) {
    return vec_fma(x, vec_splat(factor), vec_splat(ROUNDING_MAGIC)) - ROUNDING_MAGIC;
}

/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW (-2.12194440e-4f)

/* exp(x) * 2^power, for x in [-105, 89] or NaN. */
INLINE vec vec_exp_scaled(vec x, int power) {
    static const float terms[] = {0.00138144311f, 0.00836879667f, 0.0416683964f, 0.166665196f,
                                  0.49999994f,    1.0f,           1.0f};
    vec n = vec_round_product(x, 1.44269504f);
    vec reduced = vec_fma(n, vec_splat(-LN2_LOW), vec_fma(n, vec_splat(-LN2_HIGH), x));
    return vec_ldexp(POLYNOMIAL(reduced, terms), power ? n + (float)power : n);
}

INLINE vec vec_exp_bounded(vec x) { return vec_exp_scaled(x, 0); }

/* Within 1.5 epsilons of the result. */
INLINE vec vec_exp(vec x) { return vec_exp_bounded(vec_clamp(x, vec_splat(-105), vec_splat(89))); }

/* 2^x for x in [-250, 0], or NaN. */
INLINE vec vec_exp2_bounded(vec x) {
    static const float terms[] = {0.00132647238f, 0.00967151299f, 0.0555073358f,
                                  0.240222424f,   0.693147004f,   1.0f};
    vec n = vec_round_product(x, 1.0f);
    return vec_ldexp(POLYNOMIAL(x - n, terms), n);
}

/* Within 2 epsilons. With x = m * 2^e and s = (m - 1) / (m + 1), ln m = 2 atanh s. */
INLINE vec vec_log(vec x) {
    static const float terms[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3};
    const vec min_normal = vec_splat(0x1p-126f);
    uvec bits = (uvec)vec_if_less(x, min_normal, x * 0x1p23f, x);
    ivec exponent = (ivec)(bits - 0x3f3504f3U) >> 23; /* so that m is in [sqrt(1/2), sqrt(2)) */
    vec f = (vec)(bits - ((uvec)exponent << 23)) - 1.0f;
    vec e = __builtin_convertvector(exponent, vec) -
            vec_if_less(x, min_normal, vec_splat(23), vec_zero());
    vec s = f / (f + 2.0f), s2 = s * s;
    vec value = vec_fma(s, vec_fma(s2, POLYNOMIAL(s2, terms), -f), e * LN2_LOW) + f;
    value = vec_fma(e, vec_splat(LN2_HIGH), value);
    vec below = vec_if_less(x, vec_zero(), vec_splat(NAN), vec_splat(-INFINITY));
    return vec_if_less(x, vec_splat(INFINITY), vec_if_less(vec_zero(), x, value, below), x);
}

/* Within 1.5 epsilons. */
INLINE vec vec_erf(vec x) {
    static const float near[] = {7.8891193e-05f, -0.000802084105f, 0.00518953521f, -0.0268544443f,
                                 0.112836003f,   -0.37612626f,     0.128379166f};
    static const float log2_erfc[] = {0.000192112348f, -0.00346509251f, 0.0282461196f,
                                      -0.141765043f,   -0.928845346f,   -1.6210444f,
                                      -0.00173510145f};
    vec t = vec_min(vec_splat(4), vec_abs(x));
    vec small = vec_fma(t, POLYNOMIAL(t * t, near), t);
    vec large = 1.0f - vec_exp2_bounded(POLYNOMIAL(t, log2_erfc));
    return vec_copysign(vec_if_less(t, vec_splat(1), small, large), x);
}

/* Within 2 epsilons. */
INLINE vec vec_tanh(vec x) {
    static const float terms[] = {-0.00572081236f, 0.0206537992f, -0.0537444279f, 0.133315012f,
                                  -0.333332837f};
    vec t = vec_min(vec_splat(10), vec_abs(x)), t2 = t * t;
    vec small = vec_fma(t * t2, POLYNOMIAL(t2, terms), t);
    vec large = 1.0f - 2.0f / (vec_exp_bounded(t + t) + 1.0f);
    return vec_copysign(vec_if_less(t, vec_splat(0.624f), small, large), x);
}

enum { MAX_REDUCED = 1 << 15 };

/* The sine or the cosine, within 2 epsilons. The range reduction is Cody and Waite's, in f64: pi is
 * split so that the products of its first part are exact. Arguments past MAX_REDUCED go to the C
 * library. */
INLINE vec vec_sine(vec x, bool cosine) {
    typedef double dvec __attribute__((vector_size(LANES * 8)));
    static const float terms[] = {2.60496154e-06f, -0.000198092093f, 0.00833305996f, -0.166666597f,
                                  1.0f};
    const vec turns =
        vec_fma(x, vec_splat(0.318309886f), vec_splat(cosine ? 0.5f : 0)) + ROUNDING_MAGIC;
    const dvec n = __builtin_convertvector((turns - ROUNDING_MAGIC) - (cosine ? 0.5f : 0), dvec);
    const dvec exact =
        __builtin_convertvector(x, dvec) - n * 0x1.921fb54400000p+1 - n * 0x1.0b4611a626331p-33;
    const vec reduced = __builtin_convertvector(exact, vec);
    const vec sine = reduced * POLYNOMIAL(reduced * reduced, terms);
    vec value = (vec)((uvec)sine ^ (uvec)turns << 31); /* an odd multiple of pi flips the sign */
    if (vec_all_at_most(vec_abs(x), vec_splat(MAX_REDUCED))) return value;
    for (int i = 0; i < LANES; i++) {
        if (!(fabsf(x[i]) <= MAX_REDUCED)) value[i] = cosine ? cosf(x[i]) : sinf(x[i]);
    }
    return value;
}

/* scale / (1 + exp(-x)), within 2.5 epsilons. */
INLINE vec vec_logistic(vec scale, vec x) { return scale / (1.0f + vec_exp(-x)); }

/* x times the normal distribution function, within 1.5 epsilons of x. Beyond six deviations the
 * tail is taken as zero, which is what 1 + erf rounds to there. */
INLINE vec vec_gelu(vec x) {
    static const float log2_tail[] = {-9.93295316e-07f, 1.73486715e-05f, -8.43111775e-05f,
                                      -0.000369662914f, 0.00734154554f,  -0.0526650697f,
                                      -0.459162116f,    -1.15110922f,    -1.0f};
    vec t = vec_min(vec_splat(6), vec_abs(x));
    vec tail = vec_exp2_bounded(POLYNOMIAL(t, log2_tail));
    tail = vec_if_less(t, vec_splat(6), tail, vec_zero());
    return x * vec_if_less(x, vec_zero(), tail, 1.0f - tail);
}

/* The tanh form, within 1.5 epsilons of x: (1 + tanh u) / 2 is the logistic function of 2u. */
INLINE vec vec_gelu_tanh(vec x) {
    return vec_logistic(x, x * vec_fma(x * x, vec_splat(0.0713548163f), vec_splat(1.59576912f)));
}

#endif
