/* The gates of recurrent layers, forwards and backwards. See isa/training.h. */
#ifndef TENON_SIMD_ISA_KERNELS_RECURRENT_H
#define TENON_SIMD_ISA_KERNELS_RECURRENT_H

#include "backends/simd/isa/kernels/activations.h"

/* Turns the sums into the input, forget, cell and output gates of an LSTM; the reset, update and
 * new ones of a GRU; or a plain layer's result, as the third. */
INLINE void activate_gates(vec x[LSTM], int gates, bool relu) {
    if (gates == RNN) x[2] = x[0];
    if (gates != RNN) {
        x[0] = vec_logistic(vec_splat(1), x[0]);
        x[1] = vec_logistic(vec_splat(1), x[1]);
    }
    if (gates == LSTM) x[3] = vec_logistic(vec_splat(1), x[3]);
    if (gates == GRU) x[2] = vec_fma(x[0], x[3], x[2]);
    x[2] = relu ? vec_max(vec_zero(), x[2]) : vec_tanh(x[2]);
}

INLINE void store_gates(float *out, const recurrent_units *u, const vec x[LSTM], int lanes) {
    UNROLL for (int i = 0; i < LSTM; i++) {
        if (i == 0 || u->gates != RNN) vec_store_part(out + i * u->hidden_size, x[i], lanes);
    }
}

static void recurrent_forward(const recurrent_units *given) {
    const recurrent_units u = *given;
    for (int64_t at = 0; at < u.count; at += LANES) {
        const int lanes = lanes_of(u.count - at);
        vec x[LSTM] = {0};
        UNROLL for (int i = 0; i < LSTM; i++) {
            if (i >= u.gates) break;
            const vec fed = vec_load_part(u.fed + i * NC + at, lanes);
            x[i] = vec_load_part(u.projected + i * u.hidden_size + at, lanes);
            if (u.gates == GRU && i == 2)
                x[3] = fed;
            else
                x[i] += fed;
        }
        if (u.sums) store_gates(u.sums + at, &u, x, lanes);
        activate_gates(x, u.gates, u.relu);
        vec hidden = x[2];
        if (u.gates == GRU)
            hidden = vec_fma(vec_load_part(u.hidden + at, lanes) - x[2], x[1], x[2]);
        if (u.gates == LSTM) {
            const vec cell = vec_fma(vec_load_part(u.cell + at, lanes), x[1], x[0] * x[2]);
            vec_store_part(u.new_cell + at, cell, lanes);
            hidden = x[3] * vec_tanh(cell);
        }
        vec_store_part(u.new_hidden + at, hidden, lanes);
    }
}

INLINE vec plus_given(vec x, const float *more, int64_t at, int lanes) {
    return more ? x + vec_load_part(more + at, lanes) : x;
}

INLINE vec sigmoid_slope(vec y) { return y * (1 - y); }
INLINE vec tanh_slope(vec y) { return 1 - y * y; }

static void recurrent_backward(const recurrent_units *given) {
    const recurrent_units u = *given;
    for (int64_t at = 0; at < u.count; at += LANES) {
        const int lanes = lanes_of(u.count - at);
        vec dh = plus_given(vec_load_part(u.fed + at, lanes), u.of_hidden, at, lanes), x[LSTM];
        if (u.gates == RNN) {
            const vec y = vec_load_part(u.new_hidden + at, lanes);
            const vec passed = vec_if_less(vec_zero(), y, dh, vec_if_nan(y, dh, vec_zero()));
            vec_store_part(u.of_sums + at, u.relu ? passed : dh * tanh_slope(y), lanes);
            continue;
        }
        UNROLL for (int i = 0; i < LSTM; i++) {
            x[i] = vec_load_part(u.sums + i * u.hidden_size + at, lanes);
        }
        activate_gates(x, u.gates, false);
        vec carried = vec_load_part(u.carried + at, lanes), of_sums[LSTM];
        if (u.gates == GRU) {
            dh += carried;
            carried = dh * x[1];
            of_sums[2] = (dh - carried) * tanh_slope(x[2]);
            of_sums[0] = of_sums[2] * x[3] * sigmoid_slope(x[0]);
            of_sums[1] = dh * (vec_load_part(u.hidden + at, lanes) - x[2]) * sigmoid_slope(x[1]);
            of_sums[3] = of_sums[2] * x[0];
        } else {
            const vec squashed = vec_tanh(vec_load_part(u.new_cell + at, lanes));
            const vec dc =
                plus_given(carried, u.of_cell, at, lanes) + dh * x[3] * tanh_slope(squashed);
            carried = dc * x[1];
            of_sums[0] = dc * x[2] * sigmoid_slope(x[0]);
            of_sums[1] = dc * vec_load_part(u.cell + at, lanes) * sigmoid_slope(x[1]);
            of_sums[2] = dc * x[0] * tanh_slope(x[2]);
            of_sums[3] = dh * squashed * sigmoid_slope(x[3]);
        }
        vec_store_part(u.carried + at, carried, lanes);
        store_gates(u.of_sums + at, &u, of_sums, lanes);
    }
}

#endif
