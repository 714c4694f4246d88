/* The operators whose early versions took other arguments, in terms of their later ones. */
#include <string.h>

#include "plugins/onnx/import.h"

static void as_later(onnx_node *n) { onnx_translate_as(n, n->op_type, n->inputs, n->input_count); }

/* Lines the second input up with the first from this axis on, not with its end. */
static void broadcast_from(onnx_node *n, int axis) {
    tn_tensor *a = n->inputs[0], *b = n->inputs[1];
    if (!knows_rank(a) || !knows_rank(b)) {
        bool compares = position_among(n->op_type, "Equal Greater Less") >= 0;
        onnx_defer_as(n, &(tn_promise){compares ? TN_BOOL : tn_dtype_of(a), tn_shape(a)}, 1);
        return;
    }
    int missing = tn_ndim(a) - tn_wrap_dim(n->s, axis, tn_ndim(a)) - tn_ndim(b);
    onnx_translate_as(n, n->op_type, INPUTS(a, append_dims(n->s, b, missing)));
}

static void binary(onnx_node *n) {
    if (onnx_int(n, "broadcast", 0) && onnx_has(n, "axis"))
        broadcast_from(n, onnx_axis(n, 0));
    else
        as_later(n);
}

/* A vector of slopes has one for each channel. */
static void prelu(onnx_node *n) {
    if (tn_ndim(n->inputs[1]) > 1 || (knows_rank(n->inputs[0]) && tn_ndim(n->inputs[0]) < 2))
        as_later(n);
    else
        broadcast_from(n, 1);
}

/* The dtype was given by its name in TensorProto.DataType. */
static void cast(onnx_node *n) {
    const char *names = "UNDEFINED FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 "
                        "DOUBLE UINT32 UINT64";
    for (int i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i].name, "to") == 0 && n->attributes[i].type == ONNX_STRING) {
            int code = onnx_choice(n, "to", names);
            if (!onnx_dtype_from_code(code))
                tn_fail(n->s, TN_ERROR_UNSUPPORTED, "%s is not supported",
                        onnx_refused_dtype(code));
            n->outputs[0] = cast_to(n->s, n->inputs[0], onnx_dtype_from_code(code));
            return;
        }
    as_later(n);
}

static void concat(onnx_node *n) {
    onnx_give(n, tn_cat(n->s, n->inputs, n->input_count, onnx_axis(n, 1)));
}

/* As for a batch norm, only a node that names its second output is taken to be training. */
static void dropout(onnx_node *n) {
    tn_scope *s = n->s;
    bool trains = onnx_wants(n, 1) && !onnx_int(n, "is_test", 0);
    onnx_translate_as(n, "Dropout", INPUTS(n->inputs[0], TN_NONE, tn_scalar(s, trains, TN_BOOL)));
    if (trains) n->outputs[1] = cast_to(s, n->outputs[1], tn_dtype_of(n->inputs[0]));
}

/* The attribute that `data` names became the second input. */
static void list_as_input(onnx_node *n) {
    if (!onnx_is_attribute(n, n->data, 1) && (onnx_given(n, 1) || onnx_has(n, "pads"))) {
        as_later(n);
        return;
    }
    int count;
    const int64_t *values = onnx_ints(n, n->data, &count);
    onnx_require(n, n->data);
    onnx_translate_as(n, n->op_type, INPUTS(n->inputs[0], tn_ints(n->s, values, count)));
}

/* The sizes had the data's dtype. */
static void split(onnx_node *n) {
    tn_tensor *sizes = onnx_given(n, 1) ? cast_to(n->s, n->inputs[1], TN_I64) : TN_NONE;
    onnx_translate_as(n, "Split", INPUTS(n->inputs[0], sizes));
}

