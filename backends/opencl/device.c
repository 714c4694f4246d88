/* Buffers and queues. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "backends/opencl/opencl.h"

/* An upload up to this size is staged, so that the host need not wait for the queue to reach it.
 * After so many bytes one waits all the same, or a fast host would fill the memory with copies. */
enum { MAX_STAGED_UPLOAD = 8 << 20, MAX_STAGED_TOTAL = 64 << 20 };

static int count_devices(void) { return opencl_device_count; }

static void describe(int device, char *text, size_t capacity, uint64_t *memory_bytes) {
    snprintf(text, capacity, "%s", opencl_devices[device].description);
    *memory_bytes = opencl_devices[device].memory_bytes;
}

/* A GPU's driver finds memory only at a buffer's first use, when it is too late to make room. */
static cl_int force_allocation(opencl_device *d, cl_mem buffer) {
    cl_int code = CL_SUCCESS;
    cl_command_queue queue = d->allocation_queue, none = NULL;
    if (!queue && (queue = cl.CreateCommandQueue(d->context, d->id, 0, &code)) &&
        !atomic_compare_exchange_strong(&d->allocation_queue, &none, queue))
        cl.ReleaseCommandQueue(queue);
    if (!code)
        code = cl.EnqueueMigrateMemObjects(d->allocation_queue, 1, &buffer,
                                           CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
    if (!code) code = cl.Finish(d->allocation_queue);
    if (code) cl.ReleaseMemObject(buffer);
    return code;
}

static tn_status allocate(tn_scope *s, int device, size_t bytes, void **buffer) {
    opencl_device *d = &opencl_devices[device];
    if (bytes > d->largest_buffer)
        return tn_fail(s, TN_ERROR_MEMORY,
                       "out of memory on opencl:%d: %zu bytes are more than its largest buffer "
                       "(%" PRIu64 ")",
                       device, bytes, (uint64_t)d->largest_buffer);
    cl_context context = opencl_context(s, device, NULL);
    if (!context) return tn_scope_status(s);
    /* On a CPU this is what makes a lack of memory an error now, and not an abort at first use. */
    cl_mem_flags flags =
        CL_MEM_READ_WRITE | (d->type & CL_DEVICE_TYPE_CPU ? CL_MEM_ALLOC_HOST_PTR : 0);
    cl_int code;
    *buffer = cl.CreateBuffer(context, flags, bytes, NULL, &code);
    if (!code && d->type != CL_DEVICE_TYPE_CPU) code = force_allocation(d, *buffer);
    if (code == CL_OUT_OF_RESOURCES) code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return opencl_check(s, device, "clCreateBuffer", code);
}

static void release(int device, void *buffer) {
    (void)device;
    cl.ReleaseMemObject(buffer);
}

/* OpenCL keeps a released buffer until the work that uses it is done. */
static tn_status upload(tn_scope *s, int device, void *queue, void *buffer, size_t offset,
                        const void *host, size_t bytes) {
    opencl_device *d = &opencl_devices[device];
    cl_mem staged = NULL;
    if (bytes <= MAX_STAGED_UPLOAD && atomic_fetch_add(&d->staged_bytes, bytes) < MAX_STAGED_TOTAL)
        staged = cl.CreateBuffer(d->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes,
                                 (void *)host, NULL);
    if (!staged) d->staged_bytes = 0;
    cl_int code =
        staged ? cl.EnqueueCopyBuffer(queue, staged, buffer, 0, offset, bytes, 0, NULL, NULL)
               : cl.EnqueueWriteBuffer(queue, buffer, CL_TRUE, offset, bytes, host, 0, NULL, NULL);
    if (staged) cl.ReleaseMemObject(staged);
    return opencl_check(s, device, "an upload", code);
}

static tn_status download(tn_scope *s, int device, void *queue, void *buffer, size_t offset,
                          void *host, size_t bytes) {
    return opencl_check(
        s, device, "a download",
        cl.EnqueueReadBuffer(queue, buffer, CL_FALSE, offset, bytes, host, 0, NULL, NULL));
}

static tn_status stream_new(tn_scope *s, int device, void **queue) {
    cl_context context = opencl_context(s, device, NULL);
    if (!context) return tn_scope_status(s);
    cl_int code;
    *queue = cl.CreateCommandQueue(context, opencl_devices[device].id, 0, &code);
    return opencl_check(s, device, "clCreateCommandQueue", code);
}

static tn_status stream_wait(tn_scope *s, int device, void *queue) {
    tn_status status = opencl_check(s, device, "queued work", cl.Finish(queue));
    opencl_devices[device].staged_bytes = 0;
    return status;
}

static void stream_free(int device, void *queue) {
    (void)device;
    cl.ReleaseCommandQueue(queue);
}

static tn_status stream_order(tn_scope *s, int device, void *queue, void *earlier) {
    cl_event done;
    cl_int code = cl.EnqueueMarkerWithWaitList(earlier, 0, NULL, &done);
    if (code == CL_SUCCESS) {
        code = cl.Flush(earlier);
        if (code == CL_SUCCESS) code = cl.EnqueueBarrierWithWaitList(queue, 1, &done, NULL);
        cl.ReleaseEvent(done);
    }
    return opencl_check(s, device, "ordering two queues", code);
}

#define ASK(queue, what, variable)                                                                 \
    cl.GetCommandQueueInfo(queue, what, sizeof(variable), &(variable), NULL)

static tn_status stream_borrow(tn_scope *s, int device, void *queue) {
    cl_device_id id = NULL;
    cl_context context = NULL;
    cl_command_queue_properties properties = 0;
    if (!queue || ASK(queue, CL_QUEUE_DEVICE, id) || ASK(queue, CL_QUEUE_CONTEXT, context) ||
        ASK(queue, CL_QUEUE_PROPERTIES, properties))
        return tn_fail(s, TN_ERROR_ARGUMENT, "the stream is no cl_command_queue");
    if (id != opencl_devices[device].id)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the queue is not on opencl:%d", device);
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the queue must run its commands in order");
    if (opencl_context(s, device, context) != context)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "opencl:%d already works in another context; hand over the queue before "
                       "the device's first use, or make it in that context",
                       device);
    return opencl_check(s, device, "clRetainCommandQueue", cl.RetainCommandQueue(queue));
}

