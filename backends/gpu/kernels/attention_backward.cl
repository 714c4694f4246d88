/* Attention's gradients, with no matrix of scores and no atomics. With W the weights, G the
 * gradient of the result and D each row's sum of G * result, the scores' gradient is
 *
 *     S = W * (G V^T - D),  and  dQ = scale S K,  dK = scale S^T Q,  dV = W^T G.
 *
 * The first launch keeps queries and streams keys, once for the softmax's statistics and once for
 * dQ. The second, BY_KEYS, keeps keys and streams queries, so its tiles are transposed. The scratch
 * has each row's statistics, then a flag for each block of rows in which a D is not finite. */
#include "attention_tiles.cl"

/* In the scratch they are a float4. */
typedef struct row_statistics {
    float origin, normaliser, dot;
} row_statistics;

FUNCTION GLOBAL float4 *statistics_of(problem p, memory scratch, uint32_t batch) {
    return AS(float4, scratch) + (int64_t)batch * p->rows;
}

#if BY_KEYS
/* Queries that come before all of a block's keys matter only by the NaNs that they spread. */
FUNCTION stream stream_of(problem p, memory scratch, share own) {
    const int first = p->is_causal ? min_int(own.block * ROWS, p->rows) / STEP * STEP : 0;
    bool needs_all = is_flagged(p, scratch, own.batch, 0, (first + ROWS - 1) / ROWS);
    stream queries = {ATTENTION_QUERY, ATTENTION_GRADIENT, needs_all ? 0 : first, p->rows, p->rows};
    return queries;
}
#else
/* A hidden key or value that is not finite has made the result so, and thereby D. */
FUNCTION stream stream_of(problem p, memory scratch, share own) {
    const int end = p->is_causal ? min_int(own.block * ROWS + ROWS, p->keys) : p->keys;
    stream keys = {ATTENTION_KEY, ATTENTION_VALUE, 0, end, p->keys};
    return keys;
}

FUNCTION void find_dots(problem p, const matrices *m, tile shared, int first_row, float *dots) {
    EACH_ROW {
        const int row = min_int(first_row + own_row(i), p->rows - 1);
        dots[i] = 0;
        EACH_FEATURE if (own_feature(f) < p->operands[ATTENTION_RESULT].columns) dots[i] +=
            element_of(p, m, ATTENTION_RESULT, row, own_feature(f)) *
            element_of(p, m, ATTENTION_GRADIENT, row, own_feature(f));
    }
    reduce_rows(dots, OP_ADD, shared);
}

FUNCTION void find_statistics(problem p, const matrices *m, stream keys, tile shared, int first_row,
                              row_statistics *rows) {
    float dots[OWN_ROWS];
    running_softmax softmax;
    keys.second = NO_OPERAND;
    start_stream(p, m, &keys, shared);
    find_dots(p, m, shared, first_row, dots);
    start_softmax(&softmax);
    int at = 0;
    do {
        float scores[OWN_ROWS][OWN_COLUMNS], factors[OWN_ROWS];
        mask_pairs pairs;
        read_mask_pairs(p, m, first_row, at, &pairs);
        multiply_tiles(scores, shared + KEPT_AT, await_step(p, m, &keys, shared, at));
        make_scores(p, m, scores, first_row, at, &pairs, false);
        advance_softmax(p, &softmax, scores, shared, factors);
    } while ((at += STEP) < keys.end);
    reduce_rows(softmax.totals, OP_ADD, shared);
    EACH_ROW {
        rows[i].origin = origin_of(softmax.maxima[i]);
        rows[i].normaliser = normaliser_of(p, softmax.totals[i]);
        rows[i].dot = dots[i];
    }
    await_tiles();
}

