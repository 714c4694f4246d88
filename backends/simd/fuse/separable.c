/* Claims a depthwise convolution together with the pointwise ones on either side, where the images
 * between them would not stay in the cache. */
#include "backends/simd/fuse/fusion.h"

enum {
    CACHED_BYTES = 256 << 10, /* of an image, for each thread */
    MIN_ROWS = 4              /* for each thread, or too many are expanded twice */
};

static const tn_dims *weight_shape(const matcher *m, int node) {
    static const tn_dims none = {0};
    return is_open(m, node, "convolution")
               ? &value_at(m, node_at(m, node)->inputs[LAYER_WEIGHT])->shape
               : &none;
}

static int64_t groups_of(const tn_node *n) {
    return attribute_of(n->op, n->attrs, n->attr_count, "groups")->as.integer;
}

static bool is_depthwise(const matcher *m, int node) {
    const tn_dims *weight = weight_shape(m, node);
    return weight->rank == 4 && weight->size[1] == 1 && weight->size[0] > 1 &&
           weight->size[0] == groups_of(node_at(m, node));
}

/* Every row of pixels reads all the weights, so those must stay in the cache too. */
static bool is_small_pointwise(const matcher *m, int node) {
    const tn_dims *weight = weight_shape(m, node);
    if (weight->rank != 4 || weight->size[1] < 1 ||
        mul_sat(weight->size[0], weight->size[1]) * 4 > simd.l2_bytes / 4)
        return false;
    const tn_node *n = node_at(m, node);
    const tn_attr *stride = attribute_of(n->op, n->attrs, n->attr_count, "stride");
    const tn_value *pads = value_at(m, input_of(n, LAYER_PADS));
    bool plain = weight->size[2] == 1 && weight->size[3] == 1 && groups_of(n) == 1 &&
                 (!pads || pads->constant);
    for (int i = 0; i < stride->count; i++) plain &= stride->as.ints[i] == 1;
    for (int i = 0; plain && pads && i < 4; i++) plain = channel_value(pads, i) == 0;
    return plain;
}

static bool repays_fusing(const matcher *m, const tn_node *depthwise) {
    const tn_dims *in = &value_at(m, depthwise->inputs[LAYER_INPUT])->shape;
    const tn_dims *out = &value_at(m, depthwise->outputs[0])->shape;
    if (in->rank != 4 || out->rank != 4) return false;
    if (in->size[2] < 0 || in->size[3] < 0) return true;
    const int64_t threads = max(2, tn_scope_threads(m->scope)), batch = max(in->size[0], 1);
    const int64_t elements =
        mul_sat(mul_sat(batch, out->size[1]), mul_sat(in->size[2], in->size[3]));
    return elements * 4 > threads * CACHED_BYTES &&
           mul_sat(batch, out->size[2]) >= threads * MIN_ROWS;
}

/* The nearest convolution above a value, along the inputs that are computed; else -1. */
static int convolution_above(const matcher *m, int value) {
    for (int steps = 0; steps < MAX_NODES; steps++) {
        const int node = value_at(m, value)->producer;
        if (node < 0 || is_open(m, node, "convolution")) return node;
        const tn_node *n = node_at(m, node);
        const bool second = input_of(n, 1) >= 0 && value_at(m, n->inputs[0])->constant;
        if ((value = input_of(n, second)) < 0) break;
    }
    return -1;
}

/* Weights that are not finite, or that must be lifted, need what only a layer on its own does. */
static bool has_usual_weights(const fusion *f) {
    const tn_value *weight = value_at(f->m, f->inputs[LAYER_WEIGHT]);
    if (weight->dtype != TN_F32 || !(simd.lifts || weight->shape.size[1] == 1)) return true;
    const int64_t count = tn_numel(weight->constant), each = count / f->channels;
    float *values = tn_alloc_aligned(f->m->scope, (size_t)count, sizeof *values);
    unsigned found = FLOATS_NOT_FINITE;
    if (values && !tn_to_host(f->m->scope, weight->constant, values, (size_t)count * 4, TN_F32)) {
        for (int64_t c = 0; f->layer->scale && c < f->channels; c++) {
            float *filter = values + c * each;
            simd.isa.map[MAP_affine](filter, filter, NULL, each, f->layer->scale[c], 0);
        }
        found = simd.isa.classify(values, count);
    }
    tn_free(values);
    return !(found & (simd.lifts ? FLOATS_NOT_FINITE | FLOATS_TINY : FLOATS_NOT_FINITE));
}

/* Grows a layer on constant f32 weights; without one, f->layer is NULL. */
static void grow_plain(fusion *f, const matcher *m, int node) {
    if (fusion_grow(f, m, node) && !(f->folds && has_usual_weights(f))) fusion_abandon(f);
}

static bool leads_only_to(const fusion *f, int node) {
    return f->layer && f->inputs[LAYER_RESIDUAL] < 0 && only_user(f->m, f->value) == node &&
           node_at(f->m, node)->inputs[LAYER_INPUT] == f->value;
}

static void claim_stages(const matcher *m, int node, fusion stages[3], weight_store *store) {
    int32_t nodes[3 * MAX_NODES], inputs[SEPARABLE_INPUTS];
    memset(inputs, -1, sizeof inputs);
    memcpy(inputs, stages[1].inputs, sizeof stages[1].inputs);
    if (stages[0].layer) inputs[LAYER_INPUT] = stages[0].inputs[LAYER_INPUT];
    const fusion *last = NULL;
    int count = 0;
    for (fusion *f = stages; f < stages + 3; f++) {
        if (!f->layer) continue;
        memcpy(nodes + count, f->nodes, (size_t)f->node_count * sizeof *nodes);
        count += f->node_count;
        fusion_expect(f, store);
        f->layer->earlier = last ? last->layer : NULL;
        last = f;
        if (f == &stages[1]) continue;
        int32_t *own = inputs + (f == stages ? SEPARABLE_EXPAND : SEPARABLE_PROJECT);
        own[0] = f->inputs[LAYER_WEIGHT];
        own[1] = f->inputs[LAYER_BIAS];
    }
    inputs[LAYER_RESIDUAL] = last->inputs[LAYER_RESIDUAL];
    claim_nodes(m,
                (tn_claim){.inputs = inputs,
                           .input_count = SEPARABLE_INPUTS,
                           .outputs = &last->value,
                           .output_count = 1,
                           .kernel = &separable_convolution,
                           .model = node_at(m, node),
                           .prepared = last->layer},
                nodes, count);
}

void fuse_separable(const matcher *m, int node, weight_store *store) {
    if (simd.bf16 || !is_depthwise(m, node) || !repays_fusing(m, node_at(m, node))) return;
    fusion stages[3] = {{0}}, *expand = stages, *filter = stages + 1, *project = stages + 2;
    grow_plain(filter, m, node);
    if (!filter->layer) return;
    const int before = convolution_above(m, filter->inputs[LAYER_INPUT]);
    if (is_small_pointwise(m, before)) grow_plain(expand, m, before);
    if (!leads_only_to(expand, node)) fusion_abandon(expand);
    const int after = only_user(m, filter->value);
    if (is_small_pointwise(m, after) && leads_only_to(filter, after)) grow_plain(project, m, after);
    if ((expand->layer || project->layer) && tn_scope_status(m->scope) == TN_OK) {
        claim_stages(m, node, stages, store);
        return;
    }
    for (int i = 0; i < 3; i++) fusion_abandon(&stages[i]);
}
