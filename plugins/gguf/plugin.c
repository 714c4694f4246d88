/* The GGUF plugin: a file's tensors, its metadata, or the language model that it holds. */
#include "plugins/gguf/gguf.h"

#include <string.h>

static tn_match probe(const tn_source *source) {
    return source_starts_with(source, "GGUF", 4) ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

static tn_tensor *dequantize(tn_scope *s, const gguf_tensor *t, tn_tensor *blocks) {
    if (!blocks || tn_numel(blocks) == 0) return tn_zeros(s, TN_F32, t->shape);
    uint64_t mark = tn_mark(s);
    tn_quantized_weight weight = {sizeof weight, .format = t->type->name,
                                  .codes = tn_reshape(s, blocks, TN_DIMS(-1, tn_size(blocks, -1)))};
    tn_tensor *rows = tn_arange(s, 0, (double)tn_size(weight.codes, 0), 1, TN_I64);
    return tn_drop_since(s, mark,
                         tn_reshape(s, tn_quantized_embedding(s, rows, &weight), t->shape));
}

static tn_map *load(tn_scope *s, const tn_source *source) {
    bool wants_values = INT_OPTION(source, "metadata", 0),
         keeps_blocks = INT_OPTION(source, "blocks", 0);
    const char *only = STRING_OPTION(source, "name", NULL);
    gguf_file file;
    if (!gguf_read(s, source, !wants_values, &file)) return NULL;
    if (wants_values) return gguf_value_tensors(s, &file);
    tn_map *map = tn_map_new(s);
    for (int i = 0; i < file.keys.count; i++) {
        const char *text = gguf_value_text(s, &file.values[i]);
        if (text) tn_map_set_metadata(s, map, file.keys.names[i], text);
    }
    for (int i = 0; i < file.tensor_count && tn_scope_status(s) == TN_OK; i++) {
        const gguf_tensor *t = &file.tensors[i];
        if (only && strcmp(only, t->name) != 0) continue;
        tn_tensor *view = gguf_view(s, t);
        if (gguf_is_quantized(t) && keeps_blocks)
            tn_map_set_metadata(s, map, t->name, t->type->name);
        add_or_explain(s, source, map, t->name,
                       gguf_is_quantized(t) && !keeps_blocks ? dequantize(s, t, view) : view);
    }
    if (only && tn_map_count(map) == 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "it has no tensor \"%s\"",
                excerpt_of(only, strlen(only)).text);
    return map;
}

typedef struct listing {
    char *text;
    size_t length;
} listing;

enum { LINE_BYTES = 2 * sizeof(excerpt) + sizeof(tn_dims_string) };

static void add_line(listing *l, const char *name, const char *first, const char *second) {
    l->length += (size_t)snprintf(l->text + l->length, LINE_BYTES, "  %s: %s%s\n",
                                  excerpt_of(name, strlen(name)).text, first, second);
}

/* An empty graph, whose metadata "contents" lists the keys and the tensors for `tenon show`. */
static tn_graph *list_contents(tn_scope *s, const gguf_file *file) {
    listing l = {
        tn_scope_alloc(s, (size_t)file->keys.count + (size_t)file->tensor_count + 1, LINE_BYTES),
        0};
    if (!l.text) return NULL;
    l.length += (size_t)sprintf(l.text, "metadata (%d)\n", file->keys.count);
    for (int i = 0; i < file->keys.count; i++) {
        const gguf_value *value = &file->values[i];
        const char *name = file->keys.names[i],
                   *text = value->dtype ? gguf_value_text(s, value) : NULL;
        if (value->is_array)
            add_line(&l, name, value->dtype ? tn_dtype_name(value->dtype) : "string",
                     tn_dims_text((tn_dims[]){TN_DIMS((int64_t)value->count)}).text);
        else
            add_line(&l, name,
                     text ? text : excerpt_of(value->bytes.data + 8, value->bytes.size - 8).text,
                     "");
    }
    l.length += (size_t)sprintf(l.text + l.length, "tensors (%d)\n", file->tensor_count);
    for (int i = 0; i < file->tensor_count; i++) {
        char type[16];
        snprintf(type, sizeof type, "%s ", file->tensors[i].type->name);
        add_line(&l, file->tensors[i].name, type, tn_dims_text(&file->tensors[i].shape).text);
    }
    tn_scope *recording = tn_record(s);
    tn_set_metadata(recording, "contents", l.text);
    return tn_graph_finish(s, recording);
}

static tn_graph *load_graph(tn_scope *s, const tn_source *source) {
    gguf_file file;
    if (!gguf_read(s, source, true, &file)) return NULL;
    return INT_OPTION(source, "contents", 0) ? list_contents(s, &file) : gguf_build(s, &file);
}

static const tn_attr options[] = {{.name = "blocks", .kind = TN_ATTR_INT},
                                  {.name = "contents", .kind = TN_ATTR_INT},
                                  {.name = "metadata", .kind = TN_ATTR_INT},
                                  {.name = "name", .kind = TN_ATTR_STRING},
                                  {.name = "skip_unsupported", .kind = TN_ATTR_INT}};

static const tn_format gguf = {
    .size = sizeof(tn_format),
    .name = "gguf",
    .extensions = "gguf",
    .options = options,
    .option_count = COUNT_OF(options),
    .probe = probe,
    .load = load,
    .load_graph = load_graph,
};

const tn_plugin *tn_plugin_entry(void) {
    static const tn_format *const formats[] = {&gguf, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "gguf", "1.0.0", .formats = formats};
    return &plugin;
}
