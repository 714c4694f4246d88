/* Schedules give PyTorch's rates, loaders give each row once, and both go on from a checkpoint.
 * tools/peers/record_layers.py records the rates. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/core/plans.h"

enum { STEPS = 24 };

static tn_optimizer *new_optimizer(tn_scope *s) {
    tn_map *parameters = tn_module_parameters(s, tn_linear_new(s, NULL, NULL, 1, 1, false));
    return tn_optimizer_new(s, "sgd", parameters, (tn_attr[]){tn_attr_float("lr", 0.25)}, 1);
}

/* From "multi_step milestones=9,3 gamma=0.5". */
static tn_scheduler *described(tn_scope *s, tn_optimizer *optimizer, const char *description) {
    char text[200], *rest;
    snprintf(text, sizeof text, "%s", description);
    const char *kind = strtok_r(text, " ", &rest);
    tn_attr options[8];
    int64_t lists[8][4];
    int count = 0;
    for (const char *name; (name = strtok_r(NULL, "=", &rest));) {
        char *value = strtok_r(NULL, " ", &rest), *end = value;
        int64_t *list = lists[count];
        int length = 0;
        do list[length++] = strtoll(end, &end, 10);
        while (*end++ == ',');
        options[count++] = length > 1           ? tn_attr_ints(name, list, length)
                           : *value == 'm'      ? tn_attr_string(name, value)
                           : strchr(value, '.') ? tn_attr_float(name, strtod(value, NULL))
                                                : tn_attr_int(name, list[0]);
    }
    return tn_scheduler_new(s, kind, optimizer, options, count);
}

/* Half way, a new optimiser and schedule take over from a file. */
static void test_rates(tn_scope *s, const char *description, tn_tensor *expected) {
    tn_optimizer *optimizer = new_optimizer(s);
    tn_scheduler *scheduler = described(s, optimizer, description);
    double rates[STEPS];
    for (int step = 0; step < STEPS; step++) {
        if (step == STEPS / 2) {
            const char *path = tap_scratch_path("state.npz");
            tn_save_map(s, path, tn_optimizer_state(s, optimizer), NULL, 0);
            optimizer = new_optimizer(s);
            scheduler = described(s, optimizer, description);
            tn_restore(s, tn_optimizer_state(s, optimizer), tn_load_map(s, path, NULL, 0));
        }
        rates[step] = tn_optimizer_lr(s, optimizer);
        if (strstr(description, "plateau"))
            tn_scheduler_step_with(s, scheduler, 1 + abs(step - 5));
        else
            tn_scheduler_step(s, scheduler);
    }
    tn_tensor *got = tn_to(s, tn_from_data(s, rates, TN_F64, TN_DIMS(STEPS)), TN_F32, NULL);
    if (!tn_allclose(s, got, expected, 1e-6, 1e-12, false))
        tn_fail(s, TN_ERROR_STATE, "the rates differ");
    tap_succeeded(s, "\"%s\" gives PyTorch's rates", description);
}

typedef struct learner {
    tn_optimizer *optimizer;
    tn_scheduler *scheduler; /* if the step itself advances it */
    tn_tensor *weight;
} learner;

static tn_status descend(tn_scope *s, void *context, tn_tensor *const *inputs,
                         tn_tensor **outputs) {
    const learner *l = context;
    (void)inputs, (void)outputs;
    tn_backward(s, tn_sum(s, l->weight, TN_DIMS(), false));
    tn_optimizer_step(s, l->optimizer);
    return l->scheduler ? tn_scheduler_step(s, l->scheduler) : tn_scope_status(s);
}

static void test_captured(tn_scope *s, bool is_inside) {
    learner l = {.optimizer = new_optimizer(s)};
    l.weight = tn_zero_(tn_no_grad(s), tn_map_get(s, tn_optimizer_state(s, l.optimizer), "weight"));
    tn_scheduler *scheduler = described(s, l.optimizer, "exponential gamma=0.5");
    if (is_inside) l.scheduler = scheduler;
    tn_function *step = tn_capture(s, descend, &l, 0, 0);
    for (int i = 0; i < 4; i++) {
        tn_function_call(s, step, NULL, 0, NULL, 0);
        if (!is_inside) tn_scheduler_step(s, scheduler);
    }
    tap_tensor(s, l.weight, TN_DIMS(1, 1), VALUES(-0.25 * (1 + 0.5 + 0.25 + 0.125)), 0,
               "captured steps follow a schedule that advances %s them",
               is_inside ? "inside" : "between");
}

