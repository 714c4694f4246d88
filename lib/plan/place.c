/* Deciding what runs each node, and on which device. */
#include "lib/passes/passes.h"
#include "lib/plan/plan.h"

enum { MOST_ON_HOST = 64, MOST_ROUNDS = 16 };

bool node_takes_kernels(const tn_graph *graph, const tn_node *node) {
    if (node->op->def.view || node->op->def.flags & TN_OP_EVALUATED) return false;
    for (int i = 0; i < node->input_count; i++)
        if (tn_ndim(graph_tensor(graph, node->inputs[i])) < 0) return false;
    return true;
}

static bool is_few(const tn_tensor *t) { return tn_numel(t) >= 0 && tn_numel(t) <= MOST_ON_HOST; }

/* Small results of shapes and small constants. A device would only have to hand them back. */
static bool is_size_arithmetic(const plan_builder *builder, const tn_node *node) {
    const tn_graph *graph = builder->plan->graph;
    if (node->op == tn_op_find("shape")) return true;
    bool reads_a_size = false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(graph, node->inputs[i]);
        if (!input || (input->constant && is_few(input->constant))) continue;
        if (input->producer < 0 || !builder->on_host[input->producer]) return false;
        reads_a_size = true;
    }
    for (int i = 0; i < node->output_count; i++)
        if (!is_few(graph_tensor(graph, node->outputs[i]))) return false;
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].kind == TN_ATTR_GRAPH) return false;
    return reads_a_size;
}

/* Where a transfer that the node follows from has put its operands; else NULL. As in eager calls,
 * a scalar takes nothing with it. */
static device *moved_to(const plan_builder *builder, const tn_node *node, device *const *moved) {
    if (node->op == tn_op_find("transfer")) {
        const tn_attr *target = tn_attr_find(node->attrs, node->attr_count, "device");
        return target ? device_find(builder->scope, word_of(target->as.string)) : &cpu_device;
    }
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(builder->plan->graph, node->inputs[i]);
        if (input && input->producer >= 0 && moved[input->producer] && input->shape.rank != 0 &&
            !(node->op->host_inputs >> op_slot(node->op, i) & 1))
            return moved[input->producer];
    }
    return NULL;
}

static void choose_devices(plan_builder *builder) {
    tn_scope *s = builder->scope;
    const tn_graph *graph = builder->plan->graph;
    device **moved = tn_scope_alloc(s, graph->nodes.count, sizeof *moved);
    for (size_t i = 0; i < graph->nodes.count && scope_ok(s); i++) {
        const tn_node *node = &graph->nodes.at[i];
        builder->on_host[i] = is_size_arithmetic(builder, node);
        builder->step_of[i] = -1;
        builder->devices[i] =
            builder->on_host[i] ? &cpu_device : pins_device(s, builder->plan, node);
        if (!builder->devices[i]) builder->devices[i] = moved[i] = moved_to(builder, node, moved);
        if (!builder->devices[i]) builder->devices[i] = builder->plan->device;
        node_blame(s, node);
    }
}

/* Such a call runs nothing, so decompositions need not cope with it. */
static bool gives_nothing(const call *c) {
    for (int i = 0; i < c->job.output_count; i++)
        if (tn_numel(c->outputs[i]) != 0) return false;
    return true;
}

/* Fills in the step's kind and kernel. Gives the decomposition, if the node should be replaced by
 * that now. */
/* Gives the call handles of its own for its constants, so that `accepts` can tell them. */
static bool mark_constants(tn_scope *s, call *c) {
    for (int i = 0; i < c->job.input_count; i++) {
        tn_tensor *t = c->inputs[i];
        if (!t->storage || t->operand.flags & TN_OPERAND_NUMBER) continue;
        t = tensor_view(s, t, &t->operand.shape, t->operand.strides, t->offset);
        if (!t) return false;
        t->operand.flags |= TN_OPERAND_CONSTANT;
        call_set_input(c, i, t);
    }
    return true;
}

