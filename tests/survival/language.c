/* Language models survive lack of memory, and a step of decoding needs none. */
#include "tests/language/support.h"
#include "tests/survival/trial.h"

static tn_tensor *load_and_run(tn_scope *s, const void *name) {
    session run = session_new(s, tn_plan_new(s, tn_graph_load(s, language_file(name)), NULL));
    return session_continue(s, &run, tn_ints(s, (int64_t[]){3, 1, 4}, 3), 0);
}

static tn_tensor *load_values(tn_scope *s, const void *option) {
    tn_attr flag = tn_attr_int(option, 1);
    return tn_keep(s, tn_map_tensor(tn_load_map(s, language_file("types.gguf"), &flag, 1), 0));
}

static tn_tensor *plan_operators(tn_scope *s, const void *name) {
    tn_plan *plan = tn_plan_new(s, tn_graph_load(s, language_file(name)), NULL);
    return tn_int(s, tn_graph_node_count(tn_plan_graph(plan)));
}

static void steps_without_allocating(tn_scope *s) {
    session run =
        session_new(s, tn_plan_new(s, tn_graph_load(s, language_file("gemma3.gguf")), NULL));
    session_continue(s, &run, tn_ones(s, TN_I64, TN_DIMS(1)), 0);
    if (!tap_succeeded(s, "a first step runs")) return;
    int64_t *position = tn_data_ptr(run.inputs[POSITIONS]);
    while (++*position < 128) {
        if (*position == 3) hazard_arm(HAZARD_MEMORY, 0, true);
        session_run(s, &run);
    }
    tap_ok(!hazard_disarm() && tn_scope_status(s) == TN_OK,
           "from the fourth on, no step allocates, in any page");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    steps_without_allocating(s);
    tn_scope_free(s);
    survives(HAZARD_MEMORY, load_and_run, "qwen2-00001-of-00002.gguf",
             "a GGUF model survives lack of memory");
    survives(HAZARD_MEMORY, load_values, "metadata", "so does reading its metadata");
    survives(HAZARD_MEMORY, load_values, "skip_unsupported", "and its tensors");
    survives(HAZARD_MEMORY, plan_operators, "blocks.onnx",
             "and planning ONNX's operators for blocks");
    return tap_done();
}
