/* The pools' gradients on f32, channels-last. A task takes some channels of one image at a
 * time, so overlapping windows are never added to by two threads. */
#include "backends/simd/conv/planes.h"

enum { ENOUGH_IMAGES = 32, BLOCK_WORDS = 1 << 16 };

/* POOLED is the gradient of the pool's result. */
enum { INPUT, INPUT_GRADIENT, POOLED, PARTS };

typedef struct block_plan {
    const tn_job *job;
    depthwise_op depthwise; /* all but what differs from block to block */
    geometry geometry;
    const tn_operand *operands[PARTS]; /* NULL for those that the kind lacks */
    planes parts[PARTS];
    int64_t block, blocks, tasks;
    float *buffers[PARTS]; /* a block for each worker, unless that part is used where it lies */
} block_plan;

static void find_operands(block_plan *plan, const tn_job *job) {
    const window_kind kind = *(const window_kind *)job->data;
    plan->job = job;
    plan->operands[INPUT] = kind == WINDOW_SUM_GRADIENT ? NULL : job->inputs[0];
    plan->operands[INPUT_GRADIENT] = job->outputs[0];
    plan->operands[POOLED] = job->inputs[kind == WINDOW_MAX_GRADIENT];
}

static int64_t block_words(const block_plan *plan, int part) {
    return round_up(mul_sat(plan->parts[part].pixels, plan->block), MAX_LANES);
}

static void lay_out(block_plan *plan, const tn_job *job, scratch *memory) {
    geometry *g = &plan->geometry;
    find_operands(plan, job);
    const tn_operand *whole = plan->operands[plan->operands[INPUT] ? INPUT : INPUT_GRADIENT];
    geometry_read(g, job, tn_job_dims(job, "kernel").size, layer_input(job, job->input_count - 1));
    for (int d = 1; d <= g->rank; d++) {
        g->in[3 - d] = size_at(whole, -d);
        g->out[3 - d] = size_at(plan->operands[POOLED], -d);
    }
    plan->depthwise = (depthwise_op){.kind = *(const window_kind *)job->data,
                                     .geometry = g,
                                     .padding_counts = tn_job_int(job, "count_include_pad") != 0};
    depthwise_lay_out(&plan->depthwise, job->threads, memory);
    const bool takes_all = g->batch >= ENOUGH_IMAGES || numel(whole) <= GRAIN;
    plan->block = takes_all && numel(whole) / g->batch <= BLOCK_WORDS ? g->channels
                                                                      : min(g->channels, MAX_LANES);
    plan->blocks = divide_up(g->channels, plan->block);
    plan->tasks =
        task_count(g->batch * plan->blocks, numel(whole) / g->batch / plan->blocks, job->threads);
    const int64_t workers = min(plan->tasks, job->threads);
    for (int i = 0; i < PARTS; i++) {
        plan->buffers[i] = NULL;
        if (!plan->operands[i]) continue;
        planes_lay_out(&plan->parts[i], plan->operands[i], memory);
        if (plan->blocks == 1 && planes_are_interleaved(&plan->parts[i])) continue;
        plan->buffers[i] = scratch_take(memory, mul_sat(block_words(plan, i), workers));
    }
}

static void pool_block(const block_plan *plan, int64_t batch, int64_t channel, int worker) {
    geometry g = plan->geometry;
    g.batch = 1;
    g.channels = min(plan->block, g.channels - channel);
    float *blocks[PARTS] = {NULL};
    for (int i = 0; i < PARTS; i++) {
        const planes *part = &plan->parts[i];
        if (!plan->operands[i]) continue;
        blocks[i] = plan->buffers[i] ? plan->buffers[i] + worker * block_words(plan, i)
                                     : planes_at(part, batch, 0, 0);
        if (i == INPUT_GRADIENT)
            memset(blocks[i], 0, (size_t)(part->pixels * g.channels) * sizeof(float));
        if (i == INPUT_GRADIENT || !plan->buffers[i]) continue;
        planes_read(part, blocks[i], g.channels, batch * part->pixels, part->pixels, channel,
                    g.channels);
    }
    const image in = {.data = blocks[blocks[INPUT] ? INPUT : INPUT_GRADIENT],
                      .stride = {g.in[1] * g.in[2] * g.channels, g.in[2] * g.channels, g.channels}};
    depthwise_op work = plan->depthwise;
    work.geometry = &g;
    work.image = &in;
    work.out = blocks[POOLED];
    work.in_gradient = blocks[INPUT_GRADIENT];
    for (int64_t row = 0; row < g.out[0] * g.out[1] && !tn_job_cancelled(plan->job); row++) {
        depthwise_row(&work, row, worker);
    }
    if (!plan->buffers[INPUT_GRADIENT]) return;
    planes_write(&plan->parts[INPUT_GRADIENT], blocks[INPUT_GRADIENT], batch, channel, g.channels);
}

static void pool_task(void *context, int64_t index, int worker) {
    const block_plan *plan = context;
    const int64_t items = plan->geometry.batch * plan->blocks;
    const int64_t end = part_start(items, plan->tasks, index + 1);
    for (int64_t item = part_start(items, plan->tasks, index);
         item < end && !tn_job_cancelled(plan->job); item++) {
        pool_block(plan, item / plan->blocks, item % plan->blocks * plan->block, worker);
    }
}

static tn_status reshape_pooling_by_blocks(tn_job *job) {
    block_plan plan;
    scratch memory = {0};
    find_operands(&plan, job);
    if (numel(job->outputs[0]) == 0 || numel(plan.operands[POOLED]) == 0)
        return TN_ERROR_UNSUPPORTED;
    if (!takes_channels_last(job)) return TN_ERROR_UNSUPPORTED;
    lay_out(&plan, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_pooling_by_blocks(tn_job *job) {
    block_plan plan;
    scratch memory = scratch_of(job);
    lay_out(&plan, job, &memory);
    for (int i = 0; i < PARTS; i++) {
        if (plan.operands[i] && i != INPUT_GRADIENT)
            planes_fill(&plan.parts[i], job, plan.operands[i]);
    }
    run_tasks(job, plan.tasks, pool_task, &plan);
    return TN_OK;
}

static const window_kind max_gradient = WINDOW_MAX_GRADIENT, mean_gradient = WINDOW_SUM_GRADIENT;

#define BY_BLOCKS                                                                                  \
    .dtypes = F32, .flags = ANY_LAYOUT, .reshape = reshape_pooling_by_blocks,                      \
    .run = run_pooling_by_blocks

const tn_kernel *const pooling_gradient_kernels[] = {
    KERNEL(.op = "max_pool_backward", .attributes = "kernel stride dilation ceil_mode",
           .data = &max_gradient, BY_BLOCKS),
    KERNEL(.op = "avg_pool_backward",
           .attributes = "kernel stride dilation ceil_mode count_include_pad",
           .data = &mean_gradient, BY_BLOCKS),
    NULL,
};
