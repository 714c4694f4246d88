/* Runs one trial on the reference and on the backend under test, by the trial's route. */
#include "conformance/experiment.h"

#include <fenv.h>
#include <float.h>
#include <stdio.h>
#include <string.h>

/* Both sides draw the same random numbers. */
enum { SEED = 7 };

void gather_inputs(const step *call, tn_tensor *const *arguments, tn_tensor *const *steps,
                   tn_tensor **inputs) {
    for (int i = 0; i < call->input_count; i++) {
        source from = call->inputs[i];
        inputs[i] = from.kind == FROM_ARGUMENT ? arguments[from.index]
                    : from.kind == FROM_STEP   ? steps[from.index]
                                               : TN_NONE;
    }
}

void follow_step(tn_scope *s, const step *call, tn_tensor *const *arguments,
                 tn_tensor *const *steps, tn_tensor **outputs) {
    tn_tensor *inputs[MAX_OPERANDS];
    gather_inputs(call, arguments, steps, inputs);
    tn_call(s, call->op, inputs, call->input_count, call->attrs, call->attr_count, outputs,
            call->output_count);
}

int follow_recipe(tn_scope *s, const recipe *r, tn_tensor *const *arguments, uint32_t exposed,
                  tn_tensor **steps, tn_tensor **outputs) {
    int count = 0;
    for (int i = 0; i < r->step_count; i++) {
        follow_step(s, &r->steps[i], arguments, steps, outputs);
        count = r->steps[i].output_count;
        steps[i] = outputs[0];
    }
    for (int i = 0; i + 1 < r->step_count && count < MAX_OUTPUTS; i++)
        if (is_exposed(exposed, i)) outputs[count++] = steps[i];
    return count;
}

static void draw_arguments(experiment *e, int round, bool tame) {
    for (int i = 0; i < e->trial->recipe->argument_count; i++)
        e->arguments[i] = draw_argument(e, i, round, tame);
}

bool is_constant(const experiment *e, int index) {
    const argument *a = &e->trial->recipe->arguments[index];
    if (a->host) return true;
    return e->trial->route > ROUTE_PLAN && !a->variable;
}

tn_scope *subject_scope_for_graphs(const subject *backend) {
    tn_scope *s = tn_scope_new(backend->tested);
    if (backend->beside[0]) tn_scope_set_backends(s, backend->beside);
    return s;
}

/* Larger, and then smaller or with as many elements in another shape. */
static void resize(experiment *e) {
    const recipe *r = e->trial->recipe;
    bool has_m = false;
    for (int i = 0; i < r->argument_count; i++) {
        const argument *a = &r->arguments[i];
        for (int d = 0; d < a->shape.rank; d++) {
            if (a->shape.size[d] < 0 && is_constant(e, i)) return;
            has_m |= a->shape.size[d] == SWAPPED;
        }
    }
    if (e->round % 3 == 1) e->n += e->n > 4 ? 13 : 2;
    if (e->round % 3 == 2 && has_m) e->m = e->n;
    if (e->round % 3 == 2) e->n = has_m ? USUAL_M : (e->n + 1) / 2;
}

void experiment_begin(experiment *e, const subject *backend, const trial *t, tn_dtype dtype,
                      int round, report *findings) {
    *e = (experiment){backend, t, dtype, t->n, USUAL_M, round, .findings = findings};
    e->cache = backend->expects_cached ? backend->cache : NULL;
    e->oracle = tn_scope_new(backend->oracle);
    e->tested = trial_is_graph(t) || t->route >= ROUTE_DIFFERENCES
                    ? subject_scope_for_graphs(backend)
                    : tn_scope_new(backend->tested);

    /* Three threads, however many CPUs there are: work rarely divides evenly among them. */
    if (t->tier == TIER_LARGE) tn_scope_set_threads(e->tested, 3);

    if (t->route == ROUTE_UNKNOWN) resize(e);
    draw_arguments(e, round, false);
}

void experiment_end(experiment *e) {
    tn_scope_free(e->tested);
    tn_scope_free(e->oracle);
}

