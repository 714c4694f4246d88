/* Finds quantized layers: matmul_integer, and float layers between dequantize and quantize. */
#include "backends/simd/fuse/fusion.h"

static bool is_single(const tn_value *value) { return tn_dims_product(&value->shape) == 1; }

/* A dequantize of constants, whose scale and zero point vary along one dimension at most. */
typedef struct coded {
    int node;
    const tn_value *codes, *scale, *zero;
} coded;

static bool find_coded(const fusion *f, int value, int dim, coded *c) {
    const matcher *m = f->m;
    c->node = value < 0 ? -1 : value_at(m, value)->producer;
    if (!is_open(m, c->node, "dequantize") || only_user(m, value) < 0) return false;
    const tn_node *n = node_at(m, c->node);
    *c = (coded){c->node, value_at(m, n->inputs[0]), value_at(m, n->inputs[1]),
                 value_at(m, input_of(n, 2))};
    const int64_t own_dim = attribute_of(n->op, n->attrs, n->attr_count, "dim")->as.integer;
    const bool along = own_dim == dim || own_dim == dim - c->codes->shape.rank;
    const int64_t size = along ? f->channels : 1;
    return c->codes->constant && tn_numel(c->codes->constant) > 0 &&
           tn_dtype_bits(c->codes->dtype) >= 8 &&
           !tn_attr_find(n->attrs, n->attr_count, "block_size") &&
           is_per_channel(c->scale, 1, 0, size) &&
           (!c->zero || is_per_channel(c->zero, 1, 0, size));
}

static double zero_at(const tn_value *zero, int64_t channel) {
    return zero ? channel_value(zero, channel) : 0;
}

static bool read_weight_zeros(fusion *f, const tn_value *zero) {
    int32_t *zeros = tn_alloc(f->m->scope, (size_t)f->channels, sizeof *zeros);
    for (int64_t c = 0; zeros && c < f->channels; c++) zeros[c] = (int32_t)zero_at(zero, c);
    f->layer->weight_zero_points = zeros;
    return zeros != NULL;
}

/* Moves a bias that is constant, or dequantized from constants, into the shift. */
static void take_bias(fusion *f, const coded *bias) {
    const tn_value *plain = value_at(f->m, f->inputs[LAYER_BIAS]);
    for (int64_t c = 0; plain && c < f->channels; c++) {
        f->layer->shift[c] =
            (float)(bias ? (channel_value(bias->codes, c) - zero_at(bias->zero, c)) *
                               channel_value(bias->scale, c)
                         : channel_value(plain, c));
    }
    if (bias) f->nodes[f->node_count++] = bias->node;
    f->inputs[LAYER_BIAS] = -1;
}

