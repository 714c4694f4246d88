/* Each recorded program gives what PyTorch gave, run after run: planned, and call by call. */
#include <stdio.h>
#include <unistd.h>

#include "tests/tap.h"

enum { MOST_VALUES = 128 };

static const char *path_of(const char *name, const char *ending) {
    char relative[256];
    snprintf(relative, sizeof relative, "tests/pytorch/programs/%s.%s", name, ending);
    return tap_source_path(relative);
}

static int take(const tn_map *recorded, int run, const char *stem, tn_tensor **tensors) {
    for (int count = 0;; count++) {
        char key[64];
        snprintf(key, sizeof key, "%d.%s%d", run, stem, count);
        int index = tn_map_find(recorded, key);
        if (index < 0 || count == MOST_VALUES) return count;
        tensors[count] = tn_map_tensor(recorded, index);
    }
}

static void compare(tn_scope *s, tn_tensor *given, tn_tensor *expected, int run, int output) {
    tn_dims shape = tn_shape(given), wanted = tn_shape(expected);
    if (tn_dtype_of(given) == tn_dtype_of(expected) && tn_dims_equal(&shape, &wanted) &&
        tn_allclose(s, given, expected, 1e-4, 2e-5, true))
        return;
    tn_fail(s, TN_ERROR_STATE, "run %d, output %d: expected %s, got %s", run, output,
            tn_tensor_text(s, expected, NULL), tn_tensor_text(s, given, NULL));
}

static void check_program(const char *name, const char *form, bool is_planned) {
    tn_scope *s = tn_scope_new(NULL);
    const tn_map *recorded = tn_load_map(s, path_of(name, "safetensors"), NULL, 0);
    tn_graph *graph = tn_graph_load(s, path_of(name, form));
    tn_plan *plan = is_planned ? tn_plan_new(s, graph, NULL) : NULL;
    tn_tensor *inputs[MOST_VALUES], *expected[MOST_VALUES], *outputs[MOST_VALUES];
    int run = 0;
    for (int count; (count = take(recorded, run, "output", expected)); run++) {
        int input_count = take(recorded, run, "input", inputs);
        if (is_planned)
            tn_plan_run(s, plan, inputs, input_count, outputs, count);
        else
            tn_graph_call(s, graph, inputs, input_count, outputs, count);
        for (int i = 0; i < count; i++) compare(s, outputs[i], expected[i], run, i);
    }
    if (run == 0) tn_fail(s, TN_ERROR_STATE, "nothing was recorded");
    tap_succeeded(s, "%s.%s gives PyTorch's results %s", name, form,
                  is_planned ? "as a plan" : "call by call");
    tn_scope_free(s);
}

int main(void) {
    static const char *const names[] = {
        "elementwise", "shapes", "indexing", "layers",  "sizes",  "backward", "residual",
        "transformer", "views",  "counter",  "control", "nested", "folded",   "branching"};
    static const char *const forms[] = {"pt2", "core.pt2", "traced.pt", "scripted.pt"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        int found = 0;
        for (size_t j = 0; j < sizeof forms / sizeof *forms; j++) {
            if (access(path_of(names[i], forms[j]), R_OK) != 0) continue;
            check_program(names[i], forms[j], true);
            check_program(names[i], forms[j], false);
            found++;
        }
        tap_ok(found > 0, "%s is recorded in some form", names[i]);
    }
    return tap_done();
}
