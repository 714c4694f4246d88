/* LAPACK and the Fortran BLAS, in either precision, and the methods that are made of them.
 *
 * The library has one thread. So a method cuts its work into blocks of columns, which the core's
 * threads share, and which do not depend on how many of those there are. Matrices are column-major.
 */
#ifndef TENON_BACKENDS_OPENBLAS_LAPACK_H
#define TENON_BACKENDS_OPENBLAS_LAPACK_H

#include "backends/openblas/blas.h"

#include <cblas.h>
#include <tenon/matrices.h>

/* Fortran's arguments: a letter, an integer that is read, integers that are written, and reals. The
 * length of each letter follows all the others. */
typedef const char *fc;
typedef const blasint *fi;
typedef blasint *fo;
typedef void *fr;
typedef size_t fl;

#define LAPACK_ROUTINES(X)                                                                         \
    X(gemm, fc, fc, fi, fi, fi, fr, fr, fi, fr, fi, fr, fr, fi, fl, fl)                            \
    X(syrk, fc, fc, fi, fi, fr, fr, fi, fr, fr, fi, fl, fl)                                        \
    X(trsm, fc, fc, fc, fc, fi, fi, fr, fr, fi, fr, fi, fl, fl, fl, fl)                            \
    X(trsv, fc, fc, fc, fi, fr, fi, fr, fi, fl, fl, fl)                                            \
    X(getrf, fi, fi, fr, fi, fo, fo)                                                               \
    X(getrs, fc, fi, fi, fr, fi, fi, fr, fi, fo, fl)                                               \
    X(laswp, fi, fr, fi, fi, fi, fi, fi)                                                           \
    X(swap, fi, fr, fi, fr, fi)                                                                    \
    X(potrf, fc, fi, fr, fi, fo, fl)                                                               \
    X(geqr2, fi, fi, fr, fi, fr, fr, fo)                                                           \
    X(geqrt3, fi, fi, fr, fi, fr, fi, fo)                                                          \
    X(larft, fc, fc, fi, fi, fr, fi, fr, fr, fi, fl, fl)                                           \
    X(larfb, fc, fc, fc, fc, fi, fi, fi, fr, fi, fr, fi, fr, fi, fr, fi, fl, fl, fl, fl)           \
    X(trcon, fc, fc, fc, fi, fr, fi, fr, fr, fo, fo, fl, fl, fl)                                   \
    X(gelsy, fi, fi, fi, fr, fi, fr, fi, fo, fr, fo, fr, fi, fo)                                   \
    X(sytrd, fc, fi, fr, fi, fr, fr, fr, fr, fi, fo, fl)                                           \
    X(sterf, fi, fr, fr, fo)                                                                       \
    X(stedc, fc, fi, fr, fr, fr, fi, fr, fi, fo, fi, fo, fl)                                       \
    X(gebrd, fi, fi, fr, fi, fr, fr, fr, fr, fr, fi, fo)                                           \
    X(lasq1, fi, fr, fr, fr, fo)                                                                   \
    X(bdsdc, fc, fc, fi, fr, fr, fr, fi, fr, fi, fr, fo, fr, fo, fo, fl, fl)

#define LAPACK_MEMBER(name, ...) void (*name)(__VA_ARGS__);
typedef struct lapack {
    LAPACK_ROUTINES(LAPACK_MEMBER)
    void *one, *minus_one;
} lapack;

/* An integer argument. */
#define I_(value) (&(blasint){(blasint)(value)})

/* library.c. NULL if OpenBLAS was built without LAPACK. */
const lapack *blas_lapack(tn_dtype dtype);

/* One item of a job's batch. Without `memory`, a method only takes its arrays, to size them. */
typedef struct problem {
    const tn_job *job;
    const lapack *call;
    int64_t bytes; /* of an element */
    int64_t item;
    matrix a, b;
    bool is_threaded;
    char *memory;
    int64_t taken;
} problem;

typedef tn_matrix_fault method(problem *p);
method solve_by_lu, invert_by_lu, determinant_by_lu, solve_triangle, factor_cholesky, factor_qr,
    solve_least_squares, factor_symmetric, factor_singular;

/* dense.c */

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

/* Room for so many elements, or integers, and for a matrix. */
void *take(problem *p, int64_t count);
blasint *take_integers(problem *p, int64_t count);
matrix take_matrix(problem *p, int64_t rows, int64_t columns);

/* The item's part of an output, which is row-major: as [rows, columns], or as a column. */
matrix output_matrix(const problem *p, int output);
matrix output_vector(const problem *p, int output);

static inline void *at(const problem *p, matrix x, int64_t row, int64_t column) {
    return x.data + (row * x.row_stride + column * x.column_stride) * p->bytes;
}

static inline matrix part(const problem *p, matrix x, int64_t row, int64_t column, int64_t rows,
                          int64_t columns) {
    return (matrix){at(p, x, row, column), rows, columns, x.row_stride, x.column_stride};
}

/* An element and the leading dimension, as two arguments. */
#define AT(x, row, column) at(p, x, row, column), I_((x).column_stride)

static inline double element(const problem *p, matrix x, int64_t row, int64_t column) {
    const void *place = at(p, x, row, column);
    return p->bytes == 4 ? *(const float *)place : *(const double *)place;
}

void set_element(const problem *p, matrix x, int64_t row, int64_t column, double value);

/* Between any layouts. copy_block stays on this thread. */
void copy_matrix(const problem *p, matrix to, matrix from);
void copy_block(const problem *p, matrix to, matrix from);

/* Of a matrix whose rows or columns have no gaps. The 1s start at the row given. */
void clear_below_diagonal(const problem *p, matrix x);
void set_identity(const problem *p, matrix x, int64_t first_row);
bool is_finite(const problem *p, matrix x, bool only_lower);

/* Calls `visit` for blocks of `width` that make up [first, end), until a cancellation. */
typedef void block_visitor(const problem *p, void *context, int64_t first, int64_t count);
void for_each_block(const problem *p, int64_t first, int64_t end, int64_t width,
                    block_visitor *visit, void *context);

/* How many right sides of a system of `n` go in one block. */
int64_t block_of_columns(int64_t n, int64_t columns);

/* A blocked factorisation of `a`. `panel` factors the block from (k, k); `update` applies that to
 * some columns on its right. The next panel is factored while other columns are updated. */
typedef struct blocked blocked;
struct blocked {
    matrix a;
    int64_t width;
    void (*panel)(const problem *p, blocked *f, int64_t k, int64_t width);
    void (*update)(const problem *p, blocked *f, int64_t k, int64_t width, int64_t first,
                   int64_t count);
    int64_t step; /* the `k` of the present updates */
    bool has_failed;
};
void factor_in_blocks(const problem *p, blocked *f);

/* reflectors.c: products of Householder reflections, which lie in the columns of `f.a`, or in its
 * rows if it is row-major. Each block of them has its triangular factor in `t`. */
typedef struct reflectors {
    blocked f;
    matrix t;
    char *tau, *work;
} reflectors;

/* For use on up to `columns` columns at once. */
reflectors take_reflectors(problem *p, matrix a, int64_t columns);

/* Sets `t`: by the QR factorisation of `f.a` in place, or from `tau`. */
void reflectors_by_qr(const problem *p, reflectors *q);
void reflectors_from_tau(const problem *p, reflectors *q);

/* c = Q c or Q^T c. FORM_Q is the first for a `c` that starts as the identity, with less work. */
typedef enum reflection { APPLY_Q, APPLY_TRANSPOSE, FORM_Q } reflection;
void reflect(const problem *p, const reflectors *q, reflection how, matrix c);

#endif
