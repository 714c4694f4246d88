/* Claims trees of elementwise operators, with what dequantizes their leaves and quantizes their
 * root, and runs each as one program. */
#include "backends/simd/fuse/match.h"
#include "backends/simd/gemm/layer.h"

/* The output follows the memory order of the first input that is as large. */
static tn_status reshape_chain(tn_job *job) {
    for (int i = 0; i < job->input_count; i++) {
        if (!tn_dims_equal(&job->inputs[i]->shape, &job->outputs[0]->shape)) continue;
        order_output_like(job, job->inputs[i]->strides);
        break;
    }
    return TN_OK;
}

static tn_status run_chain(tn_job *job) {
    program_run(job, job->prepared, job->outputs[0], job->inputs);
    return TN_OK;
}

static const tn_kernel fused_elementwise = {.size = sizeof(tn_kernel),
                                            .op = "fused_elementwise",
                                            .flags = ANY_LAYOUT,
                                            .reshape = reshape_chain,
                                            .run = run_chain,
                                            .release_prepared = tn_free};

/* The nodes are in falling order, so the root is first. */
typedef struct chain {
    int32_t nodes[MAX_STEPS], inputs[2 * MAX_STEPS];
    int node_count;
    int numbers[MAX_STEPS]; /* the program's, for each node's result */
    program code;
} chain;

static int find(const int32_t *list, int count, int32_t wanted) {
    for (int i = 0; i < count; i++) {
        if (list[i] == wanted) return i;
    }
    return -1;
}

/* The program's number for a value, which becomes an input if the chain does not compute it. */
static int number_of(chain *c, const matcher *m, int value) {
    const int inside = find(c->nodes, c->node_count, value_at(m, value)->producer);
    if (inside >= 0) return c->numbers[inside];
    if (find(c->inputs, c->code.input_count, value) < 0) c->inputs[c->code.input_count++] = value;
    return find(c->inputs, c->code.input_count, value);
}

/* Gives false if the program would have too many inputs. */
static bool compile(chain *c, const matcher *m) {
    program *code = &c->code;
    code->input_count = code->step_count = 0;
    for (int i = c->node_count - 1; i >= 0 && code->input_count <= MAX_INPUTS; i--) {
        const tn_node *node = node_at(m, c->nodes[i]);
        function f = {MAP_copy, 0, 0};
        const int operands = function_of_node(m, c->nodes[i], &f);
        if (operands) {
            const int a = number_of(c, m, node->inputs[0]);
            const int b = operands == 2 ? number_of(c, m, node->inputs[1]) : a;
            c->numbers[i] = program_add(code, f, a, b);
        } else if (code_of_node(m, c->nodes[i], "quantize", &code->codes[0])) {
            number_of(c, m, node->inputs[0]);
        } else {
            if (code->input_count == MAX_INPUTS) return false;
            c->inputs[c->numbers[i] = code->input_count++] = node->inputs[0];
            code_of_node(m, c->nodes[i], "dequantize", &code->codes[code->input_count]);
            if (i == 0) program_add(code, f, 0, 0);
        }
    }
    return code->input_count <= MAX_INPUTS;
}

static bool is_member(const matcher *m, int node) {
    function f;
    quant_params code;
    return function_of_node(m, node, &f) || code_of_node(m, node, "dequantize", &code);
}

/* A value that is broadcast would be computed again for each repeat, so it stays outside. */
static bool can_join(const chain *c, const matcher *m, const tn_value *value) {
    const tn_value *result = value_at(m, node_at(m, c->nodes[0])->outputs[0]);
    if (value->is_output || !is_member(m, value->producer) ||
        !tn_dims_equal(&value->shape, &result->shape)) {
        return false;
    }
    for (int i = 0; i < value->user_count; i++) {
        if (find(c->nodes, c->node_count, value->users[i]) < 0) return false;
    }
    return true;
}

/* The latest node that can join, before all that have; or -1. */
static int next_member(const chain *c, const matcher *m) {
    int best = -1;
    for (int i = 0; i < c->code.input_count; i++) {
        const tn_value *value = value_at(m, c->inputs[i]);
        if (value->producer > best && value->producer < c->nodes[c->node_count - 1] &&
            can_join(c, m, value)) {
            best = value->producer;
        }
    }
    return best;
}

static void fuse_chain(const matcher *m, int root) {
    chain c = {.nodes = {root}, .node_count = 1};
    compile(&c, m);
    for (int next; c.node_count < MAX_STEPS && (next = next_member(&c, m)) >= 0;) {
        c.nodes[c.node_count++] = next;
        if (compile(&c, m)) continue;
        c.node_count--;
        compile(&c, m);
        break;
    }
    /* A node alone gains only if its own kernel would not know that its parameters are constant. */
    function f;
    if (c.node_count == 1 && function_of_node(m, root, &f) && !is_open(m, root, "pow")) return;
    program *code = tn_alloc(m->scope, 1, sizeof *code);
    if (!code) return;
    *code = c.code;
    claim_nodes(m,
                (tn_claim){.inputs = c.inputs,
                           .input_count = code->input_count,
                           .outputs = node_at(m, root)->outputs,
                           .output_count = 1,
                           .kernel = &fused_elementwise,
                           .prepared = code},
                c.nodes, c.node_count);
}

tn_status claim_chains(tn_scope *s, tn_offer *offer) {
    const matcher m = {s, offer, tn_offer_graph(offer)};
    for (int node = tn_graph_node_count(m.graph) - 1; node >= 0 && !tn_scope_status(s); node--) {
        quant_params code;
        if (is_member(&m, node) || code_of_node(&m, node, "quantize", &code)) fuse_chain(&m, node);
    }
    return tn_scope_status(s);
}
