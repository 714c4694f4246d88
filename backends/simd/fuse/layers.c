/* Claims a product or convolution together with its epilogue. */
#include "backends/simd/fuse/fusion.h"
#include "backends/simd/gemm/gemm.h"

static bool is_constant_or_absent(const tn_value *value) { return !value || value->constant; }

static const tn_kernel *kernel_for(const tn_matcher *m, int node) {
    if (tn_match_node(m, node, "linear")) return &fused_linear;
    if (tn_match_node(m, node, "matmul")) return &fused_matmul;
    if (tn_match_node(m, node, "convolution")) return &fused_convolution;
    if (tn_match_node(m, node, "conv_transpose")) return &fused_transposed;
    if (tn_match_node(m, node, "matmul_integer")) return &integer_matmul;
    return NULL;
}

static bool slides(const layer_fusion *f) {
    return f->kernel == &fused_convolution || f->kernel == &fused_transposed;
}

static void take_epilogue(layer_fusion *f) {
    const tn_epilogue_rules rules = {.size = sizeof rules,
                                     .channel_dim = f->channel_dim,
                                     .takes_affine = f->folds,
                                     .takes_residual = true,
                                     .accepts = has_map};
    tn_match_epilogue(f->claimer->scope, &f->claimer->matcher, &rules, &f->taken,
                      &f->layer->epilogue);
    take_quantization(f);
}

/* Gives whether there is anything to claim. */
static bool grow(layer_fusion *f) {
    if (f->kernel == &integer_matmul) {
        if (!take_integer_product(f)) return false;
        if (f->folds) take_epilogue(f);
        return true;
    }
    const tn_value *weight = fusion_input(f, LAYER_WEIGHT);
    if (weight->dtype != TN_F32 || !is_constant_or_absent(fusion_input(f, LAYER_PADS)))
        return false;
    f->folds = weight->constant && (slides(f) || weight->shape.rank == 2) && f->channels > 0 &&
               is_constant_or_absent(fusion_input(f, LAYER_BIAS));
    if (f->kernel != &fused_transposed) take_dequantized_operands(f);
    take_epilogue(f);
    const bool stays_plain = !slides(f) && weight->shape.rank == 2 &&
                             is_narrow(weight->shape.size[0], weight->shape.size[1]);
    return f->taken.node_count > 1 || (f->folds && !stays_plain);
}

/* As many as there will be without Winograd's method, and for whole words of channels. */
static int64_t packed_bytes(const layer_fusion *f) {
    const tn_value *weight = fusion_input(f, LAYER_WEIGHT);
    const int64_t words =
        tn_numel(weight->constant) / f->channels * round_up(f->channels, MAX_LANES);
    if (f->layer->weight_zero_points) {
        return mul_sat(words, 4 / elements_per_word(gemm_type_for_bytes()));
    }
    return mul_sat(words, simd.bf16 || scales_to_i16(f->claimer->scope) ? 2 : 4);
}

void fusion_expect(const layer_fusion *f) {
    if (f->folds) store_expect(f->claimer->store, f->layer, packed_bytes(f));
}

void fusion_abandon(layer_fusion *f) {
    if (f->layer) layer_release(f->layer);
    f->layer = NULL;
}

bool fusion_grow(layer_fusion *f, const claimer *c, int node) {
    *f = (layer_fusion){.claimer = c,
                        .node = node_at(c, node),
                        .taken.size = sizeof(tn_fusion),
                        .kernel = kernel_for(&c->matcher, node)};
    if (!f->kernel || !tn_node_has_only(f->node, f->kernel->attributes)) return false;
    tn_fusion_start(&f->taken, c->matcher.graph, node);
    f->taken.input_count = LAYER_INPUTS;
    const tn_dims *shape = &value_at(c, f->taken.result)->shape;
    if (shape->rank < 1 || fusion_input(f, LAYER_WEIGHT)->shape.rank < 2) return false;
    f->rank = shape->rank;
    f->channel_dim = slides(f) ? 1 : f->rank - 1;
    f->channels = shape->size[f->channel_dim];
    f->layer = tn_alloc(c->scope, 1, sizeof *f->layer);
    if (!f->layer) return false;
    f->layer->epilogue.size = sizeof(tn_epilogue);
    if (!grow(f) || tn_scope_status(c->scope) != TN_OK) fusion_abandon(f);
    return f->layer != NULL;
}

/* A chain after the activation, and a residual after that. */
static void take_chain(layer_fusion *f) {
    layer *l = f->layer;
    if (l->epilogue.residual == TN_RESIDUAL_LAST || (f->kernel == &integer_matmul && !f->folds))
        return;
    l->chain =
        epilogue_chain_take(f->claimer->scope, &f->claimer->matcher, &f->taken, f->channel_dim);
    if (!l->chain || l->epilogue.residual) return;
    const tn_epilogue_rules rules = {
        .size = sizeof rules, .channel_dim = f->channel_dim, .takes_residual = true};
    tn_match_epilogue(f->claimer->scope, &f->claimer->matcher, &rules, &f->taken, &l->epilogue);
    if (l->epilogue.residual) l->epilogue.residual = TN_RESIDUAL_LAST;
}

static void fuse_layer(const claimer *c, int node) {
    layer_fusion f;
    if (!fusion_grow(&f, c, node)) return;
    take_chain(&f);
    fusion_expect(&f);
    tn_fusion_claim(&f.taken, c->matcher.offer, f.kernel, f.node, f.layer);
}

/* From the last node back, so that a sum of two layers goes to the one that runs later. */
tn_status claim_layers(tn_scope *s, tn_offer *offer) {
    const claimer c = {s, tn_matcher_of(offer), store_new(s)};
    const int last = tn_graph_node_count(c.matcher.graph) - 1;
    for (int node = last; node >= 0 && !tn_scope_status(s); node--) fuse_separable(&c, node);
    for (int node = last; node >= 0 && !tn_scope_status(s); node--) fuse_layer(&c, node);
    store_release(c.store);
    return tn_scope_status(s);
}
