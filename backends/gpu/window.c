/* Sliding windows: describing one to a kernel, pooling and its gradients, and overlap-add. */
#include "backends/gpu/window.h"

#include <stdlib.h>

#include "backends/gpu/planes.h"

/* Keeps every coordinate, and a few strides past it, within an int. */
enum { MAX_EXTENT = 1 << 27 };

/* A window with so many taps is shared by a team, unless the results alone fill the device. */
enum { MANY_TAPS = 64, ITEMS_PER_UNIT = 512 };

bool window_between(const tn_job *job, const tn_operand *input, const tn_operand *output,
                    const tn_dims *taps, const tn_operand *pads, gpu_window *w) {
    const tn_dims *from = &input->shape, *to = &output->shape;
    tn_dims strides = tn_job_dims(job, "stride"), dilations = tn_job_dims(job, "dilation");
    int rank = taps->rank;
    *w = (gpu_window){.input_plane = (int32_t)size_between(from, 2, from->rank),
                      .output_plane = (int32_t)size_between(to, 2, to->rank),
                      .tap_count = (int32_t)tn_dims_product(taps)};
    for (int i = 0; i < 3; i++) {
        /* The dimensions that the operator lacks have one tap and one element. */
        int d = i - (3 - rank);
        int64_t size = d < 0 ? 1 : taps->size[d], length = d < 0 ? 1 : from->size[2 + d];
        int64_t stride = d < 0 || !strides.rank ? 1 : strides.size[d];
        int64_t dilation = d < 0 || !dilations.rank ? 1 : dilations.size[d];
        int64_t begin = d < 0 || !pads ? 0 : ((const int64_t *)pads->data)[d];
        int64_t end = d < 0 || !pads ? 0 : ((const int64_t *)pads->data)[rank + d];
        if (max(max(llabs(begin), llabs(end)), max(size * dilation, stride)) > MAX_EXTENT ||
            length > GPU_MAX_ELEMENTS - 8 * MAX_EXTENT) {
            tn_fail(job->scope, TN_ERROR_UNSUPPORTED,
                    "its window, stride or padding is too large for %s", gpu_driver.name);
            return false;
        }
        w->output[i] = divisor_of(d < 0 ? 1 : to->size[2 + d]);
        w->taps[i] = divisor_of(size);
        w->input[i] = (int32_t)length;
        w->by_input[i] = divisor_of(length);
        w->stride[i] = (int32_t)stride;
        w->by_stride[i] = divisor_of(stride);
        w->dilation[i] = (int32_t)dilation;
        w->begin[i] = (int32_t)begin;
        w->end[i] = (int32_t)end;
    }
    return true;
}

/* The pads are each operator's last input. */
static bool describe_pool(const tn_job *job, const tn_operand *input, const tn_operand *output,
                          pool_arguments *a) {
    const tn_dims taps = tn_job_dims(job, "kernel");
    *a = (pool_arguments){.lowest = limit_bits(job->dtype, false),
                          .dtype = job->dtype,
                          .mode = job_kind(job),
                          .counts_padding = tn_job_int(job, "count_include_pad") != 0};
    return window_between(job, input, output, &taps, optional_input(job, job->input_count - 1),
                          &a->window);
}

/* Launches a work-item for each pack of `result`. Only the kernels for packs are compiled for one
 * mode. */
static void launch_pool(gpu_stages *st, gpu_program program, pool_arguments *a,
                        const planes *result, const planes *source, const planes *places) {
    const int pack = gpu_pack_of(a->dtype);
    const bool is_packed = tn_dtype_in(a->dtype, TN_DTYPES_FLOAT) && takes_packs(result, pack) &&
                           takes_packs(source, pack) && (!places || takes_packs(places, pack));
    a->items = items_of(result, result->pixels, is_packed ? pack : 1);
    a->result = result->strides;
    a->source = source->strides;
    gpu_work work = {program, variant_of(a->dtype), divide_up(a->items.count, GROUP_SIZE),
                     .buffers = {result->memory, source->memory},
                     .defines = {{"PACKED", is_packed}}};
    if (is_packed) work.defines[1] = (gpu_define){"MODE", a->mode};
    if (places) {
        a->places = places->strides;
        work.buffers[2] = places->memory;
    }
    stage_launch(st, &work, a, sizeof *a);
}