/* One count and its axis. */
static void tile(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    if (!onnx_given(n, 2)) {
        as_later(n);
        return;
    }
    tn_tensor *dims = count_to(s, size_along(s, tn_shape_tensor(s, x), 0));
    tn_tensor *axis = tn_apply(s, "index_select", INPUTS(dims, cast_to(s, n->inputs[2], TN_I64)),
                               ATTRS(tn_attr_int("wrap", 1)));
    tn_tensor *count = cast_to(s, onnx_scalar_input(n, 1), TN_I64);
    n->outputs[0] = APPLY(s, "repeat", x, tn_where(s, tn_eq(s, dims, axis), count, tn_int(s, 1)));
}

static void upsample(onnx_node *n) {
    if (!onnx_has(n, "height_scale") && !onnx_has(n, "width_scale")) {
        as_later(n);
        return;
    }
    onnx_require(n, "height_scale");
    onnx_require(n, "width_scale");
    double scales[] = {1, 1, onnx_float(n, "height_scale", 1), onnx_float(n, "width_scale", 1)};
    onnx_translate_as(n, "Upsample",
                      INPUTS(n->inputs[0], tn_from_data(n->s, scales, TN_F64, TN_DIMS(4))));
}

/* Each sample by its own statistics. */
static void mean_variance_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    if (onnx_has(n, "axes")) {
        if (onnx_check_attributes(n, "axes")) as_later(n);
        return;
    }
    tn_dims axes = onnx_int(n, "across_channels", 0) ? TN_DIMS(1, 2, 3) : TN_DIMS(2, 3);
    tn_tensor *x = widened(s, n->inputs[0]), *y = tn_sub(s, x, tn_mean(s, x, axes, true));
    if (onnx_int(n, "normalize_variance", 1))
        y = tn_div(s, y, tn_add(s, tn_std(s, x, axes, 0, true), tn_float(s, 1e-9)));
    onnx_give(n, y);
}

#define BINARY(name)                                                                               \
    {                                                                                              \
        7, { name, binary, 2, 2, "axis broadcast", NULL }                                          \
    }

/* output_sequence only allowed the first output to be left out. */
#define RECURRENT                                                                                  \
    "activation_alpha activation_beta activations clip direction hidden_size output_sequence"

static const struct {
    int until; /* the first opset with the later rules */
    onnx_translator translator;
} versions[] = {
    BINARY("Add"),
    BINARY("And"),
    BINARY("Div"),
    BINARY("Equal"),
    BINARY("Greater"),
    BINARY("Less"),
    BINARY("Mul"),
    BINARY("Or"),
    BINARY("Pow"),
    BINARY("Sub"),
    BINARY("Xor"),
    {6, {"Cast", cast, 1, 1, "to", NULL}},
    {4, {"Concat", concat, 1, ONNX_ANY_COUNT, "axis", NULL}},
    {7, {"Dropout", dropout, 1, 1, "is_test ratio", NULL}},
    {7, {"GRU", as_later, 3, 6, RECURRENT " linear_before_reset", NULL}},
    {7, {"Gemm", as_later, 2, 3, "alpha beta broadcast transA transB", NULL}},
    {7, {"LSTM", as_later, 3, 8, RECURRENT " input_forget", NULL}},
    {9,
     {"MeanVarianceNormalization", mean_variance_normalization, 1, 1,
      "across_channels axes normalize_variance", NULL}},
    {7, {"PRelu", prelu, 2, 2, "", NULL}},
    {2, {"Pad", list_as_input, 1, 1, "mode paddings pads value", "paddings"}},
    {7, {"RNN", as_later, 3, 6, RECURRENT, NULL}},
    {5, {"Reshape", list_as_input, 1, 2, "shape", "shape"}},
    {2, {"Split", split, 1, 2, "axis split", NULL}},
    {6, {"Tile", tile, 2, 3, "", NULL}},
    {7, {"Upsample", upsample, 1, 1, "height_scale mode scales width_scale", NULL}},
};

const onnx_translator *onnx_find_legacy(const char *name, int opset) {
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++)
        if (opset < versions[i].until && strcmp(versions[i].translator.op_type, name) == 0)
            return &versions[i].translator;
    return NULL;
}
