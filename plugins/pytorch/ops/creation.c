/* Constant and counting tensors. A constant one is a single element, expanded. */
#include "plugins/pytorch/ops/ops.h"

static tn_dtype dtype_for(const aten_value *number) {
    return number->kind == ATEN_BOOL ? TN_BOOL : number->kind == ATEN_INT ? TN_I64 : TN_F32;
}

/* The row's variant is the value, where that is no argument. */
static tn_tensor *full(aten_call *c) {
    tn_scope *s = c->s;
    const aten_value *value = arg(c, "fill_value");
    aten_value fixed = {ATEN_FLOAT, .real = c->op->variant};
    if (value->kind == ATEN_NONE) value = &fixed;
    tn_tensor *one =
        aten_scalar(s, value, arg_dtype(c, c->x ? tn_dtype_of(c->x) : dtype_for(value)));
    return has_arg(c, "size") ? APPLY(s, "expand", one, arg_sizes(c, "size"))
                              : expand_as(s, one, c->x);
}

static tn_tensor *scalar_tensor(aten_call *c) {
    return aten_scalar(c->s, arg(c, "s"), arg_dtype(c, TN_F32));
}

static tn_tensor *from_list(aten_call *c, const aten_value *data, tn_dtype dtype, int depth) {
    tn_scope *s = c->s;
    if (++c->importer->call_count > ATEN_MAX_CALLS || depth > TN_MAX_RANK)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the list is too large for a tensor");
    if (tn_scope_status(s) != TN_OK) return NULL;
    if (data->cell) return cast_to(s, aten_read(c->importer, data), dtype);
    if (aten_is_number(data)) return aten_scalar(s, data, dtype ? dtype : dtype_for(data));
    if (data->kind != ATEN_LIST) return aten_read(c->importer, data);
    if (data->count == 0) return tn_zeros(s, dtype, TN_DIMS(0));
    tn_tensor **items = tn_scope_alloc(s, (size_t)data->count, sizeof *items);
    for (int i = 0; items && i < data->count; i++)
        items[i] = from_list(c, data->items[i], dtype, depth + 1);
    return items ? tn_stack(s, items, data->count, 0) : NULL;
}

static tn_tensor *tensor(aten_call *c) { return from_list(c, arg(c, "data"), arg_dtype(c, 0), 0); }

/* As in PyTorch, floats are counted in f64 and rounded once. */
static tn_tensor *arange(aten_call *c) {
    tn_scope *s = c->s;
    const aten_value *start = arg(c, "start"), *end = arg(c, "end"), *step = arg(c, "step");
    bool is_whole =
        start->kind != ATEN_FLOAT && end->kind != ATEN_FLOAT && step->kind != ATEN_FLOAT;
    tn_dtype dtype = arg_dtype(c, is_whole ? TN_I64 : TN_F32);
    tn_dtype counted = is_whole || dtype == TN_I64 ? TN_I64 : TN_F64;
    tn_tensor *first = aten_scalar(s, start, counted), *last = aten_scalar(s, end, counted);
    if (counted == TN_I64 && arg_is(c, "step", 1) && arg_is(c, "start", 0))
        return cast_to(s, count_to(s, last), dtype);
    return cast_to(s, tn_arange_tensors(s, first, last, aten_scalar(s, step, counted)), dtype);
}

static tn_tensor *linspace(aten_call *c) {
    tn_scope *s = c->s;
    tn_dtype dtype = arg_dtype(c, TN_F32);
    tn_tensor *start = cast_to(s, aten_read(c->importer, arg(c, "start")), TN_F64);
    tn_tensor *end = cast_to(s, aten_read(c->importer, arg(c, "end")), TN_F64);
    if (tn_dtype_in(dtype, TN_DTYPES_INTEGER) && !has_arg(c, "base")) {
        start = tn_trunc(s, start);
        end = tn_trunc(s, end);
    }
    tn_tensor *count = arg_size(c, "steps", 0), *one = tn_int(s, 1);
    tn_tensor *moved = tn_mul(s, cast_to(s, count_to(s, count), TN_F64), tn_sub(s, end, start));
    tn_tensor *y = tn_add(s, start, tn_div(s, moved, tn_maximum(s, tn_sub(s, count, one), one)));
    if (has_arg(c, "base")) y = tn_pow(s, aten_scalar(s, arg(c, "base"), TN_F64), y);
    return cast_to(s, y, dtype);
}

