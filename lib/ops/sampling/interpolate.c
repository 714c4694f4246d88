/* Resizing, one dimension at a time: each output is a weighted sum of a few inputs, its taps. */
#include "lib/ops/gradient.h"
#include "lib/ops/sampling/taps.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { INPUT, SIZES, ORIGINAL }; /* the last is for the gradient */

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
    if (resize_mode_of(job) > NEAREST && job->dtype == TN_BOOL)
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

static tn_status check_sizes(const tn_job *job, int number, int dim, int64_t in, int64_t out) {
    tn_scope *s = job->scope;
    const tn_attr *scales = tn_job_attr(job, "scales");
    if (in == 0 && out > 0)
        return tn_fail(s, TN_ERROR_SHAPE, "dimension %d is empty, so it cannot grow", dim);
    if (in > INT32_MAX || out > INT32_MAX)
        return tn_fail(s, TN_ERROR_SHAPE,
                       "dimension %d cannot be resized from %" PRId64 " to %" PRId64
                       ": the limit is 2^31",
                       dim, in, out);
    if (in > 0 && out > 0 && scales->count && scales->as.floats[number] * (double)in < 0.25)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the scale %g leaves nothing of dimension %d",
                       scales->as.floats[number], dim);
    return TN_OK;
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
        if (check_sizes(job, i, dim, in, out) != TN_OK) return tn_scope_status(s);
        shape.size[dim] = out;
    }
    job->outputs[0]->shape = shape;
    return tn_scope_status(s);
}

static tn_status backward_shapes(tn_job *job) {
    tn_scope *s = job->scope;
    tn_dims dims = tn_job_dims(job, "dims"), *shape = &job->outputs[0]->shape;
    const tn_dims *resized = &job->inputs[0]->shape;
    uint32_t mask;
    if (rule_expect_rank(job, 0, 1, TN_MAX_RANK - 1, "a gradient with a dimension to resize") ||
        rule_dims_mask(job, &mask) || check_attributes(job, dims.rank) ||
        rule_host_shape(job, SIZES, shape) || shape->rank == TN_UNKNOWN ||
        rule_expect_rank(job, 0, shape->rank, shape->rank, "as many dimensions as sizes"))
        return tn_scope_status(s);
    if (resize_mode_of(job) == MAX && !tn_operand_present(job->inputs[ORIGINAL]))
        return tn_fail(s, TN_ERROR_ARGUMENT, "the mode max needs the input");
    tn_dims expected = *shape;
    for (int i = 0; i < dims.rank; i++) {
        int dim = tn_wrap_dim(s, dims.size[i], shape->rank);
        expected.size[dim] = resized->size[dim];
        check_sizes(job, i, dim, shape->size[dim], resized->size[dim]);
    }
    rule_expect_shape(job, 0, "the gradient", expected);
    return rule_expect_shape(job, ORIGINAL, "the input", *shape);
}

static tn_tensor *table(tn_scope *s, tn_dims shape, const double *values, tn_dtype dtype) {
    void *converted = tn_scope_alloc(s, (size_t)tn_dims_product(&shape), sizeof(double));
    if (converted) tn_convert(converted, dtype, values, TN_F64, tn_dims_product(&shape));
    return tn_from_data(s, converted, dtype, shape);
}

/* `shape`, followed by a 1 for each dimension of the job's after the taps' own. */
static tn_dims along_taps(const tn_job *job, const tn_taps *t, tn_dims shape) {
    return dims_joined(shape, dims_filled(job->outputs[0]->shape.rank - 1 - t->dim, 1));
}

/* Bools that show the outputs with taps, or TN_NONE if all have some. The others get valid ones. */
static tn_tensor *find_inside(tn_scope *s, const tn_job *job, const tn_taps *t) {
    double *inside = tn_scope_alloc(s, (size_t)t->out, sizeof *inside);
    bool all = true;
    for (int64_t y = 0; inside && y < t->out; y++) {
        int64_t *index = t->index + y * t->count;
        inside[y] = index[0] != t->in;
        if (inside[y]) continue;
        all = false;
        memset(index, 0, (size_t)t->count * sizeof *index);
    }
    return all ? TN_NONE : table(s, along_taps(job, t, TN_DIMS(t->out)), inside, TN_BOOL);
}

