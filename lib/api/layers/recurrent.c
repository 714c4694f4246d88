/* LSTM and GRU layers. */
#include <math.h>
#include <stdio.h>

#include "lib/api/layers/module.h"

enum { MOST_LAYERS = 1 << 16 };

/* The layer's own parameters, in the order of tn_lstm; any that the user has added follow them. */
static tn_tensor **parameters_of(tn_scope *s, const tn_module *m, int *count) {
    *count = (int)m->recurrent.layers * (m->recurrent.bidirectional ? 2 : 1) *
             (m->recurrent.bias ? 4 : 2);
    tn_tensor **parameters = tn_scope_alloc(s, (size_t)*count, sizeof *parameters);
    for (int i = 0; parameters && i < *count; i++) parameters[i] = tn_map_tensor(m->parameters, i);
    return parameters;
}

/* `first` and `last` are the hidden state and, in an LSTM, the cell state. */
static tn_tensor *run(tn_scope *s, tn_module *m, bool is_lstm, tn_tensor *x,
                      tn_tensor *const *first, tn_tensor **const *last) {
    const uint64_t mark = tn_mark(s);
    tn_tensor *results[3] = {NULL};
    if (module_is(s, m, is_lstm ? "lstm" : "gru")) {
        int count;
        tn_tensor **parameters = parameters_of(s, m, &count);
        const bool train = m->recurrent.dropout > 0 && tn_module_is_training(s, m);
        if (is_lstm)
            results[0] = tn_lstm(s, x, first[0], first[1], parameters, count, m->recurrent.bias,
                                 m->recurrent.layers, m->recurrent.dropout, train,
                                 m->recurrent.bidirectional, m->recurrent.batch_first,
                                 last[0] ? &results[1] : NULL, last[1] ? &results[2] : NULL);
        else
            results[0] =
                tn_gru(s, x, first[0], parameters, count, m->recurrent.bias, m->recurrent.layers,
                       m->recurrent.dropout, train, m->recurrent.bidirectional,
                       m->recurrent.batch_first, last[0] ? &results[1] : NULL);
    }
    return hand_over(s, mark, results, last, 3);
}

tn_tensor *tn_lstm_forward(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor *h0, tn_tensor *c0,
                           tn_tensor **hn, tn_tensor **cn) {
    return run(s, m, true, x, (tn_tensor *[]){h0, c0}, (tn_tensor * *[]){hn, cn});
}

tn_tensor *tn_gru_forward(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor *h0, tn_tensor **hn) {
    return run(s, m, false, x, (tn_tensor *[]){h0, TN_NONE}, (tn_tensor * *[]){hn, NULL});
}

static tn_tensor *lstm(tn_scope *s, tn_module *m, tn_tensor *x) {
    return tn_lstm_forward(s, m, x, TN_NONE, TN_NONE, NULL, NULL);
}

static tn_tensor *gru(tn_scope *s, tn_module *m, tn_tensor *x) {
    return tn_gru_forward(s, m, x, TN_NONE, NULL);
}

static tn_module *recurrent_new(tn_scope *s, tn_module *parent, const char *name, bool is_lstm,
                                int64_t input_size, int64_t hidden_size, int64_t layers, bool bias,
                                bool batch_first, double dropout, bool bidirectional) {
    tn_module *m = module_begin(s, is_lstm ? "lstm" : "gru", is_lstm ? lstm : gru);
    if (!m) return NULL;
    m->recurrent.layers = layers;
    m->recurrent.dropout = dropout;
    m->recurrent.bias = bias;
    m->recurrent.batch_first = batch_first;
    m->recurrent.bidirectional = bidirectional;
    expect_at_least(s, "input_size", input_size, 1);
    expect_at_least(s, "hidden_size", hidden_size, 1);
    expect_at_least(s, "num_layers", layers, 1);
    expect_probability(s, "dropout", dropout);
    if (layers > MOST_LAYERS || hidden_size > INT32_MAX)
        tn_fail(s, TN_ERROR_ARGUMENT, "num_layers is over 2^16, or hidden_size over 2^31");
    if (!scope_ok(s)) return module_finish(s, m, parent, name);

    static const char *const stems[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const int directions = bidirectional ? 2 : 1;
    const int64_t rows = (is_lstm ? 4 : 3) * hidden_size;
    for (int at = 0; at < layers * directions && scope_ok(s); at++) {
        const int layer = at / directions;
        const int64_t inputs = layer ? directions * hidden_size : input_size;
        for (int i = 0; i < (bias ? 4 : 2); i++) {
            char label[40];
            snprintf(label, sizeof label, "%s_l%d%s", stems[i], layer,
                     at % directions ? "_reverse" : "");
            const tn_dims shape = {i < 2 ? 2 : 1, {rows, i == 0 ? inputs : hidden_size}};
            module_add_uniform(s, m, label, &shape, 1 / sqrt((double)hidden_size));
        }
    }
    return module_finish(s, m, parent, name);
}

tn_module *tn_lstm_new(tn_scope *s, tn_module *parent, const char *name, int64_t input_size,
                       int64_t hidden_size, int64_t num_layers, bool bias, bool batch_first,
                       double dropout, bool bidirectional) {
    return recurrent_new(s, parent, name, true, input_size, hidden_size, num_layers, bias,
                         batch_first, dropout, bidirectional);
}

tn_module *tn_gru_new(tn_scope *s, tn_module *parent, const char *name, int64_t input_size,
                      int64_t hidden_size, int64_t num_layers, bool bias, bool batch_first,
                      double dropout, bool bidirectional) {
    return recurrent_new(s, parent, name, false, input_size, hidden_size, num_layers, bias,
                         batch_first, dropout, bidirectional);
}
