/* Random tensors and arange. */
#include "backends/gpu/operators.h"

static int significand_bits(tn_dtype dtype) {
    return dtype == TN_F64 ? 53 : dtype == TN_F32 ? 24 : dtype == TN_F16 ? 11 : 8;
}

tn_status run_generate(tn_job *job) {
    const tn_operand *y = job->outputs[0];
    uint64_t low = (uint64_t)tn_job_int(job, "low");
    generate_arguments a = {.low = low,
                            .range = (uint64_t)tn_job_int(job, "high") - low,
                            .count = (uint64_t)count_of(y),
                            .kind = job_kind(job),
                            .dtype = y->dtype,
                            .bytes = (int32_t)bytes_of(y->dtype),
                            .bits = significand_bits(y->dtype)};
    a.reciprocal = a.range ? UINT64_MAX / a.range : 0;
    const tn_operand *replayed_key = NULL;
    if (a.kind != GENERATE_COUNTING) {
        if (job->inputs[0]->buffer) replayed_key = job->inputs[0];
        const int64_t *key = job->inputs[0]->data;
        a.seed = (uint64_t)key[0];
        a.position = (uint64_t)key[1];
    }
    gpu_work work = {PROGRAM_GENERATE, variant_of(y->dtype),
                     divide_up(count_of(y), (int64_t)GROUP_SIZE * GENERATE_ITEMS),
                     .buffers = {memory_of(y), memory_of(replayed_key)}};
    return gpu_run(job, &work, &a, sizeof a);
}
