/* Saving whole graphs: what an ONNX file keeps, what it refuses, and Graphviz. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/core/plans.h"
#include "tests/onnx/text.h"

static tn_graph *saved_and_loaded(tn_scope *s, tn_graph *graph, const char *dims) {
    tn_attr option = tn_attr_string("dims", dims);
    tn_graph_save_with(s, tap_scratch_path("model.onnx"), graph, &option, dims != NULL);
    return tn_graph_load(s, tap_scratch_path("model.onnx"));
}

static tn_tensor *batch_input(tn_scope *r) {
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, 2), 0);
    tn_name_dim(r, x, 0, "batch");
    return x;
}

static void test_names(tn_scope *s) {
    tn_tensor *w = tn_require_grad(s, FLOATS(s, TN_DIMS(2), 1, 2)),
              *x = FLOATS(s, TN_DIMS(1, 2), 5, 7);
    tn_scope *r = tn_record(s);
    tn_tensor *input = batch_input(r), *y = tn_mul(r, input, w);
    tn_name_value(r, w, "gain");
    tn_set_metadata(r, "licence", "MIT");
    tn_output(r, "y", y);
    tn_output(r, "same", y);
    tn_output(r, "echo", input);
    tn_output(r, "weights", w);
    tn_graph *graph = tn_graph_finish(s, r);
    tn_neg_(tn_no_grad(s), w);
    tn_graph *loaded = saved_and_loaded(s, graph, NULL);
    if (!tap_succeeded(s, "outputs may repeat, or be an input or a weight")) return;
    tn_tensor *outputs[4];
    tn_graph_call(s, loaded, &x, 1, outputs, 4);
    outputs[3] = tn_unsqueeze(s, outputs[3], 0);
    tap_tensor(s, tn_cat(s, outputs, 4, 0), TN_DIMS(4, 2), VALUES(-5, -14, -5, -14, 5, 7, -1, -2),
               0, "a variable is saved with its present value");
    tap_text(tn_graph_output(loaded, 1)->name, "same", "outputs keep their names");
    tap_text(tn_graph_input(loaded, 0)->dim_names[0], "batch", "so do dimensions");
    tap_text(tn_map_name(tn_graph_weights(s, loaded), 0), "gain", "and weights");
    tap_text(tn_graph_metadata(loaded, "licence"), "MIT", "and metadata is kept");
}

static void test_meanings_that_differ(tn_scope *s) {
    tn_tensor *x = FLOATS(s, TN_DIMS(3), 1e6F, -INFINITY, NAN), *y[3];
    tn_scope *r = tn_record(s);
    tn_tensor *input = tn_input(r, "x", TN_F32, tn_shape(x), 0);
    tn_output(r, "sign", tn_sign(r, input));
    tn_output(r, "e5m2", tn_narrow(r, tn_to(r, input, TN_F8_E5M2, NULL), 0, 0, 2));
    tn_output(r, "fnuz", tn_narrow(r, tn_to(r, input, TN_F8_E4M3FNUZ, NULL), 0, 0, 2));
    tn_graph_call(s, saved_and_loaded(s, tn_graph_finish(s, r), NULL), &x, 1, y, 3);
    tap_tensor(s, y[0], TN_DIMS(3), VALUES(1, -1, 0), 0, "a saved sign of NaN is still 0");
    tap_tensor(s, tn_to(s, y[1], TN_F32, NULL), TN_DIMS(2), VALUES(57344, -57344), 0,
               "a saved cast to an 8-bit float still saturates");
    tap_tensor(s, tn_to(s, y[2], TN_F32, NULL), TN_DIMS(2), VALUES(240, -240), 0,
               "also where ONNX would make NaN of an infinity");
}

static void test_unknown_ranks(tn_scope *s) {
    pb_bytes model =
        text_model(s, "opset 20; in x f32; y = Neg(x); z = Abs(x); out x; out y; out z f32[?]");
    tn_attr format = tn_attr_string("format", "onnx");
    tn_graph *graph =
        saved_and_loaded(s, tn_graph_load_memory(s, model.data, model.size, &format, 1), NULL);
    tn_tensor *x = FLOATS(s, TN_DIMS(2), -1, 2), *y[3];
    tn_graph_call(s, graph, &x, 1, y, 3);
    tap_tensor(s, tn_cat(s, y, 3, 0), TN_DIMS(6), VALUES(-1, 2, 1, -2, 1, 2), 0,
               "a model of unknown ranks is saved");
    tap_ok(graph && tn_graph_input(graph, 0)->flags & TN_VALUE_OPTIONAL,
           "with optional ports, which alone may lack a rank");
    tap_ok(graph && !(tn_graph_output(graph, 2)->flags & TN_VALUE_OPTIONAL),
           "but for an output whose rank the original declared");
}

/* Doubles x while its sum is under 100; then negates it if the first sum was odd. */
static tn_graph *with_control_flow(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = batch_input(r), *limit = tn_add(r, tn_min(r, x), tn_int(r, 99)), *y;
    tn_scope *body = tn_record(r);
    tn_input(body, "turn", TN_I64, TN_DIMS(), 0);
    tn_input(body, "goes_on", TN_BOOL, TN_DIMS(), 0);
    tn_tensor *doubled = tn_mul(body, batch_input(body), tn_int(body, 2));
    tn_output(body, "again", tn_lt(body, tn_sum(body, doubled, TN_DIMS(), false), limit));
    tn_loop(r, TN_NONE, TN_NONE, graph_of(r, body, doubled), &x, 1, &y, 1);
    tn_tensor *is_odd =
        tn_eq(r, tn_remainder(r, tn_sum(r, x, TN_DIMS(), false), tn_int(r, 2)), tn_int(r, 1));
    tn_scope *yes = tn_record(r), *no = tn_record(r);
    tn_cond(r, is_odd, graph_of(r, yes, tn_neg(yes, y)), graph_of(r, no, y), &y, 1);
    return graph_of(s, r, y);
}

