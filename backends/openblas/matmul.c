/* matmul and linear as batched GEMMs, with the operands' strides as leading dimensions. */
#include "backends/openblas/blas.h"

#include <tenon/walk.h>

enum { A, B, OPERANDS };

typedef struct batch {
    gemm_batch gemm;
    tn_walk walk; /* over the matrices of A and B */
} batch;

/* An empty operand may have no address to add to. */
static char *element_at(const gemm_batch *p, const tn_operand *x, int64_t offset) {
    return x->data ? (char *)x->data + offset * (int64_t)p->element : NULL;
}

static void locate(const gemm_batch *p, const tn_job *job, int64_t index, gemm_operands *found) {
    const batch *work = (const batch *)p;
    const int64_t c_offset = index * found->c.rows * found->c.columns;
    tn_cursor at;
    tn_walk_seek(&work->walk, &at, index);
    found->a.data = element_at(p, job->inputs[0], at.offset[A]);
    found->b.data = element_at(p, job->inputs[1], at.offset[B]);
    found->c.data = element_at(p, job->outputs[0], c_offset);
    if (job->input_count > 2) found->bias.data = job->inputs[2]->data;
}

/* Where the batch shares one B and its matrices of A lie evenly, one tall GEMM serves them all. */
static void fold_batch_into_rows(batch *work) {
    matrix *a = &work->gemm.layout.a;
    const int last = work->walk.rank - 1;
    const int64_t *strides = work->walk.stride[last];
    if (work->walk.total == 1 || strides[B] != 0) return;
    if (a->rows == 1) a->row_stride = strides[A];
    if (strides[A] != a->rows * a->row_stride) return;
    a->rows *= work->walk.size[last];
    tn_walk_remove(&work->walk, last);
}

static tn_status plan_batch(tn_job *job, matrix b, int64_t bias_stride) {
    const tn_operand *input = job->inputs[0], *other = job->inputs[1];
    batch *work = job->shaped = tn_alloc(job->scope, 1, sizeof *work);
    if (!work) return tn_scope_status(job->scope);

    int rank = input->shape.rank > other->shape.rank ? input->shape.rank : other->shape.rank;
    int64_t strides[OPERANDS][TN_MAX_RANK];
    tn_broadcast_strides(strides[A], input, rank);
    tn_broadcast_strides(strides[B], other, rank);
    tn_walk_start(&work->walk, OPERANDS);
    for (int d = 0; d < rank - 2; d++)
        tn_walk_append(&work->walk, job->outputs[0]->shape.size[d],
                       (int64_t[]){strides[A][d], strides[B][d]});

    gemm_operands *f = &work->gemm.layout;
    f->a = last_matrix(input);
    f->b = b;
    fold_batch_into_rows(work);
    f->c = (matrix){NULL, f->a.rows, b.columns, b.columns, 1};
    f->bias = (matrix){NULL, f->a.rows, b.columns, 0, bias_stride};

    work->gemm.count = work->walk.total;
    work->gemm.locate = locate;
    return gemm_plan(job);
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
    .run = gemm_run,
    .reshape = reshape_matmul,
    .release_shaped = tn_free,
};

const tn_kernel blas_linear = {
    .size = sizeof(tn_kernel),
    .op = "linear",
    .dtypes = BLAS_DTYPES,
    .flags = TN_KERNEL_STRIDED,
    .run = gemm_run,
    .accepts = accepts_linear,
    .reshape = reshape_linear,
    .release_shaped = tn_free,
};
