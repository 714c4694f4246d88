/* Tables of numbers as text. Reading goes from bytes to lines, then finds the delimiter, the rows,
 * the columns and the decimal mark, and only then converts. All of it runs in the C locale. */
#ifndef TENON_PLUGINS_TEXT_H
#define TENON_PLUGINS_TEXT_H

#include <math.h>
#include <string.h>

#include "plugins/common/common.h"

typedef struct span {
    const char *start;
    size_t length;
} span;

#define SHOWN(cell) excerpt_of((cell).start, (cell).length).text

static inline bool is_digit(char c) { return (unsigned char)(c - '0') < 10; }

static inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

static inline bool contains(span text, char c) {
    return memchr(text.start, c, text.length) != NULL;
}

/* A record, which is one line of the file unless a quoted cell holds line ends. */
typedef struct line {
    span text;     /* without the comment at its end */
    size_t number; /* in the file, from 1 */
} line;

typedef struct table {
    /* From the options and the file's name. */
    size_t skip_rows;
    bool trusts_top; /* skip_rows is given, if only as 0 */
    enum { EMPTY_ROWS_UNSAID, EMPTY_ROWS_SKIP, EMPTY_ROWS_NAN } empty_rows;
    int64_t skip_footer; /* -1 if it is not given */
    const char *chosen;  /* the option `columns`, or NULL */
    char expected;       /* the delimiter that .csv or .tsv stands for; else 0 */
    char delimiter;      /* ' ' for any run of spaces and tabs; 0 until known */
    char decimal;        /* '.' or ','; 0 until known */

    line *lines; /* those with something on them; there is room for those of `aside` too */
    size_t count;
    line *aside; /* comments, skipped lines, and rows of nothing but delimiters */
    size_t aside_count;

    line typical;       /* a line that surely is a row */
    size_t width;       /* its number of cells */
    size_t typical_end; /* and the last that it fills, from 1 */
    size_t first_row;   /* the lines before it are titles and headers */
    size_t *columns;    /* the chosen cells of a row, from 0; NULL without `chosen` */
    size_t column_count;
} table;

/* The cells that a line fills: empty ones before and after them may be only margins. */
typedef struct extent {
    size_t begin;
    size_t end;
    size_t cells;
} extent;

/* Replaces typographic spaces, signs and digits by ASCII, and any line end by '\n'. Typographic
 * quotes and delimiters are replaced too unless `has_prose`, when they belong to the cells. */
void make_plain(char *text, bool has_prose);

/* The steps, in order. Their memory belongs to `s`. */

/* Fills `lines` and `aside`, and takes the delimiter from a "sep=" line. */
tn_status table_split_lines(tn_scope *s, const char *text, table *t);

/* Settles `delimiter`, `typical` and `width`, or fails where cells can be parted in two ways. */
tn_status table_find_delimiter(tn_scope *s, table *t);

/* Settles `first_row` and `columns`, and moves what only looked like comments into `lines`. */
tn_status table_find_rows(tn_scope *s, table *t);

/* Settles `decimal`, or fails where the numbers can be read in two ways. */
tn_status table_find_decimal(tn_scope *s, table *t);

tn_tensor *table_to_tensor(tn_scope *s, const table *t, tn_dtype dtype);

/* For a table whose empty cells were read as NaN: fails where they could mean something else. */
tn_status table_check_gaps(tn_scope *s, const table *t, extent columns);

tn_status table_write(tn_scope *s, FILE *file, tn_tensor *t, char delimiter, char decimal);

/* For table_find_rows: fills `columns`. Gives the number of the line whose names were used, or 0.
 */
size_t table_choose_columns(tn_scope *s, table *t);

/* The cells of a line, one by one, trimmed and without their quotes. A quote inside a quoted cell
 * stays doubled. */
typedef struct cell_reader {
    span rest;
    char delimiter;
    bool done;
} cell_reader;
bool next_cell(cell_reader *reader, span *cell);

/* Stores the first `capacity` cells, and gives the number of all. */
size_t split_cells(span text, char delimiter, span *cells, size_t capacity);
static inline size_t count_cells(span text, char delimiter) {
    return split_cells(text, delimiter, NULL, 0);
}

extent extent_of(span text, char delimiter);

/* Whether the line is empty in each of the table's cells, and lies below its header. */
bool is_row_of_gaps(const table *t, const line *l);

/* The quote that closes the one at `open`, past any doubled ones; NULL if none is before `end`. */
const char *closing_quote(const char *open, const char *end);

span trimmed(const char *start, const char *end);

/* A number as strtod reads it. */
typedef struct plain_number {
    char text[512];
} plain_number;

/* Whether the cell is a number with this decimal mark; `out` may be NULL. Digits may be in groups
 * of three, set apart by the other mark, a space or an apostrophe. */
bool read_number(span cell, char decimal, plain_number *out);

/* The quick way for f32 and f64, and for a number like -12.5 or 1.25e-07 of at most 19 digits.
 * Stores it and gives its end, or gives NULL for read_number to decide. */
const char *read_plain_number(const char *at, const char *end, char mark, tn_dtype dtype, void *to);

/* Reads a row that is `width` such numbers or empty cells, and nothing else. It may write to `to`
 * before it finds that the row is NOT_PLAIN. */
typedef enum plainness { NOT_PLAIN, PLAIN, PLAIN_WITH_GAPS } plainness;
plainness read_plain_row(const table *t, span text, size_t width, tn_dtype dtype, uint8_t *to);

static inline void store_nan(tn_dtype dtype, void *to) {
    tn_convert(to, dtype, &(const double){NAN}, TN_F64, 1);
}

/* Whether it is one with either mark. */
bool is_number(span cell);

/* Whether the line has numbers and nothing else, whatever parts them. */
bool has_only_numbers(span text, char delimiter);

/* Whether the cell is this word, or one of a list that ends with NULL, in any case. */
bool is_word(span cell, const char *word);
bool is_among(span cell, const char *const *words);

/* Whether it is what programs and offices write for a missing value: NA, #DIV/0!, "..", n.d. */
bool is_missing_value(span cell);

/* Whether it is a number, a number with a mark on it (12%, $5, <0.1, 7 p), or a missing value. */
bool is_value(span cell);

bool has_letters(span cell);

#endif
