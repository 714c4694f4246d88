/* Moving quantised values as they are. A quantiser puts every operator between a dequantize and a
 * quantize, even one that only rearranges its input, which would then move four times the bytes. */
#include <string.h>
#include <tenon/expression.h>

#include "lib/passes/match.h"
#include "lib/passes/passes.h"

enum { MOST_MOVES = 8 }; /* in a row */

/* A node that converts between f32 and bytes with one scale. */
typedef struct conversion {
    const tn_node *node;
    tn_elementwise function;
    tn_dtype bytes;
} conversion;

static bool match_conversion(const tn_graph *graph, int node, tn_elementwise_kind kind,
                             conversion *found) {
    const tn_matcher matcher = {.size = sizeof matcher, .graph = graph};
    found->node = tn_graph_node(graph, node);
    if (!tn_match_elementwise(&matcher, node, &found->function) || found->function.kind != kind)
        return false;
    const bool quantizes = kind == TN_ELEMENTWISE_QUANTIZE;
    const int input = found->node->inputs[0], output = found->node->outputs[0];
    found->bytes = tn_graph_value(graph, quantizes ? output : input)->dtype;
    return (found->bytes == TN_U8 || found->bytes == TN_I8) && found->function.p < 0x1p100 &&
           tn_graph_value(graph, quantizes ? input : output)->dtype == TN_F32;
}

static bool is_same(const conversion *a, const conversion *b) {
    return a->bytes == b->bytes && a->function.p == b->function.p && a->function.q == b->function.q;
}

static tn_tensor *convert(replay *r, const char *op, const conversion *c, tn_tensor *x) {
    tn_scope *s = r->scope;
    tn_tensor *scale = tn_scalar(s, c->function.p, TN_F32);
    return tn_apply(s, op, INPUTS(x, scale, tn_scalar(s, c->function.q, c->bytes)), NULL, 0);
}

static tn_tensor *requantize(replay *r, const conversion *from, const conversion *to,
                             tn_tensor *x) {
    return is_same(from, to) ? x : convert(r, "quantize", to, convert(r, "dequantize", from, x));
}

static bool is_call_of(const tn_node *node, const char *op) {
    return strcmp(tn_op_name(node->op), op) == 0;
}

/* Whether each result is an element of the first input, chosen by its place or its rank. */
static bool only_picks(const tn_node *node) {
    static const char *const names[] = {"reshape", "flatten",   "transpose", "permute",
                                        "squeeze", "unsqueeze", "slice",     "select",
                                        "split",   "flip",      "max_pool"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (is_call_of(node, names[i])) return true;
    return false;
}

static bool match_source(const tn_graph *graph, int index, conversion *source) {
    const tn_value *own = tn_graph_value(graph, index);
    return own && match_conversion(graph, own->producer, TN_ELEMENTWISE_DEQUANTIZE, source);
}

/* The open node that only moves elements into this value, which is read once; or NULL. */
static const tn_node *mover_of(const tn_graph *graph, const int32_t *claims, int index) {
    const int producer = tn_graph_value(graph, index)->producer;
    const tn_node *node = tn_graph_node(graph, producer);
    const bool is_open = node && claims[producer] < 0 && tn_match_sole_user(graph, index) >= 0;
    return is_open && (is_call_of(node, "cat") || only_picks(node)) ? node : NULL;
}

static int moved_inputs(const tn_node *node) {
    return is_call_of(node, "cat") ? node->input_count : 1;
}

/* Whether the value is made of dequantized bytes, by at most `moves` moves. */
static bool is_moved(const tn_graph *graph, const int32_t *claims, int index, int moves) {
    conversion from;
    if (match_source(graph, index, &from)) return true;
    const tn_node *node = moves > 0 ? mover_of(graph, claims, index) : NULL;
    for (int i = 0; node && i < moved_inputs(node); i++)
        if (!is_moved(graph, claims, node->inputs[i], moves - 1)) return false;
    return node != NULL;
}

static bool match_moves(const tn_graph *graph, const int32_t *claims, int node, conversion *to) {
    return match_conversion(graph, node, TN_ELEMENTWISE_QUANTIZE, to) &&
           mover_of(graph, claims, to->node->inputs[0]) &&
           is_moved(graph, claims, to->node->inputs[0], MOST_MOVES);
}

/* The bytes of such a value. `coding` is set to what they stand for, which is `to` if different
 * ones are joined. A window of max_pool that is all padding gives the least byte in place of minus
 * infinity, which only `to` would make of that too. */
static tn_tensor *moved_bytes(replay *r, int index, const conversion *to, conversion *coding) {
    if (match_source(r->graph, index, coding)) return replay_get(r, coding->node->inputs[0]);
    const tn_node *node = mover_of(r->graph, r->context, index);
    tn_tensor **operands = replay_operands(r, node);
    if (!operands) return NULL;
    const bool converts_first = is_call_of(node, "cat") || is_call_of(node, "max_pool");
    for (int i = 0; i < moved_inputs(node); i++) {
        operands[i] = moved_bytes(r, node->inputs[i], to, coding);
        if (converts_first) operands[i] = requantize(r, coding, to, operands[i]);
    }
    if (converts_first) *coding = *to;
    tn_tensor **outputs = operands + node->input_count;
    tn_call(r->scope, node->op, operands, node->input_count, node->attrs, node->attr_count, outputs,
            node->output_count);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] == index) return outputs[i];
    return NULL;
}

static bool move_bytes(replay *r, int node) {
    conversion to;
    if (!match_moves(r->graph, r->context, node, &to)) return false;
    conversion coding = to;
    tn_tensor *bytes = moved_bytes(r, to.node->inputs[0], &to, &coding);
    replay_set(r, to.node->outputs[0], requantize(r, &coding, &to, bytes));
    return true;
}

tn_graph *graph_move_quantized(tn_scope *s, tn_graph *graph, int32_t *claims) {
    conversion to;
    for (int i = 0; i < tn_graph_node_count(graph); i++) {
        if (!match_moves(graph, claims, i, &to)) continue;
        return graph_rewrite(
            s, graph, &(rewriting){.visit = move_bytes, .context = claims, .keeps_values = true});
    }
    return NULL;
}
