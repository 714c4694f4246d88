/* Gathering elementwise nodes that feed each other into an expression. */
#include <tenon/expression.h>

#include "backends/common/match.h"

/* The members, from the last node backwards, and what they were last compiled to. */
typedef struct chain {
    const tn_matcher *matcher;
    const tn_chain_rules *rules;
    int count;
    int32_t nodes[TN_EXPRESSION_INSTRUCTIONS];
    tn_elementwise functions[TN_EXPRESSION_INSTRUCTIONS];
    int operand_counts[TN_EXPRESSION_INSTRUCTIONS];

    tn_expression *expression;
    int32_t inputs[TN_EXPRESSION_INPUTS];       /* the value of each of its inputs, */
    int32_t constants[TN_EXPRESSION_CONSTANTS]; /* and of each of its constants */
} chain;

static bool is_embedded(const chain *c, const tn_value *value, double *number) {
    return c->rules->embeds_constants &&
           tn_dtype_in(value->dtype, TN_DTYPES_FLOAT | TN_DTYPE_BIT(TN_BOOL)) &&
           tn_match_number(c->matcher->graph, value->index, TN_MAX_RANK, number);
}

/* The operand for a value, which becomes an input or a constant if no member computes it. */
static int operand_for(chain *c, int index) {
    tn_expression *e = c->expression;
    const tn_value *value = tn_graph_value(c->matcher->graph, index);
    if (!value) return TN_NO_OPERAND;

    int known = position_in(c->nodes, c->count, value->producer);
    if (known >= 0) return TN_FIRST_RESULT + c->count - 1 - known;
    known = position_in(c->inputs, e->input_count, index);
    if (known >= 0) return TN_FIRST_INPUT + known;
    known = position_in(c->constants, e->constant_count, index);
    if (known >= 0) return TN_FIRST_CONSTANT + known;

    double number;
    if (is_embedded(c, value, &number)) {
        const int constant = tn_expression_constant(e, value->dtype, number);
        if (!e->overflowed) c->constants[constant - TN_FIRST_CONSTANT] = index;
        return constant;
    }
    const int input = tn_expression_input(e, value->dtype);
    if (!e->overflowed) c->inputs[input - TN_FIRST_INPUT] = index;
    return input;
}

static void compile(chain *c) {
    const tn_graph *graph = c->matcher->graph;
    const size_t callers_size = c->expression->size;
    tn_expression_init(c->expression);
    c->expression->size = callers_size;
    for (int member = c->count - 1; member >= 0; member--) {
        const tn_node *node = tn_graph_node(graph, c->nodes[member]);
        int operands[3] = {TN_NO_OPERAND, TN_NO_OPERAND, TN_NO_OPERAND};
        for (int i = 0; i < c->operand_counts[member]; i++)
            operands[i] = operand_for(c, tn_node_input(node, i));
        tn_expression_apply(c->expression, tn_graph_value(graph, node->outputs[0])->dtype,
                            c->functions[member], operands[0], operands[1], operands[2]);
    }
}

/* Adds a node before all members, if the backend can run the chain with it. */
static bool try_member(chain *c, int node) {
    if (c->count == TN_EXPRESSION_INSTRUCTIONS) return false;
    c->operand_counts[c->count] = tn_match_elementwise(c->matcher, node, &c->functions[c->count]);
    if (c->operand_counts[c->count] == 0) return false;
    c->nodes[c->count++] = node;
    compile(c);
    if (!c->expression->overflowed && c->rules->accepts(c->expression)) return true;
    c->count--;
    compile(c);
    return false;
}

/* The latest node before `limit` whose result only members read; or -1. A result that is broadcast
 * would be computed again for each repeat, so it stays outside. */
static int next_candidate(const chain *c, int limit, const tn_dims *shape) {
    const tn_graph *graph = c->matcher->graph;
    int best = -1;
    for (int i = 0; i < c->expression->input_count; i++) {
        const tn_value *value = tn_graph_value(graph, c->inputs[i]);
        if (value->producer > best && value->producer < limit &&
            tn_dims_equal(&value->shape, shape) &&
            tn_match_internal(graph, value->index, c->nodes, c->count))
            best = value->producer;
    }
    return best;
}

bool tn_match_chain(const tn_matcher *matcher, int last, const tn_chain_rules *rules,
                    tn_fusion *fusion, tn_expression *expression) {
    chain c = {.matcher = matcher, .rules = rules, .expression = expression};
    if (!try_member(&c, last) || !tn_fusion_start(fusion, matcher->graph, last)) return false;

    const tn_dims *shape = &tn_graph_value(matcher->graph, fusion->result)->shape;
    for (int node = last; (node = next_candidate(&c, node, shape)) >= 0;)
        if (try_member(&c, node)) tn_fusion_add(fusion, node);

    fusion->input_count = expression->input_count;
    for (int i = 0; i < TN_FUSION_INPUTS; i++)
        fusion->inputs[i] = i < expression->input_count ? c.inputs[i] : -1;
    return true;
}
