/* Convolutions and pools. Filters are [kernel..., in, out], and become [out, in, kernel...]. */
#include <string.h>

#include "plugins/savedmodel/node.h"

enum { VALID, SAME, EXPLICIT };

typedef struct window_site {
    import_window window;
    int rank; /* of the image */
    bool is_last;
    int padding;
} window_site;

static window_site site_of(const tf_node *n) {
    return (window_site){.rank = strstr(n->op, "3D") ? 5 : 4,
                         .is_last = tf_has_channels_last(n),
                         .padding = tf_choice(n, "padding", "VALID SAME EXPLICIT")};
}

/* The spatial entries of a list with one for each dimension; without a list, ones. */
static tn_dims spatial_part(const tf_node *n, const window_site *at, const char *name,
                            tn_dims all) {
    tn_dims part = {at->rank - 2, {1, 1, 1}};
    if (all.rank == 0) return part;
    bool is_valid =
        all.rank == at->rank && all.size[0] == 1 && all.size[at->is_last ? at->rank - 1 : 1] == 1;
    for (int i = 0; is_valid && i < part.rank; i++) {
        part.size[i] = all.size[i + (at->is_last ? 1 : 2)];
        is_valid = part.size[i] > 0 && part.size[i] <= INT32_MAX;
    }
    if (!is_valid)
        tn_fail(n->s, TN_ERROR_UNSUPPORTED,
                "%s is %s, and must be %d positive numbers, 1 for the batch and the channels", name,
                tn_dims_text(&all).text, at->rank);
    return part;
}

static tn_tensor *stated_pads(const tf_node *n, const window_site *at) {
    int spatial = at->rank - 2;
    int64_t pads[2 * TN_MAX_RANK] = {0};
    tn_dims pairs = tf_ints(n, "explicit_paddings");
    if (at->padding == EXPLICIT && pairs.rank != 2 * at->rank)
        tn_fail(n->s, TN_ERROR_FORMAT, "explicit_paddings must have %d values", 2 * at->rank);
    for (int i = 0; at->padding == EXPLICIT && i < 2 * spatial; i++)
        pads[i % 2 * spatial + i / 2] = pairs.size[i + (at->is_last ? 2 : 4)];
    return tn_ints(n->s, pads, 2 * spatial);
}

/* Sets the pads, and gives the image. With `takes_zeros`, the window does the work of a Pad before
 * it. */
static tn_tensor *padded_image(const tf_node *n, window_site *at, bool takes_zeros) {
    tn_tensor *image = tf_image(n, 0, at->rank, at->is_last);
    if (tf_failed(n)) return NULL;
    at->window.pads =
        at->padding == SAME ? same_pads(n->s, image, &at->window, true) : stated_pads(n, at);
    if (!takes_zeros || !at->is_last || !n->given[0].unpadded) return image;
    at->window.pads = tn_add(n->s, at->window.pads, n->given[0].pads);
    return n->given[0].unpadded;
}

/* Reads the strides, the dilations, and the filter's kernel. False if that is not known yet. */
static bool read_filter(const tf_node *n, window_site *at, tn_tensor *filter) {
    tn_dims shape = tn_shape(filter);
    at->window.stride = spatial_part(n, at, "strides", tf_ints(n, "strides"));
    at->window.dilation = spatial_part(n, at, "dilations", tf_ints(n, "dilations"));
    if (!knows_shape(filter)) return false;
    bool is_valid = shape.rank == at->rank;
    for (int dim = 0; dim < shape.rank; dim++)
        is_valid &= shape.size[dim] > 0 && shape.size[dim] <= INT32_MAX;
    if (!is_valid)
        tn_fail(n->s, TN_ERROR_SHAPE, "the filter is %s, and must have %d sizes above 0",
                tn_dims_text(&shape).text, at->rank);
    at->window.kernel = tn_dims_of(at->rank - 2, shape.size);
    return !tf_failed(n);
}

static tn_tensor *as_weight(tn_scope *s, tn_tensor *filter) {
    return tn_permute(s, filter,
                      tn_ndim(filter) == 4 ? TN_DIMS(3, 2, 0, 1) : TN_DIMS(4, 3, 0, 1, 2));
}

