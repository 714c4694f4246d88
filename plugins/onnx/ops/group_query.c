/* ONNX Runtime's GroupQueryAttention.
 *
 * A step of S tokens makes the longest sequence of the batch T long. Row b is seqlens_k[b] + 1
 * long, and its tokens are its last S, except that a first prompt (S = T) is padded on the right.
 * A cache [B, kv heads, capacity, D] grows to T, or stays as it is if it has room. */
#include <inttypes.h>
#include <math.h>

#include "plugins/onnx/import.h"
#include "plugins/onnx/ops/heads.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_KEYS,
    TOTAL,
    COS,
    SIN,
    POSITION_IDS,
    SCORE_BIAS,
    SINK,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    INPUT_COUNT
};

/* What follows from the lengths. Every layer of a model is given the same ones, and a decoding step
 * is short enough for the time of working them out again to show. */
typedef struct attention_memo {
    tn_tensor *given[2];       /* LAST_KEYS and TOTAL */
    tn_tensor *total, *before; /* T and T - S, as vectors of one */
    tn_tensor *is_first;       /* whether S = T */
    tn_tensor *is_ragged;      /* whether some row's tokens do not start at T - S */
    tn_tensor *positions;      /* [B, S] */
    tn_tensor *rows;           /* [B, 1]: 0, 1 and so on */
    tn_tensor *valid;          /* [B, 1, 1, 1, T]: the keys that a row has */
    tn_tensor *ahead;          /* [B, 1, 1, S, T]: a key's position less the query's */

    struct {
        int64_t window;
        tn_tensor *visible;
    } masks[2]; /* without a window, and for the last one */
    tn_tensor *rotary_given[3], *angles[2];
} attention_memo;

static attention_memo *lengths_of(const onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *const *in = n->inputs;
    attention_memo *m = n->frame ? n->frame->memo : NULL;
    if (m && m->given[0] == in[LAST_KEYS] && m->given[1] == in[TOTAL]) return m;
    m = tn_scope_alloc(s, 1, sizeof *m);
    if (!m) return NULL;
    if (n->frame) n->frame->memo = m;
    m->given[0] = in[LAST_KEYS];
    m->given[1] = in[TOTAL];

    tn_tensor *zero = tn_int(s, 0), *count = size_along(s, in[QUERY], 1);
    tn_tensor *last = tn_reshape(s, onnx_index_input(n, LAST_KEYS), TN_DIMS(-1, 1));
    m->total = tn_reshape(s, onnx_index_input(n, TOTAL), TN_DIMS(1));
    m->before = tn_sub(s, m->total, count);
    m->is_first = tn_eq(s, m->before, zero);
    tn_tensor *starts = tn_add(s, tn_sub(s, last, count), tn_int(s, 1));
    starts = tn_where(s, m->is_first, zero, starts);

    tn_tensor *capacity = onnx_given(n, PAST_KEY) ? size_along(s, in[PAST_KEY], 2) : zero;
    tn_tensor *fits =
        tn_logical_and(s, tn_ge(s, tn_minimum(s, starts, last), zero), tn_lt(s, last, m->total));
    fits = tn_all(s, tn_logical_and(s, fits, tn_le(s, m->before, capacity)), TN_DIMS(), false);
    fits = tn_apply(s, "require", &fits, 1,
                    ATTRS(tn_attr_string("message", "seqlens_k, total_sequence_length and the "
                                                    "lengths of the query and the past disagree")));
    /* A plan keeps the check because the positions depend on it. */
    starts = tn_where(s, fits, starts, zero);
    m->is_ragged = tn_any(s, tn_ne(s, starts, m->before), TN_DIMS(), false);
    m->positions = tn_add(s, starts, count_to(s, count));
    m->rows = tn_unsqueeze(s, count_to(s, size_along(s, in[QUERY], 0)), 1);

    tn_tensor *keys = count_to(s, tn_add(s, count, tn_minimum(s, m->before, capacity)));
    tn_tensor *queries = tn_unsqueeze(s, tn_unsqueeze(s, tn_unsqueeze(s, m->positions, 2), 1), 1);
    m->valid = tn_le(s, keys, append_dims(s, last, 3));
    m->ahead = tn_sub(s, keys, queries);
    return m;
}

