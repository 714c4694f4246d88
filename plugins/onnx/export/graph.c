/* Walking a graph: lowering it to the operators that have translators, and calling those. */
#include <string.h>

#include "plugins/onnx/export/export.h"
#include "plugins/onnx/import.h"

enum { GRAPH_NAME = 2, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12, MOST_INPUTS_READ = 16 };

static const translator *find_translator(const tn_graph *graph, const tn_node *node) {
    static const translator *const families[] = {math_translators, shape_translators,
                                                 layer_translators, sampling_translators,
                                                 control_translators};
    const translation t = {.graph = graph, .node = node};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const translator *entry = families[i]; entry->op; entry++)
            if (strcmp(entry->op, tn_op_name(node->op)) == 0 &&
                (!entry->accepts || entry->accepts(&t)))
                return entry;
    return NULL;
}

static bool has_translator(const tn_graph *graph, const tn_node *node) {
    return find_translator(graph, node) != NULL;
}

static tn_dtype wider_dtype(tn_dtype dtype) {
    if (dtype == TN_BF16) return TN_F32;
    if (dtype == TN_U32) return TN_I64;
    return !tn_dtype_in(dtype, TN_DTYPES_FLOAT) && tn_dtype_bits(dtype) < 32 ? TN_I32 : dtype;
}

/* Such as a norm's parameters. ONNX wants one dtype for all. */
static bool has_f32_input(const translation *t) {
    for (int i = 0; i < t->node->input_count; i++)
        if (input_value(t, i) && input_value(t, i)->dtype == TN_F32) return true;
    return false;
}

static void translate_widely(translation *t, const translator *entry) {
    int first = strcmp(entry->op, "where") == 0;
    tn_dtype own = t->dtype = input_value(t, first) ? input_value(t, first)->dtype : TN_F32;
    if (entry->widens) t->dtype = own == TN_F16 && has_f32_input(t) ? TN_F32 : wider_dtype(own);
    for (int i = first; t->dtype != own && i < t->node->input_count; i++)
        if (t->in[i] && input_value(t, i)->dtype == own) t->in[i] = cast(t, t->in[i], t->dtype);
    tn_dtype used = t->dtype;
    entry->translate(t);
    for (int i = 0; used != own && i < t->node->output_count; i++)
        if (output_value(t, i)->dtype == own) t->out[i] = cast(t, t->out[i], own);
}

static void refuse(const translation *t) {
    const tn_op_def *def = tn_op_definition(t->node->op);
    tn_fail(t->s, TN_ERROR_UNSUPPORTED, "the operator %s cannot be written as ONNX%s", def->name,
            !knows_sizes(t) && def->decompose && !(def->flags & TN_OP_EVALUATED)
                ? " while its sizes are unknown; fix them with the option dims, as in \"batch=1\""
                : "");
}

static void translate_node(translation *t, wire **wires) {
    const tn_node *node = t->node;
    const translator *entry = find_translator(t->graph, node);
    size_t inputs = (size_t)node->input_count + MOST_INPUTS_READ;
    t->in = arena_allocate(&t->model->arena, inputs + (size_t)node->output_count, sizeof *t->in);
    if (!entry) refuse(t);
    if (entry && t->in) {
        t->out = t->in + inputs;
        t->onnx_op = entry->onnx_op;
        for (int i = 0; i < node->input_count; i++)
            t->in[i] = node->inputs[i] < 0 ? NULL : wires[node->inputs[i]];
        translate_widely(t, entry);
    }
    for (int i = 0; i < node->output_count && tn_scope_status(t->s) == TN_OK; i++) {
        wire *w = wires[node->outputs[i]] = t->out[i];
        if (w && !(w->hint && *w->hint)) w->hint = output_value(t, i)->name;
    }
    if (*node->label) tn_fail_context(t->s, "%s", node->label);
}

