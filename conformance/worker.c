/* Works through the device's promises and then every suite, from where the last worker stopped. */
#include "conformance/conform.h"

#include <fnmatch.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
    EXPLAINED_FAILURES = 3, /* in each suite */
    DEATHS_PER_SUITE = 3    /* after which the rest of it is given up, since hangs are slow */
};

typedef struct worker {
    progress *progress;
    FILE *tap;
    tn_scope *scope;
    subject backend;
} worker;

/* How many parts of "name/dtype/number" the closest entry of --only has; 0 if none selects it. A
 * part that is NULL matches anything. */
static int selection_depth(const char *only, const char *name, const char *dtype,
                           const char *number) {
    char list[sizeof((conform_options){0}.only)], *rest = list;
    const char *parts[] = {name, dtype, number};
    int deepest = 0;
    if (!*only) return 1;
    snprintf(list, sizeof list, "%s", only);
    for (char *entry; (entry = strtok_r(rest, ",", &rest));) {
        int depth = 0;
        for (char *part; depth >= 0 && (part = strtok_r(entry, "/", &entry));)
            depth = depth < 3 && (!parts[depth] || fnmatch(part, parts[depth], 0) == 0) ? depth + 1
                                                                                        : -1;
        if (depth > deepest) deepest = depth;
    }
    return deepest;
}

static void check_contracts(worker *w) {
    progress *p = w->progress;
    for (const contract *c; (c = &contracts[p->contract])->name; p->contract++) {
        if (strcmp(w->backend.device, "cpu") == 0) continue;
        if (!selection_depth(p->options.only, c->name, NULL, NULL)) continue;
        report line = {0}, findings = {0};
        tn_scope *s = tn_scope_new(w->backend.tested);
        p->heartbeat++;
        if (p->death[0])
            tn_fail(s, TN_ERROR_DEVICE, "%s", p->death);
        else
            c->check(&w->backend, s);
        tn_synchronize(s);
        bool passed = tn_scope_status(s) == TN_OK;
        if (!passed) {
            say(&findings, "%s\n", tn_scope_message(s));
            say_how_to_repeat(&findings, &p->options, c->name);
        }
        tn_scope_free(s);
        p->death[0] = '\0';
        say(&line, "%s: %s", c->name, c->sentence);
        print_result(w->tap, p, passed, line.text, findings.text);

        /* Copies alone do not make a backend, unless they are all that was asked for. */
        p->cases += p->options.only[0] != '\0';
    }
}

/* Whether the earlier tiers give reason to run this trial. */
static bool is_worth_running(const worker *w, const trial *next, tn_dtype dtype) {
    const tally *t = &w->progress->tally;
    if (next->tier == TIER_LARGE && dtype != TN_F32 &&
        strcmp(w->backend.info->name, "reference") == 0)
        return false; /* it has one thread, and nothing to be compared with but itself */
    bool native = tn_dtype_in(dtype, t->dtypes[OUTCOME_NATIVE]);
    bool taken = tn_dtype_in(dtype, t->dtypes[OUTCOME_DECOMPOSED] | t->dtypes[OUTCOME_FAILED]);
    switch (next->tier) {
    case TIER_BASIC: return true;
    case TIER_VARIED: return native || taken;
    /* A backend may take large work only. */
    case TIER_LARGE: return native || (dtype == TN_F32 && !taken);
    default: return native;
    }
}

static trial trial_at_hand(const progress *p, const suite *u) {
    trial t = u->trials[p->trial];
    if (p->planned) t.route = ROUTE_PLAN;
    return t;
}

static void explain_failure(worker *w, const suite *u, const char *findings) {
    progress *p = w->progress;
    report *to = &p->tally.findings;
    char id[160];
    snprintf(id, sizeof id, "%s/%s/%d", u->name, tn_dtype_name((tn_dtype)p->dtype), p->trial);
    say(to, "%s%s: ", to->length ? "\n" : "", id);
    trial failed = trial_at_hand(p, u);
    describe_trial(&w->backend, &failed, (tn_dtype)p->dtype, to);
    say(to, "%s", findings);
    say_how_to_repeat(to, &p->options, id);
}

static void record(worker *w, const suite *u, outcome result, const char *findings) {
    progress *p = w->progress;
    tally *t = &p->tally;
    const trial *done = &u->trials[p->trial];
    t->counts[result]++;
    t->dtypes[result] |= TN_DTYPE_BIT(p->dtype);
    if (result == OUTCOME_FAILED && t->counts[result] <= EXPLAINED_FAILURES)
        explain_failure(w, u, findings);

    int index = 0;
    for (const recipe *r = u->declared; r && index < 64; r = r->next, index++)
        if (r == done->recipe && result != OUTCOME_INVALID)
            t->valid_recipes |= UINT64_C(1) << index;

    bool timeable = done->values == VALUES_ORDINARY && done->layout == LAYOUT_PLAIN &&
                    (done->tier == TIER_LARGE || done->tier == TIER_BASIC);
    if (result != OUTCOME_NATIVE || !timeable) return;
    t->largest[p->dtype].trial = p->trial + 1;
    t->largest[p->dtype].planned = p->planned;
}

