/* Finding how a table is written: where its rows start, its delimiter and its decimal mark. */
#include <string.h>

#include "plugins/text/text.h"

#define SHOWN(cell) excerpt_of((cell).start, (cell).length).text

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool contains(span text, char c) { return memchr(text.start, c, text.length) != NULL; }

/* What parts the numbers in the rows, outside quotes. */
typedef struct separators {
    bool semicolon;
    bool bar;
    bool tight_comma;  /* between two digits, so perhaps inside a number */
    bool spaced_comma; /* before a blank and a number */
    bool other_comma;  /* so surely a delimiter */
    bool blank;        /* between numbers, with no comma beside it */
    bool space;        /* the same, with no tab in it */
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

static size_t count_cells(span text, char delimiter) {
    size_t count = 0;
    span cell;
    for (cell_reader reader = {text, delimiter, false}; next_cell(&reader, &cell);) count++;
    return count;
}

/* Whether each row is numbers with decimal commas, parted by blanks and perhaps a comma before. */
static bool reads_with_decimal_commas(const table *t) {
    for (size_t i = t->first_row; i < t->count; i++) {
        span cell;
        for (cell_reader reader = {t->lines[i].text, ' ', false}; next_cell(&reader, &cell);) {
            if (cell.length && cell.start[cell.length - 1] == ',') cell.length--;
            if (contains(cell, '.') || !read_number(cell, ',', NULL)) return false;
        }
    }
    return true;
}

/* No column of integers has 05 or -0 in it, but halves of decimal numbers do. */
static const line *row_unlike_integers(const table *t) {
    for (size_t i = t->first_row; i < t->count; i++) {
        span cell;
        for (cell_reader reader = {t->lines[i].text, ',', false}; next_cell(&reader, &cell);)
            if (cell.length > 1 && (cell.start[0] == '0' || strncmp(cell.start, "-0", 2) == 0))
                return &t->lines[i];
    }
    return NULL;
}

/* In rows such as 1,5 the commas may part two integers or lie inside one number. The header or the
 * file's name may say which. */
static void check_commas_are_delimiters(tn_scope *s, const table *t, bool says_commas) {
    if (t->decimal || !reads_with_decimal_commas(t)) return;
    const line *row = &t->lines[t->first_row], *odd = row_unlike_integers(t);
    size_t names = t->first_row ? count_cells(row[-1].text, ',') : 0;
    bool named = names > 1 && names == count_cells(row->text, ',');
    if (named || (says_commas && !odd && names != 1 && !contains(row->text, ' '))) return;
    if (odd) row = odd;
    tn_fail(s, TN_ERROR_FORMAT,
            "line %zu is ambiguous: the comma in '%s' may part two numbers or be a decimal comma; "
            "say which with the option delimiter=, or decimal=,",
            row->number, SHOWN(row->text));
}

static void find_delimiter(tn_scope *s, table *t, bool says_commas) {
    separators seen = {0};
    for (size_t i = t->first_row; i < t->count; i++) {
        if (i > t->first_row && !has_only_numbers(t->lines[i].text, 0)) continue;
        size_t tabs = survey_row(t->lines[i].text, &seen);
        if (i == t->first_row) seen.tabs = tabs;
        seen.uneven_tabs = seen.uneven_tabs || tabs != seen.tabs;
    }
    if (seen.semicolon || seen.bar) {
        t->delimiter = seen.semicolon ? ';' : '|';
    } else if (seen.other_comma || seen.spaced_comma ||
               (seen.tight_comma && !seen.blank && t->decimal != ',')) {
        t->delimiter = ',';
        if (seen.tight_comma && !seen.other_comma) check_commas_are_delimiters(s, t, says_commas);
    } else {
        /* Tabs that keep to their columns can enclose an empty cell; others only align. */
        t->delimiter = seen.tabs && !seen.uneven_tabs && !seen.space ? '\t' : ' ';
    }
}

static bool starts_like_a_number(span cell) {
    size_t i = 0;
    while (i < cell.length && i < 2 && strchr("+-.", cell.start[i])) i++;
    return i < cell.length && is_digit(cell.start[i]) && !contains(cell, ' ');
}

/* A row with a mistake in it must not be dropped for a header. */
static bool could_be_a_row(span text, char delimiter, size_t width) {
    size_t cells = 0, numbers = 0, doubtful = 0, words = 0;
    span cell;
    for (cell_reader reader = {text, delimiter, false}; next_cell(&reader, &cell); cells++) {
        if (is_number(cell))
            numbers++;
        else if (is_missing_value(cell) || starts_like_a_number(cell))
            doubtful++;
        else
            words += cell.length > 0;
    }
    return numbers > words ||
           (cells == width && numbers + doubtful >= words && numbers + doubtful > 0);
}

/* The same for the line above a single column, which has no other cells to judge it by. It may be
 * empty, or a number beside a word: "about 1.5", or "about 2" below the real header. */
static bool could_be_a_value(span text, bool has_header) {
    size_t words = 0;
    bool number = false;
    span word;
    for (cell_reader reader = {text, ' ', false}; next_cell(&reader, &word);) {
        words += word.length > 0;
        number = number || (is_number(word) && (has_header || contains(word, '.')));
    }
    return words == 0 || (words == 2 && number);
}

/* A cell that is a number only with one mark settles it; 1,234 alone does not. */
static void find_decimal(tn_scope *s, table *t) {
    const line *unsettled = NULL;
    span example = {0};
    bool has_integers = false;
    for (size_t i = t->first_row; i < t->count && !t->decimal; i++) {
        span cell;
        cell_reader reader = {t->lines[i].text, t->delimiter, false};
        while (!t->decimal && next_cell(&reader, &cell)) {
            bool with_point = read_number(cell, '.', NULL),
                 with_comma = read_number(cell, ',', NULL);
            if (with_point != with_comma) t->decimal = with_point ? '.' : ',';
            if (!with_point) continue;
            if (contains(cell, ',') ? !unsettled || !contains(example, ',')
                                    : !unsettled && contains(cell, '.')) {
                unsettled = &t->lines[i];
                example = cell;
            }
            has_integers = has_integers || (!contains(cell, '.') && !contains(cell, ','));
        }
    }
    if (t->decimal) return;

    /* Semicolons are the sign of a decimal comma, and their absence of a decimal point. */
    bool comma = unsettled && contains(example, ',');
    t->decimal = comma ? ',' : '.';
    if (unsettled && (t->delimiter == ';' ? has_integers && !comma : comma))
        tn_fail(s, TN_ERROR_FORMAT,
                "line %zu is ambiguous: '%s' may have a decimal mark or a thousands separator; say "
                "which with the option decimal=. or decimal=,",
                unsettled->number, SHOWN(example));
}

tn_status table_find_dialect(tn_scope *s, table *t, bool says_commas) {
    if (t->count == 0) return tn_fail(s, TN_ERROR_FORMAT, "the file holds no numbers");
    size_t first = 0;
    while (first + 1 < t->count && !has_only_numbers(t->lines[first].text, t->delimiter)) first++;
    t->first_row = first;
    if (!t->delimiter) find_delimiter(s, t, says_commas);

    size_t width = count_cells(t->lines[first].text, t->delimiter);
    if (width == 1 && first > 0 && could_be_a_value(t->lines[first - 1].text, first > 1))
        t->first_row--;
    for (size_t i = first; i-- > 0;)
        if (could_be_a_row(t->lines[i].text, t->delimiter, width)) t->first_row = i;
    find_decimal(s, t);
    return tn_scope_status(s);
}
