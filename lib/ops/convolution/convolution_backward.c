/* The two transposes of convolution that its gradient is made of. */
#include "lib/ops/convolution/window.h"

/* Each takes two of a convolution's input, weight and output gradient, then the shape of the
 * third. */
enum { FIRST, SECOND, SIZES, PADS };

static tn_status check_call(const tn_job *job, const tn_dims *input, const tn_dims *weight,
                            int gradient) {
    tn_scope *s = job->scope;
    sliding_window window;
    int64_t groups = tn_job_int(job, "groups");
    if (tn_scope_status(s) != TN_OK || job->outputs[0]->shape.rank == TN_UNKNOWN)
        return tn_scope_status(s);
    if (window_read(job, dims_part(weight, 2, weight->rank), PADS, &window) != TN_OK)
        return tn_scope_status(s);
    if (input->rank != weight->rank || groups < 1 ||
        (weight->size[0] != TN_UNKNOWN && weight->size[0] % groups != 0) ||
        rule_sizes_differ(input->size[1], rule_multiply_sizes(s, weight->size[1], groups)))
        return tn_fail(s, TN_ERROR_SHAPE, "an input %s and a weight %s do not fit in %lld groups",
                       tn_dims_text(input).text, tn_dims_text(weight).text, (long long)groups);
    return rule_expect_shape(job, gradient, "the gradient",
                             window_output(s, &window, input, weight->size[0], false));
}

static tn_status input_shapes(tn_job *job) {
    rule_host_shape(job, SIZES, &job->outputs[0]->shape);
    return check_call(job, &job->outputs[0]->shape, &job->inputs[SECOND]->shape, FIRST);
}

static tn_status weight_shapes(tn_job *job) {
    rule_host_shape(job, SIZES, &job->outputs[0]->shape);
    return check_call(job, &job->inputs[FIRST]->shape, &job->outputs[0]->shape, SECOND);
}

static tn_status input_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    const tn_dims *weight = &job->inputs[SECOND]->shape;
    sliding_window window;
    if (window_read(job, dims_part(weight, 2, weight->rank), PADS, &window) != TN_OK)
        return tn_scope_status(s);
    outputs[0] = window_spread(s, &window, inputs[FIRST], inputs[SECOND], tn_job_int(job, "groups"),
                               &job->outputs[0]->shape);
    return tn_scope_status(s);
}

/* Each group is the gradient [out, windows] times the patches [windows, in * kernel], summed over
 * the batch. A product for each sample gives a device more to do at once, and is taken where its
 * results are no larger than the patches. */
static tn_status weight_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    const tn_dims *weight = &job->outputs[0]->shape, *result = &job->inputs[SECOND]->shape;
    sliding_window window;
    if (window_read(job, dims_part(weight, 2, weight->rank), PADS, &window) != TN_OK)
        return tn_scope_status(s);
    tn_dims places = dims_part(result, 2, result->rank);
    int64_t batch = result->size[0], groups = tn_job_int(job, "groups");
    int64_t filters = weight->size[0] / groups, windows = tn_dims_product(&places);
    tn_tensor *patches =
        window_patches(s, &window, compose_widen(s, inputs[FIRST]), result, groups);
    tn_tensor *g =
        tn_reshape(s, compose_widen(s, inputs[SECOND]), TN_DIMS(batch, groups, filters, windows));
    bool by_sample = filters <= windows;
    if (!by_sample) {
        g = tn_flatten(s, tn_movedim(s, g, 0, 2), 2, 3);
        patches = tn_flatten(s, tn_movedim(s, patches, 0, 2), 2, 3);
    }
    tn_tensor *sums = tn_matmul(s, g, tn_transpose(s, patches, -2, -1));
    if (by_sample) sums = tn_sum(s, sums, TN_DIMS(0), false);
    return compose_finish(s, job, tn_reshape(s, sums, *weight), outputs);
}

#define OF_CONVOLUTION                                                                             \
    ATTRIBUTES(INTS_ATTR("stride"), INTS_ATTR("dilation"), INT_ATTR("groups", 1)),                 \
        .flags = TN_OP_PREFER_DECOMPOSITION, .dtypes = TN_DTYPES_FLOAT, .tolerance = 64,           \
        .tolerance_reason = "a sum of products, which may be added in any order",                  \
        .gradient_name = "ConvolutionBackwardBackward0"

const tn_op_def *const convolution_backward_ops[] = {
    OPERATOR(.name = "convolution_backward_input",
             .summary = "The gradient of a convolution's input, whose shape is sizes, from that "
                        "of its result.",
             .inputs = "gradient weight sizes# pads#?", OF_CONVOLUTION, .shapes = input_shapes,
             .decompose = input_decompose,
             .cases = "[2,6,4,5]:-1..1 [6,2,3,3]:-1..1 {2,4,8,5} {1,1,1,1} groups=2 stride=2,1;"
                      "[2,N,5,6]:-1..1 [N,3,3,3]:-1..1 {2,3,5,6} {1,1,1,1};"
                      "[2,4,3]:-1..1 [4,3,3]:-1..1 {2,3,11} {2,0} dilation=2 stride=3;"
                      "[1,6,8,8]:-1..1 [6,1,2,3]:-1..1 {1,3,6,7} {0,3,4,0} groups=3 dilation=2,1;"
                      "[1,4,4,3]:-1..1 [4,3,2,3]:-1..1 {1,6,6,5} groups=2 dilation=2,1;"
                      "[1,3,2,2,3]:-1..1 [3,2,2,1,2]:-1..1 {1,2,3,3,4} stride=1,2,1;"
                      "[0,3,4] [3,2,2] {0,2,5}"),
    OPERATOR(.name = "convolution_backward_weight",
             .summary = "The gradient of a convolution's weight, whose shape is sizes, from that "
                        "of its result.",
             .inputs = "input gradient sizes# pads#?", OF_CONVOLUTION, .shapes = weight_shapes,
             .decompose = weight_decompose,
             .cases = "[2,4,8,5]:-1..1 [2,6,4,5]:-1..1 {6,2,3,3} {1,1,1,1} groups=2 stride=2,1;"
                      "[N,3,5,6]:-1..1 [N,4,5,6]:-1..1 {4,3,3,3} {1,1,1,1};"
                      "[2,19,4,4]:-1..1 [2,37,4,4]:-1..1 {37,19,3,3} {1,1,1,1};"
                      "[3,1,7,9]:-1..1 [3,16,5,7]:-1..1 {16,1,3,3};"
                      "[2,3,11]:-1..1 [2,4,3]:-1..1 {4,3,3} {2,0} dilation=2 stride=3;"
                      "[1,3,6,7]:-1..1 [1,6,8,8]:-1..1 {6,1,2,3} {0,3,4,0} groups=3 dilation=2,1;"
                      "[1,2,3,3,4]:-1..1 [1,3,2,2,3]:-1..1 {3,2,2,1,2} stride=1,2,1;"
                      "[0,2,5] [0,3,4] {3,2,2}"),
    NULL};
