/* Recording a run for a device to replay. */
#include "lib/plan/device_replay.h"

/* A driver does not say what it keeps on the device for a recorded step, so this is an estimate. */
enum { DRIVER_BYTES_A_STEP = 8 << 10 };

void recording_release(const tn_plan *plan, workspace *w, run_recording *r) {
    device *d = plan->device;
    if (r->handle && !device_is_inherited(d)) {
        device_wait_for(&scope_without_memory, d, &w->arena.use);
        backend_enter(d->owner);
        d->owner->device_ops.replay_free(d->index, r->handle);
        backend_leave(d->owner);
    }
    d->bytes_in_use -= r->driver_bytes;
    for (size_t i = 0; r->copies && i < plan->graph->inputs.count; i++)
        object_release(r->copies[i]);
    for (size_t i = 0; r->outputs && i < plan->graph->outputs.count; i++)
        object_release(r->outputs[i].tensor);
    for (size_t i = 0; r->states && i < plan->steps.count; i++)
        reshape_cache_free(&r->states[i], &plan->steps.at[i].site, plan->steps.at[i].device);
    for (size_t i = 0; i < r->capture.uploads.count; i++) object_release(r->capture.uploads.at[i]);
    for (size_t i = 0; i < r->draws.count; i++) {
        object_release(r->draws.at[i].sizes);
        object_release(r->draws.at[i].key);
    }
    object_release(r->keys);
    tn_free(r->draws.at);
    tn_free(r->capture.uploads.at);
    tn_free(r->states);
    tn_free(r->outputs);
    tn_free(r->copies);
    *r = (run_recording){0};
}

/* Fails if a run has more to it than queueing kernels. Gives how many keys it draws. */
static int64_t check_steps(tn_scope *s, const tn_plan *plan) {
    const tn_graph *graph = plan->graph;
    int64_t draws = 0;
    for (const step *own = plan->steps.at; own < plan->steps.at + plan->steps.count; own++) {
        if (own->info.kind == TN_STEP_FALLBACK ||
            (own->device->owner && own->device != plan->device))
            tn_fail(s, TN_ERROR_UNSUPPORTED, "%s runs on another device", own->info.name);
        bool is_draw = own->output_count && is_random_key(graph, own->outputs[0]);
        bool differs = !is_draw && own->node && own->node->op->def.flags & TN_OP_IMPURE;
        draws += is_draw;
        bool takes_key = own->site.kernel && own->site.kernel->flags & TN_KERNEL_REPLAYS_KEY;
        for (int i = takes_key; i < own->input_count; i++)
            differs |= is_random_key(graph, own->inputs[i]);
        if (differs) tn_fail(s, TN_ERROR_UNSUPPORTED, "%s differs each time", own->info.name);
    }
    return draws;
}

tn_tensor *plan_record_key(tn_scope *s, step *own, tn_tensor *sizes) {
    run_recording *r = (run_recording *)s->activity.stream_capture;
    size_t offset = r->keys->operand.offset + r->draws.count * sizeof(int64_t[2]);
    tn_tensor *key = tn_ints(s, (int64_t[]){0, 0}, 2);
    if (!key || !LIST_ADD(s, r->draws, (recorded_draw){own, sizes, key})) return NULL;
    object_retain(sizes);
    object_retain(key);
    key->operand.buffer = r->keys->operand.buffer;
    key->operand.offset = offset;
    return key;
}

static void capture_run(tn_scope *s, tn_plan *plan, workspace *w, run_recording *r,
                        tn_tensor *const *inputs, tn_tensor **outputs) {
    backend *b = plan->device->owner;
    backend_enter(b);
    tn_status status = b->device_ops.replay_begin(s, plan->device->index, &r->capture.stream);
    backend_leave(b);
    if (backend_result(s, b, status) != TN_OK) return;

    s->activity.stream_capture = &r->capture;
    plan_run_steps(s, plan, w, inputs, outputs, false);
    s->activity.stream_capture = NULL;
    for (size_t i = 0; i < plan->graph->outputs.count; i++)
        if (outputs[i] && !outputs[i]->storage)
            tn_fail(s, TN_ERROR_UNSUPPORTED, "an output is not a tensor");

    backend_enter(b);
    status = b->device_ops.replay_end(s, plan->device->index, r->capture.stream, &r->handle);
    backend_leave(b);
    backend_result(s, b, status);
}

