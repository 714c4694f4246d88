/* Gathering and scattering by tensors of indices. An index out of range is an error of the run. */
#include <inttypes.h>
#include <string.h>

#include "plugins/onnx/node.h"

static tn_tensor *pick(tn_scope *s, const char *op, tn_tensor *x, tn_tensor *index, int axis) {
    return tn_apply(s, op, INPUTS(x, index),
                    ATTRS(tn_attr_int("dim", axis), tn_attr_int("wrap", 1)));
}

static void gather(onnx_node *n) {
    n->outputs[0] = pick(n->s, n->data, n->inputs[0], n->inputs[1], onnx_axis(n, 0));
}

static const char *reduction(const onnx_node *n) {
    static const char *const reductions[] = {"", "sum", "prod", "amax", "amin", "mean"};
    return reductions[onnx_choice(n, "reduction", "none add mul max min mean")];
}

typedef tn_tensor *scatterer(const onnx_node *n, tn_tensor *data, tn_tensor *updates,
                             const char *reduce);

/* A mean counts the element that was there, and that of integers is rounded down. */
static void scatter(onnx_node *n, scatterer *apply) {
    tn_scope *s = n->s;
    tn_tensor *data = n->inputs[0], *updates = n->inputs[2];
    const char *reduce = reduction(n);
    if (strcmp(reduce, "mean") != 0) {
        n->outputs[0] = apply(n, data, updates, reduce);
        return;
    }
    bool is_float = tn_dtype_in(tn_dtype_of(data), TN_DTYPES_FLOAT);
    tn_dtype wide = is_float ? TN_F64 : tn_dtype_of(data) == TN_U64 ? TN_U64 : TN_I64;
    tn_tensor *sums = apply(n, cast_to(s, data, wide), cast_to(s, updates, wide), "sum");
    tn_tensor *counts =
        apply(n, tn_ones_like(s, data, wide, NULL), tn_ones_like(s, updates, wide, NULL), "sum");
    onnx_give(n, APPLY(s, is_float ? "div" : "floor_divide", sums, counts));
}

static tn_tensor *at_elements(const onnx_node *n, tn_tensor *data, tn_tensor *updates,
                              const char *reduce) {
    return tn_apply(n->s, "scatter", INPUTS(data, n->inputs[1], updates),
                    ATTRS(tn_attr_int("dim", onnx_axis(n, 0)), tn_attr_string("reduce", reduce),
                          tn_attr_int("wrap", 1)));
}

static void scatter_elements(onnx_node *n) { scatter(n, at_elements); }

static tn_tensor *expand_as(tn_scope *s, tn_tensor *x, tn_tensor *other) {
    return APPLY(s, "expand", x, tn_shape_tensor(s, other));
}

/* How many dimensions of the data each tuple of an ND operator's indices addresses, after `batch`
 * shared ones. 0 if that is not known yet, or is impossible, which fails the scope. */
static int tuple_length(const onnx_node *n, int64_t batch) {
    tn_dims data = tn_shape(n->inputs[0]), indices = tn_shape(n->inputs[1]);
    if (data.rank == TN_UNKNOWN || indices.rank == TN_UNKNOWN) return 0;
    int64_t length = tn_size(n->inputs[1], -1);
    if (length == TN_UNKNOWN) return 0;
    if (batch >= 0 && batch < indices.rank && length >= 1 && length <= data.rank - batch)
        return (int)length;
    tn_fail(n->s, TN_ERROR_SHAPE, "indices %s with %" PRId64 " batch dimensions do not address %s",
            tn_dims_text(&indices).text, batch, tn_dims_text(&data).text);
    return 0;
}

static void gather_nd(onnx_node *n) {
    int64_t batch = onnx_int(n, "batch_dims", 0);
    int length = tuple_length(n, batch);
    if (length == 0) {
        onnx_defer(n, TN_UNKNOWN);
        return;
    }
    tn_tensor *rows = tn_flatten(n->s, n->inputs[0], 0, (int)batch + length - 1);
    tn_tensor *places = tuple_places(n->s, n->inputs[0], n->inputs[1], (int)batch, length, true);
    n->outputs[0] = pick(n->s, "index_select", rows, places, 0);
}

/* An empty tuple addresses the whole tensor, which is item 0 of a stack of one. */
static tn_tensor *at_tuples(const onnx_node *n, tn_tensor *data, tn_tensor *updates,
                            const char *reduce) {
    tn_scope *s = n->s;
    tn_tensor *indices = n->inputs[1];
    int length = (int)tn_size(indices, -1);
    if (length) return scatter_tuples(s, data, indices, updates, length, reduce, true);
    indices = tn_pad(s, indices, TN_DIMS(0, 1), NULL, 0);
    data = scatter_tuples(s, tn_unsqueeze(s, data, 0), indices, updates, 1, reduce, true);
    return tn_select(s, data, 0, 0);
}

