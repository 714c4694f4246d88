/* The option `bf16`: f32 products whose two sides are rounded to bf16, and still summed in f32. */
#include "backends/simd/gemm/gemm.h"

enum { LEAST_SIZE = 64 }; /* below this, rounding the input costs what the product gains */

word_kind kind_for_weights(const weight_source *source) {
    const bool pays = source->taps == 1 && source->groups == 1 && source->channels % 2 == 0 &&
                      least(source->channels, source->columns) >= LEAST_SIZE;
    return simd.bf16 && pays ? WORD_BF16 : WORD_F32;
}

static void narrow_rows(const void *context, int64_t first, int64_t end) {
    const product *p = context;
    cursor row;
    sweep_seek(&p->rows, &row, first);
    for (; first < end; first++, sweep_next(&p->rows, &row)) {
        simd.isa.narrow(p->narrowed + first * p->depth, p->left + row.offset[BATCH_LEFT], p->depth);
    }
}

void product_narrow(product *narrow, const tn_job *job, const product *p) {
    for_each_range(job, p->rows.total, p->depth, narrow_rows, p);
    *narrow = *p;
    narrow->left = (const void *)p->narrowed;
    narrow->depth = p->depth / 2;
    sweep_init(&narrow->rows, 1, &p->rows.total, 2,
               (const int64_t *[]){&p->out_stride, &narrow->depth});
}