static void test_refusals(tn_scope *s) {
    tn_optimizer *o = new_optimizer(s);
    described(s, o, "cosine");
    tap_failed(s, TN_ERROR_ARGUMENT, "cosine_annealing", "an unknown schedule lists the others");
    described(s, o, "step");
    tap_failed(s, TN_ERROR_ARGUMENT, "step_size must be given", "a missing option is named");
    described(s, o, "step step_size=0");
    tap_failed(s, TN_ERROR_ARGUMENT, "step_size cannot be 0", "so is one out of range");
    tn_scheduler *cycle = described(s, o, "one_cycle max_lr=1 total_steps=1");
    described(s, o, "linear");
    tap_failed(s, TN_ERROR_STATE, "already", "an optimiser has one schedule");
    tn_scheduler_step_with(s, cycle, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "tn_scheduler_step", "only a plateau takes a metric");
    tn_scheduler_step(s, cycle);
    tn_scheduler_step(s, cycle);
    tap_failed(s, TN_ERROR_STATE, "total_steps", "one cycle ends");
    tn_loader_new(s, (tn_tensor *[]){tn_eye(s, 2, 2, TN_F32), tn_eye(s, 3, 2, TN_F32)}, 2, 1, true,
                  false);
    tap_failed(s, TN_ERROR_SHAPE, "tensor 1 has 3", "a loader's tensors have the same rows");
}

/* Of the numbers 0 to 9, and their negatives. */
static tn_loader *new_loader(tn_scope *s, bool shuffle, bool drop_last) {
    tn_tensor *numbers = tn_arange(s, 0, 10, 1, TN_I64);
    return tn_loader_new(s, (tn_tensor *[]){numbers, tn_neg(s, numbers)}, 2, 4, shuffle, drop_last);
}

/* The rest of the epoch. Fails if a batch's tensors have different rows. */
static tn_tensor *drain(tn_scope *s, tn_loader *loader) {
    tn_tensor *all = tn_zeros(s, TN_I64, TN_DIMS(0)), *batch[2];
    while (tn_loader_next(s, loader, batch, 2)) {
        if (!tn_equal(s, batch[0], tn_neg(s, batch[1]))) tn_fail(s, TN_ERROR_STATE, "rows differ");
        all = tn_cat(s, (tn_tensor *[]){all, batch[0]}, 2, 0);
    }
    return all;
}

static void test_loaders(tn_scope *s) {
    const double *numbers = VALUES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    tn_loader *whole = new_loader(s, false, true), *shuffled = new_loader(s, true, false);
    tap_tensor(s, drain(s, whole), TN_DIMS(8), numbers, 0, "drop_last leaves a short batch out");
    tap_ok(tn_loader_length(whole) == 2 && tn_loader_length(shuffled) == 3, "batches are counted");
    tn_manual_seed(s, 3);
    tn_tensor *first = drain(s, shuffled), *second = drain(s, shuffled), *batch[2];
    tap_tensor(s, tn_sort(s, second, 0, false, NULL), TN_DIMS(10), numbers, 0,
               "a shuffled epoch has each row once");
    tap_ok(!tn_equal(s, first, second), "each epoch has an order of its own");
    tn_manual_seed(s, 3);
    tn_loader_next(s, shuffled, batch, 2);
    tn_loader *resumed = new_loader(s, true, false);
    tn_restore(s, tn_loader_state(s, resumed), tn_loader_state(s, shuffled));
    tap_ok(tn_equal(s, drain(s, resumed), tn_index(s, first, "4:")),
           "the seed decides the order, and a restored loader goes on with it");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    const tn_map *recorded = tn_load_map(s, tap_source_path("tests/train/schedules.npz"), NULL, 0);
    tap_succeeded(s, "the recorded rates load");
    for (int i = 0; i < tn_map_count(recorded); i++)
        test_rates(s, tn_map_name(recorded, i), tn_map_tensor(recorded, i));
    test_captured(s, false);
    test_captured(s, true);
    test_refusals(s);
    test_loaders(s);
    tn_scope_free(s);
    return tap_done();
}
