/* Runs one trial on the reference and on the backend under test, by the trial's route. */
#include "conformance/experiment.h"

#include <stdio.h>
#include <string.h>

/* Both sides draw the same random numbers. */
enum { SEED = 7 };

static void gather_inputs(const step *call, tn_tensor *const *arguments, tn_tensor *const *steps,
                          tn_tensor **inputs) {
    for (int i = 0; i < call->input_count; i++) {
        source from = call->inputs[i];
        inputs[i] = from.kind == FROM_ARGUMENT ? arguments[from.index]
                    : from.kind == FROM_STEP   ? steps[from.index]
                                               : TN_NONE;
    }
}

int follow_recipe(tn_scope *s, const recipe *r, tn_tensor *const *arguments, uint32_t exposed,
                  tn_tensor **steps, tn_tensor **outputs) {
    int count = 0;
    for (int i = 0; i < r->step_count; i++) {
        const step *call = &r->steps[i];
        tn_tensor *inputs[MAX_ARGUMENTS];
        gather_inputs(call, arguments, steps, inputs);
        count = call->output_count;
        tn_call(s, call->op, inputs, call->input_count, call->attrs, call->attr_count, outputs,
                count);
        steps[i] = outputs[0];
    }
    for (int i = 0; i + 1 < r->step_count && count < MAX_OUTPUTS; i++)
        if (exposed >> i & 1) outputs[count++] = steps[i];
    return count;
}

static void draw_arguments(experiment *e, int round, bool tame) {
    for (int i = 0; i < e->trial->recipe->argument_count; i++)
        e->arguments[i] = draw_argument(e, i, round, tame);
}

static bool is_constant(const experiment *e, int index) {
    const argument *a = &e->trial->recipe->arguments[index];
    if (a->host) return true;
    return e->trial->route > ROUTE_PLAN && !a->variable;
}

void experiment_begin(experiment *e, const subject *backend, const trial *t, tn_dtype dtype,
                      int round, report *findings) {
    *e = (experiment){.subject = backend, .trial = t, .dtype = dtype, .n = t->n, .round = round};
    e->findings = findings;
    e->oracle = tn_scope_new(backend->oracle);
    e->tested = tn_scope_new(backend->tested);

    /* Three threads, however many CPUs there are: work rarely divides evenly among them. */
    if (t->tier == TIER_LARGE) tn_scope_set_threads(e->tested, 3);

    bool may_resize = t->route == ROUTE_UNKNOWN;
    for (int i = 0; i < t->recipe->argument_count; i++)
        if (is_constant(e, i) && swept_count(&t->recipe->arguments[i])) may_resize = false;
    if (may_resize) e->n += 13 * round;
    draw_arguments(e, round, false);
}

void experiment_end(experiment *e) {
    tn_scope_free(e->tested);
    tn_scope_free(e->oracle);
}

bool experiment_consult(experiment *e) {
    tn_tensor *steps[MAX_STEPS];
    for (int attempt = 0; attempt < 2; attempt++) {
        /* An integer divisor or exponent may have been out of its domain. */
        if (attempt > 0) {
            tn_scope_clear_error(e->oracle);
            draw_arguments(e, e->round, true);
        }
        tn_manual_seed(e->oracle, SEED);
        e->output_count = follow_recipe(e->oracle, e->trial->recipe, e->arguments,
                                        e->trial->exposed, steps, e->expected);
        for (int i = 0; i < e->output_count; i++)
            e->expected[i] = tn_contiguous(e->oracle, e->expected[i]);
        if (tn_scope_status(e->oracle) == TN_OK) return true;
    }
    return false;
}

/* A claim on part of an operator's decomposition is not one on the operator. */
static bool claims_the_call(const experiment *e, const tn_step_info *planned) {
    const recipe *r = e->trial->recipe;
    for (int i = 0; planned && planned->kind == TN_STEP_CLAIM && i < planned->node_count; i++)
        if (r->step_count > 1 ||
            tn_graph_node(tn_plan_graph(e->plan), planned->nodes[i])->op == r->steps[0].op)
            return true;
    return false;
}

static void observe(void *context, const tn_event *event) {
    experiment *e = context;
    const recipe *r = e->trial->recipe;
    bool moves = strcmp(event->kernel, "copy") == 0 || strcmp(event->kernel, "transfer") == 0;
    const tn_step_info *planned = e->plan ? tn_plan_step(e->plan, event->step) : NULL;
    e->kernel_ns += event->duration_ns;
    if (strcmp(event->backend, e->subject->info->name) != 0) return;
    snprintf(e->last_kernel, sizeof e->last_kernel, "%s", event->kernel);
    if (claims_the_call(e, planned))
        e->native = true;
    else if (r->step_count == 1 && strcmp(event->kernel, tn_op_name(r->steps[0].op)) == 0)
        e->native = true;
    else if (moves)
        e->copied = true;
    else
        e->decomposed = true;
}

