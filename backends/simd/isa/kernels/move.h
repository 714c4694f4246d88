/* Moving 32-bit words: transposes and rows. */
#ifndef TENON_SIMD_ISA_KERNELS_MOVE_H
#define TENON_SIMD_ISA_KERNELS_MOVE_H

#include "backends/simd/isa/kernels/vector.h"

INLINE void transpose_block(float *out, int64_t out_stride, const float *in, int64_t in_stride,
                            int rows, int columns) {
    vec block[LANES];
    UNROLL for (int r = 0; r < LANES; r++) {
        block[r] = r < rows ? vec_load_n(in + r * in_stride, columns) : vec_zero();
    }
    vec_transpose(block);
    UNROLL for (int c = 0; c < LANES; c++) {
        if (c < columns) vec_store_n(out + c * out_stride, block[c], rows);
    }
}

/* The last block overlaps the one before it where it can, since partial stores may be very slow. */
INLINE int64_t block_start(int64_t at, int64_t size) {
    return at + LANES > size && size >= LANES ? size - LANES : at;
}

static void transpose(float *out, int64_t out_stride, const float *in, int64_t in_stride,
                      int64_t rows, int64_t columns) {
    for (int64_t across = 0; across < columns; across += LANES) {
        for (int64_t down = 0; down < rows; down += LANES) {
            const int64_t c = block_start(across, columns), r = block_start(down, rows);
            float *to = out + c * out_stride + r;
            const float *from = in + r * in_stride + c;
            if (r + LANES <= rows && c + LANES <= columns)
                transpose_block(to, out_stride, from, in_stride, LANES, LANES);
            else
                transpose_block(to, out_stride, from, in_stride, lanes_of(rows - r),
                                lanes_of(columns - c));
        }
    }
}

static void copy_rows(float *out, int64_t out_stride, const float *in, int64_t in_stride,
                      int64_t rows, int64_t columns, int64_t width) {
    for (int64_t r = 0; r < rows; r++) {
        float *to = out + r * out_stride;
        const float *from = in + r * in_stride;
        if (width == columns) {
            EACH_VECTOR(columns, vec_store_n(to + at, vec_load_n(from + at, lanes), lanes));
            continue;
        }
        for (int64_t at = 0; at < width; at += LANES) {
            vec_store(to + at,
                      at < columns ? vec_load_part(from + at, lanes_of(columns - at)) : vec_zero());
        }
    }
}

#endif
