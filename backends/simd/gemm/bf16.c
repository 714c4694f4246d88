/* The option `bf16`: an f32 GEMM whose A and B are rounded to bf16, and still summed in f32. */
#include "backends/simd/gemm/gemm.h"

enum { MIN_SIZE = 64 }; /* of k and n; below this, rounding A costs what the GEMM gains */

gemm_type gemm_type_for_weights(const weight_source *source) {
    const bool pays = source->taps == 1 && source->groups == 1 && source->channels % 2 == 0 &&
                      min(source->channels, source->columns) >= MIN_SIZE;
    return simd.bf16 && pays ? GEMM_BF16 : GEMM_F32;
}

static void round_rows(const void *context, int64_t first, int64_t end) {
    const gemm_problem *p = context;
    tn_cursor row;
    tn_walk_seek(&p->rows, &row, first);
    for (; first < end; first++, tn_walk_next(&p->rows, &row)) {
        simd.isa.to_bf16(p->a_bf16 + first * p->k, p->a + row.offset[MATRIX_A], p->k);
    }
}

void gemm_round_to_bf16(gemm_problem *rounded, const tn_job *job, const gemm_problem *p) {
    for_each_range(job, p->rows.total, p->k, round_rows, p);
    *rounded = *p;
    rounded->a = (const void *)p->a_bf16;
    rounded->k = p->k / 2;
    tn_walk_init(&rounded->rows, 1, &p->rows.total, 2, (const int64_t *[]){&p->ldc, &rounded->k});
}
