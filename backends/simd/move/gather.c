/* Reading at indices: index_select and gather, and the check of indices that scatter shares. */
#include "backends/simd/move/pieces.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { INPUT, INDEX };

typedef struct index_check {
    const void *indices;
    int64_t lowest, size;
    atomic_bool *has_failed;
    int64_t *culprit; /* NULL, or on one thread the place for the first bad index */
} index_check;

static void check_run(const void *context, const int64_t *offsets, const int64_t *steps,
                      int64_t count) {
    const index_check *check = context;
    const uint64_t lowest = (uint64_t)check->lowest, range = (uint64_t)check->size - lowest;
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = read_index(check->indices, offsets[0] + i * steps[0]);
        if ((uint64_t)index - lowest < range) continue;
        if (!atomic_exchange(check->has_failed, true) && check->culprit) *check->culprit = index;
        return;
    }
}

tn_status check_indices(const tn_job *job, int dim, bool wraps) {
    const tn_operand *in = job->inputs[INPUT], *indices = job->inputs[INDEX];
    const int64_t size = in->shape.rank ? in->shape.size[dim] : 1;
    if (numel(indices) == 0) return TN_OK;
    tn_walk walk;
    tn_walk_start(&walk, 1);
    for (int d = 0; d < indices->shape.rank; d++) {
        if (indices->strides[d])
            tn_walk_append(&walk, indices->shape.size[d], &indices->strides[d]);
    }
    atomic_bool has_failed = false;
    index_check check = {indices->data, wraps ? -size : 0, size, &has_failed, NULL};
    if (walk.total > 2 * GRAIN) {
        for_each_run(job, &walk, 1, check_run, &check);
        if (!atomic_exchange(&has_failed, false)) return TN_OK;
    }
    int64_t culprit = 0;
    check.culprit = &culprit;
    tn_walk_range(&walk, 0, walk.total, check_run, &check);
    if (!has_failed) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_INDEX,
                   "index %" PRId64 " is out of range for dimension %d of %s", culprit, dim,
                   tn_dims_text(&in->shape).text);
}

/* The indices without gaps, and in memory of our own if they may have to be wrapped. */
static tn_operand table_of(const tn_job *job, scratch *memory) {
    const tn_operand *indices = job->inputs[INDEX];
    const bool will_do = indices->flags & TN_OPERAND_CONTIGUOUS && !tn_job_int(job, "wrap");
    return will_do ? *indices : staged_operand(indices, NULL, memory);
}

static tn_status reshape_index_select(tn_job *job) {
    scratch memory = {0};
    keep_input_order(job);
    remap_input(job, &memory);
    table_of(job, &memory);
    return scratch_request(job, &memory);
}

void select_slices(const tn_job *job, const tn_operand *out, const tn_operand *in, int dim,
                   const tn_operand *indices) {
    remap r;
    remap_start(&r, out->data, in->data, element_bytes(out));
    r.is_empty = numel(out) == 0;
    for (int d = 0; d < in->shape.rank; d++) {
        /* The indices' dimensions make one axis, with the stride of their last. */
        const int place = d < dim ? d : d + out->shape.rank - in->shape.rank;
        remap_add(&r, (axis_map){.size = d == dim ? numel(indices) : in->shape.size[d],
                                 .out_stride = place < 0 ? 0 : out->strides[place],
                                 .in_stride = in->strides[d],
                                 .table = d == dim ? indices->data : NULL});
    }
    remap_run(job, &r);
}

static tn_status run_index_select(tn_job *job) {
    scratch memory = scratch_of(job);
    const tn_operand in = remap_input(job, &memory), table = table_of(job, &memory);
    const int dim = dim_attribute(job, in.shape.rank);
    const bool wraps = tn_job_int(job, "wrap");
    if (check_indices(job, dim, wraps) != TN_OK) return tn_scope_status(job->scope);
    stage_operand(job, &in, job->inputs[INPUT]);
    stage_operand(job, &table, job->inputs[INDEX]);
    if (tn_job_cancelled(job)) return TN_OK;
    int64_t *own = table.data;
    for (int64_t i = 0, count = wraps ? numel(&table) : 0; i < count; i++)
        own[i] += (own[i] >> 63) & in.shape.size[dim];
    select_slices(job, job->outputs[0], &in, dim, &table);
    return TN_OK;
}

