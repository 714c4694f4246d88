/* Reading and writing single elements. */
#include "lib/ops/wrapper.h"

#include <inttypes.h>

#include "core/base/scope.h"
#include "core/tensor/tensor.h"

/* A view of rank 0 of one element or, since no view starts inside a byte, a copy of a
 * smaller one. */
static tn_tensor *element_at(tn_scope *s, const char *call, tn_tensor *t, const tn_dims *indices) {
    if (!check_tensor(s, call, t) || !check_dims(s, call, indices)) return NULL;
    const tn_dims *shape = &t->operand.shape;
    if (indices->rank != shape->rank) {
        tn_fail(s, TN_ERROR_INDEX, "%s: %s needs %d indices, not %d", call,
                tn_dims_text(shape).text, shape->rank, indices->rank);
        return NULL;
    }
    if (s->recorder || !t->storage) {
        for (int d = indices->rank - 1; d >= 0; d--) t = tn_select(s, t, d, indices->size[d]);
        tn_fail_context(s, "%s", call);
        return t;
    }
    int64_t offset = t->offset;
    for (int d = 0; d < shape->rank; d++) {
        int64_t index = indices->size[d], size = shape->size[d];
        if (index < -size || index >= size) {
            tn_fail(s, TN_ERROR_INDEX,
                    "%s: index %" PRId64 " is out of range for dimension %d of %s", call, index, d,
                    tn_dims_text(shape).text);
            return NULL;
        }
        offset += (index < 0 ? index + size : index) * t->operand.strides[d];
    }
    int bits = tn_dtype_bits(tn_dtype_of(t));
    if (bits >= 8) return tensor_view(s, t, &(tn_dims){0}, t->operand.strides, offset);
    int64_t place = offset % (8 / bits);
    tn_tensor *byte = tensor_view(s, t, &(tn_dims){1, {place + 1}}, &(int64_t){1}, offset - place);
    return tn_select(s, tn_to(s, byte, TN_F32, NULL), 0, place);
}

static bool check_typed(tn_scope *s, const char *call, tn_tensor *t, const void *value,
                        tn_dtype dtype) {
    if (check_present(s, call, t) && tn_dtype_of(t) != dtype)
        tn_fail(s, TN_ERROR_DTYPE,
                "%s: the tensor is %s, not %s; the functions with _as_ or _from_ in their names "
                "convert",
                call, tn_dtype_name(tn_dtype_of(t)), tn_dtype_name(dtype));
    return scope_needs(s, value, call, "the value");
}

/* The only element of `t`, in `dtype`. */
static tn_status read_only_element(tn_scope *s, const char *call, tn_tensor *t, void *value,
                                   tn_dtype dtype) {
    if (!check_present(s, call, t)) return tn_scope_status(s);
    if (tn_is_symbolic(t)) t = tn_known_value(s, t) == TN_NONE ? t : tn_known_value(s, t);
    if (!scope_ok(s) || !tensor_check_real(s, t, call)) return tn_scope_status(s);
    if (tn_numel(t) != 1)
        return tn_fail(s, TN_ERROR_SHAPE, "%s: needs one element, but the shape is %s", call,
                       tn_dims_text(&t->operand.shape).text);
    return tn_to_host(s, t, value, dtype_bytes(dtype, 1), dtype);
}

/* With `indices` NULL, `t` is the element. */
static tn_status read_element(tn_scope *s, const char *call, tn_tensor *t, const tn_dims *indices,
                              void *value, tn_dtype dtype) {
    uint64_t mark = tn_mark(s);
    read_only_element(s, call, indices ? element_at(s, call, t, indices) : t, value, dtype);
    tn_drop_since(s, mark, NULL);
    return tn_scope_status(s);
}

static double read_double(tn_scope *s, const char *call, tn_tensor *t, const tn_dims *indices) {
    double value = 0;
    return read_element(s, call, t, indices, &value, TN_F64) == TN_OK ? value : 0;
}

static int64_t read_int64(tn_scope *s, const char *call, tn_tensor *t, const tn_dims *indices) {
    tn_dtype dtype = tn_dtype_of(t);
    if (!tn_dtype_in(dtype, TN_DTYPES_INTEGER)) {
        double real = read_double(s, call, t, indices);
        return check_range(s, call, real, TN_I64) ? (int64_t)real : 0;
    }
    int64_t value = 0;
    read_element(s, call, t, indices, &value, dtype == TN_U64 ? TN_U64 : TN_I64);
    if (dtype == TN_U64 && value < 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: %" PRIu64 " does not fit in i64", call, (uint64_t)value);
    return scope_ok(s) ? value : 0;
}

static tn_status write_element(tn_scope *s, const char *call, tn_tensor *t, const tn_dims *indices,
                               const void *value, tn_dtype dtype) {
    if (!check_tensor(s, call, t)) return tn_scope_status(s);
    if (tn_dtype_bits(tn_dtype_of(t)) < 8)
        return tn_fail(s, TN_ERROR_DTYPE, "%s: an element of %s cannot be written alone", call,
                       tn_dtype_name(tn_dtype_of(t)));
    if (t->storage && tensor_overlaps_itself(t))
        return tn_fail(
            s, TN_ERROR_ARGUMENT,
            "%s: the tensor is expanded, so its elements share memory; tn_clone it first", call);
    uint64_t mark = tn_mark(s);
    tn_tensor *element = element_at(s, call, t, indices);
    tn_tensor *source = tn_empty_host(s, tn_dtype_of(t), TN_DIMS());
    if (source) tn_convert(tn_data_ptr(source), tn_dtype_of(t), value, dtype, 1);
    tn_copy_(s, element, source);
    tn_drop_since(s, mark, NULL);
    return tn_scope_status(s);
}

tn_status tn_item(tn_scope *s, tn_tensor *t, void *value, tn_dtype dtype) {
    if (!check_typed(s, "item", t, value, dtype)) return tn_scope_status(s);
    return read_element(s, "item", t, NULL, value, dtype);
}

tn_status tn_get(tn_scope *s, tn_tensor *t, tn_dims indices, void *value, tn_dtype dtype) {
    if (!check_typed(s, "get", t, value, dtype)) return tn_scope_status(s);
    return read_element(s, "get", t, &indices, value, dtype);
}

tn_status tn_set(tn_scope *s, tn_tensor *t, tn_dims indices, const void *value, tn_dtype dtype) {
    if (!check_typed(s, "set", t, value, dtype)) return tn_scope_status(s);
    return write_element(s, "set", t, &indices, value, dtype);
}

double tn_item_as_double(tn_scope *s, tn_tensor *t) { return read_double(s, "item", t, NULL); }

int64_t tn_item_as_int64(tn_scope *s, tn_tensor *t) { return read_int64(s, "item", t, NULL); }

double tn_get_as_double(tn_scope *s, tn_tensor *t, tn_dims indices) {
    return read_double(s, "get", t, &indices);
}

int64_t tn_get_as_int64(tn_scope *s, tn_tensor *t, tn_dims indices) {
    return read_int64(s, "get", t, &indices);
}

tn_status tn_set_from_double(tn_scope *s, tn_tensor *t, tn_dims indices, double value) {
    check_range(s, "set", value, tn_dtype_of(t));
    return write_element(s, "set", t, &indices, &value, TN_F64);
}

tn_status tn_set_from_int64(tn_scope *s, tn_tensor *t, tn_dims indices, int64_t value) {
    if (tn_dtype_of(t) != TN_I64) check_range(s, "set", (double)value, tn_dtype_of(t));
    return write_element(s, "set", t, &indices, &value, TN_I64);
}
