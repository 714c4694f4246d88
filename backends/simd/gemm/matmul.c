/* matmul and linear: turning their shapes and strides into a batched GEMM, or into a product. */
#include "backends/simd/gemm/gemm.h"
#include "backends/simd/gemm/lifting.h"
#include "backends/simd/gemm/product.h"

static const bool transposed = true; /* the `data` of the kernels for linear */
static const int64_t zeros[TN_MAX_RANK];

/* An operand as [batch..., rows, columns]. A vector gains the dimension that it lacks. */
static tn_operand as_matrices(const tn_operand *operand, bool is_column, bool transpose) {
    tn_operand view = {.dtype = operand->dtype, .data = operand->data, .shape = operand->shape};
    memcpy(view.strides, operand->strides, (size_t)view.shape.rank * sizeof *view.strides);
    const int last = view.shape.rank - 1;
    if (last == 0) {
        view.shape = is_column ? TN_DIMS(view.shape.size[0], 1) : TN_DIMS(1, view.shape.size[0]);
        view.strides[1] = view.strides[0];
    } else if (transpose) {
        view.shape.size[last] = size_at(operand, -2);
        view.shape.size[last - 1] = size_at(operand, -1);
        view.strides[last] = stride_at(operand, -2);
        view.strides[last - 1] = stride_at(operand, -1);
    }
    return view;
}

static tn_operand operand_b(const tn_job *job) {
    return as_matrices(job->inputs[LAYER_WEIGHT], true, job->data == &transposed);
}

static tn_status prepare_matmul(tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    const bool packs = (weight->flags & TN_OPERAND_CONSTANT) && weight->shape.rank == 2;
    if (!packs || weight->dtype != TN_F32) return TN_OK;
    const tn_operand b = operand_b(job);
    if (!job->prepared && is_narrow(size_at(&b, -2), size_at(&b, -1))) return TN_OK;
    layer *l = layer_prepare(job, size_at(&b, -1));
    if (!l) return tn_scope_status(job->scope);
    weight_source source = {.data = b.data,
                            .groups = 1,
                            .columns = size_at(&b, -1),
                            .channels = size_at(&b, -2),
                            .taps = 1,
                            .column_stride = stride_at(&b, -1),
                            .step = stride_at(&b, -2),
                            .scale = l->epilogue.scale};
    l->type = source.type = gemm_type_for_weights(job, &source);
    if (packed_group_words(&source) == 0) return TN_OK;
    if (layer_allocate(job, l, packed_group_words(&source))) return tn_scope_status(job->scope);
    l->type = source.type = pack_weights(job, l->weights, &source);
    layer_share(job, l);
    consume_packed(job, LAYER_WEIGHT, l, &source);
    return lift_weights(job, l);
}

typedef struct matmul_plan {
    gemm_problem gemm;
    target target;
    tn_operand a, dense_a; /* `dense_a` is A with contiguous rows: a copy, if need be */
    bool copies_a;
} matmul_plan;

/* C's shape: `full` is [batch..., m, n], and `given` drops m or n if that operand is a vector. */
static void result_shapes(const tn_job *job, const tn_operand *a, const tn_operand *b,
                          tn_dims *full, tn_dims *given) {
    full->rank = (int32_t)max(a->shape.rank, b->shape.rank);
    for (int d = -full->rank; d < -2; d++) {
        int64_t size = -d <= a->shape.rank ? size_at(a, d) : 1;
        if (size == 1 && -d <= b->shape.rank) size = size_at(b, d);
        full->size[full->rank + d] = size;
    }
    full->size[full->rank - 2] = size_at(a, -2);
    full->size[full->rank - 1] = size_at(b, -1);
    *given = *full;
    given->rank -= 2;
    if (job->inputs[LAYER_INPUT]->shape.rank > 1) given->size[given->rank++] = size_at(a, -2);
    if (job->inputs[LAYER_WEIGHT]->shape.rank > 1) given->size[given->rank++] = size_at(b, -1);
}

/* A matrix times a vector is computed as its transpose, in which the matrix is read only once and
 * along its own rows or columns. */
static bool swaps_operands(const tn_job *job, const tn_operand *a, const tn_operand *b) {
    const layer *l = job->prepared;
    return size_at(b, -1) == 1 && size_at(a, -2) > 1 && !(l && (l->weights || l->bias)) &&
           !layer_input(job, LAYER_BIAS);
}

