/* matmul and linear as batches of products, with the operands' strides as leading dimensions. */
#include "backends/openblas/blas.h"

typedef struct batch {
    product product;
    int rank; /* of the batch dimensions, in which a broadcast operand has stride 0 */
    int64_t size[TN_MAX_RANK], left_stride[TN_MAX_RANK], right_stride[TN_MAX_RANK];
} batch;

/* The last two dimensions. A vector is one row. */
static matrix last_matrix(const tn_operand *x) {
    int last = x->shape.rank - 1;
    matrix m = {NULL, 1, x->shape.size[last], 0, x->strides[last]};
    if (last > 0) {
        m.rows = x->shape.size[last - 1];
        m.row_stride = x->strides[last - 1];
    }
    return m;
}

static matrix transposed(matrix m) {
    return (matrix){m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

/* The stride of batch dimension `dim` of `rank`. */
static int64_t batch_stride(const tn_operand *x, int dim, int rank) {
    int own = dim - rank + x->shape.rank - 2;
    return own < 0 || x->shape.size[own] == 1 ? 0 : x->strides[own];
}

/* An empty operand may have no address to add to. */
static char *element_at(const product *p, const tn_operand *x, int64_t offset) {
    return x->data ? (char *)x->data + offset * (int64_t)p->element : NULL;
}

static void locate(const product *p, const tn_job *job, int64_t index, factors *found) {
    const batch *b = (const batch *)p;
    int64_t left = 0, right = 0, output = index * found->output.rows * found->output.columns;
    for (int d = b->rank - 1; d >= 0; index /= b->size[d--]) {
        left += index % b->size[d] * b->left_stride[d];
        right += index % b->size[d] * b->right_stride[d];
    }
    found->left.data = element_at(p, job->inputs[0], left);
    found->right.data = element_at(p, job->inputs[1], right);
    found->output.data = element_at(p, job->outputs[0], output);
    if (job->input_count > 2) found->bias.data = job->inputs[2]->data;
}

/* Where the right factor is shared and the left ones lie evenly, one tall product serves
 * them all. */
static void fold_batch_into_rows(batch *b) {
    matrix *left = &b->product.layout.left;
    for (; b->rank > 0; b->rank--) {
        int d = b->rank - 1;
        if (b->size[d] == 1) continue;
        if (b->right_stride[d] != 0) return;
        if (left->rows == 1) left->row_stride = b->left_stride[d];
        if (b->left_stride[d] != left->rows * left->row_stride) return;
        left->rows *= b->size[d];
    }
}

static tn_status plan_batch(tn_job *job, matrix right, int64_t bias_stride) {
    const tn_operand *input = job->inputs[0], *other = job->inputs[1];
    batch *b = job->shaped = tn_alloc(job->scope, 1, sizeof *b);
    if (!b) return tn_scope_status(job->scope);

    int rank = input->shape.rank > other->shape.rank ? input->shape.rank : other->shape.rank;
    b->rank = rank > 2 ? rank - 2 : 0;
    for (int d = 0; d < b->rank; d++) {
        b->size[d] = job->outputs[0]->shape.size[d];
        b->left_stride[d] = batch_stride(input, d, b->rank);
        b->right_stride[d] = batch_stride(other, d, b->rank);
    }
    factors *f = &b->product.layout;
    f->left = last_matrix(input);
    f->right = right;
    fold_batch_into_rows(b);
    f->output = (matrix){NULL, f->left.rows, right.columns, right.columns, 1};
    f->bias = (matrix){NULL, f->left.rows, right.columns, 0, bias_stride};

    b->product.count = 1;
    for (int d = 0; d < b->rank; d++) b->product.count *= b->size[d];
    b->product.locate = locate;
    return product_plan(job);
}

static tn_status reshape_matmul(tn_job *job) {
    matrix other = last_matrix(job->inputs[1]);
    return plan_batch(job, job->inputs[1]->shape.rank == 1 ? transposed(other) : other, 0);
}

static bool accepts_linear(const tn_job *job) {
    const tn_operand *bias = job->inputs[2];
    return job->inputs[1]->shape.rank <= 2 && (!tn_operand_present(bias) || bias->shape.rank <= 1);
}

static tn_status reshape_linear(tn_job *job) {
    const tn_operand *bias = job->inputs[2];
    bool varies = tn_operand_present(bias) && bias->shape.rank == 1 && bias->shape.size[0] > 1;
    return plan_batch(job, transposed(last_matrix(job->inputs[1])), varies ? bias->strides[0] : 0);
}

const tn_kernel blas_matmul = {
    .size = sizeof(tn_kernel),
    .op = "matmul",
    .dtypes = BLAS_DTYPES,
    .flags = TN_KERNEL_STRIDED,
    .run = product_run,
    .reshape = reshape_matmul,
    .release_shaped = tn_free,
};

const tn_kernel blas_linear = {
    .size = sizeof(tn_kernel),
    .op = "linear",
    .dtypes = BLAS_DTYPES,
    .flags = TN_KERNEL_STRIDED,
    .run = product_run,
    .accepts = accepts_linear,
    .reshape = reshape_linear,
    .release_shaped = tn_free,
};
