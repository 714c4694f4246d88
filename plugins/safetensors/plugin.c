/* The safetensors plugin, and its writer. */
#include <jansson.h>
#include <string.h>

#include "plugins/safetensors/safetensors.h"

static tn_match probe(const tn_source *source) {
    if (source->byte_count < LENGTH_SIZE + 2) return TN_MATCH_NO;
    const uint8_t *header = source->bytes + LENGTH_SIZE;
    bool plausible = little_endian(source->bytes, LENGTH_SIZE) <= MAX_HEADER && header[0] == '{' &&
                     header[1] && strchr("\"} \n", header[1]);
    return plausible ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

static void describe(tn_scope *s, json_t *header, const char *name, tn_tensor *t, int64_t begin) {
    tn_dims shape = tn_shape(t);
    const char *dtype = NULL;
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (dtypes[i].dtype == tn_dtype_of(t)) dtype = dtypes[i].name;
    if (!dtype || tn_numel(t) * tn_dtype_bits(tn_dtype_of(t)) % 8 != 0) {
        tn_fail(s, TN_ERROR_DTYPE, "safetensors cannot hold %s %s: convert it to a wider dtype",
                tn_dtype_name(tn_dtype_of(t)), tn_dims_text(&shape).text);
        return;
    }
    json_t *sizes = json_array();
    for (int i = 0; i < shape.rank; i++) json_array_append_new(sizes, json_integer(shape.size[i]));
    if (json_array_size(sizes) != (size_t)shape.rank) tn_fail(s, TN_ERROR_MEMORY, "out of memory");
    json_int_t end = begin + elements_byte_count(s, tn_dtype_of(t), &shape);
    json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", dtype, "shape", sizes, "data_offsets",
                              (json_int_t)begin, end);
    if (json_object_set_new(header, name, entry) != 0 || strcmp(name, METADATA_KEY) == 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "a name must be UTF-8, and not " METADATA_KEY ": '%s'",
                excerpt_of(name, strlen(name)).text);
}

static void describe_metadata(tn_scope *s, json_t *header, const tn_map *tensors) {
    if (!tn_map_metadata_key(tensors, 0)) return;
    json_t *metadata = json_object();
    if (json_object_set_new(header, METADATA_KEY, metadata) != 0) {
        tn_fail(s, TN_ERROR_MEMORY, "out of memory for the header");
        return;
    }
    const char *key;
    for (int i = 0; (key = tn_map_metadata_key(tensors, i)); i++)
        if (json_object_set_new(metadata, key, json_string(tn_map_metadata(tensors, key))) != 0)
            tn_fail(s, TN_ERROR_ARGUMENT, "the metadata under '%s' must be UTF-8",
                    excerpt_of(key, strlen(key)).text);
}

/* The bytes go widest dtype first, which keeps every tensor aligned without gaps. Gives the
 * position in `tensors` of each in turn. */
static int *widest_first(tn_scope *s, const tn_map *tensors) {
    int count = tn_map_count(tensors), placed = 0;
    int *order = tn_scope_alloc(s, (size_t)count + 1, sizeof *order);
    for (int bits = 64; order && bits > 0; bits /= 2)
        for (int i = 0; i < count; i++)
            if (tn_dtype_bits(tn_dtype_of(tn_map_tensor(tensors, i))) == bits) order[placed++] = i;
    return order;
}

static void write_header(tn_scope *s, FILE *file, const json_t *header) {
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT), padded = (length + 7) / 8 * 8;
    char *text = tn_scope_alloc(s, padded + 1, 1);
    if (!text || length == 0 || json_dumpb(header, text, length, JSON_COMPACT) != length) {
        tn_fail(s, TN_ERROR_MEMORY, "out of memory for the header");
        return;
    }
    memset(text + length, ' ', padded - length);
    write_little_endian(file, padded, LENGTH_SIZE);
    fwrite(text, 1, padded, file);
}

static tn_status save(tn_scope *s, const tn_sink *sink, const tn_map *tensors) {
    int count = tn_map_count(tensors);
    const int *order = widest_first(s, tensors);
    int64_t *begins = tn_scope_alloc(s, (size_t)count + 1, sizeof *begins), next = 0;
    if (!begins) return tn_scope_status(s);
    for (int i = 0; i < count; i++) {
        tn_tensor *t = tn_map_tensor(tensors, order[i]);
        begins[order[i]] = next;
        next += tn_numel(t) * tn_dtype_bits(tn_dtype_of(t)) / 8;
    }
    json_t *header = json_object();
    if (!header) return tn_fail(s, TN_ERROR_MEMORY, "out of memory for the header");
    describe_metadata(s, header, tensors);
    for (int i = 0; i < count; i++) {
        const char *name = tn_map_name(tensors, i);
        describe(s, header, *name || count > 1 ? name : "tensor", tn_map_tensor(tensors, i),
                 begins[i]);
    }
    write_header(s, sink->file, header);
    json_decref(header);
    for (int i = 0; i < count && tn_scope_status(s) == TN_OK; i++)
        elements_write(sink->file, tn_map_tensor(tensors, order[i]), false);
    return tn_scope_status(s);
}

static const tn_attr options[] = {{.name = "skip_unsupported", .kind = TN_ATTR_INT}};

static const tn_format safetensors = {
    .size = sizeof(tn_format),
    .name = "safetensors",
    .extensions = "safetensors",
    .options = options,
    .option_count = COUNT_OF(options),
    .probe = probe,
    .load = safetensors_load,
    .save = save,
};

const tn_plugin *tn_plugin_entry(void) {
    static const tn_format *const formats[] = {&safetensors, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "safetensors", "1.0.0", .formats = formats};
    return &plugin;
}
