/* layer_norm and rms_norm, of the input or of its sum with a residual. Squares are of distances
 * from a mean, so they do not cancel. With WIDE_PARAMETERS the weight and the bias are f32. */
#include "rows.cl"

#define PARAMETER_DTYPE (WIDE_PARAMETERS ? TN_F32 : DTYPE)

/* Under mixed precision the residual may be narrower than the input. */
#ifndef OTHER_DTYPE
#define OTHER_DTYPE DTYPE
#endif

enum { COUNT, SUM, SQUARES };

typedef struct chunk {
    number values[PACKS][WIDTH];
    raw_packs weight, bias;
} chunk;

/* Halves take few registers, so those are read before the team waits for its sums. */
#define READS_PARAMETERS_EARLY (!SPLIT && dtype_bytes(PARAMETER_DTYPE) == 2)

FUNCTION void read_parameters(rows r, const row_memory *buffers, chunk_place p, chunk *c) {
    read_parameter(buffers->of[ROW_WEIGHT], PARAMETER_DTYPE, r->has_weight, p, &c->weight);
    read_parameter(buffers->of[ROW_BIAS], PARAMETER_DTYPE, r->has_bias, p, &c->bias);
}

FUNCTION summary empty_summary() {
    summary none = {{0, 0, 0}};
    return none;
}

FUNCTION number mean_of(summary s) { return s.of[COUNT] > 0 ? s.of[SUM] / s.of[COUNT] : 0; }

FUNCTION summary summarise_chunk(rows r, const row_memory *buffers, chunk_place p, chunk *c) {
    raw_packs x, other;
    read_chunk_of(buffers->of[ROW_INPUT], p, &x);
    read_packs(buffers->of[ROW_OTHER], OTHER_DTYPE, p.at, p.stride, r->has_other ? p.count : 0, &other);
    if (READS_PARAMETERS_EARLY) read_parameters(r, buffers, p, c);
    summary s = {{(number)(p.count * WIDTH), 0, 0}};
    EACH_PACK if (n < p.count) EACH_IN_PACK {
        number value = number_in(&x, DTYPE, n, i);
        if (r->has_other) value = as_stored(DTYPE, value + number_in(&other, OTHER_DTYPE, n, i));
        c->values[n][i] = value;
        s.of[SUM] += value;
    }
    if (!r->centred) s.of[SUM] = 0;
    const number mean = mean_of(s);
    EACH_PACK if (n < p.count) EACH_IN_PACK {
        s.of[SQUARES] += (c->values[n][i] - mean) * (c->values[n][i] - mean);
    }
    return s;
}

FUNCTION number squares_about(summary s, number mean) {
    const number distance = s.of[COUNT] > 0 ? mean_of(s) - mean : 0;
    return s.of[SQUARES] + s.of[COUNT] * distance * distance;
}

FUNCTION summary merged(rows r, summary x, summary y) {
    summary both = {{x.of[COUNT] + y.of[COUNT], x.of[SUM] + y.of[SUM], 0}};
    both.of[SQUARES] = squares_about(x, mean_of(both)) + squares_about(y, mean_of(both));
    return both;
}

FUNCTION summary team_summary(rows r, LOCAL number *slots, summary own) {
    summary all = {{(number)r->length, 0, 0}};
    if (SPLIT) all.of[COUNT] = over_team(r, slots, OP_ADD, own.of[COUNT]);
    if (REDUCES_IF(r->centred)) all.of[SUM] = over_team(r, slots, OP_ADD, own.of[SUM]);
    all.of[SQUARES] = over_team(r, slots, OP_ADD, squares_about(own, mean_of(all)));
    return all;
}

FUNCTION void write_chunk(rows r, const row_memory *buffers, chunk_place p, chunk *c, summary s) {
    if (!READS_PARAMETERS_EARLY) read_parameters(r, buffers, p, c);
    const number mean = mean_of(s);
    const number gain = 1 / sqrt(s.of[SQUARES] / s.of[COUNT] + NUMBER_OF(r->epsilon));
    EACH_PACK if (n < p.count) {
        number y[WIDTH];
        EACH_IN_PACK {
            y[i] = (c->values[n][i] - mean) * gain;
            if (r->has_weight) y[i] *= number_in(&c->weight, PARAMETER_DTYPE, n, i);
            if (r->has_bias) y[i] += number_in(&c->bias, PARAMETER_DTYPE, n, i);
        }
        if (r->has_output) write_pack(buffers->of[ROW_OUTPUT], p, n, y);
        write_narrow_pack(buffers->of[ROW_NARROW], p, n, y);
        if (r->has_sum) write_pack(buffers->of[ROW_SUM], p, n, c->values[n]);
    }
}

#include "rows_passes.cl"

KERNEL(normalize_rows, row_arguments) {
    LOCAL_ARRAY number slots[GROUP_SIZE];
    const row_memory buffers = ROW_MEMORY;
    run_rows(&a, &buffers, slots);
}
