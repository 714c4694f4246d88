/* The views that take part of a tensor: slice, select and unfold. */
#include <inttypes.h>

#include "lib/ops/view/view.h"

static int64_t clamp_bound(int64_t bound, int64_t size) {
    if (bound < 0) bound += size;
    if (bound < 0) return 0;
    return bound > size ? size : bound;
}

/* The stride of a dimension with one element is never used, so one that overflows can be any. */
static int64_t scaled_stride(int64_t stride, int64_t step) {
    int64_t scaled;
    return __builtin_mul_overflow(stride, step, &scaled) || scaled > INT64_MAX / 64 ? stride
                                                                                    : scaled;
}

/* The shape and, given `offset`, the strides too. */
static tn_status cut(const tn_job *job, int64_t *offset) {
    const tn_operand *from = job->inputs[0];
    tn_operand *to = job->outputs[0];
    tn_dims dims = tn_job_dims(job, "dims"), starts, ends, steps;
    uint32_t known_starts, known_ends, known_steps, sliced = 0;
    tn_job_host_ints(job, 1, &starts, &known_starts);
    tn_job_host_ints(job, 2, &ends, &known_ends);
    if (tn_job_host_ints(job, 3, &steps, &known_steps) != TN_OK) return TN_ERROR_SHAPE;
    bool has_steps = tn_operand_present(job->inputs[3]);
    int count = dims.rank ? dims.rank : starts.rank;
    if (rule_sizes_differ(starts.rank, count) || rule_sizes_differ(ends.rank, count) ||
        (has_steps && rule_sizes_differ(steps.rank, count)))
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "expected %d starts, ends and steps, one for each dimension sliced", count);
    if (count > 0 && from->shape.rank == 0)
        return tn_fail(job->scope, TN_ERROR_INDEX, "a tensor of rank 0 has nothing to slice");

    to->shape = from->shape;
    for (int i = 0; i < from->shape.rank; i++) {
        if (offset) to->strides[i] = from->strides[i];
        if (count < 0) to->shape.size[i] = TN_UNKNOWN;
    }
    uint32_t known = known_starts & known_ends & (has_steps ? known_steps : UINT32_MAX);
    for (int i = 0; i < count; i++) {
        int dim = tn_wrap_dim(job->scope, dims.rank ? dims.size[i] : i, from->shape.rank);
        if (dim < 0) return TN_ERROR_INDEX;
        if (sliced >> dim & 1)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "dimension %d is listed twice", dim);
        sliced |= 1U << dim;
        int64_t size = from->shape.size[dim], step = known_steps >> i & 1 ? steps.size[i] : 1;
        if (step <= 0)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT,
                           "the step must be positive, not %" PRId64 "; to reverse, use tn_flip",
                           step);
        to->shape.size[dim] = TN_UNKNOWN;
        if (size == TN_UNKNOWN || !(known >> i & 1)) continue;
        int64_t start = clamp_bound(starts.size[i], size), end = clamp_bound(ends.size[i], size);
        to->shape.size[dim] = end > start ? (end - start - 1) / step + 1 : 0;
        if (!offset) continue;
        *offset += start * from->strides[dim];
        to->strides[dim] = scaled_stride(from->strides[dim], step);
    }
    return TN_OK;
}

static tn_status pick(const tn_job *job, int64_t *offset) {
    const tn_operand *from = job->inputs[0];
    tn_operand *to = job->outputs[0];
    if (from->shape.rank == 0)
        return tn_fail(job->scope, TN_ERROR_INDEX, "a tensor of rank 0 has nothing to select");
    int dim = rule_dim(job);
    int64_t index = 0;
    bool known;
    if (dim < 0 || rule_host_int(job, 1, &index, &known) != TN_OK)
        return tn_scope_status(job->scope);
    int64_t size = from->shape.size[dim];
    if (known && size != TN_UNKNOWN && (index < -size || index >= size))
        return tn_fail(job->scope, TN_ERROR_INDEX,
                       "index %" PRId64 " is out of range for dimension %d of %s", index, dim,
                       tn_dims_text(&from->shape).text);
    to->shape.rank = from->shape.rank - 1;
    for (int i = 0; i < to->shape.rank; i++) {
        to->shape.size[i] = from->shape.size[i + (i >= dim)];
        if (offset) to->strides[i] = from->strides[i + (i >= dim)];
    }
    if (offset) *offset += (index < 0 ? index + size : index) * from->strides[dim];
    return TN_OK;
}

