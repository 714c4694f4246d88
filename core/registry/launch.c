/* Running one kernel: its inputs as it declared them, its state, its outputs, its scratch. */
#include <stdarg.h>
#include <string.h>

#include "core/base/process.h"
#include "core/registry/call.h"

static bool is_on_device(const call *c, const tn_tensor *t) {
    return t->storage && t->storage->device == c->device;
}

/* Of a call's inputs, then its outputs, then its scratch. */
static buffer_use *operand_use(const void *context, int index) {
    const call *c = context;
    int output = index - c->job.input_count;
    const tn_tensor *t = output < 0                     ? c->inputs[index]
                         : output < c->job.output_count ? c->outputs[output]
                                                        : tensor_of_operand(c->job.scratch);
    return is_on_device(c, t) ? t->storage->use : NULL;
}

/* A kernel's outputs are tainted by its own fault record, and by all that taints its inputs. */
static tn_status run_on_device(call *c, const site *at, stream_work *work) {
    tn_scope *s = c->job.scope;
    fault_watch watch = {.device = c->device};
    s->activity.watch = &watch;
    tn_status status = at->kernel->run(&c->job);
    work_end(c->device, work);
    faults_end_watch(s, &watch, work);
    for (int i = 0; i < c->job.input_count; i++)
        if (is_on_device(c, c->inputs[i]))
            taint_add(s, c->device, &watch.taint, &c->inputs[i]->storage->taint);
    for (int i = 0; i < c->job.output_count; i++)
        if (is_on_device(c, c->outputs[i])) tensor_inherit_taint(s, c->outputs[i], &watch.taint);
    taint_clear(c->device, &watch.taint);
    return status;
}

tn_status launch_callback(call *c, const site *at, tn_status (*callback)(tn_job *job)) {
    tn_job *job = &c->job;
    job->data = at->kernel->data;
    job->device = c->device->index;
    job->threads = tn_scope_threads(job->scope);
    bool queues = c->device->owner && callback == at->kernel->run;
    stream_capture *capture = job->scope->activity.stream_capture;
    stream_work work = {.context = c, .use_at = operand_use};
    if (c->device->owner) {
        work.count = work.reads = capture ? 0 : job->input_count;
        if (queues && !capture) work.count += job->output_count + tn_operand_present(job->scratch);
        work.is_barrier = !(at->backend->table.flags & TN_BACKEND_OVERLAPS);
        if (capture) capture->is_barrier |= work.is_barrier;
        if (work_begin(job->scope, c->device, &work) != TN_OK) return job->scope->status;
        job->stream = queues && capture ? capture->stream : work.handle;
    }
    job->heeds_fault = queues && capture && c->targets && job->scope->activity.finishing;
    call_expose_inputs(c);
    run_listener *listener = job->scope->activity.listener;
    job->scope->activity.listener = NULL;
    const stream_work *outer = job->scope->activity.work;
    job->scope->activity.work = &work;
    backend_enter(at->backend);
    tn_status status = queues && !capture ? run_on_device(c, at, &work) : callback(job);
    backend_leave(at->backend);
    job->scope->activity.listener = listener;
    job->scope->activity.work = outer;
    /* Any stream may go on to use the state that was made, and the device memory that it holds. */
    work.is_barrier |=
        callback == at->kernel->prepare ? job->prepared != NULL : job->shaped != NULL;
    if (c->device->owner && !queues) work_end(c->device, &work);
    /* The kernel may have stopped short. */
    if (!scope_ok(job->scope)) return job->scope->status;
    bool declined = status == TN_ERROR_UNSUPPORTED && callback == at->kernel->reshape;
    return declined ? status : backend_result(job->scope, at->backend, status);
}

void launch_release(backend *b, device *d, void (*release)(void *), void *state) {
    if (!release || !state || device_is_inherited(d)) return;
    device_wait_quietly(d);
    backend_enter(b);
    release(state);
    backend_leave(b);
}

void reshape_cache_free(reshape_cache *cache, const site *at, device *d) {
    if (cache->shaped) launch_release(at->backend, d, at->kernel->release_shaped, cache->shaped);
    tn_free(cache->signature.at);
    tn_free(cache->strides.at);
}

typedef struct signature_writer {
    signature *words;
    tn_scope *scope;
    size_t at;
    bool changed;
} signature_writer;

static inline void append_words(signature_writer *writer, const int64_t *values, int64_t count) {
    for (int64_t i = 0; i < count; i++, writer->at++) {
        if (!writer->changed && writer->at < writer->words->count &&
            writer->words->at[writer->at] == values[i])
            continue;
        if (!writer->changed) writer->words->count = writer->at;
        writer->changed = true;
        (void)LIST_ADD(writer->scope, *writer->words, values[i]);
    }
}