typedef struct gather_work {
    char *out;
    const char *in;
    const void *indices;
    int64_t size, stride; /* of the indexed dimension */
    int64_t wrap;         /* what a negative index is raised by */
    int bytes;
    atomic_bool *has_failed;
} gather_work;

/* Steps count bytes. Gives false at an index out of range. */
static inline __attribute__((always_inline)) bool
gather_sized(const gather_work *work, char *out, int64_t out_step, const char *in, int64_t in_step,
             const char *indices, int64_t index_step, int64_t count, int bytes) {
    const uint64_t size = (uint64_t)work->size, wrap = (uint64_t)work->wrap;
    const uint64_t stride = (uint64_t)(work->stride * bytes);
    int64_t i = 0;
    if (out_step == bytes && in_step == 0 && index_step == 8 && stride == (uint64_t)bytes) {
#pragma GCC unroll 4
        for (; i < count; i++) {
            const uint64_t index = (uint64_t)read_index(indices, i);
            if (index >= size) break;
            memcpy(out + i * bytes, in + index * (uint64_t)bytes, (size_t)bytes);
        }
    }
#pragma GCC unroll 2
    for (; i < count; i++) {
        uint64_t index = (uint64_t)read_index(indices + i * index_step, 0);
        if (__builtin_expect(index >= size, false)) {
            index += wrap;
            if (index >= size) return false;
        }
        memcpy(out + i * out_step, in + i * in_step + index * stride, (size_t)bytes);
    }
    return true;
}

static void gather_run(const void *context, const int64_t *offsets, const int64_t *steps,
                       int64_t count) {
    const gather_work *work = context;
    const int bytes = work->bytes;
    char *out = work->out + offsets[ELEMENTS] * bytes;
    const char *in = work->in + offsets[TABLE] * bytes;
    const char *indices = (const char *)work->indices + offsets[INDICES] * 8;
    const int64_t in_step = steps[TABLE] * bytes, step = steps[INDICES] * 8;
    const int64_t out_step = steps[ELEMENTS] * bytes;
    bool is_valid;
    if (step == 0 && in_step == bytes && out_step == bytes) {
        int64_t index = read_index(indices, 0);
        index += index < 0 ? work->wrap : 0;
        is_valid = index >= 0 && index < work->size;
        if (is_valid) memcpy(out, in + index * work->stride * bytes, (size_t)(count * bytes));
    } else if (bytes == 1) {
        is_valid = gather_sized(work, out, out_step, in, in_step, indices, step, count, 1);
    } else if (bytes == 2) {
        is_valid = gather_sized(work, out, out_step, in, in_step, indices, step, count, 2);
    } else if (bytes == 4) {
        is_valid = gather_sized(work, out, out_step, in, in_step, indices, step, count, 4);
    } else {
        is_valid = gather_sized(work, out, out_step, in, in_step, indices, step, count, 8);
    }
    if (!is_valid) *work->has_failed = true;
}

static tn_status run_gather(tn_job *job) {
    const tn_operand *in = job->inputs[INPUT], *indices = job->inputs[INDEX];
    const tn_operand *out = job->outputs[0];
    const int rank = in->shape.rank, dim = dim_attribute(job, rank);
    const bool wraps = tn_job_int(job, "wrap");
    atomic_bool has_failed = numel(in) == 0;
    gather_work work = {.out = out->data,
                        .in = in->data,
                        .indices = indices->data,
                        .size = rank ? in->shape.size[dim] : 1,
                        .stride = rank ? in->strides[dim] : 0,
                        .bytes = element_bytes(out),
                        .has_failed = &has_failed};
    work.wrap = wraps ? work.size : 0;
    indexed_walk walk = {.visit = gather_run, .context = &work};
    describe_indexed_walk(&walk, in, indices, out, dim);
    if (!has_failed) walk_in_pieces(job, &walk, dim, true);
    return has_failed ? check_indices(job, dim, wraps) : TN_OK;
}

const tn_kernel *const gather_kernels[] = {
    KERNEL(.op = "index_select", .dtypes = MOVABLE_DTYPES, .attributes = "dim wrap",
           .flags = ANY_LAYOUT, .reshape = reshape_index_select, .run = run_index_select),
    KERNEL(.op = "gather", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim wrap",
           .flags = ANY_LAYOUT, .run = run_gather),
    NULL,
};
