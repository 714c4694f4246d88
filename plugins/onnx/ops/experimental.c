/* The experimental operators of the first opsets, which converters from Caffe2, CNTK and Core ML
 * wrote. ONNX has dropped them, and ONNX Runtime still runs them. */
#include "plugins/onnx/node.h"

static tn_tensor *times(const onnx_node *n, tn_tensor *x, const char *attribute) {
    return tn_mul(n->s, x, tn_float(n->s, onnx_float(n, attribute, 1)));
}

static void affine(onnx_node *n) {
    tn_tensor *beta = tn_float(n->s, onnx_float(n, "beta", 0));
    onnx_give(n, tn_add(n->s, times(n, n->inputs[0], "alpha"), beta));
}

static void scale(onnx_node *n) { onnx_give(n, times(n, n->inputs[0], "scale")); }

/* alpha * f(beta * x), where `data` names f. */
static void scaled_activation(onnx_node *n) {
    tn_tensor *y = onnx_translate_as(n, n->data, INPUTS(times(n, n->inputs[0], "beta")));
    onnx_give(n, times(n, y, "alpha"));
}

static void image_scaler(onnx_node *n) {
    tn_scope *s = n->s;
    int count;
    const double *values = onnx_floats(n, "bias", &count);
    tn_tensor *y = times(n, n->inputs[0], "scale");
    if (count) {
        tn_tensor *bias = tn_from_data(s, values, TN_F64, TN_DIMS(count, 1, 1));
        y = tn_add(s, y, cast_to(s, bias, tn_dtype_of(y)));
    }
    onnx_give(n, y);
}

/* border is (left, top, right, bottom), and scale the (height, width) that replace its last two. */
static void crop(onnx_node *n) {
    tn_dims border = onnx_dims(n, "border"), size = onnx_dims(n, "scale");
    bool is_valid = border.rank == 4 && (size.rank == 0 || size.rank == 2);
    for (int i = 0; i < border.rank; i++) is_valid &= border.size[i] >= 0;
    if (!is_valid) {
        tn_fail(n->s, TN_ERROR_FORMAT, "border must have 4 sizes, and scale 2 or none");
        return;
    }
    tn_tensor *x = n->inputs[0];
    for (int d = 0; d < 2; d++) {
        int64_t start = border.size[1 - d], after = border.size[3 - d];
        x = size.rank ? tn_narrow(n->s, x, 2 + d, start, size.size[d])
                      : tn_slice(n->s, x, 2 + d, start, after ? -after : INT64_MAX, 1);
    }
    n->outputs[0] = x;
}

/* The shape is an attribute, the input's values or the input's own, followed by extra_shape. */
static void constant_fill(onnx_node *n) {
    tn_scope *s = n->s;
    tn_dims shape = onnx_dims(n, "shape"), extra = onnx_dims(n, "extra_shape");
    tn_tensor *sizes = onnx_is_attribute(n, "shape", 0) || !onnx_given(n, 0)
                           ? tn_ints(s, shape.size, shape.rank)
                       : onnx_int(n, "input_as_shape", 0) ? onnx_index_input(n, 0)
                                                          : tn_shape_tensor(s, n->inputs[0]);
    tn_tensor *value = tn_scalar(s, onnx_float(n, "value", 0), onnx_dtype(n, "dtype", TN_F32));
    n->outputs[0] = APPLY(s, "expand", value, JOIN(s, sizes, tn_ints(s, extra.size, extra.rank)));
}

const onnx_translator onnx_experimental_translators[] = {
    {"Affine", affine, 1, 1, "alpha beta", NULL},
    {"ConstantFill", constant_fill, 0, 1, "dtype extra_shape input_as_shape shape value", NULL},
    {"Crop", crop, 1, 1, "border scale", NULL},
    {"ImageScaler", image_scaler, 1, 1, "bias scale", NULL},
    {"ParametricSoftplus", scaled_activation, 1, 1, "alpha beta", "Softplus"},
    {"Scale", scale, 1, 1, "scale", NULL},
    {"ScaledTanh", scaled_activation, 1, 1, "alpha beta", "Tanh"},
    {0},
};
