/* Operators that read a shape, or give the same elements another one. */
#include <inttypes.h>

#include "plugins/onnx/node.h"

static void identity(onnx_node *n) { n->outputs[0] = n->inputs[0]; }

static void shape(onnx_node *n) {
    n->outputs[0] =
        onnx_has(n, "start") || onnx_has(n, "end")
            ? sizes_of(n->s, n->inputs[0], onnx_int(n, "start", 0), onnx_int(n, "end", INT64_MAX))
            : tn_shape_tensor(n->s, n->inputs[0]);
}

static void size(onnx_node *n) {
    n->outputs[0] = tn_prod(n->s, tn_shape_tensor(n->s, n->inputs[0]), TN_DIMS(), false);
}

static void reshape(onnx_node *n) {
    n->outputs[0] = tn_apply(n->s, "reshape", INPUTS(n->inputs[0], onnx_index_input(n, 1)),
                             ATTRS(tn_attr_int("zero_copies", !onnx_int(n, "allowzero", 0))));
}

static void flatten(onnx_node *n) {
    if (knows_rank(n->inputs[0]))
        n->outputs[0] = as_matrix(n->s, n->inputs[0], onnx_axis(n, 1));
    else
        onnx_defer(n, 2);
}

/* The rank after adding (sign 1) or removing (-1) as many dimensions as there are axes. */
static int changed_rank(const onnx_node *n, int sign) {
    int rank = tn_ndim(n->inputs[0]);
    int64_t count = onnx_given(n, 1) ? tn_numel(n->inputs[1]) : 0;
    if (rank == TN_UNKNOWN || count <= 0 || count > TN_MAX_RANK) return TN_UNKNOWN;
    return rank + sign * (int)count;
}

/* Unlike PyTorch's, ONNX's Squeeze insists on sizes of 1. A plan checks those that are unknown. */
static void squeeze(onnx_node *n) {
    tn_tensor *x = n->inputs[0];
    tn_dims axes, sizes = tn_shape(x);
    if (!onnx_known_axes(n, 1, &axes) || !knows_rank(x)) {
        onnx_defer(n, changed_rank(n, -1));
        return;
    }
    for (int i = 0; i < axes.rank; i++) {
        int dim = tn_wrap_dim(n->s, axes.size[i], sizes.rank);
        if (dim < 0) return;
        if (dim >= sizes.rank || (sizes.size[dim] != 1 && sizes.size[dim] != TN_UNKNOWN))
            tn_fail(n->s, TN_ERROR_SHAPE, "axis %" PRId64 " of %s does not have size 1",
                    axes.size[i], tn_dims_text(&sizes).text);
    }
    n->outputs[0] = tn_squeeze(n->s, x, onnx_distinct_axes(n->s, &axes, sizes.rank));
}

static void unsqueeze(onnx_node *n) {
    tn_dims axes;
    if (!onnx_given(n, 1)) onnx_require(n, "axes");
    if (onnx_known_axes(n, 1, &axes))
        n->outputs[0] =
            tn_apply(n->s, "unsqueeze", INPUTS(n->inputs[0]), ATTRS(dims_attr("dims", &axes)));
    else
        onnx_defer(n, changed_rank(n, 1));
}

static void transpose(onnx_node *n) {
    tn_dims order = onnx_dims(n, "perm");
    int rank = tn_ndim(n->inputs[0]);
    if (order.rank == 0 && rank == TN_UNKNOWN) {
        onnx_defer(n, rank);
        return;
    }
    if (order.rank == 0)
        for (; order.rank < rank; order.rank++) order.size[order.rank] = rank - 1 - order.rank;
    n->outputs[0] = tn_permute(n->s, n->inputs[0], order);
}

static void expand(onnx_node *n) {
    n->outputs[0] = tn_apply(n->s, "expand", INPUTS(n->inputs[0], onnx_index_input(n, 1)),
                             ATTRS(tn_attr_int("mutual", 1)));
}

