/* Cuts a batch of matrix products into tiles, each one CBLAS call on one of the core's threads. */
#include "backends/openblas/blas.h"

#include <limits.h>

enum {
    TILE_MULTIPLE = 16,       /* keeps whole vectors inside a tile */
    GATHERED_BYTES = 1 << 20, /* a gathered tile is read back at once, so it should stay in cache */
    GATHERED_COLUMNS = 192,   /* but each call packs the left factor anew, which this many repay */
    TASK_WORK = 1 << 17,      /* multiplications that repay waking a thread */

    /* A call cannot be cancelled, so it gets a few hundredths of a second of work: at most so many
     * multiplications, times the bytes of an element. Cutting the depth costs nothing down to that
     * of BLAS's own blocks. */
    CALL_WORK_GIB = 2,
    LEAST_DEPTH = 384
};

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t pieces(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }

static int64_t piece_size(int64_t size, int64_t count) {
    return smaller(size, pieces(pieces(size, count), TILE_MULTIPLE) * TILE_MULTIPLE);
}

static double work_of(const product *p) {
    const factors *f = &p->layout;
    return (double)p->count * (double)f->output.rows * (double)f->output.columns *
           (double)f->left.columns;
}

static int64_t call_work(const product *p) {
    return ((int64_t)CALL_WORK_GIB << 30) / (int64_t)p->element;
}

static void choose_tiles(product *p, int threads) {
    int64_t rows = p->layout.output.rows, columns = p->layout.output.columns;
    int64_t depth = p->layout.left.columns, down = 1, across = 1;
    if (p->gather && depth > 0) {
        int64_t fitting = GATHERED_BYTES / (depth * (int64_t)p->element);
        across = pieces(columns, fitting > GATHERED_COLUMNS ? fitting : GATHERED_COLUMNS);
    }

    /* Every thread should get as many tiles as the others, or so many that one more is
     * no matter. */
    double worth = work_of(p) / TASK_WORK;
    int64_t wanted = worth < threads ? (int64_t)worth + 1 : threads;
    int64_t most_outputs = call_work(p) / LEAST_DEPTH;
    while (pieces(rows, down) * pieces(columns, across) > most_outputs ||
           (p->count * down * across < 4 * wanted && p->count * down * across % wanted != 0)) {
        if (rows / down > columns / across)
            down++;
        else
            across++;
    }
    p->tile_rows = piece_size(rows, down);
    p->tile_columns = piece_size(columns, across);
}

/* Room for `lines` lines of the product's depth, to a multiple of 64 bytes; false on overflow. */
static bool room_for(const product *p, int64_t lines, size_t *bytes) {
    if (__builtin_mul_overflow(lines * p->layout.left.columns, p->element, bytes) ||
        *bytes > SIZE_MAX / 4)
        return false;
    *bytes = (*bytes + 63) / 64 * 64;
    return true;
}

tn_status product_plan(tn_job *job) {
    product *p = job->shaped;
    const factors *f = &p->layout;
    if (f->output.rows > INT_MAX || f->output.columns > INT_MAX || f->left.columns > INT_MAX)
        return TN_ERROR_UNSUPPORTED;
    p->dtype = job->dtype;
    p->element = (size_t)tn_dtype_bits(job->dtype) / 8;
    if (p->count == 0 || f->output.rows == 0 || f->output.columns == 0) return TN_OK;

    choose_tiles(p, blas_may_split() ? job->threads : 1);
    if (!blas_can_read(&f->left) && !room_for(p, p->tile_rows, &p->left_bytes))
        return TN_ERROR_UNSUPPORTED;
    if ((p->gather || !blas_can_read(&f->right)) && !room_for(p, p->tile_columns, &p->right_bytes))
        return TN_ERROR_UNSUPPORTED;
    if (__builtin_mul_overflow(p->left_bytes + p->right_bytes, job->threads, &job->scratch_bytes))
        return TN_ERROR_UNSUPPORTED;
    return TN_OK;
}

static matrix part_of(const product *p, matrix m, int64_t row, int64_t rows, int64_t column,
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
static void copy_matrix(const product *p, const matrix *to, const matrix *from) {
    for (int64_t i = 0; i < from->rows; i++) {
        if (p->dtype == TN_F32)
            COPY_ROW(float);
        else
            COPY_ROW(double);
    }
}

static matrix packed(const product *p, const matrix *from, char *room) {
    matrix to = {room, from->rows, from->columns, from->columns, 1};
    copy_matrix(p, &to, from);
    return to;
}

static void multiply_tile(void *context, int64_t index, int worker) {
    const tn_job *job = context;
    const product *p = job->shaped;
    factors f = p->layout;
    int64_t across = pieces(f.output.columns, p->tile_columns);
    int64_t down = pieces(f.output.rows, p->tile_rows), depth = f.left.columns;
    int64_t row = index / across % down * p->tile_rows, column = index % across * p->tile_columns;
    int64_t rows = smaller(p->tile_rows, f.output.rows - row);
    int64_t columns = smaller(p->tile_columns, f.output.columns - column);
    p->locate(p, job, index / across / down, &f);

    matrix output = part_of(p, f.output, row, rows, column, columns);
    if (f.bias.data || depth == 0) {
        static const double zero;
        matrix start = {(char *)&zero, rows, columns, 0, 0};
        if (f.bias.data) start = part_of(p, f.bias, row, rows, column, columns);
        copy_matrix(p, &output, &start);
    }
    if (depth == 0) return;

    size_t room_bytes = p->left_bytes + p->right_bytes;
    char *room = room_bytes ? (char *)job->scratch->data + room_bytes * (size_t)worker : NULL;
    matrix left = part_of(p, f.left, row, rows, 0, depth), right;
    if (p->left_bytes) left = packed(p, &left, room);
    if (p->gather) {
        right = (matrix){room + p->left_bytes, depth, columns, columns, 1};
        p->gather(job, f.right.data, column, columns, right.data);
    } else {
        right = part_of(p, f.right, 0, depth, column, columns);
        if (p->right_bytes) right = packed(p, &right, room + p->left_bytes);
    }
    int64_t slab = piece_size(depth, pieces(depth, call_work(p) / (rows * columns)));
    for (int64_t done = 0; done < depth && !tn_job_cancelled(job); done += slab) {
        matrix a = part_of(p, left, 0, rows, done, smaller(slab, depth - done));
        matrix b = part_of(p, right, done, a.columns, 0, columns);
        blas_multiply(p->dtype, &a, &b, &output, f.bias.data || done > 0);
    }
}

tn_status product_run(tn_job *job) {
    const product *p = job->shaped;
    int64_t tiles = p->count * pieces(p->layout.output.rows, p->tile_rows) *
                    pieces(p->layout.output.columns, p->tile_columns);
    if (blas_may_split() && work_of(p) >= TASK_WORK)
        tn_job_parallel(job, tiles, multiply_tile, job);
    else
        for (int64_t i = 0; i < tiles && !tn_job_cancelled(job); i++) multiply_tile(job, i, 0);
    return TN_OK;
}
