/* The opencl backend: a thin driver for the shared GPU code, over OpenCL 1.2 and CLBlast. */
#ifndef TENON_OPENCL_OPENCL_H
#define TENON_OPENCL_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <tenon/system.h>

#include "backends/gpu/driver.h"

/* The functions that are used, found in the ICD loader when the backend starts. */
#define OPENCL_FUNCTIONS(X)                                                                        \
    X(BuildProgram)                                                                                \
    X(CreateBuffer)                                                                                \
    X(CreateCommandQueue)                                                                          \
    X(CreateContext)                                                                               \
    X(CreateKernel)                                                                                \
    X(CreateProgramWithBinary)                                                                     \
    X(CreateProgramWithSource)                                                                     \
    X(EnqueueBarrierWithWaitList)                                                                  \
    X(EnqueueCopyBuffer)                                                                           \
    X(EnqueueMarkerWithWaitList)                                                                   \
    X(EnqueueMigrateMemObjects)                                                                    \
    X(EnqueueNDRangeKernel)                                                                        \
    X(EnqueueReadBuffer)                                                                           \
    X(EnqueueWriteBuffer)                                                                          \
    X(Finish)                                                                                      \
    X(Flush)                                                                                       \
    X(GetCommandQueueInfo)                                                                         \
    X(GetDeviceIDs)                                                                                \
    X(GetDeviceInfo)                                                                               \
    X(GetKernelWorkGroupInfo)                                                                      \
    X(GetMemObjectInfo)                                                                            \
    X(GetPlatformIDs)                                                                              \
    X(GetPlatformInfo)                                                                             \
    X(GetProgramBuildInfo)                                                                         \
    X(GetProgramInfo)                                                                              \
    X(ReleaseCommandQueue)                                                                         \
    X(ReleaseEvent)                                                                                \
    X(ReleaseKernel)                                                                               \
    X(ReleaseMemObject)                                                                            \
    X(ReleaseProgram)                                                                              \
    X(RetainCommandQueue)                                                                          \
    X(RetainContext)                                                                               \
    X(SetKernelArg)                                                                                \
    X(WaitForEvents)

#define DECLARE(name) __typeof__(cl##name) *(name);
extern struct opencl_functions { OPENCL_FUNCTIONS(DECLARE) } cl;
#undef DECLARE

typedef struct opencl_device {
    cl_platform_id platform;
    cl_device_id id;
    cl_device_type type;
    cl_ulong memory_bytes, largest_buffer;
    bool rounds_division; /* it can divide and take roots correctly rounded, if asked */
    gpu_traits traits;
    char description[160];
    _Atomic(cl_context) context; /* made, or taken from the program's queue, at first use */
    _Atomic(cl_command_queue) allocation_queue; /* only forces new buffers to be allocated */
    _Atomic uint64_t launches, staged_bytes;
    _Atomic(cl_event) marker;         /* the latest, which throttles the launches */
    tn_mutex launching;               /* a cl_kernel holds its arguments until it is queued */
    struct argument_cache *arguments; /* under `launching` */
} opencl_device;

/* Accelerators come first. They last as long as the process. */
extern opencl_device *opencl_devices;
extern int opencl_device_count;

/* Opens the loader and lists the devices; `skipped` names the first that cannot be used,
 * and why. */
tn_status opencl_find_devices(tn_scope *s, char *skipped, size_t capacity);

/* The device's context. If it has none yet, it takes `offered`, or else makes one. */
cl_context opencl_context(tn_scope *s, int device, cl_context offered);

/* Fails the scope, naming the call and the code, unless that is CL_SUCCESS. */
tn_status opencl_check(tn_scope *s, int device, const char *call, cl_int code);

extern const tn_device_ops opencl_device_ops;

tn_status opencl_compile(tn_scope *s, int device, const char *label, const char *source,
                         void **program, void **binary, size_t *binary_bytes);
bool opencl_load(int device, const void *binary, size_t binary_bytes, void **program);
tn_status opencl_find_kernel(tn_scope *s, int device, void *program,
                             const gpu_kernel_request *request, void **kernel);
tn_status opencl_launch(tn_scope *s, int device, void *stream, const gpu_launch *launch);

/* A buffer that holds a launch's arguments, and lasts while the device's `launching` is held. */
cl_int opencl_argument_buffer(opencl_device *d, const gpu_launch *launch, cl_mem *buffer);

/* Opens CLBlast. Gives NULL, or why the shared kernels must do without it. */
const char *opencl_open_clblast(void);
tn_status opencl_gemm(tn_scope *s, int device, void *stream, const gpu_gemm *gemm, bool *fused);

#endif
