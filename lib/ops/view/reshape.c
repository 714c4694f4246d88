/* The views that regroup elements without skipping any: reshape, view and flatten. */
#include <inttypes.h>

#include "core/base/recording.h"
#include "core/tensor/tensor.h"
#include "lib/ops/view/view.h"

/* The size that -1 at `gap` stands for. Sizes that are copied from the input cancel out, so it may
 * be known where they are not. */
static tn_status fill_gap(tn_job *job, tn_dims *shape, int gap, uint32_t copied) {
    tn_dims from = job->inputs[0]->shape, to = *shape;
    for (int i = 0; i < to.rank; i++)
        if (copied >> i & 1 && to.size[i] == TN_UNKNOWN) from.size[i] = to.size[i] = 1;
    if (gap >= 0) to.size[gap] = 1;
    int64_t have = tn_dims_product(&from), want = tn_dims_product(&to);
    bool settled = have != TN_UNKNOWN;
    for (int i = 0; i < to.rank; i++) settled &= to.size[i] != TN_UNKNOWN;
    if (!settled) return TN_OK;
    if (gap < 0 ? have == want : want > 0 && have % want == 0) {
        if (gap >= 0) shape->size[gap] = have / want;
        return TN_OK;
    }
    tn_dims_string asked = tn_dims_text(shape);
    if (gap >= 0 && want == 0)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "the -1 in %s could be any size", asked.text);
    return tn_fail(job->scope, TN_ERROR_SHAPE, "%s has %" PRId64 " elements, which do not make %s",
                   tn_dims_text(&job->inputs[0]->shape).text, have, asked.text);
}

static tn_status reshape_shapes(tn_job *job) {
    const tn_dims *from = &job->inputs[0]->shape;
    tn_dims *shape = &job->outputs[0]->shape;
    uint32_t known, copied = 0;
    if (tn_job_host_ints(job, 1, shape, &known) != TN_OK) return TN_ERROR_SHAPE;
    int gap = -1;
    for (int i = 0; i < shape->rank; i++) {
        if (!(known >> i & 1) || shape->size[i] > 0) continue;
        if (shape->size[i] < -1)
            return tn_fail(job->scope, TN_ERROR_SHAPE, "%" PRId64 " is no size", shape->size[i]);
        if (shape->size[i] == -1) {
            if (gap >= 0) return tn_fail(job->scope, TN_ERROR_SHAPE, "only one size may be -1");
            gap = i;
        } else if (job->attr_count) {
            if (i >= from->rank)
                return tn_fail(job->scope, TN_ERROR_SHAPE, "%s has no size %d to copy",
                               tn_dims_text(from).text, i);
            shape->size[i] = from->size[i];
            copied |= 1U << i;
        }
    }
    return shape->rank < 0 ? TN_OK : fill_gap(job, shape, gap, copied);
}

static tn_status flatten_shapes(tn_job *job) {
    const tn_dims *from = &job->inputs[0]->shape;
    int start = tn_wrap_dim(job->scope, tn_job_int(job, "start_dim"), from->rank);
    int end = tn_wrap_dim(job->scope, tn_job_int(job, "end_dim"), from->rank);
    if (start < 0 || end < 0) return TN_ERROR_INDEX;
    if (start > end)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "start_dim %d comes after end_dim %d", start,
                       end);
    tn_dims *shape = &job->outputs[0]->shape;
    tn_dims merged = tn_dims_of(from->rank ? end - start + 1 : 0, from->size + start);
    *shape = tn_dims_of(start, from->size);
    shape->size[shape->rank++] = tn_dims_product(&merged);
    for (int i = end + 1; i < from->rank; i++) shape->size[shape->rank++] = from->size[i];
    return TN_OK;
}

/* From the inside out, the input falls into runs of dimensions that step evenly through memory. The
 * new shape can be viewed if it has a boundary wherever a run ends. */
