/* Claiming products with constant blocks. Up to three that share their input are one claim, with
 * the norm or the gate that makes that input, and each one's bias or residual.
 *
 * The weights are none of the claim's inputs, so the core never puts them on the device. They pass
 * through it once, on their way into the planes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/block_matrix.h"
#include "backends/gpu/kept.h"

enum { FIRST_ADDEND = 2, MOST_NODES = 2 + 2 * BLOCK_MATRICES };

/* What the planes are made from. Its bytes name them. */
typedef struct block_constants {
    block_source_arguments sources[BLOCK_MATRICES];
    const void *data[BLOCK_MATRICES][3];
} block_constants;

typedef struct block_state {
    block_product product;
    tn_tensor *constants[BLOCK_MATRICES][3]; /* the graph's: codes, scales and zero points */
    size_t bytes;
    gpu_shared *planes;
} block_state;

typedef struct block_claim {
    block_state state;
    int32_t nodes[MOST_NODES], node_count;
    int32_t inputs[FIRST_ADDEND + BLOCK_MATRICES], outputs[BLOCK_MATRICES];
} block_claim;

/* The copy stays in the scope, which drops it only after `prepare` has queued its kernels. */
static gpu_memory upload(const tn_job *job, tn_tensor *constant) {
    char device[32];
    snprintf(device, sizeof device, "%s:%d", gpu_driver.name, job->device);
    tn_scope *s = job->scope;
    gpu_memory memory = {0};
    memory.buffer = tn_device_buffer(
        s, tn_to(s, tn_contiguous(s, constant), TN_DTYPE_DEFAULT, device), &memory.offset);
    return memory;
}

static void fill_planes(tn_job *job, gpu_memory planes, const void *context) {
    const block_state *state = context;
    for (int i = 0; i < state->product.count; i++) {
        gpu_memory parts[3] = {{0}};
        for (int j = 0; j < 3; j++)
            if (state->constants[i][j]) parts[j] = upload(job, state->constants[i][j]);
        block_repack(job, &state->product.matrices[i], planes, parts);
    }
}

static const void *identity_of(tn_tensor *constant) {
    return tn_is_contiguous(constant) ? tn_data_ptr(constant) : constant;
}

static tn_status prepare(tn_job *job) {
    block_state *state = job->prepared;
    block_constants key;
    memset(&key, 0, sizeof key);
    memcpy(key.sources, state->product.matrices, sizeof key.sources);
    for (int i = 0; i < 3 * state->product.count; i++)
        if (state->constants[i / 3][i % 3])
            key.data[i / 3][i % 3] = identity_of(state->constants[i / 3][i % 3]);
    state->planes = gpu_keep_shared(job, state->constants[0][0], &key, sizeof key, state->bytes,
                                    fill_planes, state);
    return tn_scope_status(job->scope);
}

static void release(void *prepared) {
    gpu_release_shared(((block_state *)prepared)->planes);
    tn_free(prepared);
}

/* It declines what would broadcast. */
static tn_status reshape(tn_job *job) {
    const block_product *product = &((const block_state *)job->prepared)->product;
    const tn_dims *input = &job->inputs[BLOCKS_INPUT]->shape;
    if (product->before > BEFORE_RMS_NORM && !tn_dims_equal(input, &job->inputs[1]->shape))
        return TN_ERROR_UNSUPPORTED;
    for (int i = 0; i < product->count; i++) {
        const tn_operand *addend = optional_input(job, FIRST_ADDEND + i);
        tn_dims own = *input;
        own.size[own.rank - 1] = product->matrices[i].planes.rows;
        if (addend && !tn_dims_equal(&addend->shape, &own) &&
            count_of(addend) != own.size[own.rank - 1])
            return TN_ERROR_UNSUPPORTED;
    }
    job->scratch_bytes = block_input_bytes(job, product);
    return TN_OK;
}

static tn_status run(tn_job *job) {
    const block_state *state = job->prepared;
    block_operands in = {gpu_shared_memory(state->planes), scratch_at(job, 0),
                         .planes_are_constant = true};
    for (int i = 0; i < state->product.count; i++)
        in.addends[i] = optional_input(job, FIRST_ADDEND + i);
    return block_multiply(job, &state->product, &in);
}

