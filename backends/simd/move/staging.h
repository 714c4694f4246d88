/* Operands in the layout that a kernel wants: themselves if they have it, else copies in scratch.
 */
#ifndef TENON_SIMD_MOVE_STAGING_H
#define TENON_SIMD_MOVE_STAGING_H

#include "backends/simd/elementwise/convert.h"
#include "backends/simd/ops/rows.h"

static inline int element_bytes(const tn_operand *operand) {
    return 1 << size_shift(operand->dtype);
}

/* Whether the operand has no gaps, and its dimensions in `order`; NULL is row-major. */
bool lies_in(const tn_operand *x, const int32_t *order);

/* Room for a copy in that order, which stage_operand makes. */
tn_operand staged_operand(const tn_operand *x, const int32_t *order, scratch *memory);

/* The operand itself if it lies in that order, else such room. */
tn_operand in_order(const tn_operand *x, const int32_t *order, scratch *memory);

/* The same for row-major order with `dim` moved to the end, as channels-last does with 1. */
tn_operand with_innermost(const tn_operand *x, int dim, scratch *memory);

/* Input 0, or room for a row-major copy where reading it in that order would miss the cache. */
tn_operand remap_input(const tn_job *job, scratch *memory);

/* Copies one to the other, unless they are the same memory. */
void stage_operand(const tn_job *job, const tn_operand *to, const tn_operand *from);

void fill_operand(const tn_job *job, const tn_operand *x, double value);

/* In `reshape`, these ask for output 0 with `dim` innermost, or in the memory order of input 0. */
void order_innermost(tn_job *job, int dim);
void keep_input_order(tn_job *job);

#endif
