/* Diagonals: taking them as views, and making matrices of them. */
#include "lib/ops/linalg/matrix.h"

/* The two dimensions in ascending order, and the index in each at which the diagonal starts. */
typedef struct diagonal {
    int64_t dims[2], starts[2];
} diagonal;

static tn_status find_diagonal(tn_scope *s, int rank, int64_t offset, int64_t dim1, int64_t dim2,
                               diagonal *found) {
    const int64_t row = tn_wrap_dim(s, dim1, rank), column = tn_wrap_dim(s, dim2, rank);
    const int first = row > column;
    *found = (diagonal){0};
    found->dims[first] = row;
    found->dims[!first] = column;
    found->starts[offset < 0 ? first : !first] = offset == INT64_MIN ? INT64_MAX
                                                 : offset < 0        ? -offset
                                                                     : offset;
    if (row == column) tn_fail(s, TN_ERROR_ARGUMENT, "a diagonal needs two different dimensions");
    return tn_scope_status(s);
}

static tn_status diagonal_of(const tn_job *job, diagonal *found) {
    return find_diagonal(job->scope, job->inputs[0]->shape.rank, tn_job_int(job, "offset"),
                         tn_job_int(job, "dim1"), tn_job_int(job, "dim2"), found);
}

/* Sets the output's shape, and with `offset` its strides too. */
static bool lay_out(const tn_job *job, int64_t *offset) {
    const tn_operand *from = job->inputs[0];
    tn_operand *to = job->outputs[0];
    diagonal along;
    if (diagonal_of(job, &along) != TN_OK) return false;
    int64_t length = INT64_MAX, stride = 0, start = 0;
    int rank = 0;
    for (int d = 0; d < from->shape.rank; d++) {
        const int64_t size = from->shape.size[d], skipped = along.starts[d == along.dims[1]];
        if (d != along.dims[0] && d != along.dims[1]) {
            if (offset) to->strides[rank] = from->strides[d];
            to->shape.size[rank++] = size;
            continue;
        }
        const int64_t left = size == TN_UNKNOWN ? size : size > skipped ? size - skipped : 0;
        length = left < length ? left : length;
        if (offset) stride += from->strides[d];
        if (offset && left > 0) start += skipped * from->strides[d];
    }
    to->shape.size[rank] = length;
    to->shape.rank = rank + 1;
    if (offset) to->strides[rank] = stride;
    if (offset && length > 0) *offset += start;
    return true;
}

static tn_status diagonal_shapes(tn_job *job) {
    lay_out(job, NULL);
    return tn_scope_status(job->scope);
}

/* `op`, index or index_put, on the diagonal's elements. `inputs` has room for two indices more. */
static tn_tensor *at_diagonal(tn_scope *s, const tn_job *job, const char *op, tn_tensor **inputs,
                              int count, tn_tensor *length) {
    diagonal along;
    diagonal_of(job, &along);
    for (int i = 0; i < 2; i++)
        inputs[count + i] =
            tn_add(s, compose_unary(s, "arange", length), tn_int(s, along.starts[i]));
    return tn_apply(s, op, inputs, count + 2,
                    ATTRS(tn_attr_ints("dims", along.dims, 2),
                          tn_attr_int("place", job->inputs[0]->shape.rank - 2)));
}

/* For a file format that has no such view. */
static tn_status decompose_diagonal(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    const tn_dims *shape = &job->outputs[0]->shape;
    outputs[0] = at_diagonal(s, job, "index", (tn_tensor *[3]){inputs[0]}, 1,
                             tn_int(s, shape->size[shape->rank - 1]));
    return tn_scope_status(s);
}

static tn_status diagonal_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    tn_tensor *g = d->output_gradients[0];
    return give_gradient(s, d,
                         at_diagonal(s, job, "index_put",
                                     (tn_tensor *[4]){filled_like(s, d->inputs[0], 0), g}, 2,
                                     size_as_tensor(s, g, tn_ndim(g) - 1)));
}

const tn_op_def *const diagonal_ops[] = {
    OPERATOR(.name = "diagonal",
             .summary = "The elements whose index in dim2 is that in dim1 plus offset, as a new "
                        "last dimension in place of those two.",
             .inputs = "input",
             ATTRIBUTES(INT_ATTR("offset", 0), INT_ATTR("dim1", 0), INT_ATTR("dim2", 1)),
             .dtypes = ANY_DTYPE, .shapes = diagonal_shapes, .view = lay_out,
             .decompose = decompose_diagonal, .cases = "[3,N]; [4,2,N] offset=-1 dim1=-1 dim2=0",
             .gradient = diagonal_gradient),
    NULL,
};

tn_tensor *tn_diagonal(tn_scope *s, tn_tensor *x, int64_t offset, int dim1, int dim2) {
    return tn_apply(
        s, "diagonal", INPUTS(x),
        ATTRS(tn_attr_int("offset", offset), tn_attr_int("dim1", dim1), tn_attr_int("dim2", dim2)));
}

tn_tensor *tn_diag_embed(tn_scope *s, tn_tensor *x, int64_t offset, int dim1, int dim2) {
    const int rank = check_rank(s, "diag_embed", x, 1, TN_MAX_RANK - 1, "vectors") + 1;
    diagonal along;
    if (rank < 1) return NULL;
    if (find_diagonal(s, rank, offset, dim1, dim2, &along) != TN_OK) {
        tn_fail_context(s, "diag_embed");
        return NULL;
    }
    uint64_t mark = tn_mark(s);
    const int64_t shift = along.starts[1] - along.starts[0];
    if (shift) x = tn_pad(s, x, TN_DIMS(0, shift < 0 ? -shift : shift), NULL, 0);
    tn_tensor *places = beside(s, compose_unary(s, "arange", size_as_tensor(s, x, rank - 2)), x);
    tn_tensor *is_on = tn_eq(s, tn_unsqueeze(s, tn_add(s, places, tn_int(s, shift)), 1), places);
    tn_tensor *y = tn_where(s, is_on, tn_unsqueeze(s, x, shift < 0 ? -2 : -1), tn_bool(s, false));
    y = tn_movedim(s, tn_movedim(s, y, -2, (int)along.dims[0]), -1, (int)along.dims[1]);
    return tn_drop_since(s, mark, with_gradient_name(s, tn_contiguous(s, y), "DiagEmbedBackward0"));
}

tn_tensor *tn_diag(tn_scope *s, tn_tensor *x, int64_t offset) {
    if (check_rank(s, "diag", x, 1, 2, "a vector or a matrix") == 1)
        return tn_diag_embed(s, x, offset, 0, 1);
    uint64_t mark = tn_mark(s);
    tn_tensor *y = tn_clone(s, tn_diagonal(s, x, offset, 0, 1));
    return tn_drop_since(s, mark, with_gradient_name(s, y, "DiagonalBackward0_copy"));
}

tn_tensor *tn_trace(tn_scope *s, tn_tensor *x) {
    check_rank(s, "trace", x, 2, 2, "a matrix");
    uint64_t mark = tn_mark(s);
    tn_tensor *y = tn_sum(s, tn_diagonal(s, x, 0, 0, 1), TN_DIMS(), false);
    return tn_drop_since(s, mark, with_gradient_name(s, y, "TraceBackward0"));
}
