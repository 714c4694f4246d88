/* An experiment: one trial in one dtype, run on the reference and on the backend under test. */
#ifndef TENON_CONFORMANCE_EXPERIMENT_H
#define TENON_CONFORMANCE_EXPERIMENT_H

#include <stdatomic.h>

#include "conformance/suite.h"

/* Text that is cut short when it is full. */
typedef struct report {
    size_t length;
    char text[12000];
} report;
void say(report *r, const char *format, ...) TN_PRINTF(2, 3);

enum { MAX_KERNELS = 2048, MAX_CLAIMS = 64 };

/* What the cases have exercised of a backend. */
typedef struct coverage {
    struct kernel_use {
        tn_dtypes dtypes;
        char attributes[200]; /* those that were not at their default */
    } kernels[MAX_KERNELS];   /* in the order of its table */
    struct claim_use {
        char name[48], ops[1200];
        int runs, most_nodes;
    } claims[MAX_CLAIMS];
    int claim_count;
    int64_t codes, codes_above, codes_below; /* of quantised results */
} coverage;

/* The backend under test. */
typedef struct subject {
    const tn_backend_info *info;
    const char *device;
    int precision_bits; /* of its f32 arithmetic, at the precision that is tested */
    tn_scope *tested;   /* on its device, with fallback off */
    tn_scope *oracle;   /* on the reference backend alone */

    /* The rest may be zero. */
    bool is_narrow;       /* it declares a dtype for its storage or its sums */
    tn_dtype range;       /* what it stores f32 in, at the precision that is tested */
    tn_dtype accumulator; /* what it sums in, if that is narrower than f32 */
    char beside[128];     /* the backends of a graph: itself, and one for what it leaves */
    coverage *coverage;
    atomic_uint *heartbeat;
    bool has_backlog;    /* its device queues work, and there is time to pile some up */
    int64_t contest_ns;  /* how long threads compete */
    const char *cache;   /* a folder for compiled graphs, */
    bool expects_cached; /* which another process has filled */
} subject;

typedef enum outcome {
    OUTCOME_INVALID,    /* the reference refuses the call, so it proves nothing */
    OUTCOME_DECLINED,   /* nor does this */
    OUTCOME_ROUGH,      /* a decomposition, written for f32, lost too much on a narrower device */
    OUTCOME_TRIVIAL,    /* right, without any kernel of the backend */
    OUTCOME_DECOMPOSED, /* right, through its kernels for other operators */
    OUTCOME_NATIVE,     /* right, through its kernel for this operator, or a claim */
    OUTCOME_FAILED,
    OUTCOME_COUNT
} outcome;

/* A tensor, and the storage that it is a view of. */
typedef struct placed {
    layout layout;
    tn_tensor *view, *storage;
    tn_tensor *image; /* what the storage held at first, on the host */
} placed;

typedef struct experiment {
    const subject *subject;
    const trial *trial;
    tn_dtype dtype;
    int64_t n, m;
    int round;
    bool unobserved;
    tn_scope *oracle, *tested; /* children of the subject's */
    tn_plan *plan;             /* made when first needed, unless it is lent */
    bool guards;               /* these two are options of that */
    const char *cache;
    const placed *reused; /* an earlier experiment's inputs, whose memory this one's are to have */

    /* All on the host, and contiguous but for the steps' results. */
    tn_tensor *arguments[MAX_ARGUMENTS], *steps[MAX_STEPS];
    tn_tensor *expected[MAX_OUTPUTS];
    tn_tensor *accepted[MAX_OUTPUTS]; /* the first results that passed */
    int output_count;

    /* What the last run did. */
    placed inputs[MAX_ARGUMENTS], outputs[MAX_OUTPUTS];
    bool has_lost_inputs;            /* they were overwritten on purpose */
    bool native, decomposed, copied; /* by this operator's kernel or a claim, by others, by copy */
    bool declined;                   /* no kernel took some part of it; only a probe says so */
    char last_kernel[48];            /* the name of the last one that the backend ran */
    int64_t kernel_ns;
    report *findings;
} experiment;

/* Draws the arguments. Those that are no constants differ with `round`, and so do unknown sizes,
 * which are the first round's again in every third. */
void experiment_begin(experiment *e, const subject *backend, const trial *t, tn_dtype dtype,
                      int round, report *findings);

/* Computes what is expected. False if the reference refuses, or it is out of the device's range. */
bool experiment_consult(experiment *e);

/* Runs the backend, and judges it. A failure is explained in the findings. */
outcome experiment_perform(experiment *e);

