/* The samples of docs/pytorch-programs.md. */
#include "tests/docs/sample.h"

void training(tn_scope *s) {
    tn_scope *trial = tn_scope_new(s);
    if (!tn_graph_load(trial, "model.pt2")) skip(s, "the pytorch plugin, with Jansson and zlib");
#include "training.sample"
    tn_tensor *x = tn_rand(s, TN_F32, TN_DIMS(2, 3, 8, 8)), *y;
    tn_graph_call(s, model, &x, 1, &y, 1);
    tn_backward(s, tn_sum(s, y, TN_DIMS(), false));
    EXPECT(HOLDS(s, tn_grad(s, tn_map_get(s, state, "head.2.bias")), 2, 2, 2, 2, 2));
    EXPECT(tn_map_count(tn_load_map(s, "tuned.pt", NULL, 0)) == tn_map_count(state));
}