bool signature_update(signature *seen, const call *c) {
    signature_writer writer = {seen, c->job.scope, 0, false};
    append_words(&writer, (int64_t[]){tn_scope_threads(writer.scope), c->free_layout}, 2);
    for (int i = 0; i < c->job.input_count; i++) {
        const tn_operand *input = c->job.inputs[i];
        append_words(&writer, (int64_t[]){input->flags, input->shape.rank}, 2);
        append_words(&writer, input->shape.size, input->shape.rank);
        append_words(&writer, input->strides, input->shape.rank);
        if (input->data && call_is_host_input(c, i))
            append_words(&writer, input->data, tn_numel(c->inputs[i]));
    }
    return writer.changed;
}

void tn_job_consume(tn_job *job, int input) {
    call *c = (call *)job;
    if (c->consumed && input >= 0 && input < job->input_count) c->consumed[input] = true;
}

void tn_job_consume_packed(tn_job *job, int input, const tn_packing *given) {
    call *c = (call *)job;
    tn_packing packing;
    memory_copy_sized(&packing, sizeof packing, given);
    tn_job_consume(job, input);
    const tn_tensor *t =
        c->consumed && input >= 0 && input < job->input_count ? c->inputs[input] : NULL;
    if (t && t->operand.data && tensor_is_dense(t))
        weights_replace(job->scope, t->storage, (char *)t->operand.data + packing.offset,
                        packing.bytes ? packing.bytes : dtype_bytes(t->operand.dtype, tn_numel(t)),
                        &packing);
    else
        packing.release(packing.context);
}

bool tn_job_cancelled(const tn_job *job) { return scope_is_cancelled(job->scope); }

bool tn_job_parallel(const tn_job *job, int64_t count, tn_task *task, void *context) {
    pool_run(job->scope, count, task, context, !job->scope->activity.finishing);
    return !tn_job_cancelled(job);
}

bool tn_job_order_output(tn_job *job, int output, const int32_t *order) {
    call *c = (call *)job;
    if (!c->free_layout || output < 0 || output >= job->output_count) return false;
    tn_tensor *t = c->outputs[output];
    if (t->storage || tn_numel(t) < 0 || tn_dtype_bits(t->operand.dtype) < 8) return false;
    uint32_t seen = 0;
    for (int i = 0; i < tn_ndim(t); i++)
        if (order[i] >= 0 && order[i] < tn_ndim(t)) seen |= 1U << order[i];
    if (seen != (1U << tn_ndim(t)) - 1) return false;
    tensor_set_dense_strides(t, order);
    return true;
}

static bool allocate(call *c, tn_tensor *output) {
    tn_scope *s = c->job.scope;
    struct arena *arena = s->activity.arena;
    if (c->off_arena && !s->activity.stream_capture) s->activity.arena = NULL;
    bool allocated = tensor_allocate(s, output, c->device);
    s->activity.arena = arena;
    return allocated;
}

tn_status tn_job_allocate(tn_job *job, int output, tn_dims shape) {
    call *c = (call *)job;
    if (output < 0 || output >= job->output_count)
        return tn_fail(job->scope, TN_ERROR_PLUGIN, "the kernel allocates output %d of %d", output,
                       job->output_count);
    tn_tensor *t = c->outputs[output];
    if (t->storage && !tn_dims_equal(&t->operand.shape, &shape))
        return tn_fail(job->scope, TN_ERROR_PLUGIN, "the kernel asks for %s where the rule gave %s",
                       tn_dims_text(&shape).text, tn_dims_text(&t->operand.shape).text);
    if (t->storage || !tensor_check_shape(job->scope, t->operand.dtype, &shape))
        return job->scope->status;
    t->operand.shape = shape;
    tensor_set_dense_strides(t, NULL);
    allocate(c, t);
    return job->scope->status;
}

static bool is_settled(const tn_operand *output) {
    for (int i = 0; i < output->shape.rank; i++)
        if (output->shape.size[i] < 0) return false;
    return output->shape.rank >= 0;
}

bool launch_if_empty(call *c) {
    for (int i = 0; i < c->job.output_count; i++)
        if (tn_numel(c->outputs[i]) != 0 || !is_settled(c->job.outputs[i])) return false;
    for (int i = 0; i < c->job.output_count; i++)
        tn_job_allocate(&c->job, i, c->job.outputs[i]->shape);
    return true;
}

