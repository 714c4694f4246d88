/* Copies, casts, transposes and cat. */
#include "backends/gpu/map.h"

enum { MIN_TRANSPOSE_SIDE = 12 }; /* below this, most of a tile would be empty */

/* All but the walk. */
static copy_arguments arguments_of(const tn_job *job, const region *piece) {
    return (copy_arguments){.count = (uint32_t)piece->walk.total,
                            .heeds_fault = job->heeds_fault,
                            .to = piece->dtypes[0],
                            .from = piece->dtypes[1],
                            .packed = (int32_t)max(8 / tn_dtype_bits(piece->dtypes[0]), 1)};
}

static tn_status convert_piece(const tn_job *job, const region *piece, const map_code *code) {
    (void)code;
    copy_arguments a = arguments_of(job, piece);
    walk_add_all(&a.walk, &piece->walk);
    gpu_work work = {
        PROGRAM_CONVERT, a.to == TN_F64 || a.from == TN_F64 ? VARIANT_F64 : VARIANT_MIXED,
        divide_up(a.count, GROUP_SIZE * a.packed),
        .buffers = {piece->buffers[0], piece->buffers[1]}, .may_fault = job->heeds_fault};
    return gpu_run(job, &work, &a, sizeof a);
}

/* The outer dimension along which the input is contiguous, if tiles would pay; else -1. */
static int transposed_dim(const tn_walk *walk) {
    const int last = walk->rank - 1;
    if (walk->size[last] < MIN_TRANSPOSE_SIDE || walk->stride[last][1] <= 1) return -1;
    for (int d = last - 1; d >= 0; d--)
        if (walk->stride[d][1] == 1 && walk->size[d] >= MIN_TRANSPOSE_SIDE) return d;
    return -1;
}

static tn_status move_piece(const tn_job *job, const region *piece, const map_code *code) {
    const tn_walk *walk = &piece->walk;
    const int last = walk->rank - 1, across = transposed_dim(walk);
    if (across < 0) return map_launch_piece(job, piece, code);
    tn_walk batch;
    tn_walk_start(&batch, 2);
    for (int d = 0; d < last; d++)
        if (d != across) tn_walk_append(&batch, walk->size[d], walk->stride[d]);

    copy_arguments a = arguments_of(job, piece);
    walk_add(&a.walk, walk, last);
    walk_add(&a.walk, walk, across);
    walk_add_all(&a.walk, &batch);
    const int64_t tiles =
        divide_up(walk->size[last], TRANSPOSE_TILE) * divide_up(walk->size[across], TRANSPOSE_TILE);
    gpu_work work = {PROGRAM_TRANSPOSE, variant_of(piece->dtypes[0]), tiles * batch.total,
                     .buffers = {piece->buffers[0], piece->buffers[1]},
                     .may_fault = job->heeds_fault};
    return gpu_run(job, &work, &a, sizeof a);
}

tn_status gpu_copy(const tn_job *job, const tn_operand *to, const tn_operand *from) {
    region whole;
    region_init(&whole, &to, 1, &from, 1);
    if (to->dtype == from->dtype && bytes_of(to->dtype) > 0) {
        whole.dtypes[0] = whole.dtypes[1] = moving_dtype(to->dtype);
        const map_code code = map_copy_code(whole.dtypes[0], whole.dtypes[0]);
        return launch_in_pieces(job, &whole, move_piece, &code);
    }
    /* `map` knows the dtypes that are computed in. */
    map_code code = map_copy_code(to->dtype, from->dtype);
    code.use = USE_EAGER_CALL; /* a plan's casts are chains */
    return launch_in_pieces(job, &whole, code.failed ? convert_piece : map_launch_piece, &code);
}

tn_status run_copy(tn_job *job) { return gpu_copy(job, job->outputs[0], job->inputs[0]); }

tn_status run_cat(tn_job *job) {
    tn_operand part = *job->outputs[0];
    int dim = job_dim(job, &part);
    for (int i = 0; i < job->input_count; i++) {
        if (count_of(job->inputs[i]) == 0) continue;
        part.shape = job->inputs[i]->shape;
        if (gpu_copy(job, &part, job->inputs[i]) != TN_OK) break;
        part.offset += (size_t)(part.shape.size[dim] * part.strides[dim]) * bytes_of(part.dtype);
    }
    return tn_scope_status(job->scope);
}
