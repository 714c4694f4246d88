/* Staging: copying a block of any dtype and strides to a buffer that a micro-kernel can read. */
#ifndef TENON_SIMD_GEMM_STAGING_H
#define TENON_SIMD_GEMM_STAGING_H

#include "backends/simd/simd.h"

/* A stack of matrices. Its sizes are kept apart, since several share them. Strides count
 * elements. */
typedef struct matrices {
    char *data;
    tn_dtype dtype;
    int bytes; /* of an element */
    int64_t batch_stride, row_stride, column_stride;
} matrices;

static inline matrices matrices_at(matrices x, int64_t batch, int64_t row, int64_t column) {
    x.data += (batch * x.batch_stride + row * x.row_stride + column * x.column_stride) * x.bytes;
    return x;
}

static inline matrices matrices_transposed(matrices x) {
    return (matrices){x.data, x.dtype, x.bytes, x.batch_stride, x.column_stride, x.row_stride};
}

/* Copies and converts [batches, rows, columns] on this thread. `to` has contiguous rows. `spare`
 * has room for as many elements of the wider dtype. */
void stage(const matrices *to, const matrices *from, int64_t batches, int64_t rows, int64_t columns,
           void *spare);

#endif
