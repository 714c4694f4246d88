/* The GEMM micro-kernel's contract. Callers and implementations both refer to this.
 *
 * One call computes a tile of C, from m <= MR rows of A and n <= NC columns of B:
 *
 *     C[m, n] = clamp(init + A[m, K] B[K, n] + residual, low, high),   K = segments * k
 *
 * It holds MR x NR accumulators in registers, and moves along n in steps of NR. Each instruction
 * set has its own NR, and a kernel's name gives the type, MR, NR and the instruction set, as in
 * gemm_f32_6x64_avx512. Every size from 1 up must work: there is no separate edge kernel.
 *
 * Words. Every operand is an array of 32-bit words, declared as `float` whatever the gemm_type. A
 * word of A or B holds 1, 2 or 4 consecutive elements along k, and k and all strides count words.
 * Integer types accumulate in i32, which wraps, and ignore `residual`, `low` and `high`.
 * GEMM_SCALED_I16 has one segment, and multiplies its sums by a[r][scale_offset] and
 * b_scales[column] before it goes on as f32 does. So do the paired types of paired.h, whose sums
 * start from the row's term and b_terms[column], and for f32 have exponents in place of scales.
 *
 * A is never packed. Row r is reached through the pointer a[r], as `segments` runs of k words that
 * start at a[r] + a_offsets[segment]. A plain GEMM has one segment. A convolution has one for each
 * tap or row of its filter, so it needs no im2col copy: this is implicit, or indirect, GEMM.
 *
 * B has K rows, `ldb` apart. If it is packed, it is a series of micro-panels [K, isa.nr] that lie
 * `micropanel_stride` apart; with a stride of 0 it is one row-major matrix. Either way, each row is
 * read in whole vectors, so it must have room for n rounded up to isa.lanes. Nothing else is read
 * or written past its last element, and nothing that is read needs any alignment.
 *
 * C is only written. To add to it, pass it as `init` or as `residual`; it may overlap nothing else.
 *
 * The loops around the micro-kernel, and the block sizes MC and KC, are in gemm/gemm.h. */
#ifndef TENON_SIMD_ISA_GEMM_UKERNEL_H
#define TENON_SIMD_ISA_GEMM_UKERNEL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MR = 6, /* rows of the register tile, for every instruction set */
    NC = 64 /* columns of a panel of B: a multiple of every NR */
};

/* The element types of A and B, and how they are multiplied. */
typedef enum gemm_type {
    GEMM_F32,
    GEMM_BF16,         /* summed in f32 */
    GEMM_U8S8_VNNI,    /* unsigned bytes in A and signed ones in B, summed in i32 */
    GEMM_I16,          /* summed in i32 */
    GEMM_U8S8_MADDUBS, /* the same bytes without VNNI; B must keep to MAX_PAIR_SUM */
    GEMM_SCALED_I16,   /* f32 as i16 times a scale; only where that is quicker than f32 */
    GEMM_PAIRED_I16,   /* the same by Winograd's inner product, likewise */
    GEMM_PAIRED_F32,
    GEMM_TYPES
} gemm_type;

/* vpmaddubsw adds pairs of products in a saturating i16. It cannot saturate if each pair of weights
 * has |b[2i] + b[2i + 1]| <= MAX_PAIR_SUM. quant/outliers.h sees to that. */
enum { MAX_PAIR_SUM = 128 };

enum { MAX_SCALED_K = 1 << 16 /* elements */ };

static inline int elements_per_word(gemm_type type) {
    if (type == GEMM_F32 || type == GEMM_PAIRED_F32) return 1;
    return type == GEMM_U8S8_VNNI || type == GEMM_U8S8_MADDUBS ? 4 : 2;
}

static inline bool is_scaled_i16(gemm_type type) {
    return type == GEMM_SCALED_I16 || type == GEMM_PAIRED_I16;
}

static inline bool has_scales(gemm_type type) {
    return is_scaled_i16(type) || type == GEMM_PAIRED_F32;
}

typedef struct gemm_tile {
    int m, n;
    const float *a[MR];       /* the first m are used */
    const int64_t *a_offsets; /* [segments] */
    int64_t segments, k;      /* either may be 0 */
    const float *b;           /* [segments * k, n] */
    int64_t ldb;
    int64_t micropanel_stride;
    const float *init;     /* [m, n], or a bias [n] if ld_init is 0; NULL for zeros */
    const float *residual; /* [m, n], or NULL */
    float *c;              /* [m, n] */
    int64_t ld_init, ld_residual, ldc;
    const float *b_scales; /* [n], in whole vectors, if the type has scales; else NULL */
    const float *b_terms;  /* likewise; NULL in all blocks of k but one */
    int64_t scale_offset;
    float low, high; /* infinite for no bound; a NaN stays one */

    /* The block of B that will be needed next, which the kernel prefetches into L2: for each row of
     * `b`, `prefetch_step` bytes of each micro-panel. It is never loaded, so any address is safe.
     */
    uintptr_t prefetch;
    int64_t prefetch_step;
} gemm_tile;

typedef void gemm_ukernel_fn(const gemm_tile *t);

#endif
