/* The layers that carry a state of fixed size from call to call: LinearAttention and
 * CausalConvWithState. */
#include <inttypes.h>
#include <math.h>

#include "plugins/onnx/node.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA, INPUT_COUNT };

/* [B, T, features] as f32 [T, B, heads, rows, the rest]. */
static tn_tensor *by_step(const onnx_node *n, int input, int64_t heads, int64_t rows) {
    tn_tensor *x = n->inputs[input];
    if (x == TN_NONE) return x;
    tn_dims shape = tn_shape(x);
    if (shape.rank != 3 || shape.size[0] != tn_size(n->inputs[QUERY], 0) ||
        shape.size[1] != tn_size(n->inputs[QUERY], 1) || shape.size[2] % (heads * rows) != 0)
        tn_fail(n->s, TN_ERROR_SHAPE,
                "input %d is %s, not [B, T, %" PRId64 " * features] with the query's B and T",
                input, tn_dims_text(&shape).text, heads * rows);
    shape = TN_DIMS(shape.size[0], shape.size[1], heads, rows, shape.size[2] / heads / rows);
    return tn_transpose(n->s, tn_reshape(n->s, cast_to(n->s, x, TN_F32), shape), 0, 1);
}

/* Each head of [T, B, heads, 1, features] so many times in a row. */
static tn_tensor *repeat_heads(tn_scope *s, tn_tensor *x, int64_t times) {
    return tn_unsqueeze(s, tn_flatten(s, tn_expand(s, x, TN_DIMS(-1, -1, -1, times, -1)), 2, 3), 3);
}

/* Updates the state [B, heads, key features, value features] in place, and reads it out. */
static tn_tensor *advance(tn_scope *s, tn_tensor *const *all, int64_t t, tn_tensor *state) {
    tn_tensor *now[INPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++)
        now[i] = all[i] == TN_NONE ? TN_NONE : tn_select(s, all[i], 0, t);
    if (now[DECAY] != TN_NONE) tn_mul_(s, state, tn_transpose(s, tn_exp(s, now[DECAY]), 2, 3));
    tn_tensor *value = now[VALUE];
    if (now[BETA] != TN_NONE)
        value = tn_mul(s, now[BETA], tn_sub(s, value, tn_matmul(s, now[KEY], state)));
    tn_add_(s, state, tn_mul(s, tn_transpose(s, now[KEY], 2, 3), value));
    return tn_matmul(s, now[QUERY], state);
}

static bool check_rule(const onnx_node *n, int64_t query_heads, int64_t heads) {
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    int rule = onnx_choice(n, "update_rule", "gated_delta gated delta linear");
    bool decays = rule == GATED_DELTA || rule == GATED,
         corrects = rule == GATED_DELTA || rule == DELTA;
    int64_t value_heads = onnx_int(n, "v_num_heads", 0);
    if (decays != onnx_given(n, DECAY) || corrects != onnx_given(n, BETA))
        tn_fail(n->s, TN_ERROR_FORMAT, "this update_rule takes %s decay and %s beta",
                decays ? "a" : "no", corrects ? "a" : "no");
    if (heads < 1 || query_heads < 1 || query_heads % heads != 0)
        tn_fail(n->s, TN_ERROR_FORMAT,
                "q_num_heads=%" PRId64 " must be a positive multiple of kv_num_heads=%" PRId64,
                query_heads, heads);
    else if (value_heads && (value_heads < 0 || value_heads % heads != 0 || query_heads != heads))
        tn_fail(n->s, TN_ERROR_FORMAT,
                "v_num_heads must be a multiple of kv_num_heads, and that equal to q_num_heads");
    return !onnx_failed(n);
}