static tn_plan *make_plan(experiment *e, tn_tensor *const *given) {
    const recipe *r = e->trial->recipe;
    tn_scope *recording = tn_record(e->tested);
    tn_tensor *arguments[MAX_ARGUMENTS], *steps[MAX_STEPS], *outputs[MAX_OUTPUTS];
    char name[24];
    for (int i = 0; i < r->argument_count; i++) {
        const argument *a = &r->arguments[i];
        tn_dims shape = shape_with(a, e->trial->route == ROUTE_UNKNOWN ? TN_UNKNOWN : e->n);
        if (e->trial->route == ROUTE_UNKNOWN && !swept_count(a) && shape.size[0] > 0)
            shape.size[0] = TN_UNKNOWN;
        snprintf(name, sizeof name, "input%d", i);
        arguments[i] = is_constant(e, i)
                           ? given[i]
                           : tn_input(recording, name, tn_dtype_of(given[i]), shape, 0);
    }
    int count = follow_recipe(recording, r, arguments, e->trial->exposed, steps, outputs);
    for (int i = 0; i < count; i++) {
        snprintf(name, sizeof name, "output%d", i);
        tn_output(recording, name, outputs[i]);
    }
    return tn_plan_new(e->tested, tn_graph_finish(e->tested, recording), NULL);
}

/* Makes the call: into `outputs` if the first is set, else giving new ones. */
static void call_backend(experiment *e, const placed *inputs, tn_tensor **outputs) {
    tn_scope *s = e->tested;
    const recipe *r = e->trial->recipe;
    tn_tensor *arguments[MAX_ARGUMENTS], *given[MAX_ARGUMENTS], *steps[MAX_STEPS];
    for (int i = 0; i < r->argument_count; i++) arguments[i] = inputs[i].view;

    /* What a backend leaves of a pattern must run somewhere, or its claims would go untested. */
    tn_scope_set_fallback(s, r->step_count > 1 ? TN_FALLBACK_ANY : TN_FALLBACK_NONE);
    if (!e->unobserved) e->native = e->decomposed = e->copied = false;
    e->kernel_ns = 0;
    if (e->trial->route >= ROUTE_PLAN && !e->plan) e->plan = make_plan(e, arguments);
    tn_manual_seed(s, SEED);

    /* An observer waits for each kernel, which would hide a fault of ordering. */
    if (!e->unobserved) tn_scope_set_observer(s, observe, e);
    if (e->trial->route >= ROUTE_PLAN) {
        int count = 0, results = e->plan ? tn_graph_output_count(tn_plan_graph(e->plan)) : 0;
        for (int i = 0; i < r->argument_count; i++)
            if (!is_constant(e, i)) given[count++] = arguments[i];
        tn_plan_run(s, e->plan, given, count, outputs, results);
    } else if (outputs[0]) {
        const step *call = &r->steps[0];
        gather_inputs(call, arguments, NULL, given);
        tn_call_into(s, call->op, given, call->input_count, call->attrs, call->attr_count, outputs,
                     call->output_count);
    } else {
        follow_recipe(s, r, arguments, 0, steps, outputs);
    }
    tn_scope_set_observer(s, NULL, NULL);
    tn_scope_set_fallback(s, TN_FALLBACK_ANY);
}

/* Only the core's refusal counts. A kernel that takes a call and then gives up has failed. */
static bool was_declined(const experiment *e) {
    return tn_scope_status(e->tested) == TN_ERROR_UNSUPPORTED &&
           strstr(tn_scope_message(e->tested), "no backend takes this call");
}

static void place_inputs(experiment *e, placed *inputs) {
    for (int i = 0; i < e->trial->recipe->argument_count; i++)
        inputs[i] = place_input(e, e->arguments[i], layout_of(e->trial, i), is_constant(e, i));
}

bool experiment_probe(experiment *e) {
    placed inputs[MAX_ARGUMENTS];
    tn_tensor *outputs[MAX_OUTPUTS] = {0};
    uint64_t mark = tn_mark(e->tested);
    bool planned = e->plan != NULL;
    place_inputs(e, inputs);
    call_backend(e, inputs, outputs);
    bool declined = was_declined(e);
    bool failed = tn_scope_status(e->tested) != TN_OK;
    tn_scope_clear_error(e->tested);
    tn_drop_since(e->tested, mark, planned ? NULL : e->plan);
    return failed ? !declined : e->native;
}

