/* The npu example runs a quantised MobileNetV2 in one partition, on memory that it shares. */
#include <math.h>

#include "tests/core/plans.h"

enum { SIDE = 32, CLASSES = 10 };

static const float activation_scale = 1.0F / 32;

static tn_tensor *convert(tn_scope *s, const char *op, tn_tensor *x) {
    tn_tensor *inputs[] = {x, tn_scalar(s, activation_scale, TN_F32), tn_scalar(s, 128, TN_U8)};
    return tn_apply(s, op, inputs, 3, NULL, 0);
}

static tn_tensor *requantize(tn_scope *s, tn_tensor *x) {
    return convert(s, "dequantize", convert(s, "quantize", x));
}

/* Random codes, with a scale for each filter along `dim` that keeps the activations' spread. */
static tn_tensor *weight(tn_scope *s, tn_dims shape, int dim) {
    static uint32_t state = 1;
    tn_tensor *codes = tn_empty_host(s, TN_I8, shape);
    for (int64_t i = 0; i < tn_numel(codes); i++) {
        state = state * 1664525 + 1013904223;
        ((uint8_t *)tn_data_ptr(codes))[i] = (uint8_t)(state >> 24);
    }
    tn_tensor *scales = tn_empty_host(s, TN_F32, TN_DIMS(shape.size[dim]));
    for (int64_t c = 0; c < tn_numel(scales); c++)
        ((float *)tn_data_ptr(scales))[c] = (float)(18.3 + 0.71 * (double)(c % 5)) / 1000 /
                                            sqrtf((float)tn_numel(codes) / (float)shape.size[dim]);
    const tn_attr along = tn_attr_int("dim", dim);
    return tn_apply(s, "dequantize", (tn_tensor *[]){codes, scales}, 2, &along, 1);
}

static tn_tensor *convolve(tn_scope *s, tn_tensor *x, int64_t filters, int64_t side, int64_t stride,
                           int64_t groups, bool clips) {
    const int64_t pad = side / 2;
    tn_tensor *inputs[] = {x, weight(s, TN_DIMS(filters, tn_size(x, 1) / groups, side, side), 0),
                           TN_NONE, tn_ints(s, (int64_t[]){pad, pad, pad, pad}, 4)};
    const tn_attr attrs[] = {tn_attr_ints("stride", (int64_t[]){stride, stride}, 2),
                             tn_attr_int("groups", groups)};
    x = tn_apply(s, "convolution", inputs, 4, attrs, 2);
    return requantize(s, clips ? tn_clamp(s, x, tn_float(s, 0), tn_float(s, 6)) : x);
}

/* At a quarter of its width. It ends as exporters write it, with a reshape to sizes that it
 * computes and a transposed weight. */
static tn_graph *mobilenet(tn_scope *s) {
    static const int stages[][4] = {{1, 4, 1, 1},  {6, 6, 2, 2},  {6, 8, 3, 2}, {6, 16, 4, 2},
                                    {6, 24, 3, 1}, {6, 40, 3, 2}, {6, 80, 1, 1}};
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN, 3, SIDE, SIDE), 0);
    x = convolve(r, requantize(r, x), 8, 3, 2, 1, true);
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++)
        for (int repeat = 0; repeat < stages[i][2]; repeat++) {
            const int64_t wide = tn_size(x, 1) * stages[i][0];
            tn_tensor *y = stages[i][0] > 1 ? convolve(r, x, wide, 1, 1, 1, true) : x;
            y = convolve(r, y, wide, 3, repeat ? 1 : stages[i][3], wide, true);
            y = convolve(r, y, stages[i][1], 1, 1, 1, false);
            x = repeat ? requantize(r, tn_add(r, x, y)) : y;
        }
    x = convolve(r, x, 320, 1, 1, 1, true);
    tn_tensor *sizes[] = {tn_slice(r, tn_shape_tensor(r, x), 0, 0, 1, 1),
                          tn_ints(r, (int64_t[]){320}, 1)};
    x = requantize(r, tn_mean(r, x, TN_DIMS(2, 3), true));
    x = requantize(r,
                   tn_apply(r, "reshape", (tn_tensor *[]){x, tn_cat(r, sizes, 2, 0)}, 2, NULL, 0));
    x = tn_linear(r, x, tn_transpose(r, weight(r, TN_DIMS(320, CLASSES), 1), 0, 1), TN_NONE);
    return graph_of(s, r, requantize(r, x));
}

