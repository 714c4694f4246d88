/* A convolution's weight gradient (backward by weights), as a GEMM for each group:
 *
 *     C[taps * channels, filters] = A[taps * channels, pixels] B[pixels, filters]
 *
 * A is read where it lies in the padded input, and B is the output's gradient. Where C is small,
 * the pixels are split among tasks (split-K), whose sums are added afterwards. Shapes alone decide
 * how, so the number of threads never changes a result. */
#include "backends/simd/conv/weight_gradient.h"

#include "backends/simd/conv/planes.h"
#include "backends/simd/gemm/lifting.h"

enum { INPUT, GRADIENT, SIZES, PADS };

enum {
    KC = 192, /* pixels whose gradients stay in the cache while all of a block's rows pass */
    MAX_TASK_ROWS = 48 * MR,
    ENOUGH_TASKS = 32,
    MIN_TASK_MACS = 1 << 18
};

typedef struct weight_plan {
    const tn_job *job;
    geometry geometry;
    image image;
    planes gradient;
    bool depthwise;                 /* then there is one group, with m = taps and n = channels */
    int64_t groups, channels, m, n; /* the last three of one group */
    int64_t pixels, splits, m_blocks, panels;
    int64_t ldc;      /* n, padded to whole vectors */
    float *sums;      /* [splits, groups, m, ldc] */
    float *b_buffers; /* [workers, KC, NC] */
} weight_plan;

static int64_t split_words(const weight_plan *plan) {
    return mul_sat(mul_sat(plan->groups, plan->m), plan->ldc);
}

static int64_t tasks_per_split(const weight_plan *plan) {
    return plan->groups * plan->panels * plan->m_blocks;
}

static void lay_out(weight_plan *plan, const tn_job *job, scratch *memory) {
    const tn_dims *weight = &job->outputs[0]->shape;
    geometry *g = &plan->geometry;
    geometry_read(g, job, weight->size + 2, layer_input(job, PADS));
    image_lay_out(&plan->image, g, job->inputs[INPUT], GEMM_F32, true, memory);
    planes_lay_out(&plan->gradient, job->inputs[GRADIENT], memory);
    const int64_t groups = tn_job_int(job, "groups");
    plan->depthwise = groups > 1 && weight->size[0] == groups && weight->size[1] == 1;
    plan->groups = plan->depthwise ? 1 : groups;
    plan->channels = weight->size[1];
    plan->m = g->taps * plan->channels;
    plan->n = weight->size[0] / plan->groups;
    plan->ldc = round_up(plan->n, MAX_LANES);
    plan->pixels = mul_sat(g->batch, plan->gradient.pixels);
    plan->m_blocks = divide_up(plan->m, MAX_TASK_ROWS);
    plan->panels = divide_up(plan->n, NC);
    const int64_t tasks = tasks_per_split(plan);
    const int64_t worthwhile = mul_sat(plan->pixels, split_words(plan)) / tasks / MIN_TASK_MACS;
    plan->splits = max(1, min(divide_up(ENOUGH_TASKS, tasks), min(worthwhile, plan->pixels / KC)));
    plan->sums = scratch_take(memory, mul_sat(plan->splits, split_words(plan)));
    plan->b_buffers = scratch_take(memory, min(job->threads, tasks * plan->splits) * KC * NC);
}

/* Sets the tile's segments to the windows from pixel `first` on: whole output rows, or a part of
 * one. */
static void set_a(weight_gradient_tile *t, int64_t *offsets, const weight_plan *plan, int64_t first,
                  int64_t end) {
    const geometry *g = &plan->geometry;
    const image *in = &plan->image;
    const int64_t x = first % g->out[2], max_pixels = min(KC, end - first);
    t->k = min(max_pixels, g->out[2] - x);
    t->segments = t->k == g->out[2] ? max_pixels / t->k : 1;
    const int64_t line = first / g->out[2];
    int64_t y = line % g->out[1];
    int64_t z = line / g->out[1] % g->out[0];
    int64_t batch = line / g->out[1] / g->out[0];
    for (int64_t i = 0; i < t->segments; i++) {
        offsets[i] = batch * in->batch_stride + z * g->stride[0] * in->stride[0] +
                     y * g->stride[1] * in->stride[1] + x * t->a_step;
        if (++y < g->out[1]) continue;
        y = 0;
        if (++z < g->out[0]) continue;
        z = 0;
        batch++;
    }
}

