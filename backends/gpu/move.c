/* Copies that convert nothing, and cat: rows in 16-byte accesses, and transposes by tiles. */
#include "backends/gpu/move.h"

#include "backends/gpu/map.h"

enum {
    MIN_ROW_BYTES = 8,       /* below this, a work-item does better to take whole elements */
    MIN_LONE_ROW_BYTES = 48, /* the same where no other source fills the rest of the row */
    MIN_TRANSPOSE_SIDE = 12  /* below this, most of a tile would be empty */
};

bool rows_are_aligned(gpu_memory memory, const tn_walk *walk, int end, int operand, size_t bytes) {
    for (int d = 0; d < end; d++)
        if (walk->size[d] > 1 && walk->stride[d][operand] * (int64_t)bytes % CHUNK_BYTES)
            return false;
    return gpu_is_aligned(memory, CHUNK_BYTES);
}

/* Sources whose rows have so many elements. The walk goes from row to row, for the output and each
 * source. A source may be NULL, for zeros. */
typedef struct row_copy {
    gpu_memory to;
    size_t bytes; /* of an element */
    int count;
    const tn_operand *sources[COPY_SOURCES];
    int64_t lengths[COPY_SOURCES];
    tn_walk rows;
} row_copy;

static bool copy_rows(const tn_job *job, row_copy *c) {
    copy_rows_arguments a = {.sources = (uint8_t)c->count,
                             .heeds_fault = job->heeds_fault,
                             .walk.operands = 1 + c->count};
    gpu_work work = {PROGRAM_COPY_ROWS, VARIANT_INTEGER, .buffers = {c->to},
                     .may_fault = job->heeds_fault};
    bool is_aligned = rows_are_aligned(c->to, &c->rows, c->rows.rank, 0, c->bytes);
    for (int i = 0; i < c->count; i++) {
        a.lengths[i] = c->lengths[i] * (int64_t)c->bytes;
        a.spans[i] = c->sources[i] ? span_of(c->sources[i]) * (int64_t)c->bytes : 0;
        work.buffers[1 + i] = memory_of(c->sources[i]);
        is_aligned &= i == c->count - 1 || a.lengths[i] % CHUNK_BYTES == 0;
    }
    a.slack = is_aligned ? 0 : CHUNK_BYTES - 1;
    int64_t chunks = 0;
    for (int i = 0; i < c->count; i++) chunks += chunks_in_row(a.lengths[i], is_aligned);
    for (int d = 0; d < c->rows.rank; d++)
        for (int i = 0; i <= c->count; i++) c->rows.stride[d][i] *= (int64_t)c->bytes;
    wide_add(&a.walk, chunks, (int64_t[1 + COPY_SOURCES]){0});
    if (!wide_add_outer(&a.walk, &c->rows, c->rows.rank)) return false;
    a.count = chunks * c->rows.total;
    work.groups = divide_up(a.count, GROUP_SIZE * MOVE_CHUNKS);
    gpu_run(job, &work, &a, sizeof a);
    return true;
}

/* The outer dimension along which the input is contiguous, if tiles would pay; else -1. */
static int transposed_dim(const tn_walk *walk) {
    const int last = walk->rank - 1;
    if (walk->size[last] < MIN_TRANSPOSE_SIDE || walk->stride[last][1] <= 1) return -1;
    for (int d = last - 1; d >= 0; d--)
        if (walk->stride[d][1] == 1 && walk->size[d] >= MIN_TRANSPOSE_SIDE) return d;
    return -1;
}

static void transpose(const tn_job *job, const tn_operand *to, const tn_operand *from,
                      tn_walk *walk, int down) {
    const int last = walk->rank - 1, bytes = (int)bytes_of(to->dtype);
    transpose_arguments a = {.columns = walk->size[last],
                             .rows = walk->size[down],
                             .span = span_of(from),
                             .column_strides = {walk->stride[last][0], walk->stride[last][1]},
                             .row_strides = {walk->stride[down][0], 1},
                             .heeds_fault = job->heeds_fault,
                             .is_aligned =
                                 walk->stride[last][0] == 1 &&
                                 rows_are_aligned(memory_of(to), walk, last, 0, (size_t)bytes),
                             .walk.operands = 2};
    const int64_t tiles[] = {divide_up(a.columns, TRANSPOSE_COLUMNS),
                             divide_up(a.rows, TRANSPOSE_ROWS(bytes))};
    tn_walk_remove(walk, last);
    tn_walk_remove(walk, down);
    for (int i = 0; i < 2; i++) wide_add(&a.walk, tiles[i], (int64_t[2]){0});
    wide_add_outer(&a.walk, walk, walk->rank);
    const gpu_work work = {PROGRAM_TRANSPOSE,
                           VARIANT_INTEGER,
                           tiles[0] * tiles[1] * walk->total,
                           .buffers = {memory_of(to), memory_of(from)},
                           .may_fault = job->heeds_fault,
                           .defines = {{"BYTES", bytes}}};
    gpu_run(job, &work, &a, sizeof a);
}

