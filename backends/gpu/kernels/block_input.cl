/* Prepares the input of a product with blocks: its norm or its gate, its rounding, and its planes.
 * A work-item has four neighbouring columns, so eight share a block. */
#include "block_arguments.h"
#include "block_rounding.cl"
#include "early.cl"
#include "group_sums.cl"
#include "packs.cl"
#include "rolled_on_cpu.cl"

typedef ARGUMENT const block_input_arguments *input_of;

/* Zeros past the end of the row. */
FUNCTION void read_four(memory row, input_of in, int column, float *to) {
    UNROLL for (int i = 0; i < 4; i++) to[i] = 0;
    if (in->is_packed) {
        if (column < in->columns) load_floats(row, TN_F32, column, 4, to);
        return;
    }
    UNROLL for (int i = 0; i < 4; i++) {
        if (column + i < in->columns) to[i] = load_float(row, in->dtype, column + i);
    }
}

/* Of f32. All the reads of a round are under way before any is used. */
FUNCTION float sum_of_squares(memory row, input_of in) {
    float sum = 0;
    for (int i = LOCAL_ID; i < in->columns && !in->is_packed; i += GROUP_SIZE)
        sum += AS(float, row)[i] * AS(float, row)[i];
    for (int first = 4 * LOCAL_ID; first < in->columns && in->is_packed; first += 8 * INPUT_CHUNK) {
        float x[8][4] = {{0}};
        UNROLL for (int n = 0; n < 8; n++) {
            if (first + n * INPUT_CHUNK < in->columns)
                load_floats(row, TN_F32, first + n * INPUT_CHUNK, 4, x[n]);
        }
        UNROLL for (int n = 0; n < 32; n++) sum += x[n / 4][n % 4] * x[n / 4][n % 4];
    }
    return sum;
}

FUNCTION float gate(int kind, float x) {
    return kind == BEFORE_SILU ? x * sigmoid(x) : kind == BEFORE_GELU ? gelu(x) : gelu_tanh(x);
}

KERNEL(block_input, block_input_arguments) {
    LOCAL_ARRAY float slots[GROUP_SIZE];
    const int64_t token = (uint32_t)GROUP_ID / (uint32_t)a.groups;
    const int64_t start = token * a.columns * dtype_bytes(a.dtype);
    memory to = BUFFER(0) + token * (a.as_codes ? CODE_PLANES : FLOAT_PLANES) * a.blocks * 16;
    LET_NEXT_START();
    AWAIT_EARLIER();

    float factor = 1;
    if (a.before == BEFORE_RMS_NORM) {
        const float sum =
            across_lanes(slots, GROUP_SIZE, false, sum_of_squares(BUFFER(1) + start, &a));
        factor = 1 / sqrt(sum / (float)a.columns + BITS_FLOAT((uint32_t)a.eps_bits));
    }
    for (int first = (int)(GROUP_ID - token * a.groups) * INPUT_CHUNK; first < a.columns;
         first += a.groups * INPUT_CHUNK) {
        const int column = first + 4 * LOCAL_ID, at = column / BLOCK_COLUMNS, j = LOCAL_ID % 8;
        float x[4], other[4], largest = 0;
        read_four(BUFFER(1) + start, &a, column, x);
        if (a.before)
            read_four(BUFFER(2) + (a.before == BEFORE_RMS_NORM ? 0 : start), &a, column, other);
        UNROLL for (int i = 0; i < 4; i++) {
            if (a.before && column + i < a.columns)
                x[i] =
                    (a.before == BEFORE_RMS_NORM ? x[i] * factor : gate(a.before, x[i])) * other[i];
            if (a.round_to == TN_BF16) x[i] = rounded_float(TN_BF16, x[i]);
            largest = larger_magnitude(largest, x[i]);
        }
        if (a.round_to == TN_I8) {
            const float scale = scale_for(across_lanes(slots, 8, true, largest));
            uint32_t codes = 0;
            float sum = 0;
            UNROLL for (int i = 0; i < 4; i++) {
                const float code = code_for(x[i], scale);
                codes |= (uint32_t)((int)code & 0xff) << 8 * i;
                sum += code;
                x[i] = code * scale;
            }
            if (HAS_WARPS && a.as_codes) {
                sum = across_lanes(slots, 4, false, sum);
                GLOBAL float *about = AS(float, to) + (2 * (int64_t)a.blocks + at) * 4;
                if (at < a.blocks)
                    AS(uint32_t, to)[(j / 4 * (int64_t)a.blocks + at) * 4 + j % 4] = codes;
                if (at < a.blocks && j % 4 == 0) about[1 + j / 4] = sum;
                if (at < a.blocks && j % 4 == 1) about[j / 4 * 3] = scale;
            }
        }
        if (!a.as_codes && at < a.blocks)
            store_floats(to, TN_F32, (j * (int64_t)a.blocks + at) * 4, 4, x);
    }
}
