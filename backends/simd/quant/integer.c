/* Quantized matmul, linear and convolution with constant weights, summed exactly in i32.
 *
 * The weights are packed less their zero points. The input's zero point is then compensated by
 * starting each sum at -zero_point * sum(weights). */
#include "backends/simd/conv/image.h"

static const bool by_rows = true; /* see filter_dim */

typedef struct integer_plan {
    geometry geometry;
    tn_operand input;
    image image;
    target target;
    gemm_problem gemm;
    winograd winograd; /* used instead, if the layer has a winograd_size */
    requantization requantization;
    uint32_t *compensation; /* [filters] */
    float *scales, *biases; /* [filters] */
    uint8_t *addend_copy;   /* in the result's layout, unless the addend has that */
} integer_plan;

/* Sets the geometry and the input's view, and gives the result's shape. A matmul [m, k] is treated
 * as a 1 x 1 convolution over a line of m pixels with k channels. */
static tn_dims read_shapes(integer_plan *plan, const tn_job *job, int64_t filters) {
    const int64_t channels = job->inputs[LAYER_WEIGHT]->shape.size[1 - filter_dim(job)];
    geometry *g = &plan->geometry;
    plan->input = *job->inputs[LAYER_INPUT];
    if (convolves(job)) {
        geometry_read(g, job, job->inputs[LAYER_WEIGHT]->shape.size + 2,
                      layer_input(job, LAYER_PADS));
        return geometry_result(g, filters);
    }
    tn_dims shape = plan->input.shape;
    shape.size[shape.rank - 1] = filters;
    const int64_t rows = numel(&plan->input) / channels;
    *g = (geometry){.rank = 1,
                    .batch = 1,
                    .channels = channels,
                    .taps = 1,
                    .in = {1, 1, rows},
                    .out = {1, 1, rows},
                    .kernel = {1, 1, 1},
                    .stride = {1, 1, 1},
                    .dilation = {1, 1, 1}};
    plan->input.shape = TN_DIMS(1, channels, rows);
    plan->input.strides[0] = 0;
    plan->input.strides[1] = 1;
    plan->input.strides[2] = channels;
    return shape;
}

static void lay_out(integer_plan *plan, const tn_job *job, scratch *memory) {
    const layer *l = job->prepared;
    const int64_t filters = job->inputs[LAYER_WEIGHT]->shape.size[filter_dim(job)];
    const tn_dims shape = read_shapes(plan, job, filters);
    image_lay_out(&plan->image, &plan->geometry, &plan->input, l->type, true, memory);
    target_lay_out(&plan->target, job, &shape,
                   convolves(job) ? channels_last(plan->geometry.rank) : NULL, true, memory);
    plan->compensation = scratch_take(memory, filters);
    plan->scales = scratch_take(memory, filters);
    plan->biases = scratch_take(memory, filters);
    plan->requantization =
        requantization_of(&plan->target, job->outputs[0]->dtype, &l->out_quant, filters);
    plan->requantization.scale = plan->scales;
    plan->requantization.bias = plan->biases;
    const tn_operand *addend = layer_input(job, LAYER_ADDEND), *result = &plan->target.operand;
    plan->addend_copy = NULL;
    if (addend) {
        const bool copies = !tn_dims_equal(&shape, &addend->shape) ||
                            !same_layout(&shape, result->strides, addend->strides);
        if (copies) plan->addend_copy = scratch_take(memory, divide_up(numel(result), 4));
        plan->requantization.addend = copies ? plan->addend_copy : addend->data;
        plan->requantization.sum = l->sum;
        plan->requantization.zero_point = l->sum_zero_point;
    }
    if (l->winograd_size) {
        plan->winograd = (winograd){.tile_size = l->winograd_size,
                                    .type = l->type,
                                    .geometry = &plan->geometry,
                                    .image = &plan->image,
                                    .weights = l->weights,
                                    .bias = (const void *)plan->compensation,
                                    .filters = filters,
                                    .out = plan->target.operand.data,
                                    .epilogue = plan->target.epilogue,
                                    .requantization = &plan->requantization};
        winograd_lay_out(&plan->winograd, job->threads, memory);
        return;
    }
    gemm_problem *p = &plan->gemm;
    describe_implicit_gemm(p, &plan->geometry, &plan->image,
                           convolves(job) ? tn_job_int(job, "groups") : 1, filters, memory);
    p->c = plan->target.operand.data;
    p->b = l->weights;
    p->bias = (const void *)plan->compensation;
    p->epilogue = plan->target.epilogue;
    p->requantization = &plan->requantization;
    p->outliers = l->outliers;
    gemm_lay_out(p, job->threads, memory);
}

