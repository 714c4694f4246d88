/* Sampling pictures [N, H, W, C] at computed places: crops by boxes, and projective transforms. */
#include "plugins/savedmodel/node.h"

static tn_tensor *last_index(tn_scope *s, tn_tensor *image, int dim) {
    return cast_to(s, tn_sub(s, size_along(s, image, 1 + dim), tn_int(s, 1)), TN_F32);
}

static tn_tensor *is_within(tn_scope *s, tn_tensor *place, tn_tensor *last) {
    return tn_logical_and(s, tn_ge(s, place, tn_float(s, 0)), tn_le(s, place, last));
}

/* The pixels of `pictures` [K] at whole rows and columns [K, h, w], or `fill` outside. They are
 * gathered from the flattened batch, so that no picture is copied for each crop. */
static tn_tensor *pixels_at(tn_scope *s, tn_tensor *image, tn_tensor *pictures,
                            tn_tensor *const places[2], tn_tensor *fill) {
    tn_tensor *index = append_dims(s, pictures, 2), *is_inside = tn_bool(s, true);
    for (int dim = 0; dim < 2; dim++) {
        tn_tensor *fits = is_within(s, places[dim], last_index(s, image, dim));
        is_inside = tn_logical_and(s, is_inside, fits);
        index = tn_add(s, tn_mul(s, index, size_along(s, image, 1 + dim)),
                       cast_to(s, tn_where(s, fits, places[dim], tn_float(s, 0)), TN_I64));
    }
    return tn_where(s, tn_unsqueeze(s, is_inside, -1),
                    APPLY(s, "index_select", tn_flatten(s, image, 0, 2), index), fill);
}

static tn_tensor *between(tn_scope *s, tn_tensor *a, tn_tensor *b, tn_tensor *place) {
    tn_tensor *fraction = tn_unsqueeze(s, tn_sub(s, place, tn_floor(s, place)), -1);
    return tn_add(s, a, tn_mul(s, tn_sub(s, b, a), fraction));
}

static tn_tensor *sampled(tn_scope *s, tn_tensor *image, tn_tensor *pictures, tn_tensor *places[2],
                          bool is_nearest, tn_tensor *fill) {
    if (is_nearest) {
        tn_tensor *rounded[2];
        for (int dim = 0; dim < 2; dim++)
            rounded[dim] = tn_trunc(
                s, tn_add(s, places[dim], tn_mul(s, tn_sign(s, places[dim]), tn_float(s, 0.5))));
        return pixels_at(s, image, pictures, rounded, fill);
    }
    tn_tensor *rows[2], *sides[2];
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 2; j++) {
            tn_tensor *corner[] = {APPLY(s, i ? "ceil" : "floor", places[0]),
                                   APPLY(s, j ? "ceil" : "floor", places[1])};
            sides[j] = pixels_at(s, image, pictures, corner, fill);
        }
        rows[i] = between(s, sides[0], sides[1], places[1]);
    }
    return between(s, rows[0], rows[1], places[0]);
}

static tn_tensor *float_pictures(const tf_node *n) {
    return cast_to(n->s, tf_ensure_shape(n->s, n->inputs[0], unknown_shape(4)), TN_F32);
}

/* Where each box, (y1, x1, y2, x2) in fractions, samples one dimension: [boxes, samples]. */
static tn_tensor *crop_places(const tf_node *n, int dim, tn_tensor *last) {
    tn_scope *s = n->s;
    tn_tensor *low = tn_slice(s, n->inputs[1], 1, dim, dim + 1, 1);
    tn_tensor *high = tn_slice(s, n->inputs[1], 1, dim + 2, dim + 3, 1);
    tn_tensor *count = tn_slice(s, tf_index(n, 3), 0, dim, dim + 1, 1);
    tn_tensor *gaps = cast_to(s, tn_sub(s, count, tn_int(s, 1)), TN_F32);
    tn_tensor *step = tn_div(s, tn_mul(s, tn_sub(s, high, low), last), gaps);
    tn_tensor *spread = tn_add(s, tn_mul(s, low, last), tn_mul(s, count_to(s, count), step));
    tn_tensor *centre = tn_mul(s, tn_mul(s, tn_add(s, low, high), tn_float(s, 0.5)), last);
    return tn_where(s, tn_gt(s, gaps, tn_float(s, 0)), spread, centre);
}

