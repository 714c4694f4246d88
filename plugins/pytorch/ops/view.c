/* The views that regroup, reorder or repeat dimensions. */
#include "plugins/pytorch/ops/ops.h"

/* A complex tensor's pair stays last, and is no dimension of PyTorch's. */
static int rank_of(aten_call *c) {
    aten_identity(c);
    return tn_ndim(c->x) - c->is_complex;
}

static bool is_unchanged(const aten_call *c) {
    const tn_dims *before = c->parameters[0].value.cell->sizes;
    if (!c->promises || !before || !tn_dims_equal(before, &c->promises->sizes)) return false;
    for (int i = 0; i < before->rank; i++)
        if (before->size[i] == TN_UNKNOWN) return false;
    return true;
}

/* The sizes that are asked for, with any that the file states in place of a -1. */
static tn_tensor *target_sizes(aten_call *c) {
    tn_scope *s = c->s;
    const aten_value *list = arg(c, "size");
    bool is_promised = c->promises && c->promises->sizes.rank == list->count;
    if (list->kind != ATEN_LIST || !is_promised) return sizes_from(s, list);
    tn_tensor *sizes[TN_MAX_RANK];
    for (int i = 0; i < list->count; i++) {
        int64_t promised = c->promises->sizes.size[i];
        bool is_open = list->items[i]->tensor || list->items[i]->integer < 0;
        sizes[i] =
            is_open && promised >= 0 ? tn_int(s, promised) : aten_scalar(s, list->items[i], TN_I64);
    }
    return vector_of(s, sizes, list->count);
}

static tn_tensor *reshape(aten_call *c) {
    aten_identity(c);
    if (is_unchanged(c)) return c->x;
    tn_tensor *sizes = target_sizes(c);
    return APPLY(c->s, "reshape", c->x, c->is_complex ? JOIN(c->s, sizes, INTS(c->s, 2)) : sizes);
}

static tn_tensor *reinterpret(aten_call *c) {
    if (arg_dtype(c, TN_F32) != tn_dtype_of(c->x))
        tn_fail(c->s, TN_ERROR_UNSUPPORTED, "a view as another 'dtype' is not supported");
    return c->x;
}

static tn_tensor *flatten(aten_call *c) {
    if (tn_ndim(c->x) == TN_UNKNOWN)
        return tn_flatten(c->s, c->x, arg_axis(c, "start_dim"), arg_axis(c, "end_dim"));
    int rank = rank_of(c), start = arg_dim(c, "start_dim", rank), end = arg_dim(c, "end_dim", rank);
    return start == end && rank ? c->x : tn_flatten(c->s, c->x, start, end);
}

static tn_tensor *unflatten(aten_call *c) {
    tn_scope *s = c->s;
    int dim = arg_dim(c, "dim", rank_of(c));
    tn_tensor *before = sizes_of(s, c->x, 0, dim), *after = sizes_of(s, c->x, dim + 1, INT64_MAX);
    return APPLY(s, "reshape", c->x, JOIN(s, before, arg_sizes(c, "sizes"), after));
}

/* A dimension whose size is not known goes if it was 1 in the example or, without one, if it is
 * named. The run checks that it is 1. */
static tn_tensor *squeeze(aten_call *c) {
    int rank = rank_of(c);
    tn_dims named = has_arg(c, "dim") ? arg_dims(c, "dim") : dims_between(0, rank), dims = {0};
    bool is_named[TN_MAX_RANK] = {false};
    for (int i = 0; i < named.rank; i++) {
        int dim = tn_wrap_dim(c->s, named.size[i], rank);
        if (dim >= 0) is_named[dim] = true;
    }
    for (int dim = 0; dim < rank; dim++) {
        bool is_open = tn_size(c->x, dim) == TN_UNKNOWN;
        if (is_open && !c->promises && !has_arg(c, "dim")) return tn_squeeze(c->s, c->x, TN_DIMS());
        bool is_one =
            is_open ? !c->promises || c->promises->unit_dims >> dim & 1 : tn_size(c->x, dim) == 1;
        if (is_named[dim] && is_one) dims.size[dims.rank++] = dim;
    }
    return dims.rank ? tn_squeeze(c->s, c->x, dims) : c->x;
}

static tn_tensor *unsqueeze(aten_call *c) {
    if (tn_ndim(c->x) == TN_UNKNOWN) return tn_unsqueeze(c->s, c->x, arg_axis(c, "dim"));
    return tn_unsqueeze(c->s, c->x, arg_dim(c, "dim", rank_of(c) + 1));
}

/* The row's variant is the rank. A vector gains a dimension on each side to make three. */
static tn_tensor *at_least(aten_call *c) {
    tn_tensor *x = c->x;
    while (x && tn_ndim(x) < c->op->variant) x = tn_unsqueeze(c->s, x, tn_ndim(x) == 2 ? 2 : 0);
    return x;
}

