/* tenon convert: a file's tensors or a model, saved in another format. */
#include <string.h>
#include <strings.h>

#include "tools/cli/files.h"
#include "tools/cli/model.h"

static const cli_flag flags[] = {
    {"--to", "DTYPE",
     "convert the elements, which must fit; of several tensors, a float takes only floats", NULL},
    {"--write", "NAME=VALUE", "an option of the output's format, such as compress=1; may repeat",
     NULL},
    {0}};

/* Halving a checkpoint's weights should not touch its counters and indices. */
static bool stays(const tn_map *tensors, tn_dtype from, tn_dtype to) {
    const tn_dtypes exact = TN_DTYPES_INTEGER | TN_DTYPE_BIT(TN_BOOL);
    return tn_map_count(tensors) > 1 && tn_dtype_in(from, exact) && !tn_dtype_in(to, exact);
}

static int convert_model(tn_scope *s, cli_arguments *arguments) {
    if (file_dtype_flag(s, arguments, "--to"))
        tn_fail(s, TN_ERROR_ARGUMENT, "--to converts tensors, and %s is a model",
                arguments->words[0]);
    file_options write = file_options_from(s, arguments, "--write");
    tn_graph *graph = model_load(s, arguments);
    tn_graph_save_with(s, arguments->words[1], graph, write.items, write.count);
    return EXIT_DONE;
}

static bool writes_safetensors(const char *path, file_options options) {
    const tn_attr *format = tn_attr_find(options.items, options.count, "format");
    const char *dot = strrchr(path, '.');
    return strcasecmp(format ? format->as.string : dot ? dot + 1 : "", "safetensors") == 0;
}

static bool has_extension(const tn_format_info *format, const char *extension) {
    for (const char *own = format->extensions; *own; own += strspn(own, " ")) {
        size_t length = strcspn(own, " ");
        if (length == strlen(extension) && strncasecmp(own, extension, length) == 0) return true;
        own += length;
    }
    return false;
}

/* Whether the metadata is only a sound's rate, and goes to a sound file. */
static bool keeps_sample_rate(const tn_map *tensors, const char *path) {
    const char *dot = strrchr(path, '.');
    for (int i = 0; dot && tn_format_at(i); i++)
        if (strcmp(tn_format_at(i)->name, "sound") == 0 && has_extension(tn_format_at(i), dot + 1))
            return tn_map_metadata(tensors, "sample_rate") && !tn_map_metadata_key(tensors, 1);
    return false;
}

/* Whether a model's weights are asked for, by a file that holds only tensors. */
static bool takes_weights(tn_scope *s, const cli_arguments *arguments) {
    const char *dot = strrchr(arguments->words[1], '.');
    const tn_format_info *from = file_format(s, arguments, arguments->words[0]), *format;
    for (int i = 0; dot && (format = tn_format_at(i)); i++)
        if (format->saves_tensors && has_extension(format, dot + 1))
            return from && from->loads_tensors;
    return false;
}

static int convert(tn_scope *s, cli_arguments *arguments) {
    if (file_is_model(s, arguments, arguments->words[0]) && !takes_weights(s, arguments))
        return convert_model(s, arguments);
    tn_dtype dtype = file_dtype_flag(s, arguments, "--to");
    file_options options = file_options_from(s, arguments, "--write");
    tn_map *tensors = file_load(s, arguments, arguments->words[0]);
    for (int i = 0; dtype && i < tn_map_count(tensors) && tn_scope_status(s) == TN_OK; i++) {
        tn_tensor *t = tn_map_tensor(tensors, i);
        const char *name = tn_map_name(tensors, i);
        if (!stays(tensors, tn_dtype_of(t), dtype) &&
            tn_map_set(s, tensors, name, file_convert(s, t, dtype)) != TN_OK)
            file_fail_context(s, arguments->words[0], name);
    }
    if (tn_save_map(s, arguments->words[1], tensors, options.items, options.count) == TN_OK &&
        tn_map_metadata_key(tensors, 0) && !writes_safetensors(arguments->words[1], options) &&
        !keeps_sample_rate(tensors, arguments->words[1]))
        fputs("warning: the input's metadata is left out, as only safetensors can hold it\n",
              stderr);
    return EXIT_DONE;
}

const cli_command convert_command = {
    .name = "convert",
    .synopsis = "IN OUT [--name NAME] [--slice INDEX] [--to DTYPE]",
    .summary = "Save a file's tensors, or a model, in the format that OUT's extension names",
    .details = "OUT is .npy, .npz, .safetensors, .pt, .csv, .tsv, .txt, .raw, .png or .jpg; for a\n"
               "model, .onnx or Graphviz's .dot.\n\n"
               "  tenon convert saved_model model.onnx\n"
               "  tenon convert model.onnx model.dot\n"
               "  tenon convert model.pt2 weights.safetensors\n"
               "  tenon convert checkpoint.pt half.safetensors --to f16\n"
               "  tenon convert weights.npz bias.csv --name fc.bias\n"
               "  tenon convert table.txt table.npz --read decimal=, --write compress=1\n",
    .flags = {flags, file_flags, model_load_flags},
    .least_words = 2,
    .most_words = 2,
    .run = convert,
};
