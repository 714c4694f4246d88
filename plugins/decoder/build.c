/* Records a decoder. Every value has a row for each token, so sequences mix freely in a run. */
#include "plugins/decoder/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { PAGE_SIZE = 64, MAX_HEAD_SIZE = 4096 };

typedef enum part {
    EMBEDDING,
    FINAL_NORM,
    ATTENTION_NORM, /* the first of a layer's */
    QUERY,
    KEY,
    VALUE,
    QUERY_NORM,
    KEY_NORM,
    ATTENTION_OUT,
    AFTER_ATTENTION_NORM,
    FEED_NORM,
    SECOND_FEED_NORM, /* what a family with branch norms calls that */
    GATE,
    UP,
    DOWN,
    AFTER_FEED_NORM,
    OUTPUT
} part;

static const char *const layer_names[DECODER_SOURCES] = {"blk", "layers"};
static const char *const part_names[][DECODER_SOURCES] = {
    [EMBEDDING] = {"token_embd", "embed_tokens"},
    [FINAL_NORM] = {"output_norm", "norm"},
    [ATTENTION_NORM] = {"attn_norm", "input_layernorm"},
    [QUERY] = {"attn_q", "self_attn.q_proj"},
    [KEY] = {"attn_k", "self_attn.k_proj"},
    [VALUE] = {"attn_v", "self_attn.v_proj"},
    [QUERY_NORM] = {"attn_q_norm", "self_attn.q_norm"},
    [KEY_NORM] = {"attn_k_norm", "self_attn.k_norm"},
    [ATTENTION_OUT] = {"attn_output", "self_attn.o_proj"},
    [AFTER_ATTENTION_NORM] = {"post_attention_norm", "post_attention_layernorm"},
    [FEED_NORM] = {"ffn_norm", "post_attention_layernorm"},
    [SECOND_FEED_NORM] = {"ffn_norm", "pre_feedforward_layernorm"},
    [GATE] = {"ffn_gate", "mlp.gate_proj"},
    [UP] = {"ffn_up", "mlp.up_proj"},
    [DOWN] = {"ffn_down", "mlp.down_proj"},
    [AFTER_FEED_NORM] = {"post_ffw_norm", "post_feedforward_layernorm"},
};

typedef struct builder {
    tn_scope *eager, *s;
    decoder *d;
    bool *is_used; /* for each weight */
    int64_t layer;
    char name[128];               /* of the weight that was last looked for */
    tn_tensor *positions, *pages; /* [rows] and [rows, width] */
    tn_tensor *cos[2], *sin[2];   /* [rows, pairs], for each of d->ropes */
    tn_tensor **caches;           /* [layers, 2] */
} builder;

static bool is_ok(const builder *b) { return !tn_scope_status(b->s) && !tn_scope_status(b->eager); }

/* TN_NONE if the model has no such. */
static tn_tensor *find(builder *b, part which, const char *suffix) {
    const decoder *d = b->d;
    if (which == OUTPUT)
        snprintf(b->name, sizeof b->name, "%s.%s", d->output_name, suffix);
    else if (which < ATTENTION_NORM)
        snprintf(b->name, sizeof b->name, "%s%s.%s", d->prefix, part_names[which][d->source],
                 suffix);
    else
        snprintf(b->name, sizeof b->name, "%s%s.%" PRId64 ".%s.%s", d->prefix,
                 layer_names[d->source], b->layer, part_names[which][d->source], suffix);
    int index = tn_map_find(d->weights, b->name);
    if (index < 0) return TN_NONE;
    b->is_used[index] = true;
    return tn_map_tensor(d->weights, index);
}

/* Also labels the nodes that follow. */
static tn_tensor *weight_of(builder *b, part which) {
    tn_tensor *weight = find(b, which, "weight");
    if (weight == TN_NONE) tn_fail(b->s, TN_ERROR_FORMAT, "the weight %s is missing", b->name);
    tn_label_nodes(b->s, b->name);
    return weight;
}

