/* Records a signature, or a part of a frozen graph, as a graph with its inputs and outputs. */
#include "plugins/common/common.h"
#include "plugins/savedmodel/import.h"
#include "plugins/savedmodel/saved_model.h"

enum { SAVER_RESTORE_OP = 3, COLLECTION_NODES = 1, NODE_LIST_VALUE = 1 };

typedef struct model {
    tf_importer importer;
    import_arena *arena;
    pb_bytes meta_graph; /* empty for a frozen graph */
    const char *signature;
    tf_ends inputs, outputs;
    const char *unsupported; /* from tf_survey */
} model;

static tf_port port_of(model *m, const char *side, const tf_end *end) {
    tf_port port = tf_find_port(m->arena, &m->importer.library.main, end->tensor);
    if (!*end->tensor)
        tn_fail(m->arena->s, TN_ERROR_UNSUPPORTED, "%s '%s' is sparse or ragged", side, end->name);
    if (!port.node || port.output == TF_CONTROL)
        tn_fail(m->arena->s, TN_ERROR_FORMAT, "%s '%s' is '%s', which the graph does not have",
                side, end->name, end->tensor);
    return port;
}

/* A classifier's names for its classes should not keep its scores from being computed. */
static void drop_strings(tf_ends *outputs) {
    int kept = 0;
    for (int i = 0; i < outputs->count; i++)
        if (outputs->items[i].dtype != TF_STRING) outputs->items[kept++] = outputs->items[i];
    if (kept) outputs->count = kept;
}

static bool choose_ends(model *m, const tn_source *source) {
    tf_graph *graph = &m->importer.library.main;
    const char *inputs = STRING_OPTION(source, "inputs", NULL);
    const char *outputs = STRING_OPTION(source, "outputs", NULL);
    pb_bytes signature = {0};
    m->signature = STRING_OPTION(source, "signature",
                                 m->meta_graph.data && !outputs ? "serving_default" : NULL);
    if (m->signature) signature = tf_choose_signature(m->arena, m->meta_graph, m->signature);
    m->inputs = inputs ? tf_listed_ends(m->arena, graph, inputs)
                       : tf_signature_ends(m->arena, signature, SIGNATURE_INPUT);
    m->outputs = outputs        ? tf_listed_ends(m->arena, graph, outputs)
                 : m->signature ? tf_signature_ends(m->arena, signature, SIGNATURE_OUTPUT)
                                : tf_unread_ends(m->arena, graph);
    if (!outputs) drop_strings(&m->outputs);
    if (m->outputs.count == 0) tn_fail(m->arena->s, TN_ERROR_FORMAT, "the model has no outputs");

    graph->results = arena_allocate(m->arena, (size_t)m->outputs.count + 1, sizeof(tf_port));
    graph->root_count = graph->result_count = m->outputs.count;
    for (int i = 0; succeeded(m->arena->s) && i < m->outputs.count; i++)
        graph->results[i] = port_of(m, "output", &m->outputs.items[i]);
    for (int i = 0; succeeded(m->arena->s) && i < m->inputs.count; i++) {
        tf_node_def *node = port_of(m, "input", &m->inputs.items[i]).node;
        if (!node) break;
        node->is_fed = true;
        node->input_count = node->edge_count = 0;
    }
    if (!succeeded(m->arena->s) || !tf_order(m->arena, graph)) return false;
    if (!m->signature || inputs) m->inputs = tf_placeholder_ends(m->arena, graph, m->inputs);
    return succeeded(m->arena->s);
}

static void trace_initialisers(model *m) {
    static const char *const collections[] = {"saved_model_main_op", "legacy_init_op"};
    pb_bytes restorer = field_bytes(field_bytes(m->meta_graph, META_SAVER), SAVER_RESTORE_OP);
    tf_trace_initialiser(&m->importer, arena_text(m->arena, restorer));
    tf_ends ends =
        tf_signature_ends(m->arena, map_value(m->meta_graph, META_SIGNATURE, INITIALISER_SIGNATURE),
                          SIGNATURE_OUTPUT);
    if (ends.count) tf_trace_initialiser(&m->importer, ends.items[0].tensor);
    for (int i = 0; i < COUNT_OF(collections); i++) {
        pb_bytes list = map_value(m->meta_graph, META_COLLECTION, collections[i]);
        pb_bytes name = field_bytes(field_bytes(list, COLLECTION_NODES), NODE_LIST_VALUE);
        if (name.size) tf_trace_initialiser(&m->importer, arena_text(m->arena, name));
    }
}

static void refuse(tn_scope *s, const model *m, const char *side, const char *name,
                   const char *lack) {
    if (m->unsupported && strstr(m->unsupported, lack))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "%s", m->unsupported);
    else
        tn_fail(s, TN_ERROR_UNSUPPORTED, "%s '%s' needs what tenon does not have: %s%s%s", side,
                name, lack, m->unsupported ? "; " : "", m->unsupported ? m->unsupported : "");
}

