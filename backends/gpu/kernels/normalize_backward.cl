/* The gradients of layer_norm and rms_norm, in one pass over the data. With y the normalised input
 * and h = g * weight, the input's is (h - mean(h) - y * mean(h * y)) / deviation. A team takes many
 * rows in turn, and adds up g * y and g for its columns. Each group leaves its sums in the scratch,
 * for sum_parts. */
#include "rows.cl"

#define EACH_VALUE EACH_PACK EACH_IN_PACK

/* Only a group of the usual size has several teams. */
#define EXCHANGED (GROUP_SIZE > 128 ? 1 : VALUES)

FUNCTION void store_group_sums(rows r, LOCAL float *exchange, memory to, int which,
                               float sums[PACKS][WIDTH]) {
    const team_member m = join_team(r->team, 0);
    if (EXCHANGED > 1) {
        BARRIER();
        EACH_VALUE exchange[(n * WIDTH + i) * GROUP_SIZE + LOCAL_ID] = sums[n][i];
        BARRIER();
        for (int other = m.size; m.line == 0 && other < GROUP_SIZE; other += m.size)
            EACH_VALUE sums[n][i] += exchange[(n * WIDTH + i) * GROUP_SIZE + other + m.lane];
    }
    chunk_place p = place_of(r, m, 0, 0, r->length);
    p.at += (GROUP_ID * 2 + which) * r->length;
    EACH_PACK if (m.line == 0 && n < p.count) write_pack(to, p, n, sums[n]);
}

KERNEL(normalize_backward, row_arguments) {
    LOCAL_ARRAY float slots[GROUP_SIZE * EXCHANGED];
    rows r = &a;
    const team_member m = join_team(r->team, 0);
    const int teams = GROUP_SIZE / m.size;
    const float share = 1.0f / r->length;
    float of_weight[PACKS][WIDTH], of_bias[PACKS][WIDTH];
    raw_packs weight;
    EACH_VALUE of_weight[n][i] = of_bias[n][i] = 0;
    read_parameter(BUFFER(3), DTYPE, r->has_weight, place_of(r, m, 0, 0, r->length), &weight);

    int64_t first = GROUP_ID * teams;
    do {
        const chunk_place p = place_of(r, m, first + m.line, 0, r->length);
        raw_packs g, x;
        read_chunk_of(BUFFER(1), p, &g);
        read_chunk_of(BUFFER(2), p, &x);
        float y[PACKS][WIDTH], h[PACKS][WIDTH], mean = 0, squares = 0, h_mean = 0, slope = 0;
        EACH_VALUE {
            h[n][i] = number_in(&g, DTYPE, n, i);
            if (r->has_weight) h[n][i] *= number_in(&weight, DTYPE, n, i);
            mean += number_in(&x, DTYPE, n, i);
            h_mean += h[n][i];
        }
        if (REDUCES_IF(r->centred)) {
            mean = over_team(r, slots, OP_ADD, mean);
            h_mean = over_team(r, slots, OP_ADD, h_mean);
        }
        mean = r->centred ? mean / r->length : 0;
        h_mean = r->centred ? h_mean * share : 0;
        EACH_VALUE {
            y[n][i] = n < p.count ? number_in(&x, DTYPE, n, i) - mean : 0;
            squares += y[n][i] * y[n][i];
        }
        squares = over_team(r, slots, OP_ADD, squares);
        const float gain = 1 / sqrt(squares * share + NUMBER_OF(r->epsilon));
        EACH_PACK if (n < p.count) EACH_IN_PACK {
            y[n][i] *= gain;
            slope += h[n][i] * y[n][i];
            of_weight[n][i] += number_in(&g, DTYPE, n, i) * y[n][i];
            of_bias[n][i] += number_in(&g, DTYPE, n, i);
        }
        slope = over_team(r, slots, OP_ADD, slope) * share;
        EACH_PACK if (n < p.count) {
            EACH_IN_PACK h[n][i] = (h[n][i] - y[n][i] * slope - h_mean) * gain;
            write_pack(BUFFER(0), p, n, h[n]);
            write_narrow_pack(BUFFER(7), p, n, h[n]);
        }
    } while ((first += GROUP_COUNT * teams) < r->rows);
    store_group_sums(r, slots, BUFFER(6), 0, of_weight);
    store_group_sums(r, slots, BUFFER(6), 1, of_bias);
}
