/* Claims a depthwise convolution together with the pointwise ones on either side, where the images
 * between them would not stay in the cache. */
#include "backends/simd/fuse/fusion.h"

enum {
    CACHED_BYTES = 256 << 10, /* of an image, for each thread */
    MIN_ROWS = 4,             /* for each thread, or too many are expanded twice */
    MAX_DISTANCE = 20         /* in nodes, from one convolution to the next */
};

static const tn_dims *weight_shape(const claimer *c, int node) {
    static const tn_dims none = {0};
    return tn_match_node(&c->matcher, node, "convolution")
               ? &value_at(c, node_at(c, node)->inputs[LAYER_WEIGHT])->shape
               : &none;
}

static int64_t groups_of(const tn_node *n) { return tn_node_attr(n, "groups")->as.integer; }

static bool is_depthwise(const claimer *c, int node) {
    const tn_dims *weight = weight_shape(c, node);
    return weight->rank == 4 && weight->size[1] == 1 && weight->size[0] > 1 &&
           weight->size[0] == groups_of(node_at(c, node));
}

/* Every row of pixels reads all the weights, so those must stay in the cache too. */
static bool is_small_pointwise(const claimer *c, int node) {
    const tn_dims *weight = weight_shape(c, node);
    if (weight->rank != 4 || weight->size[1] < 1 ||
        mul_sat(weight->size[0], weight->size[1]) * 4 > simd.l2_bytes / 4)
        return false;
    const tn_node *n = node_at(c, node);
    const tn_attr *stride = tn_node_attr(n, "stride");
    const tn_value *pads = value_at(c, tn_node_input(n, LAYER_PADS));
    bool plain = weight->size[2] == 1 && weight->size[3] == 1 && groups_of(n) == 1 &&
                 (!pads || pads->constant);
    for (int i = 0; i < stride->count; i++) plain &= stride->as.ints[i] == 1;
    for (int i = 0; plain && pads && i < 4; i++) plain = tn_channel_value(pads, i) == 0;
    return plain;
}

static bool repays_fusing(const claimer *c, const tn_node *depthwise) {
    const tn_dims *in = &value_at(c, depthwise->inputs[LAYER_INPUT])->shape;
    const tn_dims *out = &value_at(c, depthwise->outputs[0])->shape;
    if (in->rank != 4 || out->rank != 4) return false;
    if (in->size[2] < 0 || in->size[3] < 0) return true;
    const int64_t threads = max(2, tn_scope_threads(c->scope)), batch = max(in->size[0], 1);
    const int64_t elements =
        mul_sat(mul_sat(batch, out->size[1]), mul_sat(in->size[2], in->size[3]));
    return elements * 4 > threads * CACHED_BYTES &&
           mul_sat(batch, out->size[2]) >= threads * MIN_ROWS;
}

/* The nearest convolution above a value, along the inputs that are computed; else -1. */
static int convolution_above(const claimer *c, int value) {
    for (int steps = 0; steps < MAX_DISTANCE; steps++) {
        const int node = value_at(c, value)->producer;
        if (node < 0 || tn_match_node(&c->matcher, node, "convolution")) return node;
        const tn_node *n = node_at(c, node);
        const bool second = tn_node_input(n, 1) >= 0 && value_at(c, n->inputs[0])->constant;
        if ((value = tn_node_input(n, second)) < 0) break;
    }
    return -1;
}

/* Weights that are not finite, or that must be lifted, need what only a layer on its own does. */
static bool has_usual_weights(const layer_fusion *f) {
    const tn_value *weight = fusion_input(f, LAYER_WEIGHT);
    if (weight->dtype != TN_F32 || !(simd.lifts || weight->shape.size[1] == 1)) return true;
    const int64_t count = tn_numel(weight->constant), each = count / f->channels;
    float *values = tn_alloc_aligned(f->claimer->scope, (size_t)count, sizeof *values);
    unsigned found = FLOATS_NOT_FINITE;
    if (values &&
        !tn_to_host(f->claimer->scope, weight->constant, values, (size_t)count * 4, TN_F32)) {
        for (int64_t c = 0; f->layer->epilogue.scale && c < f->channels; c++) {
            float *filter = values + c * each;
            simd.isa.map[MAP_affine](filter, filter, NULL, each, f->layer->epilogue.scale[c], 0);
        }
        found = simd.isa.classify(values, count);
    }
    tn_free(values);
    return !(found & (simd.lifts ? FLOATS_NOT_FINITE | FLOATS_TINY : FLOATS_NOT_FINITE));
}

