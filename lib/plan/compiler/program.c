/* A partition's programs: its graph for some shapes, compiled or found in the cache, and loaded. */
#include <string.h>

#include "lib/passes/passes.h"
#include "lib/plan/binding.h"
#include "lib/plan/compiler/compiler.h"

/* Each may hold the weights. One that has been dropped comes back from the cache. */
enum { MOST_VARIANTS = 64 };

/* A partition's program for one set of shapes, which all runs share. */
typedef struct variant {
    object object;
    signature shapes;
    backend *backend;
    device *device;
    bool is_declined;
    void *program;
    size_t scratch_bytes;
} variant;

static void destroy_variant(void *self) {
    variant *v = self;
    launch_release(v->backend, v->device, v->backend->compiler.unload, v->program);
    tn_free(v->shapes.at);
    tn_free(v);
}

static bool is_static(const partition *p) { return p->backend->compiler.static_shapes; }

static void declare_inputs(replay *r, const partition *p, tn_tensor *const *inputs) {
    for (int i = 0; i < p->input_count && scope_ok(r->scope); i++) {
        const tn_value *own = tn_graph_value(p->graph, p->inputs[i]);
        const tn_dims shape = is_static(p) ? tn_shape(inputs[i]) : own->shape;
        const bool is_constant = is_static(p) && i >= p->data_input_count;
        replay_set(r, own->index,
                   is_constant ? tensor_pack_on_host(r->scope, inputs[i], own->dtype)
                               : tn_input(r->scope, "", own->dtype, shape, 0));
    }
}

/* With guards a constant is a copy, which `copies` gets, to be spoilt once it has been compiled. */
static void take_constants(replay *r, tn_scope *s, const tn_node *node, tn_scope *copies) {
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(r->graph, node->inputs[i]);
        if (!input || !input->constant || r->values[input->index]) continue;
        weights_expose(s, input->constant->storage);
        if (copies) replay_set(r, input->index, guard_copy_constant(copies, input->constant));
    }
}

/* The partition as a graph of its own: if static, for these inputs. */
static tn_graph *extract(tn_scope *s, const partition *p, tn_tensor *const *inputs, bool copies) {
    tn_scope *recording = record_apart(s);
    tn_scope_set_grad_enabled(recording, false);
    tn_scope_set_autocast(recording, TN_DTYPE_DEFAULT);
    replay r = {recording, p->graph,
                .values = tn_alloc(recording, p->graph->values.count, sizeof *r.values)};
    declare_inputs(&r, p, inputs);
    for (int i = 0; i < p->node_count && scope_ok(recording); i++) {
        const tn_node *node = &p->graph->nodes.at[p->nodes[i]];
        const uint64_t mark = tn_mark(recording);
        tn_label_nodes(recording, node->label);
        take_constants(&r, s, node, copies ? recording : NULL);
        replay_node(&r, node);
        tn_tensor *known = p->finds_sizes[i] && scope_ok(recording)
                               ? tensor_known_value(r.values[node->outputs[0]])
                               : NULL;
        if (known) replay_set(&r, node->outputs[0], known);
        node_blame(recording, node);
        tn_drop_since(recording, mark, NULL);
    }
    for (int i = 0; i < p->output_count && scope_ok(recording); i++)
        tn_output(recording, "", r.values[p->outputs[i]]);
    replay_end(&r);
    return graph_prune(s, tn_graph_finish(s, recording));
}

static bool has_static_sizes(const tn_graph *graph) {
    for (size_t i = 0; i < graph->values.count; i++) {
        const tn_value *v = &graph->values.at[i].info;
        if (tn_dims_product(&v->shape) <= 0 && !(v->constant && v->dtype == TN_I64)) return false;
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.at[i].op->def.flags & TN_OP_EVALUATED) return false;
    return true;
}

void partition_find_shapes(call *c, const step *own, tn_dims *shapes) {
    tn_scope *s = c->job.scope;
    const uint64_t mark = tn_mark(s);
    const tn_graph *graph = extract(s, own->site.prepared, c->inputs, false);
    for (int i = 0; graph && i < own->output_count; i++) shapes[i] = graph->outputs.at[i].shape;
    tn_drop_since(s, mark, NULL);
}

/* Takes the bytes over. */
static tn_status load(tn_scope *s, const partition *p, variant *v, void *bytes, size_t count) {
    const tn_compiler *compiler = &p->backend->compiler;
    tn_status status =
        compiler->load(s, p->device->index, bytes, count, &v->program, &v->scratch_bytes);
    if (p->settings->guards) guard_spoil(bytes, count);
    tn_free(bytes);
    if (backend_result(s, p->backend, status) == TN_OK) return TN_OK;
    launch_release(p->backend, p->device, compiler->unload, v->program);
    v->program = NULL;
    return s->status;
}

static bool load_from_cache(tn_scope *s, const partition *p, variant *v, digest key) {
    size_t count;
    void *bytes = cache_read(s, p, key, &count);
    if (!bytes) return false;
    if (load(s, p, v, bytes, count) == TN_OK) {
        p->settings->loaded++;
        return true;
    }
    if (!p->backend->compiler.compile || s->status == TN_ERROR_MEMORY) return false;
    tn_log_message(s, TN_LOG_WARN, "%s cannot load its cached program: %s", p->backend->table.name,
                   tn_scope_message(s));
    scope_forget_error(s);
    return false;
}

