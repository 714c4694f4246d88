/* Strided operands: sharing a walk between threads, comparing layouts, and copying. */
#ifndef TENON_SIMD_STRIDED_H
#define TENON_SIMD_STRIDED_H

#include "backends/simd/simd.h"

#include <tenon/walk.h>

/* Visits every element once, on several threads if that pays, in runs along the last dimension.
 * `cost` is an element's work, in elements of a copy. */
void for_each_run(const tn_job *job, const tn_walk *walk, int64_t cost, tn_run_visitor *visit,
                  const void *context);

/* Takes a dimension out of the walk, and gives its size and its strides. */
static inline int64_t take_dim(tn_walk *walk, int dim, int64_t *strides) {
    const int64_t size = walk->size[dim];
    memcpy(strides, walk->stride[dim], sizeof walk->stride[dim]);
    tn_walk_remove(walk, dim);
    return size;
}

/* The strides of a tensor without gaps, its dimensions in `order`; NULL is row-major. */
void dense_strides(int64_t *strides, const tn_dims *shape, const int32_t *order);

/* Whether two sets of strides place the elements of `shape` alike. */
bool same_layout(const tn_dims *shape, const int64_t *a, const int64_t *b);

/* Asks for output 0 in the memory order of these strides, where that is not row-major anyway. */
void order_output_like(tn_job *job, const int64_t *strides);

/* Copies elements of `bytes` each between any two layouts; on this thread if `job` is NULL. */
void copy_strided(const tn_job *job, const tn_dims *shape, int bytes, void *out,
                  const int64_t *out_strides, const void *in, const int64_t *in_strides);

/* On this thread, copies a matrix between any strides. `shift` is the elements' size_shift. */
void copy_tile(void *out, int64_t out_row_stride, int64_t out_column_stride, const void *in,
               int64_t row_stride, int64_t column_stride, int64_t rows, int64_t columns, int shift);

/* On this thread, copies a matrix of 32-bit words with any strides into rows. `width` is as for the
 * micro-kernel copy_rows. */
void copy_matrix(float *out, int64_t out_stride, const float *in, int64_t row_stride,
                 int64_t column_stride, int64_t rows, int64_t columns, int64_t width);

#endif
