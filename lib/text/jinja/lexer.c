/* Cutting a template into text and the contents of tags, and its control of white space. */
#include "lib/text/jinja/lexer.h"

typedef struct lexer {
    jinja *j;
    slice source; /* followed by a NUL */
    size_t at;
    lexeme **last;
} lexer;

static void add(lexer *l, lexeme_kind kind, slice text) {
    lexeme *new_lexeme = jinja_alloc(l->j, 1, sizeof *new_lexeme);
    *new_lexeme = (lexeme){kind, l->j->line, text, new_lexeme};
    *l->last = new_lexeme;
    l->last = &new_lexeme->next;
}

static slice take(lexer *l, size_t count) {
    slice taken = {l->source.bytes + l->at, count};
    for (size_t i = 0; i < count; i++) l->j->line += taken.bytes[i] == '\n';
    l->at += count;
    return taken;
}

static bool accept(lexer *l, const char *text) {
    if (!slice_starts_with(slice_from(l->source, l->at), slice_of(text))) return false;
    take(l, strlen(text));
    return true;
}

static void skip_spaces(lexer *l) {
    for (size_t after = l->at; l->at < l->source.length; take(l, after - l->at))
        if (!is_white_space(utf8_next(l->source.bytes, &after))) break;
}

/* Takes the end of a tag if it is next, with the white space that goes with it. */
static bool accept_end(lexer *l, const char *end) {
    char sign = l->source.bytes[l->at];
    bool is_statement = end[0] != '}', has_sign = sign == '-' || (sign == '+' && is_statement);
    if (!slice_starts_with(slice_from(l->source, l->at + has_sign), slice_of(end))) return false;
    take(l, has_sign + strlen(end));
    if (sign == '-') skip_spaces(l);
    if (!has_sign && is_statement) accept(l, "\n");
    return true;
}

/* The text up to `end`, where a tag starts or the source ends. */
static void add_text(lexer *l, size_t end) {
    const char *bytes = l->source.bytes;
    bool has_tag = end < l->source.length;
    bool strips_all = has_tag && bytes[end + 2] == '-';
    bool strips_indent = has_tag && bytes[end + 1] != '{' && bytes[end + 2] != '+';
    size_t kept = end;
    for (size_t before = end; (strips_all || strips_indent) && kept > l->at; kept = before) {
        int32_t c = utf8_previous(bytes, &before);
        if (!is_white_space(c) || (c == '\n' && !strips_all)) break;
    }
    if (!strips_all && kept > 0 && bytes[kept - 1] != '\n') kept = end;
    if (kept > l->at) add(l, LEXEME_TEXT, (slice){bytes + l->at, kept - l->at});
    take(l, end - l->at);
}

static int digit_value(char c) {
    if (c >= '0' && c <= '9') return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : INT8_MAX;
}

static int32_t take_code(lexer *l, int base, int least, int most) {
    int64_t code = 0;
    int count = 0;
    for (; count < most && digit_value(l->source.bytes[l->at]) < base; count++)
        code = code * base + digit_value(*take(l, 1).bytes);
    if (count < least || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        jinja_fail(l->j, "a string has a bad escape");
    return (int32_t)code;
}

/* Python's. One that it does not know stays as it is. */
static int32_t take_escape(lexer *l) {
    static const char letters[10] = {"\\'\"abfnrtv"}, meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *letter = memchr(letters, l->source.bytes[l->at], sizeof letters);
    if (letter && take(l, 1).length) return meanings[letter - letters];
    if (accept(l, "x")) return take_code(l, 16, 2, 2);
    if (accept(l, "u")) return take_code(l, 16, 4, 4);
    if (accept(l, "U")) return take_code(l, 16, 8, 8);
    return digit_value(l->source.bytes[l->at]) < 8 ? take_code(l, 8, 1, 3) : '\\';
}

static void add_string(lexer *l) {
    char quote = *take(l, 1).bytes, room[4];
    builder text = {0};
    while (l->at < l->source.length && l->source.bytes[l->at] != quote) {
        if (accept(l, "\\\n")) continue;
        slice more = accept(l, "\\") ? utf8_encode(take_escape(l), room) : take(l, 1);
        write_by(l->j, &text, more, BY_TEMPLATE);
    }
    if (l->at == l->source.length) jinja_fail(l->j, "it ends inside a string");
    take(l, 1);
    add(l, LEXEME_STRING, built(&text).text);
}

/* After a dot only digits count, as in pair.0.1. */
static size_t number_length(const char *start, bool after_dot) {
    static const char digits[] = "0123456789_";
    const char *end = start + strspn(start, digits);
    if (!after_dot && end[0] == '.' && digit_value(end[1]) < 10) end += 1 + strspn(end + 1, digits);
    if (!after_dot && (end[0] | 0x20) == 'e') {
        const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
        if (digit_value(*exponent) < 10) end = exponent + strspn(exponent, digits);
    }
    return (size_t)(end - start);
}

static size_t name_length(const char *start) {
    for (size_t length = 0, after = 0;; length = after) {
        int32_t c = utf8_next(start, &after);
        bool is_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
        if (c >= 0x80 ? is_white_space(c) : !is_letter && c != '_' && (c < '0' || c > '9'))
            return length;
    }
}

static size_t symbol_length(lexer *l, const char *at) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (strncmp(at, pairs[i], 2) == 0) return 2;
    if (!*at || !strchr("+-*/%~[](){}<>=.:|,", *at))
        jinja_fail(l->j, "a tag has the character 0x%02x", *at);
    return 1;
}

