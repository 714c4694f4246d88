/* Transposed convolution, and the overlap-add (col2im) that it is made of.
 *
 * Along a dimension, tap j of input i lands on output i * stride + j * dilation - begin. So each
 * pixel is multiplied by all the taps at once, and the products are added where they land. Nothing
 * is padded, because a made-up zero times an infinity would be a NaN. */
#include "lib/ops/convolution/window.h"

#include <inttypes.h>

enum { INPUT, WEIGHT, BIAS, PADS };
enum { COLUMNS, COLUMN_PADS };

/* Sets the spatial sizes of `shape`, which are the input's, to those of the result. */
static tn_status spread_sizes(tn_scope *s, const sliding_window *window, tn_dims *shape) {
    for (int d = 0; d < window->rank; d++) {
        int64_t *size = &shape->size[2 + d];
        if (*size == 0)
            return tn_fail(s, TN_ERROR_SHAPE, "the input's dimension %d is empty", 2 + d);
        if (*size == TN_UNKNOWN || window->kernel.size[d] == TN_UNKNOWN || !window->pads_known[d]) {
            *size = TN_UNKNOWN;
            continue;
        }
        int64_t crop = window->begin.size[d] + window->end.size[d];
        int64_t full = rule_add_sizes(s, rule_multiply_sizes(s, *size - 1, window->stride.size[d]),
                                      window_span(window, d) + (crop < 0 ? -crop : 0));
        *size = full - (crop > 0 ? crop : 0);
        if (*size < 1)
            return tn_fail(s, TN_ERROR_SHAPE,
                           "the padding leaves nothing of the %" PRId64 " elements of dimension %d",
                           full, 2 + d);
    }
    return tn_scope_status(s);
}

/* The window's `end` is what is left of the pads after output_padding. */
static tn_status read_transposed(const tn_job *job, sliding_window *window) {
    tn_dims extra;
    if (window_read_filters(job, window) ||
        window_list(job, "output_padding", window->rank, 0, &extra))
        return tn_scope_status(job->scope);
    for (int d = 0; d < window->rank; d++) window->end.size[d] -= extra.size[d];
    return TN_OK;
}

static tn_status transpose_shapes(tn_job *job) {
    tn_scope *s = job->scope;
    const tn_dims *weight = &job->inputs[WEIGHT]->shape;
    sliding_window window;
    tn_dims shape = job->inputs[INPUT]->shape;
    if (read_transposed(job, &window) || spread_sizes(s, &window, &shape))
        return tn_scope_status(s);
    shape.size[1] = rule_multiply_sizes(s, weight->size[1], tn_job_int(job, "groups"));
    job->outputs[0]->shape = shape;
    return window_check_channels(job, weight->size[0], shape.size[1]);
}

/* A pointwise convolution gives [N, M * taps, places...]. */
static tn_status transpose_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                     tn_tensor **outputs) {
    sliding_window window;
    if (read_transposed(job, &window) != TN_OK) return tn_scope_status(job->scope);
    const tn_dims *weight = &job->inputs[WEIGHT]->shape;
    int64_t groups = tn_job_int(job, "groups"), channels = weight->size[0] / groups;
    int64_t columns = weight->size[1] * tn_dims_product(&window.kernel);
    tn_tensor *filters =
        tn_reshape(s, compose_widen(s, inputs[WEIGHT]), TN_DIMS(groups, channels, columns));
    filters =
        tn_reshape(s, tn_transpose(s, filters, 1, 2),
                   dims_joined(TN_DIMS(groups * columns, channels), dims_filled(window.rank, 1)));
    tn_tensor *products =
        tn_apply(s, "convolution", INPUTS(compose_widen(s, inputs[INPUT]), filters),
                 ATTRS(tn_attr_int("groups", groups)));
    tn_tensor *pads = compose_ints(s, dims_joined(window.begin, window.end));
    tn_tensor *y = tn_apply(s, "overlap_add", INPUTS(products, pads),
                            ATTRS(tn_attr_ints("kernel", window.kernel.size, window.rank),
                                  tn_attr_ints("stride", window.stride.size, window.rank),
                                  tn_attr_ints("dilation", window.dilation.size, window.rank)));
    return window_finish_with_bias(s, job, y, inputs[BIAS], outputs);
}

