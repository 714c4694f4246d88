/* Where each output of a resized dimension lies in the input, and which inputs make it. */
#include "lib/ops/sampling/taps.h"

#include <math.h>

static const char *const modes[] = {"nearest", "linear", "cubic", "area", "max", NULL};

static const char *const roundings[] = {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil",
                                        NULL};
enum { FLOOR, CEIL, PREFER_FLOOR, PREFER_CEIL };

static const char *const coordinate_names[] = {"half_pixel",
                                               "half_pixel_symmetric",
                                               "pytorch_half_pixel",
                                               "tf_half_pixel_for_nn",
                                               "asymmetric",
                                               "align_corners",
                                               "align_corners_fractional",
                                               "tf_crop_and_resize",
                                               "pytorch_nearest",
                                               "pytorch_nearest_exact",
                                               NULL};
enum {
    HALF_PIXEL,
    SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    CENTRES,
    ASYMMETRIC,
    CORNERS,
    FRACTIONAL_CORNERS,
    CROP,
    PYTORCH_NEAREST,
    PYTORCH_NEAREST_EXACT
};

resize_mode resize_mode_of(const tn_job *job) {
    rule_choice(job, "rounding", roundings);
    rule_choice(job, "coordinates", coordinate_names);
    const int mode = rule_choice(job, "mode", modes);
    return mode < 0 ? NEAREST : (resize_mode)mode;
}

/* One resized dimension. Its scale is the ratio `grown` / `base`, kept apart so that sizes give
 * exact coordinates. */
typedef struct axis {
    int dim, mode, coordinates;
    int64_t in, out;
    double grown, base, low, high;
} axis;

static axis axis_of(const tn_job *job, int i) {
    const tn_attr *scales = tn_job_attr(job, "scales"), *region = tn_job_attr(job, "region");
    tn_dims dims = tn_job_dims(job, "dims");
    axis a = {.dim = tn_wrap_dim(job->scope, dims.size[i], job->inputs[0]->shape.rank),
              .mode = rule_choice(job, "mode", modes),
              .coordinates = rule_choice(job, "coordinates", coordinate_names),
              .low = region->count ? region->as.floats[i] : 0,
              .high = region->count ? region->as.floats[dims.rank + i] : 1};
    const int64_t from = job->inputs[0]->shape.size[a.dim], to = job->outputs[0]->shape.size[a.dim];
    a.in = resize_is_backward(job) ? to : from;
    a.out = resize_is_backward(job) ? from : to;
    a.grown = scales->count ? scales->as.floats[i] : (double)a.out;
    a.base = scales->count ? 1 : (double)a.in;
    return a;
}

static double source_of(const axis *a, double y) {
    double in = (double)a->in, out = (double)a->out, width = in * a->grown / a->base;
    double centre = (y + 0.5) * a->base / a->grown;
    switch (a->coordinates) {
    case SYMMETRIC: return in / 2 * (1 - out / width) + centre - 0.5;
    case PYTORCH_HALF_PIXEL: return a->out > 1 ? centre - 0.5 : 0;
    case CENTRES: return centre;
    case ASYMMETRIC: return y * a->base / a->grown;
    case CORNERS: return a->out > 1 ? y * (in - 1) / (out - 1) : 0;
    case FRACTIONAL_CORNERS: return width > 1 ? y * (in - 1) / (width - 1) : 0;
    case CROP:
        if (a->out == 1) return (a->low + a->high) / 2 * (in - 1);
        return a->low * (in - 1) + y * (a->high - a->low) * (in - 1) / (out - 1);
    case PYTORCH_NEAREST: return (float)y * (float)(a->base / a->grown);
    case PYTORCH_NEAREST_EXACT: return (float)(y + 0.5) * (float)(a->base / a->grown);
    default: return centre - 0.5;
    }
}

static int64_t clamped(const axis *a, double place) {
    return place >= (double)a->in ? a->in - 1 : place > 0 ? (int64_t)place : 0;
}

/* Ties are judged at f32's precision, which is all that the scales of a model file have. */
static double nearest_place(double x, int rounding) {
    if (fabs(x) < 0x1p20) x = (float)x;
    if (rounding == FLOOR || rounding == CEIL) return rounding == FLOOR ? floor(x) : ceil(x);
    return rounding == PREFER_FLOOR ? ceil(x - 0.5) : floor(x + 0.5);
}

static double filter(int mode, double a, double t) {
    if (mode == LINEAR) return t < 1 ? 1 - t : 0;
    if (t < 1) return ((a + 2) * t - (a + 3)) * t * t + 1;
    return t < 2 ? ((t - 5) * t + 8) * t * a - 4 * a : 0;
}

static tn_taps new_taps(tn_scope *s, const axis *a, int64_t count) {
    tn_taps t = {.dim = a->dim, .in = a->in, .out = a->out, .count = count};
    t.index =
        tn_scope_alloc(s, (size_t)a->out, (size_t)count * (sizeof *t.index + sizeof *t.weight));
    if (t.index) t.weight = (double *)(t.index + a->out * count);
    return t;
}

