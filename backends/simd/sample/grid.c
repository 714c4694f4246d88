/* grid_sample and its gradients. Pictures are channels-last here, so that a point's taps are found
 * once and each is a run of memory. Only a lookup of the nearest pixels leaves them in planes. */
#include "backends/simd/move/remap.h"

enum { INPUT, GRID, GRADIENT };
enum { MAX_AXES = 5, TAPS_PER_AXIS = 4, CHANNEL_BLOCK = 16, LOOKUP_BLOCKS = 32 };

typedef enum grid_pass { FORWARD, TO_INPUT, TO_GRID } grid_pass;

typedef struct grid_work {
    const tn_job *job;
    grid_pass pass;
    bool looks_up;
    tn_operand image, grid, gradient; /* for TO_INPUT, the image is the one being summed */
    grid_axis axes[MAX_AXES];         /* the innermost first, as in the grid */
    int rank, bytes, place_bytes;     /* the last is the width of coordinates and weights */
    int64_t channels, pixels, points, blocks, taps;
    int64_t pieces, items, tasks; /* of one image; an item is some points or some channels */
    char *memory;
    int64_t worker_bytes;
} grid_work;

/* What one axis gives for a block of points; each is [taps, GRID_BLOCK]. */
typedef struct axis_taps {
    int32_t *index;
    void *weights, *slopes;
} axis_taps;

typedef struct workspace {
    axis_taps axes[MAX_AXES];
    int32_t *pixels; /* [taps, GRID_BLOCK], like the next two */
    void *joined, *narrowed;
    char *samples; /* [GRID_BLOCK, channels] */
} workspace;

static void take_workspace(workspace *own, const grid_work *work, scratch *memory) {
    for (int a = 0; a < work->rank; a++) {
        own->axes[a].index = scratch_take(memory, TAPS_PER_AXIS * GRID_BLOCK);
        own->axes[a].weights = scratch_take(memory, 2 * TAPS_PER_AXIS * GRID_BLOCK);
        own->axes[a].slopes =
            work->pass == TO_GRID ? scratch_take(memory, 2 * TAPS_PER_AXIS * GRID_BLOCK) : NULL;
    }
    own->pixels = scratch_take(memory, work->taps * GRID_BLOCK);
    own->joined = scratch_take(memory, 2 * work->taps * GRID_BLOCK);
    own->narrowed = scratch_take(memory, work->taps * GRID_BLOCK);
    own->samples = scratch_take(memory, mul_sat(work->channels, GRID_BLOCK * work->bytes / 4));
}

static void read_axes(grid_work *work, const tn_job *job) {
    const char *mode = tn_job_string(job, "mode"), *padding = tn_job_string(job, "padding_mode");
    grid_axis axis = {.taps = strcmp(mode, "bilinear") == 0 ? 2 : 4,
                      .clamps = strcmp(padding, "zeros") != 0,
                      .reflects = strcmp(padding, "reflection") == 0,
                      .aligned = tn_job_int(job, "align_corners") != 0,
                      .in_pixels = tn_job_int(job, "in_pixels") != 0};
    if (strcmp(mode, "nearest") == 0) axis.taps = 1;
    axis.rounds_to_f32 = axis.taps == 1 && work->bytes == 4;
    /* A tie between two pixels, or a pixel of a long signal, is beyond f32. */
    work->place_bytes = axis.taps == 1 ? 8 : work->bytes;
    work->taps = 1;
    for (int a = 0; a < work->rank; a++) {
        axis.size = (int32_t)size_at(job->inputs[INPUT], -1 - a);
        work->axes[a] = axis;
        work->taps *= axis.taps;
        if (axis.size > 1 << 14) work->place_bytes = 8;
    }
}

