/* histc, bincount and searchsorted. */
#include "backends/simd/elementwise/convert.h"
#include "backends/simd/ops/rows.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_PARTS = 64, BLOCK = 256, WAYS = 8 };

/* The input is cut into parts, and each counts into a table of its own. */
typedef struct census {
    const tn_job *job;
    int64_t count, parts, bins;
    int64_t *tables, table_stride;
    double low[MAX_PARTS], high[MAX_PARTS]; /* of each part; then in [0] of all */
    uint64_t top[MAX_PARTS];
} census;

static int64_t part_count(const census *work, int64_t bins, int threads) {
    const int64_t worthwhile = work->count / max(2 * (int64_t)GRAIN, bins);
    return max(1, min(min(threads, MAX_PARTS), worthwhile));
}

/* Runs the statement for each block [at, at + count) of a part, until a cancellation. */
#define EACH_BLOCK(work, part, ...)                                                                \
    const int64_t end = part_start((work)->count, (work)->parts, (part) + 1);                      \
    for (int64_t at = part_start((work)->count, (work)->parts, part);                              \
         at < end && !tn_job_cancelled((work)->job); at += BLOCK) {                                \
        const int64_t count = min(BLOCK, end - at);                                                \
        __VA_ARGS__;                                                                               \
    }                                                                                              \
    (void)worker

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares */
/* Whole blocks, padded with their first element, let the compiler use vectors. */
#define HISTC(name, type)                                                                          \
    static const type *name##_block(const census *work, int64_t at, int64_t count, type *padded) { \
        const type *x = (const type *)work->job->inputs[0]->data + at;                             \
        for (int i = 0; count < BLOCK && i < BLOCK; i++) padded[i] = x[i < count ? i : 0];         \
        return count < BLOCK ? padded : x;                                                         \
    }                                                                                              \
    static void name##_range(void *context, int64_t part, int worker) {                            \
        census *work = context;                                                                    \
        type padded[BLOCK], low[WAYS], high[WAYS], probe[WAYS] = {0};                              \
        for (int k = 0; k < WAYS; k++) high[k] = -(low[k] = INFINITY);                             \
        EACH_BLOCK(work, part, {                                                                   \
            const type *x = name##_block(work, at, count, padded);                                 \
            for (int i = 0; i < BLOCK; i += WAYS)                                                  \
                for (int k = 0; k < WAYS; k++) {                                                   \
                    low[k] = x[i + k] < low[k] ? x[i + k] : low[k];                                \
                    high[k] = x[i + k] > high[k] ? x[i + k] : high[k];                             \
                    probe[k] += x[i + k] * 0;                                                      \
                }                                                                                  \
        });                                                                                        \
        for (int k = 0; k < WAYS; k++) {                                                           \
            work->low[part] = probe[k] == 0 ? fmin(work->low[part], low[k]) : -INFINITY;           \
            work->high[part] = fmax(work->high[part], high[k]);                                    \
        }                                                                                          \
    }                                                                                              \
    static void name##_count(void *context, int64_t part, int worker) {                            \
        const census *work = context;                                                              \
        const type low = (type)work->low[0], high = (type)work->high[0], bins = (type)work->bins;  \
        const int64_t last = work->bins - 1;                                                       \
        int64_t *table = work->tables + part * work->table_stride;                                 \
        type padded[BLOCK], places[BLOCK];                                                         \
        EACH_BLOCK(work, part, {                                                                   \
            const type *x = name##_block(work, at, count, padded);                                 \
            for (int i = 0; i < BLOCK; i++) {                                                      \
                type place = (x[i] - low) * bins / (high - low);                                   \
                place = place > 0 ? place : 0;                                                     \
                place = place < bins ? place : bins;                                               \
                places[i] = ((x[i] >= low) & (x[i] <= high)) ? place : -1;                         \
            }                                                                                      \
            for (int i = 0; i < count; i++) table[1 + min((int64_t)places[i], last)]++;            \
        });                                                                                        \
    }
HISTC(histc_f32, float)
HISTC(histc_f64, double)

