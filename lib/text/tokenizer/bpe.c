/* Byte-pair encoding: from characters, the neighbours of the lowest rank merge, leftmost first. */
#include "lib/text/tokenizer/encoder.h"

enum { NEIGHBOUR_BITS = 22, LONG_WORD = 24 };
enum { NOT_KNOWN, IS_WORD, IS_NO_WORD };

bool model_add_merge(tn_scope *s, tn_tokenizer *t, slice left, slice right, uint32_t rank) {
    const vocabulary *v = &t->vocabulary;
    int32_t first = vocabulary_find(v, left), second = vocabulary_find(v, right), id = NO_TOKEN;
    if (first != NO_TOKEN && second != NO_TOKEN) {
        char joined[2 * LONGEST_TOKEN];
        slice rest = slice_from(right, MIN(t->model.prefix.length, right.length));
        memcpy(joined, left.bytes, left.length);
        memcpy(joined + left.length, rest.bytes, rest.length);
        id = vocabulary_find(v, (slice){joined, left.length + rest.length});
    }
    if (id == NO_TOKEN)
        return FAIL(s, TN_ERROR_FORMAT,
                    "the merge of \"%.*s\" and \"%.*s\" needs a token that the vocabulary lacks",
                    SHOWN(left), SHOWN(right));
    pair_entry *entry = pair_add(s, &t->model.pairs, (uint32_t)first, (uint32_t)second);
    if (entry) *entry = (pair_entry){entry->key, rank, id};
    return entry != NULL;
}

bool model_add_merge_text(tn_scope *s, tn_tokenizer *t, slice text, uint32_t rank) {
    size_t space = slice_find(text, slice_of(" "), 1);
    if (space == NOT_FOUND) return FAIL(s, TN_ERROR_FORMAT, "merge %u is not two tokens", rank);
    return model_add_merge(s, t, (slice){text.bytes, space}, slice_from(text, space + 1), rank);
}

static size_t neighbour_bit(int32_t left, int32_t right) {
    return pair_key((uint32_t)left, (uint32_t)right) * UINT64_C(0x9e3779b97f4a7c15) >>
           (64 - NEIGHBOUR_BITS);
}

/* Affixes make a token depend on its place in the word, which rules out both shortcuts. */
bool bpe_prepare(tn_scope *s, tn_tokenizer *t) {
    model *m = &t->model;
    if (m->prefix.length || m->suffix.length) return true;
    m->neighbours = tn_alloc(s, 1 << NEIGHBOUR_BITS >> 3, 1);
    m->is_word = tn_alloc(s, t->vocabulary.tokens.count, sizeof *m->is_word);
    if (!m->neighbours || !m->is_word) return false;
    for (int32_t id = 0; (size_t)id < t->vocabulary.tokens.count; id++) {
        slice text = vocabulary_text(&t->vocabulary, id);
        int32_t left = 0;
        for (size_t at = 0; at < text.length;) {
            int32_t right = utf8_next(text.bytes, &at);
            size_t bit = neighbour_bit(left, right);
            m->neighbours[bit / 8] |= 1 << bit % 8;
            left = right;
        }
    }
    return true;
}

static bool add_symbol(encoder *e, int32_t id, size_t start, size_t end) {
    int32_t place = (int32_t)e->symbols.count;
    return PUSH(e->s, &e->symbols,
                (symbol){id, place - 1, place + 1, (uint32_t)start, (uint32_t)end, 0});
}

/* What stands for a character that is no token: its bytes, the unknown token, or nothing. */
static bool add_unknown(encoder *e, piece word, size_t start, size_t end) {
    const model *m = &e->t->model;
    if (model_has_bytes(m, piece_part(word, start, end).text)) {
        for (size_t at = start; at < end; at++)
            if (!add_symbol(e, m->byte_ids[(unsigned char)word.text.bytes[at]], at, at + 1))
                return false;
        return true;
    }
    if (m->unknown_id == NO_TOKEN) return true;
    symbol *last = e->symbols.count ? &e->symbols.at[e->symbols.count - 1] : NULL;
    if (!m->fuse_unknown || !last || last->id != m->unknown_id)
        return add_symbol(e, m->unknown_id, start, end);
    last->end = (uint32_t)end;
    return true;
}

static bool add_characters(encoder *e, piece word) {
    const model *m = &e->t->model;
    e->symbols.count = 0;
    for (size_t start = 0, end; start < word.text.length; start = end) {
        end = start + utf8_width(word.text.bytes[start]);
        slice spelt = piece_part(word, start, end).text;
        if (m->prefix.length || m->suffix.length) {
            e->spelling.count = 0;
            if ((start && !buffer_append(e->s, &e->spelling, m->prefix)) ||
                !buffer_append(e->s, &e->spelling, spelt) ||
                (end == word.text.length && !buffer_append(e->s, &e->spelling, m->suffix)))
                return false;
            spelt = slice_of_buffer(&e->spelling);
        }
        int32_t id = vocabulary_find(&e->t->vocabulary, spelt);
        if (!(id == NO_TOKEN ? add_unknown(e, word, start, end) : add_symbol(e, id, start, end)))
            return false;
    }
    if (e->symbols.count) e->symbols.at[e->symbols.count - 1].next = -1;
    return true;
}

/* A number that falls as the score rises. */
static uint32_t rank_of_score(float score) {
    uint32_t bits;
    score += 0.0F; /* -0 is 0 */
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : INT32_MAX - bits;
}

