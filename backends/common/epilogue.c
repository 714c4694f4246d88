/* Growing a layer through what follows it: a bias, or constant scales and shifts for each channel,
 * and then an activation and a residual in either order. */
#include <math.h>
#include <tenon/epilogue.h>

#include "backends/common/match.h"

enum {
    MAX_AFFINE_NODES = 14,
    MAX_EPILOGUE_NODES = MAX_AFFINE_NODES + 4 /* with a bias, a residual and a gate's two */
};

enum { NORM_INPUT, NORM_MEAN, NORM_VARIANCE, NORM_WEIGHT, NORM_BIAS, NORM_INPUTS };

typedef struct layer {
    tn_scope *scope;
    const tn_matcher *matcher;
    const tn_epilogue_rules *rules;
    tn_fusion *fusion;
    tn_epilogue *epilogue;
    tn_dtype dtype;
    int rank;
    int64_t channels;
} layer;

tn_status tn_epilogue_start_affine(tn_scope *s, tn_epilogue *epilogue, int64_t channels,
                                   bool scales) {
    if (!epilogue->shift) epilogue->shift = tn_alloc(s, (size_t)channels, sizeof(float));
    if (scales && !epilogue->scale) {
        epilogue->scale = tn_alloc(s, (size_t)channels, sizeof(float));
        for (int64_t c = 0; epilogue->scale && c < channels; c++) epilogue->scale[c] = 1;
    }
    return tn_scope_status(s);
}

static const tn_value *value_at(const layer *l, int value) {
    return tn_graph_value(l->matcher->graph, value);
}

static const tn_node *node_at(const layer *l, int node) {
    return tn_graph_node(l->matcher->graph, node);
}

static int next_node(const layer *l) {
    return tn_match_sole_user(l->matcher->graph, l->fusion->result);
}

static bool take(const layer *l, int node) {
    return tn_fusion_extend(l->fusion, l->matcher->graph, node);
}

static bool keeps_dtype(const layer *l, const tn_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = value_at(l, node->inputs[i]);
        if (input && input->dtype != l->dtype) return false;
    }
    return value_at(l, node->outputs[0])->dtype == l->dtype;
}

/* The function of a node that has so many operands, in the layer's dtype; else the identity. */
static tn_elementwise function_at(const layer *l, int node, int operand_count) {
    tn_elementwise function;
    if (tn_match_elementwise(l->matcher, node, &function) == operand_count &&
        keeps_dtype(l, node_at(l, node)))
        return function;
    return (tn_elementwise){TN_ELEMENTWISE_IDENTITY, 0, 0};
}

static const tn_value *other_operand(const layer *l, int node) {
    return value_at(l, tn_node_other_input(node_at(l, node), l->fusion->result));
}

/* Whether multiplying weights by this gives what multiplying their sum would. */
static bool can_fold(double factor) {
    return factor == 0 || (fabs(factor) < 1e9 && fabs(factor) > 1e-20);
}

static double factor_of(const tn_value *constant, tn_elementwise_kind kind, int64_t channel) {
    const double number = tn_channel_value(constant, channel);
    return kind == TN_ELEMENTWISE_DIV ? 1 / number : number;
}

static bool fold_scale(const layer *l, const tn_value *constant, tn_elementwise_kind kind) {
    tn_epilogue *e = l->epilogue;
    for (int64_t c = 0; c < l->channels; c++)
        if (!can_fold(factor_of(constant, kind, c))) return false;
    if (tn_epilogue_start_affine(l->scope, e, l->channels, true) != TN_OK) return false;
    for (int64_t c = 0; c < l->channels; c++) {
        const double factor = factor_of(constant, kind, c);
        e->scale[c] = (float)(e->scale[c] * factor);
        e->shift[c] = (float)(e->shift[c] * factor);
    }
    return true;
}

static bool fold_shift(const layer *l, const tn_value *constant, double sign) {
    tn_epilogue *e = l->epilogue;
    if (tn_epilogue_start_affine(l->scope, e, l->channels, false) != TN_OK) return false;
    for (int64_t c = 0; c < l->channels; c++)
        e->shift[c] = (float)(e->shift[c] + sign * tn_channel_value(constant, c));
    return true;
}

static bool fold_arithmetic(const layer *l, int node) {
    const tn_elementwise_kind kind = function_at(l, node, 2).kind;
    if (kind == TN_ELEMENTWISE_IDENTITY) return false;
    const tn_value *constant = other_operand(l, node);
    if (!tn_match_per_channel(constant, l->rank, l->rules->channel_dim, l->channels)) return false;
    const bool comes_first = node_at(l, node)->inputs[0] == l->fusion->result;
    switch (kind) {
    case TN_ELEMENTWISE_ADD: return fold_shift(l, constant, 1);
    case TN_ELEMENTWISE_SUB: return comes_first && fold_shift(l, constant, -1);
    case TN_ELEMENTWISE_MUL: return fold_scale(l, constant, kind);
    case TN_ELEMENTWISE_DIV: return comes_first && fold_scale(l, constant, kind);
    default: return false;
    }
}

static double norm_factor(const tn_value *const inputs[NORM_INPUTS], double eps, int64_t channel) {
    const double weight = inputs[NORM_WEIGHT] ? tn_channel_value(inputs[NORM_WEIGHT], channel) : 1;
    return weight / sqrt(tn_channel_value(inputs[NORM_VARIANCE], channel) + eps);
}