/* The same in parts, between which nothing is waited for. The first gives false if the trial cannot
 * be made so; the third is optional. */
bool experiment_place(experiment *e);
void experiment_start(experiment *e);
void experiment_overwrite_inputs(experiment *e);
outcome experiment_finish(experiment *e);

/* After experiment_perform: the same again, on the inputs as they lie. */
outcome experiment_repeat(experiment *e);

/* Makes the plan, and says whether the backend has a claim in it that is worth judging. With an
 * operator, that is one which holds it or, if `or_kernel`, a kernel for it. */
bool experiment_is_taken(experiment *e, const tn_op *op, bool or_kernel);

/* The recipe as a graph in `s`. `feeds`, unless NULL, gets its inputs. */
tn_graph *experiment_record(const experiment *e, tn_scope *s, tn_map *feeds);

bool is_constant(const experiment *e, int index);

/* A child of the tested scope in which the backend may leave nodes to others. */
tn_scope *subject_scope_for_graphs(const subject *backend);

/* Runs the backend without judging, and says whether a kernel of its own took the call. */
bool experiment_probe(experiment *e);

void experiment_end(experiment *e);

void gather_inputs(const step *call, tn_tensor *const *arguments, tn_tensor *const *steps,
                   tn_tensor **inputs);
void follow_step(tn_scope *s, const step *call, tn_tensor *const *arguments,
                 tn_tensor *const *steps, tn_tensor **outputs);

/* Makes a recipe's calls in `s`. `steps` gets each step's first result, and `outputs` those of the
 * last step, then the `exposed` ones. Gives the number of outputs. */
int follow_recipe(tn_scope *s, const recipe *r, tn_tensor *const *arguments, uint32_t exposed,
                  tn_tensor **steps, tn_tensor **outputs);

/* trials.c */

/* Runs a trial of a suite as its tier, route and ordeals say. */
outcome run_trial(const subject *backend, const suite *u, const trial *t, tn_dtype dtype,
                  report *findings);

/* Adds a line with the best times of the backend's kernels and of the reference. */
void time_trial(const subject *backend, const trial *t, tn_dtype dtype, report *findings);

/* ordeals.c, threads.c and leaks.c. Each takes an experiment that has passed. */

bool passes_ordeals(experiment *first);
bool survives_threads(experiment *first, report *findings);
bool leaks_nothing(experiment *first, report *findings);

/* Begins one that is not observed, and that shares the plan of `first` if `t` is its very trial. */
void experiment_begin_sequel(experiment *e, const experiment *first, const trial *t, int round,
                             report *findings);

/* maker.c */

/* Trial `number` of a generated suite, with a recipe that `s` owns. False if none came of it. */
bool generate_trial(tn_scope *s, const subject *backend, const suite *u, int number, uint32_t seed,
                    trial *t);

/* coverage.c */

/* A kernel of the backend has run; `plan` may be NULL. */
void coverage_note(const subject *backend, const tn_plan *plan, const tn_event *event);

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

/* In [0, 1), and from `low` to `high`. */
double draw_uniform(uint64_t *state);
int64_t draw_between(uint64_t *state, int64_t low, int64_t high);

/* Makes a good state of any number. */
uint64_t scramble(uint64_t number);

/* Argument `index`, in the oracle's scope. `tame` keeps integers positive and small. */
tn_tensor *draw_argument(const experiment *e, int index, int round, bool tame);

/* layout.c */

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

/* allowance.c */

/* Owned by `s`; NULL on failure. */
const double *as_doubles(tn_scope *s, tn_tensor *t);
double largest_finite(tn_scope *s, tn_tensor *t);

double subject_epsilon(const subject *backend, tn_dtype dtype);

/* Whether a narrow accumulator can be asked to hold the experiment's sums. */
bool is_within_range(const experiment *e);

/* For each element of an output. Without `in_full` it is quick, and may be less. */
const double *allowed_errors(const experiment *e, int output, bool in_full);

/* Of an output that a graph quantises, or quantises and dequantises; else 0. */
double quantisation_step(const experiment *e, int output);

/* judge.c */

/* Whether `got`, on the host, is close enough to the expected output; if not, says where. */
bool judge_output(experiment *e, int output, tn_tensor *got);

/* contract.c */

typedef struct contract {
    const char *name, *sentence;
    void (*check)(const subject *backend, tn_scope *s); /* fails the scope, a child of `tested` */
    bool needs_sharing;
} contract;

/* Ends with a NULL name. */
extern const contract contracts[];

#endif
