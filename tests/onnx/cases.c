/* Loads and runs models that are written as text, and reports on them in TAP. */
#include "tests/onnx/cases.h"

#include <inttypes.h>
#include <math.h>

#include "tests/core/plans.h"

enum { MOST_TENSORS = 8, MOST_VALUES = 256 };

tn_graph *load_text(tn_scope *s, const char *model) {
    pb_bytes bytes = text_model(s, model);
    tn_attr format = tn_attr_string("format", "onnx");
    return tn_graph_load_memory(s, bytes.data, bytes.size, &format, 1);
}

typedef enum mode { BY_DEFAULT, WITH_KNOWN_SHAPES, PLAINLY, MODES } mode;

static int run(tn_scope *s, tn_graph *graph, mode how, const char *inputs, tn_tensor **outputs) {
    tn_tensor *feeds[MOST_TENSORS];
    int count = text_tensors(s, inputs, feeds, MOST_TENSORS);
    if (how == WITH_KNOWN_SHAPES) graph = graph_for_shapes(s, graph, feeds);
    if (how == PLAINLY) tn_scope_set_backends(s, "reference");
    tn_plan *plan = plan_without(s, graph, how == PLAINLY ? "all" : NULL);
    if (!plan) return 0;
    tn_plan_run(s, plan, feeds, count, outputs, tn_graph_output_count(graph));
    return tn_graph_output_count(graph);
}

tn_tensor *run_text(tn_scope *s, tn_graph *graph, const char *inputs) {
    tn_tensor *outputs[MOST_TENSORS] = {NULL};
    run(s, graph, BY_DEFAULT, inputs, outputs);
    return outputs[0];
}

static void compare(tn_scope *s, tn_tensor *got, tn_tensor *expected) {
    tn_dims shape = tn_shape(got), expected_shape = tn_shape(expected);
    if (tn_dtype_of(got) != tn_dtype_of(expected) || !tn_dims_equal(&shape, &expected_shape))
        tn_fail(s, TN_ERROR_STATE, "got %s %s, expected %s %s", tn_dtype_name(tn_dtype_of(got)),
                tn_dims_text(&shape).text, tn_dtype_name(tn_dtype_of(expected)),
                tn_dims_text(&expected_shape).text);
    double a[MOST_VALUES], b[MOST_VALUES];
    double tolerance = tn_dtype_in(tn_dtype_of(got), TN_DTYPES_FLOAT) ? 1e-5 : 0;
    tn_to_host(s, got, a, sizeof a, TN_F64);
    tn_to_host(s, expected, b, sizeof b, TN_F64);
    for (int64_t i = 0; tn_scope_status(s) == TN_OK && i < tn_numel(got); i++)
        if (!(a[i] == b[i] || (isnan(a[i]) && isnan(b[i])) ||
              (isfinite(b[i]) && fabs(a[i] - b[i]) <= tolerance * fabs(b[i]))))
            tn_fail(s, TN_ERROR_STATE, "element %" PRId64 " is %.9g, expected %.9g", i, a[i], b[i]);
}

void gives(const char *name, const char *model, const char *inputs, const char *outputs) {
    tn_scope *s = tn_scope_new(NULL);
    tn_graph *graph = load_text(s, model);
    tn_tensor *expected[MOST_TENSORS], *got[MOST_TENSORS];
    int count = text_tensors(s, outputs, expected, MOST_TENSORS);
    static const char *const modes[MODES] = {"by default", "with known shapes",
                                             "on reference, without passes"};
    for (mode how = 0; how < MODES && tn_scope_status(s) == TN_OK; how++) {
        if (run(s, graph, how, inputs, got) != count)
            tn_fail(s, TN_ERROR_STATE, "expected %d outputs", count);
        for (int i = 0; tn_scope_status(s) == TN_OK && i < count; i++) {
            compare(s, got[i], expected[i]);
            tn_fail_context(s, "output %d", i);
        }
        tn_fail_context(s, "%s", modes[how]);
    }
    tap_succeeded(s, "%s", name);
    tn_scope_free(s);
}

void refuses(const char *name, const char *model, const char *inputs, tn_status code,
             const char *words) {
    tn_scope *s = tn_scope_new(NULL);
    tn_graph *graph = load_text(s, model);
    if (inputs && !graph) {
        tap_succeeded(s, "%s", name);
    } else {
        if (inputs) run_text(s, graph, inputs);
        tap_failed(s, code, words, "%s", name);
    }
    tn_scope_free(s);
}
