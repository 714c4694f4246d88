/* Claims the quantized_linear that share an input, with the norm or the gate before them and the
 * residual after. A lookup in one of their weights reads its packed form, so that is held once. */
#include "backends/simd/quant/block_layer.h"

typedef struct block_claimer {
    tn_scope *scope;
    tn_matcher matcher;
    weight_store *store;
} block_claimer;

typedef struct block_fusion {
    int32_t nodes[MAX_PRODUCTS + 3], inputs[BLOCK_INPUTS], outputs[MAX_PRODUCTS];
    int node_count;
    block_layer *layer;
} block_fusion;

static const tn_value *value_at(const block_claimer *c, int value) {
    return tn_graph_value(c->matcher.graph, value);
}

static int64_t int_attr(const tn_node *node, const char *name) {
    return tn_node_attr(node, name)->as.integer;
}

static void add_node(block_fusion *f, int node) {
    int at = f->node_count++;
    for (; at > 0 && f->nodes[at - 1] > node; at--) f->nodes[at] = f->nodes[at - 1];
    f->nodes[at] = node;
}

/* Describes the weight of an open product with constants, and gives the product; else NULL. */
static const tn_node *describe(const block_claimer *c, int index, block_matrix *m) {
    const tn_node *node = tn_match_node(&c->matcher, index, "quantized_linear");
    if (!node || !tn_node_has_only(node, "format block_size round_to") ||
        value_at(c, node->inputs[0])->dtype != TN_F32)
        return NULL;
    tn_operand operands[MATRIX_OPERANDS];
    for (int i = 0; i < MATRIX_OPERANDS; i++) {
        const tn_value *v = value_at(c, tn_node_input(node, BLOCK_PRODUCTS + i));
        if (v && !v->constant) return NULL;
        operands[i] = (tn_operand){.flags = TN_OPERAND_ABSENT};
        if (v)
            operands[i] =
                (tn_operand){.dtype = v->dtype, .flags = TN_OPERAND_CONSTANT, .shape = v->shape};
        if (v && v->shape.rank == 0) operands[i].data = tn_data_ptr(v->constant);
    }
    const bool fits =
        matrix_describe(m, tn_node_attr(node, "format")->as.string, int_attr(node, "block_size"),
                        (const tn_operand *[]){&operands[0], &operands[1], &operands[2]});
    return fits && matrix_takes_rounding(m, int_attr(node, "round_to")) ? node : NULL;
}

static void take_product(const block_claimer *c, block_fusion *f, int index) {
    block_layer *l = f->layer;
    block_matrix *m = l->count < MAX_PRODUCTS ? matrix_new(c->scope) : NULL;
    const tn_node *node = m ? describe(c, index, m) : NULL;
    const block_matrix *first = l->matrices[0];
    if (!node || node->inputs[0] != f->inputs[BLOCK_INPUT] ||
        (first && (int_attr(node, "round_to") != l->round_to || m->columns != first->columns ||
                   ((m->is_float || first->is_float) && m->dtype != first->dtype)))) {
        matrix_release(m);
        return;
    }
    for (int i = 0; i < PRODUCT_OPERANDS; i++)
        f->inputs[BLOCK_PRODUCTS + l->count * PRODUCT_OPERANDS + i] =
            tn_node_input(node, BLOCK_PRODUCTS + i);
    l->round_to = (tn_dtype)int_attr(node, "round_to");
    f->outputs[l->count] = node->outputs[0];
    l->matrices[l->count++] = m;
    add_node(f, index);
}

/* Whether the two may have the same shape in a run, which `reshape` then checks. */
static bool are_alike(const tn_value *a, const tn_value *b) {
    return a->dtype == TN_F32 && b->dtype == TN_F32 && tn_dims_equal(&a->shape, &b->shape);
}

static void take_prologue(const block_claimer *c, block_fusion *f) {
    const tn_graph *graph = c->matcher.graph;
    const tn_value *x = value_at(c, f->inputs[BLOCK_INPUT]);
    if (!tn_match_internal(graph, x->index, f->nodes, f->node_count)) return;
    const tn_node *norm = tn_match_node(&c->matcher, x->producer, "rms_norm");
    if (norm && tn_node_has_only(norm, "dims eps") && int_attr(norm, "dims") == 1) {
        f->layer->prologue = PROLOGUE_NORM;
        f->layer->eps = tn_node_attr(norm, "eps")->as.real;
        f->inputs[BLOCK_INPUT] = norm->inputs[0];
        f->inputs[BLOCK_FACTOR] = tn_node_input(norm, 1);
        add_node(f, x->producer);
        return;
    }
    const tn_node *product = tn_match_node(&c->matcher, x->producer, "mul");
    for (int side = 0; product && side < 2; side++) {
        const tn_value *gate = value_at(c, product->inputs[side]);
        if (tn_match_sole_user(graph, gate->index) != x->producer ||
            !are_alike(gate, value_at(c, product->inputs[1 - side])) ||
            tn_match_elementwise(&c->matcher, gate->producer, &f->layer->activation) != 1 ||
            !has_map(&f->layer->activation))
            continue;
        const int source = tn_graph_node(graph, gate->producer)->inputs[0];
        if (!are_alike(gate, value_at(c, source))) continue;
        f->layer->prologue = PROLOGUE_GATE;
        f->inputs[BLOCK_INPUT] = source;
        f->inputs[BLOCK_FACTOR] = product->inputs[1 - side];
        add_node(f, gate->producer);
        add_node(f, x->producer);
        return;
    }
}

