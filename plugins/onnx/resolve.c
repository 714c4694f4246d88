/* Chooses what runs each node: a translator, a plugin's operator, or one of the
 * model's functions. */
#include <string.h>

#include "plugins/onnx/import.h"

static const onnx_translator *const families[] = {
#define FAMILY(name) onnx_##name##_translators,
#include "plugins/onnx/ops/families.def"
#undef FAMILY
};

/* Translators follow the rules of opsets 7 and later. Most operators had those rules from the
 * start, so an older model runs unless it has one of these before the opset given. */
static const struct {
    const char *op_type;
    int opset;
} reformed[] = {
    {"Add", 7},     {"And", 7},   {"Cast", 6}, {"Concat", 4}, {"Div", 7},
    {"Dropout", 7}, {"Equal", 7}, {"GRU", 7},  {"Gemm", 7},   {"GlobalLpPool", 2},
    {"Greater", 7}, {"LSTM", 7},  {"Less", 7}, {"LpPool", 2}, {"Mul", 7},
    {"Or", 7},      {"PRelu", 7}, {"Pad", 2},  {"Pow", 7},    {"RNN", 7},
    {"Reshape", 5}, {"Split", 2}, {"Sub", 7},  {"Tile", 6},   {"Upsample", 7},
    {"Xor", 7},
};

/* The operators that each of the opsets after ONNX_NEWEST_OPSET changed. The others run in those.
 */
static const char *const revised[] = {
    "BitShift Cast Celu Compress DepthToSpace DequantizeLinear Einsum Mod OneHot Optional "
    "OptionalGetElement OptionalHasElement QuantizeLinear ReduceLogSum ReduceLogSumExp "
    "ReverseSequence SpaceToDepth Unique",
    "CausalConvWithState GatherND Gemm HammingWindow LinearAttention MeanVarianceNormalization "
    "ScatterElements ScatterND"};

const onnx_translator *onnx_find_translator(const char *op_type) {
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const onnx_translator *t = families[i]; t->op_type; t++)
            if (t->op_type[0] == op_type[0] && strcmp(t->op_type, op_type) == 0) return t;
    return NULL;
}

static bool follows_rules_of(const char *op_type, int opset) {
    for (size_t i = 0; opset < 7 && i < sizeof reformed / sizeof *reformed; i++)
        if (strcmp(reformed[i].op_type, op_type) == 0) return opset >= reformed[i].opset;
    for (size_t i = 0; (int)i < opset - ONNX_NEWEST_OPSET; i++)
        if (i == sizeof revised / sizeof *revised || position_among(op_type, revised[i]) >= 0)
            return false;
    return true;
}

typedef struct resolver {
    import_arena *arena;
    onnx_model *model;
    name_table keys; /* numbered as the model's functions are */
    onnx_function **pending;
    int pending_count;
    name_table missing;
    bool has_other_opset;
} resolver;

enum { MOST_LISTED = 256 };

static void note_missing(resolver *r, const char *name) {
    if (r->missing.count < MOST_LISTED) names_add(&r->missing, name);
}

static void resolve_standard(resolver *r, onnx_node_proto *node, int opset) {
    if (opset == 0)
        tn_fail(r->arena->s, TN_ERROR_FORMAT,
                "node '%s' (%s): the model imports no opset of the default domain; is the file "
                "cut off?",
                onnx_label(r->arena, node), node->op_type);
    if (follows_rules_of(node->op_type, opset)) return;
    char name[96];
    int length = snprintf(name, sizeof name, "%.60s of opset %d", node->op_type, opset);
    note_missing(r, arena_text(r->arena, (pb_bytes){(const uint8_t *)name, (size_t)length}));
    r->has_other_opset = true;
}

/* The importers' own operators trust their attributes, so no model may call them. */
static bool is_open_domain(const char *domain) {
    return *domain && strcmp(domain, "onnx") != 0 && strcmp(domain, "tensorflow") != 0;
}

static void resolve_node(resolver *r, onnx_node_proto *node, int opset) {
    if (!*node->domain && (node->translator = onnx_find_translator(node->op_type))) {
        resolve_standard(r, node, opset);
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
        note_missing(r, *name ? name : "(a node without an operator)");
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
    char hint[64] = "";
    if (r->has_other_opset)
        snprintf(hint, sizeof hint, "; convert the model to an opset from 7 to %d",
                 ONNX_NEWEST_OPSET);
    tn_fail(r->arena->s, TN_ERROR_UNSUPPORTED, "unsupported operator%s: %s%s",
            r->missing.count > 1 ? "s" : "", names_joined(r->arena, &r->missing), hint);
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

static bool convert_attribute(const onnx_attribute *from, tn_attr *to) {
    switch (from->type) {
    case ONNX_INT: *to = tn_attr_int(from->name, from->as.integer); return true;
    case ONNX_FLOAT: *to = tn_attr_float(from->name, from->as.real); return true;
    case ONNX_STRING: *to = tn_attr_string(from->name, from->as.string); return true;
    case ONNX_INTS: *to = tn_attr_ints(from->name, from->as.ints, from->count); return true;
    case ONNX_FLOATS: *to = tn_attr_floats(from->name, from->as.floats, from->count); return true;
    default: return false;
    }
}

static void call_foreign(onnx_node *n) {
    tn_attr *attrs = tn_scope_alloc(n->s, (size_t)n->attribute_count + 1, sizeof *attrs);
    for (int i = 0; attrs && i < n->attribute_count; i++)
        if (!convert_attribute(&n->attributes[i], &attrs[i]))
            tn_fail(n->s, TN_ERROR_UNSUPPORTED,
                    "attribute '%s' is not a number, a string or a list of numbers",
                    n->attributes[i].name);
    if (onnx_failed(n)) return;

    /* ONNX lets a node leave out the last of its outputs. */
    int count = tn_op_definition(n->data)->output_count;
    if (count < n->output_count || count > n->output_count + ONNX_FIXED_SLOTS)
        count = n->output_count;
    tn_call(n->s, n->data, n->inputs, n->input_count, attrs, n->attribute_count, n->outputs, count);
}

/* The operator itself refuses the attributes that it does not have. */
const onnx_translator onnx_foreign_translator = {"", call_foreign, 0, ONNX_ANY_COUNT, NULL, NULL};
