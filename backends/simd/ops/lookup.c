/* Reading at indices: index_select and gather, for elements of any whole number of bytes, and
 * resample. Slices are taken in the input's own memory order, so channels-last stays so. */
#include "backends/simd/ops/rows.h"

#include <inttypes.h>

enum { INPUT, INDEX, WEIGHT };

static int64_t index_at(const void *indices, int64_t i) {
    int64_t index;
    memcpy(&index, (const char *)indices + i * (int64_t)sizeof index, sizeof index);
    return index;
}

/* An operand without gaps: itself, or a row-major copy that `fill_dense_operand` makes. */
static tn_operand dense_operand(const tn_operand *operand, bool in_any_order, scratch *memory) {
    static const int64_t zeros[TN_MAX_RANK];
    tn_walk walk;
    tn_walk_init(&walk, operand->shape.rank, operand->shape.size, 2,
                 (const int64_t *[]){operand->strides, zeros});
    tn_operand dense = *operand;
    if (operand->flags & TN_OPERAND_CONTIGUOUS ||
        (in_any_order && walk.rank == 1 && walk.stride[0][0] == 1)) {
        return dense;
    }
    dense_strides(dense.strides, &dense.shape, NULL);
    dense.data =
        scratch_take(memory, divide_up(mul_sat(numel(operand), tn_dtype_bits(operand->dtype)), 32));
    return dense;
}

/* The input as [outer, size, slice], and the output as [outer, count, slice]. Each of its slices is
 * made from `taps` of the input's. */
typedef struct lookup {
    tn_operand operands[3];
    char *out;
    int dim;
    int64_t outer, size, count, taps, slice, slice_bytes;
} lookup;

static void lay_out(lookup *work, const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[INPUT], *out = job->outputs[0];
    const int rank = in->shape.rank;
    work->dim = dim_attribute(job, rank);
    work->size = rank ? in->shape.size[work->dim] : 1;
    work->taps = job->input_count > WEIGHT ? size_at(job->inputs[INDEX], -1) : 1;
    work->count = numel(job->inputs[INDEX]) / max(work->taps, 1);
    work->out = out->data;

    /* `reshape` asked for an output in the input's order. Its strides show whether it got one. */
    const bool reordered = !(out->flags & TN_OPERAND_CONTIGUOUS);
    for (int i = 0; i < job->input_count; i++) {
        work->operands[i] = dense_operand(job->inputs[i], i == INPUT && reordered, memory);
    }
    work->slice = reordered ? out->strides[work->dim] : size_between(in, work->dim + 1, rank);
    work->slice_bytes = work->slice * (tn_dtype_bits(in->dtype) / 8);
    work->outer = numel(out) / max(1, mul_sat(work->count, work->slice));
}

static tn_status reshape_lookup(tn_job *job) {
    const tn_operand *in = job->inputs[INPUT], *out = job->outputs[0];
    lookup work;
    scratch memory = {0};
    dense_operand(in, true, &memory);
    const int dim = dim_attribute(job, in->shape.rank);
    if (memory.bytes == 0 && in->shape.rank > 1 && in->shape.rank == out->shape.rank &&
        min(in->shape.size[dim], out->shape.size[dim]) > 1) {
        order_output_like(job, in->strides);
    }
    memory.bytes = 0;
    lay_out(&work, job, &memory);
    return scratch_request(job, &memory);
}

static tn_status refuse_index(const tn_job *job, int64_t index, int dim, int64_t size) {
    return tn_fail(job->scope, TN_ERROR_INDEX,
                   "index %" PRId64 " is out of range for dimension %d, of size %" PRId64, index,
                   dim, size);
}

static tn_status check_indices(const tn_job *job, const tn_operand *indices, int dim, int64_t size,
                               bool wraps) {
    for (int64_t i = 0, count = numel(indices); i < count; i++) {
        const int64_t index = index_at(indices->data, i);
        if (index < (wraps ? -size : 0) || index >= size)
            return refuse_index(job, index, dim, size);
    }
    return TN_OK;
}

static void select_slices(const void *context, int64_t first, int64_t end) {
    const lookup *work = context;
    const char *const data = work->operands[INPUT].data;
    const char *const indices = work->operands[INDEX].data;
    const int64_t bytes = work->slice_bytes, size = work->size, count = work->count;
    int64_t outer = first / count, i = first % count;
    for (char *out = work->out + first * bytes; first < end; first++, out += bytes) {
        const int64_t index = index_at(indices, i);
        const char *in = data + (outer * size + index + (index < 0) * size) * bytes;
        if (bytes == 4)
            memcpy(out, in, 4);
        else
            memcpy(out, in, (size_t)bytes);
        if (++i == count) {
            i = 0;
            outer++;
        }
    }
}

