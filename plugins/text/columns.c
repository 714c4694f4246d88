/* The option `columns`: positions, ranges and header names, with commas between them. */
#include <stdlib.h>
#include <strings.h>

#include "plugins/text/text.h"

typedef struct choice {
    span text;
    bool is_name; /* a quoted one always is */
    bool is_range;
    int64_t begin; /* below 0 they count from the end */
    int64_t end;
} choice;

/* "3", "-1", "2:5", ":4" or "1:". */
static bool read_position(choice *c) {
    char *after;
    c->begin = strtoll(c->text.start, &after, 10);
    c->is_range = *after == ':';
    if (c->is_range) {
        const char *from = after + 1;
        c->end = strtoll(from, &after, 10);
        if (after == from) c->end = INT64_MAX;
    }
    return after == c->text.start + c->text.length;
}

static choice *parse_choices(tn_scope *s, const char *option, size_t *count) {
    char *text = string_of(s, option, strlen(option));
    choice *choices = tn_scope_alloc(s, strlen(option) + 1, sizeof *choices);
    if (!choices) return NULL;
    make_plain(text, true);
    span item;
    for (cell_reader reader = {{text, strlen(text)}, ',', false}; next_cell(&reader, &item);) {
        choice *c = &choices[(*count)++];
        c->text = item;
        bool quoted = item.start > text && strchr("\"'", item.start[-1]);
        c->is_name = quoted || !read_position(c);
        if (item.length == 0)
            tn_fail(s, TN_ERROR_ARGUMENT,
                    "columns is '%s', and must be positions from 0, ranges such as 2:5, or names, "
                    "with commas between",
                    option);
    }
    return tn_scope_status(s) == TN_OK ? choices : NULL;
}

/* Quotes, which a file doubles, do not count. */
static bool same_name(span a, span b, bool any_case) {
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a.length && a.start[i] == '"') i++;
        while (j < b.length && b.start[j] == '"') j++;
        if (i == a.length || j == b.length) return i == a.length && j == b.length;
        if (any_case ? strncasecmp(a.start + i, b.start + j, 1) != 0 : a.start[i] != b.start[j])
            return false;
    }
}

/* How many of the header's cells have the name, and the last of them. Case counts only where some
 * cell matches in it. */
static size_t find_name(span header, char delimiter, span name, size_t *position) {
    size_t found = 0;
    for (int any_case = 0; any_case <= 1 && !found; any_case++) {
        span cell;
        cell_reader reader = {header, delimiter, false};
        for (size_t i = 0; next_cell(&reader, &cell); i++) {
            if (!same_name(cell, name, any_case)) continue;
            found++;
            *position = i;
        }
    }
    return found;
}

typedef struct header {
    span text;
    size_t number;
    size_t names; /* how many of those asked for it has */
} header;

static void consider(const table *t, span text, size_t number, const choice *choices, size_t count,
                     header *best) {
    extent own = extent_of(text, t->delimiter);
    if (own.end == 0 || own.cells < t->typical_end || own.end > t->width) return;
    size_t names = 0, position;
    for (size_t i = 0; i < count; i++)
        names += choices[i].is_name && find_name(text, t->delimiter, choices[i].text, &position);
    if (!best->number || names > best->names) *best = (header){text, number, names};
}

/* It may also be a skipped line or, as numpy.savetxt writes it, a comment. */
static header find_header(const table *t, const choice *choices, size_t count) {
    header best = {0};
    for (const line *l = t->lines; l < t->lines + t->count && l->number <= t->typical.number; l++)
        consider(t, l->text, l->number, choices, count, &best);
    for (const line *l = t->aside; l < t->aside + t->aside_count; l++) {
        size_t sign = strspn(l->text.start, "#% ");
        if (l->number > t->typical.number || sign > l->text.length) continue;
        span text = {l->text.start + sign, l->text.length - sign};
        consider(t, text, l->number, choices, count, &best);
    }
    return best;
}

static void choose_by_name(tn_scope *s, table *t, header names, span name) {
    size_t position = 0;
    size_t found = names.number ? find_name(names.text, t->delimiter, name, &position) : 0;
    if (found == 1 && position < t->width)
        t->columns[t->column_count++] = position;
    else if (found)
        tn_fail(s, TN_ERROR_ARGUMENT, "%zu columns are named '%s'; choose by position, from 0",
                found, SHOWN(name));
    else if (names.number)
        tn_fail(s, TN_ERROR_ARGUMENT, "no column is named '%s'; line %zu has: %s", SHOWN(name),
                names.number, SHOWN(names.text));
    else
        tn_fail(s, TN_ERROR_ARGUMENT, "no column is named '%s': no header has %zu cells",
                SHOWN(name), t->width);
}

static void choose_by_position(tn_scope *s, table *t, const choice *c) {
    int64_t width = (int64_t)t->width;
    int64_t begin = c->begin < 0 ? c->begin + width : c->begin, end = begin;
    if (c->is_range) end = c->end < 0 ? c->end + width : c->end;
    if (begin < 0 || begin >= width || (c->is_range && end <= begin)) {
        tn_fail(s, TN_ERROR_ARGUMENT,
                "there is no column %s: the table has %zu, counted from 0; a name that is a number "
                "needs quotes",
                SHOWN(c->text), t->width);
        return;
    }
    do t->columns[t->column_count++] = (size_t)begin++;
    while (begin < end && begin < width);
}

size_t table_choose_columns(tn_scope *s, table *t) {
    size_t count = 0, most = 0;
    const choice *choices = parse_choices(s, t->chosen, &count);
    if (!choices) return 0;
    for (size_t i = 0; i < count; i++) most += choices[i].is_range ? t->width : 1;
    t->columns = tn_scope_alloc(s, most, sizeof *t->columns);
    header names = find_header(t, choices, count);
    for (size_t i = 0; i < count && tn_scope_status(s) == TN_OK; i++) {
        if (choices[i].is_name)
            choose_by_name(s, t, names, choices[i].text);
        else
            choose_by_position(s, t, &choices[i]);
    }
    return names.names ? names.number : 0;
}
