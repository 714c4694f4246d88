/* Cutting, joining and padding along axes. */
#include <inttypes.h>

#include "plugins/onnx/node.h"

static tn_tensor *attribute_vector(const onnx_node *n, const char *name) {
    int count;
    const int64_t *values = onnx_ints(n, name, &count);
    return onnx_require(n, name) ? tn_ints(n->s, values, count) : NULL;
}

/* An input that was an attribute in early opsets. */
static tn_tensor *vector_from(const onnx_node *n, int input, const char *name) {
    bool is_attribute = onnx_is_attribute(n, name, input) || !onnx_given(n, input);
    return is_attribute ? attribute_vector(n, name) : onnx_index_input(n, input);
}

static tn_tensor *entry(tn_scope *s, tn_tensor *vector, int index) {
    return tn_unsqueeze(s, tn_select(s, vector, 0, index), 0);
}

static tn_tensor *cut(tn_scope *s, tn_tensor *x, tn_tensor *starts, tn_tensor *ends,
                      tn_tensor *steps, tn_dims axes) {
    return tn_apply(s, "slice", INPUTS(x, starts, ends, steps), ATTRS(dims_attr("dims", &axes)));
}

/* Steps backwards are steps forwards through the flipped axis, where position i is -1 - i whichever
 * end it counts from. A start before the first element means the first. As in ONNX Runtime, an end
 * of the largest i32 or i64 means the far end in this direction too. */
static tn_tensor *cut_backwards(tn_scope *s, tn_tensor *x, tn_tensor *start, tn_tensor *end,
                                int64_t step, int64_t axis) {
    tn_tensor *last = tn_int(s, -1);
    tn_tensor *is_open =
        tn_logical_or(s, tn_eq(s, end, tn_int(s, INT32_MAX)), tn_eq(s, end, tn_int(s, INT64_MAX)));
    end = tn_where(s, is_open, tn_int(s, INT64_MIN), end);
    start = tn_maximum(s, start, tn_neg(s, size_along(s, x, axis)));
    return cut(s, tn_flip(s, x, TN_DIMS(axis)), tn_sub(s, last, start), tn_sub(s, last, end),
               INTS(s, step == INT64_MIN ? INT64_MAX : -step), TN_DIMS(axis));
}

static void slice(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    tn_tensor *starts = vector_from(n, 1, "starts"), *ends = vector_from(n, 2, "ends");
    tn_dims axes, steps;
    int64_t count = tn_numel(starts);
    if (!onnx_known_axes(n, 3, &axes) || !onnx_known_dims(n, 4, &steps) ||
        (axes.rank == 0 && count == TN_UNKNOWN)) {
        onnx_defer(n, tn_ndim(x));
        return;
    }
    if (axes.rank == 0)
        for (; axes.rank < count && axes.rank < TN_MAX_RANK; axes.rank++)
            axes.size[axes.rank] = axes.rank;
    if ((count != TN_UNKNOWN && count != axes.rank) || (steps.rank && steps.rank != axes.rank))
        tn_fail(s, TN_ERROR_SHAPE, "starts, axes and steps differ in length");

    bool goes_back = false;
    for (int i = 0; i < steps.rank; i++) goes_back |= steps.size[i] < 0;
    if (!goes_back && axes.rank)
        x = cut(s, x, starts, ends, steps.rank ? tn_ints(s, steps.size, steps.rank) : TN_NONE,
                axes);
    for (int i = 0; goes_back && i < axes.rank; i++) {
        tn_tensor *start = entry(s, starts, i), *end = entry(s, ends, i);
        x = steps.size[i] < 0
                ? cut_backwards(s, x, start, end, steps.size[i], axes.size[i])
                : cut(s, x, start, end, INTS(s, steps.size[i]), TN_DIMS(axes.size[i]));
    }
    n->outputs[0] = x;
}

