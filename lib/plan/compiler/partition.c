/* Gathering what a backend has selected into as few partitions as can run in some order.
 *
 * Each node gets the earliest stage that is not before its inputs': an odd one if it is selected,
 * else an even one. No path can leave a stage and come back, so each odd stage is a partition. */
#include "lib/plan/compiler/compiler.h"
#include "lib/plan/offer.h"

/* One sweep settles the stages, but for sets that have several exits. */
enum { MOST_SWEEPS = 64 };

bool tn_offer_select(tn_offer *offer, const int32_t *nodes, int count, double worth) {
    tn_scope *s = offer->builder->scope;
    if (!offer_backend(offer)->table.compiler)
        tn_fail(s, TN_ERROR_PLUGIN, "it selects nodes, but its table names no compiler");
    if (!offer_try_members(offer, nodes, count) ||
        !offer_is_convex(offer, &(tn_claim){.nodes = nodes, .node_count = count}))
        return false;
    if (!offer->selections)
        offer->selections =
            tn_alloc(s, tn_offer_graph(offer)->nodes.count, sizeof *offer->selections);
    for (int i = 0; offer->selections && i < count; i++)
        offer->selections[nodes[i]] = (struct selection){true, nodes[0], i ? 0 : worth};
    return offer->selections != NULL;
}

typedef struct staging {
    tn_offer *offer;
    const tn_graph *graph;
    int count;
    /* For each node: */
    int32_t *stages;   /* a group's is its leader's */
    bool *finds_sizes; /* it only works out sizes for one partition, and goes with that */
    bool *stays_apart; /* it would, but for several */
} staging;

static bool is_selected(const staging *t, int node) {
    return t->offer->selections[node].is_selected;
}

static int32_t *stage_of(const staging *t, int node) {
    const plan_builder *builder = t->offer->builder;
    if (is_selected(t, node)) return &t->stages[t->offer->selections[node].leader];
    if (builder->step_of[node] < 0) return &t->stages[node];
    return &t->stages[builder->plan->steps.at[builder->step_of[node]].info.nodes[0]];
}

static bool reads_as_size(const tn_node *user, int index) {
    for (int i = 0; i < user->input_count; i++)
        if (user->inputs[i] == index && !(user->op->host_inputs >> op_slot(user->op, i) & 1))
            return false;
    return true;
}

/* Once shapes are static, size arithmetic is a constant, and so need not cut a partition in two.
 * Nor need a node of whose result only the shape is taken. */
static bool only_finds_sizes(const staging *t, int index) {
    const plan_builder *builder = t->offer->builder;
    const tn_node *node = &t->graph->nodes.at[index];
    const tn_op *shape = tn_op_find("shape");
    if (t->stays_apart[index] || is_selected(t, index) || builder->step_of[index] >= 0 ||
        node->output_count != 1 || node->op->def.flags & TN_OP_IMPURE)
        return false;
    for (int i = 0; builder->on_host[index] && node->op != shape && i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(t->graph, node->inputs[i]);
        if (input && !input->constant && input->dtype != TN_I64) return false;
    }
    const tn_value *output = tn_graph_value(t->graph, node->outputs[0]);
    bool only = !output->is_output && output->user_count > 0;
    for (int i = 0; only && i < output->user_count; i++) {
        const int user = output->users[i];
        const tn_node *reader = &t->graph->nodes.at[user];
        if (t->finds_sizes[user])
            only = builder->on_host[index] || reader->op == shape;
        else
            only = builder->on_host[index] && is_selected(t, user) &&
                   reads_as_size(reader, output->index);
    }
    return only;
}

/* Gives whether any stage rose. A size that is computed must be ready before a partition starts. */
static bool sweep(const staging *t) {
    bool rose = false;
    for (int i = 0; i < t->count; i++) {
        const tn_node *node = &t->graph->nodes.at[i];
        int32_t *own = stage_of(t, i), least = *own;
        for (int j = 0; j < node->input_count; j++) {
            const tn_value *input = tn_graph_value(t->graph, node->inputs[j]);
            if (!input || input->producer < 0 || stage_of(t, input->producer) == own) continue;
            const bool waits = node->op->host_inputs >> op_slot(node->op, j) & 1 &&
                               is_selected(t, input->producer);
            const int32_t ready = *stage_of(t, input->producer) + waits;
            if (ready > least) least = ready;
        }
        if (!t->finds_sizes[i] && least % 2 != is_selected(t, i)) least++;
        rose |= least != *own;
        *own = least;
    }
    return rose;
}

/* Moves the nodes that find sizes to their users' stage. False if some have users in two. */
static bool follow_users(const staging *t) {
    bool agree = true;
    for (int i = t->count; i-- > 0;) {
        if (!t->finds_sizes[i]) continue;
        const tn_value *output = tn_graph_value(t->graph, t->graph->nodes.at[i].outputs[0]);
        t->stages[i] = *stage_of(t, output->users[0]);
        for (int j = 1; j < output->user_count; j++)
            t->stays_apart[i] |= *stage_of(t, output->users[j]) != t->stages[i];
        agree &= !t->stays_apart[i];
    }
    return agree;
}

static void find_stages(const staging *t, bool is_static) {
    do {
        for (int i = t->count; i-- > 0;) {
            t->stages[i] = 0;
            t->finds_sizes[i] = is_static && only_finds_sizes(t, i);
        }
        for (int i = 0; i < MOST_SWEEPS && sweep(t); i++) continue;
    } while (!follow_users(t));
}

