/* Streams and events. A stream does no work until something waits for it, and then only as
 * much as is waited for, so whatever lacks a wait gets stale data every time. */
#include "tests/cuda/emulator/streams.h"

#include <stdlib.h>

/* A point in a stream. */
typedef struct marker {
    CUstream stream;
    long count;
} marker;

struct CUevent_object {
    object head;
    marker last;
    vector_clock clock;
    CUgraph capture; /* if it was last recorded in one, which is then that of `last.stream` */
};

CUstream live_streams;

CUstream stream_new(CUcontext context) {
    CUstream fresh = object_new(sizeof *fresh, "stream", context);
    fresh->next = live_streams;
    return live_streams = fresh;
}

static void append(queue *q, work *w) {
    *(q->first ? &q->last->next : &q->first) = w;
    q->last = w;
}

static CUresult run_until(marker end) {
    CUstream s = end.stream;
    if (!s) return CUDA_SUCCESS;
    CUcontext context = s->head.context;
    while (s->done < end.count) {
        work *w = s->pending.first;
        s->pending.first = w->next;
        s->done++;
        if (!context->error) context->error = races_run(s, w);
        free(w);
    }
    return context->error;
}

CUresult resolve(CUstream *stream) {
    CUcontext context;
    TRY(current_context(&context));
    if ((uintptr_t)*stream <= LEGACY_STREAM) {
        if (!context->default_stream) context->default_stream = stream_new(context);
        *stream = context->default_stream;
    }
    REQUIRE(object_is(*stream, "stream") && (*stream)->head.context == context,
            CUDA_ERROR_INVALID_HANDLE, "the stream is destroyed, or not of the current context");
    return CUDA_SUCCESS;
}

CUresult resolve_live(CUstream *stream, const char *what) {
    TRY(resolve(stream));
    return (*stream)->capture ? spoil(*stream, what) : CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, work *w) {
    CUresult code = resolve(&stream);
    if (code) {
        free(w);
        return code;
    }
    append(stream->capture ? &stream->capture->nodes : &stream->pending, w);
    if (stream->capture) return CUDA_SUCCESS;
    stream->queued++;
    races_note_queued(stream, w);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    REQUIRE(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE,
            "only non-blocking streams are emulated");
    *stream = stream_new(context);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    LOCKED;
    TRY(resolve_live(&stream, "waiting for the stream"));
    TRY(check_unsafe_call("waiting for a stream"));
    races_note_wait(&stream->clock);
    return run_until((marker){stream, stream->queued});
}

/* The first asking finds queued work unfinished, and lets it be done. */
CUresult cuStreamQuery(CUstream stream) {
    LOCKED;
    TRY(resolve(&stream));
    bool is_busy = stream->done < stream->queued;
    TRY(cuStreamSynchronize(stream));
    return is_busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

/* No capture mode excuses this. But a capture in a green context is none of its business. */
CUresult cuCtxSynchronize(void) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    for (CUstream s = live_streams; s; s = s->next)
        if (s->head.context == context && s->capture && !s->green)
            return spoil(s, "waiting for the whole device");
    for (CUstream s = live_streams; s; s = s->next)
        if (s->head.context == context) {
            races_note_wait(&s->clock);
            TRY(run_until((marker){s, s->queued}));
        }
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    LOCKED;
    REQUIRE((uintptr_t)stream > LEGACY_STREAM, CUDA_ERROR_INVALID_HANDLE,
            "the default stream is destroyed");
    TRY(resolve_live(&stream, "destroying the stream"));
    run_until((marker){stream, stream->queued});
    stream->head.kind = NULL;
    CUstream *link = &live_streams;
    while (*link != stream) link = &(*link)->next;
    *link = stream->next;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    LOCKED;
    if ((uintptr_t)stream <= PER_THREAD_STREAM) return current_context(context);
    REQUIRE(object_is(stream, "stream"), CUDA_ERROR_INVALID_HANDLE, "the stream is destroyed");
    *context = stream->head.context;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    REQUIRE(flags == CU_EVENT_DISABLE_TIMING, CUDA_ERROR_INVALID_VALUE, "timing is not emulated");
    *event = object_new(sizeof **event, "event", context);
    return CUDA_SUCCESS;
}

static CUresult check_event(CUevent event) {
    REQUIRE(object_is(event, "event"), CUDA_ERROR_INVALID_HANDLE, "the event is destroyed");
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    LOCKED;
    TRY(check_event(event));
    event->head.kind = NULL;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    LOCKED;
    TRY(check_event(event));
    TRY(resolve(&stream));
    REQUIRE(event->head.context == stream->head.context, CUDA_ERROR_INVALID_HANDLE,
            "the event and the stream are of different contexts");
    event->last = (marker){stream, stream->queued};
    event->clock = stream->clock;
    event->capture = stream->capture;
    return CUDA_SUCCESS;
}

/* An event that was recorded in a capture stands for no work. Another stream that waits for it
 * would join the capture, which is not emulated. */
static CUresult check_awaited(CUevent event) {
    TRY(check_event(event));
    if (!event->capture) return CUDA_SUCCESS;
    return event->last.stream->capture == event->capture
               ? spoil(event->last.stream, "waiting for a captured event")
               : CUDA_ERROR_CAPTURED_EVENT;
}

CUresult cuEventSynchronize(CUevent event) {
    LOCKED;
    TRY(check_awaited(event));
    TRY(check_unsafe_call("waiting for an event"));
    races_note_wait(&event->clock);
    return run_until(event->last);
}

typedef struct waiting {
    work work;
    marker awaited;
} waiting;

static CUresult run_waiting(CUcontext context, work *self) {
    (void)context;
    return run_until(((waiting *)self)->awaited);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    LOCKED;
    TRY(check_awaited(event));
    TRY(resolve_live(&stream, "waiting for work outside the graph"));
    REQUIRE(!flags, CUDA_ERROR_INVALID_VALUE, "a wait's flags are not emulated");
    clock_merge(&stream->clock, &event->clock);
    waiting *w = take(sizeof *w);
    *w = (waiting){{.run = run_waiting}, event->last};
    return enqueue(stream, &w->work);
}
