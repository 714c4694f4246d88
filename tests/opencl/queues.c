/* A program that has its own context, queues and buffers. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/dlpack.h>

#include "tests/opencl/support.h"

static cl_device_id ids[2];
static cl_uint id_count;
static cl_context context;

/* False unless just one platform has devices, so that those are known to be tenon's. */
static bool make_context(void) {
    enum { MOST_PLATFORMS = 16 };
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0, found = 0, own_count = 0;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &count)) return false;
    for (cl_uint i = 0; i < count && i < MOST_PLATFORMS; i++) {
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 0, NULL, &own_count) || !own_count)
            continue;
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 2, ids, &id_count);
        found++;
    }
    if (found != 1) return false;
    context = clCreateContext(NULL, id_count < 2 ? 1 : 2, ids, NULL, NULL, NULL);
    return context != NULL;
}

static cl_command_queue new_queue(int device) {
    return clCreateCommandQueue(context, ids[device], 0, NULL);
}

static tn_scope *scope_with(const char *device, cl_command_queue queue) {
    tn_scope *s = scope_on(device);
    tn_scope_set_stream(s, queue);
    return s;
}

static cl_mem new_buffer(cl_context in) {
    return clCreateBuffer(in, CL_MEM_COPY_HOST_PTR, 4 * sizeof(float), (float[4]){0}, NULL);
}

/* Nothing that is queued after this starts until the gate is opened. */
static cl_event close_gate(cl_command_queue queue) {
    cl_event gate = clCreateUserEvent(context, NULL);
    clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL);
    return gate;
}

static void open_gate(cl_event gate) {
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);
}

static void count_call(void *calls) { ++*(int *)calls; }

/* Were any call to wait behind the closed gate, this would hang. */
static void test_own_buffer(cl_command_queue queue) {
    static const float written[] = {1, 2, 3, 4};
    tn_scope *s = scope_with("opencl:0", queue), *child = tn_scope_new(s);
    void *stream = NULL;
    tn_scope_stream(child, &stream);
    tap_ok(stream == queue, "a child scope works on the queue that its parent was given");

    int deleted = 0;
    cl_mem buffer = new_buffer(context);
    cl_event gate = close_gate(queue);
    clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof written, written, 0, NULL, NULL);
    tn_blob_options options = {.size = sizeof options, .deleter = count_call, .context = &deleted};
    tn_tensor *x = tn_from_device_buffer(child, buffer, 4, TN_F32, TN_DIMS(3), &options);
    tn_tensor *y = tn_mul(child, tn_add_(child, x, tn_float(child, 10)), x);
    size_t offset;
    float in_place[4] = {0}, result[2] = {0};
    cl_mem theirs = tn_device_buffer(child, tn_narrow(child, y, 0, 1, 2), &offset);
    clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof in_place, in_place, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, theirs, CL_FALSE, offset, sizeof result, result, 0, NULL, NULL);
    tap_succeeded(child, "work on the program's buffer is queued without waiting");
    open_gate(gate);
    clFinish(queue);
    tap_ok(in_place[0] == 1 && in_place[1] == 12 && in_place[3] == 14,
           "it follows the program's write, and changes the buffer in place");
    tap_ok(result[0] == 169 && result[1] == 196, "the program reads a view of a result itself");
    tap_int(deleted, 0, "the deleter waits for the tensor to go");
    tn_scope_free(s);
    tap_int(deleted, 1, "and is then called once");
    clReleaseMemObject(buffer);
}

