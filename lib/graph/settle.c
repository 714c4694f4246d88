/* Working out small values while recording. Sizes and bounds are tensors, so shape rules depend on
 * this: a reshape to cat(shape(x)[0], 12, 64) has two known sizes even if the first is not. */
#include "lib/graph/graph.h"
#include "lib/graph/shadow.h"

enum { MOST_SETTLED = 64, MOST_READ = 1024, MOST_OPERANDS = 32 };

bool compute_ahead(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int input_count,
                   const tn_attr *attrs, int attr_count, tn_tensor **outputs, int output_count) {
    /* A fault of earlier work on a device is not this call's, and must not be forgotten with it. */
    for (int i = 0; i < input_count; i++)
        if (inputs[i]->storage && tensor_report_faults(s, inputs[i]) != TN_OK) return false;
    struct recorder *recorder = s->recorder;
    tn_observer *observer = s->settings.observer;
    activity before = s->activity;
    s->recorder = NULL;
    s->settings.observer = NULL;
    s->activity = (activity){
        .device = &cpu_device, .adapting = true, .untaped = true, .depth = 1, .step = -1};
    tn_status status =
        tn_call(s, op, inputs, input_count, attrs, attr_count, outputs, output_count);
    s->recorder = recorder;
    s->settings.observer = observer;
    s->activity = before;
    /* The call may lie in a branch that never runs; if it does run, it will fail then. */
    if (status != TN_OK && status != TN_ERROR_MEMORY && status != TN_ERROR_CANCELLED)
        scope_forget_error(s);
    for (int i = 0; status == TN_OK && i < output_count; i++) {
        /* A view of something writable is copied instead, when a graph takes it. */
        if (object_is_unshared(outputs[i]->storage)) outputs[i]->storage->read_only = true;
    }
    return status == TN_OK;
}

static void set_known(tn_tensor *t, tn_tensor *known, bool maybe_partly) {
    if (!known) return;
    known->storage->read_only = true;
    bool any_known = tn_numel(known) == 0 || !maybe_partly, any_unknown = false;
    for (int64_t i = 0; maybe_partly && i < tn_numel(known); i++) {
        bool unknown = ((const int64_t *)known->operand.data)[i] == UNKNOWN_ELEMENT;
        any_unknown |= unknown;
        any_known |= !unknown;
    }
    if (!any_known) return;
    t->known = object_retain(known);
    t->partly_known = any_unknown;
    if (!any_unknown) t->operand.data = known->operand.data;
}

static void settle_shape(call *c) {
    tn_dims shape = tn_shape(c->inputs[0]);
    if (shape.rank < 0) return;
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] == TN_UNKNOWN) shape.size[i] = UNKNOWN_ELEMENT;
    set_known(c->outputs[0], tn_ints(c->job.scope, shape.size, shape.rank), true);
}

static bool is_small(const tn_tensor *t, int64_t most) {
    for (int i = 0; i < tn_ndim(t); i++)
        if (tn_size(t, i) == TN_UNKNOWN) return false;
    return tn_ndim(t) >= 0 && tn_numel(t) <= most;
}

/* Whether the operator only carries this input's elements along, so that unknown ones may pass. */
static bool is_carried(const call *c, int input) {
    const tn_op *op = c->job.op;
    bool moves = op->def.view || op->def.flags & TN_OP_MOVES_ELEMENTS;
    return moves && op_slot(op, input) == 0 && c->inputs[input]->operand.dtype == TN_I64;
}

static tn_tensor *all_unknown(tn_scope *s, const tn_dims *shape) {
    tn_tensor *t = tensor_empty(s, &cpu_device, TN_I64, shape);
    for (int64_t i = 0; i < tn_numel(t); i++) ((int64_t *)t->operand.data)[i] = UNKNOWN_ELEMENT;
    return t;
}

void settle_outputs(call *c) {
    const tn_job *job = &c->job;
    tn_scope *s = job->scope;
    if (job->op == tn_op_find("shape")) settle_shape(c);
    if (job->op->def.flags & (TN_OP_EVALUATED | TN_OP_NEVER_FOLD) ||
        job->input_count > MOST_OPERANDS || job->output_count > MOST_OPERANDS)
        return;
    for (int i = 0; i < job->output_count; i++)
        if (!is_small(c->outputs[i], MOST_SETTLED)) return;
    bool partly = false, informed = job->input_count == 0;
    for (int i = 0; i < job->input_count; i++) {
        tn_tensor *t = c->inputs[i];
        if (!is_small(t, MOST_READ) || (t->storage && t->storage->device->owner)) return;
        bool settled = t == &tensor_none || tensor_known_value(t);
        if (!settled && !is_carried(c, i)) return;
        partly |= !settled;
        informed |= op_slot(job->op, i) == 0 && (settled || t->known);
    }
    if (!informed) return;

    tn_tensor *inputs[MOST_OPERANDS], *outputs[MOST_OPERANDS];
    for (int i = 0; i < job->input_count; i++) {
        tn_tensor *t = c->inputs[i];
        inputs[i] = !t->recording ? t : t->known ? t->known : all_unknown(s, &t->operand.shape);
    }
    if (!compute_ahead(s, job->op, inputs, job->input_count, job->attrs, job->attr_count, outputs,
                       job->output_count))
        return;
    for (int i = 0; i < job->output_count; i++)
        set_known(c->outputs[i], tensor_pack_on_host(s, outputs[i], outputs[i]->operand.dtype),
                  partly);
}
