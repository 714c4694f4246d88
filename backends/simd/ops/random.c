/* Uniform f32 numbers, which dropout draws on every step. */
#include "backends/simd/simd.h"

static void draw_range(const void *context, int64_t first, int64_t end) {
    const tn_job *job = context;
    const int64_t *key = job->inputs[0]->data;
    simd.isa.uniform((float *)job->outputs[0]->data + first, end - first, (uint64_t)key[0],
                     (uint64_t)key[1] + (uint64_t)first);
}

static tn_status run_rand(tn_job *job) {
    for_each_range(job, numel(job->outputs[0]), 8, draw_range, job);
    return TN_OK;
}

const tn_kernel *const random_kernels[] = {
    KERNEL(.op = "rand", .dtypes = F32, .attributes = "dtype", .run = run_rand),
    NULL,
};
