/* Describing shapes and strides to kernels, and sharing lines among work-items. */
#include "backends/gpu/gpu.h"

_Static_assert(WALK_RANK > TN_MAX_RANK,
               "every dimension, and that of a second walk of one element");
_Static_assert(WALK_OPERANDS <= TN_WALK_OPERANDS, "the host walks every operand of a kernel");

enum {
    ELEMENTS_PER_MEMBER = 8, /* below this, a larger team costs more in reducing than it saves */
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

void walk_add(gpu_walk *to, const tn_walk *from, int dim) {
    const int d = to->rank++;
    to->dims[d].extent = divisor_of(from->size[dim]);
    for (int i = 0; from->size[dim] != 1 && i < from->operand_count; i++)
        to->dims[d].strides[i] = (int32_t)from->stride[dim][i];
}

void walk_add_all(gpu_walk *to, const tn_walk *from) {
    for (int d = from->rank - 1; d >= 0; d--) walk_add(to, from, d);
}

gpu_team choose_team(int64_t lines, int64_t length, bool lines_are_adjacent) {
    int64_t min_teams = lines_are_adjacent ? min(lines, COALESCED_READS) : 1;
    int size = 1;
    while (size * ELEMENTS_PER_MEMBER < length && GROUP_SIZE / size / 2 >= min_teams) size *= 2;
    return (gpu_team){size, lines_are_adjacent};
}
