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

static void aim_prefetch(tile *t, int64_t tiles, const float *ahead, int64_t ahead_words) {
    const int64_t steps = tiles * t->segments * t->depth;
    const int64_t most_step =
        64 * simd.isa.strip / PANEL; /* a cache line for a row of all strips */
    t->ahead = (uintptr_t)(ahead ? ahead : t->panel);
    t->ahead_step = ahead && steps ? least(most_step, divide_up(ahead_words * 4, steps)) : 0;
}

void multiply_strided(const tile *t, word_kind kind, int64_t rows, int64_t left_stride,
                      const float *ahead, int64_t ahead_words) {
    const int64_t tiles = divide_up(rows, TILE_ROWS), height = rows / tiles, taller = rows % tiles;
    const float *left = t->left[0];
    tile next = *t;
    aim_prefetch(&next, tiles, ahead, ahead_words);
    for (int64_t i = 0, row = 0; i < tiles; i++, row += next.rows) {
        next.rows = (int)(height + (i < taller));
        for (int r = 0; r < next.rows; r++) next.left[r] = left + (row + r) * left_stride;
        next.out = t->out + row * t->out_stride;
        if (t->start) next.start = t->start + row * t->start_stride;
        if (t->residual) next.residual = t->residual + row * t->residual_stride;
        simd.isa.multiply[kind](&next);
        next.ahead += (uintptr_t)(next.ahead_step * next.depth);
    }
}

/* One task's part of the product. */
typedef struct block {
    const product *p;
    int64_t batch, top, rows, first_column, end_column;
    int64_t out_offset; /* of its first row */
    const float *left[MAX_BLOCK_ROWS], *right, *bias;
    float *buffer;
} block;

/* A stretch of the depth: whole segments, or a part of one. */
typedef struct stretch {
    int64_t segment, segments, skip, depth;
    bool first, last;
} stretch;

static int64_t stretch_count(const product *p) {
    if (p->depth > p->block_depth) return p->segments * divide_up(p->depth, p->block_depth);
    if (p->present) return p->segments;
    return divide_up(p->segments, p->block_depth / most(p->depth, 1));
}

static stretch stretch_at(const product *p, int64_t count, int64_t index) {
    stretch s = {0, p->segments, 0, p->depth, index == 0, index + 1 == count};
    if (count == 1) return s;
    if (p->depth > p->block_depth) {
        const int64_t pieces = count / p->segments;
        s.segment = index / pieces;
        s.segments = 1;
        s.skip = part_start(p->depth, pieces, index % pieces);
        s.depth = part_start(p->depth, pieces, index % pieces + 1) - s.skip;
    } else {
        s.segment = part_start(p->segments, count, index);
        s.segments = part_start(p->segments, count, index + 1) - s.segment;
    }
    return s;
}

/* What the thread will most likely need next. In a plan, the next layer's weights follow these. */
static const float *panel_after(const block *b, int64_t column) {
    const product *p = b->p;
    const int64_t depth = p->segments * p->depth;
    if (p->width != PANEL) return NULL;
    if (column + PANEL < p->columns) return b->right + (column + PANEL) * depth;
    if (!p->repeats) return b->right + packed_words(depth, p->columns);
    return p->column_blocks > 1 ? b->right : NULL;
}

/* Points the tile at its part of the right-hand side, copying that if need be. */
static void find_panel(tile *t, const block *b, const stretch *s, int64_t column, int64_t tiles) {
    const product *p = b->p;
    if (p->packed) {
        const int64_t depth = p->segments * p->depth;
        tile_aim(t, b->right, depth, p->columns, column, s->segment * p->depth + s->skip);
        const int64_t words = s->segments * s->depth * t->panel_stride;
        aim_prefetch(t, tiles, s->last ? panel_after(b, column) : t->panel + words, words);
        return;
    }
    t->panel_stride = panel_width(p->columns, column);
    t->panel = b->right + s->skip * p->right_step + column * p->right_column_step;
    if (p->method == BY_DIRECT_TILES && t->columns == t->panel_stride) {
        t->panel_stride = p->right_step;
    } else {
        copy_matrix(b->buffer, t->panel_stride, t->panel, p->right_step, p->right_column_step,
                    s->depth, t->columns, t->panel_stride);
        t->panel = b->buffer;
    }
    aim_prefetch(t, tiles, NULL, 0);
}

