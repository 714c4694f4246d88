/* The quick way through softmax and the norms where lines are contiguous: a few lines at a time
 * stay in the first-level cache for all the passes, each of which is one micro-kernel. */
#ifndef TENON_SIMD_REDUCE_LINES_H
#define TENON_SIMD_REDUCE_LINES_H

#include "backends/simd/reduce/slab.h"

enum { MAX_LINES = 64, STRETCH = 4096 };

/* One number for each line of a block, in its dtype. */
typedef struct per_line {
    _Alignas(64) char bytes[MAX_LINES * 8 + 64];
} per_line;

/* Some lines of a slab's first two operands, its input and its output, in f32 or f64. */
typedef struct line_block {
    const slab *slab;
    tn_dtype dtype;
    const real_kernels *kernels;
    line_pass pass;
    const void *paired; /* the same lines of the third operand, for for_each_line_pair */
    int64_t paired_stride;
} line_block;

/* Whether the lines are contiguous in both, and short or many enough to share out whole. */
bool has_whole_lines(const slab *s);

/* For such a slab. `cost` is an element's. */
void for_each_line_block(const slab *s, int64_t cost,
                         void (*visit)(const line_block *b, const void *context),
                         const void *context);

/* The same two for a slab whose third operand is a second input, with lines of at most STRETCH. */
bool has_whole_line_pairs(const slab *s);
void for_each_line_pair(const slab *s, int64_t cost,
                        void (*visit)(const line_block *b, const void *context));

/* The numbers that are worked on for a block's lines, which spares the maps their tails. */
static inline int64_t whole_vectors(const line_block *b) {
    return (b->pass.rows + simd.isa.lanes - 1) & -simd.isa.lanes;
}

void fill_per_line(const line_block *b, per_line *numbers, double value);

/* A micro-kernel over the block, in stretches that keep its chains of roundings short. */
void run_line_pass(const line_block *b, line_kernel *kernel, line_pass pass);
void fold_lines(const line_block *b, fold_kind kind, per_line *totals);

static inline void map_per_line(const line_block *b, map_kind kind, per_line *numbers, double p,
                                double q) {
    b->kernels->map[kind](numbers, numbers, numbers, whole_vectors(b), p, q);
}

#endif
