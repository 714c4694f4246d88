/* Growing text, and numbers as text whatever the locale. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "lib/api/print/print.h"

enum { FLUSH_BYTES = 1 << 16 };

static void flush(printer *out) {
    if (out->length && fwrite(out->data, 1, out->length, out->file) != out->length)
        tn_fail(out->s, TN_ERROR_IO, "print: cannot write: %s", strerror(errno));
    out->length = 0;
}

/* Where the next `count` characters go; NULL after an error. */
static char *extend(printer *out, size_t count) {
    if (out->file && out->length > FLUSH_BYTES) flush(out);
    if (tn_scope_status(out->s) != TN_OK) return NULL;
    if (out->length + count >= out->capacity) {
        size_t capacity = 2 * (out->length + count) + 256;
        char *data = tn_realloc(out->s, out->data, capacity, 1);
        if (!data) return NULL;
        out->data = data;
        out->capacity = capacity;
    }
    out->length += count;
    return out->data + out->length - count;
}

void printer_add(printer *out, const char *text) {
    char *place = extend(out, strlen(text));
    for (; place && *text; text++) {
        *place++ = *text;
        out->column = *text == '\n' ? 0 : out->column + 1;
    }
}

void printer_repeat(printer *out, char character, int64_t count) {
    char *place = count > 0 ? extend(out, (size_t)count) : NULL;
    if (!place) return;
    memset(place, character, (size_t)count);
    out->column = character == '\n' ? 0 : out->column + count;
}

void printer_format(printer *out, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    printer_add(out, text);
}

const char *printer_to_string(printer *out) {
    char *string = tn_scope_alloc(out->s, out->length + 1, 1);
    if (string && out->length) memcpy(string, out->data, out->length);
    tn_free(out->data);
    return string;
}

tn_status printer_to_file(printer *out) {
    printer_add(out, "\n");
    if (tn_scope_status(out->s) == TN_OK) flush(out);
    tn_free(out->data);
    return tn_scope_status(out->s);
}

void print_real(number_text *out, double value, char conversion, int precision) {
    if (!isfinite(value)) {
        snprintf(out->text, sizeof out->text, "%s",
                 isnan(value) ? "nan" : (value < 0 ? "-inf" : "inf"));
        return;
    }
    snprintf(out->text, sizeof out->text,
             conversion == 'f' ? "%.*f" : (conversion == 'e' ? "%.*e" : "%.*g"), precision, value);

    /* The locale's decimal point, of any length, is all that printf may have changed. */
    char *point = out->text + strspn(out->text, "-0123456789");
    if (*point == '\0' || *point == 'e') return;
    const char *fraction = point + strcspn(point, "0123456789");
    *point = '.';
    memmove(point + 1, fraction, strlen(fraction) + 1);
}

void print_integer(number_text *out, element value, tn_dtype dtype) {
    if (dtype == TN_BOOL)
        snprintf(out->text, sizeof out->text, "%s", value.integer ? "True" : "False");
    else if (dtype == TN_U64)
        snprintf(out->text, sizeof out->text, "%" PRIu64, value.natural);
    else
        snprintf(out->text, sizeof out->text, "%" PRId64, value.integer);
}
