/* Linear algebra: products, systems, factorisations and norms. Unless a function says otherwise,
 * its operands must have one dtype, which cannot be bool, and it fails if their shapes do not
 * multiply. */
#ifndef TENON_LINALG_H
#define TENON_LINALG_H

#include <tenon/base.h>

TN_BEGIN_DECLS

/* The product of the last two dimensions; the others broadcast. A vector counts as a row on the
 * left and as a column on the right. */
TN_API tn_tensor *tn_matmul(tn_scope *s, tn_tensor *a, tn_tensor *b);

/* tn_matmul that fails on any ranks but these: two matrices, two equal batches of matrices, a
 * matrix and a vector, two vectors. */
TN_API tn_tensor *tn_mm(tn_scope *s, tn_tensor *a, tn_tensor *b);
TN_API tn_tensor *tn_bmm(tn_scope *s, tn_tensor *a, tn_tensor *b);
TN_API tn_tensor *tn_mv(tn_scope *s, tn_tensor *a, tn_tensor *b);
TN_API tn_tensor *tn_dot(tn_scope *s, tn_tensor *a, tn_tensor *b);

/* result[i][j] = a[i] * b[j], for two vectors, with the dtype rules of tn_mul. */
TN_API tn_tensor *tn_outer(tn_scope *s, tn_tensor *a, tn_tensor *b);

/* Einstein summation, such as "bij,bjk->bik", "ii" or "...d,d->...". Operands are contracted from
 * left to right, each pair as one tn_matmul; with a single operand and nothing to sum, the result
 * is a view. Sizes of 1 broadcast. Fails on an equation that does not fit the operands. */
TN_API tn_tensor *tn_einsum(tn_scope *s, const char *equation, tn_tensor *const *operands,
                            int count);

/* The determinant of each square matrix of floats in [..., n, n]. */
TN_API tn_tensor *tn_det(tn_scope *s, tn_tensor *x);

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
/* The calls from here on are those of torch.linalg. They take floats, work on each matrix of a
 * batch [..., rows, columns], and give new tensors. A further result is stored where its argument
 * points, unless that is NULL. A matrix that a call cannot take is TN_ERROR_ARGUMENT, with a
 * message that names the first such item of the batch. */

/* X with a X = b. `b` is [..., n, k], or vectors [n] or [..., n], and the batches broadcast. These
 * fail on a singular matrix, which is one with a pivot of exactly 0. */
TN_API tn_tensor *tn_solve(tn_scope *s, tn_tensor *a, tn_tensor *b);
TN_API tn_tensor *tn_inv(tn_scope *s, tn_tensor *a);

/* X with a X = b or, unless `left`, X a = b, for matrices `b`. It reads only the upper or lower
 * triangle of `a`, and if `unitriangular` takes its diagonal for ones. */
TN_API tn_tensor *tn_solve_triangular(tn_scope *s, tn_tensor *a, tn_tensor *b, bool upper,
                                      bool left, bool unitriangular);

/* `a` times itself `n` times; for a negative `n`, its inverse. */
TN_API tn_tensor *tn_matrix_power(tn_scope *s, tn_tensor *a, int64_t n);

/* The determinant's sign and the logarithm of its size: 0 and -inf for a singular matrix.
 * tn_logdet gives NaN for a negative determinant. */
TN_API tn_tensor *tn_slogdet(tn_scope *s, tn_tensor *a, tn_tensor **logabsdet);
TN_API tn_tensor *tn_logdet(tn_scope *s, tn_tensor *a);

/* The lower triangular L with L L^T = a, from the lower triangle of `a`; with `upper`, L^T from the
 * upper one. Fails unless `a` is positive definite. tn_cholesky_solve solves with such a factor. */
TN_API tn_tensor *tn_cholesky(tn_scope *s, tn_tensor *a, bool upper);
TN_API tn_tensor *tn_cholesky_solve(tn_scope *s, tn_tensor *b, tn_tensor *factor, bool upper);

/* Q, with orthonormal columns, and the upper triangular R. `mode` is "reduced" (or NULL),
 * "complete" for a square Q, or "r" for an empty one. */
