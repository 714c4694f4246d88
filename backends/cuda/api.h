/* The part of NVIDIA's interfaces that the backend uses, so that building it needs no toolkit.
 * tests/cuda/headers.c holds every line of this against the toolkit's own headers. */
#ifndef TENON_CUDA_API_H
#define TENON_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define CUDA_CONSTANTS(X) \
    X(CUDA_SUCCESS, 0) \
    X(CUDA_ERROR_INVALID_VALUE, 1) \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_NOT_INITIALIZED, 3) \
    X(CUDA_ERROR_STUB_LIBRARY, 34) \
    X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46) \
    X(CUDA_ERROR_NO_DEVICE, 100) \
    X(CUDA_ERROR_INVALID_DEVICE, 101) \
    X(CUDA_ERROR_INVALID_IMAGE, 200) \
    X(CUDA_ERROR_INVALID_CONTEXT, 201) \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
    X(CUDA_ERROR_INVALID_HANDLE, 400) \
    X(CUDA_ERROR_ILLEGAL_STATE, 401) \
    X(CUDA_ERROR_NOT_FOUND, 500) \
    X(CUDA_ERROR_NOT_READY, 600) \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702) \
    X(CUDA_ERROR_ASSERT, 710) \
    X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714) \
    X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715) \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716) \
    X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717) \
    X(CUDA_ERROR_INVALID_PC, 718) \
    X(CUDA_ERROR_LAUNCH_FAILED, 719) \
    X(CUDA_ERROR_NOT_SUPPORTED, 801) \
    X(CUDA_ERROR_SYSTEM_NOT_READY, 802) \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803) \
    X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804) \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901) \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
    X(CUDA_ERROR_CAPTURED_EVENT, 907) \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
    X(CU_MEMORYTYPE_HOST, 1) \
    X(CU_MEMORYTYPE_DEVICE, 2) \
    X(CU_STREAM_NON_BLOCKING, 1) \
    X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0) \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1) \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0) \
    X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1) \
    X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2) \
    X(CU_DEV_RESOURCE_TYPE_SM, 1) \
    X(CU_GREEN_CTX_DEFAULT_STREAM, 1) \
    X(CU_EVENT_DISABLE_TIMING, 2) \
    X(NVRTC_SUCCESS, 0) \
    X(NVRTC_ERROR_OUT_OF_MEMORY, 1) \
    X(NVRTC_ERROR_INVALID_PROGRAM, 4) \
    X(NVRTC_ERROR_INVALID_OPTION, 5) \
    X(NVRTC_ERROR_COMPILATION, 6) \
    X(NVRTC_ERROR_BUILTIN_OPERATION_FAILURE, 7) \
    X(MAJOR_VERSION, 0) \
    X(MINOR_VERSION, 1) \
    X(CUDA_R_32F, 0) \
    X(CUDA_R_64F, 1) \
    X(CUDA_R_16F, 2) \
    X(CUDA_R_16BF, 14) \
    X(CUBLAS_STATUS_SUCCESS, 0) \
    X(CUBLAS_STATUS_NOT_INITIALIZED, 1) \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3) \
    X(CUBLAS_STATUS_INVALID_VALUE, 7) \
    X(CUBLAS_STATUS_ARCH_MISMATCH, 8) \
    X(CUBLAS_STATUS_EXECUTION_FAILED, 13) \
    X(CUBLAS_STATUS_INTERNAL_ERROR, 14) \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15) \
    X(CUBLAS_OP_N, 0) \
    X(CUBLAS_OP_T, 1) \
    X(CUBLAS_GEMM_DEFAULT, -1) \
    X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16) \
    X(CUBLAS_COMPUTE_32F, 68) \
    X(CUBLAS_COMPUTE_64F, 70) \
    X(CUBLAS_COMPUTE_32F_FAST_TF32, 77) \
    X(CUBLASLT_MATMUL_DESC_TRANSA, 3) \
    X(CUBLASLT_MATMUL_DESC_TRANSB, 4) \
    X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7) \
    X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8) \
    X(CUBLASLT_EPILOGUE_RELU, 2) \
    X(CUBLASLT_EPILOGUE_BIAS, 4) \
    X(CUBLASLT_EPILOGUE_RELU_BIAS, 6) \
    X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1) \
    X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5) \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6) \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7) \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8) \
    X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

