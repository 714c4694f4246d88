/* Copies of bytes to, from and between devices. */
#include "core/device/device.h"

tn_status device_refuse_replay(tn_scope *s, const char *what) {
    return s->activity.stream_capture ? tn_fail(s, TN_ERROR_UNSUPPORTED, "it needs %s", what)
                                      : TN_OK;
}

tn_status device_upload(tn_scope *s, device *d, void *buffer, size_t offset, const void *host,
                        size_t bytes) {
    void *handle;
    if (!bytes || device_stream(s, d, &handle) != TN_OK) return s->status;
    if (device_refuse_replay(s, "an upload") != TN_OK) return s->status;
    d->uploads++;
    backend_enter(d->owner);
    tn_status status =
        d->owner->device_ops.upload(s, d->index, handle, buffer, offset, host, bytes);
    backend_leave(d->owner);
    device_note_work(s, d);
    return backend_result(s, d->owner, status);
}

tn_status device_download(tn_scope *s, device *d, void *buffer, size_t offset, void *host,
                          size_t bytes) {
    void *handle;
    if (!bytes || device_stream(s, d, &handle) != TN_OK) return s->status;
    if (device_refuse_replay(s, "a download") != TN_OK) return s->status;
    d->downloads++;
    backend_enter(d->owner);
    tn_status status =
        d->owner->device_ops.download(s, d->index, handle, buffer, offset, host, bytes);
    backend_leave(d->owner);
    backend_result(s, d->owner, status);
    return device_wait(s, d);
}

/* The peer's streams know nothing of the copy, so it is done before they can touch the source. */
bool device_copy_from_peer(tn_scope *s, device *d, const tn_operand *to, device *peer,
                           const tn_operand *from, size_t bytes) {
    if (!bytes) return true;
    if (d->owner != peer->owner || !d->owner->device_ops.copy_from_peer) return false;
    void *handle;
    if (device_refuse_replay(s, "a copy between devices") != TN_OK ||
        device_wait(s, peer) != TN_OK || device_stream(s, d, &handle) != TN_OK)
        return true;
    backend_enter(d->owner);
    tn_status status =
        d->owner->device_ops.copy_from_peer(s, d->index, handle, to->buffer, to->offset,
                                            peer->index, from->buffer, from->offset, bytes);
    backend_leave(d->owner);
    if (status == TN_ERROR_UNSUPPORTED && s->status == TN_OK) return false;
    backend_result(s, d->owner, status);
    device_wait(s, d);
    return true;
}
