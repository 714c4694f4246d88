/* Recording: a scope whose calls append to a graph. */
#include <string.h>

#include "lib/graph/recorder.h"

enum { MAX_NESTING = 64 };

static void destroy(void *self) {
    recorder *r = self;
    for (size_t i = 0; i < r->imports.count; i++) object_release(r->imports.at[i].tensor);
    for (size_t i = 0; i < r->variables.count; i++) {
        object_release(r->variables.at[i].real);
        object_release(r->variables.at[i].proxy);
    }
    tn_free(r->imports.at);
    tn_free(r->variables.at);
    address_index_free(&r->import_index);
    address_index_free(&r->variable_storages);
    tn_free(r->capture_values.at);
    object_release(r->graph);
    object_release(r->outer);
    tn_free(r);
}

static const recorder_interface methods = {.call = record_call,
                                           .scan = record_scan,
                                           .view = record_view,
                                           .write = record_write,
                                           .current = record_current,
                                           .is_tracing = record_is_tracing,
                                           .trace = record_event,
                                           .version = record_version,
                                           .give_up = record_give_up};

static tn_scope *begin(tn_scope *parent, recorder *outer) {
    static _Atomic uint64_t last_id;
    tn_scope *s = tn_scope_new(parent);
    if (outer && outer->depth >= MAX_NESTING)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "subgraphs nest over %d deep", MAX_NESTING);
    recorder *r = scope_ok(s) ? tn_alloc(s, 1, sizeof *r) : NULL;
    if (!r) return s;
    object_init(&r->base.object, destroy);
    r->base.methods = &methods;
    if (!(r->graph = graph_new(s))) {
        object_release(r);
        return s;
    }
    r->id = ++last_id;
    r->outer = object_retain(outer);
    r->depth = outer ? outer->depth + 1 : 0;
    r->label = "";
    r->device = outer ? bump_copy_text(s, &r->graph->memory, outer->device) : "";
    s->recorder = r;
    s->owns_recorder = true;
    if (!outer) s->recording = r->id;
    return s;
}

tn_scope *tn_record(tn_scope *parent) { return begin(parent, parent ? parent->recorder : NULL); }

tn_scope *record_apart(tn_scope *parent) { return begin(parent, NULL); }

static recorder *recorder_of(tn_scope *s, const void *argument, const char *name) {
    if (!scope_needs(s, argument, name, "an argument")) return NULL;
    if (!s->recorder)
        tn_fail(s, TN_ERROR_STATE, "%s: the scope is not recording; see tn_record", name);
    return s->recorder;
}

/* Adds a value that is `t`: a read-only constant, or a description that becomes symbolic. */
static int add_value(tn_scope *s, recorder *r, tn_tensor *t, int producer) {
    int index = (int)r->graph->values.count;
    if (!t) return -1;
    uint32_t flags = (t->operand.flags & TN_OPERAND_SEQUENCE ? TN_VALUE_SEQUENCE : 0) |
                     (t->operand.flags & TN_OPERAND_OPTIONAL ? TN_VALUE_OPTIONAL : 0);
    tn_value info = {.size = sizeof info,
                     .index = index,
                     .flags = flags,
                     .name = "",
                     .dtype = t->operand.dtype,
                     .shape = tn_shape(t),
                     .constant = t->storage ? t : NULL,
                     .producer = producer};
    if (!LIST_ADD(s, r->graph->values, (value){info, t})) return -1;
    object_retain(t);
    if (!t->storage) {
        memset(t->operand.strides, 0, sizeof t->operand.strides);
        t->recording = r->id;
        t->value = index;
    }
    return index;
}

/* The graph's own handle on values that nobody can change. */
static tn_tensor *freeze(tn_scope *s, tn_tensor *t) {
    tn_tensor *frozen;
    if (t->storage->read_only && storage_root(t->storage)->kind != STORAGE_BORROWED) {
        frozen = tensor_view(s, t, &t->operand.shape, t->operand.strides, t->offset);
    } else {
        struct arena *arena = s->activity.arena;
        s->activity.arena = NULL;
        frozen = tensor_device(t) != &cpu_device ? tensor_move(s, t, &cpu_device)
                 : tensor_span(t) > tn_numel(t)  ? tensor_pack_on_host(s, t, t->operand.dtype)
                                                 : tensor_copy_span(s, t, &cpu_device);
        s->activity.arena = arena;
        if (frozen) frozen->storage->read_only = true;
    }
    if (frozen) frozen->operand.flags |= t->operand.flags & TN_OPERAND_NUMBER;
    return frozen;
}

