/* The fast path for the commonest call: an elementwise operator without attributes, on contiguous
 * CPU tensors of one dtype and shape, with nothing to tape, record or report. What the rules and
 * dispatch said of the first such call holds for all, so it is kept, and the rest only allocate and
 * run. On a few elements, that is half of the time. */
#include "core/base/process.h"
#include "core/registry/call.h"

/* Kept for good, as routes are. */
typedef struct fast_path {
    const route *cpu_route;
    tn_dtype input_dtype, job_dtype, output_dtype;
    site at; /* without a kernel if these calls must go the long way */
    const struct fast_path *next;
} fast_path;

static bool is_plain(const tn_tensor *t, const tn_tensor *first) {
    if (!t || tensor_device(t) != &cpu_device || t->history || tensor_is_stale(t)) return false;
    const tn_operand *own = &t->operand, *model = &first->operand;
    bool plain = tensor_is_contiguous(t) && own->dtype == model->dtype &&
                 own->shape.rank == model->shape.rank && own->shape.rank > 0 &&
                 (uintptr_t)own->data % sizeof(double) == 0;
    for (int d = 0; plain && d < own->shape.rank; d++)
        plain = own->shape.size[d] == model->shape.size[d] && own->shape.size[d] > 0;
    return plain;
}

const route *fast_path_route(tn_scope *s, const tn_op *op, tn_tensor *const *inputs, int count) {
    const settings *set = &s->settings;
    if (!(op->def.flags & TN_OP_ELEMENTWISE) || op->def.shapes || op->host_inputs || !inputs ||
        count < 1 || count != op->named_inputs || s->recorder || set->autocast || set->observer ||
        set->log_level >= TN_LOG_DEBUG || set->fallback == TN_FALLBACK_NONE)
        return NULL;
    for (int i = 0; i < count; i++)
        if (!is_plain(inputs[i], inputs[0])) return NULL;
    return scope_route(s, &cpu_device);
}

static const fast_path *find(const tn_op *op, const route *cpu_route, tn_dtype dtype) {
    const fast_path *known = atomic_load_explicit(&op->fast_paths, memory_order_acquire);
    while (known && (known->cpu_route != cpu_route || known->input_dtype != dtype))
        known = known->next;
    return known;
}

bool fast_path_take(call *c, tn_scope *s, const tn_op *op, const route *cpu_route,
                    tn_tensor *const *inputs) {
    const fast_path *known = find(op, cpu_route, inputs[0]->operand.dtype);
    if (!known || !known->at.kernel) return false;
    if (!call_init(c, s, op, op->named_inputs, 1)) return true;
    for (int i = 0; i < op->named_inputs; i++) call_set_input(c, i, inputs[i]);
    c->device = &cpu_device;
    c->job.dtype = known->job_dtype;
    tn_operand *output = c->job.outputs[0];
    output->dtype = known->output_dtype;
    output->shape = inputs[0]->operand.shape;
    tensor_set_dense_strides(c->outputs[0], NULL);
    launch_ready(c, &known->at);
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

void fast_path_learn(call *c, const route *cpu_route, tn_tensor *const *inputs) {
    tn_op *op = (tn_op *)c->job.op;
    const tn_dtype dtype = inputs[0]->operand.dtype;
    if (find(op, cpu_route, dtype)) return;
    c->device = &cpu_device;
    const choice chosen = dispatch(c);
    bool direct = chosen.kind == DISPATCH_KERNEL && tn_dtype_bits(c->job.outputs[0]->dtype) >= 8 &&
                  !depends_on_shapes(c, cpu_route, chosen.binding->backend);
    for (int i = 0; i < op->named_inputs; i++) direct &= c->inputs[i] == inputs[i]; /* no casts */
    fast_path *fresh = tn_alloc(c->job.scope, 1, sizeof *fresh);
    if (!fresh) return;
    *fresh = (fast_path){.cpu_route = cpu_route,
                         .input_dtype = dtype,
                         .job_dtype = c->job.dtype,
                         .output_dtype = c->job.outputs[0]->dtype};
    if (direct) fresh->at = (site){chosen.binding->backend, chosen.binding->kernel, NULL, NULL};
    process_lock();
    fresh->next = op->fast_paths;
    op->fast_paths = fresh;
    process_unlock();
}
