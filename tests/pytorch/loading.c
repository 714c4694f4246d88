/* What a loaded program looks like: its names, weights and plans, its options, and its refusals. */
#include <stdio.h>
#include <string.h>

#include "tests/tap.h"

static const char *path_of(const char *name) {
    char relative[256];
    snprintf(relative, sizeof relative, "tests/pytorch/programs/%s", name);
    return tap_source_path(relative);
}

static tn_graph *load_for(tn_scope *s, const char *name, const char *inputs) {
    tn_attr option = tn_attr_string("inputs", inputs);
    return tn_graph_load_with(s, path_of(name), &option, inputs != NULL);
}

static tn_graph *load(tn_scope *s, const char *name) { return load_for(s, name, NULL); }

typedef struct words {
    char text[1024];
} words;

static void add_word(words *list, const char *word) {
    size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? " " : "", word);
}

static words ports(const tn_graph *graph) {
    words list = {""};
    for (int i = 0; i < tn_graph_input_count(graph); i++)
        add_word(&list, tn_graph_input(graph, i)->name);
    add_word(&list, "->");
    for (int i = 0; i < tn_graph_output_count(graph); i++)
        add_word(&list, tn_graph_output(graph, i)->name);
    return list;
}

static words keys(const tn_map *map) {
    words list = {""};
    for (int i = 0; i < tn_map_count(map); i++) add_word(&list, tn_map_name(map, i));
    return list;
}

static void run(tn_scope *s, tn_graph *graph, tn_tensor *first, tn_tensor *second) {
    tn_tensor *outputs[8];
    tn_plan_run(s, tn_plan_new(s, graph, NULL), (tn_tensor *[]){first, second},
                tn_graph_input_count(graph), outputs, tn_graph_output_count(graph));
}

static void names(tn_scope *s) {
    tap_text(ports(load(s, "nested.pt2")).text, "batch_a batch_b shift -> x rows more.0 more.1.sum",
             "nested inputs have PyTorch's names, and outputs the keys that lead to them");
    tap_text(ports(load(s, "counter.traced.pt")).text, "x -> output0 output1",
             "a tuple's outputs are numbered");
    tap_text(ports(load(s, "folded.scripted.pt")).text, "ids -> low high",
             "a named tuple names its outputs, and a parameter with a default is no input");
    tap_text(ports(load_for(s, "folded.scripted.pt", "i64[?,?],scale=f32[4]")).text,
             "ids scale -> low high", "unless the option inputs has it");

    static const char *const forms[] = {"nested.pt2", "nested.core.pt2"};
    for (int i = 0; i < 2; i++) {
        tn_plan_options options = {sizeof options, .outputs = (const char *[]){"batch_a.updated"},
                                   .output_count = 1};
        tn_tensor *a = tn_ones(s, TN_F32, TN_DIMS(2, 2)), *updated;
        tn_plan_run(s, tn_plan_new(s, load(s, forms[i]), &options),
                    (tn_tensor *[]){a, TN_NONE, TN_NONE}, 3, &updated, 1);
        tap_tensor(s, updated, TN_DIMS(2, 2), VALUES(2, 2, 2, 2), 0,
                   "what %s writes to an input can be fetched", forms[i]);
        tap_tensor(s, a, TN_DIMS(2, 2), VALUES(1, 1, 1, 1), 0,
                   "and the caller's tensor stays as it was");
    }
}

static void weights(tn_scope *s) {
    static const char *const forms[] = {"residual.pt2", "residual.core.pt2",
                                        "residual.scripted.pt"};
    for (int i = 0; i < 3; i++) {
        tn_graph *graph = load(s, forms[i]);
        tap_text(
            keys(tn_graph_weights(s, graph)).text,
            "stem.0.weight stem.1.weight stem.1.bias block.0.weight block.0.bias block.1.weight "
            "block.1.bias head.2.weight head.2.bias",
            "the weights of %s are its parameters, and no buffers", forms[i]);
        tap_int(tn_map_count(tn_load_map(s, path_of(forms[i]), NULL, 0)), 16,
                "its state dict has the seven buffers too");
    }
    const tn_graph *tied = load(s, "transformer.pt2");
    tap_ok(tied && tn_graph_find_value(tied, "head.weight") ==
                       tn_graph_find_value(tied, "embedding.weight"),
           "tied weights are one value under both names");
    const tn_map *state = tn_load_map(s, path_of("transformer.pt2"), NULL, 0);
    tap_ok(state && tn_map_get(s, state, "head.weight") == tn_map_get(s, state, "embedding.weight"),
           "and one tensor in the state dict");
    tap_int(tn_map_find(state, "positions"), -1, "which lacks a buffer that is not persistent");

    tn_graph *counter = load(s, "counter.pt2");
    for (int i = 0; i < 2; i++) run(s, counter, tn_ones(s, TN_F32, TN_DIMS(2, 3)), NULL);
    const tn_value *count = tn_graph_find_value(counter, "count");
    tap_tensor(s, count ? tn_graph_variable(counter, count->index) : NULL, TN_DIMS(), VALUES(2), 0,
               "a buffer that the program changes is a variable of its name");
}

/* The kernels that do more than arithmetic on sizes. */
static words kernels(tn_scope *s, const char *name) {
    words list = {""};
    const tn_plan *plan = tn_plan_new(s, load(s, name), NULL);
    const tn_step_info *step;
    for (int i = 0; (step = tn_plan_step(plan, i)); i++) {
        const tn_graph *graph = tn_plan_graph(plan);
        const tn_node *last = tn_graph_node(graph, step->nodes[step->node_count - 1]);
        if (step->kind == TN_STEP_CLAIM && tn_graph_value(graph, last->outputs[0])->dtype == TN_F32)
            add_word(&list, step->name);
    }
    return list;
}

