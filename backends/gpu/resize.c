/* Resizing and adaptive pooling, and their gradients. The kernels work out their own taps, so that
 * nothing is uploaded. What they lack the range or the precision for is decomposed. */
#include <math.h>
#include <string.h>

#include <tenon/taps.h>

#include "backends/gpu/planes.h"
#include "backends/gpu/sampling.h"

#include "backends/gpu/kernels/sampling.h"

enum { FORWARD, BACKWARD };
enum { ORIGINAL = 2 };           /* the gradient's input that has the picture itself */
enum { LONGEST_AXIS = 1 << 20 }; /* within which f32 has a fraction */
enum { WORTH_PACKS = 4096 };

static int mode_of(const tn_job *job) {
    return job_choice(job, "mode",
                      (const char *const[]){"nearest", "linear", "cubic", "area", "max", NULL});
}

static int64_t fixed_point(double x) { return llround(ldexp(x, RESIZE_FRACTION_BITS)); }

static bool describe_axis(const tn_placement *p, int mode, resize_axis *axis) {
    const bool has_windows = mode >= RESIZE_AREA;
    const double step = has_windows ? (double)p->in / (double)p->out : p->step;
    const double radius = (mode == RESIZE_CUBIC ? 2 : 1) / p->zoom;
    if (max(p->in, p->out) >= LONGEST_AXIS || (has_windows && p->in * p->out > INT32_MAX) ||
        !(fabs(p->start) + fabs(step) * (double)p->out + radius < 2.0 * LONGEST_AXIS))
        return false;
    *axis = (resize_axis){.step = fixed_point(step),
                          .start = fixed_point(p->start),
                          .radius = fixed_point(radius),
                          .outputs = divisor_of(p->out),
                          .mode = mode,
                          .in = (int32_t)p->in,
                          .taps = mode == RESIZE_NEAREST ? 1
                                  : has_windows          ? (int32_t)ceil(step)
                                                         : (int32_t)ceil(2 * radius),
                          .zoom = (float)p->zoom,
                          .single_step = (float)step,
                          .single_start = has_windows ? 0 : (float)p->start,
                          .reach = (float)(has_windows ? step + 1 : radius)};
    return true;
}

/* The axes, in the order of their dimensions, which go to `dims`. Those that are not needed come
 * first, and have -1. */
static bool describe_axes(const tn_job *job, resize_arguments *a, int dims[3]) {
    const char *coordinates = tn_job_string(job, "coordinates");
    const int mode = mode_of(job);
    *a = (resize_arguments){
        .cubic_a = (float)tn_job_float(job, "cubic_a"),
        .lead = strcmp(coordinates, "pytorch_nearest_exact") == 0 ? 0.5F : 0,
        .rounding = job_choice(job, "rounding",
                               (const char *const[]){"floor", "ceil", "round_prefer_floor",
                                                     "round_prefer_ceil", NULL}),
        .in_singles = strncmp(coordinates, "pytorch_nearest", strlen("pytorch_nearest")) == 0,
        .excludes_outside = tn_job_int(job, "exclude_outside") != 0};
    a->normalises = a->excludes_outside || tn_job_int(job, "antialias");
    if (strcmp(coordinates, "tf_crop_and_resize") == 0 || (a->in_singles && mode != RESIZE_NEAREST))
        return false;
    int free_axes = 3;
    for (int i = tn_job_dims(job, "dims").rank - 1; i >= 0; i--) {
        tn_placement p = {.size = sizeof p};
        if (!tn_interpolate_placement(job, i, &p)) continue;
        if (free_axes == 0 || (free_axes < 3 && p.dim > dims[free_axes])) return false;
        dims[--free_axes] = p.dim;
        if (!describe_axis(&p, mode, &a->axes[free_axes])) return false;
    }
    while (free_axes > 0) {
        dims[--free_axes] = -1;
        a->axes[free_axes] =
            (resize_axis){.outputs = divisor_of(1), .mode = RESIZE_NOTHING, .in = 1, .taps = 1};
    }
    return true;
}

/* Of the dimensions that stay, the channels are the one that is innermost in the result. */
static int find_channel_dim(const tn_operand *result, const int dims[3]) {
    int found = -1;
    for (int d = 0; d < result->shape.rank; d++)
        if (d != dims[0] && d != dims[1] && d != dims[2] && result->shape.size[d] > 1 &&
            (found < 0 || result->strides[d] < result->strides[found]))
            found = d;
    return found;
}

static bool takes_packs_along(const tn_operand *x, int channel_dim, int pack) {
    bool takes = channel_dim >= 0 && gpu_is_aligned(memory_of(x), GPU_PACK_BYTES);
    for (int d = 0; d < x->shape.rank; d++)
        takes &= d == channel_dim ? x->strides[d] == 1 && x->shape.size[d] % pack == 0
                                  : x->shape.size[d] == 1 || x->strides[d] % pack == 0;
    return takes;
}

