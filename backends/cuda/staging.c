/* Copies through pinned memory. The device reads and writes that by itself, so an upload need not
 * wait for earlier work, and the host copies one piece while the next is on its way. */
#include <string.h>

#include "backends/cuda/cuda.h"

enum { PIECE_ALIGNMENT = 256 };

/* So that the device starts on an input while the host still copies the rest. */
enum { UPLOAD_PIECE = 256 << 10 };

static size_t min_size(size_t a, size_t b) { return a < b ? a : b; }

static CUresult allocate_slot(struct slot *slot) {
    CUresult code = CUDA_SUCCESS;
    if (!slot->done && (code = cuda.cuEventCreate(&slot->done, CU_EVENT_DISABLE_TIMING)))
        slot->done = NULL;
    if (!code && !slot->memory && (code = cuda.cuMemHostAlloc(&slot->memory, SLOT_BYTES, 0)))
        slot->memory = NULL;
    return code;
}

/* Uploads share a slot until it is full, and the host waits only when it has come full circle. */
static CUresult upload_piece(cuda_stream *state, CUdeviceptr to, const char *host, size_t bytes) {
    staging *ring = &state->uploads;
    if (ring->used + bytes > SLOT_BYTES) {
        ring->current = (ring->current + 1) % STAGING_SLOTS;
        ring->used = 0;
    }
    struct slot *slot = &ring->slots[ring->current];
    CUresult code = allocate_slot(slot);
    if (!code && ring->used == 0) code = cuda.cuEventSynchronize(slot->done);
    if (code) return code;
    char *piece = memcpy((char *)slot->memory + ring->used, host, bytes);
    ring->used += (bytes + PIECE_ALIGNMENT - 1) / PIECE_ALIGNMENT * PIECE_ALIGNMENT;
    code = cuda.cuMemcpyHtoDAsync_v2(to, piece, bytes, state->handle);
    return code ? code : cuda.cuEventRecord(slot->done, state->handle);
}

CUresult cuda_stage_upload(cuda_stream *state, CUdeviceptr to, const char *host, size_t bytes) {
    CUresult code = CUDA_SUCCESS;
    tn_mutex_lock(&state->uploads.lock);
    for (size_t at = 0; at < bytes && !code; at += UPLOAD_PIECE)
        code = upload_piece(state, to + at, host + at, min_size(bytes - at, UPLOAD_PIECE));
    tn_mutex_unlock(&state->uploads.lock);
    return code;
}

static struct slot *slot_for(cuda_stream *state, size_t at) {
    return &state->downloads.slots[at / SLOT_BYTES % STAGING_SLOTS];
}

CUresult cuda_stage_download(cuda_stream *state, char *host, CUdeviceptr from, size_t bytes) {
    CUresult code = CUDA_SUCCESS;
    tn_mutex_lock(&state->downloads.lock);
    for (size_t asked = 0, taken = 0; taken < bytes && !code;) {
        if (asked < bytes && asked - taken < (size_t)STAGING_SLOTS * SLOT_BYTES) {
            struct slot *slot = slot_for(state, asked);
            size_t piece = min_size(bytes - asked, SLOT_BYTES);
            code = allocate_slot(slot);
            if (!code)
                code = cuda.cuMemcpyDtoHAsync_v2(slot->memory, from + asked, piece, state->handle);
            if (!code) code = cuda.cuEventRecord(slot->done, state->handle);
            asked += SLOT_BYTES;
        } else {
            struct slot *slot = slot_for(state, taken);
            code = cuda.cuEventSynchronize(slot->done);
            if (!code) memcpy(host + taken, slot->memory, min_size(bytes - taken, SLOT_BYTES));
            taken += SLOT_BYTES;
        }
    }
    tn_mutex_unlock(&state->downloads.lock);
    return code;
}