static void scatter_nd(onnx_node *n) {
    tn_tensor *data = n->inputs[0], *indices = n->inputs[1];
    bool is_whole = knows_rank(data) && tn_ndim(indices) > 0 && tn_size(indices, -1) == 0;
    reduction(n);
    if (is_whole || tuple_length(n, 0))
        scatter(n, at_tuples);
    else
        onnx_defer_as(n, &(tn_promise){tn_dtype_of(data), tn_shape(data)}, 1);
}

static void compress(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = onnx_has(n, "axis") ? n->inputs[0] : tn_reshape(s, n->inputs[0], TN_DIMS(-1));
    tn_tensor *chosen = tn_select(s, tn_nonzero(s, tn_reshape(s, n->inputs[1], TN_DIMS(-1))), 1, 0);
    n->outputs[0] = pick(s, "index_select", x, chosen, onnx_axis(n, 0));
}

static void one_hot(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *values = n->inputs[2];
    int axis = onnx_axis(n, -1), rank = tn_ndim(n->inputs[0]);
    if (axis >= 0 && rank == TN_UNKNOWN) {
        onnx_defer_as(n, &(tn_promise){tn_dtype_of(values), unknown_shape(rank)}, 1);
        return;
    }
    tn_tensor *depth = cast_to(s, onnx_scalar_input(n, 1), TN_I64);
    tn_tensor *index = tn_unsqueeze(s, cast_to(s, n->inputs[0], TN_I64), axis);
    if (n->opset >= 11)
        index = tn_where(s, tn_lt(s, index, tn_int(s, 0)), tn_add(s, index, depth), index);
    tn_tensor *classes = along(s, count_to(s, depth), axis, axis < 0 ? 0 : rank + 1);
    n->outputs[0] = tn_where(s, tn_eq(s, index, classes), tn_select(s, values, 0, 1),
                             tn_select(s, values, 0, 0));
}

static void reverse_sequence(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    int rank = tn_ndim(x);
    int64_t time = onnx_int(n, "time_axis", 0), batch = onnx_int(n, "batch_axis", 1);
    if ((time != 0 && time != 1) || batch != 1 - time)
        tn_fail(s, TN_ERROR_ARGUMENT, "time_axis and batch_axis must be 0 and 1, in either order");
    if (rank == TN_UNKNOWN || onnx_failed(n)) {
        onnx_defer(n, rank);
        return;
    }
    n->outputs[0] = reverse_prefixes(s, x, onnx_index_input(n, 1), (int)time, (int)batch);
}

static void tensor_scatter(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *cache = n->inputs[0], *update = n->inputs[1];
    int rank = tn_ndim(cache);
    bool is_circular = onnx_choice(n, "mode", "linear circular");
    if (rank == TN_UNKNOWN) {
        onnx_defer(n, rank);
        return;
    }
    int axis = tn_wrap_dim(s, onnx_axis(n, -2), rank);
    if (axis == 0) tn_fail(s, TN_ERROR_ARGUMENT, "the axis cannot be the batch");
    tn_tensor *index = along(s, count_to(s, size_along(s, update, axis)), axis, rank);
    if (onnx_given(n, 2)) index = tn_add(s, index, along(s, onnx_index_input(n, 2), 0, rank));
    if (is_circular) index = tn_remainder(s, index, size_along(s, cache, axis));
    n->outputs[0] = tn_scatter(s, cache, axis, expand_as(s, index, update), update);
}

const onnx_translator onnx_indexing_translators[] = {
    {"Compress", compress, 2, 2, "axis", NULL},
    {"Gather", gather, 2, 2, "axis", "index_select"},
    {"GatherElements", gather, 2, 2, "axis", "gather"},
    {"GatherND", gather_nd, 2, 2, "batch_dims", NULL},
    {"OneHot", one_hot, 3, 3, "axis", NULL},
    {"ReverseSequence", reverse_sequence, 2, 2, "batch_axis time_axis", NULL},
    {"Scatter", scatter_elements, 3, 3, "axis", NULL},
    {"ScatterElements", scatter_elements, 3, 3, "axis reduction", NULL},
    {"ScatterND", scatter_nd, 3, 3, "reduction", NULL},
    {"TensorScatter", tensor_scatter, 2, 3, "axis mode", NULL},
    {"com.microsoft.GatherND", gather_nd, 2, 2, "", NULL},
    {0},
};
