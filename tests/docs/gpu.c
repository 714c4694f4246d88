/* The samples of docs/gpu.md. */
#include "tests/docs/sample.h"

typedef void *cl_mem;

void several_devices(tn_scope *s) {
    need_device(s, "opencl:1");
    tn_scope *recording = tn_record(s);
    tn_tensor *x = tn_input(recording, "x", TN_F32, TN_DIMS(1, 2), 0), *y;
    tn_tensor *weight = FLOATS(s, TN_DIMS(1, 2), 3, 4), *bias = FLOATS(s, TN_DIMS(1), 5);
#include "several_devices.sample"
    tn_output(recording, "y", tn_neg(recording, y));
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, recording), NULL);
    EXPECT(HOLDS(s, run(s, plan, FLOATS(s, TN_DIMS(1, 2), 1, 2)), -16));
    EXPECT(plan && strcmp(tn_plan_step(plan, 0)->device, "opencl:1") == 0 &&
           strcmp(tn_plan_step(plan, 1)->device, "cpu") == 0);
}

/* Another scope plays the program, so that the test needs no OpenCL headers. */
void the_programs_own_queue_and_buffers(tn_scope *s) {
    need_device(s, "opencl:0");
    tn_scope *program = tn_scope_new(s);
    tn_scope_set_device(program, "opencl:0");
    tn_scope *r = tn_record(program);
    tn_tensor *input = tn_input(r, "x", TN_F32, TN_DIMS(1, 3, 224, 224), 0), *y;
    tn_output(r, "y", tn_neg(r, tn_index(r, input, "0, :, 0, 0")));
    tn_plan *plan = tn_plan_new(program, tn_graph_finish(program, r), NULL);
    size_t start;
    void *queue,
        *buffer =
            tn_device_buffer(program, tn_full(program, 2, TN_F32, TN_DIMS(3, 224, 224)), &start);
    tn_scope_stream(program, &queue);
#include "the_programs_own_queue_and_buffers.sample"
    EXPECT(
        HOLDS(s, tn_from_device_buffer(s, scores, offset, TN_F32, TN_DIMS(3), NULL), -2, -2, -2));
}
