/* What translators are made of: reading one of our nodes, and adding ONNX's. */
#include <string.h>

#include "plugins/onnx/export/export.h"

enum { NODE_ATTRIBUTE = 5 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_TYPE = 20
};

const tn_value *input_value(const translation *t, int input) {
    return input < t->node->input_count ? tn_graph_value(t->graph, t->node->inputs[input]) : NULL;
}

const tn_value *output_value(const translation *t, int output) {
    return tn_graph_value(t->graph, t->node->outputs[output]);
}

const tn_attr *attr_of(const translation *t, const char *name) {
    const tn_op_def *def = tn_op_definition(t->node->op);
    const tn_attr *given = tn_attr_find(t->node->attrs, t->node->attr_count, name);
    return given ? given : tn_attr_find(def->attrs, def->attr_count, name);
}

int64_t int_of(const translation *t, const char *name) { return attr_of(t, name)->as.integer; }

tn_dims dims_of(const translation *t, const char *name) {
    return tn_dims_of(attr_of(t, name)->count, attr_of(t, name)->as.ints);
}

bool attr_is(const translation *t, const char *name, const char *text) {
    return strcmp(attr_of(t, name)->as.string, text) == 0;
}

int rank_of(const translation *t, int input) {
    return input_value(t, input) ? input_value(t, input)->shape.rank : 0;
}

bool known_ints(const translation *t, int input, tn_dims *values) {
    const tn_value *value = input_value(t, input);
    *values = TN_DIMS();
    if (!value) return true;
    tn_tensor *list = value->constant;
    if (!list || tn_ndim(list) > 1 || tn_numel(list) > TN_MAX_RANK) return false;
    const char *elements = tn_data_ptr(list);
    for (; values->rank < tn_numel(list); values->rank++)
        memcpy(&values->size[values->rank],
               elements + values->rank * tn_strides(list).size[0] * (int64_t)sizeof(int64_t),
               sizeof(int64_t));
    return true;
}

bool knows_ranks(const translation *t) {
    for (int i = 0; i < t->node->input_count; i++)
        if (rank_of(t, i) < 0) return false;
    return true;
}

bool knows_sizes(const translation *t) {
    for (int i = 0; i < t->node->input_count; i++)
        if (input_value(t, i) && tn_dims_product(&input_value(t, i)->shape) == TN_UNKNOWN)
            return false;
    return true;
}

wire *new_wire(exporter *model) { return arena_allocate(&model->arena, 1, sizeof(wire)); }

wire *emit(translation *t, const char *op, wire *const *inputs, int count, int output_count) {
    exporter *model = t->model;
    while (count && !inputs[count - 1]) count--;
    made_node *made = arena_allocate(&model->arena, 1, sizeof *made);
    wire **wires =
        arena_allocate(&model->arena, (size_t)count + (size_t)output_count + 1, sizeof *wires);
    if (!made || !wires) return NULL;
    for (int i = 0; i < count + output_count; i++) {
        wires[i] = i < count ? inputs[i] : new_wire(model);
        if (i >= count && wires[i]) wires[i]->producer = made;
    }
    *made = (made_node){
        op,  t->node ? t->node->label : "", wires, wires + count, count, output_count, {.s = t->s},
        NULL};
    *model->last_node = made;
    model->last_node = &made->next;
    return tn_scope_status(t->s) == TN_OK ? made->outputs[0] : NULL;
}

void give_all(translation *t, wire *first) {
    for (int i = 0; i < t->node->output_count; i++) t->out[i] = sibling(first, i);
}

static pb_writer begin_attribute(const wire *w, const char *name, onnx_attribute_type type) {
    pb_writer attribute = {.s = w->producer->attributes.s};
    pb_put_string(&attribute, ATTRIBUTE_NAME, name);
    pb_put_int(&attribute, ATTRIBUTE_TYPE, type);
    return attribute;
}

static wire *end_attribute(wire *w, const pb_writer *attribute) {
    pb_put_bytes(&w->producer->attributes, NODE_ATTRIBUTE, pb_written(attribute));
    return w;
}

