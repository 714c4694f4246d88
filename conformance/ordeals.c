/* What a call or a plan that was right once is put through, to find state that it wrongly keeps,
 * memory that it wrongly touches, and waits that it leaves out. */
#include <string.h>

#include "conformance/experiment.h"

enum { QUEUED = 3, BACKLOG = 12 };

void experiment_begin_sequel(experiment *e, const experiment *first, const trial *t, int round,
                             report *findings) {
    experiment_begin(e, first->subject, t, first->dtype, round, findings);
    e->plan = t == first->trial ? first->plan : NULL;
    e->native = first->native;
    e->decomposed = first->decomposed;
    e->unobserved = true;
}

/* One that the reference refuses, as for its new size, holds too. */
static bool holds(experiment *e) {
    const bool is_right = !experiment_consult(e) || experiment_perform(e) != OUTCOME_FAILED;
    if (!is_right) say(e->findings, "N was %lld\n", (long long)e->n);
    return is_right;
}

static bool holds_in_round(const experiment *first, const trial *t, int round, report *findings) {
    experiment e;
    experiment_begin_sequel(&e, first, t, round, findings);
    const bool is_right = holds(&e);
    experiment_end(&e);
    return is_right;
}

static bool run_again(experiment *first, report *findings) {
    return holds_in_round(first, first->trial, 1, findings);
}

/* The core binds a shape that comes twice, and a device may replay the third run. */
static bool run_shapes_in_turn(experiment *first, report *findings) {
    static const int rounds[] = {2, 3, 6, 9};
    for (size_t i = 0; i < sizeof rounds / sizeof *rounds; i++)
        if (!holds_in_round(first, first->trial, rounds[i], findings)) return false;
    return true;
}

static bool reuse_buffers(experiment *first, report *findings) {
    experiment before, after;
    experiment_begin_sequel(&before, first, first->trial, 12, findings);
    experiment_begin_sequel(&after, first, first->trial, 15, findings);
    bool is_right = holds(&before);
    after.reused = before.inputs[0].storage ? before.inputs : NULL;
    is_right = is_right && holds(&after);
    experiment_end(&after);
    experiment_end(&before);
    return is_right;
}

/* The first experiment once more, with a plan made for it under these options. */
static bool holds_in_new_plan(experiment *first, bool guards, const char *cache, report *findings) {
    experiment e = *first;
    e.plan = NULL;
    e.guards = guards;
    e.cache = cache;
    e.findings = findings;
    const bool is_right = experiment_perform(&e) != OUTCOME_FAILED;
    tn_drop(e.tested, e.plan);
    return is_right;
}

static bool run_guarded(experiment *first, report *findings) {
    return holds_in_new_plan(first, true, NULL, findings);
}

static bool run_cached(experiment *first, report *findings) {
    return holds_in_new_plan(first, false, first->subject->cache, findings);
}

/* The second rival's constants are likely to lie where the first one's did. */
static bool run_beside_rivals(experiment *first, report *findings) {
    bool is_right = true;
    for (uint32_t turn = 1; turn <= 2 && is_right; turn++) {
        trial other = *first->trial;
        other.seed += turn;
        experiment rival;
        experiment_begin_sequel(&rival, first, &other, 0, findings);
        is_right = holds(&rival) && (turn > 1 || holds_in_round(first, first->trial, 3, findings));
        experiment_end(&rival);
    }
    return is_right && holds_in_round(first, first->trial, 6, findings);
}

static bool run_queued(experiment *first, report *findings) {
    experiment all[QUEUED];
    bool is_ready[QUEUED], is_right = true;
    for (int i = 0; i < QUEUED; i++) {
        experiment_begin_sequel(&all[i], first, first->trial, 3 * (i + 1), findings);
        is_ready[i] = experiment_consult(&all[i]);
    }
    for (int i = 0; i < QUEUED; i++) is_ready[i] = is_ready[i] && experiment_place(&all[i]);
    for (int i = 0; i < QUEUED; i++)
        if (is_ready[i]) experiment_start(&all[i]);
    for (int i = QUEUED; i-- > 0;)
        if (is_ready[i]) experiment_overwrite_inputs(&all[i]);
    for (int i = QUEUED; i-- > 0;)
        is_right = is_right && (!is_ready[i] || experiment_finish(&all[i]) != OUTCOME_FAILED);
    for (int i = 0; i < QUEUED; i++) experiment_end(&all[i]);
    return is_right;
}

/* Large work, queued again and again, keeps a device behind the host however the two are scheduled.
 */
static bool run_behind_backlog(experiment *first, report *findings) {
    if (!first->subject->has_backlog) return true;
    experiment e = *first;
    e.findings = findings;
    experiment_place(&e);
    placed targets[MAX_OUTPUTS];
    memcpy(targets, e.outputs, sizeof targets);
    for (int i = 0; i < BACKLOG; i++) {
        memcpy(e.outputs, targets, sizeof targets);
        experiment_start(&e);
    }
    experiment_overwrite_inputs(&e);
    return experiment_finish(&e) != OUTCOME_FAILED;
}

static const struct {
    ordeal which;
    bool needs_plan;
    bool (*passes)(experiment *first, report *findings);
    const char *circumstance;
} ordeals[] = {
    {ORDEAL_AGAIN, false, run_again, "at first, but in a second run on other inputs"},
    {ORDEAL_GUARDS, true, run_guarded,
     "at first, but with guards round its outputs and scratch, and poison in them and in the "
     "constants that it gave up"},
    {ORDEAL_SHAPES, false, run_shapes_in_turn, "at first, but after other shapes and more runs"},
    {ORDEAL_BUFFERS, false, reuse_buffers, "at first, but with new values in the same buffers"},
    {ORDEAL_RIVALS, true, run_beside_rivals, "alone, but beside plans with other constants"},
    {ORDEAL_QUEUE, false, run_queued, "when waited for, but with several runs and uploads queued"},
    {ORDEAL_BACKLOG, false, run_behind_backlog,
     "when waited for, but with uploads into its inputs behind a long queue"},
    {ORDEAL_THREADS, false, survives_threads, "alone, but with 3 threads at once"},
    {ORDEAL_LEAKS, false, leaks_nothing,
     "in its results, but when it is made and freed repeatedly"},
    {ORDEAL_CACHE, true, run_cached, "at first, but by way of the cache"},
};

bool passes_ordeals(experiment *first) {
    first->unobserved = true;
    for (size_t i = 0; i < sizeof ordeals / sizeof *ordeals; i++) {
        if (!(first->trial->ordeals & ordeals[i].which) || (ordeals[i].needs_plan && !first->plan))
            continue;
        report findings;
        findings.length = 0;
        findings.text[0] = '\0';
        if (first->subject->heartbeat) ++*first->subject->heartbeat;
        if (ordeals[i].passes(first, &findings)) continue;
        say(first->findings, "right %s:\n%s", ordeals[i].circumstance, findings.text);
        return false;
    }
    return true;
}
