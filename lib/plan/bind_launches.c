/* Binding what a step does: its launches, and the regions that they read and write.
 *
 * A launch whose inputs cannot change and whose outputs are small is not repeated. The outputs are
 * kept as constants, which is how shape arithmetic comes to cost nothing. */
#include <string.h>

#include "lib/plan/binder.h"

enum { VIEWS_COMPARED = 2 }; /* of a region's latest, before another is made */

bool binder_has(binder *r, bool succeeded) {
    if (!succeeded) r->lacks_memory = r->has_given_up = r->is_refused = true;
    return succeeded;
}

void *binder_alloc(binder *r, size_t count, size_t size) {
    r->binding->bytes += count * size;
    void *memory = bump_alloc(NULL, &r->binding->memory, count, size);
    binder_has(r, memory != NULL);
    return memory;
}

void binder_add_command(binder *r, command_kind kind, int index) {
    binder_has(r, LIST_ADD(NULL, r->binding->commands, (command){kind, r->step, .index = index}));
}

int binder_add_region(binder *r, region fresh) {
    plan_binding *b = r->binding;
    b->bytes += sizeof fresh;
    return binder_has(r, LIST_ADD(NULL, b->regions, fresh)) ? (int)b->regions.count - 1 : NO_REGION;
}

int binder_find_region(const binder *r, const storage *memory) {
    if (!memory) return NO_REGION;
    int at = address_index_find(&r->known_index, memory);
    bool is_known = at >= 0 && (size_t)at < r->known.count && r->known.at[at].memory == memory;
    return is_known ? r->known.at[at].region : UNKNOWN_STORAGE;
}

/* Two inputs may share a storage in this run alone, and a view cannot then be traced to one. */
void binder_know(binder *r, storage *memory, int index, bool retains) {
    int before = binder_find_region(r, memory);
    if (before != UNKNOWN_STORAGE) {
        r->is_refused |= memory && before != index;
        return;
    }
    if (!binder_has(r, address_index_set(NULL, &r->known_index, memory, (int)r->known.count) &&
                           LIST_ADD(NULL, r->known, (known_storage){memory, index, retains})))
        return;
    if (retains) object_retain(memory);
}

/* Of the evaluated operators, these do nothing but make calls that follow from shapes. */
static bool is_transparent(const tn_op *op) {
    return op == tn_op_find("shape") || op == tn_op_find("sum_to_size") ||
           op == tn_op_find("as_strided_scatter");
}

void binder_note_operator(binder *r, const tn_op *op) {
    r->is_refused |= op->def.flags & (TN_OP_EVALUATED | TN_OP_IMPURE) && !is_transparent(op);
    r->may_fold &= !(op->def.flags & TN_OP_NEVER_FOLD);
}

/* What no launch has written was made by the host, from shapes and constants. */
static bool is_invariant(const binder *r, const tn_tensor *t) {
    int index = binder_find_region(r, t->storage);
    return index < 0 ? !t->items : r->binding->regions.at[index].is_invariant;
}

static bool is_same_view(const bound_tensor *view, const tn_tensor *t, int64_t offset) {
    const tn_operand *a = &view->tensor.operand, *b = &t->operand;
    return view->offset == offset && a->dtype == b->dtype && a->flags == b->flags &&
           tn_dims_equal(&a->shape, &b->shape) &&
           memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof *a->strides) == 0;
}

static tn_tensor *view_of(binder *r, region *in, const tn_tensor *t) {
    int64_t offset = t->offset - in->origin;
    bound_tensor *view = in->views;
    for (int i = 0; view && i < VIEWS_COMPARED; i++, view = view->next)
        if (is_same_view(view, t, offset)) return &view->tensor;
    if (!(view = binder_alloc(r, 1, sizeof *view))) return NULL;
    /* With two owners, it is never taken for anybody's own. */
    atomic_init(&view->tensor.object.references, 2);
    view->tensor.value = -1;
    view->tensor.operand = t->operand;
    view->offset = offset;
    view->next = in->views;
    in->views = view;
    return &view->tensor;
}

