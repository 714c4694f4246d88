/* Compiling programs and queueing their kernels. */
#include <stdatomic.h>

#include "backends/opencl/opencl.h"

enum { LAUNCHES_PER_FLUSH = 16, LAUNCHES_PER_MARKER = 2048 };

typedef struct sized_kernel {
    cl_kernel kernel;
    const char *name;
    size_t limit;      /* the device's, for the groups of this kernel */
    size_t local_size; /* what it is launched with: a launch's group size, or a fraction of it */
} sized_kernel;

/* Without warnings, which some drivers would print. */
static cl_int build(int device, cl_program program) {
    const opencl_device *d = &opencl_devices[device];
    return cl.BuildProgram(program, 1, &d->id,
                           d->rounds_division
                               ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                               : "-cl-std=CL1.2 -w",
                           NULL, NULL);
}

static tn_status fail_with_log(tn_scope *s, int device, const char *label, cl_program program,
                               cl_int code) {
    cl_device_id id = opencl_devices[device].id;
    size_t bytes = 0;
    cl.GetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = tn_alloc(NULL, bytes + 1, 1);
    if (log) cl.GetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    tn_fail(s, TN_ERROR_DEVICE, "opencl:%d cannot compile %s (OpenCL error %d): %.2000s", device,
            label, code, log ? log : "");
    tn_free(log);
    return TN_ERROR_DEVICE;
}

/* NULL if the driver gives none, or the context is the program's and has other devices too. */
static void *binary_of(cl_program program, size_t *bytes) {
    if (cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof *bytes, bytes, NULL) || !*bytes)
        return NULL;
    void *binary = tn_alloc(NULL, *bytes, 1);
    if (binary && !cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL))
        return binary;
    tn_free(binary);
    return NULL;
}

tn_status opencl_compile(tn_scope *s, int device, const char *label, const char *source,
                         void **program, void **binary, size_t *binary_bytes) {
    cl_int code;
    *program = cl.CreateProgramWithSource(opencl_devices[device].context, 1, &source, NULL, &code);
    if (code) return opencl_check(s, device, "clCreateProgramWithSource", code);
    if ((code = build(device, *program))) {
        tn_status status = fail_with_log(s, device, label, *program, code);
        cl.ReleaseProgram(*program);
        return status;
    }
    /* Some drivers compile a second time to give one. */
    if (gpu_cache_is_on()) *binary = binary_of(*program, binary_bytes);
    return TN_OK;
}

bool opencl_load(int device, const void *binary, size_t binary_bytes, void **program) {
    const opencl_device *d = &opencl_devices[device];
    const unsigned char *bytes = binary;
    *program = cl.CreateProgramWithBinary(d->context, 1, &d->id, &binary_bytes, &bytes, NULL, NULL);
    if (*program && build(device, *program) == CL_SUCCESS) return true;
    if (*program) cl.ReleaseProgram(*program);
    return false;
}

/* A program has one kernel, which then keeps it alive. */
tn_status opencl_find_kernel(tn_scope *s, int device, void *program,
                             const gpu_kernel_request *request, void **kernel) {
    cl_int code = CL_SUCCESS;
    sized_kernel found = {.kernel = cl.CreateKernel(program, request->name, &code),
                          .name = request->name,
                          .local_size = (size_t)request->group_size};
    cl.ReleaseProgram(program);
    if (code) return opencl_check(s, device, "clCreateKernel", code);
    code = cl.GetKernelWorkGroupInfo(found.kernel, opencl_devices[device].id,
                                     CL_KERNEL_WORK_GROUP_SIZE, sizeof found.limit, &found.limit,
                                     NULL);
    while (request->is_divisible && found.local_size > found.limit && found.local_size % 2 == 0)
        found.local_size /= 2;
    tn_status status = opencl_check(s, device, "clGetKernelWorkGroupInfo", code);
    if (status == TN_OK && found.local_size > found.limit && request->may_divide &&
        !request->is_divisible)
        status = TN_ERROR_UNSUPPORTED;
    if (status == TN_OK && !(*kernel = tn_alloc(s, 1, sizeof found))) status = TN_ERROR_MEMORY;
    if (status == TN_OK)
        *(sized_kernel *)*kernel = found;
    else
        cl.ReleaseKernel(found.kernel);
    return status;
}

/* A driver may hold work back until it is flushed, and may let a queue grow until memory runs out.
 * So at each new marker, the host waits for the one before. */
static cl_int throttle(opencl_device *d, cl_command_queue queue) {
    uint64_t launches = atomic_fetch_add(&d->launches, 1);
    if (launches % LAUNCHES_PER_FLUSH) return CL_SUCCESS;
    cl_event marker = NULL;
    cl_int code = CL_SUCCESS;
    if (launches % LAUNCHES_PER_MARKER == 0)
        code = cl.EnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
    if (!code) code = cl.Flush(queue);
    if (marker && (marker = atomic_exchange(&d->marker, marker))) {
        if (!code) code = cl.WaitForEvents(1, &marker);
        cl.ReleaseEvent(marker);
    }
    return code;
}

static cl_int set_arguments(opencl_device *d, const gpu_launch *launch) {
    cl_kernel kernel = ((const sized_kernel *)launch->kernel)->kernel;
    cl_int code = cl.SetKernelArg(kernel, GPU_BUFFERS, sizeof launch->offsets, &launch->offsets);
    for (cl_uint i = 0; i < GPU_BUFFERS && !code; i++)
        code = cl.SetKernelArg(kernel, i, sizeof(cl_mem), &launch->buffers[i]);
    for (int i = 0; i < launch->more_buffer_count && !code; i++) {
        const cl_uint first = GPU_BUFFERS + 2 + 2 * (cl_uint)i;
        const cl_ulong offset = launch->more_buffers[i].offset;
        code = cl.SetKernelArg(kernel, first, sizeof(cl_mem), &launch->more_buffers[i].buffer);
        if (!code) code = cl.SetKernelArg(kernel, first + 1, sizeof offset, &offset);
    }
    if (code) return code;
    if (!d->traits.arguments_in_buffer)
        return cl.SetKernelArg(kernel, GPU_BUFFERS + 1, launch->argument_bytes, launch->arguments);
    cl_mem buffer = NULL;
    code = opencl_argument_buffer(d, launch, &buffer);
    return code ? code : cl.SetKernelArg(kernel, GPU_BUFFERS + 1, sizeof(cl_mem), &buffer);
}

tn_status opencl_launch(tn_scope *s, int device, void *stream, const gpu_launch *launch) {
    opencl_device *d = &opencl_devices[device];
    const sized_kernel *own = launch->kernel;
    const size_t global_size = (size_t)launch->groups * (size_t)launch->group_size;
    tn_mutex_lock(&d->launching);
    cl_int code = set_arguments(d, launch);
    if (!code)
        code = cl.EnqueueNDRangeKernel(stream, own->kernel, 1, NULL, &global_size, &own->local_size,
                                       0, NULL, NULL);
    tn_mutex_unlock(&d->launching);
    /* A kernel with barriers is tried all the same: rusticl states less than it can run. */
    if (code && own->local_size > own->limit)
        return tn_fail(s, TN_ERROR_UNSUPPORTED,
                       "the kernel %s needs groups of %zu work-items, and opencl:%d allows it %zu; "
                       "pin this operator to the CPU (OpenCL error %d)",
                       own->name, own->local_size, device, own->limit, code);
    if (!code) code = throttle(d, stream);
    return opencl_check(s, device, "queueing a kernel", code);
}
