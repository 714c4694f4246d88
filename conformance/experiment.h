/* An experiment: one trial in one dtype, run on the reference and on the backend under test. */
#ifndef TENON_CONFORMANCE_EXPERIMENT_H
#define TENON_CONFORMANCE_EXPERIMENT_H

#include "conformance/suite.h"

/* Text that is cut short when it is full. */
typedef struct report {
    size_t length;
    char text[6000];
} report;
void say(report *r, const char *format, ...) TN_PRINTF(2, 3);

/* The backend under test. */
typedef struct subject {
    const tn_backend_info *info;
    const char *device;
    int precision_bits; /* of its f32 arithmetic, at the precision that is tested */
    tn_scope *tested;   /* on its device, with fallback off */
    tn_scope *oracle;   /* on the reference backend alone */
} subject;

typedef enum outcome {
    OUTCOME_INVALID,    /* the reference refuses the call, so it proves nothing */
    OUTCOME_DECLINED,   /* nor does this */
    OUTCOME_TRIVIAL,    /* right, without any kernel of the backend */
    OUTCOME_DECOMPOSED, /* right, through its kernels for other operators */
    OUTCOME_NATIVE,     /* right, through its kernel for this operator, or a claim */
    OUTCOME_FAILED,
    OUTCOME_COUNT
} outcome;

typedef struct experiment {
    const subject *subject;
    const trial *trial;
    tn_dtype dtype;
    int64_t n;
    int round;
    bool unobserved;
    tn_scope *oracle, *tested; /* children of the subject's */
    tn_plan *plan;             /* made when first needed, unless it is lent */

    /* All on the host, and contiguous. */
    tn_tensor *arguments[MAX_ARGUMENTS];
    tn_tensor *expected[MAX_OUTPUTS];
    int output_count;

    /* What the last run did. */
    bool native, decomposed, copied; /* by this operator's kernel or a claim, by others, by copy */
    char last_kernel[48];            /* the name of the last one that the backend ran */
    int64_t kernel_ns;
    report *findings;
} experiment;

/* Draws the arguments; those that are variable differ with `round`. */
void experiment_begin(experiment *e, const subject *backend, const trial *t, tn_dtype dtype,
                      int round, report *findings);

/* Computes what is expected. False if the reference refuses. */
bool experiment_consult(experiment *e);

/* Runs the backend, and judges it. A failure is explained in the findings. */
outcome experiment_perform(experiment *e);

/* Runs the backend without judging, and says whether a kernel of its own took the call. */
bool experiment_probe(experiment *e);

void experiment_end(experiment *e);

/* Makes a recipe's calls in `s`. `steps` gets each step's first result, and `outputs` those of the
 * last step, then the `exposed` ones. Gives the number of outputs. */
int follow_recipe(tn_scope *s, const recipe *r, tn_tensor *const *arguments, uint32_t exposed,
                  tn_tensor **steps, tn_tensor **outputs);

/* trials.c */

/* Runs a trial as its tier and route say. */
outcome run_trial(const subject *backend, const trial *t, tn_dtype dtype, report *findings);

/* Adds a line with the best times of the backend's kernels and of the reference. */
void time_trial(const subject *backend, const trial *t, tn_dtype dtype, report *findings);

/* gradient.c */

/* Runs a trial whose route is of a gradient. An operator that has none declines. */
outcome run_gradient_trial(experiment *e);

/* describe.c */

/* The call, in a line without its end. */
void describe_call(const trial *t, tn_dtype dtype, report *to);

/* The call, how it is made and its inputs' first values. Does not touch the backend. */
void describe_trial(const subject *backend, const trial *t, tn_dtype dtype, report *to);

/* Element `index` of a contiguous host tensor, with every digit that matters. */
void describe_element(tn_tensor *t, int64_t index, report *to);

/* values.c */

/* Argument `index`, in the oracle's scope. `tame` keeps integers positive and small. */
tn_tensor *draw_argument(const experiment *e, int index, int round, bool tame);

/* layout.c */

/* A tensor, and the storage that it is a view of. */
typedef struct placed {
    layout layout;
    tn_tensor *view, *storage;
    tn_tensor *image; /* what the storage held at first, on the host */
} placed;

layout layout_of(const trial *t, int index);

/* `values` with the repeats that LAYOUT_EXPANDED needs. */
tn_tensor *repeated(tn_scope *s, tn_tensor *values);

/* On the tested device, with poison in the gaps; a constant stays on the host. */
placed place_input(const experiment *e, tn_tensor *values, layout l, bool constant);

/* Room on the tested device for a tensor like `model`, between guard bytes. */
placed place_output(const experiment *e, tn_tensor *model, layout l);

/* A contiguous host copy, which the oracle's scope owns. NULL if the tested scope fails. */
tn_tensor *fetch(const experiment *e, tn_tensor *t);

/* The values of a placed tensor. `stray` gets the distance in elements from its first element to
 * the first one outside it that changed, or 0. */
tn_tensor *fetch_placed(const experiment *e, const placed *p, int64_t *stray);

size_t byte_count(const tn_tensor *t);

/* judge.c */

/* Whether `got`, on the host, is close enough to the expected output; if not, says where. */
bool judge_output(experiment *e, int output, tn_tensor *got);

/* contract.c */

typedef struct contract {
    const char *name, *sentence;
    void (*check)(const subject *backend, tn_scope *s); /* fails the scope, a child of `tested` */
} contract;

/* Ends with a NULL name. */
extern const contract contracts[];

#endif
