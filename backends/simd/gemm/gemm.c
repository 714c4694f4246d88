/* The loops around the GEMM micro-kernel: over tasks, panels, blocks of k, and tiles of MR rows.
 *
 * A is read where it lies, since a tile takes only a few bytes of it per cycle. A KC x NC block of
 * B stays in L2 while the task's tiles pass over it, and those tiles prefetch the next block, which
 * hides the time that weights take to come from memory. Each block of k is summed separately, which
 * rounds less than one long chain. KC does not depend on the threads, so neither do the results. */
#include "backends/simd/gemm/gemm.h"

enum {
    GEMV_COLUMNS = 16,        /* of B, which stay in the cache for all the rows of A */
    CANCEL_CHECK_INTERVAL = 8 /* in blocks of k */
};

void gemm_set_prefetch(gemm_tile *t, int64_t tiles, const float *b_next, int64_t next_words) {
    const int64_t steps = tiles * t->segments * t->k;
    const int64_t max_step = 64 * simd.isa.nr / NC; /* one cache line for each row of a panel */
    t->prefetch = (uintptr_t)(b_next ? b_next : t->b);
    t->prefetch_step = b_next && steps ? min(max_step, divide_up(next_words * 4, steps)) : 0;
}

void gemm_macrokernel(const gemm_tile *t, gemm_type type, int64_t m, int64_t lda,
                      const float *b_next, int64_t next_words) {
    const int64_t tiles = divide_up(m, MR);
    const int64_t height = m / tiles, taller_tiles = m % tiles;
    const float *a = t->a[0];
    gemm_tile tile = *t;
    gemm_set_prefetch(&tile, tiles, b_next, next_words);
    for (int64_t i = 0, row = 0; i < tiles; i++, row += tile.m) {
        tile.m = (int)(height + (i < taller_tiles));
        for (int r = 0; r < tile.m; r++) tile.a[r] = a + (row + r) * lda;
        tile.c = t->c + row * t->ldc;
        if (t->init) tile.init = t->init + row * t->ld_init;
        if (t->residual) tile.residual = t->residual + row * t->ld_residual;
        simd.isa.gemm[type](&tile);
        tile.prefetch += (uintptr_t)(tile.prefetch_step * tile.k);
    }
}

/* One task's part of C: rows [first_row, first_row + m) and columns [first_column, end_column). */
typedef struct c_block {
    const gemm_problem *p;
    int64_t batch, first_row, m, first_column, end_column;
    int64_t c_offset;      /* of its first row */
    const float *a[MC];    /* each of its rows */
    const float *b, *bias; /* the batch's, from column 0 */
    float *b_buffer;       /* [kc, NC] */
} c_block;

/* At most KC words along k: several whole segments, or `k` words of one from `k_start`. */
typedef struct k_block {
    int64_t first_segment, segments, k_start, k;
    bool is_first, is_last;
} k_block;

static int64_t k_block_count(const gemm_problem *p) {
    if (p->k > p->kc) return p->segments * divide_up(p->k, p->kc);
    if (p->taps_present || has_scales(p->type)) return p->segments;
    return divide_up(p->segments, p->kc / max(p->k, 1));
}

static k_block k_block_at(const gemm_problem *p, int64_t count, int64_t index) {
    k_block kb = {
        .segments = p->segments, .k = p->k, .is_first = index == 0, .is_last = index + 1 == count};
    if (count == 1) return kb;
    if (p->k > p->kc) {
        const int64_t per_segment = count / p->segments;
        kb.first_segment = index / per_segment;
        kb.segments = 1;
        const int64_t unit = p->type == GEMM_PAIRED_F32 ? TRIPLE : 1;
        const int64_t units = divide_up(p->k, unit), part = index % per_segment;
        kb.k_start = part_start(units, per_segment, part) * unit;
        kb.k = min(p->k, part_start(units, per_segment, part + 1) * unit) - kb.k_start;
    } else {
        kb.first_segment = part_start(p->segments, count, index);
        kb.segments = part_start(p->segments, count, index + 1) - kb.first_segment;
    }
    return kb;
}