static bool regroup(const tn_job *job, int64_t *offset) {
    const tn_operand *from = job->inputs[0];
    tn_operand *to = job->outputs[0];
    *offset = 0;
    if (tn_dims_equal(&from->shape, &to->shape)) {
        for (int i = 0; i < to->shape.rank; i++) to->strides[i] = from->strides[i];
        return true;
    }
    int next = to->shape.rank - 1;
    if (from->shape.rank == 0 || tn_dims_product(&from->shape) == 0) {
        for (int64_t stride = 1; next >= 0; next--) {
            to->strides[next] = stride;
            stride *= to->shape.size[next] ? to->shape.size[next] : 1;
        }
        return true;
    }
    for (int dim = from->shape.rank - 1; dim >= 0;) {
        int64_t step = from->strides[dim], run = from->shape.size[dim], covered = 1;
        for (dim--; dim >= 0 && (from->shape.size[dim] == 1 || from->strides[dim] == run * step);
             dim--)
            run *= from->shape.size[dim];
        for (; next >= 0 && (covered < run || to->shape.size[next] == 1); next--) {
            to->strides[next] = covered * step;
            covered *= to->shape.size[next];
        }
        if (covered != run) return false;
    }
    return true;
}

const tn_op_def *const reshape_ops[] = {
    OPERATOR(.name = "reshape", .inputs = "input sizes#", ATTRIBUTES(INT_ATTR("zero_copies", 0)),
             .summary =
                 "The same elements in another shape; a copy if the strides allow no view. One "
                 "size may be -1. With zero_copies, 0 keeps the input's size at that place.",
             .flags = TN_OP_MAY_COPY, .dtypes = ANY_DTYPE, .shapes = reshape_shapes,
             .view = regroup, .gradient = gradient_reshaped, .gradient_name = "ViewBackward0",
             .cases = "[2,N] {-1,2}; [2,3,4] {0,12} zero_copies=1; [] {1,1}; [0,3] {3,0}"),
    OPERATOR(.name = "view", .inputs = "input sizes#",
             .summary = "As reshape, but an error where that would copy.", .dtypes = ANY_DTYPE,
             .shapes = reshape_shapes, .view = regroup, .gradient = gradient_reshaped,
             .gradient_name = "ViewBackward0", .cases = "[2,N] {2,1,-1}"),
    OPERATOR(.name = "flatten", .inputs = "input",
             ATTRIBUTES(INT_ATTR("start_dim", 0), INT_ATTR("end_dim", -1)),
             .summary = "Merges the dimensions from start_dim to end_dim, as reshape would.",
             .flags = TN_OP_MAY_COPY, .dtypes = ANY_DTYPE, .shapes = flatten_shapes,
             .view = regroup, .gradient = gradient_reshaped, .gradient_name = "ViewBackward0",
             .cases = "[2,3,N]; [2,3,4,5] start_dim=1 end_dim=2; []"),
    NULL};

/* A graph has no layouts, so there a view is whatever a reshape is. */
tn_tensor *tn_view(tn_scope *s, tn_tensor *x, tn_dims shape) {
    tn_tensor *y = view_with_sizes(s, s && s->recorder ? "reshape" : "view", x, &shape);
    if (y && y->shadow && !y->base) trace_give_up(s, "the strides may not allow its tn_view");
    return y;
}

static tn_tensor *named_after_layout(tn_scope *s, tn_tensor *y, const tn_tensor *x) {
    if (!y || !y->history || !x->storage || tensor_is_contiguous(x)) return y;
    return with_gradient_name(
        s, y, y->storage == x->storage ? "ReshapeAliasBackward0" : "UnsafeViewBackward0");
}

tn_tensor *tn_reshape(tn_scope *s, tn_tensor *x, tn_dims shape) {
    return named_after_layout(s, view_with_sizes(s, "reshape", x, &shape), x);
}

tn_tensor *tn_flatten(tn_scope *s, tn_tensor *x, int start_dim, int end_dim) {
    tn_tensor *y =
        tn_apply(s, "flatten", &x, 1,
                 ATTRS(tn_attr_int("start_dim", start_dim), tn_attr_int("end_dim", end_dim)));
    return named_after_layout(s, y, x);
}