static bool has_finished(cl_command_queue queue) {
    cl_event marker;
    cl_int state = CL_QUEUED;
    clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
    clFlush(queue);
    clGetEventInfo(marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    clReleaseEvent(marker);
    return state == CL_COMPLETE;
}

/* Unless it is ordered, the second queue runs at once, and reads zeros. */
static void test_two_queues(cl_command_queue queue) {
    cl_command_queue second = new_queue(0);
    tn_scope *s = scope_with("opencl:0", queue), *other = scope_with("opencl:0", second);
    tn_scope *plain = scope_on("opencl:0");
    tn_tensor *x = tn_zeros(s, TN_F32, TN_DIMS(2));
    tn_synchronize(s);
    cl_event gate = close_gate(queue);
    tn_add_(s, x, tn_float(s, 3));
    tn_tensor *y = tn_mul(other, x, x), *z = tn_add(plain, x, y);
    tap_ok(!has_finished(second), "work on a second queue waits for the first's");
    open_gate(gate);
    tap_tensor(plain, z, TN_DIMS(2), VALUES(12, 12), 0, "a tensor passes through three queues");
    tn_scope_free(plain);
    tn_scope_free(other);
    tn_scope_free(s);
    tap_ok(clFinish(second) == CL_SUCCESS && clReleaseCommandQueue(second) == CL_SUCCESS,
           "the queue is still the program's afterwards");
}

static void test_dlpack(cl_command_queue queue) {
    tn_scope *s = scope_with("opencl:0", queue);
    tn_tensor *x = tn_from_data(s, (float[]){1, 2, 3, 4}, TN_F32, TN_DIMS(2, 2));
    struct DLManagedTensor *managed = tn_to_dlpack_legacy(s, tn_select(s, x, 1, 1));
    const struct {
        void *data;
        int32_t type, index;
    } *start = (void *)managed; /* of a DLTensor */
    size_t offset;
    tap_ok(start && start->data == tn_device_buffer(s, x, &offset) && start->type == 4 &&
               start->index == 0,
           "DLPack describes a device's tensor by its cl_mem, as kDLOpenCL");
    tn_neg_(s, tn_from_dlpack_legacy(s, managed));
    tap_tensor(s, x, TN_DIMS(2, 2), VALUES(1, -2, 3, -4), 0, "it comes back as the same view");
    tn_scope_free(s);
}

static void test_peers(cl_command_queue queue) {
    cl_command_queue second = new_queue(1);
    tn_scope *s = scope_with("opencl:0", queue), *there = scope_with("opencl:1", second);
    tn_tensor *x = tn_neg(s, tn_from_data(s, (float[]){1, 2, 3}, TN_F32, TN_DIMS(3)));
    uint64_t downloads = usage_of("opencl:0").downloads;
    tn_tensor *moved = tn_to(there, tn_narrow(s, x, 0, 1, 2), TN_DTYPE_DEFAULT, "opencl:1");
    tap_tensor(there, tn_mul(there, moved, moved), TN_DIMS(2), VALUES(4, 9), 0,
               "a tensor moves between two devices of one context");
    tap_ok(usage_of("opencl:0").downloads == downloads, "without passing through the host");
    tn_scope_set_stream(s, second);
    tap_failed(s, TN_ERROR_ARGUMENT, "not on opencl:0", "another device's queue is refused");
    tn_scope_free(there);
    tn_scope_free(s);
    clReleaseCommandQueue(second);
}

static void test_refusals(cl_command_queue queue) {
    cl_context foreign = clCreateContext(NULL, 1, ids, NULL, NULL, NULL);
    cl_command_queue foreign_queue = clCreateCommandQueue(foreign, ids[0], 0, NULL);
    cl_mem foreign_buffer = new_buffer(foreign), buffer = new_buffer(context);
    tn_scope *s = scope_with("opencl:0", queue), *host = scope_with("cpu", queue);
    tap_failed(host, TN_ERROR_UNSUPPORTED, "cpu has no streams", "the CPU takes no queue");
    tn_from_device_buffer(host, buffer, 0, TN_F32, TN_DIMS(4), NULL);
    tap_failed(host, TN_ERROR_DEVICE, "device is cpu", "and no cl_mem");
    tn_scope_set_stream(s, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "no cl_command_queue", "NULL is no queue");
    tn_scope_set_stream(s, foreign_queue);
    tap_failed(s, TN_ERROR_ARGUMENT, "another context", "a queue of another context is refused");
    tn_from_device_buffer(s, foreign_buffer, 0, TN_F32, TN_DIMS(4), NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "not in the context", "and so is a buffer");
    tn_from_device_buffer(s, buffer, 4, TN_F32, TN_DIMS(4), NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "needs 20 bytes, the buffer has 16", "or one too small");
    tn_from_device_buffer(s, buffer, 2, TN_F32, TN_DIMS(1), NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "not aligned", "or an offset inside an element");
    tn_scope_free(host);
    tn_scope_free(s);
    clReleaseMemObject(buffer);
    clReleaseMemObject(foreign_buffer);
    clReleaseCommandQueue(foreign_queue);
    clReleaseContext(foreign);
}

static void test_host_memory(cl_command_queue queue) {
    static _Alignas(128) float values[8];
    cl_device_type type = 0;
    clGetDeviceInfo(ids[0], CL_DEVICE_TYPE, sizeof type, &type, NULL);
    tn_scope *s = scope_with("opencl:0", queue);
    cl_mem buffer =
        clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 4 * sizeof(float), values + 1, NULL);
    tn_from_device_buffer(s, buffer, 0, TN_F32, TN_DIMS(4), NULL);
    tap_ok((strstr(tn_scope_message(s), "multiple of 16") != NULL) ==
               ((type & CL_DEVICE_TYPE_CPU) != 0),
           "a CPU refuses a buffer in host memory that wide accesses would not fit");
    tn_scope_free(s);
    clReleaseMemObject(buffer);
}

int main(void) {
    setenv("POCL_DEVICES", "pthread pthread", 1);
    require_opencl();
    if (!make_context()) {
        puts("1..0 # SKIP there are several OpenCL platforms");
        return 0;
    }
    cl_command_queue queue = new_queue(0);
    test_own_buffer(queue);
    test_two_queues(queue);
    test_dlpack(queue);
    test_refusals(queue);
    test_host_memory(queue);
    if (id_count > 1)
        test_peers(queue);
    else
        tap_skip("copies between peers", "there is only one OpenCL device");
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return tap_done();
}
