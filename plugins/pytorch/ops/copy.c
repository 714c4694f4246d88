/* Conversions, and the copies that join, pad, repeat or rearrange. */
#include "plugins/pytorch/ops/ops.h"

static tn_tensor *convert(aten_call *c) {
    tn_dtype dtype = has_arg(c, "other") ? tn_dtype_of(arg_tensor(c, "other")) : arg_dtype(c, 0);
    c->copies = arg_flag(c, "copy");
    return cast_to(c->s, c->x, dtype);
}

/* A graph has no layouts, so this copies only in a trial of PyTorch's. */
static tn_tensor *contiguous(aten_call *c) {
    return tn_is_recording(c->s) ? aten_identity(c) : tn_contiguous(c->s, aten_identity(c));
}

static tn_tensor *copy(aten_call *c) {
    tn_tensor *source = cast_to(c->s, arg_tensor(c, "src"), tn_dtype_of(c->x));
    if (!arg(c, "src")->cell) source = aten_scalar(c->s, arg(c, "src"), tn_dtype_of(c->x));
    return expand_as(c->s, source, c->x);
}

/* The elements that it had stay, and any more are zeros. */
static tn_tensor *resize(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *sizes = arg_sizes(c, "size"), *flat = tn_flatten(s, c->x, 0, -1);
    tn_tensor *more = tn_sub(s, tn_prod(s, sizes, TN_DIMS(), false), size_of(s, flat, 0));
    return APPLY(s, "reshape", APPLY(s, "pad", flat, VECTOR(s, tn_int(s, 0), more)), sizes);
}

static tn_tensor *cat(aten_call *c) {
    int count;
    tn_tensor **tensors = arg_tensors(c, "tensors", &count);
    return count == 1 ? tensors[0] : tn_cat(c->s, tensors, count, arg_axis(c, "dim"));
}

static tn_tensor *stack(aten_call *c) {
    int count;
    tn_tensor **tensors = arg_tensors(c, "tensors", &count);
    return tn_stack(c->s, tensors, count, arg_axis(c, "dim"));
}

enum { ROWS, COLUMNS, DEPTH, SIDE_BY_SIDE };

static tn_tensor *stack_as(aten_call *c) {
    static const int ranks[] = {[ROWS] = 2, [COLUMNS] = 2, [DEPTH] = 3, [SIDE_BY_SIDE] = 1};
    int count, how = c->op->variant;
    tn_tensor **t = arg_tensors(c, "tensors", &count);
    for (int i = 0; i < count; i++)
        while (t[i] && tn_ndim(t[i]) < ranks[how])
            t[i] = tn_unsqueeze(c->s, t[i], how == COLUMNS || tn_ndim(t[i]) == 2 ? -1 : 0);
    return tn_cat(c->s, t, count, how == SIDE_BY_SIDE ? count && tn_ndim(t[0]) > 1 : how);
}

static tn_tensor *repeat(aten_call *c) {
    tn_tensor *repeats = arg_sizes(c, "repeats");
    while (repeats && tn_size(repeats, 0) < tn_ndim(c->x))
        repeats = JOIN(c->s, INTS(c->s, 1), repeats);
    return APPLY(c->s, "repeat", c->x, repeats);
}

static tn_tensor *repeat_interleave(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *x = has_arg(c, "dim") ? c->x : tn_flatten(s, c->x, 0, -1);
    int dim = arg_dim(c, "dim", tn_ndim(x));
    if (arg(c, "repeats")->cell) return tn_repeat_interleave(s, x, arg_tensor(c, "repeats"), dim);
    tn_tensor *sizes = JOIN(s, sizes_of(s, x, 0, dim + 1), arg_sizes(c, "repeats"),
                            sizes_of(s, x, dim + 1, INT64_MAX));
    return tn_flatten(s, APPLY(s, "expand", tn_unsqueeze(s, x, dim + 1), sizes), dim, dim + 1);
}

static tn_tensor *repeated_places(aten_call *c) {
    tn_tensor *places = APPLY(c->s, "repeat_interleave", cast_to(c->s, c->x, TN_I64));
    return cast_to(c->s, places, tn_dtype_of(c->x));
}

static tn_tensor *flip(aten_call *c) { return tn_flip(c->s, c->x, arg_dims(c, "dims")); }

