/* Conv, the max and average pools, and the window attributes that they share with their kin. */
#include "plugins/onnx/node.h"

enum { PAD_EXPLICIT, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID };

/* Keeps a window's span, (kernel - 1) * dilation + 1, far from overflow. */
#define LARGEST_STEP INT32_MAX

static tn_dims read_steps(const onnx_node *n, const char *name, tn_dims values, int rank) {
    if (values.rank == 0)
        for (; values.rank < rank; values.rank++) values.size[values.rank] = 1;
    bool is_valid = values.rank == rank;
    for (int i = 0; i < values.rank; i++)
        is_valid &= values.size[i] > 0 && values.size[i] <= LARGEST_STEP;
    if (!is_valid)
        tn_fail(n->s, TN_ERROR_SHAPE, "%s is %s, and must be %d positive numbers", name,
                tn_dims_text(&values).text, rank);
    return values;
}

static tn_tensor *explicit_pads(const onnx_node *n, int rank, bool are_read) {
    static const int64_t zeros[2 * TN_MAX_RANK];
    int count;
    const int64_t *pads = onnx_ints(n, "pads", &count);
    if (!are_read || count == 0) return tn_ints(n->s, zeros, 2 * rank);
    if (count != 2 * rank)
        tn_fail(n->s, TN_ERROR_SHAPE, "pads has %d values, and takes %d", count, 2 * rank);
    return tn_ints(n->s, pads, count);
}

