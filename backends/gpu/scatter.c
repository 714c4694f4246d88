/* Writing elements at indices. Values that meet are combined in an order that the indices decide.
 */
#include <string.h>

#include "backends/gpu/move.h"
#include "backends/gpu/sort.h"

enum {
    SCATTER_SET = -1,
    FEW_ELEMENTS = 1 << 16 /* that one launch takes sooner than several, however it reads them */
};

static bool has_index_stride(const indexing *ix, int d) {
    for (int i = 0; i < ix->list.count; i++)
        if (ix->walk.stride[d][INDEX_FIRST + i] != 0) return true;
    return false;
}

/* Only elements along such a dimension can meet. */
static bool is_picked(const indexing *ix, int d) { return ix->walk.stride[d][INDEX_INDEXED] == 0; }

static bool is_column_dim(const indexing *ix, int d) {
    return !is_picked(ix, d) && !has_index_stride(ix, d);
}

/* False where groups cannot own whole lines, or sorting the indices once for all columns is less
 * work. */
static bool scatter_in_tiles(gpu_stages *st, const indexing *ix, int op) {
    tn_walk lines = ix->walk;
    int along = -1;
    bool has_columns = false;
    for (int d = 0; d < lines.rank; d++) {
        if (is_picked(ix, d) && along >= 0) return false;
        if (is_picked(ix, d)) along = d;
        has_columns |= is_column_dim(ix, d);
    }
    scatter_tiles_arguments a = {.indices = ix->list,
                                 .length = 1,
                                 .op = op,
                                 .dtype = ix->indexed->dtype,
                                 .walk.operands = INDEX_FIRST + 1};
    if (along >= 0) {
        a.length = lines.size[along];
        a.source_stride = lines.stride[along][INDEX_WALKED];
        a.index_stride = lines.stride[along][INDEX_FIRST];
        tn_walk_remove(&lines, along);
    }
    a.lines = lines.total;
    if (ix->list.count > 1 || ix->list.dtype != TN_I64 || ix->list.sizes[0] > MAX_TILED_SIZE ||
        (has_columns && ix->walk.total > FEW_ELEMENTS) ||
        (a.length > 2 * SORT_TILE && a.lines < groups_to_fill(st) / 8))
        return false;
    a.tile = tile_shape_for(st, a.lines, min(a.length, SORT_TILE), along < ix->walk.rank - 1);
    wide_add_outer(&a.walk, &lines, lines.rank);
    const gpu_work work = {
        PROGRAM_SCATTER_TILES, variant_of(ix->indexed->dtype), divide_up(a.lines, a.tile.lines),
        .buffers = {memory_of(ix->walked), memory_of(ix->indexed), memory_of(ix->indices[0])},
        .may_fault = true};
    stage_launch(st, &work, &a, sizeof a);
    return true;
}

/* Splits the walk into its columns and its entries, each of which has one place for all columns.
 * Gives the elements that a place counts in. */
static int64_t split_columns(const indexing *ix, tn_walk *columns, tn_walk *entries) {
    int64_t unit = count_of(ix->indexed);
    tn_walk_start(columns, INDEX_OPERANDS);
    tn_walk_start(entries, INDEX_OPERANDS);
    for (int d = 0; d < ix->walk.rank; d++) {
        const bool is_column = is_column_dim(ix, d);
        tn_walk_append(is_column ? columns : entries, ix->walk.size[d], ix->walk.stride[d]);
        if (!is_column && !is_picked(ix, d)) unit = min(unit, ix->walk.stride[d][INDEX_INDEXED]);
    }
    for (int i = 0; i < ix->list.count; i++)
        if (ix->list.sizes[i] > 1) unit = min(unit, ix->list.strides[i]);
    return max(unit, 1);
}

/* The entries' places in rising order, and in `origins` the entry that each came from. */
static tn_operand sort_places(gpu_stages *st, const indexing *ix, const tn_walk *entries,
                              const segments_arguments *a, gpu_memory *origins) {
    const tn_dtype dtype = a->place_bytes == 8 ? TN_U64 : TN_U32;
    const tn_operand places = take_operand(st, dtype, TN_DIMS(a->count));
    const tn_operand sorted = take_operand(st, dtype, places.shape);
    *origins = take_scratch(st, (size_t)a->count * sizeof(int64_t));

    indexing listing = *ix;
    listing.walked = &places;
    listing.walk = *entries;
    for (int i = 0; i < ix->list.count; i++) listing.list.strides[i] /= a->unit;
    for (int64_t d = entries->rank - 1, stride = 1; d >= 0; stride *= entries->size[d--]) {
        listing.walk.stride[d][INDEX_WALKED] = stride;
        listing.walk.stride[d][INDEX_INDEXED] /= a->unit;
    }
    stage_indexing(st, &listing, INDEX_LIST_PLACES, a->limit);
    int bits = 1;
    while (a->limit >> bits) bits++;
    gpu_sort(st, &(sorting){&places, &sorted, *origins, .bits = bits});
    return sorted;
}