int recorder_capture(tn_scope *s, recorder *r, tn_tensor *outside, int index) {
    tn_tensor *description = tensor_describe(s, outside);
    if (index < 0) index = add_value(s, r, description, -1);
    if (!scope_ok(s) || !LIST_ADD(s, r->capture_values, index) ||
        !LIST_ADD(s, r->graph->captures, outside))
        return -1;
    object_retain(outside);
    value *v = &r->graph->values.at[index];
    if (!v->info.constant) return index;
    description->recording = r->id;
    description->value = index;
    object_release(v->tensor);
    v->tensor = object_retain(description);
    v->info.constant = NULL;
    return index;
}

static int capture(tn_scope *s, recorder *r, tn_tensor *t) {
    const recorder *owner = r->outer;
    while (owner && owner->id != t->recording) owner = owner->outer;
    if (!owner) {
        tn_fail(s, TN_ERROR_STATE, "%s",
                t->recording ? "a symbolic tensor belongs to another recording"
                             : "a graph cannot hold TN_NONE or a real sequence as a constant");
        return -1;
    }
    return recorder_capture(s, r, t, -1);
}

static bool is_unchanged(const recorder *r, const import *seen) {
    const tn_operand *then = &r->graph->values.at[seen->value].tensor->operand;
    return seen->version == tn_storage_version(seen->tensor) &&
           tn_dims_equal(&then->shape, &seen->tensor->operand.shape);
}

int recorder_value_of(tn_scope *s, recorder *r, tn_tensor *t) {
    if (!t) return -1;
    if (t->recording == r->id) return t->value;
    int seen = address_index_find(&r->import_index, t);
    if (seen >= 0 && is_unchanged(r, &r->imports.at[seen])) return r->imports.at[seen].value;
    uint64_t mark = tn_mark(s);
    tn_tensor *real = tensor_known_value(t);
    tn_tensor *frozen = real ? freeze(s, shadow_earlier_copy(s, real)) : NULL;
    if (frozen) shadow_note_copy(s, real, frozen);
    int index = real ? add_value(s, r, frozen, -1) : capture(s, r, t);
    tn_drop_since(s, mark, NULL);
    if (index < 0 || !LIST_ADD(s, r->imports, (import){t, tn_storage_version(t), index})) return -1;
    object_retain(t);
    return address_index_set(s, &r->import_index, t, (int)r->imports.count - 1) ? index : -1;
}

bool record_call(call *c) {
    const tn_job *job = &c->job;
    tn_scope *s = job->scope;
    recorder *r = s->recorder;
    tn_graph *graph = r->graph;
    if (shadow_draw(c)) return true;
    settle_outputs(c);
    int32_t *values = bump_alloc(
        s, &graph->memory, (size_t)job->input_count + (size_t)job->output_count, sizeof *values);
    for (int i = 0; i < job->input_count && scope_ok(s); i++)
        values[i] = c->inputs[i] == &tensor_none ? -1 : recorder_value_of(s, r, c->inputs[i]);
    const tn_attr *attrs =
        attrs_copy(bump_alloc(s, &graph->memory, attrs_bytes(job->attrs, job->attr_count), 1),
                   job->attrs, job->attr_count);
    size_t first_output = graph->values.count;
    for (int i = 0; i < job->output_count && scope_ok(s); i++)
        values[job->input_count + i] = add_value(s, r, c->outputs[i], (int)graph->nodes.count);
    if (scope_ok(s) &&
        LIST_ADD(s, graph->nodes,
                 (tn_node){sizeof(tn_node), job->op, r->label, job->input_count, job->output_count,
                           job->attr_count, values, values + job->input_count, attrs, r->device})) {
        for (int i = 0; i < job->attr_count; i++)
            if (attrs[i].kind == TN_ATTR_GRAPH) object_retain(attrs[i].as.graph);
        shadow_call(c);
        return scope_ok(s);
    }
    while (graph->values.count > first_output)
        object_release(graph->values.at[--graph->values.count].tensor);
    return false;
}

/* Gives the graph's copy of the name. */
static const char *name_value(tn_scope *s, recorder *r, int index, const char *name) {
    const char *copy = index >= 0 ? bump_copy_text(s, &r->graph->memory, name) : NULL;
    if (!copy || (*copy && !name_index_set(s, &r->graph->names, copy, index))) return NULL;
    tn_value *info = &r->graph->values.at[index].info;
    if (!*info->name) info->name = copy;
    return copy;
}