static tn_status slide(const tn_job *job, int64_t *offset) {
    const tn_operand *from = job->inputs[0];
    tn_operand *to = job->outputs[0];
    int dim = rule_dim(job), rank = from->shape.rank;
    if (dim < 0) return TN_ERROR_INDEX;
    int64_t window = tn_job_int(job, "size"), step = tn_job_int(job, "step");
    int64_t size = rank ? from->shape.size[dim] : 1;
    if (window < 0 || step < 1 || (size != TN_UNKNOWN && window > size))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT,
                       "windows of %" PRId64 ", %" PRId64 " apart, do not fit dimension %d of %s",
                       window, step, dim, tn_dims_text(&from->shape).text);
    if (rank == TN_MAX_RANK)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "a rank of %d is over the most", rank + 1);
    to->shape = from->shape;
    if (rank && size != TN_UNKNOWN) to->shape.size[dim] = (size - window) / step + 1;
    to->shape.size[to->shape.rank++] = window;
    if (!offset) return TN_OK;
    for (int i = 0; i < rank; i++)
        to->strides[i] = scaled_stride(from->strides[i], i == dim ? step : 1);
    to->strides[rank] = rank ? from->strides[dim] : 1;
    return TN_OK;
}

typedef struct part {
    tn_status (*lay_out)(const tn_job *job, int64_t *offset);
} part;

static tn_status part_shapes(tn_job *job) { return ((const part *)job->data)->lay_out(job, NULL); }

static bool part_view(const tn_job *job, int64_t *offset) {
    return ((const part *)job->data)->lay_out(job, offset) == TN_OK;
}

static tn_tensor *places_along(tn_scope *s, tn_tensor *x, int dim) {
    return compose_unary(s, "arange", size_as_tensor(s, x, dim));
}

/* `g` with zeros round it along `dim`, so that it lies from `start` in a dimension of `size`. */
static tn_tensor *among_zeros(tn_scope *s, tn_tensor *g, int dim, int64_t start, int64_t size) {
    tn_dims before = dims_filled(tn_ndim(g) - dim, 0), after = before;
    before.size[0] = start;
    after.size[0] = size - start - tn_size(g, dim);
    return compose_pad(s, g, before, after, TN_NONE);
}

/* With steps of 1, it is padded. Else the same slice is taken of the elements' places. */
static tn_status slice_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0], *x = d->inputs[0];
    tn_dims dims = tn_job_dims(job, "dims"), starts, steps;
    tn_job_host_ints(job, 1, &starts, NULL);
    tn_job_host_ints(job, 3, &steps, NULL);
    if (starts.rank == TN_UNKNOWN) return gradient_deferred(s, job, d);
    bool is_block = true;
    for (int i = 0; i < starts.rank; i++) {
        dims.size[i] = tn_wrap_dim(s, dims.rank ? dims.size[i] : i, tn_ndim(x));
        is_block &= tn_size(g, (int)dims.size[i]) != TN_UNKNOWN &&
                    tn_size(d->outputs[0], (int)dims.size[i]) != TN_UNKNOWN &&
                    (!steps.rank || steps.size[i] == 1);
    }
    for (int i = 0; is_block && i < starts.rank; i++) {
        int64_t size = tn_size(x, (int)dims.size[i]);
        g = among_zeros(s, g, (int)dims.size[i], clamp_bound(starts.size[i], size), size);
    }
    if (is_block) return give_gradient(s, d, g);
    bool is_single = starts.rank == 1;
    int dim = is_single ? (int)dims.size[0] : 0;
    tn_tensor *like = is_single ? x : tn_flatten(s, filled_like(s, x, 0), 0, -1);
    tn_tensor *places = places_along(s, like, dim);
    places = tn_apply(s, "slice",
                      INPUTS(is_single ? places : reshape_like(s, places, x), d->inputs[1],
                             d->inputs[2], d->inputs[3]),
                      job->attrs, is_single ? 0 : job->attr_count);
    return give_gradient(s, d, reshape_like(s, add_at_indices(s, like, dim, places, g), x));
}

