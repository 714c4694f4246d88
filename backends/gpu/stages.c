/* Rehearsing and performing an operator's stages, and describing tensors of any size to them. */
#include "backends/gpu/stages.h"

enum { SCRATCH_ALIGNMENT = 256 };

tn_status gpu_rehearse(tn_job *job, gpu_staged *stages) {
    gpu_stages st = {.job = job, .is_rehearsal = true};
    stages(&st);
    job->scratch_bytes = st.scratch_bytes;
    const tn_status status = tn_scope_status(job->scope);
    return status == TN_OK && st.declines ? TN_ERROR_UNSUPPORTED : status;
}

tn_status gpu_perform(tn_job *job, gpu_staged *stages) {
    stages(&(gpu_stages){.job = job});
    return tn_scope_status(job->scope);
}

gpu_memory take_scratch(gpu_stages *st, size_t bytes) {
    const size_t offset = st->scratch_bytes;
    st->scratch_bytes += (bytes + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
    return st->is_rehearsal || bytes == 0 ? memory_of(NULL) : scratch_at(st->job, offset);
}

tn_operand take_operand(gpu_stages *st, tn_dtype dtype, tn_dims shape) {
    const size_t bytes = (size_t)tn_dims_product(&shape) * bytes_of(dtype);
    return dense_operand(take_scratch(st, bytes), dtype, shape);
}

void stage_launch(gpu_stages *st, const gpu_work *work, const void *arguments, size_t bytes) {
    if (work->groups > INT32_MAX)
        tn_fail(st->job->scope, TN_ERROR_UNSUPPORTED, "%s is too large for one launch on %s",
                tn_dims_text(&st->job->inputs[0]->shape).text, gpu_driver.name);
    if (!st->is_rehearsal) gpu_run(st->job, work, arguments, bytes);
}

bool gpu_fetch(gpu_stages *st, void *host, gpu_memory from, size_t bytes) {
    const tn_job *job = st->job;
    tn_scope *s = job->scope;
    gpu_memory record;
    if (st->is_rehearsal || tn_scope_status(s) != TN_OK ||
        tn_fault_record(s, &record.buffer, &record.offset) != TN_OK)
        return false;
    if (!record.buffer) /* which it is only while a replay is recorded */
        return tn_fail(s, TN_ERROR_UNSUPPORTED, "the host has to see a result") == TN_OK;
    const tn_device_ops *ops = gpu_driver.devices;
    if (ops->download(s, job->device, job->stream, from.buffer, from.offset, host, bytes) != TN_OK)
        return false;
    return ops->stream_wait(s, job->device, job->stream) == TN_OK;
}

int64_t span_of(const tn_operand *x) {
    if (count_of(x) == 0) return 0;
    int64_t span = 1;
    for (int d = 0; d < x->shape.rank; d++) span += (x->shape.size[d] - 1) * x->strides[d];
    return span;
}

tn_operand dense_operand(gpu_memory memory, tn_dtype dtype, tn_dims shape) {
    tn_operand x = {.size = sizeof x,
                    .dtype = dtype,
                    .flags = TN_OPERAND_CONTIGUOUS,
                    .buffer = memory.buffer,
                    .offset = memory.offset,
                    .shape = shape};
    for (int d = 0; d < shape.rank; d++) x.strides[d] = size_between(&shape, d + 1, shape.rank);
    return x;
}

tn_operand scratch_operand(const tn_job *job, size_t offset, tn_dtype dtype, const tn_dims *shape) {
    return dense_operand(scratch_at(job, offset), dtype, *shape);
}

bool wide_add(wide_walk *to, int64_t size, const int64_t *strides) {
    const int width = WIDE_HEAD + to->operands, head = to->rank * width;
    if (head + width > WIDE_WORDS) return false;

    /* The multiplier is 2^(63 + shift) / size, rounded up, where 2^shift just reaches the size. */
    const uint64_t by = (uint64_t)max(size, 1);
    uint64_t quotient = (UINT64_C(1) << 63) / by, remainder = (UINT64_C(1) << 63) % by, shift = 0;
    for (; UINT64_C(1) << shift < by; shift++) {
        const bool carries = 2 * remainder >= by;
        quotient = 2 * quotient + carries;
        remainder = 2 * remainder - (carries ? by : 0);
    }
    to->words[head] = by | shift << WIDE_SIZE_BITS;
    to->words[head + 1] = quotient + (remainder != 0);
    for (int i = 0; i < to->operands; i++) to->words[head + WIDE_HEAD + i] = (uint64_t)strides[i];
    to->rank++;
    return true;
}

bool wide_add_outer(wide_walk *to, const tn_walk *from, int end) {
    for (int d = end - 1; d >= 0; d--)
        if (from->size[d] != 1 && !wide_add(to, from->size[d], from->stride[d])) return false;
    return true;
}

void walk_lines(tn_walk *walk, const tn_operand *x, const tn_operand *y, int dim) {
    tn_walk_start(walk, 2);
    for (int d = 0; d < x->shape.rank; d++)
        if (d != dim)
            tn_walk_append(walk, x->shape.size[d], (int64_t[]){x->strides[d], y->strides[d]});
}

chunking cut_into_chunks(int64_t size, int most, bool consecutive) {
    const int64_t count = divide_up(size, most);
    if (consecutive || count == 0)
        return (chunking){count, size / most, most,
                          1,     most,        (int32_t)(size % most ? size % most : most)};
    const int32_t fewer = (int32_t)(size / count);
    return (chunking){count, size % count, 1, count, fewer + 1, fewer};
}
