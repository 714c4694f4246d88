/* The conformance kit, as `tenon conform` sees it.
 *
 * A supervisor runs a worker, which is the same program started anew, because some drivers hang
 * after a bare fork. The two share the memory below. The worker keeps all its progress there, so
 * after a crash or a hang another can fail the case at hand and go on. */
#ifndef TENON_CONFORMANCE_CONFORM_H
#define TENON_CONFORMANCE_CONFORM_H

#include "conformance/experiment.h"

#include <stdatomic.h>
#include <stdio.h>

typedef struct conform_options {
    char backend[4096]; /* a name, or the path of a plugin */
    char plugin[4096];  /* another to load first, or "" */
    char named[128];    /* which of a plugin's backends; "" for its first */
    char device[128];   /* "" for its first */
    char options[1024]; /* as in TENON_OPTIONS */
    char only[1024];    /* "" for everything */
    char under[1024];   /* a program that runs the workers, such as an emulator; or "" */
    char model[4096];   /* to check instead of the suites, or "" */
    char output[4096];  /* the folder for a failing case, or "" */
    bool is_case;       /* the model is a saved case, which need not be saved again */
    int graphs;         /* for each share of a family */
    uint32_t seed;
    int threads;
    tn_precision precision;
    int timeout; /* in seconds, for one case */
    bool bench, complete, quick, bail;
} conform_options;

/* The argument after "conform" that makes the program a worker. */
#define WORKER_FLAG "--worker"

enum { USUAL_GRAPHS = 24 };

/* How a worker comes by the model of --model, its inputs, and the options for its plan. */
typedef struct model_source {
    tn_graph *(*load)(tn_scope *s, void *context, tn_plan_options *options, tn_tensor ***inputs);
    void *context;
} model_source;

/* Both give the program's exit status. `arguments`, which end with NULL, are passed on to workers.
 */
int conform_supervise(const conform_options *options, const char *const *arguments);
int conform_work(const model_source *loader);

/* The worker's descriptors. Its standard output is the standard error, so that a driver's chatter
 * cannot spoil the TAP. */
enum { TAP_DESCRIPTOR = 3, SHARED_DESCRIPTOR = 4 };

enum {
    DTYPE_LIMIT = 64,
    DEATHS_PER_SUITE = 3, /* after which the rest of it is given up, since hangs are slow */
    MOST_CACHED = 48
};

/* What has been seen of one suite. */
typedef struct tally {
    int counts[OUTCOME_COUNT];
    tn_dtypes dtypes[OUTCOME_COUNT];
    tn_dtypes stored[OUTCOME_COUNT]; /* of the first input, which a quantised graph goes by */
    uint64_t valid_recipes;          /* a bit for each declared one that the reference has taken */
    struct {
        int trial; /* 1 + the native one that is best to time */
        bool planned;
    } largest[DTYPE_LIMIT];
    int deaths;
    report findings;
} tally;

typedef struct progress {
    conform_options options;
    atomic_uint heartbeat; /* rises before each case */
    bool started;          /* the present worker has its backend running */
    bool finished;
    char death[128]; /* how the last worker ended, until the next has reported that */

    int contract, suite, dtype, trial; /* the case at hand */
    bool planned; /* it is being tried in a plan, having been declined as a call */
    tally tally;

    int tests, failed_tests, cases, failed_cases;
    int native, decomposed, declined; /* operators */
    report failed_names;
    coverage coverage;

    /* The cases that were compiled into the folder `cache`, for one more worker to load. */
    char cache[4096];
    struct cached_case {
        int suite, dtype, trial;
    } cached[MOST_CACHED];
    int cached_count, loaded_count;
    bool is_loading;
} progress;

/* subject.c */

/* Loads and starts the backend. Failure is that of `s`, which owns the subject's scopes. */
tn_status subject_open(tn_scope *s, const conform_options *options, subject *backend);

/* model.c */

void check_model(FILE *tap, progress *p, const subject *backend, const model_source *loader);

/* case_file.c */

/* Saves the graph in a new folder, with what the reference, which `s` runs on, gives for `feeds`.
 * Says how to repeat it, or why it could not be saved. */
void save_case(tn_scope *s, tn_graph *graph, const tn_map *feeds, const conform_options *options,
               report *to);

/* coverage.c */

/* Prints what the backend claimed and, after a whole run, what was never exercised. */
void print_coverage(FILE *tap, progress *p, const subject *backend);

/* tap.c */

/* Prints one result, and `notes` as comments. `notes` may be NULL. */
void print_result(FILE *tap, progress *p, bool passed, const char *text, const char *notes);
void print_notes(FILE *tap, const char *notes);

/* Adds the command that runs only `selection`, with the flag --only or --model. */
void say_how_to_repeat(report *to, const conform_options *options, const char *flag,
                       const char *selection);

/* Prints the result of a suite from the tally. */
void print_suite(FILE *tap, progress *p, const suite *u);

#endif
