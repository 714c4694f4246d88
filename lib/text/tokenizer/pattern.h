/* What a stage looks for in a text: a string, a regular expression, or a class of characters. */
#ifndef TENON_LIB_TEXT_TOKENIZER_PATTERN_H
#define TENON_LIB_TEXT_TOKENIZER_PATTERN_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "lib/text/base.h"

/* One of the three is set. */
typedef struct pattern {
    slice string;
    pcre2_code *regex;
    bool (*has_character)(int32_t c);
} pattern;

/* From Oniguruma's syntax, which the files use. */
bool pattern_compile(tn_scope *s, pattern *p, slice source);
void pattern_free(pattern *p);

/* One thread's memory for matching. It starts zeroed. */
typedef struct matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
} matcher;
void matcher_free(matcher *m);

/* The matches in a text, in turn: it starts as {text}, and the latest is [start, end). */
typedef struct search {
    slice text;
    size_t start, end;
    bool has_begun;
    const char *subject; /* of a regular expression: the text with stand-ins */
} search;

/* False after the last match, or after an error. */
bool pattern_next(tn_scope *s, matcher *m, const pattern *p, search *found);

#endif
