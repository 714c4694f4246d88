/* The graph of a decoder-only language model, for GGUF files and Hugging Face folders alike.
 * docs/language-models.md describes its inputs and outputs. */
#ifndef TENON_PLUGINS_DECODER_DECODER_H
#define TENON_PLUGINS_DECODER_DECODER_H

#include "plugins/common/common.h"
#include "plugins/common/importer.h"

typedef enum decoder_source { FROM_GGUF, FROM_HUGGING_FACE, DECODER_SOURCES } decoder_source;

/* What sets an architecture apart from Llama. Biases are used wherever a model has them. */
typedef struct decoder_family {
    const char *names[DECODER_SOURCES]; /* separated by spaces */
    bool interleaved_in_gguf;           /* RoPE turns neighbours there, and otherwise halves */
    bool head_norms;                    /* on each head of the queries and keys */
    bool branch_norms;                  /* on each branch's result */
    bool scales_embedding;              /* by the square root of the width */
    bool norms_add_one;                 /* to their weights; GGUF's converter has done so */
    bool gelu;                          /* in its tanh form, for SiLU */
    int window_period; /* by default each layer has the window, but for the last of so many */
} decoder_family;

/* Fails, with the known names, and gives NULL if there is none. */
const decoder_family *decoder_family_find(tn_scope *s, decoder_source source, const char *name);

typedef enum rope_scaling { ROPE_PLAIN, ROPE_LINEAR, ROPE_YARN, ROPE_LLAMA3 } rope_scaling;

typedef struct rope {
    double base;
    rope_scaling scaling;
    double factor, original_context;
    /* A pair that turns under `slow` times in the original context is scaled in full, and one that
     * turns over `fast` times not at all. */
    double slow, fast;
    double magnitude;    /* of cos and sin; 0 for what the scaling implies */
    tn_tensor *divisors; /* one for each pair, or NULL */
} rope;

/* Each pair's angle for one position: f32 [pairs]. Sets r->magnitude. */
tn_tensor *rope_frequencies(tn_scope *s, rope *r, int64_t pairs);

typedef struct decoder {
    const decoder_family *family;
    decoder_source source;
    const char *architecture;
    int64_t layers, heads, kv_heads, head_size, rotated_size, context_length;
    double eps, score_scale, logit_cap;
    int64_t window;
    const bool *has_window; /* [layers] */
    rope ropes[2];          /* for layers without the window, and with it */
    bool is_tied;           /* the embedding gives the logits too, if there is no output matrix */

    /* Every weight must find a use. The metadata of one in GGUF's blocks is their format. */
    const tn_map *weights;
    const char *prefix; /* of the names of all weights but the output matrix */
    const char *output_name;
} decoder;

/* Fails unless the count lies in [1, 2^24]. `name` is its key in the file. */
int64_t decoder_check_count(tn_scope *s, const char *name, double count);

/* Flags for d->layers that `s` owns: all but the last of each `period` have the window. */
bool *decoder_window_pattern(tn_scope *s, const decoder *d, int64_t period);

/* Records the model in `recording`, whose errors these are. `s` is its parent, and is eager. */
void decoder_record(tn_scope *s, tn_scope *recording, decoder *d);

#endif
