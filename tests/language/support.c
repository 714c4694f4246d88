/* Running a language model's graph by hand. */
#include "tests/language/support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const char *language_file(const char *name) {
    char relative[256];
    snprintf(relative, sizeof relative, "tests/language/files/%s", name);
    return tap_source_path(relative);
}

tn_tensor *recorded(tn_scope *s, const char *name) {
    return tn_load_with(s, language_file("expected.npz"), (tn_attr[]){tn_attr_string("name", name)},
                        1);
}

session session_new(tn_scope *s, tn_plan *plan) {
    const tn_graph *graph = tn_plan_graph(plan);
    session own = {plan, .cache_count = plan ? tn_graph_input_count(graph) - CACHES : 0};
    for (int i = 0; i < own.cache_count; i++) {
        const tn_value *cache = tn_graph_input(graph, CACHES + i);
        tn_dims shape = cache->shape;
        shape.size[0] = 4;
        own.inputs[CACHES + i] = own.outputs[1 + i] = tn_full(s, NAN, cache->dtype, shape);
    }
    own.inputs[PAGE_TABLE] = tn_from_data(s, (int64_t[]){3, 1, 0, 2}, TN_I64, TN_DIMS(2, 2));
    return own;
}

void session_feed(tn_scope *s, session *own, tn_tensor *tokens, tn_tensor *positions,
                  tn_tensor *sequences) {
    if (tn_scope_status(s) != TN_OK) return;
    int64_t rows = tn_numel(tokens),
            words = tn_graph_output(tn_plan_graph(own->plan), 0)->shape.size[1];
    own->inputs[TOKENS] = tokens;
    own->inputs[POSITIONS] = positions;
    own->inputs[SEQUENCES] = sequences;
    own->inputs[LOGIT_ROWS] = tn_arange(s, 0, (double)rows, 1, TN_I64);
    own->outputs[0] = tn_empty(s, TN_F32, TN_DIMS(rows, words));
}

tn_tensor *session_run(tn_scope *s, session *own) {
    tn_plan_run_into(s, own->plan, own->inputs, CACHES + own->cache_count, own->outputs,
                     1 + own->cache_count);
    return tn_scope_status(s) == TN_OK ? own->outputs[0] : NULL;
}

tn_tensor *session_continue(tn_scope *s, session *own, tn_tensor *tokens, int64_t first) {
    if (!tokens) return NULL;
    tn_tensor *positions =
        tn_arange(s, (double)first, (double)(first + tn_numel(tokens)), 1, TN_I64);
    session_feed(s, own, tokens, positions, tn_zeros_like(s, tokens, TN_I64, NULL));
    return session_run(s, own);
}

static double largest(tn_scope *s, tn_tensor *x) {
    return tn_item_as_double(s, tn_amax(s, tn_abs(s, x), TN_DIMS(), false));
}

double relative_error(tn_scope *s, tn_tensor *got, tn_tensor *expected) {
    double error = largest(s, tn_sub(s, got, expected)) / largest(s, expected);
    if (tn_scope_status(s) != TN_OK) return NAN;
    tn_dims a = tn_shape(got), b = tn_shape(expected);
    return tn_dims_equal(&a, &b) ? error : NAN;
}

void is_near(tn_scope *s, tn_tensor *got, tn_tensor *expected, double tolerance,
             const char *subject, const char *claim) {
    double error = relative_error(s, got, expected);
    if (!tap_ok(error <= tolerance, "%s %s", subject, claim))
        tap_note("the error is %g, and at most %g was expected. %s", error, tolerance,
                 tn_scope_message(s));
    tn_scope_clear_error(s);
}

bool have_same_bits(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    a = tn_contiguous(s, a);
    b = tn_contiguous(s, b);
    if (!a || !b) tap_note("%s", tn_scope_message(s));
    return a && b && tn_dtype_of(a) == tn_dtype_of(b) && tn_numel(a) == tn_numel(b) &&
           !memcmp(tn_data_ptr(a), tn_data_ptr(b),
                   (size_t)(tn_numel(a) * tn_dtype_bits(tn_dtype_of(a)) / 8));
}
