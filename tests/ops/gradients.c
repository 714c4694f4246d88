/* Replays the gradients recorded from PyTorch (tests/ops/gradient_cases) on the CPU's backends, and
 * as plans whose sizes are unknown or fixed after recording. Usage: gradients [WORDS [BACKEND]]
 *
 * After its arrow a case has the name of each result's gradient function, which is "" if any will
 * do, and then the gradient of each input that varies: mul $a $b -> "MulBackward0" $a=RESULT. */
#include <stdio.h>
#include <string.h>

#include "tests/core/plans.h"
#include "tests/ops/recorded.h"

/* The inputs that vary, with the text of their gradients. */
typedef struct goals {
    int count;
    int number[MAX_WORDS];
    const char *expected[MAX_WORDS];
} goals;

/* All of the case's, or else the one of that place among them. */
static goals choose_goals(replay *r, const recorded_case *c, int only) {
    goals chosen = {0};
    for (int w = c->arrow + 1, place = 0; w < c->words.count; w++) {
        if (c->words.at[w][0] != '$' || (place++ != only && only >= 0)) continue;
        r->varies[chosen.number[chosen.count] = replay_input_number(r, c->words.at[w])] = true;
        chosen.expected[chosen.count++] = strchr(c->words.at[w], '=') + 1;
    }
    return chosen;
}

/* What is differentiated: the sum of the results, with the weights that the recorder uses. */
static tn_tensor *weigh_results(replay *r) {
    tn_scope *s = r->scope;
    tn_tensor *total = tn_float(s, 0);
    for (int i = 0; i < r->result_count; i++) {
        if (!tn_requires_grad(r->results[i])) continue;
        tn_tensor *y = tn_flatten(s, tn_to(s, r->results[i], TN_F64, NULL), 0, -1);
        tn_tensor *counting = tn_cumsum(s, tn_ones_like(s, y, TN_F64, NULL), 0);
        tn_tensor *mixed = tn_add(s, tn_mul(s, counting, tn_int(s, 3)), tn_int(s, i));
        tn_tensor *weights = tn_sub(s, tn_fmod(s, mixed, tn_int(s, 7)), tn_float(s, 2.5));
        total = tn_add(s, total, tn_sum(s, tn_mul(s, y, weights), TN_DIMS(), false));
    }
    return total;
}

static void find_gradients(replay *r, const goals *g, tn_tensor **gradients) {
    tn_scope *s = r->scope;
    tn_tensor *total = weigh_results(r);
    if (tn_requires_grad(total)) tn_backward(s, total);
    for (int i = 0; i < g->count; i++) {
        tn_tensor *leaf = r->leaves[g->number[i]], *found = tn_grad(s, leaf);
        gradients[i] = found == TN_NONE ? tn_zeros_like(s, leaf, TN_DTYPE_DEFAULT, NULL) : found;
    }
}

static void expect_gradients(replay *r, const recorded_case *c, const goals *g,
                             tn_tensor *const *gradients) {
    for (int i = 0; i < g->count && tn_scope_status(r->owner) == TN_OK; i++) {
        description d = parse_description(g->expected[i]);
        expect_values(r->owner, gradients[i], &d, c->allowed);
        tn_fail_context(r->owner, "the gradient of %s", r->definitions->at[g->number[i]].at[0]);
    }
}

static void expect_names(replay *r, const recorded_case *c) {
    const char *const *expected = c->words.at + c->arrow + 1;
    for (int i = 0; i < r->result_count && tn_scope_status(r->owner) == TN_OK; i++) {
        const char *name = tn_grad_fn_name(r->results[i]);
        if (expected[i][1] && strcmp(name ? name : "None", expected[i] + 1) != 0)
            tn_fail(r->owner, TN_ERROR_STATE, "result %d comes from %s", i, name ? name : "None");
    }
    if (r->text && strcmp(r->text, expected[0] + 1) != 0)
        tn_fail(r->owner, TN_ERROR_STATE, "got\n%s", r->text);
}

/* A call saves only what the wanted gradients read, so each input also varies alone. */
static bool replay_eagerly(replay *first, const recorded_case *c) {
    for (int only = -1, count = 0; only < count; only++) {
        replay r = *first;
        goals g = choose_goals(&r, c, only);
        tn_tensor *gradients[MAX_WORDS];
        replay_call(&r, c->words.at, c->arrow);
        if (only < 0) expect_names(&r, c);
        if (only < 0 && g.count > 1) count = g.count;
        find_gradients(&r, &g, gradients);
        expect_gradients(&r, c, &g, gradients);
    }
    return true;
}

/* Gives false for a call that a recording cannot make, and for squeeze, which takes an unknown size
 * for 1. */
static bool replay_as_graph(replay *r, const recorded_case *c) {
    tn_scope *s = r->owner;
    goals g = choose_goals(r, c, -1);
    r->scope = tn_record(s);
    replay_call(r, c->words.at, c->arrow);
    tn_status status = tn_scope_status(r->scope);
    if (status == TN_ERROR_STATE || status == TN_ERROR_UNSUPPORTED || r->text ||
        strstr(tn_scope_message(r->scope), "must be known") ||
        strcmp(c->words.at[0], "squeeze") == 0)
        return false;
    tn_tensor *gradients[MAX_WORDS];
    find_gradients(r, &g, gradients);
    for (int i = 0; i < g.count; i++) {
        char name[24];
        snprintf(name, sizeof name, "gradient%d", i);
        tn_output(r->scope, name, gradients[i]);
    }
    tn_graph *graph = tn_graph_finish(s, r->scope);
    for (int knows_shapes = 0; knows_shapes < 2 && graph; knows_shapes++) {
        tn_plan *plan =
            tn_plan_new(s, knows_shapes ? graph_for_shapes(s, graph, r->feeds) : graph, NULL);
        tn_plan_run(s, plan, r->feeds, r->feed_count, gradients, g.count);
        expect_gradients(r, c, &g, gradients);
    }
    return true;
}

static void replay_all(mode m, const char *filter, int least) {
    int count = replay_folder("tests/ops/gradient_cases", &m, filter);
    if (!*filter) tap_ok(count >= least, "%s: at least %d cases ran (%d)", m.name, least, count);
}

int main(int argc, char **argv) {
    const char *filter = argc > 1 ? argv[1] : "", *backend = argc > 2 ? argv[2] : "simd";
    replay_all((mode){"reference", "reference", TN_FALLBACK_ANY, replay_eagerly}, filter, 1500);
    replay_all((mode){backend, backend, TN_FALLBACK_ANY, replay_eagerly}, filter, 1500);
    replay_all((mode){backend, "planned", TN_FALLBACK_ANY, replay_as_graph}, filter, 1200);
    return tap_done();
}
