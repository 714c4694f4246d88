/* The targets: every reader of tensors, every reader of models, and planning and running. */
#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tenon/plugin.h>

#include "tests/pytorch/pack.h"

enum { MOST_VALUES = 128 };

const char *fuzz_scratch;

static void print_corners(tn_scope *s, tn_tensor *t) {
    tn_print_options few = {.size = sizeof few, .threshold = 1, .edge_items = 1};
    if (t && t != TN_NONE && tn_shape(t).rank < 8) tn_tensor_text(s, t, &few);
}

/* A file of several tensors is parsed whole before one is picked, so no name is needed. */
static void load_as(tn_scope *s, pb_bytes input, const char *format, const tn_attr *option) {
    tn_attr options[] = {tn_attr_string("format", format), option ? *option : (tn_attr){0}};
    print_corners(s, tn_load_memory(s, input.data, input.size, options, option ? 2 : 1));
}

static bool starts_with(pb_bytes input, const char *magic) {
    return input.size >= strlen(magic) && memcmp(input.data, magic, strlen(magic)) == 0;
}

/* Without its checksums, damage to an archive reaches the parsers inside. */
static pb_bytes without_checksums(tn_scope *s, pb_bytes input) {
    uint8_t *copy = tn_scope_alloc(s, input.size, 1);
    if (!copy) return input;
    memcpy(copy, input.data, input.size);
    for (size_t i = 0; i + 20 < input.size; i++)
        if (memcmp(copy + i, "PK\1\2", 4) == 0) memset(copy + i + 16, 0, 4);
    return (pb_bytes){copy, input.size};
}

/* Formats with a header and little else to parse, told apart by their first bytes. */
static void load_arrays(tn_scope *s, pb_bytes input) {
    static const char *const messages[] = {"tensor", "sequence", "optional"};
    tn_attr message = tn_attr_string("message", messages[input.size % 3]),
            mode = tn_attr_string("mode", input.size % 2 ? "grey" : "rgba");
    if (starts_with(input, "\x93"))
        load_as(s, input, "npy", NULL);
    else if (starts_with(input, "PK"))
        load_as(s, without_checksums(s, input), "npz", NULL);
    else if (starts_with(input, "\x89P"))
        load_as(s, input, "png", input.size % 3 ? &mode : NULL);
    else if (starts_with(input, "\xff\xd8"))
        load_as(s, input, "jpeg", input.size % 3 ? &mode : NULL);
    else if (starts_with(input, "RIFF") || starts_with(input, "fLaC"))
        load_as(s, input, "sound", NULL);
    else if (input.size > 8 && input.data[8] == '{')
        load_as(s, input, "safetensors", NULL);
    else
        load_as(s, input, "tensorproto", input.size % 3 ? &message : NULL);
}

static void load_pytorch(tn_scope *s, pb_bytes input) {
    tn_attr lenient = tn_attr_int("skip_unsupported", input.size % 2 == 0);
    load_as(s, without_checksums(s, input), "pytorch", &lenient);
}

static void load_text(tn_scope *s, pb_bytes input) {
    const tn_attr options[] = {tn_attr_int("dtype", TN_F64),   tn_attr_int("dtype", TN_I64),
                               tn_attr_int("dtype", TN_U8),    tn_attr_int("dtype", TN_F16),
                               tn_attr_string("decimal", ","), tn_attr_string("delimiter", ";"),
                               tn_attr_int("skip_rows", 1)};
    load_as(s, input, "text", &options[input.size % (sizeof options / sizeof *options)]);
}

static tn_graph *load_onnx_graph(tn_scope *s, pb_bytes input) {
    tn_attr format = tn_attr_string("format", "onnx");
    return tn_graph_load_memory(s, input.data, input.size, &format, 1);
}

static void load_onnx(tn_scope *s, pb_bytes input) { load_onnx_graph(s, input); }

/* Ones, with 2 for each size that the model leaves open. */
static tn_tensor *invent(tn_scope *s, const tn_value *input) {
    tn_dims shape = input->shape.rank < 0 ? TN_DIMS(2, 3) : input->shape;
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] < 0) shape.size[i] = 2;
    tn_tensor *ones = tn_ones(s, input->dtype, shape);
    return input->flags & TN_VALUE_SEQUENCE ? tn_sequence(s, input->dtype, &ones, 1) : ones;
}

