/* A mutex that is free in a child after fork, whichever of the parent's threads held it. */
#ifndef TENON_CORE_BASE_LOCK_H
#define TENON_CORE_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>

#include <tenon/base.h>

typedef struct fork_safe_lock {
    pthread_mutex_t mutex;
    atomic_uint generation; /* of the process that last used it */
} fork_safe_lock;

#define LOCK_INITIALIZER                                                                           \
    { PTHREAD_MUTEX_INITIALIZER, 0 }

/* There is nothing to destroy afterwards. */
void lock_init(fork_safe_lock *l);
void lock_take(fork_safe_lock *l);

/* For a lock that is held through long work. False, without it, if the scope has failed. */
bool lock_take_unless_cancelled(tn_scope *s, fork_safe_lock *l);

static inline void lock_release(fork_safe_lock *l) { pthread_mutex_unlock(&l->mutex); }

#endif
