/* Gathering a chain. Unlike tn_match_chain's, it may have several outputs: a backward pass reads
 * what the forward pass computed on its way, and an optimiser updates a weight and its averages. */
#include "backends/gpu/chain.h"

#include <limits.h>
#include <math.h>

typedef struct gathering {
    const tn_matcher *matcher;
    const bool *taken;
    int last;
    const tn_dims *shape;
} gathering;

static int position_of(const int32_t *list, int count, int item) {
    for (int i = 0; i < count; i++)
        if (list[i] == item) return i;
    return -1;
}

static bool is_member(const chain *c, int node) {
    return position_of(c->nodes, c->node_count, node) >= 0;
}

static bool is_adam(const tn_node *node) { return strcmp(tn_op_name(node->op), "adam_step") == 0; }

/* Whether the backend's own kernel for the node is elementwise code. A copy that does not convert
 * is there to change the layout, which tiles do better, unless it only writes a variable. */
static bool has_steps(const tn_matcher *m, int index) {
    const tn_node *node = tn_graph_node(m->graph, index);
    tn_elementwise f = {0};
    if (is_adam(node) ? !tn_match_node(m, index, NULL) : !tn_match_elementwise(m, index, &f))
        return false;
    const tn_kernel *kernel = kernel_named(tn_op_name(node->op));
    const tn_value *result = tn_graph_value(m->graph, node->outputs[0]);
    const int first = f.kind == TN_ELEMENTWISE_WHERE;
    const tn_dtype dtype = tn_graph_value(m->graph, node->inputs[first])->dtype;
    bool fits = kernel && tn_node_has_only(node, kernel->attributes) &&
                tn_dtype_in(dtype, kernel->dtypes) &&
                (f.kind != TN_ELEMENTWISE_CAST || result->dtype != dtype || result->is_output);
    for (int i = 0; fits && i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(m->graph, node->inputs[i]);
        fits = !input || input->dtype == (i < first ? TN_BOOL : dtype);
    }
    return fits;
}

/* A result that is broadcast would be computed again for each repeat, so it stays outside. */
static bool may_join(const gathering *g, int index) {
    const tn_node *node = tn_graph_node(g->matcher->graph, index);
    return !g->taken[index] && node->output_count > 0 &&
           tn_dims_equal(&tn_graph_value(g->matcher->graph, node->outputs[0])->shape, g->shape) &&
           has_steps(g->matcher, index);
}

/* Adds a node, and those before the chain's end that read its results: they cannot wait for it. */
static bool join(const gathering *g, chain *c, int index) {
    if (is_member(c, index)) return true;
    if (c->node_count == MAP_STEPS || !may_join(g, index)) return false;
    int at = c->node_count++;
    for (; at > 0 && c->nodes[at - 1] > index; at--) c->nodes[at] = c->nodes[at - 1];
    c->nodes[at] = index;
    const tn_node *node = tn_graph_node(g->matcher->graph, index);
    for (int i = 0; i < node->output_count; i++) {
        const tn_value *output = tn_graph_value(g->matcher->graph, node->outputs[i]);
        for (int j = 0; j < output->user_count && output->users[j] < g->last; j++)
            if (!join(g, c, output->users[j])) return false;
    }
    return true;
}

/* The code's value for each of the graph's that it has met. */
typedef struct translation {
    const tn_graph *graph;
    chain *chain;
    int count;
    int32_t keys[MAP_VALUES + MAP_STEPS], values[MAP_VALUES + MAP_STEPS];
} translation;

static int remember(translation *t, int key, int value) {
    t->chain->code.failed |= t->count == sizeof t->keys / sizeof *t->keys;
    if (t->chain->code.failed) return 0;
    t->keys[t->count] = key;
    return t->values[t->count++] = value;
}

