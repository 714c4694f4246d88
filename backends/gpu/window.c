/* Convolution and pooling: the operators that slide a window. */
#include <stdlib.h>

#include "backends/gpu/layer.h"

/* Keeps every coordinate, and a few strides past it, within an int. */
enum { MAX_EXTENT = 1 << 27 };

enum { MAX_NARROW_GROUP = 4 };

static tn_status window_of(const tn_job *job, const tn_dims *taps, const tn_operand *pads,
                           gpu_window *w) {
    const tn_dims *input = &job->inputs[0]->shape, *output = &job->outputs[0]->shape;
    tn_dims strides = tn_job_dims(job, "stride"), dilations = tn_job_dims(job, "dilation");
    int rank = taps->rank;
    *w = (gpu_window){.input_plane = (int32_t)size_between(input, 2, input->rank),
                      .output_plane = (int32_t)size_between(output, 2, output->rank),
                      .tap_count = (int32_t)tn_dims_product(taps)};
    for (int i = 0; i < 3; i++) {
        /* The dimensions that the operator lacks have one tap and one element. */
        int d = i - (3 - rank);
        int64_t size = d < 0 ? 1 : taps->size[d], length = d < 0 ? 1 : input->size[2 + d];
        int64_t stride = d < 0 || !strides.rank ? 1 : strides.size[d];
        int64_t dilation = d < 0 || !dilations.rank ? 1 : dilations.size[d];
        int64_t begin = d < 0 || !pads ? 0 : ((const int64_t *)pads->data)[d];
        int64_t end = d < 0 || !pads ? 0 : ((const int64_t *)pads->data)[rank + d];
        if (max(max(llabs(begin), llabs(end)), max(size * dilation, stride)) > MAX_EXTENT ||
            length > GPU_MAX_ELEMENTS - 8 * MAX_EXTENT)
            return tn_fail(job->scope, TN_ERROR_UNSUPPORTED,
                           "its window, stride or padding is too large for %s", gpu_driver.name);
        w->output[i] = divisor_of(d < 0 ? 1 : output->size[2 + d]);
        w->taps[i] = divisor_of(size);
        w->input[i] = (int32_t)length;
        w->stride[i] = (int32_t)stride;
        w->dilation[i] = (int32_t)dilation;
        w->begin[i] = (int32_t)begin;
        w->end[i] = (int32_t)end;
    }
    return TN_OK;
}

typedef struct convolution {
    convolution_arguments arguments;
    layer layer;
    bool is_depthwise;
} convolution;

/* False if there are more taps along the padded dimensions than bits. */
static bool assign_tap_bits(convolution_arguments *a) {
    int64_t used = 0;
    for (int d = 0; d < 3; d++) {
        if (a->window.begin[d] <= 0 && a->window.end[d] <= 0) continue;
        a->first_bits[d] = 1U << used;
        if ((used += a->window.taps[d].size) > CONVOLUTION_TAP_BITS) return false;
    }
    return true;
}

static tn_status describe(const tn_job *job, convolution *c) {
    const tn_dims *input = &job->inputs[LAYER_INPUT]->shape;
    const tn_dims *weight = &job->inputs[LAYER_WEIGHT]->shape;
    tn_dims taps = tn_dims_of(weight->rank - 2, weight->size + 2);
    gpu_window *w = &c->arguments.window;
    if (window_of(job, &taps, optional_input(job, LAYER_PADS), w) != TN_OK)
        return TN_ERROR_UNSUPPORTED;
    int64_t groups = tn_job_int(job, "groups"), channels = input->size[1] / groups;
    int64_t filters = weight->size[0] / groups;

    c->layer =
        layer_of(job, groups, filters, input->size[0] * w->output_plane, channels * w->tap_count);
    c->layer.channels = groups * filters;
    c->layer.plane = w->output_plane;
    c->is_depthwise = channels == 1 && filters < TILE / 4;
    if (c->is_depthwise) layer_keep_unsplit(&c->layer);
    c->arguments.tiling = c->layer.tiling;
    c->arguments.groups = (int32_t)groups;
    c->arguments.channels = (int32_t)channels;
    return c->is_depthwise || assign_tap_bits(&c->arguments) ? TN_OK : TN_ERROR_UNSUPPORTED;
}

/* Whether the output's plane is the convolution's own, which a fused residual may have widened. */
static bool has_own_plane(const gpu_window *w) {
    for (int d = 0; d < 3; d++) {
        int room =
            w->input[d] + w->begin[d] + w->end[d] - ((int)w->taps[d].size - 1) * w->dilation[d];
        if ((room - 1) / w->stride[d] + 1 != (int)w->output[d].size) return false;
    }
    return true;
}

tn_status reshape_convolution(tn_job *job) {
    convolution c = {0};
    tn_status status = gpu_check_sizes(job);
    if (status == TN_OK) status = describe(job, &c);
    if (status != TN_OK) return status;
    if (optional_input(job, LAYER_RESIDUAL) && !has_own_plane(&c.arguments.window))
        return TN_ERROR_UNSUPPORTED;
    return layer_reshape(job, &c.layer);
}