static tn_quantized_weight matrix_of(builder *b, part which) {
    tn_quantized_weight matrix = {sizeof matrix, .codes = weight_of(b, which)};
    matrix.format = tn_map_metadata(b->d->weights, b->name);
    return matrix;
}

/* Names the weight in an error that the step since `before` has made. */
static tn_tensor *blame(builder *b, tn_status before, tn_tensor *result) {
    if (before == TN_OK) tn_fail_context(b->s, "%s", b->name);
    return result;
}

static tn_tensor *as_f32(builder *b, tn_tensor *t) {
    return t == TN_NONE ? t : tn_to(b->eager, t, TN_F32, NULL);
}

/* GGUF's practice is to round the input as the weight is rounded. */
static tn_tensor *project(builder *b, part which, tn_tensor *x) {
    tn_tensor *bias = which == EMBEDDING ? TN_NONE : as_f32(b, find(b, which, "bias"));
    tn_quantized_weight matrix = matrix_of(b, which);
    tn_dtype round_to = matrix.format ? TN_I8 : TN_DTYPE_DEFAULT;
    if (b->d->source == FROM_GGUF && tn_dtype_of(matrix.codes) == TN_BF16) round_to = TN_BF16;
    tn_status before = tn_scope_status(b->s);
    return blame(b, before, tn_quantized_linear(b->s, x, &matrix, bias, round_to));
}

static tn_tensor *normalize(builder *b, part which, tn_tensor *x) {
    tn_tensor *weight = as_f32(b, weight_of(b, which));
    if (!is_ok(b)) return NULL;
    if (b->d->family->norms_add_one && b->d->source == FROM_HUGGING_FACE)
        weight = tn_add(b->eager, weight, tn_float(b->eager, 1));
    return blame(b, TN_OK, tn_rms_norm(b->s, x, TN_DIMS(tn_size(x, -1)), weight, b->d->eps));
}

/* [rows, heads, head_size] */
static tn_tensor *project_heads(builder *b, part which, tn_tensor *x, int64_t heads) {
    tn_tensor *y = project(b, which, x);
    if (y && tn_size(y, 1) != heads * b->d->head_size)
        tn_fail(b->s, TN_ERROR_FORMAT,
                "%s has %" PRId64 " rows, which are not %" PRId64 " heads of %" PRId64, b->name,
                tn_size(y, 1), heads, b->d->head_size);
    return tn_reshape(b->s, y, TN_DIMS(-1, heads, b->d->head_size));
}

static tn_tensor *rotate(builder *b, part norm, tn_tensor *x, bool has_window) {
    const decoder *d = b->d;
    if (d->family->head_norms) x = normalize(b, norm, x);
    bool interleaved = d->source == FROM_GGUF && d->family->interleaved_in_gguf;
    return tn_apply(b->s, "rotary_embedding", INPUTS(x, b->cos[has_window], b->sin[has_window]),
                    ATTRS(tn_attr_int("interleaved", interleaved)));
}

/* Declares the layer's cache of keys or of values, and gives it with `x` written. */
static tn_tensor *remember(builder *b, bool is_key, tn_tensor *x) {
    const decoder *d = b->d;
    char name[40];
    snprintf(name, sizeof name, "%s_cache.%" PRId64, is_key ? "key" : "value", b->layer);
    tn_dims shape = TN_DIMS(TN_UNKNOWN, d->kv_heads, PAGE_SIZE, PAGE_SIZE);
    shape.size[is_key ? 2 : 3] = d->head_size;
    tn_tensor *cache = tn_input(b->s, name, d->source == FROM_GGUF ? TN_F16 : TN_F32, shape, 0);
    tn_name_dim(b->s, cache, 0, "pages");
    tn_label_nodes(b->s, name);
    return b->caches[2 * b->layer + !is_key] =
               tn_apply(b->s, "write_pages", INPUTS(cache, x, b->pages, b->positions),
                        ATTRS(tn_attr_int("transposed", is_key)));
}

