/* Cells that are data though they are not numbers, and so tell a row from a header. */
#include <strings.h>

#include "plugins/text/text.h"

bool is_among(span cell, const char *const *words) {
    while (*words && !is_word(cell, *words)) words++;
    return *words != NULL;
}

static bool is_exactly(span cell, const char *word) {
    return cell.length == strlen(word) && memcmp(cell.start, word, cell.length) == 0;
}

/* In UTF-8, C2 starts the signs of Latin-1, E2 punctuation, currencies and mathematics, and EF
 * their wide forms. Whatever else is not ASCII counts as a letter, at its first byte. */
static bool starts_letter(char c) {
    uint8_t byte = (uint8_t)c;
    if (byte < 0x80) return ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '_';
    return byte > 0xc2 && byte != 0xe2 && byte != 0xef;
}

static size_t count_letters(span cell) {
    size_t count = 0;
    for (size_t i = 0; i < cell.length; i++) count += starts_letter(cell.start[i]);
    return count;
}

bool has_letters(span cell) { return count_letters(cell) > 0; }

/* #DIV/0!, #¡VALOR!, #NOM?, #N/D, #Н/Д: each language has its own. */
static bool is_formula_error(span cell) {
    static const char *const unmarked[] = {"#NA",         "#NB",           "#ND",
                                           "#NV",         "#YOK",          "#IT",
                                           "#ERROR",      "#HIÁNYZIK",     "#NENÍ_K_DISPOZICI",
                                           "#NEDOSTUPNÝ", "#GETTING_DATA", "#N/A N/A",
                                           NULL};
    if (cell.length == 7 && strncmp(cell.start, "Err:", 4) == 0) return true; /* LibreOffice */
    if (cell.length < 3 || cell.start[0] != '#') return false;
    if (is_among(cell, unmarked)) return true;
    bool named = starts_letter(cell.start[1]) || (uint8_t)cell.start[1] >= 0x80;
    char last = cell.start[cell.length - 1];
    return named && !contains(cell, ' ') &&
           (last == '!' || last == '?' || (contains(cell, '/') && count_letters(cell) <= 4));
}

/* n.d., N/A, n. v. and the like: "not available" in two initials. N/m and a.u. are units. */
static bool is_initials_of_missing(span cell) {
    static const char *const initials[] = {"na", "nb", "nc", "nd", "ne", "np", "nr", "ns",
                                           "nv", "ka", "so", "si", "bd", "нд", "НД", NULL};
    char letters[8];
    size_t count = 0;
    if (cell.length > sizeof letters || !(contains(cell, '.') || contains(cell, '/'))) return false;
    for (size_t i = 0; i < cell.length; i++)
        if (!strchr("./ ", cell.start[i])) letters[count++] = cell.start[i];
    return is_among((span){letters, count}, initials) || is_word(cell, "s/d");
}

/* "$ -", "- €": how a spreadsheet's accounting format shows 0. */
static bool is_dash_with_currency(span cell) {
    static const char *const currencies[] = {"$", "R$", "€", "£", "¥", "₹", "kr", "CHF", NULL};
    if (cell.length < 2) return false;
    const char *end = cell.start + cell.length;
    return (*cell.start == '-' && is_among(trimmed(cell.start + 1, end), currencies)) ||
           (end[-1] == '-' && is_among(trimmed(cell.start, end - 1), currencies));
}

/* "..", "-", ":", "?", "####": signs alone. '#' and '%' by themselves head columns. */
static bool is_placeholder(span cell) {
    size_t signs = 0, hashes = 0;
    if (cell.length > 16) return false; /* a banner */
    for (size_t i = 0; i < cell.length; i++) {
        signs += strchr(".-_:?*/ ", cell.start[i]) != NULL;
        hashes += cell.start[i] == '#';
    }
    return cell.length > 0 && (signs == cell.length || (hashes == cell.length && hashes > 2));
}

bool is_missing_value(span cell) {
    static const char *const words[] = {"null", "None", "nil", "<NA>", "NaT",
                                        "\\N",  "(NA)", "(X)", NULL};
    /* In capitals or in small letters: Na and Nd are elements. */
    return is_exactly(cell, "NA") || is_exactly(cell, "na") || is_exactly(cell, "ND") ||
           is_exactly(cell, "nd") || is_among(cell, words) || is_placeholder(cell) ||
           is_initials_of_missing(cell) || is_formula_error(cell) || is_dash_with_currency(cell);
}

/* What may stand before a number: signs, a currency, or a word for "about". */
static bool is_prefix(span text) {
    static const char *const words[] = {
        "USD", "EUR", "GBP", "CHF",   "JPY",    "CNY",     "RMB", "CAD", "AUD", "NZD",
        "INR", "SEK", "NOK", "DKK",   "PLN",    "CZK",     "HUF", "RON", "RUB", "BRL",
        "MXN", "ZAR", "KRW", "HKD",   "SGD",    "kr",      "kr.", "zł",  "Rp",  "RM",
        "Rs",  "Rs.", "Fr.", "about", "approx", "approx.", "ca.", "ca",  "c.",  NULL};
    size_t letters = count_letters(text);
    if (letters == 0 || (letters <= 3 && contains(text, '$'))) return true;
    return is_among(text, words) && (is_blank(text.start[text.length]) || contains(text, '.') ||
                                     (letters == 3 && *text.start <= 'Z')); /* Ca2 is a name */
}

/* And after it: signs, a flag or one unit. "2024 sales", "10 m wind" and "1/s" are names. */
static bool is_suffix(span number, span text) {
    if (is_exactly(number, "1") && text.length > 1 && text.start[0] == '/' &&
        starts_letter(text.start[1]))
        return false;
    size_t words = 0;
    span word;
    for (cell_reader reader = {text, ' ', false}; next_cell(&reader, &word);)
        words += has_letters(word);
    if (words > 1) return false;
    if (count_letters(text) <= 3) return true;
    if (number.length == 4 && strspn(number.start, "0123456789") == 4 && *number.start <= '2')
        return false;
    return !starts_letter(*text.start) || contains(number, '.') || contains(number, ',');
}

static bool is_marked_number(span cell) {
    const char *digits = cell.start, *end = cell.start + cell.length;
    while (digits < end && !is_digit(*digits)) digits++;
    if (digits == end) return false;
    const char *before = digits, *after = digits;
    while (before > cell.start && strchr("+- ", before[-1])) before--;
    while (after < end && (is_digit(*after) || strchr(".,'", *after))) after++;
    return is_prefix((span){cell.start, (size_t)(before - cell.start)}) &&
           is_suffix((span){digits, (size_t)(after - digits)},
                     (span){after, (size_t)(end - after)});
}

bool is_value(span cell) {
    return is_number(cell) || is_missing_value(cell) || is_marked_number(cell);
}
