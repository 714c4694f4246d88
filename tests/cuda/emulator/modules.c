/* Loading what the emulated NVRTC gave, and launching its kernels. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/gpu/kernels/launch.h"
#include "tests/cuda/emulator/emulator.h"

enum {
    MOST_THREADS = 1024,
    MOST_THREADS_DEEP = 64,
    MOST_BLOCKS_HIGH = 65535,
    MOST_SHARED_BYTES = 48 << 10,
    MOST_PARAMETER_BYTES = 32764,
    PARAMETER_ALIGNMENT = 16
};

struct CUmodule_object {
    object head;
    void *library;
    const emulated_module *module;
};

struct CUfunction_object {
    object head;
    const emulated_module *module;
    const emulated_kernel *kernel;
    int allowed_bytes; /* of shared memory, if more than by default */
    char name[64];
};

/* What stands for any kernel where nothing is compiled: the buffers that all of tenon's start with.
 */
static void describe_uncompiled(CUfunction function) {
    static const emulated_module module;
    static emulated_kernel kernel = {.most_threads = MOST_THREADS, .parameter_count = GPU_BUFFERS};
    for (int i = 0; i < GPU_BUFFERS; i++)
        kernel.parameters[i] = (struct emulated_parameter){sizeof(CUdeviceptr), true};
    function->module = &module;
    function->kernel = &kernel;
}

int most_shared_bytes(CUcontext context) {
    const int capability = context->capability;
    if (capability == 90 || capability == 100) return 227 << 10;
    if (capability >= 80) return capability == 80 ? 163 << 10 : 99 << 10;
    if (capability >= 70) return capability == 70 ? 96 << 10 : 64 << 10;
    return MOST_SHARED_BYTES;
}

static int static_shared_bytes(CUfunction function) {
    return (int)(function->module->shared_end - function->module->shared);
}

static CUresult check_image(CUcontext context, const image *head) {
    int driver = version_setting("DRIVER", "13.0");
    if (head->target > context->capability) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (head->is_ptx) return head->toolkit > driver ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : 0;
    if (head->target / 10 != context->capability / 10) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    return head->toolkit / 10 > driver / 10 ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}

/* The file stays open, since the loader would take a second of its name for the first. */
CUresult cuModuleLoadData(CUmodule *module, const void *data) {
    LOCKED;
    CUcontext context;
    const image *head = data;
    TRY(current_context(&context));
    if (memcmp(data, IMAGE_MAGIC, sizeof head->magic) != 0) return CUDA_ERROR_INVALID_IMAGE;
    TRY(check_image(context, head));
    TRY(check_unsafe_call("loading a module"));
    if (!has_room(context, 64 << 10)) return CUDA_ERROR_OUT_OF_MEMORY;
    *module = object_new(sizeof **module, "module", context);
    if (only_counts()) return CUDA_SUCCESS;
    char path[48];
    int file = memfd_create("emulated-module", MFD_CLOEXEC);
    if (file < 0 || write(file, head + 1, head->bytes) != (ssize_t)head->bytes) abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library, CUDA_ERROR_INVALID_IMAGE, "%s", dlerror());
    (*module)->library = library;
    (*module)->module = dlsym(library, "emulated_module_");
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    REQUIRE(object_is(module, "module") && module->head.context == context,
            CUDA_ERROR_INVALID_HANDLE, "the module is not of the current context");
    char symbol[128];
    snprintf(symbol, sizeof symbol, "emulated_kernel_%s", name);
    const emulated_kernel *kernel = module->library ? dlsym(module->library, symbol) : NULL;
    if (!kernel && module->library) return CUDA_ERROR_NOT_FOUND;
    *function = object_new(sizeof **function, "function", context);
    (*function)->module = module->module;
    (*function)->kernel = kernel;
    snprintf((*function)->name, sizeof(*function)->name, "%s", name);
    if (!kernel) describe_uncompiled(*function);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute what, CUfunction function) {
    LOCKED;
    REQUIRE(object_is(function, "function"), CUDA_ERROR_INVALID_HANDLE, "that is no kernel");
    REQUIRE(what == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE,
            "attribute %d is not emulated", what);
    *value = static_shared_bytes(function);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute what, int value) {
    LOCKED;
    REQUIRE(object_is(function, "function"), CUDA_ERROR_INVALID_HANDLE, "that is no kernel");
    REQUIRE(what == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE,
            "attribute %d is not emulated", what);
    REQUIRE(value + static_shared_bytes(function) <= most_shared_bytes(function->head.context),
            CUDA_ERROR_INVALID_VALUE, "%d bytes of dynamic shared memory are too many", value);
    function->allowed_bytes = value + static_shared_bytes(function);
    return CUDA_SUCCESS;
}

