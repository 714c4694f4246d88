/* A device's replay: once a plan has run twice in a row with the same shapes, a device that can
 * records the run, and from then on queues it as a whole.
 *
 * Recording is a run whose kernels are only captured from their stream. The replay owns copies of
 * its inputs and what it uploads, and all else lies in the workspace's arena, so every address
 * stays good. Whatever a replay would not repeat, such as a copy to the host, fails that run
 * (device_refuse_replay), and the plan goes on step by step. */

#include "lib/plan/plan.h"

enum { LONGEST_BACKOFF = 63 };

typedef struct device_replay {
    void *handle; /* the device's */
    bool refused;
    int backoff, runs_to_wait; /* after a recording that failed for a passing reason */
    stream_capture capture;
    tn_tensor **outputs;
    struct replay_input {
        tn_dtype dtype;
        tn_dims shape;
        tn_tensor *copy; /* NULL if nothing reads it */
        bool in_place;   /* a variable on the device is not copied: `copy` is a view of it */
    } inputs[];
} device_replay;

static void release_recording(const tn_plan *plan, workspace *w) {
    device_replay *r = w->replay;
    device *d = plan->device;
    if (r->handle && !device_is_inherited(d)) {
        device_wait_quietly(d);
        backend_enter(d->owner);
        d->owner->device_ops.replay_free(d->index, r->handle);
        backend_leave(d->owner);
    }
    for (size_t i = 0; i < plan->graph->inputs.count; i++) {
        object_release(r->inputs[i].copy);
        r->inputs[i].copy = NULL;
        r->inputs[i].in_place = false;
    }
    for (size_t i = 0; i < r->capture.uploads.count; i++) object_release(r->capture.uploads.at[i]);
    tn_free(r->capture.uploads.at);
    r->capture = (stream_capture){0};
    for (size_t i = 0; r->outputs && i < plan->graph->outputs.count; i++)
        object_release(r->outputs[i]);
    tn_free(r->outputs);
    r->outputs = r->handle = NULL;
    w->arena.pinned = false;
}

void plan_forget_replay(const tn_plan *plan, workspace *w) {
    if (w->replay) release_recording(plan, w);
    tn_free(w->replay);
    w->replay = NULL;
}

static bool is_read(const tn_plan *plan, size_t input) {
    const tn_graph *graph = plan->graph;
    bool read = graph->inputs.at[input].user_count > 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        read |= graph->outputs.at[i].index == graph->inputs.at[input].index;
    return read;
}

/* Whether the work depends on nothing but the inputs' shapes, and nobody wants to watch it. */
static bool may_replay(const tn_scope *s, const tn_plan *plan, tn_tensor *const *inputs) {
    if (!s->activity.arena || s->settings.observer || s->settings.log_level >= TN_LOG_DEBUG)
        return false;
    for (size_t i = 0; i < plan->graph->inputs.count; i++)
        if (!inputs[i] || !inputs[i]->storage || inputs[i]->operand.flags & TN_OPERAND_NUMBER ||
            (plan->stays_on_host[i] && is_read(plan, i)))
            return false;
    return true;
}

/* Notes the inputs' dtypes and shapes, and says whether the last run had the same. */
static bool is_repeat(tn_scope *s, const tn_plan *plan, workspace *w, tn_tensor *const *inputs) {
    size_t count = plan->graph->inputs.count;
    bool same = w->replay != NULL;
    for (size_t i = 0; same && i < count; i++) {
        const struct replay_input *last = &w->replay->inputs[i];
        same = last->dtype == inputs[i]->operand.dtype &&
               tn_dims_equal(&last->shape, &inputs[i]->operand.shape) &&
               (!last->in_place || tensors_are_same_view(last->copy, inputs[i]));
    }
    if (same) return true;
    plan_forget_replay(plan, w);
    w->replay = tn_alloc(s, 1, sizeof(device_replay) + count * sizeof(struct replay_input));
    for (size_t i = 0; w->replay && i < count; i++) {
        w->replay->inputs[i].dtype = inputs[i]->operand.dtype;
        w->replay->inputs[i].shape = inputs[i]->operand.shape;
    }
    return false;
}

/* The inputs for the recorded run: the replay's own, outside the arena. */
static tn_tensor **make_copies(tn_scope *s, const tn_plan *plan, device_replay *r,
                               tn_tensor *const *inputs) {
    tn_tensor **copies = tn_scope_alloc(s, plan->graph->inputs.count, sizeof *copies);
    arena *outer = s->activity.arena;
    s->activity.arena = NULL;
    for (size_t i = 0; i < plan->graph->inputs.count && scope_ok(s); i++) {
        struct replay_input *input = &r->inputs[i];
        input->in_place = i >= (size_t)tn_graph_input_count(plan->graph) &&
                          tensor_device(inputs[i]) == plan->device;
        if (input->in_place)
            input->copy = object_retain(tensor_alias(s, inputs[i]));
        else if (is_read(plan, i))
            input->copy = object_retain(tensor_empty(s, plan->device, input->dtype, &input->shape));
        copies[i] = input->copy ? input->copy : inputs[i];
    }
    s->activity.arena = outer;
    return copies;
}

