/* Tensors' descriptions, and the weights that they describe. */
#include "plugins/pytorch/pt2/pt2.h"

enum { STRIDED = 7, COMPLEX_HALF = 8, COMPLEX_DOUBLE = 10 };

int64_t pt2_dtype_number(const json_t *dtype) {
    static const int newer[] = {27, 24, 23, 26, 25, 44, 28, 29}; /* from the schema's 28 on */
    json_int_t number = json_integer_value(dtype);
    if (number >= 1 && number <= 12) return number - 1;
    if (number == 13) return 15;
    return number >= 28 && number < 28 + COUNT_OF(newer) ? newer[number - 28] : -1;
}

int64_t pt2_example(const json_t *size) {
    const json_t *expression = field(size, "as_expr");
    const json_t *number = field(expression ? field(expression, "hint") : size, "as_int");
    return json_is_integer(number) ? json_integer_value(number) : -1;
}

static int64_t size_or_symbol(pt2 *file, const json_t *size) {
    const char *expression = text_of(field(field(size, "as_expr"), "expr_str"));
    if (!*expression) return pt2_example(size) < 0 ? TN_UNKNOWN : pt2_example(size);
    json_int_t fresh = TN_UNKNOWN - 1 - (json_int_t)json_object_size(file->symbols);
    const json_t *known = field(file->symbols, expression);
    if (known) return json_integer_value(known);
    return json_object_set_new(file->symbols, expression, json_integer(fresh)) ? TN_UNKNOWN : fresh;
}

static bool is_row_major(const json_t *sizes, const json_t *strides) {
    int64_t expected = 1;
    for (size_t i = json_array_size(sizes); i-- > 0;) {
        int64_t size = pt2_example(json_array_get(sizes, i));
        if (size < 0 || (size != 1 && pt2_example(json_array_get(strides, i)) != expected) ||
            __builtin_mul_overflow(expected, size, &expected))
            return false;
    }
    return true;
}

aten_promise pt2_promise(pt2 *file, tn_scope *s, const json_t *meta) {
    const json_t *sizes = field(meta, "sizes");
    int64_t dtype = pt2_dtype_number(field(meta, "dtype"));
    aten_promise promise = {.is_row_major = is_row_major(sizes, field(meta, "strides"))};
    if (!json_is_array(sizes))
        tn_fail(s, TN_ERROR_FORMAT, "a tensor has no description");
    else if (json_integer_value(field(meta, "layout")) != STRIDED)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "a tensor is sparse, and only dense ones are supported");
    else if (json_array_size(sizes) > TN_MAX_RANK)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "a tensor has over %d dimensions", TN_MAX_RANK);
    else
        promise.sizes.rank = (int)json_array_size(sizes);
    if (dtype < COMPLEX_HALF || dtype > COMPLEX_DOUBLE) promise.dtype = aten_dtype(s, dtype);
    for (int i = 0; i < promise.sizes.rank; i++)
        promise.sizes.size[i] = size_or_symbol(file, json_array_get(sizes, (size_t)i));
    return promise;
}

/* An entry is a whole storage, of which the tensor is a view. */
static tn_tensor *view_of_entry(pt2 *file, tn_tensor *bytes, const json_t *meta) {
    tn_scope *s = file->program.s;
    aten_promise described = pt2_promise(file, s, meta);
    tn_dtype dtype = aten_dtype(s, pt2_dtype_number(field(meta, "dtype")));
    int64_t count = elements_byte_count(s, dtype, &described.sizes), strides[TN_MAX_RANK];
    if (count <= 0) return tn_empty_host(s, dtype, described.sizes);
    int64_t size = tn_dtype_bits(dtype) / 8, offset = pt2_example(field(meta, "storage_offset"));
    for (int i = 0; i < described.sizes.rank; i++)
        strides[i] = pt2_example(json_array_get(field(meta, "strides"), (size_t)i));
    if (offset < 0 || offset > tn_numel(bytes) / size)
        tn_fail(s, TN_ERROR_FORMAT, "the tensor does not fit its storage");
    if (file->archive.is_big_endian)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the file is from a big-endian machine");
    if (tn_scope_status(s) != TN_OK) return NULL;
    return tn_from_bytes(s, bytes, (uint64_t)(offset * size), dtype, described.sizes, strides);
}

tn_tensor *pt2_tensor(pt2 *file, const char *name) {
    tn_scope *s = file->program.s;
    const json_t *weight = field(file->weights, name);
    const json_t *entry = weight ? weight : field(file->constants, name);
    if (tn_scope_status(s) != TN_OK) return NULL;
    if (json_is_true(field(entry, "use_pickle")))
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "it is a pickled object, such as a tensor subclass, and pickled code is never run");
    tn_tensor *bytes = archive_read(&file->archive, weight ? "data/weights/" : "data/constants/",
                                    text_of(field(entry, "path_name")));
    if (!entry || bytes == TN_NONE) tn_fail(s, TN_ERROR_FORMAT, "the archive lacks its data");
    tn_tensor *t = view_of_entry(file, bytes, field(entry, "tensor_meta"));
    tn_fail_context(s, "'%s'", excerpt_of(name, strlen(name)).text);
    return t;
}
