/* Staging blocks of matrices, with as few calls of the vectorised conversions as may be. */
#include "backends/simd/gemm/staging.h"

#include "backends/simd/elementwise/convert.h"

enum { MIN_RUN = 16 }; /* elements that repay a call */

static inline __attribute__((always_inline)) void gather_sized(matrices to, matrices from,
                                                               int64_t batches, int64_t rows,
                                                               int64_t columns, int bytes) {
    to.bytes = from.bytes = bytes;
    /* Short rows would spend their time on the loop, so then it runs along the batches. */
    const bool across = columns < MIN_RUN && batches > columns;
    const int64_t outer = across ? columns : batches, count = across ? batches : columns;
    const int64_t out_step = (across ? to.batch_stride : 1) * bytes;
    const int64_t in_step = (across ? from.batch_stride : from.column_stride) * bytes;
    for (int64_t i = 0; i < outer; i++) {
        for (int64_t r = 0; r < rows; r++) {
            char *out = matrices_at(to, across ? 0 : i, r, across ? i : 0).data;
            const char *in = matrices_at(from, across ? 0 : i, r, across ? i : 0).data;
            for (int64_t j = 0; j < count; j++) {
                memcpy(out + j * out_step, in + j * in_step, (size_t)bytes);
            }
        }
    }
}

static void gather(matrices to, matrices from, int64_t batches, int64_t rows, int64_t columns) {
    if (batches == 1) { /* the rows serve as batches */
        to.batch_stride = to.row_stride;
        from.batch_stride = from.row_stride;
        batches = rows;
        rows = 1;
    }
    switch (from.bytes) {
    case 1: gather_sized(to, from, batches, rows, columns, 1); break;
    case 2: gather_sized(to, from, batches, rows, columns, 2); break;
    case 4: gather_sized(to, from, batches, rows, columns, 4); break;
    default: gather_sized(to, from, batches, rows, columns, 8); break;
    }
}

static bool has_no_gaps(const matrices *x, int64_t batches, int64_t rows, int64_t columns) {
    return (columns == 1 || x->column_stride == 1) && (rows == 1 || x->row_stride == columns) &&
           (batches == 1 || x->batch_stride == rows * columns);
}

/* Both have contiguous rows. */
static void convert_rows(const matrices *to, const matrices *from, int64_t batches, int64_t rows,
                         int64_t columns) {
    if (has_no_gaps(to, batches, rows, columns) && has_no_gaps(from, batches, rows, columns)) {
        columns *= batches * rows;
        batches = rows = 1;
    }
    for (int64_t b = 0; b < batches; b++) {
        for (int64_t r = 0; r < rows; r++) {
            void *out = matrices_at(*to, b, r, 0).data;
            const void *in = matrices_at(*from, b, r, 0).data;
            if (to->dtype == from->dtype)
                memcpy(out, in, (size_t)(columns * to->bytes));
            else
                convert_elements(out, to->dtype, in, from->dtype, columns);
        }
    }
}

static matrices dense_like(const matrices *model, void *data, int64_t rows, int64_t columns) {
    return (matrices){data, model->dtype, model->bytes, rows * columns, columns, 1};
}

void stage(const matrices *to, const matrices *from, int64_t batches, int64_t rows, int64_t columns,
           void *spare) {
    const bool converts = to->dtype != from->dtype;
    if ((from->column_stride == 1 && columns >= MIN_RUN) ||
        has_no_gaps(from, batches, rows, columns)) {
        convert_rows(to, from, batches, rows, columns);
    } else if (from->row_stride == 1 && to->bytes == 4 && min(rows, columns) >= MIN_RUN / 2) {
        const matrices flipped = matrices_transposed(*from);
        const matrices words = converts ? dense_like(to, spare, columns, rows) : flipped;
        if (converts) convert_rows(&words, &flipped, batches, columns, rows);
        for (int64_t b = 0; b < batches; b++) {
            simd.isa.transpose((void *)matrices_at(*to, b, 0, 0).data, to->row_stride,
                               (void *)matrices_at(words, b, 0, 0).data, words.row_stride, columns,
                               rows);
        }
    } else {
        const matrices gathered = converts ? dense_like(from, spare, rows, columns) : *to;
        gather(gathered, *from, batches, rows, columns);
        if (converts) convert_rows(to, &gathered, batches, rows, columns);
    }
}
