/* Cutting a matrix product into blocks that fit the caches and keep all threads busy. */
#include "backends/simd/gemm/gemm.h"

enum {
    /* Where all the panels stay in the cache, so many rows stay in the first level. */
    SMALL_BLOCK_ROWS = 48,
    DOT_ROWS = 4,            /* so few rows do not repay transposing the right-hand side, */
    DIRECT_ROWS = 12,        /* and so few do not repay copying it */
    DIRECT_DEPTH = 16,       /* rows of it that are then read side by side */
    TASK_PRODUCTS = 1 << 15, /* multiplications that are worth handing to another thread */
    BLOCK_BYTES = 2 << 20,   /* of weights times rows, below which a block's set-up shows */
    AMPLE_TILES = 32,        /* for each thread, so that one more or less does not matter */
    BUSY_SUMS = 10           /* the vectors that a tile needs to hide the multipliers' latency */
};

int64_t even_parts(int64_t units, int64_t low, int64_t high, int threads) {
    int64_t best = low;
    double best_share = 0;
    for (int64_t parts = low; parts <= least(high, low + threads) && best_share < 0.97; parts++) {
        int64_t tasks = times(units, parts);
        double share = (double)tasks / (double)round_up(tasks, threads);
        if (share > best_share + 0.02) {
            best = parts;
            best_share = share;
        }
    }
    return best;
}

static product_method choose_method(const product *p) {
    if (p->packed) return BY_PACKED_TILES;
    if (p->rows.total <= DOT_ROWS && p->right_step == 1 &&
        (p->right_column_step != 1 || p->columns == 1)) {
        return BY_DOTS;
    }
    return p->rows.total <= DIRECT_ROWS && p->right_column_step == 1 ? BY_DIRECT_TILES
                                                                     : BY_COPIED_TILES;
}

/* What one word of the depth costs a block, in vector multiplications: its tiles, and bringing both
 * sides from the shared cache, at two words for each. */
static double block_cost(int64_t rows, int64_t width) {
    const int64_t held = divide_up(least(width, simd.isa.strip), simd.isa.lanes);
    const int64_t strips = divide_up(width, simd.isa.strip);
    const int64_t sums = most(rows * held, divide_up(rows, TILE_ROWS) * BUSY_SUMS);
    return (double)(sums * strips) + (double)(rows + width) / 2;
}

/* With few tiles for each thread, blocks end at any row and may be narrower than a panel. This
 * takes the cut after which the busiest thread is done first. */
static void cut_finely(product *p, int threads) {
    const int64_t rows = p->rows.total;
    const int64_t narrowest = p->packed && !p->requantiser ? MAX_LANES : PANEL;
    double best = INFINITY;
    p->row_units = rows;
    for (int64_t width = PANEL; width >= narrowest; width /= 2) {
        const int64_t across = divide_up(p->columns, width), units = p->batches.total * across;
        for (int64_t rounds = 1; rounds <= 4; rounds++) {
            const int64_t down =
                most(divide_up(rows, MAX_BLOCK_ROWS), least(rounds * threads / units, rows));
            const double cost = (double)divide_up(units * down, threads) *
                                block_cost(divide_up(rows, down), least(width, p->columns));
            if (cost >= 0.97 * best) continue;
            best = cost;
            p->width = width;
            p->column_blocks = across;
            p->row_blocks = down;
        }
    }
}

/* Threads that share out the rows each read all the weights. Those that share out the panels must
 * instead pass the input and the output between their caches, which costs more for each word. */
static bool is_mostly_weights(const product *p) {
    return least(times(p->segments, p->depth), p->columns) / 7 > p->rows.total / 2;
}

void product_lay_out(product *p, int threads, scratch *memory) {
    const int64_t rows = p->rows.total, depth = times(p->segments, p->depth);
    const int64_t tiles = divide_up(rows, TILE_ROWS), panels = divide_up(p->columns, PANEL);
    const int64_t batches = p->batches.total;
    const int64_t weight_bytes = times(packed_words(depth, p->columns), 4);
    const int64_t work = times(times(batches, weight_bytes / 4), most(rows, 8));
    /* The first helper must also repay waking the pool. */
    const int busy = work < 8 * TASK_PRODUCTS ? 1 : (int)least(threads, work / TASK_PRODUCTS);

    /* A block, the next one, and the rows that pass by share the cache. */
    p->block_depth = least(1024, simd.l2_bytes * 2 / 5 / (PANEL * 4));
    if (p->requantiser) p->block_depth = depth; /* its sums have no place in memory */
    p->method = choose_method(p);
    p->order = BY_ROWS;
    p->width = PANEL;
    p->row_units = tiles;
    if (p->method == BY_DOTS || p->method == BY_DIRECT_TILES) {
        p->row_blocks = 1;
        p->column_blocks = even_parts(batches, divide_up(panels, 64), panels, busy);
        if (p->method == BY_DIRECT_TILES) p->block_depth = DIRECT_DEPTH;
    } else if (busy > 2 && times(batches, times(tiles, panels)) < (int64_t)busy * AMPLE_TILES) {
        cut_finely(p, busy);
    } else if (p->packed && weight_bytes <= simd.l2_bytes / 2 && tiles >= 2 * busy) {
        int64_t block_rows = most(SMALL_BLOCK_ROWS, BLOCK_BYTES / most(weight_bytes, 1));
        int64_t blocks = divide_up(rows, least(block_rows, MAX_BLOCK_ROWS));
        if (times(batches, weight_bytes) <= simd.l2_bytes / 2) p->order = ACROSS_BATCHES;
        p->row_blocks = even_parts(p->order == ACROSS_BATCHES ? 1 : batches, blocks, tiles, busy);
        p->column_blocks = 1;
    } else {
        if (rows < (int64_t)busy * SMALL_BLOCK_ROWS || is_mostly_weights(p)) p->order = BY_COLUMNS;
        p->column_blocks = panels;
        p->row_blocks = even_parts(times(batches, p->order == BY_COLUMNS ? panels : 1),
                                   divide_up(rows, MAX_BLOCK_ROWS), tiles, busy);
    }
    p->repeats = p->order != BY_COLUMNS && p->row_blocks > busy;
    if (p->kind == WORD_BF16) p->narrowed = scratch_take(memory, times(rows, depth / 2));
    if (!p->packed) {
        p->buffers = scratch_take(memory, threads * least(p->block_depth, depth) * PANEL);
    }
}
