/* The format "savedmodel": a SavedModel's folder, its saved_model.pb, or a frozen GraphDef. */
#include "plugins/common/common.h"
#include "plugins/savedmodel/import.h"
#include "plugins/savedmodel/saved_model.h"

#define MODEL_FILE "saved_model.pb"

/* Neither message has a magic number. A SavedModel is a version and meta graphs. */
static bool is_saved_model(pb_bytes file) {
    pb_bytes meta_graph = field_bytes(file, MODEL_META_GRAPH);
    return pb_last(file, MODEL_VERSION).wire == PB_VARINT && pb_is_whole(file) &&
           pb_is_whole(meta_graph) && field_bytes(meta_graph, META_INFO).size &&
           field_bytes(meta_graph, META_GRAPH).size;
}

/* A GraphDef starts with a node, and that with its name and an operator. */
static bool starts_as_graph(pb_bytes file) {
    pb_field node, name, op;
    if (!pb_next(&file, &node) || node.number != GRAPH_NODE || !pb_next(&node.bytes, &name) ||
        !pb_next(&node.bytes, &op) || name.number != NODE_NAME || op.number != NODE_OP)
        return false;
    return name.bytes.size && op.bytes.size && op.bytes.data[0] >= 'A' && op.bytes.data[0] <= '_' &&
           pb_is_whole(node.bytes);
}

static bool is_model_file(const tn_source *source) {
    const char *slash = source->path ? strrchr(source->path, '/') : NULL;
    return source->path && strcmp(slash ? slash + 1 : source->path, MODEL_FILE) == 0;
}

static tn_match probe(const tn_source *source) {
    pb_bytes file = {source->bytes, source->byte_count};
    bool fits = source->is_folder
                    ? tf_folder_has(source, MODEL_FILE)
                    : is_model_file(source) || is_saved_model(file) || starts_as_graph(file);
    return fits || tf_foreign_advice(source) ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

/* A graph of nothing but that metadata, which even a model that cannot run has. */
static tn_graph *load_contents(tn_scope *s, pb_bytes file, bool is_whole_model) {
    const char *text = is_whole_model ? tf_contents(&(import_arena){.s = s}, file) : "";
    tn_scope *recording = tn_record(s);
    tn_set_metadata(recording, "contents", text);
    return tn_graph_finish(s, recording);
}

static tn_graph *load_file(tn_scope *s, const tn_source *source) {
    pb_bytes file = {tn_data_ptr(source->content), (size_t)tn_numel(source->content)};
    bool is_whole_model = is_saved_model(file);
    if (!is_whole_model && !starts_as_graph(file)) {
        tn_fail(s, TN_ERROR_FORMAT, "%s is damaged or cut short: it is no SavedModel or GraphDef",
                is_model_file(source) ? MODEL_FILE : "the file");
        return NULL;
    }
    return INT_OPTION(source, "contents", 0) ? load_contents(s, file, is_whole_model)
                                             : tf_load_graph(s, source, is_whole_model);
}

/* A folder stands for its saved_model.pb. So where that is a link into a store of files, as in a
 * Hugging Face cache, the shards may be links into the same store. */
static tn_graph *load_graph(tn_scope *s, const tn_source *source) {
    const char *advice = tf_foreign_advice(source);
    if (advice) {
        tn_fail(s, TN_ERROR_UNSUPPORTED, "%s", advice);
        return NULL;
    }
    if (!source->is_folder) return load_file(s, source);
    char *path = tn_scope_alloc(s, strlen(source->path) + sizeof "/" MODEL_FILE, 1);
    if (!path) return NULL;
    stpcpy(stpcpy(path, source->path), "/" MODEL_FILE);
    tn_source inner = {.size = sizeof inner,
                       .path = path,
                       .options = source->options,
                       .option_count = source->option_count};
    inner.content = tn_source_open(s, &inner, MODEL_FILE);
    return inner.content ? load_file(s, &inner) : NULL;
}

static const tn_attr options[] = {
    {.name = "tags", .kind = TN_ATTR_STRING},   {.name = "signature", .kind = TN_ATTR_STRING},
    {.name = "inputs", .kind = TN_ATTR_STRING}, {.name = "outputs", .kind = TN_ATTR_STRING},
    {.name = "contents", .kind = TN_ATTR_INT},
};

static const tn_format format = {
    .size = sizeof(tn_format),
    .name = "savedmodel",
    .extensions = "graphdef",
    .options = options,
    .option_count = COUNT_OF(options),
    .probe = probe,
    .load_graph = load_graph,
};

static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "savedmodel",
    .version = "2.19",
    .formats = (const tn_format *const[]){&format, NULL},
    .ops = (const tn_op_def *const[]){&tf_deferred_op, &tf_ensure_shape_op, &tf_assert_op, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