static bool fold_batch_norm(const layer *l, int node) {
    const tn_node *norm = tn_match_node(l->matcher, node, "batch_norm");
    if (!norm || l->rules->channel_dim != 1 || !tn_node_has_only(norm, "eps")) return false;
    const tn_value *inputs[NORM_INPUTS] = {NULL};
    for (int i = NORM_MEAN; i < NORM_INPUTS; i++) {
        inputs[i] = value_at(l, tn_node_input(norm, i));
        if (inputs[i] && !tn_match_per_channel(inputs[i], 1, 0, l->channels)) return false;
    }
    const double eps = tn_node_attr(norm, "eps")->as.real;
    for (int64_t c = 0; c < l->channels; c++)
        if (!can_fold(norm_factor(inputs, eps, c))) return false;

    tn_epilogue *e = l->epilogue;
    if (tn_epilogue_start_affine(l->scope, e, l->channels, true) != TN_OK) return false;
    for (int64_t c = 0; c < l->channels; c++) {
        const double factor = norm_factor(inputs, eps, c);
        const double mean = tn_channel_value(inputs[NORM_MEAN], c);
        const double bias = inputs[NORM_BIAS] ? tn_channel_value(inputs[NORM_BIAS], c) : 0;
        e->scale[c] = (float)(e->scale[c] * factor);
        e->shift[c] = (float)((e->shift[c] - mean) * factor + bias);
    }
    return true;
}

static void take_affine(const layer *l) {
    if (!tn_dtype_in(l->dtype, TN_DTYPES_FLOAT) || l->dtype == TN_F64 || l->channels <= 0) return;
    for (int count = 0; count < MAX_AFFINE_NODES; count++) {
        const int node = next_node(l);
        if (!fold_arithmetic(l, node) && !fold_batch_norm(l, node)) return;
        take(l, node);
    }
}

/* What the next node adds to the result, or NULL. */
static const tn_value *addend(const layer *l) {
    const int node = next_node(l);
    return function_at(l, node, 2).kind == TN_ELEMENTWISE_ADD ? other_operand(l, node) : NULL;
}

static void take_bias(const layer *l) {
    int32_t *input = &l->fusion->inputs[TN_LAYER_BIAS];
    const bool is_first_step = *input < 0 && !l->epilogue->scale;
    if (!is_first_step || l->channels < 0 || l->rules->channel_dim != l->rank - 1) return;
    const tn_value *bias = addend(l);
    if (!bias || bias->shape.rank != 1 || bias->shape.size[0] != l->channels) return;
    *input = bias->index;
    take(l, next_node(l));
}

/* Whether two shapes have one rank, and no sizes that are known to differ. */
static bool may_be_equal(const tn_dims *a, const tn_dims *b) {
    if (a->rank != b->rank) return false;
    for (int d = 0; d < a->rank; d++)
        if (a->size[d] != b->size[d] && a->size[d] >= 0 && b->size[d] >= 0) return false;
    return true;
}

static bool take_residual(const layer *l, tn_residual order) {
    const tn_value *residual = l->rules->takes_residual ? addend(l) : NULL;
    if (!residual || !may_be_equal(&residual->shape, &value_at(l, l->fusion->result)->shape))
        return false;
    l->fusion->inputs[TN_LAYER_RESIDUAL] = residual->index;
    l->epilogue->residual = order;
    return take(l, next_node(l));
}

static bool set_activation(const layer *l, tn_elementwise activation) {
    if (activation.kind == TN_ELEMENTWISE_RELU) activation.kind = TN_ELEMENTWISE_CLAMP;
    if (activation.kind == TN_ELEMENTWISE_IDENTITY || !l->rules->accepts ||
        !l->rules->accepts(&activation))
        return false;
    l->epilogue->activation = activation;
    return true;
}

/* x * sigmoid(x) and x * hardsigmoid(x), as exporters spell silu and hardswish. */
static bool take_gate(const layer *l) {
    const tn_graph *graph = l->matcher->graph;
    const int32_t *users = match_users(graph, l->fusion->result, 2);
    if (!users) return false;
    const int gate = users[0], product = users[1];
    const tn_elementwise_kind kind = function_at(l, gate, 1).kind;
    if ((kind != TN_ELEMENTWISE_SIGMOID && kind != TN_ELEMENTWISE_HARDSIGMOID) ||
        function_at(l, product, 2).kind != TN_ELEMENTWISE_MUL ||
        tn_match_sole_user(graph, node_at(l, gate)->outputs[0]) != product)
        return false;
    const tn_elementwise gated = {
        .kind = kind == TN_ELEMENTWISE_SIGMOID ? TN_ELEMENTWISE_SILU : TN_ELEMENTWISE_HARDSWISH};
    return set_activation(l, gated) && take(l, gate) && take(l, product);
}

static bool take_activation(const layer *l) {
    const int node = next_node(l);
    return set_activation(l, function_at(l, node, 1)) ? take(l, node) : take_gate(l);
}

tn_status tn_match_epilogue(tn_scope *s, const tn_matcher *matcher, const tn_epilogue_rules *rules,
                            tn_fusion *fusion, tn_epilogue *epilogue) {
    if (fusion->input_count < TN_LAYER_INPUTS) fusion->input_count = TN_LAYER_INPUTS;
    const tn_value *sums = tn_graph_value(matcher->graph, fusion->result);
    if (!sums || fusion->node_count > TN_FUSION_NODES - MAX_EPILOGUE_NODES)
        return tn_scope_status(s);

    const int dim = rules->channel_dim, rank = sums->shape.rank;
    const int64_t channels = dim >= 0 && dim < rank ? sums->shape.size[dim] : TN_UNKNOWN;
    const layer l = {s, matcher, rules, fusion, epilogue, sums->dtype, rank, channels};
    if (rules->takes_affine) take_affine(&l);
    if (rules->takes_bias) take_bias(&l);
    const bool adds_first = take_residual(&l, TN_RESIDUAL_FIRST);
    if (take_activation(&l) && !adds_first) take_residual(&l, TN_RESIDUAL_LAST);
    return tn_scope_status(s);
}