/* Puts on the heap the merge of the symbol at `place` with the next, if there is one. */
static bool offer_merge(encoder *e, piece word, int32_t place) {
    if (place < 0 || e->symbols.at[place].next < 0) return true;
    const symbol *left = &e->symbols.at[place], *right = &e->symbols.at[left->next];
    const vocabulary *v = &e->t->vocabulary;
    merge offered = {.id = NO_TOKEN, .end = right->end};
    if (e->t->model.kind == MODEL_SCORED_BPE) {
        offered.id = vocabulary_find(v, piece_part(word, left->start, right->end).text);
        if (offered.id != NO_TOKEN)
            offered.order = rank_of_score((float)v->tokens.at[offered.id].score);
    } else {
        const pair_entry *entry =
            pair_find(&e->t->model.pairs, (uint32_t)left->id, (uint32_t)right->id);
        if (entry) offered = (merge){entry->value, entry->id, right->end};
    }
    if (offered.id == NO_TOKEN || encoder_forbids(e, offered.id)) return true;
    offered.order = offered.order << 32 | (uint32_t)place;
    if (!RESERVE(e->s, &e->heap, 1)) return false;
    merge *heap = e->heap.at;
    size_t i = e->heap.count++;
    for (; i && heap[(i - 1) / 2].order > offered.order; i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = offered;
    return true;
}

static merge take_best(encoder *e) {
    merge *heap = e->heap.at, best = heap[0];
    size_t count = --e->heap.count, i = 0;
    for (size_t child; (child = 2 * i + 1) < count; i = child) {
        child += child + 1 < count && heap[child + 1].order < heap[child].order;
        if (heap[child].order >= heap[count].order) break;
        heap[i] = heap[child];
    }
    heap[i] = heap[count];
    return best;
}

static bool merge_symbols(encoder *e, piece word) {
    symbol *symbols = e->symbols.at;
    for (int32_t place = 0; (size_t)place < e->symbols.count; place++)
        if (!offer_merge(e, word, place)) return false;
    while (e->heap.count) {
        merge best = take_best(e);
        int32_t place = (int32_t)(best.order & UINT32_MAX);
        symbol *left = &symbols[place];
        if (left->next < 0 || symbols[left->next].end != best.end) continue;
        symbol *right = &symbols[left->next];
        left->id = best.id;
        left->end = right->end;
        left->next = right->next;
        right->next = -1;
        if (left->next >= 0) symbols[left->next].previous = place;
        if (!offer_merge(e, word, left->previous) || !offer_merge(e, word, place)) return false;
    }
    return true;
}

static int32_t whole_token(const encoder *e, piece word) {
    int32_t id = vocabulary_find(&e->t->vocabulary, word.text);
    return id != NO_TOKEN && encoder_forbids(e, id) ? NO_TOKEN : id;
}

/* Most words are one token, which one lookup finds once it is known that merging gives the same. */
static bool encode_part(encoder *e, piece word) {
    atomic_uchar *is_word = e->t->model.is_word;
    int32_t whole = is_word ? whole_token(e, word) : NO_TOKEN;
    int known = whole == NO_TOKEN ? IS_NO_WORD
                                  : atomic_load_explicit(&is_word[whole], memory_order_relaxed);
    if (known == IS_WORD) return encoder_emit(e, whole, word, 0, word.text.length);
    if (!add_characters(e, word) || !merge_symbols(e, word)) return false;
    if (!e->symbols.count) return true;
    const symbol *symbols = e->symbols.at;
    bool is_whole = symbols[0].id == whole && symbols[0].next < 0;
    if (known == NOT_KNOWN)
        atomic_store_explicit(&is_word[whole], is_whole ? IS_WORD : IS_NO_WORD,
                              memory_order_relaxed);
    for (int32_t i = 0; i >= 0; i = symbols[i].next)
        if (!encoder_emit(e, symbols[i].id, word, symbols[i].start, symbols[i].end)) return false;
    return true;
}

/* No merge joins two characters that are side by side in no token. */
static bool may_cut(const encoder *e, slice text, size_t at) {
    size_t before = at, after = at;
    size_t bit = neighbour_bit(utf8_previous(text.bytes, &before), utf8_next(text.bytes, &after));
    if (e->t->model.neighbours[bit / 8] >> bit % 8 & 1) return false;
    const vocabulary *v = &e->t->vocabulary;
    return vocabulary_find(v, (slice){text.bytes + before, at - before}) != NO_TOKEN &&
           vocabulary_find(v, (slice){text.bytes + at, after - at}) != NO_TOKEN;
}

/* Llama 2 and Gemma hand over whole texts, which are cut here so that the heap stays small. */
bool bpe_encode(encoder *e, piece word) {
    const model *m = &e->t->model;
    size_t length = word.text.length, start = 0;
    int32_t whole = m->ignore_merges ? whole_token(e, word) : NO_TOKEN;
    if (whole != NO_TOKEN) return encoder_emit(e, whole, word, 0, length);
    for (size_t at = 1; m->neighbours && length > LONG_WORD && at < length; at++) {
        if (utf8_continues(word.text.bytes[at]) || !may_cut(e, word.text, at)) continue;
        if (!is_ok(e->s) || !encode_part(e, piece_part(word, start, at))) return false;
        start = at;
    }
    return encode_part(e, piece_part(word, start, length));
}
