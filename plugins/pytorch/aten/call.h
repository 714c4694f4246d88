/* Calls of ATen operators, which both readers make and the translators in ops/ record. */
#ifndef TENON_PLUGINS_ATEN_CALL_H
#define TENON_PLUGINS_ATEN_CALL_H

#include "plugins/pytorch/aten/value.h"

enum {
    ATEN_MAX_CALLS = 250000,
    ATEN_MAX_VIEW_DEPTH = 1000,
    ATEN_MAX_RESULTS = 65536,
    ATEN_MAX_PARAMETERS = 24
};

enum {
    ATEN_VIEW = 1,         /* its results are views of its first argument */
    ATEN_KEEPS_ORDER = 2,  /* a view with the same elements in the same row-major order */
    ATEN_MAY_COPY = 4,     /* a view only where the strides allow one */
    ATEN_MAY_BE_SELF = 8,  /* if it gives its first argument, that is no copy */
    ATEN_ELEMENTWISE = 16, /* its result is laid out as its operands are; implies ATEN_ANY_RANK */
    ATEN_ANY_RANK = 32,    /* it takes tensors of unknown rank */
    ATEN_COMPLEX = 64,     /* it takes complex tensors */
    ATEN_RESHAPE = ATEN_VIEW | ATEN_KEEPS_ORDER
};

/* Gives the one tensor that results, or sets the call's `result`. It fails with TN_ERROR_STATE for
 * want of a size or a value, and is then tried again by a plan or a run. */
typedef tn_tensor *aten_translator(aten_call *c);

/* An overload, or several that one translator serves.
 *
 * A signature lists parameters as NAME[:TYPE][?][=DEFAULT]. `?` allows None, which is then the
 * default. The types are t (a tensor, the default), x (a tensor or a number), n (a number), i (an
 * int), b (a bool), s (a string), l (numbers, or one), v (tensors), c (a complex tensor), a
 * (anything), and _ for what cannot change a result, such as a device. */
typedef struct aten_op {
    const char *names; /* separated by spaces */
    const char *signature;
    aten_translator *translate;
    unsigned flags;

    /* For the translator. */
    int variant;
    tn_tensor *(*unary)(tn_scope *s, tn_tensor *x);
    tn_tensor *(*binary)(tn_scope *s, tn_tensor *a, tn_tensor *b);

    /* Of a view, optionally: the first argument with `part` in the view's place. */
    tn_tensor *(*put_back)(aten_call *c, tn_tensor *part);
} aten_op;

/* What a file says of a result. A size is itself, TN_UNKNOWN, or below that a symbol: two that are
 * the same symbol are equal in every run. */
typedef struct aten_promise {
    tn_dtype dtype;
    tn_dims sizes;
    bool is_row_major;  /* certainly */
    uint32_t unit_dims; /* a bit for each size of the first argument that was 1 in the example */
} aten_promise;

typedef struct aten_argument {
    const char *name; /* "" if it is not known */
    bool is_keyword;
    aten_value *value;
} aten_argument;

/* A call as a reader finds it. */
typedef struct aten_request {
    const char *name; /* "add_", or with a namespace but aten, "torchvision::nms" */
    const aten_argument *arguments;
    int argument_count;
    const aten_promise *promises; /* one for each result, or NULL */
    int result_count;             /* that the program takes, or 0 if that is not known */
} aten_request;

typedef struct aten_parameter {
    const char *name;
    char type;
    bool is_optional;
    aten_value value; /* its default, and in a call its argument */
} aten_parameter;

struct aten_call {
    aten_importer *importer;
    tn_scope *s;
    const aten_op *op;
    int op_number; /* for aten_op_at */
    aten_parameter *parameters;
    int parameter_count;
    tn_tensor *x; /* the first argument, if that is a tensor */
    const aten_promise *promises;
    int result_count;
    aten_value *result;
    bool copies;     /* set by a translator to overrule ATEN_MAY_BE_SELF */
    bool is_complex; /* set by a translator whose result is */
};

/* Records a call. Several results come as a list, and a failure gives None. */
aten_value *aten_invoke(aten_importer *importer, const aten_request *request);

/* Runs the translator of a call whose parameters are set, deferring it if need be. */
aten_value *aten_translate(aten_call *c);

/* The table, in table.c. */

const aten_table *aten_table_new(tn_scope *s);

/* NULL if there is none of that number. */
const aten_op *aten_op_at(int number);

/* The first overload of that name, or NULL. */
const aten_op *aten_op_named(const aten_table *table, const char *name);

typedef enum aten_form { ATEN_PLAIN, ATEN_IN_PLACE, ATEN_COPYING } aten_form;

/* Whether the name is there, as it is or without the ending of a form: relu_, view_copy. */
bool aten_knows(const aten_table *table, const char *name);

/* Chooses the overload that takes the arguments, and sets the call's operator and parameters. */
aten_form aten_bind(aten_call *c, const aten_request *request);

/* Sets the call's parameters to its operator's, with their defaults. */
void aten_set_defaults(aten_call *c);

/* Records the call as a late-bound node, in late.c. It needs promises. */
aten_value *aten_defer(aten_call *c);
extern const tn_op_def aten_deferred_op;

/* In recompose.c: the call's result as one larger operator that run_decompositions() took apart, or
 * NULL if it is not that. */
tn_tensor *aten_recompose(aten_call *c);

#endif