static void take_residual(const block_claimer *c, block_fusion *f) {
    const int index = tn_match_sole_user(c->matcher.graph, f->outputs[0]);
    const tn_node *sum = tn_match_node(&c->matcher, index, "add");
    if (f->layer->count > 1 || !sum || sum->attr_count) return;
    const int other = tn_node_other_input(sum, f->outputs[0]);
    if (!are_alike(value_at(c, other), value_at(c, f->outputs[0]))) return;
    f->inputs[BLOCK_RESIDUAL] = other;
    f->outputs[0] = sum->outputs[0];
    add_node(f, index);
}

/* `operands` are the values of the matrix. */
static void claim_lookups(const block_claimer *c, const int32_t *operands, block_matrix *m,
                          const char *format) {
    const tn_value *codes = value_at(c, operands[MATRIX_CODES]);
    for (int i = 0; i < codes->user_count; i++) {
        const tn_node *node = tn_match_node(&c->matcher, codes->users[i], "quantized_embedding");
        bool is_same = node && tn_node_has_only(node, "format block_size") &&
                       !strcmp(tn_node_attr(node, "format")->as.string, format) &&
                       int_attr(node, "block_size") == m->block_size;
        for (int j = 0; is_same && j < MATRIX_OPERANDS; j++)
            is_same = tn_node_input(node, 1 + j) == operands[j];
        if (!is_same) continue;
        m->owners++;
        tn_offer_claim(c->matcher.offer,
                       &(tn_claim){sizeof(tn_claim), &codes->users[i], node->inputs, node->outputs,
                                   1, 1, 1, &packed_embedding, NULL, m});
    }
}

static void claim_layer(const block_claimer *c, int index) {
    const tn_node *node = describe(c, index, &(block_matrix){0});
    block_fusion f = {.layer = node ? tn_alloc(c->scope, 1, sizeof(block_layer)) : NULL};
    if (!f.layer) return;
    for (int i = 0; i < BLOCK_INPUTS; i++) f.inputs[i] = -1;
    const tn_value *x = value_at(c, f.inputs[BLOCK_INPUT] = node->inputs[0]);
    take_product(c, &f, index);
    for (int i = 0; i < x->user_count && f.layer->count; i++)
        if (x->users[i] > f.nodes[f.node_count - 1]) take_product(c, &f, x->users[i]);
    if (tn_scope_status(c->scope)) {
        block_layer_release(f.layer);
        return;
    }
    take_prologue(c, &f);
    take_residual(c, &f);
    const tn_claim claim = {sizeof claim, f.nodes,      f.inputs,       f.outputs,
                            f.node_count, BLOCK_INPUTS, f.layer->count, &fused_block_layer,
                            NULL,         f.layer};
    if (!tn_offer_claim(c->matcher.offer, &claim)) return;
    for (int i = 0; i < f.layer->count; i++)
        matrix_reserve(c->scope, f.layer->matrices[i], c->store);
    claim_lookups(c, f.inputs + BLOCK_PRODUCTS, f.layer->matrices[0],
                  tn_node_attr(node, "format")->as.string);
}

/* The usual kernel chooses its method by the shape, which would make a row's bits depend on its
 * batch. */
static void claim_norms_of_decoder(const block_claimer *c) {
    const int count = tn_graph_node_count(c->matcher.graph);
    bool is_decoder = false;
    for (int i = 0; i < count && !is_decoder; i++)
        is_decoder = tn_match_node(&c->matcher, i, "paged_attention");
    for (int i = 0; i < count && is_decoder; i++) {
        const tn_node *norm = tn_match_node(&c->matcher, i, "rms_norm");
        tn_fusion alone = {.size = sizeof alone};
        if (norm && tn_node_has_only(norm, "dims eps") && int_attr(norm, "dims") == 1 &&
            value_at(c, norm->inputs[0])->dtype == TN_F32 &&
            tn_fusion_start(&alone, c->matcher.graph, i))
            tn_fusion_claim(&alone, c->matcher.offer, &norm_by_rows, norm, NULL);
    }
}

tn_status claim_block_layers(tn_scope *s, tn_offer *offer) {
    const block_claimer c = {s, tn_matcher_of(offer), store_new(s)};
    for (int node = 0; node < tn_graph_node_count(c.matcher.graph) && !tn_scope_status(s); node++)
        claim_layer(&c, node);
    claim_norms_of_decoder(&c);
    store_release(c.store);
    return tn_scope_status(s);
}
