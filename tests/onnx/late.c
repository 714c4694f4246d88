/* Late-bound nodes: a plan binds those for which it knows enough, and a run binds the rest. */
#include <tenon/plugin.h>

#include "tests/core/plans.h"
#include "tests/onnx/cases.h"

static tn_plan *plan_with_dims(tn_scope *s, tn_graph *graph, const char *dims) {
    return tn_plan_new(s, graph, &(tn_plan_options){.size = sizeof(tn_plan_options), .dims = dims});
}

/* An operator as a vendor's importer would have it: the input times its number of elements. */
static const tn_op_def times_count_op;

static void times_count(tn_scope *s, tn_tensor *x, int64_t most, tn_tensor **y) {
    tn_attr limit = tn_attr_int("most", most);
    if (tn_numel(x) == TN_UNKNOWN)
        tn_defer(s, tn_op_find(times_count_op.name), &x, 1, &limit, 1,
                 &(tn_promise){tn_dtype_of(x), tn_shape(x)}, 1, y, 1);
    else
        *y = tn_mul(s, x, tn_int(s, tn_numel(x)));
    if (tn_numel(x) > most) tn_fail(s, TN_ERROR_SHAPE, "too many elements");
}

static tn_status translate(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    times_count(s, inputs[0], tn_job_int(job, "most"), outputs);
    return tn_scope_status(s);
}

static const tn_op_def times_count_op = {
    .size = sizeof(tn_op_def),
    .name = "vendor.TimesCount",
    .inputs = "input",
    .attrs = (const tn_attr[]){{.name = "most", .kind = TN_ATTR_INT}, TN_PROMISES_ATTR},
    .attr_count = 2,
    .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND,
    .types = tn_job_describe_promises,
    .decompose = translate,
};

static const tn_plugin vendor = {TN_PLUGIN_HEAD, .name = "vendor", .version = "1",
                                 .ops = (const tn_op_def *const[]){&times_count_op, NULL}};

static tn_tensor *open_input(tn_scope *r) {
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, TN_UNKNOWN), 0);
    tn_name_dim(r, x, 0, "rows");
    tn_name_dim(r, x, 1, "columns");
    return x;
}

static void test_binding(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *y, *x = FLOATS(s, TN_DIMS(1, 3), 1, 2, 3);
    times_count(r, open_input(r), 4, &y);
    tn_graph *graph = graph_of(s, r, y);

    tn_plan *open = plan_with_dims(s, graph, "rows=1");
    tap_ok(count_nodes(open, times_count_op.name) == 1 && count_nodes(open, "mul") == 0,
           "a node stays while a size that it needs is unknown");
    tap_tensor(s, run_one(s, open, x), TN_DIMS(1, 3), VALUES(3, 6, 9), 0, "the run binds it");

    tn_plan *fixed = plan_with_dims(s, graph, "rows=1,columns=3");
    tap_ok(count_nodes(fixed, times_count_op.name) == 0, "a plan that knows the sizes binds it");
    tap_tensor(s, run_one(s, fixed, x), TN_DIMS(1, 3), VALUES(3, 6, 9), 0, "with the same result");

    tn_plan *failing = plan_with_dims(s, graph, "rows=2,columns=3");
    tap_ok(count_nodes(failing, times_count_op.name) == 1 && count_nodes(failing, "mul") == 0,
           "a try that fails leaves no trace in the plan");
    run_one(s, failing, tn_zeros(s, TN_F32, TN_DIMS(2, 3)));
    tap_failed(s, TN_ERROR_SHAPE, "vendor.TimesCount: too many elements", "the run reports it");

    tn_graph_save(s, tap_scratch_path("late.onnx"), graph);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "vendor.TimesCount", "unbound, it cannot be saved");
    tn_attr dims = tn_attr_string("dims", "rows=1,columns=3");
    tn_graph_save_with(s, tap_scratch_path("late.onnx"), graph, &dims, 1);
    tn_graph_call(s, tn_graph_load(s, tap_scratch_path("late.onnx")), &x, 1, &y, 1);
    tap_tensor(s, y, TN_DIMS(1, 3), VALUES(3, 6, 9), 0, "saving with fixed sizes binds it");
}

