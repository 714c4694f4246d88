/* The views that reorder, add, remove or repeat dimensions. */

#include "lib/ops/view/view.h"

/* Each of these views is a list that gives, for every dimension of the output, the dimension of the
 * input that it is, or NEW. */
enum { NEW = -1 };
typedef tn_status mapping(const tn_job *job, tn_dims *sources);

typedef struct rearrangement {
    mapping *map;
} rearrangement;

static tn_status map_transpose(const tn_job *job, tn_dims *sources) {
    int rank = sources->rank = job->inputs[0]->shape.rank;
    int a = tn_wrap_dim(job->scope, tn_job_int(job, "dim0"), rank);
    int b = tn_wrap_dim(job->scope, tn_job_int(job, "dim1"), rank);
    for (int i = 0; i < rank; i++) sources->size[i] = i == a ? b : i == b ? a : i;
    return tn_scope_status(job->scope);
}

static tn_status map_permute(const tn_job *job, tn_dims *sources) {
    int rank = job->inputs[0]->shape.rank;
    uint32_t mask;
    *sources = tn_job_dims(job, "dims");
    if (sources->rank != rank)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "%s needs an order of %d dimensions, not of %d",
                       tn_dims_text(&job->inputs[0]->shape).text, rank, sources->rank);
    if (rule_dims_mask(job, &mask) != TN_OK) return tn_scope_status(job->scope);
    for (int i = 0; i < rank; i++)
        sources->size[i] = tn_wrap_dim(job->scope, sources->size[i], rank);
    return TN_OK;
}

/* A listed dimension of unknown size is taken to be 1, and a plan checks that it was. */
static tn_status map_squeeze(const tn_job *job, tn_dims *sources) {
    const tn_dims *shape = &job->inputs[0]->shape;
    uint32_t listed = 0;
    if (job->attr_count && rule_dims_mask(job, &listed) != TN_OK)
        return tn_scope_status(job->scope);
    sources->rank = 0;
    for (int i = 0; i < shape->rank; i++) {
        if (!job->attr_count && shape->size[i] == TN_UNKNOWN) {
            sources->rank = TN_UNKNOWN;
            break;
        }
        if (rule_sizes_differ(shape->size[i], 1) || (job->attr_count && !(listed >> i & 1)))
            sources->size[sources->rank++] = i;
    }
    return TN_OK;
}

static tn_status map_unsqueeze(const tn_job *job, tn_dims *sources) {
    tn_dims dims = tn_job_dims(job, "dims");
    int rank = job->inputs[0]->shape.rank + dims.rank;
    if (rank > TN_MAX_RANK)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "a rank of %d is over the most, %d", rank,
                       TN_MAX_RANK);
    uint32_t added = 0;
    for (int i = 0; i < dims.rank; i++) {
        int dim = tn_wrap_dim(job->scope, dims.size[i], rank);
        if (dim < 0) return TN_ERROR_INDEX;
        if (added >> dim & 1)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "dimension %d is listed twice", dim);
        added |= 1U << dim;
    }
    sources->rank = rank;
    for (int i = 0, next = 0; i < rank; i++) sources->size[i] = added >> i & 1 ? NEW : next++;
    return tn_scope_status(job->scope);
}

static tn_status rearranged_shape(tn_job *job) {
    tn_dims *shape = &job->outputs[0]->shape;
    tn_status status = ((const rearrangement *)job->data)->map(job, shape);
    for (int i = 0; status == TN_OK && i < shape->rank; i++)
        shape->size[i] = shape->size[i] == NEW ? 1 : job->inputs[0]->shape.size[shape->size[i]];
    return status;
}

/* The stride that PyTorch gives a new dimension of size 1. */
static int64_t stride_outside(const tn_operand *t, int dim) {
    return dim + 1 < t->shape.rank ? t->shape.size[dim + 1] * t->strides[dim + 1] : 1;
}

static bool rearranged_strides(const tn_job *job, int64_t *offset) {
    tn_operand *to = job->outputs[0];
    tn_dims sources;
    ((const rearrangement *)job->data)->map(job, &sources);
    for (int i = sources.rank; i-- > 0;)
        to->strides[i] = sources.size[i] == NEW ? stride_outside(to, i)
                                                : job->inputs[0]->strides[sources.size[i]];
    *offset = 0;
    return true;
}

static tn_status expand_shapes(tn_job *job) {
    const tn_dims *from = &job->inputs[0]->shape;
    tn_dims *shape = &job->outputs[0]->shape;
    if (tn_job_int(job, "mutual"))
        return rule_host_shape(job, 1, shape) != TN_OK
                   ? TN_ERROR_SHAPE
                   : tn_broadcast_shapes(job->scope, shape, from);
    uint32_t known;
    if (tn_job_host_ints(job, 1, shape, &known) != TN_OK || shape->rank < 0)
        return tn_scope_status(job->scope);
    tn_dims asked = *shape;
    bool fits = shape->rank >= from->rank;
    for (int i = 0; fits && i < shape->rank; i++) {
        int own = i - (shape->rank - from->rank);
        int64_t size = own < 0 ? 1 : from->size[own];
        if (!(known >> i & 1))
            shape->size[i] = size == 1 ? TN_UNKNOWN : size;
        else if (shape->size[i] == -1 && own >= 0)
            shape->size[i] = size;
        else
            fits = shape->size[i] >= 0 && (size == 1 || !rule_sizes_differ(size, shape->size[i]));
    }
    if (fits) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_SHAPE,
                   "%s cannot expand to %s: only a size of 1 may change, and -1 keeps a size",
                   tn_dims_text(from).text, tn_dims_text(&asked).text);
}

