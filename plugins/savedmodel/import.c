/* Translates the nodes of a graph in order, inlining the functions that they call. */
#include "plugins/savedmodel/import.h"

/* A few functions that each call the next twice would otherwise expand without end. */
enum { MOST_TRANSLATED = 500000, LONGEST_NAME = 512 };

bool tf_share_error(tn_scope *s, const tf_importer *importer) {
    const tn_scope *own = importer->library.arena->s;
    if (!succeeded(own)) tn_fail(s, tn_scope_status(own), "%s", tn_scope_message(own));
    return succeeded(s);
}

bool tf_open_frame(tn_scope *s, tf_importer *importer, const tf_graph *graph, tf_frame *frame) {
    *frame = (tf_frame){importer, graph,
                        tn_scope_alloc(s, (size_t)graph->node_count + 1, sizeof *frame->values)};
    return frame->values != NULL;
}

static tf_value **slot_of(const tf_frame *frame, const tf_node_def *node) {
    return &frame->values[node - frame->graph->nodes];
}

void tf_preset(tn_scope *s, tf_frame *frame, tf_port port, tf_value value) {
    tf_value **slot = slot_of(frame, port.node);
    if (!*slot && (*slot = tn_scope_alloc(s, (size_t)port.node->output_count, sizeof **slot)))
        for (int i = 0; i < port.node->output_count; i++)
            (*slot)[i].lack = "another output of a node that is fed";
    if (*slot) (*slot)[port.output] = value;
}

tf_value tf_value_at(tn_scope *s, const tf_frame *frame, tf_port port) {
    const tf_value *values = *slot_of(frame, port.node);
    if (values) return values[port.output];
    tn_fail(s, TN_ERROR_FORMAT, "'%s' has a value only inside its branch or loop", port.node->name);
    return (tf_value){.lack = ""};
}

/* Fills the node's inputs. Gives the first that lacks, where that keeps it from
 * being translated. */
static const char *gather(tf_node *n) {
    const tf_translator *translator = n->def->translator;
    tf_importer *importer = n->frame->importer;
    const char *lack = NULL;
    for (int i = 0; i < n->input_count; i++) {
        tf_port port = n->def->inputs[i];
        bool lies_deeper = port.node->region != n->def->region && !*slot_of(n->frame, port.node);
        tf_value *value = &n->given[i];
        if (translator && translator->flags & TF_TAKES_VALUES) {
            *value = lies_deeper ? (tf_value){.lack = "a value from inside a branch or a loop"}
                                 : tf_value_at(n->s, n->frame, port);
        } else if (translator) {
            *value = tf_read(n->s, importer, tf_value_at(n->s, n->frame, port));
            if (!lack) lack = value->lack;
        } else if (!lies_deeper && tf_value_at(n->s, n->frame, port).resource &&
                   strncmp(n->op, "Resource", 8) == 0) {
            importer->lack = n->op; /* it may well write the variable */
        }
    }
    return translator ? lack : n->op;
}

/* TensorFlow notes the shapes that it inferred, which fill in what the recording cannot tell. */
static void use_inferred_shapes(tf_node *n) {
    pb_bytes list = field_bytes(attr_of(n->message, "_output_shapes"), ATTR_LIST), message;
    for (int i = 0; i < n->output_count && next_field(&list, ATTR_SHAPE, &message); i++) {
        tn_tensor *t = n->results[i].tensor;
        if (!t || knows_shape(t) || tn_is_sequence(t)) continue;
        tn_dims shape = tn_shape(t), inferred = tf_read_shape(n->s, message);
        tn_tensor *ensured =
            tf_merge_shapes(&shape, &inferred) ? tf_ensure_shape(n->s, t, shape) : t;
        if (ensured != t) n->results[i] = (tf_value){.tensor = ensured};
    }
}

static void name_outputs(const tf_node *n) {
    for (int i = 0; i < n->output_count; i++) {
        tn_tensor *t = n->results[i].tensor;
        bool is_weight = tn_ndim(t) > 0 && tn_dtype_in(tn_dtype_of(t), TN_DTYPES_FLOAT);
        if (!tn_is_symbolic(t) && !is_weight) continue;
        char name[LONGEST_NAME];
        snprintf(name, sizeof name, "%s:%d", n->def->name, i);
        tn_name_value(n->s, t, name);
        if (i == 0 && !n->frame->graph->name) tn_name_value(n->s, t, n->def->name);
    }
}

