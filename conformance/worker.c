/* Works through the device's promises and then every suite, from where the last worker stopped. */
#include "conformance/conform.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "conformance/maker.h"

enum {
    EXPLAINED_FAILURES = 3, /* in each suite */
    CONTEST_NS = 2000000,   /* for which threads compete over an operator, */
    GRAPH_CONTEST_NS = 15000000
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

static bool must_stop(const progress *p) {
    return p->options.bail && (p->failed_tests || p->tally.counts[OUTCOME_FAILED]);
}

static bool selects_only_contracts(const char *only) {
    for (const char *entry = only; entry; entry = strchr(entry + 1, ','))
        if (strncmp(entry + (*entry == ','), "device.", strlen("device.")) != 0) return false;
    return true;
}

static void check_contracts(worker *w) {
    progress *p = w->progress;
    for (const contract *c; (c = &contracts[p->contract])->name && !must_stop(p); p->contract++) {
        const tn_device_ops *ops = w->backend.info->table->devices;
        if (strcmp(w->backend.device, "cpu") == 0) continue;
        if (c->needs_sharing && !(ops && (ops->host_address || ops->import_host))) continue;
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
            say_how_to_repeat(&findings, &p->options, "--only", c->name);
        }
        tn_scope_free(s);
        p->death[0] = '\0';
        say(&line, "%s: %s", c->name, c->sentence);
        print_result(w->tap, p, passed, line.text, findings.text);

        /* Copies alone do not make a backend, unless they are all that was asked for. */
        p->cases += selects_only_contracts(p->options.only);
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
    default: return native && !(w->progress->options.quick && next->ordeals & ORDEAL_LEAKS);
    }
}

/* The case at hand, whose recipe `s` may own. False if a family made nothing of it. */
static bool find_trial(const worker *w, tn_scope *s, const suite *u, trial *t) {
    const progress *p = w->progress;
    if (u->is_generated) return generate_trial(s, &w->backend, u, p->trial, p->options.seed, t);
    *t = u->trials[p->trial];
    if (p->planned) t->route = ROUTE_PLAN;
    return true;
}

static void leave_case(worker *w, const trial *failed, report *to) {
    experiment e;
    experiment_begin(&e, &w->backend, failed, (tn_dtype)w->progress->dtype, 0, to);
    experiment_consult(&e); /* which may draw anew */
    tn_map *feeds = tn_map_new(e.oracle);
    save_case(e.oracle, experiment_record(&e, e.oracle, feeds), feeds, &w->progress->options, to);
    experiment_end(&e);
}

static void explain_failure(worker *w, const suite *u, const trial *failed, const char *findings) {
    progress *p = w->progress;
    report *to = &p->tally.findings;
    char id[160];
    snprintf(id, sizeof id, "%s/%s/%d", u->name, tn_dtype_name((tn_dtype)p->dtype), p->trial);
    say(to, "%s%s: ", to->length ? "\n" : "", id);
    describe_trial(&w->backend, failed, (tn_dtype)p->dtype, to);
    say(to, "%s", findings);
    if (p->options.output[0] && !u->of_gradient && !p->failed_cases &&
        p->tally.counts[OUTCOME_FAILED] == 1)
        leave_case(w, failed, to);
    if (!p->is_loading) say_how_to_repeat(to, &p->options, "--only", id);
}

static void record(worker *w, const suite *u, const trial *done, outcome result,
                   const char *findings) {
    progress *p = w->progress;
    tally *t = &p->tally;
    t->counts[result]++;
    t->dtypes[result] |= TN_DTYPE_BIT(p->dtype);
    const tn_dtype first = done->recipe->arguments[0].dtype;
    t->stored[result] |= TN_DTYPE_BIT(first ? first : (tn_dtype)p->dtype);
    if (result == OUTCOME_FAILED && t->counts[result] <= (u->is_generated ? 1 : EXPLAINED_FAILURES))
        explain_failure(w, u, done, findings);

    int index = 0;
    for (const recipe *r = u->declared; r && index < 64; r = r->next, index++)
        if (r == done->recipe && result != OUTCOME_INVALID)
            t->valid_recipes |= UINT64_C(1) << index;

    bool timeable = done->values == VALUES_ORDINARY && done->layout == LAYOUT_PLAIN &&
                    (done->tier == TIER_LARGE || done->tier == TIER_BASIC) && !u->is_generated;
    if (result != OUTCOME_NATIVE || !timeable) return;
    t->largest[p->dtype].trial = p->trial + 1;
    t->largest[p->dtype].planned = p->planned;
}

/* Quantised graphs have f32 between their integers. The others take the rarer dtypes in turns. */
static bool family_takes(const suite *u, int number, tn_dtype dtype) {
    if (u->is_quantised || dtype == TN_F32) return dtype == TN_F32;
    return dtype == TN_F16 || (dtype == TN_BF16 && number % 4 == 0) ||
           (dtype == TN_F64 && number % 8 == 1) || (dtype == TN_I32 && number % 4 == 2 && !u->head);
}