tn_tensor *binder_bind_tensor(binder *r, tn_tensor *t) {
    plan_binding *b = r->binding;
    int index = binder_find_region(r, t->storage);
    if (index >= 0) {
        b->regions.at[index].last = r->launches;
        return view_of(r, &b->regions.at[index], t);
    }
    if (index == UNKNOWN_STORAGE) {
        r->is_refused |= t->storage->kind != STORAGE_INLINE;
        b->bytes += sizeof *t + sizeof *t->storage + t->storage->bytes;
    }
    if (r->is_refused || !binder_has(r, LIST_ADD(NULL, b->constants, t))) return NULL;
    return object_retain(t);
}

/* Gives whether the region is older than the step. */
static bool note_write(binder *r, tn_tensor *t, bool invariant) {
    int index = binder_find_region(r, t->storage);
    if (index == UNKNOWN_STORAGE) {
        storage *memory = t->storage;
        r->is_refused |= !tensor_fills(t, memory->bytes);
        index = binder_add_region(r, (region){.kind = REGION_STATIC,
                                              .device = memory->device,
                                              .bytes = memory->bytes,
                                              .first = r->launches,
                                              .is_invariant = invariant});
        binder_know(r, memory, index, true);
        binder_add_command(r, COMMAND_ALLOCATE, index);
        return false;
    }
    if (index == NO_REGION) {
        r->has_given_up = r->is_refused = true; /* a value that was kept has been overwritten */
        return false;
    }
    region *target = &r->binding->regions.at[index];
    target->is_invariant &= invariant;
    if ((size_t)index >= r->first_region) return false;
    /* Whether it may be overwritten could differ from run to run. */
    r->is_refused |= target->is_exposed;
    return true;
}

static bool is_plan_input(const binder *r, int index) {
    return index >= 0 && (size_t)index < r->plan->graph->inputs.count;
}

static void note_hazards(binder *r, const tn_tensor *output, tn_tensor *const *inputs, int count) {
    plan_binding *b = r->binding;
    int written = binder_find_region(r, output->storage);
    for (int i = 0; i < count && is_plan_input(r, written); i++) {
        int read = binder_find_region(r, inputs[i]->storage);
        if (read == written || !is_plan_input(r, read)) continue;
        write_hazard hazard = {b->regions.at[written].value, b->regions.at[read].value};
        binder_has(r, LIST_ADD(NULL, b->hazards, hazard));
    }
}

static bool is_small_and_new(const binder *r, tn_tensor *const *outputs, int count) {
    for (int i = 0; i < count; i++)
        if (outputs[i]->storage->kind != STORAGE_INLINE ||
            binder_find_region(r, outputs[i]->storage) != UNKNOWN_STORAGE)
            return false;
    return true;
}

/* The step names its own call in an error, and the core's own copies go unnamed. */
static void note_callers(binder *r, bound_launch *launch) {
    const activity *now = &r->scope->activity;
    const step *own = r->own;
    const tn_op *callers[MOST_CALLERS + 1];
    int count = 0;
    if (launch->job.op && !launch->claimed && !now->adapting) callers[count++] = launch->job.op;
    for (int i = now->depth - r->base_depth; i-- > 0;) callers[count++] = r->callers[i];
    if (count && own->node && callers[count - 1] == own->node->op) count--;
    if (!count || !(launch->callers = binder_alloc(r, (size_t)count, sizeof *callers))) return;
    memcpy(launch->callers, callers, (size_t)count * sizeof *callers);
    launch->caller_count = count;
}

