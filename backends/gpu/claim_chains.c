/* Claims elementwise operators that feed each other, and runs them as one formula. */
#include "backends/gpu/claim.h"
#include "backends/gpu/map.h"

enum { MAX_NODES = 12 };

typedef struct chain {
    const matcher *m;
    int32_t nodes[MAX_NODES], inputs[MAP_INPUTS]; /* the nodes in graph order */
    int node_count, input_count;
    const tn_value *saved[MAP_SAVED];
    formula formula;
} chain;

static tn_status run_chain(tn_job *job) {
    return formula_run(job, job->prepared, job->outputs[0], job->inputs, job->input_count);
}

static const tn_kernel fused_elementwise = {.size = sizeof(tn_kernel),
                                            .op = "fused_elementwise",
                                            .flags = TN_KERNEL_STRIDED,
                                            .run = run_chain,
                                            .release_prepared = tn_free};

/* The floating dtype that an open elementwise node computes in, if its values are all of that or
 * bool; else TN_DTYPE_DEFAULT. */
static tn_dtype dtype_of_member(const matcher *m, int node) {
    const tn_kernel *kernel = open_kernel(m, node);
    if (!kernel || kernel->run != run_elementwise) return TN_DTYPE_DEFAULT;
    const tn_node *own = tn_graph_node(m->graph, node);
    tn_dtype dtype = input_of(m, own, *(const int *)kernel->data == OP_CHOOSE)->dtype;
    for (int i = 0; i <= own->input_count; i++) {
        const tn_value *value = i < own->input_count ? input_of(m, own, i) : output_of(m, own);
        if (value && value->dtype != dtype && value->dtype != TN_BOOL) return TN_DTYPE_DEFAULT;
    }
    return is_fused_dtype(dtype) ? dtype : TN_DTYPE_DEFAULT;
}

/* `previous` is the value that the formula has just computed. */
static int source_of(chain *c, const tn_value *value, const tn_value *previous) {
    double number;
    if (!value) return SOURCE_ABSENT;
    if (value == previous) return SOURCE_RESULT;
    for (int i = 0; i < MAP_SAVED; i++)
        if (c->saved[i] == value) return SOURCE_SAVED + i;
    if (constant_number(value, TN_MAX_RANK, &number)) return formula_constant(&c->formula, number);
    int index = 0;
    while (index < c->input_count && c->inputs[index] != value->index) index++;
    if (index == MAP_INPUTS)
        c->formula.overflowed = true;
    else if (index == c->input_count)
        c->inputs[c->input_count++] = value->index;
    return SOURCE_INPUT + index;
}

static int last_user(const tn_value *value) { return value->users[value->user_count - 1]; }

/* Saves the result so far, before `node`, in a slot that no node from there on needs. */
static void save(chain *c, const tn_value *value, int node) {
    int slot = 0;
    while (slot < MAP_SAVED && c->saved[slot] && last_user(c->saved[slot]) >= node) slot++;
    c->formula.overflowed |= slot == MAP_SAVED;
    if (c->formula.overflowed) return;
    c->saved[slot] = value;
    formula_step(&c->formula, OP_SAVE, SOURCE_SAVED + slot);
}

/* False if the kernel has too few steps, inputs, constants or slots for these nodes. */
static bool compile(chain *c) {
    c->formula = (formula){.dtype = c->formula.dtype};
    c->input_count = 0;
    for (int i = 0; i < MAP_SAVED; i++) c->saved[i] = NULL;
    const tn_value *previous = NULL;
    for (int n = 0; n < c->node_count; n++) {
        const tn_node *node = tn_graph_node(c->m->graph, c->nodes[n]);
        tn_job call = call_of(node, open_kernel(c->m, c->nodes[n]));
        bool is_bound = job_kind(&call) == FORMULA_CLAMP && input_of(c->m, node, 2) == previous;
        if (previous && (last_user(previous) > c->nodes[n] || is_bound))
            save(c, previous, c->nodes[n]);
        int sources[MAX_SOURCES];
        for (int i = 0; i < MAX_SOURCES; i++)
            sources[i] = source_of(c, input_of(c->m, node, i), is_bound ? NULL : previous);
        formula_apply(&c->formula, &call, sources);
        if (n < c->node_count - 1) formula_round(&c->formula);
        previous = output_of(c->m, node);
    }
    return !c->formula.overflowed;
}

static bool has_node(const chain *c, int node) {
    for (int i = 0; i < c->node_count; i++)
        if (c->nodes[i] == node) return true;
    return false;
}

/* The latest node before all members that only they read, or -1. One whose result is broadcast
 * would be computed again for each repeat, so it stays outside. */
static int next_member(const chain *c, const tn_value *result) {
    int best = -1;
    for (int i = 0; i < c->input_count; i++) {
        const tn_value *value = tn_graph_value(c->m->graph, c->inputs[i]);
        bool joins = value->producer > best && value->producer < c->nodes[0] && !value->is_output &&
                     tn_dims_equal(&value->shape, &result->shape) &&
                     dtype_of_member(c->m, value->producer) == c->formula.dtype;
        for (int j = 0; joins && j < value->user_count; j++) joins = has_node(c, value->users[j]);
        if (joins) best = value->producer;
    }
    return best;
}

void claim_chain(const matcher *m, int last) {
    chain c = {.m = m, .nodes = {last}, .node_count = 1, .formula.dtype = dtype_of_member(m, last)};
    if (!c.formula.dtype || !compile(&c)) return;
    const tn_value *result = output_of(m, tn_graph_node(m->graph, last));
    for (int next; c.node_count < MAX_NODES && (next = next_member(&c, result)) >= 0;) {
        chain longer = c;
        longer.nodes[0] = next;
        for (int i = 0; i < c.node_count; i++) longer.nodes[i + 1] = c.nodes[i];
        longer.node_count++;
        if (!compile(&longer)) break;
        c = longer;
    }
    /* A node alone gains only where its constants no longer have to be read from memory. */
    bool gains = c.node_count > 1 || c.formula.constant_count > 0;
    formula *prepared = gains ? tn_alloc(m->scope, 1, sizeof *prepared) : NULL;
    if (!prepared) return;
    *prepared = c.formula;
    tn_offer_claim(m->offer, &(tn_claim){.size = sizeof(tn_claim),
                                         .nodes = c.nodes,
                                         .inputs = c.inputs,
                                         .outputs = &result->index,
                                         .node_count = c.node_count,
                                         .input_count = c.input_count,
                                         .output_count = 1,
                                         .kernel = &fused_elementwise,
                                         .prepared = prepared});
}
