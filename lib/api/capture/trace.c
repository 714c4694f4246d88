/* Tracing: recording a captured function's body, and finding what it leaves for its caller. */
#include "lib/api/capture/trace.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/graph/recorder.h"

/* How the caller comes to see a shadow. */
typedef struct exposure {
    tn_tensor *first; /* the first output or gradient that lies in it */
    bool is_shared;   /* another lies there too */
    int members;      /* of the group with this number, how many the caller sees */
    int result;       /* 1 + the plan's output that holds it, or 0 */
} exposure;

/* A trace that is being made. */
typedef struct tracing {
    tn_scope *scope; /* recording */
    trace *trace;
    tracer tracer;
    tn_tensor *const *inputs;
    tn_tensor **symbols;      /* the body's inputs, then its outputs */
    LIST(tn_tensor *) leaves; /* symbolic, one for each of the trace's */
    exposure *exposures;      /* by shadow number */
} tracing;

static void release_place(const place *p) {
    object_release(p->outside);
    object_release(p->view);
    object_release(p->spent);
}

static void destroy(void *self) {
    trace *t = self;
    for (size_t i = 0; i < t->outputs.count; i++) release_place(&t->outputs.at[i]);
    for (size_t i = 0; i < t->leaves.count; i++) release_place(&t->leaves.at[i].after);
    for (size_t i = 0; i < t->guards.count; i++) snapshot_release(&t->guards.at[i].seen);
    for (size_t i = 0; i < t->flags.count; i++) object_release(t->flags.at[i].owner);
    object_release(t->plan);
    tn_free(t->flags.at);
    tn_free(t->outputs.at);
    tn_free(t->leaves.at);
    tn_free(t->writes.at);
    tn_free(t->guards.at);
    tn_free(t->signature.at);
    tn_free(t);
}

void callee_call(tn_scope *s, const callee *f, tn_tensor *const *inputs, tn_tensor **outputs) {
    if (!scope_ok(s)) return;
    bool no_grad = s->settings.no_grad;
    tn_dtype autocast = s->settings.autocast;
    tn_status status = f->body(s, f->context, inputs, outputs);
    s->settings.no_grad = no_grad;
    s->settings.autocast = autocast;
    if (status != TN_OK) tn_fail(s, status, "the body gave status %d", (int)status);
    for (int i = 0; i < f->output_count && scope_ok(s); i++)
        if (!outputs[i]) tn_fail(s, TN_ERROR_ARGUMENT, "the body left output %d unset", i);
}

bool trace_read_flag(tn_scope *s, void *owner, const bool *flag) {
    if (!scope_is_tracing(s)) return *flag;
    char *inside = (char *)recorder_outermost(s->recorder)->tracer;
    trace *t = ((tracing *)(inside - offsetof(tracing, tracer)))->trace;
    if (LIST_ADD(s, t->flags, (flag_reading){owner, flag, *flag})) object_retain(owner);
    return *flag;
}

gradient_state gradient_state_of(const tn_tensor *t) {
    const tn_tensor *gradient = t->history ? t->history->accumulated : NULL;
    if (!gradient) return GRADIENT_NONE;
    if (tape_role_of(gradient) != ROLE_NONE ||
        !tn_dims_equal(&gradient->operand.shape, &t->operand.shape))
        return GRADIENT_ODD;
    return tensor_is_contiguous(gradient) ? GRADIENT_CONTIGUOUS : GRADIENT_STRIDED;
}

static void add_leaf(tracing *w, tn_tensor *symbolic, leaf l) {
    l.before = gradient_state_of(leaf_tensor(&l, w->inputs));
    if (l.before == GRADIENT_ODD) record_give_up(w->scope, "a gradient does not suit its leaf");
    if (LIST_ADD(w->scope, w->leaves, symbolic)) (void)LIST_ADD(w->scope, w->trace->leaves, l);
}

static bool holds_taped_item(const tn_tensor *t) {
    for (int64_t i = 0; i < t->item_count; i++)
        if (tn_requires_grad(t->items[i])) return true;
    return false;
}

