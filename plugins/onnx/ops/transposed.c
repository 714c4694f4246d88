/* The operators that undo a sliding window: ConvTranspose, Col2Im and MaxUnpool. */
#include <inttypes.h>

#include "plugins/onnx/node.h"

/* An attribute of `count` values within [least, 2^31); without it, `least` throughout. */
static tn_dims bounded_list(const onnx_node *n, const char *name, int count, int least) {
    tn_dims values = onnx_dims(n, name);
    if (values.rank == 0)
        while (values.rank < count && values.rank < TN_MAX_RANK) values.size[values.rank++] = least;
    bool is_valid = values.rank == count;
    for (int i = 0; i < values.rank; i++)
        is_valid &= values.size[i] >= least && values.size[i] <= INT32_MAX;
    if (!is_valid)
        tn_fail(n->s, TN_ERROR_SHAPE, "%s is %s, and must be %d numbers from %d to 2^31", name,
                tn_dims_text(&values).text, count, least);
    return values;
}

/* The pads that give output_shape or, without it, the input's size times the stride. False if that
 * takes a size that is not known yet. */
static bool implied_pads(const onnx_node *n, const import_window *w, const tn_dims *extra,
                         bool is_upper, int64_t *pads) {
    int rank = w->kernel.rank, given = onnx_dims(n, "output_shape").rank;
    tn_dims wanted = bounded_list(n, "output_shape", given == rank + 2 ? given : rank, 0);
    for (int d = 0; d < rank && !onnx_failed(n); d++) {
        int64_t stride = w->stride.size[d], size = given ? tn_size(n->inputs[0], 2 + d) : 1;
        if (size == TN_UNKNOWN || (given && !knows_rank(n->inputs[0]))) return false;
        if (size > INT32_MAX) size = INT32_MAX; /* the pads will be refused as too large */
        int64_t full = (size - 1) * stride + (w->kernel.size[d] - 1) * w->dilation.size[d] + 1;
        int64_t total = full + extra->size[d] - (given ? wanted.size[given - rank + d] : stride);
        pads[d] = total < 0 ? 0 : is_upper ? total / 2 : total - total / 2;
        pads[rank + d] = total - pads[d];
    }
    return !onnx_failed(n);
}

