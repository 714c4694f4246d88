/* GEMM: through cuBLASLt where that can apply the bias too, else through cuBLAS.
 *
 * Both are column-major, and read a row-major matrix as its transpose. So C = A B is asked for as
 * C^T = B^T A^T, with the operands swapped and nothing moved. */
#include "backends/cuda/cuda.h"

enum {
    MAX_BATCHES = 65535, /* the depth of a grid */
    FIRST_WITH_BF16 = 8, /* compute capabilities */
    FUSED_ALIGNMENT = 16,
    BEST_ALIGNMENT = 256
};

typedef struct matrix {
    void *data;
    cublasOperation_t op;
    int rows, columns, ld; /* as it is stored, in column-major terms */
    long long batch_stride;
} matrix;

/* A GEMM in cuBLAS's terms: its `a` is our B, and its m our n. */
typedef struct cublas_gemm {
    int m, n, k, batch;
    matrix a, b, c;
    void *bias;
    cudaDataType type, scale_type;
    cublasComputeType_t compute;
    const void *one, *beta;
    CUstream stream;
    void *workspace;
    size_t workspace_bytes;
} cublas_gemm;

static void *data_of(gpu_memory memory) {
    return memory.buffer ? pointer_to(address_of(memory.buffer, memory.offset)) : NULL;
}

/* `rows` and `columns` are those of the matrix as cuBLAS is to multiply it. */
static matrix matrix_of(const gpu_matrix *x, int64_t rows, int64_t columns) {
    return (matrix){.data = data_of(x->memory),
                    .op = x->transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                    .rows = (int)(x->transposed ? columns : rows),
                    .columns = (int)(x->transposed ? rows : columns),
                    .ld = (int)x->ld,
                    .batch_stride = x->batch_stride};
}

static cudaDataType data_type(tn_dtype dtype) {
    switch (dtype) {
    case TN_F64: return CUDA_R_64F;
    case TN_F16: return CUDA_R_16F;
    case TN_BF16: return CUDA_R_16BF;
    default: return CUDA_R_32F;
    }
}

/* With f32 to compute in, cuBLAS runs halves on tensor cores, and f32 there only if told to. */
static cublasComputeType_t compute_type(const gpu_gemm *g) {
    if (g->dtype == TN_F64) return CUBLAS_COMPUTE_64F;
    const bool rounds = g->dtype == TN_F32 && (cuda_options.tf32 || g->may_round);
    return rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

static cublas_gemm describe_gemm(const gpu_gemm *g) {
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool is_double = g->dtype == TN_F64;
    return (cublas_gemm){.m = (int)g->n,
                         .n = (int)g->m,
                         .k = (int)g->k,
                         .batch = (int)g->batch,
                         .a = matrix_of(&g->b, g->n, g->k),
                         .b = matrix_of(&g->a, g->k, g->m),
                         .c = matrix_of(&g->c, g->n, g->m),
                         .bias = data_of(g->bias),
                         .workspace = data_of(g->workspace),
                         .workspace_bytes = g->workspace_bytes,
                         .type = data_type(g->dtype),
                         .scale_type = is_double ? CUDA_R_64F : CUDA_R_32F,
                         .compute = compute_type(g),
                         .one = is_double ? (const void *)&doubles[1] : &singles[1],
                         .beta = is_double ? (const void *)&doubles[g->accumulates]
                                           : &singles[g->accumulates]};
}

/* A handle cannot be created during a capture, so the capture fails until an ordinary run has made
 * one. */
static cublasStatus_t prepare(cuda_device *d, cuda_stream *state, cublas_gemm *p) {
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    if (state->kind == STREAM_CAPTURE && !d->cublaslt) return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!d->cublas && (status = cuda.cublasCreate_v2(&d->cublas))) d->cublas = NULL;
    if (!status && !d->cublaslt && (status = cuda.cublasLtCreate(&d->cublaslt))) d->cublaslt = NULL;
    p->stream = state->handle;
    return status;
}

/* Setting the stream drops the workspace, so that comes after. The mode keeps the partial sums of
 * halves in f32. */
