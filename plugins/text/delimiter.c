/* Finding what parts a table's cells. While that goes on, `first_row` is the typical row. */
#include "plugins/text/text.h"

/* What parts the numbers in the rows, outside quotes. */
typedef struct separators {
    bool semicolon;
    bool bar;
    bool tight_comma;  /* between two digits, so perhaps inside a number */
    bool spaced_comma; /* before a blank and a number */
    bool other_comma;  /* so surely a delimiter */
    bool blank;        /* between numbers, with no comma beside it */
    bool space;        /* the same, with no tab in it */
    bool inner_tab;    /* between two cells */
    bool uneven_tabs;  /* the rows differ in their number of tabs */
    size_t tabs;       /* in the first row */
} separators;

static size_t survey_row(span text, separators *seen) {
    size_t tabs = 0;
    bool quoted = false, in_gap = false, gap_has_tab = false;
    char last = ','; /* that was not blank */
    for (const char *at = text.start, *end = at + text.length; at < end; at++) {
        if (!quoted && (*at == ' ' || *at == '\t')) {
            tabs += *at == '\t';
            gap_has_tab = (in_gap && gap_has_tab) || *at == '\t';
            in_gap = true;
            continue;
        }
        if (in_gap && last != ',' && *at != ',') {
            seen->blank = true;
            seen->space = seen->space || !gap_has_tab;
            seen->inner_tab = seen->inner_tab || gap_has_tab;
        }
        if (*at == '"') quoted = !quoted;
        if (!quoted && *at == ';') seen->semicolon = true;
        if (!quoted && *at == '|') seen->bar = true;
        if (!quoted && *at == ',') {
            bool after_digit = is_digit(last) && !in_gap, inside = at + 2 < end;
            if (after_digit && at + 1 < end && is_digit(at[1]))
                seen->tight_comma = true;
            else
                *(after_digit && inside && at[1] == ' ' ? &seen->spaced_comma
                                                        : &seen->other_comma) = true;
        }
        last = *at;
        in_gap = false;
    }
    return tabs;
}

static bool tells_more(const separators *now, const separators *before) {
    return memcmp(now, before, offsetof(separators, uneven_tabs) + sizeof(bool)) != 0;
}

/* A quick test for most rows of most files: that they have only digits, signs, points and commas of
 * a kind that has been seen. */
static bool repeats_commas(span text, const separators *seen) {
    if (seen->tabs || !(seen->other_comma || seen->tight_comma)) return false;
    if (strspn(text.start, "0123456789,.-+eE") < text.length) return false;
    if (seen->other_comma) return true;
    bool is_loose = text.start[0] == ',' || text.start[text.length - 1] == ',';
    for (size_t i = 1; i + 1 < text.length; i++) {
        const int digits = is_digit(text.start[i - 1]) + is_digit(text.start[i + 1]);
        is_loose |= (text.start[i] == ',') * (2 - digits) != 0;
    }
    return !is_loose;
}

/* The cells of the line above the typical row, which may be a header; 0 if there is none. */
static size_t count_names(const table *t, char delimiter) {
    return t->first_row ? extent_of(t->lines[t->first_row - 1].text, delimiter).end : 0;
}

static bool header_agrees(const table *t, char delimiter) {
    if (t->first_row == 0) return false;
    extent header = extent_of(t->lines[t->first_row - 1].text, delimiter);
    extent row = extent_of(t->lines[t->first_row].text, delimiter);
    return header.cells == row.cells || header.end == row.end;
}

/* Fails at the first cell, by `delimiter`, that could be one number or several. */
static void refuse_as_ambiguous(tn_scope *s, const line *row, char delimiter, char mark) {
    size_t column = 1;
    span cell = row->text;
    for (cell_reader reader = {row->text, delimiter, false};
         next_cell(&reader, &cell) && !contains(cell, mark);)
        column++;
    tn_fail(s, TN_ERROR_FORMAT,
            "line %zu is ambiguous, at column %zu: the %s in '%s' may part two numbers or lie "
            "inside one; say which with the option %s",
            row->number, column, mark == ',' ? "comma" : "space", SHOWN(row->text),
            mark == ',' ? "delimiter=, or decimal=, or delimiter=space"
                        : "delimiter=space or delimiter=tab");
}

