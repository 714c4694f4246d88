/* Characters, classed as the `tokenizers` package does it. Its parts have tables of several
 * releases of Unicode, and ids must not depend on the release of the system's libraries. */
#ifndef TENON_LIB_TEXT_TOKENIZER_UNICODE_H
#define TENON_LIB_TEXT_TOKENIZER_UNICODE_H

#include "lib/text/base.h"

typedef enum character_class {
    CLASS_CONTROL,
    CLASS_MARK,
    CLASS_NONSPACING_MARK,
    CLASS_NUMBER,
    CLASS_PUNCTUATION,
    CLASS_NORMALIZED /* it decomposes, or has a combining class */
} character_class;

/* False of all ASCII. */
bool is_in_class(int32_t c, character_class which);

int32_t lowercase_of(int32_t c);

/* `c` or, if it is newer than Unicode 14, an older character of its category and length in UTF-8,
 * which utf8proc and PCRE2 are sure to know. */
int32_t stand_in_for(int32_t c);

/* `text` itself, or a copy in `s` with stand-ins. */
slice with_stand_ins(tn_scope *s, slice text);

#endif