/* A place that lies outside, however little, is moved to where it gets nothing but the fill. */
static void crop_and_resize(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *image = float_pictures(n), *places[2];
    for (int dim = 0; dim < 2; dim++) {
        tn_tensor *last = last_index(s, image, dim), *place = crop_places(n, dim, last);
        places[dim] = tn_unsqueeze(
            s, tn_where(s, is_within(s, place, last), place, tn_float(s, -1)), 2 - dim);
    }
    n->outputs[0] =
        sampled(s, image, tf_index(n, 2), places, tf_choice(n, "method", "bilinear nearest"),
                tn_float(s, tf_float(n, "extrapolation_value", 0)));
}

/* TensorFlow mirrors about the picture's outer edges, but wraps from its last pixel to
 * its first. */
static tn_tensor *brought_inside(const tf_node *n, tn_tensor *place, tn_tensor *last) {
    enum { CONSTANT, REFLECT, WRAP };
    tn_scope *s = n->s;
    int mode = tf_choice(n, "fill_mode", "CONSTANT REFLECT WRAP NEAREST");
    tn_tensor *one = tn_float(s, 1), *size = tn_add(s, last, one), *period = tn_add(s, size, size);
    tn_tensor *moved = place;
    if (mode == CONSTANT) return place;
    if (mode == REFLECT) {
        moved = tn_remainder(s, place, period);
        moved = tn_where(s, tn_lt(s, moved, size), moved, tn_sub(s, tn_sub(s, period, moved), one));
    } else if (mode == WRAP) {
        tn_tensor *turns = tn_trunc(s, tn_div(s, place, tn_maximum(s, last, one)));
        turns = tn_where(s, tn_lt(s, place, tn_float(s, 0)), tn_sub(s, turns, one), turns);
        moved = tn_sub(s, place, tn_mul(s, turns, size));
    }
    return tn_where(s, is_within(s, place, last), place, tn_minimum(s, tn_relu(s, moved), last));
}

/* Each transform is the first eight entries of a matrix that takes (column, row, 1) of the result
 * to the picture. */
static void project(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *image = float_pictures(n), *steps[2], *terms[3], *places[2];
    for (int dim = 0; dim < 2; dim++)
        steps[dim] = along(s, count_to(s, tn_slice(s, tf_index(n, 2), 0, dim, dim + 1, 1)), dim, 2);
    for (int i = 0; i < 3; i++) {
        tn_tensor *entries[3] = {[2] = tn_float(s, 1)};
        for (int j = 0; j < 3 && 3 * i + j < 8; j++)
            entries[j] = append_dims(s, tn_select(s, n->inputs[1], 1, 3 * i + j), 2);
        terms[i] =
            tn_add(s, tn_add(s, tn_mul(s, entries[0], steps[1]), tn_mul(s, entries[1], steps[0])),
                   entries[2]);
    }
    for (int dim = 0; dim < 2; dim++)
        places[dim] =
            brought_inside(n, tn_div(s, terms[1 - dim], terms[2]), last_index(s, image, dim));
    tf_give(n, sampled(s, image, count_to(s, size_along(s, image, 0)), places,
                       tf_choice(n, "interpolation", "BILINEAR NEAREST"),
                       n->input_count > 3 ? n->inputs[3] : tn_float(s, 0)));
}

const tf_translator tf_sampling_translators[] = {
    TRANSLATE("CropAndResize", crop_and_resize, 4, .attributes = "extrapolation_value method"),
    TRANSLATE("ImageProjectiveTransformV2", project, 3,
              .attributes = "dtype fill_mode interpolation"),
    TRANSLATE("ImageProjectiveTransformV3", project, 4,
              .attributes = "dtype fill_mode interpolation"),
    {0},
};
