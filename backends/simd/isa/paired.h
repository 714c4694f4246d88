/* Winograd's inner product (1968), which trades a multiplication for two additions:
 *
 *     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
 *
 * The last two terms are summed once for a row of A and once for a column of B. AMD's cores have
 * two adders beside their two multipliers, and all four are busy if, of every three words along k,
 * the first two are paired and the third is multiplied plainly. That raises the peak by half.
 *
 * On integers this is exact. On floats the error follows |a|^2 + |b|^2, so both sides are scaled by
 * powers of two until their elements are about 1:
 *
 *     A'[m, k] = A[m, k] factors[k] 2^-row_exponent[m]
 *     B'[k, n] = B[k, n] / factors[k] 2^-column_exponent[n]
 *
 * The error is then about twice a plain sum's, provided that many products contribute to each
 * result. So weights that are sparse are refused, and a row that a few elements dominate, or that
 * is not finite, is multiplied plainly. */
#ifndef TENON_SIMD_ISA_PAIRED_H
#define TENON_SIMD_ISA_PAIRED_H

#include "backends/simd/isa/gemm_ukernel.h"

#include <stdbool.h>

enum {
    TRIPLE = 3,    /* a block of k starts at a multiple of this */
    PAIRED_NR = 48 /* columns of a panel, which is one micro-panel; narrower tiles wait for loads */
};

static inline bool is_paired(gemm_type type) {
    return type == GEMM_PAIRED_F32 || type == GEMM_PAIRED_I16;
}

/* What follows the k words of a row of A. A term of NaN asks for plain products. */
enum { ROW_SCALE, ROW_TERM, ROW_TRAILER };

typedef struct paired_kernels {
    /* factors[k], from a full micro-panel b[k, PAIRED_NR]. */
    void (*find_factors)(float *factors, const float *b, int64_t k);

    /* Turns b[k, width] into B', and sets exponents[width]. Gives false if it does not suit the
     * method, or could not be turned back exactly. */
    bool (*scale_columns)(float *b, float *exponents, int64_t k, int64_t width,
                          const float *factors);

    /* Turns a row x[k] into one of A', whose scale is its exponent. */
    void (*scale_row)(float *out, const float *x, int64_t k, const float *factors);

    /* terms[width] of b[k, width], and the term of a row of GEMM_PAIRED_I16. */
    void (*column_terms)(float *terms, const float *b, int64_t k, int64_t width, gemm_type type);
    void (*row_term)(float *row, int64_t k);
} paired_kernels;

extern const paired_kernels avx512_paired;
gemm_ukernel_fn gemm_paired_f32_6x48_avx512, gemm_paired_i16_6x48_avx512;

#endif
