/* Layers have PyTorch's names, first values, results and gradients, eagerly and captured.
 * tools/peers/record_layers.py has the other side of each. */
#include <math.h>
#include <stdio.h>

#include "tests/core/plans.h"

#define DEFAULT TN_DIMS()

static tn_tensor *wave_at(tn_scope *s, tn_dims shape, double pace) {
    tn_tensor *steps = tn_arange(s, 0, (double)tn_dims_product(&shape), 1, TN_F32);
    return tn_reshape(s, tn_sin(s, tn_mul(s, steps, tn_float(s, pace))), shape);
}

#define WAVE(s, ...) wave_at(s, TN_DIMS(__VA_ARGS__), 0.7)

/* Adds the elements of `t` to the end of a vector, which starts as TN_NONE. */
static void append(tn_scope *s, tn_tensor **all, tn_tensor *t) {
    t = tn_to(s, tn_reshape(s, t, TN_DIMS(-1)), TN_F32, NULL);
    *all = *all == TN_NONE ? t : tn_cat(s, (tn_tensor *[]){*all, t}, 2, 0);
}

/* Each of these stores up to three outputs. */
typedef void forward(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor **y);

static void plain(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor **y) {
    y[0] = tn_forward(s, m, x);
}

static void look_up(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor **y) {
    y[0] = tn_forward(s, m, tn_to(s, tn_mul(s, tn_abs(s, x), tn_float(s, 4.9)), TN_I64, NULL));
}

static void with_states(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor **y) {
    y[0] =
        tn_lstm_forward(s, m, x, WAVE(s, 4, 2, 3), wave_at(s, TN_DIMS(4, 2, 3), 0.3), y + 1, y + 2);
}

static void with_state(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor **y) {
    y[0] = tn_gru_forward(s, m, x, WAVE(s, 2, 3), y + 1);
}

static void causal(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor **y) {
    y[0] = tn_multihead_attention_forward(s, m, x, x, x, TN_NONE, NULL, TN_NONE, true, true);
    y[1] = tn_multihead_attention_forward(s, m, x, x, x, TN_NONE, y + 2, TN_NONE, true, true);
}

static void cross(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor **y) {
    tn_tensor *key = WAVE(s, 5, 2, 3), *value = WAVE(s, 5, 2, 2);
    tn_tensor *padding = tn_gt(s, WAVE(s, 2, 5), tn_float(s, 0.9));
    tn_tensor *hidden = tn_lt(s, WAVE(s, 3, 5), tn_float(s, -0.8));
    y[0] = tn_multihead_attention_forward(s, m, x, key, value, padding, NULL, hidden, true, false);
    y[1] = tn_multihead_attention_forward(s, m, x, key, value, padding, y + 2, WAVE(s, 4, 3, 5),
                                          false, false);
}

static void unbatched(tn_scope *s, tn_module *m, tn_tensor *x, tn_tensor **y) {
    tn_tensor *memory = WAVE(s, 5, 4);
    y[0] = tn_multihead_attention_forward(s, m, x, memory, memory, WAVE(s, 5), y + 1,
                                          WAVE(s, 2, 3, 5), true, false);
}

