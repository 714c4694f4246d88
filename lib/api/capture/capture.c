/* Captured functions: finding the trace that holds for a call, or making one. */
#include <string.h>

#include "lib/api/capture/trace.h"

/* Beyond so many traces, the one that was used longest ago goes. */
enum { MOST_TRACES = 64 };

struct tn_function {
    object object;
    callee callee;
    fork_safe_lock lock;         /* for the lists */
    signature wanted;            /* of the call that is looking for its trace */
    LIST(trace *) traces;        /* the most recently used last */
    LIST(tn_tensor *) variables; /* constants that turned out to change; retained */
    address_index variable_index;
    atomic_bool takes_turns; /* a trace changes what outlives a call, so calls must not overlap */
    fork_safe_lock turn;
};

static void destroy(void *self) {
    tn_function *f = self;
    for (size_t i = 0; i < f->traces.count; i++) object_release(f->traces.at[i]);
    for (size_t i = 0; i < f->variables.count; i++) object_release(f->variables.at[i]);
    tn_free(f->wanted.at);
    tn_free(f->traces.at);
    tn_free(f->variables.at);
    address_index_free(&f->variable_index);
    tn_free(f);
}

tn_function *tn_capture(tn_scope *s, tn_body *body, void *context, int input_count,
                        int output_count) {
    if (!body || input_count < 0 || output_count < 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "capture: the body is NULL, or a count is negative");
    tn_function *f = scope_ok(s) ? tn_alloc(s, 1, sizeof *f) : NULL;
    if (!f) return NULL;
    object_init(&f->object, destroy);
    lock_init(&f->lock);
    lock_init(&f->turn);
    f->callee = (callee){body, context, input_count, output_count};
    return scope_adopt(s, f);
}

static void sign_input(tn_scope *s, signature *words, const tn_tensor *t) {
    const tn_operand *input = &t->operand;
    const uint32_t kinds =
        TN_OPERAND_ABSENT | TN_OPERAND_SEQUENCE | TN_OPERAND_NUMBER | TN_OPERAND_CONTIGUOUS;
    bool is_taped = tn_requires_grad(t);
    for (int64_t i = 0; i < t->item_count; i++) is_taped |= tn_requires_grad(t->items[i]);
    const int64_t kind[] = {input->flags & kinds, input->dtype, is_taped, tape_role_of(t),
                            input->shape.rank};
    for (size_t i = 0; i < sizeof kind / sizeof *kind; i++) (void)LIST_ADD(s, *words, kind[i]);
    for (int i = 0; i < input->shape.rank; i++) {
        (void)LIST_ADD(s, *words, input->shape.size[i]);
        if (!tensor_is_contiguous(t)) (void)LIST_ADD(s, *words, input->strides[i]);
    }
}

static void sign(tn_scope *s, signature *words, int count, tn_tensor *const *inputs) {
    const int64_t setting[] = {(intptr_t)scope_device(s), (intptr_t)scope_routing(s),
                               s->settings.fallback,      s->settings.no_grad,
                               s->settings.autocast,      s->settings.fast};
    for (size_t i = 0; i < sizeof setting / sizeof *setting; i++)
        (void)LIST_ADD(s, *words, setting[i]);
    for (int i = 0; i < count; i++) sign_input(s, words, inputs[i]);
}

static bool suits(const trace *t, const signature *wanted, tn_tensor *const *inputs) {
    bool same = t->signature.count == wanted->count;
    for (size_t i = 0; same && i < wanted->count; i++) same = t->signature.at[i] == wanted->at[i];
    for (size_t i = 0; same && i < t->leaves.count; i++)
        same = t->leaves.at[i].before == gradient_state_of(leaf_tensor(&t->leaves.at[i], inputs));
    for (size_t i = 0; same && i < t->flags.count; i++)
        same = *t->flags.at[i].flag == t->flags.at[i].value;
    return same;
}

/* Whether the outside tensors are as the trace found them. A constant that has changed is a
 * variable from then on. */
static bool is_current(tn_scope *s, tn_function *f, const trace *t) {
    bool current = !t->is_dropped;
    for (size_t i = 0; i < t->guards.count; i++) {
        const tensor_snapshot *g = &t->guards.at[i].seen;
        current &= tensors_are_same_view(g->tensor, g->then) &&
                   g->tensor->operand.flags == g->then->operand.flags &&
                   tape_role_of(g->tensor) == g->role &&
                   g->tensor->displacements == g->displacements;
        if (!g->is_constant ||
            (tn_storage_version(g->tensor) == g->version && !changes_unseen(g->tensor)))
            continue;
        current = false;
        if (address_index_find(&f->variable_index, g->tensor) < 0 &&
            LIST_ADD(s, f->variables, g->tensor))
            address_index_set(s, &f->variable_index, object_retain(g->tensor), 0);
    }
    return current;
}

/* Takes it off the list, and leaves it to the scope. */
static trace *take_out(tn_scope *s, tn_function *f, size_t at) {
    trace *t = f->traces.at[at];
    memmove(f->traces.at + at, f->traces.at + at + 1, (--f->traces.count - at) * sizeof(trace *));
    return scope_adopt(s, t);
}

static void add_precedents(tn_scope *s, precedents *earlier, const trace *t) {
    for (size_t i = 0; i < t->guards.count; i++) {
        const tensor_snapshot *seen = &t->guards.at[i].seen;
        if (seen->frozen && address_index_find(&earlier->by_tensor, seen->tensor) < 0 &&
            LIST_ADD(s, earlier->frozen, seen))
            address_index_set(s, &earlier->by_tensor, seen->tensor, (int)earlier->frozen.count - 1);
    }
}

