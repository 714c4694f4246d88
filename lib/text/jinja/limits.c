/* A rendering's errors, memory and limits. */
#include <stdalign.h>
#include <stdarg.h>

#include "lib/text/jinja/jinja.h"

enum { BLOCK_BYTES = 64 << 10, DEEPEST = 250, STEPS_BETWEEN_POLLS = 1 << 16 };

/* Each limit is the first number, and the second for every byte of input. */
static const size_t step_limit[] = {20000000, 32};
static const size_t memory_limit[] = {128 << 20, 128};
static const size_t string_limit[] = {4 << 20, 8};

typedef struct block {
    struct block *next;
    alignas(max_align_t) char bytes[];
} block;

void jinja_start(jinja *j, tn_scope *s, size_t input_bytes) {
    *j = (jinja){.s = s,
                 .bytes_left = memory_limit[0] + memory_limit[1] * input_bytes,
                 .longest_string = string_limit[0] + string_limit[1] * input_bytes,
                 .most_steps = step_limit[0] + step_limit[1] * input_bytes};
}

void jinja_free(jinja *j) {
    for (block *next; j->blocks; j->blocks = next) {
        next = j->blocks->next;
        tn_free(j->blocks);
    }
}

void jinja_fail(jinja *j, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tn_fail(j->s, TN_ERROR_FORMAT, "the chat template, line %d: %s", j->line, text);
    longjmp(j->on_error, 1);
}

/* Each block is handed out from its end. */
void *jinja_alloc(jinja *j, size_t count, size_t size) {
    if (count > j->bytes_left / size) jinja_fail(j, "it needs too much memory");
    size_t bytes = (count * size / alignof(max_align_t) + 1) * alignof(max_align_t);
    if (bytes > j->free_in_block) {
        size_t capacity = MAX(bytes, BLOCK_BYTES);
        if (capacity > j->bytes_left) jinja_fail(j, "it needs too much memory");
        block *fresh = tn_alloc(j->s, 1, sizeof *fresh + capacity);
        if (!fresh) longjmp(j->on_error, 1);
        fresh->next = j->blocks;
        j->blocks = fresh;
        j->free_in_block = capacity;
        j->bytes_left -= capacity;
    }
    j->free_in_block -= bytes;
    return j->blocks->bytes + j->free_in_block;
}

void jinja_spend(jinja *j, size_t steps) {
    uint64_t before = j->steps;
    if ((j->steps += steps) > j->most_steps) jinja_fail(j, "it takes too many steps");
    if (j->steps / STEPS_BETWEEN_POLLS != before / STEPS_BETWEEN_POLLS && !is_ok(j->s))
        longjmp(j->on_error, 1);
}

void jinja_enter(jinja *j) {
    if (++j->depth > DEEPEST) jinja_fail(j, "it nests too deeply");
    jinja_spend(j, 1);
}

void write_by(jinja *j, builder *b, slice text, uint8_t author) {
    size_t length = b->length + text.length;
    if (!text.length) return;
    if (length > j->longest_string) jinja_fail(j, "it makes too long a text");
    if (length > b->capacity) {
        builder larger = {.length = b->length, .capacity = MAX(length + length / 2, 32)};
        larger.bytes = jinja_alloc(j, larger.capacity, 2);
        larger.authors = (uint8_t *)larger.bytes + larger.capacity;
        if (b->length) {
            memcpy(larger.bytes, b->bytes, b->length);
            memcpy(larger.authors, b->authors, b->length);
        }
        *b = larger;
    }
    memcpy(b->bytes + b->length, text.bytes, text.length);
    memset(b->authors + b->length, author, text.length);
    b->length = length;
}

void write_string(jinja *j, builder *b, string text) {
    size_t length = text.text.length;
    write_by(j, b, text.text, BY_TEMPLATE);
    if (text.authors && length) memcpy(b->authors + b->length - length, text.authors, length);
}
