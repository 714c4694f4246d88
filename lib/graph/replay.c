/* Making a graph's calls again. */
#include "lib/graph/replay.h"

#include "lib/graph/recorder.h"

void replay_set(replay *r, int index, tn_tensor *t) {
    tn_tensor *old = r->values[index];
    r->values[index] = object_retain(t);
    object_release(old);
}

tn_tensor **replay_operands(replay *r, const tn_node *node) {
    tn_tensor **operands = tn_scope_alloc(
        r->scope, (size_t)node->input_count + (size_t)node->output_count, sizeof *operands);
    for (int i = 0; operands && i < node->input_count; i++)
        operands[i] = replay_get(r, node->inputs[i]);
    return operands;
}

void replay_set_outputs(replay *r, const tn_node *node, tn_tensor *const *outputs) {
    for (int i = 0; i < node->output_count && r->scope->status == TN_OK; i++)
        if (!r->is_fed || !r->is_fed[node->outputs[i]]) replay_set(r, node->outputs[i], outputs[i]);
}

void replay_node(replay *r, const tn_node *node) {
    tn_tensor **operands = replay_operands(r, node);
    if (!operands) return;
    tn_tensor **outputs = operands + node->input_count;
    tn_call(r->scope, node->op, operands, node->input_count, node->attrs, node->attr_count, outputs,
            node->output_count);
    replay_set_outputs(r, node, outputs);
}

static void forget_dead_inputs(replay *r, int index) {
    const tn_node *node = &r->graph->nodes.at[index];
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(r->graph, node->inputs[i]);
        if (input && !input->is_output && input->users[input->user_count - 1] == index)
            replay_set(r, input->index, NULL);
    }
}

static void replay_nodes(replay *r, bool carries_names) {
    tn_scope *s = r->scope;
    const char *outer_pin = s->recorder ? s->recorder->device : NULL;
    const char *outer_label = s->recorder ? s->recorder->label : NULL;
    for (int i = 0; i < tn_graph_node_count(r->graph) && scope_ok(s); i++) {
        const tn_node *node = &r->graph->nodes.at[i];
        uint64_t mark = tn_mark(s);
        if (s->recorder && (carries_names || *node->label)) tn_label_nodes(s, node->label);
        if (s->recorder && *node->device) tn_pin_nodes(s, node->device);
        if (!(r->visit && r->visit(r, i))) replay_node(r, node);
        for (int j = 0; carries_names && j < node->output_count; j++) {
            const char *name = r->graph->values.at[node->outputs[j]].info.name;
            tn_tensor *t = r->values[node->outputs[j]];
            if (*name && tn_is_symbolic(t)) tn_name_value(s, t, name);
        }
        if (s->recorder) s->recorder->device = outer_pin;
        node_blame(s, node);
        tn_drop_since(s, mark, NULL);
        if (!r->keeps_values) forget_dead_inputs(r, i);
    }
    if (s->recorder) s->recorder->label = outer_label;
}

/* Weights keep their names in the copy, for fine-tuning and saving. */
static void carry_weight_names(replay *r, tn_tensor *const *variables) {
    tn_scope *s = r->scope;
    const tn_graph *graph = r->graph, *copy = s->recorder->graph;
    for (size_t i = 0; i < graph->values.count && scope_ok(s); i++) {
        const tn_value *v = &graph->values.at[i].info;
        if (v->constant && *v->name && !tn_graph_find_value(copy, v->name) &&
            address_index_find(&s->recorder->import_index, v->constant) >= 0)
            tn_name_value(s, v->constant, v->name);
    }
    for (size_t i = 0; variables && i < graph->captures.count && scope_ok(s); i++) {
        int index = graph->inputs.at[(size_t)tn_graph_input_count(graph) + i].index;
        const char *name = graph->values.at[index].info.name;
        if (*name && variables[i]->storage && !tn_graph_find_value(copy, name))
            tn_name_value(s, variables[i], name);
    }
}

void replay_end(replay *r) {
    for (size_t i = 0; r->values && i < r->graph->values.count; i++) object_release(r->values[i]);
    tn_free(r->values);
}

