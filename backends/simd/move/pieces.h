/* The walk of a gather or a scatter, over the shape of its indices. */
#ifndef TENON_SIMD_MOVE_PIECES_H
#define TENON_SIMD_MOVE_PIECES_H

#include "backends/simd/move/remap.h"

/* The indexed tensor without its dimension `dim`, the indices, and what is gathered or scattered.
 */
enum { TABLE, INDICES, ELEMENTS, INDEXED_OPERANDS };

typedef struct indexed_walk {
    tn_dims shape;
    int64_t strides[TN_MAX_RANK][INDEXED_OPERANDS];
    tn_run_visitor *visit;
    const void *context;
} indexed_walk;

/* Sets the shape and the strides. */
void describe_indexed_walk(indexed_walk *whole, const tn_operand *table, const tn_operand *indices,
                           const tn_operand *values, int dim);

/* Visits every element, of which there are some. Unless `may_cut_dim`, those that differ only along
 * `dim` come in order, on one thread. */
void walk_in_pieces(const tn_job *job, const indexed_walk *whole, int dim, bool may_cut_dim);

#endif
