/* Statistics: medians and quantiles, histograms, correlation, and reductions that skip NaN.
 *
 * Each call gives new tensors. `dims`, `keepdim` and `indices` are as in reduce.h. */
#ifndef TENON_STATISTICS_H
#define TENON_STATISTICS_H

#include <tenon/dtype.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* The middle value, or the lower of the two: of the whole tensor, or along a dimension, with the
 * index that tn_sort would put there. A NaN makes it NaN, unless the call skips those. With no
 * elements the first two give NaN for floats, and all else fails. */
TN_API tn_tensor *tn_median(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_nanmedian(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_median_dim(tn_scope *s, tn_tensor *x, int dim, bool keepdim,
                                tn_tensor **indices);
TN_API tn_tensor *tn_nanmedian_dim(tn_scope *s, tn_tensor *x, int dim, bool keepdim,
                                   tn_tensor **indices);

/* The k-th smallest along `dim`, counted from 1, where NaN is the largest. Fails unless there are
 * so many. */
TN_API tn_tensor *tn_kthvalue(tn_scope *s, tn_tensor *x, int64_t k, int dim, bool keepdim,
                              tn_tensor **indices);

/* The commonest value along `dim`, the smallest of those that tie, with the last index that has it.
 * Fails if the dimension is empty. */
TN_API tn_tensor *tn_mode(tn_scope *s, tn_tensor *x, int dim, bool keepdim, tn_tensor **indices);

/* The quantiles `q` of floats. `q` is one number, such as tn_float(s, 0.9), or a vector, which adds
 * a first dimension to the result. `interpolation` is "linear" (or NULL), "lower", "higher",
 * "midpoint" or "nearest". Fails on a `q` outside [0, 1], and where there are no elements. */
TN_API tn_tensor *tn_quantile(tn_scope *s, tn_tensor *x, tn_tensor *q, tn_dims dims, bool keepdim,
                              const char *interpolation);
TN_API tn_tensor *tn_nanquantile(tn_scope *s, tn_tensor *x, tn_tensor *q, tn_dims dims,
                                 bool keepdim, const char *interpolation);

/* tn_sum and tn_mean of the elements that are not NaN, and the i64 count of those that are not 0.
 */
TN_API tn_tensor *tn_nansum(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_nanmean(tn_scope *s, tn_tensor *x, tn_dims dims, bool keepdim);
TN_API tn_tensor *tn_count_nonzero(tn_scope *s, tn_tensor *x, tn_dims dims);

/* `x` with these numbers for NaN and the infinities. An infinite number stands for the dtype's
 * finite limit, which is PyTorch's default. */
TN_API tn_tensor *tn_nan_to_num(tn_scope *s, tn_tensor *x, double nan, double posinf,
                                double neginf);

/* The running extreme along `dim`, with the last index that has it. A NaN stays. */
TN_API tn_tensor *tn_cummax(tn_scope *s, tn_tensor *x, int dim, tn_tensor **indices);
TN_API tn_tensor *tn_cummin(tn_scope *s, tn_tensor *x, int dim, tn_tensor **indices);

/* x[i + 1] - x[i] along `dim`, taken `n` times, after `prepend` and `append` (either may be
 * TN_NONE) are joined to `x`. Bools give whether they differ. The result has the order in memory of
 * `x`, as that of tn_sub would. Fails on rank 0 or a negative `n`. */
TN_API tn_tensor *tn_diff(tn_scope *s, tn_tensor *x, int64_t n, int dim, tn_tensor *prepend,
                          tn_tensor *append);

/* How many elements fall in each of `bins` equal parts of [min, max], as floats. Others and NaNs
 * are left out. If `min` equals `max`, the range is that of `x`. Fails on a range that is reversed
 * or not finite. */
TN_API tn_tensor *tn_histc(tn_scope *s, tn_tensor *x, int64_t bins, double min, double max);

/* How often each of 0, 1, ... occurs in a vector of integers, in at least `minlength` i64 counts.
 * With `weights`, which may be TN_NONE, their sums instead: f32 for f32, and else f64. Fails on a
 * negative element. */
TN_API tn_tensor *tn_bincount(tn_scope *s, tn_tensor *x, tn_tensor *weights, int64_t minlength);

/* Where each value would go in a sequence that ascends: before its equals or, with `right`, after
 * them. NaN goes last. The sequence is a vector, or has a row for each row of the values. Gives
 * i64, or i32 if asked. tn_bucketize is the same with a vector, as its second argument. */
TN_API tn_tensor *tn_searchsorted(tn_scope *s, tn_tensor *sorted_sequence, tn_tensor *values,
                                  bool out_int32, bool right);
TN_API tn_tensor *tn_bucketize(tn_scope *s, tn_tensor *x, tn_tensor *boundaries, bool out_int32,
                               bool right);

/* The covariance and correlation matrices of [variables, observations]; of one variable, a number.
 * PyTorch's `correction` is 1. Each observation counts as often as its integer in `fweights`, and
 * has the importance in `aweights`; either may be TN_NONE. Fails on a negative weight. */
TN_API tn_tensor *tn_cov(tn_scope *s, tn_tensor *x, int64_t correction, tn_tensor *fweights,
                         tn_tensor *aweights);
TN_API tn_tensor *tn_corrcoef(tn_scope *s, tn_tensor *x);

TN_END_DECLS
#endif

#endif
