/* Telling rows from titles, headers and comments. A line in doubt counts as a row, so that it is
 * read or reported, and never dropped. */
#include "plugins/text/text.h"

typedef struct tally {
    size_t numbers;
    size_t values; /* with the numbers */
    size_t words;
    size_t vague_words, crosses; /* among those; one x names a column, but several do not */
    bool value_first;
} tally;

/* These stand for a missing value, but may also name a column. */
static bool is_vague(span cell) {
    static const char *const words[] = {"missing",       "unknown", "undefined", "no data",
                                        "not available", "[x]",     "[c]",       "[z]",
                                        "[w]",           "[low]",   NULL};
    return is_among(cell, words);
}

static tally tally_cells(span text, char delimiter) {
    tally found = {0};
    span cell;
    for (cell_reader reader = {text, delimiter, false}; next_cell(&reader, &cell);) {
        bool value = is_value(cell);
        if (found.values + found.words == 0) found.value_first = value;
        found.numbers += is_number(cell);
        found.values += value;
        found.words += !value && has_letters(cell);
        found.vague_words += is_vague(cell);
        found.crosses += is_word(cell, "x");
    }
    return found;
}

/* Empty cells at the end do not count against it. */
static bool has_table_width(const table *t, span text) {
    extent own = extent_of(text, t->delimiter);
    return own.cells == t->width || (own.end >= t->typical_end && own.end <= t->width);
}

/* Dashes under a header, as Markdown and SQL shells draw them. */
static bool is_rule(span text) {
    for (size_t i = 0; i < text.length; i++)
        if (!strchr("-=:+| ", text.start[i])) return false;
    return memmem(text.start, text.length, "---", 3) != NULL;
}

static bool is_row(const table *t, span text) {
    if (is_rule(text)) return false;
    if (t->width == 1 && is_value(trimmed(text.start, text.start + text.length))) return true;
    tally found = tally_cells(text, t->delimiter);
    if (has_table_width(t, text))
        return found.values > 0 || (found.words > 0 && found.vague_words == found.words) ||
               (found.words > 1 && found.vague_words + found.crosses == found.words);
    const char *remark = memmem(text.start, text.length, " # ", 3);
    if (remark) return is_row(t, (span){text.start, (size_t)(remark - text.start)});

    /* A row with too few or too many cells, as "7 p 8 p" has between blanks. */
    return found.numbers > found.words ||
           (found.values > 1 && found.value_first && found.values >= found.words);
}

/* The line above a single column has no other cells to judge it by. It may be empty, or a number
 * beside a word: "roughly 1.5", or "roughly 2" below the real header. */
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

/* "#7,1.5" and "%12;%15" may be rows. A space after the sign makes a sure comment. */
static bool comment_is_row(const table *t, const line *l) {
    span text = l->text, rest = trimmed(text.start, text.start + text.length);
    size_t signs = strspn(rest.start, "#%");
    if (signs == 0 || signs == rest.length || rest.start[signs] == ' ') return false;
    if (!has_table_width(t, text)) return false;
    tally found = tally_cells(text, t->delimiter);
    return t->delimiter == ' ' ? found.value_first : found.values > 0;
}

/* Merges those lines of `aside` that are rows into `lines`, from the end. */
static void restore_rows(table *t, bool (*is_wanted)(const table *t, const line *l)) {
    size_t restored = 0;
    for (size_t i = 0; i < t->aside_count; i++)
        restored += t->aside[i].number > t->skip_rows && is_wanted(t, &t->aside[i]);
    size_t from = t->count, to = t->count + restored;
    t->count = to;
    for (size_t i = t->aside_count; to > from;) {
        const line *row = &t->aside[--i];
        if (!is_wanted(t, row)) continue;
        while (from > 0 && t->lines[from - 1].number > row->number)
            t->lines[--to] = t->lines[--from];
        t->lines[--to] = *row;
    }
}

static bool could_be_header(const table *t, span text, span *cells) {
    size_t count = split_cells(text, t->delimiter, cells, t->width);
    for (size_t i = 0; i < t->column_count; i++)
        if (t->columns[i] >= count || cells[t->columns[i]].length == 0) return false;
    return has_table_width(t, text);
}

/* Beside text columns a row may hold no value at all, as in "Ann,unknown". So every line of the
 * table's width is a row, from the header on or, without one, from the last blank line. */
static void include_rows_of_words(tn_scope *s, table *t, size_t header) {
    span *cells = tn_scope_alloc(s, t->width, sizeof *cells);
    for (const line *l = t->aside; cells && !header && l < t->aside + t->aside_count; l++)
        if (l->number <= t->skip_rows && could_be_header(t, l->text, cells)) header = l->number;
    for (const line *l = t->lines; cells && !header && l < t->lines + t->first_row; l++)
        if (could_be_header(t, l->text, cells)) header = l->number;
    for (size_t i = t->first_row; i-- > 0 && t->lines[i].number > header;) {
        if (!header && t->lines[i].number + 1 != t->lines[t->first_row].number) break;
        if (has_table_width(t, t->lines[i].text) && !is_rule(t->lines[i].text)) t->first_row = i;
    }
}

/* Without its label, which is in a column that is left out, a row of totals would pass for data. */
static void refuse_totals(tn_scope *s, const table *t) {
    static const char *const labels[] = {
        "Total",  "Totals", "Total:", "Grand total", "Sum",   "Mean", "Average", "Summe", "Gesamt",
        "Totaal", "Totale", "Suma",   "Summa",       "Итого", "合計", "合计",    NULL};
    const line *last = &t->lines[t->count - 1];
    span first = {0};
    split_cells(last->text, t->delimiter, &first, 1);
    if (t->skip_footer < 0 && is_among(first, labels))
        tn_fail(s, TN_ERROR_FORMAT,
                "line %zu, column 1: '%s' may label a row of totals; leave it out with the option "
                "skip_footer=1, or keep it with skip_footer=0",
                last->number, SHOWN(first));
}

tn_status table_find_rows(tn_scope *s, table *t) {
    restore_rows(t, comment_is_row);
    size_t header = t->chosen ? table_choose_columns(s, t) : 0, first = 0;
    if (tn_scope_status(s) != TN_OK) return tn_scope_status(s);
    for (; first < t->count; first++) {
        const line *next = &t->lines[first];
        if (next->number != header && (next->number >= t->typical.number || is_row(t, next->text)))
            break;
    }
    if (first == t->count ||
        (first + 1 == t->count && tally_cells(t->lines[first].text, t->delimiter).values == 0 &&
         !could_be_a_value(t->lines[first].text, true)))
        return tn_fail(s, TN_ERROR_FORMAT, "the file holds no numbers");
    t->first_row = first;
    if (t->chosen) refuse_totals(s, t);
    if (t->chosen)
        include_rows_of_words(s, t, header);
    else if (t->width == 1 && first > 0 && could_be_a_value(t->lines[first - 1].text, first > 1))
        t->first_row--;
    if (t->empty_rows == EMPTY_ROWS_NAN) restore_rows(t, is_row_of_gaps);
    return tn_scope_status(s);
}
