/* Python's numbers: sizes, arithmetic on them, and what a program asserts of them. */
#include <string.h>

#include "plugins/pytorch/ops/ops.h"

/* Constants are worked out at once, and leave nothing in the graph. */
static tn_scope *scope_for(aten_call *c) {
    return arg(c, "a")->tensor || arg(c, "b")->tensor ? c->s : tn_scope_new(c->importer->eager);
}

static tn_tensor *give(aten_call *c, tn_scope *s, tn_tensor *t) {
    if (s != c->s && tn_scope_status(s) != TN_OK)
        tn_fail(c->s, tn_scope_status(s), "%s", tn_scope_message(s));
    aten_result(c, aten_number(c->importer, t));
    if (s != c->s) tn_scope_free(s);
    return NULL;
}

enum { KEEPS_BOOLS = 1, IN_FLOATS, GIVES_INT };

static tn_tensor *operand(aten_call *c, tn_scope *s, const char *name) {
    const aten_value *number = arg(c, name);
    bool is_whole = number->kind == ATEN_BOOL && c->op->variant != KEEPS_BOOLS;
    return aten_scalar(s, number,
                       c->op->variant == IN_FLOATS ? TN_F64
                       : is_whole                  ? TN_I64
                                                   : TN_DTYPE_DEFAULT);
}

static tn_tensor *arithmetic(aten_call *c) {
    tn_scope *s = scope_for(c);
    tn_tensor *t = operand(c, s, "a");
    if (c->op->binary) t = c->op->binary(s, t, operand(c, s, "b"));
    if (c->op->unary) t = c->op->unary(s, t);
    return give(c, s, c->op->variant == GIVES_INT ? cast_to(s, t, TN_I64) : t);
}

/* A negative power of an int is a float. */
static tn_tensor *power(aten_call *c) {
    tn_scope *s = scope_for(c);
    tn_tensor *base = operand(c, s, "a");
    if (arg(c, "b")->real < 0) base = cast_to(s, base, TN_F64);
    return give(c, s, tn_pow(s, base, operand(c, s, "b")));
}

static tn_tensor *choose(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *condition = aten_scalar(s, arg(c, "condition"), TN_BOOL);
    return give(c, s, tn_where(s, condition, operand(c, s, "a"), operand(c, s, "b")));
}

/* The row's variant is the dtype to convert to. */
static tn_tensor *convert(aten_call *c) {
    tn_scope *s = c->x ? c->s : scope_for(c);
    tn_tensor *t = c->x ? c->x : aten_scalar(s, arg(c, "a"), TN_DTYPE_DEFAULT);
    return give(c, s, cast_to(s, t, (tn_dtype)c->op->variant));
}

static tn_tensor *to_tensor(aten_call *c) {
    return aten_scalar(c->s, arg(c, "a"), TN_DTYPE_DEFAULT);
}

/* Without the pair of a complex tensor. */
static int rank_of(const aten_call *c) { return tn_ndim(c->x) - arg(c, "self")->cell->is_complex; }

static aten_value *size_value(aten_call *c, int dim) {
    return aten_number(c->importer, size_of(c->s, c->x, dim));
}

static tn_tensor *size(aten_call *c) {
    if (has_arg(c, "dim")) {
        int dim = arg_axis(c, "dim");
        if (tn_ndim(c->x) != TN_UNKNOWN) dim = arg_dim(c, "dim", rank_of(c));
        return aten_result(c, size_value(c, dim));
    }
    if (!knows_rank(c->x)) tn_fail(c->s, TN_ERROR_STATE, "the number of dimensions must be known");
    aten_value *sizes = aten_new(c->importer, ATEN_LIST);
    for (int dim = 0; dim < rank_of(c); dim++) aten_append(c->importer, sizes, size_value(c, dim));
    return aten_result(c, sizes);
}

static tn_tensor *length(aten_call *c) { return aten_result(c, size_value(c, 0)); }

static tn_tensor *rank(aten_call *c) { return aten_result(c, aten_int(c->importer, rank_of(c))); }

static tn_tensor *numel(aten_call *c) {
    if (knows_shape(c->x)) return aten_result(c, aten_int(c->importer, tn_numel(c->x)));
    return give(c, c->s, tn_prod(c->s, tn_shape_tensor(c->s, c->x), TN_DIMS(), false));
}