TN_API tn_tensor *tn_qr(tn_scope *s, tn_tensor *a, const char *mode, tn_tensor **r);

/* The ascending eigenvalues of a symmetric matrix, of which the triangle "L" (or NULL) or "U" is
 * read. The eigenvectors are columns, each with its largest component positive. Fails on a NaN or
 * an infinity. */
TN_API tn_tensor *tn_eigh(tn_scope *s, tn_tensor *a, const char *uplo, tn_tensor **eigenvectors);
TN_API tn_tensor *tn_eigvalsh(tn_scope *s, tn_tensor *a, const char *uplo);

/* U of a = U diag(S) Vh, with the descending S and with Vh, whose first min(rows, columns) rows
 * each have their largest component positive. With `full_matrices`, PyTorch's default, both factors
 * are square. These and the three calls after them fail on a NaN or an infinity. */
TN_API tn_tensor *tn_svd(tn_scope *s, tn_tensor *a, bool full_matrices, tn_tensor **singular_values,
                         tn_tensor **vh);
TN_API tn_tensor *tn_svdvals(tn_scope *s, tn_tensor *a);

/* The pseudo-inverse, and the i64 rank. Singular values count if they are over `atol`, and over
 * `rtol` times the largest. PyTorch's defaults are 0 and -1: a negative `rtol` means the dtype's
 * epsilon times the longer side, or 0 if there is an `atol`. */
TN_API tn_tensor *tn_pinv(tn_scope *s, tn_tensor *a, double atol, double rtol);
TN_API tn_tensor *tn_matrix_rank(tn_scope *s, tn_tensor *a, double atol, double rtol);

/* The X of least norm among those that minimise |a X - b|, for `b` as in tn_solve. `rcond` is as
 * `rtol` above. `residuals` gets the squared error of each column of X. */
TN_API tn_tensor *tn_lstsq(tn_scope *s, tn_tensor *a, tn_tensor *b, double rcond,
                           tn_tensor **residuals, tn_tensor **rank, tn_tensor **singular_values);

/* sum(|x|^ord)^(1 / ord) over `dims`, as in tn_sum. `ord` may be infinite, or 0 to count what is
 * not 0. */
TN_API tn_tensor *tn_vector_norm(tn_scope *s, tn_tensor *x, double ord, tn_dims dims, bool keepdim);

/* `ord` is "fro" (or NULL), "nuc", "1", "-1", "2", "-2", "inf" or "-inf". `dims` names the rows
 * and the columns; TN_DIMS() means the last two. */
TN_API tn_tensor *tn_matrix_norm(tn_scope *s, tn_tensor *a, const char *ord, tn_dims dims,
                                 bool keepdim);

/* The p-norm distance between each row of [..., n, m] and each of [..., r, m]: [..., n, r]. Fails
 * on a negative `p`. */
TN_API tn_tensor *tn_cdist(tn_scope *s, tn_tensor *x1, tn_tensor *x2, double p);

/* The cross product along `dim`, which must have size 3 in both. It takes integers too. */
TN_API tn_tensor *tn_cross(tn_scope *s, tn_tensor *a, tn_tensor *b, int dim);

/* Diagonals, of any dtype. A positive `offset` is above the main one.
 *   tn_diagonal     a view of that in two dimensions, which give way to a new last one
 *   tn_diag_embed   the reverse: zeros, with the last dimension of `x` on that diagonal
 *   tn_diag         the second for a vector, and a copy of the first for a matrix
 *   tn_trace        the sum of a matrix's main diagonal */
TN_API tn_tensor *tn_diagonal(tn_scope *s, tn_tensor *x, int64_t offset, int dim1, int dim2);
TN_API tn_tensor *tn_diag_embed(tn_scope *s, tn_tensor *x, int64_t offset, int dim1, int dim2);
TN_API tn_tensor *tn_diag(tn_scope *s, tn_tensor *x, int64_t offset);
TN_API tn_tensor *tn_trace(tn_scope *s, tn_tensor *x);
#endif

TN_END_DECLS

#endif