/* Copies first, since one variable's new value may be a view of another. */
static void write_back(replay *r, tn_tensor *const *variables) {
    tn_scope *s = r->scope;
    const tn_graph *graph = r->graph;
    const tn_value *updates = graph->outputs.at + tn_graph_output_count(graph);
    bool was_untaped = s->activity.untaped;
    s->activity.untaped = true;
    for (size_t i = 0; i < graph->updated.count; i++)
        replay_set(r, updates[i].index, tn_clone(s, replay_get(r, updates[i].index)));
    for (size_t i = 0; i < graph->updated.count; i++)
        tn_copy_(s, variables[graph->updated.at[i]], replay_get(r, updates[i].index));
    s->activity.untaped = was_untaped;
}

tn_status graph_run(tn_scope *s, tn_graph *graph, tn_tensor *const *inputs, tn_tensor **outputs) {
    /* A runner's kernels leave no tape, so a gradient needs the calls themselves. */
    if (graph->runner && !s->recorder && !graph->updated.count && !scope_tapes(s))
        return graph->runner(s, graph->runner_context, inputs, outputs);
    replay r = {
        .scope = s, .graph = graph, .values = tn_alloc(s, graph->values.count, sizeof *r.values)};
    for (int i = 0; (size_t)i < graph->inputs.count && scope_ok(s); i++)
        if (graph_check_input(s, graph, i, inputs[i]))
            replay_set(&r, graph->inputs.at[i].index, inputs[i]);
    tn_tensor *const *variables = inputs + tn_graph_input_count(graph);
    /* Constants are on the host, and must follow the inputs to wherever those are. */
    bool mixed = s->activity.mixes_devices;
    s->activity.mixes_devices = true;
    replay_nodes(&r, false);
    s->activity.mixes_devices = mixed;
    for (int i = 0; i < tn_graph_output_count(graph); i++)
        outputs[i] = scope_ok(s) ? tn_keep(s, replay_get(&r, graph->outputs.at[i].index)) : NULL;
    if (scope_ok(s) && s->recorder) carry_weight_names(&r, variables);
    if (scope_ok(s)) write_back(&r, variables);
    replay_end(&r);
    return s->status;
}

tn_tensor *graph_capture(tn_scope *s, const tn_graph *graph, size_t index) {
    tn_tensor *outside = graph->captures.at[index];
    return outside->storage ? tn_variable(s, outside) : outside;
}

tn_status tn_graph_call(tn_scope *s, tn_graph *graph, tn_tensor *const *inputs, int input_count,
                        tn_tensor **outputs, int output_count) {
    if (!s || (output_count > 0 && !outputs))
        return tn_fail(s, TN_ERROR_ARGUMENT, "graph_call: the outputs are NULL");
    uint64_t mark = tn_mark(s);
    if (scope_needs(s, graph, "graph_call", "the graph") &&
        graph_check_counts(s, graph, input_count, output_count)) {
        tn_tensor **all = tn_scope_alloc(s, graph->inputs.count, sizeof *all);
        for (int i = 0; all && (size_t)i < graph->inputs.count; i++)
            all[i] = i >= input_count ? graph_capture(s, graph, (size_t)(i - input_count))
                     : inputs         ? inputs[i]
                                      : NULL;
        if (all) graph_run(s, graph, all, outputs);
    }
    return scope_drop_since(s, mark, outputs, output_count);
}

static void copy_dim_names(tn_scope *s, const tn_value *from, tn_tensor *to) {
    for (int i = 0; from->dim_names && i < from->shape.rank; i++)
        if (from->dim_names[i]) tn_name_dim(s, to, i, from->dim_names[i]);
}

static void declare_input(replay *r, const tn_value *port, tn_dims shape) {
    tn_tensor *input = tn_input(r->scope, port->name, port->dtype, shape, port->flags);
    copy_dim_names(r->scope, port, input);
    if (!*port->name) tn_name_value(r->scope, input, r->graph->values.at[port->index].info.name);
    replay_set(r, port->index, input);
}

