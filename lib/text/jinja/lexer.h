/* A template's source as a list of lexemes. */
#ifndef TENON_LIB_TEXT_JINJA_LEXER_H
#define TENON_LIB_TEXT_JINJA_LEXER_H

#include "lib/text/jinja/jinja.h"

typedef enum lexeme_kind {
    LEXEME_END,
    LEXEME_TEXT, /* between tags, trimmed as they ask */
    LEXEME_NAME,
    LEXEME_STRING, /* with its escapes undone */
    LEXEME_NUMBER,
    LEXEME_SYMBOL /* an operator, a bracket, or one of {{ }} {% %} */
} lexeme_kind;

typedef struct lexeme {
    lexeme_kind kind;
    int line;
    slice text;
    struct lexeme *next; /* the end is followed by itself */
} lexeme;

const lexeme *jinja_lex(jinja *j, slice source);

#endif
