/* With CUDA_TOOLKIT_HEADERS, this compiles only if backends/cuda/api.h agrees with the toolkit's
 * own headers in every constant, type and function. The emulator is written against the
 * same lists. With CUDNN_HEADERS too, so must cudnn_api.h with cuDNN's. */
#ifdef CUDA_TOOLKIT_HEADERS
#include <cublasLt.h>
#include <cublas_api.h>
#include <cuda.h>
#include <nvrtc.h>
#endif

#include "backends/cuda/api.h"

#define CONSTANT(name, value) _Static_assert((name) == (value), #name);
CUDA_CONSTANTS(CONSTANT)

#define ENUMERATION(name) _Static_assert(sizeof(name) == sizeof(int), #name);
CUDA_ENUMERATIONS(ENUMERATION)

#define HANDLE(name) _Static_assert(__builtin_classify_type((name)0) == 5, #name " is a pointer");
CUDA_HANDLES(HANDLE)

_Static_assert(__builtin_types_compatible_p(CUdeviceptr, unsigned long long), "CUdeviceptr");

#define SAME(theirs, ours)                                                                         \
    _Static_assert(sizeof(theirs) == sizeof(ours) && _Alignof(theirs) == _Alignof(ours), #theirs)
SAME(cublasLtMatmulAlgo_t, struct cuda_algorithm);
SAME(cublasLtMatmulHeuristicResult_t, struct cuda_heuristic);
_Static_assert(sizeof(CUdevResource) == sizeof(struct cuda_resource) &&
                   _Alignof(CUdevResource) <= _Alignof(struct cuda_resource),
               "CUdevResource");

#define FIELD(name)                                                                                \
    _Static_assert(offsetof(cublasLtMatmulHeuristicResult_t, name) ==                              \
                       offsetof(struct cuda_heuristic, name),                                      \
                   #name)
FIELD(algo);
FIELD(workspaceSize);
FIELD(state);

SAME(CUlaunchAttribute, struct cuda_launch_attribute);
SAME(CUlaunchConfig, struct cuda_launch_config);
#define SAME_PLACE(theirs, ours, name)                                                             \
    _Static_assert(offsetof(theirs, name) == offsetof(struct ours, name), #name)
SAME_PLACE(CUlaunchAttribute, cuda_launch_attribute, value.programmaticStreamSerializationAllowed);
SAME_PLACE(CUlaunchConfig, cuda_launch_config, blockDimX);
SAME_PLACE(CUlaunchConfig, cuda_launch_config, sharedMemBytes);
SAME_PLACE(CUlaunchConfig, cuda_launch_config, hStream);
SAME_PLACE(CUlaunchConfig, cuda_launch_config, attrs);
SAME_PLACE(CUlaunchConfig, cuda_launch_config, numAttrs);

#ifdef CUDA_TOOLKIT_HEADERS
/* A name that the headers make a macro for another, such as cuMemAlloc, would find an old
 * function. */
#define EXPANDED(name) #name
#define FUNCTION(result, name, ...)                                                                \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&name), result (*)(__VA_ARGS__)) &&     \
                       sizeof #name == sizeof SPELLING(name),                                      \
                   #name);
#define SPELLING(name) EXPANDED(name)
CUDA_FUNCTIONS(FUNCTION)
HOST_FUNCTIONS(FUNCTION)

#ifdef CUDNN_HEADERS
#include <cudnn_graph.h>

#include "backends/cuda/cudnn_api.h"
CUDNN_CONSTANTS(CONSTANT)
CUDNN_ENUMERATIONS(ENUMERATION)
CUDNN_FUNCTIONS(FUNCTION)
#endif

_Static_assert(__builtin_constant_p(CU_STREAM_PER_THREAD == (CUstream)PER_THREAD_STREAM) &&
                   CU_STREAM_PER_THREAD == (CUstream)PER_THREAD_STREAM,
               "the per-thread stream");
#endif
