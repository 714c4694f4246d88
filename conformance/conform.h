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
    int threads;
    tn_precision precision;
    int timeout; /* in seconds, for one case */
    bool bench, complete;
} conform_options;

/* The argument after "conform" that makes the program a worker. */
#define WORKER_FLAG "--worker"

/* Both give the program's exit status. */
int conform_supervise(const conform_options *options);
int conform_work(void);

/* The worker's descriptors. Its standard output is the standard error, so that a driver's chatter
 * cannot spoil the TAP. */
enum { TAP_DESCRIPTOR = 3, SHARED_DESCRIPTOR = 4 };

enum { DTYPE_LIMIT = 64 };

/* What has been seen of one suite. */
typedef struct tally {
    int counts[OUTCOME_COUNT];
    tn_dtypes dtypes[OUTCOME_COUNT];
    uint64_t valid_recipes; /* a bit for each declared one that the reference has taken */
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
} progress;

/* subject.c */

/* Loads and starts the backend. Failure is that of `s`, which owns the subject's scopes. */
tn_status subject_open(tn_scope *s, const conform_options *options, subject *backend);

/* tap.c */

/* Prints one result, and `notes` as comments. `notes` may be NULL. */
void print_result(FILE *tap, progress *p, bool passed, const char *text, const char *notes);
void print_notes(FILE *tap, const char *notes);

/* Adds the command that runs only `selection`. */
void say_how_to_repeat(report *to, const conform_options *options, const char *selection);

/* Prints the result of a suite from the tally. */
void print_suite(FILE *tap, progress *p, const suite *u);

#endif
