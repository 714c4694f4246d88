/* The driver: its devices, their contexts, and its errors in plain words. */
#include <stdlib.h>

#include "backends/cuda/cuda.h"

cuda_device *cuda_devices;
int cuda_device_count;

static const char *meaning_of(CUresult code) {
    const char *text = NULL;
    switch (code) {
    case CUDA_ERROR_NO_DEVICE:
        return tn_environment("CUDA_VISIBLE_DEVICES")
                   ? "the driver sees no GPU; CUDA_VISIBLE_DEVICES is set, and may hide them"
                   : "the driver sees no GPU; check that nvidia-smi lists one";
    case CUDA_ERROR_STUB_LIBRARY:
        return "libcuda.so.1 is the toolkit's stub; take its folder out of LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "the driver's library and its kernel module are of different versions; restart the "
               "machine if the driver was just updated";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return "libcuda.so.1 is from a cuda-compat package, which this GPU does not support; "
               "remove that, or update the driver";
    case CUDA_ERROR_SYSTEM_NOT_READY:
        return "the GPUs are not ready; on a machine with NVSwitch, start nvidia-fabricmanager";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
        return "the GPU is reserved for another process; see its compute mode in nvidia-smi";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return "the toolkit is newer than the driver and does not know this GPU; update the driver";
    case CUDA_ERROR_OUT_OF_MEMORY: return "out of memory";
    default: return cuda.cuGetErrorString(code, &text) || !text ? "it failed" : text;
    }
}

static bool ruins_context(CUresult code) {
    switch (code) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED: return true;
    default: return false;
    }
}

static tn_status status_of(CUresult code) {
    return code == CUDA_ERROR_OUT_OF_MEMORY ? TN_ERROR_MEMORY : TN_ERROR_DEVICE;
}

tn_status cuda_check(tn_scope *s, int device, const char *action, CUresult code) {
    if (code == CUDA_SUCCESS) return TN_OK;
    tn_fail(s, status_of(code), "cuda:%d: %s: %s (CUDA error %d)%s", device, action,
            meaning_of(code), code,
            ruins_context(code) ? "; this process cannot use the device again" : "");
    return status_of(code);
}

static CUresult describe(cuda_device *d, int index) {
    CUresult code = cuda.cuDeviceGet(&d->id, index);
    if (!code) code = cuda.cuDeviceGetName(d->name, sizeof d->name - 1, d->id);
    if (!code) code = cuda.cuDeviceTotalMem_v2(&d->memory_bytes, d->id);
#define ASK(variable, what)                                                                        \
    cuda.cuDeviceGetAttribute(&(variable), CU_DEVICE_ATTRIBUTE_##what, d->id)
    if (!code) code = ASK(d->capability.major, COMPUTE_CAPABILITY_MAJOR);
    if (!code) code = ASK(d->capability.minor, COMPUTE_CAPABILITY_MINOR);
    if (!code) code = ASK(d->multiprocessors, MULTIPROCESSOR_COUNT);
    if (!code) code = ASK(d->shared_bytes, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    d->streams_lock = (tn_mutex){0};
    d->gemm_lock = (tn_mutex){0};
    return code;
}

tn_status cuda_find_devices(tn_scope *s) {
    int count = 0;
    CUresult code = cuda.cuInit(0);
    if (!code) code = cuda.cuDeviceGetCount(&count);
    if (!code && !count) code = CUDA_ERROR_NO_DEVICE;
    tn_free(cuda_devices);
    cuda_devices = code ? NULL : tn_alloc(s, (size_t)count, sizeof *cuda_devices);
    for (int i = 0; cuda_devices && i < count && !code; i++) code = describe(&cuda_devices[i], i);
    if (code) tn_fail(s, status_of(code), "%s (CUDA error %d)", meaning_of(code), code);
    cuda_device_count = tn_scope_status(s) == TN_OK ? count : 0;
    return tn_scope_status(s);
}

/* The thread's own capture mode, while it is inside. In CUDA's default one, a capture that the
 * program makes in any thread would forbid our waits and allocations, and be invalidated by them.
 */
static _Thread_local CUstreamCaptureMode outer_mode;

/* The primary context is also the CUDA runtime's, so a program's streams and buffers belong to it.
 * It is kept for good, so it does no harm if two threads both retain it. */
CUresult cuda_enter(int device) {
    cuda_device *d = &cuda_devices[device];
    CUcontext context = atomic_load_explicit(&d->context, memory_order_acquire);
    if (!context) {
        CUresult code = cuda.cuDevicePrimaryCtxRetain(&context, d->id);
        if (code) return code;
        d->context = context;
    }
    CUresult code = cuda.cuCtxPushCurrent_v2(context);
    if (code) return code;
    outer_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    code = cuda.cuThreadExchangeStreamCaptureMode(&outer_mode);
    if (code) cuda.cuCtxPopCurrent_v2(&context);
    return code;
}

void cuda_leave(void) {
    CUcontext left;
    cuda.cuThreadExchangeStreamCaptureMode(&outer_mode);
    cuda.cuCtxPopCurrent_v2(&left);
}

tn_status cuda_finish(tn_scope *s, int device, const char *action, CUresult code) {
    cuda_leave();
    return cuda_check(s, device, action, code);
}
