/* Making Python's values, and numbers and dtypes as tenon has them. */
#include "plugins/pytorch/aten/value.h"

#include <inttypes.h>
#include <string.h>

aten_value *aten_none(void) {
    static const aten_value none = {.kind = ATEN_NONE};
    return (aten_value *)&none;
}

static aten_value *stored(aten_importer *importer, aten_value value) {
    aten_value *copy = aten_ok(importer) ? arena_allocate(&importer->arena, 1, sizeof *copy) : NULL;
    if (!copy) return aten_none();
    *copy = value;
    copy->epoch = importer->epoch;
    return copy;
}

aten_value *aten_new(aten_importer *importer, aten_kind kind) {
    return stored(importer, (aten_value){.kind = kind});
}

aten_value *aten_int(aten_importer *importer, int64_t value) {
    return stored(importer, (aten_value){ATEN_INT, .integer = value, .real = (double)value});
}

aten_value *aten_bool(aten_importer *importer, bool value) {
    return stored(importer, (aten_value){ATEN_BOOL, .integer = value, .real = value});
}

aten_value *aten_float(aten_importer *importer, double value) {
    return stored(importer, (aten_value){ATEN_FLOAT, .real = value});
}

aten_value *aten_string(aten_importer *importer, const char *text) {
    return stored(importer, (aten_value){ATEN_STRING, .text = text ? text : ""});
}

aten_value *aten_tensor(aten_importer *importer, tn_tensor *t) {
    aten_cell *cell = t && t != TN_NONE ? arena_allocate(&importer->arena, 1, sizeof *cell) : NULL;
    if (!cell) return aten_none();
    cell->tensor = t;
    cell->is_row_major = tn_is_symbolic(t) || tn_is_contiguous(t);
    return stored(importer, (aten_value){ATEN_TENSOR, .cell = cell});
}

static tn_dtype dtype_of_kind(aten_kind kind) {
    return kind == ATEN_BOOL ? TN_BOOL : kind == ATEN_INT ? TN_I64 : TN_F64;
}

aten_value *aten_number(aten_importer *importer, tn_tensor *t) {
    tn_scope *s = importer->s;
    aten_kind kind = tn_dtype_of(t) == TN_BOOL                        ? ATEN_BOOL
                     : tn_dtype_in(tn_dtype_of(t), TN_DTYPES_INTEGER) ? ATEN_INT
                                                                      : ATEN_FLOAT;
    tn_tensor *known = tn_known_value(s, t);
    if (known == TN_NONE) {
        if (tn_ndim(t) != 0) t = tn_reshape(s, t, TN_DIMS());
        return stored(importer, (aten_value){kind, .tensor = cast_to(s, t, dtype_of_kind(kind))});
    }
    if (kind == ATEN_FLOAT) return aten_float(importer, tn_item_as_double(s, known));
    int64_t whole = tn_item_as_int64(s, known);
    return kind == ATEN_INT ? aten_int(importer, whole) : aten_bool(importer, whole);
}

void aten_append(aten_importer *importer, aten_value *list, aten_value *item) {
    enum { MAX_ITEMS = 1 << 20 };
    if (list->count == MAX_ITEMS)
        tn_fail(importer->s, TN_ERROR_FORMAT, "a list has over %d items", MAX_ITEMS);
    if (!aten_ok(importer) || list->kind == ATEN_NONE) return;
    if (list->count == list->capacity) {
        int capacity = 2 * list->capacity + 4;
        aten_value **items = arena_allocate(&importer->arena, (size_t)capacity, sizeof *items);
        if (!items) return;
        if (list->count) memcpy(items, list->items, (size_t)list->count * sizeof *items);
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = item;
}

aten_value *aten_item(const aten_value *list, int index) {
    return index >= 0 && index < list->count ? list->items[index] : aten_none();
}

tn_tensor *aten_scalar(tn_scope *s, const aten_value *number, tn_dtype dtype) {
    if (dtype == TN_DTYPE_DEFAULT) dtype = dtype_of_kind(number->kind);
    if (number->tensor) return cast_to(s, number->tensor, dtype);
    uint64_t element = 0;
    if (number->kind == ATEN_FLOAT)
        tn_convert(&element, dtype, &number->real, TN_F64, 1);
    else
        tn_convert(&element, dtype, &number->integer, TN_I64, 1);
    return tn_from_data(s, &element, dtype, TN_DIMS());
}

const char *aten_kind_name(const aten_value *value) {
    static const char *const names[] = {"None",     "a bool", "an int", "a float",   "a string",
                                        "a tensor", "a list", "a dict", "an object", "a function"};
    return names[value->kind];
}

/* By their places in c10's ScalarType. */
static const tn_dtype dtypes[] = {
    [0] = TN_U8,           [1] = TN_I8,           [2] = TN_I16,      [3] = TN_I32,
    [4] = TN_I64,          [5] = TN_F16,          [6] = TN_F32,      [7] = TN_F64,
    [11] = TN_BOOL,        [15] = TN_BF16,        [23] = TN_F8_E5M2, [24] = TN_F8_E4M3FN,
    [25] = TN_F8_E5M2FNUZ, [26] = TN_F8_E4M3FNUZ, [27] = TN_U16,     [28] = TN_U32,
    [29] = TN_U64,         [44] = TN_F8_E8M0};

tn_dtype aten_dtype(tn_scope *s, int64_t number) {
    if (number >= 0 && number < COUNT_OF(dtypes) && dtypes[number]) return dtypes[number];
    tn_fail(s, TN_ERROR_UNSUPPORTED, "tenon lacks PyTorch's dtype %" PRId64 "%s", number,
            number >= 8 && number <= 10    ? ", which is complex"
            : number >= 12 && number <= 14 ? ", which is quantised"
                                           : "");
    return TN_F32;
}

int aten_dtype_number(tn_dtype dtype) {
    for (int i = 0; dtype && i < COUNT_OF(dtypes); i++)
        if (dtypes[i] == dtype) return i;
    return -1;
}

void aten_check(aten_importer *importer, tn_tensor *holds, const char *message) {
    tn_scope *s = importer->s;
    holds = tn_reshape(s, cast_to(s, holds, TN_BOOL), TN_DIMS());
    tn_tensor *known = tn_known_value(s, holds);
    if (known != TN_NONE && tn_item_as_int64(s, known)) return;
    holds = tn_apply(s, "require", &holds, 1, ATTRS(tn_attr_string("message", message)));
    importer->checks = importer->checks ? tn_logical_and(s, importer->checks, holds) : holds;
}
