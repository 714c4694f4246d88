/* Reads a safetensors file. */
#include "plugins/safetensors/safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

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

tn_map *safetensors_load(tn_scope *s, const tn_source *source) {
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
