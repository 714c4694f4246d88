/* Decodes a GraphDef and its functions into nodes and edges. Attributes stay in the file. */
#include <stdlib.h>

#include "plugins/savedmodel/graph.h"
#include "plugins/savedmodel/node.h"

enum { FUNCTION_SIGNATURE = 1, FUNCTION_RESULT = 4, FUNCTION_CONTROL_RESULT = 6 };
enum { GRAPH_VERSIONS = 4, VERSIONS_PRODUCER = 1 };
enum { OP_NAME = 1, OP_INPUT = 2, OP_OUTPUT = 3, ARGUMENT_NAME = 1 };

static bool check_whole(tn_scope *s, pb_bytes message, const char *what) {
    if (!pb_is_whole(message)) tn_fail(s, TN_ERROR_FORMAT, "%s is damaged or cut short", what);
    return succeeded(s);
}

/* In a function, outputs go by name: "node:indices:0". Only an operator's last can be a list. */
static int first_output_called(const tf_node_def *node, const char *name, size_t length) {
    pb_bytes signature = node->callee, output;
    for (int position = 0; next_field(&signature, OP_OUTPUT, &output); position++) {
        pb_bytes own = field_bytes(output, ARGUMENT_NAME);
        if (own.size && own.size == length && memcmp(own.data, name, length) == 0) return position;
    }
    const char *names = node->translator ? node->translator->outputs : NULL;
    for (int position = 0; names && *names; position++) {
        size_t own = strcspn(names, " ");
        if (own == length && memcmp(names, name, length) == 0) return position;
        names += own + (names[own] == ' ');
    }
    return names ? TF_MOST_OUTPUTS : 0;
}

tf_port tf_find_port(import_arena *arena, tf_graph *graph, const char *name) {
    bool orders = *name == '^';
    name += orders;
    const char *colon = strchr(name, ':'), *last = strrchr(name, ':');
    if (colon) name = arena_text(arena, (pb_bytes){(const uint8_t *)name, (size_t)(colon - name)});
    int number = names_find(&graph->names, name);
    if (number < 0) return (tf_port){0};
    tf_node_def *node = &graph->nodes[number];
    if (orders) return (tf_port){node, TF_CONTROL};

    char *end = NULL;
    long output = last ? strtol(last + 1, &end, 10) : 0;
    if (output < 0 || output >= TF_MOST_OUTPUTS || (last && (*end || end == last + 1)))
        return (tf_port){0};
    if (last != colon) output += first_output_called(node, colon + 1, (size_t)(last - colon - 1));
    if (output >= TF_MOST_OUTPUTS) return (tf_port){0};
    if (node->output_count <= output) node->output_count = (int)output + 1;
    return (tf_port){node, (int)output};
}

static tf_port need_port(import_arena *arena, tf_graph *graph, pb_bytes name, const char *reader) {
    const char *text = arena_text(arena, name);
    tf_port port = tf_find_port(arena, graph, text);
    if (!port.node)
        tn_fail(arena->s, TN_ERROR_FORMAT, "'%s' reads '%s', which no node gives", reader, text);
    return port;
}

static void add_node(import_arena *arena, tf_graph *graph, pb_bytes name, const char *op,
                     pb_bytes message) {
    tf_node_def *node = &graph->nodes[graph->node_count];
    *node = (tf_node_def){.name = arena_text(arena, name),
                          .op = op,
                          .message = message,
                          .translator = tf_find_translator(op),
                          .output_count = 1};
    if (names_add(&graph->names, node->name) != graph->node_count++)
        tn_fail(arena->s, TN_ERROR_FORMAT, "two nodes are called '%s'", node->name);
}

static void link_node(import_arena *arena, tf_graph *graph, tf_node_def *node) {
    pb_bytes rest = node->message;
    node->inputs = arena_allocate(arena, pb_count(rest, NODE_INPUT) + 1, sizeof *node->inputs);
    for (pb_bytes name; succeeded(arena->s) && next_field(&rest, NODE_INPUT, &name);) {
        tf_port port = need_port(arena, graph, name, node->name);
        if (port.output != TF_CONTROL && node->input_count++ != node->edge_count)
            tn_fail(arena->s, TN_ERROR_FORMAT, "'%s' has a value after a control input",
                    node->name);
        if (port.node && port.output != TF_CONTROL) port.node->reader = node;
        node->inputs[node->edge_count++] = port;
    }
}

