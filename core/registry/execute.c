/* Executing a checked call: as a view, by a kernel, by its decomposition, or on the CPU instead. */
#include "core/registry/call.h"

enum { MAX_DEPTH = 200 };

static bool make_view(call *c) {
    tn_scope *s = c->job.scope;
    const tn_op_def *def = &c->job.op->def;
    tn_tensor *output = c->outputs[0];
    int64_t offset = 0;
    if (!tensor_check_shape(s, output->operand.dtype, &output->operand.shape)) return false;
    bool viewed = def->view(&c->job, &offset);
    if (!viewed && def->flags & TN_OP_MAY_COPY) {
        call_set_input(c, 0, copy_contiguous(s, c->inputs[0]));
        viewed = scope_ok(s) && def->view(&c->job, &offset);
    }
    const tn_tensor *base = c->inputs[0];
    if (!viewed) {
        tn_dims strides = tn_strides(base);
        tn_fail(s, TN_ERROR_SHAPE, "%s with strides %s cannot be viewed as %s; use tn_reshape",
                tn_dims_text(&base->operand.shape).text, tn_dims_text(&strides).text,
                tn_dims_text(&output->operand.shape).text);
        return false;
    }
    tensor_attach(output, base->storage, base->offset + offset);
    int bits = tn_dtype_bits(output->operand.dtype);
    if (bits < 8 && (!tensor_is_contiguous(output) || output->offset * bits % 8))
        tn_fail(s, TN_ERROR_DTYPE, "a view of %s must be contiguous and start on a whole byte",
                tn_dtype_name(output->operand.dtype));
    return s->status == TN_OK;
}

/* A scalar on the CPU goes with anything. Within a plan or a decomposition, so does any tensor. */
device *call_find_device(call *c) {
    tn_scope *s = c->job.scope;
    bool lenient = s->activity.in_plan || s->activity.depth || s->activity.mixes_devices,
         has_cpu_scalar = false;
    device *found = NULL;
    for (int i = 0; i < c->job.input_count; i++) {
        const tn_tensor *t = c->inputs[i];
        device *d = tensor_device(t);
        if (!d || d == found || call_is_host_input(c, i)) continue;
        if (d == &cpu_device && t->operand.shape.rank == 0) {
            has_cpu_scalar |= !(t->operand.flags & TN_OPERAND_NUMBER);
        } else if (!found || (lenient && found == &cpu_device)) {
            found = d;
        } else if (!lenient) {
            tn_fail(s, TN_ERROR_DEVICE, "its inputs are on %s and on %s; move one with tn_to",
                    found->info.name, d->info.name);
            return NULL;
        }
    }
    if (found) return found;
    return has_cpu_scalar ? &cpu_device : scope_device(s);
}

static bool agrees(const tn_operand *promised, const tn_operand *given) {
    return promised->dtype == given->dtype && shapes_agree(&promised->shape, &given->shape);
}

static bool lies_in_order(const tn_tensor *t, const int32_t *order) {
    int64_t stride = 1;
    for (int i = tn_ndim(t); i-- > 0; stride *= t->operand.shape.size[order[i]])
        if (t->operand.shape.size[order[i]] > 1 && t->operand.strides[order[i]] != stride)
            return false;
    return true;
}

static tn_tensor *copy_in_order(tn_scope *s, tn_tensor *t, const int32_t *order) {
    tn_tensor *copy = tensor_empty(s, tensor_device(t), t->operand.dtype, &t->operand.shape);
    if (!copy) return NULL;
    tensor_set_dense_strides(copy, order);
    bool was_untaped = s->activity.untaped;
    s->activity.untaped = true;
    copy_into_new(s, copy, t);
    s->activity.untaped = was_untaped;
    return s->status == TN_OK ? copy : NULL;
}

/* To its caller a decomposed operator is like any other: its outputs are new, and laid out so. */
static tn_tensor *as_own_output(call *c, int output, tn_tensor *t) {
    tn_scope *s = c->job.scope;
    if (s->recorder) return t;
    if (tensor_device(t) != c->device) t = tape_copy(s, tensor_move(s, t, c->device), t);
    if (!t || s->activity.in_plan) return t;
    bool is_new = !t->storage->read_only && !(t->operand.flags & TN_OPERAND_NUMBER);
    for (int i = 0; i < c->job.input_count; i++) is_new &= !tn_shares_storage(t, c->inputs[i]);
    for (int i = 0; i < output; i++) is_new &= !tn_shares_storage(t, c->outputs[i]);
    if (is_new && c->job.op->def.flags & TN_OP_KEEPS_ORDER) return t;
    int32_t order[TN_MAX_RANK];
    if (!(c->job.op->def.flags & TN_OP_ELEMENTWISE) || !elementwise_order(c, order))
        return is_new && tensor_is_contiguous(t) ? t : tape_copy(s, copy_contiguous(s, t), t);
    return is_new && lies_in_order(t, order) ? t : tape_copy(s, copy_in_order(s, t, order), t);
}