static tn_status select_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0], *x = d->inputs[0];
    int dim = rule_dim(job);
    int64_t index = 0, size = tn_size(x, dim);
    bool known;
    rule_host_int(job, 1, &index, &known);
    if (known && size != TN_UNKNOWN)
        return give_gradient(
            s, d, among_zeros(s, tn_unsqueeze(s, g, dim), dim, clamp_bound(index, size), size));
    return give_gradient(s, d,
                         add_at_indices(s, x, dim, tn_reshape(s, d->inputs[1], TN_DIMS()), g));
}

static tn_status unfold_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0], *x = d->inputs[0];
    if (tn_ndim(x) == 0) return give_gradient(s, d, tn_sum(s, g, TN_DIMS(), false));
    int dim = rule_dim(job);
    tn_tensor *places =
        tn_unfold(s, places_along(s, x, dim), 0, tn_job_int(job, "size"), tn_job_int(job, "step"));
    return give_gradient(s, d, add_at_indices(s, x, dim, places, tn_movedim(s, g, -1, dim + 1)));
}

#define TAKES_PART(how)                                                                            \
    .dtypes = ANY_DTYPE, .data = &(const part){how}, .shapes = part_shapes, .view = part_view

const tn_op_def *const slice_ops[] = {
    OPERATOR(.name = "slice", .inputs = "input starts# ends# steps#?",
             ATTRIBUTES(INTS_ATTR("dims")), TAKES_PART(cut),
             .summary =
                 "input[start:end:step] along each of dims (by default the first ones), with "
                 "Python's bounds and a positive step.",
             .cases = "[5,N] {1} {-1}; [4,9] {-8,0} {100,3} {3,2} dims=1,0; [3] {2} {1}",
             .gradient = slice_gradient),
    OPERATOR(.name = "select", .inputs = "input index#", ATTRIBUTES(INT_ATTR("dim", 0)),
             TAKES_PART(pick), .summary = "input[index] along dim, which disappears.",
             .cases = "[3,N] (1); [2,3,4] (-1) dim=-1", .gradient = select_gradient),
    OPERATOR(.name = "unfold", .inputs = "input",
             ATTRIBUTES(INT_ATTR("dim", 0), INT_ATTR("size", 1), INT_ATTR("step", 1)),
             TAKES_PART(slide),
             .summary =
                 "Every window of size elements along dim, step apart, in a new last dimension.",
             .cases = "[7,N] size=3 step=2; [2,5] dim=1 size=5", .gradient = unfold_gradient),
    NULL};

tn_tensor *tn_slice(tn_scope *s, tn_tensor *x, int dim, int64_t start, int64_t end, int64_t step) {
    uint64_t mark = tn_mark(s);
    tn_tensor *inputs[] = {x, tn_ints(s, &start, 1), tn_ints(s, &end, 1),
                           step == 1 ? TN_NONE : tn_ints(s, &step, 1)};
    int64_t dims = dim;
    return tn_drop_since(s, mark,
                         tn_apply(s, "slice", inputs, 4, ATTRS(tn_attr_ints("dims", &dims, 1))));
}

tn_tensor *tn_select(tn_scope *s, tn_tensor *x, int dim, int64_t index) {
    uint64_t mark = tn_mark(s);
    tn_tensor *inputs[] = {x, tn_int(s, index)};
    return tn_drop_since(s, mark, tn_apply(s, "select", inputs, 2, ATTRS(tn_attr_int("dim", dim))));
}

tn_tensor *tn_unfold(tn_scope *s, tn_tensor *x, int dim, int64_t size, int64_t step) {
    return tn_apply(
        s, "unfold", &x, 1,
        ATTRS(tn_attr_int("dim", dim), tn_attr_int("size", size), tn_attr_int("step", step)));
}
