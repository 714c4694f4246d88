/* Copies, casts, transposes and cat. */
#include "backends/gpu/map.h"

enum { NARROWEST_TRANSPOSE = 12 }; /* below this, most of a tile would be empty */

static copy_arguments arguments_of(const sweep *piece, const space *all) {
    return (copy_arguments){.count = (uint32_t)space_count(all, 0, all->rank),
                            .to = piece->dtypes[0],
                            .from = piece->dtypes[1],
                            .packed = (int32_t)max(8 / tn_dtype_bits(piece->dtypes[0]), 1),
                            .walk = walk_of(all)};
}

static tn_status convert_piece(const tn_job *job, const sweep *piece, const void *context) {
    copy_arguments a = arguments_of(piece, &piece->space);
    gpu_work work = {PROGRAM_CONVERT,
                     a.to == TN_F64 || a.from == TN_F64 ? VARIANT_F64 : VARIANT_MIXED,
                     divide_up(a.count, GROUP_SIZE * a.packed),
                     .buffers = {piece->buffers[0], piece->buffers[1]}};
    (void)context;
    return gpu_run(job, &work, &a, sizeof a);
}

/* The axis along which the input is contiguous, if tiles would pay; else 0. */
static int transposed_axis(const space *all) {
    if (all->axes[0].size < NARROWEST_TRANSPOSE || all->axes[0].strides[1] <= 1) return 0;
    for (int d = 1; d < all->rank; d++)
        if (all->axes[d].strides[1] == 1 && all->axes[d].size >= NARROWEST_TRANSPOSE) return d;
    return 0;
}

static tn_status move_piece(const tn_job *job, const sweep *piece, const void *context) {
    const axis *axes = piece->space.axes;
    int across = transposed_axis(&piece->space);
    if (!across) return formula_run_piece(job, piece, context);
    space tiled = {.rank = 2, .closed = 2, .axes = {axes[0], axes[across]}};
    for (int d = 1; d < piece->space.rank; d++)
        if (d != across) space_add(&tiled, axes[d]);
    space_close(&tiled);
    copy_arguments a = arguments_of(piece, &tiled);
    gpu_work work = {PROGRAM_TRANSPOSE, variant_of(piece->dtypes[0]),
                     divide_up(axes[0].size, TRANSPOSE_TILE) *
                         divide_up(axes[across].size, TRANSPOSE_TILE) *
                         space_count(&tiled, 2, tiled.rank),
                     .buffers = {piece->buffers[0], piece->buffers[1]}};
    return gpu_run(job, &work, &a, sizeof a);
}

tn_status gpu_copy(const tn_job *job, const tn_operand *to, const tn_operand *from) {
    sweep whole = sweep_of(to, &from, 1);
    formula f = {.dtype = number_dtype(to->dtype)};
    formula_step(&f, OP_LOAD, SOURCE_INPUT);
    if (to->dtype == from->dtype && bytes_of(to->dtype) > 0) {
        f.dtype = whole.dtypes[0] = whole.dtypes[1] = moving_dtype(to->dtype);
        return sweep_in_pieces(job, &whole, move_piece, &f);
    }
    /* `map` converts within a variant as it loads and stores, and takes more elements at a time. */
    bool is_plain = tn_dtype_in(to->dtype, TN_DTYPES_COMPUTE) &&
                    tn_dtype_in(from->dtype, TN_DTYPES_COMPUTE) &&
                    (from->dtype == TN_BOOL || number_dtype(from->dtype) == f.dtype);
    return sweep_in_pieces(job, &whole, is_plain ? formula_run_piece : convert_piece, &f);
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
