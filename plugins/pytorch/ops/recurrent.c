/* Recurrent layers and their cells. */
#include "plugins/pytorch/ops/ops.h"

enum { LSTM, GRU, RNN_TANH, RNN_RELU };

/* One direction of one layer. `weights` are those of the input and the hidden state and then their
 * biases; `states` are the hidden and the cell state, before and after. */
static tn_tensor *run_layer(aten_call *c, tn_tensor *x, tn_tensor *const *weights,
                            tn_tensor **states, bool reverse) {
    static const char *const kinds[] = {"lstm", "gru", "rnn", "rnn"};
    tn_tensor *results[3];
    tn_call(
        c->s, tn_op_find("recurrent"),
        INPUTS(x, weights[0], weights[1], weights[2], weights[3], states[0], states[1]),
        ATTRS(tn_attr_string("kind", kinds[c->op->variant]), tn_attr_int("reverse", reverse),
              tn_attr_string("candidate_activation", c->op->variant == RNN_RELU ? "relu" : "tanh")),
        results, 3);
    states[0] = results[1];
    states[1] = results[2];
    return results[0];
}

static void read_states(aten_call *c, tn_tensor **states) {
    const aten_value *given = arg(c, "hx");
    states[0] = given->cell ? given->tensor : aten_item(given, 0)->tensor;
    states[1] = given->cell ? TN_NONE : aten_item(given, 1)->tensor;
}

static tn_tensor *layers(aten_call *c) {
    tn_scope *s = c->s;
    int count, each = arg_flag(c, "has_biases") ? 4 : 2;
    int directions = arg_flag(c, "bidirectional") ? 2 : 1,
        state_count = 1 + (c->op->variant == LSTM);
    tn_tensor **parameters = arg_tensors(c, "params", &count), *first[2];
    int runs = count / each;
    if (count == 0 || count % (each * directions) != 0 ||
        runs / directions != arg_int(c, "num_layers"))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "'params' with projections are not supported");
    tn_tensor **last = tn_scope_alloc(s, 2 * (size_t)runs + 1, sizeof *last);
    if (!last) return NULL;
    read_states(c, first);

    tn_tensor *x = arg_flag(c, "batch_first") ? tn_transpose(s, c->x, 0, 1) : c->x;
    for (int run = 0; run < runs; run += directions) {
        tn_tensor *outputs[2];
        if (run) x = tn_dropout(s, x, arg_real(c, "dropout"), arg_flag(c, "train"));
        for (int d = 0; d < directions; d++) {
            tn_tensor *weights[4], *states[2] = {TN_NONE, TN_NONE};
            for (int i = 0; i < 4; i++)
                weights[i] = i < each ? parameters[(run + d) * each + i] : TN_NONE;
            for (int i = 0; i < state_count; i++) states[i] = tn_select(s, first[i], 0, run + d);
            outputs[d] = run_layer(c, x, weights, states, d == 1);
            last[run + d] = states[0];
            last[runs + run + d] = states[1];
        }
        x = directions == 2 ? tn_cat(s, outputs, 2, 2) : outputs[0];
    }
    tn_tensor *results[3] = {arg_flag(c, "batch_first") ? tn_transpose(s, x, 0, 1) : x};
    for (int i = 0; i < state_count; i++) results[1 + i] = tn_stack(s, last + i * runs, runs, 0);
    return aten_results(c, results, 1 + state_count);
}

static tn_tensor *cell(aten_call *c) {
    tn_tensor *states[2];
    read_states(c, states);
    run_layer(c, tn_unsqueeze(c->s, c->x, 0),
              (tn_tensor *[]){arg_tensor(c, "w_ih"), arg_tensor(c, "w_hh"), arg_tensor(c, "b_ih"),
                              arg_tensor(c, "b_hh")},
              states, false);
    return c->op->variant == LSTM ? aten_results(c, states, 2) : states[0];
}

#define LAYERS " params:v has_biases:b num_layers:i dropout:n train:b bidirectional:b batch_first:b"
#define CELL " w_ih w_hh b_ih? b_hh?"

const aten_op aten_recurrent_ops[] = {
    OP("lstm", "input hx:v" LAYERS, layers, .variant = LSTM),
    OP("gru", "input hx" LAYERS, layers, .variant = GRU),
    OP("rnn_tanh", "input hx" LAYERS, layers, .variant = RNN_TANH),
    OP("rnn_relu", "input hx" LAYERS, layers, .variant = RNN_RELU),
    OP("lstm_cell", "input hx:v" CELL, cell, .variant = LSTM),
    OP("gru_cell", "input hx" CELL, cell, .variant = GRU),
    OP("rnn_tanh_cell", "input hx" CELL, cell, .variant = RNN_TANH),
    OP("rnn_relu_cell", "input hx" CELL, cell, .variant = RNN_RELU),
    END_OF_OPS};
