/* The order of the GPU backends' passes, and their questions about a graph. */
#include "backends/gpu/rewrite.h"

enum { MAX_VIEWS = 32 };

bool node_is(const tn_node *node, const char *names) {
    if (!node) return false;
    const char *name = tn_op_name(node->op);
    const size_t length = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at += length)
        if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
    return false;
}

bool graph_has(const tn_graph *graph, const char *names) {
    for (int i = 0; i < tn_graph_node_count(graph); i++)
        if (node_is(tn_graph_node(graph, i), names)) return true;
    return false;
}

const tn_node *producer_of(const tn_graph *graph, int value) {
    const tn_value *v = tn_graph_value(graph, value);
    return v ? tn_graph_node(graph, v->producer) : NULL;
}

/* Once the budget of views is spent, the answer is yes. */
static bool escapes(const tn_graph *graph, int value, int *budget) {
    const tn_value *v = tn_graph_value(graph, value);
    if (v->is_output || --*budget < 0) return true;
    for (int i = 0; i < v->user_count; i++) {
        const tn_node *user = tn_graph_node(graph, v->users[i]);
        const tn_op_def *def = definition_of(user);
        if (def->flags & TN_OP_EVALUATED && !node_is(user, "shape")) return true;
        if (def->view && escapes(graph, user->outputs[0], budget)) return true;
    }
    return false;
}

bool may_escape(const tn_graph *graph, int value) {
    return escapes(graph, value, &(int){MAX_VIEWS});
}

tn_tensor *call_on(tn_scope *s, const tn_rewriter *r, const tn_node *node, tn_tensor *first) {
    tn_tensor **inputs = tn_scope_alloc(s, (size_t)node->input_count, sizeof *inputs);
    if (!inputs) return NULL;
    inputs[0] = first;
    for (int i = 1; i < node->input_count; i++) inputs[i] = tn_rewriter_get(r, node->inputs[i]);
    return tn_apply(s, tn_op_name(node->op), inputs, node->input_count, node->attrs,
                    node->attr_count);
}

/* Masks are looked at before they are narrowed, and weights joined after. */
tn_graph *gpu_rewrite(tn_scope *s, tn_graph *graph, int device) {
    const uint64_t mark = tn_mark(s);
    const tn_dtype narrow = gpu_traits_of(device)->fast_dtype;
    tn_graph *copy = graph;
    if (graph_has(copy, ATTENTION_OPERATORS " layer_norm rms_norm linear softmax"))
        copy = rewrite_spellings(s, copy);
    if (graph_has(copy, ATTENTION_OPERATORS)) copy = rewrite_attention(s, copy);
    if (copy && narrow && tn_scope_precision(s) == TN_PRECISION_FAST)
        copy = rewrite_narrowed(s, copy, narrow);
    if (graph_has(copy, "linear matmul")) copy = rewrite_products(s, copy);
    return copy == graph ? graph : tn_drop_since(s, mark, copy);
}