/* The packed panel that this thread will most likely need after the one at `column`, or NULL. In a
 * plan, the next layer's weights follow this layer's in memory. */
static const float *next_panel(const c_block *block, int64_t column) {
    const gemm_problem *p = block->p;
    const int64_t total_k = p->segments * p->k;
    if (p->nc != panel_columns(p->type)) return NULL;
    if (column + p->nc < p->n) return block->b + (column + p->nc) * total_k;
    if (!p->rereads_b) return block->b + packed_words(total_k, p->n);
    return p->n_blocks > 1 ? block->b : NULL;
}

/* Points the tile at its block of B, which this packs first if the method asks for that. */
static void set_b(gemm_tile *t, const c_block *block, const k_block *kb, int64_t column,
                  int64_t tiles) {
    const gemm_problem *p = block->p;
    if (p->packed) {
        const int64_t row = kb->first_segment * p->k + kb->k_start;
        if (is_paired(p->type))
            tile_set_paired_b(t, block->b, p->segments * p->k, p->n, column, row);
        else
            tile_set_packed_b(t, block->b, p->segments * p->k, p->n, column, row);
        const int64_t words = kb->segments * kb->k * t->ldb;
        const float *b_next = kb->is_last ? next_panel(block, column) : t->b + words;
        gemm_set_prefetch(t, tiles, b_next, words);
        /* A paired kernel asks for one cache line in three steps, and is to skip none. */
        if (is_paired(p->type)) t->prefetch_step = min(t->prefetch_step, 64 / TRIPLE);
        return;
    }
    t->ldb = panel_width(p->n, column);
    t->b = block->b + kb->k_start * p->rs_b + column * p->cs_b;
    if (p->method == B_IN_PLACE && t->n == t->ldb) {
        t->ldb = p->rs_b;
    } else {
        copy_matrix(block->b_buffer, t->ldb, t->b, p->rs_b, p->cs_b, kb->k, t->n, t->ldb);
        t->b = block->b_buffer;
    }
    gemm_set_prefetch(t, tiles, NULL, 0);
}

/* For a tile of one segment: points the rows whose tap lies in the padding at zeros. If all do, the
 * tile is left with no segment. */
static void skip_padded_rows(gemm_tile *t, const gemm_problem *p, int64_t row, int64_t segment) {
    t->segments = 0;
    for (int64_t r = 0, pixel = row % p->pixels; r < t->m; r++) {
        const bool present = p->taps_present[pixel] >> segment & 1;
        t->a[r] = present ? t->a[r] + p->a_offsets[segment] : p->zeros;
        t->segments |= present;
        if (++pixel == p->pixels) pixel = 0;
    }
}

/* All the task's rows, times one block of k of the panel at `column`. The first block of k adds the
 * bias, and the last applies the epilogue. */
