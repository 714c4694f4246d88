/* matmul and linear as a batched GEMM: by the vendor's library where that takes them, else by the
 * shared kernels. */
#include <inttypes.h>

#include "backends/gpu/layer.h"

enum {
    THIN = 3, /* a C whose m or n is at most this, or whose m * n is at most FEW, is not worth a
                 tile */
    FEW = 64,
    TINY = 512,       /* multiplications, below which a library spends a whole group on little */
    MANY_TINY = 1024, /* such products in a batch */
    MIN_THIN_SPLIT = 4096,
    MAX_THIN_SPLITS = 512,
    MIN_STAGED_WORK = 1 << 22, /* multiplications that pay for copying an operand */
    STAGE_ALIGNMENT = 256,
    MAX_LIBRARY_BATCH = 65535
};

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

static double multiplications(const gemm_problem *p) {
    return (double)p->a.size * (double)p->b.size * (double)p->k;
}

static bool is_tiny(const gemm_problem *p) {
    return multiplications(p) <= TINY && p->batch.total >= MANY_TINY;
}

/* A few long sums are cut, so that each has several groups. */
static void split_thin(const tn_job *job, gemm_problem *p) {
    gpu_tiling *t = &p->layer.tiling;
    const int64_t wanted =
        4 * (int64_t)gpu_traits_of(job->device)->compute_units / max(t->count, 1);
    const int64_t splits = max(min(min(wanted, p->k / MIN_THIN_SPLIT), MAX_THIN_SPLITS), 1);
    t->k_per_split = (int32_t)divide_up(p->k, splits);
    t->splits = (int32_t)splits;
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
    if (is_thin(&p)) split_thin(job, &p);
    return p;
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
    return m->ld != 0 && m->ld <= INT32_MAX;
}

static bool as_gemm(const gemm_problem *p, gpu_gemm *gemm) {
    *gemm = (gpu_gemm){.batch = p->batch.total, .m = p->a.size, .n = p->b.size, .k = p->k};
    return p->batch.rank == 1 && !is_tiny(p) && as_matrix(p, &p->a, false, &gemm->a) &&
           as_matrix(p, &p->b, true, &gemm->b);
}

static void multiply(const tn_job *job) {
    gemm_problem p = problem_of(job);
    gpu_gemm gemm;
    if (layer_start(job, &p.layer) != TN_OK ||
        (as_gemm(&p, &gemm) && layer_run_gemm(job, &p.layer, gemm)))
        return;

    matmul_arguments a = {.rs_a = p.a.stride,
                          .cs_a = p.a.k_stride,
                          .cs_b = p.b.stride,
                          .rs_b = p.b.k_stride,
                          .tiling = p.layer.tiling};
    walk_add_all(&a.walk, &p.batch);
    p.layer.work.defines[0] = (gpu_define){"WIDE", gpu_is_too_large(job->inputs[LAYER_INPUT]) ||
                                                       gpu_is_too_large(job->inputs[LAYER_WEIGHT])};
    if (is_thin(&p)) {
        const gemm_operand *wide = p.b.size >= p.a.size ? &p.b : &p.a;
        a.team = choose_team(wide->size, a.tiling.k_per_split,
                             wide->size > 1 && wide->stride < wide->k_stride);
        p.layer.tiles = groups_for_teams(a.team, a.tiling.count);
    }
    layer_run_tiles(job, &p.layer, is_thin(&p) ? PROGRAM_DOT : PROGRAM_MATMUL, &a, sizeof a);
}

/* A job on other operands. It points into itself, so it is never copied. */
typedef struct piece {
    tn_job job;
    tn_operand operands[TN_LAYER_INPUTS], output, scratch;
    const tn_operand *inputs[TN_LAYER_INPUTS];
    tn_operand *outputs[1];
} piece;

static void start_piece(piece *p, const tn_job *job) {
    p->job = *job;
    for (int i = 0; i < job->input_count; i++) {
        p->operands[i] = *job->inputs[i];
        p->inputs[i] = &p->operands[i];
    }
    p->output = *job->outputs[0];
    p->outputs[0] = &p->output;
    p->job.inputs = p->inputs;
    p->job.outputs = p->outputs;
}

static bool has_library(const tn_job *job) {
    return gpu_traits_of(job->device)->capability && tn_dtype_in(job->dtype, TN_DTYPES_FLOAT);
}

/* Lays out in the scratch those of A and B that have a bit in `which`, with the whole batch. Gives
 * their bytes. Only in a run are they copied there. */
