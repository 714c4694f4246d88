/* A graph's life, and reading it. */
#include "lib/graph/graph.h"

#include <string.h>

static void destroy(void *self) {
    tn_graph *graph = self;
    for (size_t i = 0; i < graph->nodes.count; i++)
        for (int j = 0; j < graph->nodes.at[i].attr_count; j++)
            if (graph->nodes.at[i].attrs[j].kind == TN_ATTR_GRAPH)
                object_release(graph->nodes.at[i].attrs[j].as.graph);
    for (size_t i = 0; i < graph->values.count; i++) object_release(graph->values.at[i].tensor);
    for (size_t i = 0; i < graph->captures.count; i++) object_release(graph->captures.at[i]);
    tn_free(graph->nodes.at);
    tn_free(graph->values.at);
    tn_free(graph->inputs.at);
    tn_free(graph->outputs.at);
    tn_free(graph->captures.at);
    tn_free(graph->updated.at);
    tn_free(graph->metadata.at);
    name_index_free(&graph->names);
    bump_free(&graph->memory);
    tn_free(graph);
}

tn_graph *graph_new(tn_scope *s) {
    tn_graph *graph = tn_alloc(s, 1, sizeof *graph);
    if (graph) object_init(&graph->object, destroy);
    return graph;
}

static void destroy_stand_in(void *self) {
    tn_graph *stand_in = self;
    object_release(stand_in->runner_context);
    object_release(stand_in->original);
    tn_free(stand_in);
}

tn_graph *graph_stand_in(tn_scope *s, tn_graph *graph, graph_runner *runner, void *context) {
    tn_graph *stand_in = memory_new(s, sizeof *stand_in);
    if (!stand_in) return NULL;
    /* Not the count, which other threads may be changing. */
    size_t shared = offsetof(tn_graph, memory);
    memcpy((char *)stand_in + shared, (char *)graph + shared, sizeof *graph - shared);
    object_init(&stand_in->object, destroy_stand_in);
    stand_in->original = object_retain(graph);
    stand_in->runner = runner;
    stand_in->runner_context = object_retain(context);
    return scope_adopt(s, stand_in);
}

static void refresh_port(const tn_graph *graph, tn_value *port) {
    const char *name = port->name;
    *port = graph->values.at[port->index].info;
    port->name = name;
}