/* Bools that broadcast to [B, kv heads, group, S, T]. A window counts the query's own key. */
static tn_tensor *visible_keys(const onnx_node *n, attention_memo *m) {
    tn_scope *s = n->s;
    int64_t window = onnx_int(n, "local_window_size", -1);
    bool is_causal = onnx_int(n, "causal", 1), has_window = window != -1;
    if (has_window && (window < 1 || !is_causal))
        tn_fail(s, TN_ERROR_FORMAT, "local_window_size must be -1 or, if causal, positive");
    if (!is_causal || onnx_failed(n)) return m->valid;
    if (m->masks[has_window].window != window) {
        tn_tensor *visible = tn_logical_and(s, m->valid, tn_le(s, m->ahead, tn_int(s, 0)));
        if (has_window)
            visible = tn_logical_and(s, visible, tn_gt(s, m->ahead, tn_int(s, -window)));
        m->masks[has_window].window = window;
        m->masks[has_window].visible = visible;
    }
    return m->masks[has_window].visible;
}

/* The cosines and sines, [B, S, pairs]. A first prompt counts on from the first of position_ids. */
static tn_tensor *const *angles_of(const onnx_node *n, attention_memo *m) {
    tn_scope *s = n->s;
    bool is_same = true;
    for (int i = 0; i < 3; i++) {
        is_same &= m->rotary_given[i] == n->inputs[COS + i];
        m->rotary_given[i] = n->inputs[COS + i];
    }
    if (is_same) return m->angles;
    tn_tensor *positions = m->positions;
    if (onnx_given(n, POSITION_IDS)) {
        tn_tensor *ids = onnx_index_input(n, POSITION_IDS);
        tn_tensor *first = tn_select(s, tn_flatten(s, ids, 0, -1), 0, 0);
        positions = tn_where(s, m->is_first, tn_add(s, positions, first), ids);
    }
    for (int i = 0; i < 2; i++)
        m->angles[i] = APPLY(s, "index_select", n->inputs[COS + i], positions);
    return m->angles;
}

/* The query, the key and the value as [B, S, their heads, D]. Without the last two, the first input
 * holds all three. */
static void split_operands(const onnx_node *n, int64_t heads, int64_t kv_heads, tn_tensor **qkv) {
    tn_scope *s = n->s;
    tn_tensor *packed =
        onnx_given(n, KEY) ? NULL : onnx_split_heads(s, n->inputs[QUERY], heads + 2 * kv_heads);
    for (int64_t i = QUERY, start = 0; i <= VALUE; i++) {
        int64_t count = i == QUERY ? heads : kv_heads;
        qkv[i] = packed ? tn_slice(s, packed, 2, start, start + count, 1)
                        : onnx_split_heads(s, n->inputs[i], count);
        start += count;
    }
}

/* `x`, which is the query or the key, normalised and turned. */
static tn_tensor *encoded(const onnx_node *n, attention_memo *m, int input, tn_tensor *x) {
    tn_scope *s = n->s;
    if (onnx_given(n, QUERY_NORM + input)) {
        double epsilon = onnx_float(n, input == QUERY ? "q_norm_epsilon" : "k_norm_epsilon",
                                    onnx_float(n, "qk_norm_epsilon", 1e-6f));
        x = tn_apply(s, "rms_norm", INPUTS(x, n->inputs[QUERY_NORM + input]),
                     ATTRS(tn_attr_int("dims", 1), tn_attr_float("eps", epsilon)));
    }
    if (!onnx_int(n, "do_rotary", 0)) return x;
    return onnx_rotate(s, x, angles_of(n, m), onnx_int(n, "rotary_interleaved", 0));
}

static tn_tensor *keys_between(tn_scope *s, tn_tensor *cache, tn_tensor *start, tn_tensor *end) {
    return tn_apply(s, "slice", INPUTS(cache, start, end),
                    ATTRS(tn_attr_ints("dims", (const int64_t[]){2}, 1)));
}

/* Moves each row's new entries to its own positions, and leaves zeros from there to T. */
static tn_tensor *realigned(tn_scope *s, const attention_memo *m, tn_tensor *cache,
                            tn_tensor *fresh) {
    tn_tensor *places = tn_unsqueeze(s, tn_unsqueeze(s, m->positions, 2), 1);
    tn_tensor *keys = tn_unsqueeze(s, count_to(s, size_along(s, cache, 2)), 1);
    tn_tensor *stale = tn_logical_and(s, tn_ge(s, keys, tn_slice(s, places, 2, 0, 1, 1)),
                                      tn_lt(s, keys, m->total));
    places = APPLY(s, "expand", places, tn_shape_tensor(s, fresh));
    return tn_scatter(s, tn_where(s, stale, tn_int(s, 0), cache), 2, places, fresh);
}

