/* Making a stream follow the others where it shares memory with them. */
#include "core/device/device.h"

static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

static buffer_use *use_at(const stream_work *work, int index) {
    return work->use_at ? work->use_at(work->context, index)
                        : ((buffer_use *const *)work->context)[index];
}

uint64_t use_due(const buffer_use *use, bool writes, const work_stream *other) {
    if (other->is_shared && use->watchers & other->bit) return other->last_work;
    if (!((writes ? use->streams : use->writer) & other->bit)) return 0;
    uint64_t time = writes ? use->used : use->written;
    return time < other->last_work ? time : other->last_work;
}

static bool must_follow(const work_stream *own, const work_stream *other, uint64_t due) {
    return other != own && due > other->done &&
           (!other->bit || due > own->followed[__builtin_ctzll(other->bit)]);
}

bool use_is_elsewhere(const device *d, const buffer_use *use, const work_stream *own) {
    for (const work_stream *other = d->streams; other && device_overlaps(d); other = other->next)
        if (use->streams == other->bit) return must_follow(own, other, use_due(use, true, other));
    return false;
}

static uint64_t work_due(const device *d, const stream_work *work, const work_stream *other) {
    uint64_t due = work->is_barrier ? other->last_work : other->last_barrier;
    for (int i = 0; i < work->count && due < other->last_work; i++) {
        const buffer_use *use = use_at(work, i);
        if (use) due = later(due, use_due(use, i >= work->reads, other));
        for (int j = 0; use && use->end && j < EXPOSED_RANGES; j++)
            if (d->exposed[j].start < use->end && use->start < d->exposed[j].end)
                due = later(due, use_due(&d->exposed[j], i >= work->reads, other));
    }
    return due;
}

tn_status work_begin(tn_scope *s, device *d, stream_work *work) {
    if (!d->owner) return TN_OK;
    const tn_device_ops *ops = &d->owner->device_ops;
    if (device_refuse_inherited(s, d) != TN_OK || !ops->stream_new) return s->status;
    work->device = d;
    device_lock(d);
    work_stream *own = work->stream = device_choose_stream(s, d);
    if (own && faults_prepare(s, d) == TN_OK) {
        work->handle = own->handle;
        work->is_barrier |= !own->bit || !device_overlaps(d);
    }
    for (const work_stream *other = d->streams; other && s->status == TN_OK; other = other->next) {
        if (!must_follow(own, other, other->last_work) ||
            !must_follow(own, other, work_due(d, work, other)))
            continue;
        tn_status status = ops->stream_order
                               ? ops->stream_order(s, d->index, own->handle, other->handle)
                               : ops->stream_wait(s, d->index, other->handle);
        if (backend_result(s, d->owner, status) == TN_OK && other->bit)
            own->followed[__builtin_ctzll(other->bit)] = d->clock;
    }
    device_unlock(d);
    return s->status;
}

static void note(buffer_use *use, bool writes, const work_stream *own) {
    if (writes) use->writer = use->streams = own->bit;
    if (writes) use->written = own->last_work;
    use->streams |= own->bit;
    use->used = own->last_work;
}

/* The entry for a use's addresses. What a displaced entry stood for becomes a barrier. */
static buffer_use *exposed_range(device *d, const buffer_use *use) {
    buffer_use *oldest = d->exposed;
    for (buffer_use *range = d->exposed; range < d->exposed + EXPOSED_RANGES; range++) {
        if (range->start == use->start && range->end == use->end) return range;
        if (range->used < oldest->used) oldest = range;
    }
    for (work_stream *each = d->streams; each; each = each->next)
        each->last_barrier = later(each->last_barrier, use_due(oldest, true, each));
    *oldest = (buffer_use){.start = use->start, .end = use->end};
    return oldest;
}

/* The program's next work on memory that it watches from another stream may come after any call
 * there, so all later work follows a use of that. */
void work_end(device *d, stream_work *work) {
    work_stream *own = work->stream;
    if (!own) return;
    uint64_t watchers = 0;
    device_lock(d);
    work->queued = own->last_work = ++d->clock;
    for (int i = 0; i < work->count && device_overlaps(d); i++) {
        buffer_use *use = use_at(work, i);
        if (use) note(use, i >= work->reads, own);
        if (!use || !use->end) continue;
        note(exposed_range(d, use), i >= work->reads, own);
        watchers |= use->watchers |= own->is_shared ? own->bit : d->own_stream.bit;
    }
    if (work->is_barrier) own->last_barrier = d->clock;
    for (const work_stream *other = d->streams; watchers && other; other = other->next)
        if (other != own && other->is_shared && watchers & other->bit) own->last_barrier = d->clock;
    device_unlock(d);
}

tn_status work_touch(tn_scope *s, device *d, buffer_use *use, bool writes) {
    stream_work work = {.context = &use, .reads = !writes, .count = 1};
    if (work_begin(s, d, &work) == TN_OK) work_end(d, &work);
    return s->status;
}