static void scatter_in_segments(gpu_stages *st, const indexing *ix, int op) {
    const tn_dtype dtype = ix->indexed->dtype;
    tn_walk columns, entries;
    segments_arguments a = {.unit = split_columns(ix, &columns, &entries),
                            .op = op,
                            .dtype = dtype,
                            .is_first = true,
                            .heeds_fault = ix->list.heeds_fault,
                            .walk.operands = 2};
    a.count = entries.total;
    a.width = columns.total;
    a.limit = count_of(ix->indexed) / a.unit;
    a.place_bytes = a.limit > UINT32_MAX ? 8 : 4;
    wide_add_outer(&a.walk, &columns, columns.rank);
    a.column_rank = a.walk.rank;
    wide_add_outer(&a.walk, &entries, entries.rank);
    wide_add(&a.items, a.width, NULL);

    gpu_work work = {PROGRAM_SCATTER_SEGMENTS, variant_of(dtype),
                     .buffers = {memory_of(ix->walked), memory_of(ix->indexed)},
                     .may_fault = ix->list.heeds_fault};
    const tn_operand places = sort_places(st, ix, &entries, &a, &work.buffers[3]);
    work.buffers[2] = memory_of(&places);
    do {
        a.blocks = divide_up(a.count, SEGMENT_BLOCK);
        const size_t carried = a.blocks > 1 ? (size_t)a.blocks : 0;
        work.groups = divide_up(a.blocks * a.width, GROUP_SIZE);
        work.buffers[4] = take_scratch(st, carried * (size_t)a.place_bytes);
        work.buffers[5] =
            take_scratch(st, carried * (size_t)a.width * bytes_of(number_dtype(dtype)));
        stage_launch(st, &work, &a, sizeof a);
        work.buffers[0] = work.buffers[5];
        work.buffers[2] = work.buffers[4];
        a.count = a.blocks;
        a.is_first = false;
    } while (a.blocks > 1);
}

void stage_combining_scatter(gpu_stages *st, const indexing *ix, int op) {
    if (ix->walk.total > 0 && !scatter_in_tiles(st, ix, op)) scatter_in_segments(st, ix, op);
}

/* An update in place writes nothing unless all its indices are good. */
static void write_at(gpu_stages *st, indexing *ix, int op) {
    const tn_operand *x = st->job->inputs[0], *y = st->job->outputs[0];
    const bool is_in_place = x->buffer == y->buffer && x->offset == y->offset && !st->is_rehearsal;
    if (!is_in_place) stage_copy(st, y, x);
    if (is_in_place) stage_indexing(st, ix, INDEX_CHECK, 0);
    ix->list.heeds_fault = is_in_place;
    if (op == SCATTER_SET)
        stage_indexing(st, ix, INDEX_SCATTER, 0);
    else
        stage_combining_scatter(st, ix, op);
}

static int combination_of(const tn_job *job) {
    const char *name = tn_job_string(job, "reduce");
    return strcmp(name, "sum") == 0    ? OP_ADD
           : strcmp(name, "prod") == 0 ? OP_MUL
           : strcmp(name, "amax") == 0 ? OP_MAXIMUM
           : strcmp(name, "amin") == 0 ? OP_MINIMUM
                                       : SCATTER_SET;
}

static void scatter(gpu_stages *st) {
    const tn_job *job = st->job;
    if (count_of(job->inputs[1]) == 0) {
        stage_copy(st, job->outputs[0], job->inputs[0]);
        return;
    }
    indexing ix = index_along(job, job->inputs[2], job->outputs[0]);
    write_at(st, &ix, combination_of(job));
}
STAGED_CALLBACKS(scatter)

static void index_put(gpu_stages *st) {
    indexing ix = index_by_list(st->job, st->job->inputs[1], st->job->outputs[0], 2);
    write_at(st, &ix, tn_job_int(st->job, "accumulate") ? OP_ADD : SCATTER_SET);
}
STAGED_CALLBACKS(index_put)