/* Twice, because the second run finds what the first has cached. */
static void plan_and_run(tn_scope *s, tn_graph *graph, pb_bytes feeds) {
    int input_count = tn_graph_input_count(graph), output_count = tn_graph_output_count(graph);
    if (!graph || input_count > MOST_VALUES || output_count > MOST_VALUES) return;
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tn_tensor *inputs[MOST_VALUES] = {0}, *outputs[MOST_VALUES] = {0};
    tn_attr format = tn_attr_string("format", "tensorproto");
    int fed = 0;
    for (pb_field field; fed < input_count && pb_next(&feeds, &field);)
        if (field.number == FEED_FIELD && field.bytes.size)
            inputs[fed++] = tn_load_memory(s, field.bytes.data, field.bytes.size, &format, 1);
    for (; fed < input_count; fed++) inputs[fed] = invent(s, tn_graph_input(graph, fed));
    for (int i = 0; i < 2; i++) tn_plan_run(s, plan, inputs, input_count, outputs, output_count);
    for (int i = 0; i < output_count; i++) print_corners(s, outputs[i]);
}

static void run_onnx(tn_scope *s, pb_bytes input) {
    plan_and_run(s, load_onnx_graph(s, input), input);
}

/* As keys, as tensors, as a listing, and as a model that then runs. */
static void run_gguf(tn_scope *s, pb_bytes input) {
    tn_attr options[] = {tn_attr_string("format", "gguf"), tn_attr_int("metadata", 1)};
    for (int count = 1; count <= 2; count++) {
        tn_load_memory(s, input.data, input.size, options, count);
        tn_scope_clear_error(s);
    }
    options[1] = tn_attr_int("contents", 1);
    tn_graph_load_memory(s, input.data, input.size, options, 2);
    plan_and_run(s, tn_graph_load_memory(s, input.data, input.size, options, 1), (pb_bytes){0});
}

void fuzz_write(const char *folder, const char *name, pb_bytes content) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    if (file && content.size) fwrite(content.data, 1, content.size, file);
    if (file) fclose(file);
}

static void run_savedmodel(tn_scope *s, pb_bytes input) {
    pb_bytes model = pb_last(input, PART_MODEL).bytes, index = pb_last(input, PART_INDEX).bytes,
             name = pb_last(input, PART_SIGNATURE).bytes;
    char signature[100] = "", variables[4096];
    if (name.size && name.size < sizeof signature) memcpy(signature, name.data, name.size);
    tn_attr options[] = {tn_attr_string("format", "savedmodel"),
                         input.size % 16 ? tn_attr_string("signature", signature)
                                         : tn_attr_int("contents", 1)};
    int count = *signature ? 2 : 1;
    if (!index.size) {
        plan_and_run(s, tn_graph_load_memory(s, model.data, model.size, options, count), input);
        return;
    }
    snprintf(variables, sizeof variables, "%s/variables", fuzz_scratch);
    mkdir(variables, 0700);
    fuzz_write(fuzz_scratch, "saved_model.pb", model);
    fuzz_write(variables, "variables.index", index);
    fuzz_write(variables, "variables.data-00000-of-00001", pb_last(input, PART_DATA).bytes);
    plan_and_run(s, tn_graph_load_with(s, fuzz_scratch, options, count), input);
}

/* The input is the archive's entries, so that a change of length leaves it whole. */
static void run_pt2(tn_scope *s, pb_bytes input) {
    plan_and_run(s, load_packed(s, "pt2", input.data, input.size, false), (pb_bytes){0});
}

static void run_torchscript(tn_scope *s, pb_bytes input) {
    plan_and_run(s, load_packed(s, "torchscript", input.data, input.size, false), (pb_bytes){0});
}

static const fuzz_target targets[] = {
#ifdef HAVE_TEXT
    {"tokenizer", false, fuzz_tokenizer},
    {"template", false, fuzz_template},
#endif
    {"arrays", false, load_arrays},
    {"pytorch", false, load_pytorch},
    {"pt2", false, run_pt2},
    {"torchscript", false, run_torchscript},
    {"text", false, load_text},
    {"onnx", true, load_onnx},
    {"gguf", false, run_gguf},
    {"run", true, run_onnx},
    {"savedmodel", true, run_savedmodel}};

const fuzz_target *fuzz_target_at(int index) {
    return (size_t)index < sizeof targets / sizeof *targets ? &targets[index] : NULL;
}

const fuzz_target *fuzz_target_named(const char *name) {
    int i = 0;
    while (fuzz_target_at(i) && strcmp(targets[i].name, name) != 0) i++;
    return fuzz_target_at(i);
}

bool fuzz_try(tn_scope *s, const fuzz_target *target, pb_bytes input) {
    target->use(s, input);
    const char *message = tn_scope_message(s);
    for (const char *c = message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) return false;
    return tn_scope_status(s) == TN_OK || *message;
}
