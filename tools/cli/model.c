/* From the command line to a plan and its inputs. */
#include "tools/cli/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/language.h"
#include "tools/cli/preparation.h"

const cli_flag model_load_flags[] = {
    {"--tags", "LIST", "of a SavedModel: the tag set of its graph (serve)", NULL},
    {"--signature", "NAME", "of a SavedModel: the function to use (serving_default)", NULL},
    {0}};

const cli_flag model_plan_flags[] = {
    {"--dim", "NAME=SIZE", "fix a symbolic dimension before planning, such as batch=1", NULL},
    {"--skip-pass", "LIST", "turn off fold, recognise, prune, claim, decompose, reuse, or all",
     NULL},
    {"--pin", "LABEL=DEVICE", "run the nodes whose labels match a pattern there; may repeat", NULL},
    {"--read", "NAME=VALUE", "an option of the model's format, such as outputs=logits:0", NULL},
    {"--fetch", "NAME", "give this value of the graph instead of its outputs; may repeat", NULL},
    {0}};

const cli_flag model_input_flags[] = {
    {"--text", "TEXT...", "for a text encoder: one text, or a batch of them", NULL},
    {"--pair", "TEXT...", "a second text for each, such as the passage after a question", NULL},
    {"--tokenizer", "PATH", "their tokenizer (default: the tokenizer.json beside the model)", NULL},
    {"--max-length", "N", "truncate each to so many tokens", NULL},
    {"--columns", "LIST", "of a table: the columns to read, by name or from 0", NULL},
    {"--preset", "NAME", "for a picture: " PRESET_NAMES, NULL},
    {"--resize", "SIZE", "first its shorter side, HEIGHTxWIDTH, or none", NULL},
    {"--crop", "SIZE", "then its centre: a side, HEIGHTxWIDTH, or none", NULL},
    {"--interpolation", "NAME", "bilinear, bicubic, lanczos, box or nearest", NULL},
    {"--mean", "LIST", "subtracted from pixels in [0, 1], in the input's order of channels", NULL},
    {"--std", "LIST", "and what they are then divided by; 1/255 gives [0, 255]", NULL},
    {"--layout", "ORDER", "nchw or nhwc, where the input's shape does not tell", NULL},
    {"--bgr", NULL, "blue first", NULL},
    {0}};

file_options model_load_options(tn_scope *s, cli_arguments *arguments) {
    static const char *const flags[] = {"--format", "--tags", "--signature"};
    file_options options = file_options_from(s, arguments, "--read");
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        if (cli_value(arguments, flags[i]))
            file_options_add(&options,
                             tn_attr_string(flags[i] + 2, cli_value(arguments, flags[i])));
    return options;
}

static tn_graph *load(tn_scope *s, const cli_arguments *arguments, file_options options) {
    cli_activity *loading = cli_activity_start("loading");
    tn_graph *graph = tn_graph_load_with(s, arguments->words[0], options.items, options.count);
    cli_activity_stop(loading);
    return graph;
}

tn_graph *model_load(tn_scope *s, cli_arguments *arguments) {
    return load(s, arguments, model_load_options(s, arguments));
}

tn_graph *model_load_for_files(tn_scope *s, cli_arguments *arguments) {
    file_options options = model_load_options(s, arguments);
    const tn_format_info *format = file_format(s, arguments, arguments->words[0]);
    bool takes_types = format && strcmp(format->name, "torchscript") == 0 &&
                       !tn_attr_find(options.items, options.count, "inputs") &&
                       !cli_value(arguments, "--dim");
    const char *types = takes_types ? model_input_types(s, arguments) : NULL;
    if (types) file_options_add(&options, tn_attr_string("inputs", types));
    return load(s, arguments, options);
}

tn_plan_options model_plan_options(tn_scope *s, cli_arguments *arguments) {
    int fetch_count;
    const char **fetches = cli_values(s, arguments, "--fetch", &fetch_count);
    return (tn_plan_options){.size = sizeof(tn_plan_options),
                             .skip_passes = cli_joined(s, arguments, "--skip-pass"),
                             .dims = cli_joined(s, arguments, "--dim"),
                             .pins = cli_joined(s, arguments, "--pin"),
                             .outputs = fetches,
                             .output_count = fetch_count};
}

tn_plan *model_plan(tn_scope *s, tn_graph *graph, cli_arguments *arguments) {
    tn_plan_options options = model_plan_options(s, arguments);
    cli_activity *planning = cli_activity_start("planning");
    tn_plan *plan = tn_plan_new(s, graph, &options);
    cli_activity_stop(planning);
    return plan;
}

static void describe(FILE *text, const tn_value *value) {
    fprintf(text, "%s%s%s [%s", value->flags & TN_VALUE_OPTIONAL ? "optional " : "",
            value->flags & TN_VALUE_SEQUENCE ? "sequence of " : "", tn_dtype_name(value->dtype),
            value->shape.rank < 0 ? "..." : "");
    for (int i = 0; i < value->shape.rank; i++) {
        if (i) fputs(", ", text);
        if (value->shape.size[i] != TN_UNKNOWN)
            fprintf(text, "%" PRId64, value->shape.size[i]);
        else
            cli_write_plain(text,
                            value->dim_names && value->dim_names[i] ? value->dim_names[i] : "?");
    }
    fputc(']', text);
}

