/* Encoding the model. Weights go from where they lie straight to the file. */
#include <string.h>

#include "plugins/onnx/export/export.h"

enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_PRODUCER_VERSION = 3, MODEL_DOC = 6 };
enum { MODEL_GRAPH = 7, MODEL_OPSETS = 8, MODEL_METADATA = 14, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP = 4 };
enum { PORT_NAME = 1, PORT_TYPE = 2, TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_OPTIONAL = 9 };
enum { TYPE_ELEMENT = 1, TYPE_SHAPE = 2, SHAPE_DIM = 1, DIM_SIZE = 1, DIM_NAME = 2 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* `hint` if it is free, else the same with a number. */
static const char *unique_name(exporter *model, const char *hint) {
    tn_scope *s = model->arena.s;
    size_t capacity = strlen(hint) + 16;
    char *name = arena_allocate(&model->arena, capacity, 1);
    if (!name) return "";
    snprintf(name, capacity, "%s", hint);
    while (!*name || tn_map_find(model->taken, name) >= 0)
        snprintf(name, capacity, "%s_%d", hint, model->serial++);
    tn_map_set(s, model->taken, name, TN_NONE);
    return name;
}

const char *name_of(exporter *model, wire *w) {
    if (!w || w->name) return w ? w->name : "";
    w->name = unique_name(model, w->hint && *w->hint ? w->hint : "");
    if (w->constant) {
        *model->last_constant = w;
        model->last_constant = &w->next_constant;
    }
    return w->name;
}

void write_nodes(exporter *model, const made_node *first, pb_writer *graph) {
    pb_writer node = {.s = graph->s};
    for (const made_node *made = first; made; made = made->next, node.size = 0) {
        for (int i = 0; i < made->input_count; i++)
            pb_put_string(&node, NODE_INPUT, name_of(model, made->inputs[i]));
        for (int i = 0; i < made->output_count; i++)
            pb_put_string(&node, NODE_OUTPUT, name_of(model, made->outputs[i]));
        if (*made->label) pb_put_string(&node, NODE_NAME, unique_name(model, made->label));
        pb_put_string(&node, NODE_OP, made->op);
        pb_put_raw(&node, pb_written(&made->attributes));
        pb_put_bytes(graph, GRAPH_NODE, pb_written(&node));
    }
}

/* A message whose only field is `inner`. */
static pb_writer wrap(uint32_t field, pb_writer inner) {
    pb_writer outer = {.s = inner.s};
    pb_put_bytes(&outer, field, pb_written(&inner));
    return outer;
}

int export_dtype_code(tn_scope *s, tn_dtype dtype) {
    int code = onnx_code_from_dtype(dtype);
    /* Later opsets brought the last few. */
    if (!code || dtype == TN_F8_E8M0 || dtype == TN_F4_E2M1 || tn_dtype_bits(dtype) == 2)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "ONNX's opset %d has no %s", EXPORT_OPSET,
                tn_dtype_name(dtype));
    return code;
}

void write_port(pb_writer *graph, uint32_t field, const char *name, const tn_value *value) {
    tn_scope *s = graph->s;
    pb_writer shape = {.s = s}, type = {.s = s}, port = {.s = s};
    for (int i = 0; i < value->shape.rank; i++) {
        pb_writer dim = {.s = s};
        if (value->shape.size[i] != TN_UNKNOWN)
            pb_put_int(&dim, DIM_SIZE, value->shape.size[i]);
        else if (value->dim_names && value->dim_names[i])
            pb_put_string(&dim, DIM_NAME, value->dim_names[i]);
        pb_put_bytes(&shape, SHAPE_DIM, pb_written(&dim));
    }
    pb_put_int(&type, TYPE_ELEMENT, export_dtype_code(s, value->dtype));
    if (value->shape.rank >= 0) pb_put_bytes(&type, TYPE_SHAPE, pb_written(&shape));
    type = wrap(TYPE_TENSOR, type);
    if (value->flags & TN_VALUE_SEQUENCE) type = wrap(TYPE_SEQUENCE, wrap(TYPE_ELEMENT, type));
    if (value->flags & TN_VALUE_OPTIONAL) type = wrap(TYPE_OPTIONAL, wrap(TYPE_ELEMENT, type));
    pb_put_string(&port, PORT_NAME, name);
    pb_put_bytes(&port, PORT_TYPE, pb_written(&type));
    pb_put_bytes(graph, field, pb_written(&port));
}

