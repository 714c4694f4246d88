/* index and index_put. The indices are first checked and summed into one offset for each of their
 * positions. One walk over the picked elements then moves them, a row at a time where it can. */
#include "backends/simd/strided.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

/* The walk's operands: the result or the values, the indexed tensor, and the offsets into that. */
enum { PICKED, TABLE, OFFSETS, OPERANDS };

/* Moves `count` elements, each of which lies a further offsets[i * steps[OFFSETS]] into `table`. */
typedef void mover(void *picked, void *table, const int64_t *offsets, const int64_t *steps,
                   int64_t count);

typedef struct indexing {
    const tn_job *job;
    const tn_operand *table, *picked, *const *indices;
    tn_dims dims, common;
    int64_t *offsets; /* in the indices' common shape */
    int64_t bytes, tasks;
    tn_walk walk;
    mover *move;
} indexing;

static indexing describe(const tn_job *job) {
    indexing work = {.job = job, .dims = tn_job_dims(job, "dims")};
    const bool puts = job->input_count - work.dims.rank == 2;
    work.indices = job->inputs + 1 + puts;
    work.table = puts ? job->outputs[0] : job->inputs[0];
    work.picked = puts ? job->inputs[1] : job->outputs[0];
    work.bytes = tn_dtype_bits(job->dtype) / 8;
    for (int i = 0; i < work.dims.rank; i++)
        tn_broadcast_shapes(job->scope, &work.common, &work.indices[i]->shape);
    return work;
}

static tn_status reshape_indexing(tn_job *job) {
    const indexing work = describe(job);
    int64_t bytes = sizeof(int64_t);
    for (int d = 0; d < work.common.rank; d++) bytes = mul_sat(bytes, work.common.size[d]);
    job->scratch_bytes = (size_t)bytes;
    return TN_OK;
}

/* One index's part of the offsets. */
typedef struct offset_term {
    int64_t *offsets;
    const int64_t *index;
    int64_t size, stride, wrap;
    uint64_t kept; /* a mask of the offsets so far: 0 for the first index */
    atomic_bool *is_out_of_range;
} offset_term;

static void add_offsets(const void *context, const int64_t *at, const int64_t *steps,
                        int64_t count) {
    const offset_term t = *(const offset_term *)context;
    uint64_t *offsets = (uint64_t *)t.offsets + at[0];
    const int64_t *index = t.index + at[1], step = steps[1];
    bool is_bad = false;
    for (int64_t i = 0; i < count; i++) {
        const int64_t given = index[i * step];
        const uint64_t wrapped = (uint64_t)(given + (given < 0 ? t.wrap : 0));
        is_bad |= wrapped >= (uint64_t)t.size;
        offsets[i] = (offsets[i] & t.kept) + wrapped * (uint64_t)t.stride;
    }
    if (is_bad) atomic_store(t.is_out_of_range, true);
}

static tn_status refuse_first_bad(const indexing *work, const tn_walk *walk, const offset_term *t,
                                  int dim) {
    tn_cursor at;
    tn_walk_seek(walk, &at, 0);
    for (int64_t i = 1; i < walk->total; i++, tn_walk_next(walk, &at))
        if (t->index[at.offset[1]] < -t->wrap || t->index[at.offset[1]] >= t->size) break;
    return tn_fail(work->job->scope, TN_ERROR_INDEX,
                   "index %" PRId64 " is out of range for dimension %d of %s",
                   t->index[at.offset[1]], dim, tn_dims_text(&work->table->shape).text);
}

static tn_status find_offsets(const indexing *work, const int64_t *dense) {
    const bool wraps = tn_job_int(work->job, "wrap");
    for (int i = 0; i < work->dims.rank; i++) {
        const int dim = (int)work->dims.size[i];
        const int64_t size = work->table->shape.size[dim];
        atomic_bool is_out_of_range = false;
        const offset_term t = {.offsets = work->offsets,
                               .index = work->indices[i]->data,
                               .size = size,
                               .stride = work->table->strides[dim],
                               .wrap = wraps ? size : 0,
                               .kept = i ? UINT64_MAX : 0,
                               .is_out_of_range = &is_out_of_range};
        int64_t strides[TN_MAX_RANK];
        tn_broadcast_strides(strides, work->indices[i], work->common.rank);
        tn_walk walk;
        tn_walk_init(&walk, work->common.rank, work->common.size, 2,
                     (const int64_t *[]){dense, strides});
        for_each_run(work->job, &walk, 2, add_offsets, &t);
        if (is_out_of_range) return refuse_first_bad(work, &walk, &t, dim);
    }
    return tn_job_cancelled(work->job) ? TN_ERROR_CANCELLED : TN_OK;
}

