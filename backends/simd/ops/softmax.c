/* softmax and log_softmax on contiguous f32, seen as [outer, length, inner]. */
#include "backends/simd/ops/rows.h"

enum { COLUMN_BLOCK = 256, ROW_BLOCK = 32 };

static const bool logarithmic = true;

typedef struct softmax_work {
    const tn_job *job;
    const float *in;
    float *out;
    int64_t length, inner, blocks;
    bool logarithmic;
} softmax_work;

/* For inner = 1: each row is contiguous. */
static void softmax_rows(const void *context, int64_t first, int64_t end) {
    const softmax_work *work = context;
    const int64_t length = work->length;
    for (int64_t row = first; row < end; row++) {
        const float *in = work->in + row * length;
        float *out = work->out + row * length, range[2];
        simd.isa.minmax(in, length, range);
        double total = 0;
        for (int64_t at = 0; at < length; at += SUM_BLOCK) {
            if (at && tn_job_cancelled(work->job)) return;
            total += simd.isa.exp_sum(out + at, in + at, min(SUM_BLOCK, length - at), range[1]);
        }
        if (work->logarithmic) {
            simd.isa.map[MAP_affine](out, in, in, length, 1, -range[1]);
            simd.isa.map[MAP_affine](out, out, out, length, 1,
                                     (float)-log(ldexp(total, -EXPONENTIAL_LIFT)));
        } else {
            simd.isa.map[MAP_affine](out, out, out, length, (float)(1 / total), 0);
        }
    }
}

/* An item is [length, COLUMN_BLOCK], and vectors run across its columns. */
static void softmax_columns(const void *context, int64_t first, int64_t end) {
    const softmax_work *work = context;
    map_kernel *const *map = simd.isa.map;
    const int64_t inner = work->inner;
    for (int64_t item = first; item < end; item++) {
        const int64_t first_column = item % work->blocks * COLUMN_BLOCK;
        const int64_t count = min(COLUMN_BLOCK, inner - first_column);
        const float *in = work->in + item / work->blocks * work->length * inner + first_column;
        float *out = work->out + (in - work->in);
        float largest[COLUMN_BLOCK], part[COLUMN_BLOCK] = {0}, scratch_row[COLUMN_BLOCK];
        double totals[COLUMN_BLOCK] = {0};
        for (int64_t r = 0; r < work->length; r++) {
            map[MAP_maximum](largest, r ? largest : in, in + r * inner, count, 0, 0);
        }
        for (int64_t r = 0; r < work->length; r++) {
            if (r % ROW_BLOCK == 0 && tn_job_cancelled(work->job)) return;
            float *row = out + r * inner, *exps = work->logarithmic ? scratch_row : row;
            map[MAP_sub](row, in + r * inner, largest, count, 0, 0);
            map[MAP_exp](exps, row, row, count, 0, 0);
            map[r % ROW_BLOCK ? MAP_add : MAP_copy](part, exps, part, count, 0, 0);
            if ((r + 1) % ROW_BLOCK != 0 && r + 1 < work->length) continue;
            for (int64_t c = 0; c < count; c++) totals[c] += part[c];
        }
        for (int64_t c = 0; c < count; c++) part[c] = (float)totals[c];
        if (work->logarithmic) map[MAP_log](part, part, part, count, 0, 0);
        for (int64_t r = 0; r < work->length; r++) {
            float *row = out + r * inner;
            map[work->logarithmic ? MAP_sub : MAP_div](row, row, part, count, 0, 0);
        }
    }
}

static tn_status run_softmax(tn_job *job) {
    const tn_operand *in = job->inputs[0];
    const int rank = in->shape.rank, dim = dim_attribute(job, rank);
    softmax_work work = {.job = job,
                         .in = in->data,
                         .out = job->outputs[0]->data,
                         .length = rank ? in->shape.size[dim] : 1,
                         .inner = size_between(in, dim + 1, rank),
                         .logarithmic = job->data == &logarithmic};
    work.blocks = divide_up(work.inner, COLUMN_BLOCK);
    for_each_range(job, size_between(in, 0, dim) * work.blocks,
                   4 * work.length * min(work.inner, COLUMN_BLOCK),
                   work.inner == 1 ? softmax_rows : softmax_columns, &work);
    return TN_OK;
}

const tn_kernel *const softmax_kernels[] = {
    KERNEL(.op = "softmax", .dtypes = F32, .attributes = "dim", .run = run_softmax),
    KERNEL(.op = "log_softmax", .dtypes = F32, .attributes = "dim", .data = &logarithmic,
           .run = run_softmax),
    NULL,
};
