/* Running a plan: its inputs and its outputs. */
#include <string.h>

#include "lib/plan/plan.h"

static tn_tensor *take_input(tn_scope *s, const tn_plan *plan, int index, tn_tensor *t,
                             bool nested) {
    const tn_value *port = &plan->graph->inputs.at[index];
    if (t == &tensor_none && !port->user_count && !port->is_output) return t;
    if (!graph_check_input(s, plan->graph, index, t)) return NULL;
    if (t->operand.flags & TN_OPERAND_NUMBER) t = tensor_pack_on_host(s, t, t->operand.dtype);
    if (!t || !t->storage || nested || plan->stays_on_host[index]) return t;
    if (t->operand.data && device_imports(plan->device)) return t; /* each step imports it */
    return tensor_move(s, t, plan->device);
}

void plan_run_steps(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                    tn_tensor **outputs, bool nested) {
    const tn_graph *graph = plan->graph;
    uint64_t mark = tn_mark(s);
    for (int i = 0; (size_t)i < graph->inputs.count && scope_ok(s); i++) {
        tn_tensor *input = take_input(s, plan, i, inputs[i], nested);
        w->values[graph->inputs.at[i].index] = object_retain(input);
        if (graph->inputs.at[i].user_count || graph->inputs.at[i].is_output)
            run_targets_count(&w->targets, input, 1);
    }
    tn_drop_since(s, mark, NULL);
    for (int i = bindings_run(s, plan, w, nested); (size_t)i < plan->steps.count && scope_ok(s);
         i++)
        step_run(s, plan, w, i, nested);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        int index = graph->outputs.at[i].index;
        tn_tensor *result = w->values[graph->values.count + i];
        if (!result) result = w->values[index] ? w->values[index] : graph_tensor(graph, index);
        outputs[i] = tn_keep(s, result);
    }
    for (size_t i = 0, count = plan_value_count(plan); i < count; i++) {
        if (!w->values[i]) continue;
        object_release(w->values[i]);
        w->values[i] = NULL;
    }
}

tn_status plan_run_nested(tn_scope *s, void *context, tn_tensor *const *inputs,
                          tn_tensor **outputs) {
    tn_plan *plan = context;
    if (device_refuse_replay(s, "control flow") != TN_OK) return s->status;
    workspace *w = workspace_take(s, plan);
    if (!w) return s->status;
    activity before = s->activity;
    s->activity.listener = NULL;
    plan_run_steps(s, plan, w, inputs, outputs, true);
    s->activity = before;
    workspace_return(plan, w);
    return s->status;
}

static bool is_own(const tn_tensor *t) {
    const storage *memory = t->storage;
    return object_is_unshared(t) && object_is_unshared(memory) && !memory->read_only &&
           (memory->kind == STORAGE_OWNED || memory->kind == STORAGE_INLINE);
}

/* What the caller gets must be the caller's alone: not the arena's, an input's or a constant's. */
static tn_tensor *detach(tn_scope *s, device *d, tn_tensor *t) {
    if (!t || t == &tensor_none) return t;
    if (t->items) {
        tn_tensor **items = tn_scope_alloc(s, (size_t)t->item_count, sizeof *items);
        for (int64_t i = 0; i < t->item_count && scope_ok(s); i++)
            items[i] = object_is_unshared(t) ? detach(s, d, t->items[i])
                                             : copy_contiguous(s, tensor_move(s, t->items[i], d));
        return tn_sequence(s, t->operand.dtype, items, t->item_count);
    }
    const storage *memory = t->storage;
    const bool is_ready = is_own(t) && tensor_is_contiguous(t);
    if (memory->device == d) return is_ready ? t : copy_contiguous(s, t);
    tn_tensor *shared = is_ready ? tensor_share(s, t, d, false) : NULL;
    return shared ? shared : tensor_move(s, adapt(s, t, memory->device, 0), d);
}

enum { BYTES_A_TASK = 256 << 10 };

typedef struct byte_copy {
    char *to;
    const char *from;
    size_t bytes;
} byte_copy;

static void copy_part(void *context, int64_t index, int worker) {
    (void)worker;
    const byte_copy *all = context;
    size_t done = (size_t)index * BYTES_A_TASK, left = all->bytes - done;
    memcpy(all->to + done, all->from + done, left < BYTES_A_TASK ? left : BYTES_A_TASK);
}

static bool is_host_row(const tn_tensor *t) {
    return t->operand.data && tensor_is_contiguous(t) && tn_dtype_bits(t->operand.dtype) >= 8;
}

