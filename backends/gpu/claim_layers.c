/* Claims a product or a convolution with what follows it: a bias, then an activation and a residual
 * in either order. */
#include <math.h>
#include <string.h>

#include "backends/gpu/claim.h"
#include "backends/gpu/layer.h"

enum { MAX_NODES = 5 };

typedef struct draft {
    const matcher *m;
    int32_t nodes[MAX_NODES], inputs[LAYER_INPUTS];
    int node_count;
    const tn_value *result; /* of the last node taken */
    fusion fusion;
} draft;

static const tn_node *node_at(const draft *d, int node) { return tn_graph_node(d->m->graph, node); }

static bool take(draft *d, int node) {
    d->nodes[d->node_count++] = node;
    d->result = output_of(d->m, node_at(d, node));
    return true;
}

/* The node that alone reads a value, and only once; else -1. */
static int only_user(const tn_value *value) {
    return value->user_count == 1 && !value->is_output ? value->users[0] : -1;
}

/* Which OP_ or FORMULA_ an open elementwise node of the layer's dtype is; else OP_LOAD. */
static int op_of(const draft *d, int node) {
    const tn_kernel *kernel = open_kernel(d->m, node);
    if (!kernel || kernel->run != run_elementwise ||
        output_of(d->m, node_at(d, node))->dtype != d->result->dtype)
        return OP_LOAD;
    return *(const int *)kernel->data;
}

/* What the next node adds to the result, or NULL. */
static const tn_value *addend(const draft *d) {
    int node = only_user(d->result);
    if (op_of(d, node) != OP_ADD) return NULL;
    const tn_node *sum = node_at(d, node);
    const tn_value *other = input_of(d->m, sum, sum->inputs[0] == d->result->index);
    return other->dtype == d->result->dtype ? other : NULL;
}

static void take_bias(draft *d, int64_t columns) {
    const tn_value *bias = addend(d);
    if (d->inputs[LAYER_BIAS] >= 0 || !bias || bias->shape.rank != 1 || columns < 0 ||
        bias->shape.size[0] != columns)
        return;
    d->inputs[LAYER_BIAS] = bias->index;
    take(d, only_user(d->result));
}

static bool take_residual(draft *d, int when) {
    const tn_value *residual = addend(d);
    if (!residual || !may_be_equal(&residual->shape, &d->result->shape)) return false;
    d->inputs[LAYER_RESIDUAL] = residual->index;
    d->fusion.residual = when;
    return take(d, only_user(d->result));
}

static bool read_bound(const draft *d, const tn_node *clamp, int input, double *bound) {
    const tn_value *value = input_of(d->m, clamp, input);
    return !value || (constant_number(value, d->result->shape.rank, bound) && !isnan(*bound));
}

/* x * sigmoid(x) and x * hardsigmoid(x), as exporters spell silu and hardswish. */
static bool take_gate(draft *d) {
    if (d->result->user_count != 2 || d->result->is_output) return false;
    int gate = d->result->users[0], product = d->result->users[1], op = op_of(d, gate);
    if ((op != OP_SIGMOID && op != OP_HARDSIGMOID) || op_of(d, product) != OP_MUL ||
        only_user(output_of(d->m, node_at(d, gate))) != product)
        return false;
    d->fusion.activation = op == OP_SIGMOID ? ACTIVATION_SILU : ACTIVATION_HARDSWISH;
    return take(d, gate) && take(d, product);
}

static bool take_activation(draft *d) {
    int node = only_user(d->result);
    fusion *f = &d->fusion;
    f->low = -INFINITY, f->high = INFINITY;
    switch (op_of(d, node)) {
    case OP_RELU: f->activation = ACTIVATION_CLAMP, f->low = 0; break;
    case OP_SILU: f->activation = ACTIVATION_SILU; break;
    case OP_HARDSWISH: f->activation = ACTIVATION_HARDSWISH; break;
    case OP_GELU: {
        tn_job call = call_of(node_at(d, node), open_kernel(d->m, node));
        f->activation = tn_job_int(&call, "approximate") ? ACTIVATION_GELU_TANH : ACTIVATION_GELU;
        break;
    }
    case FORMULA_CLAMP:
        if (!read_bound(d, node_at(d, node), 1, &f->low) ||
            !read_bound(d, node_at(d, node), 2, &f->high))
            return false;
        f->activation = ACTIVATION_CLAMP;
        break;
    default: return take_gate(d);
    }
    return take(d, node);
}

static const char *fused_name(const char *op) {
    return strcmp(op, "convolution") == 0 ? "fused_convolution"
           : strcmp(op, "linear") == 0    ? "fused_linear"
           : strcmp(op, "matmul") == 0    ? "fused_matmul"
                                          : NULL;
}

void claim_layer(const matcher *m, int node) {
    const tn_kernel *alone = open_kernel(m, node);
    const tn_node *first = tn_graph_node(m->graph, node);
    if (!alone || !fused_name(alone->op) || !is_fused_dtype(output_of(m, first)->dtype)) return;
    draft d = {.m = m};
    for (int i = 0; i < LAYER_INPUTS; i++)
        d.inputs[i] = i < first->input_count ? first->inputs[i] : -1;
    take(&d, node);

    const tn_dims *shape = &d.result->shape;
    if (alone->run == run_product && input_of(m, first, LAYER_WEIGHT)->shape.rank > 1)
        take_bias(&d, shape->size[shape->rank - 1]);
    bool adds_first = take_residual(&d, RESIDUAL_FIRST);
    if (take_activation(&d) && !adds_first) take_residual(&d, RESIDUAL_LAST);

    fusion *prepared = d.node_count > 1 ? tn_alloc(m->scope, 1, sizeof *prepared) : NULL;
    if (!prepared) return;
    *prepared = d.fusion;
    tn_kernel kernel = *alone;
    kernel.op = fused_name(alone->op);
    kernel.release_prepared = tn_free;
    tn_offer_claim(m->offer, &(tn_claim){.size = sizeof(tn_claim),
                                         .nodes = d.nodes,
                                         .inputs = d.inputs,
                                         .outputs = &d.result->index,
                                         .node_count = d.node_count,
                                         .input_count = LAYER_INPUTS,
                                         .output_count = 1,
                                         .kernel = &kernel,
                                         .model = first,
                                         .prepared = prepared});
}
