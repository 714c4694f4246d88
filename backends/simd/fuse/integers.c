/* Finds quantized layers: matmul_integer, and float layers between dequantize and quantize. */
#include "backends/simd/fuse/fusion.h"
#include "backends/simd/quant/requantize.h"

static bool is_single(const tn_value *value) { return tn_dims_product(&value->shape) == 1; }

static void take(layer_fusion *f, int node) {
    tn_fusion_extend(&f->taken, f->claimer->matcher.graph, node);
}

static bool start_affine(layer_fusion *f) {
    return tn_epilogue_start_affine(f->claimer->scope, &f->layer->epilogue, f->channels, true) ==
           TN_OK;
}

/* Whether the node is a `kind`, quantize or dequantize, of bytes with one constant scale. */
static bool match_bytes(const claimer *c, int node, tn_elementwise_kind kind,
                        quant_params *params) {
    tn_elementwise function;
    if (!tn_match_elementwise(&c->matcher, node, &function) || function.kind != kind) return false;
    const tn_node *n = node_at(c, node);
    const int bytes = kind == TN_ELEMENTWISE_QUANTIZE ? n->outputs[0] : n->inputs[0];
    const tn_dtype dtype = value_at(c, bytes)->dtype;
    if (is_byte(dtype)) *params = quant_params_of(&function, dtype);
    return is_byte(dtype);
}

/* The node that makes an input which only the layer reads; or -1. */
static int private_source(const layer_fusion *f, int input) {
    const int user = tn_match_sole_user(f->claimer->matcher.graph, f->taken.inputs[input]);
    return user < 0 ? -1 : fusion_input(f, input)->producer;
}

/* A dequantize of constants, whose scale and zero point vary along one dimension at most. */
typedef struct quantized_constant {
    int node;
    const tn_value *codes, *scale, *zero;
} quantized_constant;

static bool match_quantized_constant(const layer_fusion *f, int input, int dim,
                                     quantized_constant *q) {
    const claimer *c = f->claimer;
    const int node = private_source(f, input);
    const tn_node *n = tn_match_node(&c->matcher, node, "dequantize");
    if (!n || !tn_node_has_only(n, "dim")) return false;
    *q = (quantized_constant){node, value_at(c, n->inputs[0]), value_at(c, n->inputs[1]),
                              value_at(c, tn_node_input(n, 2))};
    const int64_t own_dim = tn_node_attr(n, "dim")->as.integer;
    const bool along = own_dim == dim || own_dim == dim - q->codes->shape.rank;
    const int64_t size = along ? f->channels : 1;
    return q->codes->constant && tn_numel(q->codes->constant) > 0 &&
           tn_dtype_bits(q->codes->dtype) >= 8 && tn_match_per_channel(q->scale, 1, 0, size) &&
           (!q->zero || tn_match_per_channel(q->zero, 1, 0, size));
}

static double zero_at(const tn_value *zero, int64_t channel) {
    return zero ? tn_channel_value(zero, channel) : 0;
}

static bool read_weight_zeros(layer_fusion *f, const tn_value *zero) {
    int32_t *zeros = tn_alloc(f->claimer->scope, (size_t)f->channels, sizeof *zeros);
    for (int64_t c = 0; zeros && c < f->channels; c++) zeros[c] = (int32_t)zero_at(zero, c);
    f->layer->weight_zero_points = zeros;
    return zeros != NULL;
}

/* Moves a bias that is constant, or dequantized from constants, into the shift. */
static void take_bias(layer_fusion *f, const quantized_constant *bias) {
    const tn_value *plain = fusion_input(f, LAYER_BIAS);
    for (int64_t c = 0; plain && c < f->channels; c++) {
        f->layer->epilogue.shift[c] =
            (float)(bias ? (tn_channel_value(bias->codes, c) - zero_at(bias->zero, c)) *
                               tn_channel_value(bias->scale, c)
                         : tn_channel_value(plain, c));
    }
    if (bias) tn_fusion_add(&f->taken, bias->node);
    f->taken.inputs[LAYER_BIAS] = -1;
}

/* Gives the layer its weights less their zero points, as f32. */
static bool widen_weights(layer_fusion *f, const quantized_constant *weight) {
    tn_scope *s = f->claimer->scope;
    const int64_t count = tn_numel(weight->codes->constant), each = count / f->channels;
    float *values = f->layer->widened = tn_alloc_aligned(s, (size_t)count, sizeof *values);
    if (!values || tn_to_host(s, weight->codes->constant, values, (size_t)count * 4, TN_F32)) {
        return false;
    }
    for (int64_t c = 0; c < f->channels; c++, values += each) {
        simd.isa.map[MAP_affine](values, values, NULL, each, 1, (float)-zero_at(weight->zero, c));
    }
    return true;
}

