/* For kernels that work along one dimension: the sizes on either side of it. */
#ifndef TENON_SIMD_OPS_ROWS_H
#define TENON_SIMD_OPS_ROWS_H

#include "backends/simd/strided.h"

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
