/* Pools as separable filters: a window is a range of taps along each axis. */
#include "backends/simd/conv/image.h"
#include "backends/simd/sample/separable.h"

typedef enum pool_kind {
    MAXIMUM,
    MAXIMUM_AND_PLACE,
    MEAN,
    MEAN_GRADIENT,
    MAXIMUM_GRADIENT
} pool_kind;

/* One axis of the pool itself, also where the filter is its gradient. */
typedef struct pool_axis {
    int64_t in, out, kernel, stride, dilation, begin, end;
    bool padding_counts;
} pool_axis;

typedef struct pool {
    separable_filter filter;
    pool_axis axes[3];
} pool;

/* How many taps of the window at `start` lie before the input position `limit`. */
static int64_t taps_before(const pool_axis *a, int64_t start, int64_t limit) {
    if (limit <= start) return 0;
    return min(a->kernel, a->dilation == 1 ? limit - start : divide_up(limit - start, a->dilation));
}

static double share_of(const pool_axis *a, int64_t start) {
    const int64_t counted = a->padding_counts
                                ? taps_before(a, start, a->in + a->end)
                                : taps_before(a, start, a->in) - taps_before(a, start, 0);
    return 1 / (double)max(counted, 1);
}

static int64_t list_window(const filter_axis *axis, int64_t output, int32_t *index,
                           double *weights) {
    const pool_axis *a = axis->context;
    const int64_t start = output * a->stride - a->begin, first = taps_before(a, start, 0);
    const int64_t count = taps_before(a, start, a->in) - first;
    const double share = share_of(a, start);
    for (int64_t t = 0; t < count; t++) {
        index[t] = (int32_t)(start + (first + t) * a->dilation);
        weights[t] = share;
    }
    return count;
}

/* The windows that an input position lies in. */
static int64_t list_covering(const filter_axis *axis, int64_t position, int32_t *index,
                             double *weights) {
    const pool_axis *a = axis->context;
    const int64_t padded = position + a->begin, last = min(a->out - 1, padded / a->stride);
    int64_t count = 0;
    for (int64_t w = divide_up(max(padded - (a->kernel - 1) * a->dilation, 0), a->stride);
         w <= last; w++) {
        if (a->dilation > 1 && (padded - w * a->stride) % a->dilation) continue;
        index[count] = (int32_t)w;
        weights[count++] = share_of(a, w * a->stride - a->begin);
    }
    return count;
}

