/* interpolate, its gradient, and resample. The nearest neighbour is a remap, and all else is a
 * separable filter. */
#include "backends/simd/sample/separable.h"

#include <tenon/taps.h>

/* An axis's taps in compressed rows, or for a remap one index for each output. */
typedef struct stored_taps {
    int64_t *starts, *index;
    double *weights;
} stored_taps;

typedef struct resizing {
    separable_filter filter;
    stored_taps taps[TN_MAX_RANK];
    bool is_remap;
} resizing;

static bool mode_is(const tn_job *job, const char *mode) {
    return strcmp(tn_job_string(job, "mode"), mode) == 0;
}

static int64_t list_stored(const filter_axis *axis, int64_t output, int32_t *index,
                           double *weights) {
    const stored_taps *taps = axis->context;
    const int64_t first = taps->starts[output], count = taps->starts[output + 1] - first;
    for (int64_t t = 0; t < count; t++) {
        index[t] = (int32_t)taps->index[first + t];
        weights[t] = taps->weights[first + t];
    }
    return count;
}

/* Whether tap k of an output is used, and is not on the same input as the one before. */
static bool begins_tap(const tn_taps *given, const int64_t *index, int64_t k) {
    return index[k] != given->in && (k == 0 || index[k] != index[k - 1]);
}

/* Merges taps that an edge has pushed together. A gradient's rows are the matrix's columns. */
static void compress(stored_taps *own, const tn_taps *given, int64_t rows, bool transposes) {
    int64_t *next = own->starts + 1; /* each row's cursor, which ends as the next one's start */
    memset(own->starts, 0, (size_t)(rows + 2) * sizeof *own->starts);
    for (int64_t y = 0; y < given->out; y++) {
        const int64_t *index = given->index + y * given->count;
        for (int64_t k = 0; k < given->count; k++) {
            if (begins_tap(given, index, k)) next[1 + (transposes ? index[k] : y)]++;
        }
    }
    for (int64_t row = 0; row < rows; row++) next[row + 1] += next[row];
    for (int64_t y = 0, at = 0; y < given->out; y++) {
        const int64_t *index = given->index + y * given->count;
        for (int64_t k = 0; k < given->count; k++) {
            if (index[k] == given->in) continue;
            if (begins_tap(given, index, k)) {
                at = next[transposes ? index[k] : y]++;
                own->index[at] = transposes ? y : index[k];
                own->weights[at] = 0;
            }
            own->weights[at] += given->weight[y * given->count + k];
        }
    }
}

static void add_axis(resizing *r, tn_scope *s, const tn_taps *given, bool transposes) {
    const int64_t rows = transposes ? given->in : given->out, count = given->out * given->count;
    stored_taps *own = &r->taps[r->filter.axis_count];
    own->starts = tn_alloc(s, (size_t)(r->is_remap ? count : rows + 2 + 2 * count), 8);
    if (!own->starts) return;
    filter_axis *axis = &r->filter.axes[r->filter.axis_count++];
    *axis = (filter_axis){.dim = given->dim,
                          .in = transposes ? given->out : given->in,
                          .out = rows,
                          .max_taps = 1,
                          .list = list_stored,
                          .context = own,
                          .fraction_bits = given->fraction_bits};
    if (r->is_remap) {
        own->index = own->starts;
        for (int64_t i = 0; i < count; i++)
            own->index[i] = given->index[i] == given->in ? FILL : given->index[i];
        return;
    }
    own->index = own->starts + rows + 2;
    own->weights = (double *)(own->index + count);
    compress(own, given, rows, transposes);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t first = own->starts[row], end = own->starts[row + 1];
        axis->max_taps = max(axis->max_taps, end - first);
        if (end > first)
            axis->reach = max(axis->reach, own->index[end - 1] - own->index[first] + 1);
    }
}

static void choose_lanes(separable_filter *filter, const tn_job *job, bool is_gradient) {
    const tn_dtype dtype = job->dtype;
    const bool is_maximum = mode_is(job, "max");
    const bool fills = strcmp(tn_job_string(job, "coordinates"), "tf_crop_and_resize") == 0;
    filter->kind = is_maximum ? TAPS_MAX : TAPS_SUM;
    filter->lanes = is_floating(dtype) || (is_maximum && !fills) ? exact_lanes(dtype) : LANE_F64;
    filter->empty = fills && !is_gradient ? tn_job_float(job, "fill") : 0;
    if (dtype == TN_U8 && tn_job_int(job, "fixed_point") && !is_maximum && !mode_is(job, "area")) {
        filter->lanes = LANE_I32;
        filter->empty = fmin(fmax(floor(filter->empty + 0.5), 0), 255);
    }
}

static const bool forward = false, backward = true;

