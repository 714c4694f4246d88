/* Added tokens, which are taken out of a text before the model sees it. */
#include <utf8proc.h>

#include "lib/text/tokenizer/encoder.h"
#include "lib/text/tokenizer/unicode.h"

/* One that is looked for in normalized text is normalized too. */
bool added_token_add(tn_scope *s, tn_tokenizer *t, added_token added, bool is_special) {
    t->vocabulary.tokens.at[added.id].is_special |= is_special;
    encoder e = {.s = s, .t = t};
    piece spelt = {vocabulary_text(&t->vocabulary, added.id), NULL};
    bool ok = true;
    for (int i = 1; ok && added.normalized && spelt.text.length && i < t->normalizers_end; i++)
        ok = rewrite(&e, i, &spelt);
    added_matcher *m = &t->matchers[added.normalized];
    if (ok && spelt.text.length) m->starts[(unsigned char)spelt.text.bytes[0]] = true;
    ok = ok && trie_add(s, &m->trie, spelt.text, (int32_t)t->added.count) &&
         PUSH(s, &t->added, added);
    if (added.normalized) encoder_free(&e);
    return ok;
}

/* The place in the list of the longest that starts at `start`, or NO_TOKEN. */
static int32_t longest_at(const added_matcher *m, slice text, size_t start, size_t *end) {
    int32_t found = NO_TOKEN;
    const pair_entry *edge = NULL;
    for (size_t at = start; at < text.length; at++) {
        if (!(edge = trie_step(&m->trie, edge ? edge->value : 0, text.bytes[at]))) break;
        if (edge->id == NO_TOKEN) continue;
        found = edge->id;
        *end = at + 1;
    }
    return found;
}

static bool is_word_character(int32_t c) {
    c = stand_in_for(c);
    utf8proc_category_t category = utf8proc_category(c);
    return is_of_class(c, 'L') || is_of_class(c, 'M') || category == UTF8PROC_CATEGORY_ND ||
           category == UTF8PROC_CATEGORY_NL || category == UTF8PROC_CATEGORY_PC || c == 0x200c ||
           c == 0x200d;
}

static bool touches_word(slice text, size_t start, size_t end) {
    return (start > 0 && is_word_character(utf8_previous(text.bytes, &start))) ||
           (end < text.length && is_word_character(utf8_next(text.bytes, &end)));
}

/* Some models open a turn with a token that is not flagged as special, such as DeepSeek's. A marker
 * is a token in brackets that the template writes. */
static bool is_marker(encoder *e, int32_t place) {
    enum { NOT_KNOWN, YES, NO };
    if (!e->markers && !(e->markers = tn_alloc(e->s, e->t->added.count, 1))) return true;
    if (e->markers[place] == NOT_KNOWN) {
        slice text = vocabulary_text(&e->t->vocabulary, e->t->added.at[place].id);
        bool is_written = (text.bytes[0] == '<' || text.bytes[0] == '[') &&
                          slice_find(e->chat->template_source, text, 0) != NOT_FOUND;
        e->markers[place] = is_written ? YES : NO;
    }
    return e->markers[place] == YES;
}

static bool is_forged(encoder *e, int32_t place, piece match) {
    bool is_special = e->t->vocabulary.tokens.at[e->t->added.at[place].id].is_special;
    if (!e->chat) return e->plain_text && is_special;
    uint8_t author = BY_TEMPLATE;
    for (size_t i = 0; i < match.text.length; i++) {
        uint32_t at = match.origins[i].start;
        if (e->source.bytes[at] != ' ') author = MAX(author, e->chat->authors[at]);
    }
    return author != BY_TEMPLATE && (is_special || (author == BY_USER && is_marker(e, place)));
}

/* The leftmost match wins, and the longest there. */
bool added_tokens_split(encoder *e, int index, piece p) {
    const added_matcher *m = &e->t->matchers[e->t->steps[index].normalized];
    size_t done = 0;
    for (size_t at = 0; m->trie.count && at < p.text.length;) {
        size_t start = at++, end = at;
        if (!m->starts[(unsigned char)p.text.bytes[start]]) continue;
        int32_t place = longest_at(m, p.text, start, &end);
        if (place == NO_TOKEN) continue;
        const added_token *added = &e->t->added.at[place];
        bool forged = is_forged(e, place, piece_part(p, start, end));

        /* What a message began must not swallow a token of the template's. */
        if (!forged || !e->chat) at = end;
        if (forged || (added->single_word && touches_word(p.text, start, end))) continue;
        for (size_t before = start; added->lstrip && start > done; start = before)
            if (!is_white_space(utf8_previous(p.text.bytes, &before))) break;
        if (added->rstrip) end = MAX(end, done);
        for (size_t after = end; added->rstrip && end < p.text.length; end = after)
            if (!is_white_space(utf8_next(p.text.bytes, &after))) break;
        if (start > done && !encoder_step(e, index + 1, piece_part(p, done, start))) return false;
        if (!encoder_emit(e, added->id, p, start, end)) return false;
        done = end;
    }
    return tn_scope_status(e->s) == TN_OK &&
           encoder_step(e, index + 1, piece_part(p, done, p.text.length));
}
