/* Moving blocks of space into the channels or the batch, and back. */
#include "plugins/savedmodel/node.h"

/* Splits a dimension into [size / factor, factor] or, with `is_outer`, the other way round. */
static tn_tensor *split_dim(tn_scope *s, tn_tensor *x, int dim, int64_t factor, bool is_outer) {
    tn_tensor *known = INTS(s, factor), *rest = tn_trunc_divide(s, size_along(s, x, dim), known);
    return APPLY(s, "reshape", x,
                 JOIN(s, sizes_of(s, x, 0, dim), is_outer ? known : rest, is_outer ? rest : known,
                      sizes_of(s, x, dim + 1, INT64_MAX)));
}

static int64_t block_size(const tf_node *n) {
    int64_t size = tf_int(n, "block_size", 0);
    if (size < 1) tn_fail(n->s, TN_ERROR_FORMAT, "block_size must be positive");
    return size;
}

static tn_tensor *channels_last(const tf_node *n) {
    tn_tensor *x = tf_ensure_shape(n->s, n->inputs[0], unknown_shape(4));
    return tf_has_channels_last(n) ? x : tn_permute(n->s, x, TN_DIMS(0, 2, 3, 1));
}

static void give_in_format(tf_node *n, tn_tensor *y) {
    n->outputs[0] = tf_has_channels_last(n) ? y : tn_permute(n->s, y, TN_DIMS(0, 3, 1, 2));
}

static void depth_to_space(tf_node *n) {
    tn_scope *s = n->s;
    int64_t size = block_size(n);
    tn_tensor *x = split_dim(s, split_dim(s, channels_last(n), 3, size, true), 4, size, true);
    x = tn_permute(s, x, TN_DIMS(0, 1, 3, 2, 4, 5));
    give_in_format(n, tn_flatten(s, tn_flatten(s, x, 3, 4), 1, 2));
}

static void space_to_depth(tf_node *n) {
    tn_scope *s = n->s;
    int64_t size = block_size(n);
    tn_tensor *x = split_dim(s, split_dim(s, channels_last(n), 2, size, false), 1, size, false);
    give_in_format(n, tn_flatten(s, tn_permute(s, x, TN_DIMS(0, 1, 3, 2, 4, 5)), 3, 5));
}

/* The blocks' sizes, and the third input's [blocks, 2] as pads of every dimension. */
static tn_tensor *read_blocks(tf_node *n, tn_dims *blocks) {
    static const int64_t zeros[TN_MAX_RANK];
    tn_scope *s = n->s;
    int rank = tn_ndim(n->inputs[0]);
    if (rank == TN_UNKNOWN || !tf_known_ints(n, 1, blocks)) {
        tf_defer(n, rank);
        return NULL;
    }
    bool is_valid = blocks->rank < rank;
    for (int i = 0; i < blocks->rank; i++) is_valid &= blocks->size[i] > 0;
    if (!is_valid) {
        tn_fail(s, TN_ERROR_SHAPE, "blocks of %s do not suit %d dimensions",
                tn_dims_text(blocks).text, rank);
        return NULL;
    }
    tn_tensor *batch = INTS(s, 0), *rest = tn_ints(s, zeros, rank - 1 - blocks->rank);
    tn_tensor *pairs = tf_index(n, 2);
    return JOIN(s, batch, tn_select(s, pairs, 1, 0), rest, batch, tn_select(s, pairs, 1, 1), rest);
}

static void space_to_batch(tf_node *n) {
    tn_scope *s = n->s;
    tn_dims blocks;
    tn_tensor *pads = read_blocks(n, &blocks);
    if (!pads) return;
    tn_tensor *x = APPLY(s, "pad", n->inputs[0], pads);
    for (int i = 0; i < blocks.rank; i++)
        x = tn_movedim(s, split_dim(s, x, 2 * i + 1, blocks.size[i], false), 2 * i + 2, i);
    n->outputs[0] = tn_flatten(s, x, 0, blocks.rank);
}

static void batch_to_space(tf_node *n) {
    tn_scope *s = n->s;
    tn_dims blocks;
    tn_tensor *crops = read_blocks(n, &blocks), *x = n->inputs[0];
    if (!crops) return;
    for (int i = 0; i < blocks.rank; i++) {
        x = tn_movedim(s, split_dim(s, x, 0, blocks.size[i], true), 0, i + 2);
        x = tn_flatten(s, x, i + 1, i + 2);
    }
    n->outputs[0] = APPLY(s, "pad", x, tn_neg(s, crops));
}

const tf_translator tf_blocks_translators[] = {
    TRANSLATE("DepthToSpace", depth_to_space, 1, .attributes = "block_size data_format"),
    TRANSLATE("SpaceToDepth", space_to_depth, 1, .attributes = "block_size data_format"),
    TRANSLATE("SpaceToBatchND", space_to_batch, 3),
    TRANSLATE("BatchToSpaceND", batch_to_space, 3),
    {0},
};
