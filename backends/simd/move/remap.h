/* The engine that moves elements. Each axis of the output says which index of the input each of its
 * own indices reads. That describes copies, transposes, flips, repeats, padding, lookups and
 * nearest-neighbour resizing alike. Elements have 1, 2, 4 or 8 bytes, at any address. */
#ifndef TENON_SIMD_MOVE_REMAP_H
#define TENON_SIMD_MOVE_REMAP_H

#include "backends/simd/move/staging.h"

/* Every dtype whose elements are whole bytes. */
#define MOVABLE_DTYPES (TN_DTYPES_COMPUTE | TN_DTYPE_BIT(TN_F8_E5M2))

/* In a table: the fill value, and no element of the input. */
enum { FILL = -1 };

typedef struct axis_map {
    int64_t size, out_stride, in_stride; /* the input's stride may be 0 or negative */

    /* Without a table, index i reads index i. With one, the indices [first, end) read consecutive
     * ones from `origin` on, and the table has an i64 for each of the others, in order. */
    const void *table;
    int64_t first, end, origin;
} axis_map;

typedef struct remap {
    char *out;
    const char *in;
    int bytes, rank;
    bool is_empty, is_all_fill;
    uint64_t fill;                  /* an element, in its first bytes; 0 at the start */
    axis_map axes[2 * TN_MAX_RANK]; /* in the output's memory order; their strides count bytes */
} remap;

void remap_start(remap *r, void *out, const void *in, int bytes);

/* Axes come in any order, with strides that count elements. */
void remap_add(remap *r, axis_map axis);

/* On the job's threads or, if it is NULL, on this one. It uses `r` up. */
void remap_run(const tn_job *job, remap *r);

static inline int64_t read_index(const void *indices, int64_t i) {
    int64_t index;
    memcpy(&index, (const char *)indices + i * (int64_t)sizeof index, sizeof index);
    return index;
}

/* The input's index that `i` reads, or FILL. */
static inline int64_t source_index(const axis_map *axis, int64_t i) {
    if (!axis->table) return i;
    if (i >= axis->first && i < axis->end) return axis->origin + i - axis->first;
    return read_index(axis->table, i < axis->first ? i : i - (axis->end - axis->first));
}

/* for_each_range over items that each move `bytes`, or one call if `job` is NULL. */
void for_each_move(const tn_job *job, int64_t items, int64_t bytes, range_visitor *visit,
                   const void *context);

/* Compiles `steps` indices of axis `dim` from `first` on, and all axes inside it, into a shuffle.
 * They must lie without gaps in the output. Gives false where that cannot be done well. */
bool shuffle_compile(shuffle *program, const remap *r, int dim, int64_t first, int64_t steps);

/* out[column][row] = in[row][column], on this thread. Strides count elements. */
void transpose_matrix(void *out, int64_t out_stride, const void *in, int64_t in_stride,
                      int64_t rows, int64_t columns, int bytes);

/* Runs `r`, which has no tables, by tiles of its last axis and of `dim`, the input's innermost. */
void transpose_by_tiles(const tn_job *job, const remap *r, int dim);

/* index_select, for contiguous indices that are in range and not negative. */
void select_slices(const tn_job *job, const tn_operand *out, const tn_operand *in, int dim,
                   const tn_operand *indices);

/* Fails the job for the first element of input 1 that is no index into dimension `dim` of input 0,
 * where with `wraps` a negative one counts from the end. */
tn_status check_indices(const tn_job *job, int dim, bool wraps);

#endif
