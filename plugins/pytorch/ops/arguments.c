/* Reading a call's arguments, and giving its results. */
#include <string.h>

#include "plugins/pytorch/ops/ops.h"

const aten_value *arg(const aten_call *c, const char *name) {
    for (int i = 0; i < c->parameter_count; i++)
        if (strcmp(c->parameters[i].name, name) == 0) return &c->parameters[i].value;
    return aten_none();
}

bool has_arg(const aten_call *c, const char *name) { return arg(c, name)->kind != ATEN_NONE; }

/* A symbolic number is a tensor of rank 0, which promotes as a number does only beside a tensor
 * with dimensions and of its own kind or a higher one. So it gets the dtype that it would give. */
static tn_tensor *symbolic_operand(aten_call *c, const aten_value *number) {
    tn_tensor *beside = NULL;
    for (int i = 0; i < c->parameter_count; i++) {
        tn_tensor *t = c->parameters[i].value.cell ? c->parameters[i].value.tensor : NULL;
        if (t && (!beside || tn_dtype_of(beside) == TN_BOOL)) beside = t;
    }
    tn_dtype dtype = tn_dtype_of(beside);
    if (tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return aten_scalar(c->s, number, dtype);
    if (number->kind == ATEN_FLOAT) return aten_scalar(c->s, number, TN_F32);
    return tn_dtype_in(dtype, TN_DTYPES_INTEGER) ? aten_scalar(c->s, number, dtype)
                                                 : number->tensor;
}

tn_tensor *arg_tensor(aten_call *c, const char *name) {
    const aten_value *value = arg(c, name);
    if (value->kind == ATEN_TENSOR) return value->tensor;
    if (!aten_is_number(value)) return TN_NONE;
    if (value->tensor) return symbolic_operand(c, value);
    if (value->kind == ATEN_FLOAT) return tn_float(c->s, value->real);
    return value->kind == ATEN_INT ? tn_int(c->s, value->integer) : tn_bool(c->s, value->integer);
}

tn_tensor **arg_tensors(aten_call *c, const char *name, int *count) {
    const aten_value *list = arg(c, name);
    tn_tensor **tensors =
        arena_allocate(&c->importer->arena, (size_t)list->count + 1, sizeof *tensors);
    *count = tensors ? list->count : 0;
    for (int i = 0; i < *count; i++)
        tensors[i] = list->items[i]->tensor ? list->items[i]->tensor : TN_NONE;
    return tensors;
}

tn_tensor *arg_size(aten_call *c, const char *name, int64_t otherwise) {
    const aten_value *value = arg(c, name);
    if (value->tensor) return cast_to(c->s, value->tensor, TN_I64);
    return aten_is_number(value) ? aten_scalar(c->s, value, TN_I64) : tn_int(c->s, otherwise);
}

static int item_count(const aten_value *value) { return aten_is_number(value) ? 1 : value->count; }

static const aten_value *item_at(const aten_value *value, int index) {
    return aten_is_number(value) ? value : value->items[index];
}

tn_tensor *sizes_from(tn_scope *s, const aten_value *list) {
    enum { MOST = 2 * TN_MAX_RANK };
    tn_tensor *elements[MOST];
    int count = item_count(list);
    if (count > MOST) {
        tn_fail(s, TN_ERROR_SHAPE, "a list of %d sizes is too long", count);
        return NULL;
    }
    for (int i = 0; i < count; i++) elements[i] = aten_scalar(s, item_at(list, i), TN_I64);
    return vector_of(s, elements, count);
}

tn_tensor *arg_sizes(aten_call *c, const char *name) { return sizes_from(c->s, arg(c, name)); }

static const aten_value *constant(aten_call *c, const char *name, const aten_value *value) {
    if (value->tensor) tn_fail(c->s, TN_ERROR_STATE, "the value of '%s' must be known", name);
    return value;
}

int64_t arg_int(aten_call *c, const char *name) { return constant(c, name, arg(c, name))->integer; }

double arg_real(aten_call *c, const char *name) { return constant(c, name, arg(c, name))->real; }

bool arg_flag(aten_call *c, const char *name) { return arg_int(c, name) != 0; }

tn_dims arg_dims(aten_call *c, const char *name) {
    const aten_value *list = arg(c, name);
    tn_dims dims = {.rank = item_count(list)};
    if (dims.rank > TN_MAX_RANK) {
        tn_fail(c->s, TN_ERROR_SHAPE, "'%s' has over %d values", name, TN_MAX_RANK);
        return TN_DIMS();
    }
    for (int i = 0; i < dims.rank; i++) dims.size[i] = constant(c, name, item_at(list, i))->integer;
    return dims;
}

const char *arg_text(const aten_call *c, const char *name) {
    return arg(c, name)->kind == ATEN_STRING ? arg(c, name)->text : "";
}

int arg_axis(aten_call *c, const char *name) {
    int64_t axis = arg_int(c, name);
    if (axis >= -TN_MAX_RANK && axis <= TN_MAX_RANK) return (int)axis;
    tn_fail(c->s, TN_ERROR_INDEX, "'%s' is no dimension", name);
    return 0;
}

int arg_dim(aten_call *c, const char *name, int rank) {
    int dim = tn_wrap_dim(c->s, arg_int(c, name), rank);
    return dim < 0 ? 0 : dim;
}

tn_dtype arg_dtype(aten_call *c, tn_dtype otherwise) {
    return has_arg(c, "dtype") ? aten_dtype(c->s, arg_int(c, "dtype")) : otherwise;
}

bool arg_is(const aten_call *c, const char *name, double value) {
    const aten_value *given = arg(c, name);
    return aten_is_number(given) && !given->tensor && given->real == value;
}

void arg_must_be(aten_call *c, const char *name, double value) {
    if (has_arg(c, name) && !arg_is(c, name, value))
        tn_fail(c->s, TN_ERROR_UNSUPPORTED, "the argument '%s' is supported only as %g", name,
                value);
}

tn_tensor *aten_result(aten_call *c, aten_value *value) {
    c->result = value;
    return NULL;
}

tn_tensor *aten_results(aten_call *c, tn_tensor *const *tensors, int count) {
    aten_value *list = aten_new(c->importer, ATEN_LIST);
    for (int i = 0; i < count; i++)
        aten_append(c->importer, list, aten_tensor(c->importer, tensors[i]));
    return aten_result(c, list);
}

tn_dims aten_promised_shape(const aten_promise *promise) {
    tn_dims shape = promise->sizes;
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] < 0) shape.size[i] = TN_UNKNOWN;
    return shape;
}
