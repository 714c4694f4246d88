/* The operators of object detection. */
#include "plugins/onnx/node.h"

/* Boxes as (low corner, high corner), from any two opposite corners or from a centre and a size. */
static tn_tensor *ordered_corners(const onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *first = tn_slice(s, n->inputs[0], -1, 0, 2, 1);
    tn_tensor *second = tn_slice(s, n->inputs[0], -1, 2, INT64_MAX, 1);
    if (!onnx_int(n, "center_point_box", 0))
        return tn_cat(s, INPUTS(tn_minimum(s, first, second), tn_maximum(s, first, second)), -1);
    tn_tensor *half = tn_mul(s, second, tn_float(s, 0.5));
    return tn_cat(s, INPUTS(tn_sub(s, first, half), tn_add(s, first, half)), -1);
}

/* An optional input of one element; an empty one counts as absent. */
static tn_tensor *setting(const onnx_node *n, int input, tn_tensor *otherwise) {
    return onnx_given(n, input) && tn_numel(n->inputs[input]) != 0 ? onnx_scalar_input(n, input)
                                                                   : otherwise;
}

static void non_max_suppression(onnx_node *n) {
    tn_scope *s = n->s;
    n->outputs[0] =
        APPLY(s, "nms", ordered_corners(n), n->inputs[1], setting(n, 3, tn_scalar(s, 0, TN_F32)),
              setting(n, 4, TN_NONE), setting(n, 2, INTS(s, 0)));
}

/* Opset 16 brought the half-pixel shift, and made it the default. */
static void roi_align(onnx_node *n) {
    const char *name = "coordinate_transformation_mode";
    bool is_aligned = (n->opset >= 16 || onnx_has(n, name)) &&
                      onnx_choice(n, name, "half_pixel output_half_pixel") == 0;
    onnx_choice(n, "mode", "avg max");
    tn_dims size = TN_DIMS(onnx_int(n, "output_height", 1), onnx_int(n, "output_width", 1));
    n->outputs[0] =
        tn_apply(n->s, "roi_align", n->inputs, 3,
                 ATTRS(dims_attr("size", &size),
                       tn_attr_float("spatial_scale", onnx_float(n, "spatial_scale", 1)),
                       tn_attr_int("sampling_ratio", onnx_int(n, "sampling_ratio", 0)),
                       tn_attr_int("aligned", is_aligned),
                       tn_attr_string("mode", onnx_string(n, "mode", "avg"))));
}

static void max_roi_pool(onnx_node *n) {
    tn_scope *s = n->s;
    onnx_require(n, "pooled_shape");
    tn_dims size = onnx_dims(n, "pooled_shape");
    tn_tensor *boxes = tn_slice(s, n->inputs[1], 1, 1, INT64_MAX, 1);
    tn_tensor *batch = cast_to(s, tn_select(s, n->inputs[1], 1, 0), TN_I64);
    n->outputs[0] =
        tn_apply(s, "roi_pool", INPUTS(n->inputs[0], boxes, batch),
                 ATTRS(dims_attr("size", &size),
                       tn_attr_float("spatial_scale", onnx_float(n, "spatial_scale", 1))));
}

const onnx_translator onnx_detection_translators[] = {
    {"MaxRoiPool", max_roi_pool, 2, 2, "pooled_shape spatial_scale", NULL},
    {"NonMaxSuppression", non_max_suppression, 2, 5, "center_point_box", NULL},
    {"RoiAlign", roi_align, 3, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     NULL},
    {0},
};
