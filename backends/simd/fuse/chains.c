/* Claims trees of elementwise operators, with what dequantizes their leaves and quantizes their
 * root, and runs each as one expression. */
#include "backends/simd/elementwise/program.h"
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
    expression_run(job, job->prepared, job->outputs[0], job->inputs);
    return TN_OK;
}

static const tn_kernel fused_elementwise = {.size = sizeof(tn_kernel),
                                            .op = "fused_elementwise",
                                            .flags = ANY_LAYOUT,
                                            .reshape = reshape_chain,
                                            .run = run_chain,
                                            .release_prepared = tn_free};

/* A node alone gains only if its own kernel would not know that its parameters are constant, or
 * would not keep the layout, as that of `copy` does not. */
static bool repays_claiming(const tn_expression *e) {
    const tn_elementwise_kind kind = e->instructions[0].function.kind;
    const bool converts = kind == TN_ELEMENTWISE_CAST &&
                          e->dtypes[e->instructions[0].operands[0]] != e->dtypes[TN_FIRST_RESULT];
    return e->instruction_count > 1 || converts || kind == TN_ELEMENTWISE_SQUARE ||
           kind == TN_ELEMENTWISE_CUBE || kind == TN_ELEMENTWISE_QUANTIZE ||
           kind == TN_ELEMENTWISE_DEQUANTIZE;
}

/* A division of integers stays alone, so that its error names its operator. */
static bool can_run(const tn_expression *e) {
    program p;
    if (!program_compile(&p, e, NULL, e->dtypes[TN_FIRST_RESULT + e->instruction_count - 1]))
        return false;
    for (int i = 0; i < p.step_count; i++) {
        if (p.steps[i].kind == STEP_CHECK_DIVISOR) return false;
    }
    /* In a run, each input may become a constant, and then need another in a wider dtype. */
    return p.constant_count + 2 * e->input_count <= MAX_CONSTANTS;
}

/* A chain ends where it quantizes, so that a quantized sum meets its own micro-kernel. */
static bool suits_chain(const tn_expression *e) {
    for (int i = 0; i + 1 < e->instruction_count; i++) {
        if (e->instructions[i].function.kind == TN_ELEMENTWISE_QUANTIZE) return false;
    }
    return can_run(e);
}

typedef struct byte_table {
    program program;
    uint8_t values[256];
} byte_table;

static tn_status run_table(tn_job *job) {
    program_run(job, &((const byte_table *)job->prepared)->program, job->outputs[0], job->inputs);
    return TN_OK;
}

static const tn_kernel table_lookup = {.size = sizeof(tn_kernel),
                                       .op = "table_lookup",
                                       .flags = ANY_LAYOUT,
                                       .reshape = reshape_chain,
                                       .run = run_table,
                                       .release_prepared = tn_free};

/* Sets `tail` to the instructions from `first` on, if they read nothing before them but constants
 * and the operand `source`, which becomes their input. */
static bool take_tail(tn_expression *tail, const tn_expression *e, int first, int source) {
    *tail = *e;
    tail->input_count = 1;
    tail->instruction_count = 0;
    tail->dtypes[TN_FIRST_INPUT] = e->dtypes[source];
    for (int i = first; i < e->instruction_count; i++) {
        tn_instruction own = e->instructions[i];
        for (int32_t *operand = own.operands; operand < own.operands + 3; operand++) {
            const bool is_constant = *operand >= TN_FIRST_CONSTANT && *operand < TN_FIRST_RESULT;
            if (*operand == source)
                *operand = TN_FIRST_INPUT;
            else if (*operand >= TN_FIRST_RESULT + first)
                *operand -= first;
            else if (*operand != TN_NO_OPERAND && !is_constant)
                return false;
        }
        tn_expression_apply(tail, e->dtypes[TN_FIRST_RESULT + i], own.function, own.operands[0],
                            own.operands[1], own.operands[2]);
    }
    return true;
}

/* Cuts the chain down to its longest end that depends on one tensor of bytes. */
static bool keep_byte_tail(const tn_graph *graph, tn_fusion *chain, tn_expression *e) {
    const tn_expression whole = *e;
    if (whole.input_count == 1 && is_byte(whole.dtypes[TN_FIRST_INPUT])) return true;
    for (int first = 1; first < whole.instruction_count; first++) {
        const int source = TN_FIRST_RESULT + first - 1;
        if (!is_byte(whole.dtypes[source]) || !take_tail(e, &whole, first, source)) continue;
        chain->inputs[0] = tn_graph_node(graph, chain->nodes[first - 1])->outputs[0];
        chain->input_count = 1;
        chain->node_count -= first;
        memmove(chain->nodes, chain->nodes + first,
                (size_t)chain->node_count * sizeof *chain->nodes);
        return true;
    }
    return false;
}

/* A chain from one tensor of bytes to another, such as a quantized activation, is worked out once
 * for each byte. */
static void claim_table(tn_scope *s, const tn_matcher *m, int last) {
    static const tn_chain_rules rules = {
        .size = sizeof rules, .accepts = can_run, .embeds_constants = true};
    tn_fusion chain = {.size = sizeof chain};
    tn_expression e = {.size = sizeof e};
    if (!tn_match_node(m, last, "quantize") || !tn_match_chain(m, last, &rules, &chain, &e)) return;
    const tn_value *result = tn_graph_value(m->graph, chain.result);
    if (!is_byte(result->dtype) || !keep_byte_tail(m->graph, &chain, &e)) return;
    byte_table *table = tn_alloc(s, 1, sizeof *table);
    if (!table) return;
    uint8_t bytes[256];
    for (int i = 0; i < 256; i++) bytes[i] = (uint8_t)i;
    tn_operand in = {.dtype = e.dtypes[0], .data = bytes, .shape = TN_DIMS(256), .strides = {1}};
    tn_operand out = in;
    out.dtype = result->dtype;
    out.data = table->values;
    expression_run(NULL, &e, &out, (const tn_operand *[]){&in});
    table->program =
        (program){.input_count = 1,
                  .temporary_count = 1,
                  .step_count = 1,
                  .inputs = 1,
                  .result = FIRST_TEMPORARY_SLOT,
                  .dtype = result->dtype,
                  .cost = 1,
                  .steps = {{STEP_LOOK_UP, FIRST_TEMPORARY_SLOT, .table = table->values}}};
    tn_fusion_claim(&chain, m->offer, &table_lookup, NULL, table);
}

static void claim_chain(tn_scope *s, const tn_matcher *m, int last) {
    static const tn_chain_rules rules = {
        .size = sizeof rules, .accepts = suits_chain, .embeds_constants = true};
    tn_fusion chain = {.size = sizeof chain};
    tn_expression e = {.size = sizeof e};
    if (!tn_match_chain(m, last, &rules, &chain, &e) || !repays_claiming(&e)) return;
    tn_expression *prepared = tn_alloc(s, 1, sizeof e);
    if (!prepared) return;
    *prepared = e;
    tn_fusion_claim(&chain, m->offer, &fused_elementwise, NULL, prepared);
}

tn_status claim_chains(tn_scope *s, tn_offer *offer) {
    const tn_matcher m = tn_matcher_of(offer);
    for (int node = tn_graph_node_count(m.graph) - 1; node >= 0 && !tn_scope_status(s); node--) {
        claim_table(s, &m, node);
        claim_chain(s, &m, node);
    }
    return tn_scope_status(s);
}
