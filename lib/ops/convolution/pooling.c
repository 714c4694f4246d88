/* The largest and the mean of sliding windows. */
#include "lib/ops/convolution/window.h"

#include <math.h>

/* The pads are each operator's last input. */
enum { INPUT };

static tn_status read_window(const tn_job *job, sliding_window *window) {
    tn_dims kernel = tn_job_dims(job, "kernel");
    /* Checked here, so that -1 is not taken for an unknown size. */
    if (window_list(job, "kernel", kernel.rank, 1, &kernel)) return tn_scope_status(job->scope);
    return window_read(job, kernel, job->input_count - 1, window);
}

static tn_dims pooled_shape(const tn_job *job, const tn_dims *input) {
    sliding_window window;
    if (read_window(job, &window) != TN_OK) return *input;
    return window_output(job->scope, &window, input, input->size[1],
                         tn_job_int(job, "ceil_mode") != 0);
}

static tn_status pool_shapes(tn_job *job) {
    job->outputs[0]->shape = pooled_shape(job, &job->inputs[INPUT]->shape);
    job->outputs[job->output_count - 1]->shape = job->outputs[0]->shape;
    return tn_scope_status(job->scope);
}

static tn_status max_backward_shapes(tn_job *job) {
    rule_same_shape(job);
    return rule_expect_shape(job, 1, "the gradient", pooled_shape(job, &job->inputs[INPUT]->shape));
}

static tn_status average_backward_shapes(tn_job *job) {
    tn_dims *shape = &job->outputs[0]->shape;
    if (rule_host_shape(job, 1, shape) != TN_OK || shape->rank == TN_UNKNOWN ||
        rule_expect_rank(job, 0, shape->rank, shape->rank,
                         "a gradient with as many dimensions as sizes") != TN_OK)
        return tn_scope_status(job->scope);
    return rule_expect_shape(job, 0, "the gradient", pooled_shape(job, shape));
}

static tn_status indices_types(tn_job *job) {
    job->outputs[1]->dtype = TN_I64;
    return TN_OK;
}

/* What pads a maximum. */
static tn_tensor *lowest(tn_scope *s, tn_dtype dtype) {
    if (tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return tn_scalar(s, -INFINITY, dtype);
    bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED);
    return tn_scalar(s, is_signed ? -ldexp(1, tn_dtype_bits(dtype) - 1) : 0, dtype);
}

static tn_tensor *reduce_windows(tn_scope *s, const char *op, tn_tensor *windows, int rank) {
    return compose_reduce(s, op, windows, dims_range(-rank, 0), false);
}

static tn_status max_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                               tn_tensor **outputs) {
    sliding_window window;
    if (read_window(job, &window) != TN_OK) return tn_scope_status(job->scope);
    tn_tensor *windows =
        window_unfold(s, &window, inputs[INPUT], &job->outputs[0]->shape, lowest(s, job->dtype));
    outputs[0] = reduce_windows(s, "amax", windows, window.rank);
    if (job->output_count == 1) return tn_scope_status(s);

    /* Each element's place in its plane, or -1 in the padding, under the same windows. */
    tn_dims plane = dims_part(&job->inputs[INPUT]->shape, 2, 2 + window.rank);
    int64_t count = tn_dims_product(&plane);
    tn_tensor *beyond = tn_int(s, count);
    tn_tensor *places = tn_reshape(s, compose_counting(s, 0, 1, count), plane);
    places = window_unfold(s, &window, places, &job->outputs[0]->shape, tn_scalar(s, -1, TN_I64));
    tn_tensor *largest =
        tn_reshape(s, outputs[0], dims_joined(job->outputs[0]->shape, dims_filled(window.rank, 1)));
    tn_tensor *real_places =
        tn_where(s, compose_binary(s, "lt", places, tn_int(s, 0)), beyond, places);
    tn_tensor *first = tn_where(s, compose_binary(s, "eq", windows, largest), real_places, beyond);
    first = reduce_windows(s, "amin", first, window.rank);
    tn_tensor *nans = tn_where(s, compose_binary(s, "ne", windows, windows), places, tn_int(s, -1));
    outputs[1] = tn_where(s, compose_binary(s, "lt", first, beyond), first,
                          reduce_windows(s, "amax", nans, window.rank));
    return tn_scope_status(s);
}

/* [windows, 1, ...]: how many elements each window along `d` averages; 1 where there are none. */
static tn_tensor *divisors(tn_scope *s, const tn_job *job, const sliding_window *window,
                           const tn_dims *input, const tn_dims *output, int d) {
    int64_t windows = output->size[2 + d];
    bool with_pads = tn_job_int(job, "count_include_pad") != 0;
    int64_t low = with_pads ? -window->begin.size[d] : 0;
    int64_t high = input->size[2 + d] + (with_pads ? window->end.size[d] : 0);
    float *counts = tn_scope_alloc(s, (size_t)windows, sizeof *counts);
    if (!counts) return NULL;
    for (int64_t i = 0; i < windows; i++) {
        int64_t count = 0, at = i * window->stride.size[d] - window->begin.size[d];
        for (int64_t k = 0; k < window->kernel.size[d]; k++, at += window->dilation.size[d])
            count += at >= low && at < high;
        counts[i] = count ? (float)count : 1;
    }
    tn_dims shape = dims_filled(window->rank - d, 1);
    shape.size[0] = windows;
    return tn_from_data(s, counts, TN_F32, shape);
}

