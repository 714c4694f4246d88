/* Checking a call: its inputs' kinds, the dtype rule with its casts, and the shape rule. */
#include "core/registry/call.h"

static bool refuse_input(call *c, int input, tn_status code, const char *problem) {
    word name = op_input_name(c->job.op, input);
    tn_fail(c->job.scope, code, "%.*s %s", name.length, name.text, problem);
    return false;
}

static bool check_kinds(call *c) {
    const tn_op *op = c->job.op;
    bool evaluated = op->def.flags & TN_OP_EVALUATED;
    for (int i = 0; i < c->job.input_count; i++) {
        const tn_tensor *t = c->inputs[i];
        if (t->storage) continue;
        bool in_list = op->has_list && i >= op->named_inputs - 1;
        if (t == &tensor_none && !(op->optional_inputs >> op_slot(op, i) & 1) &&
            !(evaluated && in_list))
            return refuse_input(c, i, TN_ERROR_ARGUMENT, "is missing");
        if (t->operand.flags & TN_OPERAND_SEQUENCE && !evaluated)
            return refuse_input(c, i, TN_ERROR_ARGUMENT, "is a sequence, not a tensor");
        if (t->recording && !c->job.scope->recorder && !c->describing)
            return refuse_input(c, i, TN_ERROR_STATE,
                                "is symbolic, but the scope is not recording");
        if (!t->recording && !t->items && t != &tensor_none && !c->describing &&
            !c->job.scope->activity.in_plan && op != tn_op_find("shape"))
            return refuse_input(c, i, TN_ERROR_STATE,
                                "has no values here: its operator's `saves` does not name it");
    }
    return true;
}

void tn_job_cast(tn_job *job, int input, tn_dtype dtype) {
    call *c = (call *)job;
    if (input < 0 || input >= job->input_count || dtype == TN_DTYPE_DEFAULT) return;
    c->casts[op_slot(job->op, input)] = dtype;
    c->cast_slots |= 1U << op_slot(job->op, input);
}

static tn_dtype promote(tn_job *job, tn_dtype a, tn_dtype b) {
    if (!a || !b || a == b) return a ? a : b;
    tn_dtype both = tn_promote_types(a, b);
    if (!both)
        tn_fail(job->scope, TN_ERROR_DTYPE,
                "%s and %s have no common dtype; convert one with tn_to", tn_dtype_name(a),
                tn_dtype_name(b));
    return both;
}

/* The weaker dtype counts only if it is of a higher kind: bool < integer < float. */
static tn_dtype outrank(tn_job *job, tn_dtype strong, tn_dtype weak) {
    if (!strong || !weak) return strong ? strong : weak;
    if (tn_dtype_in(strong, TN_DTYPES_FLOAT | TN_DTYPES_STORAGE)) return strong;
    return strong == TN_BOOL || tn_dtype_in(weak, TN_DTYPES_FLOAT) ? promote(job, strong, weak)
                                                                   : strong;
}

/* Tensors with dimensions outrank those without, and those outrank plain numbers. */
tn_dtype tn_job_result_type(tn_job *job, int first, int count) {
    tn_dtype ranked = TN_DTYPE_DEFAULT, scalar = ranked, number = ranked;
    for (int i = first; i < first + count && i < job->input_count; i++) {
        const tn_operand *input = job->inputs[i];
        if (input->flags & TN_OPERAND_NUMBER)
            number = promote(job, number, input->dtype == TN_F64 ? TN_F32 : input->dtype);
        else if (input->shape.rank == 0)
            scalar = promote(job, scalar, input->dtype);
        else
            ranked = promote(job, ranked, input->dtype);
    }
    tn_dtype result = outrank(job, ranked, outrank(job, scalar, number));
    return job->scope->status == TN_OK ? result : TN_DTYPE_DEFAULT;
}

static bool run_rule(call *c, tn_rule *rule) {
    tn_status status = rule(&c->job);
    if (status != TN_OK) tn_fail(c->job.scope, status, "its arguments were refused");
    return c->job.scope->status == TN_OK;
}

