/* Offering a graph to backends, and checking what they claim. */
#include "lib/plan/plan.h"

struct tn_offer {
    plan_builder *builder;
    const route *route;
    int position; /* of the backend in the route */
    int horizon;  /* the last node that any claim has taken */
    int32_t
        *marks; /* for each node: `mark` for a member of the claim in hand, -`mark` once visited */
    int32_t *read_marks; /* for each value: `mark` if a member reads it */
    int32_t mark;
    LIST(int32_t) stack;
};

const tn_graph *tn_offer_graph(const tn_offer *offer) { return offer->builder->plan->graph; }

bool tn_offer_is_open(const tn_offer *offer, int index) {
    const plan_builder *builder = offer->builder;
    const tn_graph *graph = builder->plan->graph;
    const tn_node *node = tn_graph_node(graph, index);
    if (!node || builder->step_of[index] >= 0 || builder->on_host[index] ||
        builder->devices[index] != offer->route->device || !scope_ok(builder->scope))
        return false;
    if (node->op->def.view) return tn_ndim(graph_tensor(graph, node->outputs[0])) >= 0;
    if (!node_takes_kernels(graph, node)) return false;
    if (offer->position == 0) return true;
    uint64_t mark = tn_mark(builder->scope);
    call c;
    bool open = node_describe(&c, builder->scope, graph, node, NULL);
    c.device = offer->route->device;
    for (int i = 0; open && i < offer->position; i++)
        open = !dispatch_to(&c, offer->route->backends[i]);
    tn_drop_since(builder->scope, mark, NULL);
    return open;
}

static bool is_member(const tn_offer *offer, int node) {
    return node >= 0 && offer->marks[node] == offer->mark;
}

static bool lists(const int32_t *values, int count, int index) {
    for (int i = 0; i < count; i++)
        if (values[i] == index) return true;
    return false;
}

/* Whether the claim lists every value that crosses its edge, and only such. A size must come from
 * outside, since the outputs' shapes are worked out before the kernel runs. */
static bool edges_are_listed(const tn_offer *offer, const tn_claim *claim) {
    const tn_graph *graph = tn_offer_graph(offer);
    for (int i = 0; i < claim->node_count; i++) {
        const tn_node *node = &graph->nodes.at[claim->nodes[i]];
        for (int j = 0; j < node->input_count; j++) {
            const tn_value *input = tn_graph_value(graph, node->inputs[j]);
            if (!input || input->constant) continue;
            offer->read_marks[input->index] = offer->mark;
            if (is_member(offer, input->producer)
                    ? node->op->host_inputs >> op_slot(node->op, j) & 1
                    : !lists(claim->inputs, claim->input_count, input->index))
                return false;
        }
        for (int j = 0; j < node->output_count; j++) {
            const tn_value *output = tn_graph_value(graph, node->outputs[j]);
            bool leaves = output->is_output;
            for (int k = 0; k < output->user_count; k++)
                leaves |= !is_member(offer, output->users[k]);
            if (leaves && !lists(claim->outputs, claim->output_count, output->index)) return false;
        }
    }
    for (int i = 0; i < claim->input_count; i++) {
        const tn_value *input = tn_graph_value(graph, claim->inputs[i]);
        if (!input && claim->inputs[i] != -1) return false;
        if (!input || input->constant) continue;
        if (offer->read_marks[input->index] != offer->mark || is_member(offer, input->producer))
            return false;
    }
    for (int i = 0; i < claim->output_count; i++) {
        const tn_value *output = tn_graph_value(graph, claim->outputs[i]);
        if (!output || !is_member(offer, output->producer) ||
            lists(claim->outputs, i, output->index))
            return false;
    }
    return true;
}