static void conv_transpose(onnx_node *n) {
    enum { EXPLICIT, SAME_UPPER, SAME_LOWER };
    import_window w;
    if (!onnx_read_window(n, n->inputs[0], n->inputs[1], &w)) {
        onnx_defer(n, tn_ndim(n->inputs[0]));
        return;
    }
    tn_dims extra = bounded_list(n, "output_padding", w.kernel.rank, 0);
    int mode = *onnx_string(n, "auto_pad", "")
                   ? onnx_choice(n, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID")
                   : EXPLICIT;
    if (onnx_dims(n, "output_shape").rank || mode == SAME_UPPER || mode == SAME_LOWER) {
        int64_t pads[2 * TN_MAX_RANK];
        if (!implied_pads(n, &w, &extra, mode == SAME_UPPER, pads)) {
            onnx_defer(n, w.kernel.rank + 2);
            return;
        }
        w.pads = tn_ints(n->s, pads, 2 * w.kernel.rank);
    }
    n->outputs[0] = tn_apply(
        n->s, "conv_transpose", INPUTS(n->inputs[0], n->inputs[1], n->inputs[2], w.pads),
        ATTRS(dims_attr("stride", &w.stride), dims_attr("dilation", &w.dilation),
              dims_attr("output_padding", &extra), tn_attr_int("groups", onnx_int(n, "group", 1))));
}

/* For each element of each block, in the order of Col2Im's input, its place in the padded image. */
static tn_tensor *block_places(const onnx_node *n, const tn_dims *padded, const tn_dims *block) {
    tn_scope *s = n->s;
    int rank = block->rank;
    tn_dims stride = bounded_list(n, "strides", rank, 1), order = {2 * rank, {0}};
    tn_dims dilation = bounded_list(n, "dilations", rank, 1);
    tn_tensor *places = count_to(s, tn_int(s, tn_dims_product(padded)));
    places = tn_reshape(s, places, *padded);
    for (int d = 0; d < rank && !onnx_failed(n); d++) {
        places =
            tn_unfold(s, places, d, (block->size[d] - 1) * dilation.size[d] + 1, stride.size[d]);
        places = tn_slice(s, places, -1, 0, INT64_MAX, dilation.size[d]);
        order.size[d] = rank + d;
        order.size[rank + d] = d;
    }
    return tn_flatten(s, tn_flatten(s, tn_permute(s, places, order), rank, -1), 0, rank - 1);
}

static void col2im(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    tn_dims image, block, given = tn_shape(x);
    if (!onnx_known_dims(n, 1, &image) || !onnx_known_dims(n, 2, &block) || !knows_shape(x)) {
        onnx_defer(n, tn_numel(n->inputs[1]) > 0 ? (int)tn_numel(n->inputs[1]) + 2 : TN_UNKNOWN);
        return;
    }
    int rank = image.rank;
    bool is_valid = rank > 0 && rank == block.rank && 2 * rank <= TN_MAX_RANK;
    for (int d = 0; is_valid && d < rank; d++)
        is_valid = image.size[d] >= 0 && image.size[d] <= INT32_MAX && block.size[d] > 0 &&
                   block.size[d] <= INT32_MAX;
    if (!is_valid)
        tn_fail(s, TN_ERROR_SHAPE, "an image of %s cannot have blocks of %s",
                tn_dims_text(&image).text, tn_dims_text(&block).text);
    tn_dims pads = bounded_list(n, "pads", 2 * rank, 0), padded = image, shape = {2 + rank, {0}};
    if (onnx_failed(n)) return;
    for (int d = 0; d < rank; d++)
        shape.size[2 + d] = padded.size[d] += pads.size[d] + pads.size[rank + d];
    tn_tensor *places = block_places(n, &padded, &block);
    int64_t taps = tn_size(places, 0), blocks = tn_size(places, 1);
    if (!places || given.rank != 3 || given.size[1] % taps != 0 || given.size[2] != blocks) {
        tn_fail(s, TN_ERROR_SHAPE, "the input is %s, and must be [N, C * %" PRId64 ", %" PRId64 "]",
                tn_dims_text(&given).text, taps, blocks);
        return;
    }
    int64_t batch = shape.size[0] = given.size[0], channels = shape.size[1] = given.size[1] / taps;
    tn_dims columns = TN_DIMS(batch, channels, taps * blocks);
    tn_tensor *y = tn_zeros(s, tn_dtype_of(x), TN_DIMS(batch, channels, tn_dims_product(&padded)));
    y = tn_scatter_add(s, y, 2, tn_expand(s, tn_flatten(s, places, 0, 1), columns),
                       tn_reshape(s, x, columns));
    y = tn_reshape(s, y, shape);
    for (int d = 0; d < rank; d++) y = tn_narrow(s, y, 2 + d, pads.size[d], image.size[d]);
    n->outputs[0] = y;
}

/* The indices count through the whole result, whose shape is given or follows from the window. */
static void max_unpool(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    tn_dims shape = tn_shape(x), wanted;
    onnx_require(n, "kernel_shape");
    if (!knows_shape(x) || !onnx_known_dims(n, 2, &wanted)) {
        onnx_defer(n, shape.rank);
        return;
    }
    int rank = shape.rank - 2;
    tn_dims kernel = bounded_list(n, "kernel_shape", rank, 1),
            stride = bounded_list(n, "strides", rank, 1);
    tn_dims pads = bounded_list(n, "pads", 2 * rank, 0);
    for (int d = 0; d < rank && !onnx_failed(n); d++) {
        int64_t size = shape.size[2 + d] < INT32_MAX ? shape.size[2 + d] : INT32_MAX;
        shape.size[2 + d] =
            (size - 1) * stride.size[d] + kernel.size[d] - pads.size[d] - pads.size[rank + d];
    }
    if (onnx_given(n, 2) && wanted.rank != shape.rank)
        tn_fail(s, TN_ERROR_SHAPE, "output_shape is %s, and must have %d sizes",
                tn_dims_text(&wanted).text, shape.rank);
    if (onnx_given(n, 2)) shape = wanted;
    tn_tensor *y = tn_flatten(s, tn_zeros(s, tn_dtype_of(x), shape), 0, -1);
    y = tn_scatter(s, y, 0, tn_flatten(s, n->inputs[1], 0, -1), tn_flatten(s, x, 0, -1));
    n->outputs[0] = tn_reshape(s, y, shape);
}

const onnx_translator onnx_transposed_translators[] = {
    {"Col2Im", col2im, 3, 3, "dilations pads strides", NULL},
    {"ConvTranspose", conv_transpose, 2, 3, ONNX_WINDOW " group output_padding output_shape", NULL},
    {"MaxUnpool", max_unpool, 2, 3, "kernel_shape pads strides", NULL},
    {0},
};
