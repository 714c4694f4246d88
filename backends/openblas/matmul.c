/* matmul and linear as batches of products, with the operands' strides as leading dimensions. */
#include "backends/openblas/blas.h"

#include <tenon/walk.h>

enum { LEFT, RIGHT, FACTORS };

typedef struct batch {
    product product;
    tn_walk walk; /* over the matrices of the two factors */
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

/* An empty operand may have no address to add to. */
static char *element_at(const product *p, const tn_operand *x, int64_t offset) {
    return x->data ? (char *)x->data + offset * (int64_t)p->element : NULL;
}

static void locate(const product *p, const tn_job *job, int64_t index, factors *found) {
    const batch *b = (const batch *)p;
    const int64_t output = index * found->output.rows * found->output.columns;
    tn_cursor at;
    tn_walk_seek(&b->walk, &at, index);
    found->left.data = element_at(p, job->inputs[0], at.offset[LEFT]);
    found->right.data = element_at(p, job->inputs[1], at.offset[RIGHT]);
    found->output.data = element_at(p, job->outputs[0], output);
    if (job->input_count > 2) found->bias.data = job->inputs[2]->data;
}

/* Where the right factor is shared and the left ones lie evenly, one tall product serves
 * them all. */
static void fold_batch_into_rows(batch *b) {
    matrix *left = &b->product.layout.left;
    const int last = b->walk.rank - 1;
    const int64_t *strides = b->walk.stride[last];
    if (b->walk.total == 1 || strides[RIGHT] != 0) return;
    if (left->rows == 1) left->row_stride = strides[LEFT];
    if (strides[LEFT] != left->rows * left->row_stride) return;
    left->rows *= b->walk.size[last];
    tn_walk_remove(&b->walk, last);
}

static tn_status plan_batch(tn_job *job, matrix right, int64_t bias_stride) {
    const tn_operand *input = job->inputs[0], *other = job->inputs[1];
    batch *b = job->shaped = tn_alloc(job->scope, 1, sizeof *b);
    if (!b) return tn_scope_status(job->scope);

    int rank = input->shape.rank > other->shape.rank ? input->shape.rank : other->shape.rank;
    int64_t strides[FACTORS][TN_MAX_RANK];
    tn_broadcast_strides(strides[LEFT], input, rank);
    tn_broadcast_strides(strides[RIGHT], other, rank);
    tn_walk_start(&b->walk, FACTORS);
    for (int d = 0; d < rank - 2; d++)
        tn_walk_append(&b->walk, job->outputs[0]->shape.size[d],
                       (int64_t[]){strides[LEFT][d], strides[RIGHT][d]});

    factors *f = &b->product.layout;
    f->left = last_matrix(input);
    f->right = right;
    fold_batch_into_rows(b);
    f->output = (matrix){NULL, f->left.rows, right.columns, right.columns, 1};
    f->bias = (matrix){NULL, f->left.rows, right.columns, 0, bias_stride};

    b->product.count = b->walk.total;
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
