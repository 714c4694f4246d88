/* The kernels of the dtypes other than f32 and f64, compiled for the level that includes this. */
#ifndef TENON_SIMD_ISA_KERNELS_TYPED_TABLE_H
#define TENON_SIMD_ISA_KERNELS_TYPED_TABLE_H

#include "backends/simd/isa/kernels/casts.h"
#include "backends/simd/isa/kernels/halves.h"
#include "backends/simd/isa/kernels/integers.h"
#include "backends/simd/isa/kernels/philox.h"
#include "backends/simd/isa/kernels/tiles.h"

static void random_words(uint64_t *out, int64_t count, uint64_t seed, uint64_t counter) {
    EACH_PHILOX_BLOCK(uint64_t, memcpy(block, words.a, sizeof block))
}

static void running_sums(float *out, int64_t out_stride, const float *x, int64_t stride,
                         double *totals, int64_t rows, int64_t columns) {
    typedef double doubles __attribute__((vector_size(2 * VECTOR_BYTES)));
    for (int64_t r = 0; r < rows; r++, x += stride, out += out_stride) {
        EACH_VECTOR(columns, {
            doubles sums;
            memcpy(&sums, totals + at, sizeof sums);
            sums += __builtin_convertvector(vec_load_n(x + at, lanes), doubles);
            memcpy(totals + at, &sums, sizeof sums);
            vec_store_n(out + at, __builtin_convertvector(sums, vec), lanes);
        });
    }
}

#define CAST_ENTRY(from, to) [CAST_##from##_##to] = cast_##from##_##to,

const typed_kernels OF_LEVEL(typed) = {
    .map =
        {
            [TN_BOOL] = BOOL_MAPS,
            [TN_I8] =
                {INTEGER_MAPS(I, 8), [MAP_abs] = abs_8, [MAP_bitwise_left_shift] = left_shift_8},
            [TN_I16] = {INTEGER_MAPS(I, 16), [MAP_abs] = abs_16},
            [TN_I32] = {WIDE_MAPS(I, 32), [MAP_abs] = abs_32},
            [TN_I64] = {WIDE_MAPS(I, 64), [MAP_abs] = abs_64},
            [TN_U8] = {INTEGER_MAPS(U, 8), [MAP_bitwise_left_shift] = left_shift_8,
                       [MAP_bitwise_right_shift] = right_shift_U8},
            [TN_U16] = {INTEGER_MAPS(U, 16)},
            [TN_U32] = {WIDE_MAPS(U, 32)},
            [TN_U64] = {WIDE_MAPS(U, 64)},
            [TN_F16] = HALF_MAPS(F16_ENTRY),
            [TN_BF16] = HALF_MAPS(BF16_ENTRY),
        },
    .fold_rows =
        {
            [TN_I8] = {EXTREME_FOLDS(I8)},
            [TN_I16] = {EXTREME_FOLDS(I16)},
            [TN_I32] = {EXTREME_FOLDS(I32)},
            [TN_I64] = {sum_rows_64, product_rows_64, EXTREME_FOLDS(I64)},
            [TN_U8] = {EXTREME_FOLDS(U8)},
            [TN_U16] = {EXTREME_FOLDS(U16)},
            [TN_U32] = {EXTREME_FOLDS(U32)},
            [TN_U64] = {EXTREME_FOLDS(U64)},
        },
    .cast = {CASTS(CAST_ENTRY)},
    .select = {select_8, select_16, select_32, select_64},
    .spread = {spread_8, spread_16, spread_32, spread_64},
    .thin = {thin_8, thin_16, thin_32, thin_64},
    .reverse = {reverse_8, reverse_16, reverse_32, reverse_64},
    .running_sums = running_sums,
    .pack_rows = pack_rows,
    .random_words = random_words,
};

#endif