bool gpu_move(const tn_job *job, const tn_operand *to, const tn_operand *from) {
    row_copy c = {memory_of(to), bytes_of(to->dtype), 1, .sources = {from}};
    tn_walk_broadcast(&c.rows, to, &from, 1);
    const int last = c.rows.rank - 1, down = transposed_dim(&c.rows);
    if (c.rows.total == 0) return true;
    if (down >= 0) {
        transpose(job, to, from, &c.rows, down);
        return true;
    }
    c.lengths[0] = c.rows.size[last];
    if (c.rows.stride[last][0] != 1 || c.rows.stride[last][1] != 1 ||
        (last > 0 && c.lengths[0] * (int64_t)c.bytes < MIN_LONE_ROW_BYTES))
        return false;
    tn_walk_remove(&c.rows, last);
    return copy_rows(job, &c);
}

void stage_copy(gpu_stages *st, const tn_operand *to, const tn_operand *from) {
    if (!st->is_rehearsal) gpu_copy(st->job, to, from);
}

void stage_zeros(gpu_stages *st, gpu_memory to, int64_t bytes) {
    row_copy c = {to, 1, 1, .lengths = {bytes}};
    tn_walk_start(&c.rows, 2);
    if (!st->is_rehearsal && bytes > 0) copy_rows(st->job, &c);
}

void order_output_like(gpu_stages *st, const tn_operand *x) {
    const tn_dims *shape = &st->job->outputs[0]->shape;
    if (!st->is_rehearsal || x->flags & TN_OPERAND_CONTIGUOUS || x->shape.rank != shape->rank)
        return;
    tn_operand stretched = *x;
    stretched.shape = *shape;
    order_like_inputs(st->job, 0, 1, (const tn_operand *[]){&stretched}, 1);
}

/* Whether dimension `d` is within the rows of the output, which end with `dim`. */
static bool is_in_row(const tn_operand *y, int dim, int d) {
    return d == dim || y->strides[d] < y->strides[dim];
}

static bool has_rows_of(const tn_operand *y, int dim, const tn_operand *x) {
    for (int d = 0; d < y->shape.rank; d++)
        if (is_in_row(y, dim, d) && x->shape.size[d] > 1 && x->strides[d] != y->strides[d])
            return false;
    return x->shape.size[dim] * y->strides[dim] * (int64_t)bytes_of(y->dtype) >= MIN_ROW_BYTES;
}

/* Copies `count` inputs to where `part` of the output starts, and moves that on. */
static void join(const tn_job *job, tn_operand *part, int dim, const tn_operand *const *inputs,
                 int count) {
    const tn_operand *y = job->outputs[0];
    row_copy c = {memory_of(part), bytes_of(y->dtype), .count = count};
    const int64_t *strides[1 + COPY_SOURCES] = {y->strides};
    int64_t sizes[TN_MAX_RANK];
    for (int d = 0; d < y->shape.rank; d++) sizes[d] = is_in_row(y, dim, d) ? 1 : y->shape.size[d];
    for (int i = 0; i < count; i++) {
        c.sources[i] = inputs[i];
        c.lengths[i] = inputs[i]->shape.size[dim] * y->strides[dim];
        strides[1 + i] = inputs[i]->strides;
    }
    tn_walk_init(&c.rows, y->shape.rank, sizes, 1 + count, strides);
    const bool is_copied = count > 1 && copy_rows(job, &c);
    for (int i = 0; i < count; i++) {
        part->shape = inputs[i]->shape;
        if (!is_copied) gpu_copy(job, part, inputs[i]);
        part->offset += (size_t)c.lengths[i] * c.bytes;
    }
}

/* Neighbouring inputs share a launch where their rows are contiguous. */
static void cat(gpu_stages *st) {
    const tn_job *job = st->job;
    order_output_like(st, job->inputs[0]);
    if (st->is_rehearsal) return;
    tn_operand part = *job->outputs[0];
    const int dim = job_dim(job, &part);
    const tn_operand *waiting[COPY_SOURCES];
    int count = 0;
    for (int i = 0; i < job->input_count; i++) {
        const tn_operand *x = job->inputs[i];
        if (count_of(x) == 0) continue;
        const bool shares = has_rows_of(job->outputs[0], dim, x);
        if (count == COPY_SOURCES || (count > 0 && !shares)) {
            join(job, &part, dim, waiting, count);
            count = 0;
        }
        if (shares)
            waiting[count++] = x;
        else
            join(job, &part, dim, &x, 1);
    }
    if (count > 0) join(job, &part, dim, waiting, count);
}
STAGED_CALLBACKS(cat)
