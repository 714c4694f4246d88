/* The trigonometric functions and their inverses, on vectors of f32 or f64. */
#ifndef TENON_SIMD_ISA_KERNELS_TRIGONOMETRY_H
#define TENON_SIMD_ISA_KERNELS_TRIGONOMETRY_H

#include "backends/simd/isa/kernels/functions.h"

#define PI 3.14159265358979323846
#define HALF_PI ((real)(PI / 2))
#define HALF_PI_REST ((real)(PI / 2 - HALF_PI + 6.123233995736766e-17))

/* Larger arguments go to the C library. */
enum { MAX_REDUCED = BY_PRECISION(1 << 15, 1 << 20) };

/* x - n pi, for an n that is whole or a half. This is Cody and Waite's reduction: pi is split so
 * that the products of all but its last part are exact. */
INLINE vec vec_less_turns(vec x, vec n) {
#if REAL_BYTES == 8
    x = vec_scale_add(n, -0x1.0b4611a6p-33, vec_scale_add(n, -0x1.921fb544p+1, x));
    return vec_scale_add(n, -0x1.b839a252049c1p-103, vec_scale_add(n, -0x1.3198a2ep-68, x));
#elif HAS_FMA
    x = vec_scale_add(n, -0x1.5110b4p-21, vec_scale_add(n, -0x1.921fbp+1, x));
    return vec_scale_add(n, -0x1.84698ap-47, x);
#else
    typedef double wide __attribute__((vector_size(LANES * 8)));
    const wide turns = __builtin_convertvector(n, wide);
    return __builtin_convertvector(__builtin_convertvector(x, wide) - turns * 0x1.921fb544p+1 -
                                       turns * 0x1.0b4611a626331p-33,
                                   vec);
#endif
}

static inline double scalar_sin(double x, double unused) { return (void)unused, sin(x); }
static inline double scalar_cos(double x, double unused) { return (void)unused, cos(x); }
static inline double scalar_tan(double x, double unused) { return (void)unused, tan(x); }

/* The sign bit, where the whole number that ROUNDING_MAGIC was added to is odd. */
INLINE uvec sign_if_odd(vec rounded) { return (uvec)rounded << (8 * REAL_BYTES - 1); }

INLINE vec vec_sine(vec x, bool cosine) {
    const vec size = vec_abs(x);
    const vec turns = vec_scale_add(size, 1 / PI, vec_splat(cosine ? 0.5f : 0)) + ROUNDING_MAGIC;
    const vec reduced = vec_less_turns(size, (turns - ROUNDING_MAGIC) - (cosine ? 0.5f : 0));
    const uvec sign = cosine ? sign_if_odd(turns) : sign_if_odd(turns) ^ ((uvec)x & SIGN_BIT);
    const vec value = (vec)((uvec)ODD_POLYNOMIAL(reduced, sin_terms) ^ sign);
    return vec_patch(value, size, MAX_REDUCED, x, x, cosine ? scalar_cos : scalar_sin);
}

INLINE vec vec_tan(vec x) {
    const vec size = vec_abs(x), quarters = vec_scale_add(size, 2 / PI, vec_splat(ROUNDING_MAGIC));
    const vec reduced = vec_less_turns(size, (quarters - ROUNDING_MAGIC) * 0.5f);
    const vec near = ODD_POLYNOMIAL(reduced, tan_terms);
    const vec parity = (vec)(sign_if_odd(quarters) | (uvec)vec_one());
    const vec value = vec_if_less(parity, vec_zero(), -1 / near, near);
    return vec_patch((vec)((uvec)value ^ ((uvec)x & SIGN_BIT)), size, MAX_REDUCED, x, x,
                     scalar_tan);
}

/* So many quarter turns, less the angle. */
INLINE vec vec_quarters_less(real quarters, vec angle) {
    return quarters * HALF_PI - (angle - quarters * HALF_PI_REST);
}

/* asin(t) for t below a half, and else acos(t) / 2, which is asin(sqrt((1 - t) / 2)). That is the
 * result plus the small `rest`. */
INLINE vec vec_small_arc(vec t, vec *rest) {
    const vec half = vec_splat(0.5f), square = vec_if_less(t, half, t * t, (1 - t) * 0.5f);
    const vec sine = vec_if_less(t, half, t, vec_sqrt(square));
    *rest = sine * square * POLYNOMIAL(square, asin_terms);
    return sine;
}

INLINE vec vec_asin(vec x) {
    vec rest;
    const vec t = vec_abs(x), sine = vec_small_arc(t, &rest);
    const vec far = vec_scale_add(sine, -2, vec_splat(HALF_PI)) +
                    vec_scale_add(rest, -2, vec_splat(HALF_PI_REST));
    return vec_copysign(vec_if_less(t, vec_splat(0.5f), sine + rest, far), x);
}

INLINE vec vec_acos(vec x) {
    vec rest;
    const vec t = vec_abs(x), sine = vec_small_arc(t, &rest), arc = sine + rest;
    const vec far = vec_if_less(x, vec_zero(), vec_quarters_less(2, arc + arc), arc + arc);
    return vec_if_less(t, vec_splat(0.5f), vec_quarters_less(1, vec_copysign(arc, x)), far);
}

/* The angle of the point (x, y), neither negative, from the smaller over the larger. */
INLINE vec vec_first_quadrant(vec y, vec x, vec ratio) {
    const vec angle = ODD_POLYNOMIAL(ratio, atan_terms);
    return vec_if_less(x, y, vec_quarters_less(1, angle), angle);
}

INLINE vec vec_atan(vec x) {
    const vec t = vec_abs(x);
    return vec_copysign(vec_first_quadrant(t, vec_one(), vec_min(1 / t, t)), x);
}

INLINE vec vec_atan2(vec y, vec x) {
    const vec up = vec_abs(y), across = vec_abs(x);
    const vec on_diagonal = vec_if_equal(up, vec_zero(), up, vec_one()); /* or at the origin */
    const vec ratio =
        vec_if_equal(up, across, on_diagonal, vec_min(up, across) / vec_max(across, up));
    const vec angle = vec_first_quadrant(up, across, ratio);
    const vec side = vec_copysign(vec_one(), x);
    return vec_copysign(vec_if_less(side, vec_zero(), vec_quarters_less(2, angle), angle), y);
}

#endif