static tn_module *every_layer(tn_scope *s) {
    tn_module *m = tn_module_new(s, NULL, NULL);
    const tn_dims one = TN_DIMS(1), two = TN_DIMS(2), three = TN_DIMS(3);
    tn_linear_new(s, m, "linear", 4, 3, true);
    tn_linear_new(s, m, "linear_bare", 4, 3, false);
    tn_embedding_new(s, m, "embedding", 5, 3, TN_NO_PADDING_IDX);
    tn_embedding_new(s, m, "embedding_padded", 5, 3, -1);
    tn_conv1d_new(s, m, "conv1d", 2, 3, three, two, one, DEFAULT, 1, true);
    tn_conv2d_new(s, m, "conv2d", 4, 2, TN_DIMS(2, 3), one, TN_DIMS(1, 2), TN_DIMS(1, 2), 2, true);
    tn_conv3d_new(s, m, "conv3d", 1, 2, two, DEFAULT, DEFAULT, DEFAULT, 1, false);
    tn_conv_transpose1d_new(s, m, "up1d", 2, 4, three, two, one, one, 2, true, DEFAULT);
    tn_conv_transpose2d_new(s, m, "up2d", 2, 1, two, one, DEFAULT, DEFAULT, 1, true, TN_DIMS(2, 1));
    tn_conv_transpose3d_new(s, m, "up3d", 1, 2, two, one, DEFAULT, DEFAULT, 1, false, DEFAULT);
    tn_batch_norm_new(s, m, "batch_norm", 3, 1e-3, 0.3, true, true);
    tn_batch_norm_new(s, m, "batch_norm_bare", 3, 1e-5, 0.1, false, false);
    tn_instance_norm_new(s, m, "instance_norm", 3, 1e-5, true);
    tn_group_norm_new(s, m, "group_norm", 2, 4, 1e-5, true);
    tn_layer_norm_new(s, m, "layer_norm", TN_DIMS(2, 3), 1e-5, true, true);
    tn_layer_norm_new(s, m, "layer_norm_bare", TN_DIMS(4), 0.1, true, false);
    tn_rms_norm_new(s, m, "rms_norm", TN_DIMS(4), -1, true);
    tn_multihead_attention_new(s, m, "attention", 4, 2, 0, true, 0, 0, false);
    tn_multihead_attention_new(s, m, "causal", 4, 2, 0, false, 0, 0, true);
    tn_multihead_attention_new(s, m, "cross", 4, 2, 0, true, 3, 2, false);
    tn_multihead_attention_new(s, m, "unbatched", 4, 2, 0, true, 0, 0, true);
    tn_lstm_new(s, m, "lstm", 2, 3, 1, true, false, 0, false);
    tn_lstm_new(s, m, "lstm_deep", 2, 3, 2, true, true, 0, true);
    tn_gru_new(s, m, "gru", 2, 3, 1, true, true, 0, true);
    tn_gru_new(s, m, "gru_deep", 2, 3, 2, false, false, 0, false);
    return m;
}

static const struct example {
    const char *name;
    tn_dims input;
    forward *run;
} examples[] = {
    {"linear", {3, {2, 5, 4}}, plain},          {"linear_bare", {1, {4}}, plain},
    {"embedding", {2, {2, 6}}, look_up},        {"embedding_padded", {2, {2, 6}}, look_up},
    {"conv1d", {3, {2, 2, 7}}, plain},          {"conv2d", {4, {1, 4, 3, 4}}, plain},
    {"conv3d", {4, {1, 3, 3, 3}}, plain},       {"up1d", {3, {2, 2, 3}}, plain},
    {"up2d", {4, {1, 2, 2, 3}}, plain},         {"up3d", {5, {1, 1, 2, 2, 2}}, plain},
    {"batch_norm", {4, {2, 3, 2, 2}}, plain},   {"batch_norm_bare", {2, {4, 3}}, plain},
    {"instance_norm", {3, {2, 3, 5}}, plain},   {"group_norm", {3, {2, 4, 3}}, plain},
    {"layer_norm", {3, {2, 2, 3}}, plain},      {"layer_norm_bare", {2, {2, 4}}, plain},
    {"rms_norm", {2, {2, 4}}, plain},           {"attention", {3, {3, 2, 4}}, plain},
    {"causal", {3, {2, 3, 4}}, causal},         {"cross", {3, {3, 2, 4}}, cross},
    {"unbatched", {2, {3, 4}}, unbatched},      {"lstm", {3, {4, 2, 2}}, plain},
    {"lstm_deep", {3, {2, 4, 2}}, with_states}, {"gru", {3, {2, 4, 2}}, plain},
    {"gru_deep", {2, {4, 2}}, with_state}};

typedef struct trial {
    tn_module *layer;
    forward *run;
} trial;

/* The outputs as one vector, with a backward pass from them in training. */
static tn_status pass(tn_scope *s, void *context, tn_tensor *const *x, tn_tensor **all) {
    const trial *t = context;
    tn_tensor *y[3] = {NULL};
    t->run(s, t->layer, *x, y);
    *all = TN_NONE;
    for (int i = 0; i < 3 && y[i]; i++) append(s, all, y[i]);
    if (tn_module_is_training(s, t->layer))
        tn_backward(s, tn_dot(s, *all, wave_at(s, tn_shape(*all), 1.3)));
    *all = tn_detach(s, *all);
    return tn_scope_status(s);
}

/* A captured pass must have a plan, and not fall back on the calls. */
static tn_tensor *run_pass(tn_scope *s, trial *t, tn_function *captured, tn_tensor *x) {
    tn_tensor *y;
    if (captured) {
        tn_function_plan(s, captured, &x, 1);
        tn_function_call(s, captured, &x, 1, &y, 1);
    } else {
        pass(s, t, &x, &y);
    }
    return y;
}

