/* Powers and remainders, on vectors of f32 or f64. Both need the exact products that an FMA gives,
 * so a level without one leaves them to the C library. */
#ifndef TENON_SIMD_ISA_KERNELS_POWERS_H
#define TENON_SIMD_ISA_KERNELS_POWERS_H

#include "backends/simd/isa/kernels/functions.h"

INLINE vec vec_by_library(vec a, vec b, double (*function)(double, double)) {
    return patch_lanes(a, vec_one(), 0, a, b, function);
}

/* A number in twice the precision: the sum of the two. */
typedef struct double_word {
    vec high, low;
} double_word;

/* `large` is 0, or at least as large as `small` in exponent. */
INLINE double_word ordered_sum(vec large, vec small) {
    const vec high = large + small;
    return (double_word){high, small - (high - large)};
}

INLINE double_word long_product(double_word a, double_word b) {
    const vec high = a.high * b.high;
    return (double_word){
        high, vec_fma(a.high, b.low, vec_fma(a.low, b.high, vec_fma(a.high, b.high, -high)))};
}

/* As log_correction, 2 atanh s = 2s + s^3 (2/3 + s^2 P(s^2)), in double words. */
INLINE double_word long_log(vec x) {
    const log_parts parts = split_positive(x);
    const vec f = parts.fraction;
    const double_word divisor = ordered_sum(vec_splat(2), f);
    const vec inverse = 1 / divisor.high;
    double_word s = {f * inverse, vec_zero()};
    s.low = vec_fma(-s.high, divisor.low, vec_fma(-s.high, divisor.high, f)) * inverse;

    const double_word square = long_product(s, s);
    double_word factor = ordered_sum(vec_splat((real)(2.0 / 3)),
                                     square.high * POLYNOMIAL(square.high, long_log_terms));
    factor.low += (real)(2.0 / 3 - (real)(2.0 / 3) + 3.700743415417188e-17);
    const double_word rest = long_product(long_product(square, s), factor);

    const double_word first = ordered_sum(parts.exponent * LN2_HIGH, s.high + s.high);
    const double_word second = ordered_sum(first.high, rest.high);
    const vec lows = vec_scale_add(s.low, 2, vec_scale_add(parts.exponent, LN2_LOW, rest.low));
    return ordered_sum(second.high, (first.low + second.low) + lows);
}

INLINE vec vec_pow(vec x, vec y) {
    if (!HAS_FMA) return vec_by_library(x, y, pow);
    const vec size = vec_abs(x);
    const double_word logarithm = long_log(size);
    const vec exponent = logarithm.high * y;
    const vec bounded = vec_clamp(exponent, vec_splat(EXP_LOWEST), vec_splat(EXP_HIGHEST));
    const vec low = vec_fma(logarithm.low, y, vec_fma(logarithm.high, y, -exponent));
    vec n;
    const vec reduced =
        vec_reduce_exponent(bounded, &n) + vec_if_equal(bounded, exponent, low, vec_zero());
    vec value = vec_ldexp(vec_exp_reduced(reduced), n);

    if (!vec_all_at_most(vec_splat(BY_PRECISION(FLT_MIN, DBL_MIN)), x)) {
        const vec of_zero = vec_if_less(y, vec_zero(), vec_splat(INFINITY),
                                        vec_if_equal(y, vec_zero(), vec_one(), vec_zero()));
        value = vec_if_equal(x, vec_zero(), of_zero, value);
        const vec whole =
            vec_if_equal(vec_round(y * 0.5f), y * 0.5f, value, vec_copysign(value, x));
        value =
            vec_if_equal(vec_round(y), y, whole, vec_if_less(x, vec_zero(), vec_splat(NAN), value));
    }
    return vec_patch(value, size + vec_abs(y), REAL_MAX, x, y, pow);
}

/* Exact. A quotient that was rounded up to a whole number shows in a negative rest. */
INLINE vec vec_fmod(vec a, vec b) {
    if (!HAS_FMA) return vec_by_library(a, b, fmod);
    const vec dividend = vec_abs(a), divisor = vec_abs(b), quotient = vec_floor(dividend / divisor);
    const vec rest = vec_fma(-quotient, divisor, dividend);
    const vec value = vec_copysign(vec_if_less(rest, vec_zero(), rest + divisor, rest), a);
    const vec size =
        vec_if_equal(divisor, vec_zero(), divisor, vec_probe_finite(quotient, divisor));
    return vec_patch(value, size, ROUNDING_MAGIC, a, b, fmod);
}

/* `lower` where rounding a quotient down differs from rounding it towards zero, else `same`. */
INLINE vec vec_if_rounds_lower(vec rest, vec b, vec lower, vec same) {
    return vec_if_less((vec)((uvec)rest ^ ((uvec)b & SIGN_BIT)), vec_zero(), lower, same);
}

INLINE vec vec_remainder(vec a, vec b) {
    const vec rest = vec_fmod(a, b);
    return vec_if_rounds_lower(rest, b, rest + b, rest);
}

static inline double scalar_floor_divide(double a, double b) {
    if (b == 0) return a / b;
    const double rest = fmod(a, b);
    return copysign(round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0)), a / b);
}

/* Python's a // b. A quotient that was rounded up to a whole number shows in the rest's sign. */
INLINE vec vec_floor_divide(vec a, vec b) {
    if (!HAS_FMA) return vec_by_library(a, b, scalar_floor_divide);
    const vec whole = vec_floor(a / b);
    const vec value = vec_if_rounds_lower(vec_fma(-whole, b, a), b, whole - 1, whole);
    const vec size = vec_if_equal(b, vec_zero(), b, vec_probe_finite(vec_abs(whole), b));
    return vec_patch(value, size, ROUNDING_MAGIC, a, b, scalar_floor_divide);
}

#endif
