/* Kernels' arguments in device buffers.
 *
 * AMD's compiler copies a struct that is passed by value into each work-item's scratch memory, if
 * it is indexed at run time. Behind a pointer it stays where it is. Programs repeat their launches,
 * so the buffers are kept and found again by their contents, and a repeat uploads nothing. */
#include <string.h>

#include "backends/opencl/opencl.h"

enum { SET_BITS = 9, WAYS = 8 };

typedef struct kept_arguments {
    uint64_t hash;
    size_t bytes;
    void *contents;
    cl_mem buffer;
} kept_arguments;

/* The most recently used of a set comes first. */
struct argument_cache {
    kept_arguments sets[1 << SET_BITS][WAYS];
};

static bool holds(const kept_arguments *kept, uint64_t hash, const gpu_launch *launch) {
    return kept->hash == hash && kept->bytes == launch->argument_bytes &&
           memcmp(kept->contents, launch->arguments, kept->bytes) == 0;
}

/* OpenCL keeps a released buffer until the work that uses it is done. */
static cl_int replace(opencl_device *d, kept_arguments *kept, uint64_t hash,
                      const gpu_launch *launch) {
    void *contents = tn_alloc(NULL, launch->argument_bytes, 1);
    if (!contents) return CL_OUT_OF_HOST_MEMORY;
    memcpy(contents, launch->arguments, launch->argument_bytes);
    cl_int code;
    cl_mem buffer = cl.CreateBuffer(d->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                    launch->argument_bytes, contents, &code);
    if (code) {
        tn_free(contents);
        return code;
    }
    if (kept->buffer) cl.ReleaseMemObject(kept->buffer);
    tn_free(kept->contents);
    *kept = (kept_arguments){hash, launch->argument_bytes, contents, buffer};
    return CL_SUCCESS;
}

cl_int opencl_argument_buffer(opencl_device *d, const gpu_launch *launch, cl_mem *buffer) {
    if (!d->arguments && !(d->arguments = tn_alloc(NULL, 1, sizeof *d->arguments)))
        return CL_OUT_OF_HOST_MEMORY;
    const uint64_t hash = gpu_hash(0, launch->arguments, launch->argument_bytes);
    kept_arguments *set = d->arguments->sets[hash >> (64 - SET_BITS)];
    int way = 0;
    while (way < WAYS && !holds(&set[way], hash, launch)) way++;
    if (way == WAYS) {
        const cl_int code = replace(d, &set[--way], hash, launch);
        if (code) return code;
    }
    const kept_arguments found = set[way];
    memmove(set + 1, set, (size_t)way * sizeof *set);
    set[0] = found;
    *buffer = found.buffer;
    return CL_SUCCESS;
}