static bool make_cache(worker *w) {
    progress *p = w->progress;
    const char *folder = getenv("TMPDIR");
    if (p->cache[0]) return true;
    snprintf(p->cache, sizeof p->cache, "%s/tenon-conform-XXXXXX",
             folder && *folder ? folder : "/tmp");
    if (!mkdtemp(p->cache)) p->cache[0] = '\0';
    return p->cache[0];
}

/* The slow ones go to a family's first graph that is taken and to every eighth after it, and to one
 * that is asked for by its number. */
static unsigned choose_ordeals(worker *w, const suite *u, const trial *t, bool is_singled_out) {
    const progress *p = w->progress;
    const int *counts = p->tally.counts;
    const int taken = counts[OUTCOME_NATIVE] + counts[OUTCOME_DECOMPOSED] + counts[OUTCOME_FAILED];
    const bool is_sample = is_singled_out || (taken % 8 == 0 && (u->family || !p->options.quick));
    unsigned ordeals = ORDEAL_GUARDS;
    if (t->tier == TIER_BASIC && !(p->options.quick && !is_sample)) ordeals |= ORDEALS_OF_STATE;
    if (t->tier == TIER_BASIC && is_sample) ordeals |= ORDEAL_THREADS | ORDEAL_LEAKS;
    if (t->tier == TIER_LARGE && (is_sample || p->trial < 16)) ordeals |= ORDEAL_BACKLOG;
    if (w->backend.info->table->compiler && taken < 3 && p->cached_count < MOST_CACHED &&
        make_cache(w))
        ordeals |= ORDEAL_CACHE;
    return ordeals;
}

static outcome try_trial(worker *w, const suite *u, trial *t, int depth, report *findings) {
    progress *p = w->progress;
    const tn_dtype dtype = (tn_dtype)p->dtype;
    if (u->is_generated && !p->is_loading) t->ordeals = choose_ordeals(w, u, t, depth == 3);
    w->backend.contest_ns = p->options.quick    ? 0
                            : trial_is_graph(t) ? GRAPH_CONTEST_NS
                                                : CONTEST_NS;
    const outcome result = run_trial(&w->backend, u, t, dtype, findings);
    if (result == OUTCOME_NATIVE && t->ordeals & ORDEAL_CACHE)
        p->cached[p->cached_count++] = (struct cached_case){p->suite, p->dtype, p->trial};

    /* A backend that only claims gets the same sizes, layouts and values by way of plans. */
    tn_dtypes taken = p->tally.dtypes[OUTCOME_NATIVE] | p->tally.dtypes[OUTCOME_FAILED];
    if (result != OUTCOME_DECLINED || t->route > ROUTE_CALL || !trial_has_data(t) ||
        (depth < 3 && !tn_dtype_in(dtype, taken)))
        return result;
    p->planned = true;
    t->route = ROUTE_PLAN;
    return run_trial(&w->backend, u, t, dtype, findings);
}

/* Saying why must not be blamed on the case again, so it counts as starting up. */
static void record_death(worker *w, const suite *u, const trial *t) {
    progress *p = w->progress;
    report findings = {0};
    p->started = false;
    say(&findings, "%s\n", p->death);
    record(w, u, t, OUTCOME_FAILED, findings.text);
    if (++p->tally.deaths == DEATHS_PER_SUITE)
        say(&p->tally.findings, "\nthe other cases of %s were not run\n", u->name);
    p->death[0] = '\0';
    p->started = true;
}

static void run_case(worker *w, const suite *u) {
    progress *p = w->progress;
    const tn_dtype dtype = (tn_dtype)p->dtype;
    char number[16] = "";
    p->heartbeat++;
    if (p->options.only[0]) snprintf(number, sizeof number, "%d", p->trial);
    const int depth = selection_depth(p->options.only, u->name, tn_dtype_name(dtype), number);
    const trial *listed = u->is_generated ? NULL : &u->trials[p->trial];
    const bool is_wanted =
        listed ? trial_takes(listed, dtype) && (depth == 3 || is_worth_running(w, listed, dtype))
               : family_takes(u, p->trial, dtype);
    if (!p->death[0] && (depth == 0 || !is_wanted)) return;

    report findings;
    findings.length = 0;
    findings.text[0] = '\0';
    p->planned &= p->death[0] != '\0';
    tn_scope *s = tn_scope_new(w->scope);
    trial t;
    const bool is_made = find_trial(w, s, u, &t);
    if (is_made && p->death[0]) {
        record_death(w, u, &t);
    } else if (is_made && (listed || !t.recipe->dtypes || tn_dtype_in(dtype, t.recipe->dtypes))) {
        const outcome result = try_trial(w, u, &t, depth, &findings);
        record(w, u, &t, result, findings.text);
    }
    tn_scope_free(s);
}

