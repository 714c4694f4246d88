/* Sequences and optionals. */
#include <string.h>

#include "plugins/onnx/import.h"

static void direct(onnx_node *n) {
    n->outputs[0] = tn_apply(n->s, n->data, n->inputs, n->input_count, NO_ATTRS);
}

static void sequence_empty(onnx_node *n) {
    n->outputs[0] = tn_apply(n->s, "sequence", NULL, 0,
                             ATTRS(tn_attr_int("dtype", onnx_dtype(n, "dtype", TN_F32))));
}

static void sequence_insert(onnx_node *n) {
    n->outputs[0] =
        APPLY(n->s, "sequence_insert", n->inputs[0], n->inputs[1], onnx_index_input(n, 2));
}

static void sequence_erase(onnx_node *n) {
    n->outputs[0] = APPLY(n->s, "sequence_erase", n->inputs[0], onnx_index_input(n, 1));
}

static bool made_by(const onnx_node *maker, const char *op_type) {
    return maker && strcmp(maker->op_type, op_type) == 0;
}

static bool keeps_axis(const onnx_node *split) {
    return onnx_given(split, 1) || onnx_int(split, "keepdims", 1);
}

/* Piece `position` of a SplitToSequence as a view of its input; NULL unless the piece is known to
 * be there. */
static tn_tensor *known_piece(const onnx_node *split, int64_t position) {
    tn_scope *s = split->s;
    tn_tensor *x = split->inputs[0];
    int axis = onnx_axis(split, 0);
    if (!keeps_axis(split)) return tn_select(s, x, axis, position);
    int64_t total = knows_rank(x) ? tn_size(x, axis) : TN_UNKNOWN, size = 1;
    if (total == TN_UNKNOWN || position < 0) return NULL;

    if (!onnx_given(split, 1) || tn_ndim(split->inputs[1]) == 0) {
        if (!onnx_known_int(split, 1, &size) || size < 1 || size > total ||
            position > (total - 1) / size)
            return NULL;
        int64_t start = position * size;
        return tn_narrow(s, x, axis, start, size < total - start ? size : total - start);
    }
    tn_dims sizes;
    int64_t count = tn_numel(split->inputs[1]), start = 0, sum = 0;
    if (position >= count || count > TN_MAX_RANK || !onnx_known_dims(split, 1, &sizes)) return NULL;
    for (int i = 0; i < sizes.rank; i++) {
        if (sizes.size[i] < 0 || sizes.size[i] > total - sum) return NULL;
        if (i == position) start = sum;
        sum += sizes.size[i];
    }
    return sum == total ? tn_narrow(s, x, axis, start, sizes.size[position]) : NULL;
}

/* PyTorch exports chunk and unbind as a sequence that is taken apart at once. Reaching past it to
 * its source keeps the shapes, and with them the plan's fusions. */
static void sequence_at(onnx_node *n) {
    const onnx_node *maker = onnx_producer(n, 0);
    bool is_split = made_by(maker, "SplitToSequence");
    int64_t position = 0;
    if (onnx_known_int(n, 1, &position)) {
        if (made_by(maker, "SequenceConstruct") && position >= -maker->input_count &&
            position < maker->input_count)
            n->outputs[0] = maker->inputs[position < 0 ? position + maker->input_count : position];
        else if (is_split)
            n->outputs[0] = known_piece(maker, position);
        if (n->outputs[0]) return;
    }
    int rank = is_split ? tn_ndim(maker->inputs[0]) : TN_UNKNOWN;
    if (rank > 0 && !keeps_axis(maker)) rank--;
    n->outputs[0] = tn_apply(n->s, "sequence_at", INPUTS(n->inputs[0], onnx_index_input(n, 1)),
                             ATTRS(tn_attr_int("rank", rank)));
}

static void split_to_sequence(onnx_node *n) {
    n->outputs[0] =
        tn_apply(n->s, "sequence_split", INPUTS(n->inputs[0], onnx_index_input(n, 1)),
                 ATTRS(tn_attr_int("dim", onnx_axis(n, 0)), tn_attr_int("keepdim", keeps_axis(n))));
}

static void concat_from_sequence(onnx_node *n) {
    onnx_require(n, "axis");
    n->outputs[0] = tn_apply(n->s, "sequence_cat", INPUTS(n->inputs[0]),
                             ATTRS(tn_attr_int("dim", onnx_axis(n, 0)),
                                   tn_attr_int("stack", onnx_int(n, "new_axis", 0) != 0)));
}

static void optional(onnx_node *n) {
    if (onnx_given(n, 0)) {
        n->outputs[0] = APPLY(n->s, "optional", n->inputs[0]);
        return;
    }
    const onnx_attribute *attribute = onnx_attribute_of(n, "type", ONNX_TYPE);
    import_arena arena = {.s = n->s};
    onnx_type type;
    if (!onnx_require(n, "type") || !onnx_decode_type(&arena, attribute->as.message, &type)) return;
    if (type.refusal) tn_fail(n->s, TN_ERROR_UNSUPPORTED, "%s is not supported", type.refusal);
    n->outputs[0] = tn_apply(n->s, "optional", NULL, 0,
                             ATTRS(tn_attr_int("dtype", type.dtype),
                                   tn_attr_int("sequence", (type.flags & TN_VALUE_SEQUENCE) != 0)));
}

/* A function's body asks this of an input that its caller left out. */
static void optional_has_element(onnx_node *n) {
    n->outputs[0] = onnx_given(n, 0) ? APPLY(n->s, "optional_is_set", n->inputs[0])
                                     : tn_scalar(n->s, 0, TN_BOOL);
}

const onnx_translator onnx_sequence_translators[] = {
    {"ConcatFromSequence", concat_from_sequence, 1, 1, "axis new_axis", NULL},
    {"Optional", optional, 0, 1, "type", NULL},
    {"OptionalGetElement", direct, 1, 1, "", "optional_value"},
    {"OptionalHasElement", optional_has_element, 0, 1, "", NULL},
    {"SequenceAt", sequence_at, 2, 2, "", NULL},
    {"SequenceConstruct", direct, 1, ONNX_ANY_COUNT, "", "sequence"},
    {"SequenceEmpty", sequence_empty, 0, 0, "dtype", NULL},
    {"SequenceErase", sequence_erase, 1, 2, "", NULL},
    {"SequenceInsert", sequence_insert, 2, 3, "", NULL},
    {"SequenceLength", direct, 1, 1, "", "sequence_length"},
    {"SplitToSequence", split_to_sequence, 1, 2, "axis keepdims", NULL},
    {0},
};
