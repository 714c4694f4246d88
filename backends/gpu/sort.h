/* Sorting, as a stage of other operators. */
#ifndef TENON_GPU_SORT_H
#define TENON_GPU_SORT_H

#include "backends/gpu/stages.h"

#include "backends/gpu/kernels/order_arguments.h"

key_rule key_rule_of(tn_dtype dtype, bool descending);

/* For so many lines of at most SORT_TILE elements. It leaves a tile partly empty rather than the
 * device. */
tile_shape tile_shape_for(const gpu_stages *st, int64_t lines, int64_t length, bool adjacent);

/* A stable sort of `x` along `dim`, into `values` and into indices that are laid out like them. */
typedef struct sorting {
    const tn_operand *x, *values;
    gpu_memory indices; /* i64 */
    int dim;
    bool descending;
    int bits;         /* if not 0, `x` is unsigned and has no higher ones set */
    bool has_carried; /* the indices come from `carried`, i64 laid out like `x`, and not its places
                       */
    gpu_memory carried;
} sorting;

void gpu_sort(gpu_stages *st, const sorting *s);

/* The i64 places of `count` values in sorted sequences; see search_arguments. */
void gpu_search(gpu_stages *st, gpu_memory places, int64_t count, const tn_operand *sequences,
                const tn_operand *values, bool right);

#endif