static bool expand_strides(const tn_job *job, int64_t *offset) {
    const tn_operand *from = job->inputs[0];
    tn_operand *to = job->outputs[0];
    for (int i = to->shape.rank; i-- > 0;) {
        int own = i - (to->shape.rank - from->shape.rank);
        if (own >= 0)
            to->strides[i] = from->shape.size[own] == to->shape.size[i] ? from->strides[own] : 0;
        else
            to->strides[i] = to->shape.size[i] == 1 && from->shape.rank ? stride_outside(to, i) : 0;
    }
    *offset = 0;
    return true;
}

static tn_status permute_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_dims sources, places = {0};
    if (map_permute(job, &sources) != TN_OK) return tn_scope_status(s);
    places.rank = sources.rank;
    for (int i = 0; i < sources.rank; i++) places.size[sources.size[i]] = i;
    return give_gradient(s, d, tn_permute(s, d->output_gradients[0], places));
}

static tn_status expand_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    (void)job;
    return give_gradient(s, d, sum_to_shape_of(s, d->output_gradients[0], d->inputs[0]));
}

#define REARRANGES(mapper)                                                                         \
    .inputs = "input", .dtypes = ANY_DTYPE, .data = &(const rearrangement){mapper},                \
    .shapes = rearranged_shape, .view = rearranged_strides

const tn_op_def *const permute_ops[] = {
    OPERATOR(.name = "transpose", REARRANGES(map_transpose),
             ATTRIBUTES(INT_ATTR("dim0", -2), INT_ATTR("dim1", -1)),
             .summary = "Swaps two dimensions.", .cases = "[3,N]; [2,3,4] dim0=0",
             .gradient = gradient_alike),
    OPERATOR(.name = "permute", REARRANGES(map_permute), ATTRIBUTES(INTS_ATTR("dims")),
             .summary = "Puts the dimensions in the order dims.", .cases = "[2,N,4] dims=2,0,1; []",
             .gradient = permute_gradient),
    OPERATOR(.name = "squeeze", REARRANGES(map_squeeze), ATTRIBUTES(INTS_ATTR("dims")),
             .summary = "Removes those of dims (by default, of all) that have size 1.",
             .cases = "[1,3,1]; [1,N,1] dims=-1", .gradient = gradient_reshaped),
    OPERATOR(.name = "unsqueeze", REARRANGES(map_unsqueeze), ATTRIBUTES(INTS_ATTR("dims")),
             .summary = "Adds dimensions of size 1, at the places dims of the output.",
             .cases = "[2,N] dims=0,-1; [] dims=0", .gradient = gradient_reshaped),
    OPERATOR(.name = "expand", .inputs = "input sizes#", ATTRIBUTES(INT_ATTR("mutual", 0)),
             .summary = "Repeats dimensions of size 1 with stride 0; -1 keeps a size. With mutual, "
                        "the input and sizes broadcast with each other.",
             .dtypes = ANY_DTYPE, .shapes = expand_shapes, .view = expand_strides,
             .cases = "[1,N] {2,3,-1}; [3,1] {1,4} mutual=1; [] {0}", .gradient = expand_gradient),
    NULL};

tn_tensor *view_with_sizes(tn_scope *s, const char *op, tn_tensor *x, const tn_dims *sizes) {
    if (sizes->rank < 0 || sizes->rank > TN_MAX_RANK)
        tn_fail(s, TN_ERROR_SHAPE, "%s: a rank of %d is outside 0 to %d", op, sizes->rank,
                TN_MAX_RANK);
    uint64_t mark = tn_mark(s);
    tn_tensor *list = tn_ints(s, sizes->size, sizes->rank);
    return tn_drop_since(s, mark, tn_apply(s, op, INPUTS(x, list), NO_ATTRS));
}

static tn_tensor *with_dims(tn_scope *s, const char *op, tn_tensor *x, const tn_dims *dims) {
    if (dims->rank > TN_MAX_RANK)
        tn_fail(s, TN_ERROR_SHAPE, "%s: %d dimensions are over the most, %d", op, dims->rank,
                TN_MAX_RANK);
    return tn_apply(s, op, &x, 1, ATTRS(tn_attr_ints("dims", dims->size, dims->rank)));
}

tn_tensor *tn_transpose(tn_scope *s, tn_tensor *x, int dim0, int dim1) {
    return tn_apply(s, "transpose", &x, 1,
                    ATTRS(tn_attr_int("dim0", dim0), tn_attr_int("dim1", dim1)));
}

tn_tensor *tn_permute(tn_scope *s, tn_tensor *x, tn_dims dims) {
    return with_dims(s, "permute", x, &dims);
}

tn_tensor *tn_squeeze(tn_scope *s, tn_tensor *x, tn_dims dims) {
    const char *name = !dims.rank       ? "SqueezeBackward0"
                       : dims.rank == 1 ? "SqueezeBackward1"
                                        : "SqueezeBackward2";
    return with_gradient_name(s, with_dims(s, "squeeze", x, &dims), name);
}

tn_tensor *tn_unsqueeze(tn_scope *s, tn_tensor *x, int dim) {
    tn_dims dims = TN_DIMS(dim);
    return with_dims(s, "unsqueeze", x, &dims);
}

tn_tensor *tn_expand(tn_scope *s, tn_tensor *x, tn_dims shape) {
    return view_with_sizes(s, "expand", x, &shape);
}
