/* tenon compile: filling a cache ahead of time, for a machine that has no compiler. */
#include <stdlib.h>
#include <string.h>

#include "tools/cli/model.h"

static const cli_flag flags[] = {{"--output", "DIR", "the folder, which is made or added to", "-o"},
                                 {0}};

static bool has_open_sizes(const tn_graph *graph) {
    for (int i = 0; i < tn_graph_input_count(graph); i++)
        if (tn_dims_product(&tn_graph_input(graph, i)->shape) == TN_UNKNOWN) return true;
    return false;
}

static void run_once(tn_scope *s, tn_plan *plan, tn_tensor *const *inputs) {
    const tn_graph *graph = tn_plan_graph(plan);
    if (!graph) return;
    const int count = tn_graph_output_count(graph);
    tn_tensor **outputs = tn_scope_alloc(s, (size_t)count, sizeof *outputs);
    tn_plan_run(s, plan, inputs, tn_graph_input_count(graph), outputs, count);
    tn_synchronize(s);
}

static tn_compilations count_programs(tn_scope *s, const tn_plan *plan, const char *folder) {
    tn_compilations counts = {.size = sizeof counts};
    if (tn_plan_get_compilations(s, plan, &counts) == TN_OK && counts.write_error)
        tn_fail(s, TN_ERROR_IO, "%s: cannot write: %s", folder, strerror(counts.write_error));
    return counts;
}

/* Adds a line to the folder's contents.txt, since its files' names say nothing to people. */
static void list_entry(tn_scope *s, const cli_arguments *arguments, const char *folder,
                       const char *backend, const tn_graph *graph, tn_tensor *const *inputs) {
    char path[4096], *line = NULL, *old = NULL;
    size_t length = 0, capacity = 0;
    FILE *text = open_memstream(&line, &length);
    if (!text) return;
    const char *slash = strrchr(arguments->words[0], '/'),
               *options = cli_joined(s, arguments, "--option");
    fprintf(text,
            "%s on %s, %s:", cli_plain(s, slash && slash[1] ? slash + 1 : arguments->words[0]),
            backend, tn_scope_precision(s) == TN_PRECISION_FAST ? "fast" : "exact");
    for (int i = 0; i < tn_graph_input_count(graph); i++) {
        const tn_dims shape = tn_shape(inputs[i]);
        fprintf(text, " %s %s", cli_plain(s, tn_graph_input(graph, i)->name),
                tn_dims_text(&shape).text);
    }
    const char *const settings[] = {getenv("TENON_OPTIONS"), options};
    for (int i = 0; i < 2; i++)
        if (settings[i] && *settings[i]) fprintf(text, " %s", cli_plain(s, settings[i]));
    fputc('\n', text);
    fclose(text);
    snprintf(path, sizeof path, "%s/contents.txt", folder);
    FILE *file = line ? fopen(path, "a+e") : NULL;
    bool is_listed = false;
    while (file && !is_listed && getline(&old, &capacity, file) > 0)
        is_listed = strcmp(old, line) == 0;
    if (file && !is_listed) fputs(line, file);
    if (file) fclose(file);
    free(old);
    free(line);
}

/* The backend of the plan's first step that is off the CPU or compiled; NULL if none is. */
static const tn_backend_info *compiling_backend(const tn_plan *plan) {
    const tn_step_info *step;
    const tn_backend_info *info;
    for (int i = 0; (step = tn_plan_step(plan, i)); i++)
        for (int j = 0; (info = tn_backend_at(j)); j++)
            if (strcmp(info->name, step->backend) == 0 &&
                (info->table->compiler || strcmp(step->device, "cpu") != 0))
                return info;
    return NULL;
}

static int compile(tn_scope *s, cli_arguments *arguments) {
    const char *folder = cli_value(arguments, "--output");
    if (!folder || !*folder) return cli_misuse(s, arguments, "compile needs a folder: -o DIR");
    if (strcmp(folder, "off") == 0) folder = "./off";
    /* By way of the environment, so that backends which cache kernels of their own do so there. */
    if (setenv("TENON_KERNEL_CACHE", folder, 1) != 0) tn_fail(s, TN_ERROR_MEMORY, "out of memory");
    cli_apply_settings(s, arguments);
    tn_graph *model = model_load_for_files(s, arguments);
    tn_plan *plan = model_plan(s, model, arguments);
    if (!plan) return EXIT_FAILED;
    const tn_backend_info *backend = compiling_backend(plan);
    if (!backend) {
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "no part of the model goes to a backend that compiles; name one with --backend, "
                "and see why it declines with tenon run --explain");
        return EXIT_FAILED;
    }

    /* Some sizes are known only in a run. */
    tn_tensor **inputs = model_inputs(s, tn_plan_graph(plan), arguments, true);
    run_once(s, plan, inputs);
    tn_compilations counts = count_programs(s, plan, folder);

    /* A program that leaves the sizes open may cut the model at other places. */
    tn_plan_options options = model_plan_options(s, arguments);
    if (options.dims && tn_scope_status(s) == TN_OK && has_open_sizes(model)) {
        options.dims = NULL;
        plan = tn_plan_new(s, model, &options);
        run_once(s, plan, inputs);
        counts.compiled += count_programs(s, plan, folder).compiled;
    }
    if (tn_scope_status(s) != TN_OK) return EXIT_FAILED;
    if (!backend->table->compiler) {
        printf("%s has run the model once, with its cache in %s\n", backend->name,
               cli_plain(s, folder));
    } else if (counts.compiled + counts.loaded == 0) {
        tn_fail(s, TN_ERROR_UNSUPPORTED, "%s declines the model for these shapes", backend->name);
    } else {
        list_entry(s, arguments, folder, backend->name, tn_plan_graph(plan), inputs);
        printf("%s: %d compiled, %d already there\n", cli_plain(s, folder), counts.compiled,
               counts.loaded);
    }
    return EXIT_DONE;
}

const cli_command compile_command = {
    .name = "compile",
    .synopsis = "MODEL [[NAME=]FILE...] --backend NAME -o DIR [--dim NAME=SIZE] [FLAG...]",
    .summary = "Compile a model for a device ahead of time",
    .details =
        "The model is planned and run once, on the files or on made-up inputs. For a device with\n"
        "static shapes, repeat the command for each shape. Where it is to run, name the folder in\n"
        "TENON_KERNEL_CACHE, and give the same options and precision.\n\n"
        "Examples:\n"
        "  tenon compile mobilenet.onnx --backend npu --dim batch=4 -o programs\n"
        "  TENON_KERNEL_CACHE=programs tenon run mobilenet.onnx batch.npy --backend npu\n",
    .flags = {flags, model_load_flags, model_plan_flags, model_input_flags},
    .least_words = 1,
    .most_words = -1,
    .applies_settings = true,
    .run = compile};
