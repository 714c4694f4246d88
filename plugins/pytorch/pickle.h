/* Reading a Python pickle as plain data. Nothing that it names is ever looked up or run: a call is
 * only noted down, as the name that is called and its arguments. */
#ifndef TENON_PLUGINS_PICKLE_H
#define TENON_PLUGINS_PICKLE_H

#include "plugins/common/common.h"

typedef enum pickled_kind {
    PICKLED_OTHER, /* None, very long integers and the like, whose values are not kept */
    PICKLED_INT,   /* also bools */
    PICKLED_FLOAT,
    PICKLED_STRING,
    PICKLED_LIST,      /* also tuples and sets */
    PICKLED_DICT,      /* `items` has keys and values in turn */
    PICKLED_NAME,      /* `text` is "module.name" */
    PICKLED_CALL,      /* `callee` on `arguments`; `items` has what was then added to the result */
    PICKLED_PERSISTENT /* a reference to data outside the pickle, described by `arguments` */
} pickled_kind;

typedef struct pickled pickled;
struct pickled {
    pickled_kind kind;
    bool is_bool;
    int64_t integer;
    double real;
    const char *text;
    pickled *callee;
    pickled *arguments;
    pickled *state; /* the attributes that were set on it; may be NULL */
    pickled **items;
    size_t count;
    size_t capacity;
};

/* Sees every name and persistent reference as it is read, and may fail the scope. */
typedef void pickle_observer(void *context, pickled *value);

typedef struct pickle_input {
    const uint8_t *next;
    size_t left;
    pickle_observer *observer;
    void *context;
} pickle_input;

/* The next pickle of the input, of protocol 1 to 5, owned by `s`. It may contain itself. */
pickled *pickle_read(tn_scope *s, pickle_input *input);

/* Appends to `items`. */
void pickled_add(tn_scope *s, pickled *list, pickled *item);

/* These take NULL or a value of another kind, and then give NULL, "" or -1. */
pickled *pickled_item(const pickled *list, size_t index);
const char *pickled_text(const pickled *value);
int64_t pickled_int(const pickled *value);

#endif