static void launch_wide_pool(gpu_stages *st, pool_arguments *a, const planes *y, const planes *x) {
    a->items = items_of(y, y->pixels, 1);
    a->result = y->strides;
    a->source = x->strides;
    a->team = choose_team(y->channels, a->window.tap_count, x->strides.channel < x->strides.pixel);
    const gpu_work work = {PROGRAM_POOL_WIDE, variant_of(a->dtype),
                           groups_for_teams(a->team, a->items.count),
                           .buffers = {y->memory, x->memory}};
    stage_launch(st, &work, a, sizeof *a);
}

static bool list_pooling(gpu_stages *st) {
    const tn_job *job = st->job;
    pool_arguments a;
    if (!describe_pool(job, job->inputs[0], job->outputs[0], &a)) return false;
    for (int i = 0; i < job->output_count && is_channels_last(job->inputs[0]); i++)
        ask_for_channels_last(st, i);
    const planes x = planes_of(st, job->inputs[0]), y = planes_of(st, job->outputs[0]);
    const planes places = planes_of(st, job->outputs[job->output_count - 1]);
    const int64_t enough = (int64_t)ITEMS_PER_UNIT * gpu_traits_of(job->device)->compute_units;
    if (a.mode != POOL_INDICES && a.window.tap_count >= MANY_TAPS &&
        tn_dtype_in(job->dtype, TN_DTYPES_FLOAT) && count_of(job->outputs[0]) < enough)
        launch_wide_pool(st, &a, &y, &x);
    else
        launch_pool(st, PROGRAM_POOL, &a, &y, &x, a.mode == POOL_INDICES ? &places : NULL);
    return true;
}

/* Each input gathers from the windows that cover it, so no sum is atomic. For a maximum, a first
 * launch finds each window's winner. */
static bool list_pooling_gradient(gpu_stages *st) {
    const tn_job *job = st->job;
    const bool averages = job_kind(job) == POOL_AVERAGE;
    const tn_operand *gradient = job->inputs[averages ? 0 : 1];
    const bool is_last = is_channels_last(job->inputs[0]);
    pool_arguments a;
    if (!describe_pool(job, job->outputs[0], gradient, &a)) return false;
    if (is_last) ask_for_channels_last(st, 0);
    const planes g = planes_of(st, gradient), result = planes_of(st, job->outputs[0]);
    planes places = dense_planes(TN_I32, g.images, g.channels, g.pixels, is_last);
    if (!averages) {
        const planes x = planes_of(st, job->inputs[0]);
        places.memory = take_scratch(st, planes_bytes(&places));
        launch_pool(st, PROGRAM_POOL, &a, &places, &x, &places);
    }
    launch_pool(st, PROGRAM_POOL_GRADIENT, &a, &result, &g, averages ? NULL : &places);
    return true;
}

static bool list_overlap_add(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_dims taps = tn_job_dims(job, "kernel");
    overlap_arguments a = {.count = (uint32_t)count_of(job->outputs[0]), .dtype = job->dtype};
    if (!window_between(job, job->inputs[0], job->outputs[0], &taps, optional_input(job, 1),
                        &a.window))
        return false;
    const gpu_work work = {
        PROGRAM_OVERLAP_ADD, variant_of(job->dtype), divide_up(a.count, GROUP_SIZE),
        .buffers = {memory_of(job->outputs[0]), stage_contiguous(st, job->inputs[0])}};
    stage_launch(st, &work, &a, sizeof a);
    return true;
}

#define WINDOW "kernel stride dilation"
#define POOLING(name, set, more, mode, function)                                                   \
    const tn_kernel name##_kernel = {STEPPED_KERNEL(#name, set, WINDOW more, mode, function)}
POOLING(max_pool, TN_DTYPES_NUMBER, " ceil_mode", POOL_MAXIMUM, list_pooling);
POOLING(max_pool_with_indices, TN_DTYPES_NUMBER, " ceil_mode", POOL_INDICES, list_pooling);
POOLING(avg_pool, TN_DTYPES_FLOAT, " ceil_mode count_include_pad", POOL_AVERAGE, list_pooling);
POOLING(max_pool_backward, TN_DTYPES_FLOAT, " ceil_mode", POOL_WINNERS, list_pooling_gradient);
POOLING(avg_pool_backward, TN_DTYPES_FLOAT, " ceil_mode count_include_pad", POOL_AVERAGE,
        list_pooling_gradient);
POOLING(overlap_add, TN_DTYPES_FLOAT, "", 0, list_overlap_add);