/* The declared inputs, the values that are to be fed, and then `capture_count` captures. */
static void declare_inputs(replay *r, const rewriting *how, size_t capture_count) {
    tn_scope *s = r->scope;
    const tn_value *ports = r->graph->inputs.at;
    size_t declared = (size_t)tn_graph_input_count(r->graph);
    for (size_t i = 0; i < declared && scope_ok(s); i++)
        declare_input(r, &ports[i], how->input_shapes ? how->input_shapes[i] : ports[i].shape);
    if (how->feed_count) r->is_fed = tn_scope_alloc(s, r->graph->values.count, sizeof *r->is_fed);
    for (int i = 0; i < how->feed_count && scope_ok(s); i++) {
        declare_input(r, &how->feeds[i], how->feeds[i].shape);
        r->is_fed[how->feeds[i].index] = true;
    }
    for (size_t i = declared; i < declared + capture_count && scope_ok(s); i++)
        declare_input(r, &ports[i], how->input_shapes ? how->input_shapes[i] : ports[i].shape);
}

/* An input may have more names than its own, and can be fed by each. */
static void copy_input_names(const replay *r) {
    for (size_t slot = 0; slot < r->graph->names.capacity && scope_ok(r->scope); slot++) {
        int index;
        const char *name = name_index_slot(&r->graph->names, slot, &index);
        const tn_value *named = name ? tn_graph_value(r->graph, index) : NULL;
        if (named && named->producer < 0 && r->values[index])
            tn_name_value(r->scope, r->values[index], name);
    }
}

tn_graph *graph_rewrite(tn_scope *s, const tn_graph *graph, const rewriting *how) {
    if (!graph) return NULL;
    tn_scope *recording = record_apart(s);
    tn_scope_set_grad_enabled(recording, false);
    tn_scope_set_autocast(recording, TN_DTYPE_DEFAULT);
    replay r = {.scope = recording,
                .graph = graph,
                .values = tn_alloc(recording, graph->values.count, sizeof *r.values),
                .visit = how->visit,
                .context = how->context,
                .keeps_values = how->keeps_values || how->outputs};
    size_t capture_count = how->freezes || how->variables ? 0 : graph->captures.count;
    declare_inputs(&r, how, capture_count);
    copy_input_names(&r);
    for (size_t i = 0; how->replacements && i < graph->values.count && scope_ok(recording); i++) {
        if (!how->replacements[i]) continue;
        replay_set(&r, (int)i, how->replacements[i]);
        tn_name_value(recording, how->replacements[i], graph->values.at[i].info.name);
    }
    for (size_t i = 0; how->variables && i < graph->captures.count && scope_ok(recording); i++) {
        int index = graph->inputs.at[(size_t)tn_graph_input_count(graph) + i].index;
        replay_set(&r, index, tn_variable(recording, how->variables[i]));
        tn_name_value(recording, how->variables[i], graph->values.at[index].info.name);
    }
    replay_nodes(&r, true);
    if (scope_ok(recording)) carry_weight_names(&r, NULL);
    const tn_value *outputs = how->outputs ? how->outputs : graph->outputs.at;
    int output_count = how->outputs ? how->output_count : (int)graph->outputs.count;
    if (how->variables) output_count = tn_graph_output_count(graph);
    for (int i = 0; i < output_count && scope_ok(recording); i++) {
        tn_output(recording, outputs[i].name, replay_get(&r, outputs[i].index));
        copy_dim_names(recording, &outputs[i], replay_get(&r, outputs[i].index));
    }
    if (how->variables && scope_ok(recording)) write_back(&r, how->variables);
    for (size_t i = 0; i < graph->metadata.count; i++)
        tn_set_metadata(recording, graph->metadata.at[i].key, graph->metadata.at[i].text);
    replay_end(&r);
    tn_graph *copy = tn_graph_finish(s, recording);
    for (size_t i = 0; copy && i < capture_count; i++)
        if (LIST_ADD(s, copy->captures, graph->captures.at[i]))
            object_retain(graph->captures.at[i]);
    for (size_t i = 0; copy && !how->outputs && !how->variables && i < graph->updated.count; i++)
        (void)LIST_ADD(s, copy->updated, graph->updated.at[i]);
    return s->status == TN_OK ? copy : NULL;
}
