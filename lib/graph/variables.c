/* In-place calls and variables in a recording.
 *
 * A graph writes each value once, so an in-place call makes a new value, which the handle that was
 * written stands for from then on. Writing a view makes a new value of its base, and the base's
 * views are recorded again when they are next used. An outside tensor that is written or needs a
 * gradient is an input of the graph and, if written, an output too. */
#include <stdio.h>

#include "lib/autograd/tape.h"
#include "lib/graph/recorder.h"
#include "lib/ops/gradient.h"

/* What was read of it before now was taken for a constant, and becomes an input instead. */
static void thaw(tn_scope *s, recorder *r, const tn_tensor *real) {
    for (size_t i = 0; i < r->imports.count && scope_ok(s); i++) {
        const import *read = &r->imports.at[i];
        if (r->graph->values.at[read->value].info.constant && tensors_overlap(read->tensor, real))
            recorder_capture(s, r, read->tensor, read->value);
    }
}

int recorder_feed_gradient(tn_scope *s, recorder *r, tn_tensor *proxy, const tn_tensor *real) {
    if (!scope_ok(s) || !proxy->history || !real->history || !real->history->accumulated) return -1;
    int number = (int)r->graph->inputs.count;
    char name[32];
    snprintf(name, sizeof name, "old_gradient%d", number);
    recorder *inner = s->recorder;
    s->recorder = r;
    tn_tensor *fed = tn_input(s, name, real->operand.dtype, real->operand.shape, 0);
    const tn_tensor *gradient = real->history->accumulated;
    shadow_feed(s, fed, number, tensor_is_contiguous(gradient) ? gradient : NULL);
    if (fed) fed->is_gradient = true;
    proxy->history->accumulated = object_retain(fed);
    s->recorder = inner;
    return number;
}

/* The last variable in the storage of `real`, or -1. */
static int last_sharing(const recorder *r, const tn_tensor *real) {
    return address_index_find(&r->variable_storages, real->storage);
}

static tn_tensor *add_variable(tn_scope *s, recorder *r, tn_tensor *real) {
    bool is_local = real->storage->recording == r->id;
    if (!is_local) thaw(s, r, real);
    int index = is_local ? recorder_value_of(s, r, real) : recorder_capture(s, r, real, -1);
    tn_tensor *proxy = index < 0 ? NULL : tensor_describe(s, real);
    tape_node *leaf = proxy && tn_requires_grad(real) ? tape_new_leaf(s) : NULL;
    if (!scope_ok(s)) return NULL;
    proxy->recording = r->id;
    proxy->value = index;
    shadow_pass_on(s, proxy, real);
    tensor_set_history(proxy, leaf, 0);
    object_release(leaf);
    int capture = is_local ? -1 : (int)r->graph->captures.count - 1;
    int gradient = r->tracer && !is_local ? recorder_feed_gradient(s, r, proxy, real) : -1;
    if (!LIST_ADD(s, r->variables,
                  (variable){real, proxy, capture, gradient, last_sharing(r, real)}))
        return NULL;
    object_retain(real);
    object_retain(proxy);
    int number = (int)r->variables.count - 1;
    return address_index_set(s, &r->variable_storages, real->storage, number) ? proxy : NULL;
}

/* Handles on one view are one variable, unless the tape has to tell them apart. */
static tn_tensor *find_proxy(const tn_scope *s, const recorder *r, const tn_tensor *real) {
    tn_tensor *untaped = NULL;
    for (int i = last_sharing(r, real); i >= 0; i = r->variables.at[i].previous) {
        const variable *v = &r->variables.at[i];
        if (!tensors_are_same_view(v->real, real)) continue;
        if (v->real->history == real->history) return v->proxy;
        if (!real->history && !scope_tapes(s)) untaped = v->proxy;
    }
    return untaped;
}

static bool check_apart(tn_scope *s, const recorder *r, const tn_tensor *real,
                        const tn_tensor *proxy, bool writes) {
    for (int i = last_sharing(r, real); i >= 0; i = r->variables.at[i].previous) {
        const variable *v = &r->variables.at[i];
        if (v->proxy != proxy && (writes || v->proxy->rewrites) && tensors_overlap(v->real, real))
            tn_fail(s, TN_ERROR_UNSUPPORTED,
                    "two outside tensors share memory that the recording writes; make one a view "
                    "of the other inside the recording");
    }
    return s->status == TN_OK;
}

