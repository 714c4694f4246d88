/* From a file's bytes to lines and cells: encodings, line ends, comments and quotes. */
#include <string.h>
#include <strings.h>

#include "plugins/text/text.h"

static bool is_digit(uint32_t c) { return c >= '0' && c <= '9'; }

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

typedef struct decoder {
    const uint8_t *next;
    const uint8_t *end;
    uint64_t (*unit)(const uint8_t *bytes, int count); /* for UTF-16; NULL for bytes */
} decoder;

static decoder decoder_for(const tn_source *source) {
    const uint8_t *bytes = source->bytes;
    decoder d = {bytes, bytes + source->byte_count, NULL};
    if (source_starts_with(source, "\xff\xfe", 2)) d.unit = little_endian;
    if (source_starts_with(source, "\xfe\xff", 2)) d.unit = big_endian;
    if (source->byte_count >= 4 && !d.unit && !bytes[0] != !bytes[1] && !bytes[0] == !bytes[2] &&
        !bytes[1] == !bytes[3])
        d.unit = bytes[0] ? little_endian : big_endian;
    return d;
}

/* The next character, or 0 at the end. A byte that is no part of UTF-8 is taken for Latin-1.
 * Characters beyond U+FFFF come out in pieces, which matters to no number. */
static uint32_t decode(decoder *d) {
    const uint8_t *at = d->next;
    ptrdiff_t left = d->end - at;
    if (left < (d->unit ? 2 : 1)) return 0;
    int size = d->unit ? 2 : 1;
    uint32_t c = d->unit ? (uint32_t)d->unit(at, 2) : at[0];
    if (!d->unit && c >= 0xc2 && c < 0xf0 && left > 1 && (at[1] & 0xc0) == 0x80) {
        if (c < 0xe0)
            size = 2, c = (c & 0x1f) << 6 | (at[1] & 0x3f);
        else if (left > 2 && (at[2] & 0xc0) == 0x80)
            size = 3, c = (c & 0x0f) << 12 | (at[1] & 0x3f) << 6 | (at[2] & 0x3f);
    }
    d->next += size;
    return c;
}

static bool three_digits_follow(decoder ahead) {
    int digits = 0;
    while (digits < 4 && is_digit(decode(&ahead))) digits++;
    return digits == 3;
}

/* What typography puts in place of ASCII; NULL for any other character. */
static const char *plain_form(uint32_t c, bool after_digit, const decoder *d) {
    switch (c) {
    case 0xfeff: /* a byte-order mark, also in the middle of joined files */
    case 0x200b:
    case 0x200e:
    case 0x200f:
    case 0x1a: return ""; /* DOS's end of file */
    case 0xa0:
    case 0x2009:
    case 0x202f: return after_digit && three_digits_follow(*d) ? "'" : " ";
    case '\f':
    case '\v':
    case 0x3000: return " ";
    case 0x2013:
    case 0x2212: return "-";
    case 0x2018:
    case 0x2019: return "'";
    case 0x201c:
    case 0x201d:
    case 0x201e: return "\"";
    case 0x221e: return "inf";
    default: return NULL;
    }
}

/* The file as terminated UTF-8 whose lines end in '\n'. No byte becomes more than two. */
static char *normalise(tn_scope *s, const tn_source *source, size_t *line_count) {
    decoder d = decoder_for(source);
    char *text = tn_scope_alloc(s, source->byte_count + 1, 2), *to = text;
    *line_count = 1;
    for (uint32_t c = 0, previous = 0; text && d.next < d.end; previous = c) {
        c = decode(&d);
        if (c > 0xff00 && c < 0xff5f) c = c - 0xff00 + ' '; /* ASCII at full width */
        if (c == 0) {
            tn_fail(s, TN_ERROR_FORMAT,
                    "line %zu has a zero byte, so this is not text; a raw file needs a dtype and a "
                    "shape",
                    *line_count);
            return NULL;
        }
        const char *plain = c >= ' ' && c < 0x80 ? NULL : plain_form(c, is_digit(previous), &d);
        if (plain) {
            to = stpcpy(to, plain);
        } else if (c == '\r' || c == '\n') {
            if (c == '\n' && previous == '\r') continue;
            *to++ = '\n';
            ++*line_count;
        } else if (c < 0x80) {
            *to++ = (char)c;
        } else {
            if (c >= 0x800) *to++ = (char)(0xe0 | c >> 12);
            *to++ = (char)(c >= 0x800 ? 0x80 | (c >> 6 & 0x3f) : 0xc0 | c >> 6);
            *to++ = (char)(0x80 | (c & 0x3f));
        }
    }
    return text;
}

/* A '#' starts a comment, unless it is part of a cell such as #N/A or 1.#INF. */
static span without_comment(span text) {
    const char *first = text.start + strspn(text.start, " \t");
    if (*first == '%' || strncmp(first, "//", 2) == 0 || strncmp(first, "```", 3) == 0)
        return (span){text.start, 0};
    bool quoted = false;
    for (size_t i = 0; i < text.length; i++) {
        const char *at = text.start + i;
        if (*at == '"') quoted = !quoted;
        if (*at != '#' || quoted || (i > 0 && at[-1] == '.' && (at[1] == 'I' || at[1] == 'Q')))
            continue;
        if (!is_missing_value((span){at, strcspn(at, " \t\n,;|")})) return (span){text.start, i};
    }
    return text;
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

tn_status table_split_lines(tn_scope *s, const tn_source *source, size_t skipped, table *t) {
    size_t total = 0;
    const char *at = source->byte_count ? normalise(s, source, &total) : "";
    t->lines = tn_scope_alloc(s, total + 1, sizeof *t->lines);
    for (size_t number = 1; t->lines && number <= total; number++) {
        span whole = {at, strcspn(at, "\n")}, text = without_comment(whole);
        at += whole.length + 1;
        if (number == 1 && whole.length == 5 && strncasecmp(whole.start, "sep=", 4) == 0) {
            if (!t->delimiter) t->delimiter = whole.start[4];
        } else if (number > skipped && !is_empty_row(text)) {
            t->lines[t->count++] = (line){text, number};
        }
    }
    return tn_scope_status(s);
}

static span trimmed(const char *start, const char *end) {
    while (start < end && is_blank(*start)) start++;
    while (start < end && is_blank(end[-1])) end--;
    return (span){start, (size_t)(end - start)};
}

bool next_cell(cell_reader *reader, span *cell) {
    const char *at = reader->rest.start, *end = at + reader->rest.length;
    bool by_blanks = reader->delimiter == ' ';
    while (at < end && is_blank(*at) && (by_blanks || *at != reader->delimiter)) at++;
    if (reader->done || (by_blanks && at == end)) return false;

    const char *start = at, *open = at + (at < end && *at == '='); /* Excel's ="1.5" */
    const char *close = NULL;
    if (open < end && (*open == '"' || *open == '\''))
        close = memchr(open + 1, *open, (size_t)(end - open - 1));
    if (close) at = close;
    while (at < end && (by_blanks ? !is_blank(*at) : *at != reader->delimiter)) at++;
    *cell = trimmed(start, at);
    if (close && cell->start + cell->length == close + 1) *cell = trimmed(open + 1, close);

    reader->done = at == end;
    if (!reader->done) reader->rest = (span){at + 1, (size_t)(end - at - 1)};
    return true;
}
