/* Mixtures of experts, in which each row meets only the weights that were chosen for it. */
#include <inttypes.h>

#include "plugins/onnx/node.h"

enum { MOST_EXPERTS = 4096 };

/* What expert number `expert` makes of some rows. */
typedef tn_tensor *expert_function(const onnx_node *n, int64_t expert, tn_tensor *rows);

/* For x [M, K] and choices [M, S] among `experts`, gives [M, S, N]. Each expert has nodes of its
 * own, so that a plan packs its weights once, and reads them only if it was chosen. */
static tn_tensor *route(const onnx_node *n, tn_tensor *x, tn_tensor *choices, int64_t experts,
                        expert_function *apply) {
    tn_scope *s = n->s;
    if (experts < 1 || experts > MOST_EXPERTS) {
        tn_fail(s, TN_ERROR_UNSUPPORTED, "there are %" PRId64 " experts, and may be 1 to %d",
                experts, MOST_EXPERTS);
        return NULL;
    }
    tn_tensor **places = tn_scope_alloc(s, 2 * (size_t)experts, sizeof *places);
    if (!places) return NULL;
    tn_tensor **results = places + experts;
    /* Looking the choices up checks them. */
    choices = APPLY(s, "index_select", count_to(s, tn_int(s, experts)), choices);
    tn_tensor *flat = tn_flatten(s, choices, 0, -1), *sizes = tn_shape_tensor(s, choices);
    tn_tensor *rows = tn_unsqueeze(s, count_to(s, size_along(s, x, 0)), 1);
    rows = tn_flatten(s, APPLY(s, "expand", rows, sizes), 0, -1);
    for (int64_t e = 0; e < experts; e++) {
        places[e] = tn_flatten(s, tn_nonzero(s, tn_eq(s, flat, tn_int(s, e))), 0, 1);
        results[e] = apply(n, e, tn_index_select(s, x, 0, tn_index_select(s, rows, 0, places[e])));
    }
    tn_tensor *order = tn_argsort(s, tn_cat(s, places, (int)experts, 0), 0, false);
    return APPLY(s, "index_select", tn_cat(s, results, (int)experts, 0),
                 APPLY(s, "reshape", order, sizes));
}

static tn_tensor *of_expert(const onnx_node *n, int input, int64_t expert) {
    return onnx_given(n, input) ? tn_select(n->s, n->inputs[input], 0, expert) : TN_NONE;
}

static tn_tensor *group_product(const onnx_node *n, int64_t group, tn_tensor *rows) {
    tn_tensor *weight = of_expert(n, 1, group);
    if (!onnx_int(n, "transB", 0)) weight = tn_transpose(n->s, weight, 0, 1);
    return tn_linear(n->s, rows, weight, of_expert(n, 3, group));
}

static void grouped_matmul(onnx_node *n) {
    if (!knows_shape(n->inputs[1]) || !knows_rank(n->inputs[0]) || !knows_rank(n->inputs[2]))
        onnx_defer(n, 3);
    else
        n->outputs[0] =
            route(n, n->inputs[0], onnx_index_input(n, 2), tn_size(n->inputs[1], 0), group_product);
}

const onnx_translator onnx_experts_translators[] = {
    {"GroupedMatMul", grouped_matmul, 3, 4, "transB", NULL},
    {0},
};
