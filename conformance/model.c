/* --model: checks each part of a real model that the backend runs, and then the whole.
 *
 * Each piece is judged alone, on the inputs that the backend's earlier pieces gave, so it answers
 * for its own error only. How far that chain has drifted from the reference is then a measure of
 * what rounding does to a larger part. */
#include "conformance/model.h"

#include <math.h>
#include <string.h>

/* A whole may be so many times as far from the reference as the chain of its pieces. */
#define DRIFT_FACTOR 4

/* Integers that round the other way move later ones, by up to this share of the largest. */
#define QUANTISED_SHARE 0.0625

typedef struct review {
    FILE *tap;
    progress *progress;
    const subject *backend;
    tn_scope *scope; /* on the reference */
    cut_model model;
    int checks;      /* so far; the same in each worker */
    int fatal_check; /* the one in which the last worker died, or -1 */
    int exercised;   /* pieces */
    int first, last; /* the pieces that failed */
    report findings;
} review;

/* False for the check that killed the last worker, which fails without being made again. */
static bool begin_check(review *v) {
    progress *p = v->progress;
    p->heartbeat++;
    p->trial = v->checks;
    if (v->checks++ != v->fatal_check) return true;
    say(&v->findings, "%s\n", p->death);
    return false;
}

static bool is_random(const cut_model *m, const span *part) {
    for (int i = 0; i < part->node_count; i++)
        if (tn_op_definition(tn_graph_node(m->graph, part->nodes[i])->op)->flags & TN_OP_IMPURE)
            return true;
    return false;
}

/* The reference's values, from the span's present inputs. */
static tn_tensor **consult(review *v, tn_scope *s, const span *part) {
    const size_t count = (size_t)tn_graph_value_count(v->model.graph);
    tn_tensor **values = tn_scope_alloc(s, count, sizeof *values);
    if (values) memcpy(values, v->model.values, count * sizeof *values);
    for (int i = 0; values && i < part->node_count; i++) {
        v->progress->heartbeat++;
        follow_span(s, &v->model, &(span){1, .nodes = &part->nodes[i]}, values);
    }
    return values;
}

