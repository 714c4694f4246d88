/* The loops of the map kernels. Each runs over whole vectors, and leaves the rest to map_tail. */
#ifndef TENON_SIMD_ISA_KERNELS_LOOP_H
#define TENON_SIMD_ISA_KERNELS_LOOP_H

#include "backends/simd/isa/kernels/vector.h"

/* Before a loop in plain C that the compiler is to vectorise, although its output may be an
 * input. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* The elements of one step, which fill a vector with the smaller of two types. */
#define STEP_OF(a_bytes, b_bytes)                                                                  \
    (VECTOR_BYTES / (int)((a_bytes) < (b_bytes) ? (a_bytes) : (b_bytes)))

INLINE void pad_tail(vec *padded, int step_bytes, const char *tail, int bytes) {
    for (int at = 0; at < step_bytes; at += VECTOR_BYTES, padded++) {
        const int rest = bytes - at < VECTOR_BYTES ? bytes - at : VECTOR_BYTES;
        *padded = rest > 0 ? vec_load_bytes(tail + at, rest) : vec_zero();
    }
}

/* Runs a kernel on a padded copy of the elements after its last whole step, which spares every
 * kernel a second copy of its formula. The sizes of an input's and an output's element come in one
 * number, so that all arguments fit in registers. */
static __attribute__((noinline, unused)) void map_tail(void *out, const void *a, const void *b,
                                                       int64_t count, double p, double q,
                                                       map_kernel *kernel, int sizes) {
    const int in_bytes = sizes >> 4, out_bytes = sizes & 15;
    const int step = VECTOR_BYTES >> __builtin_ctz((unsigned)(in_bytes | out_bytes));
    const int rest = (int)(count & (step - 1));
    const int64_t done = count - rest;
    vec first[8], second[8], result[8];
    pad_tail(first, step * in_bytes, (const char *)a + done * in_bytes, rest * in_bytes);
    if (b) pad_tail(second, step * in_bytes, (const char *)b + done * in_bytes, rest * in_bytes);
    kernel(result, first, b ? second : NULL, step, p, q);
    for (int at = 0, bytes = rest * out_bytes; at < bytes; at += VECTOR_BYTES) {
        vec_store_bytes((char *)out + done * out_bytes + at, result[at / VECTOR_BYTES],
                        bytes - at < VECTOR_BYTES ? bytes - at : VECTOR_BYTES);
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */

/* A map_kernel from IN to OUT. The statement computes STEP elements of `out` from `at` on, from
 * those of `first` and, if there are two `operands`, of `second`. */
#define DEFINE_STEPS(name, OUT, IN, operands, ...)                                                 \
    static void name(void *results, const void *a_data, const void *b_data, int64_t count,         \
                     double p_value, double q_value) {                                             \
        typedef IN loose __attribute__((aligned(1), may_alias));                                   \
        enum { STEP = STEP_OF(sizeof(IN), sizeof(OUT)) };                                          \
        const loose *first = a_data, *second = (operands) == 2 ? b_data : a_data;                  \
        const vec p = vec_splat((real)p_value), q = vec_splat((real)q_value);                      \
        OUT *out = results;                                                                        \
        (void)second, (void)p, (void)q;                                                            \
        for (int64_t at = 0; at < (count & -STEP); at += STEP) {                                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (count & (STEP - 1)) {                                                                  \
            map_tail(results, a_data, (operands) == 2 ? b_data : NULL, count, p_value, q_value,    \
                     name, (int)(sizeof(IN) << 4 | sizeof(OUT)));                                  \
        }                                                                                          \
    }

/* One whose expression is plain C on the numbers a and b. That suits elements that change their
 * size, for which compilers know the best shuffles. */
#define DEFINE_LOOP(name, OUT, IN, operands, expression)                                           \
    DEFINE_STEPS(                                                                                  \
        name, OUT, IN, operands, INDEPENDENT for (int i = 0; i < STEP; i++) {                      \
            const IN a = first[at + i], b = second[at + i];                                        \
            (void)b;                                                                               \
            out[at + i] = (OUT)(expression);                                                       \
        })

/* NOLINTEND(bugprone-macro-parentheses) */

INLINE vec vec_maximum(vec a, vec b) { return vec_if_nan(b, b, vec_max(b, a)); }
INLINE vec vec_minimum(vec a, vec b) { return vec_if_nan(b, b, vec_min(b, a)); }

/* The maps that all four floats have, as X(name, operands, expression on vectors). They are so
 * light that widening f16 and bf16 in a pass of its own would take most of their time. */
#define ARITHMETIC(X)                                                                              \
    X(add, 2, a + b)                                                                               \
    X(sub, 2, a - b)                                                                               \
    X(mul, 2, (a * b))                                                                             \
    X(div, 2, a / b)                                                                               \
    X(maximum, 2, vec_maximum(a, b))                                                               \
    X(minimum, 2, vec_minimum(a, b))                                                               \
    X(clamp, 1, vec_clamp(a, p, q))                                                                \
    X(relu_backward, 2, (vec)((ivec)a & ~(b <= 0)))

#endif