/* [rows, heads * head_size] */
static tn_tensor *attend(builder *b, tn_tensor *x) {
    const decoder *d = b->d;
    bool has_window = d->window && d->has_window[b->layer];
    x = normalize(b, ATTENTION_NORM, x);
    tn_tensor *query = project_heads(b, QUERY, x, d->heads);
    tn_tensor *key = project_heads(b, KEY, x, d->kv_heads);
    tn_tensor *value = project_heads(b, VALUE, x, d->kv_heads);
    query = rotate(b, QUERY_NORM, query, has_window);
    tn_tensor *keys = remember(b, true, rotate(b, KEY_NORM, key, has_window));
    tn_tensor *values = remember(b, false, value);
    tn_tensor *y =
        tn_apply(b->s, "paged_attention", INPUTS(query, keys, values, b->pages, b->positions),
                 ATTRS(tn_attr_float("scale", d->score_scale),
                       tn_attr_int("window", has_window ? d->window : 0)));
    return tn_reshape(b->s, y, TN_DIMS(-1, d->heads * d->head_size));
}

static tn_tensor *add_branch(builder *b, tn_tensor *x, tn_tensor *branch, part norm) {
    if (x && branch && tn_size(branch, 1) != tn_size(x, 1))
        tn_fail(b->s, TN_ERROR_FORMAT, "%s does not give the embedding's width", b->name);
    return tn_add(b->s, x, b->d->family->branch_norms ? normalize(b, norm, branch) : branch);
}

static tn_tensor *feed_forward(builder *b, tn_tensor *x) {
    const decoder_family *family = b->d->family;
    x = normalize(b, family->branch_norms ? SECOND_FEED_NORM : FEED_NORM, x);
    tn_tensor *gate = project(b, GATE, x), *up = project(b, UP, x);
    gate = family->gelu ? tn_gelu(b->s, gate, true) : tn_silu(b->s, gate);
    return project(b, DOWN, tn_mul(b->s, gate, up));
}

static tn_tensor *index_input(builder *b, const char *name, const char *size, const char *width) {
    tn_dims shape = unknown_shape(width ? 2 : 1);
    tn_tensor *input = tn_input(b->s, name, TN_I64, shape, 0);
    tn_name_dim(b->s, input, 0, size);
    if (width) tn_name_dim(b->s, input, 1, width);
    return input;
}

static void make_angles(builder *b, int which) {
    tn_scope *s = b->s;
    rope *r = &b->d->ropes[which];
    tn_tensor *frequencies = rope_frequencies(b->eager, r, b->d->rotated_size / 2);
    tn_tensor *angles =
        tn_mul(s, tn_unsqueeze(s, cast_to(s, b->positions, TN_F32), 1), frequencies);
    b->cos[which] = tn_cos(s, angles);
    b->sin[which] = tn_sin(s, angles);
    if (r->magnitude == 1) return;
    b->cos[which] = tn_mul(s, b->cos[which], tn_float(s, r->magnitude));
    b->sin[which] = tn_mul(s, b->sin[which], tn_float(s, r->magnitude));
}

static tn_tensor *embed(builder *b, tn_tensor *tokens) {
    tn_quantized_weight matrix = matrix_of(b, EMBEDDING);
    tn_status before = tn_scope_status(b->s);
    tn_tensor *x = blame(b, before, tn_quantized_embedding(b->s, tokens, &matrix));
    if (!x || !b->d->family->scales_embedding) return x;
    return tn_mul(b->s, x, tn_float(b->s, sqrt((double)tn_size(x, 1))));
}

static tn_tensor *logits_of(builder *b, tn_tensor *x) {
    tn_scope *s = b->s;
    x = normalize(b, FINAL_NORM, x);
    bool is_tied = b->d->is_tied && find(b, OUTPUT, "weight") == TN_NONE;
    tn_tensor *logits = project(b, is_tied ? EMBEDDING : OUTPUT, x);
    if (b->d->logit_cap == 0) return logits;
    tn_tensor *cap = tn_float(s, b->d->logit_cap);
    return tn_mul(s, tn_tanh(s, tn_div(s, logits, cap)), cap);
}

