/* Reading shapes, and regrouping, reordering and repeating dimensions. */
#include "plugins/savedmodel/node.h"

static void shapes(tf_node *n) {
    for (int i = 0; i < n->input_count && i < n->output_count; i++)
        tf_give_sizes(n, i, tn_shape_tensor(n->s, n->inputs[i]), tf_dtype(n, "out_type", TN_I32));
}

static void size(tf_node *n) {
    tn_tensor *count = tn_prod(n->s, tn_shape_tensor(n->s, n->inputs[0]), TN_DIMS(), false);
    tf_give_sizes(n, 0, count, tf_dtype(n, "out_type", TN_I32));
}

static void rank(tf_node *n) {
    tn_tensor *shape = tn_shape_tensor(n->s, n->inputs[0]);
    tf_give_sizes(n, 0, tn_select(n->s, tn_shape_tensor(n->s, shape), 0, 0), TN_I32);
}

/* An operator's shape rule is skipped for an input of unknown rank, even where `sizes`
 * tells all. */
static tn_tensor *sized(tn_scope *s, const char *op, tn_tensor *x, tn_tensor *sizes) {
    tn_tensor *y = APPLY(s, op, x, sizes);
    int64_t count = tn_numel(sizes);
    return tf_ensure_shape(s, y, unknown_shape(count <= TN_MAX_RANK ? (int)count : TN_UNKNOWN));
}

static void reshape(tf_node *n) {
    n->outputs[0] = sized(n->s, "reshape", n->inputs[0], tf_index_vector(n, 1));
}

static void broadcast_to(tf_node *n) {
    n->outputs[0] = sized(n->s, "expand", n->inputs[0], tf_index_vector(n, 1));
}

static void broadcast_shapes(tf_node *n) {
    tn_scope *s = n->s;
    tn_tensor *both =
        tn_apply(s, "expand", INPUTS(zeros_sized(s, TN_BOOL, tf_index(n, 0)), tf_index(n, 1)),
                 ATTRS(tn_attr_int("mutual", 1)));
    tf_give_sizes(n, 0, tn_shape_tensor(s, both), tn_dtype_of(n->inputs[0]));
}

static void ensure_shape(tf_node *n) {
    tn_tensor *ensured = tf_ensure_shape(n->s, n->inputs[0], tf_shape(n, "shape"));
    n->results[0] = ensured == n->inputs[0] ? n->given[0] : (tf_value){.tensor = ensured};
}

static void expand_dims(tf_node *n) {
    int axis;
    if (tf_known_axis(n, 1, TN_UNKNOWN, &axis))
        n->outputs[0] = tn_unsqueeze(n->s, n->inputs[0], axis);
    else
        tf_defer(n, knows_rank(n->inputs[0]) ? tn_ndim(n->inputs[0]) + 1 : TN_UNKNOWN);
}

/* Selecting, unlike squeezing, removes a dimension whose size is not known yet. */
static void squeeze(tf_node *n) {
    tn_tensor *x = n->inputs[0];
    tn_dims dims = tf_ints(n, "squeeze_dims"), shape = unknown_shape(tn_ndim(x));
    if (dims.rank ? !knows_rank(x) : !knows_shape(x)) {
        tf_defer(n, TN_UNKNOWN);
        return;
    }
    for (int i = 0; i < dims.rank && !tf_failed(n); i++) {
        dims.size[i] = tn_wrap_dim(n->s, dims.size[i], shape.rank);
        if (dims.size[i] >= 0) shape.size[dims.size[i]] = 1;
    }
    n->outputs[0] = tn_squeeze(n->s, tf_ensure_shape(n->s, x, shape), dims);
    if (shape.rank == 4 && dims.rank == 1 && dims.size[0] == 1)
        n->results[0].channels_first = tf_channels_first(n, 0);
}

static void transpose(tf_node *n) {
    tn_dims order;
    if (!tf_known_ints(n, 1, &order)) {
        tf_defer(n, tn_ndim(n->inputs[0]));
        return;
    }
    n->outputs[0] =
        tn_permute(n->s, tf_ensure_shape(n->s, n->inputs[0], unknown_shape(order.rank)), order);
}

static void invert_permutation(tf_node *n) { tf_give(n, tn_argsort(n->s, n->inputs[0], 0, false)); }

static void tile(tf_node *n) {
    n->outputs[0] = APPLY(n->s, "repeat", n->inputs[0], tf_index_vector(n, 1));
}

static void reverse(tf_node *n) {
    tn_dims dims;
    if (tf_known_ints(n, 1, &dims))
        n->outputs[0] = dims.rank ? tn_flip(n->s, n->inputs[0], dims) : n->inputs[0];
    else
        tf_defer(n, tn_ndim(n->inputs[0]));
}

static void reverse_sequence(tf_node *n) {
    int count = tn_ndim(n->inputs[0]);
    if (count == TN_UNKNOWN) {
        tf_defer(n, count);
        return;
    }
    int time = tn_wrap_dim(n->s, tf_int(n, "seq_dim", 0), count);
    int batch = tn_wrap_dim(n->s, tf_int(n, "batch_dim", 0), count);
    n->outputs[0] = reverse_prefixes(n->s, n->inputs[0], tf_index(n, 1), time, batch);
}

static void roll(tf_node *n) {
    tn_dims shifts, dims;
    if (tf_known_ints(n, 1, &shifts) && tf_known_ints(n, 2, &dims) && knows_rank(n->inputs[0])) {
        tn_tensor *x = n->inputs[0];
        for (int i = 0; i < dims.rank && i < shifts.rank; i++) {
            int dim = tn_wrap_dim(n->s, dims.size[i], tn_ndim(x));
            tn_tensor *length = size_along(n->s, x, dim);
            tn_tensor *places = tn_sub(n->s, count_to(n->s, length), tn_int(n->s, shifts.size[i]));
            x = tn_index_select(n->s, x, dim, tn_remainder(n->s, places, length));
        }
        n->outputs[0] = x;
    } else {
        tf_defer(n, tn_ndim(n->inputs[0]));
    }
}

const tf_translator tf_shape_translators[] = {
    TRANSLATE("Shape", shapes, 1, .attributes = "out_type"),
    TRANSLATE("ShapeN", shapes, 1, .flags = TF_VARIADIC, .attributes = "out_type"),
    TRANSLATE("VariableShape", shapes, 1, .attributes = "out_type"),
    TRANSLATE("Size", size, 1, .attributes = "out_type"),
    TRANSLATE("Rank", rank, 1),
    TRANSLATE("Reshape", reshape, 2, .flags = TF_MOVES),
    TRANSLATE("BroadcastTo", broadcast_to, 2),
    TRANSLATE("BroadcastArgs", broadcast_shapes, 2),
    TRANSLATE("EnsureShape", ensure_shape, 1, .attributes = "shape"),
    TRANSLATE("ExpandDims", expand_dims, 2, .flags = TF_MOVES),
    TRANSLATE("Squeeze", squeeze, 1, .flags = TF_MOVES, .attributes = "squeeze_dims"),
    TRANSLATE("Transpose", transpose, 2),
    TRANSLATE("InvertPermutation", invert_permutation, 1),
    TRANSLATE("Tile", tile, 2),
    TRANSLATE("ReverseV2", reverse, 2),
    TRANSLATE("ReverseSequence", reverse_sequence, 2, .attributes = "batch_dim seq_dim"),
    TRANSLATE("Roll", roll, 3),
    {0},
};