static trace *trace_again(tn_scope *s, const tn_function *f, tn_tensor *const *inputs) {
    tn_log_message(s, TN_LOG_INFO, "tracing a function that has %zu plans", f->traces.count);
    precedents earlier = {.changing = &f->variable_index};
    for (size_t i = f->traces.count; i-- > 0;) add_precedents(s, &earlier, f->traces.at[i]);
    trace *t = scope_ok(s) ? trace_new(s, &f->callee, &earlier, inputs) : NULL;
    tn_free(earlier.frozen.at);
    address_index_free(&earlier.by_tensor);
    return t;
}

static trace *find_trace(tn_scope *s, tn_function *f, tn_tensor *const *inputs) {
    lock_take(&f->lock);
    f->wanted.count = 0;
    sign(s, &f->wanted, f->callee.input_count, inputs);
    trace *t = NULL;
    for (size_t at = f->traces.count; !t && at-- > 0 && scope_ok(s);)
        if (suits(f->traces.at[at], &f->wanted, inputs)) t = take_out(s, f, at);
    if (scope_ok(s) && !(t && is_current(s, f, t)) && (t = trace_again(s, f, inputs))) {
        t->signature = f->wanted;
        f->wanted = (signature){0};
    }
    if (scope_ok(s) && f->traces.count == MOST_TRACES) take_out(s, f, 0);
    if (t && LIST_ADD(s, f->traces, t)) object_retain(t);
    lock_release(&f->lock);
    return scope_ok(s) ? t : NULL;
}

static bool check_inputs(tn_scope *s, const tn_function *f, tn_tensor *const *inputs, int count) {
    if (count != f->callee.input_count)
        tn_fail(s, TN_ERROR_ARGUMENT, "the function takes %d inputs, not %d", f->callee.input_count,
                count);
    for (int i = 0; i < count && scope_ok(s); i++)
        if (!inputs || !inputs[i])
            tn_fail(s, TN_ERROR_ARGUMENT, "input %d is NULL; did an earlier call fail?", i);
    return scope_ok(s);
}

static void run_trace(tn_scope *s, tn_function *f, trace *t, tn_tensor *const *inputs,
                      tn_tensor **outputs) {
    if (t->plan && trace_run(s, t, inputs, f->callee.input_count, outputs)) return;
    if (t->plan)
        tn_log_message(s, TN_LOG_INFO, "the function runs eagerly, since its tensors overlap");
    callee_call(s, &f->callee, inputs, outputs);
    /* The trace may have failed for the same reason, which may pass. */
    if (!t->plan && !scope_ok(s)) t->is_dropped = true;
}

static bool has_lasting_effect(const trace *t) {
    return t->changes_gradients || (t->plan && t->plan->graph->updated.count);
}

/* Which trace holds depends on the gradients, so a call that takes turns looks for it in its turn.
 */
static void run(tn_scope *s, tn_function *f, tn_tensor *const *inputs, tn_tensor **outputs) {
    if (!f->takes_turns) {
        trace *t = find_trace(s, f, inputs);
        if (!t) return;
        if (!has_lasting_effect(t)) {
            run_trace(s, f, t, inputs, outputs);
            return;
        }
        f->takes_turns = true;
    }
    if (!lock_take_unless_cancelled(s, &f->turn)) return;
    trace *t = find_trace(s, f, inputs);
    if (t) run_trace(s, f, t, inputs, outputs);
    lock_release(&f->turn);
}

tn_status tn_function_call(tn_scope *s, tn_function *f, tn_tensor *const *inputs, int input_count,
                           tn_tensor **outputs, int output_count) {
    uint64_t mark = tn_mark(s);
    tn_tensor *few[USUAL_PORTS] = {NULL};
    tn_tensor **results = NULL; /* apart from `outputs`, which may be the list of inputs */
    if (scope_needs(s, f, "function_call", "the function")) {
        if (output_count != f->callee.output_count || (output_count && !outputs))
            tn_fail(s, TN_ERROR_ARGUMENT, "the function gives %d outputs, not %d",
                    f->callee.output_count, outputs ? output_count : 0);
        if (check_inputs(s, f, inputs, input_count))
            results = scope_room(s, few, sizeof few, (size_t)output_count, sizeof *results);
        if (results && s->recorder)
            callee_call(s, &f->callee, inputs, results);
        else if (results)
            run(s, f, inputs, results);
        tn_fail_context(s, "function_call");
    }
    for (int i = 0; outputs && i < output_count; i++) outputs[i] = results ? results[i] : NULL;
    return s ? scope_drop_since(s, mark, outputs, outputs ? output_count : 0) : tn_scope_status(s);
}

tn_plan *tn_function_plan(tn_scope *s, tn_function *f, tn_tensor *const *inputs, int input_count) {
    if (!scope_needs(s, f, "function_plan", "the function")) return NULL;
    uint64_t mark = tn_mark(s);
    if (s->recorder) tn_fail(s, TN_ERROR_STATE, "the scope is recording");
    const trace *t = check_inputs(s, f, inputs, input_count) ? find_trace(s, f, inputs) : NULL;
    if (t && !t->plan) tn_fail(s, t->refusal, "the body runs eagerly: %s", t->reason);
    tn_fail_context(s, "function_plan");
    return tn_drop_since(s, mark, t ? tn_keep(s, t->plan) : NULL);
}