static tn_status reshape_integer(tn_job *job) {
    integer_plan plan;
    scratch memory = {0};
    if (convolves(job)) tn_job_order_output(job, 0, channels_last(job->outputs[0]->shape.rank - 2));
    if (numel(job->outputs[0]) == 0) return TN_OK;
    lay_out(&plan, job, &memory);
    if (layer_input(job, LAYER_ADDEND) &&
        !tn_dims_equal(&plan.target.operand.shape, &job->outputs[0]->shape))
        return TN_ERROR_UNSUPPORTED; /* the addend broadcasts the result */
    return scratch_request(job, &memory);
}

/* The compensation, scale and bias of each filter. With dynamic quantization they change on every
 * run. */
static void compute_channel_terms(const integer_plan *plan, const tn_job *job, int64_t filters) {
    const layer *l = job->prepared;
    const uint32_t zero_point = plan->image.zero_point;
    for (int64_t c = 0; c < filters; c++)
        plan->compensation[c] = 0U - zero_point * l->weight_sums[c];
    if (!l->epilogue.scale) return;
    const tn_operand *factor = layer_input(job, LAYER_FACTOR);
    const bool single = !factor || numel(factor) == 1;
    const float divisor = job->outputs[0]->dtype == TN_F32 ? 1 : l->out_quant.scale;
    const float common = (factor && single ? read_float(factor->data) : 1) / divisor;
    simd.isa.map[MAP_affine](plan->scales, l->epilogue.scale, NULL, filters, common, 0);
    simd.isa.map[MAP_affine](plan->biases, l->epilogue.shift, NULL, filters, 1 / divisor, 0);
    if (!single) simd.isa.map[MAP_mul](plan->scales, plan->scales, factor->data, filters, 0, 0);
}

static tn_status run_integer(tn_job *job) {
    const layer *l = job->prepared;
    const tn_operand *zero_point = layer_input(job, LAYER_INPUT_ZERO);
    integer_plan plan;
    scratch memory = scratch_of(job);
    lay_out(&plan, job, &memory);
    const uint8_t input_zero_point =
        zero_point ? *(const uint8_t *)zero_point->data : l->input_zero_point;
    plan.image.zero_point = input_zero_point ^ plan.image.flip;
    compute_channel_terms(&plan, job, plan.requantization.out_stride);
    image_fill(&plan.image, job, &plan.geometry, &plan.input);
    if (plan.addend_copy) {
        const tn_operand *addend = job->inputs[LAYER_ADDEND], *result = &plan.target.operand;
        int64_t strides[TN_MAX_RANK];
        tn_broadcast_strides(strides, addend, result->shape.rank);
        copy_strided(job, &result->shape, 1, plan.addend_copy, result->strides, addend->data,
                     strides);
    }
    if (l->winograd_size)
        winograd_run(job, &plan.winograd);
    else
        gemm_run(job, &plan.gemm);
    target_finish(&plan.target, job);
    return TN_OK;
}

#define INTEGER_FIELDS                                                                             \
    .prepare = prepare_integer, .reshape = reshape_integer, .run = run_integer,                    \
    .release_prepared = layer_release

const tn_kernel integer_matmul = {sizeof(tn_kernel), "integer_matmul", .flags = TN_KERNEL_UNALIGNED,
                                  INTEGER_FIELDS};
const tn_kernel integer_linear = {sizeof(tn_kernel), "integer_linear", .flags = TN_KERNEL_UNALIGNED,
                                  .data = &by_rows, INTEGER_FIELDS};
const tn_kernel integer_convolution = {sizeof(tn_kernel), "integer_convolution",
                                       .flags = ANY_LAYOUT, .data = &by_rows, INTEGER_FIELDS};
