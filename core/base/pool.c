/* The thread pool behind tn_parallel.
 *
 * One caller at a time opens a batch; any other works alone. Helpers pass a gate to join the batch,
 * and the caller waits only for those that did, so a helper that is asleep or descheduled delays
 * nobody. Helpers spin between the batches of a run, and sleep soon after it. */
#include <fenv.h>
#include <stdalign.h>

#include "core/base/process.h"
#include "core/base/scope.h"

enum { SPIN_NS = 500 * 1000, SPINS_PER_LOOK = 64 };

/* The gate: how many helpers are inside, whether more may enter, and the batch's number. */
enum { GATE_INSIDE = 0x7ff, GATE_OPEN = 0x800, GATE_BATCH = 0x1000 };

/* The indices that one worker starts on. Others take from it when they have run out. */
typedef struct share {
    alignas(64) _Atomic int64_t next;
    int64_t end;
} share;

static struct {
    alignas(64) _Atomic uint32_t gate;
    tn_task *task;
    void *context;
    const atomic_bool *stop;
    fenv_t environment; /* the caller's, so that a result does not depend on the thread */
    int workers;
    alignas(64) atomic_int sleepers;
    alignas(64) atomic_bool busy;
    int helpers;
    bool watches_fork;
    share shares[MAX_THREADS];
} pool;

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool is_set(const atomic_bool *flag) {
    return atomic_load_explicit(flag, memory_order_relaxed);
}

static void work(int worker) {
    for (int i = 0; i < pool.workers; i++) {
        share *from = &pool.shares[(worker + i) % pool.workers];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            if (is_set(pool.stop)) return;
            int64_t index = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (index < from->end) pool.task(pool.context, index, worker);
        }
    }
}

static uint32_t wait_for_batch(uint32_t last, int64_t spin_until) {
    for (unsigned spins = 1;; spins++) {
        uint32_t gate = atomic_load_explicit(&pool.gate, memory_order_relaxed);
        if (gate / GATE_BATCH != last) return gate / GATE_BATCH;
        if (spins % SPINS_PER_LOOK || os_clock_ns() < spin_until) {
            relax();
            continue;
        }
        atomic_fetch_add(&pool.sleepers, 1);
        os_futex_wait(&pool.gate, gate);
        atomic_fetch_sub(&pool.sleepers, 1);
    }
}

static void *help(void *argument) {
    int worker = (int)((share *)argument - pool.shares);
    /* With more helpers than CPUs, spinning would only keep a working one waiting. */
    int64_t spin_ns = worker < usable_cpus() ? SPIN_NS : 0;
    int64_t spin_until = 0;
    for (uint32_t batch = UINT32_MAX;;) {
        batch = wait_for_batch(batch, spin_until);
        uint32_t gate = atomic_fetch_add_explicit(&pool.gate, 1, memory_order_acquire);
        bool wanted = !(gate & GATE_OPEN) || worker < pool.workers;
        if (wanted && gate & GATE_OPEN) {
            fesetenv(&pool.environment);
            work(worker);
        }
        atomic_fetch_sub_explicit(&pool.gate, 1, memory_order_release);
        if (wanted) spin_until = os_clock_ns() + spin_ns;
    }
    return NULL;
}

/* A child has none of its parent's threads, and starts its own. */
static void forget_helpers(void) {
    atomic_store(&pool.gate, 0);
    atomic_store(&pool.sleepers, 0);
    atomic_store(&pool.busy, false);
    pool.helpers = 0;
}

/* A helper that cannot be started is done without. */
static void start_helpers(int count) {
    if (!pool.watches_fork) pool.watches_fork = os_after_fork(forget_helpers);
    while (pool.helpers < count && os_thread_start(help, &pool.shares[pool.helpers + 1]))
        pool.helpers++;
}

void pool_run(tn_scope *s, int64_t count, tn_task *task, void *context, bool cancellable) {
    static const atomic_bool never;
    const atomic_bool *stop = cancellable ? &s->cancelled : &never;
    int threads = count > 1 ? tn_scope_threads(s) : 1;
    if (threads == 1 || atomic_exchange_explicit(&pool.busy, true, memory_order_acquire)) {
        for (int64_t i = 0; i < count && !is_set(stop); i++) task(context, i, 0);
        return;
    }
    int workers = count < threads ? (int)count : threads;
    if (pool.helpers < workers - 1) start_helpers(workers - 1);
    pool.task = task;
    pool.context = context;
    pool.stop = stop;
    fegetenv(&pool.environment);
    pool.workers = workers;
    for (int64_t i = 0, start = 0; i < workers; i++) {
        atomic_store_explicit(&pool.shares[i].next, start, memory_order_relaxed);
        start += count / workers + (i < count % workers);
        pool.shares[i].end = start;
    }
    atomic_fetch_add(&pool.gate, GATE_BATCH + GATE_OPEN);
    if (atomic_load(&pool.sleepers)) os_futex_wake_all(&pool.gate);

    work(0);

    uint32_t gate = atomic_fetch_sub_explicit(&pool.gate, GATE_OPEN, memory_order_acq_rel);
    for (unsigned spins = 1; gate & GATE_INSIDE; spins++) {
        if (spins % (16 * SPINS_PER_LOOK))
            relax();
        else
            os_yield();
        gate = atomic_load_explicit(&pool.gate, memory_order_acquire);
    }
    atomic_store_explicit(&pool.busy, false, memory_order_release);
}

void tn_parallel(tn_scope *s, int64_t count, tn_task *task, void *context) {
    pool_run(s, count, task, context, false);
}