static int pad_mode(const onnx_node *n) {
    if (!*onnx_string(n, "auto_pad", "")) return PAD_EXPLICIT;
    return onnx_choice(n, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
}

bool onnx_read_window(const onnx_node *n, tn_tensor *input, tn_tensor *weight,
                      import_window *window) {
    tn_dims kernel = onnx_dims(n, "kernel_shape");
    int mode = pad_mode(n);
    if (weight != TN_NONE && knows_rank(weight) && tn_ndim(weight) < 3)
        tn_fail(n->s, TN_ERROR_SHAPE, "the weight has %d dimensions, and needs at least 3",
                tn_ndim(weight));
    if (onnx_failed(n)) return false;
    if (weight != TN_NONE && knows_shape(weight)) {
        tn_dims shape = tn_shape(weight), actual = tn_dims_of(shape.rank - 2, shape.size + 2);
        if (kernel.rank && !tn_dims_equal(&kernel, &actual))
            tn_fail(n->s, TN_ERROR_SHAPE, "kernel_shape is %s, but the weight is %s",
                    tn_dims_text(&kernel).text, tn_dims_text(&shape).text);
        kernel = actual;
    }
    if (kernel.rank == 0) {
        if (weight == TN_NONE) tn_fail(n->s, TN_ERROR_FORMAT, "kernel_shape is missing");
        return false;
    }
    window->kernel = read_steps(n, "kernel_shape", kernel, kernel.rank);
    window->stride = read_steps(n, "strides", onnx_dims(n, "strides"), kernel.rank);
    window->dilation = read_steps(n, "dilations", onnx_dims(n, "dilations"), kernel.rank);
    if (onnx_failed(n)) return false;
    window->pads = mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER
                       ? same_pads(n->s, input, window, mode == PAD_SAME_UPPER)
                       : explicit_pads(n, kernel.rank, mode == PAD_EXPLICIT);
    return !onnx_failed(n);
}

static void conv(onnx_node *n) {
    import_window w;
    if (!onnx_read_window(n, n->inputs[0], n->inputs[1], &w)) {
        onnx_defer(n, tn_ndim(n->inputs[0]));
        return;
    }
    n->outputs[0] =
        tn_apply(n->s, "convolution", INPUTS(n->inputs[0], n->inputs[1], n->inputs[2], w.pads),
                 ATTRS(dims_attr("stride", &w.stride), dims_attr("dilation", &w.dilation),
                       tn_attr_int("groups", onnx_int(n, "group", 1))));
}

/* ONNX Runtime keeps one window that is longer than the input by less than a stride, and models
 * with a last pool made for larger pictures count on it. Gives pads that make room for that window.
 */
static tn_tensor *room_for_one(tn_scope *s, tn_tensor *x, const import_window *w) {
    int rank = w->kernel.rank;
    int64_t pads[2 * TN_MAX_RANK];
    if (tn_ndim(x) != rank + 2 || read_known(s, w->pads, 1, pads, TN_I64, 0, 2 * rank) < 0)
        return w->pads;
    for (int d = 0; d < rank; d++) {
        int64_t size = tn_size(x, 2 + d), span = (w->kernel.size[d] - 1) * w->dilation.size[d] + 1;
        if (size > 0 && size < span && span - size < w->stride.size[d] && !pads[d] &&
            !pads[rank + d])
            pads[rank + d] = span - size;
    }
    return tn_ints(s, pads, 2 * rank);
}

/* Runs a pool. `attrs` has room for the window's attributes before its `count` of its own. */
enum { WINDOW_ATTRS = 4 };
static void pool(onnx_node *n, const char *op, tn_attr *attrs, int count, int outputs) {
    import_window w;
    if (!onnx_read_window(n, n->inputs[0], TN_NONE, &w)) return;
    if (!onnx_int(n, "count_include_pad", 0)) w.pads = room_for_one(n->s, n->inputs[0], &w);
    /* auto_pad settles the output's size by itself. */
    bool is_padded_by_hand = pad_mode(n) == PAD_EXPLICIT;
    attrs[0] = dims_attr("kernel", &w.kernel);
    attrs[1] = dims_attr("stride", &w.stride);
    attrs[2] = dims_attr("dilation", &w.dilation);
    attrs[3] = tn_attr_int("ceil_mode", is_padded_by_hand && onnx_int(n, "ceil_mode", 0));
    tn_call(n->s, tn_op_find(op), INPUTS(n->inputs[0], w.pads), attrs, WINDOW_ATTRS + count,
            n->outputs, outputs);
}

static void average_pool(onnx_node *n) {
    tn_attr attrs[] = {[WINDOW_ATTRS] = tn_attr_int("count_include_pad",
                                                    onnx_int(n, "count_include_pad", 0) != 0)};
    pool(n, "avg_pool", attrs, 1, 1);
}

/* From a row-major place in a plane of `x` to the column-major one. */
static tn_tensor *column_major(tn_scope *s, tn_tensor *x, tn_tensor *place, int spatial_rank) {
    tn_tensor *result = tn_int(s, 0);
    for (int dim = spatial_rank + 1; dim >= 2; dim--) {
        tn_tensor *size = size_along(s, x, dim);
        result = tn_add(s, tn_mul(s, result, size), tn_remainder(s, place, size));
        place = tn_trunc_divide(s, place, size);
    }
    return result;
}

/* ONNX counts a maximum's place through the whole tensor, and tenon through its plane. */
static void max_pool(onnx_node *n) {
    tn_scope *s = n->s;
    tn_attr attrs[WINDOW_ATTRS];
    bool has_indices = onnx_wants(n, 1);
    pool(n, has_indices ? "max_pool_with_indices" : "max_pool", attrs, 0, has_indices ? 2 : 1);
    if (!has_indices) return;

    int spatial_rank = onnx_dims(n, "kernel_shape").rank;
    tn_tensor *x = n->inputs[0], *place = n->outputs[1], *leading = sizes_of(s, x, 0, 2);
    if (onnx_int(n, "storage_order", 0)) place = column_major(s, x, place, spatial_rank);
    tn_tensor *planes = count_to(s, tn_prod(s, leading, TN_DIMS(), true));
    planes = append_dims(s, APPLY(s, "reshape", planes, leading), spatial_rank);
    tn_tensor *area = tn_prod(s, sizes_of(s, x, 2, INT64_MAX), TN_DIMS(), false);
    n->outputs[1] = tn_add(s, place, tn_mul(s, planes, area));
}

static void global_pool(onnx_node *n) {
    int rank = tn_ndim(n->inputs[0]);
    if (rank == TN_UNKNOWN) {
        onnx_defer(n, rank);
        return;
    }
    tn_dims dims = TN_DIMS();
    for (int dim = 2; dim < rank; dim++) dims.size[dims.rank++] = dim;
    n->outputs[0] = dims.rank == 0
                        ? n->inputs[0]
                        : tn_apply(n->s, n->data, INPUTS(n->inputs[0]),
                                   ATTRS(dims_attr("dims", &dims), tn_attr_int("keepdim", 1)));
}

const onnx_translator onnx_convolution_translators[] = {
    {"AveragePool", average_pool, 1, 1, ONNX_WINDOW " ceil_mode count_include_pad", NULL},
    {"Conv", conv, 2, 3, ONNX_WINDOW " group", NULL},
    {"GlobalAveragePool", global_pool, 1, 1, "", "mean"},
    {"GlobalMaxPool", global_pool, 1, 1, "", "amax"},
    {"MaxPool", max_pool, 1, 1, ONNX_WINDOW " ceil_mode storage_order", NULL},
    {0},
};
