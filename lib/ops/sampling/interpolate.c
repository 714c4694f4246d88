/* Resizing, one dimension at a time: each output is a weighted sum of a few inputs, its taps. */
#include "lib/ops/wrapper.h"

#include <inttypes.h>
#include <math.h>

enum { INPUT, SIZES };

static const char *const modes[] = {"nearest", "linear", "cubic", "area", "max", NULL};
enum { NEAREST, LINEAR, CUBIC, AREA, MAX };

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

/* A scale that is an f32, as those of model files are, multiplies as one: 10 * 0.7f is 7. */
static int64_t scaled_size(tn_scope *s, int64_t size, double scale) {
    if (size == TN_UNKNOWN) return TN_UNKNOWN;
    double product = (double)size * scale;
    if (product < 0x1p24 && (float)scale == scale) product = (float)product;
    if (product < 0x1p62) return (int64_t)product;
    tn_fail(s, TN_ERROR_SHAPE, "the size %" PRId64 " * %g is too large", size, scale);
    return TN_UNKNOWN;
}

static tn_status check_attributes(const tn_job *job, int count) {
    tn_scope *s = job->scope;
    const tn_attr *scales = tn_job_attr(job, "scales"), *region = tn_job_attr(job, "region");
    rule_choice(job, "rounding", roundings);
    rule_choice(job, "coordinates", coordinate_names);
    if (rule_choice(job, "mode", modes) > NEAREST && job->dtype == TN_BOOL)
        return tn_fail(s, TN_ERROR_DTYPE, "only the mode nearest takes bools");
    if ((scales->count || !tn_operand_present(job->inputs[SIZES])) && scales->count != count)
        return tn_fail(s, TN_ERROR_ARGUMENT, "there are %d scales for %d dimensions", scales->count,
                       count);
    for (int i = 0; i < scales->count; i++)
        if (!(scales->as.floats[i] > 0) || isinf(scales->as.floats[i]))
            return tn_fail(s, TN_ERROR_ARGUMENT, "a scale must be positive and finite, not %g",
                           scales->as.floats[i]);
    if (region->count && region->count != 2 * count)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the region has %d values; %d dimensions need %d",
                       region->count, count, 2 * count);
    for (int i = 0; i < region->count; i++)
        if (!(fabs(region->as.floats[i]) < 1e9))
            return tn_fail(s, TN_ERROR_ARGUMENT, "the region cannot reach to %g",
                           region->as.floats[i]);
    return tn_scope_status(s);
}

static tn_status interpolate_shapes(tn_job *job) {
    tn_scope *s = job->scope;
    tn_dims dims = tn_job_dims(job, "dims"), shape = job->inputs[INPUT]->shape, sizes;
    const tn_attr *scales = tn_job_attr(job, "scales");
    bool has_sizes = tn_operand_present(job->inputs[SIZES]);
    uint32_t mask;
    if (rule_expect_rank(job, INPUT, 1, TN_MAX_RANK - 1, "an input with a dimension to resize") ||
        rule_dims_mask(job, &mask) || check_attributes(job, dims.rank) ||
        rule_host_shape(job, SIZES, &sizes))
        return tn_scope_status(s);
    if (has_sizes && rule_sizes_differ(sizes.rank, dims.rank))
        return tn_fail(s, TN_ERROR_ARGUMENT, "there are %d sizes for %d dimensions", sizes.rank,
                       dims.rank);
    for (int i = 0; i < dims.rank; i++) {
        int dim = tn_wrap_dim(s, dims.size[i], shape.rank);
        int64_t in = shape.size[dim];
        int64_t out = !has_sizes                 ? scaled_size(s, in, scales->as.floats[i])
                      : sizes.rank == TN_UNKNOWN ? TN_UNKNOWN
                                                 : sizes.size[i];
        if (in == 0 && out > 0)
            return tn_fail(s, TN_ERROR_SHAPE, "dimension %d is empty, so it cannot grow", dim);
        if (in > INT32_MAX || out > INT32_MAX)
            return tn_fail(s, TN_ERROR_SHAPE,
                           "dimension %d cannot be resized from %" PRId64 " to %" PRId64
                           ": the limit is 2^31",
                           dim, in, out);
        if (in > 0 && out > 0 && scales->count && scales->as.floats[i] * (double)in < 0.25)
            return tn_fail(s, TN_ERROR_ARGUMENT, "the scale %g leaves nothing of dimension %d",
                           scales->as.floats[i], dim);
        shape.size[dim] = out;
    }
    job->outputs[0]->shape = shape;
    return tn_scope_status(s);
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
    axis a = {.dim = tn_wrap_dim(job->scope, dims.size[i], job->inputs[INPUT]->shape.rank),
              .mode = rule_choice(job, "mode", modes),
              .coordinates = rule_choice(job, "coordinates", coordinate_names),
              .low = region->count ? region->as.floats[i] : 0,
              .high = region->count ? region->as.floats[dims.rank + i] : 1};
    a.in = job->inputs[INPUT]->shape.size[a.dim];
    a.out = job->outputs[0]->shape.size[a.dim];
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
    return (int64_t)fmin(fmax(place, 0), (double)(a->in - 1));
}

