/* Cuts a batch of GEMMs into tiles, each computed by CBLAS on one of the core's threads. */
#include "backends/openblas/blas.h"

#include <limits.h>

enum {
    TILE_MULTIPLE = 16,     /* keeps whole vectors inside a tile */
    IM2COL_BYTES = 1 << 20, /* a tile of im2col is read back at once, so it should stay in cache */
    MIN_IM2COL_COLUMNS = 192, /* but each call packs A anew, which this many repay */
    TASK_WORK = 1 << 17,      /* multiplications that repay waking a thread */

    /* A call cannot be cancelled, so it gets a few hundredths of a second of work: at most so many
     * multiplications, times the bytes of an element. Splitting k costs nothing down to MIN_KC,
     * about the size of BLAS's own blocks. */
    CALL_WORK_GIB = 2,
    MIN_KC = 384
};

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t divide_up(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }

static int64_t piece_size(int64_t size, int64_t count) {
    return min(size, divide_up(divide_up(size, count), TILE_MULTIPLE) * TILE_MULTIPLE);
}

static double work_of(const gemm_batch *p) {
    const gemm_operands *f = &p->layout;
    return (double)p->count * (double)f->c.rows * (double)f->c.columns * (double)f->a.columns;
}

static int64_t call_work(const gemm_batch *p) {
    return ((int64_t)CALL_WORK_GIB << 30) / (int64_t)p->element;
}

static void choose_tiles(gemm_batch *p, int threads) {
    int64_t rows = p->layout.c.rows, columns = p->layout.c.columns;
    int64_t k = p->layout.a.columns, m_tiles = 1, n_tiles = 1;
    if (p->im2col && k > 0) {
        int64_t fitting = IM2COL_BYTES / (k * (int64_t)p->element);
        n_tiles = divide_up(columns, fitting > MIN_IM2COL_COLUMNS ? fitting : MIN_IM2COL_COLUMNS);
    }

    /* Every thread should get as many tiles as the others, or so many that one more is
     * no matter. */
    double worth = work_of(p) / TASK_WORK;
    int64_t wanted = worth < threads ? (int64_t)worth + 1 : threads;
    int64_t max_outputs = call_work(p) / MIN_KC;
    while (
        divide_up(rows, m_tiles) * divide_up(columns, n_tiles) > max_outputs ||
        (p->count * m_tiles * n_tiles < 4 * wanted && p->count * m_tiles * n_tiles % wanted != 0)) {
        if (rows / m_tiles > columns / n_tiles)
            m_tiles++;
        else
            n_tiles++;
    }
    p->mc = piece_size(rows, m_tiles);
    p->nc = piece_size(columns, n_tiles);
}

/* The size of [lines, k], rounded up to 64 bytes; false on overflow. */
static bool buffer_size(const gemm_batch *p, int64_t lines, size_t *bytes) {
    if (__builtin_mul_overflow(lines * p->layout.a.columns, p->element, bytes) ||
        *bytes > SIZE_MAX / 4)
        return false;
    *bytes = (*bytes + 63) / 64 * 64;
    return true;
}

tn_status gemm_plan(tn_job *job) {
    gemm_batch *p = job->shaped;
    const gemm_operands *f = &p->layout;
    if (f->c.rows > INT_MAX || f->c.columns > INT_MAX || f->a.columns > INT_MAX)
        return TN_ERROR_UNSUPPORTED;
    p->dtype = job->dtype;
    p->element = (size_t)tn_dtype_bits(job->dtype) / 8;
    if (p->count == 0 || f->c.rows == 0 || f->c.columns == 0) return TN_OK;

    choose_tiles(p, blas_may_split() ? job->threads : 1);
    if (!blas_can_read(&f->a) && !buffer_size(p, p->mc, &p->a_bytes)) return TN_ERROR_UNSUPPORTED;
    if ((p->im2col || !blas_can_read(&f->b)) && !buffer_size(p, p->nc, &p->b_bytes))
        return TN_ERROR_UNSUPPORTED;
    if (__builtin_mul_overflow(p->a_bytes + p->b_bytes, job->threads, &job->scratch_bytes))
        return TN_ERROR_UNSUPPORTED;
    return TN_OK;
}