static void fusions(tn_scope *s) {
    static const char *const names[][3] = {
        {"residual.pt2", "residual.core.pt2", "residual.traced.pt"},
        {"transformer.pt2", "transformer.core.pt2", "transformer.traced.pt"}};
    for (int i = 0; i < 2; i++) {
        words whole = kernels(s, names[i][0]);
        tap_ok(*whole.text, "parts of %s are fused", names[i][0]);
        for (int j = 1; j < 3; j++)
            tap_text(kernels(s, names[i][j]).text, whole.text, "and the same ones of %s",
                     names[i][j]);
    }
}

static void checks(tn_scope *s) {
    tn_graph *graph = load(s, "transformer.pt2");
    tn_tensor *ids = tn_ones(s, TN_I64, TN_DIMS(2, 4));
    run(s, graph, ids, tn_ones(s, TN_I64, TN_DIMS(1, 4)));
    tap_failed(s, TN_ERROR_ARGUMENT, "dimension 0 of 'mask' must equal",
               "sizes that were exported as one must agree");
    ids = tn_ones(s, TN_I64, TN_DIMS(1, 33));
    run(s, graph, ids, ids);
    tap_failed(s, TN_ERROR_ARGUMENT, "must be at most 32",
               "a size must be in the range that was exported");
    run(s, load(s, "folded.scripted.pt"), tn_ones(s, TN_I64, TN_DIMS(9, 2)), NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "the batch has an odd size",
               "a script's exception fails the run that meets it");
    load_for(s, "folded.scripted.pt", "i64[2,1]");
    tap_failed(s, TN_ERROR_ARGUMENT, "the batch has an odd size",
               "or the load, if the sizes are known");
}

/* Both programs sum their inputs: vectors of ones of these lengths, or an int of that value. */
static tn_tensor *sum_with(tn_scope *s, tn_graph *graph, const int *sizes) {
    tn_tensor *inputs[5], *sum = NULL;
    int count = tn_graph_input_count(graph);
    for (int i = 0; i < count; i++)
        inputs[i] = tn_graph_input(graph, i)->shape.rank ? tn_ones(s, TN_F32, TN_DIMS(sizes[i]))
                                                         : tn_scalar(s, sizes[i], TN_I64);
    tn_plan_run(s, tn_plan_new(s, graph, NULL), inputs, count, &sum, 1);
    return sum;
}

static void guards(tn_scope *s) {
    static const struct {
        const char *file;
        int sizes[5];
        double sum;
        const char *refusal;
    } runs[] = {{"guarded.pt2", {1, 9, 7, 20, 10}, 46, NULL},
                {"guarded.pt2", {1, 10, 7, 20, 10}, 0, "L['rows']['of'][1].size()[0] % 3"},
                {"guarded.pt2", {1, 9, 8, 20, 10}, 0, "L['count'] % 2"},
                {"guarded.pt2", {1, 9, 7, 21, 10}, 0, "** 0.5"},
                {"guarded.pt2", {1, 9, 7, 20, 9}, 0, "max(3, "},
                {"derived.pt2", {7, 13, 60}, 80, NULL},
                {"derived.pt2", {7, 15, 60}, 0, "'y', less 1, over 2 must equal"},
                {"derived.pt2", {12, 23, 60}, 0, "'x', less 1, must be at most 10"},
                {"derived.pt2", {7, 13, 59}, 0, "'z' must be a multiple of 3"}};
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        tn_tensor *sum = sum_with(s, load(s, runs[i].file), runs[i].sizes);
        if (runs[i].refusal)
            tap_failed(s, TN_ERROR_ARGUMENT, runs[i].refusal, "%s checks \"%s\"", runs[i].file,
                       runs[i].refusal);
        else
            tap_tensor(s, sum, TN_DIMS(), VALUES(runs[i].sum), 0,
                       "%s runs on other sizes that it holds for", runs[i].file);
    }
    tn_attr unchecked = tn_attr_int("check_guards", 0);
    tn_graph *graph = tn_graph_load_with(s, path_of("guarded.pt2"), &unchecked, 1);
    tap_tensor(s, sum_with(s, graph, runs[1].sizes), TN_DIMS(), VALUES(47), 0,
               "check_guards=0 leaves the guards out");
}

static void refusals(tn_scope *s) {
    static const char *const files[] = {"refused.unsupported.pt2", "refused.unsupported.traced.pt"};
    static const char *const said[] = {"special_bessel_j0", "special_zeta", "run_decompositions()"};
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 3; j++) {
            load(s, files[i]);
            tap_failed(s, TN_ERROR_UNSUPPORTED, said[j], "the one refusal of %s says %s", files[i],
                       said[j]);
        }
    load(s, "refused.looping.scripted.pt");
    tap_failed(s, TN_ERROR_UNSUPPORTED, "only a run knows",
               "a script that loops on its data is refused");
    load_for(s, "residual.scripted.pt", "f32[1,3");
    tap_failed(s, TN_ERROR_ARGUMENT, "must be such as", "the option inputs must be well formed");
    load_for(s, "residual.scripted.pt", "photo=f32[1,3,8,8]");
    tap_failed(s, TN_ERROR_ARGUMENT, "its inputs are: pictures", "and name the model's inputs");
    tn_graph_load(s, tap_source_path("tests/formats/files/checkpoint.pt"));
    tap_failed(s, TN_ERROR_FORMAT, "expected a model", "a checkpoint is no program");
}

int main(void) {
    static void (*const parts[])(tn_scope *) = {names, weights, fusions, checks, guards, refusals};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        tn_scope *s = tn_scope_new(NULL);
        parts[i](s);
        tap_succeeded(s, "nothing else failed");
        tn_scope_free(s);
    }
    return tap_done();
}