/* Sets the offsets and the walk, which is in row-major order so that the last value stays. */
static tn_status start(indexing *work) {
    const tn_operand *table = work->table;
    const int place = (int)tn_job_int(work->job, "place");
    int64_t dense[TN_MAX_RANK], picked[TN_MAX_RANK];
    dense_strides(dense, &work->common, NULL);
    tn_broadcast_strides(picked, work->picked,
                         table->shape.rank - work->dims.rank + work->common.rank);
    tn_walk_start(&work->walk, OPERANDS);
    const int64_t *next = picked;
    for (int d = 0, used = 0, other = 0;; d++, other++) {
        for (; used < work->dims.rank && work->dims.size[used] == d; used++) d++;
        for (int i = 0; other == place && i < work->common.rank; i++)
            tn_walk_append(&work->walk, work->common.size[i], (int64_t[]){*next++, 0, dense[i]});
        if (d == table->shape.rank) break;
        tn_walk_append(&work->walk, table->shape.size[d],
                       (int64_t[]){*next++, table->strides[d], 0});
    }
    if (work->walk.total == 0) return TN_OK;
    work->offsets = work->job->scratch->data;
    return find_offsets(work, dense);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares, and `statement` is one */
#define MOVER(name, type, statement)                                                               \
    static void name(void *picked, void *table, const int64_t *offsets, const int64_t *steps,      \
                     int64_t count) {                                                              \
        const int64_t along = steps[PICKED], across = steps[TABLE], next = steps[OFFSETS];         \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type *value = (type *)picked + i * along;                                              \
            type *element = (type *)table + i * across + offsets[i * next];                        \
            statement;                                                                             \
        }                                                                                          \
    }