/* The block's flag goes by way of a stage that is not in use. */
FUNCTION void store_statistics(problem p, memory scratch, share own, tile shared,
                               const row_statistics *rows) {
    LOCAL float *dots = (LOCAL float *)stage_of(shared, 0);
    EACH_ROW {
        const int row = own.block * ROWS + own_row(i);
        float4 pack = {rows[i].origin, rows[i].normaliser, rows[i].dot, 0};
        if (leads_rows() && row < p->rows) statistics_of(p, scratch, own.batch)[row] = pack;
        if (leads_rows()) dots[own_row(i)] = rows[i].dot;
    }
    BARRIER();
    if (LOCAL_ID == 0 && p->flag_count) {
        float zero = 0;
        for (int row = 0; row < ROWS; row++) zero += 0 * dots[row];
        int64_t flag = p->flags_at + (int64_t)own.batch * p->flag_count + own.block;
        AS(uint32_t, scratch)[flag] = zero != 0;
    }
    BARRIER();
}
#endif

KERNEL(attention_backward, attention_arguments) {
    TILE_MEMORY(shared, 2);
    problem p = &a;
    const share own = share_of(p, GROUP_ID, !BY_KEYS);
    const int first_row = own.block * ROWS, count = BY_KEYS ? p->keys : p->rows;
    matrices m = FIRST_MATRICES;
    move_to_batch(p, &m, own.batch);

    tile kept = shared + KEPT_AT, second_kept = kept + ROWS * PITCH;
    fetch(p, &m, BY_KEYS ? ATTENTION_KEY : ATTENTION_QUERY, kept, ROWS, first_row, count);
    fetch(p, &m, BY_KEYS ? ATTENTION_VALUE : ATTENTION_GRADIENT, second_kept, ROWS, first_row,
          count);
    const stream others = stream_of(p, BUFFER(7), own);
#if BY_KEYS
    row_statistics statistics[OWN_COLUMNS];
    float value_sums[OWN_ROWS][OWN_FEATURES];
    EACH_ROW EACH_FEATURE value_sums[i][f] = 0;
#else
    row_statistics statistics[OWN_ROWS];
    find_statistics(p, &m, others, shared, first_row, statistics);
    store_statistics(p, BUFFER(7), own, shared, statistics);
#endif

    float sums[OWN_ROWS][OWN_FEATURES];
    EACH_ROW EACH_FEATURE sums[i][f] = 0;
    start_stream(p, &m, &others, shared);
    int at = others.begin;
    do {
        float weights[OWN_ROWS][OWN_COLUMNS], gradients[OWN_ROWS][OWN_COLUMNS];
        mask_pairs pairs;
#if BY_KEYS
        EACH_COLUMN {
            int query = min_int(at + own_column(j), p->rows - 1);
            float4 pack = statistics_of(p, BUFFER(7), own.batch)[query];
            statistics[j].origin = pack.x;
            statistics[j].normaliser = pack.y;
            statistics[j].dot = pack.z;
        }
#else
        read_mask_pairs(p, &m, first_row, at, &pairs);
#endif
        tile step = await_step(p, &m, &others, shared, at), second_step = step + STEP * PITCH;
        multiply_tiles(weights, kept, step);
        multiply_tiles(gradients, second_kept, second_step);
        make_scores(p, &m, weights, first_row, at, &pairs, BY_KEYS);
        EACH_ROW EACH_COLUMN {
            const row_statistics *of_query = &statistics[BY_KEYS ? j : i];
            weights[i][j] = weight_of(weights[i][j] - of_query->origin, BITS_FLOAT(p->to_log2), 0) *
                            of_query->normaliser;
            gradients[i][j] = weights[i][j] * (gradients[i][j] - of_query->dot);
        }
        accumulate(sums, gradients, step, shared);
#if BY_KEYS
        accumulate(value_sums, weights, second_step, shared);
#endif
    } while ((at += STEP) < others.end);
    await_tiles();

    EACH_ROW EACH_FEATURE sums[i][f] *= BITS_FLOAT(p->scale);
    store_sums(p, &m, ATTENTION_OUTPUT, kept, first_row, count, sums);
#if BY_KEYS
    store_sums(p, &m, ATTENTION_VALUE_GRADIENT, second_kept, first_row, count, value_sums);
#endif
}
