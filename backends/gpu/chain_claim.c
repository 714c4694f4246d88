/* Claiming chains, and batches of chains that have the same steps and do not wait for each other:
 * the updates of all parameters, their casts, the running statistics of all batch norms. */
#include <limits.h>
#include <stdlib.h>

#include "backends/gpu/chain.h"

/* A batch keeps the operands of all its chains alive at once, which a few launches do not pay for.
 */
enum { FEWEST_IN_BATCH = 4 };

/* A claim's `prepared` is the code of each chain, and its operands are theirs in turn. */
static int chain_count_of(const tn_job *job) {
    return job->output_count / ((const map_code *)job->prepared)->listing.output_count;
}

/* Sizes that the graph left open may turn out to differ among the outputs. */
static tn_status reshape_chains(tn_job *job) {
    const map_listing *listing = &((const map_code *)job->prepared)->listing;
    for (int i = 0; i < chain_count_of(job); i++) {
        const int first = i * listing->output_count;
        const tn_operand *const *outputs = (const tn_operand *const *)job->outputs + first;
        const tn_operand *const *inputs = job->inputs + (ptrdiff_t)i * listing->input_count;
        for (int j = 1; j < listing->output_count; j++)
            if (!tn_dims_equal(&outputs[0]->shape, &outputs[j]->shape)) return TN_ERROR_UNSUPPORTED;
        order_like_inputs(job, first, listing->output_count, inputs, listing->input_count);
        region whole;
        if (!region_init(&whole, outputs, listing->output_count, inputs, listing->input_count))
            return TN_ERROR_UNSUPPORTED;
    }
    return TN_OK;
}

static tn_status run_chains(tn_job *job) {
    return map_run_many(job, job->prepared, chain_count_of(job),
                        (const tn_operand *const *)job->outputs, job->inputs);
}

/* A work-item reads its elements of one chain's inputs before it writes those of the outputs. */
static bool chain_may_overwrite(const tn_job *job, int output, int input) {
    const map_listing *listing = &((const map_code *)job->prepared)->listing;
    return output / listing->output_count == input / listing->input_count;
}

static int compare_nodes(const void *x, const void *y) {
    return *(const int32_t *)x - *(const int32_t *)y;
}

static bool claim_together(tn_scope *s, const tn_matcher *m, const chain *const *members,
                           int count) {
    const map_code *code = &members[0]->code;
    const size_t input_count = code->listing.input_count, output_count = code->listing.output_count;
    int32_t *nodes = tn_alloc(s, (size_t)count, (MAP_STEPS + MAP_OPERANDS) * sizeof *nodes);
    map_code *prepared = nodes ? tn_alloc(s, (size_t)count, sizeof *code) : NULL;
    if (!prepared) {
        tn_free(nodes);
        return false;
    }
    const bool is_replayed = gpu_driver.devices->replay_begin && members[0]->node_count > 1;
    int32_t *inputs = nodes + (size_t)count * MAP_STEPS, *outputs = inputs + count * input_count;
    int node_count = 0;
    for (int i = 0; i < count; i++) {
        memcpy(nodes + node_count, members[i]->nodes,
               (size_t)members[i]->node_count * sizeof *nodes);
        memcpy(inputs + i * input_count, members[i]->inputs, input_count * sizeof *nodes);
        memcpy(outputs + i * output_count, members[i]->outputs, output_count * sizeof *nodes);
        prepared[i] = members[i]->code;
        prepared[i].use = is_replayed ? USE_REPLAYED_CHAIN : USE_ORDINARY;
        node_count += members[i]->node_count;
    }
    qsort(nodes, (size_t)node_count, sizeof *nodes, compare_nodes);
    const bool is_alone = node_count == 1 && code->listing.constant_count == 0;
    const tn_kernel kernel = {.size = sizeof kernel,
                              .op = is_alone ? tn_op_name(tn_graph_node(m->graph, nodes[0])->op)
                                             : "fused_elementwise",
                              .flags = TN_KERNEL_STRIDED,
                              .reshape = reshape_chains,
                              .run = run_chains,
                              .release_prepared = tn_free,
                              .may_overwrite = chain_may_overwrite};
    const tn_claim claim = {.size = sizeof claim,
                            .nodes = nodes,
                            .inputs = inputs,
                            .outputs = outputs,
                            .node_count = node_count,
                            .input_count = count * (int)input_count,
                            .output_count = count * (int)output_count,
                            .kernel = &kernel,
                            .prepared = prepared};
    const bool claimed = tn_offer_claim(m->offer, &claim);
    tn_free(nodes);
    return claimed;
}

