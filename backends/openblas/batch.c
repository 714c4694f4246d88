/* The kernels on LAPACK. Threads share a batch's matrices, or the blocks of each if those are few.
 */
#include "backends/openblas/lapack.h"

#include <stdatomic.h>

enum {
    TASK_WORK = 1 << 18, /* multiplications that repay waking a thread */

    /* LAPACK counts its workspace, of up to 3 n^2, in 32 bits. */
    MAX_SIDE = 26000
};

typedef struct batch {
    problem first;
    tn_walk walk;
    int64_t per_task;
    bool shares_items;
    _Atomic int64_t earliest_fault; /* the item times 8, plus the fault */
} batch;

static method *method_of(const tn_job *job) { return *(method *const *)job->data; }

static void describe(batch *work, const tn_job *job) {
    problem *p = &work->first;
    *p = (problem){.job = job,
                   .call = blas_lapack(job->dtype),
                   .bytes = tn_dtype_bits(job->dtype) / 8,
                   .a = last_matrix(job->inputs[0]),
                   .b = last_matrix(job->inputs[job->input_count - 1])};
    tn_walk_matrices(&work->walk, job);
    const int64_t depth = method_of(job) == solve_triangle ? 1 : least(p->a.rows, p->a.columns);
    const double each = 4096 + (double)p->a.rows * (double)p->a.columns *
                                   (double)most(depth, job->input_count > 1 ? p->b.columns : 0);
    const int threads = blas_may_split() ? job->threads : 1;
    const int64_t items = work->walk.total;
    work->per_task = (int64_t)(TASK_WORK / each) + 1;
    work->shares_items =
        threads > 1 && items > work->per_task &&
        (items % threads == 0 || items > 2 * (int64_t)threads || each < 64 * TASK_WORK);
    p->is_threaded = threads > 1 && !work->shares_items && each > TASK_WORK;
}

static tn_status reshape_batch(tn_job *job) {
    batch work;
    describe(&work, job);
    problem *p = &work.first;
    const int64_t shorter = least(p->a.rows, p->a.columns);
    if (shorter == 0) return TN_ERROR_UNSUPPORTED;
    /* Its decomposition does many small ones at once. */
    if (method_of(job) == solve_least_squares && work.walk.total >= 8 &&
        p->a.rows * p->a.columns <= 256 && shorter <= 8)
        return TN_ERROR_UNSUPPORTED;
    const bool iterates = method_of(job) == factor_symmetric || method_of(job) == factor_singular;
    if (sizeof(blasint) == 4 &&
        ((iterates && shorter > MAX_SIDE) ||
         most(most(p->a.rows, p->a.columns), p->b.columns) > INT32_MAX / 128))
        return tn_fail(job->scope, TN_ERROR_UNSUPPORTED,
                       "%s is too large for LAPACK's 32-bit sizes",
                       tn_dims_text(&job->inputs[0]->shape).text);
    method_of(job)(p);
    job->scratch_bytes = (size_t)(p->taken + 64) * (size_t)(work.shares_items ? job->threads : 1);
    return TN_OK;
}

static void run_items(void *context, int64_t task, int worker) {
    batch *work = context;
    const tn_job *job = work->first.job;
    const int64_t end = least(work->walk.total, (task + 1) * work->per_task);
    const int64_t room = job->scratch->shape.size[0] / (work->shares_items ? job->threads : 1);
    for (int64_t item = task * work->per_task; item < end && item < work->earliest_fault / 8;
         item++) {
        problem p = work->first;
        tn_cursor cursor;
        tn_walk_seek(&work->walk, &cursor, item);
        p.item = item;
        p.a.data = (char *)job->inputs[0]->data + cursor.offset[0] * p.bytes;
        p.b.data = (char *)job->inputs[job->input_count - 1]->data + cursor.offset[1] * p.bytes;
        p.memory = (char *)job->scratch->data + worker * room;
        const tn_matrix_fault fault = method_of(job)(&p);
        int64_t seen = work->earliest_fault;
        while (fault && item * 8 + fault < seen)
            atomic_compare_exchange_weak(&work->earliest_fault, &seen, item * 8 + fault);
    }
}

static tn_status run_batch(tn_job *job) {
    batch work = {.earliest_fault = INT64_MAX};
    describe(&work, job);
    const int64_t tasks = (work.walk.total + work.per_task - 1) / work.per_task;
    blas_take_turn();
    if (work.shares_items)
        tn_job_parallel(job, tasks, run_items, &work);
    else
        for (int64_t task = 0; task < tasks && !tn_job_cancelled(job); task++)
            run_items(&work, task, 0);
    blas_end_turn();
    const int64_t fault = work.earliest_fault;
    if (fault == INT64_MAX || tn_job_cancelled(job)) return TN_OK;
    return tn_job_fail_matrix(job, fault / 8, (tn_matrix_fault)(fault % 8));
}

static bool has_lapack(const tn_job *job) { return blas_lapack(job->dtype) != NULL; }

#define ON_LAPACK(name, known, function)                                                           \
    const tn_kernel lapack_##name = {.size = sizeof(tn_kernel),                                    \
                                     .op = #name,                                                  \
                                     .dtypes = BLAS_DTYPES,                                        \
                                     .attributes = (known),                                        \
                                     .flags = TN_KERNEL_STRIDED,                                   \
                                     .data = &(method *const){function},                           \
                                     .accepts = has_lapack,                                        \
                                     .reshape = reshape_batch,                                     \
                                     .run = run_batch};
LAPACK_KERNELS(ON_LAPACK)
