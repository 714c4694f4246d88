/* Readying each step: its constants where and how its kernel wants them, packed, and
 * its subplans. */
#include <string.h>

#include "lib/plan/plan.h"

/* A constant of up to so many elements that goes to no particular kernel stays on the host. */
enum { MOST_LEFT_ON_HOST = 64 };

static void evict(tn_scope *s, tn_tensor *constant) {
    storage_evict(s, constant->storage, constant->operand.data,
                  dtype_bytes(constant->operand.dtype, tensor_span(constant)));
}

/* `copy` is dense, and has the strides that the original had. */
static void copy_back(void *copy, void *original) {
    const tn_tensor *t = copy;
    memcpy(original, t->operand.data, dtype_bytes(t->operand.dtype, tn_numel(t)));
}

/* A copy that was made only to align a weight stands for it. */
static void replace_by_copy(tn_scope *s, tn_tensor *original, tn_tensor *copy) {
    const tn_operand *from = &original->operand, *to = &copy->operand;
    if (!to->data || !tensor_is_dense(original) ||
        memcmp(from->strides, to->strides, (size_t)to->shape.rank * sizeof *to->strides) != 0)
        return;
    weights_replace(
        s, original->storage, from->data, dtype_bytes(from->dtype, tn_numel(original)),
        &(tn_packing){sizeof(tn_packing), object_retain(copy), copy_back, object_release, 0, 0});
}

/* A handle of the step's own, which says that it is constant. */
static tn_tensor *place_constant(tn_scope *s, tn_plan *plan, const step *own, int input,
                                 bool is_host_input) {
    int index = own->inputs[input];
    tn_tensor *original = graph_tensor(plan->graph, index), *t = original;
    uint32_t flags = own->site.kernel ? own->site.kernel->flags : TN_KERNEL_STRIDED;
    if (own->info.kind != TN_STEP_CLAIM && own->node->op->def.flags & TN_OP_ELEMENTWISE)
        flags |= TN_KERNEL_STRIDED;
    bool moves = !is_host_input && own->device->owner &&
                 (own->info.kind != TN_STEP_CORE || tn_numel(original) > MOST_LEFT_ON_HOST);
    if (moves)
        t = plan_upload(s, plan, t, own->device, flags);
    else if (!is_host_input)
        t = adapt(s, t, &cpu_device, own->device->owner ? flags | TN_KERNEL_UNALIGNED : flags);
    if (t && plan->settings->guards && own->site.kernel && own->site.kernel->prepare)
        t = guard_copy_constant(s, t);
    if (t != original) evict(s, original);
    if (t && t != original && !moves) {
        t->storage->read_only = true;
        if (!own->site.kernel || !own->site.kernel->prepare) replace_by_copy(s, original, t);
    }
    t = t ? tensor_view(s, t, &t->operand.shape, t->operand.strides, t->offset) : NULL;
    if (t)
        t->operand.flags |= (original->operand.flags & TN_OPERAND_NUMBER) |
                            (own->site.kernel ? TN_OPERAND_CONSTANT : 0);
    return t;
}

/* What is left of a constant that the kernel has packed. */
static void give_up_memory(tn_scope *s, tn_plan *plan, tn_tensor *constant) {
    if (plan->settings->guards && plan_hold(s, plan, constant->storage))
        guard_spoil_constant(s, constant);
    if (constant->operand.data) evict(s, constant);
    if (constant->operand.buffer) plan_end_upload(plan, constant->storage);
    tensor_give_up_memory(constant);
}

bool claim_call_init(call *c, tn_scope *s, const tn_plan *plan, const step *claim) {
    const tn_node *model = claim->node;
    if (!call_init(c, s, model ? model->op : NULL, claim->input_count, claim->output_count))
        return false;
    c->claimed = true;
    c->host_inputs = claim->host_inputs;
    c->job.attrs = model ? model->attrs : NULL;
    c->job.attr_count = model ? model->attr_count : 0;
    int first = model && model->input_count ? model->inputs[0]
                : claim->input_count        ? claim->inputs[0]
                                            : claim->outputs[0];
    c->job.dtype = graph_tensor(plan->graph, first)->operand.dtype;
    for (int i = 0; i < claim->output_count; i++) {
        const tn_operand *output = &graph_tensor(plan->graph, claim->outputs[i])->operand;
        c->job.outputs[i]->dtype = output->dtype;
        c->job.outputs[i]->shape = output->shape;
    }
    return true;
}

