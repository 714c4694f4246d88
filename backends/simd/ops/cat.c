/* cat, for elements of any whole number of bytes. */
#include "backends/simd/ops/rows.h"

/* The largest input decides the order, so channels-last stays so. */
static tn_status reshape_cat(tn_job *job) {
    const tn_operand *largest = job->inputs[0];
    for (int i = 1; i < job->input_count; i++) {
        if (numel(job->inputs[i]) > numel(largest)) largest = job->inputs[i];
    }
    if (numel(largest) > 0) order_output_like(job, largest->strides);
    return TN_OK;
}

static tn_status run_cat(tn_job *job) {
    const tn_operand *out = job->outputs[0];
    const int dim = dim_attribute(job, out->shape.rank), bytes = tn_dtype_bits(out->dtype) / 8;
    int64_t position = 0;
    for (int i = 0; i < job->input_count; i++) {
        const tn_operand *in = job->inputs[i];
        if (numel(in) == 0) continue;
        copy_strided(job, &in->shape, bytes,
                     (char *)out->data + position * out->strides[dim] * bytes, out->strides,
                     in->data, in->strides);
        position += in->shape.size[dim];
    }
    return TN_OK;
}

const tn_kernel *const cat_kernels[] = {
    KERNEL(.op = "cat", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim", .flags = ANY_LAYOUT,
           .reshape = reshape_cat, .run = run_cat),
    NULL,
};