bool experiment_consult(experiment *e) {
    for (int attempt = 0; attempt < 2; attempt++) {
        /* An integer divisor or exponent may have been out of its domain. */
        if (attempt > 0) {
            tn_scope_clear_error(e->oracle);
            draw_arguments(e, e->round, true);
        }
        tn_manual_seed(e->oracle, SEED);
        e->output_count = follow_recipe(e->oracle, e->trial->recipe, e->arguments,
                                        e->trial->exposed, e->steps, e->expected);
        for (int i = 0; i < e->output_count; i++)
            e->expected[i] = tn_contiguous(e->oracle, e->expected[i]);
        if (tn_scope_status(e->oracle) == TN_OK) return is_within_range(e);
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
    coverage_note(e->subject, e->plan, event);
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

tn_graph *experiment_record(const experiment *e, tn_scope *s, tn_map *feeds) {
    const recipe *r = e->trial->recipe;
    const bool is_open = e->trial->route == ROUTE_UNKNOWN;
    tn_scope *recording = tn_record(s);
    tn_tensor *arguments[MAX_ARGUMENTS], *steps[MAX_STEPS], *outputs[MAX_OUTPUTS];
    char name[24];
    for (int i = 0; i < r->argument_count; i++) {
        const argument *a = &r->arguments[i];
        if (is_constant(e, i)) {
            arguments[i] = place_input(e, e->arguments[i], layout_of(e->trial, i), true).view;
            continue;
        }
        tn_dims shape =
            shape_with_both(a, is_open ? TN_UNKNOWN : e->n, is_open ? TN_UNKNOWN : e->m);
        if (is_open && !e->trial->is_generated && !swept_count(a) && shape.size[0] > 0)
            shape.size[0] = TN_UNKNOWN;
        snprintf(name, sizeof name, "input%d", i);
        arguments[i] = tn_input(recording, name, tn_dtype_of(e->arguments[i]), shape, 0);
        if (feeds) tn_map_set(s, feeds, name, e->arguments[i]);
    }
    int count = follow_recipe(recording, r, arguments, e->trial->exposed, steps, outputs);
    for (int i = 0; i < count; i++) {
        snprintf(name, sizeof name, "output%d", i);
        tn_output(recording, name, outputs[i]);
    }
    return tn_graph_finish(s, recording);
}

/* The graph is dropped, so that only the plan keeps its constants alive. */
static void make_plan(experiment *e) {
    const tn_plan_options options = {sizeof options, .cache = e->cache ? e->cache : "off",
                                     .guards = e->guards};
    const uint64_t mark = tn_mark(e->tested);
    e->plan = tn_plan_new(e->tested, experiment_record(e, e->tested, NULL), &options);
    tn_drop_since(e->tested, mark, e->plan);
}

bool experiment_is_taken(experiment *e, const tn_op *op, bool or_kernel) {
    make_plan(e);
    if (!e->plan) tn_scope_clear_error(e->tested); /* the run will fail again, and be reported */
    bool has_op = false, has_claim = false;
    const tn_step_info *planned;
    for (int i = 0; (planned = tn_plan_step(e->plan, i)); i++) {
        const bool is_own = strcmp(planned->backend, e->subject->info->name) == 0;
        const bool is_claim = is_own && planned->kind == TN_STEP_CLAIM;
        has_claim |= is_claim;
        for (int j = 0; j < planned->node_count; j++) {
            if (tn_graph_node(tn_plan_graph(e->plan), planned->nodes[j])->op != op) continue;
            if (is_claim || (is_own && or_kernel)) return true;
            has_op = true;
        }
    }
    /* Where the operator has been decomposed, a claim may hold its parts. */
    return !e->plan || (has_claim && !has_op && (!op || or_kernel));
}

/* Makes the call: into the outputs if the first has a place, else giving new ones. */
static void call_backend(experiment *e) {
    tn_scope *s = e->tested;
    const recipe *r = e->trial->recipe;
    tn_tensor *arguments[MAX_ARGUMENTS], *given[MAX_ARGUMENTS], *steps[MAX_STEPS];
    tn_tensor *outputs[MAX_OUTPUTS];
    for (int i = 0; i < r->argument_count; i++) arguments[i] = e->inputs[i].view;
    for (int i = 0; i < MAX_OUTPUTS; i++) outputs[i] = e->outputs[i].view;

    /* What a backend leaves of a graph must run somewhere, or its claims would go untested. */
    tn_scope_set_fallback(s, trial_is_graph(e->trial) ? TN_FALLBACK_ANY : TN_FALLBACK_NONE);
    if (!e->unobserved) e->native = e->decomposed = e->copied = false;
    e->kernel_ns = 0;
    if (e->trial->route >= ROUTE_PLAN && !e->plan) make_plan(e);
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
    for (int i = 0; i < MAX_OUTPUTS; i++) e->outputs[i].view = outputs[i];
    tn_scope_set_observer(s, NULL, NULL);
    tn_scope_set_fallback(s, TN_FALLBACK_ANY);
}

/* Only the core's refusal counts. A kernel that takes a call and then gives up has failed. */
static bool was_declined(const experiment *e) {
    return tn_scope_status(e->tested) == TN_ERROR_UNSUPPORTED &&
           strstr(tn_scope_message(e->tested), "no backend takes this call");
}

/* A plan has its constants already. */
static void place_inputs(experiment *e) {
    for (int i = 0; i < e->trial->recipe->argument_count; i++) {
        placed *input = &e->inputs[i];
        const bool is_needed = e->trial->route < ROUTE_PLAN || !is_constant(e, i);
        *input = place_input(e, e->arguments[i], is_needed ? layout_of(e->trial, i) : LAYOUT_PLAIN,
                             is_constant(e, i));
        if (!e->reused || is_constant(e, i) || tn_numel(input->image) == 0) continue;
        input->storage = tn_copy_(e->tested, e->reused[i].storage, input->image);
        input->view = e->reused[i].view;
    }
    memset(e->outputs, 0, sizeof e->outputs);
    e->has_lost_inputs = false;
}

bool experiment_probe(experiment *e) {
    uint64_t mark = tn_mark(e->tested);
    bool planned = e->plan != NULL;
    place_inputs(e);
    call_backend(e);
    e->declined = was_declined(e);
    bool failed = tn_scope_status(e->tested) != TN_OK;
    tn_scope_clear_error(e->tested);
    tn_drop_since(e->tested, mark, planned ? NULL : e->plan);
    return failed ? !e->declined : e->native;
}

/* Only `copy` is ever given an output with gaps. */
static layout output_layout(const trial *t) {
    bool any = strcmp(tn_op_name(t->recipe->steps[0].op), "copy") == 0;
    return t->layout == LAYOUT_OFFSET || (any && t->layout != LAYOUT_EXPANDED) ? t->layout
                                                                               : LAYOUT_PLAIN;
}

static bool inputs_unchanged(experiment *e, int first) {
    const placed *inputs = e->inputs;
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
void experiment_overwrite_inputs(experiment *e) {
    e->has_lost_inputs = true;
    for (int i = 0; i < e->trial->recipe->argument_count; i++) {
        tn_tensor *storage = e->inputs[i].storage;
        if (is_constant(e, i) || tn_numel(storage) == 0) continue;
        tn_tensor *zeros = tn_empty_host(e->oracle, tn_dtype_of(storage), tn_shape(storage));
        if (zeros) memset(tn_data_ptr(zeros), 0, byte_count(zeros));
        tn_copy_(e->tested, storage, zeros);
    }
}

static bool outputs_are_right(experiment *e) {
    for (int i = 0; i < e->output_count; i++) {
        int64_t stray;
        tn_tensor *got = fetch_placed(e, &e->outputs[i], &stray);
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

bool experiment_place(experiment *e) {
    const route way = e->trial->route;
    place_inputs(e);
    if (way == ROUTE_IN_PLACE) {
        e->outputs[0].view = e->inputs[0].view;
        return e->output_count == 1 && tn_dtype_of(e->arguments[0]) == tn_dtype_of(e->expected[0]);
    }
    for (int i = 0; (way == ROUTE_INTO || way == ROUTE_OVERWRITE) && i < e->output_count; i++)
        e->outputs[i] = place_output(e, e->expected[i], output_layout(e->trial));
    return true;
}

void experiment_start(experiment *e) {
    const bool has_targets = e->outputs[0].view && e->trial->route != ROUTE_IN_PLACE;
    call_backend(e);

    /* A decomposition's result is copied to where it was asked for, which the backend may lack a
     * kernel for. */
    if (was_declined(e) && has_targets && e->decomposed) {
        tn_scope_clear_error(e->tested);
        memset(e->outputs, 0, sizeof e->outputs);
        call_backend(e);
    }
}

/* The reference runs on this thread too, and would follow the backend into another mode. */
static bool has_kept_float_modes(experiment *e) {
    volatile float smallest = FLT_MIN, half = smallest / 2;
    if (fegetround() == FE_TONEAREST && half * 2 == smallest) return true;
    fesetenv(FE_DFL_ENV);
    say(e->findings, "it left the caller's thread rounding otherwise, or flushing subnormals\n");
    return false;
}

outcome experiment_finish(experiment *e) {
    if (was_declined(e)) return OUTCOME_DECLINED;
    if (has_kept_float_modes(e) && outputs_are_right(e) &&
        (e->has_lost_inputs || inputs_unchanged(e, e->trial->route == ROUTE_IN_PLACE)) &&
        tn_scope_status(e->tested) == TN_OK)
        return e->native ? OUTCOME_NATIVE
               : e->decomposed || (e->copied && e->trial->recipe->step_count == 1)
                   ? OUTCOME_DECOMPOSED
                   : OUTCOME_TRIVIAL;
    tn_scope *failed = tn_scope_status(e->tested) != TN_OK ? e->tested : e->oracle;
    if (tn_scope_status(failed) != TN_OK) say(e->findings, "error: %s\n", tn_scope_message(failed));
    return OUTCOME_FAILED;
}

outcome experiment_perform(experiment *e) {
    if (!experiment_place(e)) return OUTCOME_INVALID;
    experiment_start(e);
    if (e->trial->route == ROUTE_OVERWRITE) experiment_overwrite_inputs(e);
    return experiment_finish(e);
}

outcome experiment_repeat(experiment *e) {
    const uint64_t marks[] = {tn_mark(e->tested), tn_mark(e->oracle)};
    memset(e->outputs, 0, sizeof e->outputs);
    experiment_start(e);
    const outcome result = experiment_finish(e);
    tn_drop_since(e->tested, marks[0], NULL);
    tn_drop_since(e->oracle, marks[1], NULL);
    return result;
}
