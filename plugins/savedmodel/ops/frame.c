/* TensorFlow 1's control flow, which frozen graphs have too. The nodes that lead into a region only
 * hand their value on; the one that leads out of it, Merge or Exit, translates the region. */
#include "plugins/savedmodel/ops/control.h"

static void hand_on(tf_node *n) { n->results[0] = n->results[1] = n->given[0]; }

static void merged_side(tn_scope *s, const tf_node *n, int side, tf_value *results) {
    int input = tf_region_of(n->def->inputs[1])->side == side;
    tf_port port = n->def->inputs[input];
    tf_evaluate(s, n->frame, tf_region_of(port), &port, 1, results);
    if (n->output_count > 1) results[1] = (tf_value){.tensor = tn_scalar(s, input, TN_I32)};
}

static void merge(tf_node *n) {
    if (n->input_count == 1) {
        n->results[0] = n->given[0];
        n->outputs[1] = tn_scalar(n->s, 0, TN_I32);
        return;
    }
    const tf_region *a = tf_region_of(n->def->inputs[0]), *b = tf_region_of(n->def->inputs[1]);
    if (n->input_count > 2 || n->output_count > 2 || !a || !b || !a->predicate.node ||
        a->predicate.node != b->predicate.node || a->side == b->side)
        n->results[0].lack = n->results[1].lack = "a Merge that does not end a two-way choice";
    else
        tf_choose(n, tf_value_at(n->s, n->frame, a->predicate), merged_side);
}

typedef struct loop_parts {
    const tf_region *region;
    tf_port condition;
    tf_port *heads, *nexts; /* each variable's Merge, and what comes round to it */
} loop_parts;

static void evaluate_from(tn_scope *s, const tf_loop *loop, const tf_value *now,
                          const tf_port *ports, int count, tf_value *values) {
    const loop_parts *parts = loop->context;
    for (int i = 0; i < loop->count; i++) tf_preset(s, loop->n->frame, parts->heads[i], now[i]);
    tf_evaluate(s, loop->n->frame, parts->region, ports, count, values);
}

static void test(tn_scope *s, const tf_loop *loop, const tf_value *now, tf_value *holds) {
    evaluate_from(s, loop, now, &((const loop_parts *)loop->context)->condition, 1, holds);
}

static void step(tn_scope *s, const tf_loop *loop, const tf_value *now, tf_value *next) {
    evaluate_from(s, loop, now, ((const loop_parts *)loop->context)->nexts, loop->count, next);
}

/* The Merge whose value a node only hands on from the loop's Switch; or NULL. */
static const tf_node_def *head_behind(const tf_node_def *node) {
    const tf_node_def *gate = node->input_count ? tf_source(node->inputs[0]).node : NULL;
    bool is_gate = gate && is_op(gate, "Switch") && gate->input_count == 2;
    return is_gate ? gate->inputs[0].node : NULL;
}

static void leave(tf_node *n) {
    const tf_graph *graph = n->frame->graph;
    loop_parts parts = {.region = tf_region_of(n->def->inputs[0])};
    size_t room = 1;
    int next;
    for (int i = 0; i < graph->order_count; i++)
        room += graph->order[i]->region == parts.region && tf_is_loop_head(graph->order[i], &next);
    parts.heads = tn_scope_alloc(n->s, room, sizeof(tf_port));
    parts.nexts = tn_scope_alloc(n->s, room, sizeof(tf_port));
    bool *is_invariant = tn_scope_alloc(n->s, room, sizeof(bool));
    tf_loop loop = {n,    &parts, 0,   tn_scope_alloc(n->s, room, sizeof(tf_value)), is_invariant,
                    NULL, test,   step};
    for (int i = 0; !tf_failed(n) && parts.region && i < graph->order_count; i++) {
        tf_node_def *node = graph->order[i];
        if (node->region != parts.region) continue;
        if (is_op(node, "LoopCond")) parts.condition = (tf_port){node, 0};
        if (!tf_is_loop_head(node, &next)) continue;
        parts.heads[loop.count] = (tf_port){node, 0};
        parts.nexts[loop.count] = node->inputs[next];
        is_invariant[loop.count] = head_behind(node->inputs[next].node) == node;
        loop.values[loop.count++] = tf_value_at(n->s, n->frame, node->inputs[1 - next]);
    }
    if (!parts.condition.node) tn_fail(n->s, TN_ERROR_FORMAT, "it leaves no loop");
    if (!tf_failed(n)) tf_run_loop(&loop);

    for (int i = 0; !tf_failed(n) && i < graph->order_count; i++) {
        tf_node_def *node = graph->order[i];
        for (int j = 0; is_op(node, "Exit") && j < loop.count; j++) {
            if (head_behind(node) != parts.heads[j].node) continue;
            tf_preset(n->s, n->frame, (tf_port){node, 0}, loop.values[j]);
            if (node == n->def) n->results[0] = loop.values[j];
        }
    }
}

const tf_translator tf_frame_translators[] = {
    TRANSLATE("Switch", hand_on, 2, .flags = TF_TAKES_VALUES,
              .outputs = "output_false output_true"),
    TRANSLATE("RefSwitch", hand_on, 2, .flags = TF_TAKES_VALUES,
              .outputs = "output_false output_true"),
    TRANSLATE("Merge", merge, 1, .flags = TF_VARIADIC | TF_TAKES_VALUES,
              .outputs = "output value_index"),
    TRANSLATE("Enter", hand_on, 1, .flags = TF_TAKES_VALUES,
              .attributes = "frame_name is_constant parallel_iterations"),
    TRANSLATE("RefEnter", hand_on, 1, .flags = TF_TAKES_VALUES,
              .attributes = "frame_name is_constant parallel_iterations"),
    TRANSLATE("NextIteration", hand_on, 1, .flags = TF_TAKES_VALUES),
    TRANSLATE("LoopCond", hand_on, 1, .flags = TF_TAKES_VALUES),
    TRANSLATE("Exit", leave, 1, .flags = TF_TAKES_VALUES),
    {0},
};
