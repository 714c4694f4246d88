/* Reads a TensorProto: raw, in typed lists, in an external file, or sparse. */
#include "plugins/onnx/tensor.h"

#include <inttypes.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "ONNX weights are little-endian, and are used in place"
#endif

enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, LOCATION_EXTERNAL = 1 };
enum { CODE_FLOAT6_E2M3 = 27, CODE_FLOAT6_E3M2 = 28 };

static const tn_dtype dtypes[] = {
    [1] = TN_F32,          [2] = TN_U8,         [3] = TN_I8,           [4] = TN_U16,
    [5] = TN_I16,          [6] = TN_I32,        [7] = TN_I64,          [9] = TN_BOOL,
    [10] = TN_F16,         [11] = TN_F64,       [12] = TN_U32,         [13] = TN_U64,
    [16] = TN_BF16,        [17] = TN_F8_E4M3FN, [18] = TN_F8_E4M3FNUZ, [19] = TN_F8_E5M2,
    [20] = TN_F8_E5M2FNUZ, [21] = TN_U4,        [22] = TN_I4,          [23] = TN_F4_E2M1,
    [24] = TN_F8_E8M0,     [25] = TN_U2,        [26] = TN_I2,
};
enum { CODES = sizeof dtypes / sizeof *dtypes };

tn_dtype onnx_dtype_from_code(int64_t code) {
    return code >= 0 && code < CODES ? dtypes[code] : TN_DTYPE_DEFAULT;
}

int onnx_code_from_dtype(tn_dtype dtype) {
    for (int code = 0; code < CODES; code++)
        if (dtypes[code] == dtype) return code;
    return 0;
}

const char *onnx_refused_dtype(int64_t code) {
    if (code == CODE_STRING) return "a tensor of strings";
    if (code == CODE_COMPLEX64 || code == CODE_COMPLEX128) return "a tensor of complex numbers";
    if (code == CODE_FLOAT6_E2M3 || code == CODE_FLOAT6_E3M2) return "a tensor of 6-bit floats";
    return "a tensor of an unknown data type";
}

int64_t onnx_byte_count(tn_dtype dtype, int64_t count) {
    int bits = tn_dtype_bits(dtype);
    return count < 0 || count > INT64_MAX / 64 - 1 ? -1 : (count * bits + 7) / 8;
}

pb_bytes onnx_tensor_name(pb_bytes message, bool is_sparse) {
    if (is_sparse) message = pb_last(message, SPARSE_VALUES).bytes;
    return pb_last(message, TENSOR_NAME).bytes;
}

/* What a tensor's message says that it holds. */
typedef struct layout {
    tn_dtype dtype;
    tn_dims shape;
    int64_t bytes;
} layout;

static bool read_layout(tn_scope *s, pb_bytes message, uint32_t number, layout *l) {
    pb_numbers sizes = pb_numbers_of(message, number, PB_VARINT);
    int64_t rank = pb_count_numbers(sizes);
    if (rank < 0) return !tn_fail(s, TN_ERROR_FORMAT, "the tensor is damaged or cut off");
    if (rank > TN_MAX_RANK)
        return !tn_fail(s, TN_ERROR_UNSUPPORTED, "%" PRId64 " dimensions are more than %d", rank,
                        TN_MAX_RANK);
    for (uint64_t size; pb_next_number(&sizes, &size);) {
        if (size > INT64_MAX)
            return !tn_fail(s, TN_ERROR_FORMAT, "a size is negative: %" PRId64, (int64_t)size);
        l->shape.size[l->shape.rank++] = (int64_t)size;
    }
    l->bytes = onnx_byte_count(l->dtype, tn_dims_product(&l->shape));
    if (l->bytes < 0)
        return !tn_fail(s, TN_ERROR_FORMAT, "the shape %s overflows", tn_dims_text(&l->shape).text);
    return true;
}

static tn_tensor *disagree(tn_scope *s, const layout *l, int64_t needed, uint64_t found,
                           const char *unit) {
    tn_fail(s, TN_ERROR_FORMAT, "%s %s takes %" PRId64 " %s, but the data has %" PRIu64,
            tn_dtype_name(l->dtype), tn_dims_text(&l->shape).text, needed, unit, found);
    return NULL;
}

