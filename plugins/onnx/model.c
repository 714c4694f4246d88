/* The format "onnx": records a model's inputs, nodes, outputs and metadata as a graph. */
#include <inttypes.h>
#include <string.h>

#include "plugins/onnx/import.h"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_VERSION = 5,
    MODEL_GRAPH = 7,
    MODEL_OPSETS = 8,
    MODEL_METADATA = 14
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

static const char *const header_keys[] = {
    [2] = "producer_name", [3] = "producer_version", [4] = "domain", [6] = "doc_string"};

/* The format has no magic number. A model is a message with a version, a graph and opsets. */
static tn_match probe(const tn_source *source) {
    pb_bytes message = {source->bytes, source->byte_count};
    bool fits = pb_is_whole(message) && pb_last(message, MODEL_IR_VERSION).bits != 0 &&
                pb_last(message, MODEL_GRAPH).wire == PB_BYTES &&
                pb_last(message, MODEL_OPSETS).wire == PB_BYTES;
    return fits ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

static void set_number(tn_scope *s, const char *key, int64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    tn_set_metadata(s, key, text);
}

static void record_metadata(import_arena *arena, pb_bytes message, int opset) {
    tn_scope *s = arena->s;
    set_number(s, "opset", opset);
    for (pb_field field; pb_next(&message, &field);) {
        bool is_header =
            field.number < sizeof header_keys / sizeof *header_keys && header_keys[field.number];
        if (is_header && field.bytes.size)
            tn_set_metadata(s, header_keys[field.number], arena_text(arena, field.bytes));
        else if (field.number == MODEL_VERSION && field.bits)
            set_number(s, "model_version", (int64_t)field.bits);
        else if (field.number == MODEL_METADATA)
            tn_set_metadata(s, arena_text(arena, pb_last(field.bytes, ENTRY_KEY).bytes),
                            arena_text(arena, pb_last(field.bytes, ENTRY_VALUE).bytes));
    }
}

static bool read_type(import_arena *arena, const onnx_value *value, onnx_type *type) {
    if (onnx_decode_type(arena, value->message, type) && type->refusal)
        tn_fail(arena->s, TN_ERROR_UNSUPPORTED, "%s is not supported", type->refusal);
    return tn_scope_status(arena->s) == TN_OK;
}

static void name_dims(tn_scope *s, tn_tensor *value, const onnx_type *type) {
    for (int dim = 0; tn_ndim(value) == type->shape.rank && dim < type->shape.rank; dim++)
        if (type->dim_names[dim] && tn_size(value, dim) == TN_UNKNOWN)
            tn_name_dim(s, value, dim, type->dim_names[dim]);
}

/* Denotations become metadata, which tells the command where a picture goes, and in what layout. */
static void record_denotations(tn_scope *s, const char *name, const onnx_type *type) {
    int rank = type->shape.rank;
    if (type->denotation && *type->denotation) {
        char key[256];
        snprintf(key, sizeof key, "denotation.%s", name);
        tn_set_metadata(s, key, type->denotation);
    }
    if ((rank == 3 || rank == 4) && type->channel_dims)
        tn_set_metadata(s, "image.layout", type->channel_dims >> (rank - 1) ? "nhwc" : "nchw");
}

static void declare_input(import_arena *arena, onnx_frame *frame, const onnx_value *input) {
    onnx_type type;
    if (read_type(arena, input, &type)) {
        if (!type.dtype) tn_fail(arena->s, TN_ERROR_FORMAT, "it has no type");
        /* Some converters write 0 for a size that is free. */
        for (int dim = 0; dim < type.shape.rank; dim++)
            if (type.shape.size[dim] == 0) type.shape.size[dim] = TN_UNKNOWN;
        tn_tensor *value = tn_input(arena->s, input->name, type.dtype, type.shape, type.flags);
        *onnx_slot(frame, input->name) = value;
        name_dims(arena->s, value, &type);
        record_denotations(arena->s, input->name, &type);
    }
    tn_fail_context(arena->s, "input '%s'", input->name);
}

static void forget(onnx_frame *frame, const char *name) {
    int number = names_find(&frame->graph->defined, name);
    frame->values[number] = NULL;
    frame->labels[number] = NULL;
}

/* An input with an initialiser is a weight, unless the option "inputs" lists it. */
static void forget_initializers(import_arena *arena, onnx_frame *frame, const char *list) {
    while (*list) {
        size_t length = strcspn(list, ",");
        const char *name = arena_text(arena, (pb_bytes){(const uint8_t *)list, length});
        int i = 0;
        while (i < frame->graph->input_count && strcmp(frame->graph->inputs[i].name, name) != 0)
            i++;
        if (i < frame->graph->input_count)
            forget(frame, name);
        else
            tn_fail(arena->s, TN_ERROR_ARGUMENT, "option inputs: the model has no input '%s'",
                    name);
        list += length + (list[length] == ',');
    }
}

static void declare_output(import_arena *arena, const onnx_frame *frame, const onnx_value *output) {
    tn_scope *s = arena->s;
    const onnx_labels *labels = NULL;
    tn_tensor *value = onnx_look_up(s, frame, output->name, &labels);
    onnx_type type;
    if (labels) {
        onnx_record_labels(arena, labels, output->name);
        tn_output(s, output->name, value);
    } else if (value && read_type(arena, output, &type)) {
        if (frame->importer->generates) value = onnx_decoder_output(s, frame, output->name, value);
        /* skl2onnx declares f64 for operators that give only f32. */
        if (type.dtype == TN_F64 && tn_dtype_of(value) == TN_F32 && !type.flags)
            value = cast_to(s, value, TN_F64);
        if (type.dtype && type.dtype != tn_dtype_of(value))
            tn_fail(s, TN_ERROR_DTYPE, "it is declared as %s, but its node gives %s",
                    tn_dtype_name(type.dtype), tn_dtype_name(tn_dtype_of(value)));
        if (!frame->importer->generates) name_dims(s, value, &type);
        if (!knows_rank(value) && type.shape.rank != TN_UNKNOWN)
            set_number(s, onnx_rank_key(arena, output->name), type.shape.rank);
        tn_output(s, output->name, value);
    }
    tn_fail_context(s, "output '%s'", output->name);
}

/* By these names the weights are found for fine-tuning, and saved again. */
static void name_initializers(tn_scope *s, onnx_frame *frame) {
    for (int i = 0; i < frame->graph->initializer_count; i++) {
        const char *name = frame->graph->initializers[i].name;
        tn_tensor *value = *onnx_slot(frame, name);
        if (value && value != TN_NONE) tn_name_value(s, value, name);
    }
}

static void record_model(tn_scope *s, const tn_source *source, const onnx_model *model) {
    const onnx_graph *graph = &model->graph;
    const tn_attr *fed = tn_attr_find(source->options, source->option_count, "inputs");
    const tn_attr *generate = tn_attr_find(source->options, source->option_count, "generate");
    import_arena arena = {.s = s};
    onnx_importer importer = {.files = {source, tn_map_new(s)},
                              .label = "",
                              .generates = generate && generate->as.integer};
    onnx_frame frame = {.importer = &importer, .graph = graph, .opset = model->opset};
    record_metadata(&arena, (pb_bytes){source->bytes, source->byte_count}, model->opset);
    if (model->opset > ONNX_NEWEST_OPSET)
        tn_log_message(s, TN_LOG_WARN, "onnx: opset %d runs by the rules of opset %d", model->opset,
                       ONNX_NEWEST_OPSET);
    if (!onnx_open_frame(s, &frame)) return;
    if (fed) forget_initializers(&arena, &frame, fed->as.string);
    for (int i = 0; tn_scope_status(s) == TN_OK && i < graph->input_count; i++)
        if (!*onnx_slot(&frame, graph->inputs[i].name))
            declare_input(&arena, &frame, &graph->inputs[i]);
    name_initializers(s, &frame);
    if (importer.generates) onnx_start_decoder(s, &frame);
    onnx_translate_nodes(s, &frame);
    for (int i = 0; tn_scope_status(s) == TN_OK && i < graph->output_count; i++)
        declare_output(&arena, &frame, &graph->outputs[i]);
}

static tn_graph *load_graph(tn_scope *s, const tn_source *source) {
    import_arena arena = {.s = s};
    onnx_model model;
    if (tn_attr_find(source->options, source->option_count, "dims"))
        tn_fail(s, TN_ERROR_ARGUMENT, "the option dims is for saving; a plan has its own");
    if (!onnx_decode_model(&arena, (pb_bytes){source->bytes, source->byte_count}, &model) ||
        !onnx_resolve(&arena, &model))
        return NULL;
    tn_scope *recording = tn_record(s);
    record_model(recording, source, &model);
    return tn_graph_finish(s, recording);
}

const tn_format onnx_model_format = {
    .size = sizeof(tn_format),
    .name = "onnx",
    .extensions = "onnx",
    .options = (const tn_attr[]){{.name = "inputs", .kind = TN_ATTR_STRING},
                                 {.name = "dims", .kind = TN_ATTR_STRING},
                                 {.name = "generate", .kind = TN_ATTR_INT}},
    .option_count = 3,
    .probe = probe,
    .load_graph = load_graph,
    .save_graph = onnx_save_graph,
};
