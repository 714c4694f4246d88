/* Chooses what runs each node: a translator, a plugin's operator, or one of the
 * model's functions. */
#include <string.h>

#include "plugins/onnx/import.h"

static const onnx_translator *const families[] = {
#define FAMILY(name) onnx_##name##_translators,
#include "plugins/onnx/ops/families.def"
#undef FAMILY
};

const onnx_translator *onnx_find_translator(const char *name, int opset) {
    const onnx_translator *legacy = onnx_find_legacy(name, opset);
    if (legacy) return legacy;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const onnx_translator *t = families[i]; t->op_type; t++)
            if (t->op_type[0] == name[0] && strcmp(t->op_type, name) == 0) return t;
    return NULL;
}

typedef struct resolver {
    import_arena *arena;
    onnx_model *model;
    name_table keys; /* numbered as the model's functions are */
    onnx_function **pending;
    int pending_count;
    name_table missing;
    const char *advice; /* on what is missing */
} resolver;

enum { MOST_LISTED = 256 };

static void note_missing(resolver *r, const char *name) {
    if (r->missing.count < MOST_LISTED) names_add(&r->missing, name);
}

static const char *advice_on(const onnx_node_proto *node) {
    if (strcmp(node->domain, "com.microsoft.nchwc") == 0)
        return "; ONNX Runtime laid this file out for one CPU: save it at ORT_ENABLE_EXTENDED";
    if (strcmp(node->domain, "ai.onnx.ml") == 0 && !tn_op_find("ai.onnx.ml.Scaler"))
        return "; the plugin onnx_ml is not installed";
    return NULL;
}

/* The importers' own operators trust their attributes, so no model may call them. */
static bool is_open_domain(const char *domain) {
    return *domain && strcmp(domain, "onnx") != 0 && strcmp(domain, "tensorflow") != 0;
}

static void resolve_node(resolver *r, onnx_node_proto *node, int opset) {
    if (!*node->domain && (node->translator = onnx_find_translator(node->op_type, opset))) {
        if (opset == 0)
            tn_fail(r->arena->s, TN_ERROR_FORMAT,
                    "node '%s' (%s): the model imports no opset of the default domain; is the file "
                    "cut off?",
                    onnx_label(r->arena, node), node->op_type);
        return;
    }
    const char *name = onnx_function_key(r->arena, node->domain, node->op_type, "");
    if (is_open_domain(node->domain) && tn_op_find(name)) {
        node->translator = &onnx_foreign_translator;
        return;
    }
    int number = names_find(
        &r->keys, onnx_function_key(r->arena, node->domain, node->op_type, node->overload));
    if (number < 0) {
        if (*node->op_type && (node->translator = onnx_find_translator(name, opset))) return;
        note_missing(r, *name ? name : "(a node without an operator)");
        if (!r->advice) r->advice = advice_on(node);
        return;
    }
    node->function = &r->model->functions[number];
    if (!node->function->is_resolved) r->pending[r->pending_count++] = node->function;
    node->function->is_resolved = true;
}

static void resolve_graph(resolver *r, onnx_graph *graph, int opset) {
    for (int i = 0; i < graph->node_count; i++) {
        onnx_node_proto *node = &graph->nodes[i];
        resolve_node(r, node, opset);
        for (int k = 0; k < node->attribute_count; k++)
            if (node->attributes[k].type == ONNX_GRAPH)
                resolve_graph(r, node->attributes[k].as.graph, opset);
    }
}

static void resolve_and_order(resolver *r, onnx_graph *graph, int opset) {
    resolve_graph(r, graph, opset);
    if (r->missing.count == 0) onnx_order(r->arena, graph);
}

static int64_t count_nodes(const onnx_graph *graph, bool is_called, int depth);

static int64_t count_call(onnx_function *function, int depth) {
    if (!function->expansion) {
        function->expansion = 1; /* if it calls itself, that is refused as too deep */
        function->expansion += count_nodes(&function->body, true, depth);
    }
    return function->expansion - 1;
}

/* The nodes that calls in the graph expand to, and its own if it `is_called`. This refuses a model
 * before the memory is spent. Translation counts again, since a graph can also be an argument. */
static int64_t count_nodes(const onnx_graph *graph, bool is_called, int depth) {
    int64_t count = is_called ? graph->node_count : 0;
    for (int i = 0; i < graph->node_count && depth < ONNX_MAX_DEPTH; i++) {
        const onnx_node_proto *node = &graph->nodes[i];
        if (node->function) count += count_call(node->function, depth + 1);
        for (int k = 0; k < node->attribute_count; k++)
            if (node->attributes[k].type == ONNX_GRAPH)
                count += count_nodes(node->attributes[k].as.graph, is_called, depth + 1);
    }
    return count > ONNX_MOST_CALLED_NODES ? ONNX_MOST_CALLED_NODES + 1 : count;
}

static void report_missing(const resolver *r) {
    tn_fail(r->arena->s, TN_ERROR_UNSUPPORTED, "unsupported operator%s: %s%s",
            r->missing.count > 1 ? "s" : "", names_joined(r->arena, &r->missing),
            r->advice ? r->advice : "");
}

bool onnx_resolve(import_arena *arena, onnx_model *model) {
    resolver r = {.arena = arena, .model = model};
    r.pending = arena_allocate(arena, (size_t)model->function_count, sizeof *r.pending);
    if (!r.pending || !names_init(arena, &r.keys, (size_t)model->function_count) ||
        !names_init(arena, &r.missing, MOST_LISTED))
        return false;
    for (int i = 0; i < model->function_count; i++)
        if (names_add(&r.keys, model->functions[i].key) != i)
            return !tn_fail(arena->s, TN_ERROR_FORMAT, "two functions are called '%s'",
                            model->functions[i].key);

    resolve_and_order(&r, &model->graph, model->opset);
    while (r.pending_count) {
        onnx_function *function = r.pending[--r.pending_count];
        int opset = function->opset ? function->opset : model->opset;
        resolve_and_order(&r, &function->body, opset);
        for (int i = 0; i < function->default_count; i++)
            if (function->defaults[i].type == ONNX_GRAPH)
                resolve_and_order(&r, function->defaults[i].as.graph, opset);
    }
    if (r.missing.count) report_missing(&r);
    if (count_nodes(&model->graph, false, 0) > ONNX_MOST_CALLED_NODES)
        tn_fail(arena->s, TN_ERROR_FORMAT, "function calls expand to more than %d nodes",
                ONNX_MOST_CALLED_NODES);
    return tn_scope_status(arena->s) == TN_OK;
}