static tn_tensor *saturated(tn_scope *s, tn_tensor *x, tn_dtype dtype) {
    bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED);
    double end = ldexp(1, tn_dtype_bits(dtype) - is_signed);
    return tn_clamp(s, x, tn_float(s, is_signed ? -end : 0), tn_float(s, floor(nextafter(end, 0))));
}

static tn_tensor *index_of(tn_scope *s, const tn_taps *t) {
    return tn_from_data(s, t->index, TN_I64, TN_DIMS(t->out, t->count));
}

/* With the mode max, `winners` may ask for the tap that each output took. */
static tn_tensor *apply_taps(tn_scope *s, const tn_job *job, const tn_taps *t, tn_tensor *x,
                             tn_tensor **winners) {
    const resize_mode mode = resize_mode_of(job);
    if (mode == NEAREST)
        return compose_index_select(s, x, t->dim,
                                    tn_from_data(s, t->index, TN_I64, TN_DIMS(t->out)));
    if (mode == MAX)
        return tn_max_dim(s, compose_index_select(s, x, t->dim, index_of(s, t)), t->dim + 1, false,
                          winners);
    tn_dtype dtype =
        tn_dtype_in(job->dtype, TN_DTYPES_FLOAT) && job->dtype != TN_F64 ? TN_F32 : TN_F64;
    /* A tap that is not used reads a zero from just past the end. */
    tn_dims none = dims_filled(tn_ndim(x) - t->dim, 0), spare = none;
    spare.size[0] = mode == AREA && t->in % t->out != 0;
    x = compose_pad(s, x, none, spare, TN_NONE);
    bool is_fixed = job->dtype == TN_U8 && mode != AREA && tn_job_int(job, "fixed_point");
    /* With 15 bits of fraction, sums of pixels are exact in f32. */
    if (is_fixed && t->fraction_bits <= 15) dtype = TN_F32;
    tn_tensor *weight = table(s, TN_DIMS(t->out, t->count), t->weight, dtype);
    x = tn_apply(s, "resample", INPUTS(tn_to(s, x, dtype, NULL), index_of(s, t), weight),
                 ATTRS(tn_attr_int("dim", t->dim)));
    return is_fixed ? saturated(s, tn_floor(s, compose_with_number(s, "add", x, 0.5)), TN_U8) : x;
}

/* One dimension of a resizing, as its gradient needs it. */
typedef struct resize_step {
    tn_taps taps;
    tn_tensor *inside, *winners;
} resize_step;

/* Lists the steps, the first first, and gives their number. Takes `*x` through them, unless that
 * is TN_NONE. */
static int take_steps(tn_scope *s, const tn_job *job, resize_step *steps, tn_tensor **x) {
    int count = 0;
    for (int i = tn_job_dims(job, "dims").rank - 1; i >= 0; i--) {
        resize_step *step = &steps[count];
        if (!tn_interpolate_taps(job, i, &step->taps)) continue;
        count++;
        step->inside = find_inside(s, job, &step->taps);
        step->winners = NULL;
        if (*x == TN_NONE) continue;
        *x = apply_taps(s, job, &step->taps, *x, resize_is_backward(job) ? &step->winners : NULL);
        if (step->inside == TN_NONE) continue;
        *x =
            tn_where(s, step->inside, *x, tn_scalar(s, tn_job_float(job, "fill"), tn_dtype_of(*x)));
    }
    return count;
}

static tn_status interpolate_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                       tn_tensor **outputs) {
    tn_tensor *x = inputs[INPUT];
    resize_step steps[TN_MAX_RANK];
    take_steps(s, job, steps, &x);
    if (tn_dtype_of(x) != job->dtype && tn_dtype_in(job->dtype, TN_DTYPES_INTEGER))
        x = saturated(s, tn_round(s, x), job->dtype);
    return compose_finish(s, job, x, outputs);
}

