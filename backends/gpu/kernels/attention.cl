/* Flash attention: no matrix of scores is stored. For each head,
 *
 *     out[queries, value_dim] = softmax(scale * Q[queries, key_dim] K[keys, key_dim]^T + mask) V
 *
 * A group keeps its queries, and streams the keys and values past them. If the keys are split, it
 * leaves its sums for attention_merge: [batches, rows, splits, value_dim + 2], the last two being
 * the maximum and the total. */
#include "attention_tiles.cl"

/* Keys that are hidden from all of a block still count if they or their values are not finite. */
FUNCTION int keys_needed(problem p, memory scratch, share own) {
    int last_row = min_int(own.block * ROWS + ROWS, p->rows) - 1;
    int seen = min_int(query_of(p, last_row) + 1, p->keys);
    if (!p->flag_count) return p->keys;
    return is_flagged(p, scratch, own.batch, seen / ATTENTION_SURVEY_KEYS, p->flag_count) ? p->keys
                                                                                          : seen;
}

FUNCTION void store_split(problem p, memory scratch, share own, const running_softmax *softmax,
                          float sums[OWN_ROWS][OWN_FEATURES]) {
    const int columns = p->operands[ATTENTION_OUTPUT].columns;
    EACH_ROW {
        int row = own.block * ROWS + own_row(i);
        if (row >= p->rows) continue;
        int64_t part = ((int64_t)own.batch * p->rows + row) * p->splits.size + own.split;
        GLOBAL float *to = AS(float, scratch) + part * (columns + 2);
        EACH_FEATURE if (own_feature(f) < columns) to[own_feature(f)] = sums[i][f];
        if (leads_rows()) to[columns] = softmax->maxima[i];
        if (leads_rows()) to[columns + 1] = softmax->totals[i];
    }
}

FUNCTION void store_results(problem p, const matrices *m, tile queries, int first_row,
                            const running_softmax *softmax, float sums[OWN_ROWS][OWN_FEATURES]) {
    uint32_t unsettled = 0; /* a bit for each row */
    EACH_ROW {
        float normaliser = normaliser_of(p, softmax->totals[i]), zero = 0;
        EACH_FEATURE {
            sums[i][f] = normaliser == 0 ? 0 : sums[i][f] * normaliser;
            zero += 0 * sums[i][f];
        }
        unsettled |= (uint32_t)(zero != 0 && first_row + own_row(i) < p->rows) << i;
    }
    store_sums(p, m, ATTENTION_OUTPUT, queries, first_row, p->rows, sums);
    order_stores();
    NO_UNROLL for (int n = 0; unsettled && n < OWN_ROWS * OWN_FEATURES; n++) {
        int index = n / OWN_FEATURES, column = own_feature(n % OWN_FEATURES);
        float maximum = 0, total = 0;
        EACH_ROW {
            maximum = i == index ? softmax->maxima[i] : maximum;
            total = i == index ? softmax->totals[i] : total;
        }
        if (unsettled >> index & 1 && column < p->operands[ATTENTION_OUTPUT].columns)
            settle(p, m, first_row + own_row(index), column, maximum, total, MASKED);
    }
}

KERNEL(attention, attention_arguments) {
    TILE_MEMORY(shared, 1);
    problem p = &a;
    const share own = share_of(p, GROUP_ID, true);
    const int first_row = own.block * ROWS;
    matrices m = FIRST_MATRICES;
    move_to_batch(p, &m, own.batch);

    tile queries = shared + KEPT_AT;
    fetch(p, &m, ATTENTION_QUERY, queries, ROWS, first_row, p->rows);
    stream keys = {ATTENTION_KEY, ATTENTION_VALUE, own.split * p->keys_per_split, 0, p->keys};
    keys.end = keys.begin + min_int(p->keys_per_split, p->keys - keys.begin);
    start_stream(p, &m, &keys, shared);
    keys.end = min_int(keys.end, keys_needed(p, BUFFER(7), own));

    float sums[OWN_ROWS][OWN_FEATURES];
    running_softmax softmax;
    EACH_ROW EACH_FEATURE sums[i][f] = 0;
    start_softmax(&softmax);
    int at = keys.begin;
    do {
        float scores[OWN_ROWS][OWN_COLUMNS], factors[OWN_ROWS];
        mask_pairs pairs;
        read_mask_pairs(p, &m, first_row, at, &pairs);
        tile step = await_step(p, &m, &keys, shared, at);
        if (!has_work(p->rows - first_row)) continue;
        multiply_tiles(scores, queries, step);
        make_scores(p, &m, scores, first_row, at, &pairs, false);
        advance_softmax(p, &softmax, scores, shared, factors);
        EACH_ROW EACH_FEATURE sums[i][f] *= factors[i];
        accumulate(sums, scores, step + STEP * PITCH, shared);
    } while ((at += STEP) < keys.end);
    await_tiles();

    reduce_rows(softmax.totals, OP_ADD, shared);
#if SPLIT
    store_split(p, BUFFER(7), own, &softmax, sums);
#else
    store_results(p, &m, queries, first_row, &softmax, sums);
#endif
}
