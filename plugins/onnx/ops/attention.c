/* Attention and FlexAttention. */
#include <inttypes.h>
#include <math.h>

#include "plugins/onnx/import.h"
#include "plugins/onnx/ops/heads.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, VALID_LENGTHS };

/* Whether the number of heads and their size are known; fails on a rank but 3 or 4. */
static bool knows_heads(const onnx_node *n, tn_tensor *x) {
    int rank = tn_ndim(x);
    if (rank != TN_UNKNOWN && rank != 3 && rank != 4)
        tn_fail(n->s, TN_ERROR_SHAPE, "an input has %d dimensions, and must have 3 or 4", rank);
    return (rank == 3 || (rank == 4 && tn_size(x, 1) != TN_UNKNOWN)) &&
           tn_size(x, -1) != TN_UNKNOWN;
}

/* An input as [B, heads, S, D], after its past if it has one. */
static tn_tensor *heads_first(const onnx_node *n, int input, tn_tensor *past) {
    tn_tensor *x = n->inputs[input];
    const char *heads = input == QUERY ? "q_num_heads" : "kv_num_heads";
    int64_t stated = onnx_int(n, heads, 0); /* PyTorch writes 0 beside inputs that have heads */
    if (tn_ndim(x) == 3)
        x = tn_transpose(n->s, onnx_split_heads(n->s, x, onnx_head_count(n, heads)), 1, 2);
    else if (stated != 0 && stated != tn_size(x, 1))
        tn_fail(n->s, TN_ERROR_SHAPE, "%s is not the %" PRId64 " heads of input %d", heads,
                tn_size(x, 1), input);
    return past == TN_NONE ? x : tn_cat(n->s, INPUTS(past, x), 2);
}

/* From opset 24 a mask may cover only the first keys, and hides the rest. */
static tn_tensor *given_mask(const onnx_node *n, tn_tensor *key) {
    tn_scope *s = n->s;
    tn_tensor *mask = n->inputs[MASK];
    if (mask == TN_NONE) return mask;
    bool is_bool = tn_dtype_of(mask) == TN_BOOL;
    if (!is_bool) mask = cast_to(s, mask, tn_dtype_of(key));
    int rank = tn_ndim(mask);
    if (n->opset < 24 || rank < 1 ||
        (tn_size(mask, -1) == tn_size(key, 2) && tn_size(key, 2) != TN_UNKNOWN))
        return mask;
    static const int64_t zeros[2 * TN_MAX_RANK];
    tn_tensor *missing = tn_relu(s, tn_sub(s, size_along(s, key, 2), size_along(s, mask, -1)));
    return APPLY(s, "pad", mask, JOIN(s, tn_ints(s, zeros, 2 * rank - 1), missing),
                 tn_scalar(s, is_bool ? 0 : -INFINITY, tn_dtype_of(mask)));
}

/* How far a query sees to one side of its own position; -1 for no limit. */
static int64_t window_size(const onnx_node *n, const char *name) {
    int64_t size = onnx_int(n, name, -1);
    if (size < -1)
        tn_fail(n->s, TN_ERROR_FORMAT, "%s is %" PRId64 ", and must be -1 or more", name, size);
    return size;
}

/* Each query's position among the keys, as [queries, 1] or [B, 1, queries, 1]. The queries follow
 * the past, or are the last of the valid keys. */
static tn_tensor *query_positions(const onnx_node *n, tn_tensor *query) {
    tn_scope *s = n->s;
    tn_tensor *count = size_along(s, query, 2);
    tn_tensor *positions = tn_unsqueeze(s, count_to(s, count), 1);
    if (onnx_given(n, PAST_KEY)) return tn_add(s, positions, size_along(s, n->inputs[PAST_KEY], 2));
    if (!onnx_given(n, VALID_LENGTHS)) return positions;
    return tn_add(s, positions, append_dims(s, tn_sub(s, n->inputs[VALID_LENGTHS], count), 3));
}

