/* Buffers and streams. */
#include <stdio.h>

#include "backends/cuda/cuda.h"

enum { DLPACK_CUDA = 2 };

static int count_devices(void) { return cuda_device_count; }

static void describe(int device, char *text, size_t capacity, uint64_t *memory_bytes) {
    const cuda_device *d = &cuda_devices[device];
    snprintf(text, capacity, "%s, compute capability %d.%d, %d multiprocessors%s", d->name,
             d->capability.major, d->capability.minor, d->multiprocessors,
             d->target.number ? "" : ", too old for the toolkit");
    *memory_bytes = d->memory_bytes;
}

static tn_status allocate(tn_scope *s, int device, size_t bytes, void **buffer) {
    CUdeviceptr address = 0;
    CUresult code = CUDA_ERROR_OUT_OF_MEMORY;
    if (bytes <= cuda_devices[device].memory_bytes) {
        ENTER(s, device);
        code = cuda.cuMemAlloc_v2(&address, bytes);
        cuda_leave();
    }
    *buffer = pointer_to(address);
    if (code != CUDA_ERROR_OUT_OF_MEMORY) return cuda_check(s, device, "allocating", code);
    tn_fail(s, TN_ERROR_MEMORY, "out of memory on cuda:%d: cannot allocate %zu bytes of its %zu",
            device, bytes, cuda_devices[device].memory_bytes);
    return TN_ERROR_MEMORY;
}

static void release(int device, void *buffer) {
    if (cuda_enter(device)) return;
    cuda.cuMemFree_v2(address_of(buffer, 0));
    cuda_leave();
}

static tn_status upload(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                        const void *host, size_t bytes) {
    cuda_stream *state = cuda_start_work(s, device, stream);
    if (!state) return tn_scope_status(s);
    return cuda_finish_work(s, device, state, "an upload",
                            cuda_stage_upload(state, address_of(buffer, offset), host, bytes));
}

/* It has finished when it returns, so it leaves no work to follow. */
static tn_status download(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                          void *host, size_t bytes) {
    cuda_stream *state = cuda_start_work(s, device, stream);
    if (!state) return tn_scope_status(s);
    return cuda_finish(s, device, "a download",
                       cuda_stage_download(state, host, address_of(buffer, offset), bytes));
}

/* The context is current for this. */
static tn_status adopt(tn_scope *s, int device, CUstream stream, stream_kind kind) {
    if (!cuda_devices[device].target.number) {
        char reason[256];
        cuda_explain_old_device(&cuda_devices[device], reason, sizeof reason);
        return tn_fail(s, TN_ERROR_DEVICE, "cuda:%d: %s", device, reason);
    }
    return cuda_check(s, device, "taking a stream", cuda_open_stream(device, stream, kind));
}

/* It does not wait for the default stream, where other libraries put their work. */
static tn_status stream_new(tn_scope *s, int device, void **stream) {
    ENTER(s, device);
    CUstream fresh = NULL;
    tn_status status = cuda_check(s, device, "making a stream",
                                  cuda.cuStreamCreate(&fresh, CU_STREAM_NON_BLOCKING));
    if (status == TN_OK && (status = adopt(s, device, fresh, STREAM_OWNED)) != TN_OK)
        cuda.cuStreamDestroy_v2(fresh);
    cuda_leave();
    *stream = fresh;
    return status;
}

/* Makes `follower`, or without one the host, wait for an event. */
static CUresult await(const cuda_stream *follower, CUevent event) {
    return follower ? cuda.cuStreamWaitEvent(follower->handle, event, 0)
                    : cuda.cuEventSynchronize(event);
}

/* The same for all the work in a stream, the program's own included. While the program captures the
 * stream, recording an event would invalidate the capture or join us to it, so only our own work is
 * waited for.
 *
 * A capture may begin at any moment. An event that falls into one is harmless until it is waited
 * for, and once that capture is over the wait only fails. A destroyed event lasts until the work
 * that waits for it has started. */
static CUresult await_stream(const cuda_stream *follower, const cuda_stream *state) {
    CUresult code = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CUevent end;
    if (!cuda_is_captured(state->handle) &&
        !(code = cuda.cuEventCreate(&end, CU_EVENT_DISABLE_TIMING))) {
        code = cuda.cuEventRecord(end, state->handle);
        if (!code && cuda_is_captured(state->handle)) code = CUDA_ERROR_CAPTURED_EVENT;
        if (!code) code = await(follower, end);
        cuda.cuEventDestroy_v2(end);
    }
    return code && state->last_work ? await(follower, state->last_work) : code;
}