static tn_tensor *declare(tn_scope *s, int position, tn_tensor *like) {
    if (like == &tensor_none) return like;
    char name[32];
    snprintf(name, sizeof name, "input%d", position);
    tn_tensor *input = tn_input(s, name, like->operand.dtype, like->operand.shape,
                                tn_is_sequence(like) ? TN_VALUE_SEQUENCE : 0);
    shadow_feed(s, input, (int)s->recorder->graph->inputs.count - 1, like);
    if (holds_taped_item(like)) record_give_up(s, "an item of a sequence requires a gradient");
    return tn_requires_grad(like) ? tn_require_grad(s, input) : input;
}

static void declare_inputs(tracing *w, int count) {
    tn_scope *s = w->scope;
    for (int i = 0; i < count && scope_ok(s); i++) w->symbols[i] = declare(s, i, w->inputs[i]);
    for (int i = 0; i < count && scope_ok(s); i++) {
        if (tape_role_of(w->inputs[i]) != ROLE_LEAF) continue;
        int feed = recorder_feed_gradient(s, s->recorder, w->symbols[i], w->inputs[i]);
        add_leaf(w, w->symbols[i], (leaf){.position = i, .feed = feed});
    }
}

/* A plan leaves no tape, so it cannot give the caller's tensor a history, or follow its own. */
static void check_history(tracing *w, const tn_tensor *real, const tn_tensor *symbolic) {
    const tape_node *now = (symbolic->latest ? symbolic->latest : symbolic)->history;
    if (now != symbolic->history || (now != NULL) != tn_requires_grad(real))
        record_give_up(w->scope, "it changes the history of a tensor that it was given");
    bool is_used = w->tracer.differentiates || symbolic->latest || (now && now->accumulated);
    if (tape_role_of(real) == ROLE_INNER && is_used)
        record_give_up(w->scope, "it is given a tensor that is on the tape and is no leaf");
}

static void find_outside_leaves(tracing *w) {
    const recorder *r = w->scope->recorder;
    for (size_t i = 0; i < r->variables.count; i++) {
        const variable *v = &r->variables.at[i];
        if (v->capture < 0) continue;
        check_history(w, v->real, v->proxy);
        if (v->proxy->history && tape_role_of(v->real) == ROLE_LEAF)
            add_leaf(w, v->proxy, (leaf){.outside = v->real, .feed = v->gradient});
    }
}

static int add_result(tn_scope *s, const char *prefix, int number, tn_tensor *t) {
    char name[32];
    snprintf(name, sizeof name, "%s%d", prefix, number);
    tn_output(s, name, t);
    return (int)s->recorder->graph->outputs.count - 1;
}

static tn_tensor *fed(const tn_scope *s, int feed) {
    const tn_graph *graph = s->recorder->graph;
    return graph_tensor(graph, graph->inputs.at[feed].index);
}

static bool is_given(const shadow *memory) { return memory->feed >= 0 || memory->is_outside; }

static void expose(tracing *w, tn_tensor *t) {
    int32_t number = shadow_of(w->scope, t);
    exposure *e = &w->exposures[number];
    if (!number || e->first == t) return;
    e->is_shared = e->first != NULL;
    if (!e->first) e->first = t;
}

static void check_groups(tracing *w) {
    for (int32_t number = 1; (size_t)number <= w->tracer.shadows.count; number++) {
        const shadow *memory = shadow_at(&w->tracer, number);
        bool is_seen = w->exposures[number].first || is_given(memory);
        if (is_seen && memory->group && ++w->exposures[memory->group].members > 1)
            record_give_up(w->scope, "what it gives may share memory with another tensor");
    }
}

/* The strides and offset of `t`, to take of a tensor that lies as its shadow's root does. */
static tn_tensor *view_of(tracing *w, tn_tensor *t, const tn_tensor *root) {
    if (t == root || t->storage) return NULL;
    if (!t->has_layout) record_give_up(w->scope, "it gives a view whose strides are not known");
    tn_tensor *view = tensor_alias(w->scope, t);
    if (view) view->detached = t->detached || !t->base;
    return object_retain(view);
}