/* Queues the outside users of a node's outputs. False if one is a member and `from_outside`. */
static bool follow(tn_offer *offer, int index, bool from_outside, int horizon) {
    const tn_graph *graph = tn_offer_graph(offer);
    const tn_node *node = &graph->nodes.at[index];
    for (int i = 0; i < node->output_count; i++) {
        const tn_value *output = tn_graph_value(graph, node->outputs[i]);
        for (int j = 0; j < output->user_count; j++) {
            int32_t user = output->users[j];
            if (is_member(offer, user) && from_outside) return false;
            if (is_member(offer, user) || offer->marks[user] == -offer->mark || user > horizon)
                continue;
            offer->marks[user] = -offer->mark;
            if (!LIST_ADD(offer->builder->scope, offer->stack, user)) return false;
        }
    }
    return true;
}

/* Whether every node feeds only other members, but for the last. A path that left such a claim and
 * came back would be a cycle. Most claims are so, and are spared a search of the graph. */
static bool has_one_exit(const tn_offer *offer, const tn_claim *claim) {
    const tn_graph *graph = tn_offer_graph(offer);
    for (int i = 0; i < claim->node_count - 1; i++) {
        const tn_node *node = &graph->nodes.at[claim->nodes[i]];
        bool is_used = false;
        for (int j = 0; j < node->output_count; j++) {
            const tn_value *output = tn_graph_value(graph, node->outputs[j]);
            is_used |= output->user_count > 0;
            for (int k = 0; k < output->user_count; k++)
                if (!is_member(offer, output->users[k])) return false;
        }
        if (!is_used) return false;
    }
    return true;
}

/* An earlier claim runs as one, so reaching any of its nodes reaches them all. Past the horizon
 * there are none, and plain nodes only lead forwards. */
static bool is_convex(tn_offer *offer, const tn_claim *claim) {
    const plan_builder *builder = offer->builder;
    int last = claim->nodes[claim->node_count - 1],
        horizon = last > offer->horizon ? last : offer->horizon;
    offer->stack.count = 0;
    for (int i = 0; i < claim->node_count; i++)
        if (!follow(offer, claim->nodes[i], false, horizon)) return false;
    while (offer->stack.count) {
        int32_t node = offer->stack.at[--offer->stack.count];
        const tn_step_info *group = builder->step_of[node] >= 0
                                        ? &builder->plan->steps.at[builder->step_of[node]].info
                                        : NULL;
        for (int i = 0; group && i < group->node_count; i++)
            offer->marks[group->nodes[i]] = -offer->mark;
        for (int i = 0; i < (group ? group->node_count : 1); i++)
            if (!follow(offer, group ? group->nodes[i] : node, true, horizon)) return false;
    }
    return true;
}

static bool is_valid(tn_offer *offer, const tn_claim *claim) {
    if (claim->node_count < 1 || claim->input_count < 0 || claim->output_count < 1) return false;
    offer->mark++;
    for (int i = 0; i < claim->node_count; i++) {
        if (!tn_offer_is_open(offer, claim->nodes[i]) ||
            (i && claim->nodes[i] <= claim->nodes[i - 1]))
            return false;
        offer->marks[claim->nodes[i]] = offer->mark;
    }
    return edges_are_listed(offer, claim) &&
           (has_one_exit(offer, claim) || is_convex(offer, claim));
}

static bool *find_host_inputs(const tn_offer *offer, const tn_claim *claim) {
    const tn_graph *graph = tn_offer_graph(offer);
    bool *host = bump_alloc(offer->builder->scope, &offer->builder->plan->memory,
                            (size_t)claim->input_count, sizeof *host);
    for (int i = 0; host && i < claim->node_count; i++) {
        const tn_node *node = &graph->nodes.at[claim->nodes[i]];
        for (int j = 0; j < node->input_count; j++)
            for (int k = 0;
                 node->op->host_inputs >> op_slot(node->op, j) & 1 && k < claim->input_count; k++)
                host[k] |= claim->inputs[k] == node->inputs[j] && node->inputs[j] >= 0;
    }
    return host;
}