static void launch(gpu_stages *st, gpu_program program, resize_arguments a, const int dims[3],
                   const tn_operand *result, const tn_operand *source, gpu_memory winners) {
    const int channel_dim = find_channel_dim(result, dims), pack = gpu_pack_of(source->dtype);
    planes covered = {.channels = 1, .pixels = 1, .strides = {.channel = INT32_MAX}};
    if (channel_dim >= 0) {
        covered.channels = result->shape.size[channel_dim];
        covered.strides.channel = a.result_channel = (int32_t)result->strides[channel_dim];
        a.source_channel = (int32_t)source->strides[channel_dim];
    }
    for (int i = 0; i < 3; i++) {
        resize_axis *axis = &a.axes[i];
        axis->items = divisor_of(dims[i] < 0 ? 1 : result->shape.size[dims[i]]);
        if (dims[i] < 0) continue;
        covered.pixels *= axis->items.size;
        covered.strides.pixel = axis->result_step = (int32_t)result->strides[dims[i]];
        axis->source_step = (int32_t)source->strides[dims[i]];
    }
    tn_walk others;
    tn_walk_start(&others, 2);
    for (int d = 0; d < result->shape.rank; d++)
        if (d != dims[0] && d != dims[1] && d != dims[2] && d != channel_dim)
            tn_walk_append(&others, result->shape.size[d],
                           (int64_t[]){result->strides[d], source->strides[d]});
    walk_add_all(&a.walk, &others);
    covered.images = others.total;
    a.channels = (int32_t)covered.channels;

    gpu_work work = {program, variant_of(source->dtype),
                     .buffers = {memory_of(result), memory_of(source), winners}};
    if (program == PROGRAM_RESIZE_WIDE) {
        a.items = items_of(&covered, covered.pixels, 1);
        a.team = choose_team(covered.channels, a.gives_winners ? 1 : 4L * a.axes[2].taps,
                             a.items.channels_last);
        work.groups = groups_for_teams(a.team, a.items.count);
        work.defines[0] = (gpu_define){"PACKED", false};
    } else {
        const bool is_packed = count_of(result) >= WORTH_PACKS &&
                               takes_packs_along(result, channel_dim, pack) &&
                               takes_packs_along(source, channel_dim, pack);
        a.items = items_of(&covered, covered.pixels, is_packed ? pack : SHARED_CHANNELS);
        work.groups = divide_up(a.items.count, GROUP_SIZE);
        work.defines[0] = (gpu_define){"PACKED", is_packed};
        work.defines[1] = (gpu_define){"TAPS", program == PROGRAM_RESIZE ? a.axes[2].taps : 0};
        if (!is_packed) work.defines[2] = (gpu_define){"WIDTH", SHARED_CHANNELS};
    }
    stage_launch(st, &work, &a, sizeof a);
}

static tn_operand contiguous(gpu_stages *st, const tn_operand *x) {
    tn_operand copy = *x;
    const gpu_memory memory = stage_contiguous(st, x);
    copy.buffer = memory.buffer;
    copy.offset = memory.offset;
    set_dense_strides(&copy, false);
    return copy;
}

/* A first launch finds each window's winner, as an offset that contiguous pictures share. */
static void derive_maximum(gpu_stages *st, resize_arguments *a, const int dims[3]) {
    const tn_job *job = st->job;
    const tn_operand g = contiguous(st, job->inputs[0]), x = contiguous(st, job->inputs[ORIGINAL]);
    const tn_operand winners = take_picture(st, TN_I32, &g.shape, false);
    a->gives_winners = true;
    launch(st, PROGRAM_RESIZE_WIDE, *a, dims, &winners, &x, (gpu_memory){0});
    launch(st, PROGRAM_RESIZE_GRADIENT, *a, dims, job->outputs[0], &g, memory_of(&winners));
}

static bool list_resizing(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *source = job->inputs[0], *result = job->outputs[0];
    resize_arguments a;
    int dims[3];
    if (count_of(source) == 0 || !describe_axes(job, &a, dims)) return false;
    const int mode = a.axes[2].mode;
    if (job_kind(job) == BACKWARD && mode == RESIZE_MAX) {
        derive_maximum(st, &a, dims);
        return true;
    }
    if (source->shape.rank > 2 && is_channels_last(source)) ask_for_channels_last(st, 0);
    bool has_few_taps = mode < RESIZE_AREA;
    for (int i = 0; i < 3; i++) has_few_taps &= dims[i] < 0 || a.axes[i].zoom == 1;
    const gpu_program program = job_kind(job) == BACKWARD ? PROGRAM_RESIZE_GRADIENT
                                : has_few_taps            ? PROGRAM_RESIZE
                                                          : PROGRAM_RESIZE_WIDE;
    if (mode == RESIZE_NOTHING)
        stage_copy(st, result, source);
    else
        launch(st, program, a, dims, result, source, (gpu_memory){0});
    return true;
}

/* One dimension of what is decomposed, from tables. */
static bool list_resampling(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *x = job->inputs[0], *y = job->outputs[0], *index = job->inputs[1];
    const int dim = job_dim(job, x);
    const resample_arguments a = {.inner =
                                      divisor_of(size_between(&y->shape, dim + 1, y->shape.rank)),
                                  .outputs = divisor_of(y->shape.size[dim]),
                                  .count = (uint32_t)count_of(y),
                                  .in = (int32_t)x->shape.size[dim],
                                  .taps = (int32_t)index->shape.size[1],
                                  .dtype = job->dtype,
                                  .index_dtype = index->dtype};
    gpu_work work = {PROGRAM_RESAMPLE, variant_of(job->dtype), divide_up(a.count, GROUP_SIZE),
                     .buffers = {memory_of(y)}, .may_fault = true};
    for (int i = 0; i < 3; i++) work.buffers[1 + i] = stage_contiguous(st, job->inputs[i]);
    stage_launch(st, &work, &a, sizeof a);
    return true;
}

const tn_kernel resample_kernel = {
    STEPPED_KERNEL("resample", TN_DTYPES_FLOAT, "dim", FORWARD, list_resampling)};

#define RESIZING(name, kind)                                                                       \
    const tn_kernel name##_kernel = {STEPPED_KERNEL(                                               \
        #name, TN_DTYPES_FLOAT & ~TN_DTYPE_BIT(TN_F64),                                            \
        "dims scales mode coordinates rounding cubic_a antialias exclude_outside fixed_point",     \
        kind, list_resizing)}
RESIZING(interpolate, FORWARD);
RESIZING(interpolate_backward, BACKWARD);
