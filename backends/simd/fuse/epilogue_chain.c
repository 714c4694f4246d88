/* Gathering an epilogue's chain, and running it. */
#include "backends/simd/fuse/epilogue_chain.h"

#include "backends/simd/elementwise/evaluate.h"
#include "backends/simd/elementwise/formula.h"

enum {
    CHUNK = 256,
    MAX_LENGTH = 16,
    MAX_INPUTS = 4,
    WINDOW = 64 /* the nodes after the layer that are looked at */
};

/* Input 0 is the result, and the others are vectors. */
struct epilogue_chain {
    tn_expression expression;
    program program;
    int channel_dim;
    int64_t channels, chunk;
    float vectors[]; /* each [channels + CHUNK], starting again after the last channel */
};

typedef struct gathering {
    const tn_graph *graph;
    const tn_dims *shape;
    int channel_dim;
    tn_expression expression;
    int32_t values[TN_EXPRESSION_OPERANDS]; /* of each input and result */
    int32_t nodes[MAX_LENGTH];
} gathering;

static const float *vector_of(const epilogue_chain *c, int input) {
    return c->vectors + (input - 1) * (c->channels + CHUNK);
}

/* The operand for a value that the chain computes or starts from; else TN_NO_OPERAND. */
static int computed_operand(const gathering *g, int value) {
    for (int i = 0; i < g->expression.instruction_count; i++) {
        if (g->values[TN_FIRST_RESULT + i] == value) return TN_FIRST_RESULT + i;
    }
    return value == g->values[0] ? 0 : TN_NO_OPERAND;
}

static int constant_operand(gathering *g, const tn_value *value) {
    tn_expression *e = &g->expression;
    double number;
    if (value->dtype != TN_F32) return TN_NO_OPERAND;
    if (tn_match_number(g->graph, value->index, g->shape->rank, &number))
        return tn_expression_constant(e, TN_F32, number);
    const int64_t channels = g->shape->size[g->channel_dim];
    if (e->input_count == MAX_INPUTS || channels <= 0 ||
        !tn_match_per_channel(value, g->shape->rank, g->channel_dim, channels))
        return TN_NO_OPERAND;
    g->values[e->input_count] = value->index;
    return tn_expression_input(e, TN_F32);
}

/* Appends the node if it reads the chain's values, and besides them only such constants. */
static bool append(gathering *g, const tn_matcher *m, int index) {
    const tn_node *node = tn_graph_node(g->graph, index);
    bool follows = false;
    for (int i = 0; i < node->input_count; i++)
        follows |= computed_operand(g, node->inputs[i]) != TN_NO_OPERAND;
    tn_elementwise function;
    const int count = follows ? tn_match_elementwise(m, index, &function) : 0;
    const tn_dtype dtype =
        count ? tn_graph_value(g->graph, node->outputs[0])->dtype : TN_DTYPE_DEFAULT;
    if (dtype != TN_F32 && dtype != TN_BOOL) return false;

    gathering longer = *g;
    int operands[3] = {TN_NO_OPERAND, TN_NO_OPERAND, TN_NO_OPERAND};
    for (int i = 0; i < count; i++) {
        const tn_value *value = tn_graph_value(g->graph, tn_node_input(node, i));
        if (!value) continue;
        operands[i] = computed_operand(g, value->index);
        if (operands[i] == TN_NO_OPERAND) operands[i] = constant_operand(&longer, value);
        if (operands[i] == TN_NO_OPERAND) return false;
    }
    longer.nodes[longer.expression.instruction_count] = index;
    const int result = tn_expression_apply(&longer.expression, dtype, function, operands[0],
                                           operands[1], operands[2]);
    longer.values[result] = node->outputs[0];
    *g = longer;
    return true;
}

/* Whether the last result is an f32, and the only value that is needed outside. */
static bool is_complete(const gathering *g) {
    const int count = g->expression.instruction_count;
    bool complete = g->expression.dtypes[TN_FIRST_RESULT + count - 1] == TN_F32 &&
                    tn_match_internal(g->graph, g->values[0], g->nodes, count);
    for (int i = 0; complete && i + 1 < count; i++)
        complete = tn_match_internal(g->graph, g->values[TN_FIRST_RESULT + i], g->nodes, count);
    return complete;
}