static void lay_out(grid_work *work, const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[INPUT], *grid = job->inputs[GRID];
    *work = (grid_work){.job = job,
                        .rank = in->shape.rank - 2,
                        .bytes = element_bytes(in),
                        .channels = in->shape.size[1],
                        .pixels = size_between(in, 2, in->shape.rank),
                        .points = size_between(grid, 1, grid->shape.rank - 1)};
    if (job->input_count > GRADIENT) {
        work->pass = strcmp(tn_job_string(job, "of"), "grid") == 0 ? TO_GRID : TO_INPUT;
        work->gradient = with_innermost(job->inputs[GRADIENT], 1, memory);
    }
    read_axes(work, job);
    const bool is_cached =
        work->channels <= 4 || numel(in) / max(in->shape.size[0], 1) * work->bytes <= simd.l2_bytes;
    work->looks_up = work->pass == FORWARD && work->taps == 1 && is_cached && work->pixels > 0 &&
                     job->outputs[0]->flags & TN_OPERAND_CONTIGUOUS;
    work->image = work->looks_up
                      ? in_order(in, NULL, memory)
                      : with_innermost(work->pass == TO_INPUT ? job->outputs[0] : in, 1, memory);
    work->grid = with_innermost(grid, grid->shape.rank - 1, memory);
    work->blocks = divide_up(work->points, GRID_BLOCK);
    const int64_t batch = in->shape.size[0];
    const int64_t for_threads = divide_up(job->threads, max(batch, 1));
    work->pieces = work->pass == TO_INPUT ? max(1, min(for_threads, work->channels / CHANNEL_BLOCK))
                                          : work->blocks;
    if (work->looks_up)
        work->pieces = min(work->blocks, max(for_threads, divide_up(work->blocks, LOOKUP_BLOCKS)));
    work->items = batch * work->pieces;
    const int64_t cost = mul_sat(work->points, work->taps * (4 + work->channels / 4));
    work->tasks = task_count(work->items, cost / max(work->pieces, 1), job->threads);
    workspace own;
    scratch one = {0};
    take_workspace(&own, work, &one);
    work->worker_bytes = one.bytes;
    work->memory = scratch_take(memory, mul_sat(one.bytes / 4, min(work->tasks, job->threads)));
}

/* `first` counts points through the whole batch. */
static void find_axis_taps(const grid_work *work, const workspace *own, int64_t first,
                           int64_t count) {
    const sampling_kernels *kernels = &simd.isa.indexed->reals[work->place_bytes == 8];
    const int rank = work->rank;
    for (int a = 0; a < rank; a++) {
        const float *singles = (const float *)work->grid.data + first * rank + a;
        const double *doubles = (const double *)work->grid.data + first * rank + a;
        union {
            float f32[GRID_BLOCK];
            double f64[GRID_BLOCK];
        } x;
        if (count < GRID_BLOCK) memset(&x, 0, sizeof x);
        if (work->place_bytes == 4) {
            for (int64_t i = 0; i < count; i++) x.f32[i] = singles[i * rank];
        } else {
            for (int64_t i = 0; i < count; i++)
                x.f64[i] = work->bytes == 4 ? singles[i * rank] : doubles[i * rank];
        }
        const axis_taps *taps = &own->axes[a];
        kernels->grid_taps(&work->axes[a], &x, taps->index, taps->weights, taps->slopes);
    }
}

/* The taps of all the axes together. Axis `sloped`, if there is one, gives its slopes. */
static sampling join_axes(const grid_work *work, const workspace *own, int64_t count, int sloped) {
    const sampling_kernels *kernels = &simd.isa.indexed->reals[work->place_bytes == 8];
    const int per_axis = work->axes[0].taps;
    int64_t taps = per_axis, stride = 1;
    memcpy(own->pixels, own->axes[0].index, (size_t)taps * GRID_BLOCK * sizeof *own->pixels);
    memcpy(own->joined, sloped == 0 ? own->axes[0].slopes : own->axes[0].weights,
           (size_t)(taps * GRID_BLOCK * work->place_bytes));
    for (int a = 1; a < work->rank; a++, taps *= per_axis) {
        const axis_taps *outer = &own->axes[a];
        stride *= work->axes[a - 1].size;
        kernels->join_taps(own->pixels, own->joined, taps, outer->index,
                           a == sloped ? outer->slopes : outer->weights, per_axis, (int32_t)stride);
    }
    const bool narrows = work->place_bytes != work->bytes && taps > 1;
    if (narrows) convert_elements(own->narrowed, TN_F32, own->joined, TN_F64, taps * GRID_BLOCK);
    return (sampling){.points = count,
                      .channels = work->channels,
                      .taps = taps,
                      .pixels = own->pixels,
                      .weights = narrows ? own->narrowed : own->joined,
                      .stride = work->channels};
}

