/* Reductions, running totals, and the largest and the distinct elements. */
#include <string.h>

#include "plugins/savedmodel/node.h"

static tn_tensor *reduced(tn_scope *s, const char *op, tn_tensor *x, tn_dims dims, bool keeps) {
    if (strcmp(op, "mean") != 0 || tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT))
        return tn_apply(s, op, &x, 1,
                        ATTRS(dims_attr("dims", &dims), tn_attr_int("keepdim", keeps)));
    tn_tensor *count = tn_int(s, 1);
    for (int i = 0; i < dims.rank; i++)
        count = tn_mul(s, count, tn_select(s, tn_shape_tensor(s, x), 0, dims.size[i]));
    return tn_trunc_divide(s, tn_sum(s, x, dims, keeps), count);
}

static void reduce(tf_node *n) {
    tn_tensor *x = n->inputs[0], *image = tf_channels_first(n, 0);
    bool keeps = tf_bool(n, "keep_dims", false), takes_channels = false;
    tn_dims dims;
    if (!tf_known_ints(n, 1, &dims)) {
        tf_defer(n, keeps ? tn_ndim(x) : TN_UNKNOWN);
        return;
    }
    tn_dims moved = dims;
    for (int i = 0; image && i < dims.rank; i++) {
        moved.size[i] = channels_first_dim(tn_wrap_dim(n->s, dims.size[i], tn_ndim(x)), tn_ndim(x));
        takes_channels |= moved.size[i] < 2;
    }
    if (dims.rank == 0)
        n->outputs[0] = x;
    else if (!image || takes_channels || (!keeps && dims.rank != tn_ndim(x) - 2))
        tf_give(n, reduced(n->s, n->data, x, dims, keeps));
    else
        tf_give_image(n, cast_to(n->s, reduced(n->s, n->data, image, moved, keeps), tn_dtype_of(x)),
                      keeps);
}

static void find_extreme(tf_node *n) {
    tn_dtype dtype = tf_dtype(n, "output_type", TN_I64);
    int rank = tn_ndim(n->inputs[0]), axis;
    if (tf_known_axis(n, 1, rank, &axis))
        n->outputs[0] = cast_to(
            n->s, tn_apply(n->s, n->data, n->inputs, 1, ATTRS(tn_attr_int("dim", axis))), dtype);
    else
        tf_defer_as(n, &(tn_promise){dtype, unknown_shape(rank > 0 ? rank - 1 : TN_UNKNOWN)}, 1);
}

/* An exclusive total is that of the input moved one place on. */
static void accumulate(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    int rank = tn_ndim(x), axis;
    if (rank == TN_UNKNOWN || !tf_known_axis(n, 1, rank, &axis)) {
        tf_defer(n, rank);
        return;
    }
    bool reverses = tf_bool(n, "reverse", false);
    if (reverses) x = tn_flip(s, x, TN_DIMS(axis));
    if (tf_bool(n, "exclusive", false)) {
        int64_t pads[2 * TN_MAX_RANK] = {0};
        pads[axis] = 1;
        tn_tensor *neutral = tn_scalar(s, strcmp(n->data, "cumprod") == 0, tn_dtype_of(x));
        x = tn_slice(s, APPLY(s, "pad", x, tn_ints(s, pads, 2 * rank), neutral), axis, 0, -1, 1);
    }
    x = tn_apply(s, n->data, &x, 1, ATTRS(tn_attr_int("dim", axis)));
    tf_give(n, reverses ? tn_flip(s, x, TN_DIMS(axis)) : x);
}

static void half_sum_of_squares(tf_node *n) {
    tn_tensor *sum = tn_sum(n->s, tn_mul(n->s, n->inputs[0], n->inputs[0]), TN_DIMS(), false);
    n->outputs[0] = tn_mul(n->s, sum, tn_float(n->s, 0.5));
}

static void top_k(tf_node *n) {
    tn_tensor *k = n->input_count > 1 ? tf_index(n, 1) : tn_int(n->s, tf_int(n, "k", 1));
    tn_call(n->s, tn_op_find("topk"), INPUTS(n->inputs[0], k), NO_ATTRS, n->outputs, 2);
    n->outputs[1] = cast_to(n->s, n->outputs[1], tf_dtype(n, "index_type", TN_I32));
}

static void unique(tf_node *n) {
    enum { VALUES, FIRSTS, INVERSE, COUNTS, RESULTS };
    tn_tensor *found[RESULTS];
    tn_call(n->s, tn_op_find("unique"), n->inputs, 1, ATTRS(tn_attr_int("sorted", 0)), found,
            RESULTS);
    n->outputs[0] = found[VALUES];
    n->outputs[1] = cast_to(n->s, found[INVERSE], tf_dtype(n, "out_idx", TN_I32));
    n->outputs[2] = cast_to(n->s, found[COUNTS], tf_dtype(n, "out_idx", TN_I32));
}

/* The elements of the first vector that the second lacks, and where they are. */
static void list_difference(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *is_listed =
        tn_any(s, tn_eq(s, tn_unsqueeze(s, n->inputs[0], 1), n->inputs[1]), TN_DIMS(1), false);
    tn_tensor *places = tn_select(s, tn_nonzero(s, tn_logical_not(s, is_listed)), 1, 0);
    n->outputs[0] = APPLY(s, "index_select", n->inputs[0], places);
    n->outputs[1] = cast_to(s, places, tf_dtype(n, "out_idx", TN_I32));
}

const tf_translator tf_reduction_translators[] = {
    TRANSLATE("Sum", reduce, 2, .data = "sum", .attributes = "keep_dims"),
    TRANSLATE("Mean", reduce, 2, .data = "mean", .attributes = "keep_dims"),
    TRANSLATE("Prod", reduce, 2, .data = "prod", .attributes = "keep_dims"),
    TRANSLATE("Max", reduce, 2, .data = "amax", .attributes = "keep_dims"),
    TRANSLATE("Min", reduce, 2, .data = "amin", .attributes = "keep_dims"),
    TRANSLATE("Any", reduce, 2, .data = "amax", .attributes = "keep_dims"),
    TRANSLATE("All", reduce, 2, .data = "amin", .attributes = "keep_dims"),
    TRANSLATE("ArgMax", find_extreme, 2, .data = "argmax", .attributes = "output_type"),
    TRANSLATE("ArgMin", find_extreme, 2, .data = "argmin", .attributes = "output_type"),
    TRANSLATE("Cumsum", accumulate, 2, .data = "cumsum", .attributes = "exclusive reverse"),
    TRANSLATE("Cumprod", accumulate, 2, .data = "cumprod", .attributes = "exclusive reverse"),
    TRANSLATE("L2Loss", half_sum_of_squares, 1),
    TRANSLATE("TopK", top_k, 1, .outputs = "values indices", .attributes = "k sorted"),
    TRANSLATE("TopKV2", top_k, 2, .outputs = "values indices", .attributes = "index_type sorted"),
    TRANSLATE("Unique", unique, 1, .outputs = "y idx", .attributes = "out_idx"),
    TRANSLATE("UniqueWithCounts", unique, 1, .outputs = "y idx count", .attributes = "out_idx"),
    TRANSLATE("ListDiff", list_difference, 2, .outputs = "out idx", .attributes = "out_idx"),
    {0},
};