static tn_status reshape_interpolate(tn_job *job) {
    tn_scope *s = job->scope;
    const bool is_gradient = *(const bool *)job->data;
    if (is_gradient && (mode_is(job, "max") || numel(job->inputs[0]) == 0))
        return TN_ERROR_UNSUPPORTED;
    resizing *r = job->shaped = tn_alloc(s, 1, sizeof *r);
    if (!r) return tn_scope_status(s);
    r->filter.axis_count = 0;
    r->is_remap = !is_gradient && mode_is(job, "nearest");
    choose_lanes(&r->filter, job, is_gradient);
    if (numel(job->outputs[0]) == 0) return TN_OK;
    const uint64_t mark = tn_mark(s);
    for (int number = tn_job_dims(job, "dims").rank - 1; number >= 0; number--) {
        tn_taps given;
        if (tn_interpolate_taps(job, number, &given)) add_axis(r, s, &given, is_gradient);
        tn_drop_since(s, mark, NULL);
    }
    if (tn_scope_status(s) != TN_OK) return tn_scope_status(s);
    if (!r->is_remap) return separable_reshape(job, &r->filter);
    scratch memory = {0};
    keep_input_order(job);
    remap_input(job, &memory);
    return scratch_request(job, &memory);
}

static void release_resizing(void *shaped) {
    resizing *r = shaped;
    for (int i = 0; i < r->filter.axis_count; i++) tn_free(r->taps[i].starts);
    tn_free(r);
}

static void take_nearest(const tn_job *job, const resizing *resize) {
    scratch memory = scratch_of(job);
    const tn_operand in = remap_input(job, &memory), *out = job->outputs[0];
    const double fill = tn_job_float(job, "fill");
    stage_operand(job, &in, job->inputs[0]);
    remap r;
    remap_start(&r, out->data, in.data, element_bytes(out));
    tn_convert(&r.fill, out->dtype, &fill, TN_F64, 1);
    for (int d = 0; d < out->shape.rank; d++) {
        axis_map axis = {
            .size = out->shape.size[d], .out_stride = out->strides[d], .in_stride = in.strides[d]};
        for (int i = 0; i < resize->filter.axis_count; i++) {
            if (resize->filter.axes[i].dim == d) axis.table = resize->taps[i].index;
        }
        remap_add(&r, axis);
    }
    remap_run(job, &r);
}

static tn_status run_interpolate(tn_job *job) {
    const resizing *r = job->shaped;
    if (r->is_remap)
        take_nearest(job, r);
    else
        separable_run(job, &r->filter);
    return TN_OK;
}

static int64_t list_operands(const filter_axis *axis, int64_t output, int32_t *index,
                             double *weights) {
    const tn_job *job = axis->context;
    const tn_operand *given = job->inputs[1], *weight = job->inputs[2];
    for (int64_t t = 0; t < axis->max_taps; t++) {
        const int64_t at = output * weight->strides[0] + t * weight->strides[1];
        index[t] =
            (int32_t)read_index(given->data, output * given->strides[0] + t * given->strides[1]);
        if (weight->dtype == TN_F32)
            weights[t] = ((const float *)weight->data)[at];
        else
            tn_convert(weights + t, TN_F64, (const char *)weight->data + at * element_bytes(weight),
                       weight->dtype, 1);
    }
    return axis->max_taps;
}

/* The taps are not known before the run, so any may reach across the whole axis. */
static const filter_axis *describe_resample(separable_filter *filter, const tn_job *job) {
    const int dim = dim_attribute(job, job->inputs[0]->shape.rank);
    filter->kind = TAPS_SUM;
    filter->lanes = exact_lanes(job->dtype);
    filter->empty = 0;
    filter->axis_count = 1;
    filter->axes[0] = (filter_axis){.dim = dim,
                                    .in = job->inputs[0]->shape.size[dim],
                                    .out = job->outputs[0]->shape.size[dim],
                                    .max_taps = size_at(job->inputs[1], -1),
                                    .reach = job->inputs[0]->shape.size[dim],
                                    .list = list_operands,
                                    .context = job};
    return filter->axes;
}

static tn_status reshape_resample(tn_job *job) {
    separable_filter filter;
    const filter_axis *axis = describe_resample(&filter, job);
    if (max(axis->in, axis->out) > INT32_MAX) return TN_ERROR_UNSUPPORTED;
    if (numel(job->inputs[0]) == 0 || numel(job->outputs[0]) == 0) return TN_OK;
    return separable_reshape(job, &filter);
}

static tn_status run_resample(tn_job *job) {
    separable_filter filter;
    if (check_indices(job, describe_resample(&filter, job)->dim, false) == TN_OK)
        separable_run(job, &filter);
    return tn_scope_status(job->scope);
}

#define RESIZES                                                                                    \
    .attributes = "dims scales mode coordinates rounding cubic_a antialias exclude_outside "       \
                  "region fill fixed_point",                                                       \
    .flags = TN_KERNEL_STRIDED, .reshape = reshape_interpolate, .run = run_interpolate,            \
    .release_shaped = release_resizing

const tn_kernel *const interpolate_kernels[] = {
    KERNEL(.op = "interpolate", .dtypes = TN_DTYPES_COMPUTE, .data = &forward, RESIZES),
    KERNEL(.op = "interpolate_backward", .dtypes = TN_DTYPES_FLOAT, .data = &backward, RESIZES),
    KERNEL(.op = "resample", .dtypes = TN_DTYPES_FLOAT, .attributes = "dim",
           .flags = TN_KERNEL_STRIDED, .reshape = reshape_resample, .run = run_resample),
    NULL,
};