/* TensorFlow does not name dimensions. The first is taken for the batch; others are "x_1". */
static tn_tensor *declare_input(tn_scope *s, model *m, const tf_end *end) {
    if (!tf_dtype_from_code(end->dtype))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "input '%s' is %s, which is not supported%s%s%s",
                end->name, tf_dtype_name(end->dtype),
                end->dtype == TF_STRING ? " (choose or export a signature that takes numbers)" : "",
                m->unsupported ? "; " : "", m->unsupported ? m->unsupported : "");
    tn_tensor *input = tn_input(s, end->name, tf_dtype_from_code(end->dtype), end->shape, 0);
    for (int dim = 0; input && dim < end->shape.rank; dim++)
        tn_name_dim(s, input, dim, dim ? arena_format(m->arena, "%s_%d", end->name, dim) : "batch");
    return input;
}

/* A frozen graph's "x" and "x:0" are the same tensor. */
static void add_names(tn_scope *s, model *m, const tf_end *end, tn_tensor *t) {
    tf_port port = tf_find_port(m->arena, &m->importer.library.main, end->tensor);
    if (port.node && port.output == 0) tn_name_value(s, t, port.node->name);
    tn_name_value(s, t, end->tensor);
}

static void record(tn_scope *s, model *m) {
    tf_importer *importer = &m->importer;
    const tf_graph *graph = &importer->library.main;
    tf_frame frame;
    tn_tensor **inputs = tn_scope_alloc(s, (size_t)m->inputs.count + 1, sizeof *inputs);
    tf_value *outputs = tn_scope_alloc(s, (size_t)m->outputs.count, sizeof *outputs);
    if (!tf_open_frame(s, importer, graph, &frame)) return;
    for (int i = 0; succeeded(s) && i < m->inputs.count; i++) {
        inputs[i] = declare_input(s, m, &m->inputs.items[i]);
        tf_port port = port_of(m, "input", &m->inputs.items[i]);
        if (tf_share_error(s, importer))
            tf_preset(s, &frame, port, (tf_value){.tensor = inputs[i]});
    }
    tf_open_variables(importer);
    if (!tf_evaluate(s, &frame, NULL, graph->results, graph->result_count, outputs)) return;
    for (int i = 0; i < m->inputs.count; i++) add_names(s, m, &m->inputs.items[i], inputs[i]);
    for (int i = 0; i < m->outputs.count; i++) {
        outputs[i] = tf_read(s, importer, outputs[i]);
        if (outputs[i].lack) refuse(s, m, "output", m->outputs.items[i].name, outputs[i].lack);
        outputs[i].tensor = tf_after(s, outputs[i].tensor, importer->checked);
        add_names(s, m, &m->outputs.items[i], outputs[i].tensor);
    }
    for (int i = 0; i < m->outputs.count; i++)
        tn_output(s, m->outputs.items[i].name, outputs[i].tensor);
    tf_close_variables(importer);
    if (importer->lack) refuse(s, m, "signature", m->signature ? m->signature : "", importer->lack);
}

static void record_metadata(tn_scope *s, model *m) {
    if (!m->meta_graph.data) return;
    pb_bytes release = field_bytes(field_bytes(m->meta_graph, META_INFO), INFO_RELEASE);
    tn_set_metadata(s, "tags", tf_tags_of(m->arena, m->meta_graph));
    if (m->signature) tn_set_metadata(s, "signature", m->signature);
    if (release.size) tn_set_metadata(s, "tensorflow_version", arena_text(m->arena, release));
}

/* A variable is a constant until something writes it; then the recording starts again. */
static tn_graph *record_graph(tn_scope *s, model *m) {
    tf_importer *importer = &m->importer;
    for (;;) {
        tn_scope *recording = importer->recording = tn_record(s);
        importer->must_restart = importer->has_blamed = false;
        importer->checked = NULL;
        record(recording, m);
        record_metadata(recording, m);
        if (!importer->must_restart || !succeeded(s)) return tn_graph_finish(s, recording);
        tn_scope_free(recording);
    }
}

tn_graph *tf_load_graph(tn_scope *s, const tn_source *source, bool is_saved_model) {
    import_arena arena = {.s = s};
    tn_tensor *content = source->content;
    pb_bytes file = {tn_data_ptr(content), (size_t)tn_numel(content)};
    model m = {.importer = {.library = {.arena = &arena, .content = content},
                            .bundle = {.arena = &arena, .source = source}},
               .arena = &arena};
    if (is_saved_model)
        m.meta_graph = tf_choose_meta_graph(&arena, file, STRING_OPTION(source, "tags", "serve"));
    else if (STRING_OPTION(source, "tags", NULL) || STRING_OPTION(source, "signature", NULL))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "a frozen graph has no tags or signatures; use the options inputs and outputs");
    if (!succeeded(s) || !tf_decode(&m.importer.library,
                                    is_saved_model ? field_bytes(m.meta_graph, META_GRAPH) : file))
        return NULL;
    trace_initialisers(&m);
    if (!succeeded(s) || !choose_ends(&m, source)) return NULL;
    tf_bind_objects(&m.importer, field_bytes(m.meta_graph, META_OBJECTS));
    m.unsupported = tf_survey(&m.importer.library);
    return succeeded(s) ? record_graph(s, &m) : NULL;
}
