/* Streams: each device's own, and those that the program lends.
 *
 * Work on a device runs in the order of the calls, whichever streams carry it: before a stream gets
 * work, it is made to follow all that the others have got. So any tensor may be used on any stream,
 * and a freed buffer can be used again at once.
 *
 * A lent stream is the program's between our calls. Other scopes touch it only while it may hold
 * work that they have not followed yet, and none does once its last loan has ended. */
#include "core/device/device.h"

/* What a scope holds of a stream. */
typedef struct loan {
    object object;
    device *device;
    work_stream *stream;
} loan;

static tn_status wait_for(tn_scope *s, device *d, void *handle) {
    backend_enter(d->owner);
    tn_status status = d->owner->device_ops.stream_wait(s, d->index, handle);
    backend_leave(d->owner);
    return backend_result(s, d->owner, status);
}

/* A serialised backend's lock comes first, since its kernels allocate while they have it. */
static void lock(device *d) {
    backend_enter(d->owner);
    os_mutex_lock(&d->lock);
}

static void unlock(device *d) {
    os_mutex_unlock(&d->lock);
    backend_leave(d->owner);
}

/* The functions from here to device_stream are called with the device's lock held. */
static void link_stream(device *d, work_stream *fresh) {
    fresh->next = d->streams;
    d->streams = fresh;
}

static bool is_idle(const work_stream *stream) { return stream->last_work <= stream->done; }

static work_stream *own_stream(tn_scope *s, device *d) {
    if (d->own_stream.loans) return &d->own_stream;
    tn_status status = d->owner->device_ops.stream_new(s, d->index, &d->own_stream.handle);
    if (status != TN_OK) {
        backend_result(s, d->owner, status);
        return NULL;
    }
    d->own_stream.loans = 1;
    link_stream(d, &d->own_stream);
    return &d->own_stream;
}

static work_stream *lent_stream(const tn_scope *s, const device *d) {
    const loan *held = s->settings.stream;
    return held && held->device == d ? held->stream : NULL;
}

static work_stream *stream_of(tn_scope *s, device *d) {
    work_stream *lent = lent_stream(s, d);
    return lent ? lent : own_stream(s, d);
}

static void catch_up(tn_scope *s, device *d, work_stream *own) {
    const tn_device_ops *ops = &d->owner->device_ops;
    for (const work_stream *other = d->streams; other; other = other->next) {
        if (other == own || other->last_work <= own->caught_up || is_idle(other)) continue;
        tn_status status = ops->stream_order
                               ? ops->stream_order(s, d->index, own->handle, other->handle)
                               : ops->stream_wait(s, d->index, other->handle);
        if (backend_result(s, d->owner, status) != TN_OK) return;
    }
    own->caught_up = d->clock;
}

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
        os_condition_init(&found->no_waiters);
        link_stream(d, found);
    }
    if (!found) return NULL;
    found->loans++;
    found->is_shared = true;
    return found;
}

/* Waits for what the stream holds now, without the lock meanwhile. */
static void finish(tn_scope *s, device *d, work_stream *stream) {
    uint64_t now = d->clock;
    stream->waiters++;
    unlock(d);
    wait_for(s, d, stream->handle);
    lock(d);
    if (stream->done < now) stream->done = now;
    if (--stream->waiters == 0 && stream != &d->own_stream)
        os_condition_broadcast(&stream->no_waiters);
}

void device_mark_shared_streams_busy(device *d) {
    if (!d->owner || device_is_inherited(d)) return;
    os_mutex_lock(&d->lock);
    for (work_stream *each = d->streams; each; each = each->next)
        if (each->is_shared) each->last_work = ++d->clock;
    os_mutex_unlock(&d->lock);
}

tn_status device_refuse_inherited(tn_scope *s, const device *d) {
    if (!device_is_inherited(d)) return TN_OK;
    return tn_fail(s, TN_ERROR_DEVICE, "%s cannot be used in a child after fork", d->name);
}

tn_status device_stream(tn_scope *s, device *d, void **handle) {
    *handle = NULL;
    if (!d->owner) return TN_OK;
    if (device_refuse_inherited(s, d) != TN_OK) return s->status;
    if (!d->owner->device_ops.stream_new) return TN_OK;
    lock(d);
    work_stream *own = stream_of(s, d);
    if (own && faults_prepare(s, d) == TN_OK) {
        catch_up(s, d, own);
        *handle = own->handle;
    }
    unlock(d);
    return s->status;
}

void device_note_work(tn_scope *s, device *d) {
    if (!d->owner || !d->owner->device_ops.stream_new) return;
    lock(d);
    stream_of(s, d)->last_work = ++d->clock;
    unlock(d);
}

/* The last loan waits while the stream is still listed, so that others keep following it, and then
 * for the threads that wait for it. Whoever borrows it meanwhile may queue more. */
static void leave(device *d, work_stream *old) {
    lock(d);
    if (old->loans == 1) finish(&scope_without_memory, d, old);
    while (old->loans == 1 && (!is_idle(old) || old->waiters)) {
        if (!is_idle(old)) {
            finish(&scope_without_memory, d, old);
            continue;
        }
        backend_leave(d->owner);
        os_condition_wait(&old->no_waiters, &d->lock);
        os_mutex_unlock(&d->lock);
        lock(d);
    }
    if (--old->loans == 0) {
        work_stream **link = &d->streams;
        while (*link != old) link = &(*link)->next;
        *link = old->next;
        d->owner->device_ops.stream_return(d->index, old->handle);
        os_condition_destroy(&old->no_waiters);
        tn_free(old);
    }
    unlock(d);
}

/* It waits in a failed scope too: the caller may be about to free what the work uses. */
tn_status device_wait(tn_scope *s, device *d) {
    if (!d->owner || device_is_inherited(d)) return tn_scope_status(s);
    lock(d);
    for (work_stream *each = d->streams; each; each = each->next)
        if (each == &d->own_stream || each == lent_stream(s, d) || !is_idle(each))
            finish(s, d, each);
    unlock(d);
    return s->status;
}

void device_wait_quietly(device *d) { device_wait(&scope_without_memory, d); }

static void end_loan(void *self) {
    loan *old = self;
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
    loan *fresh = d ? tn_alloc(s, 1, sizeof *fresh) : NULL;
    if (fresh) {
        lock(d);
        *fresh = (loan){.device = d, .stream = borrow(s, d, handle)};
        unlock(d);
    }
    if (!fresh || !fresh->stream) {
        tn_free(fresh);
        return tn_fail_context(s, "scope_set_stream");
    }
    object_init(&fresh->object, end_loan);
    lock_take(&s->lock);
    loan *old = s->settings.stream;
    s->settings.stream = fresh;
    lock_release(&s->lock);
    object_release(old);
    return TN_OK;
}

tn_status tn_scope_stream(tn_scope *s, void **handle) {
    if (!scope_needs(s, handle, "scope_stream", "the result")) return tn_scope_status(s);
    *handle = NULL;
    device *d = device_with_streams(s, false);
    if (d && device_stream(s, d, handle) == TN_OK) {
        lock(d);
        stream_of(s, d)->is_shared = true;
        unlock(d);
    }
    return tn_fail_context(s, "scope_stream");
}