static void expect_close(tn_scope *s, tn_tensor *got, tn_tensor *expected, const char *name,
                         const char *claim) {
    double values[1500];
    tn_to_host(s, expected, values, sizeof values, TN_F64);
    tap_tensor(s, got, tn_shape(expected), values, 2e-5, "%s %s", name, claim);
}

static void test_example(tn_scope *s, tn_module *model, const struct example *e,
                         const tn_map *recorded, bool captures) {
    trial t = {tn_module_child(s, model, e->name), e->run};
    tn_function *captured = captures ? tn_capture(s, pass, &t, 1, 1) : NULL;
    tn_tensor *x = tn_require_grad(s, tn_clone(s, wave_at(s, e->input, 0.7)));
    tn_tensor *all = run_pass(s, &t, captured, x);
    tn_map *parameters = tn_module_parameters(s, t.layer),
           *state = tn_module_state_dict(s, t.layer);
    if (tn_grad(s, x) != TN_NONE) append(s, &all, tn_grad(s, x));
    for (int i = 0; i < tn_map_count(parameters); i++)
        append(s, &all, tn_grad(s, tn_map_tensor(parameters, i)));
    for (int i = 0; i < tn_map_count(state); i++) append(s, &all, tn_map_tensor(state, i));
    tn_module_train(s, t.layer, false);
    append(s, &all, run_pass(s, &t, captured, x));
    char key[40];
    snprintf(key, sizeof key, "=%s", e->name);
    expect_close(s, all, tn_map_get(s, recorded, key), e->name,
                 captures ? "is the same captured" : "has PyTorch's outputs, gradients and state");
}

static void test_recorded(tn_scope *s, const tn_map *recorded, bool captures) {
    tn_module *model = every_layer(s);
    tn_map *saved = tn_map_new(s), *state = tn_module_state_dict(s, model);
    bool in_order = true;
    for (int i = 0; i < tn_map_count(recorded) && *tn_map_name(recorded, i) != '='; i++) {
        tn_map_set(s, saved, tn_map_name(recorded, i), tn_map_tensor(recorded, i));
        in_order &= tn_map_find(state, tn_map_name(recorded, i)) == i &&
                    tn_dtype_of(tn_map_tensor(state, i)) == tn_dtype_of(tn_map_tensor(recorded, i));
    }
    tap_ok(in_order, "the state dict has PyTorch's names, order and dtypes");
    tn_module_load_state_dict(s, model, saved, true);
    tap_succeeded(s, "PyTorch's state dict loads strictly");
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++)
        test_example(s, model, &examples[i], recorded, captures);
}

/* With 1,024 values or more, two samples' moments differ by 2.5% in the mean, at most. */
static void test_initial_values(tn_scope *s, const tn_map *recorded) {
    tn_module *m = tn_module_new(s, NULL, NULL);
    tn_linear_new(s, m, NULL, 20, 1024, true);
    tn_conv2d_new(s, m, NULL, 4, 1024, TN_DIMS(3), DEFAULT, DEFAULT, DEFAULT, 2, true);
    tn_conv_transpose1d_new(s, m, NULL, 4, 1024, TN_DIMS(3), DEFAULT, DEFAULT, DEFAULT, 2, true,
                            DEFAULT);
    tn_embedding_new(s, m, NULL, 4, 1024, 1);
    tn_batch_norm_new(s, m, NULL, 4, 1e-5, 0.1, true, true);
    tn_layer_norm_new(s, m, NULL, TN_DIMS(4), 1e-5, true, true);
    tn_multihead_attention_new(s, m, NULL, 64, 2, 0, true, 0, 0, false);
    tn_multihead_attention_new(s, m, NULL, 64, 2, 0, true, 200, 20, false);
    tn_lstm_new(s, m, NULL, 4, 256, 1, true, false, 0, false);
    tn_gru_new(s, m, NULL, 4, 350, 1, true, false, 0, false);
    tn_map *state = tn_module_state_dict(s, m);
    tn_tensor *moments = TN_NONE;
    for (int i = 0; i < tn_map_count(state); i++) {
        tn_tensor *t = tn_to(s, tn_map_tensor(state, i), TN_F32, NULL);
        append(s, &moments, tn_sqrt(s, tn_mean(s, tn_square(s, t), DEFAULT, false)));
        append(s, &moments, tn_mean(s, tn_abs(s, t), DEFAULT, false));
    }
    tn_tensor *expected = tn_flatten(s, tn_map_get(s, recorded, "=initial"), 0, 1);
    tap_ok(tn_allclose(s, moments, expected, 0.1, 0, false),
           "new layers have PyTorch's distributions");
    tap_ok(tn_map_find(state, "7.out_proj.bias") > 0, "children without a name are numbered");
}