typedef struct launch {
    work work;
    CUfunction function;
    grid shape;
    bool is_early;
    size_t offsets[EMULATED_PARAMETERS];
    _Alignas(PARAMETER_ALIGNMENT) char values[];
} launch;

/* Whether the kernel's struct holds addresses. In any other, padding that looks like one is chance.
 */
static bool lists_buffers(const char *name) {
    return strcmp(name, "map_many") == 0 || strcmp(name, "power_sum") == 0;
}

/* No number that a test gives those kernels looks like a live address. */
static void reach_addresses_in(CUcontext context, char *parameter, size_t bytes) {
    for (size_t at = 0; at + sizeof(CUdeviceptr) <= bytes; at += sizeof(CUdeviceptr)) {
        CUdeviceptr word;
        memcpy(&word, parameter + at, sizeof word);
        const void *reached = word >> 48 == ADDRESS_PREFIX ? reach(context, word, 0) : NULL;
        if (reached) memcpy(parameter + at, &reached, sizeof reached);
    }
}

static CUresult run_launch(CUcontext context, work *self) {
    launch *l = (launch *)self;
    const emulated_kernel *kernel = l->function->kernel;
    void *parameters[EMULATED_PARAMETERS], *reached[EMULATED_PARAMETERS];
    CUdeviceptr handed[EMULATED_PARAMETERS] = {0};
    for (unsigned i = 0; i < kernel->parameter_count; i++) {
        parameters[i] = l->values + l->offsets[i];
        CUdeviceptr address = kernel->parameters[i].is_pointer ? *(CUdeviceptr *)parameters[i] : 0;
        if (!address) continue;
        handed[i] = address;
        reached[i] = reach(context, address, 0);
        REQUIRE(reached[i], CUDA_ERROR_ILLEGAL_ADDRESS,
                "a kernel's parameter %u is not in live memory of its context", i);
        parameters[i] = &reached[i];
    }
    emulated_dim3 blocks = l->shape.blocks;
    count_work(l->function->name, (long)blocks.x * blocks.y * blocks.z,
               bytes_handed(handed, kernel->parameter_count));
    if (only_counts()) return CUDA_SUCCESS;
    static _Alignas(PARAMETER_ALIGNMENT) char values[2 * MOST_PARAMETER_BYTES];
    for (unsigned i = 0; i < kernel->parameter_count; i++) {
        if (kernel->parameters[i].is_pointer) continue;
        parameters[i] = memcpy(values + l->offsets[i], parameters[i], kernel->parameters[i].bytes);
        if (lists_buffers(l->function->name))
            reach_addresses_in(context, parameters[i], kernel->parameters[i].bytes);
    }
    TRY(run_grid(l->function->module, kernel, l->shape, parameters));
    const emulated_dim3 threads = l->shape.threads;
    REQUIRE(
        !l->is_early || l->function->module->state->waits >= (unsigned long)blocks.x * threads.x,
        CUDA_ERROR_LAUNCH_FAILED, "a kernel that starts early does not wait for the one before");
    return CUDA_SUCCESS;
}

static size_t most_parameter_bytes(CUcontext context) {
    const bool takes_more = context->capability >= 70 && version_setting("DRIVER", "13.0") >= 121 &&
                            version_setting("TOOLKIT", "13.0") >= 121;
    return takes_more ? MOST_PARAMETER_BYTES : 4096;
}

