/* Reductions and scans, for their own operators and as stages of others. */
#ifndef TENON_GPU_FOLD_H
#define TENON_GPU_FOLD_H

#include "backends/gpu/stages.h"

#include "backends/gpu/kernels/fold_arguments.h"

/* The rule that folds plain elements of one dtype into another, and that for extremes. */
fold_rule fold_rule_of(int op, tn_dtype from, tn_dtype to);
fold_rule extreme_rule(int op, tn_dtype dtype, bool smallest);

/* What a kernel keeps for a part of a line of `length`, at most. */
size_t state_bytes(const fold_rule *rule, int64_t length);

/* The work of a rule on lines of `length`, by the first of two programs for floats and by the
 * second for integers. */
gpu_work fold_work(const fold_rule *rule, gpu_program floats, gpu_program integers, int64_t length);

/* Reduces `x` over the dimensions in the set `along`, into contiguous results. Each `merged` of
 * those, which lie side by side, then become one. */
typedef struct reduction {
    fold_rule rule;
    const tn_operand *x;
    uint32_t along;
    int64_t merged; /* 0 stands for 1 */
    gpu_memory results, second_results;
} reduction;

void gpu_reduce(gpu_stages *st, const reduction *r);

/* Waits for the largest of some integers, or for a negative one if there is any; see gpu_fetch. */
bool fetch_largest_count(gpu_stages *st, const tn_operand *x, int64_t *largest);

/* Scans `x` along `dim` into `y`, and for extremes into `indices`, which is laid out like `y`. */
void gpu_scan(gpu_stages *st, fold_rule rule, const tn_operand *y, gpu_memory indices,
              const tn_operand *x, int dim);

/* The running sums of integers along their last dimension, as i64 in the scratch. */
tn_operand running_counts(gpu_stages *st, const tn_operand *x);

#endif