static bool refuse_dtype(call *c) {
    comma_list allowed = {""};
    for (int dtype = TN_BOOL; tn_dtype_bits((tn_dtype)dtype); dtype++)
        if (tn_dtype_in((tn_dtype)dtype, c->job.op->def.dtypes))
            comma_list_add(&allowed, "%s", tn_dtype_name((tn_dtype)dtype));
    tn_fail(c->job.scope, TN_ERROR_DTYPE, "it does not take %s; expected one of %s",
            tn_dtype_name(c->job.dtype), allowed.text);
    return false;
}

static bool check_types(call *c) {
    tn_job *job = &c->job;
    const tn_op_def *def = &job->op->def;
    job->dtype = job->input_count && job->inputs[0]->dtype ? job->inputs[0]->dtype : TN_F32;
    for (int i = 0; i < job->output_count; i++) job->outputs[i]->dtype = job->dtype;
    if (def->types && !run_rule(c, def->types)) return false;
    for (int i = 1; !def->types && i < job->input_count; i++) {
        tn_dtype dtype = job->inputs[i]->dtype;
        if (dtype && dtype != job->dtype && !call_is_host_input(c, i)) {
            tn_fail(job->scope, TN_ERROR_DTYPE, "its inputs must have one dtype, not %s and %s",
                    tn_dtype_name(job->dtype), tn_dtype_name(dtype));
            return false;
        }
    }
    if (!job->dtype && def->flags & TN_OP_EVALUATED) return true;
    return tn_dtype_in(job->dtype, def->dtypes) || refuse_dtype(c);
}

static tn_tensor *cast(tn_scope *s, tn_tensor *t, tn_dtype dtype) {
    bool is_plain = t->operand.flags & TN_OPERAND_NUMBER || (!s->recorder && !t->history);
    if (is_plain && tensor_device(t) == &cpu_device && t->operand.shape.rank == 0)
        return tensor_pack_on_host(s, t, dtype);
    tn_attr attr = tn_attr_int("dtype", dtype);
    return tn_apply(s, "copy", &t, 1, &attr, 1);
}

static tn_tensor *as_host_input(call *c, int input) {
    tn_scope *s = c->job.scope;
    tn_tensor *t = c->inputs[input];
    if (!tn_dtype_in(t->operand.dtype, TN_DTYPES_INTEGER))
        refuse_input(c, input, TN_ERROR_DTYPE, "must hold integers");
    if (!scope_ok(s) || !t->storage) return t->operand.dtype == TN_I64 ? t : cast(s, t, TN_I64);
    listener_note_read(s, t);
    t = tensor_move(s, t, &cpu_device);
    if (!t || (t->operand.dtype == TN_I64 && tensor_is_contiguous(t) && tensor_is_aligned(t)))
        return t;
    return tensor_pack_on_host(s, t, TN_I64);
}

/* Whether the kernel that will run the call might cast its inputs itself. */
static bool may_leave_casts(const call *c) {
    const tn_scope *s = c->job.scope;
    bool may = c->cast_slots && !s->recorder && !c->describing && !s->activity.in_plan &&
               (c->job.op->def.flags & TN_OP_ELEMENTWISE || c->job.input_count == 1) &&
               !(c->job.op->def.flags & TN_OP_EVALUATED);
    for (int i = 0; may && i < c->job.input_count; i++) {
        const tn_tensor *t = c->inputs[i];
        may =
            t == &tensor_none || (!t->history && tn_dtype_in(t->operand.dtype, TN_DTYPES_COMPUTE));
    }
    return may;
}

/* With `leaves`, only scalars are cast, and the slots of the other casts stay in cast_slots. */
static bool make_casts(call *c, bool leaves) {
    uint32_t left = 0;
    const tn_op *op = c->job.op;
    for (int i = 0; (c->cast_slots | op->host_inputs) && i < c->job.input_count; i++) {
        int slot = op_slot(op, i);
        tn_tensor *t = c->inputs[i];
        if (t == &tensor_none) continue;
        if (op->host_inputs >> slot & 1)
            call_set_input(c, i, as_host_input(c, i));
        else if (!(c->cast_slots >> slot & 1) || c->casts[slot] == t->operand.dtype ||
                 c->describing)
            continue;
        else if (leaves && t->operand.shape.rank > 0)
            left |= 1U << slot;
        else
            call_set_input(c, i, cast(c->job.scope, t, c->casts[slot]));
    }
    if (leaves) c->cast_slots = left;
    return c->job.scope->status == TN_OK;
}

