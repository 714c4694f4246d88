/* Recognising composite operators in the simpler ones that exporters write. */
#include <math.h>

#include "lib/passes/match.h"
#include "lib/passes/passes.h"

bool number_input(const tn_graph *graph, const tn_node *node, int input, double *number) {
    int other_rank = 0;
    for (int i = 0; i < node->input_count; i++) {
        int rank = tn_ndim(graph_tensor(graph, node->inputs[i]));
        if (i != input && rank > other_rank) other_rank = rank;
    }
    return tn_match_number(graph, node->inputs[input], other_rank, number);
}

static int without_plain_factors(const tn_graph *graph, int index, double *factor) {
    for (;;) {
        const tn_node *product = tn_match_producer(graph, index, "mul"),
                      *quotient = tn_match_producer(graph, index, "div");
        const tn_node *node = product ? product : quotient;
        double number;
        if (!node || node->attr_count) return index;
        int side = number_input(graph, node, 1, &number)              ? 1
                   : product && number_input(graph, node, 0, &number) ? 0
                                                                      : -1;
        if (side < 0 || !isnormal(number)) return index;
        *factor *= product ? number : 1 / number;
        index = node->inputs[1 - side];
    }
}

/* PyTorch multiplies halves by a number in f32, between two casts. */
int without_factors(const tn_graph *graph, int index, double *factor) {
    for (;;) {
        index = without_plain_factors(graph, index, factor);
        const tn_node *back = tn_match_producer(graph, index, "copy");
        double own = 1;
        if (!back || graph_tensor(graph, back->inputs[0])->operand.dtype != TN_F32) return index;
        const tn_node *up =
            tn_match_producer(graph, without_plain_factors(graph, back->inputs[0], &own), "copy");
        const tn_dtype dtype = graph_tensor(graph, index)->operand.dtype;
        if (!up || graph_tensor(graph, up->inputs[0])->operand.dtype != dtype) return index;
        *factor *= own;
        index = up->inputs[0];
    }
}

/* A claim cannot share a node, and an integer kernel has to take in the dequantisation of its
 * input. So each reader of a shared one gets one of its own. Gives whether the graph's outputs are
 * among the others. */
static bool dequantize_apart(replay *r, int reader) {
    const tn_node *node = &r->graph->nodes.at[reader];
    bool reads_an_output = false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_node *source = tn_match_producer(r->graph, node->inputs[i], "dequantize");
        if (!source || tn_match_sole_user(r->graph, node->inputs[i]) == reader) continue;
        replay_node(r, source);
        reads_an_output |= r->graph->values.at[node->inputs[i]].info.is_output;
    }
    return reads_an_output;
}

/* Transposes a quantised weight as integers, so that its layer reads the dequantisation itself. */
static tn_tensor *match_transposed_weight(replay *r, int result) {
    const tn_node *swap = tn_match_producer(r->graph, result, "transpose");
    const tn_node *source =
        swap ? tn_match_producer(r->graph, swap->inputs[0], "dequantize") : NULL;
    if (!source || !tn_node_has_only(source, "dim")) return NULL;
    tn_tensor *inputs[3], *swapped;
    for (int i = 0; i < 3; i++) inputs[i] = replay_get(r, tn_node_input(source, i));
    const int64_t first = tn_node_attr(swap, "dim0")->as.integer;
    const int64_t second = tn_node_attr(swap, "dim1")->as.integer;
    if (!inputs[0]->storage || tn_ndim(inputs[0]) != 2 || (first - second) % 2 == 0 ||
        tn_dtype_bits(tn_dtype_of(inputs[0])) < 8 ||
        !compute_ahead(r->scope, swap->op, inputs, 1, swap->attrs, swap->attr_count, &swapped, 1))
        return NULL;
    inputs[0] = swapped;
    const tn_attr dim = tn_attr_int("dim", tn_node_attr(source, "dim")->as.integer % 2 == 0);
    return tn_apply(r->scope, "dequantize", inputs, 3, &dim, 1);
}

/* Quantisers leave a weight that is shared by name dequantised, and quantise it again for each
 * reader. Folding keeps every dequantize, so this computes both. */
static bool requantize_constant(replay *r, const tn_node *node) {
    const tn_node *source = tn_match_producer(r->graph, node->inputs[0], "dequantize");
    const tn_node *both[] = {source, node};
    tn_tensor *result = NULL;
    for (int step = 0; source && step < 2; step++) {
        const tn_node *own = both[step];
        tn_tensor **operands = replay_operands(r, own);
        if (!operands) return false;
        if (result) operands[0] = result;
        for (int i = 0; i < own->input_count; i++)
            if (operands[i]->recording) return false;
        if (!compute_ahead(r->scope, own->op, operands, own->input_count, own->attrs,
                           own->attr_count, &result, 1))
            return false;
    }
    if (result) replay_set(r, node->outputs[0], result);
    return result != NULL;
}

static bool recognise_node(replay *r, int index) {
    const tn_node *node = &r->graph->nodes.at[index];
    if (node->op == tn_op_find("quantize") && requantize_constant(r, node)) return true;
    if (dequantize_apart(r, index)) {
        replay_node(r, node);
        return dequantize_apart(r, index);
    }
    if (node->output_count != 1) return false;
    int result = node->outputs[0];
    const tn_tensor *old = graph_tensor(r->graph, result);
    if (!tn_dtype_in(old->operand.dtype, TN_DTYPES_FLOAT) || tn_ndim(old) < 0) return false;
    tn_tensor *replacement = match_attention(r, result);
    if (!replacement) replacement = match_normalization(r, result);
    if (!replacement) replacement = match_softmax(r, result);
    if (!replacement) replacement = match_gated_activation(r, result);
    if (!replacement) replacement = match_group_norm(r, result);
    if (!replacement) replacement = match_selection(r, result);
    if (!replacement) replacement = match_pooled_relu_backward(r, result);
    if (!replacement) replacement = match_block_product(r, result);
    if (!replacement) replacement = match_transposed_weight(r, result);
    if (replacement) replay_set(r, result, replacement);
    return replacement != NULL;
}

tn_graph *graph_recognise(tn_scope *s, tn_graph *graph) {
    return graph_rewrite(s, graph, &(rewriting){.visit = recognise_node, .keeps_values = true});
}
