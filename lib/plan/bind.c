/* Making a binding step by step: which steps are bound, and what passes between them. */
#include <string.h>

#include "lib/plan/binder.h"

static bool has_static_shape(const tn_graph *graph, int index) {
    return tn_dims_product(&graph->values.at[index].info.shape) >= 0;
}

/* A plugin's shape rule might look at the elements of any input. */
static bool has_foreign_sizes(const tn_graph *graph, const step *own) {
    bool foreign = false;
    for (int i = 0; i < own->info.node_count; i++) {
        const tn_node *node = &graph->nodes.at[own->info.nodes[i]];
        for (int j = 0; strchr(node->op->def.name, '.') && j < node->output_count; j++)
            foreign |= !has_static_shape(graph, node->outputs[j]);
    }
    return foreign;
}

static bool reads_varying_value(const binder *r, const step *own) {
    for (int i = 0; i < own->input_count; i++)
        if (own->inputs[i] >= 0 && r->binding->values[own->inputs[i]].varies) return true;
    return false;
}

/* A step may overwrite a variable that it does not read. */
static void know_variable(binder *r, tn_tensor *variable) {
    const tn_graph *graph = r->plan->graph;
    int output = address_index_find(&r->workspace->targets.by_storage, variable->storage);
    int update = output - tn_graph_output_count(graph);
    if (update < 0)
        r->is_refused = true;
    else
        binder_know(r, variable->storage, tn_graph_input_count(graph) + graph->updated.at[update],
                    false);
}

static void begin_step(binder *r, const step *own) {
    const tn_graph *graph = r->plan->graph;
    r->own = own;
    r->first_command = r->binding->commands.count;
    r->first_region = r->binding->regions.count;
    r->is_refused = r->has_given_up || own->info.kind == TN_STEP_FALLBACK ||
                    reads_varying_value(r, own) || has_foreign_sizes(graph, own);
    r->may_fold = true;
    for (int i = 0; i < own->info.node_count; i++)
        binder_note_operator(r, graph->nodes.at[own->info.nodes[i]].op);
    for (int i = 0; i < own->input_count && !r->is_refused; i++) {
        int index = own->inputs[i];
        if (index < 0) continue;
        tn_tensor *t = r->workspace->values[index];
        if (!t) t = graph_tensor(graph, index);
        binder_know(r, t->storage, r->binding->values[index].region, false);
        if (own->constants[i]) binder_know(r, own->constants[i]->storage, NO_REGION, false);
        if (own->host_inputs && own->host_inputs[i]) r->listener.read(&r->listener, t);
    }
    for (int i = 0; own->variables && i < own->output_count; i++)
        if (own->variables[i]) know_variable(r, own->variables[i]);
    r->scope->activity.listener = r->is_refused ? NULL : &r->listener;
}

/* For an input of the plan, or an output of an unbound step. */
static void add_given(binder *r, int index, const tn_tensor *t, bool is_exposed) {
    region given = {
        .kind = REGION_GIVEN, .value = index, .origin = t->offset, .is_exposed = is_exposed};
    bound_value *v = &r->binding->values[index];
    int at = binder_add_region(r, given);
    v->varies = t->items != NULL;
    if (at < 0 || !t->storage) return;
    v->region = at;
    if (r->step >= 0) binder_has(r, signature_add_layout(&r->binding->regions.at[at].layout, t));
    binder_add_command(r, COMMAND_ADOPT, at);
}

static void bind_outputs(binder *r, const step *own) {
    for (int i = 0; i < own->output_count && !r->is_refused; i++) {
        tn_tensor *t = r->workspace->values[own->outputs[i]];
        if (!t) continue; /* nothing reads it */
        bound_value *v = &r->binding->values[own->outputs[i]];
        int index = binder_find_region(r, t->storage);
        r->is_refused |= !t->storage;
        v->region = index < 0 ? NO_REGION : index;
        v->tensor = binder_bind_tensor(r, t);
        v->first_step = r->step;
        /* No later step may take a kept value for its own, and overwrite it. */
        if (index == UNKNOWN_STORAGE && v->tensor && object_is_unshared(t->storage))
            t->storage->read_only = true;
        binder_add_command(r, COMMAND_PUBLISH, own->outputs[i]);
    }
}

static void end_bound_step(binder *r, const step *own) {
    plan_binding *b = r->binding;
    for (size_t i = r->first_command; i < b->commands.count; i++)
        if (b->commands.at[i].kind == COMMAND_LAUNCH)
            b->commands.at[i].launch->stays_finishing = r->scope->activity.finishing;
    for (size_t i = 0; i < r->known.count; i++) {
        int index = r->known.at[i].region;
        if (index < 0) continue;
        region *used = &b->regions.at[index];
        used->is_used = true;
        /* Other shapes, after a new layout, may have the step read an input that these did not. */
        if ((size_t)index < r->first_region) used->last = r->launches;
        binder_add_command(r, COMMAND_RELEASE, index);
    }
    for (int i = 0; i < own->release_count; i++)
        binder_add_command(r, COMMAND_FORGET, own->releases[i]);
}