static tn_tensor *rot90(aten_call *c) {
    tn_dims dims = arg_dims(c, "dims");
    if (dims.rank == 0) dims = TN_DIMS(0, 1);
    int turns = (int)(arg_int(c, "k") & 3), rank = tn_ndim(c->x);
    int a = tn_wrap_dim(c->s, dims.size[0], rank), b = tn_wrap_dim(c->s, dims.size[1], rank);
    if (turns % 2 == 0) return turns ? tn_flip(c->s, c->x, dims) : c->x;
    return tn_transpose(c->s, tn_flip(c->s, c->x, TN_DIMS(turns == 1 ? b : a)), a, b);
}

static tn_tensor *roll(aten_call *c) {
    tn_scope *s = c->s;
    tn_dims dims = arg_dims(c, "dims");
    tn_tensor *shifts = arg_sizes(c, "shifts"), *x = dims.rank ? c->x : tn_flatten(s, c->x, 0, -1);
    for (int i = 0; i == 0 || i < dims.rank; i++) {
        int dim = tn_wrap_dim(s, dims.size[i], tn_ndim(x));
        tn_tensor *size = tn_maximum(s, size_of(s, x, dim), tn_int(s, 1));
        tn_tensor *cut = tn_remainder(s, tn_neg(s, tn_select(s, shifts, 0, i)), size);
        x = tn_cat(s,
                   INPUTS(slice_between(s, x, dim, cut, tn_int(s, INT64_MAX)),
                          slice_between(s, x, dim, tn_int(s, 0), cut)),
                   dim);
    }
    return dims.rank ? x : reshape_as(s, x, c->x);
}

/* The list has a pair for the last dimension, then for the one before it. */
static tn_tensor *pad(aten_call *c) {
    tn_scope *s = c->s;
    const aten_value *list = arg(c, "pad");
    int rank = tn_ndim(c->x);
    if (list->count % 2 != 0 || list->count > 2 * rank) {
        tn_fail(s, TN_ERROR_ARGUMENT, "expected a pair of pads for up to %d dimensions", rank);
        return NULL;
    }
    tn_tensor *pads[2 * TN_MAX_RANK];
    bool changes = false;
    for (int i = 0; i < 2 * rank; i++) {
        const aten_value *each = aten_item(list, i);
        pads[i % 2 * rank + rank - 1 - i / 2] = aten_scalar(s, each, TN_I64);
        changes |= each->tensor || each->integer;
    }
    if (!changes) return c->x;
    tn_tensor *value = TN_NONE;
    if (has_arg(c, "value")) value = aten_scalar(s, arg(c, "value"), tn_dtype_of(c->x));
    return tn_apply(s, "pad", INPUTS(c->x, vector_of(s, pads, 2 * rank), value),
                    ATTRS(tn_attr_string("mode", arg_text(c, "mode"))));
}

static tn_tensor *tril(aten_call *c) {
    return APPLY(c->s, "tril", c->x, arg_size(c, "diagonal", 0));
}

static tn_tensor *triu(aten_call *c) {
    return APPLY(c->s, "triu", c->x, arg_size(c, "diagonal", 0));
}

/* Reshapes the last three dimensions to `split`, orders those five, and merges them to `merged`. */
static tn_tensor *regrouped(tn_scope *s, tn_tensor *x, tn_tensor *split, tn_dims order,
                            tn_tensor *merged) {
    tn_tensor *front = sizes_of(s, x, 0, -3);
    int batch = tn_ndim(x) - 3;
    tn_dims all = dims_between(0, batch + 5);
    if (batch < 0 || all.rank != batch + 5) {
        tn_fail(s, TN_ERROR_SHAPE, "expected [..., channels, height, width]");
        return NULL;
    }
    for (int i = 0; i < 5; i++) all.size[batch + i] = batch + order.size[i];
    x = tn_permute(s, APPLY(s, "reshape", x, JOIN(s, front, split)), all);
    return APPLY(s, "reshape", x, JOIN(s, front, merged));
}

static tn_tensor *pixel_shuffle(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *x = c->x, *r = arg_size(c, "factor", 1);
    tn_tensor *channels = tn_floor_divide(s, size_of(s, x, -3), tn_mul(s, r, r));
    tn_tensor *height = size_of(s, x, -2), *width = size_of(s, x, -1);
    return regrouped(s, x, VECTOR(s, channels, r, r, height, width), TN_DIMS(0, 3, 1, 4, 2),
                     VECTOR(s, channels, tn_mul(s, height, r), tn_mul(s, width, r)));
}

