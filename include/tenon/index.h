/* Taking tensors apart and putting them together. A negative dimension counts from the end, and one
 * that is out of range fails. Tensors of indices may be of any integer dtype. */
#ifndef TENON_INDEX_H
#define TENON_INDEX_H

#include <tenon/dtype.h>

TN_BEGIN_DECLS

/* Views. */

/* x[...] in NumPy's notation: "127:130, ::2, -1". Takes integers, slices with a positive step, one
 * "..." and "None". Fails on anything else, such as the list "[0, 2]", and on an index out of
 * range. */
TN_API tn_tensor *tn_index(tn_scope *s, tn_tensor *x, const char *subscript);

/* `length` elements from `start`, which may be negative. Fails unless they are all there. */
TN_API tn_tensor *tn_narrow(tn_scope *s, tn_tensor *x, int dim, int64_t start, int64_t length);

/* Moves one dimension to another place. */
TN_API tn_tensor *tn_movedim(tn_scope *s, tn_tensor *x, int source, int destination);

/* Several tensors. The scope owns the array and each item. After a failure the count is 0, and the
 * items from -1 to 2^20 - 1 are NULL, so they may be passed on like any failed result. */
typedef struct tn_list {
    int64_t count;
    tn_tensor **items;
} tn_list;

/* Cutting along `dim`. Where the number of pieces depends on its size, that must be known.
 *   tn_split               pieces of `size`, and a smaller last one
 *   tn_split_with_sizes    pieces of these sizes, which must add up
 *   tn_chunk               at most `chunks` pieces of one size, and a smaller last one
 *   tn_tensor_split        exactly `sections` pieces, whose sizes differ by at most 1
 *   tn_tensor_split_at     the pieces before, between and after these indices
 *   tn_unbind              every x[i], without the dimension */
TN_API tn_list tn_split(tn_scope *s, tn_tensor *x, int64_t size, int dim);
TN_API tn_list tn_split_with_sizes(tn_scope *s, tn_tensor *x, const int64_t *sizes, int count,
                                   int dim);
TN_API tn_list tn_chunk(tn_scope *s, tn_tensor *x, int64_t chunks, int dim);
TN_API tn_list tn_tensor_split(tn_scope *s, tn_tensor *x, int64_t sections, int dim);
TN_API tn_list tn_tensor_split_at(tn_scope *s, tn_tensor *x, const int64_t *indices, int count,
                                  int dim);
TN_API tn_list tn_unbind(tn_scope *s, tn_tensor *x, int dim);

/* One grid for each of `count` vectors of one dtype, as expanded views. `indexing` is "ij", or "xy"
 * to exchange the first two dimensions. */
TN_API tn_list tn_meshgrid(tn_scope *s, tn_tensor *const *vectors, int count, const char *indexing);

/* tn_squeeze, tn_unsqueeze and tn_transpose that change `x` itself, for all who hold it. */
TN_API tn_tensor *tn_squeeze_(tn_scope *s, tn_tensor *x, tn_dims dims);
TN_API tn_tensor *tn_unsqueeze_(tn_scope *s, tn_tensor *x, int dim);
TN_API tn_tensor *tn_transpose_(tn_scope *s, tn_tensor *x, int dim0, int dim1);

/* Copies. */

/* Joins one or more tensors, in their common dtype: along a dimension, in which alone their shapes
 * may differ, or along a new one. */
TN_API tn_tensor *tn_cat(tn_scope *s, tn_tensor *const *tensors, int count, int dim);
TN_API tn_tensor *tn_stack(tn_scope *s, tn_tensor *const *tensors, int count, int dim);

/* Tiles `x`. There is a count for each dimension, and any more add leading dimensions. */
TN_API tn_tensor *tn_repeat(tn_scope *s, tn_tensor *x, tn_dims repeats);

/* Repeats each x[i] along `dim`. `repeats` is one count, such as tn_int(s, 3), or a vector with one
 * for each. Fails on a negative count. */
TN_API tn_tensor *tn_repeat_interleave(tn_scope *s, tn_tensor *x, tn_tensor *repeats, int dim);

TN_API tn_tensor *tn_flip(tn_scope *s, tn_tensor *x, tn_dims dims);

/* Rotates each of `dims` by its shift; given TN_DIMS() and one shift, the flattened tensor. */
TN_API tn_tensor *tn_roll(tn_scope *s, tn_tensor *x, tn_dims shifts, tn_dims dims);

/* `pads` has a pair (before, after) for the last dimension, then for the one before it, and so on;
 * negative ones cut. `mode` is "constant" (or NULL), which fills with `value`, "reflect",
 * "replicate" or "circular". */
TN_API tn_tensor *tn_pad(tn_scope *s, tn_tensor *x, tn_dims pads, const char *mode, double value);

/* Zeroes what lies above (tril) or below (triu) a diagonal of the last two dimensions. */
TN_API tn_tensor *tn_tril(tn_scope *s, tn_tensor *x, int64_t diagonal);
TN_API tn_tensor *tn_triu(tn_scope *s, tn_tensor *x, int64_t diagonal);

/* The functions below fail on an index outside [0, size). */

/* x[index[0]], x[index[1]], ... along `dim`, for a vector of indices. */
TN_API tn_tensor *tn_index_select(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index);

/* For dim 1, result[i][j] = x[i][index[i][j]]. `index` has the rank of `x`, and is no larger in the
 * other dimensions. */
TN_API tn_tensor *tn_gather(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index);

