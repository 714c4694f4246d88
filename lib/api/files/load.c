/* Loading tensors and graphs, from files or from memory. */
#include "core/tensor/weights.h"
#include "lib/api/files/file.h"
#include "lib/graph/graph.h"

/* A path, or else memory. */
typedef struct origin {
    const char *path;
    const void *data;
    size_t bytes;
    const tn_attr *options;
    int option_count;
} origin;

/* A map or a graph. The format works in a plain scope: eager, and on the CPU. */
static void *read_with_format(tn_scope *s, const origin *from, purpose use, const char *taken) {
    tn_source source = {.size = sizeof source,
                        .path = from->path,
                        .options = from->options,
                        .option_count = from->options ? from->option_count : 0};
    bool is_read = from->path ? source_read(s, &source, use == FOR_GRAPH)
                              : source_copy(s, &source, from->data, from->bytes, use == FOR_GRAPH);
    const format *f =
        is_read ? format_choose(s, &source, use, from->options, from->option_count) : NULL;
    if (!f) return NULL;
    source.options = format_options(s, f, from->options, &source.option_count, taken);
    if (!source.options) return NULL;
    struct recorder *recorder = s->recorder;
    activity before = s->activity;
    s->recorder = NULL;
    s->activity.device = &cpu_device;
    void *result =
        use == FOR_GRAPH ? (void *)f->table.load_graph(s, &source) : f->table.load(s, &source);
    s->activity = before;
    s->recorder = recorder;
    if (!result) tn_fail(s, TN_ERROR_FORMAT, "it cannot be read as %s", f->info.name);
    return s->status == TN_OK ? result : NULL;
}

static file_access access_asked_for(tn_scope *s, const origin *from) {
    const tn_attr *map = tn_attr_find(from->options, from->option_count, "map");
    if (map && map->kind != TN_ATTR_INT)
        tn_fail(s, TN_ERROR_ARGUMENT, "the option map must be an integer, 0 or 1");
    return map && map->kind == TN_ATTR_INT && map->as.integer ? FILE_MAPPED : FILE_READ;
}

static void *load(tn_scope *s, const origin *from, purpose use, const char *taken) {
    loading own = {.access = access_asked_for(s, from)}, *outer = s->settings.loading;
    s->settings.loading = &own;
    void *result = scope_ok(s) ? read_with_format(s, from, use, taken) : NULL;
    s->settings.loading = outer;
    loading_finish(s, &own);
    return s->status == TN_OK ? result : NULL;
}

static tn_tensor *place(tn_scope *s, tn_tensor *t) {
    if (t && t->storage) t->storage->lent = false; /* the format has done with its pointers */
    return t && t->storage && !s->recorder ? tensor_move(s, t, scope_device(s)) : t;
}

/* One tensor of many does not keep the rest of its file in memory. */
static tn_tensor *cut_out(tn_scope *s, tn_tensor *t) {
    const storage *file = t && t->storage ? storage_root(t->storage) : NULL;
    bool is_minor = file && (file->kind == STORAGE_READ || file->kind == STORAGE_OWNED) &&
                    dtype_bytes(t->operand.dtype, tensor_span(t)) < file->bytes / 2;
    return is_minor ? tensor_copy_span(s, t, &cpu_device) : t;
}

static tn_tensor *pick(tn_scope *s, const tn_map *tensors, const origin *from) {
    const tn_attr *name = tn_attr_find(from->options, from->option_count, "name");
    if (!tensors) return NULL;
    if (name) return tn_map_get(s, tensors, name->kind == TN_ATTR_STRING ? name->as.string : NULL);
    if (tn_map_count(tensors) == 1) return tn_keep(s, tn_map_tensor(tensors, 0));
    comma_list names = {""};
    for (int i = 0; i < tn_map_count(tensors); i++)
        comma_list_add(&names, "%s", tn_map_name(tensors, i));
    tn_fail(s, TN_ERROR_ARGUMENT,
            "it holds %d tensors (%s); pick one with the option \"name\", or use tn_load_map",
            tn_map_count(tensors), comma_list_text(&names));
    return NULL;
}

static bool may_load(tn_scope *s, const origin *from) {
    return scope_needs(s, from->path ? from->path : from->data, "load", "the path or the data");
}

static void *finish(tn_scope *s, uint64_t mark, const origin *from, void *result) {
    tn_fail_context(s, "%s", from->path ? from->path : "load from memory");
    return tn_drop_since(s, mark, result);
}

static tn_tensor *load_one(tn_scope *s, const origin *from) {
    if (!may_load(s, from) || !scope_device(s)) return NULL;
    uint64_t mark = tn_mark(s);
    tn_tensor *picked = pick(s, load(s, from, FOR_TENSORS, "name"), from);
    return finish(s, mark, from, cut_out(s, place(s, picked)));
}

static void track_weights(tn_scope *s, const tn_graph *graph) {
    for (size_t i = 0; i < graph->values.count; i++) {
        storage *constant = graph->values.at[i].tensor->storage;
        if (constant) weights_track(s, storage_root(constant));
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = &graph->nodes.at[i];
        for (int j = 0; j < node->attr_count; j++)
            if (node->attrs[j].kind == TN_ATTR_GRAPH) track_weights(s, node->attrs[j].as.graph);
    }
}

static tn_graph *load_graph(tn_scope *s, const origin *from) {
    if (!may_load(s, from)) return NULL;
    uint64_t mark = tn_mark(s);
    tn_graph *graph = load(s, from, FOR_GRAPH, NULL);
    if (graph) track_weights(s, graph);
    return finish(s, mark, from, graph);
}

tn_map *tn_load_map(tn_scope *s, const char *path, const tn_attr *options, int count) {
    origin from = {path, NULL, 0, options, count};
    if (!may_load(s, &from) || !scope_device(s)) return NULL;
    uint64_t mark = tn_mark(s);
    tn_map *tensors = load(s, &from, FOR_TENSORS, NULL);
    for (int i = 0; i < tn_map_count(tensors); i++)
        tn_map_set(s, tensors, tn_map_name(tensors, i), place(s, tn_map_tensor(tensors, i)));
    return finish(s, mark, &from, tensors);
}

tn_tensor *tn_load(tn_scope *s, const char *path) { return tn_load_with(s, path, NULL, 0); }

tn_tensor *tn_load_with(tn_scope *s, const char *path, const tn_attr *options, int count) {
    return load_one(s, &(origin){path, NULL, 0, options, count});
}

tn_tensor *tn_load_memory(tn_scope *s, const void *data, size_t bytes, const tn_attr *options,
                          int count) {
    return load_one(s, &(origin){NULL, data, bytes, options, count});
}

tn_graph *tn_graph_load(tn_scope *s, const char *path) {
    return tn_graph_load_with(s, path, NULL, 0);
}

tn_graph *tn_graph_load_with(tn_scope *s, const char *path, const tn_attr *options, int count) {
    return load_graph(s, &(origin){path, NULL, 0, options, count});
}

tn_graph *tn_graph_load_memory(tn_scope *s, const void *data, size_t bytes, const tn_attr *options,
                               int count) {
    return load_graph(s, &(origin){NULL, data, bytes, options, count});
}
