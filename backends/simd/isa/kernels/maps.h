/* The map kernels of f32 or f64: one loop, stamped out for each function. */
#ifndef TENON_SIMD_ISA_KERNELS_MAPS_H
#define TENON_SIMD_ISA_KERNELS_MAPS_H

#include "backends/simd/isa/kernels/activations.h"
#include "backends/simd/isa/kernels/loop.h"
#include "backends/simd/isa/kernels/powers.h"
#include "backends/simd/isa/kernels/trigonometry.h"

/* The expression sees the vectors a, b (if there are two `operands`), p and q. */
#define DEFINE_MAP(name, operands, expression)                                                     \
    DEFINE_STEPS(map_##name, real, real, operands, {                                               \
        const vec a = vec_load(first + at), b = vec_load(second + at);                             \
        (void)b;                                                                                   \
        vec_store(out + at, expression);                                                           \
    })

INLINE vec vec_sign(vec x) {
    return vec_if_less(vec_zero(), vec_abs(x), vec_copysign(vec_one(), x), vec_zero());
}

ARITHMETIC(DEFINE_MAP)
DEFINE_MAP(copy, 1, a)
DEFINE_MAP(neg, 1, -a)
DEFINE_MAP(abs, 1, vec_abs(a))
DEFINE_MAP(pow, 2, vec_pow(a, b))
DEFINE_MAP(affine, 1, vec_fma(a, p, q))
DEFINE_MAP(square, 1, (a * a))
DEFINE_MAP(cube, 1, (a * a * a))
DEFINE_MAP(root, 1, vec_abs(vec_if_equal(a, vec_splat(-INFINITY), a, vec_sqrt(a))))
DEFINE_MAP(sqrt, 1, vec_sqrt(a))
DEFINE_MAP(rsqrt, 1, 1 / vec_sqrt(a))
DEFINE_MAP(reciprocal, 1, 1 / a)
DEFINE_MAP(nan_to_zero, 1, vec_if_nan(a, vec_zero(), a))
DEFINE_MAP(sign, 1, vec_sign(a))
DEFINE_MAP(floor, 1, vec_floor(a))
DEFINE_MAP(ceil, 1, -vec_floor(-a))
DEFINE_MAP(trunc, 1, vec_trunc(a))
DEFINE_MAP(round, 1, vec_round(a))
DEFINE_MAP(fmod, 2, vec_fmod(a, b))
DEFINE_MAP(remainder, 2, vec_remainder(a, b))
DEFINE_MAP(floor_divide, 2, vec_floor_divide(a, b))
DEFINE_MAP(exp, 1, vec_exp(a))
DEFINE_MAP(expm1, 1, vec_expm1(a))
DEFINE_MAP(log, 1, vec_log(a))
DEFINE_MAP(log1p, 1, vec_log1p(a))
DEFINE_MAP(log2, 1, vec_log2(a))
DEFINE_MAP(log10, 1, vec_log10(a))
DEFINE_MAP(sin, 1, vec_sine(a, false))
DEFINE_MAP(cos, 1, vec_sine(a, true))
DEFINE_MAP(tan, 1, vec_tan(a))
DEFINE_MAP(asin, 1, vec_asin(a))
DEFINE_MAP(acos, 1, vec_acos(a))
DEFINE_MAP(atan, 1, vec_atan(a))
DEFINE_MAP(atan2, 2, vec_atan2(a, b))
DEFINE_MAP(sinh, 1, vec_sinh(a))
DEFINE_MAP(cosh, 1, vec_cosh(a))
DEFINE_MAP(tanh, 1, vec_tanh(a))
DEFINE_MAP(asinh, 1, vec_asinh(a))
DEFINE_MAP(acosh, 1, vec_acosh(a))
DEFINE_MAP(atanh, 1, vec_atanh(a))
DEFINE_MAP(erf, 1, vec_erf(a))
DEFINE_MAP(sigmoid, 1, vec_logistic(vec_one(), a))
DEFINE_MAP(silu, 1, vec_logistic(a, a))
DEFINE_MAP(gelu, 1, (a * vec_normal_cdf(a)))
DEFINE_MAP(gelu_tanh, 1, vec_gelu_tanh(a))
DEFINE_MAP(mish, 1, vec_mish(a))
DEFINE_MAP(hardswish, 1, (a * vec_hard_gate(a)))
DEFINE_MAP(hardsigmoid, 1, vec_hard_gate(a))
DEFINE_MAP(leaky_relu, 1, vec_if_less(vec_zero(), a, a, (a * p)))
DEFINE_MAP(elu, 1, vec_elu(a, p, q))
DEFINE_MAP(softplus, 1, vec_softplus(a, p, q))

DEFINE_LOOP(map_eq, uint8_t, real, 2, a == b)
DEFINE_LOOP(map_ne, uint8_t, real, 2, a != b)
DEFINE_LOOP(map_lt, uint8_t, real, 2, a < b)
DEFINE_LOOP(map_le, uint8_t, real, 2, a <= b)
DEFINE_LOOP(map_isinf, uint8_t, real, 1, BY_PRECISION(fabsf, fabs)(a) == INFINITY)
DEFINE_LOOP(map_matches, uint8_t, real, 2,
            (a == b) | (a != a)) /* NOLINT(misc-redundant-expression) */

#endif
