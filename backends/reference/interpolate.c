/* Resizing, one dimension at a time. */
#include "backends/reference/reals.h"

#include <math.h>

static bool is(const tn_job *job, const char *attribute, const char *value) {
    return strcmp(tn_job_string(job, attribute), value) == 0;
}

/* One resized dimension, whose scale is `numerator` / `denominator`. */
typedef struct resizing {
    const tn_job *job;
    int dim;
    int64_t from, to;
    double numerator, denominator, region_start, region_end;
} resizing;

static resizing resizing_of(const tn_job *job, int number) {
    tn_dims dims = tn_job_dims(job, "dims");
    int dim = tn_wrap_dim(job->scope, dims.size[number], job->inputs[0]->shape.rank);
    int64_t from = job->inputs[0]->shape.size[dim], to = job->outputs[0]->shape.size[dim];
    resizing r = {job, dim, from, to, (double)to, (double)from, 0, 1};
    const tn_attr *scales = tn_job_attr(job, "scales"), *region = tn_job_attr(job, "region");
    if (scales->count) {
        r.numerator = scales->as.floats[number];
        r.denominator = 1;
    }
    if (region->count) {
        r.region_start = region->as.floats[number];
        r.region_end = region->as.floats[dims.rank + number];
    }
    return r;
}

static bool changes_nothing(const resizing *r) {
    return r->from == r->to && r->numerator == r->denominator && r->region_start == 0 &&
           r->region_end == 1;
}

/* Where output `i` lies in the input, whose elements are at whole numbers. */
static double coordinate(const resizing *r, int64_t i) {
    const tn_job *job = r->job;
    double y = (double)i, last = (double)(r->from - 1), steps = (double)(r->to - 1);
    double unrounded = (double)r->from * r->numerator / r->denominator;
    float step = (float)(r->denominator / r->numerator);
    if (is(job, "coordinates", "asymmetric")) return y * r->denominator / r->numerator;
    if (is(job, "coordinates", "pytorch_nearest")) return (float)y * step;
    if (is(job, "coordinates", "pytorch_nearest_exact")) return (float)(y + 0.5) * step;
    if (is(job, "coordinates", "align_corners")) return steps > 0 ? y * last / steps : 0;
    if (is(job, "coordinates", "align_corners_fractional"))
        return unrounded > 1 ? y * last / (unrounded - 1) : 0;
    if (is(job, "coordinates", "tf_crop_and_resize"))
        return steps > 0
                   ? r->region_start * last + y * (r->region_end - r->region_start) * last / steps
                   : (r->region_start + r->region_end) / 2 * last;
    if (is(job, "coordinates", "pytorch_half_pixel") && steps == 0) return 0;
    double middle = (y + 0.5) * r->denominator / r->numerator;
    if (is(job, "coordinates", "tf_half_pixel_for_nn")) return middle;
    if (is(job, "coordinates", "half_pixel_symmetric"))
        middle += (double)r->from / 2 * (1 - (double)r->to / unrounded);
    return middle - 0.5;
}

static bool is_filled(const resizing *r, int64_t i) {
    double x = (float)coordinate(r, i);
    return is(r->job, "coordinates", "tf_crop_and_resize") && (x < 0 || x > (double)(r->from - 1));
}

static int64_t inside(const resizing *r, double x) {
    return x <= 0 ? 0 : x >= (double)r->from ? r->from - 1 : (int64_t)x;
}

static int64_t nearest(const resizing *r, int64_t i) {
    double x = coordinate(r, i);
    if (fabs(x) < 0x1p20) x = (float)x;
    double below = floor(x), rest = x - below;
    bool up = false;
    if (is(r->job, "rounding", "ceil")) up = rest > 0;
    if (is(r->job, "rounding", "round_prefer_floor")) up = rest > 0.5;
    if (is(r->job, "rounding", "round_prefer_ceil")) up = rest >= 0.5;
    return inside(r, below + up);
}

