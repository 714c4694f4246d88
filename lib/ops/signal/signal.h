/* What the operators on signals share. A complex number is a last dimension of two reals. */
#ifndef TENON_LIB_OPS_SIGNAL_SIGNAL_H
#define TENON_LIB_OPS_SIGNAL_SIGNAL_H

#include "lib/ops/elementwise/formula.h"

#define AS_FOURIER WITHIN(64, "a sum of products, which may be added in any order")

/* Fails unless the shape is [..., 2], with at least `rank` dimensions before that. */
tn_status expect_complex(tn_scope *s, const tn_dims *shape, int rank);

/* Room for a table of f64, and that table in `dtype` on the scope's device. */
double *new_table(tn_scope *s, int64_t count);
tn_tensor *table_as_tensor(tn_scope *s, const double *table, tn_dtype dtype, tn_dims shape);

/* `x`, cut or padded with zeros to `length` along `dim`, which counts from the end. */
tn_tensor *with_length(tn_scope *s, tn_tensor *x, int dim, int64_t length);

/* The whole transform [..., n, 2] of a real signal, from its first n / 2 + 1 elements. */
tn_tensor *whole_spectrum(tn_scope *s, tn_tensor *half, int64_t n);

#endif
