/* Texts: lists of words, lists for messages, and an index of names. */
#include "core/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static word trimmed(const char *start, const char *end) {
    while (start < end && *start == ' ') start++;
    while (start < end && end[-1] == ' ') end--;
    return (word){start, (int)(end - start)};
}

bool word_next(const char **list, char separator, word *next) {
    while (*list && **list) {
        const char *end = *list;
        while (*end && *end != separator) end++;
        *next = trimmed(*list, end);
        *list = *end ? end + 1 : end;
        if (next->length) return true;
    }
    return false;
}

word word_of(const char *text) { return (word){text, (int)strlen(text)}; }

bool word_is(word w, const char *text) {
    return strncmp(w.text, text, (size_t)w.length) == 0 && !text[w.length];
}

bool word_split(word w, char separator, word *before, word *after) {
    const char *at = memchr(w.text, separator, (size_t)w.length);
    if (!at) return false;
    *before = trimmed(w.text, at);
    *after = trimmed(at + 1, w.text + w.length);
    return true;
}

bool words_contain(const char *list, word w) {
    for (word next; word_next(&list, ' ', &next);)
        if (next.length == w.length && memcmp(next.text, w.text, (size_t)w.length) == 0)
            return true;
    return false;
}

void comma_list_add(comma_list *list, const char *format, ...) {
    size_t used = strlen(list->text), capacity = sizeof list->text;
    if (used) used += (size_t)snprintf(list->text + used, capacity - used, ", ");
    va_list arguments;
    va_start(arguments, format);
    if (used < capacity)
        used += (size_t)vsnprintf(list->text + used, capacity - used, format, arguments);
    va_end(arguments);
    if (used >= capacity) memcpy(list->text + capacity - 4, "...", 4);
}

const char *comma_list_text(const comma_list *list) { return *list->text ? list->text : "none"; }

static int lower_case(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

bool text_equal_any_case(const char *a, const char *b) {
    size_t i = 0;
    while (a[i] && lower_case(a[i]) == lower_case(b[i])) i++;
    return a[i] == b[i];
}

void text_make_plain(char *text) {
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7f) *c = *c == '\n' ? ' ' : '?';
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) c[0] = c[1] = '?'; /* U+0080 to U+009F */
    }
}

/* FNV-1a, with the high bits folded down because tables use the low ones. */
uint64_t text_hash(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash ^ hash >> 32;
}

struct name_slot {
    const char *name;
    int number;
};

static struct name_slot *find_slot(const name_index *index, const char *name) {
    for (size_t i = text_hash(name);; i++) {
        struct name_slot *slot = &index->slots[i & (index->capacity - 1)];
        if (!slot->name || strcmp(slot->name, name) == 0) return slot;
    }
}

int name_index_find(const name_index *index, const char *name) {
    const struct name_slot *slot = index->capacity ? find_slot(index, name) : NULL;
    return slot && slot->name ? slot->number : -1;
}

bool name_index_set(tn_scope *s, name_index *index, const char *name, int number) {
    if (2 * index->count >= index->capacity) {
        name_index larger = {NULL, index->count, index->capacity ? 2 * index->capacity : 16};
        larger.slots = tn_alloc(s, larger.capacity, sizeof *larger.slots);
        if (!larger.slots) return false;
        for (size_t i = 0; i < index->capacity; i++)
            if (index->slots[i].name) *find_slot(&larger, index->slots[i].name) = index->slots[i];
        tn_free(index->slots);
        *index = larger;
    }
    struct name_slot *slot = find_slot(index, name);
    index->count += !slot->name;
    *slot = (struct name_slot){name, number};
    return true;
}

const char *name_index_slot(const name_index *index, size_t slot, int *number) {
    *number = index->slots[slot].number;
    return index->slots[slot].name;
}

void name_index_free(name_index *index) {
    tn_free(index->slots);
    *index = (name_index){0};
}