/* A graph that gives the two caches with their new entries. */
static tn_graph *cache_graph(const onnx_node *n, const attention_memo *m, tn_tensor *const *fresh,
                             bool is_ragged) {
    tn_scope *s = tn_record(n->s);
    if (n->frame) tn_label_nodes(s, n->frame->importer->label);
    for (int i = 0; i < 2; i++) {
        tn_tensor *past = n->inputs[PAST_KEY + i];
        tn_tensor *cache = tn_cat(s,
                                  INPUTS(keys_between(s, past, INTS(s, 0), m->before), fresh[i],
                                         keys_between(s, past, m->total, INTS(s, INT64_MAX))),
                                  2);
        tn_output(s, "", is_ragged ? realigned(s, m, cache, fresh[i]) : cache);
    }
    return tn_graph_finish(n->s, s);
}

/* Into caches that are known to have room. */
static void write_buffers(onnx_node *n, const attention_memo *m, tn_tensor *const *fresh) {
    tn_scope *s = n->s;
    for (int i = 0; i < 2; i++)
        n->outputs[1 + i] = tn_apply(
            s, "index_put",
            INPUTS(n->inputs[PAST_KEY + i], tn_transpose(s, fresh[i], 1, 2), m->rows, m->positions),
            ATTRS(tn_attr_ints("dims", (const int64_t[]){0, 2}, 2), tn_attr_int("wrap", 0)));
}

/* Sets the outputs present_key and present_value. Rows of one length, as in most runs, take one
 * copy. */
static void update_caches(onnx_node *n, const attention_memo *m, tn_tensor *const *fresh) {
    if (onnx_writes_buffers(n)) {
        write_buffers(n, m, fresh);
    } else if (onnx_given(n, PAST_KEY)) {
        tn_graph *ragged = cache_graph(n, m, fresh, true);
        tn_cond(n->s, m->is_ragged, ragged, cache_graph(n, m, fresh, false), n->outputs + 1, 2);
    } else {
        n->outputs[1] = fresh[0];
        n->outputs[2] = fresh[1];
    }
}

/* [B or 1, heads or 1, S, keys] as [B or 1, kv heads or 1, group or 1, S, T]. */
static tn_tensor *grouped_bias(tn_scope *s, tn_tensor *bias, tn_tensor *total, int64_t kv_heads) {
    bias = tn_apply(s, "slice", INPUTS(bias, INTS(s, 0), total),
                    ATTRS(tn_attr_ints("dims", (const int64_t[]){3}, 1)));
    tn_tensor *groups = tn_minimum(s, size_along(s, bias, 1), tn_int(s, kv_heads));
    return APPLY(s, "reshape", bias,
                 JOIN(s, size_along(s, bias, 0), groups, INTS(s, -1), sizes_of(s, bias, 2, 4)));
}

/* For capped scores, and for a sink: one more score for each head, whose weight goes nowhere. */
static tn_tensor *attend_in_steps(const onnx_node *n, tn_tensor *const *qkv, tn_tensor *mask,
                                  tn_tensor *sink) {
    tn_scope *s = n->s;
    double scale = onnx_score_scale(n);
    tn_tensor *query = widened(s, qkv[QUERY]);
    tn_tensor *factor = isnan(scale)
                            ? tn_rsqrt(s, cast_to(s, size_along(s, query, -1), tn_dtype_of(query)))
                            : tn_float(s, scale);
    tn_tensor *scores = onnx_capped(
        n, tn_matmul(s, tn_mul(s, query, factor), tn_transpose(s, widened(s, qkv[KEY]), 3, 4)));
    scores =
        tn_dtype_of(mask) == TN_BOOL ? onnx_narrow_mask(s, scores, mask) : tn_add(s, scores, mask);
    if (sink != TN_NONE) {
        sink = APPLY(s, "expand", cast_to(s, sink, tn_dtype_of(scores)),
                     JOIN(s, sizes_of(s, scores, 0, 4), INTS(s, 1)));
        scores = tn_cat(s, INPUTS(scores, sink), 4);
    }
    tn_tensor *weights = tn_softmax(s, scores, 4);
    if (sink != TN_NONE) weights = tn_slice(s, weights, 4, 0, -1, 1);
    /* Padding may lie beyond the window's reach of every key. */
    return onnx_unless_blind(s, tn_matmul(s, weights, widened(s, qkv[VALUE])), mask);
}

