/* The part of Jinja that chat templates use, set up as transformers has it: trim_blocks,
 * lstrip_blocks, break and continue, and no escaping.
 *
 * A template is code from a file, so a rendering has limits on its steps, depth, memory and output.
 * All of its memory goes at the end, which lets an error leave by longjmp. Each byte of a string
 * remembers its author, so that text from a message is known wherever it ends up. */
#ifndef TENON_LIB_TEXT_JINJA_JINJA_H
#define TENON_LIB_TEXT_JINJA_JINJA_H

#include <setjmp.h>

#include "lib/text/tokenizer/tokenizer.h"

typedef struct jinja {
    tn_scope *s;
    jmp_buf on_error;
    struct block *blocks;
    size_t free_in_block;
    size_t bytes_left, longest_string;
    uint64_t steps, most_steps;
    int depth;
    int line; /* of what is being parsed or run */
} jinja;

/* Sets the limits, which grow with the bytes that the template is given. */
void jinja_start(jinja *j, tn_scope *s, size_t input_bytes);
void jinja_free(jinja *j);

_Noreturn void jinja_fail(jinja *j, const char *format, ...) TN_PRINTF(2, 3);
void *jinja_alloc(jinja *j, size_t count, size_t size);

/* Counts work against the limit. */
void jinja_spend(jinja *j, size_t steps);

/* Round each level of recursion. */
void jinja_enter(jinja *j);
static inline void jinja_leave(jinja *j) { j->depth--; }

typedef struct string {
    slice text;
    const uint8_t *authors; /* for each byte; NULL if all are BY_TEMPLATE */
} string;

static inline string string_part(string whole, size_t start, size_t end) {
    return (string){{whole.text.bytes + start, end - start},
                    whole.authors ? whole.authors + start : NULL};
}

static inline uint8_t author_at(string text, size_t at) {
    return text.authors ? text.authors[at] : BY_TEMPLATE;
}

/* A string that grows. It starts zeroed. */
typedef struct builder {
    char *bytes;
    uint8_t *authors;
    size_t length, capacity;
} builder;

void write_by(jinja *j, builder *b, slice text, uint8_t author);
void write_string(jinja *j, builder *b, string text);
static inline void write_text(jinja *j, builder *b, const char *text) {
    write_by(j, b, slice_of(text), BY_TEMPLATE);
}
static inline string built(const builder *b) {
    return (string){{b->bytes ? b->bytes : "", b->length}, b->authors};
}

typedef enum value_kind {
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_DICT,
    VALUE_NAMESPACE, /* a dict whose entries are attributes; `loop` is one too */
    VALUE_FUNCTION,
    VALUE_MACRO
} value_kind;

/* A dict's has its keys and values in turn. */
typedef struct list {
    struct value *at;
    size_t count, capacity;
} list;

typedef struct value {
    value_kind kind;
    bool is_markup; /* a string from `safe` or `escape`, which escapes what is added to it */
    union {
        int64_t integer; /* a bool too */
        double real;
        string string; /* of what is undefined, its name */
        list *items;
        struct {
            const struct builtin *builtin;
            struct value *self; /* of a method */
        } function;
        struct {
            const struct node *definition;
            struct frame *frame;
        } macro;
    };
} value;

static inline value undefined_value(slice name) {
    return (value){VALUE_UNDEFINED, .string = {name, NULL}};
}
static inline value none_value(void) { return (value){.kind = VALUE_NONE}; }
static inline value bool_value(bool truth) { return (value){VALUE_BOOL, .integer = truth}; }
static inline value int_value(int64_t number) { return (value){VALUE_INT, .integer = number}; }
static inline value float_value(double number) { return (value){VALUE_FLOAT, .real = number}; }
static inline value string_value(string text) { return (value){VALUE_STRING, .string = text}; }
static inline value slice_value(slice text) { return string_value((string){text, NULL}); }
static inline value text_value(const char *text) { return slice_value(slice_of(text)); }

static inline bool is_integer(value v) { return v.kind == VALUE_BOOL || v.kind == VALUE_INT; }
static inline bool is_numeric(value v) { return is_integer(v) || v.kind == VALUE_FLOAT; }
static inline bool is_list(value v) { return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE; }
static inline bool has_entries(value v) {
    return v.kind == VALUE_DICT || v.kind == VALUE_NAMESPACE;
}
static inline bool is_absent(value v) { return v.kind == VALUE_UNDEFINED || v.kind == VALUE_NONE; }
static inline double real_of(value v) { return v.kind == VALUE_FLOAT ? v.real : (double)v.integer; }

/* An empty list, tuple, dict or namespace. */
value new_collection(jinja *j, value_kind kind);
void list_add(jinja *j, list *to, value item);
value *dict_find(jinja *j, const list *dict, value key);
void dict_set(jinja *j, list *dict, value key, value item);