static tn_taps nearest_taps(tn_scope *s, const tn_job *job, const axis *a) {
    tn_taps t = new_taps(s, a, 1);
    int rounding = rule_choice(job, "rounding", roundings);
    for (int64_t y = 0; t.weight && y < a->out; y++) {
        t.index[y] = clamped(a, nearest_place(source_of(a, (double)y), rounding));
        t.weight[y] = 1;
    }
    return t;
}

/* Adaptive windows. A short one repeats its last element for a maximum, and for a mean, where an
 * infinity would spoil that, has taps that are not used. */
static tn_taps window_taps(tn_scope *s, const axis *a) {
    tn_taps t = new_taps(s, a, a->in / a->out + (a->in % a->out ? 2 : 0));
    for (int64_t y = 0; t.weight && y < a->out; y++) {
        int64_t first = y * a->in / a->out, end = ((y + 1) * a->in + a->out - 1) / a->out;
        for (int64_t k = 0; k < t.count; k++) {
            t.index[y * t.count + k] = first + k < end  ? first + k
                                       : a->mode == MAX ? end - 1
                                                        : a->in;
            t.weight[y * t.count + k] = first + k < end ? 1 / (double)(end - first) : 0;
        }
    }
    return t;
}

static double squeeze_of(const tn_job *job, const axis *a) {
    return tn_job_int(job, "antialias") ? fmin(a->grown / a->base, 1) : 1;
}

static tn_taps filter_taps(tn_scope *s, const tn_job *job, const axis *a) {
    double squeeze = squeeze_of(job, a);
    double radius = (a->mode == CUBIC ? 2 : 1) / squeeze, cubic_a = tn_job_float(job, "cubic_a");
    bool inside_only = tn_job_int(job, "exclude_outside") != 0;
    tn_taps t = new_taps(s, a, (int64_t)ceil(2 * radius));
    for (int64_t y = 0; t.weight && y < a->out; y++) {
        double x = source_of(a, (double)y), total = 0, *weight = t.weight + y * t.count;
        const double first = floor(x - radius) + 1;
        for (int64_t k = 0; k < t.count; k++) {
            double place = first + (double)k;
            t.index[y * t.count + k] = clamped(a, place);
            if (inside_only && (place < 0 || place >= (double)a->in)) continue;
            total += weight[k] = filter(a->mode, cubic_a, fabs(place - x) * squeeze);
        }
        for (int64_t k = 0; total != 0 && k < t.count; k++) weight[k] /= total;
    }
    return t;
}

/* Taps that the edge has pushed onto one element become one, and then all are rounded to the finest
 * power of two at which the largest fits 16 bits. Gives that power's inverse. */
static double round_to_fixed_point(const tn_taps *t, int64_t out) {
    double largest = 0;
    for (int64_t i = 0; i < out * t->count; i++) {
        if (i % t->count > 0 && t->index[i] == t->index[i - 1]) {
            t->weight[i] += t->weight[i - 1];
            t->weight[i - 1] = 0;
        }
        if (t->weight[i] > largest) largest = t->weight[i];
    }
    double unit = 1;
    while (unit < 0x1p22 && largest * unit * 2 + 0.5 < 0x1p15) unit *= 2;
    for (int64_t i = 0; i < out * t->count; i++) t->weight[i] = round(t->weight[i] * unit) / unit;
    return unit;
}

static void drop_outside(const tn_taps *t, const axis *a) {
    for (int64_t y = 0; y < a->out; y++) {
        const double x = (float)source_of(a, (double)y);
        for (int64_t k = 0; (x < 0 || x > (double)(a->in - 1)) && k < t->count; k++)
            t->index[y * t->count + k] = a->in;
    }
}

static bool stays(const axis *a) {
    return a->in == a->out && a->grown == a->base && a->low == 0 && a->high == 1;
}

bool tn_interpolate_placement(const tn_job *job, int number, tn_placement *placement) {
    const axis a = axis_of(job, number);
    const double start = source_of(&a, 0);
    const double step =
        a.coordinates >= PYTORCH_NEAREST ? a.base / a.grown : source_of(&a, 1) - start;
    *placement =
        (tn_placement){placement->size, a.dim, a.in, a.out, start, step, squeeze_of(job, &a)};
    return !stays(&a);
}

bool tn_interpolate_taps(const tn_job *job, int number, tn_taps *taps) {
    tn_scope *s = job->scope;
    const axis a = axis_of(job, number);
    if (stays(&a)) return false;
    *taps = a.mode == NEAREST ? nearest_taps(s, job, &a)
            : a.mode >= AREA  ? window_taps(s, &a)
                              : filter_taps(s, job, &a);
    if (!taps->weight) return false;
    if (job->dtype == TN_U8 && (a.mode == LINEAR || a.mode == CUBIC) &&
        tn_job_int(job, "fixed_point"))
        taps->fraction_bits = ilogb(round_to_fixed_point(taps, a.out));
    if (a.coordinates == CROP) drop_outside(taps, &a);
    return true;
}
