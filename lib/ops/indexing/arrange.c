/* Copies in another arrangement: joined, tiled, reversed, rotated, or cut to a triangle. */
#include "lib/ops/elementwise/formula.h"

/* PyTorch leaves an empty vector out of a join, whatever the others' shapes. */
static bool is_empty_vector(const tn_dims *shape) {
    return shape->rank == 1 && shape->size[0] == 0;
}

static tn_status cat_types(tn_job *job) {
    if (job->input_count == 0 || !tn_operand_present(job->inputs[0]))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "needs at least one tensor");
    return rule_promote(job);
}

static tn_status cat_shapes(tn_job *job) {
    tn_dims *joined = &job->outputs[0]->shape;
    int first = 0;
    while (first < job->input_count && is_empty_vector(&job->inputs[first]->shape)) first++;
    *joined = first < job->input_count ? job->inputs[first]->shape : TN_DIMS(0);
    if (first == job->input_count) return TN_OK;
    if (joined->rank == 0)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "cannot join tensors of rank 0; use tn_stack");
    int dim = tn_wrap_dim(job->scope, tn_job_int(job, "dim"), joined->rank);
    for (int i = first + 1; i < job->input_count && dim >= 0; i++) {
        const tn_dims *shape = &job->inputs[i]->shape;
        if (is_empty_vector(shape)) continue;
        bool fits = shape->rank == joined->rank;
        for (int d = 0; fits && d < shape->rank; d++) {
            fits = d == dim || !rule_sizes_differ(joined->size[d], shape->size[d]);
            joined->size[d] = d == dim ? rule_add_sizes(job->scope, joined->size[d], shape->size[d])
                                       : rule_known_size(joined->size[d], shape->size[d]);
        }
        if (!fits)
            return tn_fail(
                job->scope, TN_ERROR_SHAPE, "%s and %s (tensor %d) may differ only in dimension %d",
                tn_dims_text(&job->inputs[first]->shape).text, tn_dims_text(shape).text, i, dim);
    }
    return tn_scope_status(job->scope);
}

static tn_status repeat_shapes(tn_job *job) {
    const tn_dims *input = &job->inputs[0]->shape;
    tn_dims *output = &job->outputs[0]->shape;
    if (rule_host_shape(job, 1, output) != TN_OK || output->rank == TN_UNKNOWN)
        return tn_scope_status(job->scope);
    if (output->rank < input->rank)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "%s needs at least %d counts, not %d",
                       tn_dims_text(input).text, input->rank, output->rank);
    int64_t *tiled = output->size + (output->rank - input->rank);
    for (int d = 0; d < input->rank; d++)
        tiled[d] = rule_multiply_sizes(job->scope, tiled[d], input->size[d]);
    return tn_scope_status(job->scope);
}

/* One dimension at a time, as [before, 1, the rest] expanded in the middle. */
static tn_status decompose_repeat(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                  tn_tensor **outputs) {
    const tn_dims *shape = &job->outputs[0]->shape, *input = &job->inputs[0]->shape;
    if (tn_dims_product(shape) == 0)
        return compose_finish(s, job, tn_empty(s, job->dtype, *shape), outputs);
    tn_dims counts;
    tn_job_host_ints(job, 1, &counts, NULL);
    tn_tensor *x = inputs[0];
    int64_t rest = 1;
    for (int d = shape->rank - 1, from = input->rank - 1; d >= 0; d--, from--) {
        if (from >= 0) rest *= input->size[from];
        if (counts.size[d] > 1)
            x = tn_expand(s, tn_reshape(s, x, TN_DIMS(-1, 1, rest)),
                          TN_DIMS(-1, counts.size[d], -1));
        rest *= counts.size[d];
    }
    return compose_finish(s, job, tn_reshape(s, x, *shape), outputs);
}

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

static tn_status triangle_shapes(tn_job *job) {
    int64_t diagonal;
    bool known;
    if (job->inputs[0]->shape.rank < 2)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "needs at least 2 dimensions, not %s",
                       tn_dims_text(&job->inputs[0]->shape).text);
    rule_same_shape(job);
    return rule_host_int(job, 1, &diagonal, &known);
}

/* job->data names the comparison of column - row with the diagonal that holds for what stays. */
static tn_status decompose_triangle(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *x = inputs[0];
    int64_t diagonal = 0;
    bool known;
    rule_host_int(job, 1, &diagonal, &known);
    tn_tensor *rows = compose_unary(s, "arange", tn_int(s, tn_size(x, -2)));
    tn_tensor *columns = compose_unary(s, "arange", tn_int(s, tn_size(x, -1)));
    tn_tensor *stays = compose_binary(s, job->data, tn_sub(s, columns, tn_unsqueeze(s, rows, 1)),
                                      tn_int(s, diagonal));
    return compose_finish(s, job, tn_where(s, stays, x, tn_bool(s, false)), outputs);
}

