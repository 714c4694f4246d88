/* Locks that reset themselves after fork. There are too many to list for a fork handler, so each is
 * made anew by the first thread that wants it in the child. */
#include "core/os/lock.h"

#include <limits.h>

#include "core/os/process.h"

/* How many forks lie between the library's loading and this process. */
static unsigned generation;

static void count_fork(void) { generation++; }

__attribute__((constructor)) static void watch_forks(void) { os_after_fork(count_fork); }

void lock_init(fork_safe_lock *l) {
    os_mutex_init(&l->mutex);
    atomic_store_explicit(&l->generation, generation, memory_order_release);
}

static void reset_if_forked(fork_safe_lock *l) {
    /* The mark differs in each generation, since a fork may cut the reset short too. */
    const unsigned resetting = UINT_MAX - generation;
    for (;;) {
        unsigned seen = atomic_load_explicit(&l->generation, memory_order_acquire);
        if (seen == generation) return;
        if (seen != resetting && atomic_compare_exchange_strong(&l->generation, &seen, resetting))
            lock_init(l);
        else
            os_yield();
    }
}

void lock_take(fork_safe_lock *l) {
    reset_if_forked(l);
    os_mutex_lock(&l->mutex);
}

bool lock_take_within(fork_safe_lock *l, int64_t timeout_ns) {
    reset_if_forked(l);
    return os_mutex_lock_within(&l->mutex, timeout_ns);
}
