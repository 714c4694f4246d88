/* A plan's replay, as a CUDA graph that is captured from a stream of its own.
 *
 * While a stream of the primary context is captured, a device-wide wait in any other thread fails,
 * and the driver may crash. A stream of a green context is out of such a wait's reach. The primary
 * context stays current, and the graph runs on ordinary streams. */
#include "backends/cuda/cuda.h"

typedef struct graph {
    CUgraphExec executable;
    CUdeviceptr faults; /* taken over from the stream that it was captured in */
} graph;

static CUresult make_green_context(cuda_device *d) {
    CUdevResource multiprocessors = {0};
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUresult code = cuda.cuDeviceGetDevResource(d->id, &multiprocessors, CU_DEV_RESOURCE_TYPE_SM);
    if (!code) code = cuda.cuDevResourceGenerateDesc(&description, &multiprocessors, 1);
    if (!code)
        code = cuda.cuGreenCtxCreate(&green, description, d->id, CU_GREEN_CTX_DEFAULT_STREAM);
    if (!code) d->green = green;
    return code;
}

/* CUDA_ERROR_NOT_SUPPORTED where a capture is neither safe nor asked for. */
static CUresult make_stream(cuda_device *d, CUstream *stream) {
    if (cuda_has_green_contexts && !d->green && make_green_context(d) == CUDA_ERROR_OUT_OF_MEMORY)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (d->green) return cuda.cuGreenCtxStreamCreate(stream, d->green, CU_STREAM_NON_BLOCKING, 0);
    return cuda_options.graphs_anyway ? cuda.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING)
                                      : CUDA_ERROR_NOT_SUPPORTED;
}

/* In the relaxed mode, this thread and others may allocate and use other streams meanwhile. */
static CUresult begin_capture(int device, CUstream *stream) {
    CUresult code = cuda_enter(device);
    if (code) return code;
    if (!(code = make_stream(&cuda_devices[device], stream))) {
        code = cuda_open_stream(device, *stream, STREAM_CAPTURE);
        if (!code) code = cuda.cuStreamBeginCapture_v2(*stream, CU_STREAM_CAPTURE_MODE_RELAXED);
        if (code) cuda_close_stream(device, *stream);
        if (code) cuda.cuStreamDestroy_v2(*stream);
    }
    cuda_leave();
    return code;
}

tn_status cuda_replay_begin(tn_scope *s, int device, void **stream) {
    cuda_device *d = &cuda_devices[device];
    if (!cuda_options.graphs) return tn_fail(s, TN_ERROR_UNSUPPORTED, "cuda.graphs is 0");
    if (atomic_exchange(&d->is_capturing, true))
        return tn_fail(s, TN_ERROR_STATE, "another run is being captured");
    CUstream fresh = NULL;
    CUresult code = begin_capture(device, &fresh);
    *stream = fresh;
    if (code) d->is_capturing = false;
    if (code != CUDA_ERROR_NOT_SUPPORTED)
        return cuda_check(s, device, "starting to capture a graph", code);
    return tn_fail(s, TN_ERROR_UNSUPPORTED,
                   "the driver gives no green context (CUDA 12.5), so a capture could crash a "
                   "thread that waits for the device; if none does, set cuda.graphs=1");
}

/* Clearing it is captured too. */
tn_status cuda_replay_record(tn_scope *s, int device, void *stream, size_t bytes, void **record) {
    cuda_stream *state = cuda_find_stream(device, stream);
    CUresult code = CUDA_SUCCESS;
    ENTER(s, device);
    if (!state->faults) {
        CUdeviceptr fresh = 0;
        state->lets_next_start = false;
        code = cuda.cuMemAlloc_v2(&fresh, bytes);
        if (!code) code = cuda.cuMemsetD8Async(state->faults = fresh, 0, bytes, stream);
    }
    *record = pointer_to(state->faults);
    return cuda_finish(s, device, "capturing a graph", code);
}

tn_status cuda_replay_end(tn_scope *s, int device, void *stream, void **replay) {
    ENTER(s, device);
    CUgraph captured = NULL;
    CUresult code = cuda.cuStreamEndCapture(stream, &captured);
    graph *g = !code && tn_scope_status(s) == TN_OK ? tn_alloc(s, 1, sizeof *g) : NULL;
    if (g) code = cuda.cuGraphInstantiateWithFlags(&g->executable, captured, 0);
    if (g && !code) {
        cuda_stream *state = cuda_find_stream(device, stream);
        g->faults = state->faults;
        state->faults = 0;
        *replay = g;
    } else {
        tn_free(g);
    }
    if ((code || tn_scope_status(s) == TN_ERROR_DEVICE) && code != CUDA_ERROR_OUT_OF_MEMORY &&
        cuda_find_stream(device, stream)->has_early_start)
        cuda_devices[device].refuses_early_starts = true;
    if (captured) cuda.cuGraphDestroy(captured);
    cuda_close_stream(device, stream);
    cuda.cuStreamDestroy_v2(stream);
    cuda_devices[device].is_capturing = false;
    cuda_finish(s, device, "capturing a graph", code);
    return tn_scope_status(s);
}

tn_status cuda_replay_run(tn_scope *s, int device, void *stream, void *replay) {
    const graph *g = replay;
    cuda_stream *state = cuda_start_work(s, device, stream);
    if (!state) return tn_scope_status(s);
    tn_status status = cuda_finish_work(s, device, state, "queueing a graph",
                                        cuda.cuGraphLaunch(g->executable, stream));
    return status == TN_OK && g->faults
               ? gpu_forward_fault(s, device, stream, pointer_to(g->faults))
               : status;
}

void cuda_replay_free(int device, void *replay) {
    graph *g = replay;
    if (!cuda_enter(device)) {
        cuda.cuGraphExecDestroy(g->executable);
        if (g->faults) cuda.cuMemFree_v2(g->faults);
        cuda_leave();
    }
    tn_free(g);
}