/* The two have one dtype and shape. Plain bytes need no call, which would allocate. */
static tn_status write_output(tn_scope *s, tn_tensor *to, tn_tensor *from) {
    if (!is_host_row(to) || !is_host_row(from) || tensors_overlap(to, from) || scope_is_watched(s))
        return copy_into(s, to, from);
    weights_expose(s, from->storage);
    byte_copy all = {to->operand.data, from->operand.data,
                     dtype_bytes(to->operand.dtype, tn_numel(to))};
    tn_parallel(s, (int64_t)((all.bytes + BYTES_A_TASK - 1) / BYTES_A_TASK), copy_part, &all);
    return s->status;
}

/* Writes each result that has a target: all of them, or after a cancellation none. */
static void write_outputs(tn_scope *s, const tn_graph *graph, tn_tensor **results,
                          tn_tensor *const *targets) {
    for (size_t i = 0; i < graph->outputs.count && scope_ok(s); i++) {
        if (!targets[i] || !tensor_check_real(s, results[i], NULL)) continue;
        const tn_operand *from = &results[i]->operand, *to = &targets[i]->operand;
        if (from->dtype != to->dtype || !tn_dims_equal(&from->shape, &to->shape))
            tn_fail(s, from->dtype != to->dtype ? TN_ERROR_DTYPE : TN_ERROR_SHAPE,
                    "output \"%s\" is %s %s, but the tensor to write is %s %s",
                    graph->outputs.at[i].name, tn_dtype_name(from->dtype),
                    tn_dims_text(&from->shape).text, tn_dtype_name(to->dtype),
                    tn_dims_text(&to->shape).text);
        if (graph->updated.count && !tensors_are_same_view(results[i], targets[i]))
            plan_report_faults(s, tensor_device(targets[i]));
        /* It may be a view of an input that is also one of the targets. */
        bool is_apart = results[i]->storage->kind == STORAGE_ARENA || is_own(results[i]) ||
                        tensors_are_same_view(results[i], targets[i]);
        for (size_t j = 0; j < i && scope_ok(s) && !is_apart; j++)
            if (targets[j] && tensors_overlap(results[i], targets[j]))
                results[i] = copy_contiguous(s, results[i]);
    }
    if (scope_ok(s)) scope_begin_finishing(s);
    for (size_t i = 0; i < graph->outputs.count && scope_ok(s); i++)
        if (targets[i] && write_output(s, targets[i], results[i]) == TN_OK)
            targets[i]->storage->version++;
}

/* The graph's variables follow the caller's inputs and targets. */
static void run_now(tn_scope *s, tn_plan *plan, tn_tensor *const *given_inputs, tn_tensor **outputs,
                    tn_tensor *const *given_targets) {
    const tn_graph *graph = plan->graph;
    int input_count = tn_graph_input_count(graph), count = tn_graph_output_count(graph);
    uint64_t mark = tn_mark(s);
    workspace *w = scope_ok(s) ? workspace_take(s, plan) : NULL;
    if (!w) return;
    tn_tensor **inputs = w->ports.inputs, **results = w->ports.results;
    tn_tensor **targets = w->ports.targets;
    for (int i = 0; (size_t)i < graph->inputs.count; i++)
        inputs[i] = i < input_count ? given_inputs[i] : graph->captures.at[i - input_count];
    for (int i = 0; (size_t)i < graph->outputs.count; i++)
        targets[i] = i >= count      ? graph->captures.at[graph->updated.at[i - count]]
                     : given_targets ? given_targets[i]
                                     : NULL;
    if (plan->writes_in_place) run_targets_set(s, &w->targets, targets, graph->outputs.count);

    activity before = s->activity;
    const bool fast = s->settings.fast;
    s->settings.fast = plan->fast;
    s->activity = (activity){.device = plan->device,
                             .routing = plan->routing,
                             .in_plan = true,
                             .finishing = before.finishing,
                             .depth = before.depth,
                             .arena = plan_runs_pass(plan, PASS_REUSE) ? &w->arena : NULL,
                             .step = -1,
                             .plan_settings = plan->settings,
                             .launch = plan->settings->guards ? guard_launch : NULL};
    if (plan->left_to_cpu) plan->device->fallbacks += (uint64_t)plan->left_to_cpu;
    if (!plan_replay(s, plan, w, inputs, results))
        plan_run_steps(s, plan, w, inputs, results, false);
    else
        scope_begin_finishing(s); /* the replay has written some of the variables */
    s->activity.arena = NULL;
    s->activity.label = NULL;
    s->activity.step = -1;
    for (int i = 0; outputs && i < count && scope_ok(s); i++) {
        /* A captured function gives each key that it draws, and only the host has a use for one. */
        bool is_key = plan->device->owner && is_random_key(graph, graph->outputs.at[i].index);
        outputs[i] =
            targets[i] ? &tensor_none : detach(s, is_key ? &cpu_device : plan->device, results[i]);
    }
    write_outputs(s, graph, results, targets);
    s->activity = before;
    s->settings.fast = fast;
    /* This gives the arena its last pieces back, before another thread can take the workspace. */
    scope_drop_since(s, mark, outputs, outputs ? count : 0);
    workspace_return(plan, w);
}

