/* From text to lines: comments, empty rows, and quoted cells that hold line ends. */
#include <strings.h>

#include "plugins/text/text.h"

static bool parts_cells(const table *t, char c) { return c == t->delimiter || strchr(" \t,;|", c); }

/* Not "####", which more often starts a banner. */
static bool starts_with_missing_value(const char *text) {
    return text[1] != '#' && is_missing_value((span){text, strcspn(text, " \t\n,;|")});
}

/* table_find_rows looks again at those that may be rows after all. */
static bool is_comment(const char *start) {
    const char *first = start + strspn(start, " \t");
    return *first == '%' || strncmp(first, "//", 2) == 0 || strncmp(first, "```", 3) == 0 ||
           (*first == '#' && !starts_with_missing_value(first));
}

static span word_before(const table *t, const char *start, const char *at) {
    const char *end = at;
    while (end > start && is_blank(end[-1])) end--;
    for (at = end; at > start && !parts_cells(t, at[-1]);) at--;
    return (span){at, (size_t)(end - at)};
}

/* Whether the '#' starts a comment at the end of a line, and is no part of a cell such as #N/A,
 * 1.#INF, #ff0000 or "Flat # 5". */
static bool starts_remark(const table *t, const char *start, const char *hash, bool is_first) {
    if (hash == start) return false;
    bool blank_follows = !hash[1] || hash[1] == '\n' || is_blank(hash[1]);
    if (hash[-1] == ' ' && blank_follows && is_value(word_before(t, start, hash))) return true;
    bool starts_cell = !is_blank(hash[-1]) && parts_cells(t, hash[-1]);
    return is_first && hash[-1] != '.' && (blank_follows || !starts_cell) &&
           !starts_with_missing_value(hash) &&
           has_only_numbers((span){start, (size_t)(hash - start)}, t->delimiter);
}

/* Past a quoted cell that starts at the quote, or else past the quote alone. */
static const char *past_quote(const table *t, const char *start, const char *quote,
                              const char *end) {
    bool opens = quote == start || parts_cells(t, quote[-1]) || quote[-1] == '=';
    const char *close = opens ? closing_quote(quote, end) : NULL;
    bool closes = close && (close + 1 == end || close[1] == '\n' || parts_cells(t, close[1]));
    return (closes ? close : quote) + 1;
}

/* Up to its comment or its line end. */
static span read_record(const table *t, const char *start, const char *end) {
    const char *at = start + strcspn(start, "\n\"#");
    for (bool is_first = true; *at == '"' || *at == '#'; at += strcspn(at, "\n\"#")) {
        if (*at == '"') {
            at = past_quote(t, start, at, end);
            continue;
        }
        if (starts_remark(t, start, at, is_first)) break;
        is_first = false;
        at++;
    }
    return (span){start, (size_t)(at - start)};
}

/* Spreadsheets save an empty row as its delimiters. One pair of quotes, though, is an
 * empty cell. */
static bool is_empty_row(span text) {
    size_t quotes = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!strchr(" \t,;|\"", text.start[i])) return false;
        quotes += text.start[i] == '"';
    }
    return quotes != 2;
}

static size_t count_line_ends(const char *at, const char *end) {
    size_t count = 0;
    for (; (at = memchr(at, '\n', (size_t)(end - at))); at++) count++;
    return count;
}

static void drop_footer(table *t) {
    t->count = (uint64_t)t->skip_footer < t->count ? t->count - (size_t)t->skip_footer : 0;
    while (t->aside && t->aside_count &&
           t->aside[t->aside_count - 1].number > t->lines[t->count].number)
        t->aside_count--;
}

tn_status table_split_lines(tn_scope *s, const char *text, table *t) {
    const char *end = text + strlen(text);
    size_t most = count_line_ends(text, end) + 1, number = 1;

    /* The two lists share one block, which `aside` fills from the far end. */
    t->lines = tn_scope_alloc(s, most, sizeof *t->lines);
    if (!t->lines) return tn_scope_status(s);
    for (const char *at = text; at < end;) {
        bool comment = is_comment(at);
        line next = {comment ? (span){at, strcspn(at, "\n")} : read_record(t, at, end), number};
        const char *line_end = strchrnul(at + next.text.length, '\n');
        if (number == 1 && next.text.length == 5 && strncasecmp(at, "sep=", 4) == 0) {
            if (!t->delimiter) t->delimiter = at[4];
        } else if (comment || number <= t->skip_rows) {
            t->lines[most - ++t->aside_count] = next;
        } else if (!is_empty_row(next.text)) {
            t->lines[t->count++] = next;
        } else if (next.text.length > 0) {
            t->lines[most - ++t->aside_count] = next;
        }
        number += count_line_ends(at, line_end) + 1;
        at = line_end + 1;
    }
    t->aside = tn_scope_alloc(s, t->aside_count + 1, sizeof *t->aside);
    for (size_t i = 0; t->aside && i < t->aside_count; i++) t->aside[i] = t->lines[most - 1 - i];
    if (t->skip_footer > 0) drop_footer(t);
    if (t->count == 0) tn_fail(s, TN_ERROR_FORMAT, "the file holds no numbers");
    return tn_scope_status(s);
}
