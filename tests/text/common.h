/* What the tests of libtenon-text share. */
#ifndef TENON_TESTS_TEXT_COMMON_H
#define TENON_TESTS_TEXT_COMMON_H

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenon/plugin.h>
#include <tenon/text.h>

#include "tests/tap.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* In the folder that tools/peers/record_text.py writes. */
static inline const char *data_path(const char *name) {
    char relative[256];
    snprintf(relative, sizeof relative, "tests/text/data/%s", name);
    return tap_source_path(relative);
}

static inline const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static inline bool have_format(const char *name) {
    for (int i = 0; tn_format_at(i); i++)
        if (strcmp(tn_format_at(i)->name, name) == 0) return true;
    return false;
}

/* From JSON in which ' stands for ". */
static inline tn_tokenizer *tokenizer_of(tn_scope *s, const char *json) {
    size_t length = strlen(json);
    char *copy = tn_scope_alloc(s, length + 1, 1);
    for (size_t i = 0; copy && i < length; i++) copy[i] = json[i] == '\'' ? '"' : json[i];
    return tn_tokenizer_load_memory(s, copy, length);
}

/* "1 2 3", owned by the scope. After an error, its message. */
static inline const char *ids_text(tn_scope *s, const int32_t *ids, int64_t count) {
    char *text = tn_scope_alloc(s, (size_t)count + 1, 12), *end = text;
    for (int64_t i = 0; text && i < count; i++) end += snprintf(end, 13, i ? " %d" : "%d", ids[i]);
    return text ? text : tn_scope_message(s);
}

static inline const char *encoding_text(tn_scope *s, const tn_encoding *e) {
    return e ? ids_text(s, e->ids, e->count) : tn_scope_message(s);
}

static inline char *repeated(tn_scope *s, const char *text, size_t times) {
    size_t length = strlen(text);
    char *all = tn_scope_alloc(s, length * times + 1, 1);
    for (size_t i = 0; all && i < length * times; i++) all[i] = text[i % length];
    return all;
}

#endif