/* Enumerations, which travel as ints. */
#define CUDA_ENUMERATIONS(X) \
    X(CUresult) X(CUdevice) X(CUdevice_attribute) X(CUpointer_attribute) X(CUstreamCaptureMode) \
    X(CUstreamCaptureStatus) X(CUdevResourceType) X(CUfunction_attribute) \
    X(nvrtcResult) X(libraryPropertyType) X(cudaDataType) X(cublasStatus_t) X(cublasOperation_t) \
    X(cublasGemmAlgo_t) X(cublasMath_t) X(cublasComputeType_t) X(cublasLtMatmulDescAttributes_t) \
    X(cublasLtMatmulPreferenceAttributes_t)

/* Pointers to what only the libraries look into. */
#define CUDA_HANDLES(X) \
    X(CUcontext) X(CUstream) X(CUevent) X(CUmodule) X(CUfunction) X(CUgraph) X(CUgraphExec) \
    X(CUgreenCtx) X(CUdevResourceDesc) \
    X(nvrtcProgram) X(cublasHandle_t) X(cublasLtHandle_t) X(cublasLtMatmulDesc_t) \
    X(cublasLtMatrixLayout_t) X(cublasLtMatmulPreference_t)

/* Functions go by the names that the libraries export, which is why some end in _v2. */
#define DRIVER_FUNCTIONS(X) \
    X(CUresult, cuDriverGetVersion, int *) \
    X(CUresult, cuInit, unsigned) \
    X(CUresult, cuGetErrorString, CUresult, const char **) \
    X(CUresult, cuDeviceGetCount, int *) \
    X(CUresult, cuDeviceGet, CUdevice *, int) \
    X(CUresult, cuDeviceGetName, char *, int, CUdevice) \
    X(CUresult, cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
    X(CUresult, cuDeviceTotalMem_v2, size_t *, CUdevice) \
    X(CUresult, cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
    X(CUresult, cuCtxPushCurrent_v2, CUcontext) \
    X(CUresult, cuCtxPopCurrent_v2, CUcontext *) \
    X(CUresult, cuMemAlloc_v2, CUdeviceptr *, size_t) \
    X(CUresult, cuMemFree_v2, CUdeviceptr) \
    X(CUresult, cuMemHostAlloc, void **, size_t, unsigned) \
    X(CUresult, cuMemFreeHost, void *) \
    X(CUresult, cuPointerGetAttribute, void *, CUpointer_attribute, CUdeviceptr) \
    X(CUresult, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream) \
    X(CUresult, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream) \
    X(CUresult, cuMemcpyPeerAsync, CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream) \
    X(CUresult, cuMemsetD8Async, CUdeviceptr, unsigned char, size_t, CUstream) \
    X(CUresult, cuStreamCreate, CUstream *, unsigned) \
    X(CUresult, cuStreamDestroy_v2, CUstream) \
    X(CUresult, cuStreamGetCtx, CUstream, CUcontext *) \
    X(CUresult, cuStreamSynchronize, CUstream) \
    X(CUresult, cuStreamWaitEvent, CUstream, CUevent, unsigned) \
    X(CUresult, cuEventCreate, CUevent *, unsigned) \
    X(CUresult, cuEventDestroy_v2, CUevent) \
    X(CUresult, cuEventRecord, CUevent, CUstream) \
    X(CUresult, cuEventSynchronize, CUevent) \
    X(CUresult, cuModuleLoadData, CUmodule *, const void *) \
    X(CUresult, cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
    X(CUresult, cuFuncGetAttribute, int *, CUfunction_attribute, CUfunction) \
    X(CUresult, cuFuncSetAttribute, CUfunction, CUfunction_attribute, int) \
    X(CUresult, cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, unsigned, CUstream, void **, void **) \
    X(CUresult, cuLaunchKernelEx, const CUlaunchConfig *, CUfunction, void **, void **) \
    X(CUresult, cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *) \
    X(CUresult, cuStreamIsCapturing, CUstream, CUstreamCaptureStatus *) \
    X(CUresult, cuStreamBeginCapture_v2, CUstream, CUstreamCaptureMode) \
    X(CUresult, cuStreamEndCapture, CUstream, CUgraph *) \
    X(CUresult, cuGraphInstantiateWithFlags, CUgraphExec *, CUgraph, unsigned long long) \
    X(CUresult, cuGraphLaunch, CUgraphExec, CUstream) \
    X(CUresult, cuGraphDestroy, CUgraph) \
    X(CUresult, cuGraphExecDestroy, CUgraphExec)

/* Drivers before CUDA 12.5 lack some or all of these. */
#define GREEN_FUNCTIONS(X) \
    X(CUresult, cuDeviceGetDevResource, CUdevice, CUdevResource *, CUdevResourceType) \
    X(CUresult, cuDevResourceGenerateDesc, CUdevResourceDesc *, CUdevResource *, unsigned) \
    X(CUresult, cuGreenCtxCreate, CUgreenCtx *, CUdevResourceDesc, CUdevice, unsigned) \
    X(CUresult, cuGreenCtxStreamCreate, CUstream *, CUgreenCtx, unsigned, int)

/* Only the tests call these, as a program's own CUDA code would. */
#define HOST_FUNCTIONS(X) \
    X(CUresult, cuCtxGetCurrent, CUcontext *) \
    X(CUresult, cuCtxSetCurrent, CUcontext) \
    X(CUresult, cuCtxSynchronize, void) \
    X(CUresult, cuMemGetInfo_v2, size_t *, size_t *) \
    X(CUresult, cuStreamQuery, CUstream)

#define NVRTC_FUNCTIONS(X) \
    X(nvrtcResult, nvrtcVersion, int *, int *) \
    X(const char *, nvrtcGetErrorString, nvrtcResult) \
    X(nvrtcResult, nvrtcGetNumSupportedArchs, int *) \
    X(nvrtcResult, nvrtcGetSupportedArchs, int *) \
    X(nvrtcResult, nvrtcCreateProgram, nvrtcProgram *, const char *, const char *, int, \
      const char *const *, const char *const *) \
    X(nvrtcResult, nvrtcDestroyProgram, nvrtcProgram *) \
    X(nvrtcResult, nvrtcCompileProgram, nvrtcProgram, int, const char *const *) \
    X(nvrtcResult, nvrtcGetProgramLogSize, nvrtcProgram, size_t *) \
    X(nvrtcResult, nvrtcGetProgramLog, nvrtcProgram, char *) \
    X(nvrtcResult, nvrtcGetCUBINSize, nvrtcProgram, size_t *) \
    X(nvrtcResult, nvrtcGetCUBIN, nvrtcProgram, char *) \
    X(nvrtcResult, nvrtcGetPTXSize, nvrtcProgram, size_t *) \
    X(nvrtcResult, nvrtcGetPTX, nvrtcProgram, char *)

#define CUBLAS_FUNCTIONS(X) \
    X(cublasStatus_t, cublasGetProperty, libraryPropertyType, int *) \
    X(const char *, cublasGetStatusString, cublasStatus_t) \
    X(cublasStatus_t, cublasCreate_v2, cublasHandle_t *) \
    X(cublasStatus_t, cublasSetMathMode, cublasHandle_t, cublasMath_t) \
    X(cublasStatus_t, cublasSetStream_v2, cublasHandle_t, CUstream) \
    X(cublasStatus_t, cublasSetWorkspace_v2, cublasHandle_t, void *, size_t) \
    X(cublasStatus_t, cublasGemmStridedBatchedEx, cublasHandle_t, cublasOperation_t, \
      cublasOperation_t, int, int, int, const void *, const void *, cudaDataType, int, long long, \
      const void *, cudaDataType, int, long long, const void *, void *, cudaDataType, int, \
      long long, int, cublasComputeType_t, cublasGemmAlgo_t) \
    X(cublasStatus_t, cublasGemmEx, cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, \
      int, const void *, const void *, cudaDataType, int, const void *, cudaDataType, int, \
      const void *, void *, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t)

#define CUBLASLT_FUNCTIONS(X) \
    X(cublasStatus_t, cublasLtCreate, cublasLtHandle_t *) \
    X(cublasStatus_t, cublasLtMatmulDescCreate, cublasLtMatmulDesc_t *, cublasComputeType_t, \
      cudaDataType) \
    X(cublasStatus_t, cublasLtMatmulDescSetAttribute, cublasLtMatmulDesc_t, \
      cublasLtMatmulDescAttributes_t, const void *, size_t) \
    X(cublasStatus_t, cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t) \
    X(cublasStatus_t, cublasLtMatrixLayoutCreate, cublasLtMatrixLayout_t *, cudaDataType, uint64_t, \
      uint64_t, int64_t) \
    X(cublasStatus_t, cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t) \
    X(cublasStatus_t, cublasLtMatmulPreferenceCreate, cublasLtMatmulPreference_t *) \
    X(cublasStatus_t, cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreference_t, \
      cublasLtMatmulPreferenceAttributes_t, const void *, size_t) \
    X(cublasStatus_t, cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t) \
    X(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic, cublasLtHandle_t, cublasLtMatmulDesc_t, \
      cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, \
      cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t *, \
      int *) \
    X(cublasStatus_t, cublasLtMatmul, cublasLtHandle_t, cublasLtMatmulDesc_t, const void *, \
      const void *, cublasLtMatrixLayout_t, const void *, cublasLtMatrixLayout_t, const void *, \
      const void *, cublasLtMatrixLayout_t, void *, cublasLtMatrixLayout_t, \
      const cublasLtMatmulAlgo_t *, void *, size_t, CUstream)

#define CUDA_FUNCTIONS(X) \
    DRIVER_FUNCTIONS(X) GREEN_FUNCTIONS(X) NVRTC_FUNCTIONS(X) CUBLAS_FUNCTIONS(X) CUBLASLT_FUNCTIONS(X)
/* clang-format on */

/* The stream that stands for another one in each thread. */
enum { PER_THREAD_STREAM = 2 };

/* Only the driver looks into it. */
struct cuda_resource {
    uint64_t data[18];
};

struct cuda_algorithm {
    uint64_t data[8];
};

struct cuda_heuristic {
    struct cuda_algorithm algo;
    size_t workspaceSize;
    int state;
    float wavesCount;
    int reserved[4];
};

struct cuda_launch_attribute {
    int id;
    union {
        uint64_t all[8];
        int programmaticStreamSerializationAllowed;
    } value;
};

struct cuda_launch_config {
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    struct CUstream_object *hStream;
    struct cuda_launch_attribute *attrs;
    unsigned numAttrs;
};

#ifndef CUDA_TOOLKIT_HEADERS
#define CONSTANT(name, value) name = (value), /* NOLINT: it declares `name` */
#define ENUMERATION(name) typedef int(name);
#define HANDLE(name) typedef struct name##_object *(name);
enum { CUDA_CONSTANTS(CONSTANT) };
CUDA_ENUMERATIONS(ENUMERATION)
CUDA_HANDLES(HANDLE)
#undef CONSTANT
#undef ENUMERATION
#undef HANDLE

typedef unsigned long long CUdeviceptr;
typedef struct cuda_resource CUdevResource;
typedef struct cuda_launch_attribute CUlaunchAttribute;
typedef struct cuda_launch_config CUlaunchConfig;
typedef struct cuda_algorithm cublasLtMatmulAlgo_t;
typedef struct cuda_heuristic cublasLtMatmulHeuristicResult_t;
#endif

/* The driver takes a device's addresses as numbers; cuBLAS and tenon take them as pointers. */
static inline void *pointer_to(CUdeviceptr address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