static void add_unbound_step(binder *r, const step *own) {
    plan_binding *b = r->binding;
    r->last_unbound_step = r->step;
    binder_add_command(r, COMMAND_STEP, 0);
    for (int i = 0; i < own->input_count; i++) {
        if (own->inputs[i] < 0) continue;
        bound_value *v = &b->values[own->inputs[i]];
        v->publication = PUBLISH_COUNTED;
        if (v->region >= 0) b->regions.at[v->region].is_exposed = true;
    }
    bool follows_varying = reads_varying_value(r, own);
    for (int i = 0; i < own->output_count; i++) {
        int index = own->outputs[i];
        const tn_tensor *t = r->workspace->values[index];
        bool varies = !t || !t->storage || r->workspace->bindings.varies[index] ||
                      (follows_varying && !has_static_shape(r->plan->graph, index));
        b->values[index].varies = varies;
        if (!varies) add_given(r, index, t, true);
    }
}

/* An unbound step that overwrites a tensor looks among the live values for other views of it. */
static void note_death(binder *r, bound_value *v, int last_step) {
    v->last_step = last_step;
    if (v->tensor && v->publication == PUBLISH_NEVER && r->last_unbound_step > v->first_step)
        v->publication = PUBLISH_BORROWED;
}

/* Gives whether the step is bound. */
static bool end_step(binder *r) {
    plan_binding *b = r->binding;
    const step *own = r->own;
    /* A step that must not be bound takes the listener away. */
    r->is_refused |= !r->scope->activity.listener || r->scope->status != TN_OK;
    r->scope->activity.listener = NULL;
    bind_outputs(r, own);
    if (r->is_refused) {
        b->commands.count = r->first_command;
        b->regions.count = r->first_region;
        for (int i = 0; i < own->output_count; i++)
            b->values[own->outputs[i]] = (bound_value){.region = NO_REGION};
    } else {
        end_bound_step(r, own);
    }
    while (r->known.count) {
        const known_storage *last = &r->known.at[--r->known.count];
        if (last->is_retained) object_release(last->memory);
    }
    return !r->is_refused;
}

static void listen_to_step(binder *r, bool nested) {
    const step *own = &r->plan->steps.at[r->step];
    begin_step(r, own);
    step_run(r->scope, r->plan, r->workspace, r->step, nested);
    if (!end_step(r) && !r->has_given_up) add_unbound_step(r, own);
    for (int i = 0; i < own->release_count; i++)
        note_death(r, &r->binding->values[own->releases[i]], r->step);
}

static void bind_inputs(binder *r) {
    const tn_graph *graph = r->plan->graph;
    plan_binding *b = r->binding;
    if (!(b->values = binder_alloc(r, plan_value_count(r->plan), sizeof *b->values))) return;
    for (size_t i = 0; i < plan_value_count(r->plan); i++) b->values[i].region = NO_REGION;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tn_value *port = &graph->inputs.at[i];
        const tn_tensor *t = r->workspace->values[port->index];
        add_given(r, port->index, t, !is_sole_target(&r->workspace->targets, port, t));
    }
}

/* The caller gets a contiguous tensor of its own, so any other output is copied, in a last step. */
static void listen_to_copy(binder *r, int position) {
    const tn_graph *graph = r->plan->graph;
    tn_scope *s = r->scope;
    int32_t original = graph->outputs.at[position].index;
    int32_t copy = (int32_t)graph->values.count + position;
    const bound_value *v = &r->binding->values[original];
    tn_tensor *t = r->workspace->values[original];
    if (r->workspace->ports.targets[position] || v->region < 0 ||
        tensor_device(t) != r->plan->device || !v->tensor ||
        region_is_filled_by(&r->binding->regions.at[v->region], t))
        return;
    step own = {.input_count = 1,
                .output_count = 1,
                .inputs = &original,
                .outputs = &copy,
                .constants = (tn_tensor *[]){NULL}};
    uint64_t mark = tn_mark(s);
    arena *outer = s->activity.arena;
    s->activity.arena = NULL;
    begin_step(r, &own);
    workspace_set_value(r->workspace, copy, copy_contiguous(s, t));
    tn_drop_since(s, mark, NULL);
    end_step(r);
    s->activity.arena = outer;
}

bool bind_by_running(tn_scope *s, tn_plan *plan, workspace *w, plan_binding *b, bool nested) {
    binder r = {.listener = binder_listener,
                .scope = s,
                .plan = plan,
                .workspace = w,
                .binding = b,
                .base_depth = s->activity.depth,
                .last_unbound_step = -1,
                .step = -1};
    bind_inputs(&r);
    for (r.step = 0; (size_t)r.step < plan->steps.count && scope_ok(s); r.step++) {
        if (r.has_given_up)
            step_run(s, plan, w, r.step, nested);
        else
            listen_to_step(&r, nested);
    }
    for (int i = 0; !nested && i < tn_graph_output_count(plan->graph); i++)
        if (scope_ok(s) && !r.has_given_up) listen_to_copy(&r, i);
    if (s->status == TN_OK && !r.has_given_up) binder_finish(&r, nested);
    b->is_usable = !r.has_given_up;
    tn_free(r.known.at);
    address_index_free(&r.known_index);
    return s->status == TN_OK && !r.lacks_memory;
}
