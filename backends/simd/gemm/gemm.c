/* Running matrix products, block by block.
 *
 * The left-hand side is read where it lies: a tile takes only a few bytes of it per cycle. A block
 * of one panel stays in the second-level cache while the tiles of a block of rows pass over it, and
 * those tiles fetch the next block meanwhile, so weights stream from memory at no cost. Each block
 * of the depth is summed apart, which rounds less than one long chain; the threads have no say in
 * those. */
#include "backends/simd/gemm/gemm.h"

enum { DOT_COLUMNS = 16 };
enum { STRETCHES_UNASKED = 8 }; /* between two looks for a cancellation */

static void aim_prefetch(gemm_tile *t, int64_t tiles, const float *ahead, int64_t ahead_words) {
    const int64_t steps = tiles * t->segments * t->k;
    const int64_t most_step = 64 * simd.isa.nr / NC; /* a cache line for a row of all strips */
    t->prefetch = (uintptr_t)(ahead ? ahead : t->b);
    t->prefetch_step = ahead && steps ? min(most_step, divide_up(ahead_words * 4, steps)) : 0;
}

void gemm_macrokernel(const gemm_tile *t, gemm_type kind, int64_t rows, int64_t left_stride,
                      const float *ahead, int64_t ahead_words) {
    const int64_t tiles = divide_up(rows, MR), height = rows / tiles, taller = rows % tiles;
    const float *left = t->a[0];
    gemm_tile next = *t;
    aim_prefetch(&next, tiles, ahead, ahead_words);
    for (int64_t i = 0, row = 0; i < tiles; i++, row += next.m) {
        next.m = (int)(height + (i < taller));
        for (int r = 0; r < next.m; r++) next.a[r] = left + (row + r) * left_stride;
        next.c = t->c + row * t->ldc;
        if (t->init) next.init = t->init + row * t->ld_init;
        if (t->residual) next.residual = t->residual + row * t->ld_residual;
        simd.isa.gemm[kind](&next);
        next.prefetch += (uintptr_t)(next.prefetch_step * next.k);
    }
}

/* One task's part of the product. */
typedef struct block {
    const gemm_problem *p;
    int64_t batch, top, rows, first_column, end_column;
    int64_t out_offset; /* of its first row */
    const float *left[MC], *right, *bias;
    float *buffer;
} block;

/* A stretch of the depth: whole segments, or a part of one. */
typedef struct stretch {
    int64_t segment, segments, skip, depth;
    bool first, last;
} stretch;

static int64_t stretch_count(const gemm_problem *p) {
    if (p->k > p->kc) return p->segments * divide_up(p->k, p->kc);
    if (p->taps_present) return p->segments;
    return divide_up(p->segments, p->kc / max(p->k, 1));
}

static stretch stretch_at(const gemm_problem *p, int64_t count, int64_t index) {
    stretch s = {0, p->segments, 0, p->k, index == 0, index + 1 == count};
    if (count == 1) return s;
    if (p->k > p->kc) {
        const int64_t pieces = count / p->segments;
        s.segment = index / pieces;
        s.segments = 1;
        s.skip = part_start(p->k, pieces, index % pieces);
        s.depth = part_start(p->k, pieces, index % pieces + 1) - s.skip;
    } else {
        s.segment = part_start(p->segments, count, index);
        s.segments = part_start(p->segments, count, index + 1) - s.segment;
    }
    return s;
}

/* What the thread will most likely need next. In a plan, the next layer's weights follow these. */
static const float *panel_after(const block *b, int64_t column) {
    const gemm_problem *p = b->p;
    const int64_t depth = p->segments * p->k;
    if (p->nc != NC) return NULL;
    if (column + NC < p->n) return b->right + (column + NC) * depth;
    if (!p->rereads_b) return b->right + packed_words(depth, p->n);
    return p->n_blocks > 1 ? b->right : NULL;
}