static void run_case(worker *w, const suite *u) {
    progress *p = w->progress;
    tn_dtype dtype = (tn_dtype)p->dtype;
    report findings;
    findings.length = 0;
    findings.text[0] = '\0';
    p->heartbeat++;

    /* Saying why must not be blamed on the case again, so it counts as starting up. */
    if (p->death[0]) {
        p->started = false;
        say(&findings, "%s\n", p->death);
        record(w, u, OUTCOME_FAILED, findings.text);
        if (++p->tally.deaths == DEATHS_PER_SUITE)
            say(&p->tally.findings, "\nthe other cases of %s were not run\n", u->name);
        p->death[0] = '\0';
        p->started = true;
        return;
    }

    const trial *t = &u->trials[p->trial];
    char number[16] = "";
    if (p->options.only[0]) snprintf(number, sizeof number, "%d", p->trial);
    int depth = selection_depth(p->options.only, u->name, tn_dtype_name(dtype), number);
    if (depth == 0 || !trial_takes(t, dtype)) return;
    if (depth < 3 && !is_worth_running(w, t, dtype)) return;
    p->planned = false;
    outcome result = run_trial(&w->backend, t, dtype, &findings);

    /* A backend that only claims gets the same sizes, layouts and values by way of plans. */
    tn_dtypes taken = p->tally.dtypes[OUTCOME_NATIVE] | p->tally.dtypes[OUTCOME_FAILED];
    if (result == OUTCOME_DECLINED && t->route <= ROUTE_CALL && trial_has_data(t) &&
        (depth == 3 || tn_dtype_in(dtype, taken))) {
        p->planned = true;
        trial planned = trial_at_hand(p, u);
        result = run_trial(&w->backend, &planned, dtype, &findings);
    }
    record(w, u, result, findings.text);
}

/* Times the largest case that passed, which stays the case at hand meanwhile. */
static void time_kernel(worker *w, const suite *u) {
    progress *p = w->progress;
    int trial_index = p->tally.largest[p->dtype].trial - 1;
    if (trial_index < 0 || p->tally.dtypes[OUTCOME_FAILED]) return;
    p->heartbeat++;
    p->trial = trial_index;
    p->planned = p->tally.largest[p->dtype].planned;
    trial largest = trial_at_hand(p, u);
    time_trial(&w->backend, &largest, (tn_dtype)p->dtype, &p->tally.findings);
}

static void run_suite(worker *w, suite *u) {
    progress *p = w->progress;
    tn_scope *s = tn_scope_new(w->scope);
    if (suite_fill(s, u) != TN_OK) {
        print_result(w->tap, p, false, u->name, tn_scope_message(s));
    } else {
        for (; p->dtype < DTYPE_LIMIT; p->dtype++, p->trial = 0) {
            if (tn_dtype_bits((tn_dtype)p->dtype) == 0) continue;
            for (; p->trial < u->count && p->tally.deaths < DEATHS_PER_SUITE; p->trial++)
                run_case(w, u);
            if (p->options.bench) time_kernel(w, u);
        }
        print_suite(w->tap, p, u);
    }
    tn_scope_free(s);
    memset(&p->tally, 0, sizeof p->tally);
    p->dtype = p->trial = 0;
}

static void introduce(const worker *w) {
    const tn_backend_info *info = w->backend.info;
    report text = {0};
    say(&text, "tenon %s, backend %s on %s", tn_version_string(), info->name, w->backend.device);
    if (info->description && *info->description) say(&text, ": %s", info->description);
    say(&text, "\nprecision: %d significand bits in f32\n", w->backend.precision_bits);
    if (info->warning) say(&text, "warning: %s\n", info->warning);
    print_notes(w->tap, text.text);
}

int conform_work(void) {
    progress *p = mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_SHARED, SHARED_DESCRIPTOR, 0);
    FILE *tap = p == MAP_FAILED ? NULL : fdopen(TAP_DESCRIPTOR, "w");
    if (!tap) {
        fprintf(stderr, "tenon: " WORKER_FLAG " is for the use of tenon conform itself\n");
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!strchr(p->options.only, '/')) setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    worker w = {p, tap, tn_scope_new(NULL), {0}};
    if (subject_open(w.scope, &p->options, &w.backend) != TN_OK) {
        print_result(tap, p, false, "the backend starts", tn_scope_message(w.scope));
        fprintf(stderr, "tenon: %s\n", tn_scope_message(w.scope));
        p->death[0] = '\0';
    } else {
        if (!p->death[0]) introduce(&w);
        p->started = true;
        check_contracts(&w);
        for (suite u; suite_at(p->suite, &u); p->suite++)
            if (selection_depth(p->options.only, u.name, NULL, NULL)) run_suite(&w, &u);
    }
    p->finished = true;
    p->heartbeat++;
    tn_scope_free(w.scope);
    fclose(tap);
    return 0;
}