static tn_status check_buffer(tn_scope *s, int device, void *buffer, size_t bytes) {
    cl_context context = NULL;
    size_t size = 0;
    if (cl.GetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof context, &context, NULL) ||
        cl.GetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL))
        return tn_fail(s, TN_ERROR_ARGUMENT, "the buffer is no cl_mem");
    if (context != opencl_devices[device].context)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "the buffer is not in the context of opencl:%d; give the scope a queue of "
                       "the buffer's context first",
                       device);
    if (size < bytes)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the tensor needs %zu bytes, the buffer has %zu",
                       bytes, size);
    /* Kernels take a buffer's start to be aligned, and a CPU works in the host's memory as it is.
     */
    void *host = NULL;
    cl.GetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof host, &host, NULL);
    if (opencl_devices[device].type & CL_DEVICE_TYPE_CPU && (uintptr_t)host % 16)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "the buffer's host memory must start at a multiple of 16 bytes; start it "
                       "earlier, and give the tensor an offset");
    return TN_OK;
}

/* Only the program can have put two devices in one context. */
static tn_status copy_from_peer(tn_scope *s, int device, void *queue, void *buffer, size_t offset,
                                int peer, void *peer_buffer, size_t peer_offset, size_t bytes) {
    if (opencl_devices[device].context != opencl_devices[peer].context) return TN_ERROR_UNSUPPORTED;
    return opencl_check(s, device, "a copy between devices",
                        cl.EnqueueCopyBuffer(queue, peer_buffer, buffer, peer_offset, offset, bytes,
                                             0, NULL, NULL));
}

const tn_device_ops opencl_device_ops = {
    .size = sizeof(tn_device_ops),
    .count = count_devices,
    .allocate = allocate,
    .free = release,
    .upload = upload,
    .download = download,
    .stream_new = stream_new,
    .stream_wait = stream_wait,
    .stream_free = stream_free,
    .describe = describe,
    .stream_order = stream_order,
    .stream_borrow = stream_borrow,
    .stream_return = stream_free,
    .check_buffer = check_buffer,
    .copy_from_peer = copy_from_peer,
    .dlpack_type = 4, /* kDLOpenCL */
};
