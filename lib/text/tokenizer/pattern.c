/* Patterns, on PCRE2. */
#include "lib/text/tokenizer/pattern.h"

#include "lib/text/tokenizer/unicode.h"

#define WORD "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"
/* Raised digits and fractions, outside a class. */
#define LATIN1_WORD "\\xb2\\xb3\\xb9\\xbc-\\xbe"

/* What Oniguruma means by an escape, where PCRE2 means something else. */
static const char *translate_escape(char letter, bool in_class) {
    switch (letter) {
    case 's': return "\\p{White_Space}";
    case 'S': return "\\P{White_Space}";
    case 'w': return in_class ? WORD : "[" WORD LATIN1_WORD "]";
    case 'W': return in_class ? NULL : "[^" WORD LATIN1_WORD "]";
    case 'h': return in_class ? "0-9a-fA-F" : "[0-9a-fA-F]";
    default: return NULL;
    }
}

/* A class within a class is their union, so the inner brackets just go. */
static bool translate(tn_scope *s, slice source, buffer *out) {
    int depth = 0;
    for (size_t at = 0, length; at < source.length; at += length) {
        slice rest = slice_from(source, at);
        const char *replacement = NULL;
        length = 1;
        if (rest.bytes[0] == '\\' && rest.length > 1) {
            replacement = translate_escape(rest.bytes[1], depth > 0);
            length = 2;
        } else if (depth && slice_starts_with(rest, slice_of("[:"))) {
            size_t end = slice_find((slice){rest.bytes, MIN(rest.length, 12)}, slice_of(":]"), 2);
            length = end == NOT_FOUND ? 1 : end + 2;
        } else if (depth && (slice_starts_with(rest, slice_of("&&")) ||
                             slice_starts_with(rest, slice_of("[^")))) {
            return FAIL(s, TN_ERROR_UNSUPPORTED,
                        "the pattern intersects or subtracts classes, which is not supported");
        } else if (rest.bytes[0] == '[') {
            if (depth++) replacement = "";
        } else if (rest.bytes[0] == ']' && depth) {
            if (--depth) replacement = "";
        }
        if (!buffer_append(s, out,
                           replacement ? slice_of(replacement) : (slice){rest.bytes, length}))
            return false;
    }
    return true;
}

static bool fail_with(tn_scope *s, int code, const char *what) {
    PCRE2_UCHAR text[200] = {0};
    pcre2_get_error_message(code, text, sizeof text);
    bool is_memory = code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED;
    return FAIL(s, is_memory ? TN_ERROR_MEMORY : TN_ERROR_FORMAT, "%s: %s", what, (char *)text);
}

bool pattern_compile(tn_scope *s, pattern *p, slice source) {
    const uint32_t options =
        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE | PCRE2_NEVER_BACKSLASH_C;
    buffer translated = {0};
    if (translate(s, source, &translated)) {
        slice text = slice_of_buffer(&translated);
        int code;
        PCRE2_SIZE place;
        p->regex = pcre2_compile((PCRE2_SPTR)text.bytes, text.length, options, &code, &place, NULL);
        if (p->regex)
            pcre2_jit_compile(p->regex, PCRE2_JIT_COMPLETE); /* else it is interpreted */
        else
            fail_with(s, code, "a bad regular expression");
    }
    tn_free(translated.at);
    return p->regex != NULL;
}

void pattern_free(pattern *p) { pcre2_code_free(p->regex); }

void matcher_free(matcher *m) {
    pcre2_match_data_free(m->data);
    pcre2_match_context_free(m->context);
}

static bool match_regex(tn_scope *s, matcher *m, const pcre2_code *regex, search *found) {
    if (!m->data) m->data = pcre2_match_data_create(1, NULL);
    if (!m->context) m->context = pcre2_match_context_create(NULL);
    if (!m->data || !m->context) return fail_with(s, PCRE2_ERROR_NOMEMORY, "a regular expression");

    if (!found->subject) found->subject = with_stand_ins(s, found->text).bytes;

    /* Enough to go back over the whole text a few times, but not for a pattern that explodes. */
    size_t steps = 100000 + 16 * found->text.length;
    pcre2_set_match_limit(m->context, (uint32_t)MIN(steps, UINT32_MAX));
    uint32_t options = PCRE2_NO_UTF_CHECK | (found->has_begun ? PCRE2_NOTEMPTY_ATSTART : 0);
    int code;
    do {
        code = pcre2_match(regex, (PCRE2_SPTR)found->subject, found->text.length, found->end,
                           options, m->data, m->context);
        options |= PCRE2_NO_JIT;
    } while (code == PCRE2_ERROR_JIT_STACKLIMIT);
    if (code == PCRE2_ERROR_NOMATCH) return false;
    if (code < 0) return fail_with(s, code, "the tokenizer's regular expression");
    const PCRE2_SIZE *range = pcre2_get_ovector_pointer(m->data);
    *found = (search){found->text, range[0], range[1], true, found->subject};
    return true;
}

bool pattern_next(tn_scope *s, matcher *m, const pattern *p, search *found) {
    if (p->regex) return match_regex(s, m, p->regex, found);
    if (p->has_character) {
        for (size_t at = found->end; at < found->text.length;) {
            found->start = at;
            if (!p->has_character(utf8_next(found->text.bytes, &at))) continue;
            found->end = at;
            return true;
        }
        return false;
    }
    size_t at = p->string.length ? slice_find(found->text, p->string, found->end) : NOT_FOUND;
    if (at == NOT_FOUND) return false;
    *found = (search){found->text, at, at + p->string.length, true, NULL};
    return true;
}
