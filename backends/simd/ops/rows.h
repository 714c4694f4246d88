/* For kernels that work along one dimension: long sums, and the sizes on either side of it. */
#ifndef TENON_SIMD_OPS_ROWS_H
#define TENON_SIMD_OPS_ROWS_H

#include "backends/simd/strided.h"

/* The micro-kernels add in f32, so long rows go to them in blocks that are added in f64. */
enum { SUM_BLOCK = 16384 };

static inline double row_sum(const float *x, int64_t count) {
    double total = 0;
    for (int64_t at = 0; at < count; at += SUM_BLOCK) {
        total += simd.isa.sum(x + at, min(SUM_BLOCK, count - at));
    }
    return total;
}

/* The product of the sizes of dimensions [first, end). */
static inline int64_t size_between(const tn_operand *operand, int first, int end) {
    int64_t count = 1;
    for (int d = first; d < end; d++) count = mul_sat(count, operand->shape.size[d]);
    return count;
}

/* An attribute that names a dimension, counted from the front. */
static inline int dim_attribute(const tn_job *job, int rank) {
    const int64_t dim = tn_job_int(job, "dim");
    return (int)(dim < 0 ? dim + max(rank, 1) : dim);
}

#endif
