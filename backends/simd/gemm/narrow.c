/* An f32 GEMM whose A and B are rounded to 16 bits, which doubles the peak.
 *
 * Under TN_PRECISION_FAST they become integers, with a scale for each row of A and each column of
 * B. Those have a tenth of bf16's error, which is little enough for Winograd's method, and every
 * x86 level multiplies them quickly, whereas Intel's bf16 is slower than its f32. The option `bf16`
 * asks for that format by hand. */
#include "backends/simd/gemm/gemm.h"

/* Of k and n; below these, rounding A costs what the GEMM gains. */
enum { MIN_SIZE = 32, MIN_WINOGRAD_SIZE = 48, MIN_BF16_SIZE = 64 };

gemm_type gemm_type_for_weights(const tn_job *job, const weight_source *source) {
    const int64_t size = min(source->channels, source->columns);
    if (source->groups != 1 || source->channels % 2) return GEMM_F32;
    if (simd.bf16) return source->taps == 1 && size >= MIN_BF16_SIZE ? GEMM_BF16 : GEMM_F32;
    const bool pays = size >= (source->winograd_size ? MIN_WINOGRAD_SIZE : MIN_SIZE) &&
                      source->channels * source->taps <= MAX_SCALED_K;
    return pays && scales_to_i16(job->scope) ? GEMM_SCALED_I16 : GEMM_F32;
}

static void narrow_rows(const void *context, int64_t first, int64_t end) {
    const gemm_problem *p = context;
    const int last = p->rows.rank - 1;
    const int64_t words = narrow_row_words(p);
    for (int64_t count; first < end; first += count) {
        tn_cursor row;
        tn_walk_seek(&p->rows, &row, first);
        const float *from = p->a + row.offset[MATRIX_A];
        count = p->type == GEMM_BF16 ? 1 : min(end - first, p->rows.size[last] - row.index[last]);
        if (p->type == GEMM_BF16) {
            simd.isa.to_bf16((void *)(p->narrow_a + first * words), from, p->k);
        } else {
            simd.isa.scale_rows(p->narrow_a + first * words, words, from,
                                p->rows.stride[last][MATRIX_A], count, p->k);
        }
    }
}

void gemm_narrow_a(gemm_problem *narrowed, const tn_job *job, const gemm_problem *p) {
    const int64_t words = narrow_row_words(p);
    for_each_range(job, p->rows.total, p->k, narrow_rows, p);
    *narrowed = *p;
    narrowed->a = p->narrow_a;
    narrowed->k = p->k / 2;
    tn_walk_init(&narrowed->rows, 1, &p->rows.total, 2, (const int64_t *[]){&p->ldc, &words});
}

typedef struct scaling_work {
    const float *wide;
    float *packed;
    int64_t n, blocks, block_k;
} scaling_work;

static void scale_blocks(const void *context, int64_t first, int64_t end) {
    const scaling_work *work = context;
    const int64_t k = work->blocks * work->block_k;
    for (int64_t i = first; i < end; i++) {
        const int64_t column = i / work->blocks * simd.isa.nr, block = i % work->blocks;
        const int64_t width = micropanel_width(work->n, column);
        const int64_t offset = column * k + block * work->block_k * width;
        simd.isa.scale_columns(work->packed + offset / 2,
                               work->packed + scales_offset(k / 2, work->n, block) + column,
                               work->wide + offset, work->block_k, width);
    }
}

void pack_scaled_weights(const tn_job *job, float *packed, const weight_source *source) {
    weight_source plain = *source;
    plain.type = GEMM_F32;
    const int64_t words = packed_group_words(&plain), blocks = scale_blocks_of(source);
    float *wide = tn_alloc_aligned(job->scope, (size_t)words, sizeof *wide);
    if (!wide) return;
    pack_weights(job, wide, &plain);
    const scaling_work work = {wide, packed, source->columns, blocks,
                               words / round_up(source->columns, MAX_LANES) / blocks};
    for_each_range(job, divide_up(source->columns, simd.isa.nr) * blocks,
                   work.block_k * simd.isa.nr, scale_blocks, &work);
    tn_free(wide);
}