static tn_tensor *whole_mask(const onnx_node *n, tn_tensor *query, tn_tensor *key, bool is_causal) {
    tn_scope *s = n->s;
    tn_tensor *mask = given_mask(n, key);
    int64_t left = window_size(n, "left_window_size"), right = window_size(n, "right_window_size");
    if (is_causal) right = 0;
    if (left < 0 && right < 0 && !onnx_given(n, VALID_LENGTHS)) return mask;
    tn_tensor *keys = count_to(s, size_along(s, key, 2));
    tn_tensor *ahead = tn_sub(s, keys, query_positions(n, query));
    if (left >= 0) mask = onnx_narrow_mask(s, mask, tn_ge(s, ahead, tn_int(s, -left)));
    if (right >= 0) mask = onnx_narrow_mask(s, mask, tn_le(s, ahead, tn_int(s, right)));
    if (onnx_given(n, VALID_LENGTHS))
        mask =
            onnx_narrow_mask(s, mask, tn_lt(s, keys, append_dims(s, n->inputs[VALID_LENGTHS], 3)));
    return mask;
}

/* Repeats each head until there are as many as the query has. */
static tn_tensor *shared_heads(tn_scope *s, tn_tensor *x, tn_tensor *query) {
    int64_t heads = tn_size(x, 1), wanted = tn_size(query, 1);
    if (heads == wanted || heads < 2) return x;
    if (wanted % heads != 0)
        tn_fail(s, TN_ERROR_SHAPE, "the query's %" PRId64 " heads are no multiple of %" PRId64,
                wanted, heads);
    return tn_flatten(
        s, tn_expand(s, tn_unsqueeze(s, x, 2), TN_DIMS(-1, -1, wanted / heads, -1, -1)), 1, 2);
}

/* The dtype of the softmax, if it is neither the inputs' nor the f32 in which our operator works
 * on narrower ones; else TN_DTYPE_DEFAULT. */
static tn_dtype unusual_precision(const onnx_node *n) {
    tn_dtype own = tn_dtype_of(n->inputs[QUERY]);
    tn_dtype asked = onnx_precision(n, "softmax_precision", own);
    return asked == own || (asked == TN_F32 && own != TN_F64) ? TN_DTYPE_DEFAULT : asked;
}

/* For a node that caps the scores, gives them as an output, or has an unusual precision. */
static tn_tensor *attend_in_steps(onnx_node *n, tn_tensor *query, tn_tensor *key, tn_tensor *value,
                                  double scale) {
    tn_scope *s = n->s;
    tn_tensor *mask = whole_mask(n, query, key, onnx_int(n, "is_causal", 0)), *stages[4];
    stages[0] = tn_matmul(s, tn_mul(s, widened(s, query), tn_float(s, scale)),
                          tn_transpose(s, widened(s, key), 2, 3));
    stages[1] = onnx_capped(n, stages[0]);
    stages[2] = mask == TN_NONE                ? stages[1]
                : tn_dtype_of(mask) == TN_BOOL ? onnx_narrow_mask(s, stages[1], mask)
                                               : tn_add(s, stages[1], mask);
    stages[3] = tn_softmax(s, cast_to(s, stages[2], unusual_precision(n)), -1);
    stages[3] = onnx_unless_blind(s, cast_to(s, stages[3], tn_dtype_of(stages[2])), mask);
    int64_t stage = onnx_int(n, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage > 3)
        tn_fail(s, TN_ERROR_FORMAT, "qk_matmul_output_mode is %" PRId64 ", not 0 to 3", stage);
    else
        n->outputs[3] = cast_to(s, stages[stage], tn_dtype_of(query));
    return tn_matmul(s, stages[3], widened(s, value));
}

