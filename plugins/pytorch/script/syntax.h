/* TorchScript's source, which is the small part of Python that PyTorch's printer writes. */
#ifndef TENON_PLUGINS_PYTORCH_SYNTAX_H
#define TENON_PLUGINS_PYTORCH_SYNTAX_H

#include "plugins/pytorch/aten/value.h"

/* A node's parts are `first`, `second` and `third`. A part that is several goes on by `next`. */
typedef enum syntax_kind {
    SYNTAX_CONSTANT,  /* `value`; also the dotted names that start in torch, ops or __torch__ */
    SYNTAX_NAME,      /* `text`, and its `slot` in the function */
    SYNTAX_ATTRIBUTE, /* first.text */
    SYNTAX_CALL,      /* first(second...) */
    SYNTAX_KEYWORD,   /* text=first, in a call */
    SYNTAX_SUBSCRIPT, /* first[second] */
    SYNTAX_LIST,      /* [first...] or (first...) */
    SYNTAX_DICT,      /* {first...}, keys and values in turn */
    SYNTAX_ASSIGN,    /* first: third = second, where any of the three may be missing */
    SYNTAX_IF,        /* if first: second... else: third... */
    SYNTAX_FOR,       /* for first in second: third... */
    SYNTAX_WHILE,     /* while first: second... */
    SYNTAX_RETURN,    /* return first */
    SYNTAX_FUNCTION,  /* def text(first...): second..., with `slot` slots; a parameter is an ASSIGN
                       */
    SYNTAX_CLASS      /* class text: second... */
} syntax_kind;

typedef struct syntax syntax;
struct syntax {
    syntax_kind kind;
    int slot;
    const char *text;
    aten_value *value;
    syntax *first, *second, *third;
    syntax *next;
};

/* The statements of a file, in the arena's memory. Fails the arena's scope on other syntax. */
syntax *syntax_parse(import_arena *arena, const char *text, size_t size);

#endif