static tn_status run_depthwise(const tn_job *job, convolution *c) {
    const gpu_window *w = &c->arguments.window;
    int64_t bands = divide_up(w->output[1].size, DEPTHWISE_ITEMS);
    depthwise_arguments a = {.epilogue = c->layer.tiling.epilogue,
                             .window = *w,
                             .bands = divisor_of(bands),
                             .channels = divisor_of(c->layer.channels),
                             .filters = divisor_of(c->layer.tiling.m),
                             .count =
                                 (uint32_t)(c->layer.tiling.count / w->output[1].size * bands)};
    c->layer.work.program = PROGRAM_DEPTHWISE;
    c->layer.work.groups = divide_up(a.count, GROUP_SIZE);
    return gpu_run(job, &c->layer.work, &a, sizeof a);
}

/* A 1 x 1 convolution is a plain GEMM, in which each image is a B of [channels, pixels]. */
static bool run_as_gemm(const tn_job *job, const convolution *c) {
    const gpu_window *w = &c->arguments.window;
    for (int d = 0; d < 3; d++)
        if (w->taps[d].size != 1 || w->stride[d] != 1 || w->begin[d] || w->end[d]) return false;
    int64_t channels = c->arguments.channels, plane = w->output_plane;
    gpu_gemm gemm = {.batch = job->inputs[LAYER_INPUT]->shape.size[0],
                     .m = c->layer.channels,
                     .n = plane,
                     .k = channels,
                     .a = {memory_of(job->inputs[LAYER_WEIGHT]), false, channels, 0},
                     .b = {memory_of(job->inputs[LAYER_INPUT]), false, plane, channels * plane},
                     .bias_per_row = true};
    return c->arguments.groups == 1 && layer_run_gemm(job, &c->layer, gemm);
}

tn_status run_convolution(tn_job *job) {
    convolution c = {0};
    if (describe(job, &c) != TN_OK || layer_start(job, &c.layer) != TN_OK)
        return tn_scope_status(job->scope);
    if (c.is_depthwise) return run_depthwise(job, &c);
    if (run_as_gemm(job, &c)) return tn_scope_status(job->scope);
    return layer_run_tiles(job, &c.layer, PROGRAM_CONVOLUTION, &c.arguments, sizeof c.arguments);
}

tn_status run_pooling(tn_job *job) {
    tn_dims taps = tn_job_dims(job, "kernel");
    pool_arguments a = {.lowest = limit_bits(job->dtype, false),
                        .count = (uint32_t)count_of(job->outputs[0]),
                        .dtype = job->dtype,
                        .averages = job_kind(job) == AVERAGED,
                        .counts_padding = tn_job_int(job, "count_include_pad") != 0,
                        .has_indices = job->output_count > 1};
    gpu_work work = {PROGRAM_POOL, variant_of(job->dtype), divide_up(a.count, GROUP_SIZE),
                     .buffers = {memory_of(job->outputs[0]), memory_of(job->inputs[0]),
                                 memory_of(a.has_indices ? job->outputs[1] : NULL)}};
    if (gpu_check_sizes(job) == TN_OK) window_of(job, &taps, optional_input(job, 1), &a.window);
    return gpu_run(job, &work, &a, sizeof a);
}

/* A transposed convolution with more channels in a group is quicker as a GEMM and an overlap-add.
 */
bool accepts_narrow_groups(const tn_job *job) {
    int64_t channels = job->inputs[LAYER_WEIGHT]->shape.size[0];
    return accepts_dtypes(job) && channels >= 0 &&
           channels / tn_job_int(job, "groups") <= MAX_NARROW_GROUP;
}

tn_status run_spread(tn_job *job) {
    const tn_operand *weight =
        job->op == tn_op_find("overlap_add") ? NULL : job->inputs[LAYER_WEIGHT];
    const tn_operand *bias = weight ? optional_input(job, LAYER_BIAS) : NULL;
    tn_dims taps = weight ? tn_dims_of(weight->shape.rank - 2, weight->shape.size + 2)
                          : tn_job_dims(job, "kernel");
    spread_arguments a = {
        .channels = divisor_of(job->outputs[0]->shape.size[1]),
        .filters = divisor_of(weight ? weight->shape.size[1] : 1),
        .count = (uint32_t)count_of(job->outputs[0]),
        .dtype = job->dtype,
        .inputs = weight ? (int32_t)(weight->shape.size[0] / tn_job_int(job, "groups")) : 0,
        .has_weights = weight != NULL,
        .has_bias = bias != NULL};
    gpu_work work = {PROGRAM_SPREAD, variant_of(job->dtype), divide_up(a.count, GROUP_SIZE),
                     .buffers = {memory_of(job->outputs[0]), memory_of(job->inputs[0]),
                                 memory_of(weight), memory_of(bias)}};
    if (gpu_check_sizes(job) != TN_OK ||
        window_of(job, &taps, optional_input(job, weight ? LAYER_PADS : 1), &a.window) != TN_OK)
        return tn_scope_status(job->scope);
    for (int d = 0; d < 3; d++) a.strides[d] = divisor_of(a.window.stride[d]);
    return gpu_run(job, &work, &a, sizeof a);
}
