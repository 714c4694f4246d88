/* Cutting, joining and padding along axes. */
#include <inttypes.h>

#include "plugins/savedmodel/node.h"

static tn_tensor *entry(tn_scope *s, tn_tensor *vector, int index) {
    return tn_unsqueeze(s, tn_select(s, vector, 0, index), 0);
}

static tn_tensor *cut(tn_scope *s, tn_tensor *x, int64_t dim, tn_tensor *start, tn_tensor *end,
                      int64_t step) {
    return tn_apply(s, "slice", INPUTS(x, start, end, step == 1 ? TN_NONE : INTS(s, step)),
                    ATTRS(tn_attr_ints("dims", &dim, 1)));
}

/* x[start:end:step] along `dim`, where a bound may be NULL. Steps backwards are steps forwards
 * through the flipped axis, where position i is -1 - i whichever end it counts from. */
static tn_tensor *python_slice(tn_scope *s, tn_tensor *x, int dim, tn_tensor *start, tn_tensor *end,
                               int64_t step) {
    if (step < 0) {
        x = tn_flip(s, x, TN_DIMS(dim));
        start = start ? tn_sub(s, tn_int(s, -1), start) : NULL;
        end = end ? tn_sub(s, tn_int(s, -1), end) : NULL;
        step = step == INT64_MIN ? INT64_MAX : -step;
    }
    if (!start && !end && step == 1) return x;
    return cut(s, x, dim, start ? start : INTS(s, 0), end ? end : INTS(s, INT64_MAX), step);
}

/* Each entry of the subscript is a slice unless a mask says otherwise. Those after an ellipsis are
 * counted from the back, and done from there, so that the rank need not be known. */
static void strided_slice(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *starts = tf_index(n, 1), *ends = tf_index(n, 2);
    uint64_t from_start = tf_int(n, "begin_mask", 0), to_end = tf_int(n, "end_mask", 0);
    uint64_t ellipsis = tf_int(n, "ellipsis_mask", 0), added = tf_int(n, "new_axis_mask", 0);
    uint64_t dropped = tf_int(n, "shrink_axis_mask", 0);
    tn_dims steps;
    if (!tf_known_ints(n, 3, &steps)) {
        tf_defer(n, TN_UNKNOWN);
        return;
    }
    int gap = 0;
    while (gap < steps.rank && !(ellipsis >> gap & 1)) gap++;
    for (int done = 0, front = 0, back = -1; done < steps.rank - (gap < steps.rank); done++) {
        bool is_before = done < gap;
        int i = is_before ? done : steps.rank - 1 - (done - gap), dim = is_before ? front : back;
        bool stays = added >> i & 1 || !(dropped >> i & 1);
        if (added >> i & 1)
            x = tn_unsqueeze(s, x, dim);
        else if (!stays)
            x = tn_apply(s, "select", INPUTS(x, tn_select(s, starts, 0, i)),
                         ATTRS(tn_attr_int("dim", dim)));
        else
            x = python_slice(s, x, dim, from_start >> i & 1 ? NULL : entry(s, starts, i),
                             to_end >> i & 1 ? NULL : entry(s, ends, i), steps.size[i]);
        front += is_before && stays;
        back -= !is_before && stays;
    }
    n->outputs[0] = x;
}

/* A size of -1 reaches to the end. A size that is known stays so, wherever the slice starts. */
static void slice(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *starts = tf_index(n, 1), *sizes = tf_index(n, 2);
    int64_t count = knows_rank(x) ? tn_ndim(x) : tn_numel(sizes);
    if (count < 0 || count > TN_MAX_RANK) {
        tf_defer(n, TN_UNKNOWN);
        return;
    }
    for (int dim = 0; dim < count; dim++) {
        tn_tensor *start = entry(s, starts, dim), *size = entry(s, sizes, dim);
        tn_tensor *end =
            tn_where(s, tn_lt(s, size, tn_int(s, 0)), INTS(s, INT64_MAX), tn_add(s, start, size));
        int64_t known;
        bool is_known = read_known(s, size, 2, &known, TN_I64, 1, 1) == 1;
        x = cut(s, x, dim, start, is_known && known < 0 ? INTS(s, INT64_MAX) : end, 1);
        tn_dims shape = unknown_shape((int)count);
        if (is_known && known >= 0) shape.size[dim] = known;
        x = tf_ensure_shape(s, x, shape);
    }
    n->outputs[0] = x;
}

static const char uneven[] = "the pieces do not add up to the size of the axis";