/* Runs `reshape`, or repeats what it said last time for the same inputs. False if it declined. */
static bool reshape(call *c, const site *at) {
    tn_job *job = &c->job;
    reshape_cache *cache = at->reshape_cache;
    if (!cache) return launch_callback(c, at, at->kernel->reshape) == TN_OK;
    if (signature_update(&cache->signature, c)) {
        launch_release(at->backend, c->device, at->kernel->release_shaped, cache->shaped);
        cache->declined =
            !scope_ok(job->scope) || launch_callback(c, at, at->kernel->reshape) != TN_OK;
        cache->shaped = job->shaped;
        cache->scratch_bytes = job->scratch_bytes;
        cache->strides.count = 0;
        for (int i = 0; i < job->output_count; i++) {
            (void)LIST_ADD(job->scope, cache->strides, job->outputs[i]->flags);
            for (int j = 0; j < job->outputs[i]->shape.rank; j++)
                (void)LIST_ADD(job->scope, cache->strides, job->outputs[i]->strides[j]);
        }
        if (job->scope->status != TN_OK) cache->signature.count = 0;
        return !cache->declined && job->scope->status == TN_OK;
    }
    job->shaped = cache->shaped;
    job->scratch_bytes = cache->scratch_bytes;
    const int64_t *next = cache->strides.at;
    for (int i = 0; i < job->output_count; i++) {
        job->outputs[i]->flags = (uint32_t)*next++;
        for (int j = 0; j < job->outputs[i]->shape.rank; j++) job->outputs[i]->strides[j] = *next++;
    }
    return !cache->declined;
}

void tn_job_add_timing(tn_job *job, int64_t duration_ns, const char *name, ...) {
    if (!job->is_profiled) return;
    tn_timing timing = {.duration_ns = duration_ns};
    va_list values;
    va_start(values, name);
    vsnprintf(timing.name, sizeof timing.name, name, values);
    va_end(values);
    text_make_plain(timing.name);
    (void)LIST_ADD(job->scope, ((call *)job)->timings, timing);
}

static void run_and_report(call *c, const site *at) {
    tn_scope *s = c->job.scope;
    tn_event event = {.size = sizeof event,
                      .kernel = at->kernel->op ? at->kernel->op : "claim",
                      .backend = at->backend->table.name,
                      .device = c->device->info.name,
                      .label = s->activity.label ? s->activity.label : "",
                      .step = s->activity.step,
                      .entry = at->kernel,
                      .job = &c->job};
    device_wait(s, c->device);
    event.start_ns = os_clock_ns();
    memset(&c->timings, 0, sizeof c->timings);
    c->job.is_profiled = s->settings.observer != NULL;
    if (scope_ok(s)) launch_callback(c, at, at->kernel->run);
    c->job.is_profiled = false;
    const bool ran = device_wait(s, c->device) == TN_OK;
    event.duration_ns = os_clock_ns() - event.start_ns;
    event.timings = c->timings.at;
    event.timing_count = (int32_t)c->timings.count;
    if (ran && c->job.output_count)
        tn_log_message(s, TN_LOG_DEBUG, "%s by %s on %s: %s %s in %lld ns %s", event.kernel,
                       event.backend, event.device, tn_dtype_name(c->job.outputs[0]->dtype),
                       tn_dims_text(&c->job.outputs[0]->shape).text, (long long)event.duration_ns,
                       event.label);
    if (ran && s->settings.observer) s->settings.observer(s->settings.observer_context, &event);
    tn_free(c->timings.at);
}

void launch_ready(call *c, const site *at) { launch_with_scratch(c, at, NULL); }

void launch_with_scratch(call *c, const site *at, tn_tensor *scratch) {
    static const tn_operand no_scratch = {.size = sizeof no_scratch, .flags = TN_OPERAND_ABSENT};
    tn_job *job = &c->job;
    tn_scope *s = job->scope;
    bool is_sized_by_data = false;
    for (int i = 0; i < job->output_count; i++) {
        if (c->outputs[i]->storage) continue;
        if (!is_settled(job->outputs[i]))
            is_sized_by_data = true;
        else if (!allocate(c, c->outputs[i]))
            return;
    }
    if (job->scratch_bytes && !scratch) {
        tn_dims shape = TN_DIMS((int64_t)job->scratch_bytes);
        scratch = tensor_empty(s, c->device, TN_U8, &shape);
        if (!scratch) return;
    }
    job->scratch = scratch ? &scratch->operand : &no_scratch;
    if (scope_is_watched(s))
        run_and_report(c, at);
    else
        launch_callback(c, at, at->kernel->run);
    for (int i = 0; i < job->output_count; i++)
        if (!c->outputs[i]->storage)
            tn_fail(s, TN_ERROR_PLUGIN, "backend %s gave output %d no shape",
                    at->backend->table.name, i);
    if (s->activity.listener && s->status == TN_OK)
        s->activity.listener->launch(s->activity.listener, c, at, scratch, is_sized_by_data);
}

