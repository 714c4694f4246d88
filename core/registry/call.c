/* The one call: its arguments, and its beginning and end. */
#include "core/registry/call.h"

#include <string.h>

bool call_init(call *c, tn_scope *s, const tn_op *op, int input_count, int output_count) {
    memset(c, 0, offsetof(call, declines));
    tn_tensor **tensors = c->inline_tensors;
    tn_operand **operands = c->inline_operands;
    c->job.size = sizeof c->job;
    c->job.scope = s;
    c->job.op = op;
    c->job.attrs = c->attrs;
    size_t count = (size_t)input_count + (size_t)output_count;
    if (count > INLINE_OPERANDS) {
        tensors = tn_scope_alloc(s, count, sizeof *tensors);
        operands = tn_scope_alloc(s, count, sizeof *operands);
        if (!tensors || !operands) return false;
    }
    c->inputs = tensors;
    c->outputs = tensors + input_count;
    c->job.inputs = (const tn_operand *const *)operands;
    c->job.outputs = operands + input_count;
    c->job.input_count = input_count;
    c->job.output_count = output_count;
    for (int i = 0; i < input_count; i++) call_set_input(c, i, &tensor_none);
    for (int i = 0; i < output_count; i++) {
        tn_tensor *output = tensor_new(s, TN_F32);
        if (!output) return false;
        call_set_output(c, i, output);
    }
    return true;
}

bool call_begin(call *c, tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                const tn_attr *attrs, int attr_count, int output_count) {
    c->job.scope = s;
    c->job.op = op;
    int fixed = op->named_inputs - op->has_list;
    if (input_count < 0 || (input_count && !inputs) || attr_count < 0 || (attr_count && !attrs))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "a list of inputs or attributes is NULL or of negative length");
    else if (input_count > fixed && !op->has_list)
        tn_fail(s, TN_ERROR_ARGUMENT, "expected at most %d inputs (%s), got %d", fixed,
                op->def.inputs, input_count);
    else if (op->def.output_count < 0 ? output_count < 0 : output_count != op->def.output_count)
        tn_fail(s, TN_ERROR_ARGUMENT, "it gives %d outputs, not %d", op->def.output_count,
                output_count);
    if (s->status != TN_OK ||
        !call_init(c, s, op, input_count > fixed ? input_count : fixed, output_count))
        return false;
    for (int i = 0; i < input_count; i++) {
        if (!inputs[i]) {
            word name = op_input_name(op, i);
            tn_fail(s, TN_ERROR_ARGUMENT,
                    "%.*s is NULL; did an earlier call fail? (an absent tensor is TN_NONE)",
                    name.length, name.text);
            return false;
        }
        call_set_input(c, i, inputs[i]);
    }
    return !attr_count || call_take_attrs(c, attrs, attr_count);
}

static tn_tensor *autocast(tn_scope *s, const tn_op *op, tn_tensor *t) {
    tn_dtype dtype = t->operand.dtype;
    bool narrows = op->def.flags & TN_OP_AUTOCAST_NARROW && dtype == TN_F32;
    bool widens = op->def.flags & TN_OP_AUTOCAST_WIDE && (dtype == TN_F16 || dtype == TN_BF16);
    tn_attr attr = tn_attr_int("dtype", narrows ? s->settings.autocast : TN_F32);
    return narrows || widens ? tn_apply(s, "copy", &t, 1, &attr, 1) : t;
}

bool call_resolve(call *c) {
    tn_scope *s = c->job.scope;
    bool casts = s->settings.autocast && !s->activity.depth && !s->activity.in_plan;
    for (int i = 0; i < c->job.input_count && s->status == TN_OK; i++) {
        tn_tensor *t = c->inputs[i];
        if (s->recorder)
            call_set_input(c, i, scope_recorder(s)->current(s, t));
        else if (tensor_is_stale(t) && t->base->history && scope_tapes(s))
            tensor_tape(t)->refresh(s, t);
        if (casts) call_set_input(c, i, autocast(s, c->job.op, c->inputs[i]));
    }
    return s->status == TN_OK;
}

/* A write through a view changes its base too, which a graph and the tape both have to know. */
static void note_view(const call *c, tn_tensor *parent) {
    tn_scope *s = c->job.scope;
    tn_tensor *view = c->outputs[0];
    if (s->recorder) {
        scope_recorder(s)->view(s, view, parent);
        view->detached = parent->detached || c->job.op->def.flags & TN_OP_STOPS_GRADIENT;
    } else if (view->storage == parent->storage && !s->activity.untaped && !s->activity.in_plan &&
               !(c->job.op->def.flags & TN_OP_STOPS_GRADIENT)) {
        tensor_set_base(view, parent);
    }
}

tn_status call_finish(call *c, uint64_t mark, tn_tensor **outputs, int output_count) {
    tn_scope *s = c->job.scope;
    if (s->status != TN_OK) {
        tn_fail_context(s, "%s", c->job.op->def.name);
        return scope_drop_since(s, mark, outputs, output_count);
    }
    for (int i = 0; i < output_count; i++) outputs[i] = c->outputs[i];
    bool made_only_its_output = output_count == 1 && s->serial == mark + 1 &&
                                s->owned.at[s->owned.count - 1].object == outputs[0];
    return made_only_its_output ? TN_OK : scope_drop_since(s, mark, outputs, output_count);
}

tn_status tn_call(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                  const tn_attr *attrs, int attr_count, tn_tensor **outputs, int output_count) {
    if (!scope_needs(s, op, "call", "the operator") ||
        (output_count && !scope_needs(s, outputs, op->def.name, "the list of outputs"))) {
        for (int i = 0; outputs && i < output_count; i++) outputs[i] = NULL;
        return tn_scope_status(s);
    }
    uint64_t mark = s->serial;
    call c;
    plain_call plain = {0};
    if (!attr_count && output_count == 1) plain = fast_path_key(s, op, inputs, input_count);
    if (plain.cpu_route && fast_path_take(&c, s, op, plain, inputs))
        return call_finish(&c, mark, outputs, 1);
    if (call_begin(&c, s, op, inputs, input_count, attrs, attr_count, output_count) &&
        call_resolve(&c) && call_check(&c)) {
        if (plain.cpu_route) fast_path_learn(&c, plain, inputs);
        if (scope_ok(s) && call_route(&c) && op->def.view) note_view(&c, inputs[0]);
    }
    return call_finish(&c, mark, outputs, output_count);
}

tn_tensor *tn_apply(tn_scope *s, const char *name, tn_tensor *const *inputs, int input_count,
                    const tn_attr *attrs, int attr_count) {
    tn_tensor *output = NULL;
    const tn_op *op = scope_ok(s) ? op_require(s, name) : NULL;
    if (op) tn_call(s, op, inputs, input_count, attrs, attr_count, &output, 1);
    return output;
}