static tn_tensor *shape_as_tensor(aten_call *c) { return tn_shape_tensor(c->s, c->x); }

static tn_tensor *layout_of(aten_call *c) {
    aten_cell *root;
    tn_tensor *layout = aten_layout(c->importer, arg(c, "self")->cell, &root);
    if (!layout) tn_fail(c->s, TN_ERROR_UNSUPPORTED, "the tensor's layout in memory is not known");
    return layout;
}

static aten_value *stride_value(aten_call *c, int dim) {
    if (!arg(c, "self")->cell->is_row_major)
        return aten_int(c->importer, tn_strides(layout_of(c)).size[dim]);
    tn_tensor *inner = sizes_of(c->s, c->x, dim + 1, INT64_MAX);
    return aten_number(c->importer, tn_prod(c->s, inner, TN_DIMS(), false));
}

static tn_tensor *stride(aten_call *c) {
    if (has_arg(c, "dim")) return aten_result(c, stride_value(c, arg_dim(c, "dim", tn_ndim(c->x))));
    aten_value *strides = aten_new(c->importer, ATEN_LIST);
    for (int dim = 0; dim < tn_ndim(c->x); dim++)
        aten_append(c->importer, strides, stride_value(c, dim));
    return aten_result(c, strides);
}

static tn_tensor *storage_offset(aten_call *c) {
    bool is_view = arg(c, "self")->cell->base;
    return aten_result(c, aten_int(c->importer, is_view ? tn_storage_offset(layout_of(c)) : 0));
}

static tn_tensor *is_contiguous(aten_call *c) {
    arg_must_be(c, "memory_format", 0);
    bool answer = arg(c, "self")->cell->is_row_major || tn_is_contiguous(layout_of(c));
    return aten_result(c, aten_bool(c->importer, answer));
}

static tn_tensor *is_floating_point(aten_call *c) {
    bool answer = tn_dtype_in(tn_dtype_of(c->x), TN_DTYPES_FLOAT);
    return aten_result(c, aten_bool(c->importer, answer));
}

static tn_tensor *dtype_of(aten_call *c) {
    return aten_result(c, aten_int(c->importer, aten_dtype_number(tn_dtype_of(c->x))));
}

static tn_tensor *equal(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *other = arg_tensor(c, "other");
    tn_dims a = tn_shape(c->x), b = tn_shape(other);
    if (!knows_shape(c->x) || !knows_shape(other))
        tn_fail(s, TN_ERROR_STATE, "the sizes must be known");
    if (!tn_dims_equal(&a, &b)) return aten_result(c, aten_bool(c->importer, false));
    return give(c, s, tn_all(s, tn_eq(s, c->x, other), TN_DIMS(), false));
}

static tn_tensor *assertion(aten_call *c) {
    const char *text = arg_text(c, "assert_msg");
    char message[sizeof(excerpt) + 32];
    snprintf(message, sizeof message, "the program asserts: %s",
             excerpt_of(text, strlen(text)).text);
    aten_check(c->importer, c->x ? c->x : aten_scalar(c->s, arg(c, "self"), TN_BOOL), message);
    return aten_result(c, aten_none());
}

static tn_tensor *constrain_range(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *number = arg_size(c, "size", 0);
    tn_tensor *holds = tn_logical_and(s, tn_ge(s, number, arg_size(c, "min", INT64_MIN)),
                                      tn_le(s, number, arg_size(c, "max", INT64_MAX)));
    aten_check(c->importer, holds, "a size is outside the range that the program was exported for");
    return aten_result(c, aten_none());
}

static tn_tensor *nothing(aten_call *c) { return aten_result(c, aten_none()); }

#define UNARY(names, function, how)                                                                \
    OP(names, "a:n", arithmetic, .unary = (function), .variant = (how))
#define BINARY(names, function, how)                                                               \
    OP(names, "a:n b:n", arithmetic, .binary = (function), .variant = (how))
#define OF_ANY_TENSOR (ATEN_ANY_RANK | ATEN_COMPLEX)

