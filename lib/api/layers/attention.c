/* Multi-head attention. N is the batch, H the heads, L and S the lengths of the queries and keys,
 * and E the width, of which each head has D. */
#include <math.h>

#include "lib/api/layers/module.h"

enum { QUERY, KEY, VALUE, ROLES };

static const char kind[] = "multihead_attention";
static const char *const separate_weights[] = {"q_proj_weight", "k_proj_weight", "v_proj_weight"};

/* Splits dimension `dim`, which is not negative, in two. One of the sizes may be -1. */
static tn_tensor *unflatten(tn_scope *s, tn_tensor *x, int dim, int64_t outer, int64_t inner) {
    const int rank = tn_ndim(x);
    tn_tensor *sizes[] = {compose_sizes(s, x, 0, dim), compose_ints(s, TN_DIMS(outer, inner)),
                          compose_sizes(s, x, dim + 1, rank)};
    return compose_binary(s, "reshape", x, tn_cat(s, sizes, 3, 0));
}

/* Replaces each input with its projection. Self-attention takes one product for all three. */
static void project(tn_scope *s, const tn_module *m, tn_tensor **x) {
    const int64_t width = m->attention.width;
    tn_tensor *weight = module_own(m, "in_proj_weight"), *bias = module_own(m, "in_proj_bias");
    const bool is_self = weight != TN_NONE && x[QUERY] == x[KEY] && x[KEY] == x[VALUE];
    tn_tensor *all = is_self ? tn_linear(s, x[QUERY], weight, bias) : NULL;
    for (int i = 0; i < ROLES; i++) {
        if (is_self) {
            x[i] = tn_narrow(s, all, -1, i * width, width);
            continue;
        }
        tn_tensor *own_weight = weight == TN_NONE ? module_own(m, separate_weights[i])
                                                  : tn_narrow(s, weight, 0, i * width, width);
        tn_tensor *own_bias = bias == TN_NONE ? bias : tn_narrow(s, bias, 0, i * width, width);
        x[i] = tn_linear(s, x[i], own_weight, own_bias);
    }
}

/* The calls below would broadcast a size of 1, where PyTorch's layer refuses it. */
static void expect_sizes(tn_scope *s, const char *what, tn_tensor *t, tn_dims wanted) {
    if (!check_tensor(s, what, t)) return;
    const tn_dims *shape = &t->operand.shape;
    bool fits = shape->rank == wanted.rank;
    for (int i = 0; fits && i < wanted.rank; i++)
        fits = shape->size[i] == wanted.size[i] || shape->size[i] == TN_UNKNOWN ||
               wanted.size[i] == TN_UNKNOWN;
    if (!fits)
        tn_fail(s, TN_ERROR_SHAPE, "%s is %s, not %s", what, tn_dims_text(shape).text,
                tn_dims_text(&wanted).text);
}

