/* Lanes: what the backend keeps for each stream that it uses, its own or the program's. */
#include "backends/cuda/cuda.h"

/* The caller holds the device's lanes_lock. */
static lane **link_to(cuda_device *d, CUstream stream) {
    lane **link = &d->lanes;
    while (*link && (*link)->stream != stream) link = &(*link)->next;
    return link;
}

CUresult cuda_open_lane(int device, CUstream stream, lane_kind kind) {
    cuda_device *d = &cuda_devices[device];
    lane *l = tn_alloc(NULL, 1, sizeof *l);
    if (!l) return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult code = kind == LANE_LENT ? cuda.cuEventCreate(&l->last_work, CU_EVENT_DISABLE_TIMING)
                                      : CUDA_SUCCESS;
    if (code) {
        tn_free(l);
        return code;
    }
    l->stream = stream;
    l->kind = kind;
    pthread_mutex_init(&l->uploads.lock, NULL);
    pthread_mutex_init(&l->downloads.lock, NULL);
    pthread_mutex_lock(&d->lanes_lock);
    *link_to(d, stream) = l;
    pthread_mutex_unlock(&d->lanes_lock);
    return CUDA_SUCCESS;
}

lane *cuda_lane(int device, CUstream stream) {
    cuda_device *d = &cuda_devices[device];
    pthread_mutex_lock(&d->lanes_lock);
    lane *found = *link_to(d, stream);
    pthread_mutex_unlock(&d->lanes_lock);
    return found;
}

static void free_staging(staging *ring) {
    for (struct slot *slot = ring->slots; slot < ring->slots + STAGING_SLOTS; slot++) {
        if (slot->done) cuda.cuEventSynchronize(slot->done);
        if (slot->done) cuda.cuEventDestroy_v2(slot->done);
        if (slot->memory) cuda.cuMemFreeHost(slot->memory);
    }
    pthread_mutex_destroy(&ring->lock);
}

void cuda_close_lane(int device, CUstream stream) {
    cuda_device *d = &cuda_devices[device];
    pthread_mutex_lock(&d->lanes_lock);
    lane **link = link_to(d, stream), *l = *link;
    if (l) *link = l->next;
    pthread_mutex_unlock(&d->lanes_lock);
    if (!l) return;
    if (l->last_work) cuda.cuEventDestroy_v2(l->last_work);
    free_staging(&l->uploads);
    free_staging(&l->downloads);
    if (l->workspace) cuda.cuMemFree_v2(l->workspace);
    if (l->faults) cuda.cuMemFree_v2(l->faults);
    tn_free(l);
}

bool cuda_is_captured(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult code = cuda.cuStreamIsCapturing(stream, &status);
    return code ? code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
                : status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Work that went into the program's graph would not be done now, and later on freed memory. */
lane *cuda_start_work(tn_scope *s, int device, CUstream stream) {
    if (cuda_check(s, device, "using the device", cuda_enter(device)) != TN_OK) return NULL;
    lane *l = cuda_lane(device, stream);
    if (l->kind == LANE_CAPTURE || !cuda_is_captured(stream)) return l;
    cuda_leave();
    tn_fail(s, TN_ERROR_STATE,
            "cuda:%d: the program is capturing the scope's stream; end the capture, or give the "
            "scope another stream",
            device);
    return NULL;
}

/* Once the program captures a stream, only an earlier event can tell when our work on it is done.
 */
tn_status cuda_finish_work(tn_scope *s, int device, lane *l, const char *action, CUresult code) {
    CUresult marked = l->last_work ? cuda.cuEventRecord(l->last_work, l->stream) : CUDA_SUCCESS;
    return cuda_finish(s, device, action, code ? code : marked);
}
