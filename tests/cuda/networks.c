/* What ResNet-50 and an LSTM launch, at their real sizes, on an emulator that only counts. */
#include <stdio.h>

#include "tests/cuda/emulated.h"

enum { MOST_KERNELS = 1024, BATCH = 32, CLASSES = 1000 };

typedef struct trace {
    int count;
    char names[MOST_KERNELS][32];
} trace;

static void note_kernel(void *context, const char *name, long groups, long bytes) {
    trace *t = context;
    (void)groups, (void)bytes;
    if (t->count < MOST_KERNELS) snprintf(t->names[t->count++], sizeof *t->names, "%s", name);
}

static void start_trace(tn_scope *s, trace *t) {
    tn_synchronize(s);
    t->count = 0;
    EMULATED(emulator_observe)(note_kernel, t);
}

static void end_trace(tn_scope *s) {
    tn_synchronize(s);
    EMULATED(emulator_observe)(NULL, NULL);
}

static int count_of(const trace *t, const char *name) {
    int count = 0;
    for (int i = 0; i < t->count; i++) count += strcmp(t->names[i], name) == 0;
    return count;
}

static void report(tn_scope *s, const trace *t, bool passed, const char *name) {
    if (tap_ok(passed && tn_scope_status(s) == TN_OK, "%s (%d launches)", name, t->count)) return;
    tap_note("%s", tn_scope_message(s));
    for (int i = 0; i < t->count; i++) {
        bool is_first = true;
        for (int j = 0; j < i; j++) is_first &= strcmp(t->names[i], t->names[j]) != 0;
        if (is_first) tap_note("%d of %s", count_of(t, t->names[i]), t->names[i]);
    }
}

typedef struct resnet {
    tn_scope *owner; /* of its constants */
    tn_dtype dtype;
} resnet;

static tn_tensor *constant(const resnet *n, tn_dims shape) {
    return tn_ones(n->owner, n->dtype, shape);
}

static tn_tensor *layer(tn_scope *s, const resnet *n, tn_tensor *x, int64_t filters, int64_t taps,
                        int64_t stride) {
    tn_tensor *weight = constant(n, TN_DIMS(filters, tn_size(x, 1), taps, taps));
    tn_tensor *ones = constant(n, TN_DIMS(filters));
    x = tn_conv2d(s, x, weight, TN_NONE, TN_DIMS(stride), TN_DIMS(taps / 2), TN_DIMS(), 1);
    return tn_batch_norm(s, x, ones, ones, ones, ones, false, 0.1, 1e-5);
}

static tn_tensor *block(tn_scope *s, const resnet *n, tn_tensor *x, int64_t width, int64_t stride) {
    tn_tensor *y = tn_relu(s, layer(s, n, x, width, 1, 1));
    y = tn_relu(s, layer(s, n, y, width, 3, stride));
    y = layer(s, n, y, 4 * width, 1, 1);
    if (tn_size(x, 1) != tn_size(y, 1)) x = layer(s, n, x, tn_size(y, 1), 1, stride);
    return tn_relu(s, tn_add(s, y, x));
}

static tn_tensor *classify(tn_scope *s, const resnet *n, tn_tensor *x) {
    static const int blocks[] = {3, 4, 6, 3};
    x = tn_relu(s, layer(s, n, x, 64, 7, 2));
    x = tn_max_pool2d(s, x, TN_DIMS(3), TN_DIMS(2), TN_DIMS(1), TN_DIMS(), false, NULL);
    for (int stage = 0; stage < 4; stage++)
        for (int i = 0; i < blocks[stage]; i++)
            x = block(s, n, x, 64 << stage, stage > 0 && i == 0 ? 2 : 1);
    x = tn_flatten(s, tn_adaptive_avg_pool2d(s, x, TN_DIMS(1)), 1, -1);
    tn_tensor *weight = constant(n, TN_DIMS(CLASSES, tn_size(x, 1)));
    return tn_linear(s, x, weight, constant(n, TN_DIMS(CLASSES)));
}

/* Whether all from the first convolution to the last are cuDNN's, but for the pool. */
static bool keeps_layout(const trace *t) {
    int first = 0;
    while (first < t->count && strcmp(t->names[first], "cudnn") != 0) first++;
    int others = 0;
    for (int i = first; i < first + 54 && i < t->count; i++)
        others += strcmp(t->names[i], i == first + 1 ? "pool" : "cudnn") != 0;
    return others == 0 && count_of(t, "cudnn") == 53;
}

static void check_inference(tn_dtype dtype, int64_t batch, const char *name) {
    static trace t;
    tn_scope *host = scope_on("cpu"), *s = scope_on("cuda:0"), *r = tn_record(s);
    resnet n = {.owner = host, .dtype = dtype};
    const tn_dims shape = TN_DIMS(batch, 3, 224, 224);
    if (dtype == TN_F32) tn_scope_set_precision(s, TN_PRECISION_FAST);
    tn_graph *graph = graph_of(s, r, classify(r, &n, tn_input(r, "x", dtype, shape, 0)));
    const long plans = COUNTED(convolution_plans);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tn_tensor *x = tn_empty(s, dtype, shape);
    for (int run = 0; run < 3; run++) run_one(s, plan, x);
    start_trace(s, &t);
    run_one(s, plan, x);
    end_trace(s);
    report(s, &t, t.count <= 62 && keeps_layout(&t), name);
    /* There are 23 shapes, and the last of each stage comes with and without a residual. */
    tap_ok(COUNTED(convolution_plans) - plans <= 23 + 4, "and its 53 convolutions share %ld plans",
           COUNTED(convolution_plans) - plans);

    if (dtype == TN_F16) {
        start_trace(s, &t);
        tn_plan_new(s, graph, NULL);
        end_trace(s);
        report(s, &t, t.count == 0, "a second plan shares the reordered weights");
    }
    tn_scope_free(s);
    tn_scope_free(host);
}

static void check_recurrent(void) {
    static trace t;
    tn_scope *s = scope_on("cuda:0");
    tn_tensor *inputs[] = {tn_empty(s, TN_F32, TN_DIMS(150, 1, 256)),
                           tn_empty(s, TN_F32, TN_DIMS(1024, 256)),
                           tn_empty(s, TN_F32, TN_DIMS(1024, 256))},
              *outputs[3];
    start_trace(s, &t);
    tn_call(s, tn_op_find("recurrent"), inputs, 3, NULL, 0, outputs, 3);
    end_trace(s);
    report(s, &t, t.count == 3, "an LSTM's 150 steps are a product, a start and one launch");
    tn_scope_free(s);
}

int main(void) {
    tn_scope_free(scope_on("cuda:0"));
    check_inference(TN_F16, BATCH, "ResNet-50 in f16 has at most 62 launches, and one layout");
    check_inference(TN_F32, 1, "so has its f32 form at the fast precision");
    check_recurrent();
    return tap_done();
}