static char *pixel_of(const grid_work *work, const tn_operand *x, int64_t pixel) {
    return (char *)x->data + pixel * work->channels * work->bytes;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares */
#define LOOK_UP(type)                                                                              \
    type *to = out;                                                                                \
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) {                                  \
        to[i] = ((const type *)in)[pixels[i]];                                                     \
    }                                                                                              \
    for (int64_t i = 0; i < strays; i++) to[outside[i]] = 0;
/* NOLINTEND(bugprone-macro-parentheses) */

/* A piece has many blocks of points, so that a plane is used often while it is in the cache. */
static void look_up_planes(const grid_work *work, const workspace *own, int64_t image,
                           int64_t piece) {
    const int64_t point = part_start(work->blocks, work->pieces, piece) * GRID_BLOCK;
    const int64_t end = part_start(work->blocks, work->pieces, piece + 1) * GRID_BLOCK;
    const int64_t count = min(end, work->points) - point;
    int32_t pixels[LOOKUP_BLOCKS * GRID_BLOCK];
    for (int64_t at = 0; at < count; at += GRID_BLOCK) {
        const int64_t rest = min(GRID_BLOCK, count - at);
        find_axis_taps(work, own, image * work->points + point + at, rest);
        memcpy(pixels + at, join_axes(work, own, rest, -1).pixels, GRID_BLOCK * sizeof *pixels);
    }
    const tn_dtype dtype = work->image.dtype;
    int16_t outside[LOOKUP_BLOCKS * GRID_BLOCK]; /* the points that give zeros */
    int64_t strays = 0;
    for (int64_t i = 0; i < count; i++) {
        outside[strays] = (int16_t)i;
        strays += pixels[i] < 0;
        pixels[i] = pixels[i] < 0 ? 0 : pixels[i];
    }
    for (int64_t plane = image * work->channels; plane < (image + 1) * work->channels; plane++) {
        const void *in = element_at(work->image.data, dtype, plane * work->pixels);
        void *out = element_at(work->job->outputs[0]->data, dtype, plane * work->points + point);
        if (work->bytes == 4) {
            LOOK_UP(int32_t)
        } else {
            LOOK_UP(int64_t)
        }
    }
}

static void sample_block(const grid_work *work, const workspace *own, int64_t image,
                         int64_t block) {
    const sampling_kernels *kernels = &simd.isa.indexed->reals[work->bytes == 8];
    const tn_operand *out = work->job->outputs[0];
    const int64_t point = block * GRID_BLOCK, count = min(GRID_BLOCK, work->points - point);
    const int64_t first = image * work->points + point;
    find_axis_taps(work, own, first, count);
    for (int a = 0; a < (work->pass == TO_GRID ? work->rank : 1); a++) {
        sampling s = join_axes(work, own, count, work->pass == TO_GRID ? a : -1);
        const bool is_direct = work->pass == FORWARD && (out->strides[1] == 1 || s.channels == 1);
        s.in = pixel_of(work, &work->image, image * work->pixels);
        s.out = is_direct ? pixel_of(work, out, first) : own->samples;
        kernels->sample(&s);
        if (work->pass == TO_GRID) {
            kernels->dot_rows((char *)out->data + (first * work->rank + a) * work->bytes,
                              work->rank, s.out, pixel_of(work, &work->gradient, first), count,
                              s.channels);
        } else if (!is_direct) {
            transpose_matrix(pixel_of(work, out, image * work->points) + point * work->bytes,
                             work->points, s.out, s.channels, count, s.channels, work->bytes);
        }
    }
}