/* Gives the layer its weights less their zero points, as f32. */
static bool widen_weights(fusion *f, const coded *weight) {
    tn_scope *s = f->m->scope;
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
static bool suits_words(const fusion *f, const tn_value *weight) {
    const tn_node *n = node_at(f->m, f->nodes[0]);
    if (f->kernel != &fused_convolution) return weight->shape.rank == 2;
    return !tn_attr_find(n->attrs, n->attr_count, "groups") || weight->shape.size[1] % 4 == 0;
}

/* Whether no input can take a filter's sum past an i32, which the layer on floats would not mind.
 * The weights are read only if the filters are so long that their number alone does not tell. */
static bool sums_fit(const fusion *f, const coded *weight, const quant_params *input) {
    const int64_t lowest = quant_min(input) - input->zero_point;
    const int64_t limit = INT32_MAX / max(-lowest, lowest + 255);
    tn_tensor *codes = weight->codes->constant;
    const int64_t count = tn_numel(codes), depth = count / f->channels;
    if (depth <= limit / 255) return true;

    tn_scope *s = f->m->scope;
    int16_t *values = tn_alloc_aligned(s, (size_t)count, sizeof *values);
    bool fits = values && tn_to_host(s, codes, values, (size_t)count * 2, TN_I16) == TN_OK;
    const bool by_columns = f->kernel == &fused_matmul;
    for (int64_t c = 0; fits && c < f->channels; c++) {
        const int64_t zero = (int64_t)zero_at(weight->zero, c);
        int64_t total = 0;
        for (int64_t k = 0; k < depth; k++) {
            const int64_t value = values[by_columns ? k * f->channels + c : c * depth + k] - zero;
            total += max(value, -value);
        }
        fits = total <= limit;
    }
    tn_free(values);
    return fits;
}

void take_dequantized_operands(fusion *f) {
    const matcher *m = f->m;
    const tn_value *plain_bias = value_at(m, f->inputs[LAYER_BIAS]);
    coded weight, bias;
    if (f->channels <= 0 ||
        !find_coded(f, f->inputs[LAYER_WEIGHT], f->kernel == &fused_matmul, &weight) ||
        !is_byte(weight.codes->dtype)) {
        return;
    }
    const bool coded_bias = find_coded(f, f->inputs[LAYER_BIAS], 0, &bias);
    if (plain_bias && !plain_bias->constant && !coded_bias) return;
    const int source = value_at(m, f->inputs[LAYER_INPUT])->producer;
    quant_params input = {1, 0, false};
    const bool in_integers =
        only_user(m, f->inputs[LAYER_INPUT]) >= 0 && suits_words(f, weight.codes) &&
        code_of_node(m, source, "dequantize", &input) && sums_fit(f, &weight, &input);
    if (!in_integers) input.scale = 1;
    /* Other convolutions, such as depthwise ones, at least dequantize their weights only once. */
    if (!in_integers && f->kernel != &fused_convolution) return;
    if (!start_affine(f, true) ||
        !(in_integers ? read_weight_zeros(f, weight.zero) : widen_weights(f, &weight))) {
        return;
    }
    for (int64_t c = 0; c < f->channels; c++) {
        f->layer->scale[c] = (float)(input.scale * channel_value(weight.scale, c));
    }
    take_bias(f, coded_bias ? &bias : NULL);
    f->nodes[f->node_count++] = weight.node;
    f->inputs[LAYER_WEIGHT] = weight.codes->index;
    f->folds = true;
    if (!in_integers) return;
    f->nodes[f->node_count++] = source;
    f->inputs[LAYER_INPUT] = node_at(m, source)->inputs[0];
    f->layer->input_zero_point = (uint8_t)input.zero_point;
    f->kernel = f->kernel == &fused_convolution ? &integer_convolution
                : f->kernel == &fused_linear    ? &integer_linear
                                                : &integer_matmul;
}

/* The product of the two operands' scales, which a dynamically quantized model computes. */
static void take_factor(fusion *f) {
    const int node = only_user(f->m, f->value);
    if (!is_open(f->m, node, "mul") || !is_all_f32(f->m, node)) return;
    const tn_value *factor = value_at(f->m, other_input(node_at(f->m, node), f->value));
    const bool fits =
        is_single(factor) || (factor->shape.rank == 1 && factor->shape.size[0] == f->channels);
    if (!fits || factor->constant || factor->shape.rank > f->rank) return;
    f->inputs[LAYER_FACTOR] = factor->index;
    take(f, node);
}

bool take_integer_product(fusion *f) {
    const matcher *m = f->m;
    const tn_node *n = node_at(m, f->nodes[0]);
    const tn_value *weight = value_at(m, n->inputs[1]), *input_zero = value_at(m, input_of(n, 2));
    const tn_value *weight_zero = value_at(m, input_of(n, 3));
    if (!weight->constant || weight->shape.rank != 2 || tn_numel(weight->constant) == 0 ||
        (input_zero && !is_single(input_zero)) ||
        f->rank != value_at(m, n->inputs[0])->shape.rank ||
        (weight_zero && !is_per_channel(weight_zero, 2, 1, f->channels)) ||
        !read_weight_zeros(f, weight_zero)) {
        return false;
    }
    f->inputs[LAYER_BIAS] = f->inputs[LAYER_PADS] = -1;
    f->inputs[LAYER_INPUT_ZERO] = input_of(n, 2);
    const int cast = only_user(m, f->value);
    f->folds =
        is_open(m, cast, "copy") && value_at(m, node_at(m, cast)->outputs[0])->dtype == TN_F32;
    if (!f->folds) return true;
    take(f, cast);
    take_factor(f);
    return start_affine(f, true);
}

void take_quantization(fusion *f) {
    const int node = only_user(f->m, f->value);
    layer *l = f->layer;
    if (l->weight_zero_points && f->inputs[LAYER_RESIDUAL] < 0 &&
        !activation_is_late(&l->epilogue) && code_of_node(f->m, node, "quantize", &l->out_quant)) {
        take(f, node);
    }
}