static tn_tensor *permute(aten_call *c) {
    tn_dims order = arg_dims(c, "dims");
    int rank = rank_of(c);
    for (int i = 0; i < order.rank; i++) order.size[i] = tn_wrap_dim(c->s, order.size[i], rank);
    if (c->is_complex && order.rank < TN_MAX_RANK) order.size[order.rank++] = rank;
    return tn_permute(c->s, c->x, order);
}

static tn_tensor *permute_back(aten_call *c, tn_tensor *part) {
    tn_dims order = arg_dims(c, "dims"), back = dims_between(0, tn_ndim(part));
    for (int i = 0; i < order.rank; i++) back.size[(order.size[i] + order.rank) % order.rank] = i;
    return tn_permute(c->s, part, back);
}

static tn_tensor *transpose_part(aten_call *c, tn_tensor *x) {
    if (tn_ndim(x) == TN_UNKNOWN)
        return tn_transpose(c->s, x, arg_axis(c, "dim0"), arg_axis(c, "dim1"));
    int rank = rank_of(c);
    return tn_transpose(c->s, x, arg_dim(c, "dim0", rank), arg_dim(c, "dim1", rank));
}

static tn_tensor *transpose(aten_call *c) { return transpose_part(c, c->x); }

static tn_tensor *reverse_dims(aten_call *c) {
    tn_dims order = {.rank = tn_ndim(c->x)};
    for (int i = 0; i < order.rank; i++) order.size[i] = order.rank - 1 - i;
    return tn_permute(c->s, c->x, order);
}

static tn_tensor *transpose_matrix(aten_call *c) {
    if (tn_ndim(c->x) > 2) tn_fail(c->s, TN_ERROR_SHAPE, "expected at most 2 dimensions");
    return reverse_dims(c);
}

static tn_tensor *movedim(aten_call *c) {
    tn_dims from = arg_dims(c, "source"), to = arg_dims(c, "destination");
    tn_dims order = unknown_shape(tn_ndim(c->x));
    bool is_moved[TN_MAX_RANK + 1] = {false};
    if (from.rank != to.rank) tn_fail(c->s, TN_ERROR_ARGUMENT, "the two lists differ in length");
    for (int i = 0; i < from.rank; i++) {
        int source = tn_wrap_dim(c->s, from.size[i], order.rank);
        int destination = tn_wrap_dim(c->s, to.size[i], order.rank);
        if (source < 0 || destination < 0) return NULL;
        order.size[destination] = source;
        is_moved[source] = true;
    }
    for (int i = 0, next = 0; i < order.rank; i++) {
        while (next < TN_MAX_RANK && is_moved[next]) next++;
        if (order.size[i] == TN_UNKNOWN) order.size[i] = next++;
    }
    return tn_permute(c->s, c->x, order);
}

static tn_tensor *expand(aten_call *c) {
    return is_unchanged(c) ? c->x : APPLY(c->s, "expand", c->x, target_sizes(c));
}

static tn_tensor *broadcast_tensors(aten_call *c) {
    tn_scope *s = c->s;
    int count;
    tn_tensor **tensors = arg_tensors(c, "tensors", &count), *all = tn_int(s, 0);
    for (int i = 0; i < count; i++)
        all = tn_apply(s, "expand", INPUTS(all, tn_shape_tensor(s, tensors[i])),
                       ATTRS(tn_attr_int("mutual", 1)));
    for (int i = 0; i < count; i++) tensors[i] = expand_as(s, tensors[i], all);
    return aten_results(c, tensors, count);
}

static tn_tensor *meshgrid(aten_call *c) {
    int count;
    tn_tensor **vectors = arg_tensors(c, "tensors", &count);
    tn_list grids = tn_meshgrid(c->s, vectors, count, arg_text(c, "indexing"));
    return aten_results(c, grids.items, (int)grids.count);
}

static tn_tensor *detach(aten_call *c) { return tn_detach(c->s, aten_identity(c)); }

static tn_tensor *unchanged_part(aten_call *c, tn_tensor *part) {
    (void)c;
    return part;
}