static void lay_out(matmul_plan *plan, const tn_job *job, scratch *memory) {
    const layer *l = job->prepared;
    gemm_problem *p = &plan->gemm;
    tn_operand b = operand_b(job);
    plan->a = as_matrices(job->inputs[LAYER_INPUT], false, false);
    tn_dims full, given;
    result_shapes(job, &plan->a, &b, &full, &given);
    target_lay_out(&plan->target, job, &given, NULL, true, memory);
    if (swaps_operands(job, &plan->a, &b)) {
        const tn_operand matrix = as_matrices(&plan->a, false, true);
        plan->a = as_matrices(&b, false, true);
        b = matrix;
        full.size[full.rank - 1] = full.size[full.rank - 2];
        full.size[full.rank - 2] = 1;
    }

    p->k = size_at(&plan->a, -1);
    plan->dense_a = plan->a;
    plan->copies_a = p->k > 1 && stride_at(&plan->a, -1) != 1;
    if (plan->copies_a) {
        /* An extra cache line keeps the rows out of each other's cache sets. */
        tn_dims padded = plan->a.shape;
        padded.size[padded.rank - 1] += p->k % 256 ? 0 : MAX_LANES;
        dense_strides(plan->dense_a.strides, &padded, NULL);
        plan->dense_a.data =
            scratch_take(memory, mul_sat(padded.size[0], plan->dense_a.strides[0]));
    }
    p->type = l ? l->type : GEMM_F32;
    p->requantization = NULL;
    p->taps_present = NULL;
    p->packed = l && l->weights;
    p->segments = 1;
    p->a_offsets = zeros;
    p->n = p->ldc = full.size[full.rank - 1];
    p->c = plan->target.operand.data;
    p->a = plan->dense_a.data;
    p->b = p->packed ? l->weights : b.data;
    p->rs_b = stride_at(&b, -2);
    p->cs_b = stride_at(&b, -1);
    p->bias = layer_bias(job, p->n, memory);
    p->epilogue = plan->target.epilogue;

    /* Batch dimensions along which B stays the same are folded into m. */
    int64_t strides[3][TN_MAX_RANK];
    dense_strides(strides[MATRIX_C], &full, NULL);
    tn_broadcast_strides(strides[MATRIX_A], &plan->dense_a, full.rank);
    tn_broadcast_strides(strides[MATRIX_B], &b, full.rank);
    int batch_rank = full.rank - 2;
    while (batch_rank > 0 && strides[MATRIX_B][batch_rank - 1] == 0) batch_rank--;
    tn_walk_init(&p->batches, batch_rank, full.size, MATRIX_COUNT,
                 (const int64_t *[]){strides[0], strides[1], strides[2], zeros});
    tn_walk_init(&p->rows, full.rank - 1 - batch_rank, full.size + batch_rank, 2,
                 (const int64_t *[]){strides[0] + batch_rank, strides[1] + batch_rank});
    if (p->k == 0) p->a = p->b = p->c; /* never read, but the base of addresses */
    gemm_lay_out(p, job->threads, memory);
}

/* Gives whether product.h is to run the job, and then lays that out. */
static bool lay_out_product(product *p, const tn_job *job, scratch *memory) {
    const tn_operand *out = job->outputs[0];
    if (job->prepared || numel(out) == 0 || size_at(job->inputs[LAYER_INPUT], -1) == 0)
        return false;
    const tn_operand a = as_matrices(job->inputs[LAYER_INPUT], false, false), b = operand_b(job);
    tn_dims full, given;
    result_shapes(job, &a, &b, &full, &given);
    product_init(p, &a, &b, layer_input(job, LAYER_BIAS), out, &full);
    if (out->dtype == TN_F32 && !product_beats_gemm(p)) return false;
    product_lay_out(p, job->threads, memory);
    return true;
}

/* Constant weights that would be widened on each run are better widened once, and packed. */
static bool accepts_matmul(const tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    const bool widens =
        job->dtype == TN_F16 || (job->dtype == TN_BF16 && !simd.isa.gemm[GEMM_BF16]);
    return !(widens && weight->flags & TN_OPERAND_CONSTANT && weight->shape.rank == 2);
}

static tn_status reshape_matmul(tn_job *job) {
    product p;
    matmul_plan plan;
    lifted_job lifted;
    scratch memory = {0};
    if (lay_out_product(&p, job, &memory)) return scratch_request(job, &memory);
    if (job->outputs[0]->dtype != TN_F32) return TN_ERROR_UNSUPPORTED;
    if (numel(job->outputs[0]) > 0) lay_out(&plan, lifting_lay_out(&lifted, job, &memory), &memory);
    return scratch_request(job, &memory);
}

static void matmul_sums(const tn_job *job, scratch memory, target *result) {
    matmul_plan plan;
    lay_out(&plan, job, &memory);
    if (plan.copies_a) {
        copy_strided(job, &plan.a.shape, sizeof(float), plan.dense_a.data, plan.dense_a.strides,
                     plan.a.data, plan.a.strides);
    }
    gemm_run(job, &plan.gemm);
    *result = plan.target;
}

static tn_status run_matmul(tn_job *job) {
    product p;
    scratch memory = scratch_of(job);
    if (!lay_out_product(&p, job, &memory)) return lifting_run(job, matmul_sums);
    product_run(job, &p);
    return TN_OK;
}

#define MATMUL_FIELDS                                                                              \
    .dtypes = TN_DTYPES_NUMBER, .flags = ANY_LAYOUT, .accepts = accepts_matmul,                    \
    .prepare = prepare_matmul, .reshape = reshape_matmul, .run = run_matmul,                       \
    .release_prepared = layer_release

const tn_kernel fused_matmul = {sizeof(tn_kernel), "fused_matmul", MATMUL_FIELDS};
const tn_kernel fused_linear = {sizeof(tn_kernel), "fused_linear", .data = &transposed,
                                MATMUL_FIELDS};

const tn_kernel *const matmul_kernels[] = {
    KERNEL(.op = "matmul", MATMUL_FIELDS),
    KERNEL(.op = "linear", .data = &transposed, MATMUL_FIELDS),
    NULL,
};
