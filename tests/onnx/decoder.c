/* The option "generate": caches that are updated in place, and logits for the last token alone. */
#include <stdio.h>

#include "tests/onnx/cases.h"

#define PORTS                                                                                      \
    "opset 17; in input_ids i64[?,?]; in attention_mask i64[?,?]; in past.key f32[?,1,?,2];"       \
    "in past.value f32[?,1,?,2]; const table f32[3,2]{1,2,3,4,5,6}; x = Gather(table, input_ids);" \
    "const one i64[1]{1}; const head f32[2,3]{1,0,1,0,1,1};"
#define HEAD "logits = MatMul(y, head); out logits; out present.key; out present.value"

/* In both, a token's y is the mean of the rows of x so far, and the keys are zeros. */
static const char *const models[][2] = {
    {"GroupQueryAttention",
     PORTS "zeros = Sub(x, x); length = ReduceSum<keepdims=0>(attention_mask, one);"
           "before = Sub(length, one); last = Cast<to=6>(before); total = Cast<to=6>(length);"
           "y, present.key, present.value = com.microsoft.GroupQueryAttention<num_heads=1,"
           "kv_num_heads=1>(x, zeros, x, past.key, past.value, last, total);" HEAD},
    {"Concat", PORTS "value = Unsqueeze(x, one); zeros = Sub(value, value);"
                     "present.key = Concat<axis=2>(past.key, zeros);"
                     "present.value = Concat<axis=-2>(past.value, value);"
                     "y = ReduceMean<axes=[2], keepdims=0>(present.value);" HEAD}};

static tn_graph *load_to_generate(tn_scope *s, const char *model) {
    pb_bytes bytes = text_model(s, model);
    tn_attr options[] = {tn_attr_string("format", "onnx"), tn_attr_int("generate", 1)};
    return tn_graph_load_memory(s, bytes.data, bytes.size, options, 2);
}

static uint64_t peak_bytes(tn_scope *s) {
    tn_device_usage usage = {.size = sizeof usage};
    tn_device_get_usage(s, "cpu", &usage);
    return usage.peak_bytes;
}

static tn_tensor *step(tn_scope *s, tn_plan *plan, tn_tensor **caches, tn_dims ids, int total) {
    tn_tensor *inputs[] = {tn_from_data(s, ids.size, TN_I64, TN_DIMS(1, ids.rank)),
                           tn_ones(s, TN_I64, TN_DIMS(1, total)), caches[0], caches[1]};
    tn_tensor *outputs[] = {tn_empty(s, TN_F32, TN_DIMS(1, 1, 3)), caches[0], caches[1]};
    tn_plan_run_into(s, plan, inputs, 4, outputs, 3);
    return outputs[0];
}

/* The scope keeps its caches, so each call's are a new peak. */
static void check_model(tn_scope *s, const char *name, const char *model) {
    enum { ROOM = 1 << 20 };
    tn_plan *plan = tn_plan_new(s, load_to_generate(s, model), NULL);
    tn_tensor *caches[2];
    for (int i = 0; i < 2; i++) caches[i] = tn_full(s, -1, TN_F32, TN_DIMS(1, 1, ROOM, 2));
    uint64_t before = peak_bytes(s);
    tap_tensor(s, step(s, plan, caches, TN_DIMS(0, 1), 2), TN_DIMS(1, 1, 3), VALUES(2, 3, 5), 1e-6,
               "%s: a prompt gets its last token's logits", name);
    tap_tensor(s, step(s, plan, caches, TN_DIMS(2), 3), TN_DIMS(1, 1, 3), VALUES(3, 4, 7), 1e-6,
               "%s: a step sees the cache, and not its spare room", name);
    tap_tensor(s, tn_slice(s, caches[1], 2, 0, 4, 1), TN_DIMS(1, 1, 4, 2),
               VALUES(1, 2, 3, 4, 5, 6, -1, -1), 0, "%s: only the new entries are written", name);
    tap_ok(before > ROOM && peak_bytes(s) - before < ROOM, "%s: no cache is copied", name);
    for (int i = 0; i < 2; i++) caches[i] = tn_zeros(s, TN_F32, TN_DIMS(1, 1, 2, 2));
    step(s, plan, caches, TN_DIMS(2), 3);
    tap_failed(s, TN_ERROR_INDEX, "2", "%s: a cache without room is an error", name);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    for (size_t i = 0; i < sizeof models / sizeof *models; i++)
        check_model(s, models[i][0], models[i][1]);
    tn_graph *graph = load_to_generate(s, PORTS "y = Relu(x); present.key = Neg(past.key);"
                                                "present.value = Neg(past.value);" HEAD);
    tap_ok(graph && !tn_graph_metadata(graph, "language_model.cache"),
           "caches that are not appended to stay as they are");
    tn_scope_free(s);
    return tap_done();
}
