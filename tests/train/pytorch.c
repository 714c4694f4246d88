/* Optimisers, clipping, mixed precision and losses give what PyTorch does.
 * tools/peers/record_training.py has the other side of each. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/core/plans.h"

enum { STEPS = 12, PARAMETERS = 7, TRAINED = 5 };
enum { FIRST, GAIN, BIAS, SECOND, SHIFT, MEAN, VARIANCE };

typedef struct run {
    tn_map *parameters;
    tn_optimizer *optimizer;
    double clip_norm, clip_value;
    tn_dtype narrow;
    bool scales;
} run;

/* From "adam lr=0.02 clip_norm=2", and the weights at the head of the file. */
static run begin(tn_scope *s, const tn_map *recorded, const char *description) {
    run r = {.parameters = tn_map_new(s), .scales = strstr(description, "loss_scale") != NULL};
    for (int i = 0; i < PARAMETERS; i++) {
        tn_tensor *t = tn_clone(s, tn_map_tensor(recorded, i));
        tn_map_set(s, r.parameters, tn_map_name(recorded, i),
                   i < TRAINED ? tn_require_grad(s, t) : t);
    }
    char text[200], *rest;
    snprintf(text, sizeof text, "%s", description);
    const char *kind = strtok_r(text, " ", &rest);
    tn_attr options[8];
    int count = 0;
    for (const char *name; (name = strtok_r(NULL, "=", &rest));) {
        double value = strtod(strtok_r(NULL, " ", &rest), NULL);
        if (strcmp(name, "clip_norm") == 0)
            r.clip_norm = value;
        else if (strcmp(name, "clip_value") == 0)
            r.clip_value = value;
        else if (strstr(name, "f16"))
            r.narrow = *name == 'b' ? TN_BF16 : TN_F16;
        else
            options[count++] =
                value >= 1 ? tn_attr_int(name, (int64_t)value) : tn_attr_float(name, value);
    }
    r.optimizer = tn_optimizer_new(s, kind, r.parameters, options, count);
    return r;
}

/* The third input is TN_NONE on the steps that leave `shift` out. */
static tn_status step(tn_scope *s, void *context, tn_tensor *const *batch, tn_tensor **loss) {
    const run *r = context;
    tn_tensor *p[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++) p[i] = tn_map_tensor(r->parameters, i);
    tn_scope_set_autocast(s, r->narrow);
    tn_tensor *y = tn_to(s, tn_linear(s, batch[0], p[FIRST], TN_NONE), TN_F32, NULL);
    y = tn_batch_norm(s, y, p[MEAN], p[VARIANCE], p[GAIN], p[BIAS], true, 0.1, 1e-5);
    y = tn_linear(s, tn_tanh(s, y), p[SECOND], TN_NONE);
    if (y && r->narrow && tn_dtype_of(y) != r->narrow)
        tn_fail(s, TN_ERROR_DTYPE, "it is not narrow");
    y = tn_to(s, y, TN_F32, NULL);
    if (batch[2] != TN_NONE) y = tn_add(s, y, p[SHIFT]);
    *loss = tn_cross_entropy(s, y, batch[1], TN_NONE, -100, NULL);
    tn_optimizer_backward(s, r->optimizer, *loss);
    if (r->clip_norm != 0) tn_clip_grad_norm(s, r->parameters, 0.5, r->clip_norm);
    if (r->clip_value != 0) tn_clip_grad_value(s, r->parameters, r->clip_value);
    return tn_optimizer_step(s, r->optimizer);
}

static bool has_safetensors(void) {
    for (int i = 0; tn_format_at(i); i++)
        if (strcmp(tn_format_at(i)->name, "safetensors") == 0) return true;
    return false;
}

/* Goes on with a new optimiser and new weights, from a file. */
static run resumed(tn_scope *s, const run *old, const tn_map *recorded, const char *description) {
    const char *path = tap_scratch_path(has_safetensors() ? "state.safetensors" : "state.npz");
    tn_save_map(s, path, tn_optimizer_state(s, old->optimizer), NULL, 0);
    run r = begin(s, recorded, description);
    tn_restore(s, tn_optimizer_state(s, r.optimizer), tn_load_map(s, path, NULL, 0));
    return r;
}

typedef enum manner { EAGER, CAPTURED, RESUMED, ON_A_DEVICE, MANNERS } manner;