static void compile(tn_scope *s, const partition *p, variant *v, tn_graph *graph, digest key) {
    const tn_compiler *compiler = &p->backend->compiler;
    if (!compiler->compile) {
        cache_report_miss(s, p, key, graph);
        return;
    }
    void *bytes = NULL;
    size_t count = 0;
    tn_status status = compiler->compile(s, p->device->index, graph, &bytes, &count);
    v->is_declined = status == TN_ERROR_UNSUPPORTED && s->status == TN_OK;
    for (size_t i = 0; p->settings->guards && i < graph->values.count; i++)
        guard_spoil_constant(s, graph->values.at[i].info.constant);
    if (v->is_declined || backend_result(s, p->backend, status) != TN_OK || !scope_ok(s)) {
        tn_free(bytes);
        return;
    }
    p->settings->compiled++;
    cache_write(s, p, key, bytes, count);
    load(s, p, v, bytes, count);
}

static void make_program(tn_scope *s, const partition *p, variant *v, tn_tensor *const *inputs) {
    const uint64_t mark = tn_mark(s);
    arena *outer = s->activity.arena;
    s->activity.arena = NULL;
    tn_graph *graph = extract(s, p, inputs, p->settings->guards);
    v->is_declined = graph && is_static(p) && !has_static_sizes(graph);
    if (graph && !v->is_declined) {
        const digest key = cache_key(s, p, graph);
        if (scope_ok(s) && !load_from_cache(s, p, v, key) && scope_ok(s))
            compile(s, p, v, graph, key);
    }
    if (v->is_declined)
        tn_log_message(s, TN_LOG_WARN, "%s declines a partition of %d nodes for these shapes",
                       p->backend->table.name, p->node_count);
    s->activity.arena = outer;
    tn_drop_since(s, mark, NULL);
}

static void describe_shapes(tn_scope *s, const partition *p, const tn_job *job, signature *shapes) {
    for (int i = 0; is_static(p) && i < p->input_count; i++) {
        const tn_operand *input = job->inputs[i];
        const bool is_size = i >= p->data_input_count;
        (void)LIST_ADD(s, *shapes, input->shape.rank);
        for (int d = 0; d < input->shape.rank; d++)
            (void)LIST_ADD(s, *shapes, input->shape.size[d]);
        for (int64_t j = 0; is_size && j < tn_dims_product(&input->shape); j++)
            (void)LIST_ADD(s, *shapes, ((const int64_t *)input->data)[j]);
    }
    (void)LIST_ADD(s, *shapes, 0);
}

/* Retained for the caller. Threads that want the same one wait, so that it is compiled once. */
static variant *find_variant(tn_job *job) {
    tn_scope *s = job->scope;
    partition *p = job->prepared;
    variant *fresh = tn_alloc(s, 1, sizeof *fresh), *found = NULL;
    if (!fresh) return NULL;
    *fresh = (variant){.backend = p->backend, .device = p->device};
    object_init(&fresh->object, destroy_variant);
    describe_shapes(s, p, job, &fresh->shapes);
    if (scope_ok(s) && lock_take_unless_cancelled(s, &p->lock)) {
        size_t at = 0;
        while (at < p->variants.count &&
               !signatures_equal(&p->variants.at[at]->shapes, &fresh->shapes))
            at++;
        if (at == p->variants.count) {
            make_program(s, p, fresh, ((call *)job)->inputs);
            if (scope_ok(s) && LIST_ADD(s, p->variants, fresh)) object_retain(fresh);
        }
        if (at < p->variants.count) {
            found = object_retain(p->variants.at[at]);
            memmove(p->variants.at + 1, p->variants.at, at * sizeof *p->variants.at);
            p->variants.at[0] = found;
        }
        if (p->variants.count > MOST_VARIANTS) object_release(p->variants.at[--p->variants.count]);
        lock_release(&p->lock);
    }
    object_release(fresh);
    return found;
}

/* Whatever can be compiled with the plan is, so that the first run does not wait. */
static tn_status prepare(tn_job *job) {
    const partition *p = job->prepared;
    bool is_known = p->data_input_count == p->input_count;
    for (int i = 0; i < p->input_count; i++)
        is_known &= tn_dims_product(&job->inputs[i]->shape) >= 0;
    if (is_known || !is_static(p)) object_release(find_variant(job));
    return job->scope->status;
}

static tn_status reshape(tn_job *job) {
    const variant *v = job->shaped = find_variant(job);
    if (!v) return job->scope->status;
    job->scratch_bytes = v->scratch_bytes;
    return v->is_declined ? TN_ERROR_UNSUPPORTED : TN_OK;
}

static tn_status run(tn_job *job) {
    const variant *v = job->shaped;
    void *own = job->prepared;
    job->prepared = v->program;
    const tn_status status = v->backend->compiler.run(job);
    job->prepared = own;
    return status;
}

static void release_variants(void *prepared) {
    partition *p = prepared;
    for (size_t i = 0; i < p->variants.count; i++) object_release(p->variants.at[i]);
    tn_free(p->variants.at);
}

const tn_kernel partition_kernel = {.size = sizeof partition_kernel,
                                    .op = "partition",
                                    .run = run,
                                    .prepare = prepare,
                                    .reshape = reshape,
                                    .release_prepared = release_variants,
                                    .release_shaped = object_release};
