/* Copies of bytes to, from and between devices. */
#include "core/device/device.h"

tn_status device_refuse_replay(tn_scope *s, const char *what) {
    return s->activity.stream_capture ? tn_fail(s, TN_ERROR_UNSUPPORTED, "it needs %s", what)
                                      : TN_OK;
}

tn_status device_upload(tn_scope *s, device *d, buffer_use *use, void *buffer, size_t offset,
                        const void *host, size_t bytes) {
    stream_work work = {.context = &use, .count = 1};
    if (!bytes || device_refuse_replay(s, "an upload") != TN_OK || work_begin(s, d, &work) != TN_OK)
        return s->status;
    d->uploads += use != NULL;
    backend_enter(d->owner);
    tn_status status =
        d->owner->device_ops.upload(s, d->index, work.handle, buffer, offset, host, bytes);
    backend_leave(d->owner);
    work_end(d, &work);
    return backend_result(s, d->owner, status);
}

/* Ends work that only the caller's stream has to finish, and waits for it. */
static tn_status finish_work(tn_scope *s, device *d, stream_work *work) {
    work->is_barrier = false;
    work_end(d, work);
    return device_wait_for(
        s, d, &(buffer_use){.streams = work->stream ? work->stream->bit : 0, .used = UINT64_MAX});
}

tn_status device_download(tn_scope *s, device *d, buffer_use *use, void *buffer, size_t offset,
                          void *host, size_t bytes) {
    stream_work work = {.context = &use, .reads = 1, .count = 1};
    if (!bytes || device_refuse_replay(s, "a download") != TN_OK ||
        work_begin(s, d, &work) != TN_OK)
        return s->status;
    d->downloads += use != NULL;
    backend_enter(d->owner);
    tn_status status =
        d->owner->device_ops.download(s, d->index, work.handle, buffer, offset, host, bytes);
    backend_leave(d->owner);
    backend_result(s, d->owner, status);
    return finish_work(s, d, &work);
}

/* The peer's streams know nothing of the copy, so it is done before they can touch the source. */
bool device_copy_from_peer(tn_scope *s, device *d, buffer_use *use, const tn_operand *to,
                           device *peer, const tn_operand *from, size_t bytes) {
    if (!bytes) return true;
    if (d->owner != peer->owner || !d->owner->device_ops.copy_from_peer) return false;
    stream_work work = {.context = &use, .count = 1};
    if (device_refuse_replay(s, "a copy between devices") != TN_OK ||
        device_wait(s, peer) != TN_OK || work_begin(s, d, &work) != TN_OK)
        return true;
    backend_enter(d->owner);
    tn_status status =
        d->owner->device_ops.copy_from_peer(s, d->index, work.handle, to->buffer, to->offset,
                                            peer->index, from->buffer, from->offset, bytes);
    backend_leave(d->owner);
    if (status == TN_ERROR_UNSUPPORTED && s->status == TN_OK) return false;
    backend_result(s, d->owner, status);
    finish_work(s, d, &work);
    return true;
}