static tn_status apply(tn_scope *s, void *layer, tn_tensor *const *x, tn_tensor **y) {
    *y = tn_forward(s, layer, *x);
    return tn_scope_status(s);
}

static tn_status evaluate(tn_scope *s, void *layer, tn_tensor *const *x, tn_tensor **y) {
    tn_module_train(s, layer, false);
    return apply(s, layer, x, y);
}

static tn_tensor *called(tn_scope *s, tn_function *f, tn_tensor *x) {
    tn_tensor *y;
    tn_function_call(s, f, &x, 1, &y, 1);
    return y;
}

static bool near(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_allclose(s, a, b, 1e-4, 1e-5, false);
}

static void test_modes(tn_scope *s, tn_module *layer, const char *name) {
    tn_tensor *x = WAVE(s, 5, 3, 4);
    tn_function *f = tn_capture(s, apply, layer, 1, 1);
    tn_plan *training = tn_function_plan(s, f, &x, 1);
    tap_ok(!near(s, called(s, f, x), called(s, f, x)), "%s drops out afresh in training", name);
    tn_module_train(s, layer, false);
    tap_ok(near(s, called(s, f, x), tn_forward(s, layer, x)), "a captured %s follows its mode",
           name);
    tn_module_train(s, layer, true);
    tap_ok(training && tn_function_plan(s, f, &x, 1) == training, "and keeps a plan for each");
    tn_tensor *y = called(s, tn_capture(s, evaluate, layer, 1, 1), x);
    tap_ok(!tn_module_is_training(s, layer) && near(s, y, tn_forward(s, layer, x)),
           "a body may set the mode");
}

static void test_unknown_sizes(tn_scope *s, const char *name) {
    tn_module *layer = tn_module_child(s, every_layer(s), name);
    const int64_t width = *name == 'a' ? 4 : 2;
    tn_scope *r = tn_record(tn_no_grad(s));
    tn_tensor *y = tn_forward(r, layer, tn_input(r, "x", TN_F32, TN_DIMS(-1, -1, width), 0));
    tn_tensor *x = WAVE(s, 5, 3, width);
    y = run_one(s, tn_plan_new(s, graph_of(s, r, y), NULL), x);
    if (!near(s, y, tn_forward(s, layer, x))) tn_fail(s, TN_ERROR_STATE, "the values differ");
    tap_succeeded(s, "%s is recorded with unknown sizes", name);
}

static void test_tying(tn_scope *s) {
    tn_module *m = tn_module_new(s, NULL, NULL);
    tn_embedding_new(s, m, "tokens", 5, 3, TN_NO_PADDING_IDX);
    tn_module *head = tn_linear_new(s, m, "head", 3, 5, false);
    tn_function *f = tn_capture(s, apply, head, 1, 1);
    tn_tensor *x = WAVE(s, 3), *table = tn_module_tensor(s, m, "tokens.weight");
    called(s, f, x);
    tn_module_register_parameter(s, head, "weight", table);
    tap_ok(near(s, called(s, f, x), tn_mv(s, table, x)), "a capture sees a replaced parameter");
    tn_module_register_buffer(s, m, "count", tn_zeros(s, TN_I64, DEFAULT));
    tn_module_to(s, m, TN_F64, NULL);
    tn_map *parameters = tn_module_parameters(s, m);
    tap_int(tn_map_count(parameters), 1, "tied weights are one parameter, after a conversion too");
    tap_int(tn_map_count(tn_module_state_dict(s, m)), 3, "the state dict has both names");
    table = tn_map_tensor(parameters, 0);
    tap_ok(tn_dtype_of(table) == TN_F64 && tn_requires_grad(table) && !tn_grad_fn_name(table) &&
               tn_dtype_of(tn_module_tensor(s, m, "count")) == TN_I64,
           "a conversion gives leaves, and leaves integers alone");
}