/* The strides count the elements of the memory that the tensor lies in. */
static tn_tensor *as_strided(aten_call *c) {
    tn_scope *s = c->s;
    aten_cell *cell = arg(c, "self")->cell, *root;
    tn_tensor *memory = c->x, *places = arg_size(c, "storage_offset", 0);
    bool is_own_memory = cell->is_row_major && (!cell->base || !has_arg(c, "storage_offset"));
    if (!is_own_memory) {
        /* A write to the result is put back into the first argument, which this is not. */
        tn_tensor *layout = c->x == cell->tensor ? aten_layout(c->importer, cell, &root) : NULL;
        if (!layout) {
            tn_fail(s, TN_ERROR_UNSUPPORTED, "the tensor's layout in memory is not known");
            return NULL;
        }
        memory = root->tensor;
        places = arg_size(c, "storage_offset", tn_storage_offset(layout));
    }
    const aten_value *sizes = arg(c, "size"), *strides = arg(c, "stride");
    if (sizes->count != strides->count || sizes->count > TN_MAX_RANK)
        tn_fail(s, TN_ERROR_ARGUMENT, "expected as many strides as sizes");
    for (int i = 0; i < sizes->count && tn_scope_status(s) == TN_OK; i++) {
        tn_tensor *steps = count_to(s, aten_scalar(s, sizes->items[i], TN_I64));
        steps = tn_mul(s, steps, aten_scalar(s, strides->items[i], TN_I64));
        places = tn_add(s, tn_unsqueeze(s, places, -1), steps);
    }
    return APPLY(s, "index_select", tn_flatten(s, memory, 0, -1), places);
}

static tn_tensor *as_strided_scatter(aten_call *c) {
    tn_tensor *x = c->x;
    c->x = places_in(c->s, x);
    return with_values_at(c->s, x, as_strided(c), arg_tensor(c, "src"));
}

#define REGROUPS (ATEN_RESHAPE | ATEN_ANY_RANK | ATEN_COMPLEX)
#define REORDERS (ATEN_VIEW | ATEN_COMPLEX)
#define TRANSPOSES transpose, REORDERS | ATEN_ANY_RANK, .put_back = transpose_part

const aten_op aten_view_ops[] = {
    OP("view", "self dtype:i", reinterpret, ATEN_MAY_BE_SELF),
    OP("view _unsafe_view", "self size:l", reshape, REGROUPS),
    OP("_reshape_alias", "self size:l stride:_", reshape, REGROUPS),
    OP("reshape", "self size:l", reshape, REGROUPS | ATEN_MAY_COPY),
    OP("view_as", "self other", aten_binary, ATEN_RESHAPE, .binary = reshape_as),
    OP("reshape_as", "self other", aten_binary, ATEN_RESHAPE | ATEN_MAY_COPY, .binary = reshape_as),
    OP("flatten ravel", "self start_dim:i=0 end_dim:i=-1", flatten, REGROUPS | ATEN_MAY_COPY),
    OP("unflatten", "self dim:i sizes:l", unflatten, ATEN_RESHAPE | ATEN_COMPLEX),
    OP("squeeze", "self dim:l?", squeeze, ATEN_RESHAPE | ATEN_COMPLEX),
    OP("unsqueeze", "self dim:i", unsqueeze, REGROUPS),
    OP("atleast_1d", "self", at_least, ATEN_RESHAPE, .variant = 1),
    OP("atleast_2d", "self", at_least, ATEN_RESHAPE, .variant = 2),
    OP("atleast_3d", "self", at_least, ATEN_RESHAPE, .variant = 3),
    OP("permute", "self dims:l", permute, REORDERS, .put_back = permute_back),
    OP("transpose swapdims swapaxes", "self dim0:i dim1:i", TRANSPOSES),
    OP("mT mH adjoint", "self dim0:i=-2 dim1:i=-1", transpose, ATEN_VIEW,
       .put_back = transpose_part),
    OP("t matrix_H", "self", transpose_matrix, ATEN_VIEW),
    OP("numpy_T", "self", reverse_dims, ATEN_VIEW),
    OP("movedim moveaxis", "self source:l destination:l", movedim, ATEN_VIEW),
    OP("expand broadcast_to", "self size:l implicit:_", expand, ATEN_VIEW),
    OP("expand_as", "self other", aten_binary, ATEN_VIEW, .binary = expand_as),
    OP("broadcast_tensors", "tensors:v", broadcast_tensors),
    OP("meshgrid", "tensors:v indexing:s?=ij", meshgrid),
    OP("alias positive lift_fresh resolve_conj resolve_neg", "self", aten_identity,
       ATEN_MAY_BE_SELF | ATEN_ELEMENTWISE | ATEN_COMPLEX),
    OP("requires_grad", "self requires_grad:_", aten_identity, ATEN_MAY_BE_SELF | ATEN_ANY_RANK),
    OP("detach prim::data", "self", detach, REGROUPS, .put_back = unchanged_part),
    OP("as_strided", "self size:l stride:l storage_offset:i?", as_strided, ATEN_VIEW),
    OP("as_strided_scatter", "self src size:l stride:l storage_offset:i?", as_strided_scatter),
    END_OF_OPS};
