/* Choosing what runs a call: a backend's kernel, a decomposition, or the CPU. */
#include "core/registry/call.h"

static bool declares_dtypes(const tn_job *job, tn_dtypes dtypes) {
    if (!tn_dtype_in(job->dtype, dtypes)) return false;
    if (!(job->op->def.flags & TN_OP_MIXED_DTYPES)) return true;
    for (int i = 0; i < job->input_count; i++)
        if (job->inputs[i]->dtype && !call_is_host_input((const call *)job, i) &&
            !tn_dtype_in(job->inputs[i]->dtype, dtypes))
            return false;
    for (int i = 0; i < job->output_count; i++)
        if (!tn_dtype_in(job->outputs[i]->dtype, dtypes)) return false;
    return true;
}

/* `copy` is how the core itself moves elements, so it is exact on every backend. */
static bool would_narrow(const tn_job *job, const backend *b) {
    if (!backend_is_narrow(b) || job->scope->settings.fast) return false;
    tn_dtypes used = TN_DTYPE_BIT(job->dtype);
    for (int i = 0; i < job->output_count; i++) used |= TN_DTYPE_BIT(job->outputs[i]->dtype);
    return (tn_dtype_in(TN_F32, used) || tn_dtype_in(TN_F64, used)) &&
           job->op != tn_op_find("copy");
}

static bool takes(call *c, const binding *candidate) {
    const tn_kernel *kernel = candidate->kernel;
    if (c->attributes & ~candidate->attributes || !declares_dtypes(&c->job, kernel->dtypes) ||
        would_narrow(&c->job, candidate->backend))
        return false;
    for (int i = 0; i < c->decline_count; i++)
        if (c->declines[i] == kernel) return false;
    /* Only one that has failed for good is passed over in silence. */
    if (!backend_start(candidate->backend) &&
        (candidate->backend->state == BACKEND_FAILED ||
         backend_require(c->job.scope, candidate->backend) != TN_OK))
        return false;
    if (!kernel->accepts) return true;
    c->job.data = kernel->data;
    c->job.device = c->device->index;
    backend_enter(candidate->backend);
    bool accepted = kernel->accepts(&c->job);
    backend_leave(candidate->backend);
    return accepted;
}

const binding *dispatch_to(call *c, const backend *b) {
    for (const binding *next = op_bindings(c->job.scope, c->job.op); next; next = next->next)
        if (next->backend == b && takes(c, next)) return next;
    return NULL;
}

static const binding *first_to_take(call *c, const route *way, int from, int to) {
    const binding *found = NULL;
    for (int i = from; i < to && !found; i++) found = dispatch_to(c, way->backends[i]);
    return found;
}

static bool is_half(tn_dtype dtype) { return dtype == TN_F16 || dtype == TN_BF16; }

/* The same call in f32, rounded back: what a half-precision kernel would do inside anyway. */
static tn_status compute_in_f32(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    tn_tensor **wide = tn_scope_alloc(s, (size_t)job->input_count, sizeof *wide);
    for (int i = 0; wide && i < job->input_count; i++) {
        tn_attr dtype = tn_attr_int("dtype", TN_F32);
        wide[i] = is_half(job->inputs[i]->dtype) ? tn_apply(s, "copy", &inputs[i], 1, &dtype, 1)
                                                 : inputs[i];
    }
    tn_call(s, job->op, wide, job->input_count, job->attrs, job->attr_count, outputs,
            job->output_count);
    for (int i = 0; i < job->output_count; i++) {
        tn_attr dtype = tn_attr_int("dtype", job->outputs[i]->dtype);
        if (tn_dtype_of(outputs[i]) != job->outputs[i]->dtype)
            outputs[i] = tn_apply(s, "copy", &outputs[i], 1, &dtype, 1);
    }
    return s->status;
}

/* Only where the dtype comes from the first input, so that the wider call cannot end up here. */
static bool is_worth_widening(const call *c, const route *way) {
    const tn_job *job = &c->job;
    if (!is_half(job->dtype) || !job->input_count || job->inputs[0]->dtype != job->dtype ||
        job->op->def.flags & (TN_OP_MIXED_DTYPES | TN_OP_MOVES_ELEMENTS) ||
        tn_attr_find(job->attrs, job->attr_count, "dtype"))
        return false;
    for (const binding *next = op_bindings(job->scope, job->op); next; next = next->next)
        for (int i = 0; i < way->preferred; i++)
            if (next->backend == way->backends[i] && tn_dtype_in(TN_F32, next->kernel->dtypes) &&
                !(c->attributes & ~next->attributes))
                return true;
    return false;
}

static choice refuse(call *c, const route *way, int asked) {
    tn_scope *s = c->job.scope;
    comma_list backends = {""}, problems = {""};
    for (int i = 0; i < asked; i++) comma_list_add(&backends, "%s", way->backends[i]->table.name);
    if (c->device == &cpu_device && way->count == way->preferred) loader_list_problems(&problems);
    tn_fail(s, TN_ERROR_UNSUPPORTED, "no backend takes this call in %s on %s (asked: %s)%s%s%s",
            tn_dtype_name(c->job.dtype), c->device->info.name, comma_list_text(&backends),
            c->device->owner ? ", and falling back to the CPU is off (TENON_STRICT)" : "",
            *problems.text ? "; plugins that did not load: " : "", problems.text);
    return (choice){DISPATCH_NONE, NULL, NULL, false};
}

choice dispatch(call *c) {
    tn_scope *s = c->job.scope;
    const tn_op_def *def = &c->job.op->def;
    const route *way = scope_route(s, c->device);
    if (!way) return (choice){DISPATCH_NONE, NULL, NULL, false};
    if (c->has_wide_parameters) return (choice){DISPATCH_DECOMPOSE, NULL, compute_in_f32, false};
    bool named_only =
        s->settings.fallback == TN_FALLBACK_NONE && way->named && !s->activity.adapting;

    const binding *found = first_to_take(c, way, 0, named_only ? way->named : way->preferred);
    if (!found && !named_only) {
        if (is_worth_widening(c, way))
            return (choice){DISPATCH_DECOMPOSE, NULL, compute_in_f32, false};
        bool decomposes_well = def->decompose && def->flags & TN_OP_PREFER_DECOMPOSITION;
        if (!decomposes_well || !way->preferred)
            found = first_to_take(c, way, way->preferred, way->count);
    }
    if (found) return (choice){DISPATCH_KERNEL, found, NULL, false};
    if (s->status != TN_OK) return (choice){DISPATCH_NONE, NULL, NULL, false};
    const bool may_fall_back = c->device->owner && s->settings.fallback == TN_FALLBACK_ANY;
    const bool is_futile = may_fall_back && (!device_has_kernels(c->device) ||
                                             would_narrow(&c->job, c->device->owner));
    if (def->decompose && !is_futile)
        return (choice){DISPATCH_DECOMPOSE, NULL, def->decompose, true};
    if (may_fall_back) return (choice){DISPATCH_FALLBACK, NULL, NULL, false};
    return refuse(c, way, named_only ? way->named : way->count);
}

void dispatch_note_fallback(const call *c) {
    c->device->fallbacks++;
    tn_log_message(c->job.scope, TN_LOG_WARN, "%s in %s falls back from %s to the CPU",
                   c->job.op->def.name, tn_dtype_name(c->job.dtype), c->device->name);
}
