/* Finding a table's decimal mark. */
#include "plugins/text/text.h"

/* Cells that are numbers with either mark. */
typedef struct doubts {
    span example;  /* one with a comma, or else one with a point */
    size_t number; /* of its line; 0 without an example */
    size_t column;
    bool has_integers;
} doubts;

/* A cell that is a number only with one mark settles it; 1,234 alone does not. */
static char weigh_cell(span cell, size_t number, size_t column, doubts *seen) {
    bool with_point = read_number(cell, '.', NULL), with_comma = read_number(cell, ',', NULL);
    if (with_point != with_comma) return with_point ? '.' : ',';
    if (!with_point) return 0;
    bool comma = contains(cell, ','), point = contains(cell, '.');
    if (seen->number ? comma && !contains(seen->example, ',') : comma || point)
        *seen = (doubts){cell, number, column, seen->has_integers};
    seen->has_integers = seen->has_integers || (!comma && !point);
    return 0;
}

/* Whether a cell of the row could hold either mark. */
static bool has_marks(const table *t, span text) {
    const bool is_quoted = contains(text, '"') || contains(text, '\'');
    return contains(text, '.') || (contains(text, ',') && (t->delimiter != ',' || is_quoted));
}

tn_status table_find_decimal(tn_scope *s, table *t) {
    doubts seen = {0};
    span *cells = tn_scope_alloc(s, t->width + 1, sizeof *cells);
    for (size_t i = t->first_row; cells && i < t->count && !t->decimal; i++) {
        if (seen.has_integers && !has_marks(t, t->lines[i].text)) continue;
        size_t count = split_cells(t->lines[i].text, t->delimiter, cells, t->width);
        for (size_t j = 0; j < (t->columns ? t->column_count : t->width) && !t->decimal; j++) {
            size_t column = t->columns ? t->columns[j] : j;
            if (column < count)
                t->decimal = weigh_cell(cells[column], t->lines[i].number, column + 1, &seen);
        }
    }
    if (t->decimal) return tn_scope_status(s);

    /* Semicolons are the sign of a decimal comma, and their absence of a decimal point. */
    bool comma = seen.number && contains(seen.example, ',');
    t->decimal = comma ? ',' : '.';
    if (seen.number && (t->delimiter == ';' ? seen.has_integers && !comma : comma))
        tn_fail(s, TN_ERROR_FORMAT,
                "line %zu is ambiguous: '%s' in column %zu may have a decimal mark or a thousands "
                "separator; say which with the option decimal=. or decimal=,",
                seen.number, SHOWN(seen.example), seen.column);
    return tn_scope_status(s);
}