/* Each tap's share of the gradient goes to its input, or if it is not used to one past the end. */
static tn_tensor *undo_step(tn_scope *s, const tn_job *job, const resize_step *step, tn_tensor *g) {
    const tn_taps *t = &step->taps;
    if (step->inside != TN_NONE) g = only_where(s, step->inside, g);
    tn_dims shape = tn_shape(g);
    shape.size[t->dim] = t->in + 1;
    tn_tensor *zeros = tn_expand(s, tn_scalar(s, 0, tn_dtype_of(g)), shape);
    g = tn_unsqueeze(s, g, t->dim + 1);
    if (step->winners) {
        tn_tensor *each = tn_reshape(s, compose_counting(s, 0, 1, t->count),
                                     along_taps(job, t, TN_DIMS(t->count)));
        g = only_where(s, tn_eq(s, tn_unsqueeze(s, step->winners, t->dim + 1), each), g);
    } else {
        g = tn_mul(
            s, g,
            table(s, along_taps(job, t, TN_DIMS(t->out, t->count)), t->weight, tn_dtype_of(g)));
    }
    return tn_slice(s, add_at_indices(s, zeros, t->dim, index_of(s, t), g), t->dim, 0, t->in, 1);
}

static tn_status backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    if (tn_numel(inputs[0]) == 0)
        return compose_finish(s, job, tn_zeros(s, job->dtype, job->outputs[0]->shape), outputs);
    tn_tensor *x = resize_mode_of(job) == MAX ? tn_detach(s, inputs[ORIGINAL]) : TN_NONE;
    tn_tensor *g = compose_widen(s, inputs[0]);
    resize_step steps[TN_MAX_RANK];
    for (int i = take_steps(s, job, steps, &x) - 1; i >= 0 && tn_scope_status(s) == TN_OK; i--)
        g = undo_step(s, job, &steps[i], g);
    return compose_finish(s, job, g, outputs);
}

static tn_status interpolate_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *x = d->inputs[INPUT];
    return give_gradient(s, d,
                         tn_apply(s, "interpolate_backward",
                                  INPUTS(d->output_gradients[0], sizes_of(s, x),
                                         resize_mode_of(job) == MAX ? x : TN_NONE),
                                  job->attrs, job->attr_count));
}

#define RESIZE_ATTRIBUTES                                                                          \
    ATTRIBUTES(INTS_ATTR("dims"), FLOATS_ATTR("scales"), STRING_ATTR("mode", "nearest"),           \
               STRING_ATTR("coordinates", "half_pixel"), STRING_ATTR("rounding", "floor"),         \
               FLOAT_ATTR("cubic_a", -0.75), INT_ATTR("antialias", 0),                             \
               INT_ATTR("exclude_outside", 0), FLOATS_ATTR("region"), FLOAT_ATTR("fill", 0),       \
               INT_ATTR("fixed_point", 0))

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
             .inputs = "input sizes#?", RESIZE_ATTRIBUTES, .flags = TN_OP_PREFER_DECOMPOSITION,
             .shapes = interpolate_shapes, .decompose = interpolate_decompose,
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
                 "coordinates and weights may be worked out in the tensor's precision",
             .gradient = interpolate_gradient, .saves = "mode=max:input"),
    OPERATOR(.name = "interpolate_backward",
             .summary = "The gradient of interpolate's input, whose shape is sizes, from that of "
                        "its result. Only the mode max needs that input.",
             .inputs = "gradient sizes# input?", RESIZE_ATTRIBUTES, .dtypes = TN_DTYPES_FLOAT,
             .flags = TN_OP_PREFER_DECOMPOSITION, .shapes = backward_shapes,
             .decompose = backward_decompose,
             .cases = "[1,2,6,8]:-1..1 {1,2,3,4} dims=2,3 coordinates=asymmetric;"
                      "[2,3,6,17]:-1..1 {2,3,19,7} dims=2,3 mode=linear;"
                      "[2,8,4]:-1..1 {2,5,6} dims=1,2 mode=cubic coordinates=align_corners;"
                      "[4,18]:-1..1 {13,18} dims=0 mode=cubic antialias=1 exclude_outside=1;"
                      "[3,4]:-1..1 {4,5} dims=0,1 mode=linear coordinates=tf_crop_and_resize "
                      "region=0.2,-0.3,1.4,0.8 fill=7;"
                      "[2,3,4]:-1..1 {2,7,9} dims=1,2 mode=area; [2,0] {2,3} dims=1;"
                      "[2,3,4]:-1..1 {2,7,9} [2,7,9] dims=1,2 mode=max",
             .tolerance = 64, .tolerance_reason = "as for interpolate"),
    NULL};
