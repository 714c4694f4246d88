/* softmax and log_softmax. The logarithm counts the largest elements apart from the sum of the
 * other powers, since their 1 would swamp small terms. */
#include "rows.cl"

enum { MAXIMUM, SUM, ONES };

/* For softmax, the powers from the work-item's own maximum; for its logarithm, the elements. */
typedef struct chunk {
    number values[PACKS][WIDTH], maximum;
} chunk;

FUNCTION summary empty_summary() {
    summary none = {{-FLOAT_INFINITY, 0, 0}};
    return none;
}

FUNCTION summary summarise_chunk(rows r, const row_memory *buffers, chunk_place p, chunk *c) {
    raw_packs x;
    summary s = empty_summary();
    read_chunk_of(buffers->of[ROW_INPUT], p, &x);
    EACH_PACK EACH_IN_PACK {
        c->values[n][i] = number_in(&x, DTYPE, n, i);
        if (n < p.count) s.of[MAXIMUM] = fmax(s.of[MAXIMUM], c->values[n][i]);
    }
    c->maximum = s.of[MAXIMUM];
    const number origin = c->maximum == -FLOAT_INFINITY ? 0 : c->maximum;
    EACH_PACK if (n < p.count) EACH_IN_PACK {
        const number distance = c->values[n][i] - origin, power = exp(distance);
        const bool is_apart = r->logarithm && distance == 0;
        s.of[SUM] += is_apart ? 0 : power;
        s.of[ONES] += is_apart;
        if (!r->logarithm) c->values[n][i] = power;
    }
    return s;
}

FUNCTION summary raised_to(summary s, number maximum) {
    if (s.of[MAXIMUM] == maximum) return s;
    summary raised = {{maximum, (s.of[SUM] + s.of[ONES]) * exp(s.of[MAXIMUM] - maximum), 0}};
    return raised;
}

FUNCTION summary merged(rows r, summary x, summary y) {
    x = raised_to(x, fmax(x.of[MAXIMUM], y.of[MAXIMUM]));
    y = raised_to(y, x.of[MAXIMUM]);
    x.of[SUM] += y.of[SUM];
    x.of[ONES] += y.of[ONES];
    return x;
}

FUNCTION summary team_summary(rows r, LOCAL number *slots, summary s) {
    s = raised_to(s, over_team(r, slots, OP_MAXIMUM, s.of[MAXIMUM]));
    s.of[SUM] = over_team(r, slots, OP_ADD, s.of[SUM]);
    if (REDUCES_IF(r->logarithm)) s.of[ONES] = over_team(r, slots, OP_ADD, s.of[ONES]);
    return s;
}

FUNCTION void write_chunk(rows r, const row_memory *buffers, chunk_place p, chunk *c, summary s) {
    const number term = r->logarithm ? log1p(s.of[ONES] - 1 + s.of[SUM])
                                     : exp(c->maximum - s.of[MAXIMUM]) / s.of[SUM];
    EACH_PACK if (n < p.count) {
        number y[WIDTH];
        EACH_IN_PACK {
            const number x = c->values[n][i];
            y[i] = r->logarithm ? x - s.of[MAXIMUM] - term : x * term;
        }
        write_pack(buffers->of[ROW_OUTPUT], p, n, y);
    }
}

#include "rows_passes.cl"

KERNEL(softmax, row_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    const row_memory buffers = ROW_MEMORY;
    run_rows(&a, &buffers, slots);
}