wire *with_int(wire *w, const char *name, int64_t value) {
    if (!w) return NULL;
    pb_writer attribute = begin_attribute(w, name, ONNX_INT);
    pb_put_int(&attribute, ATTRIBUTE_INT, value);
    return end_attribute(w, &attribute);
}

wire *with_float(wire *w, const char *name, double value) {
    if (!w) return NULL;
    pb_writer attribute = begin_attribute(w, name, ONNX_FLOAT);
    uint8_t field[5] = {ATTRIBUTE_FLOAT << 3 | PB_FIXED32};
    tn_convert(field + 1, TN_F32, &value, TN_F64, 1);
    pb_put_raw(&attribute, (pb_bytes){field, sizeof field});
    return end_attribute(w, &attribute);
}

wire *with_string(wire *w, const char *name, const char *text) {
    if (!w) return NULL;
    pb_writer attribute = begin_attribute(w, name, ONNX_STRING);
    pb_put_string(&attribute, ATTRIBUTE_STRING, text);
    return end_attribute(w, &attribute);
}

wire *with_ints(wire *w, const char *name, tn_dims values) {
    if (!w || !values.rank) return w;
    pb_writer attribute = begin_attribute(w, name, ONNX_INTS);
    for (int i = 0; i < values.rank; i++) pb_put_int(&attribute, ATTRIBUTE_INTS, values.size[i]);
    return end_attribute(w, &attribute);
}

wire *with_strings(wire *w, const char *name, const char *const *texts, int count) {
    if (!w || !count) return w;
    pb_writer attribute = begin_attribute(w, name, ONNX_STRINGS);
    for (int i = 0; i < count; i++) pb_put_string(&attribute, ATTRIBUTE_STRINGS, texts[i]);
    return end_attribute(w, &attribute);
}

wire *with_graph(wire *w, const char *name, pb_bytes graph) {
    if (!w) return NULL;
    pb_writer attribute = begin_attribute(w, name, ONNX_GRAPH);
    pb_put_bytes(&attribute, ATTRIBUTE_GRAPH, graph);
    return end_attribute(w, &attribute);
}

wire *constant(translation *t, tn_tensor *value) {
    wire *w = value ? new_wire(t->model) : NULL;
    if (w) w->constant = value;
    return w;
}

wire *scalar(translation *t, double value, tn_dtype dtype) {
    return constant(t, tn_scalar(t->s, value, dtype));
}

wire *ints(translation *t, tn_dims values) {
    return constant(t, tn_ints(t->s, values.size, values.rank));
}

wire *cast(translation *t, wire *x, tn_dtype dtype) {
    return with_int(EMIT(t, "Cast", x), "to", export_dtype_code(t->s, dtype));
}

wire *shape_part(translation *t, wire *x, int64_t first, int64_t end) {
    return with_int(with_int(EMIT(t, "Shape", x), "start", first), "end", end);
}

wire *as_scalar(translation *t, int input) {
    wire *w = t->in[input];
    return !w || rank_of(t, input) == 0 ? w : EMIT(t, "Squeeze", w);
}

wire *as_vector(translation *t, int input) {
    wire *w = t->in[input];
    if (!w || rank_of(t, input) == 1) return w;
    if (w->constant) return constant(t, tn_reshape(t->s, w->constant, TN_DIMS(-1)));
    return EMIT(t, "Reshape", w, ints(t, TN_DIMS(-1)));
}

void translate_in(translation *t, tn_dtype dtype, void (*translate)(translation *t)) {
    if (dtype != t->dtype) t->in[0] = cast(t, t->in[0], dtype);
    translate(t);
    if (dtype != t->dtype) t->out[0] = cast(t, t->out[0], t->dtype);
}

void translate_directly(translation *t) {
    give_all(t, emit(t, t->onnx_op, t->in, t->node->input_count, t->node->output_count));
}

void translate_along_dim(translation *t) {
    translate_directly(t);
    with_int(t->out[0], "axis", int_of(t, "dim"));
}