bool call_decompose(call *c, tn_decomposition *decompose) {
    tn_job *job = &c->job;
    tn_scope *s = job->scope;
    bool evaluated = job->op->def.flags & TN_OP_EVALUATED;
    if (s->activity.depth >= MAX_DEPTH) {
        tn_fail(s, TN_ERROR_UNSUPPORTED, "calls nest over %d deep", MAX_DEPTH);
        return false;
    }
    tn_tensor *few[INLINE_OPERANDS] = {NULL}, **results = few;
    if (job->output_count > INLINE_OPERANDS)
        results = tn_scope_alloc(s, (size_t)job->output_count, sizeof *results);
    for (int i = 0; !evaluated && !s->recorder && i < job->input_count; i++)
        if (c->inputs[i]->operand.shape.rank > 0 && !call_is_host_input(c, i))
            call_set_input(c, i, tensor_move(s, c->inputs[i], c->device));
    if (!scope_ok(s)) return false;
    if (!s->recorder) call_expose_inputs(c);

    if (s->activity.listener) s->activity.listener->decomposition(s->activity.listener, c);
    activity before = s->activity;
    s->activity.depth++;
    if (c->device) s->activity.device = c->device;
    job->data = job->op->def.data;
    tn_status status = decompose(s, job, c->inputs, results);
    s->activity = before;
    if (status != TN_OK) tn_fail(s, status, "its decomposition failed");

    for (int i = 0; i < job->output_count && scope_ok(s); i++) {
        tn_tensor *t = results[i];
        if (!t)
            tn_fail(s, TN_ERROR_PLUGIN, "its decomposition left output %d unset", i);
        else if (!evaluated && !agrees(job->outputs[i], &t->operand))
            tn_fail(s, TN_ERROR_PLUGIN, "its decomposition gave %s %s where its rules give %s %s",
                    tn_dtype_name(t->operand.dtype), tn_dims_text(&t->operand.shape).text,
                    tn_dtype_name(job->outputs[i]->dtype),
                    tn_dims_text(&job->outputs[i]->shape).text);
        else if (!evaluated)
            t = as_own_output(c, i, t);
        if (s->status == TN_OK) call_set_output(c, i, t);
    }
    return s->status == TN_OK;
}

static bool fall_back(call *c) {
    device *home = c->device;
    dispatch_note_fallback(c);
    c->device = &cpu_device;
    c->targets = NULL;
    call_execute(c);
    for (int i = 0; i < c->job.output_count && scope_ok(c->job.scope); i++) {
        tn_tensor *moved = tensor_move(c->job.scope, c->outputs[i], home);
        if (moved) call_set_output(c, i, moved);
    }
    return c->job.scope->status == TN_OK;
}

bool call_execute(call *c) {
    tn_scope *s = c->job.scope;
    const tn_op_def *def = &c->job.op->def;
    if (def->view) return make_view(c);
    if (def->flags & TN_OP_EVALUATED) return call_decompose(c, def->decompose);
    if (!c->device) c->device = call_find_device(c);
    if (!c->device) return false;
    if (launch_if_empty(c)) return s->status == TN_OK;
    for (;;) {
        choice chosen = dispatch(c);
        if (chosen.kind == DISPATCH_DECOMPOSE) return call_decompose(c, chosen.decompose);
        if (chosen.kind == DISPATCH_FALLBACK) return fall_back(c);
        if (chosen.kind == DISPATCH_NONE) return false;
        site at = {chosen.binding->backend, chosen.binding->kernel, NULL, NULL};
        if (launch(c, &at)) return true;
        if (c->decline_count == MAX_DECLINES)
            tn_fail(s, TN_ERROR_UNSUPPORTED, "%d kernels declined these shapes", MAX_DECLINES);
        if (s->status != TN_OK) return false;
        c->declines[c->decline_count++] = at.kernel;
    }
}