static void translate_node(import_arena *arena, tf_frame *frame, const tf_node_def *def) {
    tn_scope *s = arena->s;
    tf_importer *importer = frame->importer;
    tf_node n = {.s = s,
                 .op = def->op,
                 .message = def->message,
                 .input_count = def->input_count,
                 .output_count = def->output_count,
                 .def = def,
                 .frame = frame};
    tn_label_nodes(s, def->name);
    if (++importer->translated > MOST_TRANSLATED)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the model expands to over %d nodes", MOST_TRANSLATED);
    const char *lack = succeeded(s) && tf_open_node(arena, &n) ? gather(&n) : NULL;
    if (succeeded(s) && !lack && tf_check_node(&n, def->translator)) tf_apply(&n, def->translator);
    if (succeeded(s)) {
        for (int i = 0; lack && i < n.output_count; i++) n.results[i].lack = lack;
        use_inferred_shapes(&n);
        if (s == importer->recording) name_outputs(&n);
        *slot_of(frame, def) = n.results;
    }
    if (!tf_share_error(s, importer) && !importer->has_blamed) {
        importer->has_blamed = true;
        tn_fail_context(s, "node '%s' (%s)", def->name, def->op);
    }
}

/* For each node, whether `ports` need it. */
static bool *find_needed(tn_scope *s, const tf_graph *graph, const tf_port *ports, int count) {
    bool *needed = tn_scope_alloc(s, (size_t)graph->node_count, sizeof *needed);
    for (int i = 0; needed && i < count; i++) needed[ports[i].node - graph->nodes] = true;
    for (int i = graph->order_count, next; needed && i-- > 0;) {
        const tf_node_def *node = graph->order[i];
        bool is_head = needed[node - graph->nodes] && tf_is_loop_head(node, &next);
        for (int j = 0; needed[node - graph->nodes] && j < node->edge_count; j++)
            if (!is_head || j != next) needed[node->inputs[j].node - graph->nodes] = true;
    }
    return needed;
}

bool tf_evaluate(tn_scope *s, tf_frame *frame, const tf_region *region, const tf_port *ports,
                 int count, tf_value *values) {
    const tf_graph *graph = frame->graph;
    import_arena arena = {.s = s};
    const bool *needed = region ? find_needed(s, graph, ports, count) : NULL;
    if (frame->importer->depth++ >= TF_MAX_DEPTH)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "calls and control flow nest over %d deep", TF_MAX_DEPTH);
    for (int i = 0; succeeded(s) && i < graph->order_count; i++) {
        const tf_node_def *node = graph->order[i];
        if (node->region == region && !*slot_of(frame, node) &&
            (!needed || needed[node - graph->nodes]))
            translate_node(&arena, frame, node);
    }
    frame->importer->depth--;
    for (int i = 0; succeeded(s) && i < count; i++) values[i] = tf_value_at(s, frame, ports[i]);
    for (int i = 0; region && i < graph->order_count; i++)
        if (graph->order[i]->region == region) *slot_of(frame, graph->order[i]) = NULL;
    return succeeded(s);
}

bool tf_call(tn_scope *s, tf_importer *importer, const tf_graph *function,
             const tf_value *arguments, int argument_count, tf_value *results, int result_count) {
    tf_frame frame;
    if (!tf_share_error(s, importer)) return false;
    if (argument_count != function->argument_count || result_count > function->result_count)
        tn_fail(s, TN_ERROR_FORMAT, "function '%s' has %d inputs and %d outputs, not %d and %d",
                function->name, function->argument_count, function->result_count, argument_count,
                result_count);
    if (!succeeded(s) || !tf_open_frame(s, importer, function, &frame)) return false;
    for (int i = 0; i < argument_count; i++)
        tf_preset(s, &frame, (tf_port){&function->nodes[i], 0}, arguments[i]);
    return tf_evaluate(s, &frame, NULL, function->results, result_count, results);
}
