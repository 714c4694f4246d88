/* Reading a text file; writing names that came from a file, so that they stay text; the clock. */
#include <errno.h>
#include <string.h>
#include <time.h>

#include "plugins/common/encoding.h"
#include "tools/cli/cli.h"

char *cli_read_text(tn_scope *s, const char *path) {
    enum { LONGEST = 64 << 20 };
    FILE *file = fopen(path, "rb");
    char *bytes = file ? tn_scope_alloc(s, LONGEST, 1) : NULL;
    size_t count = bytes ? fread(bytes, 1, LONGEST, file) : 0;
    if (!file || ferror(file)) tn_fail(s, TN_ERROR_IO, "%s", strerror(errno));
    if (count == LONGEST) tn_fail(s, TN_ERROR_FORMAT, "it is 64 MiB or longer");
    if (file) fclose(file);
    char *text = tn_scope_status(s) == TN_OK ? text_as_utf8(s, bytes, count, NULL) : NULL;
    return text && strncmp(text, "\ufeff", 3) == 0 ? text + 3 : text;
}

/* The length of the character at `text`; 0 for a control character or for what is not UTF-8. */
static int printable_length(const unsigned char *text) {
    if (*text < 0x80) return *text >= ' ' && *text != 0x7f;
    int length = *text >= 0xf5 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : *text >= 0xc2 ? 2 : 0;
    uint32_t code = *text & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length
                                                                                         : 0;
}

/* The next character as it is to be shown. */
typedef struct piece {
    char text[8];
} piece;

static piece take_piece(const char **text, bool json) {
    piece next = {""};
    unsigned char first = (unsigned char)**text;
    int length = printable_length((const unsigned char *)*text);
    if (!length)
        snprintf(next.text, sizeof next.text, json ? "\\u%04x" : "\\x%02x", first);
    else if (json && (first == '"' || first == '\\'))
        snprintf(next.text, sizeof next.text, "\\%c", first);
    else
        memcpy(next.text, *text, (size_t)length);
    *text += length ? length : 1;
    return next;
}

const char *cli_plain(tn_scope *s, const char *text) {
    char *plain = tn_scope_alloc(s, strlen(text) + 1, 4);
    for (char *end = plain; plain && *text;) end = stpcpy(end, take_piece(&text, false).text);
    return plain ? plain : "";
}

void cli_write_plain(FILE *file, const char *text) {
    while (*text) fputs(take_piece(&text, false).text, file);
}

void cli_write_json(FILE *file, const char *text) {
    fputc('"', file);
    while (*text) fputs(take_piece(&text, true).text, file);
    fputc('"', file);
}

double cli_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
