/* Reading elements at indices, and what that shares with writing them. */
#include "backends/gpu/move.h"

enum {
    MIN_ROW_BYTES = 32, /* below this, a work-item does better to take whole elements */
    MIN_CUT_SIZE = 256  /* a shorter innermost dimension is left whole, for its neighbours */
};

indexing indexing_of(const tn_operand *walked, const tn_operand *indexed, bool wraps) {
    indexing ix = {walked, indexed, .list = {.wraps = wraps, .dtype = TN_I64}};
    tn_walk_start(&ix.walk, INDEX_OPERANDS);
    return ix;
}

void add_index(indexing *ix, const tn_operand *index, int dim) {
    const int i = ix->list.count++;
    ix->indices[i] = index;
    ix->list.dtype = (uint8_t)index->dtype;
    ix->list.sizes[i] = length_along(ix->indexed, dim);
    ix->list.strides[i] = ix->indexed->shape.rank ? ix->indexed->strides[dim] : 1;
}

void append_indexed_dim(indexing *ix, int64_t size, int64_t walked, int64_t indexed,
                        int64_t index) {
    tn_walk_append(&ix->walk, size, (int64_t[INDEX_OPERANDS]){walked, indexed, 0, index});
}

/* The index has the rank of the other two, unless one is a scalar. */
indexing index_along(const tn_job *job, const tn_operand *walked, const tn_operand *indexed) {
    const tn_operand *index = job->inputs[1];
    const int dim = job_dim(job, indexed);
    indexing ix = indexing_of(walked, indexed, tn_job_int(job, "wrap") != 0);
    add_index(&ix, index, dim);
    for (int d = 0; d < index->shape.rank; d++)
        append_indexed_dim(&ix, index->shape.size[d], walked->shape.rank ? walked->strides[d] : 0,
                           d == dim ? 0 : indexed->strides[d], index->strides[d]);
    return ix;
}

/* The picked elements have the dimensions that the indices broadcast to, after `place` of the
 * others. `walked` broadcasts to them. */
indexing index_by_list(const tn_job *job, const tn_operand *walked, const tn_operand *indexed,
                       int first_index) {
    const tn_dims dims = tn_job_dims(job, "dims");
    indexing ix = indexing_of(walked, indexed, tn_job_int(job, "wrap") != 0);
    int common_rank = 0, others[TN_MAX_RANK], other_count = 0;
    for (int d = 0; d < indexed->shape.rank; d++) {
        if (ix.list.count == dims.rank || dims.size[ix.list.count] != d) {
            others[other_count++] = d;
            continue;
        }
        const tn_operand *index = job->inputs[first_index + ix.list.count];
        add_index(&ix, index, d);
        common_rank = (int)max(common_rank, index->shape.rank);
    }
    const int place = (int)tn_job_int(job, "place"), rank = other_count + common_rank;
    for (int d = 0; d < rank; d++) {
        int64_t size = 1, strides[INDEX_OPERANDS] = {stride_from_end(walked, rank - d)};
        const int back = place + common_rank - d;
        if (d < place || back <= 0) {
            const int own = others[d < place ? d : d - common_rank];
            size = indexed->shape.size[own];
            strides[INDEX_INDEXED] = indexed->strides[own];
        }
        for (int i = 0; d >= place && back > 0 && i < ix.list.count; i++) {
            const tn_dims *shape = &ix.indices[i]->shape;
            if (back <= shape->rank && shape->size[shape->rank - back] != 1)
                size = shape->size[shape->rank - back];
            strides[INDEX_FIRST + i] = stride_from_end(ix.indices[i], back);
        }
        tn_walk_append(&ix.walk, size, strides);
    }
    return ix;
}

/* More indices, or more dimensions than a walk of them holds, are left to the decomposition. */
bool accepts_indices(const tn_job *job) {
    const int count = tn_job_dims(job, "dims").rank;
    int rank = 0;
    for (int i = job->input_count - count; i < job->input_count; i++)
        rank = (int)max(rank, job->inputs[i]->shape.rank);
    rank += job->inputs[0]->shape.rank - count;
    return accepts_dtypes(job) && count <= MAX_INDICES &&
           (count == 1 || rank <= WIDE_WORDS / (WIDE_HEAD + INDEX_OPERANDS));
}

static bool has_rows(const indexing *ix) {
    const int last = ix->walk.rank - 1;
    const int64_t *strides = ix->walk.stride[last];
    for (int i = 0; i < ix->list.count; i++)
        if (strides[INDEX_FIRST + i] != 0) return false;
    return strides[INDEX_WALKED] == 1 && strides[INDEX_INDEXED] == 1 &&
           ix->walk.size[last] * (int64_t)bytes_of(ix->indexed->dtype) >= MIN_ROW_BYTES;
}

