/* Choosing a graph and its ends, names, what a plan makes of a network, and what is refused. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/tap.h"

static tn_graph *load(tn_scope *s, const char *name, const char *option, const char *value) {
    char relative[256];
    snprintf(relative, sizeof relative, "tests/savedmodel/models/%s", name);
    tn_attr attr = tn_attr_string(option, value);
    return tn_graph_load_with(s, tap_source_path(relative), &attr, option != NULL);
}

static tn_tensor *row(tn_scope *s) {
    return tn_from_data(s, (float[]){1, -2, 3}, TN_F32, TN_DIMS(1, 3));
}

static const char *name_of(const tn_value *value) { return value ? value->name : "(none)"; }

static void check_choices(tn_scope *s) {
    tn_tensor *x = row(s), *y;
    tn_plan_run(s, tn_plan_new(s, load(s, "version_1", "tags", "serve,gpu"), NULL), &x, 1, &y, 1);
    tap_tensor(s, y, TN_DIMS(1, 3), VALUES(-1, 2, -3), 0, "tags choose a graph, in any order");
    load(s, "version_1", "tags", "gpu");
    tap_failed(s, TN_ERROR_ARGUMENT, "'serve', 'gpu,serve'", "a part of a tag set lists the sets");
    load(s, "version_1", NULL, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "the signatures are: predict",
               "a missing signature lists the rest");
    load(s, "frozen_1.pb", "signature", "predict");
    tap_failed(s, TN_ERROR_ARGUMENT, "frozen graph has no", "a frozen graph has no signatures");
    load(s, "cnn/saved_model.pb", NULL, NULL);
    tap_succeeded(s, "saved_model.pb stands for its folder");

    const tn_graph *graph = load(s, "frozen_1.pb", "inputs", "transpose:0");
    tap_text(name_of(tn_graph_input(graph, 0)), "transpose:0", "an inner tensor can be an input");
    tap_text(name_of(tn_graph_input(graph, 1)), "training", "beside the placeholders still needed");
    graph = load(s, "frozen_1.pb", "outputs", "transpose");
    tap_int(tn_graph_input_count(graph), 1, "chosen outputs need only their own placeholders");
    load(s, "frozen_1.pb", "outputs", "logits,ghost:0");
    tap_failed(s, TN_ERROR_ARGUMENT, "no tensor 'ghost:0'", "a wrong tensor name is an error");
}

static void check_names(tn_scope *s) {
    tn_graph *graph = load(s, "functions", NULL, NULL);
    tap_text(name_of(tn_graph_input(graph, 0)), "gain", "inputs come in the order of their names");
    tap_int(tn_graph_output_count(graph), 2, "an output of strings is left out");
    tap_text(tn_graph_metadata(graph, "signature"), "serving_default",
             "metadata has the signature");

    tn_map *named = tn_map_new(s), *raw = tn_map_new(s);
    tn_map_set(s, named, "x", row(s));
    tn_map_set(s, raw, "serving_default_x:0", row(s));
    tn_plan_options options = {.size = sizeof options,
                               .dims = "batch=1",
                               .outputs = (const char *[]){"StatefulPartitionedCall:0"},
                               .output_count = 1};
    graph = load(s, "sharded", NULL, NULL);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tn_tensor *expected = tn_map_get(s, tn_plan_run_map(s, plan, named), "y");
    const tn_map *got = tn_plan_run_map(s, tn_plan_new(s, graph, &options), raw);
    tap_ok(tn_allclose(s, tn_map_get(s, got, options.outputs[0]), expected, 1e-5, 0, false),
           "raw names feed and fetch what the signature's names do");
    tn_map_set(s, raw, "x", row(s));
    tn_plan_run_map(s, plan, raw);
    tap_failed(s, TN_ERROR_ARGUMENT, "fed twice", "an input cannot be fed by both of its names");
    tap_int(tn_map_count(tn_graph_weights(s, graph)), 2, "variables are weights, for fine-tuning");
}

static int count_steps(const tn_plan *plan, const char *name) {
    int count = 0;
    for (int i = 0; tn_plan_step(plan, i); i++) {
        const tn_step_info *step = tn_plan_step(plan, i);
        count += name ? strstr(step->name, name) != NULL : step->kind != TN_STEP_CORE;
    }
    return count;
}

static void check_plans(tn_scope *parent) {
    tn_scope *s = tn_scope_new(parent);
    tn_scope_set_backends(s, "simd");
    const tn_plan *plan = tn_plan_new(s, load(s, "cnn", NULL, NULL), NULL);
    tap_int(count_steps(plan, "permute"), 1,
            "a network of NHWC layers is permuted once, at its input");
    tap_int(count_steps(plan, NULL), 7,
            "its three convolutions take in every pad, norm, activation and residual, which leaves "
            "two pools, a product and a softmax");
    plan = tn_plan_new(s, load(s, "transformer", NULL, NULL), NULL);
    tap_int(count_steps(plan, "layer_norm"), 1, "Keras's layer norm is one kernel");
    const tn_graph *graph = tn_plan_graph(plan);
    int activations = 0;
    for (int i = 0; i < tn_graph_node_count(graph); i++)
        activations += tn_graph_node(graph, i)->op == tn_op_find("gelu");
    tap_int(activations, 1, "and its GELU is recognised");
    tn_scope_free(s);
}

static double number_of(tn_scope *s, tn_tensor *t) {
    double value = NAN;
    tn_to_host(s, t, &value, sizeof value, TN_F64);
    return value;
}

/* The mean of 4000 draws is within five standard errors, and so is their variance. */
static void check_draws(tn_scope *s) {
    tn_plan *plan = tn_plan_new(s, load(s, "functions", "signature", "sample"), NULL);
    tn_tensor *x = row(s), *first[4], *second[4], *again[4];
    tn_manual_seed(s, 1);
    tn_plan_run(s, plan, &x, 1, first, 4);
    tn_plan_run(s, plan, &x, 1, second, 4);
    static const struct {
        const char *name;
        double mean, variance;
        bool repeats;
    } kinds[] = {{"normal", 0, 1, false},
                 {"seeded", 0, 1, true},
                 {"stream", 0, 1, false},
                 {"uniform", 0.5, 1.0 / 12, false}};
    for (int i = 0; i < 4; i++) {
        double mean = number_of(s, tn_mean(s, first[i], TN_DIMS(), false));
        double variance = number_of(s, tn_var(s, first[i], TN_DIMS(), 1, false));
        tap_ok(fabs(mean - kinds[i].mean) < 5 * sqrt(kinds[i].variance / 4000) &&
                   fabs(variance / kinds[i].variance - 1) < 5 * sqrt(2.0 / 4000),
               "%s draws have their distribution's mean and variance", kinds[i].name);
        tap_ok(first[i] && tn_equal(s, first[i], second[i]) == kinds[i].repeats,
               "and %s on each run", kinds[i].repeats ? "repeat" : "differ");
    }
    plan = tn_plan_new(s, load(s, "functions", "signature", "sample"), NULL);
    tn_plan_run(s, plan, &x, 1, again, 4);
    tap_ok(tn_equal(s, again[2], first[2]) && !tn_equal(s, again[0], first[0]),
           "a stateful seed repeats its first draws when the model is loaded again");
    tn_plan_run(s, plan, &x, 1, again, 4);
    tap_ok(tn_equal(s, again[2], second[2]), "and its second");
}