/* Ties are judged at f32's precision, which is all that the scales of a model file have. */
static double nearest_place(double x, int rounding) {
    if (fabs(x) < 0x1p20) x = (float)x;
    if (rounding == FLOOR || rounding == CEIL) return rounding == FLOOR ? floor(x) : ceil(x);
    return rounding == PREFER_FLOOR ? ceil(x - 0.5) : floor(x + 0.5);
}

static double filter(int mode, double a, double t) {
    if (mode == LINEAR) return fmax(1 - t, 0);
    if (t < 1) return ((a + 2) * t - (a + 3)) * t * t + 1;
    return t < 2 ? ((t - 5) * t + 8) * t * a - 4 * a : 0;
}

/* Both [out, count]. */
typedef struct taps {
    int64_t count;
    int64_t *index;
    double *weight;
} taps;

static taps new_taps(tn_scope *s, const axis *a, int64_t count) {
    taps t = {count, tn_scope_alloc(s, (size_t)a->out, (size_t)count * sizeof *t.index), NULL};
    t.weight = tn_scope_alloc(s, (size_t)a->out, (size_t)count * sizeof *t.weight);
    return t;
}

static taps nearest_taps(tn_scope *s, const tn_job *job, const axis *a) {
    taps t = new_taps(s, a, 1);
    int rounding = rule_choice(job, "rounding", roundings);
    for (int64_t y = 0; t.weight && y < a->out; y++)
        t.index[y] = clamped(a, nearest_place(source_of(a, (double)y), rounding));
    return t;
}

/* Adaptive windows. A short one repeats its last element for a maximum. For a mean, where an
 * infinity would spoil that, it takes a zero from just past the end. */