static void resample_slices(const void *context, int64_t first, int64_t end) {
    const lookup *work = context;
    resampling r = {.taps = work->taps, .slice = work->slice};
    for (; first < end; first += r.slices) {
        const int64_t i = first % work->count;
        r.slices = min(end - first, work->count - i);
        r.in =
            (const float *)work->operands[INPUT].data + first / work->count * work->size * r.slice;
        r.indices = (const int64_t *)work->operands[INDEX].data + i * r.taps;
        r.weights = (const float *)work->operands[WEIGHT].data + i * r.taps;
        r.out = (float *)work->out + first * r.slice;
        simd.isa.resample(&r);
    }
}

static void fill_dense_operand(const tn_job *job, const tn_operand *dense,
                               const tn_operand *given) {
    if (dense->data == given->data) return;
    copy_strided(job, &given->shape, tn_dtype_bits(given->dtype) / 8, dense->data, dense->strides,
                 given->data, given->strides);
}

static tn_status run_lookup(tn_job *job) {
    lookup work;
    scratch memory = scratch_of(job);
    lay_out(&work, job, &memory);
    for (int i = 0; i < job->input_count; i++)
        fill_dense_operand(job, &work.operands[i], job->inputs[i]);
    const bool resamples = job->input_count > WEIGHT;
    if (check_indices(job, &work.operands[INDEX], work.dim, work.size,
                      !resamples && tn_job_int(job, "wrap"))) {
        return tn_scope_status(job->scope);
    }
    for_each_range(job, work.outer * work.count, work.taps * (work.slice_bytes / 4 + 4),
                   resamples ? resample_slices : select_slices, &work);
    return TN_OK;
}

typedef struct gather_work {
    const tn_job *job;
    int64_t size, stride; /* of the indexed dimension */
} gather_work;

static inline __attribute__((always_inline)) void gather_sized(const gather_work *work,
                                                               const int64_t *offsets,
                                                               const int64_t *steps, int64_t count,
                                                               int bytes) {
    const tn_job *job = work->job;
    const char *in = job->inputs[INPUT]->data, *indices = job->inputs[INDEX]->data;
    char *out = (char *)job->outputs[0]->data + offsets[0] * bytes;
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = index_at(indices, offsets[2] + i * steps[2]);
        const int64_t offset =
            offsets[1] + i * steps[1] + (index + (index < 0) * work->size) * work->stride;
        memcpy(out + i * bytes, in + offset * bytes, (size_t)bytes);
    }
}

static void gather_run(const void *context, const int64_t *offsets, const int64_t *steps,
                       int64_t count) {
    const gather_work *work = context;
    const int bytes = tn_dtype_bits(work->job->outputs[0]->dtype) / 8;
    if (bytes == 4)
        gather_sized(work, offsets, steps, count, 4);
    else
        gather_sized(work, offsets, steps, count, bytes);
}

static tn_status run_gather(tn_job *job) {
    const tn_operand *in = job->inputs[INPUT], *indices = job->inputs[INDEX],
                     *out = job->outputs[0];
    const int rank = in->shape.rank, dim = dim_attribute(job, rank);
    const gather_work work = {job, rank ? in->shape.size[dim] : 1, rank ? in->strides[dim] : 0};
    if (check_indices(job, indices, dim, work.size, tn_job_int(job, "wrap")))
        return tn_scope_status(job->scope);
    int64_t strides[TN_MAX_RANK] = {0};
    for (int d = 0; d < rank; d++) strides[d] = d == dim ? 0 : in->strides[d];
    tn_walk walk;
    tn_walk_init(&walk, out->shape.rank, out->shape.size, 3,
                 (const int64_t *[]){out->strides, strides, indices->strides});
    for_each_run(job, &walk, 4, gather_run, &work);
    return TN_OK;
}

const tn_kernel *const lookup_kernels[] = {
    KERNEL(.op = "index_select", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim wrap",
           .flags = ANY_LAYOUT, .reshape = reshape_lookup, .run = run_lookup),
    KERNEL(.op = "resample", .dtypes = F32, .attributes = "dim", .flags = TN_KERNEL_STRIDED,
           .reshape = reshape_lookup, .run = run_lookup),
    KERNEL(.op = "gather", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim wrap",
           .flags = TN_KERNEL_UNALIGNED, .run = run_gather),
    NULL,
};