/* Whether each row is numbers with commas inside, parted by blanks and perhaps a comma before. */
static bool reads_with_inner_commas(const table *t) {
    bool as_decimals = true, as_thousands = true;
    for (size_t i = t->first_row; i < t->count && (as_decimals || as_thousands); i++) {
        span cell;
        for (cell_reader reader = {t->lines[i].text, ' ', false}; next_cell(&reader, &cell);) {
            if (cell.length && cell.start[cell.length - 1] == ',') cell.length--;
            as_decimals = as_decimals && !contains(cell, '.') && read_number(cell, ',', NULL);
            as_thousands = as_thousands && read_number(cell, '.', NULL);
        }
    }
    return as_decimals || as_thousands;
}

/* No column of numbers has 05 or -0 in it, but parts of numbers do. */
static const line *row_with_leading_zero(const table *t, char delimiter) {
    for (size_t i = t->first_row; i < t->count; i++) {
        span cell;
        for (cell_reader reader = {t->lines[i].text, delimiter, false}; next_cell(&reader, &cell);)
            if (cell.length > 1 &&
                ((cell.start[0] == '0' && is_digit(cell.start[1])) || is_word(cell, "-0")))
                return &t->lines[i];
    }
    return NULL;
}

/* In rows such as 1,5 or 1,234.5 the commas may part two numbers or lie inside one. The header or
 * the file's name may say which. */
static void check_commas_part_cells(tn_scope *s, const table *t) {
    const line *row = &t->lines[t->first_row];
    size_t names = count_names(t, ',');
    if (t->decimal || header_agrees(t, ',')) return;
    if (reads_with_inner_commas(t)) {
        const line *odd = row_with_leading_zero(t, ',');
        if (t->expected != ',' || odd || names == 1 || contains(row->text, ' '))
            refuse_as_ambiguous(s, odd ? odd : row, ' ', ',');
    } else if (names > 1 && count_cells(row[-1].text, ',') < extent_of(row->text, ',').end &&
               !memmem(row[-1].text.start, row[-1].text.length, ", ", 2)) {
        refuse_as_ambiguous(s, row, ' ', ','); /* a header, not a title, with too few names */
    }
}

/* The first row that has a cell such as "1 234" between its tabs. */
static const line *row_with_spaced_number(const table *t) {
    for (size_t i = t->first_row; i < t->count; i++) {
        span cell;
        for (cell_reader reader = {t->lines[i].text, '\t', false}; next_cell(&reader, &cell);)
            if (contains(cell, ' ') && is_number(cell)) return &t->lines[i];
    }
    return NULL;
}

/* Whether the delimiter leaves nothing but numbers. */
static bool leaves_numbers(const table *t, char delimiter) {
    for (size_t i = t->first_row; i < t->count; i++) {
        span cell;
        for (cell_reader reader = {t->lines[i].text, delimiter, false}; next_cell(&reader, &cell);)
            if (cell.length && !is_number(cell)) return false;
    }
    return true;
}

/* Without tabs, "1 234" is two numbers, unless every line can be one and something hints at it. */
static char space_or_one_column(tn_scope *s, const table *t) {
    const line *spaced = leaves_numbers(t, '\t') ? row_with_spaced_number(t) : NULL;
    size_t names = count_names(t, ' ');
    if (!spaced) return ' ';
    if (t->expected && names == 1) return '\t';
    if (t->expected || (names && !header_agrees(t, ' ')) || row_with_leading_zero(t, ' '))
        refuse_as_ambiguous(s, spaced, '\t', ' ');
    return ' ';
}

/* Tabs that keep to their columns part cells, which may be empty or hold spaces. Others only
 * align. */
static char tab_or_space(tn_scope *s, const table *t, const separators *seen) {
    bool even = seen->tabs && !seen->uneven_tabs;
    if ((even && !seen->space) || (seen->inner_tab && t->expected == '\t')) return '\t';
    if (!seen->inner_tab) return space_or_one_column(s, t);
    if (even && header_agrees(t, '\t')) return '\t';
    const line *spaced = header_agrees(t, ' ') ? NULL : row_with_spaced_number(t);
    if (spaced) refuse_as_ambiguous(s, spaced, '\t', ' ');
    return ' ';
}

/* In "1 234,5 678" either the comma or the spaces lie inside numbers. */
static bool commas_part_spaced_numbers(tn_scope *s, const table *t) {
    if (t->decimal == ',') return false;
    bool by_commas = count_names(t, ',') > 1 && header_agrees(t, ',');
    bool by_spaces = header_agrees(t, ' ') || count_names(t, ' ') == 1;
    if (by_commas && (t->expected == ',' || !header_agrees(t, ' '))) return true;
    if ((by_commas || (t->expected == ',' && !by_spaces)) && leaves_numbers(t, ','))
        refuse_as_ambiguous(s, &t->lines[t->first_row], ' ', ',');
    return false;
}