/* Words hold several channels, so a group's must fill them. */
static bool suits_words(const layer_fusion *f, const tn_value *weight) {
    if (f->kernel != &fused_convolution) return weight->shape.rank == 2;
    return !tn_attr_find(f->node->attrs, f->node->attr_count, "groups") ||
           weight->shape.size[1] % 4 == 0;
}

/* A quantize of bytes that alone reads a value, perhaps through a clamp. */
typedef struct quantization {
    int clamp, node;
    float low, high;
    quant_params params;
} quantization;

static bool match_quantization(const claimer *c, int value, quantization *q) {
    *q = (quantization){-1, tn_match_sole_user(c->matcher.graph, value), .low = -INFINITY,
                        .high = INFINITY};
    tn_elementwise first;
    if (tn_match_elementwise(&c->matcher, q->node, &first) &&
        (first.kind == TN_ELEMENTWISE_CLAMP || first.kind == TN_ELEMENTWISE_RELU)) {
        q->clamp = q->node;
        q->node = tn_match_sole_user(c->matcher.graph, node_at(c, q->clamp)->outputs[0]);
        q->low = (float)first.p;
        q->high = (float)first.q;
    }
    return match_bytes(c, q->node, TN_ELEMENTWISE_QUANTIZE, &q->params);
}

static bool is_byte_depthwise(const layer_fusion *f, const tn_dims *weight) {
    quantization q;
    return f->kernel == &fused_convolution && weight->size[1] == 1 && f->channels > 1 &&
           tn_node_attr(f->node, "groups")->as.integer == f->channels &&
           tn_dims_product(weight) / f->channels / weight->size[weight->rank - 1] <=
               MAX_BYTE_LINES &&
           match_quantization(f->claimer, f->taken.result, &q);
}

/* Whether no input can take a filter's sum past an i32, which the layer on floats would not mind.
 * The weights are read only if the filters are so long that their number alone does not tell. */
static bool sums_fit(const layer_fusion *f, const quantized_constant *weight,
                     const quant_params *input) {
    const int64_t lowest = quant_min(input) - input->zero_point;
    const int64_t limit = INT32_MAX / max(-lowest, lowest + 255);
    tn_tensor *codes = weight->codes->constant;
    const int64_t count = tn_numel(codes), filter_size = count / f->channels;
    if (filter_size <= limit / 255) return true;

    tn_scope *s = f->claimer->scope;
    int16_t *values = tn_alloc_aligned(s, (size_t)count, sizeof *values);
    bool fits = values && tn_to_host(s, codes, values, (size_t)count * 2, TN_I16) == TN_OK;
    const bool by_columns = f->kernel == &fused_matmul;
    for (int64_t c = 0; fits && c < f->channels; c++) {
        const int64_t zero = (int64_t)zero_at(weight->zero, c);
        int64_t total = 0;
        for (int64_t k = 0; k < filter_size; k++) {
            const int64_t value =
                values[by_columns ? k * f->channels + c : c * filter_size + k] - zero;
            total += max(value, -value);
        }
        fits = total <= limit;
    }
    tn_free(values);
    return fits;
}

void take_dequantized_operands(layer_fusion *f) {
    const tn_value *plain_bias = fusion_input(f, LAYER_BIAS);
    quantized_constant weight, bias;
    if (f->channels <= 0 ||
        !match_quantized_constant(f, LAYER_WEIGHT, f->kernel == &fused_matmul, &weight) ||
        !is_byte(weight.codes->dtype)) {
        return;
    }
    const bool bias_is_quantized = match_quantized_constant(f, LAYER_BIAS, 0, &bias);
    if (plain_bias && !plain_bias->constant && !bias_is_quantized) return;
    const int source = private_source(f, LAYER_INPUT);
    quant_params input = {1, 0, false};
    const bool is_depthwise = is_byte_depthwise(f, &weight.codes->shape);
    const bool in_integers = (is_depthwise || suits_words(f, weight.codes)) &&
                             match_bytes(f->claimer, source, TN_ELEMENTWISE_DEQUANTIZE, &input) &&
                             sums_fit(f, &weight, &input);
    if (!in_integers) input.scale = 1;
    /* Other convolutions at least dequantize their weights only once. */
    if (!in_integers && f->kernel != &fused_convolution) return;
    if (!start_affine(f) ||
        !(in_integers ? read_weight_zeros(f, weight.zero) : widen_weights(f, &weight))) {
        return;
    }
    for (int64_t c = 0; c < f->channels; c++) {
        f->layer->epilogue.scale[c] = (float)(input.scale * tn_channel_value(weight.scale, c));
    }
    take_bias(f, bias_is_quantized ? &bias : NULL);
    tn_fusion_add(&f->taken, weight.node);
    f->taken.inputs[LAYER_WEIGHT] = weight.codes->index;
    f->folds = true;
    if (!in_integers) return;
    tn_fusion_add(&f->taken, source);
    f->taken.inputs[LAYER_INPUT] = node_at(f->claimer, source)->inputs[0];
    f->layer->input_zero_point = (uint8_t)input.zero_point;
    f->kernel = is_depthwise                      ? &integer_depthwise
                : f->kernel == &fused_convolution ? &integer_convolution
                : f->kernel == &fused_linear      ? &integer_linear
                                                  : &integer_matmul;
}

