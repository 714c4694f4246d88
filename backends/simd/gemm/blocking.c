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
    for (int64_t parts = low; parts <= min(high, low + threads) && best_share < 0.97; parts++) {
        int64_t tasks = mul_sat(units, parts);
        double share = (double)tasks / (double)round_up(tasks, threads);
        if (share > best_share + 0.02) {
            best = parts;
            best_share = share;
        }
    }
    return best;
}

static gemm_method choose_method(const gemm_problem *p) {
    if (p->packed) return B_PREPACKED;
    if (p->rows.total <= DOT_ROWS && p->rs_b == 1 && (p->cs_b != 1 || p->n == 1)) {
        return B_BY_GEMV;
    }
    return p->rows.total <= DIRECT_ROWS && p->cs_b == 1 ? B_IN_PLACE : B_PACKED_ON_THE_FLY;
}

/* What one word of the depth costs a block, in vector multiplications: its tiles, and bringing both
 * sides from the shared cache, at two words for each. */
static double block_cost(int64_t rows, int64_t width) {
    const int64_t held = divide_up(min(width, simd.isa.nr), simd.isa.lanes);
    const int64_t strips = divide_up(width, simd.isa.nr);
    const int64_t sums = max(rows * held, divide_up(rows, MR) * BUSY_SUMS);
    return (double)(sums * strips) + (double)(rows + width) / 2;
}

/* With few tiles for each thread, blocks end at any row and may be narrower than a panel. This
 * takes the cut after which the busiest thread is done first. */
static void cut_finely(gemm_problem *p, int threads) {
    const int64_t rows = p->rows.total;
    const int64_t narrowest = p->packed && !p->requantization ? MAX_LANES : NC;
    double best = INFINITY;
    p->m_units = rows;
    for (int64_t width = NC; width >= narrowest; width /= 2) {
        const int64_t across = divide_up(p->n, width), units = p->batches.total * across;
        for (int64_t rounds = 1; rounds <= 4; rounds++) {
            const int64_t down = max(divide_up(rows, MC), min(rounds * threads / units, rows));
            const double cost = (double)divide_up(units * down, threads) *
                                block_cost(divide_up(rows, down), min(width, p->n));
            if (cost >= 0.97 * best) continue;
            best = cost;
            p->nc = width;
            p->n_blocks = across;
            p->m_blocks = down;
        }
    }
}

/* Threads that share out the rows each read all the weights. Those that share out the panels must
 * instead pass the input and the output between their caches, which costs more for each word. */
static bool is_mostly_weights(const gemm_problem *p) {
    return min(mul_sat(p->segments, p->k), p->n) / 7 > p->rows.total / 2;
}

void gemm_lay_out(gemm_problem *p, int threads, scratch *memory) {
    const int64_t rows = p->rows.total, depth = mul_sat(p->segments, p->k);
    const int64_t tiles = divide_up(rows, MR), panels = divide_up(p->n, NC);
    const int64_t batches = p->batches.total;
    const int64_t weight_bytes = mul_sat(packed_words(depth, p->n), 4);
    const int64_t work = mul_sat(mul_sat(batches, weight_bytes / 4), max(rows, 8));
    /* The first helper must also repay waking the pool. */
    const int busy = work < 8 * TASK_PRODUCTS ? 1 : (int)min(threads, work / TASK_PRODUCTS);

    /* A block, the next one, and the rows that pass by share the cache. */
    p->kc = min(1024, simd.l2_bytes * 2 / 5 / (NC * 4));
    if (p->requantization) p->kc = depth; /* its sums have no place in memory */
    p->method = choose_method(p);
    p->order = SHARE_A;
    p->nc = NC;
    p->m_units = tiles;
    if (p->method == B_BY_GEMV || p->method == B_IN_PLACE) {
        p->m_blocks = 1;
        p->n_blocks = even_parts(batches, divide_up(panels, 64), panels, busy);
        if (p->method == B_IN_PLACE) p->kc = DIRECT_DEPTH;
    } else if (busy > 2 && mul_sat(batches, mul_sat(tiles, panels)) < (int64_t)busy * AMPLE_TILES) {
        cut_finely(p, busy);
    } else if (p->packed && weight_bytes <= simd.l2_bytes / 2 && tiles >= 2 * busy) {
        int64_t block_rows = max(SMALL_BLOCK_ROWS, BLOCK_BYTES / max(weight_bytes, 1));
        int64_t blocks = divide_up(rows, min(block_rows, MC));
        if (mul_sat(batches, weight_bytes) <= simd.l2_bytes / 2) p->order = SHARE_A_OF_ALL_BATCHES;
        p->m_blocks =
            even_parts(p->order == SHARE_A_OF_ALL_BATCHES ? 1 : batches, blocks, tiles, busy);
        p->n_blocks = 1;
    } else {
        if (rows < (int64_t)busy * SMALL_BLOCK_ROWS || is_mostly_weights(p)) p->order = SHARE_B;
        p->n_blocks = panels;
        p->m_blocks = even_parts(mul_sat(batches, p->order == SHARE_B ? panels : 1),
                                 divide_up(rows, MC), tiles, busy);
    }
    p->rereads_b = p->order != SHARE_B && p->m_blocks > busy;
    if (p->type == GEMM_BF16) p->a_bf16 = scratch_take(memory, mul_sat(rows, depth / 2));
    if (!p->packed) {
        p->b_buffers = scratch_take(memory, threads * min(p->kc, depth) * NC);
    }
}
