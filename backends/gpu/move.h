/* Moving elements without converting them: copies, gathers and scatters, as stages of operators. */
#ifndef TENON_GPU_MOVE_H
#define TENON_GPU_MOVE_H

#include "backends/gpu/stages.h"

#include "backends/gpu/kernels/move_arguments.h"

/* Copies between operands of one dtype, by rows or tiles. False if their layouts have neither. */
bool gpu_move(const tn_job *job, const tn_operand *to, const tn_operand *from);

/* gpu_copy, and setting bytes to zero. */
void stage_copy(gpu_stages *st, const tn_operand *to, const tn_operand *from);
void stage_zeros(gpu_stages *st, gpu_memory to, int64_t bytes);

/* The chunks that cover a row of `bytes`, if they are aligned where the row may not be. */
static inline int64_t chunks_in_row(int64_t bytes, bool is_aligned) {
    return divide_up(bytes + (is_aligned ? 0 : CHUNK_BYTES - 1), CHUNK_BYTES);
}

/* Whether each row of an operand starts at a multiple of CHUNK_BYTES. The rows are all dimensions
 * before `end`, and their strides count elements of `bytes`. */
bool rows_are_aligned(gpu_memory memory, const tn_walk *walk, int end, int operand, size_t bytes);

/* In a rehearsal, asks for the output in the memory order of `x`, such as channels last. */
void order_output_like(gpu_stages *st, const tn_operand *x);

/* Elements of `walked`, each paired with one of `indexed`. The walk has all INDEX_OPERANDS; in it,
 * `indexed` has no stride in a dimension that an index picks from. */
typedef struct indexing {
    const tn_operand *walked, *indexed, *indices[MAX_INDICES];
    index_list list;
    tn_walk walk;
} indexing;

/* Starts one with an empty walk, and gives it the index for a dimension of `indexed`. */
indexing indexing_of(const tn_operand *walked, const tn_operand *indexed, bool wraps);
void add_index(indexing *ix, const tn_operand *index, int dim);

/* Appends a dimension along which these operands, and one index, have these strides. */
void append_indexed_dim(indexing *ix, int64_t size, int64_t walked, int64_t indexed, int64_t index);

/* The pairs of gather and scatter, and those of index and index_put. */
indexing index_along(const tn_job *job, const tn_operand *walked, const tn_operand *indexed);
indexing index_by_list(const tn_job *job, const tn_operand *walked, const tn_operand *indexed,
                       int first_index);

/* Does an INDEX_ action. `limit` is for listing places. */
void stage_indexing(gpu_stages *st, const indexing *ix, int action, int64_t limit);

/* The slices of `x` along `dim` that `index` names, into the contiguous `y`. */
void stage_index_select(gpu_stages *st, const tn_operand *y, const tn_operand *x, int dim,
                        const tn_operand *index, bool wraps);

/* Combines the walked elements into the indexed ones, which are contiguous, by an OP_. */
void stage_combining_scatter(gpu_stages *st, const indexing *ix, int op);

#endif
