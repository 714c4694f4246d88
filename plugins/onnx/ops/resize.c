/* Resize, and Upsample, which it replaced. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "plugins/onnx/node.h"

enum { INPUT, ROI, SCALES, SIZES };

typedef struct reals {
    int count;
    double values[2 * TN_MAX_RANK];
} reals;

/* Like onnx_known_dims. */
static bool known_reals(const onnx_node *n, int input, reals *list) {
    list->count = 0;
    if (!onnx_given(n, input) || tn_numel(n->inputs[input]) == 0) return true;
    tn_tensor *known = tn_known_value(n->s, n->inputs[input]);
    if (!known || known == TN_NONE) return false;
    if (tn_numel(known) > 2 * TN_MAX_RANK)
        tn_fail(n->s, TN_ERROR_SHAPE, "input %d has %" PRId64 " elements, too many for any rank",
                input, tn_numel(known));
    if (tn_to_host(n->s, known, list->values, sizeof list->values, TN_F64) != TN_OK) return false;
    list->count = (int)tn_numel(known);
    return true;
}

/* Resizes the dimensions whose scale is on one side of 1. Until opset 11, nearest rounds up where
 * it shrinks and down where it grows. */
static tn_tensor *resize_one_way(const onnx_node *n, tn_tensor *x, const reals *scales,
                                 const char *mode, bool shrinks) {
    tn_dims dims = TN_DIMS();
    double chosen[TN_MAX_RANK];
    for (int d = 0; d < scales->count; d++)
        if (scales->values[d] != 1 && (scales->values[d] < 1) == shrinks) {
            chosen[dims.rank] = scales->values[d];
            dims.size[dims.rank++] = d;
        }
    if (dims.rank == 0) return x;
    return tn_apply(n->s, "interpolate", INPUTS(x),
                    ATTRS(dims_attr("dims", &dims), tn_attr_floats("scales", chosen, dims.rank),
                          tn_attr_string("mode", mode), tn_attr_string("coordinates", "asymmetric"),
                          tn_attr_string("rounding", shrinks ? "ceil" : "floor")));
}

static void upsample(onnx_node *n) {
    tn_tensor *x = n->inputs[INPUT];
    const char *mode = onnx_choice(n, "mode", "nearest linear bilinear") ? "linear" : "nearest";
    bool has_attribute = onnx_is_attribute(n, "scales", 1);
    reals scales;
    if (!knows_rank(x) || !known_reals(n, 1, &scales)) {
        onnx_defer(n, tn_ndim(x));
        return;
    }
    const double *given = has_attribute ? onnx_floats(n, "scales", &scales.count) : scales.values;
    if (scales.count != tn_ndim(x) || scales.count == 0) {
        tn_fail(n->s, TN_ERROR_SHAPE, "there are %d scales for %d dimensions", scales.count,
                tn_ndim(x));
        return;
    }
    memmove(scales.values, given, (size_t)scales.count * sizeof *given);
    n->outputs[0] =
        resize_one_way(n, resize_one_way(n, x, &scales, mode, true), &scales, mode, false);
}

/* Replaces the sizes by the nearest that keep the aspect ratio, and gives their scale. */
static void keep_aspect(const onnx_node *n, const tn_dims *axes, bool is_inside, tn_dims *sizes,
                        reals *scales) {
    tn_tensor *x = n->inputs[INPUT];
    double scale = is_inside ? INFINITY : 0;
    for (int i = 0; i < axes->rank; i++) {
        int dim = tn_wrap_dim(n->s, axes->size[i], tn_ndim(x));
        scale = (is_inside ? fmin : fmax)(scale, (double)sizes->size[i] / (double)tn_size(x, dim));
    }
    for (int i = 0; i < axes->rank && !onnx_failed(n); i++) {
        double size = floor(scale * (double)tn_size(x, (int)axes->size[i]) + 0.5);
        sizes->size[i] = (int64_t)fmax(fmin(size, 0x1p62), -1);
        scales->values[i] = scale;
    }
    scales->count = axes->rank;
}

static void resize(onnx_node *n) {
    enum { STRETCH, NOT_LARGER };
    if (n->opset < 11) {
        if (onnx_given(n, SCALES) || onnx_given(n, SIZES))
            tn_fail(n->s, TN_ERROR_FORMAT, "input %d is not supported before opset 11",
                    onnx_given(n, SCALES) ? SCALES : SIZES);
        if (onnx_check_attributes(n, "mode")) upsample(n);
        return;
    }
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[INPUT], *sizes = onnx_index_input(n, SIZES);
    if (sizes != TN_NONE && tn_numel(sizes) == 0) sizes = TN_NONE;
    const char *coordinates = onnx_string(n, "coordinate_transformation_mode", "half_pixel");
    onnx_choice(n, "coordinate_transformation_mode",
                "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                "tf_half_pixel_for_nn tf_crop_and_resize");
    onnx_choice(n, "mode", "nearest linear cubic");
    const char *rounding = onnx_string(n, "nearest_mode", "");
    if (*rounding)
        onnx_choice(n, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    int policy = onnx_choice(n, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    bool keeps_aspect = policy != STRETCH && sizes != TN_NONE;
    reals scales, region = {0};
    tn_dims axes = onnx_dims(n, "axes"), known_sizes;
    if (!knows_rank(x) || !known_reals(n, SCALES, &scales) ||
        (strcmp(coordinates, "tf_crop_and_resize") == 0 && !known_reals(n, ROI, &region)) ||
        (keeps_aspect && !(knows_shape(x) && onnx_known_dims(n, SIZES, &known_sizes)))) {
        onnx_defer(n, tn_ndim(x));
        return;
    }
    if ((scales.count > 0) == (sizes != TN_NONE))
        tn_fail(s, TN_ERROR_FORMAT, "exactly one of scales and sizes must be given");
    if (axes.rank == 0)
        for (; axes.rank < tn_ndim(x); axes.rank++) axes.size[axes.rank] = axes.rank;
    if (keeps_aspect) {
        keep_aspect(n, &axes, policy == NOT_LARGER, &known_sizes, &scales);
        sizes = tn_ints(s, known_sizes.size, known_sizes.rank);
    }
    n->outputs[0] = tn_apply(
        s, "interpolate", INPUTS(x, sizes),
        ATTRS(dims_attr("dims", &axes), tn_attr_floats("scales", scales.values, scales.count),
              tn_attr_string("mode", onnx_string(n, "mode", "nearest")),
              tn_attr_string("coordinates", coordinates),
              tn_attr_string("rounding", *rounding ? rounding : "round_prefer_floor"),
              tn_attr_float("cubic_a", onnx_float(n, "cubic_coeff_a", -0.75)),
              tn_attr_int("antialias", onnx_int(n, "antialias", 0) != 0),
              tn_attr_int("exclude_outside", onnx_int(n, "exclude_outside", 0) != 0),
              tn_attr_floats("region", region.values, region.count),
              tn_attr_float("fill", onnx_float(n, "extrapolation_value", 0))));
}

const onnx_translator onnx_resize_translators[] = {
    {"Resize", resize, 1, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     NULL},
    {"Upsample", upsample, 1, 2, "mode scales", NULL},
    {0},
};
