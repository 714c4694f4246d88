/* The steps of a recurrent layer, forwards or BACKWARD. A group computes one step of
 * RECURRENT_UNITS units for ROWS sequences, and 32 work-items share each unit's products.
 *
 * With tickets, one launch has the groups of all steps. A group takes its place in the order of
 * starting, so those that it waits for are already running, however few fit on the device. It
 * reads the first DEPTH * 32 columns of its weights while it waits. */
#include "recurrent.h"
#include "rolled_on_cpu.cl"

#define EACH_GATE UNROLL for (int g = 0; g < 4; g++)
#define EACH_ROW UNROLL for (int r = 0; r < ROWS; r++)
#define EACH_COLUMN UNROLL for (int i = 0; i < DEPTH; i++)
#define UNIT_SUMS (4 * ROWS)
#define PARTIAL_LD 33 /* so that the members of one sum lie in different banks */

#ifdef __CUDA_ARCH__
FUNCTION void await_count(GLOBAL uint32_t *counter, uint32_t count) {
    while (*(volatile uint32_t *)counter < count) {
    }
    __threadfence();
}

FUNCTION void announce(GLOBAL uint32_t *counter) {
    __threadfence();
    atomicAdd(counter, 1u);
}
#else /* OpenCL orders nothing between groups, so each step is a launch. */
FUNCTION void await_count(GLOBAL uint32_t *counter, uint32_t count) {}
FUNCTION void announce(GLOBAL uint32_t *counter) {}
#endif

/* The weight is [gates, units, width]. */
FUNCTION void load_weights(ARGUMENT const recurrent_arguments *a, memory weight, int unit,
                           int first, float to[4][DEPTH]) {
    EACH_GATE EACH_COLUMN {
        bool exists = g < a->gates && first + 32 * i < a->width;
        to[g][i] =
            exists ? AS(float, weight)[(g * a->width + unit) * a->width + first + 32 * i] : 0;
    }
}

/* Backwards, each gate has a part of the vector to itself. */
FUNCTION void multiply(ARGUMENT const recurrent_arguments *a, GLOBAL const float *vectors, int rows,
                       int first, float weights[4][DEPTH], float acc[4][ROWS]) {
    EACH_ROW EACH_COLUMN {
        bool exists = r < rows && first + 32 * i < a->width;
        int at = r * a->vector + first + 32 * i;
        float value = !BACKWARD && exists ? vectors[at] : 0;
        EACH_GATE {
            if (BACKWARD) value = exists && g < a->gates ? vectors[at + g * a->width] : 0;
            acc[g][r] += weights[g][i] * value;
        }
    }
}

FUNCTION float rectified(float x) { return x < 0 ? 0 : x; }

/* An LSTM's input, forget, cell and output gates; or a GRU's reset, update and new ones, and the
 * hidden state's term in the last. */
FUNCTION void open_gates(int cell, const float sums[4], float gates[4]) {
    gates[0] = sigmoid(sums[0]);
    gates[1] = sigmoid(sums[1]);
    gates[2] = tanh(cell == CELL_GRU ? sums[2] + gates[0] * sums[3] : sums[2]);
    gates[3] = cell == CELL_GRU ? sums[3] : sigmoid(sums[3]);
}

/* Advances the states. */
FUNCTION void step_forward(int cell, const float sums[4], float *hidden, float *carried) {
    float gates[4];
    open_gates(cell, sums, gates);
    if (cell == CELL_LSTM) *carried = gates[1] * *carried + gates[0] * gates[2];
    *hidden = cell == CELL_LSTM   ? gates[3] * tanh(*carried)
              : cell == CELL_GRU  ? gates[2] + gates[1] * (*hidden - gates[2])
              : cell == CELL_RELU ? rectified(sums[0])
                                  : tanh(sums[0]);
}

/* `before` and `after` are the state that is carried, or a plain cell's hidden one. Turns the sums
 * into their gradients, and gives the gradient that is carried on. */
