/* Translates the nodes of a graph in order, inlining the functions that they call. */
#include "plugins/onnx/import.h"

#include <string.h>

enum { LONGEST_LABEL = 240 };

static bool succeeded(const tn_scope *s) { return tn_scope_status(s) == TN_OK; }

tn_tensor **onnx_slot(const onnx_frame *frame, const char *name) {
    return &frame->values[names_find(&frame->graph->defined, name)];
}

tn_tensor *onnx_look_up(tn_scope *s, const onnx_frame *frame, const char *name,
                        const onnx_labels **labels) {
    for (; frame; frame = frame->outer) {
        int number = names_find(&frame->graph->defined, name);
        if (number < 0 || !frame->values[number]) continue;
        if (labels)
            *labels = frame->labels[number];
        else
            onnx_refuse_labels(s, frame->labels[number], name);
        return frame->values[number];
    }
    tn_fail(s, TN_ERROR_FORMAT, "no input, initialiser or node defines '%s'", name);
    return NULL;
}

const onnx_node *onnx_producer(const onnx_node *n, int input) {
    if (!n->frame || input >= n->input_count) return NULL;
    int number = names_find(&n->frame->graph->defined, n->proto->inputs[input]);
    return number < 0 ? NULL : n->frame->producers[number];
}

bool onnx_open_frame(tn_scope *s, onnx_frame *frame) {
    const onnx_graph *graph = frame->graph;
    size_t count = (size_t)graph->defined.count + 1;
    frame->values = tn_scope_alloc(s, count, sizeof *frame->values);
    frame->producers = tn_scope_alloc(s, count, sizeof *frame->producers);
    frame->labels = tn_scope_alloc(s, count, sizeof *frame->labels);
    frame->memo = NULL;
    for (int i = 0; succeeded(s) && i < graph->initializer_count; i++) {
        const onnx_value *value = &graph->initializers[i];
        int number = names_find(&graph->defined, value->name);
        frame->labels[number] = value->is_sparse ? NULL : onnx_read_labels(s, value->message);
        frame->values[number] =
            frame->labels[number]
                ? count_to(s, tn_int(s, frame->labels[number]->count))
                : onnx_read_tensor(s, &frame->importer->files, value->message, value->is_sparse);
        /* Optimisers leave unused ones behind, some without their data. */
        tn_status status = tn_scope_status(s);
        if (!graph->is_read[number] &&
            (status == TN_ERROR_FORMAT || status == TN_ERROR_UNSUPPORTED)) {
            tn_scope_clear_error(s);
            frame->values[number] = TN_NONE;
        }
        tn_fail_context(s, "initialiser '%s'", value->name);
    }
    return succeeded(s);
}

/* Translates a subgraph or a function's body, from a value for each input to one for
 * each output. */
static bool translate_body(tn_scope *s, onnx_frame *frame, tn_tensor *const *inputs,
                           int input_count, tn_tensor **outputs, int output_count) {
    onnx_importer *importer = frame->importer;
    const onnx_graph *graph = frame->graph;
    const char *label = importer->label;
    if (importer->depth == ONNX_MAX_DEPTH)
        tn_fail(s, TN_ERROR_FORMAT, "function calls and subgraphs nest more than %d deep",
                ONNX_MAX_DEPTH);
    if (!succeeded(s) || !onnx_open_frame(s, frame)) return false;
    for (int i = 0; i < graph->input_count; i++) {
        tn_tensor **slot = onnx_slot(frame, graph->inputs[i].name);
        if (i < input_count || !*slot) *slot = i < input_count ? inputs[i] : TN_NONE;
    }
    importer->depth++;
    onnx_translate_nodes(s, frame);
    importer->depth--;
    importer->label = label;
    tn_label_nodes(s, label);
    for (int i = 0; i < output_count; i++)
        outputs[i] = onnx_look_up(s, frame, graph->outputs[i].name, NULL);
    return succeeded(s);
}

bool onnx_translate_subgraph(tn_scope *s, const onnx_node *n, const onnx_attribute *attribute,
                             tn_tensor *const *inputs, tn_tensor **outputs) {
    const onnx_graph *graph = attribute->as.graph;
    onnx_frame frame = *attribute->frame;
    frame.graph = graph;
    frame.outer = attribute->frame;
    frame.call_label = n->frame->call_label;
    return translate_body(s, &frame, inputs, graph->input_count, outputs, graph->output_count);
}

static void call_function(onnx_node *n, const onnx_function *function) {
    const onnx_graph *body = &function->body;
    for (int i = 0; i < n->attribute_count; i++)
        if (names_find(&function->parameters, n->attributes[i].name) < 0)
            tn_fail(n->s, TN_ERROR_UNSUPPORTED, "the function has no attribute '%s'",
                    n->attributes[i].name);
    onnx_frame frame = {.importer = n->frame->importer,
                        .graph = body,
                        .opset = function->opset ? function->opset : n->opset,
                        .call = n,
                        .function = function,
                        .call_label = n->frame->importer->label};
    if (n->input_count > body->input_count || n->output_count > body->output_count)
        tn_fail(n->s, TN_ERROR_FORMAT, "the function has %d inputs and %d outputs, not %d and %d",
                body->input_count, body->output_count, n->input_count, n->output_count);
    else
        translate_body(n->s, &frame, n->inputs, n->input_count, n->outputs, n->output_count);
}

static const onnx_attribute *find_in(const onnx_attribute *list, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(list[i].name, name) == 0) return &list[i];
    return NULL;
}

/* What a reference means in this call of the function; NULL leaves the attribute out. */
static const onnx_attribute *follow(const onnx_frame *frame, const char *reference) {
    if (!frame->call) return NULL;
    const onnx_attribute *given =
        find_in(frame->call->attributes, frame->call->attribute_count, reference);
    return given ? given
                 : find_in(frame->function->defaults, frame->function->default_count, reference);
}