/* The tensor keeps its address, and the arena has the piece back. */
static void share_piece(tn_tensor *t) {
    storage *memory = t ? t->storage : NULL;
    if (!memory || memory->kind != STORAGE_ARENA || !memory->context) return;
    arena_give_back(memory->context, memory->offset);
    memory->context = NULL;
}

/* It holds no input, so the program's tensors go when the program drops them. */
static void keep_outputs(tn_scope *s, const tn_plan *plan, run_recording *r,
                         tn_tensor *const *inputs, const input_use *uses, tn_tensor **outputs) {
    for (size_t i = 0; i < plan->graph->outputs.count && scope_ok(s); i++) {
        recorded_output *kept = &r->outputs[i];
        kept->input = -1;
        for (int j = 0; (size_t)j < plan->graph->inputs.count && kept->input < 0; j++)
            if (uses[j] >= INPUT_IN_PLACE && inputs[j]->storage == outputs[i]->storage)
                kept->input = j;
        kept->tensor = object_retain(kept->input < 0 ? outputs[i] : tensor_alias(s, outputs[i]));
        if (kept->input < 0 || !kept->tensor) continue;
        kept->offset = outputs[i]->offset - inputs[kept->input]->offset;
        tensor_give_up_memory(kept->tensor);
    }
}

/* Other shapes would replace the state that the recorded kernels use. */
static void take_states(const tn_plan *plan, workspace *w, run_recording *r) {
    for (size_t i = 0; i < plan->steps.count; i++) {
        if (!w->steps[i].reshape_cache.shaped) continue;
        r->states[i] = w->steps[i].reshape_cache;
        w->steps[i].reshape_cache = (reshape_cache){0};
    }
}

static void record(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                   const input_use *uses, run_recording *r) {
    device *d = plan->device;
    size_t input_count = plan->graph->inputs.count, output_count = plan->graph->outputs.count;
    int64_t draws = check_steps(s, plan);
    if (!scope_ok(s) || !device_count_use(s, d, plan->steps.count * DRIVER_BYTES_A_STEP)) return;
    r->driver_bytes = plan->steps.count * DRIVER_BYTES_A_STEP;
    device_note_peak(d);
    r->copies = tn_alloc(s, input_count, sizeof *r->copies);
    r->outputs = tn_alloc(s, output_count, sizeof *r->outputs);
    r->states = tn_alloc(s, plan->steps.count, sizeof *r->states);
    tn_tensor **ports = tn_scope_alloc(s, input_count + output_count, sizeof *ports);
    tn_dims keys = TN_DIMS(draws, 2);
    if (draws && ports) r->keys = object_retain(tensor_empty(s, d, TN_I64, &keys));
    for (size_t i = 0; i < input_count && scope_ok(s); i++) {
        const tn_operand *like = &inputs[i]->operand;
        if (uses[i] == INPUT_COPIED)
            r->copies[i] = object_retain(tensor_empty(s, d, like->dtype, &like->shape));
        ports[i] = r->copies[i] ? r->copies[i] : inputs[i];
    }
    if (scope_ok(s)) capture_run(s, plan, w, r, ports, ports + input_count);
    if (!scope_ok(s)) return;
    keep_outputs(s, plan, r, inputs, uses, ports + input_count);
    take_states(plan, w, r);
    /* A replay's stream follows only what its inputs need, so its constants must be there. */
    if (device_overlaps(d)) device_wait(s, d);
}

void recording_make(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                    const input_use *uses, run_recording *r) {
    uint64_t mark = tn_mark(s);
    bindings_release_buffers(&w->bindings);
    w->arena.pinned = true;
    record(s, plan, w, inputs, uses, r);
    w->arena.pinned = false;
    tn_drop_since(s, mark, NULL);
    if (s->status != TN_OK) {
        recording_release(plan, w, r);
        return;
    }
    r->slabs_freed = w->arena.freed;
    r->peak_bytes = w->arena.peak;
    share_piece(r->keys);
    for (size_t i = 0; i < plan->graph->inputs.count; i++) share_piece(r->copies[i]);
    for (size_t i = 0; i < plan->graph->outputs.count; i++) share_piece(r->outputs[i].tensor);
}
