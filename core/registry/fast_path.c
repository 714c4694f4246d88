/* The fast path for the commonest call: an elementwise operator without attributes, on numbers and
 * contiguous CPU tensors, with nothing to tape, record or report. What the rules and dispatch said
 * of the first call on inputs of the same kinds holds for all, so it is kept, and the rest only
 * allocate and run. On a few elements, that is half of the time. */
#include "core/base/process.h"
#include "core/registry/call.h"

enum { MAX_INPUTS = 3 };

/* Kept for good, as routes are. */
typedef struct fast_path {
    plain_call key;
    tn_dtype job_dtype, output_dtype, input_dtypes[MAX_INPUTS]; /* scalars are cast to theirs */
    site at; /* without a kernel if these calls must go the long way */
    const struct fast_path *next;
} fast_path;

plain_call fast_path_key(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int count) {
    const settings *set = &s->settings;
    if (!(op->def.flags & TN_OP_ELEMENTWISE) || op->def.shapes || op->host_inputs || !inputs ||
        count > MAX_INPUTS || count != op->named_inputs || s->recorder || set->autocast ||
        set->observer || set->log_level >= TN_LOG_DEBUG || set->fallback == TN_FALLBACK_NONE)
        return (plain_call){0};
    uint32_t kinds = 0, all_numbers = TN_OPERAND_NUMBER;
    for (int i = 0; i < count; i++) {
        const tn_tensor *t = inputs[i];
        if (!t || tensor_device(t) != &cpu_device || t->history || tensor_is_stale(t) ||
            !tensor_is_contiguous(t) || (uintptr_t)t->operand.data % sizeof(double))
            return (plain_call){0};
        const uint32_t strength = t->operand.flags & TN_OPERAND_NUMBER ? 0 : tn_ndim(t) ? 2 : 1;
        kinds = kinds << 10 | (uint32_t)t->operand.dtype << 2 | strength;
        all_numbers &= t->operand.flags;
    }
    return (plain_call){all_numbers ? NULL : scope_route(s, &cpu_device), kinds};
}

static const fast_path *find(const tn_op *op, plain_call key) {
    const fast_path *known = atomic_load_explicit(&op->fast_paths, memory_order_acquire);
    while (known && (known->key.cpu_route != key.cpu_route || known->key.kinds != key.kinds))
        known = known->next;
    return known;
}

/* Describes `x` in a shape of no lower rank. False if it does not broadcast to that. */
static bool expand(tn_operand *view, const tn_operand *x, const tn_dims *shape) {
    *view = (tn_operand){sizeof *view, x->dtype, .data = x->data, .shape = *shape};
    for (int own = 0, d = shape->rank - x->shape.rank; d < shape->rank; own++, d++) {
        if (x->shape.size[own] == 1) continue;
        if (x->shape.size[own] != shape->size[d]) return false;
        view->strides[d] = x->strides[own];
    }
    return true;
}

bool fast_path_take(call *c, tn_scope *s, const tn_op *op, plain_call key,
                    tn_tensor *const *inputs) {
    const fast_path *known = find(op, key);
    if (!known || !known->at.kernel) return false;
    const tn_dims *shape = &inputs[0]->operand.shape;
    for (int i = 1; i < op->named_inputs; i++)
        if (inputs[i]->operand.shape.rank > shape->rank) shape = &inputs[i]->operand.shape;
    for (int d = 0; d < shape->rank; d++)
        if (shape->size[d] == 0) return false;

    /* An input that is expanded or cast has no tensor, which a listener would need. */
    tn_operand views[MAX_INPUTS];
    const tn_operand *operands[MAX_INPUTS];
    uint64_t scalars[MAX_INPUTS];
    for (int i = 0; i < op->named_inputs; i++) {
        const tn_operand *x = operands[i] = &inputs[i]->operand;
        if (x->dtype == known->input_dtypes[i] && tn_dims_equal(&x->shape, shape)) continue;
        if (s->activity.listener || !(known->at.kernel->flags & TN_KERNEL_STRIDED) ||
            !expand(&views[i], x, shape))
            return false;
        operands[i] = &views[i];
        if (x->dtype == known->input_dtypes[i]) continue;
        weights_expose(s, inputs[i]->storage);
        views[i].dtype = known->input_dtypes[i];
        tn_convert(views[i].data = &scalars[i], views[i].dtype, x->data, x->dtype, 1);
    }
    if (!call_init(c, s, op, op->named_inputs, 1)) return true;
    for (int i = 0; i < op->named_inputs; i++) c->inputs[i] = inputs[i];
    c->job.inputs = operands;
    c->device = &cpu_device;
    c->job.dtype = known->job_dtype;
    c->job.outputs[0]->dtype = known->output_dtype;
    c->job.outputs[0]->shape = *shape;
    tensor_set_dense_strides(c->outputs[0], NULL);
    launch_ready(c, &known->at);
    c->job.inputs = NULL;
    return true;
}

/* A kernel with state, or one that looks at each call, may answer otherwise for another shape. */
static bool depends_on_shapes(const call *c, const route *cpu_route, const backend *chosen) {
    for (int i = 0; i < cpu_route->count; i++) {
        if (backend_is_narrow(cpu_route->backends[i])) return true; /* or at another precision */
        for (const binding *b = op_bindings(c->job.scope, c->job.op); b; b = b->next)
            if (b->backend == cpu_route->backends[i] &&
                (b->kernel->accepts || b->kernel->prepare || b->kernel->reshape))
                return true;
        if (cpu_route->backends[i] == chosen) break;
    }
    return false;
}

void fast_path_learn(call *c, plain_call key, tn_tensor *const *inputs) {
    tn_op *op = (tn_op *)c->job.op;
    fast_path *fresh = find(op, key) ? NULL : tn_alloc(c->job.scope, 1, sizeof *fresh);
    if (!fresh) return;
    c->device = &cpu_device;
    const choice chosen = dispatch(c);
    bool direct = chosen.kind == DISPATCH_KERNEL && tn_dtype_bits(c->job.outputs[0]->dtype) >= 8 &&
                  !depends_on_shapes(c, key.cpu_route, chosen.binding->backend);
    *fresh = (fast_path){key, c->job.dtype, .output_dtype = c->job.outputs[0]->dtype};
    for (int i = 0; i < op->named_inputs; i++) {
        fresh->input_dtypes[i] = c->job.inputs[i]->dtype;
        direct &= (c->inputs[i] == inputs[i] || tn_ndim(inputs[i]) == 0) &&
                  tn_dtype_bits(fresh->input_dtypes[i]) >= 8;
    }
    if (direct) fresh->at = (site){chosen.binding->backend, chosen.binding->kernel, NULL, NULL};
    process_lock();
    fresh->next = op->fast_paths;
    op->fast_paths = fresh;
    process_unlock();
}
