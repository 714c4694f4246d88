/* Replays what tools/peers/record_onnx_layers.py and record_onnx_domains.py recorded from ONNX
 * Runtime: each model with the default backends and passes, and on `reference` without any pass. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/onnx/cases.h"

enum { NAME, MODEL, INPUT, OUTPUTS, FIELD_COUNT };
enum { MOST_INPUTS = 12, MOST_OUTPUTS = 4 };

static void expect_close(tn_scope *s, tn_tensor *got, tn_tensor *expected) {
    tn_dims shape = tn_shape(got), expected_shape = tn_shape(expected);
    if (tn_dtype_of(got) == tn_dtype_of(expected) && tn_dims_equal(&shape, &expected_shape) &&
        tn_allclose(s, tn_to(s, got, TN_F64, NULL), tn_to(s, expected, TN_F64, NULL), 0, 1e-5,
                    true))
        return;
    tn_fail(s, TN_ERROR_STATE, "got %s, expected %s", tn_tensor_text(s, got, NULL),
            tn_tensor_text(s, expected, NULL));
}

static void replay(char *const *fields) {
    tn_scope *s = tn_scope_new(NULL);
    tn_graph *graph = load_text(s, fields[MODEL]);
    tn_tensor *inputs[MOST_INPUTS], *expected[MOST_OUTPUTS], *got[MOST_OUTPUTS];
    int input_count = text_tensors(s, fields[INPUT], inputs, MOST_INPUTS);
    int count = text_tensors(s, fields[OUTPUTS], expected, MOST_OUTPUTS);
    for (int is_plain = 0; is_plain < 2; is_plain++) {
        tn_plan_options options = {.size = sizeof options, .skip_passes = is_plain ? "all" : NULL};
        if (is_plain) tn_scope_set_backends(s, "reference");
        tn_plan_run(s, tn_plan_new(s, graph, &options), inputs, input_count, got, count);
        for (int i = 0; i < count && tn_scope_status(s) == TN_OK; i++)
            expect_close(s, got[i], expected[i]);
    }
    tap_succeeded(s, "%s matches ONNX Runtime", fields[NAME]);
    tn_scope_free(s);
}

static void replay_file(const char *path) {
    FILE *file = fopen(tap_source_path(path), "r");
    char *line = NULL;
    size_t capacity = 0;
    int count = 0;
    while (file && getline(&line, &capacity, file) > 0) {
        char *fields[FIELD_COUNT], *rest = line;
        for (int i = 0; i < FIELD_COUNT; i++) fields[i] = strsep(&rest, "|\n");
        if (line[0] == '#' || !fields[OUTPUTS]) continue;
        replay(fields);
        count++;
    }
    tap_ok(count > 100, "the cases of %s were found (%d)", path, count);
    free(line);
    if (file) fclose(file);
}

int main(void) {
    replay_file("tests/nn/onnx_recorded.txt");
    replay_file("tests/onnx/domains.txt");
    return tap_done();
}
