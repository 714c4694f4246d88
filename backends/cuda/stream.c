/* The state that the backend keeps for each stream that it uses, its own or the program's. */
#include "backends/cuda/cuda.h"

/* The caller holds the device's streams_lock. */
static cuda_stream **link_to(cuda_device *d, CUstream stream) {
    cuda_stream **link = &d->streams;
    while (*link && (*link)->handle != stream) link = &(*link)->next;
    return link;
}

CUresult cuda_open_stream(int device, CUstream stream, stream_kind kind) {
    cuda_device *d = &cuda_devices[device];
    cuda_stream *state = tn_alloc(NULL, 1, sizeof *state);
    if (!state) return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult code = kind == STREAM_BORROWED
                        ? cuda.cuEventCreate(&state->last_work, CU_EVENT_DISABLE_TIMING)
                        : CUDA_SUCCESS;
    if (code) {
        tn_free(state);
        return code;
    }
    state->handle = stream;
    state->kind = kind;
    state->uploads.lock = (tn_mutex){0};
    state->downloads.lock = (tn_mutex){0};
    tn_mutex_lock(&d->streams_lock);
    *link_to(d, stream) = state;
    tn_mutex_unlock(&d->streams_lock);
    return CUDA_SUCCESS;
}

cuda_stream *cuda_find_stream(int device, CUstream stream) {
    cuda_device *d = &cuda_devices[device];
    tn_mutex_lock(&d->streams_lock);
    cuda_stream *found = *link_to(d, stream);
    tn_mutex_unlock(&d->streams_lock);
    return found;
}

static void free_staging(staging *ring) {
    for (struct slot *slot = ring->slots; slot < ring->slots + STAGING_SLOTS; slot++) {
        if (slot->done) cuda.cuEventSynchronize(slot->done);
        if (slot->done) cuda.cuEventDestroy_v2(slot->done);
        if (slot->memory) cuda.cuMemFreeHost(slot->memory);
    }
}

void cuda_close_stream(int device, CUstream stream) {
    cuda_device *d = &cuda_devices[device];
    tn_mutex_lock(&d->streams_lock);
    cuda_stream **link = link_to(d, stream), *state = *link;
    if (state) *link = state->next;
    tn_mutex_unlock(&d->streams_lock);
    if (!state) return;
    if (state->last_work) cuda.cuEventDestroy_v2(state->last_work);
    free_staging(&state->uploads);
    free_staging(&state->downloads);
    if (state->faults) cuda.cuMemFree_v2(state->faults);
    tn_free(state);
}

bool cuda_is_captured(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult code = cuda.cuStreamIsCapturing(stream, &status);
    return code ? code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
                : status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Work that went into the program's graph would not be done now, and later on freed memory. */
cuda_stream *cuda_start_work(tn_scope *s, int device, CUstream stream) {
    if (cuda_check(s, device, "using the device", cuda_enter(device)) != TN_OK) return NULL;
    cuda_stream *state = cuda_find_stream(device, stream);
    if (state->kind == STREAM_CAPTURE || !cuda_is_captured(stream)) return state;
    cuda_leave();
    tn_fail(s, TN_ERROR_STATE,
            "cuda:%d: the program is capturing the scope's stream; end the capture, or give the "
            "scope another stream",
            device);
    return NULL;
}

/* Once the program captures a stream, only an earlier event can tell when our work on it is done.
 */
tn_status cuda_finish_work(tn_scope *s, int device, cuda_stream *state, const char *action,
                           CUresult code) {
    if (state->kind == STREAM_CAPTURE) state->lets_next_start = false;
    CUresult marked =
        state->last_work ? cuda.cuEventRecord(state->last_work, state->handle) : CUDA_SUCCESS;
    return cuda_finish(s, device, action, code ? code : marked);
}