static epilogue_chain *chain_of(tn_scope *s, const gathering *g) {
    const int inputs = g->expression.input_count;
    const int64_t channels = inputs > 1 ? g->shape->size[g->channel_dim] : 0;
    epilogue_chain *c =
        tn_alloc(s, 1, sizeof *c + (size_t)((inputs - 1) * (channels + CHUNK)) * sizeof(float));
    if (!c) return NULL;
    c->expression = g->expression;
    c->channel_dim = g->channel_dim;
    c->channels = channels;
    for (int i = 1; i < inputs; i++) {
        float *vector = (float *)vector_of(c, i);
        const tn_value *value = tn_graph_value(g->graph, g->values[i]);
        for (int64_t at = 0; at < channels + CHUNK; at++)
            vector[at] = (float)tn_channel_value(value, at % channels);
    }
    if (!program_compile(&c->program, &c->expression, NULL, TN_F32)) {
        tn_free(c);
        return NULL;
    }
    c->chunk = tile_capacity(&c->program, CHUNK * sizeof(float));
    return c;
}

epilogue_chain *epilogue_chain_take(tn_scope *s, const tn_matcher *m, tn_fusion *fusion,
                                    int channel_dim) {
    const tn_value *result = tn_graph_value(m->graph, fusion->result);
    if (result->dtype != TN_F32 || fusion->node_count + MAX_LENGTH >= TN_FUSION_NODES) return NULL;
    gathering g = {m->graph, &result->shape, channel_dim, .values = {result->index}};
    expression_start(&g.expression, 1);
    gathering best = g;
    const int end = (int)min(tn_graph_node_count(m->graph), result->producer + WINDOW);
    for (int node = result->producer + 1; node < end && g.expression.instruction_count < MAX_LENGTH;
         node++) {
        if (append(&g, m, node) && is_complete(&g)) best = g;
    }
    epilogue_chain *chain = best.expression.instruction_count ? chain_of(s, &best) : NULL;
    for (int i = 0; chain && i < best.expression.instruction_count; i++)
        tn_fusion_extend(fusion, m->graph, best.nodes[i]);
    return chain;
}

bool epilogue_chain_suits(const epilogue_chain *chain, const tn_operand *result) {
    return chain->channels == 0 || result->strides[chain->channel_dim] == 1;
}

void epilogue_chain_apply(const epilogue_chain *chain, float *values, int64_t first,
                          int64_t count) {
    static const int64_t ones[MAX_INPUTS] = {1, 1, 1, 1};
    const void *inputs[MAX_INPUTS] = {values};
    for (int i = 1; i < chain->program.input_count; i++) inputs[i] = vector_of(chain, i);
    evaluator ev;
    evaluator_start(&ev, &chain->program, inputs, min(count, chain->chunk));
    for (int64_t done = 0; done < count; done += chain->chunk) {
        const int64_t channel = chain->channels ? (first + done) % chain->channels : 0;
        const int64_t offsets[MAX_INPUTS] = {done, channel, channel, channel};
        evaluate(&ev, &(const tile){1, min(chain->chunk, count - done), offsets, ones, ones},
                 values + done);
    }
}

void epilogue_chain_run(const tn_job *job, const epilogue_chain *chain, const tn_operand *result,
                        const tn_operand *residual) {
    formula f = {chain->expression, {result}};
    tn_operand vectors[MAX_INPUTS];
    for (int i = 1; i < f.expression.input_count; i++) {
        vectors[i] =
            (tn_operand){.dtype = TN_F32, .data = (void *)vector_of(chain, i), .strides = {1}};
        vectors[i].shape.rank = result->shape.rank - chain->channel_dim;
        for (int d = 0; d < vectors[i].shape.rank; d++)
            vectors[i].shape.size[d] = d ? 1 : chain->channels;
        f.inputs[i] = &vectors[i];
    }
    if (residual)
        formula_with(&f, TN_ELEMENTWISE_ADD, TN_FIRST_RESULT + f.expression.instruction_count - 1,
                     residual);
    formula_run(job, &f, result);
}