/* A run reads its variables first and writes them last, so two at once would lose an update. */
void plan_run(tn_scope *s, tn_plan *plan, tn_tensor *const *inputs, tn_tensor **outputs,
              tn_tensor *const *targets) {
    bool writes_variables = plan->graph->updated.count > 0;
    if (writes_variables && !lock_take_unless_cancelled(s, &plan->turn)) return;
    run_now(s, plan, inputs, outputs, targets);
    if (writes_variables) lock_release(&plan->turn);
}

static bool may_run(tn_scope *s, const tn_plan *plan, const void *inputs, int input_count,
                    const void *outputs, int output_count) {
    if (!scope_needs(s, plan, "plan_run", "the plan") ||
        (input_count && !scope_needs(s, inputs, "plan_run", "the list of inputs")) ||
        (output_count && !scope_needs(s, outputs, "plan_run", "the list of outputs")))
        return false;
    if (s->recorder)
        tn_fail(s, TN_ERROR_STATE, "a plan cannot run in a recording scope; use tn_graph_call");
    graph_check_counts(s, plan->graph, input_count, output_count);
    return tn_fail_context(s, "plan_run") == TN_OK;
}

tn_status tn_plan_run(tn_scope *s, tn_plan *plan, tn_tensor *const *inputs, int input_count,
                      tn_tensor **outputs, int output_count) {
    if (may_run(s, plan, inputs, input_count, outputs, output_count))
        plan_run(s, plan, inputs, outputs, NULL);
    for (int i = 0; outputs && tn_scope_status(s) != TN_OK && i < output_count; i++)
        outputs[i] = NULL;
    return tn_scope_status(s);
}

tn_status tn_plan_run_into(tn_scope *s, tn_plan *plan, tn_tensor *const *inputs, int input_count,
                           tn_tensor *const *outputs, int output_count) {
    if (!may_run(s, plan, inputs, input_count, outputs, output_count)) return tn_scope_status(s);
    for (int i = 0; i < output_count; i++)
        if (!check_writable(s, outputs[i]))
            return tn_fail_context(s, "output \"%s\"", plan->graph->outputs.at[i].name);
    plan_run(s, plan, inputs, NULL, outputs);
    return s->status;
}

/* By its own name or, failing that, by another that its value has; else -1. */
static int input_called(const tn_graph *graph, const char *name) {
    const tn_value *named = tn_graph_find_value(graph, name);
    int found = -1;
    for (int i = 0; i < tn_graph_input_count(graph); i++) {
        if (strcmp(graph->inputs.at[i].name, name) == 0) return i;
        if (named && named->index == graph->inputs.at[i].index) found = i;
    }
    return found;
}

static void match_feeds(tn_scope *s, const tn_graph *graph, const tn_map *feeds,
                        tn_tensor **inputs) {
    int count = tn_graph_input_count(graph);
    for (int i = 0; i < count; i++) inputs[i] = &tensor_none;
    for (int i = 0; i < tn_map_count(feeds) && scope_ok(s); i++) {
        int input = input_called(graph, tn_map_name(feeds, i));
        comma_list names = {""};
        for (int j = 0; input < 0 && j < count; j++)
            comma_list_add(&names, "%s", graph->inputs.at[j].name);
        if (input < 0)
            tn_fail(s, TN_ERROR_ARGUMENT, "there is no input \"%s\"; the inputs are: %s",
                    tn_map_name(feeds, i), comma_list_text(&names));
        else if (inputs[input] != &tensor_none)
            tn_fail(s, TN_ERROR_ARGUMENT, "input \"%s\" is fed twice, by two of its names",
                    graph->inputs.at[input].name);
        else
            inputs[input] = tn_map_tensor(feeds, i);
    }
}

tn_map *tn_plan_run_map(tn_scope *s, tn_plan *plan, const tn_map *feeds) {
    if (!scope_needs(s, plan, "plan_run", "the plan") ||
        !scope_needs(s, feeds, "plan_run", "the map of feeds"))
        return NULL;
    const tn_graph *graph = plan->graph;
    int input_count = tn_graph_input_count(graph), output_count = tn_graph_output_count(graph);
    uint64_t mark = tn_mark(s);
    tn_tensor **inputs = tn_scope_alloc(s, (size_t)input_count, sizeof *inputs);
    tn_tensor **outputs = tn_scope_alloc(s, (size_t)output_count, sizeof *outputs);
    if (scope_ok(s)) match_feeds(s, graph, feeds, inputs);
    tn_plan_run(s, plan, inputs, input_count, outputs, output_count);
    tn_map *fetches = tn_map_new(s);
    for (int i = 0; fetches && i < output_count; i++)
        tn_map_set(s, fetches, graph->outputs.at[i].name, outputs[i]);
    return tn_drop_since(s, mark, fetches);
}
