/* An f32 GEMM whose A and B are converted for a quicker micro-kernel.
 *
 * Under TN_PRECISION_FAST they become 16-bit integers, with a scale for each row of A and each
 * column of B. Those have a tenth of bf16's error, which is little enough for Winograd's method,
 * and every x86 level multiplies them quickly, whereas Intel's bf16 is slower than its f32. The
 * option `bf16` asks for that format by hand. At either precision, large layers use the paired
 * types. */
#include "backends/simd/gemm/gemm.h"

#include <stdatomic.h>

/* Of k and n; below these, converting A costs what the GEMM gains. */
enum { MIN_SIZE = 32, MIN_WINOGRAD_SIZE = 48, MIN_BF16_SIZE = 64, MIN_PAIRED_K = 64 };

enum {
    MIN_PAIRED_N = 2 * PAIRED_NR,
    MIN_PAIRED_WORDS = 3 << 13, /* of B */
    MAX_PAIRED_I16_K = 8192,    /* since a whole panel must then stay in the cache */
    MIN_PAIRED_ROWS = 2 * MR    /* fewer wait for the weights anyway */
};

static bool pairs_pay(const tn_job *job, const weight_source *source, gemm_type type) {
    const tn_dims *out = &job->outputs[0]->shape;
    int64_t outputs = 1;
    for (int d = 0; d < out->rank; d++) {
        outputs = mul_sat(outputs, out->size[d] < 0 ? MIN_PAIRED_ROWS : out->size[d]);
    }
    const int64_t k = source->channels / elements_per_word(type), n = source->columns;
    return simd.pairs && simd.isa.gemm[type] && !source->winograd_size && k >= MIN_PAIRED_K &&
           n >= MIN_PAIRED_N && mul_sat(k, n) >= MIN_PAIRED_WORDS && outputs / n >= MIN_PAIRED_ROWS;
}

gemm_type gemm_type_for_weights(const tn_job *job, const weight_source *source) {
    const int64_t size = min(source->channels, source->columns);
    const int64_t k = mul_sat(source->channels, source->taps);
    if (source->groups != 1) return GEMM_F32;
    const bool is_even = source->channels % 2 == 0;
    if (simd.bf16 && is_even && source->taps == 1 && size >= MIN_BF16_SIZE) return GEMM_BF16;
    if (!simd.bf16 && is_even && scales_to_i16(job->scope) && k <= MAX_SCALED_K &&
        size >= (source->winograd_size ? MIN_WINOGRAD_SIZE : MIN_SIZE)) {
        const bool pairs = k <= MAX_PAIRED_I16_K && pairs_pay(job, source, GEMM_PAIRED_I16);
        return pairs ? GEMM_PAIRED_I16 : GEMM_SCALED_I16;
    }
    const bool pairs = source->taps == 1 && !simd.lifts && pairs_pay(job, source, GEMM_PAIRED_F32);
    return pairs ? GEMM_PAIRED_F32 : GEMM_F32;
}

void scale_rows(float *out, int64_t out_stride, const float *x, int64_t stride, int64_t rows,
                int64_t count, gemm_type type) {
    simd.isa.scale_rows(out, out_stride, x, stride, rows, count, type);
    for (int64_t r = 0; type == GEMM_PAIRED_I16 && r < rows; r++) {
        simd.isa.paired->row_term(out + r * out_stride, count / 2);
    }
}

void gemm_convert_rows(const gemm_problem *p, float *out, const float **rows, int64_t count) {
    const int64_t words = converted_row_words(p);
    for (int64_t r = 0; r < count; r++, out += words) {
        if (p->type == GEMM_BF16)
            simd.isa.to_bf16((void *)out, rows[r], p->given_k);
        else if (p->type == GEMM_PAIRED_F32)
            simd.isa.paired->scale_row(out, rows[r], p->k, p->b + factors_offset(p->k, p->n));
        else
            simd.isa.scale_rows(out, 0, rows[r], 0, 1, p->given_k, p->type);
        rows[r] = out;
    }
    /* Afterwards, so as not to wait for each row's stores. */
    for (int64_t r = 0; p->type == GEMM_PAIRED_I16 && r < count; r++) {
        simd.isa.paired->row_term((float *)rows[r], p->k);
    }
}

