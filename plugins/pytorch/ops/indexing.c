/* Reading and writing at indices and under masks. */
#include <string.h>

#include "plugins/pytorch/ops/ops.h"

/* A mask of bytes is one of bools. */
static tn_tensor **arg_indices(aten_call *c, int *count) {
    tn_tensor **indices = arg_tensors(c, "indices", count);
    for (int i = 0; i < *count; i++)
        if (tn_dtype_of(indices[i]) == TN_U8) indices[i] = cast_to(c->s, indices[i], TN_BOOL);
    return indices;
}

static tn_tensor *index_tensors(aten_call *c) {
    int count;
    tn_tensor **indices = arg_indices(c, &count);
    return tn_index_tensors(c->s, c->x, indices, count);
}

static tn_tensor *index_put(aten_call *c) {
    int count;
    tn_tensor **indices = arg_indices(c, &count);
    tn_tensor *values = cast_to(c->s, arg_tensor(c, "values"), tn_dtype_of(c->x));
    return tn_index_put(c->s, c->x, indices, count, values, arg_flag(c, "accumulate"));
}

static tn_tensor *index_select(aten_call *c) {
    return tn_index_select(c->s, c->x, arg_axis(c, "dim"), arg_tensor(c, "index"));
}

static tn_tensor *index_add(aten_call *c) {
    return tn_index_add(c->s, c->x, arg_axis(c, "dim"), arg_tensor(c, "index"),
                        arg_tensor(c, "source"), arg_real(c, "alpha"));
}

static tn_tensor *index_copy(aten_call *c) {
    return tn_index_copy(c->s, c->x, arg_axis(c, "dim"), arg_tensor(c, "index"),
                         arg_tensor(c, "source"));
}

static tn_tensor *index_fill(aten_call *c) {
    return tn_index_fill(c->s, c->x, arg_axis(c, "dim"), arg_tensor(c, "index"),
                         arg_tensor(c, "value"));
}

static tn_tensor *gather(aten_call *c) {
    return tn_gather(c->s, c->x, arg_axis(c, "dim"), arg_tensor(c, "index"));
}

static tn_tensor *take_along_dim(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *indices = arg_tensor(c, "indices");
    if (has_arg(c, "dim")) return tn_take_along_dim(s, c->x, indices, arg_axis(c, "dim"));
    return tn_take(s, c->x, tn_flatten(s, indices, 0, -1));
}

static tn_tensor *scatter(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *index = arg_tensor(c, "index"), *source = arg_tensor(c, "src");
    int dim = arg_axis(c, "dim");
    if (!has_arg(c, "reduce")) return tn_scatter(s, c->x, dim, index, source);
    bool multiplies = choice_among(s, "reduce", arg_text(c, "reduce"), "add multiply");
    return tn_scatter_reduce(s, c->x, dim, index, source, multiplies ? "prod" : "sum");
}

/* Without `include_self`, the places that are written first get what leaves the rest unchanged. */
static tn_tensor *combine(tn_scope *s, tn_tensor *x, int dim, tn_tensor *index, tn_tensor *source,
                          const char *reduce, bool include_self) {
    enum { SUM, PROD, MEAN };
    int how = choice_among(s, "reduce", reduce, "sum prod mean amax amin");
    if (!include_self)
        x = tn_scatter(s, x, dim, index, how > MEAN ? source : tn_int(s, how == PROD));
    tn_tensor *y = tn_scatter_reduce(s, x, dim, index, source, how == MEAN ? "sum" : reduce);
    if (how != MEAN) return y;
    tn_tensor *counts = tn_scatter_add(s, filled_as(s, include_self, x), dim, index, tn_int(s, 1));
    counts = tn_maximum(s, counts, tn_int(s, 1));
    bool is_float = tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT);
    return (is_float ? tn_div : tn_floor_divide)(s, y, counts);
}

static tn_tensor *scatter_reduce(aten_call *c) {
    return combine(c->s, c->x, arg_axis(c, "dim"), arg_tensor(c, "index"), arg_tensor(c, "src"),
                   arg_text(c, "reduce"), arg_flag(c, "include_self"));
}

static tn_tensor *index_reduce(aten_call *c) {
    tn_scope *s = c->s;
    int rank = tn_ndim(c->x), dim = arg_dim(c, "dim", rank);
    tn_tensor *source = arg_tensor(c, "source");
    tn_tensor *index = arg_tensor(c, "index");
    index = rank ? expand_as(s, along(s, index, dim, rank), source) : reshape_as(s, index, source);
    return combine(s, c->x, dim, index, source, arg_text(c, "reduce"), arg_flag(c, "include_self"));
}

static tn_tensor *masked_scatter(aten_call *c) {
    return tn_masked_scatter(c->s, c->x, arg_tensor(c, "mask"), arg_tensor(c, "source"));
}

static tn_tensor *nonzero_columns(aten_call *c) {
    tn_tensor *x = tn_ndim(c->x) ? c->x : tn_unsqueeze(c->s, c->x, 0);
    tn_list columns = tn_unbind(c->s, tn_nonzero(c->s, x), 1);
    return aten_results(c, columns.items, (int)columns.count);
}

