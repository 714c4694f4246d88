/* Resizing pictures [N, H, W, C]. All but the nearest neighbour give f32. */
#include <math.h>

#include "plugins/savedmodel/node.h"

enum { CUBIC_TABLE_SIZE = 1024 };

static tn_tensor *interpolated(const tf_node *n, tn_tensor *image, const char *mode,
                               const char *coordinates, const char *rounding) {
    return tn_apply(n->s, "interpolate", INPUTS(image, tf_index_vector(n, 1)),
                    ATTRS(tn_attr_ints("dims", (const int64_t[]){2, 3}, 2),
                          tn_attr_string("mode", mode), tn_attr_string("coordinates", coordinates),
                          tn_attr_string("rounding", rounding)));
}

static tn_tensor *float_image(const tf_node *n) {
    return cast_to(n->s, tf_image(n, 0, 4, true), TN_F32);
}

static void nearest(tf_node *n) {
    bool aligns = tf_bool(n, "align_corners", false);
    const char *coordinates = aligns                                    ? "align_corners"
                              : tf_bool(n, "half_pixel_centers", false) ? "pytorch_nearest_exact"
                                                                        : "pytorch_nearest";
    tf_give_image(n,
                  interpolated(n, tf_image(n, 0, 4, true), "nearest", coordinates,
                               aligns ? "round_prefer_ceil" : "floor"),
                  true);
}

static void bilinear(tf_node *n) {
    const char *coordinates = tf_bool(n, "align_corners", false)        ? "align_corners"
                              : tf_bool(n, "half_pixel_centers", false) ? "half_pixel"
                                                                        : "asymmetric";
    tf_give_image(n, interpolated(n, float_image(n), "linear", coordinates, "floor"), true);
}

/* The others weigh, along each dimension in turn, every input for every output. */
typedef struct axis {
    int index;           /* 0 for the height, 1 for the width */
    tn_tensor *in, *out; /* the sizes, as f32 [1] */
    tn_tensor *sources;  /* 0, 1, ... as f32 [in] */
    tn_tensor *targets;  /* and [out, 1] */
} axis;

/* `x` is [N, C, H, W], and `weights` [out, in] for the height (0) or the width (1). */
static tn_tensor *weighed(tn_scope *s, tn_tensor *x, tn_tensor *weights, int index) {
    return index == 0 ? tn_matmul(s, weights, x) : tn_matmul(s, x, tn_transpose(s, weights, 0, 1));
}

/* A product would spread an infinity or a NaN through the weights that are 0. So the finite pixels
 * are weighed alone, and each output counts the infinities of either sign that reach it; a NaN
 * counts as both. */
static tn_tensor *weighed_apart(tn_scope *s, tn_tensor *x, tn_tensor *weights, int index) {
    tn_tensor *zero = tn_float(s, 0), *is_finite = tn_isfinite(s, x), *marks[2], *signs[2];
    tn_tensor *y = weighed(s, tn_where(s, is_finite, x, zero), weights, index);
    for (int is_negative = 0; is_negative < 2; is_negative++) {
        tn_tensor *is_other = APPLY(s, is_negative ? "gt" : "lt", x, zero);
        marks[is_negative] =
            cast_to(s, tn_logical_not(s, tn_logical_or(s, is_finite, is_other)), TN_F32);
        signs[is_negative] = cast_to(s, APPLY(s, is_negative ? "lt" : "gt", weights, zero), TN_F32);
    }
    for (int is_negative = 0; is_negative < 2; is_negative++) {
        tn_tensor *count = tn_add(s, weighed(s, marks[is_negative], signs[0], index),
                                  weighed(s, marks[!is_negative], signs[1], index));
        tn_tensor *infinity = tn_float(s, is_negative ? -INFINITY : INFINITY);
        y = tn_where(s, tn_gt(s, count, zero), tn_add(s, y, infinity), y);
    }
    return y;
}

static tn_graph *record_resampling(tn_scope *outer, tn_tensor *x, tn_tensor *const *weights,
                                   bool is_finite) {
    tn_scope *s = tn_record(outer);
    for (int i = 0; i < 2; i++) x = (is_finite ? weighed : weighed_apart)(s, x, weights[i], i);
    tn_output(s, "", x);
    return tn_graph_finish(outer, s);
}

