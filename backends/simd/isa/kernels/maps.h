/* The elementwise kernels: one loop, stamped out for each function. */
#ifndef TENON_SIMD_ISA_KERNELS_MAPS_H
#define TENON_SIMD_ISA_KERNELS_MAPS_H

#include "backends/simd/isa/kernels/functions.h"

/* The expression sees the vectors a, b (if there are two `operands`), p and q. */
#define DEFINE_MAP(name, operands, expression)                                                     \
    static void map_##name(float *out, const float *first, const float *second, int64_t count,     \
                           float p_value, float q_value) {                                         \
        const vec p = vec_splat(p_value), q = vec_splat(q_value);                                  \
        EACH_VECTOR(count, {                                                                       \
            vec a = vec_load_n(first + at, lanes);                                                 \
            vec b = (operands) == 2 ? vec_load_n(second + at, lanes) : a;                          \
            (void)b, (void)p, (void)q;                                                             \
            vec_store_n(out + at, expression, lanes);                                              \
        });                                                                                        \
    }

INLINE vec vec_hard_gate(vec x) { return vec_clamp(x + 3.0f, vec_zero(), vec_splat(6)) / 6.0f; }

DEFINE_MAP(copy, 1, a)
DEFINE_MAP(add, 2, a + b)
DEFINE_MAP(sub, 2, a - b)
DEFINE_MAP(mul, 2, (a * b))
DEFINE_MAP(div, 2, a / b)
DEFINE_MAP(maximum, 2, vec_if_nan(b, b, vec_max(b, a)))
DEFINE_MAP(minimum, 2, vec_if_nan(b, b, vec_min(b, a)))
DEFINE_MAP(relu_backward, 2, (vec)((ivec)a & ~(b <= 0)))
DEFINE_MAP(affine, 1, vec_fma(a, p, q))
DEFINE_MAP(clamp, 1, vec_clamp(a, p, q))
DEFINE_MAP(neg, 1, -a)
DEFINE_MAP(abs, 1, vec_abs(a))
DEFINE_MAP(square, 1, (a * a))
DEFINE_MAP(cube, 1, (a * a * a))
DEFINE_MAP(sqrt, 1, vec_sqrt(a))
DEFINE_MAP(rsqrt, 1, 1.0f / vec_sqrt(a))
DEFINE_MAP(reciprocal, 1, 1.0f / a)
DEFINE_MAP(exp, 1, vec_exp(a))
DEFINE_MAP(log, 1, vec_log(a))
DEFINE_MAP(sin, 1, vec_sine(a, false))
DEFINE_MAP(cos, 1, vec_sine(a, true))
DEFINE_MAP(erf, 1, vec_erf(a))
DEFINE_MAP(tanh, 1, vec_tanh(a))
DEFINE_MAP(sigmoid, 1, vec_logistic(vec_splat(1), a))
DEFINE_MAP(silu, 1, vec_logistic(a, a))
DEFINE_MAP(gelu, 1, vec_gelu(a))
DEFINE_MAP(gelu_tanh, 1, vec_gelu_tanh(a))
DEFINE_MAP(hardswish, 1, (a * vec_hard_gate(a)))
DEFINE_MAP(hardsigmoid, 1, vec_hard_gate(a))
DEFINE_MAP(leaky_relu, 1, vec_if_less(vec_zero(), a, a, (a * p)))

#endif
