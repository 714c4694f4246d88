/* Handing work to the core's threads, and measuring how evenly it would spread over them. */
#include "backends/simd/simd.h"

#include <inttypes.h>

enum { MAX_SIMULATED = 256, TRIES = 3 };

/* Runs the tasks one by one, and books each one's time to the thread that would be free first. Each
 * task's time is its best of `tries`, so that no one task pays for warming the cache. */
static void simulate(const tn_job *job, int64_t count, tn_task *task, void *context, int tries) {
    const int threads = (int)min(job->threads, MAX_SIMULATED);
    int64_t busy[MAX_SIMULATED] = {0}, total = 0, longest = 0;
    for (int64_t index = 0; index < count && !tn_job_cancelled(job); index++) {
        int idlest = 0;
        for (int i = 1; i < threads; i++) idlest = busy[i] < busy[idlest] ? i : idlest;
        int64_t spent = INT64_MAX;
        for (int i = 0; i < tries; i++) {
            const int64_t start = tn_clock_ns();
            task(context, index, 0);
            spent = min(spent, tn_clock_ns() - start);
        }
        total += spent;
        busy[idlest] += spent;
        longest = max(longest, busy[idlest]);
    }
    tn_log_message(job->scope, TN_LOG_INFO,
                   "simd: %" PRId64 " tasks took %" PRId64 " ns, the busiest of %d threads %" PRId64
                   " ns",
                   count, total, threads, longest);
}

void run_tasks(const tn_job *job, int64_t count, tn_task *task, void *context) {
    const uint64_t mode = simd.flushes ? cpu_flush_subnormals() : 0;
    if (simd.balance)
        simulate(job, count, task, context, 1);
    else
        tn_job_parallel(job, count, task, context);
    if (simd.flushes) cpu_restore_mode(mode);
}

void run_pure_tasks(const tn_job *job, int64_t count, tn_task *task, const void *context) {
    if (simd.balance)
        simulate(job, count, task, (void *)context, TRIES);
    else
        run_tasks(job, count, task, (void *)context);
}

typedef struct range_work {
    range_visitor *visit;
    const void *context;
    int64_t items, tasks;
} range_work;

static void range_task(void *context, int64_t index, int worker) {
    (void)worker;
    const range_work *work = context;
    work->visit(work->context, part_start(work->items, work->tasks, index),
                part_start(work->items, work->tasks, index + 1));
}

void for_each_range(const tn_job *job, int64_t items, int64_t cost, range_visitor *visit,
                    const void *context) {
    if (!job) {
        if (items > 0) visit(context, 0, items);
        return;
    }
    range_work work = {visit, context, items, task_count(items, cost, job->threads)};
    if (items > 0) run_tasks(job, work.tasks, range_task, &work);
}
