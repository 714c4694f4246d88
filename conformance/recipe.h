/* Recipes: calls written in the notation of an operator's `cases` (docs/conformance.md). */
#ifndef TENON_CONFORMANCE_RECIPE_H
#define TENON_CONFORMANCE_RECIPE_H

#include <tenon/plugin.h>

enum { MAX_ARGUMENTS = 192, MAX_STEPS = 96, MAX_OUTPUTS = 16 }; /* of a recipe */
enum { MAX_OPERANDS = 72, MAX_ATTRIBUTES = 16 };                /* of a step */

/* In an argument's shape, the sizes written N and M. M is USUAL_M, but for the runs of a plan in
 * which the two change places. */
#define SWEPT (-2)
#define SWAPPED (-4)
enum { USUAL_M = 4 };

/* A tensor that the kit makes. */
typedef struct argument {
    tn_dtype dtype; /* TN_DTYPE_DEFAULT for the dtype under test */
    tn_dims shape;
    bool host;     /* a host input of its operator */
    bool variable; /* an input of a plan, even where the others are constants */
    bool held;     /* no gradient is expected for it */
    bool ranged;
    enum { ANY_MATRIX, REGULAR, DEFINITE } matrices;
    double low, high;
    const double *reals; /* a literal's values, both ways; NULL for drawn data */
    const int64_t *integers;
    tn_tensor *given; /* or a contiguous host tensor, from a model */
} argument;

typedef enum source_kind { FROM_NOWHERE, FROM_ARGUMENT, FROM_STEP } source_kind;

typedef struct source {
    source_kind kind;
    int index;
} source;

typedef struct step {
    const tn_op *op;
    int input_count, attr_count, output_count;
    source inputs[MAX_OPERANDS];
    tn_attr attrs[MAX_ATTRIBUTES];
} step;

/* One call or, for the patterns that backends fuse, several. */
typedef struct recipe {
    struct recipe *next;
    const char *text; /* NULL if the kit made it up */
    tn_dtypes dtypes;
    int argument_count, step_count;
    argument arguments[MAX_ARGUMENTS];
    step *steps;
} recipe;

/* The recipes of a text, as a list that `s` owns. With an `op`, each is one call of it; without,
 * each is steps separated by `|` that start with an operator's name. NULL if there are none, or if
 * the text is malformed, which fails the scope. */
recipe *parse_recipes(tn_scope *s, const tn_op *op, const char *text);

/* Adds one step, or reads one argument. Both cut the text up, and the step goes on pointing into
 * it. Without an `op`, the text starts with its name. */
tn_status parse_step(tn_scope *s, const tn_op *op, char *text, recipe *r);
bool parse_argument(tn_scope *s, char *word, argument *a);

/* The word of an operator's `inputs` that describes an input, marks included; false if
 * none does. */
bool input_word(const tn_op *op, int input, char *word, size_t capacity);

/* An argument's shape with `n` for N. */
tn_dims shape_with(const argument *a, int64_t n);
tn_dims shape_with_both(const argument *a, int64_t n, int64_t m);

/* How often N occurs in an argument. */
int swept_count(const argument *a);

#endif
