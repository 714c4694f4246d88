/* The ICD loader, and the devices of its platforms. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "backends/opencl/opencl.h"

#define LIBRARY "libOpenCL.so.1"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, LOCAL_MEMORY_NEEDED = 32 << 10, NVIDIA = 0x10de };

struct opencl_functions cl;
opencl_device *opencl_devices;
int opencl_device_count;

static const char *meaning_of(cl_int code) {
    switch (code) {
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "out of device memory";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources";
    case CL_OUT_OF_HOST_MEMORY: return "out of host memory";
    case CL_INVALID_COMMAND_QUEUE: return "the queue is not valid";
    case CL_INVALID_MEM_OBJECT: return "the buffer is not valid";
    case CL_INVALID_CONTEXT: return "objects of different contexts are mixed";
    case CL_INVALID_WORK_GROUP_SIZE: return "the device cannot run a group of this kernel";
    default: return "it failed";
    }
}

tn_status opencl_check(tn_scope *s, int device, const char *call, cl_int code) {
    if (code == CL_SUCCESS) return TN_OK;
    bool is_memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
    tn_status status = is_memory ? TN_ERROR_MEMORY : TN_ERROR_DEVICE;
    tn_fail(s, status, "opencl:%d: %s: %s (OpenCL error %d)", device, call, meaning_of(code), code);
    return status;
}

/* The program's own OpenCL, or a tool's that was preloaded, comes before the loader. */
static void find(tn_scope *s, void *library, const char *name, void *function) {
    void *symbol = tn_library_symbol(NULL, name);
    if (!symbol) symbol = tn_library_symbol(library, name);
    if (!symbol) tn_fail(s, TN_ERROR_PLUGIN, LIBRARY " has no function %s", name);
    memcpy(function, &symbol, sizeof symbol);
}

static tn_status open_loader(tn_scope *s) {
    const char *problem;
    void *library = tn_library_open(LIBRARY, &problem);
    if (!library)
        return tn_fail(s, TN_ERROR_PLUGIN, "cannot load OpenCL (Debian: ocl-icd-libopencl1): %s",
                       problem);
#define FIND(name) find(s, library, "cl" #name, &cl.name);
    OPENCL_FUNCTIONS(FIND)
    return tn_scope_status(s);
}

typedef struct text {
    char text[256];
} text;

static text device_text(cl_device_id id, cl_device_info what) {
    text found = {""};
    if (cl.GetDeviceInfo(id, what, sizeof found.text - 1, found.text, NULL)) found.text[0] = '\0';
    return found;
}

#define ASK(id, what, variable) cl.GetDeviceInfo(id, what, sizeof(variable), &(variable), NULL)

