/* Empty cells are missing values, as pandas writes them. But spreadsheets also pad titles and notes
 * with them, and leave rows and columns empty for the eye. These checks refuse what could be
 * either. */
#include "plugins/text/text.h"

static const line *line_above_rows(const table *t) {
    return t->first_row ? &t->lines[t->first_row - 1] : NULL;
}

bool is_row_of_gaps(const table *t, const line *l) {
    const line *above = line_above_rows(t);
    if (l->number <= (above ? above->number : t->skip_rows)) return false;
    const extent own = extent_of(l->text, t->delimiter);
    return own.end == 0 && own.cells == t->width && t->delimiter != ' ';
}

/* For each column, whether a row fills it. */
static bool *find_filled(tn_scope *s, const table *t, size_t width) {
    bool *filled = tn_scope_alloc(s, width, sizeof *filled);
    for (size_t i = t->first_row, complete = 0; filled && i < t->count && complete < width; i++) {
        span cell;
        cell_reader reader = {t->lines[i].text, t->delimiter, false};
        for (size_t j = 0; j < width && next_cell(&reader, &cell); j++) {
            complete += cell.length > 0 && !filled[j];
            filled[j] |= cell.length > 0;
        }
    }
    return filled;
}

static span cell_at(const table *t, const line *l, size_t column) {
    span cell = {0};
    cell_reader reader = {l->text, t->delimiter, false};
    for (size_t i = 0; i <= column; i++)
        if (!next_cell(&reader, &cell)) return (span){"", 0};
    return cell;
}

static void refuse_spacers(tn_scope *s, const table *t, extent columns) {
    const bool *filled = find_filled(s, t, columns.end);
    const line *above = line_above_rows(t);
    cell_reader names = {above ? above->text : (span){"", 0}, t->delimiter, false};
    for (size_t i = 0; filled && i < columns.end; i++) {
        span name;
        const bool is_named = next_cell(&names, &name) && name.length > 0;
        if (i < columns.begin || filled[i] || is_named) continue;
        tn_fail(s, TN_ERROR_FORMAT,
                "column %zu is ambiguous: it is empty and has no name, so it may hold missing "
                "values or only part the others; say which to read with the option columns%s",
                i + 1, t->delimiter == '\t' ? ", or give delimiter=space if tabs only align" : "");
        return;
    }
}

static bool has_later_gap(const table *t, size_t column) {
    size_t i = t->first_row + 1;
    while (i < t->count && cell_at(t, &t->lines[i], column).length > 0) i++;
    return i < t->count;
}

/* "2024,," may be a title, and ",0,1" the header that pandas puts above its index. */
static void refuse_heading(tn_scope *s, const table *t, extent columns) {
    const line *first = &t->lines[t->first_row], *above = line_above_rows(t);
    const extent own = extent_of(first->text, t->delimiter);
    const extent names = above ? extent_of(above->text, t->delimiter) : (extent){0};
    const bool has_header = names.end >= columns.end;
    const span cell = cell_at(t, first, own.begin);
    const bool is_fraction = is_number(cell) && (contains(cell, '.') || contains(cell, ','));
    const bool is_title =
        !has_header && own.begin == columns.begin && own.end == own.begin + 1 && !is_fraction;
    const bool is_header = !(has_header && names.begin <= columns.begin) &&
                           own.begin == columns.begin + 1 && own.end == columns.end &&
                           !has_later_gap(t, columns.begin);
    if ((is_title && own.end < columns.end) || is_header)
        tn_fail(s, TN_ERROR_FORMAT,
                "line %zu is ambiguous: it may be a %s, or a row with missing values; give the "
                "option skip_rows=%zu to leave it out, or skip_rows=%zu to keep it",
                first->number, is_header ? "header" : "title", first->number, first->number - 1);
}

/* Its words are in a column that is left out. */
static void refuse_note(tn_scope *s, const table *t) {
    const line *last = &t->lines[t->count - 1];
    const extent own = extent_of(last->text, t->delimiter);
    const span cell = cell_at(t, last, 0);
    if (own.end == 1 && own.cells > 1 && !is_number(cell) && has_letters(cell))
        tn_fail(s, TN_ERROR_FORMAT,
                "line %zu is ambiguous: '%s' may be a note, or label a row of missing values; "
                "leave it out with the option skip_footer=1, or keep it with skip_footer=0",
                last->number, SHOWN(cell));
}

/* The last cell may look empty only because "#1" was taken for a comment. */
static void refuse_remarks(tn_scope *s, const table *t, extent columns) {
    for (const line *l = t->lines + t->first_row; l < t->lines + t->count; l++) {
        const char *after = l->text.start + l->text.length;
        if (*after != '#' || is_blank(after[1])) continue;
        const extent own = extent_of(l->text, t->delimiter);
        if (own.end >= columns.end) continue;
        tn_fail(s, TN_ERROR_FORMAT,
                "line %zu, column %zu: '%s' is not a number; if it is a comment, put a space after "
                "its sign",
                l->number, own.cells, excerpt_of(after, strcspn(after, "\n")).text);
        return;
    }
}

static void refuse_empty_rows(tn_scope *s, const table *t) {
    const line *l = t->aside;
    while (l < t->aside + t->aside_count && !is_row_of_gaps(t, l)) l++;
    if (l < t->aside + t->aside_count)
        tn_fail(s, TN_ERROR_FORMAT,
                "line %zu is ambiguous: in a table with empty cells, it may be a row of missing "
                "values or no row at all; say which with the option empty_rows=nan or "
                "empty_rows=skip",
                l->number);
}

tn_status table_check_gaps(tn_scope *s, const table *t, extent columns) {
    refuse_remarks(s, t, columns);
    if (!t->trusts_top) refuse_heading(s, t, columns);
    if (!t->chosen && columns.end - columns.begin > 1) refuse_spacers(s, t, columns);
    if (t->chosen && t->skip_footer < 0) refuse_note(s, t);
    if (t->empty_rows == EMPTY_ROWS_UNSAID) refuse_empty_rows(s, t);
    return tn_scope_status(s);
}