static taps window_taps(tn_scope *s, const axis *a) {
    taps t = new_taps(s, a, a->in / a->out + (a->in % a->out ? 2 : 0));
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

static taps filter_taps(tn_scope *s, const tn_job *job, const axis *a) {
    double squeeze = tn_job_int(job, "antialias") ? fmin(a->grown / a->base, 1) : 1;
    double radius = (a->mode == CUBIC ? 2 : 1) / squeeze, cubic_a = tn_job_float(job, "cubic_a");
    bool inside_only = tn_job_int(job, "exclude_outside") != 0;
    taps t = new_taps(s, a, (int64_t)ceil(2 * radius));
    for (int64_t y = 0; t.weight && y < a->out; y++) {
        double x = source_of(a, (double)y), total = 0, *weight = t.weight + y * t.count;
        for (int64_t k = 0; k < t.count; k++) {
            double place = floor(x - radius) + 1 + (double)k;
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
static double round_to_fixed_point(const taps *t, int64_t out) {
    double largest = 0;
    for (int64_t i = 0; i < out * t->count; i++) {
        if (i % t->count > 0 && t->index[i] == t->index[i - 1]) {
            t->weight[i] += t->weight[i - 1];
            t->weight[i - 1] = 0;
        }
        largest = fmax(largest, t->weight[i]);
    }
    double unit = 1;
    while (unit < 0x1p22 && largest * unit * 2 + 0.5 < 0x1p15) unit *= 2;
    for (int64_t i = 0; i < out * t->count; i++) t->weight[i] = round(t->weight[i] * unit) / unit;
    return unit;
}

static tn_tensor *table(tn_scope *s, tn_dims shape, const double *values, tn_dtype dtype) {
    void *converted = tn_scope_alloc(s, (size_t)tn_dims_product(&shape), sizeof(double));
    if (converted) tn_convert(converted, dtype, values, TN_F64, tn_dims_product(&shape));
    return tn_from_data(s, converted, dtype, shape);
}

static tn_tensor *fill_outside(tn_scope *s, const tn_job *job, const axis *a, tn_tensor *y) {
    double *inside = tn_scope_alloc(s, (size_t)a->out, sizeof *inside);
    for (int64_t i = 0; inside && i < a->out; i++) {
        double x = (float)source_of(a, (double)i);
        inside[i] = x >= 0 && x <= (double)(a->in - 1);
    }
    tn_dims shape =
        dims_joined(TN_DIMS(a->out), dims_filled(job->inputs[INPUT]->shape.rank - 1 - a->dim, 1));
    return tn_where(s, table(s, shape, inside, TN_BOOL), y,
                    tn_scalar(s, tn_job_float(job, "fill"), tn_dtype_of(y)));
}

static tn_tensor *saturated(tn_scope *s, tn_tensor *x, tn_dtype dtype) {
    bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED);
    double end = ldexp(1, tn_dtype_bits(dtype) - is_signed);
    return tn_clamp(s, x, tn_float(s, is_signed ? -end : 0), tn_float(s, floor(nextafter(end, 0))));
}

static tn_tensor *resize_axis(tn_scope *s, const tn_job *job, const axis *a, tn_tensor *x) {
    taps t = a->mode == NEAREST ? nearest_taps(s, job, a)
             : a->mode >= AREA  ? window_taps(s, a)
                                : filter_taps(s, job, a);
    if (!t.weight) return NULL;
    tn_tensor *index = tn_from_data(
        s, t.index, TN_I64, a->mode == NEAREST ? TN_DIMS(a->out) : TN_DIMS(a->out, t.count));
    if (a->mode == NEAREST) return compose_index_select(s, x, a->dim, index);
    if (a->mode == MAX)
        return tn_max_dim(s, compose_index_select(s, x, a->dim, index), a->dim + 1, false, NULL);
    tn_dtype dtype =
        tn_dtype_in(job->dtype, TN_DTYPES_FLOAT) && job->dtype != TN_F64 ? TN_F32 : TN_F64;
    tn_dims none = dims_filled(tn_ndim(x) - a->dim, 0), spare = none;
    spare.size[0] = a->mode == AREA && a->in % a->out != 0;
    x = compose_pad(s, x, none, spare, TN_NONE);
    bool is_fixed = job->dtype == TN_U8 && a->mode != AREA && tn_job_int(job, "fixed_point");
    /* With 15 bits of fraction, sums of pixels are exact in f32. */
    if (is_fixed && round_to_fixed_point(&t, a->out) <= 0x1p15) dtype = TN_F32;
    tn_tensor *weight = table(s, TN_DIMS(a->out, t.count), t.weight, dtype);
    x = tn_apply(s, "resample", INPUTS(tn_to(s, x, dtype, NULL), index, weight),
                 ATTRS(tn_attr_int("dim", a->dim)));
    return is_fixed ? saturated(s, tn_floor(s, compose_with_number(s, "add", x, 0.5)), TN_U8) : x;
}

static tn_status interpolate_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                       tn_tensor **outputs) {
    tn_tensor *x = inputs[INPUT];
    for (int i = tn_job_dims(job, "dims").rank - 1; i >= 0; i--) {
        axis a = axis_of(job, i);
        if (a.in == a.out && a.grown == a.base && a.low == 0 && a.high == 1) continue;
        x = resize_axis(s, job, &a, x);
        if (a.coordinates == CROP) x = fill_outside(s, job, &a, x);
    }
    if (tn_dtype_of(x) != job->dtype && tn_dtype_in(job->dtype, TN_DTYPES_INTEGER))
        x = saturated(s, tn_round(s, x), job->dtype);
    return compose_finish(s, job, x, outputs);
}

const tn_op_def *const interpolate_ops[] = {
    OPERATOR(.name = "interpolate",
             .summary =
                 "Resizes each of `dims`, the last first, to `sizes`, or else to the floor of its "
                 "size times `scales`. `coordinates` says where an output lies in the input, by "
                 "`scales` if given and else by the ratio of the sizes. Its values are ONNX's, "
                 "except that align_corners_fractional is align_corners with the size "
                 "before the floor, and that the two pytorch_nearest ones multiply in f32. "
                 "`mode` is nearest (by `rounding`), linear or cubic, where taps beyond an edge "
                 "repeat it unless exclude_outside, and antialias widens the filter when "
                 "shrinking; or area or max, which pool adaptive windows. tf_crop_and_resize "
                 "takes `region` (starts, then ends, as fractions) and puts `fill` outside the "
                 "input. Integers are rounded to even and saturated; with fixed_point, u8 has "
                 "16-bit weights and is rounded half up after each dimension, as in PyTorch.",
             .inputs = "input sizes#?",
             ATTRIBUTES(INTS_ATTR("dims"), FLOATS_ATTR("scales"), STRING_ATTR("mode", "nearest"),
                        STRING_ATTR("coordinates", "half_pixel"), STRING_ATTR("rounding", "floor"),
                        FLOAT_ATTR("cubic_a", -0.75), INT_ATTR("antialias", 0),
                        INT_ATTR("exclude_outside", 0), FLOATS_ATTR("region"),
                        FLOAT_ATTR("fill", 0), INT_ATTR("fixed_point", 0)),
             .flags = TN_OP_PREFER_DECOMPOSITION, .shapes = interpolate_shapes,
             .decompose = interpolate_decompose,
             .cases =
                 "[1,2,3,N] dims=2,3 scales=2,2 coordinates=asymmetric;"
                 "[2,7,5] {4,9} dims=1,2 rounding=round_prefer_floor;"
                 "[14,2] {46} dims=0 coordinates=pytorch_nearest;"
                 "[2,9] {4} dims=1 coordinates=pytorch_nearest_exact;"
                 "[2,5] dims=1 scales=1.5 coordinates=tf_half_pixel_for_nn rounding=ceil;"
                 "[2,4] {7} dims=1 coordinates=align_corners rounding=round_prefer_ceil;"
                 "[0,3] {5} dims=1;"
                 "@f16,bf16,f32,f64,u8,i32 [1,N,3,4]:0..100 {6,8} dims=2,3 mode=linear;"
                 "@f32,f64 [5,6]:-2..2 {1,11} dims=0,1 mode=linear coordinates=pytorch_half_pixel;"
                 "@f32,f64 [5,6]:-2..2 dims=0,1 scales=0.7,2.3 mode=linear "
                 "coordinates=half_pixel_symmetric;"
                 "@f16,f32,f64 [2,5,6]:-2..2 {8,4} dims=1,2 mode=cubic coordinates=align_corners;"
                 "@f32 [9]:-2..2 dims=0 scales=0.6 mode=cubic coordinates=align_corners_fractional;"
                 "@f32,f64 [13,N]:-2..2 {4} dims=0 mode=cubic antialias=1 exclude_outside=1 "
                 "cubic_a=-0.5;"
                 "@f32,f64 [2,11]:-2..2 {3} dims=1 mode=linear antialias=1;"
                 "@u8 [2,9,7]:0..255 {4,10} dims=1,2 mode=cubic fixed_point=1;"
                 "@u8 [2,9,17]:0..255 {4,5} dims=1,2 mode=linear antialias=1 exclude_outside=1 "
                 "fixed_point=1;"
                 "@f32,f64 [4,5]:-2..2 {3,4} dims=0,1 mode=linear coordinates=tf_crop_and_resize "
                 "region=0.2,-0.3,1.4,0.8 fill=7;"
                 "@f16,f32,f64 [2,7,N] {3,4} dims=1,2 mode=area;"
                 "@f16,f32,f64 [2,7,N] {3,4} dims=1,2 mode=max",
             .tolerance = 64,
             .tolerance_reason =
                 "coordinates and weights may be worked out in the tensor's precision"),
    NULL};
