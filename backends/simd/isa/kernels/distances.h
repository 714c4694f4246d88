/* The kernel of cdist: a register tile of distances, as a GEMM has one of products. */
#ifndef TENON_SIMD_ISA_KERNELS_DISTANCES_H
#define TENON_SIMD_ISA_KERNELS_DISTANCES_H

#include "backends/simd/isa/kernels/vector.h"

INLINE void distance_tile(const distance_block *d, const real *const *points, const real *others,
                          vec totals[DISTANCE_ROWS][2], distance_kind kind) {
    const int64_t step = d->coordinate_stride;
    UNROLL for (int i = 0; i < 2 * DISTANCE_ROWS; i++) totals[i / 2][i % 2] = vec_zero();
    for (int64_t k = 0; k < d->coordinates; k++, others += 2 * LANES) {
        UNROLL for (int i = 0; i < 2 * DISTANCE_ROWS; i++) {
            const vec x = vec_splat(points[i / 2][k * step]) - vec_load(others + i % 2 * LANES);
            vec *total = &totals[i / 2][i % 2];
            if (kind == DISTANCE_SQUARES) *total = vec_fma(x, x, *total);
            if (kind == DISTANCE_SUM) *total += vec_abs(x);
            if (kind == DISTANCE_MAX) *total = vec_if_nan(x, x, vec_max(vec_abs(x), *total));
        }
    }
}

static void distances(const distance_block *d) {
    for (int64_t row = 0; row < d->rows; row += DISTANCE_ROWS) {
        const real *points[DISTANCE_ROWS];
        for (int i = 0; i < DISTANCE_ROWS; i++)
            points[i] =
                (const real *)d->points + (row + (row + i < d->rows ? i : 0)) * d->row_stride;
        for (int64_t column = 0; column < d->columns; column += 2 * LANES) {
            const real *others = (const real *)d->others + column * d->coordinates;
            vec totals[DISTANCE_ROWS][2];
            if (d->kind == DISTANCE_SQUARES)
                distance_tile(d, points, others, totals, DISTANCE_SQUARES);
            else if (d->kind == DISTANCE_SUM)
                distance_tile(d, points, others, totals, DISTANCE_SUM);
            else
                distance_tile(d, points, others, totals, DISTANCE_MAX);
            UNROLL for (int i = 0; i < 2 * DISTANCE_ROWS; i++) {
                const int64_t at = column + i % 2 * LANES;
                if (row + i / 2 >= d->rows || at >= d->columns) continue;
                const vec total = totals[i / 2][i % 2];
                vec_store_part((real *)d->out + (row + i / 2) * d->out_stride + at,
                               d->kind == DISTANCE_SQUARES ? vec_sqrt(total) : total,
                               lanes_of(d->columns - at));
            }
        }
    }
}

#endif