/* Elements are moved, not converted, so that every dtype stays exact. */
static tn_status run_nearest(tn_job *job) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    uint64_t mark = tn_mark(job->scope);
    int64_t *sources[TN_MAX_RANK] = {0}; /* for each resized dimension; -1 where it is filled */
    for (int number = 0; number < tn_job_dims(job, "dims").rank; number++) {
        resizing r = resizing_of(job, number);
        if (changes_nothing(&r)) continue;
        sources[r.dim] = tn_scope_alloc(job->scope, (size_t)r.to, sizeof(int64_t));
        for (int64_t i = 0; sources[r.dim] && i < r.to; i++)
            sources[r.dim][i] = is_filled(&r, i) ? -1 : nearest(&r, i);
    }
    position p = first_job_position(job, &y->shape);
    for (p.valid = tn_scope_status(job->scope) == TN_OK; p.valid; next_position(&p)) {
        int64_t at = 0;
        bool filled = false;
        for (int d = 0; d < y->shape.rank; d++) {
            int64_t i = sources[d] ? sources[d][p.index[d]] : p.index[d];
            filled = filled || i < 0;
            at += i * x->strides[d];
        }
        if (filled)
            store_real(y, p.number, tn_job_float(job, "fill"));
        else
            move_element(y, p.number, x, at);
    }
    tn_drop_since(job->scope, mark, NULL);
    return tn_scope_status(job->scope);
}

/* The weights of the `count` inputs from `first` that make one output. */
typedef struct stencil {
    int64_t first, count;
    double *weights;
} stencil;

static stencil adaptive_stencil(const resizing *r, int64_t i) {
    stencil s = {.first = i * r->from / r->to};
    s.count = ((i + 1) * r->from - 1) / r->to + 1 - s.first;
    s.weights = new_reals(r->job, s.count);
    for (int64_t k = 0; s.weights && k < s.count; k++) s.weights[k] = 1 / (double)s.count;
    return s;
}

static stencil filter_stencil(const resizing *r, int64_t i) {
    const tn_job *job = r->job;
    bool cubic = is(job, "mode", "cubic"), excludes = tn_job_int(job, "exclude_outside") != 0;
    double scale = r->numerator / r->denominator, a = tn_job_float(job, "cubic_a");
    double zoom = tn_job_int(job, "antialias") && scale < 1 ? scale : 1;
    double x = coordinate(r, i), reach = (cubic ? 2 : 1) / zoom, start = floor(x - reach) + 1;
    int64_t span = (int64_t)ceil(2 * reach);
    stencil s = {.first = inside(r, start)};
    s.count = inside(r, start + (double)(span - 1)) - s.first + 1;
    s.weights = new_reals(job, s.count);
    double sum = 0;
    for (int64_t k = 0; s.weights && k < span; k++) {
        double at = start + (double)k, distance = fabs(at - x) * zoom;
        double weight = cubic ? keys_cubic(distance, a) : distance < 1 ? 1 - distance : 0;
        if (excludes && at != (double)inside(r, at)) continue;
        s.weights[inside(r, at) - s.first] += weight;
        sum += weight;
    }
    for (int64_t k = 0; s.weights && sum != 0 && k < s.count; k++) s.weights[k] /= sum;
    return s;
}

/* As 16-bit integers with the most fractional bits, up to 22, that the largest allows. */
static void quantize_weights(stencil *stencils, int64_t count) {
    int bits = 22;
    for (stencil *s = stencils; s < stencils + count; s++)
        for (int64_t k = 0; k < s->count; k++)
            while (bits > 0 && round(ldexp(s->weights[k], bits)) > INT16_MAX) bits--;
    for (stencil *s = stencils; s < stencils + count; s++)
        for (int64_t k = 0; k < s->count; k++)
            s->weights[k] = ldexp(round(ldexp(s->weights[k], bits)), -bits);
}

static double apply(const stencil *s, const double *x, int64_t step, bool maximum) {
    double result = maximum ? -INFINITY : 0;
    for (int64_t k = 0; k < s->count; k++) {
        double value = x[(s->first + k) * step];
        if (!maximum)
            result += value * s->weights[k];
        else if (value > result || isnan(value))
            result = value;
    }
    return result;
}

