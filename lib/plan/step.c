/* Running one step of a plan. */
#include "lib/plan/plan.h"

void workspace_set_value(workspace *w, int index, tn_tensor *t) {
    run_targets_count(&w->targets, w->values[index], -1);
    run_targets_count(&w->targets, t, 1);
    object_release(w->values[index]);
    w->values[index] = object_retain(t);
}

static tn_tensor *get_value(const tn_plan *plan, const workspace *w, int index) {
    return index >= 0 && w->values[index] ? w->values[index] : graph_tensor(plan->graph, index);
}

/* Later kernels were chosen and packed for what the graph says, so a run must not differ
 * from it. */
static void keep_output(tn_scope *s, const tn_plan *plan, workspace *w, int index, tn_tensor *t) {
    const tn_value *said = &plan->graph->values.at[index].info;
    if (t != &tensor_none &&
        (t->operand.dtype != said->dtype || !shapes_agree(&said->shape, &t->operand.shape)))
        tn_fail(s, TN_ERROR_SHAPE, "it gave %s %s where the graph has %s %s",
                tn_dtype_name(t->operand.dtype), tn_dims_text(&t->operand.shape).text,
                tn_dtype_name(said->dtype), tn_dims_text(&said->shape).text);
    workspace_set_value(w, index, t);
}

/* Whether the step's own kernel did it. If not, and the scope has not failed, it declined. */
static bool try_kernel(call *c, const step *own, struct step_memory *memory) {
    site at = own->site;
    at.reshape_cache = &memory->reshape_cache;
    return launch_if_empty(c) || launch(c, &at);
}

static void set_placement(call *c, const step *own) {
    c->device = own->device;
    c->free_layout = !own->escapes;
    c->off_arena = own->escapes;
}

/* A seeded node neither moves the stream of the scope that runs it, nor depends on that. */
tn_tensor *step_draw_key(tn_scope *s, step *own, tn_tensor *sizes) {
    const tn_node *node = own->node;
    generator *usual = s->settings.generator;
    if (tn_attr_find(node->attrs, node->attr_count, "seed"))
        s->settings.generator = &own->generator;
    tn_tensor *key = tn_apply(s, "random_key", &sizes, 1, node->attrs, node->attr_count);
    s->settings.generator = usual;
    return key;
}

/* Before a step writes variables in place. An optimiser's step updates all of them or none. */
static bool begin_updates(const call *c, const tn_plan *plan, int index) {
    tn_scope *s = c->job.scope;
    if ((size_t)index >= plan->light_from && !scope_begin_finishing(s))
        plan_report_faults(s, c->device);
    for (int i = 0; i < c->job.output_count && s->status == TN_OK; i++)
        if (c->targets[i]->storage) c->targets[i]->storage->version++;
    return s->status == TN_OK;
}

static void run_node(tn_scope *s, tn_plan *plan, workspace *w, int index) {
    const step *own = &plan->steps.at[index];
    bool imports = false;
    const tn_node *node = own->node;
    for (int i = 0; i < own->input_count; i++)
        w->operands[i] = own->constants[i] ? own->constants[i] : get_value(plan, w, own->inputs[i]);
    if (own->info.kind == TN_STEP_FALLBACK) plan->device->fallbacks++;
    call c;
    if (call_begin(&c, s, node->op, w->operands, own->input_count, own->attrs, node->attr_count,
                   own->output_count) &&
        call_check(&c)) {
        set_placement(&c, own);
        if (own->variables && op_is_light(node->op) && kernel_may_write(&c, own->variables) &&
            may_overwrite_variables(&w->targets, w->values, own))
            c.targets = own->variables;
        if (c.targets && !begin_updates(&c, plan, index)) return;
        if (own->scatters && !c.targets && may_overwrite_input(&w->targets, w->values, own, 0) &&
            (!own->site.kernel || kernel_may_write(&c, &w->values[own->inputs[0]])))
            c.targets = &w->values[own->inputs[0]];
        if (plan->shares_memory && own->info.kind != TN_STEP_CORE && !c.targets)
            imports = plan_share_inputs(&c);
        bool is_impure = node->op->def.flags & TN_OP_IMPURE;
        if (is_impure && s->activity.stream_capture) {
            c.outputs[0] = plan_record_key(s, &plan->steps.at[index], c.inputs[0]);
        } else if (is_impure && tn_attr_find(node->attrs, node->attr_count, "seed")) {
            c.outputs[0] = step_draw_key(s, &plan->steps.at[index], c.inputs[0]);
        } else if (!own->site.kernel) {
            call_execute(&c);
        } else if (!try_kernel(&c, own, &w->steps[index]) && s->status == TN_OK) {
            for (int i = 0; i < own->input_count; i++)
                if (!c.inputs[i]->storage)
                    call_set_input(&c, i, get_value(plan, w, own->inputs[i]));
            c.declines[c.decline_count++] = own->site.kernel;
            call_execute(&c);
        }
    }
    if (imports) device_wait(s, own->device);
    for (int i = 0; i < own->output_count && s->status == TN_OK; i++)
        keep_output(s, plan, w, own->outputs[i], c.outputs[i]);
    if (s->status == TN_OK) return;
    tn_fail_context(s, "%s", node->op->def.name);
    node_blame(s, node);
}

/* Goes through a claim's nodes with their rules alone, or really running them. Its inner values
 * borrow their places in the workspace until forget_inner_values. */
