/* A tokenizer's parts, as the `tokenizers` package defines them.
 *
 * A text goes through a list of steps, each of which rewrites a piece of it or cuts that into
 * smaller ones, and hands those on one at a time. The model turns the last pieces into tokens. */
#ifndef TENON_LIB_TEXT_TOKENIZER_TOKENIZER_H
#define TENON_LIB_TEXT_TOKENIZER_TOKENIZER_H

#include <stdatomic.h>

#include "lib/text/files.h"
#include "lib/text/tokenizer/pattern.h"
#include "lib/text/tokenizer/tables.h"

enum { MOST_STEPS = 32, LONGEST_TEXT = INT32_MAX };

typedef enum step_kind {
    STEP_ADDED_TOKENS, /* takes them out, and hands on what lies between */
    STEP_SPLIT,
    STEP_MAP, /* each character by itself; this and the rest rewrite */
    STEP_NORMAL_FORM,
    STEP_CHARSMAP,
    STEP_STRIP,
    STEP_REPLACE,
    STEP_PREPEND,
    STEP_BYTE_LEVEL
} step_kind;

/* What becomes of a delimiter. */
typedef enum split_behavior {
    SPLIT_REMOVED,
    SPLIT_ISOLATED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS
} split_behavior;

/* Gives how many characters stand for `c`. */
typedef int character_map(int32_t c, int32_t out[3]);
character_map map_lowercase, map_clean, map_space_ideographs, map_drop_marks,
    map_drop_nonspacing_marks, map_nmt;

typedef struct step {
    step_kind kind;
    pattern pattern; /* SPLIT, REPLACE */
    slice text;      /* REPLACE, PREPEND: what is put in. CHARSMAP: SentencePiece's table */
    character_map *map;
    split_behavior behavior;
    bool invert;                   /* SPLIT: the delimiters are what does not match */
    bool compatibility, compose;   /* NORMAL_FORM */
    bool left, right;              /* STRIP */
    bool unless_there, only_first; /* PREPEND */
    bool normalized;               /* ADDED_TOKENS: which of them */
} step;

typedef struct added_token {
    int32_t id;
    bool normalized, lstrip, rstrip, single_word;
} added_token;

/* The trie's ids are places in the list of added tokens. */
typedef struct added_matcher {
    pair_table trie;
    bool starts[256];
} added_matcher;

typedef enum model_kind {
    MODEL_BPE,
    MODEL_SCORED_BPE, /* SentencePiece's: no list of merges, but the union of the best score */
    MODEL_WORDPIECE,
    MODEL_UNIGRAM,
    MODEL_WORD_LEVEL
} model_kind;

typedef struct model {
    model_kind kind;
    int32_t unknown_id;
    slice prefix, suffix; /* of a word's later tokens, and of its last */
    bool fuse_unknown, byte_fallback, ignore_merges;
    int32_t longest_word; /* WordPiece, in characters */
    int32_t byte_ids[256];
    pair_table pairs;     /* BPE's merges, or a trie of the vocabulary */
    double unknown_score; /* Unigram */
    uint8_t *neighbours;  /* BPE: a bit for each pair of characters that some token may have */
    atomic_uchar
        *is_word; /* BPE: for each token, whether its own text merges into it, once known */
} model;

/* A part of what the post-processor gives: a special token, or one of the two texts. */
typedef struct template_item {
    int32_t id;
    int8_t source; /* as in tn_encoding */
    uint8_t type_id;
} template_item;
typedef VECTOR(template_item) token_template;

typedef enum decoder_kind {
    DECODER_JOIN, /* with spaces */
    DECODER_BYTE_LEVEL,
    DECODER_BYTE_FALLBACK,
    DECODER_FUSE,
    DECODER_METASPACE,
    DECODER_WORDPIECE,
    DECODER_BPE,
    DECODER_CTC,
    DECODER_REPLACE,
    DECODER_STRIP
} decoder_kind;

typedef struct decoder {
    decoder_kind kind;
    pattern pattern;     /* REPLACE; else its string is the prefix, suffix, space or delimiter */
    slice text;          /* REPLACE: what is put in. CTC: the padding */
    bool cleanup;        /* WORDPIECE, CTC */
    bool drops_first;    /* METASPACE */
    int32_t start, stop; /* STRIP: the most characters that go */
} decoder;

struct tn_tokenizer {
    tn_object object;
    tn_tokenizer_info info;
    vocabulary vocabulary;
    model model;
    VECTOR(added_token) added;
    added_matcher matchers[2]; /* by `normalized` */

    step steps[MOST_STEPS];
    int step_count;
    int normalizers_end; /* they start at step 1 */
    bool needs_origins;  /* for a step that tells the start of the whole text */

    token_template templates[2]; /* for one text, and for a pair */
    bool trims_offsets, keeps_prefix_space;
    uint8_t pad_type_id;

    decoder decoders[MOST_STEPS];
    int decoder_count;

    id_vector end_ids;
    slice chat_template;    /* its bytes are NULL if there is none */
    slice tool_template;    /* for a chat with tools, if that has one of its own */
    VECTOR(char *) strings; /* what the slices point to */
};

/* Loading: each of these adds to a new tokenizer. */
bool load_json(tn_scope *s, tn_tokenizer *t, const json_t *root);
bool load_gguf(tn_scope *s, tn_tokenizer *t, const char *path);

/* The normalizer, pre_tokenizer, post_processor and decoder of a tokenizer.json. A Precompiled
 * normalizer takes `charsmap` if that is not empty. */
bool load_stages(tn_scope *s, tn_tokenizer *t, const json_t *root, slice charsmap);

/* A copy that lasts as long as the tokenizer, followed by a NUL. */
slice tokenizer_keep(tn_scope *s, tn_tokenizer *t, slice text);

bool model_add_merge(tn_scope *s, tn_tokenizer *t, slice left, slice right, uint32_t rank);

/* Of "left right". */
bool model_add_merge_text(tn_scope *s, tn_tokenizer *t, slice merge, uint32_t rank);

/* Once the model's own tokens are indexed, and before any is added. */
bool model_prepare(tn_scope *s, tn_tokenizer *t);
bool bpe_prepare(tn_scope *s, tn_tokenizer *t);

/* Once the stages are loaded. The token must be in the vocabulary already. */
bool added_token_add(tn_scope *s, tn_tokenizer *t, added_token added, bool is_special);

/* GPT-2's printable character for a byte, and the byte of such a character, or -1. */
static inline int32_t byte_level_character(int32_t byte) {
    if (byte <= ' ') return 256 + byte;
    if (byte >= 127 && byte <= 160) return 289 + (byte - 127);
    return byte == 173 ? 323 : byte;
}

static inline int32_t byte_level_byte(int32_t c) {
    if (c < 256) return byte_level_character(c) == c ? c : -1;
    if (c > 323) return -1;
    return c == 323 ? 173 : c >= 289 ? 127 + (c - 289) : c - 256;
}

/* Who wrote a byte of a chat. Special tokens are found only in the template's own text. Its other
 * markers, such as <think>, are also found in what the model wrote. */
enum { BY_TEMPLATE = 0, BY_MODEL = 1, BY_USER = 2 };

typedef struct chat_text {
    slice text, template_source;
    const uint8_t *authors;
} chat_text;

tn_encoding *encode_chat(tn_scope *s, const tn_tokenizer *t, const chat_text *chat);

/* Makes a stream go on from a text, so that its first token keeps its leading space. */
void decode_stream_continue(tn_decode_stream *stream);

#endif