static bool add_step(tn_offer *offer, const tn_claim *claim, const tn_kernel *given) {
    plan_builder *builder = offer->builder;
    tn_scope *s = builder->scope;
    bump_arena *memory = &builder->plan->memory;
    backend *b = offer->route->backends[offer->position];
    tn_kernel *kernel = bump_copy(s, memory, given, 1, sizeof *given);
    if (kernel) kernel->op = bump_copy_text(s, memory, given->op ? given->op : "claim");
    if (!scope_ok(s)) return false;
    step own = {
        .info = {sizeof own.info, TN_STEP_CLAIM, kernel->op, b->table.name,
                 offer->route->device->info.name, claim->node_count,
                 bump_copy(s, memory, claim->nodes, (size_t)claim->node_count, sizeof(int32_t))},
        .node = claim->model,
        .input_count = claim->input_count,
        .output_count = claim->output_count,
        .inputs = bump_copy(s, memory, claim->inputs, (size_t)claim->input_count, sizeof(int32_t)),
        .outputs =
            bump_copy(s, memory, claim->outputs, (size_t)claim->output_count, sizeof(int32_t)),
        .host_inputs = find_host_inputs(offer, claim),
        .device = offer->route->device,
        .site = {b, kernel, claim->prepared, NULL}};
    if (!scope_ok(s) || !LIST_ADD(s, builder->plan->steps, own)) return false;
    for (int i = 0; i < claim->node_count; i++) {
        builder->step_of[claim->nodes[i]] = (int32_t)builder->plan->steps.count - 1;
        if (claim->nodes[i] > offer->horizon) offer->horizon = claim->nodes[i];
    }
    return true;
}

bool tn_offer_claim(tn_offer *offer, const tn_claim *given) {
    tn_claim claim;
    tn_kernel kernel;
    memory_copy_sized(&claim, sizeof claim, given);
    memory_copy_sized(&kernel, sizeof kernel, claim.kernel);
    if (!kernel.run)
        tn_fail(offer->builder->scope, TN_ERROR_PLUGIN,
                "a claim needs a kernel with the function run");
    if (kernel.run && is_valid(offer, &claim) && add_step(offer, &claim, &kernel)) return true;
    if (kernel.release_prepared && claim.prepared) kernel.release_prepared(claim.prepared);
    return false;
}

static void offer_along(tn_offer *offer, const route *way) {
    tn_scope *s = offer->builder->scope;
    bool named_only = s->settings.fallback == TN_FALLBACK_NONE && way->named;
    offer->route = way;
    for (int i = 0; i < (named_only ? way->named : way->preferred) && scope_ok(s); i++) {
        backend *b = way->backends[offer->position = i];
        if (!b->table.claim || !backend_start(b)) continue;
        backend_enter(b);
        backend_result(s, b, b->table.claim(s, offer));
        backend_leave(b);
        tn_fail_context(s, "backend %s", b->table.name);
    }
}

bool plan_gather_claims(plan_builder *builder) {
    tn_scope *s = builder->scope;
    size_t count = builder->plan->graph->nodes.count;
    tn_offer offer = {.builder = builder,
                      .marks = tn_scope_alloc(s, count, sizeof *offer.marks),
                      .read_marks = tn_scope_alloc(s, builder->plan->graph->values.count,
                                                   sizeof *offer.read_marks)};
    LIST(device *) offered = {0};
    for (size_t i = 0; i < count && scope_ok(s); i++) {
        bool is_new = !builder->on_host[i];
        for (size_t j = 0; j < offered.count; j++) is_new &= offered.at[j] != builder->devices[i];
        const route *way = is_new ? scope_route(s, builder->devices[i]) : NULL;
        if (way && LIST_ADD(s, offered, builder->devices[i])) offer_along(&offer, way);
    }
    tn_free(offered.at);
    tn_free(offer.stack.at);
    return s->status == TN_OK;
}