static tn_device_usage usage_of(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "npu", &usage);
    return usage;
}

static double steps_in(tn_scope *s, tn_tensor *x) {
    return tn_item_as_double(s, tn_max(s, tn_abs(s, x))) / activation_scale;
}

/* A code that rounds the other way moves later ones, so a few steps add up over 53 layers. */
static bool agrees(tn_scope *s, tn_tensor *got, tn_tensor *expected) {
    const double error = steps_in(s, tn_sub(s, tn_share(s, got, "cpu"), expected));
    const double largest = steps_in(s, expected);
    if (got && error <= largest / 10 && largest > 20) return true;
    tap_note("it is %g steps off, of %g", error, largest);
    return false;
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL), *npu = tn_scope_new(NULL);
    tn_plugin_load(s, tap_build_path("tests/conformance/.libs/npu.so"));
    tn_scope_set_backends(s, "reference");
    tn_scope_set_backends(npu, "npu");
    tn_graph *graph = mobilenet(s);
    tn_tensor *x = tn_randn(s, TN_F32, TN_DIMS(2, 3, SIDE, SIDE));
    tn_tensor *expected = run_one(s, tn_plan_new(s, graph, NULL), x);

    tn_plan *plan = tn_plan_new(npu, graph, NULL);
    tap_ok(tn_plan_step(plan, 0) && !tn_plan_step(plan, 1) &&
               strcmp(tn_plan_step(plan, 0)->backend, "npu") == 0,
           "the whole model is one partition");
    tap_ok(agrees(s, run_one(npu, plan, x), expected), "which agrees with the reference");
    tap_int((int64_t)usage_of(s).fallbacks, 0, "with nothing left to the CPU");

    const tn_plan_options options = {sizeof options, .backend_options = "npu.skip=add"};
    plan = tn_plan_new(npu, graph, &options);
    bool right = true;
    for (int i = 0; i < 4; i++) right &= agrees(s, run_one(npu, plan, x), expected);
    tap_ok(right && tn_plan_step(plan, 20), "so does a plan that leaves its sums to the CPU");
    tap_ok(usage_of(s).fallbacks > 0, "which is counted");
    tap_int((int64_t)(usage_of(s).uploads + usage_of(s).downloads), 0,
            "and no run copied anything");

    tn_scope_set_fallback(npu, TN_FALLBACK_DEVICE);
    tn_plan_new(npu, graph, &options);
    tap_failed(npu, TN_ERROR_UNSUPPORTED, "declined by npu: ", "a strict plan fails with a reason");
    tn_scope_set_fallback(npu, TN_FALLBACK_ANY);

    tn_scope *r = tn_record(s);
    tn_tensor *features = requantize(r, tn_input(r, "x", TN_F32, tn_shape(x), 0));
    tn_output(r, "features", features);
    plan = tn_plan_new(npu, graph_of(s, r, convolve(r, features, 4, 1, 1, 1, false)), NULL);
    tap_ok(plan && !tn_plan_step(plan, 1), "a layer whose input is an output too stays whole");

    float memory[] = {1, 2, 3, 4};
    tn_tensor *imported = tn_share(npu, tn_from_blob(s, memory, TN_F32, TN_DIMS(4), NULL), "npu");
    memory[2] = 7;
    tap_text(tn_device_of(imported), "npu:0", "the host's memory can be imported");
    tap_tensor(npu, imported, TN_DIMS(4), VALUES(1, 2, 7, 4), 0, "as a view");
    tap_ok(tn_data_ptr(tn_share(s, tn_slice(s, imported, 0, 1, 4, 2), "cpu")) == memory + 1,
           "and a device's mapped, at its offset");
    tap_ok(tn_data_ptr(tn_to(s, imported, TN_DTYPE_DEFAULT, "cpu")) != memory,
           "tn_to still copies");

    tn_plugin_load(s, tap_build_path("tests/conformance/.libs/template.so"));
    tn_share(s, x, "template");
    tap_failed(s, TN_ERROR_UNSUPPORTED, "copy it with tn_to", "another device refuses to share");
    tap_succeeded(npu, "nothing else failed");
    tn_scope_free(npu);
    tn_scope_free(s);
    return tap_done();
}
