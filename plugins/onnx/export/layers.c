/* Translators of products, windows, normalisation, attention, recurrence and quantisation. */
#include <math.h>
#include <string.h>

#include "plugins/onnx/export/export.h"

static wire *number(translation *t, double value) { return scalar(t, value, t->dtype); }

static wire *filled(translation *t, double value, wire *sizes) {
    return EMIT(t, "Expand", number(t, value), sizes);
}

static void linear(translation *t) {
    if (rank_of(t, 0) == 2 && tn_dtype_in(t->dtype, TN_DTYPES_FLOAT)) {
        t->out[0] = with_int(EMIT(t, "Gemm", t->in[0], t->in[1], t->in[2]), "transB", 1);
        return;
    }
    wire *product = EMIT(t, "MatMul", t->in[0], EMIT(t, "Transpose", t->in[1]));
    t->out[0] = t->in[2] ? EMIT(t, "Add", product, t->in[2]) : product;
}

static wire *with_window(translation *t, wire *w, tn_dims pads) {
    with_ints(with_ints(w, "strides", dims_of(t, "stride")), "dilations", dims_of(t, "dilation"));
    return with_ints(w, "pads", pads);
}

/* Pads that are computed, as for TensorFlow's "SAME" on unknown sizes, need a node of their own. */
static wire *pad_apart(translation *t, int input, double value) {
    tn_dims axes = {.rank = rank_of(t, 0) - 2};
    for (int i = 0; i < axes.rank; i++) axes.size[i] = 2 + i;
    return EMIT(t, "Pad", t->in[0], t->in[input], number(t, value), ints(t, axes));
}

static wire *padded(translation *t, int input, double value, tn_dims *pads) {
    return known_ints(t, input, pads) ? t->in[0] : pad_apart(t, input, value);
}

static void convolution(translation *t) {
    tn_dims pads;
    wire *y = EMIT(t, "Conv", padded(t, 3, 0, &pads), t->in[1], t->in[2]);
    t->out[0] = with_int(with_window(t, y, pads), "group", int_of(t, "groups"));
}

static bool knows_crops(const translation *t) {
    return known_ints(t, 3, &(tn_dims){0}) && knows_ranks(t);
}

/* ONNX's pads only crop, and its output_padding is below the stride. */
static bool only_crops(const translation *t) {
    tn_dims pads, extra = dims_of(t, "output_padding"), stride = dims_of(t, "stride");
    bool fits = known_ints(t, 3, &pads);
    for (int i = 0; i < pads.rank; i++) fits &= pads.size[i] >= 0;
    for (int i = 0; i < extra.rank; i++) fits &= extra.size[i] < (stride.rank ? stride.size[i] : 1);
    return fits;
}

static void conv_transpose(translation *t) {
    tn_dims pads;
    known_ints(t, 3, &pads);
    wire *y = with_window(t, EMIT(t, "ConvTranspose", t->in[0], t->in[1], t->in[2]), pads);
    with_ints(y, "output_padding", dims_of(t, "output_padding"));
    t->out[0] = with_int(y, "group", int_of(t, "groups"));
}

/* The whole result is extended and cropped by nodes of their own, and the bias comes last. */
static void conv_transpose_and_pad(translation *t) {
    const int rank = rank_of(t, 0) - 2;
    tn_dims pads, extra = dims_of(t, "output_padding"), axes = {.rank = rank};
    tn_dims added = {.rank = 2 * rank}, cropped = added, per_channel = {rank + 1, {-1}};
    known_ints(t, 3, &pads);
    for (int i = 0; i < 2 * rank; i++) {
        int64_t pad =
            (i >= rank && extra.rank ? extra.size[i - rank] : 0) - (pads.rank ? pads.size[i] : 0);
        (pad > 0 ? &added : &cropped)->size[i] = pad;
        axes.size[i % rank] = 2 + i % rank;
        per_channel.size[1 + i % rank] = 1;
    }
    wire *y = with_window(t, EMIT(t, "ConvTranspose", t->in[0], t->in[1]), (tn_dims){0});
    y = with_int(y, "group", int_of(t, "groups"));
    y = EMIT(t, "Pad", y, ints(t, added), number(t, 0), ints(t, axes));
    y = EMIT(t, "Pad", y, ints(t, cropped), number(t, 0), ints(t, axes));
    t->out[0] =
        t->in[2] ? EMIT(t, "Add", y, EMIT(t, "Reshape", t->in[2], ints(t, per_channel))) : y;
}