/* The product of the two operands' scales, which a dynamically quantized model computes. */
static void take_factor(layer_fusion *f) {
    const int node = fusion_next(f);
    const tn_node *product = tn_match_node(&f->claimer->matcher, node, "mul");
    if (!product) return;
    const tn_value *factor = value_at(f->claimer, tn_node_other_input(product, f->taken.result));
    if (factor->dtype != TN_F32) return;
    const bool fits =
        is_single(factor) || (factor->shape.rank == 1 && factor->shape.size[0] == f->channels);
    if (!fits || factor->constant || factor->shape.rank > f->rank) return;
    f->taken.inputs[LAYER_FACTOR] = factor->index;
    take(f, node);
}

bool take_integer_product(layer_fusion *f) {
    const claimer *c = f->claimer;
    const tn_node *n = f->node;
    const tn_value *weight = value_at(c, n->inputs[1]),
                   *input_zero = value_at(c, tn_node_input(n, 2));
    const tn_value *weight_zero = value_at(c, tn_node_input(n, 3));
    if (!weight->constant || weight->shape.rank != 2 || tn_numel(weight->constant) == 0 ||
        (input_zero && !is_single(input_zero)) ||
        f->rank != value_at(c, n->inputs[0])->shape.rank ||
        (weight_zero && !tn_match_per_channel(weight_zero, 2, 1, f->channels)) ||
        !read_weight_zeros(f, weight_zero)) {
        return false;
    }
    f->taken.inputs[LAYER_BIAS] = f->taken.inputs[LAYER_PADS] = -1;
    f->taken.inputs[LAYER_INPUT_ZERO] = tn_node_input(n, 2);
    const int cast = fusion_next(f);
    const tn_node *conversion = tn_match_node(&c->matcher, cast, "copy");
    f->folds = conversion && value_at(c, conversion->outputs[0])->dtype == TN_F32;
    if (!f->folds) return true;
    take(f, cast);
    take_factor(f);
    return start_affine(f);
}

/* The sum of the quantized result and other bytes, as in a residual block. */
static void take_quantized_sum(layer_fusion *f) {
    const claimer *c = f->claimer;
    layer *l = f->layer;
    const int own = fusion_next(f);
    quant_params result, addend;
    if (!match_bytes(c, own, TN_ELEMENTWISE_DEQUANTIZE, &result) ||
        result.zero_point != l->out_quant.zero_point)
        return;
    const int value = node_at(c, own)->outputs[0],
              node = tn_match_sole_user(c->matcher.graph, value);
    const tn_node *sum = tn_match_node(&c->matcher, node, "add");
    quantization q;
    if (!sum || sum->attr_count || !match_quantization(c, sum->outputs[0], &q)) return;
    const tn_value *other = value_at(c, tn_node_other_input(sum, value));
    if (tn_match_sole_user(c->matcher.graph, other->index) != node || other->dtype != TN_F32 ||
        value_at(c, value)->dtype != TN_F32 ||
        !tn_dims_equal(&other->shape, &value_at(c, value)->shape) ||
        !match_bytes(c, other->producer, TN_ELEMENTWISE_DEQUANTIZE, &addend) ||
        q.params.is_signed != result.is_signed)
        return;
    addend.scale /= q.params.scale;
    if (!isnormal(addend.scale * 256) || !isnormal(result.scale / q.params.scale * 256)) return;
    l->sum = (quantized_sum){addend, result.scale / q.params.scale, q.low, q.high};
    quantize_bounds(&q.params, &l->sum.low, &l->sum.high);
    l->sum_zero_point = q.params.zero_point;
    f->taken.inputs[LAYER_ADDEND] = node_at(c, other->producer)->inputs[0];
    const int members[] = {own, other->producer, node, q.clamp};
    for (int i = 0; i < 4; i++) tn_fusion_add(&f->taken, members[i]);
    take(f, q.node);
}

void take_quantization(layer_fusion *f) {
    const int node = fusion_next(f);
    layer *l = f->layer;
    if (l->weight_zero_points && f->taken.inputs[LAYER_RESIDUAL] < 0 &&
        !activation_is_late(&l->epilogue) &&
        match_bytes(f->claimer, node, TN_ELEMENTWISE_QUANTIZE, &l->out_quant)) {
        take(f, node);
        if (f->kernel != &integer_depthwise) take_quantized_sum(f);
    }
}
