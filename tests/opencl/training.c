/* A small network trains on the device alone as it does on `reference`, eagerly and captured.
 *
 *   training [DEVICE]   by default, opencl */
#include <stdio.h>

#include "tests/opencl/support.h"

enum { STEPS = 6, BATCH = 6, CHANNELS = 8, CLASSES = 5 };
enum { FILTERS, SCALE, DEPTHWISE, EMBEDDING, PROJECTION, HEAD, MEAN, VARIANCE, WEIGHTS };

typedef struct network {
    tn_tensor *weights[WEIGHTS];
    tn_optimizer *optimizer;
    tn_map *parameters;
    bool uses_adam; /* with clipping and loss scaling; else SGD with momentum */
} network;

static network network_new(tn_scope *s, bool uses_adam) {
    const tn_dims shapes[] = {TN_DIMS(CHANNELS, 3, 3, 3),  TN_DIMS(CHANNELS),
                              TN_DIMS(CHANNELS, 1, 3, 3),  TN_DIMS(CLASSES, CHANNELS),
                              TN_DIMS(CHANNELS, CHANNELS), TN_DIMS(CLASSES, CHANNELS)};
    network n = {.weights = {[MEAN] = tn_zeros(s, TN_F32, TN_DIMS(CHANNELS)),
                             [VARIANCE] = tn_ones(s, TN_F32, TN_DIMS(CHANNELS))}};
    n.parameters = tn_map_new(s);
    n.uses_adam = uses_adam;
    for (int i = 0; i < MEAN; i++) {
        char name[16];
        snprintf(name, sizeof name, "weight%d", i);
        n.weights[i] = tn_mul(s, sample(s, i, TN_F32, shapes[i]), tn_float(s, 0.3));
        tn_map_set(s, n.parameters, name, tn_require_grad(s, n.weights[i]));
    }
    const tn_attr options[] = {tn_attr_float("lr", 0.05), tn_attr_float("momentum", 0.9)};
    const tn_attr of_adam[] = {tn_attr_float("lr", 0.05), tn_attr_float("eps", 1e-3),
                               tn_attr_float("loss_scale", 1024)};
    n.optimizer = uses_adam ? tn_optimizer_new(s, "adamw", n.parameters, of_adam, 3)
                            : tn_optimizer_new(s, "sgd", n.parameters, options, 2);
    return n;
}

/* The inputs are pictures and their classes, and the output is the loss before the step. */
static tn_status step(tn_scope *s, void *context, tn_tensor *const *inputs, tn_tensor **outputs) {
    network *n = context;
    tn_tensor **w = n->weights, *x = inputs[0];
    x = tn_conv2d(s, x, w[FILTERS], TN_NONE, TN_DIMS(), TN_DIMS(1), TN_DIMS(), 1);
    x = tn_silu(s, tn_batch_norm(s, x, w[MEAN], w[VARIANCE], w[SCALE], TN_NONE, true, 0.1, 1e-5));
    x = tn_conv2d(s, x, w[DEPTHWISE], TN_NONE, TN_DIMS(2), TN_DIMS(1), TN_DIMS(), CHANNELS);
    x = tn_max_pool2d(s, x, TN_DIMS(2), TN_DIMS(), TN_DIMS(), TN_DIMS(), false, NULL);
    x = tn_transpose(s, tn_flatten(s, x, 2, 3), 1, 2);
    x = tn_add(s, x, tn_unsqueeze(s, tn_embedding(s, inputs[1], w[EMBEDDING]), 1));
    x = tn_layer_norm(s, x, TN_DIMS(CHANNELS), TN_NONE, TN_NONE, 1e-5);
    tn_tensor *query = tn_gelu(s, tn_linear(s, x, w[PROJECTION], TN_NONE), false);
    x = tn_scaled_dot_product_attention(s, query, x, x, TN_NONE, true, 0, false);
    x = tn_linear(s, tn_mean(s, x, TN_DIMS(1), false), w[HEAD], TN_NONE);
    tn_tensor *loss = tn_cross_entropy(s, x, inputs[1], TN_NONE, -100, NULL);
    tn_optimizer_backward(s, n->optimizer, loss);
    if (n->uses_adam) tn_clip_grad_norm(s, n->parameters, 0.5, 2);
    outputs[0] = tn_detach(s, loss);
    return tn_optimizer_step(s, n->optimizer);
}

/* Gives the losses. */
static tn_tensor *train(tn_scope *s, network *n, bool captured) {
    tn_tensor *inputs[] = {sample(s, 50, TN_F32, TN_DIMS(BATCH, 3, 12, 12)),
                           tn_from_data(s, (int64_t[]){0, 1, 2, 3, 4, 1}, TN_I64, TN_DIMS(BATCH))};
    tn_tensor *losses[STEPS];
    tn_function *function = tn_capture(s, step, n, 2, 1);
    for (int i = 0; i < STEPS; i++)
        if (captured)
            tn_function_call(s, function, inputs, 2, &losses[i], 1);
        else
            step(s, n, inputs, &losses[i]);
    return tn_stack(s, losses, STEPS, 0);
}

static void check(const char *device, bool uses_adam) {
    tn_scope *host = tn_scope_new(NULL);
    tn_scope_set_backends(host, "reference");
    network expected = network_new(host, uses_adam);
    tn_tensor *expected_losses = train(host, &expected, false);
    float losses[STEPS] = {0};
    tn_to_host(host, expected_losses, losses, sizeof losses, TN_F32);
    tap_ok(losses[STEPS - 1] < losses[0] / 2, "with %s, the network learns on the CPU",
           uses_adam ? "AdamW, clipping and loss scaling" : "SGD");

    for (int captured = 0; captured < 2; captured++) {
        const char *mode = captured ? "captured" : "eager";
        tn_scope *s = scope_on(device);
        network n = network_new(s, uses_adam);
        uint64_t downloads = usage_of(device).downloads;
        tn_tensor *got = train(s, &n, captured);
        tap_succeeded(s, "%s steps need nothing of the CPU", mode);
        if (!captured)
            tap_int((int64_t)(usage_of(device).downloads - downloads), 0, "and read nothing back");
        tap_ok(relative_error(s, got, expected_losses) < 1e-4, "%s: the losses agree", mode);
        bool agree = true;
        for (int i = 0; i < WEIGHTS; i++)
            agree &= relative_error(s, n.weights[i], expected.weights[i]) < 1e-4;
        tap_ok(agree, "%s: so do the weights and the running statistics", mode);
        tn_scope_free(s);
    }
    tn_scope_free(host);
}

int main(int count, char **words) {
    if (count == 1) require_opencl();
    check(count > 1 ? words[1] : "opencl", false);
    check(count > 1 ? words[1] : "opencl", true);
    return tap_done();
}