static bool can_pool(const translation *t) {
    tn_dims pads, kernel = dims_of(t, "kernel");
    bool fits = tn_dtype_in(input_value(t, 0)->dtype, TN_DTYPES_FLOAT) && knows_ranks(t);
    if (!known_ints(t, 1, &pads))
        return fits && strcmp(tn_op_name(t->node->op), "max_pool") == 0 && !int_of(t, "ceil_mode");
    for (int i = 0; i < pads.rank; i++) fits &= pads.size[i] < kernel.size[i % kernel.rank];
    return fits;
}

/* Whether ceil_mode could add a window that starts past the input. We leave that out, as ONNX does
 * from opset 22. */
static bool may_drop_window(const translation *t, const tn_dims *pads) {
    tn_dims kernel = dims_of(t, "kernel"), stride = dims_of(t, "stride"),
            dilation = dims_of(t, "dilation");
    for (int i = 0; int_of(t, "ceil_mode") && i < stride.rank; i++) {
        int64_t span = (kernel.size[i] - 1) * (dilation.rank ? dilation.size[i] : 1) + 1;
        if (stride.size[i] + (pads->rank ? pads->size[kernel.rank + i] : 0) > span) return true;
    }
    return false;
}

static void pool(translation *t) {
    tn_dims pads;
    wire *y = emit(t, t->onnx_op, WIRES(padded(t, 1, -INFINITY, &pads)), t->node->output_count);
    if (may_drop_window(t, &pads)) t->model->opset = 22;
    with_ints(with_window(t, y, pads), "kernel_shape", dims_of(t, "kernel"));
    t->out[0] = with_int(y, "ceil_mode", int_of(t, "ceil_mode"));
    if (attr_of(t, "count_include_pad"))
        with_int(y, "count_include_pad", int_of(t, "count_include_pad"));
    if (t->node->output_count == 1) return;
    /* ONNX counts places through the whole tensor, and we through one plane. */
    wire *plane = EMIT(t, "ReduceProd", shape_part(t, t->in[0], 2, TN_MAX_RANK));
    t->out[1] = EMIT(t, "Mod", sibling(y, 1), plane);
}

/* ONNX Runtime miscounts the padding when it differs between the two ends. */
static bool counts_uneven_pads(const translation *t) {
    tn_dims pads;
    bool is_even = known_ints(t, 1, &pads);
    for (int i = 0; i < pads.rank / 2; i++) is_even &= pads.size[i] == pads.size[pads.rank / 2 + i];
    return !is_even && knows_ranks(t) && int_of(t, "count_include_pad") && !int_of(t, "ceil_mode");
}

static void pad_and_pool(translation *t) {
    wire *y = with_window(t, EMIT(t, "AveragePool", pad_apart(t, 1, 0)), TN_DIMS());
    t->out[0] = with_ints(y, "kernel_shape", dims_of(t, "kernel"));
}

static wire *with_epsilon(translation *t, wire *w) {
    return with_float(w, "epsilon", attr_of(t, "eps")->as.real);
}

static void layer_norm(translation *t) {
    int64_t axis = -int_of(t, "dims");
    wire *weight = t->in[1] ? t->in[1] : filled(t, 1, shape_part(t, t->in[0], axis, TN_MAX_RANK));
    wire *y = EMIT(t, "LayerNormalization", t->in[0], weight, t->in[2]);
    t->out[0] = with_int(with_epsilon(t, y), "axis", axis);
}

static void rms_norm(translation *t) {
    tn_dims axes = {.rank = (int32_t)int_of(t, "dims")};
    for (int i = 0; i < axes.rank; i++) axes.size[i] = -1 - i;
    bool is_half = t->dtype == TN_F16;
    wire *x = is_half ? cast(t, t->in[0], TN_F32) : t->in[0];
    wire *square = EMIT(t, "ReduceMean", EMIT(t, "Mul", x, x), ints(t, axes));
    square =
        EMIT(t, "Add", square, scalar(t, attr_of(t, "eps")->as.real, is_half ? TN_F32 : t->dtype));
    wire *y = EMIT(t, "Div", x, EMIT(t, "Sqrt", square));
    if (is_half) y = cast(t, y, TN_F16);
    t->out[0] = t->in[1] ? EMIT(t, "Mul", y, t->in[1]) : y;
}

static void batch_norm(translation *t) {
    wire *weight = t->in[3] ? t->in[3] : filled(t, 1, EMIT(t, "Shape", t->in[1]));
    wire *bias = t->in[4] ? t->in[4] : filled(t, 0, EMIT(t, "Shape", t->in[1]));
    t->out[0] =
        with_epsilon(t, EMIT(t, "BatchNormalization", t->in[0], weight, bias, t->in[1], t->in[2]));
}

