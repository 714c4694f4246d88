/* Locks that mend themselves after fork. There are too many to list for a fork handler, so each is
 * made anew by the first thread that wants it in the child. */
#include "core/base/lock.h"

#include <limits.h>
#include <sched.h>
#include <time.h>

#include "core/base/scope.h"

/* How many forks lie between the library's loading and this process. */
static unsigned generation;

static void count_fork(void) { generation++; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

void lock_init(fork_safe_lock *l) {
    pthread_mutex_init(&l->mutex, NULL);
    atomic_store_explicit(&l->generation, generation, memory_order_release);
}

static void mend(fork_safe_lock *l) {
    /* The mark differs in each generation, since a fork may cut the mending short too. */
    unsigned mending = UINT_MAX - generation, seen;
    while ((seen = atomic_load_explicit(&l->generation, memory_order_acquire)) != generation) {
        if (seen != mending && atomic_compare_exchange_strong(&l->generation, &seen, mending))
            lock_init(l);
        else
            sched_yield();
    }
}

void lock_take(fork_safe_lock *l) {
    mend(l);
    pthread_mutex_lock(&l->mutex);
}

bool lock_take_unless_cancelled(tn_scope *s, fork_safe_lock *l) {
    const long patience_ns = 10000000, second_ns = 1000000000;
    mend(l);
    while (scope_ok(s)) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += (deadline.tv_nsec + patience_ns) / second_ns;
        deadline.tv_nsec = (deadline.tv_nsec + patience_ns) % second_ns;
        if (pthread_mutex_timedlock(&l->mutex, &deadline) == 0) return true;
    }
    return false;
}