/* The gradient is the input of a convolution, padded by what was cropped from the result and
 * cropped by what was added. */
static tn_status transpose_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    sliding_window window;
    if (read_transposed(job, &window) != TN_OK) return tn_scope_status(s);
    tn_dims pads = dims_joined(window.begin, window.end), begin = window.begin, end = window.end;
    for (int i = 0; i < window.rank; i++) {
        if (!window.pads_known[i]) return gradient_deferred(s, job, d);
        pads.size[i] = begin.size[i] > 0 ? begin.size[i] : 0;
        pads.size[window.rank + i] = end.size[i] > 0 ? end.size[i] : 0;
        begin.size[i] -= pads.size[i];
        end.size[i] -= pads.size[window.rank + i];
    }
    tn_tensor *g = compose_pad(s, d->output_gradients[0], begin, end, TN_NONE),
              *weight = d->inputs[WEIGHT];
    int64_t groups = tn_job_int(job, "groups");
    if (d->needed[INPUT])
        d->input_gradients[INPUT] = window_convolve(
            s, "convolution", &window, groups, INPUTS(g, weight, TN_NONE, compose_ints(s, pads)));
    if (d->needed[WEIGHT])
        d->input_gradients[WEIGHT] = window_convolve(
            s, "convolution_backward_weight", &window, groups,
            INPUTS(g, d->inputs[INPUT], sizes_of(s, weight), compose_ints(s, pads)));
    if (d->needed[BIAS]) d->input_gradients[BIAS] = window_bias_gradient(s, d->output_gradients[0]);
    return tn_scope_status(s);
}

static tn_status read_overlap(const tn_job *job, sliding_window *window) {
    int rank = job->inputs[COLUMNS]->shape.rank - 2;
    tn_dims kernel = tn_job_dims(job, "kernel");
    if (kernel.rank && kernel.rank == rank && window_list(job, "kernel", rank, 1, &kernel))
        return tn_scope_status(job->scope);
    return window_read(job, kernel, COLUMN_PADS, window);
}

static tn_status overlap_shapes(tn_job *job) {
    tn_scope *s = job->scope;
    sliding_window window;
    tn_dims shape = job->inputs[COLUMNS]->shape;
    if (read_overlap(job, &window) || spread_sizes(s, &window, &shape)) return tn_scope_status(s);
    for (int d = 0; d < window.rank && shape.size[1] != TN_UNKNOWN; d++) {
        if (shape.size[1] % window.kernel.size[d] != 0)
            return tn_fail(s, TN_ERROR_SHAPE, "the columns %s do not divide into kernels of %s",
                           tn_dims_text(&job->inputs[COLUMNS]->shape).text,
                           tn_dims_text(&window.kernel).text);
        shape.size[1] /= window.kernel.size[d];
    }
    job->outputs[0]->shape = shape;
    return TN_OK;
}

/* The patches of a picture of places tell where each element lands. What is cropped lands on
 * place 0, which is dropped. */
static tn_status overlap_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    sliding_window window;
    if (read_overlap(job, &window) != TN_OK) return tn_scope_status(job->scope);
    const tn_dims *shape = &job->outputs[0]->shape;
    tn_dims plane = dims_part(shape, 2, shape->rank), windows = job->inputs[COLUMNS]->shape;
    int64_t count = tn_dims_product(&plane), planes = shape->size[0] * shape->size[1];
    windows.size[0] = 1;
    tn_tensor *places =
        tn_reshape(s, compose_counting(s, 1, 1, count), dims_joined(TN_DIMS(1, 1), plane));
    places = tn_flatten(s, window_patches(s, &window, places, &windows, 1), 0, -1);
    tn_dims flat = TN_DIMS(planes, tn_size(places, 0));
    tn_tensor *values = tn_reshape(s, compose_widen(s, inputs[COLUMNS]), flat);
    tn_tensor *sums = tn_zeros(s, tn_dtype_of(values), TN_DIMS(planes, count + 1));
    sums = tn_scatter_add(s, sums, 1, tn_expand(s, places, flat), values);
    return compose_finish(s, job, tn_reshape(s, tn_narrow(s, sums, 1, 1, count), *shape), outputs);
}

