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

/* What tn_lstm and tn_gru do for the gated kinds. `results` gets the output and the last state. */
static void plain_layers(aten_call *c, tn_tensor *const *params, int each, int runs,
                         tn_tensor **results) {
    tn_scope *s = c->s;
    int directions = 1 + arg_flag(c, "bidirectional");
    tn_tensor **last = tn_scope_alloc(s, (size_t)runs, sizeof *last);
    tn_tensor *x = arg_flag(c, "batch_first") ? tn_transpose(s, c->x, 0, 1) : c->x, *outputs[2];
    for (int run = 0; last && run < runs; run++) {
        int direction = run % directions;
        tn_tensor *weights[4], *states[2] = {tn_select(s, arg_tensor(c, "hx"), 0, run), TN_NONE};
        for (int i = 0; i < 4; i++) weights[i] = i < each ? params[run * each + i] : TN_NONE;
        if (run && !direction) x = tn_dropout(s, x, arg_real(c, "dropout"), arg_flag(c, "train"));
        outputs[direction] = run_layer(c, x, weights, states, direction);
        last[run] = states[0];
        if (direction == directions - 1) x = direction ? tn_cat(s, outputs, 2, 2) : outputs[0];
    }
    results[0] = arg_flag(c, "batch_first") ? tn_transpose(s, x, 0, 1) : x;
    results[1] = tn_stack(s, last, runs, 0);
}

static tn_tensor *layers(aten_call *c) {
    bool has_biases = arg_flag(c, "has_biases"), bidirectional = arg_flag(c, "bidirectional");
    bool train = arg_flag(c, "train"), batch_first = arg_flag(c, "batch_first");
    int64_t layer_count = arg_int(c, "num_layers");
    double dropout = arg_real(c, "dropout");
    int count, each = has_biases ? 4 : 2, in_layer = bidirectional ? 2 * each : each;
    tn_tensor **params = arg_tensors(c, "params", &count), *first[2], *results[3] = {NULL};
    if (count == 0 || count % in_layer != 0 || count / in_layer != layer_count)
        tn_fail(c->s, TN_ERROR_UNSUPPORTED, "'params' with projections are not supported");
    if (!aten_ok(c->importer)) return NULL;
    read_states(c, first);
    if (c->op->variant == LSTM)
        results[0] = tn_lstm(c->s, c->x, first[0], first[1], params, count, has_biases, layer_count,
                             dropout, train, bidirectional, batch_first, &results[1], &results[2]);
    else if (c->op->variant == GRU)
        results[0] = tn_gru(c->s, c->x, first[0], params, count, has_biases, layer_count, dropout,
                            train, bidirectional, batch_first, &results[1]);
    else
        plain_layers(c, params, each, count / each, results);
    return aten_results(c, results, c->op->variant == LSTM ? 3 : 2);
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
