/* The order of a device's work.
 *
 * Each scope's work goes to one stream. Before a stream reads a buffer it follows the stream that
 * wrote it, and before it writes one, all that have used it. Nothing else is ordered, except by a
 * barrier: work that follows all earlier work, and that all later work follows. On a device whose
 * backend lacks TN_BACKEND_OVERLAPS all work is a barrier. */
#ifndef TENON_CORE_DEVICE_ORDER_H
#define TENON_CORE_DEVICE_ORDER_H

#include "core/base/scope.h"

struct device;

/* So many streams have a bit in a set of streams. On any others, all work is a barrier. */
enum { NUMBERED_STREAMS = 64 };

/* Times are by the device's clock, which ticks whenever work has been queued. */
typedef struct work_stream {
    struct work_stream *next;
    void *handle; /* the backend's */
    uint64_t bit;
    int loans, waiters;
    os_condition no_waiters; /* of a lent one: its last waiter has gone */
    bool is_shared;          /* the program may queue work of its own on it */
    _Atomic(void *) tenant;  /* of one of our own: the scope that took it last */
    uint64_t last_work, last_barrier;
    uint64_t done;                       /* up to when its work is known to be done */
    uint64_t followed[NUMBERED_STREAMS]; /* and up to when it follows each other's */
} work_stream;

/* What has been queued on some device memory. It starts zeroed, and is under the device's lock. */
typedef struct buffer_use {
    uint64_t writer, streams; /* that of the last write; and that with those of the reads since */
    uint64_t written, used;   /* when the last write was queued, and the last use */

    /* Where the program knows of the memory: its addresses, which another storage may have too, and
     * the streams on which the program may be using it. */
    uintptr_t start, end;
    uint64_t watchers;
} buffer_use;

/* Work that is about to be queued. The caller sets the first five members. */
typedef struct stream_work {
    const void *context;                                   /* without `use_at`, an array of uses */
    buffer_use *(*use_at)(const void *context, int index); /* may give NULL */
    int reads, count;                                      /* those after the reads are writes */
    bool is_barrier; /* set only before work_end, it makes all later work follow */
    struct device *device;
    work_stream *stream;
    void *handle;
    uint64_t queued; /* when it ended */
} stream_work;

/* Finds the scope's stream, and makes it follow what the work must. If that succeeds, whoever
 * queues anything calls work_end afterwards, even if the scope has failed by then. */
tn_status work_begin(tn_scope *s, struct device *d, stream_work *work);
void work_end(struct device *d, stream_work *work);

/* Orders a use for which there is nothing to queue. */
tn_status work_touch(tn_scope *s, struct device *d, buffer_use *use, bool writes);

/* With the device's lock held: up to when `other` may hold work that a use must follow. */
uint64_t use_due(const buffer_use *use, bool writes, const work_stream *other);

/* With the lock held: whether one stream other than `own` has the memory to itself, and may still
 * be using it. Taking that would tie two streams together that have nothing else in common. */
bool use_is_elsewhere(const struct device *d, const buffer_use *use, const work_stream *own);

#endif
