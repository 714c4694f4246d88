/* Offering a graph to backends, and checking what they claim. */
#include <tenon/qdq.h>

#include "backends/common/match.h"
#include "lib/plan/offer.h"

const tn_graph *tn_offer_graph(const tn_offer *offer) { return offer->builder->plan->graph; }

static bool is_quantised(const tn_graph *graph, int node) {
    const tn_matcher matcher = tn_matcher_of_graph(graph);
    tn_qdq qdq = {.size = sizeof qdq};
    return tn_match_qdq(&matcher, node, &qdq) && !is_conversion(qdq.node);
}

static bool has_wide_floats(const tn_graph *graph, const int32_t *values, int count) {
    for (int i = 0; i < count; i++) {
        const tn_dtype dtype = graph_tensor(graph, values[i])->operand.dtype;
        if (dtype == TN_F32 || dtype == TN_F64) return true;
    }
    return false;
}

/* Whether the backend would compute the node in less than the precision that was asked for. */
static bool would_narrow(const tn_offer *offer, int index) {
    const tn_plan *plan = offer->builder->plan;
    const tn_node *node = &plan->graph->nodes.at[index];
    if (plan->fast || !backend_is_narrow(offer_backend(offer)) ||
        (!has_wide_floats(plan->graph, node->inputs, node->input_count > 0) &&
         !has_wide_floats(plan->graph, node->outputs, node->output_count)))
        return false;
    if (is_conversion(node)) return false;
    /* A pattern's relu or clamp follows its operator, and is all that reads its floats. */
    const tn_value *first = tn_graph_value(plan->graph, tn_node_input(node, 0));
    return !is_quantised(plan->graph, index) &&
           !(first && is_quantised(plan->graph, first->producer));
}

bool tn_offer_is_open(const tn_offer *offer, int index) {
    const plan_builder *builder = offer->builder;
    const tn_graph *graph = builder->plan->graph;
    const tn_node *node = tn_graph_node(graph, index);
    if (!node || builder->step_of[index] >= 0 || builder->on_host[index] ||
        builder->devices[index] != offer->route->device || !scope_ok(builder->scope) ||
        (offer->selections && offer->selections[index].is_selected) || would_narrow(offer, index))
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

static bool lists(const int32_t *values, int count, int index) {
    for (int i = 0; i < count; i++)
        if (values[i] == index) return true;
    return false;
}

bool offer_value_leaves(const tn_offer *offer, const tn_value *v) {
    bool leaves = v->is_output;
    for (int i = 0; i < v->user_count; i++) leaves |= !offer_has_member(offer, v->users[i]);
    return leaves;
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
            if (offer_has_member(offer, input->producer)
                    ? node->op->host_inputs >> op_slot(node->op, j) & 1
                    : !lists(claim->inputs, claim->input_count, input->index))
                return false;
        }
        for (int j = 0; j < node->output_count; j++) {
            const tn_value *output = tn_graph_value(graph, node->outputs[j]);
            if (offer_value_leaves(offer, output) &&
                !lists(claim->outputs, claim->output_count, output->index))
                return false;
        }
    }
    for (int i = 0; i < claim->input_count; i++) {
        const tn_value *input = tn_graph_value(graph, claim->inputs[i]);
        if (!input && claim->inputs[i] != -1) return false;
        if (!input || input->constant) continue;
        if (offer->read_marks[input->index] != offer->mark ||
            offer_has_member(offer, input->producer))
            return false;
    }
    for (int i = 0; i < claim->output_count; i++) {
        const tn_value *output = tn_graph_value(graph, claim->outputs[i]);
        if (!output || !offer_has_member(offer, output->producer) ||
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
            if (offer_has_member(offer, user) && from_outside) return false;
            if (offer_has_member(offer, user) || offer->marks[user] == -offer->mark ||
                user > horizon)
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
                if (!offer_has_member(offer, output->users[k])) return false;
        }
        if (!is_used) return false;
    }
    return true;
}

/* An earlier claim runs as one, so reaching any of its nodes reaches them all. Past the horizon
 * there are none, and plain nodes only lead forwards. */