/* A plan's outputs are contiguous, so this one comes out as the dense tensor `t` would lie. */
static tn_tensor *in_memory_order(tn_scope *s, tn_tensor *t) {
    tn_dims order = {tn_ndim(t), {0}};
    for (int d = 0; d < order.rank; d++) {
        int at = d;
        for (; at > 0 && t->operand.strides[order.size[at - 1]] < t->operand.strides[d]; at--)
            order.size[at] = order.size[at - 1];
        order.size[at] = d;
    }
    return tn_permute(s, t, order);
}

/* A value that shares memory with nothing that the caller sees may as well be a copy, if that has
 * its strides. */
static place locate(tracing *w, tn_tensor *t, bool is_output, int position) {
    const char *prefix = is_output ? "output" : "gradient";
    tn_scope *s = w->scope;
    if (!t || t == &tensor_none) return (place){.kind = NOWHERE};
    int32_t number = shadow_of(s, t);
    if (!number) return (place){.kind = IN_RESULT, .index = add_result(s, prefix, position, t)};
    const shadow memory = *shadow_at(&w->tracer, number);
    if (memory.feed >= 0)
        return (place){.kind = IN_FEED, .index = memory.feed, .view = view_of(w, t, memory.root)};
    if (memory.is_outside)
        return (place){.kind = IN_OUTSIDE,
                       .outside = object_retain(t->storage ? t : memory.root),
                       .view = view_of(w, t, memory.root)};
    exposure *e = &w->exposures[number];
    tn_tensor *whole = e->is_shared || (is_output && !tensor_is_contiguous(t)) ? memory.root : t;
    if ((e->is_shared || is_output) && !whole->has_layout && tn_numel(whole) >= 0 && !memory.group)
        record_give_up(s, "it gives a tensor whose strides are not known");
    bool is_reordered =
        (e->is_shared || is_output) && whole->has_layout && !tensor_is_contiguous(whole);
    if (!e->result)
        e->result =
            1 + add_result(s, prefix, position, is_reordered ? in_memory_order(s, whole) : whole);
    return (place){.kind = IN_RESULT,
                   .index = e->result - 1,
                   .view = view_of(w, t, is_reordered ? NULL : whole),
                   .is_number = t->operand.flags & TN_OPERAND_NUMBER};
}

/* A pass that meets the stand-in fails as it would on the tape that the body has used up. */
static void note_history(tracing *w, tn_tensor *output, place *p) {
    tn_scope *s = w->scope;
    if (p->kind == NOWHERE || (p->kind != IN_RESULT && !p->view)) return;
    const tn_tensor *current = tape_current(s, output);
    if (!current || !current->history) return;
    if (p->kind == IN_RESULT && w->tracer.frees_tape && current->history->op)
        p->spent = tape_new_spent(s, current->history);
    else
        record_give_up(s, "an output requires a gradient; if none is wanted, use tn_no_grad");
}

static void note_results(tracing *w, tn_tensor *const *outputs, int count) {
    tn_scope *s = w->scope;
    trace *t = w->trace;
    /* First, since a real tensor gets its shadow when it is first met. */
    for (int i = 0; i < count; i++) shadow_of(s, outputs[i]);
    w->exposures = tn_scope_alloc(s, w->tracer.shadows.count + 1, sizeof *w->exposures);
    if (!w->exposures) return;
    for (int i = 0; i < count; i++) expose(w, outputs[i]);
    for (size_t i = 0; i < t->leaves.count; i++) {
        leaf *l = &t->leaves.at[i];
        tn_tensor *after = w->leaves.at[i]->history->accumulated;
        const tn_tensor *before = l->feed < 0 ? NULL : fed(s, l->feed);
        if (tn_requires_grad(before) || tn_requires_grad(after))
            record_give_up(s, "it puts a gradient on the tape");
        l->is_replaced = after != before;
        t->changes_gradients |= l->is_replaced || (before && before->latest);
        expose(w, after);
    }
    check_groups(w);
    for (int i = 0; i < count && LIST_ADD(s, t->outputs, (place){.kind = NOWHERE}); i++) {
        t->outputs.at[i] = locate(w, outputs[i], true, i);
        note_history(w, outputs[i], &t->outputs.at[i]);
    }
    for (size_t i = 0; i < t->leaves.count && scope_ok(s); i++)
        if (t->leaves.at[i].is_replaced)
            t->leaves.at[i].after = locate(w, w->leaves.at[i]->history->accumulated, false, (int)i);
}

