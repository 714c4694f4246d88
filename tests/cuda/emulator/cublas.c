/* cuBLAS. */
#include "tests/cuda/emulator/emulator.h"

struct cublasHandle_t_object {
    object head;
    CUstream stream;
    void *workspace;
    cublasMath_t mode;
};

cublasStatus_t cublasGetProperty(libraryPropertyType what, int *value) {
    int version = version_setting("TOOLKIT", "13.0");
    *value = what == MAJOR_VERSION ? version / 10 : version % 10;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_ALLOC_FAILED ? "no memory" : "an emulated error";
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    LOCKED;
    CUcontext context;
    if (current_context(&context)) return CUBLAS_STATUS_NOT_INITIALIZED;
    if (check_unsafe_call("making a handle")) return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!has_room(context, 8 << 20)) return CUBLAS_STATUS_ALLOC_FAILED;
    *handle = object_new(sizeof **handle, "cuBLAS", context);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    LOCKED;
    TRY(check_handle(handle, "cuBLAS"));
    handle->mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

/* It also takes the workspace back to the library's own. */
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
    LOCKED;
    TRY(check_handle(handle, "cuBLAS"));
    handle->stream = stream;
    handle->workspace = NULL;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t bytes) {
    LOCKED;
    TRY(check_handle(handle, "cuBLAS"));
    REQUIRE(reach(handle->head.context, (uintptr_t)workspace, bytes), CUBLAS_STATUS_INVALID_VALUE,
            "the workspace is not within one allocation of the context");
    handle->workspace = workspace;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_form,
                                          cublasOperation_t b_form, int m, int n, int k,
                                          const void *alpha, const void *a, cudaDataType a_type,
                                          int a_leading, long long a_stride, const void *b,
                                          cudaDataType b_type, int b_leading, long long b_stride,
                                          const void *beta, void *c, cudaDataType c_type,
                                          int c_leading, long long c_stride, int batch,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    LOCKED;
    TRY(check_handle(handle, "cuBLAS"));
    REQUIRE(algorithm == CUBLAS_GEMM_DEFAULT, CUBLAS_STATUS_NOT_SUPPORTED,
            "only the default algorithm is emulated");
    REQUIRE(handle->workspace || !is_capturing(handle->stream), CUBLAS_STATUS_NOT_SUPPORTED,
            "a captured product without a workspace would put allocations in the graph");
    REQUIRE(c_type == CUDA_R_32F || c_type == CUDA_R_64F ||
                handle->mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
            CUBLAS_STATUS_NOT_SUPPORTED, "partial sums in halves are not emulated");
    struct operand result = {c, c_type, CUBLAS_OP_N, c_leading, c_stride};
    gemm g = {.m = m,
              .n = n,
              .k = k,
              .batch = batch,
              .a = {a, a_type, a_form, a_leading, a_stride},
              .b = {b, b_type, b_form, b_leading, b_stride},
              .c = result,
              .d = result,
              .compute = compute,
              .alpha = alpha,
              .beta = beta,
              .workspace = handle->workspace};
    return queue_gemm(handle->head.context, handle->stream, &g);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_form,
                            cublasOperation_t b_form, int m, int n, int k, const void *alpha,
                            const void *a, cudaDataType a_type, int a_leading, const void *b,
                            cudaDataType b_type, int b_leading, const void *beta, void *c,
                            cudaDataType c_type, int c_leading, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx(handle, a_form, b_form, m, n, k, alpha, a, a_type, a_leading,
                                      0, b, b_type, b_leading, 0, beta, c, c_type, c_leading, 0, 1,
                                      compute, algorithm);
}
