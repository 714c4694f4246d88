/* Walking a graph: lowering it to the operators that have translators, and calling those. */
#include <stdlib.h>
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
    const tn_op_def *def = tn_op_definition(t->node->op);
    int first = strcmp(entry->op, "where") == 0;
    tn_dtype own = t->dtype = input_value(t, first) ? input_value(t, first)->dtype : TN_F32;
    if (entry->widens) t->dtype = own == TN_F16 && has_f32_input(t) ? TN_F32 : wider_dtype(own);
    bool only_moves = def->view || def->flags & TN_OP_MOVES_ELEMENTS;
    bool is_stored = tn_dtype_in(own, TN_DTYPES_STORAGE);
    if (only_moves && is_stored) t->dtype = TN_F32; /* few of ONNX's operators take those */
    for (int i = first; t->dtype != own && i < t->node->input_count; i++)
        if (t->in[i] && input_value(t, i)->dtype == own) t->in[i] = cast(t, t->in[i], t->dtype);
    tn_dtype used = t->dtype;
    entry->translate(t);
    for (int i = 0; used != own && i < t->node->output_count; i++) {
        if (output_value(t, i)->dtype != own) continue;
        t->out[i] = cast(t, t->out[i], own);
        if (own == TN_F8_E5M2) with_int(t->out[i], "saturate", 0); /* it has infinities */
    }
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

/* Whether an output is an input, under the same name. */
static bool passes_through(const tn_graph *graph, const tn_value *output) {
    return *output->name && output->index < tn_graph_input_count(graph) &&
           strcmp(output->name, tn_graph_input(graph, output->index)->name) == 0;
}

/* The model's own inputs and outputs keep their names, so nothing else may take those. */
static void reserve_port_names(exporter *model, const tn_graph *graph) {
    tn_scope *s = model->arena.s;
    int inputs = tn_graph_input_count(graph);
    for (int i = 0; i < inputs + tn_graph_output_count(graph); i++) {
        const tn_value *port =
            i < inputs ? tn_graph_input(graph, i) : tn_graph_output(graph, i - inputs);
        if (tn_map_find(model->taken, port->name) >= 0 &&
            !(i >= inputs && passes_through(graph, port)))
            tn_fail(s, TN_ERROR_ARGUMENT, "two inputs or outputs are called \"%s\"", port->name);
        if (*port->name) tn_map_set(s, model->taken, port->name, TN_NONE);
    }
}

/* ONNX requires a rank of a model's own tensors, but not of an optional one, which runtimes take
 * and give in the same way. */
static tn_value model_port(const translation *t, const tn_value *port) {
    tn_value declared = *port;
    if (port->shape.rank != TN_UNKNOWN || port->flags & (TN_VALUE_SEQUENCE | TN_VALUE_OPTIONAL))
        return declared;
    const char *rank = tn_graph_metadata(t->graph, onnx_rank_key(&t->model->arena, port->name));
    declared.shape = unknown_shape(rank ? (int)strtol(rank, NULL, 10) : TN_UNKNOWN);
    declared.dim_names = NULL;
    if (declared.shape.rank == TN_UNKNOWN) declared.flags |= TN_VALUE_OPTIONAL;
    if (declared.shape.rank == TN_UNKNOWN && !is_container_dtype(port->dtype))
        tn_fail(t->s, TN_ERROR_UNSUPPORTED, "\"%s\" is %s, for which ONNX needs its rank",
                port->name, tn_dtype_name(port->dtype));
    return declared;
}

/* A wire for each input, outer value and constant. */
static wire **begin_graph(translation *t, wire ***outer) {
    int count = tn_graph_value_count(t->graph), inputs = tn_graph_input_count(t->graph);
    wire **wires = arena_allocate(&t->model->arena, (size_t)count + 1, sizeof *wires);
    for (int i = 0; wires && i < count; i++) {
        const tn_value *value = tn_graph_value(t->graph, i);
        if (value->flags & (TN_VALUE_SEQUENCE | TN_VALUE_OPTIONAL) &&
            !is_container_dtype(value->dtype))
            tn_fail(t->s, TN_ERROR_UNSUPPORTED, "ONNX has no sequences or optionals of %s",
                    tn_dtype_name(value->dtype));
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

/* Declares an input, and gives its value. */
static wire *as_input(translation *t, wire *w, const tn_value *port, bool is_main,
                      pb_writer *ports) {
    tn_value declared = is_main ? model_port(t, port) : *port;
    write_port(ports, GRAPH_INPUT, name_of(t->model, w), &declared);
    return declared.flags == port->flags ? w : EMIT(t, "OptionalGetElement", w);
}

/* An output is the result of a node of its own graph, under a name of its own. */
static wire *as_output(translation *t, wire *w, const tn_value *port, bool is_main) {
    const char *name = port->name;
    if (is_main && passes_through(t->graph, port)) {
        w = new_wire(t->model);
        if (w) w->name = name;
        return w;
    }
    if (is_main && model_port(t, port).flags != port->flags) w = EMIT(t, "Optional", w);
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
    pb_writer ports = {.s = s};
    for (int i = 0; i < tn_graph_input_count(graph) && tn_scope_status(s) == TN_OK; i++)
        wires[i] = as_input(&t, wires[i], tn_graph_input(graph, i), !outer, &ports);
    for (int i = 0; tn_scope_status(s) == TN_OK && (t.node = tn_graph_node(graph, i)); i++)
        translate_node(&t, wires);
    for (int i = 0; i < output_count && tn_scope_status(s) == TN_OK; i++) {
        const tn_value *port = tn_graph_output(graph, i);
        outputs[i] = as_output(&t, wires[port->index], port, !outer);
    }
    model->last_node = resumes;

    pb_writer body = {.s = s};
    if (tn_scope_status(s) != TN_OK) return pb_written(&body);
    write_nodes(model, first, &body);
    pb_put_string(&body, GRAPH_NAME, outer ? "body" : "main");
    pb_put_raw(&body, pb_written(&ports));
    for (int i = 0; i < output_count; i++) {
        const tn_value *port = tn_graph_output(graph, i);
        tn_value declared = outer ? *port : model_port(&t, port);
        write_port(&body, GRAPH_OUTPUT, name_of(model, outputs[i]), &declared);
    }
    return pb_written(&body);
}

pb_bytes export_subgraph(translation *t, const tn_graph *graph, wire ***outer) {
    return export_graph(t->model, tn_graph_lower(t->s, graph, NULL, has_translator), outer);
}

tn_status onnx_save_graph(tn_scope *s, const tn_sink *sink, const tn_graph *graph) {
    const tn_attr *dims = tn_attr_find(sink->options, sink->option_count, "dims");
    exporter model = {.arena = {.s = s}, .taken = tn_map_new(s), .opset = EXPORT_OPSET};
    model.last_constant = &model.constants;
    graph = tn_graph_lower(s, graph, dims ? dims->as.string : NULL, has_translator);
    reserve_port_names(&model, graph);
    pb_bytes body = export_graph(&model, graph, NULL);
    write_model(&model, graph, body, sink->file);
    return tn_scope_status(s);
}