/* Turns the rows that lack the tile's one segment to zeros, and drops it if all of them do. */
static void skip_absent(tile *t, const product *p, int64_t row, int64_t segment) {
    t->segments = 0;
    for (int64_t r = 0, pixel = row % p->pixels; r < t->rows; r++) {
        const bool has = p->present[pixel] >> segment & 1;
        t->left[r] = has ? t->left[r] + p->offsets[segment] : p->zeros;
        t->segments |= has;
        if (++pixel == p->pixels) pixel = 0;
    }
}

static void multiply_block(const block *b, int64_t column, const stretch *s) {
    static const int64_t no_offset = 0;
    const product *p = b->p;
    const int64_t tiles = divide_up(b->rows, TILE_ROWS);
    const int64_t height = b->rows / tiles, taller = b->rows % tiles;
    const bool finishes = s->last && epilogue_has_finish(&p->epilogue);
    tile t = {.columns = (int)least(PANEL, b->end_column - column),
              .offsets = p->present ? &no_offset : p->offsets + s->segment,
              .segments = s->segments,
              .depth = s->depth,
              .start_stride = s->first ? 0 : p->out_stride,
              .residual_stride = p->out_stride,
              .out_stride = p->out_stride,
              .low = -INFINITY,
              .high = INFINITY};
    if (s->last) epilogue_bounds(&p->epilogue, &t.low, &t.high);
    _Alignas(64) float sums[TILE_ROWS * PANEL];
    const excess_list *cuts = NULL;
    if (p->requantiser) {
        cuts = p->excess + b->batch * divide_up(p->columns, PANEL) + column / PANEL;
        t.out_stride = PANEL;
    }
    find_panel(&t, b, s, column, tiles);
    for (int64_t i = 0, row = 0; i < tiles; i++, row += t.rows) {
        const int64_t offset = b->out_offset + row * p->out_stride + column;
        t.rows = (int)(height + (i < taller));
        for (int r = 0; r < t.rows; r++) t.left[r] = b->left[row + r] + s->skip;
        if (p->present) skip_absent(&t, p, b->top + row, s->segment);
        if (p->present && !t.segments && !s->first && !s->last) continue;
        t.out = p->requantiser ? sums : p->out + offset;
        const float *residual = s->last ? early_residual(&p->epilogue, offset) : NULL;
        t.start = !s->first ? residual : b->bias ? b->bias + column : NULL;
        t.residual = !s->first ? t.out : residual;
        simd.isa.multiply[p->kind](&t);
        if (p->requantiser) {
            excess_add(cuts, &t);
            requantise(p->requantiser, sums, t.rows, t.columns, offset, t.start - p->bias);
        }
        t.ahead += (uintptr_t)(t.ahead_step * t.segments * t.depth);
        for (int r = 0; finishes && r < t.rows; r++) {
            epilogue_finish(&p->epilogue, p->out, offset + r * p->out_stride, t.columns);
        }
    }
}

static void multiply_by_dots(const block *b) {
    const product *p = b->p;
    const epilogue *e = &p->epilogue;
    for (int64_t column = b->first_column; column < b->end_column; column += DOT_COLUMNS) {
        for (int64_t r = 0; r < b->rows; r++) {
            simd.isa.dots(p->out + b->out_offset + r * p->out_stride + column, b->left[r],
                          b->right + column * p->right_column_step, p->right_column_step,
                          least(DOT_COLUMNS, b->end_column - column), p->depth);
        }
    }
    for (int64_t r = 0, count = b->end_column - b->first_column; r < b->rows; r++) {
        const int64_t offset = b->out_offset + r * p->out_stride + b->first_column;
        const float *residual = early_residual(e, offset);
        float *out = p->out + offset;
        if (b->bias) simd.isa.map[MAP_add](out, out, b->bias + b->first_column, count, 0, 0);
        if (residual) simd.isa.map[MAP_add](out, out, residual, count, 0, 0);
        if (e->activation.kind == MAP_clamp) apply(&e->activation, out, out, out, count);
        epilogue_finish(e, p->out, offset, count);
    }
}