static void resample(tf_node *n, tn_tensor *(*weights_for)(const tf_node *, const axis *)) {
    tn_scope *s = n->s;
    tn_tensor *x = float_image(n), *weights[2], *y = NULL;
    for (int i = 0; i < 2; i++) {
        tn_tensor *in = size_along(s, x, 2 + i),
                  *out = tn_slice(s, tf_index_vector(n, 1), 0, i, i + 1, 1);
        axis a = {i, cast_to(s, in, TN_F32), cast_to(s, out, TN_F32),
                  cast_to(s, count_to(s, in), TN_F32),
                  tn_unsqueeze(s, cast_to(s, count_to(s, out), TN_F32), 1)};
        weights[i] = weights_for(n, &a);
    }
    if (tn_dtype_in(tn_dtype_of(n->inputs[0]), TN_DTYPES_FLOAT)) {
        tn_tensor *is_finite = tn_isfinite(s, tn_sum(s, x, TN_DIMS(), false));
        tn_graph *usual = record_resampling(s, x, weights, true);
        tn_cond(s, is_finite, usual, record_resampling(s, x, weights, false), &y, 1);
    } else {
        y = weighed(s, weighed(s, x, weights[0], 0), weights[1], 1);
    }
    tf_give_image(n, y, true);
}

static tn_tensor *plus(tn_scope *s, tn_tensor *x, double number) {
    return tn_add(s, x, tn_float(s, number));
}

static tn_tensor *times(tn_scope *s, tn_tensor *x, double number) {
    return tn_mul(s, x, tn_float(s, number));
}

static tn_tensor *within(tn_scope *s, tn_tensor *distance, double reach, tn_tensor *near,
                         tn_tensor *far) {
    return tn_where(s, tn_lt(s, distance, tn_float(s, reach)), near, far ? far : tn_float(s, 0));
}

/* The cubics of Mitchell and Netravali. Those with b = 0 are Keys's, whose a is -c. */
static tn_tensor *cubic(tn_scope *s, tn_tensor *t, double b, double c) {
    const double coefficients[2][4] = {{2 - 1.5 * b - c, -3 + 2 * b + c, 0, 1 - b / 3},
                                       {-b / 6 - c, b + 5 * c, -2 * b - 8 * c, 4 * b / 3 + 4 * c}};
    tn_tensor *pieces[2];
    for (int i = 0; i < 2; i++) {
        pieces[i] = tn_float(s, coefficients[i][0]);
        for (int j = 1; j < 4; j++)
            pieces[i] = plus(s, tn_mul(s, pieces[i], t), coefficients[i][j]);
    }
    return within(s, t, 1, pieces[0], within(s, t, 2, pieces[1], NULL));
}

static tn_tensor *normalised(tn_scope *s, tn_tensor *weights) {
    tn_tensor *total = tn_sum(s, weights, TN_DIMS(1), true);
    return within(s, tn_abs(s, total), 1e-35, tn_float(s, 0), tn_div(s, weights, total));
}

static tn_tensor *step_of(const tf_node *n, const axis *a) {
    tn_scope *s = n->s;
    tn_tensor *plain = tn_div(s, a->in, a->out);
    if (!tf_bool(n, "align_corners", false)) return plain;
    return within(s, a->out, 2, plain, tn_div(s, plus(s, a->in, -1), plus(s, a->out, -1)));
}

/* TensorFlow looks the weights up in a table, so places are rounded to its steps. With half-pixel
 * centres what lies outside is left out; without, it is the edge. */
static tn_tensor *bicubic_weights(const tf_node *n, const axis *a) {
    tn_scope *s = n->s;
    bool is_centred = tf_bool(n, "half_pixel_centers", false);
    double half = is_centred ? 0.5 : 0;
    tn_tensor *place = plus(s, tn_mul(s, plus(s, a->targets, half), step_of(n, a)), -half);
    place = times(s, tn_round(s, times(s, place, CUBIC_TABLE_SIZE)), 1.0 / CUBIC_TABLE_SIZE);
    if (is_centred) return normalised(s, cubic(s, tn_abs(s, tn_sub(s, a->sources, place)), 0, 0.5));
    tn_tensor *weights = tn_float(s, 0), *last = plus(s, a->in, -1);
    for (int tap = -1; tap <= 2; tap++) {
        tn_tensor *source = plus(s, tn_floor(s, place), tap);
        tn_tensor *weight = cubic(s, tn_abs(s, tn_sub(s, source, place)), 0, 0.75);
        source = tn_minimum(s, tn_relu(s, source), last);
        weights = tn_add(s, weights, tn_mul(s, weight, tn_eq(s, source, a->sources)));
    }
    return weights;
}

