/* Sampling pictures at points and in boxes, and the gradients of that. */
#include "backends/gpu/sampling.h"

#include <string.h>

#include "backends/gpu/planes.h"

#include "backends/gpu/kernels/sampling.h"

enum { INPUT, GRID, GRID_GRADIENT };
enum { BOXES = 1, PICTURES, BINS_GRADIENT };
enum { FORWARD, BACKWARD, POOLS };

/* A point's taps serve up to so many channels, while that leaves the device enough work-items. */
enum { CHANNELS_PER_POINT = 16, ITEMS_PER_UNIT = 2048, COALESCED_CHANNELS = 32 };

/* Zeros for atomic sums, which are never 16 bits wide: the output itself, or else scratch. */
static planes start_sums(gpu_stages *st) {
    const tn_operand *output = st->job->outputs[0];
    const tn_dtype dtype = number_dtype(output->dtype);
    const tn_operand wide = dtype == output->dtype
                                ? *output
                                : take_picture(st, dtype, &output->shape, is_channels_last(output));
    const planes sums = planes_of(st, &wide);
    stage_zeros(st, sums.memory, (int64_t)planes_bytes(&sums));
    return sums;
}

static void finish_sums(gpu_stages *st, const planes *sums) {
    if (sums->dtype != st->job->dtype) planes_deliver(st, st->job->outputs[0], sums);
}

static grid_arguments describe_grid(const tn_job *job) {
    const tn_dims *shape = &job->inputs[INPUT]->shape;
    const bool is_aligned = tn_job_int(job, "align_corners"),
               in_pixels = tn_job_int(job, "in_pixels");
    grid_arguments a = {
        .margin = is_aligned ? 0 : 0.5F,
        .dtype = job->dtype,
        .pass = job_kind(job) == FORWARD                        ? GRID_SAMPLES
                : strcmp(tn_job_string(job, "of"), "grid") == 0 ? GRID_DERIVES_GRID
                                                                : GRID_DERIVES_INPUT,
        .rank = shape->rank - 2,
        .channels = (int32_t)shape->size[1],
        .is_nearest = strcmp(tn_job_string(job, "mode"), "nearest") == 0,
        .padding = job_choice(job, "padding_mode",
                              (const char *const[]){"zeros", "border", "reflection", NULL})};
    for (int d = 0; d < 3; d++) {
        a.sizes[d] = d < a.rank ? (int32_t)shape->size[shape->rank - 1 - d] : 1;
        a.scale[d] = in_pixels ? 1 : (float)(a.sizes[d] - is_aligned) / 2;
        a.shift[d] = in_pixels ? 0 : (float)(a.sizes[d] - 1) / 2;
    }
    return a;
}

static bool list_grid_sample(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *input = job->inputs[INPUT], *output = job->outputs[0];
    grid_arguments a = describe_grid(job);
    const bool is_cubic = strcmp(tn_job_string(job, "mode"), "bicubic") == 0;
    if (a.rank > (is_cubic ? 2 : 3) || max(max(a.sizes[0], a.sizes[1]), a.sizes[2]) > 1 << 23)
        return false;
    if (a.pass != GRID_DERIVES_GRID && is_channels_last(input)) ask_for_channels_last(st, 0);

    const planes x = planes_of(st, input);
    const planes points =
        planes_of(st, a.pass == GRID_SAMPLES ? output : job->inputs[GRID_GRADIENT]);
    const planes result = a.pass == GRID_DERIVES_INPUT ? start_sums(st) : points;
    a.input = x.strides;
    a.result = result.strides;
    a.gradient = points.strides;

    /* The work-items cover a picture with a channel for each lane. */
    planes lanes = points;
    const int64_t enough = (int64_t)ITEMS_PER_UNIT * gpu_traits_of(job->device)->compute_units;
    const int64_t wanted =
        max(max(x.channels / CHANNELS_PER_POINT, enough / max(points.images * points.pixels, 1)),
            is_channels_last(input) ? COALESCED_CHANNELS : 1);
    lanes.channels = a.pass == GRID_DERIVES_GRID ? 1 : min(x.channels, wanted);
    lanes.images = job->inputs[GRID]->shape.size[0];
    lanes.strides = x.strides;
    a.items = items_of(&lanes, lanes.pixels, 1);
    const gpu_work work = {
        PROGRAM_GRID_SAMPLE, variant_of(job->dtype), divide_up(a.items.count, GROUP_SIZE),
        .buffers = {a.pass == GRID_DERIVES_GRID ? memory_of(output) : result.memory, x.memory,
                    stage_contiguous(st, job->inputs[GRID]), points.memory},
        .defines = {{"RANK", a.rank == 3 ? 3 : 2},
                    {"TAPS", is_cubic ? 4 : 2},
                    {"DERIVES", a.pass != GRID_SAMPLES}}};
    stage_launch(st, &work, &a, sizeof a);
    if (a.pass == GRID_DERIVES_INPUT) finish_sums(st, &result);
    return true;
}