static wire *hide_unless(translation *t, wire *scores, wire *visible) {
    return EMIT(t, "Add", scores, EMIT(t, "Where", visible, number(t, 0), number(t, -INFINITY)));
}

static void attention(translation *t) {
    enum { QUERY, KEY, VALUE, MASK };
    double scale = attr_of(t, "scale")->as.real;
    wire *query = t->in[QUERY];
    if (isnan(scale))
        query = EMIT(t, "Div", query,
                     EMIT(t, "Sqrt", cast(t, shape_part(t, query, -1, TN_MAX_RANK), t->dtype)));
    else
        query = EMIT(t, "Mul", query, number(t, scale));
    tn_dims order = {.rank = rank_of(t, KEY)};
    for (int i = 0; i < order.rank; i++)
        order.size[i] = i + (i == order.rank - 2) - (i == order.rank - 1);
    wire *scores =
        EMIT(t, "MatMul", query, with_ints(EMIT(t, "Transpose", t->in[KEY]), "perm", order));
    if (int_of(t, "is_causal")) {
        wire *hidden = filled(t, -INFINITY, shape_part(t, scores, -2, TN_MAX_RANK));
        scores = EMIT(t, "Add", scores, EMIT(t, "Trilu", hidden, scalar(t, 1, TN_I64)));
    }
    if (t->in[MASK])
        scores = input_value(t, MASK)->dtype == TN_BOOL ? hide_unless(t, scores, t->in[MASK])
                                                        : EMIT(t, "Add", scores, t->in[MASK]);
    wire *y = EMIT(t, "MatMul", EMIT(t, "Softmax", scores), t->in[VALUE]);
    if (t->in[MASK]) {
        wire *best = EMIT(t, "ReduceMax", scores, ints(t, TN_DIMS(-1)));
        y = EMIT(t, "Where", EMIT(t, "Equal", best, number(t, -INFINITY)), number(t, 0), y);
    }
    t->out[0] = y;
}

enum { SEQUENCE, WEIGHT, HIDDEN_WEIGHT, BIAS, HIDDEN_BIAS, HIDDEN, CELL, PEEPHOLE, LENGTHS };

static const char *activation_name(const translation *t, const char *attribute) {
    return attr_is(t, attribute, "sigmoid") ? "Sigmoid"
           : attr_is(t, attribute, "tanh")  ? "Tanh"
           : attr_is(t, attribute, "relu")  ? "Relu"
                                            : NULL;
}

static bool is_usual_layer(const translation *t) {
    return knows_ranks(t) && input_value(t, HIDDEN_WEIGHT)->shape.size[1] > 0 &&
           activation_name(t, "gate_activation") && activation_name(t, "candidate_activation") &&
           activation_name(t, "output_activation");
}

static wire *one_direction(translation *t, wire *x) {
    return x ? EMIT(t, "Unsqueeze", x, ints(t, TN_DIMS(0))) : NULL;
}

/* The rows of `x` with its gates, `hidden` rows each, in ONNX's order. */
static wire *reorder_gates(translation *t, wire *x, tn_dims order, int64_t hidden) {
    tn_scope *s = t->s;
    tn_tensor *starts = tn_mul(s, tn_ints(s, order.size, order.rank), tn_int(s, hidden));
    tn_tensor *rows =
        tn_add(s, tn_unsqueeze(s, starts, 1), tn_arange(s, 0, (double)hidden, 1, TN_I64));
    rows = tn_flatten(s, rows, 0, 1);
    if (!x) return constant(t, tn_zeros(s, t->dtype, TN_DIMS(order.rank * hidden)));
    return x->constant ? constant(t, tn_index_select(s, x->constant, 0, rows))
                       : EMIT(t, "Gather", x, constant(t, rows));
}