static void test_control_flow(tn_scope *s) {
    tn_plan *plan = tn_plan_new(s, saved_and_loaded(s, with_control_flow(s), NULL), NULL);
    tap_tensor(s, run_one(s, plan, FLOATS(s, TN_DIMS(1, 2), 1, 2)), TN_DIMS(1, 2),
               VALUES(-64, -128), 0,
               "a loop and a branch are saved, with the outer values that they use");
    tap_tensor(s, run_one(s, plan, FLOATS(s, TN_DIMS(1, 2), 1, 3)), TN_DIMS(1, 2), VALUES(32, 96),
               0, "and still depend on the data");
}

static void test_deferred(tn_scope *s) {
    pb_bytes model = text_model(
        s, "opset 18; in x f32[2,2]; in axes i64[?]; y = ReduceL1<keepdims=0>(x, axes); out y");
    tn_graph *graph =
        saved_and_loaded(s, tn_graph_load_memory(s, model.data, model.size, NULL, 0), NULL);
    tn_tensor *inputs[] = {FLOATS(s, TN_DIMS(2, 2), 1, -2, 3, -4), tn_ints(s, (int64_t[]){1}, 1)},
              *y;
    tn_graph_call(s, graph, inputs, 2, &y, 1);
    tap_tensor(s, y, TN_DIMS(2), VALUES(3, 7), 0,
               "a node that was left to run time is saved as it came");

    model = text_model(s, "opset 10; in x u8[n]; const one f32[]{1}; const z u8[]{0};"
                          "y = QLinearMatMul(x, one, z, x, one, z, one, z); out y");
    graph = saved_and_loaded(s, tn_graph_load_memory(s, model.data, model.size, NULL, 0), NULL);
    inputs[0] = tn_from_data(s, (const uint8_t[]){3, 4}, TN_U8, TN_DIMS(2));
    tn_graph_call(s, graph, inputs, 1, &y, 1);
    tap_tensor(s, y, TN_DIMS(), VALUES(25), 0, "a quantised product of unknown length is saved");
}

static void test_checks(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(2), 0);
    tn_graph *graph = graph_of(s, r, tn_multinomial(r, x, 1, false));
    tn_plan *plan = tn_plan_new(s, saved_and_loaded(s, graph, NULL), NULL);
    tap_tensor(s, run_one(s, plan, FLOATS(s, TN_DIMS(2), 0, 5)), TN_DIMS(1), VALUES(1), 0,
               "a graph that checks its values is saved");
    run_one(s, plan, FLOATS(s, TN_DIMS(2), -1, 5));
    tap_failed(s, TN_ERROR_INDEX, "out of range", "and still fails on bad ones");
}

static void test_refusals(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_graph *graph = graph_of(s, r, tn_cumprod(r, batch_input(r), 0));
    tn_graph_save(s, tap_scratch_path("refused.onnx"), graph);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "the option dims", "what needs known sizes says so");
    tap_ok(access(tap_scratch_path("refused.onnx"), F_OK) != 0, "and leaves no file");
    tap_tensor(s,
               run_one(s, tn_plan_new(s, saved_and_loaded(s, graph, "batch=2"), NULL),
                       FLOATS(s, TN_DIMS(2, 2), 1, 2, 3, 4)),
               TN_DIMS(2, 2), VALUES(1, 2, 3, 8), 0, "with that option it is saved");
    tn_graph_save(s, tap_scratch_path("model.npy"), graph);
    tap_failed(s, TN_ERROR_FORMAT, "onnx", "a format of tensors points to those of graphs");

    r = tn_record(s);
    tn_tensor *sum =
        tn_add_(r, tn_zeros(s, TN_F32, TN_DIMS(2)), tn_select(r, batch_input(r), 0, 0));
    saved_and_loaded(s, graph_of(s, r, sum), NULL);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "writes variables", "a graph with updates is refused");
}

static const char *drawing_of(tn_scope *s, tn_graph *graph) {
    static char text[8192];
    tn_graph_save(s, tap_scratch_path("graph.dot"), graph);
    FILE *file = fopen(tap_scratch_path("graph.dot"), "r");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = 0;
    if (file) fclose(file);
    return text;
}

static void test_graphviz(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_label_nodes(r, "say \"a\\b\"\n");
    tn_pin_nodes(r, "cpu");
    const char *text = drawing_of(s, graph_of(s, r, tn_softmax(r, batch_input(r), 1)));
    tap_ok(strstr(text, "x\\nf32 [batch, 2]") && strstr(text, "softmax") &&
               strstr(text, "on cpu") && strstr(text, "g0_v0 -> g0_n0") &&
               strstr(text, "g0_n0 -> g0_o0"),
           "a drawing has the inputs, nodes, pins and edges");
    tap_ok(strstr(text, "say \\\"a\\\\b\\\"\\\\x0a") != NULL,
           "a label cannot break out of its quotes");
    tap_ok(strstr(drawing_of(s, with_control_flow(s)), "subgraph cluster_3") != NULL,
           "each subgraph is a cluster");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    test_names(s);
    test_meanings_that_differ(s);
    test_unknown_ranks(s);
    test_control_flow(s);
    test_deferred(s);
    test_checks(s);
    test_refusals(s);
    test_graphviz(s);
    tn_scope_free(s);
    return tap_done();
}