static tn_decomposition *choose(const plan_builder *builder, step *own) {
    tn_scope *s = builder->scope;
    const tn_graph *graph = builder->plan->graph;
    const tn_op_def *def = &own->node->op->def;
    own->info.kind = def->view || def->flags & TN_OP_EVALUATED ? TN_STEP_CORE : TN_STEP_DISPATCHED;
    call c;
    if (!node_takes_kernels(graph, own->node) || !node_describe(&c, s, graph, own->node, NULL))
        return NULL;
    c.device = own->device;
    if (!mark_constants(s, &c)) return NULL;
    choice chosen = dispatch(&c);
    if (chosen.kind == DISPATCH_DECOMPOSE)
        return !gives_nothing(&c) && (!chosen.needs_shapes || call_is_fully_known(&c))
                   ? chosen.decompose
                   : NULL;
    own->info.kind = TN_STEP_KERNEL;
    if (chosen.kind == DISPATCH_FALLBACK) {
        own->info.kind = TN_STEP_FALLBACK;
        c.device = own->device = &cpu_device;
        chosen = dispatch(&c);
    }
    if (chosen.kind == DISPATCH_KERNEL)
        own->site = (site){chosen.binding->backend, chosen.binding->kernel, NULL, NULL};
    const char *reason = tn_plan_declined(builder->plan, own->info.nodes[0]);
    if (reason) tn_fail_context(s, "declined by %s", reason);
    tn_fail_context(s, "%s", def->name);
    return NULL;
}

static tn_decomposition *add_step(plan_builder *builder, int index) {
    tn_scope *s = builder->scope;
    const tn_node *node = &builder->plan->graph->nodes.at[index];
    int32_t number = index;
    step own = {.info = {.size = sizeof own.info,
                         .name = node->op->def.name,
                         .node_count = 1,
                         .nodes = bump_copy(s, &builder->plan->memory, &number, 1, sizeof number)},
                .node = node,
                .attrs = node->attrs,
                .input_count = node->input_count,
                .output_count = node->output_count,
                .inputs = node->inputs,
                .outputs = node->outputs,
                .device = builder->devices[index]};
    uint64_t mark = tn_mark(s);
    tn_decomposition *decompose = choose(builder, &own);
    tn_drop_since(s, mark, NULL);
    refusal *refusals = builder->plan->refusals;
    if (refusals && refusals[index].backend == own.site.backend) refusals[index] = (refusal){0};
    own.info.backend = own.site.backend ? own.site.backend->table.name : "";
    own.info.device = own.device->info.name;
    builder->step_of[index] = (int32_t)builder->plan->steps.count;
    if (node_blame(s, node) == TN_OK) (void)LIST_ADD(s, builder->plan->steps, own);
    return decompose;
}

static bool decompose_node(replay *r, int index) {
    tn_decomposition *decompose = ((tn_decomposition **)r->context)[index];
    const tn_node *node = &r->graph->nodes.at[index];
    call c;
    if (!decompose) return false;
    if (!node_describe(&c, r->scope, r->graph, node, r->values)) return true;
    if (call_decompose(&c, decompose)) replay_set_outputs(r, node, c.outputs);
    tn_fail_context(r->scope, "%s", node->op->def.name);
    return true;
}

/* Starts the plan again, from a rewritten graph. */
static void restart(tn_scope *s, tn_plan *plan, tn_graph *graph) {
    plan_drop_steps(plan);
    if (plan_runs_pass(plan, PASS_FOLD)) graph = graph_fold(s, graph);
    if (plan_runs_pass(plan, PASS_PRUNE)) graph = graph_prune(s, graph);
    if (!graph) return;
    object_release(plan->graph);
    plan->graph = object_retain(graph);
}

bool plan_place(tn_scope *s, tn_plan *plan) {
    for (int round = 0; scope_ok(s); round++) {
        uint64_t mark = tn_mark(s);
        size_t count = plan->graph->nodes.count;
        plan_builder builder = {s, plan, tn_scope_alloc(s, count, sizeof *builder.on_host),
                                tn_scope_alloc(s, count, sizeof *builder.devices),
                                tn_scope_alloc(s, count, sizeof *builder.step_of)};
        tn_decomposition **decompositions = tn_scope_alloc(s, count, sizeof *decompositions);
        choose_devices(&builder);
        if (scope_ok(s) && plan_runs_pass(plan, PASS_CLAIM)) plan_gather_claims(&builder);
        const bool may_move = round == 0 && scope_ok(s) && plan_runs_pass(plan, PASS_RECOGNISE);
        tn_graph *next = may_move ? graph_move_quantized(s, plan->graph, builder.step_of) : NULL;
        bool lowers = false;
        for (size_t i = 0; i < count && !next && scope_ok(s); i++)
            if (builder.step_of[i] < 0 && (decompositions[i] = add_step(&builder, (int)i)))
                lowers = plan_runs_pass(plan, PASS_DECOMPOSE) && round < MOST_ROUNDS;
        const rewriting lowering = {.visit = decompose_node, .context = decompositions};
        if (scope_ok(s) && lowers) next = graph_rewrite(s, plan->graph, &lowering);
        if (next) restart(s, plan, next);
        if (scope_ok(s) && !next) plan_schedule(&builder);
        tn_drop_since(s, mark, NULL);
        if (!next) break;
    }
    return s->status == TN_OK;
}
