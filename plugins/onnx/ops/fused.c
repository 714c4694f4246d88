/* What ONNX Runtime's optimisers fuse, taken apart again in the order that a plan fuses best: a
 * layer's bias, then its residual, then the activation. */
#include "plugins/onnx/import.h"

static tn_tensor *plus(tn_scope *s, tn_tensor *x, tn_tensor *addend) {
    return addend == TN_NONE ? x : tn_add(s, x, addend);
}

/* The node's attribute activation, whose own attributes are these `count` values. */
static tn_tensor *activate(const onnx_node *n, tn_tensor *x, const onnx_attribute *parameters,
                           int count) {
    const char *name = onnx_string(n, "activation", "");
    if (!*name || onnx_failed(n)) return x;
    onnx_choice(n, "activation",
                "Relu Clip Elu HardSigmoid HardSwish LeakyRelu ParametricSoftplus ScaledTanh Selu "
                "Sigmoid Softplus Softsign Tanh ThresholdedRelu");
    onnx_node activation = *n;
    activation.attributes = parameters;
    activation.attribute_count = count;
    if (!onnx_failed(n))
        onnx_check_attributes(&activation,
                              onnx_find_translator(name, ONNX_NEWEST_OPSET)->attributes);
    return onnx_translate_as(&activation, name, &x, 1);
}

static onnx_attribute real(const char *name, double value) {
    return (onnx_attribute){.name = name, .type = ONNX_FLOAT, .as.real = value};
}

static void fused_conv(onnx_node *n) {
    tn_tensor *y = plus(n->s, onnx_translate_as(n, "Conv", n->inputs, 3), n->inputs[3]);
    int count;
    const double *values = onnx_floats(n, "activation_params", &count);
    bool is_clip = position_among(onnx_string(n, "activation", ""), "Clip") == 0;
    if (count > 2) tn_fail(n->s, TN_ERROR_FORMAT, "activation_params has more than 2 values");
    onnx_attribute parameters[] = {real(is_clip ? "min" : "alpha", count > 0 ? values[0] : 0),
                                   real(is_clip ? "max" : "beta", count > 1 ? values[1] : 0)};
    n->outputs[0] = activate(n, y, parameters, count);
}

static void fused_gemm(onnx_node *n) {
    static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    onnx_attribute parameters[3];
    int count = 0;
    for (int i = 0; i < 3; i++)
        if (onnx_has(n, names[i]))
            parameters[count++] = real(names[i] + sizeof "activation", onnx_float(n, names[i], 0));
    n->outputs[0] = activate(n, onnx_translate_as(n, "Gemm", n->inputs, 3), parameters, count);
}

/* With transBatch, the first dimension belongs after the batch's. A vector is never transposed. */
static void fused_matmul(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *factors[] = {n->inputs[0], n->inputs[1]};
    if (!knows_rank(factors[0]) || !knows_rank(factors[1])) {
        onnx_defer(n, TN_UNKNOWN);
        return;
    }
    for (int i = 0; i < 2; i++) {
        if (onnx_int(n, i ? "transBatchB" : "transBatchA", 0))
            factors[i] = tn_movedim(s, factors[i], 0, -2);
        if (onnx_int(n, i ? "transB" : "transA", 0) && tn_ndim(factors[i]) > 1)
            factors[i] = tn_transpose(s, factors[i], -2, -1);
    }
    double alpha = onnx_float(n, "alpha", 1);
    tn_tensor *y = tn_matmul(s, factors[0], factors[1]);
    n->outputs[0] = alpha == 1 ? y : tn_mul(s, y, tn_float(s, alpha));
}

/* With `data`, by tanh. */
static void bias_gelu(onnx_node *n) {
    n->outputs[0] = tn_gelu(n->s, plus(n->s, n->inputs[0], n->inputs[1]), n->data != NULL);
}