static tn_tensor *pixel_unshuffle(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *x = c->x, *r = arg_size(c, "factor", 1), *channels = size_of(s, x, -3);
    tn_tensor *height = tn_floor_divide(s, size_of(s, x, -2), r);
    tn_tensor *width = tn_floor_divide(s, size_of(s, x, -1), r);
    return regrouped(s, x, VECTOR(s, channels, height, r, width, r), TN_DIMS(0, 2, 4, 1, 3),
                     VECTOR(s, tn_mul(s, channels, tn_mul(s, r, r)), height, width));
}

static tn_tensor *channel_shuffle(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *groups = arg_size(c, "groups", 1);
    tn_tensor *each = tn_floor_divide(s, size_of(s, c->x, 1), groups);
    tn_tensor *sizes =
        JOIN(s, VECTOR(s, size_of(s, c->x, 0), groups, each), sizes_of(s, c->x, 2, INT64_MAX));
    return tn_flatten(s, tn_transpose(s, APPLY(s, "reshape", c->x, sizes), 1, 2), 1, 2);
}

#define CONVERTS convert, ATEN_ELEMENTWISE | ATEN_MAY_BE_SELF
#define HOW " non_blocking:_ copy:b=0 memory_format:_"

const aten_op aten_copy_ops[] = {
    OP("to", "self dtype:i" HOW, CONVERTS),
    OP("to type_as", "self other" HOW, CONVERTS),
    OP("to", "self device:s? dtype:i?" HOW, CONVERTS),
    OP("to", "self" OPTIONS HOW, CONVERTS),
    OP("cpu cuda", "self", CONVERTS),
    OP("_to_copy prims::convert_element_type", "self" OPTIONS " non_blocking:_ memory_format:_",
       convert, ATEN_ELEMENTWISE),
    OP("clone", "self memory_format:_", aten_identity, ATEN_ELEMENTWISE | ATEN_COMPLEX),
    OP("contiguous", "self memory_format:_", contiguous,
       ATEN_RESHAPE | ATEN_MAY_COPY | ATEN_ANY_RANK | ATEN_COMPLEX),
    OP("copy", "self src:x non_blocking:_", copy, ATEN_ELEMENTWISE),
    OP("resize", "self size:l memory_format:_", resize, ATEN_VIEW),
    OP("cat concat concatenate", "tensors:v dim:i=0", cat, ATEN_ANY_RANK),
    OP("stack", "tensors:v dim:i=0", stack),
    OP("vstack row_stack", "tensors:v", stack_as, .variant = ROWS),
    OP("column_stack", "tensors:v", stack_as, .variant = COLUMNS),
    OP("dstack", "tensors:v", stack_as, .variant = DEPTH),
    OP("hstack", "tensors:v", stack_as, .variant = SIDE_BY_SIDE),
    OP("repeat tile", "self repeats:l", repeat),
    OP("repeat_interleave", "self repeats:x dim:i? output_size:_", repeat_interleave),
    OP("repeat_interleave", "repeats output_size:_", repeated_places),
    OP("flip", "self dims:l", flip),
    OP("fliplr", "self dims:l=1", flip),
    OP("flipud", "self dims:l=0", flip),
    OP("rot90", "self k:i=1 dims:l=[]", rot90),
    OP("roll", "self shifts:l dims:l=[]", roll),
    OP("pad", "self pad:l mode:s=constant value:n?", pad),
    OP("constant_pad_nd", "self pad:l value:n=0 mode:s=constant", pad),
    OP("reflection_pad1d reflection_pad2d reflection_pad3d", "self pad:l mode:s=reflect", pad),
    OP("replication_pad1d replication_pad2d replication_pad3d", "self pad:l mode:s=replicate", pad),
    OP("_pad_circular", "self pad:l mode:s=circular", pad),
    OP("tril", "self diagonal:i=0", tril),
    OP("triu", "self diagonal:i=0", triu),
    OP("pixel_shuffle", "self factor:i", pixel_shuffle),
    OP("pixel_unshuffle", "self factor:i", pixel_unshuffle),
    OP("channel_shuffle native_channel_shuffle", "self groups:i", channel_shuffle),
    END_OF_OPS};
