/* From a word to tokens by WordPiece, Unigram or a plain lookup, and what all models share. */
#include <math.h>

#include "lib/text/tokenizer/encoder.h"

enum { UNKNOWN_PENALTY = 10 };

bool model_prepare(tn_scope *s, tn_tokenizer *t) {
    model *m = &t->model;
    const vocabulary *v = &t->vocabulary;
    for (int byte = 0; byte < 256; byte++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        m->byte_ids[byte] = vocabulary_find(v, slice_of(name));
    }
    if (m->kind == MODEL_BPE || m->kind == MODEL_SCORED_BPE) return bpe_prepare(s, t);
    if (m->kind == MODEL_WORD_LEVEL) return true;
    double lowest = INFINITY;
    if (!pair_reserve(s, &m->pairs, 2 * v->tokens.count)) return false;
    for (int32_t id = 0; (size_t)id < v->tokens.count; id++) {
        if (!trie_add(s, &m->pairs, vocabulary_text(v, id), id)) return false;
        lowest = MIN(lowest, v->tokens.at[id].score);
    }
    m->unknown_score = lowest - UNKNOWN_PENALTY;
    return true;
}

bool model_has_bytes(const model *m, slice text) {
    for (size_t i = 0; m->byte_fallback && i < text.length; i++)
        if (m->byte_ids[(unsigned char)text.bytes[i]] == NO_TOKEN) return false;
    return m->byte_fallback;
}

static bool emit_unknown(encoder *e, piece word, size_t start, size_t end) {
    const model *m = &e->t->model;
    slice text = piece_part(word, start, end).text;
    if (model_has_bytes(m, text)) {
        for (size_t i = 0; i < text.length; i++)
            if (!encoder_emit(e, m->byte_ids[(unsigned char)text.bytes[i]], word, start, end))
                return false;
        return true;
    }
    if (m->unknown_id != NO_TOKEN) return encoder_emit(e, m->unknown_id, word, start, end);
    return FAIL(e->s, TN_ERROR_FORMAT,
                "the tokenizer has no token for \"%.*s\", and no unknown token", SHOWN(text));
}

static bool ends_token(const encoder *e, const pair_entry *edge) {
    return edge->id != NO_TOKEN && !encoder_forbids(e, edge->id);
}

/* The longest token that is the prefix, unless `start` is 0, and then the text from `start`. */
static int32_t longest_piece(const encoder *e, slice text, size_t start, size_t *end) {
    const model *m = &e->t->model;
    const pair_entry *edge = NULL;
    int32_t id = NO_TOKEN;
    for (size_t i = 0; start && i < m->prefix.length; i++)
        if (!(edge = trie_step(&m->pairs, edge ? edge->value : 0, m->prefix.bytes[i]))) return id;
    for (size_t at = start; at < text.length; at++) {
        if (!(edge = trie_step(&m->pairs, edge ? edge->value : 0, text.bytes[at]))) break;
        if (!ends_token(e, edge)) continue;
        id = edge->id;
        *end = at + 1;
    }
    return id;
}

/* Any failure makes the whole word unknown. */
static bool wordpiece_encode(encoder *e, piece word) {
    size_t length = word.text.length, longest = (size_t)e->t->model.longest_word;
    size_t ids_before = e->ids.count, offsets_before = e->offsets.count;
    if (length > longest && utf8_count(word.text) > longest)
        return emit_unknown(e, word, 0, length);
    for (size_t start = 0, end = 0; start < length; start = end) {
        int32_t id = longest_piece(e, word.text, start, &end);
        if (id == NO_TOKEN) {
            e->ids.count = ids_before;
            e->offsets.count = offsets_before;
            return emit_unknown(e, word, 0, length);
        }
        if (!encoder_emit(e, id, word, start, end)) return false;
    }
    return true;
}

/* best[i] is the last token of the best path to byte i. Of equal paths, the first stays. */
static void offer_path(symbol *best, size_t start, size_t end, int32_t id, double score) {
    score += best[start].score;
    if (best[end].previous < 0 || score > best[end].score)
        best[end] = (symbol){.id = id, .previous = (int32_t)start, .score = score};
}

static void find_best_paths(const encoder *e, slice text, symbol *best) {
    const model *m = &e->t->model;
    for (size_t i = 0; i <= text.length; i++) best[i] = (symbol){.previous = -1};
    for (size_t start = 0, next; start < text.length; start = next) {
        const pair_entry *edge = NULL;
        bool is_known = false;
        next = start + utf8_width(text.bytes[start]);
        for (size_t at = start; at < text.length; at++) {
            if (!(edge = trie_step(&m->pairs, edge ? edge->value : 0, text.bytes[at]))) break;
            if (!ends_token(e, edge)) continue;
            offer_path(best, start, at + 1, edge->id, e->t->vocabulary.tokens.at[edge->id].score);
            is_known |= at + 1 == next;
        }
        if (!is_known) offer_path(best, start, next, m->unknown_id, m->unknown_score);
    }
}

static bool unigram_encode(encoder *e, piece word) {
    int32_t length = (int32_t)word.text.length, unknown = e->t->model.unknown_id;
    e->symbols.count = 0;
    if (!RESERVE(e->s, &e->symbols, word.text.length + 1)) return false;
    symbol *best = e->symbols.at;
    find_best_paths(e, word.text, best);
    for (int32_t end = length; end > 0; end = best[end].previous)
        best[best[end].previous].next = end;
    for (int32_t start = 0, end; start < length; start = end) {
        end = best[start].next;
        int32_t id = best[end].id;
        while (id == unknown && end < length && best[best[end].next].id == unknown)
            end = best[end].next;
        if (!(id == unknown ? emit_unknown(e, word, (size_t)start, (size_t)end)
                            : encoder_emit(e, id, word, (size_t)start, (size_t)end)))
            return false;
    }
    return true;
}

static bool word_level_encode(encoder *e, piece word) {
    int32_t id = vocabulary_find(&e->t->vocabulary, word.text);
    if (id == NO_TOKEN || encoder_forbids(e, id)) return emit_unknown(e, word, 0, word.text.length);
    return encoder_emit(e, id, word, 0, word.text.length);
}

bool model_encode(encoder *e, piece word) {
    switch (e->t->model.kind) {
    case MODEL_WORDPIECE: return wordpiece_encode(e, word);
    case MODEL_UNIGRAM: return unigram_encode(e, word);
    case MODEL_WORD_LEVEL: return word_level_encode(e, word);
    default: return bpe_encode(e, word);
    }
}