static void gemm_block(const c_block *block, int64_t column, const k_block *kb) {
    static const int64_t no_offset = 0;
    const gemm_problem *p = block->p;
    const int64_t tiles = divide_up(block->m, MR);
    const int64_t height = block->m / tiles, taller_tiles = block->m % tiles;
    const bool finishes = kb->is_last && epilogue_has_finish(&p->epilogue);
    gemm_tile t = {.n = (int)min(panel_columns(p->type), block->end_column - column),
                   .a_offsets = p->taps_present ? &no_offset : p->a_offsets + kb->first_segment,
                   .segments = kb->segments,
                   .k = kb->k,
                   .ld_init = kb->is_first ? 0 : p->ldc,
                   .ld_residual = p->ldc,
                   .ldc = p->ldc,
                   .low = -INFINITY,
                   .high = INFINITY};
    if (kb->is_last) epilogue_bounds(&p->epilogue, &t.low, &t.high);
    /* An activation is much quicker on one run of a whole tile than on each short row. */
    const bool gathers =
        finishes && !p->requantization && t.n < p->ldc && activation_is_late(&p->epilogue.steps);
    bound_epilogue rest = p->epilogue;
    if (gathers) {
        rest.steps.activation.kind = TN_ELEMENTWISE_IDENTITY;
        t.ldc = round_up(t.n, MAX_LANES);
    }
    _Alignas(64) float sums[MR * NC];
    if (gathers && t.n < t.ldc) memset(sums, 0, sizeof sums);
    const outlier_list *outliers = NULL;
    if (p->requantization) {
        outliers = p->outliers + block->batch * divide_up(p->n, NC) + column / NC;
        t.ldc = NC;
    }
    if (has_scales(p->type)) {
        tile_set_scales(&t, block->b, p->segments * p->k, p->n, column, kb->first_segment);
        if (kb->k_start) t.b_terms = NULL;
        t.scale_offset = *t.a_offsets + p->k - kb->k_start;
    }
    set_b(&t, block, kb, column, tiles);
    for (int64_t i = 0, row = 0; i < tiles; i++, row += t.m) {
        const int64_t offset = block->c_offset + row * p->ldc + column;
        t.m = (int)(height + (i < taller_tiles));
        for (int r = 0; r < t.m; r++) t.a[r] = block->a[row + r] + kb->k_start;
        if (p->taps_present) {
            skip_padded_rows(&t, p, block->first_row + row, kb->first_segment);
            if (!t.segments && !kb->is_first && !kb->is_last) continue;
        }
        t.c = p->requantization || gathers ? sums : p->c + offset;
        const float *residual = kb->is_last ? early_residual(&p->epilogue, offset) : NULL;
        if (kb->is_first) {
            t.init = block->bias ? block->bias + column : NULL;
            t.residual = residual;
        } else {
            /* The total so far is added after this block's products, so it goes in as `residual`.
             */
            t.init = residual;
            t.residual = p->c + offset;
        }
        simd.isa.gemm[p->type](&t);
        if (p->requantization) {
            const int64_t channel = t.init - p->bias; /* counted over all groups */
            add_outliers(outliers, &t);
            requantize(p->requantization, sums, t.m, t.n, offset, channel);
        }
        t.prefetch += (uintptr_t)(t.prefetch_step * t.segments * t.k);
        if (gathers) {
            apply(&p->epilogue.steps.activation, sums, sums, sums, t.m * t.ldc);
            simd.isa.copy_rows(p->c + offset, p->ldc, sums, t.ldc, t.m, t.n, t.n);
        }
        const int run = t.n == p->ldc ? t.m : 1; /* rows without a gap */
        for (int r = 0; finishes && r < t.m; r += run) {
            epilogue_finish(&rest, p->c, offset + r * p->ldc, (int64_t)run * t.n);
        }
    }
}

/* B_BY_GEMV: each row of C is B^T times that row of A. */
static void gemv_block(const c_block *block) {
    const gemm_problem *p = block->p;
    const bound_epilogue *e = &p->epilogue;
    for (int64_t column = block->first_column; column < block->end_column; column += GEMV_COLUMNS) {
        const int64_t n = min(GEMV_COLUMNS, block->end_column - column);
        for (int64_t r = 0; r < block->m; r++) {
            float *c = p->c + block->c_offset + r * p->ldc + column;
            simd.isa.gemv(c, block->a[r], block->b + column * p->cs_b, p->cs_b, n, p->k);
        }
    }
    const int64_t count = block->end_column - block->first_column;
    for (int64_t r = 0; r < block->m; r++) {
        const int64_t offset = block->c_offset + r * p->ldc + block->first_column;
        const float *residual = early_residual(e, offset);
        float *out = p->c + offset;
        if (block->bias)
            simd.isa.map[MAP_add](out, out, block->bias + block->first_column, count, 0, 0);
        if (residual) simd.isa.map[MAP_add](out, out, residual, count, 0, 0);
        if (epilogue_clamps(e)) apply(&e->steps.activation, out, out, out, count);
        epilogue_finish(e, p->c, offset, count);
    }
}