static void check_settings(tn_scope *s, const decoder *d) {
    if (d->heads % d->kv_heads)
        tn_fail(s, TN_ERROR_FORMAT, "%" PRId64 " heads cannot share %" PRId64 " of keys and values",
                d->heads, d->kv_heads);
    if (d->head_size > MAX_HEAD_SIZE || d->rotated_size > d->head_size || d->rotated_size % 2)
        tn_fail(s, TN_ERROR_FORMAT, "RoPE cannot turn %" PRId64 " features of heads of %" PRId64,
                d->rotated_size, d->head_size);
    if (!(d->eps >= 0 && isfinite(d->eps + d->score_scale + d->logit_cap)))
        tn_fail(s, TN_ERROR_FORMAT,
                "the norms' epsilon, the scores' scale or the logits' cap is not valid");
    if (d->layers > tn_map_count(d->weights))
        tn_fail(s, TN_ERROR_FORMAT, "there are %" PRId64 " layers, but only %d weights", d->layers,
                tn_map_count(d->weights));
}

static void set_number(tn_scope *s, const char *key, int64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    tn_set_metadata(s, key, text);
}

static void finish(builder *b, tn_tensor *logits) {
    const decoder *d = b->d;
    tn_name_dim(b->s, logits, 0, "wanted");
    tn_output(b->s, "logits", logits);
    for (int64_t i = 0; i < 2 * d->layers && is_ok(b); i++) {
        snprintf(b->name, sizeof b->name, "new_%s_cache.%" PRId64, i % 2 ? "value" : "key", i / 2);
        tn_name_dim(b->s, b->caches[i], 0, "pages");
        tn_output(b->s, b->name, b->caches[i]);
    }
    for (int i = 0; i < tn_map_count(d->weights) && is_ok(b); i++) {
        const char *name = tn_map_name(d->weights, i);
        if (!b->is_used[i])
            tn_fail(b->s, TN_ERROR_UNSUPPORTED,
                    "the weight %s has no place in a model of the architecture %s",
                    excerpt_of(name, strlen(name)).text, d->architecture);
    }
    tn_set_metadata(b->s, "language_model.architecture", d->architecture);
    set_number(b->s, "language_model.context_length", d->context_length);
    set_number(b->s, "language_model.page_size", PAGE_SIZE);
}

void decoder_record(tn_scope *s, tn_scope *recording, decoder *d) {
    if (tn_scope_status(s) == TN_OK) check_settings(s, d);
    builder b = {s, recording, d,
                 .is_used = tn_scope_alloc(s, (size_t)tn_map_count(d->weights), 1)};
    b.caches = tn_scope_alloc(s, 2 * (size_t)d->layers, sizeof *b.caches);
    if (!is_ok(&b)) return;
    tn_tensor *tokens = index_input(&b, "tokens", "rows", NULL);
    b.positions = index_input(&b, "positions", "rows", NULL);
    tn_tensor *sequences = index_input(&b, "sequences", "rows", NULL);
    tn_tensor *table = index_input(&b, "page_table", "sequences", "width");
    tn_tensor *wanted = index_input(&b, "logit_rows", "wanted", NULL);
    b.pages = tn_index_select(recording, table, 0, sequences);
    for (int i = 0; i < (d->window ? 2 : 1); i++) make_angles(&b, i);
    tn_tensor *x = embed(&b, tokens);
    for (; b.layer < d->layers && is_ok(&b); b.layer++) {
        tn_tensor *attended = attend(&b, x);
        /* Once the last cache is written, only the rows that get logits matter. */
        if (b.layer == d->layers - 1) {
            attended = tn_index_select(recording, attended, 0, wanted);
            x = tn_index_select(recording, x, 0, wanted);
        }
        x = add_branch(&b, x, project(&b, ATTENTION_OUT, attended), AFTER_ATTENTION_NORM);
        x = add_branch(&b, x, feed_forward(&b, x), AFTER_FEED_NORM);
    }
    if (is_ok(&b)) finish(&b, logits_of(&b, x));
}