/* Gives `x` resized, and updates its shape. */
static const double *resize(const resizing *r, const double *x, tn_dims *shape) {
    const tn_job *job = r->job;
    bool maximum = is(job, "mode", "max"), adaptive = maximum || is(job, "mode", "area");
    bool fixed = job->dtype == TN_U8 && !adaptive && tn_job_int(job, "fixed_point");
    shape->size[r->dim] = r->to;
    int64_t outer = size_between(shape, 0, r->dim),
            inner = size_between(shape, r->dim + 1, shape->rank);
    stencil *stencils = tn_scope_alloc(job->scope, (size_t)r->to, sizeof *stencils);
    for (int64_t i = 0; stencils && i < r->to; i++) {
        stencils[i] = adaptive ? adaptive_stencil(r, i) : filter_stencil(r, i);
        if (is_filled(r, i)) stencils[i].count = 0;
    }
    double *y = new_reals(job, tn_dims_product(shape)), fill = tn_job_float(job, "fill");
    if (!y) return NULL;
    if (fixed) quantize_weights(stencils, r->to);
    for (int64_t o = 0; o < outer && goes_on(job, o); o++)
        for (int64_t i = 0; i < r->to && goes_on(job, i); i++)
            for (int64_t j = 0; j < inner && goes_on(job, j); j++) {
                double value =
                    stencils[i].count == 0
                        ? fill
                        : apply(&stencils[i], x + o * r->from * inner + j, inner, maximum);
                if (fixed) value = value < 0 ? 0 : value > 255 ? 255 : floor(value + 0.5);
                y[(o * r->to + i) * inner + j] = value;
            }
    return y;
}

static void interpolate(const tn_job *job, const double *const *in, double *const *out) {
    const double *x = in[0];
    tn_dims shape = job->inputs[0]->shape;
    for (int number = tn_job_dims(job, "dims").rank - 1; x && number >= 0; number--) {
        resizing r = resizing_of(job, number);
        if (!changes_nothing(&r)) x = resize(&r, x, &shape);
    }
    bool whole = !is_float(job->dtype), is_signed = tn_dtype_in(job->dtype, TN_DTYPES_SIGNED);
    double limit = ldexp(1, tn_dtype_bits(job->dtype) - is_signed);
    double low = is_signed ? -limit : 0, high = floor(nextafter(limit, 0));
    for (int64_t n = 0, count = element_count(job->outputs[0]); x && n < count && goes_on(job, n);
         n++)
        out[0][n] = whole ? fmin(fmax(nearbyint(x[n]), low), high) : x[n];
}

static tn_status run_interpolate(tn_job *job) {
    return is(job, "mode", "nearest") ? run_nearest(job) : run_in_reals(job);
}

/* The input is [outer, size, inner], and the output [outer, count, inner]. */
static void resample(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *shape = &job->inputs[0]->shape, *taps = &job->inputs[1]->shape;
    int dim = job_dim(job);
    int64_t size = shape->size[dim], inner = size_between(shape, dim + 1, shape->rank);
    for (int64_t n = 0; n < element_count(job->outputs[0]) && goes_on(job, n); n++) {
        int64_t outer = n / inner / taps->size[0],
                first = n / inner % taps->size[0] * taps->size[1];
        for (int64_t k = first; k < first + taps->size[1]; k++) {
            if (in[1][k] < 0 || in[1][k] >= (double)size) {
                tn_fail(job->scope, TN_ERROR_INDEX,
                        "index %.0f is out of range for dimension %d of %s", in[1][k], dim,
                        tn_dims_text(shape).text);
                return;
            }
            out[0][n] += in[2][k] * in[0][(outer * size + (int64_t)in[1][k]) * inner + n % inner];
        }
    }
}

const tn_kernel *const interpolate_kernels[] = {
    REAL_KERNEL(resample, .op = "resample", .dtypes = TN_DTYPES_FLOAT, .attributes = "dim"),
    KERNEL(.op = "interpolate", .dtypes = TN_DTYPES_COMPUTE,
           .attributes = "dims scales mode coordinates rounding cubic_a antialias exclude_outside "
                         "region fill fixed_point",
           .flags = ANY_LAYOUT, .data = &(const real_function){interpolate},
           .run = run_interpolate),
    NULL};
