/* A decoder's settings and weights, from a GGUF file. */
#include "plugins/decoder/decoder.h"
#include "plugins/gguf/gguf.h"

#include <math.h>
#include <string.h>

/* The keys that start with the architecture's name. */
typedef struct settings {
    tn_scope *s;
    const gguf_file *file;
    const char *architecture;
    char key[96]; /* the last that was read */
} settings;

static const char *key_of(settings *own, const char *name) {
    snprintf(own->key, sizeof own->key, "%s.%s", own->architecture, name);
    return own->key;
}

/* With NAN for `otherwise`, the key is required. */
static double number(settings *own, const char *name, double otherwise) {
    if (!gguf_find(own->file, key_of(own, name)) && isnan(otherwise))
        tn_fail(own->s, TN_ERROR_FORMAT, "the key %s is missing", own->key);
    return gguf_number(own->s, own->file, own->key, otherwise);
}

static int64_t count(settings *own, const char *name, double otherwise) {
    double value = number(own, name, otherwise);
    return decoder_check_count(own->s, own->key, value);
}

/* These would change the result, unless they have the value given. */
static void refuse_unknown(settings *own, const decoder *d) {
    const struct {
        const char *name;
        double neutral;
    } keys[] = {{"expert_count", 0},
                {"attention.causal", 1},
                {"attention.value_length", (double)d->head_size},
                {"attention.max_alibi_bias", 0},
                {"attention.clamp_kqv", 0},
                {"attn_logit_softcapping", 0},
                {"rope.dimension_sections", 0},
                {"rope.scaling.attn_factor", 1},
                {"rope.scaling.yarn_log_multiplier", 0}};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        double value = number(own, keys[i].name, keys[i].neutral);
        if (value != keys[i].neutral)
            tn_fail(own->s, TN_ERROR_UNSUPPORTED, "%s is %g, and only %g runs", own->key, value,
                    keys[i].neutral);
    }
}

static void read_ropes(settings *own, decoder *d) {
    rope *r = &d->ropes[0];
    r->base = number(own, "rope.freq_base", 10000);
    r->factor = number(own, "rope.scaling.factor", number(own, "rope.scale_linear", 0));
    r->original_context =
        number(own, "rope.scaling.original_context_length", (double)d->context_length);
    r->fast = number(own, "rope.scaling.yarn_beta_fast", 32);
    r->slow = number(own, "rope.scaling.yarn_beta_slow", 1);
    r->magnitude = number(own, "rope.scaling.yarn_attn_factor", 0);
    const char *kind = gguf_string(own->s, own->file, key_of(own, "rope.scaling.type"), "linear");
    r->scaling = (rope_scaling)choice_among(own->s, own->key, kind, "none linear yarn");
    if (r->factor == 0) r->scaling = ROPE_PLAIN;
    d->ropes[1] = (rope){.base = number(own, "rope.freq_base_swa", 10000)};
}

static void read_window(settings *own, decoder *d) {
    if (!d->family->window_period || number(own, "attention.sliding_window", 0) == 0) return;
    d->window = count(own, "attention.sliding_window", NAN);
    const gguf_value *pattern =
        gguf_find(own->file, key_of(own, "attention.sliding_window_pattern"));
    bool is_listed = pattern && pattern->dtype == TN_BOOL && pattern->count == (uint64_t)d->layers;
    bool *flags = decoder_window_pattern(
        own->s, d,
        is_listed ? 0 : count(own, "attention.sliding_window_pattern", d->family->window_period));
    for (int64_t i = 0; flags && is_listed && i < d->layers; i++)
        flags[i] = pattern->bytes.data[i] != 0;
    d->has_window = flags;
}

static void read_settings(settings *own, decoder *d) {
    int64_t width = count(own, "embedding_length", NAN);
    d->layers = count(own, "block_count", NAN);
    d->context_length = count(own, "context_length", NAN);
    d->heads = count(own, "attention.head_count", NAN);
    d->kv_heads = count(own, "attention.head_count_kv", (double)d->heads);
    int64_t even_share = width / d->heads;
    d->head_size = count(own, "attention.key_length", (double)even_share);
    d->rotated_size = count(own, "rope.dimension_count", (double)d->head_size);
    d->eps = number(own, "attention.layer_norm_rms_epsilon", NAN);
    d->logit_cap = number(own, "final_logit_softcapping", 0);
    /* No key tells that Gemma 3 27B scales its scores otherwise. */
    bool is_27b = strcmp(d->architecture, "gemma3") == 0 && d->layers == 62;
    d->score_scale = number(own, "attention.scale", 0);
    if (d->score_scale == 0)
        d->score_scale = 1 / sqrt((double)(is_27b ? even_share : d->head_size));
    read_ropes(own, d);
    read_window(own, d);
    refuse_unknown(own, d);
}

static void read_weights(tn_scope *s, const gguf_file *file, decoder *d) {
    tn_map *weights = tn_map_new(s);
    for (int i = 0; i < file->tensor_count && tn_scope_status(s) == TN_OK; i++) {
        const gguf_tensor *t = &file->tensors[i];
        tn_tensor *view = gguf_view(s, t);
        if (gguf_is_quantized(t) && t->shape.rank != 2)
            tn_fail(s, TN_ERROR_UNSUPPORTED, "it is quantised, but no matrix");
        if (strcmp(t->name, "rope_freqs.weight") == 0)
            d->ropes[0].divisors = view;
        else
            tn_map_set(s, weights, t->name, view);
        if (gguf_is_quantized(t)) tn_map_set_metadata(s, weights, t->name, t->type->name);
        tn_fail_context(s, "tensor %s", excerpt_of(t->name, strlen(t->name)).text);
    }
    d->weights = weights;
}

tn_graph *gguf_build(tn_scope *s, const gguf_file *file) {
    decoder d = {.source = FROM_GGUF, .is_tied = true, .prefix = "", .output_name = "output"};
    d.architecture = gguf_string(s, file, "general.architecture", NULL);
    if (!d.architecture)
        tn_fail(s, TN_ERROR_FORMAT, "it holds no model: the key general.architecture is missing");
    if (!d.architecture || !(d.family = decoder_family_find(s, FROM_GGUF, d.architecture)))
        return NULL;
    read_settings(&(settings){s, file, d.architecture, ""}, &d);
    read_weights(s, file, &d);
    tn_scope *recording = tn_record(s);
    for (int i = 0; i < file->keys.count; i++) {
        const char *text = gguf_value_text(s, &file->values[i]);
        if (text) tn_set_metadata(recording, file->keys.names[i], text);
    }
    decoder_record(s, recording, &d);
    return tn_graph_finish(s, recording);
}