static cublasStatus_t run_cublas(cublasHandle_t handle, const cublas_gemm *p) {
    const matrix *a = &p->a, *b = &p->b, *c = &p->c;
    cublasStatus_t status = cuda.cublasSetStream_v2(handle, p->stream);
    if (!status) status = cuda.cublasSetWorkspace_v2(handle, p->workspace, p->workspace_bytes);
    if (!status)
        status = cuda.cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (status) return status;
    if (p->batch == 1)
        return cuda.cublasGemmEx(handle, a->op, b->op, p->m, p->n, p->k, p->one, a->data, p->type,
                                 a->ld, b->data, p->type, b->ld, p->beta, c->data, p->type, c->ld,
                                 p->compute, CUBLAS_GEMM_DEFAULT);
    return cuda.cublasGemmStridedBatchedEx(
        handle, a->op, b->op, p->m, p->n, p->k, p->one, a->data, p->type, a->ld, a->batch_stride,
        b->data, p->type, b->ld, b->batch_stride, p->beta, c->data, p->type, c->ld, c->batch_stride,
        p->batch, p->compute, CUBLAS_GEMM_DEFAULT);
}

static uint32_t alignment_of(const void *address) {
    uintptr_t bits = (uintptr_t)address | BEST_ALIGNMENT;
    return (uint32_t)(bits & (~bits + 1));
}

/* The epilogue with which cuBLASLt would do all that follows the product, or 0. Its bias runs down
 * a column, which is along our row. It does not promise that its ReLU keeps a NaN. Vectors and
 * oddly placed operands are left to cuBLAS, which has kernels for them. */
static uint32_t epilogue_for(const gpu_gemm *g, const cublas_gemm *p) {
    bool has_relu = g->activation == GPU_RELU;
    uintptr_t addresses =
        (uintptr_t)p->a.data | (uintptr_t)p->b.data | (uintptr_t)p->c.data | (uintptr_t)p->bias;
    if (p->batch > 1 || p->m == 1 || p->n == 1 || p->k == 1 || addresses % FUSED_ALIGNMENT ||
        (p->bias && g->bias_per_row) || (g->activation && !(has_relu && cuda_options.fuse_relu)))
        return 0;
    return (p->bias ? CUBLASLT_EPILOGUE_BIAS : 0) | (has_relu ? CUBLASLT_EPILOGUE_RELU : 0);
}

static cublasStatus_t describe_operation(const cublas_gemm *p, uint32_t epilogue,
                                         cublasLtMatmulDesc_t *operation) {
    cublasStatus_t status = cuda.cublasLtMatmulDescCreate(operation, p->compute, p->scale_type);
#define SET(what, type, value)                                                                     \
    if (!status)                                                                                   \
    status = cuda.cublasLtMatmulDescSetAttribute(*operation, CUBLASLT_MATMUL_DESC_##what,          \
                                                 &(type){value}, sizeof(type))
    SET(TRANSA, int32_t, p->a.op);
    SET(TRANSB, int32_t, p->b.op);
    SET(EPILOGUE, uint32_t, epilogue);
    SET(BIAS_POINTER, void *, p->bias);
#undef SET
    return status;
}

