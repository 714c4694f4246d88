/* The order of a plan's steps, and the lifetimes of its values. */
#include "lib/plan/plan.h"

typedef struct topological_sort {
    const plan_builder *builder;
    int32_t
        *waiting; /* for each step: inputs yet to be made, and 1 until its last node is reached */
    int32_t *order;
    size_t placed, released;
} topological_sort;

static void satisfy_dependency(topological_sort *o, int32_t index) {
    if (--o->waiting[index] == 0) o->order[o->placed++] = index;
}

static void release_users(topological_sort *o, int32_t index) {
    const step *done = &o->builder->plan->steps.at[index];
    for (int i = 0; i < done->output_count; i++) {
        const tn_value *output = tn_graph_value(o->builder->plan->graph, done->outputs[i]);
        for (int j = 0; j < output->user_count; j++)
            if (o->builder->step_of[output->users[j]] != index)
                satisfy_dependency(o, o->builder->step_of[output->users[j]]);
    }
}

/* The graph's order, in which a claim runs at its last node and delays what needs it sooner. */
static bool sort_topologically(plan_builder *builder) {
    tn_scope *s = builder->scope;
    tn_plan *plan = builder->plan;
    const tn_graph *graph = plan->graph;
    size_t count = plan->steps.count;
    topological_sort o = {builder, tn_scope_alloc(s, count, sizeof *o.waiting),
                          tn_scope_alloc(s, count, sizeof *o.order), 0, 0};
    step *ordered = scope_ok(s) ? tn_alloc(s, count, sizeof *ordered) : NULL;
    if (!ordered) return false;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        o.waiting[builder->step_of[i]]++;
        for (int j = 0; j < graph->nodes.at[i].input_count; j++) {
            const tn_value *input = tn_graph_value(graph, graph->nodes.at[i].inputs[j]);
            o.waiting[builder->step_of[i]] +=
                input && input->producer >= 0 &&
                builder->step_of[input->producer] != builder->step_of[i];
        }
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        satisfy_dependency(&o, builder->step_of[i]);
        while (o.released < o.placed) release_users(&o, o.order[o.released++]);
    }
    for (size_t i = 0; i < count; i++) ordered[i] = plan->steps.at[o.order[i]];
    tn_free(plan->steps.at);
    plan->steps.at = ordered;
    plan->steps.capacity = count;
    return true;
}

/* Walks backwards, so the first step to meet a value is the last to need it. */
static bool find_lifetimes(tn_scope *s, tn_plan *plan) {
    const tn_graph *graph = plan->graph;
    bool *needed_later = tn_scope_alloc(s, graph->values.count, sizeof *needed_later);
    bool *escapes = tn_scope_alloc(s, graph->values.count, sizeof *escapes);
    if (!scope_ok(s)) return false;
    for (size_t i = 0; i < graph->outputs.count; i++)
        needed_later[graph->outputs.at[i].index] = true;
    for (int i = 0; i < tn_graph_output_count(graph); i++)
        escapes[graph->outputs.at[i].index] = true;
    for (size_t i = plan->steps.count; i-- > 0;) {
        step *own = &plan->steps.at[i];
        int count = own->input_count + own->output_count;
        if (!(own->releases = bump_alloc(s, &plan->memory, (size_t)count, sizeof *own->releases)))
            return false;
        for (int j = 0; j < count && plan_runs_pass(plan, PASS_REUSE); j++) {
            int32_t index =
                j < own->input_count ? own->inputs[j] : own->outputs[j - own->input_count];
            if (index < 0 || needed_later[index]) continue;
            needed_later[index] = true;
            own->releases[own->release_count++] = index;
        }
        for (int j = 0; j < own->output_count; j++) {
            own->escapes |= escapes[own->outputs[j]];
        }
        if (own->escapes && own->info.kind == TN_STEP_CORE &&
            own->node->op->def.flags & TN_OP_MAY_COPY)
            escapes[own->inputs[0]] = true;
        if (own->input_count > plan->most_inputs) plan->most_inputs = own->input_count;
    }
    return true;
}

/* An input that some operator reads as a size would only have to come back from the device. */
static bool find_host_inputs(tn_scope *s, tn_plan *plan) {
    const tn_graph *graph = plan->graph;
    plan->stays_on_host = bump_alloc(s, &plan->memory, graph->inputs.count, sizeof(bool));
    for (size_t i = 0; plan->stays_on_host && i < graph->inputs.count; i++) {
        const tn_value *input = &graph->inputs.at[i];
        plan->stays_on_host[i] = input->user_count == 0;
        for (int j = 0; j < input->user_count; j++) {
            const tn_node *user = &graph->nodes.at[input->users[j]];
            for (int k = 0; user->op->host_inputs && k < user->input_count; k++)
                plan->stays_on_host[i] |= user->inputs[k] == input->index &&
                                          user->op->host_inputs >> op_slot(user->op, k) & 1;
        }
    }
    return plan->stays_on_host != NULL;
}

/* Marks the kernels that give nothing but variables' new values, such as an optimiser's, and the
 * claims that can give any in place. */
static bool find_updates(tn_scope *s, tn_plan *plan) {
    const tn_graph *graph = plan->graph;
    if (!graph->updated.count) return true;
    const tn_value *updates = graph->outputs.at + tn_graph_output_count(graph);
    tn_tensor **variable_of = tn_scope_alloc(s, graph->values.count, sizeof *variable_of);
    for (size_t i = 0; variable_of && i < graph->updated.count; i++)
        variable_of[updates[i].index] = graph->captures.at[graph->updated.at[i]];
    for (size_t i = 0; i < plan->steps.count && scope_ok(s); i++) {
        step *own = &plan->steps.at[i];
        int count = 0;
        for (int j = 0; j < own->output_count; j++) count += variable_of[own->outputs[j]] != NULL;
        const bool in_place =
            own->info.kind == TN_STEP_CLAIM
                ? count > 0 && own->site.kernel->may_overwrite
                : count == own->output_count && own->info.kind == TN_STEP_KERNEL &&
                      own->node->op->def.flags & (TN_OP_ELEMENTWISE | TN_OP_UPDATES_INPUT);
        plan->writes_in_place |= in_place;
        if (in_place)
            own->variables =
                bump_alloc(s, &plan->memory, (size_t)own->output_count, sizeof *own->variables);
        for (int j = 0; own->variables && j < own->output_count; j++)
            own->variables[j] = variable_of[own->outputs[j]];
    }
    return s->status == TN_OK;
}

static void find_scatters(tn_plan *plan) {
    const tn_op *scatter = tn_op_find("as_strided_scatter");
    for (size_t i = 0; i < plan->steps.count; i++) {
        step *own = &plan->steps.at[i];
        own->scatters =
            (own->info.kind == TN_STEP_CORE && own->node->op == scatter) ||
            (own->info.kind == TN_STEP_KERNEL && own->node->op->def.flags & TN_OP_UPDATES_INPUT) ||
            (own->info.kind == TN_STEP_CLAIM && own->site.kernel->flags & TN_KERNEL_UPDATES_PAIR);
        plan->writes_in_place |= own->scatters;
    }
}

bool plan_schedule(plan_builder *builder) {
    find_scatters(builder->plan);
    return sort_topologically(builder) && find_updates(builder->scope, builder->plan) &&
           find_lifetimes(builder->scope, builder->plan) &&
           find_host_inputs(builder->scope, builder->plan);
}
