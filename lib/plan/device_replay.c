/* Which runs a device replays, and queueing them.
 *
 * Shapes are recorded when they come a second time. As with bindings, they must have come more
 * often to displace others, so a stream of shapes that seldom repeat runs step by step. */
#include "lib/plan/device_replay.h"

#include <string.h>

enum { MOST_REPLAYS = 16, LONGEST_BACKOFF = 63 };

typedef struct device_replay {
    signature key;
    run_recording recording;
    bool refused;
    int backoff, runs_to_wait; /* after a recording that failed for a passing reason */
    uint64_t runs;
} device_replay;

typedef struct replay_cache {
    device_replay *recent[MOST_REPLAYS]; /* the last one used first */
    int count;
    key_sightings sightings;
    signature key;    /* these two are of the present run */
    input_use uses[]; /* for each input */
} replay_cache;

static void replay_free(const tn_plan *plan, workspace *w, device_replay *r) {
    recording_release(plan, w, &r->recording);
    tn_free(r->key.at);
    tn_free(r);
}

void plan_forget_replays(const tn_plan *plan, workspace *w) {
    if (!w->replays) return;
    while (w->replays->count) replay_free(plan, w, w->replays->recent[--w->replays->count]);
    tn_free(w->replays->key.at);
    tn_free(w->replays);
    w->replays = NULL;
}

static bool is_read(const tn_value *input) { return input->user_count || input->is_output; }

/* Whether the work depends on nothing but the inputs' shapes, and nobody wants to watch it. */
static bool may_replay(const tn_scope *s, const tn_plan *plan, tn_tensor *const *inputs) {
    const backend *b = plan->device->owner;
    if (!b || !b->device_ops.replay_begin || s->status != TN_OK || !s->activity.arena ||
        scope_is_watched(s) || device_is_inherited(plan->device))
        return false;
    for (size_t i = 0; i < plan->graph->inputs.count; i++)
        if (!inputs[i] || !inputs[i]->storage || inputs[i]->operand.flags & TN_OPERAND_NUMBER ||
            (plan->stays_on_host[i] && is_read(&plan->graph->inputs.at[i])))
            return false;
    return true;
}

/* Variables stay where they are, and so does a cache of which the run changes a part. */
static input_use use_of(const tn_plan *plan, const workspace *w, size_t index, const tn_tensor *t) {
    const tn_graph *graph = plan->graph;
    const tn_value *port = &graph->inputs.at[index];
    if (!is_read(port)) return INPUT_UNREAD;
    if (tensor_device(t) != plan->device) return INPUT_COPIED;
    int target = address_index_find(&w->targets.by_storage, t->storage);
    if (index >= (size_t)tn_graph_input_count(graph))
        return target < 0 ? INPUT_IN_PLACE : INPUT_OVERWRITTEN;
    bool is_cache = target >= 0 && port->user_count &&
                    graph->nodes.at[port->users[0]].op->def.flags & TN_OP_UPDATES_INPUT &&
                    tensors_are_same_view(w->targets.at[target].tensor, t);
    return is_cache ? INPUT_OVERWRITTEN : INPUT_COPIED;
}

static bool make_key(const tn_plan *plan, const workspace *w, tn_tensor *const *inputs) {
    signature *key = &w->replays->key;
    bool is_whole = true;
    key->count = 0;
    for (size_t i = 0; is_whole && i < plan->graph->inputs.count; i++) {
        const tn_operand *input = &inputs[i]->operand;
        input_use use = w->replays->uses[i] = use_of(plan, w, i, inputs[i]);
        is_whole = LIST_ADD(NULL, *key, (int64_t)input->dtype << 16 | use << 8 | input->shape.rank);
        for (int d = 0; is_whole && d < input->shape.rank; d++)
            is_whole = LIST_ADD(NULL, *key, input->shape.size[d]) &&
                       (use < INPUT_IN_PLACE || LIST_ADD(NULL, *key, input->strides[d]));
        if (is_whole && use >= INPUT_IN_PLACE)
            is_whole = LIST_ADD(NULL, *key, (intptr_t)input->buffer) &&
                       LIST_ADD(NULL, *key, (int64_t)input->offset);
    }
    return is_whole && LIST_ADD(NULL, *key, 0); /* a plan may have no inputs */
}