static void check_assertion(tn_scope *s, tn_graph *graph, const char *name, const double *expected,
                            tn_status code, const char *words) {
    tn_tensor *good = tn_from_data(s, (float[]){1, 4, 9}, TN_F32, TN_DIMS(1, 3)), *bad = row(s), *y;
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tn_plan_run(s, plan, &bad, 1, &y, 1);
    tap_failed(s, code, words, "the check of '%s' fails the run", name);
    tn_plan_run(s, plan, &good, 1, &y, 1);
    tap_tensor(s, y, TN_DIMS(1, 3), expected, 1e-6, "and passes where it holds");
}

static void check_assertions(tn_scope *s) {
    static const char *const names[] = {"plain", "branch", "loop"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        check_assertion(s, load(s, "checks", "signature", names[i]), names[i], VALUES(2, 5, 10),
                        TN_ERROR_ARGUMENT, "assertion failed: x is a size");
    check_assertion(s, load(s, "checks", "signature", "numerics"), "numerics", VALUES(1, 2, 3),
                    TN_ERROR_ARGUMENT, "root: the tensor has NaN");
    check_assertion(s, load(s, "odd_nodes.pb", "outputs", "loop"), "a frozen loop",
                    VALUES(4, 16, 36), TN_ERROR_ARGUMENT, "x is a size");
    tn_graph_save(s, tap_scratch_path("checks.onnx"), load(s, "checks", "signature", "loop"));
    check_assertion(s, tn_graph_load(s, tap_scratch_path("checks.onnx")), "a loop saved as ONNX",
                    VALUES(2, 5, 10), TN_ERROR_INDEX, "Assert");

    tn_tensor *x = tn_neg(s, row(s)), *y;
    tn_plan_run(s, tn_plan_new(s, load(s, "checks", "signature", "branch"), NULL), &x, 1, &y, 1);
    tap_tensor(s, y, TN_DIMS(1, 3), VALUES(-1, 2, -3), 0,
               "a branch that is not taken checks nothing");
    load(s, "checks", "signature", "unknowable");
    tap_failed(s, TN_ERROR_UNSUPPORTED, "Lgamma", "a check that cannot be made fails the load");
}

static void check_odd_nodes(tn_scope *s) {
    static const char *const nodes[][2] = {
        {"new_attribute",
         "node 'new_attribute' (Transpose): attribute 'reversed' is not supported"},
        {"new_input", "input 1 ('x') is not supported"},
        {"truncated", "attribute 'Truncate'"}};
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++) {
        load(s, "odd_nodes.pb", "outputs", nodes[i][0]);
        tap_failed(s, TN_ERROR_UNSUPPORTED, nodes[i][1], "%s is refused by name", nodes[i][0]);
    }
    static const char *const cuts[] = {"halves", "sized", "unstacked", "partitioned"};
    for (size_t i = 0; i < sizeof cuts / sizeof *cuts; i++) {
        tn_plan *plan = tn_plan_new(s, load(s, "odd_nodes.pb", "outputs", cuts[i]), NULL);
        tn_tensor *two = tn_ones(s, TN_F32, TN_DIMS(2)), *three = tn_ones(s, TN_F32, TN_DIMS(3)),
                  *y;
        tn_plan_run(s, plan, &two, 1, &y, 1);
        tap_succeeded(s, "'%s' cuts two elements in two", cuts[i]);
        tn_plan_run(s, plan, &three, 1, &y, 1);
        tap_failed(s, TN_ERROR_ARGUMENT, i < 3 ? "do not add up" : "out of range",
                   "and does not drop a third");
    }
}