static const tn_kernel kernel = {.size = sizeof kernel,
                                 .op = "fused_quantized_linear",
                                 .prepare = prepare,
                                 .reshape = reshape,
                                 .run = run,
                                 .release_prepared = release};

/* False unless the weight is a constant that the kernels take. */
static bool describe_node(tn_scope *s, const tn_graph *graph, const tn_node *node,
                          tn_tensor **constants, block_source_arguments *source, size_t *bytes) {
    for (int j = 0; j < 3; j++) {
        const tn_value *part = tn_graph_value(graph, tn_node_input(node, BLOCKS_WEIGHT + j));
        if (part && (!part->constant || tn_numel(part->constant) == 0)) return false;
        constants[j] = part ? part->constant : NULL;
    }
    block_weight w = {.format = tn_node_attr(node, "format")->as.string,
                      .block_size = tn_node_attr(node, "block_size")->as.integer,
                      .shape = tn_shape(constants[0]),
                      .dtype = tn_dtype_of(constants[0]),
                      .scale_dtype = constants[1] ? tn_dtype_of(constants[1]) : TN_DTYPE_DEFAULT,
                      .zero_dtype = constants[2] ? tn_dtype_of(constants[2]) : TN_DTYPE_DEFAULT,
                      .has_one_zero = constants[2] && tn_ndim(constants[2]) == 0};
    if (w.has_one_zero && w.block_size % BLOCK_COLUMNS == 0) {
        w.known_zero = (float)tn_item_as_double(s, constants[2]);
        w.zero_dtype = TN_DTYPE_DEFAULT;
        constants[2] = NULL;
    }
    return block_describe(&w, source, bytes);
}

static bool may_join(const block_product *product, const block_source_arguments *next) {
    const int first = product->matrices[0].planes.layout, layout = next->planes.layout;
    const int last = product->matrices[product->count - 1].planes.layout;
    return layout == first ||
           (SCALES_OF(first) != SCALES_NONE && SCALES_OF(layout) != SCALES_NONE &&
            (last == first || last == layout));
}

static bool has_dtype(const tn_graph *graph, int value, tn_dtype dtype) {
    return tn_graph_value(graph, value)->dtype == dtype;
}

/* The sum with a value that is there before the product. One that a later node makes could depend
 * on another of the claim's products. */
static void add_residual(const tn_matcher *m, block_claim *c, int product) {
    const int own = c->state.product.count, value = c->outputs[own];
    const int index = tn_match_sole_user(m->graph, value);
    const tn_node *sum = tn_match_node(m, index, "add");
    if (!sum || !tn_node_has_only(sum, NULL) || !has_dtype(m->graph, value, TN_F32)) return;
    const tn_value *other = tn_graph_value(m->graph, tn_node_other_input(sum, value));
    const tn_dims *shape = &tn_graph_value(m->graph, value)->shape, *added = &other->shape;
    if (other->dtype != TN_F32 || other->producer >= (own ? c->nodes[0] : product) ||
        !(tn_dims_equal(added, shape) ||
          (added->rank == 1 && added->size[0] == shape->size[shape->rank - 1])))
        return;
    c->nodes[c->node_count++] = index;
    c->inputs[FIRST_ADDEND + own] = other->index;
    c->outputs[own] = sum->outputs[0];
}

static void add_product(tn_scope *s, const tn_matcher *m, block_claim *c, int index) {
    block_product *product = &c->state.product;
    const tn_node *node = tn_match_node(m, index, "quantized_linear");
    const int own = product->count;
    if (!node || own == BLOCK_MATRICES || node->inputs[BLOCKS_INPUT] != c->inputs[0] ||
        !tn_node_has_only(node, "format block_size round_to"))
        return;
    const tn_dtype round_to = (tn_dtype)tn_node_attr(node, "round_to")->as.integer;
    const tn_value *bias = tn_graph_value(m->graph, tn_node_input(node, BLOCKS_BIAS));
    block_source_arguments source;
    size_t bytes = c->state.bytes;
    if (!describe_node(s, m->graph, node, c->state.constants[own], &source, &bytes) ||
        (bias && (!has_dtype(m->graph, c->inputs[0], bias->dtype) ||
                  (own && bias->producer >= c->nodes[0]))) ||
        (own && (round_to != product->round_to || !may_join(product, &source))))
        return;
    memcpy(&product->matrices[own], &source, sizeof source);
    product->round_to = round_to;
    c->state.bytes = bytes;
    c->nodes[c->node_count++] = index;
    c->inputs[FIRST_ADDEND + own] = bias ? bias->index : -1;
    c->outputs[own] = node->outputs[0];
    if (!bias) add_residual(m, c, index);
    product->count++;
}

