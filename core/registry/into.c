/* Calls that write into tensors that already exist. */
#include <string.h>

#include "core/registry/call.h"

/* `from` has the shape of `to`, is on its device, and does not overlap it. */
static void copy_on_device(tn_scope *s, tn_tensor *to, tn_tensor *from) {
    tn_attr dtype =
        tn_attr_int("dtype", to->operand.dtype == from->operand.dtype ? 0 : to->operand.dtype);
    const tn_op *copy = op_require(s, "copy");
    call c;
    if (!copy || !call_begin(&c, s, copy, &from, 1, &dtype, 1, 1) || !call_check(&c)) return;
    c.device = tensor_device(to);
    c.targets = &to;
    choice chosen = dispatch(&c);
    if (chosen.kind == DISPATCH_KERNEL) {
        site at = {chosen.binding->backend, chosen.binding->kernel, NULL, NULL};
        if (launch(&c, &at)) return;
    }
    if (!scope_ok(s)) return;
    if (c.device->owner) dispatch_note_fallback(&c);
    tensor_write(s, to, tensor_move(s, from, &cpu_device));
}

tn_status copy_into(tn_scope *s, tn_tensor *to, tn_tensor *from) {
    const tn_dims *shape = &to->operand.shape;
    device *d = tensor_device(to);
    if (tn_numel(to) == 0) return s->status;
    if (tensors_overlap(to, from)) {
        if (tensors_are_same_view(to, from)) return s->status;
        from = copy_contiguous(s, from);
    }
    if (from && tn_dtype_bits(from->operand.dtype) < 8 &&
        !tn_dims_equal(&from->operand.shape, shape))
        from = tensor_pack_on_host(s, tensor_move(s, from, &cpu_device), TN_F32);
    if (!from) return s->status;

    bool is_plain = tensor_is_contiguous(to) && from->operand.dtype == to->operand.dtype &&
                    tn_dims_equal(&from->operand.shape, shape);
    if (is_plain && d->owner && tensor_device(from) == &cpu_device)
        return tensor_write(s, to, from);
    from = broadcast_view(s, tensor_move(s, from, d), shape, NULL);
    if (from && !tensor_is_aligned(from)) return tensor_write(s, to, from);
    if (from) copy_on_device(s, to, from);
    return s->status;
}

tn_status copy_into_new(tn_scope *s, tn_tensor *to, tn_tensor *from) {
    bool before = s->activity.fills_new;
    s->activity.fills_new = true;
    copy_into(s, to, from);
    s->activity.fills_new = before;
    return s->status;
}

bool check_writable(tn_scope *s, const tn_tensor *target) {
    if (!tensor_check_real(s, target, NULL)) return false;
    if (target->storage->read_only)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "the tensor to write is read-only; write to a tn_clone of it");
    else if (tensor_overlaps_itself(target))
        tn_fail(
            s, TN_ERROR_ARGUMENT,
            "the tensor to write is expanded, so its elements share memory; write to a tn_clone "
            "of it");
    return s->status == TN_OK;
}

static bool is_copy_call(const call *c) { return strcmp(c->job.op->def.name, "copy") == 0; }

static int kind_of(tn_dtype dtype) {
    if (dtype == TN_BOOL) return 0;
    return tn_dtype_in(dtype, TN_DTYPES_INTEGER) ? 1 : 2;
}

bool check_fit(const call *c, const tn_tensor *target, const tn_tensor *result) {
    tn_scope *s = c->job.scope;
    bool is_copy = is_copy_call(c);
    tn_dims shape = result->operand.shape;
    if (is_copy) tn_broadcast_shapes(s, &shape, &target->operand.shape);
    if (!shapes_agree(&shape, &target->operand.shape))
        tn_fail(s, TN_ERROR_SHAPE, "the result has shape %s, but the tensor to write has %s",
                tn_dims_text(&result->operand.shape).text,
                tn_dims_text(&target->operand.shape).text);
    else if (!is_copy && kind_of(result->operand.dtype) > kind_of(target->operand.dtype))
        tn_fail(s, TN_ERROR_DTYPE, "the result is %s, which cannot be written to a tensor of %s",
                tn_dtype_name(result->operand.dtype), tn_dtype_name(target->operand.dtype));
    return s->status == TN_OK;
}

