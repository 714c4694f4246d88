/* For tests of graphs and plans. */
#ifndef TENON_TESTS_CORE_PLANS_H
#define TENON_TESTS_CORE_PLANS_H

#include <string.h>
#include <tenon/plugin.h>

#include "tests/tap.h"

#define FLOATS(s, shape, ...) tn_from_data(s, (const float[]){__VA_ARGS__}, TN_F32, shape)

/* Ends a recording with one output. */
static inline tn_graph *graph_of(tn_scope *s, tn_scope *recording, tn_tensor *output) {
    tn_output(recording, "y", output);
    return tn_graph_finish(s, recording);
}

/* The same graph, declared to take only tensors shaped like these, one for each input. */
static inline tn_graph *graph_for_shapes(tn_scope *s, tn_graph *graph, tn_tensor *const *like) {
    int inputs = tn_graph_input_count(graph), outputs = tn_graph_output_count(graph);
    tn_scope *r = tn_record(s);
    tn_tensor **ports = tn_scope_alloc(r, (size_t)inputs + (size_t)outputs, sizeof *ports);
    for (int i = 0; ports && i < inputs; i++) {
        const tn_value *input = tn_graph_input(graph, i);
        tn_dims shape = input->flags ? input->shape : tn_shape(like[i]);
        ports[i] = tn_input(r, input->name, input->dtype, shape, input->flags);
    }
    if (ports) tn_graph_call(r, graph, ports, inputs, ports + inputs, outputs);
    for (int i = 0; ports && i < outputs; i++)
        tn_output(r, tn_graph_output(graph, i)->name, ports[inputs + i]);
    return tn_graph_finish(s, r);
}

static inline tn_plan *plan_without(tn_scope *s, tn_graph *graph, const char *passes) {
    return tn_plan_new(s, graph,
                       &(tn_plan_options){.size = sizeof(tn_plan_options), .skip_passes = passes});
}

static inline tn_tensor *run_one(tn_scope *s, tn_plan *plan, tn_tensor *input) {
    tn_tensor *output;
    tn_plan_run(s, plan, &input, 1, &output, 1);
    return output;
}

/* How many of the plan's nodes are calls of `op`; -1 if there is no plan. */
static inline int count_nodes(const tn_plan *plan, const char *op) {
    int count = 0;
    const tn_node *node;
    for (int i = 0; (node = tn_graph_node(tn_plan_graph(plan), i)); i++)
        count += strcmp(tn_op_name(node->op), op) == 0;
    return plan ? count : -1;
}

#endif
