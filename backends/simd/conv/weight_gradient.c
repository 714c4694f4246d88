/* The gradient of a convolution's weight: for each tap, channel and filter, a sum over all the
 * output's pixels. As a product, its rows are taps and channels, read where they lie in the padded
 * image; its columns are filters; and its depth is the pixels.
 *
 * Where the weights are few, the pixels are cut into pieces whose sums are added afterwards. Shapes
 * alone decide how, so the number of threads never changes a result. */
#include "backends/simd/conv/planes.h"

enum { INPUT, GRADIENT, SIZES, PADS };

enum {
    STRETCH = 192, /* pixels whose gradients stay in the cache while all of a block's rows pass */
    BLOCK_ROWS = 48 * MR,
    ENOUGH_TASKS = 32,
    TASK_PRODUCTS = 1 << 18
};

typedef struct weight_plan {
    const tn_job *job;
    geometry geometry;
    image image;
    planes gradient;
    bool by_channel; /* depthwise: one group, whose rows are taps and whose columns are channels */
    int64_t groups, channels, rows, columns; /* the last three of one group */
    int64_t pixels, pieces, row_blocks, panels;
    int64_t width;  /* of a row of sums */
    float *sums;    /* [pieces, groups, rows, width] */
    float *buffers; /* [workers, STRETCH, NC] */
} weight_plan;

static int64_t piece_words(const weight_plan *plan) {
    return mul_sat(mul_sat(plan->groups, plan->rows), plan->width);
}

static int64_t tasks_of_a_piece(const weight_plan *plan) {
    return plan->groups * plan->panels * plan->row_blocks;
}

static void lay_out(weight_plan *plan, const tn_job *job, scratch *memory) {
    const tn_dims *weight = &job->outputs[0]->shape;
    geometry *g = &plan->geometry;
    geometry_read(g, job, weight->size + 2, layer_input(job, PADS));
    image_lay_out(&plan->image, g, job->inputs[INPUT], GEMM_F32, true, memory);
    planes_lay_out(&plan->gradient, job->inputs[GRADIENT], memory);
    const int64_t groups = tn_job_int(job, "groups");
    plan->by_channel = groups > 1 && weight->size[0] == groups && weight->size[1] == 1;
    plan->groups = plan->by_channel ? 1 : groups;
    plan->channels = weight->size[1];
    plan->rows = g->taps * plan->channels;
    plan->columns = weight->size[0] / plan->groups;
    plan->width = round_up(plan->columns, MAX_LANES);
    plan->pixels = mul_sat(g->batch, plan->gradient.pixels);
    plan->row_blocks = divide_up(plan->rows, BLOCK_ROWS);
    plan->panels = divide_up(plan->columns, NC);
    const int64_t tasks = tasks_of_a_piece(plan);
    const int64_t worthwhile = mul_sat(plan->pixels, piece_words(plan)) / tasks / TASK_PRODUCTS;
    plan->pieces =
        max(1, min(divide_up(ENOUGH_TASKS, tasks), min(worthwhile, plan->pixels / STRETCH)));
    plan->sums = scratch_take(memory, mul_sat(plan->pieces, piece_words(plan)));
    plan->buffers = scratch_take(memory, min(job->threads, tasks * plan->pieces) * STRETCH * NC);
}

/* Points the tile at the windows from pixel `first` on: whole lines of them, or a part of one. */
static void find_windows(weight_gradient_tile *t, int64_t *offsets, const weight_plan *plan,
                         int64_t first, int64_t end) {
    const geometry *g = &plan->geometry;
    const image *in = &plan->image;
    const int64_t x = first % g->out[2], most_pixels = min(STRETCH, end - first);
    t->k = min(most_pixels, g->out[2] - x);
    t->segments = t->k == g->out[2] ? most_pixels / t->k : 1;
    const int64_t line = first / g->out[2];
    int64_t y = line % g->out[1], z = line / g->out[1] % g->out[0],
            batch = line / g->out[1] / g->out[0];
    for (int64_t i = 0; i < t->segments; i++) {
        offsets[i] = batch * in->batch_stride + z * g->stride[0] * in->stride[0] +
                     y * g->stride[1] * in->stride[1] + x * t->a_step;
        if (++y == g->out[1]) y = 0, z++;
        if (z == g->out[0]) z = 0, batch++;
    }
}

static void find_panel(weight_gradient_tile *t, const weight_plan *plan, int64_t first,
                       int64_t filter, int worker) {
    const planes *gradient = &plan->gradient;
    t->ldb = round_up(t->n, MAX_LANES);
    if (planes_are_interleaved(gradient) && gradient->channels == t->ldb && t->n == t->ldb &&
        gradient->batch_stride == gradient->pixels * t->n) {
        t->b = planes_at(gradient, 0, 0, first);
        return;
    }
    float *buffer = plan->buffers + (int64_t)worker * STRETCH * NC;
    planes_read(gradient, buffer, t->ldb, first, t->segments * t->k, filter, t->n);
    t->b = buffer;
}

