/* ONNX Runtime's MultiHeadAttention, and Attention and QAttention, which also project. */
#include "plugins/onnx/ops/heads.h"

typedef struct attention {
    tn_tensor *query, *key, *value; /* [B, heads, length, D] */
    tn_tensor *past_key, *past_value, *mask, *bias;
} attention;

/* A vector has each row's end and then perhaps each row's start. Gives bools [B, keys]. */
static tn_tensor *within_bounds(tn_scope *s, tn_tensor *bounds, tn_tensor *key) {
    tn_tensor *batch = size_along(s, key, 0), *keys = count_to(s, size_along(s, key, 2));
    tn_tensor *missing = tn_sub(s, tn_add(s, batch, batch), size_along(s, bounds, 0));
    bounds = JOIN(s, bounds, APPLY(s, "expand", tn_scalar(s, 0, tn_dtype_of(bounds)), missing));
    bounds = APPLY(s, "reshape", bounds, JOIN(s, INTS(s, 2), batch, INTS(s, 1)));
    return tn_logical_and(s, tn_lt(s, keys, tn_select(s, bounds, 0, 0)),
                          tn_ge(s, keys, tn_select(s, bounds, 0, 1)));
}

/* The mask as [B, 1, queries or 1, keys], to add. Its value is finite, so a query that it leaves no
 * key sees them all. */
static tn_tensor *padding_mask(const onnx_node *n, tn_tensor *mask, tn_tensor *key) {
    tn_scope *s = n->s;
    int rank = tn_ndim(mask);
    if (rank < 1 || rank > 3)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the mask has %d dimensions, and may have 1 to 3", rank);
    tn_tensor *visible = rank == 1 ? within_bounds(s, mask, key) : tn_gt(s, mask, tn_int(s, 0));
    if (rank < 3) visible = tn_unsqueeze(s, visible, 1);
    return tn_where(s, tn_unsqueeze(s, visible, 1), tn_scalar(s, 0, tn_dtype_of(key)),
                    tn_scalar(s, onnx_float(n, "mask_filter_value", -10000), tn_dtype_of(key)));
}

/* Gives [B, S, heads * D], and leaves the keys and values in `a` joined to their past. */
static tn_tensor *attend(const onnx_node *n, attention *a) {
    tn_scope *s = n->s;
    bool is_causal = onnx_int(n, "unidirectional", 0), has_past = a->past_key != TN_NONE;
    if (has_past) {
        a->key = tn_cat(s, INPUTS(a->past_key, a->key), 2);
        a->value = tn_cat(s, INPUTS(a->past_value, a->value), 2);
    }
    tn_tensor *mask = a->bias;
    if (a->mask != TN_NONE) {
        tn_tensor *padding = padding_mask(n, a->mask, a->key);
        mask = mask == TN_NONE ? padding : tn_add(s, mask, padding);
    }
    /* The operator's own causal mask starts at the first key. */
    if (is_causal && has_past) {
        tn_tensor *positions = tn_unsqueeze(s, count_to(s, size_along(s, a->query, 2)), 1);
        positions = tn_add(s, positions, size_along(s, a->past_key, 2));
        mask =
            onnx_narrow_mask(s, mask, tn_le(s, count_to(s, size_along(s, a->key, 2)), positions));
    }
    return onnx_merge_heads(s, tn_apply(s, "scaled_dot_product_attention",
                                        INPUTS(a->query, a->key, a->value, mask),
                                        ATTRS(tn_attr_float("scale", onnx_score_scale(n)),
                                              tn_attr_int("is_causal", is_causal && !has_past))));
}

static tn_tensor *heads_first(const onnx_node *n, tn_tensor *x) {
    return tn_transpose(n->s, onnx_split_heads(n->s, x, onnx_head_count(n, "num_heads")), 1, 2);
}

enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE };

/* Query, key or value as [B, heads, length, D]. It is [B, length, heads * D], or has that form
 * already and then takes no bias, or is packed with others as [B, length, heads, 2 or 3, D]. */
static tn_tensor *operand(const onnx_node *n, int input) {
    tn_scope *s = n->s;
    int source = tn_ndim(n->inputs[QUERY]) == 5                   ? QUERY
                 : input != QUERY && tn_ndim(n->inputs[KEY]) == 5 ? KEY
                                                                  : input;
    tn_tensor *x = n->inputs[source];
    if (x == TN_NONE) tn_fail(s, TN_ERROR_FORMAT, "input %d is missing", input);
    if (tn_ndim(x) == 4 && input != QUERY) return x;
    if (tn_ndim(x) == 5) x = tn_flatten(s, tn_select(s, x, 3, input - source), 2, 3);
    if (onnx_given(n, BIAS)) {
        tn_tensor *width = size_along(s, n->inputs[QUERY], -1);
        if (tn_ndim(n->inputs[QUERY]) == 5) width = size_along(s, x, -1);
        tn_tensor *start = tn_mul(s, width, tn_int(s, input));
        tn_tensor *end = input == VALUE ? INTS(s, INT64_MAX) : tn_add(s, start, width);
        x = tn_add(s, x, APPLY(s, "slice", n->inputs[BIAS], start, end));
    }
    return heads_first(n, x);
}

