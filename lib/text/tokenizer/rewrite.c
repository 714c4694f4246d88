/* The steps that rewrite a piece of text, and keep for each byte where it came from. */
#include <stdlib.h>
#include <utf8proc.h>

#include "lib/text/tokenizer/encoder.h"
#include "lib/text/tokenizer/unicode.h"

typedef struct writer {
    encoder *e;
    const step *step;
    piece from;
    rewritten *to;
} writer;

/* A chain of replacements could otherwise double a text at every step. */
static bool make_room(const writer *w, size_t more) {
    tn_scope *s = w->e->s;
    size_t longest = MIN(64 * w->e->source.length + 64 * LONGEST_TOKEN, (size_t)LONGEST_TEXT);
    if (w->to->text.count + more > longest)
        return FAIL(s, TN_ERROR_FORMAT,
                    "the tokenizer's steps make the text over 64 times as long, or 2 GiB");
    return RESERVE(s, &w->to->text, more) &&
           (!w->from.origins || RESERVE(s, &w->to->origins, more));
}

/* New text, which comes from the old byte at `origin`. */
static bool put(const writer *w, slice text, size_t origin) {
    if (!make_room(w, text.length)) return false;
    for (size_t i = 0; i < text.length; i++) w->to->text.at[w->to->text.count++] = text.bytes[i];
    for (size_t i = 0; w->from.origins && i < text.length; i++)
        w->to->origins.at[w->to->origins.count++] = w->from.origins[origin];
    return true;
}

static bool put_character(const writer *w, int32_t code, size_t origin) {
    char room[4];
    return put(w, utf8_encode(code, room), origin);
}

/* The old bytes [start, end), as they are. */
static bool copy(const writer *w, size_t start, size_t end) {
    size_t count = end - start;
    if (!make_room(w, count)) return false;
    memcpy(w->to->text.at + w->to->text.count, w->from.text.bytes + start, count);
    w->to->text.count += count;
    if (!w->from.origins) return true;
    memcpy(w->to->origins.at + w->to->origins.count, w->from.origins + start,
           count * sizeof(tn_span));
    w->to->origins.count += count;
    return true;
}

int map_lowercase(int32_t c, int32_t out[3]) {
    out[0] = c >= 0x80 ? lowercase_of(c) : c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
    out[1] = 0x307; /* the dot of a capital I, which is the one letter that becomes two */
    return c == 0x130 ? 2 : 1;
}

int map_clean(int32_t c, int32_t out[3]) {
    out[0] = is_white_space(c) ? ' ' : c;
    if ((c >= ' ' && c < 0x7f) || c == '\t' || c == '\n' || c == '\r') return 1;
    return c > 0x7f && !is_in_class(c, CLASS_CONTROL);
}

int map_space_ideographs(int32_t c, int32_t out[3]) {
    static const int32_t ranges[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                        {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                        {0x2f800, 0x2fa1f}};
    out[0] = out[1] = c;
    for (size_t i = 0; i < COUNT_OF(ranges) && c >= ranges[i][0]; i++) {
        if (c > ranges[i][1]) continue;
        out[0] = out[2] = ' ';
        return 3;
    }
    return 1;
}

int map_drop_marks(int32_t c, int32_t out[3]) {
    out[0] = c;
    return c < 0x80 || !is_in_class(c, CLASS_MARK);
}

int map_drop_nonspacing_marks(int32_t c, int32_t out[3]) {
    out[0] = c;
    return c < 0x80 || !is_in_class(c, CLASS_NONSPACING_MARK);
}

int map_nmt(int32_t c, int32_t out[3]) {
    bool is_space = c == '\t' || c == '\n' || c == '\f' || c == '\r' || c == 0x1680 ||
                    (c >= 0x200b && c <= 0x200f) || c == 0x2028 || c == 0x2029 || c == 0x2581 ||
                    c == 0xfeff || c == 0xfffd;
    out[0] = is_space ? ' ' : c;
    return is_space || !((c > 0 && c < ' ') || c == 0x7f || c == 0x8f || c == 0x9f);
}

static bool map_characters(const writer *w) {
    slice text = w->from.text;
    size_t done = 0;
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        int32_t c = utf8_next(text.bytes, &at), out[3];
        int count = w->step->map(c, out);
        if (count == 1 && out[0] == c) continue;
        if (!copy(w, done, start)) return false;
        for (int i = 0; i < count; i++)
            if (!put_character(w, out[i], start)) return false;
        done = at;
    }
    return copy(w, done, text.length);
}

static int by_combining_class(const void *left, const void *right) {
    const decomposed *a = left, *b = right;
    if (a->combining_class != b->combining_class) return a->combining_class - b->combining_class;
    return a->order < b->order ? -1 : 1;
}