static tn_status cat_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0];
    int dim = is_empty_vector(&job->outputs[0]->shape)
                  ? 0
                  : tn_wrap_dim(s, tn_job_int(job, "dim"), tn_ndim(g));
    int64_t start = 0;
    tn_tensor *running = NULL; /* the start, from the first unknown size on */
    for (int i = 0; i < job->input_count; i++) {
        tn_tensor *x = d->inputs[i];
        int64_t size = tn_size(x, dim);
        if (is_empty_vector(&job->inputs[i]->shape)) {
            if (d->needed[i]) d->input_gradients[i] = filled_like(s, x, 0);
        } else if (!running && size != TN_UNKNOWN) {
            if (d->needed[i]) d->input_gradients[i] = tn_slice(s, g, dim, start, start + size, 1);
            start += size;
        } else {
            tn_tensor *first = running ? running : tn_int(s, start);
            running = tn_add(s, first, size_as_tensor(s, x, dim));
            if (d->needed[i]) d->input_gradients[i] = slice_between(s, g, dim, first, running);
        }
    }
    return tn_scope_status(s);
}

#define TRIANGLE(comparison)                                                                       \
    .inputs = "input diagonal#?", .shapes = triangle_shapes, .decompose = decompose_triangle,      \
    .gradient = gradient_alike, .data = (comparison),                                              \
    .cases = "[3,N]; [N,4] (1); [2,4,5] (-2); [3,3] (9); [0,3]"

const tn_op_def *const arrange_ops[] = {
    OPERATOR(.name = "cat",
             .summary = "The tensors joined along dim. One of shape [0] is left out, whatever the "
                        "others' rank.",
             .inputs = "tensors*", ATTRIBUTES(INT_ATTR("dim", 0)),
             .flags = TN_OP_PRIMITIVE | TN_OP_MOVES_ELEMENTS, .types = cat_types,
             .dtypes =
                 TN_DTYPES_COMPUTE | TN_DTYPE_BIT(TN_F8_E5M2), /* whose infinities no cast gives */
             .shapes = cat_shapes,
             .cases = "[N] [3]; [2,N] [1,N] [3,N]; [3,N] [3,2] dim=1; [2,1,N] [2,0,N] [2,3,N] "
                      "dim=-2; [2,3]; [0] [2,3] dim=1",
             .gradient = cat_gradient),
    OPERATOR(.name = "repeat",
             .summary = "The input tiled so many times along each dimension. Extra counts come "
                        "first, and add dimensions.",
             .inputs = "input repeats#", .flags = TN_OP_MOVES_ELEMENTS | TN_OP_PREFER_DECOMPOSITION,
             .shapes = repeat_shapes, .decompose = decompose_repeat,
             .cases = "[N] {3}; [2,N] {2,2}; [3,1] {2,1,4}; [2,3] {1,1}; [] {2}; [2,3] {0,2}"),
    OPERATOR(.name = "flip", .summary = "The input reversed along each of dims.", .inputs = "input",
             ATTRIBUTES(INTS_ATTR("dims")),
             .flags = TN_OP_MOVES_ELEMENTS | TN_OP_PREFER_DECOMPOSITION, .shapes = flip_shapes,
             .decompose = decompose_flip,
             .cases = "[N] dims=0; [3,N] dims=0; [2,3,N] dims=-1,0; [2,3]; [] dims=0",
             .gradient = gradient_alike),
    OPERATOR(.name = "tril",
             .summary = "The input, with 0 where column - row > diagonal (by default 0).",
             TRIANGLE("le")),
    OPERATOR(.name = "triu",
             .summary = "The input, with 0 where column - row < diagonal (by default 0).",
             TRIANGLE("ge")),
    NULL,
};

tn_tensor *tn_cat(tn_scope *s, tn_tensor *const *tensors, int count, int dim) {
    if (tensors && count > 0)
        return tn_apply(s, "cat", tensors, count, ATTRS(tn_attr_int("dim", dim)));
    tn_fail(s, TN_ERROR_ARGUMENT, "cat: needs at least one tensor");
    return NULL;
}

tn_tensor *tn_stack(tn_scope *s, tn_tensor *const *tensors, int count, int dim) {
    if (!tensors || count < 1) tn_fail(s, TN_ERROR_ARGUMENT, "stack: needs at least one tensor");
    if (tn_scope_status(s) != TN_OK) return NULL;
    uint64_t mark = tn_mark(s);
    tn_tensor **slices = tn_scope_alloc(s, (size_t)count, sizeof *slices);
    for (int i = 0; slices && i < count; i++) slices[i] = tn_unsqueeze(s, tensors[i], dim);
    tn_tensor *stacked = with_gradient_name(s, tn_cat(s, slices, count, dim), "StackBackward0");
    tn_fail_context(s, "stack");
    return tn_drop_since(s, mark, stacked);
}

tn_tensor *tn_repeat(tn_scope *s, tn_tensor *x, tn_dims repeats) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark,
                         compose_binary(s, "repeat", x, dims_as_tensor(s, "repeat", repeats)));
}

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

#define TRIANGLE_CALL(function, op, apply)                                                         \
    tn_tensor *function(tn_scope *s, tn_tensor *x, int64_t diagonal) {                             \
        uint64_t mark = tn_mark(s);                                                                \
        return tn_drop_since(s, mark, apply(s, op, INPUTS(x, tn_int(s, diagonal)), NO_ATTRS));     \
    }

TRIANGLE_CALL(tn_tril, "tril", tn_apply)
TRIANGLE_CALL(tn_triu, "triu", tn_apply)
TRIANGLE_CALL(tn_tril_, "tril", call_in_place)
TRIANGLE_CALL(tn_triu_, "triu", call_in_place)