static int64_t first_row(const gemm_problem *p, int64_t m_block) {
    const int64_t unit = part_start(p->m_units, p->m_blocks, m_block);
    return part_start(p->rows.total, p->m_units, unit);
}

static int64_t first_column(const gemm_problem *p, int64_t n_block) {
    return part_start(divide_up(p->n, p->nc), p->n_blocks, n_block) * p->nc;
}

static void find_block(c_block *block, const gemm_problem *p, int64_t task, int worker) {
    const int64_t per_batch = p->m_blocks * p->n_blocks, batches = p->batches.total;
    const bool batch_is_innermost = p->order == SHARE_A_OF_ALL_BATCHES;
    const int64_t within = batch_is_innermost ? task / batches : task % per_batch;
    const int64_t m_block = p->order == SHARE_B ? within % p->m_blocks : within / p->n_blocks;
    const int64_t n_block = p->order == SHARE_B ? within / p->m_blocks : within % p->n_blocks;
    tn_cursor batch, row;
    block->p = p;
    block->batch = batch_is_innermost ? task % batches : task / per_batch;
    tn_walk_seek(&p->batches, &batch, block->batch);
    block->first_row = first_row(p, m_block);
    block->m = first_row(p, m_block + 1) - block->first_row;
    block->first_column = first_column(p, n_block);
    block->end_column = min(p->n, first_column(p, n_block + 1));
    block->c_offset = batch.offset[MATRIX_C] + block->first_row * p->ldc;
    block->b = p->b + batch.offset[MATRIX_B];
    block->bias = p->bias ? p->bias + batch.offset[MATRIX_BIAS] : NULL;
    block->b_buffer = NULL;
    if (!p->packed && p->k) block->b_buffer = p->b_buffers + worker * min(p->kc, p->k) * NC;

    /* The indirection buffer: a pointer to each row of A. */
    const int last = p->rows.rank - 1;
    for (int64_t done = 0; done < block->m;) {
        tn_walk_seek(&p->rows, &row, block->first_row + done);
        const float *a = p->a + batch.offset[MATRIX_A] + row.offset[MATRIX_A];
        const int64_t run = min(block->m - done, p->rows.size[last] - row.index[last]);
        for (int64_t r = 0; r < run; r++) {
            block->a[done++] = a + r * p->rows.stride[last][MATRIX_A];
        }
    }
}

typedef struct gemm_work {
    const tn_job *job;
    const gemm_problem *p;
} gemm_work;

static void gemm_task(void *context, int64_t index, int worker) {
    const gemm_work *work = context;
    const gemm_problem *p = work->p;
    c_block block;
    find_block(&block, p, index, worker);
    if (p->method == B_BY_GEMV) {
        gemv_block(&block);
        return;
    }
    if (p->given_k) {
        float *own = p->converted_a + worker * p->task_rows * converted_row_words(p);
        gemm_convert_rows(p, own, block.a, block.m);
    }
    /* A packed panel is read through all of k before the next. A B in place is read along its
     * rows, across all the task's columns. */
    const int64_t panel = panel_columns(p->type);
    const int64_t width = p->method == B_IN_PLACE ? block.end_column - block.first_column : panel;
    const int64_t k_blocks = k_block_count(p);
    for (int64_t first = block.first_column; first < block.end_column; first += width) {
        for (int64_t i = 0; i < k_blocks; i++) {
            const bool checks = i % CANCEL_CHECK_INTERVAL == CANCEL_CHECK_INTERVAL - 1;
            if (checks && tn_job_cancelled(work->job)) break;
            const k_block kb = k_block_at(p, k_blocks, i);
            for (int64_t column = first; column < first + width; column += panel) {
                gemm_block(&block, column, &kb);
            }
        }
    }
}

void gemm_run(const tn_job *job, const gemm_problem *p) {
    gemm_problem converted;
    if (p->given_k && !p->task_rows) {
        gemm_convert_a(&converted, job, p);
        p = &converted;
    }
    run_pure_tasks(job, p->batches.total * p->m_blocks * p->n_blocks, gemm_task,
                   &(gemm_work){job, p});
}