static void gemm_fast_gelu(onnx_node *n) {
    tn_tensor *y = tn_matmul(n->s, n->inputs[0], n->inputs[1]);
    n->outputs[0] = tn_gelu(n->s, plus(n->s, y, n->inputs[2]), true);
}

/* The first half of the features times the GELU of the second. */
static void bias_split_gelu(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = tn_add(s, n->inputs[0], n->inputs[1]);
    x = APPLY(s, "reshape", x, JOIN(s, sizes_of(s, x, 0, -1), INTS(s, 2, -1)));
    n->outputs[0] = tn_mul(s, tn_select(s, x, -2, 0), tn_gelu(s, tn_select(s, x, -2, 1), false));
}

static void bias_add(onnx_node *n) {
    n->outputs[0] = tn_add(n->s, tn_add(n->s, n->inputs[0], n->inputs[1]), n->inputs[2]);
}

/* Sets the first outputs to those of a standard norm, whose epsilon has another default here. */
static void normalize(const onnx_node *n, const char *op_type, tn_tensor *x, tn_tensor *scale,
                      tn_tensor *shift) {
    onnx_attribute epsilon = real("epsilon", onnx_float(n, "epsilon", 1e-12f));
    onnx_node norm = *n;
    norm.attributes = &epsilon;
    norm.attribute_count = 1;
    onnx_translate_as(&norm, op_type, INPUTS(x, scale, shift));
}

/* With `data` it is the simplified one, which has no beta. */
static void skip_layer_normalization(onnx_node *n) {
    tn_tensor *const *in = n->inputs;
    tn_tensor *sum = tn_add(n->s, plus(n->s, in[0], in[n->data ? 3 : 4]), in[1]);
    normalize(n, n->data ? "RMSNormalization" : "LayerNormalization", sum, in[2],
              n->data ? TN_NONE : in[3]);
    n->outputs[3] = sum;
}

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

/* QEmbedLayerNormalization, which has `data`, has no POSITION_IDS. There it has the scales of WORDS
 * to BETA instead, and then their zero points. */
static tn_tensor *dequantized(const onnx_node *n, int input, tn_tensor *x) {
    enum { SCALES = POSITION_IDS - WORDS, ZERO_POINTS = SCALES + BETA + 1 - WORDS };
    return n->data ? APPLY(n->s, "dequantize", x, n->inputs[input + SCALES],
                           n->inputs[input + ZERO_POINTS])
                   : x;
}

static tn_tensor *embedded(const onnx_node *n, int table, tn_tensor *ids) {
    return dequantized(n, table, APPLY(n->s, "index_select", n->inputs[table], ids));
}

/* The second output is the number of ones in each row of the mask. */
static void embed_layer_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    tn_tensor *positions = !n->data && onnx_given(n, POSITION_IDS)
                               ? in[POSITION_IDS]
                               : count_to(s, size_along(s, in[IDS], 1));
    tn_tensor *sum = tn_add(s, embedded(n, WORDS, in[IDS]), embedded(n, POSITIONS, positions));
    if (onnx_given(n, SEGMENT_IDS) || onnx_given(n, SEGMENTS))
        sum = tn_add(s, sum, embedded(n, SEGMENTS, in[SEGMENT_IDS]));
    normalize(n, "LayerNormalization", sum, dequantized(n, GAMMA, in[GAMMA]),
              dequantized(n, BETA, in[BETA]));
    tn_tensor *counted = onnx_given(n, MASK) ? tn_eq(s, in[MASK], tn_int(s, 1))
                                             : tn_zeros_like(s, in[IDS], TN_BOOL, NULL);
    n->outputs[1] = cast_to(s, tn_sum(s, counted, TN_DIMS(1), false), TN_I32);
    n->outputs[2] = sum;
}

/* Of pictures whose channels come last, unless the node says otherwise. SkipGroupNorm first adds a
 * bias and a skip, which may be [N, C], and gives that sum too. */