static CUresult check_shape(CUfunction function, grid shape, size_t shared_bytes) {
    emulated_dim3 blocks = shape.blocks, threads = shape.threads;
    double count = (double)threads.x * threads.y * threads.z;
    REQUIRE(blocks.x && blocks.y && blocks.z && blocks.x <= INT32_MAX &&
                blocks.y <= MOST_BLOCKS_HIGH && blocks.z <= MOST_BLOCKS_HIGH,
            CUDA_ERROR_INVALID_VALUE, "a grid of %u x %u x %u blocks is outside the limits",
            blocks.x, blocks.y, blocks.z);
    REQUIRE(count >= 1 && count <= MOST_THREADS && threads.z <= MOST_THREADS_DEEP &&
                count <= function->kernel->most_threads,
            CUDA_ERROR_INVALID_VALUE,
            "a block of %u x %u x %u threads is outside the limits or the kernel's bounds",
            threads.x, threads.y, threads.z);
    shared_bytes += (size_t)static_shared_bytes(function);
    const int allowed = function->allowed_bytes ? function->allowed_bytes : MOST_SHARED_BYTES;
    REQUIRE(shared_bytes <= (size_t)allowed, CUDA_ERROR_INVALID_VALUE,
            "%zu bytes of shared memory are too many", shared_bytes);
    return CUDA_SUCCESS;
}

static CUresult queue_launch(CUfunction function, grid shape, bool is_early, CUstream stream,
                             void **parameters, void **extra) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    REQUIRE(object_is(function, "function") && function->head.context == context,
            CUDA_ERROR_INVALID_HANDLE, "the kernel is not of the current context");
    const emulated_kernel *kernel = function->kernel;
    TRY(check_shape(function, shape, shape.dynamic_bytes));
    REQUIRE(!is_early || context->capability >= 90, CUDA_ERROR_NOT_SUPPORTED,
            "an early start needs capability 9.0");
    counts.early_launches += is_early;

    size_t offsets[EMULATED_PARAMETERS] = {0}, padded = 0, bytes = 0;
    for (unsigned i = 0; i < kernel->parameter_count; i++) {
        offsets[i] = padded;
        bytes += kernel->parameters[i].bytes;
        padded += (kernel->parameters[i].bytes / PARAMETER_ALIGNMENT + 1) * PARAMETER_ALIGNMENT;
    }
    REQUIRE(!extra && (parameters || !bytes) &&
                (bytes <= 4096 || bytes <= most_parameter_bytes(context)),
            CUDA_ERROR_INVALID_VALUE, "the kernel's parameters are missing or too large");
    launch *l = take(sizeof *l + padded);
    l->work.run = run_launch;
    l->function = function;
    l->shape = shape;
    l->is_early = is_early;
    memcpy(l->offsets, offsets, sizeof offsets);
    for (unsigned i = 0; parameters && i < kernel->parameter_count; i++)
        memcpy(l->values + offsets[i], parameters[i], kernel->parameters[i].bytes);
    counts.launches++;
    return enqueue(stream, &l->work);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y,
                        unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                        unsigned threads_z, unsigned shared_bytes, CUstream stream,
                        void **parameters, void **extra) {
    grid shape = {{blocks_x, blocks_y, blocks_z}, {threads_x, threads_y, threads_z}, shared_bytes};
    return queue_launch(function, shape, false, stream, parameters, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction function, void **parameters,
                          void **extra) {
    REQUIRE(c->numAttrs == 1 &&
                c->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            CUDA_ERROR_INVALID_VALUE, "only the attribute for early starts is emulated");
    grid shape = {{c->gridDimX, c->gridDimY, c->gridDimZ},
                  {c->blockDimX, c->blockDimY, c->blockDimZ},
                  c->sharedMemBytes};
    return queue_launch(function, shape, c->attrs->value.programmaticStreamSerializationAllowed,
                        c->hStream, parameters, extra);
}
