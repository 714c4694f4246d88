/* What the emulator's streams and its captures share. */
#ifndef TENON_TESTS_CUDA_EMULATOR_STREAMS_H
#define TENON_TESTS_CUDA_EMULATOR_STREAMS_H

#include <pthread.h>

#include "tests/cuda/emulator/emulator.h"

enum { LEGACY_STREAM = 1 };

typedef struct queue {
    work *first, *last;
} queue;

/* It keeps its work while anything borrows it, since a launch may outlive every handle. */
struct CUgraph_object {
    object head;
    int borrowers; /* executable graphs and queued launches, which need its nodes */
    queue nodes;
    bool is_spoilt;
    CUstreamCaptureMode mode; /* in which it was captured, */
    pthread_t thread;         /* and who began that */
};

struct CUstream_object {
    object head;
    CUstream next; /* among the live ones */
    queue pending;
    long queued, done;
    int number; /* in a vector_clock, or 0 */
    vector_clock clock;
    CUgraph capture;
    CUgreenCtx green; /* NULL for one of the primary context */
};

extern CUstream live_streams;

CUstream stream_new(CUcontext context);

/* Replaces the names of the default stream, and checks that it is of the current context. */
CUresult resolve(CUstream *stream);

/* The same for a call that spoils a capture of the stream. */
CUresult resolve_live(CUstream *stream, const char *what);

/* Breaks the rule that `what` is not done during the stream's capture. */
CUresult spoil(CUstream capturing, const char *what);

/* races.c */

void clock_merge(vector_clock *to, const vector_clock *from);
void races_note_queued(CUstream stream, work *w);

/* The host has waited for that. */
void races_note_wait(const vector_clock *awaited);

/* Runs the stream's next work. */
CUresult races_run(CUstream stream, work *w);

#endif
