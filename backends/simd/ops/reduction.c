/* sum, mean, amax and amin on f32, in the input's own memory order.
 *
 * An item of work is one output if the innermost dimension is reduced, and otherwise a block of
 * adjacent outputs. Where items are few, each is split into pieces along the reduced dimensions.
 * Shapes alone decide how, so that the number of threads never changes a result. */
#include "backends/simd/ops/rows.h"

enum { COLUMN_BLOCK = 4096, MIN_COLUMNS = 128, ROW_BLOCK = 64, BLOCKS_IN_F32 = 16 };
enum { ENOUGH_ITEMS = 64, PIECE_ELEMENTS = 1 << 16 };
enum { IN, OUT };

typedef struct reducer {
    map_kind combine;
    bool averages;
} reducer;

typedef struct reduction {
    reducer how;
    tn_walk kept, reduced; /* without the innermost dimension, if that is kept */
    const float *in;
    float *out;
    bool by_columns;
    int64_t columns, column_step, block, blocks, items, pieces;
    double *partial; /* [items, pieces, block], if there are several pieces */
} reduction;

static double combine(map_kind kind, double a, double b) {
    if (kind == MAP_add) return a + b;
    return isnan(b) || (kind == MAP_maximum ? b > a : b < a) ? b : a;
}

static double reduce_run(map_kind kind, const float *x, int64_t count) {
    if (kind == MAP_add) return row_sum(x, count);
    float range[2];
    simd.isa.minmax(x, count, range);
    return range[kind == MAP_maximum];
}

/* Reduces the elements [first, end) of the walk `reduced`, which starts at `in`. */
static double reduce_rows(const reduction *r, const float *in, int64_t first, int64_t end) {
    const int last = r->reduced.rank - 1;
    double result = 0;
    for (int64_t done = first; done < end;) {
        tn_cursor at;
        tn_walk_seek(&r->reduced, &at, done);
        const int64_t count = min(end - done, r->reduced.size[last] - at.index[last]);
        const double value = reduce_run(r->how.combine, in + at.offset[IN], count);
        result = done == first ? value : combine(r->how.combine, result, value);
        done += count;
    }
    return result;
}

/* Combines the next `rows` rows of the walk, at most ROW_BLOCK, into `out`. */
static void reduce_row_block(const reduction *r, const float *in, tn_cursor *at, int64_t rows,
                             int64_t count, float *out) {
    const float *row[ROW_BLOCK];
    for (int64_t i = 0; i < rows; i++, tn_walk_next(&r->reduced, at)) row[i] = in + at->offset[IN];
    const int64_t per_stream = rows / STREAMS;
    for (int64_t i = 0; i < per_stream; i++) {
        const float *const streams[STREAMS] = {row[i], row[i + per_stream], row[i + 2 * per_stream],
                                               row[i + 3 * per_stream]};
        simd.isa.reduce_rows(r->how.combine, out, i ? out : NULL, streams, count);
    }
    for (int64_t i = per_stream * STREAMS; i < rows; i++) {
        simd.isa.map[i ? r->how.combine : MAP_copy](out, row[i], out, count, 0, 0);
    }
}

/* Reduces rows [first, end) into results[count]. To limit rounding errors it has three levels:
 * ROW_BLOCK rows into `part`, BLOCKS_IN_F32 of those into `sums`, and those in f64. */
static void reduce_columns(const reduction *r, const float *in, int64_t first, int64_t end,
                           int64_t count, double *results) {
    const map_kind kind = r->how.combine;
    _Alignas(64) float part[COLUMN_BLOCK], sums[COLUMN_BLOCK];
    tn_cursor at;
    tn_walk_seek(&r->reduced, &at, first);
    for (int64_t block = 0; first < end; block++, first += ROW_BLOCK) {
        reduce_row_block(r, in, &at, min(ROW_BLOCK, end - first), count,
                         block % BLOCKS_IN_F32 ? part : sums);
        if (block % BLOCKS_IN_F32) simd.isa.map[kind](sums, part, sums, count, 0, 0);
        if (first + ROW_BLOCK < end && (block + 1) % BLOCKS_IN_F32 != 0) continue;
        for (int64_t c = 0; c < count; c++) {
            results[c] = block < BLOCKS_IN_F32 ? sums[c] : combine(kind, results[c], sums[c]);
        }
    }
}

typedef struct item {
    const float *in;
    float *out;
    int64_t count;
} item;

static item item_at(const reduction *r, int64_t index) {
    tn_cursor at;
    tn_walk_seek(&r->kept, &at, index / r->blocks);
    const int64_t column = index % r->blocks * r->block;
    return (item){r->in + at.offset[IN] + column, r->out + at.offset[OUT] + column * r->column_step,
                  min(r->block, r->columns - column)};
}

static void store_results(const reduction *r, const item *it, const double *results) {
    const double scale = r->how.averages ? 1 / (double)r->reduced.total : 1;
    for (int64_t c = 0; c < it->count; c++)
        it->out[c * r->column_step] = (float)(results[c] * scale);
}

