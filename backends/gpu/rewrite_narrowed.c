/* TN_PRECISION_FAST: an f32 network becomes one in 16 bits.
 *
 * A product or a convolution with a constant weight is narrowed. So is what follows one, as long as
 * it leads to another, and is an operator that 16-bit models use as well. Whatever comes before the
 * first or after the last, such as positions, angles and boxes, stays f32. Every narrowed value
 * also gets a cast back, which is pruned unless something reads it. */
#include "backends/gpu/rewrite.h"

enum { MAX_VIEWS = 8 };

#define LAYERS "linear matmul convolution conv_transpose"

/* These are narrowed with their input even at the end of a network, since they read much. */
#define COSTLY                                                                                     \
    LAYERS " " ATTENTION_OPERATORS " layer_norm rms_norm group_norm batch_norm max_pool avg_pool"

#define FOLLOWERS                                                                                  \
    "add sub mul div neg abs maximum minimum clamp where relu leaky_relu elu gelu silu "           \
    "sigmoid tanh hardsigmoid hardswish mish softmax mean amax cat pad interpolate "               \
    "rotary_embedding"

/* These may be given a mask whose "minus infinity" is the lowest f32. */
#define MASK_TAKERS "add where maximum clamp " ATTENTION_OPERATORS

typedef struct value_state {
    bool is_wanted, is_narrow;
    tn_tensor *narrow; /* the value itself if `is_narrow`; else its cast, or NULL */
} value_state;

typedef struct pass {
    const tn_graph *graph;
    tn_dtype dtype;
    tn_scope *owner;
    value_state *values;
} pass;

static bool follows(const tn_node *node) {
    const tn_op_def *def = definition_of(node);
    return def->view ||
           (def->flags & TN_OP_MOVES_ELEMENTS && !(def->flags & TN_OP_UPDATES_INPUT)) ||
           node_is(node, FOLLOWERS) || (node_is(node, "copy") && !node->attr_count);
}

static bool is_f32(const tn_graph *graph, int value) {
    return value >= 0 && dtype_of(graph, value) == TN_F32 && shape_of(graph, value)->rank >= 0;
}

static bool may_narrow(const pass *p, const tn_node *node) {
    if (node->output_count != 1 || !is_f32(p->graph, node->outputs[0])) return false;
    const int64_t length =
        node->input_count ? last_size(shape_of(p->graph, node->inputs[0]), 1) : 0;
    if (node_is(node, "linear matmul") && length >= 0 && length < GPU_MIN_ROUNDED_SUM) return false;
    return node_is(node, COSTLY) || (follows(node) && p->values[node->outputs[0]].is_wanted);
}

static void find_wanted(const pass *p) {
    for (int index = tn_graph_node_count(p->graph) - 1; index >= 0; index--) {
        const tn_node *node = tn_graph_node(p->graph, index);
        for (int i = 0; may_narrow(p, node) && i < node->input_count; i++)
            if (node->inputs[i] >= 0) p->values[node->inputs[i]].is_wanted = true;
    }
}

static bool narrows(const pass *p, const tn_node *node) {
    if (!may_narrow(p, node)) return false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(p->graph, node->inputs[i]);
        if (input && (p->values[input->index].is_narrow ||
                      (i == 1 && input->constant && node_is(node, LAYERS))))
            return true;
    }
    return false;
}

/* What is finite stays so. */
static tn_tensor *saturated(tn_scope *s, tn_tensor *x, tn_dtype dtype) {
    const double largest = dtype == TN_F16 ? 65504 : 0x1.fep127;
    return tn_where(s, tn_isinf(s, x), x,
                    tn_clamp(s, x, tn_float(s, -largest), tn_float(s, largest)));
}

/* Views that keep all elements are made again after the cast, so that the layers that each have a
 * view of one mask share it. */
static tn_tensor *narrowed(tn_scope *s, tn_rewriter *r, const pass *p, int value, bool saturates,
                           int views) {
    tn_tensor *x = tn_rewriter_get(r, value);
    if (value < 0 || dtype_of(p->graph, value) != TN_F32) return x;
    value_state *state = &p->values[value];
    if (state->narrow) return state->narrow;
    const tn_node *view = producer_of(p->graph, value);
    if (views > 0 && node_is(view, "expand reshape unsqueeze"))
        x = call_on(s, r, view, narrowed(s, r, p, view->inputs[0], saturates, views - 1));
    else
        x = tn_to(s, saturates ? saturated(s, x, p->dtype) : x, p->dtype, NULL);
    state->narrow = tn_keep(p->owner, x);
    return x;
}

static bool narrow_node(tn_scope *s, tn_rewriter *r, int index, void *context) {
    const pass *p = context;
    const tn_node *node = tn_graph_node(p->graph, index);
    if (node_is(node, "shape") && p->values[node->inputs[0]].is_narrow) {
        tn_rewriter_set(r, node->outputs[0], tn_shape_tensor(s, p->values[node->inputs[0]].narrow));
        return true;
    }
    if (!narrows(p, node)) return false;
    tn_tensor **inputs = tn_scope_alloc(s, (size_t)node->input_count, sizeof *inputs);
    for (int i = 0; inputs && i < node->input_count; i++)
        inputs[i] = narrowed(s, r, p, node->inputs[i], node_is(node, MASK_TAKERS), MAX_VIEWS);
    tn_tensor *y =
        tn_apply(s, tn_op_name(node->op), inputs, node->input_count, node->attrs, node->attr_count);
    value_state *state = &p->values[node->outputs[0]];
    state->narrow = tn_keep(p->owner, y);
    state->is_narrow = state->narrow != NULL;
    tn_rewriter_set(r, node->outputs[0], tn_to(s, y, TN_F32, NULL));
    return true;
}

tn_graph *rewrite_narrowed(tn_scope *s, tn_graph *graph, tn_dtype dtype) {
    pass p = {graph, dtype, tn_scope_new(s),
              tn_alloc(s, (size_t)tn_graph_value_count(graph), sizeof *p.values)};
    tn_graph *copy = NULL;
    if (p.values) {
        find_wanted(&p);
        copy = tn_graph_rewrite(s, graph, narrow_node, &p);
    }
    tn_scope_free(p.owner);
    tn_free(p.values);
    return copy;
}