/* Indices and integer divisors are what a call can fail on. */
static bool may_fail_on_values(const tn_graph *graph, const tn_node *node) {
    for (int i = 0; !node->op->def.view && i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(graph, node->inputs[i]);
        bool is_size = node->op->host_inputs >> op_slot(node->op, i) & 1;
        if (input && !is_size && tn_dtype_in(input->dtype, TN_DTYPES_INTEGER)) return true;
    }
    return false;
}

/* The eager calls give the error of a call whose result nothing uses, so no pass may prune one. */
static void keep_unused_checks(tn_scope *s) {
    const tn_graph *graph = s->recorder->graph;
    bool *live = tn_scope_alloc(s, graph->values.count, sizeof *live);
    if (!live) return;
    for (size_t i = 0; i < graph->outputs.count; i++) live[graph->outputs.at[i].index] = true;
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const tn_node node = graph->nodes.at[i];
        bool is_used = false;
        for (int j = 0; j < node.output_count; j++) is_used |= live[node.outputs[j]];
        if (!is_used && !(node.output_count && may_fail_on_values(graph, &node))) continue;
        for (int j = 0; j < node.input_count; j++)
            if (node.inputs[j] >= 0) live[node.inputs[j]] = true;
        if (!is_used) add_result(s, "unused", (int)i, graph_tensor(graph, node.outputs[0]));
    }
}

static void note_effects(tracing *w) {
    tn_scope *s = w->scope;
    trace *t = w->trace;
    for (int i = 0; (size_t)i < s->recorder->graph->inputs.count && scope_ok(s); i++) {
        tn_tensor *input = fed(s, i);
        t->writes_memory |= input->latest != NULL;
        int result = input->latest ? add_result(s, "written", i, input) : -1;
        (void)LIST_ADD(s, t->writes, result);
    }
    for (size_t i = 0; i < w->tracer.effects.count; i++)
        add_result(s, "effect", (int)i, w->tracer.effects.at[i]);
    if (scope_ok(s)) keep_unused_checks(s);
    t->differentiates = w->tracer.differentiates;
    t->seeds = s->settings.generator != w->tracer.generator;
    if (t->seeds) random_reserve(s, 0, &t->seed, &t->position);
}

static int by_place(const void *a, const void *b) {
    const tn_tensor *both[] = {((const guard *)a)->seen.then, ((const guard *)b)->seen.then};
    uintptr_t keys[2][3];
    for (int i = 0; i < 2; i++) {
        keys[i][0] = tn_numel(both[i]) ? (uintptr_t)tensor_device(both[i]) : 0;
        keys[i][1] = (uintptr_t)both[i]->operand.buffer;
        keys[i][2] = (uintptr_t)both[i]->operand.data + both[i]->operand.offset;
    }
    for (int i = 0; i < 3; i++)
        if (keys[0][i] != keys[1][i]) return keys[0][i] < keys[1][i] ? -1 : 1;
    return 0;
}

/* Two outside tensors are two values in the graph, and a write to one does not reach the other. In
 * the order of their starts, those that overlap a tensor follow it directly. */
static bool writes_shared_memory(guard *guards, size_t count) {
    if (count) qsort(guards, count, sizeof *guards, by_place);
    for (const guard *g = guards; count && g < guards + count; g++) {
        if (g->is_written && tensor_overlaps_itself(g->seen.then)) return true;
        for (const guard *next = g + 1;
             next < guards + count && tensors_overlap(g->seen.then, next->seen.then); next++)
            if ((g->is_written || next->is_written) && g->seen.shadow != next->seen.shadow)
                return true;
    }
    return false;
}