/* Adds to `total`, which may be TN_NONE, what a mask adds to the scores. */
static tn_tensor *add_mask(tn_scope *s, tn_tensor *total, tn_tensor *mask, tn_tensor *query) {
    if (tn_dtype_of(mask) == TN_BOOL)
        mask = tn_where(s, mask, tn_float(s, -INFINITY), tn_float(s, 0));
    else if (mask && !tn_dtype_in(tn_dtype_of(mask), TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "a mask holds bools or floats, not %s",
                tn_dtype_name(tn_dtype_of(mask)));
    mask = tn_to(s, mask, tn_dtype_of(query), NULL);
    return total == TN_NONE ? mask : tn_add(s, total, mask);
}

/* The sum of the given masks, to broadcast to [N, H, L, S]; TN_NONE without any. */
static tn_tensor *merge_masks(tn_scope *s, tn_tensor *const *x, tn_tensor *padding, tn_tensor *mask,
                              bool is_batched) {
    const int64_t batch = tn_size(x[QUERY], 0), heads = tn_size(x[QUERY], 1);
    const int64_t queries = tn_size(x[QUERY], 2), keys = tn_size(x[KEY], 2);
    tn_tensor *total = TN_NONE;
    if (padding != TN_NONE) {
        expect_sizes(s, "key_padding_mask", padding,
                     is_batched ? TN_DIMS(batch, keys) : TN_DIMS(keys));
        total = add_mask(s, total, tn_unsqueeze(s, tn_unsqueeze(s, padding, -2), -2), x[QUERY]);
    }
    if (mask == TN_NONE) return total;
    if (tn_ndim(mask) == 3) {
        const int64_t count = batch == TN_UNKNOWN ? batch : batch * heads;
        expect_sizes(s, "attn_mask", mask, TN_DIMS(count, queries, keys));
        mask = unflatten(s, mask, 0, batch, heads);
    } else {
        expect_sizes(s, "attn_mask", mask, TN_DIMS(queries, keys));
    }
    return add_mask(s, total, mask, x[QUERY]);
}

/* [L, S], true where the key comes after the query. */
static tn_tensor *later_keys(tn_scope *s, tn_tensor *const *x) {
    tn_tensor *places[2];
    for (int i = QUERY; i <= KEY; i++)
        places[i] = tn_arange_tensors(s, tn_int(s, 0), size_as_tensor(s, x[i], 2), tn_int(s, 1));
    return beside(s, tn_lt(s, tn_unsqueeze(s, places[QUERY], 1), places[KEY]), x[QUERY]);
}

/* Attention step by step, for when its weights [N, H, L, S] are wanted or dropped out. As in
 * PyTorch, those of a query that sees no key are NaN if they are wanted, and else zeros. */
static tn_tensor *attention_weights(tn_scope *s, tn_tensor *const *x, tn_tensor *mask,
                                    double dropout, bool are_wanted) {
    tn_tensor *query = tn_mul(s, x[QUERY], tn_float(s, 1 / sqrt((double)tn_size(x[QUERY], 3))));
    tn_tensor *scores = tn_matmul(s, query, tn_transpose(s, x[KEY], 2, 3));
    tn_tensor *is_blind = NULL;
    if (mask != TN_NONE && !are_wanted) {
        is_blind = tn_all(s, tn_eq(s, mask, tn_float(s, -INFINITY)), TN_DIMS(-1), true);
        mask = tn_masked_fill(s, mask, is_blind, tn_float(s, 0));
    }
    if (mask != TN_NONE) scores = tn_add(s, scores, mask);
    tn_tensor *weights = tn_softmax(s, scores, 3);
    if (is_blind) weights = tn_masked_fill(s, weights, is_blind, tn_float(s, 0));
    return tn_dropout(s, weights, dropout, dropout > 0);
}

tn_tensor *tn_multihead_attention_forward(tn_scope *s, tn_module *m, tn_tensor *query,
                                          tn_tensor *key, tn_tensor *value,
                                          tn_tensor *key_padding_mask, tn_tensor **weights,
                                          tn_tensor *attn_mask, bool average_attn_weights,
                                          bool is_causal) {
    if (weights) *weights = NULL;
    const int rank = check_rank(s, kind, query, 2, 3, "a query with or without a batch");
    check_rank(s, kind, key, rank, rank, "a key of the query's rank");
    check_rank(s, kind, value, rank, rank, "a value of the query's rank");
    if (!module_is(s, m, kind)) return NULL;
    const uint64_t mark = tn_mark(s);
    const int64_t heads = m->attention.heads, depth = m->attention.width / heads;
    const bool is_batched = rank == 3, is_time_major = is_batched && !m->attention.batch_first;

    tn_tensor *x[ROLES] = {query, key, value}; /* each becomes [N, H, L or S, D] */
    project(s, m, x);
    for (int i = 0; i < ROLES; i++) {
        x[i] = unflatten(s, is_batched ? x[i] : tn_unsqueeze(s, x[i], 0), 2, heads, depth);
        x[i] = tn_permute(s, x[i], is_time_major ? TN_DIMS(1, 2, 0, 3) : TN_DIMS(0, 2, 1, 3));
    }
    const tn_dims keys = TN_DIMS(tn_size(x[QUERY], 0), heads, tn_size(x[KEY], 2), depth);
    expect_sizes(s, "the key, as [batch, heads, length, width],", x[KEY], keys);
    expect_sizes(s, "the value, as [batch, heads, length, width],", x[VALUE], keys);

    const double dropout =
        m->attention.dropout > 0 && tn_module_is_training(s, m) ? m->attention.dropout : 0;
    const bool is_fused = !weights && dropout == 0;
    tn_tensor *mask = merge_masks(s, x, key_padding_mask, attn_mask, is_batched);
    if (is_causal && (!is_fused || mask != TN_NONE))
        mask = add_mask(s, mask, later_keys(s, x), x[QUERY]);
    tn_tensor *y, *attention = NULL;
    if (is_fused) {
        y = tn_scaled_dot_product_attention(s, x[QUERY], x[KEY], x[VALUE], mask,
                                            is_causal && mask == TN_NONE, 0, false);
    } else {
        attention = attention_weights(s, x, mask, dropout, weights != NULL);
        y = tn_matmul(s, attention, x[VALUE]);
    }

    y = tn_permute(s, y, is_time_major ? TN_DIMS(2, 0, 1, 3) : TN_DIMS(0, 2, 1, 3));
    y = tn_forward(s, m->children.at[0].module, tn_flatten(s, y, 2, 3));
    if (weights && average_attn_weights) attention = tn_mean(s, attention, TN_DIMS(1), false);
    tn_tensor *results[] = {y, attention};
    for (int i = 0; !is_batched && i < (weights ? 2 : 1); i++)
        results[i] = tn_select(s, results[i], 0, 0);
    tn_fail_context(s, "%s", kind);
    return hand_over(s, mark, results, &weights, weights ? 2 : 1);
}

static tn_tensor *self_attention(tn_scope *s, tn_module *m, tn_tensor *x) {
    return tn_multihead_attention_forward(s, m, x, x, x, TN_NONE, NULL, TN_NONE, false, false);
}

static void add_xavier_uniform(tn_scope *s, tn_module *m, const char *name, int64_t outputs,
                               int64_t inputs) {
    module_add_uniform(s, m, name, &(tn_dims){2, {outputs, inputs}},
                       sqrt(6 / ((double)outputs + (double)inputs)));
}

tn_module *tn_multihead_attention_new(tn_scope *s, tn_module *parent, const char *name,
                                      int64_t embed_dim, int64_t num_heads, double dropout,
                                      bool bias, int64_t kdim, int64_t vdim, bool batch_first) {
    tn_module *m = module_begin(s, kind, self_attention);
    if (!m) return NULL;
    m->attention.width = embed_dim;
    m->attention.heads = num_heads;
    m->attention.dropout = dropout;
    m->attention.batch_first = batch_first;
    expect_divisible(s, "embed_dim", embed_dim, "num_heads", num_heads);
    expect_probability(s, "dropout", dropout);
    expect_at_least(s, "kdim", kdim, 0);
    expect_at_least(s, "vdim", vdim, 0);
    tn_module *out = tn_linear_new(s, m, "out_proj", embed_dim, embed_dim, bias);
    if (!out) return module_finish(s, m, parent, name);

    const int64_t widths[] = {embed_dim, kdim ? kdim : embed_dim, vdim ? vdim : embed_dim};
    if (widths[KEY] == embed_dim && widths[VALUE] == embed_dim) {
        add_xavier_uniform(s, m, "in_proj_weight", ROLES * embed_dim, embed_dim);
    } else {
        for (int i = 0; i < ROLES; i++)
            add_xavier_uniform(s, m, separate_weights[i], embed_dim, widths[i]);
    }
    if (bias) {
        module_add_full(s, m, "in_proj_bias", &(tn_dims){1, {ROLES * embed_dim}}, 0);
        module_add_full(s, out, "bias", &(tn_dims){1, {embed_dim}}, 0);
    }
    tn_drop(s, out);
    return module_finish(s, m, parent, name);
}
