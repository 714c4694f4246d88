/* From a gradient g and the result y: y * (g - sum(g * y)) for softmax, and g - exp(y) * sum(g) for
 * its logarithm. */
#include "rows.cl"

typedef struct chunk {
    raw_packs g, y;
} chunk;

FUNCTION summary empty_summary() {
    summary none = {{0, 0, 0}};
    return none;
}

FUNCTION summary summarise_chunk(rows r, const row_memory *buffers, chunk_place p, chunk *c) {
    summary s = empty_summary();
    read_chunk_of(buffers->of[ROW_INPUT], p, &c->g);
    read_chunk_of(buffers->of[ROW_OTHER], p, &c->y);
    EACH_PACK EACH_IN_PACK s.of[0] +=
        number_in(&c->g, DTYPE, n, i) * (r->logarithm ? 1 : number_in(&c->y, DTYPE, n, i));
    return s;
}

FUNCTION summary merged(rows r, summary x, summary y) {
    x.of[0] += y.of[0];
    return x;
}

FUNCTION summary team_summary(rows r, LOCAL number *slots, summary s) {
    s.of[0] = over_team(r, slots, OP_ADD, s.of[0]);
    return s;
}

FUNCTION void write_chunk(rows r, const row_memory *buffers, chunk_place p, chunk *c, summary s) {
    EACH_PACK if (n < p.count) {
        number result[WIDTH];
        EACH_IN_PACK {
            const number g = number_in(&c->g, DTYPE, n, i), y = number_in(&c->y, DTYPE, n, i);
            result[i] = r->logarithm ? g - exp(y) * s.of[0] : y * (g - s.of[0]);
        }
        write_pack(buffers->of[ROW_OUTPUT], p, n, result);
    }
}

#include "rows_passes.cl"

KERNEL(softmax_backward, row_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    const row_memory buffers = ROW_MEMORY;
    run_rows(&a, &buffers, slots);
}