static bool check_inputs(const onnx_node *n, int64_t heads, int64_t kv_heads) {
    tn_scope *s = n->s;
    onnx_expect(n, "qk_output", 0);
    onnx_expect(n, "sliding_window_cache", 0);
    onnx_choice(n, "k_quant_type", "NONE");
    onnx_choice(n, "v_quant_type", "NONE");
    onnx_expect(n, "kv_cache_bit_width", 0);
    if (onnx_given(n, KEY_SCALE) || onnx_given(n, VALUE_SCALE))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "k_scale and v_scale are not supported");
    if (onnx_given(n, KEY) != onnx_given(n, VALUE) ||
        onnx_given(n, PAST_KEY) != onnx_given(n, PAST_VALUE))
        tn_fail(s, TN_ERROR_FORMAT, "keys and values must be given together");
    for (int i = LAST_KEYS; i <= (onnx_int(n, "do_rotary", 0) ? SIN : TOTAL); i++)
        if (!onnx_given(n, i)) tn_fail(s, TN_ERROR_FORMAT, "input %d is missing", i);
    if (heads % kv_heads != 0)
        tn_fail(s, TN_ERROR_SHAPE, "num_heads is no multiple of kv_num_heads, %" PRId64, kv_heads);
    return !onnx_failed(n);
}

/* The heads that share a key are a dimension over which it broadcasts, so it is never repeated. */
static void group_query_attention(onnx_node *n) {
    tn_scope *s = n->s;
    int64_t heads = onnx_head_count(n, "num_heads"), kv_heads = onnx_head_count(n, "kv_num_heads");
    attention_memo *m = check_inputs(n, heads, kv_heads) ? lengths_of(n) : NULL;
    if (!m) return;
    tn_tensor *qkv[3];
    split_operands(n, heads, kv_heads, qkv);
    for (int i = QUERY; i <= KEY; i++) qkv[i] = encoded(n, m, i, qkv[i]);
    for (int i = KEY; i <= VALUE; i++) qkv[i] = tn_transpose(s, qkv[i], 1, 2);
    update_caches(n, m, qkv + KEY);
    for (int i = KEY; i <= VALUE; i++)
        qkv[i] = tn_unsqueeze(s, keys_between(s, n->outputs[i], INTS(s, 0), m->total), 2);
    tn_tensor *sizes = INTS(s, 0, 0, kv_heads, heads / kv_heads, tn_size(qkv[QUERY], -1));
    qkv[QUERY] =
        tn_apply(s, "reshape", INPUTS(qkv[QUERY], sizes), ATTRS(tn_attr_int("zero_copies", 1)));
    qkv[QUERY] = tn_permute(s, qkv[QUERY], TN_DIMS(0, 2, 3, 1, 4));

    tn_tensor *mask = visible_keys(n, m), *sink = TN_NONE;
    if (onnx_given(n, SCORE_BIAS))
        mask =
            onnx_narrow_mask(s, grouped_bias(s, n->inputs[SCORE_BIAS], m->total, kv_heads), mask);
    if (onnx_given(n, SINK))
        sink = tn_reshape(s, n->inputs[SINK], TN_DIMS(kv_heads, heads / kv_heads, 1, 1));
    else if (onnx_int(n, "smooth_softmax", -1) == 1)
        sink = tn_scalar(s, 0, TN_F32);
    tn_tensor *y = sink != TN_NONE || onnx_float(n, "softcap", 0) > 0
                       ? attend_in_steps(n, qkv, mask, sink)
                       : tn_apply(s, "scaled_dot_product_attention",
                                  INPUTS(qkv[QUERY], qkv[KEY], qkv[VALUE], mask),
                                  ATTRS(tn_attr_float("scale", onnx_score_scale(n))));
    onnx_give(n, tn_flatten(s, tn_permute(s, y, TN_DIMS(0, 3, 1, 2, 4)), 2, 4));
}

const onnx_translator onnx_group_query_translators[] = {
    {"com.microsoft.GroupQueryAttention", group_query_attention, 1, INPUT_COUNT,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale "
     "sliding_window_cache smooth_softmax softcap v_quant_type",
     NULL},
    {0},
};
