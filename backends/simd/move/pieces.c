/* Cutting a gather or a scatter into pieces. The elements that can meet in one place differ only in
 * their index along `dim`. So pieces are ranges of another dimension: they share no place, a sum's
 * order stays put, and what a piece reads or writes at random can fit the cache. */
#include "backends/simd/move/pieces.h"

typedef struct piece_work {
    const tn_job *job;
    const indexed_walk *whole;
    int cut;
    int64_t pieces;
    int64_t start[INDEXED_OPERANDS]; /* of one piece */
} piece_work;

static void visit_run(const void *context, const int64_t *offsets, const int64_t *steps,
                      int64_t count) {
    const piece_work *work = context;
    int64_t moved[INDEXED_OPERANDS];
    for (int i = 0; i < INDEXED_OPERANDS; i++) moved[i] = work->start[i] + offsets[i];
    work->whole->visit(work->whole->context, moved, steps, count);
}

static void walk_piece(void *context, int64_t piece, int worker) {
    (void)worker;
    piece_work work = *(const piece_work *)context;
    const indexed_walk *whole = work.whole;
    const int64_t length = whole->shape.size[work.cut];
    const int64_t first = part_start(length, work.pieces, piece);
    const int64_t end = part_start(length, work.pieces, piece + 1);
    for (int i = 0; i < INDEXED_OPERANDS; i++) work.start[i] = first * whole->strides[work.cut][i];
    tn_walk walk;
    tn_walk_start(&walk, INDEXED_OPERANDS);
    for (int d = 0; d < whole->shape.rank; d++)
        tn_walk_append(&walk, d == work.cut ? end - first : whole->shape.size[d],
                       whole->strides[d]);
    const int64_t step = MAX_TASK_WORK / 8;
    for (int64_t at = 0; at < walk.total && !tn_job_cancelled(work.job); at += step)
        tn_walk_range(&walk, at, min(at + step, walk.total), visit_run, &work);
}

/* The outermost dimension that gives enough pieces, each with whole cache lines of its own. */
static void choose_cut(piece_work *work, int dim, int64_t total) {
    const indexed_walk *whole = work->whole;
    const tn_operand *table = work->job->inputs[0];
    const int threads = work->job->threads, rank = whole->shape.rank;
    const int64_t bytes = element_bytes(table);
    const int64_t inside = bytes * size_between(table, dim, table->shape.rank);
    const bool has_rows = whole->strides[rank - 1][INDICES] == 0;
    const int64_t to_fit = has_rows ? 1 : round_up(divide_up(inside, simd.l2_bytes / 2), threads);
    int64_t run_bytes = total * bytes;
    for (int d = 0; d < rank; d++) {
        const int64_t size = whole->shape.size[d];
        const int64_t for_threads =
            min(min(threads, total / GRAIN), run_bytes / (has_rows ? 1024 : 256));
        const int64_t for_cache = inside > simd.l2_bytes ? min(to_fit, run_bytes / 512) : 1;
        const int64_t pieces = d < dim ? task_count(size, 2 * (total / size), threads)
                                       : min(size, max(for_threads, for_cache));
        run_bytes /= size;
        if (d == dim || pieces <= work->pieces) continue;
        work->pieces = pieces;
        work->cut = d;
    }
}

void walk_in_pieces(const tn_job *job, const indexed_walk *whole, int dim, bool may_cut_dim) {
    const int64_t total = tn_dims_product(&whole->shape);
    piece_work work = {.job = job, .whole = whole, .pieces = 1};
    if (total > GRAIN) choose_cut(&work, dim, total);
    if (may_cut_dim && work.pieces < job->threads && whole->shape.size[dim] > work.pieces) {
        work.cut = dim;
        work.pieces =
            task_count(whole->shape.size[dim], 2 * total / whole->shape.size[dim], job->threads);
    }
    run_tasks(job, work.pieces, walk_piece, &work);
}

void describe_indexed_walk(indexed_walk *whole, const tn_operand *table, const tn_operand *indices,
                           const tn_operand *values, int dim) {
    whole->shape = indices->shape.rank ? indices->shape : TN_DIMS(1);
    memset(whole->strides[0], 0, sizeof whole->strides[0]);
    for (int d = 0; d < indices->shape.rank; d++) {
        whole->strides[d][TABLE] = d == dim || table->shape.rank == 0 ? 0 : table->strides[d];
        whole->strides[d][INDICES] = indices->strides[d];
        whole->strides[d][ELEMENTS] = values->shape.rank ? values->strides[d] : 0;
    }
}
