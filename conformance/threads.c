/* The ordeal of several threads that use a backend at once. */
#include <pthread.h>
#include <tenon/system.h>
#include <time.h>

#include "conformance/experiment.h"

enum { RIVALS = 3, REPEATS = 4, MOST_REPEATS = 2000 };

typedef struct rival {
    experiment experiment;
    report findings;
    int number;
    bool has_failed;
    pthread_t thread;
    atomic_int *unfinished; /* how many rivals have yet to make their REPEATS */
    int64_t end_ns;
} rival;

/* It goes on while the others catch up, since on a busy machine they may start late. All but one
 * doze between runs: a thread that wakes interrupts another in mid-kernel, even on one CPU. */
static void *compete(void *context) {
    rival *r = context;
    experiment *e = &r->experiment;
    r->has_failed = experiment_perform(e) == OUTCOME_FAILED;
    for (int i = 1; i <= MOST_REPEATS; i++) {
        if (i == REPEATS) --*r->unfinished;
        if (i >= REPEATS && (r->has_failed || (*r->unfinished <= 0 && tn_clock_ns() > r->end_ns)))
            break;
        if (r->has_failed) continue;
        if (r->number > 0 && i % 2) nanosleep(&(struct timespec){0, 20000L * r->number}, NULL);
        r->has_failed = experiment_repeat(e) == OUTCOME_FAILED;
    }
    return NULL;
}

/* Each thread has inputs of its own, and sizes too where the plan allows. Two share the plan of
 * `first`. The third makes eager calls, or a plan with other constants. */
bool survives_threads(experiment *first, report *findings) {
    rival *rivals = tn_scope_alloc(first->oracle, RIVALS, sizeof *rivals);
    if (!rivals) return true;
    trial apart = *first->trial;
    apart.seed++;
    if (!trial_is_graph(&apart)) apart.route = ROUTE_CALL;
    bool is_ready[RIVALS];
    atomic_int unfinished = RIVALS;
    for (int i = 0; i < RIVALS; i++) {
        rival *r = &rivals[i];
        experiment_begin_sequel(&r->experiment, first, i + 1 < RIVALS ? first->trial : &apart,
                                i + 3, &r->findings);
        r->number = i;
        r->unfinished = &unfinished;
        is_ready[i] = experiment_consult(&r->experiment);
    }
    const int64_t end_ns = tn_clock_ns() + first->subject->contest_ns;
    for (int i = 0; i < RIVALS; i++) {
        rivals[i].end_ns = end_ns;
        is_ready[i] = is_ready[i] && !pthread_create(&rivals[i].thread, NULL, compete, &rivals[i]);
        unfinished -= !is_ready[i];
    }
    for (int i = 0; i < RIVALS; i++)
        if (is_ready[i]) pthread_join(rivals[i].thread, NULL);

    bool survives = true;
    for (int i = 0; i < RIVALS; i++) {
        if (rivals[i].has_failed && survives) say(findings, "%s", rivals[i].findings.text);
        survives &= !rivals[i].has_failed;
        experiment_end(&rivals[i].experiment);
    }
    return survives;
}
