/* Starting the driver; devices and contexts. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/cuda/emulator/emulator.h"

enum { MOST_DEVICES = 8, DEEPEST_STACK = 16 };

static struct CUcontext_object contexts[MOST_DEVICES];
static int device_count; /* 0 until cuInit has succeeded */

static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int depth;

emulator_counts emulator_count(void) {
    LOCKED;
    emulator_counts now = counts;
    now.contexts_current = depth;
    return now;
}

size_t device_memory(void) { return strtoul(setting("MEMORY_MB", "2048"), NULL, 10) << 20; }

CUresult cuDriverGetVersion(int *number) {
    int version = version_setting("DRIVER", "13.0");
    *number = version / 10 * 1000 + version % 10 * 10;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    *text = code == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal address" : "an emulated error";
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    LOCKED;
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
    TRY((int)strtol(setting("INIT_ERROR", "0"), NULL, 10));
    if (device_count) return CUDA_SUCCESS;
    const char *list = setting("DEVICES", "9.0");
    for (int major, minor, length;
         device_count < MOST_DEVICES && sscanf(list, "%d.%d%n", &major, &minor, &length) == 2;
         list += length, device_count++)
        contexts[device_count] =
            (struct CUcontext_object){.device = device_count, .capability = major * 10 + minor};
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static CUresult check_device(CUdevice device) {
    REQUIRE(device_count, CUDA_ERROR_NOT_INITIALIZED, "cuInit comes first");
    REQUIRE(device >= 0 && device < device_count, CUDA_ERROR_INVALID_DEVICE, "no device %d",
            device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = device_count;
    return check_device(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) { return check_device(*device = ordinal); }

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
    snprintf(name, (size_t)capacity, "Emulated GPU");
    return check_device(device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    *bytes = device_memory();
    return check_device(device);
}

/* An H100's count of multiprocessors makes the launch logic split work as it would there. */
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute what, CUdevice device) {
    TRY(check_device(device));
    switch (what) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = contexts[device].capability / 10;
        break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = contexts[device].capability % 10;
        break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *value = most_shared_bytes(&contexts[device]);
        break;
    default: return break_rule(CUDA_ERROR_INVALID_VALUE, "attribute %d is not emulated", what);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    LOCKED;
    TRY(check_device(device));
    *context = &contexts[device];
    (*context)->retained = true;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    LOCKED;
    REQUIRE(context && context->retained, CUDA_ERROR_INVALID_CONTEXT, "that is no context");
    REQUIRE(depth < DEEPEST_STACK, CUDA_ERROR_INVALID_VALUE, "contexts are pushed and not popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    REQUIRE(depth, CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

/* It replaces the top of the thread's stack, or with NULL takes that away. */
CUresult cuCtxSetCurrent(CUcontext context) {
    if (depth) depth--;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

CUresult current_context(CUcontext *context) {
    *context = depth ? stack[depth - 1] : NULL;
    if (*context) return (*context)->error;
    break_rule(0, "the thread has no current context");
    return CUDA_ERROR_INVALID_CONTEXT;
}
