/* Scaled dot-product attention, for heads that fit in local memory. Wider ones are decomposed. */
#include <math.h>

#include "backends/gpu/operators.h"

enum { QUERY, KEY, VALUE, MASK, KEEP, OPERANDS };

static int64_t size_from_end(const tn_operand *x, int back) {
    return x->shape.size[x->shape.rank - back];
}

tn_status reshape_attention(tn_job *job) {
    bool fits = size_from_end(job->inputs[QUERY], 1) <= ATTENTION_MAX_DIM &&
                size_from_end(job->inputs[VALUE], 1) <= ATTENTION_MAX_DIM;
    return fits ? gpu_check_sizes(job) : TN_ERROR_UNSUPPORTED;
}

static int32_t nan_rule_of(const tn_job *job) {
    bool is_masked_operator = job->input_count > KEEP;
    if (is_masked_operator)
        return tn_job_int(job, "nan_to_zero") ? ATTENTION_NAN_WEIGHTS_ARE_ZERO
                                              : ATTENTION_NAN_STAYS;
    return optional_input(job, MASK) ? ATTENTION_ZEROS_IF_ALL_MASKED : ATTENTION_NAN_STAYS;
}

tn_status run_attention(tn_job *job) {
    const tn_operand *y = job->outputs[0], *mask = optional_input(job, MASK);
    attention_arguments a = {.queries = (int32_t)size_from_end(y, 2),
                             .keys = (int32_t)size_from_end(job->inputs[VALUE], 2),
                             .key_dim = (int32_t)size_from_end(job->inputs[KEY], 1),
                             .value_dim = (int32_t)size_from_end(y, 1),
                             .dtype = job->dtype,
                             .mask_dtype = mask ? mask->dtype : TN_DTYPE_DEFAULT,
                             .has_keep = optional_input(job, KEEP) != NULL,
                             .nan_rule = nan_rule_of(job),
                             .is_causal = tn_job_int(job, "is_causal") != 0};
    double scale = tn_job_float(job, "scale");
    a.scale = number_bits(job->dtype, isnan(scale) ? 1 / sqrt((double)max(a.key_dim, 1)) : scale);

    tn_walk batch;
    tn_walk_start(&batch, OPERANDS);
    for (int back = y->shape.rank; back >= 3; back--) {
        int64_t strides[OPERANDS];
        for (int i = 0; i < OPERANDS; i++)
            strides[i] = stride_from_end(optional_input(job, i), back);
        tn_walk_append(&batch, size_from_end(y, back), strides);
    }
    walk_add_all(&a.walk, &batch);

    gpu_work work = {PROGRAM_ATTENTION, variant_of(job->dtype),
                     batch.total * divide_up(a.queries, ATTENTION_QUERIES),
                     .buffers = {memory_of(y)}};
    for (int i = 0; i < OPERANDS; i++) {
        const tn_operand *x = optional_input(job, i);
        work.buffers[1 + i] = memory_of(x);
        a.strides[i][0] = (int32_t)stride_from_end(x, 2);
        a.strides[i][1] = (int32_t)stride_from_end(x, 1);
    }
    return gpu_run(job, &work, &a, sizeof a);
}