static void set_b(weight_gradient_tile *t, const weight_plan *plan, int64_t first, int64_t filter,
                  int worker) {
    const planes *gradient = &plan->gradient;
    t->ldb = round_up(t->n, MAX_LANES);
    if (planes_are_interleaved(gradient) && gradient->channels == t->ldb && t->n == t->ldb &&
        gradient->batch_stride == gradient->pixels * t->n) {
        t->b = planes_at(gradient, 0, 0, first);
        return;
    }
    float *buffer = plan->b_buffers + (int64_t)worker * KC * NC;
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

static void weight_gradient_task(void *context, int64_t index, int worker) {
    const weight_plan *plan = context;
    const int64_t block = index % plan->m_blocks;
    const int64_t column = index / plan->m_blocks % plan->panels * NC;
    const int64_t group = index / plan->m_blocks / plan->panels % plan->groups;
    const int64_t split = index / tasks_per_split(plan);
    const int64_t tiles = divide_up(plan->m, MR);
    const int64_t first_row = part_start(tiles, plan->m_blocks, block) * MR;
    const int64_t m = min(plan->m, part_start(tiles, plan->m_blocks, block + 1) * MR) - first_row;
    int64_t offsets[KC];
    weight_gradient_tile t = {.n = (int)min(NC, plan->n - column),
                              .depthwise = plan->depthwise,
                              .a_offsets = offsets,
                              .a_step = plan->geometry.stride[2] * plan->image.stride[2],
                              .ldc = plan->ldc};
    float *sums =
        plan->sums + split * split_words(plan) + (group * plan->m + first_row) * plan->ldc + column;
    const float *a[MAX_TASK_ROWS];
    for (int64_t r = 0; r < m; r++) {
        a[r] = plan->image.data + (plan->depthwise ? column : group * plan->channels) +
               row_offset(plan, first_row + r);
        memset(sums + r * plan->ldc, 0, (size_t)round_up(t.n, MAX_LANES) * sizeof *sums);
    }

    const int64_t end = part_start(plan->pixels, plan->splits, split + 1);
    for (int64_t first = part_start(plan->pixels, plan->splits, split);
         first < end && !tn_job_cancelled(plan->job); first += t.segments * t.k) {
        set_a(&t, offsets, plan, first, end);
        set_b(&t, plan, first, group * plan->n + column, worker);
        for (int64_t row = 0; row < m; row += MR) {
            t.m = (int)min(MR, m - row);
            t.a = a + row;
            t.c = sums + row * plan->ldc;
            simd.isa.weight_gradient(&t);
        }
    }
}

static void add_splits(const void *context, int64_t first, int64_t end) {
    const weight_plan *plan = context;
    float *totals = plan->sums + first * plan->ldc;
    for (int64_t split = 1; split < plan->splits; split++) {
        simd.isa.map[MAP_add](totals, totals, totals + split * split_words(plan),
                              (end - first) * plan->ldc, 0, 0);
    }
}

static tn_status reshape_weight_gradient(tn_job *job) {
    weight_plan plan;
    winograd_gradient fast;
    scratch memory = {0}, other = {0};
    if (numel(job->inputs[INPUT]) == 0 || numel(job->inputs[GRADIENT]) == 0)
        return TN_ERROR_UNSUPPORTED;
    lay_out(&plan, job, &memory);
    winograd_gradient_lay_out(&fast, job, &plan.geometry, &other);
    return scratch_request(job, other.bytes > memory.bytes ? &other : &memory);
}

static void add_all_splits(const weight_plan *plan) {
    for_each_range(plan->job, plan->groups * plan->m, (plan->splits - 1) * plan->ldc, add_splits,
                   plan);
}

/* Gives whether Winograd's method has the sums, all finite, and then points the plan at them. */
static bool sum_by_winograd(weight_plan *plan) {
    winograd_gradient fast;
    scratch memory = scratch_of(plan->job);
    if (!winograd_gradient_lay_out(&fast, plan->job, &plan->geometry, &memory)) return false;
    winograd_gradient_run(&fast);
    weight_plan summed = *plan;
    summed.sums = fast.sums;
    summed.splits = fast.splits;
    add_all_splits(&summed);
    if (classify_floats(plan->job, summed.sums, split_words(plan)) & FLOATS_NOT_FINITE)
        return false;
    plan->sums = summed.sums;
    return true;
}

static tn_status run_weight_gradient(tn_job *job) {
    weight_plan plan;
    scratch memory = scratch_of(job);
    lay_out(&plan, job, &memory);
    plan.job = job;
    if (!sum_by_winograd(&plan)) {
        image_fill(&plan.image, job, &plan.geometry, job->inputs[INPUT]);
        planes_fill(&plan.gradient, job, job->inputs[GRADIENT]);
        run_tasks(job, plan.splits * tasks_per_split(&plan), weight_gradient_task, &plan);
        add_all_splits(&plan);
    }

    const tn_dims shape = TN_DIMS(plan.groups, plan.n, plan.channels, plan.geometry.taps);
    const int64_t as_summed[] = {plan.m * plan.ldc, 1, plan.ldc, plan.channels * plan.ldc};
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
