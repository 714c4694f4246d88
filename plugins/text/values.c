/* Between a table's cells and a tensor's elements, in both directions. */
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "plugins/text/text.h"

/* A column is a margin only if it is empty in every row, and the header gives it no name. */
static extent table_extent(const table *t) {
    extent first = extent_of(t->lines[t->first_row].text, t->delimiter), all = first;
    size_t i = t->first_row;
    if (i > 0 && extent_of(t->lines[i - 1].text, t->delimiter).cells == first.cells) i--;
    for (; i < t->count && (all.begin > 0 || all.end < first.cells); i++) {
        extent row = extent_of(t->lines[i].text, t->delimiter);
        if (row.end == 0) continue;
        if (row.begin < all.begin || all.end == 0) all.begin = row.begin;
        if (row.end > all.end && row.end <= first.cells) all.end = row.end;
    }
    if (all.end == 0) all.end = 1;
    return all;
}

static bool store_integer(const char *text, tn_dtype dtype, void *to) {
    int bits = dtype == TN_BOOL ? 1 : tn_dtype_bits(dtype);
    bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED), negative = *text == '-';
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(text + negative, &end, 10);
    if (errno) return false;
    if (*end) { /* 3.0 and 1e3 are integers too */
        long double real = strtold(text + negative, NULL);
        if (real != floorl(real) || !(real < 0x1p64L)) return false;
        magnitude = (uint64_t)real;
    }
    uint64_t most = UINT64_MAX >> (64 - bits + is_signed);
    if (magnitude > (negative ? (is_signed ? most + 1 : 0) : most)) return false;
    uint64_t value = negative ? 0 - magnitude : magnitude;
    memcpy(to, &value, (size_t)tn_dtype_bits(dtype) / 8);
    return true;
}