typedef struct candidate {
    chain chain;
    uint32_t scalars; /* a bit for each input of one element */
    bool is_dense;    /* its sizes are known, and no other input is broadcast */
    bool is_ready;    /* it is one step, on nothing but the graph's inputs */
    bool is_claimed;
} candidate;

static void describe(const tn_graph *graph, candidate *own) {
    const chain *c = &own->chain;
    const int64_t count = tn_dims_product(&tn_graph_value(graph, c->outputs[0])->shape);
    own->scalars = 0;
    own->is_dense = count > 0;
    own->is_ready = c->node_count == 1;
    own->is_claimed = false;
    for (int i = 0; i < c->code.listing.input_count; i++) {
        const tn_value *input = tn_graph_value(graph, c->inputs[i]);
        const int64_t own_count = tn_dims_product(&input->shape);
        own->scalars |= (uint32_t)(own_count != count) << i;
        own->is_dense &= own_count == count || own_count == 1;
        own->is_ready &= input->producer < 0;
    }
}

static bool are_alike(const candidate *x, const candidate *y) {
    return !y->is_claimed && y->is_dense && x->scalars == y->scalars &&
           memcmp(&x->chain.code.listing, &y->chain.code.listing, sizeof(map_listing)) == 0;
}

/* Claims the first chain, with those after it in the list, and so before it in the graph, that can
 * wait for it. If it needs no other node, then those that need none come instead. */
static void claim_first(tn_scope *s, const tn_matcher *m, candidate *list, int count,
                        const chain **members) {
    int found = 0;
    for (int ready = list->is_ready; list->is_dense && ready >= 0 && found < FEWEST_IN_BATCH;
         ready--) {
        found = 0;
        for (candidate *other = list; other < list + count; other++)
            if ((ready ? other->is_ready : other->chain.first_user > last_node_of(&list->chain)) &&
                are_alike(list, other))
                members[found++] = &other->chain;
    }
    if (found < FEWEST_IN_BATCH || !claim_together(s, m, members, found)) {
        members[0] = &list->chain;
        claim_together(s, m, members, 1);
        return;
    }
    for (int i = 0, next = 0; next < found; i++)
        if (&list[i].chain == members[next]) {
            list[i].is_claimed = true;
            next++;
        }
}

/* From the last node back. Gives a list from tn_alloc. */
static candidate *gather_all(tn_scope *s, const tn_matcher *m, int *count) {
    const int node_count = tn_graph_node_count(m->graph);
    bool *taken = tn_alloc(s, (size_t)node_count, sizeof *taken);
    candidate *list = NULL, own;
    for (int node = node_count - 1, capacity = 0; taken && node >= 0; node--) {
        if (!gather_chain(m, taken, node, &own.chain)) continue;
        if (own.chain.code.has_f64 && !gpu_all_have_f64()) continue;
        if (*count == capacity) {
            capacity = 2 * capacity + 16;
            candidate *grown = tn_realloc(s, list, (size_t)capacity, sizeof *list);
            if (!grown) break;
            list = grown;
        }
        describe(m->graph, &own);
        list[(*count)++] = own;
        for (int i = 0; i < own.chain.node_count; i++) taken[own.chain.nodes[i]] = true;
    }
    tn_free(taken);
    return list;
}

void claim_chains(tn_scope *s, const tn_matcher *m) {
    int count = 0;
    candidate *list = gather_all(s, m, &count);
    const chain **members = count ? tn_alloc(s, (size_t)count, sizeof(const chain *)) : NULL;
    for (int i = 0; members && i < count && tn_scope_status(s) == TN_OK; i++)
        if (!list[i].is_claimed) claim_first(s, m, list + i, count - i, members);
    tn_free(members);
    tn_free(list);
}