#define BINCOUNT(name, type)                                                                       \
    static void name##_count(void *context, int64_t part, int worker) {                            \
        const census *work = context;                                                              \
        const type *x = work->job->inputs[0]->data;                                                \
        const tn_operand *weights = work->job->inputs[1];                                          \
        void *table = work->tables + part * work->table_stride + 1;                                \
        EACH_BLOCK(work, part, {                                                                   \
            if (!tn_operand_present(weights))                                                      \
                for (int64_t i = at; i < at + count; i++) ((int64_t *)table)[x[i]]++;              \
            else if (weights->dtype == TN_F32)                                                     \
                for (int64_t i = at; i < at + count; i++)                                          \
                    ((double *)table)[x[i]] += ((const float *)weights->data)[i];                  \
            else                                                                                   \
                for (int64_t i = at; i < at + count; i++)                                          \
                    ((double *)table)[x[i]] += ((const double *)weights->data)[i];                 \
        });                                                                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
BINCOUNT(bincount_8, uint8_t)
BINCOUNT(bincount_16, uint16_t)
BINCOUNT(bincount_32, uint32_t)
BINCOUNT(bincount_64, uint64_t)

/* Fills the output. Entry 0 of each table takes what is in no bin. Tables of weights have doubles,
 * and their number does not depend on the threads, since the sums would. */
static tn_status take_census(census *work, tn_task *count, bool is_weighted) {
    const tn_job *job = work->job;
    work->parts = part_count(work, work->bins, is_weighted ? WAYS : job->threads);
    work->table_stride = round_up(work->bins + 1, 8) + 8;
    work->tables = tn_alloc(job->scope, (size_t)work->table_stride, (size_t)work->parts * 8);
    if (!work->tables) return tn_scope_status(job->scope);
    run_tasks(job, work->parts, count, work);
    double *sums = (void *)work->tables;
    for (int64_t part = 1; part < work->parts; part++)
        for (int64_t bin = 1; bin <= work->bins; bin++)
            if (is_weighted)
                sums[bin] += sums[part * work->table_stride + bin];
            else
                work->tables[bin] += work->tables[part * work->table_stride + bin];
    tn_convert(job->outputs[0]->data, job->outputs[0]->dtype, work->tables + 1,
               is_weighted ? TN_F64 : TN_I64, work->bins);
    tn_free(work->tables);
    return TN_OK;
}

static tn_status run_histc(tn_job *job) {
    const bool is_f32 = job->dtype == TN_F32;
    census work = {.job = job, .count = numel(job->inputs[0]), .bins = tn_job_int(job, "bins")};
    double low = tn_job_float(job, "min"), high = tn_job_float(job, "max");
    if (low == high && work.count > 0) {
        work.parts = part_count(&work, 0, job->threads);
        for (int i = 0; i < work.parts; i++) work.high[i] = high = -(work.low[i] = low = INFINITY);
        run_tasks(job, work.parts, is_f32 ? histc_f32_range : histc_f64_range, &work);
        for (int i = 0; i < work.parts; i++) {
            low = fmin(low, work.low[i]);
            high = fmax(high, work.high[i]);
        }
        if (!isfinite(is_f32 ? (float)(high - low) : high - low))
            return tn_fail(job->scope, TN_ERROR_ARGUMENT,
                           "the range of the elements is not finite");
    }
    work.low[0] = low - (low == high);
    work.high[0] = high + (low == high);
    return take_census(&work, is_f32 ? histc_f32_count : histc_f64_count, false);
}

/* Signed elements are read as unsigned ones, where a negative one is larger than any other. */
static void find_top(void *context, int64_t part, int worker) {
    (void)worker;
    census *work = context;
    const tn_dtype dtype = (tn_dtype)(TN_U8 + size_shift(work->job->dtype));
    const int64_t first = part_start(work->count, work->parts, part);
    uint64_t top = 0;
    simd.isa.typed->fold_rows[dtype][FOLD_MAX](
        &top, element_at(work->job->inputs[0]->data, dtype, first), 0, 1,
        part_start(work->count, work->parts, part + 1) - first);
    tn_convert(&work->top[part], TN_U64, &top, dtype, 1);
}

static tn_status run_bincount(tn_job *job) {
    static tn_task *const tasks[] = {bincount_8_count, bincount_16_count, bincount_32_count,
                                     bincount_64_count};
    const int bits = tn_dtype_bits(job->dtype);
    census work = {.job = job, .count = numel(job->inputs[0])};
    work.parts = part_count(&work, 0, job->threads);
    if (work.count > 0) run_tasks(job, work.parts, find_top, &work);
    uint64_t top = 0;
    for (int i = 0; i < work.parts; i++) top = work.top[i] > top ? work.top[i] : top;
    if (tn_dtype_in(job->dtype, TN_DTYPES_SIGNED) && top >> (bits - 1))
        top |= UINT64_MAX << (bits - 1);
    if (top >= INT64_MAX)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "there is no bin %" PRId64, (int64_t)top);
    work.bins = max(tn_job_int(job, "minlength"), work.count ? (int64_t)top + 1 : 0);
    if (tn_job_cancelled(job) || tn_job_allocate(job, 0, TN_DIMS(work.bins)) || work.bins == 0)
        return tn_scope_status(job->scope);
    return take_census(&work, tasks[size_shift(job->dtype)], tn_operand_present(job->inputs[1]));
}

