/* Decodes a ModelProto and the messages inside it. The field numbers are those of onnx.proto. */
#include <string.h>

#include "plugins/onnx/proto.h"
#include "plugins/onnx/tensor.h"

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSETS = 8, MODEL_FUNCTIONS = 25 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODES = 1, GRAPH_DENSE = 5, GRAPH_INPUTS = 11, GRAPH_OUTPUTS = 12, GRAPH_SPARSE = 15 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2 };
enum {
    NODE_INPUTS = 1,
    NODE_OUTPUTS = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTES = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8
};
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_TYPE = 20, ATTRIBUTE_REFERENCE = 21 };
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUTS = 4,
    FUNCTION_OUTPUTS = 5,
    FUNCTION_ATTRIBUTES = 6,
    FUNCTION_NODES = 7,
    FUNCTION_OPSETS = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULTS = 11,
    FUNCTION_OVERLOAD = 13
};
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_OPTIONAL = 9, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIMS = 1, DIM_VALUE = 1, DIM_NAME = 2, DIM_DENOTATION = 3, TYPE_DENOTATION = 6 };

/* Counts of anything in a model are ints, with room to add a few of them. */
enum { MOST_ENTRIES = 1 << 28, MOST_NODES = 5000000 };

/* The field that holds an attribute's value, by its type. */
static const uint32_t value_fields[] = {
    [ONNX_FLOAT] = 2,          [ONNX_INT] = 3,     [ONNX_STRING] = 4,
    [ONNX_TENSOR] = 5,         [ONNX_GRAPH] = 6,   [ONNX_FLOATS] = 7,
    [ONNX_INTS] = 8,           [ONNX_STRINGS] = 9, [ONNX_TYPE] = 14,
    [ONNX_SPARSE_TENSOR] = 22,
};
enum { ATTRIBUTE_TYPES = sizeof value_fields / sizeof *value_fields };

static bool decode_graph(import_arena *arena, pb_bytes message, onnx_graph *graph, int depth);

static bool succeeded(const import_arena *arena) { return tn_scope_status(arena->s) == TN_OK; }

static bool damaged(import_arena *arena, const char *what) {
    tn_fail(arena->s, TN_ERROR_FORMAT, "not a whole ONNX model: %s is damaged or cut off", what);
    return false;
}

static const char *text_of(import_arena *arena, pb_bytes message, uint32_t number) {
    return arena_text(arena, pb_last(message, number).bytes);
}

