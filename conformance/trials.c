/* Makes experiments of a trial: one, two on the same plan, or several at once. */
#include "conformance/experiment.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum { RIVALS = 3, REPEATS = 4, TIMING_NS = 30 * 1000 * 1000, TIMING_RUNS = 200 };

/* One of the threads that use the backend at once. */
typedef struct rival {
    experiment experiment;
    report findings;
    outcome outcome;
    pthread_t thread;
    atomic_int *unfinished; /* how many rivals have yet to make their REPEATS */
} rival;

/* It goes on while the others catch up, since on a busy machine they may start late. */
static void *compete(void *context) {
    rival *r = context;
    for (int i = 1; i <= REPEATS || (*r->unfinished > 0 && i <= 8 * REPEATS); i++) {
        if (r->outcome != OUTCOME_FAILED) r->outcome = experiment_perform(&r->experiment);
        if (i == REPEATS) --*r->unfinished;
    }
    return NULL;
}

/* Each thread has inputs of its own. Two share the plan of `first`, and one makes eager calls. */
static outcome run_at_once(const experiment *first) {
    rival rivals[RIVALS] = {0};
    trial eager = *first->trial;
    eager.route = ROUTE_CALL;
    bool ready[RIVALS];
    atomic_int unfinished = RIVALS;
    for (int i = 0; i < RIVALS; i++) {
        experiment *e = &rivals[i].experiment;
        bool shares = i > 0 || eager.recipe->step_count > 1;
        experiment_begin(e, first->subject, shares ? first->trial : &eager, first->dtype, i + 1,
                         &rivals[i].findings);
        e->plan = shares ? first->plan : NULL;
        rivals[i].unfinished = &unfinished;
        ready[i] = experiment_consult(e);
    }
    for (int i = 0; i < RIVALS; i++)
        ready[i] = ready[i] && pthread_create(&rivals[i].thread, NULL, compete, &rivals[i]) == 0;

    outcome result = OUTCOME_NATIVE;
    for (int i = 0; i < RIVALS; i++) {
        if (ready[i]) pthread_join(rivals[i].thread, NULL);
        if (rivals[i].outcome == OUTCOME_FAILED && result != OUTCOME_FAILED) {
            say(first->findings, "right alone, but with %d threads at once:\n%s", RIVALS,
                rivals[i].findings.text);
            result = OUTCOME_FAILED;
        }
        experiment_end(&rivals[i].experiment);
    }
    return result;
}

/* The same plan on other inputs, which shows state that a kernel wrongly keeps. */
static outcome run_again(const experiment *first, outcome so_far) {
    experiment e;
    report findings = {0};
    experiment_begin(&e, first->subject, first->trial, first->dtype, 1, &findings);
    e.plan = first->plan;
    e.native = first->native;
    e.decomposed = first->decomposed;
    e.unobserved = true;
    if (experiment_consult(&e) && experiment_perform(&e) == OUTCOME_FAILED) {
        say(first->findings, "right at first, but in a second run on other inputs (N = %lld):\n%s",
            (long long)e.n, findings.text);
        so_far = OUTCOME_FAILED;
    }
    experiment_end(&e);
    return so_far;
}

outcome run_trial(const subject *backend, const trial *t, tn_dtype dtype, report *findings) {
    experiment e;
    outcome result;
    experiment_begin(&e, backend, t, dtype, 0, findings);

    if (t->route >= ROUTE_DIFFERENCES) {
        result = run_gradient_trial(&e);
        experiment_end(&e);
        return result;
    }

    /* The reference is slow, so it is spared large work that the backend will not do. */
    if (t->tier >= TIER_LARGE && tn_dtype_in(dtype, TN_DTYPES_FLOAT) && !experiment_probe(&e))
        result = OUTCOME_DECLINED;
    else if (!experiment_consult(&e))
        result = OUTCOME_INVALID;
    else
        result = experiment_perform(&e);

    if (result == OUTCOME_INVALID) say(findings, "%s", tn_scope_message(e.oracle));
    if (result == OUTCOME_NATIVE || result == OUTCOME_DECOMPOSED) {
        e.unobserved = true;
        if (t->tier == TIER_CONCURRENT)
            result = run_at_once(&e);
        else if (t->route > ROUTE_PLAN)
            result = run_again(&e, result);
        else if (t->route == ROUTE_OVERWRITE)
            result = experiment_perform(&e);
    }
    experiment_end(&e);
    return result;
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void time_trial(const subject *backend, const trial *t, tn_dtype dtype, report *findings) {
    experiment e;
    experiment_begin(&e, backend, t, dtype, 0, findings);
    tn_scope_set_threads(e.tested, tn_scope_threads(backend->tested));
    experiment_consult(&e);
    int64_t start = now_ns();
    experiment_consult(&e);
    int64_t reference = now_ns() - start, best = INT64_MAX;

    start = now_ns();
    for (int run = 0; run < 3 || (run < TIMING_RUNS && now_ns() - start < TIMING_NS); run++)
        if (experiment_probe(&e) && e.kernel_ns < best) best = e.kernel_ns;
    if (best < INT64_MAX) {
        say(findings, "%10.1f us, reference %10.1f us: ", (double)best / 1e3,
            (double)reference / 1e3);
        describe_call(t, dtype, findings);
        say(findings, "\n");
    }
    experiment_end(&e);
}