/* The model's own inputs and outputs keep their names, so nothing else may take those. */
static void reserve_port_names(exporter *model, const tn_graph *graph) {
    tn_scope *s = model->arena.s;
    int inputs = tn_graph_input_count(graph);
    for (int i = 0; i < inputs + tn_graph_output_count(graph); i++) {
        const tn_value *port =
            i < inputs ? tn_graph_input(graph, i) : tn_graph_output(graph, i - inputs);
        bool passes_through = i >= inputs && port->index < inputs &&
                              strcmp(port->name, tn_graph_input(graph, port->index)->name) == 0;
        if (tn_map_find(model->taken, port->name) >= 0 && !passes_through)
            tn_fail(s, TN_ERROR_ARGUMENT, "two inputs or outputs are called \"%s\"", port->name);
        if (*port->name) tn_map_set(s, model->taken, port->name, TN_NONE);
    }
}

/* A wire for each input, outer value and constant. */
static wire **begin_graph(translation *t, wire ***outer) {
    int count = tn_graph_value_count(t->graph), inputs = tn_graph_input_count(t->graph);
    wire **wires = arena_allocate(&t->model->arena, (size_t)count + 1, sizeof *wires);
    for (int i = 0; wires && i < count; i++) {
        const tn_value *value = tn_graph_value(t->graph, i);
        if (value->producer >= 0) continue;
        if (i >= inputs && !value->constant) {
            if (outer) wires[i] = *(*outer)++;
            if (!outer)
                tn_fail(t->s, TN_ERROR_ARGUMENT,
                        "a subgraph that uses outer values cannot be saved alone");
        } else if ((wires[i] = new_wire(t->model))) {
            wires[i]->constant = value->constant;
            wires[i]->hint = i < inputs ? tn_graph_input(t->graph, i)->name : value->name;
            if (i < inputs && !outer && *wires[i]->hint) wires[i]->name = wires[i]->hint;
        }
    }
    return wires;
}

/* An output is the result of a node of its own graph, under a name of its own. */
static wire *as_output(translation *t, wire *w, const char *name, bool is_main) {
    if (w && is_main && w->name && strcmp(w->name, name) == 0) return w;
    if (!w || !is_main || w->name || !w->producer) w = EMIT(t, "Identity", w);
    if (w) w->hint = name;
    if (w && is_main && *name) w->name = name;
    return w;
}

static pb_bytes export_graph(exporter *model, const tn_graph *graph, wire ***outer) {
    tn_scope *s = model->arena.s;
    made_node *first = NULL, **resumes = model->last_node;
    model->last_node = &first;
    translation t = {.s = s, .model = model, .graph = graph};
    int output_count = tn_graph_output_count(graph);
    wire **wires = begin_graph(&t, outer);
    wire **outputs = arena_allocate(&model->arena, (size_t)output_count + 1, sizeof *outputs);
    for (int i = 0; tn_scope_status(s) == TN_OK && (t.node = tn_graph_node(graph, i)); i++)
        translate_node(&t, wires);
    for (int i = 0; i < output_count && tn_scope_status(s) == TN_OK; i++) {
        const tn_value *port = tn_graph_output(graph, i);
        outputs[i] = as_output(&t, wires[port->index], port->name, !outer);
    }
    model->last_node = resumes;

    pb_writer body = {.s = s};
    if (tn_scope_status(s) != TN_OK) return pb_written(&body);
    write_nodes(model, first, &body);
    pb_put_string(&body, GRAPH_NAME, outer ? "body" : "main");
    for (int i = 0; i < tn_graph_input_count(graph); i++)
        write_port(&body, GRAPH_INPUT, name_of(model, wires[i]), tn_graph_input(graph, i));
    for (int i = 0; i < output_count; i++)
        write_port(&body, GRAPH_OUTPUT, name_of(model, outputs[i]), tn_graph_output(graph, i));
    return pb_written(&body);
}

pb_bytes export_subgraph(translation *t, const tn_graph *graph, wire ***outer) {
    return export_graph(t->model, tn_graph_lower(t->s, graph, NULL, has_translator), outer);
}

tn_status onnx_save_graph(tn_scope *s, const tn_sink *sink, const tn_graph *graph) {
    const tn_attr *dims = tn_attr_find(sink->options, sink->option_count, "dims");
    exporter model = {.arena = {.s = s}, .taken = tn_map_new(s)};
    model.last_constant = &model.constants;
    graph = tn_graph_lower(s, graph, dims ? dims->as.string : NULL, has_translator);
    reserve_port_names(&model, graph);
    pb_bytes body = export_graph(&model, graph, NULL);
    write_model(&model, graph, body, sink->file);
    return tn_scope_status(s);
}
