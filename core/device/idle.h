/* Those who keep memory between uses, such as plans, so that it can be asked back. */
#ifndef TENON_CORE_DEVICE_IDLE_H
#define TENON_CORE_DEVICE_IDLE_H

#include "core/device/device.h"

typedef enum idle_part {
    IDLE_BUFFERS, /* for an allocation that lacks room, perhaps inside a kernel */
    IDLE_ALL
} idle_part;

typedef struct idle_holder {
    /* Gives up what it has on the device and is not using. Any thread may call it. */
    void (*release)(struct idle_holder *self, device *d, idle_part part);

    struct idle_holder *previous, *next;
    int visitors;             /* threads that are in `release`, */
    int64_t visitors_process; /* which a child after fork does not have */
} idle_holder;

void idle_add(idle_holder *holder);

/* Waits until no thread is in its `release`. */
void idle_remove(idle_holder *holder);

void idle_release(device *d, idle_part part);

#endif