/* The names are TorchScript's, and those of Python's operator and math modules. */
const aten_op aten_number_ops[] = {
    BINARY("add", tn_add, 0), BINARY("sub", tn_sub, 0), BINARY("mul", tn_mul, 0),
    BINARY("div truediv", tn_div, IN_FLOATS), BINARY("floordiv", tn_floor_divide, 0),
    BINARY("remainder mod", tn_remainder, 0), BINARY("fmod", tn_fmod, IN_FLOATS),
    BINARY("sym_max prim::max", tn_maximum, 0), BINARY("sym_min prim::min", tn_minimum, 0),
    BINARY("eq", tn_eq, 0), BINARY("ne", tn_ne, 0), BINARY("lt", tn_lt, 0), BINARY("le", tn_le, 0),
    BINARY("gt", tn_gt, 0), BINARY("ge", tn_ge, 0),
    BINARY("__and__ and_", tn_bitwise_and, KEEPS_BOOLS),
    BINARY("__or__ or_", tn_bitwise_or, KEEPS_BOOLS),
    BINARY("__xor__ xor", tn_bitwise_xor, KEEPS_BOOLS),
    BINARY("__lshift__ lshift", tn_bitwise_left_shift, 0),
    BINARY("__rshift__ rshift", tn_bitwise_right_shift, 0), OP("pow", "a:n b:n", power),
    UNARY("neg", tn_neg, 0), UNARY("pos", NULL, 0), UNARY("abs prim::abs", tn_abs, 0),
    UNARY("__not__ sym_not not_", tn_logical_not, 0), UNARY("floor", tn_floor, GIVES_INT),
    UNARY("ceil", tn_ceil, GIVES_INT), UNARY("trunc sym_int", tn_trunc, GIVES_INT),
    UNARY("round", tn_round, IN_FLOATS), UNARY("sym_float", NULL, IN_FLOATS),
    UNARY("sqrt sym_sqrt _sym_sqrt", tn_sqrt, IN_FLOATS), UNARY("exp", tn_exp, IN_FLOATS),
    UNARY("log", tn_log, IN_FLOATS), UNARY("log2 _sym_log2", tn_log2, IN_FLOATS),
    UNARY("log10", tn_log10, IN_FLOATS), UNARY("sin", tn_sin, IN_FLOATS),
    UNARY("cos", tn_cos, IN_FLOATS), UNARY("tanh", tn_tanh, IN_FLOATS),
    OP("sym_ite", "condition:n a:n b:n", choose),

    OP("Int IntImplicit", "a:x", convert, ATEN_ANY_RANK, .variant = TN_I64),
    OP("Float FloatImplicit", "a:x", convert, ATEN_ANY_RANK, .variant = TN_F64),
    OP("Bool is_nonzero", "a:x", convert, ATEN_ANY_RANK, .variant = TN_BOOL),
    OP("item _local_scalar_dense ScalarImplicit", "a:x", convert, ATEN_ANY_RANK),
    OP("prim::NumToTensor", "a:n", to_tensor),

    OP("size sym_size", "self dim:i?", size, OF_ANY_TENSOR),
    OP("len", "self", length, OF_ANY_TENSOR), OP("dim", "self", rank, ATEN_COMPLEX),
    OP("numel sym_numel", "self", numel, ATEN_ANY_RANK),
    OP("_shape_as_tensor", "self", shape_as_tensor, ATEN_ANY_RANK),
    OP("stride sym_stride", "self dim:i?", stride),
    OP("storage_offset sym_storage_offset", "self", storage_offset),
    OP("is_contiguous sym_is_contiguous", "self memory_format:i?", is_contiguous),
    OP("is_floating_point", "self", is_floating_point, ATEN_ANY_RANK),
    OP("prim::dtype", "self", dtype_of, ATEN_ANY_RANK), OP("equal", "self other", equal),

    OP("_assert_scalar _assert_async", "self:x assert_msg:s?", assertion),
    OP("sym_constrain_range sym_constrain_range_for_size", "size:n min:i? max:i?", constrain_range),
    /* The recording has the dtypes and sizes that these state, and they change no value. */
    OP("_assert_tensor_metadata", "a size:_ stride:_ dtype:_ device:_ layout:_", nothing,
       OF_ANY_TENSOR),
    END_OF_OPS};
