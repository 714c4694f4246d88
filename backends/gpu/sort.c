/* sort and topk, by a bitonic network: blocks in local memory, and the stages between them. */
#include "backends/gpu/operators.h"

static uint64_t infinity_of(tn_dtype dtype) {
    switch (dtype) {
    case TN_F16: return 0x7c00;
    case TN_BF16: return 0x7f80;
    case TN_F32: return 0x7f800000;
    case TN_F64: return UINT64_C(0x7ff) << 52;
    default: return 0;
    }
}

/* Gives the padded length of all the lines together. */
static int64_t describe(const tn_job *job, sort_arguments *a) {
    const tn_operand *x = job->inputs[0];
    int dim = job_dim(job, x), rank = x->shape.rank;
    int64_t length = rank ? x->shape.size[dim] : 1, padded = 2;
    while (padded < length) padded *= 2;
    int64_t count = count_of(x) / length * padded;
    *a = (sort_arguments){
        .infinity = infinity_of(job->dtype),
        .count = (uint32_t)count,
        .padded = (uint32_t)padded,
        .length = (uint32_t)length,
        .kept = rank ? (uint32_t)job->outputs[0]->shape.size[dim] : 1,
        .inner = (uint32_t)size_between(&x->shape, dim + 1, rank),
        .run = 2,
        .bytes = (int32_t)bytes_of(job->dtype),
        .is_signed = tn_dtype_in(job->dtype, TN_DTYPES_SIGNED),
        .descending = tn_job_int(job, job_kind(job) == TOP_ONLY ? "largest" : "descending") != 0};
    return count;
}

tn_status reshape_sort(tn_job *job) {
    sort_arguments a;
    if (gpu_check_sizes(job) != TN_OK) return tn_scope_status(job->scope);
    if (describe(job, &a) > GPU_MAX_ELEMENTS)
        return tn_fail(job->scope, TN_ERROR_UNSUPPORTED, "%s is too large to sort on %s",
                       tn_dims_text(&job->inputs[0]->shape).text, gpu_driver.name);
    if (a.padded > SORT_BLOCK) job->scratch_bytes = a.count * (sizeof(uint64_t) + sizeof(uint32_t));
    return TN_OK;
}

tn_status run_sort(tn_job *job) {
    sort_arguments a;
    describe(job, &a);
    gpu_work blocks = {PROGRAM_SORT_BLOCKS, VARIANT_INTEGER, divide_up(a.count, SORT_BLOCK),
                       .buffers = {memory_of(job->outputs[0]), memory_of(job->outputs[1]),
                                   memory_of(job->inputs[0]), scratch_at(job, 0),
                                   scratch_at(job, a.count * sizeof(uint64_t))}};
    gpu_work across = blocks;
    across.program = PROGRAM_SORT_ACROSS;
    across.groups = a.count / 2 / GROUP_SIZE;

    gpu_run(job, &blocks, &a, sizeof a);
    for (a.run = 2 * SORT_BLOCK; a.run <= a.padded; a.run *= 2) {
        for (a.distance = a.run / 2; a.distance >= SORT_BLOCK; a.distance /= 2)
            gpu_run(job, &across, &a, sizeof a);
        gpu_run(job, &blocks, &a, sizeof a);
    }
    return tn_scope_status(job->scope);
}
