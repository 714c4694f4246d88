/* Kernels that are one function of their stages: their two callbacks, and operands in scratch. */
#include "backends/gpu/steps.h"

#include <string.h>

static void list_stages(gpu_stages *st) {
    const stepped_operator *op = st->job->data;
    st->declines = !op->list_steps(st);
}

tn_status reshape_steps(tn_job *job) {
    return gpu_check_sizes(job) == TN_OK ? gpu_rehearse(job, list_stages)
                                         : tn_scope_status(job->scope);
}

tn_status run_steps(tn_job *job) { return gpu_perform(job, list_stages); }

int job_choice(const tn_job *job, const char *name, const char *const *values) {
    int index = 0;
    while (values[index] && strcmp(values[index], tn_job_string(job, name)) != 0) index++;
    return index;
}

bool stage_call(gpu_stages *st, const char *op, const tn_operand *const *inputs, int input_count,
                tn_operand *output) {
    const tn_kernel *kernel = kernel_named(op);
    tn_job inner = {.size = sizeof inner,
                    .scope = st->job->scope,
                    .op = tn_op_find(op),
                    .dtype = output->dtype,
                    .input_count = input_count,
                    .output_count = 1,
                    .inputs = inputs,
                    .outputs = &output,
                    .data = kernel->data,
                    .device = st->job->device,
                    .stream = st->job->stream};
    if (kernel->reshape(&inner) != TN_OK) return false;
    const tn_dims bytes = TN_DIMS((int64_t)inner.scratch_bytes);
    const tn_operand scratch = take_picture(st, TN_U8, &bytes, false);
    inner.scratch = &scratch;
    if (!st->is_rehearsal) kernel->run(&inner);
    return true;
}

void set_dense_strides(tn_operand *x, bool channels_last) {
    const tn_dims *shape = &x->shape;
    for (int d = 0; d < shape->rank; d++) {
        x->strides[d] = size_between(shape, d + 1, shape->rank);
        if (channels_last && d > 0) x->strides[d] = d == 1 ? 1 : x->strides[d] * shape->size[1];
    }
    x->flags = channels_last ? 0 : TN_OPERAND_CONTIGUOUS;
}

tn_operand take_picture(gpu_stages *st, tn_dtype dtype, const tn_dims *shape, bool channels_last) {
    const gpu_memory memory = take_scratch(st, (size_t)tn_dims_product(shape) * bytes_of(dtype));
    tn_operand x = {.size = sizeof x,
                    .dtype = dtype,
                    .buffer = memory.buffer,
                    .offset = memory.offset,
                    .shape = *shape};
    set_dense_strides(&x, channels_last);
    return x;
}

gpu_memory stage_contiguous(gpu_stages *st, const tn_operand *x) {
    if (!x || x->flags & TN_OPERAND_CONTIGUOUS || count_of(x) == 0) return memory_of(x);
    const tn_operand copy = take_picture(st, x->dtype, &x->shape, false);
    stage_copy(st, &copy, x);
    return memory_of(&copy);
}
