/* RotaryEmbedding, the standard one and ONNX Runtime's. */
#include <inttypes.h>

#include "plugins/onnx/ops/heads.h"

/* Defers the node unless the input's rank and features, and a table's angles, are known. */
static bool waits(onnx_node *n, tn_tensor *table) {
    tn_tensor *x = n->inputs[0];
    if (knows_rank(x) && tn_ndim(x) != 3 && tn_ndim(x) != 4)
        tn_fail(n->s, TN_ERROR_SHAPE, "an input has %d dimensions, and must have 3 or 4",
                tn_ndim(x));
    bool is_known = !onnx_failed(n) && knows_rank(x) && tn_size(x, -1) != TN_UNKNOWN &&
                    knows_rank(table) && tn_size(table, -1) != TN_UNKNOWN;
    if (!is_known) onnx_defer_as(n, &(tn_promise){tn_dtype_of(x), tn_shape(x)}, 1);
    return !is_known;
}

/* [B, S] of an input that is [B, S, heads * D] or [B, heads, S, D]. */
static tn_tensor *token_sizes(tn_scope *s, tn_tensor *x) {
    return JOIN(s, size_along(s, x, 0), size_along(s, x, -2));
}

/* The tables are [positions, pairs], or without `positions` already [B, S, pairs]. */
static void rotate(onnx_node *n, int64_t heads, tn_tensor *const *tables, tn_tensor *positions) {
    tn_scope *s = n->s;
    bool is_flat = tn_ndim(n->inputs[0]) == 3;
    tn_tensor *x =
        is_flat ? onnx_split_heads(s, n->inputs[0], heads) : tn_transpose(s, n->inputs[0], 1, 2);
    int64_t head = tn_size(x, 3), width = onnx_int(n, "rotary_embedding_dim", 0);
    if (width == 0) width = head;
    if (width < 0 || width > head || width % 2)
        tn_fail(s, TN_ERROR_SHAPE, "cannot rotate %" PRId64 " of %" PRId64 " features in pairs",
                width, head);
    tn_tensor *angles[2], *tokens = token_sizes(s, n->inputs[0]);
    if (positions != TN_NONE) positions = APPLY(s, "expand", positions, tokens);
    for (int i = 0; i < 2; i++) { /* the cosines, then the sines */
        int64_t pairs = tn_size(tables[i], -1);
        if (pairs > 0 && pairs != width / 2)
            tn_fail(s, TN_ERROR_SHAPE, "a cache has %" PRId64 " angles for %" PRId64 " features",
                    pairs, width);
        angles[i] = positions == TN_NONE
                        ? APPLY(s, "expand", tables[i], JOIN(s, tokens, INTS(s, width / 2)))
                        : APPLY(s, "index_select", tables[i], positions);
    }
    x = onnx_rotate(s, x, angles, onnx_int(n, "interleaved", 0));
    n->outputs[0] = is_flat ? tn_flatten(s, x, 2, 3) : tn_transpose(s, x, 1, 2);
}

static void standard(onnx_node *n) {
    if (waits(n, n->inputs[0])) return;
    int64_t heads = tn_ndim(n->inputs[0]) == 3 ? onnx_head_count(n, "num_heads") : 1;
    rotate(n, heads, n->inputs + 1, n->inputs[3]);
}

/* The positions come second, and one number stands for the first of them. Without num_heads, a head
 * is as wide as the tables turn. */
static void contributed(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *tables[] = {n->inputs[2], n->inputs[3]};
    tn_tensor *positions = onnx_index_input(n, 1);
    onnx_expect(n, "is_packed_batching", 0);
    if (onnx_float(n, "scale", 1) != 1) tn_fail(s, TN_ERROR_UNSUPPORTED, "scale must be 1");
    if (waits(n, knows_rank(positions) ? tables[0] : positions)) return;
    int64_t pairs = tn_size(tables[0], -1), width = onnx_int(n, "rotary_embedding_dim", 0);
    int64_t heads = onnx_int(n, "num_heads", 0) ? onnx_head_count(n, "num_heads")
                    : pairs > 0                 ? tn_size(x, -1) / 2 / pairs
                                                : 0;
    if (tn_ndim(positions) < 2)
        positions =
            tn_add(s, count_to(s, size_along(s, x, -2)), tn_reshape(s, positions, TN_DIMS()));
    for (int i = 0; i < 2 && width > 0 && width / 2 < pairs; i++)
        tables[i] = tn_slice(s, tables[i], -1, 0, width / 2, 1);
    rotate(n, heads ? heads : 1, tables, positions);
}

#define ROTARY "interleaved num_heads rotary_embedding_dim"

const onnx_translator onnx_rotary_translators[] = {
    {"RotaryEmbedding", standard, 3, 4, ROTARY, NULL},
    {"com.microsoft.RotaryEmbedding", contributed, 4, 4, ROTARY " is_packed_batching scale", NULL},
    {0},
};
