/* Runs a node of another domain as the operator that a plugin has for it. */
#include <string.h>

#include "plugins/onnx/import.h"
#include "plugins/protobuf/writer.h"

/* Each with its terminator, end to end. */
static tn_attr joined_strings(tn_scope *s, const onnx_attribute *from) {
    pb_writer all = {.s = s};
    for (int i = 0; i < from->count; i++) {
        const char *text = from->as.strings[i];
        pb_put_raw(&all, (pb_bytes){(const uint8_t *)text, strlen(text) + 1});
    }
    if (all.size > INT32_MAX) tn_fail(s, TN_ERROR_UNSUPPORTED, "'%s' is too long", from->name);
    return tn_attr_bytes(from->name, all.data, (int)all.size);
}

static tn_attr convert_attribute(tn_scope *s, const onnx_attribute *from) {
    switch (from->type) {
    case ONNX_INT: return tn_attr_int(from->name, from->as.integer);
    case ONNX_FLOAT: return tn_attr_float(from->name, from->as.real);
    case ONNX_STRING: return tn_attr_string(from->name, from->as.string);
    case ONNX_INTS: return tn_attr_ints(from->name, from->as.ints, from->count);
    case ONNX_FLOATS: return tn_attr_floats(from->name, from->as.floats, from->count);
    case ONNX_STRINGS: return joined_strings(s, from);
    default:
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "attribute '%s' is not a number, a string or a list of either", from->name);
        return (tn_attr){0};
    }
}

/* The place of the operator's optional input that has the name of this tensor attribute, or -1. */
static int input_for(const tn_op_def *op, const onnx_attribute *attribute) {
    char marked[64];
    snprintf(marked, sizeof marked, "%s?", attribute->name);
    int place = attribute->type == ONNX_TENSOR ? position_among(marked, op->inputs) : -1;
    return place < ONNX_FIXED_SLOTS ? place : -1;
}

static void call_foreign(onnx_node *n) {
    const tn_op_def *op = tn_op_definition(n->data);
    size_t slots = (size_t)n->input_count + ONNX_FIXED_SLOTS;
    tn_tensor **inputs = tn_scope_alloc(n->s, slots, sizeof *inputs);
    tn_attr *attrs = tn_scope_alloc(n->s, (size_t)n->attribute_count + 1, sizeof *attrs);
    if (onnx_failed(n)) return;
    memcpy(inputs, n->inputs, slots * sizeof *inputs);
    int input_count = n->input_count, attr_count = 0;
    for (int i = 0; i < n->attribute_count && !onnx_failed(n); i++) {
        const onnx_attribute *attribute = &n->attributes[i];
        int place = input_for(op, attribute);
        if (place < 0)
            attrs[attr_count++] = convert_attribute(n->s, attribute);
        else if (onnx_is_attribute(n, attribute->name, place))
            inputs[place] = onnx_tensor(n, attribute->name);
        if (place >= input_count) input_count = place + 1;
    }

    /* ONNX lets a node leave out the last of its outputs. */
    int count = op->output_count;
    if (count < n->output_count || count > n->output_count + ONNX_FIXED_SLOTS)
        count = n->output_count;
    tn_call(n->s, n->data, inputs, input_count, attrs, attr_count, n->outputs, count);
}

/* The operator itself refuses the attributes that it does not have. */
const onnx_translator onnx_foreign_translator = {"", call_foreign, 0, ONNX_ANY_COUNT, NULL, NULL};
