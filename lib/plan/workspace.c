/* Keeping workspaces between a plan's runs, for as long as runs need them.
 *
 * A run that needs far more memory than any recent one gives it back at once. If such a run comes
 * again, its workspace stays until some runs have gone by without needing it; so do the extra ones
 * after a burst of concurrent runs. Each time that this proves too hasty, the plan waits longer. */
#include "lib/plan/plan.h"

enum {
    NEGLIGIBLE_BYTES = 4 << 20,
    OUTLIER_BYTES = 64 << 20,
    FIRST_IDLE_RUNS = 32,
    MOST_IDLE_RUNS = 256,
    REMEMBERED_RUNS = 1024
};

static void workspace_free(const tn_plan *plan, workspace *w) {
    plan_forget_replays(plan, w);
    bindings_free(&w->bindings);
    for (size_t i = 0; w->steps && i < plan->steps.count; i++) {
        reshape_cache_free(&w->steps[i].reshape_cache, &plan->steps.at[i].site,
                           plan->steps.at[i].device);
        tn_free(w->steps[i].claim_inputs.at);
        tn_free(w->steps[i].claim_shapes);
    }
    arena_free(&w->arena);
    run_targets_free(&w->targets);
    tn_free(w->steps);
    tn_free(w->ports.inputs);
    tn_free(w->operands);
    tn_free(w->values);
    tn_free(w);
}

static void free_list(const tn_plan *plan, workspace *list) {
    for (workspace *next; list; list = next) {
        next = list->next;
        workspace_free(plan, list);
    }
}

static void push(workspace **list, workspace *w) {
    w->next = *list;
    *list = w;
}

static bool uses_device(const tn_plan *plan, const device *d) {
    bool uses = plan->device == d;
    for (size_t i = 0; i < plan->steps.count && !uses; i++) uses = plan->steps.at[i].device == d;
    return uses;
}

static void release_idle(idle_holder *holder, device *d, idle_part part) {
    tn_plan *plan = (tn_plan *)((char *)holder - offsetof(tn_plan, workspaces.holder));
    workspace_pool *pool = &plan->workspaces;
    lock_take(&pool->lock);
    /* One that has not run yet may still be in the making, and its steps must not be looked at. */
    bool releases = pool->idle && (part == IDLE_ALL ? uses_device(plan, d) : plan->device == d);
    workspace *list = releases ? pool->idle : NULL;
    if (releases) pool->idle = NULL;
    lock_release(&pool->lock);
    if (part == IDLE_ALL) {
        free_list(plan, list);
        return;
    }
    for (workspace *next; list; list = next) {
        next = list->next;
        plan_forget_replays(plan, list);
        bindings_release_buffers(&list->bindings);
        arena_free(&list->arena);
        list->sized_for = 0;
        lock_take(&pool->lock);
        push(&pool->idle, list);
        lock_release(&pool->lock);
    }
}

void workspaces_init(tn_plan *plan) {
    workspace_pool *pool = &plan->workspaces;
    lock_init(&pool->lock);
    pool->idle_runs = FIRST_IDLE_RUNS;
    pool->holder.release = release_idle;
    idle_add(&pool->holder);
}

void workspaces_free(tn_plan *plan) {
    idle_remove(&plan->workspaces.holder);
    free_list(plan, plan->workspaces.idle);
}

/* A run returns its workspace as soon as its work is queued. A run on another stream would have to
 * wait for that work, so it leaves the workspace alone, unless the two share variables anyway. */
static workspace *take_idle(tn_scope *s, tn_plan *plan) {
    workspace_pool *pool = &plan->workspaces;
    device *d = plan->device;
    stream_work none = {0};
    if (device_overlaps(d) && !plan->graph->updated.count) work_begin(s, d, &none);
    lock_take(&pool->lock);
    workspace **link = &pool->idle;
    if (none.stream) os_mutex_lock(&d->lock);
    while (none.stream && *link && use_is_elsewhere(d, &(*link)->arena.use, none.stream))
        link = &(*link)->next;
    if (none.stream) os_mutex_unlock(&d->lock);
    workspace *w = *link;
    if (w) *link = w->next;
    lock_release(&pool->lock);
    return w;
}

workspace *workspace_take(tn_scope *s, tn_plan *plan) {
    workspace *w = take_idle(s, plan);
    if (w || !(w = tn_alloc(s, 1, sizeof *w))) return w;
    w->arena.device = plan->device;
    w->values = tn_alloc(s, plan_value_count(plan), sizeof *w->values);
    w->operands = tn_alloc(s, (size_t)plan->most_inputs, sizeof *w->operands);
    size_t input_count = plan->graph->inputs.count, output_count = plan->graph->outputs.count;
    w->ports.inputs = tn_alloc(s, input_count + 2 * output_count, sizeof *w->ports.inputs);
    w->steps = tn_alloc(s, plan->steps.count, sizeof *w->steps);
    if (s->status != TN_OK) {
        workspace_free(plan, w);
        return NULL;
    }
    w->ports.results = w->ports.inputs + input_count;
    w->ports.targets = w->ports.results + output_count;
    return w;
}

static bool far_exceeds(size_t bytes, size_t others, size_t margin) {
    return bytes > 2 * others + margin;
}

/* Counts a run that needed so many bytes of `w`, and says whether it was out of the ordinary. */
static bool note_run(workspace_pool *pool, workspace *w, size_t needed) {
    uint64_t run = ++pool->runs;
    if (run - pool->last_expected > REMEMBERED_RUNS) {
        pool->expected = 0;
        pool->has_discarded = false;
    }
    bool is_outlier = far_exceeds(needed, pool->expected, OUTLIER_BYTES);
    if (!far_exceeds(pool->expected, needed, NEGLIGIBLE_BYTES)) pool->last_expected = run;
    if (needed > pool->expected) pool->expected = needed;

    if (pool->has_discarded && far_exceeds(needed, w->sized_for, NEGLIGIBLE_BYTES) &&
        pool->last_expected == run) {
        pool->has_discarded = false;
        if (pool->idle_runs < MOST_IDLE_RUNS) pool->idle_runs *= 2;
    }
    if (!far_exceeds(w->sized_for, needed, NEGLIGIBLE_BYTES)) w->last_needed = run;
    if (needed > w->sized_for) w->sized_for = needed;
    return is_outlier;
}

static void move_unneeded(workspace_pool *pool, workspace **to) {
    for (workspace **link = &pool->idle; *link;) {
        workspace *w = *link;
        if (w->sized_for <= NEGLIGIBLE_BYTES || pool->runs - w->last_needed <= pool->idle_runs) {
            link = &w->next;
            continue;
        }
        *link = w->next;
        push(to, w);
        pool->has_discarded = true;
    }
}

void workspace_return(tn_plan *plan, workspace *w) {
    workspace_pool *pool = &plan->workspaces;
    size_t needed = arena_end_run(&w->arena);
    if (needed < w->arena.taken) needed = w->arena.taken; /* the block, from an earlier run */
    needed -= w->bindings.unused_bytes;
    workspace *discarded = NULL;
    lock_take(&pool->lock);
    push(note_run(pool, w, needed) ? &discarded : &pool->idle, w);
    move_unneeded(pool, &discarded);
    lock_release(&pool->lock);
    if (!discarded) return;
    free_list(plan, discarded);
    device_empty_cache(&scope_without_memory, plan->device);
}