/* The entry for the present key, which may be new; or NULL. */
static device_replay *find(const tn_plan *plan, workspace *w) {
    replay_cache *cache = w->replays;
    int at = 0;
    while (at < cache->count && !signatures_equal(&cache->recent[at]->key, &cache->key)) at++;
    device_replay *r = at < cache->count ? cache->recent[at] : NULL;
    if (!r) {
        if (!key_has_recurred(&cache->sightings, &cache->key, at < MOST_REPLAYS) ||
            !(r = tn_alloc(NULL, 1, sizeof *r)))
            return NULL;
        r->key = cache->key;
        cache->key = (signature){0};
        if (at < MOST_REPLAYS) {
            cache->count++;
        } else {
            key_note_displaced(&cache->sightings, cache->recent[--at]->runs);
            replay_free(plan, w, cache->recent[at]);
        }
    }
    memmove(&cache->recent[1], &cache->recent[0], (size_t)at * sizeof *cache->recent);
    return cache->recent[0] = r;
}

/* Failing costs only time: the ordinary run that follows reports whatever is really wrong. What is
 * unsupported stays so. Anything else, such as a lack of memory, is tried again, ever less often.
 */
static void try_to_record(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                          device_replay *r) {
    if (r->refused || r->runs_to_wait-- > 0) return;
    recording_make(s, plan, w, inputs, w->replays->uses, &r->recording);
    r->runs_to_wait = 0;
    if (s->status == TN_OK) {
        tn_log_message(s, TN_LOG_INFO, "%s will replay the plan", plan->device->info.name);
        return;
    }
    if (s->status == TN_ERROR_CANCELLED) return;
    r->refused = s->status == TN_ERROR_UNSUPPORTED;
    r->runs_to_wait = r->backoff;
    if (r->backoff < LONGEST_BACKOFF) r->backoff = 2 * r->backoff + 1;
    tn_log_message(s, TN_LOG_INFO, "the plan cannot be replayed%s: %s", r->refused ? "" : " yet",
                   tn_scope_message(s));
    bool lacks_memory = s->status == TN_ERROR_MEMORY;
    scope_forget_error(s);
    if (lacks_memory) device_empty_cache(s, plan->device);
}

/* Takes from the random streams what the steps would have, and sends the keys in one piece. */
static void upload_keys(tn_scope *s, device *d, const run_recording *r) {
    int64_t(*keys)[2] = tn_scope_alloc(s, r->draws.count, sizeof *keys);
    for (size_t i = 0; i < r->draws.count && scope_ok(s); i++) {
        const tn_tensor *key = step_draw_key(s, r->draws.at[i].step, r->draws.at[i].sizes);
        if (!key) return;
        memcpy(keys[i], key->operand.data, sizeof *keys);
        memcpy(r->draws.at[i].key->operand.data, keys[i], sizeof *keys);
    }
    if (scope_ok(s))
        device_upload(s, d, r->keys->storage->use, r->keys->operand.buffer, r->keys->operand.offset,
                      keys, r->draws.count * sizeof *keys);
}

typedef struct queued_run {
    workspace *workspace;
    tn_tensor *const *inputs;
    int input_count;
} queued_run;

/* Of the inputs that are read where they lie, then of those that are written, then the arena's. */
static buffer_use *memory_use(const void *context, int index) {
    const queued_run *run = context;
    if (index == 2 * run->input_count) return &run->workspace->arena.use;
    input_use wanted = index < run->input_count ? INPUT_IN_PLACE : INPUT_OVERWRITTEN;
    if (wanted == INPUT_OVERWRITTEN) index -= run->input_count;
    return run->workspace->replays->uses[index] == wanted ? run->inputs[index]->storage->use : NULL;
}