/* Into the encoder's `characters`, in canonical order. */
static bool decompose(const writer *w, size_t start, size_t end) {
    enum { MOST_PARTS = 32 };
    encoder *e = w->e;
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (w->step->compatibility ? UTF8PROC_COMPAT : 0);
    e->characters.count = 0;
    while (start < end) {
        int32_t parts[MOST_PARTS], code = parts[0] = utf8_next(w->from.text.bytes, &start);
        bool changes = is_in_class(code, CLASS_NORMALIZED);
        utf8proc_ssize_t count =
            changes ? utf8proc_decompose_char(code, parts, MOST_PARTS, options, &(int){0}) : 1;
        for (int i = 0; i < count && i < MOST_PARTS; i++) {
            decomposed part = {parts[i], i > 0,
                               changes ? utf8proc_get_property(parts[i])->combining_class : 0,
                               (uint32_t)e->characters.count};
            if (!PUSH(e->s, &e->characters, part)) return false;
        }
    }
    decomposed *all = e->characters.at;
    for (size_t first = 0, last; first < e->characters.count; first = last + 1) {
        for (last = first; last < e->characters.count && all[last].combining_class;) last++;
        if (last - first > 1) qsort(all + first, last - first, sizeof *all, by_combining_class);
    }
    return true;
}

static bool compose_pair(decomposed *starter, const decomposed *next) {
    int32_t pair[2] = {starter->code, next->code};
    if (next->code == 0x11a7) return false; /* a vowel that utf8proc 2.8 would lose in a syllable */
    if (utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) != 1) return false;
    if (!is_in_class(pair[0], CLASS_NORMALIZED)) return false;
    starter->code = pair[0];
    starter->change += next->change - 1;
    return true;
}

/* In place; gives how many are left. */
static size_t compose(decomposed *all, size_t count) {
    decomposed *starter = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_blocked = !starter || (starter != &all[kept - 1] &&
                                       all[kept - 1].combining_class >= all[i].combining_class);
        if (!is_blocked && compose_pair(starter, &all[i])) continue;
        all[kept] = all[i];
        if (!all[kept].combining_class) starter = &all[kept];
        kept++;
    }
    return kept;
}

static bool normalize_stretch(const writer *w, size_t start, size_t end) {
    if (!decompose(w, start, end)) return false;
    decomposed *all = w->e->characters.at;
    size_t count = w->e->characters.count, at = start;
    if (w->step->compose) count = compose(all, count);
    for (size_t i = 0; i < count; i++) {
        size_t origin = (all[i].change > 0 && at > start) || at == end ? at - 1 : at;
        if (!put_character(w, all[i].code, origin)) return false;
        for (int32_t old = all[i].change; old <= 0 && at < end; old++)
            at += utf8_width(w->from.text.bytes[at]);
    }
    return true;
}

/* ASCII is in every normal form, though marks may join the last character of a run of it. */
static bool normal_form(const writer *w) {
    slice text = w->from.text;
    size_t done = 0;
    for (size_t at = 0; at < text.length; at++) {
        if (!(text.bytes[at] & 0x80)) continue;
        size_t start = at ? at - 1 : 0;
        while (at < text.length && text.bytes[at] & 0x80) at++;
        if (!copy(w, done, start) || !normalize_stretch(w, start, at)) return false;
        done = at;
    }
    return copy(w, done, text.length);
}

