/* Products in any dtype, and the f32 ones whose shapes do not suit gemm.h: batches of tiny
 * matrices, and long sums into few results.
 *
 * Halves are summed in f32, and narrow integers in 32 bits. A task takes blocks of A and B where
 * they lie if it can, and otherwise stages them, so no operand is ever copied whole. */
#ifndef TENON_SIMD_GEMM_PRODUCT_H
#define TENON_SIMD_GEMM_PRODUCT_H

#include "backends/simd/gemm/staging.h"

#include <tenon/walk.h>

typedef enum product_method {
    PRODUCT_BY_ROWS, /* see isa/product.h */
    PRODUCT_BY_DOTS,
    PRODUCT_BY_BF16_PAIRS /* the GEMM micro-kernel, with GEMM_BF16 */
} product_method;

/* C[m, n] = A[m, k] B[k, n] + bias[n], for each batch. C has no gaps. */
typedef struct product {
    tn_walk outer;   /* of C, A and B: the batch dimensions but the last */
    int64_t batches; /* the last */
    int64_t m, n, k;
    matrices a, b, c, bias; /* without a bias, its `data` is NULL */

    /* The rest is set by product_lay_out. */
    matrices sums; /* only the dtype and the bytes */
    product_method method;
    bool stages_a, stages_b;
    int64_t group, mc, nc; /* the most batches, rows and columns of a task */
    int64_t kc, panel;     /* and the rows and columns of B that it takes at a time */
    int64_t k_parts;       /* above 1, tasks share each sum, through `partial_sums` */
    char *partial_sums;    /* [k_parts, outer, batches, m, n] */
    char *buffers;         /* [threads] of product_buffers */
} product;

static inline int64_t sum_count(const product *p) {
    return p->outer.total * p->batches * p->m * p->n;
}

/* Describes `a` [batch..., m, k] times `b` [batch..., k, n], whose batches broadcast to those of
 * `shape`, the result's. `bias` may be NULL. */
void product_init(product *p, const tn_operand *a, const tn_operand *b, const tn_operand *bias,
                  const tn_operand *out, const tn_dims *shape);

/* Whether this is faster for it than gemm.h, in f32. */
bool product_beats_gemm(const product *p);

/* Chooses the method and the block sizes, and takes the scratch memory that they need. */
void product_lay_out(product *p, int threads, scratch *memory);
void product_run(const tn_job *job, const product *p);

/* One thread's memory, which product_lay_out sizes and a task finds in the same way. */
typedef struct product_buffers {
    char *a, *b, *c, *bias, *spare;
} product_buffers;
product_buffers product_take_buffers(const product *p, scratch *memory);

#endif