const tn_op_def *const transposed_ops[] = {
    OPERATOR(.name = "conv_transpose",
             .summary = "The transpose of convolution, with weight [C, M / groups, kernel...]. "
                        "pads crops the result before and after each spatial dimension, or "
                        "extends it if negative; output_padding extends it at the end.",
             .inputs = "input weight bias? pads#?",
             ATTRIBUTES(INTS_ATTR("stride"), INTS_ATTR("dilation"), INT_ATTR("groups", 1),
                        INTS_ATTR("output_padding")),
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_NARROW, .dtypes = TN_DTYPES_FLOAT,
             .shapes = transpose_shapes, .decompose = transpose_decompose,
             .any_size_inputs = 1 << INPUT,
             .cases = "[1,2,N]:-1..1 [2,3,4]:-1..1 [3]:-1..1 {1,1} stride=2;"
                      "[2,4,3,5]:-1..1 [4,3,3,2]:-1..1 [6]:-1..1 {1,0,2,1} groups=2 stride=2,3 "
                      "output_padding=1,2; [1,2,4,3]:-1..1 [2,2,3,3]:-1..1 dilation=2,3 stride=1,2;"
                      "[1,2,2,3,2]:-1..1 [2,1,2,1,3]:-1..1 - {0,0,1,-1,0,1} stride=2,2,1;"
                      "[0,2,3] [2,2,2]; [1,2,3,3] [2,2,2,3]:-1..1 stride=3,2;"
                      "[1,2,4] [2,1,5]:-1..1 stride=4 dilation=6; [1,1,4] [1,2,4]:-1..1 stride=3 "
                      "dilation=2; [2,5,3,4]:-1..1 [5,N,3,4]:-1..1 [N] {1,1,1,1} stride=2,2;"
                      "[2,19,4,5]:-1..1 [19,1,3,4]:-1..1 [19] {1,2,0,-1} groups=19 stride=2,3 "
                      "dilation=2,1; [1,3,5,6]:-1..1 [3,4,3,3]:-1..1 [4] {1,0,1,2};"
                      "[1,2,700]:-1..1 [2,3,7]:-1..1 - {3,2} stride=2 dilation=3",
             .tolerance = 64,
             .tolerance_reason = "a sum of products, which may be added in any order",
             .gradient = transpose_gradient, .saves = "input:weight weight:input",
             .gradient_name = "ConvolutionBackward0"),
    OPERATOR(.name = "overlap_add",
             .summary = "Adds up columns [N, C * kernel, windows...] where a sliding window would "
                        "have read them, as col2im does, and gives [N, C, spatial...]. pads crops "
                        "the result as in conv_transpose.",
             .inputs = "columns pads#?",
             ATTRIBUTES(INTS_ATTR("kernel"), INTS_ATTR("stride"), INTS_ATTR("dilation")),
             .flags = TN_OP_PREFER_DECOMPOSITION, .dtypes = TN_DTYPES_FLOAT,
             .shapes = overlap_shapes, .decompose = overlap_decompose,
             .cases = "[2,8,N] {1,1} kernel=4 stride=2; [1,12,3,4] {1,0,-2,1} kernel=3,2 "
                      "stride=2,3 dilation=2,1; [2,4,2,3,2] kernel=2,1,2 stride=1,2,3;"
                      "[0,2,3] kernel=2",
             .tolerance = 64, .tolerance_reason = "a sum, which may be added in any order"),
    NULL};
