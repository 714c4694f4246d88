/* matmul and linear: by the vendor's library where it takes them, else by the shared kernels. */
#include "backends/gpu/layer.h"

/* Results with a side or an area up to these are not worth a tile. */
enum { THIN = 3, FEW = 64 };

/* One factor: a side of the result, and the depth. */
typedef struct factor {
    int64_t size, stride, depth_stride;
} factor;

typedef struct product {
    factor left, right;
    int64_t depth;
    tn_walk batch; /* of the two factors */
    layer layer;
} product;

/* `side` is 1 or 2, counted from the end; the depth is the other one. A vector has only depth. */
static factor factor_of(const tn_operand *x, int side) {
    if (x->shape.rank == 1) return (factor){1, 0, x->strides[0]};
    return (factor){x->shape.size[x->shape.rank - side], stride_from_end(x, side),
                    stride_from_end(x, 3 - side)};
}

static int64_t batch_size(const tn_operand *x, int back) {
    return back <= x->shape.rank ? x->shape.size[x->shape.rank - back] : 1;
}

static bool is_thin(const product *p) {
    return min(p->left.size, p->right.size) <= THIN || p->left.size * p->right.size <= FEW;
}

static product product_of(const tn_job *job) {
    const tn_operand *a = job->inputs[LAYER_INPUT], *b = job->inputs[LAYER_WEIGHT];
    product p = {.left = factor_of(a, 2),
                 .right = factor_of(b, job_kind(job) == TRANSPOSED ? 2 : 1),
                 .depth = a->shape.size[a->shape.rank - 1]};

    /* Batch dimensions that share the right factor and continue the rows become more rows. */
    tn_walk_start(&p.batch, 2);
    for (int back = (int)max(a->shape.rank, b->shape.rank); back >= 3; back--)
        tn_walk_append(&p.batch, max(batch_size(a, back), batch_size(b, back)),
                       (int64_t[]){stride_from_end(a, back), stride_from_end(b, back)});
    tn_walk_append(&p.batch, p.left.size, (int64_t[]){p.left.stride, 0});
    if (p.batch.total != 1 && inner_stride(&p.batch, 1) == 0) {
        const int last = p.batch.rank - 1;
        p.left.size = p.batch.size[last];
        p.left.stride = p.batch.stride[last][0];
        tn_walk_remove(&p.batch, last);
    }

    p.layer = layer_of(job, p.batch.total, p.left.size, p.right.size, p.depth);
    if (is_thin(&p)) layer_keep_whole(&p.layer);
    return p;
}

tn_status reshape_product(tn_job *job) {
    product p = product_of(job);
    return layer_reshape(job, &p.layer);
}

/* The leading dimension of `lines` lines of `length` adjacent elements; 0 if they are not that. */
static int64_t leading(int64_t lines, int64_t line_stride, int64_t length, int64_t stride) {
    if (length > 1 && stride != 1) return 0;
    return lines == 1 ? length : line_stride >= length ? line_stride : 0;
}

/* False unless a library can read the factor. The right one has its depth for rows. */
static bool as_matrix(const product *p, const factor *f, bool is_right, gpu_matrix *m) {
    int64_t along_depth = leading(f->size, f->stride, p->depth, f->depth_stride);
    int64_t along_side = leading(p->depth, f->depth_stride, f->size, f->stride);
    *m = (gpu_matrix){.memory = p->layer.work.buffers[1 + is_right],
                      .transposed = (along_depth != 0) == is_right,
                      .leading = along_depth ? along_depth : along_side,
                      .batch_stride = inner_stride(&p->batch, is_right)};
    return m->leading != 0;
}

tn_status run_product(tn_job *job) {
    product p = product_of(job);
    gpu_gemm gemm = {.batch = p.batch.total, .m = p.left.size, .n = p.right.size, .k = p.depth};
    if (layer_start(job, &p.layer) != TN_OK ||
        (p.batch.rank == 1 && as_matrix(&p, &p.left, false, &gemm.a) &&
         as_matrix(&p, &p.right, true, &gemm.b) && layer_run_gemm(job, &p.layer, gemm)))
        return tn_scope_status(job->scope);

    matmul_arguments a = {.tiling = p.layer.tiling,
                          .row_stride = (int32_t)p.left.stride,
                          .left_depth_stride = (int32_t)p.left.depth_stride,
                          .column_stride = (int32_t)p.right.stride,
                          .right_depth_stride = (int32_t)p.right.depth_stride};
    walk_add_all(&a.walk, &p.batch);
    if (!is_thin(&p)) return layer_run_tiles(job, &p.layer, PROGRAM_MATMUL, &a, sizeof a);

    const factor *wide = p.right.size >= p.left.size ? &p.right : &p.left;
    a.team = choose_team(wide->size, p.depth, wide->size > 1 && wide->stride < wide->depth_stride);
    p.layer.work.program = PROGRAM_DOT;
    p.layer.work.groups = groups_for_teams(a.team, a.tiling.count);
    return gpu_run(job, &p.layer.work, &a, sizeof a);
}
