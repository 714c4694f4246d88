/* A translator's access to its node's attributes, and to what is known of its inputs. */
#include <inttypes.h>
#include <string.h>

#include "plugins/onnx/import.h"

static const char *const type_names[] = {
    [ONNX_FLOAT] = "a float",       [ONNX_INT] = "an int",
    [ONNX_STRING] = "a string",     [ONNX_TENSOR] = "a tensor",
    [ONNX_GRAPH] = "a graph",       [ONNX_FLOATS] = "a list of floats",
    [ONNX_INTS] = "a list of ints", [ONNX_STRINGS] = "a list of strings",
    [ONNX_TYPE] = "a type",
};

bool onnx_wants(const onnx_node *n, int output) {
    return output < n->output_count && (!n->proto || *n->proto->outputs[output]);
}

static const onnx_attribute *find(const onnx_node *n, const char *name) {
    for (int i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i].name, name) == 0) return &n->attributes[i];
    return NULL;
}

const onnx_attribute *onnx_attribute_of(const onnx_node *n, const char *name,
                                        onnx_attribute_type type) {
    const onnx_attribute *attribute = find(n, name);
    if (!attribute || attribute->type == type) return attribute;
    tn_fail(n->s, TN_ERROR_FORMAT, "attribute '%s' must be %s", name, type_names[type]);
    return NULL;
}

bool onnx_check_attributes(const onnx_node *n, const char *understood) {
    for (int i = 0; i < n->attribute_count && !onnx_failed(n); i++) {
        const char *name = n->attributes[i].name;
        /* ONNX leaves names with two underscores to runtimes' own notes, and until opset 6 had a
         * hint about reusing memory. */
        if (strncmp(name, "__", 2) == 0 || strcmp(name, "consumed_inputs") == 0) continue;
        if (position_among(name, understood) < 0)
            tn_fail(n->s, TN_ERROR_UNSUPPORTED, "attribute '%s' is not supported", name);
        else if (find(n, name) != &n->attributes[i])
            tn_fail(n->s, TN_ERROR_FORMAT, "attribute '%s' is given twice", name);
    }
    return !onnx_failed(n);
}

bool onnx_is_attribute(const onnx_node *n, const char *name, int input) {
    if (onnx_has(n, name) && onnx_given(n, input))
        tn_fail(n->s, TN_ERROR_FORMAT, "attribute '%s' and input %d cannot both be given", name,
                input);
    return onnx_has(n, name);
}

bool onnx_has(const onnx_node *n, const char *name) { return find(n, name) != NULL; }

bool onnx_require(const onnx_node *n, const char *name) {
    if (!find(n, name)) tn_fail(n->s, TN_ERROR_FORMAT, "attribute '%s' is missing", name);
    return !onnx_failed(n);
}

int64_t onnx_int(const onnx_node *n, const char *name, int64_t otherwise) {
    const onnx_attribute *attribute = onnx_attribute_of(n, name, ONNX_INT);
    return attribute ? attribute->as.integer : otherwise;
}

void onnx_expect(const onnx_node *n, const char *name, int64_t only) {
    int64_t value = onnx_int(n, name, only);
    if (value != only)
        tn_fail(n->s, TN_ERROR_UNSUPPORTED, "%s=%" PRId64 " is not supported", name, value);
}

double onnx_float(const onnx_node *n, const char *name, double otherwise) {
    const onnx_attribute *attribute = onnx_attribute_of(n, name, ONNX_FLOAT);
    return attribute ? attribute->as.real : otherwise;
}

const char *onnx_string(const onnx_node *n, const char *name, const char *otherwise) {
    const onnx_attribute *attribute = onnx_attribute_of(n, name, ONNX_STRING);
    return attribute ? attribute->as.string : otherwise;
}

tn_dtype onnx_dtype(const onnx_node *n, const char *name, tn_dtype otherwise) {
    int64_t code = onnx_int(n, name, 0);
    tn_dtype dtype = onnx_dtype_from_code(code);
    if (code && !dtype)
        tn_fail(n->s, TN_ERROR_UNSUPPORTED, "%s=%" PRId64 ": %s is not supported", name, code,
                onnx_refused_dtype(code));
    return dtype ? dtype : otherwise;
}