/* How much of each input lies under the output. The last input reaches on without end. */
static tn_tensor *area_weights(const tf_node *n, const axis *a) {
    tn_scope *s = n->s;
    tn_tensor *step = step_of(n, a), *ends = plus(s, a->sources, 1);
    ends = tn_where(s, tn_lt(s, ends, a->in), ends, tn_float(s, INFINITY));
    tn_tensor *overlap = tn_sub(s, tn_minimum(s, tn_mul(s, plus(s, a->targets, 1), step), ends),
                                tn_maximum(s, tn_mul(s, a->targets, step), a->sources));
    return tn_div(s, tn_relu(s, overlap), step);
}

static tn_tensor *lanczos(tn_scope *s, tn_tensor *t, double radius) {
    tn_tensor *angle = times(s, t, M_PI);
    tn_tensor *product = tn_mul(s, tn_sin(s, angle), tn_sin(s, times(s, angle, 1 / radius)));
    tn_tensor *weight = tn_div(s, times(s, product, radius), tn_mul(s, angle, angle));
    return within(s, t, 1e-3, tn_float(s, 1), within(s, t, radius, weight, NULL));
}

static tn_tensor *kernel_at(const tf_node *n, tn_tensor *t) {
    enum { LANCZOS3, LANCZOS1, LANCZOS5, GAUSSIAN, BOX, TRIANGLE, KEYS };
    tn_scope *s = n->s;
    switch (tf_choice(n, "kernel_type",
                      "lanczos3 lanczos1 lanczos5 gaussian box triangle keyscubic mitchellcubic")) {
    case LANCZOS3: return lanczos(s, t, 3);
    case LANCZOS1: return lanczos(s, t, 1);
    case LANCZOS5: return lanczos(s, t, 5);
    case GAUSSIAN: return within(s, t, 1.5, tn_exp(s, times(s, tn_mul(s, t, t), -2)), NULL);
    case BOX: return times(s, plus(s, tn_sign(s, plus(s, t, -0.5)), -1), -0.5);
    case TRIANGLE: return tn_relu(s, plus(s, tn_neg(s, t), 1));
    case KEYS: return cubic(s, t, 0, 0.5);
    default: return cubic(s, t, 1.0 / 3, 1.0 / 3);
    }
}

static tn_tensor *filter_weights(const tf_node *n, const axis *a) {
    tn_scope *s = n->s;
    tn_tensor *step =
        tn_reciprocal(s, tn_select(s, tf_ensure_shape(s, n->inputs[2], TN_DIMS(2)), 0, a->index));
    tn_tensor *shift = tn_select(s, tf_ensure_shape(s, n->inputs[3], TN_DIMS(2)), 0, a->index);
    tn_tensor *place = tn_sub(s, tn_mul(s, plus(s, a->targets, 0.5), step), tn_mul(s, shift, step));
    tn_tensor *distance = tn_abs(s, tn_sub(s, plus(s, a->sources, 0.5), place));
    if (tf_bool(n, "antialias", true))
        distance = tn_mul(s, distance, tn_reciprocal(s, tn_maximum(s, step, tn_float(s, 1))));
    tn_tensor *is_inside =
        tn_logical_and(s, tn_ge(s, place, tn_float(s, 0)), tn_le(s, place, a->in));
    return tn_mul(s, normalised(s, kernel_at(n, distance)), is_inside);
}

static void bicubic(tf_node *n) { resample(n, bicubic_weights); }

static void area(tf_node *n) { resample(n, area_weights); }

static void scale_and_translate(tf_node *n) { resample(n, filter_weights); }

const tf_translator tf_resize_translators[] = {
    TRANSLATE("ResizeNearestNeighbor", nearest, 2,
              .attributes = "align_corners half_pixel_centers"),
    TRANSLATE("ResizeBilinear", bilinear, 2, .attributes = "align_corners half_pixel_centers"),
    TRANSLATE("ResizeBicubic", bicubic, 2, .attributes = "align_corners half_pixel_centers"),
    TRANSLATE("ResizeArea", area, 2, .attributes = "align_corners"),
    TRANSLATE("ScaleAndTranslate", scale_and_translate, 4, .attributes = "antialias kernel_type"),
    {0},
};
