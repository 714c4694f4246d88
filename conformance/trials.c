/* Runs a trial, and times one. */
#include <string.h>
#include <tenon/system.h>

#include "conformance/experiment.h"

enum { TIMING_NS = 30 * 1000 * 1000, TIMING_RUNS = 200 };

/* The reference is slow, so it is spared graphs and large work that the backend will not do. */
static bool is_worth_consulting(experiment *e, const suite *u) {
    if (u->is_generated) return experiment_is_taken(e, u->head, u->family != NULL);
    return e->trial->tier < TIER_LARGE || !tn_dtype_in(e->dtype, TN_DTYPES_FLOAT) ||
           experiment_probe(e);
}

static bool was_loaded(const experiment *e) {
    tn_compilations counts = {.size = sizeof counts};
    tn_plan_get_compilations(e->tested, e->plan, &counts);
    if (counts.compiled) say(e->findings, "it was compiled again, so `load` refused its bytes\n");
    return !counts.compiled;
}

/* Its kernels are each judged by themselves. What tenon makes of them may overflow or cancel in 16
 * bits, which is no fault of the backend's. */
static outcome excused(const experiment *e, outcome result) {
    const bool is_composed = e->trial->route >= ROUTE_DIFFERENCES ||
                             (!trial_is_graph(e->trial) && e->decomposed && !e->native);
    const bool has_error = strstr(e->findings->text, "error: ") != NULL;
    return result == OUTCOME_FAILED && e->subject->is_narrow && is_composed && !has_error
               ? OUTCOME_ROUGH
               : result;
}

outcome run_trial(const subject *backend, const suite *u, const trial *t, tn_dtype dtype,
                  report *findings) {
    experiment e;
    outcome result;
    experiment_begin(&e, backend, t, dtype, 0, findings);

    if (t->route >= ROUTE_DIFFERENCES) {
        result = excused(&e, run_gradient_trial(&e));
        experiment_end(&e);
        return result;
    }

    if (!is_worth_consulting(&e, u))
        result = OUTCOME_DECLINED;
    else if (!experiment_consult(&e))
        result = OUTCOME_INVALID;
    else
        result = experiment_perform(&e);

    if (result == OUTCOME_INVALID) say(findings, "%s", tn_scope_message(e.oracle));
    if (result == OUTCOME_NATIVE || result == OUTCOME_DECOMPOSED) {
        e.unobserved = true;
        if (t->route == ROUTE_OVERWRITE) result = experiment_perform(&e);
        if (backend->expects_cached ? !was_loaded(&e) : !passes_ordeals(&e))
            result = OUTCOME_FAILED;
    }
    result = excused(&e, result);
    experiment_end(&e);
    return result;
}

void time_trial(const subject *backend, const trial *t, tn_dtype dtype, report *findings) {
    experiment e;
    experiment_begin(&e, backend, t, dtype, 0, findings);
    tn_scope_set_threads(e.tested, tn_scope_threads(backend->tested));
    experiment_consult(&e);
    int64_t start = tn_clock_ns();
    experiment_consult(&e);
    int64_t reference = tn_clock_ns() - start, best = INT64_MAX;

    start = tn_clock_ns();
    for (int run = 0; run < 3 || (run < TIMING_RUNS && tn_clock_ns() - start < TIMING_NS); run++)
        if (experiment_probe(&e) && e.kernel_ns < best) best = e.kernel_ns;
    if (best < INT64_MAX) {
        say(findings, "%10.1f us, reference %10.1f us: ", (double)best / 1e3,
            (double)reference / 1e3);
        describe_call(t, dtype, findings);
        say(findings, "\n");
    }
    experiment_end(&e);
}
