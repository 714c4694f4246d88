/* Every fixture gives what TensorFlow gave, on every backend. Beside each model, an .npz file has
 * the tensors SIGNATURES/RUN/in/NAME and SIGNATURES/RUN/out/NAME.
 *
 * `results BACKEND...` runs them on those backends alone. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <tenon/plugin.h>

#include "tests/core/plans.h"

static const double tolerance = 1e-5; /* of an output's largest element */

static const struct fixture {
    const char *name, *file;
    const char *signature; /* NULL for a frozen graph */
    const char *recorded;  /* the start of its keys */
} fixtures[] = {
    {"cnn", "cnn", "serving_default", "serving_default"},
    {"lstm", "lstm", "serving_default", "serving_default"},
    {"transformer", "transformer", "serving_default", "serving_default"},
    {"functions", "functions", "serving_default", "serving_default"},
    {"functions", "functions", "accumulate", "accumulate"},
    {"functions", "functions", "look_up", "look_up"},
    {"sharded", "sharded", "serving_default", "serving_default"},
    {"saved_directly", "saved_directly", "serving_default", "serving_default"},
    {"version_1", "version_1", "predict", "predict"},
    {"frozen_1", "frozen_1.pb", NULL, "frozen"},
    {"frozen_2", "frozen_2.pb", NULL, "frozen"},
    {"operators", "operators", "sizes", "sizes,ranks,nothing"},
    {"operators", "operators", "ranks", "sizes,ranks,nothing"},
    {"operators", "operators", "nothing", "sizes,ranks,nothing"},
};

static const char *path_of(const char *name, const char *extension) {
    char relative[256];
    snprintf(relative, sizeof relative, "tests/savedmodel/models/%s%s", name, extension);
    return tap_source_path(relative);
}

static tn_map *part_of(tn_scope *s, const tn_map *all, const char *start, int run,
                       const char *side) {
    char prefix[128];
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "%s/%d/%s/", start, run, side);
    tn_map *part = tn_map_new(s);
    for (int i = 0; i < tn_map_count(all); i++)
        if (strncmp(tn_map_name(all, i), prefix, length) == 0)
            tn_map_set(s, part, tn_map_name(all, i) + length, tn_map_tensor(all, i));
    return part;
}

static const double *values_of(tn_scope *s, tn_tensor *t) {
    size_t count = (size_t)tn_numel(t);
    double *values = tn_scope_alloc(s, count + 1, sizeof *values);
    return tn_to_host(s, t, values, count * sizeof *values, TN_F64) == TN_OK ? values : NULL;
}

static bool agrees(tn_scope *s, const char *name, tn_tensor *ours, tn_tensor *theirs) {
    const double *got = values_of(s, ours), *expected = values_of(s, theirs);
    tn_dims shape = tn_shape(ours), expected_shape = tn_shape(theirs);
    if (!got || !expected) return false;
    if (tn_dtype_of(ours) != tn_dtype_of(theirs) || !tn_dims_equal(&shape, &expected_shape)) {
        tap_note("%s is %s %s, expected %s %s", name, tn_dtype_name(tn_dtype_of(ours)),
                 tn_dims_text(&shape).text, tn_dtype_name(tn_dtype_of(theirs)),
                 tn_dims_text(&expected_shape).text);
        return false;
    }
    double largest = 0;
    for (int64_t i = 0; tn_dtype_in(tn_dtype_of(ours), TN_DTYPES_FLOAT) && i < tn_numel(ours); i++)
        if (fabs(expected[i]) < 1e30) largest = fmax(largest, fabs(expected[i]));
    for (int64_t i = 0; i < tn_numel(ours); i++) {
        if (got[i] == expected[i] || fabs(got[i] - expected[i]) <= tolerance * largest ||
            (isnan(got[i]) && isnan(expected[i])))
            continue;
        tap_note("element %d of %s is %.9g, expected %.9g", (int)i, name, got[i], expected[i]);
        return false;
    }
    return true;
}

/* A plan that knows the shapes of these inputs, and so binds most late-bound nodes. */
static tn_plan *plan_for(tn_scope *s, tn_graph *graph, const tn_map *inputs) {
    int count = tn_graph_input_count(graph);
    tn_tensor **like = tn_scope_alloc(s, (size_t)count, sizeof *like);
    for (int i = 0; like && i < count; i++)
        like[i] = tn_map_get(s, inputs, tn_graph_input(graph, i)->name);
    return tn_plan_new(s, graph_for_shapes(s, graph, like), NULL);
}

static void check_fixture(tn_scope *parent, const char *backend, const struct fixture *f,
                          bool knows_shapes) {
    tn_scope *s = tn_scope_new(parent);
    tn_attr signature = tn_attr_string("signature", f->signature);
    const tn_map *recorded = tn_load_map(s, path_of(f->name, ".npz"), NULL, 0);
    tn_graph *graph = tn_graph_load_with(s, path_of(f->file, ""), &signature, f->signature != NULL);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    int compared = 0, wrong = 0;
    for (int run = 0; plan; run++) {
        const tn_map *expected = part_of(s, recorded, f->recorded, run, "out");
        if (tn_map_count(expected) == 0) break;
        const tn_map *inputs = part_of(s, recorded, f->recorded, run, "in");
        const tn_map *got =
            tn_plan_run_map(s, knows_shapes ? plan_for(s, graph, inputs) : plan, inputs);
        wrong += tn_map_count(got) != tn_map_count(expected);
        for (int i = 0; got && i < tn_map_count(expected); i++, compared++) {
            const char *name = tn_map_name(expected, i);
            wrong += !agrees(s, name, tn_map_get(s, got, name), tn_map_tensor(expected, i));
        }
    }
    if (tn_scope_status(s) != TN_OK) tap_note("%s", tn_scope_message(s));
    tap_ok(tn_scope_status(s) == TN_OK && compared > 0 && wrong == 0,
           "%s (%s) gives TensorFlow's %d outputs on %s%s", f->name,
           f->signature ? f->signature : "frozen", compared, backend,
           knows_shapes ? ", planned for their shapes" : "");
    tn_scope_free(s);
}

static void check_backend(const char *backend) {
    tn_scope *s = tn_scope_new(NULL);
    const char *device = tn_scope_set_backends(s, backend) == TN_OK ? tn_scope_device(s) : NULL;
    if (!device) tap_skip(backend, tn_scope_message(s));
    for (size_t i = 0; device && i < sizeof fixtures / sizeof *fixtures; i++) {
        check_fixture(s, backend, &fixtures[i], false);
        if (strcmp(device, "cpu") == 0) check_fixture(s, backend, &fixtures[i], true);
    }
    tn_scope_free(s);
}

int main(int count, char **words) {
    for (int i = 1; i < count; i++) check_backend(words[i]);
    for (int i = 0; count == 1 && tn_backend_at(i); i++) check_backend(tn_backend_at(i)->name);
    return tap_done();
}
