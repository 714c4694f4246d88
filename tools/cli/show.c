/* tenon show: a file's tensors as values, statistics or a plot; or the outline of a model. */
#include <string.h>
#include <sys/stat.h>

#include "tools/cli/files.h"
#include "tools/cli/model.h"
#include "tools/cli/outline.h"

/* A file of more tensors than this is only listed, unless --full is given. */
enum { MOST_WITH_VALUES = 8, SUMMARISED_ABOVE = 1000 };

static const cli_flag flags[] = {
    {"--stats", NULL, "min, max, mean, std and counts of NaN and infinities, not the values", NULL},
    {"--full", NULL, "every value of every tensor", NULL},
    {"--precision", "DIGITS", "after the point (4)", NULL},
    {"--plot", "OUT.png", "draw a vector or a matrix", NULL},
    {"--kind", "KIND", "of plot: line, heatmap or surface (by default a line or a heatmap)", NULL},
    {"--write", "NAME=VALUE", "an option of the plot: width, height, x_range=-5,5, y_range", NULL},
    {0}};

static void plot(tn_scope *s, cli_arguments *arguments, const tn_map *tensors) {
    if (tn_map_count(tensors) != 1)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s holds %d tensors: pick the one to plot with --name",
                arguments->words[0], tn_map_count(tensors));
    file_options options = file_options_from(s, arguments, "--write");
    file_options_add(&options, tn_attr_string("format", "plot"));
    if (cli_value(arguments, "--kind"))
        file_options_add(&options, tn_attr_string("kind", cli_value(arguments, "--kind")));
    tn_tensor *t = tn_map_tensor(tensors, 0);
    if (tn_save_with(s, cli_value(arguments, "--plot"), t, options.items, options.count) == TN_OK)
        fprintf(stderr, "%s: a plot of %s\n", cli_value(arguments, "--plot"), file_describe(s, t));
}

/* One line for each tensor, then their total. */
static void list(tn_scope *s, const tn_map *tensors, bool with_statistics) {
    int count = tn_map_count(tensors);
    size_t name_width = 0, type_width = 0;
    double elements = 0, bytes = 0;
    for (int i = 0; i < count; i++) {
        size_t name = strlen(cli_plain(s, tn_map_name(tensors, i)));
        size_t type = strlen(file_describe(s, tn_map_tensor(tensors, i)));
        if (name > name_width && name <= 72) name_width = name;
        if (type > type_width && with_statistics) type_width = type;
    }
    for (int i = 0; i < count; i++) {
        tn_tensor *t = tn_map_tensor(tensors, i);
        const char *name = cli_plain(s, tn_map_name(tensors, i)), *type = file_describe(s, t);
        const char *statistics = with_statistics ? tn_statistics_text(s, t) : "";
        if (tn_scope_status(s) != TN_OK) return;
        printf("%-*s%s%-*s%s%s\n", (int)name_width, name, *name || name_width ? "  " : "",
               (int)type_width, type, with_statistics ? "  " : "", statistics);
        elements += (double)tn_numel(t);
        bytes += file_bytes_of(t);
    }
    if (count != 1)
        printf("%d tensors, %.0f elements, %s\n", count, elements, file_size_text(s, bytes));
}

/* For a lone tensor, standard output has Python's text and nothing else. */
static void print_values(tn_scope *s, const tn_map *tensors, bool picked,
                         const tn_print_options *options) {
    for (int i = 0; i < tn_map_count(tensors) && tn_scope_status(s) == TN_OK; i++) {
        tn_tensor *t = tn_map_tensor(tensors, i);
        const char *name = tn_map_name(tensors, i);
        if (tn_map_count(tensors) > 1 || (*name && !picked))
            printf("%s%s: %s\n", i ? "\n" : "", cli_plain(s, name), file_describe(s, t));
        else if (tn_numel(t) > SUMMARISED_ABOVE && !options->full)
            fprintf(stderr, "%s, summarised (--slice or --full shows more)\n", file_describe(s, t));
        tn_fprint(s, stdout, t, options);
    }
}