FUNCTION float step_backward(int cell, float sums[4], float before, float after, float of_hidden,
                             float of_cell) {
    float g[4];
    open_gates(cell, sums, g);
    if (cell == CELL_GRU) {
        sums[2] = (of_hidden - of_hidden * g[1]) * (1 - g[2] * g[2]);
        sums[0] = sums[2] * g[3] * g[0] * (1 - g[0]);
        sums[1] = of_hidden * (before - g[2]) * g[1] * (1 - g[1]);
        sums[3] = sums[2] * g[0];
        return of_hidden * g[1];
    }
    if (cell != CELL_LSTM) {
        sums[0] = cell == CELL_TANH ? of_hidden * (1 - after * after) : after <= 0 ? 0 : of_hidden;
        return 0;
    }
    float squashed = tanh(after), total = of_cell + of_hidden * g[3] * (1 - squashed * squashed);
    sums[0] = total * g[2] * g[0] * (1 - g[0]);
    sums[1] = total * before * g[1] * (1 - g[1]);
    sums[2] = total * g[0] * (1 - g[2] * g[2]);
    sums[3] = of_hidden * squashed * g[3] * (1 - g[3]);
    return total * g[1];
}

KERNEL(recurrent, recurrent_arguments) {
    LOCAL_ARRAY float partial[RECURRENT_UNITS * UNIT_SUMS * PARTIAL_LD];
    LOCAL_ARRAY uint32_t ticket[1];
    GLOBAL float *scratch = AS(float, BUFFER(7));
    GLOBAL uint32_t *counters = AS(uint32_t, scratch) + a.counters;
    if (LOCAL_ID == 0) ticket[0] = a.takes_tickets ? ATOMIC_ADD(counters, 1u) : (uint32_t)GROUP_ID;
    BARRIER();
    uint32_t rest = ticket[0];
    int first_unit = divmod(&rest, a.unit_blocks) * RECURRENT_UNITS;
    int block = divmod(&rest, a.batch_blocks), step = a.first_step + rest;
    int first_row = block * ROWS, column = LOCAL_ID % 32;
    GLOBAL uint32_t *ring = counters + (1 + block * RECURRENT_RING) * RECURRENT_LINE;
    GLOBAL float *vectors = scratch + step % 2 * a.batch * a.vector;
    GLOBAL float *next_vectors = scratch + (step + 1) % 2 * a.batch * a.vector;

    float weights[4][DEPTH];
    int own_unit = min_int(first_unit + LOCAL_ID / 32, a.width - 1);
    load_weights(&a, BUFFER(6), own_unit, column, weights);

    /* The first work-items finish one unit of one sequence each, and read ahead for that too. */
    int unit = first_unit + LOCAL_ID % RECURRENT_UNITS,
        row = first_row + LOCAL_ID / RECURRENT_UNITS;
    bool finishes = LOCAL_ID < RECURRENT_UNITS * ROWS && unit < a.width && row < a.batch;
    bool is_step = finishes && step < a.steps;
    int time = a.reverse != BACKWARD ? a.steps - 1 - step : step;
    int blocks = a.cell >= CELL_GRU ? 4 : 1, own = row * a.width + unit;
    int line = is_step ? time * a.batch + row : 0, at = line * a.width + unit;
    int first_sum = line * blocks * a.width + unit;
    float sums[4], addends[4];
#if BACKWARD
    EACH_GATE {
        bool exists = is_step && g < blocks;
        sums[g] = exists ? AS(float, BUFFER(1))[first_sum + g * a.width] : 0;
        addends[g] = exists && a.has[5] ? AS(float, BUFFER(5))[first_sum + g * a.width] : 0;
    }
    GLOBAL const float *states = AS(float, BUFFER(2));
    int earlier = a.reverse ? a.batch * a.width : -a.batch * a.width;
    float after = is_step ? states[at] : 0;
    float before = !is_step              ? 0
                   : step == a.steps - 1 ? scratch[a.initial + own]
                                         : states[at + earlier];
    float of_hidden = is_step && a.has[3] ? AS(float, BUFFER(3))[at] : 0;
    float of_cell = is_step && a.has[4] ? AS(float, BUFFER(4))[at] : 0;
#else
    EACH_GATE {
        bool exists = is_step && g < a.gates;
        sums[g] = exists ? AS(float, BUFFER(3))[(line * a.gates + g) * a.width + unit] : 0;
        addends[g] = exists && a.has[4] ? AS(float, BUFFER(4))[g * a.width + unit] : 0;
    }
    bool is_active = is_step && time < AS(int, scratch)[a.lengths + row];
#endif

    if (LOCAL_ID == 0 && a.takes_tickets && step > 0)
        await_count(ring + (step - 1) % RECURRENT_RING * RECURRENT_LINE,
                    ((step - 1) / RECURRENT_RING + 1) * a.unit_blocks.size);
    BARRIER();
    float carried = finishes ? scratch[a.carried + own] : 0;
    float hidden = finishes && !BACKWARD ? vectors[own] : 0;
    float acc[4][ROWS];
    EACH_GATE EACH_ROW acc[g][r] = 0;
    for (int first = 0; first < (BACKWARD && step == 0 ? 0 : a.width); first += 32 * DEPTH) {
        if (first > 0) load_weights(&a, BUFFER(6), own_unit, first + column, weights);
        multiply(&a, vectors + first_row * a.vector, a.batch - first_row, first + column, weights,
                 acc);
    }
    EACH_GATE EACH_ROW partial[(LOCAL_ID / 32 * UNIT_SUMS + g * ROWS + r) * PARTIAL_LD + column] =
        acc[g][r];
    BARRIER();
    if (LOCAL_ID < RECURRENT_UNITS * UNIT_SUMS) {
        LOCAL float *terms = partial + LOCAL_ID * PARTIAL_LD;
        float quarters[4] = {0, 0, 0, 0};
        UNROLL for (int i = 0; i < 32; i++) quarters[i % 4] += terms[i];
        terms[32] = (quarters[0] + quarters[1]) + (quarters[2] + quarters[3]);
    }
    BARRIER();

    if (finishes) {
        float fed[4];
        EACH_GATE {
            int sum =
                LOCAL_ID % RECURRENT_UNITS * UNIT_SUMS + g * ROWS + LOCAL_ID / RECURRENT_UNITS;
            fed[g] = g < a.gates ? partial[sum * PARTIAL_LD + 32] : 0;
        }
#if BACKWARD
        of_hidden += (fed[0] + fed[1]) + (fed[2] + fed[3]) + (a.cell == CELL_GRU ? carried : 0);
        of_cell += a.cell == CELL_LSTM ? carried : 0;
        if (is_step) {
            scratch[a.carried + own] =
                step_backward(a.cell, sums, before, after, of_hidden, of_cell);
            EACH_GATE {
                sums[g] += addends[g];
                if (g < blocks) AS(float, BUFFER(0))[first_sum + g * a.width] = sums[g];
            }
            if (a.cell == CELL_GRU) sums[2] = sums[3];
            EACH_GATE {
                if (g < a.gates) next_vectors[row * a.vector + g * a.width + unit] = sums[g];
            }
        } else {
            AS(float, BUFFER(0))[own] = of_hidden;
            AS(float, BUFFER(1))[own] = of_cell;
        }
#else
        EACH_GATE fed[g] += addends[g];
        if (a.cell == CELL_GRU) {
            fed[3] = fed[2];
            fed[2] = 0;
        }
        EACH_GATE sums[g] += fed[g];
        if (is_active) step_forward(a.cell, sums, &hidden, &carried);
        next_vectors[own] = hidden;
        scratch[a.carried + own] = carried;
        AS(float, BUFFER(0))[at] = is_active ? hidden : 0;
        if (a.keeps_all && a.cell == CELL_LSTM) AS(float, BUFFER(1))[at] = carried;
        EACH_GATE {
            if (a.keeps_all && g < blocks) AS(float, BUFFER(2))[first_sum + g * a.width] = sums[g];
        }
        if (!a.keeps_all && step == a.steps - 1) {
            AS(float, BUFFER(1))[own] = hidden;
            AS(float, BUFFER(2))[own] = carried;
        }
#endif
    }
    BARRIER();
    if (LOCAL_ID == 0 && a.takes_tickets) announce(ring + step % RECURRENT_RING * RECURRENT_LINE);
}