static tn_tensor *variable_for(tn_scope *s, tn_tensor *real, bool is_wanted, bool writes) {
    recorder *r = recorder_outermost(s->recorder);
    tn_tensor *proxy = find_proxy(s, r, real);
    if ((writes || !proxy) && !check_apart(s, r, real, proxy, writes)) return NULL;
    is_wanted |= writes || last_sharing(r, real) >= 0 || tn_requires_grad(real);
    if (shadow_wants_variable(s, real, is_wanted)) return proxy ? proxy : add_variable(s, r, real);
    return NULL;
}

tn_tensor *recorder_holder(tn_scope *s, tn_tensor *root, bool writes) {
    return root->storage ? variable_for(s, root, false, writes) : root;
}

tn_tensor *tn_variable(tn_scope *s, tn_tensor *t) {
    if (!tensor_check_real(s, t, "variable")) return NULL;
    uint64_t mark = tn_mark(s);
    if (s->recorder) variable_for(s, t, true, false);
    tn_drop_since(s, mark, NULL);
    return tn_fail_context(s, "variable") == TN_OK ? t : NULL;
}

static tn_tensor *root_of(tn_tensor *t) { return t->recording && t->base ? t->base : t; }

static const tn_graph *graph_of(const tn_scope *s, const tn_tensor *t) {
    const recorder *r = s->recorder;
    while (r && r->id != t->recording) r = r->outer;
    return r ? r->graph : NULL;
}

/* The view operators between a view and its base, last first, in a list that the scope owns. They
 * are copies, since recording more nodes moves the graph's own. */
static const tn_node *view_chain(tn_scope *s, const tn_tensor *view) {
    const tn_graph *graph = graph_of(s, view);
    tn_node *chain = tn_scope_alloc(s, (size_t)view->view_depth, sizeof *chain);
    for (int i = 0, index = view->value; chain && i < view->view_depth; i++) {
        const tn_node *node =
            tn_graph_node(graph, graph ? graph->values.at[index].info.producer : -1);
        if (!node) {
            tn_fail(s, TN_ERROR_UNSUPPORTED,
                    "a subgraph's view of an outer tensor cannot follow writes to that");
            return NULL;
        }
        chain[i] = *node;
        index = node->inputs[0];
    }
    return chain;
}

static bool is_named(const tn_node *node, const char *name) { return node->op == tn_op_find(name); }

static bool keeps_order(const tn_node *node) {
    return node->op->def.flags & TN_OP_MAY_COPY || is_named(node, "squeeze") ||
           is_named(node, "unsqueeze") || is_named(node, "detach");
}

typedef enum sharing { IS_VIEW, IS_COPY, CANNOT_TELL } sharing;

/* Sets *layout to the view that the chain takes of it, with an offset from its first element. */
static sharing follow_chain(tn_scope *s, const tn_tensor *view, const tn_node *chain,
                            tn_tensor **layout) {
    int64_t offset = 0;
    for (int i = view->view_depth; i-- > 0;) {
        call c;
        if (!is_sized(*layout) || !node_describe(&c, s, graph_of(s, view), &chain[i], NULL) ||
            !call_is_fully_known(&c))
            return CANNOT_TELL;
        call_set_input(&c, 0, *layout);
        int64_t step = 0;
        if (!chain[i].op->def.view(&c.job, &step)) return IS_COPY;
        *layout = c.outputs[0];
        (*layout)->offset = offset += step;
    }
    return IS_VIEW;
}

static tn_tensor *row_major_like(tn_scope *s, const tn_tensor *t) {
    tn_tensor *layout = is_sized(t) ? tensor_describe(s, t) : NULL;
    if (layout) tensor_set_dense_strides(layout, NULL);
    return layout;
}

/* Whether a reshape in the chain would copy, where a symbolic base counts as contiguous. A trace
 * has decided that already, and keeps no chain for a copy. */
