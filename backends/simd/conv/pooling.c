/* max_pool and avg_pool on f32, channels-last, in one pass over the windows. The separable filter
 * takes all other pools. */
#include "backends/simd/conv/image.h"

static const window_kind max_window = WINDOW_MAX, mean_window = WINDOW_SUM;

typedef struct pooling_plan {
    geometry geometry;
    image image;
    target target;
    depthwise_op depthwise;
} pooling_plan;

void pool_geometry_read(geometry *g, const tn_job *job) {
    geometry_read(g, job, tn_job_dims(job, "kernel").size, layer_input(job, 1));
    for (int d = 1; d <= g->rank; d++) g->out[3 - d] = size_at(job->outputs[0], -d);
}

static void lay_out(pooling_plan *plan, const tn_job *job, scratch *memory) {
    geometry *g = &plan->geometry;
    const tn_operand *out = job->outputs[0];
    pool_geometry_read(g, job);
    image_lay_out(&plan->image, g, job->inputs[0], GEMM_F32, false, memory);
    target_lay_out(&plan->target, job, &out->shape, channels_last(g->rank), false, memory);
    plan->depthwise = (depthwise_op){.kind = *(const window_kind *)job->data,
                                     .geometry = g,
                                     .image = &plan->image,
                                     .padding_counts = tn_job_int(job, "count_include_pad") != 0,
                                     .out = plan->target.operand.data};
    depthwise_lay_out(&plan->depthwise, job->threads, memory);
}

bool takes_channels_last(tn_job *job) {
    const tn_operand *in = job->inputs[0];
    return in->shape.size[1] >= simd.isa.lanes / 2 &&
           (tn_job_order_output(job, 0, channels_last(in->shape.rank - 2)) || in->strides[1] == 1);
}

static tn_status reshape_pooling(tn_job *job) {
    if (numel(job->outputs[0]) == 0 || numel(job->inputs[0]) == 0) return TN_ERROR_UNSUPPORTED;
    pooling_plan plan;
    scratch memory = {0};
    if (!takes_channels_last(job)) return TN_ERROR_UNSUPPORTED;
    lay_out(&plan, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_pooling(tn_job *job) {
    pooling_plan plan;
    scratch memory = scratch_of(job);
    lay_out(&plan, job, &memory);
    image_fill(&plan.image, job, &plan.geometry, job->inputs[0]);
    depthwise_run(job, &plan.depthwise);
    target_finish(&plan.target, job);
    return TN_OK;
}

const tn_kernel *const pooling_kernels[] = {
    KERNEL(.op = "max_pool", .dtypes = F32, .attributes = "kernel stride dilation ceil_mode",
           .flags = ANY_LAYOUT, .data = &max_window, .reshape = reshape_pooling,
           .run = run_pooling),
    KERNEL(.op = "avg_pool", .dtypes = F32,
           .attributes = "kernel stride dilation ceil_mode count_include_pad", .flags = ANY_LAYOUT,
           .data = &mean_window, .reshape = reshape_pooling, .run = run_pooling),
    NULL,
};