static void tile(onnx_node *n) {
    int64_t count = tn_numel(n->inputs[1]), rank = tn_ndim(n->inputs[0]);
    if (count != TN_UNKNOWN && rank != TN_UNKNOWN && count != rank)
        tn_fail(n->s, TN_ERROR_SHAPE, "%" PRId64 " repeats do not suit %" PRId64 " dimensions",
                count, rank);
    n->outputs[0] = APPLY(n->s, "repeat", n->inputs[0], onnx_index_input(n, 1));
}

/* The sizes of an image [N, C, H, W] and of its blocks, each as a vector of one. */
typedef struct blocks {
    tn_tensor *batch, *channels, *height, *width, *side, *area;
} blocks;

static blocks read_blocks(const onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    int64_t side = onnx_require(n, "blocksize") ? onnx_int(n, "blocksize", 0) : 0;
    if (side < 1 || side > INT32_MAX) {
        tn_fail(s, TN_ERROR_ARGUMENT, "blocksize %" PRId64 " is out of range", side);
        return (blocks){0};
    }
    return (blocks){size_along(s, x, 0), size_along(s, x, 1), size_along(s, x, 2),
                    size_along(s, x, 3), INTS(s, side),       INTS(s, side * side)};
}

static void rearrange(onnx_node *n, tn_tensor *split, tn_dims order, tn_tensor *joined) {
    tn_tensor *moved = tn_permute(n->s, APPLY(n->s, "reshape", n->inputs[0], split), order);
    n->outputs[0] = APPLY(n->s, "reshape", moved, joined);
}

static void depth_to_space(onnx_node *n) {
    tn_scope *s = n->s;
    blocks b = read_blocks(n);
    tn_tensor *depth = tn_trunc_divide(s, b.channels, b.area);
    tn_tensor *joined =
        JOIN(s, b.batch, depth, tn_mul(s, b.height, b.side), tn_mul(s, b.width, b.side));
    if (onnx_choice(n, "mode", "DCR CRD"))
        rearrange(n, JOIN(s, b.batch, depth, b.side, b.side, b.height, b.width),
                  TN_DIMS(0, 1, 4, 2, 5, 3), joined);
    else
        rearrange(n, JOIN(s, b.batch, b.side, b.side, depth, b.height, b.width),
                  TN_DIMS(0, 3, 4, 1, 5, 2), joined);
}

static void space_to_depth(onnx_node *n) {
    tn_scope *s = n->s;
    blocks b = read_blocks(n);
    tn_tensor *rows = tn_trunc_divide(s, b.height, b.side);
    tn_tensor *columns = tn_trunc_divide(s, b.width, b.side);
    bool is_channel_major = onnx_choice(n, "mode", "DCR CRD");
    rearrange(n, JOIN(s, b.batch, b.channels, rows, b.side, columns, b.side),
              is_channel_major ? TN_DIMS(0, 1, 3, 5, 2, 4) : TN_DIMS(0, 3, 5, 1, 2, 4),
              JOIN(s, b.batch, tn_mul(s, b.channels, b.area), rows, columns));
}

const onnx_translator onnx_shape_translators[] = {
    {"DepthToSpace", depth_to_space, 1, 1, "blocksize mode", NULL},
    {"Expand", expand, 2, 2, "", NULL},
    {"Flatten", flatten, 1, 1, "axis", NULL},
    {"Identity", identity, 0, 1, "", NULL},
    {"MemcpyFromHost", identity, 1, 1, "", NULL},
    {"MemcpyToHost", identity, 1, 1, "", NULL},
    {"Reshape", reshape, 2, 2, "allowzero", NULL},
    {"Shape", shape, 1, 1, "end start", NULL},
    {"Size", size, 1, 1, "", NULL},
    {"SpaceToDepth", space_to_depth, 1, 1, "blocksize mode", NULL},
    {"Squeeze", squeeze, 1, 2, "axes", NULL},
    {"Tile", tile, 2, 2, "", NULL},
    {"Transpose", transpose, 1, 1, "perm", NULL},
    {"Unsqueeze", unsqueeze, 1, 2, "axes", NULL},
    {"ai.onnx.ml.ZipMap", identity, 1, 1, "classlabels_int64s classlabels_strings", NULL},
    {"com.microsoft.ExpandDims", unsqueeze, 2, 2, "", NULL},
    {0},
};
