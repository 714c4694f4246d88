/* Growing arrays, UTF-8, and checks of arguments. */
#include "lib/text/base.h"

#include <utf8proc.h>

bool vector_grow(tn_scope *s, void *at, size_t *capacity, size_t needed, size_t size) {
    size_t larger = MAX(needed, *capacity * 2 + 16);
    void *memory;
    memcpy(&memory, at, sizeof memory);
    if (!(memory = tn_realloc(s, memory, larger, size))) return false;
    memcpy(at, &memory, sizeof memory);
    *capacity = larger;
    return true;
}

size_t slice_find(slice text, slice part, size_t start) {
    if (start > text.length) return NOT_FOUND;
    if (!part.length) return start;
    while (text.length - start >= part.length) {
        const char *first = memchr(text.bytes + start, part.bytes[0], text.length - start);
        if (!first) break;
        start = (size_t)(first - text.bytes);
        if (slice_starts_with(slice_from(text, start), part)) return start;
        start++;
    }
    return NOT_FOUND;
}

bool buffer_append(tn_scope *s, buffer *b, slice text) {
    if (!RESERVE(s, b, text.length)) return false;
    if (text.length) memcpy(b->at + b->count, text.bytes, text.length);
    b->count += text.length;
    b->at[b->count] = '\0';
    return true;
}

void *scope_copy(tn_scope *s, const void *data, size_t bytes) {
    void *copy = tn_scope_alloc(s, bytes + 1, 1);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

bool pass_error(tn_scope *to, const tn_scope *from) {
    if (tn_scope_status(from) == TN_OK) return tn_scope_status(to) == TN_OK;
    return FAIL(to, tn_scope_status(from), "%s", tn_scope_message(from));
}

bool needs(tn_scope *s, const void *argument, const char *call, const char *what) {
    if (!is_ok(s)) return false;
    return argument ||
           FAIL(s, TN_ERROR_ARGUMENT, "%s: %s is NULL; did an earlier call fail?", call, what);
}

bool read_options(tn_scope *s, void *ours, size_t size, const void *theirs, const char *type) {
    memset(ours, 0, size);
    if (!theirs) return true;
    size_t their_size = *(const size_t *)theirs;
    memcpy(ours, theirs, MIN(size, their_size));
    return their_size >= sizeof(size_t) ||
           FAIL(s, TN_ERROR_ARGUMENT, "set the options' `size` to sizeof(%s)", type);
}

bool keep_in(tn_scope *s, tn_scope **holder, void *object) {
    if (!*holder) *holder = tn_scope_new(NULL);
    tn_keep(*holder, object);
    if (pass_error(s, *holder)) return true;
    tn_scope_clear_error(*holder);
    return false;
}

size_t utf8_valid_length(slice text) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text.bytes;
    size_t at = 0;
    while (at < text.length) {
        utf8proc_int32_t code;
        utf8proc_ssize_t width =
            bytes[at] < 0x80
                ? 1
                : utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(text.length - at), &code);
        if (width < 0) break;
        at += (size_t)width;
    }
    return at;
}

bool utf8_check(tn_scope *s, slice text, const char *what) {
    size_t valid = utf8_valid_length(text), line = 1;
    if (valid == text.length) return true;
    for (size_t i = 0; i < valid; i++) line += text.bytes[i] == '\n';
    return FAIL(s, TN_ERROR_FORMAT,
                "%s is not UTF-8: it has the byte 0x%02x on line %zu, at offset %zu", what,
                (unsigned char)text.bytes[valid], line, valid);
}

size_t utf8_count(slice text) {
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++) count += !utf8_continues(text.bytes[i]);
    return count;
}

slice utf8_encode(int32_t code, char room[4]) {
    return (slice){room, (size_t)utf8proc_encode_char(code, (utf8proc_uint8_t *)room)};
}

bool is_of_class(int32_t c, char major) { return utf8proc_category_string(c)[0] == major; }
