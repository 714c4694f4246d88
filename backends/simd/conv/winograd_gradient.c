/* A 3 x 3 convolution's weight gradient, by the transpose of Winograd's F(4 x 4, 3 x 3):
 *
 *     gradient of g = G^T [ the sum over tiles of (B^T d B) * (A y A^T) ] G
 *
 * for input tiles d and tiles y of the output's gradient. In each plane that sum is a GEMM of
 * [channels, tiles] x [tiles, filters]. A task keeps the planes of a block of channels and filters
 * in its cache, and takes its share of the tiles through them a few at a time. */
#include "backends/simd/conv/weight_gradient.h"

enum { INPUT, GRADIENT };
enum {
    SIZE = 6,
    PLANES = SIZE * SIZE,
    CHANNELS = 8 * MR,     /* the most in a task; whole vectors too */
    TILES = 32,            /* that are transformed at a time */
    MIN_TILES = 2 * TILES, /* of a task, to repay transforming its sums */
    ENOUGH_TASKS = 12,

    /* An extra cache line keeps the planes out of each other's cache sets. */
    WORKER_WORDS = PLANES * (CHANNELS * TILES + TILES * NC + CHANNELS * NC + 3 * MAX_LANES)
};

static bool applies(const tn_job *job, const geometry *g) {
    bool fits = simd.winograd && g->rank == 2 && tn_job_int(job, "groups") == 1;
    for (int d = 1; d < 3; d++)
        fits &= g->kernel[d] == 3 && g->stride[d] == 1 && g->dilation[d] == 1;
    const int64_t tiles = divide_up(g->out[1], SIZE - 2) * divide_up(g->out[2], SIZE - 2);
    return fits && min(g->channels, job->inputs[GRADIENT]->shape.size[1]) >= MAX_LANES &&
           g->batch * tiles >= TILES && tiles * 8 <= g->out[1] * g->out[2];
}

bool winograd_gradient_lay_out(winograd_gradient *w, const tn_job *job, const geometry *g,
                               scratch *memory) {
    if (!applies(job, g)) return false;
    w->job = job;
    w->geometries[INPUT] = w->geometries[GRADIENT] = *g;
    geometry *out = &w->geometries[GRADIENT];
    out->channels = job->inputs[GRADIENT]->shape.size[1];
    memcpy(out->in, g->out, sizeof out->in);
    memset(out->begin, 0, sizeof out->begin);
    for (int i = INPUT; i <= GRADIENT; i++) {
        image_lay_out(&w->images[i], &w->geometries[i], job->inputs[i], GEMM_F32, false, memory);
        w->tilings[i] = (winograd){.tile_size = SIZE,
                                   .geometry = &w->geometries[i],
                                   .image = &w->images[i],
                                   .tiles_y = divide_up(g->out[1], SIZE - 2),
                                   .tiles_x = divide_up(g->out[2], SIZE - 2)};
    }
    w->channel_blocks = divide_up(g->channels, CHANNELS);
    w->panels = divide_up(out->channels, NC);
    w->splits = min(divide_up(ENOUGH_TASKS, w->channel_blocks * w->panels),
                    max(1, winograd_tile_count(&w->tilings[INPUT]) / MIN_TILES));
    w->ldc = round_up(out->channels, MAX_LANES);
    w->sums = scratch_take(memory, mul_sat(w->splits * 9 * g->channels, w->ldc));
    w->buffers = scratch_take(memory, job->threads * WORKER_WORDS);
    return true;
}

/* One of a task's three stacks of planes, each a matrix with rows of `width`. */
typedef struct plane_stack {
    float *data;
    int64_t first, count; /* the channels or filters that its columns stand for */
    int64_t width, plane_stride;
} plane_stack;

static plane_stack stack_at(float *data, int64_t rows, int64_t first, int64_t end) {
    const int64_t width = round_up(end - first, MAX_LANES);
    return (plane_stack){data, first, end - first, width, rows * width | MAX_LANES};
}