/* The graph's output on [[1, 2, 3]], when the run binds its gradients and when the plan does. */
static void check_gradient(tn_scope *s, tn_graph *graph, const double *expected, const char *name) {
    tn_tensor *x = FLOATS(s, TN_DIMS(1, 3), 1, 2, 3);
    tn_plan *open = plan_with_dims(s, graph, NULL);
    tn_plan *fixed = plan_with_dims(s, graph, "rows=1,columns=3");
    tap_tensor(s, tn_cat(s, (tn_tensor *[]){run_one(s, open, x), run_one(s, fixed, x)}, 2, 0),
               TN_DIMS(2, 3),
               VALUES(expected[0], expected[1], expected[2], expected[0], expected[1], expected[2]),
               1e-6, "%s", name);
    tap_ok(count_nodes(open, "gradient") > 0 && count_nodes(fixed, "gradient") == 0 &&
               count_nodes(fixed, "sum_to_size") == 0,
           "and only the plan with unknown sizes has late-bound gradients");
}

static tn_tensor *gradient_of_sum(tn_scope *r, tn_tensor *y, tn_tensor *x) {
    tn_backward_options options = {.size = sizeof options, .create_graph = true};
    tn_tensor *gradient;
    tn_gradients(r, tn_sum(r, y, TN_DIMS(), false), &x, 1, &options, &gradient);
    return gradient;
}

static void test_gradients(tn_scope *s) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_require_grad(r, open_input(r)), *y;
    times_count(r, tn_mul(r, x, x), 4, &y);
    check_gradient(s, graph_of(s, r, gradient_of_sum(r, y, x)), (double[]){6, 12, 18},
                   "the gradient of a late-bound node is that of its calls");

    /* Of a + ab + abc: (1 + b + bc, a + ac, ab), and of their sum: (1 + c + b, 1 + c + a, b + a).
     */
    r = tn_record(s);
    x = tn_require_grad(r, open_input(r));
    check_gradient(s, graph_of(s, r, gradient_of_sum(r, tn_cumprod(r, x, 1), x)),
                   (double[]){9, 4, 2}, "a gradient that needs sizes waits for them");
    r = tn_record(s);
    x = tn_require_grad(r, open_input(r));
    y = gradient_of_sum(r, gradient_of_sum(r, tn_cumprod(r, x, 1), x), x);
    check_gradient(s, graph_of(s, r, y), (double[]){6, 5, 3}, "so does a second derivative");
}

static void test_importer(tn_scope *s) {
    tn_graph *graph = load_text(s, "opset 20; in x f32[1,n,1]; y = DFT(x); out y");
    tn_tensor *x = FLOATS(s, TN_DIMS(1, 2, 1), 5, 3);
    tn_plan *open = plan_with_dims(s, graph, NULL), *fixed = plan_with_dims(s, graph, "n=2");
    tap_ok(count_nodes(open, "onnx.Deferred") == 1 && count_nodes(fixed, "onnx.Deferred") == 0,
           "an ONNX node is bound by the plan that fixes its size");
    tap_tensor(s, tn_cat(s, (tn_tensor *[]){run_one(s, open, x), run_one(s, fixed, x)}, 2, 0),
               TN_DIMS(2, 2, 2), VALUES(8, 0, 2, 0, 8, 0, 2, 0), 1e-6, "with the same result");
}

static void test_refusals(tn_scope *s) {
    tn_tensor *x = FLOATS(s, TN_DIMS(1), 1), *y;
    const tn_op *op = tn_op_find(times_count_op.name);
    tn_promise promise = {TN_F32, TN_DIMS(1)};
    tn_defer(s, op, &x, 1, NULL, 0, &promise, 1, &y, 1);
    tap_failed(s, TN_ERROR_SHAPE, "cannot use these inputs", "a run cannot defer");
    tn_scope *r = tn_record(s);
    tn_defer(r, tn_op_find("relu"), &x, 1, NULL, 0, &promise, 1, &y, 1);
    tap_failed(r, TN_ERROR_ARGUMENT, "TN_OP_LATE_BOUND", "an ordinary operator cannot be deferred");
    tn_defer(r, op, &x, 1, NULL, 0, NULL, 0, &y, 1);
    tap_failed(r, TN_ERROR_ARGUMENT, "promise", "a node must promise something");
    promise.shape.rank = TN_MAX_RANK + 1;
    tn_defer(r, op, &x, 1, NULL, 0, &promise, 1, &y, 1);
    tap_failed(r, TN_ERROR_ARGUMENT, "impossible rank", "and the promise must be possible");
    tn_scope_free(r);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_plugin_register(s, &vendor);
    test_binding(s);
    test_gradients(s);
    test_importer(s);
    test_refusals(s);
    tn_scope_free(s);
    return tap_done();
}