static void walk_claim(tn_scope *s, tn_plan *plan, workspace *w, const step *own, bool runs) {
    for (int i = 0; i < own->info.node_count && scope_ok(s); i++) {
        const tn_node *node = &plan->graph->nodes.at[own->info.nodes[i]];
        uint64_t mark = tn_mark(s);
        call c;
        if (node_describe(&c, s, plan->graph, node, w->values) && runs) {
            c.device = own->device;
            if (!call_execute(&c)) tn_fail_context(s, "%s", node->op->def.name);
        }
        for (int j = 0; j < node->output_count && s->status == TN_OK; j++)
            keep_output(s, plan, w, node->outputs[j], c.outputs[j]);
        node_blame(s, node);
        tn_drop_since(s, mark, NULL);
    }
}

static void forget_inner_values(const tn_plan *plan, workspace *w, const step *own) {
    for (int i = 0; i < own->info.node_count; i++) {
        const tn_node *node = &plan->graph->nodes.at[own->info.nodes[i]];
        for (int j = 0; j < node->output_count; j++) workspace_set_value(w, node->outputs[j], NULL);
    }
}

static bool find_claim_shapes(call *c, tn_plan *plan, workspace *w, int index) {
    tn_scope *s = c->job.scope;
    const step *own = &plan->steps.at[index];
    struct step_memory *memory = &w->steps[index];
    if (signature_update(&memory->claim_inputs, c)) {
        if (!memory->claim_shapes)
            memory->claim_shapes = tn_alloc(s, (size_t)own->output_count, sizeof(tn_dims));
        if (own->is_partition && own->site.backend->compiler.static_shapes) {
            if (scope_ok(s)) partition_find_shapes(c, own, memory->claim_shapes);
        } else {
            walk_claim(s, plan, w, own, false);
            for (int i = 0; i < own->output_count && s->status == TN_OK; i++)
                memory->claim_shapes[i] = tn_shape(w->values[own->outputs[i]]);
            forget_inner_values(plan, w, own);
        }
        if (s->status != TN_OK) memory->claim_inputs.count = 0;
    }
    for (int i = 0; i < own->output_count && s->status == TN_OK; i++)
        c->job.outputs[i]->shape = memory->claim_shapes[i];
    return s->status == TN_OK;
}

/* For TN_KERNEL_UPDATES_PAIR. A binding could not tell whether later runs may do the same. */
static void update_in_place(call *c, const workspace *w, const step *own, int index) {
    c->job.scope->activity.listener = NULL;
    if (!may_overwrite_input(&w->targets, w->values, own, index) ||
        tensor_device(c->inputs[index]) != own->device)
        return;
    for (int i = 0; i < own->input_count; i++)
        if (i != index && tensors_overlap(c->inputs[index], c->inputs[i])) return;
    call_set_output(c, index, c->inputs[index]);
}

/* Gives a claim as its outputs those variables that it may overwrite. */
static bool aim_at_variables(call *c, const tn_plan *plan, const workspace *w, int index) {
    const step *own = &plan->steps.at[index];
    tn_tensor **targets = tn_scope_alloc(c->job.scope, (size_t)own->output_count, sizeof *targets);
    if (!targets) return false;
    c->job.prepared = own->site.prepared;
    for (int i = 0; i < own->output_count; i++) {
        const bool in_place = claim_may_overwrite(&w->targets, w->values, own, c, i);
        targets[i] = in_place ? own->variables[i] : c->outputs[i];
        tensor_set_dense_strides(c->outputs[i], NULL);
        if (in_place) c->targets = targets;
    }
    c->free_layout = false;
    return !c->targets || begin_updates(c, plan, index);
}

static void run_claim(tn_scope *s, tn_plan *plan, workspace *w, int index) {
    const step *own = &plan->steps.at[index];
    call c;
    if (!claim_call_init(&c, s, plan, own)) return;
    for (int i = 0; i < own->input_count; i++) {
        tn_tensor *t = own->constants[i] ? own->constants[i] : get_value(plan, w, own->inputs[i]);
        call_set_input(&c, i, own->host_inputs[i] && t->storage ? adapt(s, t, &cpu_device, 0) : t);
    }
    set_placement(&c, own);
    if (!scope_ok(s) || !find_claim_shapes(&c, plan, w, index)) return;
    for (int i = 0; own->scatters && i < 2; i++) update_in_place(&c, w, own, i);
    if (own->variables && !aim_at_variables(&c, plan, w, index)) return;
    const bool imports = plan->shares_memory && plan_share_inputs(&c);
    const bool ran = try_kernel(&c, own, &w->steps[index]);
    if (imports) device_wait(s, own->device);
    if (!ran && s->status == TN_OK) {
        s->activity.listener = NULL; /* a binding could not say which node an error is from */
        walk_claim(s, plan, w, own, true);
        for (int i = 0; i < own->output_count && scope_ok(s); i++)
            c.outputs[i] = tn_keep(s, w->values[own->outputs[i]]);
        forget_inner_values(plan, w, own);
    } else if (tn_fail_context(s, "%s", own->info.name) != TN_OK) {
        node_blame(s, &plan->graph->nodes.at[own->info.nodes[0]]);
    }
    for (int i = 0; i < own->output_count && s->status == TN_OK; i++)
        keep_output(s, plan, w, own->outputs[i], c.outputs[i]);
}

void step_run(tn_scope *s, tn_plan *plan, workspace *w, int index, bool nested) {
    const step *own = &plan->steps.at[index];
    uint64_t mark = tn_mark(s);
    if (!nested) s->activity.step = index;
    s->activity.label = plan->graph->nodes.at[own->info.nodes[0]].label;
    if (own->info.kind == TN_STEP_CLAIM)
        run_claim(s, plan, w, index);
    else
        run_node(s, plan, w, index);
    tn_drop_since(s, mark, NULL);
    for (int i = 0; i < own->release_count; i++) workspace_set_value(w, own->releases[i], NULL);
}