static void recurrent(translation *t) {
    bool is_lstm = attr_is(t, "kind", "lstm"), is_gru = attr_is(t, "kind", "gru");
    tn_dims order = is_lstm ? TN_DIMS(0, 3, 1, 2) : is_gru ? TN_DIMS(1, 0, 2) : TN_DIMS(0);
    int64_t hidden = input_value(t, HIDDEN_WEIGHT)->shape.size[1];
    wire *own[HIDDEN_BIAS + 1];
    for (int i = WEIGHT; i <= HIDDEN_BIAS; i++)
        own[i] = one_direction(t, reorder_gates(t, t->in[i], order, hidden));
    wire *peephole = is_lstm ? t->in[PEEPHOLE] : NULL;
    if (peephole)
        peephole = EMIT(t, "Reshape", EMIT(t, "Gather", peephole, ints(t, TN_DIMS(0, 2, 1))),
                        ints(t, TN_DIMS(1, -1)));
    wire *y = emit(t,
                   is_lstm  ? "LSTM"
                   : is_gru ? "GRU"
                            : "RNN",
                   WIRES(t->in[SEQUENCE], own[WEIGHT], own[HIDDEN_WEIGHT],
                         with_int(EMIT(t, "Concat", own[BIAS], own[HIDDEN_BIAS]), "axis", 1),
                         t->in[LENGTHS] ? cast(t, t->in[LENGTHS], TN_I32) : NULL,
                         one_direction(t, t->in[HIDDEN]),
                         is_lstm ? one_direction(t, t->in[CELL]) : NULL, peephole),
                   is_lstm ? 3 : 2);
    const char *activations[] = {activation_name(t, "gate_activation"),
                                 activation_name(t, "candidate_activation"),
                                 activation_name(t, "output_activation")};
    with_strings(y, "activations", activations + (order.rank == 1), is_lstm ? 3 : is_gru ? 2 : 1);
    with_string(with_int(y, "hidden_size", hidden), "direction",
                int_of(t, "reverse") ? "reverse" : "forward");
    if (isfinite(attr_of(t, "clip")->as.real)) with_float(y, "clip", attr_of(t, "clip")->as.real);
    if (is_lstm) with_int(y, "input_forget", int_of(t, "input_forget"));
    if (is_gru) with_int(y, "linear_before_reset", int_of(t, "linear_before_reset"));
    t->out[0] = EMIT(t, "Squeeze", y, ints(t, TN_DIMS(1)));
    t->out[1] = EMIT(t, "Squeeze", sibling(y, 1), ints(t, TN_DIMS(0)));
    t->out[2] = is_lstm       ? EMIT(t, "Squeeze", sibling(y, 2), ints(t, TN_DIMS(0)))
                : t->in[CELL] ? t->in[CELL]
                              : filled(t, 0, EMIT(t, "Shape", t->out[1]));
}

static void dequantize(translation *t) {
    translate_along_dim(t);
    with_int(t->out[0], "block_size", int_of(t, "block_size"));
}

static void quantize(translation *t) {
    dequantize(t);
    with_int(t->out[0], "saturate", int_of(t, "saturate"));
    if (!t->in[2])
        with_int(t->out[0], "output_dtype", export_dtype_code(t->s, output_value(t, 0)->dtype));
}

static bool can_quantize(const translation *t) { return input_value(t, 0)->dtype != TN_F64; }

/* ONNX Runtime takes one zero point for the left side, and a vector for the right. */
static bool has_plain_zero_points(const translation *t) {
    return knows_ranks(t) && rank_of(t, 2) == 0 && rank_of(t, 3) <= 1;
}

const translator layer_translators[] = {
    {"avg_pool", pad_and_pool, NULL, true, counts_uneven_pads},
    {"avg_pool", pool, "AveragePool", true, can_pool},
    {"batch_norm", batch_norm, NULL, true, NULL},
    {"conv_transpose", conv_transpose, NULL, true, only_crops},
    {"conv_transpose", conv_transpose_and_pad, NULL, true, knows_crops},
    {"convolution", convolution, NULL, true, knows_ranks},
    {"dequantize", dequantize, "DequantizeLinear", false, NULL},
    {"det", translate_directly, "Det", true, NULL},
    {"dynamic_quantize", translate_directly, "DynamicQuantizeLinear", false, NULL},
    {"layer_norm", layer_norm, NULL, true, NULL},
    {"linear", linear, NULL, true, NULL},
    {"matmul", translate_directly, "MatMul", true, NULL},
    {"matmul_integer", translate_directly, "MatMulInteger", false, has_plain_zero_points},
    {"max_pool", pool, "MaxPool", true, can_pool},
    {"max_pool_with_indices", pool, "MaxPool", true, can_pool},
    {"quantize", quantize, "QuantizeLinear", false, can_quantize},
    {"recurrent", recurrent, NULL, true, is_usual_layer},
    {"rms_norm", rms_norm, NULL, true, NULL},
    {"scaled_dot_product_attention", attention, NULL, true, knows_ranks},
    {0},
};
