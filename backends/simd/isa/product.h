/* The contract of the micro-kernels for products in any dtype and of any shape. Unlike the GEMM
 * micro-kernel they have few variants, and so are small enough to have for every type of sum. */
#ifndef TENON_SIMD_ISA_PRODUCT_H
#define TENON_SIMD_ISA_PRODUCT_H

#include <stdint.h>

/* For each of `batches`: C[m, n] = A[m, k] B[k, n] + addend. All are of one type: f32, f64, or
 * integers of 32 or 64 bits, which wrap. Strides count elements. No size is 0, and an element of C
 * has the same bits however many rows and batches are computed with it. */
typedef struct product_block {
    int64_t batches, m, n, k;
    const void *a, *b;
    const void *addend; /* NULL, or [m, n] for each batch; it may be C */
    void *c;
    int64_t a_batch, b_batch, addend_batch, c_batch;
    int64_t lda, ldb, ld_addend, ldc;
    int64_t a_step; /* along a row of A */
} product_block;

typedef void product_fn(const product_block *p);

/* For one width of element. The index says whether it is an integer. */
typedef struct product_kernels {
    product_fn *by_rows[2]; /* B has contiguous rows, `ldb` apart */
    product_fn *by_dots[2]; /* B has contiguous columns, `ldb` apart, and `a_step` is 1 */
} product_kernels;

#endif
