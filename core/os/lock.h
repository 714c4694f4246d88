/* A mutex that is free in a child after fork, whichever of the parent's threads held it. */
#ifndef TENON_CORE_OS_LOCK_H
#define TENON_CORE_OS_LOCK_H

#include "core/os/thread.h"

typedef struct fork_safe_lock {
    os_mutex mutex;
    atomic_uint generation; /* of the process that last used it */
} fork_safe_lock;

#define LOCK_INITIALIZER                                                                           \
    { OS_MUTEX_INITIALIZER, 0 }

/* There is nothing to destroy afterwards. */
void lock_init(fork_safe_lock *l);
void lock_take(fork_safe_lock *l);
bool lock_take_within(fork_safe_lock *l, int64_t timeout_ns);

static inline void lock_release(fork_safe_lock *l) { os_mutex_unlock(&l->mutex); }

#endif
