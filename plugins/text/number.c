/* The ways in which a cell may spell a number. */
#include <strings.h>

#include "plugins/text/text.h"

bool is_word(span cell, const char *word) {
    return cell.length == strlen(word) && strncasecmp(cell.start, word, cell.length) == 0;
}

/* What strtod is given for a number that is written as a word; NULL if it is none. */
static const char *named_number(span cell) {
    static const char *const names[][2] = {
        {"nan", "nan"},    {"inf", "inf"},     {"infinity", "inf"},
        {"true", "1"},     {"false", "0"},     {"1.#INF", "inf"},
        {"1.#IND", "nan"}, {"1.#QNAN", "nan"}, {"nan(ind)", "nan"}};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (is_word(cell, names[i][0])) return names[i][1];
    return NULL;
}

/* Copies a run of digits, and gives its length. */
static size_t copy_digits(const char **at, const char *end, char **to) {
    const char *start = *at;
    while (*at < end && **at >= '0' && **at <= '9') *(*to)++ = *(*at)++;
    return (size_t)(*at - start);
}

static bool copy_digits_and_marks(const char *at, const char *end, char decimal, char *to) {
    bool leading_zero = at < end && *at == '0';
    size_t digits = copy_digits(&at, end, &to);
    char grouping = at < end ? *at : '\0';
    if (grouping == (decimal == '.' ? ',' : '.') || grouping == ' ' || grouping == '\'') {
        if (digits < 1 || digits > 3 || leading_zero) return false;
        while (at < end && *at == grouping) {
            at++;
            if (copy_digits(&at, end, &to) != 3) return false;
        }
        if (at < end && *at != decimal) return false;
    }
    if (at < end && *at == decimal) {
        at++;
        *to++ = '.';
        digits += copy_digits(&at, end, &to);
    }
    if (digits > 0 && at < end && strchr("eEdD", *at)) { /* Fortran writes 1.5D+00 */
        at++;
        *to++ = 'e';
        if (at < end && (*at == '+' || *at == '-')) *to++ = *at++;
        if (copy_digits(&at, end, &to) == 0) return false;
    }
    *to = '\0';
    return digits > 0 && at == end;
}

bool read_number(span cell, char decimal, plain_number *out) {
    plain_number unwanted;
    char *to = out ? out->text : unwanted.text;
    if (cell.length == 0 || cell.length >= sizeof unwanted.text) return false;
    if (*cell.start == '-') *to++ = '-';
    if (*cell.start == '-' || *cell.start == '+') cell = (span){cell.start + 1, cell.length - 1};
    if (copy_digits_and_marks(cell.start, cell.start + cell.length, decimal, to)) return true;
    const char *name = named_number(cell);
    if (name) memcpy(to, name, strlen(name) + 1);
    return name != NULL;
}

bool is_number(span cell) { return read_number(cell, '.', NULL) || read_number(cell, ',', NULL); }

bool has_only_numbers(span text, char delimiter) {
    const char *at = text.start, *end = at + text.length;
    bool any = false;
    while (at < end) {
        const char *start = at;
        while (at < end && *at != delimiter && !strchr(" \t,;|\"'=", *at)) at++;
        span word = {start, (size_t)(at - start)};
        if (word.length && !is_number(word)) return false;
        any = any || word.length;
        at++;
    }
    return any;
}
