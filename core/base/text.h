/* Texts: lists of words, lists for messages, and an index of names. */
#ifndef TENON_CORE_BASE_TEXT_H
#define TENON_CORE_BASE_TEXT_H

#include "core/base/memory.h"

/* Part of a longer text. Print it with "%.*s". */
typedef struct word {
    const char *text;
    int length;
} word;

/* Takes the next word from *list, which may be NULL, without the spaces round it. Empty ones are
 * skipped. False at the end. */
bool word_next(const char **list, char separator, word *next);

bool word_is(word w, const char *text);

/* Splits at the first `separator`; false if there is none. */
bool word_split(word w, char separator, word *before, word *after);

/* Whether a list separated by spaces has the word. */
bool words_contain(const char *list, word w);

word word_of(const char *text);

/* "a, b, c" for a message; ends in "..." if it grows too long. Starts zeroed. */
typedef struct comma_list {
    char text[1024];
} comma_list;

void comma_list_add(comma_list *list, const char *format, ...) TN_PRINTF(2, 3);

/* The text, or "none". */
const char *comma_list_text(const comma_list *list);

/* ASCII letters match in either case, whatever the locale. */
bool text_equal_any_case(const char *a, const char *b);

/* Replaces control characters. Names come from files, and must not steer a terminal. */
void text_make_plain(char *text);

uint64_t text_hash(const char *text);

/* Names to numbers. It borrows the names, and starts zeroed. */
typedef struct name_index {
    struct name_slot *slots;
    size_t count, capacity;
} name_index;

int name_index_find(const name_index *index, const char *name); /* or -1 */
bool name_index_set(tn_scope *s, name_index *index, const char *name, int number);

/* The name in one of the `capacity` slots, with its number; NULL if the slot is free. */
const char *name_index_slot(const name_index *index, size_t slot, int *number);
void name_index_free(name_index *index);

#endif
