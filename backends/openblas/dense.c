/* Workspace, copies and the sharing of blocks, for the methods on LAPACK. */
#include "backends/openblas/lapack.h"

#include <math.h>
#include <string.h>

void *take(problem *p, int64_t count) {
    void *taken = p->memory ? p->memory + p->taken : NULL;
    const int64_t limit = INT64_C(1) << 52; /* more than can be had, and far from overflow */
    p->taken += (least(count, limit) * p->bytes + 63) / 64 * 64;
    return taken;
}

blasint *take_integers(problem *p, int64_t count) { return take(p, 2 * count); }

/* Columns that lie a power of two apart would crowd into a few sets of the cache. */
matrix take_matrix(problem *p, int64_t rows, int64_t columns) {
    const int64_t stride = rows % 128 ? rows : rows + 16;
    return (matrix){take(p, stride * columns), rows, columns, 1, stride};
}

matrix output_matrix(const problem *p, int output) {
    const tn_operand *y = p->job->outputs[output];
    const int64_t rows = y->shape.size[y->shape.rank - 2];
    const int64_t columns = y->shape.size[y->shape.rank - 1];
    char *data = p->memory ? (char *)y->data + p->item * rows * columns * p->bytes : NULL;
    return (matrix){data, rows, columns, columns, 1};
}

matrix output_vector(const problem *p, int output) {
    const tn_operand *y = p->job->outputs[output];
    const int64_t length = least(p->a.rows, p->a.columns);
    return (matrix){(char *)y->data + p->item * length * p->bytes, length, 1, 1, length};
}

void set_element(const problem *p, matrix x, int64_t row, int64_t column, double value) {
    if (p->bytes == 4)
        *(float *)at(p, x, row, column) = (float)value;
    else
        *(double *)at(p, x, row, column) = value;
}

enum { STRIP = 16 };

/* A strip of columns at a time, so that both sides use whole cache lines. */
static inline __attribute__((always_inline)) void copy_strips(matrix to, matrix from, int bytes) {
    for (int64_t first = 0; first < to.columns; first += STRIP) {
        const int64_t width = least(STRIP, to.columns - first);
        for (int64_t row = 0; row < to.rows; row++) {
            char *out = to.data + (row * to.row_stride + first * to.column_stride) * bytes;
            const char *in =
                from.data + (row * from.row_stride + first * from.column_stride) * bytes;
#pragma GCC unroll 4
            for (int64_t i = 0; i < width; i++)
                memcpy(out + i * to.column_stride * bytes, in + i * from.column_stride * bytes,
                       (size_t)bytes);
        }
    }
}

void copy_block(const problem *p, matrix to, matrix from) {
    if (to.column_stride != 1 || to.columns == 1) {
        to = transposed(to);
        from = transposed(from);
    }
    if (to.column_stride == 1 && from.column_stride == 1) {
        for (int64_t row = 0; row < to.rows; row++)
            memcpy(at(p, to, row, 0), at(p, from, row, 0), (size_t)(to.columns * p->bytes));
    } else if (p->bytes == 4) {
        copy_strips(to, from, 4);
    } else {
        copy_strips(to, from, 8);
    }
}

static void copy_rows(const problem *p, void *context, int64_t first, int64_t count) {
    const matrix *both = context;
    copy_block(p, part(p, both[0], first, 0, count, both[0].columns),
               part(p, both[1], first, 0, count, both[0].columns));
}

void copy_matrix(const problem *p, matrix to, matrix from) {
    const bool is_wide = to.rows < to.columns;
    matrix both[] = {is_wide ? transposed(to) : to, is_wide ? transposed(from) : from};
    const int64_t rows = (1 + 1024 / both[0].columns) * 2 * STRIP;
    for_each_block(p, 0, both[0].rows, rows, copy_rows, both);
}

void clear_below_diagonal(const problem *p, matrix x) {
    for (int64_t c = 0; x.column_stride != 1 && c < least(x.columns, x.rows - 1); c++)
        memset(at(p, x, c + 1, c), 0, (size_t)((x.rows - c - 1) * p->bytes));
    for (int64_t r = 1; x.column_stride == 1 && r < x.rows; r++)
        memset(at(p, x, r, 0), 0, (size_t)(least(r, x.columns) * p->bytes));
}

void set_identity(const problem *p, matrix x, int64_t first_row) {
    for (int64_t c = 0; c < x.columns; c++) {
        memset(at(p, x, 0, c), 0, (size_t)(x.rows * p->bytes));
        set_element(p, x, first_row + c, c, 1);
    }
}

bool is_finite(const problem *p, matrix x, bool only_lower) {
    bool holds = true;
    for (int64_t c = 0; c < x.columns; c++) {
        const void *column = at(p, x, 0, c);
        for (int64_t r = only_lower ? c : 0; p->bytes == 4 && r < x.rows; r++)
            holds &= fabsf(((const float *)column)[r]) < INFINITY;
        for (int64_t r = only_lower ? c : 0; p->bytes == 8 && r < x.rows; r++)
            holds &= fabs(((const double *)column)[r]) < INFINITY;
    }
    return holds;
}

typedef struct blocks {
    const problem *p;
    int64_t first, end, width;
    block_visitor *visit;
    void *context;
} blocks;

static void visit_block(void *context, int64_t index, int worker) {
    (void)worker;
    const blocks *all = context;
    const int64_t first = all->first + index * all->width;
    all->visit(all->p, all->context, first, least(all->width, all->end - first));
}

void for_each_block(const problem *p, int64_t first, int64_t end, int64_t width,
                    block_visitor *visit, void *context) {
    blocks all = {p, first, end, width, visit, context};
    const int64_t count = (end - first + width - 1) / width;
    if (p->is_threaded && count > 1)
        tn_job_parallel(p->job, count, visit_block, &all);
    else
        for (int64_t i = 0; i < count && !tn_job_cancelled(p->job); i++) visit_block(&all, i, 0);
}

int64_t block_of_columns(int64_t n, int64_t columns) {
    const int64_t usual = most(columns < 256 ? 48 : columns < 1024 ? 96 : 192, (1 << 18) / (n * n));
    const int64_t pairs = (columns + 2 * usual - 1) / (2 * usual);
    return columns <= usual ? columns : ((columns - 1) / (2 * pairs) / 4 + 1) * 4;
}

static void update_block(const problem *p, void *context, int64_t first, int64_t count) {
    blocked *f = context;
    const int64_t steps = least(f->a.rows, f->a.columns), width = least(f->width, steps - f->step);
    f->update(p, f, f->step, width, first, count);
    if (first == f->step + width && first < steps)
        f->panel(p, f, first, least(f->width, steps - first));
}

void factor_in_blocks(const problem *p, blocked *f) {
    const int64_t steps = least(f->a.rows, f->a.columns);
    f->panel(p, f, 0, least(f->width, steps));
    for (f->step = 0; f->step < steps && !tn_job_cancelled(p->job); f->step += f->width)
        for_each_block(p, least(f->step + f->width, steps), f->a.columns, f->width, update_block,
                       f);
}
