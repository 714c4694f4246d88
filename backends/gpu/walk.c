/* Describing shapes and strides to kernels, and sharing lines among work-items. */
#include "backends/gpu/gpu.h"

_Static_assert(WALK_RANK > TN_MAX_RANK, "a walk holds every dimension and an empty section");

enum {
    ELEMENTS_PER_MEMBER = 8, /* below this, a larger team costs more in folding than it saves */
    COALESCED_READS = 32
};

int job_dim(const tn_job *job, const tn_operand *x) {
    int rank = x->shape.rank;
    return rank ? (int)((tn_job_int(job, "dim") + rank) % rank) : 0;
}

int64_t size_between(const tn_dims *shape, int first, int end) {
    uint64_t size = 1; /* the other sizes of an empty tensor may overflow */
    for (int d = first; d < end; d++) size *= (uint64_t)shape->size[d];
    return (int64_t)size;
}

int64_t stride_from_end(const tn_operand *x, int back) {
    int d = x ? x->shape.rank - back : -1;
    return d < 0 || x->shape.size[d] == 1 ? 0 : x->strides[d];
}

gpu_divisor divisor_of(int64_t size) {
    uint64_t by = (uint64_t)min(max(size, 1), INT32_MAX);
    uint32_t shift = 31;
    while (UINT64_C(1) << (shift - 31) < by) shift++;
    return (gpu_divisor){(uint32_t)by, (uint32_t)(((UINT64_C(1) << shift) + by - 1) / by), shift};
}

void space_add(space *to, axis next) {
    if (next.size == 1) return;
    axis *last = to->rank > to->closed ? &to->axes[to->rank - 1] : NULL;
    for (int i = 0; last && i < WALK_OPERANDS; i++)
        if (next.strides[i] != last->strides[i] * last->size) last = NULL;
    if (last)
        last->size *= next.size;
    else
        to->axes[to->rank++] = next;
}

int space_close(space *whole) {
    if (whole->rank == whole->closed) whole->axes[whole->rank++] = (axis){.size = 1};
    return whole->closed = whole->rank;
}

int64_t space_count(const space *whole, int first, int end) {
    uint64_t count = 1;
    for (int d = first; d < end; d++) count *= (uint64_t)whole->axes[d].size;
    return (int64_t)count;
}

gpu_walk walk_of(const space *whole) {
    gpu_walk walk = {.rank = whole->rank};
    for (int d = 0; d < whole->rank; d++) {
        walk.dims[d].extent = divisor_of(whole->axes[d].size);
        for (int i = 0; i < WALK_OPERANDS; i++)
            walk.dims[d].strides[i] = (int32_t)whole->axes[d].strides[i];
    }
    return walk;
}

gpu_team choose_team(int64_t lines, int64_t length, bool lines_are_adjacent) {
    int64_t fewest_teams = lines_are_adjacent ? min(lines, COALESCED_READS) : 1;
    int size = 1;
    while (size * ELEMENTS_PER_MEMBER < length && GROUP_SIZE / size / 2 >= fewest_teams) size *= 2;
    return (gpu_team){size, lines_are_adjacent};
}

tn_operand scratch_operand(const tn_job *job, size_t offset, tn_dtype dtype, const tn_dims *shape) {
    gpu_memory memory = scratch_at(job, offset);
    tn_operand x = {.size = sizeof x,
                    .dtype = dtype,
                    .flags = TN_OPERAND_CONTIGUOUS,
                    .buffer = memory.buffer,
                    .offset = memory.offset,
                    .shape = *shape};
    for (int d = 0; d < shape->rank; d++) x.strides[d] = size_between(shape, d + 1, shape->rank);
    return x;
}