/* f64 has no atomic sum on every device. */
static bool list_regions(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *input = job->inputs[INPUT], *gradient = optional_input(job, BINS_GRADIENT);
    const tn_dims bins = tn_job_dims(job, "size");
    region_arguments a = {
        .scale = number_bits(job->dtype, tn_job_float(job, "spatial_scale")),
        .bins = {divisor_of(bins.size[0]), divisor_of(bins.size[1])},
        .sizes = {(int32_t)input->shape.size[2], (int32_t)input->shape.size[3]},
        .images = (int32_t)input->shape.size[0],
        .channels = (int32_t)input->shape.size[1],
        .boxes = (int32_t)job->inputs[BOXES]->shape.size[0],
        .dtype = job->dtype,
        .index_dtype = job->inputs[PICTURES]->dtype,
        .mode = job_kind(job) == POOLS
                    ? REGION_POOL
                    : job_choice(job, "mode", (const char *const[]){"avg", "max", "pool", NULL}),
        .pass = !gradient                       ? REGION_SAMPLES
                : tn_job_int(job, "transposed") ? REGION_GATHERS
                                                : REGION_SPREADS,
        .samples = (int32_t)max(tn_job_int(job, "sampling_ratio"), 0),
        .is_aligned = tn_job_int(job, "aligned") != 0};
    a.in_turn = a.pass == REGION_SPREADS && job->dtype == TN_F64;
    if (is_channels_last(input)) ask_for_channels_last(st, 0);
    const planes x = planes_of(st, input), g = gradient ? planes_of(st, gradient) : (planes){0};
    const planes result =
        a.pass == REGION_SPREADS ? start_sums(st) : planes_of(st, job->outputs[0]);
    a.input = x.strides;
    a.result = result.strides;
    a.gradient = g.strides;
    const planes covered = {
        .images = a.in_turn ? 1 : a.boxes, .channels = a.channels, .strides = x.strides};
    a.items = items_of(&covered, a.in_turn ? 1 : bins.size[0] * bins.size[1], SHARED_CHANNELS);
    const gpu_work work = {
        PROGRAM_REGIONS, variant_of(job->dtype), divide_up(a.items.count, GROUP_SIZE),
        .buffers = {result.memory, x.memory, stage_contiguous(st, job->inputs[BOXES]),
                    stage_contiguous(st, job->inputs[PICTURES]), g.memory},
        .may_fault = true};
    stage_launch(st, &work, &a, sizeof a);
    if (a.pass == REGION_SPREADS) finish_sums(st, &result);
    return true;
}

#define GRID_SAMPLE(name, more, kind)                                                              \
    const tn_kernel name##_kernel = {                                                              \
        STEPPED_KERNEL(#name, TN_DTYPES_FLOAT & ~TN_DTYPE_BIT(TN_F64),                             \
                       "mode padding_mode align_corners in_pixels" more, kind, list_grid_sample)}
GRID_SAMPLE(grid_sample, "", FORWARD);
GRID_SAMPLE(grid_sample_backward, " of", BACKWARD);

#define REGIONS(name, more, kind)                                                                  \
    const tn_kernel name##_kernel = {                                                              \
        STEPPED_KERNEL(#name, TN_DTYPES_FLOAT, "size spatial_scale" more, kind, list_regions)}
REGIONS(roi_align, " sampling_ratio aligned mode", FORWARD);
REGIONS(roi_pool, "", POOLS);
REGIONS(roi_backward, " sampling_ratio aligned mode transposed", BACKWARD);