/* Pieces that stop short of the axis's end would lose the rest. */
static void require_all_taken(const tf_node *n, tn_tensor *x, int axis, tn_tensor *taken) {
    tf_require(n, tn_eq(n->s, size_along(n->s, x, axis), taken), uneven);
}

static void split_evenly(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[1];
    int64_t count = tf_int(n, "num_split", 1);
    int axis;
    if (!tf_known_axis(n, 0, tn_ndim(x), &axis)) {
        tf_defer_as(n, &(tn_promise){tn_dtype_of(x), unknown_shape(tn_ndim(x))}, 1);
        return;
    }
    int64_t total = knows_rank(x) ? tn_size(x, axis) : TN_UNKNOWN;
    if (count < 1 || (total != TN_UNKNOWN && total % count != 0))
        tn_fail(s, TN_ERROR_SHAPE, "%" PRId64 " does not split into %" PRId64 " equal pieces",
                total, count);
    tn_tensor *size = tn_trunc_divide(s, size_along(s, x, axis), tn_int(s, count));
    require_all_taken(n, x, axis, tn_mul(s, size, tn_int(s, count)));
    for (int i = 0; i < n->output_count && i < count; i++)
        n->outputs[i] =
            cut(s, x, axis, tn_mul(s, size, tn_int(s, i)), tn_mul(s, size, tn_int(s, i + 1)), 1);
}

/* One size may be -1, for the rest. */
static void split_by_sizes(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *sizes = tf_index(n, 1), *start = INTS(s, 0);
    int axis;
    if (!tf_known_axis(n, 2, tn_ndim(x), &axis)) {
        tf_defer(n, tn_ndim(x));
        return;
    }
    tn_tensor *rest =
        tn_sub(s, size_along(s, x, axis), tn_sum(s, tn_relu(s, sizes), TN_DIMS(), true));
    tn_tensor *has_rest = tn_any(s, tn_lt(s, sizes, tn_int(s, 0)), TN_DIMS(), true);
    tn_tensor *filled = tn_where(s, has_rest, tn_relu(s, rest), tn_int(s, 0));
    tf_require(n, tn_eq(s, rest, filled), uneven);
    for (int i = 0; i < n->output_count; i++) {
        tn_tensor *size = entry(s, sizes, i);
        int64_t known;
        if (read_known(s, size, 1, &known, TN_I64, 1, 1) != 1 || known < 0)
            size = tn_where(s, tn_lt(s, size, tn_int(s, 0)), rest, size);
        tn_tensor *end = tn_add(s, start, size);
        n->outputs[i] = cut(s, x, axis, start, end, 1);
        start = end;
    }
}

static int small_axis(const tf_node *n) {
    int64_t axis = tf_int(n, "axis", 0);
    return tn_wrap_dim(n->s, axis, TN_MAX_RANK) < 0 ? 0 : (int)axis;
}

static void unpack(tf_node *n) {
    require_all_taken(n, n->inputs[0], small_axis(n), tn_int(n->s, tf_int(n, "num", 0)));
    for (int i = 0; i < n->output_count; i++)
        n->outputs[i] = tn_select(n->s, n->inputs[0], small_axis(n), i);
}

static void pack(tf_node *n) {
    for (int i = 0; i < n->input_count; i++)
        n->inputs[i] = tn_unsqueeze(n->s, n->inputs[i], small_axis(n));
    n->outputs[0] = tn_cat(n->s, n->inputs, n->input_count, small_axis(n));
}

/* The axis is the last input of ConcatV2, and the first of Concat. */
static void concatenate(tf_node *n) {
    int first = n->data != NULL, count = n->input_count - 1, rank = tn_ndim(n->inputs[first]), axis;
    if (!tf_known_axis(n, first ? 0 : count, rank, &axis)) {
        tf_defer_as(n, &(tn_promise){tn_dtype_of(n->inputs[first]), unknown_shape(rank)}, 1);
        return;
    }
    bool has_image = false;
    for (int i = first; i < first + count; i++) has_image |= tf_channels_first(n, i) != NULL;
    if (!has_image || rank == TN_UNKNOWN) {
        n->outputs[0] = tn_cat(n->s, n->inputs + first, count, axis);
        return;
    }
    for (int i = first; i < first + count; i++) n->inputs[i] = tf_image(n, i, rank, true);
    tf_give_image(n, tn_cat(n->s, n->inputs + first, count, (int)channels_first_dim(axis, rank)),
                  true);
}