static float *stack_end(const plane_stack *s) { return s->data + PLANES * s->plane_stride; }

static void transform_tiles(const winograd_gradient *w, int operand, const plane_stack *to,
                            int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        winograd_tile tile = winograd_input_tile(&w->tilings[operand], first + i, 0);
        tile.in += to->first;
        tile.channels = to->count;
        tile.out = to->data + i * to->width;
        tile.plane_stride = to->plane_stride;
        (operand == INPUT ? simd.isa.winograd_input : simd.isa.winograd_gradient)(&tile);
    }
}

static void add_products(const plane_stack *sums, const plane_stack *inputs,
                         const plane_stack *gradients, int64_t tiles) {
    static const int64_t no_offset = 0;
    const float *a[MR];
    weight_gradient_tile t = {.n = (int)sums->count,
                              .a = a,
                              .a_offsets = &no_offset,
                              .segments = 1,
                              .k = tiles,
                              .a_step = inputs->width,
                              .ldb = gradients->width,
                              .ldc = sums->width};
    for (int plane = 0; plane < PLANES; plane++) {
        t.b = gradients->data + plane * gradients->plane_stride;
        for (int64_t row = 0; row < inputs->count; row += MR) {
            t.m = (int)min(MR, inputs->count - row);
            for (int r = 0; r < t.m; r++)
                a[r] = inputs->data + plane * inputs->plane_stride + row + r;
            t.c = sums->data + plane * sums->plane_stride + row * sums->width;
            simd.isa.weight_gradient(&t);
        }
    }
}

static void gradient_task(void *context, int64_t index, int worker) {
    const winograd_gradient *w = context;
    const int64_t channels = w->geometries[INPUT].channels,
                  vectors = divide_up(channels, MAX_LANES);
    const int64_t block = index % w->channel_blocks,
                  column = index / w->channel_blocks % w->panels * NC;
    const int64_t split = index / w->channel_blocks / w->panels;
    const int64_t end_column = min(column + NC, w->geometries[GRADIENT].channels);
    const plane_stack inputs =
        stack_at(w->buffers + (int64_t)worker * WORKER_WORDS, TILES,
                 part_start(vectors, w->channel_blocks, block) * MAX_LANES,
                 min(channels, part_start(vectors, w->channel_blocks, block + 1) * MAX_LANES));
    const plane_stack gradients = stack_at(stack_end(&inputs), TILES, column, end_column);
    const plane_stack sums = stack_at(stack_end(&gradients), inputs.count, column, end_column);

    /* The GEMM reads whole vectors, past the last filter too. */
    float *unset = gradients.count == gradients.width ? sums.data : gradients.data;
    memset(unset, 0, (size_t)(stack_end(&sums) - unset) * sizeof *unset);
    const int64_t tiles = winograd_tile_count(&w->tilings[INPUT]);
    const int64_t end = part_start(tiles, w->splits, split + 1);
    for (int64_t first = part_start(tiles, w->splits, split);
         first < end && !tn_job_cancelled(w->job); first += TILES) {
        const int64_t count = min(TILES, end - first);
        transform_tiles(w, INPUT, &inputs, first, count);
        transform_tiles(w, GRADIENT, &gradients, first, count);
        add_products(&sums, &inputs, &gradients, count);
    }
    for (int64_t c = 0; c < inputs.count; c++) {
        simd.isa.winograd_taps(&(winograd_tile){
            .channels = sums.width,
            .row_stride = 3 * channels * w->ldc,
            .pixel_stride = channels * w->ldc,
            .plane_stride = sums.plane_stride,
            .in = sums.data + c * sums.width,
            .out = w->sums + (split * 9 * channels + inputs.first + c) * w->ldc + column});
    }
}

void winograd_gradient_run(const winograd_gradient *w) {
    for (int i = INPUT; i <= GRADIENT; i++) {
        image_fill(&w->images[i], w->job, &w->geometries[i], w->job->inputs[i]);
    }
    run_pure_tasks(w->job, w->splits * w->channel_blocks * w->panels, gradient_task, w);
}