/* A charsmap is the size of a double-array trie, that trie, and replacements that end with NUL. */
static uint32_t charsmap_word(slice table, size_t index) {
    const unsigned char *bytes = (const unsigned char *)table.bytes + 4 * index;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

bool charsmap_check(tn_scope *s, slice table) {
    size_t trie = table.length >= 8 ? charsmap_word(table, 0) : 0;
    if (trie >= 4 && trie % 4 == 0 && trie <= table.length - 4) {
        slice replacements = slice_from(table, 4 + trie);
        if (utf8_valid_length(replacements) == replacements.length) return true;
    }
    return FAIL(s, TN_ERROR_FORMAT, "the precompiled charsmap is damaged");
}

static uint32_t unit_offset(uint32_t unit) { return unit >> 10 << ((unit & 512) >> 6); }

/* The replacement of the shortest start of `key` that has one, or NULL. */
static const char *charsmap_find(slice table, slice key) {
    size_t units = charsmap_word(table, 0) / 4, place = unit_offset(charsmap_word(table, 1));
    for (size_t i = 0; i < key.length && key.bytes[i]; i++) {
        unsigned char byte = (unsigned char)key.bytes[i];
        if ((place ^= byte) >= units) break;
        uint32_t unit = charsmap_word(table, 1 + place);
        if ((unit & 0x800000ff) != byte || (place ^= unit_offset(unit)) >= units) break;
        if (!(unit & 256)) continue;
        size_t at = 4 + 4 * units + (charsmap_word(table, 1 + place) & INT32_MAX);
        return at < table.length && !utf8_continues(table.bytes[at]) ? table.bytes + at : NULL;
    }
    return NULL;
}

/* Each new character comes from the old one in the same place, or from the last. */
static bool put_replacement(const writer *w, const char *text, size_t start, size_t end) {
    for (; *text; text += utf8_width(*text)) {
        if (!put(w, (slice){text, utf8_width(*text)}, MIN(start, end - 1))) return false;
        if (start < end) start += utf8_width(w->from.text.bytes[start]);
    }
    return true;
}

static size_t grapheme_end(slice text, size_t at) {
    int32_t state = 0, previous = utf8_next(text.bytes, &at);
    for (size_t after = at; at < text.length; at = after) {
        int32_t next = utf8_next(text.bytes, &after);
        if ((previous | next) < 0x80 ? previous != '\r' || next != '\n'
                                     : utf8proc_grapheme_break_stateful(stand_in_for(previous),
                                                                        stand_in_for(next), &state))
            break;
        previous = next;
    }
    return at;
}

/* A short grapheme is looked up whole and, failing that, each of its characters is. */
static bool apply_charsmap(const writer *w) {
    slice text = w->from.text;
    size_t done = 0;
    for (size_t at = 0, end = 0, next; at < text.length; at = next) {
        const char *found = NULL;
        next = at + utf8_width(text.bytes[at]);
        if (at == end && (end = grapheme_end(text, at)) > next && end - at < 6 &&
            (found = charsmap_find(w->step->text, piece_part(w->from, at, end).text)))
            next = end;
        if (!found) found = charsmap_find(w->step->text, piece_part(w->from, at, next).text);
        if (!found) continue;
        if (!copy(w, done, at) || !put_replacement(w, found, at, next)) return false;
        done = next;
    }
    return copy(w, done, text.length);
}

static bool replace(const writer *w) {
    size_t done = 0;
    search found = {.text = w->from.text};
    while (pattern_next(w->e->s, &w->e->matcher, &w->step->pattern, &found)) {
        if (!copy(w, done, found.start) || !put(w, w->step->text, found.end ? found.end - 1 : 0))
            return false;
        done = found.end;
    }
    return tn_scope_status(w->e->s) == TN_OK && copy(w, done, w->from.text.length);
}

static bool spell_bytes(const writer *w) {
    slice text = w->from.text;
    if (!make_room(w, 2 * text.length)) return false;
    char *out = w->to->text.at;
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++) {
        int32_t code = byte_level_character((unsigned char)text.bytes[i]);
        size_t start = count;
        if (code >= 0x80) out[count++] = (char)(0xc0 | code >> 6);
        out[count++] = (char)(code >= 0x80 ? 0x80 | (code & 0x3f) : code);
        while (w->from.origins && start < count) w->to->origins.at[start++] = w->from.origins[i];
    }
    w->to->text.count = count;
    return true;
}

static piece stripped(const step *strip, piece p) {
    size_t start = 0, end = p.text.length;
    for (size_t at = 0; strip->left && start < end; start = at)
        if (!is_white_space(utf8_next(p.text.bytes, &at))) break;
    for (size_t at = end; strip->right && start < end; end = at)
        if (!is_white_space(utf8_previous(p.text.bytes, &at))) break;
    return piece_part(p, start, end);
}

static bool wants_prefix(const step *prepend, piece p) {
    return !(prepend->unless_there && slice_starts_with(p.text, prepend->text)) &&
           !(prepend->only_first && p.origins[0].start > 0);
}

bool rewrite(encoder *e, int index, piece *p) {
    writer w = {e, &e->t->steps[index], *p, &e->outputs[index]};
    w.to->text.count = w.to->origins.count = 0;
    bool ok;
    switch (w.step->kind) {
    case STEP_MAP: ok = map_characters(&w); break;
    case STEP_NORMAL_FORM: ok = normal_form(&w); break;
    case STEP_CHARSMAP: ok = apply_charsmap(&w); break;
    case STEP_REPLACE: ok = replace(&w); break;
    case STEP_BYTE_LEVEL: ok = spell_bytes(&w); break;
    case STEP_PREPEND:
        if (!wants_prefix(w.step, *p)) return true;
        ok = put(&w, w.step->text, 0) && copy(&w, 0, p->text.length);
        break;
    default: *p = stripped(w.step, *p); return true;
    }
    *p = (piece){slice_of_buffer(&w.to->text), p->origins ? w.to->origins.at : NULL};
    return ok;
}