static void check_refusals(tn_scope *s) {
    static const char *const signatures[][2] = {
        {"unsupported", "unsupported operators: Cholesky, Digamma, Lgamma"},
        {"writes", "touch files or run code are refused: ReadFile, WriteFile"},
        {"runs_code", "touch files or run code are refused: PyFunc"},
        {"strings", "input 'text' is DT_STRING"}};
    static const char *const files[][2] = {
        {"foreign/model.keras", "Keras .keras file"},
        {"foreign/model.h5", "load_model(FILE).export(DIR)"},
        {"foreign/model.tflite", "TensorFlow Lite"},
        {"foreign/graph.pbtxt", "text format"},
        {"foreign/checkpoint", "TensorFlow checkpoint"},
        {"foreign/checkpoint/ckpt.index", "TensorFlow checkpoint"},
        {"foreign/checkpoint/ckpt.data-00000-of-00001", "TensorFlow checkpoint"},
        {"cnn/variables", "the folder that holds saved_model.pb"}};
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        load(s, "refused", "signature", signatures[i][0]);
        tap_failed(s, TN_ERROR_UNSUPPORTED, signatures[i][1],
                   "the signature %s says why it cannot run", signatures[i][0]);
    }
    tap_ok(access("written-by-the-model", F_OK) != 0, "no file has been written");
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        load(s, files[i][0], NULL, NULL);
        tap_failed(s, TN_ERROR_UNSUPPORTED, files[i][1], "%s is told for what it is", files[i][0]);
    }
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    check_choices(s);
    check_names(s);
    check_plans(s);
    check_draws(s);
    check_assertions(s);
    check_odd_nodes(s);
    check_refusals(s);
    tn_scope_free(s);
    return tap_done();
}