static tn_tensor *averaged(tn_scope *s, const tn_job *job, const sliding_window *window,
                           const tn_dims *input, tn_tensor *sums) {
    tn_dims output = tn_shape(sums);
    tn_tensor *counts = sums ? divisors(s, job, window, input, &output, 0) : NULL;
    for (int d = 1; counts && d < window->rank; d++)
        counts = compose_binary(s, "mul", counts, divisors(s, job, window, input, &output, d));
    return compose_binary(s, "div", sums, counts);
}

static tn_status average_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    sliding_window window;
    if (read_window(job, &window) != TN_OK) return tn_scope_status(job->scope);
    tn_tensor *windows = window_unfold(s, &window, compose_widen(s, inputs[INPUT]),
                                       &job->outputs[0]->shape, TN_NONE);
    tn_tensor *sums = reduce_windows(s, "sum", windows, window.rank);
    return compose_finish(s, job, averaged(s, job, &window, &job->inputs[INPUT]->shape, sums),
                          outputs);
}

/* Each gradient is added where its window's largest is. A window of only padding has none. */
static tn_status max_backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                        tn_tensor **outputs) {
    tn_tensor *x = tn_detach(s, inputs[INPUT]), *found[2];
    tn_call(s, tn_op_find("max_pool_with_indices"), INPUTS(x, inputs[2]), job->attrs,
            job->attr_count, found, 2);
    tn_tensor *places = tn_flatten(s, found[1], 2, -1), *zero = tn_int(s, 0);
    tn_tensor *g =
        only_where(s, tn_ge(s, places, zero), tn_flatten(s, compose_widen(s, inputs[1]), 2, -1));
    tn_tensor *sums = compose_widen(s, tn_flatten(s, filled_like(s, x, 0), 2, -1));
    sums = tn_scatter_add(s, sums, 2, tn_maximum(s, places, zero), g);
    return compose_finish(s, job, reshape_like(s, sums, x), outputs);
}

/* Each channel's shares are spread by a filter of ones. */
static tn_status average_backward_decompose(tn_scope *s, const tn_job *job,
                                            tn_tensor *const *inputs, tn_tensor **outputs) {
    const tn_dims *shape = &job->outputs[0]->shape;
    sliding_window window;
    if (read_window(job, &window) != TN_OK) return tn_scope_status(job->scope);
    tn_tensor *shares = averaged(s, job, &window, shape, compose_widen(s, inputs[0]));
    tn_tensor *ones =
        tn_ones(s, tn_dtype_of(shares), dims_joined(TN_DIMS(shape->size[1], 1), window.kernel));
    return compose_finish(s, job, window_spread(s, &window, shares, ones, shape->size[1], shape),
                          outputs);
}

static tn_status max_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return give_gradient(s, d,
                         tn_apply(s, "max_pool_backward",
                                  INPUTS(d->inputs[INPUT], d->output_gradients[0], d->inputs[1]),
                                  job->attrs, job->attr_count));
}

static tn_status average_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    return give_gradient(
        s, d,
        tn_apply(s, "avg_pool_backward",
                 INPUTS(d->output_gradients[0], sizes_of(s, d->inputs[INPUT]), d->inputs[1]),
                 job->attrs, job->attr_count));
}

#define WINDOW_ATTRIBUTES                                                                          \
    INTS_ATTR("kernel"), INTS_ATTR("stride"), INTS_ATTR("dilation"), INT_ATTR("ceil_mode", 0)

#define WINDOW_CASES                                                                               \
    "[1,3,7,N] {1,1,1,1} kernel=3,3 stride=2,2; [2,N,4,4] kernel=2,2 stride=2,2;"                  \
    "[2,2,9] {1,0} kernel=2 dilation=3; [1,2,5,6] kernel=2,3 stride=2,2 ceil_mode=1;"              \
    "[1,1,5] {1,1} kernel=2 stride=2 ceil_mode=1;"                                                 \
    "[1,2,4,5,3] {1,0,1,0,1,1} kernel=2,3,2 stride=1,2,1; [0,2,4] kernel=2"

#define SHORT_SUM "a short sum, which may be added in any order"
#define ORDERED_DTYPES (TN_DTYPES_NUMBER & ~TN_DTYPE_BIT(TN_U64))