/* Gives false if the launch is not going to be repeated. */
static bool add_launch(binder *r, bound_launch seen, tn_tensor *scratch, bool is_sized_by_data) {
    int input_count = seen.job.input_count, count = input_count + seen.job.output_count;
    bool invariant = r->may_fold;
    for (int i = 0; i < input_count; i++) invariant &= is_invariant(r, seen.operands[i]);
    if (invariant && is_small_and_new(r, seen.operands + input_count, seen.job.output_count))
        return false;
    r->is_refused |= is_sized_by_data;
    if (r->is_refused) return false;

    bound_launch *launch = binder_alloc(r, 1, sizeof *launch);
    tn_tensor **tensors = binder_alloc(r, (size_t)count, sizeof *tensors);
    tn_operand **operands = binder_alloc(r, (size_t)count, sizeof *operands);
    void *attrs = binder_alloc(r, 1, attrs_bytes(seen.job.attrs, seen.job.attr_count));
    if (r->is_refused) return false;
    *launch = seen;
    r->launches++;
    for (int i = 0; i < count && !r->is_refused; i++) {
        if (i >= input_count && note_write(r, seen.operands[i], invariant)) {
            launch->overwrites = true;
            note_hazards(r, seen.operands[i], seen.operands, input_count);
        }
        if ((tensors[i] = binder_bind_tensor(r, seen.operands[i])))
            operands[i] = &tensors[i]->operand;
    }
    if (scratch) {
        note_write(r, scratch, false);
        if ((scratch = binder_bind_tensor(r, scratch))) launch->job.scratch = &scratch->operand;
    }
    launch->operands = tensors;
    launch->job.inputs = (const tn_operand *const *)operands;
    launch->job.outputs = operands + input_count;
    launch->job.attrs = attrs_copy(attrs, seen.job.attrs, seen.job.attr_count);
    launch->finishing = r->scope->activity.finishing;
    note_callers(r, launch);
    binder_has(r, LIST_ADD(NULL, r->binding->commands,
                           (command){COMMAND_LAUNCH, r->step, .launch = launch}));
    if (r->binding->bytes > binding_budget(r->plan)) r->has_given_up = r->is_refused = true;
    return !r->is_refused;
}

static void take_over_state(binder *r, call *c, const site *at) {
    kernel_state state = {at->backend, c->device, at->kernel->release_shaped, c->job.shaped};
    if (!state.shaped || !binder_has(r, LIST_ADD(NULL, r->binding->states, state))) return;
    c->job.shaped = NULL;
    if (!at->reshape_cache) return;
    at->reshape_cache->shaped = NULL;
    at->reshape_cache->signature.count = 0;
}

static void on_launch(run_listener *self, call *c, const site *at, tn_tensor *scratch,
                      bool is_sized_by_data) {
    binder *r = (binder *)self;
    /* What was prepared for one call alone may have been made from that call's data. */
    r->is_refused |= !at->reshape_cache && c->job.prepared;
    if (c->job.op) binder_note_operator(r, c->job.op);
    bound_launch seen = {.job = c->job,
                         .site = {at->backend, at->kernel, NULL, NULL},
                         .device = c->device,
                         .operands = c->inputs,
                         .host_inputs = c->host_inputs,
                         .claimed = c->claimed};
    if (!r->is_refused && add_launch(r, seen, scratch, is_sized_by_data)) take_over_state(r, c, at);
}

static tn_status copy_on_host(tn_job *job) {
    const call *c = (const call *)job;
    tensor_copy_on_host(c->outputs[0], c->inputs[0]);
    return TN_OK;
}

/* The core's own loop is bound as if it were a kernel. */
static void on_copy(run_listener *self, tn_tensor *to, const tn_tensor *from) {
    static backend core;
    static const tn_kernel kernel = {.size = sizeof kernel, .run = copy_on_host};
    binder *r = (binder *)self;
    r->is_refused |= tensor_device(to) != &cpu_device;
    bound_launch seen = {.job = {.size = sizeof seen.job, .input_count = 1, .output_count = 1},
                         .site = {&core, &kernel, NULL, NULL},
                         .device = &cpu_device,
                         .operands = (tn_tensor *[]){(tn_tensor *)from, to}};
    bool is_read = to->storage->kind == STORAGE_BORROWED &&
                   binder_find_region(r, to->storage) == UNKNOWN_STORAGE; /* by tn_to_host */
    if (!r->is_refused && !is_read) add_launch(r, seen, NULL, false);
}

static void on_read(run_listener *self, const tn_tensor *t) {
    binder *r = (binder *)self;
    r->is_refused = r->is_refused || !is_invariant(r, t);
}

static void on_decomposition(run_listener *self, const call *c) {
    binder *r = (binder *)self;
    const tn_op *op = c->job.op;
    int depth = r->scope->activity.depth - r->base_depth;
    binder_note_operator(r, op);
    r->is_refused |= depth >= MOST_CALLERS;
    if (!r->is_refused) r->callers[depth] = op;
}

const run_listener binder_listener = {on_launch, on_decomposition, on_copy, on_read};