static void multi_head_attention(onnx_node *n) {
    tn_tensor *const *in = n->inputs;
    if (onnx_given(n, PAST_KEY) != onnx_given(n, PAST_VALUE))
        tn_fail(n->s, TN_ERROR_FORMAT, "past_key and past_value must be given together");
    if (!knows_rank(in[KEY]) || !knows_rank(in[VALUE]) || !knows_rank(in[MASK]) ||
        !knows_rank(in[QUERY])) {
        tn_dtype dtype = tn_dtype_of(in[QUERY]);
        tn_promise cache = {dtype, unknown_shape(4)};
        onnx_defer_as(n, (tn_promise[]){{dtype, unknown_shape(3)}, cache, cache}, 3);
        return;
    }
    attention a = {.past_key = in[PAST_KEY],
                   .past_value = in[PAST_VALUE],
                   .mask = in[MASK],
                   .bias = in[SCORE_BIAS]};
    a.query = operand(n, QUERY);
    a.key = operand(n, KEY);
    a.value = operand(n, VALUE);
    n->outputs[0] = attend(n, &a);
    n->outputs[1] = a.key;
    n->outputs[2] = a.value;
}

/* `projected` is [B, S, q + k + v], and `past` [2, B, heads, length, D]. */
static void attend_to_self(onnx_node *n, tn_tensor *projected, tn_tensor *mask, tn_tensor *past,
                           tn_tensor *bias) {
    tn_scope *s = n->s;
    onnx_expect(n, "do_rotary", 0);
    onnx_expect(n, "past_present_share_buffer", 0);
    int64_t total = knows_rank(projected) ? tn_size(projected, -1) : TN_UNKNOWN;
    if (total == TN_UNKNOWN || !knows_rank(mask)) {
        tn_dtype dtype = tn_dtype_of(projected);
        onnx_defer_as(n, (tn_promise[]){{dtype, unknown_shape(3)}, {dtype, unknown_shape(5)}}, 2);
        return;
    }
    tn_dims widths = onnx_dims(n, "qkv_hidden_sizes");
    if (widths.rank == 0) widths = TN_DIMS(total / 3, total / 3, total / 3);
    if (widths.rank != 3) tn_fail(s, TN_ERROR_FORMAT, "qkv_hidden_sizes must have 3 sizes");
    tn_list parts = tn_split_with_sizes(s, projected, widths.size, 3, -1);
    attention a = {.past_key = TN_NONE, .past_value = TN_NONE, .mask = mask, .bias = bias};
    a.query = heads_first(n, parts.items[QUERY]);
    a.key = heads_first(n, parts.items[KEY]);
    a.value = heads_first(n, parts.items[VALUE]);
    if (past != TN_NONE) {
        a.past_key = tn_select(s, past, 0, 0);
        a.past_value = tn_select(s, past, 0, 1);
    }
    n->outputs[0] = attend(n, &a);
    if (onnx_wants(n, 1)) n->outputs[1] = tn_stack(s, INPUTS(a.key, a.value), 0);
}

static void self_attention(onnx_node *n) {
    tn_tensor *const *in = n->inputs;
    tn_tensor *projected = tn_matmul(n->s, in[0], in[1]);
    if (onnx_given(n, 2)) projected = tn_add(n->s, projected, in[2]);
    attend_to_self(n, projected, in[3], in[4], in[5]);
}

static void quantized_attention(onnx_node *n) {
    enum { X, W, W_BIAS, X_SCALE, W_SCALE, X_MASK, X_ZERO, W_ZERO, PAST };
    tn_tensor *const *in = n->inputs;
    tn_tensor *projected =
        onnx_scaled_product(n->s, (tn_tensor *[]){in[X], in[W], in[X_SCALE], in[W_SCALE],
                                                  in[X_ZERO], in[W_ZERO], in[W_BIAS]});
    attend_to_self(n, projected, in[X_MASK], in[PAST], TN_NONE);
}

#define COMMON "mask_filter_value num_heads scale unidirectional"
#define PROJECTING COMMON " do_rotary past_present_share_buffer"

const onnx_translator onnx_multi_head_translators[] = {
    /* rotary_embedding_dim matters only with do_rotary. */
    {"com.microsoft.Attention", self_attention, 2, 6,
     PROJECTING " qkv_hidden_sizes rotary_embedding_dim", NULL},
    {"com.microsoft.MultiHeadAttention", multi_head_attention, 1, 8, COMMON, NULL},
    {"com.microsoft.QAttention", quantized_attention, 5, 9, PROJECTING, NULL},
    {0},
};
