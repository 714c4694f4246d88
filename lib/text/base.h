/* What all of libtenon-text uses: growing arrays, UTF-8, and checks of arguments. A function that
 * gives a bool and takes a scope gives false once it has failed that scope. */
#ifndef TENON_LIB_TEXT_BASE_H
#define TENON_LIB_TEXT_BASE_H

#include <inttypes.h>
#include <string.h>

#include <tenon/object.h>
#include <tenon/plugin.h>
#include <tenon/text.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* A growing array. It starts zeroed, and tn_free takes its `at`. */
#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *at; /* NOLINT(bugprone-macro-parentheses) */                                         \
        size_t count, capacity;                                                                    \
    }
#define RESERVE(s, v, more)                                                                        \
    ((v)->capacity - (v)->count > (size_t)(more) ||                                                \
     vector_grow(s, &(v)->at, &(v)->capacity, (v)->count + (more) + 1, sizeof *(v)->at))
#define PUSH(s, v, ...) (RESERVE(s, v, 1) && ((v)->at[(v)->count++] = (__VA_ARGS__), true))
bool vector_grow(tn_scope *s, void *at, size_t *capacity, size_t needed, size_t size);

typedef VECTOR(int32_t) id_vector;
typedef VECTOR(char) buffer;

/* Borrowed bytes. */
typedef struct slice {
    const char *bytes;
    size_t length;
} slice;

static inline slice slice_of(const char *text) { return (slice){text, strlen(text)}; }
static inline slice slice_of_buffer(const buffer *b) {
    return (slice){b->at ? b->at : "", b->count};
}
static inline slice slice_from(slice text, size_t start) {
    return (slice){text.bytes + start, text.length - start};
}
static inline bool slice_starts_with(slice text, slice start) {
    return text.length >= start.length &&
           (!start.length || memcmp(text.bytes, start.bytes, start.length) == 0);
}
static inline bool slice_equal(slice a, slice b) {
    return a.length == b.length && slice_starts_with(a, b);
}
static inline bool slice_is(slice a, const char *text) { return slice_equal(a, slice_of(text)); }
static inline bool slice_ends_with(slice text, slice end) {
    return text.length >= end.length &&
           slice_equal(slice_from(text, text.length - end.length), end);
}

/* For "%.*s" in a message: the start of a text. */
#define SHOWN(text) (int)MIN((text).length, 80), (text).bytes

/* Where `part` first is at or after `start`, or NOT_FOUND. */
#define NOT_FOUND SIZE_MAX
size_t slice_find(slice text, slice part, size_t start);

/* Leaves a NUL after the buffer's bytes. */
bool buffer_append(tn_scope *s, buffer *b, slice text);

/* A copy that the scope owns, followed by a NUL. */
void *scope_copy(tn_scope *s, const void *data, size_t bytes);

static inline bool is_ok(tn_scope *s) { return tn_scope_poll(s) == TN_OK; }
#define FAIL(s, ...) (tn_fail(s, __VA_ARGS__), false)

/* Gives `to` the error of `from`, if it has one. */
bool pass_error(tn_scope *to, const tn_scope *from);

/* The scope is well and the argument is not NULL. */
bool needs(tn_scope *s, const void *argument, const char *call, const char *what);

/* Copies a caller's struct that starts with its size, which may be NULL or of another release. */
bool read_options(tn_scope *s, void *ours, size_t size, const void *theirs, const char *type);

/* A root scope for an object to hold others in, free of the caller's resets and cancellations. */
bool keep_in(tn_scope *s, tn_scope **holder, void *object);

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

/* The length of the longest start of `text` that is UTF-8. */
size_t utf8_valid_length(slice text);

/* Otherwise the error names `what`, and the place. */
bool utf8_check(tn_scope *s, slice text, const char *what);

/* The rest take text that is known to be UTF-8. */
static inline bool utf8_continues(char byte) { return (byte & 0xc0) == 0x80; }
static inline size_t utf8_width(char first) {
    unsigned char byte = (unsigned char)first;
    return byte < 0x80 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

/* The character at *at, which moves past it. */
static inline int32_t utf8_next(const char *bytes, size_t *at) {
    size_t width = utf8_width(bytes[*at]);
    int32_t code = (unsigned char)bytes[(*at)++];
    if (width > 1) code &= 0x7f >> width;
    while (--width) code = code << 6 | (bytes[(*at)++] & 0x3f);
    return code;
}

/* The character before *at, which moves to its start. */
static inline int32_t utf8_previous(const char *bytes, size_t *at) {
    while (utf8_continues(bytes[--*at])) continue;
    return utf8_next(bytes, &(size_t){*at});
}

size_t utf8_count(slice text);
slice utf8_encode(int32_t code, char room[4]);

/* Unicode's White_Space. */
static inline bool is_white_space(int32_t c) {
    if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
    return c == 0x85 || c == 0xa0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 ||
           c == 0x2029 || c == 0x202f || c == 0x205f || c == 0x3000;
}

/* Whether its general category is of a major class: 'L', 'M', 'N', 'P'. */
bool is_of_class(int32_t c, char major);

#endif