/* Grows a layer on constant weights; without one, f->layer is NULL. */
static void grow_plain(layer_fusion *f, const claimer *c, int node) {
    if (fusion_grow(f, c, node) &&
        !(f->kernel == &fused_convolution && f->folds && has_usual_weights(f)))
        fusion_abandon(f);
}

/* A pointwise stage packs its weights as they are, so they must not be quantized. */
static void grow_pointwise(layer_fusion *f, const claimer *c, int node) {
    grow_plain(f, c, node);
    if (f->layer && fusion_input(f, LAYER_WEIGHT)->dtype != TN_F32) fusion_abandon(f);
}

static bool leads_only_to(const layer_fusion *f, int node) {
    return f->layer && f->taken.inputs[LAYER_RESIDUAL] < 0 && fusion_next(f) == node &&
           node_at(f->claimer, node)->inputs[LAYER_INPUT] == f->taken.result;
}

/* Adds a pointwise stage's nodes, and its weight and bias as the inputs from `first_input` on. */
static void add_stage(tn_fusion *whole, const tn_fusion *stage, int first_input) {
    for (int i = 0; i < stage->node_count; i++) tn_fusion_add(whole, stage->nodes[i]);
    whole->inputs[first_input] = stage->inputs[LAYER_WEIGHT];
    whole->inputs[first_input + 1] = stage->inputs[LAYER_BIAS];
}

static void claim_stages(const layer_fusion *expand, const layer_fusion *filter,
                         const layer_fusion *project) {
    tn_fusion whole = filter->taken;
    whole.input_count = SEPARABLE_INPUTS;
    layer *last = filter->layer;
    if (expand->layer) {
        fusion_expect(expand);
        add_stage(&whole, &expand->taken, SEPARABLE_EXPAND);
        whole.inputs[LAYER_INPUT] = expand->taken.inputs[LAYER_INPUT];
        filter->layer->earlier = expand->layer;
    }
    fusion_expect(filter);
    if (project->layer) {
        fusion_expect(project);
        add_stage(&whole, &project->taken, SEPARABLE_PROJECT);
        whole.inputs[LAYER_RESIDUAL] = project->taken.inputs[LAYER_RESIDUAL];
        whole.result = project->taken.result;
        project->layer->earlier = filter->layer;
        last = project->layer;
    }
    tn_fusion_claim(&whole, filter->claimer->matcher.offer, &separable_convolution, filter->node,
                    last);
}

void fuse_separable(const claimer *c, int node) {
    if (simd.bf16 || !is_depthwise(c, node) || !repays_fusing(c, node_at(c, node))) return;
    layer_fusion stages[3] = {{0}}, *expand = stages, *filter = stages + 1, *project = stages + 2;
    grow_plain(filter, c, node);
    if (!filter->layer) return;
    const int before = convolution_above(c, filter->taken.inputs[LAYER_INPUT]);
    if (is_small_pointwise(c, before)) grow_pointwise(expand, c, before);
    if (!leads_only_to(expand, node)) fusion_abandon(expand);
    const int after = fusion_next(filter);
    if (is_small_pointwise(c, after) && leads_only_to(filter, after))
        grow_pointwise(project, c, after);
    if ((expand->layer || project->layer) && tn_scope_status(c->scope) == TN_OK) {
        claim_stages(expand, filter, project);
        return;
    }
    for (int i = 0; i < 3; i++) fusion_abandon(&stages[i]);
}
