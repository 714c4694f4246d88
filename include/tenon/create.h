/* Making tensors: constant, counting and random ones. They are contiguous and on the scope's
 * device. TN_DTYPE_DEFAULT means f32 unless a function says otherwise. A negative size fails. */
#ifndef TENON_CREATE_H
#define TENON_CREATE_H

#include <tenon/dtype.h>

TN_BEGIN_DECLS

/* tn_full fails on a value outside the range of an integer dtype. */
TN_API tn_tensor *tn_zeros(tn_scope *s, tn_dtype dtype, tn_dims shape);
TN_API tn_tensor *tn_ones(tn_scope *s, tn_dtype dtype, tn_dims shape);
TN_API tn_tensor *tn_full(tn_scope *s, double value, tn_dtype dtype, tn_dims shape);

/* A matrix with ones on its diagonal and zeros elsewhere. */
TN_API tn_tensor *tn_eye(tn_scope *s, int64_t rows, int64_t columns, tn_dtype dtype);

/* start, start + step, ... up to but without `end`. The default dtype is i64 if all three are whole
 * numbers. Fails if the step is 0 or leads away from `end`, or if a number is not finite. */
TN_API tn_tensor *tn_arange(tn_scope *s, double start, double end, double step, tn_dtype dtype);

/* The same from tensors of one element, which may be symbolic, in their common dtype. A step that
 * leads away from `end` gives an empty tensor. */
TN_API tn_tensor *tn_arange_tensors(tn_scope *s, tn_tensor *start, tn_tensor *end, tn_tensor *step);

/* `count` evenly spaced values, from `start` to `end` with both included. */
TN_API tn_tensor *tn_linspace(tn_scope *s, double start, double end, int64_t count, tn_dtype dtype);

/* Random values from the scope's generator (see tn_manual_seed): uniform in [0, 1), or standard
 * normal. One seed gives the same numbers on every backend, though not PyTorch's. Floats only. */
TN_API tn_tensor *tn_rand(tn_scope *s, tn_dtype dtype, tn_dims shape);
TN_API tn_tensor *tn_randn(tn_scope *s, tn_dtype dtype, tn_dims shape);

/* Whole numbers, uniform in [low, high); i64 by default. Fails if the range is empty or the dtype
 * cannot hold it. */
TN_API tn_tensor *tn_randint(tn_scope *s, int64_t low, int64_t high, tn_dtype dtype, tn_dims shape);

/* 0 to count - 1 in random order; i64 by default. */
TN_API tn_tensor *tn_randperm(tn_scope *s, int64_t count, tn_dtype dtype);

/* `count` i64 indices drawn from a vector of weights, or from each row of a matrix. Fails on a
 * weight that is negative or not finite, on a row that sums to 0, and on more draws without
 * replacement than there are weights. */
TN_API tn_tensor *tn_multinomial(tn_scope *s, tn_tensor *weights, int64_t count, bool replacement);

/* The same in the shape of `x`, which may be symbolic, and with its dtype and device unless `dtype`
 * is not TN_DTYPE_DEFAULT or `device` not NULL. */
TN_API tn_tensor *tn_empty_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device);
TN_API tn_tensor *tn_zeros_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device);
TN_API tn_tensor *tn_ones_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device);
TN_API tn_tensor *tn_full_like(tn_scope *s, tn_tensor *x, double value, tn_dtype dtype,
                               const char *device);
TN_API tn_tensor *tn_rand_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device);
TN_API tn_tensor *tn_randn_like(tn_scope *s, tn_tensor *x, tn_dtype dtype, const char *device);
TN_API tn_tensor *tn_randint_like(tn_scope *s, tn_tensor *x, int64_t low, int64_t high,
                                  tn_dtype dtype, const char *device);

/* In place, giving `x`. They fail as tn_call_into does, and tn_fill_ as tn_full does. For an
 * integer that no double holds, use tn_copy_ with tn_int. */
TN_API tn_tensor *tn_fill_(tn_scope *s, tn_tensor *x, double value);
TN_API tn_tensor *tn_zero_(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_uniform_(tn_scope *s, tn_tensor *x, double low, double high);
TN_API tn_tensor *tn_normal_(tn_scope *s, tn_tensor *x, double mean, double std);

TN_END_DECLS

#endif