/* A file lists its graphs, or its keys and tensors, if its format has the option "contents". */
static bool print_contents(tn_scope *s, const char *path) {
    struct stat status; /* a pipe can be read only once */
    if (stat(path, &status) != 0 || S_ISFIFO(status.st_mode)) return false;
    tn_scope *trial = tn_scope_new(s);
    tn_attr options[] = {tn_attr_int("contents", 1), tn_attr_int("map", 1)};
    const tn_graph *graph = tn_graph_load_with(trial, path, options, 2);
    const char *text = graph ? tn_graph_metadata(graph, "contents") : NULL;
    bool has_any = text && *text;
    if (has_any) puts(text);
    tn_scope_free(trial);
    return has_any;
}

static int show_model(tn_scope *s, cli_arguments *arguments) {
    static const char *const unfit[] = {"--stats", "--plot", "--slice", "--name", "--dtype"};
    for (size_t i = 0; i < sizeof unfit / sizeof *unfit; i++)
        if (cli_value(arguments, unfit[i]))
            return cli_misuse(s, arguments, "%s is for tensors, and %s is a model", unfit[i],
                              arguments->words[0]);
    bool has_contents = print_contents(s, arguments->words[0]);
    bool is_chosen = cli_value(arguments, "--tags") || cli_value(arguments, "--signature") ||
                     cli_value(arguments, "--read");
    /* A list of tensors is all that is shown of their file, which may be larger than memory. */
    const tn_format_info *format = file_format(s, arguments, arguments->words[0]);
    if (has_contents && format && format->loads_tensors) return EXIT_DONE;
    const tn_graph *graph = model_load(s, arguments);
    if (graph) outline_print(s, graph);
    /* What it holds is worth showing even if the default signature is missing or cannot run. */
    tn_status status = tn_scope_status(s);
    if (has_contents && !is_chosen &&
        (status == TN_ERROR_ARGUMENT || status == TN_ERROR_UNSUPPORTED)) {
        fputs("cannot run as it is: ", stdout);
        cli_write_plain(stdout, tn_scope_message(s));
        putchar('\n');
        tn_scope_clear_error(s);
    }
    return EXIT_DONE;
}

static int show(tn_scope *s, cli_arguments *arguments) {
    int32_t precision = (int32_t)cli_integer(s, arguments, "--precision", 0, 100, 4);
    tn_print_options options = {.size = sizeof options,
                                .threshold = SUMMARISED_ABOVE,
                                .precision = precision ? precision : TN_PRINT_ZERO,
                                .full = cli_value(arguments, "--full") != NULL};
    bool plots = cli_value(arguments, "--plot"), statistics = cli_value(arguments, "--stats");
    if (!plots && (cli_value(arguments, "--kind") || cli_value(arguments, "--write")))
        return cli_misuse(s, arguments, "--kind and --write go with --plot OUT.png");
    if (file_is_model(s, arguments, arguments->words[0])) return show_model(s, arguments);

    const tn_map *tensors = file_load(s, arguments, arguments->words[0]);
    if (!tensors) return EXIT_FAILED;
    int count = tn_map_count(tensors);
    bool few = count > 0 && count <= MOST_WITH_VALUES;
    if (plots) plot(s, arguments, tensors);
    if (options.full || (few && !plots && !statistics))
        print_values(s, tensors, cli_value(arguments, "--name") != NULL, &options);
    if (statistics || (!few && !plots && !options.full)) list(s, tensors, statistics);
    return EXIT_DONE;
}

const cli_command show_command = {
    .name = "show",
    .synopsis = "FILE [--slice INDEX] [--stats] [--full] [--plot OUT.png]",
    .summary = "Print or plot a file's tensors, or outline a model",
    .details = "  tenon show scan.raw --dtype f32 --shape 256,256 --slice 127:130,127:130\n"
               "  tenon show checkpoint.pt --name model.fc.weight --stats\n"
               "  tenon show heights.csv --plot heights.png --kind surface\n"
               "  tenon show model.onnx\n"
               "  tenon show exported_dir/ --signature predict\n",
    .flags = {flags, file_flags, model_load_flags},
    .least_words = 1,
    .most_words = 1,
    .run = show,
};
