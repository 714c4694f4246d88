/* Suites: the trials of an operator, a fusion pattern, a family of graphs or a gradient, in an
 * order that never changes. */
#ifndef TENON_CONFORMANCE_SUITE_H
#define TENON_CONFORMANCE_SUITE_H

#include "conformance/recipe.h"

typedef enum value_kind {
    VALUES_ORDINARY,
    VALUES_WIDE,    /* many orders of magnitude */
    VALUES_TIED,    /* few distinct ones */
    VALUES_SPECIAL, /* every pair of NaN, infinities, zeros, extremes and other edges */
    VALUES_EXTREME, /* integers: the first input is all extremes */
    VALUES_NAN,     /* floats: the first input has one of these */
    VALUES_INFINITY,
    VALUES_MINUS_INFINITY
} value_kind;

typedef enum layout {
    LAYOUT_PLAIN,
    LAYOUT_OFFSET,        /* contiguous, one element into its storage */
    LAYOUT_TRANSPOSED,    /* the last two dimensions swapped in memory */
    LAYOUT_CHANNELS_LAST, /* dimension 1 innermost */
    LAYOUT_PADDED,        /* a gap after each row */
    LAYOUT_STEPPED,       /* a gap after each element */
    LAYOUT_EXPANDED,      /* stride 0 in one dimension */
    LAYOUT_COUNT
} layout;

typedef enum route {
    ROUTE_INTO, /* tn_call_into, between guard bytes */
    ROUTE_CALL,
    ROUTE_IN_PLACE,
    ROUTE_OVERWRITE, /* the inputs are overwritten before anything is waited for */
    ROUTE_PLAN,
    ROUTE_CONSTANTS, /* a plan with constant arguments, run twice */
    ROUTE_UNKNOWN,   /* likewise with unknown sizes, which differ between the runs */

    /* These are of the call's gradient. */
    ROUTE_DIFFERENCES,
    ROUTE_GRADIENT,
    ROUTE_GRADIENT_PLAN,
    ROUTE_GRADIENT_BATCH,
    ROUTE_GRADIENT_UNKNOWN
} route;

typedef enum tier {
    TIER_BASIC,  /* always run */
    TIER_VARIED, /* run if the backend took a basic trial of the same dtype */
    TIER_LARGE,  /* big enough for threads; run where the backend has a kernel */
    TIER_ORDEALS /* put through the slow ordeals, likewise and in one dtype */
} tier;

/* What a trial that was right is put through next. */
typedef enum ordeal {
    ORDEAL_AGAIN = 1,
    ORDEAL_GUARDS = 2,
    ORDEAL_SHAPES = 4,
    ORDEAL_BUFFERS = 8,
    ORDEAL_RIVALS = 16,
    ORDEAL_QUEUE = 32,
    ORDEAL_THREADS = 64,
    ORDEAL_LEAKS = 128,
    ORDEAL_CACHE = 256,
    ORDEAL_BACKLOG = 512,
    ORDEALS_OF_STATE = ORDEAL_AGAIN | ORDEAL_SHAPES | ORDEAL_BUFFERS | ORDEAL_RIVALS | ORDEAL_QUEUE
} ordeal;

typedef struct trial {
    const recipe *recipe;
    int64_t n;
    tier tier;
    value_kind values;
    route route;
    layout layout;
    bool mixed;       /* each further argument takes the next layout */
    uint32_t exposed; /* a bit for each step whose result is an output, besides the last */
    unsigned ordeals;
    uint32_t seed;
    bool is_generated; /* not written out as an operator's case or a pattern */
    bool from_host; /* a plan's inputs stay there, for the core to upload or the device to import */
} trial;

enum { EXPOSABLE_STEPS = 32 };

static inline bool is_exposed(uint32_t exposed, int index) {
    return index < EXPOSABLE_STEPS && exposed >> index & 1;
}

typedef struct suite {
    char name[96];
    const tn_op *op; /* NULL for a pattern or a family */
    bool of_gradient;
    bool is_generated, is_quantised; /* its trials are made up one at a time, by `family` */
    const struct family *family;     /* or NULL, for the cases of `head` */
    const tn_op *head;               /* the operator that its graphs are about, if any */
    const recipe *declared;
    int count, capacity;
    trial *trials;
} suite;

/* Names suite `index`: the operators that have kernels, the patterns, the families, then the
 * gradients. False past the end. */
bool suite_at(int index, suite *found);

/* Generates its trials, which `s` owns. Fails if the operator's cases are malformed. */
tn_status suite_fill(tn_scope *s, suite *u);

/* The operator's cases, after the plainest call if it is elementwise. */
const recipe *cases_of(tn_scope *s, const tn_op *op);

/* Whether the backend may leave some of its calls to others. */
static inline bool trial_is_graph(const trial *t) {
    return t->is_generated || t->recipe->step_count > 1;
}

/* Whether the trial is run with this dtype under test. */
bool trial_takes(const trial *t, tn_dtype dtype);

/* Whether a plan of it has an input, without which it would be folded away. */
bool trial_has_data(const trial *t);

/* Whether the operator runs through kernels at all: it is no view, and not evaluated by
 * the core. */
bool has_kernels(const tn_op *op);

/* patterns.c */

typedef struct named_text {
    const char *name, *text;
} named_text;

/* Both end with a NULL name. */
extern const named_text fusion_patterns[], model_cases[];

#endif
