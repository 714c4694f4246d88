/* tenon conform: the conformance kit's command line. */
#include "conformance/conform.h"
#include "tools/cli/model.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const cli_flag flags[] = {
    {"--only", "LIST", "run only NAME[/DTYPE[/NUMBER]],...; each part may be a pattern", NULL},
    {"--model", "FILE", "check each part of this model that the backend runs; or a saved case",
     NULL},
    {"--output", "DIR", "where to leave a failure as an ONNX case (with --model: conform-case)",
     "-o"},
    {"--graphs", "N", "how many graphs to make up, for each share of a family (24)", NULL},
    {"--seed", "N", "make up other graphs", NULL},
    {"--quick", NULL, "a sample: few graphs, and few tests of state, threads and leaks", NULL},
    {"--bail", NULL, "stop at the first failure", NULL},
    {"--bench", NULL, "time each kernel", NULL},
    {"--complete", NULL, "fail operators that the backend cannot run in f32, opaque ones aside",
     NULL},
    {"--timeout", "SECONDS", "how long one case may take (60)", NULL},
    {"--under", "PROGRAM", "run the cases under an emulator or a checker", NULL},
    {WORKER_FLAG, NULL, "for the kit's own use", NULL},
    {NULL, NULL, NULL, NULL},
};

static void keep(tn_scope *s, cli_arguments *arguments, char *to, size_t capacity,
                 const char *text) {
    if (text && strlen(text) >= capacity)
        cli_misuse(s, arguments, "\"%.40s...\" is longer than %zu bytes", text, capacity - 1);
    else if (text)
        memcpy(to, text, strlen(text) + 1);
}
#define KEEP(field, text) keep(s, arguments, options.field, sizeof options.field, text)

/* A folder as ONNX's backend tests have it stands for its model and its first inputs. */
static void open_case(tn_scope *s, cli_arguments *arguments) {
    enum { MOST_INPUTS = 256 };
    const char *folder = arguments->words[0];
    const size_t capacity = strlen(folder) + 64;
    const char **words = tn_scope_alloc(s, MOST_INPUTS + 1, sizeof *words);
    int count = 0;
    for (char *path; count <= MOST_INPUTS && (path = tn_scope_alloc(s, capacity, 1)); count++) {
        snprintf(path, capacity, count ? "%s/test_data_set_0/input_%d.pb" : "%s/model.onnx", folder,
                 count - 1);
        if (access(path, F_OK) != 0) break;
        words[count] = path;
    }
    if (count == 0) return;
    arguments->words = words;
    arguments->word_count = count;
}

static tn_graph *load_model(tn_scope *s, void *context, tn_plan_options *options,
                            tn_tensor ***inputs) {
    cli_arguments *arguments = context;
    arguments->words[0] = cli_value(arguments, "--model");
    if (arguments->word_count == 1) open_case(s, arguments);
    tn_graph *graph = model_load_for_files(s, arguments);
    *options = model_plan_options(s, arguments);

    /* Only to have the inputs with the sizes that --dim gives them. */
    const tn_plan_options bare = {sizeof bare, "all", options->dims, .pins = NULL};
    tn_scope *apart = tn_scope_new(s);
    tn_scope_set_fallback(apart, TN_FALLBACK_ANY);
    const tn_graph *sized = options->dims ? tn_plan_graph(tn_plan_new(apart, graph, &bare)) : graph;
    if (!sized) tn_fail(s, tn_scope_status(apart), "%s", tn_scope_message(apart));
    *inputs = sized ? model_inputs(s, sized, arguments, true) : NULL;
    tn_scope_free(apart);
    return graph;
}