/* Points the tile at its part of the right-hand side, copying that if need be. */
static void find_panel(gemm_tile *t, const block *b, const stretch *s, int64_t column,
                       int64_t tiles) {
    const gemm_problem *p = b->p;
    if (p->packed) {
        const int64_t depth = p->segments * p->k;
        tile_set_packed_b(t, b->right, depth, p->n, column, s->segment * p->k + s->skip);
        const int64_t words = s->segments * s->depth * t->ldb;
        aim_prefetch(t, tiles, s->last ? panel_after(b, column) : t->b + words, words);
        return;
    }
    t->ldb = panel_width(p->n, column);
    t->b = b->right + s->skip * p->rs_b + column * p->cs_b;
    if (p->method == B_IN_PLACE && t->n == t->ldb) {
        t->ldb = p->rs_b;
    } else {
        copy_matrix(b->buffer, t->ldb, t->b, p->rs_b, p->cs_b, s->depth, t->n, t->ldb);
        t->b = b->buffer;
    }
    aim_prefetch(t, tiles, NULL, 0);
}

/* Turns the rows that lack the tile's one segment to zeros, and drops it if all of them do. */
static void skip_absent(gemm_tile *t, const gemm_problem *p, int64_t row, int64_t segment) {
    t->segments = 0;
    for (int64_t r = 0, pixel = row % p->pixels; r < t->m; r++) {
        const bool has = p->taps_present[pixel] >> segment & 1;
        t->a[r] = has ? t->a[r] + p->a_offsets[segment] : p->zeros;
        t->segments |= has;
        if (++pixel == p->pixels) pixel = 0;
    }
}

static void multiply_block(const block *b, int64_t column, const stretch *s) {
    static const int64_t no_offset = 0;
    const gemm_problem *p = b->p;
    const int64_t tiles = divide_up(b->rows, MR);
    const int64_t height = b->rows / tiles, taller = b->rows % tiles;
    const bool finishes = s->last && epilogue_has_finish(&p->epilogue);
    gemm_tile t = {.n = (int)min(NC, b->end_column - column),
                   .a_offsets = p->taps_present ? &no_offset : p->a_offsets + s->segment,
                   .segments = s->segments,
                   .k = s->depth,
                   .ld_init = s->first ? 0 : p->ldc,
                   .ld_residual = p->ldc,
                   .ldc = p->ldc,
                   .low = -INFINITY,
                   .high = INFINITY};
    if (s->last) epilogue_bounds(&p->epilogue, &t.low, &t.high);
    _Alignas(64) float sums[MR * NC];
    const outlier_list *cuts = NULL;
    if (p->requantization) {
        cuts = p->outliers + b->batch * divide_up(p->n, NC) + column / NC;
        t.ldc = NC;
    }
    find_panel(&t, b, s, column, tiles);
    for (int64_t i = 0, row = 0; i < tiles; i++, row += t.m) {
        const int64_t offset = b->out_offset + row * p->ldc + column;
        t.m = (int)(height + (i < taller));
        for (int r = 0; r < t.m; r++) t.a[r] = b->left[row + r] + s->skip;
        if (p->taps_present) skip_absent(&t, p, b->top + row, s->segment);
        if (p->taps_present && !t.segments && !s->first && !s->last) continue;
        t.c = p->requantization ? sums : p->c + offset;
        const float *residual = s->last ? early_residual(&p->epilogue, offset) : NULL;
        t.init = !s->first ? residual : b->bias ? b->bias + column : NULL;
        t.residual = !s->first ? t.c : residual;
        simd.isa.gemm[p->type](&t);
        if (p->requantization) {
            add_outliers(cuts, &t);
            requantize(p->requantization, sums, t.m, t.n, offset, t.init - p->bias);
        }
        t.prefetch += (uintptr_t)(t.prefetch_step * t.segments * t.k);
        for (int r = 0; finishes && r < t.m; r++) {
            epilogue_finish(&p->epilogue, p->c, offset + r * p->ldc, t.n);
        }
    }
}