static matrix submatrix(const gemm_batch *p, matrix m, int64_t row, int64_t rows, int64_t column,
                        int64_t columns) {
    m.data += (row * m.row_stride + column * m.column_stride) * (int64_t)p->element;
    m.rows = rows;
    m.columns = columns;
    return m;
}

#define COPY_ROW(type)                                                                             \
    for (int64_t j = 0; j < from->columns; j++)                                                    \
    ((type *)to->data)[i * to->row_stride + j] =                                                   \
        ((const type *)from->data)[i * from->row_stride + j * from->column_stride]

/* `to` is row-major. */
static void copy_matrix(const gemm_batch *p, const matrix *to, const matrix *from) {
    for (int64_t i = 0; i < from->rows; i++) {
        if (p->dtype == TN_F32)
            COPY_ROW(float);
        else
            COPY_ROW(double);
    }
}

static matrix packed(const gemm_batch *p, const matrix *from, char *buffer) {
    matrix to = {buffer, from->rows, from->columns, from->columns, 1};
    copy_matrix(p, &to, from);
    return to;
}

static void gemm_tile(void *context, int64_t index, int worker) {
    const tn_job *job = context;
    const gemm_batch *p = job->shaped;
    gemm_operands f = p->layout;
    int64_t n_tiles = divide_up(f.c.columns, p->nc);
    int64_t m_tiles = divide_up(f.c.rows, p->mc), k = f.a.columns;
    int64_t row = index / n_tiles % m_tiles * p->mc, column = index % n_tiles * p->nc;
    int64_t rows = min(p->mc, f.c.rows - row);
    int64_t columns = min(p->nc, f.c.columns - column);
    p->locate(p, job, index / n_tiles / m_tiles, &f);

    matrix c = submatrix(p, f.c, row, rows, column, columns);
    if (f.bias.data || k == 0) {
        static const double zero;
        matrix start = {(char *)&zero, rows, columns, 0, 0};
        if (f.bias.data) start = submatrix(p, f.bias, row, rows, column, columns);
        copy_matrix(p, &c, &start);
    }
    if (k == 0) return;

    size_t buffer_bytes = p->a_bytes + p->b_bytes;
    char *buffer = buffer_bytes ? (char *)job->scratch->data + buffer_bytes * (size_t)worker : NULL;
    matrix a = submatrix(p, f.a, row, rows, 0, k), b;
    if (p->a_bytes) a = packed(p, &a, buffer);
    if (p->im2col) {
        b = (matrix){buffer + p->a_bytes, k, columns, columns, 1};
        p->im2col(job, f.b.data, column, columns, b.data);
    } else {
        b = submatrix(p, f.b, 0, k, column, columns);
        if (p->b_bytes) b = packed(p, &b, buffer + p->a_bytes);
    }
    int64_t kc = piece_size(k, divide_up(k, call_work(p) / (rows * columns)));
    for (int64_t done = 0; done < k && !tn_job_cancelled(job); done += kc) {
        matrix a_block = submatrix(p, a, 0, rows, done, min(kc, k - done));
        matrix b_block = submatrix(p, b, done, a_block.columns, 0, columns);
        blas_multiply(p->dtype, &a_block, &b_block, &c, f.bias.data || done > 0);
    }
}

tn_status gemm_run(tn_job *job) {
    const gemm_batch *p = job->shaped;
    int64_t tiles =
        p->count * divide_up(p->layout.c.rows, p->mc) * divide_up(p->layout.c.columns, p->nc);
    if (blas_may_split() && work_of(p) >= TASK_WORK)
        tn_job_parallel(job, tiles, gemm_tile, job);
    else
        for (int64_t i = 0; i < tiles && !tn_job_cancelled(job); i++) gemm_tile(job, i, 0);
    return TN_OK;
}