static int64_t first_row(const product *p, int64_t down) {
    return part_start(p->rows.total, p->row_units, part_start(p->row_units, p->row_blocks, down));
}

static int64_t first_column(const product *p, int64_t across) {
    return part_start(divide_up(p->columns, p->width), p->column_blocks, across) * p->width;
}

static void find_block(block *b, const product *p, int64_t index, int worker) {
    const int64_t each = p->row_blocks * p->column_blocks, batches = p->batches.total;
    const int64_t within = p->order == ACROSS_BATCHES ? index / batches : index % each;
    const bool by_columns = p->order == BY_COLUMNS;
    const int64_t down = by_columns ? within % p->row_blocks : within / p->column_blocks;
    const int64_t across = by_columns ? within / p->row_blocks : within % p->column_blocks;
    const int64_t top = b->top = first_row(p, down);
    cursor batch, row;
    b->p = p;
    b->batch = p->order == ACROSS_BATCHES ? index % batches : index / each;
    sweep_seek(&p->batches, &batch, b->batch);
    b->rows = first_row(p, down + 1) - top;
    b->first_column = first_column(p, across);
    b->end_column = least(p->columns, first_column(p, across + 1));
    b->out_offset = batch.offset[BATCH_OUT] + top * p->out_stride;
    b->right = p->right + batch.offset[BATCH_RIGHT];
    b->bias = p->bias ? p->bias + batch.offset[BATCH_BIAS] : NULL;
    b->buffer = p->packed || !p->depth
                    ? NULL
                    : p->buffers + worker * least(p->block_depth, p->depth) * PANEL;

    const int last = p->rows.rank - 1;
    for (int64_t done = 0; done < b->rows;) {
        sweep_seek(&p->rows, &row, top + done);
        const float *left = p->left + batch.offset[BATCH_LEFT] + row.offset[BATCH_LEFT];
        const int64_t run = least(b->rows - done, p->rows.size[last] - row.index[last]);
        for (int64_t r = 0; r < run; r++) {
            b->left[done++] = left + r * p->rows.stride[last][BATCH_LEFT];
        }
    }
}

typedef struct product_work {
    const tn_job *job;
    const product *p;
} product_work;

static void product_task(void *context, int64_t index, int worker) {
    const product_work *work = context;
    const product *p = work->p;
    block b;
    find_block(&b, p, index, worker);
    if (p->method == BY_DOTS) {
        multiply_by_dots(&b);
        return;
    }
    const int64_t count = stretch_count(p);
    const int64_t sideways = p->method == BY_DIRECT_TILES ? b.end_column - b.first_column : PANEL;
    for (int64_t first = b.first_column; first < b.end_column; first += sideways) {
        for (int64_t i = 0; i < count; i++) {
            if (i % STRETCHES_UNASKED == STRETCHES_UNASKED - 1 && tn_job_cancelled(work->job))
                break;
            const stretch s = stretch_at(p, count, i);
            for (int64_t column = first; column < first + sideways; column += PANEL) {
                multiply_block(&b, column, &s);
            }
        }
    }
}

void product_run(const tn_job *job, const product *p) {
    product narrow;
    if (p->kind == WORD_BF16) {
        product_narrow(&narrow, job, p);
        p = &narrow;
    }
    run_pure_tasks(job, p->batches.total * p->row_blocks * p->column_blocks, product_task,
                   &(product_work){job, p});
}
