/* Leaves a failure as an ONNX test case: a model, its inputs, and the reference's outputs. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "conformance/conform.h"

enum { PATH_BYTES = sizeof((conform_options){0}.output) + 64, MOST_FOLDERS = 1000 };

/* A new one, so that no earlier case is lost: `wanted` itself, or with a number. */
static bool make_folder(const char *wanted, char folder[PATH_BYTES]) {
    int length = (int)strlen(wanted);
    while (length > 1 && wanted[length - 1] == '/') length--;
    for (int number = 1; number < MOST_FOLDERS; number++) {
        snprintf(folder, PATH_BYTES, number > 1 ? "%.*s-%d" : "%.*s", length, wanted, number);
        if (mkdir(folder, 0777) == 0) return true;
        if (errno != EEXIST) break;
    }
    return false;
}

static void save_tensors(tn_scope *s, const char *folder, const char *stem, const tn_map *tensors) {
    for (int i = 0; i < tn_map_count(tensors); i++) {
        char path[PATH_BYTES + 64];
        snprintf(path, sizeof path, "%s/test_data_set_0/%s_%d.pb", folder, stem, i);
        tn_map *one = tn_map_new(s);
        tn_map_set(s, one, tn_map_name(tensors, i), tn_map_tensor(tensors, i));
        tn_save_map(s, path, one, NULL, 0);
    }
}

void save_case(tn_scope *s, tn_graph *graph, const tn_map *feeds, const conform_options *options,
               report *to) {
    char folder[PATH_BYTES], path[PATH_BYTES + 64];
    const char *wanted = options->output[0] ? options->output : "conform-case";
    if (tn_scope_status(s) == TN_OK && !make_folder(wanted, folder))
        tn_fail(s, TN_ERROR_IO, "%s: %s", wanted, strerror(errno));
    if (tn_scope_status(s) == TN_OK) {
        snprintf(path, sizeof path, "%s/model.onnx", folder);
        if (tn_graph_save(s, path, graph) != TN_OK) remove(folder);
    }
    if (tn_scope_status(s) == TN_OK) {
        snprintf(path, sizeof path, "%s/test_data_set_0", folder);
        mkdir(path, 0777);
        save_tensors(s, folder, "input", feeds);
        tn_scope_set_fallback(s, TN_FALLBACK_ANY);
        save_tensors(s, folder, "output", tn_plan_run_map(s, tn_plan_new(s, graph, NULL), feeds));
    }
    if (tn_scope_status(s) != TN_OK) {
        say(to, "no case could be saved: %s\n", tn_scope_message(s));
        return;
    }
    say(to, "saved as an ONNX case of %d node%s\n", tn_graph_node_count(graph),
        tn_graph_node_count(graph) == 1 ? "" : "s");
    say_how_to_repeat(to, options, "--model", folder);
}