/* A copy of `x` in which, for dim 1, result[i][index[i][j]] = source[i][j]. `source` has the dtype
 * of `x` and is at least as large as `index`, or is one value of rank 0. tn_scatter_add adds, and
 * tn_scatter_reduce combines with what is there by "sum", "prod", "amax" or "amin". */
TN_API tn_tensor *tn_scatter(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                             tn_tensor *source);
TN_API tn_tensor *tn_scatter_add(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                 tn_tensor *source);
TN_API tn_tensor *tn_scatter_reduce(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                    tn_tensor *source, const char *reduce);

/* For each index, an i64 vector of `classes` zeros with a one in that place. */
TN_API tn_tensor *tn_one_hot(tn_scope *s, tn_tensor *index, int64_t classes);

/* `x` with `value`, of rank 0, wherever the mask is true; the elements where it is true, as a
 * vector. The mask is of bools, and broadcasts. */
TN_API tn_tensor *tn_masked_fill(tn_scope *s, tn_tensor *x, tn_tensor *mask, tn_tensor *value);
TN_API tn_tensor *tn_masked_select(tn_scope *s, tn_tensor *x, tn_tensor *mask);

/* The indices of the elements that are not 0, in row-major order: i64 [count, rank]. */
TN_API tn_tensor *tn_nonzero(tn_scope *s, tn_tensor *x);

/* In place, giving `x`. They fail as tn_call_into does. */
TN_API tn_tensor *tn_scatter_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                              tn_tensor *source);
TN_API tn_tensor *tn_scatter_add_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                  tn_tensor *source);
TN_API tn_tensor *tn_masked_fill_(tn_scope *s, tn_tensor *x, tn_tensor *mask, tn_tensor *value);
TN_API tn_tensor *tn_tril_(tn_scope *s, tn_tensor *x, int64_t diagonal);
TN_API tn_tensor *tn_triu_(tn_scope *s, tn_tensor *x, int64_t diagonal);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* Indexing by tensors, by NumPy's rules. An index is a tensor of integers, where a negative one
 * counts from the end, or a mask of bools with the shape of the dimensions that it covers. Several
 * broadcast together. Their dimensions take the place of those that they index, or come first if
 * anything stands between two of them (in a subscript, an integer counts as one). These calls fail
 * on an index out of range, and on `cpu` have then written nothing. */

/* x[...], where each "?" in the subscript stands for the next of `count` indices: "?, 1:3, ?". It
 * takes what tn_index takes, and also lists such as "[0, 2]" and negative steps. The result is a
 * view if tn_index would take the subscript, and else a copy. */
TN_API tn_tensor *tn_index_by(tn_scope *s, tn_tensor *x, const char *subscript,
                              tn_tensor *const *indices, int count);

/* x[...] = values, in place, giving `x`. The values are converted, and broadcast to the shape that
 * tn_index_by would give. Of several for one place, the last stays on `cpu`, and any elsewhere. */
TN_API tn_tensor *tn_assign_(tn_scope *s, tn_tensor *x, const char *subscript,
                             tn_tensor *const *indices, int count, tn_tensor *values);

/* A copy of x[indices[0], indices[1], ...], where TN_NONE stands for ":". */
TN_API tn_tensor *tn_index_tensors(tn_scope *s, tn_tensor *x, tn_tensor *const *indices, int count);

/* A copy of `x` in which those elements are set to `values` or, with `accumulate`, increased by
 * them. The values broadcast, and have the dtype of `x` unless they have rank 0. */
TN_API tn_tensor *tn_index_put(tn_scope *s, tn_tensor *x, tn_tensor *const *indices, int count,
                               tn_tensor *values, bool accumulate);

/* A copy of `x` in which slice index[i] along `dim` is increased by alpha times slice i of
 * `source`, is set to that slice, or is filled with `value`, of rank 0. `index` is a vector, and
 * only tn_index_fill takes negative ones. `source` has the dtype of `x`. */
TN_API tn_tensor *tn_index_add(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                               tn_tensor *source, double alpha);
TN_API tn_tensor *tn_index_copy(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                tn_tensor *source);
TN_API tn_tensor *tn_index_fill(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                tn_tensor *value);

/* A copy of `x` with the elements of `source`, in row-major order, where the mask is true. The mask
 * broadcasts. Fails if `source` has too few elements or another dtype. */
TN_API tn_tensor *tn_masked_scatter(tn_scope *s, tn_tensor *x, tn_tensor *mask, tn_tensor *source);

/* Copies: of the flattened `x` at each index, and as tn_gather gives but with `x` and `indices`
 * broadcast in the other dimensions, which is how to apply the result of tn_argsort. */
TN_API tn_tensor *tn_take(tn_scope *s, tn_tensor *x, tn_tensor *index);
TN_API tn_tensor *tn_take_along_dim(tn_scope *s, tn_tensor *x, tn_tensor *indices, int dim);

/* In place, giving `x`. They also fail as tn_call_into does. */
TN_API tn_tensor *tn_index_put_(tn_scope *s, tn_tensor *x, tn_tensor *const *indices, int count,
                                tn_tensor *values, bool accumulate);
TN_API tn_tensor *tn_index_add_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                tn_tensor *source, double alpha);
TN_API tn_tensor *tn_index_copy_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                 tn_tensor *source);
TN_API tn_tensor *tn_index_fill_(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index,
                                 tn_tensor *value);
TN_API tn_tensor *tn_masked_scatter_(tn_scope *s, tn_tensor *x, tn_tensor *mask, tn_tensor *source);
#endif

TN_END_DECLS

#endif