static sharing sharing_of(tn_scope *s, const tn_tensor *view, const tn_node *chain) {
    tn_tensor *layout = view->base;
    bool in_order = !layout->storage || tensor_is_contiguous(layout), may_copy = false;
    for (int i = view->view_depth; i-- > 0; in_order &= keeps_order(&chain[i])) {
        bool is_vector = tn_ndim(graph_tensor(graph_of(s, view), chain[i].inputs[0])) == 1;
        may_copy |= !in_order && !is_vector && chain[i].op->def.flags & TN_OP_MAY_COPY;
    }
    if (!may_copy || view->shadow) return IS_VIEW;
    if (!layout->storage) layout = row_major_like(s, layout);
    return follow_chain(s, view, chain, &layout);
}

static void refuse_reshaped(tn_scope *s) {
    tn_fail(s, TN_ERROR_UNSUPPORTED,
            "a recording cannot follow this write through a reshaped slice or transpose; reshape a "
            "tn_clone of it, or write before reshaping");
}

static tn_tensor *view_again(tn_scope *s, const tn_tensor *view, const tn_node *chain,
                             tn_tensor *base) {
    for (int i = view->view_depth; chain && i-- > 0;) {
        tn_tensor *inputs[MAX_NAMED_INPUTS] = {base};
        for (int j = 1; j < chain[i].input_count; j++)
            inputs[j] = graph_tensor(graph_of(s, view), chain[i].inputs[j]);
        tn_call(s, chain[i].op, inputs, chain[i].input_count, chain[i].attrs, chain[i].attr_count,
                &base, 1);
    }
    return chain ? base : NULL;
}

static void stand_for(tn_scope *s, tn_tensor *handle, tn_tensor *fresh, const tn_tensor *history) {
    int index = fresh ? recorder_value_of(s, s->recorder, fresh) : -1;
    tn_tensor *alias = index < 0 ? NULL : tensor_describe(s, fresh);
    if (!alias) return;
    alias->recording = s->recorder->id;
    alias->value = index;
    shadow_pass_on(s, alias, handle);
    tensor_set_history(alias, history->history, history->history_output);
    object_release(handle->latest);
    handle->latest = object_retain(alias);
}

/* The view's new value. Its history changes only if its base's has, whatever the mode of the call
 * that happens to use it next. */
static tn_tensor *catch_up(tn_scope *s, const tn_tensor *view, const tn_node *chain,
                           tn_tensor *base, bool has_new_history) {
    const tn_tensor *old = view->latest ? view->latest : view;
    if (has_new_history && tape_role_of(old) == ROLE_LEAF)
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "a recording cannot tape a write to the base of a leaf; call tn_require_grad on a "
                "tn_clone of the view");
    activity before = s->activity;
    s->activity.tapes_anyway = has_new_history;
    s->activity.untaped = !has_new_history;
    tn_tensor *fresh = view_again(s, view, chain, base);
    s->activity = before;
    if (fresh && !has_new_history) tensor_set_history(fresh, old->history, old->history_output);
    return fresh;
}

tn_tensor *record_current(tn_scope *s, tn_tensor *t) {
    tn_tensor *root = root_of(t), *holder = recorder_holder(s, root, false);
    if (!holder) return s->status == TN_OK ? t : NULL;
    tn_tensor *base = holder->latest ? holder->latest : holder;
    if (t == root) return base;
    if (t->rewrites == holder->rewrites) return t->latest ? t->latest : t;
    const tn_node *chain = view_chain(s, t);
    sharing shares = chain ? sharing_of(s, t, chain) : IS_VIEW;
    if (shares == IS_COPY) return t;
    if (shares == CANNOT_TELL) refuse_reshaped(s);
    tn_tensor *fresh = catch_up(s, t, chain, base, t->taped_rewrites != holder->taped_rewrites);
    if (!fresh || t->recording != s->recorder->id) return fresh;
    stand_for(s, t, fresh, fresh);
    t->rewrites = holder->rewrites;
    t->taped_rewrites = holder->taped_rewrites;
    return fresh;
}