static void reduce_pieces(const void *context, int64_t first, int64_t end) {
    const reduction *r = context;
    double own[COLUMN_BLOCK];
    for (int64_t index = first; index < end; index++) {
        const item it = item_at(r, index / r->pieces);
        const int64_t from = part_start(r->reduced.total, r->pieces, index % r->pieces);
        const int64_t to = part_start(r->reduced.total, r->pieces, index % r->pieces + 1);
        double *results = r->pieces == 1 ? own : r->partial + index * r->block;
        if (r->by_columns)
            reduce_columns(r, it.in, from, to, it.count, results);
        else
            *results = reduce_rows(r, it.in, from, to);
        if (r->pieces == 1) store_results(r, &it, results);
    }
}

static void join_pieces(const void *context, int64_t first, int64_t end) {
    const reduction *r = context;
    for (int64_t index = first; index < end; index++) {
        const item it = item_at(r, index);
        double *results = r->partial + index * r->pieces * r->block;
        for (int64_t piece = 1; piece < r->pieces; piece++) {
            for (int64_t c = 0; c < it.count; c++) {
                results[c] = combine(r->how.combine, results[c], results[piece * r->block + c]);
            }
        }
        store_results(r, &it, results);
    }
}

/* The output's strides on the input's dimensions: 0 on those that are reduced. */
static void align_output(int64_t *strides, const tn_job *job) {
    const int rank = job->inputs[0]->shape.rank;
    const tn_dims dims = tn_job_dims(job, "dims");
    const bool keeps = tn_job_int(job, "keepdim") != 0;
    for (int d = 0, own = 0; d < rank; d++) {
        bool reduced = dims.rank == 0;
        for (int i = 0; i < dims.rank; i++)
            reduced |= dims.size[i] == d || dims.size[i] == d - rank;
        strides[d] = reduced ? 0 : job->outputs[0]->strides[own];
        own += keeps || !reduced;
    }
}

/* Gives false unless the input's innermost dimension is contiguous. */
static bool lay_out(reduction *r, const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[0];
    int64_t out_strides[TN_MAX_RANK];
    align_output(out_strides, job);
    tn_walk all;
    tn_walk_init(&all, in->shape.rank, in->shape.size, 2,
                 (const int64_t *[]){in->strides, out_strides});
    const int last = all.rank - 1;
    if (all.total == 0 || all.stride[last][IN] != 1) return false;
    r->how = *(const reducer *)job->data;
    r->in = in->data;
    r->out = job->outputs[0]->data;
    r->column_step = all.stride[last][OUT];
    r->by_columns = r->column_step != 0;
    r->columns = r->by_columns ? all.size[last] : 1;
    r->kept = r->reduced = all;
    for (int d = last; d >= 0; d--) {
        if (all.stride[d][OUT] == 0 || d == last) tn_walk_remove(&r->kept, d);
        if (all.stride[d][OUT] != 0) tn_walk_remove(&r->reduced, d);
    }
    r->block = min(r->columns, COLUMN_BLOCK);
    r->blocks = divide_up(r->columns, r->block);
    r->items = r->kept.total * r->blocks;
    r->pieces = max(1, min(divide_up(ENOUGH_ITEMS, r->items),
                           r->reduced.total / max(PIECE_ELEMENTS / r->block, 64)));
    if (r->pieces == 1 &&
        r->items < job->threads) { /* which changes no sum, as columns are independent */
        const int64_t share = divide_up(r->columns, divide_up(job->threads, r->kept.total));
        r->block = min(r->block, round_up(share, MIN_COLUMNS));
        r->blocks = divide_up(r->columns, r->block);
        r->items = r->kept.total * r->blocks;
    }
    r->partial = r->pieces > 1 ? scratch_take(memory, 2 * r->items * r->pieces * r->block) : NULL;
    return true;
}

static tn_status reshape_reduction(tn_job *job) {
    reduction r;
    scratch memory = {0};
    return lay_out(&r, job, &memory) ? scratch_request(job, &memory) : TN_ERROR_UNSUPPORTED;
}

static tn_status run_reduction(tn_job *job) {
    reduction r;
    scratch memory = scratch_of(job);
    if (!lay_out(&r, job, &memory)) return TN_ERROR_UNSUPPORTED;
    for_each_range(job, r.items * r.pieces, r.reduced.total / r.pieces * r.block, reduce_pieces,
                   &r);
    if (r.pieces > 1) for_each_range(job, r.items, r.pieces * r.block, join_pieces, &r);
    return TN_OK;
}

#define REDUCTION(name, ...)                                                                       \
    KERNEL(.op = (name), .dtypes = F32, .attributes = "dims keepdim", .flags = ANY_LAYOUT,         \
           .data = &(const reducer){__VA_ARGS__}, .reshape = reshape_reduction,                    \
           .run = run_reduction)

const tn_kernel *const reduction_kernels[] = {
    REDUCTION("sum", MAP_add, false),
    REDUCTION("mean", MAP_add, true),
    REDUCTION("amax", MAP_maximum, false),
    REDUCTION("amin", MAP_minimum, false),
    NULL,
};