static bool store(const char *text, tn_dtype dtype, void *to) {
    if (!tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return store_integer(text, dtype, to);
    double value = dtype == TN_F32 ? strtof(text, NULL) : strtod(text, NULL);
    tn_convert(to, dtype, &value, TN_F64, 1);
    tn_convert(&value, TN_F64, to, dtype, 1);
    return !isinf(value) || strchr(text, 'i');
}

typedef struct advice {
    char text[192];
} advice;

/* Where the last row has no number in this column either, the column is one of text. */
static bool advise_columns(const table *t, size_t column, advice *out) {
    char list[64] = "";
    size_t used = 0;
    span cell;
    cell_reader reader = {t->lines[t->count - 1].text, t->delimiter, false};
    for (size_t i = 0; next_cell(&reader, &cell); i++) {
        if (is_number(cell) && i == column) return false;
        if (is_number(cell) && used < sizeof list - 24)
            used += (size_t)snprintf(list + used, sizeof list - used, "%s%zu", used ? "," : "", i);
    }
    snprintf(out->text, sizeof out->text,
             "; to leave out columns, name the others or count from 0, as in columns=%s", list);
    return used > 0;
}

static advice advise(const table *t, const line *row, size_t column) {
    advice out = {""};
    span first = {0};
    split_cells(row->text, t->delimiter, &first, 1);
    if (strchr("#%", *row->text.start) && !is_missing_value(first))
        return (advice){"; if this line is a comment, put a space after its sign"};
    if (!t->chosen && advise_columns(t, column, &out)) return out;
    out = (advice){""};
    bool is_gap = column > 0 && is_number(first) && t->first_row > 0;
    if (!is_gap && row->number <= t->typical.number && row + 1 < t->lines + t->count)
        snprintf(out.text, sizeof out.text,
                 "; if this line is a title or a header, give the option skip_rows=%zu",
                 row->number);
    else if (row + 1 == t->lines + t->count && row->number > t->typical.number && !is_value(first))
        out = (advice){"; if this line is a footer, give the option skip_footer=1"};
    return out;
}

static tn_status explain(tn_scope *s, const table *t, const line *row, size_t column, span cell,
                         tn_dtype dtype) {
    if (t->width == 1 && t->delimiter == ' ' && column > 0) { /* "7 p" is one cell */
        cell = trimmed(row->text.start, row->text.start + row->text.length);
        column = 0;
    }
    if (cell.length == 0)
        tn_fail(s, TN_ERROR_FORMAT, "the cell is empty, and %s has no NaN to stand for it%s",
                tn_dtype_name(dtype), advise(t, row, column).text);
    else if (read_number(cell, t->decimal, NULL))
        tn_fail(s, TN_ERROR_FORMAT, "'%s' does not fit in %s", SHOWN(cell), tn_dtype_name(dtype));
    else if (is_number(cell))
        tn_fail(s, TN_ERROR_FORMAT, "'%s' does not have the file's decimal mark, which is '%c'",
                SHOWN(cell), t->decimal);
    else
        tn_fail(s, TN_ERROR_FORMAT, "'%s' is not a number%s%s", SHOWN(cell),
                is_missing_value(cell) ? "; write nan for a missing value" : "",
                advise(t, row, column).text);
    return tn_fail_context(s, "line %zu, column %zu", row->number, column + 1);
}

/* Where the next element goes. */
typedef struct filling {
    tn_dtype dtype;
    uint8_t *to;
    bool has_gaps;
} filling;

static tn_status read_cell(tn_scope *s, const table *t, const line *row, size_t column, span cell,
                           filling *f) {
    plain_number number;
    const char *end = cell.start + cell.length;
    if (cell.length == 0 && tn_dtype_in(f->dtype, TN_DTYPES_FLOAT)) {
        store_nan(f->dtype, f->to);
        f->has_gaps = true;
    } else if (read_plain_number(cell.start, end, t->decimal, f->dtype, f->to) != end &&
               (!read_number(cell, t->decimal, &number) || !store(number.text, f->dtype, f->to))) {
        return explain(s, t, row, column, cell, f->dtype);
    }
    f->to += tn_dtype_bits(f->dtype) / 8;
    return TN_OK;
}

static tn_status refuse_length(tn_scope *s, const line *row, size_t count, const line *other,
                               size_t other_count) {
    return tn_fail(s, TN_ERROR_FORMAT, "line %zu has %zu value%s, but line %zu has %zu",
                   row->number, count, count == 1 ? "" : "s", other->number, other_count);
}

static tn_status read_row(tn_scope *s, const table *t, const line *row, extent columns,
                          filling *f) {
    size_t filled = columns.begin;
    span cell;
    cell_reader reader = {row->text, t->delimiter, false};
    for (size_t column = 0; next_cell(&reader, &cell); column++) {
        if (column < columns.begin) continue;
        if (cell.length || column < columns.end) filled = column + 1;
        if (column < columns.end && read_cell(s, t, row, column, cell, f) != TN_OK)
            return tn_scope_status(s);
    }
    if (filled == columns.end) return TN_OK;
    return refuse_length(s, row, filled - columns.begin, &t->lines[t->first_row],
                         columns.end - columns.begin);
}

/* A row of another length may have its cells shifted, by a delimiter in text without quotes. */
static tn_status read_chosen(tn_scope *s, const table *t, const line *row, span *cells,
                             filling *f) {
    size_t count = split_cells(row->text, t->delimiter, cells, t->width);
    if (count != t->width) return refuse_length(s, row, count, &t->typical, t->width);
    for (const size_t *column = t->columns; column < t->columns + t->column_count; column++)
        if (read_cell(s, t, row, *column, cells[*column], f) != TN_OK) break;
    return tn_scope_status(s);
}

enum { TASK_CELLS = 4096 };

typedef struct plain_pass {
    const table *t;
    tn_dtype dtype;
    uint8_t *elements;
    size_t height, width, task_rows;
    uint8_t *found; /* [height], each a plainness */
} plain_pass;

static uint8_t *row_of(const plain_pass *pass, size_t row) {
    return pass->elements + row * pass->width * ((size_t)tn_dtype_bits(pass->dtype) / 8);
}

static void read_plain_rows(void *context, int64_t index, int worker) {
    (void)worker;
    const plain_pass *pass = context;
    const line *rows = pass->t->lines + pass->t->first_row;
    const size_t first = (size_t)index * pass->task_rows;
    for (size_t i = first; i < pass->height && i < first + pass->task_rows; i++)
        pass->found[i] =
            read_plain_row(pass->t, rows[i].text, pass->width, pass->dtype, row_of(pass, i));
}

tn_tensor *table_to_tensor(tn_scope *s, const table *t, tn_dtype dtype) {
    extent columns = t->columns ? (extent){0, t->width, t->width} : table_extent(t);
    size_t width = t->columns ? t->column_count : columns.end - columns.begin;

    /* A row too short for its cells is sure to fail, so that nothing is set aside past it. */
    const line *rows = t->lines + t->first_row;
    size_t height = 1;
    while (t->first_row + height < t->count &&
           rows[height - 1].text.length + 1 >= columns.end - columns.begin)
        height++;
    tn_dims shape = TN_DIMS((int64_t)height, (int64_t)width);
    if (width == 1) shape.rank = 1;
    span *cells = tn_scope_alloc(s, t->width + 1, sizeof *cells);
    tn_tensor *result = tn_empty_host(s, dtype, shape);
    plain_pass pass = {t,
                       dtype,
                       tn_data_ptr(result),
                       height,
                       width,
                       TASK_CELLS / width + 1,
                       tn_scope_alloc(s, height, 1)};
    if (!pass.found) return NULL;

    /* The threads take the rows that are plain. The rest follow in order, so the first fault is
     * the one that is reported. */
    if (!t->columns && columns.begin == 0)
        tn_parallel(s, (int64_t)((height - 1) / pass.task_rows + 1), read_plain_rows, &pass);
    filling f = {.dtype = dtype};
    for (size_t i = 0; i < height; i++) {
        f.has_gaps |= pass.found[i] == PLAIN_WITH_GAPS;
        if (pass.found[i] != NOT_PLAIN) continue;
        f.to = row_of(&pass, i);
        if (t->columns ? read_chosen(s, t, &rows[i], cells, &f)
                       : read_row(s, t, &rows[i], columns, &f))
            return NULL;
    }
    return f.has_gaps && table_check_gaps(s, t, columns) != TN_OK ? NULL : result;
}

/* The fewest digits, from those that the dtype always holds, that read back as the same element. */
static void spell_real(const void *element, tn_dtype dtype, char *text, size_t capacity) {
    double value, back;
    tn_convert(&value, TN_F64, element, dtype, 1);
    if (!isfinite(value)) {
        snprintf(text, capacity, "%s", isnan(value) ? "nan" : (value < 0 ? "-inf" : "inf"));
        return;
    }
    for (int digits = dtype == TN_F64 ? 15 : 6; digits <= 17; digits++) {
        snprintf(text, capacity, "%.*g", digits, value);
        back = dtype == TN_F64 ? strtod(text, NULL) : strtof(text, NULL);
        if (back == value) break;
    }
    if (!strpbrk(text, ".e")) memcpy(text + strlen(text), ".0", sizeof ".0");
}

/* Gives the end of what it wrote, which is under ELEMENT_ROOM. */
enum { ELEMENT_ROOM = 32 };
static char *spell_element(char *to, const void *element, tn_dtype dtype, char decimal) {
    if (tn_dtype_in(dtype, TN_DTYPES_FLOAT | TN_DTYPES_STORAGE)) {
        spell_real(element, dtype, to, ELEMENT_ROOM);
        char *point = strchr(to, '.');
        if (point) *point = decimal;
        return to + strlen(to);
    }
    if (dtype == TN_U64)
        return to + snprintf(to, ELEMENT_ROOM, "%" PRIu64, little_endian(element, 8));
    int64_t value;
    tn_convert(&value, TN_I64, element, dtype, 1);
    return to + snprintf(to, ELEMENT_ROOM, "%" PRId64, value);
}

/* The threads spell a round of blocks, which are then written in order. */
enum { BLOCK_ELEMENTS = 1024, BLOCK_ROOM = BLOCK_ELEMENTS * ELEMENT_ROOM, ROUND_BLOCKS = 64 };

typedef struct spelling {
    tn_tensor *t;
    const uint8_t *elements;
    int64_t width, first; /* of a row; the round's first element */
    char delimiter, decimal;
    locale_t locale;
    char *text; /* [ROUND_BLOCKS, BLOCK_ROOM] */
    size_t lengths[ROUND_BLOCKS];
} spelling;

static void spell_block(void *context, int64_t block, int worker) {
    (void)worker;
    spelling *work = context;
    const locale_t previous = uselocale(work->locale);
    const tn_dtype dtype = tn_dtype_of(work->t);
    const int64_t first = work->first + block * BLOCK_ELEMENTS, count = tn_numel(work->t);
    const uint8_t *elements = work->elements;
    char *start = work->text + block * BLOCK_ROOM, *to = start;
    for (int64_t i = first; i < count && i < first + BLOCK_ELEMENTS; i++) {
        to = spell_element(to, elements + i * (tn_dtype_bits(dtype) / 8), dtype, work->decimal);
        *to++ = (i + 1) % work->width ? work->delimiter : '\n';
    }
    work->lengths[block] = (size_t)(to - start);
    uselocale(previous);
}

tn_status table_write(tn_scope *s, FILE *file, tn_tensor *t, char delimiter, char decimal) {
    tn_dims shape = tn_shape(t);
    tn_dtype dtype = tn_dtype_of(t);
    if (shape.rank > 2 || tn_numel(t) == 0)
        return tn_fail(s, TN_ERROR_SHAPE,
                       "text holds a number, a vector or a matrix, not %s: slice or reshape the "
                       "tensor, or use .npy",
                       tn_dims_text(&shape).text);
    if (tn_dtype_bits(dtype) < 8)
        return tn_fail(s, TN_ERROR_DTYPE, "text cannot hold %s: convert it to a wider dtype",
                       tn_dtype_name(dtype));
    const int64_t blocks = (tn_numel(t) - 1) / BLOCK_ELEMENTS + 1;
    spelling work = {t,         tn_data_ptr(t), shape.rank == 2 ? shape.size[1] : 1, 0,
                     delimiter, decimal,        .locale = uselocale((locale_t)0)};
    work.text =
        tn_scope_alloc(s, blocks < ROUND_BLOCKS ? (size_t)blocks : ROUND_BLOCKS, BLOCK_ROOM);
    for (int64_t done = 0; work.text && done < blocks && !ferror(file); done += ROUND_BLOCKS) {
        const int64_t round = blocks - done < ROUND_BLOCKS ? blocks - done : ROUND_BLOCKS;
        work.first = done * BLOCK_ELEMENTS;
        tn_parallel(s, round, spell_block, &work);
        for (int64_t i = 0; i < round; i++)
            fwrite(work.text + i * BLOCK_ROOM, 1, work.lengths[i], file);
    }
    return tn_scope_status(s);
}
