/* Finishing a binding, once it is known who reads each value and each region. */
#include <limits.h>
#include <string.h>

#include "lib/plan/binder.h"

/* An output that is a whole region becomes the caller's as it is. */
static void bind_result(binder *r, int index, bool is_declared, bool nested) {
    bound_value *v = &r->binding->values[index];
    if (!v->tensor) return;
    v->last_step = INT_MAX;
    bool is_seen_by_steps = nested || r->last_unbound_step > v->first_step;
    v->publication = is_seen_by_steps ? PUBLISH_COUNTED : PUBLISH_BORROWED;
    if (v->region < 0) return;
    region *in = &r->binding->regions.at[v->region];
    in->last = INT64_MAX;
    in->is_exposed |= nested;
    if (!is_declared || !region_is_filled_by(in, v->tensor)) return;
    in->kind = REGION_OUTPUT;
    in->value = index;
    in->pool = output_pool_new(in->device, in->bytes);
    r->binding->bytes += output_pool_most_bytes(in->bytes);
    binder_has(r, in->pool != NULL);
}

static bool is_needed(plan_binding *b, const command *next, bool *is_released) {
    if (next->kind == COMMAND_LAUNCH || next->kind == COMMAND_STEP) return true;
    if (next->kind == COMMAND_PUBLISH || next->kind == COMMAND_FORGET) {
        const bound_value *v = &b->values[next->index];
        return v->tensor ? v->publication != PUBLISH_NEVER : next->kind == COMMAND_FORGET;
    }
    const region *in = &b->regions.at[next->index];
    if (in->kind == REGION_STATIC || !in->is_used) return false;
    if (next->kind != COMMAND_RELEASE) return true;
    bool is_last = !is_released[next->index];
    is_released[next->index] = true;
    return is_last;
}

/* Goes backwards, so that of a region's releases the last one stays. */
static void drop_needless_commands(binder *r) {
    plan_binding *b = r->binding;
    bool *is_released = binder_alloc(r, b->regions.count, sizeof *is_released);
    if (!is_released || !b->commands.count) return;
    size_t first = b->commands.count;
    for (size_t i = b->commands.count; i-- > 0;)
        if (is_needed(b, &b->commands.at[i], is_released))
            b->commands.at[--first] = b->commands.at[i];
    b->commands.count -= first;
    memmove(b->commands.at, b->commands.at + first, b->commands.count * sizeof(command));
    b->bytes += b->commands.capacity * sizeof(command);
}

/* No unbound step sees the block, so a view of that need not be shown to one. */
static void settle_publications(binder *r) {
    plan_binding *b = r->binding;
    for (size_t i = 0; i < r->plan->graph->values.count; i++) {
        bound_value *v = &b->values[i];
        if (v->publication != PUBLISH_BORROWED || v->last_step == INT_MAX) continue;
        bool is_in_block = v->region >= 0 && b->regions.at[v->region].kind == REGION_STATIC;
        v->publication = is_in_block ? PUBLISH_NEVER : PUBLISH_COUNTED;
    }
}

void binder_finish(binder *r, bool nested) {
    plan_binding *b = r->binding;
    const tn_graph *graph = r->plan->graph;
    for (int i = 0; (size_t)i < graph->outputs.count; i++) {
        bool is_declared = i < tn_graph_output_count(graph);
        bind_result(r, graph->outputs.at[i].index, is_declared, nested);
        bind_result(r, (int)graph->values.count + i, is_declared, nested);
    }
    for (size_t i = 0; i < b->regions.count; i++) {
        region *in = &b->regions.at[i];
        if (in->kind == REGION_STATIC && (in->is_exposed || in->device != r->plan->device))
            in->kind = REGION_ALLOCATED;
    }
    settle_publications(r);
    drop_needless_commands(r);
    binder_has(r, binding_lay_out_block(b, r->plan->device));
}