/* Several points may share a pixel, so one task takes them all, for some of the channels. */
static void spread_channels(const grid_work *work, const workspace *own, int64_t image,
                            int64_t piece) {
    const int64_t units = divide_up(work->channels, CHANNEL_BLOCK);
    const int64_t channel = part_start(units, work->pieces, piece) * CHANNEL_BLOCK;
    const int64_t end = part_start(units, work->pieces, piece + 1) * CHANNEL_BLOCK;
    for (int64_t point = 0; point < work->points && !tn_job_cancelled(work->job);
         point += GRID_BLOCK) {
        const int64_t count = min(GRID_BLOCK, work->points - point);
        find_axis_taps(work, own, image * work->points + point, count);
        sampling s = join_axes(work, own, count, -1);
        s.channels = min(end, work->channels) - channel;
        s.in =
            pixel_of(work, &work->gradient, image * work->points + point) + channel * work->bytes;
        s.out = pixel_of(work, &work->image, image * work->pixels) + channel * work->bytes;
        simd.isa.indexed->reals[work->bytes == 8].spread(&s);
    }
}

static void grid_task(void *context, int64_t index, int worker) {
    const grid_work *work = context;
    workspace own;
    take_workspace(&own, work, &(scratch){work->memory + worker * work->worker_bytes, 0});
    const int64_t end = part_start(work->items, work->tasks, index + 1);
    for (int64_t item = part_start(work->items, work->tasks, index); item < end; item++) {
        const int64_t image = item / work->pieces, piece = item % work->pieces;
        if (work->looks_up)
            look_up_planes(work, &own, image, piece);
        else
            (work->pass == TO_INPUT ? spread_channels : sample_block)(work, &own, image, piece);
    }
}

static tn_status reshape_grid(tn_job *job) {
    const tn_operand *in = job->inputs[INPUT];
    if (size_between(in, 2, in->shape.rank) > INT32_MAX) return TN_ERROR_UNSUPPORTED;
    if (in->strides[1] == 1 && strcmp(tn_job_string(job, "of"), "grid") != 0)
        order_innermost(job, 1);
    grid_work work;
    scratch memory = {0};
    lay_out(&work, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_grid(tn_job *job) {
    grid_work work;
    scratch memory = scratch_of(job);
    lay_out(&work, job, &memory);
    if (work.pass == TO_GRID && (work.taps == 1 || work.channels == 0)) {
        fill_operand(job, job->outputs[0], 0);
        return TN_OK;
    }
    if (work.pass == TO_INPUT)
        fill_operand(job, &work.image, 0);
    else
        stage_operand(job, &work.image, job->inputs[INPUT]);
    stage_operand(job, &work.grid, job->inputs[GRID]);
    if (work.pass != FORWARD) stage_operand(job, &work.gradient, job->inputs[GRADIENT]);
    run_tasks(job, work.tasks, grid_task, &work);
    if (work.pass == TO_INPUT) stage_operand(job, job->outputs[0], &work.image);
    return TN_OK;
}

#define SAMPLES                                                                                    \
    .dtypes = F32 | TN_DTYPE_BIT(TN_F64), .flags = TN_KERNEL_STRIDED, .reshape = reshape_grid,     \
    .run = run_grid

const tn_kernel *const grid_kernels[] = {
    KERNEL(.op = "grid_sample", .attributes = "mode padding_mode align_corners in_pixels", SAMPLES),
    KERNEL(.op = "grid_sample_backward",
           .attributes = "mode padding_mode align_corners in_pixels of", SAMPLES),
    NULL,
};
