/* Seeded random graphs: the optimised plan on the default backends gives what the graph's nodes
 * give one by one on `reference`, with NaN and infinities in the same places. Each plan runs on
 * several batch sizes, 0 among them, and on inputs that are one tensor or overlap.
 *
 *   random_graphs [FIRST-SEED [COUNT]] */
#include <math.h>
#include <stdlib.h>
#include <tenon/plugin.h>

#include "tests/core/graph_builder.h"

typedef enum data_kind { ORDINARY, NOT_FINITE, OUTLIER, SPOILT_CONSTANTS, DATA_KINDS } data_kind;

static const char *const data_names[DATA_KINDS] = {"ordinary data", "infinities and NaN",
                                                   "an outlier", "constants that are not finite"};

static const float *floats_of(tn_scope *s, tn_tensor *t) {
    size_t count = t ? (size_t)tn_numel(t) : 0;
    float *values = tn_scope_alloc(s, count + 1, sizeof *values);
    tn_to_host(s, t, values, count * sizeof *values, TN_F32);
    return values;
}

/* `calm` is what is expected without the outlier. What an outlier reaches is only as exact as the
 * graph is well conditioned, but the elements that it does not reach must not show it. */
static bool is_close(tn_scope *s, tn_tensor *got, tn_tensor *expected, tn_tensor *calm) {
    tn_dims shape = tn_shape(got), expected_shape = tn_shape(expected);
    const float *x = floats_of(s, got), *y = floats_of(s, expected), *z = floats_of(s, calm);
    if (tn_scope_status(s) != TN_OK || !tn_dims_equal(&shape, &expected_shape)) return false;
    int64_t count = tn_numel(got);
    float largest = 1;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(z[i])) largest = fmaxf(largest, fabsf(z[i]));
    for (int64_t i = 0; i < count; i++) {
        bool agrees = isnan(y[i])    ? isnan(x[i])
                      : isinf(y[i])  ? x[i] == y[i]
                      : y[i] != z[i] ? isfinite(x[i])
                                     : fabsf(x[i] - y[i]) <= 1e-4 * largest;
        if (agrees) continue;
        tap_note("element %lld of %s is %g, expected %g", (long long)i, tn_dims_text(&shape).text,
                 x[i], y[i]);
        return false;
    }
    return true;
}

/* Two tensors, one tensor twice, or two views that overlap. */
static void make_inputs(builder *b, tn_tensor *whole, int64_t layout, tn_tensor **inputs) {
    int64_t width = tn_size(whole, 3) / 2;
    inputs[0] = tn_slice(b->eager, whole, 3, 0, width, 1);
    if (layout < 2) inputs[0] = tn_contiguous(b->eager, inputs[0]);
    inputs[1] = layout == 0 ? tn_clone(b->eager, tn_slice(b->eager, whole, 3, width, 2 * width, 1))
                : layout == 1 ? inputs[0]
                              : tn_slice(b->eager, whole, 3, 1, 1 + width, 1);
}

static bool run_agrees(tn_scope *s, builder *b, tn_graph *graph, tn_plan *plan, tn_dims shape,
                       int64_t layout, data_kind kind) {
    tn_scope *oracle = b->eager;
    tn_tensor *inputs[GRAPH_INPUTS], *got[MOST_OUTPUTS], *expected[MOST_OUTPUTS],
        *calm[MOST_OUTPUTS];
    int count = tn_graph_output_count(graph);
    shape.size[3] *= 2;
    tn_tensor *whole = tn_randn(oracle, TN_F32, shape);
    if (kind == OUTLIER) {
        make_inputs(b, whole, layout, inputs);
        tn_graph_call(oracle, graph, inputs, GRAPH_INPUTS, calm, count);
    }
    for (int i = 0; i < 3 && kind == OUTLIER; i++)
        whole = with_one(b, whole, pow(-100, 2 + below(b, 3)));
    for (int i = 0; i < 3 && kind == NOT_FINITE; i++) whole = with_one(b, whole, not_finite(b));
    make_inputs(b, whole, layout, inputs);
    tn_plan_run(s, plan, inputs, GRAPH_INPUTS, got, count);
    tn_graph_call(oracle, graph, inputs, GRAPH_INPUTS, expected, count);
    bool agrees = true;
    for (int i = 0; i < count; i++)
        agrees &= is_close(s, got[i], expected[i], kind == OUTLIER ? calm[i] : expected[i]);
    return agrees;
}

static bool plan_agrees(tn_scope *s, uint64_t seed, data_kind kind) {
    tn_scope *oracle = tn_scope_new(s);
    tn_scope_set_backends(oracle, "reference");
    tn_scope_set_device(oracle, "cpu");
    tn_manual_seed(oracle, seed);
    /* In a deep graph one NaN soon reaches everything, and then shows nothing. */
    builder b = {.eager = oracle,
                 .r = tn_record(oracle),
                 .state = (seed * DATA_KINDS + kind) * 0x9e3779b97f4a7c15U,
                 .most_nodes = kind == ORDINARY ? 15 : 4,
                 .spoils_constants = kind == SPOILT_CONSTANTS};
    tn_dims shape;
    tn_graph *graph = random_graph(&b, &shape);
    bool fixed = below(&b, 3) == 0, agrees = true;
    tn_plan *plan = tn_plan_new(
        s, graph,
        &(tn_plan_options){.size = sizeof(tn_plan_options), .dims = fixed ? "batch=2" : NULL});
    for (int run = 0; run < (fixed ? 2 : 4); run++) {
        shape.size[0] = fixed ? 2 : (const int64_t[]){1, 3, 0, 1}[run];
        tn_scope_set_threads(s, 1 + (int)below(&b, 4));
        int64_t layout = below(&b, 3);
        /* The second run on these shapes binds the plan, and the third is bound. */
        for (int again = 0; again < (run == 1 ? 3 : 1); again++)
            agrees &= run_agrees(s, &b, graph, plan, shape, layout, kind);
    }
    if (!agrees || !plan) {
        tap_note("seed %llu differs %s %s", (unsigned long long)seed, tn_scope_message(s),
                 tn_scope_message(oracle));
        for (int i = 0; i < tn_graph_node_count(graph); i++)
            tap_note("    %s", tn_op_name(tn_graph_node(graph, i)->op));
    }
    tn_scope_reset(s);
    return agrees && plan;
}

int main(int count, char **words) {
    enum { GROUP = 25 };
    uint64_t first = count > 1 ? strtoull(words[1], NULL, 10) : 0;
    uint64_t end = first + (count > 2 ? strtoull(words[2], NULL, 10) : 200);
    tn_scope *s = tn_scope_new(NULL);
    for (data_kind kind = 0; kind < DATA_KINDS; kind++)
        for (uint64_t start = first; start < end; start += GROUP) {
            bool agrees = true;
            for (uint64_t seed = start; seed < start + GROUP && seed < end; seed++)
                agrees &= plan_agrees(s, seed, kind);
            tap_ok(agrees, "on %s, the plans from seed %llu give what their nodes give",
                   data_names[kind], (unsigned long long)start);
        }
    tn_scope_free(s);
    return tap_done();
}