static const char *domain_of(import_arena *arena, pb_bytes message, uint32_t number) {
    const char *domain = text_of(arena, message, number);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static void *make_list(import_arena *arena, int64_t count, size_t size) {
    if (count >= 0 && count <= MOST_ENTRIES) return arena_allocate(arena, (size_t)count, size);
    damaged(arena, "a list");
    return NULL;
}

/* Room for every occurrence of a field. */
static void *list_for(import_arena *arena, pb_bytes message, uint32_t number, size_t size) {
    return make_list(arena, (int64_t)pb_count(message, number), size);
}

static const char **decode_texts(import_arena *arena, pb_bytes message, uint32_t number,
                                 int *count) {
    const char **texts = list_for(arena, message, number, sizeof *texts);
    for (pb_field field; texts && pb_next(&message, &field);)
        if (field.number == number) texts[(*count)++] = arena_text(arena, field.bytes);
    return texts;
}

static void decode_numbers(import_arena *arena, onnx_attribute *attribute) {
    bool is_float = attribute->type == ONNX_FLOATS;
    pb_numbers numbers = pb_numbers_of(attribute->encoded, value_fields[attribute->type],
                                       is_float ? PB_FIXED32 : PB_VARINT);
    void *list = make_list(arena, pb_count_numbers(numbers), sizeof(int64_t));
    for (uint64_t bits; list && pb_next_number(&numbers, &bits); attribute->count++) {
        if (is_float)
            ((double *)list)[attribute->count] = pb_float(bits);
        else
            ((int64_t *)list)[attribute->count] = (int64_t)bits;
    }
    if (is_float)
        attribute->as.floats = list;
    else
        attribute->as.ints = list;
}

/* The last of each field of an attribute, by its number. One pass finds them all, since a list may
 * be millions of fields. False at damage. */
enum { ATTRIBUTE_FIELDS = 23 };
static bool last_fields(pb_bytes message, pb_field *fields) {
    memset(fields, 0, ATTRIBUTE_FIELDS * sizeof *fields);
    for (pb_field field; pb_next(&message, &field);)
        if (field.number < ATTRIBUTE_FIELDS) fields[field.number] = field;
    return message.size == 0;
}

/* Early files leave the type out, and the field that is present tells it. 0 is any other type. */
static onnx_attribute_type attribute_type(const pb_field *fields) {
    uint64_t type = fields[ATTRIBUTE_TYPE].bits;
    for (uint64_t other = 1; type == 0 && other < ATTRIBUTE_TYPES; other++)
        if (fields[value_fields[other]].number) type = other;
    return type < ATTRIBUTE_TYPES && value_fields[type] ? (onnx_attribute_type)type : 0;
}

static bool decode_attribute(import_arena *arena, pb_bytes message, onnx_attribute *attribute,
                             int depth) {
    pb_field fields[ATTRIBUTE_FIELDS];
    if (!last_fields(message, fields)) return damaged(arena, "an attribute");
    attribute->encoded = message;
    attribute->name = arena_text(arena, fields[ATTRIBUTE_NAME].bytes);
    const char *reference = arena_text(arena, fields[ATTRIBUTE_REFERENCE].bytes);
    if (*reference) {
        attribute->reference = reference;
        return true;
    }
    attribute->type = attribute_type(fields);
    uint32_t number = value_fields[attribute->type];
    pb_field value = fields[number];
    switch (attribute->type) {
    case ONNX_FLOAT: attribute->as.real = pb_float(value.bits); break;
    case ONNX_INT: attribute->as.integer = (int64_t)value.bits; break;
    case ONNX_STRING: attribute->as.string = arena_text(arena, value.bytes); break;
    case ONNX_FLOATS:
    case ONNX_INTS: decode_numbers(arena, attribute); break;
    case ONNX_STRINGS:
        attribute->as.strings = decode_texts(arena, message, number, &attribute->count);
        break;
    case ONNX_GRAPH:
        attribute->as.graph = arena_allocate(arena, 1, sizeof(onnx_graph));
        return attribute->as.graph &&
               decode_graph(arena, value.bytes, attribute->as.graph, depth + 1);
    default: attribute->as.message = value.bytes;
    }
    return succeeded(arena);
}

static onnx_attribute *decode_attributes(import_arena *arena, pb_bytes message, uint32_t number,
                                         int *count, int depth) {
    onnx_attribute *list = list_for(arena, message, number, sizeof *list);
    for (pb_field field; list && pb_next(&message, &field);)
        if (field.number == number &&
            !decode_attribute(arena, field.bytes, &list[(*count)++], depth))
            return NULL;
    return list;
}

static bool holds_graph(pb_bytes node) {
    for (pb_field field, fields[ATTRIBUTE_FIELDS]; pb_next(&node, &field);)
        if (field.number == NODE_ATTRIBUTES && last_fields(field.bytes, fields) &&
            attribute_type(fields) == ONNX_GRAPH)
            return true;
    return false;
}

static bool decode_node(import_arena *arena, pb_bytes message, onnx_node_proto *node, int depth) {
    if (!pb_is_whole(message)) return damaged(arena, "a node");
    *node = (onnx_node_proto){.name = text_of(arena, message, NODE_NAME),
                              .op_type = text_of(arena, message, NODE_OP_TYPE),
                              .domain = domain_of(arena, message, NODE_DOMAIN),
                              .overload = text_of(arena, message, NODE_OVERLOAD)};
    node->inputs = decode_texts(arena, message, NODE_INPUTS, &node->input_count);
    node->outputs = decode_texts(arena, message, NODE_OUTPUTS, &node->output_count);
    if (depth >= ONNX_MAX_DEPTH && holds_graph(message))
        tn_fail(arena->s, TN_ERROR_FORMAT, "node '%s' (%s): subgraphs nest more than %d deep",
                onnx_label(arena, node), node->op_type, ONNX_MAX_DEPTH);
    if (!succeeded(arena)) return false;
    node->attributes =
        decode_attributes(arena, message, NODE_ATTRIBUTES, &node->attribute_count, depth);
    return succeeded(arena);
}

bool onnx_decode_node(import_arena *arena, pb_bytes message, onnx_node_proto *node) {
    return decode_node(arena, message, node, 0);
}

static bool decode_nodes(import_arena *arena, pb_bytes message, uint32_t number, onnx_graph *graph,
                         int depth) {
    size_t count = pb_count(message, number);
    if (count > MOST_NODES)
        return !tn_fail(arena->s, TN_ERROR_FORMAT, "a graph has %zu nodes, and the limit is %d",
                        count, MOST_NODES);
    graph->nodes = make_list(arena, (int64_t)count, sizeof *graph->nodes);
    for (pb_field field; succeeded(arena) && pb_next(&message, &field);)
        if (field.number == number)
            decode_node(arena, field.bytes, &graph->nodes[graph->node_count++], depth);
    return succeeded(arena);
}

/* A graph's inputs and outputs are ValueInfoProtos; a function's are bare names. */
static onnx_value *decode_values(import_arena *arena, pb_bytes message, uint32_t number, bool typed,
                                 int *count) {
    onnx_value *values = list_for(arena, message, number, sizeof *values);
    for (pb_field field; values && pb_next(&message, &field);) {
        if (field.number != number) continue;
        onnx_value *value = &values[(*count)++];
        if (typed && !pb_is_whole(field.bytes)) damaged(arena, "an input or output");
        value->name =
            arena_text(arena, typed ? pb_last(field.bytes, VALUE_NAME).bytes : field.bytes);
        if (typed) value->message = pb_last(field.bytes, VALUE_TYPE).bytes;
    }
    return values;
}

static bool decode_graph(import_arena *arena, pb_bytes message, onnx_graph *graph, int depth) {
    if (!pb_is_whole(message)) return damaged(arena, "a graph");
    graph->inputs = decode_values(arena, message, GRAPH_INPUTS, true, &graph->input_count);
    graph->outputs = decode_values(arena, message, GRAPH_OUTPUTS, true, &graph->output_count);
    size_t count = pb_count(message, GRAPH_DENSE) + pb_count(message, GRAPH_SPARSE);
    graph->initializers = make_list(arena, (int64_t)count, sizeof(onnx_value));
    pb_bytes rest = message;
    for (pb_field field; graph->initializers && pb_next(&rest, &field);) {
        bool is_sparse = field.number == GRAPH_SPARSE;
        if (is_sparse || field.number == GRAPH_DENSE)
            graph->initializers[graph->initializer_count++] =
                (onnx_value){arena_text(arena, onnx_tensor_name(field.bytes, is_sparse)),
                             field.bytes, is_sparse};
    }
    return decode_nodes(arena, message, GRAPH_NODES, graph, depth);
}

static int default_opset(pb_bytes message, uint32_t number) {
    uint64_t version = 0;
    for (pb_field field; pb_next(&message, &field);) {
        if (field.number != number) continue;
        pb_bytes domain = pb_last(field.bytes, OPSET_DOMAIN).bytes;
        if (domain.size == 0 || pb_equals(domain, "ai.onnx"))
            version = pb_last(field.bytes, OPSET_VERSION).bits;
    }
    return version > INT32_MAX ? INT32_MAX : (int)version;
}

/* Counts the references to a function's attributes, and adds them to `names` if there is one. */
static size_t find_references(const onnx_graph *graph, name_table *names) {
    size_t count = 0;
    for (int i = 0; i < graph->node_count; i++)
        for (int k = 0; k < graph->nodes[i].attribute_count; k++) {
            const onnx_attribute *attribute = &graph->nodes[i].attributes[k];
            if (attribute->type == ONNX_GRAPH) count += find_references(attribute->as.graph, names);
            if (attribute->reference && names) names_add(names, attribute->reference);
            count += attribute->reference != NULL;
        }
    return count;
}

static bool list_parameters(import_arena *arena, pb_bytes message, onnx_function *function) {
    int count = 0;
    const char **declared = decode_texts(arena, message, FUNCTION_ATTRIBUTES, &count);
    size_t room = (size_t)count + function->default_count + find_references(&function->body, NULL);
    if (!declared || !names_init(arena, &function->parameters, room)) return false;
    for (int i = 0; i < count; i++) names_add(&function->parameters, declared[i]);
    for (int i = 0; i < function->default_count; i++)
        names_add(&function->parameters, function->defaults[i].name);
    find_references(&function->body, &function->parameters);
    return true;
}

static bool decode_function(import_arena *arena, pb_bytes message, onnx_function *function) {
    if (!pb_is_whole(message)) return damaged(arena, "a function");
    onnx_graph *body = &function->body;
    function->key = onnx_function_key(arena, domain_of(arena, message, FUNCTION_DOMAIN),
                                      text_of(arena, message, FUNCTION_NAME),
                                      text_of(arena, message, FUNCTION_OVERLOAD));
    function->opset = default_opset(message, FUNCTION_OPSETS);
    function->defaults =
        decode_attributes(arena, message, FUNCTION_DEFAULTS, &function->default_count, 0);
    body->inputs = decode_values(arena, message, FUNCTION_INPUTS, false, &body->input_count);
    body->outputs = decode_values(arena, message, FUNCTION_OUTPUTS, false, &body->output_count);
    return decode_nodes(arena, message, FUNCTION_NODES, body, 0) &&
           list_parameters(arena, message, function);
}

bool onnx_decode_model(import_arena *arena, pb_bytes message, onnx_model *model) {
    if (!pb_is_whole(message)) return damaged(arena, "the file");
    pb_field graph = pb_last(message, MODEL_GRAPH);
    if (graph.wire != PB_BYTES) {
        tn_fail(arena->s, TN_ERROR_FORMAT, "not a whole ONNX model: it has no graph");
        return false;
    }
    *model = (onnx_model){.opset = default_opset(message, MODEL_OPSETS)};
    uint64_t ir_version = pb_last(message, MODEL_IR_VERSION).bits;
    if (!model->opset && (ir_version == 1 || ir_version == 2))
        model->opset = 1; /* no imports yet */
    model->functions = list_for(arena, message, MODEL_FUNCTIONS, sizeof *model->functions);
    for (pb_field field; succeeded(arena) && pb_next(&message, &field);)
        if (field.number == MODEL_FUNCTIONS)
            decode_function(arena, field.bytes, &model->functions[model->function_count++]);
    return succeeded(arena) && decode_graph(arena, graph.bytes, &model->graph, 0);
}

static void decode_shape(import_arena *arena, pb_bytes message, onnx_type *type) {
    if (!pb_is_whole(message)) damaged(arena, "a shape");
    if (pb_count(message, SHAPE_DIMS) > TN_MAX_RANK) {
        type->refusal = "a tensor of more than 16 dimensions";
        return;
    }
    type->shape.rank = 0;
    for (pb_field field; pb_next(&message, &field);) {
        if (field.number != SHAPE_DIMS) continue;
        pb_field size = pb_last(field.bytes, DIM_VALUE);
        const char *name = text_of(arena, field.bytes, DIM_NAME);
        bool is_known = size.number && size.bits <= INT64_MAX; /* some exporters write -1 */
        if (strcmp(text_of(arena, field.bytes, DIM_DENOTATION), "DATA_CHANNEL") == 0)
            type->channel_dims |= 1U << type->shape.rank;
        type->dim_names[type->shape.rank] = *name && !is_known ? name : NULL;
        type->shape.size[type->shape.rank++] = is_known ? (int64_t)size.bits : TN_UNKNOWN;
    }
}

/* Steps into an optional's or a sequence's element type, if `message` is of that kind. */
static bool unwrap(pb_bytes *message, uint32_t number) {
    pb_field wrapper = pb_last(*message, number);
    if (wrapper.number) *message = pb_last(wrapper.bytes, TYPE_ELEMENT).bytes;
    return wrapper.number != 0;
}

bool onnx_decode_type(import_arena *arena, pb_bytes message, onnx_type *type) {
    *type = (onnx_type){.shape.rank = TN_UNKNOWN};
    if (unwrap(&message, TYPE_OPTIONAL)) type->flags |= TN_VALUE_OPTIONAL;
    if (unwrap(&message, TYPE_SEQUENCE)) type->flags |= TN_VALUE_SEQUENCE;
    pb_field tensor = pb_last(message, TYPE_TENSOR);
    if (!pb_is_whole(message) || !pb_is_whole(tensor.bytes)) return damaged(arena, "a type");
    if (!tensor.number) {
        if (message.size) type->refusal = "a map, a sparse tensor or a nested sequence";
        return true;
    }
    type->denotation = text_of(arena, message, TYPE_DENOTATION);
    int64_t code = (int64_t)pb_last(tensor.bytes, TYPE_ELEMENT).bits;
    type->dtype = onnx_dtype_from_code(code);
    if (code && !type->dtype) type->refusal = onnx_refused_dtype(code);
    pb_field shape = pb_last(tensor.bytes, TYPE_SHAPE);
    if (shape.number && !(type->flags & TN_VALUE_SEQUENCE)) decode_shape(arena, shape.bytes, type);
    return succeeded(arena);
}

static const char *join(import_arena *arena, const char *first, char between, const char *second) {
    if (!*first || !*second) return *first ? first : second;
    size_t size = strlen(first) + strlen(second) + 2;
    char *text = arena_allocate(arena, size, 1);
    if (!text) return "";
    snprintf(text, size, "%s%c%s", first, between, second);
    return text;
}

const char *onnx_function_key(import_arena *arena, const char *domain, const char *name,
                              const char *overload) {
    return join(arena, join(arena, domain, '.', name), ':', overload);
}

const char *onnx_rank_key(import_arena *arena, const char *output) {
    return join(arena, ONNX_RANK_KEY, ':', output);
}

const char *onnx_label(import_arena *arena, const onnx_node_proto *node) {
    if (*node->name) return node->name;
    return join(arena, node->op_type, ':', node->output_count ? node->outputs[0] : "");
}