static void prepare_kernel(tn_scope *s, tn_plan *plan, step *own) {
    const tn_graph *graph = plan->graph;
    bool is_claim = own->info.kind == TN_STEP_CLAIM;
    call c;
    if (!(is_claim ? claim_call_init(&c, s, plan, own)
                   : node_describe(&c, s, graph, own->node, NULL)))
        return;
    for (int i = 0; i < own->input_count; i++)
        call_set_input(&c, i,
                       own->constants[i] ? own->constants[i] : graph_tensor(graph, own->inputs[i]));
    c.device = own->device;
    c.job.prepared = own->site.prepared;
    if (!(c.consumed = tn_scope_alloc(s, (size_t)own->input_count, sizeof *c.consumed))) return;
    launch_callback(&c, &own->site, own->site.kernel->prepare);
    own->site.prepared = c.job.prepared;
    if (tn_fail_context(s, "%s", own->info.name) != TN_OK) return;
    bool is_broadcast_later = !is_claim && own->node->op->def.flags & TN_OP_ELEMENTWISE;
    for (int i = 0; i < own->input_count && !is_broadcast_later; i++)
        if (c.consumed[i] && own->constants[i] && !call_is_host_input(&c, i))
            give_up_memory(s, plan, own->constants[i]);
}

static void plan_subgraphs(tn_scope *s, tn_plan *plan, step *own) {
    tn_attr *attrs = NULL;
    for (int i = 0; i < own->node->attr_count; i++) {
        if (own->node->attrs[i].kind != TN_ATTR_GRAPH) continue;
        if (!attrs)
            attrs = bump_copy(s, &plan->memory, own->node->attrs, (size_t)own->node->attr_count,
                              sizeof *attrs);
        tn_graph *graph = own->node->attrs[i].as.graph;
        tn_plan *subplan =
            plan_build(s, graph, &(tn_plan_options){.pins = plan->pins}, plan->skipped, plan);
        if (!subplan) return;
        attrs[i].as.graph = plan_hold(s, plan, graph_stand_in(s, graph, plan_run_nested, subplan));
        own->attrs = attrs;
    }
}

static void prepare_step(tn_scope *s, tn_plan *plan, step *own) {
    bool is_claim = own->info.kind == TN_STEP_CLAIM;
    own->constants = bump_alloc(s, &plan->memory, (size_t)own->input_count, sizeof *own->constants);
    for (int i = 0; i < own->input_count && scope_ok(s); i++) {
        if (!graph_tensor(plan->graph, own->inputs[i])->storage) continue;
        bool is_host_input = is_claim ? own->host_inputs[i]
                                      : own->node->op->host_inputs >> op_slot(own->node->op, i) & 1;
        own->constants[i] = plan_hold(s, plan, place_constant(s, plan, own, i, is_host_input));
    }
    if (scope_ok(s) && !is_claim) plan_subgraphs(s, plan, own);
    if (scope_ok(s) && own->site.kernel && own->site.kernel->prepare) prepare_kernel(s, plan, own);
    for (int i = 0; i < own->input_count && scope_ok(s); i++)
        if (own->constants[i]) weights_expose(NULL, own->constants[i]->storage);
}

static bool is_light(const tn_plan *plan, const step *own) {
    bool light = true;
    for (int i = 0; i < own->info.node_count; i++)
        light &= op_is_light(plan->graph->nodes.at[own->info.nodes[i]].op);
    return light;
}

bool plan_prepare(tn_scope *s, tn_plan *plan) {
    for (size_t i = 0; i < plan->steps.count && scope_ok(s); i++) {
        step *own = &plan->steps.at[i];
        const tn_node *first = &plan->graph->nodes.at[own->info.nodes[0]];
        uint64_t mark = tn_mark(s);
        if (!is_light(plan, own)) plan->light_from = i + 1;
        const backend *owner = own->device->owner ? own->device->owner : plan->device->owner;
        plan->shares_memory |=
            owner && (owner->device_ops.host_address || owner->device_ops.import_host);
        prepare_step(s, plan, own);
        node_blame(s, first);
        tn_drop_since(s, mark, NULL);
        if (own->info.kind == TN_STEP_FALLBACK)
            tn_log_message(s, TN_LOG_WARN, "%s will fall back from %s to the CPU %s",
                           own->info.name, plan->device->name, first->label);
        else if (own->site.kernel)
            tn_log_message(s, TN_LOG_INFO, "placed %s on %s with %s %s", own->info.name,
                           own->info.device, own->info.backend, first->label);
    }
    return s->status == TN_OK;
}
