/* Steps that decompositions, gradients and wrappers are composed of. */
#ifndef TENON_LIB_OPS_COMPOSE_H
#define TENON_LIB_OPS_COMPOSE_H

#include "lib/ops/rules.h"

/* For decompositions of several steps, which would round too often in 16 bits: `x` as f32 if it is
 * f16 or bf16, else (TN_NONE too) as it is. */
tn_tensor *compose_widen(tn_scope *s, tn_tensor *x);

/* Ends a decomposition: sets its first output to `result`, in the dtype that the job expects. */
tn_status compose_finish(tn_scope *s, const tn_job *job, tn_tensor *result, tn_tensor **outputs);

/* tn_apply without attributes. */
tn_tensor *compose_unary(tn_scope *s, const char *op, tn_tensor *x);
tn_tensor *compose_binary(tn_scope *s, const char *op, tn_tensor *a, tn_tensor *b);

tn_tensor *compose_ints(tn_scope *s, tn_dims values);

/* The sizes of those dimensions as a host input, even if a recording scope does not know them. */
tn_tensor *compose_sizes(tn_scope *s, tn_tensor *x, int first, int end);

/* An operator such as "sum" over `dims`, or over all if that is empty. */
tn_tensor *compose_reduce(tn_scope *s, const char *op, tn_tensor *x, tn_dims dims, bool keepdim);

/* The input of a reduction as [results, elements of each], widened. */
tn_tensor *compose_reduced_rows(tn_scope *s, const tn_job *job, tn_tensor *x, bool single);

/* `op` of `x` and a plain number. */
tn_tensor *compose_with_number(tn_scope *s, const char *op, tn_tensor *x, double number);

/* x * weight + bias, where either may be TN_NONE. */
tn_tensor *compose_affine(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias);

/* [C] as [C, 1, ...], to broadcast over a tensor [N, C, ...] of `rank`. TN_NONE stays itself. */
tn_tensor *compose_per_channel(tn_scope *s, tn_tensor *x, int rank);

tn_tensor *compose_index_select(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index);

/* Pads the last `begin.rank` dimensions with `value` (TN_NONE is 0); a negative pad crops. */
tn_tensor *compose_pad(tn_scope *s, tn_tensor *x, tn_dims begin, tn_dims end, tn_tensor *value);

/* The i64 vector first, first + step, ... of `count` elements, on the scope's device. */
tn_tensor *compose_counting(tn_scope *s, int64_t first, int64_t step, int64_t count);

#endif
