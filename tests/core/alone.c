/* core/ works without lib/. This program is linked from the core's objects only, and the reference
 * backend that it loads has no libtenon to fall back on. tap.h is not used, since it needs lib/. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenon/plugin.h>

/* The one operator that this program gives the registry; see core/registry/table.h. */
static const tn_op_def add = {.size = sizeof add,
                              .name = "add",
                              .inputs = "input other",
                              .flags = TN_OP_ELEMENTWISE | TN_OP_PRIMITIVE};
static const tn_op_def *const family[] = {&add, NULL};
const tn_op_def *const *const builtin_operators[] = {family, NULL};

static int checks, failures;

static void check(tn_scope *s, bool passed, const char *name) {
    printf("%s %d - %s\n", passed ? "ok" : "not ok", ++checks, name);
    if (!passed) printf("# the scope says: %s\n", tn_scope_message(s));
    failures += !passed;
    tn_scope_clear_error(s);
}

int main(void) {
    unsetenv("TENON_PLUGIN_PATH");
    const char *build = getenv("BUILD_DIR");
    char path[4096];
    snprintf(path, sizeof path, "%s/tests/core/.libs/reference.so", build ? build : ".");

    tn_scope *s = tn_scope_new(NULL);
    check(s, dlsym(RTLD_DEFAULT, "tn_call") && !dlsym(RTLD_DEFAULT, "tn_matmul"),
          "the program has the core, and not the rest of the library");
    const char *name = tn_plugin_load(s, path);
    check(s, name && strcmp(name, "reference") == 0, "the core loads a backend");

    tn_tensor *inputs[] = {tn_from_data(s, (float[]){1, 2, 3, 4}, TN_F32, TN_DIMS(2, 2)),
                           tn_from_data(s, (float[]){10, 20}, TN_F32, TN_DIMS(2))};
    check(s, tn_numel(inputs[0]) == 4 && tn_numel(inputs[1]) == 2, "it makes tensors");

    tn_tensor *result = tn_apply(s, "add", inputs, 2, NULL, 0);
    const float *sum = tn_numel(result) == 4 ? tn_data_ptr(result) : NULL;
    check(
        s, sum && sum[0] == 11 && sum[1] == 22 && sum[2] == 13 && sum[3] == 24,
        "it calls an operator on the backend: [[1, 2], [3, 4]] + [10, 20] is [[11, 22], [13, 24]]");

    tn_apply(s, "mul", inputs, 2, NULL, 0);
    check(s, tn_scope_status(s) == TN_ERROR_UNSUPPORTED, "it has no operators of its own");

    tn_scope_free(s);
    printf("1..%d\n", checks);
    return failures != 0;
}