bool graph_link(tn_scope *s, tn_graph *graph) {
    value *values = graph->values.at;
    for (size_t i = 0; i < graph->nodes.count; i++)
        for (int j = 0; j < graph->nodes.at[i].input_count; j++)
            if (graph->nodes.at[i].inputs[j] >= 0)
                values[graph->nodes.at[i].inputs[j]].info.user_count++;
    for (size_t i = 0; i < graph->values.count; i++) {
        tn_value *info = &values[i].info;
        info->users = bump_alloc(s, &graph->memory, (size_t)info->user_count, sizeof *info->users);
        if (!info->users) return false;
        info->user_count = 0;
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        for (int j = 0; j < graph->nodes.at[i].input_count; j++) {
            int input = graph->nodes.at[i].inputs[j];
            if (input >= 0)
                ((int32_t *)values[input].info.users)[values[input].info.user_count++] = (int32_t)i;
        }
    for (size_t i = 0; i < graph->outputs.count; i++)
        values[graph->outputs.at[i].index].info.is_output = true;
    for (size_t i = 0; i < graph->inputs.count; i++) refresh_port(graph, &graph->inputs.at[i]);
    for (size_t i = 0; i < graph->outputs.count; i++) refresh_port(graph, &graph->outputs.at[i]);
    return true;
}

static comma_list named_sizes(const tn_value *port) {
    comma_list sizes = {""};
    for (int i = 0; i < port->shape.rank; i++)
        if (port->shape.size[i] != TN_UNKNOWN)
            comma_list_add(&sizes, "%lld", (long long)port->shape.size[i]);
        else
            comma_list_add(&sizes, "%s",
                           port->dim_names && port->dim_names[i] ? port->dim_names[i] : "?");
    if (port->shape.rank < 0) comma_list_add(&sizes, "...");
    return sizes;
}

bool graph_check_input(tn_scope *s, const tn_graph *graph, int index, const tn_tensor *t) {
    const tn_value *port = &graph->inputs.at[index];
    bool wants_sequence = port->flags & TN_VALUE_SEQUENCE;
    if (!t || t == &tensor_none) {
        if (t && port->flags & TN_VALUE_OPTIONAL) return true;
        tn_fail(s, TN_ERROR_ARGUMENT, "input \"%s\" is %s", port->name,
                t ? "missing" : "NULL; did an earlier call fail?");
    } else if (t->recording && !s->recorder) {
        tn_fail(s, TN_ERROR_STATE, "input \"%s\" is symbolic, but the scope is not recording",
                port->name);
    } else if (wants_sequence != tn_is_sequence(t)) {
        tn_fail(s, TN_ERROR_ARGUMENT, "input \"%s\" must be a %s", port->name,
                wants_sequence ? "sequence" : "tensor, not a sequence");
    } else if (t->operand.dtype != port->dtype || !shapes_agree(&port->shape, &t->operand.shape)) {
        tn_fail(s, t->operand.dtype != port->dtype ? TN_ERROR_DTYPE : TN_ERROR_SHAPE,
                "input \"%s\" has the wrong %s: expected %s [%s], got %s %s", port->name,
                t->operand.dtype != port->dtype ? "dtype" : "shape", tn_dtype_name(port->dtype),
                named_sizes(port).text, tn_dtype_name(t->operand.dtype),
                tn_dims_text(&t->operand.shape).text);
    }
    return s->status == TN_OK;
}

static void check_count(tn_scope *s, const char *what, const tn_value *ports, int expected,
                        int given) {
    if (given == expected) return;
    comma_list names = {""};
    for (int i = 0; i < expected; i++) comma_list_add(&names, "%s", ports[i].name);
    tn_fail(s, TN_ERROR_ARGUMENT, "the graph has %d %s%s (%s), not %d", expected, what,
            expected == 1 ? "" : "s", comma_list_text(&names), given);
}

bool graph_check_counts(tn_scope *s, const tn_graph *graph, int input_count, int output_count) {
    check_count(s, "input", graph->inputs.at, tn_graph_input_count(graph), input_count);
    check_count(s, "output", graph->outputs.at, tn_graph_output_count(graph), output_count);
    return s->status == TN_OK;
}

tn_status node_blame(tn_scope *s, const tn_node *node) {
    return *node->label && s->status != TN_OK ? tn_fail_context(s, "%s", node->label) : s->status;
}

bool node_describe(call *c, tn_scope *s, const tn_graph *graph, const tn_node *node,
                   tn_tensor *const *values) {
    if (!call_init(c, s, node->op, node->input_count, node->output_count)) return false;
    for (int i = 0; i < node->input_count; i++) {
        int input = node->inputs[i];
        call_set_input(c, i,
                       input >= 0 && values && values[input] ? values[input]
                                                             : graph_tensor(graph, input));
    }
    c->describing = true;
    if (call_take_attrs(c, node->attrs, node->attr_count) && call_check(c)) return true;
    tn_fail_context(s, "%s", node->op->def.name);
    return false;
}

#define ENTRY(graph, list, index)                                                                  \
    ((graph) && (index) >= 0 && (size_t)(index) < (graph)->list.count ? &(graph)->list.at[index]   \
                                                                      : NULL)

int tn_graph_node_count(const tn_graph *graph) { return graph ? (int)graph->nodes.count : 0; }

const tn_node *tn_graph_node(const tn_graph *graph, int index) {
    return ENTRY(graph, nodes, index);
}

int tn_graph_value_count(const tn_graph *graph) { return graph ? (int)graph->values.count : 0; }

const tn_value *tn_graph_value(const tn_graph *graph, int index) {
    const value *v = ENTRY(graph, values, index);
    return v ? &v->info : NULL;
}

const tn_value *tn_graph_find_value(const tn_graph *graph, const char *name) {
    return graph && name ? tn_graph_value(graph, name_index_find(&graph->names, name)) : NULL;
}

int tn_graph_input_count(const tn_graph *graph) {
    return graph ? (int)(graph->inputs.count - graph->captures.count) : 0;
}

const tn_value *tn_graph_input(const tn_graph *graph, int index) {
    return index < tn_graph_input_count(graph) ? ENTRY(graph, inputs, index) : NULL;
}

int tn_graph_output_count(const tn_graph *graph) {
    return graph ? (int)(graph->outputs.count - graph->updated.count) : 0;
}

const tn_value *tn_graph_output(const tn_graph *graph, int index) {
    return index < tn_graph_output_count(graph) ? ENTRY(graph, outputs, index) : NULL;
}

tn_tensor *tn_graph_variable(const tn_graph *graph, int index) {
    for (size_t i = 0; graph && i < graph->captures.count; i++)
        if (graph->inputs.at[(size_t)tn_graph_input_count(graph) + i].index == index)
            return graph->captures.at[i]->storage ? graph->captures.at[i] : NULL;
    return NULL;
}

const char *tn_graph_metadata_key(const tn_graph *graph, int index) {
    const metadata_entry *entry = ENTRY(graph, metadata, index);
    return entry ? entry->key : NULL;
}

const char *tn_graph_metadata(const tn_graph *graph, const char *key) {
    for (size_t i = graph && key ? graph->metadata.count : 0; i-- > 0;)
        if (strcmp(graph->metadata.at[i].key, key) == 0) return graph->metadata.at[i].text;
    return NULL;
}