/* The outputs in the arena serve every run, so each gives them its own taint. A variable gets none,
 * since the kernels leave it as it is after a fault. */
static void pass_taint(tn_scope *s, const tn_plan *plan, const queued_run *run,
                       const run_recording *r, fault_taint *taint) {
    device *d = plan->device;
    for (int i = 0; i < run->input_count; i++) {
        const tn_tensor *read = r->copies[i] ? r->copies[i] : run->inputs[i];
        if (run->workspace->replays->uses[i]) taint_add(s, d, taint, &read->storage->taint);
    }
    for (size_t i = 0; i < plan->graph->outputs.count; i++) {
        const recorded_output *output = &r->outputs[i];
        storage *memory =
            (output->input < 0 ? output->tensor : run->inputs[output->input])->storage;
        if (output->input < 0 ? memory->use != &run->workspace->arena.use
                              : output->input >= tn_graph_input_count(plan->graph))
            continue;
        if (output->input < 0) taint_clear(d, &memory->taint);
        taint_add(s, d, &memory->taint, taint);
    }
    taint_clear(d, taint);
}

static void queue(tn_scope *s, const tn_plan *plan, const queued_run *run, const run_recording *r) {
    device *d = plan->device;
    fault_watch watch = {.device = d};
    stream_work work = {run, memory_use, run->input_count, 2 * run->input_count + 1,
                        .is_barrier = r->capture.is_barrier};
    if (!scope_ok(s) || work_begin(s, d, &work) != TN_OK) return;
    backend_enter(d->owner);
    s->activity.watch = &watch;
    backend_result(s, d->owner,
                   d->owner->device_ops.replay_run(s, d->index, work.handle, r->handle));
    work_end(d, &work);
    faults_end_watch(s, &watch, &work);
    backend_leave(d->owner);
    pass_taint(s, plan, run, r, &watch.taint);
}

static tn_tensor *output_of(tn_scope *s, const recorded_output *output, tn_tensor *const *inputs) {
    if (output->input < 0) return tn_keep(s, output->tensor);
    tn_tensor *whole = inputs[output->input];
    const tn_operand *view = &output->tensor->operand;
    return tensor_view(s, whole, &view->shape, view->strides, whole->offset + output->offset);
}

bool plan_replay(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                 tn_tensor **outputs) {
    size_t input_count = plan->graph->inputs.count;
    if (!may_replay(s, plan, inputs)) return false;
    if (!w->replays)
        w->replays = tn_alloc(s, 1, sizeof(replay_cache) + input_count * sizeof(input_use));
    device_replay *found = w->replays && make_key(plan, w, inputs) ? find(plan, w) : NULL;
    if (!found) return false;
    run_recording *r = &found->recording;
    if (r->handle && r->slabs_freed != w->arena.freed) recording_release(plan, w, r);
    if (!r->handle) try_to_record(s, plan, w, inputs, found);
    if (!r->handle) return false;
    found->runs++;
    w->arena.peak = r->peak_bytes;
    w->bindings.unused_bytes = 0;

    /* The arena would give out the very memory that the copies are in. */
    arena *outer = s->activity.arena;
    s->activity.arena = NULL;
    for (size_t i = 0; i < input_count && scope_ok(s); i++)
        if (r->copies[i]) copy_into(s, r->copies[i], inputs[i]);
    if (r->keys) upload_keys(s, plan->device, r);
    s->activity.arena = outer;
    queue(s, plan, &(queued_run){w, inputs, (int)input_count}, r);
    for (size_t i = 0; i < plan->graph->outputs.count; i++)
        outputs[i] = scope_ok(s) ? output_of(s, &r->outputs[i], inputs) : NULL;
    return true;
}
