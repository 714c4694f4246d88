/* The values of a PyTorch program while it is being recorded: Python's, with tensors as cells. */
#ifndef TENON_PLUGINS_ATEN_VALUE_H
#define TENON_PLUGINS_ATEN_VALUE_H

#include "plugins/common/common.h"
#include "plugins/common/importer.h"

typedef struct aten_call aten_call;
typedef struct aten_table aten_table;

typedef enum aten_kind {
    ATEN_NONE,
    ATEN_BOOL,
    ATEN_INT, /* also dtypes, by c10's numbers */
    ATEN_FLOAT,
    ATEN_STRING, /* also devices */
    ATEN_TENSOR,
    ATEN_LIST,   /* also tuples */
    ATEN_DICT,   /* `items` has keys and values in turn */
    ATEN_OBJECT, /* likewise its attributes; `text` is its class */
    ATEN_NAME    /* of a function, a class or a Python module, in `text` */
} aten_kind;

/* A tensor as PyTorch sees it: it can be written, and may be a view of another. A graph writes
 * nothing, so a write replaces `tensor` here and in the bases, and other views are taken again. */
typedef struct aten_cell aten_cell;
struct aten_cell {
    tn_tensor *tensor;
    aten_cell *base;        /* what it is a view of, or NULL */
    const aten_call *maker; /* the call that gave it, or NULL */
    int place;              /* among that call's results */
    int depth;              /* the number of bases above it */
    int version;            /* how many writes to its memory `tensor` has seen */
    const tn_dims *sizes;   /* as in aten_promise, or NULL */
    bool is_row_major;      /* certainly so, in PyTorch */
    bool may_be_copy;       /* a reshape, of which it is not yet decided whether it is a view */
    bool is_in_doubt;       /* something was written that may be a view of it */
    bool is_shared;         /* it may or may not be another cell's memory, as a run decides */
    bool is_complex;        /* `tensor` has one more dimension: (real, imaginary) */
};

typedef struct aten_value aten_value;
struct aten_value {
    aten_kind kind;
    int count;
    int capacity;
    int epoch;       /* the importer's, when it was made */
    int64_t integer; /* of a bool or an int */
    double real;     /* of any number */
    const char *text;

    /* Of a number that only a run knows: bool, i64 or f64 of rank 0. Of a tensor that is a call's
     * argument: what it held at the call. */
    tn_tensor *tensor;
    aten_cell *cell;
    aten_value **items;
};

/* One attempt to record a program. */
typedef struct aten_importer {
    tn_scope *s;        /* the recording, or a subgraph's */
    tn_scope *eager;    /* computes at once */
    import_arena arena; /* lasts as long as the outermost recording */
    const aten_table *table;
    tn_tensor *checks; /* a bool that depends on all that a run must check, or NULL */
    int call_count;
    int write_count;
    int epoch; /* rises as a reader enters a branch, to tell the values from before that */
} aten_importer;

static inline bool aten_ok(const aten_importer *importer) {
    return tn_scope_status(importer->s) == TN_OK && tn_scope_status(importer->arena.s) == TN_OK;
}

/* These never give NULL: after a failure they give a None that is shared, and must not change. */
aten_value *aten_none(void);
aten_value *aten_new(aten_importer *importer, aten_kind kind);
aten_value *aten_int(aten_importer *importer, int64_t value);
aten_value *aten_bool(aten_importer *importer, bool value);
aten_value *aten_float(aten_importer *importer, double value);
aten_value *aten_string(aten_importer *importer, const char *text);

/* A tensor that is a view of no other; None for TN_NONE. */
aten_value *aten_tensor(aten_importer *importer, tn_tensor *t);

/* The one element of `t` as a Python number, which is a constant if that is known by now. */
aten_value *aten_number(aten_importer *importer, tn_tensor *t);

void aten_append(aten_importer *importer, aten_value *list, aten_value *item);

/* An item, or None past the end. */
aten_value *aten_item(const aten_value *list, int index);

static inline bool aten_is_number(const aten_value *value) {
    return value->kind == ATEN_BOOL || value->kind == ATEN_INT || value->kind == ATEN_FLOAT;
}

/* A number as a tensor of rank 0 of this dtype or, given TN_DTYPE_DEFAULT, of bool, i64 or f64. */
tn_tensor *aten_scalar(tn_scope *s, const aten_value *number, tn_dtype dtype);

/* "a tensor", "a list" and so on. */
const char *aten_kind_name(const aten_value *value);

/* Between tenon's dtypes and c10's numbers. The first fails on a dtype that tenon lacks. */
tn_dtype aten_dtype(tn_scope *s, int64_t number);
int aten_dtype_number(tn_dtype dtype);

/* Has each run fail with the message unless the bool holds. */
void aten_check(aten_importer *importer, tn_tensor *holds, const char *message);

/* Writes and views, in alias.c. */

/* What a tensor holds by now, or a number as aten_scalar gives it. Fails on other values. */
tn_tensor *aten_read(aten_importer *importer, const aten_value *value);

/* Replaces the elements by those of `t`, which has the cell's dtype and shape. */
void aten_write(aten_importer *importer, aten_cell *cell, tn_tensor *t);

/* A real tensor with the sizes, strides and offset that the cell has in PyTorch, and no meaningful
 * elements; NULL if those cannot be told. *root gets the cell that owns the memory. */
tn_tensor *aten_layout(aten_importer *importer, aten_cell *cell, aten_cell **root);

#endif
