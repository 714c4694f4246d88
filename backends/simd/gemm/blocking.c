/* GEMM blocking: choosing block sizes that fit the caches and keep all threads busy. */
#include "backends/simd/gemm/gemm.h"

enum {
    SMALL_MC = 48,            /* rows of A that stay in L1, for when all of B stays in L2 */
    MAX_GEMV_M = 4,           /* so few rows do not repay transposing B */
    MAX_IN_PLACE_M = 12,      /* so few do not repay packing it */
    IN_PLACE_KC = 16,         /* the rows of B that are then streamed side by side */
    MIN_TASK_MACS = 1 << 15,  /* multiply-adds that are worth handing to another thread */
    MIN_BLOCK_WORK = 2 << 20, /* bytes of B times rows, below which a block's set-up shows */
    AMPLE_TILES = 32,         /* for each thread, so that one more or less does not matter */
    MIN_ACCUMULATORS = 10     /* the vectors that a tile needs to hide the FMA's latency */
};

int64_t even_parts(int64_t units, int64_t low, int64_t high, int threads) {
    int64_t best = low;
    double best_utilization = 0;
    for (int64_t parts = low; parts <= min(high, low + threads) && best_utilization < 0.97;
         parts++) {
        int64_t tasks = mul_sat(units, parts);
        double utilization = (double)tasks / (double)round_up(tasks, threads);
        if (utilization > best_utilization + 0.02) {
            best = parts;
            best_utilization = utilization;
        }
    }
    return best;
}

static gemm_method choose_method(const gemm_problem *p) {
    if (p->packed) return B_PREPACKED;
    if (p->rows.total <= MAX_GEMV_M && p->rs_b == 1 && (p->cs_b != 1 || p->n == 1)) {
        return B_BY_GEMV;
    }
    return p->rows.total <= MAX_IN_PLACE_M && p->cs_b == 1 ? B_IN_PLACE : B_PACKED_ON_THE_FLY;
}

/* The cost of an m x nc block for each step of k, in vector FMAs: those of its tiles, plus one for
 * every two words of A and B that come from the shared cache. */
static double block_cost(int64_t m, int64_t nc) {
    const int64_t vectors = divide_up(min(nc, simd.isa.nr), simd.isa.lanes);
    const int64_t micropanels = divide_up(nc, simd.isa.nr);
    const int64_t fmas = max(m * vectors, divide_up(m, MR) * MIN_ACCUMULATORS);
    return (double)(fmas * micropanels) + (double)(m + nc) / 2;
}

/* With few tiles for each thread, blocks may end at any row and be narrower than NC. This picks the
 * sizes with which the busiest thread finishes first. */
static void search_block_sizes(gemm_problem *p, int threads) {
    const int64_t m = p->rows.total;
    const int64_t panel = panel_columns(p->type);
    const bool splits_panels = p->packed && !p->requantization && !is_paired(p->type);
    double best = INFINITY;
    p->m_units = m;
    for (int64_t nc = panel; nc >= (splits_panels ? MAX_LANES : panel); nc /= 2) {
        const int64_t n_blocks = divide_up(p->n, nc), units = p->batches.total * n_blocks;
        for (int64_t rounds = 1; rounds <= 4; rounds++) {
            const int64_t m_blocks = max(divide_up(m, MC), min(rounds * threads / units, m));
            const double cost = (double)divide_up(units * m_blocks, threads) *
                                block_cost(divide_up(m, m_blocks), min(nc, p->n));
            if (cost >= 0.97 * best) continue;
            best = cost;
            p->nc = nc;
            p->n_blocks = n_blocks;
            p->m_blocks = m_blocks;
        }
    }
}

/* Whether to split n among the threads, and not m. Threads that split m each read all of B. Threads
 * that split n must pass A and C between their caches instead, which costs more for each word. */
static bool is_mostly_weights(const gemm_problem *p) {
    return min(mul_sat(p->segments, p->k), p->n) / 7 > p->rows.total / 2;
}

void gemm_lay_out(gemm_problem *p, int threads, scratch *memory) {
    p->given_k = p->type == GEMM_BF16 || (has_scales(p->type) && p->segments == 1) ? p->k : 0;
    if (p->given_k) p->k /= elements_per_word(p->type);
    const int64_t m = p->rows.total, k = mul_sat(p->segments, p->k);
    const int64_t tiles = divide_up(m, MR), panels = divide_up(p->n, panel_columns(p->type));
    const int64_t batches = p->batches.total;
    const int64_t b_bytes = mul_sat(packed_words(k, p->n), 4);
    const int64_t macs = mul_sat(mul_sat(batches, b_bytes / 4), max(m, 8));
    /* The first helper must also repay waking the pool. */
    const int busy = macs < 8 * MIN_TASK_MACS ? 1 : (int)min(threads, macs / MIN_TASK_MACS);

    /* L2 holds this block of B, the prefetched one, and the rows of A and C that pass by. */
    p->kc = min(1024, simd.l2_bytes * 2 / 5 / (NC * 4));
    if (p->requantization) p->kc = k;             /* there is no i32 C to hold partial sums */
    if (p->type == GEMM_PAIRED_I16) p->kc = p->k; /* which mean nothing without their terms */
    p->method = choose_method(p);
    p->order = SHARE_A;
    p->nc = panel_columns(p->type);
    p->m_units = tiles;
    if (p->method == B_BY_GEMV || p->method == B_IN_PLACE) {
        p->m_blocks = 1;
        p->n_blocks = even_parts(batches, divide_up(panels, 64), panels, busy);
        if (p->method == B_IN_PLACE) p->kc = IN_PLACE_KC;
    } else if (busy > 2 && mul_sat(batches, mul_sat(tiles, panels)) < (int64_t)busy * AMPLE_TILES) {
        search_block_sizes(p, busy);
    } else if (p->packed && b_bytes <= simd.l2_bytes / 2 && tiles >= 2 * busy) {
        /* All of B stays in L2, so each task takes it whole, with a few rows. */
        int64_t mc = max(SMALL_MC, MIN_BLOCK_WORK / max(b_bytes, 1));
        int64_t blocks = divide_up(m, min(mc, MC));
        if (mul_sat(batches, b_bytes) <= simd.l2_bytes / 2) p->order = SHARE_A_OF_ALL_BATCHES;
        p->m_blocks =
            even_parts(p->order == SHARE_A_OF_ALL_BATCHES ? 1 : batches, blocks, tiles, busy);
        p->n_blocks = 1;
    } else {
        /* B streams from memory, one panel for each task. */
        if (m < (int64_t)busy * SMALL_MC || is_mostly_weights(p)) p->order = SHARE_B;
        p->n_blocks = panels;
        p->m_blocks = even_parts(mul_sat(batches, p->order == SHARE_B ? panels : 1),
                                 divide_up(m, MC), tiles, busy);
    }
    p->rereads_b = p->order != SHARE_B && p->m_blocks > busy;
    if (p->given_k) {
        p->task_rows = p->n_blocks == 1 ? min(m, MC) : 0;
        const int64_t rows = p->task_rows ? p->task_rows * threads : m;
        p->converted_a = scratch_take(memory, mul_sat(rows, converted_row_words(p)));
    }
    if (!p->packed) {
        p->b_buffers = scratch_take(memory, threads * min(p->kc, k) * NC);
    }
}
