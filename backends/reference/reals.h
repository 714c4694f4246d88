/* Kernels that are plain arithmetic on row-major arrays of doubles. */
#ifndef TENON_BACKENDS_REFERENCE_REALS_H
#define TENON_BACKENDS_REFERENCE_REALS_H

#include "backends/reference/reference.h"

/* `in` has an array for each input, or NULL for an absent one. `out` has zeros for each output.
 * What it takes from tn_scope_alloc is released for it; it fails with tn_fail. */
typedef struct real_function {
    void (*compute)(const tn_job *job, const double *const *in, double *const *out);
} real_function;

/* The `run` of a kernel whose `data` is a real_function. */
tn_status run_in_reals(tn_job *job);

#define REAL_KERNEL(function, ...)                                                                 \
    KERNEL(.flags = ANY_LAYOUT, .data = &(const real_function){function}, .run = run_in_reals,     \
           __VA_ARGS__)

/* Zeros that the job's scope owns; NULL once it has failed. */
double *new_reals(const tn_job *job, int64_t count);

/* The operand's elements in row-major order, owned likewise. */
double *read_reals(const tn_job *job, const tn_operand *x);

/* The product of the sizes of dimensions `first` up to `end`, which is not included. */
int64_t size_between(const tn_dims *shape, int first, int end);

/* The row-major number of the element of `shape` that broadcasting puts at `p`. The last `skipped`
 * dimensions of `shape` are left out, as those of a batch's matrices are. */
int64_t broadcast_number(const tn_dims *shape, int skipped, const position *p);

double dot(const double *a, const double *b, int64_t count);

/* Of `count` elements that lie `step` apart: the largest, or NaN if there is one; and their softmax
 * or its logarithm, where `y` may be `x`. */
double largest(const double *x, int64_t count, int64_t step);
void softmax_line(const tn_job *job, const double *x, double *y, int64_t count, int64_t step,
                  bool logarithm);

/* The weight of a sample at `distance` in cubic convolution, whose slope at 1 is `a`. */
double keys_cubic(double distance, double a);

#endif
