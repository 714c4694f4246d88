/* The passes of softmax and the norms over contiguous lines of f32 or f64. */
#ifndef TENON_SIMD_ISA_KERNELS_LINES_H
#define TENON_SIMD_ISA_KERNELS_LINES_H

#include "backends/simd/isa/kernels/functions.h"

INLINE const loose_real *line_in(const line_pass *p, int64_t row) {
    return (const loose_real *)p->in + row * p->in_stride;
}

INLINE real of_line(const void *numbers, int64_t row, real otherwise) {
    return numbers ? ((const loose_real *)numbers)[row] : otherwise;
}

static void sum_squares_of_lines(const line_pass *shared) {
    const line_pass p = *shared; /* a copy cannot be aliased by the stores */
    for (int64_t r = 0; r < p.rows; r++) {
        const loose_real *x = line_in(&p, r);
        const loose_real *weight =
            p.weight ? (const loose_real *)p.weight + r * p.weight_stride : NULL;
        const real centre = of_line(p.centres, r, 0);
        const int64_t whole = p.columns & -(STREAMS * LANES), rest = p.columns - whole;
        vec sums[STREAMS] = {0};
        for (int64_t at = 0; at < whole; at += STREAMS * LANES) {
            UNROLL for (int i = 0; i < STREAMS; i++) {
                const vec distance = vec_load(x + at + i * LANES) - centre;
                sums[i] = vec_fma(distance, weight ? vec_load(weight + at + i * LANES) : distance,
                                  sums[i]);
            }
        }
        vec total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        EACH_VECTOR(rest, {
            const vec distance = vec_load_n_or(x + whole + at, lanes, centre) - centre;
            total = vec_fma(distance, weight ? vec_load_n(weight + whole + at, lanes) : distance,
                            total);
        });
        ((real *)p.totals)[r] += vec_reduce_add(total);
    }
}

static void exponentiate_lines(const line_pass *shared) {
    const line_pass p = *shared;
    for (int64_t r = 0; r < p.rows; r++) {
        const loose_real *x = line_in(&p, r);
        const real centre = of_line(p.centres, r, 0);
        vec total = vec_zero(), ties = vec_zero();
        EACH_VECTOR(p.columns, {
            const vec exponent = vec_load_n_or(x + at, lanes, -INFINITY) - centre;
            const vec bounded = vec_max(vec_splat(EXP_LOWEST), exponent);
            vec value = vec_if_equal(bounded, vec_splat(EXP_LOWEST), vec_zero(),
                                     vec_exp_scaled(bounded, EXPONENTIAL_LIFT));
            if (p.out) {
                vec_store_n((real *)p.out + r * p.out_stride + at, value, lanes);
            } else {
                ties = vec_if_equal(exponent, vec_zero(), ties + 1, ties);
                value = vec_if_equal(exponent, vec_zero(), vec_zero(), value);
            }
            total += value;
        });
        ((real *)p.totals)[r] += vec_reduce_add(total);
        if (!p.out) ((real *)p.ties)[r] += vec_reduce_add(ties);
    }
}

static void scale_lines(const line_pass *shared) {
    const line_pass p = *shared;
    const loose_real *weight = p.weight, *bias = p.bias;
    for (int64_t r = 0; r < p.rows; r++) {
        const loose_real *x = line_in(&p, r);
        real *out = (real *)p.out + r * p.out_stride;
        const real centre = of_line(p.centres, r, 0);
        const vec scale = vec_splat(of_line(p.scales, r, 1)),
                  shift = vec_splat(of_line(p.shifts, r, -0.0f));
        EACH_VECTOR(p.columns, {
            vec value = vec_fma(vec_load_n(x + at, lanes) - centre, scale, shift);
            if (weight) value *= vec_load_n(weight + at, lanes);
            if (bias) value += vec_load_n(bias + at, lanes);
            vec_store_n(out + at, value, lanes);
        });
        if (weight) weight += p.weight_stride;
        if (bias) bias += p.bias_stride;
    }
}

#endif