/* Every string of it is by `author`. But of a message, or a list of them, a plain role counts as
 * the template's, and what the assistant wrote as the model's. */
value value_from_json(jinja *j, json_t *json, uint8_t author, bool is_message);

/* Fails with "<v's kind> <complaint>", or says that it is undefined. */
_Noreturn void refuse_value(jinja *j, value v, const char *complaint);

/* These follow Python, and fail where it does. */
bool is_true(value v);
bool values_equal(jinja *j, value a, value b);
int values_order(jinja *j, value a, value b);
bool value_contains(jinja *j, value container, value item);
int64_t integer_of(jinja *j, value v);
string string_of(jinja *j, value v);
const list *items_of(jinja *j, value v); /* what a loop would give */
size_t length_of(jinja *j, value v);
value get_attribute(jinja *j, value v, slice name);
value get_item(jinja *j, value v, value key);
value get_slice(jinja *j, value v, const value bounds[3]);
value apply_operator(jinja *j, slice sign, value a, value b);

/* slice_find, counted against the limit. */
size_t find_text(jinja *j, slice text, slice part, size_t start);

/* The number that all of `text` spells, in any locale; else undefined. */
value parse_number(slice text);

/* Python's str(). */
void write_value(jinja *j, builder *b, value v);
string to_string(jinja *j, value v);

typedef struct json_style {
    bool ascii, sort_keys, indents;
    string indent, item_separator, key_separator;
} json_style;
void write_json(jinja *j, builder *b, value v, const json_style *style);

/* So many spaces, or the string that `width` is. */
string indentation(jinja *j, value width);

/* A stable sort of `items` by the same number of `keys`. */
value sorted_by(jinja *j, const list *items, const list *keys, bool reverse);

enum { MOST_PARAMETERS = 4 };

typedef struct call {
    jinja *j;
    const struct builtin *builtin;
    value self;                /* what is filtered or tested, or whose method it is */
    value at[MOST_PARAMETERS]; /* by the builtin's parameters; undefined if not given */
    const list *given, *named; /* all positional ones, and a dict of the rest */
} call;

enum { FILTER = 1, TEST = 2, GLOBAL = 4, OF_STRING = 8, OF_LIST = 16, OF_DICT = 32 };

typedef struct builtin {
    const char *name;
    int uses;
    const char *parameters; /* each followed by a space; NULL if it takes any */
    value (*run)(const call *c);
    int variant;
} builtin;

/* Lists that end with a NULL name. */
extern const builtin string_builtins[], collection_builtins[], scalar_builtins[];

/* NULL if there is none. */
const builtin *find_builtin(jinja *j, slice name, int use);
value call_builtin(jinja *j, const builtin *b, value self, const list *given, const list *named);

/* Of the filter or test of that name. */
value call_named(jinja *j, slice name, int use, value self, const list *given, const list *named);

/* A filter with no arguments. */
static inline value filtered(jinja *j, const char *name, value v) {
    return call_named(j, slice_of(name), FILTER, v, &(list){0}, &(list){0});
}

typedef enum node_kind {
    NODE_CONSTANT,
    NODE_NAME,
    NODE_LIST, /* these three: a, and those after it; a dict's keys and values in turn */
    NODE_TUPLE,
    NODE_DICT,
    NODE_ATTRIBUTE,   /* a.name */
    NODE_ITEM,        /* a[b] */
    NODE_SLICE,       /* a[b:c:d] */
    NODE_CALL,        /* a(b...) */
    NODE_FILTER,      /* a | name(b...) */
    NODE_TEST,        /* a is name(b...) */
    NODE_KEYWORD,     /* name=a, in a call or among a macro's parameters */
    NODE_NOT,         /* not a */
    NODE_AND,         /* a and b */
    NODE_OR,          /* a or b */
    NODE_OPERATOR,    /* a name b */
    NODE_CONDITIONAL, /* a if b else c */
    NODE_CAPTURE,     /* what the statements a... write */

    NODE_PRINT, /* a */
    NODE_IF,    /* if a: b... else c... */
    NODE_FOR,   /* for a in b if d: c... else e... */
    NODE_SET,   /* a = b; without a, b is only worked out */
    NODE_MACRO, /* name(a...): b... */
    NODE_BREAK,
    NODE_CONTINUE
} node_kind;

typedef struct node {
    node_kind kind;
    int line;
    slice name;
    value constant;
    struct node *a, *b, *c, *d, *e, *next;
} node;

/* Its statements. */
node *jinja_parse(jinja *j, slice source);

/* `variables` is a dict. */
string jinja_render(jinja *j, const node *statements, value variables);

#endif