const tn_op_def *const pooling_ops[] = {
    OPERATOR(.name = "max_pool",
             .summary = "The largest element, or NaN, of each window over input [N, C, 1 to 3 "
                        "spatial dimensions]. pads, stride and dilation are as for convolution, "
                        "but padding is never chosen. ceil_mode keeps a last, partial window if "
                        "it starts before the input ends.",
             .inputs = "input pads#?", ATTRIBUTES(WINDOW_ATTRIBUTES), .dtypes = ORDERED_DTYPES,
             .shapes = pool_shapes, .decompose = max_decompose, .cases = WINDOW_CASES,
             .gradient = max_gradient, .saves = "input",
             .gradient_name = "MaxPool2DWithIndicesBackward0"),
    OPERATOR(.name = "max_pool_with_indices",
             .summary = "max_pool, and the row-major place of each result in its plane: the last "
                        "NaN, else the first of the largest; -1 for a window of only padding.",
             .inputs = "input pads#?", .output_count = 2, ATTRIBUTES(WINDOW_ATTRIBUTES),
             .dtypes = ORDERED_DTYPES, .types = indices_types, .shapes = pool_shapes,
             .decompose = max_decompose, .cases = WINDOW_CASES, .gradient = max_gradient,
             .saves = "input", .gradient_name = "MaxPool2DWithIndicesBackward0"),
    OPERATOR(.name = "avg_pool",
             .summary = "The mean of each window, placed as for max_pool. With count_include_pad "
                        "the padding counts as zeros; what ceil_mode adds beyond it never counts.",
             .inputs = "input pads#?",
             ATTRIBUTES(WINDOW_ATTRIBUTES, INT_ATTR("count_include_pad", 1)),
             .dtypes = TN_DTYPES_FLOAT, .shapes = pool_shapes, .decompose = average_decompose,
             .cases = WINDOW_CASES "; [1,2,6,N] {1,1,1,1} kernel=3,3 stride=2,2 ceil_mode=1 "
                                   "count_include_pad=0",
             .tolerance = 16, .tolerance_reason = SHORT_SUM, .gradient = average_gradient,
             .gradient_name = "AvgPool2DBackward0"),
    OPERATOR(.name = "max_pool_backward",
             .summary =
                 "The gradient of max_pool's input: that of each result, added at the place that "
                 "max_pool_with_indices gives.",
             .inputs = "input gradient pads#?", ATTRIBUTES(WINDOW_ATTRIBUTES),
             .dtypes = TN_DTYPES_FLOAT, .shapes = max_backward_shapes,
             .decompose = max_backward_decompose,
             .cases = "[2,N,4,6] [2,N,2,3]:-1..1 kernel=2,2 stride=2,2; [1,2,5,39] "
                      "[1,2,2,19]:-1..1 kernel=2,2 stride=2,2;"
                      "[1,3,7,6] [1,3,4,3]:-1..1 {1,1,1,1} kernel=3,3 stride=2,2;"
                      "[2,2,9] [2,2,7]:-1..1 {1,0} kernel=2 dilation=3;"
                      "[1,2,5,6] [1,2,3,3]:-1..1 kernel=2,3 stride=2,2 ceil_mode=1;"
                      "[1,2,4,5,3] [1,2,4,2,4]:-1..1 {1,0,1,0,1,1} kernel=2,3,2 stride=1,2,1;"
                      "[0,2,4] [0,2,3] kernel=2",
             .tolerance = 16, .tolerance_reason = SHORT_SUM,
             .gradient_name = "MaxPool2DWithIndicesBackwardBackward0"),
    OPERATOR(.name = "avg_pool_backward",
             .summary =
                 "The gradient of avg_pool's input, whose shape is sizes, from that of its result.",
             .inputs = "gradient sizes# pads#?",
             ATTRIBUTES(WINDOW_ATTRIBUTES, INT_ATTR("count_include_pad", 1)),
             .dtypes = TN_DTYPES_FLOAT, .shapes = average_backward_shapes,
             .decompose = average_backward_decompose,
             .cases =
                 "[2,3,2,3]:-1..1 {2,3,4,7} kernel=2,2 stride=2,2;"
                 "[1,3,4,3]:-1..1 {1,3,7,6} {1,1,1,1} kernel=3,3 stride=2,2 count_include_pad=0;"
                 "[2,2,7]:-1..1 {2,2,9} {1,0} kernel=2 dilation=3;"
                 "[1,2,3,3]:-1..1 {1,2,5,6} kernel=2,3 stride=2,2 ceil_mode=1;"
                 "[1,2,4,2,4]:-1..1 {1,2,4,5,3} {1,0,1,0,1,1} kernel=2,3,2 stride=1,2,1;"
                 "[0,2,3] {0,2,4} kernel=2",
             .tolerance = 16, .tolerance_reason = SHORT_SUM,
             .gradient_name = "AvgPool2DBackwardBackward0"),
    NULL};
