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

/* private_copy.c */

#define BLAS_LIBRARY "libopenblas.so.0"

/* A copy of OpenBLAS that has one thread, and that the program never sees. */
void *blas_open_privately(tn_scope *s);

/* library.c */

tn_status blas_start(tn_scope *s, tn_startup *startup);

/* False if OpenBLAS cannot be entered by two threads. */
bool blas_may_split(void);

/* Whether CBLAS can read the matrix where it lies. */
bool blas_can_read(const matrix *m);

/* c = a b, or c += a b. CBLAS can read all three, none is empty, and c is row-major. */
void blas_multiply(tn_dtype dtype, const matrix *a, const matrix *b, const matrix *c, bool add);

/* product.c: a batch of products, output = left right + bias, cut into tiles for the threads. */

typedef struct factors {
    matrix left, right, output;
    matrix bias; /* broadcast to the output's shape; no data if there is none */
} factors;

typedef struct product product;
struct product {
    tn_dtype dtype;
    size_t element; /* in bytes */
    int64_t count;

    /* Shapes and strides, which the whole batch shares. `data` is set by `locate`. */
    factors layout;
    void (*locate)(const product *p, const tn_job *job, int64_t index, factors *found);

    /* Optional, for a right factor that is not in memory as a matrix: writes `columns` of its
     * columns from `first`, row-major. `source` is what `locate` gave as its data. */
    void (*gather)(const tn_job *job, const char *source, int64_t first, int64_t columns, char *to);

    /* Set by product_plan. */
    int64_t tile_rows, tile_columns;
    size_t left_bytes, right_bytes; /* each worker's room for a packed tile */
};

/* For `reshape`, once the fields above are set in job->shaped: chooses the tiles and
 * the scratch. */
tn_status product_plan(tn_job *job);

/* A kernel's `run`, where job->shaped starts with a product. */
tn_status product_run(tn_job *job);

extern const tn_kernel blas_matmul, blas_linear, blas_convolution;

#endif