static void multiply_by_dots(const block *b) {
    const gemm_problem *p = b->p;
    const bound_epilogue *e = &p->epilogue;
    for (int64_t column = b->first_column; column < b->end_column; column += DOT_COLUMNS) {
        for (int64_t r = 0; r < b->rows; r++) {
            simd.isa.gemv(p->c + b->out_offset + r * p->ldc + column, b->left[r],
                          b->right + column * p->cs_b, p->cs_b,
                          min(DOT_COLUMNS, b->end_column - column), p->k);
        }
    }
    for (int64_t r = 0, count = b->end_column - b->first_column; r < b->rows; r++) {
        const int64_t offset = b->out_offset + r * p->ldc + b->first_column;
        const float *residual = early_residual(e, offset);
        float *out = p->c + offset;
        if (b->bias) simd.isa.map[MAP_add](out, out, b->bias + b->first_column, count, 0, 0);
        if (residual) simd.isa.map[MAP_add](out, out, residual, count, 0, 0);
        if (epilogue_clamps(e)) apply(&e->steps.activation, out, out, out, count);
        epilogue_finish(e, p->c, offset, count);
    }
}

static int64_t first_row(const gemm_problem *p, int64_t down) {
    return part_start(p->rows.total, p->m_units, part_start(p->m_units, p->m_blocks, down));
}

static int64_t first_column(const gemm_problem *p, int64_t across) {
    return part_start(divide_up(p->n, p->nc), p->n_blocks, across) * p->nc;
}

static void find_block(block *b, const gemm_problem *p, int64_t index, int worker) {
    const int64_t each = p->m_blocks * p->n_blocks, batches = p->batches.total;
    const int64_t within = p->order == SHARE_A_OF_ALL_BATCHES ? index / batches : index % each;
    const bool by_columns = p->order == SHARE_B;
    const int64_t down = by_columns ? within % p->m_blocks : within / p->n_blocks;
    const int64_t across = by_columns ? within / p->m_blocks : within % p->n_blocks;
    const int64_t top = b->top = first_row(p, down);
    tn_cursor batch, row;
    b->p = p;
    b->batch = p->order == SHARE_A_OF_ALL_BATCHES ? index % batches : index / each;
    tn_walk_seek(&p->batches, &batch, b->batch);
    b->rows = first_row(p, down + 1) - top;
    b->first_column = first_column(p, across);
    b->end_column = min(p->n, first_column(p, across + 1));
    b->out_offset = batch.offset[MATRIX_C] + top * p->ldc;
    b->right = p->b + batch.offset[MATRIX_B];
    b->bias = p->bias ? p->bias + batch.offset[MATRIX_BIAS] : NULL;
    b->buffer = p->packed || !p->k ? NULL : p->b_buffers + worker * min(p->kc, p->k) * NC;

    const int last = p->rows.rank - 1;
    for (int64_t done = 0; done < b->rows;) {
        tn_walk_seek(&p->rows, &row, top + done);
        const float *left = p->a + batch.offset[MATRIX_A] + row.offset[MATRIX_A];
        const int64_t run = min(b->rows - done, p->rows.size[last] - row.index[last]);
        for (int64_t r = 0; r < run; r++) {
            b->left[done++] = left + r * p->rows.stride[last][MATRIX_A];
        }
    }
}

typedef struct product_work {
    const tn_job *job;
    const gemm_problem *p;
} product_work;

static void product_task(void *context, int64_t index, int worker) {
    const product_work *work = context;
    const gemm_problem *p = work->p;
    block b;
    find_block(&b, p, index, worker);
    if (p->method == B_BY_GEMV) {
        multiply_by_dots(&b);
        return;
    }
    const int64_t count = stretch_count(p);
    const int64_t sideways = p->method == B_IN_PLACE ? b.end_column - b.first_column : NC;
    for (int64_t first = b.first_column; first < b.end_column; first += sideways) {
        for (int64_t i = 0; i < count; i++) {
            if (i % STRETCHES_UNASKED == STRETCHES_UNASKED - 1 && tn_job_cancelled(work->job))
                break;
            const stretch s = stretch_at(p, count, i);
            for (int64_t column = first; column < first + sideways; column += NC) {
                multiply_block(&b, column, &s);
            }
        }
    }
}

void gemm_run(const tn_job *job, const gemm_problem *p) {
    gemm_problem narrow;
    if (p->type == GEMM_BF16) {
        gemm_round_to_bf16(&narrow, job, p);
        p = &narrow;
    }
    run_pure_tasks(job, p->batches.total * p->m_blocks * p->n_blocks, product_task,
                   &(product_work){job, p});
}