static int translate(translation *t, int key) {
    const tn_value *value = tn_graph_value(t->graph, key);
    const int known = position_of(t->keys, t->count, key);
    if (!value || known >= 0) return value ? t->values[known] : NO_VALUE;
    map_code *code = &t->chain->code;
    double number;
    if (tn_match_number(t->graph, key, TN_MAX_RANK, &number) &&
        (tn_dtype_in(value->dtype, TN_DTYPES_FLOAT) || fabs(number) < 0x1p53))
        return remember(t, key, map_constant(code, value->dtype, number));
    const int input = map_input(code, value->dtype);
    t->chain->inputs[input] = key;
    return remember(t, key, input);
}

static void translate_node(translation *t, const tn_matcher *m, int index) {
    const tn_node *node = tn_graph_node(t->graph, index);
    map_code *code = &t->chain->code;
    tn_elementwise f = {0};
    int operands[MAP_INPUTS], results[3] = {0};
    const int count = is_adam(node) ? node->input_count : tn_match_elementwise(m, index, &f);
    for (int i = 0; i < MAP_INPUTS; i++)
        operands[i] = i < count ? translate(t, tn_node_input(node, i)) : NO_VALUE;
    if (is_adam(node)) {
        const tn_job call = {.size = sizeof call,
                             .op = node->op,
                             .attrs = node->attrs,
                             .attr_count = node->attr_count};
        map_adam(code, map_adam_options_of(&call), operands, results);
    } else {
        results[0] = map_apply(code, tn_graph_value(t->graph, node->outputs[0])->dtype, f,
                               operands[0], operands[1], operands[2]);
    }
    for (int i = 0; i < node->output_count && i < 3; i++) remember(t, node->outputs[i], results[i]);
}

static void add_if_needed_outside(translation *t, int key, bool is_last) {
    chain *c = t->chain;
    const tn_value *value = tn_graph_value(t->graph, key);
    bool is_needed = value->is_output || (is_last && !value->user_count);
    for (int i = 0; i < value->user_count; i++) {
        if (is_member(c, value->users[i])) continue;
        is_needed = true;
        c->first_user = (int)min(c->first_user, value->users[i]);
    }
    if (!is_needed) return;
    map_output(&c->code, translate(t, key));
    if (!c->code.failed) c->outputs[c->code.listing.output_count - 1] = key;
}

/* Fills in all but the nodes. False if they are too much for one kernel. */
static bool write_code(const tn_matcher *m, chain *c) {
    translation t = {.graph = m->graph, .chain = c};
    c->code = (map_code){0};
    c->first_user = INT_MAX;
    for (int i = 0; i < c->node_count; i++) translate_node(&t, m, c->nodes[i]);
    for (int i = 0; i < c->node_count; i++) {
        const tn_node *node = tn_graph_node(m->graph, c->nodes[i]);
        for (int j = 0; j < node->output_count; j++)
            add_if_needed_outside(&t, node->outputs[j], i == c->node_count - 1);
    }
    return !c->code.failed;
}

/* The latest node before `limit` that makes an input, or -1. */
static int next_producer(const tn_graph *graph, const chain *c, int limit) {
    int latest = -1;
    for (int i = 0; i < c->code.listing.input_count; i++) {
        const int producer = tn_graph_value(graph, c->inputs[i])->producer;
        if (producer > latest && producer < limit) latest = producer;
    }
    return latest;
}

bool gather_chain(const tn_matcher *m, const bool *taken, int last, chain *c) {
    const tn_node *node = tn_graph_node(m->graph, last);
    if (node->output_count == 0) return false;
    const gathering g = {m, taken, last, &tn_graph_value(m->graph, node->outputs[0])->shape};
    c->node_count = 0;
    if (!join(&g, c, last) || !write_code(m, c)) return false;
    for (int limit = last; (limit = next_producer(m->graph, c, limit)) >= 0;) {
        chain longer = *c;
        if (!join(&g, &longer, limit) || !write_code(m, &longer)) continue;
        *c = longer;
        limit = last; /* those that came with it have inputs of their own */
    }
    return c->code.listing.step_count > 0;
}
