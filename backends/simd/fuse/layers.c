/* Claims a product or convolution together with what follows it: constant scales and shifts for
 * each channel, then an activation and a residual in either order. */
#include "backends/simd/fuse/fusion.h"

enum { MAX_AFFINE_NODES = MAX_NODES - 5 };

bool start_affine(fusion *f, bool scales) {
    layer *l = f->layer;
    if (!l->shift) l->shift = tn_alloc(f->m->scope, (size_t)f->channels, sizeof(float));
    if (scales && !l->scale) {
        l->scale = tn_alloc(f->m->scope, (size_t)f->channels, sizeof(float));
        for (int64_t c = 0; l->scale && c < f->channels; c++) l->scale[c] = 1;
    }
    return tn_scope_status(f->m->scope) == TN_OK;
}

/* Whether multiplying weights by this gives what multiplying their sum would. */
static bool is_tame(double factor) {
    return factor == 0 || (fabs(factor) < 1e9 && fabs(factor) > 1e-20);
}

static bool take_arithmetic(fusion *f, int node) {
    const matcher *m = f->m;
    const bool divides = is_open(m, node, "div"), scales = divides || is_open(m, node, "mul");
    const bool subtracts = is_open(m, node, "sub");
    if (!(scales || subtracts || is_open(m, node, "add")) || !is_all_f32(m, node)) return false;
    const tn_node *n = node_at(m, node);
    const tn_value *other = value_at(m, other_input(n, f->value));
    if (!is_per_channel(other, f->rank, f->channel_dim, f->channels) ||
        ((divides || subtracts) && n->inputs[0] != f->value)) {
        return false;
    }
    for (int64_t c = 0; scales && c < f->channels; c++) {
        if (!is_tame(divides ? 1 / channel_value(other, c) : channel_value(other, c))) return false;
    }
    if (!start_affine(f, scales)) return false;
    for (int64_t c = 0; c < f->channels; c++) {
        const double number = channel_value(other, c), factor = divides ? 1 / number : number;
        if (scales) f->layer->scale[c] = (float)(f->layer->scale[c] * factor);
        const double shift = f->layer->shift[c];
        f->layer->shift[c] =
            (float)(scales ? shift * factor : shift + (subtracts ? -number : number));
    }
    return true;
}

static double norm_factor(const tn_value *const parts[], double eps, int64_t c) {
    return (parts[3] ? channel_value(parts[3], c) : 1) / sqrt(channel_value(parts[2], c) + eps);
}

static bool take_batch_norm(fusion *f, int node) {
    if (!is_open(f->m, node, "batch_norm") || !is_all_f32(f->m, node) || f->channel_dim != 1) {
        return false;
    }
    const tn_node *n = node_at(f->m, node);
    const tn_value *parts[5]; /* the input, mean, variance, weight and bias */
    for (int i = 1; i < 5; i++) {
        parts[i] = value_at(f->m, input_of(n, i));
        if (parts[i] && !is_per_channel(parts[i], 1, 0, f->channels)) return false;
    }
    const double eps = attribute_of(n->op, n->attrs, n->attr_count, "eps")->as.real;
    for (int64_t c = 0; c < f->channels; c++) {
        if (!is_tame(norm_factor(parts, eps, c))) return false;
    }
    if (!start_affine(f, true)) return false;
    for (int64_t c = 0; c < f->channels; c++) {
        const double factor = norm_factor(parts, eps, c);
        f->layer->scale[c] = (float)(f->layer->scale[c] * factor);
        f->layer->shift[c] = (float)((f->layer->shift[c] - channel_value(parts[1], c)) * factor +
                                     (parts[4] ? channel_value(parts[4], c) : 0));
    }
    return true;
}

/* x * sigmoid(x) and x * hardsigmoid(x), as exporters spell silu and hardswish. */
static bool take_gate(fusion *f) {
    const matcher *m = f->m;
    const tn_value *x = value_at(m, f->value);
    if (x->user_count != 2 || x->is_output) return false;
    const int gate = x->users[0], product = x->users[1];
    const bool smooth = is_open(m, gate, "sigmoid");
    if (!(smooth || is_open(m, gate, "hardsigmoid")) || !is_open(m, product, "mul") ||
        only_user(m, node_at(m, gate)->outputs[0]) != product) {
        return false;
    }
    f->layer->epilogue.activation.kind = smooth ? MAP_silu : MAP_hardswish;
    take(f, gate);
    take(f, product);
    return true;
}

static bool take_activation(fusion *f) {
    const int node = only_user(f->m, f->value);
    function activation;
    if (function_of_node(f->m, node, &activation) != 1) return take_gate(f);
    f->layer->epilogue.activation = activation;
    take(f, node);
    return true;
}

static bool take_residual(fusion *f) {
    const matcher *m = f->m;
    const int node = only_user(m, f->value);
    if (!is_open(m, node, "add") || !is_all_f32(m, node)) return false;
    const int other = other_input(node_at(m, node), f->value);
    if (!may_be_equal(&value_at(m, other)->shape, &value_at(m, f->value)->shape)) return false;
    f->inputs[LAYER_RESIDUAL] = other;
    take(f, node);
    return true;
}

