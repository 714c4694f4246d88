/* One text on its way through a tokenizer. */
#ifndef TENON_LIB_TEXT_TOKENIZER_ENCODER_H
#define TENON_LIB_TEXT_TOKENIZER_ENCODER_H

#include "lib/text/tokenizer/tokenizer.h"

/* A part of the text as some step has left it. */
typedef struct piece {
    slice text;
    const tn_span *origins; /* for each byte, its character in the given text; NULL if not kept */
} piece;

static inline piece piece_part(piece whole, size_t start, size_t end) {
    return (piece){{whole.text.bytes + start, end - start},
                   whole.origins ? whole.origins + start : NULL};
}

/* Where a step writes. */
typedef struct rewritten {
    buffer text;
    VECTOR(tn_span) origins;
} rewritten;

/* A character on its way to a normal form. It takes the place of 1 - `change` old ones. */
typedef struct decomposed {
    int32_t code, change, combining_class;
    uint32_t order;
} decomposed;

/* A token of a word, in BPE's linked list or on Unigram's best path. */
typedef struct symbol {
    int32_t id, previous, next;
    uint32_t start, end;
    double score;
} symbol;

/* A merge that may be made, if the symbol at `place` is still followed by one that ends at `end`.
 */
typedef struct merge {
    uint64_t order; /* the rank, then `place` */
    int32_t id;
    uint32_t end;
} merge;

typedef struct encoder {
    tn_scope *s;
    const tn_tokenizer *t;
    bool keeps_offsets;
    bool plain_text;       /* no special token is found */
    const chat_text *chat; /* or NULL */
    slice source;

    id_vector ids;
    VECTOR(tn_span) offsets;

    rewritten outputs[MOST_STEPS];
    matcher matcher;
    VECTOR(decomposed) characters;
    VECTOR(symbol) symbols;
    VECTOR(merge) heap;
    buffer spelling;
    uint8_t *markers; /* for each added token, whether the chat's template has it, once known */
    size_t words;
} encoder;

void encoder_free(encoder *e);

/* Adds the tokens of a whole text, which is checked. */
bool encoder_run(encoder *e, slice text, const char *what);

/* Sends a piece through step `index` and all that follows. */
bool encoder_step(encoder *e, int index, piece p);

/* Adds the token that stands for bytes [start, end) of a piece. */
bool encoder_emit(encoder *e, int32_t id, piece p, size_t start, size_t end);

/* Whether the model must not make this token of ordinary text. */
static inline bool encoder_forbids(const encoder *e, int32_t id) {
    return (e->plain_text || e->chat) && e->t->vocabulary.tokens.at[id].is_special;
}

/* Replaces *p by what a rewriting step makes of it, which lasts until that step runs again. */
bool rewrite(encoder *e, int index, piece *p);
bool charsmap_check(tn_scope *s, slice table);

bool added_tokens_split(encoder *e, int index, piece p);
bool model_encode(encoder *e, piece word);
bool bpe_encode(encoder *e, piece word);

/* Whether the vocabulary can spell these bytes as <0xNN>. */
bool model_has_bytes(const model *m, slice text);

#endif