#define MOVERS(bits)                                                                               \
    MOVER(get_##bits, uint##bits##_t, *value = *element)                                           \
    MOVER(put_##bits, uint##bits##_t, *element = *value)                                           \
    MOVER(add_##bits, uint##bits##_t, *element = (uint##bits##_t)(*element + *value))
MOVERS(8)
MOVERS(16)
MOVERS(32)
MOVERS(64)
MOVER(add_bool, uint8_t, *element = (*element | *value) != 0)
MOVER(add_f32, float, *element += *value)
MOVER(add_f64, double, *element += *value)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For rows that lie without gaps on both sides. */
static void add_row_f32(void *picked, void *table, const int64_t *offsets, const int64_t *steps,
                        int64_t count) {
    (void)steps;
    simd.isa.f32->map[MAP_add]((float *)table + *offsets, (float *)table + *offsets, picked, count,
                               0, 0);
}

static void add_row_f64(void *picked, void *table, const int64_t *offsets, const int64_t *steps,
                        int64_t count) {
    (void)steps;
    simd.isa.f64->map[MAP_add]((double *)table + *offsets, (double *)table + *offsets, picked,
                               count, 0, 0);
}

static bool is_row(const indexing *work) {
    const int64_t *steps = work->walk.stride[work->walk.rank - 1];
    return steps[PICKED] == 1 && steps[TABLE] == 1 && steps[OFFSETS] == 0 &&
           work->walk.size[work->walk.rank - 1] >= 8;
}

/* NULL where memcpy serves. */
static mover *choose_mover(const indexing *work, bool puts, bool adds) {
    static mover *const movers[][4] = {{get_8, get_16, get_32, get_64},
                                       {put_8, put_16, put_32, put_64},
                                       {add_8, add_16, add_32, add_64}};
    const tn_dtype dtype = work->job->dtype;
    if (!adds && is_row(work)) return NULL;
    if (adds && dtype == TN_BOOL) return add_bool;
    if (adds && dtype == TN_F32) return is_row(work) ? add_row_f32 : add_f32;
    if (adds && dtype == TN_F64) return is_row(work) ? add_row_f64 : add_f64;
    return movers[puts + adds][__builtin_ctz((unsigned)work->bytes)];
}

static inline void move_run(const indexing *work, const int64_t *at, const int64_t *steps,
                            int64_t count, bool puts) {
    char *picked = (char *)work->picked->data + at[PICKED] * work->bytes;
    char *table = (char *)work->table->data + at[TABLE] * work->bytes;
    const int64_t *offsets = work->offsets + at[OFFSETS];
    if (work->move) {
        work->move(picked, table, offsets, steps, count);
        return;
    }
    table += *offsets * work->bytes;
    memcpy(puts ? table : picked, puts ? picked : table, (size_t)(count * work->bytes));
}

static void get_run(const void *context, const int64_t *at, const int64_t *steps, int64_t count) {
    move_run(context, at, steps, count, false);
}

static tn_status run_index(tn_job *job) {
    indexing work = describe(job);
    const tn_status status = start(&work);
    if (status != TN_OK) return status;
    work.move = choose_mover(&work, false, false);
    for_each_run(job, &work.walk, work.move ? 4 : 1, get_run, &work);
    return TN_OK;
}

/* Two runs can write the same element only if they start alike, where a run along the indices
 * starts at offset 0. So each task goes through all runs,
 * and makes those whose start hashes to it: no two threads meet, and the order is kept. */
static void put_task(void *context, int64_t task, int worker) {
    (void)worker;
    const indexing *work = context;
    tn_walk runs = work->walk;
    const int64_t length = runs.size[runs.rank - 1], *steps = work->walk.stride[runs.rank - 1];
    tn_walk_remove(&runs, runs.rank - 1);
    tn_cursor at;
    tn_walk_seek(&runs, &at, 0);
    for (int64_t run = 0; run < runs.total; run++, tn_walk_next(&runs, &at)) {
        const int64_t first =
            at.offset[TABLE] + (steps[OFFSETS] ? 0 : work->offsets[at.offset[OFFSETS]]);
        const uint64_t hash = (uint32_t)(first >> 10) * UINT32_C(2654435769);
        if ((int64_t)(hash * (uint64_t)work->tasks >> 32) == task)
            move_run(work, at.offset, steps, length, true);
        if (run % 64 == 0 && tn_job_cancelled(work->job)) return;
    }
}

static tn_status run_index_put(tn_job *job) {
    const tn_operand *in = job->inputs[0], *out = job->outputs[0];
    indexing work = describe(job);
    const tn_status status = start(&work);
    if (status != TN_OK) return status;
    if (out->data != in->data)
        copy_strided(job, &out->shape, (int)work.bytes, out->data, out->strides, in->data,
                     in->strides);
    if (work.walk.total == 0) return TN_OK;
    work.move = choose_mover(&work, true, tn_job_int(job, "accumulate"));
    const int last = work.walk.rank - 1;
    const bool shares = work.walk.size[last] >= 16 && last > 0;
    work.tasks = shares ? min(job->threads, max(1, work.walk.total / (4 * (int64_t)GRAIN))) : 1;
    run_tasks(job, work.tasks, put_task, &work);
    return TN_OK;
}

/* Sums of 16-bit floats are made in f32. */
static bool accepts_index_put(const tn_job *job) {
    return !tn_job_int(job, "accumulate") || (job->dtype != TN_F16 && job->dtype != TN_BF16);
}

const tn_kernel *const advanced_index_kernels[] = {
    KERNEL(.op = "index", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dims place wrap",
           .flags = TN_KERNEL_STRIDED, .reshape = reshape_indexing, .run = run_index),
    KERNEL(.op = "index_put", .dtypes = TN_DTYPES_COMPUTE,
           .attributes = "dims place wrap accumulate", .flags = TN_KERNEL_STRIDED,
           .accepts = accepts_index_put, .reshape = reshape_indexing, .run = run_index_put),
    NULL,
};
