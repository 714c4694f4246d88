/* What word processors and input methods put in place of ASCII. */
#include "plugins/text/text.h"

#define COUNTED(text) text, sizeof(text) - 1

/* No replacement is longer than its character is in UTF-8. */
static const struct {
    const char *character;
    size_t length;
    const char *plain;
} forms[] = {
    {COUNTED("\r\n"), "\n"},    {COUNTED("\r"), "\n"},     {COUNTED("\f"), " "},
    {COUNTED("\v"), " "},       {COUNTED("\x1a"), ""}, /* DOS's end of file */
    {COUNTED("\ufeff"), ""}, /* a byte-order mark, also in the middle of joined files */
    {COUNTED("\u200b"), ""},    {COUNTED("\u200e"), ""},   {COUNTED("\u200f"), ""},
    {COUNTED("\u00a0"), " "},   {COUNTED("\u2007"), " "},  {COUNTED("\u2009"), " "},
    {COUNTED("\u202f"), " "},   {COUNTED("\u3000"), " "},  {COUNTED("\u2013"), "-"},
    {COUNTED("\u2014"), "-"},   {COUNTED("\u2212"), "-"},  {COUNTED("\u2026"), "..."},
    {COUNTED("\u221e"), "inf"}, {COUNTED("\u2018"), "'"},  {COUNTED("\u2019"), "'"},
    {COUNTED("\u201c"), "\""},  {COUNTED("\u201d"), "\""}, {COUNTED("\u201e"), "\""},
};

/* U+FF01 to U+FF5E are ASCII at full width. Gives that ASCII, or 0. */
static char from_full_width(const char *text) {
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] != 0xef) return 0;
    if (bytes[1] == 0xbc && bytes[2] > 0x80) return (char)(bytes[2] - 0x60);
    return bytes[1] == 0xbd && bytes[2] < 0x9f ? (char)(bytes[2] - 0x20) : 0;
}

/* Puts the plain form of what `text` starts with in `plain`, and gives the bytes that it
 * replaces; 0 if there is none. */
static size_t find_plain_form(const char *text, char plain[4]) {
    plain[0] = from_full_width(text);
    plain[1] = '\0';
    if (plain[0]) return 3;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        if (*text != *forms[i].character || strncmp(text, forms[i].character, forms[i].length) != 0)
            continue;
        memcpy(plain, forms[i].plain, strlen(forms[i].plain) + 1);
        return forms[i].length;
    }
    return 0;
}

void make_plain(char *text, bool has_prose) {
    char *to = text;
    for (const char *from = text; *from;) {
        const size_t same = is_digit(*from) ? strspn(from, "0123456789,.-e \n") : 0;
        if (to != from) memmove(to, from, same);
        to += same;
        from += same;
        if (!*from) break;
        char plain[4];
        bool is_ascii = (uint8_t)*from >= ' ' && (uint8_t)*from < 0x80;
        size_t length =
            is_ascii || *from == '\t' || *from == '\n' ? 0 : find_plain_form(from, plain);
        if (!length || (has_prose && *plain && strchr("\",;|", *plain))) {
            *to++ = *from++;
            continue;
        }
        from += length;

        /* A no-break space between thousands must not part cells. */
        if (*plain == ' ' && length > 1 && to > text && is_digit(to[-1]) &&
            strspn(from, "0123456789") == 3)
            *plain = '\'';
        for (const char *c = plain; *c; c++) *to++ = *c;
    }
    *to = '\0';
}
