/* Operators that take several launches, with scratch between them, and tensors of any size.
 *
 * Such an operator is one function of a gpu_stages, which is called twice. In `reshape` it is
 * rehearsed: nothing is launched, and the scratch that it takes is added up. */
#ifndef TENON_GPU_STAGES_H
#define TENON_GPU_STAGES_H

#include "backends/gpu/operators.h"

#include "backends/gpu/kernels/wide_arguments.h"

typedef struct gpu_stages {
    tn_job *job;
    size_t scratch_bytes; /* taken so far */
    bool is_rehearsal;
    bool declines; /* in a rehearsal, sends these shapes to the decomposition */
} gpu_stages;

typedef void gpu_staged(gpu_stages *st);

/* Defines a kernel's `reshape` and `run` for the function `name`. */
#define STAGED_CALLBACKS(name)                                                                     \
    tn_status reshape_##name(tn_job *job) { return gpu_rehearse(job, name); }                      \
    tn_status run_##name(tn_job *job) { return gpu_perform(job, name); }

tn_status gpu_rehearse(tn_job *job, gpu_staged *stages);
tn_status gpu_perform(tn_job *job, gpu_staged *stages);

/* Scratch, as bytes and as a contiguous operand. The rehearsal takes at least as much. */
gpu_memory take_scratch(gpu_stages *st, size_t bytes);
tn_operand take_operand(gpu_stages *st, tn_dtype dtype, tn_dims shape);

void stage_launch(gpu_stages *st, const gpu_work *work, const void *arguments, size_t bytes);

/* Waits for the job's stream, and reads device memory. False in a rehearsal, or on failure. While a
 * replay is recorded it fails, so that the plan goes step by step. */
bool gpu_fetch(gpu_stages *st, void *host, gpu_memory from, size_t bytes);

static inline gpu_memory memory_after(gpu_memory memory, int64_t bytes) {
    return (gpu_memory){memory.buffer, memory.offset + (size_t)bytes};
}

/* Enough groups to keep every compute unit busy while some wait for memory. */
static inline int64_t groups_to_fill(const gpu_stages *st) {
    return 8 * (int64_t)gpu_traits_of(st->job->device)->compute_units;
}

/* The elements from an operand's first to its last. */
int64_t span_of(const tn_operand *x);

/* A contiguous operand at a place in device memory. */
tn_operand dense_operand(gpu_memory memory, tn_dtype dtype, tn_dims shape);

/* Adds a dimension, or those of a walk from `end` - 1 outwards, outside those that a wide_walk has.
 * False if there is no room. */
bool wide_add(wide_walk *to, int64_t size, const int64_t *strides);
bool wide_add_outer(wide_walk *to, const tn_walk *from, int end);

/* The walk from line to line along `dim` of `x` and `y`, which differ only in that dimension. */
void walk_lines(tn_walk *walk, const tn_operand *x, const tn_operand *y, int dim);

/* Cuts `size` elements into chunks of up to `most`. */
chunking cut_into_chunks(int64_t size, int most, bool consecutive);

/* The size and the stride of a dimension; a scalar has one of size 1. */
static inline int64_t length_along(const tn_operand *x, int dim) {
    return x->shape.rank ? x->shape.size[dim] : 1;
}

static inline int64_t stride_along(const tn_operand *x, int dim) {
    return length_along(x, dim) > 1 ? x->strides[dim] : 1;
}

#endif
