/* For tests that run against the emulator and on a real card alike: each case has a process of its
 * own, since a failure may be a crash, and since some need CUDA not to have started. */
#ifndef TENON_TESTS_CUDA_APART_H
#define TENON_TESTS_CUDA_APART_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/emulated.h"

/* The driver's function, whichever libcuda.so.1 is. */
#define DRIVER EMULATED

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (condition) break;                                                                      \
        printf("# %s:%d: expected %s\n", __FILE__, __LINE__, #condition);                          \
        fflush(stdout);                                                                            \
        _exit(1);                                                                                  \
    } while (0)

static inline bool passes_apart(void (*test)(void)) {
    enum { MOST_SECONDS = 600 };
    int status = -1;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(MOST_SECONDS);
        test();
        fflush(stdout);
        _exit(0);
    }
    waitpid(child, &status, 0);
    return status == 0;
}

static inline void apart(void (*test)(void), const char *name) {
    tap_ok(passes_apart(test), "%s", name);
}

static inline void in_thread(void *(*task)(void *), void *context) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, task, context) == 0);
    pthread_join(thread, NULL);
}

/* Whether every element is `value`. Shows the scope's error. */
static inline bool holds(tn_scope *s, tn_tensor *t, double value) {
    tn_tensor *host = on_cpu(s, t);
    const float *elements = tn_data(s, host, TN_F32);
    if (!elements) printf("# %s\n", tn_scope_message(s));
    for (int64_t i = 0; elements && i < tn_numel(host); i++)
        if (elements[i] != value) return false;
    return elements != NULL;
}

/* What the log has said. */
static struct { _Atomic int captures, declined; } logged;

static inline void read_log(void *context, tn_log_level level, const char *line) {
    (void)context, (void)level;
    logged.captures += strstr(line, "will replay") != NULL;
    logged.declined += strstr(line, "cuBLAS declined") != NULL;
}

static inline tn_scope *logged_scope(void) {
    tn_set_logger(TN_LOG_INFO, read_log, NULL);
    return scope_on("cuda:0");
}

/* x x, for a square x. */
static inline tn_plan *squaring_plan(tn_scope *s, int64_t side) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(side, side), 0);
    return tn_plan_new(s, graph_of(s, r, tn_matmul(r, x, x)), NULL);
}

#endif