static void attention(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    tn_dtype dtype = tn_dtype_of(in[QUERY]);
    if (onnx_given(n, PAST_KEY) != onnx_given(n, PAST_VALUE))
        tn_fail(s, TN_ERROR_FORMAT, "past_key and past_value must be given together");
    if (!knows_heads(n, in[QUERY]) || !knows_heads(n, in[KEY]) || !knows_heads(n, in[VALUE]) ||
        !knows_rank(in[MASK])) {
        tn_dims four = unknown_shape(4);
        onnx_defer_as(n,
                      (tn_promise[]){{dtype, unknown_shape(tn_ndim(in[QUERY]))},
                                     {dtype, four},
                                     {tn_dtype_of(in[VALUE]), four},
                                     {dtype, four}},
                      4);
        return;
    }
    tn_tensor *query = heads_first(n, QUERY, TN_NONE);
    n->outputs[1] = heads_first(n, KEY, in[PAST_KEY]);
    n->outputs[2] = heads_first(n, VALUE, in[PAST_VALUE]);
    tn_tensor *key = shared_heads(s, n->outputs[1], query), *y;
    tn_tensor *value = shared_heads(s, cast_to(s, n->outputs[2], dtype), query);
    double scale = onnx_float(n, "scale", 1 / sqrt((double)tn_size(query, 3)));
    if (onnx_wants(n, 3) || onnx_float(n, "softcap", 0) > 0 || unusual_precision(n)) {
        y = attend_in_steps(n, query, key, value, scale);
    } else {
        /* The operator's own causal mask starts at the first key. */
        bool is_causal = onnx_int(n, "is_causal", 0);
        bool is_offset = onnx_given(n, PAST_KEY) || onnx_given(n, VALID_LENGTHS);
        tn_tensor *mask = whole_mask(n, query, key, is_causal && is_offset);
        y = tn_apply(s, "scaled_dot_product_attention", INPUTS(query, key, value, mask),
                     ATTRS(tn_attr_float("scale", scale),
                           tn_attr_int("is_causal", is_causal && !is_offset)));
        /* The operator gives those zeros only while the scores are finite. */
        if (onnx_given(n, MASK) || onnx_given(n, VALID_LENGTHS)) y = onnx_unless_blind(s, y, mask);
    }
    onnx_give(n, tn_ndim(in[QUERY]) == 3 ? onnx_merge_heads(s, y) : y);
}

/* The result of a subgraph that changes the scores or the weights, if the node has it. */
static tn_tensor *modified(const onnx_node *n, const char *name, tn_tensor *x) {
    const onnx_attribute *attribute = onnx_attribute_of(n, name, ONNX_GRAPH);
    if (!attribute || onnx_failed(n)) return x;
    if (attribute->as.graph->input_count != 1 || attribute->as.graph->output_count != 1)
        tn_fail(n->s, TN_ERROR_FORMAT, "%s must have one input and one output", name);
    else
        onnx_translate_subgraph(n->s, n, attribute, &x, &x);
    return x;
}

/* It cannot be deferred with its subgraphs, so the heads are grouped by sizes of the run. */
static void flex_attention(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *query = widened(s, n->inputs[QUERY]), *key = widened(s, n->inputs[KEY]);
    tn_dtype dtype = tn_dtype_of(query), precision = onnx_precision(n, "softmax_precision", dtype);
    tn_tensor *heads = size_along(s, query, 1);
    tn_tensor *sources =
        tn_trunc_divide(s, tn_mul(s, count_to(s, heads), size_along(s, key, 1)), heads);
    tn_tensor *scale = onnx_has(n, "scale")
                           ? tn_float(s, onnx_float(n, "scale", 1))
                           : tn_rsqrt(s, cast_to(s, size_along(s, query, 3), dtype));
    key = tn_transpose(s, tn_index_select(s, key, 1, sources), 2, 3);
    tn_tensor *scores = cast_to(s, tn_mul(s, tn_matmul(s, query, key), scale), precision);
    tn_tensor *weights = tn_softmax(s, modified(n, "score_mod", scores), -1);
    tn_tensor *value = tn_index_select(s, cast_to(s, n->inputs[VALUE], dtype), 1, sources);
    onnx_give(n, tn_matmul(s, cast_to(s, modified(n, "prob_mod", weights), dtype), value));
}

const onnx_translator onnx_attention_translators[] = {
    {"Attention", attention, 3, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision",
     NULL},
    {"ai.onnx.preview.FlexAttention", flex_attention, 3, 3,
     "prob_mod scale score_mod softmax_precision", NULL},
    {0},
};