/* The command line again, for a worker to read the model by. */
static const char *const *spell_out(tn_scope *s, const cli_arguments *arguments) {
    const size_t count = (size_t)arguments->setting_count + (size_t)arguments->word_count;
    const char **list = tn_scope_alloc(s, count + 2, sizeof *list), **next = list;
    if (!list || !cli_value(arguments, "--model")) return list;
    for (int i = 0; i < arguments->setting_count; i++) {
        const struct cli_setting *flag = &arguments->settings[i];
        const size_t capacity = strlen(flag->name) + strlen(flag->value) + 2;
        char *text = tn_scope_alloc(s, capacity, 1);
        if (text) snprintf(text, capacity, *flag->value ? "%s=%s" : "%s", flag->name, flag->value);
        *next++ = text;
    }
    *next++ = "--";
    memcpy(next, arguments->words, (size_t)arguments->word_count * sizeof *next);
    return list;
}

/* The settings are only passed on: no plugin is loaded in this process, so none can crash it. */
static int conform(tn_scope *s, cli_arguments *arguments) {
    if (cli_value(arguments, WORKER_FLAG))
        return conform_work(&(model_source){load_model, arguments});
    if (arguments->word_count == 0)
        return cli_misuse(s, arguments, "conform needs a BACKEND: a name, or a plugin's path");
    if (arguments->word_count > 1 && !cli_value(arguments, "--model"))
        return cli_misuse(s, arguments, "unexpected argument \"%s\"", arguments->words[1]);
    if (cli_value(arguments, "--model") &&
        (cli_value(arguments, "--only") || !*cli_value(arguments, "--model")))
        return cli_misuse(s, arguments, "--model needs a file, and does not go with --only");
    const bool is_quick = cli_value(arguments, "--quick") != NULL;
    const char *precision = getenv("TENON_PRECISION");
    const bool sets_precision = cli_value(arguments, "--precision") || (precision && *precision);
    conform_options options = {
        .graphs =
            (int)cli_integer(s, arguments, "--graphs", 0, 100000, is_quick ? 1 : USUAL_GRAPHS),
        .seed = (uint32_t)cli_integer(s, arguments, "--seed", 0, UINT32_MAX, 0),
        .quick = is_quick,
        .bail = cli_value(arguments, "--bail") != NULL,
        .threads = (int)cli_integer(s, arguments, "--threads", 0, 4096, 0),
        .timeout = (int)cli_integer(s, arguments, "--timeout", 1, 1000000, 60),
        .precision = sets_precision ? cli_precision(s, arguments) : TN_PRECISION_DEFAULT,
        .bench = cli_value(arguments, "--bench") != NULL,
        .complete = cli_value(arguments, "--complete") != NULL,
    };
    KEEP(backend, arguments->words[0]);
    KEEP(plugin, cli_value(arguments, "--plugin"));
    KEEP(named, cli_value(arguments, "--backend"));
    KEEP(device, cli_value(arguments, "--device"));
    KEEP(under, cli_value(arguments, "--under"));
    KEEP(options, cli_joined(s, arguments, "--option"));
    KEEP(only, cli_joined(s, arguments, "--only"));
    KEEP(model, cli_value(arguments, "--model"));
    KEEP(output, cli_value(arguments, "--output"));
    char inputs[sizeof options.model + 32];
    snprintf(inputs, sizeof inputs, "%s/test_data_set_0", options.model);
    options.is_case = access(inputs, F_OK) == 0;
    const char *const *passed_on = spell_out(s, arguments);
    return tn_scope_status(s) == TN_OK ? conform_supervise(&options, passed_on) : EXIT_FAILED;
}

const cli_command conform_command = {
    .name = "conform",
    .synopsis = "BACKEND [--model FILE [[NAME=]FILE...]]",
    .summary = "Test a backend against the reference, and print TAP",
    .details =
        "BACKEND is a name or a plugin's path; --backend picks one of a plugin's several.\n"
        "A model takes its inputs as in tenon run, and those that are not given are made up.\n\n"
        "  tenon conform ./acme.so\n"
        "  tenon conform ./acme.so --model mobilenet.onnx photo.jpg\n"
        "  tenon conform simd --option simd.isa=avx2 --only 'matmul,fuse.*' --bench\n",
    .flags = {flags, model_load_flags, model_plan_flags, model_input_flags},
    .most_words = -1,
    .applies_settings = true,
    .run = conform,
};