/* Only `copy` is ever given an output with gaps. */
static layout output_layout(const trial *t) {
    bool any = strcmp(tn_op_name(t->recipe->steps[0].op), "copy") == 0;
    return t->layout == LAYOUT_OFFSET || (any && t->layout != LAYOUT_EXPANDED) ? t->layout
                                                                               : LAYOUT_PLAIN;
}

static bool inputs_unchanged(experiment *e, const placed *inputs, int first) {
    for (int i = first; i < e->trial->recipe->argument_count; i++) {
        tn_tensor *now = is_constant(e, i) ? NULL : fetch(e, inputs[i].storage);
        if (!now || tn_numel(now) == 0 || tn_dtype_bits(tn_dtype_of(now)) < 8) continue;
        if (memcmp(tn_data_ptr(now), tn_data_ptr(inputs[i].image), byte_count(now)) == 0) continue;
        say(e->findings, "input %d was changed\n", i);
        return false;
    }
    return true;
}

/* Queues uploads behind the call, which must not reach its inputs before it has read them. */
static void overwrite_inputs(experiment *e, const placed *inputs) {
    for (int i = 0; i < e->trial->recipe->argument_count; i++) {
        tn_tensor *storage = inputs[i].storage;
        if (is_constant(e, i) || tn_numel(storage) == 0) continue;
        tn_tensor *zeros = tn_empty_host(e->oracle, tn_dtype_of(storage), tn_shape(storage));
        if (zeros) memset(tn_data_ptr(zeros), 0, byte_count(zeros));
        tn_copy_(e->tested, storage, zeros);
    }
}

static bool outputs_are_right(experiment *e, const placed *outputs) {
    for (int i = 0; i < e->output_count; i++) {
        int64_t stray;
        tn_tensor *got = fetch_placed(e, &outputs[i], &stray);
        if (!got) return false;
        if (stray != 0) {
            say(e->findings,
                "guard bytes were overwritten: output %d has %lld elements, and its "
                "storage changed at offset %lld\n",
                i, (long long)tn_numel(got), (long long)stray);
            return false;
        }
        if (!judge_output(e, i, got)) return false;
    }
    return true;
}

outcome experiment_perform(experiment *e) {
    route way = e->trial->route;
    placed inputs[MAX_ARGUMENTS] = {0}, outputs[MAX_OUTPUTS] = {0};
    tn_tensor *results[MAX_OUTPUTS] = {0};
    place_inputs(e, inputs);
    if (way == ROUTE_IN_PLACE) {
        if (e->output_count > 1 || tn_dtype_of(e->arguments[0]) != tn_dtype_of(e->expected[0]))
            return OUTCOME_INVALID;
        results[0] = inputs[0].view;
    }
    if (way == ROUTE_INTO || way == ROUTE_OVERWRITE) {
        for (int i = 0; i < e->output_count; i++) {
            outputs[i] = place_output(e, e->expected[i], output_layout(e->trial));
            results[i] = outputs[i].view;
        }
    }

    call_backend(e, inputs, results);

    /* A decomposition's result is copied to where it was asked for, which the backend may lack a
     * kernel for. */
    if (was_declined(e) && outputs[0].view && e->decomposed) {
        tn_scope_clear_error(e->tested);
        memset(outputs, 0, sizeof outputs);
        memset(results, 0, sizeof results);
        call_backend(e, inputs, results);
    }
    if (was_declined(e)) return OUTCOME_DECLINED;
    for (int i = 0; i < e->output_count; i++) outputs[i].view = results[i];
    if (way == ROUTE_OVERWRITE) overwrite_inputs(e, inputs);

    if (outputs_are_right(e, outputs) &&
        (way == ROUTE_OVERWRITE || inputs_unchanged(e, inputs, way == ROUTE_IN_PLACE)) &&
        tn_scope_status(e->tested) == TN_OK)
        return e->native ? OUTCOME_NATIVE
               : e->decomposed || (e->copied && e->trial->recipe->step_count == 1)
                   ? OUTCOME_DECOMPOSED
                   : OUTCOME_TRIVIAL;
    tn_scope *failed = tn_scope_status(e->tested) != TN_OK ? e->tested : e->oracle;
    if (tn_scope_status(failed) != TN_OK) say(e->findings, "error: %s\n", tn_scope_message(failed));
    return OUTCOME_FAILED;
}
