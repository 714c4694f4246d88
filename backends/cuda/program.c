/* Loading programs and queueing their kernels. */
#include "backends/cuda/cuda.h"

enum { FIRST_WITH_EARLY_STARTS = 90 };

static CUresult load(int device, const void *code, void **program) {
    CUmodule module = NULL;
    CUresult result = cuda_enter(device);
    if (result) return result;
    result = cuda.cuModuleLoadData(&module, code);
    cuda_leave();
    *program = module;
    return result;
}

tn_status cuda_compile(tn_scope *s, int device, const char *label, const char *source,
                       void **program, void **binary, size_t *binary_bytes) {
    *binary =
        cuda_compile_source(s, cuda_devices[device].target, label, source, binary_bytes, NULL);
    if (!*binary) return tn_scope_status(s);
    CUresult code = load(device, *binary, program);
    if (code == CUDA_ERROR_OUT_OF_MEMORY && gpu_make_room(s, device))
        code = load(device, *binary, program);
    return cuda_check(s, device, "loading a kernel", code);
}

bool cuda_load(int device, const void *binary, size_t binary_bytes, void **program) {
    (void)binary_bytes;
    return load(device, binary, program) == CUDA_SUCCESS;
}

/* Past 48 KiB, a kernel must be allowed its shared memory. */
static CUresult allow_all_shared_memory(int device, CUfunction function) {
    int fixed_bytes = 0;
    CUresult code =
        cuda.cuFuncGetAttribute(&fixed_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    if (code) return code;
    return cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   cuda_devices[device].shared_bytes - fixed_bytes);
}

static CUresult find_function(int device, CUmodule module, const gpu_kernel_request *request,
                              CUfunction *function) {
    CUresult code = cuda_enter(device);
    if (code) return code;
    code = cuda.cuModuleGetFunction(function, module, request->name);
    if (!code && request->has_dynamic_local) code = allow_all_shared_memory(device, *function);
    cuda_leave();
    return code;
}

/* The driver may put off loading a kernel until here. */
tn_status cuda_find_kernel(tn_scope *s, int device, void *program,
                           const gpu_kernel_request *request, void **kernel) {
    CUfunction function = NULL;
    CUresult code = find_function(device, program, request, &function);
    if (code == CUDA_ERROR_OUT_OF_MEMORY && gpu_make_room(s, device))
        code = find_function(device, program, request, &function);
    *kernel = function;
    return cuda_check(s, device, "finding a kernel", code);
}

static CUresult launch_early(const gpu_launch *launch, CUstream stream, void **parameters) {
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                   .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {(unsigned)launch->groups,
                                   1,
                                   1,
                                   (unsigned)launch->group_size,
                                   1,
                                   1,
                                   (unsigned)launch->local_bytes,
                                   stream,
                                   &attribute,
                                   1};
    return cuda.cuLaunchKernelEx(&config, launch->kernel, parameters, NULL);
}

/* The driver copies the parameters, whose sizes it knows from the kernel. */
tn_status cuda_launch(tn_scope *s, int device, void *stream, const gpu_launch *launch) {
    void *parameters[3 * GPU_BUFFERS + 2];
    for (int i = 0; i < GPU_BUFFERS; i++) parameters[i] = (void *)&launch->buffers[i];
    parameters[GPU_BUFFERS] = (void *)&launch->offsets;
    parameters[GPU_BUFFERS + 1] = (void *)launch->arguments;
    for (int i = 0; i < launch->more_buffer_count; i++) {
        parameters[GPU_BUFFERS + 2 + 2 * i] = (void *)&launch->more_buffers[i].buffer;
        parameters[GPU_BUFFERS + 3 + 2 * i] = (void *)&launch->more_buffers[i].offset;
    }
    cuda_stream *state = cuda_start_work(s, device, stream);
    if (!state) return tn_scope_status(s);

    /* Only in a graph, whose constants are written before it is launched, and only between two
     * kernels that are made for it. */
    const cuda_device *d = &cuda_devices[device];
    const bool may_overlap = launch->starts_early && state->kind == STREAM_CAPTURE &&
                             d->target.number >= FIRST_WITH_EARLY_STARTS &&
                             !d->refuses_early_starts;
    const bool is_early = may_overlap && state->lets_next_start;
    if (is_early) state->has_early_start = true;
    const CUresult code =
        is_early ? launch_early(launch, stream, parameters)
                 : cuda.cuLaunchKernel(launch->kernel, (unsigned)launch->groups, 1, 1,
                                       (unsigned)launch->group_size, 1, 1,
                                       (unsigned)launch->local_bytes, stream, parameters, NULL);
    const tn_status status = cuda_finish_work(s, device, state, "queueing a kernel", code);
    if (may_overlap) state->lets_next_start = true;
    return status;
}
