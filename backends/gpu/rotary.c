/* Rotary embeddings, of operands that may be slices or broadcast. */
#include "backends/gpu/paged.h"

enum { INPUT, COS, SIN, OPERANDS };

static int64_t last_size(const tn_operand *x) { return x->shape.size[x->shape.rank - 1]; }

static bool has_adjacent_features(const tn_operand *x) {
    return last_size(x) <= 1 || x->strides[x->shape.rank - 1] == 1;
}

static size_t staged_bytes(const tn_operand *x) {
    const int64_t bytes = has_adjacent_features(x) ? 0 : count_of(x) * (int64_t)bytes_of(x->dtype);
    return (size_t)divide_up(bytes, GPU_PACK_BYTES) * GPU_PACK_BYTES;
}

tn_status reshape_rotary(tn_job *job) {
    for (int i = 0; i < OPERANDS; i++) job->scratch_bytes += staged_bytes(job->inputs[i]);
    return gpu_check_sizes(job);
}

tn_status run_rotary(tn_job *job) {
    tn_operand in[OPERANDS];
    size_t used = 0;
    for (int i = 0; i < OPERANDS; i++) {
        in[i] = *job->inputs[i];
        if (has_adjacent_features(&in[i])) continue;
        in[i] = scratch_operand(job, used, in[i].dtype, &job->inputs[i]->shape);
        gpu_copy(job, &in[i], job->inputs[i]);
        used += staged_bytes(job->inputs[i]);
    }
    gpu_work work = {PROGRAM_ROTARY, variant_of(job->dtype),
                     .buffers = {memory_of(job->outputs[0]), memory_of(&in[INPUT]),
                                 memory_of(&in[COS]), memory_of(&in[SIN])}};
    rotary_arguments a = {.features = (int32_t)last_size(&in[INPUT]),
                          .pairs = (int32_t)last_size(&in[COS]),
                          .interleaved = tn_job_int(job, "interleaved") != 0};
    const int rank = in[INPUT].shape.rank, pack = gpu_pack_of(job->dtype);
    int64_t steps = a.features | a.pairs;
    tn_walk heads;
    tn_walk_start(&heads, OPERANDS);
    for (int d = 0; d < rank - 1; d++) {
        int64_t strides[OPERANDS] = {in[INPUT].strides[d]};
        for (int i = COS; i < OPERANDS && d < rank - 2; i++) strides[i] = in[i].strides[d];
        if (in[INPUT].shape.size[d] > 1) steps |= strides[INPUT] | strides[COS] | strides[SIN];
        tn_walk_append(&heads, in[INPUT].shape.size[d], strides);
    }
    walk_add_all(&a.heads, &heads);
    bool is_packed = steps % pack == 0;
    for (int i = 0; i <= OPERANDS; i++)
        is_packed &= gpu_is_aligned(work.buffers[i], GPU_PACK_BYTES);
    const int width = is_packed ? pack : 1;
    a.items = divisor_of(divide_up(a.features, 2 * (int64_t)width));
    a.count = (uint32_t)heads.total * a.items.size;
    work.groups = divide_up(a.count, GROUP_SIZE);
    work.defines[0] = (gpu_define){"WIDTH", width};
    return gpu_run(job, &work, &a, sizeof a);
}
