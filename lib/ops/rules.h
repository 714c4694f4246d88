/* Rules, and parts of rules, that many operators share. */
#ifndef TENON_LIB_OPS_RULES_H
#define TENON_LIB_OPS_RULES_H

#include "lib/ops/dims.h"
#include "lib/ops/families.h"

/* Computes in `dtype`: casts those of the first `count` inputs that are present to it, and gives it
 * to the first output. Passes on the scope's error if `dtype` is TN_DTYPE_DEFAULT. */
tn_status rule_compute_in(tn_job *job, int count, tn_dtype dtype);

/* `types` rules for operators without host inputs. All inputs are promoted to one dtype; the second
 * then makes f32 of integers and bools, and the third gives bools. */
tn_status rule_promote(tn_job *job);
tn_status rule_promote_to_float(tn_job *job);
tn_status rule_compare(tn_job *job);

/* A `types` rule for sums and products of one input: integers and bools become i64. */
tn_status rule_accumulate(tn_job *job);

/* A `types` rule: the first output has the input's values, and the others indices or counts. */
tn_status rule_values_then_indices(tn_job *job);

/* Which of `choices`, a list that ends with NULL, a string attribute is; else fails and
 * gives -1. */
int rule_choice(const tn_job *job, const char *name, const char *const *choices);

/* In `types`: the input, if present, must be of an integer dtype, and is cast to i64. */
tn_status rule_index_input(tn_job *job, int input);

/* A `shapes` rule: every output has the first input's shape. */
tn_status rule_same_shape(tn_job *job);

/* The same, after checking the attribute "dim". */
tn_status rule_same_shape_along_dim(tn_job *job);

/* The attribute "dim", counted from the front of the first input; fails and gives -1 if it is out
 * of range. */
int rule_dim(const tn_job *job);

/* The same, where rank 0 has no dimension. */
int rule_slicing_dim(const tn_job *job);

/* A bit for each dimension of the first input that the attribute "dims" lists. Fails on one that is
 * out of range or repeated. */
tn_status rule_dims_mask(const tn_job *job, uint32_t *mask);

/* A bit for each dimension that the job reduces: "dims", all if that is empty, or if `single`
 * "dim". */
tn_status rule_reduced_mask(const tn_job *job, bool single, uint32_t *mask);

/* Sets the first output's shape by that and "keepdim". A single dimension must not be empty. */
tn_status rule_reduced_shape(tn_job *job, bool single);

/* A host input that holds a shape, with TN_UNKNOWN for what is not known. Fails on a negative
 * size. */
tn_status rule_host_shape(const tn_job *job, int input, tn_dims *shape);

/* A host input of one element. `*value` is left alone if the input is absent or `*known` false. */
tn_status rule_host_int(const tn_job *job, int input, int64_t *value, bool *known);

/* Whether two sizes are known to differ. */
static inline bool rule_sizes_differ(int64_t a, int64_t b) {
    return a != TN_UNKNOWN && b != TN_UNKNOWN && a != b;
}

/* Of two sizes that must be equal, one that is known. */
static inline int64_t rule_known_size(int64_t a, int64_t b) { return a != TN_UNKNOWN ? a : b; }

/* Sizes added and multiplied: TN_UNKNOWN if either is, or if the result overflows, which also fails
 * the scope. */
int64_t rule_add_sizes(tn_scope *s, int64_t a, int64_t b);
int64_t rule_multiply_sizes(tn_scope *s, int64_t a, int64_t b);

/* In `shapes`: the input, if present, must have this shape. `name` is for the message. */
tn_status rule_expect_shape(const tn_job *job, int input, const char *name, tn_dims shape);

/* In `shapes`: the input must have a rank in [least, most]; `form` is such as "[N, C, H, W]". */
tn_status rule_expect_rank(const tn_job *job, int input, int least, int most, const char *form);

/* The shape of torch.matmul's result. */
tn_status rule_product_shape(tn_scope *s, const tn_dims *a, const tn_dims *b, tn_dims *result);

#endif