static bool run_with_state(call *c, const site *at) {
    tn_job *job = &c->job;
    const tn_kernel *kernel = at->kernel;
    job->prepared = at->prepared;
    job->shaped = NULL;
    job->scratch_bytes = 0;
    bool accepted =
        at->reshape_cache || !kernel->prepare || launch_callback(c, at, kernel->prepare) == TN_OK;
    if (accepted && kernel->reshape) accepted = reshape(c, at);
    if (accepted) (job->scope->activity.launch ? job->scope->activity.launch : launch_ready)(c, at);
    if (!at->reshape_cache && (job->shaped || job->prepared)) {
        device_wait(job->scope, c->device);
        if (c->device->owner) device_refuse_replay(job->scope, "kernel state that does not last");
        launch_release(at->backend, c->device, kernel->release_shaped, job->shaped);
        launch_release(at->backend, c->device, kernel->release_prepared, job->prepared);
    }
    return accepted && job->scope->status == TN_OK;
}

/* An input without storage is absent, or was consumed when the kernel was prepared. */
static void adapt_inputs(call *c, uint32_t flags, bool elementwise, const int32_t *order) {
    tn_scope *s = c->job.scope;
    for (int i = 0; i < c->job.input_count; i++) {
        tn_tensor *t = c->inputs[i];
        bool stays = flags & TN_KERNEL_HOST_SCALARS && t->operand.data && !t->operand.shape.rank;
        if (!t->storage || stays || call_is_host_input(c, i)) continue;
        const tn_dims *shape = elementwise ? &c->job.outputs[0]->shape : &t->operand.shape;
        if (!order && t->storage->device == c->device && tensor_is_contiguous(t) &&
            tensor_is_aligned(t) && tn_dims_equal(&t->operand.shape, shape))
            continue;
        t = broadcast_view(s, tensor_move(s, t, c->device), shape, order);
        call_set_input(c, i, adapt(s, t, c->device, flags));
    }
}

static void reorder_outputs(call *c, const tn_dims *shape, const int32_t *order, bool for_kernel) {
    for (int i = 0; i < c->job.output_count; i++) {
        for (int j = 0; j < shape->rank; j++)
            c->job.outputs[i]->shape.size[j] = shape->size[for_kernel ? order[j] : j];
        tensor_set_dense_strides(c->outputs[i], for_kernel ? NULL : order);
    }
}

bool launch(call *c, const site *at) {
    tn_job *job = &c->job;
    bool elementwise = !c->claimed && job->op->def.flags & TN_OP_ELEMENTWISE;
    uint32_t flags = at->kernel->flags;
    bool packs_bits = elementwise && tn_dtype_bits(job->outputs[0]->dtype) < 8;
    if (packs_bits) flags &= ~(uint32_t)TN_KERNEL_STRIDED;
    if (elementwise) c->free_layout = false;

    /* Only `reshape` can decline, and then the next kernel needs the operands as they were. */
    int count = job->input_count + job->output_count;
    tn_tensor *few[INLINE_OPERANDS], **before = few;
    if (at->kernel->reshape) {
        if (count > INLINE_OPERANDS)
            before = tn_scope_alloc(job->scope, (size_t)count, sizeof *before);
        if (!before) return false;
        memcpy(before, c->inputs, (size_t)count * sizeof *before);
    }

    int32_t order[TN_MAX_RANK];
    bool reordered = elementwise && !c->targets && !packs_bits && elementwise_order(c, order);
    adapt_inputs(c, flags, elementwise, reordered ? order : NULL);
    if (job->scope->status != TN_OK) return false;
    for (int i = 0; i < job->output_count; i++)
        if (c->targets)
            call_set_output(c, i, c->targets[i]);
        else if (is_settled(job->outputs[i]))
            tensor_set_dense_strides(c->outputs[i], NULL);

    tn_dims shape;
    if (reordered) shape = job->outputs[0]->shape;
    if (reordered) reorder_outputs(c, &shape, order, true);
    activity *now = &job->scope->activity;
    bool was_finishing = now->finishing;
    now->finishing |= c->targets && !c->claimed && op_is_light(job->op) && !now->fills_new;
    bool ran = run_with_state(c, at);
    now->finishing = was_finishing;
    if (reordered) reorder_outputs(c, &shape, order, false);

    for (int i = 0; !ran && at->kernel->reshape && i < count; i++)
        if (i < job->input_count)
            call_set_input(c, i, before[i]);
        else
            call_set_output(c, i - job->input_count, before[i]);
    return ran;
}
