/* Recurrent layers as one kernel: each kind, at sizes that cross panels, blocks and threads. */
#include "tests/simd/networks.h"

typedef struct layer {
    const char *name, *kind, *candidate;
    int64_t gates, steps, batch, features, width;
    bool reverse, has_state, has_lengths;
} layer;

static const layer layers[] = {
    {"a small lstm", "lstm", "tanh", 4, 9, 1, 5, 7, false, false, false},
    {"an lstm whose steps are shared by threads", "lstm", "tanh", 4, 6, 1, 33, 200, true, true,
     false},
    {"an lstm on sequences of several lengths", "lstm", "tanh", 4, 5, 31, 8, 70, false, true, true},
    {"a gru on a batch", "gru", "tanh", 3, 7, 13, 20, 129, false, true, false},
    {"a reversed gru on sequences of several lengths", "gru", "tanh", 3, 6, 4, 3, 17, true, false,
     true},
    {"a plain layer with tanh", "rnn", "tanh", 1, 8, 2, 10, 65, false, true, false},
    {"a plain layer with relu", "rnn", "relu", 1, 4, 50, 6, 90, true, false, false},
    {"no steps give the first state back", "lstm", "tanh", 4, 0, 3, 4, 5, false, true, false},
    {"no features leave the biases", "gru", "tanh", 3, 3, 2, 0, 5, false, false, false},
};

/* Gives the output of every step, and then the last states. */
static tn_tensor *build_layer(tn_scope *s, tn_tensor *x, const void *variant) {
    const layer *l = variant;
    const int64_t rows = l->gates * l->width;
    const tn_dims state = TN_DIMS(l->batch, l->width);
    tn_tensor *inputs[9] = {x}, *outputs[3];
    inputs[1] = constant(s, TN_F32, TN_DIMS(rows, l->features), -0.5, 0.5);
    inputs[2] = constant(s, TN_F32, TN_DIMS(rows, l->width), -0.1, 0.1);
    for (int i = 3; i < 5; i++) inputs[i] = weights(s, TN_DIMS(rows));
    for (int i = 5; i < 7; i++) inputs[i] = l->has_state ? weights(s, state) : TN_NONE;
    inputs[7] = TN_NONE;
    inputs[8] =
        l->has_lengths ? constant(s, TN_I64, TN_DIMS(l->batch), 0, (double)l->steps + 1) : TN_NONE;
    tn_call(s, tn_op_find("recurrent"), inputs, 9,
            SETTINGS(tn_attr_string("kind", l->kind), tn_attr_int("reverse", l->reverse),
                     tn_attr_string("candidate_activation", l->candidate)),
            outputs, 3);
    for (int i = 1; i < 3; i++) outputs[i] = tn_unsqueeze(s, outputs[i], 0);
    return tn_cat(s, outputs, 3, 0);
}

int main(void) {
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
        const layer *l = &layers[i];
        compare_both_ways(&(comparison){build_layer, l, TN_DIMS(l->steps, l->batch, l->features),
                                        i % 2, 2, 2, 5e-6},
                          l->name);
    }
    return tap_done();
}