static void describe_rows(index_arguments *a, const indexing *ix) {
    tn_walk rows = ix->walk;
    const int last = rows.rank - 1;
    const bool scatters = a->action == INDEX_SCATTER;
    const int64_t bytes = a->bytes;
    bool is_aligned = rows_are_aligned(memory_of(scatters ? ix->indexed : ix->walked), &rows, last,
                                       scatters ? INDEX_INDEXED : INDEX_WALKED, (size_t)bytes);
    for (int i = 0; i < ix->list.count; i++) {
        a->indices.strides[i] *= bytes;
        is_aligned &= !scatters || a->indices.strides[i] % CHUNK_BYTES == 0;
    }
    for (int d = 0; d < last; d++) {
        rows.stride[d][INDEX_WALKED] *= bytes;
        rows.stride[d][INDEX_INDEXED] *= bytes;
    }
    a->length = rows.size[last] * bytes;
    a->limit = span_of(scatters ? ix->walked : ix->indexed) * bytes;
    const int64_t chunks = chunks_in_row(a->length, is_aligned);
    a->count = rows.total / rows.size[last] * chunks;
    wide_add(&a->walk, chunks, (int64_t[INDEX_OPERANDS]){[INDEX_CHUNK] = 1});
    wide_add_outer(&a->walk, &rows, last);
}

static void describe_elements(index_arguments *a, const indexing *ix, int64_t wanted) {
    tn_walk walk = ix->walk;
    int cut = walk.rank - 1;
    for (int d = cut - 1; d >= 0 && walk.size[cut] < MIN_CUT_SIZE; d--)
        if (walk.size[d] > walk.size[cut]) cut = d;
    a->chunks = cut_into_chunks(
        walk.size[cut], (int)min(divide_up(walk.total, wanted * GROUP_SIZE), INDEX_ITEMS), false);
    a->count = walk.total / walk.size[cut] * a->chunks.count;
    a->item_dim = walk.rank - 1 - cut;
    walk.size[cut] = a->chunks.count;
    walk.stride[cut][INDEX_CHUNK] = 1;
    for (int d = walk.rank - 1; d >= 0; d--) wide_add(&a->walk, walk.size[d], walk.stride[d]);
}

void stage_indexing(gpu_stages *st, const indexing *ix, int action, int64_t limit) {
    if (ix->walk.total == 0 || st->is_rehearsal) return;
    index_arguments a = {.indices = ix->list,
                         .limit = limit,
                         .action = action,
                         .bytes = (int32_t)bytes_of(ix->walked->dtype),
                         .walk.operands = ix->list.count == 1 ? INDEX_FIRST + 1 : INDEX_OPERANDS};
    const bool moves = action == INDEX_GATHER || action == INDEX_SCATTER;
    const bool by_rows = moves && has_rows(ix);
    if (by_rows)
        describe_rows(&a, ix);
    else
        describe_elements(&a, ix, groups_to_fill(st));
    gpu_work work = {by_rows ? PROGRAM_INDEX_ROWS : PROGRAM_INDEX_ELEMENTS, VARIANT_INTEGER,
                     divide_up(a.count, by_rows ? GROUP_SIZE * MOVE_CHUNKS : GROUP_SIZE),
                     .may_fault = true};
    if (action != INDEX_CHECK) work.buffers[0] = memory_of(ix->walked);
    if (moves) work.buffers[1] = memory_of(ix->indexed);
    for (int i = 0; i < ix->list.count; i++) work.buffers[2 + i] = memory_of(ix->indices[i]);
    stage_launch(st, &work, &a, sizeof a);
}

void stage_index_select(gpu_stages *st, const tn_operand *y, const tn_operand *x, int dim,
                        const tn_operand *index, bool wraps) {
    indexing ix = indexing_of(y, x, wraps);
    add_index(&ix, index, dim);
    for (int d = 0; d < y->shape.rank; d++) {
        const int own = d - dim, after = own - index->shape.rank;
        const bool is_index = own >= 0 && after < 0;
        append_indexed_dim(&ix, y->shape.size[d], y->strides[d],
                           is_index ? 0 : x->strides[own < 0 ? d : dim + 1 + after],
                           is_index ? index->strides[own] : 0);
    }
    stage_indexing(st, &ix, INDEX_GATHER, 0);
}

tn_status run_index_select(tn_job *job) {
    const tn_operand *x = job->inputs[0];
    stage_index_select(&(gpu_stages){.job = job}, job->outputs[0], x, job_dim(job, x),
                       job->inputs[1], tn_job_int(job, "wrap") != 0);
    return tn_scope_status(job->scope);
}

/* gather, and index, which has no `dim`. */
tn_status run_gather(tn_job *job) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    const indexing ix =
        tn_job_dims(job, "dims").rank ? index_by_list(job, y, x, 1) : index_along(job, y, x);
    stage_indexing(&(gpu_stages){.job = job}, &ix, INDEX_GATHER, 0);
    return tn_scope_status(job->scope);
}
