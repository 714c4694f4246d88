/* Each allocation, and each call to a device, fails in turn while differentiating and training. */
#include "tests/survival/flaky.h"
#include "tests/survival/trial.h"

typedef struct setting {
    const char *device, *optimizer;
    bool is_captured;
} setting;

typedef struct learner {
    tn_map *parameters;
    tn_optimizer *optimizer;
} learner;

static tn_tensor *ramp(tn_scope *s, tn_dims shape) {
    double count = (double)tn_dims_product(&shape);
    return tn_reshape(s, tn_div(s, tn_arange(s, 0, count, 1, TN_F32), tn_float(s, count)), shape);
}

static tn_tensor *total(tn_scope *s, tn_tensor *x) { return tn_sum(s, x, TN_DIMS(), false); }

static tn_tensor *write_in_place(tn_scope *s, const void *device) {
    tn_scope_set_device(s, device);
    tn_tensor *x = tn_require_grad(s, ramp(s, TN_DIMS(8, 12))), *y = tn_mul(s, x, tn_float(s, 0.5));
    tn_mul_(s, tn_narrow(s, y, 0, 1, 2), tn_float(s, 2));
    tn_backward(s, total(s, tn_tanh(s, tn_matmul(s, y, tn_transpose(s, y, 0, 1)))));
    return tn_to(s, tn_grad(s, x), TN_F32, "cpu");
}

static tn_tensor *differentiate_twice(tn_scope *s, const void *unused) {
    (void)unused;
    tn_tensor *x = tn_require_grad(s, ramp(s, TN_DIMS(5))), *slope, *curvature;
    tn_backward_options taped = {.size = sizeof taped, .create_graph = true};
    tn_gradients(s, total(s, tn_mul(s, x, tn_sin(s, x))), &x, 1, &taped, &slope);
    tn_gradients(s, total(s, slope), &x, 1, NULL, &curvature);
    return curvature;
}

static tn_tensor *convolve(tn_scope *s, const void *unused) {
    (void)unused;
    tn_scope_set_threads(s, 1);
    tn_manual_seed(s, 1);
    tn_tensor *w = tn_require_grad(s, ramp(s, TN_DIMS(2, 1, 3, 3)));
    tn_tensor *y = tn_conv2d(s, ramp(s, TN_DIMS(2, 1, 4, 4)), w, TN_NONE, TN_DIMS(1), TN_DIMS(1),
                             TN_DIMS(1), 1);
    y = tn_max_pool2d(s, y, TN_DIMS(2), TN_DIMS(2), TN_DIMS(0), TN_DIMS(1), false, NULL);
    y = tn_dropout(s, tn_reshape(s, y, TN_DIMS(2, 8)), 0.25, true);
    tn_backward(s, tn_cross_entropy(s, y, tn_arange(s, 0, 2, 1, TN_I64), TN_NONE, -100, "mean"));
    return tn_grad(s, w);
}

static tn_status step(tn_scope *s, void *context, tn_tensor *const *inputs, tn_tensor **outputs) {
    const learner *l = context;
    tn_tensor *y = tn_matmul(s, *inputs, tn_map_tensor(l->parameters, 0));
    *outputs = total(s, tn_mul(s, y, y));
    tn_optimizer_backward(s, l->optimizer, *outputs);
    tn_clip_grad_norm(s, l->parameters, 1, 2);
    return tn_optimizer_step(s, l->optimizer);
}

static tn_tensor *train(tn_scope *s, const void *context) {
    const setting *how = context;
    tn_scope_set_device(s, how->device);
    tn_tensor *w = tn_require_grad(s, ramp(s, TN_DIMS(3, 2))), *x = ramp(s, TN_DIMS(2, 3)), *loss;
    tn_attr rate = tn_attr_float("lr", 0.1);
    learner l = {tn_map_new(s), NULL};
    tn_map_set(s, l.parameters, "w", w);
    l.optimizer = tn_optimizer_new(s, how->optimizer, l.parameters, &rate, 1);
    tn_function *captured = how->is_captured ? tn_capture(s, step, &l, 1, 1) : NULL;
    for (int i = 0; i < 2; i++) {
        if (how->is_captured)
            tn_function_call(s, captured, &x, 1, &loss, 1);
        else
            step(s, &l, &x, &loss);
    }
    tn_map *state = tn_optimizer_state(s, l.optimizer);
    tn_restore(s, state, state);
    return tn_to(s, tn_detach(s, w), TN_F32, "cpu");
}

static tn_tensor *use_layers(tn_scope *s, const void *unused) {
    (void)unused;
    tn_manual_seed(s, 1);
    tn_module *net = tn_module_new(s, NULL, NULL);
    tn_module *norm = tn_batch_norm_new(s, net, NULL, 2, 1e-5, 0.1, true, true);
    tn_module *gru = tn_gru_new(s, net, NULL, 2, 2, 1, false, false, 0, false);
    tn_module *attention = tn_multihead_attention_new(s, net, NULL, 2, 1, 0, true, 0, 0, false);
    tn_module_to(s, net, TN_F64, NULL);
    tn_module_load_state_dict(s, net, tn_module_state_dict(s, net), true);
    tn_optimizer *optimizer = tn_optimizer_new(s, "sgd", tn_module_parameters(s, net), NULL, 0);
    tn_scheduler_step(s, tn_scheduler_new(s, "linear", optimizer, NULL, 0));
    tn_tensor *x = tn_to(s, ramp(s, TN_DIMS(3, 2)), TN_F64, NULL);
    tn_loader_next(s, tn_loader_new(s, &x, 1, 2, true, false), &x, 1);
    tn_scope_set_grad_enabled(s, false);
    return tn_forward(s, attention, tn_forward(s, gru, tn_forward(s, norm, x)));
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    flaky_register(s);
    survives(HAZARD_MEMORY, write_in_place, "cpu", "a backward pass survives lack of memory");
    survives(HAZARD_MEMORY, differentiate_twice, NULL, "so does a second derivative");
    survives(HAZARD_MEMORY, convolve, NULL, "so do the gradients of a network's layers");
    survives(HAZARD_MEMORY, train, &(setting){"cpu", "adam", false}, "so do training steps");
    survives(HAZARD_MEMORY, train, &(setting){"cpu", "sgd", true}, "and captured ones");
    survives(HAZARD_MEMORY, use_layers, NULL, "and layers, schedules and loaders");
    survives(HAZARD_DEVICE, write_in_place, "flaky", "a backward pass survives a failing device");
    survives(HAZARD_DEVICE, train, &(setting){"flaky", "sgd", false}, "so do training steps");
    survives(HAZARD_DEVICE, train, &(setting){"flaky", "sgd", true}, "and captured ones");
    tn_scope_free(s);
    return tap_done();
}
