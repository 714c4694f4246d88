/* Making up graphs: a recipe that grows call by call, each checked by its operator's own rules. */
#ifndef TENON_CONFORMANCE_MAKER_H
#define TENON_CONFORMANCE_MAKER_H

#include "conformance/experiment.h"

/* In a value's shape, a size that depends on N or M and is neither. */
#define DERIVED (-3)

typedef enum bulk {
    BULK_SMALL,
    BULK_WIDE,  /* windows of tens, and tens of layers or of inputs */
    BULK_DEEP,  /* hundreds of channels, and over 2^16 weights */
    BULK_LARGE, /* over 2^16 elements */
    BULK_LONG   /* over 2^16 along one dimension */
} bulk;

/* How a quantised graph uses its integers. */
typedef enum code_spread {
    SPREAD_FULL,
    SPREAD_COARSE,  /* a few codes near the zero point, so that results are scaled up */
    SPREAD_LOPSIDED /* all near one end, so that sums grow large, and a bias cancels them */
} code_spread;

/* An argument or a step's result. */
typedef struct term {
    char name[12]; /* as a case writes it: "$0", "%3"; "-" for none */
    tn_dims shape;
    double scale; /* if it is quantised; else 0 */
    int zero_point;
    tn_dtype codes;
} term;

typedef struct maker {
    tn_scope *scope; /* owns the recipe */
    const subject *backend;
    recipe *recipe;
    uint64_t state;
    bulk bulk;
    int64_t n;
    int64_t longest_sum;
    tn_dtype codes; /* of most activations in a quantised graph; else TN_DTYPE_DEFAULT */

    code_spread spread;
    struct last_weight {
        term stored;
        bool is_signed, is_symmetric;
    } last_weight;       /* which a later layer of the same shape may share */
    bool ends_in_floats; /* although it is quantised */

    term x; /* the last activation */
    term earlier[MAX_STEPS];
    int earlier_count;

    /* The calls so far with two values of N and M, which shows the sizes that depend on those. */
    struct sketch {
        tn_scope *recording;
        int64_t n, m;
        tn_tensor *arguments[MAX_ARGUMENTS], *steps[MAX_STEPS];
    } sketches[2];
} maker;

/* maker.c */

int64_t pick_between(maker *m, int64_t low, int64_t high);
double pick_real(maker *m, double low, double high);
bool chance(maker *m, int percent);
#define PICK(m, type, ...)                                                                         \
    ((const type[]){__VA_ARGS__})[pick_between(                                                    \
        m, 0, (int64_t)(sizeof((const type[]){__VA_ARGS__}) / sizeof(type)) - 1)]

/* "2,N,3". A size that is DERIVED becomes 1, which broadcasts to it. */
typedef struct list_text {
    char text[TN_MAX_RANK * 22];
} list_text;
list_text list_of(const tn_dims *sizes);

bool has_room(const maker *m);

/* Adds a call, written as in a pattern. If the rules refuse it, gives false and adds nothing. */
bool add_call(maker *m, term *result, const char *format, ...) TN_PRINTF(3, 4);

/* The same for one of an operator's own cases. */
bool add_case(maker *m, term *result, const tn_op *op, const char *text);

/* Adds an argument, written as in a case. */
term add_argument(maker *m, const char *format, ...) TN_PRINTF(2, 3);

/* An input of the graph, with values of about 1: integers, if the graph is quantised. */
term add_activation(maker *m, tn_dims shape);

/* The value as floats, by a `dequantize` of its own if it needs one. */
term as_real(maker *m, term x);

/* A weight that keeps values at about 1 when `depth` products are summed, and a bias to go with it
 * or none. Their filters lie along `dim`. */
void add_weights(maker *m, tn_dims shape, int dim, int64_t depth, term *weight, term *bias);

/* Makes `y`, whose values are about `spread`, the last activation; quantised, if the graph is. */
void set_activation(maker *m, term y, double spread);

/* layers.c */

typedef struct family {
    const char *name; /* an operator's, if that is its first call */
    void (*make)(maker *m, const char *name);
    int share;      /* so many times --graphs are made */
    bool quantised; /* it has a quantised form too */
} family;

/* Ends with a NULL name. */
extern const family families[];

/* One of the operator's own cases, and some calls after it. */
void make_from_cases(maker *m, const char *name);

/* epilogues.c */

/* Adds up to `most` light calls to the last activation. */
void add_epilogue(maker *m, int most);

/* What follows a layer in most networks, in floats: perhaps a scale and a shift, an activation, and
 * perhaps a residual before or after that. */
void add_usual_epilogue(maker *m, int channel_dim);

/* Adds one function of the last activation, or combines it with another operand. */
void add_function(maker *m);
void add_binary(maker *m);

/* A view or a reduction, which ends a fusion or makes the next call read another layout. */
void add_rearrangement(maker *m);

#endif