static bool kernel_casts(call *c) {
    device *before = c->device;
    c->device = call_find_device(c);
    choice chosen = c->device ? dispatch(c) : (choice){DISPATCH_NONE, NULL, NULL, false};
    c->device = before;
    c->job.data = c->job.op->def.data;
    return chosen.kind == DISPATCH_KERNEL && chosen.binding->kernel->flags & TN_KERNEL_CASTS;
}

static bool broadcast_inputs(call *c) {
    tn_job *job = &c->job;
    tn_dims *shape = &job->outputs[0]->shape;
    shape->rank = 0;
    for (int i = 0; i < job->input_count; i++) {
        const tn_dims *other = &job->inputs[i]->shape;
        if (other->rank == 0 || call_is_host_input(c, i) || tn_dims_equal(shape, other)) continue;
        if (shape->rank == 0)
            *shape = *other;
        else if (tn_broadcast_shapes(job->scope, shape, other) != TN_OK)
            return false;
    }
    for (int i = 1; i < job->output_count; i++) job->outputs[i]->shape = *shape;
    return true;
}

/* What a rule gave must be a possible shape. */
static bool check_output(tn_scope *s, const tn_operand *output) {
    if (output->shape.rank == TN_UNKNOWN) return true;
    int64_t count = tn_dims_product(&output->shape);
    if (count > 0 && count < INT32_MAX && tn_dtype_bits(output->dtype)) return true;
    return tensor_check_open_shape(s, output->dtype, &output->shape);
}

static bool check_shapes(call *c) {
    tn_job *job = &c->job;
    const tn_op_def *def = &job->op->def;
    for (int i = 0; i < job->input_count && !(def->flags & TN_OP_EVALUATED); i++)
        if (job->inputs[i]->shape.rank == TN_UNKNOWN) return true;
    if (def->flags & TN_OP_ELEMENTWISE && !broadcast_inputs(c)) return false;
    if (def->shapes && !run_rule(c, def->shapes)) return false;
    for (int i = 0; i < job->output_count; i++)
        if (!check_output(job->scope, job->outputs[i])) return false;
    return true;
}

bool call_check(call *c) {
    c->job.data = c->job.op->def.data;
    if (!check_kinds(c) || !check_types(c)) return false;
    bool leaves = may_leave_casts(c);
    if (!make_casts(c, leaves) || !check_shapes(c)) return false;
    return !leaves || !c->cast_slots || kernel_casts(c) || make_casts(c, false);
}

bool call_is_fully_known(const call *c) {
    for (int i = 0; i < c->job.input_count; i++) {
        const tn_operand *input = c->job.inputs[i];
        if (input->shape.rank < 0) return false;
        bool takes_any = i < 64 && c->job.op->def.any_size_inputs >> i & 1;
        for (int j = 0; j < input->shape.rank; j++)
            if (input->shape.size[j] < 0 && !takes_any) return false;
        if (call_is_host_input(c, i) && c->inputs[i]->recording && !input->data) return false;
    }
    return true;
}

tn_status tn_job_host_ints(const tn_job *job, int input, tn_dims *values, uint32_t *known) {
    const tn_tensor *t = ((const call *)job)->inputs[input];
    int64_t count = tn_numel(t);
    const int64_t *data = t->known ? t->known->operand.data : t->operand.data;
    uint32_t mask = 0;
    if (count > TN_MAX_RANK) {
        word name = job->op ? op_input_name(job->op, input) : word_of("an input");
        tn_fail(job->scope, TN_ERROR_SHAPE, "%.*s has over %d values", name.length, name.text,
                TN_MAX_RANK);
        count = 0;
    }
    values->rank = (int32_t)count;
    for (int i = 0; i < count; i++) {
        bool is_known = data && !(t->partly_known && data[i] == UNKNOWN_ELEMENT);
        values->size[i] = is_known ? data[i] : TN_UNKNOWN;
        mask |= (uint32_t)is_known << i;
    }
    if (known) *known = mask;
    return job->scope->status;
}