void record_view(tn_scope *s, tn_tensor *view, tn_tensor *parent) {
    tn_tensor *root = root_of(parent), *holder = recorder_holder(s, root, false);
    if (view->shadow && view->shadow != shadow_of(s, parent)) return; /* it is a copy */
    view->base = object_retain(root);
    view->view_depth = 1 + (root == parent ? 0 : parent->view_depth);
    view->rewrites = holder ? holder->rewrites : 0;
    view->taped_rewrites = holder ? holder->taped_rewrites : 0;
}

/* The base as it is once `values` have been written to its view. */
static tn_tensor *base_after(tn_scope *s, const tn_tensor *view, const tn_node *chain,
                             tn_tensor *base, tn_tensor *values) {
    bool in_order = true;
    for (int i = view->view_depth; i-- > 0;) {
        if (is_named(&chain[i], "expand") || is_named(&chain[i], "unfold"))
            tn_fail(s, TN_ERROR_ARGUMENT,
                    "the tensor to write is expanded; write to a tn_clone of it");
        in_order &= keeps_order(&chain[i]);
    }
    if (sharing_of(s, view, chain) != IS_VIEW) refuse_reshaped(s);
    if (in_order) return reshape_like(s, values, base);
    /* That operator has no gradient of its own. */
    tn_tensor *part = is_taped(s, base) || is_taped(s, values) ? NULL : row_major_like(s, base);
    if (follow_chain(s, view, chain, &part) == IS_VIEW && is_sized(values))
        return tn_numel(part) == 0
                   ? base
                   : tn_apply(s, "as_strided_scatter", INPUTS(base, values),
                              ATTRS(tn_attr_ints("strides", part->operand.strides, tn_ndim(part)),
                                    tn_attr_int("offset", part->offset)));
    tn_tensor *count = size_as_tensor(s, tn_flatten(s, base, 0, -1), 0);
    tn_tensor *places =
        reshape_like(s, tn_arange_tensors(s, tn_int(s, 0), count, tn_int(s, 1)), base);
    return with_values_at(s, base, view_again(s, view, chain, places), values);
}

void record_write(tn_scope *s, tn_tensor *target, tn_tensor *result) {
    tn_tensor *root = root_of(target), *holder = recorder_holder(s, root, true);
    if (!holder) return;
    if (holder->recording != s->recorder->id)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "a subgraph cannot write to a tensor from outside it");
    const tn_node *chain = view_chain(s, target);
    tn_tensor *old = holder->latest ? holder->latest : holder;
    bool taped = scope_tapes(s);
    for (int i = 0; chain && i < target->view_depth; i++) taped &= !is_named(&chain[i], "detach");
    /* Its history would belong to the detached tensor alone, and a recording keeps only
     * the base's. */
    if (target->detached && result->history)
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "a recording cannot write what requires a gradient to a detached tensor; write to "
                "a tn_clone of it, or detach what is written");
    if (!chain || !scope_ok(s) || (taped && !check_not_leaf(s, old))) return;
    tn_tensor *fresh = fit_to_target(s, result, record_current(s, target));
    if (target != root) fresh = base_after(s, target, chain, old, fresh);
    /* A base that is overwritten through a view gets a gradient of zeros, rather than none. */
    bool is_overwritten = target != root && tn_numel(target) == tn_numel(root) && result->history &&
                          result->history->op == tn_op_find("copy");
    if (taped && is_overwritten && old->history) fresh = tn_where(s, tn_bool(s, true), fresh, old);
    if (taped) fresh = keep_on_tape(s, fresh, old);
    if (!fresh) return;
    /* First, since `fresh` may be the very handle that the holder is about to let go. */
    bool changes_history = taped && fresh->history;
    stand_for(s, holder, fresh, taped ? fresh : old);
    holder->rewrites++;
    holder->taped_rewrites += changes_history;
    shadow_write(s, holder, result);
}

void recorder_add_updates(tn_scope *s, recorder *r) {
    for (size_t i = 0; i < r->variables.count; i++) {
        const variable *v = &r->variables.at[i];
        if (v->capture >= 0 && v->proxy->latest && LIST_ADD(s, r->graph->updated, v->capture))
            (void)LIST_ADD(s, r->graph->outputs,
                           (tn_value){.index = v->proxy->latest->value, .name = ""});
    }
}