static void describe(opencl_device *d) {
    cl_uint units = 1, vendor = 0;
    cl_ulong local_bytes = 0;
    size_t parameter_bytes = 0;
    cl_device_fp_config singles = 0, doubles = 0;
    text platform = {""}, name = device_text(d->id, CL_DEVICE_NAME);
    text driver = device_text(d->id, CL_DRIVER_VERSION);
    cl.GetPlatformInfo(d->platform, CL_PLATFORM_NAME, sizeof platform.text - 1, platform.text,
                       NULL);
    ASK(d->id, CL_DEVICE_TYPE, d->type);
    ASK(d->id, CL_DEVICE_GLOBAL_MEM_SIZE, d->memory_bytes);
    ASK(d->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, d->largest_buffer);
    ASK(d->id, CL_DEVICE_MAX_COMPUTE_UNITS, units);
    ASK(d->id, CL_DEVICE_SINGLE_FP_CONFIG, singles);
    ASK(d->id, CL_DEVICE_DOUBLE_FP_CONFIG, doubles);
    ASK(d->id, CL_DEVICE_VENDOR_ID, vendor);
    ASK(d->id, CL_DEVICE_LOCAL_MEM_SIZE, local_bytes);
    ASK(d->id, CL_DEVICE_MAX_PARAMETER_SIZE, parameter_bytes);
    /* NVIDIA's compiler reads arguments where the launch put them, however they are indexed. */
    d->traits.arguments_in_buffer = vendor != NVIDIA || parameter_bytes < 4096;
    d->traits.argument_bytes = GPU_ARGUMENT_BYTES;
    d->traits.local_bytes = local_bytes < INT32_MAX ? (int)local_bytes : INT32_MAX;
    d->rounds_division = (singles & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    d->traits.has_f64 = doubles != 0;
    d->traits.compute_units = units ? (int)units : 1;
    snprintf(d->description, sizeof d->description, "%.70s (%.40s, driver %.24s)%s", name.text,
             platform.text, driver.text, doubles ? "" : ", no f64");
    snprintf(d->traits.identity, sizeof d->traits.identity, "%.80s|%.30s|%.40s|%.100s", name.text,
             platform.text, driver.text, device_text(d->id, CL_DEVICE_VERSION).text);
}

/* What the device lacks that the kernels need, or NULL. */
static const char *shortfall_of(cl_device_id id) {
    int major = 0, minor = 0;
    cl_bool available = CL_FALSE, compiles = CL_FALSE, little_endian = CL_FALSE;
    cl_ulong local_bytes = 0;
    size_t group_size = 0;
    sscanf(device_text(id, CL_DEVICE_VERSION).text, "OpenCL %d.%d", &major, &minor);
    ASK(id, CL_DEVICE_AVAILABLE, available);
    ASK(id, CL_DEVICE_COMPILER_AVAILABLE, compiles);
    ASK(id, CL_DEVICE_ENDIAN_LITTLE, little_endian);
    ASK(id, CL_DEVICE_LOCAL_MEM_SIZE, local_bytes);
    ASK(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, group_size);
    if (major * 10 + minor < 12) return "is older than OpenCL 1.2";
    if (!available) return "is not available";
    if (!compiles) return "has no compiler";
    if (little_endian != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__))
        return "has another byte order";
    if (group_size < GROUP_SIZE) return "has too small work-groups";
    return local_bytes < LOCAL_MEMORY_NEEDED ? "has less than 32 KiB of local memory" : NULL;
}

static void add_device(cl_platform_id platform, cl_device_id id) {
    opencl_device fresh = {.platform = platform, .id = id};
    describe(&fresh);
    int at = opencl_device_count++;
    for (; at > 0 && opencl_devices[at - 1].type & CL_DEVICE_TYPE_CPU &&
           !(fresh.type & CL_DEVICE_TYPE_CPU);
         at--)
        opencl_devices[at] = opencl_devices[at - 1];
    opencl_devices[at] = fresh;
}

tn_status opencl_find_devices(tn_scope *s, char *skipped, size_t capacity) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (open_loader(s) != TN_OK) return tn_scope_status(s);
    if (cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) || !platform_count)
        return tn_fail(s, TN_ERROR_DEVICE,
                       "no OpenCL driver is installed; install the GPU vendor's, or PoCL for the "
                       "CPU (Debian: pocl-opencl-icd)");
    opencl_devices = tn_alloc(s, MAX_DEVICES, sizeof *opencl_devices);
    for (cl_uint p = 0; opencl_devices && p < platform_count && p < MAX_PLATFORMS; p++) {
        cl_device_id ids[MAX_DEVICES];
        cl_uint count = 0;
        if (cl.GetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count)) continue;
        for (cl_uint i = 0; i < count && i < MAX_DEVICES && opencl_device_count < MAX_DEVICES;
             i++) {
            const char *shortfall = shortfall_of(ids[i]);
            if (!shortfall)
                add_device(platforms[p], ids[i]);
            else if (!*skipped)
                snprintf(skipped, capacity, "%.80s %s", device_text(ids[i], CL_DEVICE_NAME).text,
                         shortfall);
        }
    }
    if (!opencl_device_count)
        tn_fail(s, TN_ERROR_DEVICE, "the OpenCL drivers have no device to use%s%s",
                *skipped ? ": " : "", skipped);
    return tn_scope_status(s);
}

cl_context opencl_context(tn_scope *s, int device, cl_context offered) {
    static tn_mutex lock;
    opencl_device *d = &opencl_devices[device];
    cl_context context = atomic_load_explicit(&d->context, memory_order_acquire);
    if (context) return context;
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)d->platform,
                                          0};
    cl_int code = CL_SUCCESS;
    tn_mutex_lock(&lock);
    if (!d->context && offered && (code = cl.RetainContext(offered)) == CL_SUCCESS)
        d->context = offered;
    if (!d->context && !offered)
        d->context = cl.CreateContext(properties, 1, &d->id, NULL, NULL, &code);
    tn_mutex_unlock(&lock);
    opencl_check(s, device, "making a context", code);
    return d->context;
}