/* Times the largest case that passed, which stays the case at hand meanwhile. */
static void time_kernel(worker *w, const suite *u) {
    progress *p = w->progress;
    int trial_index = p->tally.largest[p->dtype].trial - 1;
    if (trial_index < 0 || p->tally.dtypes[OUTCOME_FAILED]) return;
    p->heartbeat++;
    p->trial = trial_index;
    p->planned = p->tally.largest[p->dtype].planned;
    trial largest;
    find_trial(w, NULL, u, &largest);
    time_trial(&w->backend, &largest, (tn_dtype)p->dtype, &p->tally.findings);
}

/* Without claims, a backend can take only the graphs of an operator that it has a kernel for. */
static int count_graphs(const worker *w, const suite *u) {
    const tn_backend *table = w->backend.info->table;
    const int graphs = w->progress->options.graphs;
    bool may_take = table->claim != NULL;
    for (int i = 0; u->family && u->head && table->kernels && table->kernels[i]; i++)
        may_take |= strcmp(table->kernels[i]->op, tn_op_name(u->head)) == 0;
    return !may_take ? 0 : u->family ? graphs * u->family->share : graphs / 3;
}

static void run_suite(worker *w, suite *u) {
    progress *p = w->progress;
    tn_scope *s = tn_scope_new(w->scope);
    if (suite_fill(s, u) != TN_OK) {
        print_result(w->tap, p, false, u->name, tn_scope_message(s));
    } else {
        if (u->is_generated) u->count = count_graphs(w, u);
        for (; p->dtype < DTYPE_LIMIT; p->dtype++, p->trial = 0) {
            if (tn_dtype_bits((tn_dtype)p->dtype) == 0) continue;
            for (; p->trial < u->count && p->tally.deaths < DEATHS_PER_SUITE && !must_stop(p);
                 p->trial++)
                run_case(w, u);
            if (p->options.bench) time_kernel(w, u);
        }
        print_suite(w->tap, p, u);
    }
    tn_scope_free(s);
    memset(&p->tally, 0, sizeof p->tally);
    p->dtype = p->trial = 0;
}

/* In a worker of its own, where nothing that the compiler left in memory can help. */
static void load_cached(worker *w) {
    progress *p = w->progress;
    w->backend.expects_cached = true;
    for (; p->loaded_count < p->cached_count && !p->tally.counts[OUTCOME_FAILED];
         p->loaded_count++) {
        const struct cached_case *next = &p->cached[p->loaded_count];
        suite u;
        suite_at(p->suite = next->suite, &u);
        p->dtype = next->dtype;
        p->trial = next->trial;
        run_case(w, &u);
    }
    p->failed_cases += p->tally.counts[OUTCOME_FAILED];
    print_result(w->tap, p, !p->tally.counts[OUTCOME_FAILED],
                 "compiler.cache: what one process has compiled, another loads and runs",
                 p->tally.findings.text);
}

static void introduce(const worker *w) {
    const tn_backend_info *info = w->backend.info;
    report text = {0};
    say(&text, "tenon %s, backend %s on %s", tn_version_string(), info->name, w->backend.device);
    if (info->description && *info->description) say(&text, ": %s", info->description);
    say(&text, "\nprecision: %d significand bits in f32", w->backend.precision_bits);
    if (w->backend.range) say(&text, ", within the range of %s", tn_dtype_name(w->backend.range));
    if (w->backend.accumulator) say(&text, ", summed in %s", tn_dtype_name(w->backend.accumulator));
    if (tn_scope_precision(w->backend.tested) == TN_PRECISION_FAST)
        say(&text, ", under --precision fast");
    say(&text, "\n");
    const conform_options *options = &w->progress->options;
    if (options->only[0] || options->quick || options->graphs < USUAL_GRAPHS)
        say(&text, "this is a sample of the kit, not all of it\n");
    if (info->warning) say(&text, "warning: %s\n", info->warning);
    print_notes(w->tap, text.text);
}

/* Gradients would all run on the CPU beside a backend that has taken no operator. */
static bool is_relevant(const progress *p, const suite *u) {
    return !u->of_gradient || p->options.only[0] || p->options.complete ||
           p->native + p->decomposed > 0;
}

static void work(worker *w, const model_source *loader) {
    progress *p = w->progress;
    w->backend.heartbeat = &p->heartbeat;
    w->backend.cache = p->cache;
    w->backend.has_backlog = !p->options.quick && strcmp(w->backend.device, "cpu") != 0;
    if (!p->death[0] && !p->is_loading) introduce(w);
    p->started = true;
    if (p->is_loading) {
        load_cached(w);
        return;
    }
    w->backend.coverage = &p->coverage;
    if (p->options.model[0]) {
        check_model(w->tap, p, &w->backend, loader);
    } else {
        check_contracts(w);
        for (suite u; suite_at(p->suite, &u) && !must_stop(p); p->suite++)
            if (selection_depth(p->options.only, u.name, NULL, NULL) && is_relevant(p, &u))
                run_suite(w, &u);
    }
    print_coverage(w->tap, p, &w->backend);
}

int conform_work(const model_source *loader) {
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
        work(&w, loader);
    }
    p->finished = true;
    p->heartbeat++;
    tn_scope_free(w.scope);
    fclose(tap);
    return 0;
}