/* Zeros round the spatial dimensions alone, as before a convolution, which can then add them
 * itself. `pairs` has a begin and an end for each dimension. */
static bool pad_image(tf_node *n, const tn_dims *pairs) {
    int rank = pairs->rank / 2, spatial = rank - 2;
    int64_t all[2 * TN_MAX_RANK] = {0}, around[2 * TN_MAX_RANK];
    if (spatial < 2 || spatial > 3 || rank != tn_ndim(n->inputs[0])) return false;
    for (int i = 0; i < 2 * rank; i++) {
        int dim = i / 2, side = i % 2;
        bool is_spatial = dim > 0 && dim < rank - 1;
        if (pairs->size[i] < 0 || (pairs->size[i] && !is_spatial)) return false;
        if (is_spatial)
            around[side * spatial + dim - 1] = all[side * rank + dim + 1] = pairs->size[i];
    }
    tn_tensor *image = tf_image(n, 0, rank, true);
    tf_give_image(n, APPLY(n->s, "pad", image, tn_ints(n->s, all, 2 * rank)), true);
    n->results[0].unpadded = image;
    n->results[0].pads = tn_ints(n->s, around, 2 * spatial);
    n->results[0].is_rectified = n->given[0].is_rectified;
    return true;
}

/* From TensorFlow's [rank, 2] to the begins and then the ends. */
static tn_tensor *pad_vector(const tf_node *n) {
    return tn_flatten(n->s, tn_transpose(n->s, tf_index(n, 1), 0, 1), 0, 1);
}

static void pad(tf_node *n) {
    tn_dims pairs;
    double value = 0;
    bool adds_zeros = n->input_count < 3 ||
                      (read_known(n->s, n->inputs[2], 2, &value, TN_F64, 1, 1) == 1 && value == 0);
    if (adds_zeros && tn_numel(n->inputs[1]) <= TN_MAX_RANK && tf_known_ints(n, 1, &pairs) &&
        pad_image(n, &pairs))
        return;
    n->outputs[0] = APPLY(n->s, "pad", n->inputs[0], pad_vector(n), n->inputs[2]);
}

/* SYMMETRIC repeats the edge, so the pads are flipped slices. */
static void mirror_pad(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *pads = pad_vector(n);
    int rank = tn_ndim(x);
    if (tf_choice(n, "mode", "REFLECT SYMMETRIC") == 0) {
        n->outputs[0] =
            tn_apply(s, "pad", INPUTS(x, pads), ATTRS(tn_attr_string("mode", "reflect")));
        return;
    }
    for (int dim = 0; dim < rank; dim++) {
        tn_tensor *before = entry(s, pads, dim), *after = entry(s, pads, rank + dim);
        int64_t total;
        if (read_known(s, tn_add(s, before, after), 1, &total, TN_I64, 1, 1) == 1 && !total)
            continue;
        tn_tensor *head = tn_flip(s, cut(s, x, dim, INTS(s, 0), before, 1), TN_DIMS(dim));
        tn_tensor *tail = cut(s, tn_flip(s, x, TN_DIMS(dim)), dim, INTS(s, 0), after, 1);
        x = tn_cat(s, INPUTS(head, x, tail), dim);
    }
    if (rank == TN_UNKNOWN)
        tf_defer(n, rank);
    else
        n->outputs[0] = x;
}

const tf_translator tf_slicing_translators[] = {
    TRANSLATE("StridedSlice", strided_slice, 4, .flags = TF_MOVES,
              .attributes = "begin_mask ellipsis_mask end_mask new_axis_mask shrink_axis_mask"),
    TRANSLATE("Slice", slice, 3, .flags = TF_MOVES),
    TRANSLATE("Split", split_evenly, 2, .attributes = "num_split"),
    TRANSLATE("SplitV", split_by_sizes, 3, .flags = TF_MOVES, .attributes = "num_split"),
    TRANSLATE("Unpack", unpack, 1, .flags = TF_MOVES, .attributes = "axis num"),
    TRANSLATE("Pack", pack, 1, .flags = TF_VARIADIC | TF_MOVES, .attributes = "axis"),
    TRANSLATE("ConcatV2", concatenate, 2, .flags = TF_VARIADIC | TF_MOVES),
    TRANSLATE("Concat", concatenate, 2, .flags = TF_VARIADIC, .data = "axis first"),
    TRANSLATE("Pad", pad, 2),
    TRANSLATE("PadV2", pad, 3),
    TRANSLATE("MirrorPad", mirror_pad, 2, .attributes = "mode"),
    {0},
};