static tn_tensor *in_place(tn_scope *s, tn_tensor *content, uint64_t offset, uint64_t length,
                           const layout *l) {
    if (length != (uint64_t)l->bytes) return disagree(s, l, l->bytes, length, "bytes");
    if (l->dtype != TN_BOOL) return tn_from_bytes(s, content, offset, l->dtype, l->shape, NULL);

    /* Kernels count on a bool being 0 or 1, and a file may hold any byte. */
    const uint8_t *bytes = tn_data_ptr(tn_from_bytes(s, content, offset, TN_U8, l->shape, NULL));
    tn_tensor *result = tn_empty_host(s, TN_BOOL, l->shape);
    if (result && length) tn_convert(tn_data_ptr(result), TN_BOOL, bytes, TN_U8, l->bytes);
    return result;
}

static tn_tensor *in_source(tn_scope *s, const tn_source *source, pb_bytes data, const layout *l) {
    return in_place(s, source->content, (uint64_t)(data.data - source->bytes), data.size, l);
}

static bool read_decimal(tn_scope *s, pb_bytes text, const char *what, uint64_t *value) {
    bool is_valid = text.size > 0 && text.size < 19;
    *value = 0;
    for (size_t i = 0; is_valid && i < text.size; i++) {
        is_valid = text.data[i] >= '0' && text.data[i] <= '9';
        *value = *value * 10 + (text.data[i] & 15);
    }
    if (!is_valid)
        tn_fail(s, TN_ERROR_FORMAT, "the external data's %s is not a count of bytes", what);
    return is_valid;
}

static tn_tensor *read_external(tn_scope *s, const onnx_files *files, pb_bytes message,
                                const layout *l) {
    pb_bytes location = {0};
    uint64_t offset = 0, length = (uint64_t)l->bytes;
    for (pb_field field; pb_next(&message, &field);) {
        if (field.number != TENSOR_EXTERNAL) continue;
        pb_bytes key = pb_last(field.bytes, ENTRY_KEY).bytes;
        pb_bytes value = pb_last(field.bytes, ENTRY_VALUE).bytes;
        if (pb_equals(key, "location")) location = value;
        if (pb_equals(key, "offset") && !read_decimal(s, value, "offset", &offset)) return NULL;
        if (pb_equals(key, "length") && !read_decimal(s, value, "length", &length)) return NULL;
    }
    if (location.size == 0 || memchr(location.data, 0, location.size))
        tn_fail(s, TN_ERROR_FORMAT, "the external data has no valid location");
    char *name = tn_scope_alloc(s, location.size + 1, 1);
    if (!name || tn_scope_status(s) != TN_OK) return NULL;
    memcpy(name, location.data, location.size);

    if (tn_map_find(files->opened, name) < 0)
        tn_map_set(s, files->opened, name, tn_source_open(s, files->source, name));
    tn_tensor *content = tn_map_get(s, files->opened, name);
    tn_tensor *result = content ? in_place(s, content, offset, length, l) : NULL;
    tn_fail_context(s, "external data '%s'", name);
    return result;
}

/* The list that holds a dtype when it is not raw. Narrow dtypes are bit patterns in the int32
 * list, a byte's worth in each entry where they are narrower still. */
static pb_numbers typed_list(pb_bytes message, tn_dtype dtype) {
    switch (dtype) {
    case TN_F32: return pb_numbers_of(message, TENSOR_FLOATS, PB_FIXED32);
    case TN_F64: return pb_numbers_of(message, TENSOR_DOUBLES, PB_FIXED64);
    case TN_I64: return pb_numbers_of(message, TENSOR_INT64S, PB_VARINT);
    case TN_U32:
    case TN_U64: return pb_numbers_of(message, TENSOR_UINT64S, PB_VARINT);
    default: return pb_numbers_of(message, TENSOR_INT32S, PB_VARINT);
    }
}

