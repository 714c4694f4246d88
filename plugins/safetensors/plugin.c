/* The safetensors plugin: the length of a JSON header, the header, then the tensors' bytes. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "plugins/common/common.h"

enum { LENGTH_SIZE = 8, MAX_HEADER = 100000000 /* the format's own limit */ };

#define METADATA_KEY "__metadata__"

static const struct {
    const char *name;
    tn_dtype dtype;
} dtypes[] = {{"BOOL", TN_BOOL},
              {"I8", TN_I8},
              {"I16", TN_I16},
              {"I32", TN_I32},
              {"I64", TN_I64},
              {"U8", TN_U8},
              {"U16", TN_U16},
              {"U32", TN_U32},
              {"U64", TN_U64},
              {"F16", TN_F16},
              {"BF16", TN_BF16},
              {"F32", TN_F32},
              {"F64", TN_F64},
              {"F8_E4M3", TN_F8_E4M3FN},
              {"F8_E4M3FNUZ", TN_F8_E4M3FNUZ},
              {"F8_E5M2", TN_F8_E5M2},
              {"F8_E5M2FNUZ", TN_F8_E5M2FNUZ},
              {"F8_E8M0", TN_F8_E8M0},
              {"F4", TN_F4_E2M1}};

static tn_match probe(const tn_source *source) {
    if (source->byte_count < LENGTH_SIZE + 2) return TN_MATCH_NO;
    const uint8_t *header = source->bytes + LENGTH_SIZE;
    bool plausible = little_endian(source->bytes, LENGTH_SIZE) <= MAX_HEADER && header[0] == '{' &&
                     header[1] && strchr("\"} \n", header[1]);
    return plausible ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

/* The bytes after the header. */
typedef struct body {
    uint64_t start;
    int64_t size;
    int64_t unclaimed;
} body;

static tn_status read_shape(tn_scope *s, const json_t *sizes, tn_dims *shape) {
    if (json_array_size(sizes) > TN_MAX_RANK)
        return tn_fail(s, TN_ERROR_UNSUPPORTED, "it has over %d dimensions", TN_MAX_RANK);
    bool valid = json_is_array(sizes);
    shape->rank = (int)json_array_size(sizes);
    for (int i = 0; i < shape->rank; i++) {
        valid = valid && json_is_integer(json_array_get(sizes, i));
        shape->size[i] = json_integer_value(json_array_get(sizes, i));
    }
    return valid ? TN_OK : tn_fail(s, TN_ERROR_FORMAT, "its shape is not a list of integers");
}

static tn_tensor *read_tensor(tn_scope *s, const tn_source *source, json_t *entry, body *data) {
    const char *name = "";
    json_t *sizes = NULL;
    json_int_t begin = 0, end = 0;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &name, "shape", &sizes, "data_offsets",
                    &begin, &end) != 0 ||
        begin < 0 || end < begin)
        tn_fail(s, TN_ERROR_FORMAT, "its entry needs a dtype, a shape and two rising data_offsets");
    else if (end > data->size)
        tn_fail(s, TN_ERROR_FORMAT,
                "the file is cut off: the tensor ends at byte %" PRId64
                " of data that has %" PRId64,
                (int64_t)end, data->size);
    else if ((data->unclaimed -= end - begin) < 0)
        tn_fail(s, TN_ERROR_FORMAT, "its bytes overlap another tensor's");

    tn_dtype dtype = TN_DTYPE_DEFAULT;
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (strcmp(name, dtypes[i].name) == 0) dtype = dtypes[i].dtype;
    if (!dtype)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "tenon has no dtype %s",
                excerpt_of(name, strlen(name)).text);
    tn_dims shape = {0};
    if (tn_scope_status(s) != TN_OK || read_shape(s, sizes, &shape) != TN_OK) return NULL;
    int64_t needed = elements_byte_count(s, dtype, &shape);
    if (needed != end - begin)
        tn_fail(s, TN_ERROR_FORMAT, "%s %s takes %" PRId64 " bytes, but its offsets span %" PRId64,
                tn_dtype_name(dtype), tn_dims_text(&shape).text, needed, (int64_t)(end - begin));
    return elements_from_bytes(s, source->content, data->start + (uint64_t)begin, dtype, shape,
                               false);
}

static json_t *read_header(tn_scope *s, const tn_source *source, body *data) {
    uint64_t length =
        source->byte_count < LENGTH_SIZE ? 0 : little_endian(source->bytes, LENGTH_SIZE);
    if (length > MAX_HEADER)
        tn_fail(s, TN_ERROR_FORMAT, "this is not a safetensors file: it starts with \"%s\"",
                excerpt_of(source->bytes, source->byte_count < 32 ? LENGTH_SIZE : 32).text);
    else if (LENGTH_SIZE + length > source->byte_count)
        tn_fail(s, TN_ERROR_FORMAT, "the file is cut off in its header, after %zu bytes",
                source->byte_count);
    if (tn_scope_status(s) != TN_OK) return NULL;
    data->start = LENGTH_SIZE + length;
    data->size = data->unclaimed = (int64_t)(source->byte_count - data->start);

    json_error_t error = {0};
    json_t *header = json_loadb((const char *)source->bytes + LENGTH_SIZE, length,
                                JSON_REJECT_DUPLICATES, &error);
    if (!json_is_object(header))
        tn_fail(s, TN_ERROR_FORMAT, "the header is damaged: %s",
                header ? "it is no JSON object" : excerpt_of(error.text, strlen(error.text)).text);
    return header;
}

/* The format allows only strings here. */
static void read_metadata(tn_scope *s, json_t *metadata, tn_map *map) {
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *value = json_string_value(json_object_iter_value(at));
        if (value) tn_map_set_metadata(s, map, json_object_iter_key(at), value);
    }
}

static tn_map *load(tn_scope *s, const tn_source *source) {
    body data = {0};
    json_t *header = read_header(s, source, &data);
    tn_map *map = tn_map_new(s);
    for (void *at = json_object_iter(header); at && tn_scope_status(s) == TN_OK;
         at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, METADATA_KEY) == 0) continue;
        add_or_explain(s, source, map, name,
                       read_tensor(s, source, json_object_iter_value(at), &data));
    }
    read_metadata(s, json_object_get(header, METADATA_KEY), map);
    json_decref(header);
    if (data.unclaimed > 0)
        tn_fail(s, TN_ERROR_FORMAT, "%" PRId64 " bytes of the file belong to no tensor",
                data.unclaimed);
    return map;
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
    .load = load,
    .save = save,
};

const tn_plugin *tn_plugin_entry(void) {
    static const tn_format *const formats[] = {&safetensors, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "safetensors", "1.0.0", .formats = formats};
    return &plugin;
}