bool kernel_may_write(const call *c, tn_tensor *const *targets) {
    const uint32_t flags = c->job.op->def.flags;
    for (int i = 0; i < c->job.output_count; i++) {
        const tn_tensor *target = targets[i];
        if (!tensor_is_contiguous(target) || tensor_device(target) != c->device ||
            target->operand.dtype != c->job.outputs[i]->dtype ||
            !tn_dims_equal(&target->operand.shape, &c->job.outputs[i]->shape))
            return false;
        for (int j = 0; j < c->job.input_count; j++)
            if (tensors_overlap(target, c->inputs[j]) &&
                !((flags & TN_OP_ELEMENTWISE || (flags & TN_OP_UPDATES_INPUT && j == 0)) &&
                  tensors_are_same_view(target, c->inputs[j])))
                return false;
    }
    return true;
}

static void compute_into(call *c, tn_tensor *const *targets) {
    tn_scope *s = c->job.scope;
    bool is_copy = is_copy_call(c);

    if (is_copy && (!c->attributes || c->job.outputs[0]->dtype == targets[0]->operand.dtype)) {
        c->outputs[0] = c->inputs[0];
    } else {
        if (!(c->job.op->def.flags & TN_OP_EVALUATED)) {
            c->device = call_find_device(c);
            if (!c->device) return;
        }
        if (kernel_may_write(c, targets)) c->targets = targets;
        if (!call_execute(c)) return;
    }
    bool was_finishing = scope_begin_finishing(s);
    for (int i = 0; i < c->job.output_count; i++) {
        tn_tensor *result = c->outputs[i];
        if (result != targets[i] &&
            (!tensor_check_real(s, result, NULL) || !check_fit(c, targets[i], result) ||
             copy_into(s, targets[i], result) != TN_OK))
            break;
        targets[i]->storage->version++;
    }
    s->activity.finishing = was_finishing;
}

static void write_results(call *c, tn_tensor *const *targets) {
    tn_scope *s = c->job.scope;
    const tape_interface *tape = call_tape(c);
    for (int i = 0; i < c->job.output_count; i++) {
        const tn_tensor *target = targets[i];
        if ((!(s->recorder && tn_is_symbolic(target)) && !check_writable(s, target)) ||
            !check_fit(c, target, c->outputs[i]))
            return;
        if (!tape && scope_tapes(s)) tape = tensor_tape(target);
    }
    if (s->recorder) {
        if (!call_route(c)) return;
        for (int i = 0; i < c->job.output_count && scope_ok(s); i++)
            scope_recorder(s)->write(s, targets[i], c->outputs[i]);
    } else if (tape) {
        tape->call_into(c, targets);
    } else {
        compute_into(c, targets);
    }
}

/* A write to a leaf's gradient is not taped: a history that led back to the leaf would keep both
 * alive for ever. */
static bool is_in_gradient(const tn_tensor *t) {
    return t && (t->is_gradient || (t->base && t->base->is_gradient && !t->detached));
}

tn_status tn_call_into(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                       const tn_attr *attrs, int attr_count, tn_tensor *const *outputs,
                       int output_count) {
    if (!scope_needs(s, op, "call_into", "the operator") ||
        !scope_needs(s, outputs, op->def.name, "the list of outputs"))
        return tn_scope_status(s);
    uint64_t mark = s->serial;
    call c;
    bool was_untaped = s->activity.untaped;
    for (int i = 0; i < output_count; i++) s->activity.untaped |= is_in_gradient(outputs[i]);
    if (call_begin(&c, s, op, inputs, input_count, attrs, attr_count, output_count) &&
        call_resolve(&c) && call_check(&c))
        write_results(&c, outputs);
    s->activity.untaped = was_untaped;
    return call_finish(&c, mark, NULL, 0);
}