/* What a span may lose besides its drift, as a share of a result's largest value. */
static double base_tolerance(const review *v, const span *part, tn_dtype dtype) {
    double tolerance = 0, epsilon = subject_epsilon(v->backend, TN_F64);
    int quantizers = 0;
    for (int i = 0; i < part->node_count; i++) {
        const tn_node *node = tn_graph_node(v->model.graph, part->nodes[i]);
        const tn_dtype own = tn_graph_value(v->model.graph, node->outputs[0])->dtype;
        tolerance += tn_op_definition(node->op)->tolerance + 1;
        quantizers += strstr(tn_op_name(node->op), "quantize") != NULL;
        if (tn_dtype_in(own, TN_DTYPES_FLOAT))
            epsilon = fmax(epsilon, subject_epsilon(v->backend, own));
    }
    if (quantizers) return QUANTISED_SHARE;
    if (!tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return 0;
    return epsilon * (epsilon > 0x1p-23 ? 4 * sqrt(part->node_count) : tolerance);
}

static double distance(double a, double b) {
    if (a == b || (isnan(a) && isnan(b))) return 0;
    return isnan(a - b) ? INFINITY : fabs(a - b);
}

static bool have_one_shape(tn_tensor *a, tn_tensor *b) {
    const tn_dims first = tn_shape(a), second = tn_shape(b);
    return tn_dims_equal(&first, &second);
}

static bool value_agrees(review *v, tn_scope *s, const span *part, int index, tn_tensor *got,
                         tn_tensor *want) {
    tn_tensor *chained = v->model.values[index];
    if (want == TN_NONE || tn_is_sequence(want) || !have_one_shape(want, chained)) return true;
    const char *name = tn_graph_value(v->model.graph, index)->name;
    if (!have_one_shape(got, want)) {
        say(&v->findings, "\"%.80s\" has another shape than the reference's\n", name);
        return false;
    }
    const double *a = as_doubles(s, tn_to(s, got, TN_DTYPE_DEFAULT, "cpu"));
    const double *b = as_doubles(s, want), *c = as_doubles(s, chained);
    const int64_t count = a && b && c ? tn_numel(want) : 0;
    double drift = 0, worst = 0;
    int64_t at = 0, differing = 0;
    for (int64_t i = 0; i < count; i++) {
        const double error = fmin(distance(a[i], b[i]), distance(a[i], c[i]));
        drift = fmax(drift, distance(b[i], c[i]));
        differing += error > 0;
        if (error > worst) worst = error, at = i;
    }
    const double share = base_tolerance(v, part, tn_dtype_of(want));
    const double allowed = DRIFT_FACTOR * drift + share * largest_finite(s, want);
    /* Indices and the like change outright where two floats nearly tie. */
    const bool is_discrete = !tn_dtype_in(tn_dtype_of(want), TN_DTYPES_FLOAT) &&
                             tn_dtype_bits(tn_dtype_of(want)) != 8 && part->node_count > 1;
    if (worst <= allowed || (is_discrete && differing <= count / 10)) return true;
    say(&v->findings, "element %lld of \"%.80s\" is %.9g, expected %.9g within %.3g\n",
        (long long)at, name, a[at], b[at], allowed);
    return false;
}

/* Runs the pieces as one plan: a new one or, for all of them, the model's own. */
static bool span_agrees(review *v, int first, int last, tn_plan *plan, tn_tensor *const *inputs) {
    const cut_model *m = &v->model;
    tn_scope *s = tn_scope_new(v->scope), *tested = subject_scope_for_graphs(v->backend);
    span part = span_of(s, m, first, last);
    bool agrees = begin_check(v);
    if (agrees && part.output_count > 0 && !is_random(m, &part)) {
        tn_tensor **expected = consult(v, s, &part);
        const int count = plan ? tn_graph_output_count(m->graph) : part.output_count;
        tn_tensor **outputs = tn_scope_alloc(s, (size_t)count, sizeof *outputs);
        tn_map *feeds = tn_map_new(s), *results = NULL;
        /* The third run is the first of a binding or a replay. */
        for (int run = 0; plan && run < 3; run++, v->progress->heartbeat++)
            tn_plan_run(tested, plan, inputs, tn_graph_input_count(m->graph), outputs, count);
        if (!plan) {
            const tn_plan_options options = {sizeof options, .cache = "off"};
            results = tn_plan_run_map(
                tested, tn_plan_new(tested, graph_of(s, m, &part, feeds), &options), feeds);
        }
        tn_synchronize(tested);
        agrees = tn_scope_status(tested) == TN_OK && tn_scope_status(s) == TN_OK;
        for (int i = 0; agrees && i < count; i++) {
            const int index = plan ? tn_graph_output(m->graph, i)->index : part.outputs[i];
            agrees = value_agrees(v, s, &part, index, plan ? outputs[i] : tn_map_tensor(results, i),
                                  expected[index]);
        }
        const tn_scope *failed = tn_scope_status(s) != TN_OK ? s : tested;
        if (tn_scope_status(failed) != TN_OK)
            say(&v->findings, "error: %s\n", tn_scope_message(failed));
    }
    tn_scope_free(tested);
    tn_scope_free(s);
    return agrees;
}

/* Narrows a span that fails down to the earliest end, and then the latest start, that still do. */
static void shrink(review *v) {
    if (v->fatal_check >= 0) return;
    report kept = v->findings;
    for (int side = 0; side < 2; side++) {
        int *failing = side ? &v->first : &v->last, passing = side ? v->last + 1 : v->first - 1;
        while (*failing - passing > 1 || passing - *failing > 1) {
            const int middle = (*failing + passing) / 2;
            v->findings = (report){0};
            if (span_agrees(v, side ? middle : v->first, side ? v->last : middle, NULL, NULL)) {
                passing = middle;
            } else {
                *failing = middle;
                kept = v->findings;
            }
        }
    }
    v->findings = kept;
}

static bool whole_agrees(review *v, int first, int last, tn_plan *plan, tn_tensor *const *inputs) {
    v->first = first;
    v->last = last;
    if (span_agrees(v, first, last, plan, inputs)) return true;
    shrink(v);
    say(&v->findings, "each piece of it is right alone, so look at what passes between them\n");
    return false;
}

/* Gives the piece's outputs their values: the backend's, if `is_tested`. */
static bool piece_agrees(review *v, int piece, bool is_tested) {
    cut_model *m = &v->model;
    tn_scope *s = tn_scope_new(v->scope);
    const span part = span_of(s, m, piece, piece);
    int32_t order[MAX_OUTPUTS];
    trial t = {.route = ROUTE_CONSTANTS, .ordeals = ORDEAL_GUARDS, .is_generated = true};
    if (is_tested && !is_random(m, &part)) t.recipe = recipe_of(s, m, &part, &t.exposed, order);
    v->first = v->last = piece;
    bool agrees = true;
    if (t.recipe) {
        experiment e;
        describe_call(&t, TN_F32, &v->findings);
        say(&v->findings, "\n");
        experiment_begin(&e, v->backend, &t, TN_F32, 0, &v->findings);
        outcome result = OUTCOME_FAILED;
        if (begin_check(v) && experiment_consult(&e)) result = experiment_perform(&e);
        for (int i = 0; result != OUTCOME_FAILED && i < e.output_count; i++)
            m->values[order[i]] = tn_keep(v->scope, e.accepted[i] ? e.accepted[i] : e.expected[i]);
        agrees = result != OUTCOME_FAILED && passes_ordeals(&e);
        v->exercised += result == OUTCOME_NATIVE || result == OUTCOME_DECOMPOSED;
        experiment_end(&e);
    } else {
        tn_tensor **values = consult(v, s, &part);
        for (int i = 0; values && i < part.output_count; i++)
            m->values[part.outputs[i]] = tn_keep(v->scope, values[part.outputs[i]]);
        if (tn_scope_status(s) != TN_OK)
            tn_fail(v->scope, tn_scope_status(s), "%s", tn_scope_message(s));
        agrees = !is_tested || span_agrees(v, piece, piece, NULL, NULL);
        v->exercised += is_tested;
    }
    if (agrees) v->findings = (report){0};
    tn_scope_free(s);
    return agrees;
}

static void leave_case(review *v) {
    tn_scope *s = tn_scope_new(v->scope);
    const span part = span_of(s, &v->model, v->first, v->last);
    for (int i = 0, named = 0; i < part.node_count && !named; i++) {
        const tn_node *node = tn_graph_node(v->model.graph, part.nodes[i]);
        named = v->model.piece_of[part.nodes[i]] == v->last &&
                (node->op != tn_op_find("dequantize") || part.node_count == 1);
        if (named)
            say(&v->findings, "first to differ: %s \"%.200s\"\n", tn_op_name(node->op),
                node->label);
    }
    const conform_options *options = &v->progress->options;
    tn_map *feeds = tn_map_new(s);
    if (!options->is_case || options->output[0])
        save_case(s, graph_of(s, &v->model, &part, feeds), feeds, options, &v->findings);
    tn_scope_free(s);
}

/* Prints a result, unless an earlier worker has. */
static bool conclude(review *v, int number, bool passed, const char *text) {
    progress *p = v->progress;
    if (passed && number < p->suite) return true;
    p->suite = number + 1;
    p->cases++;
    if (!passed) {
        p->started = false; /* so that nothing goes on after a crash from here */
        p->failed_cases++;
        leave_case(v);
    }
    print_result(v->tap, p, passed, text, v->findings.text);
    return passed;
}

static bool step_agrees(review *v, const tn_plan *plan, int index) {
    const tn_step_info *planned = tn_plan_step(plan, index);
    const int first = v->model.first_piece[index], last = v->model.first_piece[index + 1] - 1;
    const bool is_tested =
        strcmp(planned->backend, v->backend->info->name) == 0 ||
        (planned->kind == TN_STEP_DISPATCHED && strcmp(planned->device, v->backend->device) == 0);
    const int exercised = v->exercised;
    bool agrees = true;
    for (int piece = first; piece <= last && agrees; piece++)
        agrees = piece_agrees(v, piece, is_tested);
    if (!is_tested || tn_scope_status(v->scope) != TN_OK) return tn_scope_status(v->scope) == TN_OK;
    if (agrees && last > first) agrees = whole_agrees(v, first, last, NULL, NULL);
    if (agrees && v->exercised == exercised && first == last) return true;

    report line = {0};
    say(&line, "step %d: %s of %d node%s", index, planned->name, planned->node_count,
        planned->node_count == 1 ? "" : "s");
    if (last > first) say(&line, ", in %d pieces and whole", last - first + 1);
    say(&line, ", from \"%.200s\"", tn_graph_node(v->model.graph, planned->nodes[0])->label);
    return conclude(v, index, agrees, line.text);
}

static void review_plan(review *v, tn_plan *plan, tn_tensor *const *inputs) {
    tn_scope *s = v->scope;
    cut_model *m = &v->model;
    *m = cut_plan(s, plan);
    for (int i = 0; m->values && i < tn_graph_input_count(m->graph); i++)
        m->values[tn_graph_input(m->graph, i)->index] = inputs[i];
    int count = 0;
    for (; m->values && tn_plan_step(plan, count); count++)
        if (!step_agrees(v, plan, count)) return;
    if (m->values && v->progress->cases > 0)
        conclude(v, count, whole_agrees(v, 0, m->piece_count - 1, plan, inputs), "the whole model");
}

void check_model(FILE *tap, progress *p, const subject *backend, const model_source *loader) {
    review v = {tap, p, backend, tn_scope_new(backend->oracle),
                .fatal_check = p->death[0] ? p->trial : -1};
    tn_scope *tested = subject_scope_for_graphs(backend);
    if (p->death[0] && ++p->tally.deaths == DEATHS_PER_SUITE) p->started = false;
    tn_plan_options options = {.size = sizeof options};
    tn_tensor **inputs = NULL;
    tn_graph *graph = loader->load(v.scope, loader->context, &options, &inputs);
    options.cache = "off";
    tn_plan *plan =
        graph && inputs && begin_check(&v) ? tn_plan_new(tested, graph, &options) : NULL;
    if (plan) review_plan(&v, plan, inputs);

    const tn_scope *failed = tn_scope_status(v.scope) != TN_OK ? v.scope : tested;
    say(&v.findings, "%s", tn_scope_message(failed));
    if (!plan || tn_scope_status(failed) != TN_OK)
        print_result(tap, p, false,
                     failed == tested  ? "the model is planned"
                     : graph && inputs ? "the reference runs the model"
                                       : "the model and its inputs load",
                     v.findings.text);
    p->death[0] = '\0';
    tn_scope_free(tested);
    tn_scope_free(v.scope);
}
