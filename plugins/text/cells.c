/* From a line to its cells, with quotes as RFC 4180 has them. */
#include "plugins/text/text.h"

span trimmed(const char *start, const char *end) {
    while (start < end && is_blank(*start)) start++;
    while (start < end && is_blank(end[-1])) end--;
    return (span){start, (size_t)(end - start)};
}

const char *closing_quote(const char *open, const char *end) {
    for (const char *at = open + 1; (at = memchr(at, *open, (size_t)(end - at))); at += 2)
        if (at + 1 == end || at[1] != *open) return at;
    return NULL;
}

/* The end of a cell that starts with a quote; NULL if that is only a character of it. An
 * apostrophe, as in 't Hooft, reaches past a delimiter only to enclose a number. */
static const char *end_of_quoted(const char *open, const char *end, char delimiter) {
    const char *close = *open == '"' || *open == '\'' ? closing_quote(open, end) : NULL;
    if (!close || *open == '"') return close;
    span inside = trimmed(open + 1, close);
    return !contains(inside, delimiter) || is_number(inside) ? close : NULL;
}

bool next_cell(cell_reader *reader, span *cell) {
    const char *at = reader->rest.start, *end = at + reader->rest.length;
    bool by_blanks = reader->delimiter == ' ';
    while (at < end && is_blank(*at) && (by_blanks || *at != reader->delimiter)) at++;
    if (reader->done || (by_blanks && at == end)) return false;

    const char *start = at, *open = at + (at < end && *at == '='); /* Excel's ="1.5" */
    const char *close = open < end ? end_of_quoted(open, end, reader->delimiter) : NULL;
    if (close) at = close;
    while (at < end && (by_blanks ? !is_blank(*at) : *at != reader->delimiter)) at++;
    *cell = trimmed(start, at);
    if (close && cell->start + cell->length == close + 1) *cell = trimmed(open + 1, close);

    reader->done = at == end;
    if (!reader->done) reader->rest = (span){at + 1, (size_t)(end - at - 1)};
    return true;
}

size_t split_cells(span text, char delimiter, span *cells, size_t capacity) {
    size_t count = 0;
    span cell;
    for (cell_reader reader = {text, delimiter, false}; next_cell(&reader, &cell); count++)
        if (count < capacity) cells[count] = cell;
    return count;
}

extent extent_of(span text, char delimiter) {
    extent filled = {0};
    span cell;
    for (cell_reader reader = {text, delimiter, false}; next_cell(&reader, &cell);) {
        filled.cells++;
        if (cell.length && !filled.end) filled.begin = filled.cells - 1;
        if (cell.length) filled.end = filled.cells;
    }
    return filled;
}
