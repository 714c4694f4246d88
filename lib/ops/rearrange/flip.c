/* Reversing and rotating along dimensions: flip and roll. */
#include "lib/ops/gradient.h"

static tn_status flip_shapes(tn_job *job) {
    uint32_t mask;
    return rule_dims_mask(job, &mask) == TN_OK ? rule_same_shape(job) : tn_scope_status(job->scope);
}

static tn_status decompose_flip(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    tn_tensor *x = inputs[0];
    uint32_t mask;
    rule_dims_mask(job, &mask);
    for (int d = 0; d < tn_ndim(x); d++) {
        int64_t size = tn_size(x, d);
        if (!(mask >> d & 1) || size < 2) continue;
        x = tn_index_select(s, x, d, tn_arange(s, (double)size - 1, -1, -1, TN_I64));
    }
    return compose_finish(s, job, x, outputs);
}

const tn_op_def *const flip_ops[] = {
    OPERATOR(.name = "flip", .summary = "The input reversed along each of dims.", .inputs = "input",
             ATTRIBUTES(INTS_ATTR("dims")),
             .flags = TN_OP_MOVES_ELEMENTS | TN_OP_PREFER_DECOMPOSITION, .shapes = flip_shapes,
             .decompose = decompose_flip,
             .cases = "[N] dims=0; [3,N] dims=0; [2,3,N] dims=-1,0; [2,3]; [] dims=0",
             .gradient = gradient_alike),
    NULL,
};

tn_tensor *tn_flip(tn_scope *s, tn_tensor *x, tn_dims dims) {
    if (!check_dims(s, "flip", &dims)) return NULL;
    return tn_apply(s, "flip", INPUTS(x), ATTRS(tn_attr_ints("dims", dims.size, dims.rank)));
}

/* The last `shift` slices, and then the others. */
static tn_tensor *rotate(tn_scope *s, tn_tensor *x, int64_t shift, int64_t any_dim) {
    int dim = check_dim(s, "roll", x, any_dim);
    if (dim >= 0 && tn_ndim(x) == 0)
        tn_fail(s, TN_ERROR_INDEX, "roll: a tensor of rank 0 has no dimension to rotate");
    tn_tensor *size = size_as_tensor(s, x, dim);
    int64_t known = tn_size(x, dim);
    tn_tensor *cut;
    if (known == TN_UNKNOWN)
        cut = tn_sub(s, size, tn_remainder(s, tn_int(s, shift), tn_maximum(s, size, tn_int(s, 1))));
    else
        cut = tn_int(s, known > 0 ? -(shift % known) : 0);
    tn_tensor *tail = slice_between(s, x, dim, cut, size);
    return tn_cat(s, INPUTS(tail, slice_between(s, x, dim, tn_int(s, 0), cut)), dim);
}

tn_tensor *tn_roll(tn_scope *s, tn_tensor *x, tn_dims shifts, tn_dims dims) {
    if (!check_dims(s, "roll", &shifts) || !check_dims(s, "roll", &dims)) return NULL;
    if (shifts.rank != (dims.rank ? dims.rank : 1)) {
        tn_fail(s, TN_ERROR_ARGUMENT, "roll: %d shifts do not go with %d dimensions", shifts.rank,
                dims.rank);
        return NULL;
    }
    uint64_t mark = tn_mark(s);
    if (dims.rank == 0)
        x = reshape_like(s, rotate(s, tn_flatten(s, x, 0, -1), shifts.size[0], 0), x);
    for (int i = 0; i < dims.rank; i++) x = rotate(s, x, shifts.size[i], dims.size[i]);
    return tn_drop_since(s, mark, with_gradient_name(s, x, "RollBackward0"));
}
