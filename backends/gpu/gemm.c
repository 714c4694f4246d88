/* matmul and linear as a batched GEMM: by the vendor's library where that takes them, else by the
 * shared kernels. */
#include "backends/gpu/layer.h"

/* A C whose m or n is at most THIN, or whose m * n is at most FEW, is not worth a tile. */
enum { THIN = 3, FEW = 64 };

/* A or B. `size` and `stride` are along its side, which is m for A and n for B. */
typedef struct gemm_operand {
    int64_t size, stride, k_stride;
} gemm_operand;

typedef struct gemm_problem {
    gemm_operand a, b;
    int64_t k;
    tn_walk batch; /* of A and B */
    layer layer;
} gemm_problem;

/* `side` is dimension 1 or 2, counted from the end, and k is the other. A vector has only k. */
static gemm_operand operand_of(const tn_operand *x, int side) {
    if (x->shape.rank == 1) return (gemm_operand){1, 0, x->strides[0]};
    return (gemm_operand){x->shape.size[x->shape.rank - side], stride_from_end(x, side),
                          stride_from_end(x, 3 - side)};
}

static int64_t batch_size(const tn_operand *x, int back) {
    return back <= x->shape.rank ? x->shape.size[x->shape.rank - back] : 1;
}

static bool is_thin(const gemm_problem *p) {
    return min(p->a.size, p->b.size) <= THIN || p->a.size * p->b.size <= FEW;
}

static gemm_problem problem_of(const tn_job *job) {
    const tn_operand *a = job->inputs[LAYER_INPUT], *b = job->inputs[LAYER_WEIGHT];
    gemm_problem p = {.a = operand_of(a, 2),
                      .b = operand_of(b, job_kind(job) == TRANSPOSED ? 2 : 1),
                      .k = a->shape.size[a->shape.rank - 1]};

    /* Batch dimensions that share B and continue the rows of A are folded into m. */
    tn_walk_start(&p.batch, 2);
    for (int back = (int)max(a->shape.rank, b->shape.rank); back >= 3; back--)
        tn_walk_append(&p.batch, max(batch_size(a, back), batch_size(b, back)),
                       (int64_t[]){stride_from_end(a, back), stride_from_end(b, back)});
    tn_walk_append(&p.batch, p.a.size, (int64_t[]){p.a.stride, 0});
    if (p.batch.total != 1 && inner_stride(&p.batch, 1) == 0) {
        const int last = p.batch.rank - 1;
        p.a.size = p.batch.size[last];
        p.a.stride = p.batch.stride[last][0];
        tn_walk_remove(&p.batch, last);
    }

    p.layer = layer_of(job, p.batch.total, p.a.size, p.b.size, p.k);
    if (is_thin(&p)) layer_keep_unsplit(&p.layer);
    return p;
}

tn_status reshape_gemm(tn_job *job) {
    gemm_problem p = problem_of(job);
    return layer_reshape(job, &p.layer);
}

/* The leading dimension of `lines` lines of `length` adjacent elements; 0 if they are not that. */
static int64_t leading_dimension(int64_t lines, int64_t line_stride, int64_t length,
                                 int64_t stride) {
    if (length > 1 && stride != 1) return 0;
    return lines == 1 ? length : line_stride >= length ? line_stride : 0;
}

/* Describes A or B to a BLAS. False unless that can read it where it lies. */
static bool as_matrix(const gemm_problem *p, const gemm_operand *f, bool is_b, gpu_matrix *m) {
    int64_t ld_along_k = leading_dimension(f->size, f->stride, p->k, f->k_stride);
    int64_t ld_along_side = leading_dimension(p->k, f->k_stride, f->size, f->stride);
    *m = (gpu_matrix){.memory = p->layer.work.buffers[1 + is_b],
                      .transposed = (ld_along_k != 0) == is_b,
                      .ld = ld_along_k ? ld_along_k : ld_along_side,
                      .batch_stride = inner_stride(&p->batch, is_b)};
    return m->ld != 0;
}

tn_status run_gemm(tn_job *job) {
    gemm_problem p = problem_of(job);
    gpu_gemm gemm = {.batch = p.batch.total, .m = p.a.size, .n = p.b.size, .k = p.k};
    if (layer_start(job, &p.layer) != TN_OK ||
        (p.batch.rank == 1 && as_matrix(&p, &p.a, false, &gemm.a) &&
         as_matrix(&p, &p.b, true, &gemm.b) && layer_run_gemm(job, &p.layer, gemm)))
        return tn_scope_status(job->scope);

    matmul_arguments a = {.tiling = p.layer.tiling,
                          .rs_a = (int32_t)p.a.stride,
                          .cs_a = (int32_t)p.a.k_stride,
                          .cs_b = (int32_t)p.b.stride,
                          .rs_b = (int32_t)p.b.k_stride};
    walk_add_all(&a.walk, &p.batch);
    if (!is_thin(&p)) return layer_run_tiles(job, &p.layer, PROGRAM_MATMUL, &a, sizeof a);

    const gemm_operand *wide = p.b.size >= p.a.size ? &p.b : &p.a;
    a.team = choose_team(wide->size, p.k, wide->size > 1 && wide->stride < wide->k_stride);
    p.layer.work.program = PROGRAM_DOT;
    p.layer.work.groups = groups_for_teams(a.team, a.tiling.count);
    return gpu_run(job, &p.layer.work, &a, sizeof a);
}