static size_t stage_operands(const tn_job *job, piece *p, int which, bool runs) {
    const tn_operand *a = job->inputs[LAYER_INPUT], *b = job->inputs[LAYER_WEIGHT];
    const tn_job placeless = {.scratch = &(tn_operand){0}};
    size_t used = 0;
    start_piece(p, job);
    for (int i = LAYER_INPUT; i <= LAYER_WEIGHT; i++) {
        const tn_operand *x = job->inputs[i];
        if (!(which >> i & 1)) continue;
        tn_dims shape = x->shape;
        if (shape.rank > 2) shape.rank = (int32_t)max(a->shape.rank, b->shape.rank);
        for (int back = 1; back <= shape.rank; back++)
            shape.size[shape.rank - back] =
                back <= 2 ? batch_size(x, back) : max(batch_size(a, back), batch_size(b, back));
        p->operands[i] = scratch_operand(runs ? job : &placeless, used, job->dtype, &shape);
        if (runs) gpu_copy(job, &p->operands[i], x);
        used += (size_t)divide_up(count_of(&p->operands[i]) * (int64_t)bytes_of(job->dtype),
                                  STAGE_ALIGNMENT) *
                STAGE_ALIGNMENT;
    }
    return used;
}

/* The fewest operands to copy so that the library can read them: a bit for each. */
static int choose_staging(const tn_job *job) {
    gemm_problem p = problem_of(job);
    gpu_gemm gemm;
    if (!has_library(job) || is_thin(&p) || as_gemm(&p, &gemm) ||
        multiplications(&p) * (double)p.batch.total < MIN_STAGED_WORK)
        return 0;
    for (int which = 1; which <= 3; which++) {
        piece staged;
        stage_operands(job, &staged, which, false);
        p = problem_of(&staged.job);
        if (as_gemm(&p, &gemm)) return which;
    }
    return 0;
}

/* Gives the scratch that it needs. */
static size_t stage_and_multiply(const tn_job *job, bool runs) {
    piece p;
    const size_t staged = stage_operands(job, &p, choose_staging(job), runs);
    if (!runs) {
        const gemm_problem problem = problem_of(&p.job);
        return staged + layer_scratch_bytes(&p.job, &problem.layer);
    }
    p.scratch = *job->scratch;
    p.scratch.offset += staged;
    p.job.scratch = &p.scratch;
    multiply(&p.job);
    return 0;
}

static void narrow_operand(tn_operand *x, int back, int64_t start, int64_t length) {
    if (!tn_operand_present(x) || batch_size(x, back) == 1) return;
    x->offset += (size_t)(start * stride_from_end(x, back)) * bytes_of(x->dtype);
    x->shape.size[x->shape.rank - back] = length;
}

/* Kernels count C's elements and a batch's offsets in 32 bits, and cuBLAS a batch in 16. */
static bool needs_halving(const tn_job *job) {
    const gemm_problem p = problem_of(job);
    if (gpu_is_too_large(job->outputs[0]) || p.a.size > GPU_MAX_ELEMENTS) return true;
    if (p.batch.total > MAX_LIBRARY_BATCH && has_library(job) && !is_tiny(&p)) return true;
    return p.batch.total > 1 && (gpu_is_too_large(job->inputs[LAYER_INPUT]) ||
                                 gpu_is_too_large(job->inputs[LAYER_WEIGHT]));
}

/* Halves the output's outermost dimension until the pieces fit, and gives the most scratch that one
 * needs. That dimension is never n, which fits. A vector operand has left one out of the output. */
static size_t multiply_in_pieces(const tn_job *job, bool runs) {
    if (!needs_halving(job)) return stage_and_multiply(job, runs);
    const tn_operand *y = job->outputs[0];
    int back = y->shape.rank;
    while (batch_size(y, back) == 1) back--;
    const int whole_back = back + (job->inputs[LAYER_INPUT]->shape.rank == 1 ||
                                   job->inputs[LAYER_WEIGHT]->shape.rank == 1);
    const int64_t size = batch_size(y, back);
    size_t bytes = 0;
    for (int half = 0; half < 2; half++) {
        const int64_t start = half * (size / 2), length = half ? size - start : size / 2;
        piece p;
        start_piece(&p, job);
        narrow_operand(&p.output, back, start, length);
        narrow_operand(&p.operands[LAYER_INPUT], whole_back, start, length);
        if (whole_back > 2) narrow_operand(&p.operands[LAYER_WEIGHT], whole_back, start, length);
        if (job->input_count > LAYER_RESIDUAL)
            narrow_operand(&p.operands[LAYER_RESIDUAL], back, start, length);
        bytes = (size_t)max((int64_t)bytes, (int64_t)multiply_in_pieces(&p.job, runs));
    }
    return bytes;
}

/* It declines if the residual would broadcast the product. */
tn_status reshape_gemm(tn_job *job) {
    const gemm_problem p = problem_of(job);
    if (max(p.k, p.b.size) > GPU_MAX_ELEMENTS)
        return tn_fail(
            job->scope, TN_ERROR_UNSUPPORTED,
            "on %s a row of either factor or of the product has at most %d elements, not "
            "%" PRId64 "; split the work",
            gpu_driver.name, GPU_MAX_ELEMENTS, max(p.k, p.b.size));
    if (p.batch.total * p.a.size * p.b.size != count_of(job->outputs[0]))
        return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes = multiply_in_pieces(job, false);
    return TN_OK;
}

tn_status run_gemm(tn_job *job) {
    multiply_in_pieces(job, true);
    return tn_scope_status(job->scope);
}