static void group_norm(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *skip = n->inputs[3];
    bool is_last = onnx_int(n, "channels_last", 1);
    if (!knows_rank(x) || !knows_rank(skip)) {
        tn_promise result = {tn_dtype_of(x), unknown_shape(4)};
        onnx_defer_as(n, (tn_promise[]){result, result}, 2);
        return;
    }
    if (is_last) x = tn_movedim(s, x, -1, 1);
    if (onnx_given(n, 4)) x = tn_add(s, x, append_dims(s, n->inputs[4], 2));
    if (skip != TN_NONE)
        x = tn_add(s, x,
                   tn_ndim(skip) == 2 ? append_dims(s, skip, 2)
                   : is_last          ? tn_movedim(s, skip, -1, 1)
                                      : skip);
    n->outputs[1] = is_last ? tn_movedim(s, x, 1, -1) : x;
    onnx_require(n, "groups");
    x = widened(s, x);
    x = tn_group_norm(s, x, onnx_int(n, "groups", 1), cast_to(s, n->inputs[1], tn_dtype_of(x)),
                      cast_to(s, n->inputs[2], tn_dtype_of(x)), onnx_float(n, "epsilon", 1e-5f));
    if (onnx_int(n, "activation", 0)) {
        onnx_expect(n, "activation", 1);
        x = tn_silu(s, x);
    }
    onnx_give(n, is_last ? tn_movedim(s, x, 1, -1) : x);
}

/* The standard operator that `data` names, with the channels of its input and weight last. */
static void channels_last(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *weight = n->inputs[1];
    if (!knows_rank(x) || !knows_rank(weight)) {
        onnx_defer(n, tn_ndim(x));
        return;
    }
    if (weight != TN_NONE) weight = tn_movedim(s, weight, -1, 1);
    x = onnx_translate_as(n, n->data, INPUTS(tn_movedim(s, x, -1, 1), weight, n->inputs[2]));
    n->outputs[0] = tn_movedim(s, x, 1, -1);
}

#define MS "com.microsoft."
#define GROUP_NORM "activation channels_last epsilon groups"

const onnx_translator onnx_fused_translators[] = {
    {MS "BiasAdd", bias_add, 3, 3, "", NULL},
    {MS "BiasGelu", bias_gelu, 2, 2, "", NULL},
    {MS "BiasSplitGelu", bias_split_gelu, 2, 2, "", NULL},
    /* mask_index_type says only whether the second output is used. */
    {MS "EmbedLayerNormalization", embed_layer_normalization, 1, 9, "epsilon mask_index_type",
     NULL},
    {MS "FastGelu", bias_gelu, 1, 2, "", "tanh"},
    {MS "FusedConv", fused_conv, 2, 4, ONNX_WINDOW " activation activation_params group", NULL},
    {MS "FusedGemm", fused_gemm, 2, 3,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB", NULL},
    {MS "FusedMatMul", fused_matmul, 2, 2, "alpha transA transB transBatchA transBatchB", NULL},
    {MS "GemmFastGelu", gemm_fast_gelu, 2, 3, "", NULL},
    {MS "GroupNorm", group_norm, 3, 3, GROUP_NORM, NULL},
    {MS "NhwcConv", channels_last, 2, 3, ONNX_WINDOW " group", "Conv"},
    {MS "NhwcMaxPool", channels_last, 1, 1, ONNX_WINDOW " ceil_mode", "MaxPool"},
    {MS "QEmbedLayerNormalization", embed_layer_normalization, 1, 18, "epsilon", "quantised"},
    {MS "SkipGroupNorm", group_norm, 4, 5, GROUP_NORM, NULL},
    {MS "SkipLayerNormalization", skip_layer_normalization, 3, 5, "epsilon", NULL},
    {MS "SkipSimplifiedLayerNormalization", skip_layer_normalization, 3, 4, "epsilon",
     "simplified"},
    {MS "TransposeMatMul", fused_matmul, 2, 2, "alpha transA transB", NULL},
    {0},
};
