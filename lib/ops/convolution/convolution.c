/* Convolution, and what it shares with its transpose. */
#include "lib/ops/convolution/window.h"

#include <inttypes.h>

enum { INPUT, WEIGHT, BIAS, PADS };

tn_status window_read_filters(const tn_job *job, sliding_window *window) {
    const tn_dims *weight = &job->inputs[WEIGHT]->shape;
    int64_t groups = tn_job_int(job, "groups");
    if (window_read(job, dims_part(weight, 2, weight->rank), PADS, window) != TN_OK)
        return tn_scope_status(job->scope);
    if (groups < 1 || (weight->size[0] != TN_UNKNOWN && weight->size[0] % groups != 0))
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "the weight %s does not divide into %" PRId64 " groups",
                       tn_dims_text(weight).text, groups);
    return TN_OK;
}

tn_status window_check_channels(const tn_job *job, int64_t in_channels, int64_t out_channels) {
    const tn_dims *input = &job->inputs[INPUT]->shape;
    if (rule_sizes_differ(input->size[1], in_channels))
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "the input %s has %" PRId64
                       " channels, but the weight %s with groups=%" PRId64 " takes %" PRId64,
                       tn_dims_text(input).text, input->size[1],
                       tn_dims_text(&job->inputs[WEIGHT]->shape).text, tn_job_int(job, "groups"),
                       in_channels);
    return rule_expect_shape(job, BIAS, "the bias", TN_DIMS(out_channels));
}

static tn_status convolution_shapes(tn_job *job) {
    const tn_dims *weight = &job->inputs[WEIGHT]->shape;
    sliding_window window;
    if (window_read_filters(job, &window) != TN_OK) return tn_scope_status(job->scope);
    int64_t channels = rule_multiply_sizes(job->scope, weight->size[1], tn_job_int(job, "groups"));
    if (window_check_channels(job, channels, weight->size[0]) != TN_OK)
        return tn_scope_status(job->scope);
    job->outputs[0]->shape =
        window_output(job->scope, &window, &job->inputs[INPUT]->shape, weight->size[0], false);
    return tn_scope_status(job->scope);
}

tn_status window_finish_with_bias(tn_scope *s, const tn_job *job, tn_tensor *y, tn_tensor *bias,
                                  tn_tensor **outputs) {
    bias = compose_per_channel(s, bias, tn_ndim(y));
    return compose_finish(s, job, compose_affine(s, y, TN_NONE, bias), outputs);
}

/* Each group is one product: filters [out, in * kernel] times patches [in * kernel, windows]. */
static tn_status convolution_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                       tn_tensor **outputs) {
    sliding_window window;
    if (window_read_filters(job, &window) != TN_OK) return tn_scope_status(job->scope);
    const tn_dims *shape = &job->outputs[0]->shape;
    int64_t groups = tn_job_int(job, "groups");
    int64_t depth = tn_size(inputs[WEIGHT], 1) * tn_dims_product(&window.kernel);
    tn_tensor *patches = window_patches(s, &window, compose_widen(s, inputs[INPUT]), shape, groups);
    tn_tensor *filters = tn_reshape(s, compose_widen(s, inputs[WEIGHT]),
                                    TN_DIMS(groups, shape->size[1] / groups, depth));
    tn_tensor *y = tn_reshape(s, compose_binary(s, "matmul", filters, patches), *shape);
    return window_finish_with_bias(s, job, y, inputs[BIAS], outputs);
}

tn_tensor *window_bias_gradient(tn_scope *s, tn_tensor *g) {
    return tn_sum(s, g, dims_joined(TN_DIMS(0), dims_range(2, tn_ndim(g))), false);
}

static tn_status convolution_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0], *x = d->inputs[INPUT], *weight = d->inputs[WEIGHT];
    if (d->needed[INPUT])
        d->input_gradients[INPUT] = tn_apply(s, "convolution_backward_input",
                                             INPUTS(g, weight, sizes_of(s, x), d->inputs[PADS]),
                                             job->attrs, job->attr_count);
    if (d->needed[WEIGHT])
        d->input_gradients[WEIGHT] = tn_apply(s, "convolution_backward_weight",
                                              INPUTS(x, g, sizes_of(s, weight), d->inputs[PADS]),
                                              job->attrs, job->attr_count);
    if (d->needed[BIAS]) d->input_gradients[BIAS] = window_bias_gradient(s, g);
    return tn_scope_status(s);
}

const tn_op_def *const convolution_ops[] = {
    OPERATOR(.name = "convolution",
             .summary = "Correlates input [N, C, 1 to 3 spatial dimensions] with weight [M, "
                        "C / groups, kernel...] and adds bias [M]. pads has the zeros before each "
                        "spatial dimension, then those after each. An empty stride or dilation "
                        "means ones.",
             .inputs = "input weight bias? pads#?",
             ATTRIBUTES(INTS_ATTR("stride"), INTS_ATTR("dilation"), INT_ATTR("groups", 1)),
             .flags = TN_OP_PREFER_DECOMPOSITION | TN_OP_AUTOCAST_NARROW, .dtypes = TN_DTYPES_FLOAT,
             .shapes = convolution_shapes, .decompose = convolution_decompose,
             .cases = "[1,4,7,N]:-1..1 [6,2,3,3]:-1..1 [6]:-1..1 {1,1,1,1} groups=2 stride=2,1;"
                      "[2,3,N] [4,3,1]:-1..1; [1,N,3,3]:-1..1 [5,N,1,1]:-1..1 [5]:-1..1;"
                      "[1,2,4,4]:-1..1 [N,2,3,3]:-1..1 [N]:-1..1;"
                      "[2,3,11] [4,3,3]:-1..1 [4] {2,0} dilation=2 stride=3;"
                      "[2,19,9,10]:-1..1 [21,19,3,3]:-1..1 - {1,1,1,1};"
                      "[1,3,17,16]:-1..1 [8,3,7,7]:-1..1 [8]:-1..1 {3,3,3,3} stride=2,2;"
                      "[1,17,6,7]:-1..1 [17,1,3,3]:-1..1 [17]:-1..1 {1,0,1,2} groups=17;"
                      "[1,3,6,7]:-1..1 [6,1,2,3]:-1..1 - {0,3,4,0} groups=3 dilation=2,1;"
                      "[2,5,6,6]:-1..1 [3,5,1,1]:-1..1 stride=2,2;"
                      "[1,2,4,5,6]:-1..1 [3,2,2,3,2]:-1..1 [3]:-1..1 {1,0,1,0,1,1} stride=1,2,1 "
                      "dilation=1,1,2; [0,2,5] [3,2,2]; [1,0,5] [3,0,2] [3]",
             .tolerance = 64,
             .tolerance_reason = "a sum of products, which may be added in any order",
             .gradient = convolution_gradient, .saves = "input:weight weight:input"),
    NULL};
