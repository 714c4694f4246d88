/* Streams: each device's own, and those that the program lends. order.h has their order. */
#include "core/device/stream.h"

enum { MOST_OWN_STREAMS = 16 };

/* A serialised backend's lock comes first, since its kernels allocate while they have it. */
void device_lock(device *d) {
    backend_enter(d->owner);
    os_mutex_lock(&d->lock);
}

void device_unlock(device *d) {
    os_mutex_unlock(&d->lock);
    backend_leave(d->owner);
}

/* The first bit is for the device's first own stream, whenever that comes. */
void stream_link(device *d, work_stream *fresh) {
    uint64_t taken = fresh != &d->own_stream;
    work_stream **link = &d->streams;
    for (; *link; link = &(*link)->next) taken |= (*link)->bit;
    fresh->bit = ~taken & (taken + 1);
    os_condition_init(&fresh->no_waiters);
    *link = fresh;
}

static work_stream *add_own_stream(tn_scope *s, device *d) {
    work_stream *fresh = d->own_stream.loans ? tn_alloc(s, 1, sizeof *fresh) : &d->own_stream;
    tn_status status = fresh ? d->owner->device_ops.stream_new(s, d->index, &fresh->handle) : TN_OK;
    if (!fresh || status != TN_OK) {
        backend_result(s, d->owner, status);
        if (fresh != &d->own_stream) tn_free(fresh);
        return NULL;
    }
    fresh->loans = 1;
    stream_link(d, fresh);
    return fresh;
}

/* A scope keeps its stream until another takes that, which it does only if the stream is idle. Any
 * choice is correct; this one keeps busy scopes apart. Once the program has been given our first
 * stream, it relies on that carrying all the work that it has lent no stream for. */
static work_stream *own_stream(tn_scope *s, device *d) {
    if (d->own_stream.loans && (d->own_stream.is_shared || !device_overlaps(d)))
        return &d->own_stream;
    work_stream *last = NULL, *vacant = NULL, *idle = NULL, *quietest = NULL;
    int count = 0;
    for (work_stream *each = d->streams; each; each = each->next) {
        const void *tenant = each->tenant;
        if (each->is_shared) continue;
        count++;
        if (&each->tenant == s->tenancy) last = each;
        if (last == each && tenant && (tenant == s || tenant == s->parent)) return each;
        if (!vacant && !tenant) vacant = each;
        if (!idle && stream_is_idle(each)) idle = each;
        if (!quietest || each->last_work < quietest->last_work) quietest = each;
    }
    work_stream *chosen = vacant ? vacant : idle;
    if (!chosen && count == MOST_OWN_STREAMS) chosen = last ? last : quietest;
    if (!chosen && !(chosen = add_own_stream(s, d))) return NULL;
    scope_vacate_stream(s);
    s->tenancy = &chosen->tenant;
    chosen->tenant = s;
    chosen->last_work = ++d->clock;
    return chosen;
}

work_stream *stream_lent_to(const tn_scope *s, const device *d) {
    const stream_loan *held = s->settings.stream;
    return held && held->device == d ? held->stream : NULL;
}

work_stream *device_choose_stream(tn_scope *s, device *d) {
    if (s->activity.work && s->activity.work->device == d) return s->activity.work->stream;
    work_stream *lent = stream_lent_to(s, d);
    return lent ? lent : own_stream(s, d);
}

void stream_finish(tn_scope *s, device *d, work_stream *stream) {
    uint64_t now = d->clock;
    stream->waiters++;
    os_mutex_unlock(&d->lock);
    backend_result(s, d->owner, d->owner->device_ops.stream_wait(s, d->index, stream->handle));
    os_mutex_lock(&d->lock);
    if (stream->done < now) stream->done = now;
    if (--stream->waiters == 0) os_condition_broadcast(&stream->no_waiters);
}

void device_mark_shared_streams_busy(device *d, buffer_use *use) {
    if (!d->owner || device_is_inherited(d)) return;
    os_mutex_lock(&d->lock);
    for (work_stream *each = d->streams; each; each = each->next) {
        if (!each->is_shared || (device_overlaps(d) && each->bit & ~use->watchers)) continue;
        use->used = each->last_work = ++d->clock;
        use->streams |= each->bit;
        if (!each->bit) each->last_barrier = d->clock;
    }
    use->watchers = use->start = use->end = 0;
    os_mutex_unlock(&d->lock);
}

tn_status device_refuse_inherited(tn_scope *s, const device *d) {
    if (!device_is_inherited(d)) return TN_OK;
    return tn_fail(s, TN_ERROR_DEVICE, "%s cannot be used in a child after fork", d->name);
}

/* It waits in a failed scope too: the caller may be about to free what the work uses. What is due
 * is settled first, or a busy device would keep the caller waiting for later work too. */
tn_status device_wait_for(tn_scope *s, device *d, const buffer_use *use) {
    if (!d->owner || device_is_inherited(d)) return tn_scope_status(s);
    uint64_t due[NUMBERED_STREAMS] = {0};
    if (!device_overlaps(d)) use = NULL;
    device_lock(d);
    for (const work_stream *each = d->streams; each; each = each->next) {
        bool is_ours = each == &d->own_stream && (each->is_shared || !device_overlaps(d));
        uint64_t time = use                                       ? use_due(use, true, each)
                        : is_ours || each == stream_lent_to(s, d) ? UINT64_MAX
                                                                  : each->last_work;
        if (each->bit) due[__builtin_ctzll(each->bit)] = time;
    }
    for (work_stream *each = d->streams; each; each = each->next)
        if (each->bit ? due[__builtin_ctzll(each->bit)] > each->done
                      : each == stream_lent_to(s, d) || !stream_is_idle(each))
            stream_finish(s, d, each);
    device_unlock(d);
    return s->status;
}

tn_status device_wait(tn_scope *s, device *d) { return device_wait_for(s, d, NULL); }

void device_wait_quietly(device *d) { device_wait(&scope_without_memory, d); }