static void capture_run(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs) {
    device_replay *r = w->replay;
    backend *b = plan->device->owner;
    backend_enter(b);
    tn_status status = b->device_ops.replay_begin(s, plan->device->index, &r->capture.stream);
    backend_leave(b);
    if (backend_result(s, b, status) != TN_OK) return;

    s->activity.stream_capture = &r->capture;
    w->arena.pinned = true;
    plan_run_steps(s, plan, w, inputs, r->outputs, false);
    s->activity.stream_capture = NULL;
    for (size_t i = 0; i < plan->graph->outputs.count; i++)
        if (object_retain(r->outputs[i]) && !r->outputs[i]->storage)
            tn_fail(s, TN_ERROR_UNSUPPORTED, "an output is not a tensor");

    backend_enter(b);
    status = b->device_ops.replay_end(s, plan->device->index, r->capture.stream, &r->handle);
    backend_leave(b);
    backend_result(s, b, status);
}

/* Failing costs only time: the ordinary run that follows reports whatever is really wrong. What is
 * unsupported stays so. Anything else, such as a lack of memory, is tried again, ever less often.
 */
static void record(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs) {
    const tn_graph *graph = plan->graph;
    device_replay *r = w->replay;
    uint64_t mark = tn_mark(s);
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.at[i].op->def.flags & TN_OP_IMPURE)
            tn_fail(s, TN_ERROR_UNSUPPORTED, "%s differs each time",
                    graph->nodes.at[i].op->def.name);
    for (size_t i = 0; i < plan->steps.count; i++) {
        const step *own = &plan->steps.at[i];
        if (own->info.kind == TN_STEP_FALLBACK ||
            (own->device->owner && own->device != plan->device))
            tn_fail(s, TN_ERROR_UNSUPPORTED, "%s runs on another device", own->info.name);
    }
    tn_tensor **copies = scope_ok(s) ? make_copies(s, plan, r, inputs) : NULL;
    if (scope_ok(s) && (r->outputs = tn_alloc(s, graph->outputs.count, sizeof *r->outputs)))
        capture_run(s, plan, w, copies);
    tn_drop_since(s, mark, NULL);
    if (s->status == TN_OK) {
        tn_log_message(s, TN_LOG_INFO, "%s will replay the plan", plan->device->info.name);
        return;
    }
    release_recording(plan, w);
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

static bool is_time_to_record(device_replay *r) {
    if (r->handle || r->refused) return false;
    if (r->runs_to_wait == 0) return true;
    r->runs_to_wait--;
    return false;
}

/* The outputs in the arena serve every run, so each gives them its own taint. */
static void queue(tn_scope *s, const tn_plan *plan, device_replay *r) {
    device *d = plan->device;
    fault_watch watch = {.device = d};
    void *stream;
    if (!scope_ok(s) || device_stream(s, d, &stream) != TN_OK) return;
    backend_enter(d->owner);
    s->activity.watch = &watch;
    backend_result(s, d->owner, d->owner->device_ops.replay_run(s, d->index, stream, r->handle));
    device_note_work(s, d);
    faults_end_watch(s, &watch);
    backend_leave(d->owner);
    for (size_t i = 0; i < plan->graph->inputs.count; i++)
        if (r->inputs[i].copy) taint_add(s, d, &watch.taint, &r->inputs[i].copy->storage->taint);
    for (size_t i = 0; i < plan->graph->outputs.count; i++) {
        storage *memory = r->outputs[i]->storage;
        if (memory->kind != STORAGE_ARENA || memory->device != d) continue;
        taint_clear(d, &memory->taint);
        taint_add(s, d, &memory->taint, &watch.taint);
    }
    taint_clear(d, &watch.taint);
}

bool plan_replay(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                 tn_tensor **outputs) {
    device *d = plan->device;
    if (!d->owner || !d->owner->device_ops.replay_begin) return false;
    if (!may_replay(s, plan, inputs)) {
        /* The run that follows may replace state that the recording points to. */
        plan_forget_replay(plan, w);
        return false;
    }
    void *stream;
    if (device_stream(s, d, &stream) != TN_OK || !is_repeat(s, plan, w, inputs)) return false;
    device_replay *r = w->replay;
    if (is_time_to_record(r)) record(s, plan, w, inputs);
    if (!r->handle) return false;

    arena *outer = s->activity.arena;
    s->activity.arena = NULL;
    for (size_t i = 0; i < plan->graph->inputs.count && scope_ok(s); i++)
        if (r->inputs[i].copy && !r->inputs[i].in_place) copy_into(s, r->inputs[i].copy, inputs[i]);
    s->activity.arena = outer;
    queue(s, plan, r);
    for (size_t i = 0; i < plan->graph->outputs.count; i++) outputs[i] = tn_keep(s, r->outputs[i]);
    return true;
}
