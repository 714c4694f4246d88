/* A device that allows each kernel smaller groups than it allows in general, as mobile GPUs do for
 * kernels with many registers. The plugin takes a program's own OpenCL functions first. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <string.h>

#include "tests/opencl/support.h"

#define EXPORTED __attribute__((visibility("default")))

enum { LIMIT = 48 };

static int launches;

EXPORTED cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                         cl_kernel_work_group_info param_name,
                                         size_t param_value_size, void *param_value,
                                         size_t *param_value_size_ret) {
    (void)kernel, (void)device, (void)param_value_size_ret;
    if (param_name != CL_KERNEL_WORK_GROUP_SIZE || param_value_size != sizeof(size_t))
        return CL_INVALID_VALUE;
    *(size_t *)param_value = LIMIT;
    return CL_SUCCESS;
}

EXPORTED cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel,
                                       cl_uint work_dim, const size_t *global_work_offset,
                                       const size_t *global_work_size,
                                       const size_t *local_work_size,
                                       cl_uint num_events_in_wait_list,
                                       const cl_event *event_wait_list, cl_event *event) {
    if (*local_work_size > LIMIT) return CL_INVALID_WORK_GROUP_SIZE;
    launches++;
    __typeof__(clEnqueueNDRangeKernel) *real;
    void *symbol = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clEnqueueNDRangeKernel");
    memcpy(&real, &symbol, sizeof symbol);
    return real(command_queue, kernel, work_dim, global_work_offset, global_work_size,
                local_work_size, num_events_in_wait_list, event_wait_list, event);
}

int main(void) {
    require_opencl();
    tn_scope *s = scope_on("opencl"), *host = scope_on("cpu");
    tn_tensor *x = sample(s, 1, TN_F32, TN_DIMS(70, 37)),
              *y = sample(host, 1, TN_F32, TN_DIMS(70, 37));
    tap_ok(relative_error(s, tn_mul(s, x, x), tn_mul(host, y, y)) == 0 && launches == 1,
           "a kernel without barriers runs in groups within its own limit");
    tn_softmax(s, x, 1);
    if (!tap_ok(tn_scope_status(s) == TN_ERROR_UNSUPPORTED && launches == 1 &&
                    strstr(tn_scope_message(s), "allows it 48"),
                "one with barriers is refused, by an error that says why"))
        tap_note("%s", tn_scope_message(s));
    tn_scope_free(host);
    tn_scope_free(s);
    return tap_done();
}