/* Takes the caller's scope, since a body that has failed in the recording needs its guards too. */
static void note_guards(tn_scope *s, tracing *w) {
    for (size_t i = 0; i < w->tracer.snapshots.count; i++) {
        const tensor_snapshot *seen = &w->tracer.snapshots.at[i];
        const shadow *memory = shadow_at(&w->tracer, seen->shadow);
        if (!memory->is_outside) continue;
        bool is_written = memory->version > 0;
        if (seen->role != tape_role_of(seen->tensor))
            record_give_up(w->scope, "it makes an outside tensor require a gradient");
        if (seen->displacements != seen->tensor->displacements)
            record_give_up(w->scope, "it replaces a tensor in a map");
        guard g = {*seen, is_written};
        /* A write has made an input of what was read before it. */
        g.seen.is_constant &= !is_written || w->tracer.bakes_values;
        if (!g.seen.is_constant || is_written || *w->tracer.reason) g.seen.frozen = NULL;
        if (!LIST_ADD(s, w->trace->guards, g)) return;
        snapshot_retain(&g.seen);
        w->trace->writes_memory |= is_written;
    }
    if (writes_shared_memory(w->trace->guards.at, w->trace->guards.count))
        record_give_up(w->scope, "it writes to memory that outside tensors share");
}

static void record_body(tracing *w, const callee *f) {
    tn_scope *s = w->scope;
    w->symbols =
        tn_scope_alloc(s, (size_t)f->input_count + (size_t)f->output_count, sizeof *w->symbols);
    if (!w->symbols) return;
    s->recorder->tracer = &w->tracer;
    tn_tensor **outputs = w->symbols + f->input_count;
    declare_inputs(w, f->input_count);
    callee_call(s, f, w->symbols, outputs);
    for (int i = 0; i < f->input_count && scope_ok(s); i++)
        check_history(w, w->inputs[i], w->symbols[i]);
    if (scope_ok(s)) find_outside_leaves(w);
    if (scope_ok(s)) note_results(w, outputs, f->output_count);
    if (scope_ok(s)) note_effects(w);
}

/* Any other error is left for the eager calls, which give it only if it is really theirs. */
static bool is_callers_error(const tracing *w) {
    tn_status status = tn_scope_status(w->scope);
    return status == TN_ERROR_MEMORY || status == TN_ERROR_CANCELLED ||
           (status != TN_OK && w->tracer.reads_input);
}

trace *trace_new(tn_scope *s, const callee *f, const precedents *earlier,
                 tn_tensor *const *inputs) {
    trace *t = tn_alloc(s, 1, sizeof *t);
    if (!t) return NULL;
    object_init(&t->object, destroy);
    if (!scope_adopt(s, t)) return NULL;
    tn_scope *r = tn_record(s);
    tracing w = {.scope = r,
                 .trace = t,
                 .tracer = {.scope = r, .generator = s->settings.generator, .earlier = earlier},
                 .inputs = inputs};
    record_body(&w, f);
    note_guards(s, &w);
    if (r->recorder) r->recorder->tracer = NULL;
    if (*w.tracer.reason && !is_callers_error(&w)) {
        t->refusal = r->status == TN_OK ? TN_ERROR_UNSUPPORTED : r->status;
        snprintf(t->reason, sizeof t->reason, "%s",
                 r->status == TN_OK ? w.tracer.reason : tn_scope_message(r));
        tn_log_message(s, TN_LOG_INFO, "the function will run eagerly: %s", t->reason);
        tn_scope_free(r);
    } else {
        t->plan = object_retain(tn_plan_new(s, tn_graph_finish(s, r), NULL));
    }
    tracer_free(&w.tracer);
    tn_free(w.leaves.at);
    return scope_ok(s) ? t : NULL;
}