/* Always runs on real tensors, so that a long sequence is not unrolled and needs one state. */
static void linear_attention(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    int64_t query_heads = onnx_int(n, "q_num_heads", 0), heads = onnx_int(n, "kv_num_heads", 0);
    tn_dtype state_dtype = tn_dtype_of(in[onnx_given(n, PAST_STATE) ? PAST_STATE : QUERY]);
    if (!check_rule(n, query_heads, heads) || tn_is_recording(s)) {
        onnx_defer_as(n,
                      (tn_promise[]){{tn_dtype_of(in[QUERY]), unknown_shape(3)},
                                     {state_dtype, unknown_shape(4)},
                                     {state_dtype, unknown_shape(5)}},
                      3);
        return;
    }
    int64_t group = query_heads / heads, key_heads = heads;
    if (onnx_int(n, "v_num_heads", 0)) heads = onnx_int(n, "v_num_heads", 0);
    tn_tensor *all[] = {by_step(n, QUERY, key_heads, group),
                        by_step(n, KEY, key_heads, 1),
                        by_step(n, VALUE, heads, 1),
                        TN_NONE,
                        by_step(n, DECAY, heads, 1),
                        by_step(n, BETA, tn_size(in[BETA], 2) == 1 ? 1 : heads, 1)};
    for (int i = QUERY; i <= KEY && heads != key_heads; i++)
        all[i] = repeat_heads(s, all[i], heads / key_heads);
    int64_t batch = tn_size(in[QUERY], 0), steps = tn_size(in[QUERY], 1),
            width = tn_size(all[VALUE], 4);
    tn_tensor *state = tn_zeros(s, TN_F32, TN_DIMS(batch, heads, tn_size(all[KEY], 4), width));
    if (onnx_given(n, PAST_STATE)) tn_copy_(s, state, in[PAST_STATE]);
    tn_tensor *y = tn_empty(s, TN_F32, TN_DIMS(batch, steps, heads, group, width));
    if (onnx_wants(n, 2))
        n->outputs[2] =
            tn_empty(s, state_dtype, TN_DIMS(batch, steps, heads, tn_size(state, 2), width));
    for (int64_t t = 0; t < steps && !onnx_failed(n); t++) {
        uint64_t mark = tn_mark(s);
        tn_copy_(s, tn_select(s, y, 1, t), advance(s, all, t, state));
        if (onnx_wants(n, 2)) tn_copy_(s, tn_select(s, n->outputs[2], 1, t), state);
        tn_drop_since(s, mark, NULL);
    }
    double scale = onnx_float(n, "scale", 0);
    if (scale == 0) scale = 1 / sqrt((double)tn_size(all[QUERY], 4));
    onnx_give(n, tn_mul(s, tn_flatten(s, y, 2, 4), tn_float(s, scale)));
    n->outputs[1] = cast_to(s, state, state_dtype);
}

static void causal_conv_with_state(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *weight = n->inputs[1];
    bool has_silu = onnx_choice(n, "activation", "none silu swish");
    if (!knows_shape(weight)) {
        tn_promise result = {tn_dtype_of(x), unknown_shape(3)};
        onnx_defer_as(n, (tn_promise[]){result, result}, 2);
        return;
    }
    int64_t dilation = onnx_int(n, "dilation", 1), history = 0;
    if (dilation < 1 || __builtin_mul_overflow(tn_size(weight, 2) - 1, dilation, &history))
        tn_fail(s, TN_ERROR_FORMAT, "dilation %" PRId64 " is out of range", dilation);
    onnx_expect(n, "ndim", 1);
    if (onnx_failed(n)) return;
    if (onnx_given(n, 3) && tn_size(n->inputs[3], 2) > 0 && tn_size(n->inputs[3], 2) != history)
        tn_fail(s, TN_ERROR_SHAPE,
                "past_state has %" PRId64 " steps, and the kernel takes %" PRId64,
                tn_size(n->inputs[3], 2), history);
    x = onnx_given(n, 3) ? tn_cat(s, INPUTS(n->inputs[3], x), 2)
                         : APPLY(s, "pad", x, INTS(s, 0, 0, history, 0, 0, 0));
    /* An input without steps has no window, so one is added and dropped again. */
    int64_t spare = tn_size(n->inputs[0], 2) < 1;
    tn_tensor *y = tn_apply(s, "convolution", INPUTS(x, weight, n->inputs[2], INTS(s, 0, spare)),
                            ATTRS(tn_attr_int("groups", tn_size(weight, 0)),
                                  tn_attr_ints("dilation", &dilation, history > 0)));
    if (spare) y = tn_slice(s, y, 2, 0, -1, 1);
    n->outputs[0] = has_silu ? tn_silu(s, y) : y;
    n->outputs[1] = tn_slice(s, x, 2, -history, history ? INT64_MAX : 0, 1);
}

const onnx_translator onnx_stateful_translators[] = {
    {"CausalConvWithState", causal_conv_with_state, 2, 4, "activation dilation", NULL},
    /* chunk_size is a hint about speed. */
    {"LinearAttention", linear_attention, 3, 6,
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads", NULL},
    {"com.microsoft.CausalConvWithState", causal_conv_with_state, 2, 4, "activation dilation ndim",
     NULL},
    {"com.microsoft.LinearAttention", linear_attention, 3, 6,
     "chunk_size kv_num_heads q_num_heads scale update_rule", NULL},
    {0},
};