static void convert_range(const void *context, int64_t first, int64_t end) {
    const gemm_problem *p = context;
    const float *rows[2 * MR];
    tn_cursor row;
    tn_walk_seek(&p->rows, &row, first);
    for (int64_t count; first < end; first += count) {
        count = min(2 * MR, end - first);
        for (int64_t r = 0; r < count; r++, tn_walk_next(&p->rows, &row)) {
            rows[r] = p->a + row.offset[MATRIX_A];
        }
        gemm_convert_rows(p, p->converted_a + first * converted_row_words(p), rows, count);
    }
}

void gemm_convert_a(gemm_problem *converted, const tn_job *job, const gemm_problem *p) {
    const int64_t words = converted_row_words(p);
    for_each_range(job, p->rows.total, p->given_k, convert_range, p);
    *converted = *p;
    converted->a = p->converted_a;
    converted->given_k = 0;
    tn_walk_init(&converted->rows, 1, &p->rows.total, 2, (const int64_t *[]){&p->ldc, &words});
}

typedef struct scaling_work {
    gemm_type type;
    const float *wide; /* the same weights as f32; for GEMM_PAIRED_F32 they are scaled in place */
    float *packed;
    int64_t n, blocks, block_k;
    atomic_bool *is_refused;
} scaling_work;

static void scale_blocks(const void *context, int64_t first, int64_t end) {
    const scaling_work *work = context;
    const int64_t words = work->block_k / elements_per_word(work->type), k = work->blocks * words;
    for (int64_t i = first; i < end && !*work->is_refused; i++) {
        const int64_t column = i / work->blocks * micropanel_columns(work->type),
                      block = i % work->blocks;
        const int64_t width = packed_width(work->type, work->n, column);
        const int64_t offset = column * k + block * words * width;
        float *b = work->packed + offset;
        float *scales = work->packed + scales_offset(k, work->n, block) + column;
        if (is_scaled_i16(work->type)) {
            simd.isa.scale_columns(b, scales, work->wide + 2 * offset, 2 * words, width,
                                   work->type);
        } else if (!simd.isa.paired->scale_columns(b, scales, k, width,
                                                   work->packed + factors_offset(k, work->n))) {
            *work->is_refused = true;
        }
        if (work->type == GEMM_SCALED_I16) continue;
        simd.isa.paired->column_terms(scales + round_up(work->n, MAX_LANES), b, words, width,
                                      work->type);
    }
}

gemm_type pack_scaled_weights(const tn_job *job, float *packed, const weight_source *source) {
    weight_source plain = *source;
    plain.type = GEMM_F32;
    const int64_t words = packed_group_words(&plain), blocks = scale_blocks_of(source);
    const int64_t k = words / round_up(source->columns, MAX_LANES);
    const bool in_place = source->type == GEMM_PAIRED_F32;
    float *wide = in_place ? packed : tn_alloc_aligned(job->scope, (size_t)words, sizeof *wide);
    if (!wide) return source->type;
    pack_panels_of(job, wide, &plain, source->type);
    const int64_t rows_end = words / elements_per_word(source->type);
    const size_t trailer_bytes = (size_t)(packed_group_words(source) - rows_end) * sizeof *packed;
    memset(packed + rows_end, 0, trailer_bytes);
    if (in_place && !tn_job_cancelled(job))
        simd.isa.paired->find_factors(packed + factors_offset(k, source->columns), packed, k);
    atomic_bool is_refused = false;
    const scaling_work work = {source->type, wide,       packed,     source->columns,
                               blocks,       k / blocks, &is_refused};
    const int64_t nr = micropanel_columns(source->type);
    for_each_range(job, divide_up(source->columns, nr) * blocks, work.block_k * nr, scale_blocks,
                   &work);
    if (!in_place) tn_free(wide);
    if (!is_refused) return source->type;
    memset(packed + rows_end, 0, trailer_bytes); /* equal weights are shared by their content */
    return pack_weights(job, packed, &plain);
}