/* One value or, without it, all the graph's inputs by name. A long text is cut short. */
static const char *description(tn_scope *s, const tn_graph *graph, const tn_value *value) {
    enum { CAPACITY = 4096 };
    char *buffer = tn_scope_alloc(s, CAPACITY, 1);
    FILE *text = buffer ? fmemopen(buffer, CAPACITY - 1, "w") : NULL;
    if (!text) return "";
    if (value) describe(text, value);
    for (int i = 0; i < tn_graph_input_count(graph); i++) {
        fprintf(text, "%s%s: ", i ? ", " : "", tn_graph_input(graph, i)->name);
        describe(text, tn_graph_input(graph, i));
    }
    fclose(text);
    return *buffer ? buffer : "none";
}

const char *model_describe(tn_scope *s, const tn_value *value) {
    return description(s, NULL, value);
}

typedef struct feeding {
    tn_scope *scope;
    const tn_graph *graph;
    const cli_arguments *arguments;
    tn_tensor **inputs;
} feeding;

/* By its own name or, failing that, by another, such as TensorFlow's "serving_default_x:0". */
static int find_input(const feeding *f, const char *name, size_t length) {
    char *whole = tn_scope_alloc(f->scope, length + 1, 1);
    const tn_value *value =
        whole ? tn_graph_find_value(f->graph, memcpy(whole, name, length)) : NULL;
    int found = -1;
    for (int i = 0; i < tn_graph_input_count(f->graph); i++) {
        const char *own = tn_graph_input(f->graph, i)->name;
        if (strlen(own) == length && strncmp(own, name, length) == 0) return i;
        if (value && value->index == tn_graph_input(f->graph, i)->index) found = i;
    }
    return found;
}

static void refuse_name(feeding *f, const char *name, size_t length) {
    tn_fail(f->scope, TN_ERROR_ARGUMENT, "the model has no input \"%.*s\"; its inputs are: %s",
            (int)length, name, description(f->scope, f->graph, NULL));
}

static void feed(feeding *f, int input, tn_tensor *t) {
    if (f->inputs[input])
        tn_fail(f->scope, TN_ERROR_ARGUMENT, "input \"%s\" is given twice",
                tn_graph_input(f->graph, input)->name);
    f->inputs[input] = t;
}

static int next_unfed(feeding *f, const char *path) {
    for (int i = 0; i < tn_graph_input_count(f->graph); i++)
        if (!f->inputs[i]) return i;
    tn_fail(f->scope, TN_ERROR_ARGUMENT, "%s is one file too many; the model's inputs are: %s",
            path, description(f->scope, f->graph, NULL));
    return -1;
}

/* The next one that the model denotes as an image, or else the next of all. */
static int next_for_picture(feeding *f, const char *path) {
    for (int i = 0; i < tn_graph_input_count(f->graph); i++) {
        char key[256];
        snprintf(key, sizeof key, "denotation.%s", tn_graph_input(f->graph, i)->name);
        const char *denotation = tn_graph_metadata(f->graph, key);
        if (!f->inputs[i] && denotation && strcmp(denotation, "IMAGE") == 0) return i;
    }
    return next_unfed(f, path);
}

static void feed_picture(feeding *f, int input, const char *path) {
    if (input < 0 && (input = next_for_picture(f, path)) < 0) return;
    const cli_arguments *given = f->arguments;
    const tn_value *value = tn_graph_input(f->graph, input);
    picture_options flags = {.resize = cli_value(given, "--resize"),
                             .crop = cli_value(given, "--crop"),
                             .mean = cli_value(given, "--mean"),
                             .std = cli_value(given, "--std"),
                             .layout = cli_value(given, "--layout"),
                             .interpolation = cli_value(given, "--interpolation"),
                             .bgr = cli_value(given, "--bgr") != NULL};
    picture_options options = preparation_for(f->scope, f->graph, value, given->words[0],
                                              cli_value(given, "--preset"), flags, stderr);
    feed(f, input, picture_prepare(f->scope, path, value, &options, stderr));
}

/* Text has no dtype of its own, and takes the input's. */
static void feed_table(feeding *f, int input, const char *path) {
    if (input < 0 && (input = next_unfed(f, path)) < 0) return;
    const char *columns = cli_value(f->arguments, "--columns");
    tn_attr options[] = {tn_attr_int("dtype", tn_graph_input(f->graph, input)->dtype),
                         tn_attr_string("columns", columns)};
    feed(f, input, tn_load_with(f->scope, path, options, columns ? 2 : 1));
}