static bool is_constant_or_absent(const matcher *m, int value) {
    return value < 0 || value_at(m, value)->constant;
}

static const tn_kernel *kernel_for(const matcher *m, int node) {
    if (is_open(m, node, "linear")) return &fused_linear;
    if (is_open(m, node, "matmul")) return &fused_matmul;
    if (is_open(m, node, "convolution")) return &fused_convolution;
    if (is_open(m, node, "matmul_integer")) return &integer_matmul;
    return NULL;
}

/* Attributes that a later release adds would be lost in a claim. */
static bool knows_attributes(const tn_kernel *kernel, const tn_node *node) {
    for (int i = 0; i < node->attr_count; i++) {
        if (!kernel->attributes || !strstr(kernel->attributes, node->attrs[i].name)) return false;
    }
    return true;
}

static void take_followers(fusion *f) {
    while (f->folds && f->node_count < MAX_AFFINE_NODES) {
        const int next = only_user(f->m, f->value);
        if (!take_arithmetic(f, next) && !take_batch_norm(f, next)) break;
        take(f, next);
    }
    const bool adds_first = take_residual(f);
    if (take_activation(f) && !adds_first) f->layer->epilogue.residual_last = take_residual(f);
    take_quantization(f);
}

/* Gives whether there is anything to claim. */
static bool grow(fusion *f) {
    if (f->kernel == &integer_matmul) {
        if (!take_integer_product(f)) return false;
        if (f->folds) take_followers(f);
        return true;
    }
    const tn_value *weight = value_at(f->m, f->inputs[LAYER_WEIGHT]);
    if (weight->dtype != TN_F32 || !is_constant_or_absent(f->m, f->inputs[LAYER_PADS]))
        return false;
    f->folds = weight->constant && (f->kernel == &fused_convolution || weight->shape.rank == 2) &&
               f->channels > 0 && is_constant_or_absent(f->m, f->inputs[LAYER_BIAS]);
    take_dequantized_operands(f);
    take_followers(f);
    return f->node_count > 1 || f->folds;
}

/* As many as there will be without Winograd's method, and for whole words of channels. */
static int64_t packed_bytes(const fusion *f) {
    const tn_value *weight = value_at(f->m, f->inputs[LAYER_WEIGHT]);
    const int64_t words =
        tn_numel(weight->constant) / f->channels * round_up(f->channels, MAX_LANES);
    if (f->layer->weight_zero_points)
        return mul_sat(words, 4 / elements_per_word(gemm_type_for_bytes()));
    return mul_sat(words, simd.bf16 ? 2 : 4);
}

void fusion_expect(const fusion *f, weight_store *store) {
    if (f->folds) store_expect(store, f->layer, packed_bytes(f));
}

void fusion_abandon(fusion *f) {
    if (f->layer) layer_release(f->layer);
    f->layer = NULL;
}

bool fusion_grow(fusion *f, const matcher *m, int node) {
    *f = (fusion){.m = m, .kernel = kernel_for(m, node)};
    if (!f->kernel) return false;
    const tn_node *n = node_at(m, node);
    const tn_dims *shape = &value_at(m, n->outputs[0])->shape;
    if (shape->rank < 1 || value_at(m, n->inputs[LAYER_WEIGHT])->shape.rank < 2 ||
        !knows_attributes(f->kernel, n)) {
        return false;
    }
    f->rank = shape->rank;
    f->channel_dim = f->kernel == &fused_convolution ? 1 : f->rank - 1;
    f->channels = shape->size[f->channel_dim];
    for (int i = 0; i < LAYER_INPUTS; i++) f->inputs[i] = input_of(n, i);
    f->layer = tn_alloc(m->scope, 1, sizeof *f->layer);
    if (!f->layer) return false;
    take(f, node);
    if (!grow(f) || tn_scope_status(m->scope) != TN_OK) fusion_abandon(f);
    return f->layer != NULL;
}

static void fuse_layer(const matcher *m, int node, weight_store *store) {
    fusion f;
    if (!fusion_grow(&f, m, node)) return;
    fusion_expect(&f, store);
    claim_nodes(m,
                (tn_claim){.inputs = f.inputs,
                           .input_count = LAYER_INPUTS,
                           .outputs = &f.value,
                           .output_count = 1,
                           .kernel = f.kernel,
                           .model = node_at(m, node),
                           .prepared = f.layer},
                f.nodes, f.node_count);
}

/* From the last node back, so that a sum of two layers goes to the one that runs later. */
tn_status claim_layers(tn_scope *s, tn_offer *offer) {
    const matcher m = {s, offer, tn_offer_graph(offer)};
    weight_store *store = store_new(s);
    const int last = tn_graph_node_count(m.graph) - 1;
    for (int node = last; node >= 0 && !tn_scope_status(s); node--) fuse_separable(&m, node, store);
    for (int node = last; node >= 0 && !tn_scope_status(s); node--) fuse_layer(&m, node, store);
    store_release(store);
    return tn_scope_status(s);
}