static void test_loading(tn_scope *s) {
    tn_module *m = tn_linear_new(s, NULL, NULL, 2, 1, true);
    tn_tensor *bias = tn_module_tensor(s, m, "bias"), *before = tn_clone(s, bias);
    tn_map *saved = tn_map_new(s);
    tn_map_set(s, saved, "bias", FLOATS(s, TN_DIMS(1), 7));
    tn_module_load_state_dict(s, m, saved, true);
    tap_failed(s, TN_ERROR_ARGUMENT, "weight", "a strict load names what is missing");
    tn_map_set(s, saved, "extra", before);
    tn_module_load_state_dict(s, m, saved, true);
    tap_failed(s, TN_ERROR_ARGUMENT, "extra", "and what is left over");
    tap_ok(tn_equal(s, bias, before), "neither writes anything");
    tn_module_load_state_dict(s, m, saved, false);
    tap_tensor(s, bias, TN_DIMS(1), VALUES(7), 0, "a lenient load takes what both have");
}

static void test_refusals(tn_scope *s) {
    tn_module *m = every_layer(s);
    const int count = tn_map_count(tn_module_state_dict(s, m));
    tn_linear_new(s, m, "linear", 1, 1, true);
    tap_failed(s, TN_ERROR_ARGUMENT, "\"linear\": the name is taken", "a name is used once");
    tn_linear_new(s, m, "a.b", 1, 1, true);
    tap_failed(s, TN_ERROR_ARGUMENT, "dot", "a name has no dot");
    tn_conv2d_new(s, m, "c", 3, 4, TN_DIMS(3), DEFAULT, DEFAULT, DEFAULT, 0, true);
    tap_failed(s, TN_ERROR_ARGUMENT, "groups", "a convolution has a group");
    tn_multihead_attention_new(s, m, "a", 5, 2, 0, true, 0, 0, false);
    tap_failed(s, TN_ERROR_ARGUMENT, "divisible by num_heads", "heads divide the width");
    tn_embedding_new(s, m, "e", 3, 2, 3);
    tap_failed(s, TN_ERROR_INDEX, "padding_idx", "the padding is a row of the table");
    tn_lstm_new(s, m, "l", 1, INT64_MAX, 1, true, false, 0, false);
    tap_failed(s, TN_ERROR_ARGUMENT, "hidden_size", "a size does not overflow");
    tap_int(tn_map_count(tn_module_state_dict(s, m)), count, "none of them changes the parent");

    tn_tensor *x = WAVE(s, 3, 2, 4), *short_batch = WAVE(s, 3, 1, 4);
    tn_module *attention = tn_module_child(s, m, "attention");
    tn_multihead_attention_forward(s, attention, x, short_batch, short_batch, TN_NONE, NULL,
                                   TN_NONE, true, false);
    tap_failed(s, TN_ERROR_SHAPE, "the key", "attention does not broadcast a batch");
    tn_multihead_attention_forward(s, attention, x, x, x, WAVE(s, 3, 2), NULL, TN_NONE, true,
                                   false);
    tap_failed(s, TN_ERROR_SHAPE, "key_padding_mask is [3, 2], not [2, 3]",
               "nor take a turned mask");
    tn_gru_forward(s, tn_module_child(s, m, "gru_deep"), WAVE(s, 4, 2), WAVE(s, 3, 3), NULL);
    tap_failed(s, TN_ERROR_SHAPE, "a state has 3", "a first state has a row for each layer");
    tn_gru_forward(s, attention, x, TN_NONE, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "tn_multihead_attention_new",
               "a layer of another kind is named");
    tn_forward(s, m, x);
    tap_failed(s, TN_ERROR_ARGUMENT, "only holds", "a container has no forward pass");
    tn_module_tensor(s, m, "linear_bare.bias");
    tap_failed(s, TN_ERROR_ARGUMENT, "linear_bare.bias", "a missing path is named");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_manual_seed(s, 1);
    const tn_map *recorded = tn_load_map(s, tap_source_path("tests/train/modules.npz"), NULL, 0);
    test_recorded(s, recorded, false);
    test_recorded(s, recorded, true);
    test_initial_values(s, recorded);
    test_modes(tn_no_grad(s), tn_dropout_new(s, NULL, NULL, 0.5), "dropout");
    test_modes(tn_no_grad(s),
               tn_multihead_attention_new(s, NULL, NULL, 4, 2, 0.5, true, 0, 0, false),
               "attention");
    test_modes(tn_no_grad(s), tn_lstm_new(s, NULL, NULL, 4, 4, 2, true, false, 0.5, false), "lstm");
    test_unknown_sizes(s, "attention");
    test_unknown_sizes(s, "lstm_deep");
    test_tying(tn_no_grad(s));
    test_loading(s);
    test_refusals(s);
    tn_scope_free(s);
    return tap_done();
}