tn_tensor *tn_input(tn_scope *s, const char *name, tn_dtype dtype, tn_dims shape, uint32_t flags) {
    recorder *r = recorder_of(s, name, "input");
    if (!r) return NULL;
    if (flags & TN_VALUE_SEQUENCE) shape.rank = TN_UNKNOWN;
    const tn_value *twin = tn_graph_find_value(r->graph, name);
    if (twin && twin->producer < 0 && !twin->constant)
        tn_fail(s, TN_ERROR_ARGUMENT, "the graph already has an input of that name");
    tn_tensor *t = tensor_check_open_shape(s, dtype, &shape) ? tensor_new(s, dtype) : NULL;
    if (t) {
        t->operand.shape = shape;
        t->operand.flags = (flags & TN_VALUE_SEQUENCE ? TN_OPERAND_SEQUENCE : 0) |
                           (flags & TN_VALUE_OPTIONAL ? TN_OPERAND_OPTIONAL : 0);
    }
    int index = add_value(s, r, t, -1);
    const char *copy = name_value(s, r, index, name);
    if (copy) (void)LIST_ADD(s, r->graph->inputs, (tn_value){.index = index, .name = copy});
    return tn_fail_context(s, "input \"%s\"", name) == TN_OK ? t : NULL;
}

tn_status tn_output(tn_scope *s, const char *name, tn_tensor *t) {
    recorder *r = recorder_of(s, name ? t : NULL, "output");
    if (!r) return tn_scope_status(s);
    int index = recorder_value_of(s, r, record_current(s, t));
    const char *copy = name_value(s, r, index, name);
    if (copy) (void)LIST_ADD(s, r->graph->outputs, (tn_value){.index = index, .name = copy});
    return tn_fail_context(s, "output \"%s\"", name);
}

tn_status tn_name_value(tn_scope *s, tn_tensor *t, const char *name) {
    recorder *r = recorder_of(s, name ? t : NULL, "name_value");
    if (r && t != &tensor_none)
        name_value(s, r, recorder_value_of(s, r, record_current(s, t)), name);
    return tn_scope_status(s);
}

tn_status tn_name_dim(tn_scope *s, tn_tensor *t, int dim, const char *name) {
    recorder *r = recorder_of(s, name ? t : NULL, "name_dim");
    if (!r || t->recording != r->id || tn_ndim(t) <= 0) return tn_scope_status(s);
    if ((dim = tn_wrap_dim(s, dim, tn_ndim(t))) < 0) return tn_fail_context(s, "name_dim");
    tn_value *info = &r->graph->values.at[t->value].info;
    bump_arena *memory = &r->graph->memory;
    if (!info->dim_names)
        info->dim_names = bump_alloc(s, memory, (size_t)tn_ndim(t), sizeof(char *));
    if (info->dim_names && !info->dim_names[dim] && tn_size(t, dim) == TN_UNKNOWN)
        ((const char **)info->dim_names)[dim] = bump_copy_text(s, memory, name);
    return s->status;
}

tn_status tn_label_nodes(tn_scope *s, const char *label) {
    recorder *r = recorder_of(s, label, "label_nodes");
    const char *copy =
        r && strcmp(label, r->label) != 0 ? bump_copy_text(s, &r->graph->memory, label) : NULL;
    if (copy) r->label = copy;
    return tn_scope_status(s);
}

tn_status tn_pin_nodes(tn_scope *s, const char *name) {
    recorder *r = recorder_of(s, name, "pin_nodes");
    const char *copy =
        r && strcmp(name, r->device) != 0 ? bump_copy_text(s, &r->graph->memory, name) : NULL;
    if (copy) r->device = copy;
    return tn_scope_status(s);
}

tn_status tn_set_metadata(tn_scope *s, const char *key, const char *text) {
    recorder *r = recorder_of(s, key ? text : NULL, "set_metadata");
    if (!r) return tn_scope_status(s);
    metadata_entry entry = {bump_copy_text(s, &r->graph->memory, key),
                            bump_copy_text(s, &r->graph->memory, text)};
    if (scope_ok(s)) (void)LIST_ADD(s, r->graph->metadata, entry);
    return s->status;
}

tn_graph *tn_graph_finish(tn_scope *s, tn_scope *recording) {
    if (!recording || recording == s) {
        tn_fail(s, TN_ERROR_ARGUMENT,
                "graph_finish: expected a scope from tn_record, and another to own the graph");
        return NULL;
    }
    recorder *r = recording->owns_recorder ? recording->recorder : NULL;
    if (scope_pass_error(s, recording) == TN_OK && !r) {
        tn_fail(s, TN_ERROR_STATE, "graph_finish: the scope did not come from tn_record");
        return NULL;
    }
    if (scope_ok(s)) recorder_add_updates(s, r);
    for (size_t i = 0; scope_ok(s) && i < r->capture_values.count; i++)
        (void)LIST_ADD(s, r->graph->inputs,
                       (tn_value){.index = r->capture_values.at[i], .name = ""});
    tn_graph *graph = scope_ok(s) && graph_link(s, r->graph) ? tn_keep(s, r->graph) : NULL;
    tn_scope_free(recording);
    return graph;
}