/* Writes the initialiser, if there is a file, and gives its length. */
static size_t write_initializer(tn_scope *s, const wire *w, FILE *file) {
    uint64_t mark = tn_mark(s);
    tn_tensor *t = w->constant;
    size_t bytes = (size_t)onnx_byte_count(tn_dtype_of(t), tn_numel(t));
    pb_writer head = {.s = s}, field = {.s = s};
    for (int dim = 0; dim < tn_ndim(t); dim++) pb_put_int(&head, TENSOR_DIMS, tn_size(t, dim));
    pb_put_int(&head, TENSOR_DTYPE, export_dtype_code(s, tn_dtype_of(t)));
    pb_put_string(&head, TENSOR_NAME, w->name);
    pb_put_header(&head, TENSOR_RAW, bytes);
    pb_put_header(&field, GRAPH_INITIALIZER, head.size + bytes);
    pb_put_raw(&field, pb_written(&head));
    if (file && (t = tn_contiguous(s, t))) {
        fwrite(field.data, 1, field.size, file);
        if (bytes) fwrite(tn_data_ptr(t), 1, bytes, file);
    }
    tn_drop_since(s, mark, NULL);
    return field.size + bytes;
}

/* What the importer notes about the file that it read is not true of this one. */
static bool describes_old_file(const char *key) {
    return !strcmp(key, "opset") || !strcmp(key, "producer_name") ||
           !strcmp(key, "producer_version") ||
           strncmp(key, ONNX_RANK_KEY ":", sizeof ONNX_RANK_KEY) == 0;
}

static void write_metadata(pb_writer *head, const tn_graph *graph) {
    const char *key;
    for (int i = 0; (key = tn_graph_metadata_key(graph, i)); i++) {
        bool is_new = !describes_old_file(key);
        for (int j = 0; is_new && j < i; j++)
            is_new = strcmp(key, tn_graph_metadata_key(graph, j)) != 0;
        pb_writer entry = {.s = head->s};
        pb_put_string(&entry, ENTRY_KEY, key);
        pb_put_string(&entry, ENTRY_VALUE, tn_graph_metadata(graph, key));
        if (is_new && strcmp(key, "doc_string") == 0)
            pb_put_string(head, MODEL_DOC, tn_graph_metadata(graph, key));
        else if (is_new)
            pb_put_bytes(head, MODEL_METADATA, pb_written(&entry));
    }
}

void write_model(exporter *model, const tn_graph *graph, pb_bytes body, FILE *file) {
    tn_scope *s = model->arena.s;
    size_t bytes = body.size;
    for (const wire *w = model->constants; w; w = w->next_constant)
        bytes += write_initializer(s, w, NULL);
    pb_writer head = {.s = s}, opset = {.s = s};
    pb_put_int(&head, MODEL_IR_VERSION, EXPORT_IR_VERSION);
    pb_put_string(&head, MODEL_PRODUCER, "tenon");
    pb_put_string(&head, MODEL_PRODUCER_VERSION, tn_version_string());
    pb_put_int(&opset, OPSET_VERSION, model->opset);
    pb_put_bytes(&head, MODEL_OPSETS, pb_written(&opset));
    write_metadata(&head, graph);
    pb_put_header(&head, MODEL_GRAPH, bytes);
    if (head.size + bytes > INT32_MAX)
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "the model would take %zu bytes, and an ONNX file holds under 2 GiB",
                head.size + bytes);
    if (tn_scope_status(s) != TN_OK) return;
    fwrite(head.data, 1, head.size, file);
    fwrite(body.data, 1, body.size, file);
    for (const wire *w = model->constants; w; w = w->next_constant) write_initializer(s, w, file);
}