/* A file of several tensors gives each by its name, unless the word named an input. */
static void feed_tensors(feeding *f, int input, const char *path) {
    tn_scope *s = f->scope;
    tn_map *tensors = tn_load_map(s, path, NULL, 0);
    int count = tn_map_count(tensors);
    if (!tensors) return;
    if (input >= 0) {
        feed(f, input,
             count == 1 ? tn_map_tensor(tensors, 0)
                        : tn_map_get(s, tensors, tn_graph_input(f->graph, input)->name));
        return;
    }
    for (int i = 0; i < count; i++) {
        const char *name = tn_map_name(tensors, i);
        input = find_input(f, name, strlen(name));
        /* NumPy calls what it saves without names arr_0, arr_1 and so on. */
        bool is_unnamed = !*name || strncmp(name, "arr_", 4) == 0;
        if (input < 0 && is_unnamed && (input = next_unfed(f, path)) < 0) return;
        if (input < 0) refuse_name(f, name, strlen(name));
        if (input >= 0) feed(f, input, tn_map_tensor(tensors, i));
    }
    tn_fail_context(s, "%s", path);
}

/* `input` is -1 if the word named none. */
static void feed_file(feeding *f, int input, const char *path) {
    const tn_format_info *format = tn_format_of(f->scope, path);
    if (!format) return;
    if (strstr(format->extensions, "png") || strstr(format->extensions, "jpg"))
        feed_picture(f, input, path);
    else if (strcmp(format->name, "text") == 0)
        feed_table(f, input, path);
    else
        feed_tensors(f, input, path);
}

/* The input that NAME=FILE names, with *path set to the file; -1 for a bare file. Names and paths
 * may both hold an equals sign. */
static int split_word(feeding *f, const char *word, const char **path) {
    *path = word;
    for (const char *sign = strchr(word, '='); sign; sign = strchr(sign + 1, '=')) {
        int input = find_input(f, word, (size_t)(sign - word));
        if (input < 0) continue;
        *path = sign + 1;
        return input;
    }
    if (strchr(word, '=') && access(word, F_OK) != 0) refuse_name(f, word, strcspn(word, "="));
    return -1;
}

/* That of the example with which the model was exported, or else 1. */
static int64_t usual_size(const tn_graph *graph, const tn_value *input, int dim) {
    char key[256];
    snprintf(key, sizeof key, "example.%s",
             input->dim_names && input->dim_names[dim] ? input->dim_names[dim] : "");
    const char *size = tn_graph_metadata(graph, key);
    return size ? strtoll(size, NULL, 10) : 1;
}

/* Ones are valid as token ids, masks and sizes alike. */
static tn_tensor *invent(tn_scope *s, const tn_graph *graph, const tn_value *input) {
    if (input->shape.rank < 0 || input->flags & TN_VALUE_SEQUENCE) return NULL;
    tn_dims shape = input->shape;
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] == TN_UNKNOWN) shape.size[i] = usual_size(graph, input, i);
    tn_tensor *t = tn_empty_host(s, input->dtype, shape);
    tn_copy_(s, t,
             tn_dtype_in(input->dtype, TN_DTYPES_FLOAT)
                 ? tn_to(s, tn_rand_like(s, t, TN_F32, "cpu"), input->dtype, NULL)
                 : tn_int(s, 1));
    if (!t) return NULL;
    fprintf(stderr, "%s: no file given, so made up as %s %s (--dim sets a size)\n",
            cli_plain(s, input->name), tn_dtype_name(input->dtype), tn_dims_text(&shape).text);
    return t;
}

tn_tensor **model_inputs(tn_scope *s, const tn_graph *graph, cli_arguments *arguments,
                         bool invents) {
    int count = tn_graph_input_count(graph);
    feeding f = {s, graph, arguments, tn_scope_alloc(s, (size_t)count, sizeof *f.inputs)};
    bool has_text = cli_value(arguments, "--text") || cli_value(arguments, "--pair");
    tn_map *texts = has_text ? language_inputs(s, graph, arguments) : NULL;
    for (int i = 0; texts && i < count; i++)
        f.inputs[i] = tn_map_tensor(texts, tn_map_find(texts, tn_graph_input(graph, i)->name));
    /* Named files first, so that bare ones fill what is left, in order. */
    for (int named = 1; named >= 0; named--)
        for (int i = 1; i < arguments->word_count && tn_scope_status(s) == TN_OK; i++) {
            const char *path;
            int input = split_word(&f, arguments->words[i], &path);
            if ((input >= 0) == named) feed_file(&f, input, path);
        }
    for (int i = 0; i < count && tn_scope_status(s) == TN_OK; i++) {
        const tn_value *input = tn_graph_input(graph, i);
        if (!f.inputs[i])
            f.inputs[i] = input->flags & TN_VALUE_OPTIONAL ? TN_NONE
                          : invents                        ? invent(s, graph, input)
                                                           : NULL;
        if (!f.inputs[i])
            tn_fail(s, TN_ERROR_ARGUMENT,
                    "input \"%s\" is missing; give it as NAME=FILE. The model's inputs are: %s",
                    input->name, description(s, graph, NULL));
    }
    return tn_scope_status(s) == TN_OK ? f.inputs : NULL;
}
