/* Launching the kernel `map`, in pieces where a tensor is too large for 32-bit offsets. */
#include "backends/gpu/map.h"

#include <string.h>

void region_init(region *whole, const tn_operand *output, const tn_operand *const *inputs,
                 int input_count) {
    tn_walk_broadcast(&whole->walk, output, inputs, input_count);
    for (int i = 0; i <= input_count; i++) {
        const tn_operand *x = i ? inputs[i - 1] : output;
        whole->dtypes[i] = x ? x->dtype : TN_DTYPE_DEFAULT;
        whole->buffers[i] = memory_of(x);
    }
}

/* The dimension to cut if the walk is too large, else -1. */
static int dim_to_cut(const tn_walk *walk) {
    if (walk->total > GPU_MAX_ELEMENTS) {
        int d = 0;
        while (walk->size[d] == 1) d++;
        return d;
    }
    for (int i = 0; i < walk->operand_count; i++) {
        int64_t span = 0, widest = 0;
        int cut = -1;
        for (int d = 0; d < walk->rank; d++) {
            const int64_t reach = (walk->size[d] - 1) * walk->stride[d][i];
            span += reach;
            if (reach <= widest) continue;
            widest = reach;
            cut = d;
        }
        if (span > GPU_MAX_ELEMENTS) return cut;
    }
    return -1;
}

/* The indices [first, end) along dimension `d`. */
static region slice_of(const region *whole, int d, int64_t first, int64_t end) {
    region slice = *whole;
    slice.walk.size[d] = end - first;
    slice.walk.total = whole->walk.total / whole->walk.size[d] * (end - first);
    for (int i = 0; i < whole->walk.operand_count; i++) {
        const int64_t elements = first * whole->walk.stride[d][i];
        slice.buffers[i].offset += (size_t)(elements * tn_dtype_bits(whole->dtypes[i]) / 8);
    }
    return slice;
}

tn_status launch_in_pieces(const tn_job *job, const region *whole, piece_launcher *launch,
                           const map_code *code) {
    const int d = dim_to_cut(&whole->walk);
    if (d < 0) return launch(job, whole, code);

    /* A long dimension is cut at a multiple of 8, where packed elements start a byte. */
    const int64_t size = whole->walk.size[d], half = size >= 16 ? size / 16 * 8 : size / 2;
    region piece = slice_of(whole, d, 0, half);
    const tn_status status = launch_in_pieces(job, &piece, launch, code);
    if (status != TN_OK) return status;
    piece = slice_of(whole, d, half, size);
    return launch_in_pieces(job, &piece, launch, code);
}

/* Whether an operand's offset is the element's number. */
static bool is_dense(const tn_walk *walk, int operand) {
    int64_t inner = 1;
    for (int d = walk->rank - 1; d >= 0; inner *= walk->size[d--])
        if (walk->size[d] > 1 && walk->stride[d][operand] != inner) return false;
    return true;
}

static bool divides_integers(const map_code *code) {
    bool divides = false;
    for (int i = 0; i < code->step_count; i++) {
        const int op = code->steps[i].op;
        divides |=
            op == OP_FMOD || op == OP_REMAINDER || op == OP_FLOOR_DIVIDE || op == OP_TRUNC_DIVIDE;
    }
    return divides && variant_of(code->dtype) == VARIANT_INTEGER;
}

tn_status map_launch_piece(const tn_job *job, const region *piece, const map_code *code) {
    map_arguments a = {.count = (uint32_t)piece->walk.total,
                       .step_count = (uint32_t)code->step_count,
                       .heeds_fault = job->heeds_fault,
                       .dtypes[MAP_INPUTS + 1] = (uint8_t)code->dtype};
    walk_add_all(&a.walk, &piece->walk);
    memcpy(a.steps, code->steps, sizeof a.steps);
    memcpy(a.constants, code->constants, sizeof a.constants);
    gpu_work work = {PROGRAM_MAP, variant_of(code->dtype),
                     divide_up(a.count, GROUP_SIZE * MAP_ITEMS),
                     .may_fault = divides_integers(code) || job->heeds_fault};
    for (int i = 0; i < piece->walk.operand_count; i++) {
        a.dtypes[i] = (uint8_t)piece->dtypes[i];
        a.dense |= (uint32_t)is_dense(&piece->walk, i) << i;
        work.buffers[i] = piece->buffers[i];
        if (work.variant == VARIANT_F32 && a.dtypes[i] && a.dtypes[i] != TN_F32)
            work.variant = VARIANT_MIXED;
    }
    return gpu_run(job, &work, &a, sizeof a);
}

tn_status map_run(const tn_job *job, const map_code *code, const tn_operand *output,
                  const tn_operand *const *inputs, int input_count) {
    region whole;
    region_init(&whole, output, inputs, input_count);
    return launch_in_pieces(job, &whole, map_launch_piece, code);
}