/* A depthwise filter is [kernel..., in, multiplier]. Otherwise groups follow from the channels. */
static void convolve(tf_node *n) {
    tn_scope *s = n->s;
    window_site at = site_of(n);
    tn_tensor *filter = n->inputs[1];
    if (!read_filter(n, &at, filter)) {
        tf_defer(n, at.rank);
        return;
    }
    tn_tensor *image = padded_image(n, &at, true);
    int64_t channels = tn_size(image, 1), taken = tn_size(filter, -2);
    if (image && channels == TN_UNKNOWN && !n->data) {
        tn_promise result = {tn_dtype_of(image), unknown_shape(at.rank)};
        result.shape.size[at.is_last ? at.rank - 1 : 1] = tn_size(filter, -1);
        tf_defer_as(n, &result, 1);
        return;
    }
    int64_t groups = n->data ? taken : channels > taken ? channels / taken : 1;
    if (n->data) filter = tn_unsqueeze(s, tn_flatten(s, filter, -2, -1), -2);
    tf_give_image(
        n,
        tn_apply(s, "convolution", INPUTS(image, as_weight(s, filter), TN_NONE, at.window.pads),
                 ATTRS(dims_attr("stride", &at.window.stride),
                       dims_attr("dilation", &at.window.dilation), tn_attr_int("groups", groups))),
        at.is_last);
}

/* The inputs are the result's sizes, the filter and the image. The pads are whatever crops, or
 * extends, the whole transposed convolution to those sizes. */
static void convolve_transposed(tf_node *n) {
    tn_scope *s = n->s;
    window_site at = site_of(n);
    int spatial = at.rank - 2;
    if (!read_filter(n, &at, n->inputs[1]) || tn_numel(n->inputs[0]) == TN_UNKNOWN) {
        tf_defer_as(n, &(tn_promise){tn_dtype_of(n->inputs[2]), unknown_shape(at.rank)}, 1);
        return;
    }
    tn_tensor *image = tf_image(n, 2, at.rank, at.is_last);
    int first = tn_numel(n->inputs[0]) == spatial ? 0 : at.is_last ? 1 : 2;
    tn_tensor *wanted = tn_slice(s, tf_index(n, 0), 0, first, first + spatial, 1);
    int64_t spans[TN_MAX_RANK];
    for (int i = 0; i < spatial; i++)
        spans[i] = (at.window.kernel.size[i] - 1) * at.window.dilation.size[i] + 1;
    tn_tensor *last = tn_sub(s, sizes_of(s, image, 2, at.rank), tn_int(s, 1));
    tn_tensor *whole = tn_add(s, tn_mul(s, last, tn_ints(s, at.window.stride.size, spatial)),
                              tn_ints(s, spans, spatial));
    tn_tensor *excess = tn_sub(s, whole, wanted);
    tn_tensor *before = at.padding == SAME ? tn_trunc_divide(s, tn_relu(s, excess), tn_int(s, 2))
                                           : tn_slice(s, stated_pads(n, &at), 0, 0, spatial, 1);
    tn_tensor *pads = JOIN(s, before, tn_sub(s, excess, before));
    tf_give_image(n,
                  tn_apply(s, "conv_transpose",
                           INPUTS(image, as_weight(s, n->inputs[1]), TN_NONE, pads),
                           ATTRS(dims_attr("stride", &at.window.stride),
                                 dims_attr("dilation", &at.window.dilation))),
                  at.is_last);
}

/* Zeros change no maximum of what is not negative, so long as each window has some of that. */
static bool may_ignore_zeros(const tf_node *n, const window_site *at) {
    int64_t pads[2 * TN_MAX_RANK];
    if (!n->given[0].unpadded || !n->given[0].is_rectified || at->padding != VALID) return false;
    int count = read_known(n->s, n->given[0].pads, 0, pads, TN_I64, 0, 2 * TN_MAX_RANK);
    for (int i = 0; i < count; i++)
        if (pads[i] > at->window.kernel.size[i % (at->rank - 2)] / 2) return false;
    return true;
}

static void pool(tf_node *n) {
    window_site at = site_of(n);
    tn_dims kernel = tf_ints(n, "ksize"), stride = tf_ints(n, "strides");
    if (n->input_count == 3 && !(tf_known_ints(n, 1, &kernel) && tf_known_ints(n, 2, &stride))) {
        tf_defer(n, at.rank);
        return;
    }
    at.window.kernel = spatial_part(n, &at, "ksize", kernel);
    at.window.stride = spatial_part(n, &at, "strides", stride);
    at.window.dilation = spatial_part(n, &at, "dilations", TN_DIMS());
    bool averages = strcmp(n->data, "avg_pool") == 0;
    tn_tensor *image = padded_image(n, &at, !averages && may_ignore_zeros(n, &at));
    tn_attr attrs[] = {dims_attr("kernel", &at.window.kernel),
                       dims_attr("stride", &at.window.stride), tn_attr_int("count_include_pad", 0)};
    tf_give_image(n, tn_apply(n->s, n->data, INPUTS(image, at.window.pads), attrs, 2 + averages),
                  at.is_last);
}