/* `row` values share each sequence of `length`. */
typedef struct search {
    const tn_job *job;
    int64_t length, row;
    bool right;
} search;

/* WAYS searches go in step and without branches, so that their loads overlap. The last few values
 * of a row are padded to as many. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares */
#define EACH_WAY _Pragma("GCC unroll 8") for (int k = 0; k < WAYS; k++)
#define SEARCH(name, type)                                                                         \
    static void name##_ways(int64_t *out, const type *v, const type *sequence, const search *w) {  \
        const type *at[WAYS];                                                                      \
        EACH_WAY at[k] = sequence;                                                                 \
        for (int64_t left = w->length + 1; left > 1; left -= left / 2) {                           \
            const int64_t half = left / 2;                                                         \
            if (w->right)                                                                          \
                EACH_WAY at[k] += half & -(int64_t)(at[k][half - 1] <= v[k]);                      \
            else                                                                                   \
                EACH_WAY at[k] += half & -(int64_t)(at[k][half - 1] < v[k]);                       \
        }                                                                                          \
        EACH_WAY out[k] = isnan((double)v[k]) ? w->length : at[k] - sequence;                      \
    }                                                                                              \
    static void name(const void *context, int64_t first, int64_t end) {                            \
        const search w = *(const search *)context;                                                 \
        const type *values = w.job->inputs[1]->data;                                               \
        int64_t *out = w.job->outputs[0]->data;                                                    \
        for (int64_t row = first / w.row; first < end; row++) {                                    \
            const int64_t stop = min(end, (row + 1) * w.row);                                      \
            const type *sequence = (const type *)w.job->inputs[0]->data + row * w.length;          \
            for (; first + WAYS <= stop; first += WAYS)                                            \
                name##_ways(out + first, values + first, sequence, &w);                            \
            if (first == stop) continue;                                                           \
            type padded[WAYS] = {0};                                                               \
            int64_t found[WAYS];                                                                   \
            memcpy(padded, values + first, (size_t)(stop - first) * sizeof *padded);               \
            name##_ways(found, padded, sequence, &w);                                              \
            memcpy(out + first, found, (size_t)(stop - first) * sizeof *found);                    \
            first = stop;                                                                          \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
SEARCH(search_f32, float)
SEARCH(search_f64, double)
SEARCH(search_i32, int32_t)
SEARCH(search_i64, int64_t)
SEARCH(search_u32, uint32_t)
SEARCH(search_u64, uint64_t)

static tn_status run_search(tn_job *job) {
    static range_visitor *const of_dtype[] = {
        [TN_I32] = search_i32, [TN_I64] = search_i64, [TN_U32] = search_u32,
        [TN_U64] = search_u64, [TN_F32] = search_f32, [TN_F64] = search_f64};
    const tn_operand *sequence = job->inputs[0], *values = job->inputs[1];
    const search work = {.job = job,
                         .length = size_at(sequence, -1),
                         .row = sequence->shape.rank > 1 ? size_at(values, -1) : numel(values),
                         .right = tn_job_int(job, "right")};
    if (work.length == 0)
        memset(job->outputs[0]->data, 0, (size_t)numel(values) * sizeof(int64_t));
    else
        for_each_range(job, numel(values), 16, of_dtype[job->dtype], &work);
    return TN_OK;
}

const tn_kernel *const histogram_kernels[] = {
    KERNEL(.op = "histc", .dtypes = F32 | TN_DTYPE_BIT(TN_F64), .attributes = "bins min max",
           .run = run_histc),
    KERNEL(.op = "bincount", .dtypes = TN_DTYPES_INTEGER, .attributes = "minlength",
           .run = run_bincount),
    KERNEL(.op = "searchsorted", .dtypes = TN_DTYPES_COMPUTE, .attributes = "right",
           .run = run_search),
    NULL,
};
