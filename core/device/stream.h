/* A device's list of streams. All of this is called with the device's lock held. */
#ifndef TENON_CORE_DEVICE_STREAM_H
#define TENON_CORE_DEVICE_STREAM_H

#include "core/device/device.h"

/* What a scope holds of a stream that the program has lent. */
typedef struct stream_loan {
    object object;
    device *device;
    work_stream *stream;
} stream_loan;

static inline bool stream_is_idle(const work_stream *of) { return of->last_work <= of->done; }

void stream_link(device *d, work_stream *fresh);
work_stream *stream_lent_to(const tn_scope *s, const device *d);

/* Waits for what the stream holds now, without the lock meanwhile. */
void stream_finish(tn_scope *s, device *d, work_stream *stream);

#endif