/* TensorFlow counts a maximum's place through rows, columns and channels, and perhaps the batch. */
static void pool_with_places(tf_node *n) {
    tn_scope *s = n->s;
    window_site at = site_of(n);
    at.window.kernel = spatial_part(n, &at, "ksize", tf_ints(n, "ksize"));
    at.window.stride = spatial_part(n, &at, "strides", tf_ints(n, "strides"));
    at.window.dilation = spatial_part(n, &at, "dilations", TN_DIMS());
    tn_tensor *image = padded_image(n, &at, false), *found[2];
    tn_call(s, tn_op_find("max_pool_with_indices"), INPUTS(image, at.window.pads),
            ATTRS(dims_attr("kernel", &at.window.kernel), dims_attr("stride", &at.window.stride)),
            found, 2);
    tf_give_image(n, found[0], true);
    tn_tensor *place = tn_permute(s, found[1], TN_DIMS(0, 2, 3, 1)),
              *channels = size_along(s, image, 1);
    if (tf_bool(n, "include_batch_in_index", false)) {
        tn_tensor *area = tn_prod(s, sizes_of(s, image, 2, 4), TN_DIMS(), false);
        place =
            tn_add(s, place, along(s, tn_mul(s, count_to(s, size_along(s, image, 0)), area), 0, 4));
    }
    place = tn_add(s, tn_mul(s, place, channels), count_to(s, channels));
    n->outputs[1] = cast_to(s, place, tf_dtype(n, "Targmax", TN_I64));
}

/* Each window's elements, in the order of row, column and channel, become the channels. */
static void extract_patches(tf_node *n) {
    tn_scope *s = n->s;
    window_site at = site_of(n);
    import_window *w = &at.window;
    w->kernel = spatial_part(n, &at, "ksizes", tf_ints(n, "ksizes"));
    w->stride = spatial_part(n, &at, "strides", tf_ints(n, "strides"));
    w->dilation = spatial_part(n, &at, "rates", tf_ints(n, "rates"));
    tn_tensor *x = padded_image(n, &at, false), *none = INTS(s, 0, 0);
    if (!x) return;
    if (at.padding == SAME)
        x = APPLY(s, "pad", x,
                  JOIN(s, none, tn_slice(s, w->pads, 0, 0, 2, 1), none,
                       tn_slice(s, w->pads, 0, 2, 4, 1)));
    for (int i = 0; i < 2; i++) {
        x = tn_unfold(s, x, 2 + i, (w->kernel.size[i] - 1) * w->dilation.size[i] + 1,
                      w->stride.size[i]);
        x = tn_slice(s, x, -1, 0, INT64_MAX, w->dilation.size[i]);
    }
    n->outputs[0] = tn_flatten(s, tn_permute(s, x, TN_DIMS(0, 2, 3, 4, 5, 1)), 3, 5);
}

#define WINDOW "data_format padding strides"

const tf_translator tf_convolution_translators[] = {
    TRANSLATE("Conv2D", convolve, 2,
              .attributes = WINDOW " dilations explicit_paddings use_cudnn_on_gpu"),
    TRANSLATE("Conv3D", convolve, 2, .attributes = WINDOW " dilations"),
    TRANSLATE("DepthwiseConv2dNative", convolve, 2, .data = "depthwise",
              .attributes = WINDOW " dilations explicit_paddings"),
    TRANSLATE("Conv2DBackpropInput", convolve_transposed, 3,
              .attributes = WINDOW " dilations explicit_paddings use_cudnn_on_gpu"),
    TRANSLATE("Conv3DBackpropInputV2", convolve_transposed, 3, .attributes = WINDOW " dilations"),
    TRANSLATE("MaxPool", pool, 1, .data = "max_pool",
              .attributes = WINDOW " explicit_paddings ksize"),
    TRANSLATE("MaxPoolV2", pool, 3, .data = "max_pool", .attributes = "data_format padding"),
    TRANSLATE("MaxPool3D", pool, 1, .data = "max_pool", .attributes = WINDOW " ksize"),
    TRANSLATE("MaxPoolWithArgmax", pool_with_places, 1, .outputs = "output argmax",
              .attributes = "Targmax include_batch_in_index ksize padding strides"),
    TRANSLATE("AvgPool", pool, 1, .data = "avg_pool", .attributes = WINDOW " ksize"),
    TRANSLATE("AvgPool3D", pool, 1, .data = "avg_pool", .attributes = WINDOW " ksize"),
    TRANSLATE("ExtractImagePatches", extract_patches, 1,
              .attributes = "ksizes padding rates strides"),
    {0},
};