tn_dtype onnx_precision(const onnx_node *n, const char *name, tn_dtype otherwise) {
    tn_dtype dtype = onnx_dtype(n, name, otherwise);
    if (dtype == otherwise || tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return dtype;
    tn_fail(n->s, TN_ERROR_DTYPE, "%s is %s, and must be a float", name, tn_dtype_name(dtype));
    return otherwise;
}

tn_tensor *onnx_stashed(const onnx_node *n, tn_tensor *x) {
    bool is_double = onnx_precision(n, "stash_type", TN_F32) == TN_F64;
    return is_double && x != TN_NONE ? cast_to(n->s, x, TN_F64) : x;
}

tn_tensor *onnx_tensor(const onnx_node *n, const char *name) {
    const onnx_attribute *attribute = find(n, name);
    if (!attribute) return TN_NONE;
    bool is_sparse = attribute->type == ONNX_SPARSE_TENSOR;
    if (!n->frame) tn_fail(n->s, TN_ERROR_STATE, "a deferred node cannot read a tensor attribute");
    if (onnx_failed(n) || (!is_sparse && !onnx_attribute_of(n, name, ONNX_TENSOR))) return NULL;
    return onnx_read_tensor(n->s, &n->frame->importer->files, attribute->as.message, is_sparse);
}

int onnx_choice(const onnx_node *n, const char *name, const char *choices) {
    return choice_among(n->s, name, onnx_string(n, name, NULL), choices);
}

static const onnx_attribute *list_of(const onnx_node *n, const char *name, onnx_attribute_type type,
                                     int *count) {
    const onnx_attribute *attribute = onnx_attribute_of(n, name, type);
    *count = attribute ? attribute->count : 0;
    return attribute;
}

const int64_t *onnx_ints(const onnx_node *n, const char *name, int *count) {
    const onnx_attribute *attribute = list_of(n, name, ONNX_INTS, count);
    return attribute ? attribute->as.ints : NULL;
}

const double *onnx_floats(const onnx_node *n, const char *name, int *count) {
    const onnx_attribute *attribute = list_of(n, name, ONNX_FLOATS, count);
    return attribute ? attribute->as.floats : NULL;
}

const char *const *onnx_strings(const onnx_node *n, const char *name, int *count) {
    const onnx_attribute *attribute = list_of(n, name, ONNX_STRINGS, count);
    return attribute ? attribute->as.strings : NULL;
}

tn_dims onnx_dims(const onnx_node *n, const char *name) {
    int count;
    const int64_t *values = onnx_ints(n, name, &count);
    if (count <= TN_MAX_RANK) return tn_dims_of(count, values);
    tn_fail(n->s, TN_ERROR_UNSUPPORTED, "%s has %d values, more than %d", name, count, TN_MAX_RANK);
    return TN_DIMS();
}

bool onnx_known_dims(const onnx_node *n, int input, tn_dims *values) {
    *values = TN_DIMS();
    if (!onnx_given(n, input)) return true;
    int count = read_known(n->s, n->inputs[input], input, values->size, TN_I64, 0, TN_MAX_RANK);
    values->rank = count < 0 ? 0 : count;
    return count >= 0;
}

bool onnx_known_int(const onnx_node *n, int input, int64_t *value) {
    return !onnx_given(n, input) ||
           read_known(n->s, n->inputs[input], input, value, TN_I64, 1, 1) == 1;
}

bool onnx_known_float(const onnx_node *n, int input, double *value) {
    return !onnx_given(n, input) ||
           read_known(n->s, n->inputs[input], input, value, TN_F64, 1, 1) == 1;
}

int onnx_axis(const onnx_node *n, int otherwise) {
    int64_t axis = onnx_int(n, "axis", otherwise);
    if (axis >= -TN_MAX_RANK && axis <= TN_MAX_RANK) return (int)axis;
    tn_fail(n->s, TN_ERROR_INDEX, "axis %" PRId64 " is out of range", axis);
    return 0;
}

bool onnx_known_axes(const onnx_node *n, int input, tn_dims *axes) {
    if (!onnx_is_attribute(n, "axes", input)) return onnx_known_dims(n, input, axes);
    *axes = onnx_dims(n, "axes");
    return !onnx_failed(n);
}

tn_tensor *onnx_translate_as(const onnx_node *n, const char *op_type, tn_tensor *const *inputs,
                             int count) {
    tn_tensor **padded = tn_scope_alloc(n->s, (size_t)count + ONNX_FIXED_SLOTS, sizeof *padded);
    if (onnx_failed(n)) return NULL;
    for (int i = 0; i < count + ONNX_FIXED_SLOTS; i++) padded[i] = i < count ? inputs[i] : TN_NONE;
    onnx_node other = *n;
    other.opset = n->opset < 7 ? 7 : n->opset;
    const onnx_translator *translator = onnx_find_translator(op_type, ONNX_NEWEST_OPSET);
    other.op_type = op_type;
    other.data = translator->data;
    other.inputs = padded;
    other.input_count = count;
    other.frame = NULL; /* the model's names are not those of these inputs */
    translator->translate(&other);
    return n->outputs[0];
}

tn_dims onnx_distinct_axes(tn_scope *s, const tn_dims *axes, int rank) {
    tn_dims distinct = TN_DIMS();
    for (int i = 0; i < axes->rank; i++) {
        int64_t axis = rank > 0 ? tn_wrap_dim(s, axes->size[i], rank) : axes->size[i];
        bool is_new = true;
        for (int j = 0; j < distinct.rank; j++) is_new &= distinct.size[j] != axis;
        if (is_new) distinct.size[distinct.rank++] = axis;
    }
    return distinct;
}

void onnx_give(onnx_node *n, tn_tensor *result) {
    n->outputs[0] = cast_to(n->s, result, tn_dtype_of(n->inputs[0]));
}

tn_tensor *onnx_index_input(const onnx_node *n, int input) {
    if (!onnx_given(n, input)) return TN_NONE;
    tn_dtype dtype = tn_dtype_of(n->inputs[input]);
    if (!tn_dtype_in(dtype, TN_DTYPES_INTEGER))
        tn_fail(n->s, TN_ERROR_DTYPE, "input %d must be of integers, not of %s", input,
                tn_dtype_name(dtype));
    return cast_to(n->s, n->inputs[input], TN_I64);
}

tn_tensor *onnx_scalar_input(const onnx_node *n, int input) {
    tn_tensor *x = n->inputs[input];
    return x == TN_NONE || tn_ndim(x) == 0 ? x : tn_reshape(n->s, x, TN_DIMS());
}
