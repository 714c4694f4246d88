/* The samples of docs/graphs.md. */
#include "tests/docs/sample.h"

#include "capture.functions"

void declaring_and_running(tn_scope *s) {
#include "declaring_and_running.sample"
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tn_fill_(s, b, 100);
    tn_fill_(s, w, 0);
    EXPECT(HOLDS(s, run(s, plan, FLOATS(s, TN_DIMS(2, 2), 1, 0, 0, 1)), 101, 102, 103, 104));
}

void placement(tn_scope *s) {
    need_device(s, "opencl");
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(1, 2), 0);
    tn_tensor *w = FLOATS(s, TN_DIMS(2, 2), 1, 2, 3, 4);
#include "placement.sample"
    tn_output(r, "y", tn_neg(r, product));
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, r), NULL);
    tn_tensor *y = run(s, plan, FLOATS(s, TN_DIMS(1, 2), 1, 2));
    EXPECT(HOLDS(s, y, -7, -10) && strcmp(tn_device_of(y), "cpu") == 0);
    EXPECT(y && strcmp(tn_plan_step(plan, 0)->device, "opencl:0") == 0);
}

void placement_2(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_output(r, "y", tn_neg(r, tn_exp(r, tn_input(r, "x", TN_F32, TN_DIMS(2), 0))));
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, r), NULL);
#include "placement_2.sample"
    EXPECT(printed("exp on cpu\nneg on cpu\n"));
}

void capture(tn_scope *s) {
    tn_tensor *weight = FLOATS(s, TN_DIMS(2, 2), 1, 2, -3, -4);
    tn_tensor *x = FLOATS(s, TN_DIMS(1, 2), 1, 2), *y;
#include "capture.sample"
    EXPECT(HOLDS(s, y, 5, 0) && tn_function_plan(s, f, &x, 1));
}

void calling_a_graph(tn_scope *s) {
    need_format(s, "onnx");
#include "calling_a_graph.sample"
    tn_tensor *bytes = tn_randint(s, 0, 256, TN_U8, TN_DIMS(3, 1, 28, 28));
    tn_tensor *scores = run(s, plan_of(s, "model.onnx"), tn_div(s, bytes, tn_float(s, 255)));
    EXPECT(tn_allclose(s, run(s, plan_of(s, "whole.onnx"), bytes), tn_softmax(s, scores, 1), 1e-4,
                       1e-6, false));
}
