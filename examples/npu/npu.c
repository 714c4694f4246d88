/* A backend with no kernels for single operators. Like an NPU's, it claims parts of a graph: here
 * chains of f32 elementwise operators, which it runs on a register machine.
 *
 *     cc -shared -fPIC -O2 npu.c -o npu.so $(pkg-config --cflags --libs tenon) -lm
 *     tenon conform ./npu.so
 *     TENON_PLUGIN_PATH=$PWD tenon run model.onnx --backend npu --explain */
#include <math.h>
#include <tenon/expression.h>
#include <tenon/plugin.h>

static bool has_instruction(tn_elementwise_kind kind) {
    return kind == TN_ELEMENTWISE_ADD || kind == TN_ELEMENTWISE_SUB || kind == TN_ELEMENTWISE_MUL ||
           kind == TN_ELEMENTWISE_RELU || kind == TN_ELEMENTWISE_SIGMOID ||
           kind == TN_ELEMENTWISE_TANH;
}

static float evaluate(tn_elementwise_kind kind, float a, float b) {
    switch (kind) {
    case TN_ELEMENTWISE_ADD: return a + b;
    case TN_ELEMENTWISE_SUB: return a - b;
    case TN_ELEMENTWISE_MUL: return a * b;
    case TN_ELEMENTWISE_RELU: return a < 0 ? 0 : a;
    case TN_ELEMENTWISE_SIGMOID: return 1 / (1 + expf(-a));
    default: return tanhf(a);
    }
}

/* The machine has a register for each of the expression's operands. Gives the last result. */
static float execute(const tn_expression *e, float *registers) {
    for (int i = 0; i < e->instruction_count; i++) {
        const tn_instruction *next = &e->instructions[i];
        const float a = registers[next->operands[0]];
        const float b = next->operands[1] == TN_NO_OPERAND ? 0 : registers[next->operands[1]];
        registers[TN_FIRST_RESULT + i] = evaluate(next->function.kind, a, b);
    }
    return registers[TN_FIRST_RESULT + e->instruction_count - 1];
}

/* A claim's inputs arrive in their own shapes, so broadcasting them is the kernel's work. */
static tn_status run(tn_job *job) {
    const tn_expression *e = job->prepared;
    float registers[TN_EXPRESSION_OPERANDS] = {0};
    for (int i = 0; i < e->constant_count; i++)
        registers[TN_FIRST_CONSTANT + i] = (float)e->constants[i];

    tn_walk walk;
    tn_cursor at;
    tn_walk_broadcast(&walk, job->outputs[0], job->inputs, job->input_count);
    tn_walk_seek(&walk, &at, 0);
    for (int64_t n = 0; n < walk.total; n++, tn_walk_next(&walk, &at)) {
        for (int i = 0; i < job->input_count; i++)
            registers[TN_FIRST_INPUT + i] = ((const float *)job->inputs[i]->data)[at.offset[i + 1]];
        ((float *)job->outputs[0]->data)[at.offset[0]] = execute(e, registers);
    }
    return TN_OK;
}

static const tn_kernel compiled = {
    .size = sizeof(tn_kernel),
    .op = "npu_program",
    .flags = TN_KERNEL_STRIDED,
    .run = run,
    .release_prepared = tn_free,
};

/* All that the matcher needs to know of the machine. These functions keep their operands' dtype. */
static bool accepts(const tn_expression *e) {
    for (int i = 0; i < e->instruction_count; i++)
        if (!has_instruction(e->instructions[i].function.kind) ||
            e->dtypes[TN_FIRST_RESULT + i] != TN_F32)
            return false;
    return true;
}

static tn_status claim_chains(tn_scope *s, tn_offer *offer) {
    const tn_chain_rules rules = {
        .size = sizeof rules, .accepts = accepts, .embeds_constants = true};
    const tn_matcher matcher = tn_matcher_of(offer);
    for (int node = tn_graph_node_count(matcher.graph) - 1; node >= 0; node--) {
        tn_fusion chain = {.size = sizeof chain};
        tn_expression e = {.size = sizeof e};
        if (!tn_match_chain(&matcher, node, &rules, &chain, &e)) continue;

        /* A real NPU would compile the expression here. */
        tn_expression *program = tn_alloc(s, 1, sizeof *program);
        if (!program) break;
        *program = e;
        tn_fusion_claim(&chain, offer, &compiled, NULL, program);
    }
    return tn_scope_status(s);
}

/* It works in host memory, and with priority 0 it runs only when it is named. */
static const tn_backend backend = {
    .size = sizeof(tn_backend), .name = "npu", .claim = claim_chains};

static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "npu",
    .version = "1.0",
    .backends = (const tn_backend *const[]){&backend, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