static tn_tensor *eye(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *rows = count_to(s, arg_size(c, "n", 0));
    tn_tensor *columns = has_arg(c, "m") ? count_to(s, arg_size(c, "m", 0)) : rows;
    return cast_to(s, tn_eq(s, tn_unsqueeze(s, rows, 1), columns), arg_dtype(c, TN_F32));
}

/* The row's variant says whether it is the upper triangle. */
static tn_tensor *triangle_indices(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *all = APPLY(s, "expand", tn_scalar(s, 1, TN_BOOL),
                           VECTOR(s, arg_size(c, "row", 0), arg_size(c, "col", 0)));
    tn_tensor *places =
        tn_nonzero(s, APPLY(s, c->op->variant ? "triu" : "tril", all, arg_size(c, "offset", 0)));
    return cast_to(s, tn_transpose(s, places, 0, 1), arg_dtype(c, TN_I64));
}

enum { HANN, HAMMING, BLACKMAN, BARTLETT, KAISER };

static tn_tensor *window(aten_call *c) {
    static tn_tensor *(*const plain[])(tn_scope *, int64_t, bool, tn_dtype) = {
        tn_hann_window, tn_hamming_window, tn_blackman_window, tn_bartlett_window};
    int64_t length = arg_int(c, "window_length");
    bool periodic = arg_flag(c, "periodic");
    if (c->op->variant != KAISER)
        return plain[c->op->variant](c->s, length, periodic, arg_dtype(c, 0));
    return tn_kaiser_window(c->s, length, periodic, arg_real(c, "beta"), arg_dtype(c, 0));
}

static tn_tensor *one_hot(aten_call *c) {
    tn_scope *s = c->s;
    if (!arg_is(c, "num_classes", -1)) return tn_one_hot(s, c->x, arg_int(c, "num_classes"));
    tn_tensor *classes = count_to(s, tn_add(s, tn_max(s, c->x), tn_int(s, 1)));
    return cast_to(s, tn_eq(s, tn_unsqueeze(s, c->x, -1), classes), TN_I64);
}

#define WINDOW "window_length:i periodic:b=1"
#define LIKE OPTIONS " memory_format:_"

/* What `empty` leaves unset is zeros. */
const aten_op aten_creation_ops[] = {
    OP("zeros empty", "size:l" LIKE, full),
    OP("empty_strided empty_permuted", "size:l stride:a" OPTIONS, full),
    OP("ones", "size:l" OPTIONS, full, .variant = 1),
    OP("full", "size:l fill_value:n" OPTIONS, full),
    OP("zeros_like empty_like", "self" LIKE, full, ATEN_ELEMENTWISE),
    OP("ones_like", "self" LIKE, full, ATEN_ELEMENTWISE, .variant = 1),
    OP("full_like", "self fill_value:n" LIKE, full, ATEN_ELEMENTWISE),
    OP("new_zeros new_empty", "self size:l" OPTIONS, full, ATEN_ANY_RANK),
    OP("new_empty_strided", "self size:l stride:a" OPTIONS, full, ATEN_ANY_RANK),
    OP("new_ones", "self size:l" OPTIONS, full, ATEN_ANY_RANK, .variant = 1),
    OP("new_full", "self size:l fill_value:n" OPTIONS, full, ATEN_ANY_RANK),
    OP("scalar_tensor", "s:n" OPTIONS, scalar_tensor),
    OP("tensor as_tensor", "data:a dtype:i? device:_ requires_grad:_", tensor, ATEN_ANY_RANK),
    OP("arange", "start:n end:n step:n=1" OPTIONS, arange),
    OP("arange", "end:n" OPTIONS " start:n=0 step:n=1", arange),
    OP("linspace", "start:x end:x steps:i" OPTIONS, linspace),
    OP("logspace", "start:x end:x steps:i base:n=10" OPTIONS, linspace),
    OP("eye", "n:i m:i?" OPTIONS, eye),
    OP("tril_indices", "row:i col:i offset:i=0" OPTIONS, triangle_indices),
    OP("triu_indices", "row:i col:i offset:i=0" OPTIONS, triangle_indices, .variant = true),
    OP("hann_window", WINDOW OPTIONS, window, .variant = HANN),
    OP("hamming_window", WINDOW OPTIONS, window, .variant = HAMMING),
    OP("blackman_window", WINDOW OPTIONS, window, .variant = BLACKMAN),
    OP("bartlett_window", WINDOW OPTIONS, window, .variant = BARTLETT),
    OP("kaiser_window", WINDOW " beta:n=12" OPTIONS, window, .variant = KAISER),
    OP("one_hot", "self num_classes:i=-1", one_hot),
    END_OF_OPS};
