/* Copies and casts. */
#include "backends/gpu/map.h"
#include "backends/gpu/move.h"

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

tn_status gpu_copy(const tn_job *job, const tn_operand *to, const tn_operand *from) {
    const bool only_moves = to->dtype == from->dtype && bytes_of(to->dtype) > 0;
    if (only_moves && gpu_move(job, to, from)) return tn_scope_status(job->scope);
    region whole;
    region_init(&whole, &to, 1, &from, 1);
    if (only_moves) {
        whole.dtypes[0] = whole.dtypes[1] = moving_dtype(to->dtype);
        const map_code code = map_copy_code(whole.dtypes[0], whole.dtypes[0]);
        return launch_in_pieces(job, &whole, map_launch_piece, &code);
    }
    /* `map` knows the dtypes that are computed in. */
    map_code code = map_copy_code(to->dtype, from->dtype);
    code.use = USE_EAGER_CALL; /* a plan's casts are chains */
    return launch_in_pieces(job, &whole, code.failed ? convert_piece : map_launch_piece, &code);
}

tn_status run_copy(tn_job *job) { return gpu_copy(job, job->outputs[0], job->inputs[0]); }