/* From the rows that hold nothing but numbers. */
static char delimiter_of_numbers(tn_scope *s, const table *t) {
    separators seen = {0};
    for (size_t i = t->first_row; i < t->count; i++) {
        const span text = t->lines[i].text;
        if (seen.semicolon || repeats_commas(text, &seen)) continue;
        separators more = seen;
        size_t tabs = survey_row(text, &more);
        if (i == t->first_row) more.tabs = tabs;
        more.uneven_tabs = more.uneven_tabs || tabs != more.tabs;
        if (i == t->first_row || (tells_more(&more, &seen) && has_only_numbers(text, 0)))
            seen = more;
    }
    if (seen.semicolon) return ';';
    if (seen.bar) return '|';
    bool only_tight = seen.tight_comma && !seen.other_comma && !seen.spaced_comma;
    if (only_tight && seen.space && !seen.inner_tab && commas_part_spaced_numbers(s, t)) return ',';
    if (!seen.other_comma && !seen.spaced_comma &&
        (!seen.tight_comma || seen.blank || t->decimal == ','))
        return tab_or_space(s, t, &seen);
    if (seen.tight_comma && !seen.other_comma) check_commas_part_cells(s, t);
    return ',';
}

/* The line's number of cells if it has several, and a number or a missing one among them; else 0.
 */
static size_t width_with_number(span text, char delimiter) {
    size_t count = 0;
    bool any = false;
    span cell;
    for (cell_reader reader = {text, delimiter, false}; next_cell(&reader, &cell); count++)
        any = any || is_number(cell) || is_missing_value(cell);
    return any && count > 1 ? count : 0;
}

/* The lines that a delimiter parts into the same number of cells. */
typedef struct fit {
    char delimiter;
    size_t rows;
    size_t first;
} fit;

static fit fit_of(const table *t, char delimiter) {
    size_t width = 0, lead = 0; /* Boyer and Moore's majority vote */
    for (size_t i = 0; i < t->count; i++) {
        size_t own = width_with_number(t->lines[i].text, delimiter);
        if (own == 0) continue;
        if (lead == 0) width = own;
        lead = own == width ? lead + 1 : lead - 1;
    }
    fit found = {delimiter, 0, 0};
    for (size_t i = 0; width && i < t->count; i++)
        if (width_with_number(t->lines[i].text, delimiter) == width && found.rows++ == 0)
            found.first = i;
    return found;
}

/* For a table with text in its rows. Text has blanks and commas of its own, so those come last. */
static bool find_among_text(tn_scope *s, table *t) {
    fit best = {0}, blanks = {0};
    const char given[] = {t->delimiter, '\0'};
    for (const char *c = *given ? given : "\t;|,"; *c; c++) {
        fit next = fit_of(t, *c);
        if (next.rows > best.rows) best = next;
    }
    if (!*given && !(best.rows && best.delimiter == t->expected)) blanks = fit_of(t, ' ');
    if (blanks.rows >= 2 * best.rows) best = blanks;
    if (best.rows == 0) return false;
    t->delimiter = best.delimiter;
    t->first_row = best.first;
    const line *row = &t->lines[best.first];
    if (best.delimiter == ',' && blanks.rows >= best.rows && !header_agrees(t, ',') &&
        !memmem(row->text.start, row->text.length, ", ", 2))
        refuse_as_ambiguous(s, row, ' ', ',');
    return true;
}

tn_status table_find_delimiter(tn_scope *s, table *t) {
    size_t first = 0, last = t->count - 1;
    while (first < last && !has_only_numbers(t->lines[first].text, t->delimiter)) first++;
    t->first_row = first;
    bool has_text =
        (t->chosen || first == last) && !has_only_numbers(t->lines[last].text, t->delimiter);
    if (!(has_text && find_among_text(s, t)) && !t->delimiter)
        t->delimiter = delimiter_of_numbers(s, t);
    t->typical = t->lines[t->first_row];
    extent filled = extent_of(t->typical.text, t->delimiter);
    t->width = filled.cells;
    t->typical_end = filled.end;
    return tn_scope_status(s);
}