static tn_tensor *read_list(tn_scope *s, const onnx_files *files, pb_bytes message,
                            const layout *l) {
    pb_numbers list = typed_list(message, l->dtype);
    pb_field last = pb_last(message, list.number);
    if (list.wire != PB_VARINT && last.wire == PB_BYTES && pb_count(message, list.number) == 1)
        return in_source(s, files->source, last.bytes, l); /* packed floats are as good as raw */

    int64_t width = onnx_byte_count(l->dtype, 1), count = pb_count_numbers(list);
    if (count < 0) tn_fail(s, TN_ERROR_FORMAT, "the tensor's data is damaged");
    if (count != l->bytes / width)
        return disagree(s, l, l->bytes / width, (uint64_t)count, "values");
    tn_tensor *result = tn_empty_host(s, l->dtype, l->shape);
    uint8_t *next = tn_data_ptr(result);
    for (uint64_t bits; result && pb_next_number(&list, &bits); next += width) {
        if (l->dtype == TN_BOOL) bits = bits != 0;
        memcpy(next, &bits, (size_t)width);
    }
    return result;
}

static tn_tensor *read_dense(tn_scope *s, const onnx_files *files, pb_bytes message) {
    int64_t code = (int64_t)pb_last(message, TENSOR_DTYPE).bits;
    layout l = {.dtype = onnx_dtype_from_code(code)};
    if (!read_layout(s, message, TENSOR_DIMS, &l)) return NULL;
    if (code == 0)
        tn_fail(s, TN_ERROR_FORMAT, "the tensor has no data type");
    else if (!l.dtype)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "%s is not supported", onnx_refused_dtype(code));
    else if (pb_count(message, TENSOR_SEGMENT))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "a tensor in segments is not supported");
    if (tn_scope_status(s) != TN_OK) return NULL;

    if (pb_last(message, TENSOR_LOCATION).bits == LOCATION_EXTERNAL)
        return read_external(s, files, message, &l);
    pb_bytes raw = pb_last(message, TENSOR_RAW).bytes;
    return raw.size ? in_source(s, files->source, raw, &l) : read_list(s, files, message, &l);
}

/* The row-major place that entry `i` of `indices` ([count] or [count, rank]) means, or -1. */
static int64_t sparse_place(tn_tensor *indices, int64_t i, const tn_dims *shape) {
    bool is_flat = tn_ndim(indices) == 1;
    int rank = is_flat ? 1 : shape->rank;
    int64_t place = 0;
    for (int dim = 0; dim < rank; dim++) {
        int64_t index, size = is_flat ? tn_dims_product(shape) : shape->size[dim];
        memcpy(&index, (const char *)tn_data_ptr(indices) + (i * rank + dim) * 8, sizeof index);
        if (index < 0 || index >= size) return -1;
        place = place * size + index;
    }
    return place;
}

static tn_tensor *read_sparse(tn_scope *s, const onnx_files *files, pb_bytes message) {
    tn_tensor *values = read_dense(s, files, pb_last(message, SPARSE_VALUES).bytes);
    tn_tensor *indices = read_dense(s, files, pb_last(message, SPARSE_INDICES).bytes);
    layout l = {.dtype = tn_dtype_of(values)};
    if (!values || !indices || !read_layout(s, message, SPARSE_DIMS, &l)) return NULL;
    int64_t count = tn_numel(values), width = tn_dtype_bits(l.dtype) / 8;
    tn_dims found = tn_shape(indices), flat = TN_DIMS(count), full = TN_DIMS(count, l.shape.rank);
    if (!width || tn_dtype_of(indices) != TN_I64 ||
        !(tn_dims_equal(&found, &flat) || tn_dims_equal(&found, &full)))
        tn_fail(s, TN_ERROR_FORMAT, "the sparse tensor's indices do not fit its values");
    tn_tensor *result = tn_empty_host(s, l.dtype, l.shape);
    if (!result) return NULL;
    char *to = tn_data_ptr(result);
    if (l.bytes) memset(to, 0, (size_t)l.bytes);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = sparse_place(indices, i, &l.shape);
        if (place < 0) {
            tn_fail(s, TN_ERROR_FORMAT, "sparse index %" PRId64 " lies outside %s", i,
                    tn_dims_text(&l.shape).text);
            return NULL;
        }
        memcpy(to + place * width, (const char *)tn_data_ptr(values) + i * width, (size_t)width);
    }
    return result;
}

tn_tensor *onnx_read_tensor(tn_scope *s, const onnx_files *files, pb_bytes message,
                            bool is_sparse) {
    return is_sparse ? read_sparse(s, files, message) : read_dense(s, files, message);
}
