/* Running the steps: from a text to pieces, and from the model's tokens to offsets. */
#include "lib/text/tokenizer/encoder.h"

enum { WORDS_BETWEEN_POLLS = 4096 };

void encoder_free(encoder *e) {
    for (int i = 0; i < MOST_STEPS; i++) {
        tn_free(e->outputs[i].text.at);
        tn_free(e->outputs[i].origins.at);
    }
    matcher_free(&e->matcher);
    tn_free(e->ids.at);
    tn_free(e->offsets.at);
    tn_free(e->characters.at);
    tn_free(e->symbols.at);
    tn_free(e->heap.at);
    tn_free(e->spelling.at);
    tn_free(e->markers);
}

static bool is_blank(int32_t c) { return c == byte_level_character(' ') || is_white_space(c); }

/* Leaves a token's spaces out of its offsets, but for one that was put before the text. */
static tn_span trimmed(const encoder *e, slice spelt, tn_span span) {
    size_t leading = 0, trailing = 0, start = span.start, end = span.end;
    for (size_t at = 0; at < spelt.length && is_blank(utf8_next(spelt.bytes, &at));) leading++;
    for (size_t at = spelt.length; at > 0 && is_blank(utf8_previous(spelt.bytes, &at));) trailing++;
    if (leading == 1 && e->t->keeps_prefix_space && (!e->offsets.count || !start)) leading = 0;
    for (; leading && start < end; leading--) utf8_next(e->source.bytes, &start);
    for (; trailing && start < end; trailing--) utf8_previous(e->source.bytes, &end);
    return (tn_span){(uint32_t)start, (uint32_t)end};
}

bool encoder_emit(encoder *e, int32_t id, piece p, size_t start, size_t end) {
    if (!PUSH(e->s, &e->ids, id)) return false;
    if (!e->keeps_offsets) return true;
    tn_span span = {p.origins[start].start, p.origins[end - 1].end};
    if (e->t->trims_offsets) {
        slice spelt = piece_part(p, start, end).text;
        if (utf8_valid_length(spelt) == spelt.length) span = trimmed(e, spelt, span);
    }
    return PUSH(e->s, &e->offsets, span);
}

/* The stretch [start, end) waits, since the next one may join it. */
typedef struct splitter {
    encoder *e;
    int index;
    piece whole;
    size_t start, end;
    bool is_delimiter;
} splitter;

static bool hand_on(const splitter *sp) {
    if (sp->is_delimiter && sp->e->t->steps[sp->index].behavior == SPLIT_REMOVED) return true;
    return encoder_step(sp->e, sp->index + 1, piece_part(sp->whole, sp->start, sp->end));
}

static bool add_stretch(splitter *sp, size_t end, bool matches) {
    const step *split = &sp->e->t->steps[sp->index];
    bool is_delimiter = matches != split->invert, joins = false;
    if (split->behavior == SPLIT_MERGED_WITH_PREVIOUS) joins = is_delimiter && !sp->is_delimiter;
    if (split->behavior == SPLIT_MERGED_WITH_NEXT) joins = !is_delimiter && sp->is_delimiter;
    if (split->behavior == SPLIT_CONTIGUOUS) joins = is_delimiter == sp->is_delimiter;
    if (!joins) {
        if (!hand_on(sp)) return false;
        sp->start = sp->end;
    }
    sp->end = end;
    sp->is_delimiter = is_delimiter;
    return true;
}

static bool split(encoder *e, int index, piece p) {
    splitter sp = {.e = e, .index = index, .whole = p};
    search found = {.text = p.text};
    while (found.end < p.text.length &&
           pattern_next(e->s, &e->matcher, &e->t->steps[index].pattern, &found)) {
        if (found.start > sp.end && !add_stretch(&sp, found.start, false)) return false;
        if (!add_stretch(&sp, found.end, true)) return false;
    }
    if (sp.end == p.text.length) return hand_on(&sp);
    return tn_scope_status(e->s) == TN_OK && add_stretch(&sp, p.text.length, false) && hand_on(&sp);
}

bool encoder_step(encoder *e, int index, piece p) {
    for (; p.text.length && index < e->t->step_count; index++) {
        step_kind kind = e->t->steps[index].kind;
        if (kind == STEP_ADDED_TOKENS) return added_tokens_split(e, index, p);
        if (kind == STEP_SPLIT) return split(e, index, p);
        if (!rewrite(e, index, &p)) return false;
    }
    if (!p.text.length) return true;
    return (++e->words % WORDS_BETWEEN_POLLS || is_ok(e->s)) && model_encode(e, p);
}

bool encoder_run(encoder *e, slice text, const char *what) {
    if (text.length > LONGEST_TEXT)
        return FAIL(e->s, TN_ERROR_ARGUMENT, "%s is 2 GiB or longer", what);
    if (!utf8_check(e->s, text, what)) return false;
    e->source = text;
    if (!e->keeps_offsets && !e->chat && !e->t->needs_origins)
        return encoder_step(e, 0, (piece){text, NULL});

    rewritten *first = &e->outputs[0]; /* step 0 writes nothing */
    if (!RESERVE(e->s, &first->origins, text.length)) return false;
    for (uint32_t at = 0; at < text.length;) {
        tn_span character = {at, at + (uint32_t)utf8_width(text.bytes[at])};
        while (at < character.end) first->origins.at[at++] = character;
    }
    return encoder_step(e, 0, (piece){text, first->origins.at});
}
