/* Running a binding: a loop over its commands. */
#include "lib/plan/binding.h"

static void point_views(bound_tensor *views, storage *memory, int64_t origin) {
    for (bound_tensor *view = views; view; view = view->next)
        tensor_point_at(&view->tensor, memory, origin + view->offset);
}

/* The block seldom moves between runs. */
static void use_block(plan_binding *b, storage *block) {
    if (!block ||
        (block == b->block && block->buffer == b->block_buffer && block->offset == b->block_offset))
        return;
    b->block = block;
    b->block_buffer = block->buffer;
    b->block_offset = block->offset;
    point_views(b->block_views, block, 0);
}

static void blame(tn_scope *s, const tn_plan *plan, const command *failed) {
    if (failed->step < 0 || (size_t)failed->step == plan->steps.count) return;
    const step *own = &plan->steps.at[failed->step];
    for (int i = 0; failed->kind == COMMAND_LAUNCH && i < failed->launch->caller_count; i++)
        tn_fail_context(s, "%s", failed->launch->callers[i]->def.name);
    tn_fail_context(s, "%s", own->info.name);
    node_blame(s, &plan->graph->nodes.at[own->info.nodes[0]]);
}

static void run_launch(tn_scope *s, call *c, const bound_launch *launch) {
    c->job = launch->job;
    c->job.scope = s;
    c->inputs = launch->operands;
    c->outputs = launch->operands + launch->job.input_count;
    c->host_inputs = launch->host_inputs;
    c->claimed = launch->claimed;
    c->device = launch->device;
    for (int i = 0; launch->overwrites && i < launch->job.output_count; i++)
        c->outputs[i]->storage->version++;
    uint64_t mark = s->serial;
    if (launch->stays_finishing && !s->activity.finishing) plan_report_faults(s, launch->device);
    bool stays_finishing = s->activity.finishing || launch->stays_finishing;
    s->activity.finishing |= launch->finishing;
    if (s->status == TN_OK) launch_callback(c, &launch->site, launch->site.kernel->run);
    s->activity.finishing = stays_finishing;
    if (s->serial != mark) tn_drop_since(s, mark, NULL);
}

static void allocate(tn_scope *s, const plan_binding *b, region *fresh) {
    if (fresh->kind == REGION_OUTPUT) {
        fresh->output = output_pool_take(s, fresh->pool, &b->values[fresh->value].tensor->operand);
        fresh->memory = fresh->output ? object_retain(fresh->output->storage) : NULL;
    } else {
        fresh->memory = storage_new(s, fresh->device, fresh->bytes);
    }
    if (fresh->memory) point_views(fresh->views, fresh->memory, 0);
}

static void release(region *old) {
    object_release(old->memory);
    object_release(old->output);
    old->memory = NULL;
    old->output = NULL;
}

/* The plan's inputs have been compared already, as the binding's key. */
static bool adopt(workspace *w, region *given, bool is_input) {
    const tn_tensor *t = w->values[given->value];
    signature *now = &w->bindings.scratch;
    now->count = 0;
    if (!is_input && !(signature_add_layout(now, t) && signatures_equal(now, &given->layout)))
        return false;
    given->memory = object_retain(t->storage);
    point_views(given->views, t->storage, t->offset);
    return true;
}

static void publish(tn_scope *s, workspace *w, const plan_binding *b, int index, publication how) {
    const bound_value *v = &b->values[index];
    const region *in = v->region >= 0 ? &b->regions.at[v->region] : NULL;
    if (!in) {
        workspace_set_value(w, index, v->tensor);
    } else if (in->kind == REGION_OUTPUT && in->value == index) {
        workspace_set_value(w, index, in->output);
    } else if (how == PUBLISH_BORROWED) {
        if (in->kind != REGION_STATIC) tn_keep(s, in->memory);
        workspace_set_value(w, index, v->tensor);
    } else {
        uint64_t mark = tn_mark(s);
        workspace_set_value(w, index, tensor_alias(s, v->tensor));
        tn_drop_since(s, mark, NULL);
    }
}

/* So that the steps from `resume` on can run in the ordinary way. */
static void publish_live_values(tn_scope *s, const tn_plan *plan, workspace *w,
                                const plan_binding *b, int resume) {
    for (int i = 0; (size_t)i < plan->graph->values.count; i++) {
        const bound_value *v = &b->values[i];
        if (v->tensor && !w->values[i] && v->first_step < resume && resume <= v->last_step)
            publish(s, w, b, i, PUBLISH_COUNTED);
    }
}

/* The key tells storages apart, but the program may have wrapped the same memory twice. */
static bool inputs_are_apart(const workspace *w, const plan_binding *b) {
    for (size_t i = 0; i < b->hazards.count; i++)
        if (tensors_overlap(w->values[b->hazards.at[i].written], w->values[b->hazards.at[i].read]))
            return false;
    return true;
}

int binding_run(tn_scope *s, tn_plan *plan, workspace *w, plan_binding *b, storage *block,
                bool nested) {
    if (!inputs_are_apart(w, b)) return 0;
    use_block(b, block);
    call c;
    call_init(&c, s, NULL, 0, 0);
    int resume = (int)plan->steps.count + 1; /* the copies of outputs come last */
    const command *next = b->commands.at;
    size_t left = b->commands.count;
    for (; left && next->step < resume && scope_ok(s); next++, left--) {
        switch (next->kind) {
        case COMMAND_LAUNCH: run_launch(s, &c, next->launch); break;
        case COMMAND_ALLOCATE: allocate(s, b, &b->regions.at[next->index]); break;
        case COMMAND_ADOPT:
            if (adopt(w, &b->regions.at[next->index], next->step < 0)) break;
            w->bindings.varies[b->regions.at[next->index].value] = true;
            b->is_outdated = true;
            resume = next->step + 1;
            break;
        case COMMAND_RELEASE: release(&b->regions.at[next->index]); break;
        case COMMAND_PUBLISH:
            publish(s, w, b, next->index, b->values[next->index].publication);
            break;
        case COMMAND_FORGET: workspace_set_value(w, next->index, NULL); break;
        case COMMAND_STEP: step_run(s, plan, w, next->step, nested); continue;
        }
        if (s->status != TN_OK) blame(s, plan, next);
    }
    if (b->is_outdated && s->status == TN_OK) publish_live_values(s, plan, w, b, resume);
    for (size_t i = 0; left && i < b->regions.count; i++) release(&b->regions.at[i]);
    return resume;
}