/* In braces, }} is no end. */
static void add_tag(lexer *l, const char *start, const char *end) {
    add(l, LEXEME_SYMBOL, slice_of(start));
    for (int braces = 0; skip_spaces(l), braces > 0 || !accept_end(l, end);) {
        const char *at = l->source.bytes + l->at;
        if (l->at == l->source.length) jinja_fail(l->j, "it ends inside a tag");
        if (*at == '"' || *at == '\'') {
            add_string(l);
        } else if (digit_value(*at) < 10) {
            add(l, LEXEME_NUMBER, take(l, number_length(at, at[-1] == '.')));
        } else if (name_length(at)) {
            add(l, LEXEME_NAME, take(l, name_length(at)));
        } else {
            braces += (*at == '{') - (*at == '}');
            add(l, LEXEME_SYMBOL, take(l, symbol_length(l, at)));
        }
    }
    add(l, LEXEME_SYMBOL, slice_of(end));
}

static void take_tag_start(lexer *l) {
    take(l, 2);
    if (!accept(l, "-")) accept(l, "+");
}

/* Takes a statement of that one word, if it is next. */
static bool accept_statement(lexer *l, const char *word) {
    size_t at = l->at;
    int line = l->j->line;
    take_tag_start(l);
    skip_spaces(l);
    if (accept(l, word) && (skip_spaces(l), accept_end(l, "%}"))) return true;
    l->at = at;
    l->j->line = line;
    return false;
}

static void add_raw(lexer *l) {
    if (l->source.bytes[l->at - 1] == '\n' && l->source.bytes[l->at - 2] == '}' &&
        l->source.bytes[l->at - 4] != '-')
        add(l, LEXEME_TEXT, slice_of("\n")); /* which trim_blocks leaves after this one tag */
    for (size_t end = l->at; (end = slice_find(l->source, slice_of("{%"), end)) != NOT_FOUND;
         end++) {
        lexer trial = *l;
        int line = l->j->line;
        trial.at = end;
        if (!accept_statement(&trial, "endraw")) continue;
        l->j->line = line;
        add_text(l, end);
        accept_statement(l, "endraw");
        return;
    }
    jinja_fail(l->j, "it ends before {%% endraw %%}");
}

static void skip_comment(lexer *l) {
    while (!accept_end(l, "#}")) {
        if (l->at == l->source.length) jinja_fail(l->j, "it ends inside a comment");
        take(l, 1);
    }
}

/* Lines may end in any way, and the last line's end is dropped. */
static slice with_plain_lines(jinja *j, slice source) {
    char *copy = jinja_alloc(j, source.length + 1, 1);
    size_t length = 0;
    for (size_t i = 0; i < source.length; i++) {
        char c = source.bytes[i];
        if (c != '\n' || !i || source.bytes[i - 1] != '\r') copy[length++] = c == '\r' ? '\n' : c;
    }
    if (length && copy[length - 1] == '\n') copy[--length] = '\0';
    return (slice){copy, length};
}

static size_t next_tag(const lexer *l) {
    const char *bytes = l->source.bytes;
    size_t at = l->at;
    while (at < l->source.length &&
           !(bytes[at] == '{' && bytes[at + 1] && strchr("{%#", bytes[at + 1])))
        at++;
    return at;
}

const lexeme *jinja_lex(jinja *j, slice source) {
    lexeme *first = NULL;
    j->line = 1;
    lexer l = {j, with_plain_lines(j, source), 0, &first};
    while (add_text(&l, next_tag(&l)), l.at < l.source.length) {
        char kind = l.source.bytes[l.at + 1];
        if (kind == '%' && accept_statement(&l, "raw")) {
            add_raw(&l);
            continue;
        }
        take_tag_start(&l);
        if (kind == '#') skip_comment(&l);
        if (kind == '{') add_tag(&l, "{{", "}}");
        if (kind == '%') add_tag(&l, "{%", "%}");
    }
    add(&l, LEXEME_END, slice_of(""));
    return first;
}