/* `signature` is a function's OpDef, or empty. */
static bool decode_nodes(const tf_library *library, tf_graph *graph, pb_bytes signature,
                         pb_bytes message, uint32_t field) {
    import_arena *arena = library->arena;
    tn_scope *s = arena->s;
    size_t count = pb_count(signature, OP_INPUT) + pb_count(message, field);
    if (count > INT32_MAX / 4) tn_fail(s, TN_ERROR_UNSUPPORTED, "there are too many nodes");
    if (!check_whole(s, message, "the graph") || !names_init(arena, &graph->names, count + 1))
        return false;
    graph->nodes = arena_allocate(arena, count + 1, sizeof *graph->nodes);
    for (pb_bytes argument; succeeded(s) && next_field(&signature, OP_INPUT, &argument);)
        add_node(arena, graph, field_bytes(argument, ARGUMENT_NAME), "_Arg", (pb_bytes){0});
    graph->argument_count = graph->node_count;
    for (int i = 0; i < graph->argument_count; i++) graph->nodes[i].is_fed = true;
    for (pb_bytes node; next_field(&message, field, &node) && check_whole(s, node, "a node");)
        add_node(arena, graph, field_bytes(node, NODE_NAME),
                 arena_text(arena, field_bytes(node, NODE_OP)), node);
    for (int i = 0; succeeded(s) && i < graph->node_count; i++) {
        tf_node_def *node = &graph->nodes[i];
        int callee = node->translator ? -1 : names_find(&library->function_names, node->op);
        if (callee < 0) continue;
        node->translator = &tf_direct_call;
        node->callee = field_bytes(library->messages[callee], FUNCTION_SIGNATURE);
    }
    for (int i = 0; succeeded(s) && i < graph->node_count; i++)
        link_node(arena, graph, &graph->nodes[i]);
    return succeeded(s);
}

static void decode_results(import_arena *arena, tf_graph *graph, pb_bytes signature,
                           pb_bytes message) {
    size_t count = pb_count(signature, OP_OUTPUT) + pb_count(message, FUNCTION_CONTROL_RESULT);
    graph->results = arena_allocate(arena, count + 1, sizeof *graph->results);
    for (pb_bytes output; succeeded(arena->s) && next_field(&signature, OP_OUTPUT, &output);) {
        const char *name = arena_text(arena, field_bytes(output, ARGUMENT_NAME));
        tf_port port = need_port(arena, graph, map_value(message, FUNCTION_RESULT, name), name);
        if (port.output == TF_CONTROL) tn_fail(arena->s, TN_ERROR_FORMAT, "'%s' is no value", name);
        graph->results[graph->result_count++] = port;
    }
    graph->root_count = graph->result_count;
    for (pb_bytes entry;
         succeeded(arena->s) && next_field(&message, FUNCTION_CONTROL_RESULT, &entry);) {
        tf_port port = need_port(arena, graph, field_bytes(entry, ENTRY_VALUE), graph->name);
        graph->results[graph->root_count++] = (tf_port){port.node, TF_CONTROL};
    }
}

tf_graph *tf_function(tf_library *library, const char *name) {
    import_arena *arena = library->arena;
    int number = names_find(&library->function_names, name);
    if (number < 0) tn_fail(arena->s, TN_ERROR_FORMAT, "the model has no function '%s'", name);
    if (!succeeded(arena->s)) return NULL;
    if (library->functions[number]) return library->functions[number];

    pb_bytes message = library->messages[number];
    pb_bytes signature = field_bytes(message, FUNCTION_SIGNATURE);
    tf_graph *graph = arena_allocate(arena, 1, sizeof *graph);
    if (!graph) return NULL;
    graph->name = library->function_names.names[number];
    if (decode_nodes(library, graph, signature, message, FUNCTION_NODE))
        decode_results(arena, graph, signature, message);
    if (succeeded(arena->s) && tf_order(arena, graph)) library->functions[number] = graph;
    tn_fail_context(arena->s, "function '%s'", name);
    return library->functions[number];
}

bool tf_decode(tf_library *library, pb_bytes graph_def) {
    import_arena *arena = library->arena;
    pb_bytes functions = field_bytes(graph_def, GRAPH_LIBRARY);
    library->main.producer =
        pb_last(field_bytes(graph_def, GRAPH_VERSIONS), VERSIONS_PRODUCER).bits;
    size_t room = pb_count(functions, LIBRARY_FUNCTION) + 1;
    library->messages = arena_allocate(arena, room, sizeof *library->messages);
    library->functions = arena_allocate(arena, room, sizeof *library->functions);
    if (!names_init(arena, &library->function_names, room) ||
        !check_whole(arena->s, functions, "the list of functions"))
        return false;
    for (pb_bytes function; next_field(&functions, LIBRARY_FUNCTION, &function);) {
        pb_bytes name = field_bytes(field_bytes(function, FUNCTION_SIGNATURE), OP_NAME);
        library->messages[names_add(&library->function_names, arena_text(arena, name))] = function;
    }
    return decode_nodes(library, &library->main, (pb_bytes){0}, graph_def, GRAPH_NODE);
}

bool tf_next_callee(tf_callees *callees, pb_bytes *name) {
    pb_bytes function = {0}, entry;
    while (!function.data && !next_field(&callees->listed, ATTR_LISTED_FUNCTION, &function)) {
        if (!next_field(&callees->attributes, NODE_ATTR, &entry)) return false;
        pb_bytes key = field_bytes(entry, ENTRY_KEY), value = field_bytes(entry, ENTRY_VALUE);
        if (key.size && key.data[0] == '_') continue; /* a note, such as the gradient's function */
        function = field_bytes(value, ATTR_FUNCTION);
        callees->listed = field_bytes(value, ATTR_LIST);
    }
    *name = field_bytes(function, FUNCTION_NAME);
    return true;
}