/* Where a row's tap and channel lie in the first window. */
static int64_t row_offset(const weight_plan *plan, int64_t row) {
    const geometry *g = &plan->geometry;
    int64_t offset = row % plan->channels;
    for (int64_t d = 2, tap = row / plan->channels; d >= 0; tap /= g->kernel[d--]) {
        offset += tap % g->kernel[d] * g->dilation[d] * plan->image.stride[d];
    }
    return offset;
}

static void correlate_task(void *context, int64_t index, int worker) {
    const weight_plan *plan = context;
    const int64_t block = index % plan->row_blocks;
    const int64_t column = index / plan->row_blocks % plan->panels * NC;
    const int64_t group = index / plan->row_blocks / plan->panels % plan->groups;
    const int64_t piece = index / tasks_of_a_piece(plan);
    const int64_t tiles = divide_up(plan->rows, MR);
    const int64_t top = part_start(tiles, plan->row_blocks, block) * MR;
    const int64_t rows = min(plan->rows, part_start(tiles, plan->row_blocks, block + 1) * MR) - top;
    int64_t offsets[STRETCH];
    weight_gradient_tile t = {.n = (int)min(NC, plan->columns - column),
                              .depthwise = plan->by_channel,
                              .a_offsets = offsets,
                              .a_step = plan->geometry.stride[2] * plan->image.stride[2],
                              .ldc = plan->width};
    float *sums =
        plan->sums + piece * piece_words(plan) + (group * plan->rows + top) * plan->width + column;
    const float *left[BLOCK_ROWS];
    for (int64_t r = 0; r < rows; r++) {
        left[r] = plan->image.data + (plan->by_channel ? column : group * plan->channels) +
                  row_offset(plan, top + r);
        memset(sums + r * plan->width, 0, (size_t)round_up(t.n, MAX_LANES) * sizeof *sums);
    }

    const int64_t end = part_start(plan->pixels, plan->pieces, piece + 1);
    for (int64_t first = part_start(plan->pixels, plan->pieces, piece);
         first < end && !tn_job_cancelled(plan->job); first += t.segments * t.k) {
        find_windows(&t, offsets, plan, first, end);
        find_panel(&t, plan, first, group * plan->columns + column, worker);
        for (int64_t row = 0; row < rows; row += MR) {
            t.m = (int)min(MR, rows - row);
            t.a = left + row;
            t.c = sums + row * plan->width;
            simd.isa.weight_gradient(&t);
        }
    }
}

static void add_pieces(const void *context, int64_t first, int64_t end) {
    const weight_plan *plan = context;
    float *totals = plan->sums + first * plan->width;
    for (int64_t piece = 1; piece < plan->pieces; piece++) {
        simd.isa.map[MAP_add](totals, totals, totals + piece * piece_words(plan),
                              (end - first) * plan->width, 0, 0);
    }
}

static tn_status reshape_weight_gradient(tn_job *job) {
    weight_plan plan;
    scratch memory = {0};
    if (numel(job->inputs[INPUT]) == 0 || numel(job->inputs[GRADIENT]) == 0)
        return TN_ERROR_UNSUPPORTED;
    lay_out(&plan, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_weight_gradient(tn_job *job) {
    weight_plan plan;
    scratch memory = scratch_of(job);
    lay_out(&plan, job, &memory);
    plan.job = job;
    image_fill(&plan.image, job, &plan.geometry, job->inputs[INPUT]);
    planes_fill(&plan.gradient, job, job->inputs[GRADIENT]);
    run_tasks(job, plan.pieces * tasks_of_a_piece(&plan), correlate_task, &plan);
    for_each_range(job, plan.groups * plan.rows, (plan.pieces - 1) * plan.width, add_pieces, &plan);

    const tn_dims shape = TN_DIMS(plan.groups, plan.columns, plan.channels, plan.geometry.taps);
    const int64_t as_summed[] = {plan.rows * plan.width, 1, plan.width, plan.channels * plan.width};
    int64_t as_weights[TN_MAX_RANK];
    dense_strides(as_weights, &shape, NULL);
    copy_strided(job, &shape, sizeof(float), job->outputs[0]->data, as_weights, plan.sums,
                 as_summed);
    return TN_OK;
}

const tn_kernel *const weight_gradient_kernels[] = {
    KERNEL(.op = "convolution_backward_weight", .dtypes = F32,
           .attributes = "stride dilation groups", .flags = ANY_LAYOUT,
           .reshape = reshape_weight_gradient, .run = run_weight_gradient),
    NULL,
};