/* Checks the sizes of a Split as far as they, and the `total` that they share out, are known. */
static void check_split(const onnx_node *n, tn_tensor *sizes, int64_t total) {
    tn_scope *s = n->s;
    int64_t count = tn_numel(sizes), sum = 0;
    if (count != TN_UNKNOWN && count != n->output_count)
        tn_fail(s, TN_ERROR_SHAPE, "%" PRId64 " sizes do not suit %d outputs", count,
                n->output_count);
    tn_tensor *known = tn_known_value(s, sizes);
    int64_t *values = tn_scope_alloc(s, (size_t)n->output_count + 1, sizeof *values);
    if (known == TN_NONE || tn_to_host(s, known, values, (size_t)count * sizeof *values, TN_I64))
        return;
    for (int i = 0; i < n->output_count; i++)
        if (values[i] < 0 || __builtin_add_overflow(sum, values[i], &sum))
            tn_fail(s, TN_ERROR_SHAPE, "a piece cannot have size %" PRId64, values[i]);
    if (total != TN_UNKNOWN && sum != total)
        tn_fail(s, TN_ERROR_SHAPE, "the pieces add up to %" PRId64 ", but the axis has %" PRId64,
                sum, total);
}

/* `x`, which fails when it runs unless the axis has this size. Slices alone would be cut short. */
static tn_tensor *require_size(tn_scope *s, tn_tensor *x, int axis, tn_tensor *size) {
    tn_tensor *after = sizes_of(s, x, axis == -1 ? INT64_MAX : axis + 1, INT64_MAX);
    return APPLY(s, "reshape", x, JOIN(s, sizes_of(s, x, 0, axis), size, after));
}

static void split(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *sizes = NULL, *size = NULL, *start = INTS(s, 0);
    int axis = onnx_axis(n, 0), count = n->output_count;
    int64_t total = knows_rank(x) ? tn_size(x, axis) : TN_UNKNOWN;
    if (knows_rank(x)) tn_wrap_dim(s, axis, tn_ndim(x));
    if (count == 0 || onnx_int(n, "num_outputs", count) != count)
        tn_fail(s, TN_ERROR_FORMAT, "num_outputs is not the number of outputs, %d", count);
    if (onnx_failed(n)) return;

    if (onnx_has(n, "split") || (onnx_given(n, 1) && tn_numel(n->inputs[1]) != 0)) {
        sizes = vector_from(n, 1, "split");
        check_split(n, sizes, total);
        if (total == TN_UNKNOWN || tn_known_value(s, sizes) == TN_NONE)
            x = require_size(s, x, axis, tn_sum(s, sizes, TN_DIMS(), true));
    } else {
        if (n->opset < 18 && total != TN_UNKNOWN && total % count != 0)
            tn_fail(s, TN_ERROR_SHAPE, "%" PRId64 " does not split into %d equal pieces", total,
                    count);
        size = tn_trunc_divide(s, tn_add(s, size_along(s, x, axis), tn_int(s, count - 1)),
                               tn_int(s, count));
    }
    for (int i = 0; i < count; i++) {
        tn_tensor *end = tn_add(s, start, sizes ? entry(s, sizes, i) : size);
        n->outputs[i] = cut(s, x, start, end, TN_NONE, TN_DIMS(axis));
        start = end;
    }
}

static void concat(onnx_node *n) {
    onnx_require(n, "axis");
    onnx_give(n, tn_cat(n->s, n->inputs, n->input_count, onnx_axis(n, 0)));
}

/* From begins and ends for some axes to those for every dimension, which are 0 for the others. */
static tn_tensor *spread_pads(tn_scope *s, tn_tensor *pads, const tn_dims *axes, int rank) {
    int64_t places[2 * TN_MAX_RANK] = {0}, count = tn_numel(pads);
    if (count != TN_UNKNOWN && count != 2 * axes->rank)
        tn_fail(s, TN_ERROR_SHAPE, "%" PRId64 " pads do not suit %d axes", count, axes->rank);
    for (int i = 0; i < axes->rank; i++) {
        int dim = tn_wrap_dim(s, axes->size[i], rank);
        if (dim < 0) return NULL;
        places[dim] = 1 + i;
        places[rank + dim] = 1 + axes->rank + i;
    }
    return tn_index_select(s, JOIN(s, INTS(s, 0), pads), 0, tn_ints(s, places, 2 * rank));
}

/* A cut may reach through the input into the other end's padding. Gives pads that cut only what
 * there is, and add that much less. */
static tn_tensor *within_input(tn_scope *s, tn_tensor *x, tn_tensor *pads) {
    tn_tensor *pairs = tn_reshape(s, pads, TN_DIMS(2, -1));
    tn_tensor *excess = tn_relu(s, tn_sub(s, tn_neg(s, pairs), tn_shape_tensor(s, x)));
    pairs = tn_sub(s, tn_add(s, pairs, excess), tn_flip(s, excess, TN_DIMS(0)));
    return tn_flatten(s, pairs, 0, 1);
}

