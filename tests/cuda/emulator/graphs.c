/* Captures, what they forbid meanwhile, green contexts, and the graphs that come of it all. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/streams.h"

/* CUDA's versions, as version_setting gives them. */
enum { FIRST_WITH_GREEN_STREAMS = 125 };

struct CUgraphExec_object {
    object head;
    CUgraph graph;
};

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult spoil(CUstream capturing, const char *what) {
    capturing->capture->is_spoilt = true;
    return break_rule(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s during a capture", what);
}

static bool is_this_threads(CUgraph capture) {
    return pthread_equal(capture->thread, pthread_self());
}

static bool forbids_unsafe_calls(CUgraph capture) {
    if (!capture || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
    if (is_this_threads(capture)) return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult check_unsafe_call(const char *name) {
    for (CUstream s = live_streams; s; s = s->next)
        if (forbids_unsafe_calls(s->capture)) return spoil(s, name);
    return CUDA_SUCCESS;
}

static CUresult check_mode(CUstreamCaptureMode mode) {
    REQUIRE(mode >= CU_STREAM_CAPTURE_MODE_GLOBAL && mode <= CU_STREAM_CAPTURE_MODE_RELAXED,
            CUDA_ERROR_INVALID_VALUE, "%d is no capture mode", mode);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    TRY(check_mode(*mode));
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

bool is_capturing(CUstream stream) { return !resolve(&stream) && stream->capture; }

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    LOCKED;
    TRY(resolve(&stream));
    *status = !stream->capture             ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream->capture->is_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                           : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

/* A capture counts as using its green context from beginning to end. */
static CUresult check_green_is_free(CUgreenCtx green) {
    for (CUstream s = live_streams; green && s; s = s->next)
        REQUIRE(s->green != green || !s->capture || is_this_threads(s->capture),
                CUDA_ERROR_ILLEGAL_STATE, "two threads use one green context at once");
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
    LOCKED;
    REQUIRE((uintptr_t)stream > LEGACY_STREAM, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the default stream cannot be captured");
    TRY(check_mode(mode));
    TRY(resolve(&stream));
    REQUIRE(!stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
    TRY(check_green_is_free(stream->green));
    stream->capture = object_new(sizeof *stream->capture, "graph", stream->head.context);
    stream->capture->mode = mode;
    stream->capture->thread = pthread_self();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    LOCKED;
    TRY(resolve(&stream));
    REQUIRE(stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    *graph = stream->capture->is_spoilt ? NULL : stream->capture;
    stream->capture = NULL;
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

/* Where an older driver would lack the function, this one declines. */
CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type) {
    if (version_setting("DRIVER", "13.0") < FIRST_WITH_GREEN_STREAMS)
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_VALUE,
            "only multiprocessors are emulated");
    memset(resource, 0, sizeof *resource);
    resource->data[0] = (uint64_t)type;
    resource->data[1] = (uint64_t)device;
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *description, CUdevResource *resources,
                                   unsigned count) {
    REQUIRE(count == 1 && resources->data[0] == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_VALUE,
            "only all of a device's multiprocessors are emulated");
    CUcontext context;
    TRY(cuDevicePrimaryCtxRetain(&context, (CUdevice)resources->data[1]));
    *description = object_new(sizeof(object), "resources", context);
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc description, CUdevice device,
                          unsigned flags) {
    LOCKED;
    REQUIRE(object_is(description, "resources") && flags == CU_GREEN_CTX_DEFAULT_STREAM,
            CUDA_ERROR_INVALID_VALUE, "a green context needs resources and a default stream");
    CUcontext context = ((object *)description)->context;
    REQUIRE(context->device == device, CUDA_ERROR_INVALID_VALUE,
            "the resources are another device's");
    TRY(check_unsafe_call("making a context"));
    if (!has_room(context, 4 << 20)) return CUDA_ERROR_OUT_OF_MEMORY;
    *green = object_new(sizeof(object), "green context", context);
    return CUDA_SUCCESS;
}

/* It takes the primary context's kernels and memory, with that context current. */
CUresult cuGreenCtxStreamCreate(CUstream *stream, CUgreenCtx green, unsigned flags, int priority) {
    LOCKED;
    REQUIRE(object_is(green, "green context"), CUDA_ERROR_INVALID_CONTEXT,
            "that is no green context");
    REQUIRE(flags == CU_STREAM_NON_BLOCKING && priority == 0, CUDA_ERROR_INVALID_VALUE,
            "a green context's stream is non-blocking, and priorities are not emulated");
    TRY(check_green_is_free(green));
    *stream = stream_new(((object *)green)->context);
    (*stream)->green = green;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_unsafe_call("instantiating a graph"));
    REQUIRE(object_is(graph, "graph") && !flags, CUDA_ERROR_INVALID_VALUE, "that is no graph");
    *executable = object_new(sizeof **executable, "executable graph", graph->head.context);
    (*executable)->graph = graph;
    graph->borrowers++;
    counts.graphs++;
    return CUDA_SUCCESS;
}

static void release_nodes(CUgraph graph) {
    if (graph->head.kind || graph->borrowers > 0) return;
    for (work *w; (w = graph->nodes.first); free(w)) graph->nodes.first = w->next;
}

static void give_back(CUgraph graph) {
    graph->borrowers--;
    release_nodes(graph);
}

CUresult cuGraphDestroy(CUgraph graph) {
    LOCKED;
    REQUIRE(object_is(graph, "graph"), CUDA_ERROR_INVALID_VALUE, "that is no graph");
    graph->head.kind = NULL;
    release_nodes(graph);
    return CUDA_SUCCESS;
}

static CUresult check_executable(CUgraphExec executable) {
    REQUIRE(object_is(executable, "executable graph"), CUDA_ERROR_INVALID_VALUE,
            "that is no executable graph");
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    LOCKED;
    TRY(check_executable(executable));
    executable->head.kind = NULL;
    give_back(executable->graph);
    return CUDA_SUCCESS;
}

typedef struct graph_launch {
    work work;
    CUgraph graph;
} graph_launch;

static CUresult run_graph(CUcontext context, work *self) {
    CUgraph graph = ((graph_launch *)self)->graph;
    for (work *w = graph->nodes.first; w; w = w->next) TRY(w->run(context, w));
    give_back(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    LOCKED;
    TRY(check_executable(executable));
    TRY(resolve_live(&stream, "launching a graph"));
    graph_launch *w = take(sizeof *w);
    *w = (graph_launch){{.run = run_graph}, executable->graph};
    executable->graph->borrowers++;
    counts.graph_launches++;
    return enqueue(stream, &w->work);
}
