/* Lending tenon the program's streams, and giving the program tenon's.
 *
 * A lent stream is the program's between our calls. Other scopes touch it only while it may hold
 * work that they have not followed yet, and none does once its last loan has ended. */
#include "core/device/stream.h"

/* With the device's lock held. */
static work_stream *borrow(tn_scope *s, device *d, void *handle) {
    work_stream *found = d->streams;
    while (found && found->handle != handle) found = found->next;
    if (!found && (found = tn_alloc(s, 1, sizeof *found))) {
        tn_status status = d->owner->device_ops.stream_borrow(s, d->index, handle);
        if (status != TN_OK) {
            backend_result(s, d->owner, status);
            tn_free(found);
            return NULL;
        }
        found->handle = handle;
        stream_link(d, found);
    }
    if (!found) return NULL;
    found->loans++;
    found->is_shared = true;
    return found;
}

/* The last loan waits while the stream is still listed, so that others keep following it, and then
 * for the threads that wait for it. Whoever borrows it meanwhile may queue more. */
static void leave(device *d, work_stream *old) {
    device_lock(d);
    if (old->loans == 1) stream_finish(&scope_without_memory, d, old);
    while (old->loans == 1 && (!stream_is_idle(old) || old->waiters)) {
        if (!stream_is_idle(old)) {
            stream_finish(&scope_without_memory, d, old);
            continue;
        }
        backend_leave(d->owner);
        os_condition_wait(&old->no_waiters, &d->lock);
        os_mutex_unlock(&d->lock);
        device_lock(d);
    }
    if (--old->loans == 0) {
        work_stream **link = &d->streams;
        while (*link != old) link = &(*link)->next;
        *link = old->next;
        d->owner->device_ops.stream_return(d->index, old->handle);
        os_condition_destroy(&old->no_waiters);
        tn_free(old);
    }
    device_unlock(d);
}

static void end_loan(void *self) {
    stream_loan *old = self;
    if (!device_is_inherited(old->device)) leave(old->device, old->stream);
    tn_free(old);
}

/* The scope's device, if it has streams. */
static device *device_with_streams(tn_scope *s, bool borrows) {
    device *d = scope_ok(s) ? scope_device(s) : NULL;
    if (!d) return NULL;
    if (!d->owner || !d->owner->device_ops.stream_new)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "%s has no streams; choose the scope's device first",
                d->info.name);
    else if (borrows && !(d->owner->device_ops.stream_borrow && d->owner->device_ops.stream_return))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "%s cannot use the program's streams", d->name);
    else
        device_refuse_inherited(s, d);
    return s->status == TN_OK ? d : NULL;
}

tn_status tn_scope_set_stream(tn_scope *s, void *handle) {
    if (!scope_ok(s)) return tn_scope_status(s);
    device *d = device_with_streams(s, true);
    stream_loan *fresh = d ? tn_alloc(s, 1, sizeof *fresh) : NULL;
    if (fresh) {
        device_lock(d);
        *fresh = (stream_loan){.device = d, .stream = borrow(s, d, handle)};
        device_unlock(d);
    }
    if (!fresh || !fresh->stream) {
        tn_free(fresh);
        return tn_fail_context(s, "scope_set_stream");
    }
    object_init(&fresh->object, end_loan);
    lock_take(&s->lock);
    stream_loan *old = s->settings.stream;
    s->settings.stream = fresh;
    lock_release(&s->lock);
    object_release(old);
    return TN_OK;
}

tn_status tn_scope_stream(tn_scope *s, void **handle) {
    if (!scope_needs(s, handle, "scope_stream", "the result")) return tn_scope_status(s);
    *handle = NULL;
    device *d = device_with_streams(s, false);
    if (d) {
        device_lock(d);
        if (!stream_lent_to(s, d) && (d->own_stream.loans || device_choose_stream(s, d)))
            d->own_stream.is_shared = true;
        device_unlock(d);
    }
    stream_work next = {.is_barrier = true};
    if (d && scope_ok(s) && work_begin(s, d, &next) == TN_OK) *handle = next.handle;
    return tn_fail_context(s, "scope_stream");
}
