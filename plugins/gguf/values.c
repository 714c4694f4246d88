/* The values of a GGUF file's keys: as numbers, as text and as tensors. */
#include "plugins/gguf/gguf.h"

#include <inttypes.h>
#include <string.h>

enum { LENGTH_BYTES = 8, LONGEST_TEXT = 1024 };

const gguf_value *gguf_find(const gguf_file *file, const char *key) {
    int index = names_find(&file->keys, key);
    return index < 0 ? NULL : &file->values[index];
}

static bool is_string(const gguf_value *value) { return value->dtype == TN_DTYPE_DEFAULT; }

/* A bool may be any byte in the file. */
static void convert(const gguf_value *value, uint64_t index, void *to, tn_dtype dtype) {
    const uint8_t *from = value->bytes.data + index * (uint64_t)tn_dtype_bits(value->dtype) / 8;
    tn_convert(to, dtype, from, value->dtype == TN_BOOL ? TN_U8 : value->dtype, 1);
}

/* A number for each layer counts as one, if all are equal. */
double gguf_number(tn_scope *s, const gguf_file *file, const char *key, double otherwise) {
    const gguf_value *value = gguf_find(file, key);
    if (!value) return otherwise;
    if (is_string(value) || value->count == 0) {
        tn_fail(s, TN_ERROR_FORMAT, "%s must be a number", key);
        return otherwise;
    }
    double first, other;
    convert(value, 0, &first, TN_F64);
    for (uint64_t i = 1; i < value->count && tn_scope_status(s) == TN_OK; i++) {
        convert(value, i, &other, TN_F64);
        if (other != first) tn_fail(s, TN_ERROR_UNSUPPORTED, "%s differs from layer to layer", key);
    }
    return first;
}

const char *gguf_string(tn_scope *s, const gguf_file *file, const char *key,
                        const char *otherwise) {
    const gguf_value *value = gguf_find(file, key);
    const char *text = value && is_string(value) ? gguf_value_text(s, value) : NULL;
    if (value && !text) tn_fail(s, TN_ERROR_FORMAT, "%s must be a short string", key);
    return text ? text : otherwise;
}

const char *gguf_value_text(tn_scope *s, const gguf_value *value) {
    if (value->is_array) return NULL;
    if (is_string(value)) {
        const uint8_t *text = value->bytes.data + LENGTH_BYTES;
        size_t length = value->bytes.size - LENGTH_BYTES;
        return length > LONGEST_TEXT || memchr(text, 0, length) ? NULL : string_of(s, text, length);
    }
    char text[32];
    double real;
    int64_t integer;
    convert(value, 0, &real, TN_F64);
    convert(value, 0, &integer, TN_I64);
    if (value->dtype == TN_BOOL)
        snprintf(text, sizeof text, "%s", integer ? "true" : "false");
    else if (tn_dtype_in(value->dtype, TN_DTYPES_FLOAT))
        snprintf(text, sizeof text, "%.*g", value->dtype == TN_F32 ? 7 : 16, real);
    else if (value->dtype == TN_U64)
        snprintf(text, sizeof text, "%" PRIu64, (uint64_t)integer);
    else
        snprintf(text, sizeof text, "%" PRId64, integer);
    return string_of(s, text, strlen(text));
}

static void add_strings(tn_scope *s, tn_map *map, const char *key, const gguf_value *value) {
    int64_t count = (int64_t)value->count, end = 0;
    tn_tensor *text =
        tn_empty_host(s, TN_U8, TN_DIMS((int64_t)value->bytes.size - LENGTH_BYTES * count));
    tn_tensor *ends = tn_empty_host(s, TN_I64, TN_DIMS(count));
    char *name = tn_scope_alloc(s, strlen(key) + sizeof ".ends", 1);
    if (!name) return;
    char *to = tn_data_ptr(text);
    int64_t *each_end = tn_data_ptr(ends);
    const uint8_t *from = value->bytes.data;
    for (int64_t i = 0; i < count; i++) {
        size_t length = little_endian(from, LENGTH_BYTES);
        if (length) memcpy(to + end, from + LENGTH_BYTES, length);
        from += LENGTH_BYTES + length;
        each_end[i] = end += (int64_t)length;
    }
    tn_map_set(s, map, key, text);
    snprintf(name, strlen(key) + sizeof ".ends", "%s.ends", key);
    if (value->is_array) tn_map_set(s, map, name, ends);
}

tn_map *gguf_value_tensors(tn_scope *s, const gguf_file *file) {
    tn_map *map = tn_map_new(s);
    for (int i = 0; i < file->keys.count && tn_scope_status(s) == TN_OK; i++) {
        const gguf_value *value = &file->values[i];
        const char *key = file->keys.names[i];
        if (tn_map_find(map, key) >= 0) continue; /* it is called like another's ends */
        if (is_string(value)) {
            add_strings(s, map, key, value);
            continue;
        }
        tn_tensor *t = tn_empty_host(s, value->dtype,
                                     value->is_array ? TN_DIMS((int64_t)value->count) : TN_DIMS());
        if (t && value->count)
            tn_convert(tn_data_ptr(t), value->dtype, value->bytes.data,
                       value->dtype == TN_BOOL ? TN_U8 : value->dtype, (int64_t)value->count);
        tn_map_set(s, map, key, t);
    }
    return map;
}