/* `padding_idx` keeps a row from learning. */
static tn_tensor *embedding(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *indices = arg_tensor(c, "indices"), *rows = tn_embedding(s, indices, c->x);
    arg_must_be(c, "scale_grad_by_freq", 0);
    if (arg_int(c, "padding_idx") < 0) return rows;
    tn_tensor *is_padding = tn_unsqueeze(s, tn_eq(s, indices, arg_tensor(c, "padding_idx")), -1);
    return tn_where(s, is_padding, tn_detach(s, rows), rows);
}

/* Gives the bags, each index's bag, and how many indices each bag has. Its fourth result serves
 * only PyTorch's own gradient, and is the sizes again. */
static tn_tensor *embedding_bag(aten_call *c) {
    enum { SUM, MEAN, MAX };
    tn_scope *s = c->s;
    int64_t mode = arg_int(c, "mode");
    if (mode < SUM || mode > MAX) tn_fail(s, TN_ERROR_ARGUMENT, "'mode' is none of PyTorch's");
    arg_must_be(c, "scale_grad_by_freq", 0);
    tn_tensor *indices = tn_flatten(s, arg_tensor(c, "indices"), 0, -1), *one = tn_int(s, 1);
    tn_tensor *offsets = cast_to(s, arg_tensor(c, "offsets"), TN_I64);
    tn_tensor *rows = tn_embedding(s, indices, c->x);
    if (has_arg(c, "per_sample_weights"))
        rows = tn_mul(s, rows, tn_unsqueeze(s, arg_tensor(c, "per_sample_weights"), 1));

    /* One more bag takes the padding, and what lies past the last offset. */
    tn_tensor *length = size_of(s, indices, 0);
    tn_tensor *count =
        tn_sub(s, size_of(s, offsets, 0), tn_int(s, arg_flag(c, "include_last_offset")));
    tn_tensor *starts = APPLY(s, "expand", tn_int(s, 0), VECTOR(s, tn_add(s, length, one)));
    starts = tn_slice(s, tn_scatter_add(s, starts, 0, offsets, one), 0, 0, -1, 1);
    tn_tensor *bags = tn_sub(s, tn_cumsum(s, starts, 0), one);
    tn_tensor *targets =
        tn_where(s, tn_eq(s, indices, arg_size(c, "padding_idx", -1)), count, bags);
    tn_tensor *room = tn_add(s, count, one), *zero = tn_scalar(s, 0, tn_dtype_of(rows));
    tn_tensor *y = APPLY(s, "expand", zero, VECTOR(s, room, size_of(s, rows, 1)));
    y = combine(s, y, 0, expand_as(s, tn_unsqueeze(s, targets, 1), rows), rows,
                mode == MAX    ? "amax"
                : mode == MEAN ? "mean"
                               : "sum",
                false);
    tn_tensor *sizes = APPLY(s, "expand", tn_int(s, 0), VECTOR(s, room));
    sizes = tn_slice(s, tn_scatter_add(s, sizes, 0, targets, one), 0, 0, -1, 1);
    c->promises = NULL; /* PyTorch leaves the last three empty where its gradient does without */
    return aten_results(c, INPUTS(tn_slice(s, y, 0, 0, -1, 1), bags, sizes, sizes));
}

static tn_tensor *isin(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *tests = tn_flatten(s, aten_read(c->importer, arg(c, "test_elements")), 0, -1);
    tn_tensor *elements = tn_unsqueeze(s, aten_read(c->importer, arg(c, "elements")), -1);
    tn_tensor *found = tn_any(s, tn_eq(s, elements, tests), TN_DIMS(-1), false);
    return arg_flag(c, "invert") ? tn_logical_not(s, found) : found;
}

const aten_op aten_indexing_ops[] = {
    OP("index _unsafe_index", "self indices:v", index_tensors),
    OP("index_put _unsafe_index_put _index_put_impl",
       "self indices:v values accumulate:b=0 unsafe:_", index_put),
    OP("index_select", "self dim:i index", index_select),
    OP("index_add", "self dim:i index source alpha:n=1", index_add),
    OP("index_copy", "self dim:i index source", index_copy),
    OP("index_fill", "self dim:i index value:x", index_fill),
    OP("index_reduce", "self dim:i index source reduce:s include_self:b=1", index_reduce),
    OP("gather", "self dim:i index sparse_grad:_", gather),
    OP("take", "self index", aten_binary, .binary = tn_take),
    OP("take_along_dim", "self indices dim:i?", take_along_dim),
    OP("scatter", "self dim:i index src:x reduce:s?", scatter),
    OP("scatter_add", "self dim:i index src reduce:s=add", scatter),
    OP("scatter_reduce", "self dim:i index src reduce:s include_self:b=1", scatter_reduce),
    OP("masked_select", "self mask", aten_binary, .binary = tn_masked_select),
    OP("masked_scatter", "self mask source", masked_scatter),
    OP("nonzero argwhere", "self", aten_unary, .unary = tn_nonzero),
    OP("where nonzero_numpy", "self", nonzero_columns),
    OP("embedding", "weight indices padding_idx:i=-1 scale_grad_by_freq:b=0 sparse:_", embedding,
       ATEN_ANY_RANK),
    OP("embedding_bag _embedding_bag _embedding_bag_forward_only",
       "weight indices offsets scale_grad_by_freq:b=0 mode:i=0 sparse:_ per_sample_weights? "
       "include_last_offset:b=0 padding_idx:i?",
       embedding_bag),
    OP("isin", "elements:x test_elements:x assume_unique:_ invert:b=0", isin),
    END_OF_OPS};
