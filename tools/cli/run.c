/* tenon run: one run of a model on files. */
#include "tools/cli/model.h"
#include "tools/cli/top.h"

static const cli_flag flags[] = {
    {"--output", "FILE", "save the outputs under their names: .npz, .safetensors, or .npy for one",
     "-o"},
    {"--top", "K", "show the K best classes of the first output: index, probability, score, name",
     NULL},
    {"--labels", "FILE", "the classes' names, one a line", NULL},
    {"--explain", NULL, "show what runs where", NULL},
    {"--profile", NULL, "show where the time goes", NULL},
    {"--trace", "FILE", "save the profile of one run as JSON that Perfetto opens", NULL},
    {0}};

static void save_outputs(tn_scope *s, const char *path, const tn_graph *graph,
                         tn_tensor **outputs) {
    tn_map *named = tn_map_new(s);
    for (int i = 0; i < tn_graph_output_count(graph); i++) {
        const char *name = tn_graph_output(graph, i)->name;
        for (int64_t j = 0; j < tn_sequence_length(outputs[i]); j++) {
            char item_name[1024];
            snprintf(item_name, sizeof item_name, "%s.%lld", name, (long long)j);
            tn_map_set(s, named, item_name, tn_sequence_item(s, outputs[i], j));
        }
        if (outputs[i] != TN_NONE && !tn_is_sequence(outputs[i]))
            tn_map_set(s, named, name, outputs[i]);
    }
    tn_save_map(s, path, named, NULL, 0);
}

static void print_outputs(tn_scope *s, const tn_graph *graph, tn_tensor **outputs) {
    for (int i = 0; i < tn_graph_output_count(graph) && tn_scope_status(s) == TN_OK; i++) {
        tn_dims shape = tn_shape(outputs[i]);
        printf("%s: %s %s\n", cli_plain(s, tn_graph_output(graph, i)->name),
               tn_dtype_name(tn_dtype_of(outputs[i])), tn_dims_text(&shape).text);
        tn_print(s, outputs[i]);
    }
}

typedef struct step_progress {
    cli_progress bar;
    int step_count;
} step_progress;

static void show_step(void *context, const tn_event *event) {
    step_progress *p = context;
    if (event->step >= 0) cli_progress_show(&p->bar, (event->step + 1.0) / p->step_count);
}

static void run_with_progress(tn_scope *s, tn_plan *plan, tn_tensor **inputs, tn_tensor **outputs) {
    const tn_graph *graph = tn_plan_graph(plan);
    step_progress progress = {cli_progress_start("running"), 0};
    while (tn_plan_step(plan, progress.step_count)) progress.step_count++;
    if (progress.bar.label) tn_scope_set_observer(s, show_step, &progress);
    tn_plan_run(s, plan, inputs, tn_graph_input_count(graph), outputs,
                tn_graph_output_count(graph));
    tn_scope_set_observer(s, NULL, NULL);
    cli_progress_clear(&progress.bar);
}

static int run(tn_scope *s, cli_arguments *arguments) {
    const char *path = cli_value(arguments, "--output"),
               *label_path = cli_value(arguments, "--labels");
    bool explains = cli_value(arguments, "--explain");
    int64_t top = cli_integer(s, arguments, "--top", 1, INT32_MAX, label_path ? 5 : 0);
    tn_scope_device(s);
    tn_graph *model = model_load_for_files(s, arguments);
    const char *const *labels = top ? top_labels(s, label_path, model) : NULL;
    tn_plan *plan = model_plan(s, model, arguments);
    const tn_graph *graph = tn_plan_graph(plan);
    if (!plan) return EXIT_FAILED;
    tn_drop(s, model);
    if (explains) model_explain(stdout, plan);
    bool has_inputs = arguments->word_count > 1 || cli_value(arguments, "--text");
    if (explains && !has_inputs && tn_graph_input_count(graph) && !path && !top) return EXIT_DONE;

    int output_count = tn_graph_output_count(graph);
    tn_tensor **inputs = model_inputs(s, graph, arguments, false);
    tn_tensor **outputs = tn_scope_alloc(s, (size_t)output_count + 1, sizeof *outputs);
    run_with_progress(s, plan, inputs, outputs);
    tn_device_usage usage = {.size = sizeof usage};
    tn_synchronize(s);
    if (tn_device_get_usage(s, tn_scope_device(s), &usage) != TN_OK) return EXIT_FAILED;
    if (usage.fallbacks)
        fprintf(stderr, "%llu operators fell back from %s to the CPU; --explain shows them\n",
                (unsigned long long)usage.fallbacks, tn_scope_device(s));

    if (path) save_outputs(s, path, graph, outputs);
    if (top && tn_scope_status(s) == TN_OK) top_print(s, outputs[0], top, labels);
    if (!path && !top) print_outputs(s, graph, outputs);
    if (cli_value(arguments, "--profile")) model_profile(s, stdout, plan, inputs);
    const char *trace_path = cli_value(arguments, "--trace");
    if (trace_path) model_trace(s, trace_path, plan, inputs);
    return EXIT_DONE;
}

const cli_command run_command = {
    .name = "run",
    .synopsis =
        "MODEL [[NAME=]FILE...] [--text TEXT...] [-o OUT.npz] [--top K] [--labels FILE] [FLAG...]",
    .summary = "Run a model on files of tensors, on pictures or on text",
    .details =
        "Files without NAME= fill the inputs in order; an .npz or .safetensors file gives each of\n"
        "its tensors by name. A picture is prepared as the model's metadata declares, or a\n"
        "preprocessor_config.json beside it; otherwise --preset or the flags say how.\n\n"
        "Examples:\n"
        "  tenon run resnet18.onnx photo.jpg --top 5\n"
        "  tenon run vit.onnx photo.jpg --preset vit --top 5\n"
        "  tenon run bert.onnx input_ids=ids.npy attention_mask=mask.npy -o out.npz\n"
        "  tenon run minilm/model.onnx --text 'A first text' 'And another' -o out.npz\n"
        "  tenon run exported_dir/ x.npy --signature predict\n"
        "  tenon run bert.onnx --dim batch=1,length=128 --explain\n",
    .flags = {flags, model_load_flags, model_plan_flags, model_input_flags},
    .least_words = 1,
    .most_words = -1,
    .run = run};