/* Each step's loss, the last weights and statistics, and each step's loss scale. */
static tn_tensor *train(tn_scope *s, const tn_map *recorded, const char *description, manner how) {
    run r = begin(s, recorded, description);
    tn_function *captured = tn_capture(s, step, &r, 3, 1);
    tn_tensor *results[2 * STEPS + PARAMETERS];
    for (int i = 0; i < STEPS; i++) {
        if (how == RESUMED && i == 7) {
            r = resumed(s, &r, recorded, description);
            captured = tn_capture(s, step, &r, 3, 1);
        }
        tn_tensor *x = tn_select(s, tn_map_get(s, recorded, "x"), 0, i), *loss;
        tn_tensor *batch[] = {x, tn_select(s, tn_map_get(s, recorded, "classes"), 0, i),
                              i % 2 ? x : TN_NONE};
        if (how == EAGER)
            step(s, &r, batch, &loss);
        else
            tn_function_call(s, captured, batch, 3, &loss, 1);
        results[i] = tn_unsqueeze(s, loss, 0);
        tn_tensor *scale =
            r.scales ? tn_map_get(s, tn_optimizer_state(s, r.optimizer), "optimizer.loss_scale")
                     : tn_scalar(s, 1, TN_F32);
        results[STEPS + PARAMETERS + i] = tn_unsqueeze(s, tn_clone(s, scale), 0);
    }
    for (int i = 0; i < PARAMETERS; i++)
        results[STEPS + i] = tn_flatten(s, tn_map_tensor(r.parameters, i), 0, -1);
    return tn_cat(s, results, 2 * STEPS + PARAMETERS, 0);
}

static void check_close(tn_scope *s, tn_tensor *got, tn_tensor *expected, double tolerance,
                        const char *name, const char *detail) {
    if (tap_ok(tn_allclose(s, got, expected, tolerance, tolerance, false), "%s%s", name, detail))
        return;
    tap_note("%s\nexpected %s\ngot %s", tn_scope_message(s), tn_tensor_text(s, expected, NULL),
             tn_tensor_text(s, got, NULL));
    tn_scope_clear_error(s);
}

static void test_runs(tn_scope *root) {
    static const char *const manners[] = {", eager", ", captured", ", resumed from a checkpoint",
                                          ", captured on a device"};
    tn_plugin_load(root, tap_build_path("tests/conformance/.libs/template.so"));
    for (manner how = EAGER; how < MANNERS; how++) {
        tn_scope *s = tn_scope_new(root);
        if (how == ON_A_DEVICE) tn_scope_set_device(s, "template");
        tn_map *recorded = tn_load_map(s, tap_source_path("tests/train/runs.npz"), NULL, 0);
        tap_succeeded(s, "the recorded runs load");
        for (int i = PARAMETERS + 2; i < tn_map_count(recorded); i++) {
            const char *description = tn_map_name(recorded, i);
            tn_scope *own = tn_scope_new(s);
            /* For 16 bits, one rounding of the format. */
            double tolerance = strstr(description, "bf16")  ? 0x1p-8
                               : strstr(description, "f16") ? 0x1p-11
                                                            : 1e-5;
            check_close(own, train(own, recorded, description, how), tn_map_tensor(recorded, i),
                        tolerance, description, manners[how]);
            tn_scope_free(own);
        }
        tn_scope_free(s);
    }
}

static void test_losses(tn_scope *s) {
    enum { SCORES, CHANCES, TARGET, WEIGHT, POSITIVE, FIRST_CASE };
    tn_map *recorded = tn_load_map(s, tap_source_path("tests/train/losses.npz"), NULL, 0);
    tap_succeeded(s, "the recorded losses load");
    for (int i = FIRST_CASE; i < tn_map_count(recorded); i++) {
        const char *name = tn_map_name(recorded, i), *reduction = strrchr(name, ' ') + 1;
        bool is_weighted = strstr(name, "weighted"), takes_chances = strstr(name, "bce");
        tn_tensor *x = tn_require_grad(
            s, tn_clone(s, tn_map_tensor(recorded, takes_chances ? CHANCES : SCORES)));
        tn_tensor *target = tn_map_tensor(recorded, TARGET);
        tn_tensor *weight = is_weighted ? tn_map_tensor(recorded, WEIGHT) : TN_NONE;
        tn_tensor *positive = is_weighted ? tn_map_tensor(recorded, POSITIVE) : TN_NONE;
        tn_tensor *loss =
            takes_chances ? tn_binary_cross_entropy(s, x, target, weight, reduction)
            : strstr(name, "mse")
                ? tn_mse_loss(s, x, target, reduction)
                : tn_binary_cross_entropy_with_logits(s, x, target, weight, positive, reduction);
        tn_backward(s, tn_sum(s, loss, TN_DIMS(), false));
        tn_tensor *both[] = {tn_flatten(s, loss, 0, -1), tn_flatten(s, tn_grad(s, x), 0, -1)};
        check_close(s, tn_cat(s, both, 2, 0), tn_map_tensor(recorded, i), 1e-12, name,
                    ", and its gradient");
    }
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    test_runs(s);
    test_losses(s);
    tn_scope_free(s);
    return tap_done();
}