bool offer_is_convex(tn_offer *offer, const tn_claim *claim) {
    if (has_one_exit(offer, claim)) return true;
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

void offer_set_members(tn_offer *offer, const int32_t *nodes, int count) {
    offer->mark++;
    for (int i = 0; i < count; i++) offer->marks[nodes[i]] = offer->mark;
}

bool offer_try_members(tn_offer *offer, const int32_t *nodes, int count) {
    for (int i = 0; i < count; i++)
        if (!tn_offer_is_open(offer, nodes[i]) || (i && nodes[i] <= nodes[i - 1])) return false;
    offer_set_members(offer, nodes, count);
    return count > 0;
}

static bool is_valid(tn_offer *offer, const tn_claim *claim) {
    return claim->input_count >= 0 && claim->output_count > 0 &&
           offer_try_members(offer, claim->nodes, claim->node_count) &&
           edges_are_listed(offer, claim) && offer_is_convex(offer, claim);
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

step *offer_add_step(tn_offer *offer, const tn_claim *claim, const tn_kernel *given) {
    plan_builder *builder = offer->builder;
    tn_scope *s = builder->scope;
    bump_arena *memory = &builder->plan->memory;
    backend *b = offer_backend(offer);
    tn_kernel *kernel = bump_copy(s, memory, given, 1, sizeof *given);
    if (kernel) kernel->op = bump_copy_text(s, memory, given->op ? given->op : "claim");
    if (!scope_ok(s)) return NULL;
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
    if (!scope_ok(s) || !LIST_ADD(s, builder->plan->steps, own)) return NULL;
    refusal *refusals = builder->plan->refusals;
    for (int i = 0; i < claim->node_count; i++) {
        builder->step_of[claim->nodes[i]] = (int32_t)builder->plan->steps.count - 1;
        if (claim->nodes[i] > offer->horizon) offer->horizon = claim->nodes[i];
        if (refusals && refusals[claim->nodes[i]].backend == b)
            refusals[claim->nodes[i]] = (refusal){0};
    }
    return &builder->plan->steps.at[builder->plan->steps.count - 1];
}

bool tn_offer_claim(tn_offer *offer, const tn_claim *given) {
    tn_claim claim;
    tn_kernel kernel;
    memory_copy_sized(&claim, sizeof claim, given);
    memory_copy_sized(&kernel, sizeof kernel, claim.kernel);
    if (!kernel.run)
        tn_fail(offer->builder->scope, TN_ERROR_PLUGIN,
                "a claim needs a kernel with the function run");
    if (kernel.run && is_valid(offer, &claim) && offer_add_step(offer, &claim, &kernel))
        return true;
    if (kernel.release_prepared && claim.prepared) kernel.release_prepared(claim.prepared);
    return false;
}

static void offer_to_backend(tn_offer *offer) {
    const plan_builder *builder = offer->builder;
    tn_scope *s = builder->scope;
    backend *b = offer_backend(offer);
    const tn_dtype narrow =
        b->table.storage_dtype ? b->table.storage_dtype : b->table.accumulator_dtype;
    for (int i = 0; narrow && (size_t)i < builder->plan->graph->nodes.count; i++)
        if (builder->devices[i] == offer->route->device && builder->step_of[i] < 0 &&
            would_narrow(offer, i))
            tn_offer_decline(offer, i, "it computes in %s, which takes TENON_PRECISION=fast",
                             tn_dtype_name(narrow));
    if (!b->table.claim || !backend_start(b)) return;
    backend_enter(b);
    backend_result(s, b, b->table.claim(s, offer));
    backend_leave(b);
    if (offer->selections) offer_claim_partitions(offer);
    tn_free(offer->selections);
    offer->selections = NULL;
    tn_fail_context(s, "backend %s", b->table.name);
}

/* What a compiler's device does not take goes to the CPU whole, where it can be fused in turn. */
static void leave_rest_to_cpu(const plan_builder *builder, const device *d) {
    tn_plan *plan = builder->plan;
    for (size_t i = 0; i < plan->graph->nodes.count; i++) {
        const tn_op_def *def = &plan->graph->nodes.at[i].op->def;
        if (builder->devices[i] != d || builder->step_of[i] >= 0 || def->flags & TN_OP_EVALUATED)
            continue;
        builder->devices[i] = &cpu_device;
        plan->left_to_cpu += !def->view;
    }
}

static void offer_along(tn_offer *offer, device *d) {
    tn_scope *s = offer->builder->scope;
    const route *way = offer->route = scope_route(s, d);
    if (!way) return;
    bool named_only = s->settings.fallback == TN_FALLBACK_NONE && way->named;
    const int count = named_only ? way->named : way->preferred;
    for (offer->position = 0; offer->position < count && scope_ok(s); offer->position++)
        offer_to_backend(offer);
    if (!device_has_kernels(d) && s->settings.fallback == TN_FALLBACK_ANY)
        leave_rest_to_cpu(offer->builder, d);
}

bool plan_gather_claims(plan_builder *builder) {
    tn_scope *s = builder->scope;
    size_t count = builder->plan->graph->nodes.count;
    tn_offer offer = {.builder = builder,
                      .marks = tn_scope_alloc(s, count, sizeof *offer.marks),
                      .read_marks = tn_scope_alloc(s, builder->plan->graph->values.count,
                                                   sizeof *offer.read_marks)};
    LIST(device *) offered = {0};
    bool uses_cpu = false;
    for (size_t i = 0; i < count && scope_ok(s); i++) {
        bool is_new = builder->devices[i] != &cpu_device;
        for (size_t j = 0; j < offered.count; j++) is_new &= offered.at[j] != builder->devices[i];
        if (is_new && LIST_ADD(s, offered, builder->devices[i]))
            offer_along(&offer, builder->devices[i]);
        uses_cpu |= builder->devices[i] == &cpu_device && !builder->on_host[i];
    }
    if (uses_cpu && scope_ok(s)) offer_along(&offer, &cpu_device);
    tn_free(offered.at);
    tn_free(offer.stack.at);
    return s->status == TN_OK;
}