/* Tries the pads in a recording that is thrown away. */
static bool tell_any_size(tn_scope *s, tn_tensor *x, tn_tensor *pads) {
    tn_scope *trial = tn_record(s);
    tn_dims shape = tn_shape(APPLY(trial, "pad", x, pads));
    if (tn_scope_status(trial)) tn_fail(s, tn_scope_status(trial), "%s", tn_scope_message(trial));
    tn_scope_free(trial);
    for (int dim = 0; dim < shape.rank; dim++)
        if (shape.size[dim] != TN_UNKNOWN) return true;
    return false;
}

/* Of pads that a model computes from shapes, some are known, and arithmetic would hide those. */
static bool may_cut_too_much(tn_scope *s, tn_tensor *x, tn_tensor *pads) {
    tn_tensor *known = tn_known_value(s, pads);
    if (known == TN_NONE) return !tell_any_size(s, x, pads);
    int64_t values[2 * TN_MAX_RANK];
    int count = read_known(s, known, 1, values, TN_I64, 0, 2 * TN_MAX_RANK);
    for (int i = 0; i < count && count == 2 * tn_ndim(x); i++) {
        int64_t size = tn_size(x, i % tn_ndim(x));
        if (size != TN_UNKNOWN && values[i] < -size) return true;
    }
    return false;
}

static void pad(onnx_node *n) {
    static const char *const modes[] = {"constant", "reflect", "replicate", "circular"};
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *pads = vector_from(n, 1, "pads"), *value = TN_NONE;
    int mode = onnx_choice(n, "mode", "constant reflect edge wrap");
    if (onnx_given(n, 3)) {
        tn_dims axes;
        if (!onnx_known_dims(n, 3, &axes) || !knows_rank(x)) {
            onnx_defer(n, tn_ndim(x));
            return;
        }
        pads = spread_pads(s, pads, &axes, tn_ndim(x));
    }
    if (mode == 0 && may_cut_too_much(s, x, pads)) pads = within_input(s, x, pads);
    if (mode == 0 && onnx_is_attribute(n, "value", 2))
        value = tn_scalar(s, onnx_float(n, "value", 0), tn_dtype_of(x));
    else if (mode == 0 && tn_numel(n->inputs[2]) != 0)
        value = onnx_scalar_input(n, 2);
    n->outputs[0] =
        tn_apply(s, "pad", INPUTS(x, pads, value), ATTRS(tn_attr_string("mode", modes[mode])));
}

/* Cropping is padding by a negative amount. The odd element falls to the end either way. */
static void center_crop_pad(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    tn_dims axes = onnx_dims(n, "axes");
    int rank = tn_ndim(x);
    if (rank == TN_UNKNOWN) {
        onnx_defer(n, rank);
        return;
    }
    if (axes.rank == 0)
        for (; axes.rank < rank; axes.rank++) axes.size[axes.rank] = axes.rank;
    tn_tensor *sizes =
        tn_apply(s, "index_select", INPUTS(tn_shape_tensor(s, x), tn_ints(s, axes.size, axes.rank)),
                 ATTRS(tn_attr_int("wrap", 1)));
    tn_tensor *growth = tn_sub(s, onnx_index_input(n, 1), sizes);
    tn_tensor *begins = tn_trunc_divide(s, growth, tn_int(s, 2));
    n->outputs[0] =
        APPLY(s, "pad", x, spread_pads(s, JOIN(s, begins, tn_sub(s, growth, begins)), &axes, rank));
}

static void trilu(onnx_node *n) {
    n->outputs[0] = APPLY(n->s, onnx_int(n, "upper", 1) ? "triu" : "tril", n->inputs[0],
                          onnx_index_input(n, 1));
}

const onnx_translator onnx_slicing_translators[] = {
    {"CenterCropPad", center_crop_pad, 2, 2, "axes", NULL},
    {"Concat", concat, 1, ONNX_ANY_COUNT, "axis", NULL},
    {"DynamicSlice", slice, 3, 4, "", NULL},
    {"Pad", pad, 1, 4, "mode pads value", NULL},
    {"Slice", slice, 1, 5, "axes ends starts", NULL},
    {"Split", split, 1, 2, "axis num_outputs split", NULL},
    {"Trilu", trilu, 1, 2, "upper", NULL},
    {"com.microsoft.Trilu", trilu, 1, 2, "upper", NULL},
    {0},
};
