/* Steps that the rules, decompositions and wrappers of the model operators share. */
#ifndef TENON_LIB_OPS_LAYERS_H
#define TENON_LIB_OPS_LAYERS_H

#include "lib/ops/rules.h"

/* Dimensions `first` up to `end`, which is not included. */
tn_dims dims_part(const tn_dims *dims, int first, int end);

/* `a`, then `b`. A rank over TN_MAX_RANK is kept, for the next call to refuse. */
tn_dims dims_joined(tn_dims a, tn_dims b);

/* The numbers from `first` up to `end`, and `count` copies of a value. */
tn_dims dims_range(int first, int end);
tn_dims dims_filled(int count, int64_t value);

/* In `shapes`: the input, if present, must have this shape. `name` is for the message. */
tn_status rule_expect_shape(const tn_job *job, int input, const char *name, tn_dims shape);

/* In `shapes`: the input must have a rank in [least, most]; `form` is such as "[N, C, H, W]". */
tn_status rule_expect_rank(const tn_job *job, int input, int least, int most, const char *form);

/* The shape of torch.matmul's result. */
tn_status rule_product_shape(tn_scope *s, const tn_dims *a, const tn_dims *b, tn_dims *result);

/* For a wrapper, called `call` in the message: the rank of `x`, which must lie in [least, most].
 * Gives -1 if it does not, or if the scope has failed already. */
int layer_rank(tn_scope *s, const char *call, tn_tensor *x, int least, int most, const char *form);

tn_tensor *layer_ints(tn_scope *s, tn_dims values);

/* The sizes of those dimensions as a host input, even if a recording scope does not know them. */
tn_tensor *layer_sizes(tn_scope *s, tn_tensor *x, int first, int end);

/* An operator such as "sum" over `dims`, or over all if that is empty. */
tn_tensor *layer_reduce(tn_scope *s, const char *op, tn_tensor *x, tn_dims dims, bool keepdim);

/* `op` of `x` and a plain number. */
tn_tensor *layer_with_number(tn_scope *s, const char *op, tn_tensor *x, double number);

/* x * weight + bias, where either may be TN_NONE. */
tn_tensor *layer_affine(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias);

/* [C] as [C, 1, ...], to broadcast over a tensor [N, C, ...] of `rank`. TN_NONE stays itself. */
tn_tensor *layer_per_channel(tn_scope *s, tn_tensor *x, int rank);

tn_tensor *layer_index_select(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index);

/* Pads the last `begin.rank` dimensions with `value` (TN_NONE is 0); a negative pad crops. */
tn_tensor *layer_pad(tn_scope *s, tn_tensor *x, tn_dims begin, tn_dims end, tn_tensor *value);

/* The i64 vector first, first + step, ... of `count` elements, on the scope's device. */
tn_tensor *layer_counting(tn_scope *s, int64_t first, int64_t step, int64_t count);

#endif
