/* Launching a kernel, and the numbers that it computes in. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "backends/gpu/gpu.h"

_Static_assert(sizeof(matmul_arguments) <= GPU_ARGUMENT_BYTES, "the largest arguments fit");
_Static_assert(sizeof(gpu_fault) == sizeof(tn_fault) &&
                   offsetof(gpu_fault, index) == offsetof(tn_fault, index) &&
                   (int)FAULT_INDEX == TN_FAULT_INDEX && (int)FAULT_DIVISION == TN_FAULT_DIVISION,
               "the kernels' fault is the core's");

/* A run that is being captured uses the replay's own record. */
static tn_status find_record(const tn_job *job, gpu_memory *record) {
    tn_status status = tn_fault_record(job->scope, &record->buffer, &record->offset);
    if (status != TN_OK || record->buffer) return status;
    return gpu_driver.replay_record(job->scope, job->device, job->stream, sizeof(gpu_fault),
                                    &record->buffer);
}

tn_status gpu_run(const tn_job *job, const gpu_work *work, const void *arguments, size_t bytes) {
    tn_scope *s = job->scope;
    if (work->groups == 0 || tn_scope_status(s) != TN_OK) return tn_scope_status(s);
    gpu_launch launch = {.groups = work->groups,
                         .group_size = group_size_of(work),
                         .local_bytes = work->local_bytes,
                         .starts_early = work->starts_early,
                         .arguments = arguments,
                         .argument_bytes = bytes,
                         .more_buffers = work->more_buffers,
                         .more_buffer_count = work->more_buffer_count};
    tn_status status = gpu_find_kernel(s, job->device, work, &launch.kernel);
    for (int i = 0; i < GPU_BUFFERS && status == TN_OK; i++) {
        gpu_memory memory = work->buffers[i];
        if (work->may_fault && i == GPU_BUFFERS - 1) status = find_record(job, &memory);
        launch.buffers[i] = memory.buffer;
        launch.offsets.bytes[i] = memory.buffer ? memory.offset : 0;
    }
    return status == TN_OK ? gpu_driver.launch(s, job->device, job->stream, &launch) : status;
}

tn_status gpu_forward_fault(tn_scope *s, int device, void *stream, void *record) {
    tn_job job = {.size = sizeof job, .scope = s, .device = device, .stream = stream};
    gpu_work work = {PROGRAM_FORWARD_FAULT, VARIANT_INTEGER, 1, {{record, 0}}, .may_fault = true};
    return gpu_run(&job, &work, &(int32_t){0}, sizeof(int32_t));
}

bool gpu_is_too_large(const tn_operand *x) {
    int64_t last = 0;
    for (int d = 0; d < x->shape.rank; d++) last += (x->shape.size[d] - 1) * x->strides[d];
    return count_of(x) > 0 && max(count_of(x), last) > GPU_MAX_ELEMENTS;
}

tn_status gpu_check_sizes(const tn_job *job) {
    for (int i = 0; i < job->input_count + job->output_count; i++) {
        const tn_operand *x =
            i < job->input_count ? job->inputs[i] : job->outputs[i - job->input_count];
        if (tn_operand_present(x) && gpu_is_too_large(x))
            return tn_fail(job->scope, TN_ERROR_UNSUPPORTED,
                           "%s is too large: on %s this operator takes tensors that span up to %d "
                           "elements; split the work",
                           tn_dims_text(&x->shape).text, gpu_driver.name, GPU_MAX_ELEMENTS);
    }
    return TN_OK;
}

int variant_of(tn_dtype dtype) {
    if (dtype == TN_F32) return VARIANT_F32;
    if (dtype == TN_F64) return VARIANT_F64;
    if (dtype == TN_F16) return VARIANT_F16;
    return dtype == TN_BF16 ? VARIANT_BF16 : VARIANT_INTEGER;
}

tn_dtype number_dtype(tn_dtype dtype) {
    if (dtype == TN_F64 || dtype == TN_U64) return dtype;
    return variant_of(dtype) == VARIANT_INTEGER ? TN_I64 : TN_F32;
}

tn_dtype moving_dtype(tn_dtype dtype) {
    size_t bytes = bytes_of(dtype);
    return bytes == 4 ? TN_F32 : bytes == 8 ? TN_U64 : bytes == 2 ? TN_U16 : TN_U8;
}

uint64_t number_bits(tn_dtype dtype, double value) {
    if (variant_of(dtype) == VARIANT_INTEGER) return (uint64_t)(int64_t)value;
    uint64_t wide;
    uint32_t narrow;
    memcpy(&wide, &value, sizeof wide);
    memcpy(&narrow, &(float){(float)value}, sizeof narrow);
    return dtype == TN_F64 ? wide : narrow;
}

uint64_t limit_bits(tn_dtype dtype, bool highest) {
    if (tn_dtype_in(dtype, TN_DTYPES_FLOAT))
        return number_bits(dtype, highest ? INFINITY : -INFINITY);
    if (dtype == TN_BOOL) return highest;
    uint64_t ones = UINT64_MAX >> (64 - tn_dtype_bits(dtype));
    if (tn_dtype_in(dtype, TN_DTYPES_UNSIGNED)) return highest ? ones : 0;
    return highest ? ones >> 1 : ~(ones >> 1);
}