/* Appends the values from outside that the members read as sizes, or those that they do not. */
static void list_inputs(const staging *t, partition *p, int32_t *inputs, bool sizes) {
    tn_offer *offer = t->offer;
    for (int i = 0; i < p->node_count; i++) {
        const tn_node *node = &t->graph->nodes.at[p->nodes[i]];
        const bool is_arithmetic =
            offer->builder->on_host[p->nodes[i]] && node->op != tn_op_find("shape");
        for (int j = 0; j < node->input_count; j++) {
            const tn_value *input = tn_graph_value(t->graph, node->inputs[j]);
            const bool is_size = is_arithmetic || node->op->host_inputs >> op_slot(node->op, j) & 1;
            if (!input || input->constant || offer_has_member(offer, input->producer) ||
                is_size != sizes || offer->read_marks[input->index] == offer->mark)
                continue;
            offer->read_marks[input->index] = offer->mark;
            inputs[p->input_count++] = input->index;
        }
    }
}

static void add_partition(const staging *t, const int32_t *nodes, int count) {
    tn_offer *offer = t->offer;
    tn_scope *s = offer->builder->scope;
    tn_plan *plan = offer->builder->plan;
    size_t edge_count = 0;
    for (int i = 0; i < count; i++)
        edge_count += (size_t)t->graph->nodes.at[nodes[i]].input_count +
                      (size_t)t->graph->nodes.at[nodes[i]].output_count;
    partition *p = bump_alloc(s, &plan->memory, 1, sizeof *p);
    int32_t *edges = bump_alloc(s, &plan->memory, edge_count, sizeof *edges);
    bool *finds_sizes = bump_alloc(s, &plan->memory, (size_t)count, sizeof *finds_sizes);
    if (!scope_ok(s)) return;
    *p = (partition){t->graph, plan->settings, offer_backend(offer), offer->route->device,
                     count,    .nodes = nodes, .inputs = edges,      .finds_sizes = finds_sizes};
    lock_init(&p->lock);
    offer_set_members(offer, nodes, count);
    list_inputs(t, p, edges, false);
    p->data_input_count = p->input_count;
    list_inputs(t, p, edges, true);
    p->outputs = edges + p->input_count;
    for (int i = 0; i < count; i++) {
        const tn_node *node = &t->graph->nodes.at[nodes[i]];
        finds_sizes[i] = t->finds_sizes[nodes[i]];
        for (int j = 0; j < node->output_count; j++)
            if (offer_value_leaves(offer, tn_graph_value(t->graph, node->outputs[j])))
                edges[p->input_count + p->output_count++] = node->outputs[j];
    }
    const tn_claim claim = {sizeof claim, nodes,          p->inputs,       p->outputs,
                            count,        p->input_count, p->output_count, .prepared = p};
    step *own = p->output_count && offer_is_convex(offer, &claim)
                    ? offer_add_step(offer, &claim, &partition_kernel)
                    : NULL;
    if (!own) return;
    own->is_partition = true;
    p->nodes = own->info.nodes;
    for (int i = p->data_input_count; i < p->input_count; i++) own->host_inputs[i] = true;
}

/* Sorts the nodes of each stage together, in graph order. `ends` gets where each stage's end. */
static int32_t *sort_by_stage(const staging *t, int32_t **ends, int *stage_count) {
    tn_scope *s = t->offer->builder->scope;
    *stage_count = 0;
    for (int i = 0; i < t->count; i++)
        if (t->stages[i] >= *stage_count) *stage_count = t->stages[i] + 1;
    int32_t *sorted = tn_scope_alloc(s, (size_t)t->count, sizeof *sorted);
    int32_t *next = *ends = tn_scope_alloc(s, (size_t)*stage_count + 1, sizeof *next);
    if (!scope_ok(s)) return NULL;
    for (int i = 0; i < t->count; i++) next[*stage_of(t, i) + 1]++;
    for (int stage = 0; stage < *stage_count; stage++) next[stage + 1] += next[stage];
    for (int i = 0; i < t->count; i++) sorted[next[*stage_of(t, i)]++] = i;
    return sorted;
}

void offer_claim_partitions(tn_offer *offer) {
    tn_scope *s = offer->builder->scope;
    const tn_compiler *compiler = offer_backend(offer)->table.compiler;
    const tn_graph *graph = tn_offer_graph(offer);
    const size_t count = graph->nodes.count;
    const staging t = {offer,
                       graph,
                       (int)count,
                       tn_scope_alloc(s, count, sizeof *t.stages),
                       tn_scope_alloc(s, count, sizeof *t.finds_sizes),
                       tn_scope_alloc(s, count, sizeof *t.stays_apart)};
    if (!scope_ok(s)) return;
    find_stages(&t, compiler->static_shapes);
    int32_t *ends;
    int stage_count;
    const int32_t *sorted = sort_by_stage(&t, &ends, &stage_count);
    for (int stage = 1; stage < stage_count && scope_ok(s); stage += 2) {
        const int32_t *nodes = sorted + ends[stage - 1];
        const int node_count = ends[stage] - ends[stage - 1];
        double worth = 0;
        for (int i = 0; i < node_count; i++) worth += offer->selections[nodes[i]].worth;
        if (node_count && worth >= compiler->least_worth) add_partition(&t, nodes, node_count);
        for (int i = 0; worth < compiler->least_worth && i < node_count; i++)
            tn_offer_decline(offer, nodes[i],
                             "its partition would be worth %g, and the least is %g", worth,
                             compiler->least_worth);
    }
}