static tn_status stream_wait(tn_scope *s, int device, void *stream) {
    ENTER(s, device);
    const cuda_stream *state = cuda_find_stream(device, stream);
    bool is_ours_alone = state->kind == STREAM_OWNED && !cuda_is_captured(stream);
    return cuda_finish(s, device, "queued work",
                       is_ours_alone ? cuda.cuStreamSynchronize(stream)
                                     : await_stream(NULL, state));
}

static void stream_return(int device, void *stream) {
    if (cuda_enter(device)) return;
    cuda_close_stream(device, stream);
    cuda_leave();
}

static void stream_free(int device, void *stream) {
    stream_return(device, stream);
    if (cuda_enter(device)) return;
    cuda.cuStreamDestroy_v2(stream);
    cuda_leave();
}

static tn_status stream_order(tn_scope *s, int device, void *stream, void *earlier) {
    const cuda_stream *state = cuda_start_work(s, device, stream);
    if (!state) return tn_scope_status(s);
    return cuda_finish(s, device, "ordering two streams",
                       await_stream(state, cuda_find_stream(device, earlier)));
}

static tn_status stream_borrow(tn_scope *s, int device, void *stream) {
    if ((uintptr_t)stream == PER_THREAD_STREAM)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "cudaStreamPerThread is another stream in each thread; create one instead");
    ENTER(s, device);
    CUcontext context = NULL;
    tn_status status =
        cuda.cuStreamGetCtx(stream, &context) || context != cuda_devices[device].context
            ? tn_fail(s, TN_ERROR_ARGUMENT,
                      "the stream is not of the primary context of cuda:%d, which is the one that "
                      "the CUDA runtime uses",
                      device)
            : adopt(s, device, stream, STREAM_BORROWED);
    cuda_leave();
    return status;
}

static tn_status check_buffer(tn_scope *s, int device, void *buffer, size_t bytes) {
    CUdeviceptr address = address_of(buffer, 0), start = 0;
    unsigned kind = 0;
    int owner = -1;
    size_t size = 0;
    ENTER(s, device);
#define ASK(variable, what)                                                                        \
    cuda.cuPointerGetAttribute(&(variable), CU_POINTER_ATTRIBUTE_##what, address)
    bool is_known = !ASK(kind, MEMORY_TYPE) && kind == CU_MEMORYTYPE_DEVICE &&
                    !ASK(owner, DEVICE_ORDINAL) && !ASK(start, RANGE_START_ADDR) &&
                    !ASK(size, RANGE_SIZE);
    cuda_leave();
    if (!is_known) return tn_fail(s, TN_ERROR_ARGUMENT, "the buffer is not in a GPU's memory");
    if (owner != device)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the buffer is on cuda:%d, not cuda:%d", owner,
                       device);
    if (bytes > start + size - address)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the tensor needs %zu bytes, the buffer has %llu",
                       bytes, start + size - address);
    return TN_OK;
}

static tn_status copy_from_peer(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                                int peer, void *peer_buffer, size_t peer_offset, size_t bytes) {
    cuda_stream *state = cuda_start_work(s, device, stream);
    if (!state) return tn_scope_status(s);
    return cuda_finish_work(s, device, state, "a copy between devices",
                            cuda.cuMemcpyPeerAsync(address_of(buffer, offset),
                                                   cuda_devices[device].context,
                                                   address_of(peer_buffer, peer_offset),
                                                   cuda_devices[peer].context, bytes, stream));
}

const tn_device_ops cuda_device_ops = {
    .size = sizeof(tn_device_ops),
    .count = count_devices,
    .allocate = allocate,
    .free = release,
    .upload = upload,
    .download = download,
    .stream_new = stream_new,
    .stream_wait = stream_wait,
    .stream_free = stream_free,
    .describe = describe,
    .stream_order = stream_order,
    .stream_borrow = stream_borrow,
    .stream_return = stream_return,
    .check_buffer = check_buffer,
    .copy_from_peer = copy_from_peer,
    .replay_begin = cuda_replay_begin,
    .replay_end = cuda_replay_end,
    .replay_run = cuda_replay_run,
    .replay_free = cuda_replay_free,
    .dlpack_type = DLPACK_CUDA,
    .buffers_are_addresses = true,
};