/* Unless told, the heuristic takes every matrix to be aligned to 256 bytes. */
static cublasStatus_t describe_preference(const cublas_gemm *p,
                                          cublasLtMatmulPreference_t *preference) {
    cublasStatus_t status = cuda.cublasLtMatmulPreferenceCreate(preference);
#define SET(what, type, value)                                                                     \
    if (!status)                                                                                   \
    status = cuda.cublasLtMatmulPreferenceSetAttribute(*preference, CUBLASLT_MATMUL_PREF_##what,   \
                                                       &(type){value}, sizeof(type))
    SET(MAX_WORKSPACE_BYTES, uint64_t, p->workspace_bytes);
    SET(REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    SET(MIN_ALIGNMENT_A_BYTES, uint32_t, alignment_of(p->a.data));
    SET(MIN_ALIGNMENT_B_BYTES, uint32_t, alignment_of(p->b.data));
    SET(MIN_ALIGNMENT_C_BYTES, uint32_t, alignment_of(p->c.data));
    SET(MIN_ALIGNMENT_D_BYTES, uint32_t, alignment_of(p->c.data));
#undef SET
    return status;
}

static cublasStatus_t run_cublaslt(cublasLtHandle_t handle, const cublas_gemm *p,
                                   uint32_t epilogue) {
    const matrix *matrices[] = {&p->a, &p->b, &p->c};
    cublasLtMatrixLayout_t layouts[3] = {NULL};
    cublasLtMatmulDesc_t operation = NULL;
    cublasLtMatmulPreference_t preference = NULL;
    cublasLtMatmulHeuristicResult_t best = {0};
    int found = 0;

    cublasStatus_t status = describe_operation(p, epilogue, &operation);
    if (!status) status = describe_preference(p, &preference);
    for (int i = 0; i < 3 && !status; i++)
        status = cuda.cublasLtMatrixLayoutCreate(&layouts[i], p->type, (uint64_t)matrices[i]->rows,
                                                 (uint64_t)matrices[i]->columns, matrices[i]->ld);
    if (!status)
        status = cuda.cublasLtMatmulAlgoGetHeuristic(handle, operation, layouts[0], layouts[1],
                                                     layouts[2], layouts[2], preference, 1, &best,
                                                     &found);
    if (!status && (!found || best.state)) status = CUBLAS_STATUS_NOT_SUPPORTED;
    if (!status)
        status =
            cuda.cublasLtMatmul(handle, operation, p->one, p->a.data, layouts[0], p->b.data,
                                layouts[1], p->beta, p->c.data, layouts[2], p->c.data, layouts[2],
                                &best.algo, p->workspace, p->workspace_bytes, p->stream);

    for (int i = 0; i < 3; i++)
        if (layouts[i]) cuda.cublasLtMatrixLayoutDestroy(layouts[i]);
    if (preference) cuda.cublasLtMatmulPreferenceDestroy(preference);
    if (operation) cuda.cublasLtMatmulDescDestroy(operation);
    return status;
}

/* Fails the scope only if the stream cannot be used. */
static cublasStatus_t queue_gemm(tn_scope *s, int device, CUstream stream, const gpu_gemm *g,
                                 bool *fused) {
    cuda_device *d = &cuda_devices[device];
    cublas_gemm p = describe_gemm(g);
    uint32_t epilogue = epilogue_for(g, &p);
    cuda_stream *state = cuda_start_work(s, device, stream);
    if (!state) return CUBLAS_STATUS_SUCCESS;
    tn_mutex_lock(&d->gemm_lock);
    cublasStatus_t status = prepare(d, state, &p);
    if (!status && epilogue) *fused = !run_cublaslt(d->cublaslt, &p, epilogue);
    if (!status && !*fused && !g->must_fuse) status = run_cublas(d->cublas, &p);
    if (d->cublas) cuda.cublasSetStream_v2(d->cublas, NULL); /* it outlives streams */
    tn_mutex_unlock(&d->gemm_lock);
    cuda_finish_work(s, device, state, "a product", CUDA_SUCCESS);
    return status;
}

/* cuBLAS loads kernels as it needs them, and has several names for finding no room. */
static bool may_lack_memory(cublasStatus_t status) {
    return status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED ||
           status == CUBLAS_STATUS_EXECUTION_FAILED || status == CUBLAS_STATUS_INTERNAL_ERROR;
}

tn_status cuda_gemm(tn_scope *s, int device, void *stream, const gpu_gemm *g, bool *fused) {
    *fused = false;
    if (!*cuda_cublas.path || g->batch > MAX_BATCHES ||
        (g->dtype == TN_BF16 && cuda_devices[device].capability.major < FIRST_WITH_BF16))
        return TN_ERROR_UNSUPPORTED;
    cublasStatus_t status = queue_gemm(s, device, stream, g, fused);
    if (may_lack_memory(status) && cuda_find_stream(device, stream)->kind == STREAM_CAPTURE)
        /* A graph would keep the slower kernel for good. */
        return tn_fail(s, TN_ERROR_MEMORY, "cuBLAS has no room on cuda:%d (%s)", device,
                       cuda.cublasGetStatusString(status));
    if (may_lack_memory(status) && gpu_make_room(s, device))
        status = queue_gemm(s, device, stream, g, fused);
    if (!status && g->must_fuse && !*fused && tn_scope_status(s) == TN_OK)
        return TN_ERROR_UNSUPPORTED;
    if (!status || tn_scope_status(s) != TN_OK) return tn_scope_status(s);

    /* If the device itself has failed, the shared kernel's launch says so, and more exactly. */
    tn_log_message(s, TN_LOG_WARN,
                   "cuBLAS declined a product of %s [%d, %d] and [%d, %d] on cuda:%d (%s), so a "
                   "slower kernel runs it",
                   tn_dtype_name(g->dtype), (int)g->m, (int)g->k, (int)g->k, (int)g->n, device,
                   cuda.cublasGetStatusString(status));
    return TN_ERROR_UNSUPPORTED;
}
