/* For tests that tenon leaves the program's signal handlers and environment as it found them. */
#ifndef TENON_TESTS_HOST_SNAPSHOT_H
#define TENON_TESTS_HOST_SNAPSHOT_H

#include <signal.h>
#include <stdint.h>
#include <unistd.h>

typedef struct host_snapshot {
    void (*handlers[NSIG])(int);
    void *signal_stack;
    uint64_t environment; /* a hash that ignores the order */
} host_snapshot;

static inline host_snapshot take_host_snapshot(void) {
    host_snapshot now = {0};
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0) now.handlers[number] = action.sa_handler;
    }
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE))
        now.signal_stack = stack.ss_sp;
    for (char **variable = environ; *variable; variable++) {
        uint64_t hash = 1;
        for (const char *c = *variable; *c; c++) hash = hash * 1000003 + (unsigned char)*c;
        now.environment += hash;
    }
    return now;
}

/* NULL if there is none. */
static inline const char *change_since(const host_snapshot *before) {
    host_snapshot now = take_host_snapshot();
    for (int number = 1; number < NSIG; number++)
        if (now.handlers[number] != before->handlers[number]) return "a signal handler";
    if (now.signal_stack != before->signal_stack) return "the signal stack";
    return now.environment != before->environment ? "the environment" : NULL;
}

#endif
