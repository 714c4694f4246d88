/* What the files of the openblas backend share. */
#ifndef TENON_BACKENDS_OPENBLAS_BLAS_H
#define TENON_BACKENDS_OPENBLAS_BLAS_H

#include <tenon/plugin.h>

#define BLAS_DTYPES (TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64))

/* A matrix in host memory, with strides in elements. */
typedef struct matrix {
    char *data;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} matrix;

/* The last two dimensions. A vector is one row. */
static inline matrix last_matrix(const tn_operand *x) {
    int last = x->shape.rank - 1;
    matrix m = {NULL, 1, x->shape.size[last], 0, x->strides[last]};
    if (last > 0) {
        m.rows = x->shape.size[last - 1];
        m.row_stride = x->strides[last - 1];
    }
    return m;
}

static inline matrix transposed(matrix m) {
    return (matrix){m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

/* private_copy.c */

#define BLAS_LIBRARY "libopenblas.so.0"

/* A copy of OpenBLAS that has one thread, and that the program never sees. */
void *blas_open_privately(tn_scope *s);

/* library.c */

tn_status blas_start(tn_scope *s, tn_startup *startup);

/* False if OpenBLAS cannot be entered by two threads. */
bool blas_may_split(void);

/* Round calls to such a library, so that they come one at a time. */
void blas_take_turn(void);
void blas_end_turn(void);

/* Whether CBLAS can read the matrix where it lies. */
bool blas_can_read(const matrix *m);

/* c = a b, or c += a b. CBLAS can read all three, none is empty, and c is row-major. */
void blas_multiply(tn_dtype dtype, const matrix *a, const matrix *b, const matrix *c, bool add);

/* gemm.c: a batch of GEMMs, C[m, n] = A[m, k] B[k, n] + bias, cut into tiles for the threads. */

typedef struct gemm_operands {
    matrix a, b, c;
    matrix bias; /* broadcast to [m, n]; no data if there is none */
} gemm_operands;

typedef struct gemm_batch gemm_batch;
struct gemm_batch {
    tn_dtype dtype;
    size_t element; /* in bytes */
    int64_t count;

    /* Shapes and strides, which the whole batch shares. `data` is set by `locate`. */
    gemm_operands layout;
    void (*locate)(const gemm_batch *p, const tn_job *job, int64_t index, gemm_operands *found);

    /* Optional, for a B that is not in memory as a matrix: writes its columns from `first` on, as a
     * row-major [k, columns]. `source` is what `locate` gave as its data. */
    void (*im2col)(const tn_job *job, const char *source, int64_t first, int64_t columns, char *to);

    /* Set by gemm_plan. */
    int64_t mc, nc;          /* the size of a tile of C */
    size_t a_bytes, b_bytes; /* each worker's room for a packed tile */
};

/* For `reshape`, once the fields above are set in job->shaped: chooses the tiles and
 * the scratch. */
tn_status gemm_plan(tn_job *job);

/* A kernel's `run`, where job->shaped starts with a gemm_batch. */
tn_status gemm_run(tn_job *job);

extern const tn_kernel blas_matmul, blas_linear, blas_convolution;

/* batch.c: X(operator, its attributes, its method). */
#define LAPACK_KERNELS(X)                                                                          \
    X(solve, "", solve_by_lu)                                                                      \
    X(inv, "", invert_by_lu)                                                                       \
    X(det, "", determinant_by_lu)                                                                  \
    X(slogdet, "", determinant_by_lu)                                                              \
    X(solve_triangular, "upper unitriangular", solve_triangle)                                     \
    X(cholesky, "upper", factor_cholesky)                                                          \
    X(qr, "mode", factor_qr)                                                                       \
    X(lstsq, "rcond", solve_least_squares)                                                         \
    X(eigh, "upper vectors", factor_symmetric)                                                     \
    X(svd, "mode", factor_singular)
#define DECLARE_KERNEL(name, ...) extern const tn_kernel lapack_##name;
LAPACK_KERNELS(DECLARE_KERNEL)

#endif