/* Gives the node its inputs and attributes, and room for its outputs. `labels` gets what the first
 * input stands in for. */
static bool gather(import_arena *arena, const onnx_node_proto *proto, onnx_node *n,
                   const onnx_labels **labels) {
    int slots = proto->input_count + ONNX_FIXED_SLOTS;
    tn_tensor **inputs = arena_allocate(arena, (size_t)slots, sizeof *inputs);
    onnx_attribute *attributes =
        arena_allocate(arena, (size_t)proto->attribute_count, sizeof *attributes);
    n->outputs =
        arena_allocate(arena, (size_t)proto->output_count + ONNX_FIXED_SLOTS, sizeof *n->outputs);
    if (!inputs || !attributes || !n->outputs) return false;
    for (int i = 0; i < slots; i++) {
        bool is_named = i < proto->input_count && *proto->inputs[i];
        inputs[i] =
            is_named ? onnx_look_up(n->s, n->frame, proto->inputs[i], i ? NULL : labels) : TN_NONE;
    }
    for (int i = 0; i < proto->attribute_count; i++) {
        const onnx_attribute *written = &proto->attributes[i];
        const onnx_attribute *meant =
            written->reference ? follow(n->frame, written->reference) : written;
        if (!meant) continue;
        onnx_attribute *attribute = &attributes[n->attribute_count++];
        *attribute = *meant;
        attribute->name = written->name;
        if (!attribute->frame) attribute->frame = n->frame;
    }
    n->inputs = inputs;
    n->attributes = attributes;
    return succeeded(n->s);
}

static void apply_translator(onnx_node *n, const onnx_translator *translator) {
    if (n->output_count == 0) tn_fail(n->s, TN_ERROR_FORMAT, "it has no outputs");
    for (int i = 0; i < translator->required_inputs; i++)
        if (!onnx_given(n, i)) tn_fail(n->s, TN_ERROR_FORMAT, "input %d is missing", i);
    for (int i = translator->most_inputs; i < n->input_count; i++)
        if (onnx_given(n, i))
            tn_fail(n->s, TN_ERROR_FORMAT, "input %d ('%s') is not supported: it takes at most %d",
                    i, n->proto->inputs[i], translator->most_inputs);
    if (translator->attributes) onnx_check_attributes(n, translator->attributes);
    if (!succeeded(n->s)) return;
    if (onnx_writes_buffers(n))
        onnx_append_to_buffers(n, (tn_tensor **)n->inputs);
    else
        translator->translate(n);
}

static void translate_node(tn_scope *s, import_arena *arena, onnx_frame *frame,
                           const onnx_node_proto *proto) {
    onnx_node *n = arena_allocate(arena, 1, sizeof *n);
    if (!n) return;
    *n = (onnx_node){.s = s,
                     .op_type = proto->op_type,
                     .opset = frame->opset,
                     .input_count = proto->input_count,
                     .output_count = proto->output_count,
                     .proto = proto,
                     .frame = frame};
    const onnx_labels *labels = NULL;
    if (!gather(arena, proto, n, &labels)) return;
    if (proto->translator && *proto->translator->op_type) n->op_type = proto->translator->op_type;
    bool keeps_strings = labels && onnx_casts_to_strings(n);
    labels = onnx_labels_after(n, labels);
    if (keeps_strings) {
        n->outputs[0] = n->inputs[0];
    } else if (proto->function) {
        call_function(n, proto->function);
    } else {
        n->data = proto->translator->data;
        if (proto->translator == &onnx_foreign_translator)
            n->data = tn_op_find(onnx_function_key(arena, proto->domain, proto->op_type, ""));
        apply_translator(n, proto->translator);
    }
    for (int i = 0; succeeded(s) && i < n->output_count; i++) {
        const char *name = proto->outputs[i];
        if (!*name) continue;
        if (!n->outputs[i]) tn_fail(s, TN_ERROR_FORMAT, "it has no output %d ('%s')", i, name);
        int number = names_find(&frame->graph->defined, name);
        frame->values[number] = n->outputs[i];
        frame->labels[number] = i ? NULL : labels;
        if (!proto->function && proto->translator != &onnx_foreign_translator)
            frame->producers[number] = n;
        if (frame->importer->depth == 0 && n->outputs[i] != TN_NONE)
            tn_name_value(s, n->outputs[i], name);
    }
}

bool onnx_translate_nodes(tn_scope *s, onnx_frame *frame) {
    onnx_importer *importer = frame->importer;
    import_arena arena = {.s = s};
    for (int i = 0; succeeded(s) && i < frame->graph->node_count; i++) {
        const onnx_node_proto *proto = &frame->graph->nodes[frame->graph->order[i]];
        char label[LONGEST_LABEL];
        const char *caller = frame->call_label;
        snprintf(label, sizeof label, "%.*s%s%s", LONGEST_LABEL / 2, caller ? caller : "",
                 caller ? "/" : "", onnx_label(&arena, proto));
        importer->label = label;
        tn_label_nodes(s, label);
        if (caller && ++importer->called_nodes > ONNX_MOST_CALLED_NODES)
            tn_fail(s, TN_ERROR_FORMAT, "function calls expand to more than %d nodes",
                    ONNX_MOST_CALLED_NODES);
        else
            translate_node(s, &arena, frame, proto);
        importer->label = "";
        if (!succeeded(s) && !importer->has_blamed) {
            importer->has_blamed = true;
            tn_fail_context(s, "node '%s' (%s)", label, proto->op_type);
        }
    }
    return succeeded(s);
}
