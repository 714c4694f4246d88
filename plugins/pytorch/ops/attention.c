/* Attention, and the whole layers that PyTorch's fast path leaves in a trace. */
#include <math.h>

#include "plugins/pytorch/ops/ops.h"

static tn_tensor *attend(aten_call *c, tn_tensor *value) {
    tn_scope *s = c->s;
    tn_tensor *query = c->x;
    double scale = arg_real(c, "scale");
    if (has_arg(c, "scale") && scale == 0) query = tn_mul(s, query, tn_int(s, 0));
    return tn_scaled_dot_product_attention(s, query, arg_tensor(c, "key"), value,
                                           arg_tensor(c, "attn_mask"), arg_flag(c, "is_causal"),
                                           scale, arg_flag(c, "enable_gqa"));
}

static tn_tensor *attention(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *value = arg_tensor(c, "value");
    if (arg_is(c, "dropout_p", 0)) return attend(c, value);

    /* Attending to the rows of an identity matrix gives the weights, for dropout to thin. */
    arg_must_be(c, "enable_gqa", 0);
    tn_tensor *places = count_to(s, size_of(s, value, -2));
    tn_tensor *identity = tn_eq(s, tn_unsqueeze(s, places, 1), places);
    tn_tensor *weights = attend(c, cast_to(s, identity, tn_dtype_of(value)));
    return tn_matmul(s, tn_dropout(s, weights, arg_real(c, "dropout_p"), true), value);
}

/* The logarithms of the sums serve only PyTorch's own gradient. */
static tn_tensor *flash_attention(aten_call *c) {
    return aten_results(c, INPUTS(attention(c), TN_NONE));
}

/* One of query, key and value, as [B, heads, T, features]. */
static tn_tensor *project(aten_call *c, tn_tensor *x, int part) {
    tn_scope *s = c->s;
    int64_t width = arg_int(c, "embed_dim"), heads = arg_int(c, "num_heads");
    if (width < 1 || width > INT32_MAX || heads < 1) {
        tn_fail(s, TN_ERROR_ARGUMENT, "the numbers of features and heads must be positive");
        return NULL;
    }
    x = tn_linear(s, x, tn_narrow(s, arg_tensor(c, "qkv_weight"), 0, part * width, width),
                  tn_narrow(s, arg_tensor(c, "qkv_bias"), 0, part * width, width));
    x = tn_apply(s, "reshape", INPUTS(x, INTS(s, 0, 0, heads, width / heads)),
                 ATTRS(tn_attr_int("zero_copies", 1)));
    return tn_transpose(s, x, 1, 2);
}

/* Anything but 0 in the mask hides a key. Of type 1 the mask is [B, S], and else it broadcasts. */
static tn_tensor *multi_head(aten_call *c, tn_tensor *const *inputs, tn_tensor **weights) {
    tn_scope *s = c->s;
    tn_tensor *query = project(c, inputs[0], 0), *key = project(c, inputs[1], 1);
    tn_tensor *scores = tn_matmul(s, query, tn_transpose(s, key, -2, -1));
    scores = tn_mul(s, scores, tn_float(s, 1 / sqrt((double)tn_size(query, -1))));
    if (has_arg(c, "mask")) {
        tn_tensor *is_hidden = cast_to(s, arg_tensor(c, "mask"), TN_BOOL);
        if (arg_is(c, "mask_type", 1) && tn_ndim(is_hidden) == 2)
            is_hidden = tn_unsqueeze(s, tn_unsqueeze(s, is_hidden, 1), 1);
        scores = tn_where(s, is_hidden, tn_float(s, -INFINITY), scores);
    }
    *weights = tn_softmax(s, scores, -1);
    tn_tensor *y = tn_transpose(s, tn_matmul(s, *weights, project(c, inputs[2], 2)), 1, 2);
    return tn_linear(s, tn_flatten(s, y, 2, 3), arg_tensor(c, "proj_weight"),
                     arg_tensor(c, "proj_bias"));
}

static tn_tensor *multi_head_attention(aten_call *c) {
    tn_tensor *weights;
    tn_tensor *y = multi_head(
        c, (tn_tensor *[]){c->x, arg_tensor(c, "key"), arg_tensor(c, "value")}, &weights);
    if (arg_flag(c, "average_attn_weights")) weights = tn_mean(c->s, weights, TN_DIMS(1), false);
    return aten_results(c, INPUTS(y, arg_flag(c, "need_weights") ? weights : TN_NONE));
}

static tn_tensor *normalized(aten_call *c, tn_tensor *x, const char *weight, const char *bias) {
    return tn_layer_norm(c->s, x, TN_DIMS(arg_int(c, "embed_dim")), arg_tensor(c, weight),
                         arg_tensor(c, bias), arg_real(c, "eps"));
}

static tn_tensor *encoder_layer(aten_call *c) {
    tn_scope *s = c->s;
    bool norm_first = arg_flag(c, "norm_first");
    tn_tensor *x = c->x, *weights;
    tn_tensor *y = norm_first ? normalized(c, x, "norm_weight_1", "norm_bias_1") : x;
    x = tn_add(s, x, multi_head(c, (tn_tensor *[]){y, y, y}, &weights));
    if (!norm_first) x = normalized(c, x, "norm_weight_1", "norm_bias_1");

    y = norm_first ? normalized(c, x, "norm_weight_2", "norm_bias_2") : x;
    y = tn_linear(s, y, arg_tensor(c, "ffn_weight_1"), arg_tensor(c, "ffn_bias_1"));
    y = arg_flag(c, "use_gelu") ? tn_gelu(s, y, false) : tn_relu(s, y);
    x = tn_add(s, x, tn_linear(s, y, arg_tensor(c, "ffn_weight_2"), arg_tensor(c, "ffn_bias_2")));
    return norm_first ? x : normalized(c, x, "norm_weight_2", "norm_bias_2");
}

#define HEADS " embed_dim:i num_heads:i qkv_weight qkv_bias proj_weight proj_bias"

const aten_op aten_attention_ops[] = {
    OP("scaled_dot_product_attention",
       "query key value attn_mask? dropout_p:n=0 is_causal:b=0 scale:n? enable_gqa:b=0", attention),
    OP("_scaled_dot_product_flash_attention_for_cpu",
       "query key value dropout_p:n=0 is_causal:b=0 attn_mask? scale:n?", flash_attention),
    OP("_native_multi_head_attention",
       "query key value" HEADS " mask? need_weights:b=1 average_attn_weights:b=1 mask_type:i?",
       multi_head_attention),
    OP("_transformer_encoder_layer_fwd",
       "src" HEADS " use_gelu:b norm_first:b eps:n norm_weight_1 norm_bias_1 norm_weight_2 "
       "norm_bias_2 ffn_weight_1 ffn_bias_1 ffn_weight_2 ffn_bias_2 mask? mask_type:i?",
       encoder_layer),
    END_OF_OPS};