static bool take_norm(const tn_matcher *m, block_claim *c, int index) {
    const tn_node *norm = tn_match_node(m, index, "rms_norm");
    const tn_value *weight = norm ? tn_graph_value(m->graph, tn_node_input(norm, 1)) : NULL;
    if (!weight || !tn_node_has_only(norm, "dims eps") || weight->dtype != TN_F32 ||
        weight->shape.rank != 1 || !has_dtype(m->graph, norm->inputs[0], TN_F32) ||
        weight->shape.size[0] != c->state.product.matrices[0].columns ||
        tn_node_attr(norm, "dims")->as.integer != 1)
        return false;
    c->state.product.before = BEFORE_RMS_NORM;
    c->state.product.eps = (float)tn_node_attr(norm, "eps")->as.real;
    c->inputs[0] = norm->inputs[0];
    c->inputs[1] = weight->index;
    return true;
}

static int gate_of(const tn_node *node) {
    const char *name = node ? tn_op_name(node->op) : "";
    if (strcmp(name, "silu") == 0 && tn_node_has_only(node, NULL)) return BEFORE_SILU;
    if (strcmp(name, "gelu") != 0 || !tn_node_has_only(node, "approximate")) return BEFORE_NOTHING;
    return tn_node_attr(node, "approximate")->as.integer ? BEFORE_GELU_TANH : BEFORE_GELU;
}

static bool take_gate(const tn_matcher *m, block_claim *c, int index) {
    const tn_node *product = tn_match_node(m, index, "mul");
    for (int side = 0; product && side < 2; side++) {
        const tn_value *gated = tn_graph_value(m->graph, product->inputs[side]);
        const tn_value *other = tn_graph_value(m->graph, product->inputs[!side]);
        const tn_node *gate = tn_match_node(m, gated->producer, NULL);
        if (!gate_of(gate) || tn_match_sole_user(m->graph, gated->index) != index ||
            !has_dtype(m->graph, gate->inputs[0], TN_F32) || other->dtype != TN_F32 ||
            !tn_dims_equal(&gated->shape, &other->shape))
            continue;
        c->state.product.before = gate_of(gate);
        c->nodes[c->node_count++] = gated->producer;
        c->inputs[0] = gate->inputs[0];
        c->inputs[1] = other->index;
        return true;
    }
    return false;
}

static int compare_nodes(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

void claim_blocks(tn_scope *s, const tn_matcher *m, int index) {
    const tn_node *node = tn_match_node(m, index, "quantized_linear");
    const tn_value *x = node ? tn_graph_value(m->graph, node->inputs[BLOCKS_INPUT]) : NULL;
    if (!x || x->dtype == TN_F64) return;
    block_claim c;
    memset(&c, 0, sizeof c);
    c.inputs[0] = x->index;
    c.inputs[1] = -1;
    add_product(s, m, &c, index);
    if (!c.node_count) return;
    for (int i = 0; i < x->user_count; i++)
        if (x->users[i] > index && (i == 0 || x->users[i] != x->users[i - 1]))
            add_product(s, m, &c, x->users[i]);
    bool is_internal = tn_match_internal(m->graph, x->index, c.nodes, c.node_count);
    for (int i = 0; i < c.state.product.count; i++)
        is_internal &= c.inputs[FIRST_ADDEND + i] != x->index;
    if (is_internal && (take_norm(m, &c, x->producer) || take_gate(m, &c, x->producer)))
        c.nodes[c.node_count++] = x->producer;
    qsort(c.nodes, (size_t)c.node_count, sizeof *c.nodes, compare_nodes);

    block_state *state = tn_alloc(s, 1, sizeof *state);
    if (!state) return;
    memcpy(state, &c.state, sizeof *state);
    tn_offer_claim(m->offer, &(tn_claim){sizeof(tn_claim), c.nodes, c.inputs, c.outputs,
                                         c.node_count, FIRST_ADDEND + state->product.count,
                                         state->product.count, &kernel, NULL, state});
}