static double lowest_of(tn_dtype dtype) {
    if (tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return -INFINITY;
    return tn_dtype_in(dtype, TN_DTYPES_SIGNED) ? -ldexp(1, tn_dtype_bits(dtype) - 1) : 0;
}

/* Gives false for sizes that the taps' indices cannot hold. */
static bool describe(pool *p, const tn_job *job) {
    const pool_kind kind = *(const pool_kind *)job->data;
    const tn_operand *from = job->inputs[0],
                     *to = kind == MAXIMUM_GRADIENT ? job->inputs[1] : job->outputs[0];
    const tn_operand *pads = job->inputs[job->input_count - 1];
    const bool is_gradient = kind == MEAN_GRADIENT, is_mean = is_gradient || kind == MEAN;
    geometry g;
    geometry_read(&g, job, tn_job_dims(job, "kernel").size, tn_operand_present(pads) ? pads : NULL);
    separable_filter *filter = &p->filter;
    filter->kind = is_mean ? TAPS_SUM : kind == MAXIMUM ? TAPS_MAX : TAPS_ARGMAX;
    filter->lanes = exact_lanes(job->dtype);
    filter->empty = is_mean ? 0 : lowest_of(job->dtype);
    filter->axis_count = 0;
    int64_t place_step = 1;
    for (int i = 0; i < g.rank; i++) {
        const int d = 2 - i, dim = from->shape.rank - 1 - i;
        const int64_t in = from->shape.size[dim], out = to->shape.size[dim];
        const int64_t span = (g.kernel[d] - 1) * g.dilation[d] + 1;
        p->axes[i] = (pool_axis){is_gradient ? out : in,
                                 is_gradient ? in : out,
                                 g.kernel[d],
                                 g.stride[d],
                                 g.dilation[d],
                                 g.begin[d],
                                 g.end[d],
                                 tn_job_int(job, "count_include_pad") != 0};
        const int64_t reach = min(in, is_gradient ? divide_up(span, g.stride[d]) : span);
        const bool is_plain = span == 1 && g.stride[d] == 1 && g.begin[d] + g.end[d] == 0;
        if (!is_plain || filter->kind == TAPS_ARGMAX) {
            filter->axes[filter->axis_count++] =
                (filter_axis){.dim = dim,
                              .in = in,
                              .out = out,
                              .max_taps = max(1, min(g.kernel[d], reach)),
                              .reach = reach,
                              .list = is_gradient ? list_covering : list_window,
                              .context = &p->axes[i],
                              .place_step = place_step};
        }
        place_step = mul_sat(place_step, in);
        if (max(in, out) > INT32_MAX) return false;
    }
    return filter->kind != TAPS_ARGMAX || lane_bytes(filter->lanes) == 8 || place_step <= INT32_MAX;
}

static tn_status reshape_pool(tn_job *job) {
    pool p;
    if (!describe(&p, job)) return TN_ERROR_UNSUPPORTED;
    if (numel(job->inputs[0]) == 0 || numel(job->outputs[0]) == 0) return TN_OK;
    return separable_reshape(job, &p.filter);
}

/* Whether a window may have only padding. */
static bool may_miss(const pool_axis *a) {
    return a->begin >= a->kernel || a->end >= a->kernel || a->dilation > 1 ||
           (a->out - 1) * a->stride - a->begin >= a->in;
}

static tn_status run_pool(tn_job *job) {
    pool p;
    describe(&p, job);
    if (numel(job->inputs[0]) == 0) {
        for (int i = 0; i < job->output_count; i++)
            fill_operand(job, job->outputs[i], i ? -1 : p.filter.empty);
        return TN_OK;
    }
    separable_run(job, &p.filter);
    bool clamps = false;
    for (int i = 0; job->output_count > 1 && i < p.filter.axis_count; i++)
        clamps |= may_miss(&p.axes[i]);
    if (!clamps || tn_job_cancelled(job)) return TN_OK;
    int64_t *places = job->outputs[1]->data;
    for (int64_t i = numel(job->outputs[1]) - 1; i >= 0; i--) places[i] = max(places[i], -1);
    return TN_OK;
}

typedef struct unpooling {
    tn_operand gradient, places, sums; /* all row-major */
    int64_t pooled, plane;
} unpooling;

#define UNPOOL(real, place)                                                                        \
    for (int64_t i = 0; i < u->pooled; i++) {                                                      \
        const int64_t at = ((const place *)u->places.data)[first * u->pooled + i];                 \
        if (at >= 0)                                                                               \
            ((real *)sums)[at] += ((const real *)u->gradient.data)[first * u->pooled + i];         \
    }

static void unpool_planes(const void *context, int64_t first, int64_t end) {
    const unpooling copy = *(const unpooling *)context, *u = &copy;
    const int bytes = element_bytes(&u->sums);
    for (; first < end; first++) {
        void *sums =
            memset((char *)u->sums.data + first * u->plane * bytes, 0, (size_t)(u->plane * bytes));
        if (bytes == 4) {
            UNPOOL(float, int32_t)
        } else {
            UNPOOL(double, int64_t)
        }
    }
}

enum { WIDENED_WINDOWS = 1024 };

static bool is_halving(const pool_axis *a) {
    return a->kernel == 2 && a->stride == 2 && a->dilation == 1 && a->begin == 0 && a->end == 0 &&
           a->out == a->in / 2;
}

static bool halves_planes(const tn_job *job, const pool *p) {
    const tn_operand *in = job->inputs[0];
    return in->shape.rank == 4 && is_halving(&p->axes[0]) && is_halving(&p->axes[1]) &&
           (is_real(job->dtype) || size_at(in, -1) <= 2 * WIDENED_WINDOWS);
}

typedef struct halving {
    tn_operand x, gradient;
    const tn_operand *out;
} halving;

/* In blocks of rows that are widened in the cache. */
static void unhalve_halves(const halving *h, char *out, const char *x, const char *gradient) {
    const tn_dtype dtype = h->x.dtype;
    const int64_t rows = h->x.shape.size[2] / 2, columns = h->x.shape.size[3], width = columns / 2;
    const int64_t block = 2 * WIDENED_WINDOWS / columns;
    _Alignas(64) float wide[4 * WIDENED_WINDOWS], given[WIDENED_WINDOWS];
    for (int64_t row = 0; row < rows; row += block) {
        const int64_t count = min(block, rows - row), elements = 2 * count * columns;
        convert_elements(wide, TN_F32, x + 4 * row * columns, dtype, elements);
        convert_elements(given, TN_F32, gradient + 2 * row * width, dtype, count * width);
        simd.isa.f32->unpool(wide, columns, wide, columns, given, count, width);
        for (int64_t at = 2 * width; columns % 2 && at < elements; at += columns) wide[at] = 0;
        convert_elements(out + 4 * row * columns, dtype, wide, TN_F32, elements);
    }
}

/* An odd last row or column is in no window. */
static void unhalve_planes(const void *context, int64_t first, int64_t end) {
    const halving *h = context;
    const tn_dtype dtype = h->x.dtype;
    const int64_t *size = h->x.shape.size, *strides = h->x.strides, plane = size[2] * size[3];
    const int64_t rows = size[2] / 2, width = size[3] / 2;
    for (; first < end; first++) {
        const int64_t start = first / size[1] * strides[0] + first % size[1] * strides[1];
        const void *x = element_at(h->x.data, dtype, start);
        const void *gradient = element_at(h->gradient.data, dtype, first * rows * width);
        void *out = element_at(h->out->data, dtype, first * plane);
        if (4 * rows * width < plane) memset(out, 0, (size_t)plane << size_shift(dtype));
        if (is_half(dtype))
            unhalve_halves(h, out, x, gradient);
        else
            real_kernels_for(dtype)->unpool(out, size[3], x, strides[2], gradient, rows, width);
    }
}

static void route_halved(const tn_job *job, bool runs, scratch *memory) {
    const tn_operand *in = job->inputs[0];
    const bool will_do =
        in->strides[3] == 1 && (is_real(in->dtype) || in->strides[2] == size_at(in, -1));
    const halving h = {will_do ? *in : staged_operand(in, NULL, memory),
                       in_order(job->inputs[1], NULL, memory), job->outputs[0]};
    if (!runs) return;
    stage_operand(job, &h.x, in);
    stage_operand(job, &h.gradient, job->inputs[1]);
    for_each_range(job, size_between(in, 0, 2), size_between(in, 2, 4), unhalve_planes, &h);
}

/* Finds the places of the maxima again, and adds each gradient at its own. */
static void route_gradient(const tn_job *job, const pool *p, bool runs, scratch *memory) {
    const tn_operand *in = job->inputs[0], *gradient = job->inputs[1];
    if (halves_planes(job, p)) {
        route_halved(job, runs, memory);
        return;
    }
    unpooling u = {.gradient = in_order(gradient, NULL, memory),
                   .pooled = size_between(gradient, 2, in->shape.rank),
                   .plane = size_between(in, 2, in->shape.rank)};
    u.sums = in_order(job->outputs[0], NULL, memory);
    u.places = staged_operand(gradient, NULL, memory);
    u.places.dtype = job->dtype == TN_F32 ? TN_I32 : TN_I64;
    tn_operand maxima = staged_operand(gradient, NULL, memory);
    separable_apply(job, &p->filter, in, (tn_operand *[]){&maxima, &u.places}, memory);
    if (!runs) return;
    stage_operand(job, &u.gradient, gradient);
    for_each_range(job, size_between(in, 0, 2), u.plane / 2 + 2 * u.pooled, unpool_planes, &u);
    stage_operand(job, job->outputs[0], &u.sums);
}

static tn_status reshape_max_gradient(tn_job *job) {
    pool p;
    scratch memory = {0};
    if (!describe(&p, job) || (is_half(job->dtype) && !halves_planes(job, &p)))
        return TN_ERROR_UNSUPPORTED;
    if (numel(job->inputs[0]) > 0 && numel(job->inputs[1]) > 0)
        route_gradient(job, &p, false, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_max_gradient(tn_job *job) {
    pool p;
    scratch memory = scratch_of(job);
    describe(&p, job);
    if (numel(job->inputs[1]) > 0)
        route_gradient(job, &p, true, &memory);
    else
        fill_operand(job, job->outputs[0], 0);
    return TN_OK;
}

#define POOL(name, kind, types, extra)                                                             \
    KERNEL(.op = (name), .dtypes = (types),                                                        \
           .attributes = "kernel stride dilation ceil_mode" extra, .flags = TN_KERNEL_STRIDED,     \
           .data = &(const pool_kind){kind}, .reshape = reshape_pool, .run = run_pool)

const tn_kernel *const separable_pooling_kernels[] = {
    POOL("max_pool", MAXIMUM, TN_DTYPES_NUMBER, ""),
    POOL("max_pool_with_indices", MAXIMUM_AND_PLACE, TN_DTYPES_NUMBER, ""),
    POOL("avg_pool", MEAN, TN_DTYPES_FLOAT, " count_include_pad"),
    POOL("avg_pool_backward", MEAN_GRADIENT, TN_DTYPES_FLOAT, " count_include_pad"),
    KERNEL(.op = "max_pool_backward", .dtypes = TN_DTYPES_FLOAT,
           .attributes = "kernel stride dilation ceil_mode", .flags = TN_KERNEL_STRIDED,
           .data = &(const pool_kind){MAXIMUM_GRADIENT}, .reshape = reshape_max_gradient,
           .run = run_max_gradient),
    NULL,
};
