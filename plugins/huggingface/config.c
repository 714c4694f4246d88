/* A decoder's settings, from config.json as versions 4 and 5 of transformers write it. */
#include "plugins/huggingface/huggingface.h"

#include <math.h>
#include <string.h>

/* What transformers assumes of keys that a file leaves out; 0 where it follows from others. */
static const struct defaults {
    const char *model_types;
    double heads, kv_heads, head_size, context_length, window, rope_base;
    bool is_tied;
} defaults[] = {
    {"llama", 32, 0, 0, 2048, 0, 1e4, false},
    {"mistral", 32, 8, 0, 131072, 4096, 1e4, false},
    {"qwen2", 32, 32, 0, 32768, 4096, 1e4, false},
    {"qwen3", 32, 32, 128, 32768, 4096, 1e4, false},
    {"gemma3 gemma3_text", 8, 4, 256, 131072, 4096, 1e6, true},
};

/* NULL for a key that is missing or null. */
static const json_t *member(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* With NAN for `otherwise`, the key is required. */
static double number(tn_scope *s, const json_t *object, const char *key, double otherwise) {
    const json_t *value = member(object, key);
    if (json_is_boolean(value)) return json_is_true(value);
    if (value ? !json_is_number(value) : isnan(otherwise))
        tn_fail(s, TN_ERROR_FORMAT, "%s %s", key, value ? "must be a number" : "is missing");
    return value ? json_number_value(value) : otherwise;
}

static int64_t count(tn_scope *s, const json_t *object, const char *key, double otherwise) {
    return decoder_check_count(s, key, number(s, object, key, otherwise));
}

static const char *string(tn_scope *s, const json_t *object, const char *key,
                          const char *otherwise) {
    const json_t *value = member(object, key);
    if (value && !json_is_string(value)) tn_fail(s, TN_ERROR_FORMAT, "%s must be a string", key);
    return json_is_string(value) ? json_string_value(value) : otherwise;
}

static void refuse_if_set(tn_scope *s, const json_t *object, const char *key) {
    if (member(object, key) && !json_is_false(member(object, key)))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "a model with %s cannot run", key);
}

/* `settings` may be NULL. Dynamic scaling starts only past the context. */
static rope read_rope(tn_scope *s, const json_t *settings, double base, const decoder *d) {
    rope r = {.base = number(s, settings, "rope_theta", base)};
    const char *kind = string(s, settings, "rope_type", string(s, settings, "type", "default"));
    int choice = choice_among(s, "rope_type", kind, "default linear yarn llama3 dynamic");
    r.scaling = choice > ROPE_LLAMA3 ? ROPE_PLAIN : (rope_scaling)choice;
    if (r.scaling == ROPE_PLAIN) return r;
    r.factor = number(s, settings, "factor", NAN);
    r.original_context =
        number(s, settings, "original_max_position_embeddings", (double)d->context_length);
    bool is_yarn = r.scaling == ROPE_YARN;
    r.slow = number(s, settings, is_yarn ? "beta_slow" : "low_freq_factor", 1);
    r.fast = number(s, settings, is_yarn ? "beta_fast" : "high_freq_factor", is_yarn ? 32 : 4);
    if (is_yarn) r.magnitude = number(s, settings, "attention_factor", 0);
    refuse_if_set(s, settings, "mscale");
    if (!number(s, settings, "truncate", 1))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "RoPE with truncate=false cannot run");
    return r;
}

static void read_ropes(tn_scope *s, const json_t *config, double base, decoder *d) {
    const json_t *all = member(config, "rope_parameters");
    if (!all) all = member(config, "rope_scaling");
    const json_t *global = member(all, "full_attention"), *local = member(all, "sliding_attention");
    d->ropes[0] = d->ropes[1] =
        read_rope(s, global ? global : all, number(s, config, "rope_theta", base), d);
    if (local || d->family->window_period)
        d->ropes[1] = read_rope(s, local, number(s, config, "rope_local_base_freq", 1e4), d);
    if (number(s, all, "partial_rotary_factor", number(s, config, "partial_rotary_factor", 1)) != 1)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "a model with partial_rotary_factor cannot run");
}

static void read_window(tn_scope *s, const json_t *config, double otherwise, decoder *d) {
    bool is_qwen = strncmp(d->architecture, "qwen", 4) == 0;
    if (otherwise == 0 || json_is_null(json_object_get(config, "sliding_window")) ||
        (is_qwen && !number(s, config, "use_sliding_window", 0)))
        return;
    d->window = count(s, config, "sliding_window", otherwise);
    int64_t period = d->family->window_period;
    if (period) period = count(s, config, "sliding_window_pattern", (double)period);
    bool *flags = decoder_window_pattern(s, d, period);
    const json_t *types = member(config, "layer_types");
    double first = is_qwen ? number(s, config, "max_window_layers", 28) : 0;
    for (int64_t i = 0; i < d->layers && tn_scope_status(s) == TN_OK; i++) {
        const char *type = json_string_value(json_array_get(types, (size_t)i));
        flags[i] = types ? choice_among(s, "layer_types", type ? type : "",
                                        "full_attention sliding_attention")
                         : flags[i] && (double)i >= first;
    }
    d->has_window = flags;
}

static void check_activation(tn_scope *s, const json_t *config, const decoder *d) {
    const char *key = d->family->gelu ? "hidden_activation" : "hidden_act";
    choice_among(s, key, string(s, config, key, NULL),
                 d->family->gelu ? "gelu_pytorch_tanh gelu_new" : "silu swish");
}

void huggingface_read_config(tn_scope *s, const json_t *config, decoder *d) {
    const char *type = string(s, config, "model_type", NULL);
    if (!type) tn_fail(s, TN_ERROR_FORMAT, "model_type is missing");
    if (!type || !(d->family = decoder_family_find(s, FROM_HUGGING_FACE, type))) return;
    if (!(d->architecture = string_of(s, type, strlen(type)))) return;
    const struct defaults *usual = defaults;
    while (position_among(type, usual->model_types) < 0) usual++;
    refuse_if_set(s, config, "quantization_config");
    d->is_tied = number(s, config, "tie_word_embeddings", usual->is_tied) != 0;
    if (member(config, "text_config")) config = member(config, "text_config");

    d->layers = count(s, config, "num_hidden_layers", NAN);
    d->context_length = count(s, config, "max_position_embeddings", usual->context_length);
    d->heads = count(s, config, "num_attention_heads", usual->heads);
    bool shares_heads = usual->kv_heads && !json_object_get(config, "num_key_value_heads");
    d->kv_heads =
        count(s, config, "num_key_value_heads", shares_heads ? usual->kv_heads : (double)d->heads);
    int64_t even_share = count(s, config, "hidden_size", NAN) / d->heads;
    d->head_size =
        count(s, config, "head_dim", usual->head_size ? usual->head_size : (double)even_share);
    d->rotated_size = d->head_size;
    d->eps = number(s, config, "rms_norm_eps", 1e-6);
    bool is_gemma = strncmp(type, "gemma", 5) == 0;
    d->score_scale =
        1 / sqrt(is_gemma ? number(s, config, "query_pre_attn_scalar", 256) : (double)d->head_size);
    d->logit_cap = is_gemma ? number(s, config, "final_logit_softcapping", 0) : 0;
    read_ropes(s, config, usual->rope_base, d);
    read_window(s, config, usual->window, d);
    check_activation(s, config, d);
    refuse_if_set(s, config, "attn_logit_softcapping");
    refuse_if_set(s, config, "use_bidirectional_attention");
}
