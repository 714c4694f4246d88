/* Working once on lines that are repeated. */
#include "backends/simd/move/repeats.h"

#include "backends/simd/move/staging.h"

const tn_job *without_repeats(distinct_job *d, const tn_job *job) {
    const tn_operand *in = job->inputs[0];
    d->repeated = 0;
    if (in->flags & TN_OPERAND_CONTIGUOUS) return job;
    const int dim = dim_attribute(job, in->shape.rank);
    for (int i = 0; i < dim && (in->strides[i] == 0 || in->shape.size[i] == 1); i++) {
        if (in->shape.size[i] > 1) d->repeated = i + 1;
    }
    if (d->repeated == 0) return job;
    d->input = *in;
    for (int i = 0; i < job->input_count; i++) d->input_list[i] = i ? job->inputs[i] : &d->input;
    for (int i = 0; i < job->output_count; i++) {
        d->outputs[i] = *job->outputs[i];
        d->output_list[i] = &d->outputs[i];
    }
    for (int i = 0; i < d->repeated; i++)
        d->input.shape.size[i] = d->outputs[0].shape.size[i] = d->outputs[1].shape.size[i] = 1;
    d->job = *job;
    d->job.inputs = d->input_list;
    d->job.outputs = d->output_list;
    return &d->job;
}

/* The outputs are row-major, so each is a matrix whose first row is done. */
void repeat_outputs(const distinct_job *d, const tn_job *job) {
    for (int i = 0; d->repeated && i < job->output_count; i++) {
        const tn_operand *out = job->outputs[i];
        const int64_t row = numel(&d->outputs[i]);
        const tn_dims shape = TN_DIMS(size_between(out, 0, d->repeated) - 1, row);
        copy_strided(job, &shape, element_bytes(out), element_at(out->data, out->dtype, row),
                     (const int64_t[]){row, 1}, out->data, (const int64_t[]){0, 1});
    }
}
